#include "core/queue.h"

#include "core/accumulator.h"

/* ---- Seats ---- */

static void close_lane(gpucore_lane *lane)
{
    if (!lane)
        return;
    gpucore_pool_give(lane->scratch, NULL);
    gpucore_pool_forget(lane->processor->pool, lane);
    lane->backend->lanes->close(lane);
}

static void destroy_mark(gpucore_processor *processor, gpucore_mark *mark)
{
    if (mark)
        processor->backend->marks->destroy(processor, mark);
}

static void close_seat(gpucore_machine *machine, gpucore_seat *seat)
{
    for (size_t i = 0; i < machine->gpu_count; i++) {
        gpucore_station *station = &seat->stations[i];
        for (size_t slot = 0; slot < STATION_SLOTS; slot++)
            destroy_mark(station->processor, station->slots[slot].mark);
        destroy_mark(station->processor, station->link);
        close_lane(station->download);
        close_lane(station->upload);
        close_lane(station->lane);
    }
    close_lane(seat->cpu);
    gpucore_delete(&machine->allocator, seat);
}

static gpucore_seat *open_seat(gpucore_machine *machine)
{
    gpucore_seat *seat =
        gpucore_new(&machine->allocator, sizeof *seat + machine->gpu_count * sizeof seat->stations[0]);
    if (!seat)
        return NULL;
    for (size_t i = 0; i < machine->gpu_count; i++)
        seat->stations[i].processor = machine->gpus[i];
    if (machine->cpu->backend->lanes->open(machine->cpu, LANE_BLOCKING, NULL, &seat->cpu) != GPUCORE_OK) {
        close_seat(machine, seat);
        return NULL;
    }
    return seat;
}

static bool seat_try_take(gpucore_seat *seat)
{
    return !atomic_exchange_explicit(&seat->taken, true, memory_order_acquire);
}

gpucore_seat *gpucore_find_seat(gpucore_queue *queue, const void *thread)
{
    gpucore_seat *first = queue->seats;
    const void *nobody = NULL;
    if (queue->is_stream)
        return NULL;
    if (!first->last_thread && atomic_compare_exchange_strong(&first->last_thread, &nobody, thread) &&
        seat_try_take(first))
        return first;
    for (gpucore_seat *seat = first->next; seat; seat = seat->next) {
        if (seat->last_thread == thread && seat_try_take(seat))
            return seat;
    }
    for (gpucore_seat *seat = first->next; seat; seat = seat->next) {
        if (seat_try_take(seat)) {
            seat->last_thread = thread;
            return seat;
        }
    }
    gpucore_seat *added = open_seat(queue->machine);
    if (!added)
        return NULL;
    added->taken = true;
    added->last_thread = thread;
    gpucore_seat *second = first->next;
    do
        added->next = second;
    while (!atomic_compare_exchange_weak(&first->next, &second, added));
    return added;
}

gpucore_status gpucore_station_open(const gpucore_queue *queue, gpucore_station *station)
{
    if (station->lane)
        return GPUCORE_OK;
    const gpucore_lane_kind kind = queue->is_stream ? LANE_INDEPENDENT : LANE_BLOCKING;
    return station->processor->backend->lanes->open(station->processor, kind, NULL, &station->lane);
}

gpucore_status gpucore_report_faults(gpucore_faults *faults, gpucore_status status)
{
    static const struct {
        gpucore_fault fault;
        gpucore_status status;
        const char *cause;
    } reports[FAULT_KINDS] = {
        {FAULT_OFFSETS, GPUCORE_ERROR_ARGUMENT, "offsets descend or lie outside x"},
        {FAULT_EDGES, GPUCORE_ERROR_ARGUMENT, "edges descend or hold a NaN"},
        {FAULT_INDEX, GPUCORE_ERROR_ARGUMENT, "indices holds an index outside the table"},
        {FAULT_TOO_SHORT, GPUCORE_ERROR_OVERFLOW, "out is too short for the selected elements"},
        {FAULT_OVERFLOW, GPUCORE_ERROR_OVERFLOW,
         "a result does not fit the type of out, which holds the nearest value that does"},
    };
    for (size_t i = 0; i < FAULT_KINDS && status == GPUCORE_OK; i++) {
        if (faults->raised[reports[i].fault])
            status = gpucore_fail(reports[i].status, "%s", reports[i].cause);
    }
    *faults = (gpucore_faults){{0}};
    return status;
}

/* ---- Queues ---- */

static gpucore_status make_queue(gpucore_machine *machine, bool is_stream, void *native, gpucore_queue **made)
{
    gpucore_queue *queue = gpucore_new(&machine->allocator, sizeof *queue);
    if (!queue)
        return GPUCORE_ERROR_NO_MEMORY;
    *queue = (gpucore_queue){.machine = machine, .seats = open_seat(machine), .is_stream = is_stream};
    gpucore_status status = queue->seats ? GPUCORE_OK : GPUCORE_ERROR_NO_MEMORY;
    if (status == GPUCORE_OK && is_stream && machine->gpu_count) {
        const gpucore_lane_kind kind = native == GPUCORE_NEW_STREAM ? LANE_INDEPENDENT : LANE_ADOPTED;
        status =
            machine->main->backend->lanes->open(machine->main, kind, native, &queue->seats->stations[0].lane);
        if (status != GPUCORE_OK)
            close_seat(machine, queue->seats);
    }
    if (status == GPUCORE_OK)
        *made = queue;
    else
        gpucore_delete(&machine->allocator, queue);
    return status;
}

gpucore_status gpucore_queue_open(const gpucore_options *options, gpucore_queue **opened)
{
    gpucore_machine *machine = NULL;
    gpucore_status status = gpucore_machine_open(options, &machine);
    if (status != GPUCORE_OK)
        return status;
    status = make_queue(machine, false, NULL, opened);
    if (status != GPUCORE_OK)
        gpucore_machine_close(machine);
    return status;
}

gpucore_status gpucore_queue_open_stream(gpucore_machine *machine, void *native, gpucore_queue **opened)
{
    const gpucore_status status = make_queue(machine, true, native, opened);
    if (status == GPUCORE_OK)
        machine->streams++;
    return status;
}

gpucore_lane *gpucore_queue_lane(const gpucore_queue *queue)
{
    if (queue->is_stream && queue->machine->gpu_count)
        return queue->seats->stations[0].lane;
    return queue->machine->default_lanes[0];
}

gpucore_status gpucore_queue_refuse_capture(const gpucore_queue *queue, const char *what)
{
    if (!queue->is_stream)
        return GPUCORE_OK;
    gpucore_lane *lane = gpucore_queue_lane(queue);
    const gpucore_status status = lane->backend->lanes->refresh(lane);
    if (status == GPUCORE_OK && lane->capturing)
        return gpucore_fail(GPUCORE_ERROR_UNSUPPORTED, "%s while the stream is being captured into a graph",
                            what);
    return status;
}

gpucore_status gpucore_queue_wait(gpucore_queue *queue)
{
    gpucore_lane *lane = gpucore_queue_lane(queue);
    if (!queue->is_stream)
        return lane->backend->lanes->wait(lane);

    /* The first station's lane follows the others at the end of each call. */
    gpucore_status status = queue->machine->gpu_count ? lane_wait(lane) : GPUCORE_OK;
    if (status != GPUCORE_OK)
        return status;
    for (size_t i = 0; i < queue->machine->gpu_count; i++) {
        if (queue->seats->stations[i].lane)
            status = lane_collect_faults(queue->seats->stations[i].lane, status);
    }
    return lane_collect_faults(queue->seats->cpu, status);
}

void gpucore_queue_trim(gpucore_queue *queue)
{
    for (gpucore_seat *seat = queue->seats; seat; seat = seat->next) {
        if ((seat == queue->seats && !may_take_first_seat(queue, this_thread())) || !seat_try_take(seat))
            continue;
        gpucore_pool_give(block_taken_from(&seat->cpu->scratch), NULL);
        seat_leave(seat);
    }
    gpucore_pool_trim(&queue->machine->pool);
}

void gpucore_queue_close(gpucore_queue *queue)
{
    gpucore_machine *machine = queue->machine;
    const bool is_stream = queue->is_stream;
    while (queue->accumulators)
        gpucore_accumulator_detach(queue->accumulators);
    while (queue->seats) {
        gpucore_seat *seat = queue->seats;
        queue->seats = seat->next;
        close_seat(machine, seat);
    }
    gpucore_delete(&machine->allocator, queue);
    if (is_stream)
        machine->streams--;
    else
        gpucore_machine_close(machine);
}
