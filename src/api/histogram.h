/* The argument checks of histograms, for whole calls and accumulators alike. Each fills in its operands. */
#ifndef GPUCORE_API_HISTOGRAM_H
#define GPUCORE_API_HISTOGRAM_H

#include "core/histogram.h"

/* Makes rule `dimension` of the plan, for `count` bins of data of a valid type. A second rule must follow
 * the first. The values of limits and edges are left to gpucore_histogram_take_edges(). */
gpucore_status gpucore_check_bins(const char *name, const gpucore_bins *bins, size_t count, gpucore_type type,
                                  unsigned dimension, histogram_plan *plan, gpucore_operand *operands);

/* Checks x, y (NULL for one dimension) and the weights, which may be a zeroed view. */
gpucore_status gpucore_check_histogram_inputs(const gpucore_view *x, const gpucore_view *y,
                                              const gpucore_view *weights, gpucore_operand *operands);

/* Sets the plan's axis and groups for a checked x. */
gpucore_status gpucore_check_histogram_groups(const gpucore_view *x, gpucore_axis axis, size_t channels,
                                              histogram_plan *plan);

/* Checks the results against a complete plan and the other operands. `outside` may be a zeroed view. */
gpucore_status gpucore_check_histogram_outputs(const gpucore_view *out, const gpucore_view *outside,
                                               bool accumulate, const histogram_plan *plan,
                                               gpucore_operand *operands);

#endif
