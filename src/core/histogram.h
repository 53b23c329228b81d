/*
 * Histograms as partial, merge and finish.
 *
 * A plan describes a state (see core/jobs/histogram.h) that is the same on every backend, and empty when
 * all its bytes are zero. Everything here but the sizes runs between gpucore_call_begin() and
 * gpucore_call_end(), or on a lane that such a call holds.
 */
#ifndef GPUCORE_CORE_HISTOGRAM_H
#define GPUCORE_CORE_HISTOGRAM_H

#include "core/call.h"
#include "core/jobs/histogram.h"

typedef struct histogram_plan {
    bin_rule rules[2];        /* the second has BINS_NONE for one dimension */
    gpucore_type weight_type; /* GPUCORE_NONE for counts */
    gpucore_axis axis;
    size_t groups; /* the rows or columns along `axis`, or else the channels, or 1 */
} histogram_plan;

/* The operands of a histogram call, in this order. Those that do not apply are zeroed. */
enum {
    HISTOGRAM_X,
    HISTOGRAM_Y,
    HISTOGRAM_WEIGHTS, /* the first three have one shape */
    HISTOGRAM_X_EDGES,
    HISTOGRAM_Y_EDGES,
    HISTOGRAM_OUT,     /* shaped as histogram_output describes */
    HISTOGRAM_OUTSIDE, /* groups x 3 */
    HISTOGRAM_OPERANDS
};

static inline uint32_t plan_bins(const histogram_plan *plan)
{
    return plan->rules[0].bins * (plan->rules[1].kind == BINS_NONE ? 1 : plan->rules[1].bins);
}

/* The plan's whole state at `words`, for a plan of fewer than 2^31 cells: groups * (bins + 3). */
histogram_state gpucore_histogram_state(const histogram_plan *plan, void *words);

/* The speed to pass to gpucore_call_begin(). */
float gpucore_histogram_cpu_speed(const histogram_plan *plan);

/* Checks the limits of even bins, and given edges that lie in host memory. Then brings given edges in reach
 * and points the plan's rules at them. The kernels check edges that only the lane can read. */
gpucore_status gpucore_histogram_take_edges(gpucore_call *call, histogram_plan *plan,
                                            gpucore_operand *operands);

/* Adds the first three operands, of any size and from anywhere, to a state in reach of call->lane. */
gpucore_status gpucore_histogram_add(gpucore_call *call, const histogram_plan *plan,
                                     const gpucore_operand *operands, const histogram_state *state);

/* Adds the words at `from` to a state of the same shape. Merged states of equal value have equal bytes. */
gpucore_status gpucore_histogram_merge(gpucore_lane *lane, const histogram_state *into, const void *from);

/* Rounds a state into the last two operands, and leaves its value as it was. */
gpucore_status gpucore_histogram_finish(gpucore_call *call, const histogram_plan *plan,
                                        gpucore_operand *operands, const histogram_state *state);

/* A whole call, from its beginning to its end, in bounded scratch. It adds to an output of ACCESS_UPDATE. */
gpucore_status gpucore_histogram_run(gpucore_queue *queue, const histogram_plan *plan,
                                     gpucore_operand *operands);

/* Likewise: writes the edges of the first rule to the `out` operand. */
gpucore_status gpucore_histogram_run_edges(gpucore_queue *queue, const histogram_plan *plan,
                                           gpucore_operand *operands);

#endif
