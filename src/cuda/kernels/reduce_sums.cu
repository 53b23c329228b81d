/* The sum or the mean of each of many short groups. */
#include "cuda/kernels/reduce_lean.cuh"

namespace
{

/* For elements of 4 bytes or fewer. Their sums cannot overflow, so one that is not finite is the answer. */
template <gpucore_type... Types>
struct rough_total : total_of<Types...> {
    using result = bounds;
    template <gpucore_type Type>
    static constexpr unsigned LOADS = Type == GPUCORE_F16 || Type == GPUCORE_BF16 ? 2 : 4;
    bounds own;

    template <gpucore_type Type, unsigned Size, unsigned Count, class Index>
    DEVICE void add(const reduce_short_arguments &args, const pack<Size, Count> &elements, Index, unsigned)
    {
        if constexpr (Type >= GPUCORE_F16) {
#pragma unroll
            for (unsigned k = 0; k < Count; k++)
                own.add(element_to_f64(Type, elements.get(k)));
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
        if (output.op == GPUCORE_SUM && output.type == GPUCORE_F32)
            return store_float<GPUCORE_F32>(output.data + group.index * output.stride, sum);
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

/* For elements of 8 bytes, and f32 that are summed into f64. */
struct precise_total : total_of<GPUCORE_F64, GPUCORE_F32, GPUCORE_U64> {
    struct result {
        interval_sum sum;
        double scaled; /* a copy that cannot overflow, and so shows true infinities and NaNs */
    };
    template <gpucore_type>
    static constexpr unsigned LOADS = 4;
    result own = {};

    template <gpucore_type Type, unsigned Size, unsigned Count, class Index>
    DEVICE void add(const reduce_short_arguments &args, const pack<Size, Count> &elements, Index, unsigned)
    {
#pragma unroll
        for (unsigned k = 0; k < Count; k++) {
            const uint64_t bits = elements.get(k);
            if constexpr (Type == GPUCORE_U64) {
                /* The halves of a short group's integers add exactly. */
                const auto upper = static_cast<int64_t>((bits ^ args.integer_sign) >> 32) -
                                   static_cast<int64_t>(args.integer_sign >> 32);
                own.sum.high = __builtin_fma(static_cast<double>(upper), 0x1p32, own.sum.high);
                own.sum.low.add(static_cast<double>(static_cast<uint32_t>(bits)));
            } else {
                own.sum.add(element_to_f64(Type, bits));
                if (Type == GPUCORE_F64)
                    own.scaled = __builtin_fma(f64_from_bits(bits), 0x1p-64, own.scaled);
            }
        }
        if (Type == GPUCORE_F32)
            own.scaled = own.sum.high;
    }

    DEVICE void merge(const result &other)
    {
        own.sum.add(other.sum);
        own.scaled += other.scaled;
    }

    static DEVICE bool finish(const reduce_short_arguments &args, const short_group &group,
                              const result &found)
    {
        const reduce_output &output = *args.job.outputs;
        const bool no_mean = group.length == 0 && output.op == GPUCORE_MEAN;
        if (is_finite(found.scaled) && !no_mean)
            return finish_interval(args, group, found.sum);
        reduce_store(&output, group.index,
                     float_from_f64(output.type, no_mean ? __builtin_nan("") : found.scaled));
        return true;
    }
};

/* For finite floats that cancel. Each level sums what the one before it rounds away, and so adds about 50
 * bits. */
struct cascade {
    static constexpr unsigned LEVELS = 4;
    double level[LEVELS];
    bounds rest;

    DEVICE void add(double term, unsigned first = 0)
    {
#pragma unroll
        for (unsigned i = first; i < LEVELS; i++) {
            const estimate sum = estimate_of_sum(level[i], term);
            level[i] = sum.high;
            term = sum.low;
        }
        rest.add(term);
    }

    /* The levels may cancel too. Each sweep moves their sum upwards, with no error. */
    DEVICE interval_sum collapse()
    {
#pragma unroll 1
        for (unsigned sweep = 1; sweep < LEVELS; sweep++) {
#pragma unroll
            for (unsigned i = LEVELS - 1; i > 0; i--) {
                const estimate sum = estimate_of_sum(level[i - 1], level[i]);
                level[i - 1] = sum.high;
                level[i] = sum.low;
            }
        }
        interval_sum sum = {level[0], rest};
#pragma unroll
        for (unsigned i = LEVELS - 1; i > 0; i--)
            sum.low.add(level[i]);
        return sum;
    }
};

template <gpucore_type... Types>
struct cascade_total : total_of<Types...> {
    using result = cascade;
    template <gpucore_type Type>
    static constexpr unsigned LOADS = SIZE_OF<Type> == 2 ? 1 : 2;
    static constexpr bool IS_LIGHT = false;
    cascade own = {};

    template <gpucore_type Type, unsigned Size, unsigned Count, class Index>
    DEVICE void add(const reduce_short_arguments &, const pack<Size, Count> &elements, Index, unsigned)
    {
#pragma unroll
        for (unsigned k = 0; k < Count; k++)
            own.add(element_to_f64(Type, elements.get(k)));
    }

    DEVICE void merge(const cascade &other)
    {
        own.rest.add(other.rest);
#pragma unroll
        for (unsigned i = 0; i < cascade::LEVELS; i++)
            own.add(other.level[i], i);
    }
};

/* Undecided groups of floats get a second walk. */
template <class Total, class Cascade>
struct sum_rounds : lean_rounds<Total> {
    static DEVICE void settle(const reduce_short_arguments &args, const short_group &own, bool pending)
    {
        if (Cascade::takes(args.job.format.type)) {
            const interval_sum sum = walk_round<Cascade>(args, nullptr, own, pending).collapse();
            pending = pending && !finish_interval(args, own, sum);
        }
        finish_exactly<true>(args, own, pending);
    }
};

} // namespace

SHORT_KERNEL(32) gpucore_sum_short_f32(const reduce_short_arguments __grid_constant__ args)
{
    reduce_share<sum_rounds<rough_total<GPUCORE_F32>, cascade_total<GPUCORE_F32>>>(args);
}

SHORT_KERNEL(32) gpucore_sum_short_narrow(const reduce_short_arguments __grid_constant__ args)
{
    using total = rough_total<GPUCORE_U8, GPUCORE_BF16, GPUCORE_F16, GPUCORE_U32, GPUCORE_U16>;
    reduce_share<sum_rounds<total, cascade_total<GPUCORE_BF16>>>(args);
}

SHORT_KERNEL(32) gpucore_sum_short_precise(const reduce_short_arguments __grid_constant__ args)
{
    reduce_share<sum_rounds<precise_total, cascade_total<GPUCORE_F64, GPUCORE_F32>>>(args);
}

/* A block sums each segment of f32, which suits thousands of elements: the blocks of an H100 then sweep
 * memory in order. The long kernel gets those that are undecided. */
extern "C" __global__ void __launch_bounds__(SEGMENT_THREADS)
    gpucore_sum_segments_f32(const reduce_short_arguments __grid_constant__ args)
{
    __shared__ double of_warp[SEGMENT_THREADS / WARP][2];
    await_earlier_kernels();
    short_group segment = {blockIdx.x, 0, 0};
    const bool is_short = read_segment(args, segment, false);
    const unsigned length = is_short ? segment.length : 0;
    const auto *data = reinterpret_cast<const float *>(reduce_address(&args.job.x, 0, 0, 0)) + segment.begin;
    /* Whole cache lines for each warp. */
    const unsigned head = min(static_cast<unsigned>(0 - reinterpret_cast<uintptr_t>(data)) % 128 / 4, length);
    const unsigned vectors = (length - head) / 4;
    const unsigned edge = threadIdx.x < head ? threadIdx.x : threadIdx.x + 4 * vectors;
    const float at_edge = edge < length ? __ldg(data + edge) : 0;

    bounds sum;
#pragma unroll 1
    for (unsigned done = 0; done < vectors; done += 4 * blockDim.x) {
        float4 loaded[4] = {};
#pragma unroll
        for (unsigned k = 0, v = done + threadIdx.x; k < 4; k++, v += blockDim.x)
            if (v < vectors)
                loaded[k] = __ldcs(reinterpret_cast<const float4 *>(data + head) + v);
        __syncwarp(); /* or the compiler would put off the loads */
#pragma unroll
        for (const float4 &four : loaded) {
            sum.add(four.x);
            sum.add(four.y);
            sum.add(four.z);
            sum.add(four.w);
        }
    }
    sum.add(at_edge);
    sum.merge_team(WARP);
    if (lane_index() == 0) {
        of_warp[warp_index()][0] = sum.below;
        of_warp[warp_index()][1] = sum.above;
    }
    __syncthreads();
    if (warp_index() != 0)
        return;
    const unsigned warps = blockDim.x / WARP;
    sum = {of_warp[lane_index() & (warps - 1)][0], of_warp[lane_index() & (warps - 1)][1]};
    sum.merge_team(warps);
    if (lane_index() == 0 && !(is_short && rough_total<GPUCORE_F32>::finish(args, segment, sum)))
        pass_on_segment(args, segment.index);
}
