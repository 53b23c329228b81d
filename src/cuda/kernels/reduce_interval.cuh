/* Sums in registers that know their own error: a double, and bounds on all that it has rounded away. The
 * GPU rounds up or down at no extra cost, so the bounds are tight, and equal while the sum is exact. */
#ifndef GPUCORE_CUDA_KERNELS_REDUCE_INTERVAL_CUH
#define GPUCORE_CUDA_KERNELS_REDUCE_INTERVAL_CUH

#include "cuda/kernels/reduce_gather.cuh"

struct interval_sum {
    double high = 0, least = 0, most = 0;

    /* Adds a term that lies from value + below to value + above. */
    DEVICE void add_between(double value, double below, double above)
    {
        add(value);
        least = __dadd_rd(least, below);
        most = __dadd_ru(most, above);
    }

    DEVICE void add(double term)
    {
        const estimate sum = estimate_of_sum(high, term);
        high = sum.high;
        least = __dadd_rd(least, sum.low);
        most = __dadd_ru(most, sum.low);
    }

    DEVICE void merge_team(unsigned team)
    {
        for (unsigned distance = team / 2; distance > 0; distance /= 2)
            add_between(value_of_partner(high, distance), value_of_partner(least, distance),
                        value_of_partner(most, distance));
    }

    DEVICE estimate estimated() const
    {
        return estimate_make(high, least, __dadd_ru(most, -least));
    }
};

struct interval_sink {
    interval_sum sums[SUM_KINDS];
    unsigned flags = 0;

    template <reduction_sum Kind>
    DEVICE void add(double term)
    {
        sums[Kind].add(term);
    }

    template <reduction_sum Kind>
    DEVICE void add(float term)
    {
        sums[Kind].add(term);
    }

    /* A batch's sum of 32-bit integers fits a double. */
    template <reduction_sum Kind>
    DEVICE void add(int64_t term)
    {
        sums[Kind].add(static_cast<double>(term));
    }

    template <reduction_sum Kind>
    DEVICE void add(int128 term)
    {
        sums[Kind].add(static_cast<double>(static_cast<int64_t>(term >> 32)) * 0x1p32);
        sums[Kind].add(static_cast<uint32_t>(term));
    }

    template <reduction_sum Kind>
    DEVICE void add_product(float a, float b)
    {
        sums[Kind].add(static_cast<double>(a) * b);
    }

    template <reduction_sum Kind>
    DEVICE void add_product(double a, double b)
    {
        const double product = a * b;
        sums[Kind].add_between(product, __fma_rd(a, b, -product), __fma_ru(a, b, -product));
    }

    template <reduction_sum Kind>
    DEVICE void add_product(signed_magnitude a, signed_magnitude b)
    {
        const uint128 product = uint128{a.magnitude} * b.magnitude;
        const double sign = a.negative != b.negative ? -1 : 1;
        constexpr uint64_t PART = (uint64_t{1} << 48) - 1;
        sums[Kind].add(static_cast<uint32_t>(product >> 96) * (sign * 0x1p96));
        sums[Kind].add(static_cast<double>(static_cast<uint64_t>(product >> 48) & PART) * (sign * 0x1p48));
        sums[Kind].add(static_cast<double>(static_cast<uint64_t>(product) & PART) * sign);
    }

    DEVICE void expect_floats()
    {
    }

    DEVICE void flag(unsigned seen)
    {
        flags |= seen;
    }

    DEVICE void merge_team(unsigned needs, unsigned team)
    {
        if (__any_sync(ALL_LANES, flags != 0))
            flags = warp_or(flags, team);
#pragma unroll
        for (int kind = 0; kind < SUM_KINDS; kind++)
            if (needs >> kind & 1)
                sums[kind].merge_team(team);
    }

    DEVICE void write(unsigned needs, reduction_summary *summary) const
    {
        if (needs & NEED_SUM)
            summary->sum = sums[SUM_PLAIN].estimated();
        if (needs & NEED_MAGNITUDES)
            summary->magnitudes = sums[SUM_MAGNITUDES].estimated();
        if (needs & NEED_SQUARES)
            summary->squares = sums[SUM_SQUARES].estimated();
        summary->special = flags & SPECIAL_NAN;
        summary->has_nan = flags & SEEN_NAN;
    }
};

#endif
