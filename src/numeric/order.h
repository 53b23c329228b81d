/* The order of elements, as unsigned integers that compare the same way. */
#ifndef GPUCORE_NUMERIC_ORDER_H
#define GPUCORE_NUMERIC_ORDER_H

#include "numeric/types.h"

/* An element's place among the bit patterns of its type. -0 ranks just below +0, and NaNs rank beyond
 * the infinity of their sign. */
NUMERIC uint64_t element_rank(gpucore_type type, uint64_t bits)
{
    const uint64_t sign = type_sign_bit(type);
    if (type_is_float(type))
        return bits ^ (bits & sign ? type_all_bits(type) : sign);
    return type_is_signed_integer(type) ? bits ^ sign : bits;
}

NUMERIC uint64_t element_from_rank(gpucore_type type, uint64_t rank)
{
    const uint64_t sign = type_sign_bit(type);
    if (type_is_float(type))
        return rank ^ (rank & sign ? sign : type_all_bits(type));
    return type_is_signed_integer(type) ? rank ^ sign : rank;
}

/* How strongly an element competes for the maximum (`largest`) or the minimum: the greater merit wins.
 * All NaNs tie and beat every number. No element's merit is below 0, so 0 serves for "none yet". */
NUMERIC uint64_t element_merit(gpucore_type type, uint64_t bits, bool largest)
{
    if (element_is_nan(type, bits))
        return type_all_bits(type);
    return element_rank(type, bits) ^ (largest ? 0 : type_all_bits(type));
}

/* The winner's value. A merit of 0 gives the contract's result for no elements. */
NUMERIC uint64_t element_from_merit(gpucore_type type, uint64_t merit, bool largest)
{
    const uint64_t bits = element_from_rank(type, merit ^ (largest ? 0 : type_all_bits(type)));
    return element_is_nan(type, bits) ? float_nan(type) : bits;
}

#endif
