/* Accumulators of every kind behind one face, for the tests. */
#ifndef TESTS_ACCUMULATED_H
#define TESTS_ACCUMULATED_H

#include "queues.h"

enum { SUBJECT_COLS = 6, SUBJECT_BINS = 7, SUBJECT_Y_BINS = 3 };

typedef enum subject_kind { STATISTICS, DOT, EVEN_BINS, GIVEN_EDGES, PAIRS, SUBJECT_KINDS } subject_kind;

typedef struct subject {
    subject_kind kind;
    gpucore_type type;
    gpucore_reduce_options options; /* histograms take the channels alone, and pairs nothing */
    bool weighted;
    gpucore_view x, y; /* y also serves as the weights */
} subject;

/* Random options, and `rows` rows of random data. */
subject subject_draw(subject_kind kind, gpucore_type type, size_t rows, test_distribution distribution);
subject subject_rows(subject whole, size_t first, size_t count);
subject subject_placed(subject data, test_placement where);

gpucore_accumulator *subject_create(gpucore_queue *queue, const subject *made_for);
void subject_add(gpucore_accumulator *accumulator, subject data);

/* Each result of the accumulator, which works on `queue`, has the bits of the single call on the CPU. */
void subject_check(gpucore_queue *queue, gpucore_accumulator *accumulator, const subject *whole);

/* In a test buffer. */
gpucore_view saved_bytes(gpucore_accumulator *accumulator);

#endif
