/* A tile of a histogram, a vector at a time. */
#include "cpu/kernels/histogram.h"

#include "cpu/kernels/brackets.h"
#include "cpu/kernels/byte_counts.h"

enum { PREFETCH_BYTES = 4096 };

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
    for (size_t offset = 0; offset < count * type_size(type); offset += CACHE_LINE_BYTES)
        __builtin_prefetch((const char *)elements + offset + PREFETCH_BYTES);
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

SIMD simd_i32 integer_slots(gpucore_type key, const char *keys, uint32_t bins)
{
    const bool is_long = type_size(key) == 8;
    const simd_i32 upper = is_long ? halves_of(keys, 32) : (simd_i32)simd_load(keys);
    const simd_u32 held = (simd_u32)(is_long ? halves_of(keys, 0) | (upper != 0) : upper);
    const simd_i32 slots = (simd_i32)simd_min_u32(held, (simd_u32){0} + bins) + 1;
    return type_is_signed_integer(key) ? slots & ~(upper >> 31) : slots;
}

SIMD simd_i32 slots_of(const bin_finder *finder, const bin_line *line, bin_kind kind, bool wide,
                       gpucore_type key, const char *keys, recent_threshold *recent)
{
    if (kind == BINS_INTEGER)
        return integer_slots(key, keys, finder->rule.bins);
    if (kind == BINS_GIVEN) {
        const simd_i32 cells = guide_cells_of(line, key, keys);
        const simd_bracket brackets = {gather_32(finder->guide, cells), gather_32(finder->guide + 1, cells)};
        return closed(finder, kind, key, keys, brackets, recent);
    }
    simd_bracket brackets = even_brackets(line, wide, key, keys);
    if (type_size(key) == 4)
        brackets = narrowed_by_recent(key, brackets, keys, *recent);
    if (__builtin_expect(any_open(brackets), 0))
        return closed(finder, kind, key, keys, brackets, recent);
    return brackets.low;
}

SIMD void increment(uint32_t *counters, const uint32_t *places)
{
    for (size_t i = 0; i < LANES_32; i += 2) {
        uint64_t pair;
        memcpy(&pair, places + i, sizeof pair);
        counters[(uint32_t)pair]++;
        counters[pair >> 32]++;
    }
}

/* The increments trail the vectors by a few turns, so that the scalar and the vector units work at once. */
SIMD void locate_vectors(slot_search *search, bin_kind kind, bool wide, gpucore_type key, const char *keys,
                         size_t count, uint32_t *slots, slot_tally tally)
{
    enum { LAG = 128 };
    const bin_line line = search->finder->line;
    recent_threshold recent = search->recent;
    for (size_t i = 0; i < count; i += LANES_32) {
        for (size_t offset = 0; offset < LANES_32 * type_size(key); offset += CACHE_LINE_BYTES)
            __builtin_prefetch(keys + i * type_size(key) + offset + PREFETCH_BYTES);
        simd_i32 found = slots_of(search->finder, &line, kind, wide, key, keys + i * type_size(key), &recent);
        if (tally.counters)
            found += (simd_i32)simd_load(tally.starts + i % HISTOGRAM_TILE);
        simd_store(slots + i % HISTOGRAM_TILE, (simd_u8)found);
        if (tally.counters && i >= LAG)
            increment(tally.counters, slots + (i - LAG) % HISTOGRAM_TILE);
    }
    for (size_t i = count - min_size(count, LAG); tally.counters && i < count; i += LANES_32)
        increment(tally.counters, slots + i % HISTOGRAM_TILE);
    search->recent = recent;
}

SIMD void locate_keys_as(slot_search *search, gpucore_type key, const char *keys, size_t count,
                         uint32_t *slots, slot_tally tally)
{
    if (!type_is_float(key) && search->finder->rule.kind == BINS_INTEGER)
        locate_vectors(search, BINS_INTEGER, false, key, keys, count, slots, tally);
    else if (search->finder->rule.kind == BINS_GIVEN)
        locate_vectors(search, BINS_GIVEN, false, key, keys, count, slots, tally);
    else if (type_size(key) == 8 || search->finder->line.wide)
        locate_vectors(search, BINS_EVEN, true, key, keys, count, slots, tally);
    else
        locate_vectors(search, BINS_EVEN, false, key, keys, count, slots, tally);
}

static void locate_keys(slot_search *search, const void *keys, size_t count, uint32_t *slots,
                        slot_tally tally)
{
    switch (key_type_of(search->finder->rule.type)) {
    case GPUCORE_I32:
        locate_keys_as(search, GPUCORE_I32, keys, count, slots, tally);
        break;
    case GPUCORE_U32:
        locate_keys_as(search, GPUCORE_U32, keys, count, slots, tally);
        break;
    case GPUCORE_I64:
        locate_keys_as(search, GPUCORE_I64, keys, count, slots, tally);
        break;
    case GPUCORE_U64:
        locate_keys_as(search, GPUCORE_U64, keys, count, slots, tally);
        break;
    case GPUCORE_F32:
        locate_keys_as(search, GPUCORE_F32, keys, count, slots, tally);
        break;
    default:
        locate_keys_as(search, GPUCORE_F64, keys, count, slots, tally);
    }
}

static void locate(slot_search *search, const void *elements, size_t count, uint32_t *slots, slot_tally tally)
{
    const gpucore_type type = search->finder->rule.type;
    const size_t whole = count - count % LANES_32;
    _Alignas(SIMD_BYTES) uint32_t keys[HISTOGRAM_TILE];
    if (type_size(type) < 4)
        widen(type, elements, whole, keys);
    locate_keys(search, type_size(type) < 4 ? keys : elements, whole, slots, tally);
    if (whole == count)
        return;
    if (tally.counters)
        tally.starts += whole % HISTOGRAM_TILE;
    gpucore_histogram_kernels_scalar.locate(search, (const char *)elements + whole * type_size(type),
                                            count - whole, slots + whole % HISTOGRAM_TILE, tally);
}

static bool cut_weights(gpucore_type type, weight_tile *tile)
{
    switch (type) {
    case GPUCORE_F32:
        return cut_weights_as(GPUCORE_F32, tile);
    case GPUCORE_F64:
        return cut_weights_as(GPUCORE_F64, tile);
    case GPUCORE_I32:
        return cut_weights_as(GPUCORE_I32, tile);
    case GPUCORE_I64:
        return cut_weights_as(GPUCORE_I64, tile);
    default:
        return gpucore_histogram_kernels_scalar.cut_weights(type, tile);
    }
}

static void split_bytes(const uint8_t *bytes, size_t turns, size_t channels, uint8_t *planes)
{
    if (channels == 1)
        split_bytes_into(1, bytes, turns, planes);
    else if (channels == 2)
        split_bytes_into(2, bytes, turns, planes);
    else if (channels == 3)
        split_bytes_into(3, bytes, turns, planes);
    else
        split_bytes_into(4, bytes, turns, planes);
}

const gpucore_histogram_kernels ISA_SYMBOL(gpucore_histogram_kernels) = {locate, cut_weights, count_bytes,
                                                                         split_bytes};
