/* Prefixes over the threads of a block, and over the blocks of a grid. */
#ifndef GPUCORE_CUDA_KERNELS_PREFIX_CUH
#define GPUCORE_CUDA_KERNELS_PREFIX_CUH

#include "cuda/kernels/device.cuh"
#include "cuda/kernels/notices.h"

/* Passes a value of any type through `shuffle`, 32 bits at a time. */
template <class T, class Shuffle>
DEVICE T shuffle_words(T value, Shuffle shuffle)
{
    static_assert(sizeof(T) % 4 == 0);
    uint32_t words[sizeof(T) / 4];
    memcpy(words, &value, sizeof value);
#pragma unroll
    for (unsigned &word : words)
        word = shuffle(word);
    memcpy(&value, words, sizeof value);
    return value;
}

/* The compiler would take this type apart in local memory. */
template <class Shuffle>
DEVICE int128 shuffle_words(int128 value, Shuffle shuffle)
{
    const uint128 high = shuffle_words(static_cast<uint64_t>(value >> 64), shuffle);
    return static_cast<int128>(high << 64 | shuffle_words(static_cast<uint64_t>(value), shuffle));
}

template <class T>
DEVICE T shuffle_up(T value, unsigned distance)
{
    return shuffle_words(value, [=](unsigned word) { return __shfl_up_sync(ALL_LANES, word, distance); });
}

template <class T>
DEVICE T shuffle_xor(T value, unsigned distance)
{
    return shuffle_words(
        value, [=](unsigned word) { return __shfl_xor_sync(ALL_LANES, word, static_cast<int>(distance)); });
}

/*
 * Merges the values of the threads before this one, in their order; `merge(earlier, later)` need not
 * commute. With a `stride`, a power of two up to WARP, threads that many apart form scans of their own.
 * `totals` is shared memory for `stride` values a warp, and holds each warp's total until the next barrier.
 * The whole block must call it.
 */
template <class T, class Merge>
DEVICE T block_exclusive_scan(T value, T empty, Merge merge, T *totals, unsigned stride = 1)
{
    const unsigned scan = threadIdx.x & (stride - 1);
    for (unsigned distance = stride; distance < WARP; distance *= 2) {
        const T earlier = shuffle_up(value, distance);
        if (lane_index() >= distance)
            value = merge(earlier, value);
    }
    if (lane_index() >= WARP - stride)
        totals[warp_index() * stride + scan] = value;
    value = shuffle_up(value, stride % WARP);
    if (lane_index() < stride)
        value = empty;
    __syncthreads();
#pragma unroll 1
    for (unsigned warp = warp_index(); warp-- > 0;)
        value = merge(totals[warp * stride + scan], value);
    return value;
}

/*
 * Decoupled look-back (Merrill and Garland, 2016). Each block has a notice, zero before the launch. It posts
 * its own total there as soon as it has one, and later the total of all blocks up to itself. A block waits
 * for earlier blocks alone, which the GPU has started first. Block 0 posts nothing but an inclusive total.
 *
 * A notice is a signed integer, int64_t or int128, cut into words of 62 bits. Each word also says what kind
 * of total it is part of, so that neither side needs a fence.
 */
enum notice_kind : unsigned { NOTICE_BLANK, NOTICE_OWN, NOTICE_INCLUSIVE };

template <class Value>
struct notice {
    static constexpr unsigned WORDS = sizeof(Value) / sizeof(uint64_t);
    uint64_t words[WORDS];

    DEVICE void post(notice_kind kind, Value value)
    {
#pragma unroll
        for (unsigned i = 0; i < WORDS; i++)
            const_cast<volatile uint64_t &>(words[i]) = static_cast<uint64_t>(value >> 62 * i) << 2 | kind;
    }

    DEVICE notice read() const
    {
        notice copy;
#pragma unroll
        for (unsigned i = 0; i < WORDS; i++)
            copy.words[i] = const_cast<const volatile uint64_t &>(words[i]);
        return copy;
    }

    /* A notice that is half rewritten counts as blank. */
    DEVICE unsigned kind() const
    {
        return words[0] & words[WORDS - 1] & 3;
    }

    DEVICE Value value() const
    {
        const Value top = static_cast<int64_t>(words[WORDS - 1]) >> 2;
        return WORDS == 1 ? top : top * (static_cast<Value>(1) << 62) + static_cast<Value>(words[0] >> 2);
    }
};

/* Gives every lane the total of blocks 0 to `block` - 1, or of those from the last that posted an inclusive
 * total. `merge` must commute, with 0 as its identity. The whole warp must call it; each aligned `team` of
 * lanes, a power of two, may have notices of its own. Those of successive blocks lie `pitch` apart. */
template <class Value, class Merge>
DEVICE Value look_back(const notice<Value> *notices, unsigned block, Merge merge, unsigned team = WARP,
                       unsigned pitch = 1)
{
    const unsigned member = lane_index() & (team - 1);
    const unsigned mates = ALL_LANES >> (WARP - team) << (lane_index() - member);
    const unsigned nearer_mates = mates & ((1U << lane_index()) - 1);
    Value total = 0;
    bool complete = false;
    /* One notice a lane at a time: on an H100, reading four made a scan 2% slower, and eight 15%. */
    for (int earlier = static_cast<int>(block - 1 - member); !__all_sync(ALL_LANES, complete);) {
        const notice<Value> seen =
            complete ? notice<Value>{} : notices[static_cast<unsigned>(max_int(earlier, 0)) * pitch].read();
        const unsigned inclusive = __ballot_sync(ALL_LANES, seen.kind() == NOTICE_INCLUSIVE);
        const bool needed = !complete && !(inclusive & nearer_mates);
        if (__any_sync(ALL_LANES, needed && seen.kind() == NOTICE_BLANK)) {
            __nanosleep(100);
            continue;
        }
        if (needed)
            total = merge(total, seen.value());
        complete |= (inclusive & mates) != 0;
        earlier -= static_cast<int>(team);
    }
    for (unsigned distance = team / 2; distance > 0; distance /= 2)
        total = merge(total, shuffle_xor(total, distance));
    return total;
}

/* One warp of each block calls this once the block has done with the notices, and later passes the result to
 * clear_board_if_last(). The work in between hides the wait for it. */
DEVICE unsigned leave_board(notice_board board)
{
    __syncwarp();
    if (!board.arrivals || lane_index() != 0)
        return 0;
    __threadfence();
    return atomicInc(board.arrivals, gridDim.x - 1) + 1;
}

DEVICE void clear_board_if_last(notice_board board, unsigned blocks_gone)
{
    if (value_of_lane(blocks_gone, 0) != gridDim.x)
        return;
    __threadfence();
#pragma unroll 1
    for (unsigned i = lane_index(); i * sizeof(uint4) < board.bytes; i += WARP)
        static_cast<uint4 *>(board.notices)[i] = uint4{};
}

#endif
