/* element_convert() on whole vectors. */
#include "cpu/kernels/map_loops.h"

/* NaN becomes 0, and the rest is held to the range of the integer type `to`, of 32 bits or fewer. */
SIMD simd_u8 float_to_narrow_integer(gpucore_type to, gpucore_type from, simd_u8 value)
{
    value &= lanes_equal(from, value, value);
    /* Adding 1.5 times the power of two whose last place is 1 leaves the nearest integer in the low bits. */
    if (from == GPUCORE_F32) {
        const simd_f32 raised = simd_max_f32((simd_f32)value, (simd_f32){0} + (float)integer_smallest(to));
        value = (simd_u8)(simd_min_f32(raised, (simd_f32){0} + (float)integer_largest(to)) + 0x1.8p23F);
    } else {
        const simd_f64 raised = simd_max_f64((simd_f64)value, (simd_f64){0} + (double)integer_smallest(to));
        value = (simd_u8)(simd_min_f64(raised, (simd_f64){0} + (double)integer_largest(to)) + 0x1.8p52);
    }
    return lanes_truncate(type_size(to), type_size(from), value);
}

SIMD simd_f64 magnitude_of(simd_f64 value)
{
    return (simd_f64)((simd_u64)value & INT64_MAX);
}

SIMD simd_u8 f64_to_wide_integer(gpucore_type to, simd_f64 value)
{
    const simd_u8 too_large = (simd_u8)(value >= (double)integer_largest(to));
    const simd_u8 usable = lanes_equal(GPUCORE_F64, (simd_u8)value, (simd_u8)value) & ~too_large;
    value = simd_max_f64((simd_f64)((simd_u8)value & usable), (simd_f64){0} + (double)integer_smallest(to));
    const simd_u64 shift = ((simd_u64)value & ~(uint64_t)INT64_MAX) | f64_bits(0x1p52);
    const simd_f64 small_shift = (simd_f64)(shift & (simd_u64)(magnitude_of(value) < 0x1p52));
    const simd_f64 whole = value + small_shift - small_shift;
    const simd_u8 converted = to == GPUCORE_I64 ? (simd_u8) __builtin_convertvector(whole, simd_i64)
                                                : (simd_u8) __builtin_convertvector(whole, simd_u64);
    return converted | (too_large & lanes_splat(8, integer_largest(to)));
}

SIMD simd_f32 integer_to_f32(gpucore_type from, simd_u32 bits, bool to_odd)
{
    const bool is_signed = from == GPUCORE_I32;
    if (to_odd) {
        const simd_u32 beyond = is_signed ? (bits + (1U << 24)) >> 25 : bits >> 24;
        const simd_u32 low = (simd_u32)(beyond != 0) & 0xff;
        bits = (bits | ((bits & low) + low)) & ~low;
    }
    return is_signed ? __builtin_convertvector((simd_i32)bits, simd_f32)
                     : __builtin_convertvector(bits, simd_f32);
}

SIMD simd_u8 f64_to_odd_singles(simd_f64 value)
{
    const simd_u64 bits = (simd_u64)value;
    return lanes_f64_to_f32((simd_f64)((bits | ((bits & BELOW_HALVES) + BELOW_HALVES)) & ~BELOW_HALVES));
}

SIMD simd_u8 from_f32(gpucore_type to, simd_u8 value)
{
    if (!type_is_float(to))
        return float_to_narrow_integer(to, GPUCORE_F32, value);
    value = lanes_canonical(GPUCORE_F32, value);
    return to == GPUCORE_F32 ? value : lanes_f32_to_half(to, (simd_f32)value);
}

SIMD simd_u8 from_f64(gpucore_type to, simd_f64 value)
{
    if (to == GPUCORE_F64)
        return lanes_canonical(to, (simd_u8)value);
    if (type_is_float(to))
        return from_f32(to, to == GPUCORE_F32 ? lanes_f64_to_f32(value) : f64_to_odd_singles(value));
    return type_size(to) == 8 ? f64_to_wide_integer(to, value)
                              : float_to_narrow_integer(to, GPUCORE_F64, (simd_u8)value);
}

SIMD simd_u8 between_integers(gpucore_type to, gpucore_type from, simd_u8 value)
{
    if (integer_smallest(from) < integer_smallest(to)) {
        const simd_u8 smallest = lanes_splat(type_size(from), (uint64_t)integer_smallest(to));
        value = simd_select(lanes_less(from, value, smallest), smallest, value);
    }
    if (integer_largest(from) > integer_largest(to)) {
        const simd_u8 largest = lanes_splat(type_size(from), integer_largest(to));
        value = simd_select(lanes_less(from, largest, value), largest, value);
    }
    return lanes_truncate(type_size(to), type_size(from), lanes_extend(type_size(to), from, value));
}

SIMD simd_u8 converted(gpucore_type to, gpucore_type from, simd_u8 value)
{
    if (!type_is_float(to) && !type_is_float(from))
        return between_integers(to, from, value);
    if (from == GPUCORE_F64)
        return from_f64(to, (simd_f64)value);
    if (type_size(from) == 8) {
        const simd_u64 bits = (simd_u64)value;
        return from_f64(to,
                        lanes_long_to_f64(from, to == GPUCORE_F64 ? bits : lanes_long_to_odd(from, bits)));
    }
    const bool through_f32 = conversion_lanes(to, from) == LANES_32;
    if (from == GPUCORE_I32 || from == GPUCORE_U32)
        return through_f32 ? from_f32(to, (simd_u8)integer_to_f32(from, (simd_u32)value, to != GPUCORE_F32))
                           : (simd_u8)lanes_to_f64(from, value);
    const simd_u8 singles = from == GPUCORE_F32 ? value : (simd_u8)lanes_to_f32(from, value);
    return through_f32 ? from_f32(to, singles) : from_f64(to, lanes_to_f64(GPUCORE_F32, singles));
}

SIMD void loop(map_turns turns, gpucore_type to, gpucore_type from)
{
    const size_t lanes = conversion_lanes(to, from);
    size_t i = 0;
    /* Two vectors of doubles fill one of the floats that are then rounded. */
    for (; from == GPUCORE_F64 && type_is_float(to) && type_size(to) == 2 && i + 2 <= turns.count; i += 2) {
        const simd_u8 first = f64_to_odd_singles((simd_f64)load_turn(&turns, 0, i, SIMD_BYTES));
        const simd_u8 second = f64_to_odd_singles((simd_f64)load_turn(&turns, 0, i + 1, SIMD_BYTES));
        store_turn(&turns, i / 2, from_f32(to, lanes_join_low_halves(first, second)), SIMD_BYTES / 2);
    }
    for (; i < turns.count; i++) {
        const simd_u8 value = load_turn(&turns, 0, i, lanes * type_size(from));
        store_turn(&turns, i, to == from ? value : converted(to, from, value), lanes * type_size(to));
    }
}

SIMD void loop_from(const map_turns *turns, gpucore_type from, gpucore_type to)
{
    switch (from) {
        EVERY_TYPE_CASE(loop, *turns, to);
    default:
        break;
    }
}

void ISA_SYMBOL(gpucore_map_convert)(gpucore_type to, gpucore_type from, const map_turns *turns)
{
    switch (to) {
        EVERY_TYPE_CASE(loop_from, turns, from);
    default:
        break;
    }
}
