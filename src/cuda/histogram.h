/* Histograms on a GPU: the backend's entry. */
#ifndef GPUCORE_CUDA_HISTOGRAM_H
#define GPUCORE_CUDA_HISTOGRAM_H

#include "core/backend.h"
#include "core/jobs/histogram.h"

gpucore_status gpucore_cuda_histogram(gpucore_lane *lane, const gpucore_histogram_job *job);

#endif
