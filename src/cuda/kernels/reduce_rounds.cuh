/* How warps go through many short groups: in rounds of 32, a group a lane. Teams of lanes walk the groups of
 * a round, and each lane then finishes its own. What that leaves undecided is settled last. */
#ifndef GPUCORE_CUDA_KERNELS_REDUCE_ROUNDS_CUH
#define GPUCORE_CUDA_KERNELS_REDUCE_ROUNDS_CUH

#include <type_traits>

#include "cuda/kernels/reduce_teams.cuh"

/* The most blocks that a multiprocessor holds, or fewer. */
#if __CUDA_ARCH__ == 800 || __CUDA_ARCH__ == 900 || __CUDA_ARCH__ == 1000
constexpr unsigned MOST_BLOCKS = 32;
#else
constexpr unsigned MOST_BLOCKS = 16;
#endif

/* A block is one warp, which thus never waits for another. */
#define SHORT_KERNEL(warps)                                                                                  \
    extern "C" __global__ void __launch_bounds__(WARP, (warps) < MOST_BLOCKS ? (warps) : MOST_BLOCKS)

/* ---- Groups ---- */

template <gpucore_type Bits>
DEVICE uint64_t load_offset(const gpucore_reduce_job &job, const char *address)
{
    return element_load(Bits == GPUCORE_NONE ? job.offsets_type : Bits, global(address));
}

DEVICE bool has_32_bit_offsets(const gpucore_reduce_job &job)
{
    return job.offsets_type == GPUCORE_I32 || job.offsets_type == GPUCORE_U32;
}

template <gpucore_type Bits>
DEVICE bool read_segment_as(const reduce_short_arguments &args, short_group &segment, bool more_follow)
{
    using offset = std::conditional_t<Bits == GPUCORE_U32, uint32_t, uint64_t>;
    const gpucore_reduce_job &job = args.job;
    const char *address = job.offsets + segment.index * job.offsets_stride;
    const auto begin = static_cast<offset>(load_offset<Bits>(job, address));
    const auto end = static_cast<offset>(load_offset<Bits>(job, address + job.offsets_stride));
    if (more_follow)
        prefetch(address + 2 * WARP * job.offsets_stride);
    segment.begin = begin - job.position.start;
    segment.length = static_cast<unsigned>(end - begin);
    return begin >= job.position.start && end >= begin && end <= static_cast<offset>(args.largest_offset) &&
           end - begin <= args.length;
}

/* Reads a segment's bounds, and returns false if they are bad or it is long. */
DEVICE bool read_segment(const reduce_short_arguments &args, short_group &segment, bool more_follow)
{
    return has_32_bit_offsets(args.job) ? read_segment_as<GPUCORE_U32>(args, segment, more_follow)
                                        : read_segment_as<GPUCORE_NONE>(args, segment, more_follow);
}

/* Leaves a segment to the long kernel, or reports its offsets. */
DEVICE void pass_on_segment(const reduce_short_arguments &args, size_t index)
{
    const gpucore_reduce_job &job = args.job;
    const segment_list &list = args.list;
    const size_t begin = reduce_offset(&job, index);
    const size_t end = reduce_offset(&job, index + 1);
    if (begin > end || end > job.runs * job.length) {
        fault_raise(args.faults, FAULT_OFFSETS);
        if (list.header)
            atomicOr(&list.header->is_void, 1U);
        return;
    }
    constexpr uint64_t ONE_SEGMENT = uint64_t{1} << LISTED_ELEMENT_BITS;
    const uint64_t before =
        atomicAdd(atomic_word(&list.header->total), ONE_SEGMENT + (end - begin) + LISTED_GAP);
    if (before / ONE_SEGMENT < list.capacity)
        list.entries[before / ONE_SEGMENT] = {index, before % ONE_SEGMENT};
}

/* Fills in the bounds of a group that exists. Returns false, and leaves it empty, if it does not, or if it is
 * a segment that has to be passed on. */
DEVICE bool locate_group(const reduce_short_arguments &args, short_group &group, bool exists)
{
    group = {group.index, 0, args.length};
    if (args.job.offsets && exists) {
        exists = read_segment(args, group, true);
        if (!exists)
            pass_on_segment(args, group.index);
    }
    group.length = exists ? group.length : 0;
    return exists;
}

/* ---- Shares ---- */

/* Where a part of the segments begins, if all parts are to cost the same. Each half of the warp looks for
 * one. Whatever the offsets hold, the parts begin at 0 and end at job.groups, so that each segment is in one
 * of them. */
DEVICE size_t first_segment_of(const reduce_short_arguments &args, size_t part)
{
    constexpr int PROBE_BITS = 4;
    constexpr unsigned PROBES = 1 << PROBE_BITS;
    const gpucore_reduce_job &job = args.job;
    const size_t cost = job.position.start + part * args.part_cost;
    size_t found = 0;
#pragma unroll 1
    for (int shift = (bit_length(job.groups) - 1) / PROBE_BITS * PROBE_BITS; shift >= 0;
         shift -= PROBE_BITS) {
        const size_t probe = found + (size_t{lane_index() % PROBES + 1} << shift) - 1;
        const char *address = job.offsets + min_size(probe, job.groups) * job.offsets_stride;
        const uint64_t offset = has_32_bit_offsets(job) ? load_offset<GPUCORE_U32>(job, address)
                                                        : load_offset<GPUCORE_NONE>(job, address);
        const unsigned early =
            __ballot_sync(ALL_LANES, probe < job.groups && offset + args.segment_cost * probe < cost);
        found += size_t{set_bits(lane_index() < PROBES ? early << PROBES : early >> PROBES)} << shift;
    }
    return part == 0 ? 0 : part == gridDim.x ? job.groups : min_size(found, job.groups);
}

/* A warp's groups lie from `first` to before `end`. */
struct warp_share {
    size_t first, end;
};

DEVICE warp_share find_share(const reduce_short_arguments &args)
{
    const gpucore_reduce_job &job = args.job;
    const size_t part = size_t{blockIdx.x} + lane_index() / (WARP / 2);
    const size_t bound =
        args.per_warp ? min_size(part * args.per_warp, job.groups) : first_segment_of(args, part);
    own_space().undecided[lane_index()] = 0;
    if (lane_index() == 0)
        own_space().first = bound;
    if (lane_index() == WARP - 1) {
        const size_t place =
            job.offsets ? min_size(reduce_offset(&job, bound), job.runs * job.length) : bound;
        own_space().data_end = job.x.start + place * args.pitch;
    }
    __syncwarp();
    return {value_of_lane(bound, 0), args.interleaved ? job.groups : value_of_lane(bound, WARP - 1)};
}

/* Takes a group, as WARP * round + lane, for as many lanes as it can out of those that they have left
 * undecided. Few are dealt out afresh, so that they take few rounds. Returns whether this lane has one. */
DEVICE bool pick_undecided(unsigned &pick)
{
    uint64_t &undecided = own_space().undecided[lane_index()];
    const auto take = [&] {
        const auto round = static_cast<unsigned>(bit_length(undecided & (0 - undecided)) - 1);
        undecided &= undecided - 1;
        return round * WARP + lane_index();
    };
    const bool has_own = undecided != 0;
    if (set_bits(__ballot_sync(ALL_LANES, has_own)) >= 3 * WARP / 4) {
        pick = take();
        return has_own;
    }
    uint16_t *picks = own_space().picks;
    const auto count = static_cast<unsigned>(__popcll(undecided));
    const unsigned through = warp_inclusive_sum(count);
    __syncwarp();
#pragma unroll 1
    for (unsigned place = through - count; place < min(through, WARP); place++)
        picks[place] = static_cast<uint16_t>(take());
    __syncwarp();
    const bool exists = lane_index() < value_of_lane(through, WARP - 1);
    pick = exists ? picks[lane_index()] : 0;
    return exists;
}

DEVICE bool any_is_undecided()
{
    return __any_sync(ALL_LANES, own_space().undecided[lane_index()] != 0);
}

template <class Rounds>
__device__ __noinline__ void settle_share(const reduce_short_arguments &args)
{
    do {
        unsigned pick;
        const bool exists = pick_undecided(pick);
        short_group own = {own_space().first + pick / WARP * args.round_stride + pick % WARP, 0, 0};
        const bool pending = locate_group(args, own, exists);
        __syncwarp();
        Rounds::settle(args, own, pending);
    } while (any_is_undecided());
}

/* Bad offsets alone make more than MOST_ROUNDS. */
DEVICE void leave_undecided(unsigned round)
{
    own_space().undecided[lane_index()] |= uint64_t{1} << round % MOST_ROUNDS;
}

DEVICE bool is_mostly_true(unsigned lanes, bool value)
{
    return 2 * set_bits(lanes & __ballot_sync(ALL_LANES, value)) > set_bits(lanes);
}

/* Leaves a share's groups undecided from a round on, unread. Returns false if they are too many. */
DEVICE bool give_up_from(const reduce_short_arguments &args, unsigned round, size_t end)
{
    const size_t first = own_space().first;
    if (end - first > MOST_ROUNDS * args.round_stride)
        return false;
#pragma unroll 1
    for (; first + round * args.round_stride + lane_index() < end; round++)
        leave_undecided(round);
    return true;
}

/* Calls round(own, has_group) for each round of a share. It returns whether it leaves the group undecided.
 * With GivesUp, a round that leaves most so is the last. */
template <bool GivesUp = false, class Round>
DEVICE void for_each_round(const reduce_short_arguments &args, warp_share share, Round round)
{
    unsigned number = 0;
    for (size_t first = share.first; first < share.end; first += args.round_stride, number++) {
        short_group own = {first + lane_index(), 0, 0};
        const bool has_group = locate_group(args, own, own.index < share.end);
        const bool open = round(own, has_group);
        if (open)
            leave_undecided(number);
        if (GivesUp && is_mostly_true(ALL_LANES, open) && give_up_from(args, number + 1, share.end))
            return;
    }
}

/* A whole kernel. The groups that Rounds::run(args, share) leaves undecided get
 * Rounds::settle(args, own, has_group). */
template <class Rounds>
DEVICE void reduce_share(const reduce_short_arguments &args)
{
    await_earlier_kernels();
    Rounds::run(args, find_share(args));
    if (any_is_undecided())
        settle_share<Rounds>(args);
}

#endif
