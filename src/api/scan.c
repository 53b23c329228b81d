/* The arguments of gpucore_scan(), gpucore_select() and gpucore_lookup(). */
#include "core/scan.h"
#include "api/check.h"

static gpucore_status check_shape(const char *name, const gpucore_view *view, const char *model_name,
                                  const gpucore_view *model)
{
    if (views_have_one_shape(view, model))
        return GPUCORE_OK;
    return gpucore_fail(GPUCORE_ERROR_ARGUMENT, "%s is %zu x %zu, but %s is %zu x %zu", name, view->rows,
                        view->cols, model_name, model->rows, model->cols);
}

static gpucore_status check_type(const gpucore_view *out, const char *model_name, const gpucore_view *model)
{
    if (out->type == model->type)
        return GPUCORE_OK;
    return gpucore_fail(GPUCORE_ERROR_ARGUMENT, "out is %s, but must have the type of %s, which is %s",
                        gpucore_type_name(out->type), model_name, gpucore_type_name(model->type));
}

static gpucore_status check_scan_operation(gpucore_op op, const gpucore_view *out, const gpucore_view *x)
{
    if (op == GPUCORE_MIN || op == GPUCORE_MAX)
        return check_type(out, "x", x);
    if (op != GPUCORE_SUM)
        return gpucore_fail(GPUCORE_ERROR_ARGUMENT,
                            "op is %s, but must be GPUCORE_SUM, GPUCORE_MIN or GPUCORE_MAX",
                            gpucore_op_name(op));
    if (type_is_float(x->type) && !type_is_float(out->type))
        return gpucore_fail(GPUCORE_ERROR_ARGUMENT, "out is %s, but sums of %s are not integers",
                            gpucore_type_name(out->type), gpucore_type_name(x->type));
    return GPUCORE_OK;
}

static gpucore_status check_axis(gpucore_axis axis)
{
    if (axis == GPUCORE_WHOLE || axis == GPUCORE_PER_ROW || axis == GPUCORE_PER_COLUMN)
        return GPUCORE_OK;
    return gpucore_fail(GPUCORE_ERROR_ARGUMENT, "axis is %d, which is not a gpucore_axis", (int)axis);
}

gpucore_status gpucore_scan(gpucore_queue *queue, gpucore_op op, gpucore_view out, gpucore_view x,
                            const gpucore_scan_options *options)
{
    const gpucore_scan_options chosen = options ? *options : (gpucore_scan_options){0};
    gpucore_status status = gpucore_check_pointer("queue", queue);
    status = status ? status : gpucore_check_input("x", &x);
    status = status ? status : gpucore_check_output("out", &out);
    status = status ? status : check_scan_operation(op, &out, &x);
    status = status ? status : check_axis(chosen.axis);
    status = status ? status : check_shape("out", &out, "x", &x);
    status = status ? status : gpucore_check_apart_or_same("out", &out, "x", &x);
    status = status ? status : gpucore_core_scan(queue, op, &out, &x, chosen);
    return gpucore_report(__func__, status);
}

static gpucore_status check_count_and_mask(const gpucore_view *count, const gpucore_view *mask)
{
    if (view_count(count) != 1)
        return gpucore_fail(GPUCORE_ERROR_ARGUMENT, "count is %zu x %zu, but must be one element",
                            count->rows, count->cols);
    if (type_size(mask->type) != 1)
        return gpucore_fail(GPUCORE_ERROR_ARGUMENT, "mask is %s, but must be bytes",
                            gpucore_type_name(mask->type));
    return GPUCORE_OK;
}

gpucore_status gpucore_select(gpucore_queue *queue, gpucore_view out, gpucore_view count, gpucore_view x,
                              gpucore_view mask)
{
    gpucore_status status = gpucore_check_pointer("queue", queue);
    status = status ? status : gpucore_check_input("x", &x);
    status = status ? status : gpucore_check_input("mask", &mask);
    status = status ? status : gpucore_check_output("out", &out);
    status = status ? status : gpucore_check_output("count", &count);
    status = status ? status : check_type(&out, "x", &x);
    status = status ? status : check_count_and_mask(&count, &mask);
    status = status ? status : gpucore_check_vector("out", &out);
    status = status ? status : gpucore_check_repeated("mask", &mask, "x", &x);
    status = status ? status : gpucore_check_apart("out", &out, "x", &x);
    status = status ? status : gpucore_check_apart("out", &out, "mask", &mask);
    status = status ? status : gpucore_check_apart("count", &count, "x", &x);
    status = status ? status : gpucore_check_apart("count", &count, "mask", &mask);
    status = status ? status : gpucore_check_apart("count", &count, "out", &out);
    status = status ? status : gpucore_core_select(queue, &out, &count, &x, &mask);
    return gpucore_report(__func__, status);
}

static gpucore_status check_indices(const gpucore_view *indices)
{
    if (!type_is_float(indices->type))
        return GPUCORE_OK;
    return gpucore_fail(GPUCORE_ERROR_ARGUMENT, "indices is %s, but must be integers",
                        gpucore_type_name(indices->type));
}

gpucore_status gpucore_lookup(gpucore_queue *queue, gpucore_view out, gpucore_view table,
                              gpucore_view indices)
{
    gpucore_status status = gpucore_check_pointer("queue", queue);
    status = status ? status : gpucore_check_input("table", &table);
    status = status ? status : gpucore_check_input("indices", &indices);
    status = status ? status : gpucore_check_output("out", &out);
    status = status ? status : check_type(&out, "table", &table);
    status = status ? status : check_indices(&indices);
    status = status ? status : gpucore_check_vector("table", &table);
    status = status ? status : check_shape("out", &out, "indices", &indices);
    status = status ? status : gpucore_check_apart("out", &out, "table", &table);
    status = status ? status : gpucore_check_apart_or_same("out", &out, "indices", &indices);
    status = status ? status : gpucore_core_lookup(queue, &out, &table, &indices);
    return gpucore_report(__func__, status);
}
