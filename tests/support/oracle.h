/* Exact arithmetic on MPFR, sharing no code with the library. The views are in host memory. */
#ifndef TESTS_SUPPORT_ORACLE_H
#define TESTS_SUPPORT_ORACLE_H

#include <stdint.h>

#include <gpucore.h>
#include <mpfr.h>

/* Enough bits to hold any sum of products of two elements, or the square of any sum, times a count. */
enum { ORACLE_PRECISION = 4480 };

/* Declare numbers on the stack, which need no clearing. ORACLE_EXACT starts as +0. */
#define ORACLE_EXACT(name)                                                                                   \
    MPFR_DECL_INIT(name, ORACLE_PRECISION);                                                                  \
    mpfr_set_zero(name, 1)
/* Holds one element, or the product of two. */
#define ORACLE_TERM(name) MPFR_DECL_INIT(name, 128)

/* Reads an element exactly into a number of at least 64 bits. */
void oracle_get(mpfr_ptr value, gpucore_view view, size_t row, size_t col);

/* Stores `exact` rounded once, to nearest with ties to even. A zero keeps its sign and NaN becomes the
 * canonical one. An integer saturates and takes NaN as 0; the result is false when it saturated. */
bool oracle_set(gpucore_view view, size_t row, size_t col, mpfr_srcptr exact);

/* These round to odd, so that oracle_set then gives the true quotient or root (or the root of the true
 * quotient) rounded once. `result` is an ORACLE_EXACT, and may be an operand. */
void oracle_divide(mpfr_ptr result, mpfr_srcptr dividend, mpfr_srcptr divisor);
void oracle_sqrt(mpfr_ptr result, mpfr_srcptr value);

#endif
