/* How elements compete and count, in lanes of their own size. */
#ifndef GPUCORE_CPU_KERNELS_REDUCE_MERITS_H
#define GPUCORE_CPU_KERNELS_REDUCE_MERITS_H

#include "cpu/kernels/reduce_lanes.h"

SIMD gpucore_type unsigned_type(gpucore_type type)
{
    return integer_type(type_size(type), false);
}

SIMD simd_u8 without_signs(gpucore_type type, simd_u8 bits)
{
    return type_is_float(type) ? bits & lanes_splat(type_size(type), type_sign_bit(type) - 1) : bits;
}

SIMD simd_u8 are_nan(gpucore_type type, simd_u8 bits)
{
    if (!type_is_float(type))
        return (simd_u8){0};
    return lanes_less(integer_type(type_size(type), true), lanes_splat(type_size(type), float_infinity(type)),
                      without_signs(type, bits));
}

/* The elements that count as nonzero, or else those that skip_nan leaves out. */
SIMD simd_u8 are_counted(gpucore_type type, bool nonzero, bool skip_nan, simd_u8 x, simd_u8 y)
{
    if (!nonzero)
        return are_nan(type, x) | are_nan(type, y);
    const simd_u8 zero = lanes_equal(unsigned_type(type), without_signs(type, x), (simd_u8){0});
    return ~(skip_nan ? zero | are_nan(type, x) : zero);
}

/* What turns elements into the merits of element_merit(). A skipped NaN gets 0. */
typedef struct contest {
    simd_u8 flip, nan_merit;
} contest;

SIMD contest contest_of(gpucore_type type, bool largest, bool skip_nan)
{
    const uint64_t sign = type_is_float(type) || type_is_signed_integer(type) ? type_sign_bit(type) : 0;
    return (contest){lanes_splat(type_size(type), largest ? sign : ~sign),
                     lanes_splat(8, skip_nan ? 0 : UINT64_MAX)};
}

SIMD simd_u8 merits_of(gpucore_type type, contest rules, simd_u8 bits)
{
    if (!type_is_float(type))
        return bits ^ rules.flip;
    const simd_u8 merits = bits ^ without_signs(type, lanes_negative(type_size(type), bits)) ^ rules.flip;
    return simd_select(are_nan(type, bits), rules.nan_merit, merits);
}

SIMD simd_u8 best_of(gpucore_type type, simd_u8 a, simd_u8 b)
{
    return lanes_extreme(unsigned_type(type), a, b, true);
}

SIMD simd_u8 first_bytes(size_t bytes)
{
    static const uint64_t edge[2 * 8] = {UINT64_MAX, UINT64_MAX, UINT64_MAX, UINT64_MAX,
                                         UINT64_MAX, UINT64_MAX, UINT64_MAX, UINT64_MAX};
    return simd_load((const char *)edge + sizeof edge / 2 - min_size(bytes, SIMD_BYTES));
}

#endif
