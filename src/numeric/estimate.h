/*
 * A value known to lie within `radius` of high + low. Where both ends of that interval round alike, the
 * rounding of the exact value is known without computing it. A radius of zero means that the value is
 * exact, which is what decides ties. Overflow and lost proofs show as a field that is not finite.
 *
 * These functions need the default floating-point mode and no contraction.
 */
#ifndef GPUCORE_NUMERIC_ESTIMATE_H
#define GPUCORE_NUMERIC_ESTIMATE_H

#include "numeric/round.h"

typedef struct estimate {
    double high, low, radius;
} estimate;

/* Above this, the rounding error of a product is itself a double. */
#define ESTIMATE_SMALLEST_PRODUCT 0x1p-960
/* More than the error of any few operations that underflow. */
#define ESTIMATE_UNDERFLOW 0x1p-1060

NUMERIC estimate estimate_make(double high, double low, double radius)
{
    const estimate value = {high, low, radius};
    return value;
}

/* a + b, exactly (Knuth's TwoSum). */
NUMERIC estimate estimate_of_sum(double a, double b)
{
    const double sum = a + b;
    const double b_part = sum - a;
    return estimate_make(sum, (a - (sum - b_part)) + (b - b_part), 0);
}

/* a * b, exactly unless it underflows. */
NUMERIC estimate estimate_of_product(double a, double b)
{
    const double product = a * b;
    const bool underflows = __builtin_fabs(product) < ESTIMATE_SMALLEST_PRODUCT && a != 0 && b != 0;
    return estimate_make(product, __builtin_fma(a, b, -product), underflows ? ESTIMATE_UNDERFLOW : 0);
}

NUMERIC estimate estimate_of_element(gpucore_type type, uint64_t bits)
{
    if (type != GPUCORE_I64 && type != GPUCORE_U64)
        return estimate_make(element_to_f64(type, bits), 0, 0);
    return estimate_of_sum(element_to_f64(type, bits >> 32 << 32), (double)(uint32_t)bits);
}

/* Covers the roundings in computing a radius from a few terms. */
NUMERIC double estimate_widened(double radius)
{
    return radius * (1 + 0x1p-48);
}

/* The same interval, with `low` at most half an ulp of `high`. */
NUMERIC estimate estimate_normalized(estimate value)
{
    const estimate sum = estimate_of_sum(value.high, value.low);
    return estimate_make(sum.high, sum.low, value.radius);
}

NUMERIC estimate estimate_add(estimate a, estimate b)
{
    const estimate highs = estimate_of_sum(a.high, b.high);
    const estimate lows = estimate_of_sum(a.low, b.low);
    const estimate low = estimate_of_sum(highs.low, lows.high);
    const double lost = __builtin_fabs(lows.low) + __builtin_fabs(low.low);
    return estimate_make(highs.high, low.high, estimate_widened(a.radius + b.radius + lost));
}

NUMERIC estimate estimate_multiply(estimate a, estimate b)
{
    estimate product = estimate_of_product(a.high, b.high);
    if (a.low == 0 && b.low == 0 && a.radius == 0 && b.radius == 0)
        return product;
    const double a_size = __builtin_fabs(a.high) + __builtin_fabs(a.low);
    const double b_size = __builtin_fabs(b.high) + __builtin_fabs(b.low);
    const double cross_size = a_size * __builtin_fabs(b.low) + b_size * __builtin_fabs(a.low);
    const double rounding = (cross_size + __builtin_fabs(product.low)) * 0x1p-50 + 2 * ESTIMATE_UNDERFLOW;
    product.low += a.high * b.low + a.low * b.high + a.low * b.low;
    product.radius = estimate_widened(a.radius * (b_size + b.radius) + b.radius * a_size + rounding);
    return product;
}

/* Divides by a count from 1 to 2^53. */
NUMERIC estimate estimate_divide(estimate value, double count)
{
    const double high = value.high / count;
    const estimate rest = estimate_of_sum(__builtin_fma(-high, count, value.high), value.low);
    const double low = rest.high / count;
    const double lost =
        value.radius + __builtin_fabs(rest.low) + __builtin_fabs(__builtin_fma(-low, count, rest.high));
    return estimate_make(high, low, lost == 0 ? 0 : estimate_widened(lost / count) + ESTIMATE_UNDERFLOW);
}

NUMERIC estimate estimate_root(estimate square)
{
    square = estimate_normalized(square);
    if (square.high == 0 && square.radius == 0)
        return square;
    if (!(square.high > ESTIMATE_SMALLEST_PRODUCT && square.radius < square.high * 0x1p-4))
        return estimate_make(0, 0, __builtin_inf());
    const double root = __builtin_sqrt(square.high);
    const double rest = __builtin_fma(-root, root, square.high) + square.low;
    const bool exact = rest == 0 && square.radius == 0;
    const double inverse = 1 / root;
    return estimate_make(root, 0.5 * rest * inverse, exact ? 0 : square.radius * inverse + root * 0x1p-100);
}

/* a + b, rounded to the neighbour with an odd last bit if inexact. Rounding that to 51 bits or fewer
 * equals rounding the exact sum. */
NUMERIC double sum_rounded_to_odd(double a, double b)
{
    const estimate sum = estimate_of_sum(a, b);
    if (sum.low == 0)
        return sum.high;
    return f64_from_bits((f64_bits(sum.high) - ((f64_bits(sum.high) ^ f64_bits(sum.low)) >> 63)) | 1);
}

/* A finite double, rounded once to `type`. Zero gives +0. */
NUMERIC uint64_t round_double(gpucore_type type, double value, bool *overflow)
{
    value += 0.0;
    if (type == GPUCORE_F64)
        return f64_bits(value);
    if (type == GPUCORE_F32)
        return f32_bits((float)value);
    return round_to_element(type, unrounded_from_element(GPUCORE_F64, f64_bits(value)), overflow);
}

NUMERIC int128 whole_double_to_integer(double value)
{
    const unrounded parts = unrounded_from_element(GPUCORE_F64, f64_bits(value));
    const uint128 magnitude = parts.exponent >= 0 ? parts.magnitude << parts.exponent
                                                  : parts.magnitude >> min_int(-parts.exponent, 127);
    return parts.negative ? -(int128)magnitude : (int128)magnitude;
}

/* If the estimate decides how the exact value rounds to `type`, stores that and returns true. */
NUMERIC bool estimate_round(gpucore_type type, estimate value, uint64_t *bits, bool *overflow)
{
    if (value.low != 0)
        value = estimate_normalized(value);
    if (!(__builtin_fabs(value.high) + value.radius < 0x1p1023))
        return false;
    if (value.radius == 0 && value.low == 0) {
        *bits = round_double(type, value.high, overflow);
        return true;
    }

    if (!type_is_float(type) && __builtin_fabs(value.high) >= 0x1p50) {
        if (value.radius != 0 || __builtin_fabs(value.high) >= 0x1p120 ||
            value.low != __builtin_trunc(value.low) || value.high != __builtin_trunc(value.high))
            return false;
        const int128 whole = whole_double_to_integer(value.high) + whole_double_to_integer(value.low);
        *bits = round_to_integer(type, unrounded_from_integer(whole, 0), overflow);
        return true;
    }

    /* The margin also covers the rounding of low -+ margin. */
    const double margin = value.radius == 0 ? 0 : 2 * value.radius + __builtin_fabs(value.low) * 0x1p-51;
    const double below = value.low - margin;
    const double above = value.low + margin;
    if (type == GPUCORE_F64) {
        *bits = f64_bits(value.high + below);
        return value.high + below == value.high + above;
    }
    bool overflows_below = false;
    bool overflows_above = false;
    *bits = round_double(type, sum_rounded_to_odd(value.high, below), &overflows_below);
    if (*bits != round_double(type, sum_rounded_to_odd(value.high, above), &overflows_above) ||
        overflows_below != overflows_above)
        return false;
    *overflow |= overflows_below;
    return true;
}

#endif
