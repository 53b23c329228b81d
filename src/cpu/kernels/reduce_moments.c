/* The sum and the sum of squares of a long span together, which is what a variance needs. Of floats, the
 * squares bound the sum's error, so that neither needs a size of its own; and neither is ever exact. */
#include "cpu/kernels/reduce_rough.h"

/* More than the sum of magnitudes. */
SIMD double size_from_squares(double squares, size_t count)
{
    return __builtin_sqrt(squares) * __builtin_sqrt((double)(int)count) * 1.01;
}

typedef struct moment_sums {
    split_sums sum, squares;
} moment_sums;

/* Unless they are `fine`, the sums are plain, and have no `low`. */
SIMD void moments_add(bool fine, moment_sums *sums, real_factors x)
{
    if (!fine) {
        sums->sum.high = reals_add_aside(sums->sum.high, x.x);
        sums->squares.high = simd_fma_f64(x.x, x.x, sums->squares.high);
        return;
    }
    split_flags unused = {{0}, {0}};
    split_add(GPUCORE_F64, TERM_ELEMENT, &sums->sum, x, (simd_f64){0}, &unused);
    split_add(GPUCORE_F64, TERM_SQUARE, &sums->squares, x, (simd_f64){0}, &unused);
}

/* Fine moments are right if the squares come out below `size`. */
SIMD moments moments_of(gpucore_type type, bool fine, unsigned filters, const reduce_span *span, double size)
{
    const size_t count = span->length;
    const double square_bias = fine ? split_bias(size) : 0,
                 sum_bias = fine ? split_bias(size_from_squares(size, count)) : 0;
    const moment_sums start = {{reals_splat(sum_bias), {0}}, {reals_splat(square_bias), {0}}};
    moment_sums sums[SPLIT_CHAINS] = {start, start, start, start};
    size_t i = 0;
    for (; i + SPLIT_STRIDE <= count; i += SPLIT_STRIDE) {
        prefetch_terms(type, TERM_SQUARE, span, i, SPLIT_STRIDE);
#pragma GCC unroll 4
        for (size_t chain = 0; chain < SPLIT_CHAINS; chain++)
            moments_add(fine, &sums[chain],
                        factors_at(type, TERM_SQUARE, filters, span, i + chain * LANES_64, LANES_64));
    }
    for (; i < count; i += LANES_64)
        moments_add(fine, &sums[0], factors_at(type, TERM_SQUARE, filters, span, i, count - i));

    moment_sums total = {{{0}, {0}}, {{0}, {0}}};
#pragma GCC unroll 4
    for (size_t chain = 0; chain < SPLIT_CHAINS; chain++) {
        split_gather(&total.sum, sums[chain].sum, start.sum);
        split_gather(&total.squares, sums[chain].squares, start.squares);
    }
    const double sum = reals_total(total.sum.high), squares = reals_total(total.squares.high);
    if (fine)
        return (moments){{sum, reals_total(total.sum.low), split_rounding(sum_bias, count)},
                         {squares, reals_total(total.squares.low), split_rounding(square_bias, count)}};
    const double relative_error = rough_relative_error(count);
    return (moments){{sum, 0, size_from_squares(squares, count) * relative_error},
                     {squares, 0, squares * relative_error}};
}

SIMD bool sum_moments_as(const reduce_pass *pass, reduce_span span, double size, summary_lanes out,
                         gpucore_type type)
{
    moments found;
    if (!type_is_float(type)) {
        found = ISA_SYMBOL(gpucore_reduce_integer_moments)(pass->type, &span);
    } else if (type != GPUCORE_F64 && !pass->fine) {
        found = moments_of(type, false, filters_of(type, pass), &span, 0);
    } else {
        if (!split_can_guess(size))
            return false;
        found = moments_of(type, true, filters_of(type, pass), &span, size);
        if (!(found.squares.high < size))
            return false;
    }
    estimate_store(summaries_sum(out, SUM_PLAIN, 0), found.sum);
    estimate_store(summaries_sum(out, SUM_SQUARES, 0), found.squares);
    return true;
}

bool ISA_SYMBOL(gpucore_reduce_sum_moments)(const reduce_pass *pass, const reduce_span *span, double size,
                                            summary_lanes out)
{
    size *= SPLIT_HEADROOM;
    switch (pass->type) {
    case GPUCORE_F16:
        return sum_moments_as(pass, *span, size, out, GPUCORE_F16);
    case GPUCORE_BF16:
        return sum_moments_as(pass, *span, size, out, GPUCORE_BF16);
    case GPUCORE_F32:
        return sum_moments_as(pass, *span, size, out, GPUCORE_F32);
    case GPUCORE_F64:
        return sum_moments_as(pass, *span, size, out, GPUCORE_F64);
    default: /* one stands for all integers */
        return sum_moments_as(pass, *span, size, out, GPUCORE_I8);
    }
}
