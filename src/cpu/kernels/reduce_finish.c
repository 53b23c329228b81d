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

/* An integer type needs a whole value. */
SIMD results estimates_round(gpucore_type type, estimates value)
{
    const bool exact = !simd_any((simd_u8)((simd_u64)value.low | (simd_u64)value.radius));
    if (!exact)
        value = estimates_normalized(value);
    const simd_f64 high = value.high + 0.0;
    const simd_i64 finite = reals_magnitude(high) + value.radius < 0x1p1023;
    if (!type_is_float(type)) {
        const simd_i64 fits = (high >= (double)integer_smallest(type)) &
                              (high <= (double)integer_largest(type)) & (reals_magnitude(high) < 0x1p51);
        return (results){(simd_u64)(high + 0x1.8p52) - f64_bits(0x1.8p52),
                         fits & (value.low == 0) & (value.radius == 0)};
    }
    if (exact)
        return (results){type == GPUCORE_F64 ? (simd_u64)high : narrow_floats(type, high), finite};

    const simd_f64 margin =
        reals_keep(value.radius != 0, 2 * value.radius + reals_magnitude(value.low) * 0x1p-51);
    const simd_f64 below = value.low - margin, above = value.low + margin;
    if (type == GPUCORE_F64)
        return (results){(simd_u64)(high + below), finite & (high + below == high + above)};
    const simd_u64 bits = narrow_floats(type, sums_rounded_to_odd(high, below));
    return (results){bits, finite & (bits == narrow_floats(type, sums_rounded_to_odd(high, above)))};
}

/* ---- Values ---- */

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

SIMD estimates variances(summary_lanes at, simd_f64 count, unsigned ddof)
{
    const estimates sum = estimates_normalized(estimates_load(summaries_sum(at, SUM_PLAIN, 0)));
    const estimates squares = estimates_normalized(estimates_load(summaries_sum(at, SUM_SQUARES, 0)));
    const estimates spread =
        estimates_add(estimates_multiply(squares, estimates_exactly(count)),
                      estimates_multiply(sum, (estimates){-sum.high, -sum.low, sum.radius}));
    estimates variance = estimates_divide(estimates_normalized(spread), count * (count - (double)ddof));
    variance.radius = reals_select(count < 0x1p25, variance.radius, reals_splat(__builtin_inf()));
    /* The variance of one finite element is zero. */
    const simd_i64 varies = (count != 1) | ~(reals_magnitude(sum.high) + sum.radius < __builtin_inf());
    return (estimates){reals_keep(varies, variance.high), reals_keep(varies, variance.low),
                       reals_keep(varies, variance.radius)};
}

/* ---- Shortcuts in plain doubles, for results narrower than f64 ---- */

/* The quotient of an exact sum, rounded to odd, rounds as the exact one does. */
SIMD results quick_means(gpucore_type out, summary_lanes at, simd_f64 count)
{
    const estimates sum = estimates_load(summaries_sum(at, SUM_PLAIN, 0));
    const simd_f64 mean = sum.high / count + 0.0;
    const simd_f64 size = reals_magnitude(mean);
    return (results){narrow_floats(out, rounded_to_odd(mean, simd_fma_f64(-mean, count, sum.high))),
                     (reals_magnitude(sum.low) + sum.radius == 0) & (size < 0x1p1000) &
                         ((size > 0x1p-900) | (sum.high == 0))};
}

SIMD results quick_variances(gpucore_type out, summary_lanes at, simd_f64 count, unsigned ddof, bool root)
{
    const estimates sum = estimates_load(summaries_sum(at, SUM_PLAIN, 0));
    const estimates squares = estimates_load(summaries_sum(at, SUM_SQUARES, 0));
    const simd_f64 total = sum.high + sum.low, scaled = count * (squares.high + squares.low);
    const simd_f64 spread = simd_fma_f64(-total, total, scaled);
    const simd_f64 error = scaled * 0x1p-48 + 2 * (count * squares.radius +
                                                   sum.radius * (2 * reals_magnitude(total) + sum.radius));
    const simd_f64 inverse = 1 / (count * (count - (double)ddof));
    const simd_f64 below = (spread - error) * inverse, above = (spread + error) * inverse;
    const simd_u64 bits = narrow_floats(out, root ? (simd_f64)simd_sqrt_f64(below) : below);
    return (results){bits, (bits == narrow_floats(out, root ? (simd_f64)simd_sqrt_f64(above) : above)) &
                               (below > 0x1p-900) & (above < 0x1p1000)};
}

SIMD results with_nans(gpucore_type out, simd_i64 mask, results found)
{
    return (results){
        (simd_u64)simd_select((simd_u8)mask, lanes_splat(8, float_nan(out)), (simd_u8)found.bits),
        found.decided | mask};
}

SIMD results results_of(const gpucore_reduce_job *job, gpucore_op op, gpucore_type out, summary_lanes at)
{
    const gpucore_type type = job->format.type;
    const simd_f64 count = reals_load(summaries_word(at, FIELD_COUNT, 0));
    const simd_i64 all = ~(simd_i64){0};
    const bool spreads = op == GPUCORE_VARIANCE || op == GPUCORE_STDDEV;
    const simd_i64 undefined = spreads ? count <= (double)job->ddof : op == GPUCORE_MEAN ? count == 0 : ~all;
    if (type_is_float(out) && out != GPUCORE_F64 && (spreads || op == GPUCORE_MEAN)) {
        const results quick =
            with_nans(out, undefined,
                      spreads ? quick_variances(out, at, count, job->ddof, op == GPUCORE_STDDEV)
                              : quick_means(out, at, count));
        if (simd_all((simd_u8)quick.decided))
            return quick;
    }

    estimates value;
    switch (op) {
    case GPUCORE_MIN:
    case GPUCORE_MAX:
        return (results){extremes_of(type, summaries_word(at, op == GPUCORE_MAX ? FIELD_MAX : FIELD_MIN, 0),
                                     op == GPUCORE_MAX),
                         all};
    case GPUCORE_ARGMIN:
    case GPUCORE_ARGMAX:
        return (results){
            ~(simd_u64)simd_load(summaries_word(at, (op == GPUCORE_ARGMAX ? FIELD_MAX : FIELD_MIN) + 1, 0)),
            all};
    case GPUCORE_COUNT:
    case GPUCORE_COUNT_NONZERO:
        value =
            estimates_exactly(op == GPUCORE_COUNT ? count : reals_load(summaries_word(at, FIELD_NONZERO, 0)));
        break;
    case GPUCORE_NORM_INF:
        value = largest_magnitudes(type, at, count);
        break;
    case GPUCORE_MEAN:
        value = estimates_divide(estimates_load(summaries_sum(at, SUM_PLAIN, 0)), count);
        break;
    case GPUCORE_VARIANCE:
    case GPUCORE_STDDEV:
        value = variances(at, count, job->ddof);
        break;
    default:
        value = estimates_load(summaries_sum(at, reduction_main_sum(op), 0));
    }
    if (op == GPUCORE_NORM2 || op == GPUCORE_STDDEV)
        value = estimates_root(value);
    const results rounded = estimates_round(out, value);
    return type_is_float(out) ? with_nans(out, undefined, rounded) : rounded;
}

/* ---- Outputs ---- */

/* `size`, that of `out`, is a constant. */
SIMD bool finish_as(const gpucore_reduce_job *job, reduce_output output, summary_lanes summaries,
                    size_t group, size_t count, uint8_t *open, gpucore_type out, size_t size)
{
    bool any_open = false;
    for (size_t lane = 0; lane < count; lane += LANES_64) {
        const results found = results_of(job, output.op, out, summaries_from(summaries, 0, lane));
        const size_t lanes = min_size(count - lane, LANES_64);
        char *to = output.data + (group + lane) * output.stride;
        if (lanes == LANES_64 && output.stride == size)
            lanes_store_low(to, lanes_truncate(size, 8, (simd_u8)found.bits), LANES_64 * size);
        else
            for (size_t i = 0; i < lanes; i++)
                element_store(integer_type(size, false), to + i * output.stride, found.bits[i]);
        if (simd_all((simd_u8)found.decided))
            continue;
        for (size_t i = 0; i < lanes; i++) {
            open[lane + i] |= !found.decided[i];
            any_open |= !found.decided[i];
        }
    }
    return any_open;
}

static bool finish(const gpucore_reduce_job *job, const reduce_output *output, summary_lanes summaries,
                   size_t group, size_t count, uint8_t *open)
{
    const gpucore_type out = output->type;
    if (out == GPUCORE_F32)
        return finish_as(job, *output, summaries, group, count, open, GPUCORE_F32, 4);
    if (out == GPUCORE_F64)
        return finish_as(job, *output, summaries, group, count, open, GPUCORE_F64, 8);
    if (out == GPUCORE_I64)
        return finish_as(job, *output, summaries, group, count, open, GPUCORE_I64, 8);
    switch (type_size(out)) {
    case 1:
        return finish_as(job, *output, summaries, group, count, open,
                         out == GPUCORE_I8 ? GPUCORE_I8 : GPUCORE_U8, 1);
    case 2:
        return finish_as(job, *output, summaries, group, count, open, out, 2);
    case 4:
        return finish_as(job, *output, summaries, group, count, open,
                         out == GPUCORE_I32 ? GPUCORE_I32 : GPUCORE_U32, 4);
    default:
        return finish_as(job, *output, summaries, group, count, open, GPUCORE_U64, 8);
    }
}

const reduce_kernels ISA_SYMBOL(gpucore_reduce_kernels) = {
    .sum_floats = ISA_SYMBOL(gpucore_reduce_sum_floats),
    .sum_integers = ISA_SYMBOL(gpucore_reduce_sum_integers),
    .sum_moments = ISA_SYMBOL(gpucore_reduce_sum_moments),
    .tally_along = ISA_SYMBOL(gpucore_reduce_tally_along),
    .tally_across = ISA_SYMBOL(gpucore_reduce_tally_across),
    .sum_across = ISA_SYMBOL(gpucore_reduce_sum_across),
    .add_floats = ISA_SYMBOL(gpucore_reduce_add_floats),
    .add_long_products = ISA_SYMBOL(gpucore_reduce_add_long_products),
    .stack = ISA_SYMBOL(gpucore_reduce_stack),
    .finish = finish};
