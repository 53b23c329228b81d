#include "cpu/sort_words.h"

static const uint64_t HALF_RANGE = (uint64_t)1 << 63;

static const sort_kernels *kernels_for(gpucore_isa isa, bool wide)
{
#if defined(__x86_64__)
    if (isa == ISA_AVX512)
        return wide ? &gpucore_sort64_avx512 : &gpucore_sort32_avx512;
    return wide ? &gpucore_sort64_avx2 : &gpucore_sort32_avx2;
#elif defined(__aarch64__)
    (void)isa;
    return wide ? &gpucore_sort64_neon : &gpucore_sort32_neon;
#else
    (void)isa, (void)wide;
    return NULL;
#endif
}

sort_words gpucore_sort_words(gpucore_isa isa, const gpucore_sort_job *job)
{
    const bool wide = job->order || type_size(job->type) == 8;
    return (sort_words){.job = *job,
                        .code = sort_code_of(job->type, job->descending),
                        .kernels = kernels_for(isa, wide),
                        .word_bytes = wide ? 8 : 4,
                        .position_bits = job->order ? bit_length(job->count - 1) : 0,
                        .range = {0, type_all_bits(job->type)}};
}

/* ---- Keys with positions ---- */

NUMERIC uint64_t element_at(const sort_words *sort, size_t position)
{
    return element_load(sort->job.type, (const char *)sort->job.x + position * type_size(sort->job.type));
}

NUMERIC uint64_t key_at(const sort_words *sort, size_t position)
{
    return sort_compared_key(&sort->code, element_at(sort, position));
}

NUMERIC key_range widened(key_range range, uint64_t key)
{
    return (key_range){key < range.low ? key : range.low, key > range.high ? key : range.high};
}

NUMERIC uint64_t packed(const sort_words *sort, uint64_t leading_bits, size_t position)
{
    return (leading_bits << sort->position_bits | position) ^ HALF_RANGE;
}

NUMERIC size_t position_in(const sort_words *sort, uint64_t word)
{
    return word & (((uint64_t)1 << sort->position_bits) - 1);
}

key_range gpucore_sort_find_range(const sort_words *sort, size_t first, size_t count)
{
    key_range range = {UINT64_MAX, 0};
    for (size_t i = first; i < first + count; i++)
        range = widened(range, key_at(sort, i));
    return range;
}

/* Sorts again each run of words whose leading bits tie, by the range of its own keys. */
static void break_ties(const sort_words *sort, any64 *words, size_t count)
{
    for (size_t first = 0, end = 1; first + 1 < count; first = end++) {
        while (end < count && (words[first] ^ words[end]) >> sort->position_bits == 0)
            end++;
        if (end - first == 1)
            continue;
        key_range range = {UINT64_MAX, 0};
        for (size_t i = first; i < end; i++)
            range = widened(range, key_at(sort, position_in(sort, words[i])));
        if (range.low == range.high)
            continue;
        const int cut = sort_bits_cut(sort, range);
        for (size_t i = first; i < end; i++) {
            const size_t position = position_in(sort, words[i]);
            words[i] = packed(sort, (key_at(sort, position) - range.low) >> cut, position);
        }
        sort->kernels->sort(words + first, end - first);
        if (cut)
            break_ties(sort, words + first, end - first);
    }
}

/* The result comes from the word where that holds a whole key, and else from `x`. */
static void unpack(sort_words sort, const any64 *words, size_t first, size_t count)
{
    enum { AHEAD = 32 };
    const gpucore_type type = sort.job.type;
    const bool is_whole = sort_bits_cut(&sort, sort.range) == 0;
    for (size_t i = 0; i < count; i++) {
        const size_t position = position_in(&sort, words[i]);
        const uint64_t key = ((words[i] ^ HALF_RANGE) >> sort.position_bits) + sort.range.low;
        if (!is_whole && i + AHEAD < count)
            __builtin_prefetch((const char *)sort.job.x +
                               position_in(&sort, words[i + AHEAD]) * type_size(type));
        element_store(type, (char *)sort.job.out + (first + i) * type_size(type),
                      is_whole && key <= sort.code.last_number ? sort_element(&sort.code, key)
                                                               : element_at(&sort, position));
        sort.job.order[first + i] = (int64_t)position;
    }
}

static void pack(sort_words sort, any64 *words, size_t first, size_t count)
{
    const int cut = sort_bits_cut(&sort, sort.range);
    for (size_t i = 0; i < count; i++)
        words[i] = packed(&sort, (key_at(&sort, first + i) - sort.range.low) >> cut, first + i);
}

/* ---- Either kind ---- */

void gpucore_sort_encode(const sort_words *sort, void *words, size_t first, size_t count)
{
    const size_t size = type_size(sort->job.type);
    if (sort->job.order)
        pack(*sort, words, first, count);
    else
        sort->kernels->encode(words, (const char *)sort->job.x + first * size, count, size, &sort->code);
}

void gpucore_sort_finish(const sort_words *sort, void *words, size_t first, size_t count)
{
    const size_t size = type_size(sort->job.type);
    if (!sort->job.order) {
        sort->kernels->decode((char *)sort->job.out + first * size, words, count, size, &sort->code);
        return;
    }
    if (sort_bits_cut(sort, sort->range))
        break_ties(sort, words, count);
    unpack(*sort, words, first, count);
}
