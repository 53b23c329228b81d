/* Sums in registers that know their own error. The GPU rounds up or down at no extra cost, so the bounds are
 * tight, and equal while the sum is exact. */
#ifndef GPUCORE_CUDA_KERNELS_REDUCE_INTERVAL_CUH
#define GPUCORE_CUDA_KERNELS_REDUCE_INTERVAL_CUH

#include "cuda/kernels/enclosure.cuh"
#include "cuda/kernels/fp64.cuh"
#include "numeric/estimate.h"

/* estimate_of_sum(). With the larger exponent first, half of its additions do. */
DEVICE estimate two_sum(double a, double b)
{
    if (FP64_IS_FAST)
        return estimate_of_sum(a, b);
    const bool in_order = (__double2hiint(a) & INT32_MAX) >= (__double2hiint(b) & INT32_MAX);
    const double sum = a + b;
    return estimate_make(sum, (in_order ? b : a) - (sum - (in_order ? a : b)), 0);
}

DEVICE bool is_finite(double value)
{
    return __builtin_fabs(value) < __builtin_inf();
}

/* A value from `below` to `above`. A sum of narrow elements costs two additions each, and nearly always
 * decides a result of f32 or less. */
struct bounds {
    double below = 0, above = 0;

    DEVICE bool is_exact() const
    {
        return below == above;
    }

    DEVICE void add(bounds term)
    {
        below = __dadd_rd(below, term.below);
        above = __dadd_ru(above, term.above);
    }

    DEVICE void add(double term)
    {
        add({term, term});
    }

    DEVICE void add_product(double a, double b)
    {
        below = __fma_rd(a, b, below);
        above = __fma_ru(a, b, above);
    }

    DEVICE void add_f32(float term)
    {
        if (FP64_IS_FAST)
            add(term);
        else
            add_product(widened_f32(term), WIDENED_SCALE);
    }

    DEVICE void add_products(f32_product_sum term)
    {
        add_f32(term.leading);
        below = __fma_rd(widened_f32(term.lower), WIDENED_SCALE, below);
        above = __fma_ru(widened_f32(term.upper), WIDENED_SCALE, above);
    }

    /* Adds term(0) to term(Count - 1). */
    template <gpucore_type Type, unsigned Count, class Term>
    DEVICE void add_floats(Term term)
    {
        float sum = 0;
        if (Type != GPUCORE_F32 && add_up_in_f32<Count>(term, &sum))
            return add_f32(sum);
#pragma unroll
        for (unsigned k = 0; k < Count; k++)
            add_f32(term(k));
    }

    DEVICE void merge_team(unsigned team)
    {
        for (unsigned distance = team / 2; distance > 0; distance /= 2)
            add({value_of_partner(below, distance), value_of_partner(above, distance)});
    }
};

/* Directed division and roots are slow. So these two round to nearest, and let the sign of the exact residue
 * move each end outwards by an ulp. They take values within the range of products of f32, and with `nearest`
 * give for an exact one the nearest double at both ends. */
DEVICE bounds widened_by(bounds value, bounds residue, bool stays)
{
    if (stays || !is_finite(value.above))
        return value;
    return {__fma_rd(residue.below, 0x1p-400, value.below), __fma_ru(residue.above, 0x1p-400, value.above)};
}

DEVICE bounds quotient_of(bounds value, double count, bool nearest)
{
    const double below = value.below / count;
    const double above = value.is_exact() ? below : value.above / count;
    return widened_by({below, above},
                      {__builtin_fma(-below, count, value.below), __builtin_fma(-above, count, value.above)},
                      nearest && value.is_exact());
}

DEVICE bounds root_of(bounds value, bool nearest)
{
    const double below = __builtin_sqrt(value.below);
    const double above = __builtin_sqrt(value.above);
    return widened_by({below, above},
                      {__builtin_fma(-below, below, value.below), __builtin_fma(-above, above, value.above)},
                      nearest && value.is_exact());
}

/* Twice as precise: a double, and bounds on all that it has rounded away. */
struct interval_sum {
    double high = 0;
    bounds low;

    DEVICE void add(double term)
    {
        const estimate sum = two_sum(high, term);
        high = sum.high;
        low.add(sum.low);
    }

    /* For terms that come from the top down, so that the sum is a multiple of each one's last bit. It is then
     * exact until it is too large for the rest to cancel it, and three operations find the error. */
    DEVICE void add_finer(double term)
    {
        const double sum = high + term;
        low.add(term - (sum - high));
        high = sum;
    }

    DEVICE void add(const interval_sum &other)
    {
        add(other.high);
        low.add(other.low);
    }

    DEVICE void add_product(double a, double b)
    {
        const double product = a * b;
        add({product, {__fma_rd(a, b, -product), __fma_ru(a, b, -product)}});
    }

    DEVICE void merge_team(unsigned team)
    {
        for (unsigned distance = team / 2; distance > 0; distance /= 2)
            add({value_of_partner(high, distance),
                 {value_of_partner(low.below, distance), value_of_partner(low.above, distance)}});
    }

    DEVICE estimate estimated() const
    {
        return estimate_make(high, low.below, __dadd_ru(low.above, -low.below));
    }
};

#endif
