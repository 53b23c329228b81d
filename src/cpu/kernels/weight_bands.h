/* Adding weights to the bands of a weight_tile, LANES_32 at a time. */
#ifndef GPUCORE_CPU_KERNELS_WEIGHT_BANDS_H
#define GPUCORE_CPU_KERNELS_WEIGHT_BANDS_H

#include "cpu/kernels/readings.h"

typedef int64_t word_pair __attribute__((vector_size(16), aligned(8), may_alias));

/* What a vector of weights adds, and to which cells of the tally. */
typedef struct band_terms {
    simd_u32 places;
    simd_i64 amounts[4];
} band_terms;

/* The first LANES_64 lanes, or the second. */
SIMD simd_i64 widened_half(simd_i32 lanes, size_t half)
{
#if SIMD_BYTES == 64
    return (simd_i64)_mm512_cvtepi32_epi64(half ? _mm512_extracti64x4_epi64((__m512i)lanes, 1)
                                                : _mm512_castsi512_si256((__m512i)lanes));
#elif SIMD_BYTES == 32
    return (simd_i64)_mm256_cvtepi32_epi64(half ? _mm256_extracti128_si256((__m256i)lanes, 1)
                                                : _mm256_castsi256_si128((__m256i)lanes));
#else
    return half ? vmovl_high_s32(lanes) : vmovl_s32(vget_low_s32(lanes));
#endif
}

/* The even lanes of two vectors in turn, or the odd ones. */
SIMD simd_i64 paired(simd_i64 first, simd_i64 second, bool odd)
{
#ifdef NATIVE
    return (simd_i64)(odd ? NATIVE(unpackhi_epi64)((simd_native)first, (simd_native)second)
                          : NATIVE(unpacklo_epi64)((simd_native)first, (simd_native)second));
#else
    return odd ? vzip2q_s64(first, second) : vzip1q_s64(first, second);
#endif
}

/* `kept` is clear where a weight adds nothing, and `outside` set where it adds 1. */
SIMD void cut_short_weights(gpucore_type key, simd_i32 bits, simd_i32 scales, simd_i32 shifts, simd_i32 kept,
                            simd_i32 outside, band_terms *terms)
{
    if (key == GPUCORE_F32) {
        const simd_i32 signs = bits >> 31;
        bits = (((bits & INT32_MAX) - ((scales - 1) << 23)) ^ signs) - signs;
    }
    bits = (bits & kept) - outside;
    for (size_t half = 0; half < 2; half++) {
        const simd_u64 amounts = (simd_u64)widened_half(bits, half);
        terms->amounts[half] =
            (simd_i64)(key == GPUCORE_F32   ? amounts << (simd_u64)widened_half(shifts & kept, half)
                       : key == GPUCORE_U32 ? amounts & UINT32_MAX
                                            : amounts);
    }
}

SIMD void cut_long_weights(gpucore_type key, simd_keys weights, simd_i32 scales, simd_i32 shifts,
                           simd_i32 kept, simd_i32 outside, band_terms *terms)
{
    for (size_t half = 0; half < 2; half++) {
        simd_i64 whole = (simd_i64)weights.parts[half];
        simd_i64 shift = {0};
        if (key == GPUCORE_F64) {
            const simd_i64 signs = whole >> 63;
            whole = (((whole & INT64_MAX) - (widened_half(scales - 1, half) << 52)) ^ signs) - signs;
            shift = widened_half(shifts & kept, half);
        }
        whole = (whole & widened_half(kept, half)) - widened_half(outside, half);
        const simd_i64 low =
            (simd_i64)((simd_u64)whole << (simd_u64)shift) & (((int64_t)1 << LONG_BAND_SPLIT) - 1);
        const simd_i64 high = key == GPUCORE_U64 ? (simd_i64)((simd_u64)whole >> LONG_BAND_SPLIT)
                                                 : whole >> (LONG_BAND_SPLIT - shift);
        terms->amounts[2 * half] = paired(low, high, false);
        terms->amounts[2 * half + 1] = paired(low, high, true);
    }
}

/* Returns the lanes that are not finite. */
SIMD simd_i32 cut_weights(gpucore_type type, const weight_tile *tile, size_t first, band_terms *terms)
{
    const gpucore_type key = key_type_of(type);
    const bool is_long = type_size(key) == 8;
    const simd_keys weights = stream_keys(type, tile->weights + first * type_size(type), tile->ahead);
    const simd_u32 slots = (simd_u32)simd_load(tile->slots + first);
    const simd_i32 outside = slots - 1 >= tile->bins;
    simd_i32 scales = {0};
    simd_i32 specials = {0};
    simd_i32 positions = in_all_lanes(32);
    if (type_is_float(key)) {
        const simd_i32 upper = is_long ? halves_of(weights, true) : (simd_i32)weights.parts[0];
        scales = simd_max_i32((upper & INT32_MAX) >> float_fraction_bits(key) % 32, in_all_lanes(1));
        specials = scales == 2 * float_bias(key) + 1;
        positions = simd_max_i32(scales + (31 + type_lowest_exponent(key) - tile->lowest), in_all_lanes(0)) &
                    ~specials;
    }
    const simd_i32 kept = ~(outside | specials);
    if (is_long)
        cut_long_weights(key, weights, scales, positions & 31, kept, outside, terms);
    else
        cut_short_weights(key, (simd_i32)weights.parts[0], scales, positions & (SHORT_BAND_BITS - 1), kept,
                          outside, terms);
    const simd_u32 cells = (simd_u32)positions / (is_long ? 32 : SHORT_BAND_BITS) * tile->pitch + slots +
                           (simd_u32)simd_load(tile->starts + first);
    terms->places = is_long ? 2 * cells : cells;
    return specials;
}

/* Terms that all go to one cell, as in sorted data, would each wait for the last one's store. */
SIMD bool add_as_one(bool is_long, int64_t *bands, const band_terms *terms)
{
    const uint32_t place = terms->places[0];
    if (__builtin_expect(terms->places[LANES_32 - 1] != place, 1) ||
        simd_any((simd_u8)(terms->places ^ place)))
        return false;
    simd_i64 totals = terms->amounts[0] + terms->amounts[1];
    if (is_long)
        totals += terms->amounts[2] + terms->amounts[3];
    word_pair pair = {0};
    for (size_t i = 0; i < LANES_64; i += 2)
        pair += (word_pair){totals[i], totals[i + 1]};
    if (is_long)
        *(word_pair *)(bands + place) += pair;
    else
        bands[place] += pair[0] + pair[1];
    return true;
}

SIMD void add_terms(bool is_long, int64_t *bands, const band_terms *terms)
{
    if (add_as_one(is_long, bands, terms))
        return;
#pragma GCC unroll 8
    for (size_t i = 0; i < LANES_32; i += 2) {
        uint64_t pair;
        memcpy(&pair, (const uint32_t *)&terms->places + i, sizeof pair);
        if (is_long) {
            const word_pair *const even =
                (const word_pair *)terms->amounts + i / LANES_64 * LANES_64 + i % LANES_64 / 2;
            *(word_pair *)(bands + (uint32_t)pair) += even[0];
            *(word_pair *)(bands + (pair >> 32)) += even[LANES_64 / 2];
        } else {
            bands[(uint32_t)pair] += ((const int64_t *)terms->amounts)[i];
            bands[pair >> 32] += ((const int64_t *)terms->amounts)[i + 1];
        }
    }
}

/* The additions trail the vectors by a few turns, so that the scalar and the vector units work at once. */
SIMD bool tally_weights_as(gpucore_type type, weight_tile tile)
{
    enum { LAG = 4 };
    band_terms waiting[LAG];
    simd_i32 specials = {0};
    const size_t turns = tile.count / LANES_32;
    for (size_t turn = 0; turn < turns + LAG; turn++) {
        band_terms *terms = &waiting[turn % LAG];
        __asm__("" : "+r"(terms)); /* or gcc works out the address again for each addition */
        if (turn >= LAG)
            add_terms(type_size(type) == 8, tile.bands, terms);
        if (turn < turns)
            specials |= cut_weights(type, &tile, turn * LANES_32, terms);
    }
    return !simd_any((simd_u8)specials);
}

#endif
