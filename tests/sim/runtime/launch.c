/* Libraries, kernels and launches. */
#include "internal.h"

#include <fenv.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_ARGUMENT_BYTES = 4096 };

typedef struct registration {
    struct registration *next;
    simulator_kernel kernel;
} registration;

struct CUkern_st {
    cudaKernel_t next;
    const simulator_kernel *code;
    size_t shared_limit[SIMULATOR_MAX_DEVICES];
};

struct CUlib_st {
    const void *fatbin;
    cudaKernel_t kernels;
};

typedef struct launch {
    const simulator_kernel *kernel;
    simulator_index grid_size, block_size;
    size_t shared_bytes;
    _Alignas(max_align_t) char arguments[MAX_ARGUMENT_BYTES];
} launch;

static registration *registrations;

static const simulator_kernel *find_kernel(const void *fatbin, const char *name)
{
    for (const registration *entry = registrations; entry != NULL; entry = entry->next)
        if (entry->kernel.fatbin == fatbin && strcmp(entry->kernel.name, name) == 0)
            return &entry->kernel;
    return NULL;
}

void simulator_register(const simulator_kernel *kernel)
{
    registration *entry = simulator_new(sizeof *entry);
    *entry = (registration){registrations, *kernel};
    /* nvcc enforces this limit; the host's compiler may pad past it. */
    if (kernel->static_shared_bytes > DEFAULT_SHARED_BYTES)
        entry->kernel.static_shared_bytes = DEFAULT_SHARED_BYTES;
    registrations = entry;
}

static cudaError_t load(cudaLibrary_t *library, const void *fatbin)
{
    *library = simulator_new(sizeof **library);
    (*library)->fatbin = fatbin;
    simulator_totals.libraries++;
    return cudaSuccess;
}

cudaError_t cudaLibraryLoadData(cudaLibrary_t *library, const void *code, enum cudaJitOption *jitOptions,
                                void **jitOptionsValues, unsigned numJitOptions,
                                enum cudaLibraryOption *libraryOptions, void **libraryOptionValues,
                                unsigned numLibraryOptions)
{
    (void)jitOptions, (void)jitOptionsValues, (void)numJitOptions;
    (void)libraryOptions, (void)libraryOptionValues, (void)numLibraryOptions;
    return RUNTIME_CALL(CALL_WORK, code != NULL ? load(library, code) : cudaErrorInvalidValue);
}

static cudaError_t unload(cudaLibrary_t library)
{
    if (library == NULL)
        return cudaErrorInvalidValue;
    while (library->kernels != NULL) {
        cudaKernel_t kernel = library->kernels;
        library->kernels = kernel->next;
        free(kernel);
    }
    free(library);
    simulator_totals.libraries--;
    return cudaSuccess;
}

cudaError_t cudaLibraryUnload(cudaLibrary_t library)
{
    return RUNTIME_CALL(CALL_RELEASE, unload(library));
}

static cudaError_t get_kernel(cudaKernel_t *result, cudaLibrary_t library, const char *name)
{
    if (simulator_settings()->condition == SIMULATOR_WRONG_ARCHITECTURE)
        return cudaErrorNoKernelImageForDevice;
    const simulator_kernel *code = find_kernel(library->fatbin, name);
    if (code == NULL)
        return cudaErrorSymbolNotFound;
    cudaKernel_t kernel = library->kernels;
    while (kernel != NULL && kernel->code != code)
        kernel = kernel->next;
    if (kernel == NULL) {
        kernel = simulator_new(sizeof *kernel);
        *kernel = (struct CUkern_st){.next = library->kernels, .code = code};
        for (int device = 0; device < SIMULATOR_MAX_DEVICES; device++)
            kernel->shared_limit[device] = DEFAULT_SHARED_BYTES - code->static_shared_bytes;
        library->kernels = kernel;
    }
    *result = kernel;
    return cudaSuccess;
}

cudaError_t cudaLibraryGetKernel(cudaKernel_t *pKernel, cudaLibrary_t library, const char *name)
{
    return RUNTIME_CALL(CALL_WORK, get_kernel(pKernel, library, name));
}

static cudaError_t set_attribute(cudaKernel_t kernel, enum cudaFuncAttribute attribute, int value, int device)
{
    if (attribute != cudaFuncAttributeMaxDynamicSharedMemorySize)
        return cudaSuccess;
    if (value < 0 || kernel->code->static_shared_bytes + (size_t)value > simulator_settings()->shared_memory)
        return cudaErrorInvalidValue;
    kernel->shared_limit[device] = (size_t)value;
    return cudaSuccess;
}

cudaError_t cudaKernelSetAttributeForDevice(cudaKernel_t kernel, enum cudaFuncAttribute attr, int value,
                                            int device)
{
    return RUNTIME_CALL(CALL_WORK, set_attribute(kernel, attr, value, device));
}

cudaError_t cudaFuncSetAttribute(const void *func, enum cudaFuncAttribute attr, int value)
{
    return cudaKernelSetAttributeForDevice((cudaKernel_t)func, attr, value, simulator_device);
}

static cudaError_t get_attributes(struct cudaFuncAttributes *attributes, const struct CUkern_st *kernel)
{
    *attributes = (struct cudaFuncAttributes){
        .sharedSizeBytes = kernel->code->static_shared_bytes,
        .maxThreadsPerBlock = (int)kernel->code->max_threads,
        .maxDynamicSharedSizeBytes = (int)kernel->shared_limit[simulator_device],
        .numRegs = 32,
        .binaryVersion = simulator_settings()->compute_capability,
    };
    return cudaSuccess;
}

cudaError_t cudaFuncGetAttributes(struct cudaFuncAttributes *attr, const void *func)
{
    return RUNTIME_CALL(CALL_WORK, get_attributes(attr, func));
}

static bool fits(const struct CUkern_st *kernel, size_t threads, size_t shared_bytes)
{
    return threads <= kernel->code->max_threads && threads <= MAX_BLOCK_THREADS &&
           shared_bytes <= kernel->shared_limit[simulator_device];
}

/* At most two blocks a multiprocessor: more would add time, and test nothing new. */
static cudaError_t occupancy(int *blocks, const struct CUkern_st *kernel, size_t threads, size_t shared_bytes)
{
    *blocks = 0;
    if (fits(kernel, threads, shared_bytes))
        *blocks =
            2 * (kernel->code->static_shared_bytes + shared_bytes) <= simulator_settings()->shared_memory ? 2
                                                                                                          : 1;
    return cudaSuccess;
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessor(int *numBlocks, const void *func, int blockSize,
                                                          size_t dynamicSMemSize)
{
    return RUNTIME_CALL(CALL_WORK, occupancy(numBlocks, func, (size_t)blockSize, dynamicSMemSize));
}

static void run_launch(const void *data)
{
    const launch *job = data;
    fenv_t environment;
    fegetenv(&environment);
    fesetenv(FE_DFL_ENV);
    simulator_watch_kernel(job->kernel);
    simulator_here.grid_size = job->grid_size;
    simulator_here.block_size = job->block_size;
    simulator_run_grid(job->kernel, job->arguments, job->shared_bytes);
    simulator_stop_watching();
    fesetenv(&environment);
}

static cudaError_t queue_launch(const struct CUkern_st *kernel, dim3 grid, dim3 block, const void *arguments,
                                size_t shared_bytes, cudaStream_t stream)
{
    if (kernel == NULL || simulator_stream(stream)->device != simulator_device)
        return cudaErrorInvalidResourceHandle;
    const size_t threads = (size_t)block.x * block.y * block.z;
    if (threads == 0 || !fits(kernel, threads, shared_bytes) || grid.x - 1 >= INT32_MAX ||
        grid.y - 1 >= UINT16_MAX || grid.z - 1 >= UINT16_MAX)
        simulator_fault("cannot launch %s as %u x %u x %u blocks of %zu threads (at most %u) with %zu bytes "
                        "of shared memory (at most %zu)",
                        kernel->code->name, grid.x, grid.y, grid.z, threads, kernel->code->max_threads,
                        shared_bytes, kernel->shared_limit[simulator_device]);
    launch job = {kernel->code, {grid.x, grid.y, grid.z}, {block.x, block.y, block.z}, shared_bytes, {0}};
    memcpy(job.arguments, arguments, kernel->code->argument_bytes);
    simulator_totals.launches++;
    return simulator_submit(stream, run_launch, &job,
                            offsetof(launch, arguments) + kernel->code->argument_bytes);
}

cudaError_t cudaLaunchKernel(const void *func, dim3 gridDim, dim3 blockDim, void **args, size_t sharedMem,
                             cudaStream_t stream)
{
    return RUNTIME_CALL(CALL_WORK, queue_launch(func, gridDim, blockDim, args[0], sharedMem, stream));
}

cudaError_t cudaLaunchKernelExC(const cudaLaunchConfig_t *config, const void *func, void **args)
{
    return cudaLaunchKernel(func, config->gridDim, config->blockDim, args, config->dynamicSmemBytes,
                            config->stream);
}
