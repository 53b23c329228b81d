/* What an accumulator gathers: the size of its state, and whether two agree. */
#include "core/accumulator.h"

/* In the order of the saved format's bits. */
static const gpucore_op accumulated_ops[ACCUMULATOR_OPS] = {
    GPUCORE_COUNT,  GPUCORE_SUM,   GPUCORE_MIN,   GPUCORE_MAX,      GPUCORE_MEAN,         GPUCORE_VARIANCE,
    GPUCORE_STDDEV, GPUCORE_NORM1, GPUCORE_NORM2, GPUCORE_NORM_INF, GPUCORE_COUNT_NONZERO};

unsigned gpucore_accumulator_op_bit(gpucore_op op)
{
    for (unsigned i = 0; i < ACCUMULATOR_OPS; i++)
        if (accumulated_ops[i] == op)
            return 1U << i;
    return 0;
}

void gpucore_recipe_set_type(accumulator_recipe *recipe, gpucore_type type)
{
    unsigned needs = recipe->kind == ACCUMULATOR_DOT ? NEED_DOT : 0;
    for (unsigned i = 0; i < ACCUMULATOR_OPS; i++)
        if (recipe->ops >> i & 1)
            needs |= reduction_needs(accumulated_ops[i]);
    recipe->reduction.format = reduction_format_of(type, needs);
    recipe->reduction.channels =
        recipe->reduction.axis == GPUCORE_WHOLE && recipe->groups > 1 ? recipe->groups : 0;
}

size_t gpucore_recipe_cells(const accumulator_recipe *recipe)
{
    return recipe->groups * (recipe_is_histogram(recipe) ? plan_bins(&recipe->plan) + OUTSIDE_SLOTS : 1);
}

size_t gpucore_recipe_cell_words(const accumulator_recipe *recipe)
{
    return (size_t)(recipe_is_histogram(recipe) ? gpucore_histogram_state(&recipe->plan, NULL).format.words
                                                : recipe->reduction.format.words);
}

gpucore_status gpucore_recipe_check_size(const accumulator_recipe *recipe)
{
    if (recipe->groups <= ACCUMULATOR_MAX_WORDS &&
        gpucore_recipe_cells(recipe) <= ACCUMULATOR_MAX_WORDS / gpucore_recipe_cell_words(recipe))
        return GPUCORE_OK;
    return gpucore_fail(GPUCORE_ERROR_ARGUMENT,
                        "so many columns, channels or bins would pass the limit of 8 GiB for an accumulator");
}

/* ---- Agreement ---- */

typedef struct trait {
    const char *name;
    uint64_t value;
} trait;

enum { COMMON_TRAITS = 7, RULE_TRAITS = 6, TRAITS = COMMON_TRAITS + 2 * RULE_TRAITS };

/* All that defines a recipe, but for its groups and given edges. */
static void list_traits(const accumulator_recipe *recipe, trait *traits)
{
    const gpucore_reduction *reduction = &recipe->reduction;
    const trait common[COMMON_TRAITS] = {{"kind", recipe->kind},
                                         {"element type", reduction->format.type},
                                         {"operations", recipe->ops},
                                         {"axis", reduction->axis},
                                         {"skip_nan", reduction->skip_nan},
                                         {"ddof", reduction->ddof},
                                         {"weight type", recipe->plan.weight_type}};
    memcpy(traits, common, sizeof common);
    for (size_t i = 0; i < 2; i++) {
        const bin_rule *rule = &recipe->plan.rules[i];
        const trait own[RULE_TRAITS] = {{"element type", rule->type},    {"kind of bins", rule->kind},
                                        {"number of bins", rule->bins},  {"edges", f64_bits(rule->low)},
                                        {"edges", f64_bits(rule->high)}, {"type of edges", rule->edges.type}};
        memcpy(traits + COMMON_TRAITS + i * RULE_TRAITS, own, sizeof own);
    }
}

static gpucore_status differ_in(const char *name)
{
    return gpucore_fail(GPUCORE_ERROR_ARGUMENT, "the accumulators differ in their %s", name);
}

gpucore_status gpucore_recipes_check_alike(const accumulator_recipe *a, const accumulator_recipe *b)
{
    trait of_a[TRAITS];
    trait of_b[TRAITS];
    list_traits(a, of_a);
    list_traits(b, of_b);
    for (size_t i = 0; i < TRAITS; i++)
        if (of_a[i].value != of_b[i].value)
            return differ_in(of_a[i].name);
    if (a->groups && b->groups && a->groups != b->groups)
        return differ_in("number of columns or channels");
    for (size_t i = 0; i < 2; i++) {
        const gpucore_view *edges = &a->plan.rules[i].edges;
        if (view_is_given(edges) && memcmp(edges->data, b->plan.rules[i].edges.data, view_extent(edges)) != 0)
            return differ_in("edges");
    }
    return GPUCORE_OK;
}

uint64_t gpucore_recipe_fingerprint(const accumulator_recipe *recipe)
{
    trait traits[TRAITS];
    list_traits(recipe, traits);
    uint64_t hash = 0;
    for (size_t i = 0; i < TRAITS; i++)
        hash = fingerprint_with(hash, traits[i].value);
    for (size_t i = 0; i < 2; i++)
        for (uint32_t edge = 0; edge < recipe->plan.rules[i].edges.cols; edge++)
            hash = fingerprint_with(hash, given_edge(&recipe->plan.rules[i], edge));
    return hash;
}
