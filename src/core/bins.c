#include "core/bins.h"

#include "core/error.h"

/* The type to which the rule's edges are rounded. */
static gpucore_type edge_precision(const bin_rule *rule)
{
    return key_type_of(rule->type) == GPUCORE_F32 ? GPUCORE_F32 : GPUCORE_F64;
}

static double rounded(gpucore_type precision, double value)
{
    return precision == GPUCORE_F32 ? (double)(float)value : value;
}

static double larger_magnitude(double a, double b)
{
    return fabs(a) > fabs(b) ? fabs(a) : fabs(b);
}

/* The widest gap between neighbouring floats that a number from 0 to `magnitude` can fall in. */
static double widest_gap(gpucore_type precision, double magnitude)
{
    if (precision == GPUCORE_F64)
        return magnitude - f64_from_bits(f64_bits(magnitude) - 1);
    const float nearest = (float)magnitude;
    const uint32_t below = f32_bits(nearest) - ((double)nearest >= magnitude);
    return (double)f32_from_bits(below + 1) - (double)f32_from_bits(below);
}

/* ---- Checks ---- */

/* Edges further apart than the floats around them stay apart when rounded, even twice. */
static bool step_clears_gap(double step, double gap)
{
    return step > gap * (1 + 0x1p-26);
}

/* So do edges exactly one gap apart that fall on floats. */
static bool edges_are_the_floats(const bin_rule *rule, double gap)
{
    return fmod(rule->low, gap) == 0 && rule->low + rule->bins * gap == rule->high;
}

static gpucore_status check_even_edges_differ(const bin_rule *rule)
{
    const gpucore_type precision = edge_precision(rule);
    const double width = rule->high - rule->low;
    const double step = isfinite(width) ? width / rule->bins : 0x1p990;
    const double gap = widest_gap(precision, larger_magnitude(rule->low, rule->high));
    if (step_clears_gap(step, gap) || edges_are_the_floats(rule, gap))
        return GPUCORE_OK;

    /* Floats are sparsest at the end of larger magnitude, so work inwards from there until they are dense. */
    uint32_t ends[2] = {0, rule->bins};
    double edges[2] = {rule->low, rule->high};
    while (ends[0] < ends[1]) {
        const bool upper = fabs(edges[1]) > fabs(edges[0]);
        if (step_clears_gap(step, widest_gap(precision, fabs(edges[upper]))))
            break;
        ends[upper] = upper ? ends[1] - 1 : ends[0] + 1;
        const double next = bin_edge(rule, ends[upper]);
        if (rounded(precision, next) == rounded(precision, edges[upper]))
            return gpucore_fail(GPUCORE_ERROR_ARGUMENT,
                                "%s has too many bins: %u from %.17g to %.17g give equal edges in %s",
                                rule->name, rule->bins, rule->low, rule->high, gpucore_type_name(precision));
        edges[upper] = next;
    }
    return GPUCORE_OK;
}

gpucore_status gpucore_bins_check_even(const bin_rule *rule)
{
    const gpucore_type precision = edge_precision(rule);
    if (!isfinite(rounded(precision, rule->low)) || !isfinite(rounded(precision, rule->high)))
        return gpucore_fail(GPUCORE_ERROR_ARGUMENT,
                            "%s runs from %g to %g, but the limits must be finite in %s", rule->name,
                            rule->low, rule->high, gpucore_type_name(precision));
    if (rule->low >= rule->high)
        return gpucore_fail(GPUCORE_ERROR_ARGUMENT, "%s runs from %g to %g, but low must be below high",
                            rule->name, rule->low, rule->high);
    return check_even_edges_differ(rule);
}

NUMERIC uint32_t first_descent(const bin_rule *rule, gpucore_type edge_type)
{
    uint32_t i = 0;
    while (i < rule->bins && given_edges_ascend(rule, edge_type, i))
        i++;
    return i;
}

gpucore_status gpucore_bins_check_given(const bin_rule *rule)
{
    const gpucore_type type = rule->edges.type;
    const uint32_t i = type == GPUCORE_F64   ? first_descent(rule, GPUCORE_F64)
                       : type == GPUCORE_F32 ? first_descent(rule, GPUCORE_F32)
                                             : first_descent(rule, type);
    if (i == rule->bins)
        return GPUCORE_OK;
    return gpucore_fail(GPUCORE_ERROR_ARGUMENT,
                        "the edges of %s must ascend, but edges %u and %u are %g and %g", rule->name, i,
                        i + 1, bin_edge(rule, i), bin_edge(rule, i + 1));
}

/* ---- The line ---- */

/* The slot of the largest key. Integers may end before the edges do. */
static uint32_t highest_slot(const bin_rule *rule)
{
    const gpucore_type key = key_type_of(rule->type);
    if (type_is_float(key) || rule->high < element_to_f64(key, element_from_rank(key, type_all_bits(key))))
        return rule->bins + 1;
    const bin_line one_cell = {.wide = type_size(key) == 8};
    return guide_entry(rule, &one_cell, 1);
}

static float float_at_most(double value)
{
    const float nearest = (float)value;
    if ((double)nearest <= value)
        return nearest;
    return f32_from_bits(
        (uint32_t)element_from_rank(GPUCORE_F32, element_rank(GPUCORE_F32, f32_bits(nearest)) - 1));
}

/*
 * Places never fall as values rise, so a bracket is right everywhere if it is right at each edge: edge i
 * must be placed below i + 1 by the low offset, and at i + 1 or more by the high one. The margins add up
 * what can move that place: rounding the edge (or an integer beside it), the scale and the sum.
 */
bin_line gpucore_bins_even_line(const bin_rule *rule)
{
    const double reach = larger_magnitude(rule->low, rule->high);
    const double width = rule->high - rule->low;
    bin_line line = {.limit = highest_slot(rule), .wide = true};
    if (!(width > 0x1p-960 && width < 0x1p1000)) {
        line.high_offset = line.limit;
        return line;
    }

    line.scale = rule->bins / width;
    const double offset = 1 - rule->low * line.scale;
    const double slack = (reach * line.scale + rule->bins + 1) * 0x1p-49;
    const double margin = widest_gap(edge_precision(rule), reach) / 2 * line.scale + slack;
    line.low_offset = offset - margin;
    line.high_offset = offset + margin;
    if (type_size(rule->type) == 8)
        return line;

    line.narrow_scale = (float)line.scale;
    const double narrow_margin = widest_gap(GPUCORE_F32, reach) / 2 * (double)line.narrow_scale +
                                 reach * fabs((double)line.narrow_scale - line.scale) + slack;
    const double sum_error = widest_gap(GPUCORE_F32, rule->bins + 1) / 2;
    line.narrow_low_offset = float_at_most(offset - narrow_margin - sum_error);
    line.narrow_high_offset = -float_at_most(-offset - narrow_margin);
    /* Floats serve while they leave few brackets open. */
    line.wide = !(line.narrow_high_offset - line.narrow_low_offset < 0.125F);
    return line;
}
