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

#if SIMD_BYTES == 64
enum { MOST_SHUFFLED = 4 }; /* elements from one piece to the next */

/* The 16-bit words of four vectors, by index. */
SIMD simd_u16 words_at(const simd_native *vectors, simd_u16 indices)
{
    const simd_native picks = (simd_native)indices;
    return (simd_u16)_mm512_mask_blend_epi16(_mm512_test_epi16_mask(picks, _mm512_set1_epi16(2 * LANES_16)),
                                             _mm512_permutex2var_epi16(vectors[0], picks, vectors[1]),
                                             _mm512_permutex2var_epi16(vectors[2], picks, vectors[3]));
}

/* A vector of the tiniest pieces lies within four, from which each row is shuffled. Masks leave the gaps
 * alone. */
SIMD size_t shuffle_as(bool of_bytes, const reduce_stack *given)
{
    const reduce_stack stack = *given;
    const int size_bits = __builtin_ctzl(stack.size);
    const uint16_t pitch = (uint16_t)stack.pitch, size = (uint16_t)stack.size;
    const size_t lanes = (size_t)SIMD_BYTES >> size_bits;
    uint64_t wanted[MOST_SHUFFLED];
    uint64_t pattern = _bzhi_u64(UINT64_MAX, (unsigned)(stack.rows * size));
    for (size_t bits = pitch; bits < SIMD_BYTES; bits *= 2)
        pattern |= pattern << bits;
#pragma GCC unroll 4
    for (unsigned i = 0; i < MOST_SHUFFLED; i++) {
        const unsigned phase = i * SIMD_BYTES % pitch;
        wanted[i] = i * size < pitch ? pattern >> phase | pattern << (pitch - phase) : 0;
    }
    const simd_u16 places = 2 * (simd_u16)lanes_numbered(2);
    const simd_u16 first_sources = (places >> size_bits) * pitch + (places & (uint16_t)(size - 1));

    size_t col = 0;
    for (; col + lanes <= stack.width; col += lanes) {
        simd_native vectors[MOST_SHUFFLED];
#pragma GCC unroll 4
        for (size_t i = 0; i < MOST_SHUFFLED; i++)
            vectors[i] = _mm512_maskz_loadu_epi8(wanted[i], stack.data + col * pitch + i * SIMD_BYTES);
        simd_u16 sources = first_sources;
        for (size_t row = 0; row < stack.rows; row++, sources += size) {
            simd_u16 words = words_at(vectors, sources / 2);
            if (of_bytes) {
                const simd_u16 others = sources + pitch,
                               odds = words_at(vectors, others / 2) >> others % 2 * 8;
                words = (words >> sources % 2 * 8 & 0xff) | odds << 8;
            }
            simd_store(stack.tile + row * stack.tile_pitch + col * size, (simd_u8)words);
        }
    }
    return col;
}
#endif

SIMD size_t stack_sized(size_t size, const reduce_stack *stack)
{
    return stack->starts ? stack_as(size, true, stack) : stack_as(size, false, stack);
}

size_t ISA_SYMBOL(gpucore_reduce_stack)(const reduce_stack *stack)
{
#if SIMD_BYTES == 64
    if (!stack->starts && stack->rows * stack->size <= stack->pitch &&
        stack->pitch <= MOST_SHUFFLED * stack->size && stack->size < 8)
        return stack->size == 1 ? shuffle_as(true, stack) : shuffle_as(false, stack);
#endif
    if (!stack->is_backed)
        return 0;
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
