/* The sum or the mean of each of many short groups. */
#include "cuda/kernels/reduce_cancelling.cuh"
#include "cuda/kernels/reduce_terms.cuh"

namespace
{

/* For elements of 4 bytes or fewer. Their sums cannot overflow, so one that is not finite is the answer. */
template <gpucore_type... Types>
struct rough_total : total_of<Types...> {
    using result = bounds;
    template <gpucore_type Type>
    static constexpr unsigned LOADS = Type == GPUCORE_F16 || Type == GPUCORE_BF16 ? 2 : 4;
    static constexpr bool CANCELS = true;
    bounds own;

    static DEVICE bounds unknown()
    {
        return {-1, 1};
    }

    static DEVICE bool has_cancelled(bounds sum)
    {
        return sum.above - sum.below > 0x1p-24 * __builtin_fabs(sum.above);
    }

    template <gpucore_type Type, unsigned Size, unsigned Count, class Index>
    DEVICE void add(const reduce_short_arguments &args, const pack<Size, Count> &elements, Index, unsigned)
    {
        if constexpr (Type >= GPUCORE_F16) {
            own.add_floats<Type, Count>([&](unsigned k) { return element_to_f32(Type, elements.get(k)); });
        } else {
            /* Flipping the sign bit adds its value, and makes an element unsigned. */
            const auto sign = static_cast<uint32_t>(args.integer_sign);
            std::conditional_t<Size == 4, uint64_t, uint32_t> total = 0;
#pragma unroll
            for (const uint32_t word : elements.word)
                total = Size == 1
                            ? __dp4a(word ^ sign * 0x01010101U, 0x01010101U, static_cast<uint32_t>(total))
                        : Size == 2 ? __dp2a_lo(word ^ sign * 0x10001U, 0x0101U, static_cast<uint32_t>(total))
                                    : total + (word ^ sign);
            own.add(static_cast<double>(
                static_cast<std::make_signed_t<decltype(total)>>(total - decltype(total){Count} * sign)));
        }
    }

    DEVICE void merge(bounds other)
    {
        own.add(other);
    }

    static DEVICE bool finish(const reduce_short_arguments &args, const short_group &group, bounds sum)
    {
        const reduce_output &output = *args.job.outputs;
        char *address = output.data + group.index * output.stride;
        if (output.op == GPUCORE_SUM && output.type == GPUCORE_F32)
            return store_float<GPUCORE_F32>(address, sum);
        /* Narrow elements mostly add up to an f32, and one division then rounds their mean. */
        if (sizeof...(Types) > 1 && output.type == GPUCORE_F32 &&
            __double2float_rd(sum.below) == __double2float_ru(sum.above)) {
            const float mean = __double2float_ru(sum.above) / static_cast<float>(group.length);
            element_store(GPUCORE_F32, address, float_from_f32(GPUCORE_F32, mean));
            return true;
        }
        if (output.op == GPUCORE_MEAN)
            sum = quotient_of(sum, group.length, args.wide_results);
        return store_bounded(args, output, group.index, sum);
    }
};

/* Writes the sum or the mean, if the interval decides it and it fits. */
DEVICE bool finish_interval(const reduce_short_arguments &args, const short_group &group, interval_sum value)
{
    const reduce_output &output = *args.job.outputs;
    if (output.op == GPUCORE_MEAN) {
        const estimate mean = estimate_divide(value.estimated(), group.length);
        value = {mean.high, {__dadd_rd(mean.low, -mean.radius), __dadd_ru(mean.low, mean.radius)}};
    }
    const bounds nearest = {value.high + value.low.below, value.high + value.low.above};
    if (!is_finite(nearest.below) || !is_finite(nearest.above))
        return false;
    if (output.type == GPUCORE_F64)
        return store_float<GPUCORE_F64>(output.data + group.index * output.stride, nearest);
    if (type_is_float(output.type))
        return store_bounded(args, output, group.index,
                             {sum_rounded_to_odd(value.high, value.low.below),
                              sum_rounded_to_odd(value.high, value.low.above)});
    if (!value.low.is_exact() ||
        !(nearest.below > args.least_integer - 1 && nearest.above < args.integer_limit))
        return false;
    const int64_t upper = static_cast<int64_t>(value.high * 0x1p-32);
    reduce_store(&output, group.index,
                 (static_cast<uint64_t>(upper) << 32) +
                     static_cast<uint64_t>(static_cast<int64_t>(value.low.below)));
    return true;
}

/* An f64 if it is not finite, and else 0. */
DEVICE float special_part(uint64_t bits)
{
    return element_is_finite(GPUCORE_F64, bits) ? 0
           : element_is_nan(GPUCORE_F64, bits)  ? NAN
           : bits >> 63                         ? -INFINITY
                                                : INFINITY;
}

/* For elements of 8 bytes, and f32 that are summed into f64. */
struct precise_total : total_of<GPUCORE_F64, GPUCORE_F32, GPUCORE_U64> {
    struct result {
        interval_sum sum;
        float special; /* the sum of the infinities and NaNs alone, which tells them from an overflow */
    };
    template <gpucore_type>
    static constexpr unsigned LOADS = 4;
    static constexpr bool CANCELS = true;
    result own = {};

    static DEVICE result unknown()
    {
        return {{0, {-1, 1}}, 0};
    }

    static DEVICE bool has_cancelled(const result &found)
    {
        const bounds &low = found.sum.low;
        return low.above - low.below > 0x1p-53 * __builtin_fabs(found.sum.high + low.above);
    }

    /* Where FP64 is slow, it pays to see whether the elements add exactly in one double. */
    template <unsigned Count>
    DEVICE void add_f32(const pack<sizeof(float), Count> &elements)
    {
        batch<GPUCORE_F32, sizeof elements> x;
        memcpy(x.element, elements.word, sizeof elements);
        const exponent_range range = exponents_of(GPUCORE_F32, x);
        if (!FP64_IS_FAST && range.highest - range.lowest <= EXACT_SUM_SPAN) {
            double sum = 0;
#pragma unroll
            for (const uint32_t bits : x.element)
                sum = plus_f32(sum, f32_from_bits(bits));
            return own.sum.add(sum);
        }
#pragma unroll
        for (const uint32_t bits : x.element)
            own.sum.add(f32_from_bits(bits));
    }

    template <gpucore_type Type, unsigned Size, unsigned Count, class Index>
    DEVICE void add(const reduce_short_arguments &args, const pack<Size, Count> &elements, Index, unsigned)
    {
        if constexpr (Type == GPUCORE_F32) {
            add_f32(elements);
            own.special = special_part(f64_bits(own.sum.high));
        } else if constexpr (Type == GPUCORE_U64) {
#pragma unroll
            for (unsigned k = 0; k < Count; k++) {
                /* The halves of a short group's integers add exactly. */
                const uint64_t bits = elements.get(k);
                const auto upper = static_cast<int64_t>((bits ^ args.integer_sign) >> 32) -
                                   static_cast<int64_t>(args.integer_sign >> 32);
                own.sum.high = __builtin_fma(static_cast<double>(upper), 0x1p32, own.sum.high);
                own.sum.low.add(static_cast<double>(static_cast<uint32_t>(bits)));
            }
        } else {
#pragma unroll
            for (unsigned k = 0; k < Count; k++)
                own.sum.add(f64_from_bits(elements.get(k)));
            if (!element_is_finite(GPUCORE_F64, f64_bits(own.sum.high))) {
#pragma unroll
                for (unsigned k = 0; k < Count; k++)
                    own.special += special_part(elements.get(k));
            }
        }
    }

    DEVICE void merge(const result &other)
    {
        own.sum.add(other.sum);
        own.special += other.special;
    }

    static DEVICE bool finish(const reduce_short_arguments &args, const short_group &group,
                              const result &found)
    {
        const reduce_output &output = *args.job.outputs;
        const bool no_mean = group.length == 0 && output.op == GPUCORE_MEAN;
        if (found.special == 0 && !no_mean)
            return finish_interval(args, group, found.sum);
        reduce_store(&output, group.index, float_from_f64(output.type, no_mean ? NAN : found.special));
        return true;
    }
};

/* These two return whether the lane's group is still pending. The whole warp must call them. */
template <gpucore_type Type>
DEVICE bool settle_in_order(const reduce_short_arguments &args, const short_group &own, bool pending)
{
    const char *data = global(group_data(args, own));
    const size_t step = args.job.x.step;
    const interval_sum sum = __all_sync(ALL_LANES, own.length <= MOST_SORTED / 2)
                                 ? sum_in_order<Type, MOST_SORTED / 2>(data, step, own.length)
                                 : sum_in_order<Type, MOST_SORTED>(data, step, own.length);
    /* A sum of f64 that is not finite may have overflowed. */
    return pending && !precise_total::finish(
                          args, own, {sum, Type == GPUCORE_F64 ? 0 : special_part(f64_bits(sum.high))});
}

template <gpucore_type Type>
DEVICE bool settle_in_bands(const reduce_short_arguments &args, const short_group &own, bool pending)
{
    using total = band_total<Type>;
    for_each_pass(
        args, own, pending && own.length <= total::LONGEST,
        [](unsigned longest) { return longest < total::LONE_LENGTH ? WARP : WARP / 2; }, 0,
        [&](const team_pass &pass, const char *data, unsigned length) {
            total walker;
            walk_in_team<Type>(args, walker, data, length, pass);
            if (total::merge_team(pass) && has_own_lane(pass.served)) {
                const interval_sum sum = total::collapse(pass.leader);
                pending = !precise_total::finish(args, own, {sum, special_part(f64_bits(sum.high))});
            }
        });
    return pending;
}

/* Undecided groups of the types Sorted and Banded first get a walk that is cheaper than the exact one. */
template <class Total, gpucore_type Sorted, gpucore_type Banded = Sorted>
struct sum_rounds : lean_rounds<Total> {
    static DEVICE void settle(const reduce_short_arguments &args, const short_group &own, bool pending)
    {
        const gpucore_type type = args.job.format.type;
        if (type == Sorted && __all_sync(ALL_LANES, own.length <= MOST_SORTED))
            pending = settle_in_order<Sorted>(args, own, pending);
        else if (type == Banded)
            pending = settle_in_bands<Banded>(args, own, pending);
        if (!__any_sync(ALL_LANES, pending))
            return;
        if (Sorted == GPUCORE_F64)
            finish_from_digits<true>(args, own, pending);
        else
            finish_narrow_from_digits(args, own, pending);
    }
};

/* The sum or the mean of one f32 is that element, but for the sign of a zero and the bits of a NaN. */
struct f32_rounds : sum_rounds<rough_total<GPUCORE_F32>, GPUCORE_F32> {
    static DEVICE void run(const reduce_short_arguments &args, warp_share share)
    {
        const reduce_output &output = *args.job.outputs;
        if (args.length != 1 || !args.dense || output.type != GPUCORE_F32)
            return sum_rounds::run(args, share);
        constexpr unsigned LOADS = 8;
#pragma unroll 1
        for (size_t first = share.first + lane_index(); first < share.end; first += LOADS * WARP) {
            const auto *data = reinterpret_cast<const float *>(reduce_address(&args.job.x, 0, 0, 0)) + first;
            const auto left = static_cast<unsigned>(share.end - first);
            float element[LOADS];
#pragma unroll
            for (unsigned k = 0; k < LOADS; k++)
                element[k] = k * WARP < left ? __ldcs(data + k * WARP) : 0;
#pragma unroll
            for (unsigned k = 0; k < LOADS; k++)
                if (k * WARP < left)
                    element_store(GPUCORE_F32, output.data + (first + k * WARP) * output.stride,
                                  float_from_f32(GPUCORE_F32, element[k] + 0.0F));
        }
    }
};

/* A block's threads take a segment of f32 in turns, Loads vectors each. They call visit(a, b) for pairs of
 * elements, with zeros past the end, and stop if goes_on(an element) says so after the first turn. */
template <unsigned Loads, class Visit, class GoesOn>
DEVICE void walk_segment(const reduce_short_arguments &args, const short_group &segment, Visit visit,
                         GoesOn goes_on)
{
    const auto *data = reinterpret_cast<const float *>(reduce_address(&args.job.x, 0, 0, 0)) + segment.begin;
    /* Whole cache lines for each warp. */
    const unsigned head =
        min(static_cast<unsigned>(0 - reinterpret_cast<uintptr_t>(data)) % 128 / 4, segment.length);
    const unsigned vectors = (segment.length - head) / 4;
    const unsigned edge = threadIdx.x < head ? threadIdx.x : threadIdx.x + 4 * vectors;
    const float at_edge = edge < segment.length ? __ldg(data + edge) : 0;
#pragma unroll 1
    for (unsigned done = 0; done < vectors; done += Loads * blockDim.x) {
        float4 loaded[Loads] = {};
#pragma unroll
        for (unsigned k = 0, v = done + threadIdx.x; k < Loads; k++, v += blockDim.x)
            if (v < vectors)
                loaded[k] = __ldcs(reinterpret_cast<const float4 *>(data + head) + v);
        __syncwarp(); /* or the compiler would put off the loads */
#pragma unroll
        for (const float4 &four : loaded) {
            visit(four.x, four.y);
            visit(four.z, four.w);
        }
        if (done == 0 && !goes_on(loaded[0].x))
            return;
    }
    visit(at_edge, 0.0F);
}

/* The block sums a segment exactly, with a long number for each lane of a warp. */
__device__ __noinline__ void settle_segment(const reduce_short_arguments &args, short_group segment)
{
    constexpr unsigned DIGITS = 12;
    using digits = shared_digits<1, DIGITS>;
    for (unsigned digit = warp_index(); digit < DIGITS; digit += blockDim.x / WARP)
        *digits::counter_of(digit, lane_index()) = digits::ZERO;
    __syncthreads();
    float special = 0;
    walk_segment<2>(
        args, segment,
        [&](float a, float b) {
            special = __builtin_fmaf(a, 0, __builtin_fmaf(b, 0, special));
            digits::add_terms<2>({placed(a), placed(b)});
        },
        [](float) { return true; });
    const bool is_finite = !__syncthreads_or(special != 0);
    if (warp_index() != 0)
        return;
    digits::merge_team({1, 0, WARP, lane_index(), 0, true});
    const unrounded sum = digits::value(type_lowest_exponent(GPUCORE_F32));
    if (lane_index() == 0 && is_finite)
        store_sum_or_mean(args, segment.index, sum, segment.length);
    else if (lane_index() == 0)
        pass_on_segment(args, segment.index);
}

} // namespace

SHORT_KERNEL(32) gpucore_sum_short_f32(const reduce_short_arguments __grid_constant__ args)
{
    reduce_share<f32_rounds>(args);
}

SHORT_KERNEL(32) gpucore_sum_short_narrow(const reduce_short_arguments __grid_constant__ args)
{
    using total = rough_total<GPUCORE_U8, GPUCORE_BF16, GPUCORE_F16, GPUCORE_U32, GPUCORE_U16>;
    reduce_share<sum_rounds<total, GPUCORE_BF16>>(args);
}

SHORT_KERNEL(32) gpucore_sum_short_precise(const reduce_short_arguments __grid_constant__ args)
{
    reduce_share<sum_rounds<precise_total, GPUCORE_F64, GPUCORE_F32>>(args);
}

/* A block sums each segment of f32, which suits thousands of elements: the blocks of an H100 then sweep
 * memory in order. A large block sums a wide range exactly. Otherwise, if the bounds leave the sum open or
 * look as if they will, the first warp tries bands, and then the long kernel gets it. */
extern "C" __global__ void __launch_bounds__(SEGMENT_THREADS, MOST_BLOCKS * 2 * WARP / SEGMENT_THREADS)
    gpucore_sum_segments_f32(const reduce_short_arguments __grid_constant__ args)
{
    __shared__ double of_warp[SEGMENT_THREADS / WARP][2];
    await_earlier_kernels();
    short_group segment = {blockIdx.x, 0, 0};
    const bool is_short = read_segment(args, segment, false);
    /* Smaller blocks would wait too long for the sample, and larger ones look at their first turn instead. */
    const bool cancels =
        blockDim.x == 8 * WARP && may_cancel_widely(args, {segment.index, segment.index + 1});
    bounds sum;
    bool gives_up = false;
    walk_segment<4>(
        args, {segment.index, segment.begin, is_short && !cancels ? segment.length : 0},
        [&](float a, float b) {
            sum.add_f32(a);
            sum.add_f32(b);
        },
        [&](float sample) {
            gives_up = blockDim.x > 8 * WARP && looks_wide(f32_bits(sample), false);
            return !gives_up;
        });
    sum.merge_team(WARP);
    if (lane_index() == 0) {
        of_warp[warp_index()][0] = sum.below;
        of_warp[warp_index()][1] = sum.above;
    }
    if (__syncthreads_or(gives_up))
        return settle_segment(args, segment);
    if (warp_index() != 0)
        return;
    const unsigned warps = blockDim.x / WARP;
    sum = {of_warp[lane_index() & (warps - 1)][0], of_warp[lane_index() & (warps - 1)][1]};
    sum.merge_team(warps);
    const bool open =
        lane_index() == 0 && !(is_short && !cancels && rough_total<GPUCORE_F32>::finish(args, segment, sum));
    if (__any_sync(ALL_LANES, open) && (is_short ? settle_in_bands<GPUCORE_F32>(args, segment, open) : open))
        pass_on_segment(args, segment.index);
}
