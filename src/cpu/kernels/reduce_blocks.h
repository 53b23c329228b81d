/* A chunk is read a block at a time: one vector of columns, down all its rows. */
#ifndef GPUCORE_CPU_KERNELS_REDUCE_BLOCKS_H
#define GPUCORE_CPU_KERNELS_REDUCE_BLOCKS_H

#include "cpu/kernels/reduce_merits.h"

/* Asks for later data in the order of its addresses, which memory delivers far faster than the order in
 * which a kernel reads it. */
typedef struct prefetcher {
    reduce_ahead rows;
    size_t offset;
} prefetcher;

SIMD prefetcher prefetcher_of(reduce_ahead rows)
{
    rows.pace = rows.pace * SIMD_BYTES / CACHE_LINE_BYTES;
    return (prefetcher){rows, 0};
}

/* Once for each vector read. */
SIMD void prefetcher_advance(prefetcher *ahead)
{
    __builtin_prefetch(ahead->rows.row + ahead->offset, 0, 2);
    ahead->offset += ahead->rows.pace;
    if (__builtin_expect(ahead->offset >= ahead->rows.bytes, 0)) {
        ahead->rows.row += ahead->rows.pitch;
        ahead->offset = 0;
    }
}

/* Takes over the progress of a copy. */
SIMD void prefetcher_keep(prefetcher *kept, prefetcher advanced)
{
    kept->rows.row = advanced.rows.row;
    kept->offset = advanced.offset;
}

/* Whole vectors, with zeros past the chunk's width. */
typedef struct column_block {
    const char *x, *y;
    size_t x_pitch, y_pitch, rows;
} column_block;

__attribute__((noinline, unused)) static const char *copy_ragged(char *to, const char *from, size_t pitch,
                                                                 size_t rows, size_t bytes)
{
    for (size_t row = 0; row < rows; row++)
        simd_store(to + row * SIMD_BYTES, lanes_load_part(from + row * pitch, bytes));
    return to;
}

/* The chunk's spare room holds CHUNK_ROWS vectors of x, of y, and of a y that repeats. */
SIMD char *spare_block(const reduce_chunk *chunk, size_t which)
{
    return chunk->spare + which * CHUNK_ROWS * SIMD_BYTES;
}

/* Must come before block_at(). */
SIMD void blocks_start(gpucore_type type, const reduce_chunk *chunk)
{
    for (size_t row = 0; chunk->y_repeats && row < chunk->rows; row++)
        simd_store(spare_block(chunk, 2) + row * SIMD_BYTES,
                   lanes_splat(type_size(type), element_load(type, chunk->y + row * chunk->y_pitch)));
}

SIMD column_block block_at(gpucore_type type, const reduce_chunk *chunk, size_t col)
{
    const size_t at = col * type_size(type), bytes = chunk->width * type_size(type) - at;
    column_block block = {chunk->x + at, chunk->y_repeats ? spare_block(chunk, 2) : chunk->y + at,
                          chunk->x_pitch, chunk->y_repeats ? SIMD_BYTES : chunk->y_pitch, chunk->rows};
    if (__builtin_expect(bytes >= SIMD_BYTES, 1))
        return block;
    const bool is_one = block.x == block.y && block.x_pitch == block.y_pitch;
    block.x = copy_ragged(spare_block(chunk, 0), block.x, block.x_pitch, block.rows, bytes);
    block.y =
        is_one ? block.x : copy_ragged(spare_block(chunk, 1), block.y, block.y_pitch, block.rows, bytes);
    block.x_pitch = block.y_pitch = SIMD_BYTES;
    return block;
}

/* Blocks of neighbouring columns, and the bytes from each to the next. */
typedef struct block_run {
    column_block first;
    size_t count, x_step, y_step;
} block_run;

/* Replaces blocks of f32 or f64, from column `col` on, by copies of what a shifted pass sums. Or else it
 * stores their sums itself, and returns false. */
bool ISA_SYMBOL(gpucore_reduce_shift_blocks)(const reduce_pass *pass, const reduce_chunk *chunk, size_t col,
                                             block_run *run, prefetcher *ahead, summary_lanes out);

/* Part `part` of a row, which is cut into parts of `lanes` elements. */
SIMD simd_u8 block_x(gpucore_type type, const column_block *block, size_t row, size_t part, size_t lanes)
{
    const size_t bytes = lanes * type_size(type);
    return lanes_load_low(block->x + row * block->x_pitch + part * bytes, bytes);
}

SIMD simd_u8 block_y(gpucore_type type, const column_block *block, size_t row, size_t part, size_t lanes)
{
    const size_t bytes = lanes * type_size(type);
    return lanes_load_low(block->y + row * block->y_pitch + part * bytes, bytes);
}

/* The lengths of a vector of pieces, in lanes of `size`. A piece longer than a chunk gets any length. */
SIMD simd_u8 piece_lengths(size_t size, const uint32_t *lengths)
{
    if (size == 8)
        return lanes_extend(8, GPUCORE_U32, lanes_load_low(lengths, SIMD_BYTES / 2));
    simd_u8 packed = {0};
#pragma GCC unroll 4
    for (size_t part = 0; part < 4 / size; part++)
        lanes_store_low((char *)&packed + part * LANES_32 * size,
                        lanes_truncate(size, 4, simd_load(lengths + part * LANES_32)), LANES_32 * size);
    return packed;
}

#endif
