/* Copies of bits between layouts, and the transposing ones among them. */
#include "cpu/kernels/map_loops.h"

/* Squares of this many bytes a side are transposed in registers. */
enum { SQUARE_BYTES = sizeof(byte_block) };
/* A matrix too narrow for a square is shuffled instead, if it is long enough to pay for the tables. */
enum { MAX_CHANNELS = 8, CHANNEL_ROWS = 64 };
/* How many columns ahead a transposition asks for its input. */
enum { PREFETCH_COLS = 16 };

/* Transposes the squares that lie side by side in `bytes` of each row of `in`. */
SIMD void transpose_squares(size_t size, size_t bytes, char *out, size_t out_pitch, const char *in,
                            size_t in_pitch)
{
    const size_t side = SQUARE_BYTES / size;
    simd_u8 rows[SQUARE_BYTES];
#pragma GCC unroll 16
    for (size_t i = 0; i < side; i++) {
        rows[i] = lanes_load_low(in, bytes);
        __builtin_prefetch(in + PREFETCH_COLS * in_pitch, 0, 2);
        in += in_pitch;
        __asm__("" : "+r"(in)); /* or the compiler keeps an offset for every row, and spills them */
    }
    lanes_transpose_squares(size, rows);
    for (size_t first = 0; first < bytes; first += SQUARE_BYTES)
#pragma GCC unroll 16
        for (size_t i = 0; i < side; i++) {
            memcpy(out, (const char *)&rows[i] + first, SQUARE_BYTES);
            out += out_pitch;
            __asm__("" : "+r"(out));
        }
}

/* Square rows that lie `pitch` bytes apart, in groups that lie `step` bytes apart. */
typedef struct row_groups {
    char *data;
    size_t pitch, step;
} row_groups;

/* Row j of each group of `out` takes the bytes table[j][i] from row i of the group of `in`. */
SIMD void permute_groups(size_t channels, size_t inputs, row_groups out, row_groups in, size_t groups,
                         byte_block table[][MAX_CHANNELS])
{
    /* No store can change a copy, which may thus stay in registers. */
    byte_block picks[MAX_CHANNELS][MAX_CHANNELS];
    for (size_t j = 0; j < channels; j++)
        for (size_t i = 0; i < inputs; i++)
            picks[j][i] = table[j][i];
    for (size_t group = 0; group < groups; group++) {
        byte_block rows[MAX_CHANNELS];
        for (size_t i = 0; i < inputs; i++) {
            const char *address = in.data + group * in.step + i * in.pitch;
            memcpy(&rows[i], address, SQUARE_BYTES);
            __builtin_prefetch(address + MAP_PREFETCH_BYTES, 0, 2);
        }
        for (size_t j = 0; j < channels; j++) {
            byte_block mixed = {0};
            for (size_t i = 0; i < inputs; i++)
                mixed |= pick_bytes(rows[i], picks[j][i]);
            memcpy(out.data + group * out.step + j * out.pitch, &mixed, SQUARE_BYTES);
        }
    }
}

/* Copies between a dense matrix of a few columns and one whose columns are dense, in either direction.
 * Returns the number of rows done. */
static size_t move_channels(const gpucore_view *out, const gpucore_view *x, bool interleaves)
{
    const size_t size = type_size(x->type);
    const size_t channels = x->cols;
    const bool repeats = interleaves && x->col_stride_bytes == 0;
    byte_block picks[MAX_CHANNELS][MAX_CHANNELS];
    memset(picks, NO_BYTE, channels * sizeof *picks);
    for (size_t first = 0, mixed = 0; first < SQUARE_BYTES; first += size) {
        for (size_t channel = 0; channel < channels; channel++) {
            for (size_t plain = first; plain < first + size; plain++, mixed++) {
                if (interleaves)
                    ((uint8_t *)&picks[mixed / SQUARE_BYTES][repeats ? 0 : channel])[mixed % SQUARE_BYTES] =
                        (uint8_t)plain;
                else
                    ((uint8_t *)&picks[channel][mixed / SQUARE_BYTES])[plain] = mixed % SQUARE_BYTES;
            }
        }
    }

    const row_groups mixed = {interleaves ? out->data : x->data, SQUARE_BYTES, channels * SQUARE_BYTES};
    const gpucore_view *planes = interleaves ? x : out;
    const row_groups plain = {planes->data, planes->col_stride_bytes, SQUARE_BYTES};
    const row_groups to = interleaves ? mixed : plain;
    const row_groups from = interleaves ? plain : mixed;
    const size_t groups = x->rows * size / SQUARE_BYTES;
    if (repeats && channels == 3)
        permute_groups(3, 1, to, from, groups, picks);
    else if (repeats)
        permute_groups(channels, 1, to, from, groups, picks);
    else if (channels == 2)
        permute_groups(2, 2, to, from, groups, picks);
    else if (channels == 3)
        permute_groups(3, 3, to, from, groups, picks);
    else
        permute_groups(channels, channels, to, from, groups, picks);
    return groups * SQUARE_BYTES / size;
}

static bool has_channels(const gpucore_view *mixed, const gpucore_view *planes)
{
    const size_t size = type_size(mixed->type);
    return mixed->cols > 1 && mixed->cols <= MAX_CHANNELS && mixed->rows >= CHANNEL_ROWS &&
           view_is_dense(mixed) && planes->row_stride_bytes == size &&
           (mixed->cols * size < SQUARE_BYTES || planes->col_stride_bytes == 0);
}

/* Down the columns, which uses up each cache line of x before a large stride can evict it. The last square of
 * a row or column overlaps the one before. */
SIMD void move_sized(size_t size, gpucore_view out, gpucore_view x)
{
    const size_t side = SQUARE_BYTES / size;
    for (size_t next = 0; next < out.cols; next += side) {
        const size_t col = min_size(next, out.cols - side);
        size_t row = 0;
        for (; row + SIMD_BYTES / size <= out.rows; row += SIMD_BYTES / size)
            transpose_squares(size, SIMD_BYTES, view_at(&out, row, col), out.row_stride_bytes,
                              view_at(&x, row, col), x.col_stride_bytes);
        for (; row < out.rows; row += side) {
            const size_t top = min_size(row, out.rows - side);
            transpose_squares(size, SQUARE_BYTES, view_at(&out, top, col), out.row_stride_bytes,
                              view_at(&x, top, col), x.col_stride_bytes);
        }
    }
}

static void move_any_size(const gpucore_view *out, const gpucore_view *x)
{
    const size_t size = type_size(x->type);
    if (out->col_stride_bytes != size || x->row_stride_bytes != size ||
        min_size(out->rows, out->cols) * size < SQUARE_BYTES) {
        ISA_SYMBOL(gpucore_map_move_gaps)(out, x);
        return;
    }
    switch (size) {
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

void ISA_SYMBOL(gpucore_map_move)(const gpucore_view *out, const gpucore_view *x)
{
    const size_t size = type_size(x->type);
    if (!(out->col_stride_bytes == size && x->row_stride_bytes == size) &&
        !(out->row_stride_bytes == size && x->col_stride_bytes == size)) {
        ISA_SYMBOL(gpucore_map_move_gaps)(out, x);
        return;
    }
    gpucore_view to = out->rows < out->cols ? view_transposed(*out) : *out;
    gpucore_view from = out->rows < out->cols ? view_transposed(*x) : *x;
    const bool interleaves = has_channels(&to, &from);
    const size_t done = interleaves || has_channels(&from, &to) ? move_channels(&to, &from, interleaves) : 0;
    if (done) {
        to = view_window(to, done, 0, to.rows - done, to.cols);
        from = view_window(from, done, 0, to.rows, to.cols);
        move_any_size(&to, &from);
    } else {
        move_any_size(out, x);
    }
}
