/* Accumulators against the single call: splits, merges, backends, streams and devices. */
#include <math.h>
#ifdef GPUCORE_HAVE_CUDA
#include <cuda_runtime_api.h>
#endif

#include "accumulated.h"
#include "core/queue.h"

static const gpucore_op sum = GPUCORE_SUM;
static const gpucore_view none;

static gpucore_queue *open_cpu(void)
{
    return open_queue((gpucore_options){.backend = GPUCORE_CPU, .threads = 1});
}

/* Its results are those of the single call, and its bytes those of a single addition on the CPU. */
static void check_and_destroy(gpucore_queue *queue, gpucore_accumulator *accumulator, const subject *whole)
{
    subject_check(queue, accumulator, whole);
    gpucore_queue *cpu = open_cpu();
    gpucore_accumulator *at_once = subject_create(cpu, whole);
    subject_add(at_once, *whole);
    assert_same(saved_bytes(accumulator), saved_bytes(at_once));
    gpucore_accumulator_destroy(at_once);
    gpucore_accumulator_destroy(accumulator);
    assert_ok(gpucore_close(cpu));
}

static gpucore_accumulator *reloaded(gpucore_queue *queue, gpucore_accumulator *accumulator)
{
    const gpucore_view bytes = saved_bytes(accumulator);
    gpucore_accumulator_destroy(accumulator);
    assert_ok(gpucore_accumulator_load(queue, &accumulator, bytes.data, bytes.cols));
    return accumulator;
}

/* The partials are on a blocking queue, a stream and the CPU, and some pass through their saved form. */
static void split_and_merge(gpucore_queue *const queues[3], const subject *whole)
{
    if (test_thinned_out())
        return;
    enum { PARTIALS = 4 };
    gpucore_accumulator *partials[PARTIALS];
    for (size_t i = 0; i < PARTIALS; i++)
        partials[i] = subject_create(queues[i % 3], whole);
    for (size_t row = 0, rows; row < whole->x.rows; row += rows) {
        const size_t taker = row ? test_random_below(PARTIALS) : 0;
        rows = 1 + test_random_below(whole->x.rows / 3);
        rows = rows < whole->x.rows - row ? rows : whole->x.rows - row;
        test_placement where = test_any_placement();
        where.memory = taker == 2 ? TEST_HOST : where.memory;
        subject_add(partials[taker], subject_placed(subject_rows(*whole, row, rows), where));
        if (test_random_below(4) == 0)
            partials[taker] = reloaded(queues[taker % 3], partials[taker]);
    }
    for (size_t left = PARTIALS - 1; left > 0; left--) {
        const size_t from = 1 + test_random_below(left);
        gpucore_accumulator *merged = partials[from];
        partials[from] = partials[left];
        assert_ok(gpucore_accumulator_merge(partials[test_random_below(left)], merged));
        gpucore_accumulator_destroy(merged);
    }
    check_and_destroy(queues[0], partials[0], whole);
}

static void any_split_and_merge_order_gives_the_single_call(gpucore_queue *queue)
{
    delay_queued_work();
    gpucore_queue *const queues[] = {queue, open_stream(queue), open_cpu()};
    for (size_t t = 0; t < TEST_TYPE_COUNT; t++) {
        const size_t trials = test_is_float(test_types[t]) ? test_size(TEST_DISTRIBUTION_COUNT, 2) : 1;
        for (size_t trial = 0; trial < trials * SUBJECT_KINDS; trial++) {
            const test_distribution distribution =
                (TEST_SPECIAL + 3 * trial / SUBJECT_KINDS + trial) % TEST_DISTRIBUTION_COUNT;
            test_step("%s, trial %zu", test_type_name(test_types[t]), trial);
            const size_t mark = test_mark();
            const subject whole =
                subject_draw(trial % SUBJECT_KINDS, test_types[t], test_size(700, 40), distribution);
            split_and_merge(queues, &whole);
            assert_ok(gpucore_wait(queues[1]));
            test_release_since(mark);
        }
    }
    assert_ok(gpucore_close(queues[1]));
    assert_ok(gpucore_close(queues[2]));
}

static void results_leave_it_usable_and_reset_empties_it(gpucore_queue *queue)
{
    for (size_t trial = 0; trial < 2 * (size_t)SUBJECT_KINDS; trial++) {
        test_step("trial %zu", trial);
        const subject whole = subject_draw(trial % SUBJECT_KINDS, GPUCORE_F32, 20, TEST_WIDE);
        const subject empty = subject_rows(whole, 0, 0);
        const subject half = subject_rows(whole, 0, 10);
        gpucore_accumulator *accumulator = subject_create(queue, &whole);
        subject_check(queue, accumulator, &empty);
        subject_add(accumulator, whole);
        assert_ok(gpucore_accumulator_reset(accumulator));
        subject_add(accumulator, empty);
        subject_check(queue, accumulator, &empty);
        subject_add(accumulator, half);
        subject_check(queue, accumulator, &half);
        subject_add(accumulator, subject_rows(whole, 10, 10));
        check_and_destroy(queue, accumulator, &whole);
    }
}

/* Rows this short go element by element, which is the reference. */
static void small_products_are_kept(gpucore_queue *queue)
{
    for (int exponent = 0; exponent <= 1000; exponent += exponent < 90 ? 3 : 130) {
        test_step("2^-%d", exponent);
        subject whole = subject_draw(DOT, GPUCORE_F64, 30, TEST_NORMAL);
        whole.options = (gpucore_reduce_options){0};
        test_set_double(whole.x, 29, 5, ldexp(test_random_unit(), -exponent));
        test_set_double(whole.y, 29, 5, ldexp(test_random_unit(), -exponent));
        gpucore_accumulator *accumulator = subject_create(queue, &whole);
        gpucore_accumulator *singly = subject_create(queue, &whole);
        subject_add(accumulator, whole);
        for (size_t row = 0; row < whole.x.rows; row++)
            subject_add(singly, subject_rows(whole, row, 1));
        assert_same(saved_bytes(accumulator), saved_bytes(singly));
        gpucore_accumulator_destroy(accumulator);
        gpucore_accumulator_destroy(singly);
    }
}

/* A GPU sums floats whose exponents lie close in registers. A saved state shows every bit of the sums, and so
 * whether a stray at or past the limit of that has lost any. */
static void strays_keep_every_bit(gpucore_queue *queue)
{
    static const gpucore_op variance = GPUCORE_VARIANCE;
    gpucore_queue *const queues[] = {queue, open_cpu()};
    for (size_t t = 0; t < TEST_FLOAT_TYPE_COUNT; t++) {
        const gpucore_view x = test_matrix(test_float_types[t], 64, 512);
        test_step("%s", test_type_name(x.type));
        const test_format format = test_format_of(x.type);
        for (size_t i = 0; i < x.rows * x.cols; i++) {
            const int row = (int)(i / x.cols);
            const int stray = row > 60 ? format.least_exponent + 2 : 10 - row;
            test_set_double(x, i / x.cols, i % x.cols,
                            ldexp(1.75 + test_random_unit() / 4, test_random_below(12) ? 10 : stray));
        }
        gpucore_view saved[2];
        for (size_t i = 0; i < 2; i++) {
            gpucore_accumulator *accumulator;
            assert_ok(gpucore_accumulator_create(queues[i], &accumulator, &variance, 1, x.type, NULL));
            assert_ok(gpucore_accumulator_add(accumulator, i ? x : test_place(x, TEST_AT(TEST_DEVICE))));
            saved[i] = saved_bytes(accumulator);
            gpucore_accumulator_destroy(accumulator);
        }
        assert_int_equal(saved[0].cols, saved[1].cols);
        assert_memory_equal(saved[0].data, saved[1].data, saved[0].cols);
    }
    assert_ok(gpucore_close(queues[1]));
}

static void one_accumulator_takes_work_from_both_processors(gpucore_queue *queue)
{
    (void)queue;
    gpucore_queue *automatic = open_queue((gpucore_options){.backend = GPUCORE_AUTO});
    for (subject_kind kind = 0; kind < SUBJECT_KINDS; kind++) {
        test_step("kind %d", kind);
        const subject whole = subject_draw(kind, GPUCORE_F64, 40, TEST_CANCELLING);
        gpucore_accumulator *accumulator = subject_create(automatic, &whole);
        const gpucore_queue_info before = queue_info(automatic);
        subject_add(accumulator, subject_rows(whole, 0, 15));
        subject_add(accumulator, subject_placed(subject_rows(whole, 15, 25), TEST_AT(TEST_DEVICE)));
        assert_true(queue_info(automatic).cpu_bytes > before.cpu_bytes);
        assert_true(queue_info(automatic).gpu_bytes > before.gpu_bytes);
        check_and_destroy(automatic, accumulator, &whole);
    }
    assert_ok(gpucore_close(automatic));
}

static uint64_t waits_of(const gpucore_queue *stream)
{
    return test_on_simulator() ? (uint64_t)simulator_count().waits : gpucore_queue_lane(stream)->waits;
}

static void a_stream_does_not_wait_for_device_data(gpucore_queue *queue)
{
    gpucore_queue *stream = open_stream(queue);
    for (subject_kind kind = 0; kind < SUBJECT_KINDS; kind++) {
        test_step("kind %d", kind);
        const subject whole = subject_draw(kind, GPUCORE_F32, 40, TEST_NORMAL);
        const subject placed = subject_placed(whole, TEST_AT(TEST_DEVICE));
        gpucore_accumulator *first = subject_create(stream, &whole);
        gpucore_accumulator *second = subject_create(stream, &whole);
        const uint64_t waits = waits_of(stream);
        subject_add(first, subject_rows(placed, 0, 10));
        subject_add(second, subject_rows(placed, 10, 30));
        assert_ok(gpucore_accumulator_merge(first, second));
        gpucore_accumulator_destroy(second);
        assert_int_equal(waits_of(stream), waits);
        check_and_destroy(stream, first, &whole);
    }
    assert_ok(gpucore_close(stream));
}

static void additions_can_be_captured(gpucore_queue *queue)
{
#ifdef GPUCORE_HAVE_CUDA
    gpucore_queue *stream = open_stream(queue);
    cudaStream_t native = gpucore_native_stream(stream);
    const gpucore_view x = test_place(TEST_VALUES(GPUCORE_F32, 1e30, 1, -1e30), TEST_AT(TEST_DEVICE));
    const gpucore_view out = test_output(GPUCORE_F32, 1, 1, TEST_AT(TEST_DEVICE));
    gpucore_accumulator *accumulator;
    assert_ok(gpucore_accumulator_create(stream, &accumulator, &sum, 1, GPUCORE_F32, NULL));
    cudaGraph_t graph;
    cudaGraphExec_t runnable;
    size_t size;
    assert_int_equal(cudaStreamBeginCapture(native, cudaStreamCaptureModeGlobal), cudaSuccess);
    assert_ok(gpucore_accumulator_add(accumulator, x));
    assert_ok(gpucore_accumulator_result(accumulator, sum, out));
    assert_status(gpucore_accumulator_save(accumulator, NULL, 0, &size), GPUCORE_ERROR_UNSUPPORTED);
    assert_int_equal(cudaStreamEndCapture(native, &graph), cudaSuccess);
    assert_int_equal(cudaGraphInstantiate(&runnable, graph, 0), cudaSuccess);
    for (int i = 0; i < 3; i++)
        assert_int_equal(cudaGraphLaunch(runnable, native), cudaSuccess);
    assert_ok(gpucore_wait(stream));
    assert_same(out, TEST_VALUES(GPUCORE_F32, 3));
    assert_int_equal(cudaGraphExecDestroy(runnable), cudaSuccess);
    assert_int_equal(cudaGraphDestroy(graph), cudaSuccess);
    gpucore_accumulator_destroy(accumulator);
    assert_ok(gpucore_close(stream));
#else
    (void)queue;
    skip();
#endif
}

/* A small limit on device memory makes the pieces small, so that both devices get some. */
static void spread_over(const int devices[2])
{
    gpucore_options options = test_options();
    options.devices = devices;
    options.device_count = 2;
    options.device_memory_limit = 3 << 20;
    gpucore_queue *pair = open_queue(options);
    for (subject_kind kind = 0; kind < SUBJECT_KINDS; kind++) {
        if (test_thinned_out())
            continue;
        test_step("devices %d and %d, kind %d", devices[0], devices[1], kind);
        const size_t mark = test_mark();
        subject whole = subject_draw(kind, GPUCORE_F64, test_size(100000, 30000), TEST_NORMAL);
        whole.weighted = true;
        gpucore_accumulator *accumulator = subject_create(pair, &whole);
        subject_add(accumulator, whole);
        const size_t stations = pair->seats->stations[1].lane ? 2 : 1;
        assert_int_equal(stations, 2);
        check_and_destroy(pair, accumulator, &whole);

        const gpucore_view out = test_matrix(GPUCORE_F64, 1, SUBJECT_BINS);
        const gpucore_view expected = test_matrix(GPUCORE_F64, 1, SUBJECT_BINS);
        const gpucore_histogram_options weighted = {.weights = whole.y};
        gpucore_queue *cpu = open_cpu();
        for (size_t i = 0; i < 2 && kind <= DOT; i++) {
            gpucore_queue *on = i ? pair : cpu;
            const gpucore_view to = i ? out : expected;
            assert_ok(kind == DOT ? gpucore_dot(on, gpucore_window(to, 0, 0, 1, 1), whole.x, whole.y, NULL)
                                  : gpucore_histogram(on, to, whole.x, gpucore_even_bins(-1, 1), &weighted));
        }
        assert_same(out, expected);
        assert_ok(gpucore_close(cpu));
        test_release_since(mark);
    }
    assert_ok(gpucore_close(pair));
}

static void host_data_is_spread_over_a_device_listed_twice(gpucore_queue *queue)
{
    const int device = queue_info(queue).device;
    spread_over((const int[]){device, device});
}

static void device_data_is_added_where_it_lives(gpucore_queue *queue)
{
    (void)queue;
    simulator_settings()->devices = 2;
    delay_queued_work();
    gpucore_options options = test_options();
    options.devices = (const int[]){1};
    options.device_count = 1;
    gpucore_queue *second = open_queue(options);
    options.devices = (const int[]){0, 1};
    options.device_count = 2;
    gpucore_queue *pair = open_queue(options);
    gpucore_queue *stream = open_stream(pair);
    for (size_t trial = 0; trial < 2 * (size_t)SUBJECT_KINDS; trial++) {
        test_step("trial %zu", trial);
        gpucore_queue *on = trial < SUBJECT_KINDS ? pair : stream;
        const subject whole = subject_draw(trial % SUBJECT_KINDS, GPUCORE_F32, 40, TEST_NORMAL);
        subject far = subject_rows(whole, 20, 20);
        float *block = gpucore_alloc(second, GPUCORE_DEVICE, 40 * (size_t)SUBJECT_COLS, sizeof *block);
        const gpucore_view both = GPUCORE_MATRIX(block, 40, SUBJECT_COLS);
        assert_ok(gpucore_copy(second, gpucore_window(both, 0, 0, 20, SUBJECT_COLS), far.x));
        assert_ok(gpucore_copy(second, gpucore_window(both, 20, 0, 20, SUBJECT_COLS), far.y));
        far.x = gpucore_window(both, 0, 0, 20, SUBJECT_COLS);
        far.y = gpucore_window(both, 20, 0, 20, SUBJECT_COLS);

        gpucore_accumulator *accumulator = subject_create(on, &whole);
        subject_add(accumulator, far);
        assert_ok(gpucore_accumulator_reset(accumulator));
        subject_add(accumulator, subject_placed(subject_rows(whole, 0, 20), TEST_AT(TEST_DEVICE)));
        subject_add(accumulator, far);
        check_and_destroy(on, accumulator, &whole);
    }
    assert_ok(gpucore_close(stream));
    assert_ok(gpucore_close(pair));
    assert_ok(gpucore_close(second));
}

static void bad_recipes_are_refused(gpucore_queue *queue)
{
    gpucore_accumulator *made = NULL;
    const gpucore_op argmax[] = {GPUCORE_SUM, GPUCORE_ARGMAX};
    const gpucore_reduce_options per_row = {.axis = GPUCORE_PER_ROW};
    const gpucore_reduce_options countless = {.channels = SIZE_MAX};
    const gpucore_bins unit = gpucore_even_bins(0, 1);
    const gpucore_bins descending =
        gpucore_edge_bins(test_place(TEST_VALUES(GPUCORE_F32, 0, 2, 1), TEST_AT(TEST_DEVICE)));
    assert_refused(gpucore_accumulator_create(NULL, &made, &sum, 1, GPUCORE_F32, NULL), "queue is NULL");
    assert_refused(gpucore_accumulator_create(queue, NULL, &sum, 1, GPUCORE_F32, NULL),
                   "accumulator is NULL");
    assert_refused(gpucore_accumulator_create(queue, &made, NULL, 1, GPUCORE_F32, NULL), "ops is NULL");
    assert_refused(gpucore_accumulator_create(queue, &made, &sum, 0, GPUCORE_F32, NULL), "count is 0");
    assert_refused(gpucore_accumulator_create(queue, &made, argmax, 2, GPUCORE_F32, NULL),
                   "ops[1] is GPUCORE_ARGMAX");
    assert_refused(gpucore_accumulator_create(queue, &made, &sum, 1, GPUCORE_NONE, NULL), "no element type");
    assert_refused(gpucore_accumulator_create_dot(queue, &made, GPUCORE_F32, &per_row), "per row");
    assert_refused(gpucore_accumulator_create_dot(queue, &made, GPUCORE_F32, &countless), "8 GiB");
    assert_refused(gpucore_accumulator_create_histogram(queue, &made, GPUCORE_F32, unit, 0, NULL),
                   "count is 0");
    assert_refused(gpucore_accumulator_create_histogram(queue, &made, GPUCORE_F32, descending, 2, NULL),
                   "must ascend");
    assert_refused(gpucore_accumulator_create_histogram(queue, &made, GPUCORE_F32, descending, 3, NULL),
                   "has 3 edges");
    assert_refused(
        gpucore_accumulator_create_histogram(queue, &made, GPUCORE_F32, gpucore_even_bins(1, 0), 2, NULL),
        "below high");
    assert_refused(gpucore_accumulator_create_histogram2d(queue, &made, GPUCORE_F64, unit, 1 << 20,
                                                          GPUCORE_F64, unit, 1 << 20, NULL),
                   "y_count");
    assert_null(made);
}

static void bad_uses_are_refused(gpucore_queue *queue)
{
    const gpucore_reduce_options per_column = {.axis = GPUCORE_PER_COLUMN};
    const gpucore_view x = test_matrix(GPUCORE_F32, 2, 3);
    const gpucore_view out = test_matrix(GPUCORE_F64, 1, 3);
    gpucore_accumulator *columns;
    gpucore_accumulator *whole;
    gpucore_accumulator *bins[2];
    assert_ok(gpucore_accumulator_create(queue, &columns, &sum, 1, GPUCORE_F32, &per_column));
    assert_ok(gpucore_accumulator_create(queue, &whole, &sum, 1, GPUCORE_F32, NULL));
    for (int i = 0; i < 2; i++)
        assert_ok(gpucore_accumulator_create_histogram(
            queue, &bins[i], GPUCORE_F32, gpucore_edge_bins(TEST_VALUES(GPUCORE_F32, 0, 1 + i)), 1, NULL));
    assert_refused(gpucore_accumulator_add(columns, gpucore_strided(GPUCORE_F32, x.data, (size_t)1 << 40, 0)),
                   "8 GiB");
    assert_ok(gpucore_accumulator_add(columns, x));
    assert_refused(gpucore_accumulator_add(columns, gpucore_transposed(x)), "x has 2 columns");
    assert_refused(gpucore_accumulator_add(columns, out), "x is f64");
    assert_refused(gpucore_accumulator_add(NULL, x), "accumulator is NULL");
    assert_refused(gpucore_accumulator_add(bins[0], x), "gpucore_accumulator_add_histogram");
    assert_refused(gpucore_accumulator_add_histogram(bins[0], x, x), "weights is f32");
    assert_refused(gpucore_accumulator_result(columns, GPUCORE_MAX, out), "not made for");
    assert_refused(gpucore_accumulator_result(whole, GPUCORE_SUM, out), "1 result");
    assert_refused(gpucore_accumulator_result(bins[0], GPUCORE_SUM, out), "result_histogram");
    assert_refused(gpucore_accumulator_result_histogram(bins[0], out, none), "must be 1 x 1");
    assert_refused(gpucore_accumulator_merge(whole, whole), "the same");
    assert_refused(gpucore_accumulator_merge(whole, NULL), "from is NULL");
    assert_refused(gpucore_accumulator_merge(whole, columns), "their axis");
    assert_refused(gpucore_accumulator_merge(whole, bins[0]), "their kind");
    assert_refused(gpucore_accumulator_merge(bins[0], bins[1]), "their edges");
    size_t size = 0;
    assert_refused(gpucore_accumulator_save(whole, out.data, 8, &size), "capacity is 8");
    assert_int_equal(size, saved_bytes(whole).cols);
    gpucore_accumulator_destroy(columns);
    gpucore_accumulator_destroy(whole);
    gpucore_accumulator_destroy(bins[0]);
    gpucore_accumulator_destroy(bins[1]);
    gpucore_accumulator_destroy(NULL);
}

static void it_may_outlive_its_queue(gpucore_queue *queue)
{
    (void)queue;
    static sample_heap heap;
    gpucore_queue *own = open_queue(sample_options(&heap));
    const gpucore_view x = TEST_VALUES(GPUCORE_U8, 200, 100);
    const gpucore_view out = test_matrix(GPUCORE_U8, 1, 1);
    gpucore_accumulator *accumulator;
    assert_ok(gpucore_accumulator_create(own, &accumulator, &sum, 1, GPUCORE_U8, NULL));
    assert_ok(gpucore_accumulator_add(accumulator, x));
    assert_status(gpucore_accumulator_result(accumulator, sum, out), GPUCORE_ERROR_OVERFLOW);
    assert_same(out, TEST_VALUES(GPUCORE_U8, 255));
    assert_ok(gpucore_close(own));
    assert_refused(gpucore_accumulator_add(accumulator, x), "has been closed");
    gpucore_accumulator_destroy(accumulator);
    assert_int_equal(heap.live, 0);
}

int main(void)
{
    static const test_case cases[] = {
        TEST(any_split_and_merge_order_gives_the_single_call),
        TEST(small_products_are_kept),
        TEST_WITH(strays_keep_every_bit, TEST_CUDA_ONLY),
        TEST(results_leave_it_usable_and_reset_empties_it),
        TEST_WITH(one_accumulator_takes_work_from_both_processors, TEST_CUDA_ONLY | TEST_NO_WORK),
        TEST_WITH(a_stream_does_not_wait_for_device_data, TEST_CUDA_ONLY | TEST_NO_WORK),
        TEST_WITH(additions_can_be_captured, TEST_CUDA_ONLY | TEST_NO_WORK),
        TEST_WITH(host_data_is_spread_over_a_device_listed_twice, TEST_CUDA_ONLY | TEST_NO_WORK),
        TEST_WITH(device_data_is_added_where_it_lives, TEST_SIMULATOR | TEST_NO_WORK),
        TEST_WITH(bad_recipes_are_refused, TEST_NO_WORK),
        TEST(bad_uses_are_refused),
        TEST_WITH(it_may_outlive_its_queue, TEST_NO_WORK)};
    return test_main(cases, COUNT_OF(cases));
}
