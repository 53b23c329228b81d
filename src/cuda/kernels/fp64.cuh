/* Ways to spare FP64 instructions on the cards that have few. */
#ifndef GPUCORE_CUDA_KERNELS_FP64_CUH
#define GPUCORE_CUDA_KERNELS_FP64_CUH

#include "cuda/kernels/device.cuh"
#include "numeric/convert.h"

/* Elsewhere FP64 runs at 1/32 or 1/64 of the rate of FP32, and other instructions stand in for some of it.
 * The code for sm_80 also serves GeForce cards. */
#if __CUDA_ARCH__ == 900 || __CUDA_ARCH__ == 1000
#define GPUCORE_FAST_FP64 1
#else
#define GPUCORE_FAST_FP64 0
#endif
constexpr bool FP64_IS_FAST = GPUCORE_FAST_FP64;

/* An f32 is exactly widened_f32() * WIDENED_SCALE, a product that comes free with the next addition. Moving
 * the bits leaves the exponent's bias as it is, and so suits zeros and subnormals too. */
constexpr double WIDENED_SCALE = FP64_IS_FAST ? 1 : 0x1p896;

template <bool IsFinite = false>
DEVICE double widened_f32(float value)
{
    if (FP64_IS_FAST)
        return value;
    constexpr int ADDED_EXPONENT_BITS = 7 << 28;
    const int top = static_cast<int>(f32_bits(value)) >> 3;
    return __hiloint2double(IsFinite || __builtin_fabsf(value) < __builtin_inff() ? top & ~ADDED_EXPONENT_BITS
                                                                                  : top | ADDED_EXPONENT_BITS,
                            static_cast<int>(f32_bits(value) << 29));
}

template <bool IsFinite = false>
DEVICE double plus_f32(double sum, float term)
{
    return FP64_IS_FAST ? sum + term : __builtin_fma(widened_f32<IsFinite>(term), WIDENED_SCALE, sum);
}

/* The f32 of a double whose low word is zero, if that is exact or infinite. Any NaN stays one, and what is
 * too small comes out as 2^-149 or less. */
DEVICE float narrowed_f64(double value)
{
    if (FP64_IS_FAST)
        return static_cast<float>(value);
    constexpr int UNIT = 1 << 20, REBIAS = 1023 - 127, RAISE = 24;
    const int top = __double2hiint(value), magnitude = top & INT32_MAX;
    const bool is_small = magnitude < (REBIAS + 1) * UNIT;
    const int rebiased = min(max(magnitude - (is_small ? REBIAS - RAISE : REBIAS) * UNIT, 0), 0xff * UNIT);
    return f32_from_bits(
               static_cast<uint32_t>((top ^ magnitude) | rebiased << 3 | (magnitude > 0x7ff * UNIT))) *
           (is_small ? 1.0F / (1 << RAISE) : 1);
}

/* Whether term(0) to term(Count - 1) add up exactly in an f32, as a few 16-bit floats nearly always do. */
template <unsigned Count, class Term>
DEVICE bool add_up_in_f32(Term term, float *sum)
{
    float least = term(0);
    *sum = least;
#pragma unroll
    for (unsigned k = 1; k < Count; k++) {
        least = __fadd_rd(least, term(k));
        *sum = __fadd_ru(*sum, term(k));
    }
    return least == *sum;
}

#endif
