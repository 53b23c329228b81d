/* What the filter kernels and their launches share. */
#ifndef GPUCORE_CUDA_KERNELS_FILTER_H
#define GPUCORE_CUDA_KERNELS_FILTER_H

#include "core/jobs/filter.h"

/*
 * A block makes one tile of out, and a thread one or two patches of the tile. For small taps a patch is
 * PATCH_ROWS lines of PATCH_LINE_BYTES; in the general kernel it is STRIP_ROWS elements of one column.
 */
enum {
    FILTER_THREADS = 256,
    SMALL_SIDE = 5,
    PATCH_ROWS = 4,
    STRIP_ROWS = 8,
    CHUNK_BYTES = 16,
    SMALL_TILE_BYTES = 16 << 10,
    RECIPROCAL_BITS = 20
};

#define PATCH_LINE_BYTES(element_size) ((element_size) < 4 ? 8U : 16U)

/* A byte moved to bits 16 to 23 of a float is that byte times 2^-133, with no conversion. Taps are scaled up
 * to bring the sums back among the normal numbers. */
#define BYTE_TAP_SCALE 0x1p100
#define BYTE_SUM_UNIT 0x1p-33F

/* For numbers below 2^12 whose product with `value` is below 2^RECIPROCAL_BITS. */
typedef struct filter_divisor {
    unsigned value, reciprocal;
} filter_divisor;

/* The tiles down or across out. */
typedef struct filter_side {
    unsigned length, last_length; /* in elements */
    unsigned tiles;
    unsigned inner_tiles; /* from the second on: all that these hold lies well inside x */
    unsigned ahead;       /* by how many elements the tile that a block prefetches lies beyond its own */
} filter_side;

/* Shared memory holds the tile of x with its halo, and then a room for results or for exact sums. */
typedef struct filter_tiling {
    filter_side down, across;
    filter_divisor patches_across;
    filter_divisor held_chunks, result_chunks; /* in a row */
    unsigned chunk_rows;                       /* that the block loads at a time */
    unsigned held_pitch, result_pitch;         /* in bytes */
    unsigned held_bytes, room_bytes;
} filter_tiling;

/* Small taps amid zeros, in the forms that the patches take. */
typedef struct small_taps {
    double doubles[SMALL_SIDE][SMALL_SIDE];
    float floats[SMALL_SIDE][SMALL_SIDE];
    int32_t wholes[SMALL_SIDE][SMALL_SIDE]; /* times 2^shift */

    /* Integers of one size share their code: bytes are made unsigned and the others signed by flipping their
     * top bits, sums start at what makes up for that, and results are flipped back. */
    uint32_t flip;
    float byte_start;
    float byte_margin;      /* a float sum this near a whole number rounds as the exact one does */
    int64_t whole_start[2]; /* for the low and the high word of an element; with a half, for rounding */
    unsigned shift;
    uint32_t whole_error; /* of a sum, from the rounding of the taps */

    float float_error; /* the same for data of magnitude 1 */
    float twice_gain;
    float chain_error;   /* of a sum in doubles, in units of 2^-24 times twice the gain */
    int exact_exponents; /* such sums of floats are exact if their exponents differ by no more than this */
    bool prefers_floats; /* the card's FP64 is slow, and `floats` are the taps exactly */

    unsigned side; /* 3 or SMALL_SIDE */
} small_taps;

/* Arguments lie in constant memory, of which each launch has its own copy. */
typedef struct filter_arguments {
    gpucore_filter_job job;
    filter_tiling tiling;
    small_taps small;
    bool fp64_is_slow;
} filter_arguments;

#endif
