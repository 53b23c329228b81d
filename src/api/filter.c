/* The arguments of gpucore_filter(). */
#include "core/filter.h"
#include "api/check.h"

static gpucore_status check_taps(const gpucore_view *taps)
{
    const gpucore_status status = gpucore_check_input("taps", taps);
    if (status != GPUCORE_OK)
        return status;
    if (!type_is_float(taps->type))
        return gpucore_fail(GPUCORE_ERROR_ARGUMENT, "taps is %s, but must be of a floating-point type",
                            gpucore_type_name(taps->type));
    if (taps->rows % 2 == 0 || taps->cols % 2 == 0 ||
        max_size(taps->rows, taps->cols) > GPUCORE_MAX_TAPS_SIDE)
        return gpucore_fail(GPUCORE_ERROR_ARGUMENT,
                            "taps is %zu x %zu, but each side must be odd and at most %d", taps->rows,
                            taps->cols, GPUCORE_MAX_TAPS_SIDE);
    return GPUCORE_OK;
}

static gpucore_status check_result(const gpucore_view *out, const gpucore_view *x, const gpucore_view *taps)
{
    gpucore_status status = gpucore_check_output("out", out);
    if (status == GPUCORE_OK && !views_have_one_shape(out, x))
        return gpucore_fail(GPUCORE_ERROR_ARGUMENT, "out is %zu x %zu, but x is %zu x %zu", out->rows,
                            out->cols, x->rows, x->cols);
    status = status ? status : gpucore_check_apart("out", out, "x", x);
    return status ? status : gpucore_check_apart("out", out, "taps", taps);
}

static gpucore_status check_border(gpucore_border border)
{
    if (border < GPUCORE_CLAMP || border > GPUCORE_ZERO)
        return gpucore_fail(GPUCORE_ERROR_ARGUMENT, "border is %d, which is not a gpucore_border",
                            (int)border);
    return GPUCORE_OK;
}

gpucore_status gpucore_filter(gpucore_queue *queue, gpucore_view out, gpucore_view x, gpucore_view taps,
                              gpucore_border border)
{
    gpucore_status status = gpucore_check_pointer("queue", queue);
    status = status ? status : gpucore_check_input("x", &x);
    status = status ? status : check_taps(&taps);
    status = status ? status : check_result(&out, &x, &taps);
    status = status ? status : check_border(border);
    if (status == GPUCORE_OK && !view_is_empty(&out))
        status = gpucore_core_filter(queue, &out, &x, &taps, border);
    return gpucore_report(__func__, status);
}
