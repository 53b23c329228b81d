#include "cpu/histogram_tile.h"

enum { MOST_SPREAD = 4 }; /* of elements whose gaps are prefetched with them */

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

const void *gpucore_tile_elements(const histogram_share *share, const gpucore_view *view,
                                  histogram_tile *tile, uintptr_t *ahead)
{
    const size_t size = type_size(view->type);
    *ahead = BYTES_AHEAD;
    if (view->col_stride_bytes == size && (tile->rows == 1 || view->row_stride_bytes == tile->cols * size))
        return view_at(view, tile->row, tile->col);
    const gpucore_view window = view_window(*view, tile->row, tile->col, tile->rows, tile->cols);
    const void *const elements = tile_gather(share->map, &window, tile->gathered);
    if (view_extent(&window) <= MOST_SPREAD * tile_count(tile) * size)
        *ahead = (uintptr_t)window.data + view_extent(&window) - (uintptr_t)elements;
    return elements;
}

void gpucore_tile_search(const histogram_share *share, histogram_tile *tile, unsigned dimension, size_t count,
                         uint32_t *slots, slot_tally tally)
{
    slot_search *const search = &tile->searches[dimension];
    const void *const elements =
        gpucore_tile_elements(share, &share->input.values[dimension], tile, &search->ahead);
    share->kernels->locate(search, elements, count, slots, tally);
}

void gpucore_tile_locate(const histogram_share *share, histogram_tile *tile, size_t count)
{
    gpucore_tile_search(share, tile, 0, count, tile->slots, (slot_tally){0});
    if (input_dimensions(&share->input) == 1)
        return;
    gpucore_tile_search(share, tile, 1, count, tile->spare, (slot_tally){0});
    share->kernels->pair_slots(tile->slots, share->rulers[0].finder.rule.bins, tile->spare,
                               share->rulers[1].finder.rule.bins, count);
}

unsigned gpucore_tile_meetings(const histogram_share *share, histogram_tile *tile)
{
    const size_t lag = TALLY_COPIES * tile->turn;
    if (lag + TILE_SAMPLES > min_size(tile_count(tile), HISTOGRAM_TILE / 4))
        return 0;
    gpucore_tile_locate(share, tile,
                        min_size(round_up(lag + TILE_SAMPLES, HISTOGRAM_BATCH), tile_count(tile)));
    unsigned meetings = 0;
    for (size_t i = 0; i < TILE_SAMPLES; i++)
        meetings += tile->slots[i] == tile->slots[i + lag];
    return meetings;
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
