/*
 * What the scan kernels share with the host.
 *
 * `width` rows form a band, and are scanned side by side. The bands are laid end to end, so that a
 * position names a band and a column. A block takes a range of positions, one tile at a time.
 */
#ifndef GPUCORE_CUDA_KERNELS_SCAN_H
#define GPUCORE_CUDA_KERNELS_SCAN_H

#include "core/fault.h"
#include "core/jobs/scan.h"
#include "cuda/kernels/notices.h"

enum {
    SCAN_THREADS = 128,
    SCAN_RUN_BYTES = 256, /* of a tile, for each thread */
    SCAN_TILE_BYTES = SCAN_THREADS * SCAN_RUN_BYTES,
    SCAN_BAND_BYTES = 128,  /* the slots of one position of the widest band */
    SCAN_PARTIAL_BYTES = 32 /* the most that a thread's running total takes */
};

/* For extremes of one sequence of 8-bit or 16-bit elements. */
enum { SMALL_THREADS = 256, SMALL_TILE_BYTES = 32 << 10 };

/* An input or output. */
typedef struct scan_operand {
    gpucore_view view;
    unsigned size; /* of an element */
    bool packed; /* dense, with a band of one row, and aligned for loads of as many elements as fill 16 bytes
                    of slots */
    bool turned; /* transposed, with a band of one row */
} scan_operand;

typedef struct scan_arguments {
    scan_operand out, x;
    gpucore_op op;
    bool joined; /* there is just one sequence */
    bool exclusive;
    exact_format format; /* of a float sum; other totals have one word */
    unsigned width_log2;

    size_t first, end; /* the positions of this launch */
    /* Each `stretch` positions are shared by `parts` blocks, which take `chunk` each. */
    size_t stretch, chunk;
    unsigned parts;
    bool loads_early;         /* a block has one tile, which load_early() takes if it is whole */
    size_t prefetch_distance; /* in positions, or 0 */

    const void *carried; /* what the sequences start from, or NULL */
    void *carry;         /* receives their totals, or NULL */
    notice_board board;  /* has no notices if every block starts a sequence */
    gpucore_faults *faults;
    /* Shared memory holds the tile, a float sum's table, and from this offset on two exact totals for each
     * row of the band, and a running total for each row and warp and one for the start of the tile. */
    unsigned totals_offset;
} scan_arguments;

#endif
