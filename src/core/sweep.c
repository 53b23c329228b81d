/* Runs a family's step over operands of any size, in any memory. */
#include "core/cutter.h"
#include "core/jobs/map.h"
#include "core/share.h"
#include "core/staging.h"

/* Runs windows in which nothing but input scalars is out of reach, without making a stream wait. */
static gpucore_status run_with_scalars(gpucore_call *call, const gpucore_sweep *sweep, void *state)
{
    gpucore_operand operands[CALL_MAX_OPERANDS];
    gpucore_status status = GPUCORE_OK;
    for (size_t i = 0; i < sweep->count && status == GPUCORE_OK; i++) {
        operands[i] = sweep->operands[i];
        status = gpucore_call_borrow(call, &operands[i]);
    }
    const gpucore_piece piece = {.lane = call->lane, .operands = operands, .state = state};
    return status == GPUCORE_OK ? sweep->step(sweep->context, &piece) : status;
}

__attribute__((noinline)) static gpucore_status sweep_on_station(gpucore_call *call,
                                                                 const gpucore_sweep *sweep, void *state)
{
    gpucore_cutter cut = gpucore_start_cutting(sweep, sweep->operands, false);
    const size_t total = gpucore_bytes_to_cut(&cut);
    if (total == 0)
        return run_with_scalars(call, sweep, state);
    const size_t bytes = gpucore_choose_piece_bytes(call, total, 1);
    gpucore_status status = gpucore_call_must_wait(call);
    if (status == GPUCORE_OK)
        status = gpucore_staging_reserve(call, call->station, bytes, bytes == total ? 1 : STATION_SLOTS);
    while (status == GPUCORE_OK && cut.row < cut.rows) {
        gpucore_operand windows[CALL_MAX_OPERANDS];
        gpucore_piece piece = gpucore_cut_piece(&cut, sweep->operands, bytes, windows);
        piece.state = state;
        status = gpucore_stage(call, call->station, piece, sweep->count, sweep->step, sweep->context);
    }
    return status;
}

gpucore_status gpucore_call_piece(gpucore_call *call, const gpucore_operand *windows, size_t count,
                                  gpucore_piece_step *step, const void *context)
{
    const gpucore_piece piece = {.lane = call->lane, .operands = windows};
    if (!call->station)
        return step(context, &piece);
    size_t bytes = 0;
    bool scalars_alone = true;
    for (size_t i = 0; i < count; i++) {
        if (operand_needs_staging(&windows[i])) {
            bytes += view_distinct_bytes(&windows[i].view);
            scalars_alone &= operand_is_scalar_input(&windows[i]);
        }
    }
    if (bytes == 0 || (scalars_alone && !call->waits))
        return run_with_scalars(
            call, &(gpucore_sweep){.operands = windows, .count = count, .step = step, .context = context},
            NULL);
    const size_t full = gpucore_call_piece_bytes(call);
    gpucore_status status = gpucore_call_must_wait(call);
    if (status == GPUCORE_OK && bytes > full / 4) /* then more are likely to follow */
        status = gpucore_staging_reserve(call, call->station, full, STATION_SLOTS);
    return status == GPUCORE_OK ? gpucore_stage(call, call->station, piece, count, step, context) : status;
}

static gpucore_status copy_piece(const void *context, const gpucore_piece *piece)
{
    (void)context;
    return map_copy_on(piece->lane, &piece->operands[0].view, &piece->operands[1].view);
}

gpucore_status gpucore_call_copy(gpucore_call *call, const gpucore_view *host, const gpucore_view *near,
                                 gpucore_access host_access)
{
    const bool turn = view_is_column_major(host);
    /* What the destination repeats is copied once; what the source alone repeats is written out. */
    const gpucore_view shape = view_distinct(host_access == ACCESS_READ ? *near : *host);
    gpucore_view far = view_window(*host, 0, 0, shape.rows, shape.cols);
    gpucore_view close = view_window(*near, 0, 0, shape.rows, shape.cols);
    if (turn) {
        far = view_transposed(far);
        close = view_transposed(close);
    }
    const gpucore_operand inward[] = {{.view = close, .access = ACCESS_WRITE, .in_reach = true},
                                      {.view = far, .access = ACCESS_READ}};
    const gpucore_operand outward[] = {{.view = far, .access = ACCESS_WRITE},
                                       {.view = close, .access = ACCESS_READ, .in_reach = true}};
    const gpucore_sweep sweep = {
        .operands = host_access == ACCESS_READ ? inward : outward, .count = 2, .step = copy_piece};
    return sweep_on_station(call, &sweep, NULL);
}

gpucore_status gpucore_call_fold(gpucore_call *call, const gpucore_sweep *sweep,
                                 const gpucore_partial *partial)
{
    if (call->may_share) {
        bool taken = false;
        const gpucore_status status = gpucore_share(call, sweep, partial, &taken);
        if (taken)
            return status;
    }
    void *state = partial ? partial->state : NULL;
    if (call->station)
        return sweep_on_station(call, sweep, state);
    const gpucore_piece piece = {.lane = call->lane, .operands = sweep->operands, .state = state};
    return sweep->step(sweep->context, &piece);
}

gpucore_status gpucore_call_sweep(gpucore_call *call, const gpucore_sweep *sweep)
{
    return gpucore_call_fold(call, sweep, NULL);
}
