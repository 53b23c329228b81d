/*
 * Cuts a reduction whose operands must be staged. A piece that holds its groups whole goes straight to
 * their outputs; groups too large for that pass through exact states.
 */
#include "core/jobs/map.h"
#include "core/reduce_job.h"
#include "core/staging.h"

/* Staging fewer adjacent columns than this would waste most of each cache line that it reads. */
enum { FEWEST_STAGED_COLUMNS = 256 };

typedef struct cutting {
    gpucore_call *call;
    const gpucore_reduction *reduction;
    gpucore_view x, y;
    const gpucore_operand *operands;
    size_t groups;
    size_t element_bytes; /* staged for each element of x */
    size_t group_bytes;   /* staged for each group's offset and outputs */
    int64_t *states;      /* made when needed, followed by one zero word */
    size_t state_count;
    reduce_place place; /* of the current piece */
    gpucore_operand piece[CALL_MAX_OPERANDS];
} cutting;

static void cut_data(cutting *cut, size_t row, size_t col, size_t rows, size_t cols)
{
    cut->place = (reduce_place){row, col, cut->x.cols};
    cut->piece[REDUCE_X].view = view_window(cut->x, row, col, rows, cols);
    if (view_is_given(&cut->y))
        cut->piece[REDUCE_Y].view = view_window(cut->y, row, col, rows, cols);
}

static void cut_results(cutting *cut, size_t first, size_t count)
{
    for (size_t i = REDUCE_OFFSETS; i < REDUCE_OUTPUTS + cut->reduction->output_count; i++)
        if (view_is_given(&cut->operands[i].view))
            cut->piece[i].view =
                view_window(cut->operands[i].view, 0, first, 1, count + (i == REDUCE_OFFSETS));
}

static gpucore_status reduce_piece(const void *context, const gpucore_piece *piece)
{
    const cutting *cut = context;
    return reduce_in_reach(piece->lane, cut->reduction, piece->operands, cut->place);
}

static gpucore_status reduce_directly(cutting *cut)
{
    return gpucore_call_piece(cut->call, cut->piece, REDUCE_OUTPUTS + cut->reduction->output_count,
                              reduce_piece, cut);
}

static gpucore_status empty_states(cutting *cut)
{
    const size_t words = cut->state_count * (size_t)cut->reduction->format.words;
    if (!cut->states)
        return gpucore_call_temporary(cut->call, (words + 1) * sizeof *cut->states, true,
                                      (void **)&cut->states);
    const gpucore_view states = view_dense(GPUCORE_I64, cut->states, 1, words);
    gpucore_view zeros = view_dense(GPUCORE_I64, cut->states + words, 1, words);
    zeros.row_stride_bytes = zeros.col_stride_bytes = 0;
    return map_copy_on(cut->call->lane, &states, &zeros);
}

static gpucore_status add_to_states(cutting *cut)
{
    return gpucore_reduction_add(cut->call, cut->reduction, cut->piece, cut->place, cut->states);
}

static gpucore_status finish_states(cutting *cut)
{
    return gpucore_reduction_finish(cut->call, cut->reduction, cut->states, cut->piece + REDUCE_OUTPUTS);
}

static gpucore_status reduce_through_states(cutting *cut)
{
    gpucore_status status = empty_states(cut);
    if (status == GPUCORE_OK)
        status = add_to_states(cut);
    return status == GPUCORE_OK ? finish_states(cut) : status;
}

/* Before the first of several batches writes its results, takes all that a later one could lack. */
static gpucore_status prepare_batches(cutting *cut, bool through_states)
{
    gpucore_call *call = cut->call;
    gpucore_status status =
        gpucore_staging_reserve(call, call->station, gpucore_call_piece_bytes(call), SIZE_MAX);
    /* Once to make the states, and once to load the kernel that empties them. */
    for (int turn = 0; turn < 2 && through_states && status == GPUCORE_OK; turn++)
        status = empty_states(cut);
    gpucore_reduce_job job;
    job_start(&job, cut->reduction, REDUCE_PREPARE);
    job_set_data(&job, cut->reduction, &cut->piece[REDUCE_X].view, &cut->piece[REDUCE_Y].view, cut->place);
    job_set_outputs(&job, cut->reduction, cut->piece + REDUCE_OUTPUTS);
    job.runs = 1;
    return status == GPUCORE_OK ? call->lane->backend->reduce(call->lane, &job) : status;
}

/* Rows and columns go a batch at a time; the whole, and all channels, make one batch. */
static gpucore_status reduce_even_groups(cutting *cut)
{
    const gpucore_axis axis = cut->reduction->axis;
    const size_t budget = gpucore_call_piece_bytes(cut->call);
    const size_t length = view_count(&cut->x) / cut->groups;
    const size_t fitting = budget / max_size(length * cut->element_bytes + cut->group_bytes, 1);
    const bool interleaved = view_is_column_major(&cut->x) == (axis == GPUCORE_PER_ROW);
    const size_t fewest =
        axis == GPUCORE_WHOLE ? cut->groups : min_size(cut->groups, interleaved ? FEWEST_STAGED_COLUMNS : 1);
    const bool shared = cut->call->may_share && cut->groups <= FEWEST_STAGED_COLUMNS;
    const bool direct = fitting >= fewest && !shared;

    const size_t state_bytes = (size_t)cut->reduction->format.words * sizeof *cut->states;
    const size_t batch = direct ? fitting : max_size(fewest, budget / 4 / state_bytes);
    cut->state_count = min_size(batch, cut->groups);

    gpucore_status status = GPUCORE_OK;
    for (size_t first = 0, count; first < cut->groups && status == GPUCORE_OK; first += count) {
        count = min_size(batch, cut->groups - first);
        if (axis == GPUCORE_PER_ROW)
            cut_data(cut, first, 0, count, cut->x.cols);
        else if (axis == GPUCORE_PER_COLUMN)
            cut_data(cut, 0, first, cut->x.rows, count);
        cut_results(cut, first, count);
        if (first == 0 && count < cut->groups && cut->call->station)
            status = prepare_batches(cut, !direct);
        if (status == GPUCORE_OK)
            status = direct ? reduce_directly(cut) : reduce_through_states(cut);
    }
    return status;
}

static gpucore_status read_offset(const cutting *cut, size_t i, size_t *offset)
{
    const gpucore_operand *offsets = &cut->operands[REDUCE_OFFSETS];
    const gpucore_type type = offsets->view.type;
    const void *address = view_at(&offsets->view, 0, i);
    uint64_t copy = 0;
    const gpucore_status status =
        offsets->in_reach ? gpucore_call_fetch(cut->call, &copy, address, type_size(type)) : GPUCORE_OK;
    *offset = (size_t)element_integer(type, element_load(type, offsets->in_reach ? &copy : address));
    return status;
}

/* One segment, as the rest of a row, whole rows and the start of a row. */
static gpucore_status reduce_large_segment(cutting *cut, size_t begin, size_t end)
{
    const size_t cols = cut->x.cols;
    gpucore_status status = empty_states(cut);
    while (begin < end && status == GPUCORE_OK) {
        const size_t col = begin % cols;
        const size_t rows = col ? 1 : max_size((end - begin) / cols, 1);
        const size_t width = min_size(cols - col, end - begin);
        cut_data(cut, begin / cols, col, rows, width);
        status = add_to_states(cut);
        begin += rows * width;
    }
    return status == GPUCORE_OK ? finish_states(cut) : status;
}

/* Stages the segments from `first` on that fit one window, at most *count, and says how many it took. */
static gpucore_status reduce_staged_segments(cutting *cut, size_t first, size_t *count)
{
    const size_t elements = view_count(&cut->x);
    const size_t cols = cut->x.cols;
    const size_t budget = max_size(gpucore_call_piece_bytes(cut->call) / 2 / cut->element_bytes, 1);
    const bool whole_rows = cut->x.rows > 1 && cols <= budget / 2;
    size_t begin;
    size_t end;
    gpucore_status status = read_offset(cut, first, &begin);
    if (status == GPUCORE_OK)
        status = read_offset(cut, first + 1, &end);
    if (status != GPUCORE_OK)
        return status;
    if (begin > end || end > elements) {
        fault_raise(cut->call->lane->faults, FAULT_OFFSETS);
        *count = cut->groups - first;
        return GPUCORE_OK;
    }

    const size_t row = begin / cols;
    const size_t reach = min_size(elements, whole_rows ? (row + budget / cols) * cols
                                                       : min_size(begin + budget, (row + 1) * cols));
    size_t taken = 1;
    for (size_t most = end <= reach ? *count : 1; taken < most && status == GPUCORE_OK;) {
        const size_t middle = most - (most - taken) / 2;
        size_t offset;
        status = read_offset(cut, first + middle, &offset);
        if (offset >= begin && offset <= reach) {
            taken = middle;
            end = offset;
        } else {
            most = middle - 1;
        }
    }
    if (status != GPUCORE_OK)
        return status;

    *count = taken;
    cut_results(cut, first, taken);
    if (end > reach)
        return reduce_large_segment(cut, begin, end);
    if (whole_rows && begin < end)
        cut_data(cut, row, 0, divide_up(end, cols) - row, cols);
    else
        cut_data(cut, row, begin % cols, 1, end - begin);
    return reduce_directly(cut);
}

static gpucore_status reduce_segments(cutting *cut)
{
    if (view_can_flatten(&cut->x) && view_can_flatten(&cut->y)) {
        cut->x = view_flattened(cut->x);
        cut->y = view_is_given(&cut->y) ? view_flattened(cut->y) : cut->y;
    }
    cut->state_count = 1;
    const size_t most = max_size(gpucore_call_piece_bytes(cut->call) / 4 / max_size(cut->group_bytes, 1), 1);
    const bool stages_data = cut->element_bytes != 0 && !view_is_empty(&cut->x);

    const size_t data_bytes = view_count(&cut->x) * cut->element_bytes;
    const bool one_batch =
        (!cut->group_bytes || cut->groups <= most) && data_bytes <= gpucore_call_piece_bytes(cut->call) / 4;
    gpucore_status status = one_batch ? GPUCORE_OK : prepare_batches(cut, stages_data);
    for (size_t first = 0, count; first < cut->groups && status == GPUCORE_OK; first += count) {
        count = cut->group_bytes ? min_size(most, cut->groups - first) : cut->groups - first;
        cut_results(cut, first, count);
        status = stages_data ? reduce_staged_segments(cut, first, &count) : reduce_directly(cut);
    }
    return status;
}

gpucore_status gpucore_reduce_in_pieces(gpucore_call *call, const gpucore_reduction *reduction,
                                        const gpucore_operand *operands)
{
    cutting cut = {.call = call,
                   .reduction = reduction,
                   .x = operands[REDUCE_X].view,
                   .y = operands[REDUCE_Y].view,
                   .operands = operands,
                   .groups = operands[REDUCE_OUTPUTS].view.cols,
                   .place = {0, 0, operands[REDUCE_X].view.cols}};
    for (size_t i = 0; i < REDUCE_OUTPUTS + reduction->output_count; i++) {
        cut.piece[i] = operands[i];
        if (!operands[i].in_reach && view_is_given(&operands[i].view))
            *(i <= REDUCE_Y ? &cut.element_bytes : &cut.group_bytes) += type_size(operands[i].view.type);
    }
    if (!cut.groups)
        return GPUCORE_OK;
    return view_is_given(&operands[REDUCE_OFFSETS].view) ? reduce_segments(&cut) : reduce_even_groups(&cut);
}
