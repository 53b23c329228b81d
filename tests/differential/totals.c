/* Random reductions and histograms. */
#include "differential/call.h"

gpucore_reduce_options reduce_options_of(const drawn_call *call, const gpucore_view *views)
{
    return (gpucore_reduce_options){.axis = call->axis,
                                    .channels = call->channels,
                                    .offsets = views[OFFSETS],
                                    .skip_nan = call->flag,
                                    .ddof = call->ddof};
}

static gpucore_status run_reduction(gpucore_queue *queue, const drawn_call *call, const gpucore_view *views)
{
    const gpucore_reduce_options options = reduce_options_of(call, views);
    if (call->op_count == 0)
        return gpucore_dot(queue, views[OUT], views[X], views[Y], &options);
    if (call->op_count == 1)
        return gpucore_reduce(queue, call->ops[0], views[OUT], views[X], &options);
    gpucore_request requests[GPUCORE_MAX_REQUESTS];
    for (size_t i = 0; i < call->op_count; i++)
        requests[i] = (gpucore_request){call->ops[i], views[OUT + i]};
    return gpucore_reduce_many(queue, requests, call->op_count, views[X], &options);
}

/* Draws an axis or channels, fits `size` to them, and returns the number of results. */
static size_t draw_groups(drawn_call *call, shape *size)
{
    draw_axis(call);
    if (call->axis != GPUCORE_WHOLE)
        return call->axis == GPUCORE_PER_ROW ? size->rows : size->cols;
    if (!one_in(3))
        return 1;
    call->channels = 1 + (one_in(2) ? test_random_below(4) : draw_size(7));
    if (size->cols < call->channels)
        size->rows = (size->rows + call->channels - 1) / call->channels;
    size->cols = (size->cols + call->channels - 1) / call->channels * call->channels;
    return call->channels;
}

static size_t draw_offsets(drawn_call *call, size_t count)
{
    const size_t segments = draw_size(call->most_bits - 3);
    const gpucore_type type = one_in(2) ? GPUCORE_I64 : draw_integer_type();
    const gpucore_view offsets = place_operand(call, OFFSETS, type, draw_vector_shape(segments + 1));
    fill_below(offsets, count + 1 + one_in(20));
    if (!one_in(20))
        make_ascending(offsets);
    return segments;
}

static gpucore_op draw_reduction_op(void)
{
    if (one_in(6))
        return one_in(2) ? GPUCORE_MIN : GPUCORE_MAX;
    if (one_in(6))
        return GPUCORE_SUM;
    return (gpucore_op)(GPUCORE_SUM + test_random_below(GPUCORE_COUNT_NONZERO - GPUCORE_SUM + 1));
}

static gpucore_type draw_result_type(gpucore_op op, gpucore_type type)
{
    if (op == GPUCORE_MIN || op == GPUCORE_MAX)
        return type;
    if (op == GPUCORE_ARGMIN || op == GPUCORE_ARGMAX)
        return GPUCORE_I64;
    const bool keeps_integers = op == GPUCORE_SUM || op == GPUCORE_NORM1 || op == GPUCORE_NORM_INF;
    const bool counts = op == GPUCORE_COUNT || op == GPUCORE_COUNT_NONZERO;
    return counts || (keeps_integers && !test_is_float(type)) ? draw_type() : draw_float_type();
}

void draw_reduction(drawn_call *call)
{
    call->run = run_reduction;
    call->oracle = reduction_by_oracle;
    call->flag = one_in(3);
    call->ddof = one_in(2) ? 0 : (unsigned)test_random_below(4);
    shape size = draw_shape(call);
    const size_t groups = one_in(5) ? draw_offsets(call, size.rows * size.cols) : draw_groups(call, &size);
    const gpucore_type type = draw_input(call, X, draw_type(), size).type;
    if (one_in(5)) {
        call->name = "gpucore_dot";
        if (one_in(8))
            alias_operand(call, Y, X);
        else
            draw_input(call, Y, type, draw_repeated_shape(size));
        const gpucore_type result = draw_result_type(GPUCORE_SUM, type);
        place_operand(call, OUT, result, draw_vector_shape(groups));
        return;
    }
    const size_t most_requests = groups < 1000 && one_in(4) ? GPUCORE_MAX_REQUESTS : 4;
    call->op_count = one_in(3) ? 1 + test_random_below(most_requests) : 1;
    call->name = call->op_count == 1 ? "gpucore_reduce" : "gpucore_reduce_many";
    for (size_t i = 0; i < call->op_count; i++) {
        call->ops[i] = draw_reduction_op();
        const gpucore_type result = draw_result_type(call->ops[i], type);
        place_operand(call, OUT + i, result, draw_vector_shape(groups));
    }
}

gpucore_bins bins_of(const drawn_call *call, const gpucore_view *views, size_t dimension)
{
    gpucore_bins bins = call->bins[dimension];
    bins.edges = views[X_EDGES + dimension];
    return bins;
}

static gpucore_status run_histogram(gpucore_queue *queue, const drawn_call *call, const gpucore_view *views)
{
    const gpucore_histogram_options options = {.weights = views[Z],
                                               .axis = call->axis,
                                               .channels = call->channels,
                                               .accumulate = call->flag,
                                               .outside = views[SECOND_OUT]};
    if (call->takes_axis)
        return gpucore_histogram(queue, views[OUT], views[X], bins_of(call, views, 0), &options);
    return gpucore_histogram2d(queue, views[OUT], views[X], bins_of(call, views, 0), views[Y],
                               bins_of(call, views, 1), &options);
}

static gpucore_status run_bin_edges(gpucore_queue *queue, const drawn_call *call, const gpucore_view *views)
{
    return gpucore_bin_edges(queue, views[OUT], bins_of(call, views, 0));
}

static uint64_t any_element(gpucore_view view)
{
    const size_t row = test_random_below(view.rows);
    return test_get_bits(view, row, test_random_below(view.cols));
}

/* Takes edges from the data where it can, so that values fall on them. */
static void fill_edges(gpucore_view edges, gpucore_view data)
{
    if (edges.type != data.type || data.rows * data.cols == 0 || one_in(4)) {
        fill_with_values(edges);
        return;
    }
    for (size_t row = 0; row < edges.rows; row++)
        for (size_t col = 0; col < edges.cols; col++)
            test_set_bits(edges, row, col, any_element(data));
}

static gpucore_bins draw_even_bins(gpucore_view data, size_t count)
{
    uint64_t storage[5];
    const gpucore_view sample = gpucore_vector(data.type, storage, COUNT_OF(storage));
    fill_edges(sample, data);
    make_ascending(sample);
    const double low = test_get_double(sample, 0, 0), high = test_get_double(sample, 0, sample.cols - 1);
    if (low < high && !one_in(4))
        return gpucore_even_bins(low, high);
    const int64_t first = one_in(2) ? 0 : -(int64_t)draw_size(10);
    const int64_t width = (int64_t)(one_in(2) ? count << test_random_below(4) : 1 + draw_size(16));
    return gpucore_even_bins((double)first, (double)(first + width));
}

static void draw_bins(drawn_call *call, size_t dimension, gpucore_view data, size_t count)
{
    if (!test_is_float(data.type) && one_in(3)) {
        call->bins[dimension] = gpucore_integer_bins();
        if (!one_in(3))
            fill_below(data, count + one_in(2));
    } else if (one_in(2)) {
        call->bins[dimension] = draw_even_bins(data, count);
    } else {
        const gpucore_type type = one_in(2) ? data.type : draw_type();
        const gpucore_view edges =
            place_operand(call, X_EDGES + dimension, type, draw_vector_shape(count + 1));
        fill_edges(edges, data);
        if (!one_in(20))
            make_ascending(edges);
        call->bins[dimension] = gpucore_edge_bins(edges);
    }
}

/* At least one, and few enough that all the histograms together are no larger than an operand may be. */
static size_t draw_bin_count(const drawn_call *call, size_t histograms)
{
    const size_t count = one_in(8) ? 256 : draw_size(call->most_bits - 1);
    const size_t most = ((size_t)1 << (call->most_bits - 1)) / (histograms + 1) + 1;
    return count ? 1 + (count - 1) % most : 1;
}

static void draw_bin_edges(drawn_call *call)
{
    call->name = "gpucore_bin_edges";
    call->run = run_bin_edges;
    call->oracle = edges_by_oracle;
    const size_t count = draw_bin_count(call, 1);
    draw_bins(call, 0, gpucore_vector(draw_type(), NULL, 0), count);
    place_operand(call, OUT, GPUCORE_F64, draw_vector_shape(count + 1));
}

static void draw_totals(drawn_call *call, size_t place, bool must_be_float, shape size)
{
    const gpucore_type integer = one_in(2) ? GPUCORE_I64 : draw_integer_type();
    const bool is_float = must_be_float || (!call->flag && one_in(3));
    const gpucore_view view = place_operand(call, place, is_float ? draw_float_type() : integer, size);
    if (call->flag)
        fill_with_values(view);
}

void draw_histogram(drawn_call *call)
{
    if (one_in(20)) {
        draw_bin_edges(call);
        return;
    }
    const bool is_2d = one_in(4);
    call->name = is_2d ? "gpucore_histogram2d" : "gpucore_histogram";
    call->run = run_histogram;
    call->oracle = histogram_by_oracle;
    shape size = draw_shape(call);
    const size_t groups = is_2d ? 1 : draw_groups(call, &size);
    const gpucore_view x = draw_input(call, X, draw_type(), size);
    shape bins = {groups, draw_bin_count(call, groups)};
    draw_bins(call, 0, x, bins.cols);
    if (is_2d) {
        bins = (shape){bins.cols, draw_bin_count(call, bins.cols)};
        const gpucore_type type = draw_type();
        draw_bins(call, 1, draw_input(call, Y, type, draw_repeated_shape(size)), bins.cols);
    }
    bool has_float_weights = false;
    if (one_in(3)) {
        const gpucore_type type = draw_type();
        has_float_weights = test_is_float(draw_input(call, Z, type, draw_repeated_shape(size)).type);
    }
    call->flag = !has_float_weights && one_in(4);
    draw_totals(call, OUT, has_float_weights, !is_2d && groups == 1 ? draw_vector_shape(bins.cols) : bins);
    if (one_in(2))
        draw_totals(call, SECOND_OUT, false, one_in(2) ? (shape){groups, 3} : draw_vector_shape(3 * groups));
}
