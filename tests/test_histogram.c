/* Histograms: layouts, groups and results. test_bins.c covers the bin rule, and test_weights.c the sums. */
#include <fenv.h>
#include <math.h>

#include "histogram_oracle.h"

static test_bins geometric_bins(size_t count)
{
    const gpucore_view edges = test_matrix(GPUCORE_F64, 1, count + 1);
    for (size_t i = 1; i <= count; i++)
        test_set_double(edges, 0, i, 150 * exp2(-12 * (double)(count - i) / (double)count));
    return (test_bins){.count = count, .edges = edges};
}

static test_bins any_bins_for(gpucore_type type, size_t count)
{
    const size_t kind = test_random_below(test_is_float(type) ? 2 : 3);
    return kind == 0   ? bins_for(type, count)
           : kind == 1 ? geometric_bins(count)
                       : (test_bins){.count = count};
}

static gpucore_type any_type(void)
{
    return test_types[test_random_below(TEST_TYPE_COUNT)];
}

static void bytes_are_counted_at_any_offset(gpucore_queue *queue)
{
    static const size_t counts[] = {0, 1, 255, 4097, 70001};
    for (size_t i = 0; i < COUNT_OF(counts) * TEST_DISTRIBUTION_COUNT; i++) {
        test_step("turn %zu", i);
        const size_t mark = test_mark();
        const gpucore_view x = test_random(GPUCORE_U8, 1, counts[i % COUNT_OF(counts)],
                                           (test_distribution)(i / COUNT_OF(counts)));
        const gpucore_view expected = test_matrix(GPUCORE_U64, 1, 256);
        for (size_t k = 0; k < x.cols; k++)
            ((uint64_t *)expected.data)[test_get_bits(x, 0, k)]++;
        const gpucore_view out = test_output(GPUCORE_U64, 1, 256, test_any_placement());
        assert_ok(gpucore_histogram(queue, out, test_place(x, TEST_AT(TEST_DEVICE, .offset = i % 17)),
                                    gpucore_integer_bins(), NULL));
        assert_same(out, expected);
        test_release_since(mark);
    }
}

static void pitched_frames_get_a_histogram_a_channel(gpucore_queue *queue)
{
    for (size_t channels = 1; channels <= 5; channels++) {
        test_step("%zu channels", channels);
        const size_t mark = test_mark();
        /* One is large enough for a GPU to keep copies of the counters. */
        const gpucore_view frame =
            test_random(GPUCORE_U8, channels == 3 && test_on_cuda() ? 220 : 40, 1283 * channels, TEST_NORMAL);
        const gpucore_view expected = test_matrix(GPUCORE_U32, channels, 256);
        for (size_t i = 0; i < frame.rows * frame.cols; i++)
            ((uint32_t *)expected.data)[i % channels * 256 + ((const uint8_t *)frame.data)[i]]++;
        const gpucore_view out = test_output(GPUCORE_U32, channels, 256, test_any_placement());
        assert_ok(gpucore_histogram(
            queue, out, test_place(frame, TEST_AT(TEST_DEVICE, .layout = TEST_PITCHED, .offset = 1)),
            gpucore_integer_bins(), &(gpucore_histogram_options){.channels = channels}));
        assert_same(out, expected);
        test_release_since(mark);
    }
}

static void random_calls_match_the_oracle(gpucore_queue *queue)
{
    (void)queue;
    for (size_t i = 0; i < test_size(400, 150); i++) {
        test_step("turn %zu", i);
        const size_t mark = test_mark();
        const size_t grouping = test_random_below(5);
        test_histogram histogram = {.axis = grouping == 0   ? GPUCORE_PER_ROW
                                            : grouping == 1 ? GPUCORE_PER_COLUMN
                                                            : GPUCORE_WHOLE,
                                    .channels = grouping == 2 ? 1 + test_random_below(5) : 0};
        const size_t rows = test_random_below((size_t)2 << test_random_below(8));
        const size_t cols =
            test_random_below(1500 / (rows + 1) + 3) * (grouping == 2 ? histogram.channels : 1);
        histogram.x = test_random(any_type(), rows, cols, TEST_SPECIAL);
        histogram.x_bins = any_bins_for(histogram.x.type, 1 + test_random_below(120));
        if (grouping == 3) {
            histogram.y = test_random(any_type(), rows, cols, TEST_SPECIAL);
            histogram.y_bins = any_bins_for(histogram.y.type, 1 + test_random_below(120));
        }
        if (test_random_below(2))
            histogram.weights = test_random(any_type(), rows, cols,
                                            (test_distribution)test_random_below(TEST_DISTRIBUTION_COUNT));
        const bool needs_float =
            histogram.weights.type != GPUCORE_NONE && test_is_float(histogram.weights.type);
        histogram.out_type =
            needs_float ? test_float_types[test_random_below(TEST_FLOAT_TYPE_COUNT)] : any_type();
        assert_histogram(&histogram);
        test_release_since(mark);
    }
}

/* Shapes that divide the work in each way that the backends have. */
static void large_shapes_match_the_oracle(gpucore_queue *queue)
{
    (void)queue;
    static const struct {
        size_t rows, cols, bins;
        gpucore_axis axis;
        size_t channels;
    } shapes[] = {
        {1, 250000, 50, GPUCORE_WHOLE, 0},       {1, 250000, 60000, GPUCORE_WHOLE, 0},
        {300, 500, 700000, GPUCORE_WHOLE, 0},    {3, 70000, 100, GPUCORE_PER_ROW, 0},
        {9000, 17, 5, GPUCORE_PER_ROW, 0},       {150, 1100, 90, GPUCORE_PER_COLUMN, 0},
        {20000, 9, 9000, GPUCORE_PER_COLUMN, 0}, {50, 3000, 40000, GPUCORE_WHOLE, 3},
        {60, 2400, 7, GPUCORE_WHOLE, 600},
    };
    for (size_t i = 0; i < 2 * COUNT_OF(shapes); i++) {
        test_step("shape %zu, %s", i / 2, i % 2 ? "weighed" : "counted");
        const size_t mark = test_mark();
        const size_t rows = shapes[i / 2].rows;
        const size_t cols = shapes[i / 2].cols;
        test_histogram histogram = {.x = skewed_keys(rows, cols, shapes[i / 2].bins),
                                    .x_bins = {.count = shapes[i / 2].bins},
                                    .axis = shapes[i / 2].axis,
                                    .channels = shapes[i / 2].channels,
                                    .on_device = true};
        if (i % 2)
            histogram.weights = test_random(i % 4 == 1 ? GPUCORE_F32 : GPUCORE_I64, rows, cols, TEST_NORMAL);
        assert_histogram(&histogram);
        test_release_since(mark);
    }
}

/* A GPU counts these through buckets. Multiples of 128 all go to one, and overfill it. The last turn repeats
 * its keys until the buckets need two launches. */
static void long_inputs_fill_many_bins(gpucore_queue *queue)
{
    for (size_t turn = 0; turn < test_size(3, 2); turn++) {
        test_step("turn %zu", turn);
        const size_t mark = test_mark();
        const size_t bins = 300001;
        const size_t repeats = turn == 2 && test_on_cuda() ? 100 : 1;
        const gpucore_view keys = skewed_keys(1, 1250000, bins);
        const gpucore_view expected = test_matrix(GPUCORE_U32, 1, bins);
        for (size_t i = 0; i < keys.cols; i++) {
            uint32_t *const key = (uint32_t *)keys.data + i;
            *key &= turn == 1 ? ~127U : ~0U;
            if (*key < bins)
                ((uint32_t *)expected.data)[*key] += (uint32_t)repeats;
        }
        gpucore_view x = test_place(keys, TEST_AT(TEST_DEVICE, .offset = turn));
        x.rows = repeats;
        x.row_stride_bytes = 0;
        const gpucore_view out = test_output(GPUCORE_U32, 1, bins, TEST_AT(TEST_DEVICE));
        assert_ok(gpucore_histogram(queue, out, x, gpucore_integer_bins(), NULL));
        assert_same(out, expected);
        test_release_since(mark);
    }
}

/* A GPU packs these counters into 16 or 8 bits. Crowds at neighbours make them wrap, at times several at
 * once, and runs of one key go past them. */
static void crowded_counts_outgrow_narrow_counters(gpucore_queue *queue)
{
    static const size_t bin_counts[] = {70000, 110000, 130000};
    for (size_t turn = 0; turn < COUNT_OF(bin_counts); turn++) {
        const size_t bins = bin_counts[turn];
        test_step("%zu bins", bins);
        const size_t mark = test_mark();
        const gpucore_view keys = test_matrix(turn == 1 ? GPUCORE_F32 : GPUCORE_U32, 1, 4 * bins + 99);
        const gpucore_view expected = test_matrix(GPUCORE_U32, 1, bins);
        for (size_t i = 0; i < keys.cols; i++) {
            const size_t key = i % 5000 < 100 ? i / 50 % bins
                               : i % 4 == 0   ? test_random_below(bins)
                                              : bins - 1 - test_random_below(turn == 2 ? 8 : 1);
            test_set_double(keys, 0, i, (double)key);
            ((uint32_t *)expected.data)[key]++;
        }
        const gpucore_view out = test_output(GPUCORE_U32, 1, bins, TEST_AT(TEST_DEVICE));
        assert_ok(gpucore_histogram(queue, out, test_place(keys, TEST_AT(TEST_DEVICE, .offset = turn)),
                                    gpucore_even_bins(0, (double)bins), NULL));
        assert_same(out, expected);
        test_release_since(mark);
    }
}

static void each_type_is_counted_in_long_rows(gpucore_queue *queue)
{
    (void)queue;
    for (size_t i = 0; i < 2 * (size_t)TEST_TYPE_COUNT; i++) {
        const gpucore_type type = test_types[i / 2];
        test_step("%s, %s", test_type_name(type), i % 2 ? "given" : "even");
        const size_t mark = test_mark();
        const size_t cols = type == GPUCORE_I8 ? 66000 : 10001;
        assert_histogram(&(test_histogram){.x = test_random(type, 2, cols, TEST_SPECIAL),
                                           .x_bins = i % 2 ? geometric_bins(60) : bins_for(type, 60),
                                           .axis = GPUCORE_PER_ROW,
                                           .on_device = true});
        test_release_since(mark);
    }
}

/* Long enough for a core's tally. A GPU has a short way for unsigned pairs in integer bins. */
static void long_runs_of_pairs_match_the_oracle(gpucore_queue *queue)
{
    (void)queue;
    static const struct {
        gpucore_type x_type, y_type;
        test_bins x_bins, y_bins;
    } turns[] = {
        {GPUCORE_U8, GPUCORE_U8, {.count = 140}, {.count = 440}},
        {GPUCORE_U16, GPUCORE_U32, {.count = 130}, {.count = 110}},
        {GPUCORE_U8, GPUCORE_I8, {.count = 130}, {.count = 3}},
        {GPUCORE_U8, GPUCORE_U16, {.count = 9, .low = 2, .high = 200}, {.count = 130}},
        {GPUCORE_F32, GPUCORE_F16, {.count = 7, .low = -1, .high = 2}, {.count = 12, .low = -2, .high = 1}},
        {GPUCORE_U16, GPUCORE_U64, {.count = 120}, {.count = 140}},
    };
    for (size_t i = 0; i < 2 * COUNT_OF(turns); i++) {
        test_step("turn %zu", i);
        const size_t mark = test_mark();
        const test_distribution distribution = i % 2 ? TEST_SPECIAL : TEST_NORMAL;
        const size_t cols = i == 0 ? 90001 : 3001;
        assert_histogram(&(test_histogram){.x = test_random(turns[i / 2].x_type, 3, cols, distribution),
                                           .y = test_random(turns[i / 2].y_type, 3, cols, distribution),
                                           .x_bins = turns[i / 2].x_bins,
                                           .y_bins = turns[i / 2].y_bins,
                                           .on_device = i % 2 == 0});
        test_release_since(mark);
    }
}

/* A GPU reads rows of 8- and 16-bit elements as aligned packs and loose ends, and turns other short rows. */
static void pitched_rows_of_any_length_match_the_oracle(gpucore_queue *queue)
{
    (void)queue;
    enum { ALONE, CHANNELS, PAIRED, WEIGHED, USES };
    static const size_t lengths[] = {3, 9, 33, 141, 1002, 17001};
    static const gpucore_type types[][4] = {{GPUCORE_U8, GPUCORE_I8, GPUCORE_I8, GPUCORE_U8},
                                            {GPUCORE_U16, GPUCORE_I16, GPUCORE_F16, GPUCORE_BF16},
                                            {GPUCORE_U32, GPUCORE_I32, GPUCORE_F32, GPUCORE_U8}};
    for (size_t i = 0; i < (2 * COUNT_OF(lengths) + 2) * USES; i++) {
        test_step("turn %zu", i);
        const size_t mark = test_mark();
        const size_t cols = lengths[i / USES % COUNT_OF(lengths)];
        const size_t rows = 17000 / cols + 1;
        const gpucore_type *const choices = types[i / USES / COUNT_OF(lengths)];
        test_histogram histogram = {.x = test_random(choices[test_random_below(4)], rows, cols, TEST_SPECIAL),
                                    .channels = i % USES == CHANNELS ? 3 : 0,
                                    .on_device = true,
                                    .layout = i % 5 == 3 ? TEST_STRIDED : TEST_PITCHED,
                                    .x_offset = test_random_below(16)};
        histogram.other_offset = histogram.x_offset + test_random_below(2) * test_random_below(16);
        histogram.x_bins = any_bins_for(histogram.x.type, i % 3 ? 1 + test_random_below(8) : 110);
        const gpucore_view other = test_random(choices[test_random_below(4)], rows, cols, TEST_SPECIAL);
        if (i % USES == PAIRED) {
            histogram.y = other;
            histogram.y_bins = bins_for(other.type, 1 + test_random_below(9));
        } else if (i % USES == WEIGHED) {
            histogram.weights = other;
        }
        assert_histogram(&histogram);
        test_release_since(mark);
    }
}

static void results_accumulate_and_saturate(gpucore_queue *queue)
{
    const gpucore_view x = TEST_VALUES(GPUCORE_I16, 0, 0, 1, 2, 2, 2, -1, 3, 3);
    for (test_memory memory = 0; memory < TEST_MEMORY_COUNT; memory++) {
        const gpucore_view out = test_place(TEST_VALUES(GPUCORE_I8, -128, 5, 123), TEST_AT(memory));
        gpucore_histogram_options options = {
            .accumulate = true, .outside = test_place(TEST_VALUES(GPUCORE_U16, 10, 20, 30), TEST_AT(memory))};
        assert_ok(gpucore_histogram(queue, out, x, gpucore_integer_bins(), &options));
        assert_same(out, TEST_VALUES(GPUCORE_I8, -126, 6, 126));
        assert_status(gpucore_histogram(queue, out, x, gpucore_integer_bins(), &options),
                      GPUCORE_ERROR_OVERFLOW);
        assert_same(out, TEST_VALUES(GPUCORE_I8, -124, 7, 127));
        options.weights = TEST_VALUES(GPUCORE_I64, 100, 100, -9, -100, -100, -55, 7, 7, 7);
        assert_ok(gpucore_histogram(queue, out, x, gpucore_integer_bins(), &options));
        assert_same(out, TEST_VALUES(GPUCORE_I8, 76, -2, -128));
        assert_same(options.outside, TEST_VALUES(GPUCORE_U16, 13, 26, 30));
    }
}

static void the_rounding_mode_changes_nothing(gpucore_queue *queue)
{
    const gpucore_view x = TEST_VALUES(GPUCORE_F32, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0);
    const gpucore_view out = test_output(GPUCORE_U8, 1, 10, TEST_AT(TEST_HOST));
    fesetround(FE_UPWARD);
    const gpucore_status status = gpucore_histogram(queue, out, x, gpucore_even_bins(0, 1), NULL);
    fesetround(FE_TONEAREST);
    assert_ok(status);
    assert_same(out, TEST_VALUES(GPUCORE_U8, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1));
}

static void counts_pass_32_bits(gpucore_queue *queue)
{
    const size_t count = ((size_t)1 << 32) + 1;
    uint8_t *const bytes = gpucore_alloc(queue, GPUCORE_DEVICE, count, 1);
    assert_non_null(bytes);
    const gpucore_view out = test_output(GPUCORE_U64, 1, 2, TEST_AT(TEST_HOST));
    assert_ok(gpucore_copy(queue, GPUCORE_VECTOR(bytes, count), TEST_VALUES(GPUCORE_U8, 1)));
    assert_ok(gpucore_histogram(queue, out, GPUCORE_VECTOR(bytes, count), gpucore_integer_bins(), NULL));
    assert_same(out, TEST_VALUES(GPUCORE_U64, 0, 4294967297));
    const gpucore_view repeated = {bytes, GPUCORE_U16, true, 1 << 16, (1 << 16) + 1, 0, 2};
    assert_ok(gpucore_histogram(queue, out, repeated, gpucore_even_bins(0, 300), NULL));
    assert_same(out, TEST_VALUES(GPUCORE_U64, 0, 4294967296 + 65536));
    assert_ok(gpucore_free(queue, bytes));
}

static void the_most_bins_work(gpucore_queue *queue)
{
    (void)queue;
    assert_histogram(&(test_histogram){.x = test_random(GPUCORE_F64, 1, 20000, TEST_NORMAL),
                                       .x_bins = bins_for(GPUCORE_F64, (size_t)1 << 27),
                                       .out_type = GPUCORE_U8});
}

static void bad_arguments_are_refused(gpucore_queue *queue)
{
    const gpucore_view x = test_matrix(GPUCORE_U8, 2, 6);
    const gpucore_view out = test_output(GPUCORE_U32, 1, 4, TEST_AT(TEST_HOST));
    const gpucore_view floats = test_output(GPUCORE_F32, 1, 3, TEST_AT(TEST_HOST));
    const gpucore_view real_weights = test_matrix(GPUCORE_F32, 2, 6);
    const gpucore_bins bins = gpucore_integer_bins();
    const struct {
        gpucore_histogram_options options;
        const char *words;
    } refusals[] = {
        {{.axis = GPUCORE_PER_ROW}, "must be 2 x 4"},
        {{.axis = (gpucore_axis)GPUCORE_SUM}, "axis is"},
        {{.axis = GPUCORE_PER_ROW, .channels = 2}, "both given"},
        {{.channels = 4}, "not a multiple"},
        {{.weights = real_weights}, "floating-point out"},
        {{.weights = floats}, "weights"},
        {{.outside = gpucore_window(floats, 0, 0, 1, 2)}, "outside is 1 x 2"},
        {{.outside = gpucore_window(out, 0, 1, 1, 3)}, "outside"},
        {{.outside = floats, .accumulate = true}, "outside is f32"},
    };
    for (size_t i = 0; i < COUNT_OF(refusals); i++)
        assert_refused(gpucore_histogram(queue, out, x, bins, &refusals[i].options), refusals[i].words);
    assert_refused(gpucore_histogram(NULL, out, x, bins, NULL), "queue");
    assert_refused(gpucore_histogram(queue, x, x, bins, NULL), "must be 1 x 6");
    assert_refused(gpucore_histogram(queue, gpucore_window(x, 0, 0, 1, 2), x, bins, NULL), "out");
    assert_refused(gpucore_histogram(queue, gpucore_window(out, 0, 0, 1, 0), x, bins, NULL), "no bins");
    assert_refused(
        gpucore_histogram(queue, gpucore_vector(GPUCORE_U32, out.data, (1 << 27) + 1), x, bins, NULL),
        "too many bins");
    assert_refused(gpucore_histogram2d(queue, gpucore_matrix(GPUCORE_U32, out.data, 1 << 14, 1 << 14), x,
                                       bins, x, bins, NULL),
                   "too many bins");
    assert_refused(gpucore_histogram2d(queue, out, x, bins, floats, bins, NULL), "y");
    assert_refused(gpucore_histogram2d(queue, out, x, bins, x, bins, &refusals[0].options), "two dimensions");
}

int main(void)
{
    static const test_case cases[] = {
        TEST(bytes_are_counted_at_any_offset),
        TEST(pitched_frames_get_a_histogram_a_channel),
        TEST(random_calls_match_the_oracle),
        TEST(large_shapes_match_the_oracle),
        TEST(long_inputs_fill_many_bins),
        TEST(crowded_counts_outgrow_narrow_counters),
        TEST(each_type_is_counted_in_long_rows),
        TEST(long_runs_of_pairs_match_the_oracle),
        TEST(pitched_rows_of_any_length_match_the_oracle),
        TEST(results_accumulate_and_saturate),
        TEST(the_rounding_mode_changes_nothing),
        TEST_WITH(counts_pass_32_bits, TEST_HUGE),
        TEST_WITH(the_most_bins_work, TEST_HUGE),
        TEST_WITH(bad_arguments_are_refused, TEST_NO_WORK),
    };
    return test_main(cases, COUNT_OF(cases));
}
