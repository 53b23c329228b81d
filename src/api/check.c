/* The unusual cases of the shared argument checks, and their wording. */
#include "api/check.h"

#include "api/overlap.h"
#include "api/view.h"

static gpucore_status refuse_type(const char *name, const gpucore_view *view)
{
    if (view->type == VIEW_BAD_WINDOW)
        return gpucore_fail(GPUCORE_ERROR_ARGUMENT,
                            "%s is a window that needs %zu rows and %zu columns of a view of %zu x %zu", name,
                            view->row_stride_bytes, view->col_stride_bytes, view->rows, view->cols);
    if (view->type == VIEW_BAD_PITCH)
        return gpucore_fail(GPUCORE_ERROR_ARGUMENT, "%s has a pitch of %zu bytes, less than its row of %zu",
                            name, view->row_stride_bytes, view->col_stride_bytes);
    if (!view_is_given(view))
        return gpucore_fail(GPUCORE_ERROR_ARGUMENT, "%s is not given: its type is GPUCORE_NONE", name);
    return gpucore_fail(GPUCORE_ERROR_ARGUMENT, "%s has the unknown type %d", name, (int)view->type);
}

static bool fits_address_space(const gpucore_view *view)
{
    const size_t size = type_size(view->type);
    if ((uint128)view->rows * view->cols > PTRDIFF_MAX / size)
        return false;
    const uint128 extent = (uint128)(view->rows - 1) * view->row_stride_bytes +
                           (uint128)(view->cols - 1) * view->col_stride_bytes + size;
    return extent <= PTRDIFF_MAX && extent <= UINTPTR_MAX - (uintptr_t)view->data;
}

gpucore_status gpucore_check_input_fully(const char *name, const gpucore_view *view)
{
    if (!type_is_valid(view->type))
        return refuse_type(name, view);
    if (view_is_empty(view))
        return GPUCORE_OK;
    if (!view->data)
        return gpucore_fail(GPUCORE_ERROR_ARGUMENT, "%s is %zu x %zu, but its data is NULL", name, view->rows,
                            view->cols);
    if (!fits_address_space(view))
        return gpucore_fail(GPUCORE_ERROR_ARGUMENT,
                            "%s is too large: %zu x %zu elements with strides of %zu and %zu bytes", name,
                            view->rows, view->cols, view->row_stride_bytes, view->col_stride_bytes);

    const size_t size = type_size(view->type);
    if ((uintptr_t)view->data % size != 0)
        return gpucore_fail(GPUCORE_ERROR_ARGUMENT, "%s is at %p, which is not aligned for %s", name,
                            view->data, gpucore_type_name(view->type));
    const bool bad_rows = view->rows > 1 && view->row_stride_bytes % size != 0;
    if (bad_rows || (view->cols > 1 && view->col_stride_bytes % size != 0))
        return gpucore_fail(
            GPUCORE_ERROR_ARGUMENT, "%s has a %s stride of %zu bytes, which is not aligned for %s", name,
            bad_rows ? "row" : "column", bad_rows ? view->row_stride_bytes : view->col_stride_bytes,
            gpucore_type_name(view->type));
    return GPUCORE_OK;
}

gpucore_status gpucore_check_output_fully(const char *name, const gpucore_view *view)
{
    const gpucore_status status = gpucore_check_input_fully(name, view);
    if (status != GPUCORE_OK)
        return status;
    if (view->read_only)
        return gpucore_fail(GPUCORE_ERROR_ARGUMENT, "%s is read-only", name);
    if (gpucore_view_overlaps_itself(view))
        return gpucore_fail(GPUCORE_ERROR_ARGUMENT,
                            "%s overlaps itself: %zu x %zu elements with strides of %zu and %zu bytes", name,
                            view->rows, view->cols, view->row_stride_bytes, view->col_stride_bytes);
    return GPUCORE_OK;
}

gpucore_status gpucore_check_apart_fully(const char *out_name, const gpucore_view *out, const char *name,
                                         const gpucore_view *view, bool may_coincide)
{
    if ((may_coincide && views_coincide(out, view)) || !gpucore_views_overlap(out, view))
        return GPUCORE_OK;
    return gpucore_fail(GPUCORE_ERROR_ARGUMENT, "%s overlaps %s%s", out_name, name,
                        may_coincide ? " without being the identical view" : "");
}

gpucore_status gpucore_check_repeated_fully(const char *name, gpucore_view *view, const char *model_name,
                                            const gpucore_view *model)
{
    if ((view->rows != model->rows && view->rows != 1) || (view->cols != model->cols && view->cols != 1))
        return gpucore_fail(GPUCORE_ERROR_ARGUMENT,
                            "%s is %zu x %zu, which does not match or repeat to the %zu x %zu shape of %s",
                            name, view->rows, view->cols, model->rows, model->cols, model_name);
    if (view->rows == 1)
        view->row_stride_bytes = 0;
    if (view->cols != model->cols)
        view->col_stride_bytes = 0;
    view->rows = model->rows;
    view->cols = model->cols;
    return GPUCORE_OK;
}
