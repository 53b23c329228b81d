/* Carries a word to the device among a launch's arguments, which are read at once and captured by value. */
#include "cuda/kernels/store.h"

extern "C" __global__ void __launch_bounds__(1) gpucore_store(const store_arguments __grid_constant__ a)
{
    *a.to = a.bits;
}
