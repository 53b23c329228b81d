/* Memory stays flat over many calls, and running out of it is survived. */
#include <malloc.h>

#ifdef GPUCORE_HAVE_CUDA
#include <cuda_runtime_api.h>
#endif

#include "sim/simulator.h"
#include "support/samples.h"

enum { SETS = 4, COLS = 2500 };

static sample_heap heap;

typedef struct footprint {
    size_t blocks, cached_bytes, malloc_bytes, cuda_objects;
} footprint;

/* Trims first, since what the cache holds depends on the order of the last calls. */
static footprint measure(gpucore_queue *queue, gpucore_queue *stream)
{
    gpucore_queue_info info;
    assert_ok(gpucore_wait(stream));
    assert_ok(gpucore_query(queue, &info));
    assert_int_equal(info.memory_in_use, 0);
    assert_ok(gpucore_trim(queue));
    footprint now = {(size_t)heap.live, info.memory_cached, mallinfo2().uordblks, 0};
    if (test_on_simulator()) {
        const simulator_counts live = simulator_count();
        now.cuda_objects = (size_t)(live.device_blocks + live.pinned_blocks + live.streams + live.events);
    }
    return now;
}

static void mix_calls(size_t calls)
{
    const gpucore_options options = sample_options(&heap);
    gpucore_queue *queues[2];
    assert_ok(gpucore_open(&queues[0], &options));
    assert_ok(gpucore_open_stream(queues[0], &queues[1], GPUCORE_NEW_STREAM));
    sample_set sets[SETS];
    char *outputs[SETS][2];
    for (size_t s = 0; s < SETS; s++) {
        sets[s] = sample_set_create(4 + 3 * s, TEST_NORMAL, (test_memory)(s % TEST_MEMORY_COUNT));
        for (size_t q = 0; q < 2; q++) {
            outputs[s][q] = sample_output(&sets[s]).data;
            for (size_t i = 0; i < sample_count; i++)
                sample_check(queues[q], &sets[s], i);
        }
    }

    const footprint before = measure(queues[0], queues[1]);
    for (size_t call = 0; call < calls; call++) {
        const size_t s = test_random_below(SETS), q = test_random_below(2);
        size_t i = test_random_below(sample_count);
        /* These take a GPU's driver milliseconds. */
        while (samples[i].manages && call % 100 != 0)
            i = test_random_below(sample_count);
        assert_ok(samples[i].run(queues[q], &sets[s].in, outputs[s][q]));
    }
    const footprint after = measure(queues[0], queues[1]);
    assert_in_range(after.blocks, 0, before.blocks + 4);
    assert_in_range(after.cuda_objects, 0, before.cuda_objects + 4);
    assert_in_range(after.cached_bytes, 0, test_on_cuda() ? 256 << 20 : 4 << 20);
    assert_in_range(after.malloc_bytes, 0, before.malloc_bytes + (1 << 20));

    for (size_t i = 0; i < sample_count; i++)
        sample_check(queues[1], &sets[i % SETS], i);
    assert_ok(gpucore_close(queues[1]));
    assert_ok(gpucore_close(queues[0]));
    assert_int_equal(heap.live, 0);
}

static void memory_stays_flat(gpucore_queue *queue)
{
    (void)queue;
    mix_calls(test_options().threads == 2 ? 1000000 : test_size(10000, 1500));
}

static void memory_stays_flat_over_a_million_calls(gpucore_queue *queue)
{
    (void)queue;
    mix_calls(1000000);
}

#ifdef GPUCORE_HAVE_CUDA
static void the_device_runs_out_of_memory(gpucore_queue *queue)
{
    enum { MOST_BLOCKS = 256 };
    const sample_set sets[] = {sample_set_create(COLS, TEST_NORMAL, TEST_HOST),
                               sample_set_create(COLS, TEST_NORMAL, TEST_DEVICE)};
    const gpucore_view outputs[] = {sample_output(&sets[0]), sample_output(&sets[1])};
    const gpucore_options options = test_options();
    assert_ok(gpucore_open(&queue, &options));

    void *blocks[MOST_BLOCKS];
    size_t taken = 0;
    for (size_t bytes = (size_t)1 << 36; bytes >= 512; bytes /= 2)
        while (taken < MOST_BLOCKS && cudaMalloc(&blocks[taken], bytes) == cudaSuccess)
            taken++;
    (void)cudaGetLastError();
    size_t refusals = 0, other_errors = 0;
    for (size_t s = 0; s < COUNT_OF(sets); s++) {
        for (size_t i = 0; i < sample_count; i++) {
            const gpucore_status status = samples[i].run(queue, &sets[s].in, outputs[s].data);
            refusals += status == GPUCORE_ERROR_NO_MEMORY;
            other_errors += status != GPUCORE_ERROR_NO_MEMORY && status != GPUCORE_OK;
        }
    }
    const cudaError_t left_behind = cudaGetLastError();
    while (taken > 0)
        (void)cudaFree(blocks[--taken]);

    assert_int_equal(other_errors, 0);
    assert_true(refusals > 0);
    assert_int_equal(left_behind, cudaSuccess);
    for (size_t s = 0; s < COUNT_OF(sets); s++)
        for (size_t i = 0; i < sample_count; i++)
            sample_check(queue, &sets[s], i);
    assert_ok(gpucore_close(queue));
}
#endif

int main(void)
{
    static const test_case cases[] = {
        TEST_WITH(memory_stays_flat, TEST_NO_WORK),
        TEST_WITH(memory_stays_flat_over_a_million_calls, TEST_HUGE | TEST_CUDA_ONLY | TEST_NO_WORK),
#ifdef GPUCORE_HAVE_CUDA
        /* On a real GPU it would starve other programs, so there it must be asked for. */
        TEST_WITH(the_device_runs_out_of_memory, TEST_SIMULATOR | TEST_NO_WORK),
        {"a_real_device_runs_out_of_memory", the_device_runs_out_of_memory,
         TEST_HUGE | TEST_CUDA_ONLY | TEST_NO_WORK},
#endif
    };
    return test_main(cases, COUNT_OF(cases));
}
