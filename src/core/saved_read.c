/* From saved bytes to an accumulator. It accepts just the bytes that saving could give, field by field. */
#include <inttypes.h>
#include <limits.h>

#include "core/saved.h"

/* After the first flaw every field reads as zero. */
typedef struct reader {
    const uint8_t *at, *end;
    const char *flaw;
} reader;

static bool require(reader *in, bool holds, const char *flaw)
{
    if (!holds && !in->flaw) {
        in->flaw = flaw;
        in->at = in->end;
    }
    return !in->flaw;
}

static bool has_bytes(reader *in, uint64_t bytes)
{
    return require(in, bytes <= (uint64_t)(in->end - in->at), "the contents end early");
}

static uint64_t get_fixed(reader *in, size_t bytes)
{
    uint64_t value = 0;
    if (has_bytes(in, bytes))
        for (size_t i = 0; i < bytes; i++)
            value |= (uint64_t)*in->at++ << 8 * i;
    return value;
}

static uint64_t get_number(reader *in, uint64_t most, const char *flaw)
{
    uint64_t value = 0;
    uint64_t byte = 128;
    int shift = 0;
    for (; byte >= 128 && shift < 63; shift += 7) {
        byte = get_fixed(in, 1);
        value |= (byte & 127) << shift;
    }
    return require(in, byte < 128 && (byte || shift == 7) && value <= most, flaw) ? value : 0;
}

static uint64_t get_count(reader *in, uint64_t most)
{
    return get_number(in, most, "a count is out of range");
}

static gpucore_type get_type(reader *in, bool optional)
{
    const uint64_t code = get_number(in, GPUCORE_F64 - SAVED_TYPE_BASE, "a type is unknown");
    if (!require(in, code || optional, "a type is missing"))
        return GPUCORE_I8;
    return code ? (gpucore_type)(code + SAVED_TYPE_BASE) : GPUCORE_NONE;
}

/* ---- The recipe ---- */

static void get_reduction(reader *in, accumulator_recipe *recipe)
{
    const unsigned count = gpucore_accumulator_op_bit(GPUCORE_COUNT);
    const gpucore_type type = get_type(in, false);
    recipe->ops = (unsigned)get_number(in, (1 << ACCUMULATOR_OPS) - 1, "an operation is unknown");
    const uint64_t flags = get_number(in, SAVED_PER_COLUMN | SAVED_SKIP_NAN, "an option is unknown");
    recipe->reduction.axis = flags & SAVED_PER_COLUMN ? GPUCORE_PER_COLUMN : GPUCORE_WHOLE;
    recipe->reduction.skip_nan = flags & SAVED_SKIP_NAN;
    recipe->reduction.ddof = (unsigned)get_number(in, UINT_MAX, "ddof is out of range");
    require(in,
            recipe->kind == ACCUMULATOR_DOT ? recipe->ops == (count | gpucore_accumulator_op_bit(GPUCORE_SUM))
                                            : recipe->ops & count,
            "the operations do not suit the kind");
    require(in, recipe->groups || flags & SAVED_PER_COLUMN, "there are no channels");
    gpucore_recipe_set_type(recipe, type);
}

static double get_limit(reader *in)
{
    const uint64_t bits = get_fixed(in, sizeof(double));
    require(in, bits != type_sign_bit(GPUCORE_F64), "a limit is -0");
    return f64_from_bits(bits);
}

/* Given edges are left where they lie, perhaps unaligned. */
static void get_rule(reader *in, bin_rule *rule, uint64_t most_bins)
{
    static const bin_kind kinds[] = {BINS_NONE, BINS_EVEN, BINS_GIVEN, BINS_INTEGER};
    rule->name = "the saved histogram";
    rule->type = get_type(in, false);
    rule->bins = (uint32_t)get_number(in, most_bins, "there are too many bins");
    rule->kind = kinds[get_number(in, SAVED_INTEGER_BINS, "the kind of bins is unknown")];
    require(in, rule->bins && rule->kind != BINS_NONE, "there are no bins");
    require(in, rule->kind != BINS_INTEGER || !type_is_float(rule->type), "floats have integer bins");
    if (rule->kind == BINS_EVEN) {
        rule->low = get_limit(in);
        rule->high = get_limit(in);
    } else if (rule->kind == BINS_GIVEN) {
        const gpucore_type type = get_type(in, false);
        rule->edges = view_dense(type, in->at, 1, (size_t)rule->bins + 1);
        if (has_bytes(in, view_extent(&rule->edges)))
            in->at += view_extent(&rule->edges);
    }
}

static void get_recipe(reader *in, accumulator_recipe *recipe)
{
    recipe->kind = (accumulator_kind)get_number(in, ACCUMULATOR_HISTOGRAM_2D, "the kind is unknown");
    require(in, recipe->kind != 0, "the kind is unknown");
    recipe->groups = get_number(in, ACCUMULATOR_MAX_WORDS, "there are too many columns or channels");
    if (!recipe_is_histogram(recipe)) {
        get_reduction(in, recipe);
        return;
    }
    histogram_plan *plan = &recipe->plan;
    const bool is_2d = recipe->kind == ACCUMULATOR_HISTOGRAM_2D;
    require(in, is_2d ? recipe->groups == 1 : recipe->groups != 0, "the channels do not suit the kind");
    plan->groups = recipe->groups;
    plan->weight_type = get_type(in, true);
    get_rule(in, &plan->rules[0], MAX_BINS);
    if (is_2d)
        get_rule(in, &plan->rules[1], MAX_BINS / max_size(plan->rules[0].bins, 1));
}

/* ---- The state. Cells that are filled in must be zero before. ---- */

/* What a sum can be. */
typedef struct sum_bounds {
    exact_format format;
    int highest; /* its magnitude is below 2^highest */
    bool may_be_special, may_be_negative;
} sum_bounds;

static void get_exact(reader *in, const sum_bounds *bounds, int64_t *sum)
{
    static const char *const flaw = "a sum is out of range";
    const int tag = (int)get_number(in, UINT16_MAX, flaw);
    if (tag < SAVED_FIRST_FINITE_TAG) {
        require(in,
                !tag ||
                    (bounds->may_be_special && (tag != SPECIAL_MINUS_INFINITY || bounds->may_be_negative)),
                flaw);
        sum[0] = tag;
        return;
    }
    const bool negative = tag & 1;
    const int length = (tag - SAVED_FIRST_FINITE_TAG) / 2 + 1;
    const int folded = (int)get_number(in, UINT16_MAX, flaw);
    const int exponent = folded & 1 ? -(folded + 1) / 2 : folded / 2;
    if (!has_bytes(in, (uint64_t)length) ||
        !require(in, in->at[0] & 1 && in->at[length - 1], "a sum is not in its shortest form"))
        return;
    const int top = exponent + 8 * (length - 1) + bit_length128(in->at[length - 1]);
    if (!require(in,
                 exponent >= bounds->format.lowest && top <= bounds->highest &&
                     (!negative || bounds->may_be_negative),
                 flaw))
        return;
    for (int i = 0; i < length; i++)
        exact_add(sum, bounds->format, unrounded_make(negative, *in->at++, exponent + 8 * i));
    exact_carry(sum, bounds->format);
}

static uint64_t get_merit(reader *in, gpucore_type type, bool largest)
{
    const uint64_t bits = get_fixed(in, type_size(type));
    require(in, !element_is_nan(type, bits) || bits == float_nan(type), "a NaN has a sign or a payload");
    return element_merit(type, bits, largest);
}

static void get_group(reader *in, const reduction_format *format, int64_t *state)
{
    reduction_tally *tally = reduction_tally_of(state);
    tally->count = get_count(in, INT64_MAX);
    if (format->needs & NEED_NONZERO)
        tally->nonzero = get_count(in, tally->count);
    if (format->needs & NEED_MIN && tally->count)
        tally->min.merit = get_merit(in, format->type, false);
    if (format->needs & NEED_MAX && tally->count)
        tally->max.merit = get_merit(in, format->type, true);
    for (reduction_sum kind = 0; kind < SUM_KINDS; kind++) {
        if (!reduction_has(format, kind))
            continue;
        const int factors = kind == SUM_SQUARES || format->needs & NEED_DOT ? 2 : 1;
        const int highest = factors * type_highest_exponent(format->type) + bit_length128(tally->count);
        const sum_bounds bounds = {reduction_sum_format(format, kind), tally->count ? highest : INT_MIN,
                                   type_is_float(format->type) && tally->count, kind == SUM_PLAIN};
        get_exact(in, &bounds, state + format->start[kind]);
    }
}

static void get_slot(reader *in, const histogram_plan *plan, size_t slot, int64_t *cell)
{
    const gpucore_type type = plan->weight_type;
    if (type == GPUCORE_NONE) {
        cell[0] = (int64_t)get_count(in, INT64_MAX);
    } else if (slot_is_bin((uint32_t)slot, plan_bins(plan))) {
        const sum_bounds bounds = {exact_sum_format(type), type_highest_exponent(type) + 63,
                                   type_is_float(type), true};
        get_exact(in, &bounds, cell);
    } else {
        cell[1] = (int64_t)get_count(in, INT64_MAX);
        exact_carry(cell, exact_sum_format(type));
    }
}

/* With NULL `words` it only checks. Every cell takes a byte or more, so the bytes bound the time. */
static void get_state(reader *in, const accumulator_recipe *recipe, int64_t *words)
{
    int64_t spare[REDUCTION_MAX_WORDS];
    const size_t cells = gpucore_recipe_cells(recipe);
    const size_t cell_words = gpucore_recipe_cell_words(recipe);
    for (size_t i = 0; i < cells && !in->flaw; i++) {
        int64_t *cell = words ? words + i * cell_words : memset(spare, 0, cell_words * sizeof *spare);
        if (recipe_is_histogram(recipe))
            get_slot(in, &recipe->plan, i % (plan_bins(&recipe->plan) + OUTSIDE_SLOTS), cell);
        else
            get_group(in, &recipe->reduction.format, cell);
    }
    require(in, in->at == in->end, "the contents run on");
}

/* ---- The whole ---- */

static gpucore_status check_envelope(const uint8_t *bytes, size_t size)
{
    reader in = {bytes, bytes + size, NULL};
    if (get_fixed(&in, 4) != SAVED_MAGIC && !in.flaw)
        return gpucore_fail(GPUCORE_ERROR_ARGUMENT, "the bytes are not a saved accumulator");
    if (size < SAVED_HEADER_BYTES + SAVED_CHECKSUM_BYTES)
        return gpucore_fail(GPUCORE_ERROR_ARGUMENT, "the bytes are truncated: %zu are too few", size);
    const uint64_t version = get_fixed(&in, 4);
    const uint64_t stated = get_fixed(&in, 8);
    if (stated != size)
        return gpucore_fail(GPUCORE_ERROR_ARGUMENT,
                            "the bytes are %s or damaged: there are %zu, but they state %" PRIu64,
                            stated > size ? "truncated" : "followed by others", size, stated);
    in.at = in.end - SAVED_CHECKSUM_BYTES;
    if (get_fixed(&in, SAVED_CHECKSUM_BYTES) != gpucore_crc32(bytes, size - SAVED_CHECKSUM_BYTES) || !version)
        return gpucore_fail(GPUCORE_ERROR_ARGUMENT, "the bytes are damaged: %s",
                            version ? "their checksum does not match" : "their version is 0");
    if (version > SAVED_VERSION)
        return gpucore_fail(GPUCORE_ERROR_UNSUPPORTED,
                            "the bytes have the newer format version %" PRIu64
                            ", and this library reads up to %d",
                            version, SAVED_VERSION);
    return GPUCORE_OK;
}

static void copy_edges(const gpucore_view *to, const gpucore_view *saved)
{
    for (size_t i = 0; i < to->cols; i++) {
        const uint8_t *edge = (const uint8_t *)view_at(saved, 0, i);
        reader in = {edge, edge + type_size(to->type), NULL};
        element_store(to->type, view_at(to, 0, i), get_fixed(&in, type_size(to->type)));
    }
}

gpucore_status gpucore_saved_read(gpucore_queue *queue, const uint8_t *bytes, size_t size,
                                  gpucore_accumulator **made)
{
    gpucore_status status = check_envelope(bytes, size);
    if (status != GPUCORE_OK)
        return status;
    reader in = {bytes + SAVED_HEADER_BYTES, bytes + size - SAVED_CHECKSUM_BYTES, NULL};
    accumulator_recipe recipe = {0};
    get_recipe(&in, &recipe);
    reader state = in;
    if (!in.flaw)
        get_state(&in, &recipe, NULL);
    if (in.flaw)
        return gpucore_fail(GPUCORE_ERROR_ARGUMENT, "the bytes are damaged: %s", in.flaw);

    status = gpucore_accumulator_new(queue, &recipe, made);
    if (status != GPUCORE_OK)
        return status;
    for (size_t i = 0; i < 2; i++)
        copy_edges(&(*made)->recipe.plan.rules[i].edges, &recipe.plan.rules[i].edges);
    gpucore_block *block = NULL;
    status = gpucore_accumulator_start(*made);
    if (status == GPUCORE_OK)
        status = gpucore_accumulator_blank(*made, &block);
    if (status == GPUCORE_OK) {
        get_state(&state, &recipe, block->memory);
        status = gpucore_accumulator_assign(*made, block->memory);
    }
    gpucore_pool_give(block, NULL);
    return status;
}
