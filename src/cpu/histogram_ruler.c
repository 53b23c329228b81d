#include "cpu/histogram_ruler.h"

#include "core/bins.h"

enum {
    MAX_EVEN_TABLE = 1 << 24, /* more even thresholds than this are found each time */
    CELLS_AT_ONCE = 8,        /* of a guide are filled, whether or not later thresholds fill them again */
    HALVES_AN_EDGE = 64,      /* repay a look at each edge */
    MAX_NARROW_WINDOW = 256   /* floats serve while they leave fewer than one reading in so many open */
};

/* ---- Sizes ---- */

/* Even thresholds are found when first needed and then remembered, if the elements outnumber them. */
static size_t threshold_bytes(const bin_rule *rule, size_t elements)
{
    if (rule->kind == BINS_INTEGER || elements < rule->bins / 8 ||
        (rule->kind == BINS_EVEN && rule->bins > MAX_EVEN_TABLE))
        return 0;
    return round_up(((size_t)rule->bins + 1) * type_size(key_type_of(rule->type)), 64);
}

/* A few elements do not repay a guide. */
static uint32_t guide_cells_for(const bin_rule *rule, size_t elements)
{
    const size_t ample = min_size(max_size((size_t)rule->bins * 6, 2048), 1 << 20);
    return elements < rule->bins ? 1 : (uint32_t)min_size(ample, elements + 1);
}

/* Of the guide, and as many again of the lifts. */
static size_t guide_bytes(const bin_rule *rule, size_t elements)
{
    return rule->kind == BINS_GIVEN
               ? round_up((guide_cells_for(rule, elements) + CELLS_AT_ONCE) * sizeof(uint32_t), 64)
               : 0;
}

size_t gpucore_cpu_ruler_bytes(const bin_rule *rule, size_t elements)
{
    return threshold_bytes(rule, elements) + 2 * guide_bytes(rule, elements);
}

/* ---- Lines ---- */

/* The same places in fixed point, from the low offset. Scaling by a power of two changes no rounding. */
static bin_line with_fraction(bin_line line, int bits)
{
    const uint32_t unit = 1U << bits;
    line.scale *= unit;
    line.low_offset *= unit;
    line.narrow_scale *= (float)unit;
    line.narrow_low_offset *= (float)unit;
    line.limit *= unit;
    return line;
}

static bool line_is_finite(bin_line line)
{
    return line.wide ? isfinite(line.scale) && isfinite(line.low_offset)
                     : isfinite(line.narrow_scale) && isfinite(line.narrow_low_offset);
}

/* ---- Even bins ---- */

/* Between whole limits, the places of integers and edges are all multiples of this. Otherwise 0. */
static double lattice_step(const bin_rule *rule)
{
    const double reach = fabs(rule->low) + fabs(rule->high);
    if (type_is_float(rule->type) || reach > 0x1p52 || floor(rule->low) != rule->low ||
        floor(rule->high) != rule->high)
        return 0;
    uint64_t divisor = (uint64_t)(rule->high - rule->low);
    for (uint64_t rest = rule->bins; rest;) {
        const uint64_t next = divisor % rest;
        divisor = rest;
        rest = next;
    }
    return (double)divisor / (rule->high - rule->low);
}

/* The margin covers the errors of the doubles, and keys so near zero that their midpoints are not exact. */
static void aim_at_midpoints(slot_ruler *ruler, bin_line *line)
{
    const bin_rule *const rule = &ruler->finder.rule;
    const double reach = fabs(rule->low) + fabs(rule->high);
    const double margin = ((reach + 0x1p-75) * line->scale + rule->bins + 1) * 0x1p-48;
    line->low_offset = 1 - rule->low * line->scale - margin;
    line->high_offset = 1 - rule->low * line->scale + margin;
    ruler->below_top = nextafterf(ruler->top, -INFINITY);
}

/* Readings come from the bracket's high end, so the window is as wide as the bracket and its rounding. */
static void set_even_line(slot_ruler *ruler)
{
    bin_line line = ruler->finder.line;
    if (key_type_of(ruler->finder.rule.type) == GPUCORE_F32) {
        ruler->top = (float)ruler->finder.rule.high;
        ruler->below_top = (float)(ruler->top - 0.5 / line.scale);
    }
    ruler->shift = 31 - bit_length(line.limit + 1);
    const double unit = 1U << ruler->shift;
    const double narrow_width =
        (double)line.narrow_high_offset - (double)line.narrow_low_offset + (line.limit + 1) * 0x1p-24;
    line.narrow_low_offset = line.narrow_high_offset;
    line.wide |= narrow_width * MAX_NARROW_WINDOW > 1 || !line_is_finite(with_fraction(line, ruler->shift));
    if (line.wide && key_type_of(ruler->finder.rule.type) == GPUCORE_F32)
        aim_at_midpoints(ruler, &line);
    const double wide_width = line.high_offset - line.low_offset + (line.limit + 1) * 0x1p-52;
    line.low_offset = line.high_offset;
    const double width = line.wide ? wide_width : narrow_width;

    ruler->spread = 1;
    ruler->window = width < 0.25 ? (int32_t)(width * unit) + 1 : INT32_MAX;
    const double step = lattice_step(&ruler->finder.rule);
    if (width >= 0.25) {
        ruler->spread = (int32_t)fmin(width, line.limit) + 2;
    } else if (step > 4 * width) { /* half a step on, no integer lies near an edge */
        line.low_offset += step / 2;
        line.narrow_low_offset += (float)(step / 2);
        ruler->window = 0;
        ruler->hinged_slot =
            line.limit > ruler->finder.rule.bins ? line.limit : 0; /* the last bin has its edge */
    }
    ruler->line = with_fraction(line, ruler->shift);
    ruler->least = 1U << (ruler->shift - 1);
    ruler->line.limit += ruler->least;
}

/* The greatest float of 16 bits below an edge. */
static float half_below(gpucore_type type, float edge)
{
    uint64_t bits = round_to_float(type, unrounded_from_element(GPUCORE_F32, f32_bits(edge)));
    while (element_to_f32(type, bits) >= edge)
        bits = element_from_rank(type, element_rank(type, bits) - 1);
    return element_to_f32(type, bits);
}

/* Floats of 16 bits often lie on edges, but seldom just below one. If they do so at one edge at most, the
 * hinge takes that, and a line that is raised by the window leaves them closed at all the others. */
static void close_window(slot_ruler *ruler)
{
    const bin_rule *const rule = &ruler->finder.rule;
    const float raised = ruler->line.narrow_low_offset + (float)ruler->window;
    uint32_t hinged_slot = 0;
    for (uint32_t i = 0; i <= rule->bins; i++) {
        const float place = fmaf(half_below(rule->type, f32_edge(rule, i)), ruler->line.narrow_scale, raised);
        if (narrow_low_place(place, ruler->line.limit) >> ruler->shift <= i)
            continue;
        if (hinged_slot)
            return;
        hinged_slot = i + 1;
    }
    ruler->line.narrow_low_offset = raised;
    ruler->window = 1;
    ruler->hinged_slot = hinged_slot;
}

/* ---- Given bins ---- */

/* A lift that makes a cell's readings 0 or less. */
static uint32_t silent_lift(const slot_ruler *ruler, uint32_t cell)
{
    return (1U << 31) - (cell << ruler->shift);
}

/* Whether every value at the threshold's place reaches it. */
NUMERIC bool begins_its_place(const bin_line *line, gpucore_type key, uint64_t threshold, uint32_t place)
{
    const uint64_t previous = element_from_rank(key, threshold - 1);
    return threshold == 0 || element_is_nan(key, previous) || guide_cell(line, key, previous) < place;
}

/* Spares the usual edges two calls. */
NUMERIC uint128 given_threshold(const bin_rule *rule, gpucore_type key, uint32_t i)
{
    if (rule->kind != BINS_GIVEN)
        __builtin_unreachable();
    if (key != GPUCORE_F32 || rule->edges.type < GPUCORE_F32)
        return bin_threshold(rule, i);
    const float edge = rule->edges.type == GPUCORE_F32 ? f32_from_bits((uint32_t)given_edge(rule, i))
                                                       : (float)f64_from_bits(given_edge(rule, i));
    return float_threshold(key, f32_bits(edge), i == rule->bins);
}

/* Fills the thresholds, the guide and the lifts. */
NUMERIC void fill_guide(const slot_ruler *ruler, gpucore_type key, uint32_t cells)
{
    const bin_finder *const finder = &ruler->finder;
    const int shift = ruler->shift;
    uint32_t cell = 0;
    for (uint32_t i = 0; cell <= cells; i++) {
        const uint128 threshold =
            i <= finder->rule.bins ? given_threshold(&finder->rule, key, i) : (uint128)1 << 64;
        const bool is_reached = threshold <= key_largest_rank(key);
        const uint32_t place =
            is_reached ? threshold_cell(&ruler->line, key, threshold) : cells << (shift - 1);
        const uint32_t home = place >> (shift - 1);
        const bool is_alone = cell <= home;
        for (; cell <= home; cell += CELLS_AT_ONCE) {
            for (uint32_t k = 0; k < CELLS_AT_ONCE; k++)
                finder->guide[(size_t)cell + k] = i;
            for (uint32_t k = 0, lift = ((i - cell) << shift) + 1; k < CELLS_AT_ONCE;
                 k++, lift -= 1U << shift)
                ruler->lifts[(size_t)cell + k] = lift;
        }
        cell = home + 1;
        if (!is_reached)
            return;
        element_store(key, (char *)finder->thresholds + i * type_size(key), (uint64_t)threshold);
        ruler->lifts[home] = is_alone ? ((i + 1) << shift) - 2 * place +
                                            begins_its_place(&ruler->line, key, (uint64_t)threshold, place)
                                      : silent_lift(ruler, home);
    }
}

static void set_guide(slot_ruler *ruler, uint32_t cells)
{
    bin_finder *const finder = &ruler->finder;
    const gpucore_type key = key_type_of(finder->rule.type);
    finder->line = guide_line(&finder->rule, cells);
    ruler->shift = 31 - bit_length(max_size(finder->rule.bins + 2, cells));
    while (!line_is_finite(with_fraction(finder->line, ruler->shift - 1)))
        ruler->shift--;
    ruler->line = with_fraction(finder->line, ruler->shift - 1);
    ruler->window = ruler->spread = 1;
    if (cells == 1) {
        finder->guide[0] = 0;
        finder->guide[1] = guide_entry(&finder->rule, &finder->line, 1);
        ruler->lifts[0] = silent_lift(ruler, 0);
    } else if (key == GPUCORE_F32) {
        fill_guide(ruler, GPUCORE_F32, cells);
    } else {
        fill_guide(ruler, key, cells);
    }
}

slot_ruler gpucore_cpu_ruler(const bin_rule *rule, size_t elements, char *tables)
{
    const size_t table_bytes = threshold_bytes(rule, elements);
    slot_ruler ruler = {.finder = {.rule = *rule,
                                   .thresholds = table_bytes ? memset(tables, 0xff, table_bytes) : NULL,
                                   .guide = (uint32_t *)(tables + table_bytes)},
                        .lifts = (uint32_t *)(tables + table_bytes + guide_bytes(rule, elements))};
    if (rule->kind == BINS_EVEN) {
        ruler.finder.line = gpucore_bins_even_line(rule);
        set_even_line(&ruler);
        if (type_is_float(rule->type) && type_size(rule->type) == 2 && !ruler.line.wide &&
            elements / HALVES_AN_EDGE >= rule->bins)
            close_window(&ruler);
    } else if (rule->kind == BINS_GIVEN) {
        set_guide(&ruler, guide_cells_for(rule, elements));
    }
    return ruler;
}
