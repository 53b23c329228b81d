#include "support/oracle.h"

#include "support/elements.h"

void oracle_get(mpfr_ptr value, gpucore_view view, size_t row, size_t col)
{
    if (test_is_float(view.type))
        mpfr_set_d(value, test_get_double(view, row, col), MPFR_RNDN);
    else if (test_is_signed(view.type))
        mpfr_set_sj(value, test_get_integer(view, row, col), MPFR_RNDN);
    else
        mpfr_set_uj(value, test_get_bits(view, row, col), MPFR_RNDN);
}

/* The encoding of a finite value that is not zero, without its sign. */
static uint64_t round_magnitude(test_format format, mpfr_srcptr exact)
{
    /* The spacing of the format around `exact` is its least spacing doubled this many times. */
    long doublings = mpfr_get_exp(exact) - 1 - format.fraction_bits - format.least_exponent;
    if (doublings < 0)
        doublings = 0;
    if ((uint64_t)doublings >= format.infinity >> format.fraction_bits)
        return format.infinity;

    /* An alias of the same digits, with no sign and counted in spacings. */
    mpfr_t spacings;
    mpfr_custom_init_set(spacings, MPFR_REGULAR_KIND, mpfr_get_exp(exact) - format.least_exponent - doublings,
                         mpfr_get_prec(exact), mpfr_custom_get_significand(exact));
    uint64_t bits = ((uint64_t)doublings << format.fraction_bits) + mpfr_get_uj(spacings, MPFR_RNDN);
    return bits < format.infinity ? bits : format.infinity;
}

static uint64_t round_to_float(test_format format, mpfr_srcptr exact)
{
    if (mpfr_nan_p(exact))
        return format.nan;
    uint64_t sign = mpfr_signbit(exact) ? format.sign : 0;
    if (mpfr_inf_p(exact))
        return sign | format.infinity;
    return mpfr_zero_p(exact) ? sign : sign | round_magnitude(format, exact);
}

static uint64_t round_to_integer(gpucore_type type, mpfr_srcptr exact, bool *fits)
{
    if (mpfr_nan_p(exact))
        return 0;
    bool is_signed = test_is_signed(type);
    uint64_t highest = UINT64_MAX >> (64 - 8 * test_type_size(type) + is_signed);
    int64_t lowest = is_signed ? -(int64_t)highest - 1 : 0;

    ORACLE_TERM(rounded);
    mpfr_rint(rounded, exact, MPFR_RNDN);
    bool above = mpfr_cmp_ui(rounded, highest) > 0, below = mpfr_cmp_si(rounded, lowest) < 0;
    *fits = !above && !below;
    if (!*fits)
        return above ? highest : (uint64_t)lowest;
    return is_signed ? (uint64_t)mpfr_get_sj(rounded, MPFR_RNDN) : mpfr_get_uj(rounded, MPFR_RNDN);
}

bool oracle_set(gpucore_view view, size_t row, size_t col, mpfr_srcptr exact)
{
    bool fits = true;
    test_set_bits(view, row, col,
                  test_is_float(view.type) ? round_to_float(test_format_of(view.type), exact)
                                           : round_to_integer(view.type, exact, &fits));
    return fits;
}

/* Sets the last bit of a result that was truncated; `error` is MPFR's ternary value. */
static void make_odd(mpfr_ptr truncated, int error)
{
    if (error == 0 || mpfr_min_prec(truncated) == mpfr_get_prec(truncated))
        return;
    if (error < 0)
        mpfr_nextabove(truncated);
    else
        mpfr_nextbelow(truncated);
}

void oracle_divide(mpfr_ptr result, mpfr_srcptr dividend, mpfr_srcptr divisor)
{
    make_odd(result, mpfr_div(result, dividend, divisor, MPFR_RNDZ));
}

void oracle_sqrt(mpfr_ptr result, mpfr_srcptr value)
{
    make_odd(result, mpfr_sqrt(result, value, MPFR_RNDZ));
}
