#include "accumulated.h"

static const gpucore_op all_ops[] = {GPUCORE_MIN,      GPUCORE_MAX,    GPUCORE_SUM,          GPUCORE_MEAN,
                                     GPUCORE_VARIANCE, GPUCORE_STDDEV, GPUCORE_NORM1,        GPUCORE_NORM2,
                                     GPUCORE_NORM_INF, GPUCORE_COUNT,  GPUCORE_COUNT_NONZERO};
static const float edges[SUBJECT_BINS + 1] = {-1e9F, -30, -1, 0, 0, 0.5F, 99, 1e12F};

subject subject_draw(subject_kind kind, gpucore_type type, size_t rows, test_distribution distribution)
{
    subject drawn = {kind,
                     type,
                     {.skip_nan = test_random_below(2)},
                     test_random_below(2),
                     test_random(type, rows, SUBJECT_COLS, distribution),
                     test_random(type, rows, SUBJECT_COLS, distribution)};
    const size_t grouping = kind == PAIRS ? 0 : test_random_below(3);
    drawn.options.ddof = (unsigned)test_random_below(2);
    drawn.options.channels = grouping == 1 ? 3 : 0;
    drawn.options.axis = grouping == 2 && kind <= DOT ? GPUCORE_PER_COLUMN : GPUCORE_WHOLE;
    return drawn;
}

subject subject_rows(subject whole, size_t first, size_t count)
{
    whole.x = gpucore_window(whole.x, first, 0, count, whole.x.cols);
    whole.y = gpucore_window(whole.y, first, 0, count, whole.y.cols);
    return whole;
}

subject subject_placed(subject data, test_placement where)
{
    data.x = test_place(data.x, where);
    data.y = test_place(data.y, where);
    return data;
}

static gpucore_bins bins_of(subject_kind kind)
{
    return kind == GIVEN_EDGES ? gpucore_edge_bins(GPUCORE_VECTOR(edges, COUNT_OF(edges)))
                               : gpucore_even_bins(-2, 120);
}

static gpucore_bins y_bins_of(gpucore_type type)
{
    return test_is_float(type) ? gpucore_edge_bins(GPUCORE_VECTOR(edges + 2, SUBJECT_Y_BINS + 1))
                               : gpucore_integer_bins();
}

static gpucore_view weights_of(const subject *data)
{
    return data->weighted ? data->y : (gpucore_view){0};
}

gpucore_accumulator *subject_create(gpucore_queue *queue, const subject *made_for)
{
    const gpucore_type type = made_for->type;
    const gpucore_accumulator_histogram_options options = {weights_of(made_for).type,
                                                           made_for->options.channels};
    gpucore_accumulator *made = NULL;
    if (made_for->kind == STATISTICS)
        assert_ok(
            gpucore_accumulator_create(queue, &made, all_ops, COUNT_OF(all_ops), type, &made_for->options));
    else if (made_for->kind == DOT)
        assert_ok(gpucore_accumulator_create_dot(queue, &made, type, &made_for->options));
    else if (made_for->kind == PAIRS)
        assert_ok(gpucore_accumulator_create_histogram2d(queue, &made, type, bins_of(GIVEN_EDGES),
                                                         SUBJECT_BINS, type, y_bins_of(type), SUBJECT_Y_BINS,
                                                         &options));
    else
        assert_ok(gpucore_accumulator_create_histogram(queue, &made, type, bins_of(made_for->kind),
                                                       SUBJECT_BINS, &options));
    return made;
}

void subject_add(gpucore_accumulator *accumulator, subject data)
{
    if (data.kind == STATISTICS)
        assert_ok(gpucore_accumulator_add(accumulator, data.x));
    else if (data.kind == DOT)
        assert_ok(gpucore_accumulator_add_dot(accumulator, data.x, data.y));
    else if (data.kind == PAIRS)
        assert_ok(gpucore_accumulator_add_histogram2d(accumulator, data.x, data.y, weights_of(&data)));
    else
        assert_ok(gpucore_accumulator_add_histogram(accumulator, data.x, weights_of(&data)));
}

static size_t groups_of(const subject *whole)
{
    if (whole->options.axis == GPUCORE_PER_COLUMN)
        return whole->x.cols;
    return whole->options.channels ? whole->options.channels : 1;
}

static void check_reduction(gpucore_queue *queue, gpucore_queue *reference, gpucore_accumulator *accumulator,
                            const subject *whole, gpucore_op op)
{
    const gpucore_type type = op == GPUCORE_MIN || op == GPUCORE_MAX ? whole->type : GPUCORE_F64;
    const gpucore_view expected = test_matrix(type, 1, groups_of(whole));
    const gpucore_view out = test_output(type, 1, expected.cols, test_any_placement());
    assert_ok(whole->kind == DOT ? gpucore_dot(reference, expected, whole->x, whole->y, &whole->options)
                                 : gpucore_reduce(reference, op, expected, whole->x, &whole->options));
    assert_ok(gpucore_accumulator_result(accumulator, op, out));
    assert_ok(gpucore_wait(queue));
    assert_same(out, expected);
}

static void check_histogram(gpucore_queue *queue, gpucore_queue *reference, gpucore_accumulator *accumulator,
                            const subject *whole)
{
    const gpucore_view expected = whole->kind == PAIRS
                                      ? test_matrix(GPUCORE_F64, SUBJECT_BINS, SUBJECT_Y_BINS)
                                      : test_matrix(GPUCORE_F64, groups_of(whole), SUBJECT_BINS);
    const gpucore_histogram_options options = {.weights = weights_of(whole),
                                               .channels = whole->options.channels,
                                               .outside = test_matrix(GPUCORE_U64, groups_of(whole), 3)};
    assert_ok(whole->kind == PAIRS
                  ? gpucore_histogram2d(reference, expected, whole->x, bins_of(GIVEN_EDGES), whole->y,
                                        y_bins_of(whole->type), &options)
                  : gpucore_histogram(reference, expected, whole->x, bins_of(whole->kind), &options));
    const gpucore_view out = test_output(GPUCORE_F64, expected.rows, expected.cols, test_any_placement());
    const gpucore_view outside = test_output(GPUCORE_U64, groups_of(whole), 3, test_any_placement());
    assert_ok(gpucore_accumulator_result_histogram(accumulator, out, outside));
    assert_ok(gpucore_wait(queue));
    assert_same(out, expected);
    assert_same(outside, options.outside);
}

void subject_check(gpucore_queue *queue, gpucore_accumulator *accumulator, const subject *whole)
{
    gpucore_queue *reference = open_queue((gpucore_options){.backend = GPUCORE_CPU, .threads = 1});
    if (whole->kind == STATISTICS)
        for (size_t i = 0; i < COUNT_OF(all_ops); i++)
            check_reduction(queue, reference, accumulator, whole, all_ops[i]);
    else if (whole->kind == DOT)
        check_reduction(queue, reference, accumulator, whole, GPUCORE_SUM);
    else
        check_histogram(queue, reference, accumulator, whole);
    assert_ok(gpucore_close(reference));
}

gpucore_view saved_bytes(gpucore_accumulator *accumulator)
{
    size_t size = 0;
    assert_ok(gpucore_accumulator_save(accumulator, NULL, 0, &size));
    const gpucore_view bytes = test_matrix(GPUCORE_U8, 1, size);
    assert_ok(gpucore_accumulator_save(accumulator, bytes.data, size, &size));
    assert_int_equal(size, bytes.cols);
    return bytes;
}
