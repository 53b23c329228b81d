/* The minimum, the maximum, the position of either or the largest magnitude, for each of many short groups.
 */
#include "cuda/kernels/reduce_lean.cuh"

namespace
{

/* One kernel serves every type of a size: the masks of args.ranking stand for element_merit(). */
template <gpucore_type Bits>
struct extreme_total : total_of<Bits> {
    using word = std::conditional_t<Bits == GPUCORE_U64, uint64_t, uint32_t>;
    struct result {
        word merit;
        uint32_t earliness; /* the complement of the index in the group */
    };
    template <gpucore_type>
    static constexpr unsigned LOADS = SIZE_OF<Bits> < 4 ? 2 : 4;
    result own = {0, 0};

    DEVICE void merge(result other)
    {
        if (other.merit > own.merit || (other.merit == own.merit && other.earliness > own.earliness))
            own = other;
    }

    /* All ones in each element of a word whose top bit is set. */
    static DEVICE word spread_signs(word bits)
    {
        if (Bits == GPUCORE_U16)
            return (bits >> 15 & 0x10001) * 0xffff;
        return static_cast<word>(static_cast<std::make_signed_t<word>>(bits) >> (8 * sizeof(word) - 1));
    }

    /* The merits of a word's elements. A NaN that is skipped has 0, unlike any other float. */
    static DEVICE word merits_of(const merit_masks &masks, word bits)
    {
        if (Bits == GPUCORE_U8)
            return bits ^ static_cast<word>(masks.flip);
        const word magnitudes = bits & (Bits == GPUCORE_U16 ? 0x7fff7fff : ~word{0} >> 1);
        const word nans = spread_signs(magnitudes + static_cast<word>(masks.to_nan));
        const word merits = bits ^ static_cast<word>(masks.flip) ^
                            (spread_signs(bits) & static_cast<word>(masks.flip_if_negative));
        return (merits | nans) & ~(nans & static_cast<word>(masks.skipped));
    }

    template <gpucore_type, unsigned Size, unsigned Count, class Index>
    DEVICE void add(const reduce_short_arguments &args, const pack<Size, Count> &elements, Index index,
                    unsigned present)
    {
        /* A small element's merit goes above how many follow it, so that one maximum finds both. */
        word merit = 0;
        unsigned place = 0;
#pragma unroll
        for (unsigned k = 0; k < Count; k++) {
            const word merits = merits_of(args.ranking, Size < 4 ? elements.word[k * Size / 4]
                                                                 : static_cast<word>(elements.get(k)));
            const unsigned selector = Size == 1 ? 0x5504 + k % 4 * 0x10 : 0x5104 + k % 2 * 0x220;
            const word key =
                Size < 4 ? __byte_perm(static_cast<uint32_t>(merits), Count - 1 - k, selector) : merits;
            if (key > merit && k < present) {
                merit = key;
                place = k;
            }
        }
        if (present)
            merge({Size < 4 ? merit >> 8 : merit, ~index(Size < 4 ? Count - 1 - merit % 256 : place)});
    }

    static DEVICE bool finish(const reduce_short_arguments &args, const short_group &group, result found)
    {
        const gpucore_reduce_job &job = args.job;
        char *address = job.outputs->data + group.index * job.outputs->stride;
        if (job.format.needs & NEED_POSITION) {
            const size_t position =
                strides_at(&job.position, data_group(job, group), 0, group.begin + ~found.earliness);
            const bool exists = found.earliness && (found.merit || !args.ranking.to_nan);
            element_store(GPUCORE_I64, address, exists ? position : UINT64_MAX);
        } else {
            const merit_masks &masks = args.ranking;
            const auto sign = static_cast<word>(type_sign_bit(Bits));
            word bits = found.merit ^ static_cast<word>(masks.flip);
            bits ^= bits & sign ? static_cast<word>(masks.flip_if_negative) : 0;
            const bool nan = ((bits & (sign - 1)) + static_cast<word>(masks.to_nan)) & sign;
            element_store(Bits, address, nan ? masks.nan : bits);
        }
        return true;
    }
};

template <gpucore_type Bits>
struct extreme_rounds : lean_rounds<extreme_total<Bits>> {
    static DEVICE void settle(const reduce_short_arguments &, const short_group &, bool)
    {
    }
};

} // namespace

SHORT_KERNEL(32) gpucore_extreme_short_1(const reduce_short_arguments __grid_constant__ args)
{
    reduce_share<extreme_rounds<GPUCORE_U8>>(args);
}

SHORT_KERNEL(32) gpucore_extreme_short_2(const reduce_short_arguments __grid_constant__ args)
{
    reduce_share<extreme_rounds<GPUCORE_U16>>(args);
}

SHORT_KERNEL(32) gpucore_extreme_short_4(const reduce_short_arguments __grid_constant__ args)
{
    reduce_share<extreme_rounds<GPUCORE_U32>>(args);
}

SHORT_KERNEL(32) gpucore_extreme_short_8(const reduce_short_arguments __grid_constant__ args)
{
    reduce_share<extreme_rounds<GPUCORE_U64>>(args);
}
