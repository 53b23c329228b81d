/* How warps go through many short groups: in rounds of 32, a group a lane. Each group is walked by a team of
 * lanes that suits its length, and all are then finished at once. */
#ifndef GPUCORE_CUDA_KERNELS_REDUCE_ROUNDS_CUH
#define GPUCORE_CUDA_KERNELS_REDUCE_ROUNDS_CUH

#include "cuda/kernels/reduce_interval.cuh"

/* The elements of one result. */
struct short_group {
    size_t index;
    size_t begin; /* 0 without offsets */
    unsigned length;
};

DEVICE size_t data_group(const gpucore_reduce_job &job, const short_group &group)
{
    return job.offsets ? 0 : group.index;
}

/* The most bytes that a lane walks alone. */
constexpr unsigned LONE_BYTES = 64;

/* The lanes for a group of this many bytes. Teams of four save shuffles, if there is work for most of them.
 * The whole warp must call it. */
DEVICE unsigned team_for(const reduce_short_arguments &args, unsigned bytes)
{
    const bool crowded = set_bits(__ballot_sync(ALL_LANES, bytes > 512 && bytes <= 2048)) >= 7;
    return args.interleaved || bytes <= LONE_BYTES ? 1 : bytes <= (crowded ? 2048 : 512) ? 4 : WARP;
}

/* The groups that a warp's teams walk side by side. */
struct team_pass {
    unsigned team;
    unsigned served; /* a bit for each lane whose group is among them */
    unsigned owner;  /* the lane whose group this lane's team walks; any, if it has none */
    bool has_group;
};

/* Serves the first lane that waits, and as many more as have teams of its size. */
DEVICE team_pass next_pass(unsigned waiting, unsigned own_team)
{
    const unsigned team = value_of_lane(own_team, lowest_set_bit(waiting));
    const unsigned alike = waiting & __ballot_sync(ALL_LANES, own_team == team);
    if (team == 1)
        return {team, alike, lane_index(), (alike >> lane_index() & 1) != 0};
    if (team == WARP)
        return {team, waiting & (0 - waiting), lowest_set_bit(waiting), true};
    unsigned left = alike;
    unsigned from_mine = 0;
#pragma unroll
    for (unsigned turn = 0; turn < WARP / 4; turn++) {
        from_mine = turn == lane_index() / 4 ? left : from_mine;
        left &= left - 1;
    }
    return {team, alike & ~left, lowest_set_bit(from_mine) % WARP, from_mine != 0};
}

/* The warp sums a group exactly into its state. */
DEVICE int64_t *sum_exactly(const reduce_short_arguments &args, size_t index)
{
    const gpucore_reduce_job &job = args.job;
    short_group group = {index, 0, static_cast<unsigned>(job.runs * job.length)};
    if (job.offsets) {
        group.begin = reduce_offset(&job, index);
        group.length = static_cast<unsigned>(reduce_offset(&job, index + 1) - group.begin);
    }
    const reduction_format &format = job.format;
    int64_t *state = dynamic_shared<int64_t>() + warp_index() * static_cast<unsigned>(format.words);
    for (int word = TALLY_WORDS + static_cast<int>(lane_index()); word < format.words; word += WARP)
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
    return state;
}

/* Returns false if a result is left undecided. */
DEVICE bool finish_from_summary(const reduce_short_arguments &args, size_t group,
                                const reduction_summary &summary)
{
    const gpucore_reduce_job &job = args.job;
    bool overflow = false;
#pragma unroll 1
    for (unsigned i = 0; i < job.output_count; i++) {
        const reduce_output *output = &job.outputs[i];
        uint64_t bits;
        if (!summary_result(&summary, job.format.type, output->op, job.ddof, output->type, &bits, &overflow))
            return false;
        reduce_store(output, group, bits);
    }
    if (overflow)
        fault_raise(args.faults, FAULT_OVERFLOW);
    return true;
}

/* Writes the results of the lanes that are `pending`: from their summaries, or else from exact sums. */
DEVICE void finish_round(const reduce_short_arguments &args, size_t first, bool pending,
                         const reduction_summary &summary)
{
    const bool undecided = pending && !finish_from_summary(args, first + lane_index(), summary);
    for (unsigned left = __ballot_sync(ALL_LANES, undecided); left; left &= left - 1) {
        const unsigned owner = lowest_set_bit(left);
        int64_t *state = sum_exactly(args, first + owner);
        if (lane_index() == owner) {
            *reduction_tally_of(state) = summary.tally;
            reduce_finish_all(&args.job, first + owner, state, args.faults);
        }
        __syncwarp();
    }
}

/* A segment costs about as much as this many elements. */
constexpr size_t SEGMENT_COST = 8;

/* Where a warp's part begins, if all are to cost the same. Whatever the offsets hold, the parts begin at 0
 * and end at job.groups, so that each segment is in one of them. */
static __device__ __noinline__ size_t first_segment_of(const gpucore_reduce_job &job, size_t part)
{
    const size_t parts = size_t{gridDim.x} * REDUCE_WARPS;
    if (part == 0 || part == parts)
        return part ? job.groups : 0;
    const size_t cost = part * divide_up(job.runs * job.length + SEGMENT_COST * job.groups, parts);
    size_t low = 0;
    for (size_t high = job.groups; low < high;) {
        const size_t step = divide_up(high - low, WARP);
        const size_t probe = low + lane_index() * step;
        const unsigned before = set_bits(__ballot_sync(
            ALL_LANES, probe < high && reduce_offset(&job, probe) + SEGMENT_COST * probe < cost));
        high = min_size(high, low + before * step);
        low = before ? low + (before - 1) * step + 1 : low;
    }
    return low;
}

DEVICE size_t round_stride(const reduce_short_arguments &args)
{
    return args.interleaved ? size_t{gridDim.x} * REDUCE_THREADS : WARP;
}

/* Reads a segment's bounds. Returns 0 if it is short, else SAW_*. */
template <gpucore_type Bits>
DEVICE unsigned read_segment(const reduce_short_arguments &args, short_group &segment)
{
    using offset = std::conditional_t<Bits == GPUCORE_U32, uint32_t, uint64_t>;
    const gpucore_reduce_job &job = args.job;
    const gpucore_type type = Bits == GPUCORE_U32 ? Bits : job.offsets_type;
    const char *address = job.offsets + segment.index * job.offsets_stride;
    const auto begin = static_cast<offset>(element_load(type, global(address)));
    const auto end = static_cast<offset>(element_load(type, global(address + job.offsets_stride)));
    prefetch(address + 4 * WARP * job.offsets_stride);
    segment.begin = begin - job.position.start;
    segment.length = static_cast<unsigned>(end - begin);
    if (begin < job.position.start || end < begin || end > static_cast<offset>(args.largest_offset))
        return SAW_BAD_OFFSETS;
    return end - begin > LONGEST_SHORT_GROUP ? SAW_LONG_SEGMENT : 0;
}

/* What follows the warps' states in shared memory: a Note for each thread. */
template <class Note>
DEVICE Note *warp_notes(const reduce_short_arguments &args)
{
    int64_t *after_states =
        dynamic_shared<int64_t>() + REDUCE_WARPS * static_cast<unsigned>(args.job.format.words);
    return reinterpret_cast<Note *>(after_states) + warp_index() * WARP;
}

/*
 * Calls round(own, has_group) for each round of the warp's share. If that returns true in any lane, which has
 * then left a note, finish(args, first, pending) follows. Checks any offsets, and leaves out long segments.
 *
 * finish() is out of line and needs every register. So that nothing lives across that call, and is spilled
 * all through the rounds for it, the warp's place waits in shared memory.
 */
template <class Round, class Finish>
DEVICE void for_each_round(const reduce_short_arguments &args, Round round, Finish finish)
{
    __shared__ volatile size_t places[REDUCE_WARPS][2];
    __shared__ unsigned sightings;
    const gpucore_reduce_job &job = args.job;
    if (threadIdx.x == 0)
        sightings = 0;
    await_earlier_kernels();
#pragma unroll 1
    for (unsigned side = 0; side < 2; side++) {
        const size_t warp = size_t{blockIdx.x} * REDUCE_WARPS + warp_index() + side;
        const size_t group = job.offsets        ? first_segment_of(job, warp)
                             : args.interleaved ? (side ? job.groups : warp * WARP)
                                                : min_size(warp * args.per_warp, job.groups);
        if (lane_index() == 0)
            places[warp_index()][side] = group;
    }
    __syncthreads();

    for (;;) {
        size_t index = places[warp_index()][0] + lane_index();
        bool pending = false;
        for (; !__any_sync(ALL_LANES, pending); index += round_stride(args)) {
            const size_t end = places[warp_index()][1];
            if (index - lane_index() >= end)
                break;
            short_group own = {index, 0, args.length};
            unsigned seen = 0;
            if (job.offsets && index < end)
                seen = job.offsets_type == GPUCORE_I32 || job.offsets_type == GPUCORE_U32
                           ? read_segment<GPUCORE_U32>(args, own)
                           : read_segment<GPUCORE_NONE>(args, own);
            if (seen)
                atomicOr(&sightings, seen);
            const bool has_group = index < end && !seen;
            own.length = has_group ? own.length : 0;
            pending = round(own, has_group);
        }
        if (!__any_sync(ALL_LANES, pending))
            break;
        __syncwarp();
        if (lane_index() == 0)
            places[warp_index()][0] = index;
        finish(args, index - lane_index() - round_stride(args), pending);
        __syncwarp();
    }

    if (job.offsets) {
        __syncthreads();
        if (threadIdx.x == 0) {
            args.sightings[blockIdx.x] = sightings;
            if (sightings & SAW_BAD_OFFSETS)
                fault_raise(args.faults, FAULT_OFFSETS);
        }
    }
}

#endif
