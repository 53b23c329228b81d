/* The CPU backend's entries that belong to no family. */
#ifndef GPUCORE_CPU_PROCESSOR_H
#define GPUCORE_CPU_PROCESSOR_H

#include "core/backend.h"

extern const gpucore_backend_table gpucore_cpu_backend;
extern const gpucore_lane_table gpucore_cpu_lanes;
extern const gpucore_memory_table gpucore_cpu_memory;
extern const gpucore_mark_table gpucore_cpu_marks;

void gpucore_cpu_close(gpucore_processor *processor);

#endif
