/* Means, variances and Euclidean norms of many short groups of f32, f16 or bf16. */
#include "cuda/kernels/reduce_lean.cuh"

namespace
{

/* No sum of these types, or of their squares, overflows a double: one that is not finite is the answer. */
struct moments_total {
    struct result {
        estimate sum, squares;
        bool constant;
    };
    interval_sum sum, squares;
    uint32_t in_any = 0, in_all = UINT32_MAX; /* bits of the elements */

    template <class Visit>
    static DEVICE void with_type(const gpucore_reduce_job &job, Visit visit)
    {
        with_one_of<GPUCORE_F32, GPUCORE_BF16, GPUCORE_F16>(job.format.type, visit);
    }

    template <gpucore_type Stored, unsigned Count, class Element>
    DEVICE void add(const reduce_short_arguments &, Element element, element_place place)
    {
#pragma unroll
        for (unsigned k = 0; k < Count; k++) {
            const double value = element_to_f64(Stored, element(k));
            sum.add(value);
            squares.add(value * value);
            in_any |= static_cast<uint32_t>(element(k));
            in_all &= k < place.present ? static_cast<uint32_t>(element(k)) : UINT32_MAX;
        }
    }

    DEVICE void merge_team(unsigned team)
    {
        sum.merge_team(team);
        squares.merge_team(team);
        in_any = warp_or(in_any, team);
        in_all = ~warp_or(~in_all, team);
    }

    DEVICE result outcome() const
    {
        return {sum.estimated(), squares.estimated(), in_any == in_all};
    }

    static DEVICE bool finish(const reduce_short_arguments &, const short_group &, const result &)
    {
        return false;
    }
};

static_assert(sizeof(lean_note<moments_total>) <= MOMENTS_NOTE_BYTES);

__device__ __noinline__ void finish_notes(const reduce_short_arguments &args, size_t first, bool pending)
{
    const auto &note = warp_notes<lean_note<moments_total>>(args)[lane_index()];
    reduction_summary summary = {};
    if (pending) {
        summary.tally.count = note.length;
        summary.sum = note.result.sum;
        summary.squares = note.result.squares;
        summary.special = special_of(summary.sum.high);
        summary.has_nan = special_of(summary.squares.high) == SPECIAL_NAN;
        summary.constant = note.result.constant;
    }
    finish_round(args, first, pending, summary);
}

} // namespace

extern "C" __global__ void __launch_bounds__(REDUCE_THREADS, 3)
    gpucore_moments_short(const reduce_short_arguments __grid_constant__ args)
{
    for_each_round(
        args,
        [&](const short_group &own, bool has_group) {
            return lean_round<moments_total>(args, own, has_group);
        },
        [](auto &&...round) { finish_notes(round...); });
}
