/* A reduction as the backends see it. C11 and CUDA. */
#ifndef GPUCORE_CORE_JOBS_REDUCE_H
#define GPUCORE_CORE_JOBS_REDUCE_H

#include "core/fault.h"
#include "numeric/reduction.h"

typedef enum reduce_stage {
    REDUCE_ALL,    /* from x to the outputs */
    REDUCE_ADD,    /* from x into the states; never with offsets */
    REDUCE_MERGE,  /* from the other states into the states */
    REDUCE_FINISH, /* from the states to the outputs */
    REDUCE_PREPARE /* on a GPU: does nothing, but takes all that jobs with this format and layout may need */
} reduce_stage;

/* Element i of run r of group g lies at start + g * group + r * run + i * step. */
typedef struct reduce_strides {
    size_t start, group, run, step;
} reduce_strides;

NUMERIC size_t strides_at(const reduce_strides *strides, size_t group, size_t run, size_t i)
{
    return strides->start + group * strides->group + run * strides->run + i * strides->step;
}

typedef struct reduce_output {
    char *data;
    size_t stride; /* from one group's result to the next */
    gpucore_type type;
    gpucore_op op;
} reduce_output;

/*
 * Every grouping is `groups` groups of `runs` runs of `length` elements. The core makes the runs as long
 * as the layout allows, with the smaller stride of x as their step. Positions ascend along a run, but in
 * a transposed view not from one run to the next.
 *
 * With offsets there is a single group of data, its runs in row-major order, and `groups` counts the
 * segments cut from it. Offsets are positions; one below position.start, past the data or below its
 * predecessor raises FAULT_OFFSETS, and the results are then unspecified.
 */
typedef struct gpucore_reduce_job {
    reduce_stage stage;
    reduction_format format;
    bool skip_nan;
    unsigned ddof;
    size_t groups, runs, length;
    reduce_strides x, y;     /* addresses; y with NEED_DOT alone */
    reduce_strides position; /* the index that argmin and argmax report */
    const char *offsets;     /* groups + 1 integers, or NULL */
    size_t offsets_stride;
    gpucore_type offsets_type;
    int64_t *states; /* format.words for each group; between jobs no digit but the last reaches 2^50 */
    const int64_t *other_states;
    unsigned output_count;
    reduce_output outputs[GPUCORE_MAX_REQUESTS];
} gpucore_reduce_job;

/* One result from 1 to FEW_ELEMENTS adjacent elements in host memory, which the CPU may try first. */
typedef struct gpucore_few_job {
    gpucore_type type, out_type;
    gpucore_op op;
    unsigned ddof, length;
    const char *x, *y; /* y is NULL without a dot */
    void *out;
} gpucore_few_job;

enum { FEW_ELEMENTS = 2048 };

NUMERIC const char *reduce_address(const reduce_strides *strides, size_t group, size_t run, size_t i)
{
    return (const char *)strides_at(strides, group, run, i); // NOLINT(performance-no-int-to-ptr)
}

/* Offset `i`, counted from the start of the data. A bad one comes out past the data's end. */
NUMERIC uint64_t reduce_offset(const gpucore_reduce_job *job, size_t i)
{
    const uint64_t bits = element_load(job->offsets_type, job->offsets + i * job->offsets_stride);
    return (uint64_t)element_integer(job->offsets_type, bits) - job->position.start;
}

NUMERIC void reduce_store(const reduce_output *output, size_t group, uint64_t bits)
{
    element_store(output->type, output->data + group * output->stride, bits);
}

/* Writes one result of a group from its exact state. */
NUMERIC void reduce_finish(const gpucore_reduce_job *job, const reduce_output *output, size_t group,
                           int64_t *state, gpucore_faults *faults)
{
    bool overflow = false;
    reduce_store(output, group,
                 reduction_result(&job->format, state, output->op, job->ddof, output->type, &overflow));
    if (overflow)
        fault_raise(faults, FAULT_OVERFLOW);
}

#endif
