/* The sum and the sum of squares of a long span of floats together, which is what a variance needs. The
 * squares bound the sum's error, so that neither needs a size of its own; and neither is ever exact. */
#include "cpu/kernels/reduce_rough.h"

/* More than the sum of magnitudes. */
SIMD double size_from_squares(double squares, size_t count)
{
    return __builtin_sqrt(squares) * __builtin_sqrt((double)(int)count) * 1.01;
}

SIMD moments rough_moments(gpucore_type type, unsigned filters, const reduce_span *span)
{
    simd_f64 sums[SPLIT_CHAINS] = {{0}}, squares[SPLIT_CHAINS] = {{0}};
    size_t i = 0;
    for (; i + SPLIT_STRIDE <= span->length; i += SPLIT_STRIDE) {
        prefetch_terms(type, TERM_SQUARE, span, i, SPLIT_STRIDE);
#pragma GCC unroll 4
        for (size_t chain = 0; chain < SPLIT_CHAINS; chain++) {
            const simd_f64 x = factors_at(type, TERM_SQUARE, filters, span, i + chain * LANES_64, LANES_64).x;
            sums[chain] = reals_add_aside(sums[chain], x);
            squares[chain] = simd_fma_f64(x, x, squares[chain]);
        }
    }
    for (; i < span->length; i += LANES_64) {
        const simd_f64 x = factors_at(type, TERM_SQUARE, filters, span, i, span->length - i).x;
        sums[0] += x;
        squares[0] = simd_fma_f64(x, x, squares[0]);
    }
    const double sum = reals_total((sums[0] + sums[1]) + (sums[2] + sums[3]));
    const double square = reals_total((squares[0] + squares[1]) + (squares[2] + squares[3]));
    const double relative_error = rough_relative_error(span->length);
    return (moments){{sum, 0, size_from_squares(square, span->length) * relative_error},
                     {square, 0, square * relative_error}};
}

SIMD estimate split_total(const split_sums *sums, double bias, size_t count)
{
    split_sums total = {{0}, {0}};
#pragma GCC unroll 4
    for (size_t chain = 0; chain < SPLIT_CHAINS; chain++) {
        total.high += sums[chain].high - bias;
        total.low += sums[chain].low;
    }
    return estimate_make(reals_total(total.high), reals_total(total.low), split_rounding(bias, count));
}

/* Right if the squares come out below `size`. */
SIMD moments fine_moments(gpucore_type type, unsigned filters, const reduce_span *span, double size)
{
    const double square_bias = split_bias(size), sum_bias = split_bias(size_from_squares(size, span->length));
    const split_sums first_sum = {reals_splat(sum_bias), {0}}, first_square = {reals_splat(square_bias), {0}};
    split_sums sums[SPLIT_CHAINS] = {first_sum, first_sum, first_sum, first_sum};
    split_sums squares[SPLIT_CHAINS] = {first_square, first_square, first_square, first_square};
    split_flags unused = {{0}, {0}};
    size_t i = 0;
    for (; i + SPLIT_STRIDE <= span->length; i += SPLIT_STRIDE) {
        prefetch_terms(type, TERM_SQUARE, span, i, SPLIT_STRIDE);
#pragma GCC unroll 4
        for (size_t chain = 0; chain < SPLIT_CHAINS; chain++) {
            const real_factors x =
                factors_at(type, TERM_SQUARE, filters, span, i + chain * LANES_64, LANES_64);
            split_add(GPUCORE_F64, TERM_ELEMENT, &sums[chain], x, first_sum.high, &unused);
            split_add(GPUCORE_F64, TERM_SQUARE, &squares[chain], x, first_square.high, &unused);
        }
    }
    for (; i < span->length; i += LANES_64) {
        const real_factors x = factors_at(type, TERM_SQUARE, filters, span, i, span->length - i);
        split_add(GPUCORE_F64, TERM_ELEMENT, &sums[0], x, first_sum.high, &unused);
        split_add(GPUCORE_F64, TERM_SQUARE, &squares[0], x, first_square.high, &unused);
    }
    return (moments){split_total(sums, sum_bias, span->length),
                     split_total(squares, square_bias, span->length)};
}

SIMD bool sum_moments_as(const reduce_pass *pass, reduce_span span, double size, summary_lanes out,
                         gpucore_type type)
{
    moments found;
    if (type != GPUCORE_F64 && !pass->fine) {
        found = rough_moments(type, filters_of(type, pass), &span);
    } else {
        if (!split_can_guess(size))
            return false;
        found = fine_moments(type, filters_of(type, pass), &span, size);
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
    default:
        return pass->type == GPUCORE_F64 && sum_moments_as(pass, *span, size, out, GPUCORE_F64);
    }
}
