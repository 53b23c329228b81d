/* Reductions of every type over data of every kind, against MPFR. */
#include <math.h>

#include "reduce_oracle.h"

/* Groupings that take different routes through a backend. */
typedef struct shape {
    const char *name;
    size_t rows, cols;
    gpucore_axis axis;
} shape;

static const shape shapes[] = {
    {"a short vector", 1, 13, GPUCORE_WHOLE},    {"a long vector", 1, 4700, GPUCORE_WHOLE},
    {"short rows", 70, 5, GPUCORE_PER_ROW},      {"long rows", 5, 300, GPUCORE_PER_ROW},
    {"rows for teams", 34, 41, GPUCORE_PER_ROW}, {"few columns", 700, 3, GPUCORE_PER_COLUMN},
    {"many columns", 20, 67, GPUCORE_PER_COLUMN}};

static reduce_problem problem_of(gpucore_view x, gpucore_axis axis)
{
    const bool skip_nan = test_random_below(2);
    return (reduce_problem){x,
                            .options = {axis, .skip_nan = skip_nan, .ddof = (unsigned)test_random_below(3)}};
}

/* The simulator takes every `period`th turn of a loop. */
static bool passed_over(size_t turn, size_t period)
{
    return turn % test_size(1, period) != 0;
}

static void check_distributions(gpucore_queue *queue, bool is_dot)
{
    size_t turn = 0;
    for (size_t t = 0; t < TEST_TYPE_COUNT; t++)
        for (test_distribution d = 0; d < TEST_DISTRIBUTION_COUNT; d++)
            for (const shape *s = shapes; s < shapes + COUNT_OF(shapes); s++) {
                if (passed_over(turn++, test_is_float(test_types[t]) ? 1 : 5))
                    continue;
                test_step("%s, %s, %s", test_type_name(test_types[t]), test_distribution_name(d), s->name);
                const size_t mark = test_mark();
                reduce_problem problem = problem_of(test_random(test_types[t], s->rows, s->cols, d), s->axis);
                if (is_dot)
                    problem.y = test_random(test_types[t], s->rows, s->cols,
                                            d == TEST_CANCELLING ? TEST_CONSTANT : d);
                check_reductions(queue, problem, TEST_AT(TEST_DEVICE));
                test_release_since(mark);
            }
}

static void reduces_every_type_and_distribution(gpucore_queue *queue)
{
    check_distributions(queue, false);
}

static void dots_every_type_and_distribution(gpucore_queue *queue)
{
    check_distributions(queue, true);
}

static void rounds_to_every_output_type(gpucore_queue *queue)
{
    size_t turn = 0;
    for (size_t t = 0; t < TEST_TYPE_COUNT; t++)
        for (size_t o = 0; o < TEST_TYPE_COUNT; o++)
            for (size_t r = 0; r < REDUCTION_COUNT; r++) {
                const gpucore_type in = test_types[t], out = test_types[o];
                if (!reduction_allows(reductions[r], in, out) || passed_over(turn++, 3))
                    continue;
                test_step("operation %d of %s into %s", reductions[r], test_type_name(in),
                          test_type_name(out));
                const size_t mark = test_mark();
                const gpucore_view x = test_random(in, 19, 3, test_random_below(2) ? TEST_WIDE : TEST_NORMAL);
                check_reduction(queue, problem_of(x, GPUCORE_PER_ROW), reductions[r], out,
                                TEST_AT(TEST_DEVICE));
                test_release_since(mark);
            }
}

/* ---- Data that defeats estimates and fast paths ---- */

typedef enum hardship {
    FAR_FROM_ZERO, /* a huge mean with a tiny variance */
    DECAYING,      /* each value a fixed fraction of the last, down through the subnormals */
    GROWING,       /* the reverse, so that no block has the scale of the last */
    HUGE_VALUES,   /* sums and products overflow on the way */
    TINY_VALUES,   /* products underflow */
    FEW_BITS,      /* small multiples of far-apart powers of two, whose results are often ties */
    MOSTLY_ZERO,   /* zeros of both signs */
    ONE_SPECIAL,   /* a lone infinity or NaN */
    MOSTLY_NAN,    /* some groups are empty under skip_nan */
    ONE_OUTLIER,   /* a lone value far above or below the rest */
    HARDSHIP_COUNT
} hardship;

static double hard_value(hardship kind, gpucore_type type, size_t i, size_t count, size_t lone)
{
    const test_format format = test_format_of(type);
    const int least = format.least_exponent, precision = format.fraction_bits + 1;
    const int most = 2 - least - precision;
    const double unit = 1 + test_random_unit(), sign = test_random_below(2) ? 1 : -1;
    const int sweep = (int)((size_t)(most - least) * i / count);
    switch (kind) {
    case FAR_FROM_ZERO:
        return ldexp(1.5, 10) + ldexp((double)test_random_below(4), 11 - precision);
    case DECAYING:
        return ldexp(unit, most - 1 - sweep);
    case GROWING:
        return sign * ldexp(unit, least + sweep);
    case HUGE_VALUES:
        return sign * ldexp(unit, most - 1 - (int)test_random_below(2));
    case TINY_VALUES:
        return sign * ldexp(unit, least + (int)test_random_below(2 * (size_t)precision));
    case FEW_BITS:
        return sign * ldexp((double)test_random_below(4), 4 - precision * (int)test_random_below(4));
    case MOSTLY_ZERO:
        return i == lone ? sign * unit : sign * 0.0;
    case ONE_SPECIAL:
        return i != lone ? sign * unit : lone % 2 ? sign * (double)INFINITY : (double)NAN;
    case MOSTLY_NAN:
        return test_random_below(4) ? (double)NAN : sign * unit;
    default:
        return sign * ldexp(unit, i != lone ? 0 : lone % 2 ? most - 1 : least);
    }
}

static gpucore_view hard_data(hardship kind, gpucore_type type, const shape *s)
{
    const gpucore_view x = test_matrix(type, s->rows, s->cols);
    const size_t count = s->rows * s->cols, lone = test_random_below(count);
    for (size_t i = 0; i < count; i++)
        test_set_double(x, i / s->cols, i % s->cols, hard_value(kind, type, i, count, lone));
    return x;
}

static void survives_hard_data(gpucore_queue *queue)
{
    size_t turn = 0;
    for (size_t t = 0; t < TEST_FLOAT_TYPE_COUNT; t++)
        for (hardship kind = 0; kind < HARDSHIP_COUNT; kind++)
            for (const shape *s = shapes; s < shapes + COUNT_OF(shapes); s++) {
                const gpucore_type type = test_float_types[t];
                if (passed_over(turn++, test_type_size(type) == 2 ? 5 : 1))
                    continue;
                test_step("%s, hardship %d, %s", test_type_name(type), kind, s->name);
                const size_t mark = test_mark();
                reduce_problem problem = problem_of(hard_data(kind, type, s), s->axis);
                check_reductions(queue, problem, TEST_AT(TEST_DEVICE));
                problem.y = hard_data(kind, type, s);
                check_reductions(queue, problem, TEST_AT(TEST_DEVICE));
                test_release_since(mark);
            }
}

/* One result from a few floats, in their own type, has a kernel of its own on the CPU. */
static void reduces_a_few_floats(gpucore_queue *queue)
{
    static const size_t lengths[] = {1, 2, 3, 8, 16, 17, 32, 45, 256, 257};
    for (gpucore_type type = GPUCORE_F32; type <= GPUCORE_F64; type++)
        for (size_t kind = 0; kind < HARDSHIP_COUNT + TEST_DISTRIBUTION_COUNT; kind++)
            for (size_t l = 0; l < COUNT_OF(lengths); l++) {
                test_step("%s, data %zu, %zu long", test_type_name(type), kind, lengths[l]);
                const size_t mark = test_mark();
                gpucore_view data[2];
                for (size_t i = 0; i < 2; i++)
                    data[i] =
                        kind < HARDSHIP_COUNT
                            ? hard_data((hardship)kind, type, &(shape){.rows = 1, lengths[l]})
                            : test_random(type, 1, lengths[l], (test_distribution)(kind - HARDSHIP_COUNT));
                reduce_problem problem = {data[0], .options.ddof = (unsigned)test_random_below(3)};
                for (size_t r = 0; r < REDUCTION_COUNT; r++)
                    check_reduction(queue, problem, reductions[r],
                                    reduction_allows(reductions[r], type, type) ? type : GPUCORE_I64,
                                    TEST_AT(TEST_HOST));
                problem.y = data[1];
                check_reduction(queue, problem, GPUCORE_SUM, type, TEST_AT(TEST_HOST));
                test_release_since(mark);
            }
}

/* Long enough for many windows, whose scales are guessed from each other, and for threads to share. */
static void survives_long_hard_data(gpucore_queue *queue)
{
    static const gpucore_op ops[] = {GPUCORE_SUM, GPUCORE_STDDEV, GPUCORE_NORM2, GPUCORE_VARIANCE};
    for (gpucore_type type = GPUCORE_F32; type <= GPUCORE_F64; type++)
        for (hardship kind = 0; kind <= HARDSHIP_COUNT; kind++) {
            test_step("%s, hardship %d", test_type_name(type), kind);
            const size_t mark = test_mark();
            const bool is_shared = kind == HARDSHIP_COUNT || kind == HUGE_VALUES || kind == GROWING;
            const shape vector = {.rows = 1,
                                  test_size(is_shared ? 600000 : 100000, 20000) / test_type_size(type)};
            reduce_problem problem =
                problem_of(kind < HARDSHIP_COUNT ? hard_data(kind, type, &vector)
                                                 : test_random(type, 1, vector.cols, TEST_CANCELLING),
                           GPUCORE_WHOLE);
            const double end = (double)vector.cols;
            for (size_t i = 0; i < COUNT_OF(ops); i++) {
                if (i == 2)
                    problem.options.offsets = TEST_VALUES(GPUCORE_I32, 0, 3, end - 2000, end);
                check_reduction(queue, problem, ops[i], i % 2 == kind % 2 ? type : GPUCORE_F64,
                                TEST_AT(TEST_DEVICE));
            }
            problem.y = test_random(type, 1, vector.cols, kind % 2 ? TEST_WIDE : TEST_NORMAL);
            check_reduction(queue, problem, GPUCORE_SUM, type, TEST_AT(TEST_DEVICE));
            test_release_since(mark);
        }
}

/* The CPU tries the start of a long group first. Its results, and its overflow, must leave no trace. */
static void the_start_of_a_long_group_misleads(gpucore_queue *queue)
{
    enum { COUNT = (1 << 20) + 5 };
    float sum = 0;
    const gpucore_view x = test_matrix(GPUCORE_F32, 1, COUNT);
    test_set_double(x, 0, 0, 1e30);
    test_set_double(x, 0, 1, 1);
    test_set_double(x, 0, 2, -1e30);
    test_set_double(x, 0, COUNT - 1, 2);
    assert_ok(gpucore_sum(queue, GPUCORE_SCALAR(&sum), x));
    assert_true(sum == 3);

    int8_t total = 0;
    const gpucore_view whole = test_matrix(GPUCORE_I16, 1, COUNT);
    test_set_double(whole, 0, 0, 1000);
    test_set_double(whole, 0, COUNT - 1, -993);
    assert_ok(gpucore_sum(queue, GPUCORE_SCALAR(&total), whole));
    assert_int_equal(total, 7);
}

/* The CPU keeps a long sum exact while it can. The drops pass the limits of each way to do so. */
static void long_sums_cancel_to_their_last_bit(gpucore_queue *queue)
{
    enum { COUNT = (1 << 20) + 64, HALF = COUNT / 2 };
    float *x = test_matrix(GPUCORE_F32, 1, COUNT).data;
    for (size_t i = 0; i < HALF; i++) {
        x[i] = (float)(1 + test_random_unit());
        x[HALF + i] = -x[i];
    }
    for (int drop = 14; drop < 70; drop += drop < 24 ? 1 : 9) {
        test_step("2^-%d", drop);
        const size_t lone = HALF / 2 + (size_t)drop;
        x[lone] = ldexpf(1 + 0x1p-23F, -drop);
        x[HALF + lone] = 0;
        float sum = 0;
        assert_ok(gpucore_sum(queue, GPUCORE_SCALAR(&sum), GPUCORE_VECTOR(x, COUNT)));
        assert_true(sum == x[lone]);
        x[lone] = 0;
    }
}

/* Narrow accumulators overflow first when every element is at an end of its range. */
static void integers_at_their_limits(gpucore_queue *queue)
{
    const size_t count = test_size(70000, 5000);
    for (size_t t = 0; t < TEST_INTEGER_TYPE_COUNT; t++)
        for (int sign = -1; sign <= 1; sign += 2) {
            test_step("%s, sign %d", test_type_name(test_types[t]), sign);
            const size_t mark = test_mark();
            const gpucore_view x = test_matrix(test_types[t], count / 2, 2);
            test_set_double(x, 0, 0, sign * (double)INFINITY);
            for (size_t i = 1; i < count; i++)
                test_set_bits(x, i / 2, i % 2, test_get_bits(x, 0, 0));
            for (size_t channels = 0; channels <= 2; channels += 2) {
                reduce_problem problem = {x, .options.channels = channels};
                check_reduction(queue, problem, GPUCORE_NORM1, GPUCORE_F64, TEST_AT(TEST_DEVICE));
                check_reduction(queue, problem, GPUCORE_STDDEV, GPUCORE_F64, TEST_AT(TEST_DEVICE));
                problem.y = x;
                check_reduction(queue, problem, GPUCORE_SUM, GPUCORE_I64, TEST_AT(TEST_DEVICE));
            }
            test_release_since(mark);
        }
}

/* Each group is 1, half an ulp of the output and a last term that breaks the tie or not, far apart. */
static void breaks_ties_by_the_last_bit(gpucore_queue *queue)
{
    static const size_t lengths[] = {3, 40, 3000};
    static const double nudges[] = {0, 0x1p-140, -0x1p-140, 0x1p-60, -0x1p-60};
    for (gpucore_type in = GPUCORE_F32; in <= GPUCORE_F64; in++)
        for (size_t o = 0; o < TEST_FLOAT_TYPE_COUNT; o++)
            for (size_t l = 0; l < COUNT_OF(lengths); l++) {
                const gpucore_type out = test_float_types[o];
                test_step("%s into %s, %zu long", test_type_name(in), test_type_name(out), lengths[l]);
                const size_t mark = test_mark();
                const gpucore_view x = test_matrix(in, 2 * COUNT_OF(nudges), lengths[l]);
                const double half_ulp = ldexp(1, -1 - test_format_of(out).fraction_bits);
                for (size_t row = 0; row < x.rows; row++) {
                    test_set_double(x, row, 0, 1);
                    test_set_double(x, row, x.cols / 2, row % 2 ? 3 * half_ulp : half_ulp);
                    test_set_double(x, row, x.cols - 1, nudges[row / 2]);
                    check_reduction(queue, (reduce_problem){.x = gpucore_window(x, row, 0, 1, x.cols)},
                                    GPUCORE_SUM, out, TEST_AT(TEST_DEVICE));
                }
                reduce_problem problem = {x, .options.axis = GPUCORE_PER_ROW};
                check_reduction(queue, problem, GPUCORE_SUM, out, TEST_AT(TEST_DEVICE));
                check_reduction(queue, problem, GPUCORE_SUM, out, TEST_AT(TEST_DEVICE, TEST_TRANSPOSED));
                problem.y = TEST_VALUES(in, -0.25);
                check_reduction(queue, problem, GPUCORE_SUM, out, TEST_AT(TEST_DEVICE));
                test_release_since(mark);
            }
}

/* Each row holds pairs x, -x at ever smaller scales, and a last value that they leave. More scales need more
 * precision, until none but the exact sum will do. */
static void rows_cancel_at_many_scales(gpucore_queue *queue)
{
    static const gpucore_type types[] = {GPUCORE_BF16, GPUCORE_F32, GPUCORE_F64};
    static const size_t lengths[] = {15, 90};
    for (size_t t = 0; t < COUNT_OF(types); t++)
        for (size_t l = 0; l < COUNT_OF(lengths); l++) {
            test_step("%s, rows of %zu", test_type_name(types[t]), lengths[l]);
            const size_t mark = test_mark(), pairs = (lengths[l] - 1) / 2;
            const gpucore_view x = test_matrix(types[t], 70, lengths[l]);
            const int top = types[t] == GPUCORE_F64 ? 1000 : 120;
            for (size_t row = 0; row < x.rows; row++) {
                const size_t scales = 1 + row % 7;
                for (size_t i = 0; i <= pairs; i++) {
                    const int depth = (int)(i == pairs ? scales : i % scales);
                    const double value = ldexp(1 + test_random_unit(), top - depth * top * 2 / 7);
                    test_set_double(x, row, x.cols - 1 - i, -value);
                    test_set_double(x, row, i, value / (i == pairs ? 2 : 1));
                }
            }
            const reduce_problem problem = {x, .options.axis = GPUCORE_PER_ROW};
            check_reduction(queue, problem, GPUCORE_SUM, types[t], TEST_AT(TEST_DEVICE));
            check_reduction(queue, problem, GPUCORE_SUM, GPUCORE_F64, TEST_AT(TEST_DEVICE, TEST_TRANSPOSED));
            check_reduction(queue, problem, GPUCORE_MEAN, GPUCORE_F32, TEST_AT(TEST_DEVICE, TEST_PITCHED));
            test_release_since(mark);
        }
}

/* Means, deviations and norms of small whole numbers at a type's last bit are often exact ties. */
static void quotients_and_roots_that_tie(gpucore_queue *queue)
{
    for (size_t o = 0; o < TEST_FLOAT_TYPE_COUNT; o++)
        for (size_t cols = 1; cols <= 4; cols++) {
            const gpucore_type out = test_float_types[o];
            test_step("%s, rows of %zu", test_type_name(out), cols);
            const size_t mark = test_mark();
            const gpucore_view x = test_matrix(GPUCORE_I64, 64, cols);
            for (size_t i = 0; i < x.rows * cols; i++) {
                const uint64_t large =
                    (UINT64_C(2) << test_format_of(out).fraction_bits) + test_random_below(8);
                test_set_bits(x, i / cols, i % cols, large * test_random_below(3));
            }
            static const gpucore_op ops[] = {GPUCORE_MEAN, GPUCORE_VARIANCE, GPUCORE_STDDEV, GPUCORE_NORM2};
            for (size_t i = 0; i < COUNT_OF(ops); i++)
                check_reduction(queue, (reduce_problem){x, .options.axis = GPUCORE_PER_ROW}, ops[i], out,
                                TEST_AT(TEST_DEVICE));
            test_release_since(mark);
        }
}

int main(void)
{
    static const test_case cases[] = {TEST(reduces_every_type_and_distribution),
                                      TEST(dots_every_type_and_distribution),
                                      TEST(rounds_to_every_output_type),
                                      TEST(survives_hard_data),
                                      TEST_WITH(reduces_a_few_floats, TEST_CPU_ONLY),
                                      TEST(survives_long_hard_data),
                                      TEST_WITH(the_start_of_a_long_group_misleads, TEST_CPU_ONLY),
                                      TEST_WITH(long_sums_cancel_to_their_last_bit, TEST_CPU_ONLY),
                                      TEST(integers_at_their_limits),
                                      TEST(breaks_ties_by_the_last_bit),
                                      TEST(rows_cancel_at_many_scales),
                                      TEST(quotients_and_roots_that_tie)};
    return test_main(cases, COUNT_OF(cases));
}
