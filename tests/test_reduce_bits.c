/* Every bit of the CPU's exact sums, on both sides of each limit at which its kernels change their way.
 * Saved accumulators show those bits, and additions of a few elements take the reference. */
#include <math.h>

#include "accumulated.h"

enum { FEW = 7 };

static void check_bits(gpucore_queue *queue, subject whole)
{
    if (test_thinned_out())
        return;
    for (whole.kind = STATISTICS; whole.kind <= DOT; whole.kind++) {
        gpucore_accumulator *at_once = subject_create(queue, &whole);
        gpucore_accumulator *by_few = subject_create(queue, &whole);
        subject_add(at_once, whole);
        for (size_t row = 0; row < whole.x.rows; row += FEW)
            subject_add(by_few,
                        subject_rows(whole, row, whole.x.rows - row < FEW ? whole.x.rows - row : FEW));
        assert_same(saved_bytes(at_once), saved_bytes(by_few));
        gpucore_accumulator_destroy(at_once);
        gpucore_accumulator_destroy(by_few);
    }
}

/* Below 2^top, with exponents up to `spread` lower. If `crowded`, nearly all are at the top with one sign
 * and almost the greatest mantissa, which fills an accumulator fastest. */
static gpucore_view spread_data(gpucore_type type, size_t count, int top, int spread, bool crowded)
{
    const gpucore_view x = test_matrix(type, count, 1);
    const double last_bit = ldexp(1, -1 - test_format_of(type).fraction_bits);
    const double sign = test_random_below(2) ? 1 : -1;
    for (size_t i = 0; i < count; i++) {
        double mantissa = sign * (1 - last_bit * (double)(1 + test_random_below(4)));
        int drop = test_random_below(400) ? 0 : spread;
        if (!crowded) {
            mantissa = (test_random_below(2) ? 1 : -1) * (0.5 + 0.49 * test_random_unit());
            drop = (int)test_random_below((size_t)spread + 1);
        }
        test_set_double(x, i, 0, test_random_below(200) ? ldexp(mantissa, top - drop) : 0);
    }
    return x;
}

static void check_spread(gpucore_queue *queue, gpucore_type type, size_t count, int top, int spread,
                         bool crowded)
{
    test_step("%zu %s below 2^%d, spread %d, crowded %d", count, test_type_name(type), top, spread, crowded);
    const size_t mark = test_mark();
    check_bits(queue, (subject){.type = type,
                                .options.skip_nan = test_random_below(4) == 0,
                                .x = spread_data(type, count, top, spread, crowded),
                                .y = spread_data(type, count, top, spread / 2, crowded)});
    test_release_since(mark);
}

static int highest_exponent(gpucore_type type)
{
    return 2 - test_format_of(type).least_exponent - test_format_of(type).fraction_bits;
}

static void keeps_every_spread_of_exponents(gpucore_queue *queue)
{
    for (size_t t = 0; t < TEST_FLOAT_TYPE_COUNT; t++)
        for (int spread = 0; spread < 96 && spread < 2 * highest_exponent(test_float_types[t]); spread++)
            check_spread(queue, test_float_types[t], 1030 + test_random_below(200), 12 - spread % 5, spread,
                         spread % 3 != 0);
}

static void keeps_the_ends_of_the_range(gpucore_queue *queue)
{
    for (size_t t = 0; t < TEST_FLOAT_TYPE_COUNT; t++) {
        const gpucore_type type = test_float_types[t];
        const int highest = highest_exponent(type), least = test_format_of(type).least_exponent;
        for (int step = 0; step < 100 && least + step < highest; step += 1 + step / 8) {
            const int tops[] = {highest - step, (highest - step) / 2, least + step, least / 2 + step / 2};
            for (size_t i = 0; i < COUNT_OF(tops); i++)
                check_spread(queue, type, 20 + test_random_below(700), tops[i], step % 7, step % 2);
        }
    }
}

/* One band of exponents takes a whole span, and so do all of them. */
static void keeps_long_spans(gpucore_queue *queue)
{
    for (size_t t = 0; t < TEST_FLOAT_TYPE_COUNT; t++) {
        const gpucore_type type = test_float_types[t];
        const int highest = highest_exponent(type);
        const size_t count = 140000 / test_type_size(type);
        check_spread(queue, type, count, highest - 15, 2 * highest - 20, true);
        check_spread(queue, type, count, highest, 2 * highest + 20, false);
        check_spread(queue, type, count, 1, 3, true);
    }
}

int main(void)
{
    static const test_case cases[] = {TEST_WITH(keeps_every_spread_of_exponents, TEST_CPU_ONLY),
                                      TEST_WITH(keeps_the_ends_of_the_range, TEST_CPU_ONLY),
                                      TEST_WITH(keeps_long_spans, TEST_CPU_ONLY)};
    return test_main(cases, COUNT_OF(cases));
}
