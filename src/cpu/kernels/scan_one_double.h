/* Running sums of floats of up to 32 bits, in lanes of one double. */
#ifndef GPUCORE_CPU_KERNELS_SCAN_ONE_DOUBLE_H
#define GPUCORE_CPU_KERNELS_SCAN_ONE_DOUBLE_H

#include <math.h>

#include "cpu/kernels/scan_blocks.h"
#include "numeric/estimate.h"

/* ---- For any float ---- */

/* The type of the elements and that of the results, which are constants for the usual pairs. */
typedef struct float_types {
    gpucore_type x, out;
} float_types;

SIMD double power_of_two_below(double value)
{
    return f64_from_bits(f64_bits(value) & float_infinity(GPUCORE_F64));
}

SIMD simd_f64 read_doubles(const scan_tile *tile, gpucore_type type, size_t step, size_t lane)
{
    return load_doubles(type, element_at(tile, type_size(type), step, lane));
}

SIMD double_block block_sums_as(running_scan *scan, const row_columns *first, bool exclusive,
                                double_block block)
{
    row_columns rows = first ? *first : (row_columns){{0}, {0}, {0}};
#pragma GCC unroll 4
    for (size_t i = 0; i < BLOCK_VECTORS; i++, advance_columns(&rows))
        block.vectors[i] = (simd_f64)next_prefixes(GPUCORE_SUM, GPUCORE_F64, scan, first ? &rows : NULL,
                                                   exclusive, (simd_u8)block.vectors[i]);
    return block;
}

SIMD double_block block_sums(const scan_tile *tile, running_scan *scan, const row_columns *rows,
                             double_block block)
{
    return tile->exclusive ? block_sums_as(scan, rows, true, block) : block_sums_as(scan, rows, false, block);
}

SIMD void advance_block(row_columns *rows)
{
#pragma GCC unroll 4
    for (size_t i = 0; i < BLOCK_VECTORS; i++)
        if (rows)
            advance_columns(rows);
}

SIMD double total_of(const running_scan *scan)
{
    return ((simd_f64)scan->prefixes)[LANES_64 - 1];
}

/* ---- One double ---- */

typedef struct element_range {
    double bound;   /* on the sum of the magnitudes */
    double quantum; /* a power of two of which all elements are multiples */
} element_range;

SIMD element_range range_as(const char *x, size_t count, gpucore_type type)
{
    enum { CHAINS = 4 };
    const size_t last = max_size(count, LANES_32) - LANES_32;
    simd_f32 sums[CHAINS] = {{0}};
    simd_u32 least = (simd_u32){0} + f32_bits(0x1p127F); /* less one, so that zeros never win */
    for (size_t i = 0; i < count; i += CHAINS * LANES_32) {
#pragma GCC unroll 4
        for (size_t j = 0; j < CHAINS; j++) {
            const char *address = x + min_size(i + j * LANES_32, last) * type_size(type);
            const simd_u32 values =
                type == GPUCORE_F32 ? (simd_u32)simd_load(address)
                                    : (simd_u32)halves_to_f32(type, lanes_load_low(address, 2 * LANES_32));
            sums[j] += (simd_f32)(values & INT32_MAX);
            least = simd_min_u32(least, (values & INT32_MAX) - 1);
        }
    }
    const simd_f32 sum = (sums[0] + sums[1]) + (sums[2] + sums[3]);
    const float bound = ((simd_f32)lanes_fold(LANES_ADD, GPUCORE_F32, (simd_u8)sum))[0];
    const uint32_t smallest = ((simd_u32)lanes_fold(LANES_MIN, GPUCORE_U32, (simd_u8)least))[0] + 1;
    return (element_range){1.01 * bound, power_of_two_below(f32_from_bits(smallest)) /
                                             (double)((uint64_t)1 << float_fraction_bits(type))};
}

/* If there are fewer elements in all than a vector holds, zeros must follow them. */
static element_range range_of(const char *x, size_t count, gpucore_type type)
{
    if (type == GPUCORE_F32)
        return range_as(x, count, GPUCORE_F32);
    return type == GPUCORE_F16 ? range_as(x, count, GPUCORE_F16) : range_as(x, count, GPUCORE_BF16);
}

/* Whether the elements add up exactly. */
SIMD bool has_total(element_range range)
{
    return range.bound <= 0x1p53 * range.quantum;
}

/* Whether the margin may be left out. */
SIMD bool adds_exactly(estimate before, element_range range)
{
    const double grid = power_of_two_below(fabs(before.high) + range.bound + 0x1p-200) * 0x1p-52;
    const double steps = before.high / grid;
    return has_total(range) && before.low == 0 && before.radius == 0 && grid <= range.quantum &&
           steps == (double)(int64_t)steps;
}

/* How far a result may lie from the sum of the `high` of the total before it and its prefix in the tile. */
SIMD double margin_of(estimate before, element_range range)
{
    const double errors = has_total(range) ? 0 : range.bound * ((double)SCAN_TILE / LANES_64 + 8) * 0x1p-53;
    return 2 * (before.radius + errors) + (fabs(before.high) + range.bound) * 0x1p-50;
}

/* What lies strictly between two numbers with the same 25 leading bits rounds one way. */
SIMD bool changes_rounding(simd_u64 changes)
{
    return simd_any((simd_u8)(changes >> 28));
}

/* Whether any sum could round two ways, once a total between these bounds is added. */
SIMD bool is_in_doubt(const double_block *sums, double lower, double upper)
{
    simd_u64 changes = {0};
#pragma GCC unroll 4
    for (size_t i = 0; i < BLOCK_VECTORS; i++)
        changes |= (simd_u64)reals_add_aside(sums->vectors[i], reals_splat(upper)) ^
                   (simd_u64)(sums->vectors[i] + lower);
    return changes_rounding(changes);
}

SIMD estimate total_before(const scan_tile *tile, size_t lane)
{
    const scan_totals *before = tile->before;
    return estimate_normalized(estimate_make(before->high[lane], before->low[lane], before->radius[lane]));
}

/* Returns whether two doubles could hold it. */
SIMD bool set_total_after(const scan_tile *tile, size_t lane, estimate before, double added)
{
    const estimate high = estimate_of_sum(before.high, added);
    const estimate low = estimate_of_sum(before.low, high.low);
    tile->after->high[lane] = high.high;
    tile->after->low[lane] = low.high;
    tile->after->radius[lane] = before.radius;
    return low.low == 0;
}

/* Elements of 32 bits or fewer mostly add up exactly within a tile. The total before it is added last, and
 * unless all that is exact, so are a lower and an upper bound of it. */
SIMD size_t sum_in_one_double(const scan_tile *tile, tile_ends *ends, row_columns *rows)
{
    const element_range range =
        range_of(is_whole_block(tile, 0) ? tile->x.data : (const char *)&ends->x, tile->steps, tile->type);
    const estimate before = total_before(tile, 0);
    const bool exact = adds_exactly(before, range);
    const double margin = margin_of(before, range);
    const bool is_of_use =
        tile->out.data ? exact || (!rows && tile->out_type != GPUCORE_F64) : has_total(range);
    if (!is_of_use || !isfinite(margin))
        return tile->steps;

    running_scan scan = {0};
    size_t in_doubt = 0;
    for (size_t i = 0; i < tile->steps; i += BLOCK_STEPS, advance_block(rows)) {
        double_block sums = block_sums(tile, &scan, rows, read_block(tile, ends, i, true));
        if (!tile->out.data)
            continue;
        if (!rows && !exact && is_in_doubt(&sums, before.high - margin, before.high + margin))
            in_doubt = min_size(i + BLOCK_STEPS, tile->steps);
#pragma GCC unroll 4
        for (size_t j = 0; j < BLOCK_VECTORS; j++)
            sums.vectors[j] =
                rows ? sums.vectors[j] : reals_add_aside(sums.vectors[j], reals_splat(before.high));
        const packed_block results = rounded_block(tile->out_type, &sums);
        write_block(tile, ends, i, &results);
    }
    close_ends(tile, ends);
    if (!set_total_after(tile, 0, before, total_of(&scan)) || !has_total(range))
        tile->after->radius[0] = INFINITY;
    return in_doubt;
}

/* Each lane takes the one that `from` names, or zero if that is negative. */
SIMD simd_f64 picked(simd_f64 values, simd_i64 from)
{
#if SIMD_BYTES == 64
    return _mm512_maskz_permutexvar_pd(_mm512_cmpge_epi64_mask((simd_native)from, (simd_native){0}),
                                       (simd_native)from, values);
#elif SIMD_BYTES == 32
    const simd_u64 words = (simd_u64)from * 0x200000002 + 0x100000000;
    return reals_keep(from >= 0,
                      (simd_f64)_mm256_permutevar8x32_epi32((simd_native)values, (simd_native)words));
#else
    return reals_keep(from >= 0, (simd_f64){values[from[0] & 1], values[from[1] & 1]});
#endif
}

/* The same for fewer sequences than a vector has lanes, which fill it with several steps as they lie. Each
 * vector continues from the last lanes of the one before. Returns whether it proved all results and totals.
 */
SIMD bool few_in_one_double(const scan_tile *tile, float_types types)
{
    const size_t lanes = tile->lanes, count = tile->steps * lanes;
    const element_range range = range_of(tile->x.data, count, types.x);
    simd_i64 back = {0}, last = {0};
    simd_f64 highs = {0}, prefixes = {0};
    double margin = 0;
    bool exact = true;
    for (size_t i = 0, lane = 0; i < LANES_64; i++, lane = lane + 1 < lanes ? lane + 1 : 0) {
        const estimate before = total_before(tile, lane);
        back[i] = (int64_t)(i - lanes);
        last[i] = (int64_t)(LANES_64 - lanes + lane);
        highs[i] = before.high;
        margin += i < lanes ? margin_of(before, range) : 0;
        exact = exact && (i >= lanes || adds_exactly(before, range));
    }
    if (!has_total(range) || !isfinite(margin) || (!exact && tile->out.data && types.out == GPUCORE_F64))
        return false;

    simd_u64 changes = {0};
    for (size_t i = 0; i < count; i += LANES_64, highs = picked(highs, last)) {
        const simd_f64 values = read_doubles(tile, types.x, 0, i);
        simd_f64 windows = reals_add_aside(values, picked(values, back));
        if (LANES_64 > 4)
            windows = reals_add_aside(windows, picked(windows, back - (int64_t)lanes));
        prefixes = windows + picked(prefixes, last);
        if (!tile->out.data)
            continue;
        const simd_f64 results = highs + (tile->exclusive ? prefixes - values : prefixes);
        write_floats(tile, types.out, 0, i, rounded_to(types.out, results));
        changes |= (simd_u64)(results + margin) ^ (simd_u64)(results - margin);
    }
    bool proved = exact || !changes_rounding(changes);
    for (size_t i = 0; i < lanes; i++) {
        const size_t lane = (round_up(count, LANES_64) + i) % lanes;
        proved &= set_total_after(tile, lane, total_before(tile, lane), prefixes[LANES_64 - lanes + i]);
    }
    return proved;
}

#endif
