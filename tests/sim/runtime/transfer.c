/* Copies and fills. */
#include "internal.h"

#include <string.h>

typedef struct transfer {
    char *to;
    const char *from; /* NULL for a fill */
    size_t to_pitch, from_pitch, width, height;
    int value;
} transfer;

static void run_transfer(const void *data)
{
    const transfer *job = data;
    for (size_t row = 0; row < job->height; row++) {
        if (job->from != NULL)
            memmove(job->to + row * job->to_pitch, job->from + row * job->from_pitch, job->width);
        else
            memset(job->to + row * job->to_pitch, job->value, job->width);
    }
}

/* A range that starts in memory known to CUDA must end in the same block. */
static cudaError_t check_range(const transfer *job, const char *begin, size_t pitch, bool on_device)
{
    const region *block = simulator_find_region(begin);
    if (job->height > 1 && (pitch < job->width || pitch > INT32_MAX))
        return cudaErrorInvalidPitchValue;
    if (block == NULL)
        return begin == NULL || on_device ? cudaErrorInvalidValue : cudaSuccess;
    const size_t end = (size_t)(begin - block->begin) + (job->height - 1) * pitch + job->width;
    return end <= block->bytes ? cudaSuccess : cudaErrorInvalidValue;
}

static cudaError_t copy(transfer job, enum cudaMemcpyKind kind, cudaStream_t stream, bool wait)
{
    if (job.width == 0 || job.height == 0)
        return cudaSuccess;
    const bool both = kind == cudaMemcpyDeviceToDevice;
    cudaError_t error = check_range(&job, job.to, job.to_pitch, both || kind == cudaMemcpyHostToDevice);
    if (error == cudaSuccess)
        error = check_range(&job, job.from, job.from_pitch, both || kind == cudaMemcpyDeviceToHost);
    if (error == cudaSuccess)
        error = simulator_submit(stream, run_transfer, &job, sizeof job);
    const bool pageable = simulator_find_region(job.to) == NULL || simulator_find_region(job.from) == NULL;
    if (error == cudaSuccess && (wait || pageable) && simulator_stream(stream)->capture == NULL)
        error = simulator_synchronize(stream);
    return error;
}

static cudaError_t fill(transfer job, cudaStream_t stream)
{
    if (job.width == 0 || job.height == 0)
        return cudaSuccess;
    const cudaError_t error = check_range(&job, job.to, job.to_pitch, true);
    return error != cudaSuccess ? error : simulator_submit(stream, run_transfer, &job, sizeof job);
}

cudaError_t cudaMemcpy2DAsync(void *dst, size_t dpitch, const void *src, size_t spitch, size_t width,
                              size_t height, enum cudaMemcpyKind kind, cudaStream_t stream)
{
    const transfer job = {dst, src, dpitch, spitch, width, height, 0};
    return RUNTIME_CALL(CALL_WORK, copy(job, kind, stream, false));
}

cudaError_t cudaMemcpy2D(void *dst, size_t dpitch, const void *src, size_t spitch, size_t width,
                         size_t height, enum cudaMemcpyKind kind)
{
    const transfer job = {dst, src, dpitch, spitch, width, height, 0};
    return RUNTIME_CALL(CALL_WORK, copy(job, kind, NULL, true));
}

cudaError_t cudaMemcpyAsync(void *dst, const void *src, size_t count, enum cudaMemcpyKind kind,
                            cudaStream_t stream)
{
    return cudaMemcpy2DAsync(dst, count, src, count, count, 1, kind, stream);
}

cudaError_t cudaMemcpy(void *dst, const void *src, size_t count, enum cudaMemcpyKind kind)
{
    return cudaMemcpy2D(dst, count, src, count, count, 1, kind);
}

cudaError_t cudaMemset2DAsync(void *devPtr, size_t pitch, int value, size_t width, size_t height,
                              cudaStream_t stream)
{
    const transfer job = {devPtr, NULL, pitch, 0, width, height, value};
    return RUNTIME_CALL(CALL_WORK, fill(job, stream));
}

cudaError_t cudaMemsetAsync(void *devPtr, int value, size_t count, cudaStream_t stream)
{
    return cudaMemset2DAsync(devPtr, count, value, count, 1, stream);
}

cudaError_t cudaMemset(void *devPtr, int value, size_t count)
{
    return cudaMemsetAsync(devPtr, value, count, NULL);
}
