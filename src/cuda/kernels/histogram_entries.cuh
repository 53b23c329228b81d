/* A block's entries in shared memory, and the cells that they stand for. */
#ifndef GPUCORE_CUDA_KERNELS_HISTOGRAM_ENTRIES_CUH
#define GPUCORE_CUDA_KERNELS_HISTOGRAM_ENTRIES_CUH

#include "cuda/kernels/histogram_walk.cuh"

constexpr uint32_t NO_CELL = UINT32_MAX;
constexpr uint32_t NO_ENTRY = UINT32_MAX;

template <int WIDTH>
DEVICE uint32_t least_of(const uint32_t (&values)[WIDTH])
{
    uint32_t least = values[0];
#pragma unroll
    for (int i = 1; i < WIDTH; i++)
        least = min(least, values[i]);
    return least;
}

/* Which entry stands for which of an item's cells. A tag is a cell plus one, or 0 while unclaimed. */
template <bool MAY_HASH>
struct entry_directory {
    const histogram_division &division;
    uint32_t *words; /* the entries, and then their tags */

    /* Empties the entries; a barrier must follow. */
    DEVICE entry_directory(const histogram_division &of, uint32_t empty)
        : division(of), words(dynamic_shared<uint32_t>() + of.table_words[0] + of.table_words[1])
    {
        for (uint32_t i = threadIdx.x; i < spare_word() + HISTOGRAM_SPARE_WORDS; i += HISTOGRAM_THREADS)
            words[i] = i < division.entry_words ? empty : 0;
    }

    DEVICE uint32_t spare_word() const
    {
        return division.entry_words + (is_hashed() ? division.entries : 0);
    }

    DEVICE bool is_hashed() const
    {
        return MAY_HASH && division.hash_shift != 0;
    }

    /* Finds the hashed entries of some cells, claiming those that are free; NO_ENTRY where another has it. */
    template <int WIDTH>
    DEVICE void claim(const uint32_t (&cells)[WIDTH], uint32_t *entries) const
    {
        uint32_t *const tags = words + division.entry_words;
        uint32_t owners[WIDTH];

#pragma unroll
        for (int i = 0; i < WIDTH; i++) {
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

    /* Returns the entry's cell, or NO_CELL, and frees the entry. */
    DEVICE uint32_t release(uint32_t entry) const
    {
        if (!is_hashed())
            return entry;
        uint32_t *const tag = words + division.entry_words + entry;
        const uint32_t owner = *tag;
        *tag = 0;
        return owner - 1;
    }
};

DEVICE int64_t *item_words(const histogram_state &state, const histogram_item &item, uint32_t cell)
{
    return state_cell(&state, item.band_cell + item.first_cell + cell);
}

#endif
