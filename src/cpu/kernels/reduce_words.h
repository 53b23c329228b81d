/* Exact sums of integers in the lanes of vectors. */
#ifndef GPUCORE_CPU_KERNELS_REDUCE_WORDS_H
#define GPUCORE_CPU_KERNELS_REDUCE_WORDS_H

#include "cpu/kernels/reduce_lane_sums.h"

SIMD size_t term_size(gpucore_type type, reduce_term term)
{
    return type_size(type) << (term >= TERM_SQUARE);
}

/* Terms too long to add in their lanes: `wrapped` loses its top bits, which `highs`, the sum of the terms'
 * upper halves, keeps. */
typedef struct long_sums {
    simd_u8 wrapped, highs;
} long_sums;

/* The upper half of each lane of a 16-, 32- or 64-bit type. */
SIMD simd_u8 upper_halves(size_t size, bool is_signed, simd_u8 value)
{
    if (size == 2)
        return is_signed ? (simd_u8)((simd_i16)value >> 8) : (simd_u8)((simd_u16)value >> 8);
    if (size == 4)
        return is_signed ? (simd_u8)((simd_i32)value >> 16) : (simd_u8)((simd_u32)value >> 16);
    return is_signed ? (simd_u8)((simd_i64)value >> 32) : (simd_u8)((simd_u64)value >> 32);
}

SIMD simd_u8 lower_halves(size_t size, bool is_signed, simd_u8 value)
{
    if (!is_signed)
        return value & lanes_splat(size, UINT64_MAX >> (64 - 4 * size));
    return upper_halves(size, true,
                        size == 2 ? (simd_u8)((simd_u16)value << 8) : (simd_u8)((simd_u32)value << 16));
}

SIMD void add_long(long_sums *sums, size_t size, bool is_signed, simd_u8 terms)
{
    const gpucore_type lane = integer_type(size, false);
    sums->wrapped = lanes_add(lane, sums->wrapped, terms);
    sums->highs = lanes_add(lane, sums->highs, upper_halves(size, is_signed, terms));
}

/* The products of i16 lanes, added in pairs. */
SIMD simd_i32 multiply_pairs(simd_u8 a, simd_u8 b)
{
#ifdef NATIVE
    return (simd_i32)NATIVE(madd_epi16)((simd_native)a, (simd_native)b);
#else
    return vmlal_high_s16(vmull_s16(vget_low_s16((simd_i16)a), vget_low_s16((simd_i16)b)), (simd_i16)a,
                          (simd_i16)b);
#endif
}

/* The 64-bit products of the lower halves of 64-bit lanes. */
SIMD simd_u8 multiply_lower_halves(bool is_signed, simd_u8 a, simd_u8 b)
{
#ifdef NATIVE
    return (simd_u8)(is_signed ? NATIVE(mul_epi32)((simd_native)a, (simd_native)b)
                               : NATIVE(mul_epu32)((simd_native)a, (simd_native)b));
#else
    return is_signed ? (simd_u8)vmull_s32(vmovn_s64((simd_i64)a), vmovn_s64((simd_i64)b))
                     : (simd_u8)vmull_u32(vmovn_u64((simd_u64)a), vmovn_u64((simd_u64)b));
#endif
}

/* Bytes, and sums of 16-bit elements, fit the 32-bit lanes of `wrapped` for a whole span. */
SIMD void add_vector(long_sums *sums, gpucore_type type, reduce_term term, simd_u8 x, simd_u8 y)
{
    const size_t size = type_size(type);
    const bool is_signed = type_is_signed_integer(type) && term != TERM_MAGNITUDE;
    if (term == TERM_MAGNITUDE)
        x = integer_magnitudes(type, x);
    if (size >= 4 && term < TERM_SQUARE) {
        add_long(sums, size, is_signed, x);
    } else if (size == 4) {
        add_long(sums, 8, is_signed, multiply_lower_halves(is_signed, x, y));
        add_long(sums, 8, is_signed,
                 multiply_lower_halves(is_signed, upper_halves(8, false, x), upper_halves(8, false, y)));
    } else {
        const simd_u8 x_even = lower_halves(2 * size, is_signed, x),
                      x_odd = upper_halves(2 * size, is_signed, x);
        const simd_u8 y_even = lower_halves(2 * size, is_signed, y),
                      y_odd = upper_halves(2 * size, is_signed, y);
        if (size == 2 && term >= TERM_SQUARE) {
            add_long(sums, 4, is_signed, lanes_multiply(GPUCORE_U32, x_even, y_even));
            add_long(sums, 4, is_signed, lanes_multiply(GPUCORE_U32, x_odd, y_odd));
            return;
        }
        const simd_i32 terms = size == 2 ? (simd_i32)x_even + (simd_i32)x_odd
                               : term >= TERM_SQUARE
                                   ? multiply_pairs(x_even, y_even) + multiply_pairs(x_odd, y_odd)
                                   : multiply_pairs(lanes_add(GPUCORE_I16, x_even, x_odd), lanes_splat(2, 1));
        sums->wrapped = lanes_add(GPUCORE_I32, sums->wrapped, (simd_u8)terms);
    }
}

/* Stores LANES_32 sums of terms of up to 32 bits. */
SIMD void store_words(gpucore_type type, reduce_term term, long_sums sums, summary_lanes lanes)
{
    const simd_u32 lows = (simd_u32)sums.wrapped - ((simd_u32)sums.highs << 16);
#pragma GCC unroll 2
    for (size_t half = 0; half < 2; half++) {
        const size_t at = half * SIMD_BYTES / 2;
        simd_f64 sum = reals_of(GPUCORE_I32, lanes_load_low((const char *)&lows + at, SIMD_BYTES / 2));
        if (term_size(type, term) == 4)
            sum += reals_of(GPUCORE_I32, lanes_load_low((const char *)&sums.highs + at, SIMD_BYTES / 2)) *
                   0x1p16;
        store_sums(lanes, term, half * LANES_64, estimates_exactly(sum));
    }
}

#endif
