/* A GPU and its lanes, for the files of the CUDA backend that call the runtime. */
#ifndef GPUCORE_CUDA_PROCESSOR_H
#define GPUCORE_CUDA_PROCESSOR_H

#include <cuda.h>
#include <cuda_runtime_api.h>

#include "core/pool.h"
#include "cuda/launch.h"

/* The runtime can neither restore a caller's context nor tell where an allocation ends. */
typedef struct cuda_driver {
    CUresult (*get_context)(CUcontext *context);
    CUresult (*set_context)(CUcontext context);
    CUresult (*retain_context)(CUcontext *context, CUdevice device);
    CUresult (*release_context)(CUdevice device);
    CUresult (*pointer_attributes)(unsigned count, CUpointer_attribute *attributes, void **values,
                                   CUdeviceptr pointer);
} cuda_driver;

enum { KERNEL_BUCKETS = 128 };

typedef struct cuda_processor {
    gpucore_processor base;
    cuda_driver driver;
    CUcontext context; /* the device's primary one */
    int process_id;
    _Atomic(cudaError_t) failure; /* why base.failed is set */
    gpucore_cuda_limits limits;
    gpucore_lock loading;
    struct loaded_library *libraries;
    _Atomic(struct loaded_kernel *) kernels[KERNEL_BUCKETS];
} cuda_processor;

/* What kernels tell the host, in pinned memory. */
typedef struct cuda_mailbox {
    gpucore_faults faults;
    uint32_t signal;
} cuda_mailbox;

typedef struct cuda_lane {
    gpucore_lane base;
    gpucore_lane_kind kind;
    gpucore_block *mailbox; /* a cuda_mailbox */
    uint32_t signals;       /* the value of the latest one */
    bool ends_in_signal;    /* nothing has been queued after the kernel that gives it */
    const uint32_t *result; /* if set, that signal is this word leaving UINT32_MAX */
    gpucore_block *zero_scratch;
    bool zero_scratch_is_clean;
} cuda_lane;

static inline cuda_processor *cuda_processor_of(const gpucore_lane *lane)
{
    return (cuda_processor *)lane->processor;
}

/* The calling thread's own state, while the library has replaced it. */
typedef struct cuda_visit {
    cuda_processor *gpu;
    CUcontext context;
    enum cudaStreamCaptureMode capture_mode;
    uint64_t float_mode;
} cuda_visit;

/*
 * Runtime calls go between these two. The first makes the GPU current, and lets this thread allocate and wait
 * while some stream is being captured; it fails if the GPU has. The second, which must follow its success,
 * restores the caller's state and turns `error` into a status, worded with `doing`; if
 * that is NULL the error is dropped.
 */
gpucore_status gpucore_cuda_enter(gpucore_processor *processor, cuda_visit *visit);
gpucore_status gpucore_cuda_leave(const cuda_visit *visit, cudaError_t error, const char *doing);

/* gpucore_cuda_enter() in order to queue work on a lane. */
static inline gpucore_status cuda_enter_lane(gpucore_lane *lane, cuda_visit *visit)
{
    cuda_lane *own = (cuda_lane *)lane;
    if (own->ends_in_signal)
        own->ends_in_signal = false;
    return gpucore_cuda_enter(lane->processor, visit);
}

/* Enters even a GPU that has failed, in order to release something. False in a forked child. */
bool gpucore_cuda_enter_to_release(gpucore_processor *processor, cuda_visit *visit);

/* The parts of those two for a driver call that needs no context. */
gpucore_status gpucore_cuda_check_usable(cuda_processor *gpu);
gpucore_status gpucore_cuda_fail(cuda_processor *gpu, cudaError_t error, const char *doing);

/* If `error` is for lack of memory, releases the pool's cache and returns true: the call is worth repeating.
 */
bool gpucore_cuda_make_room(cuda_processor *gpu, cudaError_t error);

/* Loads a first kernel, which shows whether the library has code for this GPU. */
gpucore_status gpucore_cuda_probe(cuda_processor *gpu);
/* During a visit, or in a forked child with `unload` false. */
void gpucore_cuda_forget_kernels(cuda_processor *gpu, bool unload);

/* One block stores `count` copies of a word. */
gpucore_status gpucore_cuda_fill(gpucore_lane *lane, uint64_t *to, uint64_t bits, unsigned count);
gpucore_status gpucore_cuda_store(gpucore_lane *lane, uint64_t *to, uint64_t bits);
void gpucore_cuda_close(gpucore_processor *processor);

extern const gpucore_backend_table gpucore_cuda_backend;
extern const gpucore_lane_table gpucore_cuda_lanes;
extern const gpucore_memory_table gpucore_cuda_memory;
extern const gpucore_mark_table gpucore_cuda_marks;

#endif
