/* Counting a share's elements: in a tally of 32-bit counters if it has one, and else in the state. */
#include "cpu/histogram_tile.h"

enum {
    MAX_COPIED_CELLS = 1 << 13,
    MAX_TALLY_CELLS = 1 << 22,
    MAX_NEAR_CELLS = 1 << 16,
    LONG_TILES = 16 /* joined into one where nothing is kept for each element */
};

/* ---- In the state ---- */

/* Counts that are far from the core are asked for ahead of time. */
static void count_own(const histogram_share *share, histogram_tile *tile)
{
    enum { AHEAD = 64 };
    int64_t *const counts = share->state.words + share->first_cell;
    const uint32_t first = tile_first_start(share, tile);
    const size_t listed = tile_list_own(share, tile);
    uint32_t *const cells = tile->spare;
    for (size_t i = 0; i < listed + AHEAD; i++) {
        if (i < listed) {
            cells[i] = tile->starts[cells[i]] + tile->slots[cells[i]] + first;
            __builtin_prefetch(counts + cells[i], 0, 2);
        }
        if (i >= AHEAD)
            counts[cells[i - AHEAD]]++;
    }
}

static void count_in_state(const histogram_share *share, histogram_tile *tile)
{
    const bool is_plain = share_takes_all(share) && share->cells <= MAX_NEAR_CELLS;
    while (gpucore_tile_next(share, tile)) {
        gpucore_tile_locate(share, tile, tile_count(tile));
        if (!is_plain) {
            count_own(share, tile);
            continue;
        }
        int64_t *const counts = share->state.words + tile_first_start(share, tile);
        for (size_t i = 0, count = tile_count(tile); i < count; i++)
            counts[tile->starts[i] + tile->slots[i]]++;
    }
}

/* ---- In a tally ---- */

/* The distance between copies, which keeps equal cells in different cache sets; 0 for a single copy. */
static size_t tally_pitch(size_t cells)
{
    return cells <= MAX_COPIED_CELLS ? round_up(cells, 32) + 16 : 0;
}

size_t gpucore_cpu_count_tally_bytes(size_t cells)
{
    if (cells > MAX_TALLY_CELLS)
        return 0;
    return round_up((tally_pitch(cells) * (TALLY_COPIES - 1) + cells) * sizeof(uint32_t), 64);
}

/* After how many elements the starts repeat. */
static size_t starts_period(const histogram_share *share, const histogram_tile *tile)
{
    const bool has_many_groups = share->input.by_row && tile->most_rows > 1;
    return has_many_groups ? HISTOGRAM_TILE : min_size(HISTOGRAM_BATCH * tile->turn, HISTOGRAM_TILE);
}

static size_t tally_cells(const histogram_share *share)
{
    return share->state.groups * share->count_slots;
}

/* Pairs are counted as values of y, each in the row that x picks. */
static void tally_tile(const histogram_share *share, histogram_tile *tile, const uint32_t *starts)
{
    const size_t count = tile_count(tile);
    const unsigned last = input_dimensions(&share->input) - 1;
    slot_tally tally = {(uint32_t *)share->tally + tile_first_start(share, tile), starts,
                        starts_period(share, tile)};
    if (last > 0) {
        gpucore_tile_search(share, tile, 0, count, tile->slots, (slot_tally){0});
        share->kernels->start_rows(tile->slots, share->rulers[1].finder.rule.bins + OUTSIDE_SLOTS, starts,
                                   count);
        tally.starts = tile->slots;
        tally.period = HISTOGRAM_TILE;
    }
    gpucore_tile_search(share, tile, last, count, NULL, tally);
}

static void flush_pairs(const histogram_share *share, const uint32_t *counters)
{
    const uint32_t rows = share->rulers[0].finder.rule.bins;
    const uint32_t cols = share->rulers[1].finder.rule.bins;
    for (uint32_t row = 0; row < rows + OUTSIDE_SLOTS; row++)
        for (uint32_t col = 0; col < cols + OUTSIDE_SLOTS; col++)
            share->state.words[pair_slot(row, rows, col, cols)] += *counters++;
}

static void flush_tally(const histogram_share *share, size_t copies)
{
    uint32_t *const counters = share->tally;
    const size_t cells = tally_cells(share);
    for (size_t copy = 1; copy < copies; copy++)
        for (size_t cell = 0; cell < cells; cell++)
            counters[cell] += counters[copy * tally_pitch(cells) + cell];
    if (input_dimensions(&share->input) == 2) {
        flush_pairs(share, counters);
        return;
    }
    for (size_t cell = 0; cell < cells; cell++)
        share->state.words[cell] += counters[cell];
}

/* Counts tiles until a counter might overflow, and tells whether it got so far. Copies of the counters cost
 * room in the cache, so they are used while the data is crowded. */
static bool fill_tally(const histogram_share *share, histogram_tile *tile)
{
    const size_t cells = tally_cells(share);
    uint32_t *const counters = memset(share->tally, 0, cells * sizeof(uint32_t));
    const size_t pitch = tally_pitch(cells);
    _Alignas(64) uint32_t copied_starts[HISTOGRAM_TILE];
    size_t copies = 1;
    size_t crowded_for = 0; /* looks */
    size_t next_look = 0;
    size_t counted = 0;
    for (; counted < MAX_UNFLUSHED && gpucore_tile_next(share, tile); counted += tile_count(tile)) {
        if (pitch && counted >= next_look) {
            crowded_for = gpucore_tile_meetings(share, tile) > 1 ? 4 : crowded_for - (crowded_for > 0);
            next_look = counted + LONG_TILES / 2 * HISTOGRAM_TILE;
        }
        if (crowded_for && copies == 1) {
            copies = TALLY_COPIES;
            memset(counters + pitch, 0, ((copies - 2) * pitch + cells) * sizeof(uint32_t));
            gpucore_tile_starts(share, tile, (uint32_t)pitch, copied_starts);
        }
        tally_tile(share, tile, crowded_for ? copied_starts : tile->starts);
    }
    flush_tally(share, copies);
    return counted >= MAX_UNFLUSHED;
}

static void count_in_tally(const histogram_share *share, histogram_tile *tile)
{
    const gpucore_view *const x = &share->input.values[0];
    const bool joins = HISTOGRAM_BATCH * tile->turn <= HISTOGRAM_TILE &&
                       input_dimensions(&share->input) == 1 && view_has_dense_rows(x);
    if (joins)
        tile->most_cols = min_size(LONG_TILES * tile->most_cols, x->cols);
    while (fill_tally(share, tile))
        continue;
}

void gpucore_cpu_histogram_count(const histogram_share *share)
{
    histogram_tile tile;
    gpucore_tile_begin(share, &tile);
    if (share->tally)
        count_in_tally(share, &tile);
    else
        count_in_state(share, &tile);
}
