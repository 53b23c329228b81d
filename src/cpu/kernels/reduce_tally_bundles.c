/* Extremes of a bundle. */
#include "cpu/kernels/reduce_bundles.h"

/* These share their code among the types of a size. */
__attribute__((noinline)) static simd_u8 fold_merits(size_t size, const simd_u8 *vectors)
{
    return size == 1   ? fold_vectors(LANES_MAX, GPUCORE_I8, vectors)
           : size == 2 ? fold_vectors(LANES_MAX, GPUCORE_I16, vectors)
           : size == 4 ? fold_vectors(LANES_MAX, GPUCORE_I32, vectors)
                       : fold_vectors(LANES_MAX, GPUCORE_I64, vectors);
}

__attribute__((noinline)) static simd_u8 fold_places(size_t size, const simd_u8 *vectors)
{
    return size == 2   ? fold_vectors(LANES_MIN, GPUCORE_U16, vectors)
           : size == 4 ? fold_vectors(LANES_MIN, GPUCORE_U32, vectors)
                       : fold_vectors(LANES_MIN, GPUCORE_U64, vectors);
}

/* An element in memory, in every lane. */
SIMD simd_u8 lanes_broadcast(size_t size, const char *element)
{
    const uint64_t bits = element_load(integer_type(size, false), element);
    return size == 1   ? (simd_u8){0} + (uint8_t)bits
           : size == 2 ? (simd_u8)((simd_u16){0} + (uint16_t)bits)
           : size == 4 ? (simd_u8)((simd_u32){0} + (uint32_t)bits)
                       : lanes_splat(8, bits);
}

/* The first bytes of `value`, and the others of `rest`. */
SIMD simd_u8 first_bytes_of(size_t bytes, simd_u8 value, simd_u8 rest)
{
#if SIMD_BYTES == 64
    return (simd_u8)_mm512_mask_mov_epi8((simd_native)rest, _bzhi_u64(UINT64_MAX, (unsigned)bytes),
                                         (simd_native)value);
#else
    return simd_select(first_bytes(bytes), value, rest);
#endif
}

/* A place is an element's index, except that for bytes it counts whole vectors. */
SIMD contenders find_contenders(gpucore_type type, contest rules, const reduce_bundle *bundle, size_t lane)
{
    const size_t size = type_size(type), lanes = SIMD_BYTES / size;
    const reduce_span span = bundle_span(bundle, lane);
    simd_u8 place = size == 1 ? (simd_u8){0} : lanes_numbered(size);
    contenders best = {no_merits(type), place};
    size_t i = 0;
    for (; i + lanes < span.length; i += lanes) {
        prefetch_bundle(bundle, span.x + i * size);
        contenders_meet(type, &best, merits_of(type, rules, simd_load_once(span.x + i * size)), place);
        place = lanes_add(unsigned_type(type), place, lanes_splat(size, size == 1 ? 1 : lanes));
    }
    prefetch_bundle(bundle, span.x + i * size);
    const simd_u8 last = merits_of(type, rules, load_last(type, span.x + i * size, span.length - i, lanes));
    contenders_meet(type, &best, first_bytes_of((span.length - i) * size, last, no_merits(type)), place);
    return best;
}

/* Sets the index of each group's first winner, in lanes of at least 16 bits. */
SIMD void place_winners(size_t size, const simd_u8 *merits, simd_u8 *places, const simd_u8 *winners,
                        simd_u8 *indices)
{
    for (size_t lane = 0; lane < SIMD_BYTES / size; lane++) {
        const simd_u8 place =
            where_less(size, merits[lane], lanes_broadcast(size, (const char *)winners + lane * size),
                       ~(simd_u8){0}, places[lane]);
        places[lane] = size > 1
                           ? place
                           : lanes_extreme(GPUCORE_U16, lanes_interleave(1, lanes_numbered(1), place, false),
                                           lanes_interleave(1, lanes_numbered(1), place, true), false);
    }
    if (size > 1) {
        indices[0] = fold_places(size, places);
        return;
    }
    for (size_t half = 0; half < 2; half++) {
        const simd_u16 found = (simd_u16)fold_places(2, places + half * LANES_16);
        indices[half] = (simd_u8)((found >> 8) * SIMD_BYTES + (found & 0xff));
    }
}

SIMD void find_extremes_as(const reduce_pass *pass, const reduce_bundle *given, bool largest,
                           summary_lanes field, gpucore_type type)
{
    const reduce_bundle bundle = *given;
    const size_t size = type_size(type);
    const contest rules = signed_contest(type, pass, largest);
    const bool positions = pass->needs & NEED_POSITION;
    for (size_t first = 0; first < bundle.count; first += SIMD_BYTES / size) {
        simd_u8 merits[SIMD_BYTES], places[SIMD_BYTES], indices[2] = {{0}};
        for (size_t lane = 0; lane < SIMD_BYTES / size; lane++) {
            const contenders best = find_contenders(type, rules, &bundle, first + lane);
            merits[lane] = best.merits;
            places[lane] = best.places;
        }
        simd_u8 winners = fold_merits(size, merits);
        if (positions)
            place_winners(size, merits, places, &winners, indices);
        winners ^= no_merits(type);
#pragma GCC unroll 1
        for (size_t part = 0, lane = first; part < 8 / size; part++, lane += LANES_64) {
            const simd_u64 merit = widened_part(type, &winners, part);
            const simd_u64 position =
                bundle.position + widened_part(GPUCORE_U32, bundle.starts + lane, 0) * bundle.position_pitch +
                widened_part(size == 1 ? GPUCORE_U16 : type, indices, part) * bundle.step;
            const simd_u64 present =
                type_is_float(type) ? merit : widened_part(GPUCORE_U32, bundle.lengths + lane, 0);
            simd_store(field.words + lane, (simd_u8)merit);
            simd_store(field.words + field.pitch + lane,
                       positions ? (simd_u8)(~position & (simd_u64)(present != 0)) : (simd_u8){0});
        }
    }
}

void ISA_SYMBOL(gpucore_reduce_extremes_bundle)(const reduce_pass *pass, const reduce_bundle *bundle,
                                                bool largest, summary_lanes field)
{
    switch (merit_type(pass->type)) {
        EVERY_MERIT_TYPE_CASE(find_extremes_as, pass, bundle, largest, field);
    default:
        break;
    }
}
