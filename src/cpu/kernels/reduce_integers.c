/* Sums of integers along spans. */
#include "cpu/kernels/reduce_words.h"

/* With TERM_SQUARE, the elements are added too. */
typedef struct integer_sums {
    long_sums terms, elements;
} integer_sums;

SIMD void add_vector_at(integer_sums *sums, gpucore_type type, reduce_term term, const reduce_span *span,
                        size_t at, size_t bytes)
{
    const simd_u8 x = load_elements(GPUCORE_U8, span->x + at, bytes, SIMD_BYTES);
    add_vector(&sums->terms, type, term, x,
               term == TERM_PRODUCT ? load_elements(GPUCORE_U8, span->y + at, bytes, SIMD_BYTES) : x);
    if (term == TERM_SQUARE)
        add_vector(&sums->elements, type, TERM_ELEMENT, x, x);
}

/* high * 2^32 + low */
typedef struct long_parts {
    int64_t high, low;
} long_parts;

/* The total of 64-bit lanes. */
SIMD long_parts parts_of(long_sums sums)
{
    const int64_t high = ((simd_i64)lanes_fold(LANES_ADD, GPUCORE_I64, sums.highs))[0];
    const uint64_t wrapped = ((simd_u64)lanes_fold(LANES_ADD, GPUCORE_I64, sums.wrapped))[0];
    return (long_parts){high, (int64_t)(wrapped - ((uint64_t)high << 32))};
}

SIMD integer_sums sum_in_vectors(gpucore_type type, reduce_term term, const reduce_span *span)
{
    const size_t size = type_size(type);
    const size_t bytes = span->length * size;
    integer_sums sums = {{{0}, {0}}, {{0}, {0}}};
    size_t at = 0;
    for (; at + CACHE_LINE_BYTES <= bytes; at += CACHE_LINE_BYTES) {
        prefetch_terms(GPUCORE_U8, term, span, at, CACHE_LINE_BYTES);
#pragma GCC unroll 4
        for (size_t part = 0; part < CACHE_LINE_BYTES; part += SIMD_BYTES)
            add_vector_at(&sums, type, term, span, at + part, SIMD_BYTES);
    }
    for (; at < bytes; at += SIMD_BYTES)
        add_vector_at(&sums, type, term, span, at, bytes - at);
    return sums;
}

SIMD estimate total_of(gpucore_type type, reduce_term term, long_sums sums)
{
    if (term_size(type, term) == 8) {
        const long_parts parts = parts_of(sums);
        return estimate_of_sum((double)parts.high * 0x1p32, (double)parts.low);
    }
    const uint32_t wrapped = ((simd_u32)lanes_fold(LANES_ADD, GPUCORE_I32, sums.wrapped))[0];
    const int32_t highs =
        term_size(type, term) == 4 ? ((simd_i32)lanes_fold(LANES_ADD, GPUCORE_I32, sums.highs))[0] : 0;
    return estimate_make((double)highs * 0x1p16 + (int32_t)(wrapped - ((uint32_t)highs << 16)), 0, 0);
}

/* ---- Products of 64-bit integers ---- */

/* high * 2^64 + low */
typedef struct product_sum {
    int128 high, low;
    estimate elements; /* beside squares */
} product_sum;

/* The products of the lower halves, of a lower and an upper one, and of the upper halves. */
typedef struct product_sums {
    long_sums low, middle, high;
    long_sums elements; /* beside squares */
} product_sums;

/* Of x's lower half, which has no sign, and y's upper one. */
SIMD simd_u8 multiply_crosswise(bool is_signed, simd_u8 x, simd_u8 y)
{
    const simd_u64 product = (simd_u64)multiply_lower_halves(false, x, upper_halves(8, false, y));
    return (simd_u8)(is_signed ? product - ((simd_u64)x << 32 & (simd_u64)lanes_negative(8, y)) : product);
}

/* Squares leave out one of their two equal middle products. */
SIMD void add_products_at(product_sums *sums, bool is_signed, bool squares, const reduce_span *span, size_t i,
                          size_t count)
{
    const simd_u8 x = load_elements(GPUCORE_U64, span->x + 8 * i, count, LANES_64);
    const simd_u8 y = squares ? x : load_elements(GPUCORE_U64, span->y + 8 * i, count, LANES_64);
    add_long(&sums->low, 8, false, multiply_lower_halves(false, x, y));
    add_long(&sums->middle, 8, is_signed, multiply_crosswise(is_signed, x, y));
    if (squares)
        add_long(&sums->elements, 8, is_signed, x);
    else
        add_long(&sums->middle, 8, is_signed, multiply_crosswise(is_signed, y, x));
    add_long(&sums->high, 8, is_signed,
             multiply_lower_halves(is_signed, upper_halves(8, false, x), upper_halves(8, false, y)));
}

SIMD int128 long_total(long_sums sums)
{
    const long_parts parts = parts_of(sums);
    return (int128)parts.high * ((int64_t)1 << 32) + parts.low;
}

SIMD product_sum sum_products_as(bool is_signed, bool squares, reduce_span span)
{
    product_sums sums = {0};
    size_t i = 0;
    for (; i + LANES_64 <= span.length; i += LANES_64) {
        prefetch_terms(GPUCORE_U64, squares ? TERM_SQUARE : TERM_PRODUCT, &span, i, LANES_64);
        add_products_at(&sums, is_signed, squares, &span, i, LANES_64);
    }
    if (i < span.length)
        add_products_at(&sums, is_signed, squares, &span, i, span.length - i);
    const int128 middle = long_total(sums.middle) * (squares ? 2 : 1);
    return (product_sum){long_total(sums.high) + (middle >> 32),
                         long_total(sums.low) + ((uint64_t)middle << 32),
                         total_of(GPUCORE_I64, TERM_ELEMENT, sums.elements)};
}

static product_sum sum_products(gpucore_type type, const reduce_span *span)
{
    if (span->x == span->y)
        return type == GPUCORE_I64 ? sum_products_as(true, true, *span) : sum_products_as(false, true, *span);
    return type == GPUCORE_I64 ? sum_products_as(true, false, *span) : sum_products_as(false, false, *span);
}

/* Cuts the sum into three whole doubles. */
static estimate estimate_products(product_sum sum)
{
    const int128 top = sum.high + (sum.low >> 64);
    const uint64_t bottom = (uint64_t)sum.low;
    const estimate high =
        estimate_of_sum((double)(int64_t)(top >> 32) * 0x1p96,
                        (double)(int64_t)((uint64_t)(uint32_t)top << 16 | bottom >> 48) * 0x1p48);
    return estimate_add(high, estimate_make((double)(int64_t)(bottom << 16 >> 16), 0, 0));
}

/* ---- Spans ---- */

SIMD void sum_span_as(reduce_span span, summary_lanes out, gpucore_type type, reduce_term term)
{
    const bool is_long = type_size(type) == 8 && term >= TERM_SQUARE;
    estimate_store(out, is_long ? estimate_products(sum_products(type, &span))
                                : total_of(type, term, sum_in_vectors(type, term, &span).terms));
}

SIMD void sum_span_of(reduce_term term, const reduce_span *span, summary_lanes out, gpucore_type type)
{
    if (type_is_float(type))
        return;
    if (term == TERM_PRODUCT || term == TERM_SQUARE)
        sum_span_as(*span, out, type, TERM_PRODUCT);
    else if (term == TERM_MAGNITUDE && type_is_signed_integer(type))
        sum_span_as(*span, out, type, TERM_MAGNITUDE);
    else
        sum_span_as(*span, out, type, TERM_ELEMENT);
}

void ISA_SYMBOL(gpucore_reduce_sum_integers)(const reduce_pass *pass, reduce_term term,
                                             const reduce_span *span,
                                             double *size, // NOLINT(readability-non-const-parameter)
                                             summary_lanes out)
{
    (void)size;
    switch (pass->type) {
        EVERY_TYPE_CASE(sum_span_of, term, span, out);
    default:
        break;
    }
}

SIMD void moments_as(reduce_span span, moments *found, gpucore_type type)
{
    if (type_is_float(type))
        return;
    if (type_size(type) == 8) {
        const product_sum squares = sum_products(type, &span);
        *found = (moments){squares.elements, estimate_products(squares)};
        return;
    }
    const integer_sums sums = sum_in_vectors(type, TERM_SQUARE, &span);
    *found = (moments){total_of(type, TERM_ELEMENT, sums.elements), total_of(type, TERM_SQUARE, sums.terms)};
}

moments ISA_SYMBOL(gpucore_reduce_integer_moments)(gpucore_type type, const reduce_span *span)
{
    moments found = {{0, 0, 0}, {0, 0, 0}};
    switch (type) {
        EVERY_TYPE_CASE(moments_as, *span, &found);
    default:
        break;
    }
    return found;
}

void ISA_SYMBOL(gpucore_reduce_add_long_products)(const reduce_pass *pass, const reduce_span *span,
                                                  int64_t *sum, exact_format format)
{
    const product_sum products = sum_products(pass->type, span);
    exact_add(sum, format, unrounded_from_integer(products.high, 64));
    exact_add(sum, format, unrounded_from_integer(products.low, 0));
}
