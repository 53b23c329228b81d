/* The way through a share, a tile at a time: gather the elements, and find their slots. */
#ifndef GPUCORE_CPU_HISTOGRAM_TILE_H
#define GPUCORE_CPU_HISTOGRAM_TILE_H

#include "cpu/histogram_add.h"

enum { TALLY_COPIES = 8, TILE_SAMPLES = 32 };

/* A tile holds whole rows, whole turns of the channels, or part of one turn. */
typedef struct histogram_tile {
    size_t row, col, rows, cols;
    size_t turn, most_rows, most_cols;
    slot_search searches[2];
    _Alignas(64) uint32_t slots[HISTOGRAM_TILE];
    uint32_t spare[HISTOGRAM_TILE];  /* the slots of y, or a list of elements */
    uint32_t starts[HISTOGRAM_TILE]; /* the first cell of each element's group, counted from the tile's */
    uint64_t gathered[HISTOGRAM_TILE];
} histogram_tile;

/* Readies the tile for gpucore_tile_next(). The share must not be empty. */
void gpucore_tile_begin(const histogram_share *share, histogram_tile *tile);

/* False at the end of the share. */
bool gpucore_tile_next(const histogram_share *share, histogram_tile *tile);

/* The tile's elements of a view, side by side, until the next call. `ahead` gets the distance from each
 * to what should be prefetched meanwhile: for a copy, that is where the next tile lies. */
const void *gpucore_tile_elements(const histogram_share *share, const gpucore_view *view,
                                  histogram_tile *tile, uintptr_t *ahead);

/* The kernels' locate() for the first `count` elements of one dimension. */
void gpucore_tile_search(const histogram_share *share, histogram_tile *tile, unsigned dimension, size_t count,
                         uint32_t *slots, slot_tally tally);

/* Fills the slots of the first `count` elements. */
void gpucore_tile_locate(const histogram_share *share, histogram_tile *tile, size_t count);

/* How many of TILE_SAMPLES elements meet a near neighbour in a slot, where each would wait for the other's
 * addition. It overwrites the slots. */
unsigned gpucore_tile_meetings(const histogram_share *share, histogram_tile *tile);

/* Starts that serve every tile, and send successive turns to TALLY_COPIES copies of the cells. */
void gpucore_tile_starts(const histogram_share *share, const histogram_tile *tile, uint32_t copy_pitch,
                         uint32_t *starts);

static inline size_t tile_count(const histogram_tile *tile)
{
    return tile->rows * tile->cols;
}

/* The cell of slot 0 in the tile's first group, counted from the share's first cell. */
static inline uint32_t tile_first_start(const histogram_share *share, const histogram_tile *tile)
{
    const size_t group = share->input.by_row           ? tile->row
                         : tile->turn > HISTOGRAM_TILE ? tile->col % tile->turn
                                                       : 0;
    return (uint32_t)group * share->state.slots - share->state.first_slot - share->first_cell;
}

/* Lists the tile's elements whose cells are the share's, in `spare`. */
static inline size_t tile_list_own(const histogram_share *share, histogram_tile *tile)
{
    return share->kernels->list_own(tile->slots, tile->starts, tile_count(tile),
                                    tile_first_start(share, tile), share->cells, tile->spare);
}

#endif
