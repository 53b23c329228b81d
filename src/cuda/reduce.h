/* Reductions on a GPU: the backend's entry. */
#ifndef GPUCORE_CUDA_REDUCE_H
#define GPUCORE_CUDA_REDUCE_H

#include "core/backend.h"
#include "core/jobs/reduce.h"

gpucore_status gpucore_cuda_reduce(gpucore_lane *lane, const gpucore_reduce_job *job);

#endif
