/* From the offsets of segments to a plan for them. */
#include "cpu/kernels/reduce_lanes.h"

/* ---- Reading ---- */

SIMD size_t read_offsets_as(gpucore_type type, const char *restrict offsets, size_t count,
                            reduce_pieces *restrict pieces)
{
    const size_t size = type_size(type);
    const uint32_t origin = (uint32_t)element_load(type, offsets);
    uint32_t longest = 0;
    uint64_t bits = 0;
    for (size_t at = 0; at < count * size; at += CACHE_LINE_BYTES)
        __builtin_prefetch(offsets + 2 * count * size + at);
    for (size_t i = 0; i < count; i++) {
        const uint64_t start = element_load(type, offsets + i * size);
        const uint64_t length = element_load(type, offsets + (i + 1) * size) - start;
        pieces->starts[i] = (uint32_t)start - origin;
        pieces->lengths[i] = (uint32_t)length;
        longest = (uint32_t)length > longest ? (uint32_t)length : longest;
        bits |= size == 8 ? length : 0;
    }
    return bits >> 32 ? SIZE_MAX : longest;
}

size_t ISA_SYMBOL(gpucore_reduce_read_offsets)(const gpucore_reduce_job *job, size_t group, size_t count,
                                               reduce_pieces *pieces)
{
    const size_t size = type_size(job->offsets_type);
    if (job->offsets_stride != size || size < 4)
        return SIZE_MAX;
    const char *offsets = job->offsets + group * size;
    return size == 8 ? read_offsets_as(GPUCORE_U64, offsets, count, pieces)
                     : read_offsets_as(GPUCORE_U32, offsets, count, pieces);
}

/* ---- Planning ---- */

/* What a segment costs on Zen 4, in the stacked bytes that take as long. Bytes as elements cost triple. */
enum { BUNDLED_COST = 140, PICKED_COST = 200 };

/* A bit for each segment from `first` on that is longer than `rows`. */
SIMD uint64_t are_longer(const reduce_pieces *all, size_t first, size_t rows)
{
    const simd_u8 longer = lanes_less(GPUCORE_I32, lanes_splat(4, rows), simd_load(all->lengths + first));
#if SIMD_BYTES == 64
    return _mm512_movepi32_mask((simd_native)longer);
#elif SIMD_BYTES == 32
    return (unsigned)_mm256_movemask_ps((simd_f32)longer);
#else
    return vaddvq_u32((simd_u32)longer & (simd_u32){1, 2, 4, 8});
#endif
}

/* The rows that cost least, of whole squares or else just enough. */
static size_t cheapest_rows(const segment_plan *plan, size_t count, size_t size)
{
    const size_t byte_cost = size == 1 ? 3 * count : count;
    size_t cheapest = 0, least = count * BUNDLED_COST;
    for (size_t bytes = STACK_BYTES; bytes * byte_cost < least; bytes *= 2) {
        size_t cost = bytes * byte_cost;
        for (size_t i = 0; i < count && bytes < plan->longest * size; i += LANES_32)
            cost += (size_t)__builtin_popcountll(are_longer(&plan->all, i, bytes >> __builtin_ctzl(size))) *
                    PICKED_COST;
        if (cost < least) {
            least = cost;
            cheapest = bytes >> __builtin_ctzl(size);
        }
    }
    return cheapest;
}

void ISA_SYMBOL(gpucore_reduce_arrange)(segment_plan *plan, size_t count, size_t size, bool bundles,
                                        summary_word *counts)
{
    reduce_pieces *all = &plan->all;
    const size_t longest = max_size(plan->longest, 1);
    pieces_end(all, count);
    for (size_t i = 0; i < count; i += LANES_64)
        simd_store(counts + i,
                   (simd_u8)reals_of(GPUCORE_I32, lanes_load_low(all->lengths + i, SIMD_BYTES / 2)));

    const bool are_long = all->starts[count - 1] > count * STACKED_LENGTH;
    const size_t rows = plan->rows = min_size(bundles    ? cheapest_rows(plan, count, size)
                                              : are_long ? 0
                                                         : STACKED_LENGTH,
                                              longest);
    size_t picked = 0;
    for (size_t first = 0; rows > 0 && rows < longest && first < count; first += 64) {
        uint64_t longer = 0;
#pragma GCC unroll 16
        for (size_t i = 0; i < 64; i += LANES_32)
            longer |= are_longer(all, first + i, rows) << i;
        for (; longer; longer &= longer - 1)
            plan->longer[picked++] = (uint8_t)(first + (size_t)__builtin_ctzll(longer));
    }
    plan->longer_count = picked;
}
