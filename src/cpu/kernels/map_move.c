/* Copies of bits between layouts: gathering, scattering and transposing. */
#include "cpu/kernels/map_loops.h"

/* Squares of this many bytes a side are transposed in registers. */
enum { SQUARE_BYTES = 16 };

#ifdef NATIVE
typedef __m128i square_row;
#else
typedef uint8x16_t square_row;
#endif

/* The elements of the low halves of two rows, or of the high halves, taken in turn. */
SIMD square_row interleave(size_t size, square_row a, square_row b, bool high)
{
#ifdef NATIVE
    if (size <= 2)
        return size == 1 ? (high ? _mm_unpackhi_epi8(a, b) : _mm_unpacklo_epi8(a, b))
                         : (high ? _mm_unpackhi_epi16(a, b) : _mm_unpacklo_epi16(a, b));
    return size == 4 ? (high ? _mm_unpackhi_epi32(a, b) : _mm_unpacklo_epi32(a, b))
                     : (high ? _mm_unpackhi_epi64(a, b) : _mm_unpacklo_epi64(a, b));
#else
    if (size <= 2)
        return size == 1 ? (high ? vzip2q_u8(a, b) : vzip1q_u8(a, b))
                         : (square_row)(high ? vzip2q_u16((simd_u16)a, (simd_u16)b)
                                             : vzip1q_u16((simd_u16)a, (simd_u16)b));
    return size == 4 ? (square_row)(high ? vzip2q_u32((simd_u32)a, (simd_u32)b)
                                         : vzip1q_u32((simd_u32)a, (simd_u32)b))
                     : (square_row)(high ? vzip2q_u64((simd_u64)a, (simd_u64)b)
                                         : vzip1q_u64((simd_u64)a, (simd_u64)b));
#endif
}

/* Each round rotates the bits of an element's (row, column) index by one. */
SIMD void transpose_square(size_t size, char *out, size_t out_pitch, const char *in, size_t in_pitch)
{
    const size_t side = SQUARE_BYTES / size;
    square_row rows[SQUARE_BYTES];
#pragma GCC unroll 16
    for (size_t i = 0; i < side; i++)
        memcpy(&rows[i], in + i * in_pitch, SQUARE_BYTES);
#pragma GCC unroll 4
    for (size_t round = 1; round < side; round *= 2) {
        square_row mixed[SQUARE_BYTES];
#pragma GCC unroll 16
        for (size_t i = 0; i < side; i++)
            mixed[i] = interleave(size, rows[i / 2], rows[(i + side) / 2], i % 2);
#pragma GCC unroll 16
        for (size_t i = 0; i < side; i++)
            rows[i] = mixed[i];
    }
#pragma GCC unroll 16
    for (size_t i = 0; i < side; i++)
        memcpy(out + i * out_pitch, &rows[i], SQUARE_BYTES);
}

SIMD void move_elements(size_t size, gpucore_view out, gpucore_view x)
{
    if (out.rows > out.cols) {
        out = view_transposed(out);
        x = view_transposed(x);
    }
    for (size_t row = 0; row < out.rows; row++) {
        char *to = view_at(&out, row, 0);
        const char *from = view_at(&x, row, 0);
#pragma GCC unroll 4
        for (size_t col = 0; col < out.cols; col++)
            memcpy(to + col * out.col_stride_bytes, from + col * x.col_stride_bytes, size);
    }
}

SIMD void move_sized(size_t size, gpucore_view out, gpucore_view x)
{
    const size_t side = SQUARE_BYTES / size;
    const bool crosses = out.col_stride_bytes == size && x.row_stride_bytes == size;
    const size_t rows = crosses ? out.rows / side * side : 0;
    const size_t cols = crosses ? out.cols / side * side : 0;
    /* Down the columns, which uses up each cache line of x before a large stride can evict it. */
    for (size_t col = 0; col < cols; col += side)
        for (size_t row = 0; row < rows; row += side)
            transpose_square(size, view_at(&out, row, col), out.row_stride_bytes, view_at(&x, row, col),
                             x.col_stride_bytes);
    if (rows != 0 && cols < out.cols)
        move_elements(size, view_window(out, 0, cols, rows, out.cols - cols),
                      view_window(x, 0, cols, rows, out.cols - cols));
    if (rows < out.rows)
        move_elements(size, view_window(out, rows, 0, out.rows - rows, out.cols),
                      view_window(x, rows, 0, out.rows - rows, out.cols));
}

void ISA_SYMBOL(gpucore_map_move)(const gpucore_view *out, const gpucore_view *x)
{
    switch (type_size(x->type)) {
    case 1:
        move_sized(1, *out, *x);
        break;
    case 2:
        move_sized(2, *out, *x);
        break;
    case 4:
        move_sized(4, *out, *x);
        break;
    default:
        move_sized(8, *out, *x);
    }
}
