/* The arguments of the element-by-element kernels. C11 and CUDA. */
#ifndef GPUCORE_CUDA_KERNELS_MAP_H
#define GPUCORE_CUDA_KERNELS_MAP_H

#include "numeric/elementwise.h"

/* A thread takes one pack: as many elements as PACK_BYTES hold of the widest type. */
enum { MAP_THREADS = 256, PACK_BYTES = 16, STRIP_PACKS = 8 };

/* How threads are dealt their packs. */
typedef enum map_walk {
    WALK_ALIGNED,    /* one row, in which every view is dense and starts a pack, or is a scalar */
    WALK_ROWS,       /* packs start where the output is aligned, and end with their row */
    WALK_SHORT_ROWS, /* packs run on from one row to the next */
    WALK_SPREAD      /* for an output with gaps: the lanes of a warp take its elements in turn */
} map_walk;

typedef struct map_arguments {
    gpucore_view out;
    gpucore_view in[ELEMENT_MAX_INPUTS];
    element_op op;
    map_walk walk;
    /* Threads go down a band of 2^band_shift rows, STRIP_PACKS packs wide, before they go across. */
    unsigned band_shift;
    size_t width;      /* packs in a row; elements for WALK_SHORT_ROWS */
    size_t reciprocal; /* SIZE_MAX / width */
} map_arguments;

/* A block transposes a square of this many elements a side. */
#define TRANSPOSE_SIDE(size) ((size) == 1 ? 128U : (size) == 8 ? 32U : 64U)

typedef struct transpose_arguments {
    gpucore_view out;
    gpucore_view turned; /* the input, transposed, so that its rows follow memory too */
    unsigned tiles_across;
} transpose_arguments;

#endif
