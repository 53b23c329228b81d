/* What the library needs of the operating system: host memory, a clock, and a lock that survives fork. */
#ifndef GPUCORE_CORE_SYSTEM_H
#define GPUCORE_CORE_SYSTEM_H

#include <gpucore.h>
#include <stdatomic.h>

enum { CACHE_LINE_BYTES = 64 };

extern const gpucore_allocator gpucore_default_allocator;

/* Zeroed memory that starts a cache line. NULL means GPUCORE_ERROR_NO_MEMORY, which has been worded. */
void *gpucore_new(const gpucore_allocator *allocator, size_t bytes);
void gpucore_delete(const gpucore_allocator *allocator, void *memory);

/* getpid() without its system call. */
int gpucore_process_id(void);

/* Asks the kernel, and so is slow but never faults. If the address is at fault, errno is EFAULT. */
bool gpucore_is_readable(const void *address);

uint64_t gpucore_nanoseconds(void);

/* One step of waiting for another thread: a spin at first, later a sleep. `*steps` starts at 0. */
void gpucore_back_off(unsigned *steps);

static inline void spin_pause(void)
{
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("isb");
#endif
}

/* For short sections. It holds its holder's process id, so that a forked child can take it over from a
 * thread that the child does not have. */
typedef atomic_int gpucore_lock;

/* True if it was taken over, in which case that thread may have left its work half done. */
bool gpucore_lock_acquire(gpucore_lock *lock);

static inline void gpucore_lock_release(gpucore_lock *lock)
{
    atomic_store_explicit(lock, 0, memory_order_release);
}

#endif
