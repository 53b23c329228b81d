#include "core/system.h"

#include <fcntl.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>
#ifdef GPUCORE_HAVE_THREADS
#include <pthread.h>
#endif

#include "core/error.h"
#include "numeric/portable.h"

enum { HUGE_PAGE_BYTES = 2 << 20 };

static void *allocate_aligned(void *user, size_t bytes, size_t alignment)
{
    (void)user;
    const bool huge = bytes >= 2 * (size_t)HUGE_PAGE_BYTES;
    void *memory = NULL;
    if (posix_memalign(&memory, huge ? HUGE_PAGE_BYTES : alignment, bytes) != 0)
        return NULL;
    if (huge)
        (void)madvise(memory, bytes, MADV_HUGEPAGE);
    return memory;
}

static void release_aligned(void *user, void *memory)
{
    (void)user;
    free(memory);
}

const gpucore_allocator gpucore_default_allocator = {allocate_aligned, release_aligned, NULL};

void *gpucore_new(const gpucore_allocator *allocator, size_t bytes)
{
    void *memory = allocator->allocate(allocator->user, round_up(bytes, CACHE_LINE_BYTES), CACHE_LINE_BYTES);
    if (!memory) {
        gpucore_fail(GPUCORE_ERROR_NO_MEMORY, "the host has no room for %zu bytes", bytes);
        return NULL;
    }
    return memset(memory, 0, bytes);
}

void gpucore_delete(const gpucore_allocator *allocator, void *memory)
{
    if (memory)
        allocator->release(allocator->user, memory);
}

#ifdef GPUCORE_HAVE_THREADS
static atomic_int known_process_id;

static void learn_process_id(void)
{
    atomic_store_explicit(&known_process_id, getpid(), memory_order_relaxed);
}

__attribute__((constructor)) static void watch_for_fork(void)
{
    if (pthread_atfork(NULL, NULL, learn_process_id) == 0)
        learn_process_id();
}
#endif

int gpucore_process_id(void)
{
#ifdef GPUCORE_HAVE_THREADS
    const int known = atomic_load_explicit(&known_process_id, memory_order_relaxed);
    if (known)
        return known;
#endif
    return getpid();
}

bool gpucore_is_readable(const void *address)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return false;
    const bool readable = write(ends[1], address, 1) == 1;
    close(ends[0]);
    close(ends[1]);
    return readable;
}

uint64_t gpucore_nanoseconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

void gpucore_back_off(unsigned *steps)
{
    enum { SPINS = 4096, YIELDS = 256 };
    if (*steps >= SPINS + YIELDS) {
        /* Yielding never lets a thread of lower priority run. */
        nanosleep(&(struct timespec){.tv_nsec = 20000}, NULL);
    } else if (++*steps > SPINS) {
        sched_yield();
    } else {
        spin_pause();
    }
}

bool gpucore_lock_acquire(gpucore_lock *lock)
{
    const int self = gpucore_process_id();
    unsigned steps = 0;
    for (;;) {
        const int holder = atomic_exchange_explicit(lock, self, memory_order_acquire);
        if (holder != self)
            return holder != 0;
        while (atomic_load_explicit(lock, memory_order_relaxed) == self)
            gpucore_back_off(&steps);
    }
}
