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
typedef struct hoard {
    void *blocks[256];
    size_t count;
} hoard;

static void take_device_memory(hoard *all)
{
    all->count = 0;
    for (size_t bytes = (size_t)1 << 36; bytes >= 512; bytes /= 2)
        while (all->count < COUNT_OF(all->blocks) &&
               cudaMalloc(&all->blocks[all->count], bytes) == cudaSuccess)
            all->count++;
    (void)cudaGetLastError();
}

static void give_device_memory(hoard *all)
{
    while (all->count > 0)
        (void)cudaFree(all->blocks[--all->count]);
}

static void the_device_runs_out_of_memory(gpucore_queue *queue)
{
    const sample_set sets[] = {sample_set_create(COLS, TEST_NORMAL, TEST_HOST),
                               sample_set_create(COLS, TEST_NORMAL, TEST_DEVICE)};
    const gpucore_view outputs[] = {sample_output(&sets[0]), sample_output(&sets[1])};
    const gpucore_options options = test_options();
    assert_ok(gpucore_open(&queue, &options));

    hoard all;
    take_device_memory(&all);
    size_t refusals = 0, other_errors = 0;
    for (size_t s = 0; s < COUNT_OF(sets); s++) {
        for (size_t i = 0; i < sample_count; i++) {
            const gpucore_status status = samples[i].run(queue, &sets[s].in, outputs[s].data);
            refusals += status == GPUCORE_ERROR_NO_MEMORY;
            other_errors += status != GPUCORE_ERROR_NO_MEMORY && status != GPUCORE_OK;
        }
    }
    const cudaError_t left_behind = cudaGetLastError();
    give_device_memory(&all);

    assert_int_equal(other_errors, 0);
    assert_true(refusals > 0);
    assert_int_equal(left_behind, cudaSuccess);
    for (size_t s = 0; s < COUNT_OF(sets); s++)
        for (size_t i = 0; i < sample_count; i++)
            sample_check(queue, &sets[s], i);
    assert_ok(gpucore_close(queue));
}

/* With one thread and this much data, the model prefers a GPU for most samples. */
static void host_data_turns_to_the_cpu_if_the_device_is_full(gpucore_queue *queue)
{
    for (test_memory memory = TEST_HOST; memory <= TEST_PINNED; memory++) {
        const sample_set set = sample_set_create(30000, TEST_NORMAL, memory);
        for (size_t i = 0; i < sample_count; i++) {
            if (samples[i].manages)
                continue;
            test_step("%s in memory %d", samples[i].name, memory);
            const gpucore_view out = sample_output(&set);
            assert_ok(gpucore_open(&queue, &(gpucore_options){.threads = 1}));
            hoard all;
            take_device_memory(&all);
            const gpucore_status status = samples[i].run(queue, &set.in, out.data);
            give_device_memory(&all);
            assert_ok(status);
            assert_same(out, set.expected[i]);
            assert_ok(gpucore_close(queue));
        }
    }
}

/* Both add to what is there, so that a second try must not repeat any of the first. */
static void totals_grow_once_if_the_device_is_full(gpucore_queue *queue)
{
    enum { COUNT = 1 << 16, TURNS = 40 };
    const gpucore_view x = test_matrix(GPUCORE_F32, 1, COUNT), counts = test_matrix(GPUCORE_U64, 1, 2);
    const gpucore_view gathered = test_matrix(GPUCORE_U64, 1, 2);
    const gpucore_bins bins = gpucore_edge_bins(TEST_VALUES(GPUCORE_F32, -2, -1, 1));
    assert_ok(gpucore_open(&queue, &(gpucore_options){.threads = 1}));
    gpucore_accumulator *accumulator = NULL;
    assert_ok(gpucore_accumulator_create_histogram(queue, &accumulator, GPUCORE_F32, bins, 2, NULL));
    hoard all;
    take_device_memory(&all);
    int failures = 0;
    for (int turn = 0; turn < TURNS; turn++) {
        failures += gpucore_histogram(queue, counts, x, bins,
                                      &(gpucore_histogram_options){.accumulate = true}) != GPUCORE_OK;
        failures += gpucore_accumulator_add_histogram(accumulator, x, (gpucore_view){0}) != GPUCORE_OK;
    }
    failures += gpucore_accumulator_result_histogram(accumulator, gathered, (gpucore_view){0}) != GPUCORE_OK;
    give_device_memory(&all);
    assert_int_equal(failures, 0);
    assert_same(counts, TEST_VALUES(GPUCORE_U64, 0, COUNT * TURNS));
    assert_same(gathered, counts);
    gpucore_queue_info info;
    assert_ok(gpucore_query(queue, &info));
    assert_int_equal(info.gpu_bytes, 0);
    gpucore_accumulator_destroy(accumulator);
    assert_ok(gpucore_close(queue));
}

/* The exact sums of these bins take more than the limit. */
static void many_bins_keep_to_a_memory_limit(gpucore_queue *queue)
{
    enum { BINS = 1 << 15 };
    const gpucore_view x = TEST_VALUES(GPUCORE_I32, 0, BINS - 1, 0),
                       weights = TEST_VALUES(GPUCORE_F64, 1, 2, 4);
    const gpucore_view out = test_matrix(GPUCORE_F64, 1, BINS), expected = test_matrix(GPUCORE_F64, 1, BINS);
    test_set_double(expected, 0, 0, 5);
    test_set_double(expected, 0, BINS - 1, 2);
    gpucore_options options = test_options();
    options.device_memory_limit = 16 << 20;
    assert_ok(gpucore_open(&queue, &options));
    assert_ok(gpucore_histogram(queue, out, x, gpucore_integer_bins(),
                                &(gpucore_histogram_options){.weights = weights}));
    assert_same(out, expected);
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
        TEST_WITH(host_data_turns_to_the_cpu_if_the_device_is_full, TEST_SIMULATOR | TEST_NO_WORK),
        TEST_WITH(totals_grow_once_if_the_device_is_full, TEST_SIMULATOR | TEST_NO_WORK),
        {"totals_grow_once_if_a_real_device_is_full", totals_grow_once_if_the_device_is_full,
         TEST_HUGE | TEST_CUDA_ONLY | TEST_NO_WORK},
        TEST_WITH(many_bins_keep_to_a_memory_limit, TEST_CUDA_ONLY | TEST_NO_WORK),
#endif
    };
    return test_main(cases, COUNT_OF(cases));
}
