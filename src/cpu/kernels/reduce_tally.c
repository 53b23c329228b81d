/* Extremes and counts along spans. */
#include "cpu/kernels/reduce_merits.h"

/* Elements among which each lane's extremes are. Read as integers, the least and the greatest float, and
 * any NaN, are the signed minimum, the signed maximum or the unsigned maximum. */
typedef struct finalists {
    simd_u8 least, greatest, greatest_unsigned;
} finalists;

enum { FINALIST_VECTORS = 4, FINALIST_BYTES = FINALIST_VECTORS * SIMD_BYTES };

/* The way through `bytes`: each turn reads a pair of vectors, and another that lies `apart`. */
typedef struct finalist_turns {
    size_t apart, step, end;
} finalist_turns;

/* With AVX2 the halves of a long span go side by side: Zen 3 reads two streams a quarter faster than one. */
SIMD finalist_turns turns_through(size_t bytes)
{
    enum { HALVED_BYTES = 16 << 10 };
    if (SIMD_BYTES == 32 && bytes >= HALVED_BYTES)
        return (finalist_turns){bytes / 2, FINALIST_BYTES / 2, bytes / 2};
    return (finalist_turns){FINALIST_BYTES / 2, FINALIST_BYTES, bytes};
}

SIMD void load_finalist_turn(simd_u8 *bits, const char *first, size_t apart)
{
    if (simd_lone_streams_need_prefetches()) {
        prefetch_lines(first, FINALIST_BYTES / 2);
        prefetch_lines(first + apart, FINALIST_BYTES / 2);
    }
#pragma GCC unroll 4
    for (size_t i = 0; i < FINALIST_VECTORS; i++)
        bits[i] = simd_load_once(first + i / 2 * apart + i % 2 * SIMD_BYTES);
}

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
    const finalist_turns turns = turns_through(bytes);
    for (size_t at = 0; at < turns.end; at += turns.step) {
        simd_u8 bits[FINALIST_VECTORS];
        load_finalist_turn(bits, x + at, turns.apart);
        found.least = extreme_of_five(order, found.least, bits, false);
        found.greatest = extreme_of_five(order, found.greatest, bits, true);
        if (type_is_float(type))
            found.greatest_unsigned =
                extreme_of_five(unsigned_type(type), found.greatest_unsigned, bits, true);
    }
    return found;
}

SIMD simd_i64 keep_if_ordered(simd_i64 mask, simd_f64 a, simd_f64 b)
{
#if SIMD_BYTES == 64
    return (simd_i64)_mm512_maskz_mov_epi64(_mm512_cmp_pd_mask(a, b, _CMP_ORD_Q), (simd_native)mask);
#elif SIMD_BYTES == 32
    return mask & (simd_i64)_mm256_cmp_pd(a, b, _CMP_ORD_Q);
#else
    (void)a, (void)b;
    return mask; /* Arm's minimum and maximum pass NaNs on */
#endif
}

/* Doubles compare faster than 64-bit integers do, but know neither NaNs nor the order of zeros. */
SIMD simd_u8 find_double_finalists(const char *x, size_t bytes, bool largest)
{
    simd_f64 best[2] = {reals_load(x), reals_load(x)};
    simd_i64 signs = (simd_i64)best[0], ordered = ~(simd_i64){0};
    const finalist_turns turns = turns_through(bytes);
    for (size_t at = 0; at < turns.end; at += turns.step) {
        simd_u8 bits[FINALIST_VECTORS];
        load_finalist_turn(bits, x + at, turns.apart);
#pragma GCC unroll 2
        for (size_t i = 0; i < 2; i++) {
            const simd_f64 a = (simd_f64)bits[2 * i], b = (simd_f64)bits[2 * i + 1];
            best[i] = largest ? simd_max_f64(best[i], simd_max_f64(a, b))
                              : simd_min_f64(best[i], simd_min_f64(a, b));
            signs = largest ? signs & (simd_i64)a & (simd_i64)b : signs | (simd_i64)a | (simd_i64)b;
            ordered = keep_if_ordered(ordered, a, b);
        }
    }
    const simd_f64 found = largest ? simd_max_f64(best[0], best[1]) : simd_min_f64(best[0], best[1]);
    return (simd_u8)((simd_i64)reals_magnitude(found) | (signs & INT64_MIN) | ~ordered);
}

/* The best merits in each lane, of a multiple of FINALIST_BYTES. */
SIMD simd_u8 bulk_merits(gpucore_type type, const char *x, size_t bytes, finalists found, bool largest)
{
    const contest rules = contest_of(type, largest, false);
    if (type == GPUCORE_F64)
        return merits_of(type, rules,
                         largest ? find_double_finalists(x, bytes, true)
                                 : find_double_finalists(x, bytes, false));
    return best_of(type,
                   best_of(type, merits_of(type, rules, found.least), merits_of(type, rules, found.greatest)),
                   merits_of(type, rules, found.greatest_unsigned));
}

SIMD void find_extremes(const reduce_pass *pass, const reduce_window *window, summary_lanes summaries,
                        gpucore_type type)
{
    const reduce_span span = window->span;
    const size_t size = type_size(type);
    const size_t bulk = pass->skip_nan ? 0 : span.length * size / FINALIST_BYTES * FINALIST_BYTES;
    const finalists found =
        bulk && type != GPUCORE_F64 ? find_finalists(type, span.x, bulk) : (finalists){{0}, {0}, {0}};
#pragma GCC unroll 1
    for (int largest = !(pass->needs & NEED_MIN); largest <= !!(pass->needs & NEED_MAX); largest++) {
        const contest rules = contest_of(type, largest, pass->skip_nan);
        const simd_u8 best = bulk ? bulk_merits(type, span.x, bulk, found, largest) : (simd_u8){0};
        const summary_lanes field = summaries_from(summaries, largest ? FIELD_MAX : FIELD_MIN, 0);
        const reduction_extreme holder = extreme_load(field);
        reduction_extreme rival = {best_merit(type, rules, &span, bulk / size, best), 0};
        if (pass->needs & NEED_POSITION && (type_is_float(type) ? rival.merit : span.length) != 0 &&
            (rival.merit > holder.merit ||
             (rival.merit == holder.merit && ~span.position > holder.earliness))) {
            const size_t index = find_winner(type, &span, rival.merit, largest);
            rival.earliness = ~(span.position + (window->period ? index % window->period * window->step +
                                                                      index / window->period * window->leap
                                                                : index * window->step));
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

SIMD void tally_along_as(const reduce_pass *given, const reduce_window *window, summary_lanes summaries,
                         gpucore_type type)
{
    const reduce_pass pass = {.type = type, given->needs, given->skip_nan && type_is_float(type)};
    if (pass.needs & (NEED_MIN | NEED_MAX))
        find_extremes(&pass, window, summaries, type);
    if (pass.needs & NEED_NONZERO)
        summaries_word(summaries, FIELD_NONZERO, 0)->real +=
            count_along(type, true, pass.skip_nan, window->span);
    if (pass.skip_nan)
        summaries_word(summaries, FIELD_COUNT, 0)->real -= count_along(type, false, true, window->span);
}

void ISA_SYMBOL(gpucore_reduce_tally_along)(const reduce_pass *pass, const reduce_window *window,
                                            summary_lanes summaries)
{
    switch (pass->type) {
        EVERY_TYPE_CASE(tally_along_as, pass, window, summaries);
    default:
        break;
    }
}
