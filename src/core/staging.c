#include "core/staging.h"

#include "core/jobs/map.h"
#include "core/placement.h"

enum {
    BUFFER_BYTES = 8 << 20,
    SMALLEST_BUFFER_BYTES = 64 << 10,
    /* An H100 reads what lies in the cores' caches at 14 GB/s, and what went past them at 40. */
    STREAMED_GATHER_BYTES = 32 << 10,
    STREAMED_SCATTER_BYTES = 2 << 20,
    RELEASING_THREADS = 5, /* fewer are slower than the link either way, and lose by the extra work */
    OPERAND_ALIGNMENT = 256,
    PADDING_BYTES = CALL_MAX_OPERANDS * OPERAND_ALIGNMENT,
    IN_PLACE_BYTES = 64 << 10 /* up to which kernels use the pinned buffer sooner than a copy could start */
};

gpucore_view gpucore_stand_in(const gpucore_view *view, void *memory)
{
    const gpucore_view distinct = view_distinct(*view);
    const size_t size = type_size(view->type);
    const bool by_columns = view->cols > 1 && view_is_column_major(view);
    gpucore_view dense = *view;
    dense.data = memory;
    if (view->row_stride_bytes != 0)
        dense.row_stride_bytes = by_columns ? size : distinct.cols * size;
    if (view->col_stride_bytes != 0)
        dense.col_stride_bytes = by_columns ? distinct.rows * size : size;
    return dense;
}

static gpucore_status copy_on_host(const gpucore_call *call, const gpucore_view *to, const gpucore_view *from,
                                   bool scatters)
{
    const size_t bytes = view_distinct_bytes(to);
    const bool large = bytes >= (scatters ? STREAMED_SCATTER_BYTES : STREAMED_GATHER_BYTES);
    const gpucore_map_job job = {.op = ELEMENT_COPY,
                                 .out = view_distinct(*to),
                                 .in = {view_distinct(*from)},
                                 .past_caches = large,
                                 .releases_input =
                                     large && scatters && call->queue->machine->threads >= RELEASING_THREADS};
    seat_count(call->seat, BYTES_COPIED, bytes);
    return call->seat->cpu->backend->map(call->seat->cpu, &job);
}

gpucore_status gpucore_scatter(const gpucore_call *call, const gpucore_view *home,
                               const gpucore_view *stand_in)
{
    return copy_on_host(call, home, stand_in, true);
}

gpucore_status gpucore_call_must_wait(gpucore_call *call)
{
    if (gpucore_queue_lane(call->queue)->capturing)
        return gpucore_fail(GPUCORE_ERROR_UNSUPPORTED,
                            "a view of ordinary host memory, other than an input scalar or taps, cannot be "
                            "captured into a graph; use device or pinned memory");
    call->waits = true;
    return GPUCORE_OK;
}

/* Under a limit the buffers take a quarter of it. */
size_t gpucore_call_piece_bytes(const gpucore_call *call)
{
    const size_t limit = call->queue->machine->pool.device_limit;
    size_t bytes = BUFFER_BYTES;
    while (limit && bytes > SMALLEST_BUFFER_BYTES && bytes > limit / 4 / STATION_SLOTS)
        bytes /= 2;
    return bytes - PADDING_BYTES;
}

/* ---- Slots ---- */

static gpucore_status retire(gpucore_call *call, gpucore_station *station, gpucore_slot *slot,
                             gpucore_status status)
{
    if (!slot->busy)
        return status;
    if (status == GPUCORE_OK)
        status = station->processor->backend->marks->check(station->processor, slot->mark, NULL);
    for (size_t i = 0; i < slot->output_count && status == GPUCORE_OK; i++)
        status = gpucore_scatter(call, &slot->outputs[i].home, &slot->outputs[i].staged);
    slot->busy = false;
    slot->output_count = 0;
    return status;
}

static gpucore_slot *slot_ahead(gpucore_station *station, size_t steps)
{
    return &station->slots[(station->next_slot + steps) % STATION_SLOTS];
}

gpucore_status gpucore_staging_drain(gpucore_call *call, gpucore_station *station, gpucore_status status)
{
    for (size_t i = 0; i < STATION_SLOTS; i++)
        status = retire(call, station, slot_ahead(station, i), status);
    return status;
}

static void release_buffers(gpucore_slot *slot)
{
    gpucore_pool_give(block_taken_from(&slot->host), NULL);
    gpucore_pool_give(block_taken_from(&slot->device), NULL);
}

void gpucore_staging_release(gpucore_station *station)
{
    for (size_t i = 0; i < STATION_SLOTS; i++)
        release_buffers(&station->slots[i]);
    station->next_slot = 0;
}

static gpucore_status open_transfer_lane(gpucore_processor *gpu, gpucore_lane **lane)
{
    return *lane ? GPUCORE_OK : gpu->backend->lanes->open(gpu, LANE_TRANSFER, NULL, lane);
}

static gpucore_status equip(gpucore_call *call, gpucore_station *station, gpucore_slot *slot, size_t bytes)
{
    gpucore_processor *gpu = station->processor;
    gpucore_status status = slot->mark ? GPUCORE_OK : gpu->backend->marks->create(gpu, false, &slot->mark);
    if (status != GPUCORE_OK || bytes == 0 || (slot->host && slot->host->bytes >= bytes))
        return status;
    status = retire(call, station, slot, GPUCORE_OK);
    if (status != GPUCORE_OK)
        return status;
    release_buffers(slot);
    const size_t size = (size_t)1 << bit_length(max_size(bytes, IN_PLACE_BYTES) - 1);
    status = gpucore_pool_take(gpu, GPUCORE_PINNED, size, NULL, &slot->host);
    if (status != GPUCORE_OK || size == IN_PLACE_BYTES)
        return status;
    status = open_transfer_lane(gpu, &station->upload);
    if (status == GPUCORE_OK)
        status = open_transfer_lane(gpu, &station->download);
    if (status != GPUCORE_OK)
        return status;
    /* A device that is full still computes, on the pinned buffer. */
    status = gpucore_pool_take(gpu, GPUCORE_DEVICE, slot->host->bytes, NULL, &slot->device);
    return status == GPUCORE_ERROR_NO_MEMORY ? GPUCORE_OK : status;
}

gpucore_status gpucore_staging_reserve(gpucore_call *call, gpucore_station *station, size_t bytes,
                                       size_t pieces)
{
    gpucore_status status = GPUCORE_OK;
    for (size_t i = 0; i < min_size(pieces, STATION_SLOTS) && status == GPUCORE_OK; i++)
        status = equip(call, station, slot_ahead(station, i), bytes ? bytes + PADDING_BYTES : 0);
    return status;
}

gpucore_status gpucore_staging_has_room(gpucore_station *station, bool *room)
{
    const gpucore_slot *slot = slot_ahead(station, 0);
    *room = !slot->busy;
    return *room ? GPUCORE_OK
                 : station->processor->backend->marks->check(station->processor, slot->mark, room);
}

/* ---- Pieces ---- */

/* A buffer holds the inputs, the updated operands and the outputs, so that the upload is one copy. */
typedef struct buffer_layout {
    size_t offsets[CALL_MAX_OPERANDS];
    size_t upload_end, end;
} buffer_layout;

static void append_operands(buffer_layout *layout, const gpucore_operand *windows, size_t count,
                            gpucore_access access)
{
    for (size_t i = 0; i < count; i++) {
        if (windows[i].access == access && operand_needs_staging(&windows[i])) {
            layout->offsets[i] = layout->end;
            layout->end += round_up(view_distinct_bytes(&windows[i].view), OPERAND_ALIGNMENT);
        }
    }
}

static void lay_out(buffer_layout *layout, const gpucore_operand *windows, size_t count)
{
    append_operands(layout, windows, count, ACCESS_READ);
    append_operands(layout, windows, count, ACCESS_UPDATE);
    layout->upload_end = layout->end;
    append_operands(layout, windows, count, ACCESS_WRITE);
}

static bool may_write_to(const gpucore_slot *slot, const gpucore_view *view)
{
    const uintptr_t start = (uintptr_t)view->data;
    for (size_t i = 0; i < slot->output_count; i++) {
        const gpucore_view *home = &slot->outputs[i].home;
        if (start < (uintptr_t)home->data + view_extent(home) &&
            (uintptr_t)home->data < start + view_extent(view))
            return true;
    }
    return false;
}

/* An input may be what an earlier piece has yet to write back. */
static gpucore_status gather(gpucore_call *call, gpucore_station *station, const gpucore_view *staged,
                             const gpucore_view *home)
{
    bool pending = false;
    for (size_t i = 1; i < STATION_SLOTS; i++)
        pending |= may_write_to(slot_ahead(station, i), home);
    const gpucore_status status = pending ? gpucore_staging_drain(call, station, GPUCORE_OK) : GPUCORE_OK;
    return status == GPUCORE_OK ? copy_on_host(call, staged, home, false) : status;
}

static gpucore_status fill_slot(gpucore_call *call, gpucore_station *station, const buffer_layout *layout,
                                gpucore_operand *windows, size_t count)
{
    gpucore_slot *slot = slot_ahead(station, 0);
    gpucore_status status = GPUCORE_OK;
    for (size_t i = 0; i < count && status == GPUCORE_OK; i++) {
        if (operand_needs_staging(&windows[i])) {
            const gpucore_view home = windows[i].view;
            const gpucore_view staged =
                gpucore_stand_in(&home, (char *)slot->host->memory + layout->offsets[i]);
            if (windows[i].access != ACCESS_WRITE)
                status = gather(call, station, &staged, &home);
            if (windows[i].access != ACCESS_READ) {
                slot->outputs[slot->output_count].home = home;
                slot->outputs[slot->output_count++].staged = staged;
            }
            windows[i].view = staged;
            if (slot->device)
                windows[i].view.data = (char *)slot->device->memory + layout->offsets[i];
        }
        windows[i].in_reach = true;
    }
    slot->busy = true;
    return status;
}

static gpucore_status upload(gpucore_station *station, gpucore_slot *slot, const buffer_layout *layout)
{
    if (!slot->device || layout->upload_end == 0)
        return GPUCORE_OK;
    const gpucore_status status = station->processor->backend->memory->transfer(
        station->upload, slot->device->memory, slot->host->memory, layout->upload_end);
    return status == GPUCORE_OK ? gpucore_order_lanes(station->upload, &slot->mark, station->lane) : status;
}

/* Fetches the outputs without their padding, which nothing has written. Leaves the slot's mark at the end of
 * the piece's work. */
static gpucore_status download(gpucore_station *station, gpucore_slot *slot)
{
    if (!slot->device || slot->output_count == 0)
        return gpucore_order_lanes(station->lane, &slot->mark, NULL);
    gpucore_status status = gpucore_order_lanes(station->lane, &slot->mark, station->download);
    for (size_t i = 0; i < slot->output_count && status == GPUCORE_OK; i++) {
        const gpucore_view *staged = &slot->outputs[i].staged;
        const char *from = (char *)slot->device->memory + ((char *)staged->data - (char *)slot->host->memory);
        status = station->processor->backend->memory->transfer(station->download, staged->data, from,
                                                               view_distinct_bytes(staged));
    }
    return status == GPUCORE_OK ? gpucore_order_lanes(station->download, &slot->mark, NULL) : status;
}

gpucore_status gpucore_stage(gpucore_call *call, gpucore_station *station, gpucore_piece piece, size_t count,
                             gpucore_piece_step *step, const void *context)
{
    gpucore_operand windows[CALL_MAX_OPERANDS];
    memcpy(windows, piece.operands, count * sizeof *windows);
    piece.operands = windows;
    piece.lane = station->lane;
    buffer_layout layout = {0};
    lay_out(&layout, windows, count);

    gpucore_slot *slot = slot_ahead(station, 0);
    gpucore_status status = retire(call, station, slot, gpucore_call_must_wait(call));
    if (status == GPUCORE_OK)
        status = equip(call, station, slot, layout.end);
    if (status == GPUCORE_OK)
        status = fill_slot(call, station, &layout, windows, count);
    if (status == GPUCORE_OK)
        status = upload(station, slot, &layout);
    station->next_slot++;
    if (status == GPUCORE_OK)
        status = step(context, &piece);
    return status == GPUCORE_OK ? download(station, slot) : status;
}
