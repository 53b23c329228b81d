/* Adds floats of any range to an exact sum. Their terms become doubles, which are split again and again
 * if their exponents are close, and else scattered into digits one by one. */
#include "cpu/kernels/reduce_split.h"

enum {
    /* Up to this distance of exponents, splitting beats scattering. */
    SPLIT_EXPONENTS = 180,
    /* A mantissa's last bits, then zero, may lie this far below the sum's first digit. */
    DIGITS_BELOW = 2,
    F64_BIAS = 1075 /* a mantissa counts units of 2^(field - F64_BIAS) */
};

SIMD simd_u64 exponent_fields(simd_f64 value)
{
    return (simd_u64)value << 1 >> 53;
}

/* The exponents of subnormals and of the least normal numbers are equal. */
SIMD simd_i64 exponents_of(simd_f64 value)
{
    const simd_i64 fields = (simd_i64)exponent_fields(value);
    return fields - (fields == 0) - F64_BIAS;
}

SIMD simd_u64 mantissas_of(simd_f64 value)
{
    const uint64_t leading = (uint64_t)1 << 52;
    return ((simd_u64)value & (leading - 1)) | ((simd_u64)(exponent_fields(value) != 0) & leading);
}

/* ---- Scattering ---- */

/* Pair i counts units of digit i - DIGITS_BELOW and of the next; it has room for EXACT_TERMS terms. */
typedef int64_t digit_pair __attribute__((vector_size(16)));

/* Adds value * 2^scale of each lane, where 2^0 is the unit of the sum's first digit. */
SIMD void scatter(digit_pair *pairs, simd_f64 value, simd_i64 scale)
{
    const simd_u64 place = (simd_u64)((exponents_of(value) + scale + 32 * DIGITS_BELOW) & (value != 0));
    const simd_u64 mantissa = mantissas_of(value);
    const simd_u64 negative = (simd_u64)(value < 0);
    const simd_u64 low = (((mantissa << (place & 31)) & UINT32_MAX) ^ negative) - negative;
    const simd_u64 high = ((mantissa >> (32 - (place & 31))) ^ negative) - negative;
    struct {
        uint64_t offset[LANES_64];
        digit_pair pair[2][LANES_64 / 2];
    } terms;
    simd_store(terms.offset, (simd_u8)((place >> 5) * sizeof(digit_pair)));
    simd_store(terms.pair[0], lanes_interleave(8, (simd_u8)low, (simd_u8)high, false));
    simd_store(terms.pair[1], lanes_interleave(8, (simd_u8)low, (simd_u8)high, true));
    /* Loads are much cheaper than the extractions that a compiler would make of them. */
    __asm__("" : "+m"(terms));
#pragma GCC unroll 8
    for (size_t lane = 0; lane < LANES_64; lane++)
        *(digit_pair *)((char *)pairs + terms.offset[lane]) += terms.pair[lane % 2][lane / 2];
}

/* Multiplies the mantissas alone, which can neither overflow nor underflow. */
SIMD void scatter_products(digit_pair *pairs, simd_f64 x, simd_f64 y, simd_i64 scale)
{
    const simd_u64 sign = (simd_u64){0} + ((uint64_t)1 << 63);
    const simd_f64 unit = reals_splat(0x1p52);
    const simd_f64 x_whole =
        (simd_f64)(mantissas_of(x) | (simd_u64)unit) - reals_keep(exponent_fields(x) == 0, unit);
    const simd_f64 y_whole =
        (simd_f64)(mantissas_of(y) | (simd_u64)unit) - reals_keep(exponent_fields(y) == 0, unit);
    const simd_f64 x_signed = (simd_f64)((simd_u64)x_whole | (((simd_u64)x ^ (simd_u64)y) & sign));
    const simd_f64 product = x_signed * y_whole;
    scale += exponents_of(x) + exponents_of(y);
    scatter(pairs, product, scale);
    scatter(pairs, simd_fma_f64(x_signed, y_whole, -product), scale);
}

/* `factors` is NULL unless the terms are products of f64. */
static void add_by_scattering(const double *values, const double *factors, size_t count, int64_t *sum,
                              exact_format format)
{
    digit_pair pairs[DIGITS_BELOW + EXACT_MAX_WORDS];
    memset(pairs, 0, (size_t)(DIGITS_BELOW + format.words) * sizeof *pairs);
    const simd_i64 scale = (simd_i64){0} - format.lowest;
    for (size_t i = 0; i < count; i += LANES_64) {
        if (factors)
            scatter_products(pairs, reals_load(values + i), reals_load(factors + i), scale);
        else
            scatter(pairs, reals_load(values + i), scale);
    }
    for (int word = 1; word < format.words; word++) {
        const digit_pair *pair = &pairs[DIGITS_BELOW + word - 1];
        sum[word] += pair[0][0] + (uint32_t)pair[-1][1] + (pair[-2][1] >> 32);
    }
}

/* ---- Splitting ---- */

__attribute__((nonnull)) static void add_by_splitting(double *values, size_t count, int64_t *sum,
                                                      exact_format format)
{
    const reduce_span span = {(const char *)values, (const char *)values, count, 0};
    estimate part;
    do {
        const double size = split_size(GPUCORE_F64, TERM_ELEMENT, 0, &span);
        part = split_sum(GPUCORE_F64, TERM_ELEMENT, 0, &span, size, false, values);
        exact_add_estimate(sum, format, part);
    } while (part.radius != 0);
}

/* ---- Products of everyday range, split in registers ---- */

enum { LEVELS = 4, CHECKED_TERMS = 128 };

/* From this size on, a product that the levels hold has an error that did not underflow. */
#define LEVELS_SMALLEST_SIZE 0x1p-700

/* Adds to three levels, and marks `left` with bits other than the sign if they cannot hold the term. */
SIMD void levels_add(simd_f64 *levels, simd_f64 term, simd_i64 *left)
{
#pragma GCC unroll 3
    for (int i = 0; i < 3; i++) {
        const simd_f64 total = levels[i] + term;
        const simd_f64 taken = reals_subtract_aside(total, levels[i]);
        levels[i] = total;
        if (i == 2)
            *left = lanes_or_difference(*left, (simd_i64)taken, (simd_i64)term);
        term = i == 0 ? reals_subtract_aside(term, taken) : term - taken;
    }
}

SIMD void levels_add_product(gpucore_type type, simd_f64 *levels, real_factors pair, simd_i64 *left)
{
    const simd_f64 product = pair.x * pair.y;
    levels_add(levels, product, left);
    if (type == GPUCORE_F64) {
        levels_add(levels + 1, simd_fma_f64(pair.x, pair.y, -product), left);
        *left |= (product == 0) & (pair.x != 0) & (pair.y != 0);
    }
}

/* Adds all of the span and returns true, or else nothing. */
SIMD bool add_by_levels_as(reduce_term term, unsigned filters, const reduce_span *span, int64_t *sum,
                           exact_format format, gpucore_type type)
{
    const double size = split_size(type, term, filters, span);
    if (!(size > LEVELS_SMALLEST_SIZE && size < SPLIT_LARGEST_SIZE))
        return false;
    double biases[LEVELS];
    simd_f64 levels[LEVELS];
#pragma GCC unroll 4
    for (int i = 0; i < LEVELS; i++) {
        biases[i] = split_bias(i ? split_dropped(biases[i - 1], 2 * span->length) : size);
        levels[i] = reals_splat(biases[i]);
    }
    simd_i64 left = {0};
    for (size_t i = 0; i < span->length;) {
        const size_t end = min_size(i + CHECKED_TERMS, span->length);
        for (; i + LANES_64 <= end; i += LANES_64) {
            __builtin_prefetch(span->x + (i + EXACT_TERMS) * type_size(type));
            if (term == TERM_PRODUCT)
                __builtin_prefetch(span->y + (i + EXACT_TERMS) * type_size(type));
            levels_add_product(type, levels, factors_at(type, term, filters, span, i, LANES_64), &left);
        }
        if (i < end)
            levels_add_product(type, levels, factors_at(type, term, filters, span, i, end - i), &left);
        if (simd_any((simd_u8)((simd_u64)left << 1)))
            return false;
        i = end;
    }
#pragma GCC unroll 4
    for (int i = 0; i < LEVELS; i++)
        exact_add_estimate(sum, format, estimate_make(reals_total(levels[i] - biases[i]), 0, 0));
    return true;
}

static bool add_by_levels(const reduce_pass *pass, reduce_term term, reduce_span span, int64_t *sum,
                          exact_format format)
{
    const unsigned filters = pass->skip_nan ? FILTER_NAN : 0;
    if (term < TERM_SQUARE || type_size(pass->type) < 4)
        return false;
    if (pass->type == GPUCORE_F64)
        return term == TERM_SQUARE ? add_by_levels_as(TERM_SQUARE, filters, &span, sum, format, GPUCORE_F64)
                                   : add_by_levels_as(TERM_PRODUCT, filters, &span, sum, format, GPUCORE_F64);
    return term == TERM_SQUARE ? add_by_levels_as(TERM_SQUARE, filters, &span, sum, format, GPUCORE_F32)
                               : add_by_levels_as(TERM_PRODUCT, filters, &span, sum, format, GPUCORE_F32);
}

/* ---- Terms ---- */

/* Stores the finite terms of a span, or for products of f64 their factors, padded with zeros to whole
 * vectors. Returns the flags of the others, and in `close` whether splitting can take the terms. */
SIMD unsigned expand_as(const reduce_pass *pass, reduce_term term, const reduce_span *span, double *values,
                        double *factors, bool *close, gpucore_type type)
{
    const simd_f64 infinity = reals_splat(__builtin_inf());
    simd_f64 specials = {0};
    simd_f64 most = {0};
    simd_f64 least = infinity;
    const bool rounds = split_rounds(type, term);
    for (size_t i = 0; i < span->length; i += LANES_64) {
        const real_factors pair =
            factors_at(type, term, pass->skip_nan ? FILTER_NAN : 0, span, i, span->length - i);
        const simd_f64 value = factors_term(term, pair);
        const simd_i64 finite = (reals_magnitude(pair.x) < infinity) & (reals_magnitude(pair.y) < infinity);
        specials += reals_keep(~finite, value);
        simd_store(values + i, (simd_u8)reals_keep(finite, rounds ? pair.x : value));
        if (rounds)
            simd_store(factors + i, (simd_u8)reals_keep(finite, pair.y));
        const simd_i64 counts = finite & (pair.x != 0) & (pair.y != 0);
        most = simd_max_f64(most, reals_keep(counts, reals_magnitude(value)));
        least = simd_min_f64(least, reals_select(counts, reals_magnitude(value), infinity));
    }
    const double top = ((simd_f64)lanes_fold(LANES_MAX, GPUCORE_I64, (simd_u8)most))[0];
    const double bottom = ((simd_f64)lanes_fold(LANES_MIN, GPUCORE_I64, (simd_u8)least))[0];
    *close = top < SPLIT_LARGEST_SIZE / (2 * EXACT_TERMS) &&
             (!rounds || bottom > ESTIMATE_SMALLEST_PRODUCT) &&
             (int)(f64_bits(top) >> 52) - (int)(f64_bits(bottom) >> 52) <= SPLIT_EXPONENTS;
    return unrounded_from_element(GPUCORE_F64, f64_bits(reals_total(specials))).special;
}

static unsigned expand(const reduce_pass *pass, reduce_term term, reduce_span span, double *values,
                       double *factors, bool *close)
{
    if (pass->type == GPUCORE_F64)
        return expand_as(pass, term, &span, values, factors, close, GPUCORE_F64);
    if (pass->type == GPUCORE_F32)
        return expand_as(pass, term, &span, values, factors, close, GPUCORE_F32);
    return pass->type == GPUCORE_F16 ? expand_as(pass, term, &span, values, factors, close, GPUCORE_F16)
                                     : expand_as(pass, term, &span, values, factors, close, GPUCORE_BF16);
}

/* Replaces factors by their rounded products and the errors of those. */
static void multiply_out(double *values, double *factors, size_t count)
{
    for (size_t i = 0; i < count; i += LANES_64) {
        const simd_f64 x = reals_load(values + i);
        const simd_f64 y = reals_load(factors + i);
        simd_store(values + i, (simd_u8)(x * y));
        simd_store(factors + i, (simd_u8)simd_fma_f64(x, y, -(x * y)));
    }
}

void ISA_SYMBOL(gpucore_reduce_add_floats)(const reduce_pass *pass, reduce_term term, const reduce_span *span,
                                           int64_t *sum, exact_format format, double *terms)
{
    double *factors = split_rounds(pass->type, term) ? terms + EXACT_TERMS : NULL;
    for (size_t first = 0; first < span->length; first += EXACT_TERMS) {
        const size_t at = first * type_size(pass->type);
        const reduce_span part = {span->x + at, span->y + at, min_size(span->length - first, EXACT_TERMS), 0};
        if (add_by_levels(pass, term, part, sum, format))
            continue;
        const size_t count = round_up(part.length, LANES_64);
        bool close = false;
        sum[0] |= expand(pass, term, part, terms, terms + EXACT_TERMS, &close);
        if (!close) {
            add_by_scattering(terms, factors, count, sum, format);
            continue;
        }
        if (factors) {
            multiply_out(terms, factors, count);
            add_by_splitting(factors, count, sum, format);
        }
        add_by_splitting(terms, count, sum, format);
    }
}
