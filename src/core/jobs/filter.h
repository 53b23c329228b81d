/*
 * The job of filtering an image, and the value of one output. C11 and CUDA.
 *
 * Kernels enclose each output between two bounds, and store it where both round alike. For the few others
 * they try a tiered_sum, and last filter_exact(), which is the definition.
 */
#ifndef GPUCORE_CORE_JOBS_FILTER_H
#define GPUCORE_CORE_JOBS_FILTER_H

#include <float.h>

#include "core/layout.h"
#include "numeric/exact.h"

enum {
    FILTER_MAX_SIDE = GPUCORE_MAX_TAPS_SIDE,
    FILTER_MAX_TAPS = FILTER_MAX_SIDE * FILTER_MAX_SIDE,
    FILTER_MAX_HALO = FILTER_MAX_SIDE - 1,
    FILTER_SHORT_LINE = 40, /* a narrower image reaches the backends turned, with long rows */
    BORDER_NOWHERE = -1
};

/* `out` is not empty. The border begins where `x` ends. */
typedef struct gpucore_filter_job {
    gpucore_view out, x;
    size_t row, col; /* the element of x under the first of out */
    gpucore_border border;
    gpucore_view taps;               /* if its data is NULL, as always on the CPU, the values are below */
    double weights[FILTER_MAX_TAPS]; /* row by row */
} gpucore_filter_job;

NUMERIC_CALLED int64_t border_index_outside(gpucore_border border, int64_t index, int64_t length)
{
    if (border == GPUCORE_ZERO)
        return BORDER_NOWHERE;
    if (border == GPUCORE_CLAMP || length == 1)
        return index < 0 ? 0 : length - 1;
    while (index < 0 || index >= length) {
        if (border == GPUCORE_WRAP)
            index += index < 0 ? length : -length;
        else
            index = index < 0 ? -index : 2 * (length - 1) - index;
    }
    return index;
}

/* The row or column that stands for `index`, or BORDER_NOWHERE for zero. Beyond the reach of any taps it is
 * BORDER_NOWHERE too. */
NUMERIC int64_t border_index(gpucore_border border, int64_t index, size_t length)
{
    if ((size_t)index < length)
        return index;
    if ((size_t)(index + FILTER_MAX_HALO / 2) >= length + FILTER_MAX_HALO)
        return BORDER_NOWHERE;
    return border_index_outside(border, index, (int64_t)length);
}

/* The row of x under tap row `tap` for row `row` of out; and the same for columns. */
NUMERIC int64_t filter_row(const gpucore_filter_job *job, size_t row, size_t tap)
{
    return border_index(job->border, (int64_t)(job->row + row + tap - job->taps.rows / 2), job->x.rows);
}

NUMERIC int64_t filter_col(const gpucore_filter_job *job, size_t col, size_t tap)
{
    return border_index(job->border, (int64_t)(job->col + col + tap - job->taps.cols / 2), job->x.cols);
}

NUMERIC uint64_t filter_element(const gpucore_view *x, int64_t row, int64_t col)
{
    return (row | col) < 0 ? 0 : element_load(x->type, view_at(x, (size_t)row, (size_t)col));
}

NUMERIC unrounded filter_term(gpucore_type type, uint64_t element, double weight)
{
    return unrounded_product(unrounded_from_element(type, element),
                             unrounded_from_element(GPUCORE_F64, f64_bits(weight)));
}

NUMERIC double filter_gain(const gpucore_filter_job *job)
{
    double total = 0;
    for (size_t i = 0; i < view_count(&job->taps); i++)
        total += __builtin_fabs(job->weights[i]);
    return total;
}

/* The least power of two that makes every tap a whole number. Taps that are not finite give a meaningless
 * one. */
NUMERIC int filter_fraction_bits(const gpucore_filter_job *job)
{
    int bits = -DBL_MAX_EXP;
    for (size_t i = 0; i < view_count(&job->taps); i++) {
        const unrounded tap = unrounded_from_finite(GPUCORE_F64, f64_bits(job->weights[i]));
        const uint64_t digits = (uint64_t)tap.magnitude;
        if (digits)
            bits = max_int(bits, 1 - tap.exponent - bit_length(digits & -digits));
    }
    return bits;
}

/* How many more bits than whole-numbered data the sums can need: few for taps such as 3/16. Taps that are
 * zero, huge, tiny or not finite give more than a double has. */
NUMERIC int filter_growth_bits(const gpucore_filter_job *job)
{
    const double gain = filter_gain(job);
    if (!(gain > 0x1p-40 && gain < 0x1p40))
        return type_bits(GPUCORE_F64);
    const unrounded top = unrounded_from_finite(GPUCORE_F64, f64_bits(gain));
    return min_int(top.exponent + bit_length128(top.magnitude) + filter_fraction_bits(job),
                   type_bits(GPUCORE_F64));
}

NUMERIC exact_format filter_format(const gpucore_filter_job *job)
{
    return exact_product_format(job->x.type, job->taps.type);
}

/* The bits of one output. `sum` is room for a number of filter_format(). */
NUMERIC_CALLED uint64_t filter_exact(const gpucore_filter_job *job, const double *weights, size_t row,
                                     size_t col, int64_t *sum)
{
    const exact_format format = filter_format(job);
    memset(sum, 0, (size_t)format.words * sizeof *sum);
    for (size_t i = 0; i < job->taps.rows; i++) {
        const int64_t from_row = filter_row(job, row, i);
        for (size_t j = 0; j < job->taps.cols; j++) {
            const uint64_t element = filter_element(&job->x, from_row, filter_col(job, col, j));
            exact_add(sum, format, filter_term(job->x.type, element, *weights++));
        }
    }
    bool saturated = false;
    return round_to_element(job->out.type, exact_value(sum, format), &saturated);
}

#endif
