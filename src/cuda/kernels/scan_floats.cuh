/*
 * Running sums of floats. A thread adds each element twice, rounding down and rounding up, which encloses
 * the exact prefix. Where both bounds round to one result, that result is right. While no addition rounds,
 * the bounds are equal, so that ties need no care. scan_block.cuh says what each member is for.
 */
#ifndef GPUCORE_CUDA_KERNELS_SCAN_FLOATS_CUH
#define GPUCORE_CUDA_KERNELS_SCAN_FLOATS_CUH

#include "cuda/kernels/fp64.cuh"
#include "cuda/kernels/scan_tile.cuh"
#include "numeric/convert.h"
#include "numeric/estimate.h"

DEVICE unsigned words_of(exact_format format)
{
    return static_cast<unsigned>(format.words);
}

/* Totals pass between tiles as the words of an exact sum. Above its SPECIAL_* flags, word 0 has a flag for
 * each pair of words that may be other than zero. */
DEVICE int64_t flag_of_word(unsigned word)
{
    return int64_t{4} << word / 2;
}

DEVICE exact_span span_in_flags(int64_t flags, exact_format format)
{
    const int64_t pairs = flags >> 2;
    return {max_int(2 * (__ffsll(pairs) - 1), 1),
            min_int(2 * bit_length(static_cast<uint64_t>(pairs)), format.words)};
}

struct float_sum {
    using Word = int64_t;
    static constexpr bool ESTIMATES = true;

    const scan_arguments &a;

    DEVICE explicit float_sum(const scan_arguments &a) : a(a)
    {
    }

    DEVICE void observe(uint64_t) const
    {
    }

    static DEVICE Word merge_words(unsigned index, Word earlier, Word later)
    {
        return index == 0 ? earlier | later : earlier + later;
    }

    /* Encloses an exact sum, times 2^scale. With the largest digit first, nothing rounds until they have
     * stopped cancelling. Digits far below the sum just widen its bounds. */
    template <class Bounds>
    DEVICE Bounds bounds_of(const Word *total, int scale) const
    {
        Bounds sum = {};
        if (total[0] & SPECIAL_NAN)
            return sum +
                   f64_from_bits(round_to_float(GPUCORE_F64, unrounded_special(total[0] & SPECIAL_NAN)));
        const exact_span used = span_in_flags(total[0], a.format);
#pragma unroll 2
        for (int i = used.end - 1; i >= used.first; i--) {
            const int exponent = a.format.lowest + 32 * (i - 1) + scale;
            const double weight = power_of_two(exponent / 2), more = power_of_two(exponent - exponent / 2);
            /* A digit is below 2^53, and with all the lower ones below 2^54. */
            if constexpr (sizeof(Bounds) > 2 * sizeof(double))
                if (total[i] != 0 && 0x1p174 * weight * more < fabs(sum.high))
                    return sum.widened(0x1p55 * weight * more);
            sum = sum + static_cast<double>(total[i]) * weight * more;
        }
        return sum;
    }

    static DEVICE double power_of_two(int exponent)
    {
        return __hiloint2double((exponent + 1023) << 20, 0);
    }

    /* Rounded to odd at 13 bits, all that does not vanish in a 16-bit float is an f32. */
    static DEVICE uint32_t round_to_half(gpucore_type type, double value)
    {
        const int high = __double2hiint(value);
        const int sticky = (high & 0xff) | __double2loint(value) ? 0x100 : 0;
        return float_from_f32(type, narrowed_f64(__hiloint2double((high & ~0xff) | sticky, 0)));
    }

    /* Rounds both bounds to the type of the results. */
    DEVICE uint32_t round_narrow(double below, double above, unsigned &doubt) const
    {
        if (a.out.view.type == GPUCORE_F32) {
            const float result = static_cast<float>(above);
            const bool is_number = result == result;
            doubt |= is_number && f32_bits(result) != f32_bits(static_cast<float>(below));
            return is_number ? f32_bits(result) : static_cast<uint32_t>(float_nan(GPUCORE_F32));
        }
        const uint32_t result = round_to_half(a.out.view.type, above);
        if (below != above)
            doubt |= result != round_to_half(a.out.view.type, below);
        return result;
    }
};

/* The lower bound is kept negated and rounded up, because rounding down would make an exact zero -0. */
struct bounds {
    double minus_lower, upper;

    DEVICE bounds operator+(bounds other) const
    {
        return {__dadd_ru(minus_lower, other.minus_lower), __dadd_ru(upper, other.upper)};
    }

    DEVICE bounds operator+(double value) const
    {
        return *this + bounds{-value, value};
    }

    DEVICE bounds widened(double margin) const
    {
        return *this + bounds{margin, margin};
    }

    DEVICE double lower() const
    {
        return 0.0 - minus_lower;
    }

    DEVICE bool is_exact() const
    {
        return -minus_lower == upper;
    }
};

/* For elements and results of 32 bits or fewer, which a double exceeds by 29 bits and cannot overflow. */
struct narrow_float_sum : float_sum {
    using Slot = uint32_t;
    using Partial = bounds;

    using float_sum::float_sum;

    DEVICE void decode_run() const
    {
        if (a.x.view.type == GPUCORE_BF16)
            scan_tile<Slot>::for_each<true>([](Slot &slot, unsigned) { slot <<= 16; });
        else if (a.x.view.type == GPUCORE_F16)
            scan_tile<Slot>::for_each<true>(
                [](Slot &slot, unsigned) { slot = f32_bits(element_to_f32(GPUCORE_F16, slot)); });
    }

    static DEVICE double value_of(Slot slot)
    {
        return f32_from_bits(slot);
    }

    DEVICE Partial add(Partial total, Slot slot) const
    {
        return total + value_of(slot);
    }

    static DEVICE Partial merge(Partial earlier, Partial later)
    {
        return earlier + later;
    }

    /* The total as a sum of two doubles, if it is known exactly. */
    static DEVICE bool split(Partial total, double &high, double &low)
    {
        high = total.upper;
        low = 0;
        return total.is_exact();
    }

    DEVICE void unscale() const
    {
    }

    DEVICE bool rescale(Partial, bool) const
    {
        __syncthreads();
        return false;
    }

    DEVICE Partial start(const Word *total) const
    {
        return bounds_of<Partial>(total, 0);
    }

    DEVICE bool is_plain(Partial start, Partial run) const
    {
        return isfinite(start.upper + run.upper);
    }

    template <bool PLAIN>
    DEVICE Slot finish(Partial total, unsigned &doubt) const
    {
        if (!PLAIN)
            return round_narrow(total.lower(), total.upper, doubt);
        /* No sum of floats underflows, so that the sign of a zero is never in doubt. */
        const float result = static_cast<float>(total.upper);
        if (result != -static_cast<float>(total.minus_lower))
            doubt = 1;
        return f32_bits(result);
    }

    /* For a value that is not NaN. */
    template <gpucore_type HALF>
    DEVICE uint32_t number_to_half(double value) const
    {
#if GPUCORE_FAST_FP64
        uint16_t bits;
        if (HALF == GPUCORE_F16)
            asm("cvt.rn.f16.f64 %0, %1;" : "=h"(bits) : "d"(value));
        else
            asm("cvt.rn.bf16.f64 %0, %1;" : "=h"(bits) : "d"(value));
        return bits;
#else
        return round_to_half(HALF, value);
#endif
    }

    /* Stands for finish<true>() with 16-bit results. */
    template <gpucore_type HALF>
    DEVICE Slot finish_half(Partial total, unsigned &doubt) const
    {
        const uint32_t result = number_to_half<HALF>(total.upper);
        doubt |= result ^ number_to_half<HALF>(total.lower());
        return result;
    }
};

/* `high` is a plain running sum, and `low` encloses the sum of its rounding errors. */
struct wide_bounds {
    double high;
    bounds low;

    DEVICE wide_bounds operator+(double value) const
    {
        const estimate sum = estimate_of_sum(high, value);
        return {sum.high, low + sum.low};
    }

    DEVICE wide_bounds widened(double margin) const
    {
        return {high, low.widened(margin)};
    }
};

struct wide_float_sum : float_sum {
    using Slot = uint64_t;
    using Partial = wide_bounds;

    /* Tiles with values from 2^HUGE_EXPONENT on, or after a total of 2^12 such, are scaled down, so that an
     * infinity is never an overflow. */
    static constexpr int HUGE_EXPONENT = 1009, SCALE = -80;
    bool scaled = false;

    using float_sum::float_sum;

    DEVICE void decode_run() const
    {
        if (a.x.view.type != GPUCORE_F64)
            scan_tile<Slot>::for_each<true>(
                [&](Slot &slot, unsigned) { slot = f64_bits(element_to_f32(a.x.view.type, slot)); });
    }

    static DEVICE double value_of(Slot slot)
    {
        return f64_from_bits(slot);
    }

    DEVICE Partial add(Partial total, Slot slot) const
    {
        return total + value_of(slot);
    }

    static DEVICE Partial merge(Partial earlier, Partial later)
    {
        return Partial{earlier.high, earlier.low + later.low} + later.high;
    }

    static DEVICE bool split(Partial total, double &high, double &low)
    {
        high = total.high;
        low = total.low.upper;
        return total.low.is_exact();
    }

    DEVICE void unscale()
    {
        scaled = false;
    }

    /* Scales the tile, once, if it or a thread's `start` is huge. It is a barrier for the whole block. */
    DEVICE bool rescale(Partial start, bool run_is_modest)
    {
        bool huge = !(fabs(start.high) < power_of_two(HUGE_EXPONENT + 12));
        if (!run_is_modest)
            scan_tile<Slot>::for_each<false, 4>(
                [&](Slot slot, unsigned) { huge |= (slot >> 52 & 0x7ff) >= 1023 + HUGE_EXPONENT; });
        if (!__syncthreads_or(huge && !scaled))
            return false;
        scan_tile<Slot>::for_each<true>(
            [](Slot &slot, unsigned) { slot = f64_bits(value_of(slot) * power_of_two(SCALE)); });
        return scaled = true;
    }

    DEVICE Partial start(const Word *total) const
    {
        return bounds_of<Partial>(total, scaled ? SCALE : 0);
    }

    DEVICE bool is_plain(Partial start, Partial run) const
    {
        return a.out.view.type == GPUCORE_F64 && !scaled && isfinite(start.high + run.high);
    }

    template <bool PLAIN>
    DEVICE Slot finish(Partial total, unsigned &doubt) const
    {
        if (PLAIN) {
            const double result = total.high + total.low.upper;
            doubt |= total.high - total.low.minus_lower < result;
            return f64_bits(result);
        }
        /* The margin covers what scaling lost to underflow, and keeps subnormal results in doubt. */
        const double margin = scaled ? 0x1p-1000 : 0;
        const double unscale = scaled ? power_of_two(-SCALE) : 1;
        const bounds low = isfinite(total.high) ? total.low.widened(margin) : bounds{};
        if (a.out.view.type != GPUCORE_F64) {
            const bounds sum = low + total.high;
            return round_narrow(sum.lower() * unscale, sum.upper * unscale, doubt);
        }
        const double result = (total.high + low.upper) * unscale;
        doubt |= (total.high - low.minus_lower) * unscale < result;
        return float_from_f64(GPUCORE_F64, result);
    }
};

#endif
