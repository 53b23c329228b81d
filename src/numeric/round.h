/* Elements as exact values, and the one rounding from an exact value to any type. All in integers, so
 * that no processor or floating-point mode can change a bit. */
#ifndef GPUCORE_NUMERIC_ROUND_H
#define GPUCORE_NUMERIC_ROUND_H

#include "numeric/types.h"

/* Values that are not numbers. The flags of a sum are the OR of its terms' flags. */
enum { SPECIAL_PLUS_INFINITY = 1, SPECIAL_MINUS_INFINITY = 2, SPECIAL_NAN = 3 };

/* +-magnitude * 2^exponent, unless `special` is set. */
typedef struct unrounded {
    uint128 magnitude;
    int exponent;
    unsigned special;
    bool negative;
    bool inexact; /* the true magnitude is greater, by less than 1; needs a magnitude of 55 bits or more */
} unrounded;

NUMERIC unrounded unrounded_make(bool negative, uint128 magnitude, int exponent)
{
    const unrounded value = {magnitude, exponent, 0, negative, false};
    return value;
}

NUMERIC unrounded unrounded_special(unsigned special)
{
    const unrounded value = {0, 0, special, special == SPECIAL_MINUS_INFINITY, false};
    return value;
}

NUMERIC unrounded unrounded_from_integer(int128 value, int exponent)
{
    return unrounded_make(value < 0, value < 0 ? -(uint128)value : (uint128)value, exponent);
}

NUMERIC unrounded unrounded_from_finite(gpucore_type float_type, uint64_t bits)
{
    const int fraction_bits = float_fraction_bits(float_type);
    const uint64_t magnitude = bits & (type_sign_bit(float_type) - 1);
    const int scale = max_int((int)(magnitude >> fraction_bits) - 1, 0);
    return unrounded_make(magnitude != bits, magnitude - ((uint64_t)scale << fraction_bits),
                          scale + type_lowest_exponent(float_type));
}

/* The magnitude fits 64 bits, and the exponent is type_lowest_exponent() or more. */
NUMERIC unrounded unrounded_from_element(gpucore_type type, uint64_t bits)
{
    const bool sign = (bits & type_sign_bit(type)) != 0;
    if (!type_is_float(type)) {
        const bool negative = sign && type_is_signed_integer(type);
        return unrounded_make(negative, negative ? -bits & type_all_bits(type) : bits, 0);
    }
    if (element_is_nan(type, bits))
        return unrounded_special(SPECIAL_NAN);
    if (!element_is_finite(type, bits))
        return unrounded_special(sign ? SPECIAL_MINUS_INFINITY : SPECIAL_PLUS_INFINITY);
    return unrounded_from_finite(type, bits);
}

/* The exact product of two values from unrounded_from_element(). */
NUMERIC unrounded unrounded_product(unrounded a, unrounded b)
{
    const bool negative = a.negative != b.negative;
    if (a.special | b.special) {
        const bool has_zero = (!a.special && !a.magnitude) || (!b.special && !b.magnitude);
        if (has_zero || a.special == SPECIAL_NAN || b.special == SPECIAL_NAN)
            return unrounded_special(SPECIAL_NAN);
        return unrounded_special(negative ? SPECIAL_MINUS_INFINITY : SPECIAL_PLUS_INFINITY);
    }
    return unrounded_make(negative, (uint128)(uint64_t)a.magnitude * (uint64_t)b.magnitude,
                          a.exponent + b.exponent);
}

/* A zero magnitude keeps its sign. */
NUMERIC uint64_t round_to_float(gpucore_type type, unrounded value)
{
    const uint64_t sign = value.negative ? type_sign_bit(type) : 0;
    if (value.special)
        return value.special == SPECIAL_NAN ? float_nan(type) : sign | float_infinity(type);
    if (!value.magnitude)
        return sign;

    /* The top 64 bits, with everything below them folded into the last. */
    const int length = bit_length128(value.magnitude);
    const uint128 aligned = value.magnitude << (128 - length);
    const uint64_t top = (uint64_t)(aligned >> 64) | ((uint64_t)aligned != 0 || value.inexact);

    const int field = value.exponent + length - 1 + float_bias(type);
    if (field > 2 * float_bias(type))
        return sign | float_infinity(type);
    const int dropped = 63 - float_fraction_bits(type) + max_int(1 - field, 0);
    if (dropped > 64)
        return sign;
    const uint64_t kept = top >> 1 >> (dropped - 1);
    const uint64_t rest = top << (64 - dropped);
    const bool up = (rest | (kept & 1)) > (uint64_t)1 << 63;

    /* The leading one of `kept`, and any carry out of it, count into the exponent field. */
    return sign | (((uint64_t)max_int(field - 1, 0) << float_fraction_bits(type)) + kept + up);
}

/* The nearest integer to a finite value's magnitude, ties to even; 2^64 or more stands for "huge". */
NUMERIC uint128 round_magnitude(unrounded value)
{
    if (!value.magnitude || value.exponent < -128)
        return 0;
    if (bit_length128(value.magnitude) + value.exponent > 64)
        return (uint128)1 << 64;
    if (value.exponent >= 0)
        return value.magnitude << value.exponent;
    const uint128 kept = value.magnitude >> 1 >> (-value.exponent - 1);
    const uint128 rest = value.magnitude << (128 + value.exponent);
    return kept + ((rest | (kept & 1) | value.inexact) > (uint128)1 << 127);
}

/* Saturates, and then sets *overflow. NaN gives 0. */
NUMERIC uint64_t round_to_integer(gpucore_type type, unrounded value, bool *overflow)
{
    if (value.special == SPECIAL_NAN)
        return 0;
    const uint64_t limit = type_is_signed_integer(type) ? type_sign_bit(type) - !value.negative
                           : value.negative             ? 0
                                                        : type_all_bits(type);
    const uint128 magnitude = round_magnitude(value);
    const bool fits = !value.special && magnitude <= limit;
    if (!fits)
        *overflow = true;
    const uint64_t held = fits ? (uint64_t)magnitude : limit;
    return (value.negative ? -held : held) & type_all_bits(type);
}

/* The nearest element of `type`, ties to even. *overflow is set, never cleared. */
NUMERIC uint64_t round_to_element(gpucore_type type, unrounded value, bool *overflow)
{
    return type_is_float(type) ? round_to_float(type, value) : round_to_integer(type, value, overflow);
}

#endif
