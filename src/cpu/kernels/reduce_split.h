/*
 * Sums by splitting (Rump, Ogita and Oishi). An accumulator that starts at a large bias takes the high bits
 * of each term exactly, and what it drops is again a double. A second accumulator takes the next bits.
 */
#ifndef GPUCORE_CPU_KERNELS_REDUCE_SPLIT_H
#define GPUCORE_CPU_KERNELS_REDUCE_SPLIT_H

#include "cpu/kernels/reduce_lanes.h"

/* Sizes from here on have no bias. */
#define SPLIT_LARGEST_SIZE 0x1p1020
/* Below this size, products of f64 may have underflowed by more than a split's radius allows for. */
#define SPLIT_SMALLEST_PRODUCTS 0x1p-900
/* A guess is an earlier span's size times this, which lets one lane take as much as that whole span. */
#define SPLIT_HEADROOM 32

enum { SPLIT_CHAINS = 4, SPLIT_STRIDE = SPLIT_CHAINS * LANES_64 };

/* The sign, the exponent and this many more bits of a bias stay as they are while no lane of any chain
 * has moved by so much that their sum might round. */
enum { SPLIT_STEADY_BITS = 5 };

/* About 1.5 times a power of two, which terms whose magnitudes add up to `size` move by at most a third.
 * Subnormals add exactly as they are. */
SIMD double split_bias(double size)
{
    const uint64_t exponent = f64_bits(size) >> 52;
    const uint64_t fraction = (uint64_t)1 << 51 | (uint64_t)1 << (51 - SPLIT_STEADY_BITS);
    return f64_from_bits(exponent ? (exponent + 2) << 52 | fraction : 0);
}

/* More than three times the sum of what an accumulator with this bias drops of `count` terms. */
SIMD double split_dropped(double bias, size_t count)
{
    return (double)(int)count * 0x1p-52 * bias;
}

/* More than the error of a plain sum of all that. */
SIMD double split_rounding(double bias, size_t count)
{
    return split_dropped(split_dropped(bias, count), count / SPLIT_STRIDE + 16);
}

SIMD bool split_can_guess(double size)
{
    return size > SPLIT_SMALLEST_PRODUCTS && size < SPLIT_LARGEST_SIZE;
}

/* The sum of the terms' magnitudes, with a small relative error. */
SIMD double split_size(gpucore_type type, reduce_term term, unsigned filters, const reduce_span *span)
{
    simd_f64 size[SPLIT_CHAINS] = {{0}};
    size_t i = 0;
    if (span->length >= SPLIT_STRIDE) {
        for (; i + SPLIT_STRIDE <= span->length; i += SPLIT_STRIDE)
#pragma GCC unroll 4
            for (size_t chain = 0; chain < SPLIT_CHAINS; chain++) {
                const real_factors factors =
                    factors_at(type, term, filters, span, i + chain * LANES_64, LANES_64);
                size[chain] = term == TERM_SQUARE
                                  ? simd_fma_f64(factors.x, factors.x, size[chain])
                                  : size[chain] + reals_magnitude(factors_term(term, factors));
            }
        size[0] = (size[0] + size[1]) + (size[2] + size[3]);
    }
    for (; i < span->length; i += LANES_64)
        size[0] +=
            reals_magnitude(factors_term(term, factors_at(type, term, filters, span, i, span->length - i)));
    return reals_total(size[0]);
}

/* Products of f64 are too long for two accumulators, so their `low` is a plain sum. */
typedef struct split_sums {
    simd_f64 high, low;
} split_sums;

typedef struct moments {
    estimate sum, squares;
} moments;

/* These are exact, but for the squares of 64-bit integers. */
moments ISA_SYMBOL(gpucore_reduce_integer_moments)(gpucore_type type, const reduce_span *span);

typedef struct split_flags {
    simd_i64 inexact; /* has bits other than the sign if something was left of a term */
    simd_i64 moved;   /* the bits in which a high accumulator has differed from its bias */
} split_flags;

SIMD void split_add(gpucore_type type, reduce_term term, split_sums *sums, real_factors factors,
                    simd_f64 bias, split_flags *flags)
{
    const bool multiplies = term >= TERM_SQUARE;
    const simd_f64 high =
        multiplies ? simd_fma_f64(factors.x, factors.y, sums->high) : sums->high + factors.x;
    /* Beside the elements of a variance, this shares the work evenly among adders and multipliers. */
    const simd_f64 taken = term == TERM_SQUARE ? reals_subtract_aside(high, sums->high) : high - sums->high;
    const simd_f64 rest =
        multiplies ? simd_fma_f64(factors.x, factors.y, -taken) : reals_subtract_aside(factors.x, taken);
    const simd_f64 low = sums->low + rest;
    const simd_f64 low_taken = reals_subtract_aside(low, sums->low);
    *sums = (split_sums){high, low};
    flags->moved = lanes_or_difference(flags->moved, (simd_i64)high, (simd_i64)bias);
    if (!terms_are_long(type, term))
        flags->inexact = lanes_or_difference(flags->inexact, (simd_i64)low_taken, (simd_i64)rest);
}

/* Adds a chain's sums, without their biases, to a total. */
SIMD void split_gather(split_sums *total, split_sums chain, split_sums bias)
{
    total->high += chain.high - bias.high;
    total->low += chain.low - bias.low;
}

/* The sum of terms of about this size, or less. If the size is `guessed`, a guess too low gives an infinite
 * radius. */
SIMD estimate split_sum(gpucore_type type, reduce_term term, unsigned filters, const reduce_span *span,
                        double size, bool guessed)
{
    const double high_bias = split_bias(size);
    const double low_bias =
        terms_are_long(type, term) ? 0 : split_bias(split_dropped(high_bias, span->length) / 3);
    const split_sums bias = {reals_splat(high_bias), reals_splat(low_bias)};
    split_sums sums[SPLIT_CHAINS] = {bias, bias, bias, bias};
    split_flags flags = {{0}, {0}};
    size_t i = 0;
    for (; i + SPLIT_STRIDE <= span->length; i += SPLIT_STRIDE) {
        prefetch_terms(type, term, span, i, SPLIT_STRIDE);
#pragma GCC unroll 4
        for (size_t chain = 0, at = i; chain < SPLIT_CHAINS; chain++, at += LANES_64)
            split_add(type, term, &sums[chain], factors_at(type, term, filters, span, at, LANES_64),
                      bias.high, &flags);
    }
    for (; i < span->length; i += LANES_64)
        split_add(type, term, &sums[0], factors_at(type, term, filters, span, i, span->length - i), bias.high,
                  &flags);
    if (guessed && simd_any((simd_u8)((simd_u64)flags.moved >> (52 - SPLIT_STEADY_BITS))))
        return estimate_make(0, 0, __builtin_inf());

    split_sums total = {sums[0].high - bias.high, sums[0].low - bias.low};
    if (span->length >= SPLIT_STRIDE)
#pragma GCC unroll 4
        for (size_t chain = 1; chain < SPLIT_CHAINS; chain++)
            split_gather(&total, sums[chain], bias);
    const double radius = terms_are_long(type, term)                ? split_rounding(high_bias, span->length)
                          : simd_any((simd_u8)(flags.inexact << 1)) ? split_dropped(low_bias, span->length)
                                                                    : 0;
    return estimate_make(reals_total(total.high), reals_total(total.low), radius);
}

#endif
