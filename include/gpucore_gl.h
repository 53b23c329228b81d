/**
 * @file
 * OpenGL buffers as views. Link with `pkg-config --libs gpucore-gl`.
 *
 * Each call needs the buffer's OpenGL context, of version 3.2 or later, current on the calling thread, and
 * leaves that context's bindings as they were.
 */
#ifndef GPUCORE_GL_H
#define GPUCORE_GL_H

#include <gpucore.h>

#ifdef __GNUC__
#pragma GCC visibility push(default)
#endif
#ifdef __cplusplus
extern "C" {
#endif

/** @defgroup opengl OpenGL buffers
 * @{ */

/** An OpenGL buffer that one queue can map. */
typedef struct gpucore_gl_buffer gpucore_gl_buffer;

/** Registers the buffer object `name`, whose storage must stay as it is until gpucore_gl_unregister(). For a
 * CUDA queue the context must be on the queue's GPU; else the status is GPUCORE_ERROR_UNSUPPORTED. */
gpucore_status gpucore_gl_register(gpucore_queue *queue, gpucore_gl_buffer **buffer, unsigned name);

/** Takes the buffer from OpenGL, after its earlier commands. `view` becomes a vector of as many elements of
 * `type` as fit, in device memory on CUDA and in host memory on the CPU. Its address may differ each time. */
gpucore_status gpucore_gl_map(gpucore_gl_buffer *buffer, gpucore_view *view, gpucore_type type);

/** Gives the buffer back to OpenGL, whose later commands follow the queue's earlier work. */
gpucore_status gpucore_gl_unmap(gpucore_gl_buffer *buffer);

/** Unmaps if need be and releases `buffer`, which may be NULL. Call it before closing the queue. Without a
 * current context it is refused, and `buffer` stays valid. */
gpucore_status gpucore_gl_unregister(gpucore_gl_buffer *buffer);

/** @} */

#ifdef __cplusplus
}
#endif
#ifdef __GNUC__
#pragma GCC visibility pop
#endif

#endif
