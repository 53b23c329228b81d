/*
 * Sorting up to 16 vectors in registers. The network takes them as a matrix whose order runs down each lane
 * in turn, so that most comparisons are between whole vectors and move no lanes, and transposes it at the
 * end.
 */
#ifndef GPUCORE_CPU_KERNELS_SORT_NETWORK_H
#define GPUCORE_CPU_KERNELS_SORT_NETWORK_H

#include "cpu/kernels/sort_vector.h"

enum { MOST_ROWS = 16, NETWORK_WORDS = MOST_ROWS * LANES, LANE_BITS = LANES == 16 ? 4 : LANES / 4 + 1 };

/* Batcher's odd-even merge sort, a pair of rows a byte. Its beginnings sort 2, 4 and 8 rows. */
static const uint8_t ROW_PAIRS[] = {
    0x01, 0x23, 0x02, 0x13, 0x12, 0x45, 0x67, 0x46, 0x57, 0x56, 0x04, 0x26, 0x24, 0x15, 0x37, 0x35,
    0x12, 0x34, 0x56, 0x89, 0xab, 0x8a, 0x9b, 0x9a, 0xcd, 0xef, 0xce, 0xdf, 0xde, 0x8c, 0xae, 0xac,
    0x9d, 0xbf, 0xbd, 0x9a, 0xbc, 0xde, 0x08, 0x4c, 0x48, 0x2a, 0x6e, 0x6a, 0x24, 0x68, 0xac, 0x19,
    0x5d, 0x59, 0x3b, 0x7f, 0x7b, 0x35, 0x79, 0xbd, 0x12, 0x34, 0x56, 0x78, 0x9a, 0xbc, 0xde};
static const int ROW_PAIR_COUNTS[] = {0, 1, 5, 19, 63};

/* A bitonic merge of the sorted runs that are `run_lanes` wide, two by two. */
SIMD void merge_lanes(vector *rows, int row_bits, int run_lanes)
{
    const int count = 1 << row_bits, mirror = 2 * run_lanes - 1;
    UNROLLED
    for (int i = 0; i < (count + 1) / 2; i++) {
        const vector own = rows[i], facing = swap_lanes(rows[count - 1 - i], mirror);
        rows[count - 1 - i] = swap_lanes(pick_by_lane(own, facing, run_lanes, true), mirror);
        rows[i] = pick_by_lane(own, facing, run_lanes, false);
    }
    UNROLLED
    for (int step = 1; step < LANE_BITS; step++) {
        const int distance = run_lanes >> step;
        UNROLLED
        for (int i = 0; i < count; i++)
            if (distance)
                rows[i] = pick_by_lane(rows[i], swap_lanes(rows[i], distance), distance, false);
    }
    UNROLLED
    for (int bit = row_bits - 1; bit >= 0; bit--) {
        UNROLLED
        for (int i = 0; i < count; i++)
            if (!(i >> bit & 1))
                order_rows(&rows[i], &rows[i + (1 << bit)]);
    }
}

SIMD void transpose(vector *rows, int row_bits)
{
    const int count = 1 << row_bits;
    UNROLLED
    for (int round = 0; round < row_bits; round++) {
        vector mixed[MOST_ROWS];
        UNROLLED
        for (int i = 0; i < count; i++)
            mixed[i] = interleave(rows[i / 2], rows[i / 2 + count / 2], i % 2);
        UNROLLED
        for (int i = 0; i < count; i++)
            rows[i] = mixed[i];
    }
}

/* Sorts the words of 2^row_bits vectors. */
SIMD void sort_rows(vector *rows, int row_bits)
{
    const int pairs = ROW_PAIR_COUNTS[row_bits];
    UNROLLED
    for (int i = 0; i < pairs; i++)
        order_rows(&rows[ROW_PAIRS[i] / 16], &rows[ROW_PAIRS[i] % 16]);
    UNROLLED
    for (int bit = 0; bit < LANE_BITS; bit++)
        merge_lanes(rows, row_bits, 1 << bit);
    transpose(rows, row_bits);
}

/* The words fill more than half of the vectors. */
SIMD void sort_in_rows(word *words, size_t count, int row_bits)
{
    const int row_count = 1 << row_bits;
    vector rows[MOST_ROWS];
    UNROLLED
    for (int i = 0; i < row_count; i++)
        rows[i] = i < row_count / 2 ? load(words + i * LANES)
                                    : load_some(words + i * LANES, (ptrdiff_t)count - i * LANES);
    sort_rows(rows, row_bits);
    UNROLLED
    for (int i = 0; i < row_count; i++) {
        if (i < row_count / 2)
            store(words + i * LANES, rows[i]);
        else
            store_some(words + i * LANES, rows[i], (ptrdiff_t)count - i * LANES);
    }
}

/* Up to NETWORK_WORDS. */
__attribute__((noinline)) static void sort_few(word *words, size_t count)
{
    if (count > 8 * LANES)
        sort_in_rows(words, count, 4);
    else if (count > 4 * LANES)
        sort_in_rows(words, count, 3);
    else if (count > 2 * LANES)
        sort_in_rows(words, count, 2);
    else if (count > LANES)
        sort_in_rows(words, count, 1);
    else
        sort_in_rows(words, count, 0);
}

#endif
