/* The way in and out of every runtime call: the lock, the machine's condition and injected failures. */
#include "internal.h"

#include <pthread.h>
#include <stdlib.h>

simulator_counts simulator_totals;
_Thread_local int simulator_device;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static simulator_machine machine;
static pthread_once_t started = PTHREAD_ONCE_INIT;
static bool forked, unloading;

static struct {
    long countdown;
    bool lose_device;
    const char *call;
} failure;

static _Thread_local struct {
    bool locked;
    cudaError_t verdict; /* overrides the result of the call in progress */
    cudaError_t last_error;
} caller;

static size_t setting(const char *name, size_t fallback)
{
    const char *text = getenv(name);
    return text != NULL ? strtoul(text, NULL, 0) : fallback;
}

__attribute__((constructor)) void simulator_reset(void)
{
    machine = (simulator_machine){
        .devices = (int)setting("SIMULATOR_DEVICES", 1),
        .multiprocessors = (int)setting("SIMULATOR_MULTIPROCESSORS", 2),
        .resident_blocks = (int)setting("SIMULATOR_RESIDENT", 3),
        .compute_capability = (int)setting("SIMULATOR_CAPABILITY", 90),
        .memory = setting("SIMULATOR_MEMORY", (size_t)2 << 30),
        .shared_memory = setting("SIMULATOR_SHARED", MAX_SHARED_BYTES),
        .lazy = setting("SIMULATOR_LAZY", 0) != 0,
        .runtime_version = CUDART_VERSION,
    };
    simulator_fail_call(0, false);
}

simulator_machine *simulator_settings(void)
{
    return &machine;
}

void simulator_fail_call(long nth, bool lose_device)
{
    pthread_mutex_lock(&lock);
    failure.countdown = nth;
    failure.lose_device = lose_device;
    failure.call = NULL;
    pthread_mutex_unlock(&lock);
}

const char *simulator_failed_call(void)
{
    pthread_mutex_lock(&lock);
    const char *call = failure.call;
    pthread_mutex_unlock(&lock);
    return call;
}

simulator_counts simulator_count(void)
{
    pthread_mutex_lock(&lock);
    const simulator_counts counts = simulator_totals;
    pthread_mutex_unlock(&lock);
    return counts;
}

void *simulator_new(size_t bytes)
{
    void *memory = calloc(1, bytes);
    if (memory == NULL)
        simulator_fault("out of host memory");
    return memory;
}

/* As in the real runtime, exit handlers older than the first call find it gone. */
static void unload(void)
{
    pthread_mutex_lock(&lock);
    unloading = true;
    pthread_mutex_unlock(&lock);
}

static void note_fork(void)
{
    forked = true;
}

static void start(void)
{
    if (atexit(unload) != 0 || pthread_atfork(NULL, NULL, note_fork) != 0)
        simulator_fault("cannot register handlers for exit and fork");
}

static bool fails_now(call_kind kind, const char *name)
{
    const bool counted = kind == CALL_QUERY || kind == CALL_WORK || failure.lose_device;
    if (failure.countdown == 0 || !counted || --failure.countdown != 0)
        return false;
    failure.call = name;
    if (failure.lose_device)
        machine.condition = SIMULATOR_LOST;
    return !failure.lose_device;
}

static cudaError_t admit(call_kind kind, const char *name)
{
    if (kind == CALL_VERSION)
        return cudaSuccess;
    if (unloading)
        return cudaErrorCudartUnloading;
    if (machine.condition == SIMULATOR_NO_DRIVER || machine.condition == SIMULATOR_OLD_DRIVER)
        return cudaErrorInsufficientDriver;
    if (machine.devices == 0)
        return cudaErrorNoDevice;
    if (fails_now(kind, name))
        return cudaErrorMemoryAllocation;
    if (kind == CALL_QUERY)
        return cudaSuccess;
    if (machine.condition == SIMULATOR_BUSY)
        return cudaErrorDevicesUnavailable;
    return machine.condition == SIMULATOR_LOST ? cudaErrorIllegalAddress : cudaSuccess;
}

cudaError_t simulator_enter(call_kind kind, const char *name)
{
    pthread_once(&started, start);
    if (forked) {
        caller.verdict = kind == CALL_VERSION ? cudaSuccess : cudaErrorInitializationError;
        return caller.verdict;
    }
    pthread_mutex_lock(&lock);
    caller.locked = true;
    simulator_totals.calls++;
    caller.verdict = admit(kind, name);
    return kind == CALL_RELEASE ? cudaSuccess : caller.verdict;
}

cudaError_t simulator_leave(cudaError_t error)
{
    if (caller.locked) {
        simulator_hide_memory();
        caller.locked = false;
        pthread_mutex_unlock(&lock);
    }
    if (caller.verdict != cudaSuccess)
        error = caller.verdict;
    if (error != cudaSuccess && error != cudaErrorNotReady)
        caller.last_error = error;
    return error;
}

cudaError_t cudaPeekAtLastError(void)
{
    return caller.last_error;
}

cudaError_t cudaGetLastError(void)
{
    const cudaError_t error = caller.last_error;
    caller.last_error = cudaSuccess;
    return error;
}

const char *cudaGetErrorString(cudaError_t error)
{
    switch (error) {
    case cudaSuccess:
        return "no error";
    case cudaErrorInvalidValue:
        return "invalid argument";
    case cudaErrorMemoryAllocation:
        return "out of memory";
    case cudaErrorInitializationError:
        return "initialization error";
    case cudaErrorCudartUnloading:
        return "driver shutting down";
    case cudaErrorInvalidConfiguration:
        return "invalid configuration argument";
    case cudaErrorInsufficientDriver:
        return "CUDA driver version is insufficient for CUDA runtime version";
    case cudaErrorDevicesUnavailable:
        return "CUDA-capable device(s) is/are busy or unavailable";
    case cudaErrorNoDevice:
        return "no CUDA-capable device is detected";
    case cudaErrorInvalidDevice:
        return "invalid device ordinal";
    case cudaErrorNoKernelImageForDevice:
        return "no kernel image is available for execution on the device";
    case cudaErrorInvalidResourceHandle:
        return "invalid resource handle";
    case cudaErrorSymbolNotFound:
        return "named symbol not found";
    case cudaErrorIllegalAddress:
        return "an illegal memory access was encountered";
    case cudaErrorHostMemoryAlreadyRegistered:
        return "part or all of the requested memory range is already mapped";
    case cudaErrorStreamCaptureUnsupported:
        return "operation not permitted when stream is capturing";
    case cudaErrorStreamCaptureInvalidated:
        return "operation failed due to a previous error during capture";
    default:
        return "unknown error";
    }
}

const char *cudaGetErrorName(cudaError_t error)
{
    return cudaGetErrorString(error);
}
