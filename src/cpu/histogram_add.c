/* A tile at a time: gather the elements, find their slots, turn those into cells, and add to the cells. */
#include "cpu/histogram_add.h"

enum {
    TALLY_COPIES = 8,
    MAX_COPIED_CELLS = 1 << 13,
    MAX_TALLY_CELLS = 1 << 22,
    LONG_TILES = 8 /* joined into one where nothing is kept for each element */
};

/* ---- Tiles ---- */

/* A tile holds whole rows, whole turns of the channels, or part of one turn. */
typedef struct tile {
    size_t row, col, rows, cols;
    size_t turn, most_rows, most_cols;
    slot_search searches[2];
    _Alignas(64) uint32_t slots[HISTOGRAM_TILE];
    uint32_t cells[HISTOGRAM_TILE];  /* counted from the share's first */
    uint32_t starts[HISTOGRAM_TILE]; /* the first cell of each element's group, counted from the tile's */
    uint64_t gathered[HISTOGRAM_TILE];
} tile;

static void begin_tiles(const histogram_share *share, tile *tile)
{
    const gpucore_view *const x = &share->input.values[0];
    const size_t turn = share->input.by_row ? 1 : share->state.groups;
    tile->row = tile->col = tile->rows = tile->cols = 0;
    tile->turn = turn;
    for (size_t i = 0; i < 2; i++)
        tile->searches[i] = (slot_search){&share->finders[i], {-1, 0}};
    tile->most_rows =
        x->rows > 1 && x->cols <= HISTOGRAM_TILE / 2 ? min_size(HISTOGRAM_TILE / x->cols, x->rows) : 1;
    tile->most_cols = min_size(x->cols, HISTOGRAM_TILE);
    if (x->cols > HISTOGRAM_TILE && turn <= HISTOGRAM_TILE) /* 16 turns fill whole vectors */
        tile->most_cols -= HISTOGRAM_TILE % (turn * 16 <= HISTOGRAM_TILE ? turn * 16 : turn);
}

static bool next_tile(const histogram_share *share, tile *tile)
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

/* The hardware does not foresee short rows, so this asks for those of the next tile. */
static void gather_rows(const gpucore_view *window, char *to)
{
    const size_t bytes = window->cols * window->col_stride_bytes;
    for (size_t row = 0; row < window->rows; row++, to += bytes) {
        for (size_t offset = 0; offset < bytes; offset += 64)
            __builtin_prefetch(view_at(window, row + window->rows, 0) + offset);
        memcpy(to, view_at(window, row, 0), bytes);
    }
}

/* The tile's elements of a view, side by side. */
static const void *elements_of(const gpucore_view *view, tile *tile)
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

static void find_slots(const histogram_share *share, tile *tile)
{
    const size_t count = tile->rows * tile->cols;
    const slot_tally none = {0};
    share->kernels->locate(&tile->searches[0], elements_of(&share->input.values[0], tile), count, tile->slots,
                           none);
    if (input_dimensions(&share->input) == 1)
        return;
    const uint32_t rows = share->finders[0].rule.bins;
    const uint32_t cols = share->finders[1].rule.bins;
    share->kernels->locate(&tile->searches[1], elements_of(&share->input.values[1], tile), count, tile->cells,
                           none);
    for (size_t i = 0; i < count; i++)
        tile->slots[i] = pair_slot(tile->slots[i], rows, tile->cells[i], cols);
}

/* Successive turns go to successive copies of the cells, `copy_pitch` apart. The starts serve every tile. */
static void find_starts(const histogram_share *share, const tile *tile, uint32_t copy_pitch, uint32_t *starts)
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

/* The cell of slot 0 in the tile's first group, counted from the share's first cell. */
static uint32_t first_start(const histogram_share *share, const tile *tile)
{
    const size_t group = share->input.by_row           ? tile->row
                         : tile->turn > HISTOGRAM_TILE ? tile->col % tile->turn
                                                       : 0;
    return (uint32_t)group * share->state.slots - share->state.first_slot - share->first_cell;
}

static void find_cells(const histogram_share *share, tile *tile)
{
    const size_t count = tile->rows * tile->cols;
    const uint32_t first = first_start(share, tile);
    find_slots(share, tile);
    for (size_t i = 0; i < count; i++)
        tile->cells[i] = tile->slots[i] + tile->starts[i] + first;
}

/* Lists the tile's elements whose cells are the share's. */
static size_t list_own(const histogram_share *share, const tile *tile, uint16_t *list)
{
    const size_t count = tile->rows * tile->cols;
    const uint32_t own_cells = share->cells;
    size_t listed = 0;
    for (size_t i = 0; i < count; i++) {
        list[listed] = (uint16_t)i;
        listed += tile->cells[i] < own_cells;
    }
    return listed;
}

/* ---- Counts ---- */

static void count_tile(const histogram_share *share, const tile *tile)
{
    int64_t *const counts = share->state.words + share->first_cell;
    if (share_takes_all(share)) {
        const size_t count = tile->rows * tile->cols;
        for (size_t i = 0; i < count; i++)
            counts[tile->cells[i]]++;
        return;
    }
    uint16_t list[HISTOGRAM_TILE];
    const size_t listed = list_own(share, tile, list);
    for (size_t i = 0; i < listed; i++)
        counts[tile->cells[list[i]]]++;
}

/* The distance between copies, which keeps equal cells in different cache sets; 0 for a single copy. */
static size_t tally_pitch(size_t cells)
{
    return cells <= MAX_COPIED_CELLS ? round_up(cells, 32) + 16 : 0;
}

size_t gpucore_cpu_tally_bytes(size_t cells)
{
    if (cells > MAX_TALLY_CELLS)
        return 0;
    return round_up((tally_pitch(cells) * (TALLY_COPIES - 1) + cells) * sizeof(uint32_t), 64);
}

/* Whether near neighbours often meet in a counter, where each would wait for the other's increment. */
static bool is_crowded(const tile *tile)
{
    enum { SAMPLES = 32 };
    const size_t lag = TALLY_COPIES * tile->turn;
    if (lag + SAMPLES > tile->rows * tile->cols)
        return false;
    unsigned meetings = 0;
    for (size_t i = 0; i < SAMPLES; i++)
        meetings += tile->cells[i] == tile->cells[i + lag];
    return meetings > 1;
}

static void tally_tile(const histogram_share *share, tile *tile, const uint32_t *starts)
{
    const size_t count = tile->rows * tile->cols;
    const slot_tally tally = {share->tally + first_start(share, tile), starts};
    if (input_dimensions(&share->input) == 1) {
        share->kernels->locate(&tile->searches[0], elements_of(&share->input.values[0], tile), count,
                               tile->cells, tally);
        return;
    }
    find_slots(share, tile);
    for (size_t i = 0; i < count; i++) {
        tile->cells[i] = tile->slots[i];
        tally.counters[tile->slots[i] + starts[i]]++;
    }
}

/* Copies of the counters cost room in the cache, so they are used while the data is crowded. */
static void tally_tiles(const histogram_share *share)
{
    const size_t cells = share->cells;
    const size_t pitch = tally_pitch(cells);
    _Alignas(64) uint32_t copied_starts[HISTOGRAM_TILE];
    size_t copies = 1;
    size_t crowded_for = 0; /* tiles */
    tile tile;
    begin_tiles(share, &tile);
    find_starts(share, &tile, 0, tile.starts);
    const gpucore_view *const x = &share->input.values[0];
    if (tile.turn == 1 && input_dimensions(&share->input) == 1 && type_size(x->type) >= 4 &&
        view_has_dense_rows(x))
        tile.most_cols = min_size(x->cols, (size_t)LONG_TILES * HISTOGRAM_TILE);
    memset(share->tally, 0, cells * sizeof(uint32_t));
    while (next_tile(share, &tile)) {
        tally_tile(share, &tile, crowded_for ? copied_starts : tile.starts);
        crowded_for = pitch && is_crowded(&tile) ? 4 : crowded_for - (crowded_for > 0);
        if (crowded_for && copies == 1) {
            copies = TALLY_COPIES;
            memset(share->tally + pitch, 0, ((copies - 2) * pitch + cells) * sizeof(uint32_t));
            find_starts(share, &tile, (uint32_t)pitch, copied_starts);
        }
    }
    for (size_t copy = 1; copy < copies; copy++)
        for (size_t cell = 0; cell < cells; cell++)
            share->tally[cell] += share->tally[copy * pitch + cell];
    for (size_t cell = 0; cell < cells; cell++)
        share->state.words[cell] += share->tally[cell];
}

/* In windows that cannot overflow a counter. */
static void add_through_tally(const histogram_share *share)
{
    const gpucore_view *const x = &share->input.values[0];
    const size_t cols = min_size(x->cols, MAX_UNFLUSHED / share->state.groups * share->state.groups);
    const size_t rows = share->input.by_row ? x->rows : MAX_UNFLUSHED / cols;
    histogram_share window = *share;
    for (size_t row = 0; row < x->rows; row += rows) {
        for (size_t col = 0; col < x->cols; col += cols) {
            window.input = input_window(share->input, row, col, min_size(rows, x->rows - row),
                                        min_size(cols, x->cols - col));
            tally_tiles(&window);
        }
    }
}

/* ---- Weights ---- */

static void flag_special_weights(const histogram_share *share, const weight_tile *cut)
{
    const gpucore_type type = share->input.weights.type;
    for (size_t i = 0; i < cut->count; i++) {
        const uint64_t bits = element_load(type, (const char *)cut->weights + i * type_size(type));
        if (!element_is_finite(type, bits) && cut->cells[i] < share->cells &&
            slot_is_bin(cut->slots[i], cut->bins))
            *state_cell(&share->state, share->first_cell + cut->cells[i]) |=
                unrounded_from_element(type, bits).special;
    }
}

/* `list` is NULL for all the weights. The digits of a distant state are asked for ahead of time, and
 * else the next tile's weights. */
NUMERIC void add_terms(int64_t *words, const weight_tile *cut, bool is_long, bool is_distant,
                       const uint16_t *list, size_t count)
{
    enum { AHEAD = 32 };
    for (size_t k = 0; k < count; k++) {
        if (is_distant && k + AHEAD < count) {
            const int64_t *const later = words + cut->places[list ? list[k + AHEAD] : k + AHEAD];
            __builtin_prefetch(later);
            __builtin_prefetch(later + is_long);
        } else if (!is_distant) {
            __builtin_prefetch((const char *)cut->weights + (count + k) * (is_long ? 8 : 4));
        }
        const size_t i = list ? list[k] : k;
        int64_t *const digit = words + cut->places[i];
        digit_add(digit, cut->low[i]);
        if (is_long)
            digit_add(digit + 1, cut->high[i]);
    }
}

static void weigh_tile(const histogram_share *share, tile *tile)
{
    const gpucore_type type = share->input.weights.type;
    int64_t *const words = state_cell(&share->state, share->first_cell);
    weight_tile cut;
    cut.weights = elements_of(&share->input.weights, tile);
    cut.slots = tile->slots;
    cut.cells = tile->cells;
    cut.count = tile->rows * tile->cols;
    cut.bins = share_bins(share);
    cut.format = share->state.format;
    if (!share->kernels->cut_weights(type, &cut))
        flag_special_weights(share, &cut);

    uint16_t list[HISTOGRAM_TILE];
    const bool is_long = type_size(type) == 8;
    if (!share_takes_all(share))
        add_terms(words, &cut, is_long, true, list, list_own(share, tile, list));
    else if (share->cells > MAX_COPIED_CELLS)
        add_terms(words, &cut, is_long, true, NULL, cut.count);
    else if (is_long)
        add_terms(words, &cut, true, false, NULL, cut.count);
    else
        add_terms(words, &cut, false, false, NULL, cut.count);
}

/* ---- The ways through a share ---- */

static void add_to_state(const histogram_share *share)
{
    tile tile;
    begin_tiles(share, &tile);
    find_starts(share, &tile, 0, tile.starts);
    while (next_tile(share, &tile)) {
        find_cells(share, &tile);
        if (state_is_weighted(&share->state))
            weigh_tile(share, &tile);
        else
            count_tile(share, &tile);
    }
}

void gpucore_cpu_histogram_add(const histogram_share *share)
{
    if (view_is_empty(&share->input.values[0]))
        return;

    if (share->tally)
        add_through_tally(share);
    else
        add_to_state(share);
}
