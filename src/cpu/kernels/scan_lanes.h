/* Prefixes along the 64-bit lanes of vectors. */
#ifndef GPUCORE_CPU_KERNELS_SCAN_LANES_H
#define GPUCORE_CPU_KERNELS_SCAN_LANES_H

#include "cpu/kernels/lanes.h"

/* Moves each lane up by `by`, a power of two, and fills with the last lanes of `below`. */
#if SIMD_BYTES == 64
#define SHIFTED(value, below, by)                                                                            \
    ((simd_i64)_mm512_alignr_epi64((simd_native)(value), (simd_native)(below), 8 - (by)))
#elif SIMD_BYTES == 32
#define SHIFTED(value, below, by)                                                                            \
    __builtin_shufflevector(below, value, 4 - (by), 5 - (by), 6 - (by), 7 - (by))
#else
#define SHIFTED(value, below, by) __builtin_shufflevector(below, value, 2 - (by), 3 - (by))
#endif

typedef enum combination { ADD_FLOATS, ADD_INTEGERS, GREATER } combination;

SIMD simd_i64 splat(uint64_t bits)
{
    return (simd_i64)lanes_splat(8, bits);
}

SIMD simd_f64 splat_f64(double value)
{
    return (simd_f64)splat(f64_bits(value));
}

SIMD simd_i64 pick(simd_i64 mask, simd_i64 yes, simd_i64 no)
{
    return (simd_i64)simd_select((simd_u8)mask, (simd_u8)yes, (simd_u8)no);
}

SIMD simd_i64 combine(combination how, simd_i64 a, simd_i64 b)
{
    if (how != GREATER)
        return (simd_i64)lanes_add(how == ADD_FLOATS ? GPUCORE_F64 : GPUCORE_U64, (simd_u8)a, (simd_u8)b);
#if SIMD_BYTES == 64
    return (simd_i64)_mm512_max_epi64((simd_native)a, (simd_native)b);
#else
    return pick(a > b, a, b);
#endif
}

SIMD simd_i64 last_lane(simd_i64 value)
{
#if SIMD_BYTES == 64
    return (simd_i64)_mm512_permutexvar_epi64((simd_native)splat(7), (simd_native)value);
#elif SIMD_BYTES == 32
    return (simd_i64)_mm256_permute4x64_epi64((simd_native)value, 0xff);
#else
    return vdupq_laneq_s64(value, 1);
#endif
}

/* A scan along the lanes is a long chain of dependent steps, so each step is taken on a batch of vectors. */
enum { BATCH = SIMD_BYTES == 32 ? 2 : 4, BATCH_LANES = BATCH * LANES_64 };
#define EACH(j) _Pragma("GCC unroll 4") for (size_t(j) = 0; (j) < BATCH; (j)++)

/* Replaces the batch with its prefixes, which start from *total and end in it. */
SIMD void scan_batch(combination how, simd_i64 *total, simd_i64 *values)
{
    const simd_i64 nothing = splat(how == GREATER ? (uint64_t)INT64_MIN : 0);
    EACH(j)
    values[j] = combine(how, values[j], SHIFTED(values[j], nothing, 1));
#if SIMD_BYTES >= 32
    EACH(j)
    values[j] = combine(how, values[j], SHIFTED(values[j], nothing, 2));
#endif
#if SIMD_BYTES == 64
    EACH(j)
    values[j] = combine(how, values[j], SHIFTED(values[j], nothing, 4));
#endif
    EACH(j)
    {
        const simd_i64 sum = last_lane(values[j]);
        values[j] = combine(how, *total, values[j]);
        *total = combine(how, *total, sum);
    }
}

SIMD simd_i64 load(const void *array, size_t i)
{
    return (simd_i64)simd_load((const uint64_t *)array + i);
}

/* The elements from `i` on; those from `count` on are zero. */
SIMD void load_batch(simd_i64 *values, const void *array, size_t i, size_t count)
{
    uint64_t padded[BATCH_LANES];
    array = (const uint64_t *)array + i;
    if (__builtin_expect(i + BATCH_LANES > count, 0)) {
        EACH(j)
        {
            const size_t first = min_size(j * LANES_64, count - i);
            const size_t bytes = (count - i - first) * sizeof(uint64_t);
            simd_store(padded + j * LANES_64, bytes < SIMD_BYTES
                                                  ? lanes_load_part((const uint64_t *)array + first, bytes)
                                                  : (simd_u8)load(array, first));
        }
        array = padded;
    }
    EACH(j)
    values[j] = load(array, j * LANES_64);
}

SIMD void store(void *array, ptrdiff_t i, simd_i64 value)
{
    simd_store((uint64_t *)array + i, (simd_u8)value);
}

/* The first lane of the vector that covers `lane`. The last vector overlaps the one before it. */
SIMD size_t vector_start(size_t lane, size_t lanes)
{
    return min_size(lane, lanes - LANES_64);
}

#endif
