/* Allocation and pinning. */
#include "api/check.h"
#include "core/queue.h"

/* The lane whose queued work may outlast a call, or NULL. */
static gpucore_lane *stream_of(const gpucore_queue *queue)
{
    return queue->is_stream && queue->machine->gpu_count ? gpucore_queue_lane(queue) : NULL;
}

static gpucore_status allocate(gpucore_queue *queue, gpucore_memory kind, size_t count, size_t size,
                               void **memory)
{
    size_t bytes = 0;
    if (!queue)
        return gpucore_check_pointer("queue", queue);
    if (kind != GPUCORE_DEVICE && kind != GPUCORE_PINNED && kind != GPUCORE_WRITE_COMBINED)
        return gpucore_fail(GPUCORE_ERROR_ARGUMENT,
                            "kind is %d, not GPUCORE_DEVICE, GPUCORE_PINNED or GPUCORE_WRITE_COMBINED",
                            (int)kind);
    if (__builtin_mul_overflow(count, size, &bytes))
        return gpucore_fail(GPUCORE_ERROR_ARGUMENT, "count (%zu) times size (%zu) overflows size_t", count,
                            size);
    gpucore_machine *machine = queue->machine;
    if (machine->gpu_count && machine->process_id != gpucore_process_id())
        return gpucore_fail(GPUCORE_ERROR_DEVICE, "a forked child cannot use its parent's GPU memory");
    return gpucore_pool_allocate(machine->main, machine->gpu_count ? kind : GPUCORE_DEVICE, bytes,
                                 stream_of(queue), memory);
}

void *gpucore_alloc(gpucore_queue *queue, gpucore_memory kind, size_t count, size_t size)
{
    void *memory = NULL;
    gpucore_report(__func__, allocate(queue, kind, count, size, &memory));
    return memory;
}

gpucore_status gpucore_free(gpucore_queue *queue, void *memory)
{
    if (!queue || !memory)
        return gpucore_report(__func__, gpucore_check_pointer("queue", queue));
    gpucore_lane *stream = stream_of(queue);
    const gpucore_status stream_status = stream ? stream->backend->lanes->refresh(stream) : GPUCORE_OK;
    const gpucore_status status = gpucore_pool_free(&queue->machine->pool, memory, stream);
    return gpucore_report(__func__, status != GPUCORE_OK ? status : stream_status);
}

gpucore_status gpucore_trim(gpucore_queue *queue)
{
    gpucore_status status = gpucore_check_pointer("queue", queue);
    if (status == GPUCORE_OK)
        status = gpucore_queue_refuse_capture(queue, "memory cannot be released");
    if (status == GPUCORE_OK)
        gpucore_queue_trim(queue);
    return gpucore_report(__func__, status);
}

gpucore_status gpucore_pin(gpucore_queue *queue, const void *memory, size_t bytes)
{
    if (!queue || !memory)
        return gpucore_report(__func__, gpucore_check_pointer(queue ? "memory" : "queue", NULL));
    if (bytes == 0 || bytes > UINTPTR_MAX - (uintptr_t)memory)
        return gpucore_report(__func__, gpucore_fail(GPUCORE_ERROR_ARGUMENT,
                                                     "bytes is %zu, which is no range of memory", bytes));
    return gpucore_report(__func__, gpucore_machine_pin(queue->machine, (void *)memory, bytes));
}

gpucore_status gpucore_unpin(gpucore_queue *queue, const void *memory)
{
    if (!queue || !memory)
        return gpucore_report(__func__, gpucore_check_pointer(queue ? "memory" : "queue", NULL));
    gpucore_status status = gpucore_queue_refuse_capture(queue, "memory cannot be unpinned");
    if (status == GPUCORE_OK && stream_of(queue))
        status = lane_wait(stream_of(queue));
    /* A failed device has stopped using the range, which the caller will free next. */
    if (status == GPUCORE_OK || status == GPUCORE_ERROR_DEVICE) {
        const gpucore_status unpinned = gpucore_machine_unpin(queue->machine, (void *)memory);
        status = unpinned != GPUCORE_OK ? unpinned : status;
    }
    return gpucore_report(__func__, status);
}
