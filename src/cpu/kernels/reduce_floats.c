/* Estimates of float sums along spans. */
#include "cpu/kernels/reduce_rough.h"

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
    double size = *last_size * SPLIT_HEADROOM;
    for (bool guessed = split_can_guess(size);; guessed = false) {
        if (!guessed) {
            size = *last_size = split_size(type, term, filters, span);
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

SIMD void sum_finely_as(const reduce_pass *pass, reduce_span span, double *size, summary_lanes out,
                        gpucore_type type, reduce_term term)
{
    estimate_store(out, fine_sum(type, term, filters_of(type, pass), &span, size));
}

SIMD void sum_finely_of(const reduce_pass *pass, reduce_term term, const reduce_span *span, double *size,
                        summary_lanes out, gpucore_type type)
{
    switch (term) {
        EVERY_TERM_CASE(sum_finely_as, pass, *span, size, out, type);
    }
}

/* Of f64, or else f32. */
__attribute__((noinline)) static void sum_wide_finely(const reduce_pass *pass, reduce_term term,
                                                      const reduce_span *span, double *size,
                                                      summary_lanes out)
{
    if (pass->type == GPUCORE_F64)
        sum_finely_of(pass, term, span, size, out, GPUCORE_F64);
    else
        sum_finely_of(pass, term, span, size, out, GPUCORE_F32);
}

SIMD void widen_as(gpucore_type type, const char *halves, size_t count, float *singles)
{
    for (size_t i = 0; i < count; i += LANES_32) {
        __builtin_prefetch(halves + 2 * (i + 2 * (size_t)WIDENED_TERMS), 0, 2);
        simd_store(singles + i,
                   (simd_u8)rough_floats(type, load_elements(type, halves + 2 * i, count - i, LANES_32)));
    }
}

static const char *widen(gpucore_type type, const char *halves, size_t count, float *singles)
{
    if (type == GPUCORE_F16)
        widen_as(GPUCORE_F16, halves, count, singles);
    else
        widen_as(GPUCORE_BF16, halves, count, singles);
    return (const char *)singles;
}

reduce_span ISA_SYMBOL(gpucore_reduce_widen)(gpucore_type type, const reduce_span *span, widened_terms *room)
{
    const size_t length = min_size(span->length, WIDENED_TERMS);
    const char *x = widen(type, span->x, length, room->x);
    return (reduce_span){x, span->y == span->x ? x : widen(type, span->y, length, room->y), length, 0};
}

/* Widening repays itself if the size must be found first, which then becomes that of a piece. Dots that can
 * guess theirs are quicker without. */
__attribute__((noinline)) static void sum_halves_finely(const reduce_pass *pass, reduce_term term,
                                                        const reduce_span *span, double *size,
                                                        summary_lanes out)
{
    if (term == TERM_PRODUCT && *size != 0) {
        if (pass->type == GPUCORE_F16)
            sum_finely_as(pass, *span, size, out, GPUCORE_F16, TERM_PRODUCT);
        else
            sum_finely_as(pass, *span, size, out, GPUCORE_BF16, TERM_PRODUCT);
        return;
    }
    estimate total = estimate_make(0, 0, 0);
    for (size_t i = 0; i < span->length; i += WIDENED_TERMS) {
        widened_terms room;
        const reduce_span piece = ISA_SYMBOL(gpucore_reduce_widen)(
            pass->type, &(reduce_span){span->x + 2 * i, span->y + 2 * i, span->length - i, 0}, &room);
        sum_wide_finely(pass, term, &piece, size, out);
        total = estimate_add(total, estimate_load(out));
    }
    estimate_store(out, total);
}

static void sum_finely(const reduce_pass *pass, reduce_term term, const reduce_span *span, double *size,
                       summary_lanes out)
{
    (type_size(pass->type) == 2 ? sum_halves_finely : sum_wide_finely)(pass, term, span, size, out);
}

SIMD void sum_roughly_as(const reduce_pass *pass, reduce_span span, summary_lanes out, gpucore_type type,
                         reduce_term term)
{
    estimate_store(out, rough_sum(type, term, pass->skip_nan,
                                  pass->fine || pass->proves || span.length < RARELY_TIED, &span));
}

SIMD void sum_roughly_of(const reduce_pass *pass, reduce_term term, const reduce_span *span,
                         summary_lanes out, gpucore_type type)
{
    switch (term) {
        EVERY_TERM_CASE(sum_roughly_as, pass, *span, out, type);
    }
}

__attribute__((noinline)) static void sum_roughly(const reduce_pass *pass, reduce_term term,
                                                  const reduce_span *span, summary_lanes out)
{
    switch (pass->type) {
        TYPE_CASE(GPUCORE_F16, sum_roughly_of, pass, term, span, out);
        TYPE_CASE(GPUCORE_BF16, sum_roughly_of, pass, term, span, out);
    default:
        sum_roughly_of(pass, term, span, out, GPUCORE_F32);
    }
}

void ISA_SYMBOL(gpucore_reduce_sum_floats)(const reduce_pass *pass, reduce_term term, const reduce_span *span,
                                           double *size, summary_lanes out)
{
    if (pass->type == GPUCORE_F64) {
        sum_finely(pass, term, span, size, out);
    } else if (pass->fine ? term >= TERM_SQUARE : *size != 0) {
        sum_finely(pass, term, span, size, out);
        /* A plain sum tells infinities from NaNs. */
        if (estimate_load(out).radius == __builtin_inf())
            sum_roughly(pass, term, span, out);
    } else {
        sum_roughly(pass, term, span, out);
        /* A split is closer, and its size cannot overflow. */
        const estimate sum = estimate_load(out);
        if (sum.radius > (pass->fine ? 0 : SPLIT_LARGEST_SIZE) && __builtin_isfinite(sum.high))
            sum_finely(pass, term, span, size, out);
        else if (sum.radius > 0 && pass->proves && __builtin_isfinite(sum.high))
            sum_finely(pass, term, span, &(double){0}, out);
    }
}
