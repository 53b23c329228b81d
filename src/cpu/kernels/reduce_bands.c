/* Adds floats of any range to an exact sum. A table has an entry for each band of exponents, with room to
 * add a whole span without error, and each addition to it is one of 16 bytes in memory. */
#include "cpu/kernels/reduce_lanes.h"

/* Neighbouring terms go to different copies of the table, so that none waits for the last one's store.
 * Spans shorter than this make do with one. */
enum { FEWEST_FOR_COPIES = 512 };

/* Exceeds what the hardware fetches ahead of a loop that is this slow. */
enum { AHEAD_BYTES = 2048 };

/* ---- Doubles, in bands of 32 exponents ---- */

/* Sums of terms in units of their band: modulo 2^64, and without the last LOW_BITS of each. */
typedef uint64_t band __attribute__((vector_size(16), may_alias));

enum {
    LOW_BITS = 42,
    F64_BIAS = 1075,                  /* a mantissa counts units of 2^(field - F64_BIAS) */
    PRODUCT_BIAS = 2 * F64_BIAS + 52, /* the same for the places of products of f64 */
    BANDS = 64 + 4,
    PRODUCT_BANDS = 136 /* the last few take carries */
};

_Static_assert(LANES_64 *PRODUCT_BANDS * sizeof(band) <= BAND_TABLE_BYTES, "the copies must fit");

SIMD band band_part(simd_u8 value, size_t part)
{
#if SIMD_BYTES == 64
    const simd_native whole = (simd_native)value;
    return (band)(part == 0   ? _mm512_castsi512_si128(whole)
                  : part == 1 ? _mm512_extracti64x2_epi64(whole, 1)
                  : part == 2 ? _mm512_extracti64x2_epi64(whole, 2)
                              : _mm512_extracti64x2_epi64(whole, 3));
#elif SIMD_BYTES == 32
    return (band)(part == 0 ? LOW_HALF(value) : _mm256_extracti128_si256((simd_native)value, 1));
#else
    (void)part;
    return (band)value;
#endif
}

SIMD simd_u64 exponent_fields(simd_f64 value)
{
    return (simd_u64)value << 1 >> 53;
}

/* With the sign. A subnormal's is doubled, so that its field too gives its unit. */
SIMD simd_i64 mantissas_of(simd_f64 value)
{
    const uint64_t leading = (uint64_t)1 << 52;
    const simd_u64 bits = (simd_u64)value;
    const simd_u8 normal = (simd_u8)((bits & (leading - 1)) | leading);
    const simd_i64 negative = (simd_i64)bits < 0;
    return ((simd_i64)lanes_extreme(GPUCORE_U64, normal, (simd_u8)(bits << 1), false) ^ negative) - negative;
}

/* Adds each lane's mantissa at its place. If the places are the fields of doubles in `memory`, their top
 * bytes give the bands much sooner than the vector does. */
SIMD void scatter(char *table, size_t pitch, simd_f64 value, simd_u64 place, const char *memory)
{
    const simd_i64 mantissa = mantissas_of(value);
    const simd_u8 wrapped = (simd_u8)((simd_u64)mantissa << (place & 31));
    const simd_u8 high = (simd_u8)(mantissa >> (simd_i64)(LOW_BITS - (place & 31)));
    const simd_u8 pairs[2] = {lanes_interleave(8, wrapped, high, false),
                              lanes_interleave(8, wrapped, high, true)};
    simd_u64 offsets = (place >> 5) * sizeof(band);
    /* Loads are much cheaper than the extractions that a compiler would make of them. */
    if (memory)
        __asm__("" : "+r"(memory));
    else
        __asm__("" : "+m"(offsets));
#pragma GCC unroll 8
    for (size_t lane = 0; lane < LANES_64; lane++) {
        const size_t offset = memory ? (size_t)(memory[8 * lane + 7] & 0x7e) * 8 : offsets[lane];
        *(band *)(table + lane * pitch + offset) += band_part(pairs[lane % 2], lane / 2);
    }
}

/* The mantissas as doubles, with the sign. A subnormal's unit is that of field 1. */
SIMD simd_f64 whole_mantissas(simd_f64 value, simd_u64 *fields)
{
    const simd_u64 unit = ((simd_u64)value & (uint64_t)1 << 63) | f64_bits(0x1p52);
    const simd_i64 is_subnormal = exponent_fields(value) == 0;
    *fields += exponent_fields(value) - (simd_u64)is_subnormal;
    return (simd_f64)(((simd_u64)value & (((uint64_t)1 << 52) - 1)) | unit) -
           reals_keep(is_subnormal, (simd_f64)unit);
}

/* Multiplies the mantissas alone, which can neither overflow nor underflow. */
SIMD void scatter_products(char *table, size_t pitch, real_factors pair)
{
    simd_u64 scale = (simd_u64){0} - (uint64_t)float_bias(GPUCORE_F64);
    const simd_f64 x = whole_mantissas(pair.x, &scale), y = whole_mantissas(pair.y, &scale);
    const simd_f64 product = x * y, error = simd_fma_f64(x, y, -product);
    scatter(table, pitch, product, (exponent_fields(product) + scale) & (simd_u64)(product != 0), NULL);
    scatter(table, pitch, error, (exponent_fields(error) + scale) & (simd_u64)(error != 0), NULL);
}

/* Makes `witness` NaN if a term is not finite. */
SIMD void scatter_at(gpucore_type type, reduce_term term, unsigned filters, const reduce_span *span, size_t i,
                     size_t count, char *table, size_t pitch, simd_f64 *witness)
{
    const real_factors pair = factors_at(type, term, filters, span, i, count);
    const bool is_long = terms_are_long(type, term);
    const simd_f64 value = is_long ? pair.x * 0 * pair.y : factors_term(term, pair);
    *witness = simd_fma_f64(value, (simd_f64){0}, *witness);
    if (is_long)
        scatter_products(table, pitch, pair);
    else if (type == GPUCORE_F64 && count == LANES_64)
        scatter(table, pitch, value, exponent_fields(value), span->x + 8 * i);
    else
        scatter(table, pitch, value, exponent_fields(value), NULL);
}

/* Band 0 counts units of 2^-bias. */
static void empty_bands(const band *table, int bands, int bias, int64_t *sum, exact_format format)
{
    int128 carry = 0;
    for (int b = 0; b < bands; b++) {
        carry += (int128)(int64_t)table[b][1] * ((int64_t)1 << LOW_BITS) +
                 (table[b][0] - (table[b][1] << LOW_BITS));
        const int32_t digit = (int32_t)carry;
        carry = (carry - digit) >> 32;
        if (digit) {
            const int position = 32 * b - bias - format.lowest;
            const int64_t shifted = digit * ((int64_t)1 << (position & 31));
            sum[1 + (position >> 5)] += (uint32_t)shifted;
            sum[2 + (position >> 5)] += shifted >> 32;
        }
    }
}

/* The flags of the terms that are not finite. */
SIMD unsigned find_specials(gpucore_type type, reduce_term term, unsigned filters, const reduce_span *span)
{
    simd_f64 specials = {0};
    for (size_t i = 0; i < span->length; i += LANES_64) {
        const real_factors pair = factors_at(type, term, filters, span, i, span->length - i);
        specials += reals_keep(pair.x * 0 * pair.y != 0, factors_term(term, pair));
    }
    return unrounded_from_element(GPUCORE_F64, f64_bits(reals_total(specials))).special;
}

SIMD void add_doubles(unsigned filters, reduce_span span, int64_t *sum, exact_format format, band *table,
                      gpucore_type type, reduce_term term)
{
    const bool is_long = terms_are_long(type, term);
    const size_t bands = is_long ? PRODUCT_BANDS : BANDS;
    const size_t copies = span.length < FEWEST_FOR_COPIES ? 1 : LANES_64;
    memset(table, 0, copies * bands * sizeof *table);
    simd_f64 witness = {0};
    size_t i = 0;
    for (; copies > 1 && i + LANES_64 <= span.length; i += LANES_64) {
        __builtin_prefetch(span.x + i * type_size(type) + AHEAD_BYTES);
        if (term == TERM_PRODUCT)
            __builtin_prefetch(span.y + i * type_size(type) + AHEAD_BYTES);
        scatter_at(type, term, filters, &span, i, LANES_64, (char *)table, bands * sizeof *table, &witness);
    }
    for (; i < span.length; i += LANES_64)
        scatter_at(type, term, filters, &span, i, span.length - i, (char *)table, 0, &witness);
    if (reals_total(witness) != 0) {
        sum[0] |= find_specials(type, term, filters, &span);
        return;
    }
    for (size_t copy = 1; copy < copies; copy++)
        for (size_t b = 0; b < bands; b += LANES_64 / 2)
            simd_store(table + b,
                       lanes_add(GPUCORE_U64, simd_load(table + b), simd_load(table + copy * bands + b)));
    empty_bands(table, (int)bands, is_long ? PRODUCT_BIAS : F64_BIAS, sum, format);
}

/* ---- Elements of up to 32 bits, two at a time ---- */

/* A double adds 2^14 floats from a band of 16 exponents exactly. Entry [i][j] holds the sums of the first
 * elements of pairs, from band j, and of their second ones, from band i. */
typedef double float_pair __attribute__((vector_size(16), may_alias));

enum {
    FLOAT_BANDS = 16,
    FLOAT_COPIES = 4,
    FLOAT_PITCH = FLOAT_BANDS * FLOAT_BANDS + 4,
    FLOAT_TERMS = 1 << 15,
    STAGED_FLOATS = 256
};

_Static_assert(FLOAT_COPIES *FLOAT_PITCH * sizeof(float_pair) <= BAND_TABLE_BYTES, "the copies must fit");

typedef struct staged_floats {
    float value[STAGED_FLOATS];
    uint64_t offset[STAGED_FLOATS / 2];
} staged_floats;

SIMD void stage_floats(gpucore_type type, uint32_t kept_bits, bool skip_nan, const char *x, size_t count,
                       staged_floats *staged)
{
    for (size_t i = 0; i < count; i += LANES_32) {
        simd_u8 bits =
            (simd_u8)rough_floats(type, load_elements(type, x + i * type_size(type), count - i, LANES_32));
        if (skip_nan)
            bits &= lanes_equal(GPUCORE_F32, bits, bits);
        simd_store(staged->value + i, bits & lanes_splat(4, kept_bits));
        simd_store(staged->offset + i / 2,
                   (simd_u8)(((simd_u64)bits >> 23 & 0xf0) | ((simd_u64)bits >> 51 & 0xf00)));
    }
}

SIMD float_pair load_float_pair(const float *address)
{
#ifdef NATIVE
    return _mm_cvtps_pd((__m128)_mm_loadl_epi64((const void *)address));
#else
    return simd_load_f32_as_f64(address);
#endif
}

static void empty_float_bands(const float_pair *table, int64_t *sum, exact_format format)
{
    float_pair columns[FLOAT_BANDS] = {{0}};
    for (size_t i = 0; i < FLOAT_BANDS; i++) {
        float_pair row = {0};
        for (size_t j = 0; j < FLOAT_BANDS; j++) {
            const float_pair *entry = table + i * FLOAT_BANDS + j;
            float_pair total = entry[0];
            for (size_t copy = 1; copy < FLOAT_COPIES; copy++)
                total += entry[copy * FLOAT_PITCH];
            row += total;
            columns[j] += total;
        }
        exact_add_estimate(sum, format, estimate_make(row[1], 0, 0));
    }
    for (size_t j = 0; j < FLOAT_BANDS; j++)
        exact_add_estimate(sum, format, estimate_make(columns[j][0], 0, 0));
}

/* At most FLOAT_TERMS. */
SIMD void add_float_pairs(reduce_term term, bool skip_nan, const char *x, size_t length, float_pair *table,
                          gpucore_type type)
{
    for (size_t first = 0; first < length; first += STAGED_FLOATS, x += STAGED_FLOATS * type_size(type)) {
        const size_t count = min_size(length - first, STAGED_FLOATS);
        staged_floats staged;
        stage_floats(type, term == TERM_MAGNITUDE ? INT32_MAX : UINT32_MAX, skip_nan, x, count, &staged);
        for (size_t i = 0; i < count; i += LANES_32) {
            __builtin_prefetch(x + i * type_size(type) + AHEAD_BYTES);
#pragma GCC unroll 8
            for (size_t pair = 0; pair < LANES_64; pair++)
                *(float_pair *)((char *)(table + pair % FLOAT_COPIES * FLOAT_PITCH) +
                                staged.offset[i / 2 + pair]) += load_float_pair(staged.value + i + 2 * pair);
        }
    }
}

/* ---- Spans ---- */

SIMD void add_by_bands_as(const reduce_pass *pass, reduce_term term, reduce_span span, int64_t *sum,
                          exact_format format, void *table, gpucore_type type)
{
    const unsigned filters = pass->skip_nan ? FILTER_NAN : 0;
    if (type == GPUCORE_F64 && term < TERM_SQUARE) {
        add_doubles(filters, span, sum, format, table, type, term == TERM_MAGNITUDE ? term : TERM_ELEMENT);
    } else if (type == GPUCORE_F64) {
        add_doubles(filters, span, sum, format, table, type, TERM_PRODUCT);
    } else if (term >= TERM_SQUARE || span.length < FEWEST_FOR_COPIES) {
        add_doubles(filters, span, sum, format, table, type, term);
    } else {
        for (size_t first = 0; first < span.length; first += FLOAT_TERMS) {
            memset(table, 0, sizeof(float_pair) * FLOAT_COPIES * FLOAT_PITCH);
            add_float_pairs(term, pass->skip_nan, span.x + first * type_size(type),
                            min_size(span.length - first, FLOAT_TERMS), table, type);
            empty_float_bands(table, sum, format);
        }
    }
}

void ISA_SYMBOL(gpucore_reduce_add_by_bands)(const reduce_pass *pass, reduce_term term,
                                             const reduce_span *span, int64_t *sum, exact_format format,
                                             void *table)
{
    switch (pass->type) {
        TYPE_CASE(GPUCORE_F16, add_by_bands_as, pass, term, *span, sum, format, table);
        TYPE_CASE(GPUCORE_BF16, add_by_bands_as, pass, term, *span, sum, format, table);
        TYPE_CASE(GPUCORE_F32, add_by_bands_as, pass, term, *span, sum, format, table);
    default:
        add_by_bands_as(pass, term, *span, sum, format, table, GPUCORE_F64);
    }
}
