/* From a state to the values that it stands for, as bytes. */
#include "core/saved.h"

uint32_t gpucore_crc32(const uint8_t *bytes, size_t size)
{
    uint32_t table[256] = {0};
    uint32_t of_bit = 1;
    for (unsigned bit = 128; bit; bit >>= 1) {
        of_bit = of_bit >> 1 ^ (of_bit & 1 ? 0xedb88320U : 0);
        for (unsigned higher = 0; higher < 256; higher += 2 * bit)
            table[higher + bit] = table[higher] ^ of_bit;
    }
    uint32_t crc = UINT32_MAX;
    for (size_t i = 0; i < size; i++)
        crc = crc >> 8 ^ table[(crc ^ bytes[i]) & 255];
    return ~crc;
}

typedef struct writer {
    uint8_t *bytes; /* NULL to measure */
    size_t size;
} writer;

static void put_fixed(writer *out, uint64_t value, size_t bytes)
{
    for (size_t i = 0; out->bytes && i < bytes; i++)
        out->bytes[out->size + i] = (uint8_t)(value >> 8 * i);
    out->size += bytes;
}

static void put_number(writer *out, uint64_t value)
{
    for (; value >= 128; value >>= 7)
        put_fixed(out, value | 128, 1);
    put_fixed(out, value, 1);
}

static void put_type(writer *out, gpucore_type type)
{
    put_number(out, type == GPUCORE_NONE ? 0 : (uint64_t)type - SAVED_TYPE_BASE);
}

/* A sum that is not finite has no other value, whatever its digits hold. */
static void put_exact(writer *out, const int64_t *sum, exact_format format)
{
    const exact_span used = exact_used(sum, format);
    if (sum[0] || used.first >= used.end) {
        put_number(out, (uint64_t)sum[0]);
        return;
    }

    const bool negative = sum[used.end - 1] < 0;
    uint32_t digits[EXACT_MAX_WORDS + 2] = {0};
    int count = 0;
    for (int64_t carry = 0; used.first + count < used.end || carry > 0; carry >>= 32) {
        if (used.first + count < used.end)
            carry += negative ? -sum[used.first + count] : sum[used.first + count];
        digits[count++] = (uint32_t)carry;
    }
    while (count > 1 && !digits[count - 1])
        count--;

    const int low = __builtin_ctz(digits[0]);
    const int high = 32 * count - __builtin_clz(digits[count - 1]);
    const int exponent = format.lowest + 32 * (used.first - 1) + low;
    put_number(out, SAVED_FIRST_FINITE_TAG + 2 * (uint64_t)((high - low - 1) / 8) + negative);
    put_number(out, (uint64_t)(exponent < 0 ? -2 * exponent - 1 : 2 * exponent));
    for (int bit = low; bit < high; bit += 8)
        put_fixed(out, ((uint64_t)digits[bit / 32 + 1] << 32 | digits[bit / 32]) >> bit % 32, 1);
}

static void put_reductions(writer *out, const accumulator_recipe *recipe, const int64_t *state)
{
    const gpucore_reduction *reduction = &recipe->reduction;
    const reduction_format *format = &reduction->format;
    put_type(out, format->type);
    put_number(out, recipe->ops);
    put_number(out, (reduction->axis == GPUCORE_PER_COLUMN ? SAVED_PER_COLUMN : 0U) |
                        (reduction->skip_nan ? SAVED_SKIP_NAN : 0U));
    put_number(out, reduction->ddof);

    for (size_t group = 0; group < recipe->groups; group++, state += format->words) {
        const reduction_tally *tally = (const reduction_tally *)state;
        put_number(out, tally->count);
        if (format->needs & NEED_NONZERO)
            put_number(out, tally->nonzero);
        if (format->needs & NEED_MIN && tally->count)
            put_fixed(out, element_from_merit(format->type, tally->min.merit, false),
                      type_size(format->type));
        if (format->needs & NEED_MAX && tally->count)
            put_fixed(out, element_from_merit(format->type, tally->max.merit, true), type_size(format->type));
        for (reduction_sum kind = 0; kind < SUM_KINDS; kind++)
            if (reduction_has(format, kind))
                put_exact(out, state + format->start[kind], reduction_sum_format(format, kind));
    }
}

static void put_rule(writer *out, const bin_rule *rule)
{
    put_type(out, rule->type);
    put_number(out, rule->bins);
    if (rule->kind == BINS_EVEN) {
        put_number(out, SAVED_EVEN_BINS);
        put_fixed(out, f64_bits(rule->low), sizeof(double));
        put_fixed(out, f64_bits(rule->high), sizeof(double));
    } else if (rule->kind == BINS_GIVEN) {
        put_number(out, SAVED_GIVEN_EDGES);
        put_type(out, rule->edges.type);
        for (uint32_t i = 0; i <= rule->bins; i++)
            put_fixed(out, given_edge(rule, i), type_size(rule->edges.type));
    } else {
        put_number(out, SAVED_INTEGER_BINS);
    }
}

static void put_histograms(writer *out, const accumulator_recipe *recipe, const int64_t *cell)
{
    const histogram_plan *plan = &recipe->plan;
    put_type(out, plan->weight_type);
    put_rule(out, &plan->rules[0]);
    if (recipe->kind == ACCUMULATOR_HISTOGRAM_2D)
        put_rule(out, &plan->rules[1]);

    const histogram_state shape = gpucore_histogram_state(plan, NULL);
    for (uint32_t group = 0; group < shape.groups; group++) {
        for (uint32_t slot = 0; slot < shape.slots; slot++, cell += shape.format.words) {
            if (!state_is_weighted(&shape))
                put_number(out, (uint64_t)cell[0]);
            else if (slot_is_bin(slot, plan_bins(plan)))
                put_exact(out, cell, shape.format);
            else
                put_number(out, (uint64_t)cell[1] + ((uint64_t)cell[2] << 32));
        }
    }
}

size_t gpucore_saved_write(const accumulator_recipe *recipe, const int64_t *words, uint8_t *bytes)
{
    writer body = {bytes, SAVED_HEADER_BYTES};
    put_number(&body, recipe->kind);
    put_number(&body, recipe->groups);
    if (recipe_is_histogram(recipe))
        put_histograms(&body, recipe, words);
    else
        put_reductions(&body, recipe, words);

    writer header = {bytes, 0};
    put_fixed(&header, SAVED_MAGIC, 4);
    put_fixed(&header, SAVED_VERSION, 4);
    put_fixed(&header, body.size + SAVED_CHECKSUM_BYTES, 8);
    put_fixed(&body, bytes ? gpucore_crc32(bytes, body.size) : 0, SAVED_CHECKSUM_BYTES);
    return body.size;
}
