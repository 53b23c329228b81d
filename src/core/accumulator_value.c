/* An accumulator's value, which is the merge of its parts: reading, merging and replacing it. */
#include "core/accumulator_parts.h"

enum { STATE_OPERAND = HISTOGRAM_OPERANDS };

static gpucore_status take_host_block(const gpucore_accumulator *accumulator, size_t bytes,
                                      gpucore_block **block)
{
    return gpucore_pool_take(accumulator->queue->machine->cpu, GPUCORE_DEVICE, bytes, NULL, block);
}

gpucore_status gpucore_accumulator_blank(const gpucore_accumulator *accumulator, gpucore_block **block)
{
    const size_t bytes = state_size(accumulator);
    const gpucore_status status = take_host_block(accumulator, bytes, block);
    if (status == GPUCORE_OK)
        memset((*block)->memory, 0, bytes);
    return status;
}

static gpucore_status merge_on(gpucore_lane *lane, const accumulator_recipe *recipe, void *into,
                               const void *from)
{
    if (!recipe_is_histogram(recipe))
        return gpucore_reduction_merge(lane, &recipe->reduction, recipe->groups, into, from);
    const histogram_state state = gpucore_histogram_state(&recipe->plan, into);
    return gpucore_histogram_merge(lane, &state, from);
}

static gpucore_status merge_to_host(const gpucore_accumulator *accumulator, size_t index, void *total)
{
    const gpucore_block *part = accumulator->parts[index];
    gpucore_operand anchor = anchor_at(index == CPU_PART ? NULL : part);
    gpucore_call call;
    gpucore_status status = gpucore_call_begin(&call, accumulator->queue, &anchor, 1, STATE_SPEED);
    if (status != GPUCORE_OK)
        return status;
    gpucore_block *copy = NULL;
    if (index != CPU_PART) {
        status = take_host_block(accumulator, state_size(accumulator), &copy);
        if (status == GPUCORE_OK)
            status = gpucore_call_fetch(&call, copy->memory, part->memory, state_size(accumulator));
    }
    if (status == GPUCORE_OK)
        status = merge_on(call.seat->cpu, &accumulator->recipe, total, (copy ? copy : part)->memory);
    status = gpucore_call_end(&call, status);
    gpucore_pool_give(copy, NULL);
    return status;
}

gpucore_status gpucore_accumulator_snapshot(const gpucore_accumulator *accumulator, gpucore_block **block)
{
    gpucore_block *total = NULL;
    gpucore_status status = gpucore_accumulator_blank(accumulator, &total);
    for (size_t i = 0; i < PARTS && status == GPUCORE_OK; i++)
        if (accumulator->parts[i])
            status = merge_to_host(accumulator, i, total->memory);
    if (status == GPUCORE_OK)
        *block = total;
    else
        gpucore_pool_give(total, NULL);
    return status;
}

/* The value as an input of a call on `queue`: a sole part if that can serve, or else a `copy` on the host. */
static gpucore_status value_for(const gpucore_accumulator *accumulator, const gpucore_queue *queue,
                                gpucore_operand *value, gpucore_block **copy)
{
    const gpucore_block *sole = NULL;
    size_t count = 0;
    for (size_t i = 0; i < PARTS; i++) {
        count += accumulator->parts[i] != NULL;
        sole = accumulator->parts[i] ? accumulator->parts[i] : sole;
    }
    const bool serves = count == 1 && (accumulator->parts[CPU_PART] ||
                                       (queue == accumulator->queue && queue->machine->gpu_count == 1));
    const gpucore_status status = serves ? GPUCORE_OK : gpucore_accumulator_snapshot(accumulator, copy);
    if (status == GPUCORE_OK)
        *value =
            words_operand((serves ? sole : *copy)->memory, recipe_words(&accumulator->recipe), ACCESS_READ);
    return status;
}

static gpucore_status write_results(gpucore_queue *queue, const accumulator_recipe *recipe, gpucore_op op,
                                    gpucore_operand *operands)
{
    gpucore_call call;
    gpucore_status status = gpucore_call_begin(&call, queue, operands, ACCUMULATOR_OPERANDS, STATE_SPEED);
    if (status != GPUCORE_OK)
        return status;
    status = gpucore_call_borrow(&call, &operands[STATE_OPERAND]);
    void *words = operands[STATE_OPERAND].view.data;
    if (status == GPUCORE_OK && recipe_is_histogram(recipe)) {
        const histogram_state state = gpucore_histogram_state(&recipe->plan, words);
        status = gpucore_histogram_finish(&call, &recipe->plan, operands, &state);
    } else if (status == GPUCORE_OK) {
        gpucore_reduction reduction = recipe->reduction;
        reduction.output_count = 1;
        reduction.ops = &op;
        status = gpucore_reduction_finish(&call, &reduction, words, &operands[HISTOGRAM_OUT]);
    }
    return gpucore_call_end(&call, status);
}

gpucore_status gpucore_accumulator_finish(gpucore_accumulator *accumulator, gpucore_op op,
                                          gpucore_operand *operands)
{
    /* While the number of columns is open, `out` may have any. */
    accumulator_recipe *recipe = &accumulator->recipe;
    const size_t groups = recipe->groups;
    recipe->groups = groups ? groups : operands[HISTOGRAM_OUT].view.cols;
    gpucore_block *copy = NULL;
    gpucore_status status = gpucore_recipe_check_size(recipe);
    if (status == GPUCORE_OK)
        status = value_for(accumulator, accumulator->queue, &operands[STATE_OPERAND], &copy);
    if (status == GPUCORE_OK)
        status = write_results(accumulator->queue, recipe, op, operands);
    gpucore_pool_give(copy, NULL);
    recipe->groups = groups;
    return status;
}

static gpucore_status merge_value(gpucore_accumulator *into, gpucore_operand value)
{
    gpucore_operand operands[] = {value, stream_anchor(into)};
    gpucore_call call;
    gpucore_status status = gpucore_call_begin(&call, into->queue, operands, 2, STATE_SPEED);
    if (status != GPUCORE_OK)
        return status;
    gpucore_block *part;
    status = gpucore_part_for(into, &call, &part);
    if (status == GPUCORE_OK)
        status = gpucore_call_borrow(&call, operands);
    if (status == GPUCORE_OK)
        status = merge_on(call.lane, &into->recipe, part->memory, operands[0].view.data);
    return gpucore_call_end(&call, status);
}

gpucore_status gpucore_accumulator_absorb(gpucore_accumulator *into, gpucore_accumulator *from)
{
    if (!from->recipe.groups)
        return GPUCORE_OK;
    const bool was_open = !into->recipe.groups;
    gpucore_operand value;
    gpucore_block *copy = NULL;
    gpucore_status status = gpucore_parts_fix_groups(into, from->recipe.groups);
    if (status == GPUCORE_OK)
        status = value_for(from, into->queue, &value, &copy);
    if (status == GPUCORE_OK)
        status = merge_value(into, value);
    gpucore_pool_give(copy, NULL);
    return gpucore_parts_settle_groups(into, was_open, status);
}

static gpucore_status clear_part(const gpucore_accumulator *accumulator, const gpucore_block *part)
{
    if (part == accumulator->parts[CPU_PART]) {
        memset(part->memory, 0, state_size(accumulator));
        return GPUCORE_OK;
    }
    gpucore_operand anchor = anchor_at(part);
    gpucore_call call;
    const gpucore_status status = gpucore_call_begin(&call, accumulator->queue, &anchor, 1, STATE_SPEED);
    if (status != GPUCORE_OK)
        return status;
    return gpucore_call_end(
        &call, call.lane->backend->memory->clear(call.lane, part->memory, state_size(accumulator)));
}

static gpucore_status overwrite_a_part(gpucore_accumulator *accumulator, const int64_t *words,
                                       gpucore_block **part)
{
    const size_t count = recipe_words(&accumulator->recipe);
    gpucore_operand operands[] = {words_operand(words, count, ACCESS_READ), stream_anchor(accumulator)};
    gpucore_call call;
    gpucore_status status = gpucore_call_begin(&call, accumulator->queue, operands, 2, STATE_SPEED);
    if (status != GPUCORE_OK)
        return status;
    status = gpucore_part_for(accumulator, &call, part);
    return gpucore_call_end(
        &call, status == GPUCORE_OK ? gpucore_part_copy_in(&call, (*part)->memory, words, count) : status);
}

gpucore_status gpucore_accumulator_assign(gpucore_accumulator *accumulator, const int64_t *words)
{
    gpucore_block *written = NULL;
    gpucore_status status =
        words && accumulator->recipe.groups ? overwrite_a_part(accumulator, words, &written) : GPUCORE_OK;
    for (size_t i = 0; i < PARTS && status == GPUCORE_OK; i++)
        if (accumulator->parts[i] && accumulator->parts[i] != written)
            status = clear_part(accumulator, accumulator->parts[i]);
    return status;
}
