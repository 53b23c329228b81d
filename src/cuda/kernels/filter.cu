/* Filters. A block brings a tile and its halo into shared memory; the general kernel, which takes any
 * types and taps, holds it as doubles and gives each thread a strip of one column. */
#include "cuda/kernels/filter_fixed.cuh"
#include "cuda/kernels/filter_small.cuh"

struct any_tile {
    const double *values, *weights;
    unsigned pitch;  /* in doubles */
    unsigned height; /* without the halo; threads beyond it walk too, which keeps the loops uniform */

    /* Calls visit(k, weight, value) for each term of the outputs k below Count, from `top` down. The
     * values slide through registers, so that each is read once for a column of taps. */
    template <unsigned Count, class Visit>
    DEVICE void walk(const gpucore_view &taps, tile_spot top, Visit visit) const
    {
        const unsigned rows = narrow(taps.rows), cols = narrow(taps.cols);
#pragma unroll 1
        for (unsigned j = 0; j < cols; j++) {
            const double *next = values + min(top.row, height - Count) * pitch + top.col + j;
            double window[Count];
#pragma unroll
            for (unsigned k = 0; k + 1 < Count; k++, next += pitch)
                window[k] = *next;
#pragma unroll 1
            for (unsigned first = 0; first < rows; first += Count) {
#pragma unroll
                for (unsigned i = 0; i < Count; i++, next += pitch) {
                    if (first + i >= rows)
                        break;
                    window[(i + Count - 1) % Count] = *next;
                    const double weight = weights[(first + i) * cols + j];
#pragma unroll
                    for (unsigned k = 0; k < Count; k++)
                        visit(k, weight, window[(i + k) % Count]);
                }
            }
        }
    }
};

/* A thread's outputs. */
struct strip {
    char *address;
    unsigned count = 0; /* that lie inside out */

    DEVICE strip(const filter_arguments &arguments, tile_spot first)
    {
        const filter_tile tile(arguments.tiling);
        address = view_at(&arguments.job.out, tile.row + first.row, tile.col + first.col);
        if (first.row < tile.rows && first.col < tile.cols)
            count = min(tile.rows - first.row, unsigned{STRIP_ROWS});
    }
};

/* Stores what round(sum, &bits) gives, and returns a bit for each output that it leaves undecided. */
template <unsigned Size, class Round>
DEVICE unsigned store_strip(const gpucore_view &out, strip own, const enclosure *sums, Round round)
{
    unsigned undecided = 0;
#pragma unroll
    for (unsigned k = 0; k < STRIP_ROWS; k++, own.address += out.row_stride_bytes) {
        uint64_t bits;
        if (!round(sums[k], &bits))
            undecided |= 1U << k;
        if (k < own.count)
            element_store(BITS_OF_SIZE<Size>, own.address, bits);
    }
    return undecided;
}

template <gpucore_type Type, unsigned Size>
DEVICE unsigned store_strip_as(const gpucore_view &out, strip own, const enclosure *sums)
{
    return store_strip<Size>(out, own, sums,
                             [](enclosure sum, uint64_t *bits) { return sum.round(Type, bits); });
}

/* `convert` rounds and saturates all but NaN. */
template <unsigned Size, class Convert>
DEVICE unsigned store_whole_strip(const gpucore_view &out, strip own, const enclosure *sums, Convert convert)
{
    const auto nearest = [&](double value) { return convert(value != value ? 0 : value); };
    return store_strip<Size>(out, own, sums, [&](enclosure sum, uint64_t *bits) {
        *bits = static_cast<uint64_t>(nearest(sum.upper));
        return nearest(sum.upper) == nearest(sum.lower);
    });
}

DEVICE unsigned enclose_strip(const filter_arguments &arguments, const any_tile &tile, tile_spot first)
{
    const gpucore_filter_job &job = arguments.job;
    enclosure sums[STRIP_ROWS];
    tile.walk<STRIP_ROWS>(job.taps, first,
                          [&](unsigned k, double weight, double value) { sums[k].add(weight, value); });
    const strip own(arguments, first);
    const gpucore_view &out = job.out;
    const int least = static_cast<int>(integer_smallest(out.type)),
              most = static_cast<int>(integer_largest(out.type));
    const auto to_short = [&](double value) { return min(max(__double2int_rn(value), least), most); };
    switch (out.type) {
    case GPUCORE_F16:
        return store_strip_as<GPUCORE_F16, 2>(out, own, sums);
    case GPUCORE_BF16:
        return store_strip_as<GPUCORE_BF16, 2>(out, own, sums);
    case GPUCORE_F32:
        return store_strip_as<GPUCORE_F32, 4>(out, own, sums);
    case GPUCORE_I64:
        return store_whole_strip<8>(out, own, sums, [](double value) { return __double2ll_rn(value); });
    case GPUCORE_U64:
        return store_whole_strip<8>(out, own, sums, [](double value) { return __double2ull_rn(value); });
    case GPUCORE_I32:
        return store_whole_strip<4>(out, own, sums, [](double value) { return __double2int_rn(value); });
    case GPUCORE_U32:
        return store_whole_strip<4>(out, own, sums, [](double value) { return __double2uint_rn(value); });
    default:
        return type_size(out.type) == 2 ? store_whole_strip<2>(out, own, sums, to_short)
                                        : store_whole_strip<1>(out, own, sums, to_short);
    }
}

/* For f64 results, Count at a time. */
template <class Sum, unsigned Count>
DEVICE unsigned enclose_strip_closely(const filter_arguments &arguments, const any_tile &tile,
                                      tile_spot first)
{
    const gpucore_filter_job &job = arguments.job;
    strip own(arguments, first);
    unsigned undecided = 0;
#pragma unroll 1
    for (unsigned done = 0; done < STRIP_ROWS; done += Count) {
        typename Sum::scale scales[Count] = {};
        Sum sums[Count];
        tile.walk<Count>(
            job.taps, {first.row + done, first.col},
            [&](unsigned k, double weight, double value) { Sum::add_to_scale(&scales[k], weight, value); });
#pragma unroll
        for (unsigned k = 0; k < Count; k++)
            sums[k] = Sum::start(scales[k]);
        tile.walk<Count>(job.taps, {first.row + done, first.col},
                         [&](unsigned k, double weight, double value) { sums[k].add(weight, value); });
#pragma unroll
        for (unsigned k = 0; k < Count; k++, own.address += job.out.row_stride_bytes) {
            double result;
            if (!sums[k].round(scales[k], &result))
                undecided |= 1U << (done + k);
            if (done + k < own.count)
                element_store(GPUCORE_F64, own.address, f64_bits(result));
        }
    }
    return undecided;
}

/* Holds the tile as doubles. Returns its type: that of x if it has integers that are too large for them, and
 * then holds their bits. */
DEVICE gpucore_type load_doubles(const filter_arguments &arguments, const filter_tile &tile)
{
    constexpr unsigned IN_FLIGHT = 6;
    const gpucore_filter_job &job = arguments.job;
    const gpucore_type type = job.x.type;
    const tile_reach reach(arguments, tile, {narrow(job.taps.rows) / 2, narrow(job.taps.cols) / 2},
                           sizeof(double));
    char *held = dynamic_shared<char>();
    const auto widen = [&](auto size) {
        reach.load<size, IN_FLIGHT>(job, held, [&](char *to, uint64_t bits) {
            *reinterpret_cast<double *>(to) = to_double<decltype(size)::value>(type, bits);
        });
    };
    clear_held(arguments, tile);
    if (type_size(type) == 1) {
        widen(std::integral_constant<unsigned, 1>());
    } else if (type_size(type) == 2) {
        widen(std::integral_constant<unsigned, 2>());
    } else if (type_size(type) == 4) {
        widen(std::integral_constant<unsigned, 4>());
    } else {
        reach.load<8, IN_FLIGHT>(job, held,
                                 [](char *to, uint64_t bits) { element_store(GPUCORE_U64, to, bits); });
    }
    __syncthreads();
    if (type != GPUCORE_I64 && type != GPUCORE_U64)
        return GPUCORE_F64;

    any64 *words = dynamic_shared<any64>();
    const unsigned count = arguments.tiling.held_bytes / sizeof *words;
    const uint64_t raised = type == GPUCORE_I64 ? uint64_t{1} << DBL_MANT_DIG : 0;
    bool large = false;
    for (unsigned i = threadIdx.x; i < count; i += FILTER_THREADS)
        large |= words[i] + raised > (uint64_t{1} << DBL_MANT_DIG) + raised;
    if (__syncthreads_or(large))
        return type;
    for (unsigned i = threadIdx.x; i < count; i += FILTER_THREADS)
        words[i] = f64_bits(element_to_f64(GPUCORE_I64, words[i]));
    __syncthreads();
    return GPUCORE_F64;
}

#define FILTER_KERNEL(name, blocks)                                                                          \
    extern "C" __global__ void __launch_bounds__(FILTER_THREADS, blocks)                                     \
        name(const filter_arguments __grid_constant__ arguments)

FILTER_KERNEL(gpucore_filter_any, 4)
{
    __shared__ double weights[FILTER_MAX_TAPS];
    __shared__ doubts undecided;
    await_earlier_kernels();
    const gpucore_filter_job &job = arguments.job;
    const gpucore_view &taps = job.taps;
    const unsigned i = threadIdx.x, tap_cols = narrow(taps.cols);
    if (i < view_count(&taps))
        weights[i] = taps.data
                         ? element_to_f64(taps.type,
                                          element_load(taps.type, view_at(&taps, i / tap_cols, i % tap_cols)))
                         : job.weights[i];
    undecided.clear();
    const gpucore_type held_type = load_doubles(arguments, filter_tile(arguments.tiling));

    const any_tile held = {dynamic_shared<double>(), weights,
                           narrow(arguments.tiling.held_pitch / sizeof(double)),
                           arguments.tiling.down.length};
    const tile_spot patch = spot_of(threadIdx.x, arguments.tiling.patches_across);
    const tile_spot first = {patch.row * STRIP_ROWS, patch.col};
    unsigned marks = (1U << STRIP_ROWS) - 1;
    if (held_type == GPUCORE_F64 && __any_sync(ALL_LANES, first.row < arguments.tiling.down.length))
        marks = job.out.type != GPUCORE_F64 ? enclose_strip(arguments, held, first)
                : !FP64_IS_FAST && arguments.fp64_is_slow
                    ? enclose_strip_closely<fixed_enclosure, 4>(arguments, held, first)
                    : enclose_strip_closely<close_enclosure<double>, 4>(arguments, held, first);
    undecided.settle<STRIP_ROWS, 1>(arguments, held_windows<8, 1>{dynamic_shared<char>(), held_type, weights},
                                    marks);
}

FILTER_KERNEL(gpucore_filter_8_bits, 4)
{
    filter_small<1, 3, 5>(arguments);
}

FILTER_KERNEL(gpucore_filter_16_bits, 4)
{
    filter_small<2, 3, 5>(arguments);
}

/* f32 needs more registers at side 5 than side 3 can afford. */
FILTER_KERNEL(gpucore_filter_32_bits_3, 4)
{
    filter_small<4, 3, 3>(arguments);
}

FILTER_KERNEL(gpucore_filter_32_bits_5, 3)
{
    filter_small<4, 5, 5>(arguments);
}

FILTER_KERNEL(gpucore_filter_64_bits, 3)
{
    filter_small<8, 3, 5>(arguments);
}
