/*
 * Runs the vector kernels on a tile, and does one element at a time what they could not prove.
 *
 * A float sum is exactly high + low + remainder, and its radius bounds the remainder. Ordinary data never
 * has one, so that its results are exact by construction, ties included.
 */
#include "cpu/scan_strip.h"

#include "numeric/convert.h"
#include "numeric/estimate.h"

static gpucore_type wide_type(gpucore_type type)
{
    return type_is_float(type) ? GPUCORE_F64 : type == GPUCORE_U64 ? GPUCORE_U64 : GPUCORE_I64;
}

static int64_t *remainder_of(scan_strip *strip, size_t lane)
{
    const size_t bytes = scan_carry_bytes(strip->job);
    int64_t *remainder = strip->remainders + lane * (bytes / sizeof(int64_t));
    if (!strip->has_remainder[lane])
        memset(remainder, 0, bytes);
    strip->has_remainder[lane] = strip->inexact = true;
    return remainder;
}

static void accept_totals(scan_strip *strip, size_t lane, size_t lanes)
{
    scan_totals *to = &strip->totals;
    const scan_totals *from = &strip->next_totals;
    memcpy(to->high + lane, from->high + lane, lanes * sizeof(double));
    if (scan_sums_floats(strip->job)) {
        memcpy(to->low + lane, from->low + lane, lanes * sizeof(double));
        memcpy(to->radius + lane, from->radius + lane, lanes * sizeof(double));
    }
}

/* The results for the tile's own elements, from a buffer that has a row before its first. */
static const void *results_in(const scan_tile *tile, const void *buffer)
{
    return (const uint64_t *)buffer - (tile->exclusive ? tile->lanes : 0);
}

/* ---- Floats ---- */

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
    scan_totals *totals = &strip->totals;
    const int lowest = type_lowest_exponent(strip->job->x.type);
    int64_t *sum = remainder_of(strip, lane);
    add_double(sum, lowest, totals->high[lane]);
    add_double(sum, lowest, totals->low[lane]);
    totals->high[lane] = totals->low[lane] = 0;
    return sum;
}

/* Takes high and low out of a gathered sum again, which makes the radius as small as it can be. A sum that
 * no double holds stays where it is, with a radius that is not finite. Returns the sum. */
static unrounded split_sum(scan_strip *strip, size_t lane)
{
    scan_totals *totals = &strip->totals;
    const exact_format format = exact_sum_format(strip->job->x.type);
    int64_t *sum = remainder_of(strip, lane);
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
    return !isfinite(strip->totals.radius[lane]) && remainder_of(strip, lane)[0] != 0;
}

static void add_float(scan_strip *strip, size_t lane, double value)
{
    scan_totals *totals = &strip->totals;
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
        add_double(remainder_of(strip, lane), format.lowest, low.low);
        totals->radius[lane] += fabs(low.low);
    }
}

static uint64_t round_sum(scan_strip *strip, size_t lane)
{
    const gpucore_type type = strip->job->out.type;
    const scan_totals *totals = &strip->totals;
    if (is_special(strip, lane))
        return round_to_float(type, unrounded_special((unsigned)remainder_of(strip, lane)[0]));
    /* Twice the radius covers the rounding in adding it up. */
    const estimate sum = estimate_make(totals->high[lane], totals->low[lane], 2 * totals->radius[lane]);
    uint64_t bits;
    bool overflow = false;
    if (estimate_round(type, sum, &bits, &overflow))
        return bits;
    (void)gather_sum(strip, lane);
    return round_to_float(type, split_sum(strip, lane));
}

/* Does the first `steps` of one of the tile's sequences, with results in `narrowed` unless that is NULL. */
static void sum_floats_singly(scan_strip *strip, const scan_tile *tile, size_t column, size_t steps,
                              char *narrowed)
{
    const size_t lane = tile->first_lane + column;
    for (size_t i = column; i < steps * tile->lanes; i += tile->lanes) {
        const double value = f64_from_bits(((const any64 *)tile->x)[i]);
        if (!tile->exclusive)
            add_float(strip, lane, value);
        if (narrowed)
            element_store(tile->out_type, narrowed + i * type_size(tile->out_type), round_sum(strip, lane));
        if (tile->exclusive)
            add_float(strip, lane, value);
    }
}

static void add_rests(scan_strip *strip, const scan_tile *tile, size_t column)
{
    const exact_format format = exact_sum_format(strip->job->x.type);
    int64_t *sum = remainder_of(strip, tile->first_lane + column);
    if (tile->lanes == 1) {
        strip->kernels->add_exactly(sum, format, tile->rests, tile->steps + 2);
        return;
    }
    for (size_t i = column; i < tile->steps * tile->lanes; i += tile->lanes)
        add_double(sum, format.lowest, tile->rests[i]);
}

/* How many of a sequence's steps there are up to the last whose two bounds round differently. */
static size_t steps_in_doubt(const scan_tile *tile, size_t column, const char *upper, const char *lower)
{
    const gpucore_type type = tile->out_type;
    size_t steps = tile->steps;
    for (; steps > 0; steps--) {
        const size_t offset = ((steps - 1) * tile->lanes + column) * type_size(type);
        if (element_load(type, upper + offset) != element_load(type, lower + offset))
            break;
    }
    return steps;
}

/* Finishes the tile from bounds, into `narrowed` unless that is NULL. Returns how many steps are done, which
 * is all of them if there are several sequences. */
static size_t sum_floats_by_bounds(scan_strip *strip, scan_tile *tile, char *narrowed)
{
    const size_t count = tile->steps * tile->lanes;
    char *lower = (char *)strip->gathered;
    tile->output = narrowed ? SCAN_BOUNDS : SCAN_NOTHING;
    const bool has_rests = strip->kernels->sum_floats(tile);
    bool agree = true;
    if (narrowed) {
        tile_convert(strip->map, tile->out_type, narrowed, GPUCORE_F64, results_in(tile, tile->results),
                     count, false);
        tile_convert(strip->map, tile->out_type, lower, GPUCORE_F64, results_in(tile, tile->lower), count,
                     false);
        agree = memcmp(narrowed, lower, count * type_size(tile->out_type)) == 0;
    }

    for (size_t column = 0; column < tile->lanes; column++) {
        const size_t lane = tile->first_lane + column;
        size_t steps = !isfinite(tile->after->radius[lane]) ? tile->steps
                       : agree                              ? 0
                                                            : steps_in_doubt(tile, column, narrowed, lower);
        if (steps == 0) {
            if (has_rests && tile->after->radius[lane] != 0)
                add_rests(strip, tile, column);
            continue;
        }
        sum_floats_singly(strip, tile, column, tile->lanes == 1 ? steps : tile->steps, narrowed);
        if (tile->lanes == 1)
            return steps;
        tile->after->high[lane] = tile->before->high[lane];
        tile->after->low[lane] = tile->before->low[lane];
        tile->after->radius[lane] = tile->before->radius[lane];
    }
    accept_totals(strip, tile->first_lane, tile->lanes);
    return tile->steps;
}

/* Returns whether the results are still the kernel's, and not in `narrowed`. */
static bool sum_floats(scan_strip *strip, scan_tile tile, bool writes)
{
    tile.output = writes ? SCAN_EXACT : SCAN_NOTHING;
    const bool may_be_exact = tile.lanes == 1 ? strip->totals.radius[tile.first_lane] == 0 : !strip->inexact;
    if (may_be_exact && !strip->kernels->sum_floats(&tile)) {
        accept_totals(strip, tile.first_lane, tile.lanes);
        return true;
    }
    for (size_t done = 0; tile.steps > 0;) {
        char *narrowed = (char *)strip->narrowed + done * type_size(tile.out_type);
        const size_t steps = sum_floats_by_bounds(strip, &tile, writes ? narrowed : NULL);
        done += steps;
        tile.steps -= steps;
        tile.x = (const uint64_t *)tile.x + steps;
    }
    return false;
}

/* ---- Integers ---- */

static int128 integer_total(scan_strip *strip, size_t lane)
{
    const int64_t wraps = strip->has_remainder[lane] ? remainder_of(strip, lane)[0] : 0;
    return wraps * ((int128)1 << 64) + strip->totals.whole[lane];
}

static void set_integer_total(scan_strip *strip, size_t lane, int128 total)
{
    strip->totals.whole[lane] = (int64_t)total;
    if (strip->has_remainder[lane] || total != (int64_t)total)
        remainder_of(strip, lane)[0] = (int64_t)((total - (int64_t)total) >> 64);
}

static void sum_integers_singly(scan_strip *strip, const scan_tile *tile, size_t column, bool writes)
{
    const gpucore_type type = tile->out_type;
    const int128 smallest = integer_smallest(type);
    const int128 largest = integer_largest(type);
    int128 total = integer_total(strip, tile->first_lane + column);
    bool overflow = false;
    for (size_t i = column; i < tile->steps * tile->lanes; i += tile->lanes) {
        const uint64_t bits = ((const any64 *)tile->x)[i];
        const int128 before = total;
        total += tile->type == GPUCORE_U64 ? (int128)bits : (int128)(int64_t)bits;
        if (!writes)
            continue;
        const int128 result = tile->exclusive ? before : total;
        const bool fits = !type_is_float(type) && result >= smallest && result <= largest;
        element_store(type, (char *)strip->narrowed + i * type_size(type),
                      fits ? (uint64_t)result
                           : round_to_element(type, unrounded_from_integer(result, 0), &overflow));
    }
    set_integer_total(strip, tile->first_lane + column, total);
    if (overflow)
        fault_raise(strip->faults, FAULT_OVERFLOW);
}

/* Returns whether the results are the kernel's, and not in `narrowed`. */
static bool sum_integers(scan_strip *strip, scan_tile tile, bool writes)
{
    if (!writes)
        tile.out_type = GPUCORE_I64;
    if (!strip->inexact && strip->kernels->sum_integers(&tile)) {
        accept_totals(strip, tile.first_lane, tile.lanes);
        return true;
    }
    for (size_t column = 0; column < tile.lanes; column++)
        sum_integers_singly(strip, &tile, column, writes);
    return false;
}

/* ---- Strips ---- */

void gpucore_scan_strip_start(scan_strip *strip, size_t lanes)
{
    strip->lanes = lanes;
    strip->inexact = false;
    strip->elements = 0;
    memset(strip->has_remainder, 0, lanes * sizeof(bool));
    memset(strip->totals.high, 0, lanes * sizeof(double));
    memset(strip->totals.low, 0, lanes * sizeof(double));
    memset(strip->totals.radius, 0, lanes * sizeof(double));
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
            exact_carry(remainder_of(strip, lane), exact_sum_format(strip->job->x.type));
}

void gpucore_scan_strip_advance(scan_strip *strip, size_t lane, size_t lanes, const gpucore_view *out,
                                const gpucore_view *x)
{
    const gpucore_scan_job *job = strip->job;
    const size_t count = view_count(x);
    scan_tile tile = {
        .type = wide_type(x->type),
        .out_type = job->out.type,
        .x = tile_gather(strip->map, x, type_size(x->type) == 8 ? strip->widened : strip->gathered),
        .steps = lanes == 1 ? count : x->rows,
        .lanes = lanes,
        .first_lane = lane,
        .before = &strip->totals,
        .after = &strip->next_totals,
        .largest = job->op == GPUCORE_MAX,
        .exclusive = job->exclusive,
        .results = strip->results + SCAN_LANES,
        .lower = strip->lower + SCAN_LANES,
        .rests = strip->rests};
    if (tile.type != x->type) {
        tile_convert(strip->map, tile.type, strip->widened, x->type, tile.x, count, false);
        tile.x = strip->widened;
    }

    bool wide = true;
    if (job->op != GPUCORE_SUM) {
        strip->kernels->find_extremes(&tile);
        accept_totals(strip, lane, lanes);
    } else if (tile.type == GPUCORE_F64) {
        wide = sum_floats(strip, tile, out != NULL);
        carry_when_due(strip, count);
    } else {
        wide = sum_integers(strip, tile, out != NULL);
    }
    if (out)
        tile_scatter(strip->map, out, wide ? tile.type : out->type,
                     wide ? results_in(&tile, tile.results) : strip->narrowed, strip->gathered,
                     strip->streams);
}

void gpucore_scan_strip_save(scan_strip *strip, size_t lane, void *carry)
{
    if (scan_sums_floats(strip->job)) {
        memcpy(carry, gather_sum(strip, lane), scan_carry_bytes(strip->job));
        return;
    }
    const int128 total =
        strip->job->op == GPUCORE_SUM ? integer_total(strip, lane) : strip->totals.merit[lane];
    memcpy(carry, &total, sizeof total);
}

void gpucore_scan_strip_add(scan_strip *strip, size_t lane, const void *carry)
{
    if (scan_sums_floats(strip->job)) {
        const bool was_inexact = strip->inexact;
        exact_merge(gather_sum(strip, lane), carry, exact_sum_format(strip->job->x.type));
        (void)split_sum(strip, lane);
        strip->inexact = was_inexact || strip->totals.radius[lane] != 0;
        return;
    }
    int128 total;
    memcpy(&total, carry, sizeof total);
    if (strip->job->op == GPUCORE_SUM)
        set_integer_total(strip, lane, integer_total(strip, lane) + total);
    else if (total > strip->totals.merit[lane])
        strip->totals.merit[lane] = (uint64_t)total;
}
