/* The readings of a slot_ruler, for LANES_32 elements at a time. */
#ifndef GPUCORE_CPU_KERNELS_READINGS_H
#define GPUCORE_CPU_KERNELS_READINGS_H

#include <float.h>

#include "cpu/kernels/histogram.h"
#include "cpu/kernels/lanes_widths.h"

typedef int32_t half_i32 __attribute__((vector_size(SIMD_BYTES / 2)));

/* Keys of 32 bits fill the first part alone. */
typedef struct simd_keys {
    simd_u8 parts[2];
} simd_keys;

/* ---- Lanes ---- */

SIMD simd_i32 in_all_lanes(int32_t value)
{
    return (simd_i32){0} + value;
}

SIMD simd_i32 choose(simd_i32 mask, simd_i32 yes, simd_i32 no)
{
    return (simd_i32)simd_select((simd_u8)mask, (simd_u8)yes, (simd_u8)no);
}

/* A bit for each lane of `a` that is below that of `b`. */
SIMD unsigned lanes_below(simd_i32 a, simd_i32 b)
{
#if SIMD_BYTES == 64
    return _mm512_cmplt_epi32_mask((__m512i)a, (__m512i)b);
#elif SIMD_BYTES == 32
    return (unsigned)_mm256_movemask_ps((__m256)(a < b));
#else
    return (unsigned)vaddvq_s32((a < b) & (simd_i32){1, 2, 4, 8});
#endif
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

/* The upper or the lower halves of the 64-bit words of two vectors. */
SIMD simd_i32 halves_of(simd_keys words, bool upper)
{
#if SIMD_BYTES == 64
    const simd_i32 evens = {0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30};
    return (simd_i32)_mm512_permutex2var_epi32((__m512i)words.parts[0], (__m512i)(evens + (int32_t)upper),
                                               (__m512i)words.parts[1]);
#elif SIMD_BYTES == 32
    const __m256 first = (__m256)words.parts[0], second = (__m256)words.parts[1];
    const __m256 pairs =
        upper ? _mm256_shuffle_ps(first, second, 0xdd) : _mm256_shuffle_ps(first, second, 0x88);
    return (simd_i32)_mm256_permute4x64_epi64((__m256i)pairs, 0xd8);
#else
    return joined(__builtin_convertvector((simd_u64)words.parts[0] >> (upper ? 32 : 0), half_i32),
                  __builtin_convertvector((simd_u64)words.parts[1] >> (upper ? 32 : 0), half_i32));
#endif
}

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

/* ---- Keys ---- */

SIMD simd_keys load_keys(gpucore_type type, const char *elements)
{
    if (type_size(type) == 8)
        return (simd_keys){{simd_load(elements), simd_load(elements + SIMD_BYTES)}};
    if (type_size(type) == 4)
        return (simd_keys){{simd_load_once(elements)}};
    if (type == GPUCORE_F16)
        return (simd_keys){{(simd_u8)simd_load_f16_as_f32(elements)}};
    const simd_u8 narrow = lanes_load_low(elements, LANES_32 * type_size(type));
    return (simd_keys){
        {type == GPUCORE_BF16 ? (simd_u8)lanes_to_f32(type, narrow) : lanes_extend(4, type, narrow)}};
}

/* For the elements of an input, whose later ones this asks for. */
SIMD simd_keys stream_keys(gpucore_type type, const char *elements, uintptr_t ahead)
{
    for (size_t offset = 0; offset < LANES_32 * type_size(type); offset += CACHE_LINE_BYTES)
        __builtin_prefetch((const char *)((uintptr_t)elements + offset + ahead));
    return load_keys(type, elements);
}

SIMD simd_f32 keys_to_f32(gpucore_type key, simd_keys keys)
{
    if (key == GPUCORE_F32)
        return (simd_f32)keys.parts[0];
    return key == GPUCORE_I32 ? __builtin_convertvector((simd_i32)keys.parts[0], simd_f32)
                              : __builtin_convertvector((simd_u32)keys.parts[0], simd_f32);
}

/* The first LANES_64 of them, or the second. */
SIMD simd_f64 keys_to_f64(gpucore_type key, simd_keys keys, size_t half)
{
    const char *const bits = (const char *)keys.parts + half * LANES_64 * type_size(key);
    if (key == GPUCORE_F32)
        return simd_load_f32_as_f64(bits);
    if (key == GPUCORE_F64)
        return (simd_f64)keys.parts[half];
    return type_size(key) == 8 ? lanes_long_to_f64(key, (simd_u64)keys.parts[half])
                               : lanes_to_f64(key, lanes_load_low(bits, SIMD_BYTES / 2));
}

/* Of one part. A NaN reaches nothing. */
SIMD simd_u8 part_reaches(gpucore_type key, simd_u8 part, uint64_t threshold)
{
    const simd_u32 narrow = (simd_u32){0} + (uint32_t)threshold;
    const simd_u64 wide = (simd_u64){0} + threshold;
    switch (key) {
    case GPUCORE_I32:
        return (simd_u8)((simd_i32)part >= (simd_i32)narrow);
    case GPUCORE_U32:
        return (simd_u8)((simd_u32)part >= narrow);
    case GPUCORE_F32:
        return (simd_u8)((simd_f32)part >= (simd_f32)narrow);
    case GPUCORE_I64:
        return (simd_u8)((simd_i64)part >= (simd_i64)wide);
    case GPUCORE_U64:
        return (simd_u8)((simd_u64)part >= wide);
    default:
        return (simd_u8)((simd_f64)part >= (simd_f64)wide);
    }
}

SIMD simd_i32 keys_reach(gpucore_type key, simd_keys keys, uint64_t threshold)
{
    const simd_u8 first = part_reaches(key, keys.parts[0], threshold);
    if (type_size(key) == 4)
        return (simd_i32)first;
    return halves_of((simd_keys){{first, part_reaches(key, keys.parts[1], threshold)}}, false);
}

SIMD simd_i32 are_numbers(gpucore_type key, simd_keys keys)
{
    return type_is_float(key) ? keys_reach(key, keys, float_infinity(key) | type_sign_bit(key))
                              : in_all_lanes(-1);
}

SIMD simd_i32 signed_ranks(simd_i32 bits)
{
    return bits ^ (simd_i32)((simd_u32)(bits >> 31) >> 1);
}

/* ---- Places. The order of the operands keeps a NaN, which converts to 0 or less. ---- */

SIMD simd_i32 narrow_places(const slot_ruler *ruler, simd_f32 values)
{
    const simd_f32 zero = {0};
    const bin_line *const line = &ruler->line;
    const simd_f32 places = simd_fma_f32(values, line->narrow_scale - zero, line->narrow_low_offset - zero);
    const simd_f32 held =
        simd_max_f32((float)ruler->least - zero, simd_min_f32((float)line->limit - zero, places));
#ifdef NATIVE
    return (simd_i32)NATIVE(cvttps_epi32)(held);
#else
    return vcvtq_s32_f32(held);
#endif
}

SIMD half_i32 wide_places(const slot_ruler *ruler, simd_f64 values)
{
    const simd_f64 zero = {0};
    const bin_line *const line = &ruler->line;
    const simd_f64 places = simd_fma_f64(values, line->scale - zero, line->low_offset - zero);
    const simd_f64 held =
        simd_max_f64((double)ruler->least - zero, simd_min_f64((double)line->limit - zero, places));
#ifdef NATIVE
    return (half_i32)NATIVE(cvttpd_epi32)(held);
#else
    return vmovn_s64(vcvtq_s64_f64(held));
#endif
}

/* The last edge belongs to the bin below it. */
SIMD simd_f32 off_the_top(const slot_ruler *ruler, simd_f32 values)
{
    return (simd_f32)choose(values == ruler->top, (simd_i32)(ruler->below_top - (simd_f32){0}),
                            (simd_i32)values);
}

/* Adding FLT_MIN keeps zeros from becoming slow subnormals. */
SIMD simd_i32 midpoint_places(const slot_ruler *ruler, simd_f32 values)
{
    const simd_f32 zero = {0};
    const simd_i32 bits = (simd_i32)simd_min_f32(FLT_MAX - zero, off_the_top(ruler, values) + FLT_MIN);
    const simd_keys nearer_zero = {{(simd_u8)((simd_u32)bits + (simd_u32)(bits >> 31))}};
    half_i32 places[2];
    for (size_t half = 0; half < 2; half++)
        places[half] =
            wide_places(ruler, (simd_f64)((simd_u64)keys_to_f64(GPUCORE_F32, nearer_zero, half) | 1U << 28));
    return joined(places[0], places[1]);
}

SIMD half_i32 wide_guide_places(const slot_ruler *ruler, simd_f64 values)
{
    if (ruler->line.logarithmic) {
        const half_i32 upper = __builtin_convertvector((simd_u64)values >> 32, half_i32);
        values = __builtin_convertvector(upper ^ ((upper >> 31) & INT32_MAX), simd_f64);
    }
    return wide_places(ruler, values);
}

SIMD simd_i32 guide_places(const slot_ruler *ruler, gpucore_type key, simd_keys keys)
{
    simd_i32 places;
    if (type_size(key) == 8) {
        places = joined(wide_guide_places(ruler, keys_to_f64(key, keys, 0)),
                        wide_guide_places(ruler, keys_to_f64(key, keys, 1)));
    } else {
        const simd_f32 values = keys_to_f32(key, keys);
        places = narrow_places(ruler, ruler->line.logarithmic
                                          ? __builtin_convertvector(signed_ranks((simd_i32)values), simd_f32)
                                          : values);
    }
    return type_is_float(key) ? (simd_i32)simd_max_i32(places, in_all_lanes(0)) : places;
}

/* ---- Readings ---- */

SIMD simd_i32 even_readings(const slot_ruler *ruler, bool wide, slot_hinge hinge, gpucore_type key,
                            simd_keys keys)
{
    const simd_i32 places = !wide                ? narrow_places(ruler, keys_to_f32(key, keys))
                            : key == GPUCORE_F32 ? midpoint_places(ruler, keys_to_f32(key, keys))
                                                 : joined(wide_places(ruler, keys_to_f64(key, keys, 0)),
                                                          wide_places(ruler, keys_to_f64(key, keys, 1)));
    const simd_i32 least_above = in_all_lanes(hinge.least_above);
    const simd_i32 if_below = simd_min_i32(places, in_all_lanes(hinge.most_below));
#if SIMD_BYTES == 64
    if (key == GPUCORE_F32) {
        const __mmask16 reach =
            _mm512_cmp_ps_mask((__m512)keys.parts[0], (__m512)in_all_lanes((int32_t)hinge.key), _CMP_GE_OQ);
        return (simd_i32)_mm512_mask_max_epi32((__m512i)if_below, reach, (__m512i)places,
                                               (__m512i)least_above);
    }
#endif
    return choose(keys_reach(key, keys, hinge.key), simd_max_i32(places, least_above), if_below);
}

SIMD simd_i32 given_readings(const slot_ruler *ruler, gpucore_type key, simd_keys keys)
{
    const simd_i32 places = guide_places(ruler, key, keys);
    const simd_u32 lifts = (simd_u32)gather_32(ruler->lifts, places >> in_all_lanes(ruler->shift - 1));
    const simd_i32 readings = (simd_i32)(lifts + 2 * (simd_u32)places);
    return simd_max_i32(readings, in_all_lanes(0)) & are_numbers(key, keys);
}

SIMD simd_i32 fractions_of(const slot_ruler *ruler, simd_i32 readings)
{
    return readings & (int32_t)((1U << ruler->shift) - 1);
}

SIMD unsigned open_lanes(const slot_ruler *ruler, simd_i32 readings)
{
    return lanes_below(fractions_of(ruler, readings), in_all_lanes(ruler->window));
}

SIMD simd_i32 integer_slots(gpucore_type key, simd_keys keys, uint32_t bins)
{
    const bool is_long = type_size(key) == 8;
    const simd_i32 upper = is_long ? halves_of(keys, true) : (simd_i32)keys.parts[0];
    const simd_u32 held = (simd_u32)(is_long ? halves_of(keys, false) | (upper != 0) : upper);
    const simd_i32 slots = (simd_i32)simd_min_u32(held, (simd_u32){0} + bins) + 1;
    return type_is_signed_integer(key) ? slots & ~(upper >> 31) : slots;
}

#endif
