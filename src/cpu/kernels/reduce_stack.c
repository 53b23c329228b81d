/* Turns short rows and segments into the columns of a chunk, so that each gets a lane. */
#include "cpu/kernels/reduce_blocks.h"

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

/* Stores `kept` rows, a constant, from `row` on. */
SIMD void stack_square(size_t size, bool bounded, const reduce_stack *stack, size_t col, size_t row,
                       size_t kept, simd_u8 lengths)
{
    const size_t side = STACK_BYTES / size;
    const char *data = stack->data + row * size + (bounded ? 0 : col * stack->pitch);
    simd_u8 rows[STACK_BYTES];
#pragma GCC unroll 16
    for (size_t i = 0; i < side; i++) {
        const char *from[SQUARES];
#pragma GCC unroll 4
        for (size_t square = 0; square < SQUARES; square++)
            from[square] = data + (bounded ? stack->starts[col + square * side + i] * size
                                           : square * side * stack->pitch);
        rows[i] = load_squares(from);
        data += bounded ? 0 : stack->pitch;
    }
    lanes_transpose_squares(size, rows);
    char *to = stack->tile + row * stack->tile_pitch + col * size;
    lengths = lanes_subtract(integer_type(size, false), lengths, lanes_splat(size, row));
#pragma GCC unroll 16
    for (size_t i = 0; i < kept; i++, to += stack->tile_pitch)
        simd_store(to, bounded ? where_less(size, lanes_splat(size, i), lengths, rows[i], (simd_u8){0})
                               : rows[i]);
}

SIMD size_t stack_as(size_t size, bool bounded, const reduce_stack *given)
{
    const reduce_stack stack = *given;
    const size_t side = STACK_BYTES / size, lanes = SIMD_BYTES / size;
    size_t col = 0;
    for (; col + lanes <= stack.width; col += lanes) {
        const simd_u8 lengths = bounded ? piece_lengths(size, stack.lengths + col) : (simd_u8){0};
        if (size == 1 && stack.rows <= side / 4)
            stack_square(size, bounded, &stack, col, 0, side / 4, lengths);
        else if (size <= 2 && stack.rows <= side / 2)
            stack_square(size, bounded, &stack, col, 0, side / 2, lengths);
        else /* The last square overlaps the one before, so as not to read past the pieces. */
            for (size_t row = 0; row < stack.rows; row += side)
                stack_square(size, bounded, &stack, col, min_size(row, max_size(stack.rows, side) - side),
                             side, lengths);
    }
    return col;
}

SIMD size_t stack_sized(size_t size, const reduce_stack *stack)
{
    return stack->starts ? stack_as(size, true, stack) : stack_as(size, false, stack);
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
