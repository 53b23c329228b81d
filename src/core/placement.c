#include "core/placement.h"

#include "core/staging.h"

/* What a call's operands amount to. */
typedef struct survey {
    size_t input_bytes, staged_bytes, pinned_bytes;
    size_t device_bytes; /* of the largest operand in device memory, which `device` has */
    int device;
    bool on_device, on_several_devices;
    bool translated; /* a GPU knows some pinned operand by another address */
    bool partly_pinned;
    bool touches_host; /* some ordinary memory does not go by value, as an input scalar does */
    bool reads_host;
    gpucore_location locations[CALL_MAX_OPERANDS];
} survey;

static bool has_elements(const gpucore_operand *operand)
{
    return view_is_given(&operand->view) && !view_is_empty(&operand->view);
}

static void note_operand(survey *found, const gpucore_operand *operand, const gpucore_location *location)
{
    const size_t bytes = view_distinct_bytes(&operand->view);
    const bool by_value = (operand->goes_by_value && location->residence == RESIDENCE_ORDINARY) ||
                          operand_is_scalar_input(operand);
    found->input_bytes += operand->access == ACCESS_READ ? bytes : 0;
    switch (location->residence) {
    case RESIDENCE_ORDINARY:
    case RESIDENCE_PARTLY_PINNED:
        found->staged_bytes += bytes;
        found->partly_pinned |= location->residence == RESIDENCE_PARTLY_PINNED;
        found->touches_host |= !by_value;
        found->reads_host |= !by_value && operand->access != ACCESS_WRITE;
        break;
    case RESIDENCE_PINNED:
        found->pinned_bytes += bytes;
        found->translated |= location->address != operand->view.data;
        break;
    case RESIDENCE_MANAGED:
        found->on_device = true;
        break;
    case RESIDENCE_DEVICE:
        found->on_device = true;
        found->on_several_devices |= found->device_bytes && found->device != location->device;
        if (bytes > found->device_bytes) {
            found->device_bytes = bytes;
            found->device = location->device;
        }
    }
}

/* CUDA knows nothing of what cudaMallocAsync() gives during a capture until the graph runs. */
static bool belongs_to_graph(const gpucore_call *call, const gpucore_location *location)
{
    return location->residence == RESIDENCE_ORDINARY && call->queue->is_stream &&
           gpucore_queue_lane(call->queue)->capturing && !gpucore_is_readable(location->address) &&
           errno == EFAULT;
}

static gpucore_status survey_operands(const gpucore_call *call, const gpucore_operand *operands, size_t count,
                                      survey *found)
{
    gpucore_processor *gpu = call->queue->machine->main;
    memset(found, 0, offsetof(survey, locations));
    for (size_t i = 0; i < count; i++) {
        const gpucore_view *view = &operands[i].view;
        gpucore_location *location = &found->locations[i];
        *location = (gpucore_location){RESIDENCE_MANAGED, -1, view->data};
        if (!has_elements(&operands[i]))
            continue;
        const gpucore_status status =
            gpu->backend->memory->locate(gpu, view->data, view_extent(view), location);
        if (status != GPUCORE_OK)
            return status;
        if (belongs_to_graph(call, location))
            *location = (gpucore_location){RESIDENCE_DEVICE, gpu->device, view->data};
        note_operand(found, &operands[i], location);
    }
    return GPUCORE_OK;
}

/* ---- Choosing ---- */

static bool reads_write_combined(const gpucore_call *call, const gpucore_operand *operands, size_t count,
                                 const survey *found)
{
    gpucore_processor *gpu = call->queue->machine->main;
    for (size_t i = 0; i < count; i++) {
        if (found->locations[i].residence == RESIDENCE_PINNED && operands[i].access != ACCESS_WRITE &&
            gpu->backend->memory->is_write_combined(gpu, operands[i].view.data))
            return true;
    }
    return false;
}

static bool is_worth_sharing(const gpucore_call *call, const survey *found)
{
    return found->staged_bytes + found->pinned_bytes > SHARED_PIECES * gpucore_call_piece_bytes(call) &&
           !found->translated;
}

static gpucore_plan choose_plan(gpucore_call *call, const survey *found, float cpu_speed)
{
    const gpucore_workload work = {.input_bytes = found->input_bytes,
                                   .staged_bytes = found->staged_bytes,
                                   .pinned_bytes = found->pinned_bytes,
                                   .cpu_speed = cpu_speed,
                                   .threads = call->queue->machine->threads,
                                   .can_share = is_worth_sharing(call, found)};
    const gpucore_plan plan = gpucore_forecast(&call->seat->history, &work);
    if (call->seat->history.pending)
        call->start = gpucore_nanoseconds();
    return plan;
}

/* A GPU that has failed, or belongs to a parent process, cannot say where memory is. */
static bool host_reads_all(const gpucore_operand *operands, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (has_elements(&operands[i]) && !gpucore_is_readable(operands[i].view.data))
            return false;
    }
    return true;
}

static gpucore_station *station_of_device(const gpucore_call *call, int device)
{
    for (size_t i = 0; i < call->queue->machine->gpu_count; i++) {
        if (call->seat->stations[i].processor->device == device)
            return &call->seat->stations[i];
    }
    return NULL;
}

static gpucore_status choose_station(const gpucore_call *call, const survey *found, size_t count,
                                     gpucore_station **chosen)
{
    *chosen = found->device_bytes ? station_of_device(call, found->device) : call->seat->stations;
    for (size_t i = 0; i < count && (!*chosen || found->on_several_devices); i++) {
        const gpucore_location *location = &found->locations[i];
        if (location->residence == RESIDENCE_DEVICE && !station_of_device(call, location->device))
            return gpucore_fail(
                GPUCORE_ERROR_ARGUMENT,
                "the view at %p is in the memory of device %d, which is not one of the queue's",
                location->address, location->device);
    }
    for (size_t i = 0; i < count && *chosen && found->on_several_devices; i++) {
        const gpucore_location *location = &found->locations[i];
        if (location->residence != RESIDENCE_DEVICE || location->device == found->device)
            continue;
        gpucore_processor *gpu = (*chosen)->processor;
        const gpucore_status status = gpu->backend->memory->reach_peer(gpu, location);
        if (status != GPUCORE_OK)
            return status;
    }
    return GPUCORE_OK;
}

/* ---- Starting ---- */

gpucore_status gpucore_catch_up(const gpucore_call *call)
{
    gpucore_lane *lane = gpucore_queue_lane(call->queue);
    if (call->queue->is_stream)
        return lane_wait(lane);
    return call->pinned ? lane->backend->lanes->wait(lane) : GPUCORE_OK;
}

gpucore_status gpucore_order_lanes(gpucore_lane *earlier, gpucore_mark **mark, gpucore_lane *later)
{
    const gpucore_mark_table *marks = earlier->backend->marks;
    gpucore_status status = *mark ? GPUCORE_OK : marks->create(earlier->processor, false, mark);
    if (status == GPUCORE_OK)
        status = marks->record(earlier, *mark);
    return status == GPUCORE_OK && later ? marks->follow(later, *mark) : status;
}

static gpucore_status start_on_gpu(gpucore_call *call, gpucore_operand *operands, size_t count,
                                   const survey *found)
{
    gpucore_station *first = call->seat->stations;
    gpucore_station *station = NULL;
    gpucore_status status = choose_station(call, found, count, &station);
    if (status == GPUCORE_OK)
        status = gpucore_station_open(call->queue, station);
    if (status == GPUCORE_OK && (found->partly_pinned || (found->reads_host && call->queue->is_stream)))
        status = gpucore_catch_up(call);
    if (status == GPUCORE_OK && call->queue->is_stream && station != first) {
        status = gpucore_order_lanes(first->lane, &first->link, station->lane);
        if (status == GPUCORE_OK)
            status = station->lane->backend->lanes->refresh(station->lane);
    }
    if (status != GPUCORE_OK)
        return status;

    call->station = station;
    call->lane = station->lane;
    station->engaged = true;
    for (size_t i = 0; i < count; i++) {
        operands[i].in_reach = found->locations[i].residence >= RESIDENCE_PINNED;
        if (operands[i].in_reach)
            operands[i].view.data = found->locations[i].address;
    }
    seat_count(call->seat, GPU_BYTES, found->input_bytes);
    seat_count(call->seat, BYTES_COPIED, found->pinned_bytes);
    return GPUCORE_OK;
}

gpucore_status gpucore_place_call(gpucore_call *call, gpucore_operand *operands, size_t count,
                                  float cpu_speed)
{
    const gpucore_queue *queue = call->queue;
    survey found;
    gpucore_lane *lane = queue->is_stream ? gpucore_queue_lane(queue) : NULL;
    gpucore_status status = lane ? lane->backend->lanes->refresh(lane) : GPUCORE_OK;
    if (status == GPUCORE_OK)
        status = survey_operands(call, operands, count, &found);
    if (status == GPUCORE_ERROR_DEVICE && queue->machine->automatic && !queue->is_stream)
        return host_reads_all(operands, count) ? GPUCORE_OK : status;
    if (status == GPUCORE_OK && queue->is_stream && found.touches_host)
        status = gpucore_call_must_wait(call);
    if (status != GPUCORE_OK)
        return status;

    call->pinned = found.pinned_bytes || found.partly_pinned;
    call->waits = !queue->is_stream || found.touches_host;
    if (call->waits && !found.on_device) {
        const bool free_to_choose =
            queue->machine->automatic && !reads_write_combined(call, operands, count, &found);
        const gpucore_plan plan = free_to_choose ? choose_plan(call, &found, cpu_speed) : PLAN_GPU;
        /* While a capture bars the host from waiting for the default stream, a GPU can still follow it. */
        status = plan == PLAN_GPU ? GPUCORE_OK : gpucore_catch_up(call);
        if (status == GPUCORE_ERROR_UNSUPPORTED)
            return start_on_gpu(call, operands, count, &found);
        if (status != GPUCORE_OK || plan == PLAN_CPU)
            return status;
        call->may_retreat = free_to_choose && !found.translated;
        call->cpu_helps = plan == PLAN_SHARED;
        call->may_share =
            call->cpu_helps || (queue->machine->gpu_count > 1 && is_worth_sharing(call, &found));
    }
    return start_on_gpu(call, operands, count, &found);
}
