/* Data with more order than test_random() gives. */
#ifndef TESTS_PATTERNS_H
#define TESTS_PATTERNS_H

#include "oracles/arrays.h"

typedef enum pattern { ASCENDING, DESCENDING, CONSTANT, FEW_VALUES, PATTERN_COUNT } pattern;

/* The values of the row `x` in sorted order, or a row as long that repeats one or three of them. */
static inline gpucore_view patterned(gpucore_view x, pattern kind)
{
    int64_t *from = test_matrix(GPUCORE_I64, 1, x.cols).data;
    if (kind == ASCENDING || kind == DESCENDING)
        oracle_sort(from, x, kind == DESCENDING);
    for (size_t i = 0; i < x.cols && kind == FEW_VALUES; i++)
        from[i] = (int64_t)test_random_below(3);
    const gpucore_view row = test_matrix(x.type, 1, x.cols);
    for (size_t i = 0; i < x.cols; i++)
        test_set_bits(row, 0, i, test_get_bits(x, 0, kind == CONSTANT ? 0 : (size_t)from[i]));
    return row;
}

#endif
