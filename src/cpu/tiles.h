/* Brings windows of views of any type and layout into dense buffers, and back. */
#ifndef GPUCORE_CPU_TILES_H
#define GPUCORE_CPU_TILES_H

#include "cpu/map.h"

/* Output of this size would not stay in the caches. */
enum { TILE_STREAMING_BYTES = 16 << 20 };

typedef struct tile_place {
    size_t row, col, rows, cols;
} tile_place;

/* The next tile of at most `most` elements from a row-major position on: part of one row, or whole rows. */
static inline tile_place tile_at(size_t cols, size_t position, size_t most)
{
    const size_t row = position < cols ? 0 : position / cols;
    const size_t col = position - row * cols;
    if (col == 0 && most >= 2 * cols)
        return (tile_place){row, 0, most / cols, cols};
    return (tile_place){row, col, 1, min_size(cols - col, most)};
}

/* The same for work that is quick to start, and so takes long rows with gaps between them where they lie. */
static inline tile_place tile_without_gaps(const gpucore_view *view, size_t position, size_t most)
{
    enum { LONG_ROW = 256 };
    const bool by_rows = view->cols >= LONG_ROW && view_has_dense_rows(view) && !view_is_dense(view);
    return tile_at(view->cols, position, by_rows ? min_size(most, view->cols) : most);
}

/* As view_window(), for a place that is not empty. That one changes a copy, and a load from several recent
 * stores waits until all earlier ones, such as the last tile's results, have reached the cache. */
static inline void tile_set_window(gpucore_view *window, const gpucore_view *view, tile_place place)
{
    window->data = view_at(view, place.row, place.col);
    window->type = view->type;
    window->read_only = view->read_only;
    window->rows = place.rows;
    window->cols = place.cols;
    window->row_stride_bytes = view->row_stride_bytes;
    window->col_stride_bytes = view->col_stride_bytes;
}

static inline gpucore_view tile_window(const gpucore_view *view, tile_place place)
{
    gpucore_view window;
    tile_set_window(&window, view, place);
    return window;
}

static inline void tile_convert(const map_kernels *kernels, gpucore_type to_type, void *to,
                                gpucore_type from_type, const void *from, size_t count, bool streams)
{
    const map_span span = {ELEMENT_COPY, to_type, from_type, streams, count, to, {from}, {false}};
    kernels->run(&span);
}

/* Returns the elements of `window` in row-major order: where they lie if it is dense, else in `buffer`. */
static inline const void *tile_gather(const map_kernels *kernels, const gpucore_view *window, void *buffer)
{
    if (view_is_dense(window))
        return window->data;
    const gpucore_view dense = view_dense(window->type, buffer, window->rows, window->cols);
    kernels->move(&dense, window);
    return buffer;
}

/* Stores `values` into `window` in row-major order. `buffer` is for a conversion on the way. */
static inline void tile_scatter(const map_kernels *kernels, const gpucore_view *window, gpucore_type type,
                                const void *values, void *buffer, bool streams)
{
    if (view_is_dense(window)) {
        tile_convert(kernels, window->type, window->data, type, values, view_count(window), streams);
        return;
    }
    if (type != window->type) {
        tile_convert(kernels, window->type, buffer, type, values, view_count(window), false);
        values = buffer;
    }
    const gpucore_view dense = view_dense(window->type, values, window->rows, window->cols);
    kernels->move(window, &dense);
}

/* Where part `part` of `parts` starts among `count` things. Parts start at multiples of `unit`. */
static inline size_t part_start(size_t count, size_t parts, size_t part, size_t unit)
{
    return min_size(round_up(divide_up(count, parts), unit) * part, count);
}

#endif
