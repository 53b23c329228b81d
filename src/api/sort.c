/* The arguments of gpucore_sort(). */
#include "core/sort.h"
#include "api/check.h"

static gpucore_status check_result(const char *name, const gpucore_view *view, gpucore_type type,
                                   const gpucore_view *x)
{
    const gpucore_status status = gpucore_check_output(name, view);
    if (status != GPUCORE_OK)
        return status;
    if (view->type != type)
        return gpucore_fail(GPUCORE_ERROR_ARGUMENT, "%s is %s, but must be %s", name,
                            gpucore_type_name(view->type), gpucore_type_name(type));
    if (view_count(view) != view_count(x))
        return gpucore_fail(GPUCORE_ERROR_ARGUMENT, "%s has %zu elements, but x has %zu", name,
                            view_count(view), view_count(x));
    return GPUCORE_OK;
}

static gpucore_status check_order(const gpucore_view *order, const gpucore_view *out, const gpucore_view *x)
{
    if (!view_is_given(order))
        return GPUCORE_OK;
    gpucore_status status = check_result("order", order, GPUCORE_I64, x);
    status = status ? status : gpucore_check_apart("order", order, "x", x);
    return status ? status : gpucore_check_apart("order", order, "out", out);
}

gpucore_status gpucore_sort(gpucore_queue *queue, gpucore_view out, gpucore_view x,
                            const gpucore_sort_options *options)
{
    static const gpucore_sort_options defaults;
    options = options ? options : &defaults;
    gpucore_status status = gpucore_check_pointer("queue", queue);
    status = status ? status : gpucore_check_input("x", &x);
    status = status ? status : check_result("out", &out, x.type, &x);
    status = status ? status : gpucore_check_apart_or_same("out", &out, "x", &x);
    status = status ? status : check_order(&options->order, &out, &x);
    status = status ? status : gpucore_core_sort(queue, &out, &x, options);
    return gpucore_report(__func__, status);
}
