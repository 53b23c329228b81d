/* Turns short rows and segments into the columns of a chunk, so that each gets a lane. */
#include "cpu/kernels/reduce_lanes.h"

enum { SQUARES = SIMD_BYTES / STACK_BYTES };

SIMD simd_u8 load_squares(const char *const *from)
{
#if SIMD_BYTES == 16
    return simd_load(from[0]);
#else
    const __m256i low = _mm256_loadu2_m128i((const void *)from[1], (const void *)from[0]);
#if SIMD_BYTES == 32
    return (simd_u8)low;
#else
    return (simd_u8)_mm512_inserti64x4(_mm512_castsi256_si512(low),
                                       _mm256_loadu2_m128i((const void *)from[3], (const void *)from[2]), 1);
#endif
#endif
}

/* The lengths of a vector of pieces. Those past the rows mean nothing. */
SIMD simd_u8 store_lengths(size_t size, const reduce_stack *stack, size_t col)
{
#pragma GCC unroll 8
    for (size_t first = col; first < col + SIMD_BYTES / size; first += LANES_64) {
        const simd_u8 lengths = lanes_subtract(GPUCORE_U64, simd_load(stack->bounds + first + 1),
                                               simd_load(stack->bounds + first));
        lanes_store_low(stack->lengths + first * size, lanes_truncate(size, 8, lengths), LANES_64 * size);
    }
    return simd_load(stack->lengths + col * size);
}

SIMD size_t stack_as(size_t size, bool bounded, const reduce_stack *given)
{
    const reduce_stack stack = *given;
    const size_t side = STACK_BYTES / size, lanes = SIMD_BYTES / size;
    const size_t start = bounded ? stack.bounds[0] : 0;
    size_t col = 0;
    for (; col + lanes <= stack.width; col += lanes) {
        const simd_u8 lengths = bounded ? store_lengths(size, &stack, col) : (simd_u8){0};
        for (size_t row = 0; row < stack.rows; row += side) {
            simd_u8 rows[STACK_BYTES];
#pragma GCC unroll 16
            for (size_t i = 0; i < side; i++) {
                const char *from[SQUARES];
#pragma GCC unroll 4
                for (size_t square = 0, piece = col + i; square < SQUARES; square++, piece += side)
                    from[square] = stack.data + row * size +
                                   (bounded ? (stack.bounds[piece] - start) * size : piece * stack.pitch);
                rows[i] = load_squares(from);
            }
            lanes_transpose_squares(size, rows);
#pragma GCC unroll 16
            for (size_t i = 0; i < side; i++) {
                if (bounded)
                    rows[i] &= lanes_less(integer_type(size, true), lanes_splat(size, row + i), lengths);
                simd_store(stack.tile + (row + i) * stack.tile_pitch + col * size, rows[i]);
            }
        }
    }
    return col;
}

SIMD size_t stack_sized(size_t size, const reduce_stack *stack)
{
    return stack->bounds ? stack_as(size, true, stack) : stack_as(size, false, stack);
}

size_t ISA_SYMBOL(gpucore_reduce_stack)(const reduce_stack *stack)
{
    switch (stack->size) {
    case 1:
        return stack_sized(1, stack);
    case 2:
        return stack_sized(2, stack);
    case 4:
        return stack_sized(4, stack);
    default:
        return stack_sized(8, stack);
    }
}
