/* The patches of floats. NaN stays undecided, as it may come from a zero that pads the taps. */
#ifndef GPUCORE_CUDA_KERNELS_FILTER_FLOATS_CUH
#define GPUCORE_CUDA_KERNELS_FILTER_FLOATS_CUH

#include "cuda/kernels/filter_patch.cuh"

/* f16 or bf16, enclosed in floats. */
template <gpucore_type Type>
struct half_patch {
    struct sum {
        float lower, upper;
    };
    const small_taps &taps;
    float slack = 0; /* for taps that are not floats */

    template <class Source>
    DEVICE half_patch(const small_taps &given, const Source &source) : taps(given)
    {
        if (taps.float_error == 0)
            return;
        uint32_t largest = 0;
#pragma unroll 1
        for (unsigned i = 0; i < PATCH_ROWS + Source::SIDE - 1; i++) {
            const typename Source::row row = source.read(i);
#pragma unroll
            for (unsigned j = 0; j < Source::SPAN; j++)
                largest = max(largest, static_cast<uint32_t>(row.get(Source::FIRST + j)) & INT16_MAX);
        }
        slack = __fmul_ru(element_to_f32(Type, largest), taps.float_error);
    }

    DEVICE sum start(uint64_t) const
    {
        return {-slack, slack};
    }

    template <class Row>
    DEVICE float widen(const Row &row, unsigned i) const
    {
        return element_to_f32(Type, row.get(i));
    }

    DEVICE void add(sum *total, unsigned i, unsigned j, float value) const
    {
        total->lower = __fmaf_rd(taps.floats[i][j], value, total->lower);
        total->upper = __fmaf_ru(taps.floats[i][j], value, total->upper);
    }

    /* A NaN may be any. */
    static DEVICE uint32_t round_pair(float low, float high)
    {
#if __CUDA_ARCH__ >= 800
        uint32_t both;
        if (Type == GPUCORE_F16)
            asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(both) : "f"(high), "f"(low));
        else
            asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(both) : "f"(high), "f"(low));
        return both;
#else
        return float_from_f32(Type, low) | float_from_f32(Type, high) << 16;
#endif
    }

    DEVICE unsigned round(const sum *sums, pack<2, 4> *results) const
    {
        unsigned undecided = 0;
#pragma unroll
        for (unsigned k = 0; k < 4; k += 2) {
            const uint32_t upper = results->word[k / 2] = round_pair(sums[k].upper, sums[k + 1].upper);
            const uint32_t apart = upper ^ round_pair(sums[k].lower + 0.0F, sums[k + 1].lower + 0.0F);
            if ((apart & UINT16_MAX) || sums[k].upper != sums[k].upper)
                undecided |= 1U << k;
            if (apart > UINT16_MAX || sums[k + 1].upper != sums[k + 1].upper)
                undecided |= 2U << k;
        }
        return undecided;
    }
};

/* f32, enclosed in doubles. */
struct enclosed_patch {
    using sum = enclosure;
    const small_taps &taps;

    DEVICE sum start(uint64_t) const
    {
        return {};
    }

    template <class Row>
    DEVICE double widen(const Row &row, unsigned i) const
    {
        return f32_from_bits(row.word[i]);
    }

    DEVICE void add(sum *total, unsigned i, unsigned j, double value) const
    {
        total->add(taps.doubles[i][j], value);
    }

    static DEVICE unsigned round(const sum *sums, pack<4, 4> *results)
    {
        unsigned undecided = 0;
#pragma unroll
        for (unsigned k = 0; k < 4; k++) {
            const float upper = static_cast<float>(sums[k].upper);
            results->word[k] = f32_bits(upper);
            if (!((static_cast<float>(sums[k].lower) == upper) &
                  ((upper != 0) | (sums[k].lower == sums[k].upper))))
                undecided |= 1U << k;
        }
        return undecided;
    }
};

/* f32 with half the arithmetic: one sum, whose error follows from the extreme magnitudes read so far. */
struct bounded_patch {
    using sum = double;
    const small_taps &taps;
    uint32_t largest = 0, below_least = UINT32_MAX; /* twice their bits; the least is that of all but zeros */

    DEVICE double start(uint64_t) const
    {
        return 0;
    }

    template <class Row>
    DEVICE double widen(const Row &row, unsigned i)
    {
        largest = max(largest, 2 * row.word[i]);
        below_least = min(below_least, 2 * row.word[i] - 1);
        return f32_from_bits(row.word[i]);
    }

    DEVICE void add(double *total, unsigned i, unsigned j, double value) const
    {
        *total = fma(taps.doubles[i][j], value, *total);
    }

    DEVICE unsigned round(const double *sums, pack<4, 4> *results) const
    {
        const int exponents = static_cast<int>(largest >> 24) - static_cast<int>((below_least + 1) >> 24);
        const bool exact = exponents <= taps.exact_exponents || largest == 0;
        /* In units of 2^-24. It is infinite if a result may be, and outweighs results that are subnormal. */
        const float error =
            exact ? -INFINITY : fmaf(f32_from_bits(largest / 2) * taps.twice_gain, taps.chain_error, FLT_MIN);
        unsigned undecided = 0;
#pragma unroll
        for (unsigned k = 0; k < 4; k++) {
            const float nearest = static_cast<float>(sums[k]);
            /* The bits that rounding drops tell, to within 2^-23, how many last places the sum lies from a
             * tie. */
            const uint32_t dropped = static_cast<uint32_t>(f64_bits(sums[k])) >> 6 & 0x7fffff;
            const float from_tie = fabsf(f32_from_bits(dropped | f32_bits(1)) - 1.5F) - 0x1p-23F;
            results->word[k] = f32_bits(nearest);
            if (!(from_tie * fabsf(nearest) > error))
                undecided |= 1U << k;
        }
        return undecided;
    }

    /* Whether a sample of the warp's patches suggests that this would decide them. */
    template <class Source>
    static DEVICE bool is_promising(const Source &source)
    {
        constexpr float FAR = 0x1p40F;
        const typename Source::row row = source.read(1);
        const float first = fabsf(f32_from_bits(row.word[2])), second = fabsf(f32_from_bits(row.word[3]));
        return !__any_sync(__activemask(), first > second * FAR && second != 0);
    }
};

/* A close_enclosure takes two sweeps. The first leaves the magnitude of each output's terms in its place. */
template <class Real>
struct magnitude_patch {
    using sum = Real;
    static constexpr unsigned COLS = PATCH_LINE_BYTES(sizeof(Real)) / sizeof(Real);
    using line = pack<sizeof(Real), COLS>;
    const Real (&weights)[SMALL_SIDE][SMALL_SIDE];

    static DEVICE Real from_bits(uint64_t bits)
    {
        if constexpr (sizeof(Real) == sizeof bits)
            return f64_from_bits(bits);
        else
            return f32_from_bits(static_cast<uint32_t>(bits));
    }

    DEVICE Real start(uint64_t) const
    {
        return 0;
    }

    template <class Row>
    static DEVICE Real widen(const Row &row, unsigned i)
    {
        return from_bits(row.get(i));
    }

    DEVICE void add(Real *total, unsigned i, unsigned j, Real value) const
    {
        close_enclosure<Real>::add_to_scale(total, weights[i][j], value);
    }

    static DEVICE unsigned round(const Real *sums, line *results)
    {
        memcpy(results->word, sums, sizeof results->word);
        return 0;
    }
};

template <class Real>
struct close_patch : magnitude_patch<Real> {
    using first_sweep = magnitude_patch<Real>;
    using sum = close_enclosure<Real>;

    static DEVICE sum start(uint64_t magnitude)
    {
        return sum::start(first_sweep::from_bits(magnitude));
    }

    DEVICE void add(sum *total, unsigned i, unsigned j, Real value) const
    {
        total->add(this->weights[i][j], value);
    }

    static DEVICE unsigned round(const sum *sums, typename first_sweep::line *results)
    {
        Real rounded[first_sweep::COLS];
        unsigned undecided = 0;
#pragma unroll
        for (unsigned k = 0; k < first_sweep::COLS; k++)
            if (!sums[k].round(first_sweep::from_bits(results->get(k)), &rounded[k]))
                undecided |= 1U << k;
        memcpy(results->word, rounded, sizeof rounded);
        return undecided;
    }
};

template <class Real, class Source>
DEVICE unsigned make_close_patch(const Real (&weights)[SMALL_SIDE][SMALL_SIDE], const Source &source,
                                 typename Source::line *results)
{
    make_patch(magnitude_patch<Real>{weights}, source, results);
    asm volatile("" : : : "memory"); /* or the first sweep would hold its values for the second */
    return make_patch(close_patch<Real>{{weights}}, source, results);
}

#endif
