/* Sorting a block's keys by one digit. A warp holds consecutive keys, and takes them in rounds of 32. */
#ifndef GPUCORE_CUDA_KERNELS_SORT_TILE_CUH
#define GPUCORE_CUDA_KERNELS_SORT_TILE_CUH

#include "cuda/kernels/device.cuh"
#include "cuda/kernels/sort.h"

/* A sort_code in the width of the registers that hold the keys. */
template <class Key>
struct key_code {
    const sort_code &code;

    DEVICE Key encode(Key bits) const
    {
        const Key flip = static_cast<Key>(code.flip) ^
                         (bits & static_cast<Key>(code.sign) ? static_cast<Key>(code.negative_flip) : 0);
        return ((bits ^ flip) - static_cast<Key>(code.rotation)) & static_cast<Key>(code.all_bits);
    }

    /* Bits above the element's are not cleared. */
    DEVICE Key decode(Key key) const
    {
        const Key bits = (key + static_cast<Key>(code.rotation)) ^ static_cast<Key>(code.flip);
        return bits ^ (bits & static_cast<Key>(code.sign) ? static_cast<Key>(code.negative_flip) : 0);
    }

    DEVICE bool is_nan(Key key) const
    {
        return key > static_cast<Key>(code.last_number);
    }

    DEVICE Key compared(Key key) const
    {
        return is_nan(key) ? ~Key{0} : key;
    }
};

DEVICE unsigned digit_of(uint32_t key, unsigned pass)
{
    return __byte_perm(key, 0, 0x4440 | pass);
}

DEVICE unsigned digit_of(uint64_t key, unsigned pass)
{
    return __byte_perm(static_cast<uint32_t>(key), static_cast<uint32_t>(key >> 32), pass) & 0xff;
}

template <class Key, class Position>
DEVICE bool may_precede(Key key, Position position, Key next_key, Position next_position)
{
    return (key < next_key) | ((key == next_key) & (position <= next_position));
}

/* The sum over the threads before this one, for the first SORT_DIGITS. The whole block must call it. */
DEVICE unsigned sum_of_smaller_digits(unsigned value)
{
    __shared__ unsigned totals[SORT_DIGITS / WARP];
    unsigned sum = 0;
    if (threadIdx.x < SORT_DIGITS) {
        sum = warp_inclusive_sum(value);
        if (lane_index() == WARP - 1)
            totals[warp_index()] = sum;
    }
    __syncthreads();
    if (threadIdx.x < SORT_DIGITS) {
#pragma unroll
        for (unsigned warp = 0; warp + 1 < SORT_DIGITS / WARP; warp++)
            sum += warp < warp_index() ? totals[warp] : 0;
    }
    return sum - value;
}

/* Each warp counts its digits. The counters then turn into the next free slot for each warp and digit. */
struct digit_counters {
    static constexpr unsigned GROUP = SORT_FEW_THREADS / WARP; /* a block has a multiple of these warps */
    unsigned *all;

    DEVICE unsigned *own() const
    {
        return all + warp_index() * SORT_DIGITS;
    }

    DEVICE void clear() const
    {
        for (unsigned i = 0; i < SORT_DIGITS / 4; i += WARP)
            reinterpret_cast<uint4 *>(own())[i + lane_index()] = uint4{};
        __syncwarp();
    }

    /* Of the digit that is this thread's index; 0 in further threads. A barrier must follow the counting. */
    DEVICE unsigned total() const
    {
        unsigned total = 0;
        if (threadIdx.x < SORT_DIGITS) {
#pragma unroll 1
            for (unsigned warp = 0; warp < blockDim.x / WARP; warp += GROUP) {
#pragma unroll
                for (unsigned i = 0; i < GROUP; i++)
                    total += all[(warp + i) * SORT_DIGITS + threadIdx.x];
            }
        }
        return total;
    }

    /* Returns the first slot of this thread's digit. The whole block must call it. */
    DEVICE unsigned deal_slots(unsigned total) const
    {
        const unsigned first = sum_of_smaller_digits(total);
        if (threadIdx.x < SORT_DIGITS) {
            unsigned slot = first;
#pragma unroll 1
            for (unsigned warp = 0; warp < blockDim.x / WARP; warp += GROUP) {
                unsigned *column = all + warp * SORT_DIGITS + threadIdx.x, counts[GROUP];
#pragma unroll
                for (unsigned i = 0; i < GROUP; i++)
                    counts[i] = column[i * SORT_DIGITS];
#pragma unroll
                for (unsigned i = 0; i < GROUP; i++) {
                    column[i * SORT_DIGITS] = slot;
                    slot += counts[i];
                }
            }
        }
        __syncthreads();
        return first;
    }

    /* Lanes with one digit get adjacent slots. Being careful puts those in the order of the lanes for
     * certain, and takes several times as long. */
    template <bool CAREFUL>
    DEVICE unsigned take_slot(unsigned digit) const
    {
        if constexpr (!CAREFUL) {
            const unsigned slot = atomicAdd(own() + digit, 1);
            __syncwarp();
            return slot;
        }
        unsigned peers = ALL_LANES;
#pragma unroll
        for (unsigned bit = 1; bit < SORT_DIGITS; bit *= 2) {
            const bool is_set = digit & bit;
            const unsigned votes = __ballot_sync(ALL_LANES, is_set);
            peers &= is_set ? votes : ~votes;
        }
        const auto before = static_cast<unsigned>(__popc(peers & ((1U << lane_index()) - 1)));
        const unsigned first =
            before == 0 ? atomicAdd(own() + digit, static_cast<unsigned>(__popc(peers))) : 0;
        __syncwarp();
        return __shfl_sync(ALL_LANES, first, __ffs(static_cast<int>(peers)) - 1) + before;
    }
};

/* The layout that sort_shared_bytes() measures. */
template <class Key, class Position>
struct tile_memory {
    uint64_t *offsets; /* for each digit: what turns a slot into a place in the whole output */
    digit_counters counters;
    Key *keys;
    Position *positions;

    DEVICE explicit tile_memory(unsigned elements)
        : offsets(dynamic_shared<uint64_t>()), counters{reinterpret_cast<unsigned *>(offsets + SORT_DIGITS)},
          keys(reinterpret_cast<Key *>(counters.all + blockDim.x / WARP * SORT_DIGITS)),
          positions(reinterpret_cast<Position *>(keys + elements))
    {
    }
};

#endif
