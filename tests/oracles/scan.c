#include "oracles/arrays.h"

/* MPFR too puts -0 below +0, but passes over NaN. */
static void include(mpfr_ptr total, mpfr_srcptr term, gpucore_op op, bool is_first)
{
    if (op == GPUCORE_SUM)
        mpfr_add(total, total, term, MPFR_RNDN);
    else if (is_first || mpfr_nan_p(term))
        mpfr_set(total, term, MPFR_RNDN);
    else if (!mpfr_nan_p(total))
        (op == GPUCORE_MIN ? mpfr_min : mpfr_max)(total, total, term, MPFR_RNDN);
}

/* An integer extreme of nothing is the type's limit, to which an infinity saturates. */
static void set_to_nothing(mpfr_ptr total, gpucore_op op, gpucore_type type)
{
    if (op == GPUCORE_SUM)
        mpfr_set_zero(total, 1);
    else if (test_is_float(type))
        mpfr_set_nan(total);
    else
        mpfr_set_inf(total, op == GPUCORE_MIN ? 1 : -1);
}

gpucore_status oracle_scan(gpucore_op op, gpucore_view out, gpucore_view x, gpucore_scan_options options)
{
    const bool turned = options.axis == GPUCORE_PER_COLUMN;
    const gpucore_view to = turned ? gpucore_transposed(out) : out;
    const gpucore_view from = turned ? gpucore_transposed(x) : x;
    MPFR_DECL_INIT(total, 2240); /* holds any sum of doubles */
    ORACLE_TERM(term);
    bool fits = true;
    for (size_t i = 0; i < x.rows * x.cols; i++) {
        const size_t row = i / from.cols, col = i % from.cols;
        const bool is_first = (options.axis == GPUCORE_WHOLE ? i : col) == 0;
        if (is_first)
            set_to_nothing(total, op, out.type);
        if (options.exclusive)
            fits &= oracle_set(to, row, col, total);
        oracle_get(term, from, row, col);
        include(total, term, op, is_first);
        if (!options.exclusive)
            fits &= oracle_set(to, row, col, total);
    }
    return fits || op != GPUCORE_SUM ? GPUCORE_OK : GPUCORE_ERROR_OVERFLOW;
}
