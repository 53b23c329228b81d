/* Reductions of long groups in one launch: blocks take equal shares, and the last to finish its part of a
 * group writes the results. Also the kernel that works on states alone. */
#include "cuda/kernels/reduce_settle.cuh"

namespace
{

template <unsigned Possible>
DEVICE unsigned needs_of(const gpucore_reduce_job &job)
{
    return Possible == GATHERS_SUM || Possible == GATHERS_DOT ? Possible : job.format.needs & Possible;
}

/* One thread's place in the walk over a part. */
struct walker {
    size_t group;
    unsigned member;
    bool idle;            /* its lane is beyond the tile, and just keeps to the barriers */
    unsigned turn, turns; /* its crew's, among those that share the part */
    unsigned crews;       /* of those, in this block: a power of two */

    DEVICE unsigned first_turn_of_block() const
    {
        return turn & ~(crews - 1);
    }

    /* What follows these chunks starts with the next crew of the block. */
    DEVICE void pass(unsigned chunks)
    {
        turn = first_turn_of_block() + ((turn - chunks) & (crews - 1));
    }
};

/* The hot loop: `chunks` full chunks within one run, which the crews take in turn. */
template <gpucore_type Wide, unsigned Possible, class Sink>
DEVICE void stream(const reduce_long_arguments &args, const walker &self, size_t run, size_t first,
                   size_t chunks, thread_tally<Wide> &tally, Sink &sink)
{
    constexpr bool DOT = Possible & NEED_DOT;
    using stream_batch = batch<Wide, STREAM_BATCH_BYTES>;
    const gpucore_reduce_job &job = args.job;
    const unsigned size = stream_batch::stored_size(job.format.type);
    const unsigned chunk = args.walk.team * stream_batch::COUNT;
    batch_place place = {self.group, run,  first + self.turn * chunk, chunk, self.member, args.walk.team,
                         false,      false};
    place.packed = args.walk.columns == 1 && stream_batch::can_pack(job.x, place, size) &&
                   (!DOT || stream_batch::can_pack(job.y, place, size));
    const char *x_address = stream_batch::first_address(job.x, place);
    const char *y_address = stream_batch::first_address(job.y, place);

    /* The prefetches spread evenly over the next chunk: by members if there are enough, else by columns,
     * which for bytes takes more requests than it repays. */
    const unsigned by_member =
        self.member * (stream_batch::COUNT - (place.packed ? stream_batch::PER_VECTOR : 1));
    const unsigned spread = args.walk.team >= stream_batch::COUNT || size == 1
                                ? by_member
                                : lane_index() % stream_batch::COUNT * args.walk.team;
    /* Warps side by side share memory sectors and pages. A barrier keeps them abreast, which on an H100 gains
     * a tenth. */
    const bool abreast = args.abreast;
    const unsigned pace = abreast ? self.first_turn_of_block() : self.turn;
    const auto rounds = static_cast<unsigned>(chunks > pace ? (chunks - pace - 1) / self.turns + 1 : 0);
    const bool skips_last = self.turn + size_t{rounds - 1} * self.turns >= chunks;
    const unsigned skipped = self.idle ? rounds : skips_last;

    for (unsigned left = rounds; left; left--) {
        if (abreast)
            __syncthreads();
        if (left <= skipped)
            continue;
        if (args.prefetches && left > skipped + 1) {
            prefetch(x_address + args.jump.x + spread * job.x.step);
            if (DOT && Wide == GPUCORE_F32)
                prefetch(y_address + args.jump.y + spread * job.y.step);
        }
        stream_batch x;
        stream_batch y;
        x.load_whole(size, x_address, args.walk.team * static_cast<unsigned>(job.x.step), place.packed);
        if (DOT)
            y.load_whole(size, y_address, args.walk.team * static_cast<unsigned>(job.y.step), place.packed);
        x_address += args.jump.x;
        y_address += args.jump.y;
        gather<DOT>(job, needs_of<Possible>(job), place, x, y, stream_batch::ALL, tally, sink);
        place.i += args.jump.elements;
    }
}

/* Streams the middle of each run, from a cache line on, and takes the rest in chunks of any layout. */
template <gpucore_type Wide, unsigned Possible>
DEVICE void walk(const reduce_long_arguments &args, walker self, size_t begin, size_t end,
                 thread_tally<Wide> &tally)
{
    constexpr bool BANDED = Wide == GPUCORE_F32 && Possible == GATHERS_SUM;
    const gpucore_reduce_job &job = args.job;
    const unsigned size = batch<Wide, BATCH_BYTES>::stored_size(job.format.type);
    const unsigned stream_chunk = args.walk.team * batch<Wide, STREAM_BATCH_BYTES>::COUNT;
    const unsigned edge_chunk = args.walk.team * batch<Wide, BATCH_BYTES>::COUNT;
    const bool streams = job.length >= 2 * stream_chunk && args.has_short_strides;
    sink_for<Wide, Possible, std::conditional_t<BANDED, banded_sink<REDUCE_THREADS>, table_sink<Wide>>> sink(
        args.table);

    for (size_t run = job.runs == 1 ? 0 : begin / job.length; begin < end; run++) {
        const size_t run_start = run * job.length;
        const size_t stop = streams ? min_size(end, run_start + job.length) : end;
        size_t head_end = stop;
        size_t tail_begin = stop;
        if (streams) {
            const auto to_line =
                static_cast<unsigned>(0 - strides_at(&job.x, self.group, run, begin - run_start)) % 128;
            const unsigned head =
                args.walk.columns == 1 && job.x.step == size ? to_line >> (lowest_set_bit(size)) : 0;
            head_end = min_size(begin + head, stop);
            const size_t chunks = args.walk.team == WARP
                                      ? (stop - head_end) / (WARP * batch<Wide, STREAM_BATCH_BYTES>::COUNT)
                                      : (stop - head_end) / stream_chunk;
            tail_begin = head_end + chunks * stream_chunk;
            tally.in_order = job.runs == 1 || job.position.run > job.position.step;
            stream<Wide, Possible>(args, self, run, head_end - run_start, chunks, tally, sink);
            self.pass(static_cast<unsigned>(chunks));
        }

        tally.in_order = false;
#pragma unroll 1
        for (size_t first = begin, last = head_end; first < stop && !self.idle;
             first = last == stop ? stop : tail_begin, last = stop) {
            for (size_t next = first + self.turn * edge_chunk; next < last; next += self.turns * edge_chunk)
                gather_chunk<(Possible & NEED_DOT) != 0>(job, needs_of<Possible>(job), self.group, next, last,
                                                         self.member, args.walk.team, tally, sink);
            self.pass(1);
        }
        begin = stop;
    }
    sink.flush();
}

template <gpucore_type Wide, unsigned Possible>
DEVICE void reduce_part(const reduce_long_arguments &args, const tile_part &part)
{
    const gpucore_reduce_job &job = args.job;
    const lane_role role = role_of_lane(args.walk);
    const auto place = static_cast<unsigned>(part.begin); /* with `per_tile`, among the tile's blocks */
    const size_t group =
        job.offsets ? 0 : (part.tile + place % args.strips) * args.walk.columns + role.column;
    walker self = {group,     role.member, role.member >= args.walk.team || group >= job.groups,
                   role.crew, role.crews,  role.crews};
    size_t begin = (job.offsets ? reduce_offset(&job, part.tile) : 0) + part.begin;
    size_t end = begin + (part.end - part.begin);
    if (args.per_tile) {
        self.turn += place / args.strips * role.crews;
        self.turns *= args.per_tile / args.strips;
        begin = 0;
        end = job.length;
    }
    thread_tally<Wide> tally;
    walk<Wide, Possible>(args, self, begin, end, tally);
    settle<Possible>(args, part,
                     reduce_tallies(&job) ? tally.narrowed(job, needs_of<Possible>(job)) : reduction_tally{});
    if (args.table.crew.columns > 1) /* the states may lie over the bands */
        __syncthreads();
}

/* Returns the elements of the listed segments, sets their share and finds the entry where the block's begins.
 * With bad offsets there are none, since the blocks might not agree on who clears a slot. */
DEVICE size_t open_list(const reduce_long_arguments &args, unsigned *entry)
{
    list_header *header = args.list.header;
    const uint64_t total = __ldcg(&header->total);
    const bool is_void = __ldcg(&header->is_void);
    if (!total && !is_void)
        return 0;
    const size_t elements = is_void ? 0 : total % (uint64_t{1} << LISTED_ELEMENT_BITS);
    const size_t share = round_up(divide_up(elements, gridDim.x), REDUCE_THREADS * STREAM_BATCH_BYTES / 4);
    if (threadIdx.x == 0)
        listed_share() = share;
    if (last_block_to_arrive(&header->arrivals, gridDim.x) && threadIdx.x == 0)
        *header = {};

    for (auto count = static_cast<unsigned>(elements ? total >> LISTED_ELEMENT_BITS : 0); count > 1;) {
        const unsigned step = (count + WARP - 1) / WARP;
        const unsigned probe = lane_index() * step;
        const bool early = probe < count && args.list.entries[*entry + probe].start <= blockIdx.x * share;
        const unsigned passed = (set_bits(__ballot_sync(ALL_LANES, early)) - 1) * step;
        *entry += passed;
        count = min(step, count - passed);
    }
    return elements;
}

template <gpucore_type Wide, unsigned Possible>
DEVICE void reduce_long(const reduce_long_arguments &args)
{
    const gpucore_reduce_job &job = args.job;
    clear_table(args.table, REDUCE_THREADS);
    await_earlier_kernels();
    const size_t length = args.per_tile ? args.per_tile : job.runs * job.length;
    unsigned first_entry = 0;
    const size_t elements = job.offsets ? open_list(args, &first_entry) : args.tiles * length;
    if (!elements)
        return;

    size_t position = blockIdx.x * share_of(args);
    const size_t end = min_size(position + share_of(args), elements);
    tile_part part = {0, 0, length, 0, 0};
    for (unsigned entry = first_entry; position < end; entry++) {
        if (job.offsets) {
            part.tile = args.list.entries[entry].index;
            part.start = args.list.entries[entry].start;
            part.length = reduce_offset(&job, part.tile + 1) - reduce_offset(&job, part.tile);
            if (position >= part.start + part.length) {
                position = part.start + part.length + LISTED_GAP;
                continue;
            }
        } else {
            part.tile = position < length ? 0 : position / length;
            part.start = part.tile * length;
        }
        part.begin = max_size(position, part.start) - part.start;
        part.end = min_size(end - part.start, part.length);
        position = part.start + part.end + (job.offsets ? LISTED_GAP : 0);
        reduce_part<Wide, Possible>(args, part);
    }
}

} // namespace

/* Kernels that multiply floats gain more from registers than from a third block. */
#define LONG_KERNEL(blocks) extern "C" __global__ void __launch_bounds__(REDUCE_THREADS, blocks)

LONG_KERNEL(2) gpucore_reduce_long_any_f32(const reduce_long_arguments __grid_constant__ args)
{
    reduce_long<GPUCORE_F32, GATHERS_ANY>(args);
}

LONG_KERNEL(2) gpucore_reduce_long_dot_f32(const reduce_long_arguments __grid_constant__ args)
{
    reduce_long<GPUCORE_F32, GATHERS_DOT>(args);
}

LONG_KERNEL(3) gpucore_reduce_long_sum_f32(const reduce_long_arguments __grid_constant__ args)
{
    reduce_long<GPUCORE_F32, GATHERS_SUM>(args);
}

LONG_KERNEL(2) gpucore_reduce_long_any_f64(const reduce_long_arguments __grid_constant__ args)
{
    reduce_long<GPUCORE_F64, GATHERS_ANY>(args);
}

LONG_KERNEL(3) gpucore_reduce_long_dot_f64(const reduce_long_arguments __grid_constant__ args)
{
    reduce_long<GPUCORE_F64, GATHERS_DOT>(args);
}

LONG_KERNEL(3) gpucore_reduce_long_sum_f64(const reduce_long_arguments __grid_constant__ args)
{
    reduce_long<GPUCORE_F64, GATHERS_SUM>(args);
}

LONG_KERNEL(3) gpucore_reduce_long_any_i32(const reduce_long_arguments __grid_constant__ args)
{
    reduce_long<GPUCORE_I32, GATHERS_ANY>(args);
}

LONG_KERNEL(3) gpucore_reduce_long_dot_i32(const reduce_long_arguments __grid_constant__ args)
{
    reduce_long<GPUCORE_I32, GATHERS_DOT>(args);
}

LONG_KERNEL(3) gpucore_reduce_long_any_i64(const reduce_long_arguments __grid_constant__ args)
{
    reduce_long<GPUCORE_I64, GATHERS_ANY>(args);
}

LONG_KERNEL(3) gpucore_reduce_long_dot_i64(const reduce_long_arguments __grid_constant__ args)
{
    reduce_long<GPUCORE_I64, GATHERS_DOT>(args);
}

/* REDUCE_MERGE and REDUCE_FINISH, a group a thread. */
LONG_KERNEL(3) gpucore_reduce_states(const reduce_states_arguments __grid_constant__ args)
{
    const gpucore_reduce_job &job = args.job;
    const auto words = static_cast<unsigned>(job.format.words);
    await_earlier_kernels();
    for (size_t first = size_t{blockIdx.x} * args.per_turn; first < job.groups;
         first += size_t{gridDim.x} * args.per_turn) {
        const auto count = static_cast<unsigned>(min_size(args.per_turn, job.groups - first));
        if (job.stage == REDUCE_MERGE) {
            const size_t own = (first + threadIdx.x) * words;
            if (threadIdx.x < count)
                reduction_merge(&job.format, job.states + own, job.other_states + own);
            continue;
        }
        for (unsigned i = threadIdx.x; i < count * words; i += REDUCE_THREADS)
            dynamic_shared<int64_t>()[i] = job.states[first * words + i];
        __syncthreads();
        finish_groups<GATHERS_ANY>(job, first, count, dynamic_shared<int64_t>(), args.faults);
        __syncthreads();
    }
}
