/* The minimum, the maximum or the position of either, for each of many short groups. */
#include "cuda/kernels/reduce_lean.cuh"

namespace
{

/* One kernel serves every type of a size: the masks of args.ranking stand for element_merit(). */
template <gpucore_type Bits>
struct extreme_total {
    using word = std::conditional_t<Bits == GPUCORE_U64, uint64_t, uint32_t>;
    struct result {
        word merit;
        uint32_t earliness; /* the complement of the index in the group */
    };
    result best = {0, 0};

    template <class Visit>
    static DEVICE void with_type(const gpucore_reduce_job &, Visit visit)
    {
        visit(std::integral_constant<gpucore_type, Bits>{});
    }

    DEVICE void consider(result other)
    {
        if (other.merit > best.merit || (other.merit == best.merit && other.earliness > best.earliness))
            best = other;
    }

    template <gpucore_type, unsigned Count, class Element>
    DEVICE void add(const reduce_short_arguments &args, Element element, element_place place)
    {
        const auto sign = static_cast<word>(type_sign_bit(Bits));
#pragma unroll
        for (unsigned k = 0; k < Count; k++) {
            const auto bits = static_cast<word>(element(k));
            const bool nan = (bits & (sign - 1)) > static_cast<word>(args.ranking.largest_number);
            const auto flip =
                static_cast<word>(bits & sign ? args.ranking.if_negative : args.ranking.if_positive);
            if (k < place.present && !(nan && args.job.skip_nan))
                consider({nan ? static_cast<word>(type_all_bits(Bits)) : bits ^ flip,
                          ~(place.first + k * place.step)});
        }
    }

    DEVICE void merge_team(unsigned team)
    {
        for (unsigned distance = team / 2; distance > 0; distance /= 2)
            consider({value_of_partner(best.merit, distance), value_of_partner(best.earliness, distance)});
    }

    DEVICE result outcome() const
    {
        return best;
    }

    static DEVICE bool finish(const reduce_short_arguments &args, const short_group &group, result found)
    {
        const gpucore_reduce_job &job = args.job;
        char *address = job.outputs->data + group.index * job.outputs->stride;
        if (job.format.needs & NEED_POSITION) {
            const size_t position =
                strides_at(&job.position, data_group(job, group), 0, group.begin + ~found.earliness);
            element_store(GPUCORE_I64, address, found.earliness ? position : UINT64_MAX);
        } else {
            element_store(Bits, address,
                          element_from_merit(job.format.type, found.merit, job.format.needs & NEED_MAX));
        }
        return true;
    }
};

template <gpucore_type Bits>
DEVICE void find_extremes(const reduce_short_arguments &args)
{
    static_assert(sizeof(lean_note<extreme_total<Bits>>) <= LEAN_NOTE_BYTES);
    for_each_round(
        args,
        [&](const short_group &own, bool has_group) {
            return lean_round<extreme_total<Bits>>(args, own, has_group);
        },
        [](auto &&...) {});
}

} // namespace

LEAN_KERNEL gpucore_extreme_short_1(const reduce_short_arguments __grid_constant__ args)
{
    find_extremes<GPUCORE_U8>(args);
}

LEAN_KERNEL gpucore_extreme_short_2(const reduce_short_arguments __grid_constant__ args)
{
    find_extremes<GPUCORE_U16>(args);
}

LEAN_KERNEL gpucore_extreme_short_4(const reduce_short_arguments __grid_constant__ args)
{
    find_extremes<GPUCORE_U32>(args);
}

LEAN_KERNEL gpucore_extreme_short_8(const reduce_short_arguments __grid_constant__ args)
{
    find_extremes<GPUCORE_U64>(args);
}
