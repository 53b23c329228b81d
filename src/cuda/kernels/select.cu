/* Stable selection in one pass. A thread turns 32 mask bytes into bits, look-back finds where the block's
 * elements go, and each warp then moves 32 elements at a time from x to their places. */
#include "cuda/kernels/cursor.cuh"
#include "cuda/kernels/prefix.cuh"
#include "cuda/kernels/select.h"

/* A bit for each byte that is not zero. The multiplication gathers the four in the top of the word. */
DEVICE unsigned nonzero_bytes(uint32_t word)
{
    const uint32_t tops = (((word & 0x7f7f7f7fU) + 0x7f7f7f7fU) | word) & 0x80808080U;
    return tops * 0x00204081U >> 28;
}

/* The bits of the 32 positions from `warp_first` + 32 * lane on. */
DEVICE unsigned mask_bits(const gpucore_view &mask, size_t warp_first)
{
    const size_t count = view_count(&mask);
    const auto *bytes = static_cast<const uint8_t *>(mask.data) + warp_first;
    unsigned bits = 0;
    if (warp_first + WARP * WARP <= count && view_is_dense(&mask) &&
        reinterpret_cast<uintptr_t>(bytes) % 16 == 0) {
        const auto *packets = reinterpret_cast<const packet<uint32_t, 4> *>(bytes) + 2 * lane_index();
        const packet<uint32_t, 4> loaded[] = {packets[0], packets[1]};
#pragma unroll
        for (unsigned i = 0; i < 8; i++)
            bits |= nonzero_bytes(loaded[i / 4].at[i % 4]) << 4 * i;
    } else if (warp_first < count) {
        const size_t first = warp_first + lane_index();
        cursor at(mask, place_of(first, mask.cols), place_of(WARP, mask.cols));
#pragma unroll 1
        for (unsigned round = 0; round < WARP; round += 8) {
            uint8_t loaded[8];
#pragma unroll
            for (unsigned i = 0; i < 8; i++)
                loaded[i] = first + (round + i) * WARP < count ? *at.advance() : 0;
#pragma unroll
            for (unsigned i = 0; i < 8; i++) {
                const unsigned votes = __ballot_sync(ALL_LANES, loaded[i]);
                bits = lane_index() == round + i ? votes : bits;
            }
        }
    }
    return bits;
}

#ifndef BATCH
#define BATCH 8
#endif

/* Lane i has the `bits` of round i and the `offset` of its first kept element, counted from `first_out`.
 * `next` gives the address of this lane's element in each round. */
template <class Element, class Next>
DEVICE void move_kept(const gpucore_view &out, size_t first_out, unsigned bits, unsigned offset, Next next)
{
    char *const to = view_at(&out, 0, first_out);
    const auto room = static_cast<unsigned>(min_size(out.cols - first_out, SELECT_TILE));
#pragma unroll 1
    for (unsigned round = 0; round < WARP; round += BATCH) {
        Element loaded[BATCH];
        unsigned places[BATCH];
#pragma unroll
        for (unsigned i = 0; i < BATCH; i++) {
            const unsigned kept = __shfl_sync(ALL_LANES, bits, round + i) << (WARP - 1 - lane_index());
            const unsigned place = __shfl_sync(ALL_LANES, offset, round + i) + __popc(kept) - 1;
            const auto *element = reinterpret_cast<const Element *>(next());
            places[i] = kept >> (WARP - 1) ? place : SELECT_TILE;
            if (places[i] < room)
                loaded[i] = *element;
        }
#pragma unroll
        for (unsigned i = 0; i < BATCH; i++)
            if (places[i] < room)
                *reinterpret_cast<Element *>(to + places[i] * out.col_stride_bytes) = loaded[i];
    }
}

/* Returns how many elements come before this block's, which keeps `own`. One warp calls it. */
DEVICE size_t kept_before(const select_arguments &a, int64_t own)
{
    auto *notices = static_cast<notice<int64_t> *>(a.notices);
    int64_t before = 0;
    if (blockIdx.x != 0) {
        if (lane_index() == 0)
            notices[blockIdx.x].post(NOTICE_OWN, own);
        before = look_back(notices, blockIdx.x, [](int64_t x, int64_t y) { return x + y; });
    } else if (a.carried) {
        before = static_cast<int64_t>(*a.carried);
    }
    if (lane_index() == 0) {
        if (blockIdx.x != gridDim.x - 1)
            notices[blockIdx.x].post(NOTICE_INCLUSIVE, before + own);
        else if (a.carry)
            *a.carry = before + own;
        else
            select_report(&a.job, before + own, a.faults);
    }
    return before;
}

extern "C" __global__ void __launch_bounds__(SELECT_THREADS, 5)
    gpucore_select_tiles(const select_arguments __grid_constant__ a)
{
    __shared__ unsigned warp_totals[SELECT_THREADS / WARP];
    __shared__ size_t first_out;
    const gpucore_view &x = a.job.x, &out = a.job.out;
    const size_t warp_first = a.first + size_t{blockIdx.x} * SELECT_TILE + warp_index() * WARP * WARP;

    const unsigned bits = mask_bits(a.job.mask, warp_first);
#ifndef NO_PREFETCH
    /* The elements travel to L2 while the block waits for those before it. */
    if (bits && out.cols && x.rows == 1)
        prefetch(view_at(&x, 0, warp_first + lane_index() * WARP));
#endif
    const unsigned offset = block_exclusive_scan<unsigned>(
        __popc(bits), 0, [](unsigned earlier, unsigned later) { return earlier + later; }, warp_totals);
    if (warp_index() == SELECT_THREADS / WARP - 1) {
        const size_t before = kept_before(a, __shfl_sync(ALL_LANES, offset + __popc(bits), WARP - 1));
        if (lane_index() == 0)
            first_out = before;
    }
    __syncthreads();
    if (first_out >= out.cols || !__any_sync(ALL_LANES, bits))
        return;

    with_element_of_size(type_size(x.type), [&](auto element) {
        using Element = decltype(element);
        const size_t first = warp_first + lane_index();
        if (view_is_dense(&x)) {
            const Element *from = static_cast<const Element *>(x.data) + first - WARP;
            move_kept<Element>(out, first_out, bits, offset, [&] { return from += WARP; });
        } else {
            cursor at(x, place_of(first, x.cols), place_of(WARP, x.cols));
            move_kept<Element>(out, first_out, bits, offset, [&] { return at.advance(); });
        }
    });
}
