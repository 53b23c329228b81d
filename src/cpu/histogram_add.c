/* A tile at a time: gather the elements, find their slots, turn those into cells, and add to the cells. */
#include "cpu/histogram_add.h"

enum {
    TALLY_COPIES = 4,
    MAX_COPIED_CELLS = 1 << 13,
    MAX_TALLY_CELLS = 1 << 22,
    MIN_BYTE_RUN = 4096 /* shorter runs do not repay finding the slots of all 256 values */
};

#define MAX_UNFLUSHED ((size_t)1 << 31)

/* ---- The reference kernels ---- */

static void locate_scalar(const bin_finder *finder, const void *elements, size_t count, uint32_t *slots)
{
    const gpucore_type type = finder->rule.type;
    for (size_t i = 0; i < count; i++)
        slots[i] = bin_slot(finder, type, element_load(type, (const char *)elements + i * type_size(type)));
}

static void count_bytes_scalar(const uint8_t *bytes, size_t count, uint64_t *totals)
{
    for (size_t i = 0; i < count; i++)
        totals[bytes[i]]++;
}

const gpucore_histogram_kernels gpucore_histogram_kernels_scalar = {locate_scalar, count_bytes_scalar};

/* ---- Tiles ---- */

typedef struct tile {
    size_t row, col, rows, cols;
    _Alignas(64) uint32_t slots[HISTOGRAM_TILE];
    uint32_t cells[HISTOGRAM_TILE];  /* counted from the share's first */
    uint32_t starts[HISTOGRAM_TILE]; /* the first cell of each element's group, counted from the tile's */
    uint64_t gathered[HISTOGRAM_TILE];
} tile;

NUMERIC void gather_as(size_t size, const gpucore_view *view, tile *tile)
{
    const gpucore_view window = view_window(*view, tile->row, tile->col, tile->rows, tile->cols);
    char *to = (char *)tile->gathered;
    for (size_t row = 0; row < window.rows; row++)
        for (size_t col = 0; col < window.cols; col++, to += size)
            memcpy(to, view_at(&window, row, col), size);
}

/* The tile's elements of a view, side by side. */
static const void *elements_of(const gpucore_view *view, tile *tile)
{
    const size_t size = type_size(view->type);
    if (view->col_stride_bytes == size && (tile->rows == 1 || view->row_stride_bytes == tile->cols * size))
        return view_at(view, tile->row, tile->col);
    if (size == 1)
        gather_as(1, view, tile);
    else if (size == 2)
        gather_as(2, view, tile);
    else if (size == 4)
        gather_as(4, view, tile);
    else
        gather_as(8, view, tile);
    return tile->gathered;
}

static void find_slots(const histogram_share *share, tile *tile)
{
    const size_t count = tile->rows * tile->cols;
    share->kernels->locate(&share->finders[0], elements_of(&share->input.values[0], tile), count,
                           tile->slots);
    if (input_dimensions(&share->input) == 1)
        return;
    const uint32_t rows = share->finders[0].rule.bins;
    const uint32_t cols = share->finders[1].rule.bins;
    share->kernels->locate(&share->finders[1], elements_of(&share->input.values[1], tile), count,
                           tile->cells);
    for (size_t i = 0; i < count; i++)
        tile->slots[i] = pair_slot(tile->slots[i], rows, tile->cells[i], cols);
}

/* For tiles of this shape, and those that end early. */
static void find_group_starts(const histogram_share *share, size_t rows, size_t cols, tile *tile)
{
    uint32_t *start = tile->starts;
    for (uint32_t row = 0; row < rows; row++) {
        for (uint32_t col = 0, channel = 0; col < cols; col++) {
            *start++ = (share->input.by_row ? row : channel) * share->state.slots;
            channel = channel + 1 == share->state.groups ? 0 : channel + 1;
        }
    }
}

static const uint32_t *find_cells(const histogram_share *share, tile *tile)
{
    const histogram_state *const state = &share->state;
    const size_t count = tile->rows * tile->cols;
    uint32_t shift = -state->first_slot - share->first_cell;
    if (state->groups == 1) {
        if (shift == 0)
            return tile->slots;
        for (size_t i = 0; i < count; i++)
            tile->cells[i] = tile->slots[i] + shift;
        return tile->cells;
    }
    shift += (uint32_t)(share->input.by_row ? tile->row : tile->col % state->groups) * state->slots;
    for (size_t i = 0; i < count; i++)
        tile->cells[i] = tile->slots[i] + tile->starts[i] + shift;
    return tile->cells;
}

/* Lists the elements whose cells are the share's. */
static size_t list_own(const uint32_t *cells, size_t count, uint32_t own_cells, uint16_t *list)
{
    size_t listed = 0;
    for (size_t i = 0; i < count; i++) {
        list[listed] = (uint16_t)i;
        listed += cells[i] < own_cells;
    }
    return listed;
}

static uint32_t share_bins(const histogram_share *share)
{
    return share->finders[0].rule.bins *
           (input_dimensions(&share->input) == 2 ? share->finders[1].rule.bins : 1);
}

/* Whether every element's cell is the share's. */
static bool takes_all(const histogram_share *share)
{
    return share->cells == (size_t)share->state.groups * (share_bins(share) + OUTSIDE_SLOTS);
}

/* ---- Counts ---- */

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

/* Neighbours go to different copies, so that equal values do not wait for each other's increments. */
static void add_to_tally(uint32_t *tally, size_t pitch, const uint32_t *cells, size_t count)
{
    size_t i = 0;
    for (; i + TALLY_COPIES <= count; i += TALLY_COPIES)
        for (size_t copy = 0; copy < TALLY_COPIES; copy++)
            (tally + copy * pitch)[cells[i + copy]]++;
    for (; i < count; i++)
        tally[cells[i]]++;
}

static void flush_tally(const histogram_share *share)
{
    const size_t cells = share->cells;
    const size_t pitch = tally_pitch(cells);
    int64_t *const counts = share->state.words + share->first_cell;
    for (size_t copy = 0; copy < (pitch ? TALLY_COPIES : 1); copy++)
        for (size_t cell = 0; cell < cells; cell++)
            counts[cell] += share->tally[copy * pitch + cell];
}

static void add_counts(const histogram_share *share, const uint32_t *cells, size_t count)
{
    int64_t *const counts = share->state.words + share->first_cell;
    if (!takes_all(share)) {
        uint16_t list[HISTOGRAM_TILE];
        const size_t listed = list_own(cells, count, share->cells, list);
        for (size_t i = 0; i < listed; i++)
            counts[cells[list[i]]]++;
    } else if (share->tally) {
        add_to_tally(share->tally, tally_pitch(share->cells), cells, count);
    } else {
        for (size_t i = 0; i < count; i++)
            counts[cells[i]]++;
    }
}

/* ---- Weights ---- */

NUMERIC void add_weight(gpucore_type type, int lowest, int64_t *cell, bool in_bin, uint64_t bits)
{
    if (__builtin_expect(!element_is_finite(type, bits), 0) && in_bin) {
        cell[0] |= unrounded_from_element(type, bits).special;
        return;
    }
    const weight_term term = weight_cut(type, lowest, bits);
    digit_add(cell + (in_bin ? term.word : 1), in_bin ? term.low : 1);
    if (type_size(type) == 8)
        digit_add(cell + (in_bin ? term.word : 1) + 1, in_bin ? term.high : 0);
}

NUMERIC void add_weights_as(gpucore_type type, const histogram_share *share, const uint32_t *cells,
                            tile *tile)
{
    const char *const weights = elements_of(&share->input.weights, tile);
    const exact_format format = share->state.format;
    const uint32_t bins = share_bins(share);
    int64_t *const words = state_cell(&share->state, share->first_cell);
    uint16_t list[HISTOGRAM_TILE];
    const bool is_listed = !takes_all(share);
    const size_t count =
        is_listed ? list_own(cells, tile->rows * tile->cols, share->cells, list) : tile->rows * tile->cols;
    for (size_t k = 0; k < count; k++) {
        const size_t i = is_listed ? list[k] : k;
        add_weight(type, format.lowest, words + (size_t)cells[i] * (size_t)format.words,
                   slot_is_bin(tile->slots[i], bins), element_load(type, weights + i * type_size(type)));
    }
}

static void add_weights(const histogram_share *share, const uint32_t *cells, tile *tile)
{
    const gpucore_type type = share->input.weights.type;
    if (type == GPUCORE_F32)
        add_weights_as(GPUCORE_F32, share, cells, tile);
    else if (type == GPUCORE_F64)
        add_weights_as(GPUCORE_F64, share, cells, tile);
    else if (type == GPUCORE_I32)
        add_weights_as(GPUCORE_I32, share, cells, tile);
    else if (type == GPUCORE_I64)
        add_weights_as(GPUCORE_I64, share, cells, tile);
    else
        add_weights_as(type, share, cells, tile);
}

/* ---- Walking the input ---- */

static void add_tiles(const histogram_share *share)
{
    const gpucore_view *const x = &share->input.values[0];
    /* A tile holds whole rows, whole turns of the channels, or part of one turn. */
    const size_t turn = share->input.by_row ? 1 : share->state.groups;
    const size_t rows = x->cols <= HISTOGRAM_TILE / 2 ? min_size(HISTOGRAM_TILE / x->cols, x->rows) : 1;
    const size_t whole_turns = turn * 16 <= HISTOGRAM_TILE ? turn * 16 : turn; /* 16 fill whole vectors */
    const size_t cols = x->cols <= HISTOGRAM_TILE || turn > HISTOGRAM_TILE
                            ? min_size(x->cols, HISTOGRAM_TILE)
                            : HISTOGRAM_TILE / whole_turns * whole_turns;
    tile tile;
    if (share->state.groups > 1)
        find_group_starts(share, rows, cols, &tile);
    for (tile.row = 0; tile.row < x->rows; tile.row += rows) {
        tile.rows = min_size(rows, x->rows - tile.row);
        for (tile.col = 0; tile.col < x->cols; tile.col += tile.cols) {
            tile.cols = min_size(cols, turn > HISTOGRAM_TILE ? turn - tile.col % turn : x->cols - tile.col);
            find_slots(share, &tile);
            const uint32_t *const cells = find_cells(share, &tile);
            if (state_is_weighted(&share->state))
                add_weights(share, cells, &tile);
            else
                add_counts(share, cells, tile.rows * tile.cols);
        }
    }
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
            memset(share->tally, 0, gpucore_cpu_tally_bytes(share->cells));
            add_tiles(&window);
            flush_tally(share);
        }
    }
}

/* Counts the 256 values, and then finds the slot of each. */
static void add_byte_runs(const histogram_share *share)
{
    const gpucore_view *const x = &share->input.values[0];
    uint8_t values[BYTE_VALUES];
    uint32_t slots[HISTOGRAM_TILE];
    for (size_t value = 0; value < BYTE_VALUES; value++)
        values[value] = (uint8_t)value;
    share->kernels->locate(&share->finders[0], values, BYTE_VALUES, slots);
    for (size_t row = 0; row < x->rows; row++) {
        uint64_t totals[BYTE_VALUES] = {0};
        for (size_t col = 0; col < x->cols; col += MAX_UNFLUSHED)
            share->kernels->count_bytes((const uint8_t *)view_at(x, row, col),
                                        min_size(MAX_UNFLUSHED, x->cols - col), totals);
        int64_t *const counts = state_of_groups(share->state, share->input.by_row ? row : 0, 1).words;
        for (size_t value = 0; value < BYTE_VALUES; value++)
            counts[slots[value]] += (int64_t)totals[value];
    }
}

static bool is_byte_runs(const histogram_share *share)
{
    const gpucore_view *const x = &share->input.values[0];
    return type_size(x->type) == 1 && x->col_stride_bytes == 1 && x->cols >= MIN_BYTE_RUN &&
           input_dimensions(&share->input) == 1 && !state_is_weighted(&share->state) &&
           (share->input.by_row || share->state.groups == 1) && takes_all(share);
}

void gpucore_cpu_histogram_add(const histogram_share *share)
{
    if (view_is_empty(&share->input.values[0]))
        return;
    if (is_byte_runs(share))
        add_byte_runs(share);
    else if (share->tally)
        add_through_tally(share);
    else
        add_tiles(share);
}
