/* Events. A blocking queue's events are points in the default stream, which all its calls follow. */
#include "api/check.h"
#include "core/float_mode.h"
#include "core/queue.h"

struct gpucore_event {
    gpucore_machine *machine;
    gpucore_mark *mark;
    atomic_bool recorded;
};

static const gpucore_mark_table *marks_of(const gpucore_machine *machine)
{
    return machine->main->backend->marks;
}

static gpucore_status create(gpucore_queue *queue, gpucore_event **created)
{
    if (created)
        *created = NULL;
    if (!queue || !created)
        return gpucore_check_pointer(queue ? "event" : "queue", NULL);
    gpucore_machine *machine = queue->machine;
    gpucore_event *event = gpucore_new(&machine->allocator, sizeof *event);
    if (!event)
        return GPUCORE_ERROR_NO_MEMORY;
    const gpucore_status status = marks_of(machine)->create(machine->main, true, &event->mark);
    if (status != GPUCORE_OK) {
        gpucore_delete(&machine->allocator, event);
        return status;
    }
    event->machine = machine;
    machine->holders++;
    *created = event;
    return GPUCORE_OK;
}

gpucore_status gpucore_event_create(gpucore_queue *queue, gpucore_event **event)
{
    return gpucore_report(__func__, create(queue, event));
}

void gpucore_event_destroy(gpucore_event *event)
{
    if (!event)
        return;
    gpucore_machine *machine = event->machine;
    marks_of(machine)->destroy(machine->main, event->mark);
    gpucore_delete(&machine->allocator, event);
    gpucore_machine_let_go(machine);
}

static gpucore_status check_pair(const gpucore_queue *queue, const gpucore_event *event)
{
    if (!queue || !event)
        return gpucore_check_pointer(queue ? "event" : "queue", NULL);
    if (event->machine != queue->machine)
        return gpucore_fail(GPUCORE_ERROR_ARGUMENT, "event belongs to another gpucore_open() than queue");
    return GPUCORE_OK;
}

gpucore_status gpucore_record(gpucore_queue *queue, gpucore_event *event)
{
    gpucore_status status = check_pair(queue, event);
    if (status == GPUCORE_OK)
        status = marks_of(event->machine)->record(gpucore_queue_lane(queue), event->mark);
    if (status == GPUCORE_OK)
        event->recorded = true;
    return gpucore_report(__func__, status);
}

gpucore_status gpucore_run_after(gpucore_queue *queue, gpucore_event *event)
{
    gpucore_status status = check_pair(queue, event);
    if (status != GPUCORE_OK)
        return gpucore_report(__func__, status);
    const gpucore_machine *machine = queue->machine;
    status = marks_of(machine)->follow(gpucore_queue_lane(queue), event->mark);
    for (size_t i = 1; i < machine->gpu_count && !queue->is_stream && status == GPUCORE_OK; i++)
        status = marks_of(machine)->follow(machine->default_lanes[i], event->mark);
    return gpucore_report(__func__, status);
}

static gpucore_status check_mark(const gpucore_event *event, bool *passed)
{
    return marks_of(event->machine)->check(event->machine->main, event->mark, passed);
}

gpucore_status gpucore_event_wait(gpucore_event *event)
{
    return gpucore_report(__func__, event ? check_mark(event, NULL) : gpucore_check_pointer("event", NULL));
}

gpucore_status gpucore_event_done(gpucore_event *event, bool *done)
{
    if (!event || !done)
        return gpucore_report(__func__, gpucore_check_pointer(event ? "done" : "event", NULL));
    return gpucore_report(__func__, check_mark(event, done));
}

static gpucore_status elapsed(const gpucore_event *start, const gpucore_event *stop, double *seconds)
{
    if (!start || !stop)
        return gpucore_check_pointer(start ? "stop" : "start", NULL);
    if (!seconds)
        return gpucore_check_pointer("seconds", NULL);
    if (start->machine != stop->machine)
        return gpucore_fail(GPUCORE_ERROR_ARGUMENT, "stop belongs to another gpucore_open() than start");
    if (!start->recorded || !stop->recorded)
        return gpucore_fail(GPUCORE_ERROR_ARGUMENT, "%s has not been recorded",
                            start->recorded ? "stop" : "start");
    gpucore_status status = check_mark(start, NULL);
    if (status == GPUCORE_OK)
        status = check_mark(stop, NULL);
    if (status == GPUCORE_OK)
        status = marks_of(start->machine)->elapsed(start->machine->main, start->mark, stop->mark, seconds);
    return status;
}

gpucore_status gpucore_event_elapsed(gpucore_event *start, gpucore_event *stop, double *seconds)
{
    const uint64_t float_mode = float_mode_enter();
    const gpucore_status status = elapsed(start, stop, seconds);
    float_mode_leave(float_mode);
    return gpucore_report(__func__, status);
}
