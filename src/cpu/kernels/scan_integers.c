/* The scans that integer arithmetic does exactly: sums of integers, and extremes. */
#include "cpu/kernels/scan_lanes.h"
#include "numeric/convert.h"
#include "numeric/order.h"

/* ---- Sums, in lanes of 64 bits ---- */

SIMD simd_u8 read_as(const scan_tile *tile, gpucore_type type, size_t step, size_t lane)
{
    const size_t size = type_size(type);
    return lanes_extend(8, type, lanes_load_low(element_at(tile, size, step, lane), LANES_64 * size));
}

SIMD simd_u8 read_integers(const scan_tile *tile, size_t step, size_t lane)
{
    switch (tile->type) {
    case GPUCORE_I8:
        return read_as(tile, GPUCORE_I8, step, lane);
    case GPUCORE_U8:
        return read_as(tile, GPUCORE_U8, step, lane);
    case GPUCORE_I16:
        return read_as(tile, GPUCORE_I16, step, lane);
    case GPUCORE_U16:
        return read_as(tile, GPUCORE_U16, step, lane);
    case GPUCORE_I32:
        return read_as(tile, GPUCORE_I32, step, lane);
    case GPUCORE_U32:
        return read_as(tile, GPUCORE_U32, step, lane);
    default:
        return read_as(tile, GPUCORE_I64, step, lane);
    }
}

/* Rounded to odd, at 42 bits or more, if they are yet to become a narrower `type`. */
SIMD simd_f64 as_doubles(gpucore_type type, simd_u8 sums)
{
    simd_u64 bits = (simd_u64)sums;
    const simd_u64 beyond = (bits + ((uint64_t)1 << 53)) >> 54;
    if (type != GPUCORE_F64 && __builtin_expect(simd_any((simd_u8)beyond), 0)) {
        const simd_u64 cut = (simd_u64)(beyond != 0) & 0x7ff;
        bits = (bits | ((bits & cut) + cut)) & ~cut;
    }
    return __builtin_convertvector((simd_i64)bits, simd_f64);
}

SIMD void write_integers(const scan_tile *tile, size_t step, size_t lane, simd_u8 sums)
{
    const gpucore_type type = tile->out_type;
    if (type == GPUCORE_I32 || type == GPUCORE_U32) {
        write_results(tile, 4, LANES_64, step, lane, lanes_truncate(4, 8, sums));
    } else if (type == GPUCORE_I64 || type == GPUCORE_U64) {
        write_results(tile, 8, LANES_64, step, lane, sums);
    } else if (type_is_float(type)) {
        write_floats(tile, type, step, lane, rounded_to(type, as_doubles(type, sums)));
    } else if (type_size(type) == 2) {
        write_results(tile, 2, LANES_64, step, lane, lanes_truncate(2, 8, sums));
    } else {
        write_results(tile, 1, LANES_64, step, lane, lanes_truncate(1, 8, sums));
    }
}

/* What tells whether the sums of a tile fit both int64_t and the type of the results. */
typedef struct misfits {
    uint64_t smallest;
    simd_u64 distances; /* of results from `smallest`, or-ed together */
    simd_u64 elements, wraps;
} misfits;

SIMD misfits no_misfits(gpucore_type out_type)
{
    return (misfits){.smallest = type_is_float(out_type) ? 0 : (uint64_t)integer_smallest(out_type)};
}

/* `sums` were reached by adding `values`. */
SIMD void note_sums(misfits *seen, simd_u8 sums, simd_u8 values, simd_u8 results)
{
    const simd_u64 before = (simd_u64)sums - (simd_u64)values;
    seen->wraps |= (before ^ (simd_u64)sums) & (simd_u64)(values ^ sums);
    seen->elements |= (simd_u64)values;
    seen->distances |= (simd_u64)results - seen->smallest;
}

SIMD bool all_fit(const scan_tile *tile, const misfits *seen)
{
    const uint64_t sign = type_sign_bit(GPUCORE_I64);
    const gpucore_type type = tile->out.data && !type_is_float(tile->out_type) ? tile->out_type : GPUCORE_I64;
    const simd_u64 too_large = seen->elements & (tile->type == GPUCORE_U64 ? sign : 0);
    const simd_u64 beyond = seen->distances & (type == GPUCORE_U64 ? sign : ~type_all_bits(type));
    return !simd_any((simd_u8)((seen->wraps & sign) | too_large | beyond));
}

SIMD bool sum_along(const scan_tile *tile, row_columns *rows)
{
    misfits seen = no_misfits(tile->out_type);
    running_scan scan = {.prefixes = lanes_splat(8, (uint64_t)tile->before->whole[0])};
    for (size_t i = 0; i < tile->steps; i += LANES_64) {
        const simd_u8 values = read_integers(tile, 0, i);
        const simd_u8 results = next_prefixes(GPUCORE_SUM, GPUCORE_I64, &scan, rows, tile->exclusive, values);
        note_sums(&seen, scan.prefixes, values, results);
        if (tile->out.data)
            write_integers(tile, 0, i, results);
        if (rows)
            advance_columns(rows);
    }
    tile->after->whole[0] = ((simd_i64)scan.prefixes)[LANES_64 - 1];
    return all_fit(tile, &seen);
}

SIMD bool sum_across(const scan_tile *tile)
{
    misfits seen = no_misfits(tile->out_type);
    const simd_u8 in_use = lanes_in_use(tile);
    for (size_t next = 0; next < tile->lanes; next += LANES_64) {
        const size_t lane = vector_start(tile, next, LANES_64);
        simd_u8 sums = simd_load(tile->before->whole + lane);
        for (size_t step = 0; step < tile->steps; step++) {
            const simd_u8 values = read_integers(tile, step, lane) & in_use;
            const simd_u8 before = sums;
            sums = lanes_add(GPUCORE_I64, sums, values);
            const simd_u8 results = tile->exclusive ? before : sums;
            note_sums(&seen, sums, values, results);
            if (tile->out.data)
                write_integers(tile, step, lane, results);
        }
        simd_store(tile->after->whole + lane, sums);
    }
    return all_fit(tile, &seen);
}

static bool sum_integers(const scan_tile *shared)
{
    const scan_tile tile = *shared; /* a copy that stores cannot alias stays in registers */
    if (tile.lanes > 1)
        return sum_across(&tile);
    if (tile.period == 0)
        return sum_along(&tile, NULL);
    row_columns rows = first_columns(8, tile.period);
    return sum_along(&tile, &rows);
}

/* ---- Extremes, as maxima of element_merit() in lanes of the elements' own size ---- */

typedef struct merit_code {
    bool floats;
    simd_u8 flip; /* the merit of +0 */
    simd_u8 magnitude, infinity, nan;
} merit_code;

SIMD merit_code merit_code_of(const scan_tile *tile, size_t size)
{
    const gpucore_type type = tile->type;
    const bool floats = type_is_float(type);
    return (merit_code){floats, lanes_splat(size, element_merit(type, 0, tile->largest)),
                        lanes_splat(size, type_sign_bit(type) - 1),
                        lanes_splat(size, floats ? float_infinity(type) : 0),
                        lanes_splat(size, floats ? float_nan(type) : 0)};
}

/* `type` is the signed integer of the elements' size, as below. */
SIMD simd_u8 nans_among(gpucore_type type, const merit_code *code, simd_u8 bits)
{
    return lanes_less(type, code->infinity, bits & code->magnitude);
}

/* Makes floats compare as integers, and back. */
SIMD simd_u8 negatives_reversed(gpucore_type type, const merit_code *code, simd_u8 bits)
{
    return bits ^ (lanes_less(type, bits, (simd_u8){0}) & code->magnitude);
}

SIMD simd_u8 read_merits(const scan_tile *tile, gpucore_type type, const merit_code *code, size_t step,
                         size_t lane)
{
    const simd_u8 bits = simd_load(element_at(tile, type_size(type), step, lane));
    if (type == GPUCORE_I8 || !code->floats)
        return bits ^ code->flip;
    return (negatives_reversed(type, code, bits) ^ code->flip) | nans_among(type, code, bits);
}

SIMD void write_merits(const scan_tile *tile, gpucore_type type, const merit_code *code, size_t step,
                       size_t lane, simd_u8 merits)
{
    simd_u8 bits = merits ^ code->flip;
    if (type != GPUCORE_I8 && code->floats) {
        bits = negatives_reversed(type, code, bits);
        bits = simd_select(nans_among(type, code, bits), code->nan, bits);
    }
    if (tile->out.data)
        write_results(tile, type_size(type), SIMD_BYTES / type_size(type), step, lane, bits);
}

SIMD void extremes_along(const scan_tile *tile, gpucore_type type, gpucore_type merit_type, row_columns *rows)
{
    const size_t size = type_size(type), width = SIMD_BYTES / size;
    const merit_code code = merit_code_of(tile, size);
    running_scan scan = {.prefixes = lanes_splat(size, element_load(type, tile->before->merits))};
    for (size_t i = 0; i < tile->steps; i += width) {
        const simd_u8 merits = read_merits(tile, type, &code, 0, i);
        write_merits(tile, type, &code, 0, i,
                     next_prefixes(GPUCORE_MAX, merit_type, &scan, rows, tile->exclusive, merits));
        if (rows)
            advance_columns(rows);
    }
    simd_store(tile->after->merits, scan.prefixes);
    memmove(tile->after->merits, tile->after->merits + (tile->steps - 1) % width * size, size);
}

SIMD void extremes_across(const scan_tile *tile, gpucore_type type, gpucore_type merit_type)
{
    const size_t size = type_size(type), width = SIMD_BYTES / size;
    const merit_code code = merit_code_of(tile, size);
    for (size_t next = 0; next < tile->lanes; next += width) {
        const size_t lane = vector_start(tile, next, width);
        simd_u8 best = simd_load(tile->before->merits + lane * size);
        for (size_t step = 0; step < tile->steps; step++) {
            const simd_u8 before = best;
            best = lanes_extreme(merit_type, best, read_merits(tile, type, &code, step, lane), true);
            write_merits(tile, type, &code, step, lane, tile->exclusive ? before : best);
        }
        simd_store(tile->after->merits + lane * size, best);
    }
}

SIMD void find_extremes_as(const scan_tile *tile, gpucore_type type, gpucore_type merit_type)
{
    if (tile->lanes > 1) {
        extremes_across(tile, type, merit_type);
    } else if (tile->period == 0) {
        extremes_along(tile, type, merit_type, NULL);
    } else {
        row_columns rows = first_columns(type_size(type), tile->period);
        extremes_along(tile, type, merit_type, &rows);
    }
}

static void find_extremes(const scan_tile *shared)
{
    const scan_tile tile = *shared;
    const size_t size = type_size(tile.type);
    if (size == 1)
        find_extremes_as(&tile, GPUCORE_I8, GPUCORE_U8);
    else if (size == 2)
        find_extremes_as(&tile, GPUCORE_I16, GPUCORE_U16);
    else if (size == 4)
        find_extremes_as(&tile, GPUCORE_I32, GPUCORE_U32);
    else
        find_extremes_as(&tile, GPUCORE_I64, GPUCORE_U64);
}

const scan_kernels ISA_SYMBOL(gpucore_scan_kernels) = {
    ISA_SYMBOL(gpucore_scan_floats), ISA_SYMBOL(gpucore_scan_add_exactly), sum_integers, find_extremes};
