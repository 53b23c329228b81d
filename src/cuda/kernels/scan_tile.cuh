/* A scan's tile in shared memory. Each thread owns a run of consecutive elements of one row of the band. */
#ifndef GPUCORE_CUDA_KERNELS_SCAN_TILE_CUH
#define GPUCORE_CUDA_KERNELS_SCAN_TILE_CUH

#include "cuda/kernels/cursor.cuh"
#include "cuda/kernels/scan.h"

/* Copies 16 bytes to shared memory, where the GPU can without passing through registers. */
DEVICE void start_copy(void *to, const void *from)
{
#if __CUDA_ARCH__ >= 800
    const auto address = static_cast<unsigned>(__cvta_generic_to_shared(to));
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" : : "r"(address), "l"(from) : "memory");
#else
    *static_cast<uint4 *>(to) = *static_cast<const uint4 *>(from);
#endif
}

DEVICE void finish_copies()
{
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.wait_all;" : : : "memory");
#endif
}

/* The rows that stand at place `side` of their bands. */
DEVICE gpucore_view side_of_bands(gpucore_view view, unsigned side, unsigned width_log2)
{
    view.data = view_at(&view, side, 0);
    view.rows = (view.rows + (1U << width_log2) - 1 - side) >> width_log2;
    view.row_stride_bytes <<= width_log2;
    return view;
}

/* How many of the `most` positions from `first` on lie before `end`. */
DEVICE unsigned count_before(size_t first, size_t end, unsigned most)
{
    return first < end ? static_cast<unsigned>(min_size(end - first, most)) : 0;
}

template <class Slot>
struct scan_tile {
    static constexpr unsigned RUN = SCAN_RUN_BYTES / sizeof(Slot);
    static constexpr unsigned PACKED = 16 / sizeof(Slot);
    static constexpr unsigned PACKETS = RUN / PACKED;
    using slots = packet<Slot, PACKED>;

    const scan_arguments &a;
    size_t first;   /* the tile's first position */
    unsigned count; /* its positions */

    /* The order of a run's packets varies with its thread, which avoids bank conflicts both along a run and
     * across runs. */
    static DEVICE slots &packet_of(unsigned thread, unsigned index)
    {
        return dynamic_shared<slots>()[thread * PACKETS + (index ^ thread % PACKETS)];
    }

    /* Calls visit(slot, index) on this thread's run in order, and keeps its changes if WRITES. */
    template <bool WRITES, class Visit>
    static DEVICE void for_each(Visit visit)
    {
#pragma unroll 2
        for (unsigned i = 0; i < PACKETS; i++) {
            slots values = packet_of(threadIdx.x, i);
#pragma unroll
            for (unsigned j = 0; j < PACKED; j++)
                visit(values.at[j], i * PACKED + j);
            if (WRITES)
                packet_of(threadIdx.x, i) = values;
        }
    }

    DEVICE unsigned side() const
    {
        return threadIdx.x & ((1U << a.width_log2) - 1);
    }

    /* Where this thread's run starts in the tile. */
    DEVICE unsigned run_offset() const
    {
        return (threadIdx.x >> a.width_log2) * RUN;
    }

    /* The tile's positions at which this thread's side has elements; the last band may lack rows. */
    DEVICE unsigned side_count() const
    {
        return count_before(first, side_of_bands(a.job.x, side(), a.width_log2).rows * a.job.x.cols, count);
    }

    /* Where the tile lies if it is full, dense and aligned, so that it can move in packets; else NULL. */
    DEVICE char *packed_address(const gpucore_view &view) const
    {
        char *address = static_cast<char *>(view.data) + first * type_size(view.type);
        const bool aligned =
            (reinterpret_cast<uintptr_t>(address) & (PACKED * type_size(view.type) - 1)) == 0;
        return a.width_log2 == 0 && count == SCAN_THREADS * RUN && aligned && view_is_dense(&view) ? address
                                                                                                   : nullptr;
    }

    /* A warp moves its own threads' runs, with adjacent lanes at adjacent addresses. */
    template <class Element, bool LOADS>
    static DEVICE void move_packets(char *address)
    {
        const unsigned start = warp_index() * WARP * PACKETS + lane_index();
        auto *memory = reinterpret_cast<packet<Element, PACKED> *>(address) + start;
        const auto held = [=](unsigned i) -> slots & {
            return packet_of(start / PACKETS + i * (WARP / PACKETS), start % PACKETS);
        };
        if constexpr (LOADS && sizeof(Element) == sizeof(Slot)) {
#pragma unroll
            for (unsigned i = 0; i < PACKETS; i++)
                start_copy(&held(i), &memory[i * WARP]);
            finish_copies();
        } else if constexpr (LOADS) {
            packet<Element, PACKED> loaded[PACKETS];
#pragma unroll
            for (unsigned i = 0; i < PACKETS; i++)
                loaded[i] = memory[i * WARP];
#pragma unroll
            for (unsigned i = 0; i < PACKETS; i++)
                held(i) = packet_cast<Slot>(loaded[i]);
        } else {
#pragma unroll
            for (unsigned i = 0; i < PACKETS; i++)
                memory[i * WARP] = packet_cast<Element>(slots(held(i)));
        }
    }

    /* In a band of several rows each thread moves its own run, and else a warp its threads' runs. */
    template <class Element, bool LOADS>
    DEVICE void move_elements(const gpucore_view &view) const
    {
        constexpr unsigned BATCH = LOADS ? 8 : 2;
        const bool alone = a.width_log2 != 0;
        const unsigned step = alone ? 1 : WARP;
        unsigned offset = alone ? run_offset() : warp_index() * WARP * RUN + lane_index();
        const unsigned offset_to_slot = alone ? threadIdx.x * RUN - offset : 0;
        const unsigned end = side_count();
        cursor at(side_of_bands(view, side(), a.width_log2), place_of(first + offset, view.cols),
                  place_of(step, view.cols));
#pragma unroll 1
        for (unsigned done = 0; done < RUN && offset < end; done += BATCH, offset += BATCH * step) {
            Element loaded[BATCH] = {};
#pragma unroll
            for (unsigned i = 0; LOADS && i < BATCH; i++) {
                const auto *element = reinterpret_cast<Element *>(at.advance());
                if (offset + i * step < end)
                    loaded[i] = *element;
            }
#pragma unroll
            for (unsigned i = 0; i < BATCH; i++) {
                const unsigned index = offset + i * step + offset_to_slot;
                Slot &slot = packet_of(index / RUN, index % RUN / PACKED).at[index % PACKED];
                if (LOADS)
                    slot = loaded[i];
                else if (offset + i * step < end)
                    *reinterpret_cast<Element *>(at.advance()) = static_cast<Element>(slot);
            }
        }
    }

    /* Loads the bits of the elements, extended with zeros, or stores the low bits of the slots. */
    template <bool LOADS>
    DEVICE void move(const gpucore_view &view) const
    {
        char *const packed = packed_address(view);
        __syncwarp();
        with_element_of_size<sizeof(Slot)>(type_size(view.type), [&](auto element) {
            if (packed)
                move_packets<decltype(element), LOADS>(packed);
            else
                move_elements<decltype(element), LOADS>(view);
        });
        __syncwarp();
    }

    /* The offset in the tile at which the last sequence starts, or -1 if none does. What starts at `begin`,
     * the block's first position, does not count. */
    DEVICE int last_head(size_t begin) const
    {
        if (a.job.joined)
            return -1;
        const size_t head = first + count - 1 - place_of(first + count - 1, a.job.x.cols).col;
        return head >= first && head != begin ? static_cast<int>(head - first) : -1;
    }

    /* The same as a bit for each element of this thread's run. */
    DEVICE unsigned heads(size_t begin) const
    {
        const size_t cols = a.job.x.cols;
        const size_t col = place_of(first + run_offset(), cols).col;
        const unsigned end = count_before(run_offset(), count, RUN);
        unsigned bits = 0;
        for (size_t i = col == 0 && first + run_offset() != begin ? 0 : cols - col; i < end; i += cols)
            bits |= 1U << i;
        return bits;
    }
};

#endif
