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

enum {
    SCAN_THREADS = 256,
    SCAN_RUN_BYTES = 128, /* of a tile, for each thread */
    SCAN_TILE_BYTES = SCAN_THREADS * SCAN_RUN_BYTES
};

typedef struct scan_arguments {
    gpucore_scan_job job; /* its carry receives totals, and `carried` stands in for `resumes` */
    const void *carried;  /* what the sequences start from, or NULL */
    void *notices;        /* for look-back, or NULL if every block starts a sequence */
    gpucore_faults *faults;
    size_t first, end; /* the positions of this launch */
    /* Each `stretch` positions are shared by `parts` blocks, which take `chunk` each. */
    size_t stretch, chunk;
    unsigned parts;
    unsigned width_log2;
    unsigned blocks_ahead; /* how far ahead to prefetch, or 0 */
} scan_arguments;

/* A tile holds each element in a slot, which fits both the input and the result. Integers on their way to a
 * float need the wider arithmetic that goes with wide slots. */
NUMERIC size_t scan_slot_bytes(const gpucore_scan_job *job)
{
    const bool converts = type_is_float(job->out.type) != type_is_float(job->x.type);
    return converts || type_size(job->x.type) == 8 || type_size(job->out.type) == 8 ? 8 : 4;
}

/* The table in which a float kernel adds up a tile: for each word of the exact sum, two rows of 32-bit
 * counters, with a column for each sequence of the widest band. */
NUMERIC size_t scan_table_bytes(const gpucore_scan_job *job)
{
    return scan_sums_floats(job) ? scan_carry_bytes(job) * (SCAN_RUN_BYTES / scan_slot_bytes(job)) : 0;
}

enum { SCAN_PARTIAL_BYTES = 32 }; /* the most that a thread's running total takes */

/* The tile, the table, two exact totals a sequence, and a running total a sequence for each warp and one
 * for the start of the tile. */
NUMERIC size_t scan_shared_bytes(const gpucore_scan_job *job, size_t width)
{
    return SCAN_TILE_BYTES + scan_table_bytes(job) +
           width * (2 * scan_carry_bytes(job) + (SCAN_THREADS / 32 + 1) * SCAN_PARTIAL_BYTES);
}

#endif
