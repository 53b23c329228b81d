/* Reads the sums off tables of digits. */
#include "cpu/kernels/reduce_digits.h"

/* Reads a table from its lowest band up. */
typedef struct digit_reader {
    simd_u64 carry, digits; /* the latter at most half of the next band's unit either way */
    int bits;
    bool folds;
} digit_reader;

/* The sum of all pairs, in the first. */
SIMD simd_u8 fold_pairs(digit_band band)
{
    simd_u8 pairs = lanes_add(GPUCORE_U64, band.half[0], band.half[1]);
#pragma GCC unroll 2
    for (size_t bytes = SIMD_BYTES / 2; bytes >= 16; bytes /= 2)
        pairs = lanes_add(GPUCORE_U64, pairs, lanes_lower(bytes, pairs));
    return pairs & (simd_u8)(simd_i64){-1, -1};
}

/* Empties the next band into the reader's digits. Returns false if those would all be zero. */
SIMD bool take_digits(digit_reader *reader, digit_band *band)
{
    digit_band pairs = *band;
    if (reader->folds) {
        *band = (digit_band){{{0}, {0}}};
        pairs = (digit_band){{fold_pairs(pairs), {0}}};
    }
    if (!simd_any(pairs.half[0] | pairs.half[1] | (simd_u8)reader->carry))
        return false;
    *band = (digit_band){{{0}, {0}}};
    const digit_band words = interleaved(pairs.half[0], pairs.half[1]);
    const simd_u64 total = (simd_u64)words.half[0] + reader->carry;
    const simd_u64 over = (simd_u64)((simd_i64)(total + ((uint64_t)1 << (reader->bits - 1))) >> reader->bits);
    reader->digits = total - (over << reader->bits);
    reader->carry = ((simd_u64)words.half[1] << (LOW_BITS - BAND_BITS)) + over;
    return true;
}

void ISA_SYMBOL(gpucore_reduce_carry_table)(digit_format format, digit_table *table)
{
    digit_reader reader = {.bits = format.bits};
    for (int b = 0; b < format.bands; b++)
        if (take_digits(&reader, &table->band[b]))
            table->band[b] = interleaved((simd_u8)reader.digits, (simd_u8){0});
    table->rows = 0;
}

/* Readies a table for its last reading. Returns its specials, with zeros for those that are finite. */
SIMD simd_f64 take_specials(digit_format format, digit_table *table, bool folds)
{
    if (folds && format.bits == BAND_BITS && table->rows > ROWS_BETWEEN_CARRIES / LANES_64)
        ISA_SYMBOL(gpucore_reduce_carry_table)(format, table);
    const simd_f64 specials = folds ? (simd_f64){reals_total(table->specials)} : table->specials;
    table->specials = (simd_f64){0};
    table->rows = 0;
    return reals_keep(~(reals_magnitude(specials) < __builtin_inf()), specials);
}

/* Digits times 2^unit, which may be half of the least double if they are even. */
SIMD simd_f64 reals_of_digits(simd_u64 digits, int unit)
{
    const int field = unit + 1 + float_bias(GPUCORE_F64);
    return ((simd_f64)(digits + f64_bits(0x1.8p51)) - 0x1.8p51) *
           f64_from_bits(field > 0 ? (uint64_t)field << 52 : (uint64_t)1 << (field + 51));
}

/* A digit that is not zero outweighs all below it, so nothing cancels from here on. */
void ISA_SYMBOL(gpucore_reduce_estimate_table)(digit_format format, digit_table *table, bool folds,
                                               summary_lanes out)
{
    const simd_f64 specials = take_specials(format, table, folds);
    estimates total = estimates_exactly((simd_f64){0});
    digit_reader reader = {.bits = format.bits, .folds = folds};
    for (int b = 0, unit = format.lowest; b < format.bands; b++, unit += format.bits) {
        if (!take_digits(&reader, &table->band[b]))
            continue;
        if (unit < type_lowest_exponent(GPUCORE_F64) - 1 || unit >= float_bias(GPUCORE_F64)) {
            total.radius +=
                reals_keep(reader.digits != 0, reals_splat(unit < 0 ? 0x1p-1020 : __builtin_inf()));
            continue;
        }
        const simd_f64 value = reals_of_digits(reader.digits, unit), high = value + total.high;
        const estimates low = estimates_of_sum(total.low, total.high - reals_subtract_aside(high, value));
        total = (estimates){high, low.high, total.radius + reals_magnitude(low.low)};
    }
    const simd_i64 is_special = specials != 0;
    estimates_store(
        out,
        (estimates){reals_select(is_special, specials, total.high), reals_keep(~is_special, total.low),
                    reals_select(is_special, reals_splat(__builtin_inf()), total.radius * (1 + 0x1p-44))});
}

/* As exact_add(), for a digit that lies `position` bits above the sum's unit. */
SIMD void add_digit(int64_t *sum, int64_t digit, int position)
{
    const int above = max_int(position, 0);
    const int128 shifted = (int128)(digit >> (above - position)) * ((int64_t)1 << (above & 31));
    const int64_t rest = (int64_t)(shifted >> 32), top = (rest - (int32_t)rest) >> 32;
    int64_t *words = sum + 1 + (above >> 5);
    words[0] += (uint32_t)shifted;
    words[1] += (int32_t)rest;
    if (top)
        words[2] += top;
}

void ISA_SYMBOL(gpucore_reduce_empty_table)(digit_format format, digit_table *table, bool folds, size_t width,
                                            int64_t *const *sums, exact_format to)
{
    const simd_f64 specials = take_specials(format, table, folds);
    digit_reader reader = {.bits = format.bits, .folds = folds};
    for (int b = 0, unit = format.lowest; b < format.bands; b++, unit += format.bits) {
        if (!take_digits(&reader, &table->band[b]))
            continue;
        const simd_i64 digits = (simd_i64)reader.digits & (specials == 0);
#pragma GCC unroll 1
        for (size_t lane = 0; lane < width; lane++)
            if (digits[lane])
                add_digit(sums[lane], digits[lane], unit - to.lowest);
    }
#pragma GCC unroll 1
    for (size_t lane = 0; lane < width; lane++)
        *sums[lane] |= unrounded_from_element(GPUCORE_F64, f64_bits(specials[lane])).special;
}

void ISA_SYMBOL(gpucore_reduce_empty_digits)(gpucore_type type, reduce_term term, digit_room *room,
                                             size_t width, int64_t *const *sums, exact_format to)
{
    const digit_format format = digit_format_of(type, term);
    tables_ready(room, format, width);
    for (size_t col = 0; col < width; col += LANES_64)
        ISA_SYMBOL(gpucore_reduce_empty_table)
    (format, table_at(room, format, col), false, min_size(width - col, LANES_64), sums + col, to);
}

estimate ISA_SYMBOL(gpucore_reduce_estimate_digits)(gpucore_type type, reduce_term term, digit_room *room)
{
    const digit_format format = digit_format_of(type, term);
    summary_word words[3 * LANES_64];
    ISA_SYMBOL(gpucore_reduce_estimate_table)
    (format, table_at(room, format, 0), true, (summary_lanes){words, LANES_64});
    return estimate_load((summary_lanes){words, LANES_64});
}
