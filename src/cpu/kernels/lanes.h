/* Arithmetic on vectors of bits whose lanes have a `type` or `size` that is a constant argument, so that one
 * function serves every type. The 16-bit floats are widened to f32 first. */
#ifndef GPUCORE_CPU_KERNELS_LANES_H
#define GPUCORE_CPU_KERNELS_LANES_H

#include "cpu/kernels/lanes_widths.h"

/* ---- Arithmetic. Integers wrap. ---- */

SIMD simd_u8 lanes_add(gpucore_type type, simd_u8 a, simd_u8 b)
{
    if (type_is_float(type))
        return type == GPUCORE_F32 ? (simd_u8)((simd_f32)a + (simd_f32)b)
                                   : (simd_u8)((simd_f64)a + (simd_f64)b);
    if (type <= GPUCORE_U16)
        return type <= GPUCORE_U8 ? a + b : (simd_u8)((simd_u16)a + (simd_u16)b);
    return type <= GPUCORE_U32 ? (simd_u8)((simd_u32)a + (simd_u32)b) : (simd_u8)((simd_u64)a + (simd_u64)b);
}

SIMD simd_u8 lanes_subtract(gpucore_type type, simd_u8 a, simd_u8 b)
{
    if (type_is_float(type))
        return type == GPUCORE_F32 ? (simd_u8)((simd_f32)a - (simd_f32)b)
                                   : (simd_u8)((simd_f64)a - (simd_f64)b);
    if (type <= GPUCORE_U16)
        return type <= GPUCORE_U8 ? a - b : (simd_u8)((simd_u16)a - (simd_u16)b);
    return type <= GPUCORE_U32 ? (simd_u8)((simd_u32)a - (simd_u32)b) : (simd_u8)((simd_u64)a - (simd_u64)b);
}

SIMD simd_u8 lanes_multiply(gpucore_type type, simd_u8 a, simd_u8 b)
{
    if (type_is_float(type))
        return type == GPUCORE_F32 ? (simd_u8)((simd_f32)a * (simd_f32)b)
                                   : (simd_u8)((simd_f64)a * (simd_f64)b);
    if (type <= GPUCORE_U16)
        return type <= GPUCORE_U8 ? a * b : (simd_u8)((simd_u16)a * (simd_u16)b);
    return type <= GPUCORE_U32 ? (simd_u8)((simd_u32)a * (simd_u32)b) : (simd_u8)((simd_u64)a * (simd_u64)b);
}

/* ---- Comparisons, as masks ---- */

SIMD simd_u8 lanes_equal(gpucore_type type, simd_u8 a, simd_u8 b)
{
    if (type_is_float(type))
        return type == GPUCORE_F32 ? (simd_u8)((simd_f32)a == (simd_f32)b)
                                   : (simd_u8)((simd_f64)a == (simd_f64)b);
    if (type <= GPUCORE_U16)
        return type <= GPUCORE_U8 ? (simd_u8)(a == b) : (simd_u8)((simd_u16)a == (simd_u16)b);
    return type <= GPUCORE_U32 ? (simd_u8)((simd_u32)a == (simd_u32)b)
                               : (simd_u8)((simd_u64)a == (simd_u64)b);
}

SIMD simd_u8 lanes_less(gpucore_type type, simd_u8 a, simd_u8 b)
{
    switch (type) {
    case GPUCORE_I8:
        return (simd_u8)((simd_i8)a < (simd_i8)b);
    case GPUCORE_U8:
        return (simd_u8)(a < b);
    case GPUCORE_I16:
        return (simd_u8)((simd_i16)a < (simd_i16)b);
    case GPUCORE_U16:
        return (simd_u8)((simd_u16)a < (simd_u16)b);
    case GPUCORE_I32:
        return (simd_u8)((simd_i32)a < (simd_i32)b);
    case GPUCORE_U32:
        return (simd_u8)((simd_u32)a < (simd_u32)b);
    case GPUCORE_I64:
        return (simd_u8)((simd_i64)a < (simd_i64)b);
    case GPUCORE_U64:
        return (simd_u8)((simd_u64)a < (simd_u64)b);
    case GPUCORE_F32:
        return (simd_u8)((simd_f32)a < (simd_f32)b);
    default:
        return (simd_u8)((simd_f64)a < (simd_f64)b);
    }
}

/* Replaces each NaN of an f32 or f64 vector by the canonical one. */
SIMD simd_u8 lanes_canonical(gpucore_type type, simd_u8 value)
{
#if SIMD_BYTES == 64
    const simd_f32 singles = (simd_f32)value;
    const simd_f64 doubles = (simd_f64)value;
    if (type == GPUCORE_F32)
        return (simd_u8)_mm512_mask_mov_ps(singles, _mm512_cmp_ps_mask(singles, singles, _CMP_UNORD_Q),
                                           (simd_f32)lanes_splat(4, float_nan(type)));
    return (simd_u8)_mm512_mask_mov_pd(doubles, _mm512_cmp_pd_mask(doubles, doubles, _CMP_UNORD_Q),
                                       (simd_f64)lanes_splat(8, float_nan(type)));
#else
    return simd_select(lanes_equal(type, value, value), value, lanes_splat(type_size(type), float_nan(type)));
#endif
}

/* The greater, or else the lesser, of integers. */
SIMD simd_u8 lanes_extreme(gpucore_type type, simd_u8 first, simd_u8 second, bool greater)
{
#ifdef NATIVE
    const simd_native a = (simd_native)first;
    const simd_native b = (simd_native)second;
    switch (type) {
    case GPUCORE_I8:
        return (simd_u8)(greater ? NATIVE(max_epi8)(a, b) : NATIVE(min_epi8)(a, b));
    case GPUCORE_U8:
        return (simd_u8)(greater ? NATIVE(max_epu8)(a, b) : NATIVE(min_epu8)(a, b));
    case GPUCORE_I16:
        return (simd_u8)(greater ? NATIVE(max_epi16)(a, b) : NATIVE(min_epi16)(a, b));
    case GPUCORE_U16:
        return (simd_u8)(greater ? NATIVE(max_epu16)(a, b) : NATIVE(min_epu16)(a, b));
    case GPUCORE_I32:
        return (simd_u8)(greater ? NATIVE(max_epi32)(a, b) : NATIVE(min_epi32)(a, b));
    case GPUCORE_U32:
        return (simd_u8)(greater ? NATIVE(max_epu32)(a, b) : NATIVE(min_epu32)(a, b));
#if SIMD_BYTES == 64
    case GPUCORE_I64:
        return (simd_u8)(greater ? NATIVE(max_epi64)(a, b) : NATIVE(min_epi64)(a, b));
    case GPUCORE_U64:
        return (simd_u8)(greater ? NATIVE(max_epu64)(a, b) : NATIVE(min_epu64)(a, b));
#endif
    default:
        break;
    }
#endif
    const simd_u8 less = lanes_less(type, first, second);
    return greater ? simd_select(less, second, first) : simd_select(less, first, second);
}

/* ---- Across lanes ---- */

/* In each 16 bytes of the vectors, the elements of the low or the high halves, taken in turn. */
SIMD simd_u8 lanes_interleave(size_t size, simd_u8 first, simd_u8 second, bool high)
{
#ifdef NATIVE
    const simd_native a = (simd_native)first;
    const simd_native b = (simd_native)second;
    if (size == 1)
        return (simd_u8)(high ? NATIVE(unpackhi_epi8)(a, b) : NATIVE(unpacklo_epi8)(a, b));
    if (size == 2)
        return (simd_u8)(high ? NATIVE(unpackhi_epi16)(a, b) : NATIVE(unpacklo_epi16)(a, b));
    if (size == 4)
        return (simd_u8)(high ? NATIVE(unpackhi_epi32)(a, b) : NATIVE(unpacklo_epi32)(a, b));
    return (simd_u8)(high ? NATIVE(unpackhi_epi64)(a, b) : NATIVE(unpacklo_epi64)(a, b));
#else
    if (size == 1)
        return high ? vzip2q_u8(first, second) : vzip1q_u8(first, second);
    if (size == 2)
        return (simd_u8)(high ? vzip2q_u16((simd_u16)first, (simd_u16)second)
                              : vzip1q_u16((simd_u16)first, (simd_u16)second));
    if (size == 4)
        return (simd_u8)(high ? vzip2q_u32((simd_u32)first, (simd_u32)second)
                              : vzip1q_u32((simd_u32)first, (simd_u32)second));
    return (simd_u8)(high ? vzip2q_u64((simd_u64)first, (simd_u64)second)
                          : vzip1q_u64((simd_u64)first, (simd_u64)second));
#endif
}

/* Transposes the squares, 16 bytes a side, that lie side by side in 16 / size vectors. Each round rotates
 * the bits of an element's (row, column) index by one. */
SIMD void lanes_transpose_squares(size_t size, simd_u8 *rows)
{
    const size_t side = 16 / size;
#pragma GCC unroll 4
    for (size_t round = 1; round < side; round *= 2) {
        simd_u8 mixed[16];
#pragma GCC unroll 16
        for (size_t i = 0; i < side; i++)
            mixed[i] = lanes_interleave(size, rows[i / 2], rows[(i + side) / 2], i % 2);
#pragma GCC unroll 16
        for (size_t i = 0; i < side; i++)
            rows[i] = mixed[i];
    }
}

/* Brings the second `bytes` of a vector down to the first. */
SIMD simd_u8 lanes_lower(size_t bytes, simd_u8 value)
{
    if (bytes < 8)
        return (simd_u8)((simd_u64)value >> (8 * bytes));
#ifdef NATIVE
    const simd_native whole = (simd_native)value;
    if (bytes == 8)
        return (simd_u8)NATIVE(unpackhi_epi64)(whole, whole);
#if SIMD_BYTES == 64
    return (simd_u8)(bytes == 32 ? _mm512_zextsi256_si512(_mm512_extracti64x4_epi64(whole, 1))
                                 : _mm512_zextsi128_si512(_mm256_extracti128_si256(LOW_HALF(whole), 1)));
#else
    return (simd_u8)_mm256_permute2x128_si256(whole, whole, 1);
#endif
#else
    return (simd_u8)vextq_u8(value, value, 8);
#endif
}

typedef enum lanes_operation { LANES_ADD, LANES_MIN, LANES_MAX } lanes_operation;

/* The extremes are those of integers. */
SIMD simd_u8 lanes_combine(lanes_operation operation, gpucore_type type, simd_u8 a, simd_u8 b)
{
    return operation == LANES_ADD ? lanes_add(type, a, b) : lanes_extreme(type, a, b, operation == LANES_MAX);
}

/* Combines all lanes into the first. */
SIMD simd_u8 lanes_fold(lanes_operation operation, gpucore_type type, simd_u8 value)
{
#pragma GCC unroll 6
    for (size_t bytes = SIMD_BYTES / 2; bytes >= type_size(type); bytes /= 2)
        value = lanes_combine(operation, type, value, lanes_lower(bytes, value));
    return value;
}

/* A mask as a word, with LANES_MASK_BITS for each byte. */
enum { LANES_MASK_BITS = SIMD_BYTES == 16 ? 4 : 1 };

SIMD uint64_t lanes_mask_bits(simd_u8 mask)
{
#if SIMD_BYTES == 64
    return _mm512_movepi8_mask((simd_native)mask);
#elif SIMD_BYTES == 32
    return (uint32_t)_mm256_movemask_epi8((simd_native)mask);
#else
    return vget_lane_u64(vreinterpret_u64_u8(vshrn_n_u16((simd_u16)mask, 4)), 0);
#endif
}

#endif
