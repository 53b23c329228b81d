/* Filters on the CPU: the backend's entry, and the kernels of each instruction set. */
#ifndef GPUCORE_CPU_FILTER_H
#define GPUCORE_CPU_FILTER_H

#include "core/backend.h"
#include "core/jobs/filter.h"
#include "cpu/isa.h"

gpucore_status gpucore_cpu_filter(gpucore_lane *lane, const gpucore_filter_job *job);

typedef enum filter_method { METHOD_SUM, METHOD_ENCLOSE, METHOD_ENCLOSE_CLOSELY, METHOD_WHOLE } filter_method;

/* A way to evaluate, and the type to which it widens x. */
typedef struct filter_way {
    filter_method method;
    gpucore_type type;
    unsigned shift; /* in integer lanes the taps are multiplied by 2^shift */
} filter_way;

/* Sets two ways. A tile goes over to the second, which cannot fail, if the first fails on its data. */
void gpucore_filter_choose_ways(const gpucore_filter_job *job, filter_way *ways);

/* Kernels round a row up to a multiple of this, when they read and when they write. */
enum { FILTER_STEP_BYTES = 256 };

typedef struct filter_prefetch {
    const char *start;
    size_t bytes_an_output;
} filter_prefetch;

/* One row of outputs. Output i has the window that starts at element i of `tile`. */
typedef struct filter_line {
    gpucore_type type; /* of the tile, the weights and the bounds: f32, f64, or for sum() also i16 */
    const char *tile;
    size_t pitch; /* in bytes */
    const void *weights;
    unsigned shift;     /* weights of i16 are the taps times 2^shift, and each is there twice */
    double largest_tap; /* in magnitude */
    size_t tap_rows, tap_cols;
    size_t count;
    void *lower, *upper;
    double *leading;
    double *columns; /* room for a value in each column of the windows */
    filter_prefetch ahead[2];
} filter_line;

typedef struct filter_kernels {
    /* Sets `lower` and `upper` to bounds of each output. They are equal if nothing was rounded. */
    void (*enclose)(const filter_line *line);
    /* Sets `upper` alone, for sums that are known to be exact. Those of i16 are then rounded to whole
     * numbers. */
    void (*sum)(const filter_line *line);
    /* For f64: bounds each output less `leading`, about 50 bits more closely. Overflow gives NaN. */
    void (*enclose_closely)(const filter_line *line);
    /* Adds `leading` to both bounds, and makes them differ where they are NaN. */
    void (*add_leading)(const filter_line *line);
    /* Rounds output `index` to `type` if a tiered sum, or a term that is not finite, decides it. */
    bool (*settle)(const filter_line *line, size_t index, gpucore_type type, uint64_t *bits);
    /* Whether a magnitude reaches 2^53, from which integers may have been rounded. */
    bool (*has_large)(const double *values, size_t count);
} filter_kernels;

/* The two that enclose need the processor to round upward. The scalar table is empty. */
ISA_DECLARE(filter_kernels, gpucore_filter_kernels);

#endif
