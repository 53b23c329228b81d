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

/* ---- 16-bit floats as f32 ---- */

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

/* Writes whole vectors of products, in any order. Returns false if a factor is so small that they might
 * underflow. */
SIMD bool multiply_as(gpucore_type type, reduce_span span, float *products)
{
    simd_u8 least = ~(simd_u8){0};
    for (size_t i = 0; i < span.length; i += LANES_16) {
        prefetch_terms(type, TERM_PRODUCT, &span, i, LANES_16);
        const simd_u8 x = load_elements(type, span.x + 2 * i, span.length - i, LANES_16),
                      y = load_elements(type, span.y + 2 * i, span.length - i, LANES_16);
        least = lanes_extreme(GPUCORE_U16, least, (simd_u8)((simd_u16)x * 2 - 1), false);
        least = lanes_extreme(GPUCORE_U16, least, (simd_u8)((simd_u16)y * 2 - 1), false);
#pragma GCC unroll 2
        for (size_t part = 0; part < 2; part++)
            simd_store(products + i + part * LANES_32,
                       (simd_u8)(rough_part(type, (const char *)&x, part, false) *
                                 rough_part(type, (const char *)&y, part, false)));
    }
    const uint16_t safe = (uint16_t)(f32_bits(0x1p-63F) >> 15);
    return type == GPUCORE_F16 || !simd_any((simd_u8)((simd_u16)least < (uint16_t)(safe - 1)));
}

/* An f32 holds a product of 16-bit floats within its range, and plain doubles add those that lie close.
 * Returns whether the sum is sure to be exact. */
static bool sum_as_products(gpucore_type type, reduce_span span, float *products, summary_lanes out)
{
    if (!(type == GPUCORE_F16 ? multiply_as(GPUCORE_F16, span, products)
                              : multiply_as(GPUCORE_BF16, span, products)))
        return false;
    const reduce_span terms = {(char *)products, (char *)products, round_up(span.length, LANES_16), 0};
    sum_roughly(&(reduce_pass){GPUCORE_F32, .fine = true}, TERM_ELEMENT, &terms, out);
    return estimate_load(out).radius == 0 && __builtin_isfinite(estimate_load(out).high);
}

/* Widening repays itself if the size must be found first, which then becomes that of a piece. Dots that can
 * guess theirs are quicker without; but they try their products first, until a span starts too wide for that.
 */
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
        reduce_span piece = {span->x + 2 * i, span->y + 2 * i, min_size(span->length - i, WIDENED_TERMS), 0};
        const bool multiplies = term == TERM_PRODUCT && *size == 0;
        if (!multiplies || !sum_as_products(pass->type, piece, room.x, out)) {
            piece = ISA_SYMBOL(gpucore_reduce_widen)(pass->type, &piece, &room);
            sum_wide_finely(pass, term, &piece, multiplies && i > 0 ? &(double){0} : size, out);
        }
        total = estimate_add(total, estimate_load(out));
    }
    estimate_store(out, total);
}

static void sum_finely(const reduce_pass *pass, reduce_term term, const reduce_span *span, double *size,
                       summary_lanes out)
{
    (type_size(pass->type) == 2 ? sum_halves_finely : sum_wide_finely)(pass, term, span, size, out);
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
