/*
 * The bin rule: where the edges are, and which values lie at or above each.
 *
 * A value's slot is 0 below the first edge, i + 1 in bin i, bins + 1 above the last edge and bins + 2 for a
 * NaN. Each edge has a threshold: the rank of the least value that belongs to a later slot than the edge's
 * index. A number's slot is therefore how many thresholds its rank reaches.
 *
 * The functions here need the default floating-point mode.
 */
#ifndef GPUCORE_NUMERIC_EDGES_H
#define GPUCORE_NUMERIC_EDGES_H

#include <math.h>

#include "numeric/order.h"
#include "numeric/round.h"

enum { MAX_BINS = 1 << 27, OUTSIDE_SLOTS = 3 };

typedef enum bin_kind { BINS_NONE, BINS_EVEN = 700, BINS_GIVEN, BINS_INTEGER } bin_kind;

typedef struct bin_rule {
    bin_kind kind;
    gpucore_type type; /* of the data */
    uint32_t bins;
    double low, high;   /* of even bins: finite and ascending */
    gpucore_view edges; /* of given bins: a row of bins + 1 */
    const char *name;   /* of the argument, for the host's messages */
} bin_rule;

/* Data is compared as keys: elements widened, exactly, to 32 bits or more. */
NUMERIC gpucore_type key_type_of(gpucore_type type)
{
    if (type_size(type) >= 4)
        return type;
    return type_is_float(type) ? GPUCORE_F32 : GPUCORE_I32;
}

NUMERIC uint64_t key_of(gpucore_type type, uint64_t bits)
{
    if (type_size(type) >= 4)
        return bits;
    return type_is_float(type) ? f32_bits(element_to_f32(type, bits)) : (uint32_t)element_integer(type, bits);
}

NUMERIC uint64_t key_largest_rank(gpucore_type key)
{
    return type_is_float(key) ? element_rank(key, float_infinity(key)) : type_all_bits(key);
}

/* ---- Edges ---- */

/* The sum of two multiples of doubles, each below 2^80. Where one is too small to count in full, it leaves
 * the last bit set: the sum then has over 96 bits, and rounds as the exact one would. */
NUMERIC unrounded edge_terms_sum(unrounded a, unrounded b)
{
    if (!a.magnitude || !b.magnitude)
        return a.magnitude ? a : b;
    const unrounded large = a.exponent > b.exponent ? a : b;
    const unrounded small = a.exponent > b.exponent ? b : a;
    const int raised = min_int(large.exponent - small.exponent, 46);
    const int lowered = min_int(large.exponent - small.exponent - raised, 127);
    const uint128 kept = small.magnitude >> lowered;
    const int128 upper = (int128)(large.magnitude << raised);
    const int128 lower = (int128)(kept | (kept << lowered != small.magnitude));
    return unrounded_from_integer((large.negative ? -upper : upper) + (small.negative ? -lower : lower),
                                  large.exponent - raised);
}

/* The exact value of low + i (high - low) / bins, rounded once. */
NUMERIC double even_edge(const bin_rule *rule, uint32_t i)
{
    unrounded from_low = unrounded_from_element(GPUCORE_F64, f64_bits(rule->low));
    unrounded from_high = unrounded_from_element(GPUCORE_F64, f64_bits(rule->high));
    from_low.magnitude *= rule->bins - i;
    from_high.magnitude *= i;
    unrounded edge = edge_terms_sum(from_low, from_high);
    if (!edge.magnitude)
        return 0;

    /* Long division of the top 96 bits, in two steps. */
    const int shift = 128 - bit_length128(edge.magnitude);
    const uint128 dividend = edge.magnitude << shift;
    const uint64_t upper = (uint64_t)(dividend >> 64);
    const uint64_t lower = (upper % rule->bins) << 32 | (uint32_t)(dividend >> 32);
    edge.magnitude = (uint128)(upper / rule->bins) << 32 | lower / rule->bins;
    edge.inexact = lower % rule->bins != 0 || (uint32_t)dividend != 0;
    edge.exponent += 32 - shift;
    return f64_from_bits(round_to_float(GPUCORE_F64, edge));
}

NUMERIC uint64_t given_edge(const bin_rule *rule, uint32_t i)
{
    return element_load(rule->edges.type, view_at(&rule->edges, 0, i));
}

/* Whether given edges i and i + 1 are numbers that do not descend. */
NUMERIC bool given_edges_ascend(const bin_rule *rule, gpucore_type edge_type, uint32_t i)
{
    const uint64_t first = element_load(edge_type, view_at(&rule->edges, 0, i));
    const uint64_t second = element_load(edge_type, view_at(&rule->edges, 0, i + 1));
    if (type_is_float(edge_type))
        return element_to_f64(edge_type, first) <= element_to_f64(edge_type, second);
    return element_rank(edge_type, first) <= element_rank(edge_type, second);
}

/* Edge i of any kind, as the nearest double. */
NUMERIC_CALLED double bin_edge(const bin_rule *rule, uint32_t i)
{
    if (rule->kind == BINS_GIVEN)
        return element_to_f64(rule->edges.type, given_edge(rule, i));
    return rule->kind == BINS_EVEN ? even_edge(rule, i) : (double)i;
}

/* ---- Thresholds. The last bin includes its upper edge, so the `last` threshold lies past its edge. ---- */

/* A whole number, or +-2^64 for anything beyond that. */
NUMERIC int128 whole_number(unrounded value)
{
    const int128 magnitude = value.special ? (int128)1 << 64 : (int128)round_magnitude(value);
    return value.negative ? -magnitude : magnitude;
}

NUMERIC uint128 integer_threshold(gpucore_type key, int128 edge, bool last)
{
    const int128 rank = edge + last + (type_is_signed_integer(key) ? (int128)type_sign_bit(key) : 0);
    return rank < 0 ? 0 : (uint128)rank;
}

NUMERIC uint128 float_threshold(gpucore_type key, uint64_t edge, bool last)
{
    if (element_is_zero(key, edge))
        edge = last ? 0 : type_sign_bit(key);
    return (uint128)element_rank(key, edge) + last;
}

/* A 64-bit integer edge may lie between two doubles. */
NUMERIC uint128 long_edge_threshold(gpucore_type key, unrounded edge, bool last)
{
    if (!type_is_float(key))
        return integer_threshold(key, whole_number(edge), last);
    const uint64_t nearest = round_to_float(key, edge);
    const int128 error = whole_number(unrounded_from_element(key, nearest)) - whole_number(edge);
    return float_threshold(key, nearest, key == GPUCORE_F64 && error != 0 ? error < 0 : last);
}

/* Edge i rounded to double and then to f32. For even bins a quick estimate nearly always settles that. */
NUMERIC float f32_edge(const bin_rule *rule, uint32_t i)
{
    if (rule->kind == BINS_EVEN) {
        const double estimate = rule->low + (double)i * ((rule->high - rule->low) / rule->bins);
        const double error = (fabs(rule->low) + fabs(rule->high)) * 0x1p-50;
        if ((float)(estimate - error) == (float)(estimate + error))
            return (float)estimate;
        /* No estimate settles a zero, but two products and their errors tell whether it is one. */
        const double left = rule->bins - i;
        const double down = -rule->low * left;
        if (down == rule->high * i && fma(-rule->low, left, -down) == fma(rule->high, (double)i, -down))
            return 0;
    }
    return (float)bin_edge(rule, i);
}

/* The threshold of even or given edge i. It exceeds key_largest_rank() if no value reaches it. */
NUMERIC_CALLED uint128 bin_threshold(const bin_rule *rule, uint32_t i)
{
    const gpucore_type key = key_type_of(rule->type);
    const gpucore_type edge_type = rule->edges.type;
    const bool last = i == rule->bins;
    if (edge_type == GPUCORE_I64 || edge_type == GPUCORE_U64)
        return long_edge_threshold(key, unrounded_from_element(edge_type, given_edge(rule, i)), last);

    if (key == GPUCORE_F32)
        return float_threshold(GPUCORE_F32, f32_bits(f32_edge(rule, i)), last);
    const double edge = bin_edge(rule, i);
    if (key == GPUCORE_F64)
        return float_threshold(GPUCORE_F64, f64_bits(edge), last);
    const double whole = last ? floor(edge) : ceil(edge);
    return integer_threshold(key, whole_number(unrounded_from_element(GPUCORE_F64, f64_bits(whole))), last);
}

/* ---- Slots ---- */

NUMERIC uint32_t integer_slot(gpucore_type key, uint64_t bits, uint32_t bins)
{
    if (type_is_signed_integer(key) && bits & type_sign_bit(key))
        return 0;
    return (bits < bins ? (uint32_t)bits : bins) + 1;
}

/* The slot of a pair among rows x cols bins. It is NaN if either value is, else below if either is. */
NUMERIC uint32_t pair_slot(uint32_t row_slot, uint32_t rows, uint32_t col_slot, uint32_t cols)
{
    const uint32_t above = rows * cols + 1;
    const bool is_nan = (row_slot == rows + 2) | (col_slot == cols + 2);
    const bool is_below = (row_slot == 0) | (col_slot == 0);
    const bool is_above = (row_slot > rows) | (col_slot > cols);
    const uint32_t inside = (row_slot - 1) * cols + col_slot;
    return is_nan ? above + 1 : is_below ? 0 : is_above ? above : inside;
}

#endif
