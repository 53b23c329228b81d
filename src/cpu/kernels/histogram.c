/* A tile of a histogram, a vector at a time. */
#include "cpu/kernels/histogram.h"

#include "cpu/kernels/brackets.h"
#include "cpu/kernels/byte_counts.h"
#include "cpu/kernels/weight_bands.h"

/* ---- Slots ---- */

/* Elements from `first` to `end`, whose slots go to `slots` or else to the tally. */
typedef struct slot_run {
    const char *elements;
    size_t first, end;
    uint32_t *slots;
    slot_tally tally;
} slot_run;

SIMD void increment(uint32_t *counters, const uint32_t *places)
{
    for (size_t i = 0; i < LANES_32; i += 2) {
        uint64_t pair;
        memcpy(&pair, places + i, sizeof pair);
        counters[(uint32_t)pair]++;
        counters[pair >> 32]++;
    }
}

/* Sets aside the vectors that have open readings, and returns where it stopped for want of room. The
 * increments trail the vectors by a few turns, so that the scalar and the vector units work at once. */
SIMD size_t run_vectors(const slot_search *search, bin_kind kind, bool wide, gpucore_type type, slot_run run,
                        open_vectors *open)
{
    enum { LAG = 128, RING = 2 * LAG };
    const gpucore_type key = key_type_of(type);
    const slot_ruler ruler = *search->ruler;
    const slot_hinge hinge = search->hinge;
    const uintptr_t ahead = search->ahead;
    _Alignas(SIMD_BYTES) uint32_t places[RING];
    size_t placed = 0;
    size_t phase = run.slots ? 0 : run.first % run.tally.period;
    size_t i = run.first;
    for (; i < run.end; i += LANES_32, phase = phase + LANES_32 == run.tally.period ? 0 : phase + LANES_32) {
        simd_keys keys = stream_keys(type, run.elements + i * type_size(type), ahead);
        if (kind == BINS_EVEN && !wide && type_is_float(type) && type_size(type) == 2)
            keys.parts[0] = (simd_u8)off_the_top(&ruler, (simd_f32)keys.parts[0]);
        simd_i32 found = kind == BINS_INTEGER ? integer_slots(key, keys, ruler.finder.rule.bins)
                         : kind == BINS_EVEN  ? even_readings(&ruler, wide, hinge, key, keys)
                                              : given_readings(&ruler, key, keys);
        if (kind != BINS_INTEGER && __builtin_expect(open_lanes(&ruler, found) != 0, 0)) {
            if (!set_aside(open, key, keys, found, i))
                break;
            continue;
        }
        if (kind != BINS_INTEGER)
            found >>= in_all_lanes(ruler.shift);
        if (run.slots) {
            simd_store(run.slots + i, (simd_u8)found);
            continue;
        }
        /* Stores retire in order, so the one that waits for the readings comes last. */
        if (placed >= LAG)
            increment(run.tally.counters, places + (placed - LAG) % RING);
        simd_store(places + placed % RING, (simd_u8)(found + (simd_i32)simd_load(run.tally.starts + phase)));
        placed += LANES_32;
    }
    for (size_t late = placed - min_size(placed, LAG); late < placed; late += LANES_32)
        increment(run.tally.counters, places + late % RING);
    return i;
}

SIMD size_t run_as(const slot_search *search, gpucore_type type, slot_run run, open_vectors *open)
{
    const slot_ruler *const ruler = search->ruler;
    if (!type_is_float(type) && ruler->finder.rule.kind == BINS_INTEGER)
        return run_vectors(search, BINS_INTEGER, false, type, run, open);
    if (ruler->finder.rule.kind == BINS_GIVEN)
        return run_vectors(search, BINS_GIVEN, false, type, run, open);
    if (type_size(type) == 8 || ruler->line.wide)
        return run_vectors(search, BINS_EVEN, true, type, run, open);
    return run_vectors(search, BINS_EVEN, false, type, run, open);
}

/* Apart from its caller and with no calls, so that the loops have all the registers. */
__attribute__((noinline)) static size_t run_closed(const slot_search *search, const slot_run *run,
                                                   open_vectors *open)
{
    switch (search->ruler->finder.rule.type) {
    case GPUCORE_I8:
        return run_as(search, GPUCORE_I8, *run, open);
    case GPUCORE_U8:
        return run_as(search, GPUCORE_U8, *run, open);
    case GPUCORE_I16:
        return run_as(search, GPUCORE_I16, *run, open);
    case GPUCORE_U16:
        return run_as(search, GPUCORE_U16, *run, open);
    case GPUCORE_I32:
        return run_as(search, GPUCORE_I32, *run, open);
    case GPUCORE_U32:
        return run_as(search, GPUCORE_U32, *run, open);
    case GPUCORE_I64:
        return run_as(search, GPUCORE_I64, *run, open);
    case GPUCORE_U64:
        return run_as(search, GPUCORE_U64, *run, open);
    case GPUCORE_F16:
        return run_as(search, GPUCORE_F16, *run, open);
    case GPUCORE_BF16:
        return run_as(search, GPUCORE_BF16, *run, open);
    case GPUCORE_F32:
        return run_as(search, GPUCORE_F32, *run, open);
    default:
        return run_as(search, GPUCORE_F64, *run, open);
    }
}

static void run_open(slot_search *search, const slot_run *run, open_vectors *open)
{
    switch (key_type_of(search->ruler->finder.rule.type)) {
    case GPUCORE_I32:
        settle_as(search, GPUCORE_I32, open);
        break;
    case GPUCORE_U32:
        settle_as(search, GPUCORE_U32, open);
        break;
    case GPUCORE_I64:
        settle_as(search, GPUCORE_I64, open);
        break;
    case GPUCORE_U64:
        settle_as(search, GPUCORE_U64, open);
        break;
    case GPUCORE_F32:
        settle_as(search, GPUCORE_F32, open);
        break;
    default:
        settle_as(search, GPUCORE_F64, open);
    }
    for (size_t v = 0; v < open->count; v++) {
        simd_i32 *const slots = &open->readings[v];
        if (run->slots)
            simd_store(run->slots + open->firsts[v], (simd_u8)*slots);
        else
            *slots += (simd_i32)simd_load(run->tally.starts + open->firsts[v] % (uint32_t)run->tally.period);
    }
    for (size_t v = 0; v < open->count && !run->slots; v++)
        increment(run->tally.counters, (const uint32_t *)&open->readings[v]);
    open->count = 0;
}

static void run_all(slot_search *search, slot_run run)
{
    open_vectors open;
    open.count = 0;
    while (run.first < run.end) {
        run.first = run_closed(search, &run, &open);
        if (open.count)
            run_open(search, &run, &open);
    }
}

/* The elements after the last whole vector are located together with some that precede them. */
static void locate(slot_search *search, const void *elements, size_t count, uint32_t *slots, slot_tally tally)
{
    if (count < LANES_32) {
        gpucore_histogram_kernels_scalar.locate(search, elements, count, slots, tally);
        return;
    }
    const size_t whole = count - count % LANES_32;
    run_all(search, (slot_run){elements, 0, whole, slots, tally});
    if (whole == count)
        return;
    const size_t first = count - LANES_32;
    uint32_t last_slots[LANES_32];
    run_all(search, (slot_run){(const char *)elements + first * type_size(search->ruler->finder.rule.type), 0,
                               LANES_32, slots ? slots + first : last_slots, tally});
    for (size_t i = whole; i < count && !slots; i++)
        tally.counters[tally.starts[whole % tally.period + (i - whole)] + last_slots[i - first]]++;
}

static void pair_slots(uint32_t *slots, uint32_t rows, const uint32_t *col_slots, uint32_t cols, size_t count)
{
    pair_each_slot(slots, rows, col_slots, cols, count);
}

static void start_rows(uint32_t *slots, uint32_t pitch, const uint32_t *starts, size_t count)
{
    start_each_row(slots, pitch, starts, count);
}

static size_t list_own(const uint32_t *slots, const uint32_t *starts, size_t count, uint32_t first,
                       uint32_t cells, uint32_t *list)
{
#if SIMD_BYTES == 64
    simd_i32 indices = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    size_t listed = 0;
    for (size_t i = 0; i < count; i += LANES_32, indices += LANES_32) {
        const __mmask16 present = (__mmask16)lanes_below(indices, in_all_lanes((int32_t)count));
        const simd_u32 found = (simd_u32)_mm512_maskz_loadu_epi32(present, slots + i) +
                               (simd_u32)_mm512_maskz_loadu_epi32(present, starts + i) + first;
        const __mmask16 own =
            _mm512_mask_cmplt_epu32_mask(present, (__m512i)found, _mm512_set1_epi32((int32_t)cells));
        simd_store(list + listed, (simd_u8)_mm512_maskz_compress_epi32(own, (__m512i)indices));
        listed += (size_t)__builtin_popcount(own);
    }
    return listed;
#else
    return gpucore_histogram_kernels_scalar.list_own(slots, starts, count, first, cells, list);
#endif
}

/* ---- Weights ---- */

static bool tally_weights(gpucore_type type, const weight_tile *tile)
{
    switch (type) {
    case GPUCORE_I8:
        return tally_weights_as(GPUCORE_I8, *tile);
    case GPUCORE_U8:
        return tally_weights_as(GPUCORE_U8, *tile);
    case GPUCORE_I16:
        return tally_weights_as(GPUCORE_I16, *tile);
    case GPUCORE_U16:
        return tally_weights_as(GPUCORE_U16, *tile);
    case GPUCORE_I32:
        return tally_weights_as(GPUCORE_I32, *tile);
    case GPUCORE_U32:
        return tally_weights_as(GPUCORE_U32, *tile);
    case GPUCORE_I64:
        return tally_weights_as(GPUCORE_I64, *tile);
    case GPUCORE_U64:
        return tally_weights_as(GPUCORE_U64, *tile);
    case GPUCORE_F16:
        return tally_weights_as(GPUCORE_F16, *tile);
    case GPUCORE_BF16:
        return tally_weights_as(GPUCORE_BF16, *tile);
    case GPUCORE_F32:
        return tally_weights_as(GPUCORE_F32, *tile);
    default:
        return tally_weights_as(GPUCORE_F64, *tile);
    }
}

/* ---- Bytes ---- */

static void split_bytes(const uint8_t *bytes, size_t turns, size_t channels, uint8_t *planes)
{
#if SIMD_BYTES == 64
    const size_t done = channels > 1 && __builtin_cpu_supports("avx512vbmi2")
                            ? permute_turns(bytes, turns, channels, planes)
                            : 0;
    bytes += done * channels;
    planes += done;
    turns -= done;
#endif
    if (channels == 1)
        split_bytes_into(1, bytes, turns, planes);
    else if (channels == 2)
        split_bytes_into(2, bytes, turns, planes);
    else if (channels == 3)
        split_bytes_into(3, bytes, turns, planes);
    else
        split_bytes_into(4, bytes, turns, planes);
}

const gpucore_histogram_kernels ISA_SYMBOL(gpucore_histogram_kernels) = {
    locate, pair_slots, start_rows, list_own, tally_weights, count_bytes, split_bytes};
