/* How fast plain code reads and copies memory, measured once for each kind of processor. */
#include <math.h>
#include <pthread.h>
#include <string.h>

#ifdef __x86_64__
#include <emmintrin.h>
#define WIDEST_VECTORS __attribute__((target_clones("avx512f", "avx2", "default")))
#else
#define WIDEST_VECTORS
#endif

#include "support/parts.h"

enum { MOST_THREADS = 512, PREFETCH_BYTES = 4096, LINE_WORDS = 8 };

/* No vector type, as one that is wider than the registers would pass through the stack. */
typedef struct cache_line {
    uint64_t words[LINE_WORDS];
} cache_line;

typedef struct share {
    char *to;
    const char *from;
    size_t bytes;
} share;

typedef void *share_work(void *mine);

/* Reads `streams` equal parts side by side. A lone stream is prefetched instead. */
WIDEST_VECTORS static uint64_t fold(const cache_line *lines, size_t count, size_t streams)
{
    cache_line folded = {{0}};
    size_t length = count / streams;
    for (size_t i = 0; i < length; i++) {
        if (streams == 1)
            __builtin_prefetch((const char *)(lines + i) + PREFETCH_BYTES);
        for (size_t stream = 0; stream < streams; stream++)
#pragma GCC unroll 8
            for (size_t word = 0; word < LINE_WORDS; word++)
                folded.words[word] ^= lines[stream * length + i].words[word];
    }
    uint64_t result = 0;
    for (size_t word = 0; word < LINE_WORDS; word++)
        result ^= folded.words[word];
    return result;
}

static void *read_streams(const share *mine, size_t streams)
{
    return (void *)(uintptr_t)fold((const cache_line *)mine->from, mine->bytes / sizeof(cache_line), streams);
}

static void *read_one_stream(void *mine)
{
    return read_streams(mine, 1);
}

static void *read_two_streams(void *mine)
{
    return read_streams(mine, 2);
}

static void *read_four_streams(void *mine)
{
    return read_streams(mine, 4);
}

static void *copy_with_memcpy(void *argument)
{
    const share *mine = argument;
    return memcpy(mine->to, mine->from, mine->bytes);
}

#ifdef __x86_64__
static void *copy_past_the_cache(void *argument)
{
    const share mine = *(const share *)argument;
    for (size_t i = 0; i < mine.bytes / sizeof(__m128i); i++)
        _mm_stream_si128((__m128i *)mine.to + i, ((const __m128i *)mine.from)[i]);
    _mm_sfence();
    return NULL;
}
#endif

/* Which way is fastest differs between processors. */
static share_work *const ways_to_read[] = {read_one_stream, read_two_streams, read_four_streams};
static share_work *const ways_to_copy[] = {
    copy_with_memcpy,
#ifdef __x86_64__
    copy_past_the_cache,
#endif
};

static int run_on_threads(bench_call *call)
{
    share_work *work = *(share_work *const *)call->context;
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

static double least_seconds(share_work *const *ways, size_t count, bench_call *call)
{
    double least = NAN;
    for (size_t i = 0; i < count; i++) {
        call->context = &ways[i];
        least = fmin(least, median_seconds(run_on_threads, call));
    }
    return least;
}

static double measure(bench_mode mode, bool copying)
{
    size_t bytes = mode == BENCH_CORE ? BENCH_DRAM_BYTES : BENCH_GPU_BYTES;
    bench_use_memory(mode == BENCH_GPU ? BENCH_DEVICE : BENCH_HOST);
    bench_call call = prepared(&(bench_call){.x = bench_input(GPUCORE_U8, 1, bytes, BENCH_UNIFORM),
                                             .out = bench_output(GPUCORE_U8, 1, bytes)});
    if (!copying)
        return (double)bytes / (mode == BENCH_GPU
                                    ? median_seconds(BENCH_CUDA_PEER(device_read), &call)
                                    : least_seconds(ways_to_read, COUNT_OF(ways_to_read), &call));
    fill_bytes(call.out, 0);
    return 2 * (double)bytes /
           (mode == BENCH_GPU ? median_seconds(BENCH_CUDA_PEER(device_copy), &call)
                              : least_seconds(ways_to_copy, COUNT_OF(ways_to_copy), &call));
}

static double ceiling(bool copying)
{
    static double known[BENCH_MODE_COUNT][2];
    bench_mode mode = row_mode() == BENCH_GPU_BLOCKING ? BENCH_GPU
                      : row_mode() == BENCH_AUTO       ? BENCH_ALL_CORES
                                                       : row_mode();
    if (known[mode][copying] == 0)
        known[mode][copying] = measure(mode, copying);
    return known[mode][copying];
}

double read_ceiling(void)
{
    return ceiling(false);
}

double copy_ceiling(void)
{
    return ceiling(true);
}
