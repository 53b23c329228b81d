/*
 * Turns a batch into a few exact terms for a sink.
 *
 * A sink takes add<kind>(term) for a float, a double or an integer, add_product<kind>(a, b) for two such, and
 * flag(SEEN_*). Where each element is a term of its own, a batch_sink takes them all at once instead. Finite
 * f32 come as whole batches, to add_floats<dot>(type, needs, x, y, x_range, y_range).
 */
#ifndef GPUCORE_CUDA_KERNELS_REDUCE_TERMS_CUH
#define GPUCORE_CUDA_KERNELS_REDUCE_TERMS_CUH

#include "cuda/kernels/reduce_batch.cuh"

/* Beside the SPECIAL_* flags of the plain sum: a NaN, as opposed to infinities of both signs. */
constexpr unsigned SEEN_NAN = 4;

/* A 64-bit integer of either signedness. */
struct signed_magnitude {
    uint64_t magnitude;
    bool negative;
};

struct batch_sink {
};

template <reduction_sum Kind, unsigned Count, class Sink, class Value>
DEVICE void add_each(Sink &sink, Value value)
{
    if constexpr (std::is_base_of_v<batch_sink, Sink>) {
        sink.template add_each<Kind, Count>(value);
    } else {
#pragma unroll
        for (unsigned k = 0; k < Count; k++)
            sink.template add<Kind>(value(k));
    }
}

template <reduction_sum Kind, class Sink, class Batch, class Value>
DEVICE void add_each_product(Sink &sink, const Batch &x, const Batch &y, Value value_of)
{
    const auto a = [&](unsigned k) { return value_of(x.element[k]); };
    const auto b = [&](unsigned k) { return value_of(y.element[k]); };
    if constexpr (std::is_base_of_v<batch_sink, Sink>) {
        sink.template add_each_product<Kind, Batch::COUNT>(a, b);
    } else {
#pragma unroll
        for (unsigned k = 0; k < Batch::COUNT; k++)
            sink.template add_product<Kind>(a(k), b(k));
    }
}

/* The biased exponents of a batch's largest and smallest float other than zero; `lowest` may be one low. */
struct exponent_range {
    int highest, lowest;
};

template <class Batch>
DEVICE exponent_range exponents_of(gpucore_type type, const Batch &x)
{
    constexpr int SHIFT = Batch::WIDE == GPUCORE_F64 ? 20 : 24;
    uint32_t highest = 0;
    uint32_t lowest = UINT32_MAX;
#pragma unroll
    for (unsigned k = 0; k < Batch::COUNT; k++) {
        const uint32_t magnitude =
            Batch::WIDE == GPUCORE_F64
                ? static_cast<uint32_t>(__double2hiint(f64_from_bits(x.element[k])) & INT32_MAX)
                : static_cast<uint32_t>(x.element[k]) * 2;
        highest = max(highest, magnitude);
        lowest = min(lowest, magnitude - 1);
    }
    exponent_range range = {static_cast<int>(highest >> SHIFT), static_cast<int>(lowest >> SHIFT)};
    /* Narrower floats count as the least f32 that has their last bit. */
    if (Batch::WIDE == GPUCORE_F32 && type != GPUCORE_F32)
        range.lowest = type == GPUCORE_F16 ? max(range.lowest + 13, 127 + 23 - 24) : range.lowest + 16;
    return range;
}

/* Flags the terms that are not finite, and makes them zero. */
template <bool Dot, class Batch, class Sink>
DEVICE void take_specials(Sink &sink, Batch &x, Batch &y)
{
    const auto special = [](uint64_t e) { return !element_is_finite(Batch::WIDE, e); };
    const unsigned specials = x.where(special) | (Dot ? y.where(special) : 0);
    unsigned flags = 0;
    for (unsigned left = specials; left && flags != (SEEN_NAN | SPECIAL_NAN); left &= left - 1) {
        const unsigned k = lowest_set_bit(left);
        const unsigned seen =
            reduction_term(Batch::WIDE, Dot ? NEED_DOT : 0, SUM_PLAIN, x.at(k), Dot ? y.at(k) : 0).special;
        flags |= seen == SPECIAL_NAN ? seen | SEEN_NAN : seen;
    }
    sink.flag(flags);
    x.replace(specials, 0);
    if (Dot)
        y.replace(specials, 0);
}

template <reduction_sum Kind>
DEVICE float float_term(uint32_t bits)
{
    return Kind == SUM_MAGNITUDES ? __builtin_fabsf(f32_from_bits(bits)) : f32_from_bits(bits);
}

/* Up to 16 f32 add exactly in a double if their exponents span no more than this. */
constexpr int EXACT_SUM_SPAN = 53 - 24 - 4;

template <reduction_sum Kind, class Batch>
DEVICE double sum_in_double(const Batch &x)
{
    double sum = float_term<Kind>(x.element[0]);
#pragma unroll
    for (unsigned k = 1; k < Batch::COUNT; k++)
        sum += float_term<Kind>(x.element[k]);
    return sum;
}

/* For f32 whose exponents lie anywhere. */
template <bool Dot, class Batch, class Sink>
DEVICE void add_each_float(Sink &sink, unsigned needs, const Batch &x, const Batch &y)
{
    if (needs & NEED_MAGNITUDES)
        add_each<SUM_MAGNITUDES, Batch::COUNT>(
            sink, [&](unsigned k) { return float_term<SUM_MAGNITUDES>(x.element[k]); });
    if (Dot || needs & NEED_SQUARES)
        add_each_product<Dot ? SUM_PLAIN : SUM_SQUARES>(sink, x, Dot ? y : x,
                                                        [](uint32_t e) { return f32_from_bits(e); });
    if (!Dot && needs & NEED_SUM)
        add_each<SUM_PLAIN, Batch::COUNT>(sink, [&](unsigned k) { return f32_from_bits(x.element[k]); });
}

/* Up to 8 f64 whose exponents span no more than this add exactly in two doubles, one of which starts so far
 * above them that its exponent never changes. */
constexpr int EXACT_F64_SPAN = 46;

template <reduction_sum Kind, class Batch, class Sink>
DEVICE void add_f64(Sink &sink, const Batch &x, exponent_range range)
{
    const auto term = [&](unsigned k) {
        const double value = f64_from_bits(x.element[k]);
        return Kind == SUM_MAGNITUDES ? __builtin_fabs(value) : value;
    };
    /* The range overlooks a subnormal whose top word is zero. */
    const auto is_tiny = [](uint64_t e) { return 2 * e - 1 < (uint64_t{1} << 33) - 1; };
    const int top = range.highest + 5;
    const bool is_close = range.highest - range.lowest <= EXACT_F64_SPAN && top < 2 * float_bias(GPUCORE_F64);
    if (sizeof x == STREAM_BATCH_BYTES && __all_sync(__activemask(), is_close) && !x.where(is_tiny)) {
        const double offset = __hiloint2double(top << 20 | 1 << 19, 0);
        double high = offset;
        double low = 0;
#pragma unroll
        for (unsigned k = 0; k < Batch::COUNT; k++) {
            const double next = high + term(k);
            low += term(k) + (high - next);
            high = next;
        }
        sink.template add<Kind>(high - offset);
        sink.template add<Kind>(low);
    } else {
        add_each<Kind, Batch::COUNT>(sink, term);
    }
}

DEVICE signed_magnitude split_sign(uint64_t bits, gpucore_type type)
{
    const bool negative = type != GPUCORE_U64 && bits >> 63;
    return {negative ? -bits : bits, negative};
}

template <reduction_sum Kind, class Total, class Batch>
DEVICE Total integer_total(gpucore_type type, const Batch &x)
{
    Total total = 0;
#pragma unroll
    for (unsigned k = 0; k < Batch::COUNT; k++) {
        auto value = static_cast<Total>(element_integer(Batch::WIDE, x.element[k]));
        if (Batch::WIDE == GPUCORE_I64 && type == GPUCORE_U64)
            value = static_cast<Total>(x.element[k]);
        total += Kind == SUM_MAGNITUDES && value < 0 ? -value : value;
    }
    return total;
}

template <reduction_sum Kind, class Batch, class Sink>
DEVICE void add_elements(Sink &sink, gpucore_type type, const Batch &x, exponent_range range)
{
    if constexpr (Batch::WIDE == GPUCORE_F64) {
        add_f64<Kind>(sink, x, range);
    } else if constexpr (Batch::WIDE == GPUCORE_I32) {
        sink.template add<Kind>(type == GPUCORE_I32 ? integer_total<Kind, int64_t>(type, x)
                                                    : integer_total<Kind, int32_t>(type, x));
    } else {
        sink.template add<Kind>(integer_total<Kind, int128>(type, x));
    }
}

template <class Total, class Batch>
DEVICE Total product_total(const Batch &x, const Batch &y)
{
    Total total = 0;
#pragma unroll
    for (unsigned k = 0; k < Batch::COUNT; k++)
        total += Total{static_cast<int32_t>(x.element[k])} * static_cast<int32_t>(y.element[k]);
    return total;
}

/* For any type but f32. */
template <reduction_sum Kind, class Batch, class Sink>
DEVICE void add_products(Sink &sink, gpucore_type type, const Batch &x, const Batch &y)
{
    if constexpr (Batch::WIDE == GPUCORE_I32) {
        if (type <= GPUCORE_U8) {
            sink.template add<Kind>(int64_t{product_total<int32_t>(x, y)});
        } else if (type != GPUCORE_I32) {
            sink.template add<Kind>(product_total<int64_t>(x, y));
        } else {
            int64_t upper = 0;
            uint64_t lower = 0;
#pragma unroll
            for (unsigned k = 0; k < Batch::COUNT; k++) {
                upper += __mulhi(static_cast<int32_t>(x.element[k]), static_cast<int32_t>(y.element[k]));
                lower += x.element[k] * y.element[k];
            }
            sink.template add<Kind>(int128{upper} * (int128{1} << 32) + lower);
        }
    } else if constexpr (Batch::WIDE == GPUCORE_F64) {
        add_each_product<Kind>(sink, x, y, [](uint64_t e) { return f64_from_bits(e); });
    } else if (type == GPUCORE_U32) {
        int128 sum = 0;
#pragma unroll
        for (unsigned k = 0; k < Batch::COUNT; k++)
            sum += uint64_t{static_cast<uint32_t>(x.element[k])} * static_cast<uint32_t>(y.element[k]);
        sink.template add<Kind>(sum);
    } else {
        add_each_product<Kind>(sink, x, y, [=](uint64_t e) { return split_sign(e, type); });
    }
}

/* Gives the sink the terms of a widened batch. */
template <bool Dot, class Batch, class Sink>
DEVICE void gather_sums(gpucore_type type, unsigned needs, Batch &x, Batch &y, Sink &sink)
{
    exponent_range x_range = {0, 0};
    exponent_range y_range = {0, 0};
    if (type_is_float(Batch::WIDE)) {
        x_range = exponents_of(type, x);
        y_range = Dot ? exponents_of(type, y) : x_range;
        if (max(x_range.highest, y_range.highest) > 2 * float_bias(Batch::WIDE))
            take_specials<Dot>(sink, x, y);
    }
    if constexpr (Batch::WIDE == GPUCORE_F32) {
        sink.template add_floats<Dot>(type, needs, x, y, x_range, y_range);
    } else {
        if (needs & NEED_MAGNITUDES)
            add_elements<SUM_MAGNITUDES>(sink, type, x, x_range);
        if (Dot || needs & NEED_SQUARES)
            add_products<Dot ? SUM_PLAIN : SUM_SQUARES>(sink, type, x, Dot ? y : x);
        if (!Dot && needs & NEED_SUM)
            add_elements<SUM_PLAIN>(sink, type, x, x_range);
    }
}

#endif
