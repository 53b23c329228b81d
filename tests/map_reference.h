/* What element-by-element calls should give, from MPFR and plain integer arithmetic, and inputs on which
 * a second rounding would show. */
#ifndef TESTS_MAP_REFERENCE_H
#define TESTS_MAP_REFERENCE_H

#include "support/harness.h"

/* These stand for gpucore_copy and gpucore_fma beside the operations of gpucore_map. */
#define COPY ((gpucore_op)1)
#define FMA ((gpucore_op)2)

typedef struct map_case {
    gpucore_op op;
    gpucore_view in[3]; /* those that the operation does not take are zeroed */
} map_case;

/* The dense result. Inputs are in host memory, and may have one row or column. */
gpucore_view reference_map(const map_case *call, gpucore_type type, size_t rows, size_t cols);

/* Makes the public call. */
gpucore_status run_map(gpucore_queue *queue, gpucore_view out, const map_case *call);

/* Places the inputs and an output, at `where` or each at random if that is NULL, and checks the call. */
void check_map(gpucore_queue *queue, const map_case *call, gpucore_view expected,
               const test_placement *where);

/* A row of values with few bits set or clear, next to the ties and the limits of every type. */
gpucore_view values_near_ties(gpucore_type type, size_t count);

/* A row of every bit pattern of an 8- or 16-bit type. */
gpucore_view every_value(gpucore_type type);

#endif
