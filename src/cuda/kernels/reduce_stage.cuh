/* A warp copies dense groups to its room with wide loads, all under way at once, and its lanes then read them
 * there in any pattern. */
#ifndef GPUCORE_CUDA_KERNELS_REDUCE_STAGE_CUH
#define GPUCORE_CUDA_KERNELS_REDUCE_STAGE_CUH

#include "cuda/kernels/cursor.cuh"
#include "cuda/kernels/reduce_rounds.cuh"

constexpr unsigned VECTOR_BYTES = 16;

/* The bytes of global memory that the room holds. They keep their place within a vector. */
struct staged_window {
    static constexpr unsigned MOST_BYTES = sizeof(warp_space::room) - VECTOR_BYTES;
    const char *begin = nullptr;
    unsigned size = 0;

    DEVICE bool holds(const char *data, unsigned bytes) const
    {
        return bytes <= size && static_cast<size_t>(data - begin) <= size - bytes;
    }

    DEVICE char *copy_of(const char *data) const
    {
        return reinterpret_cast<char *>(own_space().room) +
               static_cast<unsigned>(static_cast<size_t>(data - begin) +
                                     reinterpret_cast<uintptr_t>(begin) % VECTOR_BYTES);
    }

    DEVICE void load() const
    {
        const unsigned head =
            min(static_cast<unsigned>(0 - reinterpret_cast<uintptr_t>(begin)) % VECTOR_BYTES, size);
        const unsigned body = (size - head) / VECTOR_BYTES * VECTOR_BYTES;
        const unsigned own = head + lane_index() * VECTOR_BYTES;
        char *copy = copy_of(begin);
        __syncwarp();
        auto *to = reinterpret_cast<uint4 *>(copy + own);
        const auto *from = reinterpret_cast<const uint4 *>(begin + own);
#pragma unroll
        for (unsigned v = 0; v < MOST_BYTES / VECTOR_BYTES; v += WARP)
            if (static_cast<int>(v * VECTOR_BYTES) < static_cast<int>(head + body - own))
                start_copy(to + v, from + v);
        const unsigned edge = lane_index() < head ? lane_index() : lane_index() + body;
        if (edge < size)
            copy[edge] = *global(begin + edge);
        finish_copies();
        __syncwarp();
    }

    /* Comes to hold the groups of as many lanes that wait as it can, from the first on, and returns those
     * lanes. If they are a small round, it takes the next rounds too. */
    DEVICE unsigned cover(unsigned waiting, const char *data, unsigned bytes, bool whole_round)
    {
        if (!(waiting & __ballot_sync(ALL_LANES, !holds(data, bytes))))
            return waiting;
        const staged_window widest = {copy_of_lane(data, lowest_set_bit(waiting)), MOST_BYTES};
        const unsigned covered = waiting & __ballot_sync(ALL_LANES, widest.holds(data, bytes));
        if (!covered)
            return 0;
        begin = widest.begin;
        size = warp_largest(has_own_lane(covered) ? static_cast<unsigned>(data - begin) + bytes : 0);
        const auto left = static_cast<ptrdiff_t>(own_space().data_end - reinterpret_cast<uintptr_t>(begin));
        if (whole_round && covered == waiting && size <= MOST_BYTES / 2 && left > size)
            size = static_cast<unsigned>(min_size(static_cast<size_t>(left), MOST_BYTES));
        load();
        return covered;
    }
};

#endif
