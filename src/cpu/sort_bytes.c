/* A radix sort of 16-bit keys with their order, for jobs too small to repay 2^16 counters or more threads. */
#include "cpu/sort.h"

enum { DIGITS = 256 };

static void counts_to_places(uint32_t *counts)
{
    for (uint32_t digit = 0, place = 0; digit < DIGITS; digit++) {
        const uint32_t count = counts[digit];
        counts[digit] = place;
        place += count;
    }
}

/* Between the two passes, a word has an element's position above the high byte of its key. */
gpucore_status gpucore_cpu_sort_by_bytes(gpucore_lane *lane, const gpucore_sort_job *job)
{
    const size_t count = job->count;
    int64_t *const order = job->order;
    const sort_code code = sort_code_of(job->type, job->descending);
    void *scratch = NULL;
    const gpucore_status status = gpucore_cpu_scratch(lane, count * sizeof(uint32_t), &scratch);
    if (status != GPUCORE_OK)
        return status;
    uint32_t *const words = scratch;
    const any16 *const x = job->x;
    any16 *const keys = (any16 *)order; /* until the second pass */
    any16 *const out = job->out;

    const uint16_t flip = (uint16_t)code.flip, negative_flip = (uint16_t)code.negative_flip;
    const uint16_t rotation = (uint16_t)code.rotation, last_number = (uint16_t)code.last_number;
    uint32_t nans = 0;
    for (size_t i = 0; i < count; i++) { /* sort_compared_key(), in a form that makes vectors */
        const uint16_t key = (uint16_t)((x[i] ^ flip ^ (-(x[i] >> 15) & negative_flip)) - rotation);
        const bool is_nan = key > last_number;
        keys[i] = (uint16_t)(key | -is_nan);
        nans += is_nan;
    }
    gpucore_cpu_sort_nans(job, nans);

    uint32_t low[DIGITS] = {0}, high[DIGITS] = {0};
    for (size_t i = 0; i < count; i++) {
        const uint16_t key = keys[i];
        low[key % DIGITS]++;
        high[key / DIGITS]++;
    }
    counts_to_places(low);
    counts_to_places(high);
    for (uint32_t i = 0; i < count; i++) {
        const uint32_t key = keys[i];
        words[low[key % DIGITS]++] = i * DIGITS + key / DIGITS;
    }
    const size_t numbers = count - nans;
    for (uint32_t digit = 0, i = 0; digit < DIGITS; digit++) {
        for (const uint32_t end = low[digit]; i < end; i++) {
            const uint32_t word = words[i], place = high[word % DIGITS]++;
            __builtin_prefetch((const void *)((uintptr_t)(order + place) + 64), 1);
            order[place] = word / DIGITS;
            if (place < numbers)
                out[place] = (uint16_t)(word % DIGITS * DIGITS + digit);
        }
    }
    for (size_t i = 0; i < numbers; i++) {
        const uint16_t bits = (uint16_t)((out[i] + rotation) ^ flip);
        out[i] = (uint16_t)(bits ^ (-(bits >> 15) & negative_flip));
    }
    return GPUCORE_OK;
}
