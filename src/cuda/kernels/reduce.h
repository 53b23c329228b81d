/*
 * What the host and the reduction kernels agree on.
 *
 * Long groups are cut evenly among blocks, which sum them exactly in a table of counters in shared memory.
 * Short groups go to teams of lanes, which bound each sum by an interval in registers and turn to tighter
 * ones, and last to an exact state, when that does not decide the rounding.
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
    SEGMENT_THREADS = 1024,     /* at most, in a block that sums one segment */
    LONGEST_PITCHED_COPY = 128, /* bytes of a row, so that a warp stages a whole round */
    MOST_ROUNDS = 64            /* of a warp */
};

/* A first launch lists the segments that it leaves to the long kernel, which shares their elements, end to
 * end, among its blocks. */
typedef struct listed_segment {
    size_t index;
    size_t start; /* the elements and gaps of those before it in the list */
} listed_segment;

enum {
    LISTED_ELEMENT_BITS = 42,
    LISTED_GAP =
        16384 /* elements that count after each segment, for the time that a block takes to settle it */
};

/* Zero before the first launch and after the second. */
typedef struct list_header {
    uint64_t total;    /* the segments, then LISTED_ELEMENT_BITS for their elements */
    unsigned is_void;  /* the offsets are bad */
    unsigned arrivals; /* the blocks that have read this */
} list_header;

typedef struct segment_list {
    list_header *header; /* NULL without a second launch */
    listed_segment *entries;
    size_t capacity;
} segment_list;

/* What a kernel can gather. One that can do less needs fewer registers. */
enum {
    GATHERS_SUM = NEED_SUM,
    GATHERS_DOT = NEED_SUM | NEED_DOT,
    GATHERS_EXTREMES = NEED_MIN | NEED_MAX | NEED_POSITION,
    GATHERS_MOMENTS = NEED_SUM | NEED_SQUARES | NEED_MIN | NEED_MAX,
    GATHERS_ANY = NEED_DOT - 1
};

/* `op`, in a form that shows the compiler how few a kernel can meet that gathers no more than `possible`.
 * A kernel for sums takes a 1-norm as one. */
NUMERIC gpucore_op possible_op(unsigned possible, gpucore_op op)
{
    if (possible == GATHERS_SUM)
        return op == GPUCORE_MEAN ? GPUCORE_MEAN : op == GPUCORE_COUNT ? GPUCORE_COUNT : GPUCORE_SUM;
    return possible == GATHERS_DOT ? GPUCORE_SUM : op;
}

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

/* element_merit() as masks, for one type and direction. Each repeats for all elements of a word. */
typedef struct merit_masks {
    uint64_t flip, flip_if_negative; /* the second comes on top of the first */
    uint64_t to_nan;  /* added to the magnitude of a NaN, and of no number, sets the sign bit */
    uint64_t skipped; /* all ones with skip_nan */
    uint64_t nan;     /* that of results */
} merit_masks;

typedef struct reduce_short_arguments {
    gpucore_faults *faults;
    segment_list list;

    size_t per_warp;     /* neighbouring groups; or 0, and each warp takes segments that cost `part_cost` */
    size_t round_stride; /* in groups */
    size_t part_cost;    /* in elements */
    unsigned segment_cost;
    size_t pitch; /* bytes from one group to the next or, with offsets, from one element */

    unsigned length;       /* of each group; with offsets, the most that counts as short */
    size_t largest_offset; /* that its type can hold and the data allow */
    bool interleaved;      /* neighbouring groups are closer than a group's elements */
    bool dense;            /* the groups' elements lie end to end */
    unsigned copy_unit;    /* if not 0, short pitched rows are staged, so many bytes at a time */
    unsigned dot_unit;     /* if not 0, reduce_dots.cuh serves, and rows are whole units of so many bytes */
    bool samples;          /* dense groups of f32 or f64 are so long that a warp should not read them twice */

    bool pivots;           /* squares serve variances alone, and so may be taken about any point */
    bool wide_results;     /* one is an f64 */
    uint64_t integer_sign; /* the sign bit, for signed integer elements */
    double least_integer, integer_limit; /* the range that every integer result can hold, less its end */
    merit_masks ranking;

    gpucore_reduce_job job;
} reduce_short_arguments;

#endif
