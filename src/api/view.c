/* The constructors of views. */
#include "api/view.h"

#include "core/layout.h"

static size_t size_or_zero(gpucore_type type)
{
    return type_is_valid(type) ? type_size(type) : 0;
}

/* Saturated, so that a view which is too large cannot wrap round to one that passes the checks. */
static size_t bytes_of(size_t count, size_t stride)
{
    size_t bytes;
    return __builtin_mul_overflow(count, stride, &bytes) ? SIZE_MAX : bytes;
}

/* Callers copy a view 16 bytes at a time, and would stall on each copy had it been written in smaller parts.
 */
NUMERIC gpucore_view make_view(gpucore_type type, const void *data, size_t rows, size_t cols,
                               size_t row_stride, size_t col_stride)
{
#if defined(__x86_64__) && defined(__LP64__)
    typedef uint64_t pair __attribute__((vector_size(16)));
    const union {
        pair pairs[3];
        gpucore_view view;
    } both = {{{(uintptr_t)data, type}, {rows, cols}, {row_stride, col_stride}}};
    return both.view;
#else
    return (gpucore_view){(void *)data, type, false, rows, cols, row_stride, col_stride};
#endif
}

gpucore_view gpucore_strided(gpucore_type type, const void *data, size_t count, size_t stride_bytes)
{
    return make_view(type, data, 1, count, bytes_of(count, stride_bytes), stride_bytes);
}

gpucore_view gpucore_matrix(gpucore_type type, const void *data, size_t rows, size_t cols)
{
    const size_t size = size_or_zero(type);
    return make_view(type, data, rows, cols, bytes_of(cols, size), size);
}

gpucore_view gpucore_vector(gpucore_type type, const void *data, size_t count)
{
    const size_t size = size_or_zero(type);
    return make_view(type, data, 1, count, bytes_of(count, size), size);
}

gpucore_view gpucore_pitched(gpucore_type type, const void *data, size_t rows, size_t cols,
                             size_t pitch_bytes)
{
    gpucore_view view = gpucore_matrix(type, data, rows, cols);
    if (pitch_bytes < view.row_stride_bytes) {
        view.type = VIEW_BAD_PITCH;
        view.col_stride_bytes = view.row_stride_bytes;
    }
    view.row_stride_bytes = pitch_bytes;
    return view;
}

static bool is_marked(gpucore_view view)
{
    return view.type == VIEW_BAD_WINDOW || view.type == VIEW_BAD_PITCH;
}

gpucore_view gpucore_transposed(gpucore_view view)
{
    return is_marked(view) ? view : view_transposed(view);
}

static size_t end_of(size_t first, size_t count)
{
    return count > SIZE_MAX - first ? SIZE_MAX : first + count;
}

gpucore_view gpucore_window(gpucore_view view, size_t row, size_t col, size_t rows, size_t cols)
{
    if (is_marked(view))
        return view;
    if (row > view.rows || rows > view.rows - row || col > view.cols || cols > view.cols - col) {
        view.type = VIEW_BAD_WINDOW;
        view.row_stride_bytes = end_of(row, rows);
        view.col_stride_bytes = end_of(col, cols);
        return view;
    }
    /* A window of NULL stays NULL, and is refused as that. */
    if (view.data)
        return view_window(view, row, col, rows, cols);
    view.rows = rows;
    view.cols = cols;
    return view;
}
