/* Reductions in one job, and as partial, merge and finish. */
#include "core/float_mode.h"
#include "core/queue.h"
#include "core/reduce_job.h"

/* Outputs of up to this many elements are borrowed whole. */
enum { FEW_RESULTS = 1024 };

static gpucore_status reduce(gpucore_call *call, gpucore_operand *operands, const void *context)
{
    const gpucore_reduction *reduction = context;
    const size_t count = REDUCE_OUTPUTS + reduction->output_count;
    gpucore_status status = GPUCORE_OK;
    bool in_one_job = !call->may_share;
    for (size_t i = 0; call->station && i < count && in_one_job && status == GPUCORE_OK; i++) {
        if (operands[i].in_reach || !view_is_given(&operands[i].view))
            continue;
        const gpucore_view distinct = view_distinct(operands[i].view);
        in_one_job = view_count(&distinct) <= (i < REDUCE_OUTPUTS ? 1 : FEW_RESULTS);
        if (in_one_job)
            status = gpucore_call_borrow(call, &operands[i]);
    }
    if (status != GPUCORE_OK)
        return status;
    const reduce_place whole = {0, 0, operands[REDUCE_X].view.cols};
    return in_one_job ? reduce_in_reach(call->lane, reduction, operands, whole)
                      : gpucore_reduce_in_pieces(call, reduction, operands);
}

gpucore_status gpucore_reduction_run(gpucore_queue *queue, const gpucore_reduction *reduction,
                                     gpucore_operand *operands)
{
    return gpucore_call_run(queue, operands, REDUCE_OUTPUTS + reduction->output_count,
                            reduction_cpu_speed(reduction), reduce, reduction);
}

bool gpucore_reduction_try_few(gpucore_queue *queue, const gpucore_few_job *job)
{
    gpucore_seat *seat = queue->machine->gpu_count ? NULL : seat_take(queue);
    if (!seat)
        return false;
    const uint64_t float_mode = float_mode_enter();
    const bool done = seat->cpu->backend->reduce_few(seat->cpu, job);
    if (done)
        seat_count(seat, CPU_BYTES, job->length * type_size(job->type) * (job->y ? 2 : 1));
    seat_leave(seat);
    float_mode_leave(float_mode);
    return done;
}

gpucore_status gpucore_reduction_merge(gpucore_lane *lane, const gpucore_reduction *reduction, size_t groups,
                                       int64_t *into, const int64_t *from)
{
    gpucore_reduce_job job;
    job_start(&job, reduction, REDUCE_MERGE);
    job.groups = groups;
    job.states = into;
    job.other_states = from;
    return groups ? lane->backend->reduce(lane, &job) : GPUCORE_OK;
}

typedef struct addition {
    const gpucore_reduction *reduction;
    reduce_place place;
    size_t groups;
    bool transposed; /* the sweep walks the transposed window, which follows memory */
} addition;

static gpucore_status add_piece(const void *context, const gpucore_piece *piece)
{
    const addition *work = context;
    const gpucore_reduction *reduction = work->reduction;
    gpucore_view x = piece->operands[REDUCE_X].view;
    gpucore_view y = piece->operands[REDUCE_Y].view;
    size_t row = piece->row;
    size_t col = piece->col;
    if (view_is_empty(&x))
        return GPUCORE_OK;
    if (work->transposed) {
        x = view_transposed(x);
        y = view_transposed(y);
        swap_sizes(&row, &col);
    }

    const reduce_place place = {work->place.row + row, work->place.col + col, work->place.cols};
    const size_t first = reduction->axis == GPUCORE_PER_ROW      ? row
                         : reduction->axis == GPUCORE_PER_COLUMN ? col
                                                                 : 0;
    gpucore_reduce_job job;
    job_start(&job, reduction, REDUCE_ADD);
    job_set_data(&job, reduction, &x, &y, place);
    job.states = (int64_t *)piece->state + first * (size_t)reduction->format.words;
    return piece->lane->backend->reduce(piece->lane, &job);
}

static gpucore_status merge_addition(const void *context, gpucore_lane *lane, void *into, const void *from)
{
    const addition *work = context;
    return gpucore_reduction_merge(lane, work->reduction, work->groups, into, from);
}

gpucore_status gpucore_reduction_add(gpucore_call *call, const gpucore_reduction *reduction,
                                     const gpucore_operand *window, reduce_place place, int64_t *states)
{
    const gpucore_view *x = &window[REDUCE_X].view;
    const addition work = {reduction, place, reduction_groups(reduction, x),
                           reduction->channels <= 1 && view_is_column_major(x)};
    gpucore_operand swept[] = {window[REDUCE_X], window[REDUCE_Y]};
    for (size_t i = 0; work.transposed && i < 2; i++)
        swept[i].view = view_transposed(swept[i].view);

    const gpucore_sweep sweep = {swept, 2, reduction->channels, false, add_piece, &work};
    const size_t bytes = work.groups * (size_t)reduction->format.words * sizeof *states;
    return gpucore_call_fold(call, &sweep, &(gpucore_partial){states, bytes, merge_addition});
}

typedef struct finishing {
    const gpucore_reduction *reduction;
    int64_t *states;
} finishing;

static gpucore_status finish_piece(const void *context, const gpucore_piece *piece)
{
    const finishing *work = context;
    gpucore_reduce_job job;
    job_start(&job, work->reduction, REDUCE_FINISH);
    job_set_outputs(&job, work->reduction, piece->operands);
    job.groups = piece->operands[0].view.cols;
    job.states = work->states + piece->col * (size_t)job.format.words;
    return job.groups ? piece->lane->backend->reduce(piece->lane, &job) : GPUCORE_OK;
}

gpucore_status gpucore_reduction_finish(gpucore_call *call, const gpucore_reduction *reduction,
                                        int64_t *states, const gpucore_operand *outputs)
{
    const finishing work = {reduction, states};
    const gpucore_sweep sweep = {outputs, reduction->output_count, 0, true, finish_piece, &work};
    return gpucore_call_sweep(call, &sweep);
}
