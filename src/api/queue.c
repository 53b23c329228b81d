/* Devices, queues and streams. */
#include "core/queue.h"

#include "api/check.h"
#include "core/float_mode.h"

const char *gpucore_version(void)
{
    return PACKAGE_VERSION;
}

int gpucore_device_count(void)
{
    const uint64_t float_mode = float_mode_enter();
    int count = 0;
    const gpucore_status status = gpucore_count_devices(&count);
    float_mode_leave(float_mode);
    return status == GPUCORE_OK ? count : 0;
}

gpucore_status gpucore_device_query(int device, gpucore_device_info *info)
{
    const uint64_t float_mode = float_mode_enter();
    gpucore_status status = gpucore_check_pointer("info", info);
    if (status == GPUCORE_OK && device < 0)
        status = gpucore_fail(GPUCORE_ERROR_ARGUMENT, "device is %d, which is negative", device);
    if (status == GPUCORE_OK)
        status = gpucore_describe_device(device, info);
    float_mode_leave(float_mode);
    return gpucore_report(__func__, status);
}

static gpucore_status check_options(const gpucore_options *options)
{
    const gpucore_backend backend = options->backend;
    if (backend != GPUCORE_AUTO && backend != GPUCORE_CPU && backend != GPUCORE_CUDA)
        return gpucore_fail(GPUCORE_ERROR_ARGUMENT,
                            "options->backend is %d, not GPUCORE_AUTO, GPUCORE_CPU or GPUCORE_CUDA",
                            (int)backend);
    if (!options->devices != !options->device_count)
        return gpucore_fail(GPUCORE_ERROR_ARGUMENT,
                            "options->devices is %s, but options->device_count is %zu",
                            options->devices ? "given" : "NULL", options->device_count);
    if (options->device_count > MACHINE_MAX_GPUS)
        return gpucore_fail(GPUCORE_ERROR_ARGUMENT, "options->device_count is %zu, more than %d",
                            options->device_count, MACHINE_MAX_GPUS);
    for (size_t i = 0; i < options->device_count; i++) {
        if (options->devices[i] < 0)
            return gpucore_fail(GPUCORE_ERROR_ARGUMENT, "options->devices[%zu] is %d, which is negative", i,
                                options->devices[i]);
    }
    if (!options->allocator.allocate != !options->allocator.release)
        return gpucore_fail(GPUCORE_ERROR_ARGUMENT, "options->allocator has one function without the other");
    return GPUCORE_OK;
}

gpucore_status gpucore_open(gpucore_queue **queue, const gpucore_options *options)
{
    static const gpucore_options defaults;
    if (!queue)
        return gpucore_report(__func__, gpucore_check_pointer("queue", queue));
    *queue = NULL;
    if (!options)
        options = &defaults;
    const uint64_t float_mode = float_mode_enter();
    gpucore_status status = check_options(options);
    if (status == GPUCORE_OK)
        status = gpucore_queue_open(options, queue);
    float_mode_leave(float_mode);
    return gpucore_report(__func__, status);
}

gpucore_status gpucore_open_stream(gpucore_queue *parent, gpucore_queue **stream, void *native)
{
    if (!stream)
        return gpucore_report(__func__, gpucore_check_pointer("stream", stream));
    *stream = NULL;
    if (!parent)
        return gpucore_report(__func__, gpucore_check_pointer("parent", parent));
    return gpucore_report(__func__, gpucore_queue_open_stream(parent->machine, native, stream));
}

gpucore_status gpucore_wait(gpucore_queue *queue)
{
    gpucore_status status = gpucore_check_pointer("queue", queue);
    if (status == GPUCORE_OK)
        status = gpucore_queue_refuse_capture(queue, "nothing can be waited for");
    if (status == GPUCORE_OK)
        status = gpucore_queue_wait(queue);
    return gpucore_report(__func__, status);
}

gpucore_status gpucore_close(gpucore_queue *queue)
{
    if (!queue)
        return GPUCORE_OK;
    const size_t streams = queue->is_stream ? 0 : atomic_load(&queue->machine->streams);
    if (streams)
        return gpucore_report(__func__,
                              gpucore_fail(GPUCORE_ERROR_ARGUMENT, "queue still has %zu open stream%s",
                                           streams, streams == 1 ? "" : "s"));

    /* A blocking queue has no work of its own left, and a forked child has none of its parent's. */
    gpucore_status status = GPUCORE_OK;
    const bool inherited = queue->machine->gpu_count && queue->machine->process_id != gpucore_process_id();
    if (queue->is_stream && !inherited) {
        status = gpucore_queue_refuse_capture(queue, "queue cannot be closed");
        if (status == GPUCORE_ERROR_UNSUPPORTED)
            return gpucore_report(__func__, status);
        status = gpucore_queue_wait(queue);
        if (queue->machine->main->exiting)
            status = GPUCORE_OK;
    }
    gpucore_queue_close(queue);
    return gpucore_report(__func__, status);
}

gpucore_status gpucore_query(gpucore_queue *queue, gpucore_queue_info *info)
{
    if (!queue || !info)
        return gpucore_report(__func__, gpucore_check_pointer(queue ? "info" : "queue", NULL));
    gpucore_machine *machine = queue->machine;
    *info = (gpucore_queue_info){.backend = machine->gpu_count ? GPUCORE_CUDA : GPUCORE_CPU,
                                 .reason = machine->reason,
                                 .device = machine->main->device,
                                 .threads = machine->threads,
                                 .instruction_set = machine->instruction_set};
    for (gpucore_seat *seat = queue->seats; seat; seat = seat->next) {
        info->cpu_bytes += seat->counters[CPU_BYTES];
        info->gpu_bytes += seat->counters[GPU_BYTES];
        info->bytes_copied += seat->counters[BYTES_COPIED];
    }
    gpucore_pool_usage(&machine->pool, &info->memory_in_use, &info->memory_cached);
    return GPUCORE_OK;
}

void *gpucore_native_stream(gpucore_queue *queue)
{
    return queue ? gpucore_queue_lane(queue)->native : NULL;
}
