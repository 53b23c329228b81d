/* Adding up a share's weights: in a tally of bands if it has one, and else in the state. */
#include "cpu/histogram_tile.h"

enum { MAX_TALLY_BYTES = 8 << 20, MAX_COPIED_BYTES = 512 << 10, TILES_A_LOOK = 16 };

/* ---- In the state ---- */

typedef struct pending_weight {
    int64_t *digit;
    int64_t low, high;
} pending_weight;

static int64_t *cell_of_element(const histogram_share *share, const histogram_tile *tile, uint32_t first,
                                size_t i)
{
    return state_cell(&share->state, share->first_cell + first + tile->starts[i] + tile->slots[i]);
}

/* Adds the weights that the tile lists. Each waits a while, as its digits may be far from the core. */
NUMERIC void add_listed_as(gpucore_type type, const histogram_share *share, const histogram_tile *tile,
                           const char *weights, size_t listed)
{
    enum { AHEAD = 32 };
    const uint32_t first = tile_first_start(share, tile);
    const uint32_t bins = share_bins(share);
    const int lowest = share->state.format.lowest;
    const size_t lag = min_size(listed, AHEAD);
    pending_weight waiting[AHEAD];
    for (size_t k = 0; k < listed + lag; k++) {
        if (k >= lag) {
            const pending_weight due = waiting[(k - lag) % AHEAD];
            digit_add(due.digit, due.low);
            if (type_size(type) == 8)
                digit_add(due.digit + 1, due.high);
        }
        if (k >= listed)
            continue;
        const size_t i = tile->spare[k];
        const uint64_t bits = element_load(type, weights + i * type_size(type));
        const uint32_t in_bin = slot_is_bin(tile->slots[i], bins);
        const uint32_t is_finite = element_is_finite(type, bits);
        const weight_term term = weight_cut(type, lowest, bits & -(uint64_t)(in_bin & is_finite));
        int64_t *const cell = cell_of_element(share, tile, first, i);
        if (!is_finite && in_bin)
            *cell |= unrounded_from_element(type, bits).special;
        __builtin_prefetch(cell + term.word, 0, 2);
        if (type_size(type) == 8)
            __builtin_prefetch(cell + term.word + 1, 0, 2);
        waiting[k % AHEAD] = (pending_weight){cell + term.word, term.low + (in_bin ^ 1), term.high};
    }
}

static void add_listed(const histogram_share *share, const histogram_tile *tile, const char *weights,
                       size_t listed)
{
    const gpucore_type type = share->input.weights.type;
    if (type == GPUCORE_F32)
        add_listed_as(GPUCORE_F32, share, tile, weights, listed);
    else if (type == GPUCORE_F64)
        add_listed_as(GPUCORE_F64, share, tile, weights, listed);
    else if (type == GPUCORE_I32)
        add_listed_as(GPUCORE_I32, share, tile, weights, listed);
    else if (type == GPUCORE_I64)
        add_listed_as(GPUCORE_I64, share, tile, weights, listed);
    else
        add_listed_as(type, share, tile, weights, listed);
}

/* ---- In a tally ---- */

/* Keeps a cell's bands in different cache sets. */
static size_t band_pitch(size_t cells)
{
    return round_up(cells, 16) + 8;
}

static size_t copy_bytes(size_t cells, exact_format format)
{
    return band_pitch(cells) * (size_t)format.words * 2 * sizeof(int64_t);
}

size_t gpucore_cpu_weight_tally_bytes(size_t cells, exact_format format)
{
    const size_t bytes = copy_bytes(cells, format);
    return bytes <= MAX_COPIED_BYTES ? bytes * TALLY_COPIES : bytes <= MAX_TALLY_BYTES ? bytes : 0;
}

/* Adds `total` units of a word. Word 0 stands for a digit below the first. */
static void add_band_total(int64_t *cell, size_t word, int128 total)
{
    int64_t *const digit = cell + (word ? word : 1);
    total = word ? total : total >> 32;
    digit_add(digit, (uint32_t)total);
    digit_add(digit + 1, (uint32_t)(total >> 32));
    if (total >> 64)
        digit_add(digit + 2, (int64_t)(total >> 64));
}

/* Leaves the tally empty. */
static void flush_tally(const histogram_share *share, size_t copies)
{
    const histogram_state *const state = &share->state;
    const bool is_long = type_size(share->input.weights.type) == 8;
    const size_t pitch = band_pitch(share->cells);
    const uint32_t bins = share_bins(share);
    for (size_t row = 0; row < copies * (size_t)state->format.words; row++) {
        const size_t word = row % (size_t)state->format.words;
        int64_t *const bands = (int64_t *)share->tally + 2 * row * pitch;
        int64_t any = 0;
        for (size_t i = 0; i < 2 * pitch; i++)
            any |= bands[i];
        for (uint32_t cell = 0; any && cell < share->cells; cell++) {
            const int64_t low = bands[is_long ? 2 * cell : cell];
            const int64_t high = bands[is_long ? 2 * cell + 1 : pitch + cell];
            if (!low && !high)
                continue;
            if (slot_is_bin(cell % state->slots, bins))
                add_band_total(state_cell(state, cell), word,
                               low + high * ((int128)1 << (is_long ? LONG_BAND_SPLIT : SHORT_BAND_BITS)));
            else
                digit_add(state_cell(state, cell) + 1, low + high);
        }
        if (any)
            memset(bands, 0, 2 * pitch * sizeof *bands);
    }
}

/* Lists what is left for the state: weights that are not finite, and those after the last whole vector. */
static size_t tally_tile(const histogram_share *share, histogram_tile *tile, const uint32_t *starts,
                         const char *weights, uintptr_t ahead)
{
    const gpucore_type type = share->input.weights.type;
    const size_t count = tile_count(tile);
    const weight_tile whole = {.weights = weights,
                               .ahead = ahead,
                               .slots = tile->slots,
                               .starts = starts,
                               .count = count - count % HISTOGRAM_BATCH,
                               .bins = share_bins(share),
                               .lowest = share->state.format.lowest,
                               .bands = (int64_t *)share->tally + (size_t)tile_first_start(share, tile) *
                                                                      (type_size(type) == 8 ? 2 : 1),
                               .pitch = (uint32_t)band_pitch(share->cells)};
    size_t listed = 0;
    for (size_t i = share->kernels->tally_weights(type, &whole) ? whole.count : 0; i < count; i++) {
        tile->spare[listed] = (uint32_t)i;
        listed += i >= whole.count ||
                  (!element_is_finite(type, element_load(type, weights + i * type_size(type))) &&
                   slot_is_bin(tile->slots[i], whole.bins));
    }
    return listed;
}

/* Copies of the tally serve while the data is crowded, unless it is all in one bin: a vector's weights are
 * then added up first. */
static void weigh_in_tally(const histogram_share *share, histogram_tile *tile)
{
    const size_t bytes = copy_bytes(share->cells, share->state.format);
    const size_t cell_bytes = type_size(share->input.weights.type) == 8 ? 16 : 8;
    const bool may_copy = bytes <= MAX_COPIED_BYTES && view_count(&share->input.values[0]) >= 4 * bytes;
    _Alignas(64) uint32_t copied_starts[HISTOGRAM_TILE];
    size_t copies = 1;
    bool is_crowded = false;
    memset(share->tally, 0, bytes);
    for (size_t tiles = 1; gpucore_tile_next(share, tile); tiles++) {
        if (may_copy && tiles % TILES_A_LOOK == 1) {
            const unsigned meetings = gpucore_tile_meetings(share, tile);
            is_crowded = meetings > 2 && meetings < TILE_SAMPLES;
        }
        if (is_crowded && copies == 1) {
            copies = TALLY_COPIES;
            memset((char *)share->tally + bytes, 0, (copies - 1) * bytes);
            gpucore_tile_starts(share, tile, (uint32_t)(bytes / cell_bytes), copied_starts);
        }
        gpucore_tile_locate(share, tile, tile_count(tile));
        uintptr_t ahead;
        const char *const weights = gpucore_tile_elements(share, &share->input.weights, tile, &ahead);
        add_listed(share, tile, weights,
                   tally_tile(share, tile, is_crowded ? copied_starts : tile->starts, weights, ahead));
        if (tiles % (MAX_BAND_TERMS / HISTOGRAM_TILE) == 0)
            flush_tally(share, copies);
    }
    flush_tally(share, copies);
}

void gpucore_cpu_histogram_weigh(const histogram_share *share)
{
    histogram_tile tile;
    gpucore_tile_begin(share, &tile);
    if (share->tally && share->kernels->tally_weights) {
        weigh_in_tally(share, &tile);
        return;
    }
    while (gpucore_tile_next(share, &tile)) {
        gpucore_tile_locate(share, &tile, tile_count(&tile));
        uintptr_t ahead;
        const char *const weights = gpucore_tile_elements(share, &share->input.weights, &tile, &ahead);
        add_listed(share, &tile, weights, tile_list_own(share, &tile));
    }
}
