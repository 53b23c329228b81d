/* Histograms on the GPU: the choice of kernel, the division of the work, and the launches. */
#include "cuda/kernels/histogram.h"

#include "core/bins.h"
#include "cuda/histogram.h"
#include "cuda/launch.h"

extern const unsigned char gpucore_fatbin_histogram[];

#define ADD_KERNEL(name)                                                                                     \
    {                                                                                                        \
        gpucore_fatbin_histogram, name, HISTOGRAM_THREADS                                                    \
    }
#define CELL_KERNEL(name)                                                                                    \
    {                                                                                                        \
        gpucore_fatbin_histogram, name, HISTOGRAM_CELL_THREADS                                               \
    }

static const gpucore_kernel count_bytes = ADD_KERNEL("gpucore_histogram_count_bytes");
static const gpucore_kernel count_even_f32 = ADD_KERNEL("gpucore_histogram_count_even_f32");
static const gpucore_kernel count_given_f32 = ADD_KERNEL("gpucore_histogram_count_given_f32");
static const gpucore_kernel count_flat_32 = ADD_KERNEL("gpucore_histogram_count_flat_32");
static const gpucore_kernel count_flat_64 = ADD_KERNEL("gpucore_histogram_count_flat_64");
static const gpucore_kernel count_32 = ADD_KERNEL("gpucore_histogram_count_32");
static const gpucore_kernel count_64 = ADD_KERNEL("gpucore_histogram_count_64");
static const gpucore_kernel weigh_even_f32 = ADD_KERNEL("gpucore_histogram_weigh_even_f32");
static const gpucore_kernel weigh_32 = ADD_KERNEL("gpucore_histogram_weigh_32");
static const gpucore_kernel weigh_64 = ADD_KERNEL("gpucore_histogram_weigh_64");
static const gpucore_kernel fill_tables = CELL_KERNEL("gpucore_histogram_fill_tables");
static const gpucore_kernel finish_cells = CELL_KERNEL("gpucore_histogram_finish_cells");
static const gpucore_kernel merge_cells = CELL_KERNEL("gpucore_histogram_merge_cells");
static const gpucore_kernel write_edges = CELL_KERNEL("gpucore_histogram_write_edges");

enum {
    STATIC_SHARED_BYTES = 2048, /* kept for the kernels' own variables */
    MAX_PARTS = 8,              /* past this, atomics on the state beat reading the input again */
    MAX_FUSED_CELLS = 8192,     /* more are finished sooner by a launch of their own than by one block */
    MIN_CHUNK = 8192,           /* elements */
    MAX_CHUNK = 1 << 29,        /* so that no 32-bit counter can wrap */
    HASHED_ENTRIES = 4096,
    HASHED_CHUNK = 1 << 17,            /* entries are claimed afresh this often, which follows sorted data */
    MIN_EVEN_TABLE_ELEMENTS = 1 << 22, /* fewer work out the thresholds that they need */
    MAX_BYTE_CHANNELS = 32,
    MIN_BYTE_ROW = 256,
    MIN_BYTE_BAND = 1 << 16,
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

static size_t table_bytes(const bin_rule *rule, size_t elements)
{
    if (rule->kind == BINS_GIVEN)
        return round_up(given_table_words(rule) * sizeof(uint32_t) + sizeof(bin_line), 256);
    if (rule->kind != BINS_EVEN || elements < max_size(MIN_EVEN_TABLE_ELEMENTS, 16 * (size_t)rule->bins))
        return 0;
    return round_up(threshold_words(rule) * sizeof(uint32_t), 256);
}

static gpucore_status make_tables(gpucore_lane *lane, histogram_add_arguments *arguments, size_t elements)
{
    const size_t bytes[2] = {table_bytes(&arguments->finders[0].rule, elements),
                             table_bytes(&arguments->finders[1].rule, elements)};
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
        const histogram_table_arguments tables = {
            *finder, (bin_line *)(words + given_table_words(&finder->rule)), lane->faults};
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
    return (division->table_words + division->entry_words + tags) * sizeof(uint32_t);
}

static uint32_t floor_power_of_two(size_t value)
{
    return (uint32_t)1 << (bit_length(value) - 1);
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
    /* Copies take time to clear and add up, which a short input does not repay. */
    const size_t copies =
        view_count(&arguments->input.values[0]) < 1 << 22 ? 1 : min_size(shared_words(lane) / entries, 32);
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

static histogram_division divide_cells(const gpucore_lane *lane, const histogram_add_arguments *arguments)
{
    const histogram_state *const state = &arguments->result.state;
    const size_t elements = view_count(&arguments->input.values[0]);
    const bool is_weighted = state_is_weighted(state);
    const size_t least_words = !is_weighted ? 1 : type_size(arguments->input.weights.type) == 8 ? 5 : 4;
    size_t words = shared_words(lane);
    histogram_division division = {0};

    const size_t tables =
        given_table_words(&arguments->finders[0].rule) + given_table_words(&arguments->finders[1].rule);
    if (tables + min_size(state->slots * least_words, words / 2) <= words && elements >= 16 * tables) {
        division.table_words = (uint32_t)tables;
        words -= tables;
    }

    division.band_groups = (uint32_t)groups_in_band(lane, arguments, words / least_words);
    division.bands = (uint32_t)divide_up(state->groups, division.band_groups);
    const size_t cells = (size_t)division.band_groups * state->slots;
    const size_t parts = divide_up(cells, words / least_words);
    if (parts == 1 || (parts <= MAX_PARTS && elements / division.bands >= 4 * cells)) {
        division.parts = (uint32_t)parts;
        division.entries = division.part_cells = (uint32_t)divide_up(cells, parts);
    } else {
        division.parts = 1;
        division.part_cells = (uint32_t)cells;
        division.entries = floor_power_of_two(min_size(HASHED_ENTRIES, words / (least_words + 1)));
        division.hash_shift = (uint32_t)(33 - bit_length(division.entries));
        words -= division.entries;
    }
    /* Weights use spare room for more digits and for copies, if there are enough of them to repay it. */
    const size_t useful = elements < 1 << 22 || division.hash_shift ? 2 * least_words : 32 * least_words;
    division.entry_words =
        division.entries * (uint32_t)(is_weighted ? min_size(words / division.entries, useful) : 1);
    return division;
}

/* The number of chunks that fills whole waves of blocks, unless they would be too short or too long. */
static size_t count_chunks(const histogram_division *division, size_t elements, size_t resident)
{
    const size_t band_elements = divide_up(elements, division->bands);
    const size_t others = (size_t)division->bands * division->parts;
    if (division->hash_shift && elements / HASHED_CHUNK > resident)
        return divide_up(band_elements, HASHED_CHUNK);
    const size_t waves = others <= resident / 8 ? 1 : 8;
    const size_t worthwhile = band_elements / max_size(MIN_CHUNK, division->entries);
    return max_size(min_size(waves * resident / others, worthwhile), band_elements / (MAX_CHUNK / 2) + 1);
}

/* ---- The kernel ---- */

static const gpucore_kernel *choose_kernel(const histogram_add_arguments *arguments)
{
    const histogram_input *const input = &arguments->input;
    const histogram_division *const division = &arguments->division;
    const gpucore_view *const x = &input->values[0];
    const bin_finder *const finder = &arguments->finders[0];
    const bool is_flat = division->band_groups == 1 && (x->rows == 1 || input->by_row) &&
                         input_dimensions(input) == 1 && x->col_stride_bytes == type_size(x->type) &&
                         !division->hash_shift;
    const bool is_f32 = is_flat && x->type == GPUCORE_F32;
    const bool is_even_f32 = is_f32 && finder->rule.kind == BINS_EVEN && !finder->line.wide;
    const bool is_long =
        type_size(x->type) == 8 || (input_dimensions(input) == 2 && type_size(input->values[1].type) == 8);

    if (view_is_given(&input->weights)) {
        if (is_even_f32 && input->weights.type == GPUCORE_F32 &&
            input->weights.col_stride_bytes == sizeof(float))
            return &weigh_even_f32;
        return is_long || type_size(input->weights.type) == 8 ? &weigh_64 : &weigh_32;
    }
    if (is_even_f32)
        return &count_even_f32;
    if (is_f32 && division->table_words)
        return &count_given_f32;
    if (is_flat)
        return is_long ? &count_flat_64 : &count_flat_32;
    return is_long ? &count_64 : &count_32;
}

/* `arrivals` offers to finish in the same launch; it is left set if that was done. */
static gpucore_status launch_add(gpucore_lane *lane, histogram_add_arguments *arguments)
{
    const histogram_state *const state = &arguments->result.state;
    const size_t elements = view_count(&arguments->input.values[0]);
    if (state_is_weighted(state) || state_cells(state) > MAX_FUSED_CELLS || elements == 0)
        arguments->arrivals = NULL;
    if (elements == 0)
        return make_tables(lane, arguments, 0);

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
        status = make_tables(lane, arguments, is_bytes ? 0 : elements);
    if (status != GPUCORE_OK)
        return status;
    division->chunks = count_chunks(division, elements, resident);
    const size_t items = division->chunks * division->bands * division->parts;
    const size_t blocks = min_size(items, max_size(resident / division->parts, 1) * division->parts);
    return gpucore_cuda_launch(lane, kernel, (unsigned)blocks, shared_bytes(division), arguments);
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
