#include "cpu/histogram_tile.h"

static void size_tiles(const histogram_share *share, histogram_tile *tile)
{
    const gpucore_view *const x = &share->input.values[0];
    const size_t turn = share->input.by_row ? 1 : share->state.groups;
    tile->row = tile->col = tile->rows = tile->cols = 0;
    tile->turn = turn;
    for (size_t i = 0; i < input_dimensions(&share->input); i++)
        tile->searches[i] = begin_search(&share->rulers[i]);
    tile->most_rows =
        x->rows > 1 && x->cols <= HISTOGRAM_TILE / 2 ? min_size(HISTOGRAM_TILE / x->cols, x->rows) : 1;
    tile->most_cols = min_size(x->cols, HISTOGRAM_TILE);
    if (x->cols > HISTOGRAM_TILE && turn <= HISTOGRAM_TILE) /* whole batches, if they fit */
        tile->most_cols -=
            HISTOGRAM_TILE % (turn * HISTOGRAM_BATCH <= HISTOGRAM_TILE ? turn * HISTOGRAM_BATCH : turn);
}

bool gpucore_tile_next(const histogram_share *share, histogram_tile *tile)
{
    const gpucore_view *const x = &share->input.values[0];
    tile->col += tile->cols;
    if (tile->col == x->cols) {
        tile->col = 0;
        tile->row += tile->rows;
    }
    tile->rows = min_size(tile->most_rows, x->rows - tile->row);
    tile->cols = min_size(tile->most_cols, tile->turn > HISTOGRAM_TILE ? tile->turn - tile->col % tile->turn
                                                                       : x->cols - tile->col);
    return tile->rows > 0;
}

NUMERIC void gather_as(size_t size, const gpucore_view *window, char *to)
{
    for (size_t row = 0; row < window->rows; row++)
        for (size_t col = 0; col < window->cols; col++, to += size)
            memcpy(to, view_at(window, row, col), size);
}

/* The hardware does not foresee short rows, so this asks for those of a later tile. */
static void gather_rows(const gpucore_view *window, char *to)
{
    const size_t bytes = window->cols * window->col_stride_bytes;
    for (size_t row = 0; row < window->rows; row++, to += bytes) {
        for (size_t offset = 0; offset < bytes; offset += 64)
            __builtin_prefetch(view_at(window, row + 2 * window->rows, 0) + offset, 0, 2);
        memcpy(to, view_at(window, row, 0), bytes);
    }
}

const void *gpucore_tile_elements(const gpucore_view *view, histogram_tile *tile)
{
    const size_t size = type_size(view->type);
    if (view->col_stride_bytes == size && (tile->rows == 1 || view->row_stride_bytes == tile->cols * size))
        return view_at(view, tile->row, tile->col);
    const gpucore_view window = view_window(*view, tile->row, tile->col, tile->rows, tile->cols);
    char *const to = (char *)tile->gathered;
    if (view->col_stride_bytes == size && tile->cols >= 8)
        gather_rows(&window, to);
    else if (size == 1)
        gather_as(1, &window, to);
    else if (size == 2)
        gather_as(2, &window, to);
    else if (size == 4)
        gather_as(4, &window, to);
    else
        gather_as(8, &window, to);
    return to;
}

void gpucore_tile_locate(const histogram_share *share, histogram_tile *tile, size_t count)
{
    const slot_tally none = {0};
    share->kernels->locate(&tile->searches[0], gpucore_tile_elements(&share->input.values[0], tile), count,
                           tile->slots, none);
    if (input_dimensions(&share->input) == 1)
        return;
    share->kernels->locate(&tile->searches[1], gpucore_tile_elements(&share->input.values[1], tile), count,
                           tile->spare, none);
    share->kernels->pair_slots(tile->slots, share->rulers[0].finder.rule.bins, tile->spare,
                               share->rulers[1].finder.rule.bins, count);
}

void gpucore_tile_starts(const histogram_share *share, const histogram_tile *tile, uint32_t copy_pitch,
                         uint32_t *starts)
{
    const size_t count = min_size(tile->most_rows * tile->most_cols, HISTOGRAM_TILE);
    const size_t run = share->input.by_row ? min_size(tile->most_cols, count) : count;
    const uint32_t turn = (uint32_t)tile->turn;
    size_t done = min_size(run, TALLY_COPIES * tile->turn);
    for (uint32_t i = 0; i < done; i++)
        starts[i] = i % turn * share->state.slots + i / turn * copy_pitch;
    for (; done < run; done *= 2)
        memcpy(starts + done, starts, min_size(done, run - done) * sizeof *starts);
    for (size_t i = run; i < count; i++)
        starts[i] = starts[i - run] + share->state.slots;
}

void gpucore_tile_begin(const histogram_share *share, histogram_tile *tile)
{
    size_tiles(share, tile);
    gpucore_tile_starts(share, tile, 0, tile->starts);
}
