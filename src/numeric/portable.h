/* What lets the headers in this folder compile both as C11 and as CUDA C++. */
#ifndef GPUCORE_NUMERIC_PORTABLE_H
#define GPUCORE_NUMERIC_PORTABLE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

/* NUMERIC is always inlined, so that a constant `type` argument specialises it. NUMERIC_CALLED is for
 * long or rare paths, of which a file should hold one copy. */
#ifdef __CUDACC__
#define NUMERIC static __device__ __forceinline__
#define NUMERIC_CALLED static __device__ __noinline__ __attribute__((unused))
#else
#define NUMERIC static inline __attribute__((always_inline))
#define NUMERIC_CALLED static __attribute__((noinline, unused))
#endif

__extension__ typedef unsigned __int128 uint128;
__extension__ typedef __int128 int128;

NUMERIC uint32_t f32_bits(float value)
{
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

NUMERIC float f32_from_bits(uint32_t bits)
{
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

NUMERIC uint64_t f64_bits(double value)
{
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

NUMERIC double f64_from_bits(uint64_t bits)
{
    double value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

/* The number of bits up to and including the highest one; 0 for 0. */
NUMERIC int bit_length(uint64_t value)
{
#ifdef __CUDA_ARCH__
    return 64 - __clzll((long long)value);
#else
    return value ? 64 - __builtin_clzll(value) : 0;
#endif
}

NUMERIC int bit_length128(uint128 value)
{
    const uint64_t high = (uint64_t)(value >> 64);
    return high ? 64 + bit_length(high) : bit_length((uint64_t)value);
}

NUMERIC int min_int(int a, int b)
{
    return a < b ? a : b;
}

NUMERIC int max_int(int a, int b)
{
    return a > b ? a : b;
}

NUMERIC size_t min_size(size_t a, size_t b)
{
    return a < b ? a : b;
}

NUMERIC size_t max_size(size_t a, size_t b)
{
    return a > b ? a : b;
}

NUMERIC size_t divide_up(size_t value, size_t divisor)
{
    return value / divisor + (value % divisor != 0);
}

NUMERIC size_t round_up(size_t value, size_t multiple)
{
    return divide_up(value, multiple) * multiple;
}

#endif
