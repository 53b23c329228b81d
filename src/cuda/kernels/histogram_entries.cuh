/* A block's entries in shared memory, and the cells that they stand for. */
#ifndef GPUCORE_CUDA_KERNELS_HISTOGRAM_ENTRIES_CUH
#define GPUCORE_CUDA_KERNELS_HISTOGRAM_ENTRIES_CUH

#include "cuda/kernels/histogram_walk.cuh"

constexpr uint32_t NO_CELL = UINT32_MAX;
constexpr uint32_t NO_ENTRY = UINT32_MAX;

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

    DEVICE uint32_t claim(uint32_t cell) const
    {
        if (!is_hashed())
            return cell;
        const uint32_t entry = cell * 0x9e3779b1U >> division.hash_shift;
        uint32_t *const tag = words + division.entry_words + entry;
        /* Lanes that meet at a tag can read it together, but would swap one by one. */
        const uint32_t seen = *static_cast<volatile uint32_t *>(tag);
        const uint32_t owner = seen ? seen : atomicCAS(tag, 0U, cell + 1);
        return owner == 0 || owner == cell + 1 ? entry : NO_ENTRY;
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
