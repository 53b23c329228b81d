/* OpenGL buffers as views, against a real headless context. */
#include <gpucore_gl.h>
#include <string.h>

#include "../examples/headless.h"
#include "support/harness.h"

enum { COUNT = 10000, BYTES = COUNT * sizeof(float) };

static headless open_or_skip(int cuda_device)
{
    headless gl = {0};
    if (!headless_open(&gl, cuda_device))
        skip();
    return gl;
}

static headless open_context_of(gpucore_queue *queue)
{
    gpucore_queue_info info;
    assert_ok(gpucore_query(queue, &info));
    return open_or_skip(test_on_cuda() ? info.device : HEADLESS_NO_CUDA);
}

/* Leaves it bound to GL_ARRAY_BUFFER. */
static GLuint new_buffer(const void *data, size_t bytes)
{
    GLuint name = 0;
    glGenBuffers(1, &name);
    glBindBuffer(GL_ARRAY_BUFFER, name);
    glBufferData(GL_ARRAY_BUFFER, (GLsizeiptr)bytes, data, GL_DYNAMIC_DRAW);
    return name;
}

static void assert_unsupported(gpucore_status status, const char *words)
{
    assert_status(status, GPUCORE_ERROR_UNSUPPORTED);
    assert_non_null(strstr(gpucore_last_error(), words));
}

/* Each frame OpenGL writes the buffer, the library doubles it in place, and OpenGL reads it. */
static void double_frames(gpucore_queue *queue)
{
    const gpucore_view read = test_matrix(GPUCORE_F32, 1, COUNT);
    const gpucore_view expected = test_matrix(GPUCORE_F32, 1, COUNT);
    gpucore_gl_buffer *buffer = NULL;
    assert_ok(gpucore_gl_register(queue, &buffer, new_buffer(NULL, BYTES + 3)));
    for (int frame = 0; frame < 3; frame++) {
        const gpucore_view x = test_random(GPUCORE_F32, 1, COUNT, TEST_NORMAL);
        for (size_t i = 0; i < COUNT; i++)
            test_set_double(expected, 0, i, 2 * test_get_double(x, 0, i));
        glBufferSubData(GL_ARRAY_BUFFER, 0, BYTES, x.data);
        gpucore_view view;
        assert_ok(gpucore_gl_map(buffer, &view, GPUCORE_F32));
        assert_int_equal(view.cols, COUNT);
        assert_ok(gpucore_add(queue, view, view, view));
        assert_ok(gpucore_gl_unmap(buffer));
        glGetBufferSubData(GL_ARRAY_BUFFER, 0, BYTES, read.data);
        assert_same(read, expected);
    }
    assert_ok(gpucore_gl_unregister(buffer));
}

static void opengl_reads_what_the_library_wrote(gpucore_queue *queue)
{
    const headless gl = open_context_of(queue);
    const GLuint bystander = new_buffer(NULL, 16);
    glBindBuffer(GL_COPY_WRITE_BUFFER, bystander);
    gpucore_queue *stream = NULL;
    gpucore_queue_info before;
    gpucore_queue_info after;
    assert_ok(gpucore_open_stream(queue, &stream, GPUCORE_NEW_STREAM));
    assert_ok(gpucore_query(queue, &before));
    double_frames(queue);
    double_frames(stream);
    assert_ok(gpucore_query(queue, &after));
    assert_int_equal(after.bytes_copied, before.bytes_copied);
    assert_ok(gpucore_close(stream));

    GLint bound = 0;
    glGetIntegerv(GL_COPY_WRITE_BUFFER_BINDING, &bound);
    assert_int_equal(bound, bystander);
    assert_int_equal(glGetError(), GL_NO_ERROR);
    headless_close(&gl);
}

static void misuse_is_refused(gpucore_queue *queue)
{
    const headless gl = open_context_of(queue);
    gpucore_gl_buffer *buffer = NULL;
    gpucore_view view;
    assert_refused(gpucore_gl_register(queue, &buffer, 12345), "not a buffer");
    assert_refused(gpucore_gl_register(queue, &buffer, new_buffer(NULL, 0)), "no storage");
    const GLuint name = new_buffer(NULL, BYTES);
    assert_refused(gpucore_gl_register(NULL, &buffer, name), "queue is NULL");
    assert_refused(gpucore_gl_register(queue, NULL, name), "buffer is NULL");
    assert_ok(gpucore_gl_register(queue, &buffer, name));
    assert_refused(gpucore_gl_unmap(buffer), "not mapped");
    assert_refused(gpucore_gl_map(buffer, NULL, GPUCORE_U8), "view is NULL");
    assert_refused(gpucore_gl_map(buffer, &view, GPUCORE_NONE), "type");
    assert_ok(gpucore_gl_map(buffer, &view, GPUCORE_U8));
    assert_refused(gpucore_gl_map(buffer, &view, GPUCORE_U8), "already mapped");
    assert_ok(gpucore_gl_unregister(buffer));

    assert_ok(gpucore_gl_register(queue, &buffer, name));
    glBufferData(GL_ARRAY_BUFFER, 16, NULL, GL_DYNAMIC_DRAW);
    assert_refused(gpucore_gl_map(buffer, &view, GPUCORE_U8), "resized");
    assert_ok(gpucore_gl_unregister(buffer));
    assert_ok(gpucore_gl_unregister(NULL));
    headless_close(&gl);
}

static void calls_need_a_current_context(gpucore_queue *queue)
{
    gpucore_gl_buffer *buffer = NULL;
    gpucore_view view;
    assert_unsupported(gpucore_gl_register(queue, &buffer, 1), "no OpenGL context");
    const headless gl = open_context_of(queue);
    assert_ok(gpucore_gl_register(queue, &buffer, new_buffer(NULL, BYTES)));
    assert_true(headless_make_current(&gl, false));
    assert_unsupported(gpucore_gl_map(buffer, &view, GPUCORE_U8), "no OpenGL context");
    assert_unsupported(gpucore_gl_unregister(buffer), "no OpenGL context");
    assert_true(headless_make_current(&gl, true));
    assert_ok(gpucore_gl_unregister(buffer));
    headless_close(&gl);
}

static void a_context_elsewhere_is_refused(gpucore_queue *queue)
{
    const headless gl = open_or_skip(HEADLESS_NO_CUDA);
    gpucore_gl_buffer *buffer = NULL;
    assert_unsupported(gpucore_gl_register(queue, &buffer, new_buffer(NULL, BYTES)), "another GPU");
    assert_null(buffer);
    headless_close(&gl);
}

static void the_cpu_maps_a_buffer_of_the_gpu(gpucore_queue *queue)
{
    const headless gl = open_context_of(queue);
    gpucore_queue *cpu = NULL;
    assert_ok(gpucore_open(&cpu, &(gpucore_options){.backend = GPUCORE_CPU}));
    double_frames(cpu);
    assert_ok(gpucore_close(cpu));
    headless_close(&gl);
}

int main(void)
{
    static const test_case cases[] = {
        TEST(opengl_reads_what_the_library_wrote), TEST_WITH(misuse_is_refused, TEST_NO_WORK),
        TEST_WITH(calls_need_a_current_context, TEST_NO_WORK),
        TEST_WITH(a_context_elsewhere_is_refused, TEST_NO_WORK | TEST_CUDA_ONLY),
        TEST_WITH(the_cpu_maps_a_buffer_of_the_gpu, TEST_NO_WORK | TEST_CUDA_ONLY)};
    return test_main(cases, COUNT_OF(cases));
}
