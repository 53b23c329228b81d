/* Prefixes along the lanes of vectors, and the ways into and out of a scan's tile. */
#ifndef GPUCORE_CPU_KERNELS_SCAN_LANES_H
#define GPUCORE_CPU_KERNELS_SCAN_LANES_H

#include "cpu/kernels/reduce_lanes.h"
#include "cpu/scan.h"

size_t ISA_SYMBOL(gpucore_scan_floats)(const scan_tile *shared, scan_precision precision);

/* ---- Prefixes ---- */

/* Moves the bytes up by `by`, a power of two below SIMD_BYTES, and fills with the last bytes of `below`. */
SIMD simd_u8 shifted(simd_u8 value, simd_u8 below, size_t by)
{
#if SIMD_BYTES == 64
    const simd_native high = (simd_native)value, low = (simd_native)below;
    const simd_native middle = _mm512_alignr_epi32(high, low, 12);
    return (simd_u8)(by == 1    ? _mm512_alignr_epi8(high, middle, 15)
                     : by == 2  ? _mm512_alignr_epi8(high, middle, 14)
                     : by == 4  ? _mm512_alignr_epi32(high, low, 15)
                     : by == 8  ? _mm512_alignr_epi64(high, low, 7)
                     : by == 16 ? _mm512_alignr_epi64(high, low, 6)
                                : _mm512_alignr_epi64(high, low, 4));
#elif SIMD_BYTES == 32
    const simd_native high = (simd_native)value;
    const simd_native middle = _mm256_permute2x128_si256((simd_native)below, high, 0x21);
    return (simd_u8)(by == 1   ? _mm256_alignr_epi8(high, middle, 15)
                     : by == 2 ? _mm256_alignr_epi8(high, middle, 14)
                     : by == 4 ? _mm256_alignr_epi8(high, middle, 12)
                     : by == 8 ? _mm256_alignr_epi8(high, middle, 8)
                               : middle);
#else
    return by == 1   ? vextq_u8(below, value, 15)
           : by == 2 ? vextq_u8(below, value, 14)
           : by == 4 ? vextq_u8(below, value, 12)
                     : vextq_u8(below, value, 8);
#endif
}

/* Where the lanes stand in rows of `period` elements. Every byte of a lane holds its column. */
typedef struct row_columns {
    simd_i8 columns, to_go, period;
} row_columns;

SIMD row_columns first_columns(size_t size, size_t period)
{
    int8_t columns[SIMD_BYTES];
    size_t column = 0;
    for (size_t byte = 0; byte < SIMD_BYTES; byte += size) {
        memset(columns + byte, (int)column, size);
        column = column + 1 == period ? 0 : column + 1;
    }
    return (row_columns){(simd_i8)simd_load(columns), (simd_i8)lanes_splat(1, period - column),
                         (simd_i8)lanes_splat(1, period)};
}

SIMD void advance_columns(row_columns *rows)
{
    const simd_i8 columns = rows->columns - rows->to_go;
    rows->columns = columns + (rows->period & (columns < 0));
}

/* Zeroes the lanes that have fewer than `distance` elements before them in their rows, if there are rows. */
SIMD simd_u8 within_rows(const row_columns *rows, size_t size, size_t distance, simd_u8 value)
{
    if (!rows)
        return value;
    const simd_i8 least = (simd_i8)lanes_splat(1, distance - 1);
#if SIMD_BYTES == 64
    if (size == 8) /* the shift before it then does the zeroing */
        return (simd_u8)_mm512_maskz_mov_epi64(
            _mm512_cmpgt_epi64_mask((simd_native)rows->columns, (simd_native)least), (simd_native)value);
#endif
    (void)size;
    return value & (simd_u8)(rows->columns > least);
}

/* A scan of `type` in progress: a sum, or the maximum of unsigned integers. It starts with no windows, and
 * with the total so far in every lane of `prefixes`. */
typedef struct running_scan {
    simd_u8 windows[6]; /* of the last vector: each lane with the 0, 1, 3, 7 ... lanes before it */
    simd_u8 prefixes;
} running_scan;

SIMD simd_u8 combined(gpucore_op op, gpucore_type type, simd_u8 a, simd_u8 b)
{
    return op == GPUCORE_SUM ? lanes_add(type, a, b) : lanes_extreme(type, a, b, true);
}

/* Returns the prefixes of the next vector. Windows double until they are as long as a vector, so that a
 * prefix is its window and the same lane of the last vector: a vector waits for one operation alone. */
SIMD simd_u8 next_prefixes(gpucore_op op, gpucore_type type, running_scan *scan, const row_columns *rows,
                           bool exclusive, simd_u8 value)
{
    const size_t size = type_size(type);
#pragma GCC unroll 6
    for (size_t step = 0; size << step < SIMD_BYTES; step++) {
        const simd_u8 earlier =
            within_rows(rows, size, (size_t)1 << step, shifted(value, scan->windows[step], size << step));
        scan->windows[step] = value;
        value = type == GPUCORE_F64 ? (simd_u8)reals_add_aside((simd_f64)earlier, (simd_f64)value)
                                    : combined(op, type, earlier, value);
    }
    const simd_u8 last = scan->prefixes;
    scan->prefixes = combined(op, type, value, within_rows(rows, size, SIMD_BYTES / size, last));
    return exclusive ? within_rows(rows, size, 1, shifted(scan->prefixes, last, size)) : scan->prefixes;
}

/* ---- Tiles. A `size` or `type` that is not a constant costs a branch a vector. ---- */

/* The first of the vector's `width` sequences that cover `lane`. The last vector overlaps the one before. */
SIMD size_t vector_start(const scan_tile *tile, size_t lane, size_t width)
{
    return min_size(lane, max_size(tile->lanes, width) - width);
}

/* Ones in the lanes, of `size` bytes, that have a sequence. */
SIMD simd_u8 lanes_in_use(const scan_tile *tile, size_t size)
{
    simd_u8 bytes = {0};
    for (size_t i = 0; i < SIMD_BYTES; i++)
        bytes[i] = (uint8_t)i;
    return (simd_u8)(bytes < (uint8_t)min_size(tile->lanes * size, SIMD_BYTES));
}

SIMD size_t offset_in(scan_array array, size_t size, size_t step, size_t lane)
{
    return step * array.stride + lane * size;
}

/* Where an element lies. The same one of the next tile starts on its way to the cache. */
SIMD const char *element_at(const scan_tile *tile, size_t size, size_t step, size_t lane)
{
    __builtin_prefetch(
        (const void *)((uintptr_t)tile->next_x.data + offset_in(tile->next_x, size, step, lane)), 0, 2);
    return tile->x.data + offset_in(tile->x, size, step, lane);
}

/* Writes the low `count` lanes of `size` bytes. */
SIMD void write_results(const scan_tile *tile, size_t size, size_t count, size_t step, size_t lane,
                        simd_u8 results)
{
    char *const to = tile->out.data + offset_in(tile->out, size, step, lane);
    if (tile->streams) {
        lanes_stream_low(to, results, count * size);
        return;
    }
    __builtin_prefetch(
        (const void *)((uintptr_t)tile->next_out.data + offset_in(tile->next_out, size, step, lane)), 1, 2);
    lanes_store_low(to, results, count * size);
}

/* In the low lanes, the f32 results, or those that round to the results of a 16-bit `type`: rounded to odd at
 * 13 bits, all that does not vanish in such a type is an f32. */
SIMD simd_u8 singles_for(gpucore_type type, simd_f64 values)
{
    const uint64_t cut = ((uint64_t)1 << 40) - 1;
    const simd_u64 bits = (simd_u64)values;
    return lanes_f64_to_f32(type == GPUCORE_F32 ? values : (simd_f64)((bits | ((bits & cut) + cut)) & ~cut));
}

/* Rounds to a float `type`, in the low lanes. Values may have been rounded to odd before. */
SIMD simd_u8 rounded_to(gpucore_type type, simd_f64 values)
{
    if (type == GPUCORE_F64)
        return (simd_u8)values;
    if (type == GPUCORE_F32)
        return singles_for(GPUCORE_F32, values);
    return lanes_f32_to_half(type, (simd_f32)singles_for(GPUCORE_F16, values));
}

/* Writes what rounded_to() returned. */
SIMD void write_floats(const scan_tile *tile, gpucore_type type, size_t step, size_t lane, simd_u8 results)
{
    if (type == GPUCORE_F32)
        write_results(tile, 4, LANES_64, step, lane, results);
    else if (type == GPUCORE_F64)
        write_results(tile, 8, LANES_64, step, lane, results);
    else
        write_results(tile, 2, LANES_64, step, lane, results);
}

#endif
