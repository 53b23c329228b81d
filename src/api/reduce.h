/* The argument checks of reductions, which accumulators share. */
#ifndef GPUCORE_API_REDUCE_H
#define GPUCORE_API_REDUCE_H

#include "api/check.h"
#include "core/reduce.h"

/* Checks the options, which may be NULL, and copies all but the offsets to `reduction`. */
gpucore_status gpucore_check_reduce_options(gpucore_reduction *reduction,
                                            const gpucore_reduce_options *options);

/* Checks x against the grouping. A `y` that is not NULL must match x, and is given its shape. */
gpucore_status gpucore_check_reduce_data(const gpucore_reduction *reduction, const gpucore_view *x,
                                         gpucore_view *y);

gpucore_status gpucore_check_reduce_op(const char *name, gpucore_op op);

/* Checks that `out` can hold `groups` results of `op` on elements of `type`, and turns it into a row. */
gpucore_status gpucore_check_reduce_output(const char *name, gpucore_view *out, gpucore_op op,
                                           gpucore_type type, size_t groups);

#endif
