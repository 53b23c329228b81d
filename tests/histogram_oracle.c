#include "histogram_oracle.h"

#include <stdlib.h>

enum { BELOW = -3, ABOVE = -2, NOT_A_NUMBER = -1, SUM_PRECISION = 2200 };

static bool is_given(const test_bins *bins)
{
    return bins->edges.type != GPUCORE_NONE;
}

static bool is_even(const test_bins *bins)
{
    return !is_given(bins) && bins->low < bins->high;
}

double oracle_even_edge(const test_bins *bins, size_t i)
{
    MPFR_DECL_INIT(sum, SUM_PRECISION);
    MPFR_DECL_INIT(quotient, 128);
    mpfr_set_d(sum, bins->high, MPFR_RNDN);
    mpfr_sub_d(sum, sum, bins->low, MPFR_RNDN);
    mpfr_mul_ui(sum, sum, i, MPFR_RNDN);
    mpfr_set_d(quotient, bins->low, MPFR_RNDN);
    mpfr_mul_ui(quotient, quotient, bins->count, MPFR_RNDN);
    mpfr_add(sum, sum, quotient, MPFR_RNDN);
    if (mpfr_zero_p(sum))
        return 0;
    /* An inexact quotient is made odd, so that rounding it again is as good as rounding once. */
    if (mpfr_div_ui(quotient, sum, bins->count, MPFR_RNDZ) != 0 && mpfr_min_prec(quotient) < 128)
        (mpfr_signbit(quotient) ? mpfr_nextbelow : mpfr_nextabove)(quotient);
    return mpfr_get_d(quotient, MPFR_RNDN);
}

static void get_edge(mpfr_ptr edge, const test_bins *bins, gpucore_type data_type, size_t i)
{
    if (is_given(bins))
        oracle_get(edge, bins->edges, 0, i);
    else
        mpfr_set_d(edge, oracle_even_edge(bins, i), MPFR_RNDN);
    if (test_is_float(data_type) && data_type != GPUCORE_F64)
        mpfr_set_flt(edge, mpfr_get_flt(edge, MPFR_RNDN), MPFR_RNDN);
}

static int compare_with_edge(mpfr_srcptr value, const test_bins *bins, gpucore_type data_type, size_t i)
{
    ORACLE_TERM(edge);
    get_edge(edge, bins, data_type, i);
    return mpfr_cmp(value, edge);
}

/* Where to start looking among even bins. */
static size_t guess_bin(mpfr_srcptr value, const test_bins *bins)
{
    const long double share =
        (mpfr_get_ld(value, MPFR_RNDN) - bins->low) / ((long double)bins->high - bins->low);
    return share <= 0 ? 0 : share >= 1 ? bins->count - 1 : (size_t)(share * (long double)bins->count);
}

static long find_bin(gpucore_view view, size_t row, size_t col, const test_bins *bins)
{
    ORACLE_TERM(value);
    oracle_get(value, view, row, col);
    if (mpfr_nan_p(value))
        return NOT_A_NUMBER;
    if (!is_given(bins) && !is_even(bins))
        return mpfr_cmp_ui(value, 0) < 0              ? BELOW
               : mpfr_cmp_ui(value, bins->count) >= 0 ? ABOVE
                                                      : mpfr_get_si(value, MPFR_RNDN);

    /* The last bin whose lower edge is not above the value. */
    size_t bin = 0;
    if (is_even(bins)) {
        bin = guess_bin(value, bins);
        while (bin + 1 < bins->count && compare_with_edge(value, bins, view.type, bin + 1) >= 0)
            bin++;
        while (bin > 0 && compare_with_edge(value, bins, view.type, bin) < 0)
            bin--;
    } else {
        for (size_t step = (size_t)1 << 27; step > 0; step /= 2)
            if (bin + step < bins->count && compare_with_edge(value, bins, view.type, bin + step) >= 0)
                bin += step;
    }
    if (bin == 0 && compare_with_edge(value, bins, view.type, 0) < 0)
        return BELOW;
    return bin == bins->count - 1 && compare_with_edge(value, bins, view.type, bins->count) > 0 ? ABOVE
                                                                                                : (long)bin;
}

static long find_pair_bin(const test_histogram *histogram, size_t row, size_t col)
{
    const long x = find_bin(histogram->x, row, col, &histogram->x_bins);
    if (histogram->y.type == GPUCORE_NONE)
        return x;
    const long y = find_bin(histogram->y, row, col, &histogram->y_bins);
    if (x == NOT_A_NUMBER || y == NOT_A_NUMBER)
        return NOT_A_NUMBER;
    if (x < 0 || y < 0)
        return x < y ? x : y;
    return x * (long)histogram->y_bins.count + y;
}

size_t oracle_histogram_count(const test_histogram *histogram)
{
    if (histogram->axis != GPUCORE_WHOLE)
        return histogram->axis == GPUCORE_PER_ROW ? histogram->x.rows : histogram->x.cols;
    return histogram->channels ? histogram->channels : 1;
}

/* An element that is in a bin, and the place of that bin in `out`. */
typedef struct member {
    size_t place, row, col;
} member;

static int compare_places(const void *a, const void *b)
{
    const size_t first = ((const member *)a)->place;
    const size_t second = ((const member *)b)->place;
    return (first > second) - (first < second);
}

static bool add_up(const test_histogram *histogram, member *members, size_t count, gpucore_view out)
{
    MPFR_DECL_INIT(sum, SUM_PRECISION);
    ORACLE_TERM(weight);
    mpfr_set_ui(weight, 1, MPFR_RNDN);
    qsort(members, count, sizeof *members, compare_places);
    if (histogram->held.type != GPUCORE_NONE)
        test_copy_elements(gpucore_vector(out.type, out.data, out.rows * out.cols), histogram->held);
    bool fits = true;
    for (size_t i = 0; i < count;) {
        const size_t place = members[i].place;
        mpfr_set_zero(sum, 1);
        if (histogram->held.type != GPUCORE_NONE)
            oracle_get(sum, histogram->held, 0, place);
        for (; i < count && members[i].place == place; i++) {
            if (histogram->weights.type != GPUCORE_NONE)
                oracle_get(weight, histogram->weights, members[i].row, members[i].col);
            mpfr_add(sum, sum, weight, MPFR_RNDN);
        }
        fits &= oracle_set(out, place / out.cols, place % out.cols, sum);
    }
    return fits;
}

static bool fill_expected(const test_histogram *histogram, gpucore_view out, gpucore_view outside)
{
    const gpucore_view x = histogram->x;
    member *const members = malloc((x.rows * x.cols + 1) * sizeof *members);
    if (!members)
        test_fail("no memory for the oracle");
    size_t count = 0;
    for (size_t row = 0; row < x.rows; row++) {
        for (size_t col = 0; col < x.cols; col++) {
            const size_t group = histogram->axis == GPUCORE_PER_ROW ? row : col % outside.rows;
            const long bin = find_pair_bin(histogram, row, col);
            if (bin < 0)
                ++*(uint64_t *)test_address(outside, group, (size_t)(bin - BELOW));
            else
                members[count++] = (member){group * out.cols + (size_t)bin, row, col};
        }
    }
    const bool fits = add_up(histogram, members, count, out);
    free(members);
    return fits;
}

bool oracle_histogram(const test_histogram *histogram, gpucore_view *out, gpucore_view *outside)
{
    const gpucore_type usual = histogram->weights.type == GPUCORE_NONE ? GPUCORE_U64 : GPUCORE_F64;
    const gpucore_type type = histogram->out_type == GPUCORE_NONE ? usual : histogram->out_type;
    const size_t groups = oracle_histogram_count(histogram);
    *out = histogram->y.type == GPUCORE_NONE
               ? test_matrix(type, groups, histogram->x_bins.count)
               : test_matrix(type, histogram->x_bins.count, histogram->y_bins.count);
    *outside = test_matrix(GPUCORE_U64, groups, 3);
    bool fits = true;
    if (!test_recall(GPUCORE_SCALAR(&fits))) {
        fits = fill_expected(histogram, *out, *outside);
        test_remember(GPUCORE_SCALAR(&fits));
    }
    if (!test_recall(*out))
        test_remember(*out);
    if (!test_recall(*outside))
        test_remember(*outside);
    return fits;
}

static test_placement placement(const test_histogram *histogram)
{
    return histogram->on_device ? TEST_AT(TEST_DEVICE) : test_any_placement();
}

static gpucore_view placed(const test_histogram *histogram, gpucore_view view)
{
    return view.type == GPUCORE_NONE ? view : test_place(view, placement(histogram));
}

static gpucore_view placed_input(const test_histogram *histogram, gpucore_view view, size_t offset)
{
    return view.type == GPUCORE_NONE || !histogram->on_device
               ? placed(histogram, view)
               : test_place(view, TEST_AT(TEST_DEVICE, histogram->layout, offset));
}

static gpucore_bins placed_bins(const test_histogram *histogram, const test_bins *bins)
{
    if (is_given(bins))
        return gpucore_edge_bins(placed(histogram, bins->edges));
    return is_even(bins) ? gpucore_even_bins(bins->low, bins->high) : gpucore_integer_bins();
}

void assert_histogram(const test_histogram *histogram)
{
    if (test_thinned_out())
        return;
    const size_t mark = test_mark();
    gpucore_view expected;
    gpucore_view expected_outside;
    const bool fits = oracle_histogram(histogram, &expected, &expected_outside);

    const gpucore_view x = placed_input(histogram, histogram->x, histogram->x_offset);
    const gpucore_bins x_bins = placed_bins(histogram, &histogram->x_bins);
    const gpucore_view out = test_output(expected.type, expected.rows, expected.cols, placement(histogram));
    gpucore_histogram_options options = {.axis = histogram->axis, .channels = histogram->channels};
    options.weights = placed_input(histogram, histogram->weights, histogram->other_offset);
    options.outside = test_output(GPUCORE_U64, expected_outside.rows, 3, placement(histogram));
    const gpucore_view y = placed_input(histogram, histogram->y, histogram->other_offset);
    const gpucore_status status =
        y.type == GPUCORE_NONE ? gpucore_histogram(test_queue(), out, x, x_bins, &options)
                               : gpucore_histogram2d(test_queue(), out, x, x_bins, y,
                                                     placed_bins(histogram, &histogram->y_bins), &options);
    assert_status(status, fits ? GPUCORE_OK : GPUCORE_ERROR_OVERFLOW);
    assert_same(out, expected);
    assert_same(options.outside, expected_outside);
    test_release_since(mark);
}

test_bins bins_for(gpucore_type type, size_t count)
{
    if (test_is_float(type))
        return (test_bins){.count = count, .low = -2.5, .high = 2.25};
    return (test_bins){.count = count, .low = test_is_signed(type) ? -50 : 50, .high = 140.5};
}

gpucore_view skewed_keys(size_t rows, size_t cols, size_t bins)
{
    const gpucore_view keys = test_matrix(GPUCORE_I32, rows, cols);
    for (size_t i = 0; i < rows * cols; i++)
        ((int32_t *)keys.data)[i] = (int32_t)(test_random_below(2) ? test_random_below(bins + bins / 50 + 2)
                                                                   : bins - test_random_below(4)) -
                                    1;
    return keys;
}
