/*
 * The job of filtering an image, and the value of one output. C11 and CUDA.
 *
 * Kernels enclose each output between two bounds, and store it where both round alike. For the few others
 * they try a filter_sum, and last filter_exact(), which is the definition.
 */
#ifndef GPUCORE_CORE_JOBS_FILTER_H
#define GPUCORE_CORE_JOBS_FILTER_H

#include "core/layout.h"
#include "numeric/estimate.h"
#include "numeric/exact.h"

enum {
    FILTER_MAX_SIDE = GPUCORE_MAX_TAPS_SIDE,
    FILTER_MAX_TAPS = FILTER_MAX_SIDE * FILTER_MAX_SIDE,
    FILTER_MAX_HALO = FILTER_MAX_SIDE - 1,
    BORDER_NOWHERE = -1
};

/* A double holds every integer below this. */
#define FILTER_WHOLE_LIMIT 0x1p53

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

/* How many more bits than whole-numbered data the sums can need: few for taps such as 3/16. Taps that are
 * zero, huge, tiny or not finite give more than a double has. */
NUMERIC int filter_growth_bits(const gpucore_filter_job *job)
{
    const double gain = filter_gain(job);
    if (!(gain > 0x1p-40 && gain < 0x1p40))
        return type_bits(GPUCORE_F64);
    const unrounded top = unrounded_from_finite(GPUCORE_F64, f64_bits(gain));
    const int highest = top.exponent + bit_length128(top.magnitude);
    int lowest = highest;
    for (size_t i = 0; i < view_count(&job->taps); i++) {
        const unrounded tap = unrounded_from_finite(GPUCORE_F64, f64_bits(job->weights[i]));
        const uint64_t digits = (uint64_t)tap.magnitude;
        if (digits)
            lowest = min_int(lowest, tap.exponent + bit_length(digits & -digits) - 1);
    }
    return min_int(highest - lowest, type_bits(GPUCORE_F64));
}

NUMERIC exact_format filter_format(const gpucore_filter_job *job)
{
    return exact_product_format(job->x.type, job->taps.type);
}

/* Stores one output. `sum` is room for a number of filter_format(). */
NUMERIC_CALLED void filter_exact(const gpucore_filter_job *job, const double *weights, size_t row, size_t col,
                                 int64_t *sum)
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
    element_store(job->out.type, view_at(&job->out, row, col),
                  round_to_element(job->out.type, exact_value(sum, format), &saturated));
}

typedef struct filter_sum {
    estimate all;
    double specials; /* the terms that are not finite */
} filter_sum;

NUMERIC void filter_add_term(filter_sum *sum, double value, double weight)
{
    if (!element_is_finite(GPUCORE_F64, f64_bits(value)) || !element_is_finite(GPUCORE_F64, f64_bits(weight)))
        sum->specials += value * weight;
    sum->all = estimate_add(sum->all, estimate_of_product(value, weight));
}

/* Stores one output if about 100 bits, or a term that is not finite, decide it. */
NUMERIC bool filter_store_sum(const gpucore_filter_job *job, const filter_sum *sum, size_t row, size_t col)
{
    bool saturated = false;
    uint64_t bits = 0;
    if (sum->specials != 0)
        bits = round_to_element(job->out.type, unrounded_from_element(GPUCORE_F64, f64_bits(sum->specials)),
                                &saturated);
    else if (!estimate_round(job->out.type, sum->all, &bits, &saturated))
        return false;
    element_store(job->out.type, view_at(&job->out, row, col), bits);
    return true;
}

#endif
