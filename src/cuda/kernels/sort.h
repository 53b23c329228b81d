/* What the sorting kernels share with the host. */
#ifndef GPUCORE_CUDA_KERNELS_SORT_H
#define GPUCORE_CUDA_KERNELS_SORT_H

#include "core/jobs/sort.h"
#include "cuda/kernels/signal.h"

/* A digit is a byte of the key, and a pass sorts by one. */
enum { SORT_DIGITS = 256, SORT_MAX_PASSES = 8 };

enum { SORT_SURVEY_THREADS = 1024, SORT_FILL_THREADS = SORT_DIGITS, SORT_FILL_BYTES = 64 << 10 };

/* One block sorts this many keys, by the bytes that it holds for each, in 64 KiB of shared memory. */
enum { SORT_SMALL_THREADS = 512 };
#define SORT_SMALL_COUNT(bytes) (SORT_SMALL_THREADS * ((bytes) == 4 ? 12U : 8U))

/* A block of a pass has either number of threads. */
enum { SORT_FEW_THREADS = SORT_DIGITS, SORT_MANY_THREADS = 512 };

/* How many elements a thread of a pass takes, by the bytes that it holds for each key and position. */
#define SORT_ITEMS(bytes) ((bytes) == 4 ? 32 : (bytes) == 8 ? 16 : (bytes) == 12 ? 12 : 8)

/* Zero before and after the survey. */
typedef struct sort_tally {
    uint64_t counts[SORT_MAX_PASSES][SORT_DIGITS];
    unsigned arrivals;
} sort_tally;

/* What the survey leaves for the passes. */
typedef struct sort_plan {
    uint64_t starts[SORT_MAX_PASSES][SORT_DIGITS]; /* how many keys have a smaller digit */
    unsigned needed;                               /* a bit for each pass that has work to do */
} sort_plan;

typedef struct sort_arguments {
    gpucore_sort_job job;
    sort_code code;
    sort_tally *tally;
    sort_plan *plan;
    uint64_t *notices; /* for look-back: one for each digit of each tile */
    size_t notice_count;
    void *spare_keys, *spare_positions;
    unsigned counter_copies; /* of the survey; a power of two up to 32 */
    unsigned pass;
    unsigned tiles_ahead; /* how far a pass prefetches */
    gpucore_signal signal;
} sort_arguments;

/* The dynamic shared memory of a block that sorts `elements` of `bytes` each. */
NUMERIC size_t sort_shared_bytes(size_t threads, size_t elements, size_t bytes)
{
    return SORT_DIGITS * (sizeof(uint64_t) + threads / 32 * sizeof(unsigned)) + elements * bytes;
}

#endif
