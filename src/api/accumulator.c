/* The public calls that work on an accumulator. */
#include "api/accumulator.h"

#include "api/histogram.h"
#include "api/reduce.h"
#include "core/saved.h"

gpucore_status gpucore_accumulator_enter(const char *name, gpucore_accumulator *accumulator)
{
    if (!accumulator)
        return gpucore_check_pointer(name, NULL);
    if (!accumulator->queue)
        return gpucore_fail(GPUCORE_ERROR_ARGUMENT, "the queue of %s has been closed", name);
    if (atomic_exchange_explicit(&accumulator->busy, true, memory_order_acquire))
        return gpucore_fail(GPUCORE_ERROR_ARGUMENT, "another thread is using %s", name);
    return GPUCORE_OK;
}

static gpucore_status refuse_kind(const accumulator_recipe *recipe, const char *verb, const char *suffix)
{
    static const char *const contents[] = {"reductions", "a dot", "a histogram", "a 2-D histogram"};
    return gpucore_fail(GPUCORE_ERROR_ARGUMENT, "accumulator holds %s, which needs gpucore_accumulator_%s%s",
                        contents[recipe->kind - ACCUMULATOR_REDUCTIONS], verb, suffix);
}

/* ---- Adding ---- */

static gpucore_status check_type_of(const char *name, const gpucore_view *view, gpucore_type type)
{
    if (view->type == type)
        return GPUCORE_OK;
    return gpucore_fail(GPUCORE_ERROR_ARGUMENT, "%s is %s, but the accumulator was made for %s", name,
                        view_is_given(view) ? gpucore_type_name(view->type) : "not given",
                        type == GPUCORE_NONE ? "none" : gpucore_type_name(type));
}

static gpucore_status check_reduced(const accumulator_recipe *recipe, const gpucore_view *x,
                                    const gpucore_view *y, gpucore_operand *operands)
{
    operands[REDUCE_X] = (gpucore_operand){.view = *x, .access = ACCESS_READ};
    if (y)
        operands[REDUCE_Y] = (gpucore_operand){.view = *y, .access = ACCESS_READ};
    const gpucore_status status =
        gpucore_check_reduce_data(&recipe->reduction, x, y ? &operands[REDUCE_Y].view : NULL);
    if (status != GPUCORE_OK)
        return status;
    if (recipe->reduction.axis == GPUCORE_PER_COLUMN && recipe->groups && x->cols != recipe->groups)
        return gpucore_fail(GPUCORE_ERROR_ARGUMENT, "x has %zu columns, but the accumulator has %zu", x->cols,
                            recipe->groups);
    return check_type_of("x", x, recipe->reduction.format.type);
}

static gpucore_status check_binned(histogram_plan plan, const gpucore_view *x, const gpucore_view *y,
                                   const gpucore_view *weights, gpucore_operand *operands)
{
    gpucore_status status = gpucore_check_histogram_inputs(x, y, weights, operands);
    if (status == GPUCORE_OK)
        status = gpucore_check_histogram_groups(x, GPUCORE_WHOLE, plan.groups, &plan);
    if (status == GPUCORE_OK)
        status = check_type_of("x", x, plan.rules[0].type);
    if (status == GPUCORE_OK && y)
        status = check_type_of("y", y, plan.rules[1].type);
    return status == GPUCORE_OK ? check_type_of("weights", weights, plan.weight_type) : status;
}

/* `y` and `weights` are NULL where the kind has none. */
static gpucore_status add(gpucore_accumulator *accumulator, accumulator_kind kind, const gpucore_view *x,
                          const gpucore_view *y, const gpucore_view *weights)
{
    static const char *const suffixes[] = {"", "_dot", "_histogram", "_histogram2d"};
    gpucore_status status = gpucore_accumulator_enter("accumulator", accumulator);
    if (status != GPUCORE_OK)
        return status;
    const accumulator_recipe *recipe = &accumulator->recipe;
    gpucore_operand operands[ACCUMULATOR_OPERANDS] = {0};
    if (recipe->kind != kind)
        status = refuse_kind(recipe, "add", suffixes[recipe->kind - ACCUMULATOR_REDUCTIONS]);
    else
        status = weights ? check_binned(recipe->plan, x, y, weights, operands)
                         : check_reduced(recipe, x, y, operands);
    if (status == GPUCORE_OK)
        status = gpucore_accumulator_take_in(accumulator, operands);
    return accumulator_leave(accumulator, status);
}

gpucore_status gpucore_accumulator_add(gpucore_accumulator *accumulator, gpucore_view x)
{
    return gpucore_report(__func__, add(accumulator, ACCUMULATOR_REDUCTIONS, &x, NULL, NULL));
}

gpucore_status gpucore_accumulator_add_dot(gpucore_accumulator *accumulator, gpucore_view x, gpucore_view y)
{
    return gpucore_report(__func__, add(accumulator, ACCUMULATOR_DOT, &x, &y, NULL));
}

gpucore_status gpucore_accumulator_add_histogram(gpucore_accumulator *accumulator, gpucore_view x,
                                                 gpucore_view weights)
{
    return gpucore_report(__func__, add(accumulator, ACCUMULATOR_HISTOGRAM, &x, NULL, &weights));
}

gpucore_status gpucore_accumulator_add_histogram2d(gpucore_accumulator *accumulator, gpucore_view x,
                                                   gpucore_view y, gpucore_view weights)
{
    return gpucore_report(__func__, add(accumulator, ACCUMULATOR_HISTOGRAM_2D, &x, &y, &weights));
}

/* ---- Results ---- */

static gpucore_status check_result(const accumulator_recipe *recipe, gpucore_op op, gpucore_view *out)
{
    if (recipe_is_histogram(recipe))
        return refuse_kind(recipe, "result", "_histogram");
    if (!(recipe->ops & gpucore_accumulator_op_bit(op)))
        return gpucore_fail(GPUCORE_ERROR_ARGUMENT, "op is %s, which the accumulator was not made for",
                            gpucore_op_name(op));
    return gpucore_check_reduce_output("out", out, op, recipe->reduction.format.type,
                                       recipe->groups ? recipe->groups : view_count(out));
}

gpucore_status gpucore_accumulator_result(gpucore_accumulator *accumulator, gpucore_op op, gpucore_view out)
{
    gpucore_status status = gpucore_accumulator_enter("accumulator", accumulator);
    if (status != GPUCORE_OK)
        return gpucore_report(__func__, status);
    gpucore_operand operands[ACCUMULATOR_OPERANDS] = {
        [HISTOGRAM_OUT] = {.view = out, .access = ACCESS_WRITE}};
    status = check_result(&accumulator->recipe, op, &operands[HISTOGRAM_OUT].view);
    if (status == GPUCORE_OK)
        status = gpucore_accumulator_finish(accumulator, op, operands);
    return gpucore_report(__func__, accumulator_leave(accumulator, status));
}

gpucore_status gpucore_accumulator_result_histogram(gpucore_accumulator *accumulator, gpucore_view out,
                                                    gpucore_view outside)
{
    gpucore_status status = gpucore_accumulator_enter("accumulator", accumulator);
    if (status != GPUCORE_OK)
        return gpucore_report(__func__, status);
    const accumulator_recipe *recipe = &accumulator->recipe;
    gpucore_operand operands[ACCUMULATOR_OPERANDS] = {0};
    status = recipe_is_histogram(recipe)
                 ? gpucore_check_histogram_outputs(&out, &outside, false, &recipe->plan, operands)
                 : refuse_kind(recipe, "result", "");
    if (status == GPUCORE_OK)
        status = gpucore_accumulator_finish(accumulator, GPUCORE_SUM, operands);
    return gpucore_report(__func__, accumulator_leave(accumulator, status));
}

/* ---- Whole states ---- */

static gpucore_status merge(gpucore_accumulator *into, gpucore_accumulator *from)
{
    if (from == into)
        return gpucore_fail(GPUCORE_ERROR_ARGUMENT, "into and from are the same accumulator");
    gpucore_status status = gpucore_accumulator_enter("from", from);
    if (status != GPUCORE_OK)
        return status;
    status = gpucore_recipes_check_alike(&into->recipe, &from->recipe);
    return accumulator_leave(from, status == GPUCORE_OK ? gpucore_accumulator_absorb(into, from) : status);
}

gpucore_status gpucore_accumulator_merge(gpucore_accumulator *into, gpucore_accumulator *from)
{
    const gpucore_status status = gpucore_accumulator_enter("into", into);
    return gpucore_report(__func__,
                          status == GPUCORE_OK ? accumulator_leave(into, merge(into, from)) : status);
}

gpucore_status gpucore_accumulator_reset(gpucore_accumulator *accumulator)
{
    gpucore_status status = gpucore_accumulator_enter("accumulator", accumulator);
    if (status == GPUCORE_OK)
        status = accumulator_leave(accumulator, gpucore_accumulator_assign(accumulator, NULL));
    return gpucore_report(__func__, status);
}

static gpucore_status save(const gpucore_accumulator *accumulator, void *bytes, size_t capacity, size_t *size)
{
    gpucore_block *state = NULL;
    gpucore_status status = gpucore_check_pointer("size", size);
    if (status == GPUCORE_OK)
        status = gpucore_accumulator_snapshot(accumulator, &state);
    if (status != GPUCORE_OK)
        return status;
    *size = gpucore_saved_write(&accumulator->recipe, state->memory, NULL);
    if (bytes && capacity < *size)
        status = gpucore_fail(GPUCORE_ERROR_ARGUMENT, "capacity is %zu, but the accumulator needs %zu bytes",
                              capacity, *size);
    else if (bytes)
        gpucore_saved_write(&accumulator->recipe, state->memory, bytes);
    gpucore_pool_give(state, NULL);
    return status;
}

gpucore_status gpucore_accumulator_save(gpucore_accumulator *accumulator, void *bytes, size_t capacity,
                                        size_t *size)
{
    gpucore_status status = gpucore_accumulator_enter("accumulator", accumulator);
    if (status == GPUCORE_OK)
        status = accumulator_leave(accumulator, save(accumulator, bytes, capacity, size));
    return gpucore_report(__func__, status);
}
