/* Argument checks that all families share. Each words its failure with the argument's name. The usual
 * case passes inline, in a few instructions; all else goes to the functions that end in _fully. */
#ifndef GPUCORE_API_CHECK_H
#define GPUCORE_API_CHECK_H

#include "core/error.h"
#include "core/layout.h"

gpucore_status gpucore_check_input_fully(const char *name, const gpucore_view *view);
gpucore_status gpucore_check_output_fully(const char *name, const gpucore_view *view);
gpucore_status gpucore_check_apart_fully(const char *out_name, const gpucore_view *out, const char *name,
                                         const gpucore_view *view, bool may_coincide);
gpucore_status gpucore_check_repeated_fully(const char *name, gpucore_view *view, const char *model_name,
                                            const gpucore_view *model);

/* Refuses NULL. */
static inline gpucore_status gpucore_check_pointer(const char *name, const void *pointer)
{
    if (pointer)
        return GPUCORE_OK;
    (void)gpucore_fail(GPUCORE_ERROR_ARGUMENT, "%s is NULL", name);
    return GPUCORE_ERROR_ARGUMENT;
}

/* Valid, and with numbers so small that nothing computed from them can overflow. */
NUMERIC bool view_is_ordinary(const gpucore_view *view)
{
    const size_t strides = view->row_stride_bytes | view->col_stride_bytes;
    return type_is_valid(view->type) && (intptr_t)view->data > 0 &&
           (view->rows | view->cols | strides) >> 30 == 0 &&
           (((uintptr_t)view->data | strides) & (type_size(view->type) - 1)) == 0;
}

NUMERIC bool extents_are_apart(const gpucore_view *a, const gpucore_view *b)
{
    return (uintptr_t)a->data + view_extent(a) <= (uintptr_t)b->data ||
           (uintptr_t)b->data + view_extent(b) <= (uintptr_t)a->data;
}

/* A known type, a good window and pitch, aligned elements, data unless empty, and an extent and a count of
 * bytes that fit ptrdiff_t. The stride of a single row or column is not looked at, and may be anything. */
NUMERIC gpucore_status gpucore_check_input(const char *name, const gpucore_view *view)
{
    return view_is_ordinary(view) ? GPUCORE_OK : gpucore_check_input_fully(name, view);
}

/* The same, and also writable and not overlapping itself. */
NUMERIC gpucore_status gpucore_check_output(const char *name, const gpucore_view *view)
{
    if (view_is_ordinary(view) && !view->read_only && view->col_stride_bytes != 0 &&
        view->row_stride_bytes >= view->cols * view->col_stride_bytes)
        return GPUCORE_OK;
    return gpucore_check_output_fully(name, view);
}

/* Refuses checked views that share a byte. */
NUMERIC gpucore_status gpucore_check_apart(const char *out_name, const gpucore_view *out, const char *name,
                                           const gpucore_view *view)
{
    return extents_are_apart(out, view) ? GPUCORE_OK
                                        : gpucore_check_apart_fully(out_name, out, name, view, false);
}

/* The same, but allows views that coincide, for work in place. Their types may differ, their sizes not. */
NUMERIC gpucore_status gpucore_check_apart_or_same(const char *out_name, const gpucore_view *out,
                                                   const char *name, const gpucore_view *view)
{
    return extents_are_apart(out, view) ? GPUCORE_OK
                                        : gpucore_check_apart_fully(out_name, out, name, view, true);
}

/* Gives `view` the shape of `model` by repeating a single row or column with a stride of 0. */
NUMERIC gpucore_status gpucore_check_repeated(const char *name, gpucore_view *view, const char *model_name,
                                              const gpucore_view *model)
{
    return views_have_one_shape(view, model) ? GPUCORE_OK
                                             : gpucore_check_repeated_fully(name, view, model_name, model);
}

/* Accepts one row or one column, and turns it into a row. */
NUMERIC gpucore_status gpucore_check_vector(const char *name, gpucore_view *view)
{
    if (view->rows == 1)
        return GPUCORE_OK;
    if (view->cols != 1)
        return gpucore_fail(GPUCORE_ERROR_ARGUMENT, "%s is %zu x %zu, but must be one row or one column",
                            name, view->rows, view->cols);
    *view = view_flattened(*view);
    return GPUCORE_OK;
}

#endif
