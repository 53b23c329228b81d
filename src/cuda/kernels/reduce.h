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
    LONG_BATCH_BYTES = 64, /* of widened elements, that a thread takes at a time */
    SHORT_BATCH_BYTES = 32,
    LONGEST_SHORT_GROUP = 16384,
    TABLE_COLUMNS = 32 /* one for each lane, so that a warp's atomics never meet in a bank */
};

/* What a block of the short kernel saw in the offsets. */
enum { SAW_LONG_SEGMENT = 1, SAW_BAD_OFFSETS = 2 };

#ifndef PREFETCH_BELOW
#define PREFETCH_BELOW 4
#endif
#ifndef PREFETCH_TURNS
#define PREFETCH_TURNS 1
#endif
#ifndef SHORT_PREFETCH
#define SHORT_PREFETCH 3
#endif
#ifndef ROUND_PREFETCH
#define ROUND_PREFETCH 1
#endif

/* What a kernel can gather. One that can do less needs fewer registers. */
enum { GATHERS_SUM = NEED_SUM, GATHERS_DOT = NEED_SUM | NEED_DOT, GATHERS_ANY = NEED_DOT - 1 };

/* Kernels widen their elements to one of four types. I64 holds the bits of u64 too. */
NUMERIC gpucore_type reduce_wide_type(gpucore_type type)
{
    if (type_is_float(type))
        return type == GPUCORE_F64 ? GPUCORE_F64 : GPUCORE_F32;
    return type < GPUCORE_U32 ? GPUCORE_I32 : GPUCORE_I64;
}

/* The rows of one sum's table: its digits for positive terms, then any for negative terms. */
typedef struct table_shape {
    int lowest; /* the exponent of digit 0 */
    unsigned digits, signs;
} table_shape;

NUMERIC table_shape table_shape_of(gpucore_type wide, reduction_sum kind, bool dot)
{
    const int factors = dot || kind == SUM_SQUARES ? 2 : 1;
    /* Partial sums of f32 arrive as doubles, with zeros in their low bits and, for squares, either sign. */
    const bool doubles = wide == GPUCORE_F32;
    const int lowest = factors * type_lowest_exponent(wide) - (doubles ? 64 : 0);
    const table_shape shape = {lowest, (unsigned)(factors * type_highest_exponent(wide) - lowest + 127) / 32,
                               kind == SUM_PLAIN || (doubles && kind == SUM_SQUARES) ? 2U : 1U};
    return shape;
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

/* Shared memory: a padded_summary for each thread, then a state for each warp. */
typedef struct reduce_short_arguments {
    gpucore_faults *faults;
    unsigned *sightings; /* with offsets: SAW_* for each block */
    unsigned per_round;  /* the groups that a warp takes at a time, at most 32 */
    bool interleaved;    /* neighbouring groups are closer than a group's elements */
    gpucore_reduce_job job;
} reduce_short_arguments;

/* The extremes of one block's part of a group. */
typedef struct reduce_record {
    reduction_extreme min, max;
} reduce_record;

/*
 * A tile is `columns` neighbouring groups, which lanes walk side by side. The tiles' elements, end to end,
 * are cut into shares of equal length, one for each block.
 *
 * Shared memory: the table, a state for each finishing warp, then with reduce_tallies() a tally a thread.
 */
typedef struct reduce_long_arguments {
    gpucore_faults *faults;
    int64_t *slots;         /* zero; a ticket and a state for each group that blocks share */
    reduce_record *records; /* [block][whether the tile begins there][column] */
    unsigned *sightings;
    unsigned sighting_count;
    unsigned columns;
    size_t tiles, share;
    unsigned first_row[SUM_KINDS]; /* of each sum in the table; row 0 holds flags */
    unsigned rows;
    unsigned finishers;
    gpucore_signal signal; /* if there is one group */
    gpucore_reduce_job job;
} reduce_long_arguments;

typedef struct reduce_states_arguments {
    gpucore_faults *faults;
    gpucore_reduce_job job;
} reduce_states_arguments;

#endif
