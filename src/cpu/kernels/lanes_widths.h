/* Parts of vectors, and changes in the width of their lanes. Each `type`, `size` and `bytes` is a constant
 * argument, unless stated. */
#ifndef GPUCORE_CPU_KERNELS_LANES_WIDTHS_H
#define GPUCORE_CPU_KERNELS_LANES_WIDTHS_H

#include "cpu/kernels/simd.h"
#include "numeric/types.h"

/* ---- Parts of a vector ---- */

/* Loads SIMD_BYTES, or a half, quarter or eighth of that, into the low lanes. */
SIMD simd_u8 lanes_load_low(const void *address, size_t bytes)
{
    if (bytes == SIMD_BYTES)
        return simd_load(address);
    uint64_t low = 0;
    memcpy(&low, address, min_size(bytes, sizeof low));
#if SIMD_BYTES == 64
    if (bytes == 32)
        return (simd_u8)_mm512_castsi256_si512(_mm256_loadu_si256(address));
    return (simd_u8)_mm512_castsi128_si512(bytes == 16 ? _mm_loadu_si128(address)
                                                       : _mm_cvtsi64_si128((int64_t)low));
#elif SIMD_BYTES == 32
    return (simd_u8)_mm256_castsi128_si256(bytes == 16 ? _mm_loadu_si128(address)
                                                       : _mm_cvtsi64_si128((int64_t)low));
#else
    return (simd_u8)(simd_u64){low, 0};
#endif
}

SIMD void lanes_store_low(void *address, simd_u8 value, size_t bytes)
{
    if (bytes <= 8) {
        const uint64_t low = ((simd_u64)value)[0];
        memcpy(address, &low, bytes);
    } else {
        memcpy(address, &value, bytes);
    }
}

/* The same past the caches, to an address aligned to `bytes`; see simd_stream(). */
SIMD void lanes_stream_low(void *address, simd_u8 value, size_t bytes)
{
#ifdef NATIVE
    __m256i half;
    memcpy(&half, &value, sizeof half);
    if (bytes == SIMD_BYTES)
        simd_stream(address, value);
    else if (bytes == 32)
        _mm256_stream_si256(address, half);
    else if (bytes == 16)
        _mm_stream_si128(address, _mm256_castsi256_si128(half));
    else if (bytes == 8)
        _mm_stream_si64(address, ((simd_i64)value)[0]);
    else
        _mm_stream_si32(address, ((simd_i32)value)[0]);
#else
    lanes_store_low(address, value, bytes);
#endif
}

/* Touches the first `bytes` alone, any number below SIMD_BYTES. The other lanes load as zero. */
SIMD simd_u8 lanes_load_part(const void *address, size_t bytes)
{
#if SIMD_BYTES == 64
    return (simd_u8)_mm512_maskz_loadu_epi8(((uint64_t)1 << bytes) - 1, address);
#else
#if SIMD_BYTES == 32
    if (bytes % 4 == 0)
        return (simd_u8)_mm256_maskload_epi32(
            address, (simd_native)((simd_i32){0, 4, 8, 12, 16, 20, 24, 28} < (int)bytes));
#endif
    simd_u8 value = {0};
    memcpy(&value, address, bytes);
    return value;
#endif
}

SIMD simd_u8 lanes_splat(size_t size, uint64_t bits)
{
    const uint64_t ones = size == 1   ? 0x0101010101010101
                          : size == 2 ? 0x0001000100010001
                          : size == 4 ? 0x100000001
                                      : 1;
    return (simd_u8)((simd_u64){0} + (bits & UINT64_MAX >> (64 - 8 * size)) * ones);
}

/* ---- Changes of width ---- */

/* The low half of each lane, gathered in the low half of the vector. */
SIMD simd_u8 lanes_halve(size_t size, simd_u8 value)
{
#if SIMD_BYTES == 64
    const simd_native wide = (simd_native)value;
    return (simd_u8)_mm512_castsi256_si512(size == 8   ? _mm512_cvtepi64_epi32(wide)
                                           : size == 4 ? _mm512_cvtepi32_epi16(wide)
                                                       : _mm512_cvtepi16_epi8(wide));
#elif SIMD_BYTES == 32
    const int64_t order = size == 8   ? 0x0b0a090803020100
                          : size == 4 ? 0x0d0c090805040100
                                      : 0x0e0c0a0806040200;
    return (simd_u8)_mm256_permute4x64_epi64(
        _mm256_shuffle_epi8((simd_native)value, _mm256_set1_epi64x(order)), 8);
#else
    return size == 8   ? (simd_u8)vuzp1q_u32((simd_u32)value, (simd_u32)value)
           : size == 4 ? (simd_u8)vuzp1q_u16((simd_u16)value, (simd_u16)value)
                       : (simd_u8)vuzp1q_u8(value, value);
#endif
}

/* The low `to_size` bytes of each lane, gathered at the low end of the vector. */
SIMD simd_u8 lanes_truncate(size_t to_size, size_t size, simd_u8 value)
{
#if SIMD_BYTES == 64
    if (to_size == 1 && size >= 4)
        return (simd_u8)_mm512_castsi128_si512(size == 8 ? _mm512_cvtepi64_epi8((simd_native)value)
                                                         : _mm512_cvtepi32_epi8((simd_native)value));
#endif
    if (size == 8 && to_size < 8)
        value = lanes_halve(8, value);
    if (size >= 4 && to_size < 4)
        value = lanes_halve(4, value);
    return size >= 2 && to_size < 2 ? lanes_halve(2, value) : value;
}

#if SIMD_BYTES == 64
#define LOW_HALF(value) _mm512_castsi512_si256((simd_native)(value))
#elif SIMD_BYTES == 32
#define LOW_HALF(value) _mm256_castsi256_si128((simd_native)(value))
#endif

SIMD simd_u8 lanes_join_low_halves(simd_u8 first, simd_u8 second)
{
#if SIMD_BYTES == 64
    return (simd_u8)_mm512_inserti64x4((simd_native)first, LOW_HALF(second), 1);
#elif SIMD_BYTES == 32
    return (simd_u8)_mm256_inserti128_si256((simd_native)first, LOW_HALF(second), 1);
#else
    return vcombine_u8(vget_low_u8(first), vget_low_u8(second));
#endif
}

/* The lanes of the low half, each at twice its `size`. */
SIMD simd_u8 lanes_double(size_t size, bool is_signed, simd_u8 value)
{
#ifdef NATIVE
    if (size == 1)
        return (simd_u8)(is_signed ? NATIVE(cvtepi8_epi16)(LOW_HALF(value))
                                   : NATIVE(cvtepu8_epi16)(LOW_HALF(value)));
    if (size == 2)
        return (simd_u8)(is_signed ? NATIVE(cvtepi16_epi32)(LOW_HALF(value))
                                   : NATIVE(cvtepu16_epi32)(LOW_HALF(value)));
    return (simd_u8)(is_signed ? NATIVE(cvtepi32_epi64)(LOW_HALF(value))
                               : NATIVE(cvtepu32_epi64)(LOW_HALF(value)));
#else
    if (size == 1)
        return is_signed ? (simd_u8)vmovl_s8(vget_low_s8((simd_i8)value))
                         : (simd_u8)vmovl_u8(vget_low_u8(value));
    if (size == 2)
        return is_signed ? (simd_u8)vmovl_s16(vget_low_s16((simd_i16)value))
                         : (simd_u8)vmovl_u16(vget_low_u16((simd_u16)value));
    return is_signed ? (simd_u8)vmovl_s32(vget_low_s32((simd_i32)value))
                     : (simd_u8)vmovl_u32(vget_low_u32((simd_u32)value));
#endif
}

/* The low lanes at `to_size` bytes each: a signed integer keeps its value, and any other type its bits. */
SIMD simd_u8 lanes_extend(size_t to_size, gpucore_type type, simd_u8 value)
{
    const size_t size = type_size(type);
#ifdef NATIVE
#if SIMD_BYTES == 64
    const __m128i low = _mm512_castsi512_si128((simd_native)value);
#else
    const __m128i low = LOW_HALF(value);
#endif
    const bool is_signed = type_is_signed_integer(type);
    if (size == 1 && to_size == 4)
        return (simd_u8)(is_signed ? NATIVE(cvtepi8_epi32)(low) : NATIVE(cvtepu8_epi32)(low));
    if (size == 1 && to_size == 8)
        return (simd_u8)(is_signed ? NATIVE(cvtepi8_epi64)(low) : NATIVE(cvtepu8_epi64)(low));
    if (size == 2 && to_size == 8)
        return (simd_u8)(is_signed ? NATIVE(cvtepi16_epi64)(low) : NATIVE(cvtepu16_epi64)(low));
#endif
    if (size == 1 && to_size > 1)
        value = lanes_double(1, type_is_signed_integer(type), value);
    if (size <= 2 && to_size > 2)
        value = lanes_double(2, type_is_signed_integer(type), value);
    return size <= 4 && to_size > 4 ? lanes_double(4, type_is_signed_integer(type), value) : value;
}

/* The low lanes of an 8- or 16-bit type, exactly; or i32, rounded. */
SIMD simd_f32 lanes_to_f32(gpucore_type type, simd_u8 value)
{
    if (type == GPUCORE_F16)
        return simd_load_f16_as_f32(&value);
    const simd_u8 wide = lanes_extend(4, type, value);
    return type == GPUCORE_BF16 ? (simd_f32)((simd_u32)wide << 16)
                                : __builtin_convertvector((simd_i32)wide, simd_f32);
}

/* Rounds i64 or u64. */
SIMD simd_f64 lanes_long_to_f64(gpucore_type type, simd_u64 bits)
{
    const bool is_signed = type == GPUCORE_I64;
#if SIMD_BYTES == 32
    /* AVX2 has no such instruction. Each half becomes an exact double, and their sum rounds once. */
    const simd_f64 high = (simd_f64)((bits >> 32 ^ (is_signed ? 0x80000000 : 0)) | f64_bits(0x1p84));
    const simd_f64 low = (simd_f64)((bits & 0xffffffff) | f64_bits(0x1p52));
    return high - (0x1p84 + 0x1p52 + (is_signed ? 0x1p63 : 0)) + low;
#else
    return is_signed ? __builtin_convertvector((simd_i64)bits, simd_f64)
                     : __builtin_convertvector(bits, simd_f64);
#endif
}

/* Rounds i64 or u64 to odd where a double cannot hold them, so that a narrower float then rounds right. */
SIMD simd_u64 lanes_long_to_odd(gpucore_type type, simd_u64 bits)
{
    const simd_u64 beyond = type == GPUCORE_I64 ? (bits + ((uint64_t)1 << 53)) >> 54 : bits >> 53;
    const simd_u64 low = (simd_u64)(beyond != 0) & 0x7ff;
    return (bits | ((bits & low) + low)) & ~low;
}

/* The low lanes of i32, u32 or f32. */
SIMD simd_f64 lanes_to_f64(gpucore_type type, simd_u8 value)
{
    if (type == GPUCORE_U32)
        value ^= lanes_splat(4, 0x80000000);
#ifdef NATIVE
    const simd_f64 wide =
        type == GPUCORE_F32 ? simd_load_f32_as_f64(&value) : (simd_f64)NATIVE(cvtepi32_pd)(LOW_HALF(value));
#else
    const simd_f64 wide = type == GPUCORE_F32
                              ? simd_load_f32_as_f64(&value)
                              : (simd_f64)vcvtq_f64_s64(vmovl_s32(vget_low_s32((simd_i32)value)));
#endif
    return type == GPUCORE_U32 ? wide + 0x1p31 : wide;
}

/* Rounds into the low lanes. */
SIMD simd_u8 lanes_f64_to_f32(simd_f64 value)
{
#if SIMD_BYTES == 64
    return (simd_u8)_mm512_zextps256_ps512(_mm512_cvtpd_ps(value));
#elif SIMD_BYTES == 32
    return (simd_u8)_mm256_zextps128_ps256(_mm256_cvtpd_ps(value));
#else
    return (simd_u8)vcombine_f32(vcvt_f32_f64(value), vdup_n_f32(0));
#endif
}

/* Rounds to f16 or bf16 in the low lanes. Any NaN must be the canonical one. */
SIMD simd_u8 lanes_f32_to_half(gpucore_type type, simd_f32 value)
{
    if (type == GPUCORE_BF16) {
        const simd_u32 bits = (simd_u32)value;
        return lanes_halve(4, (simd_u8)((bits + 0x7fff + (bits >> 16 & 1)) >> 16));
    }
#if SIMD_BYTES == 64
    return (simd_u8)_mm512_castsi256_si512(_mm512_maskz_cvtps_ph(0xffff, value, _MM_FROUND_TO_NEAREST_INT));
#elif SIMD_BYTES == 32
    return (simd_u8)_mm256_castsi128_si256(_mm256_cvtps_ph(value, _MM_FROUND_TO_NEAREST_INT));
#else
    return vreinterpretq_u8_f16(vcvt_high_f16_f32(vcvt_f16_f32(value), value));
#endif
}

#endif
