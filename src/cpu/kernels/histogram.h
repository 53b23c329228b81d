/* The loops of a histogram that gain from an instruction set. */
#ifndef GPUCORE_CPU_KERNELS_HISTOGRAM_H
#define GPUCORE_CPU_KERNELS_HISTOGRAM_H

#include "core/jobs/histogram.h"
#include "cpu/isa.h"

enum {
    HISTOGRAM_TILE = 1024,
    HISTOGRAM_BATCH = 16, /* elements that fill whole vectors */
    BYTE_VALUES = 256,
    BYTES_AHEAD = 4096, /* the distance of prefetches */
    BYTE_PLANE = 8192 + 64
};

/*
 * The vector kernels give each value a reading: a slot in fixed point. The whole part is the value's slot,
 * unless the fraction is below `window`. Such a reading is open, and the slot may be up to `spread` lower.
 * A reading of 0 or less is open and tells nothing.
 *
 * Even bins take readings straight from the line. For given bins the line gives a place: a cell of the guide,
 * in fixed point with one bit fewer. The reading is twice that plus the cell's lift, which is chosen so that
 * the sum carries at the cell's threshold.
 *
 * A wide even line places an f32 key by the point midway to the next float. That reaches an exact edge if the
 * key reaches the rounded one, so the rounding of the edges opens no readings.
 */
typedef struct slot_ruler {
    bin_finder finder; /* settles open readings */
    bin_line line; /* in fixed point, with the low offset alone; its places lie from `least` to its limit */
    uint32_t least;
    int shift; /* the bits of a fraction */
    int32_t window, spread;
    uint32_t *lifts;
    float top, below_top; /* the last even edge of f32 keys, and a float in the last bin */
    uint32_t hinged_slot; /* 0, or the one whose edge the readings get wrong without the hinge */
} slot_ruler;

/* A threshold that every value is compared with, which closes the readings at one even edge. */
typedef struct slot_hinge {
    uint64_t key;
    int32_t most_below, least_above; /* readings */
} slot_hinge;

/* One thread's search among the bins of one dimension. The hinge follows data that crowds at an edge. */
typedef struct slot_search {
    const slot_ruler *ruler;
    slot_hinge hinge;
    int32_t last_open_slot;
    uintptr_t ahead; /* from an element to what to prefetch */
} slot_search;

/* Counters to increment as slots are found: element i's is counters[starts[i % period] + its slot]. */
typedef struct slot_tally {
    uint32_t *counters;
    const uint32_t *starts;
    size_t period; /* a multiple of HISTOGRAM_BATCH */
} slot_tally;

/*
 * Weights, and a tally that needs no carries. It has a row of `pitch` cells for each band of exponents, and
 * the bands begin one digit below the sums' format. Weights of 64 bits have a band a digit, whose cells are
 * pairs of words: the low LONG_BAND_SPLIT bits and the rest. Others have two bands a digit, and a word a
 * cell. An element outside the bins adds 1 to the first word of its cell, in any band.
 */
enum { SHORT_BAND_BITS = 16, LONG_BAND_SPLIT = 42, MAX_BAND_TERMS = 1 << 21 };

typedef struct weight_tile {
    const char *weights;
    uintptr_t ahead;                /* from a weight to what to prefetch */
    const uint32_t *slots, *starts; /* which add up to the cell */
    size_t count;                   /* a multiple of HISTOGRAM_BATCH */
    uint32_t bins;
    int lowest; /* of the sums' format */
    int64_t *bands;
    uint32_t pitch;
} weight_tile;

typedef struct gpucore_histogram_kernels {
    /* Finds the slots of fewer than 2^32 adjacent elements. If `slots` is NULL, it counts them in the tally.
     */
    void (*locate)(slot_search *search, const void *elements, size_t count, uint32_t *slots,
                   slot_tally tally);
    /* Replaces the slots of rows by those of pairs. */
    void (*pair_slots)(uint32_t *slots, uint32_t rows, const uint32_t *col_slots, uint32_t cols,
                       size_t count);
    /* Replaces the slots of rows by starts[i] + slots[i] * pitch. */
    void (*start_rows)(uint32_t *slots, uint32_t pitch, const uint32_t *starts, size_t count);
    /* Lists each i whose starts[i] + slots[i] + first is below `cells`, and returns how many there are. The
     * list needs room for a whole tile. */
    size_t (*list_own)(const uint32_t *slots, const uint32_t *starts, size_t count, uint32_t first,
                       uint32_t cells, uint32_t *list);
    /* Returns whether all the weights are finite. The others add nothing to a bin. NULL in the reference. */
    bool (*tally_weights)(gpucore_type type, const weight_tile *tile);
    /* Adds how often each value occurs, among fewer than 2^32 bytes, to `totals`. It may prefetch as many
     * bytes from `coming` on. */
    void (*count_bytes)(const uint8_t *bytes, size_t count, const uint8_t *coming, uint64_t *totals);
    /* Copies 1 to 4 interleaved channels to the first of 4 planes that lie BYTE_PLANE apart. */
    void (*split_bytes)(const uint8_t *bytes, size_t turns, size_t channels, uint8_t *planes);
} gpucore_histogram_kernels;

ISA_DECLARE(gpucore_histogram_kernels, gpucore_histogram_kernels);

/* At the edge that begins a slot, which some value must reach. */
static inline slot_hinge hinge_at(const slot_ruler *ruler, uint32_t slot)
{
    const gpucore_type key = key_type_of(ruler->finder.rule.type);
    const uint32_t half = 1U << (ruler->shift - 1);
    return (slot_hinge){element_from_rank(key, threshold_at(&ruler->finder, key, slot - 1)),
                        (int32_t)((slot << ruler->shift) - half), (int32_t)((slot << ruler->shift) + half)};
}

static inline slot_search begin_search(const slot_ruler *ruler)
{
    const slot_hinge none = {0, INT32_MAX, INT32_MIN};
    return (slot_search){ruler, ruler->hinged_slot ? hinge_at(ruler, ruler->hinged_slot) : none, 0,
                         BYTES_AHEAD};
}

/* ---- Loops that every instruction set compiles ---- */

NUMERIC void pair_each_slot(uint32_t *restrict slots, uint32_t rows, const uint32_t *restrict col_slots,
                            uint32_t cols, size_t count)
{
    for (size_t i = 0; i < count; i++)
        slots[i] = pair_slot(slots[i], rows, col_slots[i], cols);
}

NUMERIC void start_each_row(uint32_t *restrict slots, uint32_t pitch, const uint32_t *restrict starts,
                            size_t count)
{
    for (size_t i = 0; i < count; i++)
        slots[i] = starts[i] + slots[i] * pitch;
}

NUMERIC void split_bytes_into(size_t channels, const uint8_t *restrict bytes, size_t turns,
                              uint8_t *restrict planes)
{
    for (size_t turn = 0; turn < turns; turn++)
        for (size_t channel = 0; channel < channels; channel++)
            planes[channel * BYTE_PLANE + turn] = bytes[turn * channels + channel];
}

#endif
