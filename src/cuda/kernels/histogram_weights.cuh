/* A block's entries in shared memory as the digits of exact sums. */
#ifndef GPUCORE_CUDA_KERNELS_HISTOGRAM_WEIGHTS_CUH
#define GPUCORE_CUDA_KERNELS_HISTOGRAM_WEIGHTS_CUH

#include "cuda/kernels/histogram_narrow.cuh"
#include "cuda/kernels/histogram_strays.cuh"

/*
 * Shared memory has fast atomics for 32 bits alone, so an entry holds signed 32-bit digits, and the value
 * that an addition returns gives its carry. It has the digits that a sample of the weights suggests; whatever
 * falls outside them goes to the state. Spare room holds copies of the entries, for lanes that meet in a bin.
 */
struct weight_entries {
    /* Digits are stored plus this, so that a sum near zero does not carry each time that it changes sign. */
    static constexpr uint32_t EMPTY_DIGIT = 1U << 31;
    static constexpr int AT_ONCE = 4;

    const histogram_add_arguments &arguments;
    entry_directory<true> directory;
    uint32_t first_scale = 0; /* of digit 0; a multiple of 32 */
    uint32_t digits = 0;
    uint32_t scales = 0; /* from the first on, those of finite weights that lie within the digits */
    uint32_t entries = 0, copies = 0;

    DEVICE explicit weight_entries(const histogram_add_arguments &of) : arguments(of), directory(of.division)
    {
    }

    DEVICE void clear() const
    {
        directory.clear(EMPTY_DIGIT);
        if (threadIdx.x == 0)
            empty_range(sampled());
    }

    static DEVICE sampled_range &sampled()
    {
        __shared__ sampled_range range;
        return range;
    }

    /* Each warp samples neighbours, which saves requests to memory. All blocks must take the same sample: the
     * parts of a chunk agree on narrowing it only if they have as many digits. */
    static DEVICE const char *sample_of(const gpucore_view &weights)
    {
        const uint32_t scatter = warp_index() * 0x9e3779b9U;
        const auto scaled = [](size_t count, uint32_t fraction) {
            return (count >> 32) * fraction + __umulhi((uint32_t)count, fraction);
        };
        const size_t col = scaled(weights.cols, scatter * (uint32_t)weights.rows) ^ lane_index();
        return view_at(&weights, scaled(weights.rows, scatter), min_size(col, weights.cols - 1));
    }

    /* The whole block must call it, before it adds. */
    DEVICE void choose_digits(const char *sample)
    {
        const weight_form &form = arguments.weights;
        const bool is_long = form.size == 8;
        const auto upper = (uint32_t)(form.size >= 4   ? element_load(GPUCORE_U32, sample + form.size - 4)
                                      : form.size == 2 ? element_load(GPUCORE_U16, sample)
                                                       : 0);
        __syncthreads();
        uint32_t whole[1];
        uint32_t scale;
        weight_reader<uint32_t>{form}.read(&upper, whole, &scale);
        widen_range(sampled(), scale / 32, whole[0] != 0 && scale != form.special_scale);
        __syncthreads();
        const auto [lowest, highest] = sampled();

        /* A weight spans two digits and one more takes the carries, or it spans three and seldom carries. */
        const uint32_t end = min(highest + 3, (uint32_t)arguments.result.state.format.words - 2);
        digits = min(end - min(lowest, highest), arguments.division.entry_room);
        first_scale = 32 * (end - digits);
        scales = min(32 * (digits - 1 - is_long), form.special_scale - first_scale);
    }

    /* Lays out the entries for an item, which it may first narrow. The whole block must call it. */
    DEVICE void begin_item(const bin_finder *finders, histogram_item &item)
    {
        if (arguments.division.may_narrow)
            narrow_item(arguments, finders, arguments.division.entry_words / digits, item);
        entries = item.is_narrow ? item.cells : arguments.division.entries;
        copies = 1U << copy_shift(entries * digits, arguments.division.entry_words);
    }

    /* Adds the low 32 bits of `amount` to a digit, and returns what the next is owed. */
    DEVICE int32_t add_digit(uint32_t word, int64_t amount) const
    {
        return (int32_t)((amount + atomicAdd(directory.words + word, (uint32_t)amount)) >> 32);
    }

    /* Weights without room add zeros to some digits, which beats a branch, and then go to the state. */
    template <class Whole, class Word>
    DEVICE void add_as(const histogram_item &item, const uint32_t *cells, const uint32_t *slots,
                       const Word *bits) const
    {
        const weight_reader<Whole> reader{arguments.weights};
        const uint32_t pitch = entries * copies;
        Whole left[AT_ONCE];
        uint32_t places[AT_ONCE]; /* scales, from the first */
        uint32_t own_entries[AT_ONCE];
        reader.read(bits, left, places);
#pragma unroll
        for (int i = 0; i < AT_ONCE; i++)
            own_entries[i] = cells[i];
        if (directory.is_hashed() && !item.is_narrow) {
            directory.claim(cells, item.cells, own_entries);
#pragma unroll
            for (int i = 0; i < AT_ONCE; i++)
                own_entries[i] = cells[i] < item.cells ? own_entries[i] : NO_ENTRY;
        }

        const uint32_t with_entries = directory.is_hashed() && !item.is_narrow ? entries : item.cells;
        Whole added[AT_ONCE];
        uint32_t words[AT_ONCE];
        int32_t carries[AT_ONCE] = {};
        Whole missed = 0;
#pragma unroll
        for (int i = 0; i < AT_ONCE; i++) {
            const bool in_bin = slot_is_bin(slots[i], arguments.bins);
            left[i] = in_bin ? left[i] : 1;
            places[i] = in_bin ? places[i] - first_scale : 0;
            const bool fits = own_entries[i] < with_entries && places[i] < scales;
            added[i] = fits ? left[i] : 0;
            words[i] = fits ? places[i] / 32 * pitch + own_entries[i] * copies + (threadIdx.x & (copies - 1))
                            : lane_index();
            missed |= left[i] ^ added[i];
        }
#pragma unroll
        for (int index = 0; index < reader.DIGITS; index++) {
#pragma unroll
            for (int i = 0; i < AT_ONCE; i++) {
                const uint32_t digit = reader.digit(added[i], places[i], index);
                carries[i] =
                    add_digit(words[i], index == reader.DIGITS - 1 ? (int32_t)digit + carries[i]
                                                                   : (int64_t)digit + (uint32_t)carries[i]);
                words[i] += pitch;
            }
        }

        const bool has_carries = carries[0] | carries[1] | carries[2] | carries[3];
        if (!__any_sync(ALL_LANES, missed || has_carries))
            return;

        bool owes[AT_ONCE];
#pragma unroll
        for (int i = 0; i < AT_ONCE; i++)
            owes[i] = left[i] != added[i] && item_takes(item, cells[i]);
        if (!__any_sync(ALL_LANES, owes[0] || owes[1] || owes[2] || owes[3] || has_carries))
            return;
        if (has_carries) {
#pragma unroll
            for (int i = 0; i < AT_ONCE; i++) {
                if (!carries[i])
                    continue;
                const uint32_t digit = places[i] / 32 + reader.DIGITS;
                left[i] = (Whole)(digit < digits ? add_digit(words[i], carries[i]) : carries[i]);
                places[i] = 32 * (digit + (digit < digits));
                owes[i] = left[i] != 0;
            }
        }
        stray_weight strays[AT_ONCE];
#pragma unroll
        for (int i = 0; i < AT_ONCE; i++)
            strays[i] = {reader.widened(left[i]), item.band_cell + item.first_cell + cells[i],
                         places[i] + (slot_is_bin(slots[i], arguments.bins) ? first_scale : 0)};
        add_strays(arguments, strays, owes);
    }

    /* The whole warp must call it. */
    template <class Word>
    DEVICE void add(const histogram_item &item, const uint32_t *cells, const uint32_t *slots,
                    const Word (&bits)[AT_ONCE]) const
    {
        if (sizeof(Word) == 8 && arguments.weights.size == 8)
            add_as<Word>(item, cells, slots, bits);
        else
            add_as<uint32_t>(item, cells, slots, bits);
    }

    /* Returns the total of a digit's copies, and empties them if another item is to come. Threads start at
     * different copies, and so in different banks. */
    DEVICE int64_t take_digit(uint32_t *words, uint32_t start, bool empties) const
    {
        int64_t total = -(int64_t)EMPTY_DIGIT * copies;
        if (copies < 4) {
            total += (int64_t)words[0] + (copies == 2 ? words[1] : 0);
            words[0] = words[copies - 1] = EMPTY_DIGIT;
            return total;
        }
        uint32_t i = start;
#pragma unroll 1
        do {
            uint4 &four = *reinterpret_cast<uint4 *>(words + i);
            total += (int64_t)four.x + four.y + four.z + four.w;
            if (empties)
                four = make_uint4(EMPTY_DIGIT, EMPTY_DIGIT, EMPTY_DIGIT, EMPTY_DIGIT);
            i = (i + 4) & (copies - 1);
        } while (i != start);
        return total;
    }

    /* Atomics in the state cost by the sector. A thread adds a few digits together while they fit one word,
     * and many go to neighbouring lanes. */
    DEVICE void flush(const histogram_item &item) const
    {
        constexpr uint32_t FEW = 6;
        const histogram_state &state = arguments.result.state;
        const bool empties = item.index + gridDim.x < arguments.items;
        const int team_shift = digits <= FEW ? 0 : bit_length(digits - 1);
        const uint32_t lowest = threadIdx.x & ((1U << team_shift) - 1);
        const uint32_t end = min(digits, lowest + (digits <= FEW ? FEW : 1));
        int64_t *last_word = nullptr; /* each addition is checked when the next is due */
        int64_t last_total = 0;
        int64_t last_before = 0;
#pragma unroll 1
        for (uint32_t turn = threadIdx.x >> team_shift; turn < entries;
             turn += HISTOGRAM_THREADS >> team_shift) {
            /* The outside slots come last, as they have one digit and often need a round of their own. */
            const uint32_t entry = turn + 1 < entries ? turn + 1 : 0;
            const uint32_t cell = item.is_narrow ? entry : directory.cell_of(entry);
            if (cell >= item.cells)
                continue;
            uint32_t slot = item.first_cell + cell;
            if (item.groups > 1)
                slot %= state.slots;
            const bool in_bin = slot_is_bin(state.first_slot + slot, arguments.bins);
            int64_t *const sum = item_words(state, item, cell) + 1 + (in_bin ? first_scale / 32 : 0);
            const uint32_t start = entry * copies / WARP * 4 & (copies - 1);
            int64_t total = 0;
#pragma unroll 1
            for (uint32_t digit = in_bin ? end : 1; digit-- > lowest;) {
                total = total * (1LL << 32) +
                        take_digit(directory.words + (digit * entries + entry) * copies, start, empties);
                if (total == 0 || (digit > lowest && (uint64_t)(total + (1 << 28)) < 1 << 29))
                    continue;
                if (!is_far_from_wrapping(last_before))
                    end_digit_add(last_word, last_total, last_before);
                last_word = sum + digit;
                last_total = total;
                last_before = begin_digit_add(last_word, total);
                total = 0;
            }
        }
        end_digit_add(last_word, last_total, last_before);
        directory.release_all();
    }
};

#endif
