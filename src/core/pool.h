/*
 * The cache of memory blocks that a queue and its streams share. Safe from many threads at once.
 *
 * A block that is given back while a lane may still use it goes at once to that lane's later work, and to
 * anyone else when the lane has been waited for or has passed the block's mark.
 */
#ifndef GPUCORE_CORE_POOL_H
#define GPUCORE_CORE_POOL_H

#include "core/backend.h"
#include "core/system.h"

typedef struct gpucore_block {
    void *memory;
    size_t bytes;
    gpucore_processor *processor;
    gpucore_memory kind;
    struct gpucore_block *next; /* in the cache, or in any list of its holder */
    gpucore_view home;          /* for its holder: the view that it stands in for */
    bool captured;              /* a graph may point at it, so it lasts as long as the pool */

    /* The rest is private. */
    bool marked;
    const gpucore_lane *lane; /* whose work may use it; NULL if none can */
    uint64_t lane_waits;
    gpucore_mark *mark;
} gpucore_block;

enum { POOL_KINDS = 3, POOL_SIZE_CLASSES = 64 };

typedef struct gpucore_pool {
    const gpucore_allocator *allocator;
    size_t device_limit; /* 0 for none */
    gpucore_lock lock;
    gpucore_block *cache[POOL_KINDS][POOL_SIZE_CLASSES]; /* by the bit length of the size */
    size_t cached_bytes, taken_bytes, peak_taken_bytes;
    gpucore_block **callers; /* a hash table of the blocks that the caller holds, by address */
    size_t caller_buckets, caller_blocks, caller_bytes;
} gpucore_pool;

/* A block of at least `bytes`, aligned to 256. With a `lane`, work of that lane alone may use it. */
gpucore_status gpucore_pool_take(gpucore_processor *processor, gpucore_memory kind, size_t bytes,
                                 const gpucore_lane *lane, gpucore_block **block);

/* `lane` is the one whose queued work may use the block, or NULL. A NULL block is passed over. */
void gpucore_pool_give(gpucore_block *block, const gpucore_lane *lane);

/* Empties a holder of a block before the block is given back. In the other order, a child that is forked in
 * between would give it back twice. */
static inline gpucore_block *block_taken_from(gpucore_block **holder)
{
    gpucore_block *block = *holder;
    *holder = NULL;
    return block;
}

/* Makes lane->scratch a block of the processor's own memory with at least `bytes`. */
gpucore_status gpucore_pool_scratch(gpucore_lane *lane, size_t bytes, void **memory);

/* The same pair for the caller's blocks, which are found by address. `stream` may be NULL. */
gpucore_status gpucore_pool_allocate(gpucore_processor *processor, gpucore_memory kind, size_t bytes,
                                     const gpucore_lane *stream, void **memory);
gpucore_status gpucore_pool_free(gpucore_pool *pool, void *memory, gpucore_lane *stream);

/* For a lane that has finished its work and is about to close. */
void gpucore_pool_forget(gpucore_pool *pool, const gpucore_lane *lane);

void gpucore_pool_usage(gpucore_pool *pool, size_t *in_use, size_t *cached);
void gpucore_pool_trim(gpucore_pool *pool);

/* Releases the cache and the caller's blocks. */
void gpucore_pool_close(gpucore_pool *pool);

#endif
