/* Stable selection in one pass. Each thread gets the bits of 32 mask bytes, and each warp copies its kept
 * elements to their order in shared memory while look-back finds where the block's go. */
#include "cuda/kernels/pack_cursor.cuh"
#include "cuda/kernels/prefix.cuh"
#include "cuda/kernels/select.h"

/* A bit for each byte that is not zero. The multiplication gathers the four in the top of the word. */
DEVICE unsigned nonzero_bytes(uint32_t word)
{
    const uint32_t tops = (((word & 0x7f7f7f7fU) + 0x7f7f7f7fU) | word) & 0x80808080U;
    return tops * 0x00204081U >> 28;
}

/* Calls use(pack, offset from `first`) in all lanes, which take the packs of a warp's positions in turn.
 * Those past the end are zero. */
template <unsigned Size, class Use>
DEVICE void for_each_pack(const gpucore_view &view, size_t first, Use use)
{
    constexpr unsigned COUNT = 16 / Size, TURNS = WARP / COUNT;
    const auto count =
        static_cast<unsigned>(min_size(max_size(view_count(&view), first) - first, WARP * WARP));
    const char *dense = static_cast<const char *>(view.data) + first * Size;
    if (count == WARP * WARP && view_is_dense(&view) && reinterpret_cast<uintptr_t>(dense) % 16 == 0) {
        pack<Size, COUNT> loaded[TURNS];
#pragma unroll
        for (unsigned i = 0; i < TURNS; i++)
            loaded[i].load_aligned(dense + (i * WARP + lane_index()) * 16);
#pragma unroll
        for (unsigned i = 0; i < TURNS; i++)
            use(loaded[i], (i * WARP + lane_index()) * COUNT);
        return;
    }
    if (count == 0)
        return;
    const pack_cursor from(view.cols, first);
#pragma unroll 1
    for (unsigned done = 0; done < count; done += WARP * COUNT) {
        const unsigned offset = done + lane_index() * COUNT;
        const unsigned some = min(max(count, offset) - offset, COUNT);
        use(load_in_order<Size, COUNT>(view, from.place_at(offset, some)), offset);
    }
}

/* mask_bits() with a byte a lane, which takes more instructions but asks for each sector once. */
DEVICE unsigned voted_mask_bits(const gpucore_view &mask, size_t warp_first)
{
    constexpr unsigned BATCH = 8;
    const size_t first = warp_first + lane_index(), count = view_count(&mask);
    cursor<int> at(mask, place_of(first, mask.cols), place_of(WARP, mask.cols));
    unsigned bits = 0;
#pragma unroll 1
    for (unsigned round = 0; round < WARP; round += BATCH) {
        char loaded[BATCH];
#pragma unroll
        for (unsigned i = 0; i < BATCH; i++)
            loaded[i] = first + (round + i) * WARP < count ? *global(at.advance()) : char{};
#pragma unroll
        for (unsigned i = 0; i < BATCH; i++) {
            const unsigned votes = __ballot_sync(ALL_LANES, loaded[i] != 0);
            bits = lane_index() == round + i ? votes : bits;
        }
    }
    return bits;
}

/* The bits of the 32 positions from `warp_first` + 32 * lane on. */
DEVICE unsigned mask_bits(const gpucore_view &mask, size_t warp_first)
{
    unsigned halves = 0; /* of this lane's two packs */
    for_each_pack<1>(mask, warp_first, [&](pack<1, 16> bytes, unsigned offset) {
#pragma unroll
        for (unsigned i = 0; i < 4; i++)
            halves |= nonzero_bytes(bytes.word[i]) << (offset / (16 * WARP) * 16 + 4 * i);
    });
    return __byte_perm(value_of_lane(halves, 2 * lane_index() % WARP),
                       value_of_lane(halves, 2 * lane_index() % WARP + 1),
                       lane_index() < 16 ? 0x5410 : 0x7632);
}

/* Elements of one or two bytes are loaded whether they are kept or not. */
template <class Element>
DEVICE void sift_packs(const gpucore_view &x, size_t warp_first, unsigned bits, unsigned offset)
{
    for_each_pack<sizeof(Element)>(x, warp_first, [&](auto elements, unsigned position) {
        const unsigned all = value_of_lane(bits, position / WARP), kept = all >> position % WARP;
        Element *to = dynamic_shared<Element>() + value_of_lane(offset, position / WARP) + set_bits(all) -
                      set_bits(kept);
#pragma unroll
        for (unsigned i = 0; i < 16 / sizeof(Element); i++)
            if (kept & 1U << i)
                *to++ = static_cast<Element>(elements.get(i));
    });
}

/* For larger elements: a warp loads just the kept ones, in a round for each lane's `bits`. `next` gives the
 * address of this lane's element in each round. */
template <class Element, unsigned UNROLL, class Next>
DEVICE void gather_rounds(unsigned bits, unsigned offset, Next next)
{
#pragma unroll UNROLL
    for (unsigned round = 0; round < WARP; round++) {
        const unsigned kept = value_of_lane(bits, round) << (WARP - 1 - lane_index());
        const unsigned place = value_of_lane(offset - 1, round) + set_bits(kept);
        const void *element = next();
        if (kept >> (WARP - 1))
            start_copy(dynamic_shared<Element>() + place, element);
    }
}

/* Copies the kept elements to shared memory. This thread's start at `offset`. */
template <class Element>
DEVICE void gather_kept(const gpucore_view &x, size_t warp_first, unsigned bits, unsigned offset)
{
    const size_t first = warp_first + lane_index();
    if constexpr (sizeof(Element) < 4) {
        sift_packs<Element>(x, warp_first, bits, offset);
    } else if (view_is_dense(&x)) {
        const Element *from = static_cast<const Element *>(x.data) + first - WARP;
        gather_rounds<Element, 16>(bits, offset, [&] { return from += WARP; });
    } else {
        cursor<int> at(x, place_of(first, x.cols), place_of(WARP, x.cols));
        gather_rounds<Element, 4>(bits, offset, [&] { return at.advance(); });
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

/* The same for adjacent elements that are smaller than a word. It reads a word past them in shared memory. */
DEVICE void write_kept_words(char *to, unsigned bytes)
{
    const unsigned head = min(static_cast<unsigned>(-reinterpret_cast<uintptr_t>(to) % 4), bytes);
    const unsigned words = (bytes - head) / 4;
    const uint32_t *from = dynamic_shared<uint32_t>();
#pragma unroll 2
    for (unsigned i = threadIdx.x; i < words; i += SELECT_THREADS)
        reinterpret_cast<uint32_t *>(to + head)[i] = __funnelshift_r(from[i], from[i + 1], 8 * head);
    const unsigned loose = threadIdx.x < head ? threadIdx.x : threadIdx.x + 4 * words;
    if (loose < bytes)
        to[loose] = dynamic_shared<char>()[loose];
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
    const unsigned bits =
        a.votes ? voted_mask_bits(a.job.mask, warp_first) : mask_bits(a.job.mask, warp_first);
    const unsigned offset = block_exclusive_scan<unsigned>(
        set_bits(bits), 0, [](unsigned earlier, unsigned later) { return earlier + later; }, warp_totals);
    const unsigned through = offset + set_bits(bits);
    if (threadIdx.x == SELECT_THREADS - 1 && blockIdx.x != 0)
        static_cast<notice<int64_t> *>(a.board.notices)[blockIdx.x].post(NOTICE_OWN, through);

    if (out.cols != 0 && __any_sync(ALL_LANES, bits != 0))
        with_element_of_size(type_size(x.type), [&](auto element) {
            gather_kept<decltype(element)>(x, warp_first, bits, offset);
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
            const auto count = static_cast<unsigned>(end_out - first_out);
            if (sizeof element < 4 && out.col_stride_bytes == sizeof element)
                write_kept_words(view_at(&out, 0, first_out), count * unsigned{sizeof element});
            else
                write_kept<decltype(element)>(out, first_out, static_cast<int>(count));
        });
    clear_board_if_last(a.board, blocks_gone);
}

/* ---- Transposed views. A block takes WARP whole rows, a lane one of them, and a warp WARP columns at a
 * time. ---- */

/* Calls use(i, element) for the `count` elements of this lane's row from `col` on. */
template <class Element, class Use>
DEVICE void for_each_along(const gpucore_view &view, size_t row, unsigned col, Use use)
{
    constexpr unsigned BATCH = sizeof(Element) == 8 ? 16 : 32;
    const unsigned count = row < view.rows ? min(static_cast<unsigned>(view.cols) - col, WARP) : 0;
    const char *address = global(view_at(&view, row, col));
#pragma unroll 1
    for (unsigned done = 0; done < count; done += BATCH) {
        Element loaded[BATCH];
#pragma unroll
        for (unsigned i = 0; i < BATCH; i++, address += view.col_stride_bytes)
            loaded[i] = done + i < count ? *reinterpret_cast<const Element *>(address) : 0;
#pragma unroll
        for (unsigned i = 0; i < BATCH; i++)
            use(done + i, loaded[i]);
    }
}

/* Each lane puts what its row keeps into shared memory, and then the warp writes row after row. `offset` is
 * where this lane's go, from `to` on, which has room for `room`. */
template <class Element>
DEVICE void move_square(const select_arguments &a, size_t row, unsigned col, unsigned bits, char *to,
                        unsigned offset, unsigned room)
{
    constexpr unsigned PITCH = SELECT_SQUARE_PITCH(sizeof(Element)) / sizeof(Element);
    Element *const square = dynamic_shared<Element>() + warp_index() * WARP * PITCH;
    Element *next = square + lane_index() * PITCH;
    for_each_along<Element>(a.job.x, row, col, [&](unsigned i, Element element) {
        if (bits >> i & 1)
            *next++ = element;
    });
    __syncwarp();
    const unsigned own = offset << 8 | min(set_bits(bits), max(room, offset) - offset);
#pragma unroll 8
    for (unsigned lane = 0; lane < WARP; lane++) {
        const unsigned part = value_of_lane(own, lane);
        if (lane_index() < (part & 0xff))
            *reinterpret_cast<Element *>(to + ((part >> 8) + lane_index()) * a.job.out.col_stride_bytes) =
                square[lane * PITCH + lane_index()];
    }
    __syncwarp();
}

extern "C" __global__ void __launch_bounds__(SELECT_BAND_THREADS, 4)
    gpucore_select_bands(const select_arguments __grid_constant__ a)
{
    constexpr unsigned WARPS = SELECT_BAND_THREADS / WARP;
    __shared__ unsigned bits[SELECT_MOST_TURNED / WARP][WARP];
    __shared__ size_t first_out;
    const gpucore_view &mask = a.job.mask, &out = a.job.out;
    const size_t row = a.first / mask.cols + size_t{blockIdx.x} * WARP + lane_index();
    const auto words = static_cast<unsigned>(divide_up(mask.cols, WARP));

    await_earlier_kernels();
    for (unsigned word = warp_index(); word < words; word += WARPS) {
        unsigned kept = 0;
        for_each_along<uint8_t>(mask, row, word * WARP,
                                [&](unsigned i, uint8_t byte) { kept |= byte ? 1U << i : 0; });
        bits[word][lane_index()] = kept;
    }
    __syncthreads();
    unsigned in_row = 0;
    for (unsigned word = 0; word < words; word++)
        in_row += set_bits(bits[word][lane_index()]);
    const unsigned through = warp_inclusive_sum(in_row);
    if (warp_index() == 0) {
        if (lane_index() == WARP - 1 && blockIdx.x != 0)
            static_cast<notice<int64_t> *>(a.board.notices)[blockIdx.x].post(NOTICE_OWN, through);
        const size_t before = kept_before(a, through);
        if (lane_index() == WARP - 1)
            first_out = min_size(before, out.cols);
    }
    __syncthreads();
    const unsigned blocks_gone = warp_index() == 0 ? leave_board(a.board) : 0;
    const auto room = static_cast<unsigned>(min_size(out.cols - first_out, WARP * SELECT_MOST_TURNED));
    unsigned offset = through - in_row;
#pragma unroll 1
    for (unsigned word = 0; word < words && room != 0; word++) {
        const unsigned kept = bits[word][lane_index()];
        if (word % WARPS == warp_index() && __any_sync(ALL_LANES, kept != 0))
            with_element_of_size(type_size(out.type), [&](auto element) {
                move_square<decltype(element)>(a, row, word * WARP, kept, view_at(&out, 0, first_out), offset,
                                               room);
            });
        offset += set_bits(kept);
    }
    clear_board_if_last(a.board, blocks_gone);
}
