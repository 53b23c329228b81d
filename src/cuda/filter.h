/* Filters on a GPU. */
#ifndef GPUCORE_CUDA_FILTER_H
#define GPUCORE_CUDA_FILTER_H

#include "core/backend.h"

gpucore_status gpucore_cuda_filter(gpucore_lane *lane, const struct gpucore_filter_job *job);

#endif
