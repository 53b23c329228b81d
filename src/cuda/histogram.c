/* Histograms on the GPU: the choice of kernel, the division of the work, and the launches. */
#include "cuda/kernels/histogram.h"

#include "core/bins.h"
#include "cuda/histogram.h"
#include "cuda/launch.h"

extern const unsigned char gpucore_fatbin_histogram[];

#define ADD_KERNEL(name) gpucore_fatbin_histogram, name, HISTOGRAM_THREADS
#define CELL_KERNEL(name) gpucore_fatbin_histogram, name, HISTOGRAM_CELL_THREADS

static const gpucore_kernel count_bytes = {ADD_KERNEL("gpucore_histogram_count_bytes")};
static const gpucore_kernel count_even_f32 = {ADD_KERNEL("gpucore_histogram_count_even_f32")};
static const gpucore_kernel count_given_f32 = {ADD_KERNEL("gpucore_histogram_count_given_f32")};
static const gpucore_kernel count_32 = {ADD_KERNEL("gpucore_histogram_count_32")};
static const gpucore_kernel count_64 = {ADD_KERNEL("gpucore_histogram_count_64")};
static const gpucore_kernel count_pairs = {ADD_KERNEL("gpucore_histogram_count_pairs")};
static const gpucore_kernel weigh_32 = {ADD_KERNEL("gpucore_histogram_weigh_32")};
static const gpucore_kernel weigh_any = {ADD_KERNEL("gpucore_histogram_weigh_any")};
static const gpucore_kernel fill_tables = {CELL_KERNEL("gpucore_histogram_fill_tables")};
static const gpucore_kernel finish_cells = {CELL_KERNEL("gpucore_histogram_finish_cells")};
static const gpucore_kernel merge_cells = {CELL_KERNEL("gpucore_histogram_merge_cells")};
static const gpucore_kernel write_edges = {CELL_KERNEL("gpucore_histogram_write_edges")};

/* The figures were chosen on an H100. */
enum {
    STATIC_SHARED_BYTES = 2048, /* kept for the kernels' own variables */
    MAX_PARTS = 12,             /* past this, atomics on the state beat reading the input again */
    MAX_FUSED_CELLS = 3072,     /* more are finished sooner by a launch of their own than by one block */
    MIN_CHUNK = 8192,           /* elements */
    MAX_CHUNK = 1 << 28,        /* so that no 32-bit counter can wrap */
    HASHED_ENTRIES = 8192,
    HASHED_CHUNK = 1 << 18,        /* entries are claimed afresh this often, which follows sorted data */
    MAX_SHARED_EVEN_BINS = 4096,   /* more leave the table in global memory, as few elements need it */
    MAX_BLOCK_GIVEN_BINS = 1024,   /* the most for which each block builds the guide */
    MIN_COPIED_ELEMENTS = 1 << 22, /* fewer do not repay clearing and adding up copies of the entries */
    MAX_HASHED_PARTS = 16,
    MAX_BYTE_CHANNELS = 32,
    MIN_BYTE_ROW = 512,      /* shorter rows are not read in aligned packs */
    MIN_BYTE_BAND = 1 << 16, /* a row with a histogram of its own must repay a block's work on 256 values */
    ARRIVALS_BYTES = 256
};

static gpucore_status launch_over(gpucore_lane *lane, const gpucore_kernel *kernel, size_t count,
                                  const void *arguments)
{
    const size_t most = (size_t)gpucore_cuda_limits_of(lane)->multiprocessors * 16;
    return gpucore_cuda_launch(lane, kernel, (unsigned)min_size(divide_up(count, kernel->threads), most), 0,
                               arguments);
}

/* ---- Tables ---- */

/* In global memory. Some kernels work out what they need themselves, which saves a launch. */
static size_t table_bytes(const gpucore_kernel *kernel, const histogram_add_arguments *arguments,
                          unsigned dimension)
{
    const bin_rule *const rule = &arguments->finders[dimension].rule;
    const bool does_without = rule->kind == BINS_GIVEN
                                  ? kernel == &count_given_f32 && rule->bins <= MAX_BLOCK_GIVEN_BINS
                                  : !kernel || kernel == &count_bytes ||
                                        (kernel == &count_even_f32 && arguments->division.table_words[0]);
    const size_t words = does_without ? 0 : table_words(rule);
    return words ? round_up(words * sizeof(uint32_t) + sizeof(bin_line), 256) : 0;
}

/* With no kernel to follow, this still checks given edges. */
static gpucore_status make_tables(gpucore_lane *lane, const gpucore_kernel *kernel,
                                  histogram_add_arguments *arguments)
{
    const size_t bytes[2] = {table_bytes(kernel, arguments, 0), table_bytes(kernel, arguments, 1)};
    void *scratch = NULL;
    gpucore_status status =
        bytes[0] || bytes[1] ? gpucore_cuda_scratch(lane, bytes[0] + bytes[1], &scratch) : GPUCORE_OK;
    for (unsigned i = 0; i < 2 && status == GPUCORE_OK; i++) {
        if (!bytes[i])
            continue;
        bin_finder *const finder = &arguments->finders[i];
        uint32_t *const words = (uint32_t *)((char *)scratch + i * bytes[0]);
        finder->thresholds = words;
        finder->guide = words + threshold_words(&finder->rule);
        const histogram_table_arguments tables = {*finder, (bin_line *)(words + table_words(&finder->rule)),
                                                  lane->faults};
        arguments->guide_lines[i] = tables.guide_line;
        status = launch_over(lane, &fill_tables,
                             max_size(finder->rule.bins, guide_cells(finder->rule.bins)) + 1, &tables);
    }
    return status;
}

/* ---- The division ---- */

static size_t shared_words(const gpucore_lane *lane)
{
    return (gpucore_cuda_limits_of(lane)->shared_bytes - STATIC_SHARED_BYTES) / sizeof(uint32_t);
}

static size_t shared_bytes(const histogram_division *division)
{
    const size_t tags = division->hash_shift ? division->entries : 0;
    return (division->table_words[0] + division->table_words[1] + division->entry_words + tags +
            HISTOGRAM_SPARE_WORDS) *
           sizeof(uint32_t);
}

static uint32_t floor_power_of_two(size_t value)
{
    return (uint32_t)1 << (bit_length(value | 1) - 1);
}

static bool suits_byte_kernel(const histogram_add_arguments *arguments, const histogram_input *flat)
{
    const histogram_state *const state = &arguments->result.state;
    const gpucore_view *const x = &flat->values[0];
    return type_size(x->type) == 1 && x->col_stride_bytes == 1 && input_dimensions(flat) == 1 &&
           !state_is_weighted(state) && state->slots == arguments->bins + OUTSIDE_SLOTS &&
           (flat->by_row ? x->cols >= MIN_BYTE_BAND
                         : x->cols >= MIN_BYTE_ROW && state->groups <= MAX_BYTE_CHANNELS);
}

static histogram_division divide_bytes(const gpucore_lane *lane, const histogram_add_arguments *arguments)
{
    const histogram_state *const state = &arguments->result.state;
    const uint32_t channels = arguments->input.by_row ? 1 : state->groups;
    const uint32_t entries = channels * HISTOGRAM_BYTE_VALUES;
    const size_t copies = view_count(&arguments->input.values[0]) < MIN_COPIED_ELEMENTS
                              ? 1
                              : min_size(shared_words(lane) / entries, 32);
    return (histogram_division){.band_groups = channels,
                                .bands = state->groups / channels,
                                .part_cells = channels * state->slots,
                                .parts = 1,
                                .entries = entries,
                                .entry_words = entries * floor_power_of_two(copies)};
}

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

/* Atomics that miss the cache are four times slower, and each sum has a line of it to itself. */
static uint32_t hashed_parts(const gpucore_lane *lane, const histogram_state *state, size_t cells,
                             size_t elements)
{
    const size_t bytes = cells * min_size((size_t)state->format.words * sizeof(int64_t), 128);
    const size_t parts = divide_up(bytes, gpucore_cuda_limits_of(lane)->cache_bytes / 3);
    return parts <= MAX_HASHED_PARTS && elements >= 4 * cells ? (uint32_t)parts : 1;
}

static histogram_division divide_cells(const gpucore_lane *lane, const histogram_add_arguments *arguments)
{
    const histogram_state *const state = &arguments->result.state;
    const size_t elements = view_count(&arguments->input.values[0]);
    const bool is_weighted = state_is_weighted(state);
    const size_t least_words = !is_weighted ? 1 : type_size(arguments->input.weights.type) == 8 ? 5 : 4;
    size_t words = shared_words(lane);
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
    if (parts == 1 || (parts <= MAX_PARTS && elements / division.bands >= 4 * cells)) {
        division.parts = (uint32_t)parts;
        division.entries = division.part_cells = (uint32_t)divide_up(cells, parts);
    } else {
        division.parts = hashed_parts(lane, state, cells, elements / division.bands);
        division.part_cells = (uint32_t)divide_up(cells, division.parts);
        division.entries = floor_power_of_two(min_size(HASHED_ENTRIES, words / (least_words + 1)));
        division.hash_shift = (uint32_t)(33 - bit_length(division.entries));
        words -= division.entries;
    }
    /* Weights use spare room for more digits and for copies, if there are enough of them to repay it. */
    const size_t useful =
        elements < MIN_COPIED_ELEMENTS || division.hash_shift ? 2 * least_words : 32 * least_words;
    division.entry_words =
        division.entries * (uint32_t)(is_weighted ? min_size(words / division.entries, useful) : 1);
    return division;
}

/* The number of chunks that fills whole waves of blocks, unless they would be too short. */
static size_t count_chunks(const histogram_division *division, size_t elements, size_t resident)
{
    const size_t band_elements = divide_up(elements, division->bands);
    const size_t others = (size_t)division->bands * division->parts;
    if (division->hash_shift && elements / HASHED_CHUNK > resident)
        return round_up(divide_up(band_elements, HASHED_CHUNK), division->bands == 1 ? resident : 1);
    const size_t waves = others <= resident / 8 ? 1 : 8;
    const size_t worthwhile = band_elements / max_size(MIN_CHUNK, division->entries);
    return max_size(min_size(waves * resident / others, worthwhile), 1);
}

/* Cuts a band into windows of whole rows if it has plenty, and else between turns of the channels. */
static void cut_chunks(histogram_division *division, const histogram_input *input, size_t chunks)
{
    const gpucore_view *const x = &input->values[0];
    const bool has_column_bands = !input->by_row && division->bands > 1;
    const size_t rows = input->by_row ? division->band_groups : x->rows;
    const size_t cols = has_column_bands ? division->band_groups : x->cols;
    const size_t turn = input->by_row ? 1 : division->band_groups;
    const size_t col_multiple = turn < 1024 ? 128 * turn : turn;
    size_t chunk_rows = rows;
    if (!input->by_row) {
        chunk_rows = rows >= min_size(16 * chunks, cols / col_multiple) ? divide_up(rows, chunks) : rows;
        chunk_rows = min_size(chunk_rows, MAX_CHUNK / min_size(cols, col_multiple));
    }
    chunk_rows = max_size(chunk_rows, 1);
    division->chunk_rows = (uint32_t)chunk_rows;
    division->row_chunks = (uint32_t)divide_up(rows, chunk_rows);
    const size_t col_chunks =
        max_size(chunks / division->row_chunks, divide_up(chunk_rows * cols, MAX_CHUNK));
    division->chunk_cols = (uint32_t)min_size(round_up(divide_up(cols, col_chunks), col_multiple), cols);
    division->col_chunks = (uint32_t)divide_up(cols, division->chunk_cols);
}

/* ---- The kernel ---- */

static const gpucore_kernel *choose_kernel(const histogram_add_arguments *arguments)
{
    const histogram_input *const input = &arguments->input;
    const histogram_division *const division = &arguments->division;
    const gpucore_view *const x = &input->values[0];
    const bin_finder *const finder = &arguments->finders[0];
    const bool has_y = input_dimensions(input) == 2;
    if (view_is_given(&input->weights))
        return has_y || type_size(x->type) == 8 || type_size(input->weights.type) == 8 ? &weigh_any
                                                                                       : &weigh_32;
    if (has_y)
        return &count_pairs;

    const bool is_plain = x->type == GPUCORE_F32 && x->col_stride_bytes == sizeof(float) &&
                          division->band_groups == 1 && (x->rows == 1 || input->by_row) &&
                          !division->hash_shift;
    if (is_plain && finder->rule.kind == BINS_EVEN && !finder->line.wide)
        return &count_even_f32;
    if (is_plain && finder->rule.kind == BINS_GIVEN && division->table_words[0])
        return &count_given_f32;
    return type_size(x->type) == 8 ? &count_64 : &count_32;
}

/* `arrivals` offers to finish in the same launch; it is left set if that was done. */
static gpucore_status launch_add(gpucore_lane *lane, histogram_add_arguments *arguments)
{
    const histogram_state *const state = &arguments->result.state;
    const size_t elements = view_count(&arguments->input.values[0]);
    if (state_is_weighted(state) || state_cells(state) > MAX_FUSED_CELLS || elements == 0)
        arguments->arrivals = NULL;
    if (elements == 0)
        return make_tables(lane, NULL, arguments);

    const histogram_input flat = input_flattened(arguments->input);
    const bool is_bytes = suits_byte_kernel(arguments, &flat);
    histogram_division *const division = &arguments->division;
    *division = is_bytes ? divide_bytes(lane, arguments) : divide_cells(lane, arguments);
    if (division->bands == 1)
        arguments->input = flat;
    const gpucore_kernel *const kernel = is_bytes ? &count_bytes : choose_kernel(arguments);
    unsigned resident = 0;
    gpucore_status status = gpucore_cuda_resident_blocks(lane, kernel, shared_bytes(division), &resident);
    if (status == GPUCORE_OK)
        status = make_tables(lane, kernel, arguments);
    if (status != GPUCORE_OK)
        return status;
    cut_chunks(division, &arguments->input, count_chunks(division, elements, resident));
    const size_t items =
        (size_t)division->row_chunks * division->col_chunks * division->bands * division->parts;
    const size_t blocks = min_size(items, resident);
    if (!arguments->arrivals)
        return gpucore_cuda_launch(lane, kernel, (unsigned)blocks, shared_bytes(division), arguments);
    return gpucore_cuda_launch_signalling(lane, kernel, (unsigned)blocks, shared_bytes(division), arguments,
                                          &arguments->signal);
}

static gpucore_status add(gpucore_lane *lane, const gpucore_histogram_job *job)
{
    histogram_add_arguments arguments = {
        .input = job->input, .bins = 1, .result = {job->state, job->output, lane->faults, true}};
    for (unsigned i = 0; i < input_dimensions(&job->input); i++) {
        arguments.finders[i].rule = job->rules[i];
        if (job->rules[i].kind == BINS_EVEN)
            arguments.finders[i].line = gpucore_bins_even_line(&job->rules[i]);
        arguments.bins *= job->rules[i].bins;
    }
    if (job->step == HISTOGRAM_ADD)
        return launch_add(lane, &arguments);

    void *scratch;
    gpucore_status status =
        gpucore_cuda_zero_scratch(lane, ARRIVALS_BYTES + state_bytes(&job->state), &scratch);
    if (status != GPUCORE_OK)
        return status;
    arguments.arrivals = scratch;
    arguments.result.state.words = (int64_t *)((char *)scratch + ARRIVALS_BYTES);
    status = launch_add(lane, &arguments);
    if (status != GPUCORE_OK || arguments.arrivals)
        return status;
    return launch_over(lane, &finish_cells, state_cells(&job->state), &arguments.result);
}

gpucore_status gpucore_cuda_histogram(gpucore_lane *lane, const gpucore_histogram_job *job)
{
    switch (job->step) {
    case HISTOGRAM_WHOLE:
    case HISTOGRAM_ADD:
        return add(lane, job);
    case HISTOGRAM_MERGE:
        return launch_over(lane, &merge_cells, state_cells(&job->state),
                           &(histogram_merge_arguments){job->state, job->from});
    case HISTOGRAM_EDGES:
        return launch_over(lane, &write_edges, job->output.out.cols,
                           &(histogram_edge_arguments){*job->rules, job->output.out, lane->faults});
    default:
        return launch_over(
            lane, &finish_cells, state_cells(&job->state),
            &(histogram_result){job->state, job->output, lane->faults, job->step == HISTOGRAM_DRAIN});
    }
}
