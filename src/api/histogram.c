#include "api/histogram.h"

#include "api/check.h"

gpucore_bins gpucore_even_bins(double low, double high)
{
    return (gpucore_bins){.kind = BINS_EVEN, .low = low, .high = high};
}

gpucore_bins gpucore_edge_bins(gpucore_view edges)
{
    return (gpucore_bins){.kind = BINS_GIVEN, .edges = edges};
}

gpucore_bins gpucore_integer_bins(void)
{
    return (gpucore_bins){.kind = BINS_INTEGER};
}

static gpucore_status check_given_edges(bin_rule *rule, gpucore_view edges, gpucore_operand *operand)
{
    gpucore_status status = gpucore_check_input("edges", &edges);
    if (status == GPUCORE_OK)
        status = gpucore_check_vector("edges", &edges);
    if (status != GPUCORE_OK)
        return status;
    if (edges.cols != (size_t)rule->bins + 1)
        return gpucore_fail(GPUCORE_ERROR_ARGUMENT, "%s has %zu edges, but %u bins need %u", rule->name,
                            edges.cols, rule->bins, rule->bins + 1);
    rule->edges = edges;
    *operand = (gpucore_operand){.view = edges, .access = ACCESS_READ};
    return GPUCORE_OK;
}

gpucore_status gpucore_check_bins(const char *name, const gpucore_bins *bins, size_t count, gpucore_type type,
                                  unsigned dimension, histogram_plan *plan, gpucore_operand *operands)
{
    if (count == 0)
        return gpucore_fail(GPUCORE_ERROR_ARGUMENT, "out has room for no bins, but needs at least one");
    if (count > MAX_BINS || (dimension == 1 && count * plan->rules[0].bins > MAX_BINS))
        return gpucore_fail(GPUCORE_ERROR_ARGUMENT, "out has too many bins: a histogram may have %d",
                            MAX_BINS);

    bin_rule *const rule = &plan->rules[dimension];
    *rule = (bin_rule){.kind = (bin_kind)bins->kind, .type = type, .bins = (uint32_t)count, .name = name};
    switch (bins->kind) {
    case BINS_EVEN:
        rule->low = bins->low;
        rule->high = bins->high;
        return GPUCORE_OK;
    case BINS_GIVEN:
        return check_given_edges(rule, bins->edges, &operands[HISTOGRAM_X_EDGES + dimension]);
    case BINS_INTEGER:
        if (type_is_float(type))
            return gpucore_fail(GPUCORE_ERROR_ARGUMENT, "%s are integer bins, but the data is %s", name,
                                gpucore_type_name(type));
        return GPUCORE_OK;
    default:
        return gpucore_fail(GPUCORE_ERROR_ARGUMENT,
                            "%s must come from gpucore_even_bins, gpucore_edge_bins or gpucore_integer_bins",
                            name);
    }
}

static gpucore_status check_beside_x(const char *name, const gpucore_view *view, const gpucore_view *x,
                                     gpucore_operand *operand)
{
    *operand = (gpucore_operand){.view = *view, .access = ACCESS_READ};
    const gpucore_status status = gpucore_check_input(name, view);
    return status == GPUCORE_OK ? gpucore_check_repeated(name, &operand->view, "x", x) : status;
}

gpucore_status gpucore_check_histogram_inputs(const gpucore_view *x, const gpucore_view *y,
                                              const gpucore_view *weights, gpucore_operand *operands)
{
    operands[HISTOGRAM_X] = (gpucore_operand){.view = *x, .access = ACCESS_READ};
    gpucore_status status = gpucore_check_input("x", x);
    if (status == GPUCORE_OK && y)
        status = check_beside_x("y", y, x, &operands[HISTOGRAM_Y]);
    if (status == GPUCORE_OK && view_is_given(weights))
        status = check_beside_x("weights", weights, x, &operands[HISTOGRAM_WEIGHTS]);
    return status;
}

gpucore_status gpucore_check_histogram_groups(const gpucore_view *x, gpucore_axis axis, size_t channels,
                                              histogram_plan *plan)
{
    if (axis != GPUCORE_WHOLE && axis != GPUCORE_PER_ROW && axis != GPUCORE_PER_COLUMN)
        return gpucore_fail(GPUCORE_ERROR_ARGUMENT, "axis is %d, which is not a gpucore_axis", (int)axis);
    if (axis != GPUCORE_WHOLE && channels != 0)
        return gpucore_fail(GPUCORE_ERROR_ARGUMENT, "axis and channels are both given");
    if (channels > 1 && x->cols % channels != 0)
        return gpucore_fail(GPUCORE_ERROR_ARGUMENT,
                            "x has %zu columns, which is not a multiple of its %zu channels", x->cols,
                            channels);
    plan->axis = axis;
    plan->groups = axis == GPUCORE_PER_ROW      ? x->rows
                   : axis == GPUCORE_PER_COLUMN ? x->cols
                                                : max_size(channels, 1);
    return GPUCORE_OK;
}

/* Gives a result the shape rows x cols. It may come as a vector if it has one row, or if `may_be_flat`. */
static gpucore_status check_result(const char *name, gpucore_view *view, size_t rows, size_t cols,
                                   bool may_be_flat)
{
    const gpucore_status status = gpucore_check_output(name, view);
    if (status != GPUCORE_OK || (view->rows == rows && view->cols == cols))
        return status;
    const size_t count = view_count(view);
    if ((rows != 1 && !may_be_flat) || (view->rows != 1 && view->cols != 1) || count % cols != 0 ||
        count / cols != rows)
        return gpucore_fail(GPUCORE_ERROR_ARGUMENT, "%s is %zu x %zu, but must be %zu x %zu", name,
                            view->rows, view->cols, rows, cols);
    *view = view_flattened(*view);
    view->rows = rows;
    view->cols = cols;
    view->row_stride_bytes = cols * view->col_stride_bytes;
    return GPUCORE_OK;
}

/* Against all the operands before it. */
static gpucore_status check_result_is_apart(const gpucore_operand *operands, int result)
{
    static const char *const names[HISTOGRAM_OPERANDS] = {"x",     "y",   "weights", "edges",
                                                          "edges", "out", "outside"};
    gpucore_status status = GPUCORE_OK;
    for (int i = 0; i < result && status == GPUCORE_OK; i++)
        if (view_is_given(&operands[i].view))
            status = gpucore_check_apart(names[result], &operands[result].view, names[i], &operands[i].view);
    return status;
}

static gpucore_status check_result_types(const gpucore_view *out, const gpucore_view *outside,
                                         bool accumulate, gpucore_type weight_type)
{
    if (!type_is_float(out->type) && type_is_float(weight_type))
        return gpucore_fail(GPUCORE_ERROR_ARGUMENT, "out is %s, but %s weights need a floating-point out",
                            gpucore_type_name(out->type), gpucore_type_name(weight_type));
    const gpucore_view *const rounded = type_is_float(out->type) ? out : outside;
    if (accumulate && type_is_float(rounded->type))
        return gpucore_fail(GPUCORE_ERROR_ARGUMENT, "accumulate needs integers, but %s is %s",
                            rounded == out ? "out" : "outside", gpucore_type_name(rounded->type));
    return GPUCORE_OK;
}

gpucore_status gpucore_check_histogram_outputs(const gpucore_view *out, const gpucore_view *outside,
                                               bool accumulate, const histogram_plan *plan,
                                               gpucore_operand *operands)
{
    const gpucore_access access = accumulate ? ACCESS_UPDATE : ACCESS_WRITE;
    const bool is_2d = plan->rules[1].kind != BINS_NONE;
    operands[HISTOGRAM_OUT] = (gpucore_operand){.view = *out, .access = access};
    gpucore_status status =
        check_result("out", &operands[HISTOGRAM_OUT].view, is_2d ? plan->rules[0].bins : plan->groups,
                     plan->rules[is_2d].bins, false);
    if (status == GPUCORE_OK)
        status = check_result_is_apart(operands, HISTOGRAM_OUT);
    if (status == GPUCORE_OK && view_is_given(outside)) {
        operands[HISTOGRAM_OUTSIDE] = (gpucore_operand){.view = *outside, .access = access};
        status =
            check_result("outside", &operands[HISTOGRAM_OUTSIDE].view, plan->groups, OUTSIDE_SLOTS, true);
        if (status == GPUCORE_OK)
            status = check_result_is_apart(operands, HISTOGRAM_OUTSIDE);
    }
    return status == GPUCORE_OK ? check_result_types(out, outside, accumulate, plan->weight_type) : status;
}

/* ---- The calls ---- */

static gpucore_status check_bins_of_out(const gpucore_view *out, const gpucore_bins *x_bins,
                                        const gpucore_bins *y_bins, histogram_plan *plan,
                                        gpucore_operand *operands)
{
    const gpucore_type x_type = operands[HISTOGRAM_X].view.type;
    if (!y_bins) {
        const size_t count = plan->groups == 1 && out->cols == 1 ? out->rows : out->cols;
        return gpucore_check_bins("bins", x_bins, count, x_type, 0, plan, operands);
    }
    const gpucore_status status = gpucore_check_bins("x_bins", x_bins, out->rows, x_type, 0, plan, operands);
    if (status != GPUCORE_OK)
        return status;
    return gpucore_check_bins("y_bins", y_bins, out->cols, operands[HISTOGRAM_Y].view.type, 1, plan,
                              operands);
}

/* y and y_bins are NULL for one dimension. */
static gpucore_status histogram(gpucore_queue *queue, const gpucore_view *out, const gpucore_view *x,
                                const gpucore_bins *x_bins, const gpucore_view *y, const gpucore_bins *y_bins,
                                const gpucore_histogram_options *options)
{
    static const gpucore_histogram_options defaults;
    if (!options)
        options = &defaults;
    if (y && (options->axis != GPUCORE_WHOLE || options->channels != 0))
        return gpucore_fail(GPUCORE_ERROR_ARGUMENT, "axis and channels do not apply to two dimensions");

    histogram_plan plan = {.weight_type = options->weights.type};
    gpucore_operand operands[HISTOGRAM_OPERANDS] = {0};
    gpucore_status status = gpucore_check_pointer("queue", queue);
    if (status == GPUCORE_OK)
        status = gpucore_check_input("out", out);
    if (status == GPUCORE_OK)
        status = gpucore_check_histogram_inputs(x, y, &options->weights, operands);
    if (status == GPUCORE_OK)
        status = gpucore_check_histogram_groups(x, options->axis, options->channels, &plan);
    if (status == GPUCORE_OK)
        status = check_bins_of_out(out, x_bins, y_bins, &plan, operands);
    if (status == GPUCORE_OK)
        status =
            gpucore_check_histogram_outputs(out, &options->outside, options->accumulate, &plan, operands);
    return status == GPUCORE_OK ? gpucore_histogram_run(queue, &plan, operands) : status;
}

gpucore_status gpucore_histogram(gpucore_queue *queue, gpucore_view out, gpucore_view x, gpucore_bins bins,
                                 const gpucore_histogram_options *options)
{
    return gpucore_report(__func__, histogram(queue, &out, &x, &bins, NULL, NULL, options));
}

gpucore_status gpucore_histogram2d(gpucore_queue *queue, gpucore_view out, gpucore_view x,
                                   gpucore_bins x_bins, gpucore_view y, gpucore_bins y_bins,
                                   const gpucore_histogram_options *options)
{
    return gpucore_report(__func__, histogram(queue, &out, &x, &x_bins, &y, &y_bins, options));
}

gpucore_status gpucore_bin_edges(gpucore_queue *queue, gpucore_view out, gpucore_bins bins)
{
    histogram_plan plan = {.groups = 1};
    gpucore_operand operands[HISTOGRAM_OPERANDS] = {0};
    gpucore_status status = gpucore_check_pointer("queue", queue);
    if (status == GPUCORE_OK)
        status = gpucore_check_output("out", &out);
    if (status == GPUCORE_OK)
        status = gpucore_check_vector("out", &out);
    if (status == GPUCORE_OK && out.type != GPUCORE_F64)
        status =
            gpucore_fail(GPUCORE_ERROR_ARGUMENT, "out is %s, but must be f64", gpucore_type_name(out.type));
    /* Integers take every kind of bins, and their edges stay doubles. */
    if (status == GPUCORE_OK)
        status =
            gpucore_check_bins("bins", &bins, max_size(out.cols, 1) - 1, GPUCORE_I64, 0, &plan, operands);
    operands[HISTOGRAM_OUT] = (gpucore_operand){.view = out, .access = ACCESS_WRITE};
    if (status == GPUCORE_OK)
        status = check_result_is_apart(operands, HISTOGRAM_OUT);
    if (status == GPUCORE_OK)
        status = gpucore_histogram_run_edges(queue, &plan, operands);
    return gpucore_report(__func__, status);
}
