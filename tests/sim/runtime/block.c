/* Runs one block, each of its threads as a fiber. A thread runs until it must wait, and a warp as far ahead
 * of the others as it can. The order of warps and of lanes changes at every barrier. So a missing
 * __syncthreads or __syncwarp gives a wrong result, and the same one on every run. */
#include "fiber.h"
#include "internal.h"

#include <string.h>
#include <sys/mman.h>

enum {
    MAX_WARPS = MAX_BLOCK_THREADS / SIMULATOR_WARP,
    STACK_BYTES = 192 << 10,
    GUARD_BYTES = 64 << 10, /* a whole page on any system */
    SHARED_AREA_BYTES = 256 << 10,
    SHARED_ALIGNMENT = 16,
    GATHERINGS = 2 * SIMULATOR_WARP, /* more than can be complete and still unread in one warp */
    MAX_YIELDS = 20000000
};

typedef struct thread {
    void *fiber;
    simulator_index index;
    uint32_t mask; /* of the collective it waits in */
    simulator_collective kind;
    const simulator_gathering *gathered;
} thread;

typedef struct warp {
    uint32_t alive, ready, gathering; /* sets of lanes */
    uint32_t nonzero;
    unsigned next_result;
    uint64_t values[SIMULATOR_WARP];
    simulator_gathering results[GATHERINGS];
} warp;

simulator_position simulator_here;

struct resident {
    const simulator_kernel *kernel;
    const void *arguments;
    char *shared_area, *dynamic_shared;
    void *host_fiber;
    unsigned warp_count, alive, current, yields;
    bool started, warps_descend, lanes_descend;
    simulator_tally arrived, released;
    int barrier_line;
    simulator_position position; /* while it is paused */
    thread threads[MAX_BLOCK_THREADS];
    warp warps[MAX_WARPS];
};

static struct resident residents[MAX_RESIDENT_BLOCKS];
static struct resident *block; /* the one that is running */

static char *map_before_guard(size_t bytes)
{
    char *memory =
        mmap(NULL, bytes + GUARD_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED || mprotect(memory + bytes, GUARD_BYTES, PROT_NONE) != 0)
        simulator_fault("out of host memory");
    return memory;
}

/* Makes every living thread ready, in a new order, and returns the warp to start with. */
static unsigned release_block(void)
{
    block->warps_descend = simulator_random(2) != 0;
    block->lanes_descend = simulator_random(2) != 0;
    block->released = block->arrived;
    block->arrived = (simulator_tally){0, 0};
    for (unsigned i = 0; i < block->warp_count; i++)
        block->warps[i].ready = block->warps[i].alive;
    return simulator_random(block->warp_count);
}

static unsigned warp_after(unsigned index)
{
    return (index + (block->warps_descend ? block->warp_count - 1 : 1)) % block->warp_count;
}

static unsigned find_ready_warp(unsigned index)
{
    for (unsigned tried = 0; tried < block->warp_count; tried++, index = warp_after(index))
        if (block->warps[index].ready != 0)
            return index;
    simulator_fault("deadlock: %u of %u threads wait at __syncthreads, and the rest in warp collectives for "
                    "lanes that never come, or come with another mask",
                    block->arrived.threads, block->alive);
}

/* Suspends into *from, and resumes the next ready lane of this warp or of a later one. */
static inline void run_next(void **from, unsigned warp_index, unsigned after_lane)
{
    if (block->warps[warp_index].ready == 0) {
        warp_index = find_ready_warp(warp_index);
        after_lane = block->lanes_descend ? 0 : SIMULATOR_WARP - 1;
    }
    const uint32_t ready = block->warps[warp_index].ready;
    const uint32_t ahead = ready & (block->lanes_descend ? (1U << after_lane) - 1 : ~1U << after_lane);
    const uint32_t choice = ahead != 0 ? ahead : ready;
    const unsigned lane =
        (unsigned)(block->lanes_descend ? 31 - __builtin_clz(choice) : __builtin_ctz(choice));
    block->warps[warp_index].ready = ready & ~(1U << lane);
    block->current = warp_index * SIMULATOR_WARP + lane;
    thread *next = &block->threads[block->current];
    simulator_here.thread = next->index;
    simulator_here.lane = lane;
    if (from != &next->fiber)
        simulator_switch(from, next->fiber);
}

static inline void suspend(unsigned warp_index)
{
    run_next(&block->threads[block->current].fiber, warp_index, simulator_here.lane);
}

/* Completes the collective that `member` waits in, if all its living lanes have come. */
static void try_to_complete(unsigned warp_index, const thread *member)
{
    warp *own = &block->warps[warp_index];
    thread *lanes = &block->threads[(size_t)warp_index * SIMULATOR_WARP];
    const uint32_t group = member->mask & own->alive;
    if ((own->gathering & group) != group)
        return;
    for (uint32_t rest = group; rest != 0; rest &= rest - 1) {
        const thread *other = &lanes[__builtin_ctz(rest)];
        if (other->mask != member->mask || other->kind != member->kind)
            return;
    }
    own->next_result = own->ready == 0 ? 0 : (own->next_result + 1) % GATHERINGS;
    simulator_gathering *result = &own->results[own->next_result];
    memcpy(result->values, own->values, sizeof result->values);
    result->present = group;
    result->nonzero = own->nonzero & group;
    for (uint32_t rest = group; rest != 0; rest &= rest - 1)
        lanes[__builtin_ctz(rest)].gathered = result;
    own->nonzero &= ~group;
    own->gathering &= ~group;
    own->ready |= group;
}

const simulator_gathering *simulator_gather(simulator_collective kind, uint32_t mask, uint64_t value)
{
    thread *self = &block->threads[block->current];
    const unsigned warp_index = block->current / SIMULATOR_WARP;
    const unsigned lane = simulator_here.lane;
    warp *own = &block->warps[warp_index];
    if ((mask >> lane & 1) == 0)
        simulator_fault("the mask %#x of a warp collective lacks the calling lane", mask);
    self->mask = mask;
    self->kind = kind;
    own->values[lane] = value;
    own->nonzero |= (uint32_t)(value != 0) << lane;
    own->gathering |= 1U << lane;
    if ((mask & own->alive & ~own->gathering) == 0)
        try_to_complete(warp_index, self);
    suspend(warp_index);
    return self->gathered;
}

static void pause_block(void)
{
    simulator_switch(&block->threads[block->current].fiber, block->host_fiber);
}

void simulator_fence(void)
{
    if (simulator_random(SIMULATOR_WARP) == 0)
        pause_block();
}

static unsigned warp_to_continue_with(void)
{
    return block->arrived.threads == block->alive ? release_block() : block->current / SIMULATOR_WARP;
}

simulator_tally simulator_barrier(int vote, int line)
{
    if (block->arrived.threads != 0 && line != block->barrier_line)
        simulator_fault("divergent __syncthreads: on line %d and on line %d", block->barrier_line, line);
    block->barrier_line = line;
    block->arrived.threads++;
    block->arrived.votes += vote != 0;
    if (block->arrived.threads == block->alive && simulator_random(2) == 0)
        pause_block();
    suspend(warp_to_continue_with());
    return block->released;
}

void simulator_yield(void)
{
    const unsigned warp_index = block->current / SIMULATOR_WARP;
    if (++block->yields > MAX_YIELDS)
        simulator_fault(
            "endless wait: what it waits for never happens, or is up to a block that has not started");
    if (block->yields % 101 == 0)
        pause_block();
    block->warps[warp_index].ready |= 1U << simulator_here.lane;
    /* Mostly stay in the warp, but not for ever: what it waits for may be in another. */
    suspend(block->yields % 37 == 0 ? warp_after(warp_index) : warp_index);
}

/* Threads that have left no longer count in barriers and collectives. */
static void finish_thread(void)
{
    const unsigned warp_index = block->current / SIMULATOR_WARP;
    warp *own = &block->warps[warp_index];
    own->alive &= ~(1U << simulator_here.lane);
    if (--block->alive == 0) {
        pause_block();
        return;
    }
    for (uint32_t rest = own->gathering; rest != 0; rest &= (rest - 1) & own->gathering)
        try_to_complete(warp_index,
                        &block->threads[warp_index * SIMULATOR_WARP + (unsigned)__builtin_ctz(rest)]);
    suspend(warp_to_continue_with());
}

/* A fiber serves the same thread of every block. */
static void serve(void)
{
    for (;;) {
        block->kernel->entry(block->arguments);
        finish_thread();
    }
}

static void prepare_threads(void)
{
    const simulator_index size = simulator_here.block_size;
    unsigned count = 0;
    for (unsigned z = 0; z < size.z; z++)
        for (unsigned y = 0; y < size.y; y++)
            for (unsigned x = 0; x < size.x; x++)
                block->threads[count++].index = (simulator_index){x, y, z};
    /* Staggered, so that the tops of the stacks fall in different cache sets. */
    for (size_t i = count; i-- > 0 && block->threads[i].fiber == NULL;)
        block->threads[i].fiber =
            simulator_new_fiber(map_before_guard(STACK_BYTES) + STACK_BYTES - i % 128 * 320, serve);

    block->alive = count;
    block->warp_count = (count + SIMULATOR_WARP - 1) / SIMULATOR_WARP;
    for (unsigned i = 0; i < block->warp_count; i++, count -= SIMULATOR_WARP)
        block->warps[i].alive = count >= SIMULATOR_WARP ? UINT32_MAX : (1U << count) - 1;
}

void *simulator_dynamic_shared(void)
{
    return block->dynamic_shared;
}

void simulator_start_block(unsigned slot, const simulator_kernel *kernel, const void *arguments,
                           size_t dynamic_shared_bytes)
{
    block = &residents[slot];
    if (block->shared_area == NULL)
        block->shared_area = map_before_guard(SHARED_AREA_BYTES);
    block->kernel = kernel;
    block->arguments = arguments;
    block->dynamic_shared =
        block->shared_area + (SHARED_AREA_BYTES - dynamic_shared_bytes) / SHARED_ALIGNMENT * SHARED_ALIGNMENT;
    block->yields = 0;
    block->started = false;
    block->position = simulator_here;
    memset(block->dynamic_shared, POISON, dynamic_shared_bytes);
    prepare_threads();
}

bool simulator_advance_block(unsigned slot)
{
    block = &residents[slot];
    simulator_here = block->position;
    if (block->started) {
        simulator_switch(&block->host_fiber, block->threads[block->current].fiber);
    } else {
        block->started = true;
        const unsigned first_warp = release_block();
        run_next(&block->host_fiber, first_warp, block->lanes_descend ? 0 : SIMULATOR_WARP - 1);
    }
    block->position = simulator_here;
    return block->alive == 0;
}
