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
    SCAN_TILE = 2048,       /* the most elements that a scan kernel takes */
    SCAN_LANES = 512,       /* the most sequences side by side among them */
    SCAN_PERIOD = INT8_MAX, /* the longest of sequences that follow each other in a tile */
    SCAN_VECTOR_BYTES = 64, /* of the widest instruction set */
    SCAN_SLACK = 8          /* 64-bit words that a kernel may touch past the end of a buffer */
};

/* The running totals of sequences. A float sum lies within `radius` of high + low. */
typedef struct scan_totals {
    union {
        double high[SCAN_LANES];
        char integers[SCAN_LANES * sizeof(uint64_t)]; /* wrapped sums or merits, of a tile's total_type */
    };
    double low[SCAN_LANES], radius[SCAN_LANES];
} scan_totals;

/* Rows of adjacent elements. */
typedef struct scan_array {
    char *data;
    size_t stride; /* in bytes */
} scan_array;

/*
 * `steps` rows, each with one element of `lanes` sequences. Kernels read and write whole vectors, with lanes
 * of total_type. If those do not fit, both arrays must be dense buffers, and x must end in zeros; but a sum
 * of floats in one lane may have any length.
 */
typedef struct scan_tile {
    gpucore_type type, out_type;
    /* For sums f64, or an integer of 32 or 64 bits that holds out_type; for extremes `type`. */
    gpucore_type total_type;
    scan_array x, out;           /* apart; `out` is NULL where just the totals are wanted */
    scan_array next_x, next_out; /* any addresses, to prefetch */
    size_t steps, lanes;
    size_t period; /* if not 0, the one lane starts a sequence every so many steps, and has no total */
    const scan_totals *before;
    scan_totals *after;
    bool largest; /* an extreme is the maximum */
    bool exclusive;
    bool streams;
    /* With SCAN_BOUNDS, receives what `after` lacks of each element or, of one lane, of high and low before.
     */
    double *rests;
} scan_tile;

/* Ways to sum floats, from the fastest to the one that proves most. */
typedef enum scan_precision {
    SCAN_ONE_DOUBLE,  /* for fewer lanes than a vector has */
    SCAN_TWO_DOUBLES, /* for radii of zero */
    SCAN_BOUNDS       /* for no period */
} scan_precision;

typedef struct scan_kernels {
    /* Returns how many steps there are up to the last in doubt. If none is, a lane whose radius is finite has
     * its total in `after`; of several lanes, the others are in doubt throughout. */
    size_t (*sum_floats)(const scan_tile *tile, scan_precision precision);
    /* Returns whether all results fit both total_type and out_type. */
    bool (*sum_integers)(const scan_tile *tile);
    void (*find_extremes)(const scan_tile *tile);
} scan_kernels;

enum {
    SELECT_TILE_BYTES = 8 << 10, /* the most of one array that a selection or a look-up takes at a time */
    SELECT_SLACK = 8
};

typedef struct select_kernels {
    size_t (*count)(const uint8_t *mask, size_t count);
    /* Returns how many it kept, and may write SELECT_SLACK 64-bit words more. */
    size_t (*compress)(void *out, const void *x, size_t size, const uint8_t *mask, size_t count);
    /* For one dense row. Returns false, having written nothing, if an index is out of range. */
    bool (*look_up)(const gpucore_lookup_job *job);
} select_kernels;

ISA_DECLARE(scan_kernels, gpucore_scan_kernels);
ISA_DECLARE(select_kernels, gpucore_select_kernels);

#endif
