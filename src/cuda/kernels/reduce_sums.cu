/* The sum or the mean of each of many short groups. */
#include "cuda/kernels/reduce_lean.cuh"

namespace
{

struct sum_result {
    estimate sum;
    double unless_finite; /* the sum, if this is not finite */
};

/* A Type of GPUCORE_NONE stands for any of 4 bytes or fewer but f32. */
template <gpucore_type Type>
struct sum_total {
    using result = sum_result;
    interval_sum sum;
    /* A sum of f64 may overflow on the way. This copy cannot, and so shows true infinities and NaNs. */
    double scaled = 0;

    template <class Visit>
    static DEVICE void with_type(const gpucore_reduce_job &job, Visit visit)
    {
        if constexpr (Type != GPUCORE_NONE)
            visit(std::integral_constant<gpucore_type, Type>{});
        else
            with_one_of<GPUCORE_U8, GPUCORE_BF16, GPUCORE_F16, GPUCORE_I32, GPUCORE_U32, GPUCORE_I16,
                        GPUCORE_U16, GPUCORE_I8>(job.format.type, visit);
    }

    template <gpucore_type Stored, unsigned Count, class Element>
    DEVICE void add(const reduce_short_arguments &, Element element, element_place)
    {
        if constexpr (Stored < GPUCORE_F16) {
            /* A short group's integers add exactly in a double. */
            std::conditional_t<(Stored < GPUCORE_I32), int32_t, int64_t> total = 0;
#pragma unroll
            for (unsigned k = 0; k < Count; k++)
                total += static_cast<decltype(total)>(element_integer(Stored, element(k)));
            sum.high += static_cast<double>(total);
        } else if constexpr (Stored == GPUCORE_F16) {
            /* So do a few f16. */
            double total = 0;
#pragma unroll
            for (unsigned k = 0; k < Count; k++)
                total += element_to_f64(Stored, element(k));
            sum.add(total);
        } else {
#pragma unroll
            for (unsigned k = 0; k < Count; k++) {
                sum.add(element_to_f64(Stored, element(k)));
                if (Stored == GPUCORE_F64)
                    scaled = __builtin_fma(f64_from_bits(element(k)), 0x1p-64, scaled);
            }
        }
    }

    DEVICE void merge_team(unsigned team)
    {
        sum.merge_team(team);
        if (Type == GPUCORE_F64)
            scaled = warp_sum(scaled, team);
    }

    DEVICE result outcome() const
    {
        return {sum.estimated(), Type == GPUCORE_F64 ? scaled : sum.high};
    }

    /* Writes the usual kinds of result, if the estimate decides them. */
    static DEVICE bool finish(const reduce_short_arguments &args, const short_group &group,
                              const result &found)
    {
        const reduce_output &output = *args.job.outputs;
        const estimate &sum = found.sum;
        char *address = output.data + group.index * output.stride;
        if (output.type == GPUCORE_F32 && output.op == GPUCORE_SUM && sum.low == 0 && sum.radius == 0) {
            element_store(GPUCORE_F32, address, f32_bits(static_cast<float>(sum.high)));
        } else if (output.type >= GPUCORE_F32) {
            const estimate value = output.op == GPUCORE_MEAN ? estimate_divide(sum, group.length) : sum;
            uint64_t bits;
            bool overflow = false;
            if (output.type == GPUCORE_F32 ? !estimate_round(GPUCORE_F32, value, &bits, &overflow)
                                           : !estimate_round(GPUCORE_F64, value, &bits, &overflow))
                return false;
            element_store(output.type == GPUCORE_F32 ? GPUCORE_F32 : GPUCORE_F64, address, bits);
        } else {
            const bool fits =
                sum.high < 0x1p31 && sum.high >= (type_is_signed_integer(output.type) ? -0x1p31 : 0);
            if (output.type < GPUCORE_I32 || output.type > GPUCORE_U64 || !fits)
                return false;
            element_store(output.type >= GPUCORE_I64 ? GPUCORE_I64 : GPUCORE_I32, address,
                          static_cast<uint64_t>(static_cast<int32_t>(sum.high)));
        }
        return true;
    }
};

template <gpucore_type Type>
__device__ __noinline__ void finish_notes(const reduce_short_arguments &args, size_t first, bool pending)
{
    const auto &note = warp_notes<lean_note<sum_total<Type>>>(args)[lane_index()];
    reduction_summary summary = {};
    if (pending) {
        summary.tally.count = note.length;
        summary.sum = note.result.sum;
        summary.special = special_of(note.result.unless_finite);
    }
    finish_round(args, first, pending, summary);
}

template <gpucore_type Type>
DEVICE void sum_groups(const reduce_short_arguments &args)
{
    static_assert(sizeof(lean_note<sum_total<Type>>) <= LEAN_NOTE_BYTES);
    for_each_round(
        args,
        [&](const short_group &own, bool has_group) {
            return lean_round<sum_total<Type>>(args, own, has_group);
        },
        [](auto &&...round) { finish_notes<Type>(round...); });
}

} // namespace

LEAN_KERNEL gpucore_sum_short_f32(const reduce_short_arguments __grid_constant__ args)
{
    sum_groups<GPUCORE_F32>(args);
}

LEAN_KERNEL gpucore_sum_short_f64(const reduce_short_arguments __grid_constant__ args)
{
    sum_groups<GPUCORE_F64>(args);
}

LEAN_KERNEL gpucore_sum_short_narrow(const reduce_short_arguments __grid_constant__ args)
{
    sum_groups<GPUCORE_NONE>(args);
}
