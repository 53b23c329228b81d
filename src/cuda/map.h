/* Element-by-element work on a GPU: the backend's entries. */
#ifndef GPUCORE_CUDA_MAP_H
#define GPUCORE_CUDA_MAP_H

#include "core/jobs/lookup.h"
#include "core/jobs/map.h"

gpucore_status gpucore_cuda_map(gpucore_lane *lane, const gpucore_map_job *job);
gpucore_status gpucore_cuda_lookup(gpucore_lane *lane, const gpucore_lookup_job *job);

#endif
