/* Extremes and counts along spans. */
#include "cpu/kernels/reduce_merits.h"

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
