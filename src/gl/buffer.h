/* A registered OpenGL buffer, and the two ways of reaching it. */
#ifndef GPUCORE_GL_BUFFER_H
#define GPUCORE_GL_BUFFER_H

#include <gpucore_gl.h>

typedef struct gl_access {
    gpucore_status (*map)(gpucore_gl_buffer *buffer, void **memory);
    gpucore_status (*unmap)(gpucore_gl_buffer *buffer);
    gpucore_status (*detach)(gpucore_gl_buffer *buffer); /* may be NULL */
} gl_access;

struct gpucore_gl_buffer {
    const gl_access *access;
    gpucore_queue *queue;
    unsigned name;
    size_t bytes;
    bool mapped;
    struct gl_interop *interop; /* on CUDA */
};

/* Registers the buffer with CUDA, and sets `access` and `interop`. */
gpucore_status gpucore_gl_attach_cuda(gpucore_gl_buffer *buffer, int device);

#endif
