/*
 * A short sum of products in three tiers of doubles. The first two are exact, and hold about 94 bits below
 * the terms' total magnitude. The third is rounded, but in proportion to its own size, so that a term of any
 * smallness can still break a tie.
 *
 * A tier starts at a bias of more than three times all that it will take. It then stays within a factor of
 * two, which makes the difference between two of its values exact.
 *
 * These functions need the default floating-point mode and no contraction.
 */
#ifndef GPUCORE_NUMERIC_TIERED_SUM_H
#define GPUCORE_NUMERIC_TIERED_SUM_H

#include "numeric/convert.h"
#include "numeric/estimate.h"

/* The total magnitude must be below this. */
#define TIERED_LIMIT 0x1p1020
/* The second tier's bias as a share of the first's, and the third's error as a share of the magnitudes in it.
 * Both allow 450 products. */
#define TIERED_STEP 0x1p-41

typedef struct tiered_sum {
    double bias, first, second;
    double third, third_magnitudes;
    bool underflowed;
} tiered_sum;

/* `magnitude` is the sum of those of the products, give or take a few percent. */
NUMERIC tiered_sum tiered_start(double magnitude)
{
    const double bias = 4 * magnitude;
    const tiered_sum sum = {bias, bias, bias * TIERED_STEP, 0, 0, false};
    return sum;
}

/* Returns what the tier leaves over. */
NUMERIC double tier_take(double *tier, double value)
{
    const double before = *tier;
    *tier += value;
    return value - (*tier - before);
}

NUMERIC void tiered_add_small(tiered_sum *sum, double value)
{
    const double left = tier_take(&sum->second, value);
    sum->third += left;
    sum->third_magnitudes += __builtin_fabs(left);
}

NUMERIC void tiered_add(tiered_sum *sum, double a, double b)
{
    const estimate product = estimate_of_product(a, b);
    sum->underflowed |= product.radius != 0;
    tiered_add_small(sum, tier_take(&sum->first, product.high));
    if (product.low != 0)
        tiered_add_small(sum, product.low);
}

/* The element of `type` that is nearest to a + b. */
NUMERIC_CALLED uint64_t round_two_doubles(gpucore_type type, double a, double b)
{
    const estimate sum = estimate_of_sum(a, b);
    if (type == GPUCORE_F64)
        return f64_bits(sum.high);
    if (type_is_float(type) || __builtin_fabs(sum.high) < 0x1p50 || __builtin_fabs(sum.high) > 0x1p65)
        return element_convert(type, GPUCORE_F64, f64_bits(sum_rounded_to_odd(a, b)));
    const double upper = rint(sum.high * 0x1p-32);
    const double below = sum.high - upper * 0x1p32;
    const int128 whole =
        (int128)(int64_t)upper * (INT64_C(1) << 32) + (int64_t)rint(sum_rounded_to_odd(below, sum.low));
    const int128 raised = whole < integer_smallest(type) ? integer_smallest(type) : whole;
    return raised > integer_largest(type) ? integer_largest(type) : (uint64_t)raised & type_all_bits(type);
}

/* If the tiers decide how the exact sum rounds to `type`, stores that and returns true. */
NUMERIC bool tiered_round(gpucore_type type, const tiered_sum *sum, uint64_t *bits)
{
    /* If its low part is not zero, then its high part dwarfs the third tier. */
    const estimate exact = estimate_of_sum(sum->first - sum->bias, sum->second - sum->bias * TIERED_STEP);
    const double radius = sum->third_magnitudes * TIERED_STEP + (sum->underflowed ? ESTIMATE_UNDERFLOW : 0);
    const double below = sum_rounded_to_odd(exact.low, sum->third - radius);
    const double above = sum_rounded_to_odd(exact.low, sum->third + radius);
    *bits = round_two_doubles(type, exact.high, above);
    return below == above || *bits == round_two_doubles(type, exact.high, below);
}

/* What a product adds to the sum of those that have a factor that is not finite. */
NUMERIC double special_product(double a, double b)
{
    return element_is_finite(GPUCORE_F64, f64_bits(a)) && element_is_finite(GPUCORE_F64, f64_bits(b)) ? 0
                                                                                                      : a * b;
}

/* An infinity or a NaN as an element of `type`. */
NUMERIC uint64_t round_special(gpucore_type type, double value)
{
    const unsigned special = value > 0   ? SPECIAL_PLUS_INFINITY
                             : value < 0 ? SPECIAL_MINUS_INFINITY
                                         : SPECIAL_NAN;
    bool saturated = false;
    return round_to_element(type, unrounded_special(special), &saturated);
}

#endif
