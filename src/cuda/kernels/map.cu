/*
 * Element-by-element kernels. There is one for each size of element, or pair of sizes in a conversion or
 * look-up. The layout is decided as a pack is loaded and stored, and the type and operation by a branch
 * between the two, which all threads take alike.
 */
#include "cuda/kernels/map_walk.cuh"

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

template <unsigned Size, unsigned Count>
DEVICE void combine_pack(const map_arguments &job, const pack_access<Size, Count> &own)
{
    pack<Size, Count> in[ELEMENT_MAX_INPUTS] = {};
    own.load(in, job);
    if (element_op_compares(job.op)) {
        pack<1, Count> result = {};
        with_type<Size>(job.in[0].type, [&](auto type) {
            constexpr int TYPE = type.value;
            with_comparison<TYPE>(job.op, [&](auto op) { apply<op.value, TYPE>(result, in); });
        });
        own.store(job, result);
    } else {
        pack<Size, Count> result = {};
        with_type<Size>(job.in[0].type, [&](auto type) {
            constexpr int TYPE = type.value;
            with_arithmetic<TYPE>(job.op, [&](auto op) { apply<op.value, TYPE>(result, in); });
        });
        own.store(job, result);
    }
}

template <unsigned Size>
DEVICE void combine(const map_arguments &job)
{
    for_each_pack<Size, PACK_BYTES / Size>(job, element_op_compares(job.op) ? 1 : Size,
                                           [&](const auto &own) { combine_pack(job, own); });
}

template <unsigned Size, unsigned Count>
DEVICE uint64_t largest_of(const pack<Size, Count> &elements)
{
    if constexpr (Size == 8) {
        return max(elements.get(0), elements.get(1));
    } else {
        /* At the top of a word, an element need not be parted from those below it. */
        uint32_t largest = 0;
#pragma unroll
        for (unsigned i = 0; i < Count; i++)
            largest = max(largest, elements.word[i * Size / 4] << (32 - 8 * Size - i * Size % 4 * 8));
        return largest >> (32 - 8 * Size);
    }
}

template <unsigned Size, unsigned Count>
DEVICE uint128 bits_of(const pack<Size, Count> &elements)
{
    uint128 bits = 0;
    memcpy(&bits, &elements, sizeof elements);
    return bits;
}

/* For a table with gaps, or an index out of range. A loop needs few registers. */
template <unsigned OutSize, unsigned InSize, unsigned Count>
DEVICE void look_up_with_care(const map_arguments &job, pack<OutSize, Count> &result,
                              const pack<InSize, Count> &indices)
{
    const uint128 all = bits_of(indices);
    uint128 values = 0;
#pragma unroll 1
    for (unsigned i = Count; i-- > 0;) {
        const uint64_t index = static_cast<uint64_t>(all >> 8 * InSize * i) & UINT64_MAX >> (64 - 8 * InSize);
        values <<= 8 * OutSize;
        if (index < job.table.cols)
            values |= element_load(BITS_OF_SIZE<OutSize>, view_at(&job.table, 0, index));
        else
            fault_raise(job.faults, FAULT_INDEX);
    }
    memcpy(&result, &values, sizeof result);
}

/*
 * The table is read through the L1 cache. On an H100, in GB/s with random / smooth indices:
 *
 *     table, indices        L1             shared         texture        constant
 *     256 u8, u8            2,671 / 2,662  2,733 / 2,735  1,856 / 2,021  276 / 371
 *     65,536 u8, u16        2,235 / 2,831  2,800 / 2,782  1,379 / 2,366  23 / 763
 *     4,096 u16, u16        2,822 / 2,847  2,768 / 2,783  1,730 / 2,464  49 / 1,035
 *     4,096 f32, u32        2,800 / 2,819  2,803 / 2,802  2,258 / 2,829  73 / 2,698
 */
template <unsigned OutSize, unsigned InSize, unsigned Count>
DEVICE void look_up(const map_arguments &job, pack<OutSize, Count> &result,
                    const pack<InSize, Count> &indices)
{
    if (largest_of(indices) >= job.table.cols || job.table.col_stride_bytes != OutSize) {
        look_up_with_care(job, result, indices);
        return;
    }
#pragma unroll
    for (unsigned i = 0; i < Count; i++)
        result.set(i, element_load(BITS_OF_SIZE<OutSize>,
                                   static_cast<const char *>(job.table.data) + indices.get(i) * OutSize));
}

template <unsigned OutSize, unsigned InSize, unsigned Count>
DEVICE void convert_pack(const map_arguments &job, pack<OutSize, Count> &result,
                         const pack<InSize, Count> &in)
{
    with_type<InSize>(job.in[0].type, [&](auto from) {
        constexpr int FROM = from.value;
        with_type<OutSize>(job.out.type, [&](auto to) {
            if constexpr (to.value == FROM) {
                memcpy(&result, &in, sizeof result);
            } else {
#pragma unroll
                for (unsigned i = 0; i < Count; i++)
                    result.set(i, element_convert(static_cast<gpucore_type>(to.value),
                                                  static_cast<gpucore_type>(FROM), in.get(i)));
            }
        });
    });
}

template <unsigned OutSize, unsigned InSize>
DEVICE void convert(const map_arguments &job)
{
    constexpr unsigned COUNT = PACK_BYTES / (OutSize > InSize ? OutSize : InSize);
    for_each_pack<InSize, COUNT>(job, OutSize, [&](const auto &own) {
        pack<InSize, COUNT> in[1];
        own.load(in, job);
        pack<OutSize, COUNT> result = {};
        if (view_is_given(&job.table))
            look_up(job, result, in[0]);
        else
            convert_pack(job, result, in[0]);
        own.store(job, result);
    });
}

/* The other architectures run too few threads for eight blocks. */
#if __CUDA_ARCH__ == 800 || __CUDA_ARCH__ == 900 || __CUDA_ARCH__ == 1000
enum { COMBINE_BLOCKS = 6, CONVERT_BLOCKS = 8 };
#else
enum { COMBINE_BLOCKS = 4, CONVERT_BLOCKS = 4 };
#endif

#define MAP_KERNEL(name, blocks, ...)                                                                        \
    extern "C" __global__ void __launch_bounds__(MAP_THREADS, blocks)                                        \
        name(const map_arguments __grid_constant__ job)                                                      \
    {                                                                                                        \
        await_earlier_kernels();                                                                             \
        __VA_ARGS__(job);                                                                                    \
    }

MAP_KERNEL(gpucore_combine_1, COMBINE_BLOCKS, combine<1>)
MAP_KERNEL(gpucore_combine_2, COMBINE_BLOCKS, combine<2>)
MAP_KERNEL(gpucore_combine_4, COMBINE_BLOCKS, combine<4>)
MAP_KERNEL(gpucore_combine_8, COMBINE_BLOCKS, combine<8>)
MAP_KERNEL(gpucore_convert_1_from_1, CONVERT_BLOCKS, convert<1, 1>)
MAP_KERNEL(gpucore_convert_1_from_2, CONVERT_BLOCKS, convert<1, 2>)
MAP_KERNEL(gpucore_convert_1_from_4, CONVERT_BLOCKS, convert<1, 4>)
MAP_KERNEL(gpucore_convert_1_from_8, CONVERT_BLOCKS, convert<1, 8>)
MAP_KERNEL(gpucore_convert_2_from_1, CONVERT_BLOCKS, convert<2, 1>)
MAP_KERNEL(gpucore_convert_2_from_2, CONVERT_BLOCKS, convert<2, 2>)
MAP_KERNEL(gpucore_convert_2_from_4, CONVERT_BLOCKS, convert<2, 4>)
MAP_KERNEL(gpucore_convert_2_from_8, CONVERT_BLOCKS, convert<2, 8>)
MAP_KERNEL(gpucore_convert_4_from_1, CONVERT_BLOCKS, convert<4, 1>)
MAP_KERNEL(gpucore_convert_4_from_2, CONVERT_BLOCKS, convert<4, 2>)
MAP_KERNEL(gpucore_convert_4_from_4, CONVERT_BLOCKS, convert<4, 4>)
MAP_KERNEL(gpucore_convert_4_from_8, CONVERT_BLOCKS, convert<4, 8>)
MAP_KERNEL(gpucore_convert_8_from_1, CONVERT_BLOCKS, convert<8, 1>)
MAP_KERNEL(gpucore_convert_8_from_2, CONVERT_BLOCKS, convert<8, 2>)
MAP_KERNEL(gpucore_convert_8_from_4, CONVERT_BLOCKS, convert<8, 4>)
MAP_KERNEL(gpucore_convert_8_from_8, CONVERT_BLOCKS, convert<8, 8>)
