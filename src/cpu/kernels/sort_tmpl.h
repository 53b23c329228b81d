/* Quicksort of words of WORD_BITS, a vector at a time and in place. */
#include "cpu/kernels/sort.h"
#include "cpu/kernels/sort_network.h"

/* ---- Partitioning ---- */

enum { BATCH_ROWS = 8, BATCH = BATCH_ROWS * LANES };

/* Where the next words of either side go. The gap between them shrinks. */
typedef struct gap {
    word *low, *high;
} gap;

SIMD void put_vector(gap *room, vector value, vector pivot)
{
    const size_t above = store_apart(value, pivot, room->low, room->high);
    room->low += LANES - above;
    room->high -= above;
}

SIMD void put_word(gap *room, word value, word pivot)
{
    room->low[0] = room->high[-1] = value;
    room->low += value <= pivot;
    room->high -= value > pivot;
}

static size_t partition_few(word *words, size_t count, word pivot)
{
    size_t low = 0;
    for (size_t i = 0; i < count; i++) {
        const word value = words[i];
        words[i] = words[low];
        words[low] = value;
        low += value <= pivot;
    }
    return low;
}

/* The words that do not fill a vector. They are read before anything is stored. */
SIMD void put_rest(gap *room, const word *rest, size_t count, word pivot)
{
#if SIMD_BYTES == 64
    const vector value = load_some(rest, (ptrdiff_t)count);
    const lane_mask present = first_lanes((ptrdiff_t)count);
#if LANES == 16
    const lane_mask above =
        _mm512_mask_cmpgt_epi32_mask(present, (simd_native)value, (simd_native)splat(pivot));
#else
    const lane_mask above =
        _mm512_mask_cmpgt_epi64_mask(present, (simd_native)value, (simd_native)splat(pivot));
#endif
    const lane_mask below = present ^ above;
    const int above_count = __builtin_popcount(above);
    store(room->low, (vector)FOR_WORDS(mask_compress)((simd_native)value, below, (simd_native)value));
    room->low += count - (size_t)above_count;
    room->high -= above_count;
    store_some(room->high, (vector)FOR_WORDS(mask_compress)((simd_native)value, above, (simd_native)value),
               above_count);
#else
    for (size_t i = 0; i < count; i++)
        put_word(room, rest[i], pivot);
#endif
}

/* A batch from each end waits in registers, which makes room to store. Reading on from the end with less
 * room keeps it so. Needs two batches of words. */
SIMD size_t partition(word *words, size_t count, word pivot)
{
    const vector pivots = splat(pivot);
    const word *left = words + BATCH, *right = words + count - BATCH;
    vector waiting[2 * BATCH_ROWS];
    for (int i = 0; i < BATCH_ROWS; i++) {
        waiting[i] = load(words + i * LANES);
        waiting[BATCH_ROWS + i] = load(right + i * LANES);
    }
    gap room = {words, words + count};
    put_rest(&room, left, count % LANES, pivot);
    left += count % LANES;

    while (right - left >= BATCH) {
        const bool from_left = left - room.low <= room.high - right;
        const word *from = from_left ? left : right - BATCH;
        left += from_left ? BATCH : 0;
        right -= from_left ? 0 : BATCH;
        vector batch[BATCH_ROWS];
        for (int i = 0; i < BATCH_ROWS; i++)
            batch[i] = load(from + i * LANES);
        UNROLLED
        for (int i = 0; i < BATCH_ROWS; i++)
            put_vector(&room, batch[i], pivots);
    }
    while (left < right) {
        const bool from_left = left - room.low <= room.high - right;
        const vector value = load(from_left ? left : right - LANES);
        left += from_left ? LANES : 0;
        right -= from_left ? 0 : LANES;
        put_vector(&room, value, pivots);
    }
    UNROLLED
    for (int i = 0; i < 2 * BATCH_ROWS; i++)
        put_vector(&room, waiting[i], pivots);
    return (size_t)(room.low - words);
}

__attribute__((noinline)) static size_t partition_words(void *words, size_t count, int64_t pivot)
{
    return count < 2 * BATCH ? partition_few(words, count, (word)pivot)
                             : partition(words, count, (word)pivot);
}

/* ---- Pivots ---- */

/* The median of a vector of medians of three. It is below the greatest of them if possible, so that
 * repeated words come apart from the rest. */
SIMD word sampled_pivot(const word *words, size_t count)
{
    const size_t sixth = count / 6;
    vector a = load(words + sixth), b = load(words + 3 * sixth), c = load(words + 5 * sixth);
    order_rows(&a, &b);
    vector medians = greater(a, lesser(b, c));
    sort_rows(&medians, 0);
    const word median = medians[(LANES - 1) / 2];
    return median - (median == medians[LANES - 1] && median > medians[0]);
}

/* Finds the middle of the range of the words, unless they are all equal. */
static bool find_middle(const word *words, size_t count, word *middle)
{
    vector lows = load(words + count - LANES), highs = lows;
    for (size_t i = 0; i + LANES < count; i += LANES) {
        lows = lesser(lows, load(words + i));
        highs = greater(highs, load(words + i));
    }
    for (int i = 0; i < LANE_BITS; i++) {
        lows = lesser(lows, swap_lanes(lows, 1 << i));
        highs = greater(highs, swap_lanes(highs, 1 << i));
    }
    *middle = lows[0] + (word)(((unsigned_word)highs[0] - (unsigned_word)lows[0]) / 2);
    return lows[0] != highs[0];
}

/* After a lopsided split the next one halves the range of the values, which can happen just WORD_BITS times.
 * So no input takes quadratic time. */
static void sort_words(void *array, size_t count)
{
    word *words = array;
    bool lopsided = false;
    while (count > NETWORK_WORDS) {
        word pivot = 0;
        if (!lopsided)
            pivot = sampled_pivot(words, count);
        else if (!find_middle(words, count, &pivot))
            return;
        const size_t low = partition_words(words, count, pivot), high = count - low;
        lopsided = !lopsided && min_size(low, high) < count / 16;
        if (low < high) {
            sort_words(words, low);
            words += low;
        } else {
            sort_words(words + low, high);
        }
        count = max_size(low, high);
    }
    if (count > 1)
        sort_few(words, count);
}

/* ---- Between elements and words: sort_key() and sort_element() in the width of a word ---- */

static const gpucore_type AS_WIDE = WORD_BITS == 64 ? GPUCORE_U64 : GPUCORE_U32;
static const unsigned_word HALF_RANGE = (unsigned_word)WORD_MAX + 1;

SIMD word encoded(gpucore_type type, const char *elements, size_t index, sort_code code)
{
    const unsigned_word bits = (unsigned_word)element_load(type, elements + index * type_size(type));
    const unsigned_word negative =
        (unsigned_word)((word)(bits << (WORD_BITS - type_bits(type))) >> (WORD_BITS - 1));
    const unsigned_word flipped =
        bits ^ (unsigned_word)code.flip ^ (negative & (unsigned_word)code.negative_flip);
    return (word)(((flipped - (unsigned_word)code.rotation) & (unsigned_word)type_all_bits(type)) ^
                  HALF_RANGE);
}

SIMD void encode_as(gpucore_type type, word *words, const char *elements, size_t count, sort_code code)
{
    for (size_t i = 0; i < count; i++)
        words[i] = encoded(type, elements, i, code);
}

SIMD void decode_as(gpucore_type type, char *elements, const word *words, size_t count, sort_code code)
{
    const int spare_bits = WORD_BITS - type_bits(type);
    for (size_t i = 0; i < count; i++) {
        const unsigned_word key = (unsigned_word)words[i] ^ HALF_RANGE;
        const unsigned_word bits = (key + (unsigned_word)code.rotation) ^ (unsigned_word)code.flip;
        const unsigned_word negative = (unsigned_word)((word)(bits << spare_bits) >> (WORD_BITS - 1));
        element_store(type, elements + i * type_size(type),
                      bits ^ (negative & (unsigned_word)code.negative_flip));
    }
}

static void encode_words(void *words, const void *elements, size_t count, size_t size, const sort_code *code)
{
    if (WORD_BITS == 64 || size == 4)
        encode_as(AS_WIDE, words, elements, count, *code);
    else if (size == 2)
        encode_as(GPUCORE_U16, words, elements, count, *code);
    else
        encode_as(GPUCORE_U8, words, elements, count, *code);
}

static void decode_words(void *elements, const void *words, size_t count, size_t size, const sort_code *code)
{
    if (WORD_BITS == 64 || size == 4)
        decode_as(AS_WIDE, elements, words, count, *code);
    else if (size == 2)
        decode_as(GPUCORE_U16, elements, words, count, *code);
    else
        decode_as(GPUCORE_U8, elements, words, count, *code);
}

SIMD bool copy_if_sorted_by(void *out, const void *x, size_t count, const sort_code own)
{
    enum { BLOCK = 16 * LANES };
    size_t first = 0;
    for (; first + BLOCK < count; first += BLOCK) {
        const char *block = (const char *)x + first * sizeof(word);
        word descents = 0;
        for (size_t i = 0; i < BLOCK; i++)
            descents |= -(word)(encoded(AS_WIDE, block, i, own) > encoded(AS_WIDE, block, i + 1, own));
        if (descents)
            return false;
        for (size_t i = 0; i < BLOCK && out != x; i += LANES)
            store((word *)out + first + i, load((const word *)x + first + i));
    }
    for (size_t i = first; i + 1 < count; i++)
        if (encoded(AS_WIDE, x, i, own) > encoded(AS_WIDE, x, i + 1, own))
            return false;
    memmove((word *)out + first, (const word *)x + first, (count - first) * sizeof(word));
    return true;
}

/* The keys of integers take one operation each. */
static bool copy_if_sorted(void *out, const void *x, size_t count, const sort_code *code)
{
    return code->negative_flip ? copy_if_sorted_by(out, x, count, *code)
                               : copy_if_sorted_by(out, x, count, (sort_code){.flip = code->flip});
}
