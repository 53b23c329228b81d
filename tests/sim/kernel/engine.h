/* What compiled kernels need from the simulator's runtime. Both C and C++. */
#ifndef GPUCORE_SIMULATOR_ENGINE_H
#define GPUCORE_SIMULATOR_ENGINE_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

enum { SIMULATOR_WARP = 32 };

typedef struct simulator_index {
    unsigned x, y, z;
} simulator_index;

/* Describes the thread that is running. */
typedef struct simulator_position {
    simulator_index thread, block, block_size, grid_size;
    unsigned lane;
} simulator_position;

extern simulator_position simulator_here;

typedef struct simulator_kernel {
    const void *fatbin; /* identifies its file */
    const char *name;
    void (*entry)(const void *arguments);
    size_t argument_bytes;
    size_t static_shared_bytes;
    unsigned max_threads;
    char *shared_begin, *shared_end; /* the __shared__ variables of the kernel's whole file */
} simulator_kernel;

void simulator_register(const simulator_kernel *kernel);

typedef enum simulator_collective {
    SIMULATOR_SYNC,
    SIMULATOR_SHUFFLE,
    SIMULATOR_VOTE,
    SIMULATOR_MATCH,
    SIMULATOR_REDUCE
} simulator_collective;

/* What the lanes of a warp brought to a collective. It lasts until the thread next waits. */
typedef struct simulator_gathering {
    uint64_t values[SIMULATOR_WARP];
    uint32_t present; /* the lanes that took part */
    uint32_t nonzero; /* those of them whose value is not 0 */
} simulator_gathering;

typedef struct simulator_tally {
    unsigned threads, votes;
} simulator_tally;

const simulator_gathering *simulator_gather(simulator_collective kind, uint32_t mask, uint64_t value);
/* `line` identifies the barrier: all threads of the block must be at the same one. */
simulator_tally simulator_barrier(int vote, int line);
void simulator_yield(void);
/* May let other blocks run. */
void simulator_fence(void);
void *simulator_dynamic_shared(void);
/* Faults unless a GPU could reach the address as global memory. */
void simulator_check_global(const void *address);
/* Prints the message, with the kernel, thread and source lines if a kernel is running, and aborts. */
void simulator_fault(const char *format, ...) __attribute__((noreturn, format(printf, 1, 2)));

#ifdef __cplusplus
}
#endif
#endif
