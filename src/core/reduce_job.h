/* Turns views that are in reach into reduction jobs. Inline, as it is much of the cost of a small call. */
#ifndef GPUCORE_CORE_REDUCE_JOB_H
#define GPUCORE_CORE_REDUCE_JOB_H

#include "core/layout.h"
#include "core/reduce.h"

/* Leaves the data and the outputs to be filled in. */
NUMERIC void job_start(gpucore_reduce_job *job, const gpucore_reduction *reduction, reduce_stage stage)
{
    job->stage = stage;
    job->format = reduction->format;
    job->skip_nan = reduction->skip_nan && type_is_float(reduction->format.type);
    job->ddof = reduction->ddof;
    job->offsets = NULL;
    job->states = NULL;
    job->other_states = NULL;
    job->output_count = 0;
}

NUMERIC void job_set_outputs(gpucore_reduce_job *job, const gpucore_reduction *reduction,
                             const gpucore_operand *outputs)
{
    job->output_count = reduction->output_count;
    for (unsigned i = 0; i < reduction->output_count; i++) {
        const gpucore_view *out = &outputs[i].view;
        job->outputs[i] = (reduce_output){out->data, out->col_stride_bytes, out->type, reduction->ops[i]};
    }
}

NUMERIC reduce_strides grouped_strides(const gpucore_reduction *reduction, size_t start, size_t row_stride,
                                       size_t col_stride)
{
    if (reduction->axis == GPUCORE_PER_ROW)
        return (reduce_strides){start, row_stride, 0, col_stride};
    if (reduction->axis == GPUCORE_PER_COLUMN)
        return (reduce_strides){start, col_stride, 0, row_stride};
    if (reduction->channels > 1)
        return (reduce_strides){start, col_stride, row_stride, reduction->channels * col_stride};
    return (reduce_strides){start, 0, row_stride, col_stride};
}

NUMERIC reduce_strides view_strides(const gpucore_reduction *reduction, const gpucore_view *view)
{
    return grouped_strides(reduction, (uintptr_t)view->data, view->row_stride_bytes, view->col_stride_bytes);
}

NUMERIC void swap_sizes(size_t *a, size_t *b)
{
    const size_t first = *a;
    *a = *b;
    *b = first;
}

/* Makes the runs follow memory if their order is free, and joins them if they are evenly spaced. */
NUMERIC void job_lengthen_runs(gpucore_reduce_job *job)
{
    if (job->length == 1 || (!job->offsets && job->x.run != 0 && job->x.run < job->x.step)) {
        swap_sizes(&job->runs, &job->length);
        swap_sizes(&job->x.run, &job->x.step);
        swap_sizes(&job->y.run, &job->y.step);
        swap_sizes(&job->position.run, &job->position.step);
    }
    const bool positions_allow =
        !(job->format.needs & NEED_POSITION) || job->position.run == job->length * job->position.step;
    if (positions_allow && job->x.run == job->length * job->x.step &&
        job->y.run == job->length * job->y.step) {
        job->length *= job->runs;
        job->runs = 1;
    }
}

/* Describes a window of x and y. Offsets, if any, must be set before. */
NUMERIC void job_set_data(gpucore_reduce_job *job, const gpucore_reduction *reduction, const gpucore_view *x,
                          const gpucore_view *y, reduce_place place)
{
    job->groups = reduction_groups(reduction, x);
    job->x = view_strides(reduction, x);
    job->y = view_strides(reduction, reduction->format.needs & NEED_DOT ? y : x);
    job->runs = 1;
    if (reduction->axis != GPUCORE_WHOLE) {
        const bool per_row = reduction->axis == GPUCORE_PER_ROW;
        job->length = per_row ? x->cols : x->rows;
        job->position = (reduce_strides){per_row ? place.col : place.row, 0, 0, 1};
        return;
    }
    job->position = grouped_strides(reduction, place.row * place.cols + place.col, place.cols, 1);
    job->length = reduction->channels > 1 ? x->cols / reduction->channels : x->cols;
    if (view_is_empty(x)) {
        job->length = 0;
    } else if (x->rows > 1) {
        job->runs = x->rows;
        job_lengthen_runs(job);
    }
}

/* Reduces a window that holds its groups whole, straight to their outputs. */
NUMERIC gpucore_status reduce_in_reach(gpucore_lane *lane, const gpucore_reduction *reduction,
                                       const gpucore_operand *operands, reduce_place place)
{
    const gpucore_view *offsets = &operands[REDUCE_OFFSETS].view;
    gpucore_reduce_job job;
    job_start(&job, reduction, REDUCE_ALL);
    job.offsets = offsets->data;
    job.offsets_stride = offsets->col_stride_bytes;
    job.offsets_type = offsets->type;
    job_set_data(&job, reduction, &operands[REDUCE_X].view, &operands[REDUCE_Y].view, place);
    job_set_outputs(&job, reduction, operands + REDUCE_OUTPUTS);
    if (job.offsets)
        job.groups = offsets->cols - 1;
    return job.groups ? lane->backend->reduce(lane, &job) : GPUCORE_OK;
}

/* The same for operands that the lane cannot reach, or that are better shared among processors. */
gpucore_status gpucore_reduce_in_pieces(gpucore_call *call, const gpucore_reduction *reduction,
                                        const gpucore_operand *operands);

#endif
