#include "core/pool.h"

#include "core/error.h"

enum {
    SMALLEST_BLOCK = 256,
    LARGEST_STEP = 2 << 20, /* a GPU's page */
    /* Before it grows, a cache is emptied if it holds this much more than a multiple of the peak use. */
    CACHE_SLACK = 64 << 20,
    CACHE_PEAKS = 4
};

/* ---- The cache ---- */

/* Eight sizes to a doubling, so that a slowly growing request finds its last block. */
static size_t block_size(size_t bytes)
{
    const size_t eighth = ((size_t)1 << bit_length(bytes)) / 16;
    const size_t step = min_size(max_size(eighth, SMALLEST_BLOCK), LARGEST_STEP);
    return round_up(max_size(bytes, 1), step);
}

static gpucore_block **cache_list(gpucore_pool *pool, gpucore_memory kind, size_t bytes)
{
    return &pool->cache[kind - GPUCORE_DEVICE][bit_length(bytes)];
}

/* In an order that leaves the list whole for a child that is forked in between. */
static void push(gpucore_block **list, gpucore_block *block)
{
    block->next = *list;
    __atomic_store_n(list, block, __ATOMIC_RELEASE);
}

static bool is_idle(gpucore_block *block)
{
    if (!block->lane || atomic_load(&block->lane->waits) != block->lane_waits)
        return true;
    bool passed = false;
    if (block->marked)
        block->processor->backend->marks->check(block->processor, block->mark, &passed);
    return passed;
}

typedef struct wanted_block {
    gpucore_processor *processor;
    gpucore_memory kind;
    size_t bytes;
    const gpucore_lane *lane;
    bool for_caller;
} wanted_block;

static bool suits(gpucore_block *block, const wanted_block *wanted)
{
    if (block->processor != wanted->processor || block->bytes < wanted->bytes ||
        block->bytes / 2 >= wanted->bytes)
        return false;
    const bool same_lane = wanted->lane && block->lane == wanted->lane;
    if (block->captured) /* a replay overwrites it, which does no harm between that lane's calls */
        return same_lane && !wanted->for_caller;
    return same_lane || is_idle(block);
}

static void count_taken(gpucore_pool *pool, size_t bytes)
{
    pool->taken_bytes += bytes;
    pool->peak_taken_bytes = max_size(pool->peak_taken_bytes, pool->taken_bytes);
}

/* The best fit, so that a sequence of requests that was met once is met again. */
static gpucore_block *take_cached(gpucore_pool *pool, const wanted_block *wanted)
{
    gpucore_block **lists = cache_list(pool, wanted->kind, wanted->bytes);
    gpucore_block **best = NULL;
    for (int larger = 0; larger < 2 && !best; larger++) {
        for (gpucore_block **link = &lists[larger]; *link; link = &(*link)->next) {
            if ((!best || (*link)->bytes < (*best)->bytes) && suits(*link, wanted))
                best = link;
            if (best && (*best)->bytes == wanted->bytes)
                break;
        }
    }
    if (!best)
        return NULL;
    gpucore_block *block = *best;
    *best = block->next;
    pool->cached_bytes -= block->bytes;
    count_taken(pool, block->bytes);
    return block;
}

static void put_cached(gpucore_pool *pool, gpucore_block *block, const gpucore_lane *lane)
{
    block->lane = lane;
    block->lane_waits = lane ? atomic_load_explicit(&lane->waits, memory_order_relaxed) : 0;
    block->captured |= lane && lane->capturing;
    push(cache_list(pool, block->kind, block->bytes), block);
    pool->cached_bytes += block->bytes;
    pool->taken_bytes -= block->bytes;
}

static void release_blocks(gpucore_pool *pool, gpucore_block *blocks)
{
    while (blocks) {
        gpucore_block *block = blocks;
        gpucore_processor *processor = block->processor;
        blocks = block->next;
        processor->backend->memory->release(processor, block->kind, block->memory);
        if (block->mark)
            processor->backend->marks->destroy(processor, block->mark);
        gpucore_delete(pool->allocator, block);
    }
}

static void empty_cache(gpucore_pool *pool, bool captured_too)
{
    gpucore_block *released = NULL;
    gpucore_lock_acquire(&pool->lock);
    for (int kind = 0; kind < POOL_KINDS; kind++) {
        for (int size = 0; size < POOL_SIZE_CLASSES; size++) {
            gpucore_block **link = &pool->cache[kind][size];
            while (*link) {
                gpucore_block *block = *link;
                if (block->captured && !captured_too) {
                    link = &block->next;
                    continue;
                }
                *link = block->next;
                block->next = released;
                released = block;
                pool->cached_bytes -= block->bytes;
                block->processor->held -= block->kind == GPUCORE_DEVICE ? block->bytes : 0;
            }
        }
    }
    gpucore_lock_release(&pool->lock);
    release_blocks(pool, released);
}

/* ---- New blocks ---- */

static gpucore_status allocate_within_limit(gpucore_pool *pool, gpucore_block *block)
{
    gpucore_processor *processor = block->processor;
    const size_t own_bytes = block->kind == GPUCORE_DEVICE ? block->bytes : 0;
    const size_t limit = processor->device >= 0 && pool->device_limit ? pool->device_limit : SIZE_MAX;

    gpucore_lock_acquire(&pool->lock);
    const size_t held = processor->held;
    const bool allowed = own_bytes <= limit - held;
    processor->held += allowed ? own_bytes : 0;
    gpucore_lock_release(&pool->lock);
    if (!allowed)
        return gpucore_fail(GPUCORE_ERROR_NO_MEMORY,
                            "%zu bytes on top of the %zu in use would pass device_memory_limit, %zu",
                            own_bytes, held, limit);

    const gpucore_status status =
        processor->backend->memory->allocate(processor, block->kind, block->bytes, &block->memory);
    gpucore_lock_acquire(&pool->lock);
    if (status == GPUCORE_OK)
        count_taken(pool, block->bytes);
    else
        processor->held -= own_bytes;
    gpucore_lock_release(&pool->lock);
    return status;
}

__attribute__((noinline)) static gpucore_status make_block(gpucore_pool *pool, const wanted_block *wanted,
                                                           gpucore_block **made)
{
    gpucore_block *block = gpucore_new(pool->allocator, sizeof *block);
    if (!block)
        return GPUCORE_ERROR_NO_MEMORY;
    *block = (gpucore_block){.bytes = wanted->bytes, .processor = wanted->processor, .kind = wanted->kind};

    gpucore_status status = allocate_within_limit(pool, block);
    if (status == GPUCORE_ERROR_NO_MEMORY) {
        empty_cache(pool, false);
        status = allocate_within_limit(pool, block);
    }
    if (status == GPUCORE_OK)
        *made = block;
    else
        gpucore_delete(pool->allocator, block);
    return status;
}

static gpucore_status take(wanted_block wanted, gpucore_block **taken)
{
    gpucore_pool *pool = wanted.processor->pool;
    if (wanted.bytes > SIZE_MAX / 8) {
        gpucore_fail(GPUCORE_ERROR_NO_MEMORY, "no memory holds %zu bytes", wanted.bytes);
        return GPUCORE_ERROR_NO_MEMORY;
    }
    wanted.bytes = block_size(wanted.bytes);

    gpucore_lock_acquire(&pool->lock);
    gpucore_block *block = take_cached(pool, &wanted);
    const bool bloated = pool->cached_bytes > CACHE_PEAKS * pool->peak_taken_bytes + CACHE_SLACK;
    gpucore_lock_release(&pool->lock);
    if (!block) {
        if (bloated)
            empty_cache(pool, false);
        return make_block(pool, &wanted, taken);
    }
    block->marked = false;
    block->home.type = GPUCORE_NONE;
    *taken = block;
    return GPUCORE_OK;
}

/* ---- The library's blocks ---- */

gpucore_status gpucore_pool_take(gpucore_processor *processor, gpucore_memory kind, size_t bytes,
                                 const gpucore_lane *lane, gpucore_block **block)
{
    return take((wanted_block){processor, kind, bytes, lane, false}, block);
}

void gpucore_pool_give(gpucore_block *block, const gpucore_lane *lane)
{
    if (!block)
        return;
    gpucore_pool *pool = block->processor->pool;
    gpucore_lock_acquire(&pool->lock);
    put_cached(pool, block, lane);
    gpucore_lock_release(&pool->lock);
}

gpucore_status gpucore_pool_scratch(gpucore_lane *lane, size_t bytes, void **memory)
{
    if (!lane->scratch || lane->scratch->bytes < bytes) {
        const gpucore_lane *user = lane->processor->device >= 0 ? lane : NULL;
        gpucore_pool_give(block_taken_from(&lane->scratch), user);
        const gpucore_status status =
            gpucore_pool_take(lane->processor, GPUCORE_DEVICE, bytes, user, &lane->scratch);
        if (status != GPUCORE_OK)
            return status;
    }
    *memory = lane->scratch->memory;
    return GPUCORE_OK;
}

/* ---- The caller's blocks ---- */

static gpucore_block **bucket_of(gpucore_block **table, size_t buckets, const void *memory)
{
    return &table[((uint64_t)(uintptr_t)memory * 0x9e3779b97f4a7c15 >> 32) & (buckets - 1)];
}

static void add_to_table(gpucore_block **table, size_t buckets, gpucore_block *block)
{
    push(bucket_of(table, buckets, block->memory), block);
}

static gpucore_status grow_table(gpucore_pool *pool)
{
    const size_t buckets = max_size(2 * pool->caller_buckets, 64);
    gpucore_block **table = gpucore_new(pool->allocator, buckets * sizeof(gpucore_block *));
    if (!table)
        return GPUCORE_ERROR_NO_MEMORY;
    gpucore_block **old = pool->callers;
    for (size_t i = 0; i < pool->caller_buckets; i++) {
        while (old[i]) {
            gpucore_block *block = old[i];
            old[i] = block->next;
            add_to_table(table, buckets, block);
        }
    }
    pool->callers = table;
    atomic_signal_fence(memory_order_release);
    pool->caller_buckets = buckets;
    gpucore_delete(pool->allocator, old);
    return GPUCORE_OK;
}

gpucore_status gpucore_pool_allocate(gpucore_processor *processor, gpucore_memory kind, size_t bytes,
                                     const gpucore_lane *stream, void **memory)
{
    gpucore_pool *pool = processor->pool;
    /* The host writes pinned memory at once, ahead of the stream's order. */
    const gpucore_lane *lane = kind == GPUCORE_DEVICE ? stream : NULL;
    gpucore_block *block = NULL;
    gpucore_status status = take((wanted_block){processor, kind, bytes, lane, true}, &block);
    if (status != GPUCORE_OK)
        return status;
    block->lane = lane;

    gpucore_lock_acquire(&pool->lock);
    if (pool->caller_blocks == pool->caller_buckets)
        status = grow_table(pool);
    if (status == GPUCORE_OK) {
        add_to_table(pool->callers, pool->caller_buckets, block);
        pool->caller_blocks++;
        pool->caller_bytes += block->bytes;
        *memory = block->memory;
    } else {
        put_cached(pool, block, lane);
    }
    gpucore_lock_release(&pool->lock);
    return status;
}

static gpucore_block *remove_from_table(gpucore_pool *pool, const void *memory)
{
    if (!pool->caller_buckets)
        return NULL;
    gpucore_block **link = bucket_of(pool->callers, pool->caller_buckets, memory);
    while (*link && (*link)->memory != memory)
        link = &(*link)->next;
    gpucore_block *block = *link;
    if (block) {
        *link = block->next;
        pool->caller_blocks--;
        pool->caller_bytes -= block->bytes;
    }
    return block;
}

gpucore_status gpucore_pool_free(gpucore_pool *pool, void *memory, gpucore_lane *stream)
{
    gpucore_lock_acquire(&pool->lock);
    gpucore_block *block = remove_from_table(pool, memory);
    /* A stream that allocated the block will likely want it again, and is spared the cost of a mark. */
    const bool needs_mark = block && stream && block->lane != stream && !stream->capturing;
    if (block && !needs_mark)
        put_cached(pool, block, stream);
    gpucore_lock_release(&pool->lock);
    if (!block)
        return gpucore_fail(
            GPUCORE_ERROR_ARGUMENT,
            "memory (%p) is not a block from this queue's gpucore_alloc(), or is already free", memory);
    if (!needs_mark)
        return GPUCORE_OK;

    const gpucore_mark_table *marks = stream->backend->marks;
    gpucore_status status = block->mark ? GPUCORE_OK : marks->create(block->processor, false, &block->mark);
    if (status == GPUCORE_OK)
        status = marks->record(stream, block->mark);
    block->marked = status == GPUCORE_OK; /* without a mark it waits for the stream's next wait */
    gpucore_pool_give(block, stream);
    return status == GPUCORE_ERROR_DEVICE ? status : GPUCORE_OK;
}

/* ---- The whole ---- */

void gpucore_pool_forget(gpucore_pool *pool, const gpucore_lane *lane)
{
    gpucore_lock_acquire(&pool->lock);
    for (int kind = 0; kind < POOL_KINDS; kind++) {
        for (int size = 0; size < POOL_SIZE_CLASSES; size++) {
            for (gpucore_block *block = pool->cache[kind][size]; block; block = block->next) {
                if (block->lane == lane)
                    block->lane = NULL;
            }
        }
    }
    gpucore_lock_release(&pool->lock);
}

void gpucore_pool_usage(gpucore_pool *pool, size_t *in_use, size_t *cached)
{
    gpucore_lock_acquire(&pool->lock);
    *in_use = pool->caller_bytes;
    *cached = pool->cached_bytes;
    gpucore_lock_release(&pool->lock);
}

void gpucore_pool_trim(gpucore_pool *pool)
{
    gpucore_lock_acquire(&pool->lock);
    pool->peak_taken_bytes = pool->taken_bytes;
    gpucore_lock_release(&pool->lock);
    empty_cache(pool, false);
}

void gpucore_pool_close(gpucore_pool *pool)
{
    empty_cache(pool, true);
    for (size_t i = 0; i < pool->caller_buckets; i++)
        release_blocks(pool, pool->callers[i]);
    gpucore_delete(pool->allocator, pool->callers);
}
