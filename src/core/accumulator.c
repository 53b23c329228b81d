#include "core/accumulator.h"

#include "core/bins.h"
#include "core/float_mode.h"
#include "core/staging.h"

enum { CPU_PART = MACHINE_MAX_GPUS, PARTS, STATE_OPERAND = HISTOGRAM_OPERANDS };

/* GB/s of state that one core merges or rounds. */
static const float STATE_SPEED = 4;

static size_t state_size(const gpucore_accumulator *accumulator)
{
    return recipe_words(&accumulator->recipe) * sizeof(int64_t);
}

static gpucore_operand words_operand(const void *words, size_t count, gpucore_access access)
{
    return (gpucore_operand){.view = view_dense(GPUCORE_I64, words, 1, count), .access = access};
}

/* ---- Parts ---- */

/* An operand that draws a call to the GPU of a part; zeroed for no part. */
static gpucore_operand anchor_at(const gpucore_block *part)
{
    return part ? words_operand(part->memory, 1, ACCESS_UPDATE) : (gpucore_operand){0};
}

/* A stream with one GPU keeps the whole state there, so that merges and results need not wait either. */
static gpucore_operand stream_anchor(const gpucore_accumulator *accumulator)
{
    const gpucore_queue *queue = accumulator->queue;
    return anchor_at(queue->is_stream && queue->machine->gpu_count == 1 ? accumulator->parts[0] : NULL);
}

static gpucore_status copy_in(gpucore_call *call, void *memory, const void *host, size_t words)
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

/* The part in reach of the call's lane, which is made if need be. */
static gpucore_status part_for(gpucore_accumulator *accumulator, gpucore_call *call, gpucore_block **found)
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
        status = copy_in(call, (char *)(*found)->memory + bytes, accumulator->edges, edge_words);
    if (status == GPUCORE_OK)
        *part = *found;
    else
        gpucore_pool_give(*found, call->station ? lane : NULL);
    return status;
}

/* Makes a stream's first part ahead of its use, which may then be captured. */
static gpucore_status prepare(gpucore_accumulator *accumulator)
{
    if (!accumulator->queue->is_stream || !accumulator->recipe.groups)
        return GPUCORE_OK;
    gpucore_call call;
    gpucore_block *part;
    const gpucore_status status = gpucore_call_begin(&call, accumulator->queue, NULL, 0, STATE_SPEED);
    return status == GPUCORE_OK ? gpucore_call_end(&call, part_for(accumulator, &call, &part)) : status;
}

static void release_parts(gpucore_accumulator *accumulator)
{
    for (size_t i = 0; i < PARTS; i++) {
        release_part(accumulator->queue, accumulator->parts[i]);
        accumulator->parts[i] = NULL;
    }
}

/* Fixes the number of columns if it is open. */
static gpucore_status fix_groups(gpucore_accumulator *accumulator, size_t groups)
{
    if (accumulator->recipe.groups)
        return GPUCORE_OK;
    accumulator->recipe.groups = groups;
    const gpucore_status status = gpucore_recipe_check_size(&accumulator->recipe);
    return status == GPUCORE_OK ? prepare(accumulator) : status;
}

/* A refused call leaves open the number of columns that it found open. */
static gpucore_status settle_groups(gpucore_accumulator *accumulator, bool was_open, gpucore_status status)
{
    if (was_open && status != GPUCORE_OK) {
        release_parts(accumulator);
        accumulator->recipe.groups = 0;
    }
    return status;
}

/* ---- Life ---- */

static size_t edge_words_of(const bin_rule *rule)
{
    return rule->kind == BINS_GIVEN
               ? divide_up(rule->edges.cols * type_size(rule->edges.type), sizeof(int64_t))
               : 0;
}

static void point_rules_at(histogram_plan *plan, uint64_t *edges)
{
    for (bin_rule *rule = plan->rules; rule < plan->rules + 2; rule++) {
        if (rule->kind == BINS_GIVEN)
            rule->edges = view_dense(rule->edges.type, edges, 1, rule->edges.cols);
        edges += edge_words_of(rule);
    }
}

gpucore_status gpucore_accumulator_new(gpucore_queue *queue, const accumulator_recipe *recipe,
                                       gpucore_accumulator **made)
{
    const gpucore_status status = gpucore_recipe_check_size(recipe);
    if (status != GPUCORE_OK)
        return status;
    const size_t edge_words = edge_words_of(&recipe->plan.rules[0]) + edge_words_of(&recipe->plan.rules[1]);
    gpucore_accumulator *accumulator =
        gpucore_new(&queue->machine->allocator, sizeof *accumulator + edge_words * sizeof(uint64_t));
    if (!accumulator)
        return GPUCORE_ERROR_NO_MEMORY;
    accumulator->queue = queue;
    accumulator->allocator = queue->machine->allocator;
    accumulator->recipe = *recipe;
    accumulator->edge_words = edge_words;
    point_rules_at(&accumulator->recipe.plan, accumulator->edges);

    gpucore_lock_acquire(&queue->accumulators_lock);
    accumulator->next = queue->accumulators;
    accumulator->link = &queue->accumulators;
    if (accumulator->next)
        accumulator->next->link = &accumulator->next;
    queue->accumulators = accumulator;
    gpucore_lock_release(&queue->accumulators_lock);
    *made = accumulator;
    return GPUCORE_OK;
}

static gpucore_status check_rule(bin_rule *rule)
{
    /* -0 and +0 are the same limit, and must be saved alike. */
    if (element_is_zero(GPUCORE_F64, f64_bits(rule->low)))
        rule->low = 0;
    if (element_is_zero(GPUCORE_F64, f64_bits(rule->high)))
        rule->high = 0;
    if (rule->kind == BINS_EVEN)
        return gpucore_bins_check_even(rule);
    return rule->kind == BINS_GIVEN ? gpucore_bins_check_given(rule) : GPUCORE_OK;
}

gpucore_status gpucore_accumulator_start(gpucore_accumulator *accumulator)
{
    const uint64_t float_mode = float_mode_enter();
    gpucore_status status = check_rule(&accumulator->recipe.plan.rules[0]);
    if (status == GPUCORE_OK)
        status = check_rule(&accumulator->recipe.plan.rules[1]);
    float_mode_leave(float_mode);
    accumulator->fingerprint = gpucore_recipe_fingerprint(&accumulator->recipe);
    return status == GPUCORE_OK ? prepare(accumulator) : status;
}

void gpucore_accumulator_detach(gpucore_accumulator *accumulator)
{
    gpucore_queue *queue = accumulator->queue;
    release_parts(accumulator);
    gpucore_lock_acquire(&queue->accumulators_lock);
    *accumulator->link = accumulator->next;
    if (accumulator->next)
        accumulator->next->link = accumulator->link;
    gpucore_lock_release(&queue->accumulators_lock);
    accumulator->queue = NULL;
}

/* ---- Adding ---- */

static gpucore_status add_to_part(const gpucore_accumulator *accumulator, gpucore_call *call,
                                  const gpucore_operand *operands, const gpucore_block *part)
{
    const accumulator_recipe *recipe = &accumulator->recipe;
    if (!recipe_is_histogram(recipe)) {
        const reduce_place place = {0, 0, operands[REDUCE_X].view.cols};
        return gpucore_reduction_add(call, &recipe->reduction, operands, place, part->memory);
    }
    histogram_plan plan = recipe->plan;
    if (call->station && accumulator->edge_words) {
        point_rules_at(&plan, (uint64_t *)part->memory + recipe_words(recipe));
        call->may_share = false; /* no other processor can read these edges */
    }
    const histogram_state state = gpucore_histogram_state(&plan, part->memory);
    return gpucore_histogram_add(call, &plan, operands, &state);
}

static gpucore_status add(gpucore_accumulator *accumulator, gpucore_operand *operands)
{
    const accumulator_recipe *recipe = &accumulator->recipe;
    const float speed = recipe_is_histogram(recipe) ? gpucore_histogram_cpu_speed(&recipe->plan)
                                                    : reduction_cpu_speed(&recipe->reduction);
    const size_t inputs = HISTOGRAM_WEIGHTS + 1;
    operands[inputs] = stream_anchor(accumulator);
    gpucore_call call;
    gpucore_status status = gpucore_call_begin(&call, accumulator->queue, operands, inputs + 1, speed);
    if (status != GPUCORE_OK)
        return status;
    gpucore_block *part;
    status = part_for(accumulator, &call, &part);
    return gpucore_call_end(&call,
                            status == GPUCORE_OK ? add_to_part(accumulator, &call, operands, part) : status);
}

gpucore_status gpucore_accumulator_take_in(gpucore_accumulator *accumulator, gpucore_operand *operands)
{
    const bool was_open = !accumulator->recipe.groups;
    gpucore_status status = fix_groups(accumulator, operands[0].view.cols);
    if (status == GPUCORE_OK && !view_is_empty(&operands[0].view))
        status = add(accumulator, operands);
    return settle_groups(accumulator, was_open, status);
}

/* ---- The whole value ---- */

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
    status = part_for(into, &call, &part);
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
    gpucore_status status = fix_groups(into, from->recipe.groups);
    if (status == GPUCORE_OK)
        status = value_for(from, into->queue, &value, &copy);
    if (status == GPUCORE_OK)
        status = merge_value(into, value);
    gpucore_pool_give(copy, NULL);
    return settle_groups(into, was_open, status);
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
    status = part_for(accumulator, &call, part);
    return gpucore_call_end(&call,
                            status == GPUCORE_OK ? copy_in(&call, (*part)->memory, words, count) : status);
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
