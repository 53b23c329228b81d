/* The queue of each mode, and the clock. */
#include <math.h>
#include <stdlib.h>
#include <time.h>

#include "support/parts.h"

/* A batch of calls lasts long enough to hide the clock and the wait that ends it. */
static const double batch_seconds = 3e-3, slow_call_seconds = 15e-3;
enum { SAMPLES = 9, SLOW_SAMPLES = 3, MOST_IN_TURNS = 3 };

static gpucore_queue *queues[BENCH_MODE_COUNT], *scalar_queue;

bool gpu_is_present(void)
{
    return gpucore_device_count() > 0;
}

static gpucore_queue *open_queue(gpucore_backend backend, unsigned threads)
{
    gpucore_queue *queue = NULL;
    if (gpucore_open(&queue, &(gpucore_options){.backend = backend, .threads = threads}) != GPUCORE_OK)
        give_up("%s", gpucore_last_error());
    return queue;
}

gpucore_queue *bench_queue(bench_mode mode)
{
    if (queues[mode])
        return queues[mode];
    if (mode == BENCH_GPU) {
        if (gpucore_open_stream(bench_queue(BENCH_GPU_BLOCKING), &queues[mode], GPUCORE_NEW_STREAM) !=
            GPUCORE_OK)
            give_up("%s", gpucore_last_error());
    } else if (mode == BENCH_GPU_BLOCKING) {
        queues[mode] = open_queue(GPUCORE_CUDA, 0);
    } else {
        queues[mode] =
            open_queue(mode == BENCH_AUTO ? GPUCORE_AUTO : GPUCORE_CPU, mode == BENCH_CORE ? 1 : 0);
    }
    return queues[mode];
}

gpucore_queue *reference_queue(void)
{
    if (mode_uses_gpu(row_mode()))
        return bench_queue(BENCH_ALL_CORES);
    if (!scalar_queue) {
        const char *chosen = getenv("GPUCORE_CPU");
        setenv("GPUCORE_CPU", "scalar", 1);
        scalar_queue = open_queue(GPUCORE_CPU, 0);
        if (chosen)
            setenv("GPUCORE_CPU", chosen, 1);
        else
            unsetenv("GPUCORE_CPU");
    }
    return scalar_queue;
}

void close_queues(void)
{
    /* The stream comes before its parent in this order. */
    for (int mode = 0; mode < BENCH_MODE_COUNT; mode++)
        if (queues[mode] && gpucore_close(queues[mode]) != GPUCORE_OK)
            report_failure(gpucore_last_error());
    if (scalar_queue && gpucore_close(scalar_queue) != GPUCORE_OK)
        report_failure(gpucore_last_error());
}

bench_call prepared(const bench_call *call)
{
    bench_call copy = *call;
    copy.queue = bench_queue(row_mode());
    copy.stream = mode_uses_gpu(row_mode()) ? gpucore_native_stream(bench_queue(BENCH_GPU)) : NULL;
    return copy;
}

double bench_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

static int run_batch(bench_function *function, bench_call *call, size_t calls)
{
    int status = 0;
    for (size_t i = 0; i < calls && status == 0; i++)
        status = function(call);
    int late_status = mode_uses_gpu(row_mode()) ? (int)gpucore_wait(bench_queue(BENCH_GPU)) : 0;
    return status ? status : late_status;
}

int run_once(bench_function *function, bench_call *call)
{
    return run_batch(function, call, 1);
}

static double time_batch(bench_function *function, bench_call *call, size_t calls)
{
    double start = bench_now();
    return run_batch(function, call, calls) == 0 ? bench_now() - start : NAN;
}

static int compare_doubles(const void *left, const void *right)
{
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

/* Returns the time of a batch, and sets its number of calls. */
static double size_batch(bench_function *function, bench_call *call, size_t *calls)
{
    *calls = 1;
    double seconds = time_batch(function, call, *calls);
    while (seconds < batch_seconds)
        seconds = time_batch(function, call, *calls *= 2);
    return seconds;
}

/* NaN if any sample is. */
static double median(double *samples, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (isnan(samples[i]))
            return NAN;
    qsort(samples, count, sizeof *samples, compare_doubles);
    return samples[count / 2];
}

/* Each is kept until median_seconds() is asked for it. */
static struct {
    bench_function *function;
    double seconds;
} timed_in_turns[MOST_IN_TURNS];

void bench_time_in_turns(bench_function *const *functions, size_t count, const bench_call *call)
{
    bench_call own = prepared(call);
    size_t calls[MOST_IN_TURNS];
    double samples[MOST_IN_TURNS][SAMPLES];
    size_t rounds = SAMPLES;
    if (count > MOST_IN_TURNS)
        give_up("%d contenders may take turns", MOST_IN_TURNS);
    for (size_t i = 0; i < count; i++) {
        run_once(functions[i], &own);
        if (size_batch(functions[i], &own, &calls[i]) > slow_call_seconds)
            rounds = SLOW_SAMPLES + 2;
    }
    for (size_t round = 0; round < rounds; round++) {
        for (size_t i = 0; i < count; i++) {
            run_batch(functions[i], &own, calls[i] / 4); /* the last one left threads and caches its way */
            samples[i][round] = time_batch(functions[i], &own, calls[i]) / (double)calls[i];
        }
    }
    for (size_t i = 0; i < count; i++) {
        timed_in_turns[i].function = functions[i];
        timed_in_turns[i].seconds = median(samples[i], rounds);
    }
}

double median_seconds(bench_function *function, bench_call *call)
{
    for (size_t i = 0; i < MOST_IN_TURNS; i++) {
        if (timed_in_turns[i].function == function) {
            timed_in_turns[i].function = NULL;
            return timed_in_turns[i].seconds;
        }
    }
    size_t calls;
    double samples[SAMPLES] = {size_batch(function, call, &calls)};
    size_t count = samples[0] > slow_call_seconds ? SLOW_SAMPLES : SAMPLES;
    for (size_t i = 1; i < count; i++)
        samples[i] = time_batch(function, call, calls);
    return median(samples, count) / (double)calls;
}
