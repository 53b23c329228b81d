/* The brackets and the search of numeric/bins.h, for LANES_32 keys at a time. */
#ifndef GPUCORE_CPU_KERNELS_BRACKETS_H
#define GPUCORE_CPU_KERNELS_BRACKETS_H

#include "cpu/kernels/histogram.h"
#include "cpu/kernels/simd.h"

typedef int32_t half_i32 __attribute__((vector_size(SIMD_BYTES / 2)));

typedef struct simd_bracket {
    simd_i32 low, high;
} simd_bracket;

/* ---- Keys ---- */

SIMD simd_f32 keys_to_f32(gpucore_type key, const char *keys)
{
    const simd_u8 bits = simd_load(keys);
    if (key == GPUCORE_F32)
        return (simd_f32)bits;
    return key == GPUCORE_I32 ? __builtin_convertvector((simd_i32)bits, simd_f32)
                              : __builtin_convertvector((simd_u32)bits, simd_f32);
}

/* LANES_64 of them. */
SIMD simd_f64 keys_to_f64(gpucore_type key, const char *keys)
{
    if (key == GPUCORE_F32)
        return simd_load_f32_as_f64(keys);
    if (key == GPUCORE_F64)
        return (simd_f64)simd_load(keys);
    simd_f64 values = {0};
    for (size_t i = 0; i < LANES_64; i++)
        values[i] = element_to_f64(key, element_load(key, keys + i * type_size(key)));
    return values;
}

/* ---- Places. A NaN goes to 0 at the low end of a bracket, and to the limit at the `high` one. ---- */

SIMD simd_i32 narrow_places(simd_f32 values, float scale, float offset, uint32_t limit, bool high)
{
    const simd_f32 zero = {0};
    const simd_f32 top = (float)limit - zero;
    const simd_f32 places = simd_fma_f32(values, scale - zero, offset - zero);
#ifdef NATIVE
    const simd_f32 held =
        high ? simd_max_f32(simd_min_f32(places, top), zero) : simd_min_f32(simd_max_f32(places, zero), top);
#else
    const simd_f32 held =
        high ? vmaxnmq_f32(vminnmq_f32(places, top), zero) : vminnmq_f32(vmaxnmq_f32(places, zero), top);
#endif
    return __builtin_convertvector(held, simd_i32);
}

SIMD half_i32 wide_places(simd_f64 values, double scale, double offset, uint32_t limit, bool high)
{
    const simd_f64 zero = {0};
    const simd_f64 top = (double)limit - zero;
    const simd_f64 places = simd_fma_f64(values, scale - zero, offset - zero);
#ifdef NATIVE
    const simd_f64 held =
        high ? simd_max_f64(simd_min_f64(places, top), zero) : simd_min_f64(simd_max_f64(places, zero), top);
#else
    const simd_f64 held =
        high ? vmaxnmq_f64(vminnmq_f64(places, top), zero) : vminnmq_f64(vmaxnmq_f64(places, zero), top);
#endif
    return __builtin_convertvector(held, half_i32);
}

SIMD simd_i32 joined(half_i32 first, half_i32 second)
{
#if SIMD_BYTES == 64
    return (simd_i32)_mm512_inserti64x4(_mm512_castsi256_si512((__m256i)first), (__m256i)second, 1);
#elif SIMD_BYTES == 32
    return (simd_i32)_mm256_set_m128i((__m128i)second, (__m128i)first);
#else
    return vcombine_s32(first, second);
#endif
}

SIMD simd_bracket even_brackets(const bin_line *line, bool wide, gpucore_type key, const char *keys)
{
    if (!wide) {
        const simd_f32 values = keys_to_f32(key, keys);
        return (simd_bracket){
            narrow_places(values, line->narrow_scale, line->narrow_low_offset, line->limit, false),
            narrow_places(values, line->narrow_scale, line->narrow_high_offset, line->limit, true)};
    }
    const simd_f64 first = keys_to_f64(key, keys);
    const simd_f64 second = keys_to_f64(key, keys + LANES_64 * type_size(key));
    return (simd_bracket){joined(wide_places(first, line->scale, line->low_offset, line->limit, false),
                                 wide_places(second, line->scale, line->low_offset, line->limit, false)),
                          joined(wide_places(first, line->scale, line->high_offset, line->limit, true),
                                 wide_places(second, line->scale, line->high_offset, line->limit, true))};
}

SIMD simd_i32 signed_ranks(simd_i32 bits)
{
    return bits ^ (simd_i32)((simd_u32)(bits >> 31) >> 1);
}

SIMD half_i32 wide_guide_cells(const bin_line *line, gpucore_type key, const char *keys)
{
    simd_f64 values = keys_to_f64(key, keys);
    if (line->logarithmic) {
        const half_i32 upper = __builtin_convertvector((simd_u64)values >> 32, half_i32);
        values = __builtin_convertvector(upper ^ ((upper >> 31) & INT32_MAX), simd_f64);
    }
    return wide_places(values, line->scale, line->low_offset, line->limit, false);
}

SIMD simd_i32 guide_cells_of(const bin_line *line, gpucore_type key, const char *keys)
{
    if (type_size(key) == 8)
        return joined(wide_guide_cells(line, key, keys), wide_guide_cells(line, key, keys + SIMD_BYTES));
    simd_f32 values = keys_to_f32(key, keys);
    if (line->logarithmic)
        values = __builtin_convertvector(signed_ranks((simd_i32)values), simd_f32);
    return narrow_places(values, line->narrow_scale, line->narrow_low_offset, line->limit, false);
}

/* ---- The search ---- */

SIMD simd_i32 gather_32(const uint32_t *table, simd_i32 indices)
{
#if SIMD_BYTES == 64
    /* Without optimisation gcc defines this as a macro, whose own mask draws the warning. */
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wsign-conversion"
    return (simd_i32)_mm512_i32gather_epi32((__m512i)indices, table, 4);
#pragma GCC diagnostic pop
#elif SIMD_BYTES == 32
    return (simd_i32)_mm256_i32gather_epi32((const int *)table, (__m256i)indices, 4);
#else
    for (size_t i = 0; i < LANES_32; i++)
        indices[i] = (int32_t)__atomic_load_n(table + indices[i], __ATOMIC_RELAXED);
    return indices;
#endif
}

SIMD simd_i32 choose(simd_i32 mask, simd_i32 yes, simd_i32 no)
{
    return (yes & mask) | (no & ~mask);
}

/* The upper or the lower halves of LANES_32 words of 64 bits. */
SIMD simd_i32 halves_of(const char *words, int shift)
{
    return joined(__builtin_convertvector((simd_u64)simd_load(words) >> shift, half_i32),
                  __builtin_convertvector((simd_u64)simd_load(words + SIMD_BYTES) >> shift, half_i32));
}

/* Ranks in halves of 32 bits. Those of 32-bit keys have the upper alone. */
typedef struct simd_ranks {
    simd_u32 upper, lower;
} simd_ranks;

SIMD simd_ranks ranks_of(gpucore_type key, const char *keys)
{
    const bool is_long = type_size(key) == 8;
    const simd_i32 upper = is_long ? halves_of(keys, 32) : (simd_i32)simd_load(keys);
    const simd_i32 lower = is_long ? halves_of(keys, 0) : (simd_i32){0};
    if (type_is_float(key))
        return (simd_ranks){(simd_u32)(signed_ranks(upper) ^ INT32_MIN), (simd_u32)(lower ^ (upper >> 31))};
    return (simd_ranks){(simd_u32)(upper ^ (type_is_signed_integer(key) ? INT32_MIN : 0)), (simd_u32)lower};
}

SIMD simd_ranks rank_in_all_lanes(gpucore_type key, uint64_t rank)
{
    const simd_u32 zero = {0};
    return (simd_ranks){zero + (uint32_t)(type_size(key) == 8 ? rank >> 32 : rank), zero + (uint32_t)rank};
}

SIMD simd_i32 ranks_reach(gpucore_type key, simd_ranks ranks, simd_ranks thresholds)
{
    if (type_size(key) == 4)
        return ranks.upper >= thresholds.upper;
    return (ranks.upper > thresholds.upper) |
           ((ranks.upper == thresholds.upper) & (ranks.lower >= thresholds.lower));
}

SIMD simd_i32 are_nan(gpucore_type key, const char *keys)
{
    if (key == GPUCORE_F32)
        return ((simd_i32)simd_load(keys) & INT32_MAX) > (int32_t)float_infinity(key);
    if (key != GPUCORE_F64)
        return (simd_i32){0};
    return ((halves_of(keys, 32) & INT32_MAX) | ((halves_of(keys, 0) != 0) & 1)) >
           (int32_t)(float_infinity(key) >> 32);
}

/* Halves the open brackets at threshold `middle`, which lies inside them. */
SIMD simd_bracket halved(simd_bracket brackets, simd_i32 open, simd_i32 middle, simd_i32 reaches)
{
    return (simd_bracket){choose(open & reaches, middle + 1, brackets.low),
                          choose(open & ~reaches, middle, brackets.high)};
}

/* The first lane that is set. */
SIMD size_t first_lane(simd_i32 mask)
{
#if SIMD_BYTES == 64
    return (size_t)__builtin_ctz(_mm512_movepi32_mask((__m512i)mask));
#elif SIMD_BYTES == 32
    return (size_t)__builtin_ctz((unsigned)_mm256_movemask_ps((__m256)mask));
#else
    return (size_t)__builtin_ctzll(vget_lane_u64(vreinterpret_u64_s16(vmovn_s32(mask)), 0)) / 16;
#endif
}

SIMD simd_bracket halved_at_recent(gpucore_type key, simd_bracket brackets, simd_ranks ranks,
                                   recent_threshold recent)
{
    const simd_i32 middle = (simd_i32){0} + recent.index;
    return halved(brackets, (brackets.low <= middle) & (middle < brackets.high), middle,
                  ranks_reach(key, ranks, rank_in_all_lanes(key, recent.rank)));
}

/* The same in fewer instructions, for 32-bit keys. A NaN's bracket stays as it is. */
SIMD simd_bracket narrowed_by_recent(gpucore_type key, simd_bracket brackets, const char *keys,
                                     recent_threshold recent)
{
    const simd_u32 bits = (simd_u32)simd_load(keys);
    const simd_u32 threshold = (simd_u32){0} + (uint32_t)element_from_rank(key, recent.rank);
    const simd_i32 reaches = key == GPUCORE_F32   ? (simd_f32)bits >= (simd_f32)threshold
                             : key == GPUCORE_I32 ? (simd_i32)bits >= (simd_i32)threshold
                                                  : bits >= threshold;
    const simd_i32 falls_short = key == GPUCORE_F32 ? (simd_f32)bits < (simd_f32)threshold : ~reaches;
    return (simd_bracket){
        simd_max_i32(brackets.low, reaches & (recent.index + 1)),
        (simd_i32)simd_min_u32((simd_u32)brackets.high, (simd_u32)(~falls_short | recent.index))};
}

SIMD simd_ranks gather_thresholds(const void *table, gpucore_type key, simd_i32 indices)
{
    if (type_size(key) == 4)
        return (simd_ranks){(simd_u32)gather_32(table, indices), {0}};
    uint64_t words[LANES_32];
    for (size_t i = 0; i < LANES_32; i++)
        words[i] = __atomic_load_n((const uint64_t *)table + indices[i], __ATOMIC_RELAXED);
    return ranks_of(GPUCORE_U64, (const char *)words);
}

/* Leaves alone the brackets whose thresholds may be yet to be found, and tells whether there were any. */
SIMD bool halve_by_table(const void *table, gpucore_type key, simd_bracket *brackets, simd_ranks ranks)
{
    const simd_i32 open = brackets->low < brackets->high;
    const simd_i32 middle = (brackets->low + brackets->high) >> 1 & open;
    const simd_ranks thresholds = gather_thresholds(table, key, middle);
    const simd_i32 known = thresholds.upper != UINT32_MAX;
    *brackets = halved(*brackets, open & known, middle, ranks_reach(key, ranks, thresholds));
    return simd_any((simd_u8)(open & ~known));
}

SIMD bool any_open(simd_bracket brackets)
{
#if SIMD_BYTES == 64
    return _mm512_cmplt_epi32_mask((__m512i)brackets.low, (__m512i)brackets.high) != 0;
#else
    return simd_any((simd_u8)(brackets.low < brackets.high));
#endif
}

/* Halves the first open bracket, and any others that hold its middle. */
SIMD simd_bracket halved_at_first(const bin_finder *finder, gpucore_type key, simd_bracket brackets,
                                  simd_ranks ranks, recent_threshold *recent)
{
    const uint32_t index =
        (uint32_t)(brackets.low + brackets.high)[first_lane(brackets.low < brackets.high)] / 2;
    *recent = (recent_threshold){(int32_t)index, threshold_at(finder, key, index)};
    return halved_at_recent(key, brackets, ranks, *recent);
}

SIMD simd_i32 closed(const bin_finder *finder, bin_kind kind, gpucore_type key, const char *keys,
                     simd_bracket brackets, recent_threshold *recent)
{
    const simd_ranks ranks = ranks_of(key, keys);
    brackets.low = choose(are_nan(key, keys), (simd_i32){0} + (int32_t)finder->rule.bins + 2, brackets.low);
    if (kind == BINS_EVEN && type_size(key) == 8)
        brackets = halved_at_recent(key, brackets, ranks, *recent);
    for (bool goes_alone = kind == BINS_EVEN; any_open(brackets); goes_alone = false) {
        if (goes_alone || !finder->thresholds || halve_by_table(finder->thresholds, key, &brackets, ranks))
            brackets = halved_at_first(finder, key, brackets, ranks, recent);
    }
    return brackets.low;
}

#endif
