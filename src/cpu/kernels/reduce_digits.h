/*
 * Exact sums of floats of any range, with a group in each lane.
 *
 * A table holds a long number for each of LANES_64 lanes, in digits with room to spare. Elements of up to 32
 * bits pass through all of their few digits, in registers. Any other term goes to the band of its exponent,
 * with one addition of 16 bytes in memory.
 */
#ifndef GPUCORE_CPU_KERNELS_REDUCE_DIGITS_H
#define GPUCORE_CPU_KERNELS_REDUCE_DIGITS_H

#include "cpu/kernels/reduce_estimates.h"

enum {
    LEVEL_BITS = 47, /* from one digit of an f32 to the next */
    BAND_BITS = 32,  /* the same for all other terms */
    LOW_BITS = 42,
    ROWS_BETWEEN_CARRIES = 1024 /* each adds at most 2^42 to a high word */
};

/* Each lane has a low word in units of the band, and a high one that counts 2^LOW_BITS of those. They lie in
 * pairs, with the even lanes in the first half. */
typedef struct digit_band {
    simd_u8 half[2];
} digit_band;

/* All zero bits are the empty table. */
typedef struct digit_table {
    simd_f64 specials; /* finite, or else the IEEE 754 sum, and then the lane's digits mean nothing */
    size_t rows;       /* added since the last carry */
    digit_band band[];
} digit_table;

/* Band b counts units of 2^(lowest + b * bits), and the last has room for 2^64 terms. */
typedef struct digit_format {
    int lowest, bits, bands;
} digit_format;

enum { SINGLE_BANDS = 8, DOUBLE_BANDS = 68, PRODUCT_BANDS = 137, PRODUCT_LOWEST = -2229 };

_Static_assert((1 + PRODUCT_BANDS) * sizeof(digit_band) / LANES_64 <= DIGIT_COLUMN_BYTES, "tables must fit");
_Static_assert(8 * (1 + SINGLE_BANDS) <= 1 + PRODUCT_BANDS && 2 * (1 + DOUBLE_BANDS) <= 1 + PRODUCT_BANDS,
               "as digit_columns() says");

SIMD digit_format digit_format_of(gpucore_type type, reduce_term term)
{
    if (terms_are_long(type, term))
        return (digit_format){PRODUCT_LOWEST, BAND_BITS, PRODUCT_BANDS};
    return terms_are_singles(type, term)
               ? (digit_format){type_lowest_exponent(GPUCORE_F32), LEVEL_BITS, SINGLE_BANDS}
               : (digit_format){type_lowest_exponent(GPUCORE_F64) - 1, BAND_BITS, DOUBLE_BANDS};
}

/* Where the table of a column starts. */
SIMD size_t table_offset(digit_format format, size_t col)
{
    return col / LANES_64 * (sizeof(digit_table) + (size_t)format.bands * sizeof(digit_band));
}

/* Clears those tables of `width` columns that have not been used yet. */
SIMD void tables_ready(digit_room *room, digit_format format, size_t width)
{
    const size_t bytes = table_offset(format, width + LANES_64 - 1);
    if (bytes > room->ready_bytes) {
        memset(room->tables + room->ready_bytes, 0, bytes - room->ready_bytes);
        room->ready_bytes = bytes;
    }
}

SIMD digit_table *table_at(digit_room *room, digit_format format, size_t col)
{
    return (digit_table *)(room->tables + table_offset(format, col));
}

/* The bits of 1.5 * 2^52 units of 2^unit. */
SIMD uint64_t unit_bias(int unit)
{
    return (uint64_t)(unit + 52 + float_bias(GPUCORE_F64)) << 52 | (uint64_t)1 << 51;
}

/* Pairs the words of the lanes, or parts them again. */
SIMD digit_band interleaved(simd_u8 first, simd_u8 second)
{
    return (digit_band){
        {lanes_interleave(8, first, second, false), lanes_interleave(8, first, second, true)}};
}

void ISA_SYMBOL(gpucore_reduce_carry_table)(digit_format format, digit_table *table);

/* These empty a table. With `folds`, the first lane stands for all. */
void ISA_SYMBOL(gpucore_reduce_estimate_table)(digit_format format, digit_table *table, bool folds,
                                               summary_lanes out);
/* Lane l of `width` is added to sums[l]. */
void ISA_SYMBOL(gpucore_reduce_empty_table)(digit_format format, digit_table *table, bool folds, size_t width,
                                            int64_t *const *sums, exact_format to);

/* Adds the elements or magnitudes of a span of bf16 or f32 to an exact sum. It overwrites the tables, which
 * must be empty. */
void ISA_SYMBOL(gpucore_reduce_add_pairs)(const reduce_pass *pass, reduce_term term, const reduce_span *span,
                                          digit_room *room, int64_t *sum, exact_format format);

#endif
