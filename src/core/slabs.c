#include "core/slabs.h"

#include "core/jobs/map.h"
#include "core/queue.h"

enum {
    /* H100, a running sum of f32: 490 GB/s with 8 MiB, 790 with 32 and 820 with 64, against 610 with none. */
    MOST_BYTES = 32 << 20,
    BYTES_PER_THREAD = 1 << 20, /* which stay in a core's cache */
    LEAST_BYTES = 256 << 10,    /* of the views that need a buffer */
    LEAST_COLS = 16,            /* fewer are as many streams, which the caches follow */
    ROW_MULTIPLE = 32 /* so that a slab has whole sectors of each column, and buffers stay aligned */
};

/* The operands of a call, and which of them pass through the buffer. */
typedef struct slab_plan {
    const gpucore_operand *operands;
    bool is_buffered[SLAB_OPERANDS];
    size_t rows; /* of a slab */
    char *buffer;
} slab_plan;

static bool needs_buffer(const gpucore_call *call, const gpucore_operand *operand, size_t turnable_cols)
{
    const gpucore_view *view = &operand->view;
    const bool is_turned = operand->access == ACCESS_READ && view->cols <= turnable_cols;
    /* Eight bytes are enough of a sector that a GPU loses by the copy, unless they cross the link. */
    const bool is_cheap = call->station && !call->pinned && (is_turned || type_size(view->type) == 8);
    return view->cols >= LEAST_COLS && view_is_column_major(view) && !is_cheap;
}

/* How many rows of `row_bytes` each slab should have, or 0. */
static size_t rows_of_slab(const gpucore_call *call, size_t rows, size_t row_bytes)
{
    const gpucore_machine *machine = call->queue->machine;
    const size_t limit = machine->pool.device_limit;
    const size_t room = limit ? min_size(limit / 8, MOST_BYTES) : MOST_BYTES;
    if (rows * row_bytes < LEAST_BYTES || ROW_MULTIPLE * row_bytes > room)
        return 0;
    const size_t bytes = call->station ? room : min_size(room, machine->threads * (size_t)BYTES_PER_THREAD);
    const size_t most = max_size(bytes / row_bytes / ROW_MULTIPLE, 1) * ROW_MULTIPLE;
    return round_up(divide_up(rows, divide_up(rows, most)), ROW_MULTIPLE);
}

static gpucore_status run_slab(const gpucore_call *call, const slab_plan *plan, gpucore_slab *slab,
                               size_t row, gpucore_slab_step *step, const void *context)
{
    const gpucore_operand *operands = plan->operands;
    const size_t rows = min_size(plan->rows, operands->view.rows - row), cols = operands->view.cols;
    char *buffer = plan->buffer;
    gpucore_view homes[SLAB_OPERANDS];
    gpucore_status status = GPUCORE_OK;
    for (size_t i = 0; i < SLAB_OPERANDS && !status; i++) {
        slab->views[i] = homes[i] = view_window(operands[i].view, row, 0, rows, cols);
        if (!plan->is_buffered[i])
            continue;
        slab->views[i] = view_dense(homes[i].type, buffer, rows, cols);
        buffer += plan->rows * slab->views[i].row_stride_bytes;
        if (operands[i].access == ACCESS_READ)
            status = map_copy_on(call->lane, &slab->views[i], &homes[i]);
    }
    status = status ? status : step(context, call->lane, slab);
    for (size_t i = 0; i < SLAB_OPERANDS && !status; i++)
        if (operands[i].access == ACCESS_WRITE && plan->is_buffered[i])
            status = map_copy_on(call->lane, &homes[i], &slab->views[i]);
    return status;
}

gpucore_status gpucore_call_slabs(gpucore_call *call, const gpucore_operand *operands, size_t turnable_cols,
                                  gpucore_slab_step *step, const void *context)
{
    slab_plan plan = {.operands = operands};
    size_t row_bytes = 0;
    for (size_t i = 0; i < SLAB_OPERANDS; i++) {
        plan.is_buffered[i] = needs_buffer(call, &operands[i], turnable_cols);
        row_bytes += plan.is_buffered[i] ? operands[i].view.cols * type_size(operands[i].view.type) : 0;
    }
    const size_t rows = operands->view.rows, most = plan.rows = rows_of_slab(call, rows, row_bytes);
    gpucore_slab slab = {.views = {operands[0].view, operands[1].view}};
    void *memory = NULL;
    gpucore_status status =
        most ? gpucore_call_temporary(call, (size_t)2 * SLAB_CARRY_BYTES + most * row_bytes, false, &memory)
             : GPUCORE_OK;
    if (!most || status == GPUCORE_ERROR_NO_MEMORY)
        return step(context, call->lane, &slab);

    char(*const carries)[SLAB_CARRY_BYTES] = memory;
    plan.buffer = (char *)(carries + 2);
    for (size_t row = 0, turn = 0; row < rows && !status; row += most, turn ^= 1) {
        slab.carried = slab.carry;
        slab.carry = row + most < rows ? carries[turn] : NULL;
        status = run_slab(call, &plan, &slab, row, step, context);
    }
    return status;
}
