/* Scan, select and look-up on data that takes several pieces or launches, and on streams. The answers come
 * from single calls like those that test_scan and test_select check, or from a formula. */
#include "oracles/arrays.h"
#include "support/harness.h"

static gpucore_queue *open_queue(gpucore_options options)
{
    gpucore_queue *queue = NULL;
    assert_ok(gpucore_open(&queue, &options));
    return queue;
}

/* A GPU with so little memory that host data flows through it in many pieces. */
static gpucore_queue *open_small_device(void)
{
    gpucore_options options = test_options();
    options.device_memory_limit = 1 << 20;
    return open_queue(options);
}

static void scans_flow_in_pieces(gpucore_queue *queue)
{
    (void)queue;
    static const struct {
        gpucore_type type;
        test_distribution distribution;
        gpucore_op op;
    } kinds[] = {{GPUCORE_F64, TEST_CANCELLING, GPUCORE_SUM},
                 {GPUCORE_F32, TEST_NORMAL, GPUCORE_SUM},
                 {GPUCORE_I32, TEST_NORMAL, GPUCORE_SUM},
                 {GPUCORE_F32, TEST_NORMAL, GPUCORE_MIN},
                 {GPUCORE_F16, TEST_NORMAL, GPUCORE_MAX}};
    static const size_t shapes[][2] = {{2, 50001}, {20011, 5}, {45, 2100}};
    static const gpucore_axis axes[] = {GPUCORE_WHOLE, GPUCORE_PER_ROW, GPUCORE_PER_COLUMN};
    gpucore_queue *small = open_small_device();
    gpucore_queue *cpu = open_queue((gpucore_options){.backend = GPUCORE_CPU});
    const size_t mark = test_mark();
    for (size_t i = 0; i < COUNT_OF(kinds) * 9; i++) {
        if (test_thinned_out())
            continue;
        test_step("trial %zu", i);
        const gpucore_type type = kinds[i / 9].type;
        const size_t rows = shapes[i % 3][0], cols = shapes[i % 3][1];
        const gpucore_scan_options options = {axes[i / 3 % 3], i % 2};
        const gpucore_view x = test_random(type, rows, cols, kinds[i / 9].distribution);
        const gpucore_view expected = test_matrix(type, rows, cols);
        const gpucore_view out =
            test_output(type, rows, cols, TEST_AT(TEST_HOST, .layout = i % 4 ? TEST_PITCHED : TEST_DENSE));
        assert_ok(gpucore_scan(cpu, kinds[i / 9].op, expected, x, &options));
        assert_ok(gpucore_scan(small, kinds[i / 9].op, out, x, &options));
        assert_same(out, expected);
        test_release_since(mark);
    }
    assert_ok(gpucore_close(cpu));
    assert_ok(gpucore_close(small));
}

/* The limit leaves room for the notices of fewer blocks than these need. A block thus takes many tiles of the
 * columns, the first of which has long significands in runs that no two doubles can add up. */
static void scans_keep_to_a_memory_limit(gpucore_queue *queue)
{
    (void)queue;
    static const gpucore_axis axes[] = {GPUCORE_WHOLE, GPUCORE_PER_ROW, GPUCORE_PER_COLUMN};
    gpucore_queue *small = open_small_device();
    const gpucore_view values = test_random(GPUCORE_F64, 60001, 17, TEST_NORMAL);
    for (size_t row = 0; row < values.rows; row++)
        test_set_double(values, row, 0, row % 32 ? 4 - 0x1p-51 : 0x1p-200);
    const gpucore_view x = test_place(values, TEST_AT(TEST_DEVICE));
    const gpucore_view out = test_output(GPUCORE_F64, x.rows, x.cols, TEST_AT(TEST_DEVICE));
    const gpucore_view expected = test_matrix(GPUCORE_F64, x.rows, x.cols);
    gpucore_queue *cpu = open_queue((gpucore_options){.backend = GPUCORE_CPU});
    for (size_t i = 0; i < COUNT_OF(axes); i++) {
        const gpucore_scan_options options = {.axis = axes[i]};
        assert_ok(gpucore_scan(cpu, GPUCORE_SUM, expected, values, &options));
        assert_ok(gpucore_scan(small, GPUCORE_SUM, out, x, &options));
        assert_same(out, expected);
    }
    assert_ok(gpucore_close(cpu));
    assert_ok(gpucore_close(small));
}

/* The same at a size that suits a sanitizer: a block surveys and writes two tiles of a band. */
static void blocks_take_several_tiles(gpucore_queue *queue)
{
    (void)queue;
    const gpucore_scan_options options = {.axis = GPUCORE_PER_COLUMN};
    const gpucore_view x = test_random(GPUCORE_F64, 1500, 61, TEST_NORMAL);
    const gpucore_view expected = test_matrix(x.type, x.rows, x.cols);
    const gpucore_view out = test_output(x.type, x.rows, x.cols, TEST_AT(TEST_DEVICE));
    gpucore_queue *small = open_small_device();
    assert_ok(oracle_scan(GPUCORE_SUM, expected, x, options));
    assert_ok(gpucore_scan(small, GPUCORE_SUM, out, test_place(x, TEST_AT(TEST_DEVICE)), &options));
    assert_same(out, expected);
    assert_ok(gpucore_close(small));
}

static void selection_and_lookup_flow_in_pieces(gpucore_queue *queue)
{
    (void)queue;
    gpucore_queue *queues[] = {open_queue((gpucore_options){.backend = GPUCORE_CPU}), open_small_device()};
    const gpucore_view indices = test_random(GPUCORE_U8, 300, 1001, TEST_WIDE);
    const gpucore_view table = test_random(GPUCORE_F64, 1, 256, TEST_NORMAL);
    gpucore_view values[2], all[2], some[2], counts[2];
    for (size_t i = 0; i < 2; i++) {
        values[i] = test_matrix(GPUCORE_F64, indices.rows, indices.cols);
        all[i] = test_matrix(GPUCORE_F64, 1, indices.rows * indices.cols);
        some[i] = test_matrix(GPUCORE_F64, 1, 100000);
        counts[i] = test_matrix(GPUCORE_I32, 1, 1);
        assert_ok(gpucore_lookup(queues[i], values[i], table, indices));
        assert_ok(gpucore_select(queues[i], all[i], counts[i], values[i], indices));
        assert_status(gpucore_select(queues[i], some[i], counts[i], gpucore_transposed(values[i]),
                                     gpucore_transposed(indices)),
                      GPUCORE_ERROR_OVERFLOW);
        assert_ok(gpucore_close(queues[i]));
    }
    assert_same(values[1], values[0]);
    assert_same(all[1], all[0]);
    assert_same(some[1], some[0]);
    assert_same(counts[1], counts[0]);
}

/* The same elements in the other memory order. */
static gpucore_view turned(gpucore_view values, test_memory memory)
{
    return test_place(values, TEST_AT(memory, .layout = TEST_TRANSPOSED));
}

/* Under the limit, a transposed view passes through the buffer in several slabs. */
static void transposed_views_pass_in_slabs(gpucore_queue *queue)
{
    static const gpucore_type types[] = {GPUCORE_F32, GPUCORE_I32, GPUCORE_F64};
    gpucore_queue *small = open_small_device();
    const size_t mark = test_mark();
    for (size_t i = 0; i < 6; i++) {
        test_step("trial %zu", i);
        const gpucore_type type = types[i % COUNT_OF(types)];
        const size_t rows = 530, cols = 131;
        const test_memory memory = i == 2 ? TEST_PINNED : TEST_DEVICE;
        const gpucore_view x = test_random(type, rows, cols, i % 3 == 1 ? TEST_NORMAL : TEST_WIDE);
        const gpucore_view far_x = turned(x, memory), expected = test_matrix(type, rows, cols);
        const gpucore_view out =
            test_output(type, rows, cols, TEST_AT(memory, .layout = i % 2 ? TEST_TRANSPOSED : TEST_DENSE));
        const gpucore_scan_options options = {i == 3 || i == 4 ? GPUCORE_PER_ROW : GPUCORE_WHOLE, i % 2};
        const gpucore_op op = i == 5 ? GPUCORE_MAX : GPUCORE_SUM;
        assert_ok(gpucore_scan(queue, op, expected, x, &options));
        assert_ok(gpucore_scan(small, op, out, i == 3 ? test_place(x, TEST_AT(memory)) : far_x, &options));
        assert_same(out, expected);
        test_release_since(mark);
    }

    const gpucore_view indices = test_random(GPUCORE_U8, 1030, 259, TEST_WIDE);
    const gpucore_view table = test_random(GPUCORE_U16, 1, 256, TEST_UNIFORM);
    const gpucore_view far_indices = turned(indices, TEST_DEVICE);
    const gpucore_view values = test_matrix(GPUCORE_U16, indices.rows, indices.cols);
    const gpucore_view found = test_output(GPUCORE_U16, indices.rows, indices.cols, TEST_AT(TEST_DEVICE));
    assert_ok(oracle_lookup(values, table, indices));
    assert_ok(gpucore_lookup(small, found, table, far_indices));
    assert_same(found, values);

    const gpucore_view expected = test_matrix(GPUCORE_U16, 1, 200000), count = test_matrix(GPUCORE_I32, 1, 1);
    const gpucore_view kept = test_output(GPUCORE_U16, 1, expected.cols, TEST_AT(TEST_DEVICE));
    const size_t all = oracle_select(expected, values, indices);
    assert_status(gpucore_select(small, kept, count, turned(values, TEST_PINNED), far_indices),
                  GPUCORE_ERROR_OVERFLOW);
    assert_same(kept, expected);
    assert_same(count, TEST_VALUES(GPUCORE_I32, (double)all));
    assert_ok(gpucore_close(small));
}

static void streams_keep_order_and_report_late(gpucore_queue *queue)
{
    const gpucore_view ones = test_place(TEST_VALUES(GPUCORE_U8, 1, 1, 0, 1), TEST_AT(TEST_DEVICE));
    const gpucore_view table = test_place(TEST_VALUES(GPUCORE_F32, 5, 6, 7, 8), TEST_AT(TEST_DEVICE));
    const gpucore_view sums = test_output(GPUCORE_I32, 1, 4, TEST_AT(TEST_DEVICE));
    const gpucore_view values = test_output(GPUCORE_F32, 1, 4, TEST_AT(TEST_DEVICE));
    const gpucore_view kept = test_output(GPUCORE_F32, 1, 2, TEST_AT(TEST_PINNED));
    const gpucore_view count = test_output(GPUCORE_I64, 1, 1, TEST_AT(TEST_PINNED));
    gpucore_queue *stream = NULL;
    assert_ok(gpucore_open_stream(queue, &stream, GPUCORE_NEW_STREAM));
    assert_ok(gpucore_scan(stream, GPUCORE_SUM, sums, ones, NULL));
    assert_ok(gpucore_lookup(stream, values, table, sums));
    assert_ok(gpucore_select(stream, kept, count, values, ones));
    assert_status(gpucore_wait(stream), GPUCORE_ERROR_OVERFLOW);
    assert_ok(gpucore_close(stream));
    assert_same(kept, TEST_VALUES(GPUCORE_F32, 6, 7));
    assert_same(count, TEST_VALUES(GPUCORE_I64, 3));
}

/* From 16 MiB on, the CPU writes whole cache lines of results past its caches. */
static void long_results_at_any_offset(gpucore_queue *queue)
{
    static const gpucore_type types[][2] = {{GPUCORE_F32, GPUCORE_F32},
                                            {GPUCORE_U8, GPUCORE_U32},
                                            {GPUCORE_F16, GPUCORE_F64},
                                            {GPUCORE_I32, GPUCORE_F32}};
    const size_t mark = test_mark();
    for (size_t i = 0; i < COUNT_OF(types); i++) {
        test_step("pair %zu", i);
        const size_t count = ((size_t)16 << 20) / test_type_size(types[i][1]) + 77;
        const gpucore_view x = test_matrix(types[i][0], 1, count),
                           expected = test_matrix(types[i][1], 1, count);
        const gpucore_view counting = test_matrix(GPUCORE_U32, 1, count);
        for (uint32_t j = 0; j < count; j++)
            ((uint32_t *)counting.data)[j] = j + 1;
        assert_ok(gpucore_copy(queue, x, TEST_VALUES(x.type, 1)));
        assert_ok(gpucore_copy(queue, expected, counting));
        const gpucore_view out = test_output(expected.type, 1, count, TEST_AT(TEST_HOST, .offset = i));
        assert_ok(gpucore_scan(queue, GPUCORE_SUM, out, x, NULL));
        assert_same(out, expected);
        assert_ok(gpucore_scan(queue, GPUCORE_MAX, out, expected, NULL));
        assert_same(out, expected);
        test_release_since(mark);
    }
}

static gpucore_view allocate(gpucore_type type, size_t rows, size_t cols)
{
    void *memory = gpucore_alloc(test_queue(), GPUCORE_DEVICE, rows * cols, test_type_size(type));
    assert_non_null(memory);
    return gpucore_matrix(type, memory, rows, cols);
}

static gpucore_view repeat(gpucore_view element, size_t rows, size_t cols)
{
    return (gpucore_view){.data = element.data, .type = element.type, .rows = rows, .cols = cols};
}

static void assert_element(gpucore_view view, size_t position, double value)
{
    assert_same(gpucore_window(view, position / view.cols, position % view.cols, 1, 1),
                TEST_VALUES(view.type, value));
}

/* The notices of this many tiles of doubles do not fit one launch. */
static void scan_takes_several_launches(gpucore_queue *queue)
{
    const gpucore_view out = allocate(GPUCORE_F64, 130, 1000003);
    const gpucore_view half = test_place(TEST_VALUES(GPUCORE_F64, 0.5), TEST_AT(TEST_DEVICE));
    for (size_t per_row = 0; per_row < 2; per_row++) {
        const gpucore_scan_options options = {.axis = per_row ? GPUCORE_PER_ROW : GPUCORE_WHOLE};
        assert_ok(gpucore_scan(queue, GPUCORE_SUM, out, repeat(half, out.rows, out.cols), &options));
        for (size_t row = 0; row < out.rows; row++)
            assert_element(out, (row + 1) * out.cols - 1, 0.5 * (double)((per_row ? 1 : row + 1) * out.cols));
    }
    assert_ok(gpucore_free(queue, out.data));
}

static void past_2_to_the_32(gpucore_queue *queue)
{
    const size_t count = ((size_t)1 << 32) + 20000;
    const gpucore_view bytes = allocate(GPUCORE_U8, 1, count);
    const gpucore_view sums = allocate(GPUCORE_BF16, 1, count);
    const gpucore_view last = gpucore_window(bytes, 0, count - 2, 1, 2);
    assert_ok(gpucore_copy(queue, bytes, TEST_VALUES(GPUCORE_U8, 0)));
    assert_ok(gpucore_copy(queue, last, TEST_VALUES(GPUCORE_U8, 1, 2)));
    assert_ok(gpucore_lookup(queue, bytes, TEST_VALUES(GPUCORE_U8, 1, 0, 9), bytes));
    assert_same(last, TEST_VALUES(GPUCORE_U8, 0, 9));

    const gpucore_view kept = gpucore_vector(GPUCORE_U8, sums.data, count);
    const gpucore_view how_many = test_matrix(GPUCORE_U64, 1, 1);
    assert_ok(gpucore_select(queue, kept, how_many, bytes, bytes));
    assert_element(how_many, 0, (double)(count - 1));
    assert_element(kept, count - 3, 1);
    assert_element(kept, count - 2, 9);

    assert_ok(gpucore_scan(queue, GPUCORE_SUM, sums, bytes, NULL));
    assert_element(sums, ((size_t)3 << 30) - 1, 0x3p30);
    assert_element(sums, count - 1, 0x1p32);
    assert_ok(gpucore_scan(queue, GPUCORE_MAX, bytes, bytes, NULL));
    assert_same(last, TEST_VALUES(GPUCORE_U8, 1, 9));
    assert_ok(gpucore_free(queue, bytes.data));
    assert_ok(gpucore_free(queue, sums.data));
}

int main(void)
{
    static const test_case cases[] = {
        TEST_WITH(scans_flow_in_pieces, TEST_CUDA_ONLY | TEST_NO_WORK),
        TEST_WITH(scans_keep_to_a_memory_limit, TEST_LARGE | TEST_CUDA_ONLY | TEST_NO_WORK),
        TEST_WITH(blocks_take_several_tiles, TEST_CUDA_ONLY | TEST_NO_WORK),
        TEST_WITH(selection_and_lookup_flow_in_pieces, TEST_CUDA_ONLY | TEST_NO_WORK),
        TEST_WITH(transposed_views_pass_in_slabs, TEST_NO_WORK),
        TEST_WITH(streams_keep_order_and_report_late, TEST_NO_WORK),
        TEST_WITH(long_results_at_any_offset, TEST_CPU_ONLY),
        TEST_WITH(scan_takes_several_launches, TEST_LARGE | TEST_CUDA_ONLY | TEST_REAL_GPU),
        TEST_WITH(past_2_to_the_32, TEST_CUDA_ONLY | TEST_HUGE)};
    return test_main(cases, COUNT_OF(cases));
}
