/*
 * Bounds of a row of filtered values. When every operation rounds upward, a chain of fused multiply-adds
 * gives an upper bound, and the same chain with negated taps gives the negated lower bound.
 */
#include "cpu/filter.h"
#include "cpu/kernels/lanes.h"
#include "numeric/tiered_sum.h"

/* As many as the registers hold. */
enum { VECTORS = 4, CLOSE_VECTORS = SIMD_BYTES == 32 ? 2 : 4 };

SIMD simd_f64 load(const void *values, size_t vector)
{
    return (simd_f64)simd_load_once((const char *)values + vector * SIMD_BYTES);
}

SIMD void store(void *values, size_t vector, simd_f64 value)
{
    simd_store((char *)values + vector * SIMD_BYTES, (simd_u8)value);
}

SIMD simd_f64 splat(double value)
{
    return (simd_f64)((simd_u64){0} + f64_bits(value));
}

SIMD simd_f64 magnitude(simd_f64 value)
{
    return (simd_f64)((simd_u64)value & (uint64_t)INT64_MAX);
}

SIMD void prefetch(const filter_line *line, size_t first, size_t count)
{
    for (size_t i = 0; i < 2; i++) {
        const size_t size = line->ahead[i].bytes_an_output;
        for (size_t offset = 0; offset < count * size; offset += CACHE_LINE_BYTES)
            __builtin_prefetch(line->ahead[i].start + first * size + offset, 0, 2);
    }
}

/* A tap of 16 bits is stored twice, as a load can spread 32 bits with no more work. */
SIMD simd_u8 tap_in_lanes(size_t size, const char *weight)
{
    return size == 8 ? (simd_u8)((simd_u64){0} + *(const any64 *)weight)
                     : (simd_u8)((simd_u32){0} + *(const any32 *)weight);
}

/* value / 2^shift, to nearest and ties to even. */
SIMD simd_u8 shifted(simd_i16 value, unsigned shift)
{
    return (simd_u8)((value + (int16_t)((1 << (shift - 1)) - 1) + (value >> shift & 1)) >> shift);
}

/* total + tap * value, or with `negated` total - tap * value. */
SIMD simd_u8 add_term(gpucore_type type, simd_u8 total, simd_u8 tap, simd_u8 value, bool negated)
{
    if (type == GPUCORE_I16)
        return (simd_u8)((simd_u16)total + (simd_u16)tap * (simd_u16)value);
    if (type == GPUCORE_F32)
        return (simd_u8)simd_fma_f32(negated ? -(simd_f32)tap : (simd_f32)tap, (simd_f32)value,
                                     (simd_f32)total);
    return (simd_u8)simd_fma_f64(negated ? -(simd_f64)tap : (simd_f64)tap, (simd_f64)value, (simd_f64)total);
}

SIMD void accumulate(const filter_line *line, gpucore_type type, bool both)
{
    const filter_line own = *line;
    const size_t size = type_size(type), step = (size_t)VECTORS * SIMD_BYTES;
    for (size_t first = 0; first < own.count * size; first += step) {
        prefetch(&own, first / size, step / size);
        simd_u8 upper[VECTORS] = {0};
        simd_u8 negated_lower[VECTORS] = {0};
        const char *weight = own.weights;
        for (size_t i = 0; i < own.tap_rows; i++) {
            for (size_t j = 0; j < own.tap_cols; j++, weight += max_size(size, 4)) {
                const simd_u8 tap = tap_in_lanes(size, weight);
#pragma GCC unroll 4
                for (size_t k = 0; k < VECTORS; k++) {
                    const simd_u8 value = (simd_u8)load(own.tile + i * own.pitch + first + j * size, k);
                    upper[k] = add_term(type, upper[k], tap, value, false);
                    negated_lower[k] = add_term(type, negated_lower[k], tap, value, true);
                }
            }
        }
#pragma GCC unroll 4
        for (size_t k = 0; k < VECTORS; k++) {
            store((char *)own.upper + first, k,
                  (simd_f64)(type == GPUCORE_I16 ? shifted((simd_i16)upper[k], own.shift) : upper[k]));
            if (both)
                store((char *)own.lower + first, k,
                      (simd_f64)lanes_subtract(type, (simd_u8){0}, negated_lower[k]));
        }
    }
}

static void enclose(const filter_line *line)
{
    if (line->type == GPUCORE_F32)
        accumulate(line, GPUCORE_F32, true);
    else
        accumulate(line, GPUCORE_F64, true);
}

static void sum(const filter_line *line)
{
    if (line->type == GPUCORE_I16)
        accumulate(line, GPUCORE_I16, false);
    else if (line->type == GPUCORE_F32)
        accumulate(line, GPUCORE_F32, false);
    else
        accumulate(line, GPUCORE_F64, false);
}

/* Sums the magnitudes down each column of the windows, times four times the largest tap. */
SIMD void bound_columns(const filter_line *line)
{
    const simd_f64 scale = splat(4 * line->largest_tap);
    const size_t count = round_up(line->count, FILTER_STEP_BYTES / sizeof(double)) + line->tap_cols - 1;
    for (size_t k = 0; k * LANES_64 < count; k++) {
        simd_f64 total = magnitude(load(line->tile, k));
        for (size_t i = 1; i < line->tap_rows; i++)
            total += magnitude(load(line->tile + i * line->pitch, k));
        store(line->columns, k, total * scale);
    }
}

/* A total that starts at four times the terms' magnitudes or more stays within a factor of two, so that the
 * difference between two of its values is exact. */
static void enclose_closely(const filter_line *line)
{
    const filter_line own = *line;
    bound_columns(&own);
    for (size_t first = 0; first < own.count; first += (size_t)CLOSE_VECTORS * LANES_64) {
        prefetch(&own, first, (size_t)CLOSE_VECTORS * LANES_64);
        simd_f64 bias[CLOSE_VECTORS] = {0};
        simd_f64 upper[CLOSE_VECTORS] = {0};
        simd_f64 negated_lower[CLOSE_VECTORS] = {0};
        for (size_t j = 0; j < own.tap_cols; j++)
#pragma GCC unroll 4
            for (size_t k = 0; k < CLOSE_VECTORS; k++)
                bias[k] += load(own.columns + first + j, k);
        simd_f64 total[CLOSE_VECTORS];
#pragma GCC unroll 4
        for (size_t k = 0; k < CLOSE_VECTORS; k++)
            total[k] = bias[k];
        const double *weight = own.weights;
        for (size_t i = 0; i < own.tap_rows; i++) {
            for (size_t j = 0; j < own.tap_cols; j++) {
                const simd_f64 tap = splat(*weight++);
#pragma GCC unroll 4
                for (size_t k = 0; k < CLOSE_VECTORS; k++) {
                    const simd_f64 value = load(own.tile + i * own.pitch + (first + j) * sizeof(double), k);
                    const simd_f64 next = simd_fma_f64(tap, value, total[k]);
                    const simd_f64 taken = next - total[k];
                    total[k] = next;
                    upper[k] += simd_fma_f64(tap, value, -taken);
                    negated_lower[k] += simd_fma_f64(-tap, value, taken);
                }
            }
        }
#pragma GCC unroll 4
        for (size_t k = 0; k < CLOSE_VECTORS; k++) {
            store(own.leading + first, k, total[k] - bias[k]);
            store((double *)own.upper + first, k, upper[k]);
            store((double *)own.lower + first, k, 0.0 - negated_lower[k]);
        }
    }
}

static void add_leading(const filter_line *line)
{
    const filter_line own = *line;
    for (size_t k = 0; k * LANES_64 < own.count; k++) {
        const simd_f64 upper = load(own.leading, k) + load(own.upper, k);
        const simd_f64 lower = load(own.leading, k) + load(own.lower, k);
        store(own.upper, k, upper);
        store(own.lower, k, (simd_f64)((simd_i64)upper ^ (simd_i64)(lower != upper)));
    }
}

static bool settle(const filter_line *line, size_t index, gpucore_type type, uint64_t *bits)
{
    double values[FILTER_MAX_TAPS], weights[FILTER_MAX_TAPS];
    double total_magnitude = 0;
    size_t count = 0;
    for (size_t i = 0; i < line->tap_rows; i++) {
        const void *row = line->tile + i * line->pitch;
        for (size_t j = index; j < index + line->tap_cols; j++, count++) {
            const bool singles = line->type == GPUCORE_F32;
            values[count] = singles ? ((const float *)row)[j] : ((const double *)row)[j];
            weights[count] =
                singles ? ((const float *)line->weights)[count] : ((const double *)line->weights)[count];
            total_magnitude += fabs(values[count] * weights[count]);
        }
    }
    if (!(total_magnitude < TIERED_LIMIT)) {
        double specials = 0;
        for (size_t i = 0; i < count; i++)
            specials += special_product(values[i], weights[i]);
        *bits = round_special(type, specials);
        return specials != 0;
    }
    tiered_sum tiers = tiered_start(total_magnitude);
    for (size_t i = 0; i < count; i++)
        tiered_add(&tiers, values[i], weights[i]);
    return tiered_round(type, &tiers, bits);
}

static bool has_large(const double *values, size_t count)
{
    simd_i64 large = {0};
    for (size_t k = 0; k * LANES_64 < count; k++)
        large |= magnitude(load(values, k)) >= 0x1p53;
    return simd_any((simd_u8)large);
}

const filter_kernels ISA_SYMBOL(gpucore_filter_kernels) = {enclose,     sum,    enclose_closely,
                                                           add_leading, settle, has_large};
