/* Copies, host data, allocation, opening a queue, and the overlap of copies with kernels. */
#include <math.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>
#ifdef GPUCORE_HAVE_CUDA
#include <cuda_runtime_api.h>
#endif

#include "harness.h"

/* ---- Opening, which happens once in a process ---- */

static int time_one_start(const char *what)
{
    gpucore_queue *queue = NULL;
    const gpucore_options options = {.backend = strcmp(what, "cpu") == 0 ? GPUCORE_CPU : GPUCORE_CUDA};
    const double start = bench_now();
#ifdef GPUCORE_HAVE_CUDA
    const int status =
        strcmp(what, "bare") == 0 ? (int)cudaSetDevice(0) : (int)gpucore_open(&queue, &options);
#else
    const int status = (int)gpucore_open(&queue, &options);
#endif
    const double seconds = bench_now() - start;
    return status != 0 || write(STDOUT_FILENO, &seconds, sizeof seconds) != sizeof seconds;
}

static double start_in_new_process(const char *what)
{
    int ends[2];
    if (pipe(ends) != 0)
        return NAN;
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
    char *arguments[] = {(char *)"memory", (char *)"--time-one-start", (char *)what, NULL};
    pid_t child = 0;
    const int error = posix_spawn(&child, "/proc/self/exe", &actions, NULL, arguments, environ);
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
    double seconds = NAN;
    if (error == 0 &&
        (read(ends[0], &seconds, sizeof seconds) != sizeof seconds || waitpid(child, NULL, 0) < 0))
        seconds = NAN;
    close(ends[0]);
    return seconds;
}

static void opening_rows(void)
{
    enum { STARTS = 3 };
    if (bench_row("G17", BENCH_ALL_CORES, "open a CPU queue")) {
        bench_record("", fmin(start_in_new_process("cpu"), start_in_new_process("cpu")));
        bench_target_seconds(1e-3);
    }
    if (bench_row("G17", BENCH_GPU_BLOCKING, "open a CUDA queue")) {
        double ours = NAN;
        double bare = NAN;
        for (int i = 0; i < STARTS; i++) {
            ours = fmin(ours, start_in_new_process("cuda"));
            bare = fmin(bare, start_in_new_process("bare"));
        }
        bench_record("", ours);
        bench_record("bare CUDA start", bare);
        bench_target(1 / 1.15, "bare CUDA start");
    }
}

#ifdef GPUCORE_HAVE_CUDA
int upload_and_sum(bench_call *call);
int upload_and_count(bench_call *call);

/* Ordinary data is far larger than any cache. */
static const size_t host_bytes = (size_t)1 << 30;
static const size_t pinned_bytes = (size_t)256 << 20;

static gpucore_view output_in(bench_memory memory, gpucore_type type, size_t count)
{
    bench_use_memory(memory);
    return bench_output(type, 1, count);
}

static gpucore_view input_in(bench_memory memory, gpucore_type type, size_t bytes)
{
    bench_use_memory(memory);
    return bench_input(type, 1, bytes / bench_type_size(type), BENCH_UNIFORM);
}

/* ---- Copies ---- */

static int copy(bench_call *call)
{
    return (int)gpucore_copy(call->queue, call->out, call->x);
}

static int cuda_copy(bench_call *call)
{
    return (int)cudaMemcpy(call->out.data, call->x.data, call->x.cols, cudaMemcpyDefault);
}

static void copy_row(const char *name, bench_memory to, bench_memory from, size_t bytes, double target)
{
    if (!bench_row(target > 0 ? "G12" : "-", BENCH_GPU_BLOCKING, "copy %s, %zu KiB", name, bytes >> 10))
        return;
    const bench_call call = {.x = input_in(from, GPUCORE_U8, bytes), .out = output_in(to, GPUCORE_U8, bytes)};
    if (to == BENCH_PINNED || from == BENCH_PINNED)
        bench_time_in_turns((bench_function *[]){copy, cuda_copy}, 2, &call);
    bench_ours(copy, &call, bytes);
    bench_peer("cudaMemcpy", cuda_copy, &call);
    if (target > 0)
        bench_target(target, "cudaMemcpy");
}

static void copy_rows(void)
{
    copy_row("from ordinary memory", BENCH_DEVICE, BENCH_HOST, host_bytes, 5);
    copy_row("to ordinary memory", BENCH_HOST, BENCH_DEVICE, host_bytes, 3);
    copy_row("from pinned memory", BENCH_DEVICE, BENCH_PINNED, pinned_bytes, 1);
    copy_row("to pinned memory", BENCH_PINNED, BENCH_DEVICE, pinned_bytes, 1);
    for (size_t bytes = 4 << 10; bytes <= 16 << 20; bytes *= 16) {
        copy_row("from ordinary memory", BENCH_DEVICE, BENCH_HOST, bytes, 0);
        copy_row("to ordinary memory", BENCH_HOST, BENCH_DEVICE, bytes, 0);
    }
}

/* ---- Host data ---- */

static int summarise_on(gpucore_queue *queue, const bench_call *call)
{
    if (call->x.type == GPUCORE_F32)
        return (int)gpucore_sum(queue, call->out, call->x);
    return (int)gpucore_histogram(queue, call->out, call->x, gpucore_integer_bins(), NULL);
}

static int summarise(bench_call *call)
{
    return summarise_on(call->queue, call);
}

static int summarise_on_cpu(bench_call *call)
{
    return summarise_on(bench_queue(BENCH_ALL_CORES), call);
}

static int summarise_on_gpu(bench_call *call)
{
    return summarise_on(bench_queue(BENCH_GPU_BLOCKING), call);
}

static void host_data_row(bench_mode mode, bench_memory memory, bool sum, size_t bytes)
{
    if (!bench_row(memory == BENCH_HOST ? "G13" : "-", mode, "%s of %s memory, %s, %zu KiB",
                   sum ? "sum" : "histogram", memory == BENCH_HOST ? "ordinary" : "pinned",
                   mode == BENCH_AUTO ? "AUTO" : "CUDA", bytes >> 10))
        return;
    const bench_call call = {.x = input_in(memory, sum ? GPUCORE_F32 : GPUCORE_U8, bytes),
                             .out = output_in(BENCH_HOST, sum ? GPUCORE_F32 : GPUCORE_U32, sum ? 1 : 256)};
    /* GPUCORE_AUTO times its plans after some tens of milliseconds. */
    const double start = bench_now();
    for (int calls = 0; mode == BENCH_AUTO && (calls < 8 || bench_now() - start < 0.05); calls++)
        summarise_on(bench_queue(mode), &call);
    if (mode == BENCH_AUTO)
        bench_time_in_turns((bench_function *[]){summarise, summarise_on_cpu, summarise_on_gpu}, 3, &call);
    bench_ours(summarise, &call, bytes);
    if (mode == BENCH_AUTO) {
        bench_peer("CPU alone", summarise_on_cpu, &call);
        bench_peer("GPU alone", summarise_on_gpu, &call);
        bench_target(1 / 1.05, BENCH_BEST_PEER);
    }
    if (memory == BENCH_HOST && bytes == host_bytes) {
        bench_peer("cudaMemcpy + CUB", sum ? upload_and_sum : upload_and_count, &call);
        bench_target(mode == BENCH_AUTO ? 10 : 5, "cudaMemcpy + CUB");
    }
}

static void host_data_rows(bool sum)
{
    host_data_row(BENCH_GPU_BLOCKING, BENCH_HOST, sum, host_bytes);
    for (size_t bytes = 4 << 10; bytes <= 16 << 20; bytes *= 16)
        host_data_row(BENCH_AUTO, BENCH_HOST, sum, bytes);
    host_data_row(BENCH_AUTO, BENCH_HOST, sum, host_bytes);
    host_data_row(BENCH_AUTO, BENCH_PINNED, sum, pinned_bytes);
}

/* ---- Allocation ---- */

static const size_t block_bytes = (size_t)16 << 20;

static int allocate_and_free(bench_call *call)
{
    void *block = gpucore_alloc(call->queue, *(const gpucore_memory *)call->context, block_bytes, 1);
    return !block || gpucore_free(call->queue, block) != GPUCORE_OK;
}

static int cuda_allocate_and_free(bench_call *call)
{
    void *block = NULL;
    if (*(const gpucore_memory *)call->context == GPUCORE_DEVICE)
        return cudaMallocAsync(&block, block_bytes, call->stream) || cudaFreeAsync(block, call->stream);
    return cudaHostAlloc(&block, block_bytes, cudaHostAllocDefault) || cudaFreeHost(block);
}

static void allocation_row(bench_mode mode, gpucore_memory kind, const char *peer, double target)
{
    if (!bench_row("G14", mode, "allocate and free 16 MiB of %s memory, %s",
                   kind == GPUCORE_DEVICE ? "device" : "pinned", mode == BENCH_GPU ? "stream" : "blocking"))
        return;
    cudaMemPool_t pool = NULL;
    uint64_t keep_all = UINT64_MAX; /* the peer's best set-up */
    if (cudaDeviceGetDefaultMemPool(&pool, 0) == cudaSuccess)
        cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &keep_all);
    const bench_call call = {.context = &kind};
    bench_ours(allocate_and_free, &call, 0);
    bench_peer(peer, cuda_allocate_and_free, &call);
    bench_target(target, peer);
}

/* ---- Overlap ---- */

enum { CHUNKS = 16, STREAMS = 3, KERNELS_A_CHUNK = 48 };

typedef struct pipeline {
    gpucore_queue *streams[STREAMS];
    size_t stream_count;
    bool copies, computes;
} pipeline;

/* Each chunk of x goes up to y, through a chain of kernels, and down to out. */
static int run_pipeline(bench_call *call)
{
    const pipeline *plan = call->context;
    const size_t count = call->x.cols / CHUNKS;
    int status = 0;
    for (size_t chunk = 0; chunk < CHUNKS; chunk++) {
        gpucore_queue *stream = plan->streams[chunk % plan->stream_count];
        const gpucore_view near = gpucore_window(call->y, 0, chunk * count, 1, count);
        if (plan->copies)
            status |= (int)gpucore_copy(stream, near, gpucore_window(call->x, 0, chunk * count, 1, count));
        for (size_t i = 0; i < KERNELS_A_CHUNK && plan->computes; i++)
            status |= (int)gpucore_add(stream, near, near, near);
        if (plan->copies)
            status |= (int)gpucore_copy(stream, gpucore_window(call->out, 0, chunk * count, 1, count), near);
    }
    for (size_t i = 0; i < plan->stream_count; i++)
        status |= (int)gpucore_wait(plan->streams[i]);
    return status;
}

static double time_pipeline(bench_call call, pipeline plan, size_t streams, bool copies, bool computes)
{
    plan.stream_count = streams;
    plan.copies = copies;
    plan.computes = computes;
    call.context = &plan;
    double least = INFINITY;
    for (int i = 0; i < 4; i++) {
        const double start = bench_now();
        least = run_pipeline(&call) == 0 ? fmin(least, bench_now() - start) : NAN;
    }
    return least;
}

static void overlap_row(void)
{
    if (!bench_row("-", BENCH_GPU_BLOCKING, "overlap: upload, kernels and download on 3 streams"))
        return;
    const bench_call call = {.x = input_in(BENCH_PINNED, GPUCORE_U32, pinned_bytes),
                             .y = output_in(BENCH_DEVICE, GPUCORE_U32, pinned_bytes / 4),
                             .out = output_in(BENCH_PINNED, GPUCORE_U32, pinned_bytes / 4)};
    pipeline plan = {0};
    for (size_t i = 0; i < STREAMS; i++)
        gpucore_open_stream(bench_queue(BENCH_GPU_BLOCKING), &plan.streams[i], GPUCORE_NEW_STREAM);
    bench_record("", time_pipeline(call, plan, STREAMS, true, true));
    bench_record("on one stream", time_pipeline(call, plan, 1, true, true));
    bench_record("its copies alone", time_pipeline(call, plan, STREAMS, true, false));
    bench_record("its kernels alone", time_pipeline(call, plan, STREAMS, false, true));
    for (size_t i = 0; i < STREAMS; i++)
        gpucore_close(plan.streams[i]);
}
#endif

int main(int argc, char **argv)
{
    if (argc == 3 && strcmp(argv[1], "--time-one-start") == 0)
        return time_one_start(argv[2]);
    bench_start(argc, argv);
#ifdef GPUCORE_HAVE_CUDA
    copy_rows();
    host_data_rows(true);
    host_data_rows(false);
    allocation_row(BENCH_GPU, GPUCORE_DEVICE, "cudaMallocAsync", 2);
    allocation_row(BENCH_GPU_BLOCKING, GPUCORE_DEVICE, "cudaMallocAsync", 2);
    allocation_row(BENCH_GPU_BLOCKING, GPUCORE_PINNED, "cudaHostAlloc", 1000);
    overlap_row();
#endif
    opening_rows();
    return bench_finish();
}
