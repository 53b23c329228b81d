/* What the look-up kernel shares with the host. */
#ifndef GPUCORE_CUDA_KERNELS_LOOKUP_H
#define GPUCORE_CUDA_KERNELS_LOOKUP_H

#include "core/fault.h"
#include "core/jobs/lookup.h"

enum {
    LOOKUP_THREADS = 512,
    LOOKUP_PACKET_BYTES = 16,
    LOOKUP_SHORT_INDEX_BYTES = 2 /* packets of these need not be aligned, and may share a table */
};

typedef struct lookup_arguments {
    gpucore_lookup_job job;
    gpucore_faults *faults;
    bool packed; /* each column of `out` and `indices` stands for a packet of adjacent elements */
    bool shares; /* packets read a copy of the table, which is of bytes, in shared memory */
} lookup_arguments;

/* The elements in a packet. */
NUMERIC size_t lookup_packet_length(size_t index_bytes, size_t value_bytes)
{
    return LOOKUP_PACKET_BYTES / max_size(index_bytes, value_bytes);
}

#endif
