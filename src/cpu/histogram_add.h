/* One thread's share of a histogram. */
#ifndef GPUCORE_CPU_HISTOGRAM_ADD_H
#define GPUCORE_CPU_HISTOGRAM_ADD_H

#include "core/jobs/histogram.h"
#include "cpu/kernels/histogram.h"
#include "cpu/tiles.h"

/* The most elements that 32-bit counters take before they are added to the state. */
#define MAX_UNFLUSHED ((size_t)1 << 31)

/* Elements, and the cells to add them to. No other thread uses those cells meanwhile. */
typedef struct histogram_share {
    const gpucore_histogram_kernels *kernels;
    const map_kernels *map;
    const slot_ruler *rulers;
    histogram_input input;
    histogram_state state;
    uint32_t first_cell, cells; /* elements of the state's other cells are passed over */
    void *tally;                /* NULL, or scratch for a tally of all the cells */
    size_t count_slots; /* of a group in a tally of counts, where each slot of x has all the slots of y */
} histogram_share;

static inline uint32_t share_bins(const histogram_share *share)
{
    return share->rulers[0].finder.rule.bins *
           (input_dimensions(&share->input) == 2 ? share->rulers[1].finder.rule.bins : 1);
}

/* Whether every element's cell is the share's. */
static inline bool share_takes_all(const histogram_share *share)
{
    return share->cells == (size_t)share->state.groups * (share_bins(share) + OUTSIDE_SLOTS);
}

/* A tally is quicker to add to than the state, and takes less of the cache. 0 if there are too many cells. */
size_t gpucore_cpu_count_tally_bytes(size_t cells);
size_t gpucore_cpu_weight_tally_bytes(size_t cells, exact_format format);

/* The share must not be empty. */
void gpucore_cpu_histogram_count(const histogram_share *share);
void gpucore_cpu_histogram_weigh(const histogram_share *share);

/* The quick way to count long runs of bytes. False if it does not apply. */
bool gpucore_cpu_histogram_add_bytes(const histogram_share *share);

#endif
