#include "support/harness.h"

#include <errno.h>
#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifdef GPUCORE_HAVE_CUDA
#include <cuda_runtime_api.h>
#endif

#include "sim/simulator.h"
#include "support/step.h"

enum { MOST_THREADS = 7, EXIT_ALL_SKIPPED = 77 };

typedef struct configuration {
    const char *name;
    gpucore_backend backend;
    const char *instruction_set; /* NULL for the best */
    unsigned threads;
    gpucore_queue *queue; /* opened by the first case that needs it */
} configuration;

static configuration configurations[] = {
    {"scalar", GPUCORE_CPU, "scalar", 1, NULL},
#if defined(__x86_64__)
    {"avx2", GPUCORE_CPU, "avx2", 1, NULL},     {"avx512", GPUCORE_CPU, "avx512", 1, NULL},
#elif defined(__aarch64__)
    {"neon", GPUCORE_CPU, "neon", 1, NULL},
#endif
    {"threads2", GPUCORE_CPU, NULL, 2, NULL},   {"threads7", GPUCORE_CPU, NULL, MOST_THREADS, NULL},
    {"cuda", GPUCORE_CUDA, NULL, 0, NULL},
};

/* One case on one configuration: what CMocka counts as a test. */
typedef struct trial {
    const test_case *test;
    configuration *on;
    char name[128];
} trial;

static const trial *current;
static size_t passed, turns_in_case, thinned_out;

gpucore_queue *test_queue(void)
{
    return current->on->queue;
}

gpucore_options test_options(void)
{
    return (gpucore_options){.backend = current->on->backend, .threads = current->on->threads};
}

bool test_on_scalar(void)
{
    return current->on == &configurations[0];
}

bool test_on_cuda(void)
{
    return current->on->backend == GPUCORE_CUDA;
}

bool test_on_simulator(void)
{
    return fnmatch("*_sim", program_invocation_short_name, 0) == 0;
}

size_t test_size(size_t usual, size_t simulated)
{
    return (test_on_simulator() && test_on_cuda()) || getenv("GPUCORE_TEST_SMALL") ? simulated : usual;
}

bool test_thinned_out(void)
{
    const char *period = getenv("GPUCORE_TEST_THIN");
    const size_t turn = turns_in_case++;
    if (!period || !test_on_cuda() || turn == 0 || (current->test->flags & TEST_WHOLE))
        return false;
    /* A hash, since a fixed stride could fall in step with a case's loops. */
    const bool is_out =
        (test_hash(step_seed_of_run(), &turn, sizeof turn) >> 32) * strtoull(period, NULL, 0) >> 32 != 0;
    thinned_out += is_out;
    return is_out;
}

/* The harness asks the machine itself, so that a fault in the library's detection fails and does not skip. */
static bool is_available(const configuration *on)
{
    if (on->backend == GPUCORE_CUDA) {
        int devices = 0;
#ifdef GPUCORE_HAVE_CUDA
        (void)cudaGetDeviceCount(&devices);
#endif
        return devices > 0;
    }
#ifndef GPUCORE_HAVE_THREADS
    if (on->threads > 1)
        return false;
#endif
#ifdef __x86_64__
    if (strcmp(on->name, "avx2") == 0)
        return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
               __builtin_cpu_supports("bmi2");
    if (strcmp(on->name, "avx512") == 0)
        return __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
               __builtin_cpu_supports("avx512vl");
#endif
    return true;
}

static bool matches(const char *variable, const char *name)
{
    const char *pattern = getenv(variable);
    return !pattern || fnmatch(pattern, name, 0) == 0;
}

/* A pair that makes no sense is not listed; one that cannot run here is listed and skipped. */
static bool is_listed(const test_case *test, const configuration *on)
{
    if (!matches("GPUCORE_TEST", test->name) || !matches("GPUCORE_TEST_ON", on->name))
        return false;
    if ((test->flags & TEST_SIMULATOR) && !test_on_simulator())
        return false;
    if (on->backend == GPUCORE_CUDA)
        return !(test->flags & (TEST_ONCE | TEST_CPU_ONLY));
    if ((test_on_simulator() && !getenv("GPUCORE_TEST_ON")) ||
        (test->flags & (TEST_CUDA_ONLY | TEST_SIMULATOR)))
        return false;
    if (test->flags & TEST_ONCE)
        return on == &configurations[0];
    return !(test->flags & TEST_HUGE) || on->threads == MOST_THREADS;
}

static bool can_run(const test_case *test, const configuration *on)
{
    if ((test->flags & (TEST_REAL_GPU | TEST_HUGE)) && test_on_simulator())
        return false;
    if ((test->flags & TEST_HUGE) && !getenv("GPUCORE_TEST_HUGE"))
        return false;
    if ((test->flags & TEST_LARGE) && getenv("GPUCORE_TEST_THIN"))
        return false;
    return is_available(on);
}

static gpucore_queue_info query(gpucore_queue *queue)
{
    gpucore_queue_info info;
    assert_ok(gpucore_query(queue, &info));
    return info;
}

static void run_trial(void **state)
{
    current = *state;
    const test_case *test = current->test;
    configuration *on = current->on;
    if (!can_run(test, on))
        skip();
    step_begin_case(test->name);
    turns_in_case = 0;

    if (on->instruction_set)
        setenv("GPUCORE_CPU", on->instruction_set, 1);
    else
        unsetenv("GPUCORE_CPU");
    if (!on->queue) {
        gpucore_options options = test_options();
        assert_ok(gpucore_open(&on->queue, &options));
    }

    gpucore_queue_info before = query(on->queue);
    assert_int_equal(before.backend, on->backend);
    if (on->instruction_set)
        assert_string_equal(before.instruction_set, on->instruction_set);
    test->run(on->queue);
    test_release_since(0);
    gpucore_queue_info after = query(on->queue);
    if (test_on_cuda() && after.cpu_bytes != before.cpu_bytes)
        test_fail("the CPU computed on a GPUCORE_CUDA queue");
    if (test_on_cuda() && after.gpu_bytes == before.gpu_bytes && !(test->flags & TEST_NO_WORK))
        test_fail("gpu_bytes did not grow; a case that computes nothing needs TEST_NO_WORK");
    passed++;
}

/* CMocka runs this after a failure too. */
static int clean_up(void **state)
{
    (void)state;
    if (test_on_simulator())
        simulator_reset();
    test_discard_buffers();
    return 0;
}

static size_t close_queues(void)
{
    size_t failures = 0;
    for (size_t c = 0; c < COUNT_OF(configurations); c++) {
        if (configurations[c].queue && gpucore_close(configurations[c].queue) != GPUCORE_OK) {
            print_error("closing the %s queue: %s\n", configurations[c].name, gpucore_last_error());
            failures++;
        }
    }
    return failures;
}

int test_main(const test_case *cases, size_t count)
{
    trial *trials = calloc(count * COUNT_OF(configurations), sizeof *trials);
    struct CMUnitTest *tests = calloc(count * COUNT_OF(configurations), sizeof *tests);
    if (!trials || !tests)
        abort();

    size_t listed = 0;
    for (size_t i = 0; i < count; i++) {
        for (size_t c = 0; c < COUNT_OF(configurations); c++) {
            if (!is_listed(&cases[i], &configurations[c]))
                continue;
            trial *next = &trials[listed];
            *next = (trial){.test = &cases[i], .on = &configurations[c]};
            snprintf(next->name, sizeof next->name, "%s on %s", next->test->name, next->on->name);
            tests[listed++] = (struct CMUnitTest){
                .name = next->name, .test_func = run_trial, .teardown_func = clean_up, .initial_state = next};
        }
    }

    size_t failed = (size_t)_cmocka_run_group_tests(program_invocation_short_name, tests, listed, NULL, NULL);
    size_t skipped = listed - passed - failed;
    failed += close_queues();
    step_forget_answers();
    mpfr_free_cache();
    free(tests);
    free(trials);

    if (thinned_out)
        printf("GPUCORE_TEST_THIN skipped %zu checks\n", thinned_out);
    printf("%s: %zu passed, %zu failed, %zu skipped\n", program_invocation_short_name, passed, failed,
           skipped);
    if (failed)
        return EXIT_FAILURE;
    return passed ? EXIT_SUCCESS : EXIT_ALL_SKIPPED;
}
