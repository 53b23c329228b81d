/* The loops of a histogram that gain from an instruction set. */
#ifndef GPUCORE_CPU_KERNELS_HISTOGRAM_H
#define GPUCORE_CPU_KERNELS_HISTOGRAM_H

#include "core/jobs/histogram.h"
#include "cpu/isa.h"

enum { HISTOGRAM_TILE = 1024, BYTE_VALUES = 256, BYTE_PLANE = 8192 + 64 };

/* The threshold that was last looked up alone, or index -1. Data that crowds at one edge needs no other. */
typedef struct recent_threshold {
    int32_t index;
    uint64_t rank;
} recent_threshold;

/* One thread's search among the bins of one dimension. */
typedef struct slot_search {
    const bin_finder *finder;
    recent_threshold recent;
} slot_search;

/* Counters to increment as slots are found: element i's is counters[starts[i] + its slot]. */
typedef struct slot_tally {
    uint32_t *counters;
    const uint32_t *starts;
} slot_tally;

/* A tile of weights, and what each adds: low[i] to the word at places[i], and high[i] to the next. */
typedef struct weight_tile {
    const void *weights;
    const uint32_t *slots, *cells;
    size_t count;
    uint32_t bins;
    exact_format format;
    uint64_t places[HISTOGRAM_TILE];
    int64_t low[HISTOGRAM_TILE], high[HISTOGRAM_TILE]; /* `high` is for 64-bit weights alone */
} weight_tile;

typedef struct gpucore_histogram_kernels {
    /* Finds the slots of up to a tile of adjacent elements. With a tally they include its starts,
     * and elements of 32 bits or more may be many tiles: `slots` and the starts then wrap around. */
    void (*locate)(slot_search *search, const void *elements, size_t count, uint32_t *slots,
                   slot_tally tally);
    /* Returns whether all the weights are finite. The others are cut as zeros. */
    bool (*cut_weights)(gpucore_type type, weight_tile *tile);
    /* Adds how often each value occurs, among fewer than 2^32 bytes, to `totals`. */
    void (*count_bytes)(const uint8_t *bytes, size_t count, uint64_t *totals);
    /* Copies 1 to 4 interleaved channels to planes that lie BYTE_PLANE apart. */
    void (*split_bytes)(const uint8_t *bytes, size_t turns, size_t channels, uint8_t *planes);
} gpucore_histogram_kernels;

ISA_DECLARE(gpucore_histogram_kernels, gpucore_histogram_kernels);

NUMERIC void split_bytes_into(size_t channels, const uint8_t *restrict bytes, size_t turns,
                              uint8_t *restrict planes)
{
    for (size_t turn = 0; turn < turns; turn++)
        for (size_t channel = 0; channel < channels; channel++)
            planes[channel * BYTE_PLANE + turn] = bytes[turn * channels + channel];
}

NUMERIC bool cut_weights_as(gpucore_type type, weight_tile *tile)
{
    const char *const weights = tile->weights;
    const uint32_t *const slots = tile->slots;
    const uint32_t *const cells = tile->cells;
    const size_t count = tile->count;
    const uint32_t bins = tile->bins;
    const exact_format format = tile->format;
    uint32_t is_special = 0;
    for (size_t i = 0; i < count; i++) {
        const uint64_t bits = element_load(type, weights + i * type_size(type));
        const uint32_t is_finite = element_is_finite(type, bits);
        const uint32_t in_bin = slot_is_bin(slots[i], bins);
        const weight_term term = weight_cut(type, format.lowest, bits & -(uint64_t)(in_bin & is_finite));
        is_special |= is_finite ^ 1;
        tile->places[i] = (uint64_t)cells[i] * (uint32_t)format.words + (uint32_t)term.word;
        tile->low[i] = term.low + (in_bin ^ 1);
        if (type_size(type) == 8)
            tile->high[i] = term.high;
    }
    return !is_special;
}

#endif
