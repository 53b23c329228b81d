/* What the CPU backend offers its families: threads, scratch and the instruction set. */
#ifndef GPUCORE_CPU_LANE_H
#define GPUCORE_CPU_LANE_H

#include "core/backend.h"
#include "cpu/isa.h"

gpucore_isa gpucore_cpu_isa(const gpucore_lane *lane);

/* How many threads, the caller's included, are worth waking for work that takes one core about as long as
 * summing this many bytes. At least 1. */
unsigned gpucore_cpu_workers(const gpucore_lane *lane, size_t bytes);

/* `worker` is below the number asked for, and no two tasks run at once with the same one. */
typedef void gpucore_cpu_task(void *context, size_t task, unsigned worker);

/* Runs tasks 0 to tasks - 1, handed out in ascending order, in the default floating-point mode. If the
 * pool is busy or short of threads, fewer workers take part. */
void gpucore_cpu_run(gpucore_lane *lane, unsigned workers, size_t tasks, gpucore_cpu_task *task,
                     void *context);

/* Uninitialised memory, aligned to 64 bytes, that lasts until the next request or the end of the job. */
gpucore_status gpucore_cpu_scratch(gpucore_lane *lane, size_t bytes, void **memory);

#endif
