/* The twelve element types. Generic code carries an element as its bits, zero-extended to 64. */
#ifndef GPUCORE_NUMERIC_TYPES_H
#define GPUCORE_NUMERIC_TYPES_H

#include <gpucore.h>

#include "numeric/portable.h"

NUMERIC bool type_is_valid(gpucore_type type)
{
    return type >= GPUCORE_I8 && type <= GPUCORE_F64;
}

NUMERIC bool type_is_float(gpucore_type type)
{
    return type >= GPUCORE_F16;
}

NUMERIC bool type_is_signed_integer(gpucore_type type)
{
    return !type_is_float(type) && (type - GPUCORE_I8) % 2 == 0;
}

NUMERIC size_t type_size(gpucore_type type)
{
    const uint64_t nibble_a_type = 0x842288442211;
    return (size_t)(nibble_a_type >> (4 * (type - GPUCORE_I8)) & 15);
}

NUMERIC int type_bits(gpucore_type type)
{
    return 8 * (int)type_size(type);
}

NUMERIC uint64_t type_sign_bit(gpucore_type type)
{
    return (uint64_t)1 << (type_bits(type) - 1);
}

NUMERIC uint64_t type_all_bits(gpucore_type type)
{
    return UINT64_MAX >> (64 - type_bits(type));
}

/* The stored bits of the significand, without its leading one. */
NUMERIC int float_fraction_bits(gpucore_type type)
{
    return type == GPUCORE_F64 ? 52 : type == GPUCORE_F32 ? 23 : type == GPUCORE_F16 ? 10 : 7;
}

NUMERIC int float_bias(gpucore_type type)
{
    return type == GPUCORE_F64 ? 1023 : type == GPUCORE_F16 ? 15 : 127;
}

NUMERIC uint64_t float_infinity(gpucore_type type)
{
    return (uint64_t)(2 * float_bias(type) + 1) << float_fraction_bits(type);
}

/* The NaN of every computed result: positive, quiet, with an empty payload. */
NUMERIC uint64_t float_nan(gpucore_type type)
{
    return float_infinity(type) | (uint64_t)1 << (float_fraction_bits(type) - 1);
}

/* Every finite value of a type is a multiple of 2^lowest, and below 2^highest in magnitude. */
NUMERIC int type_lowest_exponent(gpucore_type type)
{
    return type_is_float(type) ? 1 - float_bias(type) - float_fraction_bits(type) : 0;
}

NUMERIC int type_highest_exponent(gpucore_type type)
{
    return type_is_float(type) ? float_bias(type) + 1 : type_bits(type);
}

NUMERIC bool element_is_nan(gpucore_type type, uint64_t bits)
{
    return type_is_float(type) && (bits & (type_sign_bit(type) - 1)) > float_infinity(type);
}

NUMERIC bool element_is_finite(gpucore_type type, uint64_t bits)
{
    return !type_is_float(type) || (bits & (type_sign_bit(type) - 1)) < float_infinity(type);
}

NUMERIC bool element_is_zero(gpucore_type type, uint64_t bits)
{
    return (type_is_float(type) ? bits & (type_sign_bit(type) - 1) : bits) == 0;
}

/* An integer element's value. A u64 of 2^63 or more comes out negative. */
NUMERIC int64_t element_integer(gpucore_type type, uint64_t bits)
{
    const uint64_t sign = type_is_signed_integer(type) ? type_sign_bit(type) : 0;
    return (int64_t)((bits ^ sign) - sign);
}

typedef uint16_t __attribute__((may_alias)) any16;
typedef uint32_t __attribute__((may_alias)) any32;
typedef uint64_t __attribute__((may_alias)) any64;

NUMERIC uint64_t element_load(gpucore_type type, const void *address)
{
    switch (type_size(type)) {
    case 1:
        return *(const uint8_t *)address;
    case 2:
        return *(const any16 *)address;
    case 4:
        return *(const any32 *)address;
    default:
        return *(const any64 *)address;
    }
}

NUMERIC void element_store(gpucore_type type, void *address, uint64_t bits)
{
    switch (type_size(type)) {
    case 1:
        *(uint8_t *)address = (uint8_t)bits;
        break;
    case 2:
        *(any16 *)address = (uint16_t)bits;
        break;
    case 4:
        *(any32 *)address = (uint32_t)bits;
        break;
    default:
        *(any64 *)address = bits;
    }
}

NUMERIC char *view_at(const gpucore_view *view, size_t row, size_t col)
{
    return (char *)view->data + row * view->row_stride_bytes + col * view->col_stride_bytes;
}

NUMERIC float f16_to_f32(uint16_t bits)
{
#ifdef __CUDA_ARCH__
    float value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
    return value;
#else
    const uint32_t magnitude = bits & 0x7fffU;
    const uint32_t rebias = magnitude >= 0x7c00 ? 224 : 112;
    const uint32_t wide =
        magnitude < 0x400 ? f32_bits((float)magnitude * 0x1p-24F) : (magnitude << 13) + (rebias << 23);
    return f32_from_bits(wide | (uint32_t)(bits & 0x8000U) << 16);
#endif
}

/* An f16, bf16 or f32 element, exactly. */
NUMERIC float element_to_f32(gpucore_type type, uint64_t bits)
{
    if (type == GPUCORE_F16)
        return f16_to_f32((uint16_t)bits);
    return f32_from_bits((uint32_t)(type == GPUCORE_BF16 ? bits << 16 : bits));
}

/* Exact, but for 64-bit integers past 2^53, which round to nearest. */
NUMERIC double element_to_f64(gpucore_type type, uint64_t bits)
{
    if (type_is_float(type))
        return type == GPUCORE_F64 ? f64_from_bits(bits) : (double)element_to_f32(type, bits);
    return type == GPUCORE_U64 ? (double)bits : (double)element_integer(type, bits);
}

#endif
