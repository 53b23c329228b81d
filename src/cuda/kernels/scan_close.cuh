/*
 * Float sums of a run whose elements are finite and have close exponents, as most have. Its own sums then
 * cannot round, so that one chain of additions does for two. That more than halves the FP64 instructions for
 * f32, and saves a third for f64.
 */
#ifndef GPUCORE_CUDA_KERNELS_SCAN_CLOSE_CUH
#define GPUCORE_CUDA_KERNELS_SCAN_CLOSE_CUH

#include "cuda/kernels/scan_floats.cuh"

/* The magnitudes of some floats, by their top 32 bits without the sign. */
template <int EXPONENT_BITS>
struct exponent_range {
    uint32_t largest = 0, below_smallest = UINT32_MAX; /* which leaves out zeros */

    DEVICE void take(uint32_t magnitude)
    {
        largest = max(largest, magnitude);
        below_smallest = min(below_smallest, magnitude - 1);
    }

    DEVICE int top() const
    {
        return static_cast<int>(largest >> (32 - EXPONENT_BITS));
    }

    DEVICE int span() const
    {
        return top() - static_cast<int>(below_smallest >> (32 - EXPONENT_BITS));
    }
};

/* Where sequences start in this thread's run, and in any of its warp's: a bit for each element. */
struct run_restarts {
    uint64_t own, any;
};

/* Other operations have no use for it. */
template <class Operation>
struct close_run {
};

template <>
struct close_run<narrow_float_sum> {
    using tile = scan_tile<uint32_t>;
    bool is_close = false;

    /* Unless it WATCHES the range, the sum shows whether all are finite. */
    template <bool CUT, bool WATCHES>
    static DEVICE double sum_from(const narrow_float_sum &operation, unsigned first, exponent_range<8> &range)
    {
        const bool tries_f32 = !FP64_IS_FAST && operation.a.x.view.type != GPUCORE_F32;
        double sum = 0;
        tile::for_each_packet<false, 4>([&](const tile::packet &slots, unsigned i) {
            const auto counts = [&](unsigned k) { return !CUT || i * tile::PACKED + k >= first; };
#pragma unroll
            for (unsigned k = 0; WATCHES && k < tile::PACKED; k++)
                range.take(slots.at[k] << 1);
            float of_packet = 0;
            if (tries_f32 &&
                add_up_in_f32<tile::PACKED>(
                    [&](unsigned k) { return counts(k) ? f32_from_bits(slots.at[k]) : 0; }, &of_packet)) {
                sum = plus_f32<WATCHES>(sum, of_packet);
                return;
            }
#pragma unroll
            for (unsigned k = 0; k < tile::PACKED; k++)
                if (counts(k))
                    sum = plus_f32<WATCHES>(sum, f32_from_bits(slots.at[k]));
        });
        return sum;
    }

    /* The total from element `first` on, if the run is close. Its first packet shows most that are not. */
    template <bool CUT>
    DEVICE bounds add_up(const narrow_float_sum &operation, unsigned first)
    {
        constexpr int WIDEST = 53 - 24 - 6;
        static_assert(tile::RUN == 1 << 6);
        exponent_range<8> range;
        for (const uint32_t slot : tile::held<tile::packet>(threadIdx.x * SCAN_RUN_BYTES).at)
            range.take(slot << 1);
        double sum = 0;
        if (!CUT && operation.a.x.view.type == GPUCORE_F16) {
            sum = sum_from<CUT, false>(operation, first, range);
            is_close = isfinite(sum);
        } else {
            if (range.span() <= WIDEST)
                sum = sum_from<CUT, true>(operation, first, range);
            is_close = range.top() != 0xff && range.span() <= WIDEST;
        }
        return {-sum, sum};
    }

    /* Whether rescale() need not look at the run. */
    DEVICE bool is_modest() const
    {
        return true;
    }

    DEVICE bool can_finish(const narrow_float_sum &, bounds start) const
    {
        return is_close && isfinite(start.upper);
    }

    template <gpucore_type OUT>
    static DEVICE uint32_t rounded(const narrow_float_sum &operation, double value)
    {
        if constexpr (OUT == GPUCORE_F32)
            return f32_bits(static_cast<float>(value));
        else
            return operation.number_to_half<OUT>(value);
    }

    /* Whether the bounds of a prefix might round apart, judged by the upper. From `least` on, they are at
     * most 2^12 of its last places apart, and its result is not subnormal. */
    template <gpucore_type OUT>
    static DEVICE bool may_straddle(double upper, float least)
    {
        constexpr int DROPPED_BITS = OUT == GPUCORE_F32 ? 29 : OUT == GPUCORE_F16 ? 42 : 45;
        constexpr uint32_t TIE = 1U << 31, MARGIN = 1U << 16;
        const auto dropped = static_cast<uint32_t>(f64_bits(upper) << (64 - DROPPED_BITS) >> 32);
        return (dropped - (TIE - MARGIN) <= 2 * MARGIN) | (fabsf(top_word(upper)) <= least);
    }

    /* Has the order of the double, and is cheaper to compare. */
    static DEVICE float top_word(double value)
    {
        return f32_from_bits(static_cast<uint32_t>(__double2hiint(value)));
    }

    /* A run on its way. */
    struct progress {
        const narrow_float_sum &operation;
        bounds start;
        float least;
        double sum = 0;
        bool doubt = false;

        template <gpucore_type OUT, bool RESTARTS>
        DEVICE void finish(tile::packet &slots, unsigned restarts)
        {
            double sums[tile::PACKED], minus_lower[tile::PACKED];
            bool needs_lower = false;
#pragma unroll
            for (unsigned i = 0; i < tile::PACKED; i++) {
                if (RESTARTS && restarts >> i & 1) {
                    start = {};
                    sum = 0;
                }
                sums[i] = sum = plus_f32<true>(sum, f32_from_bits(slots.at[i]));
                minus_lower[i] = start.minus_lower;
                const double upper = __dadd_ru(start.upper, sum);
                slots.at[i] = rounded<OUT>(operation, upper);
                needs_lower |= may_straddle<OUT>(upper, least);
            }
#pragma unroll
            for (unsigned i = 0; needs_lower && i < tile::PACKED; i++)
                doubt |= slots.at[i] != rounded<OUT>(operation, 0.0 - __dadd_ru(minus_lower[i], -sums[i]));
        }
    };

    template <gpucore_type OUT>
    static DEVICE bool finish_as(const narrow_float_sum &operation, bounds start, run_restarts restarts)
    {
        const float least = fmaxf(top_word(__dadd_ru(start.upper, start.minus_lower) * 0x1p42),
                                  top_word(OUT == GPUCORE_F16 ? 0x1p-13 : 0x1p-125));
        progress run = {operation, start, least};
        if (restarts.any == 0) {
            tile::for_each_packet<true, 2>(
                [&](tile::packet &slots, unsigned) { run.finish<OUT, false>(slots, 0); });
            return run.doubt;
        }
        tile::for_each_packet<true, 1>([&](tile::packet &slots, unsigned i) {
            if (restarts.any >> i * tile::PACKED & ((1U << tile::PACKED) - 1))
                run.finish<OUT, true>(slots, static_cast<unsigned>(restarts.own >> i * tile::PACKED));
            else
                run.finish<OUT, false>(slots, 0);
        });
        return run.doubt;
    }

    /* Replaces the run with its results, and returns whether any is in doubt. */
    DEVICE bool finish(const narrow_float_sum &operation, bounds start, run_restarts restarts) const
    {
        const gpucore_type type = operation.a.out.view.type;
        return type == GPUCORE_F32   ? finish_as<GPUCORE_F32>(operation, start, restarts)
               : type == GPUCORE_F16 ? finish_as<GPUCORE_F16>(operation, start, restarts)
                                     : finish_as<GPUCORE_BF16>(operation, start, restarts);
    }
};

/* A sum that starts from a bias outweighs each element, so that three operations give its rounding error. */
template <>
struct close_run<wide_float_sum> {
    using tile = scan_tile<uint64_t>;
    static constexpr int RUN_BITS = 5, TOP = 1023 + wide_float_sum::HUGE_EXPONENT;
    static_assert(tile::RUN == 1 << RUN_BITS);

    bool is_close = false;
    int reach = 0; /* an exponent field that no sum within the run exceeds */

    /* Over twice the sum of two values with this exponent field at most. */
    static DEVICE double bias_over(int field)
    {
        return float_sum::power_of_two(field + 4 - 1023);
    }

    static DEVICE double error_of_adding(double &sum, double value)
    {
        const double before = sum;
        sum += value;
        return value - (sum - before);
    }

    /* The total in fixed point, where FP64 is slow. No element but zero has an exponent field below `lowest`.
     */
    static DEVICE wide_bounds add_up_in_integers(unsigned first, int lowest)
    {
        constexpr int LOW_BITS = 48;
        int128 total = 0;
        tile::for_each<false, 2>([&](uint64_t slot, unsigned i) {
            const unrounded term = unrounded_from_finite(GPUCORE_F64, i < first ? 0 : slot);
            const auto digits = static_cast<int64_t>(term.magnitude);
            const int field = term.exponent - type_lowest_exponent(GPUCORE_F64) + 1;
            total += int128{term.negative ? -digits : digits} * (int64_t{1} << max(field - lowest, 0));
        });
        const double unit = float_sum::power_of_two(lowest - 1023);
        const double low = static_cast<double>(static_cast<int64_t>(total) & ((int64_t{1} << LOW_BITS) - 1)) *
                           0x1p-52 * unit;
        return {static_cast<double>(static_cast<int64_t>(total >> LOW_BITS)) *
                    float_sum::power_of_two(LOW_BITS - 52) * unit,
                {-low, low}};
    }

    template <bool CUT>
    DEVICE wide_bounds add_up(const wide_float_sum &, unsigned first)
    {
        exponent_range<11> range;
        tile::for_each<false, 4>([&](uint64_t slot, unsigned) {
            range.take(static_cast<uint32_t>(slot >> 32) << 1 | min(static_cast<uint32_t>(slot), 1U));
        });
        reach = range.top() + RUN_BITS;
        /* The errors add up to less than 2^(2 RUN_BITS + 4) last places of the largest element. */
        constexpr int WIDEST = 53 - (2 * RUN_BITS + 4);
        is_close = is_modest() && range.span() <= WIDEST;
        if (!is_close)
            return {};
        if (!FP64_IS_FAST)
            return add_up_in_integers(CUT ? first : 0, max(range.top() - WIDEST, 1));
        double high = bias_over(reach), low = 0;
        tile::for_each<false, 4>([&](uint64_t slot, unsigned i) {
            low += error_of_adding(high, CUT && i < first ? 0 : f64_from_bits(slot));
        });
        return {high - bias_over(reach), {-low, low}};
    }

    DEVICE bool is_modest() const
    {
        return reach < TOP;
    }

    static DEVICE int field_of(double value)
    {
        return __double2hiint(value) >> 20 & 0x7ff;
    }

    DEVICE bool can_finish(const wide_float_sum &operation, wide_bounds start) const
    {
        return is_close && operation.a.out.view.type == GPUCORE_F64 && !operation.scaled &&
               field_of(start.high) < TOP;
    }

    template <bool RESTARTS>
    DEVICE bool finish_as(wide_bounds start, uint32_t restarts) const
    {
        double bias = bias_over(max_int(reach, field_of(start.high))), high = bias;
        bounds low = start.low + error_of_adding(high, start.high);
        uint64_t doubt = 0;
        tile::for_each<true, 2>([&](uint64_t &slot, unsigned i) {
            if (RESTARTS && restarts >> i & 1) {
                high = bias = bias_over(reach);
                low = {};
            }
            low = low + error_of_adding(high, f64_from_bits(slot));
            slot = f64_bits(high - bias + low.upper);
            doubt |= slot ^ f64_bits(high - bias - low.minus_lower);
        });
        return doubt != 0;
    }

    DEVICE bool finish(const wide_float_sum &, wide_bounds start, run_restarts restarts) const
    {
        return restarts.any ? finish_as<true>(start, static_cast<uint32_t>(restarts.own))
                            : finish_as<false>(start, 0);
    }
};

#endif
