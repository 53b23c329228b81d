/* What scans, selections, look-ups, sorts and filters should give, from MPFR and plain loops. Every view is
 * in host memory. */
#ifndef TESTS_ORACLES_ARRAYS_H
#define TESTS_ORACLES_ARRAYS_H

#include "support/harness.h"

gpucore_status oracle_scan(gpucore_op op, gpucore_view out, gpucore_view x, gpucore_scan_options options);

/* Returns how many elements the mask keeps. `out` is a row, and stays as it was past them. */
size_t oracle_select(gpucore_view out, gpucore_view x, gpucore_view mask);

/* `table` is a row. An index out of range gives 0. */
gpucore_status oracle_lookup(gpucore_view out, gpucore_view table, gpucore_view indices);

/* Fills `order` with the positions of the row `x`, in sorted order. */
void oracle_sort(int64_t *order, gpucore_view x, bool descending);

void oracle_filter(gpucore_view out, gpucore_view x, gpucore_view taps, gpucore_border border);

#endif
