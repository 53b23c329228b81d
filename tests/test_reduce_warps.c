/* Short groups that make a GPU's warps change their way: by cancelling, by their scale or by their layout. */
#include <math.h>

#include "reduce_oracle.h"

static double any_below(int top)
{
    return ldexp(2 * test_random_unit() - 1, (int)test_random_below(2 * (size_t)top) - top);
}

/* Pairs that cancel, around what is a tie for one of the output types but for a far smaller element. */
static void fill_cancelling(gpucore_view group)
{
    const int top = group.type == GPUCORE_F64 ? 1024 : 127;
    const double unit = ldexp(test_random_below(2) ? 1 : -1, (int)test_random_below(64));
    const double left[] = {
        unit, ldexp(unit, test_random_below(2) ? -24 : -53),
        ldexp((double)test_random_below(3) - 1, -60 - (int)test_random_below((size_t)top))};
    const size_t pairs = group.cols > 3 ? (group.cols - 2) / 2 : 0;
    for (size_t i = 0; i < pairs; i++) {
        const double value = any_below(top);
        test_set_double(group, 0, i, value);
        test_set_double(group, 0, group.cols - pairs + i, -value);
    }
    for (size_t i = 0; i < COUNT_OF(left) && i + 2 * pairs < group.cols; i++)
        test_set_double(group, 0, pairs + i, left[i]);
    if (pairs && test_random_below(16) == 0)
        test_set_double(group, 0, group.cols - 1, test_random_below(2) ? (double)NAN : -(double)INFINITY);
}

static void check_sums_and_means(gpucore_queue *queue, reduce_problem problem)
{
    for (gpucore_type out = GPUCORE_F32; out <= GPUCORE_F64; out++) {
        check_reduction(queue, problem, GPUCORE_SUM, out, TEST_AT(TEST_DEVICE));
        check_reduction(queue, problem, GPUCORE_MEAN, out, TEST_AT(TEST_DEVICE));
    }
    test_release_since(0);
}

static void groups_of_any_length_cancel(gpucore_queue *queue)
{
    static const size_t lengths[] = {5, 16, 45, 101, 301, 1001, 3001, 7001};
    for (gpucore_type type = GPUCORE_BF16; type <= GPUCORE_F64; type++)
        for (size_t l = 0; l < COUNT_OF(lengths); l++) {
            test_step("%s, %zu long", test_type_name(type), lengths[l]);
            const size_t length = lengths[l], groups = length < 200 ? 70 : 7;
            gpucore_view x = test_matrix(type, groups, length);
            for (size_t row = 0; row < groups; row++)
                fill_cancelling(gpucore_window(x, row, 0, 1, length));
            check_sums_and_means(queue, (reduce_problem){x, .options.axis = GPUCORE_PER_ROW});

            const gpucore_view offsets = test_matrix(GPUCORE_I32, 1, groups + 1);
            x = test_matrix(type, 1, 2 * groups * length);
            size_t at = 0;
            for (size_t i = 0; i < groups; i++) {
                const size_t count = i % 13 == 12 ? 0 : test_random_below(2 * length);
                fill_cancelling(gpucore_window(x, 0, at, 1, count));
                test_set_bits(offsets, 0, i + 1, at += count);
            }
            check_sums_and_means(queue, (reduce_problem){x, .options.offsets = offsets});
        }
}

/* The second factors repeat where the first cancel, and are powers of two around the tie. */
static void dots_of_any_length_cancel(gpucore_queue *queue)
{
    static const size_t lengths[] = {5, 8, 13, 45, 46, 96, 301};
    for (gpucore_type type = GPUCORE_BF16; type <= GPUCORE_F64; type++)
        for (size_t l = 0; l < COUNT_OF(lengths); l++) {
            test_step("%s, %zu long", test_type_name(type), lengths[l]);
            const size_t length = lengths[l], groups = length < 40 ? 70 : 11, pairs = (length - 2) / 2;
            const gpucore_view x = test_matrix(type, groups, length), y = test_matrix(type, groups, length);
            const gpucore_view offsets = test_matrix(GPUCORE_I32, 1, groups + 1);
            for (size_t row = 0; row < groups; row++) {
                fill_cancelling(gpucore_window(x, row, 0, 1, length));
                const double unit = ldexp(1, (int)test_random_below(200) - 140);
                for (size_t i = 0; i < length - pairs; i++) {
                    const double factor = i < pairs ? any_below(type == GPUCORE_F64 ? 1024 : 127) : unit;
                    test_set_double(y, row, i, factor);
                    if (i < pairs)
                        test_set_double(y, row, length - pairs + i, factor);
                }
                test_set_bits(offsets, 0, row + 1, (row + 1 - (row % 5 == 3)) * length);
            }
            for (gpucore_type out = GPUCORE_F32; out <= GPUCORE_F64; out++) {
                check_reduction(queue, (reduce_problem){x, y, {GPUCORE_PER_ROW, .skip_nan = l % 2}},
                                GPUCORE_SUM, out, TEST_AT(TEST_DEVICE));
                check_reduction(queue, (reduce_problem){x, y, {.offsets = offsets}}, GPUCORE_SUM, out,
                                TEST_AT(TEST_DEVICE));
            }
            test_release_since(0);
        }
}

/* Elements differ in their last bits, but in the later rows some are far off, or NaN. */
static void rows_are_nearly_constant(gpucore_queue *queue)
{
    static const int exponents[] = {-1050, -1022, -2, -1, 0, 30, 600, 1023};
    for (size_t cols = 7; cols < 100; cols *= 7) {
        const gpucore_view x = test_matrix(GPUCORE_F64, 96, cols);
        for (size_t row = 0; row < x.rows; row++) {
            const double centre =
                ldexp((row % 3 ? 1 : -1) * (1.5 + test_random_unit() / 4), exponents[row % 8]);
            const double others[] = {0, centre * 0x1.234567p-9, -centre, (double)NAN};
            for (size_t i = 0; i < cols; i++)
                test_set_double(x, row, i, centre * (1 + ldexp(test_random_unit(), -20 - (int)(row % 31))));
            if (row >= 32 && row % 3 == 0)
                test_set_double(x, row, row < 64 ? cols - 1 : test_random_below(2),
                                others[test_random_below(4)]);
        }
        for (int skips = 0; skips < 2; skips++) {
            const reduce_problem problem = {x, .options = {GPUCORE_PER_ROW, .skip_nan = skips}};
            const gpucore_request expected[] = {{GPUCORE_SUM, test_matrix(GPUCORE_F64, 1, x.rows)},
                                                {GPUCORE_VARIANCE, test_matrix(GPUCORE_F32, 1, x.rows)},
                                                {GPUCORE_MEAN, test_matrix(GPUCORE_F64, 1, x.rows)},
                                                {GPUCORE_STDDEV, test_matrix(GPUCORE_F64, 1, x.rows)}};
            gpucore_request requests[COUNT_OF(expected)];
            uint8_t fits[COUNT_OF(expected)] = {0};
            oracle_reduce(&problem, expected, COUNT_OF(expected), fits);
            for (size_t i = 0; i < COUNT_OF(expected); i++)
                requests[i] = (gpucore_request){
                    expected[i].op, test_output(expected[i].out.type, 1, x.rows, TEST_AT(TEST_DEVICE))};
            assert_ok(gpucore_reduce_many(queue, requests, COUNT_OF(requests),
                                          test_place(x, TEST_AT(TEST_DEVICE)), &problem.options));
            for (size_t i = 0; i < COUNT_OF(expected); i++)
                assert_same(requests[i].out, expected[i].out);
        }
        test_release_since(0);
    }
}

/* The top words of the exact sums leave digits of all zeros or ones, or decide the result. */
static void exact_sums_span_the_range(gpucore_queue *queue)
{
    for (int shape = 0; shape < 24; shape++) {
        const gpucore_view x = test_matrix(GPUCORE_F64, 1, 4);
        const double large = shape % 2 ? 0x1p400 + 0x1p347 * 2 * shape : 0x1p400 + 0x1p376;
        const double small = ldexp(shape % 4 < 2 ? 1 : -1, -40 * shape);
        const double values[] = {large, -large, shape % 3 ? large : any_below(300), small};
        for (size_t i = 0; i < x.cols; i++)
            test_set_double(x, 0, i, values[i]);
        check_reduction(queue, (reduce_problem){.x = x}, GPUCORE_VARIANCE, GPUCORE_F64, TEST_AT(TEST_DEVICE));
        /* A mean that is a tie but for the smallest element. */
        test_set_double(x, 0, 1, ldexp(1, 347));
        test_set_double(x, 0, 2, 0);
        check_reduction(queue, (reduce_problem){.x = x}, GPUCORE_MEAN, GPUCORE_F64, TEST_AT(TEST_DEVICE));
        test_release_since(0);
    }
}

/* Enough for each warp to have several rounds, of which it bounds just the first. */
static void many_rounds_cancel(gpucore_queue *queue)
{
    const size_t rows = test_on_simulator() ? 7001 : 500001;
    const gpucore_view x = test_matrix(GPUCORE_F32, rows, 3), offsets = test_matrix(GPUCORE_I32, 1, rows + 1);
    const gpucore_view expected = test_matrix(GPUCORE_F32, 1, rows);
    for (size_t row = 0; row < rows; row++) {
        const double left = row % 50 ? (double)row : (double)INFINITY;
        test_set_double(x, row, 0, 1e30);
        test_set_double(x, row, 1, left);
        test_set_double(x, row, 2, -1e30);
        test_set_double(expected, 0, row, left);
        test_set_bits(offsets, 0, row + 1, 3 * (row + 1));
    }
    const gpucore_reduce_options groupings[] = {{.axis = GPUCORE_PER_ROW}, {.offsets = offsets}};
    for (size_t i = 0; i < COUNT_OF(groupings); i++) {
        const gpucore_view out = test_output(GPUCORE_F32, 1, rows, TEST_AT(TEST_DEVICE));
        assert_ok(
            gpucore_reduce(queue, GPUCORE_SUM, out, test_place(x, TEST_AT(TEST_DEVICE)), &groupings[i]));
        assert_same(out, expected);
    }
}

/* The largest elements of a band of exponents and the last bit of its least, which need over 53 bits in the
 * longer segment. */
static void a_band_of_exponents_fills_up(gpucore_queue *queue)
{
    for (size_t count = 16000; count <= 32000; count *= 2) {
        const double large = 0x1p17 - 0x1p9;
        const double others[] = {1e30, 2 + 0x1p-22, 1e-30, -large * (double)count, -1e30, -2};
        const gpucore_view x = test_matrix(GPUCORE_F32, 1, count + COUNT_OF(others));
        for (size_t i = 0; i < x.cols; i++)
            test_set_double(x, 0, i, i < count ? large : others[i - count]);
        check_sums_and_means(
            queue, (reduce_problem){x, .options.offsets = TEST_VALUES(GPUCORE_I32, 0, (double)x.cols)});
    }
}

static void rows_of_one_lose_signs_of_zeros_and_bits_of_nans(gpucore_queue *queue)
{
    const gpucore_view x = test_random(GPUCORE_F32, 300, 1, TEST_WIDE);
    test_set_bits(x, 7, 0, 0x80000000);
    test_set_bits(x, 299, 0, 0xffc00123);
    check_sums_and_means(queue, (reduce_problem){x, .options.axis = GPUCORE_PER_ROW});
}

/* The scale that some rows suggest suits their neighbours, or makes their squares overflow or underflow. */
static void neighbours_differ_in_scale(gpucore_queue *queue)
{
    static const int exponents[] = {-1070, -600, -410, -200, 0, 190, 460, 1020};
    for (size_t usual = 0; usual < COUNT_OF(exponents); usual++) {
        test_step("mostly 2^%d", exponents[usual]);
        const gpucore_view x = test_matrix(GPUCORE_F64, 64, 9);
        for (size_t row = 0; row < x.rows; row++)
            for (size_t i = 0; i < x.cols; i++) {
                const size_t scale =
                    row % 4 == 0 && (row < 32 || i == 5) ? row / 4 % COUNT_OF(exponents) : usual;
                test_set_double(x, row, i, ldexp(2 * test_random_unit() - 1, exponents[scale]));
            }
        check_reductions(queue, (reduce_problem){x, .options = {GPUCORE_PER_ROW, .skip_nan = true}},
                         TEST_AT(TEST_DEVICE));
        check_reduction(queue, (reduce_problem){x, .options.axis = GPUCORE_PER_ROW}, GPUCORE_STDDEV,
                        GPUCORE_F64, TEST_AT(TEST_DEVICE));
        test_release_since(0);
    }
}

/* Rows start on vectors or on words. */
static void pitched_rows_of_every_alignment(gpucore_queue *queue)
{
    static const gpucore_type types[] = {GPUCORE_U8, GPUCORE_F16, GPUCORE_F32, GPUCORE_F64};
    static const size_t row_bytes[] = {9, 41, 64, 120, 128, 137};
    for (size_t t = 0; t < COUNT_OF(types); t++)
        for (size_t b = 0; b < COUNT_OF(row_bytes); b++)
            for (size_t unit = 4; unit <= 16; unit *= 4) {
                const size_t size = test_type_size(types[t]), cols = row_bytes[b] / size;
                const size_t pitch = (row_bytes[b] / 16 * 16 + 16 + (unit < size ? size : unit)) / size;
                test_step("%s, %zu of %zu", test_type_name(types[t]), cols, pitch);
                const gpucore_view all = test_random(types[t], 45, pitch, TEST_NORMAL);
                const reduce_problem problem = {gpucore_window(all, 0, 0, all.rows, cols),
                                                .options.axis = GPUCORE_PER_ROW};
                check_reductions_of(
                    queue, problem,
                    gpucore_window(test_place(all, TEST_AT(TEST_DEVICE)), 0, 0, all.rows, cols));
                test_release_since(0);
            }
}

/* Rows of whole words and of whole vectors, for each size of team, with a matrix and with a vector. */
static void dots_of_whole_words(gpucore_queue *queue)
{
    static const gpucore_type types[] = {GPUCORE_I8, GPUCORE_U8, GPUCORE_F16, GPUCORE_BF16, GPUCORE_F32};
    static const size_t row_bytes[] = {4, 12, 16, 64, 68, 208, 500, 1024, 2048, 2052};
    for (size_t i = 0; i < COUNT_OF(types) * COUNT_OF(row_bytes) * TEST_DISTRIBUTION_COUNT; i++) {
        const gpucore_type type = types[i % COUNT_OF(types)];
        const size_t bytes = row_bytes[i / COUNT_OF(types) % COUNT_OF(row_bytes)],
                     cols = bytes / test_type_size(type);
        const test_distribution distribution = (test_distribution)(i / COUNT_OF(types) / COUNT_OF(row_bytes));
        test_step("%s, %zu long, trial %zu", test_type_name(type), cols, i);
        const size_t rows = cols > 1024 ? test_size(2200, 35) : bytes > 200 ? 11 : 37;
        if (test_thinned_out() || (cols > 1024 && distribution != TEST_UNIFORM))
            continue;
        const gpucore_view x = test_random(type, rows, cols, distribution);
        const gpucore_view y = test_random(type, test_random_below(2) ? rows : 1, cols, distribution);
        const gpucore_type outs[] = {GPUCORE_F32, type <= GPUCORE_U8 ? GPUCORE_I16 : type};
        const gpucore_view expected = test_matrix(outs[test_random_below(2)], 1, rows);
        const gpucore_view out = test_output(expected.type, 1, rows, TEST_AT(TEST_DEVICE));
        const gpucore_reduce_options per_row = {.axis = GPUCORE_PER_ROW};
        gpucore_view repeated = y;
        repeated.rows = rows;
        repeated.row_stride_bytes *= y.rows != 1;
        uint8_t fits = true;
        oracle_reduce(&(reduce_problem){x, repeated, per_row}, &(gpucore_request){GPUCORE_SUM, expected}, 1,
                      &fits);
        assert_status(gpucore_dot(queue, out, test_place(x, TEST_AT(TEST_DEVICE)),
                                  test_place(y, TEST_AT(TEST_DEVICE)), &per_row),
                      fits ? GPUCORE_OK : GPUCORE_ERROR_OVERFLOW);
        assert_same(out, expected);
        test_release_since(0);
    }
}

/* These are not staged. */
static void long_rows_in_pinned_memory(gpucore_queue *queue)
{
    static const gpucore_type types[] = {GPUCORE_I8, GPUCORE_BF16, GPUCORE_F32, GPUCORE_F64};
    for (size_t t = 0; t < COUNT_OF(types); t++) {
        test_step("%s", test_type_name(types[t]));
        const gpucore_view x = test_random(types[t], 67, 800 / test_type_size(types[t]) + 1, TEST_NORMAL);
        check_reductions_of(queue, (reduce_problem){x, .options.axis = GPUCORE_PER_ROW},
                            test_place(x, TEST_AT(TEST_PINNED)));
        test_release_since(0);
    }
}

int main(void)
{
    static const test_case cases[] = {
        TEST_WITH(groups_of_any_length_cancel, TEST_CUDA_ONLY),
        TEST_WITH(dots_of_any_length_cancel, TEST_CUDA_ONLY),
        TEST_WITH(rows_are_nearly_constant, TEST_CUDA_ONLY),
        TEST_WITH(exact_sums_span_the_range, TEST_CUDA_ONLY),
        TEST_WITH(many_rounds_cancel, TEST_CUDA_ONLY),
        TEST_WITH(a_band_of_exponents_fills_up, TEST_CUDA_ONLY),
        TEST_WITH(rows_of_one_lose_signs_of_zeros_and_bits_of_nans, TEST_CUDA_ONLY),
        TEST_WITH(neighbours_differ_in_scale, TEST_CUDA_ONLY),
        TEST_WITH(pitched_rows_of_every_alignment, TEST_CUDA_ONLY),
        TEST_WITH(dots_of_whole_words, TEST_CUDA_ONLY),
        TEST_WITH(long_rows_in_pinned_memory, TEST_CUDA_ONLY)};
    return test_main(cases, COUNT_OF(cases));
}
