/* Shapes and strides of views that have passed the argument checks. C11 and CUDA. */
#ifndef GPUCORE_CORE_LAYOUT_H
#define GPUCORE_CORE_LAYOUT_H

#include "numeric/types.h"

/* A zeroed view stands for an optional argument that was left out. */
NUMERIC bool view_is_given(const gpucore_view *view)
{
    return view->type != GPUCORE_NONE;
}

NUMERIC size_t view_count(const gpucore_view *view)
{
    return view->rows * view->cols;
}

NUMERIC bool view_is_empty(const gpucore_view *view)
{
    return view->rows == 0 || view->cols == 0;
}

/* The bytes from the first element to the end of the last, gaps included. */
NUMERIC size_t view_extent(const gpucore_view *view)
{
    if (view_is_empty(view))
        return 0;
    return (view->rows - 1) * view->row_stride_bytes + (view->cols - 1) * view->col_stride_bytes +
           type_size(view->type);
}

/* The same without the elements that a stride of 0 repeats. */
NUMERIC gpucore_view view_distinct(gpucore_view view)
{
    view.rows = view.row_stride_bytes == 0 ? min_size(view.rows, 1) : view.rows;
    view.cols = view.col_stride_bytes == 0 ? min_size(view.cols, 1) : view.cols;
    return view;
}

/* The elements of each row are adjacent. */
NUMERIC bool view_has_dense_rows(const gpucore_view *view)
{
    return view->cols <= 1 || view->col_stride_bytes == type_size(view->type);
}

/* In row-major order the elements are evenly spaced, so that view_flattened() applies. */
NUMERIC bool view_can_flatten(const gpucore_view *view)
{
    return view->rows <= 1 || view->cols <= 1 ||
           view->row_stride_bytes == view->cols * view->col_stride_bytes;
}

/* The elements in row-major order as one row. Needs view_can_flatten(). */
NUMERIC gpucore_view view_flattened(gpucore_view view)
{
    if (view.cols == 1)
        view.col_stride_bytes = view.rows == 1 ? type_size(view.type) : view.row_stride_bytes;
    view.cols *= view.rows;
    view.rows = 1;
    view.row_stride_bytes = view.cols * view.col_stride_bytes;
    return view;
}

/* In row-major order the elements are adjacent. */
NUMERIC bool view_is_dense(const gpucore_view *view)
{
    return view_has_dense_rows(view) &&
           (view->rows <= 1 || view->row_stride_bytes == view->cols * type_size(view->type));
}

NUMERIC gpucore_view view_transposed(gpucore_view view)
{
    gpucore_view turned = view;
    turned.rows = view.cols;
    turned.cols = view.rows;
    turned.row_stride_bytes = view.col_stride_bytes;
    turned.col_stride_bytes = view.row_stride_bytes;
    return turned;
}

/* Memory is better walked down the columns than along the rows. True of a single column; a matrix that
 * repeats a row or a column counts as row-major. */
NUMERIC bool view_is_column_major(const gpucore_view *view)
{
    return view->rows > 1 && (view->cols == 1 || (view->row_stride_bytes != 0 &&
                                                  view->row_stride_bytes < view->col_stride_bytes));
}

/* For work whose order does not matter: the same elements with rows that follow memory, and as a single
 * row if they allow it. */
NUMERIC gpucore_view view_in_memory_order(gpucore_view view)
{
    if (view_is_column_major(&view))
        view = view_transposed(view);
    return view_can_flatten(&view) ? view_flattened(view) : view;
}

/* The window must lie inside the view. */
NUMERIC gpucore_view view_window(gpucore_view view, size_t row, size_t col, size_t rows, size_t cols)
{
    if (rows != 0 && cols != 0)
        view.data = view_at(&view, row, col);
    view.rows = rows;
    view.cols = cols;
    return view;
}

/* A dense row-major matrix. */
NUMERIC gpucore_view view_dense(gpucore_type type, const void *data, size_t rows, size_t cols)
{
    const gpucore_view view = {(void *)data,           type,           false, rows, cols,
                               cols * type_size(type), type_size(type)};
    return view;
}

NUMERIC bool views_have_one_shape(const gpucore_view *a, const gpucore_view *b)
{
    return a->rows == b->rows && a->cols == b->cols;
}

/* Each element of one has the address and the size of the same element of the other. */
NUMERIC bool views_coincide(const gpucore_view *a, const gpucore_view *b)
{
    return a->data == b->data && views_have_one_shape(a, b) && type_size(a->type) == type_size(b->type) &&
           (a->rows <= 1 || a->row_stride_bytes == b->row_stride_bytes) &&
           (a->cols <= 1 || a->col_stride_bytes == b->col_stride_bytes);
}

#endif
