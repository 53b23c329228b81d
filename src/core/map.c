#include "core/map.h"

#include "core/jobs/map.h"

/* GB/s of input on one core, which memory bounds for every operation. */
static const float CPU_SPEED = 20;

static inline gpucore_status run_job(gpucore_lane *lane, element_op op, const gpucore_operand *operands)
{
    gpucore_map_job job;
    job.op = op;
    job.past_caches = job.releases_input = false;
    job.out = operands[0].view;
    job.in[0] = operands[1].view;
    if (element_op_inputs(op) > 1)
        job.in[1] = operands[2].view;
    if (element_op_inputs(op) > 2)
        job.in[2] = operands[3].view;
    return lane->backend->map(lane, &job);
}

static gpucore_status run_piece(const void *op, const gpucore_piece *piece)
{
    return run_job(piece->lane, *(const element_op *)op, piece->operands);
}

/* Pieces are cut along rows, which should be the long runs of the memory that is staged. */
static bool staged_by_columns(const gpucore_operand *operands, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        const gpucore_view distinct = view_distinct(operands[i].view);
        if (!operands[i].in_reach && views_have_one_shape(&distinct, &operands[i].view))
            return view_is_column_major(&distinct);
    }
    return false;
}

static gpucore_status run_in_pieces(gpucore_call *call, element_op op, gpucore_operand *operands)
{
    const size_t count = 1 + element_op_inputs(op);
    if (staged_by_columns(operands, count))
        for (size_t i = 0; i < count; i++)
            operands[i].view = view_transposed(operands[i].view);
    const gpucore_sweep sweep = {.operands = operands, .count = count, .step = run_piece, .context = &op};
    return gpucore_call_sweep(call, &sweep);
}

static gpucore_status map(gpucore_call *call, gpucore_operand *operands, const void *context)
{
    const element_op op = *(const element_op *)context;
    /* Where the CPU leads, the host's memory is the limit, and no GPU could help. */
    return call->station ? run_in_pieces(call, op, operands) : run_job(call->lane, op, operands);
}

gpucore_status gpucore_map_operands(gpucore_queue *queue, element_op op, gpucore_operand *operands)
{
    return gpucore_call_run(queue, operands, 1 + element_op_inputs(op), CPU_SPEED, map, &op);
}
