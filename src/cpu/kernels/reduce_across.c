/* Sums down the columns of a chunk. */
#include "cpu/kernels/reduce_blocks.h"
#include "cpu/kernels/reduce_words.h"

/* A block, and the lanes that its sums overwrite. */
typedef struct block_sums {
    column_block block;
    prefetcher x_ahead, y_ahead;
    summary_lanes lanes;
} block_sums;

SIMD void prefetch_row(block_sums *sums, reduce_term term)
{
    prefetcher_advance(&sums->x_ahead);
    if (term == TERM_PRODUCT)
        prefetcher_advance(&sums->y_ahead);
}

SIMD real_factors block_factors(gpucore_type type, reduce_term term, const column_block *block, size_t row,
                                size_t part)
{
    return factors_of(term, 0, reals_of(type, block_x(type, block, row, part, LANES_64)),
                      reals_of(type, block_y(type, block, row, part, LANES_64)));
}

/* ---- Floats in plain doubles ---- */

/* Returns whether the sums are exact. */
SIMD bool sum_roughly(gpucore_type type, reduce_term term, block_sums *sums)
{
    enum { MOST_PARTS = 2 };
    const size_t parts = 4 / type_size(type);
    const column_block *block = &sums->block;
    rough_sums terms[MOST_PARTS] = {rough_empty(), rough_empty()};
    rough_sums squares[MOST_PARTS] = {rough_empty(), rough_empty()};
    for (size_t row = 0; row < block->rows; row++) {
        prefetch_row(sums, term);
#pragma GCC unroll 2
        for (size_t part = 0; part < parts; part++) {
            const char *x = block->x + row * block->x_pitch, *y = block->y + row * block->y_pitch;
            rough_add_part(type, &terms[part], main_term(term), false, true, x, y, part, true);
            if (term == TERM_SQUARE)
                rough_add_part(type, &squares[part], TERM_SQUARE, false, false, x, x, part, true);
        }
    }
    bool exact = true;
#pragma GCC unroll 2
    for (size_t part = 0; part < parts; part++)
        exact &= store_rough(type, term, terms[part], squares[part], block->rows,
                             summaries_from(sums->lanes, 0, part * LANES_32));
    return exact;
}

/* ---- Floats by splitting ---- */

SIMD void sum_by_splitting(gpucore_type type, reduce_term term, block_sums *sums, size_t part)
{
    const column_block *block = &sums->block;
    term_range range = range_empty();
    for (size_t row = 0; row < block->rows; row++)
        range_add(&range, term, block_factors(type, term, block, row, part));
    const simd_f64 count = reals_splat((double)(int)block->rows);
    const lane_splits start = splits_start(type, range, count);
    lane_splits splits = start;
    for (size_t row = 0; row < block->rows; row++) {
        if (part == 0)
            prefetch_row(sums, term);
        splits_add(&splits, term, block_factors(type, term, block, row, part));
    }
    store_splits(type, term, splits_end(splits, start), range, count,
                 summaries_from(sums->lanes, 0, part * LANES_64));
}

/* ---- With error-free additions, whose radius is what they really lost; and long integers ---- */

SIMD estimates add_carefully(gpucore_type type, reduce_term term, estimates total, const column_block *block,
                             size_t row, size_t part)
{
    if (type == GPUCORE_I64 || type == GPUCORE_U64) {
        const simd_u8 x = block_x(type, block, row, part, LANES_64);
        if (term >= TERM_SQUARE)
            return estimates_add(
                total,
                estimates_multiply(estimates_of_elements(type, x),
                                   estimates_of_elements(type, block_y(type, block, row, part, LANES_64))));
        const estimates halves = term == TERM_MAGNITUDE
                                     ? estimates_of_halves(false, integer_magnitudes(type, x))
                                     : estimates_of_halves(type == GPUCORE_I64, x);
        return (estimates){total.high + halves.high, total.low + halves.low, {0}};
    }
    const real_factors factors = block_factors(type, term, block, row, part);
    if (term < TERM_SQUARE || (type != GPUCORE_F64 && type_is_float(type)))
        return estimates_add_real(total, factors_term(term, factors));
    const estimates product = estimates_of_product(factors.x, factors.y);
    const estimates high = estimates_of_sum(total.high, product.high);
    const simd_f64 errors = high.low + product.low;
    const simd_f64 low = total.low + errors;
    /* The errors of 32-bit integers are small whole numbers, which add exactly. */
    if (type != GPUCORE_F64)
        return (estimates){high.high, low, total.radius};
    const simd_f64 rounded = reals_magnitude(errors) + reals_magnitude(low);
    return (estimates){high.high, low,
                       simd_fma_f64(rounded, reals_splat(0x1p-52), total.radius + product.radius)};
}

SIMD void sum_carefully(gpucore_type type, reduce_term term, block_sums *sums, size_t part)
{
    estimates total = estimates_exactly((simd_f64){0});
    for (size_t row = 0; row < sums->block.rows; row++) {
        if (part == 0)
            prefetch_row(sums, term);
        total = add_carefully(type, term, total, &sums->block, row, part);
    }
    total.radius *= 1 + 0x1p-44;
    store_sums(sums->lanes, term, part * LANES_64, type_is_float(type) ? total : estimates_normalized(total));
}

/* ---- Integers in 32-bit lanes ---- */

SIMD void words_add(gpucore_type type, reduce_term term, long_sums *sums, simd_u8 x, simd_u8 y)
{
    const bool is_signed = type_is_signed_integer(type);
    if (term == TERM_MAGNITUDE && is_signed)
        x = integer_magnitudes(GPUCORE_I32, x);
    if (term >= TERM_SQUARE)
        x = lanes_multiply(type == GPUCORE_U8 ? GPUCORE_U16 : GPUCORE_U32, x, y);
    if (term_size(type, term) == 4)
        add_long(sums, 4, is_signed && term != TERM_MAGNITUDE, x);
    else
        sums->wrapped = lanes_add(GPUCORE_U32, sums->wrapped, x);
}

SIMD void sum_in_words(gpucore_type type, reduce_term term, block_sums *sums)
{
    enum { MOST_PARTS = 4 };
    const size_t parts = 4 / type_size(type);
    long_sums terms[MOST_PARTS] = {{{0}, {0}}}, squares[MOST_PARTS] = {{{0}, {0}}};
    for (size_t row = 0; row < sums->block.rows; row++) {
        prefetch_row(sums, term);
#pragma GCC unroll 4
        for (size_t part = 0; part < parts; part++) {
            const simd_u8 x = lanes_extend(4, type, block_x(type, &sums->block, row, part, LANES_32));
            words_add(type, main_term(term), &terms[part], x,
                      lanes_extend(4, type, block_y(type, &sums->block, row, part, LANES_32)));
            if (term == TERM_SQUARE)
                words_add(type, TERM_SQUARE, &squares[part], x, x);
        }
    }
#pragma GCC unroll 4
    for (size_t part = 0; part < parts; part++) {
        store_words(type, main_term(term), terms[part], summaries_from(sums->lanes, 0, part * LANES_32));
        if (term == TERM_SQUARE)
            store_words(type, TERM_SQUARE, squares[part], summaries_from(sums->lanes, 0, part * LANES_32));
    }
}

/* ---- Blocks ---- */

/* Copies the block with zeros for its NaNs, or in a dot for each pair that holds one, or scaled. */
SIMD column_block filtered(gpucore_type type, reduce_term term, unsigned filters, char *spare,
                           column_block block)
{
    char *x_copy = spare, *y_copy = spare + (size_t)CHUNK_ROWS * SIMD_BYTES;
    for (size_t row = 0; row < block.rows; row++) {
        simd_u8 x = simd_load(block.x + row * block.x_pitch);
        simd_u8 y = term == TERM_PRODUCT ? simd_load(block.y + row * block.y_pitch) : x;
        if (type == GPUCORE_F64) {
            const real_factors factors = factors_of(TERM_PRODUCT, filters, (simd_f64)x, (simd_f64)y);
            x = (simd_u8)factors.x;
            y = (simd_u8)factors.y;
        }
        const simd_u8 skipped = type == GPUCORE_F64 ? (simd_u8){0} : are_counted(type, false, true, x, y);
        simd_store(x_copy + row * SIMD_BYTES, x & ~skipped);
        if (term == TERM_PRODUCT)
            simd_store(y_copy + row * SIMD_BYTES, y & ~skipped);
    }
    return (column_block){x_copy, term == TERM_PRODUCT ? y_copy : x_copy, SIMD_BYTES, SIMD_BYTES, block.rows};
}

SIMD void sum_block(gpucore_type type, reduce_term term, const reduce_pass *pass, block_sums *sums)
{
    const size_t size = type_size(type);
    const bool multiplies = term >= TERM_SQUARE;
    if (!type_is_float(type) && term_size(type, term) <= 4) {
        sum_in_words(type, term, sums);
        return;
    }
    if (type_is_float(type) && size < 8 && !(pass->fine && multiplies) &&
        (sum_roughly(type, term, sums) || !pass->fine))
        return;
#pragma GCC unroll 1
    for (size_t part = 0; part < 8 / size; part++) {
        if (type_is_float(type) && size >= 4 && !pass->careful) {
            sum_by_splitting(type, term, sums, part);
            continue;
        }
        if (term == TERM_SQUARE)
            sum_carefully(type, TERM_ELEMENT, sums, part);
        sum_carefully(type, term, sums, part);
    }
}

/* Where the sums of a run of blocks go, and what is prefetched meanwhile. */
typedef struct run_sums {
    prefetcher x_ahead, y_ahead;
    summary_lanes lanes;
    char *spare; /* the chunk's */
} run_sums;

SIMD void sum_run_as(const reduce_pass *given_pass, const block_run *given_run, run_sums *out,
                     gpucore_type type, reduce_term term)
{
    const reduce_pass pass = *given_pass;
    const unsigned filters = filters_of(type, &pass);
    block_run run = *given_run;
    block_sums sums = {run.first, out->x_ahead, out->y_ahead, out->lanes};
    for (size_t i = 0; i < run.count; i++) {
        sums.block = filters ? filtered(type, term, filters, out->spare, run.first) : run.first;
        sum_block(type, term, &pass, &sums);
        run.first.x += run.x_step;
        run.first.y += run.y_step;
        sums.lanes.words += SIMD_BYTES / type_size(type);
    }
    prefetcher_keep(&out->x_ahead, sums.x_ahead);
    if (term == TERM_PRODUCT)
        prefetcher_keep(&out->y_ahead, sums.y_ahead);
}

SIMD void sum_run_of(const reduce_pass *pass, reduce_term term, const block_run *run, run_sums *out,
                     gpucore_type type)
{
    switch (term == TERM_MAGNITUDE && !has_signs(type) ? TERM_ELEMENT : term) {
        EVERY_TERM_CASE(sum_run_as, pass, run, out, type);
    }
}

__attribute__((noinline)) static void sum_run(const reduce_pass *pass, reduce_term term, const block_run *run,
                                              run_sums *out)
{
    switch (pass->type) {
        EVERY_TYPE_CASE(sum_run_of, pass, term, run, out);
    default:
        break;
    }
}

/* ---- Chunks ---- */

/* With `are_small`, the sums of `from` are whole numbers far below 2^52. */
__attribute__((noinline)) static void merge_sums(summary_lanes into, summary_lanes from, size_t count,
                                                 bool are_small)
{
    for (size_t lane = 0; lane < count; lane += LANES_64) {
        const summary_lanes at = summaries_from(into, 0, lane);
        const estimates held = estimates_load(at), more = estimates_load(summaries_from(from, 0, lane));
        if (are_small && !simd_any((simd_u8)(reals_magnitude(held.high) > 0x1p52)))
            simd_store(at.words, (simd_u8)(held.high + more.high));
        else
            estimates_store(at, estimates_add(held, more));
    }
}

void ISA_SYMBOL(gpucore_reduce_sum_across)(const reduce_pass *pass, reduce_term term,
                                           const reduce_chunk *chunk, summary_lanes out)
{
    enum { FRESH_LANES = CHUNK_PADDING, COPIED_ROWS = 64 };
    _Alignas(SIMD_BYTES) summary_word fresh[3 * SUM_KINDS * FRESH_LANES];
    const gpucore_type type = pass->type;
    out = without_magnitudes(type, &term, out);
    const reduction_sum kind = term == TERM_MAGNITUDE ? SUM_MAGNITUDES : SUM_PLAIN;
    const bool are_small = !type_is_float(type) && term_size(type, term) <= 4;
    const int lane_bits = __builtin_ctz(SIMD_BYTES) - __builtin_ctzl(type_size(type));
    /* Prefetches pause while blocks are copied, so those go a few at a time. */
    const size_t most = min_size(pass->shifted ? max_size(COPIED_ROWS / (unsigned)chunk->rows, 1) : SIZE_MAX,
                                 chunk->first ? SIZE_MAX : (size_t)FRESH_LANES >> lane_bits);
    run_sums sums = {
        prefetcher_of(chunk->x_ahead), prefetcher_of(chunk->y_ahead), {fresh, FRESH_LANES}, chunk->spare};
    blocks_start(type, chunk);
    for (size_t col = 0, count; col < chunk->width; col += count << lane_bits) {
        count = min_size(max_size((chunk->width - col) >> lane_bits, 1), most);
        block_run run = {block_at(type, chunk, col), count, SIMD_BYTES, chunk->y_repeats ? 0 : SIMD_BYTES};
        if (chunk->first)
            sums.lanes = summaries_from(out, 0, col);
        if (!pass->shifted ||
            ISA_SYMBOL(gpucore_reduce_shift_blocks)(pass, chunk, col, &run, &sums.x_ahead, sums.lanes))
            sum_run(pass, term, &run, &sums);
        if (chunk->first)
            continue;
        if (term != TERM_SQUARE || pass->needs & NEED_SUM)
            merge_sums(summaries_sum(out, kind, col), summaries_sum(sums.lanes, kind, 0), count << lane_bits,
                       are_small);
        if (term == TERM_SQUARE)
            merge_sums(summaries_sum(out, SUM_SQUARES, col), summaries_sum(sums.lanes, SUM_SQUARES, 0),
                       count << lane_bits, are_small);
    }
}
