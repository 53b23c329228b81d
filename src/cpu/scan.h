/* Scan, select and look-up on the CPU: the backend's entries, their reference code and their kernels. */
#ifndef GPUCORE_CPU_SCAN_H
#define GPUCORE_CPU_SCAN_H

#include "core/backend.h"
#include "core/jobs/lookup.h"
#include "core/jobs/scan.h"
#include "core/jobs/select.h"
#include "cpu/isa.h"

gpucore_status gpucore_cpu_scan(gpucore_lane *lane, const gpucore_scan_job *job);
gpucore_status gpucore_cpu_select(gpucore_lane *lane, const gpucore_select_job *job);
gpucore_status gpucore_cpu_lookup(gpucore_lane *lane, const gpucore_lookup_job *job);

void gpucore_scan_reference(const gpucore_scan_job *job, gpucore_faults *faults);
void gpucore_select_reference(const gpucore_select_job *job, gpucore_faults *faults);
void gpucore_lookup_reference(const gpucore_lookup_job *job, gpucore_faults *faults);

enum {
    SCAN_TILE = 1024,   /* the most elements that a scan kernel takes */
    SCAN_LANES = 256,   /* the most sequences among them */
    SCAN_MIN_LANES = 8, /* the fewest, unless there is just one: a vector of any instruction set */
    SCAN_SLACK = 32     /* elements that a kernel may write past its results */
};

/* The running totals of sequences. A float sum lies within `radius` of high + low. */
typedef struct scan_totals {
    union {
        double high[SCAN_LANES];
        int64_t whole[SCAN_LANES]; /* an integer sum, wrapped */
        uint64_t merit[SCAN_LANES];
    };
    double low[SCAN_LANES], radius[SCAN_LANES];
} scan_totals;

typedef enum scan_output {
    SCAN_NOTHING, /* just the totals */
    SCAN_EXACT,   /* results that are right if the radii are zero and stay so */
    SCAN_BOUNDS   /* a lower and an upper bound of each result */
} scan_output;

/* A tile of `steps` rows, each with one element of `lanes` sequences. */
typedef struct scan_tile {
    gpucore_type type; /* f64, i64 or u64 */
    gpucore_type out_type;
    const void *x;
    size_t steps, lanes;
    size_t first_lane; /* in the totals */
    const scan_totals *before;
    scan_totals *after;
    bool largest;   /* an extreme is the maximum */
    bool exclusive; /* the results before the first step are wanted too, in row -1 */
    void *results;  /* inclusive; f64, i64 or the extreme's type */
    /* For float sums, whose results are rounded to odd unless out_type is f64. */
    scan_output output;
    double *lower;
    double *rests; /* what `after` lacks of each element; of one sequence, also of its high and low before */
} scan_tile;

typedef struct scan_kernels {
    /* Returns whether any rest is not zero. A sum that is not finite, or nearly not, leaves a radius that is
     * not finite either, and useless results. */
    bool (*sum_floats)(const scan_tile *tile);
    /* exact_add() of a tile's rests. */
    void (*add_exactly)(int64_t *sum, exact_format format, const double *values, size_t count);
    /* Returns whether all results fit both int64_t and out_type. */
    bool (*sum_integers)(const scan_tile *tile);
    void (*find_extremes)(const scan_tile *tile);
} scan_kernels;

typedef struct select_kernels {
    size_t (*count)(const uint8_t *mask, size_t count);
    /* Returns how many it kept, and may write SCAN_SLACK more. */
    size_t (*compress)(void *out, const void *x, size_t size, const uint8_t *mask, size_t count);
    /* For one dense row. Returns false, having written nothing, if an index is out of range. */
    bool (*look_up)(const gpucore_lookup_job *job);
} select_kernels;

ISA_DECLARE(scan_kernels, gpucore_scan_kernels);
ISA_DECLARE(select_kernels, gpucore_select_kernels);

#endif
