/* One thread's share of a histogram. */
#ifndef GPUCORE_CPU_HISTOGRAM_ADD_H
#define GPUCORE_CPU_HISTOGRAM_ADD_H

#include "core/jobs/histogram.h"
#include "cpu/kernels/histogram.h"

/* The most elements that 32-bit counters take before they are added to the state. */
#define MAX_UNFLUSHED ((size_t)1 << 31)

/* Elements, and the cells to add them to. No other thread uses those cells meanwhile. */
typedef struct histogram_share {
    const gpucore_histogram_kernels *kernels;
    const bin_finder *finders;
    histogram_input input;
    histogram_state state;
    uint32_t first_cell, cells; /* elements of the state's other cells are passed over */
    uint32_t *tally;            /* NULL, or scratch of gpucore_cpu_tally_bytes(cells) */
} histogram_share;

static inline uint32_t share_bins(const histogram_share *share)
{
    return share->finders[0].rule.bins *
           (input_dimensions(&share->input) == 2 ? share->finders[1].rule.bins : 1);
}

/* Whether every element's cell is the share's. */
static inline bool share_takes_all(const histogram_share *share)
{
    return share->cells == (size_t)share->state.groups * (share_bins(share) + OUTSIDE_SLOTS);
}

/* Counts are made faster in small counters that are copied several times. 0 if there are too many cells. */
size_t gpucore_cpu_tally_bytes(size_t cells);

void gpucore_cpu_histogram_add(const histogram_share *share);

/* The quick way to count long runs of bytes. False if it does not apply.
 */
bool gpucore_cpu_histogram_add_bytes(const histogram_share *share);

#endif
