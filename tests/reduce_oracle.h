/* Reductions by MPFR, and checks of the library against them. */
#ifndef TESTS_REDUCE_ORACLE_H
#define TESTS_REDUCE_ORACLE_H

#include "support/harness.h"

enum { REDUCTION_COUNT = 13 };
extern const gpucore_op reductions[REDUCTION_COUNT];

/* A reduction's inputs, in host memory. With a `y` it is a dot, whose one operation is GPUCORE_SUM. */
typedef struct reduce_problem {
    gpucore_view x, y;
    gpucore_reduce_options options;
} reduce_problem;

size_t reduce_group_count(const reduce_problem *problem);

/* Fills each request's `out`, a host row, and clears fits[i] if a result of request i overflows. */
void oracle_reduce(const reduce_problem *problem, const gpucore_request *requests, size_t count,
                   uint8_t *fits);

/* The checks copy x to `where`, and the other inputs and the outputs to random places. */

/* Every operation (or the dot) into random output types: all at once, a few at once, and one by one. */
void check_reductions(gpucore_queue *queue, reduce_problem problem, test_placement where);
/* The same with x in a view of the caller's making, which holds the values of problem.x. */
void check_reductions_of(gpucore_queue *queue, reduce_problem problem, gpucore_view placed_x);
/* One operation. */
void check_reduction(gpucore_queue *queue, reduce_problem problem, gpucore_op op, gpucore_type out,
                     test_placement where);

bool reduction_allows(gpucore_op op, gpucore_type in, gpucore_type out);

#endif
