#include "map_reference.h"

__extension__ typedef __int128 wide_integer;

/* The element of a view that stands at (row, col) once it is repeated, as a view of its own. */
static gpucore_view element_of(gpucore_view view, size_t row, size_t col)
{
    view.data = test_address(view, view.rows == 1 ? 0 : row, view.cols == 1 ? 0 : col);
    return view;
}

static wide_integer integer_at(gpucore_view element)
{
    if (test_is_signed(element.type))
        return test_get_integer(element, 0, 0);
    return test_get_bits(element, 0, 0);
}

static uint64_t saturated(gpucore_type type, wide_integer value)
{
    const wide_integer range = (wide_integer)1 << 8 * test_type_size(type);
    const wide_integer lowest = test_is_signed(type) ? -range / 2 : 0;
    if (value < lowest)
        return (uint64_t)lowest;
    return (uint64_t)(value < lowest + range ? value : lowest + range - 1);
}

static bool holds(gpucore_op op, bool less, bool equal, bool greater)
{
    switch (op) {
    case GPUCORE_LESS:
        return less;
    case GPUCORE_LESS_EQUAL:
        return less || equal;
    case GPUCORE_GREATER:
        return greater;
    case GPUCORE_GREATER_EQUAL:
        return greater || equal;
    default:
        return equal == (op == GPUCORE_EQUAL);
    }
}

static uint64_t integer_result(gpucore_op op, const gpucore_view *in)
{
    const wide_integer a = integer_at(in[0]);
    const wide_integer b = integer_at(in[1]);
    if (op == FMA)
        return (uint64_t)a * (uint64_t)b + (uint64_t)integer_at(in[2]);
    switch (op) {
    case GPUCORE_MIN:
        return (uint64_t)(a < b ? a : b);
    case GPUCORE_MAX:
        return (uint64_t)(a > b ? a : b);
    case GPUCORE_ADD:
        return (uint64_t)(a + b);
    case GPUCORE_SUBTRACT:
        return (uint64_t)(a - b);
    case GPUCORE_MULTIPLY:
        return (uint64_t)a * (uint64_t)b;
    case GPUCORE_ADD_SATURATED:
        return saturated(in[0].type, a + b);
    case GPUCORE_SUBTRACT_SATURATED:
        return saturated(in[0].type, a - b);
    default:
        return holds(op, (a < b), a == b, (a > b));
    }
}

/* Rounds towards zero, and returns the sign of the error. */
static int truncated_result(mpfr_ptr result, gpucore_op op, mpfr_srcptr a, mpfr_srcptr b)
{
    switch (op) {
    case GPUCORE_MIN:
    case GPUCORE_MAX:
        if (mpfr_unordered_p(a, b)) {
            mpfr_set_nan(result);
            return 0;
        }
        return op == GPUCORE_MIN ? mpfr_min(result, a, b, MPFR_RNDZ) : mpfr_max(result, a, b, MPFR_RNDZ);
    case GPUCORE_ADD:
        return mpfr_add(result, a, b, MPFR_RNDZ);
    case GPUCORE_SUBTRACT:
        return mpfr_sub(result, a, b, MPFR_RNDZ);
    case GPUCORE_MULTIPLY:
        return mpfr_mul(result, a, b, MPFR_RNDZ);
    case GPUCORE_DIVIDE:
        return mpfr_div(result, a, b, MPFR_RNDZ);
    default:
        return mpfr_set_ui(result, holds(op, mpfr_less_p(a, b), mpfr_equal_p(a, b), mpfr_greater_p(a, b)),
                           MPFR_RNDZ);
    }
}

static void set_float_result(gpucore_view out, gpucore_op op, const gpucore_view *in)
{
    ORACLE_TERM(a);
    ORACLE_TERM(b);
    ORACLE_TERM(result);
    oracle_get(a, in[0], 0, 0);
    oracle_get(b, in[1], 0, 0);
    if (op == FMA) {
        mpfr_mul(a, a, b, MPFR_RNDN);
        oracle_get(b, in[2], 0, 0);
    }
    const int error = truncated_result(result, op == FMA ? GPUCORE_ADD : op, a, b);

    /* A far lower bit stands for all that was cut off. */
    MPFR_DECL_INIT(marked, 192);
    mpfr_set(marked, result, MPFR_RNDN);
    if (error < 0)
        mpfr_nextabove(marked);
    if (error > 0)
        mpfr_nextbelow(marked);
    oracle_set(out, 0, 0, marked);
}

static void set_result(gpucore_view out, gpucore_op op, const gpucore_view *in)
{
    if (op == COPY && out.type == in[0].type) {
        test_set_bits(out, 0, 0, test_get_bits(in[0], 0, 0));
    } else if (op == COPY) {
        ORACLE_TERM(value);
        oracle_get(value, in[0], 0, 0);
        oracle_set(out, 0, 0, value);
    } else if (test_is_float(in[0].type)) {
        set_float_result(out, op, in);
    } else {
        test_set_bits(out, 0, 0, integer_result(op, in));
    }
}

gpucore_view reference_map(const map_case *call, gpucore_type type, size_t rows, size_t cols)
{
    const gpucore_view expected = test_matrix(type, rows, cols);
    if (test_recall(expected))
        return expected;
    for (size_t row = 0; row < rows; row++) {
        for (size_t col = 0; col < cols; col++) {
            gpucore_view in[3] = {{0}};
            for (size_t i = 0; i < 3 && call->in[i].type != GPUCORE_NONE; i++)
                in[i] = element_of(call->in[i], row, col);
            set_result(element_of(expected, row, col), call->op, in);
        }
    }
    test_remember(expected);
    return expected;
}

gpucore_status run_map(gpucore_queue *queue, gpucore_view out, const map_case *call)
{
    if (call->op == COPY)
        return gpucore_copy(queue, out, call->in[0]);
    if (call->op == FMA)
        return gpucore_fma(queue, out, call->in[0], call->in[1], call->in[2]);
    if (call->op == GPUCORE_ADD)
        return gpucore_add(queue, out, call->in[0], call->in[1]);
    return gpucore_map(queue, call->op, out, call->in[0], call->in[1]);
}

void check_map(gpucore_queue *queue, const map_case *call, gpucore_view expected, const test_placement *where)
{
    if (test_thinned_out())
        return;
    const size_t mark = test_mark();
    map_case placed = *call;
    for (size_t i = 0; i < 3 && call->in[i].type != GPUCORE_NONE; i++)
        placed.in[i] = test_place(call->in[i], where ? where[1 + i] : test_any_placement());
    const gpucore_view out =
        test_output(expected.type, expected.rows, expected.cols, where ? where[0] : test_any_placement());
    assert_ok(run_map(queue, out, &placed));
    assert_same(out, expected);
    test_release_since(mark);
}

/* Up to three powers of two below 2^bits, added or subtracted. */
static uint64_t sparse_bits(size_t bits)
{
    uint64_t value = 0;
    for (size_t terms = test_random_below(4); terms > 0; terms--) {
        const uint64_t power = (uint64_t)1 << test_random_below(bits);
        value += test_random_below(2) ? power : -power;
    }
    return value;
}

static uint64_t float_near_tie(gpucore_type type)
{
    static const int notable_exponents[] = {-149, -134, -126, -67, -25, -14, -1, 0,
                                            7,    15,   23,   31,  52,  63,  127};
    const test_format format = test_format_of(type);
    const uint64_t one_in_exponent = (uint64_t)1 << format.fraction_bits;
    const int bias = 1 - format.least_exponent - format.fraction_bits;
    const int field = bias + notable_exponents[test_random_below(COUNT_OF(notable_exponents))] +
                      (int)test_random_below(3) - 1;
    const uint64_t exponent = field >= 0 && field <= 2 * bias && test_random_below(4) != 0
                                  ? (uint64_t)field * one_in_exponent
                                  : test_random_bits() & format.infinity;
    return (test_random_bits() & format.sign) | exponent |
           sparse_bits((size_t)format.fraction_bits) % one_in_exponent;
}

gpucore_view values_near_ties(gpucore_type type, size_t count)
{
    const gpucore_view values = test_matrix(type, 1, count);
    for (size_t i = 0; i < count; i++) {
        if (test_is_float(type)) {
            test_set_bits(values, 0, i, float_near_tie(type));
        } else {
            /* A power of two, half a unit of a float type's last place there, and perhaps a little more. */
            static const int precisions[] = {8, 11, 24, 53};
            const uint64_t power = (uint64_t)1 << test_random_below(8 * test_type_size(type));
            const uint64_t tie = power + (power >> precisions[test_random_below(COUNT_OF(precisions))]);
            const uint64_t bits = tie + sparse_bits(test_random_below(2) ? 1 : 8 * test_type_size(type));
            test_set_bits(values, 0, i, test_random_below(2) ? bits : -bits);
        }
    }
    return values;
}

gpucore_view every_value(gpucore_type type)
{
    const gpucore_view values = test_matrix(type, 1, (size_t)1 << 8 * test_type_size(type));
    for (size_t i = 0; i < values.cols; i++)
        test_set_bits(values, 0, i, i);
    return values;
}
