/* The driver's functions that the runtime hands out by name. Each device has its primary context alone. */
#include "internal.h"

#include <cuda.h>
#include <string.h>

struct CUctx_st {
    char unused;
};

static struct CUctx_st contexts[SIMULATOR_MAX_DEVICES];

static CUresult get_context(CUcontext *context)
{
    *context = &contexts[simulator_device];
    return CUDA_SUCCESS;
}

static CUresult set_context(CUcontext context)
{
    simulator_device = (int)(context - contexts);
    return CUDA_SUCCESS;
}

static CUresult retain_context(CUcontext *context, CUdevice device)
{
    *context = &contexts[device];
    return (CUresult)RUNTIME_CALL(CALL_WORK, cudaSuccess);
}

static CUresult release_context(CUdevice device)
{
    (void)device;
    return (CUresult)RUNTIME_CALL(CALL_RELEASE, cudaSuccess);
}

static void read_attribute(const region *block, CUpointer_attribute attribute, void *value)
{
    switch (attribute) {
    case CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
        *(unsigned *)value = block->type == cudaMemoryTypeHost ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE;
        break;
    case CU_POINTER_ATTRIBUTE_IS_MANAGED:
        *(unsigned *)value = block->type == cudaMemoryTypeManaged;
        break;
    case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL:
        *(int *)value = block->device;
        break;
    case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR:
        *(CUdeviceptr *)value = (uintptr_t)block->begin;
        break;
    case CU_POINTER_ATTRIBUTE_RANGE_SIZE:
        *(size_t *)value = block->bytes;
        break;
    default:
        simulator_fault("pointer attribute %d is not simulated", (int)attribute);
    }
}

/* The values of an ordinary pointer are left as they are. */
static cudaError_t read_attributes(unsigned count, const CUpointer_attribute *attributes, void **values,
                                   CUdeviceptr pointer)
{
    const void *address;
    memcpy((void *)&address, &pointer, sizeof address);
    const region *block = simulator_find_region(address);
    for (unsigned i = 0; i < count && block != NULL; i++)
        read_attribute(block, attributes[i], values[i]);
    return cudaSuccess;
}

static CUresult pointer_attributes(unsigned count, CUpointer_attribute *attributes, void **values,
                                   CUdeviceptr pointer)
{
    return (CUresult)RUNTIME_CALL(CALL_QUERY, read_attributes(count, attributes, values, pointer));
}

static cudaError_t find_entry(const char *symbol, void **function)
{
    typedef void any_function(void);
    static const struct {
        const char *name;
        any_function *function;
    } entries[] = {{"cuCtxGetCurrent", (any_function *)get_context},
                   {"cuCtxSetCurrent", (any_function *)set_context},
                   {"cuDevicePrimaryCtxRetain", (any_function *)retain_context},
                   {"cuDevicePrimaryCtxRelease", (any_function *)release_context},
                   {"cuPointerGetAttributes", (any_function *)pointer_attributes}};
    for (size_t i = 0; i < sizeof entries / sizeof entries[0]; i++) {
        if (strcmp(symbol, entries[i].name) == 0) {
            memcpy((void *)function, (const void *)&entries[i].function, sizeof *function);
            return cudaSuccess;
        }
    }
    return cudaErrorSymbolNotFound;
}

cudaError_t cudaGetDriverEntryPointByVersion(const char *symbol, void **funcPtr, unsigned cudaVersion,
                                             unsigned long long flags,
                                             enum cudaDriverEntryPointQueryResult *driverStatus)
{
    (void)cudaVersion, (void)flags;
    if (driverStatus != NULL)
        *driverStatus = cudaDriverEntryPointSuccess;
    return RUNTIME_CALL(CALL_QUERY, find_entry(symbol, funcPtr));
}
