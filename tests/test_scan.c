/* gpucore_scan() against MPFR and plain comparisons. */
#include <float.h>
#include <math.h>
#include <string.h>

#include "patterns.h"

typedef struct scan {
    gpucore_op op;
    gpucore_type out_type;
    gpucore_scan_options options;
} scan;

static const gpucore_axis axes[] = {GPUCORE_WHOLE, GPUCORE_PER_ROW, GPUCORE_PER_COLUMN};

/* Makes the expected results, and returns the status that goes with it. */
static gpucore_status expect(gpucore_view *expected, gpucore_view x, scan how)
{
    const size_t count = x.rows * x.cols;
    const gpucore_view answer = test_matrix(how.out_type, 1, count + 1); /* the status comes last */
    *expected = gpucore_matrix(how.out_type, answer.data, x.rows, x.cols);
    if (test_recall(answer))
        return (gpucore_status)test_get_bits(answer, 0, count);
    const gpucore_status status = oracle_scan(how.op, *expected, x, how.options);
    test_set_bits(answer, 0, count, status);
    test_remember(answer);
    return status;
}

static void check_at(gpucore_view x, scan how, test_placement out_place, test_placement x_place)
{
    if (test_thinned_out())
        return;
    gpucore_view expected;
    const gpucore_status status = expect(&expected, x, how);
    const gpucore_view out = test_output(how.out_type, x.rows, x.cols, out_place);
    assert_status(gpucore_scan(test_queue(), how.op, out, test_place(x, x_place), &how.options), status);
    assert_same(out, expected);
}

static void check(gpucore_view x, scan how)
{
    check_at(x, how, TEST_AT(TEST_DEVICE), TEST_AT(TEST_DEVICE));
}

static scan sum_into(gpucore_type type)
{
    return (scan){.op = GPUCORE_SUM, .out_type = type};
}

static scan random_scan(gpucore_type type)
{
    static const gpucore_op ops[] = {GPUCORE_SUM, GPUCORE_SUM, GPUCORE_SUM, GPUCORE_MIN, GPUCORE_MAX};
    scan how = {.op = ops[test_random_below(COUNT_OF(ops))], .out_type = type};
    how.options.axis = axes[test_random_below(COUNT_OF(axes))];
    how.options.exclusive = test_random_below(2);
    if (how.op == GPUCORE_SUM && test_random_below(2))
        how.out_type = test_is_float(type) ? test_float_types[test_random_below(TEST_FLOAT_TYPE_COUNT)]
                                           : test_types[test_random_below(TEST_TYPE_COUNT)];
    return how;
}

/* ---- Cases ---- */

static void known_answers(gpucore_queue *queue)
{
    const gpucore_view out = test_output(GPUCORE_F32, 1, 4, TEST_AT(TEST_DEVICE));
    const gpucore_scan_options exclusive = {.exclusive = true};
    assert_ok(gpucore_scan(queue, GPUCORE_SUM, out, TEST_VALUES(GPUCORE_F32, 1e30, 1, -1e30, -1), NULL));
    assert_same(out, TEST_VALUES(GPUCORE_F32, 1e30, 1e30, 1, 0));
    assert_ok(gpucore_scan(queue, GPUCORE_SUM, out, TEST_VALUES(GPUCORE_F32, 3e38, 3e38, -3e38, -0.0), NULL));
    assert_same(out, TEST_VALUES(GPUCORE_F32, 3e38, INFINITY, 3e38, 3e38));
    assert_ok(
        gpucore_scan(queue, GPUCORE_SUM, out, TEST_VALUES(GPUCORE_F32, -0.0, INFINITY, 1, -INFINITY), NULL));
    assert_same(out, TEST_VALUES(GPUCORE_F32, 0, INFINITY, INFINITY, NAN));
    assert_ok(gpucore_scan(queue, GPUCORE_SUM, out, TEST_VALUES(GPUCORE_F32, 0x1p-149, 0x1p-149, 1, 2),
                           &exclusive));
    assert_same(out, TEST_VALUES(GPUCORE_F32, 0, 0x1p-149, 0x1p-148, 1));
    assert_ok(gpucore_scan(queue, GPUCORE_MIN, out, TEST_VALUES(GPUCORE_F32, 0, -0.0, NAN, -5), NULL));
    assert_same(out, TEST_VALUES(GPUCORE_F32, 0, -0.0, NAN, NAN));
    assert_ok(
        gpucore_scan(queue, GPUCORE_MAX, out, TEST_VALUES(GPUCORE_F32, -INFINITY, -0.0, 0, 9), &exclusive));
    assert_same(out, TEST_VALUES(GPUCORE_F32, NAN, -INFINITY, -0.0, 0));

    const gpucore_view bytes = test_output(GPUCORE_I8, 1, 4, TEST_AT(TEST_DEVICE));
    assert_status(
        gpucore_scan(queue, GPUCORE_SUM, bytes, TEST_VALUES(GPUCORE_I8, 100, 100, -128, -128), NULL),
        GPUCORE_ERROR_OVERFLOW);
    assert_same(bytes, TEST_VALUES(GPUCORE_I8, 100, 127, 72, -56));
    assert_ok(gpucore_scan(queue, GPUCORE_SUM, bytes, TEST_VALUES(GPUCORE_I8, 100, 20, 7, 1), &exclusive));
    assert_same(bytes, TEST_VALUES(GPUCORE_I8, 0, 100, 120, 127));
}

static void every_type_and_distribution(gpucore_queue *queue)
{
    (void)queue;
    const size_t mark = test_mark();
    for (size_t t = 0; t < TEST_TYPE_COUNT; t++) {
        for (test_distribution d = 0; d < TEST_DISTRIBUTION_COUNT; d++) {
            test_step("%s %s", test_type_name(test_types[t]), test_distribution_name(d));
            const gpucore_view x = test_random(test_types[t], 1, 9001, d);
            check(x, sum_into(x.type));
            check(x, (scan){d % 2 ? GPUCORE_MIN : GPUCORE_MAX, x.type, {.exclusive = d % 3 == 0}});
            test_release_since(mark);
        }
    }
}

/* In sorted data every element, or none, is a new extreme, and a sum goes far before it turns. */
static void sorted_constant_and_few_values(gpucore_queue *queue)
{
    (void)queue;
    const size_t mark = test_mark();
    for (size_t i = 0; i < TEST_TYPE_COUNT * PATTERN_COUNT; i++) {
        const gpucore_type type = test_types[i / PATTERN_COUNT];
        test_step("%s in pattern %zu", test_type_name(type), i % PATTERN_COUNT);
        const gpucore_view row = patterned(test_random(type, 1, 8400, i % 3 ? TEST_NORMAL : TEST_WIDE),
                                           (pattern)(i % PATTERN_COUNT));
        check(row, sum_into(type));
        check(row, (scan){GPUCORE_MIN, type, {.exclusive = i % 3 == 1}});
        check(row, (scan){GPUCORE_MAX, type, {.exclusive = i % 3 == 2}});
        check(gpucore_matrix(type, row.data, 120, 70), random_scan(type));
        test_release_since(mark);
    }
}

static void every_output_type(gpucore_queue *queue)
{
    (void)queue;
    const size_t mark = test_mark();
    for (size_t t = 0; t < TEST_TYPE_COUNT; t++) {
        for (size_t o = test_is_float(test_types[t]) ? TEST_INTEGER_TYPE_COUNT : 0; o < TEST_TYPE_COUNT;
             o++) {
            test_step("%s into %s", test_type_name(test_types[t]), test_type_name(test_types[o]));
            check(test_random(test_types[t], 1, 8300, (t + o) % 3 ? TEST_NORMAL : TEST_WIDE),
                  sum_into(test_types[o]));
            test_release_since(mark);
        }
    }
}

static void sizes_around_tiles(gpucore_queue *queue)
{
    (void)queue;
    static const size_t sizes[] = {2, 8, 32, 2048, 4096, 8192, 16384};
    static const gpucore_type types[] = {GPUCORE_I32, GPUCORE_F32, GPUCORE_F64};
    const size_t mark = test_mark();
    for (size_t i = 0; i < 3 * COUNT_OF(sizes); i++) {
        for (size_t t = 0; t < COUNT_OF(types); t++) {
            const size_t count = sizes[i / 3] + i % 3 - 1;
            test_step("%zu of %s", count, test_type_name(types[t]));
            check(test_random(types[t], 1, count, TEST_NORMAL),
                  (scan){GPUCORE_SUM, types[t], {.exclusive = i % 2}});
            test_release_since(mark);
        }
    }
}

/* The CPU takes these rows where they lie, with a last block of any length. In half of them all sums are next
 * to ties, so that those of that block are in doubt. */
static void rows_of_floats_end_anywhere(gpucore_queue *queue)
{
    (void)queue;
    static const test_distribution kinds[] = {TEST_NORMAL, TEST_WIDE, TEST_CANCELLING};
    const size_t mark = test_mark();
    for (size_t trial = 0; trial < test_size(33, 3) * TEST_FLOAT_TYPE_COUNT * TEST_FLOAT_TYPE_COUNT;
         trial++) {
        test_step("trial %zu", trial);
        const gpucore_type type = test_float_types[trial % TEST_FLOAT_TYPE_COUNT];
        const gpucore_type out_type = test_float_types[trial / TEST_FLOAT_TYPE_COUNT % TEST_FLOAT_TYPE_COUNT];
        const gpucore_view x =
            test_random(type, 4, 128 + trial / TEST_FLOAT_TYPE_COUNT / TEST_FLOAT_TYPE_COUNT,
                        kinds[trial % COUNT_OF(kinds)]);
        for (size_t row = 0; row < 2; row++) {
            for (size_t col = 0; col < x.cols; col++)
                test_set_double(x, row, col, test_random_below(2) ? 1 : -1);
            test_set_double(x, row, 0, ldexp(row ? 1 : -1, test_format_of(type).least_exponent));
            test_set_double(x, row, x.cols - 3, ldexp(3, test_format_of(out_type).fraction_bits));
        }
        const test_placement place = TEST_AT(TEST_DEVICE, trial % 5 ? TEST_DENSE : TEST_PITCHED);
        check_at(x, (scan){GPUCORE_SUM, out_type, {GPUCORE_PER_ROW, test_random_below(2)}}, place, place);
        test_release_since(mark);
    }
}

static void any_shape_layout_and_memory(gpucore_queue *queue)
{
    (void)queue;
    static const size_t sides[] = {1, 2, 3, 7, 8, 9, 31, 32, 33, 64, 127, 128, 513, 1025, 5000, 8192};
    const size_t mark = test_mark();
    for (size_t trial = 0; trial < test_size(400, 200); trial++) {
        test_step("trial %zu", trial);
        size_t rows, cols;
        do {
            rows = sides[test_random_below(COUNT_OF(sides))];
            cols = sides[test_random_below(COUNT_OF(sides))];
        } while (rows * cols > 25000);
        const gpucore_type type = trial % 2 ? test_types[test_random_below(TEST_TYPE_COUNT)]
                                            : test_float_types[2 + test_random_below(2)];
        const gpucore_view x =
            test_random(type, rows, cols, (test_distribution)test_random_below(TEST_DISTRIBUTION_COUNT));
        const scan how = random_scan(type);
        const test_placement out_place = test_any_placement();
        check_at(x, how, out_place, test_any_placement());
        test_release_since(mark);
    }
}

/* Whole tiles from rows with gaps, at an odd address and transposed. A GPU keeps the elements of running
 * extremes packed, whose best rises in a few places here. */
static void whole_tiles_in_each_layout(gpucore_queue *queue)
{
    (void)queue;
    static const gpucore_type types[] = {GPUCORE_I8, GPUCORE_BF16, GPUCORE_U16, GPUCORE_I32, GPUCORE_F64};
    static const size_t widths[] = {3, 17, 257, 1001, 4500};
    const size_t mark = test_mark();
    for (size_t i = 0; i < COUNT_OF(types) * COUNT_OF(widths); i++) {
        test_step("trial %zu", i);
        const gpucore_type type = types[i % COUNT_OF(types)];
        const size_t cols = widths[i / COUNT_OF(types)], size = test_type_size(type);
        const gpucore_view x = test_matrix(type, 70000 / size / cols + 1, cols);
        for (size_t at = 0; at < x.rows * cols; at++)
            test_set_double(x, at / cols, at % cols, (double)test_random_below(2 + at * size / 700));
        const scan sum = {GPUCORE_SUM, size == 2 ? GPUCORE_F32 : GPUCORE_F64, {.exclusive = i % 2}};
        const scan largest = {GPUCORE_MAX, type, {.exclusive = i % 3 == 0}};
        for (test_layout layout = 0; layout < TEST_LAYOUT_COUNT; layout++)
            check_at(x, (i + layout) % 2 ? sum : largest, TEST_AT(TEST_DEVICE, .offset = i % 7 == 0),
                     TEST_AT(TEST_DEVICE, layout, 1));
        test_release_since(mark);
    }
}

/* Large elements pile up and then cancel, and leave the last bit of a small one. One chain of additions keeps
 * that up to some distance of the exponents. */
static void small_elements_at_any_distance(gpucore_queue *queue)
{
    (void)queue;
    for (int distance = 18; distance < 56; distance++) {
        test_step("2^-%d", distance);
        const gpucore_view x = test_matrix(distance < 30 ? GPUCORE_F32 : GPUCORE_F64, 1, 8300);
        const double last_bit = ldexp(1, -test_format_of(x.type).fraction_bits);
        const size_t half_run = 128 / test_type_size(x.type);
        for (size_t i = 0; i < 4 * half_run; i++) {
            const double value = i % (2 * half_run) == half_run - 1 ? ldexp(1 + last_bit, -distance)
                                 : i % (2 * half_run) == half_run   ? -ldexp(1, -distance)
                                 : i / half_run % 2                 ? 255 * last_bit - 2
                                                                    : 2 - 255 * last_bit;
            test_set_double(x, 0, i, value);
        }
        check(x, sum_into(x.type));
    }
}

/* Long enough for threads, for look-back over many blocks, and for bands that are cut into parts. */
static void long_sequences(gpucore_queue *queue)
{
    (void)queue;
    static const struct {
        gpucore_type type;
        test_distribution distribution;
        gpucore_op op;
    } kinds[] = {{GPUCORE_F32, TEST_NORMAL, GPUCORE_SUM},     {GPUCORE_F32, TEST_WIDE, GPUCORE_SUM},
                 {GPUCORE_F64, TEST_CANCELLING, GPUCORE_SUM}, {GPUCORE_I32, TEST_NORMAL, GPUCORE_SUM},
                 {GPUCORE_I64, TEST_WIDE, GPUCORE_SUM},       {GPUCORE_F32, TEST_NORMAL, GPUCORE_MAX}};
    const size_t mark = test_mark();
    for (size_t i = 0; i < COUNT_OF(kinds) * COUNT_OF(axes); i++) {
        const gpucore_axis axis = axes[i % COUNT_OF(axes)];
        const size_t k = i / COUNT_OF(axes);
        const size_t sequences = axis == GPUCORE_WHOLE ? 1 : k % 2 ? 3 : 11;
        const size_t length = test_size(300007, 100003) / sequences;
        test_step("kind %zu on axis %d", k, (int)axis);
        const gpucore_view x = axis == GPUCORE_PER_COLUMN
                                   ? test_random(kinds[k].type, length, sequences, kinds[k].distribution)
                                   : test_random(kinds[k].type, sequences, length, kinds[k].distribution);
        check(x, (scan){kinds[k].op, x.type, {axis, i % 2}});
        test_release_since(mark);
    }
}

/* Every other prefix is a tie but for a tiny first element, which a later tile takes back. */
static void ties_and_near_ties(gpucore_queue *queue)
{
    (void)queue;
    for (size_t t = 0; t < TEST_FLOAT_TYPE_COUNT; t++) {
        for (int sign = -1; sign <= 1; sign++) {
            const gpucore_type type = test_float_types[t];
            const test_format format = test_format_of(type);
            test_step("%s with sign %d", test_type_name(type), sign);
            const gpucore_view x = test_matrix(type, 1, 20000);
            for (size_t i = 0; i < x.cols; i++)
                test_set_double(x, 0, i, test_random_below(2) ? 1 : -1);
            test_set_double(x, 0, 0, ldexp(sign, format.least_exponent));
            test_set_double(x, 0, 1, ldexp(3, format.fraction_bits));
            test_set_double(x, 0, 9000, ldexp(-sign, format.least_exponent));
            check(x, sum_into(type));
            test_set_double(x, 0, 1, 0x3p10);
            if (type == GPUCORE_F32)
                check(x, sum_into(GPUCORE_F16));
        }
    }
}

/* A total that needs more than one double, which ordinary elements then bring next to ties. */
static void long_totals_near_ties(gpucore_queue *queue)
{
    (void)queue;
    for (int exponent = -40; exponent <= -20; exponent += 5) {
        test_step("2^%d", exponent);
        const gpucore_view x = test_matrix(GPUCORE_F32, 1, 9000);
        for (size_t i = 4200; i < x.cols; i++)
            test_set_double(x, 0, i, test_random_below(2) ? 1 : -1);
        test_set_double(x, 0, 0, ldexp(test_random_below(2) ? 1 : -1, exponent));
        test_set_double(x, 0, 2100, exponent % 2 ? 0x3p23 : -0x3p23);
        check(x, sum_into(GPUCORE_F32));
        check(x, sum_into(GPUCORE_F64));
        check(gpucore_matrix(GPUCORE_F32, x.data, 3000, 3),
              (scan){GPUCORE_SUM, GPUCORE_F32, {.axis = GPUCORE_PER_COLUMN}});
    }
}

/* Several rows of these fill a vector, and many fill a tile. */
static void few_long_columns(gpucore_queue *queue)
{
    (void)queue;
    const size_t mark = test_mark();
    for (size_t i = 0; i < 12; i++) {
        test_step("trial %zu", i);
        const gpucore_type type = i % 5 == 4 ? GPUCORE_BF16 : GPUCORE_F32;
        const gpucore_view x = test_random(type, 2501, 2 + i / 2, TEST_NORMAL);
        if (i % 3 == 0)
            test_set_double(x, 0, 1, 0x1p-60);
        check(x, (scan){GPUCORE_SUM, i == 7 ? GPUCORE_F64 : type, {GPUCORE_PER_COLUMN, i % 2}});
        test_release_since(mark);
    }
}

static void totals_leave_the_range_and_return(gpucore_queue *queue)
{
    (void)queue;
    static const gpucore_type types[] = {GPUCORE_F64, GPUCORE_F32, GPUCORE_I64, GPUCORE_I32};
    for (size_t t = 0; t < COUNT_OF(types); t++) {
        test_step("%s", test_type_name(types[t]));
        const gpucore_view x = test_random(types[t], 1, 30000, TEST_NORMAL);
        const double largest = t == 0 ? DBL_MAX : t == 1 ? FLT_MAX : ldexp(1, t == 2 ? 62 : 30);
        for (size_t i = 0; i < 5; i++) {
            test_set_double(x, 0, 100 + 2000 * i, largest);
            test_set_double(x, 0, 19000 + i, -largest);
        }
        check(x, sum_into(x.type));
        check(x, sum_into(GPUCORE_F32));
        test_set_double(x, 0, 9000, -INFINITY);
        test_set_double(x, 0, 25000, INFINITY);
        check(x, sum_into(x.type));
    }
}

/* All else is far from the limits. */
static void overflow_on_either_side_of_a_new_row(gpucore_queue *queue)
{
    (void)queue;
    for (size_t row = 0; row < 2; row++) {
        const gpucore_view x = test_matrix(GPUCORE_I32, 2, 4090);
        test_set_double(x, 0, 0, 20000);
        test_set_double(x, row, row ? 0 : x.cols - 1, row ? -1 : 20000);
        check(x, (scan){GPUCORE_SUM, row ? GPUCORE_U16 : GPUCORE_I16, {.axis = GPUCORE_PER_ROW}});
    }
}

/* No element is near the top of the range, but their total passes it. */
static void totals_creep_past_the_range(gpucore_queue *queue)
{
    (void)queue;
    const gpucore_view x = test_matrix(GPUCORE_F64, 1, 45000);
    for (size_t i = 0; i < x.cols; i++)
        test_set_double(x, 0, i, i < 37000 ? 0x1.fp1008 : -0x1.fp1008);
    check(x, sum_into(GPUCORE_F64));
}

/* The total passes the range of 32 bits in its last tile, whose length leaves part of a vector. */
static void narrow_totals_creep_past_the_range(gpucore_queue *queue)
{
    (void)queue;
    static const struct {
        gpucore_type type, out_type;
        double value;
    } trials[] = {{GPUCORE_I16, GPUCORE_I32, 32000},
                  {GPUCORE_I16, GPUCORE_I32, -32000},
                  {GPUCORE_U16, GPUCORE_U32, 64000},
                  {GPUCORE_I16, GPUCORE_U32, -1}};
    for (size_t i = 0; i < COUNT_OF(trials); i++) {
        test_step("trial %zu", i);
        const gpucore_view x = test_matrix(trials[i].type, 1, 67203);
        for (size_t col = 0; col < x.cols; col++)
            test_set_double(x, 0, col, trials[i].value);
        check(x, sum_into(trials[i].out_type));
    }
}

static void in_place(gpucore_queue *queue)
{
    const size_t mark = test_mark();
    for (size_t trial = 0; trial < 36; trial++) {
        test_step("trial %zu", trial);
        const gpucore_view x = test_random(test_types[trial % TEST_TYPE_COUNT], 130, 131,
                                           trial % 5 ? TEST_CANCELLING : TEST_NORMAL);
        scan how = random_scan(x.type);
        how.out_type = x.type;
        gpucore_view expected;
        const gpucore_status status = expect(&expected, x, how);
        const gpucore_view both = test_place(x, test_any_placement());
        assert_status(gpucore_scan(queue, how.op, both, both, &how.options), status);
        assert_same(both, expected);
        test_release_since(mark);
    }
}

static void refusals_and_nothing(gpucore_queue *queue)
{
    const gpucore_view x = test_matrix(GPUCORE_F32, 2, 4);
    const gpucore_view out = test_matrix(GPUCORE_F32, 2, 4);
    const gpucore_scan_options bad_axis = {.axis = (gpucore_axis)7};
    void *const spare = test_matrix(GPUCORE_F64, 1, 8).data;
    assert_refused(gpucore_scan(NULL, GPUCORE_SUM, out, x, NULL), "queue");
    assert_refused(gpucore_scan(queue, GPUCORE_MEAN, out, x, NULL), "GPUCORE_MEAN");
    assert_refused(gpucore_scan(queue, GPUCORE_SUM, out, x, &bad_axis), "axis");
    assert_refused(gpucore_scan(queue, GPUCORE_SUM, gpucore_transposed(out), x, NULL), "4 x 2");
    assert_refused(gpucore_scan(queue, GPUCORE_SUM, gpucore_matrix(GPUCORE_I64, spare, 2, 4), x, NULL),
                   "not integers");
    assert_refused(gpucore_scan(queue, GPUCORE_MAX, gpucore_matrix(GPUCORE_F64, spare, 2, 4), x, NULL),
                   "type of x");
    assert_refused(gpucore_scan(queue, GPUCORE_SUM, gpucore_with_read_only(out, true), x, NULL), "out");
    assert_refused(
        gpucore_scan(queue, GPUCORE_SUM, gpucore_window(x, 0, 1, 2, 3), gpucore_window(x, 0, 0, 2, 3), NULL),
        "out");
    for (size_t i = 0; i < COUNT_OF(axes); i++) {
        const gpucore_view nothing = gpucore_matrix(GPUCORE_F32, NULL, 5, 0);
        assert_ok(
            gpucore_scan(queue, GPUCORE_SUM, nothing, nothing, &(gpucore_scan_options){.axis = axes[i]}));
    }
}

int main(void)
{
    static const test_case cases[] = {TEST(known_answers),
                                      TEST(every_type_and_distribution),
                                      TEST(sorted_constant_and_few_values),
                                      TEST(every_output_type),
                                      TEST(sizes_around_tiles),
                                      TEST(rows_of_floats_end_anywhere),
                                      TEST(any_shape_layout_and_memory),
                                      TEST(whole_tiles_in_each_layout),
                                      TEST(small_elements_at_any_distance),
                                      TEST(long_sequences),
                                      TEST(ties_and_near_ties),
                                      TEST(long_totals_near_ties),
                                      TEST(few_long_columns),
                                      TEST(totals_leave_the_range_and_return),
                                      TEST(overflow_on_either_side_of_a_new_row),
                                      TEST(totals_creep_past_the_range),
                                      TEST(narrow_totals_creep_past_the_range),
                                      TEST(in_place),
                                      TEST_WITH(refusals_and_nothing, TEST_NO_WORK)};
    return test_main(cases, COUNT_OF(cases));
}
