/* Loads each fatbin and kernel when it is first used, and launches it. */
#include "cuda/launch.h"

#include "core/error.h"
#include "cuda/kernels/store.h"
#include "cuda/processor.h"

extern const unsigned char gpucore_fatbin_store[];

static const gpucore_kernel store_kernel = {gpucore_fatbin_store, "gpucore_store", STORE_THREADS};

typedef struct loaded_library {
    const unsigned char *fatbin; /* NULL if no further kernel may come from it */
    cudaLibrary_t handle;
    bool in_use;

    struct loaded_library *next;
} loaded_library;

/* Once in a bucket it stays, so that readers need no lock. */
typedef struct loaded_kernel {
    const gpucore_kernel *description;
    cudaKernel_t handle;
    bool can_start_early;       /* the device runs code in which await_earlier_kernels() waits */
    _Atomic uint64_t residency; /* the last answer: shared bytes above, blocks in the low 32 bits */
    struct loaded_kernel *next;
} loaded_kernel;

/* ---- Loading ---- */

static _Atomic(loaded_kernel *) *bucket_of(cuda_processor *gpu, const gpucore_kernel *kernel)
{
    return &gpu->kernels[(uintptr_t)kernel / sizeof *kernel % KERNEL_BUCKETS];
}

static loaded_kernel *find_loaded(cuda_processor *gpu, const gpucore_kernel *kernel)
{
    loaded_kernel *loaded = *bucket_of(gpu, kernel);
    while (loaded && loaded->description != kernel)
        loaded = loaded->next;
    return loaded;
}

static cudaError_t load_library(cuda_processor *gpu, const unsigned char *fatbin, loaded_library **found)
{
    loaded_library *library = gpu->libraries;
    while (library && library->fatbin != fatbin)
        library = library->next;
    if (!library) {
        library = gpucore_new(gpu->base.allocator, sizeof *library);
        const cudaError_t error =
            library ? cudaLibraryLoadData(&library->handle, fatbin, NULL, NULL, 0, NULL, NULL, 0)
                    : cudaErrorMemoryAllocation;
        if (error != cudaSuccess) {
            gpucore_delete(gpu->base.allocator, library);
            return error;
        }
        library->fatbin = fatbin;
        library->next = gpu->libraries;
        gpu->libraries = library;
    }
    *found = library;
    return cudaSuccess;
}

static void remove_library(cuda_processor *gpu, loaded_library *library, bool unload)
{
    loaded_library **link = &gpu->libraries;
    while (*link != library)
        link = &(*link)->next;
    *link = library->next;
    if (unload && cudaLibraryUnload(library->handle) != cudaSuccess)
        (void)cudaGetLastError();
    gpucore_delete(gpu->base.allocator, library);
}

/* Opts in to all the shared memory there is; a launch takes just what it asks for. */
static cudaError_t prepare_kernel(const cuda_processor *gpu, cudaLibrary_t library, loaded_kernel *loaded)
{
    struct cudaFuncAttributes attributes = {0};
    cudaError_t error = cudaLibraryGetKernel(&loaded->handle, library, loaded->description->name);
    if (error == cudaSuccess)
        error = cudaFuncGetAttributes(&attributes, loaded->handle);
    if (error != cudaSuccess)
        return error;
    loaded->can_start_early = attributes.ptxVersion >= 90;
    return cudaKernelSetAttributeForDevice(loaded->handle, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                           (int)(gpu->limits.shared_bytes - attributes.sharedSizeBytes),
                                           gpu->base.device);
}

/* A kernel that the driver once had no memory to load never launches, although asking for it again succeeds.
 * So after a failure the next attempt starts from a new copy of the library. */
static cudaError_t load_code(cuda_processor *gpu, loaded_kernel *loaded)
{
    loaded_library *library = NULL;
    cudaError_t error = load_library(gpu, loaded->description->fatbin, &library);
    if (error != cudaSuccess)
        return error;
    error = prepare_kernel(gpu, library->handle, loaded);
    if (error == cudaSuccess)
        library->in_use = true;
    else if (library->in_use)
        library->fatbin = NULL;
    else
        remove_library(gpu, library, true);
    return error;
}

static cudaError_t add_kernel(cuda_processor *gpu, const gpucore_kernel *kernel, loaded_kernel **added)
{
    loaded_kernel *loaded = gpucore_new(gpu->base.allocator, sizeof *loaded);
    if (!loaded)
        return cudaErrorMemoryAllocation;
    loaded->description = kernel;
    cudaError_t error = load_code(gpu, loaded);
    if (gpucore_cuda_make_room(gpu, error))
        error = load_code(gpu, loaded);
    if (error != cudaSuccess) {
        gpucore_delete(gpu->base.allocator, loaded);
        return error;
    }
    loaded->next = *bucket_of(gpu, kernel);
    *bucket_of(gpu, kernel) = loaded;
    *added = loaded;
    return cudaSuccess;
}

static gpucore_status load(cuda_processor *gpu, const gpucore_kernel *kernel, loaded_kernel **loaded)
{
    *loaded = find_loaded(gpu, kernel);
    if (*loaded)
        return GPUCORE_OK;
    cuda_visit visit;
    const gpucore_status status = gpucore_cuda_enter(&gpu->base, &visit);
    if (status != GPUCORE_OK)
        return status;
    gpucore_lock_acquire(&gpu->loading);
    *loaded = find_loaded(gpu, kernel);
    const cudaError_t error = *loaded ? cudaSuccess : add_kernel(gpu, kernel, loaded);
    gpucore_lock_release(&gpu->loading);
    return gpucore_cuda_leave(&visit, error, "loading a kernel");
}

gpucore_status gpucore_cuda_probe(cuda_processor *gpu)
{
    loaded_kernel *loaded = NULL;
    return load(gpu, &store_kernel, &loaded);
}

void gpucore_cuda_forget_kernels(cuda_processor *gpu, bool unload)
{
    for (size_t i = 0; i < KERNEL_BUCKETS; i++) {
        while (gpu->kernels[i]) {
            loaded_kernel *loaded = gpu->kernels[i];
            gpu->kernels[i] = loaded->next;
            gpucore_delete(gpu->base.allocator, loaded);
        }
    }
    while (gpu->libraries)
        remove_library(gpu, gpu->libraries, unload);
}

/* ---- Launching ---- */

const gpucore_cuda_limits *gpucore_cuda_limits_of(const gpucore_lane *lane)
{
    return &cuda_processor_of(lane)->limits;
}

bool gpucore_cuda_is_pinned(const gpucore_lane *lane, const void *memory)
{
    gpucore_location where;
    return lane->backend->memory->locate(lane->processor, memory, 1, &where) == GPUCORE_OK &&
           where.residence == RESIDENCE_PINNED;
}

gpucore_status gpucore_cuda_resident_blocks(gpucore_lane *lane, const gpucore_kernel *kernel,
                                            size_t shared_bytes, unsigned *blocks)
{
    cuda_processor *gpu = cuda_processor_of(lane);
    loaded_kernel *loaded = NULL;
    gpucore_status status = load(gpu, kernel, &loaded);
    if (status != GPUCORE_OK)
        return status;
    const uint64_t known = loaded->residency;
    *blocks = (uint32_t)known;
    if (*blocks && known >> 32 == shared_bytes)
        return GPUCORE_OK;

    cuda_visit visit;
    status = gpucore_cuda_enter(&gpu->base, &visit);
    if (status != GPUCORE_OK)
        return status;
    int each = 0;
    cudaError_t error = cudaOccupancyMaxActiveBlocksPerMultiprocessor(&each, loaded->handle,
                                                                      (int)kernel->threads, shared_bytes);
    if (error == cudaSuccess && each == 0)
        error = cudaErrorLaunchOutOfResources;
    *blocks = (unsigned)each * gpu->limits.multiprocessors;
    loaded->residency = (uint64_t)shared_bytes << 32 | *blocks;
    return gpucore_cuda_leave(&visit, error, kernel->name);
}

static gpucore_status launch(gpucore_lane *lane, const gpucore_kernel *kernel, size_t blocks,
                             size_t shared_bytes, const void *arguments, bool early)
{
    if (blocks > INT32_MAX)
        return gpucore_fail(GPUCORE_ERROR_UNSUPPORTED,
                            "the call needs %zu blocks of threads, more than a GPU can launch", blocks);
    loaded_kernel *loaded = NULL;
    cuda_visit visit;
    gpucore_status status = load(cuda_processor_of(lane), kernel, &loaded);
    if (status == GPUCORE_OK)
        status = cuda_enter_lane(lane, &visit);
    if (status != GPUCORE_OK)
        return status;
    void *argument_list[] = {(void *)arguments};
    cudaLaunchAttribute overlap = {.id = cudaLaunchAttributeProgrammaticStreamSerialization,
                                   .val.programmaticStreamSerializationAllowed = 1};
    const bool overlaps = early && loaded->can_start_early && !lane->capturing;
    const cudaLaunchConfig_t launch = {
        {(unsigned)blocks, 1, 1}, {kernel->threads, 1, 1}, shared_bytes, lane->native, &overlap, overlaps};
    const cudaError_t error = cudaLaunchKernelExC(&launch, loaded->handle, argument_list);
    return gpucore_cuda_leave(&visit, error, kernel->name);
}

static gpucore_status launch_job(gpucore_lane *lane, const gpucore_kernel *kernel, size_t blocks,
                                 size_t shared_bytes, const void *arguments, gpucore_signal *signal,
                                 bool early)
{
    cuda_lane *own = (cuda_lane *)lane;
    const bool blocking = own->kind == LANE_BLOCKING;
    if (signal) {
        cuda_mailbox *mailbox = own->mailbox->memory;
        *signal = (gpucore_signal){blocking ? &mailbox->signal : NULL, ++own->signals};
    }
    const gpucore_status status = launch(lane, kernel, blocks, shared_bytes, arguments, early);
    if (status != GPUCORE_OK) /* this may have been the kernel that clears up */
        own->zero_scratch_is_clean = false;
    lane->has_worked |= status == GPUCORE_OK;
    own->ends_in_signal = status == GPUCORE_OK && signal && signal->word;
    own->result = NULL;
    return status;
}

gpucore_status gpucore_cuda_launch(gpucore_lane *lane, const gpucore_kernel *kernel, size_t blocks,
                                   size_t shared_bytes, const void *arguments)
{
    return launch_job(lane, kernel, blocks, shared_bytes, arguments, NULL, false);
}

gpucore_status gpucore_cuda_launch_signalling(gpucore_lane *lane, const gpucore_kernel *kernel, size_t blocks,
                                              size_t shared_bytes, const void *arguments,
                                              gpucore_signal *signal)
{
    return launch_job(lane, kernel, blocks, shared_bytes, arguments, signal, false);
}

gpucore_status gpucore_cuda_launch_early(gpucore_lane *lane, const gpucore_kernel *kernel, size_t blocks,
                                         size_t shared_bytes, const void *arguments, gpucore_signal *signal)
{
    return launch_job(lane, kernel, blocks, shared_bytes, arguments, signal, true);
}

gpucore_status gpucore_cuda_launch_for_float(gpucore_lane *lane, const gpucore_kernel *kernel,
                                             unsigned blocks, size_t shared_bytes, const void *arguments,
                                             size_t size)
{
    /* The NaN of a result has no sign. */
    uint32_t *top_word = (uint32_t *)lane->lent_output + size / sizeof *top_word - 1;
    *top_word = UINT32_MAX;
    const gpucore_status status = launch_job(lane, kernel, blocks, shared_bytes, arguments, NULL, true);
    cuda_lane *own = (cuda_lane *)lane;
    own->ends_in_signal = status == GPUCORE_OK;
    own->result = top_word;
    return status;
}

gpucore_status gpucore_cuda_fill(gpucore_lane *lane, uint64_t *to, uint64_t bits, unsigned count)
{
    store_arguments arguments = {.bits = bits, .count = count};
    arguments.to = to;
    return launch(lane, &store_kernel, 1, 0, &arguments, true);
}

gpucore_status gpucore_cuda_store(gpucore_lane *lane, uint64_t *to, uint64_t bits)
{
    return gpucore_cuda_fill(lane, to, bits, 1);
}

/* ---- Scratch ---- */

size_t gpucore_cuda_scratch_allowance(const gpucore_lane *lane)
{
    const size_t limit = lane->processor->pool->device_limit;
    return limit ? limit / 8 : SIZE_MAX;
}

gpucore_status gpucore_cuda_scratch(gpucore_lane *lane, size_t bytes, void **memory)
{
    return gpucore_pool_scratch(lane, bytes, memory);
}

gpucore_status gpucore_cuda_zero_scratch(gpucore_lane *lane, size_t bytes, void **memory)
{
    enum { SMALLEST_BYTES = 64 << 10 };
    cuda_lane *own = (cuda_lane *)lane;
    gpucore_status status = GPUCORE_OK;
    if (!own->zero_scratch || own->zero_scratch->bytes < bytes) {
        /* A graph needs its block to stay zero, so not even this lane may have that one again. */
        gpucore_pool_give(own->zero_scratch, own->zero_scratch && own->zero_scratch->captured ? NULL : lane);
        own->zero_scratch = NULL;
        own->zero_scratch_is_clean = false;
        status = gpucore_pool_take(lane->processor, GPUCORE_DEVICE, max_size(bytes, SMALLEST_BYTES), NULL,
                                   &own->zero_scratch);
        if (status != GPUCORE_OK)
            return status;
    }
    gpucore_block *block = own->zero_scratch;
    block->captured |= lane->capturing;
    if (!own->zero_scratch_is_clean) {
        status = gpucore_cuda_clear(lane, block->memory, block->bytes);
        own->zero_scratch_is_clean = status == GPUCORE_OK && !lane->capturing;
    }
    *memory = block->memory;
    return status;
}
