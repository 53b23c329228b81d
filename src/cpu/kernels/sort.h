/* What each instruction set offers for sorting words: signed integers of 32 or 64 bits. */
#ifndef GPUCORE_CPU_KERNELS_SORT_H
#define GPUCORE_CPU_KERNELS_SORT_H

#include "core/jobs/sort.h"
#include "cpu/isa.h"

typedef struct sort_kernels {
    void (*sort)(void *words, size_t count);
    /* Moves the words up to `pivot` before the greater ones, and returns how many they are. */
    size_t (*partition)(void *words, size_t count, int64_t pivot);
    /* Between elements of `size` bytes and their keys, less half the range of a word. Elements as wide as
     * words may be converted in place. */
    void (*encode)(void *words, const void *elements, size_t count, size_t size, const sort_code *code);
    void (*decode)(void *elements, const void *words, size_t count, size_t size, const sort_code *code);
    /* For elements as wide as words. Stops soon after one out of order, having copied any part. */
    bool (*copy_if_sorted)(void *out, const void *x, size_t count, const sort_code *code);
} sort_kernels;

/* The scalar path does not compare, so it has no tables. */
extern const sort_kernels gpucore_sort32_avx2, gpucore_sort32_avx512, gpucore_sort32_neon;
extern const sort_kernels gpucore_sort64_avx2, gpucore_sort64_avx512, gpucore_sort64_neon;

#endif
