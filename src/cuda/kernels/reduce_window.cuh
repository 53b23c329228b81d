/*
 * Exact sums of narrow floats in a thread's registers, without FP64. Floats whose bits lie within a window of
 * 44 are whole numbers in units of its last. Three additions cut each into two halves, and integer arithmetic
 * does the rest. The totals go to the table when the window moves, which on ordinary data is seldom.
 */
#ifndef GPUCORE_CUDA_KERNELS_REDUCE_WINDOW_CUH
#define GPUCORE_CUDA_KERNELS_REDUCE_WINDOW_CUH

#include "cuda/kernels/reduce_counters.cuh"

/* The high or the low halves of a batch, each as `zero` more than its value. Taking that off the totals is
 * cheaper than taking it off the halves. */
template <unsigned Count>
struct biased_halves {
    uint32_t zero, half[Count];

    DEVICE int64_t sum() const
    {
        uint32_t total = 0 - Count * zero;
#pragma unroll
        for (unsigned k = 0; k < Count; k++)
            total += half[k];
        return static_cast<int32_t>(total);
    }

    DEVICE void add_products(const biased_halves &other, int64_t &total) const
    {
        auto wrapped = static_cast<uint64_t>(total);
#pragma unroll
        for (unsigned k = 0; k < Count; k++)
            wrapped += uint64_t{half[k]} * other.half[k];
        const int64_t crossed =
            static_cast<int32_t>(zero) * other.sum() + static_cast<int32_t>(other.zero) * sum();
        total = static_cast<int64_t>(wrapped - uint64_t{zero} * other.zero * Count) - crossed;
    }
};

template <unsigned Count>
struct cut_batch {
    biased_halves<Count> high, low;
};

struct float_window {
    static constexpr int HALF_BITS = 22;
    static constexpr int SPAN = 2 * HALF_BITS - 24; /* of the exponents that it holds */
    static constexpr int HIGHEST_TOP = 251;         /* beyond which cut() would overflow */
    static constexpr int UNCUT_SHIFT = 2 * HALF_BITS - 28;
    static constexpr int HEADROOM = 2;

    int top = 1 + SPAN; /* the biased exponent of the largest floats */

    static DEVICE bool can_hold(exponent_range range)
    {
        return range.highest - range.lowest <= SPAN && range.highest <= HIGHEST_TOP;
    }

    DEVICE bool holds(exponent_range range) const
    {
        return range.highest <= top && range.lowest >= top - SPAN;
    }

    DEVICE void move_to(exponent_range range)
    {
        top = max(min(min(range.highest + HEADROOM, range.lowest + SPAN), HIGHEST_TOP), 1 + SPAN);
    }

    /* The exponent of the last bit. */
    DEVICE int unit() const
    {
        return top - SPAN - 150;
    }

    /* Floats of 16 bits mostly fit the top 28 bits of the window, and so one integer. */
    DEVICE bool holds_uncut(exponent_range range) const
    {
        return range.lowest >= top - SPAN + UNCUT_SHIFT && uncut_scale() < 255;
    }

    DEVICE int uncut_scale() const
    {
        return 127 - UNCUT_SHIFT - unit();
    }

    DEVICE int32_t uncut(uint32_t bits) const
    {
        return __float2int_rz(f32_from_bits(bits) *
                              f32_from_bits(static_cast<uint32_t>(uncut_scale()) << 23));
    }

    /* A sum with 1.5 * 2^23 units counts the units in its low bits. */
    template <reduction_sum Kind, class Batch>
    DEVICE cut_batch<Batch::COUNT> cut(const Batch &x) const
    {
        cut_batch<Batch::COUNT> parts;
        parts.low.zero = static_cast<uint32_t>(top - SPAN) << 23 | 1 << 22;
        parts.high.zero = parts.low.zero + (HALF_BITS << 23);
        const float both_zeros = f32_from_bits(parts.high.zero) + f32_from_bits(parts.low.zero);
#pragma unroll
        for (unsigned k = 0; k < Batch::COUNT; k++) {
            const float high = float_term<Kind>(x.element[k]) + f32_from_bits(parts.high.zero);
            parts.high.half[k] = f32_bits(high);
            parts.low.half[k] = f32_bits(float_term<Kind>(x.element[k]) + (both_zeros - high));
        }
        return parts;
    }
};

/* Batches that fit no window go to Base an element at a time. */
template <class Base, unsigned Possible>
struct window_sink : Base {
    static constexpr bool DOT = Possible & NEED_DOT;
    static constexpr reduction_sum PRODUCTS = DOT ? SUM_PLAIN : SUM_SQUARES;
    static constexpr int HALF_BITS = float_window::HALF_BITS;
    static constexpr unsigned MOST_BATCHES = 1 << 14; /* each adds up to 2^48 to a total */

    float_window x_window, y_window;
    int64_t sum = 0, magnitudes = 0;
    int64_t products[3] = {}; /* of the low halves, of one of each, of the high halves */
    unsigned held = 0;

    using Base::Base;

    template <reduction_sum Kind, unsigned Bits>
    DEVICE void empty(int128 total, int exponent)
    {
        if (total)
            Base::template deposit<Kind, Bits, 1>([&](unsigned) { return term_of(total, exponent); });
    }

    DEVICE void empty_totals()
    {
        empty<SUM_PLAIN, 63>(sum, x_window.unit());
        empty<SUM_MAGNITUDES, 63>(magnitudes, x_window.unit());
        constexpr int128 HALF = 1 << HALF_BITS;
        empty<PRODUCTS, 63 + 2 * HALF_BITS>(
            (products[2] * HALF + int128{products[1]} * (DOT ? 1 : 2)) * HALF + products[0],
            x_window.unit() + (DOT ? y_window : x_window).unit());
        sum = magnitudes = products[0] = products[1] = products[2] = held = 0;
    }

    DEVICE bool has_counters() const
    {
        return Possible != GATHERS_SUM && Base::table.margin == COUNTER_ROWS;
    }

    /* The whole block must call it. */
    DEVICE void flush()
    {
        empty_totals();
        Base::flush();
        if (has_counters()) {
            __syncthreads();
            empty_counters<DOT>(*this, warp_index(), REDUCE_WARPS);
        }
    }

    template <reduction_sum Kind, class Batch>
    DEVICE void add_halves(int64_t &total, const Batch &x) const
    {
        const auto parts = x_window.cut<Kind>(x);
        total += parts.high.sum() * (1 << HALF_BITS) + parts.low.sum();
    }

    template <class Batch>
    DEVICE void add_products_of_halves(const Batch &x, const Batch &y)
    {
        const auto a = x_window.cut<SUM_PLAIN>(x);
        const auto b = DOT ? y_window.cut<SUM_PLAIN>(y) : a;
        a.low.add_products(b.low, products[0]);
        a.low.add_products(b.high, products[1]);
        if (DOT)
            a.high.add_products(b.low, products[1]);
        a.high.add_products(b.high, products[2]);
    }

    template <class Batch>
    DEVICE void add_uncut(unsigned needs, const Batch &x, const Batch &y)
    {
        constexpr int SHIFT = float_window::UNCUT_SHIFT, LOW_BITS = 2 * HALF_BITS - 2 * SHIFT;
        int64_t total = 0;
        int32_t of_eight[2] = {};
#pragma unroll
        for (unsigned k = 0; k < Batch::COUNT; k++) {
            const int32_t a = x_window.uncut(x.element[k]);
            total += int64_t{a} * (DOT ? y_window.uncut(y.element[k]) : a);
            of_eight[k / 8] += DOT ? 0 : a;
        }
        products[2] += total >> LOW_BITS;
        products[0] += (total & ((1 << LOW_BITS) - 1)) << 2 * SHIFT;
        if (!DOT && needs & NEED_SUM)
            sum += (int64_t{of_eight[0]} + of_eight[1]) * (1 << SHIFT);
    }

    /* A stray small float would send its batch the long way, through code that is far from any cache. */
    template <class Batch>
    DEVICE void take_outliers(unsigned needs, Batch &x, Batch &y, exponent_range &x_range,
                              exponent_range &y_range)
    {
        constexpr unsigned MOST_OUTLIERS = 2;
        const auto below = [](const Batch &floats, exponent_range range) {
            const uint32_t least = static_cast<uint32_t>(max(range.highest - float_window::SPAN, 0)) << 24;
            return range.highest - range.lowest <= float_window::SPAN
                       ? 0
                       : floats.where([=](uint32_t e) { return 2 * e - 1 < least; });
        };
        const unsigned outliers = below(x, x_range) | (DOT ? below(y, y_range) : 0);
        if (set_bits(outliers) > MOST_OUTLIERS)
            return;
#pragma unroll 1
        for (unsigned left = outliers; left; left &= left - 1) {
            const batch<GPUCORE_F32, sizeof(float)> a = {x.at(lowest_set_bit(left))};
            const batch<GPUCORE_F32, sizeof(float)> b = {DOT ? y.at(lowest_set_bit(left)) : a.element[0]};
            add_each_float<DOT>(static_cast<table_sink<GPUCORE_F32> &>(*this), needs, a, b);
        }
        x.replace(outliers, 0);
        if (DOT)
            y.replace(outliers, 0);
        x_range.lowest = max(x_range.lowest, x_range.highest - float_window::SPAN);
        y_range.lowest = max(y_range.lowest, y_range.highest - float_window::SPAN);
    }

    template <bool, class Batch>
    DEVICE void add_floats(gpucore_type type, unsigned needs, Batch &x, Batch &y, exponent_range x_range,
                           exponent_range y_range)
    {
        if (!x_window.holds(x_range) || (DOT && !y_window.holds(y_range)) || held == MOST_BATCHES) {
            const auto fits = [&] {
                return float_window::can_hold(x_range) && (!DOT || float_window::can_hold(y_range));
            };
            if (has_counters() && !fits())
                return add_to_counters<DOT>(*this, needs, x, y);
            if (Possible != GATHERS_SUM && sizeof x == STREAM_BATCH_BYTES && !fits())
                take_outliers(needs, x, y, x_range, y_range);
            if (!fits())
                return add_each_float<DOT>(*this, needs, x, y);
            empty_totals();
            x_window.move_to(x_range);
            y_window.move_to(y_range);
        }
        held++;
        if (needs & NEED_MAGNITUDES)
            add_halves<SUM_MAGNITUDES>(magnitudes, x);
        const bool multiplies = DOT || needs & NEED_SQUARES;
        if (multiplies && sizeof x == STREAM_BATCH_BYTES && type != GPUCORE_F32 &&
            x_window.holds_uncut(x_range) && (!DOT || y_window.holds_uncut(y_range))) {
            add_uncut(needs, x, y);
        } else if (multiplies) {
            add_products_of_halves(x, y);
            if (!DOT && needs & NEED_SUM)
                add_halves<SUM_PLAIN>(sum, x);
        } else if (needs & NEED_SUM) {
            add_halves<SUM_PLAIN>(sum, x);
        }
    }
};

template <gpucore_type Wide, unsigned Possible, class Base = table_sink<Wide>>
using sink_for = std::conditional_t<Wide == GPUCORE_F32, window_sink<Base, Possible>,
                                    std::conditional_t<Wide == GPUCORE_I32, integer_sink, Base>>;

#endif
