/* Histograms on the CPU: the division of the work among threads, merging and finishing. */
#include "cpu/histogram.h"
#include "core/bins.h"
#include "cpu/histogram_add.h"
#include "cpu/histogram_ruler.h"
#include "cpu/lane.h"

enum {
    MAX_PRIVATE_BYTES = 256 << 20, /* of all the threads' own states */
    MIN_TASK_ELEMENTS = 1 << 16,
    BYTES_A_TASK = 1 << 17,
    CELLS_A_TASK = 1 << 14
};

typedef enum division {
    DIVIDE_GROUPS,   /* each task has whole histograms */
    DIVIDE_ELEMENTS, /* each task has some elements, and each worker but the first a state of its own */
    DIVIDE_CELLS     /* each task reads all elements, and keeps those of its cells */
} division;

typedef struct addition {
    histogram_share whole;
    slot_ruler rulers[2];
    division division;
    unsigned workers;
    size_t tasks;
    size_t private_bytes, tally_bytes; /* for each worker */
    char *private_states, *tallies;
} addition;

/* ---- Adding ---- */

typedef struct range {
    size_t first, count;
} range;

static range task_range(size_t total, size_t multiple, size_t task, size_t tasks)
{
    const size_t each = round_up(divide_up(total, tasks), multiple);
    const size_t first = min_size(task * each, total);
    return (range){first, min_size(each, total - first)};
}

static void take_groups(histogram_share *share, size_t task, size_t tasks)
{
    const gpucore_view x = share->input.values[0];
    const range groups = task_range(share->state.groups, 1, task, tasks);
    share->input = share->input.by_row ? input_window(share->input, groups.first, 0, groups.count, x.cols)
                                       : input_window(share->input, 0, groups.first, x.rows, groups.count);
    share->state = state_of_groups(share->state, groups.first, groups.count);
    share->cells = (uint32_t)state_cells(&share->state);
}

static void take_elements(histogram_share *share, size_t task, size_t tasks)
{
    const gpucore_view x = share->input.values[0];
    const size_t turn = share->input.by_row ? 1 : share->state.groups;
    if (!share->input.by_row && x.rows >= min_size(8 * tasks, x.cols / turn)) {
        const range rows = task_range(x.rows, 1, task, tasks);
        share->input = input_window(share->input, rows.first, 0, rows.count, x.cols);
    } else {
        const range cols = task_range(x.cols, turn, task, tasks);
        share->input = input_window(share->input, 0, cols.first, x.rows, cols.count);
    }
}

static size_t tally_bytes(const histogram_share *share, size_t groups)
{
    const histogram_state *const state = &share->state;
    return state_is_weighted(state) ? gpucore_cpu_weight_tally_bytes(groups * state->slots, state->format)
                                    : gpucore_cpu_count_tally_bytes(groups * share->count_slots);
}

static void add_task(void *context, size_t task, unsigned worker)
{
    const addition *const work = context;
    histogram_share share = work->whole;
    if (work->division == DIVIDE_GROUPS) {
        take_groups(&share, task, work->tasks);
    } else if (work->division == DIVIDE_ELEMENTS) {
        take_elements(&share, task, work->tasks);
        if (worker > 0)
            share.state.words = (int64_t *)(work->private_states + (worker - 1) * work->private_bytes);
    } else {
        const range cells = task_range(share.cells, 8, task, work->tasks);
        share.first_cell = (uint32_t)cells.first;
        share.cells = (uint32_t)cells.count;
    }
    if (view_is_empty(&share.input.values[0]))
        return;
    if (work->tally_bytes && tally_bytes(&share, share.state.groups) <= work->tally_bytes)
        share.tally = work->tallies + worker * work->tally_bytes;
    share.input = input_flattened(share.input);
    if (state_is_weighted(&share.state))
        gpucore_cpu_histogram_weigh(&share);
    else if (!gpucore_cpu_histogram_add_bytes(&share))
        gpucore_cpu_histogram_count(&share);
}

static void divide_work(const gpucore_lane *lane, addition *work, bool has_all_slots)
{
    const histogram_input *const input = &work->whole.input;
    const histogram_state *const state = &work->whole.state;
    const size_t elements = view_count(&input->values[0]);
    const size_t bytes = state_bytes(state);
    /* An element costs about as much as summing 16 bytes. */
    work->workers = (unsigned)max_size(gpucore_cpu_workers(lane, min_size(elements, SIZE_MAX / 16) * 16), 1);
    work->tasks = work->workers;

    /* Columns are shared out 64 at a time or more, or threads would read the same cache lines. */
    const size_t bands = input->by_row                            ? state->groups
                         : input->values[0].cols == state->groups ? state->groups / 64
                                                                  : 0;
    size_t task_groups = state->groups;
    const size_t affordable = min_size(MAX_PRIVATE_BYTES, elements * 4) / bytes + 1;
    if (bands >= 2 * (size_t)work->workers) {
        work->division = DIVIDE_GROUPS;
        work->tasks = min_size(bands, max_size(4 * (size_t)work->workers, bytes >> 17));
        task_groups = divide_up(state->groups, work->tasks);
    } else if (affordable >= min_size(work->workers, 4)) {
        work->division = DIVIDE_ELEMENTS;
        work->tasks = work->workers = (unsigned)min_size(work->workers, affordable);
        if (work->workers > 1) { /* with several tasks each, a slow worker does not hold up the rest */
            work->tasks *=
                min_size(elements / work->workers / max_size(16 * bytes, MIN_TASK_ELEMENTS) + 1, 8);
            work->private_bytes = round_up(bytes, 64);
        }
    } else {
        work->division = DIVIDE_CELLS;
        return;
    }
    const size_t task_cells = task_groups * state->slots;
    if (has_all_slots && elements / work->tasks >= task_cells * max_size(4, (size_t)state->format.words / 2))
        work->tally_bytes = tally_bytes(&work->whole, task_groups);
}

/* ---- Passes over the cells ---- */

typedef struct cell_pass {
    histogram_state state;
    const char *from; /* states to merge in first */
    size_t from_count, from_pitch;
    const histogram_output *output; /* NULL, or where the results go next */
    bool drain;
    gpucore_faults *faults;
} cell_pass;

NUMERIC bool write_counts_as(gpucore_type type, char *address, size_t stride, bool accumulate,
                             const int64_t *counts, size_t count)
{
    if (!type_is_float(type) && !accumulate && stride == type_size(type)) {
        /* The usual case, in a loop that vectorises: nothing overflows. */
        uint64_t all_bits = 0;
        for (size_t i = 0; i < count; i++) {
            all_bits |= (uint64_t)counts[i];
            element_store(type, address + i * type_size(type), (uint64_t)counts[i]);
        }
        if (all_bits < type_sign_bit(type))
            return false;
    }
    bool overflow = false;
    for (size_t i = 0; i < count; i++)
        overflow |= write_count(type, address + i * stride, accumulate, counts[i]);
    return overflow;
}

/* Finishes the cells from this one to the end of its row of `out`, or `count` if fewer. Returns how many. */
static size_t finish_counts(const cell_pass *pass, uint32_t group, uint32_t slot, int64_t *counts,
                            size_t count)
{
    const histogram_output *const output = pass->output;
    const size_t stride = output->out.col_stride_bytes;
    gpucore_type type;
    char *const address = output_at(output, group, slot, &type);
    count = slot_is_bin(slot, output->bins)
                ? min_size(count, output->out.cols - (slot - 1) % (uint32_t)output->out.cols)
                : 1;
    bool overflow = false;
    if (type == GPUCORE_U64)
        overflow = write_counts_as(GPUCORE_U64, address, stride, output->accumulate, counts, count);
    else if (type == GPUCORE_U32)
        overflow = write_counts_as(GPUCORE_U32, address, stride, output->accumulate, counts, count);
    else if (address)
        overflow = write_counts_as(type, address, stride, output->accumulate, counts, count);
    if (overflow)
        fault_raise(pass->faults, FAULT_OVERFLOW);
    if (pass->drain)
        memset(counts, 0, count * sizeof *counts);
    return count;
}

static void finish_cells(const cell_pass *pass, size_t cell, size_t end)
{
    const histogram_state *const state = &pass->state;
    uint32_t group = (uint32_t)cell / state->slots;
    uint32_t index = (uint32_t)cell % state->slots;
    while (cell < end) {
        const uint32_t slot = state->first_slot + index;
        int64_t *const words = state_cell(state, cell);
        size_t finished = 1;
        if (!state_is_weighted(state))
            finished = finish_counts(pass, group, slot, words, end - cell);
        else if (output_sum(pass->output, group, slot, words, state->format, exact_used(words, state->format),
                            pass->drain))
            fault_raise(pass->faults, FAULT_OVERFLOW);
        cell += finished;
        index += (uint32_t)finished;
        if (index == state->slots) {
            group++;
            index = 0;
        }
    }
}

static void cell_task(void *context, size_t task, unsigned worker)
{
    (void)worker;
    const cell_pass *const pass = context;
    const histogram_state state = pass->state;
    const size_t first = task * CELLS_A_TASK;
    const size_t end = min_size(first + CELLS_A_TASK, state_cells(&state));
    for (size_t i = 0; i < pass->from_count; i++) {
        const int64_t *const from = (const int64_t *)(pass->from + i * pass->from_pitch);
        for (size_t cell = first; cell < end; cell++)
            cell_merge(state_cell(&state, cell), from + cell * (size_t)state.format.words, state.format);
    }
    if (pass->output)
        finish_cells(pass, first, end);
}

static void run_over_cells(gpucore_lane *lane, cell_pass *pass)
{
    const size_t tasks = divide_up(state_cells(&pass->state), CELLS_A_TASK);
    if (tasks == 1)
        cell_task(pass, 0, 0);
    else
        gpucore_cpu_run(lane,
                        gpucore_cpu_workers(lane, 2 * (pass->from_count + 1) * state_bytes(&pass->state)),
                        tasks, cell_task, pass);
}

typedef struct clearing {
    char *memory;
    size_t bytes;
} clearing;

static void clear_task(void *context, size_t task, unsigned worker)
{
    (void)worker;
    const clearing *const all = context;
    memset(all->memory + task * BYTES_A_TASK, 0, min_size(BYTES_A_TASK, all->bytes - task * BYTES_A_TASK));
}

static void clear(gpucore_lane *lane, clearing all)
{
    if (all.bytes <= BYTES_A_TASK)
        clear_task(&all, 0, 0);
    else
        gpucore_cpu_run(lane, gpucore_cpu_workers(lane, all.bytes), divide_up(all.bytes, BYTES_A_TASK),
                        clear_task, &all);
}

/* ---- Jobs ---- */

static gpucore_status add(gpucore_lane *lane, const gpucore_histogram_job *job)
{
    const unsigned dimensions = input_dimensions(&job->input);
    const size_t elements = view_count(&job->input.values[0]);
    size_t table_bytes = 0;
    size_t bins = 1;
    size_t count_slots = 1;
    for (unsigned i = 0; i < dimensions; i++) {
        const bin_rule *const rule = &job->rules[i];
        if (rule->kind == BINS_GIVEN && gpucore_bins_check_given(rule) != GPUCORE_OK)
            return GPUCORE_ERROR_ARGUMENT;
        table_bytes += gpucore_cpu_ruler_bytes(rule, elements);
        bins *= rule->bins;
        count_slots *= rule->bins + OUTSIDE_SLOTS;
    }

    addition work = {.whole = {.kernels = ISA_PICK(gpucore_cpu_isa(lane), gpucore_histogram_kernels),
                               .map = ISA_PICK(gpucore_cpu_isa(lane), gpucore_map_kernels),
                               .rulers = work.rulers,
                               .input = job->input,
                               .state = job->state,
                               .cells = (uint32_t)state_cells(&job->state),
                               .count_slots = count_slots}};
    divide_work(lane, &work, job->state.slots == bins + OUTSIDE_SLOTS);
    const size_t own_bytes = job->step == HISTOGRAM_WHOLE ? round_up(state_bytes(&job->state), 64) : 0;
    const size_t privates = work.private_bytes ? work.workers - 1 : 0;
    void *scratch;
    const gpucore_status status = gpucore_cpu_scratch(
        lane, own_bytes + table_bytes + privates * work.private_bytes + work.workers * work.tally_bytes,
        &scratch);
    if (status != GPUCORE_OK)
        return status;

    work.private_states = (char *)scratch + own_bytes;
    char *next = work.private_states + privates * work.private_bytes;
    clear(lane, (clearing){scratch, (size_t)(next - (char *)scratch)});
    for (unsigned i = 0; i < dimensions; i++) {
        work.rulers[i] = gpucore_cpu_ruler(&job->rules[i], elements, next);
        next += gpucore_cpu_ruler_bytes(&job->rules[i], elements);
    }
    work.tallies = next;
    if (own_bytes)
        work.whole.state.words = scratch;
    gpucore_cpu_run(lane, work.workers, work.tasks, add_task, &work);

    cell_pass pass = {work.whole.state,
                      work.private_states,
                      privates,
                      work.private_bytes,
                      own_bytes ? &job->output : NULL,
                      false,
                      lane->faults};
    if (privates || own_bytes)
        run_over_cells(lane, &pass);
    return GPUCORE_OK;
}

static void edges_task(void *context, size_t task, unsigned worker)
{
    (void)worker;
    const gpucore_histogram_job *const job = context;
    const size_t end = min_size((task + 1) * CELLS_A_TASK, job->output.out.cols);
    for (size_t i = task * CELLS_A_TASK; i < end; i++)
        element_store(GPUCORE_F64, view_at(&job->output.out, 0, i),
                      f64_bits(bin_edge(job->rules, (uint32_t)i)));
}

static gpucore_status write_edges(gpucore_lane *lane, gpucore_histogram_job job)
{
    const size_t count = job.output.out.cols;
    if (job.rules->kind == BINS_GIVEN && gpucore_bins_check_given(job.rules) != GPUCORE_OK)
        return GPUCORE_ERROR_ARGUMENT;
    gpucore_cpu_run(lane, gpucore_cpu_workers(lane, count * 512), divide_up(count, CELLS_A_TASK), edges_task,
                    &job);
    return GPUCORE_OK;
}

gpucore_status gpucore_cpu_histogram(gpucore_lane *lane, const gpucore_histogram_job *job)
{
    if (job->step == HISTOGRAM_WHOLE || job->step == HISTOGRAM_ADD)
        return add(lane, job);
    if (job->step == HISTOGRAM_EDGES)
        return write_edges(lane, *job);
    const bool merges = job->step == HISTOGRAM_MERGE;
    cell_pass pass = {.state = job->state,
                      .from = (const char *)job->from,
                      .from_count = merges,
                      .output = merges ? NULL : &job->output,
                      .drain = job->step == HISTOGRAM_DRAIN,
                      .faults = lane->faults};
    run_over_cells(lane, &pass);
    return GPUCORE_OK;
}
