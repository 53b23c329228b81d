/*
 * Sums of short groups that their first bounds leave open. The warp's room holds them exactly, so that an
 * element costs the same whatever its exponent and however much cancels.
 */
#ifndef GPUCORE_CUDA_KERNELS_REDUCE_CANCELLING_CUH
#define GPUCORE_CUDA_KERNELS_REDUCE_CANCELLING_CUH

#include <cmath>

#include "cuda/kernels/reduce_lean.cuh"

/* ---- A few floats ---- */

constexpr unsigned MOST_SORTED = 16;

/* Batcher's odd-even merge, by falling magnitude, of every Step-th of Count values. */
template <unsigned Count, unsigned Step, class Value>
DEVICE void merge_by_magnitude(Value *value)
{
    if constexpr (2 * Step < Count) {
        merge_by_magnitude<Count, 2 * Step>(value);
        merge_by_magnitude<Count, 2 * Step>(value + Step);
    }
#pragma unroll
    for (unsigned i = 2 * Step < Count ? Step : 0; i + Step < Count; i += 2 * Step) {
        const Value first = value[i];
        const Value second = value[i + Step];
        const bool swaps = std::abs(first) < std::abs(second);
        value[i] = swaps ? second : first;
        value[i + Step] = swaps ? first : second;
    }
}

template <unsigned Count, class Value>
DEVICE void sort_by_magnitude(Value *value)
{
    if constexpr (Count > 1) {
        sort_by_magnitude<Count / 2>(value);
        sort_by_magnitude<Count / 2>(value + Count / 2);
        merge_by_magnitude<Count, 1>(value);
    }
}

/* The sum of up to Count elements, to about 100 bits. */
template <gpucore_type Type, unsigned Count>
DEVICE interval_sum sum_in_order(const char *data, size_t step, unsigned length)
{
    std::conditional_t<Type == GPUCORE_F64, double, float> value[Count];
#pragma unroll
    for (unsigned k = 0; k < Count; k++, data += step) {
        step_singly(data);
        const uint64_t bits = k < length ? element_load(Type, global(data)) : 0;
        if constexpr (Type == GPUCORE_F64)
            value[k] = f64_from_bits(bits);
        else
            value[k] = element_to_f32(Type, bits);
    }
    sort_by_magnitude<Count>(value);
    interval_sum sum = {value[0], {}};
#pragma unroll
    for (unsigned k = 1; k < Count; k++)
        sum.add_finer(value[k]);
    return sum;
}

/* ---- Teams ---- */

/* Calls walk(pass, data, length) until equal teams have had the groups of all `pending` lanes, each time with
 * `word` in all of the room. A team has two lanes or more, unless the groups are under `lone_length`. */
template <class Walk>
DEVICE void for_each_pass(const reduce_short_arguments &args, const short_group &own, bool pending,
                          unsigned lone_length, uint32_t word, Walk walk)
{
    for (unsigned waiting = __ballot_sync(ALL_LANES, pending); waiting;) {
        const unsigned longest = warp_largest(has_own_lane(waiting) ? own.length : 0);
        const unsigned alike = waiting & __ballot_sync(ALL_LANES, own.length + 16 > longest / 2);
        const team_pass pass = equal_teams(first_lanes_of(alike, longest < lone_length ? WARP : WARP / 2));
        waiting &= ~pass.served;
        const char *data = global(copy_of_lane(group_data(args, own), pass.owner));
        const unsigned length = value_of_lane(own.length, pass.owner);
#pragma unroll
        for (unsigned first = 0; first < ROOM_WORDS / 2; first += WARP)
            if (first + lane_index() < ROOM_WORDS / 2)
                reinterpret_cast<uint4 *>(own_space().room)[first + lane_index()] =
                    make_uint4(word, word, word, word);
        __syncwarp();
        walk(pass, data, pass.has_group ? length : 0);
    }
}

/* ---- Elements with the exponents of f32 ---- */

/* A lane adds each element to one of its own doubles, which has a band of 16 exponents. */
template <gpucore_type Type>
struct band_total : total_of<Type> {
    static constexpr unsigned BANDS = 16;
    static constexpr unsigned LONGEST = 2 << (53 - 24 - 15); /* group, for each of two lanes to add exactly */
    static constexpr unsigned LONE_LENGTH = 64; /* from which teams repay their merging with wider loads */
    template <gpucore_type>
    static constexpr unsigned LOADS = SIZE_OF<Type>;

    static DEVICE double &band(unsigned index, unsigned lane)
    {
        static_assert(BANDS * WARP <= ROOM_WORDS);
        return reinterpret_cast<double *>(own_space().room)[index * WARP + lane];
    }

    template <gpucore_type, unsigned Size, unsigned Count, class Index>
    DEVICE void add(const reduce_short_arguments &, const pack<Size, Count> &elements, Index, unsigned)
    {
#pragma unroll
        for (unsigned k = 0; k < Count; k++) {
            const float value = element_to_f32(Type, elements.get(k));
            band(f32_bits(value) >> 27 & (BANDS - 1), lane_index()) += value;
        }
    }

    /* Leaves each team's sums with its first lane, and returns whether they are all exact. */
    static DEVICE bool merge_team(const team_pass &pass)
    {
        bool rounded = false;
        __syncwarp();
#pragma unroll 1
        for (unsigned index = pass.member; index < BANDS && pass.team > 1; index += pass.team) {
            bounds sum = {band(index, lane_index()), band(index, lane_index())};
            sum.add(band(index, lane_index() ^ 1));
#pragma unroll 2
            for (unsigned other = 2; other < pass.team; other++)
                sum.add(band(index, lane_index() ^ other));
            band(index, lane_index() - pass.member) = sum.above;
            rounded |= sum.below < sum.above;
        }
        __syncwarp();
        return !__any_sync(ALL_LANES, rounded);
    }

    /* The sum, to about 100 bits. */
    static DEVICE interval_sum collapse(unsigned lane)
    {
        interval_sum sum = {band(BANDS - 1, lane), {}};
#pragma unroll
        for (unsigned index = BANDS - 1; index-- > 0;)
            sum.add_finer(band(index, lane));
        return sum;
    }
};

/* ---- Any elements ---- */

/* Each pair of lanes has a long number of signed 32-bit digits, in units of the least f64. The value that an
 * atomic returns gives the carry. */
struct digit_total : total_of<GPUCORE_F64> {
    static constexpr unsigned NUMBERS = WARP / 2;
    static constexpr unsigned DIGITS = 68;
    static constexpr uint32_t ZERO = 1U << 31; /* what a counter holds for a digit of zero */
    template <gpucore_type>
    static constexpr unsigned LOADS = 4;
    double scaled = 0; /* a sum that cannot overflow, and so shows true infinities and NaNs */

    static DEVICE uint32_t *counter_of(unsigned digit, unsigned lane)
    {
        static_assert(DIGITS * NUMBERS <= 2 * ROOM_WORDS);
        return reinterpret_cast<uint32_t *>(own_space().room) + digit * NUMBERS + lane / 2;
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

    /* Each atomic waits for the carry of the one before, so the elements take turns. */
    template <gpucore_type, unsigned Size, unsigned Count, class Index>
    DEVICE void add(const reduce_short_arguments &, const pack<Size, Count> &elements, Index, unsigned)
    {
        uint32_t *counter[Count];
        int64_t rest[Count];
#pragma unroll
        for (unsigned k = 0; k < Count; k++) {
            const double value = f64_from_bits(elements.get(k));
            scaled = __builtin_fma(value, 0x1p-64, scaled);
            const int top = __double2hiint(value) & INT32_MAX;
            const int place = max((top >> 20) - 1, 0);
            const auto magnitude =
                static_cast<int64_t>(f64_bits(__hiloint2double(top - (place << 20), __double2loint(value))));
            const int64_t whole = __double2hiint(value) < 0 ? -magnitude : magnitude;
            counter[k] = counter_of(static_cast<unsigned>(place >> 5), lane_index());
            rest[k] = (whole >> (32 - (place & 31))) +
                      add_to_digit(counter[k], static_cast<uint32_t>(whole) << (place & 31));
        }
        bool carries_on = false;
#pragma unroll
        for (unsigned turn = Count; turn < 3 * Count; turn++) {
            int64_t &amount = rest[turn % Count];
            amount = add_to_digit(counter[turn % Count] + turn / Count * NUMBERS, amount);
            carries_on |= turn >= 2 * Count && static_cast<int32_t>(amount);
        }
#pragma unroll
        for (unsigned k = 0; k < Count && carries_on; k++)
            add_from_digit(counter[k] + 3 * NUMBERS, static_cast<int32_t>(rest[k]));
    }

    DEVICE void add_any(gpucore_type type, uint64_t bits)
    {
        scaled += type_is_float(type) ? element_to_f64(type, bits) : 0;
        const exact_term term = exact_cut(exact_sum_format(GPUCORE_F64), unrounded_from_element(type, bits));
#pragma unroll
        for (int i = 0; i < 3; i++)
            add_from_digit(counter_of(static_cast<unsigned>(term.first - 1 + i), lane_index()),
                           exact_term_digit(&term, i));
    }

    /* Leaves each team's sum with its first pair. */
    static DEVICE void merge_team(const team_pass &pass)
    {
        const unsigned leader = lane_index() - pass.member;
        __syncwarp();
#pragma unroll 1
        for (unsigned digit = pass.member; digit < DIGITS && pass.team > 2; digit += pass.team) {
            int64_t sum = 0;
#pragma unroll 2
            for (unsigned other = 0; other < pass.team; other += 2)
                if ((pass.member ^ other) > 1)
                    sum += digit_of(digit, lane_index() ^ other);
            add_from_digit(counter_of(digit, leader), sum);
        }
        __syncwarp();
    }

    /* Four digits from the top of a pair's number, and whether any follow. The highest digit of any run gives
     * its sign. The whole warp must call it. */
    static DEVICE unrounded value()
    {
        /* The two lanes look at halves that start in different banks. The last digit is always zero. */
        constexpr unsigned HALF = DIGITS / 2 - 1;
        const unsigned lane = lane_index();
        uint64_t in_half = 0;
#pragma unroll
        for (unsigned i = 0; i <= HALF; i++)
            if (digit_of(lane % 2 * HALF + i, lane))
                in_half |= uint64_t{1} << i;
        const uint128 used = value_of_lane(in_half, lane & ~1U) | uint128{value_of_lane(in_half, lane | 1)}
                                                                      << HALF;
        const int last = bit_length128(used) - 4;
        const auto digit = [&](int i) {
            return i < 0 ? 0 : int64_t{digit_of(static_cast<unsigned>(i), lane)};
        };
        const bool negative = digit(last + 3) < 0;
        uint128 window = 0;
#pragma unroll
        for (int i = 3; i >= 0; i--)
            window = (window << 32) + static_cast<uint128>(int128{digit(last + i)});
        const int64_t next = digit(bit_length128(used & ((uint128{1} << max(last, 0)) - 1)) - 1);
        return {(negative ? -window : window) - (negative ? next > 0 : next < 0),
                type_lowest_exponent(GPUCORE_F64) + 32 * last, 0, negative, next != 0};
    }
};

DEVICE unrounded mean_of(unrounded sum, unsigned count)
{
    if (count == 0)
        return unrounded_special(SPECIAL_NAN);
    uint64_t rest = 0;
#pragma unroll 1
    for (int i = 0; i < 4; i++) {
        rest = rest << 32 | static_cast<uint32_t>(sum.magnitude >> 96);
        sum.magnitude = sum.magnitude << 32 | rest / count;
        rest %= count;
    }
    sum.inexact |= rest != 0;
    return sum;
}

/* Writes the sum or the mean of each `pending` lane's group. */
template <bool MayBeF64>
DEVICE void finish_from_digits(const reduce_short_arguments &args, const short_group &own, bool pending)
{
    const gpucore_reduce_job &job = args.job;
    for_each_pass(args, own, pending, 0, digit_total::ZERO,
                  [&](const team_pass &pass, const char *data, unsigned length) {
                      digit_total total;
                      if (MayBeF64 && job.format.type == GPUCORE_F64) {
                          walk_in_team<GPUCORE_F64>(args, total, data, length, pass);
                      } else {
#pragma unroll 1
                          for (unsigned i = pass.member; i < length; i += pass.team)
                              total.add_any(job.format.type,
                                            element_load(job.format.type, data + i * job.x.step));
                      }
                      digit_total::merge_team(pass);
                      const double scaled = warp_sum(total.scaled, pass.team);
                      unrounded value = digit_total::value();
                      if (!is_finite(scaled))
                          value = unrounded_from_element(GPUCORE_F64, f64_bits(scaled));
                      const size_t index = value_of_lane(own.index, pass.owner);
                      if (!pass.has_group || pass.member != 0)
                          return;
                      if (job.outputs->op == GPUCORE_MEAN)
                          value = mean_of(value, length);
                      bool overflow = false;
                      reduce_store(job.outputs, index, round_to_element(job.outputs->type, value, &overflow));
                      if (overflow)
                          fault_raise(args.faults, FAULT_OVERFLOW);
                  });
}

/* Where it is rare, so that it costs the other walks no registers. */
static __device__ __noinline__ void finish_narrow_from_digits(const reduce_short_arguments &args,
                                                              short_group own, bool pending)
{
    finish_from_digits<false>(args, own, pending);
}

#endif
