/*
 * Running sums and extremes of a tile, in lanes of 64 bits. One sequence is scanned along the lanes of each
 * vector; several get a lane each.
 */
#include "cpu/scan.h"
#include "cpu/kernels/scan_lanes.h"
#include "numeric/convert.h"
#include "numeric/order.h"

/* ---- Sums of floats ---- */

SIMD simd_f64 magnitude(simd_f64 value)
{
    return (simd_f64)((simd_i64)value & INT64_MAX);
}

SIMD double sum_of_lanes(simd_f64 value)
{
    for (size_t half = LANES_64 / 2; half > 0; half /= 2)
        for (size_t i = 0; i < half; i++)
            value[i] += value[i + half];
    return value[0];
}

/* Adds `value` to *sum, and returns the rounding error. */
SIMD simd_f64 add_with_error(simd_f64 *sum, simd_f64 value)
{
    const simd_f64 before = *sum;
    *sum = before + value;
    const simd_f64 value_part = *sum - before;
    return (before - (*sum - value_part)) + (value - value_part);
}

/* high + low, rounded to nearest, or to odd if the result is yet to become `narrow`. The error is cheaper to
 * find if the two are `aligned`: if `high` is a multiple of the last place of `low`. */
SIMD simd_i64 rounded_sum(bool narrow, bool aligned, simd_f64 high, simd_f64 low)
{
    if (!narrow)
        return (simd_i64)(high + low);
    const simd_f64 before = high;
    simd_f64 error = add_with_error(&high, low);
    if (aligned)
        error = low - (high - before);
    const simd_u64 bits = (simd_u64)high;
    const simd_u64 odd = (bits - ((bits ^ (simd_u64)error) >> 63)) | 1;
#if SIMD_BYTES == 64
    const __mmask8 inexact = _mm512_cmp_pd_mask(error, (simd_f64){0}, _CMP_NEQ_OQ);
    return (simd_i64)_mm512_mask_mov_epi64((simd_native)bits, inexact, (simd_native)odd);
#else
    return pick(magnitude(error) > 0, (simd_i64)odd, (simd_i64)bits);
#endif
}

/* `margin` covers both the radius and the rounding of low -+ margin. */
SIMD void store_sums(const scan_tile *tile, scan_output output, bool narrow, bool along, ptrdiff_t i,
                     simd_f64 high, simd_f64 low, simd_f64 margin)
{
    if (output == SCAN_EXACT)
        store(tile->results, i, rounded_sum(narrow, along, high, low));
    if (output == SCAN_BOUNDS) {
        store(tile->results, i, rounded_sum(narrow, false, high, low + margin));
        store(tile->lower, i, rounded_sum(narrow, false, high, low - margin));
    }
}

/* Takes from *value the nearest multiple of the last place of `grid`, and returns it. */
SIMD simd_i64 take_multiple(simd_i64 *value, simd_f64 grid)
{
    const simd_f64 multiple = ((simd_f64)*value + grid) - grid;
    *value = (simd_i64)((simd_f64)*value - multiple);
    return (simd_i64)multiple;
}

SIMD double sum_of_magnitudes(const void *x, size_t count)
{
    simd_f64 sums[BATCH] = {{0}};
    for (size_t i = 0; i < count; i += BATCH_LANES) {
        simd_i64 values[BATCH];
        load_batch(values, x, i, count);
        EACH(j)
        sums[j] += magnitude((simd_f64)values[j]);
    }
    simd_f64 sum = {0};
    EACH(j)
    sum += sums[j];
    return sum_of_lanes(sum);
}

/*
 * Cuts each element into a high part, a low part and a rest, at two places that the whole tile shares. They
 * lie 51 and 92 bits below a bound on every prefix, so that both parts add up exactly in any order.
 */
SIMD bool sum_floats_along(const scan_tile *tile, scan_output output, bool narrow)
{
    const size_t lane = tile->first_lane;
    const size_t count = tile->steps;
    const double high_before = tile->before->high[lane];
    const double low_before = tile->before->low[lane];
    const double bound = fabs(high_before) + fabs(low_before) + sum_of_magnitudes(tile->x, count);
    if (!(bound < 0x1p1019 && isfinite(tile->before->radius[lane]))) {
        tile->after->radius[lane] = INFINITY;
        return true;
    }
    const double limit = 4 * f64_from_bits(f64_bits(bound + 0x1p-984) & float_infinity(GPUCORE_F64));
    const simd_f64 coarse = splat_f64(3 * limit);
    const simd_f64 fine = splat_f64(3 * limit * 0x1p-41);
    const double all_rests = limit * 0x1p-82; /* more than SCAN_TILE + 2 of them add up to */
    const simd_f64 margin = splat_f64(2 * (tile->before->radius[lane] + all_rests));

    simd_i64 rests_before = (simd_i64)(simd_f64){high_before, low_before};
    simd_i64 high = take_multiple(&rests_before, coarse);
    simd_i64 low = take_multiple(&rests_before, fine);
    if (output != SCAN_NOTHING) {
        high = (simd_i64)splat_f64(((simd_f64)high)[0] + ((simd_f64)high)[1]);
        low = (simd_i64)splat_f64(((simd_f64)low)[0] + ((simd_f64)low)[1]);
    }
    simd_i64 any_rest = rests_before;
    store_sums(tile, output, narrow, true, -LANES_64, (simd_f64)high, (simd_f64)low, margin);

    for (size_t i = 0; i < count; i += BATCH_LANES) {
        simd_i64 rests[BATCH], highs[BATCH], lows[BATCH];
        load_batch(rests, tile->x, i, count);
        EACH(j)
        highs[j] = take_multiple(&rests[j], coarse);
        EACH(j)
        lows[j] = take_multiple(&rests[j], fine);
        EACH(j)
        {
            any_rest |= rests[j];
            if (output != SCAN_EXACT)
                store(tile->rests, (ptrdiff_t)(i + j * LANES_64), rests[j]);
            if (output == SCAN_NOTHING) {
                high = combine(ADD_FLOATS, high, highs[j]);
                low = combine(ADD_FLOATS, low, lows[j]);
            }
        }
        if (output == SCAN_NOTHING)
            continue;
        scan_batch(ADD_FLOATS, &high, highs);
        scan_batch(ADD_FLOATS, &low, lows);
        EACH(j)
        store_sums(tile, output, narrow, true, (ptrdiff_t)(i + j * LANES_64), (simd_f64)highs[j],
                   (simd_f64)lows[j], margin);
    }
    store(tile->rests, (ptrdiff_t)count, rests_before);
    const bool has_rests = simd_any((simd_u8)(any_rest & INT64_MAX));
    tile->after->high[lane] = output == SCAN_NOTHING ? sum_of_lanes((simd_f64)high) : ((simd_f64)high)[0];
    tile->after->low[lane] = output == SCAN_NOTHING ? sum_of_lanes((simd_f64)low) : ((simd_f64)low)[0];
    tile->after->radius[lane] = tile->before->radius[lane] + (has_rests ? all_rests : 0);
    return has_rests;
}

/* The errors of `high` are added up in `low`, and the errors of that are the rests. */
SIMD bool sum_floats_across(const scan_tile *tile, scan_output output, bool narrow)
{
    const ptrdiff_t lanes = (ptrdiff_t)tile->lanes;
    const ptrdiff_t count = (ptrdiff_t)tile->steps * lanes;
    simd_i64 has_rests = {0};
    for (size_t next = 0; next < tile->lanes; next += LANES_64) {
        const size_t lane = vector_start(next, tile->lanes);
        simd_f64 high = (simd_f64)load(tile->before->high, lane);
        simd_f64 low = (simd_f64)load(tile->before->low, lane);
        simd_f64 radius = (simd_f64)load(tile->before->radius, lane);
        for (ptrdiff_t i = (ptrdiff_t)lane - (tile->exclusive ? lanes : 0); i < count; i += lanes) {
            if (i >= 0) {
                const simd_f64 rest =
                    add_with_error(&low, add_with_error(&high, (simd_f64)load(tile->x, (size_t)i)));
                radius += magnitude(rest);
                has_rests |= (simd_i64)rest;
                if (output != SCAN_EXACT)
                    store(tile->rests, i, (simd_i64)rest);
            }
            const simd_f64 margin =
                (simd_f64)((radius != 0) & (simd_i64)(4 * radius + magnitude(low) * 0x1p-51));
            store_sums(tile, output, narrow, false, i, high, low, margin);
        }
        store(tile->after->high, (ptrdiff_t)lane, (simd_i64)high);
        store(tile->after->low, (ptrdiff_t)lane, (simd_i64)low);
        store(tile->after->radius, (ptrdiff_t)lane, (simd_i64)radius);
    }
    return simd_any((simd_u8)(has_rests & INT64_MAX));
}

SIMD bool sum_floats_as(const scan_tile *tile, scan_output output, bool narrow)
{
    return tile->lanes == 1 ? sum_floats_along(tile, output, narrow)
                            : sum_floats_across(tile, output, narrow);
}

static bool sum_floats(const scan_tile *shared)
{
    const scan_tile tile = *shared; /* a copy that stores cannot alias stays in registers */
    const bool narrow = tile.out_type != GPUCORE_F64;
    if (tile.output == SCAN_EXACT)
        return narrow ? sum_floats_as(&tile, SCAN_EXACT, true) : sum_floats_as(&tile, SCAN_EXACT, false);
    if (tile.output == SCAN_BOUNDS)
        return narrow ? sum_floats_as(&tile, SCAN_BOUNDS, true) : sum_floats_as(&tile, SCAN_BOUNDS, false);
    return sum_floats_as(&tile, SCAN_NOTHING, false);
}

/* Vectors cut each value at a digit boundary. The two pieces go into bins by digit, of which there are
 * several sets, so that successive additions seldom wait for each other. */
static void add_exactly(int64_t *sum, exact_format format, const double *values, size_t count)
{
    typedef int64_t pieces __attribute__((vector_size(16)));
    enum { SETS = 4 };
    pieces bins[EXACT_MAX_SUM_WORDS][SETS];
    memset(bins, 0, (size_t)format.words * sizeof *bins);
    for (size_t i = 0; i < count; i += BATCH_LANES) {
        simd_i64 bits[BATCH];
        int64_t digits[BATCH_LANES], lows[BATCH_LANES], uppers[BATCH_LANES];
        load_batch(bits, values, i, count);
        EACH(j)
        {
            const simd_i64 field = (simd_i64)((simd_u64)bits[j] << 1 >> 53);
            const simd_i64 last_place = combine(GREATER, field, splat(1)) - (1075 + format.lowest);
            const simd_i64 position = combine(GREATER, last_place, splat(0));
            const simd_u64 significand =
                (simd_u64)((bits[j] & 0xfffffffffffff) | ((field != 0) & 0x10000000000000));
            const simd_i64 size = (simd_i64)(significand >> (simd_u64)((position - last_place) & 63));
            const simd_i64 term = pick(bits[j] < 0, -size, size);
            store(digits, (ptrdiff_t)(j * LANES_64), (simd_i64)((simd_u64)position >> 5));
            store(lows, (ptrdiff_t)(j * LANES_64),
                  (simd_i64)((simd_u64)term << (simd_u64)(position & 31)) & UINT32_MAX);
            store(uppers, (ptrdiff_t)(j * LANES_64), term >> (32 - (position & 31)));
        }
        /* Loads are cheaper than taking the vectors apart, which compilers prefer. */
        __asm__("" : "+m"(digits), "+m"(lows), "+m"(uppers));
#pragma GCC unroll 8
        for (size_t j = 0; j < BATCH_LANES; j++)
            bins[digits[j]][j % SETS] += (pieces){lows[j], uppers[j]};
    }
    for (int word = 1; word + 2 < format.words; word++) {
        const pieces *sets = bins[word - 1];
        const pieces total = (sets[0] + sets[1]) + (sets[2] + sets[3]);
        sum[word] += total[0];
        sum[word + 1] += total[1] & UINT32_MAX;
        sum[word + 2] += total[1] >> 32;
    }
}

/* ---- Sums of integers ---- */

typedef struct integer_limits {
    simd_i64 smallest;
    simd_i64 beyond;        /* the bits that a result's distance from `smallest` must not have */
    simd_i64 unsigned_sign; /* the bit that makes an element too large for int64_t */
} integer_limits;

/* Not zero where `sum`, reached by adding `value`, wrapped or lies beyond the limits. */
SIMD simd_i64 misfits(const integer_limits *limits, simd_i64 sum, simd_i64 value)
{
    const simd_i64 before = (simd_i64)((simd_u64)sum - (simd_u64)value);
    const simd_i64 wrapped = ((before ^ sum) & (value ^ sum)) | (value & limits->unsigned_sign);
    const simd_i64 beyond = (simd_i64)((simd_u64)sum - (simd_u64)limits->smallest) & limits->beyond;
    return (wrapped & INT64_MIN) | beyond;
}

static bool sum_integers(const scan_tile *shared)
{
    const scan_tile tile = *shared;
    const gpucore_type type = type_is_float(tile.out_type) ? GPUCORE_I64 : tile.out_type;
    const integer_limits limits = {
        .smallest = splat((uint64_t)integer_smallest(type)),
        .beyond = splat(type == GPUCORE_U64 ? type_sign_bit(type) : ~type_all_bits(type)),
        .unsigned_sign = splat(tile.type == GPUCORE_U64 ? type_sign_bit(tile.type) : 0)};
    const size_t count = tile.steps * tile.lanes;
    simd_i64 misfit = {0};

    if (tile.lanes == 1) {
        simd_i64 total = splat((uint64_t)tile.before->whole[tile.first_lane]);
        misfit = misfits(&limits, total, misfit);
        store(tile.results, -LANES_64, total);
        for (size_t i = 0; i < count; i += BATCH_LANES) {
            simd_i64 values[BATCH], sums[BATCH];
            load_batch(values, tile.x, i, count);
            EACH(j)
            sums[j] = values[j];
            scan_batch(ADD_INTEGERS, &total, sums);
            EACH(j)
            {
                misfit |= misfits(&limits, sums[j], values[j]);
                store(tile.results, (ptrdiff_t)(i + j * LANES_64), sums[j]);
            }
        }
        tile.after->whole[tile.first_lane] = total[0];
        return !simd_any((simd_u8)misfit);
    }
    for (size_t next = 0; next < tile.lanes; next += LANES_64) {
        const size_t lane = vector_start(next, tile.lanes);
        simd_i64 sums = load(tile.before->whole, lane);
        misfit |= misfits(&limits, sums, (simd_i64){0});
        store(tile.results, (ptrdiff_t)lane - (ptrdiff_t)tile.lanes, sums);
        for (size_t i = lane; i < count; i += tile.lanes) {
            const simd_i64 value = load(tile.x, i);
            sums = combine(ADD_INTEGERS, sums, value);
            misfit |= misfits(&limits, sums, value);
            store(tile.results, (ptrdiff_t)i, sums);
        }
        store(tile.after->whole, (ptrdiff_t)lane, sums);
    }
    return !simd_any((simd_u8)misfit);
}

/* ---- Extremes ---- */

/* A key is element_merit() with its top bit flipped, so that it compares as signed. `flip` is the key of 0.
 */
SIMD simd_i64 key_of(bool floats, simd_i64 flip, simd_i64 bits)
{
    if (!floats)
        return bits ^ flip;
    const simd_i64 key = bits ^ ((bits < 0) & INT64_MAX) ^ flip;
    return pick((simd_i64)lanes_equal(GPUCORE_F64, (simd_u8)bits, (simd_u8)bits), key, splat(INT64_MAX));
}

SIMD simd_i64 element_of(bool floats, simd_i64 flip, simd_i64 key)
{
    const simd_i64 bits = key ^ flip;
    return floats ? (simd_i64)lanes_canonical(GPUCORE_F64, (simd_u8)(bits ^ ((bits < 0) & INT64_MAX))) : bits;
}

SIMD void find_extremes_of(const scan_tile *tile, bool floats)
{
    const simd_i64 flip = splat(element_merit(tile->type, 0, tile->largest)) ^ INT64_MIN;
    const size_t count = tile->steps * tile->lanes;
    if (tile->lanes == 1) {
        simd_i64 best = splat(tile->before->merit[tile->first_lane]) ^ INT64_MIN;
        store(tile->results, -LANES_64, element_of(floats, flip, best));
        for (size_t i = 0; i < count; i += BATCH_LANES) {
            simd_i64 keys[BATCH];
            load_batch(keys, tile->x, i, count);
            EACH(j)
            keys[j] = key_of(floats, flip, keys[j]);
            scan_batch(GREATER, &best, keys);
            EACH(j)
            store(tile->results, (ptrdiff_t)(i + j * LANES_64), element_of(floats, flip, keys[j]));
        }
        /* The padding may have beaten the elements, so `best` will not do. */
        const uint64_t last = ((const any64 *)tile->results)[count - 1];
        tile->after->merit[tile->first_lane] = element_merit(tile->type, last, tile->largest);
        return;
    }
    for (size_t next = 0; next < tile->lanes; next += LANES_64) {
        const size_t lane = vector_start(next, tile->lanes);
        simd_i64 best = load(tile->before->merit, lane) ^ INT64_MIN;
        store(tile->results, (ptrdiff_t)lane - (ptrdiff_t)tile->lanes, element_of(floats, flip, best));
        for (size_t i = lane; i < count; i += tile->lanes) {
            best = combine(GREATER, best, key_of(floats, flip, load(tile->x, i)));
            store(tile->results, (ptrdiff_t)i, element_of(floats, flip, best));
        }
        store(tile->after->merit, (ptrdiff_t)lane, best ^ INT64_MIN);
    }
}

static void find_extremes(const scan_tile *shared)
{
    const scan_tile tile = *shared;
    if (tile.type == GPUCORE_F64)
        find_extremes_of(&tile, true);
    else
        find_extremes_of(&tile, false);
}

const scan_kernels ISA_SYMBOL(gpucore_scan_kernels) = {sum_floats, add_exactly, sum_integers, find_extremes};
