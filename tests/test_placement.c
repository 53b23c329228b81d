/* Which processors take a call: under GPUCORE_AUTO, and with several devices. */
#include <string.h>
#ifdef GPUCORE_HAVE_CUDA
#include <cuda_runtime_api.h>
#endif

#include "core/call.h"
#include "core/forecast.h"
#include "queues.h"

enum { MIB = 1 << 20 };

typedef enum processor { ON_CPU = 1, ON_GPU = 2, ON_BOTH = 3 } processor;

static unsigned processors_since(gpucore_queue *queue, gpucore_queue_info before)
{
    const gpucore_queue_info after = queue_info(queue);
    return (after.cpu_bytes > before.cpu_bytes ? ON_CPU : 0U) |
           (after.gpu_bytes > before.gpu_bytes ? ON_GPU : 0U);
}

/* Where a call that reads `x` would start. It is ended before it reads anything. */
static unsigned placement_of(gpucore_queue *queue, gpucore_view x, float cpu_speed)
{
    const gpucore_queue_info before = queue_info(queue);
    gpucore_operand operand = {.view = x, .access = ACCESS_READ};
    gpucore_call call;
    assert_ok(gpucore_call_begin(&call, queue, &operand, 1, cpu_speed));
    assert_ok(gpucore_call_end(&call, GPUCORE_OK));
    return processors_since(queue, before);
}

static void placement_suits_the_work_and_the_cores(gpucore_queue *unused)
{
    (void)unused;
    const float fast = 40;
    const float slow = 0.5F;
    const size_t large = 4 * (size_t)MIB;
    const gpucore_view ordinary = test_matrix(GPUCORE_U8, 1, large);
    for (unsigned threads = 2; threads <= 16; threads *= 8) {
        test_step("%u threads", threads);
        gpucore_queue *queue = open_queue((gpucore_options){.threads = threads});
        gpucore_queue *stream = open_stream(queue);
        uint8_t *device = gpucore_alloc(queue, GPUCORE_DEVICE, 100, 1);
        uint8_t *pinned = gpucore_alloc(queue, GPUCORE_PINNED, 100, 1);
        uint8_t *combined = gpucore_alloc(queue, GPUCORE_WRITE_COMBINED, 100, 1);
        assert_int_equal(placement_of(queue, gpucore_window(ordinary, 0, 0, 1, 1000), slow), ON_CPU);
        assert_int_equal(placement_of(queue, ordinary, fast), ON_CPU);
        assert_int_equal(placement_of(stream, ordinary, fast), ON_CPU);
        assert_int_equal(placement_of(queue, ordinary, slow), ON_GPU);
        assert_int_equal(placement_of(queue, GPUCORE_VECTOR(device, 100), fast), ON_GPU);
        assert_int_equal(placement_of(queue, GPUCORE_VECTOR(combined, 100), fast), ON_GPU);
        assert_int_equal(placement_of(queue, GPUCORE_VECTOR(pinned, 100), fast), ON_CPU);
        assert_int_equal(placement_of(stream, GPUCORE_VECTOR(pinned, 100), fast), ON_GPU);
#ifdef GPUCORE_HAVE_THREADS
        assert_int_equal(placement_of(queue, ordinary, 4), threads == 2 ? ON_GPU : ON_CPU);
#endif
        assert_ok(gpucore_close(stream));
        assert_ok(gpucore_close(queue));
    }
}

static const gpucore_workload ordinary_work = {
    .input_bytes = 64 << 20, .staged_bytes = 64 << 20, .cpu_speed = 8, .threads = 16, .can_share = true};

/* Runs calls of one kind on an imaginary machine, and counts the plans that they get. */
static void rehearse(gpucore_history *history, const gpucore_workload *work,
                     const uint64_t microseconds[PLANS], int calls, int chosen[PLANS])
{
    memset(chosen, 0, PLANS * sizeof *chosen);
    for (int i = 0; i < calls; i++) {
        const gpucore_plan plan = gpucore_forecast(history, work);
        chosen[plan]++;
        if (history->pending)
            gpucore_learn(history, 1000 * microseconds[plan] * (i % 7 ? 1 : 5)); /* some are disturbed */
    }
}

static void measured_times_overrule_the_model(gpucore_queue *unused)
{
    (void)unused;
    gpucore_history history = {0};
    int chosen[PLANS];
    const uint64_t slow_cpu[PLANS] = {[PLAN_CPU] = 3000, [PLAN_SHARED] = 1500, [PLAN_GPU] = 2000};
    const uint64_t fast_cpu[PLANS] = {[PLAN_CPU] = 1000, [PLAN_SHARED] = 1500, [PLAN_GPU] = 2000};
    rehearse(&history, &ordinary_work, slow_cpu, 4, chosen);
    assert_int_equal(chosen[PLAN_CPU], 4);
    rehearse(&history, &ordinary_work, slow_cpu, 200, chosen);
    assert_true(chosen[PLAN_SHARED] >= 175);
    rehearse(&history, &ordinary_work, fast_cpu, 1000, chosen);
    rehearse(&history, &ordinary_work, fast_cpu, 2000, chosen);
    assert_true(chosen[PLAN_CPU] >= 1900);
}

static void a_cpu_that_the_model_underrates_is_soon_tried(gpucore_queue *unused)
{
    (void)unused;
    const gpucore_workload pinned_work = {.input_bytes = 256 << 20,
                                          .pinned_bytes = 256 << 20,
                                          .cpu_speed = 20,
                                          .threads = 16,
                                          .can_share = true};
    const uint64_t large_cache[PLANS] = {[PLAN_CPU] = 1200, [PLAN_SHARED] = 1750, [PLAN_GPU] = 5300};
    gpucore_history history = {0};
    int chosen[PLANS];
    rehearse(&history, &pinned_work, large_cache, 4, chosen);
    assert_int_equal(chosen[PLAN_SHARED], 4);
    rehearse(&history, &pinned_work, large_cache, 100, chosen);
    assert_true(chosen[PLAN_CPU] >= 60);
}

static void a_passing_disturbance_is_soon_forgotten(gpucore_queue *unused)
{
    (void)unused;
    gpucore_history history = {0};
    int chosen[PLANS];
    const uint64_t disturbed[PLANS] = {[PLAN_CPU] = 6600, [PLAN_SHARED] = 6000, [PLAN_GPU] = 5200};
    const uint64_t calm[PLANS] = {[PLAN_CPU] = 3400, [PLAN_SHARED] = 6000, [PLAN_GPU] = 5200};
    rehearse(&history, &ordinary_work, disturbed, 16, chosen);
    assert_true(chosen[PLAN_GPU] > 0);
    rehearse(&history, &ordinary_work, calm, 50, chosen);
    assert_true(chosen[PLAN_CPU] >= 25);
}

static void trials_cost_little_of_the_time(gpucore_queue *unused)
{
    (void)unused;
    static const uint64_t machines[][PLANS] = {{1000, 1100, 2000},
                                               {1000, 3000, 9000},
                                               {9000, 3000, 1000},
                                               {50000, 40000, 90000},
                                               {2000, 2010, 2020}};
    for (size_t i = 0; i < COUNT_OF(machines); i++) {
        test_step("machine %zu", i);
        gpucore_history history = {0};
        int chosen[PLANS];
        const uint64_t calls = 5000;
        rehearse(&history, &ordinary_work, machines[i], (int)calls, chosen);
        uint64_t total = 0;
        uint64_t least = UINT64_MAX;
        for (int plan = 0; plan < PLANS; plan++) {
            total += (uint64_t)chosen[plan] * machines[i][plan];
            least = machines[i][plan] < least ? machines[i][plan] : least;
        }
        assert_in_range(total, calls * least, calls * least * 105 / 100);
    }
}

/* Returns how many samples ran on both kinds of processor. A small limit makes small pieces. */
static size_t check_every_call(gpucore_options options, const sample_set *set)
{
    delay_queued_work();
    options.device_memory_limit = test_size(16 * (size_t)MIB, MIB);
    gpucore_queue *queue = open_queue(options);
    size_t shared = 0;
    for (size_t i = 0; i < sample_count; i++) {
        test_step("%s, %u threads, memory %d", samples[i].name, options.threads, set->memory);
        const gpucore_queue_info before = queue_info(queue);
        /* A sort needs all of its data on the device at once, which the limit forbids. */
        if (!samples[i].manages && !strstr(samples[i].name, "sort"))
            sample_check(queue, set, i);
        shared += processors_since(queue, before) == ON_BOTH;
    }
    assert_ok(gpucore_close(queue));
    return shared;
}

static sample_set many_pieces(test_memory memory)
{
    return sample_set_create(test_size(400001, 25001), TEST_NORMAL, memory);
}

static void cpu_and_gpu_share_a_call(gpucore_queue *unused)
{
    (void)unused;
    for (test_memory memory = TEST_HOST; memory <= TEST_PINNED; memory++) {
        const sample_set set = many_pieces(memory);
        const size_t shared = check_every_call((gpucore_options){.threads = 1}, &set);
        if (test_on_simulator()) /* a real GPU may be quick enough to take every piece */
            assert_true(shared > 0);
    }
}

static void a_device_listed_twice_gives_the_same_bits(gpucore_queue *unused)
{
    (void)unused;
    const sample_set set = many_pieces(TEST_HOST);
    const gpucore_options options = {.backend = GPUCORE_CUDA, .devices = (int[]){0, 0}, .device_count = 2};
    assert_int_equal(check_every_call(options, &set), 0);
}

#ifdef GPUCORE_HAVE_CUDA
typedef struct lanes_seen {
    gpucore_lane *lanes[2];
    size_t elements;
} lanes_seen;

static gpucore_status note_piece(const void *context, const gpucore_piece *piece)
{
    lanes_seen *seen = *(lanes_seen *const *)context;
    seen->lanes[piece->lane->processor->device] = piece->lane;
    seen->elements += piece->operands[0].view.rows * piece->operands[0].view.cols;
    return GPUCORE_OK;
}

static gpucore_queue *open_two_devices(void)
{
    simulator_settings()->devices = 2;
    delay_queued_work();
    return open_queue((gpucore_options){
        .backend = GPUCORE_CUDA, .devices = (int[]){0, 1}, .device_count = 2, .device_memory_limit = MIB});
}

static void host_data_is_split_across_devices(gpucore_queue *unused)
{
    (void)unused;
    gpucore_queue *queue = open_two_devices();
    gpucore_operand operand = {.view = test_matrix(GPUCORE_U8, 3, 300001), .access = ACCESS_READ};
    lanes_seen seen = {0};
    lanes_seen *context = &seen;
    const gpucore_sweep sweep = {
        .operands = &operand, .count = 1, .step = note_piece, .context = (void *)&context};
    gpucore_call call;
    assert_ok(gpucore_call_begin(&call, queue, &operand, 1, 1));
    assert_ok(gpucore_call_end(&call, gpucore_call_sweep(&call, &sweep)));
    assert_true(seen.lanes[0] && seen.lanes[1]);
    assert_int_equal(seen.elements, 3 * 300001);
    assert_ok(gpucore_close(queue));
}

static gpucore_view on_device(int device, size_t count)
{
    void *memory = NULL;
    assert_int_equal(cudaSetDevice(device), cudaSuccess);
    assert_int_equal(cudaMalloc(&memory, count * sizeof(float)), cudaSuccess);
    assert_int_equal(cudaSetDevice(0), cudaSuccess);
    return gpucore_vector(GPUCORE_F32, memory, count);
}

static void device_data_is_processed_where_it_lives(gpucore_queue *single)
{
    gpucore_queue *queue = open_two_devices();
    gpucore_queue *stream = open_stream(queue);
    const gpucore_view x = test_random(GPUCORE_F32, 1, 1000, TEST_NORMAL);
    const gpucore_view first = on_device(0, x.cols);
    const gpucore_view second = on_device(1, x.cols);
    const gpucore_view between = test_output(GPUCORE_F32, 1, x.cols, TEST_AT(TEST_PINNED));
    const gpucore_view out = test_output(GPUCORE_F32, 1, x.cols, TEST_AT(TEST_PINNED));

    test_step("a stream keeps its order from device to device");
    assert_ok(gpucore_copy(stream, first, x));
    assert_ok(gpucore_copy(stream, between, first));
    assert_ok(gpucore_copy(stream, second, between));
    assert_ok(gpucore_copy(stream, out, second));
    assert_ok(gpucore_wait(stream));
    assert_same(out, x);
    int current = -1;
    assert_true(cudaGetDevice(&current) == cudaSuccess && current == 0);

    test_step("views on two devices need peer access");
    assert_status(gpucore_copy(queue, first, second), GPUCORE_ERROR_UNSUPPORTED);
    simulator_settings()->peers = true;
    assert_ok(gpucore_copy(queue, first, second));
    assert_refused(gpucore_copy(single, out, second), "device 1");

    test_step("which does not reach into a memory pool");
    void *pooled = NULL;
    assert_int_equal(cudaMallocAsync(&pooled, sizeof(float), NULL), cudaSuccess);
    assert_status(gpucore_copy(queue, second, gpucore_vector(GPUCORE_F32, pooled, 1)),
                  GPUCORE_ERROR_UNSUPPORTED);
    assert_ok(gpucore_copy(queue, first, gpucore_vector(GPUCORE_F32, pooled, 1)));
    assert_int_equal(cudaFree(pooled), cudaSuccess);

    assert_true(cudaFree(first.data) == cudaSuccess && cudaFree(second.data) == cudaSuccess);
    assert_ok(gpucore_close(stream));
    assert_ok(gpucore_close(queue));
}

static void the_default_device_is_the_callers(gpucore_queue *queue)
{
    simulator_settings()->devices = 2;
    cudaStream_t native = NULL;
    gpucore_queue *stream = NULL;
    assert_true(cudaSetDevice(1) == cudaSuccess && cudaStreamCreate(&native) == cudaSuccess);
    gpucore_queue *opened = open_queue((gpucore_options){0});
    assert_int_equal(queue_info(opened).device, 1);
    assert_refused(gpucore_open_stream(queue, &stream, native), "device 1");
    int current = -1;
    assert_true(cudaGetDevice(&current) == cudaSuccess && current == 1);
    assert_true(cudaStreamDestroy(native) == cudaSuccess && cudaSetDevice(0) == cudaSuccess);
    assert_ok(gpucore_close(opened));
}
#endif

int main(void)
{
    static const test_case cases[] = {
        TEST_WITH(placement_suits_the_work_and_the_cores, TEST_CUDA_ONLY | TEST_NO_WORK),
        TEST_WITH(measured_times_overrule_the_model, TEST_ONCE),
        TEST_WITH(a_cpu_that_the_model_underrates_is_soon_tried, TEST_ONCE),
        TEST_WITH(a_passing_disturbance_is_soon_forgotten, TEST_ONCE),
        TEST_WITH(trials_cost_little_of_the_time, TEST_ONCE),
        TEST_WITH(cpu_and_gpu_share_a_call, TEST_CUDA_ONLY | TEST_NO_WORK),
        TEST_WITH(a_device_listed_twice_gives_the_same_bits, TEST_CUDA_ONLY | TEST_NO_WORK),
#ifdef GPUCORE_HAVE_CUDA
        TEST_WITH(host_data_is_split_across_devices, TEST_SIMULATOR | TEST_NO_WORK),
        TEST_WITH(device_data_is_processed_where_it_lives, TEST_SIMULATOR | TEST_NO_WORK),
        TEST_WITH(the_default_device_is_the_callers, TEST_SIMULATOR | TEST_NO_WORK),
#endif
    };
    return test_main(cases, COUNT_OF(cases));
}
