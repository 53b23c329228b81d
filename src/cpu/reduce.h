/* Reductions on the CPU. */
#ifndef GPUCORE_CPU_REDUCE_H
#define GPUCORE_CPU_REDUCE_H

#include "core/backend.h"
#include "core/jobs/reduce.h"

gpucore_status gpucore_cpu_reduce(gpucore_lane *lane, const gpucore_reduce_job *job);
bool gpucore_cpu_reduce_few(gpucore_lane *lane, const gpucore_few_job *job);

#endif
