/* Reductions on a GPU: the backend's entry. */
#ifndef GPUCORE_CUDA_REDUCE_H
#define GPUCORE_CUDA_REDUCE_H

#include "core/backend.h"
#include "core/jobs/reduce.h"

gpucore_status gpucore_cuda_reduce(gpucore_lane *lane, const gpucore_reduce_job *job);

/* Whether a job is one of the commonest reductions of a dense array, which have kernels of their own. */
bool gpucore_cuda_is_whole(const gpucore_lane *lane, const gpucore_reduce_job *job);
gpucore_status gpucore_cuda_reduce_whole(gpucore_lane *lane, const gpucore_reduce_job *job);

/* Loads those that a job of this type might get. */
gpucore_status gpucore_cuda_prepare_whole(gpucore_lane *lane, const gpucore_reduce_job *job);

#endif
