/* Reductions of long groups, which blocks share, and the work on states alone. */
#ifndef GPUCORE_CUDA_REDUCE_LONG_H
#define GPUCORE_CUDA_REDUCE_LONG_H

#include "cuda/kernels/reduce_long.h"
#include "cuda/launch.h"

static inline size_t state_bytes(const gpucore_reduce_job *job)
{
    return (size_t)job->format.words * sizeof(int64_t);
}

static inline bool is_interleaved(const gpucore_reduce_job *job)
{
    return !job->offsets && job->groups > 1 && job->x.group < job->x.step;
}

typedef struct long_launch {
    const gpucore_kernel *kernel;
    size_t shared_bytes;
    unsigned blocks;
    reduce_long_arguments arguments;
} long_launch;

/* Also takes the scratch, with a list of that many segments. */
gpucore_status gpucore_cuda_plan_long(gpucore_lane *lane, const gpucore_reduce_job *job, size_t listed,
                                      long_launch *launch);
gpucore_status gpucore_cuda_run_long(gpucore_lane *lane, long_launch *launch);

/* Loads the kernels that a part of the job might get, and takes the scratch of the largest. */
gpucore_status gpucore_cuda_prepare_long(gpucore_lane *lane, const gpucore_reduce_job *job, size_t listed);

/* REDUCE_MERGE and REDUCE_FINISH. */
gpucore_status gpucore_cuda_reduce_states(gpucore_lane *lane, const gpucore_reduce_job *job);

#endif
