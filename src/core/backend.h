/* The contract between the core and a backend. */
#ifndef GPUCORE_CORE_BACKEND_H
#define GPUCORE_CORE_BACKEND_H

#include <gpucore.h>

#include "core/fault.h"

/* A place where one call at a time runs its work in order: the CPU's threads, or a CUDA stream. Each
 * backend extends it with its own scratch. */
typedef struct gpucore_lane {
    const struct gpucore_backend_table *backend;
    gpucore_faults *faults; /* for this lane's kernels to raise */
} gpucore_lane;

struct gpucore_map_job;
struct gpucore_reduce_job;
struct gpucore_histogram_job;
struct gpucore_scan_job;
struct gpucore_select_job;
struct gpucore_lookup_job;
struct gpucore_sort_job;
struct gpucore_filter_job;

/*
 * A job, described in core/jobs/, has been checked, and the lane can reach every address in it. The
 * entry may return before the work is done, but keeps no pointer to the job itself.
 */
typedef struct gpucore_backend_table {
    gpucore_status (*map)(gpucore_lane *lane, const struct gpucore_map_job *job);
    gpucore_status (*reduce)(gpucore_lane *lane, const struct gpucore_reduce_job *job);
    gpucore_status (*histogram)(gpucore_lane *lane, const struct gpucore_histogram_job *job);
    gpucore_status (*scan)(gpucore_lane *lane, const struct gpucore_scan_job *job);
    gpucore_status (*select)(gpucore_lane *lane, const struct gpucore_select_job *job);
    gpucore_status (*lookup)(gpucore_lane *lane, const struct gpucore_lookup_job *job);
    gpucore_status (*sort)(gpucore_lane *lane, const struct gpucore_sort_job *job);
    gpucore_status (*filter)(gpucore_lane *lane, const struct gpucore_filter_job *job);
} gpucore_backend_table;

#endif
