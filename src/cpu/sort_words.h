/*
 * A job as words for quicksort. Without `order` a word is a key: equal ones cannot be told apart, so that
 * just NaNs need a stable sort. With `order` it is a key above its position, which makes all words differ.
 * A key too long for that is cut to its leading bits, and elements that tie on those are sorted again.
 */
#ifndef GPUCORE_CPU_SORT_WORDS_H
#define GPUCORE_CPU_SORT_WORDS_H

#include "cpu/kernels/sort.h"
#include "cpu/lane.h"

typedef struct key_range {
    uint64_t low, high;
} key_range;

typedef struct sort_words {
    gpucore_sort_job job; /* with `order`, its `x` must not be `out` */
    sort_code code;
    const sort_kernels *kernels;
    size_t word_bytes;
    int position_bits;
    key_range range; /* with `order`: holds every compared key */
} sort_words;

/* The range starts as that of the type. */
sort_words gpucore_sort_words(gpucore_isa isa, const gpucore_sort_job *job);

/* How many low bits of a key in this range do not fit a word. */
static inline int sort_bits_cut(const sort_words *sort, key_range range)
{
    return max_int(bit_length(range.high - range.low) + sort->position_bits - 64, 0);
}

/* Of the compared keys of a part of `x`. */
key_range gpucore_sort_find_range(const sort_words *sort, size_t first, size_t count);

/* Makes the words of a part of `x`. */
void gpucore_sort_encode(const sort_words *sort, void *words, size_t first, size_t count);

/* Writes the results from `first` on, given their words in order, which it may overwrite. Those may lie in
 * the results' own place, in `order` if there is one. Without `order` they hold no NaNs. */
void gpucore_sort_finish(const sort_words *sort, void *words, size_t first, size_t count);

#endif
