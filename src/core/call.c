#include "core/call.h"

#include "core/float_mode.h"
#include "core/queue.h"
#include "numeric/types.h"

gpucore_status gpucore_call_begin(gpucore_call *call, gpucore_queue *queue, gpucore_operand *operands,
                                  size_t count, float cpu_speed)
{
    (void)cpu_speed;
    gpucore_seat *seat = seat_take(queue);
    if (!seat)
        return GPUCORE_ERROR_NO_MEMORY;
    *call = (gpucore_call){.queue = queue, .lane = seat->cpu, .seat = seat, .float_mode = float_mode_enter()};
    size_t bytes = 0;
    for (size_t i = 0; i < count; i++) {
        const gpucore_view *view = &operands[i].view;
        operands[i].in_reach = true;
        if (operands[i].access == ACCESS_READ && view->type)
            bytes += view->rows * view->cols * type_size(view->type);
    }
    seat_count(seat, CPU_BYTES, bytes);
    return GPUCORE_OK;
}

gpucore_status gpucore_call_end(gpucore_call *call, gpucore_status status)
{
    while (call->loans) {
        gpucore_block *block = call->loans;
        call->loans = block->next;
        gpucore_pool_give(block, NULL);
    }
    if (!call->queue->is_stream)
        status = lane_collect_faults(call->lane, status);
    seat_leave(call->seat);
    float_mode_leave(call->float_mode);
    return status;
}

gpucore_status gpucore_call_borrow(gpucore_call *call, gpucore_operand *operand)
{
    (void)call;
    operand->in_reach = true;
    return GPUCORE_OK;
}

gpucore_status gpucore_call_temporary(gpucore_call *call, size_t bytes, bool zeroed, void **memory)
{
    gpucore_block *block = NULL;
    const gpucore_status status = gpucore_pool_take(call->lane->processor, GPUCORE_DEVICE, bytes, NULL, &block);
    if (status != GPUCORE_OK)
        return status;
    block->next = call->loans;
    call->loans = block;
    *memory = block->memory;
    return zeroed ? call->lane->backend->memory->clear(call->lane, block->memory, bytes) : GPUCORE_OK;
}

gpucore_status gpucore_call_fetch(gpucore_call *call, void *host, const void *memory, size_t bytes)
{
    return call->lane->backend->memory->transfer(call->lane, host, memory, bytes);
}

size_t gpucore_call_piece_bytes(const gpucore_call *call)
{
    (void)call;
    return 8 << 20;
}

gpucore_status gpucore_call_piece(gpucore_call *call, const gpucore_operand *windows, size_t count,
                                  gpucore_piece_step *step, const void *context)
{
    (void)count;
    return step(context, &(gpucore_piece){.lane = call->lane, .operands = windows});
}

gpucore_status gpucore_call_sweep(gpucore_call *call, const gpucore_sweep *sweep)
{
    return sweep->step(sweep->context, &(gpucore_piece){.lane = call->lane, .operands = sweep->operands});
}

gpucore_status gpucore_call_fold(gpucore_call *call, const gpucore_sweep *sweep, const gpucore_partial *partial)
{
    return sweep->step(sweep->context,
                       &(gpucore_piece){.lane = call->lane, .operands = sweep->operands, .state = partial->state});
}
