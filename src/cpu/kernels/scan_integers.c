/* The scans that integer arithmetic does exactly: sums of integers, and extremes. */
#include "cpu/kernels/scan_lanes.h"
#include "numeric/convert.h"
#include "numeric/order.h"

SIMD void keep_last_prefix(const scan_tile *tile, size_t size, const running_scan *scan)
{
    char *const totals = tile->after->integers;
    simd_store(totals, scan->prefixes);
    memmove(totals, totals + (tile->steps - 1) * size % SIMD_BYTES, size);
}

/* ---- Sums, in `lanes` of type i32 or i64 ---- */

SIMD simd_u8 read_as(const scan_tile *tile, gpucore_type lanes, gpucore_type type, size_t step, size_t lane)
{
    const size_t size = type_size(type), bytes = SIMD_BYTES / type_size(lanes) * size;
    return lanes_extend(type_size(lanes), type, lanes_load_low(element_at(tile, size, step, lane), bytes));
}

SIMD simd_u8 read_integers(const scan_tile *tile, gpucore_type lanes, size_t step, size_t lane)
{
    const gpucore_type type = tile->type;
    if (type >= lanes)
        return read_as(tile, lanes, lanes, step, lane);
    if (type <= GPUCORE_U8)
        return type == GPUCORE_U8 ? read_as(tile, lanes, GPUCORE_U8, step, lane)
                                  : read_as(tile, lanes, GPUCORE_I8, step, lane);
    if (type <= GPUCORE_U16)
        return type == GPUCORE_U16 ? read_as(tile, lanes, GPUCORE_U16, step, lane)
                                   : read_as(tile, lanes, GPUCORE_I16, step, lane);
    return type == GPUCORE_U32 ? read_as(tile, lanes, GPUCORE_U32, step, lane)
                               : read_as(tile, lanes, GPUCORE_I32, step, lane);
}

SIMD simd_u8 integers_rounded_to(gpucore_type type, simd_u64 sums)
{
#if SIMD_BYTES == 64
    if (type == GPUCORE_F32)
        return (simd_u8)_mm512_castps256_ps512(_mm512_cvtepi64_ps((simd_native)sums));
#endif
    if (type != GPUCORE_F64)
        sums = lanes_long_to_odd(GPUCORE_I64, sums);
    return rounded_to(type, lanes_long_to_f64(GPUCORE_I64, sums));
}

SIMD void write_integers(const scan_tile *tile, gpucore_type lanes, size_t step, size_t lane, simd_u8 sums)
{
    const gpucore_type type = tile->out_type;
    const size_t size = type_size(lanes), count = SIMD_BYTES / size;
    if (lanes == GPUCORE_I64 && type_is_float(type))
        write_floats(tile, type, step, lane, integers_rounded_to(type, (simd_u64)sums));
    else if (type >= lanes)
        write_results(tile, size, count, step, lane, sums);
    else if (type >= GPUCORE_I32)
        write_results(tile, 4, count, step, lane, lanes_truncate(4, size, sums));
    else if (type >= GPUCORE_I16)
        write_results(tile, 2, count, step, lane, lanes_truncate(2, size, sums));
    else
        write_results(tile, 1, count, step, lane, lanes_truncate(1, size, sums));
}

/* What tells whether the sums of a tile fit both the type of the totals and that of the results. */
typedef struct misfits {
    simd_u8 is_unsigned, smallest;      /* of the totals and of the results */
    simd_u8 wraps, elements, distances; /* or-ed together; the last are of results from `smallest` */
} misfits;

SIMD gpucore_type limiting_type(const scan_tile *tile)
{
    return tile->out.data && !type_is_float(tile->out_type) ? tile->out_type : tile->total_type;
}

SIMD misfits no_misfits(const scan_tile *tile, gpucore_type lanes)
{
    return (misfits){.is_unsigned = lanes_splat(1, tile->total_type == lanes ? 0 : UINT8_MAX),
                     .smallest =
                         lanes_splat(type_size(lanes), (uint64_t)integer_smallest(limiting_type(tile)))};
}

/* `sums` were reached by adding `values`, which count as signed. */
SIMD void note_sums(misfits *seen, gpucore_type lanes, simd_u8 sums, simd_u8 values, simd_u8 results)
{
    seen->wraps |= (lanes_subtract(lanes, sums, values) ^ sums) & (values ^ sums ^ seen->is_unsigned);
    seen->elements |= values;
    seen->distances |= lanes_subtract(lanes, results, seen->smallest);
}

SIMD bool all_fit(const scan_tile *tile, gpucore_type lanes, const misfits *seen)
{
    const size_t size = type_size(lanes);
    const bool fills_lanes = type_size(tile->type) == size && !type_is_signed_integer(tile->type);
    const simd_u8 signs = fills_lanes ? seen->wraps | seen->elements : seen->wraps;
    return !simd_any((signs & lanes_splat(size, type_sign_bit(lanes))) |
                     (seen->distances & lanes_splat(size, ~type_all_bits(limiting_type(tile)))));
}

SIMD void integers_along(const scan_tile *tile, gpucore_type lanes, row_columns *rows, misfits *seen)
{
    const size_t size = type_size(lanes);
    running_scan scan = {.prefixes = lanes_splat(size, element_load(lanes, tile->before->integers))};
    for (size_t i = 0; i < tile->steps; i += SIMD_BYTES / size) {
        const simd_u8 values = read_integers(tile, lanes, 0, i);
        const simd_u8 results = next_prefixes(GPUCORE_SUM, lanes, &scan, rows, tile->exclusive, values);
        note_sums(seen, lanes, scan.prefixes, values, results);
        if (tile->out.data)
            write_integers(tile, lanes, 0, i, results);
        if (rows)
            advance_columns(rows);
    }
    keep_last_prefix(tile, size, &scan);
}

/* For results that are the totals themselves, or for none. Constant types spare the loop its branches. */
SIMD void totals_along(scan_tile tile, gpucore_type lanes, misfits *seen, gpucore_type type)
{
    tile.type = type;
    tile.out_type = lanes;
    integers_along(&tile, lanes, NULL, seen);
}

/* Whether no elements of the tile's type could take its one sum out of the type of the totals. */
SIMD bool has_headroom(const scan_tile *tile)
{
    const gpucore_type type = tile->total_type;
    const int128 total = element_integer(type, element_load(type, tile->before->integers));
    return total + (int128)tile->steps * integer_smallest(tile->type) >= integer_smallest(type) &&
           total + (int128)tile->steps * integer_largest(tile->type) <= integer_largest(type);
}

/* For elements that are narrower than the totals, and have headroom. */
SIMD void widened_totals_along(const scan_tile *tile, gpucore_type lanes)
{
    misfits unread = {0};
    switch (tile->type) {
        TYPE_CASE(GPUCORE_I8, totals_along, *tile, lanes, &unread);
        TYPE_CASE(GPUCORE_U8, totals_along, *tile, lanes, &unread);
        TYPE_CASE(GPUCORE_I16, totals_along, *tile, lanes, &unread);
        TYPE_CASE(GPUCORE_U16, totals_along, *tile, lanes, &unread);
        TYPE_CASE(GPUCORE_I32, totals_along, *tile, GPUCORE_I64, &unread);
    default:
        totals_along(*tile, GPUCORE_I64, &unread, GPUCORE_U32);
    }
}

SIMD bool integers_across(const scan_tile *tile, gpucore_type lanes)
{
    const size_t size = type_size(lanes), width = SIMD_BYTES / size;
    const simd_u8 in_use = lanes_in_use(tile, size);
    misfits seen = no_misfits(tile, lanes);
    for (size_t next = 0; next < tile->lanes; next += width) {
        const size_t lane = vector_start(tile, next, width);
        simd_u8 sums = simd_load(tile->before->integers + lane * size);
        for (size_t step = 0; step < tile->steps; step++) {
            const simd_u8 values = read_integers(tile, lanes, step, lane) & in_use;
            const simd_u8 before = sums;
            sums = lanes_add(lanes, sums, values);
            const simd_u8 results = tile->exclusive ? before : sums;
            note_sums(&seen, lanes, sums, values, results);
            if (tile->out.data)
                write_integers(tile, lanes, step, lane, results);
        }
        simd_store(tile->after->integers + lane * size, sums);
    }
    return all_fit(tile, lanes, &seen);
}

SIMD bool sum_integers_in(const scan_tile *tile, gpucore_type lanes)
{
    if (tile->lanes > 1)
        return integers_across(tile, lanes);
    const bool is_plain = tile->period == 0 && (!tile->out.data || tile->out_type == tile->total_type);
    if (is_plain && tile->type < lanes && has_headroom(tile)) {
        widened_totals_along(tile, lanes);
        return true;
    }
    misfits seen = no_misfits(tile, lanes);
    if (is_plain && tile->type >= lanes) {
        totals_along(*tile, lanes, &seen, lanes);
    } else if (tile->period == 0) {
        integers_along(tile, lanes, NULL, &seen);
    } else {
        row_columns rows = first_columns(type_size(lanes), tile->period);
        integers_along(tile, lanes, &rows, &seen);
    }
    return all_fit(tile, lanes, &seen);
}

static bool scan_integers(const scan_tile *shared)
{
    const scan_tile tile = *shared; /* a copy that stores cannot alias stays in registers */
    return type_size(tile.total_type) == 4 ? sum_integers_in(&tile, GPUCORE_I32)
                                           : sum_integers_in(&tile, GPUCORE_I64);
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
    running_scan scan = {.prefixes = lanes_splat(size, element_load(type, tile->before->integers))};
    for (size_t i = 0; i < tile->steps; i += width) {
        const simd_u8 merits = read_merits(tile, type, &code, 0, i);
        write_merits(tile, type, &code, 0, i,
                     next_prefixes(GPUCORE_MAX, merit_type, &scan, rows, tile->exclusive, merits));
        if (rows)
            advance_columns(rows);
    }
    keep_last_prefix(tile, size, &scan);
}

SIMD void extremes_across(const scan_tile *tile, gpucore_type type, gpucore_type merit_type)
{
    const size_t size = type_size(type), width = SIMD_BYTES / size;
    const merit_code code = merit_code_of(tile, size);
    for (size_t next = 0; next < tile->lanes; next += width) {
        const size_t lane = vector_start(tile, next, width);
        simd_u8 best = simd_load(tile->before->integers + lane * size);
        for (size_t step = 0; step < tile->steps; step++) {
            const simd_u8 before = best;
            best = lanes_extreme(merit_type, best, read_merits(tile, type, &code, step, lane), true);
            write_merits(tile, type, &code, step, lane, tile->exclusive ? before : best);
        }
        simd_store(tile->after->integers + lane * size, best);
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

static void scan_extremes(const scan_tile *shared)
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

const scan_kernels ISA_SYMBOL(gpucore_scan_kernels) = {ISA_SYMBOL(gpucore_scan_floats), scan_integers,
                                                       scan_extremes};
