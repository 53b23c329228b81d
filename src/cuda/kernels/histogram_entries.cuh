/* A block's entries in shared memory, and the cells that they stand for. */
#ifndef GPUCORE_CUDA_KERNELS_HISTOGRAM_ENTRIES_CUH
#define GPUCORE_CUDA_KERNELS_HISTOGRAM_ENTRIES_CUH

#include "cuda/kernels/histogram_walk.cuh"

constexpr uint32_t NO_CELL = 1U << 31; /* far from every cell, also when counted from a later one */
constexpr uint32_t NO_ENTRY = UINT32_MAX;

/* For a multiple of 4 words, aligned to 16 bytes. The whole block must call it. */
DEVICE void fill_words(uint32_t *words, uint32_t count, uint32_t value)
{
#pragma unroll 1
    for (uint32_t i = threadIdx.x; i < count / 4; i += HISTOGRAM_THREADS)
        reinterpret_cast<uint4 *>(words)[i] = make_uint4(value, value, value, value);
}

/* Which entry stands for which of an item's cells. A tag is a cell plus one, or 0 while unclaimed. */
template <bool MAY_HASH>
struct entry_directory {
    const histogram_division &division;
    uint32_t *words; /* the entries, and then their tags */

    DEVICE explicit entry_directory(const histogram_division &of)
        : division(of), words(dynamic_shared<uint32_t>() + of.table_words[0] + of.table_words[1])
    {
    }

    /* The whole block must call it, and a barrier must follow. */
    DEVICE void clear(uint32_t empty) const
    {
        fill_words(words, division.entry_words, empty);
        fill_words(words + division.entry_words, spare_word() - division.entry_words + HISTOGRAM_SPARE_WORDS,
                   0);
    }

    DEVICE uint32_t spare_word() const
    {
        return division.entry_words + (is_hashed() ? division.entries : 0);
    }

    DEVICE bool is_hashed() const
    {
        return MAY_HASH && division.hash_shift != 0;
    }

    /* Finds the hashed entries of some cells, claiming those that are free; NO_ENTRY where another has it.
     * Cells from `none` on stand for no cell, and may claim an entry like any other. */
    template <int WIDTH>
    DEVICE void claim(const uint32_t *wanted, uint32_t none, uint32_t (&entries)[WIDTH]) const
    {
        uint32_t cells[WIDTH];
        uint32_t *const tags = words + division.entry_words;
        uint32_t owners[WIDTH];

#pragma unroll
        for (int i = 0; i < WIDTH; i++) {
            cells[i] = min(wanted[i], none);
            entries[i] = cells[i] * 0x9e3779b1U >> division.hash_shift;
            /* Lanes that meet at a tag can read it together, but would swap one by one. */
            owners[i] = *static_cast<volatile uint32_t *>(tags + entries[i]);
        }
        if (least_of(owners) == 0) {
#pragma unroll
            for (int i = 0; i < WIDTH; i++) {
                if (owners[i] == 0)
                    owners[i] = atomicCAS(tags + entries[i], 0U, cells[i] + 1);
                if (owners[i] == 0)
                    owners[i] = cells[i] + 1;
            }
        }
#pragma unroll
        for (int i = 0; i < WIDTH; i++)
            entries[i] = owners[i] == cells[i] + 1 ? entries[i] : NO_ENTRY;
    }

    /* Past every cell for an entry that is free. */
    DEVICE uint32_t cell_of(uint32_t entry) const
    {
        return is_hashed() ? words[division.entry_words + entry] - 1 : entry;
    }

    /* The whole block must call it, and a barrier must follow. */
    DEVICE void release_all() const
    {
        if (!is_hashed())
            return;
        __syncthreads();
        for (uint32_t entry = threadIdx.x; entry < division.entries; entry += HISTOGRAM_THREADS)
            words[division.entry_words + entry] = 0;
    }
};

DEVICE int64_t *item_words(const histogram_state &state, const histogram_item &item, uint32_t cell)
{
    return state_cell(&state, item.band_cell + item.first_cell + cell);
}

#endif
