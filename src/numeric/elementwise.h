/* Arithmetic on single elements: one operation and one rounding, in the default floating-point mode. */
#ifndef GPUCORE_NUMERIC_ELEMENTWISE_H
#define GPUCORE_NUMERIC_ELEMENTWISE_H

#include "numeric/convert.h"
#include "numeric/order.h"

/* "Greater" is "less" with the operands exchanged. */
typedef enum element_op {
    ELEMENT_COPY, /* element_convert() */
    ELEMENT_MIN,
    ELEMENT_MAX,
    ELEMENT_ADD,
    ELEMENT_SUBTRACT,
    ELEMENT_MULTIPLY,
    ELEMENT_FMA,
    ELEMENT_DIVIDE,             /* floats alone */
    ELEMENT_ADD_SATURATED,      /* integers alone */
    ELEMENT_SUBTRACT_SATURATED, /* integers alone */
    ELEMENT_LESS,
    ELEMENT_LESS_EQUAL,
    ELEMENT_EQUAL,
    ELEMENT_NOT_EQUAL
} element_op;

enum { ELEMENT_MAX_INPUTS = 3 };

NUMERIC size_t element_op_inputs(element_op op)
{
    return op == ELEMENT_COPY ? 1 : op == ELEMENT_FMA ? 3 : 2;
}

NUMERIC bool element_op_compares(element_op op)
{
    return op >= ELEMENT_LESS;
}

/* The type whose kernel serves: the unsigned one, where a sign would not change the result's bits. */
NUMERIC gpucore_type element_op_type(element_op op, gpucore_type type)
{
    const bool ignores_sign = (op >= ELEMENT_ADD && op <= ELEMENT_FMA) || op >= ELEMENT_EQUAL;
    return ignores_sign && type_is_signed_integer(type) ? (gpucore_type)(type + 1) : type;
}

NUMERIC bool element_less(gpucore_type type, uint64_t a, uint64_t b, bool or_equal)
{
    if (type == GPUCORE_F64)
        return or_equal ? f64_from_bits(a) <= f64_from_bits(b) : f64_from_bits(a) < f64_from_bits(b);
    if (type_is_float(type))
        return or_equal ? element_to_f32(type, a) <= element_to_f32(type, b)
                        : element_to_f32(type, a) < element_to_f32(type, b);
    return or_equal ? element_rank(type, a) <= element_rank(type, b)
                    : element_rank(type, a) < element_rank(type, b);
}

NUMERIC bool element_equal(gpucore_type type, uint64_t a, uint64_t b)
{
    if (type == GPUCORE_F64)
        return f64_from_bits(a) == f64_from_bits(b);
    return type_is_float(type) ? element_to_f32(type, a) == element_to_f32(type, b) : a == b;
}

NUMERIC uint64_t element_extreme(gpucore_type type, uint64_t a, uint64_t b, bool largest)
{
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
    if (type == GPUCORE_F16 || type == GPUCORE_BF16) {
        uint16_t bits = (uint16_t)a;
        if (type == GPUCORE_F16 && largest)
            asm("max.NaN.f16 %0, %0, %1;" : "+h"(bits) : "h"((uint16_t)b));
        else if (type == GPUCORE_F16)
            asm("min.NaN.f16 %0, %0, %1;" : "+h"(bits) : "h"((uint16_t)b));
        else if (largest)
            asm("max.NaN.bf16 %0, %0, %1;" : "+h"(bits) : "h"((uint16_t)b));
        else
            asm("min.NaN.bf16 %0, %0, %1;" : "+h"(bits) : "h"((uint16_t)b));
        return bits == 0x7fff ? float_nan(type) : bits; /* the GPU's own NaN */
    }
#endif
    const uint64_t winner = (element_rank(type, a) < element_rank(type, b)) == largest ? b : a;
    return element_is_nan(type, a) || element_is_nan(type, b) ? float_nan(type) : winner;
}

NUMERIC uint64_t integer_saturated(gpucore_type type, uint64_t a, uint64_t b, bool subtract)
{
    if (type_size(type) <= 2) {
        const int x = (int)element_integer(type, a);
        const int y = (int)element_integer(type, b);
        const int raised = max_int(subtract ? x - y : x + y, (int)integer_smallest(type));
        return (uint64_t)min_int(raised, (int)integer_largest(type)) & type_all_bits(type);
    }
    const uint64_t wrapped = (subtract ? a - b : a + b) & type_all_bits(type);
    if (!type_is_signed_integer(type))
        return subtract ? (b > a ? 0 : wrapped) : (wrapped < a ? type_all_bits(type) : wrapped);
    const uint64_t signs_differ = a ^ (subtract ? ~b : b);
    const bool overflows = (~signs_differ & (a ^ wrapped) & type_sign_bit(type)) != 0;
    return overflows ? integer_largest(type) + (a >> (type_bits(type) - 1)) : wrapped;
}

/* For f16 and bf16. A double holds the product, and the sum's error (Knuth's TwoSum) rounds it to odd. */
NUMERIC uint64_t half_fma(gpucore_type type, uint64_t a, uint64_t b, uint64_t c)
{
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
    uint16_t bits;
    if (type == GPUCORE_F16)
        asm("fma.rn.f16 %0, %1, %2, %3;" : "=h"(bits) : "h"((uint16_t)a), "h"((uint16_t)b), "h"((uint16_t)c));
    else
        asm("fma.rn.bf16 %0, %1, %2, %3;"
            : "=h"(bits)
            : "h"((uint16_t)a), "h"((uint16_t)b), "h"((uint16_t)c));
    return element_is_nan(type, bits) ? float_nan(type) : bits;
#else
    const double product = element_to_f64(type, a) * element_to_f64(type, b);
    const double addend = element_to_f64(type, c);
    const double sum = product + addend;
    const double taken = sum - product;
    const double error = (product - (sum - taken)) + (addend - taken);
    uint64_t bits = f64_bits(sum);
    if (fabs(error) > 0)
        bits = (bits - ((error < 0) != (sum < 0))) | 1;
    return float_from_f64(type, f64_from_bits(bits));
#endif
}

NUMERIC uint64_t float_fma(gpucore_type type, uint64_t a, uint64_t b, uint64_t c)
{
    if (type == GPUCORE_F64)
        return float_from_f64(type, fma(f64_from_bits(a), f64_from_bits(b), f64_from_bits(c)));
    if (type != GPUCORE_F32)
        return half_fma(type, a, b, c);
    return float_from_f32(type,
                          fmaf(element_to_f32(type, a), element_to_f32(type, b), element_to_f32(type, c)));
}

/* An f32 has more than twice the bits of an f16 or bf16, plus one, so that rounding one of these four
 * operations first to f32 changes nothing. */
NUMERIC uint64_t float_arithmetic(element_op op, gpucore_type type, uint64_t a, uint64_t b)
{
    if (type == GPUCORE_F64) {
        const double x = f64_from_bits(a);
        const double y = f64_from_bits(b);
        return float_from_f64(type, op == ELEMENT_ADD        ? x + y
                                    : op == ELEMENT_SUBTRACT ? x - y
                                    : op == ELEMENT_MULTIPLY ? x * y
                                                             : x / y);
    }
    const float x = element_to_f32(type, a);
    const float y = element_to_f32(type, b);
    return float_from_f32(type, op == ELEMENT_ADD        ? x + y
                                : op == ELEMENT_SUBTRACT ? x - y
                                : op == ELEMENT_MULTIPLY ? x * y
                                                         : x / y);
}

/* Any operation but ELEMENT_COPY. A comparison gives 0 or 1; `c` counts in ELEMENT_FMA alone. */
NUMERIC uint64_t element_apply(element_op op, gpucore_type type, uint64_t a, uint64_t b, uint64_t c)
{
    switch (op) {
    case ELEMENT_MIN:
    case ELEMENT_MAX:
        return element_extreme(type, a, b, op == ELEMENT_MAX);
    case ELEMENT_FMA:
        return type_is_float(type) ? float_fma(type, a, b, c) : (a * b + c) & type_all_bits(type);
    case ELEMENT_ADD_SATURATED:
    case ELEMENT_SUBTRACT_SATURATED:
        return integer_saturated(type, a, b, op == ELEMENT_SUBTRACT_SATURATED);
    case ELEMENT_LESS:
    case ELEMENT_LESS_EQUAL:
        return element_less(type, a, b, op == ELEMENT_LESS_EQUAL);
    case ELEMENT_EQUAL:
    case ELEMENT_NOT_EQUAL:
        return element_equal(type, a, b) == (op == ELEMENT_EQUAL);
    default:
        if (type_is_float(type))
            return float_arithmetic(op, type, a, b);
        return (op == ELEMENT_ADD ? a + b : op == ELEMENT_SUBTRACT ? a - b : a * b) & type_all_bits(type);
    }
}

#endif
