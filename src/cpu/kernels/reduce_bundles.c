/* Sums of a bundle. */
#include "cpu/kernels/reduce_bundles.h"

#include "cpu/kernels/reduce_lane_sums.h"
#include "cpu/kernels/reduce_words.h"

__attribute__((noinline)) static simd_f64 fold_reals(const simd_u8 *vectors)
{
    return (simd_f64)fold_vectors(LANES_ADD, GPUCORE_F64, vectors);
}

__attribute__((noinline)) static void fold_bounds(const simd_u8 *sizes, const simd_u8 *leasts,
                                                  rough_sums *sums)
{
    sums->size = (simd_f32)fold_vectors(LANES_ADD, GPUCORE_F32, sizes);
    sums->least = (simd_u32)fold_vectors(LANES_MIN, GPUCORE_U32, leasts);
}

typedef struct element_pair {
    simd_u8 x, y;
} element_pair;

/* `lanes` elements from element i on, or else the last ones. */
SIMD element_pair load_pair(gpucore_type type, reduce_term term, const reduce_span *span, size_t i,
                            size_t lanes, bool last)
{
    const size_t size = type_size(type);
    const simd_u8 x = last ? load_last(type, span->x + i * size, span->length - i, lanes)
                           : lanes_load_low(span->x + i * size, lanes * size);
    if (term != TERM_PRODUCT)
        return (element_pair){x, x};
    return (element_pair){x, last ? load_last(type, span->y + i * size, span->length - i, lanes)
                                  : lanes_load_low(span->y + i * size, lanes * size)};
}

SIMD void prefetch_pair(gpucore_type type, reduce_term term, const reduce_bundle *bundle,
                        const reduce_span *span, size_t i)
{
    prefetch_bundle(bundle, span->x + i * type_size(type));
    if (term == TERM_PRODUCT && bundle->y_pitch != 0)
        prefetch_bundle(bundle, span->y + i * type_size(type));
}

/* ---- Floats in plain doubles, LANES_32 groups at a time ---- */

SIMD void add_roughly(gpucore_type type, reduce_term term, unsigned filters, element_pair pair,
                      rough_sums *terms, rough_sums *squares)
{
    const simd_f32 x = rough_floats(type, pair.x);
    rough_add(terms, main_term(term), filters != 0, true, x, rough_floats(type, pair.y));
    if (term == TERM_SQUARE)
        rough_add(squares, TERM_SQUARE, filters != 0, false, x, x);
}

/* Adds the whole vectors of 16-bit floats but the last, and returns how many elements those have. Not for a
 * dot. */
SIMD size_t add_halves(gpucore_type type, reduce_term term, const reduce_bundle *bundle,
                       const reduce_span *span, rough_sums *terms, rough_sums *squares)
{
    rough_sums more_terms = rough_empty(), more_squares = rough_empty();
    size_t i = 0;
    for (; i + LANES_16 < span->length; i += LANES_16) {
        prefetch_pair(type, term, bundle, span, i);
#pragma GCC unroll 2
        for (size_t part = 0; part < 2; part++) {
            const char *x = span->x + 2 * i;
            rough_add_part(type, part ? &more_terms : terms, main_term(term), false, true, x, x, part, false);
            if (term == TERM_SQUARE)
                rough_add_part(type, part ? &more_squares : squares, term, false, false, x, x, part, false);
        }
    }
    *terms = rough_joined(*terms, more_terms);
    *squares = rough_joined(*squares, more_squares);
    return i;
}

/* Returns whether the sums are exact. */
SIMD bool sum_roughly(gpucore_type type, reduce_term term, unsigned filters, const reduce_bundle *bundle,
                      size_t first, summary_lanes lanes)
{
    simd_u8 sums[LANES_32], square_sums[LANES_32], sizes[LANES_32], leasts[LANES_32];
    size_t longest = 0;
    for (size_t lane = 0; lane < LANES_32; lane++) {
        const reduce_span span = bundle_span(bundle, first + lane);
        rough_sums terms = rough_empty(), squares = rough_empty();
        size_t i = type_size(type) == 2 && term != TERM_PRODUCT && !filters
                       ? add_halves(type, term, bundle, &span, &terms, &squares)
                       : 0;
        for (; i + LANES_32 < span.length; i += LANES_32) {
            prefetch_pair(type, term, bundle, &span, i);
            add_roughly(type, term, filters, load_pair(type, term, &span, i, LANES_32, false), &terms,
                        &squares);
        }
        prefetch_pair(type, term, bundle, &span, i);
        add_roughly(type, term, filters, load_pair(type, term, &span, i, LANES_32, true), &terms, &squares);
        sums[lane] = (simd_u8)(terms.half[0] + terms.half[1]);
        square_sums[lane] = (simd_u8)(squares.half[0] + squares.half[1]);
        sizes[lane] = (simd_u8)terms.size;
        leasts[lane] = (simd_u8)terms.least;
        longest = max_size(longest, span.length);
    }
    rough_sums terms = {.half = {fold_reals(sums), fold_reals(sums + LANES_64)}};
    fold_bounds(sizes, leasts, &terms);
    const rough_sums squares =
        term == TERM_SQUARE
            ? (rough_sums){.half = {fold_reals(square_sums), fold_reals(square_sums + LANES_64)}}
            : terms;
    return store_rough(type, term, terms, squares, longest / LANES_32 + 5, lanes);
}

/* ---- Floats by splitting, LANES_64 groups at a time ---- */

SIMD real_factors load_factors(gpucore_type type, reduce_term term, unsigned filters, const reduce_span *span,
                               size_t i, bool last)
{
    const element_pair pair = load_pair(type, term, span, i, LANES_64, last);
    return factors_of(term, filters, reals_of(type, pair.x), reals_of(type, pair.y));
}

SIMD term_range find_ranges(gpucore_type type, reduce_term term, unsigned filters,
                            const reduce_bundle *bundle, size_t first)
{
    simd_u8 largest[LANES_64], least[LANES_64];
    for (size_t lane = 0; lane < LANES_64; lane++) {
        const reduce_span span = bundle_span(bundle, first + lane);
        term_range range = range_empty();
        size_t i = 0;
        for (; i + LANES_64 < span.length; i += LANES_64) {
            prefetch_pair(type, term, bundle, &span, i / 2);
            range_add(&range, term, load_factors(type, term, filters, &span, i, false));
        }
        range_add(&range, term, load_factors(type, term, filters, &span, i, true));
        largest[lane] = (simd_u8)range.largest;
        least[lane] = (simd_u8)range.least;
    }
    return (term_range){(simd_f64)fold_vectors(LANES_MAX, GPUCORE_I64, largest),
                        (simd_f64)fold_vectors(LANES_MIN, GPUCORE_I64, least)};
}

SIMD void sum_by_splitting(gpucore_type type, reduce_term term, unsigned filters, const reduce_bundle *bundle,
                           size_t first, summary_lanes lanes)
{
    const term_range range = find_ranges(type, term, filters, bundle, first);
    const simd_f64 count = reals_of(GPUCORE_I32, lanes_load_low(bundle->lengths + first, SIMD_BYTES / 2));
    const lane_splits starts = splits_start(type, range, count);
    simd_u8 highs[2][LANES_64], lows[2][LANES_64];
    for (size_t lane = 0; lane < LANES_64; lane++) {
        const reduce_span span = bundle_span(bundle, first + lane);
        const lane_splits start = {{reals_splat(starts.high[0][lane]), reals_splat(starts.high[1][lane])},
                                   {{0}, {0}}};
        lane_splits sums = start;
        size_t i = 0;
        for (; i + LANES_64 < span.length; i += LANES_64) {
            prefetch_pair(type, term, bundle, &span, (span.length + i) / 2);
            splits_add(&sums, term, load_factors(type, term, filters, &span, i, false));
        }
        prefetch_pair(type, term, bundle, &span, span.length);
        splits_add(&sums, term, load_factors(type, term, filters, &span, i, true));
        sums = splits_end(sums, start);
#pragma GCC unroll 2
        for (size_t which = 0; which <= (term == TERM_SQUARE); which++) {
            highs[which][lane] = (simd_u8)sums.high[which];
            lows[which][lane] = (simd_u8)sums.low[which];
        }
    }
    lane_splits sums = starts;
#pragma GCC unroll 2
    for (size_t which = 0; which <= (term == TERM_SQUARE); which++) {
        sums.high[which] = fold_reals(highs[which]);
        sums.low[which] = fold_reals(lows[which]);
    }
    store_splits(type, term, sums, range, count, lanes);
}

/* ---- Integers, LANES_32 groups at a time ---- */

__attribute__((noinline)) static simd_u8 fold_words(size_t size, const simd_u8 *vectors)
{
    return size == 8 ? fold_vectors(LANES_ADD, GPUCORE_U64, vectors)
                     : fold_vectors(LANES_ADD, GPUCORE_U32, vectors);
}

SIMD void store_integers(gpucore_type type, reduce_term term, const simd_u8 *wrapped, const simd_u8 *highs,
                         summary_lanes lanes)
{
    if (term_size(type, term) < 8) {
        store_words(type, term,
                    (long_sums){fold_words(4, wrapped),
                                term_size(type, term) == 4 ? fold_words(4, highs) : (simd_u8){0}},
                    lanes);
        return;
    }
    for (size_t lane = 0; lane < LANES_32; lane += LANES_64) {
        const simd_u64 high = (simd_u64)fold_words(8, highs + lane),
                       low = (simd_u64)fold_words(8, wrapped + lane) - (high << 32);
        store_sums(lanes, term, lane, estimates_of_sum(reals_of_whole(high) * 0x1p32, reals_of_whole(low)));
    }
}

SIMD void sum_integers(gpucore_type type, reduce_term term, const reduce_bundle *bundle, size_t first,
                       summary_lanes lanes)
{
    const size_t step = SIMD_BYTES / type_size(type);
    simd_u8 wrapped[2][LANES_32], highs[2][LANES_32];
    for (size_t lane = 0; lane < LANES_32; lane++) {
        const reduce_span span = bundle_span(bundle, first + lane);
        long_sums terms = {{0}, {0}}, squares = {{0}, {0}};
        size_t i = 0;
        for (; i + step < span.length; i += step) {
            prefetch_pair(type, term, bundle, &span, i);
            const element_pair pair = load_pair(type, term, &span, i, step, false);
            add_vector(&terms, type, main_term(term), pair.x, pair.y);
            add_vector(&squares, type, term, pair.x, pair.y);
        }
        prefetch_pair(type, term, bundle, &span, i);
        const element_pair pair = load_pair(type, term, &span, i, step, true);
        add_vector(&terms, type, main_term(term), pair.x, pair.y);
        add_vector(&squares, type, term, pair.x, pair.y);
        wrapped[0][lane] = terms.wrapped;
        if (term_size(type, main_term(term)) >= 4)
            highs[0][lane] = terms.highs;
        if (term == TERM_SQUARE)
            wrapped[1][lane] = squares.wrapped;
        if (term == TERM_SQUARE && term_size(type, term) >= 4)
            highs[1][lane] = squares.highs;
    }
    store_integers(type, main_term(term), wrapped[0], highs[0], lanes);
    if (term == TERM_SQUARE)
        store_integers(type, term, wrapped[1], highs[1], lanes);
}

/* ---- Bundles ---- */

SIMD void sum_bundle_as(const reduce_pass *pass, const reduce_bundle *given, summary_lanes out,
                        gpucore_type type, reduce_term term)
{
    const reduce_bundle bundle = *given;
    const unsigned filters = filters_of(type, pass);
    const bool fine = pass->fine;
    if (!type_is_float(type) && term_size(type, term) > 8)
        return;
    for (size_t first = 0; first < bundle.count; first += LANES_32) {
        const summary_lanes lanes = summaries_from(out, 0, first);
        if (!type_is_float(type)) {
            sum_integers(type, term, &bundle, first, lanes);
            continue;
        }
        if (type_size(type) == 2) {
            sum_roughly(type, term, filters, &bundle, first, lanes);
            continue;
        }
        if (type == GPUCORE_F32 && !(fine && term >= TERM_SQUARE) &&
            (sum_roughly(type, term, filters, &bundle, first, lanes) || !fine))
            continue;
#pragma GCC unroll 1
        for (size_t lane = 0; lane < min_size(bundle.count - first, LANES_32); lane += LANES_64)
            sum_by_splitting(type, term, filters, &bundle, first + lane, summaries_from(lanes, 0, lane));
    }
}

SIMD void sum_bundle_of(const reduce_pass *pass, reduce_term term, const reduce_bundle *bundle,
                        summary_lanes out, gpucore_type type)
{
    out = without_magnitudes(type, &term, out);
    switch (term) {
        EVERY_TERM_CASE(sum_bundle_as, pass, bundle, out, type);
    }
}

void ISA_SYMBOL(gpucore_reduce_sum_bundle)(const reduce_pass *pass, reduce_term term,
                                           const reduce_bundle *bundle, summary_lanes out)
{
    switch (pass->type) {
        EVERY_TYPE_CASE(sum_bundle_of, pass, term, bundle, out);
    default:
        break;
    }
}
