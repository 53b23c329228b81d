/* summary_result() for LANES_64 groups at a time. */
#ifndef GPUCORE_CPU_KERNELS_REDUCE_RESULTS_H
#define GPUCORE_CPU_KERNELS_REDUCE_RESULTS_H

#include "cpu/kernels/reduce_rounding.h"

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

SIMD estimates largest_magnitudes(gpucore_type type, summary_lanes at, simd_f64 count)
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
    bool shifted;
    bool has_specials; /* whether to look for NaNs and infinities */
    bool has_count;    /* whether `count` is that of every group, and not just a bound */
    double count, ddof;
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
    simd_i64 alike = count == 1;
    if (task->scale != SCALE_DOWN)
        alike |= squares.high + squares.radius == 0;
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
    /* Elements of few bits make ties, which an exact spread decides as in quick_means(). */
    if (all_plain(squares) && all_plain(sum) && task->op == GPUCORE_VARIANCE && task->type != GPUCORE_F64) {
        const simd_f64 square = total * total;
        if (simd_all((simd_u8)((simd_fma_f64(count, squares.high, -scaled) == 0) &
                               (simd_fma_f64(total, total, -square) == 0) & (scaled - spread == square) &
                               (count < 0x1p14))))
            return round_plain(out, spread / (count * (count - task->ddof)));
    }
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
        return with_nans(out, found,
                         task->shifted ? ~(sums_at(at, SUM_SQUARES).high <= __builtin_inf()) : is_special);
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

#endif
