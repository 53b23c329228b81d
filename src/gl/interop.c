/* A GPU's access to an OpenGL buffer, in place. This goes to the driver, which the queue has loaded, and so
 * needs no second copy of the CUDA runtime. */
#include <cuda.h>
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#include "core/error.h"
#include "gl/buffer.h"

enum { MOST_GL_DEVICES = 16, GL_DEVICE_LIST_ALL = 1 };

typedef struct gl_interop {
    void *library;
    CUresult (*error_string)(CUresult error, const char **text);
    CUresult (*retain_context)(CUcontext *context, CUdevice device);
    CUresult (*release_context)(CUdevice device);
    CUresult (*push_context)(CUcontext context);
    CUresult (*pop_context)(CUcontext *context);
    CUresult (*gl_devices)(unsigned *count, CUdevice *devices, unsigned capacity, int list);
    CUresult (*register_buffer)(CUgraphicsResource *resource, unsigned name, unsigned flags);
    CUresult (*unregister)(CUgraphicsResource resource);
    CUresult (*map)(unsigned count, CUgraphicsResource *resources, CUstream stream);
    CUresult (*unmap)(unsigned count, CUgraphicsResource *resources, CUstream stream);
    CUresult (*mapped_pointer)(void **memory, size_t *bytes, CUgraphicsResource resource);

    CUdevice device;
    CUcontext context; /* the device's primary one */
    CUgraphicsResource resource;
} gl_interop;

static bool load_driver(gl_interop *cuda)
{
    const struct {
        void *slot;
        const char *name;
    } functions[] = {{(void *)&cuda->error_string, "cuGetErrorString"},
                     {(void *)&cuda->retain_context, "cuDevicePrimaryCtxRetain"},
                     {(void *)&cuda->release_context, "cuDevicePrimaryCtxRelease_v2"},
                     {(void *)&cuda->push_context, "cuCtxPushCurrent_v2"},
                     {(void *)&cuda->pop_context, "cuCtxPopCurrent_v2"},
                     {(void *)&cuda->gl_devices, "cuGLGetDevices_v2"},
                     {(void *)&cuda->register_buffer, "cuGraphicsGLRegisterBuffer"},
                     {(void *)&cuda->unregister, "cuGraphicsUnregisterResource"},
                     {(void *)&cuda->map, "cuGraphicsMapResources"},
                     {(void *)&cuda->unmap, "cuGraphicsUnmapResources"},
                     {(void *)&cuda->mapped_pointer, "cuGraphicsResourceGetMappedPointer_v2"}};
    cuda->library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
    bool found = cuda->library != NULL;
    for (size_t i = 0; i < sizeof functions / sizeof *functions && found; i++) {
        const void *address = dlsym(cuda->library, functions[i].name);
        memcpy(functions[i].slot, (const void *)&address, sizeof address);
        found = address != NULL;
    }
    return found;
}

static void destroy(gl_interop *cuda)
{
    if (cuda->context)
        cuda->release_context(cuda->device);
    if (cuda->library)
        dlclose(cuda->library);
    free(cuda);
}

static gpucore_status status_of(const gpucore_gl_buffer *buffer, CUresult error, const char *verb)
{
    if (error == CUDA_SUCCESS)
        return GPUCORE_OK;
    const char *text = NULL;
    buffer->interop->error_string(error, &text);
    return gpucore_fail(error == CUDA_ERROR_OUT_OF_MEMORY ? GPUCORE_ERROR_NO_MEMORY
                                                          : GPUCORE_ERROR_UNSUPPORTED,
                        "device %d cannot %s OpenGL buffer %u: %s", buffer->interop->device, verb,
                        buffer->name, text ? text : "an unknown error");
}

/* ---- Steps, each of which runs with the queue's device current ---- */

typedef CUresult interop_step(gpucore_gl_buffer *buffer, void **memory);

static gpucore_status run_step(gpucore_gl_buffer *buffer, interop_step *step, void **memory, const char *verb)
{
    const gl_interop *cuda = buffer->interop;
    CUresult error = cuda->push_context(cuda->context);
    if (error == CUDA_SUCCESS) {
        CUcontext popped = NULL;
        error = step(buffer, memory);
        cuda->pop_context(&popped);
    }
    return status_of(buffer, error, verb);
}

static CUresult register_step(gpucore_gl_buffer *buffer, void **memory)
{
    (void)memory;
    gl_interop *cuda = buffer->interop;
    return cuda->register_buffer(&cuda->resource, buffer->name, CU_GRAPHICS_REGISTER_FLAGS_NONE);
}

static CUresult unregister_step(gpucore_gl_buffer *buffer, void **memory)
{
    (void)memory;
    return buffer->interop->unregister(buffer->interop->resource);
}

static CUresult unmap_step(gpucore_gl_buffer *buffer, void **memory)
{
    (void)memory;
    return buffer->interop->unmap(1, &buffer->interop->resource, gpucore_native_stream(buffer->queue));
}

static CUresult map_step(gpucore_gl_buffer *buffer, void **memory)
{
    gl_interop *cuda = buffer->interop;
    CUresult error = cuda->map(1, &cuda->resource, gpucore_native_stream(buffer->queue));
    if (error != CUDA_SUCCESS)
        return error;
    size_t bytes = 0;
    error = cuda->mapped_pointer(memory, &bytes, cuda->resource);
    if (error != CUDA_SUCCESS)
        unmap_step(buffer, NULL);
    return error;
}

/* ---- Access ---- */

static gpucore_status map_on_device(gpucore_gl_buffer *buffer, void **memory)
{
    return run_step(buffer, map_step, memory, "map");
}

static gpucore_status unmap_on_device(gpucore_gl_buffer *buffer)
{
    return run_step(buffer, unmap_step, NULL, "unmap");
}

static gpucore_status detach(gpucore_gl_buffer *buffer)
{
    const gpucore_status status = run_step(buffer, unregister_step, NULL, "unregister");
    destroy(buffer->interop);
    return status;
}

static const gl_access device_access = {map_on_device, unmap_on_device, detach};

static gpucore_status check_device(const gl_interop *cuda)
{
    CUdevice devices[MOST_GL_DEVICES];
    unsigned count = 0;
    if (cuda->gl_devices(&count, devices, MOST_GL_DEVICES, GL_DEVICE_LIST_ALL) != CUDA_SUCCESS)
        count = 0;
    for (unsigned i = 0; i < count; i++)
        if (devices[i] == cuda->device)
            return GPUCORE_OK;
    return gpucore_fail(GPUCORE_ERROR_UNSUPPORTED,
                        "the current OpenGL context is on another GPU than the queue, which is on device %d",
                        cuda->device);
}

gpucore_status gpucore_gl_attach_cuda(gpucore_gl_buffer *buffer, int device)
{
    gl_interop *cuda = calloc(1, sizeof *cuda);
    if (!cuda)
        return gpucore_fail(GPUCORE_ERROR_NO_MEMORY, "the host is out of memory");
    cuda->device = device;
    buffer->interop = cuda;
    buffer->access = &device_access;
    if (!load_driver(cuda)) {
        destroy(cuda);
        return gpucore_fail(GPUCORE_ERROR_UNSUPPORTED, "the CUDA driver has no OpenGL functions");
    }
    gpucore_status status = check_device(cuda);
    status = status ? status : status_of(buffer, cuda->retain_context(&cuda->context, device), "register");
    status = status ? status : run_step(buffer, register_step, NULL, "register");
    if (status != GPUCORE_OK)
        destroy(cuda);
    return status;
}
