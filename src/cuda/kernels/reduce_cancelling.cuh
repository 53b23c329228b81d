/*
 * Sums of short groups that their first bounds leave open. The warp's room holds them exactly, so that an
 * element costs the same whatever its exponent and however much cancels.
 */
#ifndef GPUCORE_CUDA_KERNELS_REDUCE_CANCELLING_CUH
#define GPUCORE_CUDA_KERNELS_REDUCE_CANCELLING_CUH

#include <cmath>

#include "cuda/kernels/reduce_digits.cuh"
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

/* Their sum, to about 100 bits. */
template <unsigned Count, class Value>
DEVICE interval_sum sorted_sum(Value (&value)[Count])
{
    sort_by_magnitude<Count>(value);
    interval_sum sum = {value[0], {}};
#pragma unroll
    for (unsigned k = 1; k < Count; k++)
        sum.add_finer(value[k]);
    return sum;
}

/* That of up to Count elements. */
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
    return sorted_sum(value);
}

/* ---- Teams ---- */

/* Calls walk(pass, data, length) until equal teams have had the groups of all `pending` lanes, each time with
 * `word` in the room's first Bytes. A pass has at most teams_for(length of its longest group) teams. */
template <unsigned Bytes = sizeof(warp_space::room), class Teams, class Walk>
DEVICE void for_each_pass(const reduce_short_arguments &args, const short_group &own, bool pending,
                          Teams teams_for, uint32_t word, Walk walk)
{
    for (unsigned waiting = __ballot_sync(ALL_LANES, pending); waiting;) {
        const unsigned longest = warp_largest(has_own_lane(waiting) ? own.length : 0);
        const unsigned alike = waiting & __ballot_sync(ALL_LANES, own.length + 16 > longest / 2);
        const team_pass pass = equal_teams(first_lanes_of(alike, teams_for(longest)));
        waiting &= ~pass.served;
        const char *data = global(copy_of_lane(group_data(args, own), pass.owner));
        const unsigned length = value_of_lane(own.length, pass.owner);
        fill_room<Bytes>(word);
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

/* Each pair of lanes has a long number, in units of the least f64. */
struct digit_total : total_of<GPUCORE_F64>, shared_digits<2, 68> {
    template <gpucore_type>
    static constexpr unsigned LOADS = 4;
    double scaled = 0; /* a sum that cannot overflow, and so shows true infinities and NaNs */

    template <gpucore_type, unsigned Size, unsigned Count, class Index>
    DEVICE void add(const reduce_short_arguments &, const pack<Size, Count> &elements, Index, unsigned)
    {
        placed_term terms[Count];
#pragma unroll
        for (unsigned k = 0; k < Count; k++) {
            const double value = f64_from_bits(elements.get(k));
            scaled = __builtin_fma(value, 0x1p-64, scaled);
            terms[k] = placed(value);
        }
        add_terms(terms);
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

DEVICE void store_sum_or_mean(const reduce_short_arguments &args, size_t group, unrounded sum, unsigned count)
{
    const reduce_output *output = args.job.outputs;
    bool overflow = false;
    reduce_store(
        output, group,
        round_to_element(output->type, output->op == GPUCORE_MEAN ? mean_of(sum, count) : sum, &overflow));
    if (overflow)
        fault_raise(args.faults, FAULT_OVERFLOW);
}

/* Writes the sum or the mean of each `pending` lane's group. */
template <bool MayBeF64>
DEVICE void finish_from_digits(const reduce_short_arguments &args, const short_group &own, bool pending)
{
    const gpucore_reduce_job &job = args.job;
    for_each_pass(
        args, own, pending, [](unsigned) { return digit_total::NUMBERS; }, digit_total::ZERO,
        [&](const team_pass &pass, const char *data, unsigned length) {
            digit_total total;
            if (MayBeF64 && job.format.type == GPUCORE_F64) {
                walk_in_team<GPUCORE_F64>(args, total, data, length, pass);
            } else {
#pragma unroll 1
                for (unsigned i = pass.member; i < length; i += pass.team)
                    total.add_any(job.format.type, element_load(job.format.type, data + i * job.x.step));
            }
            digit_total::merge_team(pass);
            const double scaled = warp_sum(total.scaled, pass.team);
            unrounded value = digit_total::value(type_lowest_exponent(GPUCORE_F64));
            if (!is_finite(scaled))
                value = unrounded_from_element(GPUCORE_F64, f64_bits(scaled));
            const size_t index = value_of_lane(own.index, pass.owner);
            if (pass.has_group && pass.member == 0)
                store_sum_or_mean(args, index, value, length);
        });
}

/* Where it is rare, so that it costs the other walks no registers. */
[[maybe_unused]] static __device__ __noinline__ void
finish_narrow_from_digits(const reduce_short_arguments &args, short_group own, bool pending)
{
    finish_from_digits<false>(args, own, pending);
}

#endif
