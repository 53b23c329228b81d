/* The results of short groups: from bounds or, where those leave doubt, from exact sums. */
#ifndef GPUCORE_CUDA_KERNELS_REDUCE_FINISH_CUH
#define GPUCORE_CUDA_KERNELS_REDUCE_FINISH_CUH

#include "cuda/kernels/reduce_interval.cuh"
#include "cuda/kernels/reduce_rounds.cuh"
#include "numeric/convert.h"

/* Calls visit() with `type` as a constant, and returns whether it is among Types. */
template <gpucore_type... Types, class Visit>
DEVICE bool with_one_of(gpucore_type type, Visit visit)
{
    return ((type == Types && (visit(std::integral_constant<gpucore_type, Types>{}), true)) || ...);
}

template <gpucore_type Type>
DEVICE bool store_float(char *address, bounds value)
{
    /* Rounding down gives -0 for an exact zero. */
    const uint64_t bits = float_from_f64(Type, value.above + 0.0);
    if (bits != float_from_f64(Type, value.below + 0.0))
        return false;
    element_store(Type, address, bits);
    return true;
}

/* Writes a result if its bounds decide it and it fits. */
DEVICE bool store_bounded(const reduce_short_arguments &args, const reduce_output &output, size_t group,
                          bounds value)
{
    char *address = output.data + group * output.stride;
    bool stored = false;
    if (with_one_of<GPUCORE_F32, GPUCORE_F64, GPUCORE_BF16, GPUCORE_F16>(
            output.type, [&](auto type) { stored = store_float<decltype(type)::value>(address, value); }))
        return stored;
    if (!value.is_exact() || !(value.above >= args.least_integer && value.above < args.integer_limit))
        return false;
    element_store(output.type, address, static_cast<uint64_t>(static_cast<int64_t>(value.above)));
    return true;
}

/* A member's part of the exact sums of a group. Returns how many elements it has skipped. */
template <unsigned Possible>
DEVICE unsigned add_exactly(const gpucore_reduce_job &job, const short_group &group, const team_pass &pass,
                            int64_t *state)
{
    const reduction_format &format = job.format;
    const unsigned needs = Possible == GATHERS_DOT ? Possible : format.needs & Possible;
    const size_t end = group.begin + group.length;
    unsigned skipped = 0;
#pragma unroll 1
    for (size_t i = group.begin + pass.member; i < end; i += pass.team) {
        const size_t run = job.runs > 1 ? i / job.length : 0;
        const auto element = [&](const reduce_strides &strides) {
            return element_load(format.type, global(reduce_address(&strides, data_group(job, group), run,
                                                                   i - run * job.length)));
        };
        const uint64_t x = element(job.x);
        const uint64_t y = needs & NEED_DOT ? element(job.y) : 0;
        if (job.skip_nan && (element_is_nan(format.type, x) || element_is_nan(format.type, y))) {
            skipped++;
            continue;
        }
#pragma unroll 1
        for (int k = 0; k < SUM_KINDS; k++) {
            const reduction_sum kind = static_cast<reduction_sum>(k);
            if (needs >> kind & 1)
                exact_add_shared(state + format.start[kind], reduction_sum_format(&format, kind),
                                 reduction_term(format.type, needs, kind, x, y));
        }
    }
    return skipped;
}

/* Finishes the groups of the `pending` lanes from exact sums. As many go side by side as the warp's room has
 * states for. */
template <unsigned Possible>
DEVICE void finish_exactly(const reduce_short_arguments &args, const short_group &own, bool pending)
{
    const gpucore_reduce_job &job = args.job;
    const auto words = static_cast<unsigned>(job.format.words);
    for (unsigned waiting = __ballot_sync(ALL_LANES, pending); waiting;) {
        const unsigned longest = warp_largest(has_own_lane(waiting) ? own.length : 0);
        const unsigned alike = waiting & __ballot_sync(ALL_LANES, own.length + 16 > longest / 4);
        const team_pass pass = equal_teams(first_lanes_of(alike, longest > 1024 ? 1 : ROOM_WORDS / words));
        waiting &= ~pass.served;
        const short_group group = pass.group(own);
        int64_t *state = own_space().room + lane_index() / pass.team * words;
#pragma unroll 1
        for (unsigned word = pass.member; pass.has_group && word < words; word += pass.team)
            state[word] = 0;
        __syncwarp();
        const unsigned skipped = warp_sum(add_exactly<Possible>(job, group, pass, state), pass.team);
        __syncwarp();
        if (pass.has_group && pass.member == 0) {
            reduction_tally_of(state)->count = group.length - skipped;
#pragma unroll 1
            for (unsigned i = 0; i < job.output_count; i++) {
                reduce_output output = job.outputs[i];
                output.op = possible_op(Possible, output.op);
                if (reduction_reads_sums(output.op))
                    reduce_finish(&job, &output, group.index, state, args.faults);
            }
        }
        __syncwarp();
    }
}

/* For kernels with nothing between their rounds and exact sums. */
template <unsigned Possible>
struct exactly_settled {
    static DEVICE void settle(const reduce_short_arguments &args, const short_group &own, bool pending)
    {
        finish_exactly<Possible>(args, own, pending);
    }
};

#endif
