/* Making an accumulator, and adding to it. */
#include "core/accumulator_parts.h"
#include "core/bins.h"
#include "core/float_mode.h"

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

/* A fork can fall between the stores that change the list. It is whole forwards, so the child mends the links
 * back. */
static void lock_accumulators(gpucore_queue *queue)
{
    if (!gpucore_lock_acquire(&queue->accumulators_lock))
        return;
    for (gpucore_accumulator **link = &queue->accumulators; *link; link = &(*link)->next)
        (*link)->link = link;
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

    lock_accumulators(queue);
    accumulator->next = queue->accumulators;
    accumulator->link = &queue->accumulators;
    if (accumulator->next)
        accumulator->next->link = &accumulator->next;
    __atomic_store_n(&queue->accumulators, accumulator, __ATOMIC_RELEASE);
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
    return status == GPUCORE_OK ? gpucore_parts_prepare(accumulator) : status;
}

void gpucore_accumulator_detach(gpucore_accumulator *accumulator)
{
    gpucore_queue *queue = accumulator->queue;
    gpucore_parts_release(accumulator);
    lock_accumulators(queue);
    *accumulator->link = accumulator->next;
    if (accumulator->next)
        accumulator->next->link = accumulator->link;
    gpucore_lock_release(&queue->accumulators_lock);
    accumulator->queue = NULL;
}

/* ---- Adding ---- */

static gpucore_status add_to_part(gpucore_call *call, gpucore_operand *operands, const void *context)
{
    gpucore_accumulator *accumulator = *(gpucore_accumulator *const *)context;
    gpucore_block *part;
    const gpucore_status status = gpucore_part_for(accumulator, call, &part);
    if (status != GPUCORE_OK)
        return status;
    gpucore_call_will_update(call);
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
    return gpucore_call_run(accumulator->queue, operands, inputs + 1, speed, add_to_part, &accumulator);
}

gpucore_status gpucore_accumulator_take_in(gpucore_accumulator *accumulator, gpucore_operand *operands)
{
    const bool was_open = !accumulator->recipe.groups;
    gpucore_status status = gpucore_parts_fix_groups(accumulator, operands[0].view.cols);
    if (status == GPUCORE_OK && !view_is_empty(&operands[0].view))
        status = add(accumulator, operands);
    return gpucore_parts_settle_groups(accumulator, was_open, status);
}
