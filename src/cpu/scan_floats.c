/*
 * Sums a tile of floats with the cheapest kernel that proves its results, and does the rest one at a time.
 *
 * A sum is exactly high + low + remainder, and its radius bounds the remainder. Ordinary data never has one,
 * so that its results are exact by construction, ties included.
 */
#include "cpu/scan_strip.h"
#include "numeric/convert.h"
#include "numeric/estimate.h"

/* exact_add() of a finite double, without a branch. */
NUMERIC void add_double(int64_t *sum, int lowest, double value)
{
    const uint64_t bits = f64_bits(value);
    const int field = (int)(bits >> 52 & 0x7ff);
    const int exact_position = max_int(field, 1) - 1075 - lowest;
    const int position = max_int(exact_position, 0);
    const uint64_t significand = (bits & (((uint64_t)1 << 52) - 1)) | (uint64_t)(field != 0) << 52;
    const int64_t magnitude = (int64_t)(significand >> min_int(position - exact_position, 63));
    const int64_t term = (int64_t)bits < 0 ? -magnitude : magnitude;
    const int64_t upper = term >> (32 - position % 32);
    int64_t *digit = sum + 1 + position / 32;
    digit[0] += (uint32_t)((uint64_t)term << position % 32);
    digit[1] += (uint32_t)upper;
    digit[2] += upper >> 32;
}

/* Moves the whole sum into the remainder. */
static int64_t *gather_sum(scan_strip *strip, size_t lane)
{
    scan_totals *totals = strip->totals;
    const int lowest = type_lowest_exponent(strip->job->x.type);
    int64_t *sum = strip_remainder(strip, lane);
    add_double(sum, lowest, totals->high[lane]);
    add_double(sum, lowest, totals->low[lane]);
    totals->high[lane] = totals->low[lane] = 0;
    return sum;
}

/* Takes high and low out of a gathered sum again, which makes the radius as small as it can be. A sum that
 * no double holds stays where it is, with a radius that is not finite. Returns the sum. */
static unrounded split_sum(scan_strip *strip, size_t lane)
{
    scan_totals *totals = strip->totals;
    const exact_format format = exact_sum_format(strip->job->x.type);
    int64_t *sum = strip_remainder(strip, lane);
    const unrounded value = exact_value(sum, format);
    double left = f64_from_bits(round_to_float(GPUCORE_F64, value));
    double *const parts[] = {&totals->high[lane], &totals->low[lane]};
    for (size_t i = 0; i < 2 && isfinite(left) && left != 0; i++) {
        *parts[i] = left;
        add_double(sum, format.lowest, -left);
        left = f64_from_bits(round_to_float(GPUCORE_F64, exact_value(sum, format)));
    }
    totals->radius[lane] = estimate_widened(fabs(left));
    return value;
}

static bool is_special(scan_strip *strip, size_t lane)
{
    return !isfinite(strip->totals->radius[lane]) && strip_remainder(strip, lane)[0] != 0;
}

static void add_float(scan_strip *strip, size_t lane, double value)
{
    scan_totals *totals = strip->totals;
    const exact_format format = exact_sum_format(strip->job->x.type);
    const estimate high = estimate_of_sum(totals->high[lane], value);
    const estimate low = estimate_of_sum(totals->low[lane], high.low);
    if (!isfinite(low.low)) {
        exact_add(gather_sum(strip, lane), format, unrounded_from_element(GPUCORE_F64, f64_bits(value)));
        (void)split_sum(strip, lane);
        return;
    }
    totals->high[lane] = high.high;
    totals->low[lane] = low.high;
    if (low.low != 0) {
        add_double(strip_remainder(strip, lane), format.lowest, low.low);
        totals->radius[lane] += fabs(low.low);
    }
}

static uint64_t round_sum(scan_strip *strip, size_t lane)
{
    const gpucore_type type = strip->job->out.type;
    const scan_totals *totals = strip->totals;
    if (is_special(strip, lane))
        return round_to_float(type, unrounded_special((unsigned)strip_remainder(strip, lane)[0]));
    /* Twice the radius covers the rounding in adding it up. */
    const estimate sum = estimate_make(totals->high[lane], totals->low[lane], 2 * totals->radius[lane]);
    uint64_t bits;
    bool overflow = false;
    if (estimate_round(type, sum, &bits, &overflow))
        return bits;
    (void)gather_sum(strip, lane);
    return round_to_float(type, split_sum(strip, lane));
}

/* Does the first `steps` of one of the tile's sequences. */
static void sum_singly(scan_strip *strip, const scan_tile *tile, size_t lane, size_t steps)
{
    for (size_t step = 0; step < steps; step++) {
        const uint64_t bits = element_load(tile->type, scan_array_at(tile->x, tile->type, step, lane));
        const double value = element_to_f64(tile->type, bits);
        if (!tile->exclusive)
            add_float(strip, lane, value);
        if (tile->out.data)
            element_store(tile->out_type, scan_array_at(tile->out, tile->out_type, step, lane),
                          round_sum(strip, lane));
        if (tile->exclusive)
            add_float(strip, lane, value);
    }
}

/* Adds the elements from `first` on with the kernel of exact reductions. */
static void add_exactly(scan_strip *strip, const scan_tile *tile, size_t first)
{
    const char *x = scan_array_at(tile->x, tile->type, first, 0);
    const reduce_span span = {x, x, tile->steps - first, 0};
    const reduce_pass pass = {.type = tile->type, .needs = NEED_SUM};
    const reduction_format format = {.type = tile->type, .needs = NEED_SUM};
    strip->reduce->add_floats(&pass, &span, &format, gather_sum(strip, 0),
                              &(digit_room){strip->digit_table, 0});
    (void)split_sum(strip, 0);
}

/* Results after the last in doubt stand. Those up to it are tried again, as their own bounds may be closer.
 */
static void sum_one_lane(scan_strip *strip, const scan_tile *tile, bool last)
{
    const scan_kernels *kernels = strip->kernels;
    tile->rests[0] = tile->rests[1] = 0;
    size_t in_doubt = kernels->sum_floats(tile, SCAN_ONE_DOUBLE);
    if (in_doubt > tile->steps / 2 && tile->before->radius[0] == 0)
        in_doubt = kernels->sum_floats(tile, SCAN_TWO_DOUBLES);
    scan_tile part = *tile;
    for (size_t most = SIZE_MAX; tile->out.data && in_doubt != 0 && in_doubt <= most; most = part.steps / 2) {
        part.steps = in_doubt;
        in_doubt = kernels->sum_floats(&part, SCAN_BOUNDS);
    }
    if (in_doubt == 0 && part.steps == tile->steps && isfinite(tile->after->radius[0])) {
        for (size_t i = 0; i < 2; i++)
            if (tile->rests[i] != 0)
                add_double(strip_remainder(strip, 0), type_lowest_exponent(tile->type), tile->rests[i]);
        strip_accept_totals(strip);
        return;
    }
    const size_t singly = tile->out.data ? in_doubt : 0;
    sum_singly(strip, tile, 0, singly);
    if (!last && singly < tile->steps)
        add_exactly(strip, tile, singly);
}

static void write_nans(const scan_strip *strip, const scan_tile *tile)
{
    const uint64_t nan = float_nan(tile->out_type);
    const map_span span = {ELEMENT_COPY, tile->out_type, tile->out_type,       tile->streams,
                           tile->steps,  tile->out.data, {(const char *)&nan}, {true}};
    if (tile->out.data)
        strip->map->run(&span);
}

static void sum_lanes(scan_strip *strip, const scan_tile *tile, bool last)
{
    if (strip->kernels->sum_floats(tile, SCAN_ONE_DOUBLE) == 0 ||
        (!strip->inexact && strip->kernels->sum_floats(tile, SCAN_TWO_DOUBLES) == 0)) {
        strip_accept_totals(strip);
        return;
    }
    (void)strip->kernels->sum_floats(tile, SCAN_BOUNDS);
    for (size_t lane = 0; lane < tile->lanes; lane++) {
        if (!isfinite(tile->after->radius[lane])) {
            sum_singly(strip, tile, lane, tile->steps);
            tile->after->high[lane] = tile->before->high[lane];
            tile->after->low[lane] = tile->before->low[lane];
            tile->after->radius[lane] = tile->before->radius[lane];
        } else if (tile->after->radius[lane] != 0 && !last) {
            int64_t *sum = strip_remainder(strip, lane);
            for (size_t i = lane; i < tile->steps * tile->lanes; i += tile->lanes)
                add_double(sum, type_lowest_exponent(tile->type), tile->rests[i]);
        }
    }
    strip_accept_totals(strip);
}

/* An element adds a few terms to a remainder at most. */
static void carry_when_due(scan_strip *strip, size_t elements)
{
    strip->elements += elements;
    if (strip->elements < EXACT_TERMS_BETWEEN_CARRIES / 64)
        return;
    strip->elements = 0;
    for (size_t lane = 0; lane < strip->lanes; lane++)
        if (strip->has_remainder[lane])
            exact_carry(strip_remainder(strip, lane), exact_sum_format(strip->job->x.type));
}

void gpucore_scan_floats_advance(scan_strip *strip, const scan_tile *tile, bool last)
{
    if (tile->lanes > 1)
        sum_lanes(strip, tile, last);
    else if (is_special(strip, 0) && strip_remainder(strip, 0)[0] == SPECIAL_NAN)
        write_nans(strip, tile);
    else
        sum_one_lane(strip, tile, last);
    carry_when_due(strip, tile->steps * tile->lanes);
}

bool gpucore_scan_floats_rows(const scan_strip *strip, const scan_tile *tile)
{
    return strip->kernels->sum_floats(tile, SCAN_ONE_DOUBLE) == 0 ||
           strip->kernels->sum_floats(tile, SCAN_TWO_DOUBLES) == 0;
}

void gpucore_scan_floats_save(scan_strip *strip, size_t lane, void *carry)
{
    memcpy(carry, gather_sum(strip, lane), scan_carry_bytes(strip->job));
}

void gpucore_scan_floats_add(scan_strip *strip, size_t lane, const void *carry)
{
    const bool was_inexact = strip->inexact;
    exact_merge(gather_sum(strip, lane), carry, exact_sum_format(strip->job->x.type));
    (void)split_sum(strip, lane);
    strip->inexact = was_inexact || strip->totals->radius[lane] != 0;
}
