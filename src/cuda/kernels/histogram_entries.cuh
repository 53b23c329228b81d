/* A block's entries in shared memory: counts, or the digits of exact sums. */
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
    DEVICE explicit entry_directory(const histogram_division &of)
        : division(of), words(dynamic_shared<uint32_t>() + of.table_words)
    {
        const uint32_t count = division.entry_words + (is_hashed() ? division.entries : 0);
        for (uint32_t i = threadIdx.x; i < count; i += HISTOGRAM_THREADS)
            words[i] = 0;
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
        const uint32_t owner = atomicCAS(tag, 0U, cell + 1);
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

/* The hardware merges a warp's increments of one address, so skewed data needs no copies. */
template <bool MAY_HASH>
struct count_entries {
    const histogram_add_arguments &arguments;
    entry_directory<MAY_HASH> directory;

    DEVICE explicit count_entries(const histogram_add_arguments &of) : arguments(of), directory(of.division)
    {
    }

    template <int COUNT>
    DEVICE void add(const histogram_item &item, const uint32_t (&cells)[COUNT]) const
    {
        if (!directory.is_hashed()) {
#pragma unroll
            for (int i = 0; i < COUNT; i++)
                if (cells[i] < item.cells)
                    atomicAdd(directory.words + cells[i], 1U);
            return;
        }
#pragma unroll
        for (int i = 0; i < COUNT; i++) {
            if (cells[i] >= item.cells)
                continue;
            const uint32_t entry = directory.claim(cells[i]);
            if (entry != NO_ENTRY)
                atomicAdd(directory.words + entry, 1U);
            else
                atomicAdd(atomic_word(item_words(arguments.result.state, item, cells[i])), 1ULL);
        }
    }

    DEVICE void flush(const histogram_item &item) const
    {
        for (uint32_t entry = threadIdx.x; entry < arguments.division.entries; entry += HISTOGRAM_THREADS) {
            const unsigned long long count = directory.words[entry];
            if (count) {
                directory.words[entry] = 0;
                atomicAdd(atomic_word(item_words(arguments.result.state, item, directory.release(entry))),
                          count);
            }
        }
    }
};

/* digit_add() for a digit in global memory that other threads add to as well. */
DEVICE void digit_add_atomic(int64_t *digit, int64_t amount)
{
    for (; amount != 0; digit++)
        amount = digit_wrap((int64_t)atomicAdd(atomic_word(digit), (unsigned long long)amount), amount);
}

/*
 * Shared memory has fast atomics for 32 bits alone, so an entry holds signed 32-bit digits, and the value
 * that an addition returns gives its carry. It has the digits that a sample of the weights suggests; whatever
 * falls outside them goes to the state. Spare room holds copies of the entries, for lanes that meet in a bin.
 */
template <bool MAY_HASH>
struct weight_entries {
    const histogram_add_arguments &arguments;
    entry_directory<MAY_HASH> directory;
    int first_word;
    uint32_t digits, copy_shift;

    /* The whole block must call it. */
    DEVICE weight_entries(const histogram_add_arguments &of, gpucore_type type)
        : arguments(of), directory(of.division)
    {
        __shared__ int lowest_word;
        __shared__ int highest_word;
        const exact_format format = arguments.result.state.format;
        if (threadIdx.x == 0) {
            lowest_word = format.words;
            highest_word = 1;
        }
        const gpucore_view &weights = arguments.input.weights;
        const uint64_t scatter =
            (threadIdx.x + (uint64_t)blockIdx.x * HISTOGRAM_THREADS) * 0x9e3779b97f4a7c15U;
        const uint64_t bits = element_load(type, view_at(&weights, __umul64hi(scatter, weights.rows),
                                                         __umul64hi(scatter * weights.rows, weights.cols)));
        const bool counts = element_is_finite(type, bits) && !element_is_zero(type, bits);
        const int word = weight_cut(type, format.lowest, bits).word;
        const int lowest = -warp_max(counts ? -word : -format.words);
        const int highest = warp_max(counts ? word : 1);
        __syncthreads();
        if (lane_index() == 0) {
            atomicMin(&lowest_word, lowest);
            atomicMax(&highest_word, highest);
        }
        __syncthreads();

        /* A term spans two digits or three, and one more takes the carries. */
        const int end = min(highest_word + (type_size(type) == 8 ? 4 : 3), format.words - 1);
        const uint32_t room = arguments.division.entry_words / arguments.division.entries;
        first_word = max(min(lowest_word, highest_word), end - (int)room);
        digits = (uint32_t)(end - first_word);
        copy_shift = (uint32_t)min(bit_length(room / digits) - 1, 5);
    }

    DEVICE uint32_t digit_pitch() const
    {
        return arguments.division.entries << copy_shift;
    }

    /* Adds the low 32 bits of `amount` to a digit, and returns what the next is owed. */
    static DEVICE int64_t add_digit(uint32_t *digit, int64_t amount)
    {
        const uint32_t before = atomicAdd(digit, (uint32_t)amount);
        return (amount + (int32_t)before - (int32_t)(before + (uint32_t)amount)) >> 32;
    }

    template <gpucore_type TYPE>
    DEVICE void add_one(gpucore_type known_or_any, const histogram_item &item, uint32_t cell, bool in_bin,
                        uint64_t bits) const
    {
        const gpucore_type type = TYPE == GPUCORE_NONE ? known_or_any : TYPE;
        const histogram_state &state = arguments.result.state;
        weight_term term = weight_cut(type, state.format.lowest, bits);
        if (!in_bin)
            term = {1, 0, first_word};
        const uint32_t entry = directory.claim(cell);
        uint32_t digit = (uint32_t)(term.word - first_word);
        if (in_bin && !element_is_finite(type, bits)) {
            const unsigned special = unrounded_from_element(type, bits).special;
            unsigned long long *const flags = atomic_word(item_words(state, item, cell));
            if (special & ~__ldcg(flags))
                atomicOr(flags, (unsigned long long)special);
            return;
        }
        if (entry != NO_ENTRY && digit < digits - 1) {
            uint32_t *word = directory.words + digit * digit_pitch() + (entry << copy_shift) +
                             (threadIdx.x & ((1U << copy_shift) - 1));
            term.low = add_digit(word, term.low) + term.high;
            term.high = 0;
            for (digit++; term.low != 0 && digit < digits; digit++) {
                word += digit_pitch();
                term.low = add_digit(word, term.low);
            }
        }
        if (term.low | term.high) {
            int64_t *const word = item_words(state, item, cell) + (in_bin ? first_word + (int)digit : 1);
            digit_add_atomic(word, term.low);
            digit_add_atomic(word + 1, term.high);
        }
    }

    template <gpucore_type TYPE, class Word, int COUNT>
    DEVICE void add_as(gpucore_type type, const histogram_item &item, const uint32_t (&cells)[COUNT],
                       const uint32_t (&slots)[COUNT], const Word (&bits)[COUNT]) const
    {
#pragma unroll
        for (int i = 0; i < COUNT; i++)
            if (cells[i] < item.cells)
                add_one<TYPE>(type, item, cells[i], slot_is_bin(slots[i], arguments.bins), bits[i]);
    }

    template <class Word, int COUNT>
    DEVICE void add(gpucore_type type, const histogram_item &item, const uint32_t (&cells)[COUNT],
                    const uint32_t (&slots)[COUNT], const Word (&bits)[COUNT]) const
    {
        constexpr gpucore_type USUAL = sizeof(Word) == 8 ? GPUCORE_F64 : GPUCORE_F32;
        if (type == USUAL)
            add_as<USUAL>(type, item, cells, slots, bits);
        else
            add_as<GPUCORE_NONE>(type, item, cells, slots, bits);
    }

    DEVICE void flush(const histogram_item &item) const
    {
        const histogram_state &state = arguments.result.state;
        const uint32_t copies = 1U << copy_shift;
        for (uint32_t entry = threadIdx.x; entry < arguments.division.entries; entry += HISTOGRAM_THREADS) {
            const uint32_t cell = directory.release(entry);
            if (cell >= item.cells)
                continue;
            const bool in_bin =
                slot_is_bin(state.first_slot + (item.first_cell + cell) % state.slots, arguments.bins);
            int64_t *const sum = item_words(state, item, cell) + (in_bin ? first_word : 1);
            for (uint32_t digit = 0; digit < digits; digit++) {
                uint32_t *const words = directory.words + digit * digit_pitch() + (entry << copy_shift);
                int64_t total = 0;
                for (uint32_t copy = 0; copy < copies; copy++) {
                    uint32_t *const word = words + ((copy + threadIdx.x) & (copies - 1));
                    total += (int32_t)*word;
                    *word = 0;
                }
                digit_add_atomic(sum + digit, total);
            }
        }
    }
};

#endif
