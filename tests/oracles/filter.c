#include "oracles/arrays.h"

/* Returns -1 for zero. */
static long source_index(gpucore_border border, long index, long length)
{
    if (index >= 0 && index < length)
        return index;
    if (border == GPUCORE_ZERO)
        return -1;
    if (border == GPUCORE_CLAMP || length == 1)
        return index < 0 ? 0 : length - 1;
    const long period = border == GPUCORE_WRAP ? length : 2 * length - 2;
    const long phase = (index % period + period) % period;
    return phase < length ? phase : period - phase;
}

static void filter_one(gpucore_view out, gpucore_view x, gpucore_view taps, gpucore_border border, size_t row,
                       size_t col)
{
    ORACLE_EXACT(total);
    ORACLE_TERM(term);
    ORACLE_TERM(tap);
    for (size_t i = 0; i < taps.rows; i++) {
        for (size_t j = 0; j < taps.cols; j++) {
            const long from_row = source_index(border, (long)(row + i - taps.rows / 2), (long)x.rows);
            const long from_col = source_index(border, (long)(col + j - taps.cols / 2), (long)x.cols);
            mpfr_set_zero(term, 1);
            if (from_row >= 0 && from_col >= 0)
                oracle_get(term, x, (size_t)from_row, (size_t)from_col);
            oracle_get(tap, taps, i, j);
            mpfr_mul(term, term, tap, MPFR_RNDN);
            mpfr_add(total, total, term, MPFR_RNDN);
        }
    }
    oracle_set(out, row, col, total);
}

void oracle_filter(gpucore_view out, gpucore_view x, gpucore_view taps, gpucore_border border)
{
    for (size_t i = 0; i < x.rows * x.cols; i++)
        filter_one(out, x, taps, border, i / x.cols, i % x.cols);
}
