/* A variance is that of the differences from any pivot. Near the pivot those are exact, and their squares
 * cancel no more than those of ordinary data. */
#include "cpu/kernels/reduce_blocks.h"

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

SIMD void shift_block_as(gpucore_type type, const reduce_chunk *chunk, size_t col, column_block block,
                         char *to)
{
    const size_t size = type_size(type);
    const simd_u8 pivots = simd_load(chunk->pivots + col * size), reaches = reaches_of(type, pivots);
    simd_u8 left =
        (chunk->lengths ? piece_lengths(size, chunk->lengths + col) : lanes_splat(size, block.rows)) &
        first_bytes((chunk->width - col) * size);
    for (size_t row = 0; row < block.rows; row++) {
        const simd_u8 x = simd_load(block.x + row * block.x_pitch);
        simd_store(to + row * SIMD_BYTES,
                   where_less(size, (simd_u8){0}, left, differences(type, x, pivots, reaches), (simd_u8){0}));
        left = lanes_add(unsigned_type(type), left, ~(simd_u8){0});
    }
}

void ISA_SYMBOL(gpucore_reduce_shift_blocks)(gpucore_type type, const reduce_chunk *chunk, size_t col,
                                             block_run *run)
{
    column_block block = run->first;
    char *to = spare_block(chunk, 0);
    for (size_t i = 0; i < run->count; i++, block.x += run->x_step, to += block.rows * SIMD_BYTES)
        if (type == GPUCORE_F32)
            shift_block_as(GPUCORE_F32, chunk, col + i * LANES_32, block, to);
        else
            shift_block_as(GPUCORE_F64, chunk, col + i * LANES_64, block, to);
    run_is_copied(run, chunk, false);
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
