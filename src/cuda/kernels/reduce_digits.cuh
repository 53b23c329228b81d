/* Long numbers of signed 32-bit digits in a warp's room, which take any term at the same cost. */
#ifndef GPUCORE_CUDA_KERNELS_REDUCE_DIGITS_CUH
#define GPUCORE_CUDA_KERNELS_REDUCE_DIGITS_CUH

#include "cuda/kernels/reduce_teams.cuh"

/* whole * 2^place units, with `whole` of up to 54 bits. */
struct placed_term {
    int64_t whole;
    int place;
};

/* In units of the type's least value. */
DEVICE placed_term placed(double value)
{
    const int top = __double2hiint(value) & INT32_MAX;
    const int place = max((top >> 20) - 1, 0);
    const auto magnitude =
        static_cast<int64_t>(f64_bits(__hiloint2double(top - (place << 20), __double2loint(value))));
    return {__double2hiint(value) < 0 ? -magnitude : magnitude, place};
}

DEVICE placed_term placed(float value)
{
    const auto bits = static_cast<int>(f32_bits(value));
    const int place = max(((bits & INT32_MAX) >> 23) - 1, 0);
    const int magnitude = (bits & INT32_MAX) - (place << 23);
    return {bits < 0 ? -magnitude : magnitude, place};
}

/* So many neighbouring lanes share a number. The value that an atomic returns gives the carry. */
template <unsigned Sharing, unsigned Digits>
struct shared_digits {
    static constexpr unsigned NUMBERS = WARP / Sharing;
    static constexpr unsigned BYTES = Digits * NUMBERS * sizeof(uint32_t);
    static constexpr uint32_t ZERO = 1U << 31; /* what a counter holds for a digit of zero */
    static_assert(BYTES <= sizeof(warp_space::room) && Digits % Sharing == 0);

    static DEVICE uint32_t *counter_of(unsigned digit, unsigned lane)
    {
        return reinterpret_cast<uint32_t *>(own_space().room) + digit * NUMBERS + lane / Sharing;
    }

    static DEVICE int32_t digit_of(unsigned digit, unsigned lane)
    {
        return static_cast<int32_t>(*counter_of(digit, lane) ^ ZERO);
    }

    /* Returns the carry. */
    static DEVICE int64_t add_to_digit(uint32_t *counter, int64_t amount)
    {
        return (amount + atomicAdd(counter, static_cast<uint32_t>(amount))) >> 32;
    }

    static DEVICE void add_from_digit(uint32_t *counter, int64_t amount)
    {
#pragma unroll 1
        for (; amount; counter += NUMBERS)
            amount = add_to_digit(counter, amount);
    }

    /* Each atomic waits for the carry of the one before, so the terms take turns. Those of up to 32 bits
     * touch two digits. */
    template <unsigned Touched = 3, unsigned Count>
    static DEVICE void add_terms(const placed_term (&terms)[Count])
    {
        uint32_t *counter[Count];
        int64_t rest[Count];
#pragma unroll
        for (unsigned k = 0; k < Count; k++) {
            const auto [whole, place] = terms[k];
            counter[k] = counter_of(static_cast<unsigned>(place >> 5), lane_index());
            rest[k] = (whole >> (32 - (place & 31))) +
                      add_to_digit(counter[k], static_cast<uint32_t>(whole) << (place & 31));
        }
        bool carries_on = false;
#pragma unroll
        for (unsigned turn = Count; turn < Touched * Count; turn++) {
            int64_t &amount = rest[turn % Count];
            amount = add_to_digit(counter[turn % Count] + turn / Count * NUMBERS, amount);
            carries_on |= turn >= (Touched - 1) * Count && static_cast<int32_t>(amount);
        }
#pragma unroll
        for (unsigned k = 0; k < Count && carries_on; k++)
            add_from_digit(counter[k] + Touched * NUMBERS, static_cast<int32_t>(rest[k]));
    }

    /* Leaves each team's sum with its first number. */
    static DEVICE void merge_team(const team_pass &pass)
    {
        const unsigned leader = lane_index() - pass.member;
        __syncwarp();
#pragma unroll 1
        for (unsigned digit = pass.member; digit < Digits && pass.team > Sharing; digit += pass.team) {
            int64_t sum = 0;
#pragma unroll 2
            for (unsigned other = 0; other < pass.team; other += Sharing)
                if ((pass.member ^ other) >= Sharing)
                    sum += digit_of(digit, lane_index() ^ other);
            add_from_digit(counter_of(digit, leader), sum);
        }
        __syncwarp();
    }

    /* The end of a number's highest digit in the `used` of its lanes, or 0 or less. Each has a bit for every
     * Sharing-th digit. */
    static DEVICE int end_of(uint64_t used)
    {
        int end = (bit_length(used) - 1) * int{Sharing} + static_cast<int>(lane_index() % Sharing) + 1;
#pragma unroll
        for (unsigned distance = 1; distance < Sharing; distance *= 2)
            end = max(end, value_of_partner(end, distance));
        return end;
    }

    /* Four digits from the top of a lane's number, in units of 2^lowest, and whether any follow. The highest
     * digit of any run gives its sign. The whole warp must call it. */
    static DEVICE unrounded value(int lowest)
    {
        const unsigned lane = lane_index();
        uint64_t used = 0;
#pragma unroll
        for (unsigned i = 0; i < Digits / Sharing; i++)
            if (digit_of(i * Sharing + lane % Sharing, lane))
                used |= uint64_t{1} << i;
        const int last = end_of(used) - 4;
        const auto digit = [&](int i) {
            return i < 0 ? 0 : int64_t{digit_of(static_cast<unsigned>(i), lane)};
        };
        const bool negative = digit(last + 3) < 0;
        uint128 window = 0;
#pragma unroll
        for (int i = 3; i >= 0; i--)
            window = (window << 32) + static_cast<uint128>(int128{digit(last + i)});
        const unsigned lower = (static_cast<unsigned>(max(last, 0)) + Sharing - 1 - lane % Sharing) / Sharing;
        const int64_t next = digit(end_of(used & ((uint64_t{1} << lower) - 1)) - 1);
        return {(negative ? -window : window) - (negative ? next > 0 : next < 0), lowest + 32 * last, 0,
                negative, next != 0};
    }
};

#endif
