/* A sort, as a backend receives it, and the integers that it sorts by. C11 and CUDA. */
#ifndef GPUCORE_CORE_JOBS_SORT_H
#define GPUCORE_CORE_JOBS_SORT_H

#include "core/layout.h"

/* All arrays are dense, and in the processor's own memory. A job that fails for lack of memory has written
 * nothing. */
typedef struct gpucore_sort_job {
    gpucore_type type;
    bool descending;
    size_t count; /* at least 1 */
    const void *x;
    void *out;      /* may be `x` */
    int64_t *order; /* or NULL */
} gpucore_sort_job;

/*
 * Maps the bit patterns of a type one to one onto keys: unsigned integers of the same width that ascend in
 * the order wanted. Flipping bits leaves NaNs at both ends, so the keys are then rotated, which brings
 * those at the bottom round to the top.
 */
typedef struct sort_code {
    uint64_t sign, all_bits;
    uint64_t flip, negative_flip; /* of every element, and also of those with the sign bit */
    uint64_t rotation;
    uint64_t last_number; /* greater keys are NaNs, and count as equal */
} sort_code;

NUMERIC sort_code sort_code_of(gpucore_type type, bool descending)
{
    const uint64_t sign = type_sign_bit(type), all_bits = type_all_bits(type);
    const bool is_float = type_is_float(type);
    const uint64_t nans_of_a_sign = is_float ? sign - 1 - float_infinity(type) : 0;
    const sort_code code = {sign,
                            all_bits,
                            (is_float || type_is_signed_integer(type) ? sign : 0) ^
                                (descending ? all_bits : 0),
                            is_float ? sign - 1 : 0,
                            nans_of_a_sign,
                            all_bits - 2 * nans_of_a_sign};
    return code;
}

/* Without a branch, as signs are often random. */
NUMERIC uint64_t sort_flip_if_negative(const sort_code *code, uint64_t bits)
{
    const uint64_t sign = bits & code->sign;
    return bits ^ ((sign - (sign != 0)) & code->negative_flip);
}

NUMERIC uint64_t sort_key(const sort_code *code, uint64_t bits)
{
    return ((sort_flip_if_negative(code, bits) ^ code->flip) - code->rotation) & code->all_bits;
}

NUMERIC uint64_t sort_element(const sort_code *code, uint64_t key)
{
    return sort_flip_if_negative(code, ((key + code->rotation) & code->all_bits) ^ code->flip);
}

/* The key by which an element is compared: all NaNs share the greatest. */
NUMERIC uint64_t sort_compared_key(const sort_code *code, uint64_t bits)
{
    const uint64_t key = sort_key(code, bits);
    return key > code->last_number ? code->all_bits : key;
}

#endif
