/* Settling open readings: the search of numeric/bins.h, for LANES_32 keys at a time. */
#ifndef GPUCORE_CPU_KERNELS_BRACKETS_H
#define GPUCORE_CPU_KERNELS_BRACKETS_H

#include "cpu/kernels/readings.h"

enum { MAX_OPEN_VECTORS = 32 };

typedef struct simd_bracket {
    simd_i32 low, high;
} simd_bracket;

/* Vectors of elements that have open readings, and were set aside. Settling turns the readings into slots. */
typedef struct open_vectors {
    simd_i32 readings[MAX_OPEN_VECTORS];
    simd_keys keys[MAX_OPEN_VECTORS];
    uint32_t firsts[MAX_OPEN_VECTORS]; /* their elements' indices */
    size_t count;
} open_vectors;

/* False if there is no room. */
SIMD bool set_aside(open_vectors *open, gpucore_type key, simd_keys keys, simd_i32 readings, size_t first)
{
    if (open->count == MAX_OPEN_VECTORS)
        return false;
    open->readings[open->count] = readings;
    for (size_t part = 0; part < type_size(key) / 4; part++)
        open->keys[open->count].parts[part] = keys.parts[part];
    open->firsts[open->count++] = (uint32_t)first;
    return true;
}

/* Ranks in halves of 32 bits. Those of 32-bit keys have the upper alone. */
typedef struct simd_ranks {
    simd_u32 upper, lower;
} simd_ranks;

SIMD simd_ranks ranks_of(gpucore_type key, simd_keys keys)
{
    const bool is_long = type_size(key) == 8;
    const simd_i32 upper = is_long ? halves_of(keys, true) : (simd_i32)keys.parts[0];
    const simd_i32 lower = is_long ? halves_of(keys, false) : (simd_i32){0};
    if (type_is_float(key))
        return (simd_ranks){(simd_u32)(signed_ranks(upper) ^ INT32_MIN), (simd_u32)(lower ^ (upper >> 31))};
    return (simd_ranks){(simd_u32)(upper ^ (type_is_signed_integer(key) ? INT32_MIN : 0)), (simd_u32)lower};
}

SIMD simd_i32 ranks_reach(gpucore_type key, simd_ranks ranks, simd_ranks thresholds)
{
    if (type_size(key) == 4)
        return ranks.upper >= thresholds.upper;
    return (ranks.upper > thresholds.upper) |
           ((ranks.upper == thresholds.upper) & (ranks.lower >= thresholds.lower));
}

SIMD simd_ranks gather_thresholds(const void *table, gpucore_type key, simd_i32 indices)
{
    if (type_size(key) == 4)
        return (simd_ranks){(simd_u32)gather_32(table, indices), {0}};
    uint64_t words[LANES_32];
    for (size_t i = 0; i < LANES_32; i++)
        words[i] = __atomic_load_n((const uint64_t *)table + indices[i], __ATOMIC_RELAXED);
    return ranks_of(GPUCORE_U64, load_keys(GPUCORE_U64, (const char *)words));
}

/* Those of NaNs are closed. */
SIMD simd_bracket brackets_of(const slot_ruler *ruler, gpucore_type key, simd_keys keys, simd_i32 readings)
{
    const bin_finder *const finder = &ruler->finder;
    const simd_i32 zero = {0};
    const simd_i32 numbers = are_numbers(key, keys);
    const simd_i32 high = readings >> ruler->shift;
    const simd_i32 spreads = (fractions_of(ruler, readings) < ruler->window) & ruler->spread;
    simd_bracket widest = {zero, in_all_lanes((int32_t)finder->line.limit)};
    if (finder->rule.kind == BINS_GIVEN &&
        lanes_below(readings | ~numbers, zero + 1) & lanes_below(numbers, zero)) {
        const simd_i32 cells = guide_places(ruler, key, keys) >> (ruler->shift - 1);
        widest = (simd_bracket){gather_32(finder->guide, cells), gather_32(finder->guide + 1, cells)};
    }
    const simd_i32 low = choose(readings > 0, simd_max_i32(high - spreads, zero), widest.low);
    return (simd_bracket){choose(numbers, low, in_all_lanes((int32_t)finder->rule.bins + 2)),
                          choose(readings > 0, high, widest.high) & numbers};
}

/* Halves the open brackets, and returns the lanes that it can halve again. It leaves alone those whose
 * threshold may be yet to be found. */
SIMD unsigned halve(const void *table, gpucore_type key, simd_keys keys, simd_bracket *brackets)
{
    const simd_i32 middle = (brackets->low + brackets->high) >> 1 & (brackets->low < brackets->high);
    const simd_ranks thresholds = gather_thresholds(table, key, middle);
    const simd_i32 halved = (brackets->low < brackets->high) & (thresholds.upper != UINT32_MAX);
    const simd_i32 reaches = ranks_reach(key, ranks_of(key, keys), thresholds);
    *brackets = (simd_bracket){choose(halved & reaches, middle + 1, brackets->low),
                               choose(halved & ~reaches, middle, brackets->high)};
    return lanes_below(brackets->low, brackets->high & halved);
}

/* An even edge that opens a reading twice running takes the hinge. */
SIMD void follow_crowd(slot_search *search, int32_t slot)
{
    const slot_ruler *const ruler = search->ruler;
    if (ruler->finder.rule.kind != BINS_EVEN || ruler->spread > 1 || ruler->hinged_slot || slot <= 0)
        return;
    if (slot == search->last_open_slot)
        search->hinge = hinge_at(ruler, (uint32_t)slot);
    search->last_open_slot = slot;
}

SIMD void settle_lanes(const bin_finder *finder, gpucore_type key, const simd_keys *keys, unsigned lanes,
                       simd_i32 *slots)
{
    for (; lanes; lanes &= lanes - 1) {
        const size_t lane = (size_t)__builtin_ctz(lanes);
        const uint64_t bits = element_load(key, (const char *)keys + lane * type_size(key));
        (*slots)[lane] = (int32_t)bin_slot(finder, key, bits);
    }
}

/* A lane or two are settled alone. Other vectors take turns at the table, so that their gathers overlap. */
SIMD void settle_as(slot_search *search, gpucore_type key, open_vectors *open)
{
    const slot_ruler *const ruler = search->ruler;
    simd_bracket brackets[MAX_OPEN_VECTORS];
    uint32_t searched = 0; /* a bit for each vector */
    for (size_t v = 0; v < open->count; v++) {
        const simd_i32 readings = open->readings[v];
        const unsigned lanes = open_lanes(ruler, readings);
        open->readings[v] = readings >> ruler->shift;
        if (v + 2 >= open->count)
            follow_crowd(search, open->readings[v][__builtin_ctz(lanes)]);
        if (__builtin_popcount(lanes) <= LANES_32 / 8 || !ruler->finder.thresholds) {
            settle_lanes(&ruler->finder, key, &open->keys[v], lanes, &open->readings[v]);
        } else {
            brackets[v] = brackets_of(ruler, key, open->keys[v], readings);
            searched |= 1U << v;
        }
    }
    for (uint32_t left = searched; left;) {
        for (uint32_t turns = left; turns; turns &= turns - 1) {
            const int v = __builtin_ctz(turns);
            left ^= (uint32_t)!halve(ruler->finder.thresholds, key, open->keys[v], &brackets[v]) << v;
        }
    }
    for (; searched; searched &= searched - 1) {
        const int v = __builtin_ctz(searched);
        open->readings[v] = brackets[v].low;
        settle_lanes(&ruler->finder, key, &open->keys[v], lanes_below(brackets[v].low, brackets[v].high),
                     &open->readings[v]);
    }
}

#endif
