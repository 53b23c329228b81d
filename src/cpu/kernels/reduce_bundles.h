/* A bundle's groups are each read along into a vector, and those of a vector's worth of groups are folded
 * together, which takes three instructions a group where folding one alone takes a dozen in a chain. */
#ifndef GPUCORE_CPU_KERNELS_REDUCE_BUNDLES_H
#define GPUCORE_CPU_KERNELS_REDUCE_BUNDLES_H

#include "cpu/kernels/reduce_merits.h"

/* For each vector read. */
SIMD void prefetch_bundle(const reduce_bundle *bundle, const char *address)
{
    __builtin_prefetch(address + bundle->distance, 0, 2);
}

/* The last `count` elements of a span, which may be none or all of the `lanes`. */
SIMD simd_u8 load_last(gpucore_type type, const char *address, size_t count, size_t lanes)
{
#if SIMD_BYTES == 64
    (void)lanes;
    return (simd_u8)_mm512_maskz_loadu_epi8(_bzhi_u64(UINT64_MAX, (unsigned)(count * type_size(type))),
                                            address);
#else
    return load_elements(type, address, count, lanes);
#endif
}

/* The even or the odd runs of 16 bytes, those of `a` first. */
SIMD simd_u8 alternate_runs(simd_u8 a, simd_u8 b, bool odd)
{
#if SIMD_BYTES == 64
    return (simd_u8)(odd ? _mm512_shuffle_i64x2((simd_native)a, (simd_native)b, 0xdd)
                         : _mm512_shuffle_i64x2((simd_native)a, (simd_native)b, 0x88));
#elif SIMD_BYTES == 32
    return (simd_u8)(odd ? _mm256_permute2x128_si256((simd_native)a, (simd_native)b, 0x31)
                         : _mm256_permute2x128_si256((simd_native)a, (simd_native)b, 0x20));
#else
    return odd ? b : a;
#endif
}

/* Lane i is the combination of the lanes of vectors[i]. */
SIMD simd_u8 fold_vectors(lanes_operation operation, gpucore_type type, const simd_u8 *vectors)
{
    enum { RUNS = SIMD_BYTES / 16 };
    const size_t size = type_size(type), side = 16 / size;
    simd_u8 runs[RUNS];
#pragma GCC unroll 4
    for (size_t run = 0; run < RUNS; run++) {
        simd_u8 square[16];
#pragma GCC unroll 16
        for (size_t i = 0; i < side; i++)
            square[i] = vectors[run * side + i];
#pragma GCC unroll 4
        for (size_t half = side / 2; half > 0; half /= 2)
#pragma GCC unroll 8
            for (size_t i = 0; i < half; i++)
                square[i] =
                    lanes_combine(operation, type, lanes_interleave(size, square[i], square[i + half], false),
                                  lanes_interleave(size, square[i], square[i + half], true));
        runs[run] = square[0];
    }
#pragma GCC unroll 2
    for (size_t half = RUNS / 2; half > 0; half /= 2)
#pragma GCC unroll 2
        for (size_t i = 0; i < half; i++)
            runs[i] = lanes_combine(operation, type, alternate_runs(runs[2 * i], runs[2 * i + 1], false),
                                    alternate_runs(runs[2 * i], runs[2 * i + 1], true));
    return runs[0];
}

#endif
