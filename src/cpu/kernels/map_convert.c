/* element_convert() on whole vectors. The 132 pairs of types share these few steps, through f32 and f64. */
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
    const simd_u8 usable = (simd_u8)(value == value) & ~too_large;
    value = simd_max_f64((simd_f64)((simd_u8)value & usable), (simd_f64){0} + (double)integer_smallest(to));
    const simd_u64 shift = ((simd_u64)value & ~(uint64_t)INT64_MAX) | f64_bits(0x1p52);
    const simd_f64 small_shift = (simd_f64)(shift & (simd_u64)(magnitude_of(value) < 0x1p52));
    const simd_f64 whole = value + small_shift - small_shift;
    const simd_u8 converted = to == GPUCORE_I64 ? (simd_u8) __builtin_convertvector(whole, simd_i64)
                                                : (simd_u8) __builtin_convertvector(whole, simd_u64);
    return converted | (too_large & lanes_splat(8, integer_largest(to)));
}

/* Each half becomes an exact double, and their sum rounds once. */
SIMD simd_f64 wide_integer_to_f64(gpucore_type from, simd_u64 bits, bool to_odd)
{
    const bool is_signed = from == GPUCORE_I64;
    if (to_odd) {
        const simd_u64 beyond = is_signed ? (bits + ((uint64_t)1 << 53)) >> 54 : bits >> 53;
        const simd_u64 low = (simd_u64)(beyond != 0) & 0x7ff;
        bits = (bits | ((bits & low) + low)) & ~low;
    }
    const simd_f64 high = (simd_f64)((bits >> 32 ^ (is_signed ? 0x80000000 : 0)) | f64_bits(0x1p84));
    const simd_f64 low = (simd_f64)((bits & 0xffffffff) | f64_bits(0x1p52));
    return high - (0x1p84 + 0x1p52 + (is_signed ? 0x1p63 : 0)) + low;
}

SIMD simd_u8 f64_to_f32(simd_f64 value, bool to_odd)
{
    const simd_u8 nearest = lanes_f64_to_f32(value);
    if (!to_odd)
        return lanes_canonical(GPUCORE_F32, nearest);
    const simd_f64 back = lanes_to_f64(GPUCORE_F32, nearest);
    const simd_u32 went_up = (simd_u32)lanes_halve(8, (simd_u8)(magnitude_of(back) > magnitude_of(value)));
    const simd_u32 inexact = (simd_u32)lanes_halve(8, (simd_u8)(back != value));
    return (simd_u8)(((simd_u32)nearest + went_up) | inexact >> 31);
}

SIMD simd_u8 from_float(gpucore_type to, gpucore_type from, bool to_odd, simd_u8 value)
{
    if (!type_is_float(to))
        return type_size(to) == 8 ? f64_to_wide_integer(to, (simd_f64)value)
                                  : float_to_narrow_integer(to, from, value);
    if (from == GPUCORE_F64)
        return f64_to_f32((simd_f64)value, to_odd);
    if (from != GPUCORE_F32)
        return lanes_canonical(to, (simd_u8)lanes_to_f32(from, value));
    return to == GPUCORE_F64 ? lanes_canonical(to, (simd_u8)lanes_to_f64(from, value))
                             : lanes_f32_to_half(to, (simd_f32)lanes_canonical(from, value));
}

SIMD simd_u8 from_integer(gpucore_type to, gpucore_type from, bool to_odd, simd_u8 value)
{
    if (to == GPUCORE_F32)
        return (simd_u8)(from == GPUCORE_I32 ? __builtin_convertvector((simd_i32)value, simd_f32)
                                             : lanes_to_f32(from, value));
    if (to == GPUCORE_F64)
        return (simd_u8)(type_size(from) == 8 ? wide_integer_to_f64(from, (simd_u64)value, to_odd)
                                              : lanes_to_f64(from, value));
    const simd_u8 high = lanes_less(GPUCORE_I64, value, (simd_u8){0});
    return to == GPUCORE_U64 ? value & ~high : (value | high) & lanes_splat(8, INT64_MAX);
}

SIMD void loop(gpucore_type to, gpucore_type from, bool to_odd, map_turns turns)
{
    const size_t lanes = SIMD_BYTES / max_size(type_size(to), type_size(from));
    for (size_t i = 0; i < turns.count; i++) {
        simd_u8 value = lanes_load_low(turns.in[0] + i * turns.in_step[0], lanes * type_size(from));
        if (to != from)
            value = type_is_float(from) ? from_float(to, from, to_odd, value)
                                        : from_integer(to, from, to_odd, value);
        lanes_store_low(turns.out + i * lanes * type_size(to), value, lanes * type_size(to));
    }
}

#define STEP_KEY(to, from, to_odd) ((((to)-GPUCORE_I8) * 12 + ((from)-GPUCORE_I8)) * 2 + (to_odd))
#define STEP_CASE(to, from, to_odd)                                                                          \
    case STEP_KEY(GPUCORE_##to, GPUCORE_##from, to_odd):                                                     \
        loop(GPUCORE_##to, GPUCORE_##from, to_odd, *turns);                                                  \
        break

void ISA_SYMBOL(gpucore_map_convert)(conversion_step step, const map_turns *turns)
{
    /* The other steps that are not the last are exact. */
    const bool to_odd = !step.is_last && type_size(step.from) == 8;
    switch (STEP_KEY(step.to, step.from, to_odd)) {
        STEP_CASE(F32, I8, 0);
        STEP_CASE(F32, U8, 0);
        STEP_CASE(F32, I16, 0);
        STEP_CASE(F32, U16, 0);
        STEP_CASE(F32, I32, 0);
        STEP_CASE(F32, F16, 0);
        STEP_CASE(F32, BF16, 0);
        STEP_CASE(F32, F64, 0);
        STEP_CASE(F32, F64, 1);
        STEP_CASE(I8, F32, 0);
        STEP_CASE(U8, F32, 0);
        STEP_CASE(I16, F32, 0);
        STEP_CASE(U16, F32, 0);
        STEP_CASE(F16, F32, 0);
        STEP_CASE(BF16, F32, 0);
        STEP_CASE(F64, F32, 0);
        STEP_CASE(F64, I32, 0);
        STEP_CASE(F64, U32, 0);
        STEP_CASE(F64, I64, 0);
        STEP_CASE(F64, I64, 1);
        STEP_CASE(F64, U64, 0);
        STEP_CASE(F64, U64, 1);
        STEP_CASE(I32, F64, 0);
        STEP_CASE(U32, F64, 0);
        STEP_CASE(I64, F64, 0);
        STEP_CASE(U64, F64, 0);
        STEP_CASE(I64, U64, 0);
        STEP_CASE(U64, I64, 0);
    default:
        loop(GPUCORE_U8, GPUCORE_U8, false, *turns);
    }
}
