/* Weighted histograms: exact sums, and the passes that many of them need. */
#include <math.h>

#include "histogram_oracle.h"

static void weights_are_summed_exactly(gpucore_queue *queue)
{
    (void)queue;
    for (size_t t = 0; t < TEST_TYPE_COUNT; t++) {
        for (test_distribution d = 0; d < TEST_DISTRIBUTION_COUNT; d++) {
            test_step("%s, %s", test_type_name(test_types[t]), test_distribution_name(d));
            const size_t mark = test_mark();
            const size_t count = 3000;
            test_histogram histogram = {.x = test_random(GPUCORE_F32, 1, count, TEST_NORMAL),
                                        .x_bins = d == TEST_CANCELLING
                                                      ? (test_bins){.count = 1, .low = -9, .high = 9}
                                                      : bins_for(GPUCORE_F32, d == TEST_SPECIAL ? 400 : 9),
                                        .weights = test_random(test_types[t], 1, count, d),
                                        .on_device = true};
            assert_histogram(&histogram);
            /* A GPU has another way for 16-bit weights of 16-bit data. */
            if (histogram.weights.col_stride_bytes == 2) {
                histogram.x = test_random(GPUCORE_F16, 1, 6 * count, TEST_NORMAL);
                histogram.weights = test_random(test_types[t], 1, 6 * count, d);
                assert_histogram(&histogram);
            }
            test_release_since(mark);
        }
    }
}

/* Both backends then add to copies of the sums. */
static void crowded_bins_take_their_weights(gpucore_queue *queue)
{
    (void)queue;
    static const gpucore_type types[] = {GPUCORE_I8, GPUCORE_I64, GPUCORE_F16, GPUCORE_F32};
    for (size_t i = 0; i < COUNT_OF(types); i++) {
        test_step("%s", test_type_name(types[i]));
        const size_t mark = test_mark();
        const gpucore_view x = test_random(types[i], 1, 30000, TEST_NORMAL);
        assert_histogram(&(test_histogram){.x = x,
                                           .x_bins = bins_for(x.type, 4),
                                           .channels = i == 1 ? 3 : 0,
                                           .weights = test_random(x.type, 1, x.cols, TEST_WIDE),
                                           .on_device = true});
        test_release_since(mark);
    }
}

/* Each of these weights nearly fills what one addition may bring, so digits wrap again and again. */
static void digits_carry_when_they_wrap(gpucore_queue *queue)
{
    (void)queue;
    for (size_t i = 0; i < 4; i++) {
        test_step("turn %zu", i);
        const gpucore_view weights = test_matrix(i % 2 ? GPUCORE_F64 : GPUCORE_F32, 1, 30000);
        const double heavy = i % 2 ? 0x1.fffffffffffffp33 : 0x1.fffffep33;
        for (size_t k = 0; k < weights.cols; k++)
            test_set_double(weights, 0, k, (k < 9000) == (i < 2) ? heavy : -heavy);
        assert_histogram(&(test_histogram){
            .x = test_matrix(GPUCORE_U8, 1, weights.cols), .x_bins = {.count = 2}, .weights = weights});
    }
}

/* A GPU block has digits for the largest weights, and adds the others to the state, whose digits then wrap.
 */
static void weights_far_below_the_largest_carry(gpucore_queue *queue)
{
    (void)queue;
    const gpucore_view x = test_matrix(GPUCORE_U8, 1, 9000);
    const gpucore_view weights = test_matrix(GPUCORE_F64, 1, x.cols);
    for (size_t k = 0; k < x.cols; k++) {
        test_set_bits(x, 0, k, k % 3);
        test_set_double(weights, 0, k, k % 3 == 0 ? 0x1p900 : (k % 3 == 1 ? 1 : -1) * 0x1.fffffffffffffp33);
    }
    assert_histogram(
        &(test_histogram){.x = x, .x_bins = {.count = 3}, .weights = weights, .on_device = true});
}

/* The CPU adds weights without carries for 2^21 elements at a time. These fill its words the fastest. */
static void long_sums_do_not_overflow(gpucore_queue *queue)
{
    const gpucore_view weights[] = {TEST_VALUES(GPUCORE_F64, 0x1.fffffffffffffp33),
                                    TEST_VALUES(GPUCORE_F64, -0x1.fffffffffffffp33),
                                    TEST_VALUES(GPUCORE_I64, -1)};
    gpucore_view x = test_matrix(GPUCORE_U8, 1, 1 << 10);
    x.rows = test_on_cuda() ? 16 : test_size(1 << 12, 16);
    x.row_stride_bytes = 0;
    for (size_t i = 0; i < COUNT_OF(weights); i++) {
        const gpucore_view out = test_output(GPUCORE_F64, 1, 1, TEST_AT(TEST_HOST));
        assert_ok(gpucore_histogram(queue, out, x, gpucore_integer_bins(),
                                    &(gpucore_histogram_options){.weights = weights[i]}));
        assert_same(out,
                    TEST_VALUES(GPUCORE_F64, test_get_double(weights[i], 0, 0) * (double)(x.rows * x.cols)));
    }
}

/* A GPU adds the weights of 8- and 16-bit data to 32-bit words, which these fill the fastest. */
static void long_sums_of_small_weights_do_not_overflow(gpucore_queue *queue)
{
    const gpucore_view weights[] = {TEST_VALUES(GPUCORE_U8, 255), TEST_VALUES(GPUCORE_F16, 65504),
                                    TEST_VALUES(GPUCORE_BF16, -0x1.fep33)};
    const size_t cols = 1 << 12;
    const size_t rows = test_size((size_t)1 << 24, 64);
    for (size_t i = 0; i < COUNT_OF(weights); i++) {
        const gpucore_view row = test_matrix(weights[i].type, 1, cols);
        for (size_t k = 0; k < cols; k++)
            test_set_bits(row, 0, k, test_get_bits(weights[i], 0, 0));
        gpucore_view x = test_place(row, TEST_AT(TEST_DEVICE));
        x.rows = rows;
        x.row_stride_bytes = 0;
        const gpucore_view out = test_output(GPUCORE_F64, 1, 1, TEST_AT(TEST_HOST));
        const double weight = test_get_double(weights[i], 0, 0);
        assert_ok(gpucore_histogram(queue, out, x, gpucore_even_bins(-fabs(weight), fabs(weight)),
                                    &(gpucore_histogram_options){.weights = x}));
        assert_same(out, TEST_VALUES(GPUCORE_F64, weight * (double)(rows * cols)));
    }
}

static void a_small_weight_keeps_its_own_bin(gpucore_queue *queue)
{
    for (int small_bin = 0; small_bin < 2; small_bin++) {
        const gpucore_view weights = TEST_VALUES(GPUCORE_F32, small_bin ? 1 : 1e-10, small_bin ? 1e-10 : 1);
        const gpucore_view out = test_output(GPUCORE_F32, 1, 2, TEST_AT(TEST_HOST));
        assert_ok(gpucore_histogram(queue, out, TEST_VALUES(GPUCORE_U8, 0, 1), gpucore_integer_bins(),
                                    &(gpucore_histogram_options){.weights = weights}));
        assert_same(out, weights);
    }
}

static void weights_may_repeat_a_row_or_a_scalar(gpucore_queue *queue)
{
    const gpucore_view x = gpucore_matrix(GPUCORE_U8, TEST_VALUES(GPUCORE_U8, 0, 1, 1, 1, 0, 1).data, 2, 3);
    const gpucore_view out = test_output(GPUCORE_F64, 1, 2, TEST_AT(TEST_DEVICE));
    gpucore_histogram_options options = {.weights = TEST_VALUES(GPUCORE_F64, 1, 10, 100)};
    assert_ok(gpucore_histogram(queue, out, x, gpucore_integer_bins(), &options));
    assert_same(out, TEST_VALUES(GPUCORE_F64, 11, 211));
    options.weights = TEST_VALUES(GPUCORE_F16, 0.25);
    assert_ok(gpucore_histogram(queue, out, x, gpucore_integer_bins(), &options));
    assert_same(out, TEST_VALUES(GPUCORE_F64, 0.5, 1));
}

/* Sums of wide doubles take 552 bytes a bin, so that these need more than one pass. */
static void check_in_passes(test_histogram histogram)
{
    const size_t mark = test_mark();
    histogram.x = skewed_keys(5, 3000, histogram.x_bins.count);
    histogram.weights = test_random(GPUCORE_F64, 5, 3000, TEST_WIDE);
    assert_histogram(&histogram);
    test_release_since(mark);
}

static void passes_divide_the_bins(gpucore_queue *queue)
{
    (void)queue;
    check_in_passes((test_histogram){.x_bins = {.count = 500000}});
}

static void passes_divide_the_groups(gpucore_queue *queue)
{
    (void)queue;
    check_in_passes((test_histogram){.x_bins = {.count = 170000}, .channels = 3});
    check_in_passes((test_histogram){.x_bins = {.count = 100000}, .axis = GPUCORE_PER_ROW});
    check_in_passes((test_histogram){.x_bins = {.count = 170}, .axis = GPUCORE_PER_COLUMN});
}

/* The CPU leaves out the digits that no weight touches, and a GPU visits the bins a part at a time. */
static void many_bins_take_weights_of_any_range(gpucore_queue *queue)
{
    (void)queue;
    static const test_distribution distributions[] = {TEST_UNIFORM, TEST_CONSTANT, TEST_SPECIAL};
    for (size_t i = 0; i < 2 * COUNT_OF(distributions); i++) {
        test_step("turn %zu", i);
        const size_t mark = test_mark();
        const bool is_large = i == 1 && test_on_cuda() && !test_on_simulator();
        const size_t bins = is_large ? 200000 : 12000;
        const size_t count = is_large ? 5 * bins : 5000;
        assert_histogram(&(test_histogram){
            .x = skewed_keys(1, count, bins),
            .x_bins = {.count = bins},
            .weights = test_random(i % 2 ? GPUCORE_F64 : GPUCORE_F32, 1, count, distributions[i / 2]),
            .on_device = true});
        test_release_since(mark);
    }
}

/* Keys that rise in runs from below the bins to above them. A few lie anywhere, and most samples miss those.
 */
static gpucore_view rising_keys(size_t rows, size_t cols, size_t bins)
{
    const gpucore_view keys = test_matrix(GPUCORE_I32, rows, cols);
    int32_t *const key = keys.data;
    for (size_t i = 0; i < rows * cols; i++)
        key[i] = (int32_t)(i / 40 * 40 * (bins + 4) / (rows * cols)) - 2;
    for (size_t i = 0; i < 12; i++)
        key[test_random_below(rows * cols)] = (int32_t)test_random_below(bins + bins / 2) - 3;
    return keys;
}

/* A core sums a run in a vector, and a GPU's blocks share out the elements instead of the bins. */
static void sorted_keys_take_their_weights(gpucore_queue *queue)
{
    (void)queue;
    static const struct {
        size_t rows, cols, bins;
        gpucore_type type;
    } shapes[] = {{1, 70001, 16000, GPUCORE_F32},
                  {9001, 7, 15000, GPUCORE_F64},
                  {3, 1500, 9, GPUCORE_F64},
                  {1, 5000, 30, GPUCORE_U32},
                  {2, 400000, 190000, GPUCORE_F16}};
    for (size_t i = 0; i < COUNT_OF(shapes) - (!test_on_cuda() || test_on_simulator()); i++) {
        test_step("shape %zu", i);
        const size_t mark = test_mark();
        assert_histogram(
            &(test_histogram){.x = rising_keys(shapes[i].rows, shapes[i].cols, shapes[i].bins),
                              .x_bins = {.count = shapes[i].bins},
                              .weights = test_random(shapes[i].type, shapes[i].rows, shapes[i].cols,
                                                     i < 2 ? TEST_SPECIAL : TEST_UNIFORM),
                              .on_device = true});
        test_release_since(mark);
    }
}

/* These keys fit a GPU block's entries with three digits but not with four, which a sample that meets one of
 * the larger weights asks for. */
static void blocks_agree_on_how_to_share_a_chunk(gpucore_queue *queue)
{
    (void)queue;
    const gpucore_view x = test_matrix(GPUCORE_U16, 1, 65000);
    const gpucore_view weights = test_matrix(GPUCORE_F32, 1, x.cols);
    for (size_t period = 1400; period < 1600; period += 100) {
        test_step("one weight in %zu is larger", period);
        for (size_t k = 0; k < x.cols; k++) {
            test_set_bits(x, 0, k, k * 7919 % 14000);
            test_set_double(weights, 0, k, k % period ? 1 : 8);
        }
        assert_histogram(
            &(test_histogram){.x = x, .x_bins = {.count = 16000}, .weights = weights, .on_device = true});
    }
}

int main(void)
{
    static const test_case cases[] = {
        TEST(weights_are_summed_exactly),
        TEST(crowded_bins_take_their_weights),
        TEST(digits_carry_when_they_wrap),
        TEST(weights_far_below_the_largest_carry),
        TEST(long_sums_do_not_overflow),
        TEST_WITH(long_sums_of_small_weights_do_not_overflow, TEST_CUDA_ONLY),
        TEST(a_small_weight_keeps_its_own_bin),
        TEST(weights_may_repeat_a_row_or_a_scalar),
        TEST(passes_divide_the_bins),
        TEST_WITH(passes_divide_the_groups, TEST_ONCE),
        TEST(many_bins_take_weights_of_any_range),
        TEST(sorted_keys_take_their_weights),
        TEST_WITH(blocks_agree_on_how_to_share_a_chunk, TEST_CUDA_ONLY),
    };
    return test_main(cases, COUNT_OF(cases));
}
