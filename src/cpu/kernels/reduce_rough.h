/* Sums of f16, bf16 and f32 in plain doubles: enough for most f32 results, and exact if the
 * magnitudes are close. */
#ifndef GPUCORE_CPU_KERNELS_REDUCE_ROUGH_H
#define GPUCORE_CPU_KERNELS_REDUCE_ROUGH_H

#include "cpu/kernels/reduce_split.h"

/* ---- LANES_32 terms at a time ---- */

typedef struct rough_sums {
    simd_f64 half[2];
    simd_f32 size;  /* the sum of magnitudes, which bounds the error; unused for squares */
    simd_u32 least; /* one less than the bits of the least magnitude but zero; unused for products */
} rough_sums;

SIMD rough_sums rough_empty(void)
{
    return (rough_sums){.least = ~(simd_u32){0}};
}

SIMD rough_sums rough_joined(rough_sums a, rough_sums b)
{
    return (rough_sums){
        {a.half[0] + b.half[0], a.half[1] + b.half[1]}, a.size + b.size, simd_min_u32(a.least, b.least)};
}

/* Without `proves`, `least` is left alone. */
SIMD void rough_add(rough_sums *sums, reduce_term term, bool skip_nan, bool proves, simd_f32 x, simd_f32 y)
{
    if (skip_nan) {
        const simd_i32 kept = (simd_i32)without_nans(GPUCORE_F32, term, (simd_u8)x, (simd_u8)y);
        x = (simd_f32)(kept & (simd_i32)x);
        y = (simd_f32)(kept & (simd_i32)y);
    }
    const simd_u32 magnitude = (simd_u32)(term == TERM_PRODUCT ? x * y : x) & INT32_MAX;
    if (term != TERM_SQUARE)
        sums->size = floats_add_aside(sums->size, (simd_f32)magnitude);
    if (term < TERM_SQUARE && proves)
        sums->least = simd_min_u32(sums->least, magnitude - 1);
#pragma GCC unroll 2
    for (size_t half = 0; half < 2; half++) {
        const simd_f64 wide = rough_half(term == TERM_MAGNITUDE ? (simd_f32)magnitude : x, half);
        sums->half[half] =
            term < TERM_SQUARE
                ? reals_add_aside(sums->half[half], wide)
                : simd_fma_f64(wide, term == TERM_PRODUCT ? rough_half(y, half) : wide, sums->half[half]);
    }
}

/* Part `part` of the elements at `first`, which are cut into parts of LANES_32. Unless they must be
 * `in_order`, those of bf16 are the even and the odd elements of a vector. */
SIMD simd_f32 rough_part(gpucore_type type, const char *first, size_t part, bool in_order)
{
    if (type == GPUCORE_BF16 && !in_order)
        return (simd_f32)(part ? (simd_u32)simd_load(first) & 0xffff0000 : (simd_u32)simd_load(first) << 16);
    const size_t bytes = LANES_32 * type_size(type);
    return rough_floats(type, lanes_load_low(first + part * bytes, bytes));
}

/* An f16 has 40 places, so doubles add a span of them, or of their magnitudes, without a rounding. */
SIMD bool rough_is_exact(gpucore_type type, reduce_term term)
{
    _Static_assert(SPAN_BYTES / 2 <= 1 << (53 - 40), "a span of f16 must add exactly");
    return type == GPUCORE_F16 && term < TERM_SQUARE;
}

/* Adds such a part of x and y. Sums of f16 need no bounds, and so are widened straight from memory. */
SIMD void rough_add_part(gpucore_type type, rough_sums *sums, reduce_term term, bool skip_nan, bool proves,
                         const char *x, const char *y, size_t part, bool in_order)
{
    if (type != GPUCORE_F16 || term == TERM_PRODUCT) {
        const simd_f32 singles = rough_part(type, x, part, in_order);
        rough_add(sums, term, skip_nan, proves, singles,
                  term == TERM_PRODUCT ? rough_part(type, y, part, in_order) : singles);
        return;
    }
#pragma GCC unroll 2
    for (size_t half = 0; half < 2; half++) {
        const simd_f64 wide = factors_at(type, term, skip_nan ? FILTER_NAN : 0, &(reduce_span){.x = x},
                                         (2 * part + half) * LANES_64, LANES_64)
                                  .x;
        sums->half[half] = term == TERM_SQUARE ? simd_fma_f64(wide, wide, sums->half[half])
                                               : reals_add_aside(sums->half[half], wide);
    }
}

/* Of a sum along a span, in four vectors, relative to its size. */
SIMD double rough_relative_error(size_t count)
{
    const size_t additions = count / (2 * LANES_32) + 9;
    return (double)(int)additions * 0x1.01p-53;
}

/* No addition rounds while the size is below the least magnitude times this, which leaves room for the
 * error of the size itself. */
SIMD float rough_exact_range(gpucore_type type)
{
    return 0.99F * (float)((uint64_t)1 << (52 - float_fraction_bits(type)));
}

/* More than the products that underflow can take from a size. */
#define ROUGH_UNDERFLOW 0x1p-126

/* ---- Along a span ---- */

SIMD void rough_add_at(gpucore_type type, reduce_term term, bool skip_nan, bool proves, rough_sums *sums,
                       const reduce_span *span, size_t i, size_t count)
{
    const simd_f32 x =
        rough_floats(type, load_elements(type, span->x + i * type_size(type), count, LANES_32));
    const simd_f32 y =
        term == TERM_PRODUCT
            ? rough_floats(type, load_elements(type, span->y + i * type_size(type), count, LANES_32))
            : x;
    rough_add(sums, term, skip_nan, proves, x, y);
}

enum { ROUGH_STRIDE = 2 * LANES_32 };

/* Elements before `end`, a multiple of the stride, in two chains. */
SIMD rough_sums rough_bulk(gpucore_type type, reduce_term term, bool skip_nan, bool proves,
                           const reduce_span *span, size_t end)
{
    rough_sums first = rough_empty(), second = rough_empty();
    for (size_t i = 0; i < end; i += ROUGH_STRIDE) {
        prefetch_terms(type, term, span, i, ROUGH_STRIDE);
        const char *x = span->x + i * type_size(type),
                   *y = term == TERM_PRODUCT ? span->y + i * type_size(type) : x;
        rough_add_part(type, &first, term, skip_nan, proves, x, y, 0, false);
        rough_add_part(type, &second, term, skip_nan, proves, x, y, 1, false);
    }
    return rough_joined(first, second);
}

/* Adds lanes that are exact, though their sum may be a few bits too long for a double. */
SIMD estimate rough_exact_total(const rough_sums *sums, double size)
{
    const double bias = split_bias(size);
    const simd_f64 high[2] = {(sums->half[0] + bias) - bias, (sums->half[1] + bias) - bias};
    return estimate_make(reals_total(high[0] + high[1]),
                         reals_total((sums->half[0] - high[0]) + (sums->half[1] - high[1])), 0);
}

/* Only if it `proves` can the estimate be exact. */
SIMD estimate rough_sum(gpucore_type type, reduce_term term, bool skip_nan, bool proves,
                        const reduce_span *span)
{
    size_t i = span->length / ROUGH_STRIDE * ROUGH_STRIDE;
    rough_sums sums = rough_empty();
    if (i > 0)
        sums = skip_nan || (proves && term < TERM_SQUARE && type != GPUCORE_F16)
                   ? rough_bulk(type, term, skip_nan, true, span, i)
                   : rough_bulk(type, term, false, false, span, i);
    for (; i < span->length; i += LANES_32)
        rough_add_at(type, term, skip_nan, true, &sums, span, i, span->length - i);

    const double sum = reals_total(sums.half[0] + sums.half[1]);
    if (rough_is_exact(type, term))
        return estimate_make(sum, 0, 0);
    const double relative_error = rough_relative_error(span->length);
    if (term == TERM_SQUARE)
        return estimate_make(sum, 0, sum * relative_error);
    const float size = ((simd_f32)lanes_fold(LANES_ADD, GPUCORE_F32, (simd_u8)sums.size))[0];
    if (term == TERM_PRODUCT)
        return estimate_make(sum, 0, span->length ? ((double)size + ROUGH_UNDERFLOW) * relative_error : 0);
    const float least =
        f32_from_bits(((simd_u32)lanes_fold(LANES_MIN, GPUCORE_U32, (simd_u8)sums.least))[0] + 1);
    const double exact_size = (double)least * (double)rough_exact_range(type);
    if (proves && (double)size <= exact_size)
        return estimate_make(sum, 0, 0);
    if (proves && span->length >= RARELY_TIED && __builtin_isfinite(size) &&
        (double)((simd_f32)lanes_fold(LANES_MAX, GPUCORE_U32, (simd_u8)sums.size))[0] <= exact_size)
        return rough_exact_total(&sums, (double)size);
    return estimate_make(sum, 0, (double)size * relative_error);
}

#endif
