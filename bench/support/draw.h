/* Benchmark data as a function of its index, the same in C and in CUDA. */
#ifndef BENCH_SUPPORT_DRAW_H
#define BENCH_SUPPORT_DRAW_H

#include <string.h>

#include "harness.h"

#ifdef __CUDACC__
#define DRAW_FUNCTION static __device__
#else
#define DRAW_FUNCTION static inline
#endif

/* SplitMix64. */
DRAW_FUNCTION uint64_t random_bits(uint64_t index)
{
    uint64_t bits = index * 0x9e3779b97f4a7c15;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return bits ^ bits >> 31;
}

DRAW_FUNCTION double random_unit(uint64_t index)
{
    return (double)(int64_t)(random_bits(index) >> 11) * 0x1p-53;
}

/* A sum of three uniform values. The last factor fills the low bits of those near zero, as real data has. */
DRAW_FUNCTION double random_normal(uint64_t index)
{
    return (random_unit(3 * index) + random_unit(3 * index + 1) + random_unit(3 * index + 2) - 1.5) * 2.0001;
}

/* Truncates a finite value that is in range to a format of `size` bytes. */
DRAW_FUNCTION uint64_t encode(double value, int size, int fraction_bits)
{
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    uint64_t sign = bits >> 63 << (8 * size - 1), magnitude = bits << 1 >> 1;
    uint64_t bias_difference = (uint64_t)(1024 - (1 << (8 * size - 2 - fraction_bits))) << 52;
    return magnitude < bias_difference ? sign : sign | (magnitude - bias_difference) >> (52 - fraction_bits);
}

DRAW_FUNCTION uint64_t draw_float(int size, int fraction_bits, bench_distribution distribution,
                                  uint64_t index)
{
    if (distribution == BENCH_WIDE) {
        uint64_t sign = (uint64_t)1 << (8 * size - 1), exponents = sign >> fraction_bits;
        uint64_t headroom = exponents > 32 ? 20 : 1;
        uint64_t exponent = (random_bits(~index) >> 32) * (exponents - headroom) >> 32;
        return exponent << fraction_bits |
               (random_bits(index) & (sign | (((uint64_t)1 << fraction_bits) - 1)));
    }
    double value = distribution == BENCH_UNIFORM  ? random_unit(index)
                   : distribution == BENCH_NORMAL ? random_normal(index)
                                                  : 1;
    return encode(value, size, fraction_bits);
}

/* The bits of an element; those beyond its size are to be dropped. */
DRAW_FUNCTION uint64_t draw(gpucore_type type, bench_distribution distribution, uint64_t index)
{
    switch (type) {
    case GPUCORE_F16:
        return draw_float(2, 10, distribution, index);
    case GPUCORE_BF16:
        return draw_float(2, 7, distribution, index);
    case GPUCORE_F32:
        return draw_float(4, 23, distribution, index);
    case GPUCORE_F64:
        return draw_float(8, 52, distribution, index);
    default:
        if (distribution == BENCH_NORMAL)
            return (uint64_t)(int64_t)(100 + 20 * random_normal(index));
        return distribution == BENCH_CONSTANT ? 1 : random_bits(index);
    }
}

DRAW_FUNCTION void store_bits(gpucore_view out, size_t i, uint64_t bits)
{
    if (out.col_stride_bytes == 1)
        ((uint8_t *)out.data)[i] = (uint8_t)bits;
    else if (out.col_stride_bytes == 2)
        ((uint16_t *)out.data)[i] = (uint16_t)bits;
    else if (out.col_stride_bytes == 4)
        ((uint32_t *)out.data)[i] = (uint32_t)bits;
    else
        ((uint64_t *)out.data)[i] = bits;
}

#endif
