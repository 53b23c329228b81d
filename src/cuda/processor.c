/* Finding, opening and visiting GPUs, and the meaning of the runtime's errors. */
#include "cuda/processor.h"

#include <stdio.h>

#include "core/error.h"
#include "core/float_mode.h"

/* ---- Errors ---- */

/* Errors that leave the context usable are listed. Any other counts as the loss of the device. */
static gpucore_status status_of(cudaError_t error)
{
    if (error >= cudaErrorStreamCaptureUnsupported && error <= cudaErrorStreamCaptureWrongThread)
        return GPUCORE_ERROR_UNSUPPORTED;
    switch (error) {
    case cudaErrorMemoryAllocation:
        return GPUCORE_ERROR_NO_MEMORY;
    case cudaErrorInvalidValue:
    case cudaErrorInvalidResourceHandle:
    case cudaErrorHostMemoryAlreadyRegistered:
    case cudaErrorHostMemoryNotRegistered:
    case cudaErrorOperatingSystem:
    case cudaErrorInvalidDevice:
    case cudaErrorIllegalState:
    case cudaErrorNotReady:
        return GPUCORE_ERROR_ARGUMENT;
    case cudaErrorNotSupported:
    case cudaErrorNotPermitted:
    case cudaErrorInvalidConfiguration:
    case cudaErrorLaunchOutOfResources:
    case cudaErrorNoKernelImageForDevice:
    case cudaErrorInvalidKernelImage:
    case cudaErrorUnsupportedPtxVersion:
    case cudaErrorJitCompilerNotFound:
    case cudaErrorJitCompilationDisabled:
    case cudaErrorCallRequiresNewerDriver:
    case cudaErrorPeerAccessUnsupported:
    case cudaErrorTooManyPeers:
        return GPUCORE_ERROR_UNSUPPORTED;
    default:
        return GPUCORE_ERROR_DEVICE;
    }
}

gpucore_status gpucore_cuda_fail(cuda_processor *gpu, cudaError_t error, const char *doing)
{
    (void)cudaGetLastError(); /* the caller shares the runtime, and must not find this error there */
    const gpucore_status status = status_of(error);
    if (status == GPUCORE_ERROR_DEVICE && !gpu->base.failed) {
        gpu->failure = error;
        gpu->base.exiting = error == cudaErrorCudartUnloading;
        gpu->base.failed = true;
    }
    return gpucore_fail(status, "device %d failed in %s: %s", gpu->base.device, doing,
                        cudaGetErrorString(error));
}

bool gpucore_cuda_make_room(cuda_processor *gpu, cudaError_t error)
{
    if (error != cudaErrorMemoryAllocation)
        return false;
    (void)cudaGetLastError();
    gpucore_pool_trim(gpu->base.pool);
    return true;
}

static gpucore_status fail_to_find(cudaError_t error)
{
    int version = 0;
    (void)cudaGetLastError();
    if (error != cudaErrorInsufficientDriver || cudaDriverGetVersion(&version) != cudaSuccess)
        return gpucore_fail(error == cudaErrorMemoryAllocation ? GPUCORE_ERROR_NO_MEMORY
                                                               : GPUCORE_ERROR_NO_DEVICE,
                            "CUDA cannot be used: %s", cudaGetErrorString(error));
    if (version == 0)
        return gpucore_fail(GPUCORE_ERROR_NO_DEVICE, "no CUDA driver is installed");
    return gpucore_fail(GPUCORE_ERROR_NO_DEVICE, "the driver is for CUDA %d.%d, and this library needs %d.0",
                        version / 1000, version % 1000 / 10, CUDART_VERSION / 1000);
}

/* ---- Visits ---- */

gpucore_status gpucore_cuda_check_usable(cuda_processor *gpu)
{
    if (gpu->process_id != gpucore_process_id())
        return gpucore_fail(GPUCORE_ERROR_DEVICE, "a forked child cannot use its parent's GPU");
    if (gpu->base.failed)
        return gpucore_fail(GPUCORE_ERROR_DEVICE, "device %d has failed: %s", gpu->base.device,
                            cudaGetErrorString(gpu->failure));
    return GPUCORE_OK;
}

/* Should one of these calls fail, so will the call that they prepare for. */
static void begin_visit(cuda_processor *gpu, cuda_visit *visit)
{
    *visit = (cuda_visit){gpu, gpu->context, cudaStreamCaptureModeRelaxed, float_mode_enter()};
    gpu->driver.get_context(&visit->context);
    if (visit->context != gpu->context)
        gpu->driver.set_context(gpu->context);
    cudaThreadExchangeStreamCaptureMode(&visit->capture_mode);
}

gpucore_status gpucore_cuda_enter(gpucore_processor *processor, cuda_visit *visit)
{
    const gpucore_status status = gpucore_cuda_check_usable((cuda_processor *)processor);
    if (status == GPUCORE_OK)
        begin_visit((cuda_processor *)processor, visit);
    return status;
}

bool gpucore_cuda_enter_to_release(gpucore_processor *processor, cuda_visit *visit)
{
    cuda_processor *gpu = (cuda_processor *)processor;
    if (gpu->process_id != gpucore_process_id())
        return false;
    begin_visit(gpu, visit);
    return true;
}

gpucore_status gpucore_cuda_leave(const cuda_visit *visit, cudaError_t error, const char *doing)
{
    enum cudaStreamCaptureMode capture_mode = visit->capture_mode;
    cudaThreadExchangeStreamCaptureMode(&capture_mode);
    gpucore_status status = GPUCORE_OK;
    if (error != cudaSuccess && doing)
        status = gpucore_cuda_fail(visit->gpu, error, doing);
    else if (error != cudaSuccess)
        (void)cudaGetLastError();
    if (visit->context != visit->gpu->context)
        visit->gpu->driver.set_context(visit->context);
    float_mode_leave(visit->float_mode);
    return status;
}

/* ---- Devices ---- */

gpucore_status gpucore_cuda_survey(int *count, int *current)
{
    /* In a forked child the runtime's locks may belong to threads that are gone. */
    static atomic_int first_process;
    int first = 0;
    if (!atomic_compare_exchange_strong(&first_process, &first, gpucore_process_id()) &&
        first != gpucore_process_id())
        return gpucore_fail(GPUCORE_ERROR_NO_DEVICE, "CUDA was started before this process was forked");

    int version = 0;
    cudaError_t error = cudaGetDeviceCount(count);
    if (error == cudaSuccess)
        error = *count ? cudaGetDevice(current) : cudaErrorNoDevice;
    if (error == cudaSuccess)
        error = cudaRuntimeGetVersion(&version);
    if (error != cudaSuccess)
        return fail_to_find(error);
    if (version / 1000 != CUDART_VERSION / 1000) /* its structures differ */
        return gpucore_fail(
            GPUCORE_ERROR_NO_DEVICE,
            "the program links the runtime of CUDA %d, but this library was built for CUDA %d",
            version / 1000, CUDART_VERSION / 1000);
    return GPUCORE_OK;
}

/* After a failure, which `*error` keeps, it reads nothing. */
static int attribute_of(int device, enum cudaDeviceAttr attribute, cudaError_t *error)
{
    int value = 0;
    if (*error == cudaSuccess)
        *error = cudaDeviceGetAttribute(&value, attribute, device);
    return value;
}

gpucore_status gpucore_cuda_describe(int device, gpucore_device_info *info)
{
    struct cudaDeviceProp properties;
    cudaError_t error = cudaGetDeviceProperties(&properties, device);
    const int kilohertz = attribute_of(device, cudaDevAttrMemoryClockRate, &error);
    const int bus_bits = attribute_of(device, cudaDevAttrGlobalMemoryBusWidth, &error);
    const int cache_bytes = attribute_of(device, cudaDevAttrL2CacheSize, &error);
    const int copy_engines = attribute_of(device, cudaDevAttrAsyncEngineCount, &error);
    if (error != cudaSuccess)
        return fail_to_find(error);
    *info = (gpucore_device_info){
        .compute_capability = 10 * properties.major + properties.minor,
        .memory = properties.totalGlobalMem,
        .multiprocessors = properties.multiProcessorCount,
        .bandwidth = 2 * 1e3 * kilohertz * bus_bits / 8, /* two transfers a cycle */
        .max_threads_per_block = properties.maxThreadsPerBlock,
        .shared_memory_per_block = properties.sharedMemPerBlockOptin,
        .cache_bytes = (size_t)cache_bytes,
        .copy_engines = copy_engines,
        .integrated = properties.integrated != 0,
        .maps_host_memory = properties.canMapHostMemory != 0,
    };
    (void)snprintf(info->name, sizeof info->name, "%s", properties.name);
    memcpy(info->uuid, properties.uuid.bytes, sizeof info->uuid);
    return GPUCORE_OK;
}

/* ---- Opening and closing ---- */

static void find_entry(const char *name, void *function, cudaError_t *error)
{
    void *address = NULL;
    if (*error == cudaSuccess)
        *error = cudaGetDriverEntryPointByVersion(name, &address, 12000, cudaEnableDefault, NULL);
    if (*error == cudaSuccess && !address)
        *error = cudaErrorSymbolNotFound;
    memcpy(function, (const void *)&address, sizeof address);
}

static cudaError_t attach(cuda_processor *gpu)
{
    const int device = gpu->base.device;
    cudaError_t error = cudaSuccess;
    gpu->limits.multiprocessors = (unsigned)attribute_of(device, cudaDevAttrMultiProcessorCount, &error);
    gpu->limits.shared_bytes = (size_t)attribute_of(device, cudaDevAttrMaxSharedMemoryPerBlockOptin, &error);
    gpu->limits.cache_bytes = (size_t)attribute_of(device, cudaDevAttrL2CacheSize, &error);
    gpu->limits.fp64_is_slow = attribute_of(device, cudaDevAttrSingleToDoublePrecisionPerfRatio, &error) > 8;
    find_entry("cuCtxGetCurrent", (void *)&gpu->driver.get_context, &error);
    find_entry("cuCtxSetCurrent", (void *)&gpu->driver.set_context, &error);
    find_entry("cuDevicePrimaryCtxRetain", (void *)&gpu->driver.retain_context, &error);
    find_entry("cuDevicePrimaryCtxRelease", (void *)&gpu->driver.release_context, &error);
    find_entry("cuPointerGetAttributes", (void *)&gpu->driver.pointer_attributes, &error);
    /* The runtime's own hold keeps the context, and the caller's memory in it, after the queue closes. */
    if (error == cudaSuccess)
        error = cudaInitDevice(device, 0, 0);
    /* The driver numbers its errors as the runtime does. */
    return error == cudaSuccess ? (cudaError_t)gpu->driver.retain_context(&gpu->context, device) : error;
}

gpucore_status gpucore_cuda_open(const gpucore_processor *base, gpucore_processor **processor)
{
    cuda_processor *gpu = gpucore_new(base->allocator, sizeof *gpu);
    if (!gpu)
        return GPUCORE_ERROR_NO_MEMORY;
    gpu->base = *base;
    gpu->base.backend = &gpucore_cuda_backend;
    gpu->process_id = gpucore_process_id();
    gpucore_status status = GPUCORE_OK;
    const cudaError_t error = attach(gpu);
    if (error != cudaSuccess) {
        status = gpucore_cuda_fail(gpu, error, "starting");
        gpucore_delete(base->allocator, gpu);
    } else {
        status = gpucore_cuda_probe(gpu);
        if (status == GPUCORE_OK)
            *processor = &gpu->base;
        else
            gpucore_cuda_close(&gpu->base);
    }
    return status == GPUCORE_OK || status == GPUCORE_ERROR_NO_MEMORY ? status : GPUCORE_ERROR_NO_DEVICE;
}

void gpucore_cuda_close(gpucore_processor *processor)
{
    cuda_processor *gpu = (cuda_processor *)processor;
    cuda_visit visit;
    const bool entered = gpucore_cuda_enter_to_release(processor, &visit);
    gpucore_cuda_forget_kernels(gpu, entered);
    if (entered) {
        gpucore_cuda_leave(&visit, cudaSuccess, NULL);
        gpu->driver.release_context(processor->device);
    }
    gpucore_delete(processor->allocator, gpu);
}
