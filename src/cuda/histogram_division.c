#include "cuda/histogram_division.h"

/* The figures were chosen on an H100. */
enum {
    STATIC_SHARED_BYTES = 2048, /* kept for the kernels' own variables */
    MAX_PARTS = 12,             /* past this, atomics on the state beat reading the input again */
    MIN_CHUNK = 8192,           /* elements */
    MAX_CHUNK = 1 << 28,        /* so that no 32-bit counter can wrap */
    HASHED_ENTRIES = 8192,
    HASHED_SUMS = 1024,            /* 8,192 leave little L1 cache, and lose a quarter of the speed */
    HASHED_CHUNK = 1 << 18,        /* entries are claimed afresh this often, which follows sorted data */
    MAX_SHARED_EVEN_BINS = 4096,   /* more leave the table in global memory, as few elements need it */
    MIN_COPIED_ELEMENTS = 1 << 22, /* fewer do not repay clearing and adding up copies of the entries */
    LEAST_DIGITS = 4,              /* of an entry for weights */
    AMPLE_COPIES = 8,              /* of such entries, which keep up with sorted data */
    /* In the kernel for small elements: */
    MIN_SMALL_BAND = 1 << 14,    /* elements */
    MIN_SMALL_ROW = 1 << 16,     /* one with a histogram of its own must repay a block's work on that */
    MAX_SMALL_WEIGHTS = 1 << 21, /* of a chunk, so that no upper word can wrap */
    ELEMENTS_A_COPIED_WORD = 256,
    MIN_SMALL_COPIES = 4,    /* of sums, which there must be room for */
    OVERFLOW_ENTRIES = 1024, /* behind packed counters and buckets */
    MIN_BUCKET_SHIFT = 5,    /* so that few lanes of a warp meet at a bucket */
    MIN_BUCKET_CAPACITY = 128
};

_Static_assert((int)MAX_PARTS <= HISTOGRAM_MAX_PARTS, "the kernels sample each part");

static size_t shared_words(const gpucore_lane *lane)
{
    return (gpucore_cuda_limits_of(lane)->shared_bytes - STATIC_SHARED_BYTES) / sizeof(uint32_t);
}

size_t gpucore_histogram_shared_bytes(const histogram_add_arguments *arguments)
{
    const histogram_division *const division = &arguments->division;
    const size_t tags = division->hash_shift ? division->entries : 0;
    return (division->table_words[0] + division->table_words[1] + division->entry_words + tags +
            HISTOGRAM_SPARE_WORDS + division->slot_words + counter_words(arguments)) *
           sizeof(uint32_t);
}

static uint32_t floor_power_of_two(size_t value)
{
    return (uint32_t)1 << (bit_length(value | 1) - 1);
}

/* ---- The kernel for small elements ---- */

static bool suits_small_kernel(const histogram_add_arguments *arguments, const histogram_input *flat)
{
    const histogram_state *const state = &arguments->result.state;
    const gpucore_view *const x = &flat->values[0];
    const size_t size = type_size(x->type);
    const bool has_y = input_dimensions(flat) == 2;
    const gpucore_view *const second = has_y                      ? &flat->values[1]
                                       : state_is_weighted(state) ? &flat->weights
                                                                  : x;
    if (size > 2 || type_size(second->type) != size || state->slots != arguments->bins + OUTSIDE_SLOTS ||
        (state_is_weighted(state) && (has_y || (state->groups > 1 && !flat->by_row))))
        return false;
    for (unsigned i = 0; i < input_dimensions(flat) && size == 2; i++) {
        const bin_finder *const finder = &arguments->finders[i];
        if (finder->rule.kind == BINS_GIVEN ||
            (finder->rule.kind == BINS_EVEN &&
             (finder->line.wide || finder->line.limit == 0 || finder->rule.bins > MAX_SHARED_EVEN_BINS)))
            return false;
    }
    if (flat->by_row)
        return x->cols >= MIN_SMALL_ROW;
    return view_count(x) >= MIN_SMALL_BAND &&
           (state->groups == 1 || x->col_stride_bytes == size || x->cols <= HISTOGRAM_MAX_LOOSE);
}

/* It has no copies if the entries do not fit. */
static histogram_division divide_small(const gpucore_lane *lane, const histogram_add_arguments *arguments)
{
    const histogram_state *const state = &arguments->result.state;
    const histogram_input *const input = &arguments->input;
    const bool has_bytes = type_size(input->values[0].type) == 1;
    const bool is_alone = input_dimensions(input) == 1 && !state_is_weighted(state);
    const uint32_t channels = input->by_row ? 1 : state->groups;
    histogram_division division = {.band_groups = channels,
                                   .bands = state->groups / channels,
                                   .part_cells = channels * state->slots,
                                   .parts = 1,
                                   .slot_words = has_bytes && !is_alone ? HISTOGRAM_BYTE_VALUES * 32 : 0};
    size_t entries = input->weights.type == GPUCORE_BF16 ? 8 : channels;
    size_t room = shared_words(lane) - HISTOGRAM_SPARE_WORDS - division.slot_words;
    for (unsigned i = 0; i < input_dimensions(input); i++) {
        const bin_rule *const rule = &arguments->finders[i].rule;
        entries *= has_bytes && is_alone ? HISTOGRAM_BYTE_VALUES : rule->bins + OUTSIDE_SLOTS;
        division.table_words[i] = has_bytes ? 0 : (uint32_t)table_words(rule);
        room -= division.table_words[i];
    }
    const size_t words = round_up(entries, 4) * (state_is_weighted(state) && !has_bytes ? 2 : 1);
    if (room / words < (state_is_weighted(state) ? MIN_SMALL_COPIES : 1))
        return division;
    const size_t worthwhile = view_count(&input->values[0]) / ELEMENTS_A_COPIED_WORD / words;
    division.copies = floor_power_of_two(min_size(min_size(room / words, worthwhile), 32));
    division.entries = (uint32_t)entries;
    division.entry_words = (uint32_t)words * division.copies;
    return division;
}

/* ---- The other kernels ---- */

/* As many groups as have room for their entries, while there are bands enough to fill the device. Columns
 * come in bands no narrower than a 32-byte sector. */
static size_t groups_in_band(const gpucore_lane *lane, const histogram_add_arguments *arguments, size_t room)
{
    const histogram_state *const state = &arguments->result.state;
    const gpucore_view *const x = &arguments->input.values[0];
    const size_t fitting = max_size(room / state->slots, 1);
    if (arguments->input.by_row) {
        const size_t ample = divide_up(8 * (size_t)MIN_CHUNK, x->cols);
        return min_size(min_size(fitting, ample),
                        divide_up(state->groups, gpucore_cuda_limits_of(lane)->multiprocessors));
    }
    if (x->cols != state->groups || fitting >= state->groups)
        return state->groups;
    const size_t sector = 32 / type_size(x->type);
    return min_size(max_size(fitting / sector, 1) * sector, state->groups);
}

/* Atomics that miss the cache are four times slower, and each sum has a line of it to itself. Sums may fill
 * it, as a pass over weights costs more. */
static uint32_t hashed_parts(const gpucore_lane *lane, const histogram_state *state, size_t cells)
{
    const size_t bytes = cells * min_size((size_t)state->format.words * sizeof(int64_t), 128);
    const size_t room = gpucore_cuda_limits_of(lane)->cache_bytes / (state_is_weighted(state) ? 1 : 3);
    const size_t parts = divide_up(bytes, room);
    return parts <= HISTOGRAM_MAX_PARTS ? (uint32_t)parts : 1;
}

/* As few buckets as have room for their cells, in these words of shared memory; or none. */
static histogram_buckets choose_buckets(const gpucore_lane *lane, size_t cells, size_t words)
{
    const size_t most_cells = min_size(shared_words(lane), 1 << 16) - 4;
    const int shift = max_int(bit_length((cells - 1) / most_cells), MIN_BUCKET_SHIFT);
    const size_t capacity = (2 * words >> shift) / 8 * 8;
    if (capacity < MIN_BUCKET_CAPACITY)
        return (histogram_buckets){0};
    return (histogram_buckets){.shift = (uint32_t)shift,
                               .capacity = (uint32_t)capacity - 8, /* leaves room for the fills */
                               .cells = (uint32_t)divide_up(cells, (size_t)4 << shift) * 4};
}

/* Chooses packed counters or buckets, if either serves. Buckets cost less than reading the input twice. */
static bool divide_many_counts(const gpucore_lane *lane, size_t cells, size_t words,
                               histogram_division *division, histogram_buckets *buckets)
{
    words -= 2 * (size_t)OVERFLOW_ENTRIES;
    const size_t parts = divide_up(cells, 4 * words);
    if (parts > 1 && division->bands == 1)
        *buckets = choose_buckets(lane, cells + 1, words);
    if (!buckets->shift && parts > MAX_PARTS / 2)
        return false;
    division->parts = buckets->shift ? 1 : (uint32_t)parts;
    division->packing = buckets->shift ? 0 : cells <= 2 * words ? 1 : 2;
    return true;
}

static histogram_division divide_cells(const gpucore_lane *lane, histogram_add_arguments *arguments)
{
    const histogram_state *const state = &arguments->result.state;
    const size_t elements = view_count(&arguments->input.values[0]);
    const bool is_weighted = state_is_weighted(state);
    const size_t least_words = is_weighted ? LEAST_DIGITS : 1;
    size_t words = shared_words(lane) - (is_weighted ? HISTOGRAM_STRAY_WORDS : 0);
    histogram_division division = {0};

    for (unsigned i = 0; i < 2; i++) {
        const bin_rule *const rule = &arguments->finders[i].rule;
        const size_t table = table_words(rule);
        const bool repays = rule->kind == BINS_EVEN
                                ? rule->bins <= MAX_SHARED_EVEN_BINS
                                : rule->bins <= MAX_BLOCK_GIVEN_BINS || elements >= 16 * table;
        if (repays && table + min_size(state->slots * least_words, words / 2) <= words) {
            division.table_words[i] = (uint32_t)table;
            words -= table;
        }
    }

    division.band_groups = (uint32_t)groups_in_band(lane, arguments, words / least_words);
    division.bands = (uint32_t)divide_up(state->groups, division.band_groups);
    const size_t cells = (size_t)division.band_groups * state->slots;
    const size_t parts = divide_up(cells, words / least_words);
    const bool is_long = elements / division.bands >= 4 * cells;
    const bool is_direct = parts == 1 || (is_weighted && parts <= MAX_PARTS && is_long);
    if (is_direct) {
        division.parts = (uint32_t)parts;
        division.entries = (uint32_t)divide_up(cells, parts);
    } else if (!is_weighted && is_long &&
               divide_many_counts(lane, cells, words, &division, &arguments->buckets)) {
        division.entries = OVERFLOW_ENTRIES;
    } else {
        division.parts = is_long ? hashed_parts(lane, state, cells) : 1;
        division.entries = floor_power_of_two(
            min_size(is_weighted ? HASHED_SUMS : HASHED_ENTRIES, words / (least_words + 1)));
    }
    division.part_cells = (uint32_t)divide_up(cells, division.parts);
    if (!is_direct) {
        division.hash_shift = (uint32_t)(33 - bit_length(division.entries));
        words -= division.entries;
    }
    /* Weights use spare room for more digits and for copies, if there are enough of them to repay it. */
    const size_t useful = least_words * (elements < MIN_COPIED_ELEMENTS ? 2 : division.hash_shift ? 4 : 32);
    size_t room = is_weighted ? min_size(words / division.entries, useful) : 1;
    /* Copies come in powers of two, and the rest would only be cleared. */
    if (room > 16 && arguments->input.weights.type != GPUCORE_F64)
        room = floor_power_of_two(room);
    const bool lacks_copies = elements >= MIN_COPIED_ELEMENTS && room < AMPLE_COPIES * least_words;
    division.may_narrow =
        is_weighted && is_long && division.band_groups == 1 && (division.parts > 1 || lacks_copies);
    division.entry_room = (uint32_t)room;
    division.entry_words = (uint32_t)round_up(division.entries * room, 4);
    return division;
}

/* Whether counts would leave over a quarter of their packets empty, and the groups can be rows instead. */
static bool is_better_turned(const histogram_add_arguments *arguments)
{
    enum { MIN_ROWS = 1024 };
    const histogram_state *const state = &arguments->result.state;
    const gpucore_view *const x = &arguments->input.values[0];
    return !state_is_weighted(state) && !arguments->input.by_row && x->rows >= MIN_ROWS &&
           (state->groups == 1 || state->groups == x->cols) && type_size(x->type) < 8 &&
           (input_dimensions(&arguments->input) == 1 || type_size(arguments->input.values[1].type) < 8) &&
           round_up(x->cols, HISTOGRAM_WIDE_PACKET) * 3 > x->cols * 4;
}

void gpucore_histogram_divide(const gpucore_lane *lane, histogram_add_arguments *arguments)
{
    histogram_division *const division = &arguments->division;
    histogram_input *const input = &arguments->input;
    const histogram_input flat = input_flattened(*input);
    if (suits_small_kernel(arguments, &flat))
        *division = divide_small(lane, arguments);
    if (!division->copies)
        *division = divide_cells(lane, arguments);
    if (division->bands > 1)
        return;
    *input = flat;
    /* Turned walks come back to each sector. */
    division->is_turned = !division->copies && is_better_turned(arguments) &&
                          !gpucore_cuda_is_pinned(lane, flat.values[0].data);
    if (division->is_turned)
        *input = (histogram_input){{view_transposed(flat.values[0]), view_transposed(flat.values[1])},
                                   .by_row = division->band_groups > 1};
}

/* ---- Chunks ---- */

static size_t most_in_chunk(const histogram_add_arguments *arguments)
{
    return arguments->division.copies && state_is_weighted(&arguments->result.state) ? MAX_SMALL_WEIGHTS
                                                                                     : MAX_CHUNK;
}

/* The number of chunks that fills whole waves of blocks, unless they would be too short. */
static size_t count_chunks(const histogram_add_arguments *arguments, size_t resident)
{
    const histogram_division *const division = &arguments->division;
    const size_t elements = view_count(&arguments->input.values[0]);
    if (arguments->buckets.shift) /* a fifth of the room is for uneven luck */
        return round_up(
            divide_up(elements, ((size_t)arguments->buckets.capacity << arguments->buckets.shift) / 5 * 4),
            resident);
    const size_t band_elements = divide_up(elements, division->bands);
    const size_t others = (size_t)division->bands * division->parts;
    const size_t longest = adds_globally(arguments) ? HASHED_CHUNK : most_in_chunk(arguments) / 8 * 7;
    if (elements / longest >= resident)
        return round_up(divide_up(band_elements, longest), division->bands == 1 ? resident : 1);
    const size_t waves = others <= resident / 8 ? 1 : 8;
    const size_t worthwhile =
        band_elements / max_size(MIN_CHUNK, division->packing ? division->part_cells : division->entries);
    return max_size(min_size(waves * resident / others, worthwhile), 1);
}

/* Cuts a band into windows of whole rows if it has plenty, and else between turns of the channels. */
void gpucore_histogram_cut_chunks(histogram_add_arguments *arguments, size_t resident)
{
    histogram_division *const division = &arguments->division;
    const histogram_input *const input = &arguments->input;
    const size_t chunks = count_chunks(arguments, resident);
    const gpucore_view *const x = &input->values[0];
    const bool has_column_bands = !input->by_row && division->bands > 1;
    const size_t rows = input->by_row ? division->band_groups : x->rows;
    const size_t cols = has_column_bands ? division->band_groups : x->cols;
    const size_t turn = input->by_row ? 1 : division->band_groups;
    const size_t col_multiple = turn < 1024 ? 128 * turn : turn;
    size_t chunk_rows = rows;
    if (!input->by_row) {
        chunk_rows = rows >= min_size(16 * chunks, cols / col_multiple) ? divide_up(rows, chunks) : rows;
        chunk_rows = min_size(chunk_rows, most_in_chunk(arguments) / min_size(cols, col_multiple));
    }
    chunk_rows = max_size(chunk_rows, 1);
    division->chunk_rows = (uint32_t)chunk_rows;
    division->row_chunks = (uint32_t)divide_up(rows, chunk_rows);
    const size_t col_chunks =
        max_size(chunks / division->row_chunks, divide_up(chunk_rows * cols, most_in_chunk(arguments)));
    division->chunk_cols = (uint32_t)min_size(round_up(divide_up(cols, col_chunks), col_multiple), cols);
    division->col_chunks = (uint32_t)divide_up(cols, division->chunk_cols);
}
