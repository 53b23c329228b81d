/* Histograms on the CPU: the backend's entry. */
#ifndef GPUCORE_CPU_HISTOGRAM_H
#define GPUCORE_CPU_HISTOGRAM_H

#include "core/backend.h"
#include "core/jobs/histogram.h"

gpucore_status gpucore_cpu_histogram(gpucore_lane *lane, const gpucore_histogram_job *job);

#endif
