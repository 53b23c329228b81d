/* Exact sums of long spans of bf16 or f32, with one addition in memory for two elements. */
#include "cpu/kernels/reduce_digits.h"

/* A double adds 2^14 floats from a band of 16 exponents exactly. Entry [i][j] holds the sums of the first
 * elements of pairs, from band j, and of their second ones, from band i. */
typedef double float_pair __attribute__((vector_size(16), may_alias));

enum {
    FLOAT_BANDS = 16,
    FLOAT_COPIES = 4, /* so that no addition waits for the last one's store */
    FLOAT_PITCH = FLOAT_BANDS * FLOAT_BANDS + 4,
    FLOAT_TERMS = 1 << 15,
    STAGED_FLOATS = 256,
    AHEAD_BYTES = 8192 /* exceeds what the hardware fetches ahead of a loop that is this slow */
};

_Static_assert(FLOAT_COPIES *FLOAT_PITCH * sizeof(float_pair) <= DIGIT_SPAN_BYTES, "the copies must fit");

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
            __builtin_prefetch(x + i * type_size(type) + AHEAD_BYTES, 0, 2);
#pragma GCC unroll 8
            for (size_t pair = 0; pair < LANES_64; pair++)
                *(float_pair *)((char *)(table + pair % FLOAT_COPIES * FLOAT_PITCH) +
                                staged.offset[i / 2 + pair]) += load_float_pair(staged.value + i + 2 * pair);
        }
    }
}

void ISA_SYMBOL(gpucore_reduce_add_pairs)(const reduce_pass *pass, reduce_term term, const reduce_span *span,
                                          digit_room *room, int64_t *sum, exact_format format)
{
    float_pair *table = (float_pair *)room->tables;
    room->ready_bytes = 0;
    for (size_t first = 0; first < span->length; first += FLOAT_TERMS) {
        const char *x = span->x + first * type_size(pass->type);
        const size_t length = min_size(span->length - first, FLOAT_TERMS);
        memset(table, 0, sizeof *table * FLOAT_COPIES * FLOAT_PITCH);
        if (pass->type == GPUCORE_BF16)
            add_float_pairs(term, pass->skip_nan, x, length, table, GPUCORE_BF16);
        else
            add_float_pairs(term, pass->skip_nan, x, length, table, GPUCORE_F32);
        empty_float_bands(table, sum, format);
    }
}
