/* Histograms by the letter of the contract, on MPFR. All views are in host memory. */
#ifndef TESTS_HISTOGRAM_ORACLE_H
#define TESTS_HISTOGRAM_ORACLE_H

#include "support/harness.h"

/* Given bins if `edges` is set, else even bins if low < high, else integer bins. */
typedef struct test_bins {
    size_t count;
    double low, high;
    gpucore_view edges;
} test_bins;

typedef struct test_histogram {
    gpucore_view x, y, weights; /* y and the weights are optional, and have the shape of x */
    test_bins x_bins, y_bins;
    gpucore_axis axis;
    size_t channels;
    gpucore_type out_type; /* u64 by default, or f64 with weights */
    gpucore_view held;  /* optional, for the oracle alone: a row of what `out` holds before it accumulates */
    bool on_device;     /* by default each view is placed at random */
    test_layout layout; /* of the inputs on the device */
    size_t x_offset, other_offset;
} test_histogram;

double oracle_even_edge(const test_bins *bins, size_t i);

size_t oracle_histogram_count(const test_histogram *histogram);

/* Makes the expected out and outside. Returns whether every result fitted. */
bool oracle_histogram(const test_histogram *histogram, gpucore_view *out, gpucore_view *outside);

/* Runs the histogram on the case's queue, and compares its results and status with the oracle's. */
void assert_histogram(const test_histogram *histogram);

/* Bins that most of TEST_NORMAL falls in. */
test_bins bins_for(gpucore_type type, size_t count);

/* Keys from 0 to a little past `bins`; half of them are among a few. */
gpucore_view skewed_keys(size_t rows, size_t cols, size_t bins);

#endif
