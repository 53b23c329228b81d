/* A thread's scan of a strip: up to SCAN_LANES sequences, which advance together one tile at a time. */
#ifndef GPUCORE_CPU_SCAN_STRIP_H
#define GPUCORE_CPU_SCAN_STRIP_H

#include "cpu/kernels/reduce.h"
#include "cpu/scan.h"
#include "cpu/tiles.h"

enum { SCAN_BUFFER = SCAN_TILE + SCAN_SLACK };

typedef struct scan_strip {
    /* Set by the caller. */
    const gpucore_scan_job *job;
    const scan_kernels *kernels;
    const reduce_kernels *reduce;
    const map_kernels *map;
    gpucore_faults *faults;
    bool streams, totals_only;

    _Alignas(SCAN_VECTOR_BYTES) uint64_t joined[SCAN_TILE]; /* for the caller to use */

    /* The rest is private. */
    gpucore_type total_type;
    size_t lanes;
    size_t elements; /* since the remainders were carried */
    bool inexact;    /* some sequence may have a remainder other than zero */
    bool has_remainder[SCAN_LANES];
    scan_totals *totals, *next_totals;
    _Alignas(SCAN_VECTOR_BYTES) scan_totals both_totals[2];
    uint64_t gathered[SCAN_BUFFER], results[SCAN_BUFFER];
    union {
        double rests[SCAN_BUFFER];
        _Alignas(LINE_BYTES) char digit_table[DIGIT_SPAN_BYTES];
    };
    /* For each sequence, scan_carry_bytes() with what its running total lacks: an exact sum of floats, or an
     * int128. Valid where has_remainder says so. */
    int64_t remainders[];
} scan_strip;

/* The next elements of a strip. With one lane the windows are read in row-major order. Otherwise each of
 * their columns belongs to a sequence. */
typedef struct scan_windows {
    gpucore_view out, x;
    ptrdiff_t out_ahead, x_ahead; /* the bytes from there to windows that will follow */
    bool are_last;                /* of the strip */
} scan_windows;

/* Starts `lanes` empty sequences. */
void gpucore_scan_strip_start(scan_strip *strip, size_t lanes);

void gpucore_scan_strip_advance(scan_strip *strip, const scan_windows *windows);

/* Scans each row by itself, given a strip of one empty sequence and rows of at most SCAN_PERIOD elements.
 * Returns false, with x intact, if their sums need more care. */
bool gpucore_scan_strip_rows(scan_strip *strip, const scan_windows *windows);

/* Writes a sequence's exact total into scan_carry_bytes(), or adds one that was written so. */
void gpucore_scan_strip_save(scan_strip *strip, size_t lane, void *carry);
void gpucore_scan_strip_add(scan_strip *strip, size_t lane, const void *carry);

/* ---- Between scan_strip.c and scan_floats.c ---- */

static inline int64_t *strip_remainder(scan_strip *strip, size_t lane)
{
    const size_t bytes = scan_carry_bytes(strip->job);
    int64_t *remainder = strip->remainders + lane * (bytes / sizeof(int64_t));
    if (!strip->has_remainder[lane])
        memset(remainder, 0, bytes);
    strip->has_remainder[lane] = strip->inexact = true;
    return remainder;
}

static inline void strip_accept_totals(scan_strip *strip)
{
    scan_totals *const spare = strip->totals;
    strip->totals = strip->next_totals;
    strip->next_totals = spare;
}

static inline char *scan_array_at(scan_array array, gpucore_type type, size_t step, size_t lane)
{
    return array.data + step * array.stride + lane * type_size(type);
}

/* As gpucore_scan_strip_advance() and gpucore_scan_strip_rows(). The totals of a `last` tile are of no use.
 */
void gpucore_scan_floats_advance(scan_strip *strip, const scan_tile *tile, bool last);
bool gpucore_scan_floats_rows(const scan_strip *strip, const scan_tile *tile);
void gpucore_scan_floats_save(scan_strip *strip, size_t lane, void *carry);
void gpucore_scan_floats_add(scan_strip *strip, size_t lane, const void *carry);

#endif
