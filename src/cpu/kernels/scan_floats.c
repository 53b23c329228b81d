/* Running sums of floats, in lanes of two doubles, and the choice of a kernel. */
#include "cpu/kernels/scan_one_double.h"

/* Ones in the 64-bit lanes whose results, of `type` and in the low lanes, have a bit set. */
SIMD simd_u8 lanes_with_bits(gpucore_type type, simd_u8 results)
{
    const simd_u8 wide = type == GPUCORE_F64   ? results
                         : type == GPUCORE_F32 ? lanes_extend(8, GPUCORE_U32, results)
                                               : lanes_extend(8, GPUCORE_U16, results);
    return (simd_u8)((simd_u64)wide != 0);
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

/* The same for a block, whose `lows` are first moved by `shift`, if there is one. */
SIMD packed_block rounded_sums(gpucore_type type, const double_block *highs, double_block lows,
                               const simd_f64 *shift)
{
#pragma GCC unroll 4
    for (size_t i = 0; i < BLOCK_VECTORS; i++)
        lows.vectors[i] = shift ? lows.vectors[i] + *shift : lows.vectors[i];
    if (type == GPUCORE_F64) {
#pragma GCC unroll 4
        for (size_t i = 0; i < BLOCK_VECTORS; i++)
            lows.vectors[i] += highs->vectors[i];
        return rounded_block(GPUCORE_F64, &lows);
    }
#pragma GCC unroll 4
    for (size_t i = 0; i < BLOCK_VECTORS; i++)
        lows.vectors[i] = sums_rounded_to_odd(highs->vectors[i], lows.vectors[i]);
    return rounded_block(type, &lows);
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

SIMD double_block take_multiples(double_block *block, simd_f64 grid)
{
    double_block multiples;
#pragma GCC unroll 4
    for (size_t i = 0; i < BLOCK_VECTORS; i++)
        multiples.vectors[i] = take_multiple(&block->vectors[i], grid);
    return multiples;
}

static double sum_of_magnitudes(const scan_tile *shared, const tile_ends *ends)
{
    const scan_tile tile = *shared;
    simd_f64 sums[BLOCK_VECTORS] = {{0}};
    for (size_t first = 0; first < tile.steps; first += BLOCK_STEPS) {
        const double_block block = read_block(&tile, ends, first, false);
#pragma GCC unroll 4
        for (size_t i = 0; i < BLOCK_VECTORS; i++)
            sums[i] += reals_magnitude(block.vectors[i]);
    }
    return reals_total((sums[0] + sums[1]) + (sums[2] + sums[3]));
}

/*
 * Cuts each element into a high part, a low part and a rest, at two places that the whole tile shares. They
 * lie 51 and 92 bits below a bound on every prefix, so that both parts add up exactly in any order.
 */
SIMD size_t floats_along(const scan_tile *tile, tile_ends *ends, double magnitudes, bool bounds,
                         row_columns *rows)
{
    const scan_totals *before = tile->before;
    const double bound = fabs(before->high[0]) + fabs(before->low[0]) + magnitudes;
    if (!(bound < 0x1p1019 && isfinite(before->radius[0])))
        return tile->steps;
    const double limit = 4 * power_of_two_below(bound + 0x1p-984);
    const simd_f64 coarse = reals_splat(3 * limit), fine = reals_splat(3 * limit * 0x1p-41);
    const double all_rests = limit * 0x1p-81; /* more than SCAN_TILE + 2 of them add up to */
    const simd_f64 margin = reals_splat(2 * (before->radius[0] + all_rests)), negated_margin = -margin;

    simd_f64 rests_before = {before->high[0], before->low[0]};
    const simd_f64 high_before = take_multiple(&rests_before, coarse);
    const simd_f64 low_before = take_multiple(&rests_before, fine);
    running_scan high = {.prefixes = (simd_u8)reals_splat(high_before[0] + high_before[1])};
    running_scan low = {.prefixes = (simd_u8)reals_splat(low_before[0] + low_before[1])};
    simd_u8 any_rest = bounds ? (simd_u8){0} : (simd_u8)rests_before;
    size_t in_doubt = 0;

    for (size_t i = 0; i < tile->steps; i += BLOCK_STEPS, advance_block(rows)) {
        double_block rests = read_block(tile, ends, i, true);
        const double_block highs = block_sums(tile, &high, rows, take_multiples(&rests, coarse));
        const double_block lows = block_sums(tile, &low, rows, take_multiples(&rests, fine));
#pragma GCC unroll 4
        for (size_t j = 0; j < BLOCK_VECTORS; j++)
            any_rest |= (simd_u8)rests.vectors[j];
        if (!bounds && any_but_zero((simd_f64)any_rest))
            return tile->steps;
        if (!tile->out.data)
            continue;
        const packed_block results = rounded_sums(tile->out_type, &highs, lows, bounds ? &margin : NULL);
        write_block(tile, ends, i, &results);
        if (!bounds)
            continue;
        const packed_block lower = rounded_sums(tile->out_type, &highs, lows, &negated_margin);
        const size_t differing = steps_that_differ(tile->out_type, &results, &lower);
        in_doubt = differing ? min_size(i + differing, tile->steps) : in_doubt;
    }
    close_ends(tile, ends);
    const bool has_rests = any_but_zero((simd_f64)any_rest);
    tile->after->high[0] = total_of(&high);
    tile->after->low[0] = total_of(&low);
    tile->after->radius[0] =
        has_rests ? INFINITY : before->radius[0] + fabs(rests_before[0]) + fabs(rests_before[1]);
    if (bounds)
        simd_store(tile->rests, (simd_u8)rests_before);
    return in_doubt;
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

SIMD size_t sum_one_lane(const scan_tile *shared, scan_precision precision)
{
    if (precision == SCAN_ONE_DOUBLE && shared->type == GPUCORE_F64)
        return shared->steps;
    tile_ends ends;
    open_ends(shared, &ends);
    const double magnitudes = precision == SCAN_ONE_DOUBLE ? 0 : sum_of_magnitudes(shared, &ends);
    const scan_tile tile = *shared; /* a copy that stores cannot alias stays in registers */
    if (precision == SCAN_BOUNDS)
        return floats_along(&tile, &ends, magnitudes, true, NULL);
    if (tile.period == 0)
        return precision == SCAN_ONE_DOUBLE ? sum_in_one_double(&tile, &ends, NULL)
                                            : floats_along(&tile, &ends, magnitudes, false, NULL);
    row_columns rows = first_columns(8, tile.period);
    return precision == SCAN_ONE_DOUBLE ? sum_in_one_double(&tile, &ends, &rows)
                                        : floats_along(&tile, &ends, magnitudes, false, &rows);
}

SIMD size_t floats_across_as(const scan_tile *tile, float_types types, scan_precision precision)
{
    return precision == SCAN_BOUNDS ? floats_across(tile, types, true) : floats_across(tile, types, false);
}

size_t ISA_SYMBOL(gpucore_scan_floats)(const scan_tile *shared, scan_precision precision)
{
    if (shared->lanes == 1)
        return sum_one_lane(shared, precision);
    const scan_tile tile = *shared;
    if (precision == SCAN_ONE_DOUBLE) {
        const bool suits = tile.lanes < LANES_64 && tile.type != GPUCORE_F64;
        return suits && few_in_one_double(&tile, (float_types){tile.type, tile.out_type}) ? 0 : tile.steps;
    }
    if (tile.type == GPUCORE_F32 && tile.out_type == GPUCORE_F32)
        return floats_across_as(&tile, (float_types){GPUCORE_F32, GPUCORE_F32}, precision);
    if (tile.type == GPUCORE_F64 && tile.out_type == GPUCORE_F64)
        return floats_across_as(&tile, (float_types){GPUCORE_F64, GPUCORE_F64}, precision);
    return floats_across_as(&tile, (float_types){tile.type, tile.out_type}, precision);
}
