/* Running sums of floats, in lanes of doubles. */
#include <math.h>

#include "cpu/kernels/scan_lanes.h"
#include "numeric/estimate.h"

/* Kernels look at their proofs every so many steps. */
enum { CHECKED_STEPS = 64 };

/* The type of the elements and that of the results, which are constants for the usual pairs. */
typedef struct float_types {
    gpucore_type x, out;
} float_types;

SIMD double power_of_two_below(double value)
{
    return f64_from_bits(f64_bits(value) & float_infinity(GPUCORE_F64));
}

SIMD simd_f32 halves_to_f32(gpucore_type type, simd_u8 halves)
{
    return type == GPUCORE_F16 ? lanes_to_f32(GPUCORE_F16, halves) : lanes_to_f32(GPUCORE_BF16, halves);
}

SIMD simd_f64 load_doubles(gpucore_type type, const char *address)
{
    if (type == GPUCORE_F32)
        return simd_load_f32_as_f64(address);
    if (type == GPUCORE_F64)
        return reals_load(address);
    return lanes_to_f64(GPUCORE_F32, (simd_u8)halves_to_f32(type, lanes_load_low(address, 2 * LANES_64)));
}

SIMD simd_f64 read_doubles(const scan_tile *tile, gpucore_type type, size_t step, size_t lane)
{
    return load_doubles(type, element_at(tile, type_size(type), step, lane));
}

SIMD simd_f64 next_sums(const scan_tile *tile, running_scan *scan, const row_columns *rows, simd_f64 values)
{
    return (simd_f64)next_prefixes(GPUCORE_SUM, GPUCORE_F64, scan, rows, tile->exclusive, (simd_u8)values);
}

SIMD double total_of(const running_scan *scan)
{
    return ((simd_f64)scan->prefixes)[LANES_64 - 1];
}

/* Ones in the 64-bit lanes whose results, of `type` and in the low lanes, have a bit set. */
SIMD simd_u8 lanes_with_bits(gpucore_type type, simd_u8 results)
{
    const simd_u8 wide = type == GPUCORE_F64   ? results
                         : type == GPUCORE_F32 ? lanes_extend(8, GPUCORE_U32, results)
                                               : lanes_extend(8, GPUCORE_U16, results);
    return (simd_u8)((simd_u64)wide != 0);
}

/* ---- One sequence in one double ---- */

typedef struct element_range {
    double bound;   /* on the sum of the magnitudes */
    double quantum; /* a power of two of which all elements are multiples */
} element_range;

SIMD element_range range_of(const scan_tile *tile, gpucore_type type)
{
    enum { CHAINS = 4 };
    const size_t count = tile->steps * tile->lanes, last = max_size(count, LANES_32) - LANES_32;
    simd_f32 sums[CHAINS] = {{0}};
    simd_u32 least = (simd_u32){0} + f32_bits(0x1p127F); /* less one, so that zeros never win */
    for (size_t i = 0; i < count; i += CHAINS * LANES_32) {
#pragma GCC unroll 4
        for (size_t j = 0; j < CHAINS; j++) {
            const char *address = tile->x.data + min_size(i + j * LANES_32, last) * type_size(type);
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
                                             (double)(1 << float_fraction_bits(type))};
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
SIMD size_t sum_in_one_double(const scan_tile *tile, float_types types, row_columns *rows)
{
    const element_range range = range_of(tile, types.x);
    const estimate before = total_before(tile, 0);
    const bool exact = adds_exactly(before, range);
    const double margin = margin_of(before, range);
    const bool is_of_use = tile->out.data ? exact || (!rows && types.out != GPUCORE_F64) : has_total(range);
    if (!is_of_use || !isfinite(margin))
        return tile->steps;

    running_scan scan = {0};
    simd_u64 changes = {0};
    size_t in_doubt = 0;
    for (size_t i = 0; i < tile->steps; i += LANES_64) {
        const simd_f64 sums = next_sums(tile, &scan, rows, read_doubles(tile, types.x, 0, i));
        if (rows)
            advance_columns(rows);
        if (!tile->out.data)
            continue;
        const simd_f64 results = rows ? sums : reals_add_aside(sums, reals_splat(before.high));
        write_floats(tile, types.out, 0, i, rounded_to(types.out, results));
        if (rows || exact)
            continue;
        changes |= (simd_u64)reals_add_aside(sums, reals_splat(before.high + margin)) ^
                   (simd_u64)reals_add_aside(sums, reals_splat(before.high - margin));
        if ((i + LANES_64) % CHECKED_STEPS != 0 && i + LANES_64 < tile->steps)
            continue;
        if (changes_rounding(changes))
            in_doubt = min_size(i + LANES_64, tile->steps);
        changes = (simd_u64){0};
    }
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
    const element_range range = range_of(tile, types.x);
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

/* ---- Sums in two doubles ---- */

/* Adds `value` to *sum, and returns the rounding error. */
SIMD simd_f64 add_with_error(simd_f64 *sum, simd_f64 value)
{
    const simd_f64 before = *sum;
    *sum = before + value;
    const simd_f64 value_part = *sum - before;
    return reals_add_aside(reals_subtract_aside(before, (*sum - value_part)),
                           reals_subtract_aside(value, value_part));
}

SIMD bool any_but_zero(simd_f64 values)
{
    return simd_any((simd_u8)reals_magnitude(values));
}

SIMD simd_f64 sums_rounded_to_odd(simd_f64 high, simd_f64 low)
{
#if SIMD_BYTES == 64
    const simd_f64 below =
        _mm512_maskz_add_round_pd(0xff, high, low, _MM_FROUND_TO_NEG_INF | _MM_FROUND_NO_EXC);
    const simd_f64 above =
        _mm512_maskz_add_round_pd(0xff, high, low, _MM_FROUND_TO_POS_INF | _MM_FROUND_NO_EXC);
    return _mm512_mask_mov_pd(above, _mm512_test_epi64_mask((simd_native)below, _mm512_set1_epi64(1)), below);
#else
    const simd_f64 error = add_with_error(&high, low);
    const simd_u64 bits = (simd_u64)high;
    const simd_u64 odd = (bits - ((bits ^ (simd_u64)error) >> 63)) | 1;
    return (simd_f64)simd_select((simd_u8)(reals_magnitude(error) > 0), (simd_u8)odd, (simd_u8)bits);
#endif
}

SIMD simd_u8 rounded_sum(gpucore_type type, simd_f64 high, simd_f64 low)
{
    return rounded_to(type, type == GPUCORE_F64 ? high + low : sums_rounded_to_odd(high, low));
}

/* Writes the upper bounds, and returns ones in the lanes whose lower bounds differ. `margin` covers both the
 * radius and the rounding of low -+ margin. */
SIMD simd_u8 write_bounds(const scan_tile *tile, gpucore_type type, size_t step, size_t lane, simd_f64 high,
                          simd_f64 low, simd_f64 margin)
{
    const simd_u8 results = rounded_sum(type, high, low + margin);
    write_floats(tile, type, step, lane, results);
    return lanes_with_bits(type, results ^ rounded_sum(type, high, low - margin));
}

/* Takes from *value the nearest multiple of the last place of `grid`, and returns it. */
SIMD simd_f64 take_multiple(simd_f64 *value, simd_f64 grid)
{
    const simd_f64 multiple = (*value + grid) - grid;
    *value -= multiple;
    return multiple;
}

SIMD double sum_of_magnitudes(const scan_tile *tile, gpucore_type type)
{
    simd_f64 sums[3] = {{0}}; /* they take turns, so that no addition waits */
    for (size_t i = 0; i < tile->steps; i += LANES_64) {
        const simd_f64 sum =
            sums[0] + reals_magnitude(load_doubles(type, tile->x.data + i * type_size(type)));
        sums[0] = sums[1];
        sums[1] = sums[2];
        sums[2] = sum;
    }
    return reals_total(sums[0] + sums[1] + sums[2]);
}

/*
 * Cuts each element into a high part, a low part and a rest, at two places that the whole tile shares. They
 * lie 51 and 92 bits below a bound on every prefix, so that both parts add up exactly in any order.
 */
SIMD size_t floats_along(const scan_tile *tile, float_types types, bool bounds, row_columns *rows)
{
    const scan_totals *before = tile->before;
    const double bound = fabs(before->high[0]) + fabs(before->low[0]) + sum_of_magnitudes(tile, types.x);
    if (!(bound < 0x1p1019 && isfinite(before->radius[0])))
        return tile->steps;
    const double limit = 4 * power_of_two_below(bound + 0x1p-984);
    const simd_f64 coarse = reals_splat(3 * limit), fine = reals_splat(3 * limit * 0x1p-41);
    const double all_rests = limit * 0x1p-81; /* more than SCAN_TILE + 2 of them add up to */
    const simd_f64 margin = reals_splat(2 * (before->radius[0] + all_rests));

    simd_f64 rests_before = {before->high[0], before->low[0]};
    const simd_f64 high_before = take_multiple(&rests_before, coarse);
    const simd_f64 low_before = take_multiple(&rests_before, fine);
    running_scan high = {.prefixes = (simd_u8)reals_splat(high_before[0] + high_before[1])};
    running_scan low = {.prefixes = (simd_u8)reals_splat(low_before[0] + low_before[1])};
    simd_u8 any_rest = bounds ? (simd_u8){0} : (simd_u8)rests_before;
    size_t in_doubt = 0;

    for (size_t i = 0; i < tile->steps; i += LANES_64) {
        simd_f64 rests = read_doubles(tile, types.x, 0, i);
        const simd_f64 highs = next_sums(tile, &high, rows, take_multiple(&rests, coarse));
        const simd_f64 lows = next_sums(tile, &low, rows, take_multiple(&rests, fine));
        any_rest |= (simd_u8)rests;
        if (rows)
            advance_columns(rows);
        if (bounds) {
            if (tile->out.data && simd_any(write_bounds(tile, types.out, 0, i, highs, lows, margin)))
                in_doubt = min_size(i + LANES_64, tile->steps);
            continue;
        }
        if (i % CHECKED_STEPS == 0 && any_but_zero((simd_f64)any_rest))
            break;
        if (tile->out.data)
            write_floats(tile, types.out, 0, i, rounded_sum(types.out, highs, lows));
    }
    const bool has_rests = any_but_zero((simd_f64)any_rest);
    tile->after->high[0] = total_of(&high);
    tile->after->low[0] = total_of(&low);
    tile->after->radius[0] =
        has_rests ? INFINITY : before->radius[0] + fabs(rests_before[0]) + fabs(rests_before[1]);
    if (bounds)
        simd_store(tile->rests, (simd_u8)rests_before);
    return has_rests && !bounds ? tile->steps : in_doubt;
}

/* A vector of running totals. The errors of `high` are added up in `low`, and those of `low` are rests. */
typedef struct side_by_side {
    simd_f64 high, low, radius;
} side_by_side;

/* Returns the rests. Elements that are `narrow` seldom leave an error, and it is cheaper to see that. */
SIMD simd_f64 add_side_by_side(side_by_side *totals, bool narrow, simd_f64 values)
{
    const simd_f64 high = totals->high, sums = high + values;
    const simd_u8 errors = ((simd_u8)reals_subtract_aside(sums, high) ^ (simd_u8)values) |
                           ((simd_u8)reals_subtract_aside(sums, values) ^ (simd_u8)high);
    if (narrow && __builtin_expect(!simd_any(errors), 1)) {
        totals->high = sums;
        return (simd_f64){0};
    }
    const simd_f64 rests = add_with_error(&totals->low, add_with_error(&totals->high, values));
    totals->radius += reals_magnitude(rests);
    return rests;
}

SIMD size_t floats_across(const scan_tile *tile, float_types types, bool bounds)
{
    const simd_u8 in_use = lanes_in_use(tile, 8);
    simd_u8 any_radius = {0};
    for (size_t next = 0; next < tile->lanes; next += LANES_64) {
        const size_t lane = vector_start(tile, next, LANES_64);
        side_by_side totals = {reals_load(tile->before->high + lane), reals_load(tile->before->low + lane),
                               bounds ? reals_load(tile->before->radius + lane) : (simd_f64){0}};
        simd_u8 doubts = {0};
        for (size_t step = 0; step < tile->steps; step++) {
            const simd_f64 values = (simd_f64)((simd_u8)read_doubles(tile, types.x, step, lane) & in_use);
            side_by_side shown = totals;
            const simd_f64 rests = add_side_by_side(&totals, !bounds && types.x != GPUCORE_F64, values);
            if (bounds)
                simd_store(tile->rests + step * tile->lanes + lane, (simd_u8)rests);
            if (!tile->out.data)
                continue;
            if (!tile->exclusive)
                shown = totals;
            const simd_i64 margin =
                (shown.radius != 0) & (simd_i64)(4 * shown.radius + reals_magnitude(shown.low) * 0x1p-51);
            if (bounds)
                doubts |= write_bounds(tile, types.out, step, lane, shown.high, shown.low, (simd_f64)margin);
            else
                write_floats(tile, types.out, step, lane, rounded_sum(types.out, shown.high, shown.low));
        }
        simd_store(tile->after->high + lane, (simd_u8)totals.high);
        simd_store(tile->after->low + lane, (simd_u8)totals.low);
        simd_store(tile->after->radius + lane, (simd_u8)totals.radius | doubts);
        any_radius |= (simd_u8)totals.radius;
    }
    return !bounds && simd_any(any_radius) ? tile->steps : 0;
}

/* ---- The choice ---- */

SIMD size_t floats_along_as(const scan_tile *tile, float_types types, scan_precision precision,
                            row_columns *rows)
{
    if (precision == SCAN_ONE_DOUBLE)
        return types.x != GPUCORE_F64 ? sum_in_one_double(tile, types, rows) : tile->steps;
    return floats_along(tile, types, false, rows);
}

SIMD size_t sum_as(const scan_tile *tile, float_types types, scan_precision precision)
{
    if (precision == SCAN_BOUNDS)
        return tile->lanes > 1 ? floats_across(tile, types, true) : floats_along(tile, types, true, NULL);
    if (tile->lanes > 1)
        return floats_across(tile, types, false);
    if (tile->period == 0)
        return floats_along_as(tile, types, precision, NULL);
    row_columns rows = first_columns(8, tile->period);
    return floats_along_as(tile, types, precision, &rows);
}

size_t ISA_SYMBOL(gpucore_scan_floats)(const scan_tile *shared, scan_precision precision)
{
    const scan_tile tile = *shared; /* a copy that stores cannot alias stays in registers */
    if (precision == SCAN_ONE_DOUBLE && tile.lanes > 1) {
        const bool suits = tile.lanes < LANES_64 && tile.type != GPUCORE_F64;
        return suits && few_in_one_double(&tile, (float_types){tile.type, tile.out_type}) ? 0 : tile.steps;
    }
    if (tile.type == GPUCORE_F32 && tile.out_type == GPUCORE_F32)
        return sum_as(&tile, (float_types){GPUCORE_F32, GPUCORE_F32}, precision);
    if (tile.type == GPUCORE_F64 && tile.out_type == GPUCORE_F64)
        return sum_as(&tile, (float_types){GPUCORE_F64, GPUCORE_F64}, precision);
    return sum_as(&tile, (float_types){tile.type, tile.out_type}, precision);
}
