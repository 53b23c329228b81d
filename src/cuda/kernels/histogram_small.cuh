/*
 * Inputs of 8 or 16 bits, where each instruction for an element counts. Every cell has an entry, and each
 * lane a copy of that in a bank of its own, as far as there is room. An entry stands for:
 *
 * - bytes alone: a value of a channel;
 * - pairs: a slot of x and a slot of y;
 * - 16-bit weights: a cell and a digit of its sum. It has a lower word, and an upper one for the carries;
 * - all else: a cell.
 */
#ifndef GPUCORE_CUDA_KERNELS_HISTOGRAM_SMALL_CUH
#define GPUCORE_CUDA_KERNELS_HISTOGRAM_SMALL_CUH

#include "cuda/kernels/histogram_add.cuh"
#include "cuda/kernels/histogram_rows.cuh"

NUMERIC_CALLED uint32_t byte_slot(const bin_finder *finder, uint32_t value)
{
    return finder->rule.type == GPUCORE_I8 ? bin_slot(finder, GPUCORE_I8, value)
                                           : bin_slot(finder, GPUCORE_U8, value);
}

/* Turns 16-bit elements into their keys. */
template <int COUNT>
DEVICE void widen_halves(gpucore_type type, uint32_t (&bits)[COUNT])
{
    if (type == GPUCORE_F16)
        widen<GPUCORE_F16>(bits);
    else if (type == GPUCORE_BF16)
        widen<GPUCORE_BF16>(bits);
    else if (type == GPUCORE_I16)
        widen<GPUCORE_I16>(bits);
}

/* Such short keys often lie on edges, so each is compared with the threshold at its bracket's low end. */
template <gpucore_type KEY, int COUNT>
DEVICE void compare_with_edges(const bin_finder &finder, const uint32_t *thresholds, uint32_t (&keys)[COUNT])
{
    const bin_line &line = finder.line;
#pragma unroll
    for (int k = 0; k < COUNT; k++) {
        const uint32_t low = narrow_low_place(
            fmaf(key_to_f32(KEY, keys[k]), line.narrow_scale, line.narrow_low_offset), line.limit - 1);
        const uint32_t slot = low + (value_of<KEY>(keys[k]) >= value_of<KEY>(thresholds[low]));
        keys[k] = KEY == GPUCORE_F32 && isnan(f32_from_bits(keys[k])) ? finder.rule.bins + 2 : slot;
    }
}

DEVICE uint32_t *slot_of_value()
{
    __shared__ uint32_t slots[HISTOGRAM_BYTE_VALUES];
    return slots;
}

/* For each value and lane, the slot of that byte of x and of y. */
DEVICE uint16_t *lane_slots(const entry_directory<false> &directory)
{
    return reinterpret_cast<uint16_t *>(directory.words + directory.spare_word() + HISTOGRAM_SPARE_WORDS);
}

template <unsigned SIZE, inputs_known INPUTS>
struct small_entries {
    const histogram_add_arguments &arguments;
    const entry_directory<false> directory{arguments.division};
    const uint32_t copies = arguments.division.copies;
    char *const first_own = reinterpret_cast<char *>(directory.words + (threadIdx.x & (copies - 1)));

    /* The thread's copy of an entry. Counting in bytes saves an instruction. */
    DEVICE uint32_t *own(uint32_t entry) const
    {
        return reinterpret_cast<uint32_t *>(first_own + entry * (copies * 4));
    }

    /* Replaces elements by their slots. */
    template <int COUNT>
    DEVICE void locate(unsigned dimension, uint32_t (&bits)[COUNT]) const
    {
        if constexpr (SIZE == 1) {
            const uint16_t *const slots = lane_slots(directory) + 2 * lane_index() + dimension;
#pragma unroll
            for (int k = 0; k < COUNT; k++)
                bits[k] = slots[bits[k] * 2 * WARP];
            return;
        }
        const bin_finder &finder = arguments.finders[dimension];
        const uint32_t *const thresholds = shared_tables(arguments.division, dimension);
        widen_halves(finder.rule.type, bits);
        if (type_is_float(finder.rule.type)) {
            compare_with_edges<GPUCORE_F32>(finder, thresholds, bits);
        } else if (finder.rule.kind == BINS_EVEN) {
            compare_with_edges<GPUCORE_I32>(finder, thresholds, bits);
        } else {
#pragma unroll
            for (int k = 0; k < COUNT; k++)
                bits[k] = (uint32_t)(min(max((int)bits[k], -1), (int)finder.rule.bins) + 1);
        }
    }

    template <int COUNT>
    DEVICE void count(const histogram_item &item, small_batch<COUNT> &batch, bool is_along_row) const
    {
        if (SIZE == 2)
            locate(0, batch.x);
        const uint32_t each = SIZE == 1 ? (uint32_t)HISTOGRAM_BYTE_VALUES : arguments.result.state.slots;
        uint32_t start = batch.col % item.groups * each;
#pragma unroll
        for (int k = 0; k < COUNT; k++) {
            atomicAdd(own(start + batch.x[k]), 1U);
            if (is_along_row)
                start = min(start + each, start + each - item.groups * each);
        }
    }

    template <int COUNT>
    DEVICE void count_pairs(small_batch<COUNT> &batch) const
    {
        locate(0, batch.x);
        locate(1, batch.second);
        const uint32_t cols = arguments.finders[1].rule.bins + OUTSIDE_SLOTS;
#pragma unroll
        for (int k = 0; k < COUNT; k++)
            atomicAdd(own(batch.x[k] * cols + batch.second[k]), 1U);
    }

    /* Flags the weights that are not finite in the state, one at a time, and makes them zero. */
    template <int COUNT>
    DEVICE void take_specials(const histogram_item &item, const uint32_t *slots,
                              float (&weights)[COUNT]) const
    {
#pragma unroll 1
        for (;;) {
            float zero = 0;
#pragma unroll
            for (int k = 0; k < COUNT; k++)
                zero = fmaf(weights[k], 0, zero);
            if (__builtin_expect(zero == 0, 1))
                return;
            float special = 0;
            uint32_t slot = 0;
#pragma unroll
            for (int k = 0; k < COUNT; k++) {
                if (special == 0 && !(fabsf(weights[k]) < INFINITY)) {
                    special = weights[k];
                    slot = slots[k];
                    weights[k] = 0;
                }
            }
            flag_special(item_words(arguments.result.state, item, slot), special > 0 ? SPECIAL_PLUS_INFINITY
                                                                         : special < 0
                                                                             ? SPECIAL_MINUS_INFINITY
                                                                             : SPECIAL_NAN);
        }
    }

    /* A weight is scaled to a whole number of its digit's units, which is below 2^40. Only bf16 has more than
     * one digit: the top three bits of the exponent of half the weight. */
    template <int COUNT>
    DEVICE void add_halves(const histogram_item &item, const uint32_t *slots, uint32_t (&bits)[COUNT]) const
    {
        const gpucore_type type = arguments.input.weights.type;
        const uint32_t digit_bits = type == GPUCORE_BF16 ? 7U << 28 : 0;
        const uint32_t first_factor = f32_bits(type == GPUCORE_BF16  ? 0x1p127F
                                               : type == GPUCORE_F16 ? 0x1p18F
                                                                     : 0x1p-6F);
        float weights[COUNT];
        widen_halves(type, bits);
#pragma unroll
        for (int k = 0; k < COUNT; k++)
            weights[k] = (type_is_float(type) ? f32_from_bits(bits[k]) : (float)(int32_t)bits[k]) * 0.5F;
        take_specials(item, slots, weights);
#pragma unroll
        for (int k = 0; k < COUNT; k++) {
            const uint32_t digit = f32_bits(weights[k]) & digit_bits;
            const int64_t amount = __float2ll_rz(weights[k] * f32_from_bits(first_factor - digit) * 128);
            uint32_t *const lower = own((digit >> 28) * arguments.result.state.slots + slots[k]);
            const int64_t carry = (amount + atomicAdd(lower, (uint32_t)amount)) >> 32;
            atomicAdd(lower + arguments.division.entry_words / 2, (uint32_t)carry);
        }
    }

    /* Outside the bins an element weighs one unit, and that has the bits of 1 in every type. */
    template <int COUNT>
    DEVICE void weigh(const histogram_item &item, small_batch<COUNT> &batch) const
    {
        locate(0, batch.x);
#pragma unroll
        for (int k = 0; k < COUNT; k++)
            batch.second[k] = slot_is_bin(batch.x[k], arguments.bins) ? batch.second[k] : 1;
        if constexpr (SIZE == 2) {
            add_halves(item, batch.x, batch.second);
        } else {
            const uint32_t sign = arguments.weights.sign_bit;
#pragma unroll
            for (int k = 0; k < COUNT; k++)
                atomicAdd(own(batch.x[k]), (batch.second[k] ^ sign) - sign);
        }
    }

    DEVICE void count_byte_run(const histogram_item &item) const
    {
        const auto count_one = [&](uint32_t value) { atomicAdd(own(value), 1U); };
        const auto count_pack = [&](const pack<1, 16> &bytes) {
#pragma unroll
            for (unsigned k = 0; k < 16; k++)
                count_one(element_of(bytes, k));
        };
        run_walk<1>(arguments, item).run(count_pack, count_one);
    }

    /* Returns the total of a word's copies, and empties them. Threads start in different banks. */
    template <class Word>
    DEVICE int64_t take(uint32_t first_word) const
    {
        int64_t total = 0;
#pragma unroll 4
        for (uint32_t copy = 0; copy < copies; copy++) {
            uint32_t &word = directory.words[first_word + ((copy + threadIdx.x) & (copies - 1))];
            total += (Word)word;
            word = 0;
        }
        return total;
    }

    DEVICE void flush(const histogram_item &item, uint32_t entry) const
    {
        const histogram_state &state = arguments.result.state;
        if (INPUTS == X_AND_WEIGHTS) {
            int64_t total =
                take<int32_t>((SIZE == 2 ? arguments.division.entry_words / 2 : 0) + entry * copies);
            if (SIZE == 2)
                total = total * (1LL << 32) + take<uint32_t>(entry * copies);
            int64_t *const digit = item_words(state, item, entry % state.slots) + 1 + entry / state.slots;
            if (total)
                end_digit_add(digit, total, begin_digit_add(digit, total));
            return;
        }
        const uint32_t cols = arguments.finders[1].rule.bins;
        const uint32_t cell =
            INPUTS == X_AND_Y ? pair_slot(entry / (cols + OUTSIDE_SLOTS), arguments.finders[0].rule.bins,
                                          entry % (cols + OUTSIDE_SLOTS), cols)
            : SIZE == 1
                ? entry / HISTOGRAM_BYTE_VALUES * state.slots + slot_of_value()[entry % HISTOGRAM_BYTE_VALUES]
                : entry;
        if (const int64_t total = take<uint32_t>(entry * copies))
            add_to_count(item_words(state, item, cell), total);
    }

    template <bool IS_BYTE_RUN = false>
    DEVICE void add_items() const
    {
        const histogram_input &input = arguments.input;
        const gpucore_view &second = INPUTS == X_AND_WEIGHTS ? input.weights : input.values[1];
#pragma unroll 1
        for (uint32_t index = blockIdx.x; index < arguments.items; index += gridDim.x) {
            const histogram_item item = item_at(arguments, index);
            const auto visit = [&](auto &batch, [[maybe_unused]] bool is_along_row) {
                if constexpr (INPUTS == X_AND_WEIGHTS)
                    weigh(item, batch);
                else if constexpr (INPUTS == X_AND_Y)
                    count_pairs(batch);
                else
                    count(item, batch, is_along_row);
            };
            if constexpr (IS_BYTE_RUN)
                count_byte_run(item);
            else
                row_walk<SIZE, INPUTS != X_ALONE>(input.values[0], second, item).run(visit);
            __syncthreads();
#pragma unroll 1
            for (uint32_t entry = threadIdx.x; entry < arguments.division.entries; entry += HISTOGRAM_THREADS)
                flush(item, entry);
            __syncthreads();
        }
    }
};

template <unsigned SIZE>
DEVICE void add_small_items(const histogram_add_arguments &arguments)
{
    if (view_is_given(&arguments.input.weights))
        small_entries<SIZE, X_AND_WEIGHTS>{arguments}.add_items();
    else if (input_dimensions(&arguments.input) == 2)
        small_entries<SIZE, X_AND_Y>{arguments}.add_items();
    else
        small_entries<SIZE, X_ALONE>{arguments}.add_items();
}

DEVICE void add_small(const histogram_add_arguments &arguments)
{
    __shared__ bin_finder finders[2];
    const bool has_bytes = type_size(arguments.input.values[0].type) == 1;
    if (is_byte_run(&arguments))
        run_walk<1>(arguments, item_at(arguments, blockIdx.x)).prefetch_start();
    const entry_directory<false> directory(arguments.division);
    directory.clear(0);
    begin_finders<ANY_BINS>(arguments, finders);
    await_earlier_kernels();
    complete_finders<ANY_BINS>(arguments, finders);
    __syncthreads();
    const unsigned dimension = threadIdx.x / HISTOGRAM_BYTE_VALUES;
    if (has_bytes && dimension < input_dimensions(&arguments.input)) {
        const uint32_t value = threadIdx.x % HISTOGRAM_BYTE_VALUES;
        const uint32_t slot = byte_slot(&finders[dimension], value);
        if (dimension == 0)
            slot_of_value()[value] = slot;
        for (uint32_t lane = 0; lane < WARP && arguments.division.slot_words; lane++)
            lane_slots(directory)[(value * WARP + (lane + value) % WARP) * 2 + dimension] = (uint16_t)slot;
    }
    if (arguments.division.slot_words)
        __syncthreads();

    if (is_byte_run(&arguments))
        small_entries<1, X_ALONE>{arguments}.add_items<true>();
    else if (has_bytes)
        add_small_items<1>(arguments);
    else
        add_small_items<2>(arguments);
}

#endif
