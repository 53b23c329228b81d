/* Histograms on the GPU: the choice of kernel, its scratch and the launches. */
#include "cuda/histogram.h"

#include "core/bins.h"
#include "cuda/histogram_division.h"

extern const unsigned char gpucore_fatbin_histogram[];

#define ADD_KERNEL(name) gpucore_fatbin_histogram, name, HISTOGRAM_THREADS
#define CELL_KERNEL(name) gpucore_fatbin_histogram, name, HISTOGRAM_CELL_THREADS

static const gpucore_kernel add_small = {ADD_KERNEL("gpucore_histogram_add_small")};
static const gpucore_kernel count_even_f32 = {ADD_KERNEL("gpucore_histogram_count_even_f32")};
static const gpucore_kernel count_many_f32 = {ADD_KERNEL("gpucore_histogram_count_many_f32")};
static const gpucore_kernel count_given_f32 = {ADD_KERNEL("gpucore_histogram_count_given_f32")};
static const gpucore_kernel count_32 = {ADD_KERNEL("gpucore_histogram_count_32")};
static const gpucore_kernel count_64 = {ADD_KERNEL("gpucore_histogram_count_64")};
static const gpucore_kernel count_pairs_32 = {ADD_KERNEL("gpucore_histogram_count_pairs_32")};
static const gpucore_kernel count_pairs = {ADD_KERNEL("gpucore_histogram_count_pairs")};
static const gpucore_kernel count_buckets = {ADD_KERNEL("gpucore_histogram_count_buckets")};
static const gpucore_kernel weigh_32 = {ADD_KERNEL("gpucore_histogram_weigh_32")};
static const gpucore_kernel weigh_any = {ADD_KERNEL("gpucore_histogram_weigh_any")};
static const gpucore_kernel fill_tables = {CELL_KERNEL("gpucore_histogram_fill_tables")};
static const gpucore_kernel finish_cells = {CELL_KERNEL("gpucore_histogram_finish_cells")};
static const gpucore_kernel merge_cells = {CELL_KERNEL("gpucore_histogram_merge_cells")};
static const gpucore_kernel write_edges = {CELL_KERNEL("gpucore_histogram_write_edges")};

enum {
    MAX_FUSED_CELLS = 5120,       /* on an H100, a launch of their own finishes more cells sooner */
    MAX_BUCKET_BYTES = 256 << 20, /* of the items of one launch */
    ARRIVALS_BYTES = 256
};

static gpucore_status launch_over(gpucore_lane *lane, const gpucore_kernel *kernel, size_t count,
                                  const void *arguments)
{
    const size_t most = (size_t)gpucore_cuda_limits_of(lane)->multiprocessors * 64;
    return gpucore_cuda_launch_early(
        lane, kernel, (unsigned)min_size(divide_up(count, kernel->threads), most), 0, arguments, NULL);
}

/* ---- Scratch ---- */

/* In global memory. Some kernels work out what they need themselves, which saves a launch. */
static size_t table_bytes(const gpucore_kernel *kernel, const histogram_add_arguments *arguments,
                          unsigned dimension)
{
    const bin_rule *const rule = &arguments->finders[dimension].rule;
    const bool does_without =
        rule->kind == BINS_GIVEN
            ? kernel == &count_given_f32 && rule->bins <= MAX_BLOCK_GIVEN_BINS
            : !kernel || kernel == &add_small || arguments->division.table_words[dimension];
    const size_t words = does_without ? 0 : table_words(rule);
    return words ? round_up(words * sizeof(uint32_t) + sizeof(bin_line), 256) : 0;
}

static size_t bucket_bytes(const histogram_buckets *buckets, size_t items)
{
    return buckets->shift
               ? (items << buckets->shift) * (buckets->capacity * sizeof(uint16_t) + sizeof(uint32_t))
               : 0;
}

/* Fills the tables, and makes room for the buckets of so many items. With no kernel to follow, this still
 * checks given edges. */
static gpucore_status prepare_scratch(gpucore_lane *lane, const gpucore_kernel *kernel, size_t items,
                                      histogram_add_arguments *arguments)
{
    histogram_buckets *const buckets = &arguments->buckets;
    const size_t bytes[2] = {table_bytes(kernel, arguments, 0), table_bytes(kernel, arguments, 1)};
    const size_t total = bytes[0] + bytes[1] + bucket_bytes(buckets, items);
    void *scratch = NULL;
    gpucore_status status = total ? gpucore_cuda_scratch(lane, total, &scratch) : GPUCORE_OK;
    if (buckets->shift && status == GPUCORE_OK) {
        buckets->members = (uint16_t *)((char *)scratch + bytes[0] + bytes[1]);
        buckets->fills = (uint32_t *)(buckets->members + (items << buckets->shift) * buckets->capacity);
    }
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

/* ---- The kernel ---- */

/* False unless each bin spans four floats or more and nothing underflows, which the margin relies on. */
static bool make_midpoint_line(const bin_finder *finder, midpoint_line *line)
{
    const bin_rule *const rule = &finder->rule;
    const double scale = finder->line.scale;
    const double reach = fmax(fmax(fabs(rule->low), fabs(rule->high)), 0x1p-99);
    if (rule->kind != BINS_EVEN || reach * scale >= MIDPOINT_ORIGIN / 2 - 1)
        return false;
    *line = (midpoint_line){.scale = scale,
                            .offset = 1 - rule->low * scale + (MIDPOINT_ORIGIN + MIDPOINT_MARGIN),
                            .bottom = (float)rule->low,
                            .top = (float)rule->high,
                            .inner_bottom = (float)(rule->low + 0.5 / scale),
                            .inner_top = (float)(rule->high - 0.5 / scale)};
    return true;
}

/* The margin covers the rounding of the offset, and that of a place in either form. */
static fixed_line fixed_line_of(const bin_line *line)
{
    const double margin = (fabs(line->low_offset) + FIXED_ORIGIN) * 0x1p-51;
    const double width = line->high_offset - line->low_offset + 3 * margin;
    return (fixed_line){line->low_offset + FIXED_ORIGIN - margin,
                        (int64_t)(width * (1 << FIXED_FRACTION_BITS)) + 1};
}

static weight_form form_of_weights(gpucore_type type)
{
    const int dropped = type_size(type) == 8 ? 32 : 0;
    const bool is_signed = type_is_float(type) || type_is_signed_integer(type);
    const int fraction_bits = type_is_float(type) ? float_fraction_bits(type) - dropped : 0;
    return (weight_form){.size = (uint32_t)type_size(type),
                         .sign_bit = is_signed ? (uint32_t)(type_sign_bit(type) >> dropped) : 0,
                         .extended = is_signed ? 1U << 31 : 0,
                         .fraction_bits = (uint32_t)fraction_bits,
                         .fraction_end = 1U << fraction_bits,
                         .special_scale = type_is_float(type) ? 2 * (uint32_t)float_bias(type) : 1};
}

static const gpucore_kernel *choose_kernel(histogram_add_arguments *arguments)
{
    const histogram_input *const input = &arguments->input;
    const histogram_division *const division = &arguments->division;
    const gpucore_view *const x = &input->values[0];
    const bin_finder *const finder = &arguments->finders[0];
    const bool has_y = input_dimensions(input) == 2;
    if (view_is_given(&input->weights))
        arguments->weights = form_of_weights(input->weights.type);
    if (division->copies)
        return &add_small;
    if (view_is_given(&input->weights))
        return has_y || type_size(x->type) == 8 || type_size(input->weights.type) == 8 ? &weigh_any
                                                                                       : &weigh_32;
    if (has_y)
        return type_size(x->type) == 8 || type_size(input->values[1].type) == 8 ? &count_pairs
                                                                                : &count_pairs_32;

    const bool is_plain = x->type == GPUCORE_F32 && x->col_stride_bytes == sizeof(float) &&
                          division->band_groups == 1 && (x->rows == 1 || input->by_row);
    if (is_plain && !division->hash_shift && finder->rule.kind == BINS_EVEN && !finder->line.wide)
        return &count_even_f32;
    if (is_plain && counter_words(arguments) && !division->table_words[0] &&
        make_midpoint_line(finder, &arguments->midpoints))
        return &count_many_f32;
    if (is_plain && !division->hash_shift && finder->rule.kind == BINS_GIVEN && division->table_words[0])
        return &count_given_f32;
    return type_size(x->type) == 8 ? &count_64 : &count_32;
}

static gpucore_status launch_items(gpucore_lane *lane, const gpucore_kernel *kernel, unsigned resident,
                                   histogram_add_arguments *arguments)
{
    const unsigned blocks = (unsigned)min_size(arguments->items, resident);
    const size_t shared_bytes = gpucore_histogram_shared_bytes(arguments);
    const histogram_buckets *const buckets = &arguments->buckets;
    /* Loading the second kernel may fail, which must come before the first has added anything. */
    unsigned unused = 0;
    gpucore_status status =
        buckets->shift ? gpucore_cuda_resident_blocks(lane, &count_buckets, 0, &unused) : GPUCORE_OK;
    if (status == GPUCORE_OK)
        status = gpucore_cuda_launch_early(lane, kernel, blocks, shared_bytes, arguments,
                                           arguments->arrivals ? &arguments->signal : NULL);
    if (status != GPUCORE_OK || !buckets->shift)
        return status;
    return gpucore_cuda_launch_early(lane, &count_buckets,
                                     (unsigned)max_size(resident >> buckets->shift, 1) << buckets->shift,
                                     (buckets->cells + 4) * sizeof(uint32_t), arguments, NULL);
}

/* `arrivals` offers to finish in the same launch; it is left set if that was done. */
static gpucore_status launch_add(gpucore_lane *lane, histogram_add_arguments *arguments)
{
    const histogram_state *const state = &arguments->result.state;
    const size_t elements = view_count(&arguments->input.values[0]);
    if (state_is_weighted(state) || state_cells(state) > MAX_FUSED_CELLS || elements == 0)
        arguments->arrivals = NULL;
    if (elements == 0)
        return prepare_scratch(lane, NULL, 0, arguments);

    gpucore_histogram_divide(lane, arguments);
    const gpucore_kernel *const kernel = choose_kernel(arguments);
    unsigned resident = 0;
    gpucore_status status =
        gpucore_cuda_resident_blocks(lane, kernel, gpucore_histogram_shared_bytes(arguments), &resident);
    if (status != GPUCORE_OK)
        return status;
    gpucore_histogram_cut_chunks(arguments, resident);

    const histogram_division *const division = &arguments->division;
    const size_t items =
        (size_t)division->row_chunks * division->col_chunks * division->bands * division->parts;
    const size_t launches = bucket_bytes(&arguments->buckets, items) / MAX_BUCKET_BYTES + 1;
    const size_t most_items = min_size(round_up(divide_up(items, launches), resident), items);
    status = prepare_scratch(lane, kernel, most_items, arguments);
    for (size_t first = 0; first < items && status == GPUCORE_OK; first += most_items) {
        arguments->first_item = (uint32_t)first;
        arguments->items = (uint32_t)min_size(most_items, items - first);
        status = launch_items(lane, kernel, resident, arguments);
    }
    return status;
}

static gpucore_status add(gpucore_lane *lane, const gpucore_histogram_job *job)
{
    histogram_add_arguments arguments = {
        .input = job->input, .bins = 1, .result = {job->state, job->output, lane->faults, true}};
    for (unsigned i = 0; i < input_dimensions(&job->input); i++) {
        arguments.finders[i].rule = job->rules[i];
        if (job->rules[i].kind == BINS_EVEN) {
            arguments.finders[i].line = gpucore_bins_even_line(&job->rules[i]);
            arguments.finders[i].fixed = fixed_line_of(&arguments.finders[i].line);
        }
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
