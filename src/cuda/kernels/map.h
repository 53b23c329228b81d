/* The arguments of the element-by-element kernels. C11 and CUDA. */
#ifndef GPUCORE_CUDA_KERNELS_MAP_H
#define GPUCORE_CUDA_KERNELS_MAP_H

#include "core/fault.h"
#include "numeric/elementwise.h"

/* A thread takes one pack: as many elements as PACK_BYTES hold of the widest type. */
enum { MAP_THREADS = 256, PACK_BYTES = 16, STRIP_PACKS = 8, SECTOR_BYTES = 32 };

/* How threads are dealt their packs. */
typedef enum map_walk {
    WALK_ALIGNED,     /* one row, in which every view is dense and starts a pack, or is a scalar */
    WALK_ROWS,        /* packs start where the output is aligned, and end with their row */
    WALK_ACROSS_ROWS, /* the same, but packs run on from one row to the next */
    WALK_SPREAD,      /* for an output with gaps: the lanes of a warp take its elements in turn */
    WALK_TILES        /* packs go down the output's columns, and turn in shared memory */
} map_walk;

/* The rows of a tile, for inputs of this size. */
#define MAP_TILE_ROWS(size) ((size) == 1 ? 128U : (size) == 8 ? 32U : 64U)

/* A block writes whole sectors of each row of the output, so that its part of a row starts up to a sector
 * early. In shared memory, elements have the alignment that they will have in the output. */
typedef struct map_tile {
    unsigned packs_log2; /* how many times PACK_BYTES it writes of a row */
    unsigned early; /* the bytes before them that it computes too: SECTOR_BYTES, or 0 if rows are aligned */
    unsigned cols;  /* all that it computes */
    unsigned turns; /* packs for each thread */
    unsigned pitch; /* in shared memory */
    unsigned pad;   /* after as many rows as PACK_BYTES hold elements, against bank conflicts */
} map_tile;

typedef struct map_arguments {
    gpucore_view out;
    gpucore_view in[ELEMENT_MAX_INPUTS]; /* transposed for WALK_TILES */
    element_op op;
    map_walk walk;
    bool starts_packs; /* the walk is WALK_ACROSS_ROWS, and the output is dense and aligned */
    /* Threads go down a band of 2^band_shift rows, STRIP_PACKS packs wide, before they go across. */
    unsigned band_shift;
    size_t width;      /* packs in a row; elements for WALK_ACROSS_ROWS, and tiles for WALK_TILES */
    size_t reciprocal; /* SIZE_MAX / width */
    map_tile tile;
    gpucore_view table; /* if given, a copy takes its input as indices into this */
    gpucore_faults *faults;
} map_arguments;

#endif
