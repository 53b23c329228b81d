#ifndef GPUCORE_CUDA_SORT_H
#define GPUCORE_CUDA_SORT_H

#include "core/backend.h"
#include "core/jobs/sort.h"

gpucore_status gpucore_cuda_sort(gpucore_lane *lane, const gpucore_sort_job *job);

#endif
