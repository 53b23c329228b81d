/* How elements compete and count, in lanes of their own size. */
#ifndef GPUCORE_CPU_KERNELS_REDUCE_MERITS_H
#define GPUCORE_CPU_KERNELS_REDUCE_MERITS_H

#include "cpu/kernels/reduce_lanes.h"

/* `yes` in the lanes where a < b as signed integers of `size`, and `no` elsewhere. */
SIMD simd_u8 where_less(size_t size, simd_u8 a, simd_u8 b, simd_u8 yes, simd_u8 no)
{
#if SIMD_BYTES == 64
    const simd_native left = (simd_native)a, right = (simd_native)b;
    const simd_native taken = (simd_native)yes, kept = (simd_native)no;
    return (simd_u8)(size == 1   ? _mm512_mask_mov_epi8(kept, _mm512_cmplt_epi8_mask(left, right), taken)
                     : size == 2 ? _mm512_mask_mov_epi16(kept, _mm512_cmplt_epi16_mask(left, right), taken)
                     : size == 4 ? _mm512_mask_mov_epi32(kept, _mm512_cmplt_epi32_mask(left, right), taken)
                                 : _mm512_mask_mov_epi64(kept, _mm512_cmplt_epi64_mask(left, right), taken));
#else
    return simd_select(lanes_less(integer_type(size, true), a, b), yes, no);
#endif
}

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

/* Signed integers can share the code of unsigned ones, with another contest. */
SIMD gpucore_type merit_type(gpucore_type type)
{
    return type_is_float(type) ? type : unsigned_type(type);
}

#define EVERY_MERIT_TYPE_CASE(...)                                                                           \
    TYPE_CASE(GPUCORE_U8, __VA_ARGS__);                                                                      \
    TYPE_CASE(GPUCORE_U16, __VA_ARGS__);                                                                     \
    TYPE_CASE(GPUCORE_U32, __VA_ARGS__);                                                                     \
    TYPE_CASE(GPUCORE_U64, __VA_ARGS__);                                                                     \
    TYPE_CASE(GPUCORE_F16, __VA_ARGS__);                                                                     \
    TYPE_CASE(GPUCORE_BF16, __VA_ARGS__);                                                                    \
    TYPE_CASE(GPUCORE_F32, __VA_ARGS__);                                                                     \
    TYPE_CASE(GPUCORE_F64, __VA_ARGS__)

/* Merits with their top bit inverted compare as signed integers, which all instruction sets can do. */
SIMD simd_u8 no_merits(gpucore_type type)
{
    return lanes_splat(type_size(type), type_sign_bit(type));
}

/* Gives such merits. `type` is the pass's merit_type(). */
SIMD contest signed_contest(gpucore_type type, const reduce_pass *pass, bool largest)
{
    const contest rules = contest_of(type, largest, pass->skip_nan);
    return (contest){type_is_signed_integer(pass->type) ? rules.flip : rules.flip ^ no_merits(type),
                     rules.nan_merit ^ no_merits(type)};
}

/* Each lane's best signed merit so far, and where it first met that. */
typedef struct contenders {
    simd_u8 merits, places;
} contenders;

SIMD void contenders_meet(gpucore_type type, contenders *best, simd_u8 merits, simd_u8 places)
{
    best->places = where_less(type_size(type), best->merits, merits, places, best->places);
    best->merits = lanes_extreme(integer_type(type_size(type), true), best->merits, merits, true);
}

SIMD simd_u8 merits_of(gpucore_type type, contest rules, simd_u8 bits)
{
    if (!type_is_float(type))
        return bits ^ rules.flip;
    const size_t size = type_size(type);
    const simd_u8 negative = size == 2   ? (simd_u8)((simd_i16)bits >> 15)
                             : size == 4 ? (simd_u8)((simd_i32)bits >> 31)
                                         : (simd_u8)((simd_i64)bits >> 63);
    const simd_u8 merits = bits ^ without_signs(type, negative) ^ rules.flip;
    return where_less(size, lanes_splat(size, float_infinity(type)), without_signs(type, bits),
                      rules.nan_merit, merits);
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

/* 0, 1, 2 and so on. */
SIMD simd_u8 lanes_numbered(size_t size)
{
    simd_u8 numbers = {0};
#pragma GCC unroll 64
    for (size_t lane = 0; lane < SIMD_BYTES / size; lane++)
        numbers[lane * size] = (uint8_t)lane;
    return numbers;
}

/* Part `part` of some unsigned elements, as 64-bit lanes. */
SIMD simd_u64 widened_part(gpucore_type type, const void *value, size_t part)
{
    const size_t bytes = LANES_64 * type_size(type);
    return (simd_u64)lanes_extend(8, unsigned_type(type),
                                  lanes_load_low((const char *)value + part * bytes, bytes));
}

/* The best of `best` and of the merits of a span's elements from the i-th on. */
SIMD uint64_t best_merit(gpucore_type type, contest rules, const reduce_span *span, size_t i, simd_u8 best)
{
    const size_t size = type_size(type);
    for (; i + SIMD_BYTES / size <= span->length; i += SIMD_BYTES / size)
        best = best_of(type, best, merits_of(type, rules, simd_load(span->x + i * size)));
    if (i < span->length) {
        const size_t rest = (span->length - i) * size;
        best = best_of(type, best,
                       merits_of(type, rules, lanes_load_part(span->x + i * size, rest)) & first_bytes(rest));
    }
    return ((simd_u64)lanes_fold(LANES_MAX, unsigned_type(type), best))[0] & type_all_bits(type);
}

/* How many elements, in whole groups of vectors, come before any that has these bits. */
SIMD size_t count_others(gpucore_type type, const reduce_span *span, uint64_t bits)
{
    enum { GROUP_BYTES = 4 * SIMD_BYTES };
    const size_t size = type_size(type);
    const simd_u8 wanted = lanes_splat(size, bits);
    size_t at = 0;
    for (; at + GROUP_BYTES <= span->length * size; at += GROUP_BYTES) {
        simd_u8 found = {0};
#pragma GCC unroll 4
        for (size_t i = 0; i < GROUP_BYTES; i += SIMD_BYTES)
            found |= lanes_equal(unsigned_type(type), simd_load(span->x + at + i), wanted);
        if (simd_any(found))
            break;
    }
    return at / size;
}

/* The index of the first element that has this merit. */
SIMD size_t find_winner(gpucore_type type, const reduce_span *span, uint64_t merit, bool largest)
{
    const size_t size = type_size(type);
    const uint64_t winner = element_from_merit(type, merit, largest);
    for (size_t i = element_is_nan(type, winner) ? 0 : count_others(type, span, winner);;
         i += SIMD_BYTES / size) {
        const simd_u8 bits = load_elements(type, span->x + i * size, span->length - i, SIMD_BYTES / size);
        const uint64_t found = lanes_mask_bits(
            element_is_nan(type, winner) ? are_nan(type, bits)
                                         : lanes_equal(unsigned_type(type), bits, lanes_splat(size, winner)));
        if (found)
            return i + (size_t)__builtin_ctzll(found) / (LANES_MASK_BITS * size);
    }
}

#endif
