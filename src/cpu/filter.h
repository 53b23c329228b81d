/* Filters on the CPU: the backend's entry, and the kernels of each instruction set. */
#ifndef GPUCORE_CPU_FILTER_H
#define GPUCORE_CPU_FILTER_H

#include "core/backend.h"
#include "core/jobs/filter.h"
#include "cpu/isa.h"

gpucore_status gpucore_cpu_filter(gpucore_lane *lane, const gpucore_filter_job *job);

/* Kernels round a row's length up to a multiple of this, when they read and when they write. */
enum { FILTER_STEP = 32 };

typedef struct filter_prefetch {
    const char *start;
    size_t bytes_an_output;
} filter_prefetch;

/* One row of outputs. Output i has the window that starts at tile[i]. */
typedef struct filter_line {
    const double *tile;
    size_t pitch; /* in doubles */
    const double *weights;
    double largest_tap; /* in magnitude */
    size_t tap_rows, tap_cols;
    size_t count;
    double *lower, *upper, *leading;
    double *columns; /* room for a value in each column of the windows */
    filter_prefetch ahead[2];
} filter_line;

typedef struct filter_kernels {
    /* Sets `lower` and `upper` to bounds of each output. They are equal if nothing was rounded. */
    void (*enclose)(const filter_line *line);
    /* Sets `upper` alone, for sums that are known not to round. */
    void (*sum)(const filter_line *line);
    /* Bounds each output less `leading`, about 50 bits more closely. Overflow gives NaN. */
    void (*enclose_closely)(const filter_line *line);
    /* Adds `leading` to both bounds, and makes them differ where they are NaN. */
    void (*add_leading)(const filter_line *line);
} filter_kernels;

/* The two that enclose need the processor to round upward. The scalar table is empty. */
ISA_DECLARE(filter_kernels, gpucore_filter_kernels);

#endif
