/* Weights as whole numbers, and the way to the state of those that find no room in shared memory. */
#ifndef GPUCORE_CUDA_KERNELS_HISTOGRAM_STRAYS_CUH
#define GPUCORE_CUDA_KERNELS_HISTOGRAM_STRAYS_CUH

#include "cuda/kernels/histogram_entries.cuh"

/*
 * Weights of one type as a whole number times 2^scale, in units of the type's least. `Whole` is the unsigned
 * type of 32 or 64 bits that holds them, and wraps where they are negative.
 */
template <class Whole>
struct weight_reader {
    static constexpr int BITS = 8 * sizeof(Whole);
    static constexpr int DIGITS = BITS / 32 + 1; /* that a whole number touches once it is shifted */

    const weight_form &form;

    template <class Word, int WIDTH>
    DEVICE void read(const Word *bits, Whole (&wholes)[WIDTH], uint32_t *scales) const
    {
        if (form.fraction_bits == 0) {
#pragma unroll
            for (int i = 0; i < WIDTH; i++) {
                wholes[i] = BITS == 64 ? (Whole)bits[i] : ((uint32_t)bits[i] ^ form.sign_bit) - form.sign_bit;
                scales[i] = 0;
            }
            return;
        }
#pragma unroll
        for (int i = 0; i < WIDTH; i++) {
            const auto upper = (uint32_t)((Whole)bits[i] >> (BITS - 32));
            const uint32_t absolute = upper & ~form.sign_bit;
            scales[i] = (uint32_t)max((int)(absolute >> form.fraction_bits) - 1, 0);
            const Whole magnitude = (Whole)(absolute - scales[i] * form.fraction_end) << (BITS - 32) |
                                    (BITS == 64 ? (uint32_t)bits[i] : 0);
            wholes[i] = upper == absolute ? magnitude : -magnitude;
        }
    }

    /* Digit `index` of a whole number, shifted by the low 5 bits of `place`. The last is signed. */
    DEVICE uint32_t digit(Whole whole, uint32_t place, int index) const
    {
        const auto upper = (uint32_t)(whole >> (BITS - 32));
        const auto extension = (uint32_t)((int32_t)(upper & form.extended) >> 31);
        return index == 0           ? __funnelshift_l(0, (uint32_t)whole, place)
               : index < DIGITS - 1 ? __funnelshift_l((uint32_t)whole, upper, place)
                                    : __funnelshift_l(upper, extension, place);
    }

    DEVICE uint64_t widened(Whole whole) const
    {
        return BITS == 64 ? whole : (uint64_t)digit(whole, 0, 1) << 32 | whole;
    }
};

/* digit_add() for a digit in global memory that other threads add to as well, in two steps so that several
 * can be in flight. The first returns what the digit held. */
DEVICE int64_t begin_digit_add(int64_t *digit, int64_t amount)
{
    return (int64_t)atomicAdd(atomic_word(digit), (unsigned long long)amount);
}

/* Then an amount below 2^62 needs no second step. */
DEVICE bool is_far_from_wrapping(int64_t before)
{
    return (int32_t)((uint32_t)(before >> 32) + (1U << 30)) >= 0;
}

DEVICE void end_digit_add(int64_t *digit, int64_t amount, int64_t before)
{
#pragma unroll 1
    for (amount = digit_wrap(before, amount); amount != 0; amount = digit_wrap(before, amount))
        before = begin_digit_add(++digit, amount);
}

struct alignas(16) stray_weight {
    uint64_t whole;
    uint32_t cell, scale; /* within the state */
};

DEVICE void flag_special(int64_t *sum, unsigned long long special)
{
    if (special & ~__ldcg(atomic_word(sum)))
        atomicOr(atomic_word(sum), special);
}

DEVICE unsigned special_of(const weight_form &form, uint64_t whole)
{
    const uint64_t infinity = (uint64_t)form.fraction_end << (form.size == 8 ? 32 : 0);
    return whole == infinity    ? SPECIAL_PLUS_INFINITY
           : whole == -infinity ? SPECIAL_MINUS_INFINITY
                                : SPECIAL_NAN;
}

/* Adds the lowest 32 bits of a weight to their digit, or the rest to the next. */
DEVICE void add_half(const histogram_add_arguments &arguments, const stray_weight &stray, bool is_upper)
{
    const histogram_state &state = arguments.result.state;
    int64_t *const sum = state.words + (size_t)stray.cell * (uint32_t)state.format.words;
    if (__builtin_expect(stray.scale == arguments.weights.special_scale, 0))
        return flag_special(sum, special_of(arguments.weights, stray.whole));
    const weight_reader<uint64_t> reader{arguments.weights};
    const auto amount = (int64_t)(is_upper ? (uint64_t)reader.digit(stray.whole, stray.scale, 2) << 32 |
                                                 reader.digit(stray.whole, stray.scale, 1)
                                           : reader.digit(stray.whole, stray.scale, 0));
    int64_t *const digit = sum + (1 + stray.scale / 32 + is_upper);
    const int64_t before = begin_digit_add(digit, amount);
    if (!is_far_from_wrapping(before))
        end_digit_add(digit, amount, before);
}

DEVICE stray_weight *stray_lines()
{
    __shared__ stray_weight lines[HISTOGRAM_THREADS / 2];
    static_assert(sizeof lines == HISTOGRAM_STRAY_WORDS * sizeof(uint32_t));
    return lines;
}

/* The warp lines its strays up, which leaves fewer lanes idle. Two lanes then take each, as the L2 cache
 * adds to two words of a sector as quickly as to one. The whole warp must call it. */
template <int WIDTH>
DEVICE void add_strays(const histogram_add_arguments &arguments, const stray_weight (&strays)[WIDTH],
                       const bool (&exist)[WIDTH])
{
    stray_weight *const line = stray_lines() + warp_index() * (WARP / 2);
    uint32_t turns[WIDTH];
    uint32_t count = 0;
#pragma unroll
    for (int i = 0; i < WIDTH; i++) {
        const unsigned lanes = __ballot_sync(ALL_LANES, exist[i]);
        turns[i] = exist[i] ? count + set_bits(lanes & ((1U << lane_index()) - 1)) : UINT32_MAX;
        count += set_bits(lanes);
    }
#pragma unroll 1
    for (uint32_t first = 0; first < count; first += WARP / 2) {
#pragma unroll
        for (int i = 0; i < WIDTH; i++)
            if (turns[i] - first < WARP / 2)
                line[turns[i] - first] = strays[i];
        __syncwarp();
        if (first + lane_index() / 2 < count)
            add_half(arguments, stray_weight(line[lane_index() / 2]), lane_index() % 2);
        __syncwarp();
    }
}

#endif
