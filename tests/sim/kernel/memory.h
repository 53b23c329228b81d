/* Loads and stores with cache hints, fences and atomics. One thread runs at a time, so all are plain. */
#ifndef GPUCORE_SIMULATOR_MEMORY_H
#define GPUCORE_SIMULATOR_MEMORY_H

/* T, for a parameter that converts to the type that another one gives. */
template <typename T>
struct simulator_identity {
    using type = T;
};
template <typename T>
using simulator_same = typename simulator_identity<T>::type;

template <typename T>
T __ldg(const T *address)
{
    simulator_check_global(address);
    return *address;
}

template <typename T>
void __stwb(T *address, simulator_same<T> value)
{
    simulator_check_global(address);
    *address = value;
}

#define __ldca __ldg
#define __ldcg __ldg
#define __ldcs __ldg
#define __ldcv __ldg
#define __ldlu __ldg
#define __stcg __stwb
#define __stcs __stwb
#define __stwt __stwb

inline void __threadfence() { simulator_fence(); }
inline void __threadfence_block() { __asm__ volatile("" ::: "memory"); }
/* Host threads do run beside a kernel. */
inline void __threadfence_system() { __atomic_thread_fence(__ATOMIC_SEQ_CST); }

template <typename T>
T atomicExch(T *address, simulator_same<T> value)
{
    const T old = *address;
    *address = value;
    return old;
}

template <typename T>
T atomicAdd(T *address, simulator_same<T> value)
{
    return atomicExch(address, *address + value);
}
template <typename T>
T atomicSub(T *address, simulator_same<T> value)
{
    return atomicExch(address, *address - value);
}
template <typename T>
T atomicMin(T *address, simulator_same<T> value)
{
    return atomicExch(address, min(*address, value));
}
template <typename T>
T atomicMax(T *address, simulator_same<T> value)
{
    return atomicExch(address, max(*address, value));
}
template <typename T>
T atomicAnd(T *address, simulator_same<T> value)
{
    return atomicExch(address, *address & value);
}
template <typename T>
T atomicOr(T *address, simulator_same<T> value)
{
    return atomicExch(address, *address | value);
}
template <typename T>
T atomicXor(T *address, simulator_same<T> value)
{
    return atomicExch(address, *address ^ value);
}
inline unsigned atomicInc(unsigned *address, unsigned limit)
{
    return atomicExch(address, *address >= limit ? 0 : *address + 1);
}
inline unsigned atomicDec(unsigned *address, unsigned limit)
{
    return atomicExch(address, *address == 0 || *address > limit ? limit : *address - 1);
}

/* A failure lets other threads run, since the caller may be spinning on a lock. */
template <typename T>
T atomicCAS(T *address, simulator_same<T> expected, simulator_same<T> value)
{
    const T old = *address;
    if (old == expected)
        *address = value;
    else
        simulator_yield();
    return old;
}

#define atomicAdd_block atomicAdd
#define atomicAdd_system atomicAdd
#define atomicCAS_system atomicCAS
#define atomicExch_system atomicExch
#define atomicMax_system atomicMax
#define atomicOr_system atomicOr

#endif
