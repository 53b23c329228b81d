/* The public reductions. */
#include "api/reduce.h"

#include <stdio.h>

gpucore_status gpucore_check_reduce_options(gpucore_reduction *reduction,
                                            const gpucore_reduce_options *options)
{
    static const gpucore_reduce_options defaults = {0};
    const gpucore_reduce_options *given = options ? options : &defaults;
    reduction->axis = given->axis;
    reduction->channels = given->channels;
    reduction->skip_nan = given->skip_nan;
    reduction->ddof = given->ddof;
    if (given->axis != GPUCORE_WHOLE && given->axis != GPUCORE_PER_ROW && given->axis != GPUCORE_PER_COLUMN)
        return gpucore_fail(GPUCORE_ERROR_ARGUMENT, "axis is %d, which is no gpucore_axis", (int)given->axis);
    if ((given->axis != GPUCORE_WHOLE) + (given->channels != 0) + view_is_given(&given->offsets) > 1)
        return gpucore_fail(GPUCORE_ERROR_ARGUMENT, "give at most one of axis, channels and offsets");
    return GPUCORE_OK;
}

gpucore_status gpucore_check_reduce_data(const gpucore_reduction *reduction, const gpucore_view *x,
                                         gpucore_view *y)
{
    gpucore_status status = gpucore_check_input("x", x);
    if (status != GPUCORE_OK)
        return status;
    if (reduction->channels > 1 && x->cols % reduction->channels != 0)
        return gpucore_fail(GPUCORE_ERROR_ARGUMENT, "x has %zu columns, which is no multiple of %zu channels",
                            x->cols, reduction->channels);
    if (!y)
        return GPUCORE_OK;
    status = gpucore_check_input("y", y);
    if (status == GPUCORE_OK && y->type != x->type)
        return gpucore_fail(GPUCORE_ERROR_ARGUMENT, "y is %s but x is %s", gpucore_type_name(y->type),
                            gpucore_type_name(x->type));
    return status == GPUCORE_OK ? gpucore_check_repeated("y", y, "x", x) : status;
}

static bool is_reduction(gpucore_op op)
{
    return op == GPUCORE_MIN || op == GPUCORE_MAX || (op >= GPUCORE_SUM && op <= GPUCORE_COUNT_NONZERO);
}

gpucore_status gpucore_check_reduce_op(const char *name, gpucore_op op)
{
    if (is_reduction(op))
        return GPUCORE_OK;
    return gpucore_fail(GPUCORE_ERROR_ARGUMENT, "%s is %s, which is not a reduction", name,
                        gpucore_op_name(op));
}

/* The type that `out` must have instead, or NULL if it will do. */
static const char *wanted_type(gpucore_op op, gpucore_type type, gpucore_type out)
{
    switch (op) {
    case GPUCORE_MIN:
    case GPUCORE_MAX:
        return out == type ? NULL : gpucore_type_name(type);
    case GPUCORE_ARGMIN:
    case GPUCORE_ARGMAX:
        return out == GPUCORE_I64 ? NULL : gpucore_type_name(GPUCORE_I64);
    case GPUCORE_COUNT:
    case GPUCORE_COUNT_NONZERO:
        return NULL;
    case GPUCORE_SUM:
    case GPUCORE_NORM1:
    case GPUCORE_NORM_INF:
        return type_is_float(out) || !type_is_float(type) ? NULL : "a float type";
    default:
        return type_is_float(out) ? NULL : "a float type";
    }
}

gpucore_status gpucore_check_reduce_output(const char *name, gpucore_view *out, gpucore_op op,
                                           gpucore_type type, size_t groups)
{
    const gpucore_status status = gpucore_check_output(name, out);
    if (status != GPUCORE_OK)
        return status;
    const char *wanted = wanted_type(op, type, out->type);
    if (wanted)
        return gpucore_fail(GPUCORE_ERROR_ARGUMENT, "%s is %s, but %s of %s needs %s", name,
                            gpucore_type_name(out->type), gpucore_op_name(op), gpucore_type_name(type),
                            wanted);
    if (view_count(out) != groups)
        return gpucore_fail(GPUCORE_ERROR_ARGUMENT, "%s is %zu x %zu, but must hold %zu result%s", name,
                            out->rows, out->cols, groups, groups == 1 ? "" : "s");
    if (groups == 0)
        *out = view_dense(out->type, out->data, 1, 0);
    return gpucore_check_vector(name, out);
}

static gpucore_status check_offsets(gpucore_view *offsets)
{
    const gpucore_status status = gpucore_check_input("offsets", offsets);
    if (status != GPUCORE_OK)
        return status;
    if (type_is_float(offsets->type))
        return gpucore_fail(GPUCORE_ERROR_ARGUMENT, "offsets is %s, but must hold integers",
                            gpucore_type_name(offsets->type));
    if (view_is_empty(offsets))
        return gpucore_fail(GPUCORE_ERROR_ARGUMENT, "offsets is empty, but k segments need k + 1");
    return gpucore_check_vector("offsets", offsets);
}

/* Checks a request, and enters it after those before it. */
NUMERIC gpucore_status check_request(const char *op_name, const char *out_name,
                                     const gpucore_request *request, gpucore_operand *operands, size_t slot,
                                     size_t groups)
{
    static const char *const names[] = {"x", "y", "offsets", "an earlier request's out"};
    gpucore_view *out = &operands[slot].view;
    operands[slot] = (gpucore_operand){.view = request->out, .access = ACCESS_WRITE};
    gpucore_status status = gpucore_check_reduce_op(op_name, request->op);
    if (status == GPUCORE_OK)
        status =
            gpucore_check_reduce_output(out_name, out, request->op, operands[REDUCE_X].view.type, groups);
    for (size_t i = 0; i < slot && status == GPUCORE_OK; i++)
        if (i == REDUCE_X || view_is_given(&operands[i].view))
            status =
                gpucore_check_apart(out_name, out, names[min_size(i, REDUCE_OUTPUTS)], &operands[i].view);
    return status;
}

/* Words a failure again, with the request's index in the names. */
static gpucore_status name_request(const gpucore_request *requests, size_t index, gpucore_operand *operands,
                                   size_t groups)
{
    char op_name[40];
    char out_name[40];
    (void)snprintf(op_name, sizeof op_name, "requests[%zu].op", index);
    (void)snprintf(out_name, sizeof out_name, "requests[%zu].out", index);
    return check_request(op_name, out_name, &requests[index], operands, REDUCE_OUTPUTS + index, groups);
}

/* `listed` tells whether the caller passed the requests as an array. Each public call gets a copy, with the
 * checks inlined and most of them folded away, for they are a third of the time of a small call. */
NUMERIC gpucore_status reduce(gpucore_queue *queue, const gpucore_request *requests, size_t count,
                              bool listed, const gpucore_view *x, const gpucore_view *y,
                              const gpucore_reduce_options *options)
{
    const gpucore_view none = {0};
    gpucore_operand operands[REDUCE_OUTPUTS + GPUCORE_MAX_REQUESTS];
    operands[REDUCE_X] = (gpucore_operand){.view = *x, .access = ACCESS_READ};
    operands[REDUCE_Y] = (gpucore_operand){.view = y ? *y : none, .access = ACCESS_READ};
    operands[REDUCE_OFFSETS] = (gpucore_operand){.view = none, .access = ACCESS_READ};

    gpucore_reduction reduction;
    gpucore_status status = gpucore_check_pointer("queue", queue);
    if (status == GPUCORE_OK)
        status = gpucore_check_reduce_options(&reduction, options);
    if (status == GPUCORE_OK)
        status = gpucore_check_reduce_data(&reduction, x, y ? &operands[REDUCE_Y].view : NULL);
    if (status != GPUCORE_OK)
        return status;

    size_t groups = reduction_groups(&reduction, x);
    if (options && view_is_given(&options->offsets)) {
        operands[REDUCE_OFFSETS].view = options->offsets;
        status = check_offsets(&operands[REDUCE_OFFSETS].view);
        if (status != GPUCORE_OK)
            return status;
        groups = operands[REDUCE_OFFSETS].view.cols - 1;
    }

    gpucore_op ops[GPUCORE_MAX_REQUESTS];
    unsigned needs = y ? NEED_DOT : 0;
    for (size_t i = 0; i < count; i++) {
        status = check_request("op", "out", &requests[i], operands, REDUCE_OUTPUTS + i, groups);
        if (status != GPUCORE_OK)
            return listed ? name_request(requests, i, operands, groups) : status;
        ops[i] = requests[i].op;
        needs |= reduction_needs(ops[i]);
    }
    reduction.format = reduction_format_of(x->type, needs);
    reduction.output_count = (unsigned)count;
    reduction.ops = ops;
    return count ? gpucore_reduction_run(queue, &reduction, operands) : GPUCORE_OK;
}

NUMERIC bool is_dense_row(const gpucore_view *view, size_t length)
{
    return view->rows == 1 && view->cols == length && view_is_ordinary(view) &&
           view->col_stride_bytes == type_size(view->type);
}

NUMERIC bool is_few_input(const gpucore_view *view, const gpucore_view *x, const gpucore_view *out)
{
    return view->type == x->type && is_dense_row(view, x->cols) && extents_are_apart(out, view);
}

/* The usual call on a few elements takes half as long without the operands and the plan that others need. */
NUMERIC bool done_as_few(gpucore_queue *queue, gpucore_op op, const gpucore_view *out, const gpucore_view *x,
                         const gpucore_view *y, const gpucore_reduce_options *options)
{
    if (x->cols - 1 >= FEW_ELEMENTS || !queue || out->read_only || !is_dense_row(out, 1) ||
        !is_few_input(x, x, out) || (y && !is_few_input(y, x, out)) || !is_reduction(op) ||
        wanted_type(op, x->type, out->type))
        return false;
    if (options && (options->axis != GPUCORE_WHOLE || options->channels || view_is_given(&options->offsets) ||
                    options->skip_nan))
        return false;
    const gpucore_few_job job = {
        x->type, out->type,          op,       options ? options->ddof : 0, (unsigned)x->cols,
        x->data, y ? y->data : NULL, out->data};
    return gpucore_reduction_try_few(queue, &job);
}

NUMERIC gpucore_status reduce_single(const char *name, gpucore_queue *queue, gpucore_op op,
                                     const gpucore_view *out, const gpucore_view *x, const gpucore_view *y,
                                     const gpucore_reduce_options *options)
{
    if (done_as_few(queue, op, out, x, y, options))
        return GPUCORE_OK;
    const gpucore_request request = {op, *out};
    return gpucore_report(name, reduce(queue, &request, 1, false, x, y, options));
}

__attribute__((flatten)) gpucore_status gpucore_sum(gpucore_queue *queue, gpucore_view out, gpucore_view x)
{
    return reduce_single(__func__, queue, GPUCORE_SUM, &out, &x, NULL, NULL);
}

__attribute__((flatten)) gpucore_status gpucore_dot(gpucore_queue *queue, gpucore_view out, gpucore_view x,
                                                    gpucore_view y, const gpucore_reduce_options *options)
{
    return reduce_single(__func__, queue, GPUCORE_SUM, &out, &x, &y, options);
}

__attribute__((flatten)) gpucore_status gpucore_reduce(gpucore_queue *queue, gpucore_op op, gpucore_view out,
                                                       gpucore_view x, const gpucore_reduce_options *options)
{
    return reduce_single(__func__, queue, op, &out, &x, NULL, options);
}

gpucore_status gpucore_reduce_many(gpucore_queue *queue, const gpucore_request *requests, size_t count,
                                   gpucore_view x, const gpucore_reduce_options *options)
{
    gpucore_status status = count ? gpucore_check_pointer("requests", requests) : GPUCORE_OK;
    if (count > GPUCORE_MAX_REQUESTS)
        status = gpucore_fail(GPUCORE_ERROR_ARGUMENT, "count is %zu, but the limit is %d requests", count,
                              GPUCORE_MAX_REQUESTS);
    if (status == GPUCORE_OK)
        status = reduce(queue, requests, count, true, &x, NULL, options);
    return gpucore_report(__func__, status);
}
