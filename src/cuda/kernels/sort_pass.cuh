/*
 * One pass of the radix sort, in one sweep over the keys (Adinets and Merrill, "Onesweep", 2022). A block
 * sorts its tile by the digit in shared memory, learns by look-back where each digit's run goes, and writes
 * the runs.
 *
 * A key gets its slot from one atomic addition. That is stable if lanes that collide are served in lane
 * order, which GPUs do but CUDA does not promise. So the block checks its tile as it writes it, and if it
 * finds a key out of order does the tile again with slots in certain order.
 */
#ifndef GPUCORE_CUDA_KERNELS_SORT_PASS_CUH
#define GPUCORE_CUDA_KERNELS_SORT_PASS_CUH

#include "cuda/kernels/cursor.cuh"
#include "cuda/kernels/sort_tile.cuh"

/* Look-back for the digit that is this thread's index. A notice is a count above a tag, and each pass has
 * greater tags than the last, so that notices need clearing just once. */
struct digit_notices {
    static constexpr unsigned TAG_BITS = 5;
    static constexpr int WINDOW = 4; /* notices read at once */
    volatile uint64_t *own;
    unsigned own_tag; /* the next marks an inclusive count */

    DEVICE explicit digit_notices(const sort_arguments &a)
        : own(a.notices + size_t{blockIdx.x} * SORT_DIGITS + threadIdx.x), own_tag(2 * a.pass + 2)
    {
    }

    DEVICE void post(uint64_t count, bool inclusive) const
    {
        *own = count << TAG_BITS | (own_tag + inclusive);
    }

    DEVICE uint64_t look_back() const
    {
        uint64_t before = 0;
        for (int back = 1;; back += WINDOW) {
            uint64_t seen[WINDOW];
#pragma unroll
            for (int i = 0; i < WINDOW; i++)
                seen[i] = own[-min_int(back + i, static_cast<int>(blockIdx.x)) * SORT_DIGITS];
#pragma unroll
            for (int i = 0; i < WINDOW; i++) {
                while (seen[i] % (1U << TAG_BITS) < own_tag) {
                    __nanosleep(40);
                    seen[i] = own[-(back + i) * SORT_DIGITS];
                }
                before += seen[i] >> TAG_BITS;
                if (seen[i] & 1)
                    return before;
            }
        }
    }
};

/* `Key` is the type of the registers, which may be wider than the elements. */
template <class Key, class Position, bool ORDERED>
struct radix_pass {
    static constexpr unsigned ITEMS = SORT_ITEMS(sizeof(Key) + ORDERED * sizeof(Position));

    const sort_arguments &a;
    const key_code<Key> code;
    const tile_memory<Key, Position> tile;
    const size_t first;        /* the tile's place in the input */
    const unsigned count, own; /* its length, and the place in it of this thread's first key */
    bool is_first, is_last, writes_spare;
    Key keys[ITEMS];

    DEVICE radix_pass(const sort_arguments &arguments, unsigned needed)
        : a(arguments), code{a.code}, tile(blockDim.x * ITEMS),
          first(size_t{blockIdx.x} * blockDim.x * ITEMS),
          count(static_cast<unsigned>(min_size(a.job.count - first, blockDim.x * ITEMS))),
          own(warp_index() * WARP * ITEMS + lane_index())
    {
        const int later = __popc(needed >> a.pass) - 1;
        is_first = needed % (1U << a.pass) == 0;
        is_last = later == 0;
        writes_spare = later % 2;
    }

    DEVICE bool is_full() const
    {
        return count == blockDim.x * ITEMS;
    }

    /* Calls `work` with an unsigned integer of the elements' size. */
    template <class Work>
    DEVICE void with_element(Work work) const
    {
        if constexpr (sizeof(Key) == 8 && sizeof(Position) == 4)
            work(uint64_t{});
        else
            with_element_of_size<sizeof(Key)>(type_size(a.job.type), work);
    }

    template <class T>
    DEVICE void prefetch_tile(const T *array) const
    {
        constexpr unsigned LINE = 128 / sizeof(T);
        const size_t ahead = first + a.tiles_ahead * blockDim.x * ITEMS + threadIdx.x * LINE;
        if (threadIdx.x * LINE < blockDim.x * ITEMS && ahead < a.job.count)
            prefetch(array + ahead);
    }

    /* The last tile is padded with keys that sort after all others. */
    DEVICE void load_keys()
    {
        const void *array = is_first ? a.job.x : writes_spare ? a.job.out : a.spare_keys;
        with_element([&](auto element) {
            const auto *elements = static_cast<const decltype(element) *>(array);
            const auto *from = elements + first + own;
            const int left = static_cast<int>(count - own);
#pragma unroll
            for (unsigned i = 0; i < ITEMS; i++)
                keys[i] = static_cast<int>(i * WARP) < left ? __ldg(from + i * WARP) : 0;
            prefetch_tile(elements);
        });
        if (is_first) {
#pragma unroll
            for (Key &key : keys)
                key = code.encode(key);
        }
        if (!is_full()) {
#pragma unroll
            for (unsigned i = 0; i < ITEMS; i++)
                keys[i] = own + i * WARP < count ? keys[i] : ~Key{0};
        }
    }

    DEVICE bool holds_nan() const
    {
        Key greatest = 0;
#pragma unroll
        for (Key key : keys)
            greatest = max(greatest, key);
        return code.is_nan(greatest);
    }

    /* Between passes the positions alternate between the spare array and the memory of `order`. */
    DEVICE Position *position_array(bool spare) const
    {
        return static_cast<Position *>(spare ? a.spare_positions : a.job.order);
    }

    template <bool CAREFUL>
    DEVICE unsigned digit(Key key) const
    {
        return digit_of(CAREFUL ? code.compared(key) : key, a.pass);
    }

    template <bool CAREFUL>
    DEVICE void count_digits() const
    {
        tile.counters.clear();
#pragma unroll
        for (Key key : keys)
            atomicAdd(tile.counters.own() + digit<CAREFUL>(key), 1);
    }

    template <bool CAREFUL>
    DEVICE void fill_slots() const
    {
        Position positions[ITEMS];
        if constexpr (ORDERED) {
            const Position *array = position_array(!writes_spare);
#pragma unroll
            for (unsigned i = 0; i < ITEMS; i++) {
                const size_t place = first + own + i * WARP;
                positions[i] = is_first || (CAREFUL && own + i * WARP >= count) ? static_cast<Position>(place)
                                                                                : __ldcs(array + place);
            }
            if (!is_first)
                prefetch_tile(array);
        }
#pragma unroll
        for (unsigned i = 0; i < ITEMS; i++) {
            const unsigned slot = tile.counters.template take_slot<CAREFUL>(digit<CAREFUL>(keys[i]));
            tile.keys[slot] = keys[i];
            if constexpr (ORDERED)
                tile.positions[slot] = positions[i];
        }
    }

    DEVICE void find_offset(unsigned total, unsigned first_slot) const
    {
        const digit_notices notices(a);
        const uint64_t before = blockIdx.x == 0 ? a.plan->starts[a.pass][threadIdx.x] : notices.look_back();
        notices.post(before + total, true);
        tile.offsets[threadIdx.x] = before - first_slot;
    }

    /* Tells whether the slots are in order of the digits so far, and then of position. Keys that tie and
     * have no positions are told apart by later passes, or not at all. */
    template <class Element, bool CAREFUL, bool LAST>
    DEVICE bool write_slots() const
    {
        auto *to = static_cast<Element *>(writes_spare ? a.spare_keys : a.job.out);
        const Key so_far = ~Key{0} >> (8 * (sizeof(Key) - 1 - a.pass));
        bool in_order = true;
#pragma unroll(CAREFUL ? 2 : ITEMS % 8 ? 6 : 8)
        for (unsigned i = 0; i < ITEMS; i++) {
            const unsigned slot = own + i * WARP;
            if (CAREFUL && slot >= count)
                break;
            const Key key = tile.keys[slot];
            const size_t place = tile.offsets[digit<CAREFUL>(key)] + slot;
            const bool last = CAREFUL ? is_last : LAST;
            to[place] = static_cast<Element>(last ? code.decode(key) : key);
            Position position = 0;
            if constexpr (ORDERED) {
                position = tile.positions[slot];
                if (last)
                    a.job.order[place] = static_cast<int64_t>(position);
                else
                    position_array(writes_spare)[place] = position;
            }
            if constexpr (!CAREFUL) {
                const unsigned previous = i == 0 ? max(slot, 1U) - 1 : slot - 1;
                const Key earlier = tile.keys[previous] & so_far, later = key & so_far;
                if constexpr (ORDERED)
                    in_order &= may_precede(earlier, tile.positions[previous], later, position);
                else
                    in_order &= earlier <= later;
            }
        }
        return in_order;
    }

    /* The careful way copes with NaNs and padding. Returns whether it succeeded. */
    template <bool CAREFUL>
    DEVICE bool sort_tile(bool has_offsets) const
    {
        const bool looks_back = !has_offsets && threadIdx.x < SORT_DIGITS;
        const unsigned total = tile.counters.total();
        if (looks_back && blockIdx.x != 0)
            digit_notices(a).post(total, false);
        const unsigned first_slot = tile.counters.deal_slots(total);
        fill_slots<CAREFUL>();
        if (looks_back)
            find_offset(total, first_slot);
        __syncthreads();
        bool in_order = true;
        with_element([&](auto element) {
            using Element = decltype(element);
            in_order = CAREFUL || is_last ? write_slots<Element, CAREFUL, true>()
                                          : write_slots<Element, CAREFUL, false>();
        });
        return CAREFUL || __syncthreads_and(in_order);
    }

    /* For keys that all compare equal. */
    DEVICE void copy_keys()
    {
        load_keys();
        with_element([&](auto element) {
            auto *to = static_cast<decltype(element) *>(a.job.out) + first + own;
#pragma unroll
            for (unsigned i = 0; i < ITEMS; i++)
                if (own + i * WARP < count)
                    to[i * WARP] = static_cast<decltype(element)>(code.decode(keys[i]));
        });
    }

    DEVICE void run()
    {
        load_keys();
        bool tried = false;
        if (is_full()) {
            count_digits<false>();
            tried = !__syncthreads_or(holds_nan());
            if (tried && sort_tile<false>(false))
                return;
            load_keys();
        }
        count_digits<true>();
        __syncthreads();
        sort_tile<true>(tried);
    }
};

template <class Key, class Position, bool ORDERED>
DEVICE void run_pass(const sort_arguments &a)
{
    const unsigned needed = __ldg(&a.plan->needed);
    if (needed >> a.pass & 1)
        radix_pass<Key, Position, ORDERED>(a, needed).run();
    else if (!ORDERED && needed == 0 && a.pass == 0 && a.job.x != a.job.out)
        radix_pass<Key, Position, ORDERED>(a, needed).copy_keys();
}

#endif
