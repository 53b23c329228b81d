/* What the host agrees on with the kernels that sum long groups in a table. */
#ifndef GPUCORE_CUDA_KERNELS_REDUCE_LONG_H
#define GPUCORE_CUDA_KERNELS_REDUCE_LONG_H

#include "cuda/kernels/reduce.h"

enum {
    TABLE_COLUMNS = 32, /* one for each lane, so that a warp's atomics never meet in a bank */
    TABLE_MARGIN = 3,   /* rows on either side, to which terms add nothing but zeros */
    F32_BANDS = 16,
    WHOLE_THREADS = 512,
    WHOLE_TICKET = 160 /* in a cache line of its own */
};

/*
 * A block's table has a row of counters for each word of a state, which sums the positive terms. The first
 * `signed_words` rows then come again, for the negative terms. It starts the block's shared memory.
 */
typedef struct table_layout {
    int origin[SUM_KINDS];        /* 32 * row + bit, where 2^0 of each sum lies */
    unsigned flag_row[SUM_KINDS]; /* 0 for a sum that is not needed */
    unsigned words, signed_words;
    unsigned columns, team; /* groups side by side, and the lanes of each */
    unsigned bytes;
} table_layout;

NUMERIC table_layout table_layout_of(const reduction_format *format, unsigned columns)
{
    /* Magnitudes and squares are never negative, but a square of f32 comes in two parts, and one may be. */
    const int signed_words =
        reduce_wide_type(format->type) == GPUCORE_F32 ? format->words : format->start[SUM_MAGNITUDES];
    const int rows = 2 * TABLE_MARGIN + format->words + signed_words;
    table_layout layout = {{0},
                           {0},
                           (unsigned)format->words,
                           (unsigned)signed_words,
                           columns,
                           TABLE_COLUMNS / columns,
                           (unsigned)rows * TABLE_COLUMNS * (unsigned)sizeof(uint32_t)};
    for (int i = 0; i < SUM_KINDS; i++) {
        const reduction_sum kind = (reduction_sum)i;
        const int row = TABLE_MARGIN + format->start[kind];
        layout.origin[kind] = 32 * (row + 1) - reduction_sum_format(format, kind).lowest;
        layout.flag_row[kind] = reduction_has(format, kind) ? (unsigned)row : 0;
    }
    return layout;
}

/* Plain sums of f32 have this after the table. */
NUMERIC unsigned band_bytes(const reduction_format *format, unsigned threads)
{
    const bool banded = reduce_wide_type(format->type) == GPUCORE_F32 && format->needs == NEED_SUM;
    return banded ? F32_BANDS * threads * (unsigned)sizeof(double) : 0;
}

/* One dense array, and for a dot a second that is aligned alike. Shared memory: the table, any bands, a
 * state. */
typedef struct whole_arguments {
    const char *x, *y;
    size_t count;
    reduce_output output; /* the first */
    int64_t *stored;      /* or the state to add to */
    unsigned needs;       /* of that state */
    int64_t *slot;        /* zero: a state, then a ticket at word WHOLE_TICKET */
    gpucore_signal signal;
} whole_arguments;

/* For more than one result. */
typedef struct whole_job_arguments {
    whole_arguments whole;
    gpucore_faults *faults;
    gpucore_reduce_job job;
} whole_job_arguments;

/*
 * A tile is table.columns neighbouring groups, which lanes walk side by side. If `per_tile` is set, that many
 * blocks take turns at the chunks of each tile. Else the tiles' elements, end to end, are cut into a share
 * of equal length for each block.
 */
typedef struct reduce_long_arguments {
    gpucore_faults *faults;
    int64_t *slots;           /* zero; a ticket and the states of each tile that blocks share */
    reduction_tally *records; /* of shared tiles: [block][whether the tile begins there][column] */
    unsigned *sightings;
    unsigned sighting_count;
    unsigned per_tile;
    size_t tiles, share; /* with `per_tile`, a share is 1 and a tile that long */
    table_layout table;
    unsigned states_at;  /* the byte of shared memory where each column has a state */
    unsigned tallies_at; /* likewise each thread a tally, with reduce_tallies() */
    bool prefetches;
    gpucore_signal signal; /* if there is one tile */
    gpucore_reduce_job job;
} reduce_long_arguments;

typedef struct reduce_states_arguments {
    gpucore_faults *faults;
    gpucore_reduce_job job;
} reduce_states_arguments;

#endif
