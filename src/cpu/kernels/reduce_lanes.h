/* What the kernels of reductions share. */
#ifndef GPUCORE_CPU_KERNELS_REDUCE_LANES_H
#define GPUCORE_CPU_KERNELS_REDUCE_LANES_H

#include "cpu/kernels/map_loops.h"
#include "cpu/kernels/reduce.h"

sum_along ISA_SYMBOL(gpucore_reduce_sum_floats), ISA_SYMBOL(gpucore_reduce_sum_integers);
reduce_few ISA_SYMBOL(gpucore_reduce_few);
sum_moments ISA_SYMBOL(gpucore_reduce_sum_moments);
tally_along ISA_SYMBOL(gpucore_reduce_tally_along);
tally_across ISA_SYMBOL(gpucore_reduce_tally_across);
sum_across ISA_SYMBOL(gpucore_reduce_sum_across);
sum_bundle ISA_SYMBOL(gpucore_reduce_sum_bundle);
extremes_bundle ISA_SYMBOL(gpucore_reduce_extremes_bundle);
finish_groups ISA_SYMBOL(gpucore_reduce_finish);
shift_span ISA_SYMBOL(gpucore_reduce_shift_span);
stack_pieces ISA_SYMBOL(gpucore_reduce_stack);
read_offsets ISA_SYMBOL(gpucore_reduce_read_offsets);
arrange_segments ISA_SYMBOL(gpucore_reduce_arrange);
add_floats ISA_SYMBOL(gpucore_reduce_add_floats);
add_digits ISA_SYMBOL(gpucore_reduce_add_digits);
empty_digits ISA_SYMBOL(gpucore_reduce_empty_digits);
add_span_digits ISA_SYMBOL(gpucore_reduce_add_span_digits);
estimate_digits ISA_SYMBOL(gpucore_reduce_estimate_digits);
add_long_products ISA_SYMBOL(gpucore_reduce_add_long_products);

/* The cases of a switch that make `call(..., term)` with each term as a constant. */
#define EVERY_TERM_CASE(...)                                                                                 \
    TYPE_CASE(TERM_ELEMENT, __VA_ARGS__);                                                                    \
    TYPE_CASE(TERM_MAGNITUDE, __VA_ARGS__);                                                                  \
    TYPE_CASE(TERM_SQUARE, __VA_ARGS__);                                                                     \
    TYPE_CASE(TERM_PRODUCT, __VA_ARGS__)

/* ---- Memory ---- */

/* 16 Xeon cores sum 91 GB/s with this distance, and 56 with none. */
enum { PREFETCH_BYTES = 4096 };

SIMD void prefetch_lines(const char *address, size_t bytes)
{
#pragma GCC unroll 4
    for (size_t line = 0; line < bytes; line += CACHE_LINE_BYTES)
        __builtin_prefetch(address + PREFETCH_BYTES + line, 0, 2);
}

/* For each turn of a loop that reads these bytes of a span. */
SIMD void prefetch_span(const char *address, size_t bytes)
{
    if (simd_lone_streams_need_prefetches())
        prefetch_lines(address, bytes);
}

SIMD void prefetch_terms(gpucore_type type, reduce_term term, const reduce_span *span, size_t i, size_t count)
{
    const size_t at = i * type_size(type), bytes = count * type_size(type);
    if (term == TERM_PRODUCT) {
        if (simd_streams_need_prefetches()) {
            prefetch_lines(span->x + at, bytes);
            prefetch_lines(span->y + at, bytes);
        }
    } else if (SIMD_BUSY_STREAMS_NEED_PREFETCHES && (type_is_float(type) || term == TERM_SQUARE)) {
        prefetch_lines(span->x + at, bytes);
    } else {
        prefetch_span(span->x + at, bytes);
    }
}

/* `count` elements, at most `lanes`, in the low lanes. Any others up to `lanes` are zero. */
SIMD simd_u8 load_elements(gpucore_type type, const char *address, size_t count, size_t lanes)
{
    return count >= lanes ? lanes_load_low(address, lanes * type_size(type))
                          : lanes_load_part(address, count * type_size(type));
}

/* ---- Integers and masks ---- */

SIMD gpucore_type integer_type(size_t size, bool is_signed)
{
    return (gpucore_type)(GPUCORE_I8 + 2 * __builtin_ctzl(size) + !is_signed);
}

SIMD simd_u8 lanes_negative(size_t size, simd_u8 value)
{
    return lanes_less(integer_type(size, true), value, (simd_u8){0});
}

/* An integer's magnitude, as the unsigned type. */
SIMD simd_u8 integer_magnitudes(gpucore_type type, simd_u8 value)
{
    const simd_u8 negative =
        type_is_signed_integer(type) ? lanes_negative(type_size(type), value) : (simd_u8){0};
    return lanes_subtract(type, value ^ negative, negative);
}

/* The lanes of f32 or f64 that skip_nan keeps. */
SIMD simd_u8 without_nans(gpucore_type type, reduce_term term, simd_u8 x, simd_u8 y)
{
    return term == TERM_PRODUCT ? lanes_equal(type, x, x) & lanes_equal(type, y, y) : lanes_equal(type, x, x);
}

/* bits | (a ^ b) */
SIMD simd_i64 lanes_or_difference(simd_i64 bits, simd_i64 a, simd_i64 b)
{
#if SIMD_BYTES == 64
    return (simd_i64)_mm512_ternarylogic_epi64((simd_native)bits, (simd_native)a, (simd_native)b, 0xf6);
#else
    return bits | (a ^ b);
#endif
}

/* ---- Doubles ---- */

SIMD simd_f64 reals_splat(double value)
{
    return (simd_f64)lanes_splat(8, f64_bits(value));
}

SIMD simd_f64 reals_keep(simd_i64 mask, simd_f64 value)
{
    return (simd_f64)(mask & (simd_i64)value);
}

SIMD simd_f64 reals_select(simd_i64 mask, simd_f64 yes, simd_f64 no)
{
    return (simd_f64)simd_select((simd_u8)mask, (simd_u8)yes, (simd_u8)no);
}

SIMD simd_f64 reals_magnitude(simd_f64 value)
{
    return (simd_f64)((simd_i64)value & INT64_MAX);
}

/* The lesser, or `b` if `a` is a quiet NaN. */
SIMD simd_f64 reals_lesser(simd_f64 a, simd_f64 b)
{
#ifdef NATIVE
    return simd_min_f64(a, b);
#else
    return vminnmq_f64(a, b);
#endif
}

/* a + b and a - b in a multiplier, which on Zen 4 and 5 are separate from the adders and else idle. */
SIMD simd_f64 reals_add_aside(simd_f64 a, simd_f64 b)
{
#ifdef NATIVE
    simd_f64 one = reals_splat(1);
    __asm__("" : "+v"(one));
    return simd_fma_f64(b, one, a);
#else
    return a + b;
#endif
}

SIMD simd_f32 floats_add_aside(simd_f32 a, simd_f32 b)
{
#ifdef NATIVE
    simd_f32 one = (simd_f32){0} + 1;
    __asm__("" : "+v"(one));
    return simd_fma_f32(b, one, a);
#else
    return a + b;
#endif
}

SIMD simd_f64 reals_subtract_aside(simd_f64 a, simd_f64 b)
{
    return reals_add_aside(a, -b);
}

SIMD double reals_total(simd_f64 value)
{
    return ((simd_f64)lanes_fold(LANES_ADD, GPUCORE_F64, (simd_u8)value))[0];
}

SIMD simd_f64 reals_load(const void *address)
{
    return (simd_f64)simd_load(address);
}

/* Signed integers below 2^51. */
SIMD simd_f64 reals_of_whole(simd_u64 value)
{
    return (simd_f64)(value + f64_bits(0x1.8p52)) - 0x1.8p52;
}

#if SIMD_BYTES == 64
/* Of f16 or bf16. Some cores take twice as long over a whole vector. */
SIMD simd_f64 reals_of_narrow(gpucore_type type, __m128i halves)
{
    const __m256i places = _mm256_setr_epi16(-1, 0x100, -1, 0x302, -1, 0x504, -1, 0x706, -1, 0x908, -1, 0xb0a,
                                             -1, 0xd0c, -1, 0xf0e);
    return _mm512_cvtps_pd(type == GPUCORE_F16
                               ? _mm256_cvtph_ps(halves)
                               : (__m256)_mm256_shuffle_epi8(_mm256_broadcastsi128_si256(halves), places));
}
#endif

/* The low LANES_64 elements of any type but the 64-bit integers. */
SIMD simd_f64 reals_of(gpucore_type type, simd_u8 value)
{
    if (type_size(type) >= 4)
        return type == GPUCORE_F64 ? (simd_f64)value : lanes_to_f64(type, value);
#if SIMD_BYTES == 64
    if (type_is_float(type))
        return reals_of_narrow(type, _mm512_castsi512_si128((simd_native)value));
#endif
    return type_is_float(type) ? lanes_to_f64(GPUCORE_F32, (simd_u8)lanes_to_f32(type, value))
                               : lanes_to_f64(GPUCORE_I32, lanes_extend(4, type, value));
}

/* The same of `count` elements in memory, and zeros. A load can do a part of the widening. */
SIMD simd_f64 reals_at(gpucore_type type, const char *address, size_t count)
{
#if SIMD_BYTES == 64
    if (type_is_float(type) && type_size(type) == 2 && count >= LANES_64)
        return reals_of_narrow(type, _mm_loadu_si128((const __m128i *)address));
#endif
    return reals_of(type, load_elements(type, address, count, LANES_64));
}

/* Two numbers whose product is a term. For an element or its magnitude, x is the term. */
typedef struct real_factors {
    simd_f64 x, y;
} real_factors;

/* What a pass does to the elements that it reads. One test passes over both. */
enum { FILTER_NAN = 1, FILTER_SCALE = 2 /* times the reduce_scale */ };

SIMD unsigned filters_of(gpucore_type type, const reduce_pass *pass)
{
    return (type_is_float(type) && pass->skip_nan ? FILTER_NAN : 0U) |
           (type == GPUCORE_F64 ? pass->scale * FILTER_SCALE : 0U);
}

SIMD simd_f64 reals_scaled(bool up, simd_f64 value)
{
    return up ? value * scale_factor(SCALE_UP)
              : reals_keep(~(reals_magnitude(value) < 0x1p-1020 / scale_factor(SCALE_DOWN)), value) *
                    scale_factor(SCALE_DOWN);
}

SIMD real_factors factors_of(reduce_term term, unsigned filters, simd_f64 x, simd_f64 y)
{
    if (__builtin_expect(filters != 0, 0)) {
        if (filters & FILTER_NAN) {
            const simd_i64 kept = (simd_i64)without_nans(GPUCORE_F64, term, (simd_u8)x, (simd_u8)y);
            x = reals_keep(kept, x);
            y = reals_keep(kept, y);
        }
        if (filters >= FILTER_SCALE) {
            x = reals_scaled(filters / FILTER_SCALE == SCALE_UP, x);
            y = reals_scaled(filters / FILTER_SCALE == SCALE_UP, y);
        }
    }
    return (real_factors){term == TERM_MAGNITUDE ? reals_magnitude(x) : x, term == TERM_PRODUCT ? y : x};
}

/* Up to LANES_64 elements from element i of a span. */
SIMD real_factors factors_at(gpucore_type type, reduce_term term, unsigned filters, const reduce_span *span,
                             size_t i, size_t count)
{
    const size_t at = i * type_size(type);
    const simd_f64 x = reals_at(type, span->x + at, count);
    const simd_f64 y = term == TERM_PRODUCT ? reals_at(type, span->y + at, count) : x;
    return factors_of(term, filters, x, y);
}

/* Exact, but for products of f64. */
SIMD simd_f64 factors_term(reduce_term term, real_factors factors)
{
    return term >= TERM_SQUARE ? factors.x * factors.y : factors.x;
}

/* ---- Widening ---- */

SIMD simd_f32 rough_floats(gpucore_type type, simd_u8 bits)
{
    return type == GPUCORE_F32 ? (simd_f32)bits : lanes_to_f32(type, bits);
}

SIMD simd_f64 rough_half(simd_f32 value, size_t half)
{
    return simd_load_f32_as_f64((const char *)&value + half * SIMD_BYTES / 2);
}

enum { WIDENED_TERMS = 1024 };

typedef struct widened_terms {
    _Alignas(SIMD_BYTES) float x[WIDENED_TERMS], y[WIDENED_TERMS];
} widened_terms;

/* Lets the kernels of f32 take up to WIDENED_TERMS of f16 or bf16. */
reduce_span ISA_SYMBOL(gpucore_reduce_widen)(gpucore_type type, const reduce_span *span, widened_terms *room);

#endif
