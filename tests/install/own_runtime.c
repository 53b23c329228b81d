/* The part of a user's program that calls a CUDA runtime of its own. */
#include <cuda_runtime_api.h>

#include "own_runtime.h"

float *own_upload(const float *values, size_t count)
{
    void *copy = NULL;
    if (cudaMalloc(&copy, count * sizeof *values) ||
        cudaMemcpy(copy, values, count * sizeof *values, cudaMemcpyHostToDevice))
        return NULL;
    return copy;
}
