/* The inputs, expected results and host memory that the samples run with. */
#include <stdlib.h>

#include "support/samples.h"

/* ---- Data ---- */

static sample_inputs draw_inputs(size_t cols, test_distribution distribution)
{
    const size_t count = SAMPLE_ROWS * cols;
    const sample_inputs in = {
        .f32 = test_random(GPUCORE_F32, SAMPLE_ROWS, cols, distribution),
        .f64 = test_random(GPUCORE_F64, SAMPLE_ROWS, cols, distribution),
        .f16 = test_random(GPUCORE_F16, SAMPLE_ROWS, cols, distribution),
        .bytes = test_random(GPUCORE_U8, SAMPLE_ROWS, cols, TEST_WIDE),
        .indices = test_matrix(GPUCORE_I32, SAMPLE_ROWS, cols),
        .offsets = TEST_VALUES(GPUCORE_I64, 0, 3, (double)cols, (double)count),
        .edges = TEST_VALUES(GPUCORE_F64, -2, 0, 1e-310, 0.1, 3),
        .taps = test_random(GPUCORE_F32, 3, 3, TEST_NORMAL),
    };
    for (size_t i = 0; i < count; i++)
        ((int32_t *)in.indices.data)[i] = (int32_t)test_random_below(count);
    return in;
}

static gpucore_view output(const sample_inputs *in, test_memory memory)
{
    return test_output(GPUCORE_U64, 1,
                       2 * in->f32.rows * in->f32.cols + SAMPLE_SPARE_BYTES / sizeof(uint64_t),
                       TEST_AT(memory));
}

sample_set sample_set_create(size_t cols, test_distribution distribution, test_memory memory)
{
    const sample_inputs in = draw_inputs(cols, distribution);
    gpucore_view *expected = test_matrix(GPUCORE_U8, sample_count, sizeof *expected).data;
    gpucore_queue *reference;
    assert_ok(gpucore_open(&reference, &(gpucore_options){.backend = GPUCORE_CPU, .threads = 1}));
    for (size_t i = 0; i < sample_count; i++) {
        expected[i] = output(&in, TEST_HOST);
        assert_ok(samples[i].run(reference, &in, expected[i].data));
    }
    assert_ok(gpucore_close(reference));

    const test_placement where = TEST_AT(memory);
    const sample_inputs placed = {test_place(in.f32, where),     test_place(in.f64, where),
                                  test_place(in.f16, where),     test_place(in.bytes, where),
                                  test_place(in.indices, where), test_place(in.offsets, where),
                                  test_place(in.edges, where),   test_place(in.taps, where)};
    return (sample_set){placed, memory, expected};
}

gpucore_view sample_output(const sample_set *set)
{
    return output(&set->in, set->memory);
}

void sample_check(gpucore_queue *queue, const sample_set *set, size_t i)
{
    const size_t mark = test_mark();
    const gpucore_view out = sample_output(set);
    assert_ok(samples[i].run(queue, &set->in, out.data));
    assert_ok(gpucore_wait(queue));
    assert_same(out, set->expected[i]);
    test_release_since(mark);
}

/* ---- Host memory ---- */

static void *allocate(void *user, size_t bytes, size_t alignment)
{
    sample_heap *heap = user;
    if (++heap->requests == heap->failing_request)
        return NULL;
    heap->live++;
    return aligned_alloc(alignment, (bytes + alignment - 1) / alignment * alignment);
}

static void release(void *user, void *memory)
{
    sample_heap *heap = user;
    heap->live--;
    free(memory);
}

gpucore_options sample_options(sample_heap *heap)
{
    gpucore_options options = test_options();
    options.allocator = (gpucore_allocator){allocate, release, heap};
    return options;
}
