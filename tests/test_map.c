/* gpucore_add, gpucore_map and gpucore_fma. */
#include <fenv.h>
#include <math.h>
#include <stdlib.h>

#include "map_reference.h"

static const gpucore_op operations[] = {GPUCORE_MIN,
                                        GPUCORE_MAX,
                                        GPUCORE_ADD,
                                        GPUCORE_SUBTRACT,
                                        GPUCORE_MULTIPLY,
                                        GPUCORE_DIVIDE,
                                        GPUCORE_ADD_SATURATED,
                                        GPUCORE_SUBTRACT_SATURATED,
                                        FMA,
                                        GPUCORE_LESS,
                                        GPUCORE_LESS_EQUAL,
                                        GPUCORE_GREATER,
                                        GPUCORE_GREATER_EQUAL,
                                        GPUCORE_EQUAL,
                                        GPUCORE_NOT_EQUAL};

static const test_placement on_device[4] = {
    {.memory = TEST_DEVICE}, {.memory = TEST_DEVICE}, {.memory = TEST_DEVICE}, {.memory = TEST_DEVICE}};

static bool applies(gpucore_op op, gpucore_type type)
{
    return test_is_float(type) ? op != GPUCORE_ADD_SATURATED && op != GPUCORE_SUBTRACT_SATURATED
                               : op != GPUCORE_DIVIDE;
}

static gpucore_type result_type(gpucore_op op, gpucore_type type)
{
    return op >= GPUCORE_LESS ? GPUCORE_U8 : type;
}

static gpucore_op any_operation(gpucore_type type)
{
    for (;;) {
        const gpucore_op op = operations[test_random_below(COUNT_OF(operations))];
        if (applies(op, type))
            return op;
    }
}

static map_case case_of(gpucore_op op, gpucore_view a, gpucore_view b, gpucore_view c)
{
    return (map_case){op, {a, b, op == FMA ? c : (gpucore_view){0}}};
}

/* The output has the rows of `b` and the columns of `a`. */
static void check_every_operation(gpucore_queue *queue, const char *data, gpucore_view a, gpucore_view b,
                                  gpucore_view c)
{
    for (size_t i = 0; i < COUNT_OF(operations); i++) {
        if (!applies(operations[i], a.type))
            continue;
        test_step("%s %s, operation %d", data, test_type_name(a.type), operations[i]);
        const size_t mark = test_mark();
        const map_case call = case_of(operations[i], a, b, c);
        check_map(queue, &call, reference_map(&call, result_type(call.op, a.type), b.rows, a.cols),
                  on_device);
        test_release_since(mark);
    }
}

static void every_pair_of_bytes(gpucore_queue *queue)
{
    for (gpucore_type type = GPUCORE_I8; type <= GPUCORE_U8; type++) {
        const gpucore_view all = every_value(type);
        check_every_operation(queue, "every", all, gpucore_transposed(all),
                              test_random(type, 256, 256, TEST_UNIFORM));
    }
}

static void every_16_bit_value(gpucore_queue *queue)
{
    for (size_t t = 0; t < TEST_TYPE_COUNT; t++) {
        if (test_type_size(test_types[t]) != 2)
            continue;
        const gpucore_view all = every_value(test_types[t]);
        check_every_operation(queue, "every", all, values_near_ties(all.type, all.cols),
                              values_near_ties(all.type, all.cols));
    }
}

static void ties_and_random_values(gpucore_queue *queue)
{
    enum { COUNT = 3001 };
    for (size_t t = 0; t < TEST_TYPE_COUNT; t++) {
        const gpucore_type type = test_types[t];
        check_every_operation(queue, "ties of", values_near_ties(type, COUNT), values_near_ties(type, COUNT),
                              values_near_ties(type, COUNT));
        check_every_operation(queue, "normal", test_random(type, 1, COUNT, TEST_NORMAL),
                              test_random(type, 1, COUNT, TEST_NORMAL),
                              test_random(type, 1, COUNT, TEST_WIDE));
    }
}

static void every_pair_of_special_values(gpucore_queue *queue)
{
    for (size_t t = 0; t < TEST_TYPE_COUNT; t++) {
        const gpucore_type type = test_types[t];
        const gpucore_view values =
            TEST_VALUES(type, 0.0, -0.0, 1, -1, INFINITY, -INFINITY, NAN, 0, 0, 0, 0, 0);
        if (test_is_float(type)) {
            const test_format format = test_format_of(type);
            const uint64_t patterns[] = {1, format.sign | 1, format.infinity - 1, format.infinity + 1,
                                         UINT64_MAX};
            for (size_t i = 0; i < COUNT_OF(patterns); i++)
                test_set_bits(values, 0, values.cols - 1 - i, patterns[i]);
        }
        check_every_operation(queue, "special", values, gpucore_transposed(values), values);
    }
}

/* The product is a tie, which an addend too small to show in an f32 or an f64 must break. */
static void fma_of_halves_rounds_once(gpucore_queue *queue)
{
    const gpucore_view a = TEST_VALUES(GPUCORE_BF16, 17, 17, 17, 0x1p64, 0x1.1p-70);
    const gpucore_view b = TEST_VALUES(GPUCORE_BF16, 17, 17, 17, 0x1p64, 0x1p-70);
    const gpucore_view c = TEST_VALUES(GPUCORE_BF16, 0x1p-100, 0, -0x1p-100, -0x1.8p127, 0x1p-133);
    const map_case wide = {FMA, {a, b, c}};
    check_map(queue, &wide, TEST_VALUES(GPUCORE_BF16, 290, 288, 288, 0x1p126, 0x1p-133), on_device);
    const map_case half = {
        FMA,
        {TEST_VALUES(GPUCORE_F16, 683), TEST_VALUES(GPUCORE_F16, 3), TEST_VALUES(GPUCORE_F16, 0x1p-24, 0)}};
    check_map(queue, &half, TEST_VALUES(GPUCORE_F16, 2050, 2048), on_device);
}

static size_t any_length(void)
{
    static const size_t limits[] = {3, 9, 40, 160, 700};
    return 1 + test_random_below(limits[test_random_below(COUNT_OF(limits))]);
}

static gpucore_view any_input(gpucore_type type, size_t rows, size_t cols)
{
    const size_t own_rows = test_random_below(4) == 0 ? 1 : rows;
    return test_random(type, own_rows, test_random_below(4) == 0 ? 1 : cols, TEST_SPECIAL);
}

static void any_shape_layout_and_memory(gpucore_queue *queue)
{
    for (size_t trial = 0; trial < 600; trial++) {
        test_step("trial %zu", trial);
        const size_t mark = test_mark();
        const gpucore_type type = test_types[trial % TEST_TYPE_COUNT];
        const size_t cols = any_length();
        const size_t rows = 1 + (any_length() - 1) % (8000 / cols);
        map_case call = {.op = any_operation(type)};
        for (size_t i = 0; i < (call.op == FMA ? 3 : 2); i++)
            call.in[i] = any_input(type, rows, cols);
        check_map(queue, &call, reference_map(&call, result_type(call.op, type), rows, cols), NULL);
        test_release_since(mark);
    }
}

/* The CPU gathers such rows, up to some length, into tiles of several. */
static void rows_with_gaps_into_a_dense_matrix(gpucore_queue *queue)
{
    static const size_t widths[] = {15, 16, 17, 33, 63, 64};
    const test_placement pitched = TEST_AT(TEST_DEVICE, TEST_PITCHED, 1), dense = TEST_AT(TEST_DEVICE);
    for (size_t i = 0; i < 2 * COUNT_OF(widths); i++) {
        test_step("trial %zu", i);
        const size_t rows = 150, cols = widths[i / 2];
        const map_case call = {i % 2 ? GPUCORE_LESS : GPUCORE_SUBTRACT,
                               {test_random(GPUCORE_F32, rows, cols, TEST_NORMAL),
                                test_random(GPUCORE_F32, i % 3 ? rows : 1, cols, TEST_NORMAL)}};
        check_map(queue, &call, reference_map(&call, result_type(call.op, GPUCORE_F32), rows, cols),
                  (test_placement[]){dense, pitched, i % 4 ? pitched : dense});
    }
}

/* Several tiles each way, into rows that start anywhere in a sector, with one input or all transposed. */
static void transposed_inputs(gpucore_queue *queue)
{
    for (size_t trial = 0; trial < (size_t)3 * TEST_TYPE_COUNT; trial++) {
        test_step("trial %zu", trial);
        const size_t mark = test_mark();
        const gpucore_type type = test_types[trial / 3];
        const size_t rows = 129 + test_random_below(20),
                     cols = trial % 3 ? 129 + test_random_below(140) : 160;
        map_case call = {.op = any_operation(type)};
        test_placement where[4] = {
            TEST_AT(TEST_DEVICE, trial % 3 == 1 ? TEST_PITCHED : TEST_DENSE, trial % 3)};
        for (size_t i = 0; i < (call.op == FMA ? 3 : 2); i++) {
            call.in[i] = i == 0 ? test_random(type, rows, cols, TEST_NORMAL) : any_input(type, rows, cols);
            where[1 + i] = TEST_AT(TEST_DEVICE, i == 1 && trial % 4 == 0 ? TEST_DENSE : TEST_TRANSPOSED, i);
        }
        check_map(queue, &call, reference_map(&call, result_type(call.op, type), rows, cols), where);
        test_release_since(mark);
    }
}

static void every_element_offset(gpucore_queue *queue)
{
    static const gpucore_type types[] = {GPUCORE_U8, GPUCORE_F16, GPUCORE_F32, GPUCORE_I64};
    for (size_t t = 0; t < COUNT_OF(types); t++) {
        for (size_t offset = 0; offset < 64 / test_type_size(types[t]); offset++) {
            test_step("%s at %zu", test_type_name(types[t]), offset);
            const size_t count = offset % 2 ? 1100 + offset : offset + 1;
            const map_case call = {
                offset % 3 ? GPUCORE_ADD : GPUCORE_LESS,
                {test_random(types[t], 1, count, TEST_NORMAL), test_random(types[t], 1, count, TEST_NORMAL)}};
            const test_placement where[] = {TEST_AT(TEST_DEVICE, .offset = offset),
                                            TEST_AT(TEST_DEVICE, .offset = offset / 2), TEST_AT(TEST_DEVICE)};
            check_map(queue, &call, reference_map(&call, result_type(call.op, types[t]), 1, count), where);
        }
    }
}

static void every_kind_of_memory(gpucore_queue *queue)
{
    const map_case call = {FMA,
                           {test_random(GPUCORE_F32, 5, 301, TEST_NORMAL),
                            test_random(GPUCORE_F32, 1, 1, TEST_NORMAL),
                            test_random(GPUCORE_F32, 1, 301, TEST_NORMAL)}};
    const gpucore_view expected = reference_map(&call, GPUCORE_F32, 5, 301);
    for (unsigned kinds = 0; kinds < 81; kinds++) {
        test_step("kinds %u", kinds);
        const test_placement where[] = {
            TEST_AT((test_memory)(kinds % 3)), TEST_AT((test_memory)(kinds / 3 % 3)),
            TEST_AT((test_memory)(kinds / 9 % 3)), TEST_AT((test_memory)(kinds / 27))};
        check_map(queue, &call, expected, where);
    }
}

static void in_place(gpucore_queue *queue)
{
    for (size_t trial = 0; trial < 96; trial++) {
        test_step("trial %zu", trial);
        const gpucore_type type = test_types[trial % TEST_TYPE_COUNT];
        const gpucore_view x = test_random(type, 1 + trial % 7, any_length() * 3, TEST_SPECIAL);
        const gpucore_view y = any_input(type, x.rows, x.cols);
        const map_case call = case_of(trial % 5 < 2 ? FMA : GPUCORE_SUBTRACT, x, y, x);
        const gpucore_view both = test_place(x, test_any_placement());
        const map_case placed = case_of(call.op, both, test_place(y, test_any_placement()), both);
        assert_ok(run_map(queue, both, &placed));
        assert_same(both, reference_map(&call, type, x.rows, x.cols));
    }
}

static void columns_of_one_matrix(gpucore_queue *queue)
{
    for (int memory = 0; memory < TEST_MEMORY_COUNT; memory++) {
        test_step("memory %d", memory);
        const gpucore_view table = test_random(GPUCORE_I16, 1000, 3, TEST_NORMAL);
        const gpucore_view placed = test_place(table, TEST_AT((test_memory)memory));
        assert_ok(gpucore_add(queue, gpucore_window(placed, 0, 1, 1000, 1),
                              gpucore_window(placed, 0, 0, 1000, 1), gpucore_window(placed, 0, 2, 1000, 1)));
        for (size_t row = 0; row < table.rows; row++)
            test_set_bits(table, row, 1, test_get_bits(table, row, 0) + test_get_bits(table, row, 2));
        assert_same(placed, table);
    }
}

/* Large enough for many tasks and pieces, and for stores that go past the caches. */
static void large_views(gpucore_queue *queue)
{
    const size_t rows = test_size(1031, 131);
    const size_t cols = 1029;
    const gpucore_view a = test_random(GPUCORE_U64, rows, cols, TEST_UNIFORM);
    const gpucore_view b = test_random(GPUCORE_U64, rows, cols, TEST_UNIFORM);
    const gpucore_view expected = test_matrix(GPUCORE_U64, rows, cols);
    for (size_t i = 0; i < rows * cols; i++)
        ((uint64_t *)expected.data)[i] = ((uint64_t *)a.data)[i] + ((uint64_t *)b.data)[i];
    const test_placement placements[][3] = {
        {TEST_AT(TEST_DEVICE, .offset = 3), TEST_AT(TEST_HOST), TEST_AT(TEST_DEVICE, .offset = 1)},
        {TEST_AT(TEST_HOST, TEST_PITCHED), TEST_AT(TEST_DEVICE, TEST_TRANSPOSED), TEST_AT(TEST_HOST)}};
    for (size_t i = 0; i < COUNT_OF(placements); i++) {
        test_step("placement %zu", i);
        check_map(queue, &(map_case){GPUCORE_ADD, {a, b}}, expected, placements[i]);
    }
}

static void ignores_the_rounding_mode(gpucore_queue *queue)
{
    const map_case call = {
        GPUCORE_DIVIDE,
        {test_random(GPUCORE_F32, 1, 500, TEST_WIDE), test_random(GPUCORE_F32, 1, 500, TEST_WIDE)}};
    const gpucore_view expected = reference_map(&call, GPUCORE_F32, 1, 500);
    const gpucore_view out = test_output(GPUCORE_F32, 1, 500, TEST_AT(TEST_HOST));
    fesetround(FE_UPWARD);
    const gpucore_status status = run_map(queue, out, &call);
    const int mode = fegetround();
    fesetround(FE_TONEAREST);
    assert_ok(status);
    assert_int_equal(mode, FE_UPWARD);
    assert_same(out, expected);
}

static void empty_views(gpucore_queue *queue)
{
    const gpucore_view none = gpucore_matrix(GPUCORE_F32, NULL, 0, 5);
    assert_ok(gpucore_add(queue, none, none, test_matrix(GPUCORE_F32, 1, 5)));
    assert_ok(gpucore_fma(queue, none, test_matrix(GPUCORE_F32, 1, 1), none, none));
    assert_ok(gpucore_copy(queue, gpucore_vector(GPUCORE_U8, NULL, 0), gpucore_vector(GPUCORE_F64, NULL, 0)));
}

static void refuses_bad_calls(gpucore_queue *queue)
{
    const gpucore_view out = test_output(GPUCORE_F32, 3, 4, TEST_AT(TEST_DEVICE));
    const gpucore_view x = test_matrix(GPUCORE_F32, 3, 4);
    const gpucore_view integers = test_matrix(GPUCORE_I32, 3, 4);
    assert_refused(gpucore_add(NULL, out, x, x), "gpucore_add: queue is NULL");
    assert_refused(gpucore_add(queue, out, x, integers), "b has type i32, but a has type f32");
    assert_refused(gpucore_add(queue, out, integers, integers), "out has type f32");
    assert_refused(gpucore_fma(queue, out, x, x, integers), "gpucore_fma: c has type i32");
    assert_refused(gpucore_fma(queue, out, x, x, (gpucore_view){0}), "c is not given");
    assert_refused(gpucore_add(queue, out, x, gpucore_transposed(x)), "b is 4 x 3");
    assert_refused(gpucore_add(queue, gpucore_window(out, 0, 0, 1, 4), x, x), "a is 3 x 4");
    assert_refused(gpucore_map(queue, GPUCORE_SUM, out, x, x), "gpucore_map: op is GPUCORE_SUM");
    assert_refused(gpucore_map(queue, (gpucore_op)0, out, x, x), "an unknown operation");
    assert_refused(gpucore_map(queue, GPUCORE_DIVIDE, integers, integers, integers), "needs floats");
    assert_refused(gpucore_map(queue, GPUCORE_ADD_SATURATED, out, x, x), "needs integers");
    assert_refused(gpucore_map(queue, GPUCORE_GREATER, out, x, x), "writes bytes");
    assert_refused(gpucore_add(queue, out, out, gpucore_window(out, 0, 0, 1, 4)), "out overlaps b");
}

static void more_data_than_the_device_limit(gpucore_queue *unused)
{
    (void)unused;
    const size_t count = (size_t)1 << 27;
    gpucore_options options = test_options();
    options.device_memory_limit = (size_t)64 << 20;
    gpucore_queue *queue = NULL;
    assert_ok(gpucore_open(&queue, &options));
    uint64_t *values = malloc(count * sizeof *values);
    assert_non_null(values);
    for (size_t i = 0; i < count; i++)
        values[i] = i;

    const uint64_t three = 3;
    const gpucore_view all = GPUCORE_VECTOR(values, count);
    const gpucore_status status = gpucore_fma(queue, all, all, GPUCORE_SCALAR(&three), all);
    size_t right = 0;
    for (size_t i = 0; i < count; i++)
        right += values[i] == 4 * i;
    free(values);
    gpucore_queue_info info;
    assert_ok(gpucore_query(queue, &info));
    assert_ok(gpucore_close(queue));
    assert_ok(status);
    assert_int_equal(right, count);
    assert_true(info.gpu_bytes >= count * sizeof *values);
}

/* Marks beyond 2^32 must stay where they are, as one row and as a matrix with a gap in its rows. */
static void past_four_billion_elements(gpucore_queue *queue)
{
    const size_t side = ((size_t)1 << 16) + 2;
    uint8_t *bytes = gpucore_alloc(queue, GPUCORE_DEVICE, side, side);
    assert_non_null(bytes);
    const gpucore_view all = GPUCORE_VECTOR(bytes, side * side);
    const gpucore_view last = gpucore_window(all, 0, side * side - 3, 1, 3);
    const gpucore_view narrower = GPUCORE_PITCHED(bytes, side, side - 1, side);
    assert_ok(gpucore_copy(queue, all, TEST_VALUES(GPUCORE_U8, 1)));
    assert_ok(gpucore_copy(queue, gpucore_window(last, 0, 1, 1, 2), TEST_VALUES(GPUCORE_U8, 5, 7)));
    assert_ok(gpucore_add(queue, all, all, all));
    assert_ok(gpucore_add(queue, narrower, narrower, TEST_VALUES(GPUCORE_U8, 100)));

    const gpucore_view ends = test_matrix(GPUCORE_U8, 2, 3);
    assert_ok(gpucore_copy(queue, gpucore_window(ends, 0, 0, 1, 3), gpucore_window(all, 0, 0, 1, 3)));
    assert_ok(gpucore_copy(queue, gpucore_window(ends, 1, 0, 1, 3), last));
    assert_ok(gpucore_free(queue, bytes));
    assert_memory_equal(ends.data, ((uint8_t[]){102, 102, 102, 102, 110, 14}), 6);
}

int main(void)
{
    static const test_case cases[] = {
        TEST(every_pair_of_bytes),
        TEST(every_16_bit_value),
        TEST(ties_and_random_values),
        TEST(every_pair_of_special_values),
        TEST(fma_of_halves_rounds_once),
        TEST(any_shape_layout_and_memory),
        TEST(transposed_inputs),
        TEST(rows_with_gaps_into_a_dense_matrix),
        TEST(every_element_offset),
        TEST(every_kind_of_memory),
        TEST(in_place),
        TEST(columns_of_one_matrix),
        TEST(large_views),
        TEST(ignores_the_rounding_mode),
        TEST_WITH(empty_views, TEST_NO_WORK),
        TEST_WITH(refuses_bad_calls, TEST_NO_WORK),
        TEST_WITH(more_data_than_the_device_limit, TEST_NO_WORK | TEST_CUDA_ONLY | TEST_REAL_GPU),
        TEST_WITH(past_four_billion_elements, TEST_HUGE),
    };
    return test_main(cases, COUNT_OF(cases));
}
