/*
 * Sorted or clustered data reaches few cells in each stretch. If a sample shows that, the parts of a chunk
 * share out its elements instead of its cells: each is read once, and the entries have room for copies.
 */
#ifndef GPUCORE_CUDA_KERNELS_HISTOGRAM_NARROW_CUH
#define GPUCORE_CUDA_KERNELS_HISTOGRAM_NARROW_CUH

#include "cuda/kernels/histogram_walk.cuh"

struct sampled_range {
    uint32_t lowest, highest;
};

DEVICE void empty_range(sampled_range &range)
{
    range = {UINT32_MAX, 0};
}

DEVICE void widen_range(sampled_range &range, uint32_t value, bool counts)
{
    atomicMin(&range.lowest, counts ? value : UINT32_MAX);
    atomicMax(&range.highest, counts ? value : 0);
}

/* How often something of this size can double within the room, up to a copy for each lane. */
DEVICE int copy_shift(uint32_t size, uint32_t room)
{
    const int shift = __clz((int)size) - __clz((int)room);
    return min(shift - (size << shift > room), 5);
}

/* The item with one part's share of the elements, cut along its longer side. */
DEVICE histogram_item share_of(histogram_item item, uint32_t part, uint32_t parts)
{
    const bool by_rows = item.rows > item.cols;
    const uint32_t each = (by_rows ? item.rows : item.cols) / parts;
    const uint32_t count = part + 1 < parts ? each : (by_rows ? item.rows : item.cols) - part * each;
    item.row += by_rows ? part * each : 0;
    item.col += by_rows ? 0 : part * each;
    item.rows = by_rows ? count : item.rows;
    item.cols = by_rows ? item.cols : count;
    return item;
}

/* Samples 0 and 1 are the item's first and last elements, and the others spread evenly between them. */
DEVICE uint32_t sampled_cell(const histogram_add_arguments &arguments, const bin_finder *finders,
                             const histogram_item &item, uint32_t sample)
{
    const uint32_t index = __umulhi(sample / 2 * 0x9e3779b9U ^ -(sample % 2), item.rows * item.cols);
    uint32_t slot = 0;
#pragma unroll 1
    for (unsigned i = 0; i < input_dimensions(&arguments.input); i++) {
        const gpucore_view &view = arguments.input.values[i];
        const char *const element =
            view_at(&view, item.row + index / item.cols, item.col + index % item.cols);
        const uint32_t found = bin_slot(&finders[i], view.type, element_load(view.type, element));
        slot = i ? pair_slot(slot, finders[0].rule.bins, found, finders[1].rule.bins) : found;
    }
    const histogram_state &state = arguments.result.state;
    return min(max(slot, state.first_slot) - state.first_slot, state.slots - 1);
}

/* For an item of one group, whose block has entries for `room` cells. Every part of a chunk takes the same
 * sample, so all agree. The whole block must call it, after a barrier. */
DEVICE void narrow_item(const histogram_add_arguments &arguments, const bin_finder *finders, uint32_t room,
                        histogram_item &item)
{
    __shared__ sampled_range ranges[HISTOGRAM_MAX_PARTS];
    const uint32_t parts = arguments.division.parts;
    if (max(item.rows, item.cols) < parts)
        return;
    if (threadIdx.x < parts)
        empty_range(ranges[threadIdx.x]);
    __syncthreads();
    sampled_range &range = ranges[warp_index() % parts];
    widen_range(range,
                sampled_cell(arguments, finders, share_of(item, warp_index() % parts, parts),
                             warp_index() / parts * WARP + lane_index()),
                true);
    __syncthreads();
    if (__syncthreads_or(range.highest - range.lowest >= room))
        return;

    /* What the copies leave of the room is a margin on both sides. */
    const auto [lowest, highest] = ranges[item.part];
    const uint32_t span = highest - lowest + 1;
    const uint32_t slots = arguments.result.state.slots;
    item = share_of(item, item.part, parts);
    item.cells = min(room >> copy_shift(span, room), slots);
    item.first_cell = min(lowest - min((item.cells - span) / 2, lowest), slots - item.cells);
    item.is_narrow = true;
    item.taken_before = item.first_cell;
    item.taken = slots;
}

#endif
