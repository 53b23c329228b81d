/* The public calls that make and release accumulators. */
#include "api/histogram.h"
#include "api/reduce.h"
#include "core/map.h"
#include "core/saved.h"

static gpucore_status check_destination(const gpucore_queue *queue, gpucore_accumulator **accumulator)
{
    if (!accumulator)
        return gpucore_check_pointer("accumulator", NULL);
    *accumulator = NULL;
    return gpucore_check_pointer("queue", queue);
}

static gpucore_status check_type(const char *name, gpucore_type type)
{
    if (type_is_valid(type))
        return GPUCORE_OK;
    return gpucore_fail(GPUCORE_ERROR_ARGUMENT, "%s is %d, which is no element type", name, (int)type);
}

/* Leaves nothing behind after a failure. */
static gpucore_status deliver(const char *function, gpucore_accumulator **accumulator, gpucore_status status)
{
    if (status != GPUCORE_OK && accumulator) {
        gpucore_accumulator_destroy(*accumulator);
        *accumulator = NULL;
    }
    return gpucore_report(function, status);
}

void gpucore_accumulator_destroy(gpucore_accumulator *accumulator)
{
    if (!accumulator)
        return;
    if (accumulator->queue)
        gpucore_accumulator_detach(accumulator);
    const gpucore_allocator allocator = accumulator->allocator;
    gpucore_delete(&allocator, accumulator);
}

gpucore_status gpucore_accumulator_load(gpucore_queue *queue, gpucore_accumulator **accumulator,
                                        const void *bytes, size_t size)
{
    gpucore_status status = check_destination(queue, accumulator);
    if (status == GPUCORE_OK)
        status = gpucore_check_pointer("bytes", bytes);
    if (status == GPUCORE_OK)
        status = gpucore_saved_read(queue, bytes, size, accumulator);
    return deliver(__func__, accumulator, status);
}

/* ---- Reductions and dots ---- */

static gpucore_status check_ops(const gpucore_op *ops, size_t count, unsigned *set)
{
    if (count == 0)
        return gpucore_fail(GPUCORE_ERROR_ARGUMENT, "count is 0, but an accumulator needs an operation");
    if (!ops)
        return gpucore_check_pointer("ops", ops);
    *set = gpucore_accumulator_op_bit(GPUCORE_COUNT);
    for (size_t i = 0; i < count; i++) {
        const unsigned bit = gpucore_accumulator_op_bit(ops[i]);
        if (!bit)
            return gpucore_fail(GPUCORE_ERROR_ARGUMENT, "ops[%zu] is %s, which cannot be accumulated", i,
                                gpucore_op_name(ops[i]));
        *set |= bit;
    }
    return GPUCORE_OK;
}

static gpucore_status create_reductions(gpucore_queue *queue, gpucore_accumulator **accumulator,
                                        accumulator_kind kind, const gpucore_op *ops, size_t count,
                                        gpucore_type type, const gpucore_reduce_options *options)
{
    accumulator_recipe recipe = {.kind = kind};
    gpucore_status status = check_destination(queue, accumulator);
    if (status == GPUCORE_OK)
        status = check_ops(ops, count, &recipe.ops);
    if (status == GPUCORE_OK)
        status = check_type("type", type);
    if (status == GPUCORE_OK)
        status = gpucore_check_reduce_options(&recipe.reduction, options);
    if (status != GPUCORE_OK)
        return status;
    if (options && (options->axis == GPUCORE_PER_ROW || view_is_given(&options->offsets)))
        return gpucore_fail(GPUCORE_ERROR_ARGUMENT,
                            "an accumulator works on the whole, on columns or on channels, but not %s",
                            options->axis == GPUCORE_PER_ROW ? "per row" : "by offsets");
    recipe.groups = recipe.reduction.axis == GPUCORE_PER_COLUMN ? 0 : max_size(recipe.reduction.channels, 1);
    gpucore_recipe_set_type(&recipe, type);
    status = gpucore_accumulator_new(queue, &recipe, accumulator);
    return status == GPUCORE_OK ? gpucore_accumulator_start(*accumulator) : status;
}

gpucore_status gpucore_accumulator_create(gpucore_queue *queue, gpucore_accumulator **accumulator,
                                          const gpucore_op *ops, size_t count, gpucore_type type,
                                          const gpucore_reduce_options *options)
{
    return deliver(__func__, accumulator,
                   create_reductions(queue, accumulator, ACCUMULATOR_REDUCTIONS, ops, count, type, options));
}

gpucore_status gpucore_accumulator_create_dot(gpucore_queue *queue, gpucore_accumulator **accumulator,
                                              gpucore_type type, const gpucore_reduce_options *options)
{
    const gpucore_op sum = GPUCORE_SUM;
    return deliver(__func__, accumulator,
                   create_reductions(queue, accumulator, ACCUMULATOR_DOT, &sum, 1, type, options));
}

/* ---- Histograms ---- */

/* The arguments of one dimension, with their names. */
typedef struct dimension {
    const char *type_name, *bins_name, *count_name;
    gpucore_type type;
    const gpucore_bins *bins;
    size_t count;
} dimension;

static gpucore_status check_dimension(const dimension *given, unsigned index, histogram_plan *plan,
                                      gpucore_operand *operands)
{
    const size_t most = MAX_BINS / max_size(plan->rules[0].bins, 1);
    if (given->count == 0 || given->count > most)
        return gpucore_fail(GPUCORE_ERROR_ARGUMENT, "%s is %zu, but must be from 1 to %zu", given->count_name,
                            given->count, most);
    const gpucore_status status = check_type(given->type_name, given->type);
    if (status != GPUCORE_OK)
        return status;
    return gpucore_check_bins(given->bins_name, given->bins, given->count, given->type, index, plan,
                              operands);
}

static gpucore_status create_histogram(gpucore_queue *queue, gpucore_accumulator **accumulator,
                                       const dimension *dimensions, unsigned count,
                                       const gpucore_accumulator_histogram_options *options)
{
    static const gpucore_accumulator_histogram_options defaults;
    const gpucore_accumulator_histogram_options *given = options ? options : &defaults;
    const size_t groups = max_size(given->channels, 1);
    accumulator_recipe recipe = {.kind = count == 2 ? ACCUMULATOR_HISTOGRAM_2D : ACCUMULATOR_HISTOGRAM,
                                 .groups = groups,
                                 .plan = {.weight_type = given->weight_type, .groups = groups}};
    gpucore_operand operands[HISTOGRAM_OPERANDS] = {0};
    gpucore_status status = check_destination(queue, accumulator);
    if (status == GPUCORE_OK && count == 2 && given->channels != 0)
        status = gpucore_fail(GPUCORE_ERROR_ARGUMENT, "channels do not apply to two dimensions");
    if (status == GPUCORE_OK && given->weight_type != GPUCORE_NONE)
        status = check_type("weight_type", given->weight_type);
    for (unsigned i = 0; i < count && status == GPUCORE_OK; i++)
        status = check_dimension(&dimensions[i], i, &recipe.plan, operands);
    if (status == GPUCORE_OK)
        status = gpucore_accumulator_new(queue, &recipe, accumulator);
    for (unsigned i = 0; i < count && status == GPUCORE_OK; i++) {
        gpucore_operand copy[] = {
            {.view = (*accumulator)->recipe.plan.rules[i].edges, .access = ACCESS_WRITE},
            operands[HISTOGRAM_X_EDGES + i]};
        if (recipe.plan.rules[i].kind == BINS_GIVEN)
            status = gpucore_map_operands(queue, ELEMENT_COPY, copy);
    }
    return status == GPUCORE_OK ? gpucore_accumulator_start(*accumulator) : status;
}

gpucore_status gpucore_accumulator_create_histogram(gpucore_queue *queue, gpucore_accumulator **accumulator,
                                                    gpucore_type type, gpucore_bins bins, size_t count,
                                                    const gpucore_accumulator_histogram_options *options)
{
    const dimension only = {"type", "bins", "count", type, &bins, count};
    return deliver(__func__, accumulator, create_histogram(queue, accumulator, &only, 1, options));
}

gpucore_status gpucore_accumulator_create_histogram2d(gpucore_queue *queue, gpucore_accumulator **accumulator,
                                                      gpucore_type x_type, gpucore_bins x_bins,
                                                      size_t x_count, gpucore_type y_type,
                                                      gpucore_bins y_bins, size_t y_count,
                                                      const gpucore_accumulator_histogram_options *options)
{
    const dimension both[] = {{"x_type", "x_bins", "x_count", x_type, &x_bins, x_count},
                              {"y_type", "y_bins", "y_count", y_type, &y_bins, y_count}};
    return deliver(__func__, accumulator, create_histogram(queue, accumulator, both, 2, options));
}
