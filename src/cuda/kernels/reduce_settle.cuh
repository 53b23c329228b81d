/* What a block does with its table at the end of a part of a tile: join it with the parts of other blocks,
 * and, if that completes the tile, write its results or add it to the stored states. */
#ifndef GPUCORE_CUDA_KERNELS_REDUCE_SETTLE_CUH
#define GPUCORE_CUDA_KERNELS_REDUCE_SETTLE_CUH

#include "cuda/kernels/reduce_table.cuh"

/* A block's part of a tile. */
struct tile_part {
    size_t tile;
    size_t start, length; /* of the tile, among the elements that blocks share */
    size_t begin, end;    /* of the part, within the tile */
};

/* Which group of a tile a lane walks, and as which member of that group's team. */
struct lane_role {
    unsigned column, member;
};

DEVICE lane_role role_of_lane(const reduce_long_arguments &args)
{
    if (args.table.columns == 1)
        return {0, lane_index()};
    return {lane_index() % args.table.columns, lane_index() / args.table.columns};
}

DEVICE int64_t *state_of(const reduce_long_arguments &args, unsigned column)
{
    return reinterpret_cast<int64_t *>(dynamic_shared<char>() + args.states_at) + column * args.table.words;
}

DEVICE reduction_tally *thread_tallies(const reduce_long_arguments &args)
{
    return reinterpret_cast<reduction_tally *>(dynamic_shared<char>() + args.tallies_at);
}

/* The block calls visit(column, word) for the words of the sums, each time from the same thread. */
template <class Visit>
DEVICE void for_each_word(const reduce_long_arguments &args, unsigned columns, Visit visit)
{
    const unsigned words = args.table.words - TALLY_WORDS;
#pragma unroll 1
    for (unsigned item = threadIdx.x; item < columns * words; item += REDUCE_THREADS) {
        const unsigned word = columns == 1 ? item : item / columns;
        visit(item - word * columns, TALLY_WORDS + word);
    }
}

/* Merges the threads' tallies into the states. A barrier must come before, and one after. */
static __device__ __noinline__ void merge_tallies(const reduce_long_arguments &args, unsigned columns)
{
    for (unsigned column = warp_index(); column < columns; column += REDUCE_WARPS) {
        reduction_tally tally = {};
#pragma unroll 1
        for (unsigned i = lane_index(); i < REDUCE_WARPS * args.table.team; i += WARP)
            tally_merge(&tally,
                        &thread_tallies(
                            args)[i % REDUCE_WARPS * WARP + i / REDUCE_WARPS * args.table.columns + column]);
        tally = warp_tally(tally, args.job.format.needs, WARP);
        if (lane_index() == 0)
            *reduction_tally_of(state_of(args, column)) = tally;
    }
}

DEVICE reduction_tally *record_of(const reduce_long_arguments &args, size_t block, bool begins_tile,
                                  unsigned column)
{
    return args.records + (2 * block + begins_tile) * args.table.columns + column;
}

/* Replaces the states' tallies with the merger of all blocks' records. */
static __device__ __noinline__ void merge_records(const reduce_long_arguments &args, size_t start,
                                                  size_t length, unsigned columns)
{
    const lane_role role = role_of_lane(args);
    const size_t first_block = start / args.share;
    const size_t last_block = (start + length - 1) / args.share;
    reduction_tally tally = {};
    if (role.column < columns && role.member < args.table.team) {
        for (size_t block = first_block + warp_index() * args.table.team + role.member; block <= last_block;
             block += REDUCE_WARPS * args.table.team) {
            const reduction_tally *record = record_of(args, block, block == first_block, role.column);
            const reduction_tally loaded = {__ldcg(&record->count),
                                            __ldcg(&record->nonzero),
                                            {__ldcg(&record->min.merit), __ldcg(&record->min.earliness)},
                                            {__ldcg(&record->max.merit), __ldcg(&record->max.earliness)}};
            tally_merge(&tally, &loaded);
        }
    }
    thread_tallies(args)[threadIdx.x] = tally;
    __syncthreads();
    merge_tallies(args, columns);
}

/* Adds the block's states to the tile's slot. If that completes it, the block gets the whole in its states,
 * and leaves the slot zero. */
DEVICE bool join_parts(const reduce_long_arguments &args, const tile_part &part, unsigned columns)
{
    const reduction_format &format = args.job.format;
    /* Without a slot for each tile, a tile has that of the block where it begins. */
    const size_t index = args.tiles <= gridDim.x ? part.tile : part.start / args.share;
    int64_t *ticket = args.slots + index * (1 + args.table.columns * args.table.words);
    const auto slot = [&](unsigned column, unsigned word) {
        return ticket + 1 + word * args.table.columns + column;
    };

    for_each_word(args, columns, [&](unsigned column, unsigned word) {
        const unsigned long long value = *atomic_word(state_of(args, column) + word);
        if (value && is_flag_word(format, static_cast<int>(word)))
            atomicOr(atomic_word(slot(column, word)), value);
        else if (value)
            atomicAdd(atomic_word(slot(column, word)), value);
    });
    if (reduce_tallies(&args.job) && threadIdx.x < columns)
        *record_of(args, blockIdx.x, part.begin == 0, threadIdx.x) =
            *reduction_tally_of(state_of(args, threadIdx.x));
    __syncthreads();
    if (!__syncthreads_or(threadIdx.x == 0 && punch_ticket(ticket, part.end - part.begin) == part.length))
        return false;

    for_each_word(args, columns, [&](unsigned column, unsigned word) {
        state_of(args, column)[word] = __ldcg(slot(column, word));
        *slot(column, word) = 0;
    });
    if (threadIdx.x == 0)
        *ticket = 0;
    if (reduce_tallies(&args.job))
        merge_records(args, part.start, part.length, columns);
    return true;
}

/* reduction_merge() by a block, which reads and writes each stored word once. */
DEVICE void add_to_stored(const reduce_long_arguments &args, size_t first_group, unsigned columns)
{
    const reduction_format &format = args.job.format;
    const auto stored = [&](unsigned column) {
        return args.job.states + (first_group + column) * args.table.words;
    };
    for_each_word(args, columns, [&](unsigned column, unsigned word) {
        int64_t &own = state_of(args, column)[word];
        own = is_flag_word(format, static_cast<int>(word)) ? own | stored(column)[word]
                                                           : own + stored(column)[word];
    });
    __syncthreads();
    const reduction_sum kind = static_cast<reduction_sum>(warp_index() % SUM_KINDS);
    if (lane_index() < columns && warp_index() < SUM_KINDS && reduction_has(&format, kind))
        exact_carry(state_of(args, lane_index()) + format.start[kind], reduction_sum_format(&format, kind));
    if (lane_index() < columns && warp_index() == SUM_KINDS)
        tally_merge(reduction_tally_of(stored(lane_index())),
                    reduction_tally_of(state_of(args, lane_index())));
    __syncthreads();
    for_each_word(args, columns, [&](unsigned column, unsigned word) {
        stored(column)[word] = state_of(args, column)[word];
    });
}

/* A warp writes one group's one sum. */
DEVICE void finish_lone_sum(const reduce_long_arguments &args, size_t group)
{
    const gpucore_reduce_job &job = args.job;
    const unrounded sum =
        warp_exact_value(state_of(args, 0) + TALLY_WORDS, reduction_sum_format(&job.format, SUM_PLAIN));
    if (lane_index() != 0)
        return;
    bool overflow = false;
    reduce_store(job.outputs, group, round_to_element(job.outputs->type, sum, &overflow));
    if (overflow)
        fault_raise(args.faults, FAULT_OVERFLOW);
}

/* The threads have stored their tallies. The table is left zero. */
DEVICE void settle(const reduce_long_arguments &args, const tile_part &part)
{
    const gpucore_reduce_job &job = args.job;
    const size_t first_group = part.tile * args.table.columns;
    const unsigned columns = static_cast<unsigned>(min_size(args.table.columns, job.groups - first_group));
    __syncthreads();
    for_each_word(args, columns, [&](unsigned column, unsigned word) {
        state_of(args, column)[word] = drain_word(args.table, word, column);
    });
    if (reduce_tallies(&job)) {
        merge_tallies(args, columns);
        __syncthreads();
    } else if (threadIdx.x < columns) {
        *reduction_tally_of(state_of(args, threadIdx.x)) = {
            args.per_tile ? job.runs * job.length : part.length, 0, {0, 0}, {0, 0}};
    }
    if (part.end - part.begin != part.length && !join_parts(args, part, columns))
        return;
    __syncthreads();

    if (job.stage == REDUCE_ADD) {
        add_to_stored(args, first_group, columns);
    } else if (warp_index() == 0) {
        if (columns == 1 && job.output_count == 1 && job.outputs->op == GPUCORE_SUM)
            finish_lone_sum(args, first_group);
        else if (lane_index() < columns)
            reduce_finish_all(&job, first_group + lane_index(), state_of(args, lane_index()), args.faults);
        __syncwarp();
        if (lane_index() == 0)
            signal_alone(args.signal);
    }
}

#endif
