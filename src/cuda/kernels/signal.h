/* How a kernel tells a waiting host that it is done, sooner than the driver would. C11 and CUDA. */
#ifndef GPUCORE_CUDA_KERNELS_SIGNAL_H
#define GPUCORE_CUDA_KERNELS_SIGNAL_H

#include <stdint.h>

typedef struct gpucore_signal {
    uint32_t *word; /* in pinned memory; NULL if nobody waits */
    uint32_t value;
} gpucore_signal;

#endif
