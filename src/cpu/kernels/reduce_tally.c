/* Extremes and counts, in lanes of the elements' own size. */
#include "cpu/kernels/reduce_lanes.h"

SIMD gpucore_type unsigned_type(gpucore_type type)
{
    return integer_type(type_size(type), false);
}

SIMD simd_u8 without_signs(gpucore_type type, simd_u8 bits)
{
    return type_is_float(type) ? bits & lanes_splat(type_size(type), type_sign_bit(type) - 1) : bits;
}

SIMD simd_u8 are_nan(gpucore_type type, simd_u8 bits)
{
    if (!type_is_float(type))
        return (simd_u8){0};
    return lanes_less(integer_type(type_size(type), true), lanes_splat(type_size(type), float_infinity(type)),
                      without_signs(type, bits));
}

/* The elements that count as nonzero, or else those that skip_nan leaves out. */
SIMD simd_u8 are_counted(gpucore_type type, bool nonzero, bool skip_nan, simd_u8 x, simd_u8 y)
{
    if (!nonzero)
        return are_nan(type, x) | are_nan(type, y);
    const simd_u8 zero = lanes_equal(unsigned_type(type), without_signs(type, x), (simd_u8){0});
    return ~(skip_nan ? zero | are_nan(type, x) : zero);
}

/* What turns elements into the merits of element_merit(). A skipped NaN gets 0. */
typedef struct contest {
    simd_u8 flip, nan_merit;
} contest;

SIMD contest contest_of(gpucore_type type, bool largest, bool skip_nan)
{
    const uint64_t sign = type_is_float(type) || type_is_signed_integer(type) ? type_sign_bit(type) : 0;
    return (contest){lanes_splat(type_size(type), largest ? sign : ~sign),
                     lanes_splat(8, skip_nan ? 0 : UINT64_MAX)};
}

SIMD simd_u8 merits_of(gpucore_type type, contest rules, simd_u8 bits)
{
    if (!type_is_float(type))
        return bits ^ rules.flip;
    const simd_u8 merits = bits ^ without_signs(type, lanes_negative(type_size(type), bits)) ^ rules.flip;
    return simd_select(are_nan(type, bits), rules.nan_merit, merits);
}

SIMD simd_u8 best_of(gpucore_type type, simd_u8 a, simd_u8 b)
{
    return lanes_extreme(unsigned_type(type), a, b, true);
}

/* ---- Along spans ---- */

SIMD simd_u8 first_bytes(size_t bytes)
{
    static const uint64_t edge[2 * 8] = {UINT64_MAX, UINT64_MAX, UINT64_MAX, UINT64_MAX,
                                         UINT64_MAX, UINT64_MAX, UINT64_MAX, UINT64_MAX};
    return simd_load((const char *)edge + sizeof edge / 2 - min_size(bytes, SIMD_BYTES));
}

/* Elements among which each lane's extremes are. Read as integers, the least and the greatest float, and
 * any NaN, are the signed minimum, the signed maximum or the unsigned maximum. */
typedef struct finalists {
    simd_u8 least, greatest, greatest_unsigned;
} finalists;

enum { FINALIST_VECTORS = 4, FINALIST_BYTES = FINALIST_VECTORS * SIMD_BYTES };

SIMD simd_u8 extreme_of_five(gpucore_type type, simd_u8 first, const simd_u8 *four, bool greater)
{
    const simd_u8 others = lanes_extreme(type, lanes_extreme(type, four[0], four[1], greater),
                                         lanes_extreme(type, four[2], four[3], greater), greater);
    return lanes_extreme(type, first, others, greater);
}

SIMD finalists find_finalists(gpucore_type type, const char *x, size_t bytes)
{
    const gpucore_type order = type_is_float(type) ? integer_type(type_size(type), true) : type;
    finalists found = {simd_load(x), simd_load(x), simd_load(x)};
    for (size_t at = 0; at < bytes; at += FINALIST_BYTES) {
        prefetch_span(x + at, FINALIST_BYTES);
        simd_u8 bits[FINALIST_VECTORS];
#pragma GCC unroll 4
        for (size_t i = 0; i < FINALIST_VECTORS; i++)
            bits[i] = simd_load_once(x + at + i * SIMD_BYTES);
        found.least = extreme_of_five(order, found.least, bits, false);
        found.greatest = extreme_of_five(order, found.greatest, bits, true);
        if (type_is_float(type))
            found.greatest_unsigned =
                extreme_of_five(unsigned_type(type), found.greatest_unsigned, bits, true);
    }
    return found;
}

/* The index of the first element that has this merit. */
SIMD size_t find_winner(gpucore_type type, const reduce_span *span, uint64_t merit, bool largest)
{
    const size_t size = type_size(type);
    const uint64_t winner = element_from_merit(type, merit, largest);
    for (size_t i = 0;; i += SIMD_BYTES / size) {
        const simd_u8 bits = load_elements(type, span->x + i * size, span->length - i, SIMD_BYTES / size);
        const uint64_t found = lanes_mask_bits(
            element_is_nan(type, winner) ? are_nan(type, bits)
                                         : lanes_equal(unsigned_type(type), bits, lanes_splat(size, winner)));
        if (found)
            return i + (size_t)__builtin_ctzll(found) / (LANES_MASK_BITS * size);
    }
}

SIMD void find_extremes(const reduce_pass *pass, const reduce_spans *spans, size_t lane,
                        summary_lanes summaries, gpucore_type type)
{
    const reduce_span span = spans->span[lane];
    const size_t size = type_size(type);
    const size_t bulk = pass->skip_nan ? 0 : span.length * size / FINALIST_BYTES * FINALIST_BYTES;
    const finalists found = bulk ? find_finalists(type, span.x, bulk) : (finalists){{0}, {0}, {0}};
#pragma GCC unroll 1
    for (int largest = !(pass->needs & NEED_MIN); largest <= !!(pass->needs & NEED_MAX); largest++) {
        const contest rules = contest_of(type, largest, pass->skip_nan);
        simd_u8 best = {0};
        if (bulk)
            best = best_of(
                type,
                best_of(type, merits_of(type, rules, found.least), merits_of(type, rules, found.greatest)),
                merits_of(type, rules, found.greatest_unsigned));
        size_t i = bulk / size;
        for (; i + SIMD_BYTES / size <= span.length; i += SIMD_BYTES / size) {
            best = best_of(type, best, merits_of(type, rules, simd_load(span.x + i * size)));
        }
        if (i < span.length) {
            const size_t rest = (span.length - i) * size;
            best =
                best_of(type, best,
                        merits_of(type, rules, lanes_load_part(span.x + i * size, rest)) & first_bytes(rest));
        }

        const summary_lanes field = summaries_from(summaries, largest ? FIELD_MAX : FIELD_MIN, lane);
        const reduction_extreme holder = extreme_load(field);
        reduction_extreme rival = {
            ((simd_u64)lanes_fold(LANES_MAX, unsigned_type(type), best))[0] & type_all_bits(type), 0};
        if (pass->needs & NEED_POSITION && (type_is_float(type) ? rival.merit : span.length) != 0 &&
            (rival.merit > holder.merit ||
             (rival.merit == holder.merit && ~span.position > holder.earliness))) {
            const size_t index = find_winner(type, &span, rival.merit, largest);
            rival.earliness = ~(span.position + (spans->period ? index % spans->period * spans->step +
                                                                     index / spans->period * spans->leap
                                                               : index * spans->step));
        }
        extreme_store(field, extreme_better(holder, rival));
    }
}

SIMD double count_along(gpucore_type type, bool nonzero, bool skip_nan, reduce_span span)
{
    const size_t size = type_size(type);
    size_t bits = 0;
    for (size_t i = 0; i < span.length; i += SIMD_BYTES / size) {
        const simd_u8 x = load_elements(type, span.x + i * size, span.length - i, SIMD_BYTES / size);
        const simd_u8 y =
            span.y == span.x ? x : load_elements(type, span.y + i * size, span.length - i, SIMD_BYTES / size);
        bits += (size_t)__builtin_popcountll(lanes_mask_bits(are_counted(type, nonzero, skip_nan, x, y)));
    }
    const size_t count = bits / (LANES_MASK_BITS * size);
    return (double)(int)count;
}

SIMD void tally_along_as(const reduce_pass *given, const reduce_spans *spans, summary_lanes summaries,
                         gpucore_type type)
{
    const reduce_pass pass = {.type = type, given->needs, given->skip_nan && type_is_float(type)};
    for (size_t lane = 0; pass.needs & (NEED_MIN | NEED_MAX) && lane < spans->count; lane++)
        find_extremes(&pass, spans, lane, summaries, type);
    for (size_t lane = 0; pass.needs & NEED_NONZERO && lane < spans->count; lane++)
        summaries_word(summaries, FIELD_NONZERO, lane)->real +=
            count_along(type, true, pass.skip_nan, spans->span[lane]);
    for (size_t lane = 0; pass.skip_nan && lane < spans->count; lane++)
        summaries_word(summaries, FIELD_COUNT, lane)->real -=
            count_along(type, false, true, spans->span[lane]);
}

void ISA_SYMBOL(gpucore_reduce_tally_along)(const reduce_pass *pass, const reduce_spans *spans,
                                            summary_lanes summaries)
{
    switch (pass->type) {
        EVERY_TYPE_CASE(tally_along_as, pass, spans, summaries);
    default:
        break;
    }
}

/* ---- Across the columns of a chunk, a vector of them at a time ---- */

SIMD simd_u8 chunk_load(gpucore_type type, const reduce_chunk *chunk, size_t row, size_t col)
{
    return load_elements(type, chunk->x + row * chunk->x_pitch + col * type_size(type), chunk->width - col,
                         SIMD_BYTES / type_size(type));
}

/* Part `part` of a vector of unsigned elements, as 64-bit lanes. */
SIMD simd_u64 widened_part(gpucore_type type, const simd_u8 *value, size_t part)
{
    const size_t bytes = LANES_64 * type_size(type);
    return (simd_u64)lanes_extend(8, unsigned_type(type),
                                  lanes_load_low((const char *)value + part * bytes, bytes));
}

SIMD void find_extreme_across(gpucore_type type, const reduce_chunk *chunk, size_t col, contest rules,
                              bool positions, summary_lanes field)
{
    const gpucore_type lane_type = unsigned_type(type);
    simd_u8 best = {0};
    simd_u8 best_row = {0};
    simd_u8 this_row = {0};
    for (size_t row = 0; row < chunk->rows; row++) {
        simd_u8 merits = merits_of(type, rules, chunk_load(type, chunk, row, col));
        if (chunk->lengths)
            merits &= lanes_less(lane_type, this_row, simd_load(chunk->lengths + col * type_size(type)));
        if (positions)
            best_row = simd_select(lanes_less(lane_type, best, merits), this_row, best_row);
        this_row = lanes_add(lane_type, this_row, lanes_splat(type_size(type), 1));
        best = best_of(type, best, merits);
    }
    best &= first_bytes((chunk->width - col) * type_size(type));
#pragma GCC unroll 1
    for (size_t part = 0; part < 8 / type_size(type); part++) {
        summary_word *merit_at = field.words + col + part * LANES_64;
        const simd_u64 merit = widened_part(type, &best, part);
        const simd_u64 held = (simd_u64)simd_load(merit_at);
        simd_store(merit_at, best_of(GPUCORE_U64, (simd_u8)held, (simd_u8)merit));
        if (!positions)
            continue;
        simd_u64 earliness = ~(chunk->position + widened_part(type, &best_row, part) * chunk->step);
        if (type_is_float(type))
            earliness &= (simd_u64)(merit != 0);
        const simd_u64 held_earliness = (simd_u64)simd_load(merit_at + field.pitch);
        const simd_i64 wins = (merit > held) | ((merit == held) & (earliness > held_earliness));
        simd_store(merit_at + field.pitch,
                   simd_select((simd_u8)wins, (simd_u8)earliness, (simd_u8)held_earliness));
    }
}

SIMD void count_across(gpucore_type type, const reduce_chunk *chunk, size_t col, bool nonzero, bool skip_nan,
                       summary_word *counts)
{
    const size_t size = type_size(type);
    simd_u8 found = {0};
    for (size_t row = 0; row < chunk->rows; row++) {
        const char *y_row = chunk->y + row * chunk->y_pitch;
        const simd_u8 y =
            chunk->y_repeats ? lanes_splat(size, element_load(type, y_row))
                             : load_elements(type, y_row + col * size, chunk->width - col, SIMD_BYTES / size);
        found = lanes_subtract(unsigned_type(type), found,
                               are_counted(type, nonzero, skip_nan, chunk_load(type, chunk, row, col), y));
    }
#pragma GCC unroll 1
    for (size_t part = 0; part < 8 / size; part++) {
        summary_word *at = counts + col + part * LANES_64;
        const simd_f64 count = (simd_f64)(widened_part(type, &found, part) | f64_bits(0x1p52)) - 0x1p52;
        simd_store(at, (simd_u8)(nonzero ? reals_load(at) + count : reals_load(at) - count));
    }
}

SIMD void tally_across_as(const reduce_pass *pass, const reduce_chunk *given, summary_lanes summaries,
                          gpucore_type type)
{
    const reduce_chunk chunk = *given;
    const size_t size = type_size(type);
    const bool skip_nan = pass->skip_nan && type_is_float(type);
    chunk_prefetcher ahead = {chunk.x_ahead, 0};
    for (size_t col = 0; col < chunk.width; col += SIMD_BYTES / size) {
        prefetcher_advance(&ahead, chunk.rows * SIMD_BYTES);
#pragma GCC unroll 1
        for (int largest = !(pass->needs & NEED_MIN); largest <= !!(pass->needs & NEED_MAX); largest++)
            find_extreme_across(type, &chunk, col, contest_of(type, largest, skip_nan),
                                pass->needs & NEED_POSITION,
                                summaries_from(summaries, largest ? FIELD_MAX : FIELD_MIN, 0));
        if (pass->needs & NEED_NONZERO)
            count_across(type, &chunk, col, true, skip_nan, summaries_word(summaries, FIELD_NONZERO, 0));
        if (skip_nan)
            count_across(type, &chunk, col, false, true, summaries_word(summaries, FIELD_COUNT, 0));
    }
}

void ISA_SYMBOL(gpucore_reduce_tally_across)(const reduce_pass *pass, const reduce_chunk *chunk,
                                             summary_lanes summaries)
{
    switch (pass->type) {
        EVERY_TYPE_CASE(tally_across_as, pass, chunk, summaries);
    default:
        break;
    }
}
