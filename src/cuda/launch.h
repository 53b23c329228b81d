/* What the CUDA backend offers its families: kernel launches, scratch and the device's limits. */
#ifndef GPUCORE_CUDA_LAUNCH_H
#define GPUCORE_CUDA_LAUNCH_H

#include "core/backend.h"
#include "cuda/kernels/signal.h"

/* A kernel takes one struct, from a header that it shares with the host. Descriptions have static storage:
 * their address is the key under which the loaded kernel is remembered. */
typedef struct gpucore_kernel {
    const unsigned char *fatbin; /* gpucore_fatbin_NAME, built from kernels/NAME.cu */
    const char *name;
    unsigned threads; /* in a block */
} gpucore_kernel;

typedef struct gpucore_cuda_limits {
    unsigned multiprocessors;
    size_t shared_bytes; /* the most that one block can have; 64 KiB on the smallest cards */
    size_t cache_bytes;  /* L2 */
    bool fp64_is_slow;   /* 1/32 or 1/64 of the rate of FP32, and not 1/2 */
} gpucore_cuda_limits;

const gpucore_cuda_limits *gpucore_cuda_limits_of(const gpucore_lane *lane);

/* Each request of a kernel for such memory crosses the link, even if it has asked for that sector before. */
bool gpucore_cuda_is_pinned(const gpucore_lane *lane, const void *memory);

/* How many blocks with this much dynamic shared memory the whole device runs at once. */
gpucore_status gpucore_cuda_resident_blocks(gpucore_lane *lane, const gpucore_kernel *kernel,
                                            size_t shared_bytes, unsigned *blocks);

/* Queues a one-dimensional grid on the lane's stream. */
gpucore_status gpucore_cuda_launch(gpucore_lane *lane, const gpucore_kernel *kernel, size_t blocks,
                                   size_t shared_bytes, const void *arguments);

/* The same for a kernel that ends with signal_done(), and so saves a blocking call about 1.5 us. `signal` is
 * a member of `*arguments`, and is filled in. More work may follow, at no cost but that saving. */
gpucore_status gpucore_cuda_launch_signalling(gpucore_lane *lane, const gpucore_kernel *kernel, size_t blocks,
                                              size_t shared_bytes, const void *arguments,
                                              gpucore_signal *signal);

/* For a kernel that calls await_earlier_kernels(): on a stream it may start while the one before it ends.
 * `signal` is as above, or NULL. */
gpucore_status gpucore_cuda_launch_early(gpucore_lane *lane, const gpucore_kernel *kernel, size_t blocks,
                                         size_t shared_bytes, const void *arguments, gpucore_signal *signal);

/* The same for a kernel whose last act is to store a result, an f32 or f64 of `size` bytes, in the lane's
 * `lent_output`. Its arrival is the signal, which then needs no fence: that saves 0.8 us on an H100. */
gpucore_status gpucore_cuda_launch_for_float(gpucore_lane *lane, const gpucore_kernel *kernel,
                                             unsigned blocks, size_t shared_bytes, const void *arguments,
                                             size_t size);

/* The most scratch that a job should plan on, if it has a choice: an eighth of any device_memory_limit. */
size_t gpucore_cuda_scratch_allowance(const gpucore_lane *lane);

/* Device memory, aligned to 256 bytes, for the kernels that are queued before the next request. It stays
 * valid for a graph that captured them. */
gpucore_status gpucore_cuda_scratch(gpucore_lane *lane, size_t bytes, void **memory);

/* The same from a second block, which is all zero and which those kernels must leave all zero. It saves a
 * launch that would clear it. */
gpucore_status gpucore_cuda_zero_scratch(gpucore_lane *lane, size_t bytes, void **memory);

/* Queues the zeroing of device memory. */
gpucore_status gpucore_cuda_clear(gpucore_lane *lane, void *memory, size_t bytes);

#endif
