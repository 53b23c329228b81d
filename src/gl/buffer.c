/* The calls of gpucore_gl.h, and the CPU's access to a buffer, which is through OpenGL itself. */
#include "gl/buffer.h"

#include <stdlib.h>

#define GL_GLEXT_PROTOTYPES
#include <GL/glcorearb.h>

#include "core/error.h"
#include "numeric/types.h"

/* Binds to a target that drawing does not use. Returns what was bound there. */
static GLuint bind_buffer(GLuint name)
{
    GLint before = 0;
    glGetIntegerv(GL_COPY_WRITE_BUFFER_BINDING, &before);
    glBindBuffer(GL_COPY_WRITE_BUFFER, name);
    return (GLuint)before;
}

static size_t buffer_parameter(GLuint name, GLenum parameter)
{
    GLint64 value = 0;
    const GLuint before = bind_buffer(name);
    glGetBufferParameteri64v(GL_COPY_WRITE_BUFFER, parameter, &value);
    bind_buffer(before);
    return (size_t)value;
}

/* ---- On the CPU ---- */

static gpucore_status map_on_host(gpucore_gl_buffer *buffer, void **memory)
{
    const GLuint before = bind_buffer(buffer->name);
    *memory = glMapBufferRange(GL_COPY_WRITE_BUFFER, 0, (GLsizeiptr)buffer->bytes,
                               GL_MAP_READ_BIT | GL_MAP_WRITE_BIT);
    bind_buffer(before);
    if (*memory)
        return GPUCORE_OK;
    return gpucore_fail(GPUCORE_ERROR_UNSUPPORTED,
                        "OpenGL cannot map buffer %u for reading and writing (error 0x%x)", buffer->name,
                        glGetError());
}

static gpucore_status unmap_on_host(gpucore_gl_buffer *buffer)
{
    const GLuint before = bind_buffer(buffer->name);
    const bool intact = glUnmapBuffer(GL_COPY_WRITE_BUFFER);
    bind_buffer(before);
    return intact ? GPUCORE_OK
                  : gpucore_fail(GPUCORE_ERROR_DEVICE, "OpenGL lost the contents of buffer %u", buffer->name);
}

static const gl_access host_access = {map_on_host, unmap_on_host, NULL};

/* ---- Checks ---- */

static gpucore_status check_context(void)
{
    return glGetString(GL_VERSION)
               ? GPUCORE_OK
               : gpucore_fail(GPUCORE_ERROR_UNSUPPORTED, "no OpenGL context is current on this thread");
}

static gpucore_status check_name(GLuint name)
{
    const gpucore_status status = check_context();
    if (status == GPUCORE_OK && !glIsBuffer(name))
        return gpucore_fail(GPUCORE_ERROR_ARGUMENT, "%u is not a buffer of the current OpenGL context", name);
    return status;
}

/* ---- The calls ---- */

static gpucore_status register_buffer(gpucore_queue *queue, gpucore_gl_buffer **registered, GLuint name)
{
    if (!queue || !registered)
        return gpucore_fail(GPUCORE_ERROR_ARGUMENT, "%s is NULL", queue ? "buffer" : "queue");
    *registered = NULL;
    gpucore_queue_info info;
    gpucore_status status = check_name(name);
    status = status ? status : gpucore_query(queue, &info);
    if (status != GPUCORE_OK)
        return status;
    const size_t bytes = buffer_parameter(name, GL_BUFFER_SIZE);
    if (bytes == 0)
        return gpucore_fail(GPUCORE_ERROR_ARGUMENT, "OpenGL buffer %u has no storage", name);

    gpucore_gl_buffer *buffer = malloc(sizeof *buffer);
    if (!buffer)
        return gpucore_fail(GPUCORE_ERROR_NO_MEMORY, "the host is out of memory");
    *buffer = (gpucore_gl_buffer){.access = &host_access, .queue = queue, .name = name, .bytes = bytes};
#ifdef GPUCORE_HAVE_CUDA
    if (info.backend == GPUCORE_CUDA)
        status = gpucore_gl_attach_cuda(buffer, info.device);
#endif
    if (status == GPUCORE_OK)
        *registered = buffer;
    else
        free(buffer);
    return status;
}

static gpucore_status map_buffer(gpucore_gl_buffer *buffer, gpucore_view *view, gpucore_type type)
{
    if (!buffer || !view)
        return gpucore_fail(GPUCORE_ERROR_ARGUMENT, "%s is NULL", buffer ? "view" : "buffer");
    if (!type_is_valid(type))
        return gpucore_fail(GPUCORE_ERROR_ARGUMENT, "type is %d, which is not a gpucore_type", (int)type);
    gpucore_status status = check_name(buffer->name);
    if (status != GPUCORE_OK)
        return status;
    if (buffer->mapped || buffer_parameter(buffer->name, GL_BUFFER_MAPPED))
        return gpucore_fail(GPUCORE_ERROR_ARGUMENT, "OpenGL buffer %u is already mapped", buffer->name);
    if (buffer_parameter(buffer->name, GL_BUFFER_SIZE) != buffer->bytes)
        return gpucore_fail(GPUCORE_ERROR_ARGUMENT, "OpenGL buffer %u has been resized; register it again",
                            buffer->name);
    void *memory = NULL;
    status = buffer->access->map(buffer, &memory);
    buffer->mapped = status == GPUCORE_OK;
    if (buffer->mapped)
        *view = gpucore_vector(type, memory, buffer->bytes / type_size(type));
    return status;
}

static gpucore_status unmap_buffer(gpucore_gl_buffer *buffer)
{
    if (!buffer || !buffer->mapped)
        return gpucore_fail(GPUCORE_ERROR_ARGUMENT, "buffer is %s", buffer ? "not mapped" : "NULL");
    const gpucore_status status = check_name(buffer->name);
    if (status != GPUCORE_OK)
        return status;
    buffer->mapped = false;
    return buffer->access->unmap(buffer);
}

static gpucore_status unregister_buffer(gpucore_gl_buffer *buffer)
{
    gpucore_status status = check_context();
    if (status != GPUCORE_OK)
        return status;
    if (buffer->mapped)
        status = unmap_buffer(buffer);
    const gpucore_status detached = buffer->access->detach ? buffer->access->detach(buffer) : GPUCORE_OK;
    free(buffer);
    return detached ? detached : status;
}

gpucore_status gpucore_gl_register(gpucore_queue *queue, gpucore_gl_buffer **buffer, unsigned name)
{
    return gpucore_report(__func__, register_buffer(queue, buffer, name));
}

gpucore_status gpucore_gl_map(gpucore_gl_buffer *buffer, gpucore_view *view, gpucore_type type)
{
    return gpucore_report(__func__, map_buffer(buffer, view, type));
}

gpucore_status gpucore_gl_unmap(gpucore_gl_buffer *buffer)
{
    return gpucore_report(__func__, unmap_buffer(buffer));
}

gpucore_status gpucore_gl_unregister(gpucore_gl_buffer *buffer)
{
    return gpucore_report(__func__, buffer ? unregister_buffer(buffer) : GPUCORE_OK);
}
