/* Sums of narrow floats along a span in plain doubles: enough for most f32 results, and exact if the
 * magnitudes are close. */
#ifndef GPUCORE_CPU_KERNELS_REDUCE_ROUGH_H
#define GPUCORE_CPU_KERNELS_REDUCE_ROUGH_H

#include "cpu/kernels/reduce_split.h"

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
        rough_add_at(type, term, skip_nan, proves, &first, span, i, LANES_32);
        rough_add_at(type, term, skip_nan, proves, &second, span, i + LANES_32, LANES_32);
    }
    return (rough_sums){{first.half[0] + second.half[0], first.half[1] + second.half[1]},
                        first.size + second.size,
                        simd_min_u32(first.least, second.least)};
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
        sums = skip_nan || (proves && term < TERM_SQUARE) ? rough_bulk(type, term, skip_nan, true, span, i)
                                                          : rough_bulk(type, term, false, false, span, i);
    for (; i < span->length; i += LANES_32)
        rough_add_at(type, term, skip_nan, true, &sums, span, i, span->length - i);

    const double sum = reals_total(sums.half[0] + sums.half[1]);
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
