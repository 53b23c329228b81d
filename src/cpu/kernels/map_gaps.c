/* Copies of bits between views that run the same way, but have different gaps. */
#include "cpu/kernels/map_loops.h"

enum {
    AHEAD_BYTES = 4096,   /* about the next tile, which then arrives while the caller works on this one */
    LONG_LINE = 32,       /* elements that repay the start of a loop */
    FEWEST_SHUFFLED = 48, /* elements that repay the tables */
    FEWEST_TOGETHER = 3   /* elements that repay a shuffle */
};

/* Lines of evenly spaced pieces, each of which is an element or a dense row. */
typedef struct piece_lines {
    char *data;
    size_t line_pitch, piece_pitch;
} piece_lines;

typedef struct piece_move {
    piece_lines out, in;
    size_t lines, pieces, bytes;
} piece_move;

/* From what is read to what to prefetch, or 0. Short lines with a cache line between them always need it.
 * `is_masked` tells that the loads are. */
static size_t distance_ahead(size_t lines, size_t pitch, size_t bytes, bool is_masked)
{
    if (lines > 1 && bytes != 0 && bytes < AHEAD_BYTES && pitch > bytes + CACHE_LINE_BYTES)
        return divide_up(AHEAD_BYTES, bytes) * pitch;
    const bool needs_it = is_masked ? simd_lone_streams_need_prefetches() : simd_streams_need_prefetches();
    return SIMD_BUSY_STREAMS_NEED_PREFETCHES || needs_it ? AHEAD_BYTES : 0;
}

SIMD void prefetch_ahead(const char *address, size_t distance)
{
    if (distance)
        __builtin_prefetch(address + distance, 0, 2);
}

/* A piece of `width` bytes, or if it `is_longer`, of up to twice that, by two moves that overlap. */
SIMD void move_piece(size_t width, bool is_longer, char *to, const char *from, size_t bytes)
{
    memcpy(to, from, width);
    if (is_longer)
        memcpy(to + bytes - width, from + bytes - width, width);
}

SIMD void move_singly(size_t width, bool is_longer, piece_move move)
{
    const size_t ahead =
        distance_ahead(move.lines, move.in.line_pitch, move.pieces * move.in.piece_pitch, false);
    for (size_t line = 0; line < move.lines; line++) {
        char *to = move.out.data + line * move.out.line_pitch;
        const char *from = move.in.data + line * move.in.line_pitch;
        size_t piece = 0;
        for (; piece + 4 <= move.pieces; piece += 4) {
            prefetch_ahead(from, ahead);
            if (width >= 8) /* four of them seldom share a cache line */
                prefetch_ahead(from + 2 * move.in.piece_pitch, ahead);
#pragma GCC unroll 4
            for (size_t i = 0; i < 4; i++, to += move.out.piece_pitch, from += move.in.piece_pitch)
                move_piece(width, is_longer, to, from, move.bytes);
        }
#pragma GCC unroll 1
        for (; piece < move.pieces; piece++, to += move.out.piece_pitch, from += move.in.piece_pitch)
            move_piece(width, is_longer, to, from, move.bytes);
    }
}

/* One line of pieces of a vector or more. The last vector of each overlaps the one before. */
static void move_long_pieces(const piece_move *given)
{
    const piece_move move = *given;
    const size_t ahead = distance_ahead(move.pieces, move.in.piece_pitch, move.bytes, false);
    const size_t last = move.bytes - SIMD_BYTES;
    for (size_t piece = 0; piece < move.pieces; piece++) {
        char *to = move.out.data + piece * move.out.piece_pitch;
        const char *from = move.in.data + piece * move.in.piece_pitch;
        for (size_t at = 0; at < last; at += SIMD_BYTES) {
            prefetch_ahead(from + at, ahead);
            simd_store(to + at, simd_load(from + at));
        }
        prefetch_ahead(from + last, ahead);
        simd_store(to + last, simd_load(from + last));
    }
}

#if SIMD_BYTES == 64
/* The bytes of the first `count` pieces. */
static uint64_t piece_mask(size_t bytes, size_t pitch, size_t count)
{
    uint64_t mask = _bzhi_u64(UINT64_MAX, (unsigned)bytes);
    for (size_t pieces = 1; pieces < count; pieces *= 2)
        mask |= mask << pieces * pitch;
    return count ? _bzhi_u64(mask, (unsigned)((count - 1) * pitch + bytes)) : 0;
}

/* Where in a step's input these bytes of its output come from. */
SIMD simd_u16 sources_of(const piece_move *move, simd_u16 places)
{
    const uint16_t reciprocal = (uint16_t)divide_up(1 << 15, move->out.piece_pitch);
    const simd_u16 pieces =
        (simd_u16)_mm512_mulhi_epu16((simd_native)(2 * places), (simd_native)lanes_splat(2, reciprocal));
    return places + pieces * (uint16_t)(move->in.piece_pitch - move->out.piece_pitch);
}

/* Bytes can be shuffled within 16 alone. So the even and the odd bytes of the output each first fetch the
 * pair that holds theirs. */
typedef struct byte_shuffle {
    simd_u16 even_pairs, odd_pairs, within;
} byte_shuffle;

SIMD byte_shuffle shuffle_of(const piece_move *move)
{
    const simd_u16 places = {0,  2,  4,  6,  8,  10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30,
                             32, 34, 36, 38, 40, 42, 44, 46, 48, 50, 52, 54, 56, 58, 60, 62};
    const simd_u16 evens = sources_of(move, places), odds = sources_of(move, places + 1);
    return (byte_shuffle){evens / 2, odds / 2, (places % 16 + evens % 2) | (places % 16 + odds % 2) << 8};
}

SIMD simd_native shuffled(bool in_pairs, byte_shuffle order, simd_native value)
{
    const simd_native evens = _mm512_permutexvar_epi16((simd_native)order.even_pairs, value);
    if (in_pairs)
        return evens;
    return _mm512_mask_shuffle_epi8(_mm512_shuffle_epi8(evens, (simd_native)order.within), 0xaaaaaaaaaaaaaaaa,
                                    _mm512_permutexvar_epi16((simd_native)order.odd_pairs, value),
                                    (simd_native)order.within);
}

/* A step takes `together` pieces, which fit a vector on both sides. Masks leave the gaps alone. */
SIMD void shuffle_pieces(bool in_pairs, piece_move move, size_t together)
{
    const size_t steps = move.pieces / together, rest = move.pieces % together;
    const uint64_t read = piece_mask(move.bytes, move.in.piece_pitch, together),
                   written = piece_mask(move.bytes, move.out.piece_pitch, together),
                   last_read = piece_mask(move.bytes, move.in.piece_pitch, rest),
                   last_written = piece_mask(move.bytes, move.out.piece_pitch, rest);
    const size_t in_step = together * move.in.piece_pitch, out_step = together * move.out.piece_pitch;
    const size_t ahead =
        distance_ahead(move.lines, move.in.line_pitch, move.pieces * move.in.piece_pitch, true);
    const byte_shuffle order = shuffle_of(&move);
    for (size_t line = 0; line < move.lines; line++) {
        char *to = move.out.data + line * move.out.line_pitch;
        const char *from = move.in.data + line * move.in.line_pitch;
        for (size_t step = 0; step < steps; step++, to += out_step, from += in_step) {
            prefetch_ahead(from, ahead);
            _mm512_mask_storeu_epi8(to, written,
                                    shuffled(in_pairs, order, _mm512_maskz_loadu_epi8(read, from)));
        }
        if (rest) {
            prefetch_ahead(from, ahead);
            _mm512_mask_storeu_epi8(to, last_written,
                                    shuffled(in_pairs, order, _mm512_maskz_loadu_epi8(last_read, from)));
        }
    }
}

/* Returns how many pieces of each line it moved: all, if a step would hold several elements. */
static size_t move_by_shuffles(const piece_move *move, size_t size)
{
    const size_t pitch = max_size(move->out.piece_pitch, move->in.piece_pitch);
    if (move->lines * move->pieces * move->bytes < FEWEST_SHUFFLED * size)
        return 0;
    const size_t together = min_size(max_size(SIMD_BYTES / pitch, 1), move->pieces);
    if (together * move->bytes < FEWEST_TOGETHER * size && move->bytes == size)
        return 0;
    if ((move->bytes | move->out.piece_pitch | move->in.piece_pitch) % 2 == 0)
        shuffle_pieces(true, *move, together);
    else
        shuffle_pieces(false, *move, together);
    return move->pieces;
}
#else
/* Where the bytes of dense pieces lie among pieces that are `pitch` apart. */
static byte_block gathering_order(size_t bytes, size_t pitch, size_t together)
{
    byte_block order = {0};
    uint8_t *next = (uint8_t *)&order;
    for (size_t piece = 0; piece < together; piece++)
        for (size_t byte = 0; byte < bytes; byte++)
            *next++ = (uint8_t)(piece * pitch + byte);
    return order;
}

/* Returns how many pieces of each line it moved. With no masks for bytes, a load takes in the gaps between
 * its pieces, and a store runs on into those of the next step. So `out` must have no gaps, and this stops
 * short of the end. */
static size_t move_by_shuffles(const piece_move *given, size_t size)
{
    const piece_move move = *given;
    const size_t pitch = move.in.piece_pitch, line_bytes = move.pieces * move.bytes;
    if (move.out.piece_pitch != move.bytes || pitch < move.bytes || pitch + move.bytes > sizeof(byte_block) ||
        line_bytes < FEWEST_SHUFFLED * size)
        return 0;
    const size_t together = (sizeof(byte_block) - move.bytes) / pitch + 1;
    const size_t in_step = together * pitch, out_step = together * move.bytes;
    const size_t steps = (line_bytes - sizeof(byte_block)) / out_step + 1;
    const size_t ahead = distance_ahead(move.lines, move.in.line_pitch, move.pieces * pitch, false);
    const byte_block order = gathering_order(move.bytes, pitch, together);
    for (size_t line = 0; line < move.lines; line++) {
        char *to = move.out.data + line * move.out.line_pitch;
        const char *from = move.in.data + line * move.in.line_pitch;
#pragma GCC unroll 4
        for (size_t step = 0; step < steps; step++, to += out_step, from += in_step) {
            byte_block block;
            prefetch_ahead(from, ahead);
            memcpy(&block, from, sizeof block);
            block = pick_bytes(block, order);
            memcpy(to, &block, sizeof block);
        }
    }
    return steps * together;
}
#endif

/* Pieces that are shorter than a vector, of elements of `size`. */
static void move_short_pieces(piece_move move, size_t size)
{
    const size_t done = move_by_shuffles(&move, size);
    if (done == move.pieces)
        return;
    move.out.data += done * move.out.piece_pitch;
    move.in.data += done * move.in.piece_pitch;
    move.pieces -= done;
    if (move.bytes == 1)
        move_singly(1, false, move);
    else if (move.bytes == 2)
        move_singly(2, false, move);
    else if (move.bytes == 4)
        move_singly(4, false, move);
    else if (move.bytes == 8)
        move_singly(8, false, move);
    else if (move.bytes < 4)
        move_singly(2, true, move);
    else if (move.bytes < 8)
        move_singly(4, true, move);
    else if (move.bytes < 16 || SIMD_BYTES == 16)
        move_singly(8, true, move);
    else if (move.bytes < 32 || SIMD_BYTES == 32)
        move_singly(16, true, move);
    else
        move_singly(32, true, move);
}

SIMD piece_lines lines_of(const gpucore_view *view, bool down)
{
    return (piece_lines){view->data, down ? view->col_stride_bytes : view->row_stride_bytes,
                         down ? view->row_stride_bytes : view->col_stride_bytes};
}

/* The elements, along the rows or down the columns. */
SIMD piece_move move_of(const gpucore_view *out, const gpucore_view *x, bool down)
{
    return (piece_move){lines_of(out, down), lines_of(x, down), down ? x->cols : x->rows,
                        down ? x->rows : x->cols, type_size(x->type)};
}

/* Takes lines that have no gaps as the pieces of one. */
SIMD bool move_dense_lines(piece_move move)
{
    if (move.pieces < 2 || move.out.piece_pitch != move.bytes || move.in.piece_pitch != move.bytes)
        return false;
    const size_t bytes = move.pieces * move.bytes;
    /* The pitch of a lone line may be anything. */
    const piece_move joined = {{move.out.data, 0, move.lines > 1 ? move.out.line_pitch : bytes},
                               {move.in.data, 0, move.lines > 1 ? move.in.line_pitch : bytes},
                               1,
                               move.lines,
                               bytes};
    if (joined.bytes < SIMD_BYTES)
        move_short_pieces(joined, move.bytes);
    else
        move_long_pieces(&joined);
    return true;
}

void ISA_SYMBOL(gpucore_map_move_gaps)(const gpucore_view *out, const gpucore_view *x)
{
    if (move_dense_lines(move_of(out, x, false)) || move_dense_lines(move_of(out, x, true)))
        return;
    /* Lines follow memory, unless that leaves them short. */
    const bool down =
        min_size(x->rows, x->cols) < LONG_LINE
            ? x->rows > x->cols
            : out->row_stride_bytes + x->row_stride_bytes < out->col_stride_bytes + x->col_stride_bytes;
    move_short_pieces(move_of(out, x, down), type_size(x->type));
}
