/*
 * Element-by-element kernels. There is one for each size of element, or pair of sizes in a conversion.
 * The layout is decided as a pack is loaded and stored, and the type and operation by a branch between
 * the two, which all threads take alike.
 */
#include "cuda/kernels/map.h"
#include "cuda/kernels/pack.cuh"

/* ---- Where a thread works ---- */

struct quotient {
    size_t whole, rest;
};

DEVICE quotient divide_by_width(size_t value, const map_arguments &job)
{
    const size_t estimate = __umul64hi(value, job.reciprocal);
    const size_t rest = value - estimate * job.width;
    return rest >= job.width ? quotient{estimate + 1, rest - job.width} : quotient{estimate, rest};
}

/* The count is 0 for a thread that has no elements. */
template <unsigned Count>
DEVICE pack_place place_of(size_t thread, const map_arguments &job, unsigned out_size)
{
    const gpucore_view &out = job.out;
    if (job.walk == WALK_SHORT_ROWS) {
        const size_t first = min_size(thread * Count, view_count(&out));
        const quotient at = divide_by_width(first, job);
        const unsigned count = static_cast<unsigned>(min_size(view_count(&out) - first, Count));
        return {at.whole, at.rest, count, 1, min(count, static_cast<unsigned>(out.cols - at.rest))};
    }

    const size_t strip = thread / STRIP_PACKS;
    const quotient at = divide_by_width((strip >> job.band_shift) * STRIP_PACKS + thread % STRIP_PACKS, job);
    const size_t row = (at.whole << job.band_shift) + (strip & ((1U << job.band_shift) - 1));
    size_t col = at.rest * Count;
    size_t end = col + Count;
    if (job.walk == WALK_SPREAD) {
        col = at.rest / WARP * WARP * Count + at.rest % WARP;
        end = col + WARP * Count;
    } else {
        const unsigned early =
            static_cast<unsigned>(reinterpret_cast<uintptr_t>(view_at(&out, row, 0))) / out_size % Count;
        col = max_size(col, early) - early;
        end -= early;
    }
    const unsigned length =
        row < out.rows && col < out.cols ? static_cast<unsigned>(min_size(end, out.cols) - col) : 0;
    const unsigned count = job.walk == WALK_SPREAD ? (length + WARP - 1) / WARP : length;
    return {row, col, count, job.walk == WALK_SPREAD ? WARP : 1, count};
}

/* One thread's reads and its write, with a short way for WALK_ALIGNED. */
template <unsigned Count>
struct pack_access {
    size_t thread;
    bool aligned;
    pack_place place;

    DEVICE pack_access(const map_arguments &job, unsigned out_size)
        : thread(static_cast<size_t>(blockIdx.x) * MAP_THREADS + threadIdx.x),
          aligned(job.walk == WALK_ALIGNED && thread < job.out.cols / Count), place()
    {
        if (!aligned)
            place = place_of<Count>(thread, job, out_size);
    }

    DEVICE bool is_idle() const
    {
        return !aligned && place.count == 0;
    }

    template <unsigned Size, unsigned Inputs>
    DEVICE void load(pack<Size, Count> (&in)[Inputs], const map_arguments &job) const
    {
        if (aligned) {
#pragma unroll
            for (unsigned i = 0; i < Inputs && (i < 2 || job.op == ELEMENT_FMA); i++) {
                const char *data = static_cast<const char *>(job.in[i].data);
                if (job.in[i].col_stride_bytes == 0)
                    in[i].load_repeated(data);
                else
                    in[i].load_aligned(data + thread * Size * Count);
            }
        } else {
#pragma unroll
            for (unsigned i = 0; i < Inputs && (i < 2 || job.op == ELEMENT_FMA); i++)
                in[i] = pack<Size, Count>::load(job.in[i], place);
        }
    }

    template <unsigned Size>
    DEVICE void store(const gpucore_view &out, const pack<Size, Count> &result) const
    {
        if (aligned)
            result.store_aligned(static_cast<char *>(out.data) + thread * Size * Count);
        else
            result.store(out, place);
    }
};

/* ---- From run-time types and operations to constants ---- */

template <int Value>
struct constant {
    static constexpr int value = Value;
};

/* Calls use(constant<value>()) for a value that is one of the candidates. */
template <int First, int... Others, class Use>
DEVICE void with_constant(int value, Use use)
{
    if constexpr (sizeof...(Others) == 0)
        use(constant<First>());
    else if (value == First)
        use(constant<First>());
    else
        with_constant<Others...>(value, use);
}

template <unsigned Size, class Use>
DEVICE void with_type(gpucore_type type, Use use)
{
    if constexpr (Size == 1)
        with_constant<GPUCORE_U8, GPUCORE_I8>(type, use);
    else if constexpr (Size == 2)
        with_constant<GPUCORE_F16, GPUCORE_BF16, GPUCORE_U16, GPUCORE_I16>(type, use);
    else if constexpr (Size == 4)
        with_constant<GPUCORE_F32, GPUCORE_U32, GPUCORE_I32>(type, use);
    else
        with_constant<GPUCORE_F64, GPUCORE_U64, GPUCORE_I64>(type, use);
}

/* The operations that come with Type, once element_op_type() has been applied. */
template <int Type, class Use>
DEVICE void with_arithmetic(element_op op, Use use)
{
    if constexpr (Type >= GPUCORE_F16)
        with_constant<ELEMENT_ADD, ELEMENT_MULTIPLY, ELEMENT_FMA, ELEMENT_SUBTRACT, ELEMENT_DIVIDE,
                      ELEMENT_MIN, ELEMENT_MAX>(op, use);
    else if constexpr ((Type - GPUCORE_U8) % 2 == 0)
        with_constant<ELEMENT_ADD, ELEMENT_MULTIPLY, ELEMENT_FMA, ELEMENT_SUBTRACT, ELEMENT_ADD_SATURATED,
                      ELEMENT_SUBTRACT_SATURATED, ELEMENT_MIN, ELEMENT_MAX>(op, use);
    else
        with_constant<ELEMENT_ADD_SATURATED, ELEMENT_SUBTRACT_SATURATED, ELEMENT_MIN, ELEMENT_MAX>(op, use);
}

template <int Type, class Use>
DEVICE void with_comparison(element_op op, Use use)
{
    if constexpr (Type >= GPUCORE_F16 || (Type - GPUCORE_U8) % 2 == 0)
        with_constant<ELEMENT_LESS, ELEMENT_LESS_EQUAL, ELEMENT_EQUAL, ELEMENT_NOT_EQUAL>(op, use);
    else
        with_constant<ELEMENT_LESS, ELEMENT_LESS_EQUAL>(op, use);
}

/* ---- The kernels ---- */

template <int Op, int Type, unsigned OutSize, unsigned Size, unsigned Count>
DEVICE void apply(pack<OutSize, Count> &result, const pack<Size, Count> (&in)[ELEMENT_MAX_INPUTS])
{
#pragma unroll
    for (unsigned i = 0; i < Count; i++)
        result.set(i, element_apply(static_cast<element_op>(Op), static_cast<gpucore_type>(Type),
                                    in[0].get(i), in[1].get(i), in[2].get(i)));
}

template <unsigned Size>
DEVICE void combine(const map_arguments &job)
{
    constexpr unsigned COUNT = PACK_BYTES / Size;
    const bool compares = element_op_compares(job.op);
    const pack_access<COUNT> own(job, compares ? 1 : Size);
    if (own.is_idle())
        return;
    pack<Size, COUNT> in[ELEMENT_MAX_INPUTS] = {};
    own.load(in, job);
    if (compares) {
        pack<1, COUNT> result = {};
        with_type<Size>(job.in[0].type, [&](auto type) {
            constexpr int TYPE = type.value;
            with_comparison<TYPE>(job.op, [&](auto op) { apply<op.value, TYPE>(result, in); });
        });
        own.store(job.out, result);
    } else {
        pack<Size, COUNT> result = {};
        with_type<Size>(job.in[0].type, [&](auto type) {
            constexpr int TYPE = type.value;
            with_arithmetic<TYPE>(job.op, [&](auto op) { apply<op.value, TYPE>(result, in); });
        });
        own.store(job.out, result);
    }
}

template <unsigned OutSize, unsigned InSize>
DEVICE void convert(const map_arguments &job)
{
    constexpr unsigned COUNT = PACK_BYTES / (OutSize > InSize ? OutSize : InSize);
    const pack_access<COUNT> own(job, OutSize);
    if (own.is_idle())
        return;
    pack<InSize, COUNT> in[1];
    own.load(in, job);
    pack<OutSize, COUNT> result = {};
    with_type<InSize>(job.in[0].type, [&](auto from) {
        constexpr int FROM = from.value;
        with_type<OutSize>(job.out.type, [&](auto to) {
            if constexpr (to.value == FROM) {
                memcpy(&result, in, sizeof result);
            } else {
#pragma unroll
                for (unsigned i = 0; i < COUNT; i++)
                    result.set(i, element_convert(static_cast<gpucore_type>(to.value),
                                                  static_cast<gpucore_type>(FROM), in[0].get(i)));
            }
        });
    });
    own.store(job.out, result);
}

#define MAP_KERNEL(name, ...)                                                                                \
    extern "C" __global__ void __launch_bounds__(MAP_THREADS)                                                \
        name(const map_arguments __grid_constant__ job)                                                      \
    {                                                                                                        \
        await_earlier_kernels();                                                                             \
        __VA_ARGS__(job);                                                                                    \
    }

MAP_KERNEL(gpucore_combine_1, combine<1>)
MAP_KERNEL(gpucore_combine_2, combine<2>)
MAP_KERNEL(gpucore_combine_4, combine<4>)
MAP_KERNEL(gpucore_combine_8, combine<8>)
MAP_KERNEL(gpucore_convert_1_from_1, convert<1, 1>)
MAP_KERNEL(gpucore_convert_1_from_2, convert<1, 2>)
MAP_KERNEL(gpucore_convert_1_from_4, convert<1, 4>)
MAP_KERNEL(gpucore_convert_1_from_8, convert<1, 8>)
MAP_KERNEL(gpucore_convert_2_from_1, convert<2, 1>)
MAP_KERNEL(gpucore_convert_2_from_2, convert<2, 2>)
MAP_KERNEL(gpucore_convert_2_from_4, convert<2, 4>)
MAP_KERNEL(gpucore_convert_2_from_8, convert<2, 8>)
MAP_KERNEL(gpucore_convert_4_from_1, convert<4, 1>)
MAP_KERNEL(gpucore_convert_4_from_2, convert<4, 2>)
MAP_KERNEL(gpucore_convert_4_from_4, convert<4, 4>)
MAP_KERNEL(gpucore_convert_4_from_8, convert<4, 8>)
MAP_KERNEL(gpucore_convert_8_from_1, convert<8, 1>)
MAP_KERNEL(gpucore_convert_8_from_2, convert<8, 2>)
MAP_KERNEL(gpucore_convert_8_from_4, convert<8, 4>)
MAP_KERNEL(gpucore_convert_8_from_8, convert<8, 8>)
