/* Every sample on GPUs of other kinds, and beside the host program's own use of CUDA. */
#include <cuda_runtime_api.h>

#include "sim/simulator.h"
#include "support/samples.h"

enum { COLS = 2500 };

/* Runs every sample from every kind of memory on a new queue, and all that it can on a stream too. */
static void check_all(gpucore_options options)
{
    gpucore_queue *queue, *stream;
    assert_ok(gpucore_open(&queue, &options));
    assert_ok(gpucore_open_stream(queue, &stream, GPUCORE_NEW_STREAM));
    for (test_memory memory = TEST_HOST; memory < TEST_MEMORY_COUNT; memory++) {
        const sample_set set = sample_set_create(COLS, TEST_NORMAL, memory);
        for (size_t i = 0; i < sample_count; i++) {
            test_step("%s, memory %d", samples[i].name, memory);
            sample_check(queue, &set, i);
            sample_check(stream, &set, i);
        }
    }
    assert_ok(gpucore_close(stream));
    assert_ok(gpucore_close(queue));
}

static void a_small_card_suffices(gpucore_queue *queue)
{
    (void)queue;
    simulator_settings()->compute_capability = 75;
    simulator_settings()->shared_memory = 64 << 10;
    simulator_settings()->multiprocessors = 1;
    check_all(test_options());
}

static void work_may_run_late(gpucore_queue *queue)
{
    (void)queue;
    simulator_settings()->lazy = true;
    simulator_settings()->multiprocessors = 5;
    check_all(test_options());
}

static void the_current_device_is_kept(gpucore_queue *queue)
{
    simulator_settings()->devices = 2;
    const sample_set sets[] = {sample_set_create(COLS, TEST_NORMAL, TEST_HOST),
                               sample_set_create(COLS, TEST_NORMAL, TEST_DEVICE)};
    gpucore_options options = test_options();
    options.devices = (const int[]){0};
    options.device_count = 1;
    for (size_t i = 0; i < sample_count; i++) {
        for (size_t s = 0; s < COUNT_OF(sets); s++) {
            test_step("%s, memory %d", samples[i].name, sets[s].memory);
            const gpucore_view out = sample_output(&sets[s]);
            int current;
            cudaSetDevice(1);
            assert_ok(gpucore_open(&queue, &options));
            assert_ok(samples[i].run(queue, &sets[s].in, out.data));
            assert_ok(gpucore_close(queue));
            cudaGetDevice(&current);
            cudaSetDevice(0);
            assert_int_equal(current, 1);
            assert_same(out, sets[s].expected[i]);
        }
    }
}

/* The queue is new, so that kernels are loaded and scratch is allocated during the capture. */
static void a_graph_replays_each_call(gpucore_queue *queue)
{
    const gpucore_options options = test_options();
    const sample_set set = sample_set_create(COLS, TEST_NORMAL, TEST_DEVICE);
    gpucore_queue *stream;
    assert_ok(gpucore_open(&queue, &options));
    assert_ok(gpucore_open_stream(queue, &stream, GPUCORE_NEW_STREAM));
    cudaStream_t native = gpucore_native_stream(stream);
    for (size_t i = 0; i < sample_count; i++) {
        if (samples[i].manages)
            continue;
        test_step("%s", samples[i].name);
        const gpucore_view out = sample_output(&set);
        cudaGraph_t graph;
        cudaGraphExec_t replay;
        assert_int_equal(cudaStreamBeginCapture(native, cudaStreamCaptureModeGlobal), cudaSuccess);
        const gpucore_status status = samples[i].run(stream, &set.in, out.data);
        const cudaError_t error = cudaStreamEndCapture(native, &graph);
        assert_ok(status);
        assert_int_equal(error, cudaSuccess);
        assert_int_equal(cudaGraphInstantiate(&replay, graph, 0), cudaSuccess);
        for (int turn = 0; turn < 2; turn++) {
            sample_check(stream, &set, (i + 1) % sample_count);
            cudaMemsetAsync(out.data, TEST_GUARD_BYTE, out.cols * sizeof(uint64_t), native);
            assert_int_equal(cudaGraphLaunch(replay, native), cudaSuccess);
            assert_ok(gpucore_wait(stream));
            assert_same(out, set.expected[i]);
        }
        cudaGraphExecDestroy(replay);
        cudaGraphDestroy(graph);
    }
    assert_ok(gpucore_close(stream));
    assert_ok(gpucore_close(queue));
}

static void warm_calls_on_a_stream_neither_allocate_nor_wait(gpucore_queue *queue)
{
    static sample_heap heap;
    const gpucore_options options = sample_options(&heap);
    const sample_set set = sample_set_create(COLS, TEST_NORMAL, TEST_DEVICE);
    const gpucore_view out = sample_output(&set);
    gpucore_queue *stream;
    assert_ok(gpucore_open(&queue, &options));
    assert_ok(gpucore_open_stream(queue, &stream, GPUCORE_NEW_STREAM));
    for (size_t i = 0; i < sample_count; i++) {
        if (samples[i].manages)
            continue;
        test_step("%s", samples[i].name);
        sample_check(stream, &set, i);
        const long requests = heap.requests;
        const simulator_counts before = simulator_count();
        assert_ok(samples[i].run(stream, &set.in, out.data));
        const simulator_counts after = simulator_count();
        if (heap.requests != requests || after.allocations != before.allocations ||
            after.waits != before.waits)
            test_fail("%ld host allocations, %ld by CUDA, %ld waits", heap.requests - requests,
                      after.allocations - before.allocations, after.waits - before.waits);
    }
    assert_ok(gpucore_close(stream));
    assert_ok(gpucore_close(queue));
}

int main(void)
{
    static const test_case cases[] = {
        TEST_WITH(a_small_card_suffices, TEST_SIMULATOR | TEST_NO_WORK),
        TEST_WITH(work_may_run_late, TEST_SIMULATOR | TEST_NO_WORK),
        TEST_WITH(the_current_device_is_kept, TEST_SIMULATOR | TEST_NO_WORK),
        TEST_WITH(a_graph_replays_each_call, TEST_CUDA_ONLY | TEST_NO_WORK),
        TEST_WITH(warm_calls_on_a_stream_neither_allocate_nor_wait, TEST_SIMULATOR | TEST_NO_WORK),
    };
    return test_main(cases, COUNT_OF(cases));
}
