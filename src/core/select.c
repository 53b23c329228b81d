/* Hands a selection to a backend, in pieces if the lane cannot reach all of it. */
#include "core/jobs/select.h"
#include "core/queue.h"
#include "core/scan.h"
#include "core/slabs.h"
#include "core/staging.h"

enum { MASK, X, OUT, COUNT, OPERANDS };
enum { CPU_GB_PER_SECOND = 15 };

static gpucore_status count_piece(const void *context, const gpucore_piece *piece)
{
    const gpucore_select_job job = {.mask = piece->operands[MASK].view,
                                    .x = piece->operands[MASK].view,
                                    .count = *(const gpucore_view *)context};
    return piece->lane->backend->select(piece->lane, &job);
}

static gpucore_status select_piece(const void *context, const gpucore_piece *piece)
{
    gpucore_select_job job = *(const gpucore_select_job *)context;
    job.mask = piece->operands[MASK].view;
    job.x = piece->operands[X].view;
    job.out = piece->operands[OUT].view;
    return piece->lane->backend->select(piece->lane, &job);
}

/* The CPU counts a mask in ordinary memory, so that no piece waits for the one before it. */
static gpucore_status count_kept(gpucore_call *call, const gpucore_operand *mask, const gpucore_view *counter,
                                 uint64_t *kept)
{
    if (!mask->in_reach) {
        const gpucore_view total = view_dense(GPUCORE_U64, kept, 1, 1);
        return count_piece(&total, &(gpucore_piece){.lane = call->seat->cpu, .operands = mask});
    }
    const gpucore_status status = gpucore_call_piece(call, mask, 1, count_piece, counter);
    return status ? status : gpucore_call_fetch(call, kept, counter->data, sizeof *kept);
}

/* Counts first, so that just the part of `out` that the window fills is staged and written back. */
static gpucore_status select_window(gpucore_call *call, gpucore_select_job *job, gpucore_operand *windows,
                                    const gpucore_view *counter)
{
    uint64_t kept = 0;
    gpucore_status status = count_kept(call, &windows[MASK], counter, &kept);
    if (status)
        return status;
    gpucore_view *out = &windows[OUT].view;
    const size_t first = min_size(job->kept_before, out->cols);
    *out = view_window(*out, 0, first, 1, min_size(kept, out->cols - first));
    status = gpucore_call_piece(call, windows, OUT + 1, select_piece, job);
    job->kept_before += kept;
    return status;
}

static gpucore_status select_in_pieces(gpucore_call *call, const gpucore_operand *operands)
{
    const gpucore_view *x = &operands[X].view;
    const size_t room = gpucore_call_piece_bytes(call) / (1 + 2 * type_size(x->type));
    const size_t cols = min_size(x->cols, room);
    const size_t rows = room / cols;
    gpucore_select_job job = {.count = operands[COUNT].view};
    gpucore_view counter = view_dense(GPUCORE_U64, NULL, 1, 1);

    gpucore_status status = gpucore_call_temporary(call, sizeof(uint64_t), false, &counter.data);
    for (size_t row = 0; row < x->rows && !status; row += rows) {
        for (size_t col = 0; col < x->cols && !status; col += cols) {
            gpucore_operand windows[] = {operands[MASK], operands[X], operands[OUT]};
            for (size_t i = MASK; i <= X; i++)
                windows[i].view = view_window(windows[i].view, row, col, min_size(rows, x->rows - row),
                                              min_size(cols, x->cols - col));
            status = select_window(call, &job, windows, &counter);
        }
    }
    return status;
}

static gpucore_status select_slab(const void *context, gpucore_lane *lane, const gpucore_slab *slab)
{
    const gpucore_operand *operands = context;
    const gpucore_select_job job = {.mask = slab->views[MASK],
                                    .x = slab->views[X],
                                    .out = operands[OUT].view,
                                    .count = operands[COUNT].view,
                                    .carried = slab->carried,
                                    .carry = slab->carry};
    return lane->backend->select(lane, &job);
}

static gpucore_status select_all(gpucore_call *call, gpucore_operand *operands, const void *unused)
{
    (void)unused;
    for (size_t i = 0; i < OPERANDS; i++) {
        const bool is_small = i == COUNT || operand_is_scalar_input(&operands[i]);
        const gpucore_status status = is_small ? gpucore_call_borrow(call, &operands[i]) : GPUCORE_OK;
        if (status)
            return status;
    }
    const bool in_reach = operands[MASK].in_reach && operands[X].in_reach && operands[OUT].in_reach;
    if (!in_reach && !view_is_empty(&operands[X].view))
        return select_in_pieces(call, operands);
    const bool turns = select_can_turn(&operands[MASK].view, &operands[X].view);
    return gpucore_call_slabs(call, operands, turns ? SELECT_MOST_TURNED : 0, select_slab, operands);
}

gpucore_status gpucore_core_select(gpucore_queue *queue, const gpucore_view *out, const gpucore_view *count,
                                   const gpucore_view *x, const gpucore_view *mask)
{
    const bool flattens = view_can_flatten(x) && view_can_flatten(mask);
    gpucore_operand operands[OPERANDS] = {
        [MASK] = {.view = flattens ? view_flattened(*mask) : *mask, .access = ACCESS_READ},
        [X] = {.view = flattens ? view_flattened(*x) : *x, .access = ACCESS_READ},
        [OUT] = {.view = *out, .access = ACCESS_WRITE},
        [COUNT] = {.view = *count, .access = ACCESS_WRITE}};
    return gpucore_call_run(queue, operands, OPERANDS, CPU_GB_PER_SECOND, select_all, NULL);
}
