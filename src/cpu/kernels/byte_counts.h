/* Counting the values of bytes. */
#ifndef GPUCORE_CPU_KERNELS_BYTE_COUNTS_H
#define GPUCORE_CPU_KERNELS_BYTE_COUNTS_H

#include "cpu/kernels/histogram.h"
#include "cpu/kernels/simd.h"

/* Neighbours go to different tables, so that equal bytes do not wait for each other's increments. */
static void count_bytes(const uint8_t *bytes, size_t count, uint64_t *totals)
{
    enum { TABLES = 8 };
    uint32_t tables[TABLES][BYTE_VALUES + 8] = {{0}};
    size_t i = 0;
    for (; i + TABLES <= count; i += TABLES)
        for (size_t table = 0; table < TABLES; table++)
            tables[table][bytes[i + table]]++;
    for (; i < count; i++)
        tables[0][bytes[i]]++;
    for (size_t table = 0; table < TABLES; table++)
        for (size_t value = 0; value < BYTE_VALUES; value++)
            totals[value] += tables[table][value];
}

#endif
