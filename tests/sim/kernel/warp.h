/* Barriers, shuffles, votes and warp reductions. */
#ifndef GPUCORE_SIMULATOR_WARP_H
#define GPUCORE_SIMULATOR_WARP_H

inline void __syncthreads(int line = __builtin_LINE()) { simulator_barrier(0, line); }
inline int __syncthreads_count(int vote, int line = __builtin_LINE())
{
    return simulator_barrier(vote, line).votes;
}
inline int __syncthreads_or(int vote, int line = __builtin_LINE())
{
    return __syncthreads_count(vote, line) != 0;
}
inline int __syncthreads_and(int vote, int line = __builtin_LINE())
{
    return __syncthreads_count(!vote, line) == 0;
}
inline void __syncwarp(unsigned mask = ~0U) { simulator_gather(SIMULATOR_SYNC, mask, 0); }
inline void __nanosleep(unsigned) { simulator_yield(); }
inline void __trap() { simulator_fault("trap"); }

/* Hardware promises no convergence, and here there is none. */
inline unsigned __activemask() { return 1U << simulator_here.lane; }

template <typename T>
uint64_t simulator_widen(T value)
{
    static_assert(sizeof(T) <= sizeof(uint64_t), "warp collectives move at most 8 bytes");
    uint64_t bits = 0;
    __builtin_memcpy(&bits, &value, sizeof value);
    return bits;
}

/* Reading from a lane that takes no part is undefined, so it gives garbage. */
template <typename T>
T simulator_shuffle(unsigned mask, T value, unsigned source)
{
    const simulator_gathering *all = simulator_gather(SIMULATOR_SHUFFLE, mask, simulator_widen(value));
    const uint64_t bits = all->present >> source & 1 ? all->values[source] : 0xdbdbdbdbdbdbdbdb;
    __builtin_memcpy(&value, &bits, sizeof value);
    return value;
}

template <typename T>
T __shfl_sync(unsigned mask, T value, int source, int width = warpSize)
{
    return simulator_shuffle(mask, value, (simulator_here.lane & -width) | (source & (width - 1)));
}

template <typename T>
T __shfl_up_sync(unsigned mask, T value, unsigned delta, int width = warpSize)
{
    const unsigned lane = simulator_here.lane;
    delta %= warpSize;
    return simulator_shuffle(mask, value, (lane & (width - 1)) >= delta ? lane - delta : lane);
}

template <typename T>
T __shfl_down_sync(unsigned mask, T value, unsigned delta, int width = warpSize)
{
    const unsigned lane = simulator_here.lane;
    delta %= warpSize;
    return simulator_shuffle(mask, value,
                             (lane & (width - 1)) + delta < unsigned(width) ? lane + delta : lane);
}

template <typename T>
T __shfl_xor_sync(unsigned mask, T value, int flip, int width = warpSize)
{
    const unsigned lane = simulator_here.lane;
    const unsigned source = (lane ^ flip) % warpSize;
    return simulator_shuffle(mask, value, source <= (lane | (width - 1)) ? source : lane);
}

inline unsigned __ballot_sync(unsigned mask, int vote)
{
    return simulator_gather(SIMULATOR_VOTE, mask, vote)->nonzero;
}
inline int __any_sync(unsigned mask, int vote) { return __ballot_sync(mask, vote) != 0; }
inline int __all_sync(unsigned mask, int vote) { return __ballot_sync(mask, !vote) == 0; }

template <typename T>
unsigned __match_any_sync(unsigned mask, T value)
{
    const uint64_t bits = simulator_widen(value);
    const simulator_gathering *all = simulator_gather(SIMULATOR_MATCH, mask, bits);
    unsigned equal = 0;
    for (unsigned lane = 0; lane < warpSize; lane++)
        equal |= unsigned(all->values[lane] == bits) << lane;
    return equal & all->present;
}

template <typename T>
unsigned __match_all_sync(unsigned mask, T value, int *same)
{
    *same = __match_any_sync(mask, value) == mask;
    return *same ? mask : 0;
}

template <typename T, typename Combine>
T simulator_reduce(unsigned mask, T value, Combine combine)
{
    static_assert(sizeof(T) == 4, "warp reductions take 32-bit integers");
    const simulator_gathering *all = simulator_gather(SIMULATOR_REDUCE, mask, simulator_widen(value));
    for (unsigned others = all->present & ~__activemask(); others != 0; others &= others - 1)
        value = combine(value, T(all->values[__builtin_ctz(others)]));
    return value;
}

template <typename T>
T __reduce_add_sync(unsigned mask, T value)
{
    return simulator_reduce(mask, value, [](unsigned a, unsigned b) { return a + b; });
}
template <typename T>
T __reduce_min_sync(unsigned mask, T value)
{
    return simulator_reduce(mask, value, [](T a, T b) { return min(a, b); });
}
template <typename T>
T __reduce_max_sync(unsigned mask, T value)
{
    return simulator_reduce(mask, value, [](T a, T b) { return max(a, b); });
}
inline unsigned __reduce_and_sync(unsigned mask, unsigned value)
{
    return simulator_reduce(mask, value, [](unsigned a, unsigned b) { return a & b; });
}
inline unsigned __reduce_or_sync(unsigned mask, unsigned value)
{
    return simulator_reduce(mask, value, [](unsigned a, unsigned b) { return a | b; });
}
inline unsigned __reduce_xor_sync(unsigned mask, unsigned value)
{
    return simulator_reduce(mask, value, [](unsigned a, unsigned b) { return a ^ b; });
}

#endif
