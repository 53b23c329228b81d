/* What the selection kernel shares with the host. */
#ifndef GPUCORE_CUDA_KERNELS_SELECT_H
#define GPUCORE_CUDA_KERNELS_SELECT_H

#include "core/jobs/select.h"
#include "cuda/kernels/notices.h"

enum {
    SELECT_THREADS = 224, /* a tile of the largest elements then fits 64 KiB of shared memory */
    SELECT_TILE = SELECT_THREADS * 32,
    SELECT_BAND_THREADS = 128
};

/* The bytes from row to row of a warp's 32 x 32 elements in shared memory, which spread them over the banks.
 */
#define SELECT_SQUARE_PITCH(size) (32 * (size) + ((size) == 8 ? 8 : 4))

typedef struct select_arguments {
    gpucore_select_job job;
    size_t first;       /* the row-major position of this launch's first tile */
    notice_board board; /* has no notices with one block */
    gpucore_faults *faults;
    size_t prefetch_distance; /* how far ahead to fetch a dense mask, or 0 */
    bool votes;               /* the mask is pinned, and not in aligned packs */
} select_arguments;

#endif
