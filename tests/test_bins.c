/* The bin rule: which bin each value is in. */
#include <float.h>
#include <math.h>

#include "histogram_oracle.h"

static const test_bins even_cases[] = {
    {.count = 1, .low = 0, .high = 1},
    {.count = 7, .low = 0, .high = 12},
    {.count = 10, .low = 0.9, .high = 1.1},
    {.count = 126, .low = 0, .high = 126},
    {.count = 100, .low = -32768, .high = 32767},
    {.count = 256, .low = -0.1, .high = 0.7},
    {.count = 30, .low = -3, .high = 3},
    {.count = 5, .low = -7.5, .high = -0.0},
    {.count = 33, .low = 1e-300, .high = 300},
    {.count = 64, .low = 16777216, .high = 16777216 + 128},
    {.count = 50, .low = 1e6, .high = 1e6 + 3.3},
    {.count = 37, .low = -0x1p31, .high = 0x1p32},
    {.count = 16, .low = 0, .high = 0x1p31 - 1},
    {.count = 99, .low = -0x1p63, .high = 0x1p64},
    {.count = 12, .low = 0x1p64, .high = 0x1p65},
    {.count = 9, .low = -FLT_MAX, .high = FLT_MAX},
    {.count = 11, .low = -0x1p-146, .high = 0x1p-145},
    {.count = 4096, .low = 0, .high = 1},
    {.count = 60000, .low = -4.1, .high = 4.3},
    {.count = 300007, .low = 0.25, .high = 1e5},
    {.count = 1 << 17, .low = -4, .high = 4},
};

/* These need the precision or the range of a double. */
static const test_bins fine_cases[] = {
    {.count = 1000, .low = 1.7e18, .high = 1.7e18 + 3e5},
    {.count = 13, .low = -DBL_MAX, .high = DBL_MAX},
    {.count = 7, .low = -DBL_TRUE_MIN * 5, .high = DBL_TRUE_MIN * 6},
    {.count = 48, .low = -DBL_TRUE_MIN, .high = 0x1.0000000000001p600},
    {.count = 64, .low = 1, .high = 1 + 64 * DBL_EPSILON},
    {.count = 100, .low = 2e9, .high = 2e9 + 10},
};

static bool has_f32_edges(gpucore_type type)
{
    return test_is_float(type) && type != GPUCORE_F64;
}

/* Special values, and the elements nearest to some edges with those one step to either side. */
static gpucore_view values_around_edges(gpucore_type type, const test_bins *bins)
{
    const size_t edges = bins->count < 200 ? bins->count + 1 : 200;
    gpucore_view x = test_random(type, 1, 3 * edges + 300, TEST_SPECIAL);
    for (size_t k = 0; k < edges; k++) {
        const size_t i = k == 1                          ? bins->count
                         : edges > bins->count || k == 0 ? k - (k > 1)
                                                         : test_random_below(bins->count);
        ORACLE_TERM(edge);
        if (bins->edges.type != GPUCORE_NONE)
            oracle_get(edge, bins->edges, 0, i);
        else
            mpfr_set_d(edge, bins->low < bins->high ? oracle_even_edge(bins, i) : (double)i, MPFR_RNDN);
        oracle_set(x, 0, 3 * k, edge);
        test_set_bits(x, 0, 3 * k + 1, test_get_bits(x, 0, 3 * k) - 1);
        test_set_bits(x, 0, 3 * k + 2, test_get_bits(x, 0, 3 * k) + 1);
    }
    return x;
}

static void check_around_edges(gpucore_type type, test_bins bins)
{
    assert_histogram(
        &(test_histogram){.x = values_around_edges(type, &bins), .x_bins = bins, .out_type = GPUCORE_U16});
}

static void even_bins_agree_with_their_edges(gpucore_queue *queue)
{
    (void)queue;
    for (size_t t = 0; t < TEST_TYPE_COUNT; t++) {
        for (size_t i = 0; i < COUNT_OF(even_cases); i++) {
            test_step("%s, case %zu", test_type_name(test_types[t]), i);
            check_around_edges(test_types[t], even_cases[i]);
        }
        for (size_t i = 0; i < COUNT_OF(fine_cases) && !has_f32_edges(test_types[t]); i++) {
            test_step("%s, fine case %zu", test_type_name(test_types[t]), i);
            check_around_edges(test_types[t], fine_cases[i]);
        }
    }
}

/* The CPU compares every value with an edge at which values keep turning up. */
static void values_may_crowd_at_an_edge(gpucore_queue *queue)
{
    (void)queue;
    enum { CROWD = 1500, EDGES = 3 };
    for (size_t i = 0; i < (test_on_cuda() ? 2 : COUNT_OF(even_cases) - 3) * TEST_TYPE_COUNT; i++) {
        const gpucore_type type = test_types[i % TEST_TYPE_COUNT];
        const test_bins bins = even_cases[i / TEST_TYPE_COUNT];
        test_step("%s, case %zu", test_type_name(type), i / TEST_TYPE_COUNT);
        const size_t mark = test_mark();
        const gpucore_view near = values_around_edges(type, &bins);
        const gpucore_view x = test_matrix(type, 1, (size_t)EDGES * CROWD);
        for (size_t k = 0; k < x.cols; k++) {
            const size_t pick =
                k % CROWD > CROWD * 3 / 4 ? test_random_below(near.cols) : k / CROWD * 3 + k % 3;
            test_set_bits(x, 0, k, test_get_bits(near, 0, pick));
        }
        assert_histogram(&(test_histogram){.x = x, .x_bins = bins, .on_device = true});
        test_release_since(mark);
    }
}

static test_bins random_even_bins(void)
{
    const double width = ldexp(1 + test_random_unit(), (int)test_random_below(60) - 25);
    const size_t count = 1 + test_random_below((size_t)1 << test_random_below(13));
    const double low = width * (test_random_unit() - 0.6) * ldexp(1, (int)test_random_below(14) - 4);
    return (test_bins){.count = count, .low = low, .high = low + width};
}

static void random_even_bins_agree_with_their_edges(gpucore_queue *queue)
{
    (void)queue;
    static const gpucore_type types[] = {GPUCORE_F32, GPUCORE_F32, GPUCORE_F64, GPUCORE_I32};
    for (size_t i = 0; i < test_size(200, 40); i++) {
        test_step("turn %zu", i);
        check_around_edges(types[i % COUNT_OF(types)], random_even_bins());
    }
}

/* Both backends have ways of their own for long inputs of 16 bits. */
static void many_halves_agree_with_their_edges(gpucore_queue *queue)
{
    static const gpucore_type types[] = {GPUCORE_F16, GPUCORE_BF16, GPUCORE_I16, GPUCORE_U16};
    enum { REPEATS = 64, CASES = COUNT_OF(even_cases) - 4 };
    for (size_t i = 0; i < (CASES + test_size(60, 6)) * COUNT_OF(types); i++) {
        test_step("turn %zu", i);
        const size_t mark = test_mark();
        const size_t turn = i / COUNT_OF(types);
        /* The other edges lie just above whole numbers, or on them. */
        const double above = turn % 3 ? 0 : ldexp(1, -(int)test_random_below(24));
        const size_t count = 1 + test_random_below(190);
        const double low = -(double)test_random_below(count);
        const test_bins bins =
            turn < CASES ? even_cases[turn]
                         : (test_bins){.count = count, .low = low, .high = low + (double)count + above};
        gpucore_view x = values_around_edges(types[i % COUNT_OF(types)], &bins);
        gpucore_view expected;
        gpucore_view outside;
        oracle_histogram(&(test_histogram){.x = x, .x_bins = bins}, &expected, &outside);
        for (size_t bin = 0; bin < bins.count; bin++)
            ((uint64_t *)expected.data)[bin] *= REPEATS;
        x = test_place(x, TEST_AT(TEST_DEVICE));
        x.rows = REPEATS;
        x.row_stride_bytes = 0;
        const gpucore_view out = test_output(GPUCORE_U64, 1, bins.count, TEST_AT(TEST_HOST));
        assert_ok(gpucore_histogram(queue, out, x, gpucore_even_bins(bins.low, bins.high), NULL));
        assert_same(out, expected);
        test_release_since(mark);
    }
}

static void sort_edges(gpucore_view edges)
{
    ORACLE_TERM(left);
    ORACLE_TERM(right);
    for (size_t i = 0; i < edges.cols; i++) {
        if (isnan(test_get_double(edges, 0, i)))
            test_set_bits(edges, 0, i, 0);
        const uint64_t bits = test_get_bits(edges, 0, i);
        oracle_get(right, edges, 0, i);
        size_t place = i;
        for (; place > 0; place--) {
            oracle_get(left, edges, 0, place - 1);
            if (mpfr_lessequal_p(left, right))
                break;
            test_set_bits(edges, 0, place, test_get_bits(edges, 0, place - 1));
        }
        test_set_bits(edges, 0, place, bits);
    }
}

static void given_bins_take_edges_of_any_type(gpucore_queue *queue)
{
    (void)queue;
    static const test_distribution distributions[] = {TEST_SPECIAL, TEST_WIDE, TEST_UNIFORM};
    for (size_t t = 0; t < TEST_TYPE_COUNT; t++) {
        for (size_t e = 0; e < TEST_TYPE_COUNT; e++) {
            for (size_t d = 0; d < COUNT_OF(distributions); d++) {
                if (test_on_simulator() && d != (t + e) % COUNT_OF(distributions))
                    continue;
                test_step("%s in %s edges, %zu", test_type_name(test_types[t]), test_type_name(test_types[e]),
                          d);
                const size_t count = 1 + test_random_below(test_random_below(4) ? 90 : 3);
                const gpucore_view edges = test_random(test_types[e], 1, count + 1, distributions[d]);
                sort_edges(edges);
                check_around_edges(test_types[t], (test_bins){.count = count, .edges = edges});
            }
        }
    }
}

static void given_edges_may_repeat_or_be_infinite(gpucore_queue *queue)
{
    (void)queue;
    const gpucore_view lists[] = {
        TEST_VALUES(GPUCORE_F64, -INFINITY, -1, 0, -0.0, 0, 1, 1, INFINITY),
        TEST_VALUES(GPUCORE_F64, 2, 2),
        TEST_VALUES(GPUCORE_F64, -1, -0.0),
        TEST_VALUES(GPUCORE_F32, INFINITY, INFINITY, INFINITY),
        TEST_VALUES(GPUCORE_F32, -INFINITY, -INFINITY),
        TEST_VALUES(GPUCORE_F64, -1e300, -1e-300, 1e-300, 1 + 1e-12, 1 + 2e-12, 1e300),
    };
    for (size_t t = 0; t < TEST_TYPE_COUNT; t++) {
        for (size_t i = 0; i < COUNT_OF(lists); i++) {
            test_step("%s, list %zu", test_type_name(test_types[t]), i);
            check_around_edges(test_types[t], (test_bins){.count = lists[i].cols - 1, .edges = lists[i]});
        }
    }
}

static void integer_bins_hold_their_own_number(gpucore_queue *queue)
{
    (void)queue;
    static const size_t counts[] = {1, 100, 256, 70000};
    for (size_t t = 0; t < TEST_INTEGER_TYPE_COUNT; t++) {
        for (size_t i = 0; i < COUNT_OF(counts); i++) {
            test_step("%s, %zu bins", test_type_name(test_types[t]), counts[i]);
            check_around_edges(test_types[t], (test_bins){.count = counts[i]});
        }
    }
}

static void check_edges_of(gpucore_queue *queue, test_bins bins)
{
    const size_t mark = test_mark();
    const gpucore_view expected = test_matrix(GPUCORE_F64, 1, bins.count + 1);
    if (!test_recall(expected)) {
        for (size_t i = 0; i <= bins.count; i++)
            test_set_double(expected, 0, i, oracle_even_edge(&bins, i));
        test_remember(expected);
    }
    const gpucore_view out = test_output(GPUCORE_F64, 1, bins.count + 1, test_any_placement());
    assert_ok(gpucore_bin_edges(queue, out, gpucore_even_bins(bins.low, bins.high)));
    assert_same(out, expected);
    test_release_since(mark);
}

static void edges_are_exact_and_rounded_once(gpucore_queue *queue)
{
    for (size_t i = 0; i < COUNT_OF(even_cases) + COUNT_OF(fine_cases); i++) {
        test_step("case %zu", i);
        check_edges_of(queue,
                       i < COUNT_OF(even_cases) ? even_cases[i] : fine_cases[i - COUNT_OF(even_cases)]);
    }
    for (size_t i = 0; i < 300; i++) {
        test_step("wide limits %zu", i);
        const double a = ldexp(test_random_unit() - 0.5, (int)test_random_below(140));
        const double b = ldexp(test_random_unit() - 0.5, (int)test_random_below(140));
        check_edges_of(
            queue, (test_bins){.count = 1 + test_random_below(40), .low = fmin(a, b), .high = fmax(a, b)});
    }
    const gpucore_view out = test_output(GPUCORE_F64, 1, 3, TEST_AT(TEST_DEVICE));
    assert_ok(gpucore_bin_edges(queue, out, gpucore_integer_bins()));
    assert_same(out, TEST_VALUES(GPUCORE_F64, 0, 1, 2));
    assert_ok(gpucore_bin_edges(queue, out, gpucore_edge_bins(TEST_VALUES(GPUCORE_I16, -5, 0, 9))));
    assert_same(out, TEST_VALUES(GPUCORE_F64, -5, 0, 9));
}

/* Long inputs go through tables and other kernels. They repeat a short one, so that its counts multiply. */
static void long_inputs_find_the_same_bins(gpucore_queue *queue)
{
    static const gpucore_type types[] = {GPUCORE_F32, GPUCORE_F64, GPUCORE_I32, GPUCORE_F16, GPUCORE_I8};
    static const size_t cases[] = {5, 17, 18, 19, 20};
    const bool is_small = test_size(false, true);
    for (size_t i = 0; i < (is_small ? 1 : COUNT_OF(types)) * COUNT_OF(cases); i++) {
        const gpucore_type type = types[i / COUNT_OF(cases)];
        const test_bins bins = even_cases[cases[i % COUNT_OF(cases)]];
        if ((is_small && bins.count != 60000) || test_thinned_out())
            continue;
        test_step("%s, %zu bins", test_type_name(type), bins.count);
        const size_t mark = test_mark();
        const gpucore_view turn = values_around_edges(type, &bins);
        const size_t turns = test_on_cuda() ? 5400 : 400;
        gpucore_view expected;
        gpucore_view outside;
        oracle_histogram(&(test_histogram){.x = turn, .x_bins = bins}, &expected, &outside);
        for (size_t bin = 0; bin < bins.count; bin++)
            ((uint64_t *)expected.data)[bin] *= turns;
        const gpucore_view x = test_output(type, turns, turn.cols, TEST_AT(TEST_DEVICE, .offset = i % 4));
        const gpucore_view edges = test_output(GPUCORE_F64, 1, bins.count + 1, TEST_AT(TEST_DEVICE));
        assert_ok(gpucore_copy(queue, x, turn));
        assert_ok(gpucore_bin_edges(queue, edges, gpucore_even_bins(bins.low, bins.high)));
        for (int given = 0; given <= !is_small; given++) {
            const gpucore_view out = test_output(GPUCORE_U64, 1, bins.count, TEST_AT(TEST_DEVICE));
            assert_ok(gpucore_histogram(
                queue, out, x, given ? gpucore_edge_bins(edges) : gpucore_even_bins(bins.low, bins.high),
                NULL));
            assert_same(out, expected);
        }
        test_release_since(mark);
    }
}

static void check_bins_hit(gpucore_view x, size_t count, double low, double high, gpucore_view hit)
{
    const gpucore_view expected = test_matrix(GPUCORE_U32, 1, count);
    for (size_t i = 0; i < hit.cols; i++)
        ((uint32_t *)expected.data)[test_get_integer(hit, 0, i)]++;
    const gpucore_view out = test_output(GPUCORE_U32, 1, count, TEST_AT(TEST_HOST));
    assert_ok(gpucore_histogram(test_queue(), out, x, gpucore_even_bins(low, high), NULL));
    assert_same(out, expected);
}

static void values_that_other_libraries_misplace(gpucore_queue *queue)
{
    for (gpucore_type type = GPUCORE_F32; type <= GPUCORE_F64; type++) {
        check_bins_hit(TEST_VALUES(type, 33), 126, 0, 126, TEST_VALUES(GPUCORE_I32, 33));
        check_bins_hit(TEST_VALUES(type, 56, 58, 60), 100, 0, 200, TEST_VALUES(GPUCORE_I32, 28, 29, 30));
        check_bins_hit(TEST_VALUES(type, 1), 10, 0.9, 1.1, TEST_VALUES(GPUCORE_I32, 5));
    }
    check_bins_hit(TEST_VALUES(GPUCORE_I32, 2, 6, 7, 2, 3, 0, 2, 2, 6, 999), 7, 0, 12,
                   TEST_VALUES(GPUCORE_I32, 0, 1, 1, 1, 1, 1, 3, 3, 4));
    check_bins_hit(TEST_VALUES(GPUCORE_I16, -32768, 0, 32766), 100, -32768, 32767,
                   TEST_VALUES(GPUCORE_I32, 0, 50, 99));
    check_bins_hit(TEST_VALUES(GPUCORE_I8, -2, -1, 0, 1), 4, -2, 2, TEST_VALUES(GPUCORE_I32, 0, 1, 2, 3));

    const gpucore_view out = test_output(GPUCORE_I32, 1, 10, TEST_AT(TEST_HOST));
    const gpucore_histogram_options options = {.outside = test_output(GPUCORE_I32, 1, 3, TEST_AT(TEST_HOST))};
    assert_ok(
        gpucore_histogram(queue, out, TEST_VALUES(GPUCORE_F32, -5, NAN), gpucore_even_bins(0, 1), &options));
    assert_same(out, test_matrix(GPUCORE_I32, 1, 10));
    assert_same(options.outside, TEST_VALUES(GPUCORE_I32, 1, 0, 1));
}

static void bad_bins_are_refused(gpucore_queue *queue)
{
    const gpucore_view x = TEST_VALUES(GPUCORE_F32, 1, 2, 3);
    const gpucore_view out = test_output(GPUCORE_U32, 1, 3, TEST_AT(TEST_HOST));
    const gpucore_view edges = test_output(GPUCORE_F64, 1, 4, TEST_AT(TEST_HOST));
    assert_refused(gpucore_histogram(queue, out, x, gpucore_even_bins(1, 1), NULL), "low must be below high");
    assert_refused(gpucore_histogram(queue, out, x, gpucore_even_bins(0, NAN), NULL), "must be finite");
    assert_refused(gpucore_histogram(queue, out, x, gpucore_even_bins(0, 1e39), NULL), "finite in f32");
    assert_refused(gpucore_histogram(queue, out, x, gpucore_even_bins(1, 1 + 2 * FLT_EPSILON), NULL),
                   "equal edges in f32");
    assert_refused(gpucore_bin_edges(queue, edges, gpucore_even_bins(0, 2 * DBL_TRUE_MIN)),
                   "equal edges in f64");
    assert_refused(gpucore_histogram(queue, out, x, gpucore_integer_bins(), NULL), "the data is f32");
    assert_refused(gpucore_histogram(queue, out, x, (gpucore_bins){0}, NULL), "must come from");
    assert_refused(gpucore_histogram(queue, out, x, gpucore_edge_bins(x), NULL), "has 3 edges");
    const gpucore_bins descending = gpucore_edge_bins(TEST_VALUES(GPUCORE_I8, -1, 2, 1, 3));
    const gpucore_bins not_numbers = gpucore_edge_bins(TEST_VALUES(GPUCORE_F32, 0, 1, 2, NAN));
    assert_refused(gpucore_histogram(queue, out, x, descending, NULL), "edges 1 and 2 are 2 and 1");
    assert_refused(gpucore_histogram(queue, out, x, not_numbers, NULL), "must ascend");
    assert_refused(gpucore_bin_edges(queue, edges, descending), "must ascend");
    assert_refused(gpucore_bin_edges(queue, x, gpucore_integer_bins()), "must be f64");
    assert_refused(gpucore_bin_edges(queue, gpucore_window(edges, 0, 0, 1, 1), gpucore_integer_bins()),
                   "no bins");
}

static void bad_edges_on_the_device_are_a_late_error(gpucore_queue *queue)
{
    const gpucore_view x = test_place(test_random(GPUCORE_F32, 1, 5000, TEST_SPECIAL), TEST_AT(TEST_DEVICE));
    const gpucore_view edges =
        test_place(test_random(GPUCORE_F32, 1, 101, TEST_SPECIAL), TEST_AT(TEST_DEVICE));
    const gpucore_view out = test_output(GPUCORE_U32, 1, 100, TEST_AT(TEST_DEVICE));
    const gpucore_view doubles =
        test_place(test_random(GPUCORE_F64, 1, 5000, TEST_SPECIAL), TEST_AT(TEST_DEVICE));
    assert_status(gpucore_histogram(queue, out, doubles, gpucore_edge_bins(edges), NULL),
                  GPUCORE_ERROR_ARGUMENT);

    gpucore_queue *stream = NULL;
    assert_ok(gpucore_open_stream(queue, &stream, GPUCORE_NEW_STREAM));
    assert_ok(gpucore_histogram(stream, out, x, gpucore_edge_bins(edges), NULL));
    assert_status(gpucore_wait(stream), GPUCORE_ERROR_ARGUMENT);
    assert_ok(gpucore_close(stream));
    check_around_edges(GPUCORE_F32, even_cases[1]);
}

int main(void)
{
    static const test_case cases[] = {
        TEST(even_bins_agree_with_their_edges),
        TEST(values_may_crowd_at_an_edge),
        TEST(random_even_bins_agree_with_their_edges),
        TEST(many_halves_agree_with_their_edges),
        TEST(given_bins_take_edges_of_any_type),
        TEST(given_edges_may_repeat_or_be_infinite),
        TEST(integer_bins_hold_their_own_number),
        TEST(edges_are_exact_and_rounded_once),
        TEST(long_inputs_find_the_same_bins),
        TEST(values_that_other_libraries_misplace),
        TEST_WITH(bad_bins_are_refused, TEST_NO_WORK),
        TEST_WITH(bad_edges_on_the_device_are_a_late_error, TEST_CUDA_ONLY),
    };
    return test_main(cases, COUNT_OF(cases));
}
