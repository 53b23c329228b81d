/* Stable selection in one pass. A thread turns 32 mask bytes into bits, and each warp copies its kept
 * elements to their order in shared memory while look-back finds where the block's go. */
#include "cuda/kernels/cursor.cuh"
#include "cuda/kernels/pack.cuh"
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
    const auto *bytes = static_cast<const char *>(mask.data) + warp_first;
    unsigned bits = 0;
    if (warp_first + WARP * WARP <= count && view_is_dense(&mask) &&
        reinterpret_cast<uintptr_t>(bytes) % 16 == 0) {
        pack<4, 4> loaded[2];
        loaded[0].load_aligned(bytes + WARP * lane_index());
        loaded[1].load_aligned(bytes + WARP * lane_index() + 16);
#pragma unroll
        for (unsigned i = 0; i < 8; i++)
            bits |= nonzero_bytes(loaded[i / 4].word[i % 4]) << 4 * i;
    } else if (warp_first < count) {
        const size_t first = warp_first + lane_index();
        cursor<int> at(mask, place_of(first, mask.cols), place_of(WARP, mask.cols));
#pragma unroll 1
        for (unsigned round = 0; round < WARP; round += 8) {
            char loaded[8];
#pragma unroll
            for (unsigned i = 0; i < 8; i++)
                loaded[i] = first + (round + i) * WARP < count ? *at.advance() : char{};
#pragma unroll
            for (unsigned i = 0; i < 8; i++) {
                const unsigned votes = __ballot_sync(ALL_LANES, loaded[i] != 0);
                bits = lane_index() == round + i ? votes : bits;
            }
        }
    }
    return bits;
}

/* Lane i has the `bits` of round i and the `offset` of its first kept element. `next` gives the address of
 * this lane's element in each round. */
template <class Element, unsigned BATCH, class Next>
DEVICE void gather_kept(unsigned bits, unsigned offset, Next next)
{
#pragma unroll 1
    for (unsigned round = 0; round < WARP; round += BATCH) {
        Element loaded[BATCH];
        int places[BATCH];
#pragma unroll
        for (unsigned i = 0; i < BATCH; i++) {
            const auto source = static_cast<int>(round + i);
            const unsigned kept = __shfl_sync(ALL_LANES, bits, source) << (WARP - 1 - lane_index());
            const unsigned place = __shfl_sync(ALL_LANES, offset - 1, source) + set_bits(kept);
            const auto *element = reinterpret_cast<const Element *>(next());
            places[i] = kept >> (WARP - 1) ? static_cast<int>(place) : -1;
            if constexpr (sizeof(Element) >= 4) {
                if (kept >> (WARP - 1))
                    start_copy(dynamic_shared<Element>() + place, element);
            } else if (places[i] >= 0) {
                loaded[i] = *element;
            }
        }
#pragma unroll
        for (unsigned i = 0; sizeof(Element) < 4 && i < BATCH; i++)
            if (places[i] >= 0)
                dynamic_shared<Element>()[places[i]] = loaded[i];
    }
}

template <class Element>
DEVICE void gather_kept(const gpucore_view &x, size_t first, unsigned bits, unsigned offset)
{
    if (view_is_dense(&x)) {
        const Element *from = static_cast<const Element *>(x.data) + first - WARP;
        gather_kept<Element, 16>(bits, offset, [&] { return from += WARP; });
    } else {
        cursor<int> at(x, place_of(first, x.cols), place_of(WARP, x.cols));
        gather_kept<Element, 4>(bits, offset, [&] { return at.advance(); });
    }
}

/* Each warp's stores start on a cache line, or on a sector of one. */
template <class Element>
DEVICE void write_kept(const gpucore_view &out, size_t first, int count)
{
    char *const to = view_at(&out, 0, first);
    int i = static_cast<int>(threadIdx.x - reinterpret_cast<uintptr_t>(to) / sizeof(Element) % WARP);
#pragma unroll 4
    for (i += i < 0 ? SELECT_THREADS : 0; i < count; i += SELECT_THREADS)
        *reinterpret_cast<Element *>(to + static_cast<unsigned>(i) * out.col_stride_bytes) =
            dynamic_shared<Element>()[i];
}

/* Returns how many elements come before this block's, which keeps the last lane's `own`. One warp calls it.
 */
DEVICE size_t kept_before(const select_arguments &a, int64_t own)
{
    auto *notices = static_cast<notice<int64_t> *>(a.board.notices);
    int64_t before = 0;
    if (blockIdx.x != 0)
        before = look_back(notices, blockIdx.x, [](int64_t x, int64_t y) { return x + y; });
    else if (a.job.carried)
        before = static_cast<int64_t>(*a.job.carried);
    if (lane_index() == WARP - 1) {
        if (blockIdx.x != gridDim.x - 1)
            notices[blockIdx.x].post(NOTICE_INCLUSIVE, before + own);
        else
            select_report(&a.job, static_cast<size_t>(before + own), a.faults);
    }
    return static_cast<size_t>(before);
}

/* The other architectures run too few threads for seven blocks. */
#if __CUDA_ARCH__ == 800 || __CUDA_ARCH__ == 900 || __CUDA_ARCH__ == 1000
enum { RESIDENT_BLOCKS = 7 };
#else
enum { RESIDENT_BLOCKS = 4 };
#endif

extern "C" __global__ void __launch_bounds__(SELECT_THREADS, RESIDENT_BLOCKS)
    gpucore_select_tiles(const select_arguments __grid_constant__ a)
{
    __shared__ unsigned warp_totals[SELECT_THREADS / WARP];
    __shared__ size_t first_out, end_out;
    const gpucore_view &x = a.job.x, &out = a.job.out;
    const size_t warp_first = a.first + size_t{blockIdx.x} * SELECT_TILE + warp_index() * WARP * WARP;

    await_earlier_kernels();
    const size_t ahead = warp_first + lane_index() * WARP + a.prefetch_distance;
    if (a.prefetch_distance != 0 && ahead < view_count(&a.job.mask) && lane_index() % 4 == 0)
        prefetch(static_cast<const char *>(a.job.mask.data) + ahead);
    const unsigned bits = mask_bits(a.job.mask, warp_first);
    const unsigned offset = block_exclusive_scan<unsigned>(
        set_bits(bits), 0, [](unsigned earlier, unsigned later) { return earlier + later; }, warp_totals);
    const unsigned through = offset + set_bits(bits);
    if (threadIdx.x == SELECT_THREADS - 1 && blockIdx.x != 0)
        static_cast<notice<int64_t> *>(a.board.notices)[blockIdx.x].post(NOTICE_OWN, through);

    if (out.cols != 0 && __any_sync(ALL_LANES, bits != 0))
        with_element_of_size(type_size(x.type), [&](auto element) {
            gather_kept<decltype(element)>(x, warp_first + lane_index(), bits, offset);
        });
    if (warp_index() == SELECT_THREADS / WARP - 1) {
        const size_t before = kept_before(a, through);
        if (lane_index() == WARP - 1) {
            first_out = before;
            end_out = min_size(before + through, out.cols);
        }
    }
    finish_copies();
    __syncthreads();
    const unsigned blocks_gone = warp_index() == 0 ? leave_board(a.board) : 0;
    if (first_out < end_out)
        with_element_of_size(type_size(x.type), [&](auto element) {
            write_kept<decltype(element)>(out, first_out, static_cast<int>(end_out - first_out));
        });
    clear_board_if_last(a.board, blocks_gone);
}
