/* Narrow floats at the limits of what a GPU's threads sum without rounding: windows, counters and bands. */
#include <math.h>

#include "reduce_oracle.h"

static double all_ones(gpucore_type type, int exponent)
{
    return ldexp(2 - ldexp(1, -test_format_of(type).fraction_bits), exponent);
}

static double with_last_bit(gpucore_type type, int exponent)
{
    return ldexp(1 + ldexp(1, -test_format_of(type).fraction_bits), exponent);
}

/* The large elements cancel between the halves, so that every bit of the small ones shows. */
static void exponents_span_a_window(gpucore_queue *queue)
{
    enum { HALF = 1100 };
    static const int spans[] = {1, 3, 15, 16, 17, 18, 19, 20, 21, 22, 35, 36, 37};
    for (gpucore_type type = GPUCORE_F16; type <= GPUCORE_F32; type++)
        for (size_t turn = 0; turn < 3 * COUNT_OF(spans); turn++) {
            const test_format format = test_format_of(type);
            const int span = spans[turn / 3], highest = 1 - format.least_exponent - format.fraction_bits;
            const int tops[] = {highest - (int)(turn / 3 % 5), 3,
                                format.least_exponent + span + (int)(turn / 3)};
            const int top = tops[turn % 3] < highest ? tops[turn % 3] : highest;
            test_step("%s, 2^%d to 2^%d", test_type_name(type), top - span, top);
            const gpucore_view x = test_matrix(type, 2, HALF), y = test_matrix(type, 2, HALF);
            for (size_t i = 0; i < HALF; i++) {
                /* Small elements are the rule at first, and then outliers. */
                const bool is_small = test_random_below(i < HALF / 2 ? 2 : 30) == 0;
                const double value =
                    is_small ? with_last_bit(type, top - span) : all_ones(type, top - (i % 5 == 0));
                const double factor = with_last_bit(type, -(int)test_random_below(turn % 2 ? 2 : 12));
                for (size_t row = 0; row < 2; row++) {
                    test_set_double(x, row, i, row && !is_small ? -value : value);
                    test_set_double(y, row, i, i % 3 ? factor : -factor);
                }
            }
            const test_placement where = TEST_AT(TEST_DEVICE);
            check_reductions(queue, (reduce_problem){.x = x}, where);
            check_reduction(queue, (reduce_problem){x, .y = y}, GPUCORE_SUM, GPUCORE_F64, where);
            check_reduction(queue, (reduce_problem){y, .y = x}, GPUCORE_SUM, GPUCORE_F64, where);
            test_release_since(0);
        }
}

/* Copies of a row, which take no memory, have its mean and deviation. */
static void check_copies(gpucore_queue *queue, gpucore_view row, size_t copies)
{
    gpucore_view x = test_place(row, TEST_AT(TEST_DEVICE));
    x.rows = copies;
    x.row_stride_bytes = 0;
    static const gpucore_op ops[] = {GPUCORE_MEAN, GPUCORE_STDDEV, GPUCORE_SUM};
    for (size_t i = 0; i < COUNT_OF(ops); i++) {
        const bool is_dot = ops[i] == GPUCORE_SUM;
        const reduce_problem problem = {row, .y = is_dot ? row : (gpucore_view){0}};
        double expected = 0, result = 0;
        uint8_t fits = 1;
        oracle_reduce(&problem, &(gpucore_request){ops[i], GPUCORE_SCALAR(&expected)}, 1, &fits);
        assert_ok(is_dot ? gpucore_dot(queue, GPUCORE_SCALAR(&result), x, x, NULL)
                         : gpucore_reduce(queue, ops[i], GPUCORE_SCALAR(&result), x, NULL));
        assert_true(result == expected * (is_dot ? (double)copies : 1));
    }
}

static gpucore_view mostly_large(gpucore_type type, int span)
{
    const gpucore_view row = test_matrix(type, 1, 16384);
    for (size_t i = 0; i < row.cols; i++)
        test_set_double(row, 0, i, i % 4 ? all_ones(type, 0) : -with_last_bit(type, -span));
    return row;
}

static void counters_fill_up(gpucore_queue *queue)
{
    check_copies(queue, mostly_large(GPUCORE_BF16, 50), test_size(4096, 16));
}

static void the_totals_of_a_window_fill_up(gpucore_queue *queue)
{
    check_copies(queue, mostly_large(GPUCORE_F32, 20), test_size(1 << 23, 2));
}

/* Products at the top of a band and one with its last bit, in rows as long as each size of team can take. */
static void products_fill_a_band(gpucore_queue *queue)
{
    for (size_t cols = 256; cols <= 4096; cols *= 2) {
        test_step("rows of %zu", cols);
        const gpucore_view x = test_matrix(GPUCORE_BF16, 1, 9 * cols),
                           y = test_matrix(GPUCORE_BF16, 1, x.cols);
        const gpucore_view offsets = test_matrix(GPUCORE_I32, 1, 10);
        for (size_t i = 0; i < x.cols; i++) {
            const double large = all_ones(x.type, 15), small = with_last_bit(x.type, 0);
            const double first[] = {small, 0x1p100, -0x1p100, 0x1p-100};
            test_set_double(x, 0, i, i % cols < 4 ? first[i % cols] : i % 2 ? large : -large);
            test_set_double(y, 0, i, i % cols < 4 ? small : large);
            test_set_bits(offsets, 0, i / cols + 1, i + 1);
        }
        check_reduction(queue, (reduce_problem){x, y, {.offsets = offsets}}, GPUCORE_SUM, GPUCORE_F64,
                        TEST_AT(TEST_DEVICE));
        test_release_since(0);
    }
}

int main(void)
{
    static const test_case cases[] = {
        TEST_WITH(exponents_span_a_window, TEST_CUDA_ONLY), TEST_WITH(counters_fill_up, TEST_CUDA_ONLY),
        TEST_WITH(the_totals_of_a_window_fill_up, TEST_CUDA_ONLY | TEST_REAL_GPU),
        TEST_WITH(products_fill_a_band, TEST_CUDA_ONLY)};
    return test_main(cases, COUNT_OF(cases));
}
