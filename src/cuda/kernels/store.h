/* The arguments of the kernel that stores one word. C11 and CUDA. */
#ifndef GPUCORE_CUDA_KERNELS_STORE_H
#define GPUCORE_CUDA_KERNELS_STORE_H

#include <stdint.h>

typedef struct store_arguments {
    uint64_t *to;
    uint64_t bits;
} store_arguments;

#endif
