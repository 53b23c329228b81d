/* Results from summaries, LANES_64 groups at a time: summary_result() for all but the rare cases. */
#include "cpu/kernels/reduce_estimates.h"
#include "numeric/convert.h"

/* Elements in 64-bit lanes, and a mask of those that are right. */
typedef struct results {
    simd_u64 bits;
    simd_i64 decided;
} results;

/* ---- Rounding ---- */

/* From the nearest double, and something with the sign of what it lacks. */
SIMD simd_f64 rounded_to_odd(simd_f64 nearest, simd_f64 rest)
{
    const simd_u64 inexact = (simd_u64)(rest != 0) & 1;
    const simd_u64 overshot = ((simd_u64)nearest ^ (simd_u64)rest) >> 63;
    return (simd_f64)(((simd_u64)nearest - (overshot & inexact)) | inexact);
}

SIMD simd_f64 sums_rounded_to_odd(simd_f64 a, simd_f64 b)
{
    const estimates sum = estimates_of_sum(a, b);
    return rounded_to_odd(sum.high, sum.low);
}

/* Rounds finite doubles to f16, bf16 or f32. */
SIMD simd_u64 narrow_floats(gpucore_type type, simd_f64 value)
{
    if (type == GPUCORE_F32)
        return (simd_u64)lanes_extend(8, GPUCORE_U32, lanes_f64_to_f32(value));
    /* Rounded to odd at 13 bits, every value that matters to a 16-bit float is an f32. */
    const uint64_t dropped = ((uint64_t)1 << 40) - 1;
    const simd_u64 odd = ((simd_u64)value | (((simd_u64)value & dropped) + dropped)) & ~dropped;
    return (simd_u64)lanes_extend(8, GPUCORE_U16,
                                  lanes_f32_to_half(type, (simd_f32)lanes_f64_to_f32((simd_f64)odd)));
}

/* What puts low -+ margin outside the interval, even once that is rounded. */
SIMD simd_f64 margin_of(estimates value)
{
    return reals_keep(value.radius != 0, 2 * value.radius + reals_magnitude(value.low) * 0x1p-51);
}

SIMD simd_i64 are_finite(estimates value)
{
    return reals_magnitude(value.high + value.low) + value.radius < 0x1p1023;
}

/* The lanes whose `high` is exact. */
SIMD simd_i64 are_plain(estimates value)
{
    return ((simd_u64)value.low << 1 | (simd_u64)value.radius) == 0;
}

SIMD bool all_plain(estimates value)
{
    return !simd_any((simd_u8)((simd_u64)value.low << 1 | (simd_u64)value.radius));
}

/* Of a double that rounds as the exact value does. */
SIMD results round_plain(gpucore_type out, simd_f64 value)
{
    return (results){out == GPUCORE_F64 ? (simd_u64)value : narrow_floats(out, value),
                     reals_magnitude(value) < 0x1p1023};
}

/* To a narrow float, of what lies between two doubles. */
SIMD results round_between(gpucore_type out, simd_f64 below, simd_f64 above)
{
    const simd_u64 bits = narrow_floats(out, below);
    return (results){bits, (bits == narrow_floats(out, above)) & (above - below < 0x1p1023)};
}

/* To a narrow float, leaving open what lies within a few places of a double from a tie, unless `exact`. */
SIMD results round_roughly(gpucore_type out, simd_f64 value, simd_f64 radius, simd_i64 exact)
{
    const simd_f64 margin =
        reals_keep(~exact, simd_fma_f64(reals_magnitude(value), reals_splat(0x1p-50), 2 * radius));
    return round_between(out, value - margin, reals_select(exact, value, value + margin));
}

/* An integer type needs a whole value. */
SIMD results estimates_round(gpucore_type out, estimates value)
{
    if (!type_is_float(out)) {
        const simd_f64 whole = value.high + value.low;
        const simd_i64 fits = (whole >= (double)integer_smallest(out)) &
                              (whole <= (double)integer_largest(out)) & (reals_magnitude(whole) < 0x1p51);
        return (results){(simd_u64)(whole + 0x1.8p52) - f64_bits(0x1.8p52), fits & (value.radius == 0)};
    }
    const simd_f64 high = value.high + 0.0, margin = margin_of(value);
    const simd_f64 below = value.low - margin, above = value.low + margin;
    if (out == GPUCORE_F64)
        return (results){(simd_u64)(high + below), are_finite(value) & (high + below == high + above)};
    return round_between(out, sums_rounded_to_odd(high, below), sums_rounded_to_odd(high, above));
}

/* Gives the lanes of `mask` these bits. */
SIMD results overruled(results found, simd_i64 mask, simd_u64 bits)
{
    return (results){(simd_u64)simd_select((simd_u8)mask, (simd_u8)bits, (simd_u8)found.bits),
                     found.decided | mask};
}

SIMD results with_nans(gpucore_type out, results found, simd_i64 mask)
{
    return overruled(found, mask, (simd_u64)lanes_splat(8, float_nan(out)));
}

/* ---- Extremes ---- */

/* As element_from_merit(), but that a NaN keeps some payload. */
SIMD simd_u64 elements_of_merits(gpucore_type type, const summary_word *merits, bool largest)
{
    const simd_u64 rank = (simd_u64)simd_load(merits) ^ (largest ? 0 : type_all_bits(type));
    const uint64_t sign = type_is_float(type) || type_is_signed_integer(type) ? type_sign_bit(type) : 0;
    const simd_u64 negative = (simd_u64)((rank & sign) == 0) & (type_is_float(type) ? sign - 1 : 0);
    return rank ^ sign ^ negative;
}

SIMD simd_u64 extremes_of(gpucore_type type, const summary_word *merits, bool largest)
{
    const simd_u64 bits = elements_of_merits(type, merits, largest);
    if (!type_is_float(type))
        return bits;
    const simd_i64 nan = (simd_i64)(bits & (type_sign_bit(type) - 1)) > (int64_t)float_infinity(type);
    return (simd_u64)simd_select((simd_u8)nan, lanes_splat(8, float_nan(type)), (simd_u8)bits);
}

/* The magnitude of elements, as an unsigned integer of the same order. */
SIMD simd_u8 magnitude_bits(gpucore_type type, simd_u64 bits)
{
    if (type_is_float(type))
        return (simd_u8)(bits & (type_sign_bit(type) - 1));
    const uint64_t sign = type_is_signed_integer(type) ? type_sign_bit(type) : 0;
    return integer_magnitudes(sign ? GPUCORE_I64 : GPUCORE_U64, (simd_u8)((bits ^ sign) - sign));
}

static estimates largest_magnitudes(gpucore_type type, summary_lanes at, simd_f64 count)
{
    const simd_u8 min =
        magnitude_bits(type, elements_of_merits(type, summaries_word(at, FIELD_MIN, 0), false));
    const simd_u8 max =
        magnitude_bits(type, elements_of_merits(type, summaries_word(at, FIELD_MAX, 0), true));
    const simd_u8 bits = lanes_extreme(GPUCORE_U64, min, max, true) & (simd_u8)(count != 0);
    return type_is_float(type) ? estimates_exactly(reals_of(type, lanes_truncate(type_size(type), 8, bits)))
                               : estimates_of_halves(false, bits);
}

/* ---- Sums, means and variances ---- */

/* One output of a batch. */
typedef struct finish_task {
    gpucore_type type, out;
    gpucore_op op;
    unsigned needs;
    reduce_scale scale;
    bool has_specials; /* whether to look for them */
    double ddof;
    bool has_count; /* the same for every group */
    double count;   /* or else a bound on them */
    summary_lanes summaries;
    uint8_t *open;
} finish_task;

SIMD simd_f64 counts_at(const finish_task *task, summary_lanes at)
{
    return task->has_count ? reals_splat(task->count) : reals_load(summaries_word(at, FIELD_COUNT, 0));
}

SIMD estimates sums_at(summary_lanes at, reduction_sum kind)
{
    return estimates_load(summaries_sum(at, kind, 0));
}

SIMD results quick_sums(gpucore_type out, estimates sum)
{
    if (!type_is_float(out) || out == GPUCORE_F64)
        return estimates_round(out, sum);
    return all_plain(sum) ? round_plain(out, sum.high + 0.0)
                          : round_roughly(out, sum.high + 0.0 + sum.low, sum.radius, are_plain(sum));
}

/* A quotient of doubles by a count below 2^28 never rounds onto a tie of a narrow float. */
SIMD results quick_means(gpucore_type out, estimates sum, simd_f64 count)
{
    if (all_plain(sum))
        return round_plain(out, (sum.high + 0.0) / count);
    if (out == GPUCORE_F64)
        return estimates_round(out, estimates_divide(estimates_normalized(sum), count));
    return round_roughly(out, (sum.high + 0.0 + sum.low) / count, sum.radius, are_plain(sum));
}

/* The groups whose variance is known to be zero, unless it is NaN. */
SIMD simd_i64 are_constant(const finish_task *task, summary_lanes at, simd_f64 count)
{
    const estimates squares = sums_at(at, SUM_SQUARES);
    simd_i64 alike = (count == 1) | (squares.high + squares.radius == (task->scale == SCALE_DOWN ? -1 : 0));
    if (task->needs & NEED_MIN && task->needs & NEED_MAX)
        alike |= (simd_u64)(simd_load(summaries_word(at, FIELD_MIN, 0)) ^
                            simd_load(summaries_word(at, FIELD_MAX, 0))) == type_all_bits(task->type);
    return alike & (squares.high + squares.radius < 0x1p1023);
}

/* The count times the sum of squares, less the square of the sum. */
SIMD estimates spreads_of(estimates sum, estimates squares, simd_f64 count)
{
    const simd_f64 scaled = count * squares.high, square = sum.high * sum.high, high = scaled - square;
    const simd_f64 scaled_error = simd_fma_f64(count, squares.high, -scaled),
                   square_error = simd_fma_f64(sum.high, sum.high, -square);
    const simd_f64 high_error = (scaled - high) - square;
    const simd_f64 scaled_low = count * squares.low, square_low = sum.low * (2 * sum.high + sum.low);
    const simd_f64 rounding = (reals_magnitude(scaled_error) + reals_magnitude(square_error)) +
                              reals_magnitude(high_error) +
                              (reals_magnitude(scaled_low) + reals_magnitude(square_low));
    const simd_f64 underflow = reals_keep(
        (sum.low != 0) | (sum.radius != 0) | ((square < 0x1p-800) & (sum.high != 0)), reals_splat(0x1p-1020));
    const simd_f64 inherited = simd_fma_f64(
        count, squares.radius, sum.radius * (2 * reals_magnitude(sum.high + sum.low) + sum.radius));
    const simd_f64 radius = simd_fma_f64(rounding, reals_splat(0x1p-50),
                                         simd_fma_f64(inherited, reals_splat(1 + 0x1p-48), underflow));
    return (estimates){high, (scaled_error - square_error) + high_error + (scaled_low - square_low),
                       reals_select(high > 0x1p-900, radius, reals_splat(__builtin_inf()))};
}

SIMD results rough_variances(const finish_task *task, gpucore_type out, summary_lanes at, simd_f64 count)
{
    const estimates sum = sums_at(at, SUM_PLAIN), squares = sums_at(at, SUM_SQUARES);
    const simd_f64 total = sum.high + sum.low, scaled = count * (squares.high + squares.low);
    const simd_f64 spread = simd_fma_f64(-total, total, scaled);
    const simd_f64 error = scaled * 0x1p-48 + 2 * (count * squares.radius +
                                                   sum.radius * (2 * reals_magnitude(total) + sum.radius));
    const simd_f64 inverse = 1 / (count * (count - task->ddof));
    const simd_f64 below = (spread - error) * inverse, above = (spread + error) * inverse;
    const bool root = task->op == GPUCORE_STDDEV;
    const results found = round_between(out, root ? (simd_f64)simd_sqrt_f64(below) : below,
                                        root ? (simd_f64)simd_sqrt_f64(above) : above);
    return (results){found.bits, found.decided & (below > 0x1p-900)};
}

/* Or standard deviations. With `rounds_once`, for a result in f64, it may round an exact quotient. */
SIMD estimates variances(const finish_task *task, estimates sum, estimates squares, simd_f64 count,
                         bool rounds_once)
{
    const simd_f64 divisor = count * (count - task->ddof);
    const simd_f64 total = sum.high + sum.low, scaled = count * (squares.high + squares.low);
    const bool are_few = simd_all((simd_u8)(count < 0x1p26));
    estimates spread = estimates_exactly(simd_fma_f64(-total, total, scaled));
    if (type_is_float(task->type) || !are_few ||
        !simd_all((simd_u8)((scaled < 0x1p53) & (sum.radius + squares.radius == 0))))
        spread = estimates_normalized(spreads_of(sum, squares, count));
    else if (rounds_once && task->op == GPUCORE_VARIANCE)
        return estimates_exactly(spread.high / divisor);
    if (__builtin_expect(!are_few, 0)) {
        spread.low -= spread.high * (simd_fma_f64(count, count - task->ddof, -divisor) / divisor);
        spread.radius += spread.high * 0x1p-100;
    }
    const estimates variance = estimates_divide(spread, divisor);
    return task->op == GPUCORE_STDDEV ? estimates_root(variance) : variance;
}

/* ---- Results ---- */

/* What narrow floats sum to is not finite only where IEEE 754 says so. For f64 it takes a maximum to tell. */
SIMD results with_specials(const finish_task *task, gpucore_op op, gpucore_type out, summary_lanes at,
                           results found)
{
    if (!type_is_float(task->type) || (task->type == GPUCORE_F64 && !(task->needs & NEED_MAX)))
        return found;
    if (task->type == GPUCORE_F64)
        return with_nans(out, found, (simd_i64)simd_load(summaries_word(at, FIELD_MAX, 0)) == -1);
    const simd_f64 sum = sums_at(at, reduction_main_sum(task->op)).high;
    const simd_i64 is_special = ~(reals_magnitude(sum) < __builtin_inf());
    if (op == GPUCORE_VARIANCE || op == GPUCORE_STDDEV)
        return with_nans(out, found, is_special);
    const simd_u64 infinity = ((simd_u64)(sum < 0) & type_sign_bit(out)) | float_infinity(out);
    return with_nans(out, overruled(found, is_special, infinity), ~(sum <= __builtin_inf()));
}

/* Gives the results that take no arithmetic to the lanes that have one. */
SIMD results with_definitions(const finish_task *task, gpucore_op op, gpucore_type out, summary_lanes at,
                              simd_f64 count, results found)
{
    if (op == GPUCORE_VARIANCE || op == GPUCORE_STDDEV)
        found = with_nans(out, overruled(found, are_constant(task, at, count), (simd_u64){0}),
                          count <= task->ddof);
    else if (op == GPUCORE_MEAN)
        found = with_nans(out, found, count == 0);
    return task->has_specials ? with_specials(task, op, out, at, found) : found;
}

/* Scaling a rounded double back is exact, or overflows as it should, once a bias has made one that will be
 * subnormal round at its last place. */
SIMD results round_scaled(const finish_task *task, gpucore_type out, estimates value)
{
    const double factor = scale_factor(task->scale);
    const double second = task->op == GPUCORE_VARIANCE || task->needs & NEED_DOT ? factor : 1;
    const double least_normal = task->scale == SCALE_UP ? 0x1p-1022 * factor * second : 0;
    const simd_f64 sum = value.high + value.low;
    const simd_u64 sign = (simd_u64)sum & type_sign_bit(GPUCORE_F64);
    const simd_f64 bias =
        reals_keep(reals_magnitude(sum) < least_normal, (simd_f64)(sign | f64_bits(least_normal)));
    const simd_i64 has_sign = reals_magnitude(sum) > 2 * value.radius;
    value = estimates_add_real(value, bias);
    value.radius = radius_widened(value.radius + reals_keep(bias != 0, reals_magnitude(sum) * 0x1p-100));
    const results biased = estimates_round(GPUCORE_F64, value);
    const simd_f64 size = reals_magnitude((simd_f64)biased.bits - bias) * (1 / factor) * (1 / second);
    const simd_i64 decided = biased.decided & has_sign;
    if (out == GPUCORE_F64)
        return (results){(simd_u64)size | sign, decided};
    const results narrow =
        round_roughly(out, reals_lesser(size, reals_splat(0x1p1000)), (simd_f64){0}, (simd_i64){0});
    return (results){narrow.bits | sign >> (64 - type_bits(out)), decided & narrow.decided};
}

SIMD estimates sums_with_loss(const finish_task *task, summary_lanes at, reduction_sum kind, simd_f64 count)
{
    estimates sum = sums_at(at, kind);
    if (task->scale == SCALE_DOWN)
        sum.radius = radius_widened(sum.radius + count * SCALE_LOSS);
    return sum;
}

/* Any operation but the extremes and their positions, as closely as its estimates allow. */
SIMD results any_results(const finish_task *task, gpucore_type out, summary_lanes at)
{
    const gpucore_op op = task->op;
    const simd_f64 count = counts_at(task, at);
    if (!reduction_reads_sums(op))
        return estimates_round(
            out, op == GPUCORE_NORM_INF
                     ? largest_magnitudes(task->type, at, count)
                     : estimates_exactly(
                           op == GPUCORE_COUNT ? count : reals_load(summaries_word(at, FIELD_NONZERO, 0))));

    estimates value = sums_with_loss(task, at, reduction_main_sum(op), count);
    if (op == GPUCORE_VARIANCE || op == GPUCORE_STDDEV)
        value = variances(task, value, sums_with_loss(task, at, SUM_SQUARES, count), count, false);
    else if (op == GPUCORE_NORM2)
        value = estimates_root(value);
    else
        value = op == GPUCORE_MEAN ? estimates_divide(estimates_normalized(value), count)
                                   : estimates_normalized(value);
    return with_definitions(task, op, out, at, count,
                            task->scale ? round_scaled(task, out, value) : estimates_round(out, value));
}

/* `op` and `out` are constants that stand for the task's and their like. */
SIMD results quick_results(const finish_task *task, gpucore_op op, gpucore_type out, summary_lanes at)
{
    const simd_f64 count = counts_at(task, at);
    const bool largest = task->op == GPUCORE_MAX || task->op == GPUCORE_ARGMAX;
    const summary_word *merits = summaries_word(at, largest ? FIELD_MAX : FIELD_MIN, 0);
    switch (op) {
    case GPUCORE_MAX:
        return (results){extremes_of(task->type, merits, largest), ~(simd_i64){0}};
    case GPUCORE_ARGMAX:
        return (results){~(simd_u64)simd_load(merits + at.pitch), ~(simd_i64){0}};
    case GPUCORE_SUM:
        return with_definitions(task, op, out, at, count,
                                quick_sums(out, sums_at(at, reduction_main_sum(task->op))));
    case GPUCORE_MEAN:
        return with_definitions(task, op, out, at, count, quick_means(out, sums_at(at, SUM_PLAIN), count));
    default:
        return with_definitions(task, op, out, at, count,
                                out != GPUCORE_F64
                                    ? rough_variances(task, out, at, count)
                                    : estimates_round(out, variances(task, sums_at(at, SUM_PLAIN),
                                                                     sums_at(at, SUM_SQUARES), count, true)));
    }
}

/* Stores whole vectors of adjacent results, and returns whether it has decided them all. */
SIMD bool finish_as(const finish_task *given, size_t first, size_t end, char *to, gpucore_op op,
                    gpucore_type out)
{
    const finish_task task = *given;
    const size_t size = type_size(out);
    simd_i64 decided = ~(simd_i64){0};
    for (size_t lane = first; lane < end; lane += LANES_64, to += LANES_64 * size) {
        const results found = quick_results(&task, op, out, summaries_from(task.summaries, 0, lane));
        decided &= found.decided;
        __builtin_prefetch(to + 4096, 1);
        lanes_store_low(to, lanes_truncate(size, 8, (simd_u8)found.bits), LANES_64 * size);
    }
    return simd_all((simd_u8)decided);
}

SIMD bool finish_extremes(const finish_task *task, size_t first, size_t end, char *to)
{
    switch (type_size(task->out)) {
    case 1:
        return finish_as(task, first, end, to, GPUCORE_MAX, GPUCORE_U8);
    case 2:
        return finish_as(task, first, end, to, GPUCORE_MAX, GPUCORE_U16);
    case 4:
        return finish_as(task, first, end, to, GPUCORE_MAX, GPUCORE_U32);
    default:
        return finish_as(task, first, end, to, GPUCORE_MAX, GPUCORE_U64);
    }
}

SIMD bool finish_floats(const finish_task *task, size_t first, size_t end, char *to, gpucore_type out)
{
    if (task->op == GPUCORE_MEAN)
        return finish_as(task, first, end, to, GPUCORE_MEAN, out);
    if (task->op == GPUCORE_VARIANCE || task->op == GPUCORE_STDDEV)
        return finish_as(task, first, end, to, GPUCORE_VARIANCE, out);
    return finish_as(task, first, end, to, GPUCORE_SUM, out);
}

/* The common results have loops of their own, which do not branch on what they find. */
static bool finish_quickly(const finish_task *task, size_t first, size_t end, char *to)
{
    const gpucore_op op = task->op;
    const bool is_quick = reduction_reads_sums(op) && op != GPUCORE_NORM2 && !task->scale &&
                          (op != GPUCORE_MEAN || task->count < 0x1p28);
    if (op == GPUCORE_ARGMIN || op == GPUCORE_ARGMAX)
        return finish_as(task, first, end, to, GPUCORE_ARGMAX, GPUCORE_I64);
    if (op == GPUCORE_MIN || op == GPUCORE_MAX)
        return finish_extremes(task, first, end, to);
    if (is_quick && task->out == GPUCORE_F32)
        return finish_floats(task, first, end, to, GPUCORE_F32);
    if (is_quick && task->out == GPUCORE_F64)
        return finish_floats(task, first, end, to, GPUCORE_F64);
    if (is_quick && task->out == GPUCORE_I64)
        return finish_as(task, first, end, to, GPUCORE_SUM, GPUCORE_I64);
    return false;
}

SIMD simd_i64 reasons_to_stay_open(const finish_task *task, gpucore_type out, summary_lanes at)
{
    const simd_i64 every = {0};
    if (!type_is_float(out) || !reduction_reads_sums(task->op))
        return every + OPEN_UNUSUAL;
    if (task->type != GPUCORE_F64)
        return every + OPEN_TOO_WIDE;
    const bool has_squares = reduction_needs(task->op) & NEED_SQUARES;
    const estimates sum = sums_at(at, has_squares ? SUM_SQUARES : reduction_main_sum(task->op));
    const simd_f64 size = reals_magnitude(sum.high) + sum.radius;
    const simd_i64 overflows = ~(size < 0x1p960),
                   underflows = size < (has_squares || task->needs & NEED_DOT ? 0x1p-800 : 0);
    return (overflows & OPEN_OVERFLOWS) | (underflows & OPEN_UNDERFLOWS) |
           (~(overflows | underflows) & OPEN_TOO_WIDE);
}

/* The same for all other results. It marks the lanes that stay open. */
SIMD bool finish_closely_as(const finish_task *given, size_t first, size_t end, char *to, gpucore_type out)
{
    const finish_task task = *given;
    const size_t size = type_size(out);
    bool decided = true;
    for (size_t lane = first; lane < end; lane += LANES_64, to += LANES_64 * size) {
        const summary_lanes at = summaries_from(task.summaries, 0, lane);
        const results found = any_results(&task, out, at);
        const simd_u8 bits = (simd_u8)found.bits;
        if (size == 8)
            simd_store(to, bits);
        else if (size == 4)
            lanes_store_low(to, lanes_truncate(4, 8, bits), LANES_64 * size);
        else if (size == 2)
            lanes_store_low(to, lanes_truncate(2, 8, bits), LANES_64 * size);
        else
            lanes_store_low(to, lanes_truncate(1, 8, bits), LANES_64 * size);
        const simd_i64 reasons = reasons_to_stay_open(&task, out, at) & ~found.decided;
        const uint64_t open = ((simd_u64)lanes_truncate(1, 8, (simd_u8)reasons))[0] &
                              UINT64_MAX >> 8 * (8 - min_size(end - lane, LANES_64));
        element_store(GPUCORE_U64, task.open + lane, element_load(GPUCORE_U64, task.open + lane) | open);
        decided &= open == 0;
    }
    return decided;
}

static bool finish_closely(const finish_task *task, size_t first, size_t end, char *to)
{
    return task->out == GPUCORE_F64   ? finish_closely_as(task, first, end, to, GPUCORE_F64)
           : task->out == GPUCORE_F32 ? finish_closely_as(task, first, end, to, GPUCORE_F32)
                                      : finish_closely_as(task, first, end, to, task->out);
}

/* Copies the values of the lanes that are not open. */
static void store_decided(reduce_output output, size_t group, size_t count, const char *values,
                          const uint8_t *open)
{
    const size_t size = type_size(output.type);
    for (size_t lane = 0; lane < count; lane++) {
        uint64_t unwanted;
        char *to = open[lane] ? (char *)&unwanted : output.data + (group + lane) * output.stride;
        element_store(output.type, to, element_load(output.type, values + lane * size));
    }
}

static bool finish(const gpucore_reduce_job *job, const reduce_pass *pass, const reduce_output *output,
                   summary_lanes summaries, size_t group, size_t count, uint8_t *open)
{
    enum { STRETCH = 128 };
    finish_task task = {pass->type,
                        output->type,
                        output->op,
                        pass->needs,
                        pass->scale,
                        false,
                        (double)job->ddof,
                        counts_are_known(job),
                        (double)(job->runs * job->length),
                        summaries,
                        open};
    const size_t size = type_size(output->type);
    bool any_open = false;
    for (size_t first = 0, end = 0; first < count; first = end) {
        _Alignas(SIMD_BYTES) char values[STRETCH * 8];
        end =
            first + min_size(count - first < LANES_64 ? count - first : (count - first) / LANES_64 * LANES_64,
                             STRETCH);
        const bool in_place = output->stride == size && end - first >= LANES_64 && !pass->scale;
        char *to = in_place ? output->data + (group + first) * size : values;
        if (!finish_quickly(&task, first, end, to)) {
            task.has_specials = true;
            any_open |= !finish_closely(&task, first, end, to);
        }
        if (!in_place)
            store_decided(*output, group + first, end - first, values, open + first);
    }
    return any_open;
}

const reduce_kernels ISA_SYMBOL(gpucore_reduce_kernels) = {
    .few = ISA_SYMBOL(gpucore_reduce_few),
    .sum_floats = ISA_SYMBOL(gpucore_reduce_sum_floats),
    .sum_integers = ISA_SYMBOL(gpucore_reduce_sum_integers),
    .sum_moments = ISA_SYMBOL(gpucore_reduce_sum_moments),
    .tally_along = ISA_SYMBOL(gpucore_reduce_tally_along),
    .sum_bundle = ISA_SYMBOL(gpucore_reduce_sum_bundle),
    .extremes_bundle = ISA_SYMBOL(gpucore_reduce_extremes_bundle),
    .tally_across = ISA_SYMBOL(gpucore_reduce_tally_across),
    .sum_across = ISA_SYMBOL(gpucore_reduce_sum_across),
    .add_floats = ISA_SYMBOL(gpucore_reduce_add_floats),
    .add_long_products = ISA_SYMBOL(gpucore_reduce_add_long_products),
    .stack = ISA_SYMBOL(gpucore_reduce_stack),
    .read_offsets = ISA_SYMBOL(gpucore_reduce_read_offsets),
    .arrange = ISA_SYMBOL(gpucore_reduce_arrange),
    .finish = finish};
