/* Lanes are CUDA streams, and marks are CUDA events. */
#include "core/error.h"
#include "cuda/processor.h"

/* ---- Lanes ---- */

static gpucore_status refresh_lane(gpucore_lane *lane)
{
    cuda_visit visit;
    const gpucore_status status = gpucore_cuda_enter(lane->processor, &visit);
    if (status != GPUCORE_OK)
        return status;
    enum cudaStreamCaptureStatus capture = cudaStreamCaptureStatusNone;
    const cudaError_t error = cudaStreamIsCapturing(lane->native, &capture);
    lane->capturing = capture != cudaStreamCaptureStatusNone;
    if (lane->capturing)
        ((cuda_lane *)lane)->mailbox->captured = true;
    return gpucore_cuda_leave(&visit, error, "examining the stream");
}

/* A long kernel, or one that has faulted, is left to the driver. */
static bool signal_comes_soon(cuda_lane *lane)
{
    enum { PATIENCE_NANOSECONDS = 100000 };
    const cuda_mailbox *mailbox = lane->mailbox->memory;
    const uint64_t deadline = gpucore_nanoseconds() + PATIENCE_NANOSECONDS;
    lane->ends_in_signal = false;
    for (unsigned spins = 1; spins % 256 || gpucore_nanoseconds() < deadline; spins++) {
        if (lane->result ? __atomic_load_n(lane->result, __ATOMIC_ACQUIRE) != UINT32_MAX
                         : __atomic_load_n(&mailbox->signal, __ATOMIC_ACQUIRE) == lane->signals)
            return true;
        spin_pause();
    }
    return false;
}

/* While a blocking stream is being captured, any other use of the default stream would spoil the capture. */
static cudaError_t check_default_stream(const gpucore_lane *lane)
{
    enum cudaStreamCaptureStatus capture = cudaStreamCaptureStatusNone;
    return !lane->native || lane->native == cudaStreamLegacy ? cudaStreamIsCapturing(lane->native, &capture)
                                                             : cudaSuccess;
}

static gpucore_status wait_for_lane(gpucore_lane *lane)
{
    if (((cuda_lane *)lane)->ends_in_signal && signal_comes_soon((cuda_lane *)lane))
        return GPUCORE_OK;
    cuda_visit visit;
    const gpucore_status status = gpucore_cuda_enter(lane->processor, &visit);
    if (status != GPUCORE_OK)
        return status;
    const cudaError_t error = check_default_stream(lane);
    return gpucore_cuda_leave(&visit, error ? error : cudaStreamSynchronize(lane->native), "its work");
}

static void close_lane(gpucore_lane *lane)
{
    const cuda_lane *own = (cuda_lane *)lane;
    cuda_visit visit;
    if (own->kind != LANE_ADOPTED && own->kind != LANE_DEFAULT && lane->native &&
        gpucore_cuda_enter_to_release(lane->processor, &visit))
        gpucore_cuda_leave(&visit, cudaStreamDestroy(lane->native), NULL);
    gpucore_pool_give(own->zero_scratch, NULL);
    gpucore_pool_give(own->mailbox, NULL);
    gpucore_delete(lane->processor->allocator, lane);
}

static gpucore_status create_stream(gpucore_lane *lane, unsigned flags)
{
    cuda_visit visit;
    const gpucore_status status = gpucore_cuda_enter(lane->processor, &visit);
    if (status != GPUCORE_OK)
        return status;
    cudaStream_t stream = NULL;
    cudaError_t error = cudaStreamCreateWithFlags(&stream, flags);
    if (gpucore_cuda_make_room(visit.gpu, error))
        error = cudaStreamCreateWithFlags(&stream, flags);

    lane->native = error == cudaSuccess ? stream : NULL;
    return gpucore_cuda_leave(&visit, error, "creating a stream");
}

static gpucore_status adopt_stream(gpucore_lane *lane, void *native)
{
    lane->native = native;
    gpucore_status status = refresh_lane(lane);
    if (status != GPUCORE_OK || lane->capturing) /* the question would spoil the capture */
        return status;
    cuda_visit visit;
    status = gpucore_cuda_enter(lane->processor, &visit);
    if (status != GPUCORE_OK)
        return status;
    /* A driver before 12.8 cannot tell. */
    int device = -1;
    const cudaError_t error = cudaStreamGetDevice(native, &device);
    if (error == cudaErrorCallRequiresNewerDriver)
        return gpucore_cuda_leave(&visit, error, NULL);
    status = gpucore_cuda_leave(&visit, error, "examining the stream");
    if (status == GPUCORE_OK && device != lane->processor->device)
        return gpucore_fail(GPUCORE_ERROR_ARGUMENT, "native is a stream of device %d, not of device %d",
                            device, lane->processor->device);
    return status;
}

static gpucore_status equip_lane(cuda_lane *own, void *native)
{
    gpucore_lane *lane = &own->base;
    if (own->kind == LANE_DEFAULT) {
        lane->native = cudaStreamLegacy;
        return GPUCORE_OK;
    }
    if (own->kind != LANE_TRANSFER) {
        gpucore_status status = gpucore_cuda_check_usable(cuda_processor_of(lane));
        if (status == GPUCORE_OK)
            status =
                gpucore_pool_take(lane->processor, GPUCORE_PINNED, sizeof(cuda_mailbox), NULL, &own->mailbox);
        if (status != GPUCORE_OK)
            return status;
        cuda_mailbox *mailbox = memset(own->mailbox->memory, 0, sizeof *mailbox);
        lane->faults = &mailbox->faults;
    }
    if (own->kind == LANE_ADOPTED)
        return adopt_stream(lane, native);
    return create_stream(lane, own->kind == LANE_BLOCKING ? cudaStreamDefault : cudaStreamNonBlocking);
}

static gpucore_status open_lane(gpucore_processor *processor, gpucore_lane_kind kind, void *native,
                                gpucore_lane **opened)
{
    cuda_lane *lane = gpucore_new(processor->allocator, sizeof *lane);
    if (!lane)
        return GPUCORE_ERROR_NO_MEMORY;
    lane->base.backend = processor->backend;
    lane->base.processor = processor;
    lane->kind = kind;
    const gpucore_status status = equip_lane(lane, native);
    if (status == GPUCORE_OK)
        *opened = &lane->base;
    else
        close_lane(&lane->base);
    return status;
}

const gpucore_lane_table gpucore_cuda_lanes = {
    .open = open_lane, .close = close_lane, .refresh = refresh_lane, .wait = wait_for_lane};

/* ---- Marks ---- */

static cudaEvent_t event_of(gpucore_mark *mark)
{
    return (cudaEvent_t)mark;
}

static gpucore_status create_mark(gpucore_processor *processor, bool timed, gpucore_mark **mark)
{
    cuda_visit visit;
    const gpucore_status status = gpucore_cuda_enter(processor, &visit);
    if (status != GPUCORE_OK)
        return status;
    cudaEvent_t event = NULL;
    const cudaError_t error =
        cudaEventCreateWithFlags(&event, timed ? cudaEventDefault : cudaEventDisableTiming);
    *mark = error == cudaSuccess ? (gpucore_mark *)event : NULL;
    return gpucore_cuda_leave(&visit, error, "creating an event");
}

static void destroy_mark(gpucore_processor *processor, gpucore_mark *mark)
{
    cuda_visit visit;
    if (gpucore_cuda_enter_to_release(processor, &visit))
        gpucore_cuda_leave(&visit, cudaEventDestroy(event_of(mark)), NULL);
}

static gpucore_status record_mark(gpucore_lane *lane, gpucore_mark *mark)
{
    cuda_visit visit;
    const gpucore_status status = gpucore_cuda_enter(lane->processor, &visit);
    if (status != GPUCORE_OK)
        return status;
    const cudaError_t error = check_default_stream(lane);
    return gpucore_cuda_leave(&visit, error ? error : cudaEventRecord(event_of(mark), lane->native),
                              "recording an event");
}

static gpucore_status follow_mark(gpucore_lane *lane, gpucore_mark *mark)
{
    cuda_visit visit;
    const gpucore_status status = cuda_enter_lane(lane, &visit);
    if (status != GPUCORE_OK)
        return status;
    const cudaError_t error = check_default_stream(lane);
    return gpucore_cuda_leave(&visit, error ? error : cudaStreamWaitEvent(lane->native, event_of(mark), 0),
                              "ordering after an event");
}

static gpucore_status check_mark(gpucore_processor *processor, gpucore_mark *mark, bool *passed)
{
    cuda_visit visit;
    const gpucore_status status = gpucore_cuda_enter(processor, &visit);
    if (status != GPUCORE_OK)
        return status;
    cudaError_t error = passed ? cudaEventQuery(event_of(mark)) : cudaEventSynchronize(event_of(mark));
    if (passed && (error == cudaSuccess || error == cudaErrorNotReady)) {
        *passed = error == cudaSuccess;
        error = cudaSuccess;
    }
    return gpucore_cuda_leave(&visit, error, "the work before an event");
}

static gpucore_status time_marks(gpucore_processor *processor, gpucore_mark *start, gpucore_mark *stop,
                                 double *seconds)
{
    cuda_visit visit;
    const gpucore_status status = gpucore_cuda_enter(processor, &visit);
    if (status != GPUCORE_OK)
        return status;
    float milliseconds = 0;
    const cudaError_t error = cudaEventElapsedTime(&milliseconds, event_of(start), event_of(stop));
    if (error == cudaSuccess)
        *seconds = 1e-3 * milliseconds;
    return gpucore_cuda_leave(&visit, error, "timing two events");
}

const gpucore_mark_table gpucore_cuda_marks = {.create = create_mark,
                                               .destroy = destroy_mark,
                                               .record = record_mark,
                                               .follow = follow_mark,
                                               .check = check_mark,
                                               .elapsed = time_marks};
