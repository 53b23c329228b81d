/* A block's entries in shared memory as counts, and the packed counters and buckets for many cells. */
#ifndef GPUCORE_CUDA_KERNELS_HISTOGRAM_COUNTS_CUH
#define GPUCORE_CUDA_KERNELS_HISTOGRAM_COUNTS_CUH

#include "cuda/kernels/histogram_entries.cuh"

/* Where a kernel has a fence, atomicAdd() asks for the old value even if nothing uses it. */
DEVICE void add_to_count(int64_t *count, int64_t amount)
{
#ifdef __CUDA_ARCH__
    asm volatile("red.global.add.u64 [%0], %1;"
                 :
                 : "l"(__cvta_generic_to_global(count)), "l"(amount)
                 : "memory");
#else
    atomicAdd(atomic_word(count), (unsigned long long)amount);
#endif
}

/* The hardware merges a warp's increments of one address, so skewed data needs no copies. */
template <bool MAY_HASH>
struct count_entries {
    const histogram_add_arguments &arguments;
    entry_directory<MAY_HASH> directory;
    uint32_t *const fills = directory.words + directory.spare_word() + HISTOGRAM_SPARE_WORDS; /* of buckets */
    uint32_t *const packed = fills;

    DEVICE explicit count_entries(const histogram_add_arguments &of) : arguments(of), directory(of.division)
    {
    }

    DEVICE void clear() const
    {
        directory.clear(0);
        if (directory.is_hashed())
            fill_words(fills,
                       arguments.division.packing ? counter_words(&arguments)
                                                  : (1U << arguments.buckets.shift) & ~3U,
                       0);
    }

    DEVICE uint16_t *members() const
    {
        return reinterpret_cast<uint16_t *>(fills + (1U << arguments.buckets.shift));
    }

    DEVICE void add_to_state(const histogram_item &item, uint32_t cell, int32_t amount) const
    {
        add_to_count(arguments.result.state.words + (item.band_cell + item.first_cell + cell), amount);
    }

    template <int WIDTH>
    DEVICE void add_hashed(const histogram_item &item, const uint32_t (&cells)[WIDTH], int32_t amount) const
    {
        uint32_t entries[WIDTH];
        directory.claim(cells, item.cells, entries);
#pragma unroll
        for (int i = 0; i < WIDTH; i++)
            atomicAdd(directory.words + min(entries[i], directory.spare_word()), (uint32_t)amount);
#pragma unroll
        for (int i = 0; i < WIDTH; i++)
            if (entries[i] == NO_ENTRY && cells[i] < item.cells)
                add_to_state(item, cells[i], amount);
    }

    /* The cell after the last stands for none, and is dealt like any other. Returns whether all had room, and
     * else leaves those that had none. */
    template <int WIDTH>
    DEVICE bool add_to_buckets(const histogram_item &item, uint32_t (&cells)[WIDTH]) const
    {
        const histogram_buckets &buckets = arguments.buckets;
        const uint32_t mask = (4U << buckets.shift) - 4;
        uint32_t places[WIDTH];
        bool all_fit = true;
#pragma unroll
        for (int i = 0; i < WIDTH; i++)
            places[i] = atomicAdd(fills + (min(cells[i], item.cells) & mask) / 4, 1U);
#pragma unroll
        for (int i = 0; i < WIDTH; i++) {
            const uint32_t cell = min(cells[i], item.cells);
            if (places[i] < buckets.capacity)
                members()[(cell & mask) * (buckets.capacity / 4) + places[i]] =
                    (uint16_t)((cell >> buckets.shift & ~3U) | (cell & 3));
            all_fit &= places[i] < buckets.capacity;
        }
        if (all_fit)
            return true;
#pragma unroll
        for (int i = 0; i < WIDTH; i++)
            cells[i] = places[i] < buckets.capacity ? NO_CELL : cells[i];
        return false;
    }

    /* A counter that wraps owes its cell a whole turn, and has carried 1 into the next, which may wrap too.
     * `before` is what their word held. */
    DEVICE void undo_wrap(const histogram_item &item, uint32_t cell, uint32_t before) const
    {
        const uint32_t bits = 32 >> arguments.division.packing;
        const uint32_t full = (1U << bits) - 1;
        uint32_t shift = cell * bits % 32;
#pragma unroll 1
        for (uint32_t carried = 0; shift < 32; cell++, shift += bits, carried = 1) {
            const bool wraps = (before >> shift & full) == full;
            if (wraps || carried)
                add_hashed<1>(item, {cell}, (int32_t)((wraps ? full + 1 : 0) - carried));
            if (!wraps)
                return;
        }
    }

    /* Cells that are not the item's go to spare counters, in a word for each lane. */
    template <int WIDTH>
    DEVICE void add_packed(const histogram_item &item, const uint32_t (&cells)[WIDTH]) const
    {
        const uint32_t packing = arguments.division.packing;
        const uint32_t bits = 32 >> packing;
        const uint32_t spare = item.cells + (lane_index() << packing);
        uint32_t before[WIDTH];
        uint32_t room[WIDTH];
#pragma unroll
        for (int i = 0; i < WIDTH; i++) {
            const uint32_t cell = min(cells[i], spare);
            const uint32_t one = __funnelshift_l(0, 1, cell * bits);
            before[i] = atomicAdd(packed + (cell >> packing), one);
            room[i] = ~before[i] & one * ((1U << bits) - 1);
        }
#pragma unroll 1
        while (__builtin_expect(least_of(room) == 0, 0)) {
            uint32_t cell = NO_CELL;
            uint32_t word = 0;
#pragma unroll
            for (int i = 0; i < WIDTH; i++) {
                if (room[i] == 0 && cell == NO_CELL) {
                    cell = min(cells[i], spare);
                    word = before[i];
                    room[i] = 1;
                }
            }
            undo_wrap(item, cell, word);
        }
    }

    /* Lanes that meet at a packed counter or a bucket go one by one. So of those with a run of one cell,
     * one adds for all that have the same. Returns whether this lane's cells are done. */
    template <int WIDTH>
    DEVICE bool add_runs(const histogram_item &item, const uint32_t (&cells)[WIDTH]) const
    {
        uint32_t differences = 0;
#pragma unroll
        for (int i = 1; i < WIDTH; i++)
            differences |= cells[i] ^ cells[0];
        if (__builtin_expect(differences != 0, 1))
            return false;
        const unsigned peers = __match_any_sync(__activemask(), cells[0]);
        if (lane_index() == lowest_set_bit(peers))
            add_hashed<1>(item, {cells[0]}, (int32_t)set_bits(peers) * WIDTH);
        return true;
    }

    /* IS_MANY promises packed counters or buckets. */
    template <bool IS_MANY, int WIDTH>
    DEVICE void add(const histogram_item &item, uint32_t (&cells)[WIDTH]) const
    {
        if (!IS_MANY && !directory.is_hashed()) {
#pragma unroll
            for (int i = 0; i < WIDTH; i++)
                atomicAdd(directory.words + min(cells[i], item.cells), 1U); /* the word after them is spare */
            return;
        }
        if (IS_MANY || !adds_globally(&arguments)) {
            if (add_runs(item, cells))
                return;
            if (arguments.division.packing)
                return add_packed(item, cells);
            if (add_to_buckets(item, cells))
                return;
        }
        add_hashed(item, cells, 1);
    }

    DEVICE void flush_packed(const histogram_item &item) const
    {
        const uint32_t packing = arguments.division.packing;
        const uint32_t bits = 32 >> packing;
        for (uint32_t cell = threadIdx.x; cell < item.cells; cell += HISTOGRAM_THREADS) {
            const uint32_t count = packed[cell >> packing] >> cell * bits % 32 & ((1U << bits) - 1);
            if (count)
                add_to_state(item, cell, (int32_t)count);
        }
        __syncthreads();
        fill_words(packed, counter_words(&arguments), 0);
    }

    DEVICE void flush_buckets(const histogram_item &item) const
    {
        const histogram_buckets &buckets = arguments.buckets;
        for (uint32_t bucket = warp_index(); bucket < 1U << buckets.shift;
             bucket += HISTOGRAM_THREADS / WARP) {
            const uint32_t fill = min(fills[bucket], buckets.capacity);
            const size_t place = (size_t)bucket * arguments.items + item.index;
            if (lane_index() < -fill % 8) /* whole packs spare the counting a test */
                members()[bucket * buckets.capacity + fill + lane_index()] = (uint16_t)buckets.cells;
            __syncwarp();
#pragma unroll 2
            for (uint32_t i = lane_index() * 8; i < fill; i += WARP * 8)
                *reinterpret_cast<uint4 *>(buckets.members + place * buckets.capacity + i) =
                    *reinterpret_cast<const uint4 *>(members() + bucket * buckets.capacity + i);
            __syncwarp();
            if (lane_index() == 0) {
                buckets.fills[place] = fill;
                fills[bucket] = 0;
            }
        }
    }

    DEVICE void flush(const histogram_item &item) const
    {
        const uint32_t used = directory.is_hashed() ? arguments.division.entries : item.cells;
        for (uint32_t entry = threadIdx.x; entry < used; entry += HISTOGRAM_THREADS) {
            const auto count = (int32_t)directory.words[entry];
            const uint32_t cell = directory.cell_of(entry);
            directory.words[entry] = 0;
            if (count && cell < item.cells)
                add_to_state(item, cell, count);
        }
        directory.release_all();
        if (MAY_HASH && arguments.division.packing)
            flush_packed(item);
        if (MAY_HASH && arguments.buckets.shift)
            flush_buckets(item);
        if (threadIdx.x == 0 && !directory.is_hashed())
            directory.words[used] = 0;
    }
};

/* The grid is a multiple of the buckets. A warp takes one item's bucket at a time. */
DEVICE void count_buckets(const histogram_add_arguments &arguments)
{
    const histogram_buckets &buckets = arguments.buckets;
    const uint32_t bucket = blockIdx.x & ((1U << buckets.shift) - 1);
    const uint32_t warps = (gridDim.x >> buckets.shift) * (HISTOGRAM_THREADS / WARP);
    uint32_t *const counts = dynamic_shared<uint32_t>();
    fill_words(counts, buckets.cells + 4, 0);
    await_earlier_kernels();
    __syncthreads();

    const auto fill_of = [&](uint32_t item) {
        return item < arguments.items ? buckets.fills[(size_t)bucket * arguments.items + item] : 0;
    };
    uint32_t item = (blockIdx.x >> buckets.shift) * (HISTOGRAM_THREADS / WARP) + warp_index();
    for (uint32_t next_fill = fill_of(item); item < arguments.items; item += warps) {
        const uint32_t fill = next_fill;
        next_fill = fill_of(item + warps);
        const uint16_t *const members =
            buckets.members + ((size_t)bucket * arguments.items + item) * buckets.capacity;
        for (uint32_t first = lane_index() * 8; first < fill; first += 4 * WARP * 8) {
            pack<2, 8> packs[4];
#pragma unroll
            for (uint32_t i = 0; i < 4; i++)
                if (first + i * WARP * 8 < fill)
                    packs[i].load_once(reinterpret_cast<const char *>(members + first + i * WARP * 8));
#pragma unroll
            for (uint32_t i = 0; i < 4; i++) {
                if (first + i * WARP * 8 >= fill)
                    break;
#pragma unroll
                for (unsigned k = 0; k < 8; k++)
                    atomicAdd(counts + packs[i].get(k), 1U);
            }
        }
    }
    __syncthreads();

    for (uint32_t i = threadIdx.x; i < buckets.cells; i += HISTOGRAM_THREADS) {
        const uint32_t cell = (i & ~3U) << buckets.shift | bucket * 4 | (i & 3);
        if (counts[i] && cell < state_cells(&arguments.result.state))
            add_to_count(arguments.result.state.words + cell, counts[i]);
    }
}

#endif
