/* The ways into and out of a tile of one sequence of floats. They take a block of vectors at a time, so that
 * types need not be constants, and narrow results fill whole vectors. */
#ifndef GPUCORE_CPU_KERNELS_SCAN_BLOCKS_H
#define GPUCORE_CPU_KERNELS_SCAN_BLOCKS_H

#include "cpu/kernels/scan_lanes.h"

enum { BLOCK_VECTORS = 4, BLOCK_STEPS = BLOCK_VECTORS * LANES_64 };

typedef struct double_block {
    simd_f64 vectors[BLOCK_VECTORS];
} double_block;

/* A block of adjacent elements of any float type, which fill as many vectors as they need. */
typedef struct packed_block {
    simd_u8 vectors[BLOCK_VECTORS];
} packed_block;

/* They stand in for a last block that the tile does not fill. */
typedef struct tile_ends {
    packed_block x, out;
} tile_ends;

SIMD bool is_whole_block(const scan_tile *tile, size_t first)
{
    return first + BLOCK_STEPS <= tile->steps;
}

/* Both go a vector at a time, since a load from several recent stores waits for all stores before them. */
SIMD void open_ends(const scan_tile *tile, tile_ends *ends)
{
    const size_t size = type_size(tile->type), bytes = tile->steps % BLOCK_STEPS * size;
    if (bytes == 0)
        return;
    const char *from = tile->x.data + tile->steps * size - bytes;
#pragma GCC unroll 4
    for (size_t i = 0, at = 0; i < BLOCK_VECTORS; i++, at += SIMD_BYTES)
        ends->x.vectors[i] = at + SIMD_BYTES <= bytes ? simd_load(from + at)
                             : at < bytes             ? lanes_load_part(from + at, bytes - at)
                                                      : (simd_u8){0};
}

SIMD void close_ends(const scan_tile *tile, const tile_ends *ends)
{
    const size_t size = type_size(tile->out_type), bytes = tile->steps % BLOCK_STEPS * size;
    if (bytes == 0 || !tile->out.data)
        return;
    char *to = tile->out.data + tile->steps * size - bytes;
#pragma GCC unroll 4
    for (size_t i = 0; i < BLOCK_VECTORS - 1; i++)
        if (i < bytes / SIMD_BYTES)
            simd_store(to + i * SIMD_BYTES, ends->out.vectors[i]);
    memcpy(to + bytes / SIMD_BYTES * SIMD_BYTES, &ends->out.vectors[bytes / SIMD_BYTES], bytes % SIMD_BYTES);
}

/* ---- Reading ---- */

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

SIMD double_block read_block_as(const scan_tile *tile, const tile_ends *ends, size_t first, bool prefetches,
                                gpucore_type type)
{
    const size_t size = type_size(type);
    const char *from = is_whole_block(tile, first) ? tile->x.data + first * size : (const char *)&ends->x;
#pragma GCC unroll 4
    for (size_t at = 0; at < BLOCK_STEPS * size; at += CACHE_LINE_BYTES)
        if (prefetches)
            __builtin_prefetch((const void *)((uintptr_t)tile->next_x.data + first * size + at), 0, 2);
    double_block block;
#pragma GCC unroll 4
    for (size_t i = 0; i < BLOCK_VECTORS; i++)
        block.vectors[i] = load_doubles(type, from + i * LANES_64 * size);
    return block;
}

/* With `prefetches`, the same block of the next tile starts on its way to the cache. */
SIMD double_block read_block(const scan_tile *tile, const tile_ends *ends, size_t first, bool prefetches)
{
    if (tile->type == GPUCORE_F32)
        return read_block_as(tile, ends, first, prefetches, GPUCORE_F32);
    if (tile->type == GPUCORE_F64)
        return read_block_as(tile, ends, first, prefetches, GPUCORE_F64);
    return tile->type == GPUCORE_F16 ? read_block_as(tile, ends, first, prefetches, GPUCORE_F16)
                                     : read_block_as(tile, ends, first, prefetches, GPUCORE_BF16);
}

/* ---- Writing ---- */

SIMD simd_u8 pair_to_singles(gpucore_type type, const simd_f64 *pair)
{
    return lanes_join_low_halves(singles_for(type, pair[0]), singles_for(type, pair[1]));
}

/* As rounded_to(). */
SIMD packed_block rounded_block(gpucore_type type, const double_block *block)
{
    const simd_f64 *values = block->vectors;
    if (type == GPUCORE_F64)
        return (packed_block){
            {(simd_u8)values[0], (simd_u8)values[1], (simd_u8)values[2], (simd_u8)values[3]}};
    if (type == GPUCORE_F32)
        return (packed_block){
            {pair_to_singles(GPUCORE_F32, values), pair_to_singles(GPUCORE_F32, values + 2)}};
    const simd_f32 low = (simd_f32)pair_to_singles(GPUCORE_F16, values),
                   high = (simd_f32)pair_to_singles(GPUCORE_F16, values + 2);
    return (packed_block){
        {lanes_join_low_halves(lanes_f32_to_half(type, low), lanes_f32_to_half(type, high))}};
}

SIMD void write_block_of(const scan_tile *tile, tile_ends *ends, size_t first, const packed_block *results,
                         size_t size)
{
    const size_t vectors = BLOCK_STEPS * size / SIMD_BYTES;
    const bool is_whole = is_whole_block(tile, first);
    char *to = is_whole ? tile->out.data + first * size : (char *)&ends->out;
    if (tile->streams && is_whole) {
#pragma GCC unroll 4
        for (size_t i = 0; i < vectors; i++)
            simd_stream(to + i * SIMD_BYTES, results->vectors[i]);
        return;
    }
#pragma GCC unroll 4
    for (size_t i = 0; i < vectors; i++) {
        __builtin_prefetch((const void *)((uintptr_t)tile->next_out.data + first * size + i * SIMD_BYTES), 1,
                           2);
        simd_store(to + i * SIMD_BYTES, results->vectors[i]);
    }
}

SIMD void write_block(const scan_tile *tile, tile_ends *ends, size_t first, const packed_block *results)
{
    if (tile->out_type == GPUCORE_F64)
        write_block_of(tile, ends, first, results, 8);
    else if (tile->out_type == GPUCORE_F32)
        write_block_of(tile, ends, first, results, 4);
    else
        write_block_of(tile, ends, first, results, 2);
}

/* How many elements there are up to the last in which two results of rounded_block() differ. */
SIMD size_t steps_that_differ(gpucore_type type, const packed_block *a, const packed_block *b)
{
    simd_u8 any = {0};
#pragma GCC unroll 4
    for (size_t i = 0; i < BLOCK_VECTORS; i++)
        any |= a->vectors[i] ^ b->vectors[i];
    if (__builtin_expect(!simd_any(any), 1))
        return 0;
    size_t last_byte = 0;
#pragma GCC unroll 4
    for (size_t i = 0; i < BLOCK_VECTORS; i++) {
        const uint64_t bits = lanes_mask_bits((simd_u8)(a->vectors[i] != b->vectors[i]));
        last_byte = bits ? i * SIMD_BYTES + (size_t)(bit_length(bits) - 1) / LANES_MASK_BITS : last_byte;
    }
    return (last_byte >> __builtin_ctzl(type_size(type))) + 1;
}

#endif
