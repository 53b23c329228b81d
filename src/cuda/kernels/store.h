/* The arguments of the kernel that stores copies of one word. C11 and CUDA. */
#ifndef GPUCORE_CUDA_KERNELS_STORE_H
#define GPUCORE_CUDA_KERNELS_STORE_H

#include <stdint.h>

enum { STORE_THREADS = 512 };

typedef struct store_arguments {
    uint64_t *to;
    uint64_t bits;
    unsigned count;
} store_arguments;

#endif
