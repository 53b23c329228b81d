/* Reductions, from checked arguments to jobs. */
#ifndef GPUCORE_CORE_REDUCE_H
#define GPUCORE_CORE_REDUCE_H

#include "core/call.h"
#include "core/jobs/reduce.h"

/* The order of a reduction's operands. y has the shape of x; offsets and outputs are rows. */
enum { REDUCE_X, REDUCE_Y, REDUCE_OFFSETS, REDUCE_OUTPUTS };

typedef struct gpucore_reduction {
    reduction_format format;
    gpucore_axis axis;
    size_t channels;
    bool skip_nan;
    unsigned ddof;
    unsigned output_count;
    const gpucore_op *ops; /* one for each output */
} gpucore_reduction;

/* The number of results without offsets. */
static inline size_t reduction_groups(const gpucore_reduction *reduction, const gpucore_view *x)
{
    if (reduction->axis != GPUCORE_WHOLE)
        return reduction->axis == GPUCORE_PER_ROW ? x->rows : x->cols;
    return max_size(reduction->channels, 1);
}

/* For gpucore_call_begin(). */
static inline float reduction_cpu_speed(const gpucore_reduction *reduction)
{
    return reduction->format.needs & NEED_SQUARES ? 12 : 25;
}

/* A whole call, from its beginning to its end. */
gpucore_status gpucore_reduction_run(gpucore_queue *queue, const gpucore_reduction *reduction,
                                     gpucore_operand *operands);

/* The same for a queue without GPUs. False leaves the call to gpucore_reduction_run(). */
bool gpucore_reduction_try_few(gpucore_queue *queue, const gpucore_few_job *job);

/* ---- Partial, merge and finish. The states, one for each group, are in the lane's reach. ---- */

/* Where a window lies in x, which has `cols` columns. It decides positions alone. */
typedef struct reduce_place {
    size_t row, col, cols;
} reduce_place;

/* Adds a window of x and y, which may be anywhere and of any size. Offsets play no part. */
gpucore_status gpucore_reduction_add(gpucore_call *call, const gpucore_reduction *reduction,
                                     const gpucore_operand *window, reduce_place place, int64_t *states);

gpucore_status gpucore_reduction_merge(gpucore_lane *lane, const gpucore_reduction *reduction, size_t groups,
                                       int64_t *into, const int64_t *from);

/* Writes `outputs`, which may be anywhere, and have an element for each state. */
gpucore_status gpucore_reduction_finish(gpucore_call *call, const gpucore_reduction *reduction,
                                        int64_t *states, const gpucore_operand *outputs);

#endif
