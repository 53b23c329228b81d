/* Sorting on the CPU: the backend's entry, and the ways it has. */
#ifndef GPUCORE_CPU_SORT_H
#define GPUCORE_CPU_SORT_H

#include "core/jobs/sort.h"
#include "cpu/lane.h"

gpucore_status gpucore_cpu_sort(gpucore_lane *lane, const gpucore_sort_job *job);

/* For elements of one or two bytes. */
gpucore_status gpucore_cpu_sort_by_counting(gpucore_lane *lane, const gpucore_sort_job *job);

/* For any job, on a lane with vector instructions. */
/* For fewer than 2^24 elements of 16 bits, with `order`. */
gpucore_status gpucore_cpu_sort_by_bytes(gpucore_lane *lane, const gpucore_sort_job *job);
gpucore_status gpucore_cpu_sort_by_comparing(gpucore_lane *lane, const gpucore_sort_job *job);

/* Moves the NaNs among a job's `x`, which has this many, to the end of `out` in their order. It writes
 * nothing else, and reads `x` from the end, so the two may be one. */
void gpucore_cpu_sort_nans(const gpucore_sort_job *job, size_t nans);

#endif
