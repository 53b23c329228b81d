/*
 * Bounds of a row of filtered values. When every operation rounds upward, a chain of fused multiply-adds
 * gives an upper bound, and the same chain with negated taps gives the negated lower bound.
 */
#include "cpu/filter.h"
#include "cpu/kernels/simd.h"

/* As many as the registers hold. */
enum { VECTORS = 4, CLOSE_VECTORS = SIMD_BYTES == 32 ? 2 : 4 };

SIMD simd_f64 load(const double *values, size_t vector)
{
    return (simd_f64)simd_load_once(values + vector * LANES_64);
}

SIMD void store(double *values, size_t vector, simd_f64 value)
{
    simd_store(values + vector * LANES_64, (simd_u8)value);
}

SIMD simd_f64 splat(double value)
{
    return (simd_f64)((simd_u64){0} + f64_bits(value));
}

SIMD simd_f64 magnitude(simd_f64 value)
{
    return (simd_f64)((simd_u64)value & (uint64_t)INT64_MAX);
}

SIMD void prefetch(const filter_line *line, size_t first, size_t vectors)
{
    for (size_t i = 0; i < 2; i++) {
        const size_t size = line->ahead[i].bytes_an_output;
        for (size_t offset = 0; offset < vectors * LANES_64 * size; offset += CACHE_LINE_BYTES)
            __builtin_prefetch(line->ahead[i].start + first * size + offset, 0, 2);
    }
}

SIMD void accumulate(const filter_line *line, bool both)
{
    const filter_line own = *line;
    for (size_t first = 0; first < own.count; first += (size_t)VECTORS * LANES_64) {
        prefetch(&own, first, VECTORS);
        simd_f64 upper[VECTORS] = {0};
        simd_f64 negated_lower[VECTORS] = {0};
        const double *weight = own.weights;
        for (size_t i = 0; i < own.tap_rows; i++) {
            for (size_t j = 0; j < own.tap_cols; j++) {
                const simd_f64 tap = splat(*weight++);
#pragma GCC unroll 4
                for (size_t k = 0; k < VECTORS; k++) {
                    const simd_f64 value = load(own.tile + i * own.pitch + first + j, k);
                    upper[k] = simd_fma_f64(tap, value, upper[k]);
                    negated_lower[k] = simd_fma_f64(-tap, value, negated_lower[k]);
                }
            }
        }
#pragma GCC unroll 4
        for (size_t k = 0; k < VECTORS; k++) {
            store(own.upper + first, k, upper[k]);
            if (both)
                store(own.lower + first, k, 0.0 - negated_lower[k]);
        }
    }
}

static void enclose(const filter_line *line)
{
    accumulate(line, true);
}

static void sum(const filter_line *line)
{
    accumulate(line, false);
}

/* Sums the magnitudes down each column of the windows, times four times the largest tap. */
SIMD void bound_columns(const filter_line *line)
{
    const simd_f64 scale = splat(4 * line->largest_tap);
    const size_t count = round_up(line->count, FILTER_STEP) + line->tap_cols - 1;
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
        prefetch(&own, first, CLOSE_VECTORS);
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
                    const simd_f64 value = load(own.tile + i * own.pitch + first + j, k);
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
            store(own.upper + first, k, upper[k]);
            store(own.lower + first, k, 0.0 - negated_lower[k]);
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

const filter_kernels ISA_SYMBOL(gpucore_filter_kernels) = {enclose, sum, enclose_closely, add_leading};
