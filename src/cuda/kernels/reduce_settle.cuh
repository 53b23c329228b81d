/* What a block does with its table at the end of a part of a tile: join it with the parts of other blocks,
 * and, if that completes the tile, write its results or add it to the stored states. */
#ifndef GPUCORE_CUDA_KERNELS_REDUCE_SETTLE_CUH
#define GPUCORE_CUDA_KERNELS_REDUCE_SETTLE_CUH

#include "cuda/kernels/reduce_window.cuh"

/* A block's part of a tile. */
struct tile_part {
    size_t tile;
    size_t start, length; /* of the tile, among the elements that blocks share */
    size_t begin, end;    /* of the part, within the tile */
};

/* The blocks work out the share of listed segments. */
DEVICE size_t &listed_share()
{
    __shared__ size_t share;
    return share;
}

DEVICE size_t share_of(const reduce_long_arguments &args)
{
    return args.job.offsets ? listed_share() : args.share;
}

/* Which group of a tile a thread walks, as which member of that group's team, and in which crew. */
struct lane_role {
    unsigned column, member, crew, crews;
};

DEVICE lane_role role_of_lane(const crew_shape &crew)
{
    if (crew.columns == 1)
        return {0, lane_index(), warp_index(), REDUCE_WARPS};
    const unsigned lane = crew_lane(crew);
    return {lane % crew.columns, lane / crew.columns, threadIdx.x / crew.lanes, REDUCE_THREADS / crew.lanes};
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
template <unsigned Unrolled = 1, class Visit>
DEVICE void for_each_word(const reduce_long_arguments &args, unsigned columns, Visit visit)
{
    const unsigned words = args.table.words - TALLY_WORDS;
#pragma unroll Unrolled
    for (unsigned item = threadIdx.x; item < columns * words; item += REDUCE_THREADS) {
        const unsigned word = columns == 1 ? item : item / columns;
        visit(item - word * columns, TALLY_WORDS + word);
    }
}

/* Merges the tallies of the block's threads into the states. */
static __device__ __noinline__ void merge_tallies(const reduce_long_arguments &args, reduction_tally own)
{
    const table_layout &table = args.table;
    const lane_role role = role_of_lane(table.crew);
    const bool walks = role.member < table.crew.team;
    const unsigned rank = role.crew * table.crew.team + role.member;
    reduction_tally *place = thread_tallies(args) + rank * table.crew.columns + role.column;
    for (unsigned left = role.crews * table.crew.team; left > 1;) {
        const unsigned kept = (left + 1) / 2;
        if (walks && rank >= kept && rank < left)
            *place = own;
        __syncthreads();
        if (walks && rank + kept < left)
            tally_merge(&own, place + kept * table.crew.columns);
        left = kept;
    }
    if (walks && rank == 0)
        *reduction_tally_of(state_of(args, role.column)) = own;
}

DEVICE reduction_tally *record_of(const reduce_long_arguments &args, size_t block, bool begins_tile,
                                  unsigned column)
{
    return args.records + (2 * block + begins_tile) * args.table.crew.columns + column;
}

/* Replaces the states' tallies with the merger of all blocks' records. */
static __device__ __noinline__ void merge_records(const reduce_long_arguments &args, size_t start,
                                                  size_t length, unsigned columns)
{
    const lane_role role = role_of_lane(args.table.crew);
    const size_t first_block = start / share_of(args);
    const size_t last_block = (start + length - 1) / share_of(args);
    reduction_tally tally = {};
    if (role.column < columns && role.member < args.table.crew.team) {
        for (size_t block = first_block + role.crew * args.table.crew.team + role.member; block <= last_block;
             block += role.crews * args.table.crew.team) {
            const reduction_tally *record = record_of(args, block, block == first_block, role.column);
            const reduction_tally loaded = {__ldcg(&record->count),
                                            __ldcg(&record->nonzero),
                                            {__ldcg(&record->min.merit), __ldcg(&record->min.earliness)},
                                            {__ldcg(&record->max.merit), __ldcg(&record->max.earliness)}};
            tally_merge(&tally, &loaded);
        }
    }
    merge_tallies(args, tally);
}

/* Adds the block's states to the tile's slot. If that completes it, the block gets the whole in its states,
 * and leaves the slot zero. */
DEVICE bool join_parts(const reduce_long_arguments &args, const tile_part &part, unsigned columns)
{
    const reduction_format &format = args.job.format;
    /* Without a slot for each tile, a tile has that of the block where it begins. */
    const size_t index = args.tiles <= gridDim.x ? part.tile : part.start / share_of(args);
    int64_t *ticket = args.slots + index * (1 + args.table.crew.columns * args.table.words);
    const auto slot = [&](unsigned column, unsigned word) {
        return ticket + 1 + word * args.table.crew.columns + column;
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

    /* The data has pushed the slot out of L2, so its loads should not wait for each other. */
    for_each_word<4>(args, columns, [&](unsigned column, unsigned word) {
        state_of(args, column)[word] = __ldcg(slot(column, word));
    });
    for_each_word(args, columns, [&](unsigned column, unsigned word) {
        if (state_of(args, column)[word])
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
    if (threadIdx.x < columns) {
        int64_t *own = state_of(args, threadIdx.x);
        tally_merge(reduction_tally_of(stored(threadIdx.x)), reduction_tally_of(own));
#pragma unroll 1
        for (int i = 0; i < SUM_KINDS; i++) {
            const auto kind = static_cast<reduction_sum>(i);
            if (reduction_has(&format, kind))
                exact_carry(own + format.start[kind], reduction_sum_format(&format, kind));
        }
    }
    __syncthreads();
    for_each_word(args, columns, [&](unsigned column, unsigned word) {
        stored(column)[word] = state_of(args, column)[word];
    });
}

/* The block writes the results of `count` groups from their states. */
template <unsigned Possible>
DEVICE void finish_groups(const gpucore_reduce_job &job, size_t first, unsigned count, int64_t *states,
                          gpucore_faults *faults)
{
    if (count == 1 && job.output_count == 1 && possible_op(Possible, job.outputs->op) == GPUCORE_SUM) {
        if (warp_index() == 0)
            finish_lone_sum(*job.outputs, first, states, reduction_sum_format(&job.format, SUM_PLAIN),
                            faults);
    } else if (threadIdx.x < count) {
        reduce_finish_all<Possible>(&job, first + threadIdx.x,
                                    states + threadIdx.x * static_cast<unsigned>(job.format.words), faults);
    }
}

/* Leaves the table zero. */
template <unsigned Possible>
DEVICE void settle(const reduce_long_arguments &args, const tile_part &part, const reduction_tally &tally)
{
    const gpucore_reduce_job &job = args.job;
    const size_t first_group = part.tile * args.table.crew.columns;
    const unsigned columns =
        static_cast<unsigned>(min_size(args.table.crew.columns, args.groups - first_group));
    __syncthreads();
    for_each_word(args, columns, [&](unsigned column, unsigned word) {
        state_of(args, column)[word] = drain_word(args.table, word, column);
    });
    if (reduce_tallies(&job)) {
        merge_tallies(args, tally);
    } else if (threadIdx.x < columns) {
        *reduction_tally_of(state_of(args, threadIdx.x)) = {
            args.per_tile ? args.count : part.length, 0, {0, 0}, {0, 0}};
    }
    if (part.end - part.begin != part.length && !join_parts(args, part, columns))
        return;
    __syncthreads();

    if (job.stage == REDUCE_ADD) {
        add_to_stored(args, first_group, columns);
    } else {
        finish_groups<Possible>(job, first_group, columns, state_of(args, 0), args.faults);
        signal_done(args.signal);
    }
}

#endif
