/*
 * Conversion between element types with the processor's own arithmetic, in its default mode.
 *
 * A value on its way to a 16-bit float is first rounded "to odd": an inexact result gets its last bit set.
 * That keeps it off the ties of any format with at least two bits fewer, so that the next rounding gives
 * what a single one would.
 */
#ifndef GPUCORE_NUMERIC_CONVERT_H
#define GPUCORE_NUMERIC_CONVERT_H

#include <math.h>

#include "numeric/round.h"

NUMERIC uint64_t integer_largest(gpucore_type type)
{
    return type_all_bits(type) >> type_is_signed_integer(type);
}

NUMERIC int64_t integer_smallest(gpucore_type type)
{
    return type_is_signed_integer(type) ? -(int64_t)integer_largest(type) - 1 : 0;
}

NUMERIC uint16_t f32_to_f16(float value)
{
#ifdef __CUDA_ARCH__
    uint16_t bits;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
    return bits;
#else
    return (uint16_t)round_to_float(GPUCORE_F16, unrounded_from_element(GPUCORE_F32, f32_bits(value)));
#endif
}

/* Rounds to an f16, bf16 or f32 element. */
NUMERIC uint32_t float_from_f32(gpucore_type type, float value)
{
    const uint32_t bits = f32_bits(value);
    const uint32_t rounded = type == GPUCORE_F16    ? f32_to_f16(value)
                             : type == GPUCORE_BF16 ? (bits + 0x7fff + (bits >> 16 & 1)) >> 16
                                                    : bits;
    return value != value ? (uint32_t)float_nan(type) : rounded;
}

/* The bits of a double after its leading 13, which are two more than an f16 has. An f32 holds those 13
 * exactly down to 2^-137, and anything less is zero even as a bf16. */
#define BELOW_HALVES ((UINT64_C(1) << 40) - 1)

NUMERIC float f64_to_odd_f32(double value)
{
    const uint64_t bits = f64_bits(value);
    return (float)f64_from_bits((bits | ((bits & BELOW_HALVES) + BELOW_HALVES)) & ~BELOW_HALVES);
}

/* Rounds to an element of any float type. */
NUMERIC uint64_t float_from_f64(gpucore_type type, double value)
{
    if (type == GPUCORE_F64)
        return value != value ? float_nan(type) : f64_bits(value);
    return float_from_f32(type, type == GPUCORE_F32 ? (float)value : f64_to_odd_f32(value));
}

/* An integer element, rounded to odd at 2^11 if a double could not hold it. */
NUMERIC double integer_to_odd_f64(gpucore_type type, uint64_t bits)
{
    const uint64_t beyond = type == GPUCORE_I64 ? (bits + ((uint64_t)1 << 53)) >> 54 : bits >> 53;
    const uint64_t low = 0x7ff;
    if (type_size(type) == 8 && beyond != 0)
        bits = (bits | ((bits & low) + low)) & ~low;
    return element_to_f64(type, bits);
}

NUMERIC uint64_t integer_to_float(gpucore_type to, gpucore_type from, uint64_t bits)
{
    if (to == GPUCORE_F64)
        return f64_bits(element_to_f64(from, bits));
    if (type_size(from) <= 2 || (to == GPUCORE_F32 && from == GPUCORE_I32))
        return float_from_f32(to, (float)(int32_t)element_integer(from, bits));
    return float_from_f64(to, integer_to_odd_f64(from, bits));
}

NUMERIC uint64_t float_to_integer(gpucore_type to, gpucore_type from, uint64_t bits)
{
    if (from != GPUCORE_F64 && type_size(to) <= 2) {
        const float value = element_to_f32(from, bits);
        const float held = fminf(fmaxf(value, (float)integer_smallest(to)), (float)integer_largest(to));
        /* Adding 1.5 * 2^23 leaves the nearest integer in the low bits. */
        return value != value ? 0 : f32_bits(held + 0x1.8p23F) & type_all_bits(to);
    }
    if (from != GPUCORE_F64) { /* spares a GPU the doubles */
        const float whole = rintf(element_to_f32(from, bits));
        if (whole >= (float)integer_largest(to))
            return integer_largest(to);
        if (!(whole > (float)integer_smallest(to)))
            return whole != whole ? 0 : (uint64_t)integer_smallest(to) & type_all_bits(to);
        return to == GPUCORE_U64 ? (uint64_t)whole : (uint64_t)(int64_t)whole & type_all_bits(to);
    }
    const double whole = rint(element_to_f64(from, bits));
    if (whole >= (double)integer_largest(to))
        return integer_largest(to);
    if (!(whole > (double)integer_smallest(to)))
        return whole != whole ? 0 : (uint64_t)integer_smallest(to) & type_all_bits(to);
    return to == GPUCORE_U64 ? (uint64_t)whole : (uint64_t)(int64_t)whole & type_all_bits(to);
}

NUMERIC uint64_t integer_to_integer(gpucore_type to, gpucore_type from, uint64_t bits)
{
    /* A GPU's 64-bit comparisons cost twice as much. */
    if (type_size(from) <= 2 && type_size(to) <= 2) {
        const int raised = max_int((int)element_integer(from, bits), (int)integer_smallest(to));
        return (uint64_t)min_int(raised, (int)integer_largest(to)) & type_all_bits(to);
    }
    if (!type_is_signed_integer(from))
        return bits < integer_largest(to) ? bits : integer_largest(to);
    const int64_t value = element_integer(from, bits);
    const int64_t largest = to == GPUCORE_U64 ? INT64_MAX : (int64_t)integer_largest(to);
    const int64_t raised = value < integer_smallest(to) ? integer_smallest(to) : value;
    return (uint64_t)(raised > largest ? largest : raised) & type_all_bits(to);
}

/* To nearest, ties to even. Into integers it saturates, and NaN gives 0. One type keeps its bits. */
NUMERIC uint64_t element_convert(gpucore_type to, gpucore_type from, uint64_t bits)
{
    if (to == from)
        return bits;
    if (!type_is_float(from))
        return type_is_float(to) ? integer_to_float(to, from, bits) : integer_to_integer(to, from, bits);
    if (!type_is_float(to))
        return float_to_integer(to, from, bits);
    if (to == GPUCORE_F64 || from == GPUCORE_F64)
        return float_from_f64(to, element_to_f64(from, bits));
    return float_from_f32(to, element_to_f32(from, bits));
}

#endif
