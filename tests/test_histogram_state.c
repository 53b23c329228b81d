/* The partial results of histograms. */
#include "core/histogram.h"
#include "histogram_oracle.h"

/* Adds the rows of x before `split` to one state and the rest to another, and merges them into a third. */
static void merge_halves(const test_histogram *histogram, size_t split, gpucore_view bytes, gpucore_view out)
{
    const histogram_plan plan = {.rules = {{.kind = BINS_INTEGER,
                                            .type = histogram->x.type,
                                            .bins = (uint32_t)histogram->x_bins.count}},
                                 .weight_type = histogram->weights.type,
                                 .groups = histogram->channels};
    const size_t size = bytes.cols;
    const gpucore_view words = test_place(test_matrix(GPUCORE_I64, 3, size), TEST_AT(TEST_DEVICE));
    const histogram_state total = gpucore_histogram_state(&plan, words.data);
    for (size_t half = 0; half < 2; half++) {
        const size_t first = half ? split : 0;
        const size_t rows = half ? histogram->x.rows - split : split;
        gpucore_operand operands[HISTOGRAM_OPERANDS] = {
            [HISTOGRAM_X] = {.view = gpucore_window(histogram->x, first, 0, rows, histogram->x.cols),
                             .access = ACCESS_READ},
            [HISTOGRAM_OUT] = {.view = out, .access = ACCESS_WRITE}};
        if (histogram->weights.type != GPUCORE_NONE)
            operands[HISTOGRAM_WEIGHTS] = (gpucore_operand){
                .view = gpucore_window(histogram->weights, first, 0, rows, histogram->x.cols),
                .access = ACCESS_READ};
        const histogram_state part = gpucore_histogram_state(&plan, total.words + (1 + half) * size);
        gpucore_call call;
        assert_ok(gpucore_call_begin(&call, test_queue(), operands, HISTOGRAM_OPERANDS, 1));
        assert_ok(gpucore_histogram_add(&call, &plan, operands, &part));
        assert_ok(gpucore_histogram_merge(call.lane, &total, part.words));
        assert_ok(gpucore_call_end(&call, gpucore_histogram_finish(&call, &plan, operands, &total)));
    }
    const gpucore_view merged = test_fetch(gpucore_window(words, 0, 0, 1, size));
    if (test_recall(bytes))
        assert_same(merged, bytes);
    else
        test_remember(merged);
    memcpy(bytes.data, merged.data, size * sizeof(int64_t));
}

static void merged_states_do_not_depend_on_the_split(gpucore_queue *queue)
{
    (void)queue;
    for (int weighed = 0; weighed < 2; weighed++) {
        test_step("weighed %d", weighed);
        test_histogram histogram = {
            .x = test_random(GPUCORE_I8, 40, 300, TEST_NORMAL), .x_bins = {.count = 20}, .channels = 3};
        if (weighed)
            histogram.weights = test_random(GPUCORE_F64, 40, 300, TEST_WIDE);
        gpucore_view expected;
        gpucore_view outside;
        oracle_histogram(&histogram, &expected, &outside);
        gpucore_view states[2];
        for (size_t i = 0; i < 2; i++) {
            const gpucore_view out = test_output(expected.type, 3, 20, TEST_AT(TEST_DEVICE));
            states[i] = test_matrix(GPUCORE_I64, 1, (size_t)3 * 23 * (weighed ? EXACT_MAX_SUM_WORDS : 1));
            merge_halves(&histogram, i ? 29 : 0, states[i], out);
            assert_same(out, expected);
        }
        assert_same(states[0], states[1]);
    }
}

/* A long-lived state's digits may hold any value, so that the next weight wraps them. */
static void full_digits_wrap_into_the_next(gpucore_queue *queue)
{
    const histogram_plan plan = {.rules = {{.kind = BINS_INTEGER, .type = GPUCORE_U8, .bins = 2}},
                                 .weight_type = GPUCORE_I32,
                                 .groups = 1};
    histogram_state state = gpucore_histogram_state(&plan, NULL);
    const gpucore_view words = test_matrix(GPUCORE_I64, 1, state_bytes(&state) / sizeof(int64_t));
    state.words = words.data;
    state_cell(&state, 1)[1] = INT64_MAX - 2;
    state_cell(&state, 2)[1] = INT64_MIN + 2;
    state.words = test_place(words, TEST_AT(TEST_DEVICE)).data;

    const gpucore_view out = test_output(GPUCORE_F64, 1, 2, TEST_AT(TEST_DEVICE));
    gpucore_operand operands[HISTOGRAM_OPERANDS] = {
        [HISTOGRAM_X] = {.view = TEST_VALUES(GPUCORE_U8, 0, 1), .access = ACCESS_READ},
        [HISTOGRAM_WEIGHTS] = {.view = TEST_VALUES(GPUCORE_I32, 2051, -4098), .access = ACCESS_READ},
        [HISTOGRAM_OUT] = {.view = out, .access = ACCESS_WRITE}};
    gpucore_call call;
    assert_ok(gpucore_call_begin(&call, queue, operands, HISTOGRAM_OPERANDS, 1));
    assert_ok(gpucore_histogram_add(&call, &plan, operands, &state));
    assert_ok(gpucore_call_end(&call, gpucore_histogram_finish(&call, &plan, operands, &state)));
    assert_same(out, TEST_VALUES(GPUCORE_F64, 0x1p63 + 2048, -0x1p63 - 4096));
}

int main(void)
{
    static const test_case cases[] = {TEST(merged_states_do_not_depend_on_the_split),
                                      TEST(full_digits_wrap_into_the_next)};
    return test_main(cases, COUNT_OF(cases));
}
