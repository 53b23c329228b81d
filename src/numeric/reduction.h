/*
 * The exact, mergeable state of a set of reductions, and their results.
 *
 * A state is an array of reduction_format.words int64_t: a tally, then the exact sums that the set
 * needs. All zero words are the empty state.
 */
#ifndef GPUCORE_NUMERIC_REDUCTION_H
#define GPUCORE_NUMERIC_REDUCTION_H

#include "numeric/order.h"
#include "numeric/statistics.h"

/* The exact sums of a state. SUM_PLAIN adds the elements, or in a dot their products with y. */
typedef enum reduction_sum { SUM_PLAIN, SUM_MAGNITUDES, SUM_SQUARES, SUM_KINDS } reduction_sum;

/* What a pass over the data must gather, beyond the count. */
enum {
    NEED_SUM = 1 << SUM_PLAIN,
    NEED_MAGNITUDES = 1 << SUM_MAGNITUDES,
    NEED_SQUARES = 1 << SUM_SQUARES,
    NEED_MIN = 8,
    NEED_MAX = 16,
    NEED_POSITION = 32, /* of the extremes; without it their `earliness` is 0 */
    NEED_NONZERO = 64,
    NEED_DOT = 128 /* goes with NEED_SUM alone */
};

NUMERIC unsigned reduction_needs(gpucore_op op)
{
    switch (op) {
    case GPUCORE_SUM:
    case GPUCORE_MEAN:
        return NEED_SUM;
    case GPUCORE_VARIANCE:
    case GPUCORE_STDDEV:
        return NEED_SUM | NEED_SQUARES;
    case GPUCORE_NORM1:
        return NEED_MAGNITUDES;
    case GPUCORE_NORM2:
        return NEED_SQUARES;
    case GPUCORE_NORM_INF:
        return NEED_MIN | NEED_MAX;
    case GPUCORE_MIN:
        return NEED_MIN;
    case GPUCORE_MAX:
        return NEED_MAX;
    case GPUCORE_ARGMIN:
        return NEED_MIN | NEED_POSITION;
    case GPUCORE_ARGMAX:
        return NEED_MAX | NEED_POSITION;
    case GPUCORE_COUNT_NONZERO:
        return NEED_NONZERO;
    default:
        return 0;
    }
}

/* The greater pair wins. `earliness` is the complement of the position, so that none is position -1. */
typedef struct reduction_extreme {
    uint64_t merit, earliness;
} reduction_extreme;

NUMERIC reduction_extreme extreme_better(reduction_extreme a, reduction_extreme b)
{
    return b.merit > a.merit || (b.merit == a.merit && b.earliness > a.earliness) ? b : a;
}

/* What a state holds besides sums. Fields that are not needed stay zero. */
typedef struct reduction_tally {
    uint64_t count, nonzero;
    reduction_extreme min, max;
} reduction_tally;

enum {
    TALLY_WORDS = sizeof(reduction_tally) / sizeof(int64_t),
    REDUCTION_MAX_WORDS = TALLY_WORDS + 2 * EXACT_MAX_SUM_WORDS + EXACT_MAX_WORDS
};

typedef struct reduction_format {
    gpucore_type type;
    unsigned needs;
    int start[SUM_KINDS]; /* the first word of each sum */
    int words;
} reduction_format;

NUMERIC bool reduction_has(const reduction_format *format, reduction_sum kind)
{
    return format->needs >> kind & 1;
}

NUMERIC exact_format reduction_sum_format(const reduction_format *format, reduction_sum kind)
{
    return kind == SUM_SQUARES || format->needs & NEED_DOT ? exact_product_format(format->type, format->type)
                                                           : exact_sum_format(format->type);
}

NUMERIC reduction_format reduction_format_of(gpucore_type type, unsigned needs)
{
    reduction_format format = {type, needs, {0}, TALLY_WORDS};
    for (int kind = 0; kind < SUM_KINDS; kind++) {
        format.start[kind] = format.words;
        if (reduction_has(&format, (reduction_sum)kind))
            format.words += reduction_sum_format(&format, (reduction_sum)kind).words;
    }
    return format;
}

NUMERIC reduction_tally *reduction_tally_of(int64_t *state)
{
    return (reduction_tally *)state;
}

NUMERIC void tally_merge(reduction_tally *into, const reduction_tally *from)
{
    into->count += from->count;
    into->nonzero += from->nonzero;
    into->min = extreme_better(into->min, from->min);
    into->max = extreme_better(into->max, from->max);
}

NUMERIC void tally_add(reduction_tally *tally, gpucore_type type, unsigned needs, uint64_t bits,
                       uint64_t position)
{
    const uint64_t earliness = needs & NEED_POSITION ? ~position : 0;
    const reduction_extreme as_min = {element_merit(type, bits, false), earliness};
    const reduction_extreme as_max = {element_merit(type, bits, true), earliness};
    tally->count++;
    if (needs & NEED_NONZERO)
        tally->nonzero += !element_is_zero(type, bits);
    if (needs & NEED_MIN)
        tally->min = extreme_better(tally->min, as_min);
    if (needs & NEED_MAX)
        tally->max = extreme_better(tally->max, as_max);
}

/* What an element adds to one kind of sum. Outside a dot, `y` is ignored. */
NUMERIC unrounded reduction_term(gpucore_type type, unsigned needs, reduction_sum kind, uint64_t x,
                                 uint64_t y)
{
    unrounded value = unrounded_from_element(type, x);
    if (kind == SUM_SQUARES || needs & NEED_DOT)
        return unrounded_product(value, kind == SUM_SQUARES ? value : unrounded_from_element(type, y));
    if (kind == SUM_MAGNITUDES) {
        value.negative = false;
        if (value.special == SPECIAL_MINUS_INFINITY)
            value.special = SPECIAL_PLUS_INFINITY;
    }
    return value;
}

/* The flags of one kind of sum, from those of the plain sum and whether a term of it is NaN. */
NUMERIC unsigned reduction_flags(reduction_sum kind, unsigned plain, bool has_nan)
{
    return kind == SUM_PLAIN || !plain || has_nan ? plain : (unsigned)SPECIAL_PLUS_INFINITY;
}

/* Leaves the sums of `into` carried. */
NUMERIC void reduction_merge(const reduction_format *format, int64_t *into, const int64_t *from)
{
    tally_merge(reduction_tally_of(into), (const reduction_tally *)from);
    for (int kind = 0; kind < SUM_KINDS; kind++)
        if (reduction_has(format, (reduction_sum)kind))
            exact_merge(into + format->start[kind], from + format->start[kind],
                        reduction_sum_format(format, (reduction_sum)kind));
}

NUMERIC bool reduction_reads_sums(gpucore_op op)
{
    return (reduction_needs(op) & (NEED_SUM | NEED_MAGNITUDES | NEED_SQUARES)) != 0;
}

/* The sum that decides whether an operation's result is special. */
NUMERIC reduction_sum reduction_main_sum(gpucore_op op)
{
    return op == GPUCORE_NORM1 ? SUM_MAGNITUDES : op == GPUCORE_NORM2 ? SUM_SQUARES : SUM_PLAIN;
}

/* The SPECIAL_* result of an operation whose main sum has these flags, or 0 if it is a number. */
NUMERIC unsigned reduction_special(gpucore_op op, unsigned flags, uint64_t count, unsigned ddof)
{
    if (op == GPUCORE_VARIANCE || op == GPUCORE_STDDEV)
        return flags || count <= ddof ? SPECIAL_NAN : 0;
    return op == GPUCORE_MEAN && !count ? (unsigned)SPECIAL_NAN : flags;
}

NUMERIC unrounded tally_largest_magnitude(const reduction_tally *tally, gpucore_type type)
{
    if (!tally->count)
        return unrounded_make(false, 0, 0);
    const uint64_t min = element_from_merit(type, tally->min.merit, false);
    const uint64_t max = element_from_merit(type, tally->max.merit, true);
    const uint64_t magnitude_bits = type_sign_bit(type) - 1;
    const bool min_is_larger = type_is_float(type) ? (min & magnitude_bits) > (max & magnitude_bits)
                                                   : unrounded_from_element(type, min).magnitude >
                                                         unrounded_from_element(type, max).magnitude;
    return reduction_term(type, 0, SUM_MAGNITUDES, min_is_larger ? min : max, 0);
}

/* The result of an operation that reads no sums, as an element of type `out`. */
NUMERIC uint64_t tally_result(const reduction_tally *tally, gpucore_type type, gpucore_op op,
                              gpucore_type out, bool *overflow)
{
    if (op == GPUCORE_MIN || op == GPUCORE_MAX)
        return element_from_merit(type, op == GPUCORE_MAX ? tally->max.merit : tally->min.merit,
                                  op == GPUCORE_MAX);
    if (op == GPUCORE_ARGMIN || op == GPUCORE_ARGMAX)
        return ~(op == GPUCORE_ARGMAX ? tally->max.earliness : tally->min.earliness);
    const unrounded value =
        op == GPUCORE_NORM_INF
            ? tally_largest_magnitude(tally, type)
            : unrounded_make(false, op == GPUCORE_COUNT ? tally->count : tally->nonzero, 0);
    return round_to_element(out, value, overflow);
}

/* The result of an operation, as an element of type `out`. It may carry the state's sums. */
NUMERIC uint64_t reduction_result(const reduction_format *format, int64_t *state, gpucore_op op,
                                  unsigned ddof, gpucore_type out, bool *overflow)
{
    const reduction_tally *tally = reduction_tally_of(state);
    if (!reduction_reads_sums(op))
        return tally_result(tally, format->type, op, out, overflow);

    int64_t *sum = state + format->start[reduction_main_sum(op)];
    const exact_format sum_format = reduction_sum_format(format, reduction_main_sum(op));
    unrounded value = unrounded_special(reduction_special(op, (unsigned)sum[0], tally->count, ddof));
    if (!value.special) {
        if (op == GPUCORE_SUM || op == GPUCORE_NORM1)
            value = exact_value(sum, sum_format);
        else if (op == GPUCORE_MEAN || op == GPUCORE_NORM2)
            value = exact_quotient(sum, sum_format, op == GPUCORE_MEAN ? tally->count : 1);
        else
            value = exact_variance(format->type, sum, state + format->start[SUM_SQUARES], tally->count, ddof);
        if (op == GPUCORE_NORM2 || op == GPUCORE_STDDEV)
            value = unrounded_root(value);
    }
    return round_to_element(out, value, overflow);
}

#endif
