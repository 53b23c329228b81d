/* Every host allocation, thread creation and CUDA runtime call of every sample fails in turn. The call must
 * give the right status, leak nothing, and leave its queue usable or cleanly failed. */
#include <errno.h>
#include <pthread.h>
#include <string.h>

#include "sim/simulator.h"
#include "support/samples.h"

enum {
    SMALL_COLS = 150,
    PIECES_COLS = 12000,
    THREADED_COLS = 1 << 16,
    PIECES_LIMIT = 3 << 20,
    SHARED_BYTES = 17 << 20
};

typedef enum fault_kind { HOST_ALLOCATION, THREAD_CREATION, RUNTIME_CALL, LOST_DEVICE } fault_kind;

/* How the data reaches the processor. */
typedef enum route { FROM_HOST, ON_A_STREAM, IN_PIECES } route;

static sample_heap heap;
static _Thread_local long threads_until_failure;

/* The linker sends every call of pthread_create here. */
int __real_pthread_create(pthread_t *, const pthread_attr_t *, void *(*)(void *), void *);
int __wrap_pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*run)(void *),
                          void *data)
{
    if (threads_until_failure > 0 && --threads_until_failure == 0)
        return EAGAIN;
    return __real_pthread_create(thread, attributes, run, data);
}

static void arm(fault_kind kind, long nth)
{
    if (kind == HOST_ALLOCATION)
        heap.failing_request = heap.requests + nth;
    else if (kind == THREAD_CREATION)
        threads_until_failure = nth;
    else
        simulator_fail_call(nth, kind == LOST_DEVICE);
}

/* Returns the name of what failed, or NULL if the call never got that far. A lost device stays lost. */
static const char *disarm(fault_kind kind)
{
    const char *failed;
    if (kind == HOST_ALLOCATION) {
        failed = heap.requests >= heap.failing_request ? "allocate" : NULL;
        heap.failing_request = 0;
    } else if (kind == THREAD_CREATION) {
        failed = threads_until_failure == 0 ? "pthread_create" : NULL;
        threads_until_failure = 0;
    } else {
        failed = simulator_failed_call();
        simulator_fail_call(0, false);
    }
    return failed;
}

static long live_resources(void)
{
    if (!test_on_simulator())
        return heap.live;
    const simulator_counts live = simulator_count();
    return heap.live + live.device_blocks + live.pinned_blocks + live.registered_blocks + live.streams +
           live.events + live.libraries;
}

static void close_without_leaks(gpucore_queue *queue, fault_kind kind, long resources_before)
{
    const gpucore_status status = queue ? gpucore_close(queue) : GPUCORE_OK;
    if (test_on_simulator())
        simulator_reset();
    if (kind != LOST_DEVICE || status != GPUCORE_ERROR_DEVICE)
        assert_ok(status);
    if (live_resources() != resources_before)
        test_fail("%ld resources leaked, %ld of them host blocks", live_resources() - resources_before,
                  heap.live);
}

static void check_untouched(gpucore_view out)
{
    assert_same(out, test_output(out.type, out.rows, out.cols, TEST_AT(TEST_HOST)));
}

static void check_lost(gpucore_queue *queue, const sample_set *set, size_t i, gpucore_status status)
{
    if (status != GPUCORE_OK && !samples[i].manages)
        assert_status(status, GPUCORE_ERROR_DEVICE);
    const gpucore_view f32 = set->in.f32;
    assert_status(gpucore_add(queue, f32, f32, f32), GPUCORE_ERROR_DEVICE);
    assert_status(gpucore_wait(queue), GPUCORE_ERROR_DEVICE);
}

static void check_refused(gpucore_queue *queue, const sample_set *set, size_t i, gpucore_status status)
{
    assert_status(status, GPUCORE_ERROR_NO_MEMORY);
    assert_non_null(strstr(gpucore_last_error(), "gpucore_"));
    sample_check(queue, set, i);
}

/* Runs sample i on a new queue with the nth operation failing, and tells whether there was an nth. */
static bool survive(const sample_set *set, size_t i, route way, fault_kind kind, long nth)
{
    const gpucore_view out = sample_output(set);
    const long resources = live_resources();
    gpucore_options options = sample_options(&heap);
    options.device_memory_limit = way == IN_PIECES ? PIECES_LIMIT : 0;
    if (test_on_simulator())
        simulator_settings()->lazy = true;
    gpucore_queue *parent;
    assert_ok(gpucore_open(&parent, &options));
    gpucore_queue *queue = parent;
    if (way == ON_A_STREAM)
        assert_ok(gpucore_open_stream(parent, &queue, GPUCORE_NEW_STREAM));

    arm(kind, nth);
    const gpucore_status status = samples[i].run(queue, &set->in, out.data);
    const char *failed = disarm(kind);
    test_step("%s, route %d: failure %ld, of %s", samples[i].name, way, nth, failed ? failed : "nothing");

    if (failed && kind == LOST_DEVICE) {
        check_lost(queue, set, i, status);
    } else if (failed && kind != THREAD_CREATION && status != GPUCORE_OK) {
        check_refused(queue, set, i, status);
        if (strcasestr(failed, "alloc") && !samples[i].manages)
            check_untouched(out);
    } else {
        assert_ok(status);
        assert_ok(gpucore_wait(queue));
        assert_same(out, set->expected[i]);
    }
    if (queue != parent)
        assert_status(gpucore_close(queue),
                      failed && kind == LOST_DEVICE ? GPUCORE_ERROR_DEVICE : GPUCORE_OK);
    close_without_leaks(parent, kind, resources);
    return failed != NULL;
}

static bool survive_opening(fault_kind kind, long nth, gpucore_backend backend)
{
    const long resources = live_resources();
    gpucore_options options = sample_options(&heap);
    options.backend = backend;
    gpucore_queue *queue = NULL;
    arm(kind, nth);
    const gpucore_status status = gpucore_open(&queue, &options);
    const char *failed = disarm(kind);
    test_step("opening backend %d: failure %ld, of %s", backend, nth, failed ? failed : "nothing");
    if (!failed || kind == THREAD_CREATION || (backend == GPUCORE_AUTO && kind != HOST_ALLOCATION))
        assert_ok(status);
    else if (status != GPUCORE_OK && kind == HOST_ALLOCATION)
        assert_status(status, GPUCORE_ERROR_NO_MEMORY);
    assert_true((status == GPUCORE_OK) == (queue != NULL));
    close_without_leaks(queue, kind, resources);
    return failed != NULL;
}

static void fail_each(fault_kind kind, size_t cols)
{
    long failures = 0;
    heap.live = 0;
    for (long nth = 1; survive_opening(kind, nth, test_options().backend); nth++)
        failures++;
    for (long nth = 1; test_on_cuda() && survive_opening(kind, nth, GPUCORE_AUTO); nth++)
        failures++;
    const route last = test_on_simulator() ? IN_PIECES : test_on_cuda() ? ON_A_STREAM : FROM_HOST;
    for (route way = FROM_HOST; way <= last; way++) {
        const sample_set set = sample_set_create(way == IN_PIECES ? PIECES_COLS : cols, TEST_NORMAL,
                                                 way == ON_A_STREAM ? TEST_DEVICE : TEST_HOST);
        for (size_t i = 0; i < sample_count; i++) {
            const size_t mark = test_mark();
            /* Pieces are slow, and all samples stage them with the same calls. */
            const long step = way == IN_PIECES && i > 0 ? 13 : 1;
            for (long nth = 1 + (long)i % step; survive(&set, i, way, kind, nth); nth += step, failures++)
                test_release_since(mark);
            test_release_since(mark);
        }
    }
    assert_true(failures > 0);
}

/* GPUCORE_AUTO gives these to a GPU, where the limit makes the scan take several launches. */
static void a_second_try_on_the_cpu_repeats_no_work(gpucore_queue *queue)
{
    enum { COUNT = 150000 };
    const gpucore_view ones = test_matrix(GPUCORE_F64, 1, COUNT), sums = test_matrix(GPUCORE_F64, 1, COUNT);
    for (size_t i = 0; i < COUNT; i++) {
        test_set_double(ones, 0, i, 1);
        test_set_double(sums, 0, i, (double)i + 1);
    }
    const size_t mark = test_mark();
    long recoveries = 0, refusals = 0;
    for (long nth = 1, has_failed = true; has_failed; nth++) {
        test_step("failure %ld", nth);
        const gpucore_view x = test_place(ones, TEST_AT(TEST_PINNED));
        assert_ok(gpucore_open(&queue, &(gpucore_options){.threads = 1, .device_memory_limit = 128 << 10}));
        arm(RUNTIME_CALL, nth);
        const gpucore_status status = gpucore_scan(queue, GPUCORE_SUM, x, x, NULL);
        has_failed = disarm(RUNTIME_CALL) != NULL;
        assert_ok(gpucore_close(queue));
        if (status == GPUCORE_OK)
            assert_same(x, sums);
        recoveries += has_failed && status == GPUCORE_OK;
        refusals += status == GPUCORE_ERROR_NO_MEMORY;
        test_release_since(mark);
    }
    assert_true(recoveries > 0 && refusals > 0);
}

static void each_host_allocation_fails(gpucore_queue *queue)
{
    (void)queue;
    fail_each(HOST_ALLOCATION, test_options().threads == 2 ? THREADED_COLS : SMALL_COLS);
}

static void each_thread_creation_fails(gpucore_queue *queue)
{
    (void)queue;
    if (test_options().threads < 2)
        skip();
    fail_each(THREAD_CREATION, THREADED_COLS);
}

static void each_runtime_call_fails(gpucore_queue *queue)
{
    (void)queue;
    fail_each(RUNTIME_CALL, SMALL_COLS);
}

static void the_device_is_lost_at_each_call(gpucore_queue *queue)
{
    (void)queue;
    fail_each(LOST_DEVICE, SMALL_COLS);
}

/* Large host data is shared out between the CPU and every GPU. */
static bool survive_sharing(gpucore_view x, const uint32_t *expected, fault_kind kind, long nth)
{
    const long resources = live_resources();
    simulator_settings()->devices = 2;
    simulator_settings()->lazy = true;
    gpucore_options options = sample_options(&heap);
    options.backend = nth % 2 ? GPUCORE_AUTO : GPUCORE_CUDA;
    options.devices = (const int[]){0, 1};
    options.device_count = 2;
    options.threads = 3;
    gpucore_queue *queue;
    assert_ok(gpucore_open(&queue, &options));

    uint32_t counts[UINT8_MAX + 1];
    const gpucore_view out = GPUCORE_VECTOR(counts, COUNT_OF(counts));
    arm(kind, nth);
    const gpucore_status status = gpucore_histogram(queue, out, x, gpucore_integer_bins(), NULL);
    const char *failed = disarm(kind);
    test_step("sharing: failure %ld, of %s", nth, failed ? failed : "nothing");
    if (failed && status != GPUCORE_OK) {
        assert_status(status, kind == LOST_DEVICE ? GPUCORE_ERROR_DEVICE : GPUCORE_ERROR_NO_MEMORY);
    } else {
        assert_ok(status);
        assert_memory_equal(counts, expected, sizeof counts);
    }
    close_without_leaks(queue, kind, resources);
    return failed != NULL;
}

static void work_shared_between_processors_fails(gpucore_queue *queue)
{
    (void)queue;
    const gpucore_view x = test_matrix(GPUCORE_U8, 1, SHARED_BYTES);
    uint32_t expected[UINT8_MAX + 1] = {0};
    for (size_t i = 0; i < SHARED_BYTES; i++)
        expected[((uint8_t *)x.data)[i] = (uint8_t)(i % 251)]++;
    for (fault_kind kind = HOST_ALLOCATION; kind <= LOST_DEVICE; kind++)
        for (long nth = 1; survive_sharing(x, expected, kind, nth);)
            nth += kind == THREAD_CREATION ? 1 : 19;
}

static void an_unusable_gpu_is_explained(gpucore_queue *queue)
{
    static const struct {
        simulator_condition condition;
        int devices, runtime_version;
        const char *words;
    } machines[] = {
        {SIMULATOR_NO_DRIVER, 1, 0, "driver"},    {SIMULATOR_OLD_DRIVER, 1, 0, "driver"},
        {SIMULATOR_BUSY, 1, 0, "busy"},           {SIMULATOR_WRONG_ARCHITECTURE, 1, 0, "kernel"},
        {SIMULATOR_LOST, 1, 0, "illegal"},        {SIMULATOR_HEALTHY, 0, 0, "device"},
        {SIMULATOR_HEALTHY, 1, 11080, "runtime"},
    };
    const sample_set set = sample_set_create(SMALL_COLS, TEST_NORMAL, TEST_HOST);
    const gpucore_view out = sample_output(&set);
    for (size_t m = 0; m < COUNT_OF(machines); m++) {
        test_step("machine %zu", m);
        const long resources = live_resources();
        simulator_settings()->condition = machines[m].condition;
        simulator_settings()->devices = machines[m].devices;
        if (machines[m].runtime_version)
            simulator_settings()->runtime_version = machines[m].runtime_version;
        gpucore_options options = sample_options(&heap);
        assert_status(gpucore_open(&queue, &options), GPUCORE_ERROR_NO_DEVICE);
        if (!strstr(gpucore_last_error(), machines[m].words))
            test_fail("the error is \"%s\"", gpucore_last_error());

        options.backend = GPUCORE_AUTO;
        gpucore_queue_info info;
        assert_ok(gpucore_open(&queue, &options));
        assert_ok(gpucore_query(queue, &info));
        assert_int_equal(info.backend, GPUCORE_CPU);
        assert_non_null(strstr(info.reason, machines[m].words));
        const long calls = simulator_count().calls;
        for (size_t i = 0; i < sample_count; i++)
            assert_ok(samples[i].run(queue, &set.in, out.data));
        assert_int_equal(simulator_count().calls, calls);
        close_without_leaks(queue, RUNTIME_CALL, resources);
    }
}

static void each_call_of_a_device_query_fails(gpucore_queue *queue)
{
    (void)queue;
    const char *failed = "";
    for (long nth = 1; failed; nth++) {
        gpucore_device_info info;
        arm(RUNTIME_CALL, nth);
        const int count = gpucore_device_count();
        const gpucore_status status = count ? gpucore_device_query(0, &info) : GPUCORE_OK;
        failed = disarm(RUNTIME_CALL);
        test_step("failure %ld, of %s", nth, failed ? failed : "nothing");
        assert_true(count == 1 || failed);
        assert_status(status, failed && count ? GPUCORE_ERROR_NO_MEMORY : GPUCORE_OK);
        assert_ok(gpucore_device_query(0, &info));
    }
}

int main(void)
{
    static const test_case cases[] = {
        TEST_WITH(a_second_try_on_the_cpu_repeats_no_work, TEST_SIMULATOR | TEST_NO_WORK),
        TEST_WITH(each_host_allocation_fails, TEST_NO_WORK),
        TEST_WITH(each_thread_creation_fails, TEST_CPU_ONLY),
        TEST_WITH(each_runtime_call_fails, TEST_SIMULATOR | TEST_NO_WORK),
        TEST_WITH(the_device_is_lost_at_each_call, TEST_SIMULATOR | TEST_NO_WORK),
        TEST_WITH(work_shared_between_processors_fails, TEST_SIMULATOR | TEST_NO_WORK),
        TEST_WITH(each_call_of_a_device_query_fails, TEST_SIMULATOR | TEST_NO_WORK),
        TEST_WITH(an_unusable_gpu_is_explained, TEST_SIMULATOR | TEST_NO_WORK),
    };
    return test_main(cases, COUNT_OF(cases));
}
