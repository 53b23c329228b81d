/* The queue of each mode, and the clock. */
#include <math.h>
#include <stdlib.h>
#include <time.h>

#include "support/parts.h"

/* A batch of calls lasts long enough to hide the clock and the wait that ends it. */
static const double batch_seconds = 3e-3, slow_call_seconds = 15e-3;
enum { SAMPLES = 9, SLOW_SAMPLES = 3 };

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

double median_seconds(bench_function *function, bench_call *call)
{
    size_t calls = 1;
    double seconds = time_batch(function, call, calls);
    while (seconds < batch_seconds) {
        calls *= 2;
        seconds = time_batch(function, call, calls);
    }

    size_t count = seconds > slow_call_seconds ? SLOW_SAMPLES : SAMPLES;
    double samples[SAMPLES] = {seconds};
    for (size_t i = 1; i < count && !isnan(seconds); i++)
        samples[i] = seconds = time_batch(function, call, calls);
    if (isnan(seconds))
        return NAN;
    qsort(samples, count, sizeof *samples, compare_doubles);
    return samples[count / 2] / (double)calls;
}
