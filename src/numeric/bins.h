/*
 * Finding a value's slot quickly: bracket, then search.
 *
 * One multiply-add brackets the slot. For even bins it does so directly, with a proven margin, and the
 * bracket is a single slot unless the value lies very near an edge. For given bins it picks a cell of a
 * guide, which lists how many thresholds come before each cell. Exact comparisons settle the rest.
 */
#ifndef GPUCORE_NUMERIC_BINS_H
#define GPUCORE_NUMERIC_BINS_H

#include "numeric/edges.h"

/* Places a value at value * scale + offset, held between 0 and `limit`. The place never falls as the value
 * rises. Even bins have a low and a high offset, for the two ends of the bracket; a guide uses the low. */
typedef struct bin_line {
    double scale, low_offset, high_offset;
    float narrow_scale, narrow_low_offset, narrow_high_offset;
    uint32_t limit;
    bool wide;          /* the doubles apply, and else the floats */
    bool logarithmic;   /* a guide places the value's rank instead, which suits geometric edges */
    uint8_t padding[6]; /* named, so that a kernel that stores a line writes every byte */
} bin_line;

/* A wide even line in fixed point, which spares a GPU all FP64 instructions but a conversion and the
 * multiply-add. That gives the bracket's low end plus FIXED_ORIGIN, so its last bits are the fraction. */
typedef struct fixed_line {
    double offset;
    int64_t width; /* of a bracket */
} fixed_line;

#define FIXED_ORIGIN 0x1.8p29
enum { FIXED_FRACTION_BITS = 23 };

typedef struct bin_finder {
    bin_rule rule;
    bin_line line;
    fixed_line fixed;
    /* NULL, or bins + 1 words as wide as a key. The CPU keeps ranks, where all ones marks one that is yet to
     * be found. A GPU keeps the keys that have those ranks, which it compares in one instruction. */
    void *thresholds;
    uint32_t *guide; /* line.limit + 2 entries */
} bin_finder;

/* The slots from `low` to `high`, both included. */
typedef struct bin_bracket {
    uint32_t low, high;
} bin_bracket;

/* ---- Places ---- */

NUMERIC float key_to_f32(gpucore_type key, uint64_t bits)
{
    if (key == GPUCORE_F32)
        return f32_from_bits((uint32_t)bits);
    return key == GPUCORE_I32 ? (float)(int32_t)bits : (float)(uint32_t)bits;
}

/* A NaN goes to 0 at a bracket's low end and to the limit at its high end, which leaves the bracket open. */
NUMERIC uint32_t narrow_low_place(float place, uint32_t limit)
{
#ifdef __CUDA_ARCH__
    return min(__float2uint_rz(place), limit);
#else
    return place > 0 ? (place < (float)limit ? (uint32_t)place : limit) : 0;
#endif
}

NUMERIC uint32_t narrow_high_place(float place, uint32_t limit)
{
#ifdef __CUDA_ARCH__
    return __float2uint_rz(fminf(place, (float)limit));
#else
    return place < (float)limit ? (place > 0 ? (uint32_t)place : 0) : limit;
#endif
}

NUMERIC uint32_t wide_low_place(double place, uint32_t limit)
{
#ifdef __CUDA_ARCH__ /* PTX turns a NaN double into 2^31, and saturates */
    return (uint32_t)min(max(__double2int_rz(place), 0), (int)limit);
#else
    return place > 0 ? (place < (double)limit ? (uint32_t)place : limit) : 0;
#endif
}

NUMERIC uint32_t wide_high_place(double place, uint32_t limit)
{
#ifdef __CUDA_ARCH__
    return min(__double2uint_rz(place), limit);
#else
    return place < (double)limit ? (place > 0 ? (uint32_t)place : 0) : limit;
#endif
}

NUMERIC float narrow_logarithm(float value)
{
    return (float)(int32_t)(element_rank(GPUCORE_F32, f32_bits(value)) ^ type_sign_bit(GPUCORE_F32));
}

NUMERIC double wide_logarithm(double value)
{
    return (double)(int32_t)((element_rank(GPUCORE_F64, f64_bits(value)) ^ type_sign_bit(GPUCORE_F64)) >> 32);
}

NUMERIC bin_bracket even_bracket(const bin_line *line, bool wide, gpucore_type key, uint64_t bits)
{
    bin_bracket bracket;
    if (wide) {
        const double value = element_to_f64(key, bits);
        bracket.low = wide_low_place(fma(value, line->scale, line->low_offset), line->limit);
        bracket.high = wide_high_place(fma(value, line->scale, line->high_offset), line->limit);
    } else {
        const float value = key_to_f32(key, bits);
        bracket.low = narrow_low_place(fmaf(value, line->narrow_scale, line->narrow_low_offset), line->limit);
        bracket.high =
            narrow_high_place(fmaf(value, line->narrow_scale, line->narrow_high_offset), line->limit);
    }
    return bracket;
}

/* ---- The guide. Its line is wide for 64-bit keys, and else narrow. ---- */

NUMERIC uint32_t guide_cell(const bin_line *line, gpucore_type key, uint64_t bits)
{
    if (type_size(key) == 8) {
        const double value = element_to_f64(key, bits);
        const double measure = line->logarithmic ? wide_logarithm(value) : value;
        return wide_low_place(fma(measure, line->scale, line->low_offset), line->limit);
    }
    const float value = key_to_f32(key, bits);
    const float measure = line->logarithmic ? narrow_logarithm(value) : value;
    return narrow_low_place(fmaf(measure, line->narrow_scale, line->narrow_low_offset), line->limit);
}

/* A threshold that no value reaches lies past the last cell. */
NUMERIC uint32_t threshold_cell(const bin_line *line, gpucore_type key, uint128 threshold)
{
    if (threshold > key_largest_rank(key))
        return line->limit + 1;
    return guide_cell(line, key, element_from_rank(key, (uint64_t)threshold));
}

/* How many thresholds lie in the cells before this one. */
NUMERIC_CALLED uint32_t guide_entry(const bin_rule *rule, const bin_line *line, uint32_t cell)
{
    uint32_t low = 0;
    uint32_t high = rule->bins + 1;
    while (low < high) {
        const uint32_t middle = (low + high) / 2;
        if (threshold_cell(line, key_type_of(rule->type), bin_threshold(rule, middle)) < cell)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* Enough cells that most hold one threshold or none. */
NUMERIC uint32_t guide_cells(uint32_t bins)
{
    return (uint32_t)min_size(max_size((size_t)bins * 2, 1024), 1 << 20);
}

/* A line that spreads the edges over the inner cells: straight or logarithmic, whichever puts the middle edge
 * nearer the middle. The outer edges are left out if they lie far off, as they are often infinite or zero. */
NUMERIC_CALLED bin_line guide_line(const bin_rule *rule, uint32_t cells)
{
    enum { OUTER_LOW, LOW, MIDDLE, HIGH, OUTER_HIGH, PROBES };
    const bool wide = type_size(rule->type) == 8;
    const uint32_t skipped = rule->bins > 2;
    const uint32_t probes[PROBES] = {0, skipped, rule->bins / 2, rule->bins - skipped, rule->bins};
    double straight[PROBES];
    double curved[PROBES];
    for (int i = 0; i < PROBES; i++) {
        straight[i] = element_to_f64(rule->edges.type, given_edge(rule, probes[i]));
        curved[i] = wide ? wide_logarithm(straight[i]) : (double)narrow_logarithm((float)straight[i]);
    }
    const double straight_lean =
        fabs((straight[MIDDLE] - straight[LOW]) / (straight[HIGH] - straight[LOW]) - 0.5);
    const double curved_lean = fabs((curved[MIDDLE] - curved[LOW]) / (curved[HIGH] - curved[LOW]) - 0.5);
    const bool logarithmic = !(straight_lean <= 0.25 || straight_lean <= curved_lean);

    double at[PROBES];
    for (int i = 0; i < PROBES; i++)
        at[i] = logarithmic ? curved[i] : straight[i];
    const double near = (at[HIGH] - at[LOW]) * (rule->bins > 64 ? 0.25 : 4);
    const double first = at[LOW] - at[OUTER_LOW] < near ? at[OUTER_LOW] : at[LOW];
    const double last = at[OUTER_HIGH] - at[HIGH] < near ? at[OUTER_HIGH] : at[HIGH];
    double scale = ((double)cells - 3) / (last - first);
    double offset = 1.5 - first * scale;
    const double largest = wide ? 0x1p1023 : 0x1p127;
    if (!(scale > 1 / largest && scale < largest && fabs(offset) < largest))
        scale = offset = 0;
    const bin_line line = {scale,         offset,    offset, (float)scale, (float)offset,
                           (float)offset, cells - 1, wide,   logarithmic,  {0}};
    return line;
}

/* ---- The search ---- */

NUMERIC uint64_t threshold_at(const bin_finder *finder, gpucore_type key, uint32_t i)
{
    if (!finder->thresholds)
        return (uint64_t)bin_threshold(&finder->rule, i);
    uint32_t *const narrow = (uint32_t *)finder->thresholds + i;
    uint64_t *const wide = (uint64_t *)finder->thresholds + i;
#ifdef __cplusplus /* a kernel */
    return element_rank(key, type_size(key) == 4 ? *narrow : *wide);
#else
    /* Threads that find one threshold at once store the same value. */
    uint64_t threshold = type_size(key) == 4 ? __atomic_load_n(narrow, __ATOMIC_RELAXED)
                                             : __atomic_load_n(wide, __ATOMIC_RELAXED);
    if (__builtin_expect(threshold == type_all_bits(key), 0)) {
        threshold = (uint64_t)bin_threshold(&finder->rule, i);
        if (type_size(key) == 4)
            __atomic_store_n(narrow, (uint32_t)threshold, __ATOMIC_RELAXED);
        else
            __atomic_store_n(wide, threshold, __ATOMIC_RELAXED);
    }
    return threshold;
#endif
}

/* The index of the threshold that halves an open bracket. */
NUMERIC uint32_t bracket_middle(bin_bracket bracket)
{
    return (bracket.low + bracket.high) / 2;
}

NUMERIC bin_bracket bracket_halved(bin_bracket bracket, bool reaches_middle)
{
    const uint32_t middle = bracket_middle(bracket);
    const bin_bracket half = {reaches_middle ? middle + 1 : bracket.low,
                              reaches_middle ? bracket.high : middle};
    return half;
}

NUMERIC uint32_t bracket_search(const bin_finder *finder, gpucore_type key, uint64_t bits,
                                bin_bracket bracket)
{
    if (element_is_nan(key, bits))
        return finder->rule.bins + 2;
    const uint64_t rank = element_rank(key, bits);
    while (bracket.low < bracket.high)
        bracket = bracket_halved(bracket, rank >= threshold_at(finder, key, bracket_middle(bracket)));
    return bracket.low;
}

/* The slot of an element of the rule's type. */
NUMERIC uint32_t bin_slot(const bin_finder *finder, gpucore_type type, uint64_t element)
{
    const gpucore_type key = key_type_of(type);
    const uint64_t bits = key_of(type, element);
    if (finder->rule.kind == BINS_INTEGER)
        return integer_slot(key, bits, finder->rule.bins);
    if (finder->rule.kind == BINS_EVEN)
        return bracket_search(finder, key, bits, even_bracket(&finder->line, finder->line.wide, key, bits));
    const uint32_t cell = guide_cell(&finder->line, key, bits);
    const bin_bracket bracket = {finder->guide[cell], finder->guide[cell + 1]};
    return bracket_search(finder, key, bits, bracket);
}

#endif
