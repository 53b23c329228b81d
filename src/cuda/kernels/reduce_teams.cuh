/* How the lanes of a warp, each with a short group of its own, form teams that walk those groups. */
#ifndef GPUCORE_CUDA_KERNELS_REDUCE_TEAMS_CUH
#define GPUCORE_CUDA_KERNELS_REDUCE_TEAMS_CUH

#include "cuda/kernels/device.cuh"
#include "cuda/kernels/reduce.h"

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

/* 32 warps with this much leave an H100 a quarter of its L1. */
constexpr unsigned ROOM_WORDS = 544;

struct alignas(16) warp_space {
    int64_t room[ROOM_WORDS]; /* staged elements, summaries or exact sums */
    uint64_t undecided[WARP]; /* for each lane, a bit for each round */
    uint16_t picks[WARP];     /* the groups that are being dealt out */
    size_t first;             /* of the warp's groups */
    uintptr_t data_end;       /* where their elements end, if they are dense */
    int scale;                /* the power of two by which moments multiply the elements */
};

DEVICE warp_space &own_space()
{
    __shared__ warp_space space;
    return space;
}

DEVICE bool has_own_lane(unsigned lanes)
{
    return lanes >> lane_index() & 1;
}

DEVICE unsigned rank_among(unsigned lanes)
{
    return set_bits(lanes & ((1U << lane_index()) - 1));
}

DEVICE unsigned warp_largest(unsigned value)
{
#if __CUDA_ARCH__ >= 800
    return __reduce_max_sync(ALL_LANES, value);
#else
    return warp_max(value);
#endif
}

DEVICE unsigned warp_total(unsigned value)
{
#if __CUDA_ARCH__ >= 800
    return __reduce_add_sync(ALL_LANES, value);
#else
    return warp_sum(value);
#endif
}

/* value_of_lane() for a struct. */
template <class T>
DEVICE T copy_of_lane(T value, unsigned lane)
{
    uint32_t words[sizeof(T) / 4];
    memcpy(words, &value, sizeof words);
#pragma unroll
    for (uint32_t &word : words)
        word = value_of_lane(word, lane);
    memcpy(&value, words, sizeof words);
    return value;
}

/* The groups that a warp's teams walk side by side. */
struct team_pass {
    unsigned served;       /* a bit for each lane whose group is among them */
    unsigned leader;       /* the first lane of the team that walks this lane's group, if it is served */
    unsigned team, member; /* the size of the team that this lane is in, and its place there */
    unsigned owner;        /* the lane whose group that team walks; any, if it has none */
    bool has_group;

    /* The group of this lane's team, or an empty one. */
    DEVICE short_group group(const short_group &own) const
    {
        short_group walked = copy_of_lane(own, owner);
        walked.length = has_group ? walked.length : 0;
        return walked;
    }
};

DEVICE team_pass lone_pass(unsigned lanes)
{
    return {lanes, lane_index(), 1, 0, lane_index(), has_own_lane(lanes)};
}

DEVICE unsigned first_lanes_of(unsigned lanes, unsigned most)
{
    return lanes & __ballot_sync(ALL_LANES, rank_among(lanes) < most);
}

/* The lane that is number `rank` among some, counted from 0. */
DEVICE unsigned lane_of_rank(unsigned lanes, unsigned rank)
{
    uint16_t *picks = own_space().picks;
    __syncwarp();
    if (has_own_lane(lanes))
        picks[rank_among(lanes)] = static_cast<uint16_t>(lane_index());
    __syncwarp();
    return picks[rank];
}

/* Gives the groups of some lanes equal teams, of a power of two. */
DEVICE team_pass equal_teams(unsigned lanes)
{
    const unsigned count = set_bits(lanes);
    const auto shift = static_cast<unsigned>(__clz(static_cast<int>(count - 1))) - 27;
    const unsigned turn = lane_index() >> shift;
    return {lanes,
            rank_among(lanes) << shift,
            1U << shift,
            lane_index() - (turn << shift),
            lane_of_rank(lanes, min(turn, count - 1)),
            turn < count};
}

/* Gives each of them one lane, and a share of the others by its `weight`, which is 0 in other lanes. */
DEVICE team_pass weighted_teams(unsigned lanes, unsigned weight)
{
    const auto spare = static_cast<float>(WARP - set_bits(lanes));
    /* Together, the margins make up less than a lane. */
    const float share =
        __fdividef(spare * static_cast<float>(weight), static_cast<float>(warp_total(weight))) + 0.01F;
    const unsigned size = weight ? 1 + static_cast<unsigned>(share) : 0;
    const unsigned leader = warp_inclusive_sum(size) - size;
    const unsigned leaders = warp_total(weight ? 1U << leader : 0) & ALL_LANES >> (WARP - 1 - lane_index());
    const unsigned member = lane_index() + 1 - static_cast<unsigned>(bit_length(leaders));
    const unsigned owner = lane_of_rank(lanes, set_bits(leaders) - 1);
    const unsigned team = value_of_lane(size, owner);
    return {lanes, leader, team, min(member, team - 1), owner, member < team};
}

/* A lane's loads from global memory coalesce well enough if it reads no more than this alone. */
constexpr unsigned LONE_BYTES = 64;

/* The lanes whose groups a pass over global memory should give teams: the longest that wait, and as many of
 * like length as make about `pass_bytes`. Returns 0 if all had better go alone. */
DEVICE unsigned lanes_for_teams(const reduce_short_arguments &args, unsigned waiting, unsigned bytes,
                                unsigned pass_bytes)
{
    const unsigned longest = warp_largest(has_own_lane(waiting) ? bytes : 0);
    if (args.interleaved || longest <= LONE_BYTES)
        return 0;
    const unsigned fitting = pass_bytes >> bit_length(longest - 1);
    return first_lanes_of(waiting & __ballot_sync(ALL_LANES, bytes > longest / 4),
                          min(max(fitting, 1U), WARP / 4));
}

#endif
