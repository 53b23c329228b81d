/*
 * What a thread makes of a batch: a tally in its registers, and exact terms for a sink.
 *
 * A sink takes add<kind>(term) for a float, a double or an integer, add_product<kind>(a, b) for two such,
 * and flag(SEEN_*). It is told by expect_floats() before a batch of single floats.
 */
#ifndef GPUCORE_CUDA_KERNELS_REDUCE_GATHER_CUH
#define GPUCORE_CUDA_KERNELS_REDUCE_GATHER_CUH

#include "cuda/kernels/reduce_batch.cuh"
#include "numeric/convert.h"

/* Beside the SPECIAL_* flags of the plain sum: a NaN, as opposed to infinities of both signs. */
constexpr unsigned SEEN_NAN = 4;

/* A 64-bit integer of either signedness. */
struct signed_magnitude {
    uint64_t magnitude;
    bool negative;
};

/* Merits are those of the wide type until narrowed(). */
template <gpucore_type Wide>
struct thread_tally {
    using word = typename batch<Wide, BATCH_BYTES>::word;
    using key = std::make_signed_t<word>;
    static constexpr word SIGN = word{1} << (8 * sizeof(word) - 1);

    uint64_t count = 0, nonzero = 0;
    word merit[2] = {0, 0}; /* of the minimum, of the maximum */
    uint64_t earliness[2] = {0, 0};
    bool in_order = false; /* the next elements follow all earlier ones, so that a tie cannot win */

    static DEVICE gpucore_type ranked_type(const gpucore_reduce_job &job)
    {
        return Wide == GPUCORE_I64 && job.format.type == GPUCORE_U64 ? GPUCORE_U64 : Wide;
    }

    template <class Batch>
    DEVICE void find_position(const gpucore_reduce_job &job, const batch_place &place, unsigned matches,
                              uint64_t &best)
    {
        do {
            size_t run = place.run;
            size_t i = place.i + Batch::index_in_chunk(place, lowest_set_bit(matches));
            if (place.crosses) {
                run += i / job.length;
                i %= job.length;
            }
            const uint64_t found = ~strides_at(&job.position, place.group, run, i);
            best = found > best ? found : best;
            matches &= matches - 1;
        } while (matches && place.crosses);
    }

    template <bool Largest, class Batch>
    DEVICE void compete(const gpucore_reduce_job &job, const Batch &x, const batch_place &place,
                        unsigned valid, word bits, bool nan)
    {
        const word found = nan ? ~word{0} : static_cast<word>(element_merit(ranked_type(job), bits, Largest));
        const bool better = found > merit[Largest];
        if (better) {
            merit[Largest] = found;
            earliness[Largest] = 0;
        }
        if (job.format.needs & NEED_POSITION && found == merit[Largest] &&
            (earliness[Largest] == 0 || !in_order)) {
            const unsigned matches = nan ? x.where([](word e) { return element_is_nan(Wide, e); })
                                         : x.where([=](word e) { return e == bits; });
            find_position<Batch>(job, place, matches & valid, earliness[Largest]);
        }
    }

    /* If the batch holds a NaN, so does one of the results. */
    template <class Batch>
    static DEVICE void find_extremes(const Batch &x, gpucore_type ranked, word &min, word &max)
    {
#if __CUDA_ARCH__ >= 800
        if constexpr (Wide == GPUCORE_F32) {
            min = max = x.element[0];
#pragma unroll
            for (unsigned k = 1; k < Batch::COUNT; k++) {
                asm("min.NaN.f32 %0, %0, %1;" : "+r"(min) : "r"(x.element[k]));
                asm("max.NaN.f32 %0, %0, %1;" : "+r"(max) : "r"(x.element[k]));
            }
            return;
        }
#endif
        const word flip = ranked == GPUCORE_U64 ? SIGN : 0;
        /* Its own inverse. Signed keys order as the elements do. */
        const auto toggled = [=](word e) {
            const word below_zero = static_cast<word>(static_cast<key>(e) >> (8 * sizeof(word) - 1));
            return type_is_float(Wide) ? e ^ (below_zero & ~SIGN) : e ^ flip;
        };
        key lowest = static_cast<key>(toggled(x.element[0]));
        key highest = lowest;
#pragma unroll
        for (unsigned k = 1; k < Batch::COUNT; k++) {
            const key next = static_cast<key>(toggled(x.element[k]));
            lowest = next < lowest ? next : lowest;
            highest = next > highest ? next : highest;
        }
        min = toggled(static_cast<word>(lowest));
        max = toggled(static_cast<word>(highest));
    }

    template <class Batch>
    DEVICE void add_extremes(const gpucore_reduce_job &job, unsigned needs, Batch x, const batch_place &place,
                             unsigned valid)
    {
        if (valid != Batch::ALL)
            x.replace(~valid, x.at(lowest_set_bit(valid)));
        word min;
        word max;
        find_extremes(x, ranked_type(job), min, max);
        const bool nan = element_is_nan(Wide, min) || element_is_nan(Wide, max);
        if (needs & NEED_MIN)
            compete<false>(job, x, place, valid, min, nan);
        if (needs & NEED_MAX)
            compete<true>(job, x, place, valid, max, nan);
    }

    DEVICE reduction_extreme narrowed(const gpucore_reduce_job &job, bool largest) const
    {
        const gpucore_type type = job.format.type;
        if (type == Wide)
            return {merit[largest], earliness[largest]};
        const uint64_t wide = element_from_merit(ranked_type(job), merit[largest], largest);
        uint64_t bits = wide & type_all_bits(type);
        if (Wide == GPUCORE_F32 && type != GPUCORE_F32)
            bits = type == GPUCORE_F16 ? element_convert(GPUCORE_F16, GPUCORE_F32, wide) : wide >> 16;
        return {element_merit(type, bits, largest), earliness[largest]};
    }

    DEVICE reduction_tally narrowed(const gpucore_reduce_job &job, unsigned needs) const
    {
        reduction_tally tally = {count, nonzero, {0, 0}, {0, 0}};
        if (count && needs & NEED_MIN)
            tally.min = narrowed(job, false);
        if (count && needs & NEED_MAX)
            tally.max = narrowed(job, true);
        return tally;
    }
};

DEVICE reduction_extreme warp_best(reduction_extreme own, unsigned needs, unsigned team)
{
    const uint64_t merit = warp_max(own.merit, team);
    return {merit, needs & NEED_POSITION ? warp_max(own.merit == merit ? own.earliness : 0, team) : 0};
}

/* Gives each lane the tally of its team. */
DEVICE reduction_tally warp_tally(reduction_tally tally, unsigned needs, unsigned team)
{
    tally.count = warp_sum(tally.count, team);
    if (needs & NEED_NONZERO)
        tally.nonzero = warp_sum(tally.nonzero, team);
    if (needs & NEED_MIN)
        tally.min = warp_best(tally.min, needs, team);
    if (needs & NEED_MAX)
        tally.max = warp_best(tally.max, needs, team);
    return tally;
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
        range.lowest = type == GPUCORE_F16 ? 127 + 23 - 24 : range.lowest + 16;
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

/* Up to 16 f32 add exactly in a double if their exponents span no more than this. */
constexpr int EXACT_SUM_SPAN = 53 - 24 - 4;
/* The same for the parts of their products that add_f32_products() keeps in `low`. */
constexpr int EXACT_PRODUCT_SPAN = 48;

template <reduction_sum Kind, class Batch, class Sink>
DEVICE void add_f32(Sink &sink, const Batch &x, exponent_range range)
{
    const auto term = [&](unsigned k) {
        const float value = f32_from_bits(x.element[k]);
        return Kind == SUM_MAGNITUDES ? __builtin_fabsf(value) : value;
    };
    if (range.highest - range.lowest <= EXACT_SUM_SPAN) {
        double sum = term(0);
#pragma unroll
        for (unsigned k = 1; k < Batch::COUNT; k++)
            sum += term(k);
        sink.template add<Kind>(sum);
    } else {
        sink.expect_floats();
#pragma unroll
        for (unsigned k = 0; k < Batch::COUNT; k++)
            sink.template add<Kind>(term(k));
    }
}

/* A stray small float would send its batch the long way, through code that is far from any cache. */
template <class Batch, class Sink>
DEVICE void take_outliers(Sink &sink, unsigned needs, Batch &x, exponent_range &range)
{
    constexpr unsigned MOST_OUTLIERS = 2;
    const int lowest = range.highest - EXACT_PRODUCT_SPAN / 2;
    if (range.lowest >= lowest)
        return;
    const unsigned outliers =
        x.where([=](uint32_t e) { return 2 * e - 1 < static_cast<uint32_t>(lowest) << 24; });
    if (set_bits(outliers) > MOST_OUTLIERS)
        return;
#pragma unroll 1
    for (unsigned left = outliers; left; left &= left - 1) {
        const double value = f32_from_bits(x.at(lowest_set_bit(left)));
        sink.template add<SUM_SQUARES>(value * value);
        if (needs & NEED_SUM)
            sink.template add<SUM_PLAIN>(value);
    }
    x.replace(outliers, 0);
    range.lowest = lowest;
}

/* `high` starts so far above the products that its exponent never changes. It takes the top of each, and
 * `low` the exact rest. Returns whether it has also added x itself, as `also_sums` asks. */
template <reduction_sum Kind, class Batch, class Sink>
DEVICE bool add_f32_products(Sink &sink, const Batch &x, const Batch &y, exponent_range x_range,
                             exponent_range y_range, bool also_sums)
{
    const int highest = x_range.highest + y_range.highest;
    if (highest - x_range.lowest - y_range.lowest > EXACT_PRODUCT_SPAN) {
#pragma unroll
        for (unsigned k = 0; k < Batch::COUNT; k++)
            sink.template add_product<Kind>(f32_from_bits(x.element[k]), f32_from_bits(y.element[k]));
        return false;
    }
    const double offset = __hiloint2double((highest - 2 * 127 + 1023 + 7) << 20 | 1 << 19, 0);
    double high = offset;
    double low = 0;
    double sum = 0;
#pragma unroll
    for (unsigned k = 0; k < Batch::COUNT; k++) {
        const double a = f32_from_bits(x.element[k]);
        const double b = f32_from_bits(y.element[k]);
        const double next = __builtin_fma(a, b, high);
        low += __builtin_fma(a, b, high - next);
        high = next;
        sum += a;
    }
    sink.template add<Kind>(high - offset);
    sink.template add<Kind>(low);
    if (also_sums)
        sink.template add<SUM_PLAIN>(sum);
    return also_sums;
}

DEVICE signed_magnitude split_sign(uint64_t bits, gpucore_type type)
{
    const bool negative = type != GPUCORE_U64 && bits >> 63;
    return {negative ? -bits : bits, negative};
}

template <reduction_sum Kind, class Batch, class Sink>
DEVICE void add_elements(Sink &sink, gpucore_type type, const Batch &x, exponent_range range)
{
    if constexpr (Batch::WIDE == GPUCORE_F32) {
        add_f32<Kind>(sink, x, range);
    } else if constexpr (Batch::WIDE == GPUCORE_F64) {
#pragma unroll
        for (unsigned k = 0; k < Batch::COUNT; k++) {
            const double value = f64_from_bits(x.element[k]);
            sink.template add<Kind>(Kind == SUM_MAGNITUDES ? __builtin_fabs(value) : value);
        }
    } else if (Batch::WIDE == GPUCORE_I32 && type < GPUCORE_I32) {
        int32_t sum = 0;
#pragma unroll
        for (unsigned k = 0; k < Batch::COUNT; k++) {
            const auto value = static_cast<int32_t>(x.element[k]);
            sum += Kind == SUM_MAGNITUDES && value < 0 ? -value : value;
        }
        sink.template add<Kind>(int64_t{sum});
    } else {
        std::conditional_t<Batch::WIDE == GPUCORE_I32, int64_t, int128> sum = 0;
#pragma unroll
        for (unsigned k = 0; k < Batch::COUNT; k++) {
            decltype(sum) value = element_integer(Batch::WIDE, x.element[k]);
            if (Batch::WIDE == GPUCORE_I64 && type == GPUCORE_U64)
                value = x.element[k];
            sum += Kind == SUM_MAGNITUDES && value < 0 ? -value : value;
        }
        sink.template add<Kind>(sum);
    }
}

/* For any type but f32. */
template <reduction_sum Kind, class Batch, class Sink>
DEVICE void add_products(Sink &sink, gpucore_type type, const Batch &x, const Batch &y)
{
    if constexpr (Batch::WIDE == GPUCORE_I32) {
        const auto product = [&](unsigned k) {
            return int64_t{static_cast<int32_t>(x.element[k])} * static_cast<int32_t>(y.element[k]);
        };
        if (type <= GPUCORE_U8) {
            int32_t sum = 0;
#pragma unroll
            for (unsigned k = 0; k < Batch::COUNT; k++)
                sum += static_cast<int32_t>(product(k));
            sink.template add<Kind>(int128{sum});
            return;
        }
        /* The products of 32-bit elements overflow the whole sum, but not that of their upper halves. */
        int64_t whole = 0;
        int64_t upper = 0;
#pragma unroll
        for (unsigned k = 0; k < Batch::COUNT; k++)
            whole = static_cast<int64_t>(static_cast<uint64_t>(whole) + static_cast<uint64_t>(product(k)));
        if (type != GPUCORE_I32) {
            upper = whole >> 32;
        } else {
#pragma unroll
            for (unsigned k = 0; k < Batch::COUNT; k++)
                upper += product(k) >> 32;
        }
        const uint64_t lower = static_cast<uint64_t>(whole) - (static_cast<uint64_t>(upper) << 32);
        sink.template add<Kind>(int128{upper} * (int128{1} << 32) + lower);
    } else if (Batch::WIDE == GPUCORE_I64 && type == GPUCORE_U32) {
        int128 sum = 0;
#pragma unroll
        for (unsigned k = 0; k < Batch::COUNT; k++)
            sum += uint64_t{static_cast<uint32_t>(x.element[k])} * static_cast<uint32_t>(y.element[k]);
        if constexpr (Batch::WIDE == GPUCORE_I64)
            sink.template add<Kind>(sum);
    } else {
#pragma unroll
        for (unsigned k = 0; k < Batch::COUNT; k++) {
            if constexpr (Batch::WIDE == GPUCORE_F64)
                sink.template add_product<Kind>(f64_from_bits(x.element[k]), f64_from_bits(y.element[k]));
            else
                sink.template add_product<Kind>(split_sign(x.element[k], type),
                                                split_sign(y.element[k], type));
        }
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
    constexpr reduction_sum PRODUCTS = Dot ? SUM_PLAIN : SUM_SQUARES;
    bool sums = !Dot && needs & NEED_SUM;
    if (needs & NEED_MAGNITUDES)
        add_elements<SUM_MAGNITUDES>(sink, type, x, x_range);
    if (Dot || needs & NEED_SQUARES) {
        if constexpr (Batch::WIDE == GPUCORE_F32) {
            if (!Dot && sizeof x == STREAM_BATCH_BYTES)
                take_outliers(sink, needs, x, x_range);
            if (add_f32_products<PRODUCTS>(sink, x, Dot ? y : x, x_range, Dot ? y_range : x_range, sums))
                sums = false;
        } else {
            add_products<PRODUCTS>(sink, type, x, Dot ? y : x);
        }
    }
    if (sums)
        add_elements<SUM_PLAIN>(sink, type, x, x_range);
}

/* Gathers what `needs` asks for from a batch as it was loaded. `valid` marks the elements that exist. */
template <bool Dot, class Batch, class Sink>
DEVICE void gather(const gpucore_reduce_job &job, unsigned needs, const batch_place &place, Batch &x,
                   Batch &y, unsigned valid, thread_tally<Batch::WIDE> &tally, Sink &sink)
{
    const gpucore_type type = job.format.type;
    x.widen(type);
    if (Dot)
        y.widen(type);
    if (type_is_float(Batch::WIDE) && job.skip_nan) {
        const auto nan = [](uint64_t e) { return element_is_nan(Batch::WIDE, e); };
        const unsigned skipped = x.where(nan) | (Dot ? y.where(nan) : 0);
        valid &= ~skipped;
        x.replace(skipped, 0);
        if (Dot)
            y.replace(skipped, 0);
    }
    tally.count += set_bits(valid);
    if (needs & NEED_NONZERO)
        tally.nonzero += set_bits(x.where([](uint64_t e) { return !element_is_zero(Batch::WIDE, e); }));
    if (needs & (NEED_MIN | NEED_MAX) && valid)
        tally.add_extremes(job, needs, x, place, valid);
    if (needs & (NEED_SUM | NEED_MAGNITUDES | NEED_SQUARES))
        gather_sums<Dot>(type, needs, x, y, sink);
}

/* Loads and gathers a thread's part of a chunk of any layout. */
template <bool Dot, gpucore_type Wide, class Sink>
DEVICE void gather_chunk(const gpucore_reduce_job &job, unsigned needs, size_t group, size_t first,
                         size_t end, unsigned member, unsigned team, thread_tally<Wide> &tally, Sink &sink)
{
    using chunk_batch = batch<Wide, BATCH_BYTES>;
    const unsigned count = static_cast<unsigned>(min_size(end - first, team * chunk_batch::COUNT));
    const batch_place place = chunk_batch::template locate<Dot>(job, group, first, count, member, team);
    chunk_batch x;
    chunk_batch y;
    x.load(job, job.x, place);
    if (Dot)
        y.load(job, job.y, place);
    gather<Dot>(job, needs, place, x, y, chunk_batch::present(place), tally, sink);
}

/* One thread writes all results of a group from its exact state. */
static __device__ __noinline__ void reduce_finish_all(const gpucore_reduce_job *job, size_t group,
                                                      int64_t *state, gpucore_faults *faults)
{
#pragma unroll 1
    for (unsigned i = 0; i < job->output_count; i++)
        reduce_finish(job, &job->outputs[i], group, state, faults);
}

#endif
