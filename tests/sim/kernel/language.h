/* CUDA's keywords, built-in variables and vector types in standard C++. Precedes every simulated .cu file. */
#ifndef GPUCORE_SIMULATOR_LANGUAGE_H
#define GPUCORE_SIMULATOR_LANGUAGE_H

#define GPUCORE_SIMULATOR 1

#include "engine.h"

#include <limits.h>
#include <math.h>
#include <string.h>

#define __global__
#define __device__
#define __host__
#define __constant__
#define __forceinline__ inline
#define __noinline__
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __builtin_assume(condition) ((condition) ? (void)0 : simulator_fault("false assumption"))
/* The runtime puts each block's values in place before it runs. */
#define __shared__ static
/* Every kernel then takes one pointer, whatever the type of its argument. */
#define __grid_constant__ &
/* compile-kernel.sh finds the kernels and their bounds by this word. */
#ifndef SIMULATOR_LISTING_KERNELS
#define __launch_bounds__(...)
#endif

#define threadIdx (simulator_here.thread)
#define blockIdx (simulator_here.block)
#define blockDim (simulator_here.block_size)
#define gridDim (simulator_here.grid_size)
constexpr int warpSize = SIMULATOR_WARP;

template <typename T>
struct alignas(2 * sizeof(T)) simulator_vector2 {
    T x, y;
};

template <typename T>
struct alignas(sizeof(T) < 4 ? 4 * sizeof(T) : 16) simulator_vector4 {
    T x, y, z, w;
};

#define SIMULATOR_VECTORS(name, T)                                                                           \
    using name##2 = simulator_vector2<T>;                                                                    \
    using name##4 = simulator_vector4<T>;                                                                    \
    constexpr auto make_##name##2 = simulator_make2<T>;                                                      \
    constexpr auto make_##name##4 = simulator_make4<T>

template <typename T>
simulator_vector2<T> simulator_make2(T x, T y)
{
    return {x, y};
}

template <typename T>
simulator_vector4<T> simulator_make4(T x, T y, T z, T w)
{
    return {x, y, z, w};
}

SIMULATOR_VECTORS(char, signed char);
SIMULATOR_VECTORS(uchar, unsigned char);
SIMULATOR_VECTORS(short, short);
SIMULATOR_VECTORS(ushort, unsigned short);
SIMULATOR_VECTORS(int, int);
SIMULATOR_VECTORS(uint, unsigned);
SIMULATOR_VECTORS(long, long);
SIMULATOR_VECTORS(ulong, unsigned long);
SIMULATOR_VECTORS(longlong, long long);
SIMULATOR_VECTORS(ulonglong, unsigned long long);
SIMULATOR_VECTORS(float, float);
SIMULATOR_VECTORS(double, double);

template <typename To, typename From>
To simulator_bit_cast(From from)
{
    return __builtin_bit_cast(To, from);
}

/* The bounds of this file's zero-initialised data, from shared.ld. */
extern "C" char simulator_shared_begin[], simulator_shared_end[];

template <typename Arguments>
void simulator_describe(const void *fatbin, const char *name, void (*entry)(const Arguments &),
                        size_t static_shared_bytes, unsigned max_threads, unsigned /* min_blocks */ = 0)
{
    static_assert(sizeof(Arguments) <= 4096, "a kernel's arguments are limited to 4 KiB");
    const simulator_kernel kernel = {fatbin,
                                     name,
                                     reinterpret_cast<void (*)(const void *)>(entry),
                                     sizeof(Arguments),
                                     static_shared_bytes,
                                     max_threads,
                                     simulator_shared_begin,
                                     simulator_shared_end};
    simulator_register(&kernel);
}

#include "floating.h"
#include "integer.h"
#include "memory.h"
#include "warp.h"

#endif
