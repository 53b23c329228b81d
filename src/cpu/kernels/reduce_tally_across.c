/* Extremes and counts down the columns of a chunk. */
#include "cpu/kernels/reduce_blocks.h"

/* ---- Extremes ---- */

/* The places are rows. `lengths` counts if `bounded`. */
SIMD contenders find_winners(gpucore_type type, bool bounded, const column_block *block, contest rules,
                             simd_u8 lengths, prefetcher *ahead)
{
    const size_t size = type_size(type);
    contenders best = {no_merits(type), {0}};
    simd_u8 place = {0};
    for (size_t row = 0; row < block->rows; row++) {
        prefetcher_advance(ahead);
        const simd_u8 merits = merits_of(type, rules, simd_load_once(block->x + row * block->x_pitch));
        contenders_meet(type, &best,
                        bounded ? where_less(size, place, lengths, merits, no_merits(type)) : merits, place);
        place = lanes_add(unsigned_type(type), place, lanes_splat(size, 1));
    }
    best.merits ^= no_merits(type);
    return best;
}

SIMD simd_u64 earliness_of(gpucore_type type, const reduce_chunk *chunk, size_t col, simd_u64 merits,
                           simd_u64 rows)
{
    simd_u64 earliness = ~(chunk->position + (chunk->step == 1 ? rows : rows * chunk->step));
    if (chunk->lengths) {
        earliness -= (simd_u64)piece_lengths(8, chunk->starts + col);
        earliness &= (simd_u64)((simd_u64)piece_lengths(8, chunk->lengths + col) != 0);
    }
    return type_is_float(type) ? earliness & (simd_u64)(merits != 0) : earliness;
}

SIMD void enter_winners(gpucore_type type, const reduce_chunk *chunk, size_t col, contenders best,
                        bool positions, summary_lanes field)
{
#pragma GCC unroll 1
    for (size_t part = 0; part < 8 / type_size(type); part++, col += LANES_64) {
        summary_word *at = field.words + col;
        simd_u64 merits = widened_part(type, &best.merits, part);
        simd_u64 earliness =
            positions ? earliness_of(type, chunk, col, merits, widened_part(type, &best.places, part))
                      : (simd_u64){0};
        if (!chunk->first) {
            const simd_u64 held = (simd_u64)simd_load(at),
                           held_earliness = (simd_u64)simd_load(at + field.pitch);
            const simd_u8 wins =
                (simd_u8)((merits > held) | ((merits == held) & (earliness > held_earliness)));
            merits = (simd_u64)simd_select(wins, (simd_u8)merits, (simd_u8)held);
            earliness = (simd_u64)simd_select(wins, (simd_u8)earliness, (simd_u8)held_earliness);
        }
        simd_store(at, (simd_u8)merits);
        simd_store(at + field.pitch, (simd_u8)earliness);
    }
}

SIMD void find_extremes_across(gpucore_type type, const reduce_pass *pass, const reduce_chunk *chunk,
                               bool largest, summary_lanes summaries)
{
    const size_t size = type_size(type);
    const contest rules = signed_contest(type, pass, largest);
    const bool positions = pass->needs & NEED_POSITION;
    prefetcher ahead = prefetcher_of(chunk->x_ahead);
    for (size_t col = 0; col < chunk->width; col += SIMD_BYTES / size) {
        const column_block block = block_at(type, chunk, col);
        contenders best = chunk->lengths ? find_winners(type, true, &block, rules,
                                                        piece_lengths(size, chunk->lengths + col), &ahead)
                                         : find_winners(type, false, &block, rules, (simd_u8){0}, &ahead);
        if ((chunk->width - col) * size < SIMD_BYTES)
            best.merits &= first_bytes((chunk->width - col) * size);
        enter_winners(type, chunk, col, best, positions,
                      summaries_from(summaries, largest ? FIELD_MAX : FIELD_MIN, 0));
    }
}

/* ---- Counts ---- */

SIMD void count_across(gpucore_type type, const reduce_chunk *chunk, bool nonzero, bool skip_nan,
                       summary_word *counts)
{
    prefetcher ahead = prefetcher_of(chunk->x_ahead);
    for (size_t col = 0; col < chunk->width; col += SIMD_BYTES / type_size(type)) {
        const column_block block = block_at(type, chunk, col);
        simd_u8 found = {0};
        for (size_t row = 0; row < block.rows; row++) {
            prefetcher_advance(&ahead);
            found =
                lanes_subtract(unsigned_type(type), found,
                               are_counted(type, nonzero, skip_nan, simd_load(block.x + row * block.x_pitch),
                                           simd_load(block.y + row * block.y_pitch)));
        }
#pragma GCC unroll 1
        for (size_t part = 0; part < 8 / type_size(type); part++) {
            summary_word *at = counts + col + part * LANES_64;
            const simd_f64 count = reals_of_whole(widened_part(type, &found, part));
            simd_store(at, (simd_u8)(!nonzero       ? reals_load(at) - count
                                     : chunk->first ? count
                                                    : reals_load(at) + count));
        }
    }
}

/* ---- Chunks ---- */

SIMD void tally_across_as(const reduce_pass *pass, const reduce_chunk *given, summary_lanes summaries,
                          gpucore_type type)
{
    const reduce_chunk chunk = *given;
    const bool skip_nan = pass->skip_nan && type_is_float(type);
    blocks_start(type, &chunk);
#pragma GCC unroll 1
    for (int largest = !(pass->needs & NEED_MIN); largest <= !!(pass->needs & NEED_MAX); largest++)
        find_extremes_across(type, pass, &chunk, largest, summaries);
    if (pass->needs & NEED_NONZERO)
        count_across(type, &chunk, true, skip_nan, summaries_word(summaries, FIELD_NONZERO, 0));
    if (skip_nan)
        count_across(type, &chunk, false, true, summaries_word(summaries, FIELD_COUNT, 0));
}

void ISA_SYMBOL(gpucore_reduce_tally_across)(const reduce_pass *pass, const reduce_chunk *chunk,
                                             summary_lanes summaries)
{
    switch (merit_type(pass->type)) {
        EVERY_MERIT_TYPE_CASE(tally_across_as, pass, chunk, summaries);
    default:
        break;
    }
}
