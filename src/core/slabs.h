/*
 * For work that takes elements in row-major order. Read so, a transposed view would cost a cache line for
 * each element. It is therefore cut into slabs of whole rows, which pass through a row-major buffer by way of
 * the transposing copy.
 */
#ifndef GPUCORE_CORE_SLABS_H
#define GPUCORE_CORE_SLABS_H

#include "core/call.h"

enum { SLAB_OPERANDS = 2, SLAB_CARRY_BYTES = 1024 };

typedef struct gpucore_slab {
    gpucore_view views[SLAB_OPERANDS];
    const void *carried; /* what the slab before left; NULL in the first */
    void *carry;         /* SLAB_CARRY_BYTES for the slab after; NULL in the last */
} gpucore_slab;

typedef gpucore_status gpucore_slab_step(const void *context, gpucore_lane *lane, const gpucore_slab *slab);

/* Runs the step, in order, on slabs of two operands that have one shape and are in reach. If a buffer would
 * not pay, or there is no room for one, they form a single slab as they lie. On a GPU, the step itself
 * turns transposed inputs of up to `turnable_cols` columns. */
gpucore_status gpucore_call_slabs(gpucore_call *call, const gpucore_operand *operands, size_t turnable_cols,
                                  gpucore_slab_step *step, const void *context);

#endif
