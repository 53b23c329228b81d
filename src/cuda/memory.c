/* Device and pinned memory, and telling where a pointer leads. */
#include <stdio.h>

#include "core/error.h"
#include "cuda/processor.h"

enum { PAGE_BYTES = 4096 };

/* ---- Blocks ---- */

static gpucore_status allocate(gpucore_processor *processor, gpucore_memory kind, size_t bytes, void **memory)
{
    char doing[64];
    (void)snprintf(doing, sizeof doing, "allocating %zu bytes of %s memory", bytes,
                   kind == GPUCORE_DEVICE ? "device" : "pinned");
    cuda_visit visit;
    const gpucore_status status = gpucore_cuda_enter(processor, &visit);
    if (status != GPUCORE_OK)
        return status;
    const unsigned flags = cudaHostAllocPortable | cudaHostAllocMapped |
                           (kind == GPUCORE_WRITE_COMBINED ? cudaHostAllocWriteCombined : 0);
    const cudaError_t error =
        kind == GPUCORE_DEVICE ? cudaMalloc(memory, bytes) : cudaHostAlloc(memory, bytes, flags);
    const gpucore_status result = gpucore_cuda_leave(&visit, error, doing);
    /* An absurd size or a limit on locked pages has another name than lack of memory. */
    return result == GPUCORE_ERROR_ARGUMENT ? GPUCORE_ERROR_NO_MEMORY : result;
}

static void release(gpucore_processor *processor, gpucore_memory kind, void *memory)
{
    cuda_visit visit;
    if (gpucore_cuda_enter_to_release(processor, &visit))
        gpucore_cuda_leave(&visit, kind == GPUCORE_DEVICE ? cudaFree(memory) : cudaFreeHost(memory), NULL);
}

gpucore_status gpucore_cuda_clear(gpucore_lane *lane, void *memory, size_t bytes)
{
    /* Unlike a memset, a kernel overlaps its neighbours on the stream. */
    enum { MOST_KERNEL_BYTES = 128 << 10 };
    if (bytes <= MOST_KERNEL_BYTES && ((uintptr_t)memory | bytes) % sizeof(uint64_t) == 0)
        return gpucore_cuda_fill(lane, memory, 0, (unsigned)(bytes / sizeof(uint64_t)));
    cuda_visit visit;
    const gpucore_status status = cuda_enter_lane(lane, &visit);
    if (status != GPUCORE_OK)
        return status;
    return gpucore_cuda_leave(&visit, cudaMemsetAsync(memory, 0, bytes, lane->native), "clearing memory");
}

static gpucore_status transfer(gpucore_lane *lane, void *to, const void *from, size_t bytes)
{
    cuda_visit visit;
    const gpucore_status status = cuda_enter_lane(lane, &visit);
    if (status != GPUCORE_OK)
        return status;
    return gpucore_cuda_leave(&visit, cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, lane->native),
                              "a copy");
}

/* ---- Pointers ---- */

typedef struct allocation {
    unsigned type; /* a CUmemorytype, or 0 for ordinary memory */
    unsigned managed;
    int device;
    CUdeviceptr start;
    size_t bytes;
} allocation;

/* Asking for the range adds 60 ns to the 145 that ordinary memory takes, and it has none. */
static gpucore_status find_allocation(cuda_processor *gpu, uintptr_t address, allocation *found)
{
    CUpointer_attribute attributes[] = {CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_IS_MANAGED,
                                        CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
                                        CU_POINTER_ATTRIBUTE_RANGE_START_ADDR,
                                        CU_POINTER_ATTRIBUTE_RANGE_SIZE};
    void *values[] = {&found->type, &found->managed, &found->device, &found->start, &found->bytes};
    *found = (allocation){0};
    CUresult result = gpu->driver.pointer_attributes(1, attributes, values, address);
    if (result == CUDA_SUCCESS && found->type)
        result = gpu->driver.pointer_attributes(sizeof values / sizeof values[0] - 1, attributes + 1,
                                                values + 1, address);
    return result == CUDA_SUCCESS ? GPUCORE_OK
                                  : gpucore_cuda_fail(gpu, (cudaError_t)result, "examining a pointer");
}

static gpucore_status map_pinned(gpucore_processor *processor, const void *memory, gpucore_location *location)
{
    cuda_visit visit;
    const gpucore_status status = gpucore_cuda_enter(processor, &visit);
    if (status != GPUCORE_OK)
        return status;
    /* Memory that this context has not mapped is staged. */
    const cudaError_t error = cudaHostGetDevicePointer(&location->address, (void *)memory, 0);
    location->residence = error == cudaSuccess ? RESIDENCE_PINNED : RESIDENCE_PARTLY_PINNED;
    return gpucore_cuda_leave(&visit, error, error == cudaErrorInvalidValue ? NULL : "examining a pointer");
}

static gpucore_status locate(gpucore_processor *processor, const void *memory, size_t bytes,
                             gpucore_location *location)
{
    cuda_processor *gpu = (cuda_processor *)processor;
    const uintptr_t first_byte = (uintptr_t)memory;
    const uintptr_t last_byte = first_byte + bytes - 1;
    allocation first = {0};
    gpucore_status status = gpucore_cuda_check_usable(gpu);
    if (status == GPUCORE_OK)
        status = find_allocation(gpu, first_byte, &first);
    const bool within = first.type ? last_byte - first.start < first.bytes : bytes <= PAGE_BYTES;
    allocation last = first;
    if (status == GPUCORE_OK && !within)
        status = find_allocation(gpu, last_byte, &last);
    if (status != GPUCORE_OK)
        return status;

    *location = (gpucore_location){RESIDENCE_ORDINARY, first.device, (void *)memory};
    if (first.managed || first.type == CU_MEMORYTYPE_DEVICE) {
        location->residence = first.managed ? RESIDENCE_MANAGED : RESIDENCE_DEVICE;
        if (last.type != first.type)
            return gpucore_fail(GPUCORE_ERROR_ARGUMENT,
                                "a view of %zu bytes at %p runs past the end of its device memory", bytes,
                                memory);
    } else if (first.type && within) {
        return map_pinned(processor, memory, location);
    } else if (first.type || last.type) {
        location->residence = RESIDENCE_PARTLY_PINNED;
    }
    return GPUCORE_OK;
}

static bool is_write_combined(gpucore_processor *processor, const void *memory)
{
    unsigned flags = 0;
    cuda_visit visit;
    if (gpucore_cuda_enter(processor, &visit) == GPUCORE_OK)
        gpucore_cuda_leave(&visit, cudaHostGetFlags(&flags, (void *)memory), NULL);
    return (flags & cudaHostAllocWriteCombined) != 0;
}

/* Peer access does not extend to memory from cudaMallocAsync() or cuMemMap(), whose owner grants that. */
static gpucore_status reach_peer(gpucore_processor *processor, const gpucore_location *location)
{
    cuda_visit visit;
    const gpucore_status status = gpucore_cuda_enter(processor, &visit);
    if (status != GPUCORE_OK)
        return status;
    cudaError_t error = cudaDeviceEnablePeerAccess(location->device, 0);
    if (error == cudaErrorPeerAccessAlreadyEnabled)
        (void)cudaGetLastError();
    struct cudaPointerAttributes seen = {0};
    if (error == cudaSuccess || error == cudaErrorPeerAccessAlreadyEnabled)
        error = cudaPointerGetAttributes(&seen, location->address);
    if (error == cudaSuccess && !seen.devicePointer)
        error = cudaErrorPeerAccessUnsupported;
    return gpucore_cuda_leave(&visit, error, "reaching a view in another device's memory");
}

/* ---- The caller's host memory ---- */

static gpucore_status pin(gpucore_processor *processor, const void *memory, size_t bytes)
{
    cuda_visit visit;
    const gpucore_status status = gpucore_cuda_enter(processor, &visit);
    if (status != GPUCORE_OK)
        return status;
    const unsigned flags = cudaHostRegisterPortable | cudaHostRegisterMapped;
    cudaError_t error = cudaHostRegister((void *)memory, bytes, flags);
    if (error == cudaErrorInvalidValue ||
        error == cudaErrorOperatingSystem) { /* as for a read-only mapping */
        (void)cudaGetLastError();
        if (cudaHostRegister((void *)memory, bytes, flags | cudaHostRegisterReadOnly) == cudaSuccess)
            error = cudaSuccess;
    }
    return gpucore_cuda_leave(&visit, error, "pinning memory");
}

static gpucore_status unpin(gpucore_processor *processor, const void *memory)
{
    cuda_visit visit;
    if (!gpucore_cuda_enter_to_release(processor, &visit))
        return GPUCORE_OK;
    return gpucore_cuda_leave(&visit, cudaHostUnregister((void *)memory), "unpinning memory");
}

const gpucore_memory_table gpucore_cuda_memory = {.allocate = allocate,
                                                  .release = release,
                                                  .clear = gpucore_cuda_clear,
                                                  .transfer = transfer,
                                                  .store = gpucore_cuda_store,
                                                  .locate = locate,
                                                  .is_write_combined = is_write_combined,
                                                  .reach_peer = reach_peer,
                                                  .pin = pin,
                                                  .unpin = unpin};
