/* Devices, their attributes, and versions. */
#include "internal.h"

#include <string.h>

static bool exists(int device)
{
    return device >= 0 && device < simulator_settings()->devices;
}

static cudaError_t answer(int *out, int value)
{
    *out = value;
    return cudaSuccess;
}

static int driver_version(void)
{
    const simulator_condition condition = simulator_settings()->condition;
    if (condition == SIMULATOR_NO_DRIVER)
        return 0;
    return condition == SIMULATOR_OLD_DRIVER ? 11040 : CUDART_VERSION;
}

cudaError_t cudaDriverGetVersion(int *driverVersion)
{
    return RUNTIME_CALL(CALL_VERSION, answer(driverVersion, driver_version()));
}

cudaError_t cudaRuntimeGetVersion(int *runtimeVersion)
{
    return RUNTIME_CALL(CALL_VERSION, answer(runtimeVersion, simulator_settings()->runtime_version));
}

cudaError_t cudaGetDeviceCount(int *count)
{
    return RUNTIME_CALL(CALL_QUERY, answer(count, simulator_settings()->devices));
}

cudaError_t cudaGetDevice(int *device)
{
    return RUNTIME_CALL(CALL_QUERY, answer(device, simulator_device));
}

cudaError_t cudaSetDevice(int device)
{
    return RUNTIME_CALL(CALL_RELEASE,
                        exists(device) ? answer(&simulator_device, device) : cudaErrorInvalidDevice);
}

static int attribute_value(enum cudaDeviceAttr attribute, int device)
{
    const simulator_machine *machine = simulator_settings();
    switch (attribute) {
    case cudaDevAttrComputeCapabilityMajor:
        return machine->compute_capability / 10;
    case cudaDevAttrComputeCapabilityMinor:
        return machine->compute_capability % 10;
    case cudaDevAttrMultiProcessorCount:
        return machine->multiprocessors;
    case cudaDevAttrWarpSize:
        return SIMULATOR_WARP;
    case cudaDevAttrMaxThreadsPerBlock:
    case cudaDevAttrMaxBlockDimX:
    case cudaDevAttrMaxBlockDimY:
        return MAX_BLOCK_THREADS;
    case cudaDevAttrMaxBlockDimZ:
        return 64;
    case cudaDevAttrMaxThreadsPerMultiProcessor:
        return 2 * MAX_BLOCK_THREADS;
    case cudaDevAttrMaxBlocksPerMultiprocessor:
        return 16;
    case cudaDevAttrMaxGridDimX:
    case cudaDevAttrMaxPitch:
        return INT32_MAX;
    case cudaDevAttrMaxGridDimY:
    case cudaDevAttrMaxGridDimZ:
        return UINT16_MAX;
    case cudaDevAttrMaxSharedMemoryPerBlock:
        return DEFAULT_SHARED_BYTES;
    case cudaDevAttrMaxSharedMemoryPerBlockOptin:
        return (int)machine->shared_memory;
    case cudaDevAttrMaxSharedMemoryPerMultiprocessor:
        return (int)machine->shared_memory + 1024;
    case cudaDevAttrReservedSharedMemoryPerBlock:
        return 1024;
    case cudaDevAttrMaxRegistersPerBlock:
    case cudaDevAttrMaxRegistersPerMultiprocessor:
    case cudaDevAttrTotalConstantMemory:
        return 1 << 16;
    case cudaDevAttrL2CacheSize:
        return 1 << 20;
    case cudaDevAttrClockRate:
    case cudaDevAttrMemoryClockRate:
        return 1000000;
    case cudaDevAttrGlobalMemoryBusWidth:
        return 128;
    case cudaDevAttrAsyncEngineCount:
    case cudaDevAttrSingleToDoublePrecisionPerfRatio:
        return 2;
    case cudaDevAttrPciBusId:
        return device;
    case cudaDevAttrCanMapHostMemory:
    case cudaDevAttrCanUseHostPointerForRegisteredMem:
    case cudaDevAttrConcurrentKernels:
    case cudaDevAttrConcurrentManagedAccess:
    case cudaDevAttrHostRegisterReadOnlySupported:
    case cudaDevAttrHostRegisterSupported:
    case cudaDevAttrManagedMemory:
    case cudaDevAttrUnifiedAddressing:
        return 1;
    default:
        return 0;
    }
}

cudaError_t cudaDeviceGetAttribute(int *value, enum cudaDeviceAttr attr, int device)
{
    return RUNTIME_CALL(CALL_QUERY, exists(device) ? answer(value, attribute_value(attr, device))
                                                   : cudaErrorInvalidDevice);
}

static cudaError_t describe(struct cudaDeviceProp *properties, int device)
{
    *properties = (struct cudaDeviceProp){
        .name = "Simulated GPU",
        .totalGlobalMem = simulator_settings()->memory,
        .sharedMemPerBlock = DEFAULT_SHARED_BYTES,
        .sharedMemPerBlockOptin = simulator_settings()->shared_memory,
        .major = attribute_value(cudaDevAttrComputeCapabilityMajor, device),
        .minor = attribute_value(cudaDevAttrComputeCapabilityMinor, device),
        .multiProcessorCount = simulator_settings()->multiprocessors,
        .maxThreadsPerBlock = MAX_BLOCK_THREADS,
        .warpSize = SIMULATOR_WARP,
        .canMapHostMemory = 1,
        .unifiedAddressing = 1,
    };
    memset(&properties->uuid, device + 1, sizeof properties->uuid);
    return cudaSuccess;
}

cudaError_t cudaGetDeviceProperties(struct cudaDeviceProp *prop, int device)
{
    return RUNTIME_CALL(CALL_QUERY, exists(device) ? describe(prop, device) : cudaErrorInvalidDevice);
}

cudaError_t cudaDeviceCanAccessPeer(int *canAccessPeer, int device, int peerDevice)
{
    return RUNTIME_CALL(CALL_QUERY, exists(device) && exists(peerDevice)
                                        ? answer(canAccessPeer, simulator_settings()->peers)
                                        : cudaErrorInvalidDevice);
}

cudaError_t cudaDeviceEnablePeerAccess(int peerDevice, unsigned flags)
{
    (void)flags;
    const bool possible = exists(peerDevice) && simulator_settings()->peers;
    return RUNTIME_CALL(CALL_WORK, possible ? cudaSuccess : cudaErrorPeerAccessUnsupported);
}

cudaError_t cudaInitDevice(int device, unsigned deviceFlags, unsigned flags)
{
    (void)deviceFlags, (void)flags;
    return RUNTIME_CALL(CALL_WORK, exists(device) ? cudaSuccess : cudaErrorInvalidDevice);
}
