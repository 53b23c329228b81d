/* Extremes and counts down the columns of a chunk. */
#include "cpu/kernels/reduce_merits.h"

SIMD simd_u8 chunk_load(gpucore_type type, const reduce_chunk *chunk, size_t row, size_t col)
{
    return load_elements(type, chunk->x + row * chunk->x_pitch + col * type_size(type), chunk->width - col,
                         SIMD_BYTES / type_size(type));
}

/* Part `part` of a vector of unsigned elements, as 64-bit lanes. */
SIMD simd_u64 widened_part(gpucore_type type, const simd_u8 *value, size_t part)
{
    const size_t bytes = LANES_64 * type_size(type);
    return (simd_u64)lanes_extend(8, unsigned_type(type),
                                  lanes_load_low((const char *)value + part * bytes, bytes));
}

SIMD void find_extreme_across(gpucore_type type, const reduce_chunk *chunk, size_t col, contest rules,
                              bool positions, summary_lanes field)
{
    const gpucore_type lane_type = unsigned_type(type);
    simd_u8 best = {0};
    simd_u8 best_row = {0};
    simd_u8 this_row = {0};
    for (size_t row = 0; row < chunk->rows; row++) {
        simd_u8 merits = merits_of(type, rules, chunk_load(type, chunk, row, col));
        if (chunk->lengths)
            merits &= lanes_less(lane_type, this_row, simd_load(chunk->lengths + col * type_size(type)));
        if (positions)
            best_row = simd_select(lanes_less(lane_type, best, merits), this_row, best_row);
        this_row = lanes_add(lane_type, this_row, lanes_splat(type_size(type), 1));
        best = best_of(type, best, merits);
    }
    best &= first_bytes((chunk->width - col) * type_size(type));
#pragma GCC unroll 1
    for (size_t part = 0; part < 8 / type_size(type); part++) {
        summary_word *merit_at = field.words + col + part * LANES_64;
        const simd_u64 merit = widened_part(type, &best, part);
        const simd_u64 held = (simd_u64)simd_load(merit_at);
        simd_store(merit_at, best_of(GPUCORE_U64, (simd_u8)held, (simd_u8)merit));
        if (!positions)
            continue;
        simd_u64 earliness = ~(chunk->position + widened_part(type, &best_row, part) * chunk->step);
        if (type_is_float(type))
            earliness &= (simd_u64)(merit != 0);
        const simd_u64 held_earliness = (simd_u64)simd_load(merit_at + field.pitch);
        const simd_i64 wins = (merit > held) | ((merit == held) & (earliness > held_earliness));
        simd_store(merit_at + field.pitch,
                   simd_select((simd_u8)wins, (simd_u8)earliness, (simd_u8)held_earliness));
    }
}

SIMD void count_across(gpucore_type type, const reduce_chunk *chunk, size_t col, bool nonzero, bool skip_nan,
                       summary_word *counts)
{
    const size_t size = type_size(type);
    simd_u8 found = {0};
    for (size_t row = 0; row < chunk->rows; row++) {
        const char *y_row = chunk->y + row * chunk->y_pitch;
        const simd_u8 y =
            chunk->y_repeats ? lanes_splat(size, element_load(type, y_row))
                             : load_elements(type, y_row + col * size, chunk->width - col, SIMD_BYTES / size);
        found = lanes_subtract(unsigned_type(type), found,
                               are_counted(type, nonzero, skip_nan, chunk_load(type, chunk, row, col), y));
    }
#pragma GCC unroll 1
    for (size_t part = 0; part < 8 / size; part++) {
        summary_word *at = counts + col + part * LANES_64;
        const simd_f64 count = (simd_f64)(widened_part(type, &found, part) | f64_bits(0x1p52)) - 0x1p52;
        simd_store(at, (simd_u8)(nonzero ? reals_load(at) + count : reals_load(at) - count));
    }
}

SIMD void tally_across_as(const reduce_pass *pass, const reduce_chunk *given, summary_lanes summaries,
                          gpucore_type type)
{
    const reduce_chunk chunk = *given;
    const size_t size = type_size(type);
    const bool skip_nan = pass->skip_nan && type_is_float(type);
    chunk_prefetcher ahead = {chunk.x_ahead, 0};
    for (size_t col = 0; col < chunk.width; col += SIMD_BYTES / size) {
        prefetcher_advance(&ahead, chunk.rows * SIMD_BYTES);
#pragma GCC unroll 1
        for (int largest = !(pass->needs & NEED_MIN); largest <= !!(pass->needs & NEED_MAX); largest++)
            find_extreme_across(type, &chunk, col, contest_of(type, largest, skip_nan),
                                pass->needs & NEED_POSITION,
                                summaries_from(summaries, largest ? FIELD_MAX : FIELD_MIN, 0));
        if (pass->needs & NEED_NONZERO)
            count_across(type, &chunk, col, true, skip_nan, summaries_word(summaries, FIELD_NONZERO, 0));
        if (skip_nan)
            count_across(type, &chunk, col, false, true, summaries_word(summaries, FIELD_COUNT, 0));
    }
}

void ISA_SYMBOL(gpucore_reduce_tally_across)(const reduce_pass *pass, const reduce_chunk *chunk,
                                             summary_lanes summaries)
{
    switch (pass->type) {
        EVERY_TYPE_CASE(tally_across_as, pass, chunk, summaries);
    default:
        break;
    }
}
