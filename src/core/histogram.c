#include "core/histogram.h"

#include "core/bins.h"
#include "core/pool.h"

enum {
    INPUTS = HISTOGRAM_WEIGHTS + 1,
    /* A larger result is made in several passes, each for some of its groups or slots. */
    MAX_PASS_BYTES = 256 << 20,
    LEAST_PASS_BYTES = 1 << 20, /* under a device_memory_limit, of which a pass takes a quarter */
    CACHED_WORDS = 1 << 17      /* of a state that stays in a core's cache */
};

static exact_format cell_format(const histogram_plan *plan)
{
    const exact_format count = {0, 1};
    return plan->weight_type == GPUCORE_NONE ? count : exact_sum_format(plan->weight_type);
}

histogram_state gpucore_histogram_state(const histogram_plan *plan, void *words)
{
    return (histogram_state){.words = words,
                             .groups = (uint32_t)plan->groups,
                             .slots = plan_bins(plan) + OUTSIDE_SLOTS,
                             .format = cell_format(plan)};
}

static bool has_given_edges(const histogram_plan *plan)
{
    return plan->rules[0].kind == BINS_GIVEN || plan->rules[1].kind == BINS_GIVEN;
}

float gpucore_histogram_cpu_speed(const histogram_plan *plan)
{
    const bool is_cached = plan_bins(plan) <= 1 << 16;
    const unsigned picoseconds = (has_given_edges(plan) ? 2000U : 400U) + (is_cached ? 0U : 2000U) +
                                 (plan->weight_type == GPUCORE_NONE ? 0U : 1000U);
    /* Nothing here may round: the caller's floating-point traps are still set. */
    const unsigned sixteenths = 16000 * (unsigned)type_size(plan->rules[0].type) / picoseconds;
    return (float)sixteenths / 16;
}

gpucore_status gpucore_histogram_take_edges(gpucore_call *call, histogram_plan *plan,
                                            gpucore_operand *operands)
{
    gpucore_status status = GPUCORE_OK;
    for (unsigned i = 0; i < 2 && status == GPUCORE_OK; i++) {
        bin_rule *const rule = &plan->rules[i];
        gpucore_operand *const edges = &operands[HISTOGRAM_X_EDGES + i];
        if (rule->kind == BINS_EVEN)
            status = gpucore_bins_check_even(rule);
        if (rule->kind != BINS_GIVEN)
            continue;
        /* A backend checks those in its reach, but gets no job if there are no groups. */
        if (!edges->in_reach || (!call->station && plan->groups == 0))
            status = gpucore_bins_check_given(rule);
        if (status == GPUCORE_OK)
            status = gpucore_call_borrow(call, edges);
        rule->edges = edges->view;
    }
    return status;
}

/* ---- Partial and merge ---- */

/* Inputs turned so that their rows follow memory, and what their elements' groups then are. */
typedef struct arranged_inputs {
    gpucore_operand operands[INPUTS];
    gpucore_axis axis; /* GPUCORE_WHOLE also for channels that repeat along a row */
    const histogram_plan *plan;
    histogram_state state;
} arranged_inputs;

static void arrange(arranged_inputs *inputs, const histogram_plan *plan, const gpucore_operand *operands,
                    const histogram_state *state)
{
    const gpucore_view *const x = &operands[HISTOGRAM_X].view;
    memcpy(inputs->operands, operands, sizeof inputs->operands);
    inputs->plan = plan;
    inputs->state = *state;
    inputs->axis = state->groups == 1 ? GPUCORE_WHOLE : plan->axis;
    if (inputs->axis == GPUCORE_WHOLE && state->groups > 1) {
        if (x->cols != state->groups)
            return;
        inputs->axis = GPUCORE_PER_COLUMN;
    }
    if (!view_is_column_major(x))
        return;
    for (int i = 0; i < INPUTS; i++)
        inputs->operands[i].view = view_transposed(operands[i].view);
    if (inputs->axis != GPUCORE_WHOLE)
        inputs->axis = inputs->axis == GPUCORE_PER_ROW ? GPUCORE_PER_COLUMN : GPUCORE_PER_ROW;
}

static histogram_input input_of(const gpucore_operand *operands, gpucore_axis axis)
{
    return (histogram_input){{operands[HISTOGRAM_X].view, operands[HISTOGRAM_Y].view},
                             operands[HISTOGRAM_WEIGHTS].view,
                             axis == GPUCORE_PER_ROW};
}

static gpucore_status add_piece(const void *context, const gpucore_piece *piece)
{
    const arranged_inputs *const inputs = context;
    const gpucore_view *const x = &piece->operands[HISTOGRAM_X].view;
    gpucore_histogram_job job = {.step = HISTOGRAM_ADD,
                                 .rules = inputs->plan->rules,
                                 .input = input_of(piece->operands, inputs->axis),
                                 .state = inputs->state};
    job.state.words = piece->state;
    if (inputs->axis == GPUCORE_PER_ROW)
        job.state = state_of_groups(job.state, piece->row, x->rows);
    else if (inputs->axis == GPUCORE_PER_COLUMN)
        job.state = state_of_groups(job.state, piece->col, x->cols);
    return piece->lane->backend->histogram(piece->lane, &job);
}

gpucore_status gpucore_histogram_merge(gpucore_lane *lane, const histogram_state *into, const void *from)
{
    const gpucore_histogram_job job = {.step = HISTOGRAM_MERGE, .state = *into, .from = from};
    return lane->backend->histogram(lane, &job);
}

static gpucore_status merge_partial(const void *context, gpucore_lane *lane, void *into, const void *from)
{
    histogram_state state = ((const arranged_inputs *)context)->state;
    state.words = into;
    return gpucore_histogram_merge(lane, &state, from);
}

gpucore_status gpucore_histogram_add(gpucore_call *call, const histogram_plan *plan,
                                     const gpucore_operand *operands, const histogram_state *state)
{
    arranged_inputs inputs;
    arrange(&inputs, plan, operands, state);
    const gpucore_sweep sweep = {.operands = inputs.operands,
                                 .count = INPUTS,
                                 .col_multiple = inputs.axis == GPUCORE_WHOLE ? state->groups : 1,
                                 .step = add_piece,
                                 .context = &inputs};
    const gpucore_partial partial = {state->words, state_bytes(state), merge_partial};
    return gpucore_call_fold(call, &sweep, &partial);
}

/* ---- Finish ---- */

static gpucore_status take_output(gpucore_call *call, const histogram_plan *plan, gpucore_operand *operands,
                                  histogram_output *output)
{
    gpucore_status status = gpucore_call_borrow(call, &operands[HISTOGRAM_OUT]);
    if (status == GPUCORE_OK)
        status = gpucore_call_borrow(call, &operands[HISTOGRAM_OUTSIDE]);
    *output = (histogram_output){.out = operands[HISTOGRAM_OUT].view,
                                 .outside = operands[HISTOGRAM_OUTSIDE].view,
                                 .bins = plan_bins(plan)};
    if (plan->rules[1].kind != BINS_NONE && view_can_flatten(&output->out))
        output->out = view_flattened(output->out);
    return status;
}

gpucore_status gpucore_histogram_finish(gpucore_call *call, const histogram_plan *plan,
                                        gpucore_operand *operands, const histogram_state *state)
{
    gpucore_histogram_job job = {.step = HISTOGRAM_FINISH, .state = *state};
    const gpucore_status status = take_output(call, plan, operands, &job.output);
    return status == GPUCORE_OK ? call->lane->backend->histogram(call->lane, &job) : status;
}

/* ---- Whole calls ---- */

/* Fills the part of the output that `state` covers. Its words are NULL unless the data goes in pieces. */
static gpucore_status run_pass(gpucore_call *call, const histogram_plan *plan,
                               const gpucore_operand *operands, const histogram_state *state,
                               const histogram_output *output)
{
    gpucore_histogram_job job = {
        .step = HISTOGRAM_DRAIN, .rules = plan->rules, .state = *state, .output = *output};
    if (state->words) {
        const gpucore_status status = gpucore_histogram_add(call, plan, operands, state);
        if (status != GPUCORE_OK)
            return status;
    } else {
        arranged_inputs inputs;
        arrange(&inputs, plan, operands, state);
        job.step = HISTOGRAM_WHOLE;
        job.input = input_of(inputs.operands, inputs.axis);
    }
    return call->lane->backend->histogram(call->lane, &job);
}

static bool channels_repeat(const histogram_plan *plan, const gpucore_view *x)
{
    return plan->axis == GPUCORE_WHOLE && x->cols != plan->groups;
}

/* The elements of some groups. Channels that repeat along a row can be had singly. */
static gpucore_view view_of_groups(gpucore_view view, const histogram_plan *plan, size_t first, size_t count)
{
    if (!view_is_given(&view))
        return view;
    if (plan->axis == GPUCORE_PER_ROW)
        return view_window(view, first, 0, count, view.cols);
    if (!channels_repeat(plan, &view))
        return view_window(view, 0, first, view.rows, count);
    view = view_window(view, 0, first, view.rows, view.cols / plan->groups);
    view.col_stride_bytes *= plan->groups;
    return view;
}

/* `pass` has the most groups and slots that one pass may take. */
static gpucore_status run_passes(gpucore_call *call, const histogram_plan *plan,
                                 const gpucore_operand *operands, const histogram_state *pass,
                                 const histogram_output *whole_output)
{
    const uint32_t slots = plan_bins(plan) + OUTSIDE_SLOTS;
    gpucore_status status = GPUCORE_OK;
    for (size_t first = 0; first < plan->groups && status == GPUCORE_OK; first += pass->groups) {
        histogram_state state = *pass;
        histogram_output output = *whole_output;
        gpucore_operand inputs[INPUTS];
        memcpy(inputs, operands, sizeof inputs);
        state.groups = (uint32_t)min_size(pass->groups, plan->groups - first);
        if (state.groups < plan->groups) {
            for (int i = 0; i < INPUTS; i++)
                inputs[i].view = view_of_groups(inputs[i].view, plan, first, state.groups);
            output.out = view_window(output.out, first, 0, state.groups, output.out.cols);
            output.outside = view_window(output.outside, first, 0, state.groups, output.outside.cols);
        }
        for (; state.first_slot < slots && status == GPUCORE_OK; state.first_slot += pass->slots) {
            state.slots = (uint32_t)min_size(pass->slots, slots - state.first_slot);
            status = run_pass(call, plan, inputs, &state, &output);
        }
    }
    return status;
}

/* The narrowest format for the sums of these floats, which the host can read. */
NUMERIC exact_format format_of_weights(gpucore_type type, gpucore_view weights)
{
    /* Magnitudes fill a word from the top. Zeros then wrap below the least, and infinities past the end. */
    const int raised = 65 - 8 * (int)type_size(type);
    const int scale_shift = raised + float_fraction_bits(type);
    uint64_t least = UINT64_MAX;
    uint64_t end = (uint64_t)2 << scale_shift;
    for (size_t row = 0; row < weights.rows; row++) {
#pragma GCC unroll 4
        for (size_t col = 0; col < weights.cols; col++) {
            const uint64_t magnitude = element_load(type, view_at(&weights, row, col)) << raised;
            const uint64_t doubled = magnitude + ((uint64_t)1 << scale_shift);
            least = magnitude - 1 < least ? magnitude - 1 : least;
            end = doubled > end ? doubled : end;
        }
    }
    const int end_scale = (int)(end >> scale_shift);
    const int lowest = max_int(min_int((int)(least >> scale_shift), end_scale - 1), 1);
    return exact_format_between(type_lowest_exponent(type) + lowest - 1, end_scale - float_bias(type));
}

static size_t state_words(const histogram_plan *plan)
{
    return plan->groups * plan_bins(plan) * (size_t)cell_format(plan).words;
}

/* On the CPU a look at the weights leaves out the digits that none touches. That is repaid if the sums
 * outgrow the cache, or have far more digits than there are weights. */
static exact_format pass_format(const gpucore_call *call, const histogram_plan *plan,
                                const gpucore_view *weights)
{
    const bool is_wide = plan->weight_type == GPUCORE_F32 || plan->weight_type == GPUCORE_F64;
    if (!is_wide || call->lane->processor->device >= 0)
        return cell_format(plan);
    const gpucore_view distinct = view_in_memory_order(view_distinct(*weights));
    if (state_words(plan) <= min_size(2 * view_count(&distinct), CACHED_WORDS))
        return cell_format(plan);
    return weights->type == GPUCORE_F64 ? format_of_weights(GPUCORE_F64, distinct)
                                        : format_of_weights(GPUCORE_F32, distinct);
}

static histogram_state largest_pass(const gpucore_call *call, const histogram_plan *plan, exact_format format,
                                    const gpucore_view *x)
{
    const size_t limit = call->station ? call->lane->processor->pool->device_limit : 0;
    const size_t most_bytes =
        limit ? min_size(max_size(limit / 4, LEAST_PASS_BYTES), MAX_PASS_BYTES) : MAX_PASS_BYTES;
    histogram_state pass = gpucore_histogram_state(plan, NULL);
    pass.format = format;
    const size_t cell_bytes = (size_t)pass.format.words * sizeof(int64_t);
    if (plan->groups == 1 && pass.slots * cell_bytes <= most_bytes)
        return pass;
    const size_t cells = most_bytes / cell_bytes;
    pass.slots = (uint32_t)divide_up(pass.slots, divide_up(pass.slots, cells + OUTSIDE_SLOTS));
    const size_t groups = pass.slots == plan_bins(plan) + OUTSIDE_SLOTS ? max_size(cells / pass.slots, 1) : 1;
    pass.groups = (uint32_t)(groups >= plan->groups ? plan->groups : channels_repeat(plan, x) ? 1 : groups);
    return pass;
}

/* Data goes in pieces if it must, or if other processors offer help and the state is cheap to merge. */
static bool goes_in_pieces(const gpucore_call *call, const histogram_plan *plan,
                           const gpucore_operand *operands)
{
    for (int i = 0; i < INPUTS; i++)
        if (view_is_given(&operands[i].view) && !operands[i].in_reach)
            return true;
    return call->may_share && state_words(plan) <= CACHED_WORDS;
}

static gpucore_status count_all(gpucore_call *call, gpucore_operand *operands, const void *given_plan)
{
    histogram_plan plan = *(const histogram_plan *)given_plan;
    histogram_state pass =
        largest_pass(call, &plan, pass_format(call, &plan, &operands[HISTOGRAM_WEIGHTS].view),
                     &operands[HISTOGRAM_X].view);
    histogram_output output;
    void *words = NULL;
    gpucore_status status = gpucore_histogram_take_edges(call, &plan, operands);
    if (status == GPUCORE_OK && (call->may_share || goes_in_pieces(call, &plan, operands)))
        status = gpucore_call_temporary(call, state_bytes(&pass), true, &words);
    if (status == GPUCORE_OK)
        status = take_output(call, &plan, operands, &output);
    if (status != GPUCORE_OK)
        return status;
    pass.words = words;
    output.accumulate = operands[HISTOGRAM_OUT].access == ACCESS_UPDATE;
    return run_passes(call, &plan, operands, &pass, &output);
}

gpucore_status gpucore_histogram_run(gpucore_queue *queue, const histogram_plan *plan,
                                     gpucore_operand *operands)
{
    return gpucore_call_run(queue, operands, HISTOGRAM_OPERANDS, gpucore_histogram_cpu_speed(plan), count_all,
                            plan);
}

static gpucore_status write_edges(gpucore_call *call, gpucore_operand *operands, const void *given_plan)
{
    histogram_plan plan = *(const histogram_plan *)given_plan;
    gpucore_histogram_job job = {.step = HISTOGRAM_EDGES, .rules = plan.rules};
    gpucore_status status = gpucore_histogram_take_edges(call, &plan, operands);
    if (status == GPUCORE_OK)
        status = take_output(call, &plan, operands, &job.output);
    return status == GPUCORE_OK ? call->lane->backend->histogram(call->lane, &job) : status;
}

gpucore_status gpucore_histogram_run_edges(gpucore_queue *queue, const histogram_plan *plan,
                                           gpucore_operand *operands)
{
    return gpucore_call_run(queue, operands, HISTOGRAM_OPERANDS, 0.5F, write_edges, plan);
}
