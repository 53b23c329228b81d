/* Adds terms to tables of digits. */
#include "cpu/kernels/reduce_digits.h"

#include "cpu/kernels/reduce_blocks.h"

enum {
    LEVELS = 6,      /* the digits that an f32 can touch */
    BLOCK_ROWS = 32, /* that a level has room for */
    AHEAD_BYTES = 8192
};

/* ---- f32, through levels ---- */

SIMD simd_f64 level_bias(int level)
{
    return (simd_f64)lanes_splat(8, unit_bias(type_lowest_exponent(GPUCORE_F32) + level * LEVEL_BITS));
}

/* Levels `top` and below each take their bits of what waits for them, and leave the rest for the next step:
 * no level then waits for another. */
SIMD void levels_step(simd_f64 *level, simd_f64 *waiting, int top)
{
#pragma GCC unroll 6
    for (int i = 0; i <= top; i++) {
        const simd_f64 total = i % 2 ? level[i] + waiting[i] : reals_add_aside(level[i], waiting[i]);
        if (i > 0)
            waiting[i - 1] = reals_subtract_aside(waiting[i], total - level[i]);
        level[i] = total;
    }
}

SIMD void levels_empty(simd_f64 *level, simd_u64 *digits, digit_table *table)
{
    table->specials += level[LEVELS - 1];
#pragma GCC unroll 6
    for (int i = 0; i < LEVELS; i++) {
        digits[i] += (simd_u64)level[i] - (simd_u64)level_bias(i);
        level[i] = level_bias(i);
    }
}

__attribute__((noinline)) static void add_singles(const column_block *given, prefetcher *later,
                                                  digit_table *table)
{
    const column_block block = *given;
    prefetcher ahead = *later;
    simd_f64 level[LEVELS], waiting[LEVELS] = {{0}};
    simd_u64 digits[LEVELS] = {{0}};
#pragma GCC unroll 6
    for (int i = 0; i < LEVELS; i++)
        level[i] = level_bias(i);
    for (size_t row = 0;;) {
#pragma GCC unroll 2
        for (const size_t end = min_size(row + BLOCK_ROWS, block.rows); row < end; row++) {
            prefetcher_advance(&ahead);
            waiting[LEVELS - 1] = simd_load_f32_as_f64(block.x + row * block.x_pitch);
            levels_step(level, waiting, LEVELS - 1);
        }
        if (block.rows <= BLOCK_ROWS)
            break;
        levels_empty(level, digits, table);
        if (row == block.rows)
            break;
    }
#pragma GCC unroll 5
    for (int top = LEVELS - 2; top >= 0; top--)
        levels_step(level, waiting, top);
    levels_empty(level, digits, table);
#pragma GCC unroll 6
    for (int i = 0; i < LEVELS; i++) {
        const digit_band more = interleaved((simd_u8)digits[i], (simd_u8){0});
        digit_band *band = &table->band[i];
        *band = (digit_band){{lanes_add(GPUCORE_U64, band->half[0], more.half[0]),
                              lanes_add(GPUCORE_U64, band->half[1], more.half[1])}};
    }
    prefetcher_keep(later, ahead);
}

/* ---- Doubles, by bands ---- */

typedef uint64_t word_pair __attribute__((vector_size(16), may_alias));

SIMD word_pair pair_of(simd_u8 value, size_t part)
{
#if SIMD_BYTES == 64
    const simd_native whole = (simd_native)value;
    return (word_pair)(part == 0   ? _mm512_castsi512_si128(whole)
                       : part == 1 ? _mm512_extracti64x2_epi64(whole, 1)
                       : part == 2 ? _mm512_extracti64x2_epi64(whole, 2)
                                   : _mm512_extracti64x2_epi64(whole, 3));
#elif SIMD_BYTES == 32
    return (word_pair)(part == 0 ? LOW_HALF(value) : _mm256_extracti128_si256((simd_native)value, 1));
#else
    (void)part;
    return (word_pair)value;
#endif
}

/* The top six bits of an exponent number its band. This power of two takes a value of band b to below 2^18,
 * and 2^(32 b - 1075) to 2^-66. */
SIMD simd_f64 band_scales(simd_f64 value)
{
    return (simd_f64)((~(simd_u64)value & (uint64_t)0x7e << 56) | (uint64_t)1 << 56);
}

SIMD simd_u64 band_numbers(simd_f64 value)
{
    return (simd_u64)value << 1 >> 58;
}

/* A term and its negation have opposite words, and leave a band empty, which is quick to read. */
SIMD digit_band words_of(simd_f64 value)
{
    const simd_f64 high_bias = reals_splat(0x1.8p28), low_bias = reals_splat(0x1.8p-14);
    const simd_f64 scale = band_scales(value), high = simd_fma_f64(value, scale, high_bias);
    const simd_f64 low = simd_fma_f64(value, scale, (high_bias + low_bias) - high);
    return interleaved((simd_u8)((simd_u64)low - (simd_u64)low_bias),
                       (simd_u8)((simd_u64)high - (simd_u64)high_bias));
}

/* `offset` is that of a band, in bytes. */
SIMD void add_pair(digit_table *table, size_t offset, size_t lane, digit_band words)
{
    *(word_pair *)((char *)&table->band[0].half[lane % 2] + lane / 2 * sizeof(word_pair) + offset) +=
        pair_of(words.half[lane % 2], lane / 2);
}

__attribute__((noinline)) static void add_doubles(const column_block *given, prefetcher *later,
                                                  digit_table *table)
{
    const column_block block = *given;
    prefetcher ahead = *later;
    simd_f64 specials = reals_splat(1);
    for (size_t row = 0; row < block.rows; row++) {
        prefetcher_advance(&ahead);
        const char *bytes = block.x + row * block.x_pitch;
        const simd_f64 value = (simd_f64)simd_load_once(bytes);
        specials = simd_fma_f64(value, reals_splat(0x1p-200), specials);
        const digit_band words = words_of(value);
        /* Loads give the bands much sooner than the extractions that a compiler would make of them. */
        __asm__("" : "+r"(bytes));
#pragma GCC unroll 8
        for (size_t lane = 0; lane < LANES_64; lane++)
            add_pair(table, (size_t)(bytes[8 * lane + 7] & 0x7e) * (sizeof(digit_band) / 2), lane, words);
    }
    table->specials += specials;
    prefetcher_keep(later, ahead);
}

/* ---- Products of f64 ---- */

/* Scaled factors have products that neither overflow nor underflow: with their errors, they lie in the eight
 * bands from this one on. */
enum { FIRST_SCALED_BAND = 27 };

_Static_assert(PRODUCT_LOWEST == BAND_BITS * FIRST_SCALED_BAND - 1075 - 2 * (1075 - 66),
               "the unit of band 0");

/* At most BLOCK_ROWS. */
__attribute__((noinline)) static void add_products(const column_block *block, prefetcher *x_ahead,
                                                   prefetcher *y_ahead, digit_table *table)
{
    simd_f64 terms[2 * BLOCK_ROWS];
    simd_u64 offsets[2 * BLOCK_ROWS];
    simd_f64 specials = table->specials;
    for (size_t row = 0; row < block->rows; row++) {
        const simd_f64 x = reals_load(block->x + row * block->x_pitch),
                       y = reals_load(block->y + row * block->y_pitch);
        const simd_f64 left = x * band_scales(x), right = y * band_scales(y), product = left * right;
        specials += product;
#pragma GCC unroll 2
        for (size_t part = 0; part < 2; part++) {
            const simd_f64 term = terms[2 * row + part] =
                part ? simd_fma_f64(left, right, -product) : product;
            offsets[2 * row + part] =
                (band_numbers(x) + band_numbers(y) + ((band_numbers(term) - FIRST_SCALED_BAND) & 7)) *
                sizeof(digit_band);
        }
    }
    table->specials = specials;
    for (size_t i = 0; i < 2 * block->rows; i++) {
        prefetcher_advance(i % 2 ? y_ahead : x_ahead);
        const digit_band words = words_of(terms[i]);
#pragma GCC unroll 8
        for (size_t lane = 0; lane < LANES_64; lane++)
            add_pair(table, offsets[i][lane], lane, words);
    }
}

/* ---- Chunks ---- */

typedef struct staged_rows {
    simd_f64 x[BLOCK_ROWS], y[BLOCK_ROWS];
} staged_rows;

SIMD void stage_as(reduce_term term, bool skip_nan, column_block block, size_t width, bool y_repeats,
                   prefetcher *y_ahead, staged_rows *staged, gpucore_type type)
{
    const simd_i64 columns = (simd_i64)first_bytes(8 * width);
    for (size_t row = 0; row < block.rows; row++) {
        const char *y_row = block.y + row * block.y_pitch;
        const simd_f64 x =
            reals_of(type, load_elements(type, block.x + row * block.x_pitch, width, LANES_64));
        simd_f64 y = x;
        if (term == TERM_PRODUCT) {
            if (type != GPUCORE_F64)
                prefetcher_advance(y_ahead);
            y = reals_keep(columns,
                           reals_of(type, y_repeats ? lanes_splat(type_size(type), element_load(type, y_row))
                                                    : load_elements(type, y_row, width, LANES_64)));
        }
        const real_factors factors = factors_of(TERM_PRODUCT, skip_nan ? FILTER_NAN : 0, x, y);
        const simd_f64 left = term == TERM_MAGNITUDE ? reals_magnitude(factors.x) : factors.x;
        if (terms_are_singles(type, term))
            lanes_store_low(&staged->x[row], lanes_f64_to_f32(left), SIMD_BYTES / 2);
        else
            staged->x[row] = type == GPUCORE_F64 ? left : left * factors.y;
        if (terms_are_long(type, term))
            staged->y[row] = factors.y;
    }
}

/* Makes whole rows of f32, of f64 or of pairs of f64 from whatever is not that already. */
__attribute__((noinline)) static void stage(const reduce_pass *pass, reduce_term term,
                                            const column_block *block, size_t width, bool y_repeats,
                                            prefetcher *y_ahead, staged_rows *staged)
{
    prefetcher ahead = *y_ahead;
    switch (pass->type) {
        TYPE_CASE(GPUCORE_F16, stage_as, term, pass->skip_nan, *block, width, y_repeats, &ahead, staged);
        TYPE_CASE(GPUCORE_BF16, stage_as, term, pass->skip_nan, *block, width, y_repeats, &ahead, staged);
        TYPE_CASE(GPUCORE_F32, stage_as, term, pass->skip_nan, *block, width, y_repeats, &ahead, staged);
    default:
        stage_as(term, pass->skip_nan, *block, width, y_repeats, &ahead, staged, GPUCORE_F64);
    }
    prefetcher_keep(y_ahead, ahead);
}

/* Advances once for each LANES_64 elements. */
SIMD prefetcher prefetcher_by_lanes(reduce_ahead rows, size_t size)
{
    rows.pace = rows.pace * size / 8;
    return prefetcher_of(rows);
}

void ISA_SYMBOL(gpucore_reduce_add_digits)(const reduce_pass *pass, reduce_term term,
                                           const reduce_chunk *chunk, digit_room *room, summary_lanes out)
{
    const gpucore_type type = pass->type;
    const digit_format format = digit_format_of(type, term);
    const size_t size = type_size(type);
    const bool ends = chunk->last && pass->digits == DIGITS_ESTIMATED, shares = ends && chunk->first;
    tables_ready(room, format, shares ? 1 : chunk->width);
    const bool is_long = terms_are_long(type, term);
    const bool is_plain =
        !pass->skip_nan && (is_long ? !chunk->y_repeats : size >= 4 && term == TERM_ELEMENT);
    prefetcher x_ahead = prefetcher_by_lanes(chunk->x_ahead, size),
               y_ahead = prefetcher_by_lanes(chunk->y_ahead, size);
    for (size_t col = 0; col < chunk->width; col += LANES_64) {
        digit_table *table = table_at(room, format, shares ? 0 : col);
        const bool is_staged = !is_plain || chunk->width - col < LANES_64;
        for (size_t row = 0, rows; row < chunk->rows; row += rows) {
            if (table->rows == ROWS_BETWEEN_CARRIES)
                ISA_SYMBOL(gpucore_reduce_carry_table)(format, table);
            rows = min_size(min_size(chunk->rows - row, ROWS_BETWEEN_CARRIES - table->rows),
                            is_staged || is_long ? BLOCK_ROWS : SIZE_MAX);
            table->rows += rows;
            column_block block = {chunk->x + row * chunk->x_pitch + col * size,
                                  chunk->y + row * chunk->y_pitch + (chunk->y_repeats ? 0 : col * size),
                                  chunk->x_pitch, chunk->y_pitch, rows};
            staged_rows staged;
            if (is_staged) {
                stage(pass, term, &block, chunk->width - col, chunk->y_repeats, &y_ahead, &staged);
                block = (column_block){(char *)staged.x, (char *)staged.y, SIMD_BYTES, SIMD_BYTES, rows};
            }
            if (is_long)
                add_products(&block, &x_ahead, &y_ahead, table);
            else
                (terms_are_singles(type, term) ? add_singles : add_doubles)(&block, &x_ahead, table);
        }
        if (ends)
            ISA_SYMBOL(gpucore_reduce_estimate_table)(format, table, false, summaries_from(out, 0, col));
    }
}

void ISA_SYMBOL(gpucore_reduce_add_span_digits)(const reduce_pass *pass, reduce_term term,
                                                const reduce_span *span, digit_room *room)
{
    const size_t pitch = LANES_64 * type_size(pass->type);
    reduce_chunk chunk = {span->x,
                          span->y,
                          pitch,
                          pitch,
                          {span->x + AHEAD_BYTES, SIZE_MAX, 0, LINE_BYTES},
                          {span->y + AHEAD_BYTES, SIZE_MAX, 0, LINE_BYTES},
                          .rows = span->length / LANES_64,
                          .width = LANES_64};
    ISA_SYMBOL(gpucore_reduce_add_digits)(pass, term, &chunk, room, (summary_lanes){0});
    chunk.x += chunk.rows * pitch;
    chunk.y += chunk.rows * pitch;
    chunk.rows = 1;
    chunk.width = span->length % LANES_64;
    ISA_SYMBOL(gpucore_reduce_add_digits)(pass, term, &chunk, room, (summary_lanes){0});
}
