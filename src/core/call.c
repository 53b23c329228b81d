#include "core/call.h"

#include "core/float_mode.h"
#include "core/placement.h"
#include "core/staging.h"

enum {
    MAPPED_OUTPUT_BYTES = 16 << 10, /* up to which kernels write a borrowed output straight to the host */
    KEPT_SCRATCH_BYTES = 256 << 10  /* up to which the CPU's lane holds its scratch between calls */
};

/* ---- Beginning ---- */

static void leave_seat(const gpucore_call *call)
{
    seat_leave(call->seat);
    float_mode_leave(call->float_mode);
}

/* Returns the bytes of input. */
static inline size_t start_on_cpu(const gpucore_call *call, gpucore_operand *operands, size_t count)
{
    size_t bytes = 0;
    for (size_t i = 0; i < count; i++) {
        operands[i].in_reach = true;
        if (operands[i].access == ACCESS_READ && view_is_given(&operands[i].view))
            bytes += view_distinct_bytes(&operands[i].view);
    }
    seat_count(call->seat, CPU_BYTES, bytes);
    return bytes;
}

gpucore_status gpucore_call_begin(gpucore_call *call, gpucore_queue *queue, gpucore_operand *operands,
                                  size_t count, float cpu_speed)
{
    gpucore_seat *seat = seat_take(queue);
    if (!seat && queue->is_stream)
        return gpucore_fail(GPUCORE_ERROR_ARGUMENT, "queue is a stream that another thread is using");
    if (!seat)
        return GPUCORE_ERROR_NO_MEMORY;
    *call = (gpucore_call){.queue = queue, .lane = seat->cpu, .seat = seat, .float_mode = float_mode_enter()};
    if (queue->machine->gpu_count) {
        const gpucore_status status = gpucore_place_call(call, operands, count, cpu_speed);
        if (status != GPUCORE_OK)
            leave_seat(call);
        if (status != GPUCORE_OK || call->station)
            return status;
    }
    start_on_cpu(call, operands, count);
    return GPUCORE_OK;
}

/* ---- Loans ---- */

gpucore_status gpucore_call_loan(gpucore_call *call, gpucore_processor *processor, gpucore_memory kind,
                                 size_t bytes, const gpucore_lane *lane, gpucore_block **block)
{
    const gpucore_status status = gpucore_pool_take(processor, kind, bytes, lane, block);
    if (status == GPUCORE_OK) {
        (*block)->next = call->loans;
        call->loans = *block;
    }
    return status;
}

gpucore_status gpucore_call_temporary(gpucore_call *call, size_t bytes, bool zeroed, void **memory)
{
    gpucore_lane *lane = call->lane;
    gpucore_block *block = NULL;
    const gpucore_status status =
        gpucore_call_loan(call, lane->processor, GPUCORE_DEVICE, bytes, lane, &block);
    if (status != GPUCORE_OK)
        return status;
    *memory = block->memory;
    return zeroed && bytes ? lane->backend->memory->clear(lane, block->memory, bytes) : GPUCORE_OK;
}

static gpucore_status bring_in(gpucore_call *call, const gpucore_view *home, const gpucore_view *stand_in)
{
    const gpucore_view distinct = view_distinct(*home);
    if (view_count(&distinct) > 1)
        return gpucore_call_copy(call, home, stand_in, ACCESS_READ);
    const gpucore_status status = gpucore_staging_drain(call, call->station, GPUCORE_OK);
    if (status != GPUCORE_OK)
        return status;
    uint64_t word = 0;
    memcpy(&word, home->data, type_size(home->type));
    seat_count(call->seat, BYTES_COPIED, type_size(home->type));
    return call->lane->backend->memory->store(call->lane, stand_in->data, word);
}

__attribute__((noinline)) static gpucore_status lend_stand_in(gpucore_call *call, gpucore_operand *operand)
{
    const gpucore_view home = operand->view;
    const size_t bytes = view_distinct_bytes(&home);
    const bool mapped = operand->access == ACCESS_WRITE && bytes <= MAPPED_OUTPUT_BYTES;
    gpucore_status status = operand_is_scalar_input(operand) ? GPUCORE_OK : gpucore_call_must_wait(call);
    gpucore_block *block = NULL;
    gpucore_processor *gpu = call->lane->processor;
    if (status == GPUCORE_OK && !mapped)
        status = gpucore_call_loan(call, gpu, GPUCORE_DEVICE, bytes, call->lane, &block);
    /* A view for which the device has no room is used across the link. */
    if (status == (mapped ? GPUCORE_OK : GPUCORE_ERROR_NO_MEMORY))
        status = gpucore_call_loan(call, gpu, GPUCORE_PINNED, bytes, NULL, &block);
    if (status != GPUCORE_OK)
        return status;
    operand->view = gpucore_stand_in(&home, block->memory);
    operand->in_reach = true;
    if (operand->access != ACCESS_READ)
        block->home = home;
    if (mapped)
        call->lane->lent_output = block->memory;
    return operand->access == ACCESS_WRITE ? GPUCORE_OK : bring_in(call, &home, &operand->view);
}

gpucore_status gpucore_call_borrow(gpucore_call *call, gpucore_operand *operand)
{
    if (call->station && operand_needs_staging(operand))
        return lend_stand_in(call, operand);
    operand->in_reach = true;
    return GPUCORE_OK;
}

gpucore_status gpucore_call_fetch(gpucore_call *call, void *host, const void *memory, size_t bytes)
{
    if (bytes == 0)
        return GPUCORE_OK;
    if (!call->station)
        return call->lane->backend->memory->transfer(call->lane, host, memory, bytes);
    const gpucore_view to = view_dense(GPUCORE_U8, host, 1, bytes);
    const gpucore_view from = view_dense(GPUCORE_U8, memory, 1, bytes);
    return gpucore_staging_drain(call, call->station, gpucore_call_copy(call, &to, &from, ACCESS_WRITE));
}

/* ---- Ending ---- */

/* Copies home the borrowed outputs that are in `kind` of memory. */
static gpucore_status write_back(gpucore_call *call, gpucore_memory kind, gpucore_status status)
{
    for (const gpucore_block *loan = call->loans; loan && status == GPUCORE_OK; loan = loan->next) {
        if (loan->kind != kind || !view_is_given(&loan->home))
            continue;
        const gpucore_view stand_in = gpucore_stand_in(&loan->home, loan->memory);
        status = kind == GPUCORE_PINNED ? gpucore_scatter(call, &loan->home, &stand_in)
                                        : gpucore_call_copy(call, &loan->home, &stand_in, ACCESS_WRITE);
    }
    return status;
}

/* After a failure nothing tells how far the pieces got. Their buffers must fall quiet all the same. */
static void abandon_station(gpucore_station *station)
{
    char cause[ERROR_TEXT_BYTES];
    memcpy(cause, gpucore_cause(), sizeof cause);
    gpucore_lane *lanes[] = {station->upload, station->lane, station->download};
    for (size_t i = 0; i < sizeof lanes / sizeof lanes[0]; i++) {
        if (lanes[i])
            lane_wait(lanes[i]);
    }
    gpucore_fail(GPUCORE_OK, "%s", cause);
}

static gpucore_status finish_station(gpucore_call *call, gpucore_station *station, gpucore_status status)
{
    gpucore_station *first = call->seat->stations;
    if (call->waits) {
        status = gpucore_staging_drain(call, station, status);
        if (status == GPUCORE_OK)
            status = lane_wait(station->lane);
        if (status != GPUCORE_OK)
            abandon_station(station);
    } else if (station != first) {
        const gpucore_status joined = gpucore_order_lanes(station->lane, &station->link, first->lane);
        status = status == GPUCORE_OK ? joined : status;
    }
    return status;
}

/* A block that a graph points at stays with its lane, which alone can use it again. */
static void return_block(const gpucore_call *call, gpucore_block *block, const gpucore_lane *lane)
{
    if (block)
        gpucore_pool_give(block, (call->station && !call->waits) || block->captured ? lane : NULL);
}

static gpucore_status release_station(gpucore_call *call, gpucore_station *station, gpucore_status status)
{
    gpucore_lane *lane = station->lane;
    gpucore_staging_release(station);
    return_block(call, block_taken_from(&lane->scratch), lane);
    lane->lent_output = NULL;
    station->engaged = false;
    return call->queue->is_stream || lane->processor->failed ? status : lane_collect_faults(lane, status);
}

__attribute__((noinline)) static gpucore_status release_holdings(gpucore_call *call, gpucore_status status)
{
    gpucore_station *stations = call->seat->stations;
    const size_t gpus = call->queue->machine->gpu_count;
    status = write_back(call, GPUCORE_DEVICE, status);
    for (size_t i = 0; i < gpus; i++)
        status = stations[i].engaged ? finish_station(call, &stations[i], status) : status;
    status = write_back(call, GPUCORE_PINNED, status);
    for (size_t i = 0; i < gpus; i++)
        status = stations[i].engaged ? release_station(call, &stations[i], status) : status;

    while (call->loans) {
        gpucore_block *loan = call->loans;
        call->loans = loan->next;
        return_block(call, loan, call->lane);
    }
    return status;
}

/* Whether the work leaves all that it reads as it was. An output that it updates out of reach is borrowed. */
static bool is_repeatable(const gpucore_operand *operands, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (operands[i].access == ACCESS_READ || !view_is_given(&operands[i].view))
            continue;
        if (operands[i].access == ACCESS_UPDATE && operands[i].in_reach)
            return false;
        for (size_t j = 0; j < count; j++)
            if (j != i && operands[j].view.data == operands[i].view.data)
                return false;
    }
    return true;
}

gpucore_status gpucore_call_work_or_retreat(gpucore_call *call, gpucore_operand *operands, size_t count,
                                            gpucore_call_work *work, const void *context)
{
    gpucore_operand given[CALL_MAX_OPERANDS];
    memcpy(given, operands, count * sizeof *given);
    call->is_repeatable = is_repeatable(operands, count);
    call->lane->has_worked = false;
    const gpucore_status status = work(call, operands, context);
    if (status != GPUCORE_ERROR_NO_MEMORY || (call->lane->has_worked && !call->is_repeatable) ||
        gpucore_catch_up(call) != GPUCORE_OK)
        return status;

    /* The forecast charges the GPU with the time of both tries, and so comes to choose the CPU. */
    release_holdings(call, status);
    call->station = NULL;
    call->lane = call->seat->cpu;
    call->may_share = call->cpu_helps = false;
    memcpy(operands, given, count * sizeof *given);
    seat_count(call->seat, GPU_BYTES, -(uint64_t)start_on_cpu(call, operands, count));
    return work(call, operands, context);
}

gpucore_status gpucore_call_end(gpucore_call *call, gpucore_status status)
{
    if (call->station || call->loans)
        status = release_holdings(call, status);
    gpucore_lane *cpu = call->seat->cpu;
    if (cpu->scratch && cpu->scratch->bytes > KEPT_SCRATCH_BYTES)
        gpucore_pool_give(block_taken_from(&cpu->scratch), NULL);
    if (call->start && status == GPUCORE_OK)
        gpucore_learn(&call->seat->history, gpucore_nanoseconds() - call->start);
    if (!call->queue->is_stream)
        status = lane_collect_faults(cpu, status);
    leave_seat(call);
    return status;
}
