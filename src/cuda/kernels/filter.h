/* What the filter kernels and their launches share. */
#ifndef GPUCORE_CUDA_KERNELS_FILTER_H
#define GPUCORE_CUDA_KERNELS_FILTER_H

#include "core/jobs/filter.h"

/* A block makes one tile of out. */
enum {
    FILTER_THREADS = 256,
    ANY_TILE_ROWS = 32,
    ANY_TILE_COLS = 64,
    FLOAT_TILE_ROWS = 32,
    FLOAT_TILE_COLS = 128,
    SHORT_TILE_ROWS = 64,
    BYTE_TILE_ROWS = 64,
    BYTE_TILE_COLS = 256,
    SMALL_SIDE = 5
};

/* A byte moved to bits 16 to 23 of a float is that byte times 2^-133, with no conversion. Taps are scaled up
 * to bring the sums back among the normal numbers. */
#define BYTE_TAP_SCALE 0x1p100
#define BYTE_SUM_UNIT 0x1p-33F

/* Arguments lie in constant memory, of which each launch has its own copy. */
typedef struct filter_arguments {
    gpucore_filter_job job;
    unsigned tiles_across;
    /* For the kernels of one size: the taps amid zeros. */
    double square[SMALL_SIDE][SMALL_SIDE];
    float byte_square[SMALL_SIDE][SMALL_SIDE];
    float byte_margin;   /* a float sum this near a whole number rounds as the exact one does */
    double float_error;  /* of a sum in doubles, for data of magnitude 1 */
    int exact_exponents; /* sums of floats whose exponents differ by no more than this are exact */
} filter_arguments;

#endif
