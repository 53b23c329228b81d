/* Means, variances and square roots of exact sums, to enough bits that one rounding is right. */
#ifndef GPUCORE_NUMERIC_STATISTICS_H
#define GPUCORE_NUMERIC_STATISTICS_H

#include "numeric/exact.h"

/* Over 256 bits, which leaves over 128 after two divisions by a count. */
enum { LEADING_DIGITS = 9 };

/* The top of a long magnitude, least significant digit first. */
typedef struct leading_digits {
    uint32_t digit[LEADING_DIGITS];
    int exponent; /* of digit 0 */
    bool inexact; /* something lies below digit 0 */
} leading_digits;

/* A carried exact sum. */
typedef struct exact_operand {
    const int64_t *word;
    exact_span used;
} exact_operand;

NUMERIC_CALLED exact_operand exact_operand_of(int64_t *sum, exact_format format)
{
    exact_carry(sum, format);
    /* exact_used() would make one thread of a GPU wait for each load. */
    exact_operand operand = {sum, {format.words, 1}};
    for (int i = 1; i < format.words; i++) {
        operand.used.first = min_int(operand.used.first, sum[i] ? i : format.words);
        operand.used.end = sum[i] ? i + 1 : operand.used.end;
    }
    operand.used.first = min_int(operand.used.first, operand.used.end);
    return operand;
}

/* Takes the products that belong in word k of b * b from `carry`. Each of two different digits occurs twice.
 * The lower one is not the last, and so is small. */
NUMERIC int128 less_square_word(int128 carry, exact_operand b, int k)
{
    int i = max_int(b.used.first, k + 2 - b.used.end);
    int128 mixed = 0;
    for (; 2 * i <= k; i++)
        mixed += (int128)(int32_t)b.word[i] * b.word[k + 1 - i];
    carry -= 2 * mixed;
    return 2 * i == k + 1 ? carry - (int128)b.word[i] * b.word[i] : carry;
}

/* factor * a - b * b, which must not be negative. Word 1 of `a`, and that of `b` squared, count units of
 * 2^lowest. The digits of the result stream from low to high, so that no long number is stored.
 *
 * The top words are tried alone first. All below them come to less than one unit of the digit GUARD places
 * up, so if that can neither borrow nor carry, the higher digits are right and something follows them. The
 * leading digits do lie higher: a variance that spans so many words has elements far apart, and then cancels
 * by at most eight times its count. */
NUMERIC_CALLED leading_digits leading_of_difference(int128 factor, exact_operand a, exact_operand b,
                                                    int lowest)
{
    const bool has_b = b.used.first < b.used.end;
    const int first = has_b ? min_int(a.used.first, 2 * b.used.first - 1) : a.used.first;
    const int end = has_b ? max_int(a.used.end, 2 * b.used.end - 2) : a.used.end;
    enum { GUARD = 3, TOP_WORDS = GUARD + LEADING_DIGITS + 4 };
    for (int start = max_int(first, end - TOP_WORDS);; start = first) {
        leading_digits window = {{0}, 0, false};
        leading_digits top = window;
        uint32_t guard = 0;
        int128 carry = 0;
        for (int k = start; k < end || carry > 0; k++) {
            if (k < a.used.end)
                carry += factor * a.word[k];
            carry = less_square_word(carry, b, k);
            if (k == start + GUARD)
                guard = (uint32_t)carry;

            window.inexact |= window.digit[0] != 0;
            for (int d = 0; d < LEADING_DIGITS - 1; d++)
                window.digit[d] = window.digit[d + 1];
            window.digit[LEADING_DIGITS - 1] = (uint32_t)carry;
            window.exponent = lowest + 32 * (k - LEADING_DIGITS);
            carry >>= 32;
            if (window.digit[LEADING_DIGITS - 1])
                top = window;
        }
        if (start == first || (guard != 0 && guard != UINT32_MAX))
            return top;
    }
}

/* A digit of a quotient by over 32 bits. */
NUMERIC_CALLED uint32_t long_quotient(uint64_t high, uint64_t low, uint64_t divisor)
{
    return (uint32_t)(((uint128)high << 64 | low) / divisor);
}

NUMERIC_CALLED leading_digits leading_divided(leading_digits value, uint64_t divisor)
{
    /* A GPU divides slowly. A product with this is the quotient, or one less. */
    const uint64_t inverse = UINT64_MAX / divisor;
    uint64_t rest = 0;
    for (int i = LEADING_DIGITS - 1; i >= 0; i--) {
        const uint64_t low = rest << 32 | value.digit[i];
        const uint64_t guess = (uint64_t)((uint128)low * inverse >> 64);
        value.digit[i] = rest >> 32 ? long_quotient(rest >> 32, low, divisor)
                                    : (uint32_t)guess + (low - guess * divisor >= divisor);
        rest = low - value.digit[i] * divisor;
    }
    value.inexact |= rest != 0;
    return value;
}

/* The top 128 bits. */
NUMERIC_CALLED unrounded leading_value(leading_digits value, bool negative)
{
    unrounded result = unrounded_make(negative, 0, value.exponent + 32 * LEADING_DIGITS);
    result.inexact = value.inexact;
    for (int i = LEADING_DIGITS - 1; i >= 0; i--) {
        const int room = min_int(128 - bit_length128(result.magnitude), 32);
        const uint64_t shifted = (uint64_t)value.digit[i] << room;
        result.magnitude = result.magnitude << room | shifted >> 32;
        result.exponent -= room;
        result.inexact |= (uint32_t)shifted != 0;
    }
    return result;
}

/* The square root of a value from leading_value(), to 56 bits. */
NUMERIC unrounded unrounded_root(unrounded value)
{
    if (!value.magnitude)
        return value;
    const int dropped = 16 + (value.exponent & 1);
    const uint128 square = value.magnitude >> dropped;
    uint64_t root = (uint64_t)__builtin_sqrt((double)(uint64_t)(square >> 48) * 0x1p48);
    while ((uint128)root * root > square)
        root--;
    while ((uint128)(root + 1) * (root + 1) <= square)
        root++;
    unrounded result = unrounded_make(value.negative, root, (value.exponent + dropped) / 2);
    result.inexact = value.inexact || (uint128)root * root << dropped != value.magnitude;
    return result;
}

/* The functions below take sums without special values, and carry them. */

NUMERIC unrounded exact_quotient(int64_t *sum, exact_format format, uint64_t divisor)
{
    const exact_operand operand = exact_operand_of(sum, format);
    const exact_operand none = {sum, {1, 1}};
    const bool negative = sum[operand.used.end - 1] < 0;
    const leading_digits magnitude = leading_of_difference(negative ? -1 : 1, operand, none, format.lowest);
    return leading_value(leading_divided(magnitude, divisor), negative);
}

/* (n * squares - sum^2) / (n * (n - ddof)), for n > ddof elements of `type`. */
NUMERIC unrounded exact_variance(gpucore_type type, int64_t *sum, int64_t *squares, uint64_t count,
                                 unsigned ddof)
{
    const exact_format format = exact_product_format(type, type);
    const leading_digits spread =
        leading_of_difference(count, exact_operand_of(squares, format),
                              exact_operand_of(sum, exact_sum_format(type)), format.lowest);
    return leading_value(leading_divided(leading_divided(spread, count), count - ddof), false);
}

#endif
