/* A variance is that of the differences from any pivot. Near the pivot those are exact, and their squares
 * cancel no more than those of ordinary data. */
#include "cpu/kernels/reduce_blocks.h"
#include "cpu/kernels/reduce_lane_sums.h"

/* How far from the pivots differences are sure to be exact. */
SIMD simd_u8 reaches_of(gpucore_type type, simd_u8 pivots)
{
    const simd_u8 quarter =
        lanes_splat(type_size(type), type == GPUCORE_F32 ? f32_bits(0.25F) : f64_bits(0.25));
    return simd_select(lanes_equal(type, pivots, (simd_u8){0}),
                       lanes_splat(type_size(type), float_infinity(type)),
                       lanes_multiply(type, without_signs(type, pivots), quarter));
}

/* Beyond their reach they are infinite, which decides nothing. NaNs stay. */
SIMD simd_u8 differences(gpucore_type type, simd_u8 x, simd_u8 pivots, simd_u8 reaches)
{
    const simd_u8 difference = lanes_subtract(type, x, pivots);
    return simd_select(lanes_less(type, reaches, without_signs(type, difference)),
                       lanes_splat(type_size(type), float_infinity(type)), difference);
}

/* The rows that count in each column of a block. */
SIMD simd_u8 column_lengths(size_t size, const reduce_chunk *chunk, size_t col)
{
    return (chunk->lengths ? piece_lengths(size, chunk->lengths + col) : lanes_splat(size, chunk->rows)) &
           first_bytes((chunk->width - col) * size);
}

SIMD void shift_block_as(gpucore_type type, const reduce_chunk *chunk, size_t col, column_block block,
                         char *to)
{
    const size_t size = type_size(type);
    const simd_u8 pivots = simd_load(chunk->pivots + col * size), reaches = reaches_of(type, pivots);
    simd_u8 left = column_lengths(size, chunk, col);
    for (size_t row = 0; row < block.rows; row++) {
        const simd_u8 x = simd_load(block.x + row * block.x_pitch);
        simd_store(to + row * SIMD_BYTES,
                   where_less(size, (simd_u8){0}, left, differences(type, x, pivots, reaches), (simd_u8){0}));
        left = lanes_add(unsigned_type(type), left, ~(simd_u8){0});
    }
}

/* Whether every column of f32 that has elements has a pivot other than zero. */
SIMD bool all_have_pivots(const reduce_chunk *chunk, size_t col, size_t blocks)
{
    simd_u8 missing = {0};
    for (size_t i = 0; i < blocks; i++, col += LANES_32)
        missing |= lanes_equal(GPUCORE_F32, simd_load(chunk->pivots + col * sizeof(float)), (simd_u8){0}) &
                   column_lengths(sizeof(float), chunk, col);
    return !simd_any(missing);
}

/* Within reach of such a pivot, a difference is at most 2^23 halves of the pivot's last place, so plain
 * doubles add the squares of a chunk exactly. */
SIMD void sum_about_pivots(bool skip_nan, const reduce_chunk *chunk, size_t col, column_block block,
                           prefetcher *ahead, summary_lanes out)
{
    _Static_assert(CHUNK_ROWS <= 1 << (53 - 2 * 23), "squares must add exactly");
    const simd_u8 pivots = simd_load(chunk->pivots + col * sizeof(float)),
                  reaches = reaches_of(GPUCORE_F32, pivots);
    simd_u8 left = column_lengths(sizeof(float), chunk, col);
    rough_sums terms = rough_empty(), squares = rough_empty();
    for (size_t row = 0; row < block.rows; row++) {
        prefetcher_advance(ahead);
        const simd_u8 x = simd_load(block.x + row * block.x_pitch);
        const simd_f32 difference = (simd_f32)where_less(
            sizeof(float), (simd_u8){0}, left, differences(GPUCORE_F32, x, pivots, reaches), (simd_u8){0});
        rough_add(&terms, TERM_ELEMENT, skip_nan, false, difference, difference);
        rough_add(&squares, TERM_SQUARE, skip_nan, false, difference, difference);
        left = lanes_add(GPUCORE_U32, left, ~(simd_u8){0});
    }
#pragma GCC unroll 2
    for (size_t half = 0; half < 2; half++) {
        const simd_f64 radius =
            reals_keep(~(squares.half[half] < __builtin_inf()), reals_splat(__builtin_inf()));
        store_sums(out, TERM_ELEMENT, half * LANES_64, (estimates){terms.half[half], {0}, radius});
        store_sums(out, TERM_SQUARE, half * LANES_64, (estimates){squares.half[half], {0}, radius});
    }
}

bool ISA_SYMBOL(gpucore_reduce_shift_blocks)(const reduce_pass *pass, const reduce_chunk *chunk, size_t col,
                                             block_run *run, prefetcher *ahead, summary_lanes out)
{
    column_block block = run->first;
    if (pass->type == GPUCORE_F32 && all_have_pivots(chunk, col, run->count)) {
        prefetcher later = *ahead;
        for (size_t i = 0; i < run->count; i++, block.x += run->x_step)
            sum_about_pivots(pass->skip_nan, chunk, col + i * LANES_32, block, &later,
                             summaries_from(out, 0, i * LANES_32));
        prefetcher_keep(ahead, later);
        return false;
    }
    char *const copies = spare_block(chunk, 0);
    const size_t step = block.rows * SIMD_BYTES;
    for (size_t i = 0; i < run->count; i++, block.x += run->x_step)
        if (pass->type == GPUCORE_F32)
            shift_block_as(GPUCORE_F32, chunk, col + i * LANES_32, block, copies + i * step);
        else
            shift_block_as(GPUCORE_F64, chunk, col + i * LANES_64, block, copies + i * step);
    *run = (block_run){{copies, copies, SIMD_BYTES, SIMD_BYTES, block.rows}, run->count, step, step};
    return true;
}

SIMD void shift_span_as(gpucore_type type, reduce_span span, uint64_t pivot, char *tile)
{
    const size_t size = type_size(type), lanes = SIMD_BYTES / size;
    const simd_u8 pivots = lanes_splat(size, pivot), reaches = reaches_of(type, pivots);
    for (size_t i = 0; i < span.length; i += lanes) {
        __builtin_prefetch(span.x + i * size + SPAN_BYTES, 0, 2);
        simd_store(tile + i * size,
                   differences(type, load_elements(type, span.x + i * size, span.length - i, lanes), pivots,
                               reaches));
    }
}

void ISA_SYMBOL(gpucore_reduce_shift_span)(gpucore_type type, const reduce_span *span, uint64_t pivot,
                                           char *tile)
{
    if (type == GPUCORE_F32)
        shift_span_as(GPUCORE_F32, *span, pivot, tile);
    else
        shift_span_as(GPUCORE_F64, *span, pivot, tile);
}
