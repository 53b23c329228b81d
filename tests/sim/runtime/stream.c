/* Streams and events. Work runs as it is queued or, on a lazy machine, as late as CUDA's ordering allows. */
#include "internal.h"

#include <stdlib.h>
#include <string.h>
#include <time.h>

/* A place in a stream. It names the stream by its id, and so may outlive it. */
typedef struct mark {
    unsigned long long stream, position;
} mark;

struct CUevent_st {
    mark recorded;
    unsigned long long capture; /* the id of the capture it was recorded in, or 0 */
    int device;
    unsigned flags;
    struct timespec time;
};

static cudaStream_t streams;
static cudaStream_t default_streams[SIMULATOR_MAX_DEVICES];
static unsigned long long last_id;

void simulator_append(work_list *list, work_function *run, const void *data, size_t bytes)
{
    work *item = simulator_new(sizeof *item + bytes);
    item->run = run;
    item->bytes = bytes;
    memcpy(item->data, data, bytes);
    *(list->first != NULL ? &list->last->next : &list->first) = item;
    list->last = item;
}

static cudaStream_t new_stream(unsigned flags)
{
    cudaStream_t stream = simulator_new(sizeof *stream);
    *stream =
        (struct CUstream_st){.next = streams, .id = ++last_id, .device = simulator_device, .flags = flags};
    streams = stream;
    return stream;
}

cudaStream_t simulator_stream(cudaStream_t handle)
{
    if (handle == NULL || handle == cudaStreamLegacy || handle == cudaStreamPerThread) {
        if (default_streams[simulator_device] == NULL)
            default_streams[simulator_device] = new_stream(cudaStreamDefault);
        return default_streams[simulator_device];
    }
    for (cudaStream_t stream = streams; stream != NULL; stream = stream->next)
        if (stream == handle)
            return stream;
    simulator_fault("stream %p does not exist", (void *)handle);
}

static void run_until(cudaStream_t stream, unsigned long long position)
{
    while (stream->finished < position && stream->pending.first != NULL) {
        work *item = stream->pending.first;
        stream->pending.first = item->next;
        stream->finished++;
        simulator_reveal_memory();
        item->run(item->data);
        free(item);
    }
}

static cudaStream_t stream_of(const mark *place)
{
    cudaStream_t stream = streams;
    while (stream != NULL && stream->id != place->stream)
        stream = stream->next;
    return stream;
}

static void reach_mark(const void *data)
{
    const mark *place = data;
    cudaStream_t stream = stream_of(place);
    if (stream != NULL)
        run_until(stream, place->position);
}

void simulator_finish_all(void)
{
    for (cudaStream_t stream = streams; stream != NULL; stream = stream->next)
        run_until(stream, stream->queued);
}

/* The default stream and the blocking streams of a device wait for one another. */
static cudaError_t follow_implicit_order(cudaStream_t stream)
{
    cudaStream_t legacy = default_streams[stream->device];
    for (cudaStream_t other = streams; other != NULL; other = other->next) {
        const bool blocking = ((stream->flags | other->flags) & cudaStreamNonBlocking) == 0;
        if (!blocking || other->device != stream->device || (stream == legacy) == (other == legacy))
            continue;
        if (other->capture != NULL) {
            other->capture->invalid = true;
            return cudaErrorStreamCaptureImplicit;
        }
        run_until(other, other->queued);
    }
    return cudaSuccess;
}

cudaError_t simulator_submit(cudaStream_t handle, work_function *run, const void *data, size_t bytes)
{
    cudaStream_t stream = simulator_stream(handle);
    if (stream->capture != NULL) {
        simulator_append(&stream->capture->list, run, data, bytes);
        return stream->capture->invalid ? cudaErrorStreamCaptureInvalidated : cudaSuccess;
    }
    const cudaError_t error = follow_implicit_order(stream);
    if (error != cudaSuccess)
        return error;
    simulator_append(&stream->pending, run, data, bytes);
    stream->queued++;
    if (!simulator_settings()->lazy)
        run_until(stream, stream->queued);
    return cudaSuccess;
}

cudaError_t simulator_synchronize(cudaStream_t handle)
{
    cudaStream_t stream = simulator_stream(handle);
    if (stream->capture != NULL) {
        stream->capture->invalid = true;
        return cudaErrorStreamCaptureUnsupported;
    }
    cudaError_t error = simulator_refuse_in_capture();
    if (error == cudaSuccess)
        error = follow_implicit_order(stream);
    simulator_totals.waits++;
    run_until(stream, stream->queued);
    return error;
}

void simulator_leave_capture(cudaGraph_t graph)
{
    for (cudaStream_t stream = streams; stream != NULL; stream = stream->next)
        if (stream->capture == graph)
            stream->capture = NULL;
}

/* A query finds unfinished work unfinished, but advances it, so that polling ends. */
static cudaError_t poll(cudaStream_t stream, unsigned long long position)
{
    const cudaError_t error = simulator_refuse_in_capture();
    if (error != cudaSuccess || stream == NULL || stream->finished >= position)
        return error;
    run_until(stream, stream->finished + 1);
    return cudaErrorNotReady;
}

static cudaError_t create_stream(cudaStream_t *stream, unsigned flags)
{
    *stream = new_stream(flags);
    simulator_totals.streams++;
    return cudaSuccess;
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t *pStream, unsigned flags)
{
    return RUNTIME_CALL(CALL_WORK, create_stream(pStream, flags));
}

cudaError_t cudaStreamCreate(cudaStream_t *pStream)
{
    return cudaStreamCreateWithFlags(pStream, cudaStreamDefault);
}

static cudaError_t destroy_stream(cudaStream_t stream)
{
    if (simulator_stream(stream) != stream)
        return cudaErrorInvalidResourceHandle;
    run_until(stream, stream->queued);
    cudaStream_t *link = &streams;
    while (*link != stream)
        link = &(*link)->next;
    *link = stream->next;
    free(stream);
    simulator_totals.streams--;
    return cudaSuccess;
}

cudaError_t cudaStreamDestroy(cudaStream_t stream)
{
    return RUNTIME_CALL(CALL_RELEASE, destroy_stream(stream));
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream)
{
    return RUNTIME_CALL(CALL_WAIT, simulator_synchronize(stream));
}

static cudaError_t query_stream(cudaStream_t handle)
{
    cudaStream_t stream = simulator_stream(handle);
    if (stream->capture != NULL)
        return simulator_synchronize(handle);
    const cudaError_t error = follow_implicit_order(stream);
    return error != cudaSuccess ? error : poll(stream, stream->queued);
}

cudaError_t cudaStreamQuery(cudaStream_t stream)
{
    return RUNTIME_CALL(CALL_WAIT, query_stream(stream));
}

static cudaError_t synchronize_device(void)
{
    simulator_finish_all();
    return simulator_synchronize(NULL);
}

cudaError_t cudaDeviceSynchronize(void)
{
    return RUNTIME_CALL(CALL_WAIT, synchronize_device());
}

static cudaError_t find_device(cudaStream_t handle, int *device)
{
    if (simulator_settings()->lags)
        return cudaErrorCallRequiresNewerDriver;
    *device = simulator_stream(handle)->device;
    return cudaSuccess;
}

cudaError_t cudaStreamGetDevice(cudaStream_t hStream, int *device)
{
    return RUNTIME_CALL(CALL_WORK, find_device(hStream, device));
}

static cudaError_t create_event(cudaEvent_t *event, unsigned flags)
{
    *event = simulator_new(sizeof **event);
    **event = (struct CUevent_st){.device = simulator_device, .flags = flags};
    simulator_totals.events++;
    return cudaSuccess;
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t *event, unsigned flags)
{
    return RUNTIME_CALL(CALL_WORK, create_event(event, flags));
}

cudaError_t cudaEventCreate(cudaEvent_t *event)
{
    return cudaEventCreateWithFlags(event, cudaEventDefault);
}

static cudaError_t destroy_event(cudaEvent_t event)
{
    if (event == NULL)
        return cudaErrorInvalidResourceHandle;
    free(event);
    simulator_totals.events--;
    return cudaSuccess;
}

cudaError_t cudaEventDestroy(cudaEvent_t event)
{
    return RUNTIME_CALL(CALL_RELEASE, destroy_event(event));
}

static cudaError_t record_event(cudaEvent_t event, cudaStream_t handle)
{
    cudaStream_t stream = simulator_stream(handle);
    if (event == NULL || event->device != stream->device)
        return cudaErrorInvalidResourceHandle;
    event->recorded = (mark){stream->id, stream->queued};
    event->capture = stream->capture != NULL ? stream->capture->id : 0;
    clock_gettime(CLOCK_MONOTONIC, &event->time);
    return stream->capture != NULL ? cudaSuccess : follow_implicit_order(stream);
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream)
{
    return RUNTIME_CALL(CALL_WORK, record_event(event, stream));
}

/* Waiting for a captured event joins its capture; a capture cannot wait for anything outside itself. */
static cudaError_t wait_for_event(cudaStream_t handle, cudaEvent_t event)
{
    cudaStream_t stream = simulator_stream(handle);
    if (event == NULL)
        return cudaErrorInvalidResourceHandle;
    if (event->capture != 0) {
        cudaStream_t source = stream_of(&event->recorded);
        if (source == NULL || source->capture == NULL || source->capture->id != event->capture)
            return cudaErrorInvalidValue;
        stream->capture = source->capture;
        return cudaSuccess;
    }
    if (stream->capture != NULL && event->recorded.stream != 0) {
        stream->capture->invalid = true;
        return cudaErrorStreamCaptureIsolation;
    }
    return simulator_submit(handle, reach_mark, &event->recorded, sizeof event->recorded);
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned flags)
{
    (void)flags;
    return RUNTIME_CALL(CALL_WORK, wait_for_event(stream, event));
}

static cudaError_t query_event(cudaEvent_t event, bool wait)
{
    if (event == NULL)
        return cudaErrorInvalidResourceHandle;
    if (event->capture != 0)
        return cudaErrorCapturedEvent;
    if (wait) {
        simulator_totals.waits++;
        reach_mark(&event->recorded);
    }
    return poll(stream_of(&event->recorded), event->recorded.position);
}

cudaError_t cudaEventQuery(cudaEvent_t event)
{
    return RUNTIME_CALL(CALL_WAIT, query_event(event, false));
}

cudaError_t cudaEventSynchronize(cudaEvent_t event)
{
    return RUNTIME_CALL(CALL_WAIT, query_event(event, true));
}

static cudaError_t measure(float *milliseconds, cudaEvent_t start, cudaEvent_t end)
{
    if (start->recorded.stream == 0 || end->recorded.stream == 0 || start->device != end->device ||
        ((start->flags | end->flags) & cudaEventDisableTiming) != 0)
        return cudaErrorInvalidResourceHandle;
    *milliseconds = (float)(end->time.tv_sec - start->time.tv_sec) * 1e3F +
                    (float)(end->time.tv_nsec - start->time.tv_nsec) * 1e-6F;
    const cudaError_t error = query_event(start, false);
    return error != cudaSuccess ? error : query_event(end, false);
}

cudaError_t cudaEventElapsedTime(float *ms, cudaEvent_t start, cudaEvent_t end)
{
    return RUNTIME_CALL(CALL_WAIT, measure(ms, start, end));
}
