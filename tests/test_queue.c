/* Opening and closing, the environment, and the pool of threads. */
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "core/call.h"
#include "cpu/lane.h"
#include "queues.h"

/* ---- Opening ---- */

static void names_and_versions(gpucore_queue *queue)
{
    assert_string_equal(gpucore_status_name(GPUCORE_ERROR_DEVICE), "GPUCORE_ERROR_DEVICE");
    assert_string_equal(gpucore_status_name((gpucore_status)99), "an unknown status");
    assert_string_equal(gpucore_version(), PACKAGE_VERSION);
    assert_refused(gpucore_query(queue, NULL), "gpucore_query: info");
}

static void bad_arguments_are_named(gpucore_queue *queue)
{
    gpucore_queue *opened = queue;
    gpucore_device_info info;
    assert_refused(gpucore_open(NULL, NULL), "queue");
    assert_refused(gpucore_open(&opened, &(gpucore_options){.backend = (gpucore_backend)1}), "backend");
    assert_null(opened);
    assert_refused(gpucore_open(&opened, &(gpucore_options){.device_count = 1}), "devices");
    assert_refused(gpucore_open(&opened, &(gpucore_options){.devices = (int[]){-1}, .device_count = 1}),
                   "devices[0]");
    assert_refused(gpucore_open(&opened, &(gpucore_options){.devices = (int[17]){0}, .device_count = 17}),
                   "device_count");
    assert_refused(gpucore_open(&opened, &(gpucore_options){.threads = 1U << 20}), "threads");
    assert_refused(gpucore_open_stream(NULL, &opened, NULL), "parent");
    assert_refused(gpucore_open_stream(queue, NULL, NULL), "stream");
    assert_refused(gpucore_wait(NULL), "queue");
    assert_refused(gpucore_device_query(0, NULL), "info");
    assert_refused(gpucore_device_query(-1, &info), "device");
    assert_status(gpucore_device_query(gpucore_device_count(), &info), GPUCORE_ERROR_NO_DEVICE);
    assert_ok(gpucore_close(NULL));
}

static void refuse_setting(const char *name, const char *value)
{
    gpucore_queue *opened = NULL;
    setenv(name, value, 1);
    const gpucore_status status = gpucore_open(&opened, NULL);
    unsetenv(name);
    assert_status(status, GPUCORE_ERROR_ARGUMENT);
    assert_non_null(strstr(gpucore_last_error(), name));
    assert_non_null(strstr(gpucore_last_error(), value));
}

static void the_environment_sets_defaults(gpucore_queue *queue)
{
    (void)queue;
    setenv("GPUCORE_BACKEND", "Cpu", 1);
    setenv("GPUCORE_THREADS", "3", 1);
    setenv("GPUCORE_CPU", "SCALAR", 1);
    gpucore_queue *by_default = open_queue((gpucore_options){0});
    gpucore_queue *by_options = open_queue((gpucore_options){.threads = 1});
    unsetenv("GPUCORE_BACKEND");
    unsetenv("GPUCORE_THREADS");
    const gpucore_queue_info info = queue_info(by_default);
    assert_int_equal(info.backend, GPUCORE_CPU);
    assert_int_equal(info.device, -1);
    assert_string_equal(info.instruction_set, "scalar");
    assert_non_null(strstr(info.reason, "GPUCORE_BACKEND"));
    assert_null(gpucore_native_stream(by_default));
#ifdef GPUCORE_HAVE_THREADS
    assert_int_equal(info.threads, 3);
#endif
    assert_int_equal(queue_info(by_options).threads, 1);
    assert_ok(gpucore_close(by_default));
    assert_ok(gpucore_close(by_options));

    refuse_setting("GPUCORE_BACKEND", "abacus");
    refuse_setting("GPUCORE_THREADS", "3x");
    refuse_setting("GPUCORE_THREADS", "-2");
    refuse_setting("GPUCORE_CPU", "mmx");
}

static void threads_follow_the_affinity(gpucore_queue *queue)
{
    (void)queue;
    cpu_set_t before;
    cpu_set_t one;
    assert_int_equal(sched_getaffinity(0, sizeof before, &before), 0);
    CPU_ZERO(&one);
    CPU_SET((size_t)sched_getcpu(), &one);
    assert_int_equal(sched_setaffinity(0, sizeof one, &one), 0);
    gpucore_queue *confined = open_queue((gpucore_options){.backend = GPUCORE_CPU});
    assert_int_equal(sched_setaffinity(0, sizeof before, &before), 0);
    assert_int_equal(queue_info(confined).threads, 1);
    assert_ok(gpucore_close(confined));
}

static void unmet_minimums_fall_back_or_fail(gpucore_queue *queue)
{
    gpucore_device_info device;
    assert_ok(gpucore_device_query(queue_info(queue).device, &device));
    assert_true(device.name[0] && device.multiprocessors > 0 && device.bandwidth > 1e9);
    const struct {
        gpucore_options options;
        const char *cause;
    } cases[] = {{{.min_compute_capability = 9999}, "min_compute_capability"},
                 {{.min_device_memory = SIZE_MAX}, "min_device_memory"},
                 {{.devices = (int[]){0, 63}, .device_count = 2}, "no device 63"}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        gpucore_options options = cases[i].options;
        gpucore_queue *opened = open_queue(options);
        assert_int_equal(queue_info(opened).backend, GPUCORE_CPU);
        assert_non_null(strstr(queue_info(opened).reason, cases[i].cause));
        assert_ok(gpucore_close(opened));
        options.backend = GPUCORE_CUDA;
        assert_status(gpucore_open(&opened, &options), GPUCORE_ERROR_NO_DEVICE);
        assert_non_null(strstr(gpucore_last_error(), cases[i].cause));
    }
}

static void a_parent_outlives_its_streams(gpucore_queue *queue)
{
    (void)queue;
    gpucore_queue *parent = open_queue(test_options());
    gpucore_queue *stream = open_stream(parent);
    gpucore_event *event = NULL;
    assert_ok(gpucore_event_create(stream, &event));
    assert_ok(gpucore_record(stream, event));
    assert_refused(gpucore_close(parent), "1 open stream");
    assert_ok(gpucore_close(stream));
    assert_ok(gpucore_close(parent));
    assert_ok(gpucore_event_wait(event));
    gpucore_event_destroy(event);
}

/* ---- Threads ---- */

typedef struct tally {
    atomic_uint runs[200];
    atomic_bool busy[8];
    atomic_uint faults;
    pthread_t caller;
} tally;

static void tally_task(void *context, size_t task, unsigned worker)
{
    tally *counts = context;
    sigset_t blocked;
    pthread_sigmask(SIG_BLOCK, NULL, &blocked);
    counts->faults += atomic_exchange(&counts->busy[worker], true);
    counts->faults += !pthread_equal(pthread_self(), counts->caller) && sigismember(&blocked, SIGINT) != 1;
    counts->runs[task]++;
    if (task % 16 == 0)
        sched_yield();
    counts->busy[worker] = false;
}

static void the_pool_runs_each_task_once_and_takes_no_signal(gpucore_queue *queue)
{
    gpucore_call call;
    assert_ok(gpucore_call_begin(&call, queue, NULL, 0, 1));
    for (unsigned round = 0; round < 100; round++) {
        tally counts = {.caller = pthread_self()};
        const size_t tasks = 2 * (size_t)round;
        gpucore_cpu_run(call.lane, 1 + round % 8, tasks, tally_task, &counts);
        assert_int_equal(counts.faults, 0);
        for (size_t i = 0; i < COUNT_OF(counts.runs); i++)
            assert_int_equal(counts.runs[i], i < tasks);
        if (round % 10 == 0)
            usleep(1000); /* for the helpers to fall asleep */
    }
    assert_ok(gpucore_call_end(&call, GPUCORE_OK));
}

/* ---- Keeping away from the GPU ---- */

static void the_cpu_backend_never_touches_cuda(gpucore_queue *unused)
{
    (void)unused;
    const sample_set set = sample_set_create(100, TEST_NORMAL, TEST_HOST);
    const gpucore_view out = sample_output(&set);
    const long calls = simulator_count().calls;
    gpucore_queue *queue = open_queue((gpucore_options){.backend = GPUCORE_CPU});
    for (size_t i = 0; i < sample_count; i++)
        assert_ok(samples[i].run(queue, &set.in, out.data));
    assert_ok(gpucore_close(queue));
    assert_int_equal(simulator_count().calls, calls);
}

static void host_work_outlives_a_lost_device(gpucore_queue *unused)
{
    (void)unused;
    gpucore_queue *queue = open_queue((gpucore_options){0});
    const gpucore_view x = test_random(GPUCORE_F32, 1, 100, TEST_NORMAL);
    const gpucore_view out = test_output(GPUCORE_F32, 1, x.cols, TEST_AT(TEST_HOST));
    float *device = gpucore_alloc(queue, GPUCORE_DEVICE, x.cols, sizeof *device);
    simulator_settings()->condition = SIMULATOR_LOST;
    assert_status(gpucore_copy(queue, GPUCORE_VECTOR(device, x.cols), x), GPUCORE_ERROR_DEVICE);
    simulator_settings()->condition = SIMULATOR_HEALTHY;
    assert_status(gpucore_copy(queue, GPUCORE_VECTOR(device, x.cols), x), GPUCORE_ERROR_DEVICE);
    assert_ok(gpucore_copy(queue, out, x));
    assert_same(out, x);
    assert_ok(gpucore_close(queue));
}

static void warm_calls_allocate_nothing(gpucore_queue *unused)
{
    (void)unused;
    static sample_heap heap;
    gpucore_queue *queue = open_queue(sample_options(&heap));
    const sample_set set = sample_set_create(test_size(50000, 2500), TEST_NORMAL, TEST_HOST);
    const gpucore_view out = sample_output(&set);
    for (int round = 0; round < 3; round++) {
        for (size_t i = 0; i < sample_count; i++) {
            const long requests = heap.requests;
            if (!samples[i].manages)
                assert_ok(samples[i].run(queue, &set.in, out.data));
            if (round == 2 && heap.requests != requests)
                test_fail("%s allocated", samples[i].name);
        }
    }
    assert_ok(gpucore_close(queue));
    assert_int_equal(heap.live, 0);
}

int main(void)
{
    static const test_case cases[] = {
        TEST_WITH(names_and_versions, TEST_ONCE),
        TEST_WITH(bad_arguments_are_named, TEST_ONCE),
        TEST_WITH(the_environment_sets_defaults, TEST_ONCE),
        TEST_WITH(threads_follow_the_affinity, TEST_ONCE),
        TEST_WITH(unmet_minimums_fall_back_or_fail, TEST_CUDA_ONLY | TEST_NO_WORK),
        TEST_WITH(a_parent_outlives_its_streams, TEST_NO_WORK),
        TEST_WITH(the_pool_runs_each_task_once_and_takes_no_signal, TEST_CPU_ONLY),
        TEST_WITH(the_cpu_backend_never_touches_cuda, TEST_SIMULATOR | TEST_NO_WORK),
        TEST_WITH(host_work_outlives_a_lost_device, TEST_SIMULATOR | TEST_NO_WORK),
        TEST_WITH(warm_calls_allocate_nothing, TEST_NO_WORK),
    };
    return test_main(cases, COUNT_OF(cases));
}
