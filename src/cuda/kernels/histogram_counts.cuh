/* A block's entries in shared memory as counts, and the buckets for those that have none. */
#ifndef GPUCORE_CUDA_KERNELS_HISTOGRAM_COUNTS_CUH
#define GPUCORE_CUDA_KERNELS_HISTOGRAM_COUNTS_CUH

#include "cuda/kernels/histogram_entries.cuh"

/* The hardware merges a warp's increments of one address, so skewed data needs no copies. */
template <bool MAY_HASH>
struct count_entries {
    const histogram_add_arguments &arguments;
    entry_directory<MAY_HASH> directory;

    DEVICE explicit count_entries(const histogram_add_arguments &of)
        : arguments(of), directory(of.division, 0)
    {
        if (MAY_HASH && of.buckets.shift && threadIdx.x < 1U << of.buckets.shift)
            fills()[threadIdx.x] = 0;
    }

    DEVICE uint32_t *fills() const
    {
        return directory.words + directory.spare_word() + HISTOGRAM_SPARE_WORDS;
    }

    DEVICE uint16_t *members() const
    {
        return reinterpret_cast<uint16_t *>(fills() + (1U << arguments.buckets.shift));
    }

    /* Turns the cells whose buckets have room into `none`. */
    template <int WIDTH>
    DEVICE void put_in_buckets(uint32_t (&cells)[WIDTH], uint32_t none) const
    {
        const histogram_buckets &buckets = arguments.buckets;
        const uint32_t mask = (1U << buckets.shift) - 1;
        const int spare = (int)lane_index() - HISTOGRAM_SPARE_WORDS;
        uint32_t places[WIDTH];
#pragma unroll
        for (int i = 0; i < WIDTH; i++)
            places[i] = atomicAdd(fills() + (cells[i] < none ? (int)(cells[i] / 4 & mask) : spare), 1U);
        uint16_t *const to = members();
#pragma unroll
        for (int i = 0; i < WIDTH; i++) {
            if (cells[i] < none && places[i] < buckets.capacity) {
                to[(cells[i] / 4 & mask) * buckets.capacity + places[i]] =
                    (uint16_t)((cells[i] >> buckets.shift & ~3U) | (cells[i] & 3));
                cells[i] = none;
            }
        }
    }

    template <int WIDTH>
    DEVICE void add(const histogram_item &item, const uint32_t (&cells)[WIDTH]) const
    {
        if (!directory.is_hashed()) {
#pragma unroll
            for (int i = 0; i < WIDTH; i++)
                atomicAdd(directory.words + min(cells[i], item.cells), 1U); /* the word after them is spare */
            return;
        }
        uint32_t left[WIDTH]; /* item.cells stands for no cell, and may claim an entry like any other */
        uint32_t entries[WIDTH];
#pragma unroll
        for (int i = 0; i < WIDTH; i++)
            left[i] = min(cells[i], item.cells);
        directory.claim(left, entries);
#pragma unroll
        for (int i = 0; i < WIDTH; i++) {
            atomicAdd(directory.words + min(entries[i], directory.spare_word()), 1U);
            left[i] = entries[i] == NO_ENTRY ? left[i] : item.cells;
        }
        if (arguments.buckets.shift && least_of(left) < item.cells)
            put_in_buckets(left, item.cells);
        if (least_of(left) == item.cells)
            return;
#pragma unroll
        for (int i = 0; i < WIDTH; i++)
            if (left[i] < item.cells)
                atomicAdd(atomic_word(item_words(arguments.result.state, item, left[i])), 1ULL);
    }

    DEVICE void flush_buckets(const histogram_item &item) const
    {
        const histogram_buckets &buckets = arguments.buckets;
        for (uint32_t bucket = warp_index(); bucket < 1U << buckets.shift;
             bucket += HISTOGRAM_THREADS / WARP) {
            const uint32_t fill = min(fills()[bucket], buckets.capacity);
            const size_t place = (size_t)bucket * arguments.items + item.index;
            for (uint32_t i = lane_index() * 8; i < fill; i += WARP * 8)
                *reinterpret_cast<uint4 *>(buckets.members + place * buckets.capacity + i) =
                    *reinterpret_cast<const uint4 *>(members() + bucket * buckets.capacity + i);
            __syncwarp();
            if (lane_index() == 0) {
                buckets.fills[place] = fill;
                fills()[bucket] = 0;
            }
        }
    }

    DEVICE void flush(const histogram_item &item) const
    {
        const uint32_t used = directory.is_hashed() ? arguments.division.entries : item.cells;
        for (uint32_t entry = threadIdx.x; entry < used; entry += HISTOGRAM_THREADS) {
            const unsigned long long count = directory.words[entry];
            const uint32_t cell = directory.release(entry);
            directory.words[entry] = 0;
            if (count && cell < item.cells)
                atomicAdd(atomic_word(item_words(arguments.result.state, item, cell)), count);
        }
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
    for (uint32_t i = threadIdx.x; i <= buckets.cells; i += HISTOGRAM_THREADS)
        counts[i] = 0;
    __syncthreads();

    for (uint32_t item = (blockIdx.x >> buckets.shift) * (HISTOGRAM_THREADS / WARP) + warp_index();
         item < arguments.items; item += warps) {
        const size_t place = (size_t)bucket * arguments.items + item;
        const uint32_t fill = buckets.fills[place];
        const char *const members =
            reinterpret_cast<const char *>(buckets.members + place * buckets.capacity);
        for (uint32_t first = lane_index() * 8; first < fill; first += 4 * WARP * 8) {
            pack<2, 8> packs[4];
#pragma unroll
            for (uint32_t i = 0; i < 4; i++)
                packs[i].load_aligned(members + min(first + i * WARP * 8, (fill - 1) / 8 * 8) * 2);
#pragma unroll
            for (uint32_t i = 0; i < 4; i++) {
                const int present = (int)fill - (int)(first + i * WARP * 8);
#pragma unroll
                for (int k = 0; k < 8; k++)
                    atomicAdd(counts + (k < present ? (uint32_t)packs[i].get((unsigned)k) : buckets.cells),
                              1U);
                if (present <= (int)WARP * 8)
                    break;
            }
        }
    }
    __syncthreads();

    for (uint32_t i = threadIdx.x; i < buckets.cells; i += HISTOGRAM_THREADS)
        if (counts[i])
            atomicAdd(atomic_word(arguments.result.state.words +
                                  (((i & ~3U) << buckets.shift) | bucket * 4 | (i & 3))),
                      (unsigned long long)counts[i]);
}

#endif
