/* numeric/estimate.h in vectors, with the same contracts. */
#ifndef GPUCORE_CPU_KERNELS_REDUCE_ESTIMATES_H
#define GPUCORE_CPU_KERNELS_REDUCE_ESTIMATES_H

#include "cpu/kernels/reduce_lanes.h"

typedef struct estimates {
    simd_f64 high, low, radius;
} estimates;

SIMD estimates estimates_exactly(simd_f64 value)
{
    return (estimates){value, {0}, {0}};
}

SIMD estimates estimates_load(summary_lanes at)
{
    return (estimates){reals_load(at.words), reals_load(at.words + at.pitch),
                       reals_load(at.words + 2 * at.pitch)};
}

SIMD void estimates_store(summary_lanes at, estimates value)
{
    simd_store(at.words, (simd_u8)value.high);
    simd_store(at.words + at.pitch, (simd_u8)value.low);
    simd_store(at.words + 2 * at.pitch, (simd_u8)value.radius);
}

SIMD estimates estimates_of_sum(simd_f64 a, simd_f64 b)
{
    const simd_f64 sum = a + b;
    const simd_f64 b_part = reals_subtract_aside(sum, a);
    return (estimates){sum, reals_subtract_aside(a, sum - b_part) + reals_subtract_aside(b, b_part), {0}};
}

SIMD estimates estimates_of_product(simd_f64 a, simd_f64 b)
{
    const simd_f64 product = a * b;
    const simd_i64 underflows = (reals_magnitude(product) < ESTIMATE_SMALLEST_PRODUCT) & (a != 0) & (b != 0);
    return (estimates){product, simd_fma_f64(a, b, -product),
                       reals_keep(underflows, reals_splat(ESTIMATE_UNDERFLOW))};
}

/* The halves of 64-bit integers, each as a double. The result is not normalized. */
SIMD estimates estimates_of_halves(bool is_signed, simd_u8 value)
{
    const simd_u64 upper = (simd_u64)value >> 32 ^ (f64_bits(0x1p84) | (is_signed ? 1U << 31 : 0));
    const simd_u64 lower = ((simd_u64)value & UINT32_MAX) | f64_bits(0x1p52);
    return (estimates){
        (simd_f64)upper - (is_signed ? 0x1p84 + 0x1p63 : 0x1p84), (simd_f64)lower - 0x1p52, {0}};
}

SIMD simd_f64 radius_widened(simd_f64 radius)
{
    return radius * estimate_widened(1);
}

SIMD estimates estimates_normalized(estimates value)
{
    const estimates sum = estimates_of_sum(value.high, value.low);
    return (estimates){sum.high, sum.low, value.radius};
}

/* The low LANES_64 elements of any type. */
SIMD estimates estimates_of_elements(gpucore_type type, simd_u8 value)
{
    if (type == GPUCORE_I64 || type == GPUCORE_U64)
        return estimates_normalized(estimates_of_halves(type == GPUCORE_I64, value));
    return estimates_exactly(reals_of(type, value));
}

SIMD estimates estimates_add(estimates a, estimates b)
{
    const estimates highs = estimates_of_sum(a.high, b.high);
    const estimates lows = estimates_of_sum(a.low, b.low);
    const estimates low = estimates_of_sum(highs.low, lows.high);
    const simd_f64 lost = reals_magnitude(lows.low) + reals_magnitude(low.low);
    return (estimates){highs.high, low.high, radius_widened(a.radius + b.radius + lost)};
}

/* Adds a double. The radius has still to be widened, for which once a chunk will do. */
SIMD estimates estimates_add_real(estimates a, simd_f64 b)
{
    const estimates high = estimates_of_sum(a.high, b);
    const estimates low = estimates_of_sum(a.low, high.low);
    return (estimates){high.high, low.high, a.radius + reals_magnitude(low.low)};
}

SIMD estimates estimates_multiply(estimates a, estimates b)
{
    const estimates product = estimates_of_product(a.high, b.high);
    const simd_f64 a_low = reals_magnitude(a.low), b_low = reals_magnitude(b.low);
    const simd_f64 a_size = reals_magnitude(a.high) + a_low, b_size = reals_magnitude(b.high) + b_low;
    const simd_f64 rounding =
        (a_size * b_low + b_size * a_low + reals_magnitude(product.low)) * 0x1p-50 + 2 * ESTIMATE_UNDERFLOW;
    const simd_f64 radius = radius_widened(a.radius * (b_size + b.radius) + b.radius * a_size + rounding);
    return (estimates){product.high, product.low + (a.high * b.low + a.low * b.high + a.low * b.low),
                       reals_select(a_low + b_low + a.radius + b.radius == 0, product.radius, radius)};
}

/* Divides a normalized value by counts from 1 to 2^53. A radius of zero here means less than exact: that
 * high + low rounds as the quotient does, since no rounding of `low` can make or break a tie. */
SIMD estimates estimates_divide(estimates value, simd_f64 count)
{
    const simd_f64 inverse = 1 / count;
    const simd_f64 high = value.high * inverse;
    const simd_f64 remainder = simd_fma_f64(-high, count, value.high), rest = remainder + value.low;
    const simd_f64 guess = rest * inverse,
                   low = simd_fma_f64(simd_fma_f64(-guess, count, rest), inverse, guess);
    const simd_i64 is_tiny = (reals_magnitude(rest) < 0x1p-900) & (rest != 0);
    const simd_i64 is_rounded =
        (rest - remainder != value.low) | (value.radius != 0) | (count > 0x1p26) | is_tiny;
    const simd_f64 lost =
        simd_fma_f64(reals_magnitude(rest) + reals_magnitude(remainder), reals_splat(0x1p-50), value.radius);
    const simd_f64 radius = simd_fma_f64(lost, inverse * (1 + 0x1p-48), reals_splat(0x1p-1020));
    return (estimates){high, low, reals_keep(is_rounded, radius)};
}

SIMD estimates estimates_root(estimates square)
{
    square = estimates_normalized(square);
    const simd_i64 zero = (square.high == 0) & (square.radius == 0);
    const simd_i64 known = (square.high > ESTIMATE_SMALLEST_PRODUCT) & (square.radius < square.high * 0x1p-4);
    const simd_f64 root = simd_sqrt_f64(square.high);
    const simd_f64 rest = simd_fma_f64(-root, root, square.high) + square.low;
    const simd_f64 inverse = 1 / root;
    const simd_f64 radius =
        reals_keep((rest != 0) | (square.radius != 0), square.radius * inverse + root * 0x1p-100);
    return (estimates){root, reals_keep(known, 0.5 * rest * inverse),
                       reals_select(known, radius, reals_keep(~zero, reals_splat(__builtin_inf())))};
}

#endif
