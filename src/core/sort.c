/* Gives a backend dense arrays to sort, and turns to the CPU when the GPU has no room. */
#include "core/sort.h"

#include <float.h>

#include "core/jobs/map.h"
#include "core/jobs/sort.h"
#include "core/staging.h"

enum { X, OUT, ORDER, OPERANDS };
enum { CPU_GB_PER_SECOND = 1 };

typedef struct sort_call {
    gpucore_call call;
    gpucore_operand operands[OPERANDS];
    gpucore_lane *lane;     /* that sorts: the call's, or the CPU's in a call on a GPU */
    void *arrays[OPERANDS]; /* what it sorts: an operand's own memory, or a copy */
    bool has_written;
} sort_call;

/* ---- Copies ---- */

static bool needs_copy(const sort_call *sort, const gpucore_operand *operand)
{
    if (!view_is_given(&operand->view))
        return false;
    if (!view_is_dense(&operand->view))
        return true;
    if (sort->lane != sort->call.lane)
        return operand->in_reach;
    /* Scattered passes over pinned memory would cross the bus many times. */
    return !operand->in_reach || (sort->call.station && sort->call.pinned);
}

static gpucore_status find_arrays(sort_call *sort)
{
    gpucore_lane *lane = sort->lane;
    for (size_t i = 0; i < OPERANDS; i++) {
        const gpucore_view *view = &sort->operands[i].view;
        sort->arrays[i] = view->data;
        if (!needs_copy(sort, &sort->operands[i]))
            continue;
        if (i == OUT && needs_copy(sort, &sort->operands[X])) {
            sort->arrays[OUT] = sort->arrays[X];
            continue;
        }
        gpucore_block *block = NULL;
        const gpucore_status status = gpucore_call_loan(&sort->call, lane->processor, GPUCORE_DEVICE,
                                                        view_count(view) * type_size(view->type),
                                                        lane == sort->call.lane ? lane : NULL, &block);
        if (status != GPUCORE_OK)
            return status;
        sort->arrays[i] = block->memory;
    }
    return GPUCORE_OK;
}

/* Between an operand and its array, if they differ. */
static gpucore_status copy_operand(sort_call *sort, size_t index)
{
    gpucore_call *call = &sort->call;
    const gpucore_operand *operand = &sort->operands[index];
    if (!needs_copy(sort, operand))
        return GPUCORE_OK;
    const gpucore_view *view = &operand->view;
    const gpucore_view array = view_dense(view->type, sort->arrays[index], view->rows, view->cols);
    const gpucore_view *to = index == X ? &array : view, *from = index == X ? view : &array;
    if (operand->in_reach == (sort->lane == call->lane))
        return map_copy_on(sort->lane, to, from);
    if (!operand->in_reach)
        return gpucore_call_copy(call, view, &array, operand->access);
    if (view_is_dense(view)) { /* the GPU may be too full even for staging buffers */
        seat_count(call->seat, BYTES_COPIED, view_extent(view));
        return call->lane->backend->memory->transfer(call->lane, to->data, from->data, view_extent(view));
    }
    return gpucore_call_copy(call, &array, view, index == X ? ACCESS_WRITE : ACCESS_READ);
}

/* Takes beforehand the buffers through which the results will leave. */
static gpucore_status reserve_staging(sort_call *sort)
{
    size_t bytes = 0;
    for (size_t i = OUT; i < OPERANDS && sort->call.station; i++) {
        const gpucore_operand *operand = &sort->operands[i];
        if (sort->lane == sort->call.lane ? operand_needs_staging(operand)
                                          : operand->in_reach && !view_is_dense(&operand->view))
            bytes = view_distinct_bytes(&operand->view);
    }
    if (bytes == 0)
        return GPUCORE_OK;
    return gpucore_staging_reserve(&sort->call, sort->call.station,
                                   min_size(bytes, gpucore_call_piece_bytes(&sort->call)), STATION_SLOTS);
}

/* ---- Sorting ---- */

static gpucore_status sort_on_lane(sort_call *sort, bool descending)
{
    gpucore_call *call = &sort->call;
    const gpucore_view *x = &sort->operands[X].view;
    gpucore_status status = find_arrays(sort);
    status = status ? status : reserve_staging(sort);
    status = status ? status : copy_operand(sort, X);
    if (sort->lane != call->lane) {
        status = gpucore_staging_drain(call, call->station, status);
        status = status ? status : lane_wait(call->lane);
        seat_count(call->seat, CPU_BYTES, view_distinct_bytes(x));
        seat_count(call->seat, GPU_BYTES, -(uint64_t)view_distinct_bytes(x));
    }
    if (status != GPUCORE_OK)
        return status;

    const gpucore_sort_job job = {x->type,         descending,        view_count(x),
                                  sort->arrays[X], sort->arrays[OUT], sort->arrays[ORDER]};
    status = sort->lane->backend->sort(sort->lane, &job);
    sort->has_written = status == GPUCORE_OK;
    status = status ? status : copy_operand(sort, OUT);
    return status ? status : copy_operand(sort, ORDER);
}

static gpucore_status begin(sort_call *sort, gpucore_queue *queue, const gpucore_view *out,
                            const gpucore_view *x, const gpucore_view *order, float cpu_speed)
{
    sort->operands[X] = (gpucore_operand){.view = *x, .access = ACCESS_READ};
    sort->operands[OUT] = (gpucore_operand){.view = *out, .access = ACCESS_WRITE};
    sort->operands[ORDER] = (gpucore_operand){.access = ACCESS_WRITE};
    if (view_is_given(order))
        sort->operands[ORDER].view = *order;
    sort->has_written = false;
    return gpucore_call_begin(&sort->call, queue, sort->operands, OPERANDS, cpu_speed);
}

gpucore_status gpucore_core_sort(gpucore_queue *queue, const gpucore_view *out, const gpucore_view *x,
                                 const gpucore_sort_options *options)
{
    sort_call sort;
    gpucore_status status = begin(&sort, queue, out, x, &options->order, CPU_GB_PER_SECOND);
    if (status != GPUCORE_OK)
        return status;
    sort.lane = sort.call.lane;
    status = view_is_empty(x) ? GPUCORE_OK : sort_on_lane(&sort, options->descending);
    const bool falls_back = status == GPUCORE_ERROR_NO_MEMORY && !sort.has_written && sort.call.station &&
                            queue->machine->automatic && !sort.lane->capturing;
    if (falls_back)
        seat_count(sort.call.seat, GPU_BYTES, -(uint64_t)view_distinct_bytes(x));
    status = gpucore_call_end(&sort.call, status);
    if (!falls_back)
        return status;

    /* At this speed the call is placed on a GPU just if that has to fetch the data. */
    status = begin(&sort, queue, out, x, &options->order, FLT_MAX);
    if (status != GPUCORE_OK)
        return status;
    sort.lane = sort.call.seat->cpu;
    status = sort.call.station ? gpucore_call_must_wait(&sort.call) : GPUCORE_OK;
    return gpucore_call_end(&sort.call, status ? status : sort_on_lane(&sort, options->descending));
}
