/* Variances and norms of many short groups, with their sums and means, and those alone where NaNs are
 * skipped. With NEED_MAGNITUDES, the sum is that of the magnitudes. */
#include "cuda/kernels/reduce_lean.cuh"

namespace
{

/* An element's value, or with NEED_MAGNITUDES its magnitude. */
template <gpucore_type Type>
DEVICE double term_of(const reduce_short_arguments &args, uint64_t bits)
{
    const bool magnitudes = args.job.format.needs & NEED_MAGNITUDES;
    if constexpr (Type >= GPUCORE_F16)
        return element_to_f64(Type, bits & ~(magnitudes ? type_sign_bit(Type) : 0));
    const uint64_t offset = f64_bits(0x1p52) | args.integer_sign;
    const double value = f64_from_bits(offset ^ bits) - f64_from_bits(offset);
    return magnitudes ? __builtin_fabs(value) : value;
}

/* Makes the NaNs among some elements zero, and returns a bit for each. */
template <gpucore_type Type, unsigned Size, unsigned Count>
DEVICE unsigned take_nans(pack<Size, Count> &elements)
{
    unsigned nans = 0;
    pack<Size, Count> numbers = {};
#pragma unroll
    for (unsigned k = 0; k < Count; k++) {
        const bool nan = element_is_nan(Type, elements.get(k));
        nans |= static_cast<unsigned>(nan) << k;
        numbers.set(k, nan ? 0 : elements.get(k));
    }
    elements = numbers;
    return nans;
}

/* Elements of 4 bytes are squared about the first of their group, so that a large mean costs no precision. */
struct rough_moments
    : total_of<GPUCORE_F32, GPUCORE_BF16, GPUCORE_F16, GPUCORE_U8, GPUCORE_U16, GPUCORE_U32> {
    struct result {
        bounds sum, squares;
        double pivot;
        unsigned skipped;
    };
    template <gpucore_type Type>
    static constexpr unsigned LOADS = SIZE_OF<Type> == 4 ? 4 : 2;
    result own = {};

    template <gpucore_type Type>
    DEVICE void start(const reduce_short_arguments &args, const char *data, unsigned length)
    {
        if (SIZE_OF<Type> == 4 && args.pivots && length >= 16) {
            const double first = term_of<Type>(args, element_load(Type, data));
            own.pivot = is_finite(first) ? first : 0;
        }
    }

    template <gpucore_type Type, unsigned Size, unsigned Count, class Index>
    DEVICE void add(const reduce_short_arguments &args, pack<Size, Count> elements, Index, unsigned present)
    {
        if constexpr (Type <= GPUCORE_U16) {
            const auto sign = static_cast<uint32_t>(args.integer_sign);
            const bool magnitudes = args.job.format.needs & NEED_MAGNITUDES;
            int sum = 0;
            std::conditional_t<Size == 1, int32_t, int64_t> squares = 0;
#pragma unroll
            for (unsigned k = 0; k < Count; k++) {
                const auto value = static_cast<int>((static_cast<uint32_t>(elements.get(k)) ^ sign) - sign);
                sum += max(value, magnitudes ? -value : value);
                squares += decltype(squares){value} * value;
            }
            own.sum.add(sum);
            own.squares.add(static_cast<double>(squares));
        } else {
            const unsigned nans = Type != GPUCORE_U32 && args.job.skip_nan ? take_nans<Type>(elements) : 0;
            own.skipped += set_bits(nans);
            const unsigned counted = ((1U << min(present, Count)) - 1) & ~nans;
            const uint64_t dropped = args.job.format.needs & NEED_MAGNITUDES ? type_sign_bit(Type) : 0;
            const auto narrow = [&](unsigned k) { return element_to_f32(Type, elements.get(k) & ~dropped); };
            constexpr bool SUMS_AHEAD = Size == 2 && !FP64_IS_FAST;
            if constexpr (SUMS_AHEAD) {
                own.sum.template add_floats<Type, Count>(narrow);
                const f32_product_sum squares = sum_products_in_f32<Count>(narrow, narrow);
                if (squares.is_valid)
                    return own.squares.add_products(squares);
            }
            constexpr double SCALE = Type == GPUCORE_U32 ? 1 : WIDENED_SCALE;
            double distance[Count];
#pragma unroll
            for (unsigned k = 0; k < Count; k++) {
                const double term =
                    Type == GPUCORE_U32 ? term_of<Type>(args, elements.get(k)) : widened_f32(narrow(k));
                if (!SUMS_AHEAD)
                    own.sum.add_product(term, SCALE);
                distance[k] = Size < 4           ? term * SCALE
                              : counted >> k & 1 ? __builtin_fma(term, SCALE, -own.pivot)
                                                 : 0;
                own.squares.below = __fma_rd(distance[k], distance[k], own.squares.below);
            }
            /* finish_rough() needs no upper bound of squares about a pivot. */
            if (Size == 4 && !FP64_IS_FAST && f64_bits(own.pivot) << 1)
                return;
#pragma unroll
            for (unsigned k = 0; k < Count; k++)
                own.squares.above = __fma_ru(distance[k], distance[k], own.squares.above);
        }
    }

    DEVICE void merge(const result &other)
    {
        own.sum.add(other.sum);
        own.squares.add(other.squares);
        own.skipped += other.skipped;
    }
};

/* count * squares - sum^2, with both about the pivot. */
DEVICE bounds spread_of(rough_moments::result found, double count)
{
    if (found.pivot != 0)
        found.sum.add_product(count, -found.pivot);
    const double least = max(max(found.sum.below, -found.sum.above), 0.0);
    const double most = max(-found.sum.below, found.sum.above);
    const estimate low = estimate_of_product(least, least);
    const estimate high = estimate_of_product(most, most);
    return {max(__dadd_rd(__fma_rd(count, found.squares.below, -high.high), -high.low), 0.0),
            __dadd_ru(__fma_ru(count, found.squares.above, -low.high), -low.low)};
}

/* Writes the results that the bounds decide, and returns whether that is all of them. The sums cannot
 * overflow, so one that is not finite is the answer. */
DEVICE bool finish_rough(const reduce_short_arguments &args, const short_group &group,
                         rough_moments::result found)
{
    const gpucore_reduce_job &job = args.job;
    const double count = group.length - found.skipped;
    /* A distance may have been rounded, so these bounds are not tight anyway. The lower gives the upper, as
     * each of its additions has lost under an ulp. */
    if (found.pivot != 0)
        found.squares = {__dmul_rd(found.squares.below, 1 - 0x1p-51),
                         __dmul_ru(found.squares.below, 1 + (count + 16) * 0x1p-52)};
    bool decided = true;
#pragma unroll 1
    for (unsigned i = 0; i < job.output_count; i++) {
        const reduce_output &output = job.outputs[i];
        const bool wide = output.type == GPUCORE_F64;
        const bool spreads = output.op == GPUCORE_VARIANCE || output.op == GPUCORE_STDDEV;
        bounds value = spreads                      ? spread_of(found, count)
                       : output.op == GPUCORE_NORM2 ? found.squares
                                                    : found.sum;
        if (spreads || output.op == GPUCORE_MEAN)
            value = quotient_of(value, spreads ? count * (count - job.ddof) : count,
                                wide && output.op != GPUCORE_STDDEV);
        if (output.op == GPUCORE_STDDEV || output.op == GPUCORE_NORM2)
            value = root_of(value, wide);
        if (spreads && (count <= job.ddof || !is_finite(found.squares.above)))
            value = {__builtin_nan(""), __builtin_nan("")};
        decided &= store_bounded(args, output, group.index, value);
    }
    return decided;
}

/* Doubles whose squares would overflow or underflow are multiplied by 2^SCALE_DOWN or 2^SCALE_UP. The first
 * walk guesses from an element in each lane. Those that lie close together are taken about the first of their
 * group instead, in units of its power of two. */
constexpr int SCALE_GUESSED = 1;
constexpr int SCALE_PIVOTED = 2;
constexpr int SCALE_DOWN = -600;
constexpr int SCALE_UP = 700;

/* 1 more than the exponent field of a finite f64 other than zero; else 0. */
DEVICE unsigned size_of(uint64_t bits)
{
    const unsigned field = static_cast<unsigned>(bits >> 52) & 2047;
    return field < 2047 && 2 * bits ? field + 1 : 0;
}

DEVICE int scale_for(unsigned largest)
{
    return largest > 1023 + 440 ? SCALE_DOWN : largest && largest < 1023 - 400 ? SCALE_UP : 0;
}

struct precise_moments : total_of<GPUCORE_F64, GPUCORE_F32, GPUCORE_BF16, GPUCORE_F16, GPUCORE_U32> {
    struct result {
        interval_sum sum, squares;
        unsigned skipped;
        unsigned varies; /* no interval proves a variance to be zero */
        int scale;
        double pivot; /* scaled, or 0 */
    };
    template <gpucore_type Type>
    static constexpr unsigned LOADS = Type == GPUCORE_F64   ? 4
                                      : Type == GPUCORE_F32 ? 2
                                                            : 1;
    result own = {};
    static constexpr bool IS_LIGHT = false;
    uint64_t first = 0;
    double factor = 1;

    template <gpucore_type Type>
    DEVICE void start(const reduce_short_arguments &args, const char *data, unsigned length)
    {
        first = length ? element_load(Type, data) : 0;
        if (Type != GPUCORE_F64)
            return;
        own.scale = own_space().scale;
        if (own.scale == SCALE_GUESSED) {
            const uint64_t sample =
                length ? element_load(Type, data + min(lane_index(), length - 1) * args.job.x.step) : 0;
            own.scale = scale_for(warp_largest(size_of(sample)));
            /* Neighbours may well need other scales then, so a very short group finds its own. */
            if (own.scale && length <= 16) {
                unsigned largest = 0;
#pragma unroll 1
                for (unsigned i = 0; i < length; i++)
                    largest = max(largest, size_of(element_load(Type, data + i * args.job.x.step)));
                own.scale = scale_for(largest);
            }
            /* Within about 2^-16 of the first. */
            if (args.pivots && __all_sync(ALL_LANES, (sample >> 32) - (first >> 32) + 16 <= 32))
                own.scale = SCALE_PIVOTED;
        }
        const bool pivots = own.scale == SCALE_PIVOTED && 2 * first;
        if (own.scale == SCALE_PIVOTED)
            own.scale = pivots ? 1023 - min(max(static_cast<int>(first >> 52) & 2047, 1), 2045) : 0;
        factor = f64_from_bits(static_cast<uint64_t>(1023 + own.scale) << 52);
        own.pivot = pivots ? f64_from_bits(first) * factor : 0;
    }

    template <gpucore_type Type, unsigned Size, unsigned Count, class Index>
    DEVICE void add(const reduce_short_arguments &args, pack<Size, Count> elements, Index, unsigned present)
    {
        if (Type != GPUCORE_U32 && args.job.skip_nan) {
            const unsigned nans = take_nans<Type>(elements);
            own.skipped += set_bits(nans);
            if (Type == GPUCORE_F64 && own.pivot != 0) {
                pack<Size, Count> numbers = {};
#pragma unroll
                for (unsigned k = 0; k < Count; k++)
                    numbers.set(k, nans >> k & 1 ? first : elements.get(k));
                elements = numbers;
            }
        }
#pragma unroll
        for (unsigned k = 0; k < Count; k++) {
            double term = term_of<Type>(args, elements.get(k));
            if (Type == GPUCORE_F64)
                term = __builtin_fma(term, factor, k < present ? -own.pivot : 0);
            own.sum.add(term);
            if (Type == GPUCORE_F64 || Type == GPUCORE_U32)
                own.squares.add_product(term, term);
            else
                own.squares.add(term * term);
            own.varies |= k < present && elements.get(k) != first;
        }
    }

    DEVICE void merge(const result &other)
    {
        own.sum.add(other.sum);
        own.squares.add(other.squares);
        own.skipped += other.skipped;
        own.varies |= other.varies;
    }
};

/* Rounds the exact value that a double is nearest to, times 2^exponent, if that double decides how. */
DEVICE bool round_rescaled(gpucore_type type, int exponent, uint64_t *bits)
{
    /* A normal double stays the nearest. */
    const int field = static_cast<int>(*bits >> 52) & 2047;
    if (type == GPUCORE_F64 && min(field, field + exponent) > 1 && max(field, field + exponent) < 2047) {
        *bits += static_cast<uint64_t>(exponent) << 52;
        return true;
    }
    unrounded value = unrounded_from_element(GPUCORE_F64, *bits);
    const uint128 margin = value.magnitude != 0;
    value.exponent += exponent - 2;
    value.magnitude = 4 * value.magnitude - margin;
    *bits = round_to_float(type, value);
    value.magnitude += 2 * margin;
    return *bits == round_to_float(type, value);
}

/* Like finish_rough(), for elements that may have been scaled. */
DEVICE bool finish_precise(const reduce_short_arguments &args, const short_group &group,
                           const precise_moments::result &found)
{
    const int scale = found.scale;
    const gpucore_reduce_job &job = args.job;
    reduction_summary summary = {};
    summary.tally.count = group.length - found.skipped;
    summary.sum = found.sum.estimated();
    summary.squares = found.squares.estimated();
    summary.constant = !found.varies;
    summary.has_nan = summary.squares.high != summary.squares.high;
    if (job.format.type != GPUCORE_F64 || scale == SCALE_DOWN)
        summary.special = unrounded_from_element(GPUCORE_F64, f64_bits(summary.sum.high)).special;
    if (scale == SCALE_DOWN) {
        /* Each scaled element may have underflowed. */
        summary.sum.radius = __fma_ru(group.length, 0x1p-1074, summary.sum.radius);
        summary.squares.radius = __dadd_ru(summary.squares.radius, ESTIMATE_UNDERFLOW);
    }
    summary.magnitudes = summary.sum;

    bool decided = true;
#pragma unroll 1
    for (unsigned i = 0; i < job.output_count; i++) {
        const reduce_output &output = job.outputs[i];
        if (found.pivot != 0) {
            interval_sum sum = found.sum;
            if (output.op == GPUCORE_SUM || output.op == GPUCORE_MEAN)
                sum.add_product(group.length - found.skipped, found.pivot);
            summary.sum = sum.estimated();
        }
        uint64_t bits;
        bool overflow = false;
        if (summary_result(&summary, job.format.type, output.op, job.ddof, scale ? GPUCORE_F64 : output.type,
                           &bits, &overflow) &&
            !overflow &&
            (!scale ||
             round_rescaled(output.type, output.op == GPUCORE_VARIANCE ? -2 * scale : -scale, &bits)))
            reduce_store(&output, group.index, bits);
        else
            decided = false;
    }
    return decided;
}

/* The scale of a walk that has any chance, after one with `tried`; SCALE_GUESSED if this one has. */
DEVICE int better_scale(const precise_moments::result &found, int tried)
{
    const bool too_large = !(found.squares.high < 0x1p900);
    const bool too_small = found.squares.high < 0x1p-800;
    /* Distances under half of the pivot are exact. */
    if (found.pivot != 0)
        return found.squares.high < 0.125 ? SCALE_GUESSED : 0;
    if (found.scale == 0)
        return too_large ? SCALE_DOWN : too_small && found.varies ? SCALE_UP : SCALE_GUESSED;
    return tried == SCALE_GUESSED && (found.scale == SCALE_UP ? too_large : too_small) ? 0 : SCALE_GUESSED;
}

DEVICE int scale_after(int scale)
{
    return scale == SCALE_GUESSED ? 0
           : scale == 0           ? SCALE_DOWN
           : scale == SCALE_DOWN  ? SCALE_UP
                                  : SCALE_PIVOTED;
}

struct moments_rounds : exactly_settled<GATHERS_ANY> {
    static DEVICE void run(const reduce_short_arguments &args, warp_share share)
    {
        staged_window window;
        for_each_round(args, share, [&](const short_group &own, bool has_group) {
            return round(args, window, own, has_group);
        });
    }

    static DEVICE bool round(const reduce_short_arguments &args, staged_window &window,
                             const short_group &own, bool pending)
    {
        const gpucore_type type = args.job.format.type;
        const bool small_integers = type <= GPUCORE_U16;
        precise_moments::result found = {};
        if (small_integers || (type != GPUCORE_F64 && !args.wide_results)) {
            const rough_moments::result rough = walk_round<rough_moments>(args, window, own, pending);
            pending = pending && !finish_rough(args, own, rough);
            /* Those of small integers are exact. */
            found = {{rough.sum.above, {}}, {rough.squares.above, {}}, 0, true, 0, 0};
        }
#pragma unroll 1
        for (int scale = SCALE_GUESSED, wanted = scale;; scale = scale_after(scale)) {
            bool walks = pending && wanted == scale;
            if (__any_sync(ALL_LANES, walks)) {
                if (lane_index() == 0)
                    own_space().scale = scale;
                __syncwarp();
                if (!small_integers)
                    found = walk_round<precise_moments>(args, window, own, walks);
                if (walks)
                    wanted = type == GPUCORE_F64 ? better_scale(found, scale) : SCALE_GUESSED;
                if (walks && wanted == SCALE_GUESSED) {
                    pending = !finish_precise(args, own, found);
                    if (type == GPUCORE_F64 && args.pivots && found.pivot == 0)
                        wanted = SCALE_PIVOTED;
                }
                __syncwarp();
            }
            if (scale == SCALE_PIVOTED || !__any_sync(ALL_LANES, pending))
                return pending;
        }
    }
};

} // namespace

SHORT_KERNEL(20) gpucore_moments_short(const reduce_short_arguments __grid_constant__ args)
{
    reduce_share<moments_rounds>(args);
}
