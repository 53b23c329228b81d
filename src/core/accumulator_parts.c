#include "core/accumulator_parts.h"

#include "core/staging.h"

gpucore_status gpucore_part_copy_in(gpucore_call *call, void *memory, const void *host, size_t words)
{
    if (!call->station)
        return call->lane->backend->memory->transfer(call->lane, memory, host, words * sizeof(int64_t));
    const gpucore_view from = view_dense(GPUCORE_I64, host, 1, words);
    const gpucore_view to = view_dense(GPUCORE_I64, memory, 1, words);
    return gpucore_call_copy(call, &from, &to, ACCESS_READ);
}

static void release_part(const gpucore_queue *queue, gpucore_block *part)
{
    const bool is_queued = queue->is_stream && part && part->processor->device >= 0;
    gpucore_pool_give(part, is_queued ? gpucore_queue_lane(queue) : NULL);
}

gpucore_status gpucore_part_for(gpucore_accumulator *accumulator, gpucore_call *call, gpucore_block **found)
{
    gpucore_lane *lane = call->lane;
    gpucore_block **part =
        &accumulator->parts[call->station ? call->station - call->seat->stations : CPU_PART];
    *found = *part;
    if (*part)
        return GPUCORE_OK;

    const size_t bytes = state_size(accumulator);
    const size_t edge_words = call->station ? accumulator->edge_words : 0;
    gpucore_status status =
        gpucore_queue_refuse_capture(call->queue, "an accumulator cannot set up its state");
    if (status == GPUCORE_OK)
        status = gpucore_pool_take(lane->processor, GPUCORE_DEVICE, bytes + edge_words * sizeof(int64_t),
                                   lane, found);
    if (status != GPUCORE_OK)
        return status;
    status = lane->backend->memory->clear(lane, (*found)->memory, bytes);
    if (status == GPUCORE_OK && edge_words)
        status = gpucore_part_copy_in(call, (char *)(*found)->memory + bytes, accumulator->edges, edge_words);
    if (status == GPUCORE_OK)
        *part = *found;
    else
        gpucore_pool_give(*found, call->station ? lane : NULL);
    return status;
}

gpucore_status gpucore_parts_prepare(gpucore_accumulator *accumulator)
{
    if (!accumulator->queue->is_stream || !accumulator->recipe.groups)
        return GPUCORE_OK;
    gpucore_call call;
    gpucore_block *part;
    const gpucore_status status = gpucore_call_begin(&call, accumulator->queue, NULL, 0, STATE_SPEED);
    return status == GPUCORE_OK ? gpucore_call_end(&call, gpucore_part_for(accumulator, &call, &part))
                                : status;
}

void gpucore_parts_release(gpucore_accumulator *accumulator)
{
    for (size_t i = 0; i < PARTS; i++)
        release_part(accumulator->queue, block_taken_from(&accumulator->parts[i]));
}

gpucore_status gpucore_parts_fix_groups(gpucore_accumulator *accumulator, size_t groups)
{
    if (accumulator->recipe.groups)
        return GPUCORE_OK;
    accumulator->recipe.groups = groups;
    const gpucore_status status = gpucore_recipe_check_size(&accumulator->recipe);
    return status == GPUCORE_OK ? gpucore_parts_prepare(accumulator) : status;
}

gpucore_status gpucore_parts_settle_groups(gpucore_accumulator *accumulator, bool was_open,
                                           gpucore_status status)
{
    if (was_open && status != GPUCORE_OK) {
        gpucore_parts_release(accumulator);
        accumulator->recipe.groups = 0;
    }
    return status;
}
