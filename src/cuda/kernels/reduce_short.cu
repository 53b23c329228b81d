/* Any reductions of many short groups. */
#include "cuda/kernels/reduce_rounds.cuh"

namespace
{

/* Each team walks its group; its first member writes the summary, unless that is NULL. */
template <gpucore_type Wide, unsigned Possible>
DEVICE void summarize(const gpucore_reduce_job &job, const short_group &group, unsigned team,
                      reduction_summary *summary)
{
    constexpr bool DOT = Possible & NEED_DOT;
    constexpr unsigned BATCH = batch<Wide, BATCH_BYTES>::COUNT;
    /* No interval proves a variance to be zero, but equal extremes do. */
    const bool has_variance = (job.format.needs & (NEED_SUM | NEED_SQUARES)) == (NEED_SUM | NEED_SQUARES);
    const unsigned needs = (job.format.needs | (has_variance ? NEED_MIN | NEED_MAX : 0)) & Possible;
    const unsigned member = lane_index() & (team - 1);
    const unsigned chunk = team * BATCH;
    const size_t end = group.begin + group.length;

    thread_tally<Wide> own;
    own.in_order = job.runs == 1 || job.position.run > job.position.step;
    interval_sink sink;
    for (size_t first = group.begin; first < end; first += chunk) {

        gather_chunk<DOT>(job, needs, data_group(job, group), first, end, member, team, own, sink);
    }

    reduction_tally tally = {group.length, 0, {0, 0}, {0, 0}};
    if (job.skip_nan || needs & (NEED_MIN | NEED_MAX | NEED_NONZERO))
        tally = warp_tally(own.narrowed(job, needs), needs, team);
    sink.merge_team(needs, team);
    if (member != 0 || !summary)
        return;
    sink.write(needs, summary);
    if (needs & (NEED_MIN | NEED_MAX | NEED_NONZERO))
        summary->tally = tally;
    else
        summary->tally.count = tally.count;
    summary->constant = has_variance && (tally.min.merit ^ tally.max.merit) == type_all_bits(job.format.type);
}

__device__ __noinline__ void finish_summaries(const reduce_short_arguments &args, size_t first, bool pending)
{
    finish_round(args, first, pending, warp_notes<padded_summary>(args)[lane_index()].summary);
}

template <gpucore_type Wide, unsigned Possible>
DEVICE bool reduce_round(const reduce_short_arguments &args, const short_group &own, bool has_group)
{
    const gpucore_reduce_job &job = args.job;
    padded_summary *summaries = warp_notes<padded_summary>(args);
    const unsigned own_team = team_for(args, own.length * static_cast<unsigned>(type_size(Wide)));
    for (unsigned waiting = __ballot_sync(ALL_LANES, has_group); waiting;) {
        const team_pass pass = next_pass(waiting, own_team);
        const unsigned owner = pass.owner;
        short_group group = {own.index - lane_index() + owner, value_of_lane(own.begin, owner),
                             value_of_lane(own.length, owner)};
        group.length = pass.has_group ? group.length : 0;
        summarize<Wide, Possible>(job, group, pass.team,
                                  pass.has_group ? &summaries[owner].summary : nullptr);
        waiting &= ~pass.served;
    }
    __syncwarp();
    return has_group;
}

template <gpucore_type Wide, unsigned Possible>
DEVICE void reduce_short(const reduce_short_arguments &args)
{
    for_each_round(
        args,
        [&](const short_group &own, bool has_group) {
            return reduce_round<Wide, Possible>(args, own, has_group);
        },
        [](auto &&...round) { finish_summaries(round...); });
}

} // namespace

#define SHORT_KERNEL extern "C" __global__ void __launch_bounds__(REDUCE_THREADS, 3)

SHORT_KERNEL gpucore_reduce_short_any_f32(const reduce_short_arguments __grid_constant__ args)
{
    reduce_short<GPUCORE_F32, GATHERS_ANY>(args);
}

SHORT_KERNEL gpucore_reduce_short_dot_f32(const reduce_short_arguments __grid_constant__ args)
{
    reduce_short<GPUCORE_F32, GATHERS_DOT>(args);
}

SHORT_KERNEL gpucore_reduce_short_any_f64(const reduce_short_arguments __grid_constant__ args)
{
    reduce_short<GPUCORE_F64, GATHERS_ANY>(args);
}

SHORT_KERNEL gpucore_reduce_short_dot_f64(const reduce_short_arguments __grid_constant__ args)
{
    reduce_short<GPUCORE_F64, GATHERS_DOT>(args);
}

SHORT_KERNEL gpucore_reduce_short_any_i32(const reduce_short_arguments __grid_constant__ args)
{
    reduce_short<GPUCORE_I32, GATHERS_ANY>(args);
}

SHORT_KERNEL gpucore_reduce_short_dot_i32(const reduce_short_arguments __grid_constant__ args)
{
    reduce_short<GPUCORE_I32, GATHERS_DOT>(args);
}

SHORT_KERNEL gpucore_reduce_short_any_i64(const reduce_short_arguments __grid_constant__ args)
{
    reduce_short<GPUCORE_I64, GATHERS_ANY>(args);
}

SHORT_KERNEL gpucore_reduce_short_dot_i64(const reduce_short_arguments __grid_constant__ args)
{
    reduce_short<GPUCORE_I64, GATHERS_DOT>(args);
}
