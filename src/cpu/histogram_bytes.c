/* Bytes are counted by value, and the 256 totals are then sorted into slots. */
#include "cpu/histogram_add.h"

enum {
    MIN_BYTES_A_GROUP = 4096, /* fewer do not repay the work on 256 values */
    MIN_ROW_TURNS = 64,       /* shorter rows of channels are joined before they are split */
    GATHERED_TURNS = 2048,
    MAX_CHANNELS = 4
};

typedef struct byte_totals {
    uint64_t of_channel[MAX_CHANNELS][BYTE_VALUES];
} byte_totals;

static void count_rows(const gpucore_histogram_kernels *kernels, const gpucore_view *x, byte_totals *totals)
{
    for (size_t row = 0; row < x->rows; row++)
        for (size_t col = 0; col < x->cols; col += MAX_UNFLUSHED) {
            const uint8_t *const bytes = (const uint8_t *)view_at(x, row, col);
            kernels->count_bytes(bytes, min_size(MAX_UNFLUSHED, x->cols - col), bytes + BYTES_AHEAD,
                                 totals->of_channel[0]);
        }
}

/* Collects channels, short rows or strided bytes into planes that are long enough to count. */
static void count_planes(const histogram_share *share, const gpucore_view *x, size_t channels,
                         byte_totals *totals)
{
    _Alignas(64) uint8_t planes[MAX_CHANNELS * BYTE_PLANE];
    _Alignas(64) uint8_t gathered[MAX_CHANNELS * GATHERED_TURNS];
    const bool is_split_in_place =
        channels > 1 && x->col_stride_bytes == 1 && x->cols >= MIN_ROW_TURNS * channels;
    const size_t most_turns = channels == 1 || is_split_in_place ? BYTE_PLANE : GATHERED_TURNS;
    size_t filled = 0;
    for (size_t row = 0, col = 0; row < x->rows;) {
        const size_t most = min_size(BYTE_PLANE - filled, most_turns) * channels;
        const size_t rows = col == 0 && !is_split_in_place ? min_size(most / x->cols, x->rows - row) : 0;
        const gpucore_view window =
            view_window(*x, row, col, max_size(rows, 1), min_size(x->cols - col, most));
        const size_t turns = view_count(&window) / max_size(channels, 1);
        const uint8_t *const bytes =
            tile_gather(share->map, &window, channels == 1 ? planes + filled : gathered);
        if (bytes != planes + filled)
            share->kernels->split_bytes(bytes, turns, channels, planes + filled);
        filled += turns;
        col += window.cols;
        if (col == x->cols) {
            row += window.rows;
            col = 0;
        }
        if (filled < (size_t)BYTE_PLANE / 8 * 7 && row < x->rows)
            continue;
        const char *const coming = view_at(&window, window.rows - 1, window.cols - 1);
        for (size_t channel = 0; channel < channels; channel++)
            share->kernels->count_bytes(planes + channel * BYTE_PLANE, filled,
                                        (const uint8_t *)coming + channel * filled,
                                        totals->of_channel[channel]);
        filled = 0;
    }
}

bool gpucore_cpu_histogram_add_bytes(const histogram_share *share)
{
    const gpucore_view *const x = &share->input.values[0];
    const size_t channels = share->input.by_row ? 1 : share->state.groups;
    if (type_size(x->type) != 1 || input_dimensions(&share->input) != 1 || state_is_weighted(&share->state) ||
        channels > MAX_CHANNELS ||
        view_count(x) < (size_t)MIN_BYTES_A_GROUP * max_size(share->state.groups, 1) ||
        !share_takes_all(share))
        return false;

    uint8_t values[BYTE_VALUES];
    uint32_t slots[BYTE_VALUES];
    for (size_t value = 0; value < BYTE_VALUES; value++)
        values[value] = (uint8_t)value;
    slot_search search = begin_search(share->rulers);
    share->kernels->locate(&search, values, BYTE_VALUES, slots, (slot_tally){0});

    for (size_t group = 0; group < share->state.groups; group += channels) {
        const gpucore_view bytes = share->input.by_row ? view_window(*x, group, 0, 1, x->cols) : *x;
        byte_totals totals;
        memset(&totals, 0, channels * sizeof totals.of_channel[0]);
        if (channels == 1 && bytes.col_stride_bytes == 1 && (bytes.rows == 1 || bytes.cols >= BYTE_PLANE))
            count_rows(share->kernels, &bytes, &totals);
        else
            count_planes(share, &bytes, channels, &totals);
        for (size_t channel = 0; channel < channels; channel++) {
            int64_t *const counts = state_of_groups(share->state, group + channel, 1).words;
            for (size_t value = 0; value < BYTE_VALUES; value++)
                counts[slots[value]] += (int64_t)totals.of_channel[channel][value];
        }
    }
    return true;
}
