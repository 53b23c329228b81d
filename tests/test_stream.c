/* Streams, events, late errors and CUDA graphs. */
#include <string.h>
#include <unistd.h>
#ifdef GPUCORE_HAVE_CUDA
#include "core/queue.h"
#include "cuda/processor.h"
#endif

#include "queues.h"

/* Enough work that a GPU is still at it when the next call is made. */
enum { SLOW_STEPS = 20 };

static size_t slow_count(void)
{
    return test_on_cuda() ? test_size(16 << 20, 1000) : 1000;
}

static void fill(gpucore_queue *queue, gpucore_view out, uint32_t value)
{
    assert_ok(gpucore_copy(queue, out, GPUCORE_SCALAR(&value)));
}

/* Leaves SLOW_STEPS in every element. */
static void count_slowly(gpucore_queue *stream, gpucore_view counter)
{
    fill(stream, counter, 0);
    for (int i = 0; i < SLOW_STEPS; i++) {
        uint32_t one = 1;
        assert_ok(gpucore_add(stream, counter, counter, GPUCORE_SCALAR(&one)));
        *(volatile uint32_t *)&one = 1000; /* it has been read */
    }
}

static uint32_t last_of(gpucore_queue *queue, gpucore_view x)
{
    uint32_t last = 0;
    assert_ok(gpucore_copy(queue, GPUCORE_SCALAR(&last), gpucore_window(x, 0, x.cols - 1, 1, 1)));
    return last;
}

static gpucore_view allocate(gpucore_queue *queue, gpucore_memory kind, size_t count)
{
    void *block = gpucore_alloc(queue, kind, count, sizeof(uint32_t));
    assert_non_null(block);
    return gpucore_vector(GPUCORE_U32, block, count);
}

static gpucore_event *create_event(gpucore_queue *queue)
{
    gpucore_event *event = NULL;
    assert_ok(gpucore_event_create(queue, &event));
    return event;
}

/* ---- Order ---- */

static void events_order_queues(gpucore_queue *queue)
{
    delay_queued_work();
    gpucore_queue *producer = open_stream(queue);
    gpucore_queue *consumers[] = {open_stream(queue), queue};
    gpucore_event *event = create_event(queue);
    const gpucore_view counter = allocate(queue, GPUCORE_DEVICE, slow_count());
    for (size_t i = 0; i < 2; i++) {
        fill(queue, counter, 999);
        count_slowly(producer, counter);
        assert_ok(gpucore_record(producer, event));
        assert_ok(gpucore_run_after(consumers[i], event));
        assert_int_equal(last_of(consumers[i], counter), SLOW_STEPS);
    }
    gpucore_event_destroy(event);
    assert_ok(gpucore_free(producer, counter.data));
    assert_ok(gpucore_close(producer));
    assert_ok(gpucore_close(consumers[0]));
}

static void events_tell_progress_and_time(gpucore_queue *queue)
{
    gpucore_queue *stream = open_stream(queue);
    gpucore_event *start = create_event(queue);
    gpucore_event *stop = create_event(stream);
    double seconds = -1;
    bool done = false;
    assert_ok(gpucore_event_done(start, &done));
    assert_true(done);
    assert_ok(gpucore_record(stream, start));
    assert_refused(gpucore_event_elapsed(start, stop, &seconds), "stop has not been recorded");
    assert_ok(gpucore_event_wait(start));
    usleep(3000);
    assert_ok(gpucore_record(stream, stop));
    assert_ok(gpucore_event_elapsed(start, stop, &seconds));
    assert_true(seconds > 2e-3 && seconds < 60);
    assert_ok(gpucore_event_done(stop, &done));
    assert_true(done);

    gpucore_queue *stranger = open_queue(test_options());
    assert_refused(gpucore_record(stranger, start), "another gpucore_open()");
    assert_refused(gpucore_run_after(queue, NULL), "event");
    assert_refused(gpucore_event_create(queue, NULL), "event");
    assert_refused(gpucore_event_wait(NULL), "event");
    assert_refused(gpucore_event_done(stop, NULL), "done");
    assert_refused(gpucore_event_elapsed(start, stop, NULL), "seconds");
    assert_ok(gpucore_close(stranger));
    gpucore_event_destroy(start);
    gpucore_event_destroy(stop);
    gpucore_event_destroy(NULL);
    assert_ok(gpucore_close(stream));
}

/* Whoever gets the freed block next fills it at once; the first stream's result must not change. */
static void a_freed_block_waits_for_its_stream(gpucore_queue *queue)
{
    delay_queued_work();
    gpucore_queue *streams[] = {open_stream(queue), open_stream(queue)};
    const gpucore_view counter = allocate(queue, GPUCORE_DEVICE, slow_count());
    for (int variant = 0; variant < 8; variant++) {
        test_step("variant %d", variant);
        const gpucore_memory kind = variant & 1 ? GPUCORE_PINNED : GPUCORE_DEVICE;
        gpucore_queue *next_user = streams[variant >> 2];
        const gpucore_view addend = allocate(variant & 2 ? queue : streams[0], kind, 1);
        fill(queue, addend, 5);
        count_slowly(streams[0], counter);
        assert_ok(gpucore_add(streams[0], counter, counter, addend));
        assert_ok(gpucore_free(streams[0], addend.data));

        const gpucore_view next = allocate(next_user, kind, 1);
        if (kind == GPUCORE_PINNED)
            *(uint32_t *)next.data = 1000;
        else
            fill(next_user, next, 1000);
        assert_ok(gpucore_wait(next_user));
        assert_int_equal(last_of(streams[0], counter), SLOW_STEPS + 5);
        assert_ok(gpucore_free(queue, next.data));
    }
    assert_ok(gpucore_free(queue, counter.data));
    assert_ok(gpucore_close(streams[0]));
    assert_ok(gpucore_close(streams[1]));
}

static void blocks_come_back_without_a_wait(gpucore_queue *queue)
{
    gpucore_queue *stream = open_stream(queue);
    gpucore_event *event = create_event(queue);
    void *block = gpucore_alloc(stream, GPUCORE_DEVICE, 77777, 1);
    assert_ok(gpucore_free(stream, block));
    assert_ptr_equal(gpucore_alloc(stream, GPUCORE_DEVICE, 77777, 1), block);

    block = gpucore_alloc(queue, GPUCORE_PINNED, 333333, 1);
    assert_ok(gpucore_free(stream, block));
    assert_ok(gpucore_record(stream, event));
    assert_ok(gpucore_event_wait(event));
    assert_ptr_equal(gpucore_alloc(queue, GPUCORE_PINNED, 333333, 1), block);
    gpucore_event_destroy(event);
    assert_ok(gpucore_close(stream));
}

static void late_errors_come_from_the_wait(gpucore_queue *queue)
{
    const gpucore_view x = test_place(test_matrix(GPUCORE_U8, 1, 300), TEST_AT(TEST_DEVICE));
    const gpucore_view out = test_output(GPUCORE_U8, 1, 1, TEST_AT(TEST_PINNED));
    gpucore_queue *stream = open_stream(queue);
    assert_status(gpucore_histogram(queue, out, x, gpucore_integer_bins(), NULL), GPUCORE_ERROR_OVERFLOW);
    assert_ok(gpucore_histogram(stream, out, x, gpucore_integer_bins(), NULL));
    assert_ok(gpucore_wait(queue));
    assert_status(gpucore_wait(stream), GPUCORE_ERROR_OVERFLOW);
    assert_ok(gpucore_wait(stream));
    assert_ok(gpucore_histogram(stream, out, x, gpucore_integer_bins(), NULL));
    assert_status(gpucore_close(stream), GPUCORE_ERROR_OVERFLOW);
    assert_same(out, TEST_VALUES(GPUCORE_U8, 255));
}

#ifdef GPUCORE_HAVE_CUDA
/* ---- Beside the caller's own CUDA work ---- */

static void blocking_calls_follow_the_default_stream(gpucore_queue *queue)
{
    delay_queued_work();
    gpucore_queue *automatic = open_queue((gpucore_options){0});
    gpucore_queue *default_stream = NULL;
    assert_ok(gpucore_open_stream(queue, &default_stream, NULL));
    const gpucore_view counter = allocate(queue, GPUCORE_DEVICE, slow_count());
    const gpucore_view pinned = allocate(queue, GPUCORE_PINNED, 1);
    for (int variant = 0; variant < 4; variant++) {
        test_step("variant %d", variant);
        fill(queue, counter, 999);
        fill(queue, pinned, 999);
        count_slowly(default_stream, counter);
        assert_int_equal(cudaMemcpyAsync(pinned.data, counter.data, 4, cudaMemcpyDefault, NULL), cudaSuccess);
        assert_int_equal(last_of(variant & 1 ? automatic : queue, variant & 2 ? pinned : counter),
                         SLOW_STEPS);
    }
    assert_ok(gpucore_close(default_stream));
    assert_ok(gpucore_close(automatic));
    assert_ok(gpucore_free(queue, counter.data));
    assert_ok(gpucore_free(queue, pinned.data));
}

static void an_adopted_stream_stays_the_callers(gpucore_queue *queue)
{
    delay_queued_work();
    cudaStream_t native = NULL;
    gpucore_queue *stream = NULL;
    assert_int_equal(cudaStreamCreateWithFlags(&native, cudaStreamNonBlocking), cudaSuccess);
    assert_ok(gpucore_open_stream(queue, &stream, native));
    assert_ptr_equal(gpucore_native_stream(stream), native);
    const gpucore_view counter = allocate(queue, GPUCORE_DEVICE, slow_count());
    count_slowly(stream, counter);
    assert_int_equal(cudaMemsetAsync(counter.data, 1, 4 * counter.cols, native), cudaSuccess);
    assert_ok(gpucore_add(stream, counter, counter, counter));
    assert_ok(gpucore_close(stream));
    assert_int_equal(cudaStreamDestroy(native), cudaSuccess);
    assert_int_equal(last_of(queue, counter), 0x02020202);
    assert_ok(gpucore_free(queue, counter.data));
}

/* ---- Graphs ---- */

static void begin_capture(gpucore_queue *stream)
{
    assert_int_equal(cudaStreamBeginCapture(gpucore_native_stream(stream), cudaStreamCaptureModeGlobal),
                     cudaSuccess);
}

static cudaGraphExec_t end_capture(gpucore_queue *stream)
{
    cudaGraph_t graph = NULL;
    cudaGraphExec_t runnable = NULL;
    assert_int_equal(cudaStreamEndCapture(gpucore_native_stream(stream), &graph), cudaSuccess);
    assert_int_equal(cudaGraphInstantiate(&runnable, graph, 0), cudaSuccess);
    assert_int_equal(cudaGraphDestroy(graph), cudaSuccess);
    return runnable;
}

static void replay(cudaGraphExec_t graph, gpucore_queue *stream)
{
    assert_int_equal(cudaGraphLaunch(graph, gpucore_native_stream(stream)), cudaSuccess);
    assert_ok(gpucore_wait(stream));
}

/* The graph points at scratch that a larger call outgrows and a trim would release. */
static void a_graph_keeps_its_scratch(gpucore_queue *unused)
{
    (void)unused;
    const sample_set small = sample_set_create(test_size(10000, 500), TEST_NORMAL, TEST_DEVICE);
    const sample_set large = sample_set_create(test_size(200000, 5000), TEST_NORMAL, TEST_DEVICE);
    gpucore_queue *parent = open_queue(test_options());
    for (size_t i = 0; i < sample_count; i++) {
        if (samples[i].manages)
            continue;
        test_step("%s", samples[i].name);
        const gpucore_view out = sample_output(&small);
        gpucore_queue *stream = open_stream(parent);
        begin_capture(stream);
        assert_ok(samples[i].run(stream, &small.in, out.data));
        cudaGraphExec_t graph = end_capture(stream);
        sample_check(stream, &large, i);
        assert_ok(gpucore_trim(stream));
        replay(graph, stream);
        assert_same(out, small.expected[i]);
        assert_int_equal(cudaGraphExecDestroy(graph), cudaSuccess);
        assert_ok(gpucore_close(stream));
    }
    assert_ok(gpucore_close(parent));
}

/* A capture refuses any wait, so this also shows that a stream does not wait for such taps. */
static void a_graph_captures_ordinary_taps_by_value(gpucore_queue *queue)
{
    gpucore_queue *stream = open_stream(queue);
    const gpucore_view x = test_place(TEST_VALUES(GPUCORE_U8, 1, 2, 3), TEST_AT(TEST_DEVICE));
    const gpucore_view out = test_output(GPUCORE_I32, 1, 3, TEST_AT(TEST_DEVICE));
    float taps[] = {100, 10, 1};
    begin_capture(stream);
    const gpucore_status status = gpucore_filter(stream, out, x, GPUCORE_MATRIX(taps, 1, 3), GPUCORE_ZERO);
    cudaGraphExec_t graph = end_capture(stream);
    assert_ok(status);

    memset(taps, 0, sizeof taps);
    replay(graph, stream);
    assert_same(out, TEST_VALUES(GPUCORE_I32, 12, 123, 230));
    assert_int_equal(cudaGraphExecDestroy(graph), cudaSuccess);
    assert_ok(gpucore_close(stream));
}

static void a_graph_captures_the_scalar_of_a_selection(gpucore_queue *queue)
{
    gpucore_queue *stream = open_stream(queue);
    const gpucore_view mask = test_place(TEST_VALUES(GPUCORE_U8, 1, 0, 1), TEST_AT(TEST_DEVICE));
    const gpucore_view out = test_output(GPUCORE_F32, 1, 2, TEST_AT(TEST_DEVICE));
    const gpucore_view count = test_output(GPUCORE_U64, 1, 1, TEST_AT(TEST_DEVICE));
    const gpucore_view scalar = TEST_VALUES(GPUCORE_F32, 7);
    begin_capture(stream);
    const gpucore_status status =
        gpucore_select(stream, out, count, gpucore_strided(GPUCORE_F32, scalar.data, 3, 0), mask);
    cudaGraphExec_t graph = end_capture(stream);
    assert_ok(status);

    test_set_double(scalar, 0, 0, 0);
    replay(graph, stream);
    assert_same(out, TEST_VALUES(GPUCORE_F32, 7, 7));
    assert_same(count, TEST_VALUES(GPUCORE_U64, 2));
    assert_int_equal(cudaGraphExecDestroy(graph), cudaSuccess);
    assert_ok(gpucore_close(stream));
}

/* Earlier work may write the pinned part. */
static void a_capture_survives_partly_pinned_taps(gpucore_queue *queue)
{
    enum { PAGE = 64 << 10 };
    static _Alignas(PAGE) float pages[2][PAGE / sizeof(float)];
    gpucore_queue *stream = open_stream(queue);
    const gpucore_view x = allocate(queue, GPUCORE_DEVICE, 3), out = allocate(queue, GPUCORE_DEVICE, 3);
    const gpucore_view taps = gpucore_vector(GPUCORE_F32, (char *)pages + PAGE - sizeof(float), 3);
    assert_ok(gpucore_pin(queue, pages, PAGE));
    begin_capture(stream);
    assert_status(gpucore_filter(stream, out, x, taps, GPUCORE_ZERO), GPUCORE_ERROR_UNSUPPORTED);
    assert_int_equal(cudaGraphExecDestroy(end_capture(stream)), cudaSuccess);
    assert_ok(gpucore_unpin(queue, pages));
    assert_ok(gpucore_close(stream));
}

static void a_capture_survives_what_it_refuses(gpucore_queue *queue)
{
    gpucore_queue *stream = open_stream(queue);
    const gpucore_view result = allocate(queue, GPUCORE_PINNED, 1);
    uint32_t ordinary[2] = {0};
    begin_capture(stream);
    const gpucore_view counter = allocate(stream, GPUCORE_DEVICE, 2);
    count_slowly(stream, counter);
    assert_status(gpucore_copy(stream, GPUCORE_VECTOR(ordinary, 2), counter), GPUCORE_ERROR_UNSUPPORTED);
    assert_non_null(strstr(gpucore_last_error(), "ordinary host memory"));
    assert_status(gpucore_copy(stream, counter, GPUCORE_VECTOR(ordinary, 2)), GPUCORE_ERROR_UNSUPPORTED);
    assert_status(gpucore_wait(stream), GPUCORE_ERROR_UNSUPPORTED);
    assert_status(gpucore_trim(stream), GPUCORE_ERROR_UNSUPPORTED);
    assert_status(gpucore_close(stream), GPUCORE_ERROR_UNSUPPORTED);
    fill(queue, GPUCORE_VECTOR(ordinary, 2), 4); /* another queue goes on as usual */
    assert_ok(gpucore_copy(stream, result, gpucore_window(counter, 0, 1, 1, 1)));
    assert_ok(gpucore_free(stream, counter.data));
    cudaGraphExec_t graph = end_capture(stream);

    assert_ok(gpucore_wait(stream));
    assert_ptr_not_equal(allocate(stream, GPUCORE_DEVICE, 2).data, counter.data);
    replay(graph, stream);
    assert_int_equal(*(uint32_t *)result.data, SLOW_STEPS);
    assert_int_equal(ordinary[1], 4);
    assert_int_equal(cudaGraphExecDestroy(graph), cudaSuccess);
    assert_ok(gpucore_close(stream));
}

static void a_driver_before_12_8_adopts_streams(gpucore_queue *queue)
{
    simulator_settings()->lags = true;
    gpucore_queue *stream = NULL;
    assert_ok(gpucore_open_stream(queue, &stream, NULL));
    assert_int_equal(cudaPeekAtLastError(), cudaSuccess);
    uint32_t value = 0;
    fill(stream, GPUCORE_SCALAR(&value), 7);
    assert_ok(gpucore_close(stream));
    assert_int_equal(value, 7);
}

static void errors_that_spare_the_context_spare_the_queue(gpucore_queue *queue)
{
    static const cudaError_t errors[] = {cudaErrorNotReady,
                                         cudaErrorIllegalState,
                                         cudaErrorInvalidDevice,
                                         cudaErrorCallRequiresNewerDriver,
                                         cudaErrorUnsupportedPtxVersion,
                                         cudaErrorJitCompilationDisabled,
                                         cudaErrorLaunchOutOfResources,
                                         cudaErrorStreamCaptureImplicit};
    for (size_t i = 0; i < COUNT_OF(errors); i++) {
        test_step("error %d", (int)errors[i]);
        assert_int_not_equal(gpucore_cuda_fail((cuda_processor *)queue->machine->main, errors[i], "a test"),
                             GPUCORE_ERROR_DEVICE);
        assert_ok(gpucore_wait(queue));
    }
}

static void a_grid_past_the_limit_is_refused(gpucore_queue *queue)
{
    const gpucore_kernel kernel = {NULL, "unused", 1};
    for (size_t blocks = (size_t)1 << 31; blocks <= (size_t)1 << 32; blocks *= 2)
        assert_status(gpucore_cuda_launch(gpucore_queue_lane(queue), &kernel, blocks + 1, 0, NULL),
                      GPUCORE_ERROR_UNSUPPORTED);
}
#endif

int main(void)
{
    static const test_case cases[] = {
        TEST(events_order_queues),
        TEST_WITH(events_tell_progress_and_time, TEST_NO_WORK),
        TEST(a_freed_block_waits_for_its_stream),
        TEST_WITH(blocks_come_back_without_a_wait, TEST_NO_WORK),
        TEST(late_errors_come_from_the_wait),
#ifdef GPUCORE_HAVE_CUDA
        TEST_WITH(blocking_calls_follow_the_default_stream, TEST_CUDA_ONLY),
        TEST_WITH(an_adopted_stream_stays_the_callers, TEST_CUDA_ONLY),
        TEST_WITH(a_graph_keeps_its_scratch, TEST_CUDA_ONLY | TEST_NO_WORK),
        TEST_WITH(a_graph_captures_ordinary_taps_by_value, TEST_CUDA_ONLY | TEST_NO_WORK),
        TEST_WITH(a_graph_captures_the_scalar_of_a_selection, TEST_CUDA_ONLY | TEST_NO_WORK),
        TEST_WITH(a_capture_survives_partly_pinned_taps, TEST_CUDA_ONLY | TEST_NO_WORK),
        TEST_WITH(a_capture_survives_what_it_refuses, TEST_CUDA_ONLY),
        TEST_WITH(a_driver_before_12_8_adopts_streams, TEST_SIMULATOR | TEST_NO_WORK),
        TEST_WITH(a_grid_past_the_limit_is_refused, TEST_CUDA_ONLY | TEST_NO_WORK),
        TEST_WITH(errors_that_spare_the_context_spare_the_queue, TEST_CUDA_ONLY | TEST_NO_WORK),
#endif
    };
    return test_main(cases, COUNT_OF(cases));
}
