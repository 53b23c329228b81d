/* numeric/bins.h a vector at a time. */
#include "cpu/kernels/histogram.h"

#include "cpu/kernels/byte_counts.h"
#include "cpu/kernels/simd.h"

typedef int32_t half_i32 __attribute__((vector_size(SIMD_BYTES / 2)));

typedef struct simd_bracket {
    simd_i32 low, high;
} simd_bracket;

/* ---- Keys ---- */

SIMD void widen_as(gpucore_type type, const void *elements, size_t count, uint32_t *restrict keys)
{
    size_t i = 0;
    for (; type == GPUCORE_F16 && i + LANES_32 <= count; i += LANES_32)
        simd_store(keys + i, (simd_u8)simd_load_f16_as_f32((const uint16_t *)elements + i));
    for (; i < count; i++)
        keys[i] = (uint32_t)key_of(type, element_load(type, (const char *)elements + i * type_size(type)));
}

static void widen(gpucore_type type, const void *elements, size_t count, uint32_t *keys)
{
    switch (type) {
    case GPUCORE_I8:
        widen_as(GPUCORE_I8, elements, count, keys);
        break;
    case GPUCORE_U8:
        widen_as(GPUCORE_U8, elements, count, keys);
        break;
    case GPUCORE_I16:
        widen_as(GPUCORE_I16, elements, count, keys);
        break;
    case GPUCORE_U16:
        widen_as(GPUCORE_U16, elements, count, keys);
        break;
    case GPUCORE_F16:
        widen_as(GPUCORE_F16, elements, count, keys);
        break;
    default:
        widen_as(GPUCORE_BF16, elements, count, keys);
    }
}

SIMD simd_f32 keys_to_f32(gpucore_type key, const char *keys)
{
    const simd_u8 bits = simd_load(keys);
    if (key == GPUCORE_F32)
        return (simd_f32)bits;
    return key == GPUCORE_I32 ? __builtin_convertvector((simd_i32)bits, simd_f32)
                              : __builtin_convertvector((simd_u32)bits, simd_f32);
}

/* LANES_64 of them. */
SIMD simd_f64 keys_to_f64(gpucore_type key, const char *keys)
{
    if (key == GPUCORE_F32)
        return simd_load_f32_as_f64(keys);
    if (key == GPUCORE_F64)
        return (simd_f64)simd_load(keys);
    simd_f64 values = {0};
    for (size_t i = 0; i < LANES_64; i++)
        values[i] = element_to_f64(key, element_load(key, keys + i * type_size(key)));
    return values;
}

/* ---- Places. A NaN goes to 0 at the low end of a bracket, and to the limit at the `high` one. ---- */

SIMD simd_i32 narrow_places(simd_f32 values, float scale, float offset, uint32_t limit, bool high)
{
    const simd_f32 zero = {0};
    const simd_f32 top = (float)limit - zero;
    const simd_f32 places = simd_fma_f32(values, scale - zero, offset - zero);
#ifdef NATIVE
    const simd_f32 held =
        high ? simd_max_f32(simd_min_f32(places, top), zero) : simd_min_f32(simd_max_f32(places, zero), top);
#else
    const simd_f32 held =
        high ? vmaxnmq_f32(vminnmq_f32(places, top), zero) : vminnmq_f32(vmaxnmq_f32(places, zero), top);
#endif
    return __builtin_convertvector(held, simd_i32);
}

SIMD half_i32 wide_places(simd_f64 values, double scale, double offset, uint32_t limit, bool high)
{
    const simd_f64 zero = {0};
    const simd_f64 top = (double)limit - zero;
    const simd_f64 places = simd_fma_f64(values, scale - zero, offset - zero);
#ifdef NATIVE
    const simd_f64 held =
        high ? simd_max_f64(simd_min_f64(places, top), zero) : simd_min_f64(simd_max_f64(places, zero), top);
#else
    const simd_f64 held =
        high ? vmaxnmq_f64(vminnmq_f64(places, top), zero) : vminnmq_f64(vmaxnmq_f64(places, zero), top);
#endif
    return __builtin_convertvector(held, half_i32);
}

SIMD simd_i32 joined(half_i32 first, half_i32 second)
{
#if SIMD_BYTES == 64
    return (simd_i32)_mm512_inserti64x4(_mm512_castsi256_si512((__m256i)first), (__m256i)second, 1);
#elif SIMD_BYTES == 32
    return (simd_i32)_mm256_set_m128i((__m128i)second, (__m128i)first);
#else
    return vcombine_s32(first, second);
#endif
}

SIMD simd_bracket even_brackets(const bin_line *line, bool wide, gpucore_type key, const char *keys)
{
    if (!wide) {
        const simd_f32 values = keys_to_f32(key, keys);
        return (simd_bracket){
            narrow_places(values, line->narrow_scale, line->narrow_low_offset, line->limit, false),
            narrow_places(values, line->narrow_scale, line->narrow_high_offset, line->limit, true)};
    }
    const simd_f64 first = keys_to_f64(key, keys);
    const simd_f64 second = keys_to_f64(key, keys + LANES_64 * type_size(key));
    return (simd_bracket){joined(wide_places(first, line->scale, line->low_offset, line->limit, false),
                                 wide_places(second, line->scale, line->low_offset, line->limit, false)),
                          joined(wide_places(first, line->scale, line->high_offset, line->limit, true),
                                 wide_places(second, line->scale, line->high_offset, line->limit, true))};
}

SIMD simd_i32 signed_ranks(simd_i32 bits)
{
    return bits ^ (simd_i32)((simd_u32)(bits >> 31) >> 1);
}

SIMD half_i32 wide_guide_cells(const bin_line *line, gpucore_type key, const char *keys)
{
    simd_f64 values = keys_to_f64(key, keys);
    if (line->logarithmic) {
        const half_i32 upper = __builtin_convertvector((simd_u64)values >> 32, half_i32);
        values = __builtin_convertvector(upper ^ ((upper >> 31) & INT32_MAX), simd_f64);
    }
    return wide_places(values, line->scale, line->low_offset, line->limit, false);
}

SIMD simd_i32 guide_cells_of(const bin_line *line, gpucore_type key, const char *keys)
{
    if (type_size(key) == 8)
        return joined(wide_guide_cells(line, key, keys), wide_guide_cells(line, key, keys + SIMD_BYTES));
    simd_f32 values = keys_to_f32(key, keys);
    if (line->logarithmic)
        values = __builtin_convertvector(signed_ranks((simd_i32)values), simd_f32);
    return narrow_places(values, line->narrow_scale, line->narrow_low_offset, line->limit, false);
}

/* ---- The search ---- */

/* The brackets of a tile, and a list of those that are still open. */
typedef struct open_brackets {
    uint32_t high[HISTOGRAM_TILE];
    uint16_t index[HISTOGRAM_TILE + 1];
    size_t count;
} open_brackets;

/* Halves all open brackets in rounds, so that no branch depends on the data. */
SIMD void close_brackets(const bin_finder *finder, gpucore_type key, const char *keys, open_brackets *open,
                         uint32_t *low)
{
    const bin_finder local = *finder;
    for (size_t count = open->count; count > 0;) {
        size_t left = 0;
        for (size_t k = 0; k < count; k++) {
            const uint16_t i = open->index[k];
            const uint64_t bits = element_load(key, keys + i * type_size(key));
            bin_bracket bracket = {low[i], open->high[i]};
            const uint64_t threshold = threshold_at(&local, key, bracket_middle(bracket));
            bracket = bracket_halved(bracket, element_rank(key, bits) >= threshold);
            const uint32_t nan_slot = element_is_nan(key, bits) ? local.rule.bins + 2 : 0;
            low[i] = bracket.low > nan_slot ? bracket.low : nan_slot;
            open->high[i] = bracket.high;
            open->index[left] = i;
            left += low[i] < bracket.high;
        }
        count = left;
    }
}

/* ---- Tiles of whole vectors of keys ---- */

SIMD void bracket_even(const bin_finder *finder, bool wide, gpucore_type key, const char *keys, size_t count,
                       open_brackets *open, uint32_t *slots)
{
    const bin_line line = finder->line;
    size_t opened = 0;
    for (size_t i = 0; i < count; i += LANES_32) {
        __builtin_prefetch(keys + i * type_size(key) + 4096);
        const simd_bracket brackets = even_brackets(&line, wide, key, keys + i * type_size(key));
        simd_store(slots + i, (simd_u8)brackets.low);
        if (__builtin_expect(simd_any((simd_u8)(brackets.low ^ brackets.high)), 0)) {
            simd_store(open->high + i, (simd_u8)brackets.high);
            for (size_t j = i; j < i + LANES_32; j++) {
                open->index[opened] = (uint16_t)j;
                opened += slots[j] != open->high[j];
            }
        }
    }
    open->count = opened;
}

SIMD void bracket_given(const bin_finder *finder, gpucore_type key, const char *keys, size_t count,
                        open_brackets *open, uint32_t *slots)
{
    const bin_line line = finder->line;
    const uint32_t *const guide = finder->guide;
    const uint32_t nan_slot = finder->rule.bins + 2;
    for (size_t i = 0; i < count; i += LANES_32)
        simd_store(slots + i, (simd_u8)guide_cells_of(&line, key, keys + i * type_size(key)));
    size_t opened = 0;
    for (size_t i = 0; i < count; i++) {
        const uint32_t cell = slots[i];
        const bool is_nan = element_is_nan(key, element_load(key, keys + i * type_size(key)));
        const uint32_t low = is_nan ? nan_slot : guide[cell];
        const uint32_t high = guide[cell + 1];
        slots[i] = low;
        open->high[i] = high;
        open->index[opened] = (uint16_t)i;
        opened += low < high;
    }
    open->count = opened;
}

SIMD void locate_keys_as(const bin_finder *finder, gpucore_type key, const char *restrict keys, size_t count,
                         uint32_t *restrict slots)
{
    if (!type_is_float(key) && finder->rule.kind == BINS_INTEGER) {
        const uint32_t bins = finder->rule.bins;
        for (size_t i = 0; i < count; i++)
            slots[i] = integer_slot(key, element_load(key, keys + i * type_size(key)), bins);
        return;
    }
    open_brackets open;
    if (finder->rule.kind == BINS_GIVEN)
        bracket_given(finder, key, keys, count, &open, slots);
    else if (type_size(key) == 8 || finder->line.wide)
        bracket_even(finder, true, key, keys, count, &open, slots);
    else
        bracket_even(finder, false, key, keys, count, &open, slots);
    if (open.count)
        close_brackets(finder, key, keys, &open, slots);
}

static void locate_keys(const bin_finder *finder, const void *keys, size_t count, uint32_t *slots)
{
    switch (key_type_of(finder->rule.type)) {
    case GPUCORE_I32:
        locate_keys_as(finder, GPUCORE_I32, keys, count, slots);
        break;
    case GPUCORE_U32:
        locate_keys_as(finder, GPUCORE_U32, keys, count, slots);
        break;
    case GPUCORE_I64:
        locate_keys_as(finder, GPUCORE_I64, keys, count, slots);
        break;
    case GPUCORE_U64:
        locate_keys_as(finder, GPUCORE_U64, keys, count, slots);
        break;
    case GPUCORE_F32:
        locate_keys_as(finder, GPUCORE_F32, keys, count, slots);
        break;
    default:
        locate_keys_as(finder, GPUCORE_F64, keys, count, slots);
    }
}

static void locate(const bin_finder *finder, const void *elements, size_t count, uint32_t *slots)
{
    const gpucore_type type = finder->rule.type;
    const size_t whole = count - count % LANES_32;
    uint32_t keys[HISTOGRAM_TILE];
    if (type_size(type) < 4)
        widen(type, elements, whole, keys);
    locate_keys(finder, type_size(type) < 4 ? keys : elements, whole, slots);
    if (whole < count)
        gpucore_histogram_kernels_scalar.locate(finder, (const char *)elements + whole * type_size(type),
                                                count - whole, slots + whole);
}

const gpucore_histogram_kernels ISA_SYMBOL(gpucore_histogram_kernels) = {locate, count_bytes};
