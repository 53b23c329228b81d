/* Loads a whole tile of narrow or transposed elements before the block has any other use for its registers,
 * so that most loads are in flight at once. */
#ifndef GPUCORE_CUDA_KERNELS_SCAN_LOAD_CUH
#define GPUCORE_CUDA_KERNELS_SCAN_LOAD_CUH

#include "cuda/kernels/scan_tile.cuh"

template <class Slot>
struct tile_loader {
    using tile = scan_tile<Slot>;
    static constexpr unsigned RUN = tile::RUN, LENGTH = SCAN_THREADS * RUN, BATCH = 32;

    gpucore_view x;
    size_t first;

    /* Loads every WARPth element, from a cursor that takes STEPS of those at a time and so passes the end of
     * one row at most. */
    template <unsigned STEPS, class Element>
    static DEVICE void load_batch(cursor<int> &at, Element (&loaded)[BATCH])
    {
#pragma unroll
        for (unsigned done = 0; done < BATCH; done += STEPS) {
            const int left = at.left;
            const char *here = global(at.advance()), *in_next_row = here + at.wrap_bytes;
#pragma unroll
            for (unsigned i = 0; i < STEPS; i++)
                loaded[done + i] = reinterpret_cast<const Element *>(
                    i == 0 || int(i * WARP) < left ? here : in_next_row)[i * WARP];
        }
    }

    /* A warp loads its own threads' runs. */
    template <class Element>
    DEVICE void widen_along_rows() const
    {
        constexpr unsigned STEPS = 8;
        const bool has_long_rows = x.col_stride_bytes == sizeof(Element) && x.cols >= STEPS * WARP;
        const unsigned start = warp_index() * WARP * RUN + lane_index();
        cursor<int> at(x, place_of(first + start, x.cols),
                       place_of(has_long_rows ? STEPS * WARP : WARP, x.cols));
#pragma unroll 1
        for (unsigned done = 0; done < RUN; done += BATCH) {
            Element loaded[BATCH];
            if (has_long_rows && __all_sync(ALL_LANES, at.left > int{BATCH * WARP})) {
#pragma unroll
                for (unsigned i = 0; i < BATCH; i++)
                    loaded[i] = reinterpret_cast<const Element *>(global(at.address))[i * WARP];
                at.address += BATCH * WARP * sizeof(Element);
                at.left -= int{BATCH * WARP};
            } else if (has_long_rows) {
                load_batch<STEPS>(at, loaded);
            } else {
                load_batch<1>(at, loaded);
            }
            /* As slot() would place them, in fewer instructions. */
            const unsigned offset = (start + done * WARP) * sizeof(Slot);
#pragma unroll
            for (unsigned i = 0; i < BATCH; i++)
                reinterpret_cast<Slot *>(dynamic_shared<char>() +
                                         (offset ^ i * WARP / RUN % 8 * 16))[i * WARP] = loaded[i];
        }
    }

    static DEVICE Slot &slot(unsigned index)
    {
        return tile::template held<Slot>(index * sizeof(Slot));
    }

    /* Moves every `step`th element before `end`. */
    template <class Element>
    static DEVICE void move_stretch(cursor<int> at, unsigned index, unsigned end, unsigned step)
    {
        if constexpr (sizeof(Element) == sizeof(Slot)) {
#pragma unroll 4
            for (; index < end; index += step)
                start_copy(&slot(index), at.advance());
        } else {
            constexpr unsigned SOME = 11;
#pragma unroll 1
            while (index < end) {
                Element loaded[SOME];
#pragma unroll
                for (unsigned i = 0; i < SOME; i++) {
                    const auto *element = reinterpret_cast<const Element *>(global(at.advance()));
                    loaded[i] = index + i * step < end ? *element : 0;
                }
#pragma unroll
                for (unsigned i = 0; i < SOME; i++, index += step)
                    if (index < end)
                        slot(index) = loaded[i];
            }
        }
    }

    /* For a transposed view. Neighbouring threads take the same column of successive rows. */
    template <class Element>
    DEVICE void go_down_columns() const
    {
        const auto cols = static_cast<unsigned>(min_size(x.cols, LENGTH));
        const unsigned depth = min((LENGTH + cols - 1) / cols, unsigned{SCAN_THREADS}),
                       step = SCAN_THREADS / depth;
        const unsigned col = threadIdx.x / depth, top = (threadIdx.x - col * depth) * cols;
        cursor<int> at(x, place_of(first + top + col, x.cols), place_of(step, x.cols));
#pragma unroll 1
        for (unsigned start = top; col < step && start < LENGTH; start += depth * cols) {
            move_stretch<Element>(at, start + col, min(start + cols, LENGTH), step);
            at.address += depth * x.row_stride_bytes;
        }
    }
};

/* Starts the tile that a later block will take on its way to L2. Of a transposed view, a thread asks for as
 * much of one column instead. */
template <unsigned RUN>
DEVICE void prefetch_ahead(const scan_arguments &a, size_t first)
{
    const size_t position = first + a.prefetch_distance + threadIdx.x * RUN;
    if (a.prefetch_distance == 0 || position + RUN > a.end)
        return;
    const gpucore_view &x = a.x.view;
    place at = place_of(a.x.turned ? position / RUN : position, x.cols);
    at.row *= a.x.turned ? RUN : 1;
    const size_t bytes = a.x.turned ? count_before(at.row, x.rows, RUN) * x.row_stride_bytes
                                    : count_before(at.col, x.cols, RUN) * x.col_stride_bytes;
#pragma unroll 1
    for (unsigned offset = 0; offset < SCAN_RUN_BYTES && offset < bytes; offset += 128)
        prefetch(view_at(&x, at.row, at.col) + offset);
}

/* If this were inlined, the compiler would keep its addresses for the stores, and spill registers. */
template <class Slot>
__device__ __noinline__ void load_whole_tile(const scan_operand &x, size_t first)
{
    const tile_loader<Slot> loader = {x.view, first};
    with_element_of_size<sizeof(Slot)>(x.size, [&](auto element) {
        using Element = decltype(element);
        if (x.turned) {
            loader.template go_down_columns<Element>();
        } else if constexpr (sizeof element < sizeof(Slot)) {
            if (x.packed)
                scan_tile<Slot>::template move_packets<sizeof element, true>(
                    static_cast<char *>(x.view.data) + first * sizeof element);
            else
                loader.template widen_along_rows<Element>();
        }
    });
}

template <class Slot>
DEVICE void load_early(const scan_arguments &a)
{
    using loader = tile_loader<Slot>;
    const size_t first = a.first + size_t{blockIdx.x} * loader::LENGTH;
    prefetch_ahead<loader::RUN>(a, first);
    if (a.loads_early && first + loader::LENGTH <= a.end)
        load_whole_tile<Slot>(a.x, first);
}

#endif
