/*
 * What the host and the reduction kernels agree on.
 *
 * Long groups are cut evenly among blocks, which sum them exactly in a table of counters in shared memory.
 * Short groups go to teams of lanes, which bound each sum by an interval in registers and turn to an exact
 * state when that does not decide the rounding.
 */
#ifndef GPUCORE_CUDA_KERNELS_REDUCE_H
#define GPUCORE_CUDA_KERNELS_REDUCE_H

#include "core/jobs/reduce.h"
#include "cuda/kernels/signal.h"
#include "numeric/summary.h"

enum {
    REDUCE_THREADS = 256,
    REDUCE_WARPS = REDUCE_THREADS / 32,
    STREAM_BATCH_BYTES = 64, /* of widened elements, that a thread takes at a time from a long run */
    BATCH_BYTES = 32,        /* the same elsewhere */
    LONGEST_SHORT_GROUP = 32768,
    LEAN_NOTE_BYTES = 48,
    MOMENTS_NOTE_BYTES = 72
};

/* What a block of the short kernel saw in the offsets. */
enum { SAW_LONG_SEGMENT = 1, SAW_BAD_OFFSETS = 2 };

/* What a kernel can gather. One that can do less needs fewer registers. */
enum {
    GATHERS_SUM = NEED_SUM,
    GATHERS_DOT = NEED_SUM | NEED_DOT,
    GATHERS_EXTREMES = NEED_MIN | NEED_MAX | NEED_POSITION,
    GATHERS_MOMENTS = NEED_SUM | NEED_SQUARES | NEED_MIN | NEED_MAX,
    GATHERS_ANY = NEED_DOT - 1
};

/* Kernels widen their elements to one of four types. I64 holds the bits of u64 too. */
NUMERIC gpucore_type reduce_wide_type(gpucore_type type)
{
    if (type_is_float(type))
        return type == GPUCORE_F64 ? GPUCORE_F64 : GPUCORE_F32;
    return type < GPUCORE_U32 ? GPUCORE_I32 : GPUCORE_I64;
}

NUMERIC bool reduce_tallies(const gpucore_reduce_job *job)
{
    return job->skip_nan || (job->format.needs & (NEED_MIN | NEED_MAX | NEED_NONZERO)) != 0;
}

/* The padding spreads neighbouring summaries over the banks. */
typedef struct padded_summary {
    reduction_summary summary;
    uint64_t padding;
} padded_summary;

/* element_merit() as masks, for one type and direction. */
typedef struct merit_masks {
    uint64_t if_positive, if_negative; /* to flip, by the sign bit */
    uint64_t largest_number;           /* without its sign; what lies above is NaN */
} merit_masks;

/* Shared memory: a state for each warp, then a padded_summary, or in a lean kernel a note, for each thread.
 */
typedef struct reduce_short_arguments {
    gpucore_faults *faults;
    unsigned *sightings;   /* with offsets: SAW_* for each block */
    size_t per_warp;       /* groups, unless there are offsets or they are interleaved */
    size_t largest_offset; /* that its type can hold and the data allow */
    unsigned length;       /* of each group, without offsets */

    merit_masks ranking;
    bool interleaved; /* neighbouring groups are closer than a group's elements */

    gpucore_reduce_job job;
} reduce_short_arguments;

#endif
