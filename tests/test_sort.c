/* gpucore_sort against qsort of values with their positions. */
#include <string.h>

#include "oracles/arrays.h"

/* ---- The reference ---- */

typedef struct sorted {
    gpucore_view keys, order;
} sorted;

/* `values` is dense, and the results have its shape. */
static sorted reference(gpucore_view values, bool descending)
{
    const size_t count = values.rows * values.cols;
    const gpucore_view x = gpucore_vector(values.type, values.data, count);
    const sorted expected = {test_matrix(x.type, values.rows, values.cols),
                             test_matrix(GPUCORE_I64, values.rows, values.cols)};
    int64_t *order = expected.order.data;
    if (!test_recall(expected.order)) {
        oracle_sort(order, x, descending);
        test_remember(expected.order);
    }
    const size_t size = test_type_size(x.type);
    for (size_t i = 0; i < count; i++)
        memcpy((char *)expected.keys.data + i * size, (char *)x.data + (size_t)order[i] * size, size);
    return expected;
}

/* ---- Data ---- */

typedef enum pattern {
    RANDOM_BITS,
    SPECIAL,
    CONSTANT,
    FEW_VALUES,
    ONE_BYTE_VARIES,
    ASCENDING,
    DESCENDING,
    ORGAN_PIPE,
    POWERS_OF_TWO,  /* every split by value is lopsided */
    CLUSTERS,       /* far apart, each of keys that differ in their last bits */
    MOSTLY_EXTREME, /* all ones: the greatest integer, or a NaN */
    PATTERNS
} pattern;

static uint64_t pattern_bits(pattern kind, size_t i, size_t count, unsigned bits, const uint64_t *few)
{
    switch (kind) {
    case CONSTANT:
        return few[0];
    case FEW_VALUES:
        return few[test_random_below(5)];
    case ONE_BYTE_VARIES:
        return few[0] ^ test_random_below(256) << few[1] % (bits / 8) * 8;
    case ASCENDING:
        return i;
    case DESCENDING:
        return count - i;
    case ORGAN_PIPE:
        return i < count / 2 ? i : count - i;
    case POWERS_OF_TWO:
        return test_random_bits() >> (64 - bits) >> test_random_below(bits);
    case CLUSTERS:
        return few[test_random_below(5)] ^ test_random_below(i % 2 ? 8 : 4096);
    case MOSTLY_EXTREME:
        return test_random_below(8) ? ~(uint64_t)test_random_below(2) : test_random_bits();
    default:
        return test_random_bits();
    }
}

static gpucore_view draw(gpucore_type type, size_t count, pattern kind)
{
    if (kind == SPECIAL)
        return test_random(type, 1, count, TEST_SPECIAL);
    uint64_t few[5];
    for (size_t i = 0; i < COUNT_OF(few); i++)
        few[i] = test_random_bits();
    const gpucore_view x = test_matrix(type, 1, count);
    const unsigned bits = 8 * (unsigned)test_type_size(type);
    for (size_t i = 0; i < count; i++)
        test_set_bits(x, 0, i, pattern_bits(kind, i, count, bits, few));
    return x;
}

/* ---- Checks ---- */

static test_placement on_device(void)
{
    return TEST_AT(TEST_DEVICE, .offset = test_random_below(4));
}

/* With and without the order, in a direction and in place or not as chance has it. */
static void check_sort(gpucore_queue *queue, gpucore_view values, test_placement (*where)(void))
{
    if (test_thinned_out())
        return;
    const bool descending = test_random_below(2);
    const sorted expected = reference(values, descending);
    for (int ordered = 0; ordered < 2; ordered++) {
        const bool in_place = test_random_below(2);
        const gpucore_view x = test_place(values, where());
        const gpucore_view out = in_place ? x : test_output(x.type, x.rows, x.cols, where());
        gpucore_sort_options options = {.descending = descending};
        if (ordered)
            options.order = test_output(GPUCORE_I64, x.rows, x.cols, where());
        assert_ok(gpucore_sort(queue, out, x, &options));
        assert_ok(gpucore_wait(queue));
        assert_same(out, expected.keys);
        if (ordered)
            assert_same(options.order, expected.order);
        if (!in_place)
            assert_same(x, values);
    }
}

static void check_drawn(gpucore_queue *queue, gpucore_type type, size_t count, pattern kind)
{
    const size_t mark = test_mark();
    test_step("%zu of %s in pattern %d", count, test_type_name(type), (int)kind);
    check_sort(queue, draw(type, count, kind), on_device);
    test_release_since(mark);
}

/* ---- Cases ---- */

/* They need no sweep, though their bits differ. */
static void nans_alone_keep_their_order(gpucore_queue *queue)
{
    for (size_t t = 0; t < TEST_FLOAT_TYPE_COUNT; t++) {
        const gpucore_view x = test_matrix(test_float_types[t], 1, 9001);
        for (size_t i = 0; i < x.cols; i++)
            test_set_bits(x, 0, i, ~(uint64_t)test_random_below(64));
        const gpucore_view out = test_output(x.type, 1, x.cols, on_device());
        assert_ok(gpucore_sort(queue, out, test_place(x, on_device()), NULL));
        assert_same(out, x);
    }
}

static void zeros_and_nans_have_their_places(gpucore_queue *queue)
{
    uint32_t x[] = {0x7fc00002, 0x00000000, 0xff800000, 0xffc00001, 0x80000000, 0x7f800000, 0x7f800001, 0};
    const int64_t orders[2][8] = {{2, 4, 1, 7, 5, 0, 3, 6}, {5, 1, 7, 4, 2, 0, 3, 6}};
    for (int descending = 0; descending < 2; descending++) {
        uint32_t out[8] = {0}, alone[8];
        int64_t order[8] = {0};
        const gpucore_view keys = gpucore_vector(GPUCORE_F32, x, 8);
        gpucore_sort_options options = {.descending = descending};
        assert_ok(
            gpucore_sort(queue, gpucore_vector(GPUCORE_F32, alone, 8), keys, descending ? &options : NULL));
        options.order = gpucore_vector(GPUCORE_I64, order, 8);
        assert_ok(gpucore_sort(queue, gpucore_vector(GPUCORE_F32, out, 8), keys, &options));
        assert_memory_equal(order, orders[descending], sizeof order);
        assert_memory_equal(alone, out, sizeof out);
        for (size_t i = 0; i < 8; i++)
            assert_int_equal(out[i], x[order[i]]);
    }
}

static void every_type_and_pattern(gpucore_queue *queue)
{
    for (size_t t = 0; t < TEST_TYPE_COUNT; t++) {
        for (size_t kind = 0; kind < PATTERNS; kind++) {
            check_drawn(queue, test_types[t], 300 + kind, (pattern)kind);
            if (!test_on_simulator() || (t + kind) % 5 == 0)
                check_drawn(queue, test_types[t], test_size(20000, 8200) + kind, (pattern)kind);
        }
    }
}

/* Every network, and every remainder of a partition. */
static void every_short_length(gpucore_queue *queue)
{
    for (size_t count = 0; count < 600; count += test_size(1, 37)) {
        check_drawn(queue, GPUCORE_F32, count, RANDOM_BITS);
        check_drawn(queue, count % 2 ? GPUCORE_I64 : GPUCORE_I8, count, RANDOM_BITS);
    }
}

static void lengths_beside_tiles(gpucore_queue *queue)
{
    const size_t tiles[] = {4096, 6144, 8192, 16384};
    for (size_t i = 0; i < test_size(COUNT_OF(tiles), 3); i++) {
        for (size_t count = tiles[i] - 1; count <= tiles[i] + 1; count++) {
            check_drawn(queue, GPUCORE_U32, count, RANDOM_BITS);
            if (tiles[i] < 8192)
                check_drawn(queue, GPUCORE_U64, count, RANDOM_BITS);
            check_drawn(queue, count % 2 ? GPUCORE_F16 : GPUCORE_U8, count, MOSTLY_EXTREME);
        }
    }
}

/* Enough for threads, for counting 16-bit keys and, on the simulator, for large tiles. */
static void long_inputs(gpucore_queue *queue)
{
    const gpucore_type types[] = {GPUCORE_I32, GPUCORE_F16, GPUCORE_F64, GPUCORE_I8,
                                  GPUCORE_F32, GPUCORE_U64, GPUCORE_I16};
    for (size_t i = 0; i < test_size(2 * PATTERNS, 2); i++)
        check_drawn(queue, types[i % COUNT_OF(types)], test_size(140000, 66000) + i, (pattern)(i % PATTERNS));
    if (test_on_simulator())
        return;
    check_drawn(queue, GPUCORE_F64, 140000, CLUSTERS);
    check_drawn(queue, GPUCORE_F64, 140000, MOSTLY_EXTREME);
    check_drawn(queue, GPUCORE_BF16, 600000, RANDOM_BITS);
    check_drawn(queue, GPUCORE_F32, 1100000, RANDOM_BITS);
}

/* The CPU counts these, and walks the counters of each sign in turn. */
static void most_16_bit_values(gpucore_queue *queue)
{
    static const gpucore_type types[] = {GPUCORE_I16, GPUCORE_U16, GPUCORE_F16, GPUCORE_BF16};
    for (size_t i = 0; i < test_size(2 * COUNT_OF(types), 1); i++) {
        const gpucore_view x = draw(types[i / 2], 70001, RANDOM_BITS);
        test_step("%s in direction %zu", test_type_name(x.type), i % 2);
        const gpucore_view out = test_output(x.type, x.rows, x.cols, on_device());
        assert_ok(gpucore_sort(queue, out, test_place(x, on_device()),
                               &(gpucore_sort_options){.descending = i % 2}));
        assert_same(out, reference(x, i % 2).keys);
    }
}

/* Sorted input is passed through, which must notice one pair out of order anywhere. */
static void one_element_out_of_place(gpucore_queue *queue)
{
    enum { COUNT = 600 };
    for (gpucore_type type = GPUCORE_F32; type <= GPUCORE_F64; type++) {
        const gpucore_view expected = test_matrix(type, 1, COUNT), x = test_matrix(type, 1, COUNT);
        const gpucore_view out = test_matrix(type, 1, COUNT);
        for (size_t i = 0; i < COUNT; i++)
            test_set_double(expected, 0, i, (double)i - 300);
        for (size_t at = 0; at + 1 < COUNT; at++) {
            memcpy(x.data, expected.data, COUNT * test_type_size(type));
            test_set_bits(x, 0, at, test_get_bits(expected, 0, at + 1));
            test_set_bits(x, 0, at + 1, test_get_bits(expected, 0, at));
            assert_ok(gpucore_sort(queue, out, x, NULL));
            assert_same(out, expected);
        }
    }
}

static void large_tiles(gpucore_queue *queue)
{
    check_drawn(queue, GPUCORE_I32, 4500001, RANDOM_BITS);
    check_drawn(queue, GPUCORE_F64, 2300001, CLUSTERS);
}

static void any_layout_and_memory(gpucore_queue *queue)
{
    for (size_t turn = 0; turn < test_size(120, 36); turn++) {
        const size_t mark = test_mark();
        test_step("turn %zu", turn);
        const size_t rows = 1 + test_random_below(9), cols = 1 + test_random_below(turn % 7 ? 100 : 1500);
        check_sort(queue, test_random(test_types[turn % TEST_TYPE_COUNT], rows, cols, TEST_SPECIAL),
                   test_any_placement);
        test_release_since(mark);
    }
}

static void results_may_have_another_shape(gpucore_queue *queue)
{
    gpucore_view x = TEST_VALUES(GPUCORE_I16, 3, -1, 2);
    x.rows = 2;
    x.row_stride_bytes = 0;
    const gpucore_view out = test_output(GPUCORE_I16, 1, 6, TEST_AT(TEST_DEVICE));
    const gpucore_sort_options options = {.order = test_output(GPUCORE_I64, 1, 6, TEST_AT(TEST_HOST))};
    assert_ok(gpucore_sort(queue, out, x, &options));
    assert_same(out, TEST_VALUES(GPUCORE_I16, -1, -1, 2, 2, 3, 3));
    assert_same(options.order, TEST_VALUES(GPUCORE_I64, 1, 4, 2, 5, 0, 3));
}

static void a_full_gpu_refuses_or_yields_to_the_cpu(gpucore_queue *unused)
{
    (void)unused;
    const gpucore_view values = test_random(GPUCORE_F64, 3, 50000, TEST_SPECIAL);
    const sorted expected = reference(values, false);
    gpucore_options options = test_options();
    options.device_memory_limit = 1 << 20;
    gpucore_queue *strict, *automatic, *stream;
    assert_ok(gpucore_open(&strict, &options));
    options.backend = GPUCORE_AUTO;
    assert_ok(gpucore_open(&automatic, &options));
    assert_ok(gpucore_open_stream(automatic, &stream, GPUCORE_NEW_STREAM));
    for (int turn = 0; turn < 4 * TEST_MEMORY_COUNT; turn++) {
        test_step("turn %d", turn);
        const test_placement where =
            TEST_AT((test_memory)(turn / 4), .layout = turn % 2 ? TEST_PITCHED : TEST_DENSE);
        const gpucore_view x = test_place(values, where);
        const gpucore_sort_options with = {
            .order = test_output(GPUCORE_I64, x.rows, x.cols, test_any_placement())};
        const gpucore_view untouched = test_fetch(with.order);
        assert_status(gpucore_sort(strict, x, x, &with), GPUCORE_ERROR_NO_MEMORY);
        assert_same(x, values);
        assert_same(with.order, untouched);
        assert_ok(gpucore_sort(turn & 2 ? stream : automatic, x, x, &with));
        assert_same(x, expected.keys);
        assert_same(with.order, expected.order);
    }

    test_step("a repeated column");
    const gpucore_view repeated = test_matrix(GPUCORE_F64, values.rows, values.cols);
    for (size_t i = 0; i < values.rows * values.cols; i++)
        ((double *)repeated.data)[i] = i < values.cols ? 2 : 1;
    gpucore_view placed = test_place(gpucore_window(repeated, 0, 0, values.rows, 1), TEST_AT(TEST_DEVICE));
    placed.cols = values.cols;
    placed.col_stride_bytes = 0;
    const gpucore_view out = test_output(GPUCORE_F64, values.rows, values.cols, TEST_AT(TEST_DEVICE));
    assert_ok(gpucore_sort(automatic, out, placed, NULL));
    assert_same(out, reference(repeated, false).keys);

    assert_ok(gpucore_close(stream));
    assert_ok(gpucore_close(strict));
    assert_ok(gpucore_close(automatic));
}

static void bad_arguments_are_refused(gpucore_queue *queue)
{
    const gpucore_view x = test_random(GPUCORE_I64, 1, 8, TEST_UNIFORM), out = test_matrix(GPUCORE_I64, 1, 8);
    const gpucore_view narrow = test_matrix(GPUCORE_I32, 1, 8), brief = gpucore_window(out, 0, 0, 1, 7);
    assert_refused(gpucore_sort(NULL, out, x, NULL), "queue is NULL");
    assert_refused(gpucore_sort(queue, narrow, x, NULL), "out is i32, but must be i64");
    assert_refused(gpucore_sort(queue, brief, x, NULL), "out has 7 elements, but x has 8");
    assert_refused(gpucore_sort(queue, brief, gpucore_window(out, 0, 1, 1, 7), NULL), "out");
    assert_refused(gpucore_sort(queue, out, x, &(gpucore_sort_options){.order = narrow}), "order is i32");
    assert_refused(gpucore_sort(queue, x, x, &(gpucore_sort_options){.order = brief}), "order has 7");
    assert_refused(gpucore_sort(queue, out, x, &(gpucore_sort_options){.order = x}), "order");
    assert_refused(gpucore_sort(queue, out, x, &(gpucore_sort_options){.order = out}), "order");
}

/* The input repeats the keys from PERIOD - 1 down to 0, so that each result is known without a reference. */
static void check_huge(gpucore_queue *queue, gpucore_type type, bool ordered)
{
    enum { PERIOD = 251, WINDOW = 4096 };
    const size_t repeats = ((size_t)1 << 32) / PERIOD + 3 * WINDOW, count = repeats * PERIOD;
    const uint64_t step = type == GPUCORE_U8 ? 1 : 257;
    const gpucore_view row = test_matrix(type, 1, PERIOD);
    for (size_t i = 0; i < PERIOD; i++)
        test_set_bits(row, 0, i, (PERIOD - 1 - i) * step);
    void *keys = gpucore_alloc(queue, GPUCORE_DEVICE, count, test_type_size(type));
    void *order = gpucore_alloc(queue, GPUCORE_DEVICE, ordered ? count : 1, sizeof(int64_t));
    assert_true(keys && order);
    const gpucore_view x = gpucore_matrix(type, keys, repeats, PERIOD),
                       out = gpucore_matrix(type, keys, PERIOD, repeats);
    gpucore_sort_options options = {0};
    if (ordered)
        options.order = gpucore_matrix(GPUCORE_I64, order, PERIOD, repeats);
    assert_ok(gpucore_copy(queue, x, test_place(row, TEST_AT(TEST_DEVICE))));
    assert_ok(gpucore_sort(queue, x, x, &options));

    const gpucore_view found = test_matrix(GPUCORE_I64, PERIOD, WINDOW);
    for (size_t start = 0; start < repeats; start += repeats - WINDOW) {
        for (int positions = 0; positions <= ordered; positions++) {
            assert_ok(gpucore_copy(
                queue, found, gpucore_window(positions ? options.order : out, 0, start, PERIOD, WINDOW)));
            for (size_t key = 0; key < PERIOD; key++)
                for (size_t i = 0; i < WINDOW; i++)
                    assert_int_equal(test_get_bits(found, key, i),
                                     positions ? (start + i) * PERIOD + PERIOD - 1 - key : key * step);
        }
    }
    assert_ok(gpucore_free(queue, keys));
    assert_ok(gpucore_free(queue, order));
}

static void past_four_billion(gpucore_queue *queue)
{
    check_huge(queue, GPUCORE_U8, false);
    if (test_on_cuda()) {
        check_huge(queue, GPUCORE_U16, false);
        check_huge(queue, GPUCORE_U8, true);
    }
}

int main(void)
{
    static const test_case cases[] = {
        TEST(zeros_and_nans_have_their_places),
        TEST(nans_alone_keep_their_order),
        TEST(every_type_and_pattern),
        TEST(every_short_length),
        TEST(lengths_beside_tiles),
        TEST(long_inputs),
        TEST(most_16_bit_values),
        TEST_WITH(one_element_out_of_place, TEST_CPU_ONLY),
        TEST_WITH(large_tiles, TEST_CUDA_ONLY | TEST_REAL_GPU),
        TEST(any_layout_and_memory),
        TEST(results_may_have_another_shape),
        TEST_WITH(a_full_gpu_refuses_or_yields_to_the_cpu, TEST_CUDA_ONLY | TEST_NO_WORK),
        TEST_WITH(bad_arguments_are_refused, TEST_NO_WORK),
        TEST_WITH(past_four_billion, TEST_HUGE)};
    return test_main(cases, COUNT_OF(cases));
}
