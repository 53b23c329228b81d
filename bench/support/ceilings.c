/* How fast plain code reads and copies memory, measured once for each kind of processor. */
#include <pthread.h>
#include <string.h>

#include "support/parts.h"

enum { MOST_THREADS = 512, PREFETCH_BYTES = 4096 };

typedef uint64_t cache_line __attribute__((vector_size(64)));

typedef struct share {
    char *to;
    const char *from;
    size_t bytes;
} share;

#ifdef __x86_64__
__attribute__((target_clones("avx512f", "avx2", "default")))
#endif
static uint64_t
fold(const cache_line *lines, size_t count)
{
    cache_line folded = {0};
    for (size_t i = 0; i < count; i++) {
        __builtin_prefetch((const char *)(lines + i) + PREFETCH_BYTES);
        folded ^= lines[i];
    }
    uint64_t result = 0;
    for (size_t lane = 0; lane < sizeof folded / sizeof result; lane++)
        result ^= folded[lane];
    return result;
}

static void *read_share(void *argument)
{
    const share *mine = argument;
    return (void *)(uintptr_t)fold((const cache_line *)mine->from, mine->bytes / sizeof(cache_line));
}

static void *copy_share(void *argument)
{
    const share *mine = argument;
    return memcpy(mine->to, mine->from, mine->bytes);
}

static int run_on_threads(void *(*work)(void *), const bench_call *call)
{
    gpucore_queue_info info;
    if (gpucore_query(call->queue, &info) != GPUCORE_OK || info.threads > MOST_THREADS)
        return 1;
    size_t bytes = call->x.cols / info.threads / sizeof(cache_line) * sizeof(cache_line);
    share shares[MOST_THREADS];
    pthread_t threads[MOST_THREADS];
    for (unsigned t = 1; t < info.threads; t++) {
        shares[t] = (share){(char *)call->out.data + t * bytes, (char *)call->x.data + t * bytes, bytes};
        if (pthread_create(&threads[t], NULL, work, &shares[t]) != 0)
            give_up("cannot start a thread");
    }
    void *volatile kept = work(&(share){call->out.data, call->x.data, bytes});
    (void)kept;
    for (unsigned t = 1; t < info.threads; t++)
        pthread_join(threads[t], NULL);
    return 0;
}

static int host_read(bench_call *call)
{
    return run_on_threads(read_share, call);
}

static int host_copy(bench_call *call)
{
    return run_on_threads(copy_share, call);
}

typedef struct ceilings {
    double read, copy;
} ceilings;

static ceilings measure(void)
{
    bool on_gpu = row_mode() == BENCH_GPU || row_mode() == BENCH_GPU_BLOCKING;
    size_t bytes = row_mode() == BENCH_CORE ? BENCH_DRAM_BYTES : BENCH_GPU_BYTES;
    bench_use_memory(on_gpu ? BENCH_DEVICE : BENCH_HOST);
    bench_call call = prepared(&(bench_call){.x = bench_input(GPUCORE_U8, 1, bytes, BENCH_UNIFORM),
                                             .out = bench_output(GPUCORE_U8, 1, bytes)});
    fill_bytes(call.out, 0);
    double read = median_seconds(on_gpu ? BENCH_CUDA_PEER(device_read) : host_read, &call);
    double copy = median_seconds(on_gpu ? BENCH_CUDA_PEER(device_copy) : host_copy, &call);
    return (ceilings){(double)bytes / read, 2 * (double)bytes / copy};
}

static ceilings of_this_mode(void)
{
    static ceilings known[BENCH_MODE_COUNT];
    bench_mode mode = row_mode() == BENCH_GPU_BLOCKING ? BENCH_GPU
                      : row_mode() == BENCH_AUTO       ? BENCH_ALL_CORES
                                                       : row_mode();
    if (known[mode].read == 0)
        known[mode] = measure();
    return known[mode];
}

double read_ceiling(void)
{
    return of_this_mode().read;
}

double copy_ceiling(void)
{
    return of_this_mode().copy;
}
