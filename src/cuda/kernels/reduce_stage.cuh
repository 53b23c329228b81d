/* A warp copies dense groups to its room with wide loads, all under way at once, and its lanes then read them
 * there in any pattern. */
#ifndef GPUCORE_CUDA_KERNELS_REDUCE_STAGE_CUH
#define GPUCORE_CUDA_KERNELS_REDUCE_STAGE_CUH

#include "cuda/kernels/cursor.cuh"
#include "cuda/kernels/reduce_rounds.cuh"

constexpr unsigned VECTOR_BYTES = 16;

/* start_copy() of a T's first `bytes`. It reads no others, and makes them zero. */
template <class T>
DEVICE void start_partial_copy(char *to, const char *from, unsigned bytes)
{
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.ca.shared.global [%0], [%1], %2, %3;"
                 :
                 : "r"(static_cast<unsigned>(__cvta_generic_to_shared(to))), "l"(from), "n"(sizeof(T)),
                   "r"(bytes)
                 : "memory");
#else
    if (bytes == sizeof(T))
        return start_copy(reinterpret_cast<T *>(to), from);
#pragma unroll 1
    for (unsigned i = 0; i < sizeof(T); i++)
        to[i] = i < bytes ? from[i] : 0;
#endif
}

template <unsigned Bytes = sizeof(warp_space::room)>
DEVICE void fill_room(uint32_t word)
{
#pragma unroll
    for (unsigned first = 0; first < Bytes / VECTOR_BYTES; first += WARP)
        if (first + lane_index() < Bytes / VECTOR_BYTES)
            reinterpret_cast<uint4 *>(own_space().room)[first + lane_index()] =
                make_uint4(word, word, word, word);
    __syncwarp();
}

/* Copies pitched rows of `bytes` to the room, each padded to whole vectors. A lane takes one Unit of every
 * few rows, and none reads a gap. The padding is zero if the room was. */
template <class Unit>
DEVICE void stage_pitched_rows(const char *first, size_t pitch, unsigned rows, unsigned bytes)
{
    const unsigned padded = (bytes + VECTOR_BYTES - 1) / VECTOR_BYTES * VECTOR_BYTES;
    const auto team = static_cast<unsigned>(divide_up(bytes, sizeof(Unit)));
    const unsigned teams = WARP / team;
    const unsigned own_row = lane_index() / team;
    const unsigned place = (lane_index() - own_row * team) * unsigned{sizeof(Unit)};
    const unsigned present = min(bytes - place, unsigned{sizeof(Unit)});
    const char *from = first + own_row * pitch + place;
    char *to = reinterpret_cast<char *>(own_space().room) + own_row * padded + place;
    __syncwarp();
    unsigned row = own_row < teams ? own_row : rows;
    /* Whole words pass faster through registers than in copies of their own. */
    constexpr unsigned LOADS = 16;
#pragma unroll 1
    for (; sizeof(Unit) == 4 && bytes % 4 == 0 && row + (LOADS - 1) * teams < rows; row += LOADS * teams) {
        uint32_t words[LOADS];
#pragma unroll
        for (unsigned k = 0; k < LOADS; k++, from += teams * pitch)
            words[k] = __ldg(reinterpret_cast<const uint32_t *>(from));
#pragma unroll
        for (unsigned k = 0; k < LOADS; k++, to += teams * padded)
            *reinterpret_cast<any32 *>(to) = words[k];
    }
#pragma unroll 4
    for (; row < rows; row += teams) {
        start_partial_copy<Unit>(to, from, present);
        from += teams * pitch;
        to += teams * padded;
    }
    finish_copies();
    __syncwarp();
}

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
