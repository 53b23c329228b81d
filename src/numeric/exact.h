/*
 * The exact sum: a fixed-point number wide enough for 2^64 terms of a type, or products of two.
 *
 * It is an array of exact_format.words int64_t. Word 0 holds SPECIAL_* flags, and each further word a
 * signed digit, least significant first. Digits lie 32 bits apart, so that additions need no carries:
 * two sums merge word by word, with atomics if need be. All zero words are the empty sum.
 */
#ifndef GPUCORE_NUMERIC_EXACT_H
#define GPUCORE_NUMERIC_EXACT_H

#include "numeric/round.h"

enum {
    EXACT_MAX_SUM_WORDS = 69, /* f64 */
    EXACT_MAX_WORDS = 135,    /* products of f64 */
    EXACT_TERM_DIGITS = 5,    /* the digits that 128 bits can touch */
    /* This many terms, or carried sums, may be added between two calls of exact_carry(). */
    EXACT_TERMS_BETWEEN_CARRIES = 1 << 30
};

typedef struct exact_format {
    int lowest; /* word 1 counts units of 2^lowest */
    int words;
} exact_format;

/* For terms that are multiples of 2^lowest and below 2^highest. */
NUMERIC exact_format exact_format_between(int lowest, int highest)
{
    const exact_format format = {lowest, 1 + (highest - lowest + 64 + 31) / 32};
    return format;
}

NUMERIC exact_format exact_sum_format(gpucore_type type)
{
    return exact_format_between(type_lowest_exponent(type), type_highest_exponent(type));
}

NUMERIC exact_format exact_product_format(gpucore_type a, gpucore_type b)
{
    return exact_format_between(type_lowest_exponent(a) + type_lowest_exponent(b),
                                type_highest_exponent(a) + type_highest_exponent(b));
}

/* A finite value cut at digit boundaries: +-piece[i] belongs in word first + i. A piece that would lie
 * past the sum's last word is zero, and must be skipped. */
typedef struct exact_term {
    uint32_t piece[EXACT_TERM_DIGITS];
    int first;
    bool negative;
} exact_term;

/* The value must be a multiple of 2^format.lowest, though its exponent may be lower. */
NUMERIC exact_term exact_cut(exact_format format, unrounded value)
{
    const int position = max_int(value.exponent - format.lowest, 0);
    const int excess = min_int(position - (value.exponent - format.lowest), 127);
    const uint128 magnitude = value.magnitude >> excess;
    const uint128 low = magnitude << (position & 31);
    const uint32_t top = (uint32_t)((uint64_t)(magnitude >> 96) << (position & 31) >> 32);
    const exact_term term = {
        {(uint32_t)low, (uint32_t)(low >> 32), (uint32_t)(low >> 64), (uint32_t)(low >> 96), top},
        1 + (position >> 5),
        value.negative};
    return term;
}

NUMERIC int64_t exact_term_digit(const exact_term *term, int i)
{
    return term->negative ? -(int64_t)term->piece[i] : (int64_t)term->piece[i];
}

NUMERIC void exact_add(int64_t *sum, exact_format format, unrounded value)
{
    const exact_term term = exact_cut(format, value);
    sum[0] |= value.special;
    for (int i = 0; i < EXACT_TERM_DIGITS; i++)
        if (term.piece[i])
            sum[term.first + i] += exact_term_digit(&term, i);
}

/* The words from `first` to before `end`. */
typedef struct exact_span {
    int first, end;
} exact_span;

/* The digits outside which a sum is zero. */
NUMERIC exact_span exact_used(const int64_t *sum, exact_format format)
{
    exact_span span = {1, format.words};
    while (span.end > 1 && !sum[span.end - 1])
        span.end--;
    while (span.first < span.end && !sum[span.first])
        span.first++;
    return span;
}

/* Brings every digit but the last into [-2^31, 2^31). Equal sums then have equal digits, and the highest
 * digit that is not zero has the sign of the sum. */
NUMERIC void exact_carry(int64_t *sum, exact_format format)
{
    int64_t carry = 0;
    for (int i = 1; i < format.words - 1; i++) {
        carry += sum[i];
        sum[i] = (int32_t)carry;
        carry = (carry - sum[i]) >> 32;
    }
    sum[format.words - 1] += carry;
}

NUMERIC void exact_merge(int64_t *into, const int64_t *from, exact_format format)
{
    into[0] |= from[0];
    for (int i = 1; i < format.words; i++)
        into[i] += from[i];
    exact_carry(into, format);
}

/* Reads a sum whose digits are zero outside `span`, carried or not: 96 or more leading bits, and whether
 * any follow. */
NUMERIC_CALLED unrounded exact_value_within(const int64_t *sum, exact_format format, exact_span span)
{
    if (sum[0])
        return unrounded_special((unsigned)sum[0]);

    int64_t carry = 0;
    for (int i = span.first; i < span.end; i++)
        carry = (carry + sum[i]) >> 32;
    unrounded value = unrounded_make(carry < 0, 0, 0);

    /* The magnitude's digits pass through a window of four, which is kept whenever one is not zero. */
    uint128 window = 0;
    bool lost = false;
    carry = 0;
    for (int i = span.first; i < span.end || carry > 0; i++) {
        if (i < span.end)
            carry += value.negative ? -sum[i] : sum[i];
        const uint32_t digit = (uint32_t)carry;
        carry >>= 32;
        lost |= (uint32_t)window != 0;
        window = window >> 32 | (uint128)digit << 96;
        if (digit) {
            value.magnitude = window;
            value.exponent = format.lowest + 32 * (i - 4);
            value.inexact = lost;
        }
    }
    return value;
}

NUMERIC unrounded exact_value(const int64_t *sum, exact_format format)
{
    return exact_value_within(sum, format, exact_used(sum, format));
}

#endif
