/* A thread's scan of a strip: up to SCAN_LANES sequences, which advance together one tile at a time. */
#ifndef GPUCORE_CPU_SCAN_STRIP_H
#define GPUCORE_CPU_SCAN_STRIP_H

#include "cpu/scan.h"
#include "cpu/tiles.h"

enum { SCAN_BUFFER = SCAN_TILE + SCAN_SLACK };

typedef struct scan_strip {
    /* Set by the caller. */
    const gpucore_scan_job *job;
    const scan_kernels *kernels;
    const map_kernels *map;
    gpucore_faults *faults;
    bool streams;

    /* The rest is private. */
    size_t lanes;
    size_t elements; /* since the remainders were carried */
    bool inexact;    /* some sequence may have a remainder other than zero */
    bool has_remainder[SCAN_LANES];
    _Alignas(64) scan_totals totals, next_totals;
    uint64_t gathered[SCAN_BUFFER], widened[SCAN_BUFFER];
    uint64_t results[SCAN_LANES + SCAN_BUFFER], narrowed[SCAN_BUFFER];
    double lower[SCAN_LANES + SCAN_BUFFER], rests[SCAN_BUFFER];
    /* For each sequence, scan_carry_bytes() with what its running total lacks: an exact sum of floats, or a
     * multiple of 2^64. Valid where has_remainder says so. */
    int64_t remainders[];
} scan_strip;

/* Starts `lanes` empty sequences. */
void gpucore_scan_strip_start(scan_strip *strip, size_t lanes);

/* Takes in the next elements of the sequences, and writes their results unless `out` is NULL. With one lane
 * the windows are read in row-major order, and `lane` says which sequence they belong to. Otherwise each of
 * their columns belongs to a sequence. */
void gpucore_scan_strip_advance(scan_strip *strip, size_t lane, size_t lanes, const gpucore_view *out,
                                const gpucore_view *x);

/* Writes a sequence's exact total into scan_carry_bytes(), or adds one that was written so. */
void gpucore_scan_strip_save(scan_strip *strip, size_t lane, void *carry);
void gpucore_scan_strip_add(scan_strip *strip, size_t lane, const void *carry);

#endif
