/* estimate_round() in vectors. */
#ifndef GPUCORE_CPU_KERNELS_REDUCE_ROUNDING_H
#define GPUCORE_CPU_KERNELS_REDUCE_ROUNDING_H

#include "cpu/kernels/reduce_estimates.h"
#include "numeric/convert.h"

/* Elements in 64-bit lanes, and a mask of those that are right. */
typedef struct results {
    simd_u64 bits;
    simd_i64 decided;
} results;

/* As sum_rounded_to_odd(). */
SIMD simd_f64 sums_rounded_to_odd(simd_f64 a, simd_f64 b)
{
    const estimates sum = estimates_of_sum(a, b);
    const simd_u64 inexact = (simd_u64)(sum.low != 0) & 1;
    const simd_u64 overshot = ((simd_u64)sum.high ^ (simd_u64)sum.low) >> 63;
    return (simd_f64)(((simd_u64)sum.high - (overshot & inexact)) | inexact);
}

/* Rounds finite doubles to f16, bf16 or f32. */
SIMD simd_u64 narrow_floats(gpucore_type type, simd_f64 value)
{
    if (type == GPUCORE_F32)
        return (simd_u64)lanes_extend(8, GPUCORE_U32, lanes_f64_to_f32(value));
    /* Rounded to odd at 13 bits, every value that matters to a 16-bit float is an f32. */
    const uint64_t dropped = ((uint64_t)1 << 40) - 1;
    const simd_u64 odd = ((simd_u64)value | (((simd_u64)value & dropped) + dropped)) & ~dropped;
    return (simd_u64)lanes_extend(8, GPUCORE_U16,
                                  lanes_f32_to_half(type, (simd_f32)lanes_f64_to_f32((simd_f64)odd)));
}

/* What puts low -+ margin outside the interval, even once that is rounded. */
SIMD simd_f64 margin_of(estimates value)
{
    return reals_keep(value.radius != 0, 2 * value.radius + reals_magnitude(value.low) * 0x1p-51);
}

SIMD simd_i64 are_finite(estimates value)
{
    return reals_magnitude(value.high + value.low) + value.radius < 0x1p1023;
}

/* The lanes whose `high` is exact. */
SIMD simd_i64 are_plain(estimates value)
{
    return ((simd_u64)value.low << 1 | (simd_u64)value.radius) == 0;
}

SIMD bool all_plain(estimates value)
{
    return !simd_any((simd_u8)((simd_u64)value.low << 1 | (simd_u64)value.radius));
}

/* Of a double that rounds as the exact value does. */
SIMD results round_plain(gpucore_type out, simd_f64 value)
{
    return (results){out == GPUCORE_F64 ? (simd_u64)value : narrow_floats(out, value),
                     reals_magnitude(value) < 0x1p1023};
}

/* To a narrow float, of what lies between two doubles. */
SIMD results round_between(gpucore_type out, simd_f64 below, simd_f64 above)
{
    const simd_u64 bits = narrow_floats(out, below);
    return (results){bits, (bits == narrow_floats(out, above)) & (above - below < 0x1p1023)};
}

/* To a narrow float, leaving open what lies within a few places of a double from a tie, unless `exact`. */
SIMD results round_roughly(gpucore_type out, simd_f64 value, simd_f64 radius, simd_i64 exact)
{
    const simd_f64 margin =
        reals_keep(~exact, simd_fma_f64(reals_magnitude(value), reals_splat(0x1p-50), 2 * radius));
    return round_between(out, value - margin, reals_select(exact, value, value + margin));
}

/* An integer type needs a whole value. */
SIMD results estimates_round(gpucore_type out, estimates value)
{
    if (!type_is_float(out)) {
        const simd_f64 whole = value.high + value.low;
        const simd_i64 fits = (whole >= (double)integer_smallest(out)) &
                              (whole <= (double)integer_largest(out)) & (reals_magnitude(whole) < 0x1p51);
        return (results){(simd_u64)(whole + 0x1.8p52) - f64_bits(0x1.8p52), fits & (value.radius == 0)};
    }
    const simd_f64 high = value.high + 0.0, margin = margin_of(value);
    const simd_f64 below = value.low - margin, above = value.low + margin;
    if (out == GPUCORE_F64)
        return (results){(simd_u64)(high + below), are_finite(value) & (high + below == high + above)};
    return round_between(out, sums_rounded_to_odd(high, below), sums_rounded_to_odd(high, above));
}

/* Gives the lanes of `mask` these bits. */
SIMD results overruled(results found, simd_i64 mask, simd_u64 bits)
{
    return (results){(simd_u64)simd_select((simd_u8)mask, (simd_u8)bits, (simd_u8)found.bits),
                     found.decided | mask};
}

SIMD results with_nans(gpucore_type out, results found, simd_i64 mask)
{
    return overruled(found, mask, (simd_u64)lanes_splat(8, float_nan(out)));
}

#endif
