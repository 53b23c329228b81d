/* Sums down the columns of a chunk, LANES_32 columns at a time. */
#include "cpu/kernels/reduce_estimates.h"

typedef struct element_pair {
    simd_u8 x, y;
} element_pair;

/* Up to `lanes` elements of a row, from `col` on. */
SIMD element_pair load_pair(gpucore_type type, reduce_term term, const reduce_chunk *chunk, size_t row,
                            size_t col, size_t lanes)
{
    const size_t size = type_size(type);
    const simd_u8 x =
        load_elements(type, chunk->x + row * chunk->x_pitch + col * size, chunk->width - col, lanes);
    if (term != TERM_PRODUCT)
        return (element_pair){x, x};
    const char *y = chunk->y + row * chunk->y_pitch;
    return (element_pair){x, chunk->y_repeats
                                 ? lanes_splat(size, element_load(type, y))
                                 : load_elements(type, y + col * size, chunk->width - col, lanes)};
}

SIMD void add_to_lanes(const reduce_chunk *chunk, summary_lanes out, size_t col, simd_f64 sum,
                       simd_f64 radius)
{
    const summary_lanes at = summaries_from(out, 0, col);
    estimates total = {sum, {0}, radius};
    if (!chunk->first) {
        total = estimates_add_real(estimates_load(at), sum);
        total.radius = radius_widened(total.radius + radius);
    }
    estimates_store(at, total);
}

/* ---- With error-free additions, LANES_64 columns at a time ---- */

SIMD estimates add_finely(gpucore_type type, reduce_term term, bool skip_nan, estimates total,
                          element_pair pair)
{
    if (type == GPUCORE_I64 || type == GPUCORE_U64)
        return estimates_add(total, estimates_multiply(estimates_of_elements(type, pair.x),
                                                       estimates_of_elements(type, pair.y)));
    const real_factors factors = factors_of(term, skip_nan && type_is_float(type) ? FILTER_NAN : 0,
                                            reals_of(type, pair.x), reals_of(type, pair.y));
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

SIMD void sum_finely(gpucore_type type, reduce_term term, bool skip_nan, const reduce_chunk *chunk,
                     size_t col, summary_lanes out)
{
#pragma GCC unroll 1
    for (size_t first = col; first < min_size(col + LANES_32, chunk->width); first += LANES_64) {
        estimates total = estimates_exactly((simd_f64){0});
        for (size_t row = 0; row < chunk->rows; row++)
            total =
                add_finely(type, term, skip_nan, total, load_pair(type, term, chunk, row, first, LANES_64));
        total.radius = radius_widened(total.radius);
        const summary_lanes at = summaries_from(out, 0, first);
        estimates_store(at, chunk->first ? total : estimates_add(estimates_load(at), total));
    }
}

/* ---- With plain additions ---- */

/* Returns false, having added nothing, if the result would not be close enough. */
SIMD bool sum_roughly(gpucore_type type, reduce_term term, const reduce_pass *pass, const reduce_chunk *chunk,
                      size_t col, summary_lanes out)
{
    rough_sums sums = rough_empty();
    for (size_t row = 0; row < chunk->rows; row++) {
        const element_pair pair = load_pair(type, term, chunk, row, col, LANES_32);
        rough_add(&sums, term, pass->skip_nan, true, rough_floats(type, pair.x), rough_floats(type, pair.y));
    }
    const simd_f32 least = (simd_f32)(sums.least + 1);
    const simd_i32 exact = (sums.size < least * rough_exact_range(type)) | (sums.size == 0);
    const simd_f32 size =
        term == TERM_PRODUCT ? sums.size + (float)ROUGH_UNDERFLOW : (simd_f32)((simd_i32)sums.size & ~exact);
    if (term != TERM_SQUARE && simd_any((simd_u8)(pass->fine ? size > 0 : size == __builtin_inff())))
        return false;
    const double relative_error = (double)(int)chunk->rows * 0x1p-53;
#pragma GCC unroll 2
    for (size_t half = 0; half < 2; half++)
        add_to_lanes(chunk, out, col + half * LANES_64, sums.half[half],
                     (term == TERM_SQUARE ? sums.half[half] : rough_half(size, half)) * relative_error);
    return true;
}

/* Terms of up to 16 bits add in 32-bit lanes. Those of 32 bits add their halves apart. */
SIMD void sum_short_integers(gpucore_type type, reduce_term term, const reduce_chunk *chunk, size_t col,
                             summary_lanes out)
{
    const bool is_long = type_size(type) << (term >= TERM_SQUARE) == 4;
    const bool is_signed = type_is_signed_integer(type) && term != TERM_MAGNITUDE;
    simd_u32 wrapped = {0};
    simd_i32 highs = {0};
    for (size_t row = 0; row < chunk->rows; row++) {
        const element_pair pair = load_pair(type, term, chunk, row, col, LANES_32);
        simd_u32 terms = (simd_u32)lanes_extend(4, type, pair.x);
        if (term == TERM_MAGNITUDE)
            terms = (simd_u32)integer_magnitudes(GPUCORE_I32, (simd_u8)terms);
        if (term >= TERM_SQUARE)
            terms *= (simd_u32)lanes_extend(4, type, pair.y);
        wrapped += terms;
        if (is_long)
            highs += is_signed ? (simd_i32)terms >> 16 : (simd_i32)(terms >> 16);
    }
    const simd_u32 lows = wrapped - ((simd_u32)highs << 16);
#pragma GCC unroll 2
    for (size_t half = 0; half < 2; half++) {
        const size_t at = half * SIMD_BYTES / 2;
        simd_f64 sum = reals_of(GPUCORE_I32, lanes_load_low((const char *)&lows + at, SIMD_BYTES / 2));
        if (is_long)
            sum += reals_of(GPUCORE_I32, lanes_load_low((const char *)&highs + at, SIMD_BYTES / 2)) * 0x1p16;
        add_to_lanes(chunk, out, col + half * LANES_64, sum, (simd_f64){0});
    }
}

SIMD void sum_long_integers(gpucore_type type, reduce_term term, const reduce_chunk *chunk, size_t col,
                            summary_lanes out)
{
#pragma GCC unroll 1
    for (size_t first = col; first < min_size(col + LANES_32, chunk->width); first += LANES_64) {
        estimates total = estimates_exactly((simd_f64){0});
        for (size_t row = 0; row < chunk->rows; row++) {
            const simd_u8 x = load_pair(type, term, chunk, row, first, LANES_64).x;
            const estimates halves = term == TERM_MAGNITUDE
                                         ? estimates_of_halves(false, integer_magnitudes(type, x))
                                         : estimates_of_halves(type == GPUCORE_I64, x);
            total.high += halves.high;
            total.low += halves.low;
        }
        const summary_lanes at = summaries_from(out, 0, first);
        total = estimates_normalized(total);
        estimates_store(at, chunk->first ? total : estimates_add(estimates_load(at), total));
    }
}

/* ---- Chunks ---- */

SIMD void sum_across_as(const reduce_pass *given_pass, const reduce_chunk *given_chunk, summary_lanes out,
                        gpucore_type type, reduce_term term)
{
    const reduce_pass pass = *given_pass;
    const reduce_chunk chunk = *given_chunk;
    const size_t size = type_size(type);
    const bool multiplies = term >= TERM_SQUARE;
    chunk_prefetcher x_ahead = {chunk.x_ahead, 0};
    chunk_prefetcher y_ahead = {chunk.y_ahead, 0};
    for (size_t col = 0; col < chunk.width; col += LANES_32) {
        prefetcher_advance(&x_ahead, chunk.rows * LANES_32 * size);
        if (term == TERM_PRODUCT)
            prefetcher_advance(&y_ahead, chunk.rows * LANES_32 * size);
        if (!type_is_float(type) && size << multiplies <= 4)
            sum_short_integers(type, term, &chunk, col, out);
        else if (!type_is_float(type) && !multiplies)
            sum_long_integers(type, term, &chunk, col, out);
        else if (!type_is_float(type) || size == 8 || (pass.fine && multiplies) ||
                 !sum_roughly(type, term, &pass, &chunk, col, out))
            sum_finely(type, term, pass.skip_nan, &chunk, col, out);
    }
}

/* Squares of integers go as products, and magnitudes of unsigned ones as elements. */
SIMD void sum_across_of(const reduce_pass *pass, reduce_term term, const reduce_chunk *chunk,
                        summary_lanes out, gpucore_type type)
{
    if (term == TERM_SQUARE && type_is_float(type))
        sum_across_as(pass, chunk, out, type, TERM_SQUARE);
    else if (term >= TERM_SQUARE)
        sum_across_as(pass, chunk, out, type, TERM_PRODUCT);
    else if (term == TERM_MAGNITUDE && (type_is_float(type) || type_is_signed_integer(type)))
        sum_across_as(pass, chunk, out, type, TERM_MAGNITUDE);
    else
        sum_across_as(pass, chunk, out, type, TERM_ELEMENT);
}

void ISA_SYMBOL(gpucore_reduce_sum_across)(const reduce_pass *pass, reduce_term term,
                                           const reduce_chunk *chunk, summary_lanes out)
{
    switch (pass->type) {
        EVERY_TYPE_CASE(sum_across_of, pass, term, chunk, out);
    default:
        break;
    }
}
