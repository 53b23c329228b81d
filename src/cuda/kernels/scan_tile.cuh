/* A scan's tile in shared memory. Each thread owns a run of consecutive elements of one row of the band. */
#ifndef GPUCORE_CUDA_KERNELS_SCAN_TILE_CUH
#define GPUCORE_CUDA_KERNELS_SCAN_TILE_CUH

#include "cuda/kernels/cursor.cuh"
#include "cuda/kernels/pack.cuh"
#include "cuda/kernels/scan.h"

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

/* A store that might go to shared memory would hold up the loads from there that follow it. */
DEVICE char *in_global(char *address)
{
    return const_cast<char *>(global(address));
}

template <class Slot>
struct scan_tile {
    static constexpr unsigned RUN = SCAN_RUN_BYTES / sizeof(Slot);
    static constexpr unsigned PACKED = 16 / sizeof(Slot);
    static constexpr unsigned PACKETS = RUN / PACKED;
    using packet = ::packet<Slot, PACKED>;

    const scan_arguments &a;
    size_t first;        /* the tile's first position */
    unsigned count;      /* its positions */
    unsigned side_count; /* those at which this thread's side has elements; the last band may lack rows */

    /* What lies `offset` bytes into the runs. The order of a run's packets varies with its thread, which
     * avoids bank conflicts both along a run and across runs. */
    template <class T>
    static DEVICE T &held(unsigned offset)
    {
        return *reinterpret_cast<T *>(dynamic_shared<char>() + (offset ^ offset / SCAN_RUN_BYTES % 8 * 16));
    }

    /* Calls visit(packet, index) on this thread's run in order, and keeps its changes if WRITES. */
    template <bool WRITES, unsigned UNROLL, class Visit>
    static DEVICE void for_each_packet(Visit visit)
    {
        char *const run = dynamic_shared<char>() + threadIdx.x * SCAN_RUN_BYTES;
#pragma unroll UNROLL
        for (unsigned i = 0; i < PACKETS; i++) {
            packet &home = reinterpret_cast<packet *>(run)[i ^ threadIdx.x % 8];
            packet values = home;
            visit(values, i);
            if (WRITES)
                home = values;
        }
    }

    /* The same with visit(slot, index). */
    template <bool WRITES, unsigned UNROLL = 1, class Visit>
    static DEVICE void for_each(Visit visit)
    {
        for_each_packet<WRITES, UNROLL>([&](packet &values, unsigned i) {
#pragma unroll
            for (unsigned j = 0; j < PACKED; j++)
                visit(values.at[j], i * PACKED + j);
        });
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

    DEVICE unsigned run_count() const
    {
        return static_cast<unsigned>(min_int(max_int(static_cast<int>(side_count - run_offset()), 0), RUN));
    }

    /* The band lacks this thread's row, whose run is then never read. */
    DEVICE bool is_idle() const
    {
        return side_count == 0;
    }

    /* Starts at `position`, and ends at `end` at the latest. */
    DEVICE void go_to(size_t position, size_t end)
    {
        first = position;
        side_count = count = count_before(first, end, (SCAN_THREADS * RUN) >> a.width_log2);
        if (a.width_log2 != 0)
            side_count = count_before(
                first, side_of_bands(a.x.view, side(), a.width_log2).rows * a.x.view.cols, count);
    }

    /* A warp moves its own threads' runs, with adjacent lanes at adjacent addresses. */
    template <unsigned SIZE, bool LOADS>
    static DEVICE void move_packets(char *tile)
    {
        constexpr unsigned BATCH = SIZE == sizeof(Slot) ? 8 : LOADS ? PACKETS : 4;
        const unsigned start = warp_index() * WARP * PACKETS + lane_index();
#pragma unroll(SIZE == sizeof(Slot) ? PACKETS / BATCH : 1)
        for (unsigned done = 0; done < PACKETS; done += BATCH) {
            const auto address = [&](unsigned i) {
                return in_global(tile) + size_t{start} * SIZE * PACKED +
                       size_t{done + i} * WARP * SIZE * PACKED;
            };
            pack<SIZE, PACKED> elements[BATCH] = {};
#pragma unroll
            for (unsigned i = 0; LOADS && SIZE < sizeof(Slot) && i < BATCH; i++)
                elements[i].load_aligned(address(i));
#pragma unroll
            for (unsigned i = 0; i < BATCH; i++) {
                /* The order repeats after eight runs, so that a few addresses serve for all packets. */
                constexpr unsigned PERIOD = 8 * PACKETS / WARP;
                packet &home = (&held<packet>((start + i % PERIOD * WARP) *
                                              sizeof(packet)))[(done + i - i % PERIOD) * WARP];
                if (LOADS && SIZE == sizeof(Slot)) {
                    start_copy(&home, address(i));
                } else if (LOADS) {
                    packet slots;
                    for (unsigned j = 0; j < PACKED; j++)
                        slots.at[j] = static_cast<Slot>(elements[i].get(j));
                    home = slots;
                } else {
                    const packet slots = home;
                    for (unsigned j = 0; j < PACKED; j++)
                        elements[i].set(j, slots.at[j] & UINT64_MAX >> (64 - 8 * SIZE));
                    elements[i].store_aligned(address(i));
                }
            }
        }
    }

    /* Visits the slots of every `step`th position of one side, which pass from each run to the next. */
    struct slot_cursor {
        unsigned offset, step_bytes, to_next_run;

        DEVICE Slot &advance()
        {
            Slot &here = held<Slot>(offset);
            offset += step_bytes;
            offset += offset % SCAN_RUN_BYTES < step_bytes ? to_next_run : 0;
            return here;
        }
    };

    template <class Element, bool LOADS>
    static DEVICE void move_elements(cursor<int> at, slot_cursor slot, unsigned elements)
    {
        constexpr bool WIDENS = LOADS && sizeof(Element) < sizeof(Slot);
        if constexpr (WIDENS) {
            constexpr unsigned BATCH = 8;
#pragma unroll 1
            for (unsigned done = 0; done < elements; done += BATCH) {
                Element loaded[BATCH];
#pragma unroll
                for (unsigned i = 0; i < BATCH; i++) {
                    const auto *element = reinterpret_cast<Element *>(in_global(at.advance()));
                    loaded[i] = done + i < elements ? *element : 0;
                }
#pragma unroll
                for (unsigned i = 0; i < BATCH; i++)
                    slot.advance() = loaded[i];
            }
        } else {
#pragma unroll 4
            for (unsigned i = 0; i < elements; i++) {
                if (LOADS)
                    start_copy(&slot.advance(), at.advance());
                else
                    *reinterpret_cast<Element *>(in_global(at.advance())) =
                        static_cast<Element>(slot.advance());
            }
        }
    }

    /* The same in a third of the instructions, for whole runs of a wide band that stay within their rows. */
    template <bool LOADS>
    static DEVICE void move_evenly(cursor<int> at, slot_cursor slot)
    {
        constexpr unsigned BATCH = 4;
#pragma unroll 1
        for (unsigned done = 0; done < RUN; done += BATCH) {
            const unsigned order = slot.offset / SCAN_RUN_BYTES % 8 * 16;
#pragma unroll
            for (unsigned i = 0; i < BATCH; i++, at.address += at.step_bytes) {
                auto *home = reinterpret_cast<Slot *>(dynamic_shared<char>() +
                                                      ((slot.offset + i * slot.step_bytes) ^ order));
                if (LOADS)
                    start_copy(home, at.address);
                else
                    *reinterpret_cast<Slot *>(in_global(at.address)) = *home;
            }
            slot.offset += (BATCH - 1) * slot.step_bytes;
            slot.advance();
        }
    }

    /* The same for a thread's own run. Registers turn elements into packets, which meet no bank conflicts. */
    template <bool LOADS>
    static DEVICE void move_run(cursor<int> at)
    {
        const auto next = [&]() -> Slot & {
            char *const here = in_global(at.address);
            at.address += at.step_bytes;
            return *reinterpret_cast<Slot *>(here);
        };
        if constexpr (LOADS) {
            constexpr unsigned IN_FLIGHT = 6; /* packets; more would spill registers */
            packet loaded[PACKETS];
#pragma unroll
            for (unsigned i = 0; i < PACKETS + IN_FLIGHT; i++) {
                if (i >= IN_FLIGHT)
                    held<packet>(threadIdx.x * SCAN_RUN_BYTES + (i - IN_FLIGHT) * sizeof(packet)) =
                        loaded[i - IN_FLIGHT];
#pragma unroll
                for (unsigned j = 0; i < PACKETS && j < PACKED; j++)
                    loaded[i].at[j] = __ldcg(&next());
            }
        } else {
            for_each<false, 2>([&](Slot slot, unsigned) { next() = slot; });
        }
    }

    template <bool LOADS>
    static __device__ __noinline__ void move_any(const scan_operand &operand, unsigned width_log2,
                                                 size_t first, unsigned count)
    {
        if (!LOADS && operand.packed && count == SCAN_THREADS * RUN)
            return with_element_of_size<4>(operand.size, [&](auto element) {
                if constexpr (!LOADS && sizeof element < sizeof(Slot))
                    move_packets<sizeof element, LOADS>(static_cast<char *>(operand.view.data) +
                                                        first * sizeof element);
            });
        /* A team of lanes moves its threads' runs. The widest band fills a cache line at each position. */
        constexpr unsigned SLOT_BYTES = sizeof(Slot);
        const unsigned width = 1U << width_log2, team = width * SLOT_BYTES == SCAN_BAND_BYTES ? width : WARP;
        const unsigned leader = threadIdx.x & ~(team - 1), side = threadIdx.x & (width - 1),
                       step = team >> width_log2;
        const unsigned ahead = (threadIdx.x - leader) >> width_log2,
                       skipped = (leader >> width_log2) * RUN + ahead;
        const unsigned elements =
            (count_before(skipped, count, RUN * step) + step - 1) >> lowest_set_bit(step);
        const size_t cols = operand.view.cols;
        const cursor<int> at(side_of_bands(operand.view, side, width_log2), place_of(first + skipped, cols),
                             place_of(step, cols));
        const slot_cursor slot = {(leader + side) * SCAN_RUN_BYTES + ahead * SLOT_BYTES, step * SLOT_BYTES,
                                  (width - 1) * SCAN_RUN_BYTES};
        if (width >= 4 && operand.size == SLOT_BYTES && elements == RUN &&
            at.left > static_cast<int>((RUN - 1) * step))
            return step == 1 && (!LOADS || SLOT_BYTES == 4) ? move_run<LOADS>(at)
                                                            : move_evenly<LOADS>(at, slot);
        with_element_of_size<sizeof(Slot)>(
            operand.size, [&](auto element) { move_elements<decltype(element), LOADS>(at, slot, elements); });
    }

    /* Loads the bits of the elements, extended with zeros, or stores the low bits of the slots. */
    template <bool LOADS>
    DEVICE void move(const scan_operand &operand) const
    {
        __syncwarp();
        if (operand.packed && operand.size == sizeof(Slot) && count == SCAN_THREADS * RUN)
            move_packets<sizeof(Slot), LOADS>(static_cast<char *>(operand.view.data) + first * sizeof(Slot));
        else
            move_any<LOADS>(operand, a.width_log2, first, side_count);
        __syncwarp();
    }

    /* The offset in the tile at which the last sequence starts, or -1 if none does. What starts at `begin`,
     * the block's first position, does not count. */
    DEVICE int last_head(size_t begin) const
    {
        if (a.joined)
            return -1;
        const size_t head = first + count - 1 - place_of(first + count - 1, a.x.view.cols).col;
        return head >= first && head != begin ? static_cast<int>(head - first) : -1;
    }

    /* A bit for each element of this thread's run that starts a sequence, given that `last` is one. */
    DEVICE uint64_t heads(size_t begin, int last) const
    {
        const auto period = static_cast<int>(min_size(a.x.view.cols, SCAN_TILE_BYTES));
        const int distance = last - static_cast<int>(run_offset());
        uint64_t bits = 0;
        if (distance >= 0)
            for (int i = distance % period; i <= min_int(distance, RUN - 1); i += period)
                bits |= uint64_t{1} << i;
        return first + run_offset() == begin ? bits & ~uint64_t{1} : bits;
    }
};

#endif
