/* Lower and upper bounds of a sum of products, in floats or in doubles. */
#ifndef GPUCORE_CUDA_KERNELS_ENCLOSURE_CUH
#define GPUCORE_CUDA_KERNELS_ENCLOSURE_CUH

#include <type_traits>

#include "cuda/kernels/device.cuh"
#include "numeric/convert.h"

template <bool Up, class Real>
DEVICE Real directed_fma(Real a, Real b, Real c)
{
    if constexpr (std::is_same_v<Real, float>)
        return Up ? __fmaf_ru(a, b, c) : __fmaf_rd(a, b, c);
    else
        return Up ? __fma_ru(a, b, c) : __fma_rd(a, b, c);
}

template <bool Up, class Real>
DEVICE Real directed_sum(Real a, Real b)
{
    if constexpr (std::is_same_v<Real, float>)
        return Up ? __fadd_ru(a, b) : __fadd_rd(a, b);
    else
        return Up ? __dadd_ru(a, b) : __dadd_rd(a, b);
}

/* Rounded down and rounded up at each step. The two are equal if nothing was rounded, which decides exact
 * ties and zeros. If both are NaN, or the same infinity, then so is the sum. */
struct enclosure {
    double lower = 0, upper = 0;

    DEVICE void add(double weight, double value)
    {
        lower = __fma_rd(weight, value, lower);
        upper = __fma_ru(weight, value, upper);
    }

    /* False if the bounds round apart. An exact zero's lower bound is -0. */
    DEVICE bool round(gpucore_type type, uint64_t *bits) const
    {
        *bits = element_convert(type, GPUCORE_F64, f64_bits(upper));
        return *bits == element_convert(type, GPUCORE_F64, f64_bits(lower + 0.0));
    }
};

/* About twice as precise as Real, after a first pass that finds a `scale`: the sum of the terms' magnitudes.
 * The total starts at four times that, and so stays within a factor of two. What each addition takes is then
 * known exactly, and the remainders are enclosed. Overflow gives NaN. */
template <class Real>
struct close_enclosure {
    using scale = Real;
    Real total, rest_lower, rest_upper;

    static DEVICE void add_to_scale(scale *magnitude, Real weight, Real value)
    {
        *magnitude = directed_fma<true, Real>(fabs(weight), fabs(value), *magnitude);
    }

    static DEVICE close_enclosure start(scale magnitude)
    {
        return {4 * magnitude, 0, 0};
    }

    DEVICE void add(Real weight, Real value)
    {
        const Real next = fma(weight, value, total), returned = total - next;
        total = next;
        rest_lower = directed_sum<false>(rest_lower, directed_fma<false>(weight, value, returned));
        rest_upper = directed_sum<true>(rest_upper, directed_fma<true>(weight, value, returned));
    }

    /* The sum, but for the rest. */
    DEVICE Real leading(scale magnitude) const
    {
        return fma(Real{-4}, magnitude, total);
    }

    /* False if the bounds round apart. */
    DEVICE bool round(scale magnitude, Real *result) const
    {
        *result = leading(magnitude) + rest_upper;
        return leading(magnitude) + rest_lower == *result;
    }
};

/* A sum of a few products of f32 lies between leading + lower and leading + upper. */
struct f32_product_sum {
    float leading, lower, upper;
    bool is_valid; /* false if a term is not finite, or if they are all very small or very large */
};

template <unsigned Count, class Left, class Right>
DEVICE f32_product_sum sum_products_in_f32(Left left, Right right)
{
    float magnitude = 0;
#pragma unroll
    for (unsigned k = 0; k < Count; k++)
        close_enclosure<float>::add_to_scale(&magnitude, left(k), right(k));
    auto sum = close_enclosure<float>::start(magnitude);
#pragma unroll
    for (unsigned k = 0; k < Count; k++)
        sum.add(left(k), right(k));
    return {sum.leading(magnitude), sum.rest_lower, sum.rest_upper,
            magnitude == 0 || (magnitude > 0x1p-90F && magnitude < 0x1p120F)};
}

#endif
