/* Reductions of many short groups. A warp takes up to 32 groups at a time, walks each with a team of lanes
 * that suits its length, and then finishes them all at once, a group a lane. */
#include "cuda/kernels/reduce_interval.cuh"

namespace
{

/* The longest groups for teams of 1 and of 4 lanes, in batches. Longer ones get the warp. */
constexpr unsigned BATCHES_FOR_ONE_LANE = 2;
constexpr unsigned BATCHES_FOR_FOUR_LANES = 16;

/* The elements of one result. */
struct short_group {
    size_t index;
    size_t begin; /* 0 without offsets */
    size_t length;
};

DEVICE size_t data_group(const gpucore_reduce_job &job, const short_group &group)
{
    return job.offsets ? 0 : group.index;
}

DEVICE short_group group_of_lane(const short_group &own, unsigned lane)
{
    return {own.index - lane_index() + lane, __shfl_sync(ALL_LANES, own.begin, lane),
            __shfl_sync(ALL_LANES, own.length, lane)};
}

/* Each team walks its group; its first member writes the summary, unless that is NULL. */
template <gpucore_type Wide, unsigned Possible>
DEVICE void summarize(const gpucore_reduce_job &job, const short_group &group, unsigned team,
                      reduction_summary *summary)
{
    constexpr bool DOT = Possible & NEED_DOT;
    using short_batch = batch<Wide, SHORT_BATCH_BYTES>;
    /* No interval proves a variance to be zero, but equal extremes do. */
    const bool has_variance = (job.format.needs & (NEED_SUM | NEED_SQUARES)) == (NEED_SUM | NEED_SQUARES);
    const unsigned needs = (job.format.needs | (has_variance ? NEED_MIN | NEED_MAX : 0)) & Possible;
    const unsigned member = lane_index() & (team - 1);
    const unsigned chunk = team * short_batch::COUNT;
    const size_t end = group.begin + group.length;

    thread_tally<short_batch> own;
    interval_sink sink;
    for (size_t first = group.begin; first < end; first += chunk) {
        const unsigned count = static_cast<unsigned>(min_size(end - first, chunk));
        if (team == WARP && job.runs == 1)
            prefetch_elements<DOT>(job, data_group(job, group), first + SHORT_PREFETCH * chunk, chunk, end);
        gather<DOT>(
            job, needs,
            short_batch::template locate<DOT>(job, data_group(job, group), first, count, member, team), own,
            sink);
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

/* The warp sums a group exactly, and finishes it. */
__device__ __noinline__ void reduce_exactly(const reduce_short_arguments &args, short_group group,
                                            const reduction_tally *tally, int64_t *state)
{
    const gpucore_reduce_job &job = args.job;
    const reduction_format &format = job.format;
    for (int word = TALLY_WORDS + lane_index(); word < format.words; word += WARP)
        state[word] = 0;
    __syncwarp();
    for (size_t i = group.begin + lane_index(); i < group.begin + group.length; i += WARP) {
        const size_t run = job.runs > 1 ? i / job.length : 0;
        const size_t step = i - run * job.length;
        const uint64_t x =
            element_load(format.type, reduce_address(&job.x, data_group(job, group), run, step));
        const uint64_t y =
            element_load(format.type, reduce_address(&job.y, data_group(job, group), run, step));
        if (job.skip_nan && (element_is_nan(format.type, x) || element_is_nan(format.type, y)))
            continue;
#pragma unroll 1
        for (int k = 0; k < SUM_KINDS; k++) {
            const reduction_sum kind = static_cast<reduction_sum>(k);
            if (reduction_has(&format, kind))
                exact_add_shared(state + format.start[kind], reduction_sum_format(&format, kind),
                                 reduction_term(format.type, format.needs, kind, x, y));
        }
    }
    __syncwarp();
    if (lane_index() == 0) {
        *reduction_tally_of(state) = *tally;
        reduce_finish_all(&job, group.index, state, args.faults);
    }
    __syncwarp();
}

/* Returns false if a result is left undecided. */
template <unsigned Possible>
DEVICE bool finish_from_summary(const reduce_short_arguments &args, size_t group,
                                const reduction_summary *summary)
{
    const gpucore_reduce_job &job = args.job;
    bool overflow = false;
#pragma unroll 1
    for (unsigned i = 0; i < job.output_count; i++) {
        const reduce_output *output = &job.outputs[i];
        const gpucore_op op = Possible == GATHERS_ANY                                 ? output->op
                              : Possible == GATHERS_SUM && output->op == GPUCORE_MEAN ? GPUCORE_MEAN
                                                                                      : GPUCORE_SUM;
        uint64_t bits;
        if (!summary_result(summary, job.format.type, op, job.ddof, output->type, &bits, &overflow))
            return false;
        reduce_store(output, group, bits);
    }
    if (overflow)
        fault_raise(args.faults, FAULT_OVERFLOW);
    return true;
}

/* Reduces the groups of the lanes that have one. Lanes hold consecutive groups. */
template <gpucore_type Wide, unsigned Possible>
DEVICE void reduce_round(const reduce_short_arguments &args, const short_group &own, bool has_group)
{
    constexpr unsigned BATCH = batch<Wide, SHORT_BATCH_BYTES>::COUNT;
    padded_summary *summaries = dynamic_shared<padded_summary>() + warp_index() * WARP;
    const unsigned own_team = args.interleaved || own.length <= BATCHES_FOR_ONE_LANE * BATCH ? 1
                              : own.length <= BATCHES_FOR_FOUR_LANES * BATCH                 ? 4
                                                                                             : WARP;
    for (unsigned waiting = __ballot_sync(ALL_LANES, has_group); waiting;) {
        const unsigned team = __shfl_sync(ALL_LANES, own_team, __ffs(waiting) - 1);
        const unsigned alike = waiting & __ballot_sync(ALL_LANES, own_team == team);
        /* A lone lane takes its own group; team n takes the nth that waits. */
        unsigned mine = alike & 1U << lane_index();
        if (team > 1) {
            mine = alike;
            for (unsigned lane = team; lane <= lane_index(); lane += team)
                mine &= mine - 1;
            mine &= 0 - mine;
        }
        const unsigned owner = mine ? __ffs(mine) - 1 : 0;
        short_group group = group_of_lane(own, owner);
        group.length = mine ? group.length : 0;
        summarize<Wide, Possible>(args.job, group, team, mine ? &summaries[owner].summary : nullptr);
        const unsigned last = __shfl_sync(ALL_LANES, mine, WARP - 1);
        waiting &= team > 1 && last ? ~(alike & (2 * last - 1)) : ~alike;
    }
    __syncwarp();

    const bool undecided =
        has_group && !finish_from_summary<Possible>(args, own.index, &summaries[lane_index()].summary);
    int64_t *state = reinterpret_cast<int64_t *>(dynamic_shared<padded_summary>() + REDUCE_THREADS) +
                     warp_index() * args.job.format.words;
    for (unsigned left = __ballot_sync(ALL_LANES, undecided); left; left &= left - 1) {
        const unsigned owner = __ffs(left) - 1;
        reduce_exactly(args, group_of_lane(own, owner), &summaries[owner].summary.tally, state);
    }
    __syncwarp();
}

/* A segment costs about as much as this many elements. */
constexpr size_t SEGMENT_COST = 8;

/* Where part `part` of `parts` of equal cost begins. Whatever the offsets hold, the parts begin at 0 and
 * end at job.groups, so that each segment is in one of them. */
DEVICE size_t first_segment_of(const gpucore_reduce_job &job, size_t part, size_t parts)
{
    if (part == 0 || part == parts)
        return part ? job.groups : 0;
    const size_t cost = part * divide_up(job.runs * job.length + SEGMENT_COST * job.groups, parts);
    size_t low = 0;
    for (size_t high = job.groups; low < high;) {
        const size_t step = divide_up(high - low, WARP);
        const size_t probe = low + lane_index() * step;
        const unsigned before = __popc(__ballot_sync(
            ALL_LANES, probe < high && reduce_offset(&job, probe) + SEGMENT_COST * probe < cost));
        high = min_size(high, low + before * step);
        low = before ? low + (before - 1) * step + 1 : low;
    }
    return low;
}

template <gpucore_type Wide, unsigned Possible>
DEVICE void reduce_short(const reduce_short_arguments &args)
{
    constexpr bool DOT = Possible & NEED_DOT;
    const gpucore_reduce_job &job = args.job;
    const size_t warp = size_t{blockIdx.x} * REDUCE_WARPS + warp_index();
    const size_t warps = size_t{gridDim.x} * REDUCE_WARPS;
    const size_t elements = job.runs * job.length;
    const size_t stride = job.offsets ? WARP : warps * args.per_round;
    const size_t end = job.offsets ? first_segment_of(job, warp + 1, warps) : job.groups;
    size_t first = job.offsets ? first_segment_of(job, warp, warps) : warp * args.per_round;

    unsigned seen = 0;
    for (; first < end; first += stride) {
        short_group own = {first + lane_index(), 0, elements};
        bool has_group = own.index < end && lane_index() < args.per_round;
        if (job.offsets && has_group) {
            own.begin = reduce_offset(&job, own.index);
            const size_t next = reduce_offset(&job, own.index + 1);
            own.length = next - own.begin;
            const bool bad = own.begin > next || next > elements;
            has_group = !bad && own.length <= LONGEST_SHORT_GROUP;
            seen |= bad ? SAW_BAD_OFFSETS : has_group ? 0 : SAW_LONG_SEGMENT;
            if (own.index + 2 * WARP < end)
                prefetch(job.offsets + (own.index + 2 * WARP) * job.offsets_stride);
        }
        if (ROUND_PREFETCH && job.runs == 1 && !args.interleaved) {
            /* The start of what the next round will read. */
            const size_t after = __shfl_sync(ALL_LANES, own.begin + own.length, WARP - 1);
            const size_t span = after - __shfl_sync(ALL_LANES, own.begin, 0);
            if (job.offsets && after < elements)
                prefetch_elements<DOT>(job, 0, after, static_cast<unsigned>(min_size(span, 4096)), elements);
            else if (!job.offsets && job.x.group == elements * job.x.step && !DOT)
                prefetch_elements<DOT>(job, 0, (first + stride) * elements,
                                       static_cast<unsigned>(min_size(args.per_round * elements, 4096)),
                                       job.groups * elements);
        }
        reduce_round<Wide, Possible>(args, own, has_group);
    }

    if (job.offsets) {
        const bool bad = __syncthreads_or(seen & SAW_BAD_OFFSETS);
        const bool some_long = __syncthreads_or(seen & SAW_LONG_SEGMENT);
        if (threadIdx.x == 0) {
            args.sightings[blockIdx.x] = (bad ? SAW_BAD_OFFSETS : 0) | (some_long ? SAW_LONG_SEGMENT : 0);
            if (bad)
                fault_raise(args.faults, FAULT_OFFSETS);
        }
    }
}

} // namespace

#define SHORT_KERNEL(blocks) extern "C" __global__ void __launch_bounds__(REDUCE_THREADS, blocks)

SHORT_KERNEL(3) gpucore_reduce_short_any_f32(const reduce_short_arguments __grid_constant__ args)
{
    reduce_short<GPUCORE_F32, GATHERS_ANY>(args);
}

SHORT_KERNEL(3) gpucore_reduce_short_dot_f32(const reduce_short_arguments __grid_constant__ args)
{
    reduce_short<GPUCORE_F32, GATHERS_DOT>(args);
}

SHORT_KERNEL(4) gpucore_reduce_short_sum_f32(const reduce_short_arguments __grid_constant__ args)
{
    reduce_short<GPUCORE_F32, GATHERS_SUM>(args);
}

SHORT_KERNEL(3) gpucore_reduce_short_any_f64(const reduce_short_arguments __grid_constant__ args)
{
    reduce_short<GPUCORE_F64, GATHERS_ANY>(args);
}

SHORT_KERNEL(3) gpucore_reduce_short_dot_f64(const reduce_short_arguments __grid_constant__ args)
{
    reduce_short<GPUCORE_F64, GATHERS_DOT>(args);
}

SHORT_KERNEL(4) gpucore_reduce_short_sum_f64(const reduce_short_arguments __grid_constant__ args)
{
    reduce_short<GPUCORE_F64, GATHERS_SUM>(args);
}

SHORT_KERNEL(3) gpucore_reduce_short_any_i32(const reduce_short_arguments __grid_constant__ args)
{
    reduce_short<GPUCORE_I32, GATHERS_ANY>(args);
}

SHORT_KERNEL(3) gpucore_reduce_short_dot_i32(const reduce_short_arguments __grid_constant__ args)
{
    reduce_short<GPUCORE_I32, GATHERS_DOT>(args);
}

SHORT_KERNEL(3) gpucore_reduce_short_any_i64(const reduce_short_arguments __grid_constant__ args)
{
    reduce_short<GPUCORE_I64, GATHERS_ANY>(args);
}

SHORT_KERNEL(3) gpucore_reduce_short_dot_i64(const reduce_short_arguments __grid_constant__ args)
{
    reduce_short<GPUCORE_I64, GATHERS_DOT>(args);
}
