/* Estimates of float sums along spans. */
#include "cpu/kernels/reduce_split.h"

/* ---- In plain doubles: enough for most f32 results, and exact if the magnitudes are close ---- */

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
    const bool exact = proves && (double)size <= (double)least * (double)rough_exact_range(type);
    return estimate_make(sum, 0, exact ? 0 : (double)size * relative_error);
}

/* ---- By splitting ---- */

__attribute__((noinline)) static bool has_nonzero_product(unsigned filters, reduce_span span)
{
    simd_i64 nonzero = {0};
    for (size_t i = 0; i < span.length; i += LANES_64) {
        const real_factors factors =
            factors_at(GPUCORE_F64, TERM_PRODUCT, filters, &span, i, span.length - i);
        nonzero |= (factors.x != 0) & (factors.y != 0);
    }
    return simd_any((simd_u8)nonzero);
}

SIMD estimate fine_sum(gpucore_type type, reduce_term term, unsigned filters, const reduce_span *span,
                       double *last_size)
{
    double size = last_size ? *last_size * SPLIT_HEADROOM : 0;
    for (bool guessed = split_can_guess(size);; guessed = false) {
        if (!guessed) {
            size = split_size(type, term, filters, span);
            if (last_size)
                *last_size = size;
            if (!(size < SPLIT_LARGEST_SIZE))
                return estimate_make(0, 0, __builtin_inf());
            if (terms_are_long(type, term) && size < SPLIT_SMALLEST_PRODUCTS)
                return estimate_make(0, 0,
                                     has_nonzero_product(filters, *span) ? 2 * SPLIT_SMALLEST_PRODUCTS : 0);
        }
        const estimate sum = split_sum(type, term, filters, span, size, guessed);
        if (!guessed || sum.radius < __builtin_inf())
            return sum;
    }
}

/* ---- Spans ---- */

SIMD void sum_finely_as(const reduce_pass *pass, const reduce_span *spans, size_t count, double *size,
                        summary_lanes out, gpucore_type type, reduce_term term)
{
    const unsigned filters = filters_of(type, pass);
    for (size_t s = 0; s < count; s++) {
        const reduce_span span = spans[s];
        estimate_store(summaries_from(out, 0, s), fine_sum(type, term, filters, &span, size));
    }
}

SIMD void sum_finely_of(const reduce_pass *pass, reduce_term term, const reduce_span *spans, size_t count,
                        double *size, summary_lanes out, gpucore_type type)
{
    switch (term) {
        EVERY_TERM_CASE(sum_finely_as, pass, spans, count, size, out, type);
    }
}

__attribute__((noinline)) static void sum_finely(const reduce_pass *pass, reduce_term term,
                                                 const reduce_span *spans, size_t count, double *size,
                                                 summary_lanes out)
{
    switch (pass->type) {
        TYPE_CASE(GPUCORE_F16, sum_finely_of, pass, term, spans, count, size, out);
        TYPE_CASE(GPUCORE_BF16, sum_finely_of, pass, term, spans, count, size, out);
        TYPE_CASE(GPUCORE_F32, sum_finely_of, pass, term, spans, count, size, out);
    default:
        sum_finely_of(pass, term, spans, count, size, out, GPUCORE_F64);
    }
}

SIMD void sum_roughly_as(const reduce_pass *pass, const reduce_span *spans, size_t count, summary_lanes out,
                         gpucore_type type, reduce_term term)
{
    const bool skip_nan = pass->skip_nan, fine = pass->fine;
    for (size_t s = 0; s < count; s++) {
        const reduce_span span = spans[s];
        estimate_store(summaries_from(out, 0, s),
                       rough_sum(type, term, skip_nan, fine || span.length < RARELY_TIED, &span));
    }
}

SIMD void sum_roughly_of(const reduce_pass *pass, reduce_term term, const reduce_span *spans, size_t count,
                         summary_lanes out, gpucore_type type)
{
    switch (term) {
        EVERY_TERM_CASE(sum_roughly_as, pass, spans, count, out, type);
    }
}

__attribute__((noinline)) static void sum_roughly(const reduce_pass *pass, reduce_term term,
                                                  const reduce_span *spans, size_t count, summary_lanes out)
{
    switch (pass->type) {
        TYPE_CASE(GPUCORE_F16, sum_roughly_of, pass, term, spans, count, out);
        TYPE_CASE(GPUCORE_BF16, sum_roughly_of, pass, term, spans, count, out);
    default:
        sum_roughly_of(pass, term, spans, count, out, GPUCORE_F32);
    }
}

void ISA_SYMBOL(gpucore_reduce_sum_floats)(const reduce_pass *pass, reduce_term term,
                                           const reduce_spans *spans, summary_lanes out)
{
    double *size = spans->sizes ? &spans->sizes[term % SUM_KINDS] : NULL;
    if (pass->type == GPUCORE_F64) {
        sum_finely(pass, term, spans->span, spans->count, size, out);
    } else if (pass->fine ? term >= TERM_SQUARE : size && *size != 0) {
        sum_finely(pass, term, spans->span, spans->count, size, out);
        /* A plain sum tells infinities from NaNs. */
        for (size_t s = 0; s < spans->count; s++)
            if (estimate_load(summaries_from(out, 0, s)).radius == __builtin_inf())
                sum_roughly(pass, term, &spans->span[s], 1, summaries_from(out, 0, s));
    } else {
        sum_roughly(pass, term, spans->span, spans->count, out);
        /* A split is closer, and its size cannot overflow. */
        const double tolerated = pass->fine ? 0 : SPLIT_LARGEST_SIZE;
        for (size_t s = 0; s < spans->count; s++) {
            const estimate sum = estimate_load(summaries_from(out, 0, s));
            if (sum.radius > tolerated && __builtin_isfinite(sum.high))
                sum_finely(pass, term, &spans->span[s], 1, size, summaries_from(out, 0, s));
        }
    }
}
