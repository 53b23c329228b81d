/* A block's entries in shared memory as the digits of exact sums. */
#ifndef GPUCORE_CUDA_KERNELS_HISTOGRAM_WEIGHTS_CUH
#define GPUCORE_CUDA_KERNELS_HISTOGRAM_WEIGHTS_CUH

#include "cuda/kernels/histogram_entries.cuh"

/* digit_add() for a digit in global memory that other threads add to as well, in two steps so that several
 * can be in flight. The first returns what the digit held. */
DEVICE int64_t begin_digit_add(int64_t *digit, int64_t amount)
{
    return amount ? (int64_t)atomicAdd(atomic_word(digit), (unsigned long long)amount) : 0;
}

DEVICE void end_digit_add(int64_t *digit, int64_t amount, int64_t before)
{
#pragma unroll 1
    for (amount = digit_wrap(before, amount); amount != 0; amount = digit_wrap(before, amount))
        before = begin_digit_add(++digit, amount);
}

/*
 * Shared memory has fast atomics for 32 bits alone, so an entry holds signed 32-bit digits, and the value
 * that an addition returns gives its carry. It has the digits that a sample of the weights suggests; whatever
 * falls outside them goes to the state. Spare room holds copies of the entries, for lanes that meet in a bin.
 */
struct weight_entries {
    /* Digits are stored plus this, so that a sum near zero does not carry each time that it changes sign. */
    static constexpr uint32_t EMPTY_DIGIT = 1U << 31;

    struct word_range {
        int lowest, highest;
    };

    const histogram_add_arguments &arguments;
    entry_directory<true> directory;
    int first_word = 0;
    uint32_t digits = 0, copy_shift = 0;
    uint32_t spare = directory.spare_word() + lane_index();

    DEVICE explicit weight_entries(const histogram_add_arguments &of) : arguments(of), directory(of.division)
    {
    }

    DEVICE void clear() const
    {
        directory.clear(EMPTY_DIGIT);
        if (threadIdx.x == 0)
            sampled() = {arguments.result.state.format.words, 1};
        __syncthreads();
    }

    static DEVICE word_range &sampled()
    {
        __shared__ word_range range;
        return range;
    }

    /* Each warp samples neighbours, which saves requests to memory. */
    static DEVICE const char *sample_of(const gpucore_view &weights)
    {
        const uint64_t scatter = (warp_index() + (uint64_t)blockIdx.x * WARP) * 0x9e3779b97f4a7c15U;
        const size_t col = __umul64hi(scatter * weights.rows, weights.cols) ^ lane_index();
        return view_at(&weights, __umul64hi(scatter, weights.rows), min_size(col, weights.cols - 1));
    }

    /* The whole block must call it, before it adds. */
    DEVICE void choose_digits()
    {
        const gpucore_type type = arguments.input.weights.type;
        const exact_format format = arguments.result.state.format;
        const uint64_t bits = element_load(type, sample_of(arguments.input.weights));
        const bool counts = element_is_finite(type, bits) && !element_is_zero(type, bits);
        const int word = weight_cut(type, type_lowest_exponent(type), bits).word;
        const int lowest = -warp_max(counts ? -word : -format.words);
        const int highest = warp_max(counts ? word : 1);
        if (lane_index() == 0) {
            atomicMin(&sampled().lowest, lowest);
            atomicMax(&sampled().highest, highest);
        }
        __syncthreads();
        const auto [lowest_word, highest_word] = sampled();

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
    DEVICE int64_t add_digit(uint32_t digit, int64_t amount, bool is_wanted) const
    {
        return (amount + atomicAdd(directory.words + (is_wanted ? digit : spare), (uint32_t)amount)) >> 32;
    }

    DEVICE uint32_t digit_at(uint32_t entry, uint32_t digit) const
    {
        return digit * digit_pitch() + (entry << copy_shift) + (threadIdx.x & ((1U << copy_shift) - 1));
    }

    /* Adds each term that has an entry and two digits in it, and leaves what is then owed. */
    template <int WIDTH>
    DEVICE bool add_to_entries(const uint32_t *entries, weight_term (&terms)[WIDTH]) const
    {
        bool fits[WIDTH];
        int64_t carries[WIDTH];
        uint32_t words[WIDTH];
#pragma unroll
        for (int i = 0; i < WIDTH; i++) {
            fits[i] = entries[i] != NO_ENTRY && (uint32_t)(terms[i].word - first_word) < digits - 1;
            words[i] = digit_at(entries[i], (uint32_t)(terms[i].word - first_word));
            carries[i] = add_digit(words[i], terms[i].low, fits[i]) + terms[i].high;
        }
        bool is_owed = false;
#pragma unroll
        for (int i = 0; i < WIDTH; i++) {
            carries[i] = add_digit(words[i] + digit_pitch(), carries[i], fits[i]);
            is_owed |= carries[i] != 0 || !fits[i];
        }
        if (!is_owed)
            return false;
#pragma unroll
        for (int i = 0; i < WIDTH; i++)
            terms[i] = fits[i] ? weight_term{carries[i], 0, terms[i].word + 2} : terms[i];
        return true;
    }

    template <int WIDTH>
    DEVICE bool carry_in_entries(const uint32_t *entries, weight_term (&terms)[WIDTH]) const
    {
        bool is_owed = false;
#pragma unroll
        for (int i = 0; i < WIDTH; i++) {
            const uint32_t digit = (uint32_t)(terms[i].word - first_word);
            const bool fits = entries[i] != NO_ENTRY && digit < digits && terms[i].low != 0;
            const int64_t carry = add_digit(digit_at(entries[i], digit), terms[i].low, fits);
            if (fits)
                terms[i] = {carry + terms[i].high, 0, terms[i].word + 1};
            is_owed |= (terms[i].low | terms[i].high) != 0;
        }
        return is_owed;
    }

    template <int WIDTH>
    DEVICE void add_to_state(const histogram_item &item, const uint32_t *cells, const uint32_t *slots,
                             const weight_term (&terms)[WIDTH]) const
    {
        int64_t *words[WIDTH];
        int64_t lows[WIDTH];
        int64_t highs[WIDTH];
#pragma unroll
        for (int i = 0; i < WIDTH; i++) {
            words[i] = item_words(arguments.result.state, item, cells[i] < item.cells ? cells[i] : 0) +
                       (slot_is_bin(slots[i], arguments.bins) ? terms[i].word : 1);
            lows[i] = begin_digit_add(words[i], terms[i].low);
            highs[i] = begin_digit_add(words[i] + 1, terms[i].high);
        }
#pragma unroll
        for (int i = 0; i < WIDTH; i++) {
            end_digit_add(words[i], terms[i].low, lows[i]);
            end_digit_add(words[i] + 1, terms[i].high, highs[i]);
        }
    }

    /* Returns a mask of the weights that are not finite, and cuts those as zeros. */
    template <class Word, int WIDTH>
    DEVICE unsigned cut(gpucore_type type, const Word (&bits)[WIDTH], weight_term *terms) const
    {
        unsigned specials = 0;
#pragma unroll
        for (int i = 0; i < WIDTH; i++) {
            const bool is_finite = element_is_finite(type, bits[i]);
            terms[i] = weight_cut(type, type_lowest_exponent(type), is_finite ? bits[i] : 0);
            specials |= (unsigned)!is_finite << i;
        }
        return specials;
    }

    DEVICE void flag(const histogram_item &item, uint32_t cell, gpucore_type type, uint64_t bits) const
    {
        const unsigned long long special = element_is_nan(type, bits)   ? SPECIAL_NAN
                                           : bits & type_sign_bit(type) ? SPECIAL_MINUS_INFINITY
                                                                        : SPECIAL_PLUS_INFINITY;
        unsigned long long *const flags = atomic_word(item_words(arguments.result.state, item, cell));
        if (special & ~__ldcg(flags))
            atomicOr(flags, special);
    }

    template <class Word, int WIDTH>
    DEVICE void add(gpucore_type type, const histogram_item &item, const uint32_t *cells,
                    const uint32_t *slots, const Word (&bits)[WIDTH]) const
    {
        if constexpr (sizeof(Word) == 8 && WIDTH > 2) { /* more terms at once would spill registers */
#pragma unroll
            for (int i = 0; i < WIDTH; i += 2)
                add_at_once<Word, 2>(type, item, cells + i, slots + i, {bits[i], bits[i + 1]});
        } else {
            add_at_once(type, item, cells, slots, bits);
        }
    }

    template <class Word, int WIDTH>
    DEVICE void add_at_once(gpucore_type type, const histogram_item &item, const uint32_t *cells,
                            const uint32_t *slots, const Word (&bits)[WIDTH]) const
    {
        constexpr bool MAY_BE_LONG = sizeof(Word) == 8;
        weight_term terms[WIDTH];
        const unsigned specials = MAY_BE_LONG && type == GPUCORE_F64 ? cut(GPUCORE_F64, bits, terms)
                                  : type == GPUCORE_F32              ? cut(GPUCORE_F32, bits, terms)
                                  : type == GPUCORE_I32              ? cut(GPUCORE_I32, bits, terms)
                                                                     : cut(type, bits, terms);
        if (specials) {
#pragma unroll
            for (int i = 0; i < WIDTH; i++)
                if (specials >> i & 1 && cells[i] < item.cells && slot_is_bin(slots[i], arguments.bins))
                    flag(item, cells[i], type, bits[i]);
        }
        uint32_t entries[WIDTH];
#pragma unroll
        for (int i = 0; i < WIDTH; i++) {
            const bool is_own = cells[i] < item.cells;
            if (!is_own || !slot_is_bin(slots[i], arguments.bins))
                terms[i] = {is_own, 0, first_word};
            if (!MAY_BE_LONG)
                terms[i].high = 0;
            entries[i] = is_own ? cells[i] : NO_ENTRY;
        }
        if (directory.is_hashed()) {
            directory.claim(cells, item.cells, entries);
#pragma unroll
            for (int i = 0; i < WIDTH; i++)
                entries[i] = cells[i] < item.cells ? entries[i] : NO_ENTRY;
        }
        if (add_to_entries(entries, terms) && carry_in_entries(entries, terms))
            add_to_state(item, cells, slots, terms);
    }

    /* Empties the copies of a digit, and returns their total. */
    DEVICE int64_t take_digit(uint32_t entry, uint32_t digit) const
    {
        const uint32_t copies = 1U << copy_shift;
        uint32_t *const words = directory.words + digit * digit_pitch() + (entry << copy_shift);
        int64_t total = -((int64_t)EMPTY_DIGIT << copy_shift);
        if (copies < 4) {
            total += (int64_t)words[0] + (copies == 2 ? words[1] : 0);
            words[0] = words[copies - 1] = EMPTY_DIGIT;
        }
#pragma unroll 1
        for (uint32_t i = 0; i < copies / 4; i++) {
            uint4 &four = reinterpret_cast<uint4 *>(words)[(i + entry * copies / WARP) & (copies / 4 - 1)];
            total += (int64_t)four.x + four.y + four.z + four.w;
            four = make_uint4(EMPTY_DIGIT, EMPTY_DIGIT, EMPTY_DIGIT, EMPTY_DIGIT);
        }
        return total;
    }

    /* Digits go to the state together while they fit one word, as atomics there are slow. */
    DEVICE void flush(const histogram_item &item) const
    {
        const histogram_state &state = arguments.result.state;
        int64_t *last_word = nullptr; /* each addition is checked once the next is on its way */
        int64_t last_total = 0;
        int64_t last_before = 0;
        for (uint32_t entry = threadIdx.x; entry < arguments.division.entries; entry += HISTOGRAM_THREADS) {
            const uint32_t cell = directory.cell_of(entry);
            if (cell >= item.cells)
                continue;
            const bool in_bin =
                slot_is_bin(state.first_slot + (item.first_cell + cell) % state.slots, arguments.bins);
            int64_t *const sum = item_words(state, item, cell) + (in_bin ? first_word : 1);
            int64_t total = 0;
#pragma unroll 1
            for (uint32_t digit = digits; digit-- > 0;) {
                total = total * (1LL << 32) + take_digit(entry, digit);
                if (digit > 0 && total >> 28 == total >> 63)
                    continue;
                const int64_t before = begin_digit_add(sum + digit, total);
                end_digit_add(last_word, last_total, last_before);
                last_word = sum + digit;
                last_total = total;
                last_before = before;
                total = 0;
            }
        }
        end_digit_add(last_word, last_total, last_before);
        directory.release_all();
    }
};

#endif
