/* Look-up in a table, as a backend receives it. C11 and CUDA. */
#ifndef GPUCORE_CORE_JOBS_LOOKUP_H
#define GPUCORE_CORE_JOBS_LOOKUP_H

#include "core/layout.h"

/* An index out of range gives zero bits and raises FAULT_INDEX. */
typedef struct gpucore_lookup_job {
    gpucore_view out, indices; /* of one shape and not empty */
    /* A row of out's type, no longer than the index type can reach. An index is thus in range if its bits,
     * read as unsigned, are below the length. */
    gpucore_view table;
} gpucore_lookup_job;

#endif
