/* Carries a word to the device among a launch's arguments, which are read at once and captured by value. */
#include "cuda/kernels/device.cuh"
#include "cuda/kernels/store.h"

extern "C" __global__ void __launch_bounds__(STORE_THREADS)
    gpucore_store(const store_arguments __grid_constant__ a)
{
    await_earlier_kernels();
    for (unsigned i = threadIdx.x; i < a.count; i += STORE_THREADS)
        a.to[i] = a.bits;
}
