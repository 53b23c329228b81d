/* Sums, means and variances that need a bit or two more than a shortcut keeps, against MPFR. */
#include <math.h>

#include "reduce_oracle.h"

/* Integers: one that lies `apart` from the middle, and pairs about the middle whose squared distances add to
 * `squares`. The count times their sum of squares, less the square of their sum, is then
 * (count - 1) * apart^2 + 2 * count * squares. */
typedef struct spread_recipe {
    const char *what_rounds;
    size_t count;
    int64_t middle, apart, squares;
} spread_recipe;

static void fill_row(gpucore_view x, size_t row, spread_recipe recipe)
{
    test_set_double(x, row, 0, (double)(recipe.middle + recipe.apart));
    int64_t distance = 0;
    for (size_t i = 1; i < x.cols; i++) {
        distance = i % 2 ? (int64_t)sqrt((double)recipe.squares) : -distance;
        recipe.squares -= i % 2 ? distance * distance : 0;
        test_set_double(x, row, i, (double)(recipe.middle + distance));
    }
    assert_int_equal(recipe.squares, 0);
}

/* Both sums are exact in doubles, and one later step is not. That loses the first variance's leading bits,
 * and moves each of the others onto a tie of f32, from which it would round up. */
static void one_step_of_a_variance_rounds(gpucore_queue *queue)
{
    /* For 32 elements with one 15 apart, this makes a spread of 2^30 * (2^24 + 3) - 1. */
    const int64_t below_a_tie = (((INT64_C(1) << 24) + 3) << 24) - 109;
    const spread_recipe recipes[] = {{"the count times the squares", 3, 3 << 24, 0, 1},
                                     {"the square of the sum", 32, 5 << 20, 15, below_a_tie},
                                     {"the difference", 32, 0, 15, below_a_tie},
                                     {"the quotient", 40133, 0, 16626, 5122103298}};
    for (size_t r = 0; r < COUNT_OF(recipes); r++) {
        test_step("%s", recipes[r].what_rounds);
        const gpucore_view x = test_matrix(GPUCORE_I32, 8, recipes[r].count);
        for (size_t row = 0; row < x.rows; row++)
            fill_row(x, row, recipes[r]);
        check_reduction(queue, (reduce_problem){x, .options.axis = GPUCORE_PER_ROW}, GPUCORE_VARIANCE,
                        GPUCORE_F32, TEST_AT(TEST_HOST));
    }
}

/* The top digits of the exact sums show a tie of f32, or a value just below one, and an element far beneath
 * them lifts the result above it. That element takes every place in and around the last of those digits. */
static void a_far_element_breaks_a_tie(gpucore_queue *queue)
{
    const gpucore_view x = test_matrix(GPUCORE_F64, 80, 8);
    const reduce_problem problem = {x, .options.axis = GPUCORE_PER_ROW};
    for (int spreads = 0; spreads < 2; spreads++) {
        test_step("%s", spreads ? "variance" : "mean");
        const double tied[2][4] = {{1, 0x1p-24, 0, 0}, {1, -1, 0x1p-12, -0x1p-12}};
        for (size_t row = 0; row < x.rows; row++) {
            for (size_t i = 0; i < 4; i++)
                test_set_double(x, row, i, tied[spreads][i]);
            test_set_double(x, row, 4, ldexp(0.6, (spreads ? -200 : -460) - (int)row));
        }
        check_reduction(queue, problem, spreads ? GPUCORE_VARIANCE : GPUCORE_MEAN, GPUCORE_F32,
                        TEST_AT(TEST_DEVICE));
    }
}

/* Powers of two, in any order, whose squares add up to (1 + 2^-24)^2, or to a little more or less. */
static void squares_lie_beside_a_tie(gpucore_queue *queue)
{
    const gpucore_view x = test_matrix(GPUCORE_BF16, 96, 64);
    for (size_t row = 0; row < x.rows; row++) {
        double terms[64] = {1, 0x1p-12, 0x1p-12, row % 3 ? 0x1p-24 : 0, row % 3 == 1 ? 0x1p-44 : 0};
        for (int i = 0; row % 3 == 0 && i < 57; i++)
            terms[5 + i] = ldexp(1, -25 - i / 3);
        for (size_t left = x.cols; left > 0; left--) {
            const size_t drawn = test_random_below(left);
            test_set_double(x, row, left - 1, terms[drawn]);
            terms[drawn] = terms[left - 1];
        }
    }
    check_reduction(queue, (reduce_problem){x, .options.axis = GPUCORE_PER_ROW}, GPUCORE_NORM2, GPUCORE_F32,
                    TEST_AT(TEST_DEVICE));
}

/* Twice as many f16 as a double is sure to add exactly, whose sum has 54 bits. */
static void the_least_f16_breaks_a_tie(gpucore_queue *queue)
{
    enum { LARGE = 1 << 14 };
    const gpucore_view x = test_matrix(GPUCORE_F16, 2, LARGE + 2);
    for (size_t i = 0; i < x.cols; i++)
        test_set_double(x, 0, i, i < LARGE ? 0x1p15 : i == LARGE ? 0x1p5 : 0x1p-24);
    check_reduction(queue, (reduce_problem){.x = x}, GPUCORE_SUM, GPUCORE_F32, TEST_AT(TEST_HOST));
    check_reduction(queue, (reduce_problem){x, .options.axis = GPUCORE_PER_ROW}, GPUCORE_NORM1, GPUCORE_F32,
                    TEST_AT(TEST_HOST));
}

/* Products of bf16 that an f32 would lose, in part or whole, or could not hold. */
static void products_leave_the_range_of_f32(gpucore_queue *queue)
{
    const gpucore_view x = test_matrix(GPUCORE_BF16, 1, 50), y = test_matrix(GPUCORE_BF16, 1, 50);
    for (int exponent = -160; exponent <= 160; exponent += exponent == -120 ? 240 : 5) {
        test_step("products near 2^%d", exponent);
        for (size_t i = 0; i < x.cols; i++) {
            test_set_double(x, 0, i, ldexp(1 + test_random_unit(), exponent / 2));
            test_set_double(y, 0, i, ldexp(1 + test_random_unit(), exponent / 2));
        }
        check_reduction(queue, (reduce_problem){x, .y = y}, GPUCORE_SUM, GPUCORE_F64, TEST_AT(TEST_HOST));
    }
}

int main(void)
{
    static const test_case cases[] = {TEST_WITH(one_step_of_a_variance_rounds, TEST_CPU_ONLY),
                                      TEST_WITH(products_leave_the_range_of_f32, TEST_CPU_ONLY),
                                      TEST(a_far_element_breaks_a_tie), TEST(squares_lie_beside_a_tie),
                                      TEST_WITH(the_least_f16_breaks_a_tie, TEST_CPU_ONLY)};
    return test_main(cases, COUNT_OF(cases));
}
