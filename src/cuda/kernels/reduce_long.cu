/* Reductions of long groups in one launch: blocks take equal shares, and the last to finish its part of a
 * group writes the results. Also the kernel that works on states alone. */
#include "cuda/kernels/reduce_table.cuh"

namespace
{

/* A block's part of a tile. */
struct tile_part {
    size_t tile;
    size_t start, length; /* of the tile, among the elements that blocks share */
    size_t begin, end;    /* of the part, within the tile */
};

struct block_memory {
    uint32_t *table;
    int64_t *states;
    reduction_tally *tallies;
};

DEVICE block_memory memory_of(const reduce_long_arguments &args)
{
    uint32_t *table = dynamic_shared<uint32_t>();
    int64_t *states = reinterpret_cast<int64_t *>(table + args.rows * TABLE_COLUMNS);
    return {table, states,
            reinterpret_cast<reduction_tally *>(states + args.finishers * args.job.format.words)};
}

DEVICE bool is_flag_word(const reduction_format &format, int word)
{
    return word == format.start[SUM_PLAIN] || word == format.start[SUM_MAGNITUDES] ||
           word == format.start[SUM_SQUARES];
}

DEVICE reduction_tally collect_tallies(const gpucore_reduce_job &job, const reduction_tally *tallies,
                                       group_lanes lanes)
{
    reduction_tally tally = {};
    if (lane_index() < lanes.count) {
        for (unsigned warp = 0; warp < REDUCE_WARPS; warp++)
            tally_merge(&tally, &tallies[warp * WARP + lanes.first + lane_index() * lanes.step]);
    }
    return warp_tally(tally, job.format.needs, WARP);
}

DEVICE reduction_extreme load_extreme(const reduction_extreme *extreme)
{
    return {__ldcg(&extreme->merit), __ldcg(&extreme->earliness)};
}

/* A warp adds its block's part of a group to the group's slot. If that completes it, the warp gets the
 * whole in `state`, and leaves the slot zero. */
DEVICE bool join_parts(const reduce_long_arguments &args, const tile_part &part, unsigned column,
                       int64_t *state)
{
    const reduction_format &format = args.job.format;
    const bool has_extremes = format.needs & (NEED_MIN | NEED_MAX);
    const size_t first_block = part.start < args.share ? 0 : part.start / args.share;
    const size_t slot_index = (args.tiles <= gridDim.x ? part.tile : first_block) * args.columns + column;
    int64_t *ticket = args.slots + slot_index * (1 + format.words);
    int64_t *slot = ticket + 1;
    const auto record = [&](size_t block) {
        return args.records + (2 * block + (block == first_block)) * args.columns + column;
    };
    const auto is_added = [](int word) { return word < 2 || word >= TALLY_WORDS; };
    reduction_tally *tally = reduction_tally_of(state);

    for (int word = lane_index(); word < format.words; word += WARP) {
        if (state[word] && is_flag_word(format, word))
            atomicOr(atomic_word(slot + word), *atomic_word(state + word));
        else if (state[word] && is_added(word))
            atomicAdd(atomic_word(slot + word), *atomic_word(state + word));
    }
    if (has_extremes && lane_index() == 0)
        *record(blockIdx.x) = {tally->min, tally->max};
    __threadfence();
    __syncwarp();
    size_t arrived = part.end - part.begin;
    if (lane_index() == 0)
        arrived += atomicAdd(atomic_word(ticket), arrived);
    if (__shfl_sync(ALL_LANES, arrived, 0) != part.length)
        return false;
    __threadfence();

    if (lane_index() == 0)
        *ticket = 0;
#pragma unroll 3
    for (int word = lane_index(); word < format.words; word += WARP)
        state[word] = __ldcg(slot + word);
    for (int word = lane_index(); word < format.words; word += WARP)
        slot[word] = 0;
    __syncwarp();
    if (has_extremes) {
        reduce_record best = {};
        const size_t last_block = (part.start + part.length - 1) / args.share;
#pragma unroll 4
        for (size_t block = first_block + lane_index(); block <= last_block; block += WARP) {
            best.min = extreme_better(best.min, load_extreme(&record(block)->min));
            best.max = extreme_better(best.max, load_extreme(&record(block)->max));
        }
        best = {warp_best(best.min, format.needs, WARP), warp_best(best.max, format.needs, WARP)};
        if (lane_index() == 0) {
            tally->min = best.min;
            tally->max = best.max;
        }
    }
    return true;
}

/* reduction_merge() by a warp, which reads and writes the stored state once. */
DEVICE void add_to_stored(const reduction_format &format, int64_t *stored, int64_t *state)
{
    for (int word = TALLY_WORDS + lane_index(); word < format.words; word += WARP)
        state[word] = is_flag_word(format, word) ? state[word] | stored[word] : state[word] + stored[word];
    if (lane_index() == 0)
        tally_merge(reduction_tally_of(stored), reduction_tally_of(state));
    __syncwarp();
    const reduction_sum kind = static_cast<reduction_sum>(lane_index() % SUM_KINDS);
    if (lane_index() < SUM_KINDS && reduction_has(&format, kind))
        exact_carry(state + format.start[kind], reduction_sum_format(&format, kind));
    __syncwarp();
    for (int word = TALLY_WORDS + lane_index(); word < format.words; word += WARP)
        stored[word] = state[word];
}

/* A warp takes one group of a tile from the block's table as far as it can go. */
DEVICE void settle_group(const reduce_long_arguments &args, gpucore_type wide, const tile_part &part,
                         unsigned column, int64_t *state)
{
    const gpucore_reduce_job &job = args.job;
    const block_memory memory = memory_of(args);
    const group_lanes lanes = {column, args.columns, WARP / args.columns};
    for (int word = lane_index(); word < job.format.words; word += WARP)
        state[word] = 0;
    __syncwarp();
    drain_table(args, wide, memory.table, lanes, state);
    reduction_tally tally = {part.end - part.begin, 0, {0, 0}, {0, 0}};
    if (reduce_tallies(&job))
        tally = collect_tallies(job, memory.tallies, lanes);
    if (lane_index() == 0)
        *reduction_tally_of(state) = tally;
    __syncwarp();

    const size_t group = part.tile * args.columns + column;
    if (part.end - part.begin == part.length || join_parts(args, part, column, state)) {
        if (job.stage == REDUCE_ADD) {
            add_to_stored(job.format, job.states + group * job.format.words, state);
        } else if (lane_index() == 0) {
            reduce_finish_all(&job, group, state, args.faults);
            signal_alone(args.signal);
        }
    }
    __syncwarp();
}

template <gpucore_type Wide, unsigned Possible>
DEVICE void reduce_part(const reduce_long_arguments &args, const tile_part &part)
{
    constexpr bool DOT = Possible & NEED_DOT;
    using long_batch = batch<Wide, LONG_BATCH_BYTES>;
    const gpucore_reduce_job &job = args.job;
    const unsigned needs = job.format.needs & Possible;
    const block_memory memory = memory_of(args);
    const unsigned team = WARP / args.columns;
    const unsigned member = lane_index() / args.columns;
    const size_t group = job.offsets ? 0 : part.tile * args.columns + lane_index() % args.columns;
    const size_t origin = job.offsets ? part.start : 0;
    const size_t end = origin + part.end;

    thread_tally<long_batch> tally;
    table_sink<Wide, DOT> sink = {args, memory.table + lane_index()};
    if (member < team && group < job.groups) {
        /* The last warp starts with the elements before the first whole cache line. */
        const unsigned size = long_batch::stored_size(job.format.type);
        const unsigned chunk = team * long_batch::COUNT;
        const size_t begin = origin + part.begin;
        const bool streams = args.columns == 1 && job.runs == 1 && job.x.step == size;
        const unsigned head = streams ? (0 - strides_at(&job.x, group, 0, begin)) % 128 / size : 0;
        size_t next = begin + head + warp_index() * chunk;
        bool at_head = head && warp_index() == REDUCE_WARPS - 1;
        while (at_head || next < end) {
            const size_t first = at_head ? begin : next;
            const unsigned count = static_cast<unsigned>(min_size(end - first, at_head ? head : chunk));
            next += at_head ? 0 : REDUCE_WARPS * chunk;
            at_head = false;
            if (streams && size < PREFETCH_BELOW)
                prefetch_elements<DOT>(job, group, next + PREFETCH_TURNS * REDUCE_WARPS * chunk, chunk, end);
            gather<DOT>(job, needs, long_batch::template locate<DOT>(job, group, first, count, member, team),
                        tally, sink);
        }
    }
    if (reduce_tallies(&job))
        memory.tallies[threadIdx.x] = tally.narrowed(job, needs);
    __syncthreads();

    if (warp_index() < args.finishers) {
        const size_t columns = min_size(args.columns, job.groups - part.tile * args.columns);
        for (unsigned column = warp_index(); column < columns; column += args.finishers)
            settle_group(args, Wide, part, column, memory.states + warp_index() * job.format.words);
    }
    __syncthreads();
}

/* The segment that holds a position, if it is long; else job.groups. */
DEVICE size_t long_segment_at(const gpucore_reduce_job &job, size_t position)
{
    size_t low = 0;
    for (size_t high = job.groups + 1; low < high;) {
        const size_t middle = low + (high - low) / 2;
        if (reduce_offset(&job, middle) <= position)
            low = middle + 1;
        else
            high = middle;
    }
    const bool inside = low > 0 && low <= job.groups;
    return inside && reduce_offset(&job, low) - reduce_offset(&job, low - 1) > LONGEST_SHORT_GROUP
               ? low - 1
               : job.groups;
}

/* The first long segment that reaches into [position, end), or job.groups. Probes cannot miss one, as they
 * lie no further apart than its length. */
DEVICE size_t next_long_segment(const gpucore_reduce_job &job, size_t position, size_t end, size_t previous)
{
    if (previous + 1 < job.groups && reduce_offset(&job, previous + 2) - position > LONGEST_SHORT_GROUP)
        return previous + 1;
    for (; position < end + LONGEST_SHORT_GROUP; position += WARP * LONGEST_SHORT_GROUP) {
        const size_t found =
            long_segment_at(job, min_size(position + lane_index() * size_t{LONGEST_SHORT_GROUP}, end - 1));
        const unsigned finders = __ballot_sync(ALL_LANES, found < job.groups);
        if (finders)
            return __shfl_sync(ALL_LANES, found, __ffs(finders) - 1);
    }
    return job.groups;
}

/* Only good offsets let the blocks agree on the segments, and so on who clears a slot. */
DEVICE bool has_long_segments(const reduce_long_arguments &args)
{
    unsigned seen = 0;
    for (unsigned i = threadIdx.x; i < args.sighting_count; i += REDUCE_THREADS)
        seen |= args.sightings[i];
    return !__syncthreads_or(seen & SAW_BAD_OFFSETS) && __syncthreads_or(seen & SAW_LONG_SEGMENT);
}

template <gpucore_type Wide, unsigned Possible>
DEVICE void reduce_long(const reduce_long_arguments &args)
{
    const gpucore_reduce_job &job = args.job;
    if (job.offsets && !has_long_segments(args))
        return;
    for (unsigned i = threadIdx.x; i < args.rows * TABLE_COLUMNS / 4; i += REDUCE_THREADS)
        dynamic_shared<uint4>()[i] = make_uint4(0, 0, 0, 0);
    __syncthreads();

    const size_t length = job.runs * job.length;
    size_t position = blockIdx.x * args.share;
    const size_t end = min_size(position + args.share, job.offsets ? length : args.tiles * length);
    tile_part part = {job.groups, 0, length, 0, 0};
    while (position < end) {
        if (job.offsets) {
            part.tile = next_long_segment(job, position, end, part.tile);
            if (part.tile == job.groups)
                return;
            part.start = reduce_offset(&job, part.tile);
            part.length = reduce_offset(&job, part.tile + 1) - part.start;
        } else {
            part.tile = position < length ? 0 : position / length;
            part.start = part.tile * length;
        }
        part.begin = max_size(position, part.start) - part.start;
        part.end = min_size(end - part.start, part.length);
        position = part.start + part.end;
        reduce_part<Wide, Possible>(args, part);
    }
}

} // namespace

#define LONG_KERNEL(blocks) extern "C" __global__ void __launch_bounds__(REDUCE_THREADS, blocks)

LONG_KERNEL(4) gpucore_reduce_long_any_f32(const reduce_long_arguments __grid_constant__ args)
{
    reduce_long<GPUCORE_F32, GATHERS_ANY>(args);
}

LONG_KERNEL(3) gpucore_reduce_long_dot_f32(const reduce_long_arguments __grid_constant__ args)
{
    reduce_long<GPUCORE_F32, GATHERS_DOT>(args);
}

LONG_KERNEL(4) gpucore_reduce_long_sum_f32(const reduce_long_arguments __grid_constant__ args)
{
    reduce_long<GPUCORE_F32, GATHERS_SUM>(args);
}

LONG_KERNEL(4) gpucore_reduce_long_any_f64(const reduce_long_arguments __grid_constant__ args)
{
    reduce_long<GPUCORE_F64, GATHERS_ANY>(args);
}

LONG_KERNEL(3) gpucore_reduce_long_dot_f64(const reduce_long_arguments __grid_constant__ args)
{
    reduce_long<GPUCORE_F64, GATHERS_DOT>(args);
}

LONG_KERNEL(4) gpucore_reduce_long_sum_f64(const reduce_long_arguments __grid_constant__ args)
{
    reduce_long<GPUCORE_F64, GATHERS_SUM>(args);
}

LONG_KERNEL(4) gpucore_reduce_long_any_i32(const reduce_long_arguments __grid_constant__ args)
{
    reduce_long<GPUCORE_I32, GATHERS_ANY>(args);
}

LONG_KERNEL(3) gpucore_reduce_long_dot_i32(const reduce_long_arguments __grid_constant__ args)
{
    reduce_long<GPUCORE_I32, GATHERS_DOT>(args);
}

LONG_KERNEL(4) gpucore_reduce_long_any_i64(const reduce_long_arguments __grid_constant__ args)
{
    reduce_long<GPUCORE_I64, GATHERS_ANY>(args);
}

LONG_KERNEL(3) gpucore_reduce_long_dot_i64(const reduce_long_arguments __grid_constant__ args)
{
    reduce_long<GPUCORE_I64, GATHERS_DOT>(args);
}

/* REDUCE_MERGE and REDUCE_FINISH, a group a thread. */
LONG_KERNEL(1) gpucore_reduce_states(const reduce_states_arguments __grid_constant__ args)
{
    const gpucore_reduce_job &job = args.job;
    const size_t threads = size_t{gridDim.x} * REDUCE_THREADS;
    for (size_t group = size_t{blockIdx.x} * REDUCE_THREADS + threadIdx.x; group < job.groups;
         group += threads) {
        int64_t *state = job.states + group * job.format.words;
        if (job.stage == REDUCE_MERGE)
            reduction_merge(&job.format, state, job.other_states + group * job.format.words);
        else
            reduce_finish_all(&job, group, state, args.faults);
    }
}
