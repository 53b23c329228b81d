/* One result from a few f32 or f64, in a straight line: at this size, the steps between the general
 * kernels take longer than the arithmetic. Whatever is unusual is left to those. */
#include "cpu/kernels/reduce_merits.h"
#include "cpu/kernels/reduce_rough.h"

enum { MOST_ELEMENTS = 256 }; /* for which the bounds of a variance hold */

/* The radius is infinite where products may have underflowed or sums overflowed. */
SIMD estimate few_sum(gpucore_type type, reduce_term term, const reduce_span *span)
{
    if (type == GPUCORE_F32)
        return rough_sum(type, term, false, true, span);
    const double size = split_size(type, term, 0, span);
    if (!split_can_guess(size))
        return estimate_make(0, 0, __builtin_inf());
    return split_sum(type, term, 0, span, size, false);
}

/* Plain sums of the squares, and of the elements or for f64 their magnitudes. */
SIMD moments few_rough_moments(gpucore_type type, const reduce_span *span)
{
    simd_f64 sum = {0}, squares = {0};
    for (size_t i = 0; i < span->length; i += LANES_64) {
        const simd_f64 x = factors_at(type, TERM_ELEMENT, 0, span, i, span->length - i).x;
        sum += type == GPUCORE_F64 ? reals_magnitude(x) : x;
        squares = simd_fma_f64(x, x, squares);
    }
    return (moments){{reals_total(sum), 0, 0}, {reals_total(squares), 0, 0}};
}

/* Of f64, to within 2^-88 of their sizes. */
SIMD moments few_split_moments(const reduce_span *span, moments sizes)
{
    const simd_f64 sum_bias = reals_splat(split_bias(sizes.sum.high)),
                   square_bias = reals_splat(split_bias(sizes.squares.high));
    split_sums sum = {sum_bias, {0}}, squares = {square_bias, {0}};
    split_flags unused = {{0}, {0}};
    for (size_t i = 0; i < span->length; i += LANES_64) {
        const real_factors x = factors_at(GPUCORE_F64, TERM_ELEMENT, 0, span, i, span->length - i);
        split_add(GPUCORE_F64, TERM_ELEMENT, &sum, x, sum_bias, &unused);
        split_add(GPUCORE_F64, TERM_SQUARE, &squares, x, square_bias, &unused);
    }
    return (moments){{reals_total(sum.high - sum_bias), reals_total(sum.low), 0},
                     {reals_total(squares.high - square_bias), reals_total(squares.low), 0}};
}

/* By the Cauchy-Schwarz inequality, the count times the squares bounds every error, so the moments need no
 * radii. A mean far above the deviation thus leaves the result open. */
SIMD estimate few_variance(gpucore_type type, const reduce_span *span, unsigned ddof)
{
    const double count = (double)(int)span->length, divisor = count * (count - ddof), inverse = 1 / divisor;
    const moments rough = few_rough_moments(type, span);
    if (type == GPUCORE_F64 && !split_can_guess(rough.squares.high))
        return estimate_make(0, 0, __builtin_inf());
    const moments found = type == GPUCORE_F64 ? few_split_moments(span, rough) : rough;
    const estimate sum = found.sum, squares = found.squares;
    const double scaled = squares.high * count, square = sum.high * sum.high;
    if (type == GPUCORE_F32)
        return estimate_make((scaled - square) * inverse, 0, scaled * 0x1p-44 * inverse);

    const estimate spread = estimate_of_sum(scaled, -square);
    const double errors =
        __builtin_fma(squares.high, count, -scaled) - __builtin_fma(sum.high, sum.high, -square);
    const double lows = __builtin_fma(squares.low, count, -(2 * sum.high + sum.low) * sum.low);
    const double high = spread.high * inverse;
    const double rest = (__builtin_fma(-high, divisor, spread.high) + spread.low) + (errors + lows);
    return estimate_make(high, rest * inverse, scaled * 0x1p-80 * inverse);
}

/* A quotient that leaves no remainder stays exact, and so decides a tie. */
SIMD estimate few_mean(gpucore_type type, const reduce_span *span)
{
    const estimate sum = few_sum(type, TERM_ELEMENT, span);
    const estimate mean = estimate_divide(sum, (double)(int)span->length);
    if (type == GPUCORE_F64)
        return estimate_make(mean.high, mean.low,
                             mean.radius == 0 ? 0 : mean.radius + __builtin_fabs(mean.low) * 0x1p-52);
    return estimate_make(
        mean.high, 0,
        mean.radius == 0 && mean.low == 0 ? 0 : mean.radius + __builtin_fabs(mean.high) * 0x1p-51);
}

SIMD estimate few_root(gpucore_type type, estimate square)
{
    if (type == GPUCORE_F64)
        return estimate_root(square);
    const double root = __builtin_sqrt(square.high);
    return estimate_make(root, 0, square.radius / root);
}

/* Doubling the radius covers the rounding in adding it, as all of these radii are zero or far above that. */
SIMD bool store_rounded(gpucore_type type, estimate value, void *out)
{
    if (type == GPUCORE_F32) {
        const float below = (float)(value.high - 2 * value.radius);
        if (__builtin_isnan(below) || f32_bits(below) != f32_bits((float)(value.high + 2 * value.radius)))
            return false;
        element_store(type, out, f32_bits(below));
        return true;
    }
    const double below = value.high + (value.low - 2 * value.radius);
    if (below != value.high + (value.low + 2 * value.radius))
        return false;
    element_store(type, out, f64_bits(below));
    return true;
}

SIMD bool store_extreme(gpucore_type type, const reduce_span *span, bool largest, bool is_index, void *out)
{
    const uint64_t merit = best_merit(type, contest_of(type, largest, false), span, 0, (simd_u8){0});
    if (is_index)
        element_store(GPUCORE_I64, out, find_winner(type, span, merit, largest));
    else
        element_store(type, out, element_from_merit(type, merit, largest));
    return true;
}

SIMD bool reduce_few_as(gpucore_type type, const gpucore_few_job *job)
{
    const reduce_span span = {job->x, job->y, job->length, 0};
    if (span.length - 1 >= MOST_ELEMENTS || (job->out_type != type && job->out_type != GPUCORE_I64))
        return false;
    switch (job->op) {
    case GPUCORE_SUM:
        return store_rounded(
            type, job->y ? few_sum(type, TERM_PRODUCT, &span) : few_sum(type, TERM_ELEMENT, &span), job->out);
    case GPUCORE_MEAN:
        return store_rounded(type, few_mean(type, &span), job->out);
    case GPUCORE_VARIANCE:
        return span.length > job->ddof && store_rounded(type, few_variance(type, &span, job->ddof), job->out);
    case GPUCORE_STDDEV:
        return span.length > job->ddof &&
               store_rounded(type, few_root(type, few_variance(type, &span, job->ddof)), job->out);
    case GPUCORE_NORM1:
        return store_rounded(type, few_sum(type, TERM_MAGNITUDE, &span), job->out);
    case GPUCORE_NORM2:
        return store_rounded(type, few_root(type, few_sum(type, TERM_SQUARE, &span)), job->out);
    case GPUCORE_MIN:
    case GPUCORE_MAX:
        return store_extreme(type, &span, job->op == GPUCORE_MAX, false, job->out);
    case GPUCORE_ARGMIN:
    case GPUCORE_ARGMAX:
        return store_extreme(type, &span, job->op == GPUCORE_ARGMAX, true, job->out);
    default:
        return false;
    }
}

bool ISA_SYMBOL(gpucore_reduce_few)(const gpucore_few_job *job)
{
    return job->type == GPUCORE_F32 ? reduce_few_as(GPUCORE_F32, job)
                                    : job->type == GPUCORE_F64 && reduce_few_as(GPUCORE_F64, job);
}
