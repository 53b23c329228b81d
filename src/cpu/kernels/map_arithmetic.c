/* element_apply() on whole vectors. */
#include "cpu/kernels/map_loops.h"

SIMD simd_u8 saturated(gpucore_type type, simd_u8 a, simd_u8 b, bool subtract)
{
    const simd_u8 wrapped = subtract ? lanes_subtract(type, a, b) : lanes_add(type, a, b);
    const simd_u8 went_back = subtract ? lanes_less(type, a, wrapped) : lanes_less(type, wrapped, a);
    if (!type_is_signed_integer(type))
        return subtract ? wrapped & ~went_back : wrapped | went_back;
    const simd_u8 negative = lanes_less(type, b, (simd_u8){0});
    const simd_u8 limit = negative ^ lanes_splat(type_size(type), integer_largest(type) + subtract);
    return simd_select(went_back ^ negative, limit, wrapped);
}

SIMD simd_u8 extreme(gpucore_type type, simd_u8 a, simd_u8 b, bool largest)
{
    const simd_u8 b_wins = largest ? lanes_less(type, a, b) : lanes_less(type, b, a);
    if (!type_is_float(type))
        return simd_select(b_wins, b, a);
    /* Equal values differ at most in the sign of zero. All ones are a NaN. */
    const simd_u8 a_wins = largest ? lanes_less(type, b, a) : lanes_less(type, a, b);
    const simd_u8 tie = (largest ? a & b : a | b) | ~lanes_equal(type, a, b);
    return simd_select(b_wins, b, simd_select(a_wins, a, tie));
}

#if SIMD_BYTES == 64
/* The result in f32, rounded to odd as in half_fma(): whichever of its two neighbours is odd. */
SIMD simd_f32 half_fma_to_odd(gpucore_type type, simd_f32 a, simd_f32 b, simd_f32 c)
{
    (void)type;
    const simd_native below =
        (simd_native)_mm512_maskz_fmadd_round_ps(0xffff, a, b, c, _MM_FROUND_TO_NEG_INF | _MM_FROUND_NO_EXC);
    const simd_native above =
        (simd_native)_mm512_maskz_fmadd_round_ps(0xffff, a, b, c, _MM_FROUND_TO_POS_INF | _MM_FROUND_NO_EXC);
    return (simd_f32)_mm512_mask_mov_epi32(above, _mm512_test_epi32_mask(below, _mm512_set1_epi32(1)), below);
}
#else
/* `a` to `c` hold f16 or bf16 values. */
static __attribute__((noinline)) simd_f32 half_fma_by_lane(gpucore_type type, simd_f32 a, simd_f32 b,
                                                           simd_f32 c)
{
    for (int i = 0; i < LANES_32; i++)
        a[i] = element_to_f32(type, half_fma(type, float_from_f32(type, a[i]), float_from_f32(type, b[i]),
                                             float_from_f32(type, c[i])));
    return a;
}

/* The result in f32, rounded to odd as in half_fma(). A product of two bf16 may leave f32's range; that
 * matters when the fused result is a tie of bf16. */
SIMD simd_f32 half_fma_to_odd(gpucore_type type, simd_f32 a, simd_f32 b, simd_f32 c)
{
    const simd_f32 product = a * b;
    const simd_f32 sum = simd_fma_f32(a, b, c);
    const simd_f32 taken = sum - product;
    const simd_u32 error = (simd_u32)((product - (sum - taken)) + (c - taken));
    const simd_f32 error_size = (simd_f32)(error & 0x7fffffff);
    simd_u32 inexact = (simd_u32)(error_size > 0);
    if (type == GPUCORE_BF16) {
        const simd_u32 tie = (simd_u32)(((simd_u32)sum & 0xffff) == 0x8000);
        const simd_i32 in_range =
            ((simd_f32)((simd_u32)product & 0x7fffffff) >= 0x1p-126F) & (error_size < INFINITY);
        if (simd_any((simd_u8)(tie & ~(simd_u32)in_range)))
            return half_fma_by_lane(type, a, b, c);
        inexact &= tie;
    }
    const simd_u32 bits = (simd_u32)sum;
    return (simd_f32)((bits - ((error ^ bits) >> 31 & inexact)) | inexact >> 31);
}
#endif

SIMD simd_u8 fused(gpucore_type type, simd_u8 a, simd_u8 b, simd_u8 c)
{
    if (!type_is_float(type))
        return lanes_add(type, lanes_multiply(type, a, b), c);
    if (type == GPUCORE_F64)
        return (simd_u8)simd_fma_f64((simd_f64)a, (simd_f64)b, (simd_f64)c);
    return (simd_u8)(type == GPUCORE_F32 ? simd_fma_f32((simd_f32)a, (simd_f32)b, (simd_f32)c)
                                         : half_fma_to_odd(type, (simd_f32)a, (simd_f32)b, (simd_f32)c));
}

/* The operations of two inputs. A comparison gives a mask. */
SIMD simd_u8 combined(element_op op, gpucore_type type, simd_u8 a, simd_u8 b)
{
    switch (op) {
    case ELEMENT_MIN:
    case ELEMENT_MAX:
        return extreme(type, a, b, op == ELEMENT_MAX);
    case ELEMENT_ADD:
        return lanes_add(type, a, b);
    case ELEMENT_SUBTRACT:
        return lanes_subtract(type, a, b);
    case ELEMENT_MULTIPLY:
        return lanes_multiply(type, a, b);
    case ELEMENT_DIVIDE:
        return type == GPUCORE_F32 ? (simd_u8)((simd_f32)a / (simd_f32)b)
                                   : (simd_u8)((simd_f64)a / (simd_f64)b);
    case ELEMENT_ADD_SATURATED:
    case ELEMENT_SUBTRACT_SATURATED:
        return saturated(type, a, b, op == ELEMENT_SUBTRACT_SATURATED);
    case ELEMENT_LESS:
        return lanes_less(type, a, b);
    case ELEMENT_LESS_EQUAL:
        return type_is_float(type) ? lanes_less(type, a, b) | lanes_equal(type, a, b)
                                   : ~lanes_less(type, b, a);
    default:
        return op == ELEMENT_EQUAL ? lanes_equal(type, a, b) : ~lanes_equal(type, a, b);
    }
}

SIMD bool is_half(gpucore_type type)
{
    return type == GPUCORE_F16 || type == GPUCORE_BF16;
}

SIMD simd_u8 load_input(gpucore_type type, const map_turns *turns, size_t input, size_t turn)
{
    return is_half(type) ? (simd_u8)lanes_to_f32(type, load_turn(turns, input, turn, SIMD_BYTES / 2))
                         : load_turn(turns, input, turn, SIMD_BYTES);
}

SIMD void loop(element_op op, gpucore_type type, map_turns turns)
{
    const gpucore_type wide = is_half(type) ? GPUCORE_F32 : type;
    const size_t out_bytes = arithmetic_lanes(type) * (element_op_compares(op) ? 1 : type_size(type));
    for (size_t i = 0; i < turns.count; i++) {
        const simd_u8 a = load_input(type, &turns, 0, i);
        const simd_u8 b = load_input(type, &turns, 1, i);
        simd_u8 result =
            op == ELEMENT_FMA ? fused(type, a, b, load_input(type, &turns, 2, i)) : combined(op, wide, a, b);
        if (element_op_compares(op))
            result = lanes_truncate(1, type_size(wide), result) & 1;
        else if (is_half(type))
            result = lanes_f32_to_half(type, (simd_f32)lanes_canonical(wide, result));
        else if (type_is_float(type))
            result = lanes_canonical(type, result);
        store_turn(&turns, i, result, out_bytes);
    }
}

/* Compiles a loop for those pairs alone that element_op_type() and the argument checks let through. */
SIMD void loop_if_used(const map_turns *turns, element_op op, gpucore_type type)
{
    const bool saturates = op == ELEMENT_ADD_SATURATED || op == ELEMENT_SUBTRACT_SATURATED;
    if (element_op_type(op, type) == type && !(type_is_float(type) ? saturates : op == ELEMENT_DIVIDE))
        loop(op, type, *turns);
}

SIMD void loop_for_type(element_op op, gpucore_type type, const map_turns *turns)
{
    switch (element_op_type(op, type)) {
        EVERY_TYPE_CASE(loop_if_used, turns, op);
    default:
        break;
    }
}

#define OP_CASE(op)                                                                                          \
    case op:                                                                                                 \
        loop_for_type(op, type, turns);                                                                      \
        break

void ISA_SYMBOL(gpucore_map_arithmetic)(element_op op, gpucore_type type, const map_turns *turns)
{
    switch (op) {
        OP_CASE(ELEMENT_MIN);
        OP_CASE(ELEMENT_MAX);
        OP_CASE(ELEMENT_ADD);
        OP_CASE(ELEMENT_SUBTRACT);
        OP_CASE(ELEMENT_MULTIPLY);
        OP_CASE(ELEMENT_FMA);
        OP_CASE(ELEMENT_DIVIDE);
        OP_CASE(ELEMENT_ADD_SATURATED);
        OP_CASE(ELEMENT_SUBTRACT_SATURATED);
        OP_CASE(ELEMENT_LESS);
        OP_CASE(ELEMENT_LESS_EQUAL);
        OP_CASE(ELEMENT_EQUAL);
        OP_CASE(ELEMENT_NOT_EQUAL);
    default:
        break;
    }
}
