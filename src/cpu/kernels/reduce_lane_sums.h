/* Float sums with a group in each lane, as chunks and bundles both end up with them. To their kernels,
 * TERM_SQUARE stands for the elements and their squares together. */
#ifndef GPUCORE_CPU_KERNELS_REDUCE_LANE_SUMS_H
#define GPUCORE_CPU_KERNELS_REDUCE_LANE_SUMS_H

#include "cpu/kernels/reduce_estimates.h"
#include "cpu/kernels/reduce_rough.h"

/* The term that goes with the squares, or else the term itself. */
SIMD reduce_term main_term(reduce_term term)
{
    return term == TERM_SQUARE ? TERM_ELEMENT : term;
}

SIMD void store_sums(summary_lanes lanes, reduce_term term, size_t lane, estimates value)
{
    estimates_store(summaries_sum(lanes, term == TERM_PRODUCT ? SUM_PLAIN : (reduction_sum)term, lane),
                    value);
}

SIMD bool has_signs(gpucore_type type)
{
    return type_is_float(type) || type_is_signed_integer(type);
}

/* An unsigned element is its own magnitude. Changes such a term, and returns where that one should go. */
SIMD summary_lanes without_magnitudes(gpucore_type type, reduce_term *term, summary_lanes lanes)
{
    if (*term != TERM_MAGNITUDE || has_signs(type))
        return lanes;
    *term = TERM_ELEMENT;
    return summaries_sum(lanes, SUM_MAGNITUDES, 0);
}

/* ---- In plain doubles ---- */

/* Stores LANES_32 sums, in which no term has passed through more than `depth` additions. Returns whether
 * they are all exact. */
SIMD bool store_rough(gpucore_type type, reduce_term term, rough_sums terms, rough_sums squares, size_t depth,
                      summary_lanes lanes)
{
    const simd_i32 exact = terms.size <= (simd_f32)(terms.least + 1) * rough_exact_range(type);
    const simd_f32 size = rough_is_exact(type, main_term(term)) ? (simd_f32){0}
                          : term == TERM_PRODUCT
                              ? terms.size + (float)ROUGH_UNDERFLOW
                              : (simd_f32)((simd_i32)terms.size & ~(exact & (terms.size < __builtin_inff())));
    const double relative_error = (double)(int)depth * 0x1.01p-53;
#pragma GCC unroll 2
    for (size_t half = 0; half < 2; half++) {
        store_sums(lanes, main_term(term), half * LANES_64,
                   (estimates){terms.half[half], {0}, rough_half(size, half) * relative_error});
        if (term == TERM_SQUARE)
            store_sums(lanes, TERM_SQUARE, half * LANES_64,
                       (estimates){squares.half[half], {0}, squares.half[half] * relative_error});
    }
    return !simd_any((simd_u8)size);
}

/* ---- By splitting, as in reduce_split.h, after a look at the terms' range ---- */

typedef struct term_range {
    simd_f64 largest, least; /* magnitudes; the least but zero, less one place */
} term_range;

SIMD term_range range_empty(void)
{
    return (term_range){{0}, reals_splat(__builtin_inf())};
}

/* One less than the bits of zero are a NaN, which the comparison passes over. */
SIMD void range_add(term_range *range, reduce_term term, real_factors factors)
{
    const simd_f64 magnitude = reals_magnitude(factors_term(main_term(term), factors));
    range->largest = simd_max_f64(magnitude, range->largest);
    range->least = reals_lesser((simd_f64)((simd_u64)magnitude - 1), range->least);
}

/* Of the main terms and of the squares. */
typedef struct lane_splits {
    simd_f64 high[2], low[2];
} lane_splits;

/* Empty sums, for at most `count` terms in this range. Their highs are the biases. */
SIMD lane_splits splits_start(gpucore_type type, term_range range, simd_f64 count)
{
    /* A finite bias lets an infinity among narrow floats come out as itself. */
    const simd_f64 largest =
        type == GPUCORE_F64 ? range.largest : reals_lesser(range.largest, reals_splat(0x1p256));
    const uint64_t exponent = float_infinity(GPUCORE_F64);
    return (lane_splits){{(simd_f64)((simd_u64)(largest * count) & exponent) * 6,
                          (simd_f64)((simd_u64)(largest * largest * count) & exponent) * 6},
                         {{0}, {0}}};
}

SIMD void splits_add(lane_splits *sums, reduce_term term, real_factors factors)
{
#pragma GCC unroll 2
    for (size_t i = 0; i <= (term == TERM_SQUARE); i++) {
        const bool multiplies = i == 1 || term == TERM_PRODUCT;
        const simd_f64 high =
            multiplies ? simd_fma_f64(factors.x, factors.y, sums->high[i]) : sums->high[i] + factors.x;
        const simd_f64 taken = high - sums->high[i];
        sums->low[i] +=
            multiplies ? simd_fma_f64(factors.x, factors.y, -taken) : reals_subtract_aside(factors.x, taken);
        sums->high[i] = high;
    }
}

SIMD lane_splits splits_end(lane_splits sums, lane_splits start)
{
    return (lane_splits){{sums.high[0] - start.high[0], sums.high[1] - start.high[1]},
                         {sums.low[0], sums.low[1]}};
}

/* Stores LANES_64 ended sums. A radius is not finite if its sum is not. */
SIMD void store_splits(gpucore_type type, reduce_term term, lane_splits sums, term_range range,
                       simd_f64 count, summary_lanes lanes)
{
    const lane_splits start = splits_start(type, range, count);
    const simd_f64 relative_error = count * count * 0x1p-106;
    const simd_f64 underflow = reals_splat(type == GPUCORE_F64 ? 0x1p-1020 : 0);
    simd_f64 radius = simd_fma_f64(start.high[0], relative_error, underflow);
    simd_f64 square_radius =
        simd_fma_f64(start.high[1], relative_error, reals_keep(range.largest != 0, underflow));
    /* Terms that are doubles are multiples of the least one's last place, and so is every `low` that this
     * bounds. */
    if (!terms_are_long(type, main_term(term)))
        radius = reals_keep(~(start.high[0] * (count * 0x1p-52) < range.least), radius);
    /* Squares of f32 are multiples of over 2^-48 of the least one, and their `low` is below count * 2^-53 of
     * the bias. */
    if (type != GPUCORE_F64)
        square_radius =
            reals_keep(~(start.high[1] * (count * 0x1p-51) < range.least * range.least), square_radius);
    store_sums(lanes, main_term(term), 0,
               (estimates){sums.high[0], sums.low[0], simd_fma_f64(sums.low[0], (simd_f64){0}, radius)});
    if (term == TERM_SQUARE)
        store_sums(lanes, TERM_SQUARE, 0, (estimates){sums.high[1], sums.low[1], square_radius});
}

#endif
