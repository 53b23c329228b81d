#include "core/map.h"

#include "core/jobs/map.h"

/* GB/s of input on one core, which memory bounds for every operation. */
static const float CPU_SPEED = 20;

static gpucore_status run_job(gpucore_lane *lane, element_op op, const gpucore_operand *operands)
{
    gpucore_map_job job;
    job.op = op;
    job.out = operands[0].view;
    for (size_t i = 0; i < element_op_inputs(op); i++)
        job.in[i] = operands[1 + i].view;
    return lane->backend->map(lane, &job);
}

static gpucore_status run_piece(const void *op, const gpucore_piece *piece)
{
    return run_job(piece->lane, *(const element_op *)op, piece->operands);
}

/* A scalar is read during the call, so that it makes no stream wait. */
static gpucore_status borrow_scalar(gpucore_call *call, gpucore_operand *operand)
{
    const gpucore_view whole = operand->view;
    const gpucore_view distinct = view_distinct(whole);
    if (view_count(&distinct) != 1)
        return GPUCORE_OK;
    operand->view = distinct;
    const gpucore_status status = gpucore_call_borrow(call, operand);
    operand->view = (gpucore_view){operand->view.data, whole.type, true, whole.rows, whole.cols, 0, 0};
    return status;
}

static gpucore_status run_out_of_reach(gpucore_call *call, element_op op, gpucore_operand *operands)
{
    const size_t count = 1 + element_op_inputs(op);
    for (size_t i = 1; i < count; i++) {
        const gpucore_status status = operands[i].in_reach ? GPUCORE_OK : borrow_scalar(call, &operands[i]);
        if (status != GPUCORE_OK)
            return status;
    }

    /* Pieces are cut along rows, which should be the long runs of the memory that is staged. */
    size_t staged = 0;
    while (staged + 1 < count && operands[staged].in_reach)
        staged++;
    if (view_is_column_major(&operands[staged].view))
        for (size_t i = 0; i < count; i++)
            operands[i].view = view_transposed(operands[i].view);

    const gpucore_sweep sweep = {.operands = operands, .count = count, .step = run_piece, .context = &op};
    return gpucore_call_sweep(call, &sweep);
}

gpucore_status gpucore_map_operands(gpucore_queue *queue, element_op op, gpucore_operand *operands)
{
    const size_t count = 1 + element_op_inputs(op);
    gpucore_call call;
    const gpucore_status status = gpucore_call_begin(&call, queue, operands, count, CPU_SPEED);
    if (status != GPUCORE_OK)
        return status;
    bool in_reach = true;
    for (size_t i = 0; i < count; i++)
        in_reach &= operands[i].in_reach;
    return gpucore_call_end(&call, in_reach ? run_job(call.lane, op, operands)
                                            : run_out_of_reach(&call, op, operands));
}
