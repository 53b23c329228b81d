/* The job of copying, converting or combining views element by element. */
#ifndef GPUCORE_CORE_JOBS_MAP_H
#define GPUCORE_CORE_JOBS_MAP_H

#include "core/backend.h"
#include "core/layout.h"
#include "numeric/elementwise.h"

/*
 * out = op(in...), for views of one shape and any strides. The inputs have one type, and each is apart
 * from `out` or coincides with it. `out` has that type too, or is bytes for a comparison, or has any type
 * for a copy.
 */
typedef struct gpucore_map_job {
    element_op op;
    gpucore_view out;
    gpucore_view in[ELEMENT_MAX_INPUTS]; /* element_op_inputs() of them */
    bool past_caches;                    /* a hint that the CPU will not soon read `out` */
    bool releases_input;                 /* a hint that a device will next write the input */
} gpucore_map_job;

/* Copies or converts `x` to `out`, of the same shape, both in the lane's reach. */
static inline gpucore_status map_copy_on(gpucore_lane *lane, const gpucore_view *out, const gpucore_view *x)
{
    const gpucore_map_job job = {.op = ELEMENT_COPY, .out = *out, .in = {*x}};
    return lane->backend->map(lane, &job);
}

/* The same work with rows that follow the memory of `out`, and as one row if every view allows it. */
static inline gpucore_map_job map_job_in_memory_order(const gpucore_map_job *job)
{
    const size_t inputs = element_op_inputs(job->op);
    const bool turn = view_is_column_major(&job->out);
    gpucore_map_job ordered = {.op = job->op, .out = turn ? view_transposed(job->out) : job->out};
    bool flat = view_can_flatten(&ordered.out);
    for (size_t i = 0; i < inputs; i++) {
        ordered.in[i] = turn ? view_transposed(job->in[i]) : job->in[i];
        flat = flat && view_can_flatten(&ordered.in[i]);
    }
    if (flat) {
        ordered.out = view_flattened(ordered.out);
        for (size_t i = 0; i < inputs; i++)
            ordered.in[i] = view_flattened(ordered.in[i]);
    }
    return ordered;
}

/* The job moves bits and computes nothing. */
static inline bool map_job_is_plain_copy(const gpucore_map_job *job)
{
    return job->op == ELEMENT_COPY && job->out.type == job->in[0].type;
}

#endif
