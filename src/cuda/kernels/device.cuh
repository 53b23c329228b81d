/* Thread, warp and block steps that every family's kernels share. */
#ifndef GPUCORE_CUDA_KERNELS_DEVICE_CUH
#define GPUCORE_CUDA_KERNELS_DEVICE_CUH

#include "cuda/kernels/signal.h"
#include "numeric/exact.h"

#define DEVICE __device__ __forceinline__

constexpr unsigned WARP = 32;
constexpr unsigned ALL_LANES = 0xffffffffU;

DEVICE unsigned lane_index()
{
    return threadIdx.x % WARP;
}

DEVICE unsigned warp_index()
{
    return threadIdx.x / WARP;
}

/* The block's dynamic shared memory, aligned to 16 bytes. */
template <class T>
DEVICE T *dynamic_shared()
{
#ifdef GPUCORE_SIMULATOR
    return static_cast<T *>(simulator_dynamic_shared());
#else
    extern __shared__ uint4 dynamic_shared_memory[];
    return reinterpret_cast<T *>(dynamic_shared_memory);
#endif
}

/* A kernel that is described as starting early calls this in every thread, before it touches global memory.
 * The kernel after it may then start early in turn. On an H100 that hides 2 us of each launch. */
DEVICE void await_earlier_kernels()
{
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.wait; griddepcontrol.launch_dependents;" : : : "memory");
#endif
}

/* Tells the compiler that an address made from an integer is not in shared or local memory. */
DEVICE const char *global(const char *address)
{
#ifdef __CUDA_ARCH__
    __builtin_assume(__isGlobal(address));
#endif
    return address;
}

/* Starts an address's cache line on its way to L2. */
DEVICE void prefetch(const void *address)
{
#ifdef __CUDA_ARCH__
    asm volatile("prefetch.global.L2 [%0];" : : "l"(address));
#else
    (void)address;
#endif
}

/* CUDA's intrinsics count in int; these count in unsigned, as lanes and masks do. */
DEVICE unsigned lowest_set_bit(unsigned mask)
{
    return static_cast<unsigned>(__ffs(static_cast<int>(mask)) - 1);
}

DEVICE unsigned set_bits(unsigned mask)
{
    return static_cast<unsigned>(__popc(mask));
}

template <class T>
DEVICE T value_of_lane(T value, unsigned lane)
{
    return __shfl_sync(ALL_LANES, value, static_cast<int>(lane));
}

template <class T>
DEVICE T value_of_partner(T value, unsigned distance)
{
    return __shfl_xor_sync(ALL_LANES, value, static_cast<int>(distance));
}

/* Gives each lane the combination of the values in its aligned team of `width` lanes, a power of two.
 * The whole warp must call it. */
template <class T, class Combine>
DEVICE T warp_reduce(T value, Combine combine, unsigned width = WARP)
{
    for (unsigned distance = width / 2; distance > 0; distance /= 2)
        value = combine(value, value_of_partner(value, distance));
    return value;
}

template <class T>
DEVICE T warp_sum(T value, unsigned width = WARP)
{
    return warp_reduce(
        value, [](T a, T b) { return a + b; }, width);
}

DEVICE unsigned warp_or(unsigned value, unsigned width = WARP)
{
    return warp_reduce(
        value, [](unsigned a, unsigned b) { return a | b; }, width);
}

template <class T>
DEVICE T warp_max(T value, unsigned width = WARP)
{
    return warp_reduce(
        value, [](T a, T b) { return a > b ? a : b; }, width);
}

/* The sum over this lane and those below it. The whole warp must call it. */
template <class T>
DEVICE T warp_inclusive_sum(T value)
{
    for (unsigned distance = 1; distance < WARP; distance *= 2) {
        const T below = __shfl_up_sync(ALL_LANES, value, distance);
        if (lane_index() >= distance)
            value += below;
    }
    return value;
}

/* CUDA's 64-bit atomics take unsigned long long, which is neither int64_t nor uint64_t. */
template <class Word>
DEVICE unsigned long long *atomic_word(Word *word)
{
    static_assert(sizeof(Word) == sizeof(unsigned long long));
    return reinterpret_cast<unsigned long long *>(word);
}

/* exact_add() for a sum in shared memory that other threads add to as well. Only 32-bit atomics are native
 * there, and the low half's gives the carry. */
DEVICE void exact_add_shared(int64_t *sum, exact_format format, unrounded value)
{
    if (value.special)
        atomicOr(reinterpret_cast<any32 *>(sum), value.special);
    const exact_term term = exact_cut(format, value);
#pragma unroll
    for (int i = 0; i < EXACT_TERM_DIGITS; i++) {
        if (!term.piece[i])
            continue;
        const uint64_t digit = static_cast<uint64_t>(exact_term_digit(&term, i));
        any32 *halves = reinterpret_cast<any32 *>(sum + term.first + i);
        const uint32_t before = atomicAdd(halves, static_cast<uint32_t>(digit));
        atomicAdd(halves + 1, static_cast<uint32_t>((before + digit) >> 32));
    }
}

/*
 * Tells the whole block whether it is the last of `blocks` to get here. That one may read, with __ldcg(),
 * all that the others wrote before. `arrivals` starts at zero and is left at zero.
 */
DEVICE bool last_block_to_arrive(unsigned *arrivals, unsigned blocks)
{
    bool last = false;
    __syncthreads();
    if (threadIdx.x == 0) {
        __threadfence();
        last = atomicInc(arrivals, blocks - 1) == blocks - 1;
        __threadfence();
    }
    return __syncthreads_or(last);
}

/* The last act of the one thread that has written every result. */
DEVICE void signal_alone(gpucore_signal signal)
{
    if (signal.word) {
        __threadfence_system();
        *static_cast<volatile uint32_t *>(signal.word) = signal.value;
    }
}

/* The last act of the grid's one block, or of its last to arrive. The whole block must call it. */
DEVICE void signal_done(gpucore_signal signal)
{
    if (!signal.word)
        return;
    __syncthreads();
    if (threadIdx.x == 0)
        signal_alone(signal);
}

#endif
