/* What the host agrees on with the kernels that sum long groups in a table. */
#ifndef GPUCORE_CUDA_KERNELS_REDUCE_LONG_H
#define GPUCORE_CUDA_KERNELS_REDUCE_LONG_H

#include "cuda/kernels/reduce.h"

enum {
    SLICE_LANES = 32, /* so that a warp's atomics never meet in a bank */
    F32_BANDS = 16,
    COUNTER_ROWS = 128, /* for products of bf16 */
    WHOLE_THREADS = 512,
    WHOLE_TURN_BYTES = WHOLE_THREADS * STREAM_BATCH_BYTES,
    WHOLE_TICKET = 160 /* in a cache line of its own */
};

/* A crew is the warps that take a chunk together. */
typedef struct crew_shape {
    unsigned lanes;         /* a power of two */
    unsigned columns, team; /* groups side by side, and the lanes of each */
} crew_shape;

NUMERIC crew_shape crew_shape_of(size_t lanes, size_t columns)
{
    const crew_shape crew = {(unsigned)lanes, (unsigned)columns, (unsigned)(lanes / columns)};
    return crew;
}

/*
 * A block's table starts its shared memory. It has a row for each word of a state's sums, and in each row a
 * counter for each lane of a crew. Each of its warps has its own slice.
 */
typedef struct table_layout {
    int origin[SUM_KINDS];        /* 32 * row + bit, where 2^0 of each sum lies */
    unsigned flag_row[SUM_KINDS]; /* 0 for a sum that is not needed */
    unsigned
        margin; /* rows before the first sum, to which terms add just zeros, as to the one after the last */
    unsigned words; /* of a state */
    crew_shape crew;
    unsigned slice_counters, bytes;
} table_layout;

NUMERIC table_layout table_layout_of(const reduction_format *format, crew_shape crew)
{
    /* Widened to f32, an f16 of zero has an exponent far below its own format, and its square twice as far.
     */
    const bool has_counters = format->type == GPUCORE_BF16 && crew.lanes == SLICE_LANES &&
                              format->needs & (NEED_DOT | NEED_SQUARES) && !(format->needs & NEED_MAGNITUDES);
    const int margin = has_counters ? COUNTER_ROWS : format->type == GPUCORE_F16 ? 7 : 1;
    const unsigned rows = (unsigned)(margin + format->words - TALLY_WORDS + 1);
    table_layout layout = {{0},
                           {0},
                           (unsigned)margin,
                           (unsigned)format->words,
                           crew,
                           rows * SLICE_LANES,
                           rows * crew.lanes * (unsigned)sizeof(uint32_t)};
    for (int i = 0; i < SUM_KINDS; i++) {
        const reduction_sum kind = (reduction_sum)i;
        const int row = margin + format->start[kind] - TALLY_WORDS;
        layout.origin[kind] = 32 * (row + 1) - reduction_sum_format(format, kind).lowest;
        layout.flag_row[kind] = reduction_has(format, kind) ? (unsigned)row : 0;
    }
    return layout;
}

/* Kernels that sum f32 in bands have this after the table. */
NUMERIC unsigned band_bytes(unsigned threads)
{
    return F32_BANDS * threads * (unsigned)sizeof(double);
}

/* One dense array, and for a dot a second that is aligned alike. Shared memory: the table, any bands, a
 * state. */
typedef struct whole_arguments {
    const char *x, *y;
    size_t count;
    reduce_output output;              /* the first */
    int64_t *stored;                   /* or the state to add to */
    unsigned needs;                    /* of the job, which may be less than the kernel can gather */
    int64_t *slot;                     /* zero: a state, then a ticket at word WHOLE_TICKET */
    unsigned deal_bits;                /* the blocks are dealt 2^deal_bits neighbouring chunks at a time */
    unsigned early_lines, early_turns; /* to prefetch, and to spread them over */
    gpucore_faults *faults;
    gpucore_signal signal;
} whole_arguments;

/* For more than one result. */
typedef struct whole_job_arguments {
    whole_arguments whole;
    gpucore_reduce_job job;
} whole_job_arguments;

/*
 * A tile is table.crew.columns neighbouring groups, which a crew walks side by side. If `per_tile` is set,
 * that many blocks take turns at the chunks of each tile. Else the tiles' elements, end to end, are cut into
 * a share of equal length for each block.
 *
 * Groups of many short runs are folded: `job` then has a column for each place in a run, and the columns of a
 * group add to the same digits of the table.
 */
typedef struct reduce_long_arguments {
    gpucore_faults *faults;
    int64_t *slots;           /* zero; a ticket and the states of each tile that blocks share */
    reduction_tally *records; /* of shared tiles: [block][whether the tile begins there][column] */
    segment_list list;
    unsigned per_tile;
    size_t tiles, share; /* with `per_tile`, a share is 1 and a tile that long; see share_of() */
    table_layout table;
    crew_shape walk;      /* that of the table, unless the job is folded */
    unsigned strips;      /* of a folded job's one tile: its columns, cut to the width of the walk; else 1 */
    size_t groups, count; /* before any folding: the results, and the elements of each */
    unsigned states_at;   /* the byte of shared memory where each column has a state */
    unsigned tallies_at;  /* likewise each thread a tally, with reduce_tallies() */
    struct {
        size_t elements, x, y;
    } jump; /* from a crew's chunk to its next, in elements and in bytes; as arguments they take no registers
             */
    bool has_short_strides; /* a team's turn spans under 4 GiB */
    bool prefetches;
    bool abreast;          /* the warps wait for each other after each chunk */
    gpucore_signal signal; /* if there is one tile */
    gpucore_reduce_job job;
} reduce_long_arguments;

typedef struct reduce_states_arguments {
    gpucore_faults *faults;
    unsigned per_turn; /* groups that a block takes at a time; to be finished, they come to shared memory */
    gpucore_reduce_job job;
} reduce_states_arguments;

#endif
