/* A sample of every kind of public call, for the tests of promises that all calls make. */
#ifndef TESTS_SUPPORT_SAMPLES_H
#define TESTS_SUPPORT_SAMPLES_H

#include "support/harness.h"

/* A sample's results take at most 16 bytes an element of its inputs, and the spare bytes. */
enum { SAMPLE_ROWS = 4, SAMPLE_SPARE_BYTES = 4096 };

typedef struct sample_inputs {
    gpucore_view f32, f64, f16, bytes, indices; /* of one shape; the indices are below its size */
    gpucore_view offsets, edges, taps;
} sample_inputs;

typedef struct sample {
    const char *name;
    /* Writes its results somewhere in the bytes at `out`. Any thread may call it. */
    gpucore_status (*run)(gpucore_queue *queue, const sample_inputs *in, char *out);
    bool manages; /* creates or destroys something; so it may allocate and wait, and cannot be captured */
} sample;

extern const sample samples[];
extern const size_t sample_count;

/* Inputs, and what each sample makes of them when nothing disturbs it. */
typedef struct sample_set {
    sample_inputs in;
    test_memory memory;
    gpucore_view *expected; /* one for each sample */
} sample_set;

sample_set sample_set_create(size_t cols, test_distribution distribution, test_memory memory);
/* A fresh buffer for one sample's results. */
gpucore_view sample_output(const sample_set *set);
/* Runs sample i, waits, and fails the test unless the results are the expected ones. */
void sample_check(gpucore_queue *queue, const sample_set *set, size_t i);

/* An allocator that counts its blocks and can fail. */
typedef struct sample_heap {
    _Atomic long live, requests;
    long failing_request; /* counted from 1; 0 for none */
} sample_heap;

/* test_options(), with memory from `heap`. */
gpucore_options sample_options(sample_heap *heap);

#endif
