/* Many short groups of hard data, for which the CPU scales, refines and mixes its kernels, against MPFR. */
#include <math.h>

#include "reduce_oracle.h"

typedef enum trait {
    TRAIT_ORDINARY,
    TRAIT_ANY_SCALE,         /* alike within a group, so that squares of f64 overflow or underflow */
    TRAIT_SUBNORMAL_SQUARES, /* results about the least normal number */
    TRAIT_CANCELLING,        /* pairs of any size that cancel, around a few elements that do not */
    TRAIT_CONSTANT,
    TRAIT_FAR,      /* from zero, beside the deviation */
    TRAIT_STRAYING, /* the same, but for a lone element in some groups that is anything, a NaN or an infinity
                     */
    TRAIT_TIED,     /* few bits, whose results are often ties that something far smaller breaks */
    TRAIT_SPECIAL,  /* NaNs and infinities here and there */
    TRAIT_MIXED,    /* each group has any of the others */
    TRAIT_COUNT
} trait;

static double any_of_size(int exponent)
{
    return ldexp((test_random_below(2) ? 1 : -1) * (1 + test_random_unit()), exponent);
}

static double stray_from(double centre, int exponent)
{
    const double strays[] = {any_of_size(exponent), centre * test_random_unit() / 4, -centre, (double)NAN,
                             any_of_size(0) * (double)INFINITY};
    return strays[test_random_below(COUNT_OF(strays))];
}

/* Fills a window of one row. */
static void fill_group(gpucore_view group, trait kind)
{
    const test_format format = test_format_of(group.type);
    const int least = format.least_exponent, precision = format.fraction_bits + 1;
    const size_t exponents = (size_t)(1 - 2 * least - precision);
    const int scale = least + (int)test_random_below(exponents);
    kind = kind == TRAIT_MIXED ? (trait)test_random_below(TRAIT_MIXED) : kind;
    const double centre = any_of_size(test_random_below(4) ? scale / 8 : scale);
    const size_t stray = kind == TRAIT_STRAYING ? test_random_below(2 * group.cols + 1) : SIZE_MAX;
    double value = 0;
    for (size_t i = 0; i < group.cols; i++) {
        const int anywhere = least + (int)test_random_below(exponents);
        if (kind == TRAIT_ANY_SCALE)
            value = any_of_size(scale);
        else if (kind == TRAIT_SUBNORMAL_SQUARES)
            value = any_of_size(least / 2 + (scale - least) % precision - 8);
        else if (kind == TRAIT_CANCELLING)
            value = i % 2 && i % 11 != 3 ? -value : any_of_size(anywhere);
        else if (kind == TRAIT_CONSTANT)
            value = i ? value : any_of_size(scale / 8);
        else if (i == stray)
            value = stray_from(centre, anywhere);
        else if (kind == TRAIT_FAR || kind == TRAIT_STRAYING)
            value = centre * (1 + ldexp((double)test_random_below(16), 1 - precision));
        else if (kind == TRAIT_TIED)
            value = i < 2 ? ldexp(1, i ? 0 : precision) : i == 2 ? any_of_size(anywhere / 2 + least / 4) : 0;
        else if (kind == TRAIT_SPECIAL && test_random_below(2 * group.cols) == 0)
            value = test_random_below(2) ? (double)NAN : any_of_size(0) * (double)INFINITY;
        else
            value = any_of_size(0);
        test_set_double(group, 0, i, value);
    }
}

/* Checks every operation, and the dot of the data with itself. */
static void check_groups(gpucore_queue *queue, reduce_problem problem)
{
    problem.options.skip_nan = test_random_below(4) == 0;
    problem.options.ddof = (unsigned)test_random_below(2);
    check_reductions(queue, problem, TEST_AT(TEST_HOST));
    problem.y = problem.x;
    check_reductions(queue, problem, TEST_AT(TEST_HOST));
    test_release_since(0);
}

static void rows_and_columns_of_hard_data(gpucore_queue *queue)
{
    static const size_t lengths[] = {2, 4, 19, 45, 150};
    for (gpucore_type type = GPUCORE_BF16; type <= GPUCORE_F64; type++)
        for (trait kind = 0; kind < TRAIT_COUNT; kind++)
            for (size_t l = 0; l < COUNT_OF(lengths); l++) {
                test_step("%s, trait %d, %zu long", test_type_name(type), kind, lengths[l]);
                const size_t groups = 17 + 200 / lengths[l];
                const bool per_row = (kind + l) % 3 != 0;
                const gpucore_view x =
                    per_row ? test_matrix(type, groups, lengths[l]) : test_matrix(type, lengths[l], groups);
                for (size_t g = 0; g < groups; g++)
                    fill_group(gpucore_window(per_row ? x : gpucore_transposed(x), g, 0, 1, lengths[l]),
                               kind);
                check_groups(queue, (reduce_problem){x, .options.axis =
                                                            per_row ? GPUCORE_PER_ROW : GPUCORE_PER_COLUMN});
            }
}

/* Each `rarity`th segment is longer than the others, which have up to `usual` elements. */
static reduce_problem segments_of(gpucore_type type, size_t count, size_t usual, size_t rarity, trait kind)
{
    const gpucore_view offsets = test_matrix(GPUCORE_I32, 1, count + 1);
    const gpucore_view room = test_matrix(type, 1, count * (usual + 200 / rarity + 1) + 400);
    size_t at = 0;
    for (size_t i = 0; i < count; i++) {
        const size_t length = test_random_below(i % rarity ? usual + 1 : 200);
        fill_group(gpucore_window(room, 0, at, 1, length), kind);
        at += length;
        test_set_bits(offsets, 0, i + 1, at);
    }
    return (reduce_problem){gpucore_window(room, 0, 0, 1, at + 200 * test_random_below(2)),
                            .options.offsets = offsets};
}

static void segments_of_hard_data(gpucore_queue *queue)
{
    for (gpucore_type type = GPUCORE_F32; type <= GPUCORE_F64; type++)
        for (trait kind = 0; kind < TRAIT_COUNT; kind++) {
            test_step("%s, trait %d", test_type_name(type), kind);
            check_groups(queue, segments_of(type, 280, 4, 30, kind));
            check_groups(queue, segments_of(type, 30, 60, 30, kind));
        }
}

/* Long enough for a refined pass to be given up, and found again. */
static void hard_stretches_among_easy_ones(gpucore_queue *queue)
{
    enum { ROWS = 40000, STRETCH = 18000 };
    const gpucore_view x = test_matrix(GPUCORE_F32, ROWS, 3);
    for (size_t row = 0; row < ROWS; row++)
        fill_group(gpucore_window(x, row, 0, 1, 3), row % STRETCH < 300 ? TRAIT_MIXED : TRAIT_ORDINARY);
    check_reduction(queue, (reduce_problem){x, .options.axis = GPUCORE_PER_ROW}, GPUCORE_MEAN, GPUCORE_F32,
                    TEST_AT(TEST_HOST));
}

/* Long enough for windows, folded lanes and threads to share a pivot, and for the first rows to set the pass.
 */
static void long_groups_of_hard_data(gpucore_queue *queue)
{
    static const trait kinds[] = {TRAIT_FAR, TRAIT_STRAYING, TRAIT_ANY_SCALE};
    for (gpucore_type type = GPUCORE_F32; type <= GPUCORE_F64; type++)
        for (size_t k = 0; k < COUNT_OF(kinds); k++)
            for (gpucore_axis axis = GPUCORE_PER_ROW; axis <= GPUCORE_PER_COLUMN; axis++) {
                test_step("%s, trait %d, axis %d", test_type_name(type), kinds[k], axis);
                const bool per_row = axis == GPUCORE_PER_ROW;
                const gpucore_view x = per_row ? test_matrix(type, 6, 4500) : test_matrix(type, 33001, 5);
                const gpucore_view rows = per_row ? x : gpucore_transposed(x);
                for (size_t g = 0; g < rows.rows; g++)
                    fill_group(gpucore_window(rows, g, 0, 1, rows.cols), kinds[k]);
                check_reduction(queue, (reduce_problem){x, .options = {axis, .skip_nan = k == 1 && per_row}},
                                GPUCORE_STDDEV, type, TEST_AT(TEST_HOST));
                test_release_since(0);
            }
}

/* Squares that overflow fill some batches, so that a scale leads, and then give way to all others. */
static void a_scale_leads_and_is_given_up(gpucore_queue *queue)
{
    const gpucore_view x = test_matrix(GPUCORE_F64, 2100, 3);
    for (size_t row = 0; row < x.rows; row++) {
        const int exponent = row < 1100 ? 600 : row < 1700 ? -600 : 0;
        for (size_t i = 0; i < x.cols; i++)
            test_set_double(x, row, i, any_of_size(row % 300 == 299 ? -exponent : exponent));
    }
    check_groups(queue, (reduce_problem){x, .options.axis = GPUCORE_PER_ROW});
}

/* The squares of the first row overflow, at once or when scaled up for the second row, while its sum does
 * not. A `ddof` of the whole length settles the deviation without them. */
static void a_mean_beside_squares_that_overflow(gpucore_queue *queue)
{
    enum { LENGTH = 5000 };
    const gpucore_view x = test_matrix(GPUCORE_F64, 2, LENGTH);
    for (unsigned huge = 0; huge < 2; huge++) {
        const double units[2] = {huge ? 0x1p600 : 1, 0x1p-600};
        for (size_t row = 0; row < 2; row++)
            for (size_t i = 0; i < LENGTH; i++)
                test_set_double(x, row, i, (double)i * units[row]);
        double means[2], deviations[2];
        const gpucore_request requests[] = {{GPUCORE_MEAN, GPUCORE_VECTOR(means, 2)},
                                            {GPUCORE_STDDEV, GPUCORE_VECTOR(deviations, 2)}};
        const gpucore_reduce_options options = {.axis = GPUCORE_PER_ROW, .ddof = huge * LENGTH};
        assert_ok(gpucore_reduce_many(queue, requests, COUNT_OF(requests), x, &options));
        const double expected[2] = {(LENGTH - 1) * units[0] / 2, (LENGTH - 1) * units[1] / 2};
        assert_memory_equal(means, expected, sizeof means);
    }
}

__extension__ typedef __int128 whole_number;

/* Fills a row with whole f32, each zero or at least 2^23, whose squares add to an even `total`. Copies of the
 * greatest pile up the rounding error of its square; then pairs about one middle make up any small remainder.
 */
static void fill_with_squares_of(gpucore_view row, whole_number total)
{
    enum { COPIES = 96, PAIRS = 13, MIDDLE = 3 << 22, FARTHEST = (1 << 22) - 1 };
    whole_number rest = total - (whole_number)2 * PAIRS * MIDDLE * MIDDLE;
    for (size_t i = 0; rest > (whole_number)1 << 47;) {
        const size_t copies = i == 0 ? COPIES : 1;
        const int64_t root = (int64_t)nextafterf((float)sqrt((double)rest / (double)copies), 0) / 2 * 2;
        for (const size_t end = i + copies; i < end; i++) {
            test_set_double(row, 0, i < COPIES ? i : i + (size_t)2 * PAIRS, (double)root);
            rest -= (whole_number)root * root;
        }
    }
    for (size_t pair = 0; pair < PAIRS; pair++) {
        const int64_t apart = (int64_t)fmin(sqrt((double)rest / 2), FARTHEST);
        test_set_double(row, 0, COPIES + 2 * pair, (double)(MIDDLE + apart));
        test_set_double(row, 0, COPIES + 2 * pair + 1, (double)(MIDDLE - apart));
        rest -= (whole_number)2 * apart * apart;
    }
    assert_true(rest == 0);
}

/* A norm misses a tie by the last bits of the least squares. As the greatest grow, two doubles cease to hold
 * those bits, and a sum that still passed for exact would round to even. A result in f64 makes the first pass
 * split its sums, and rows of zeros keep a closer one from following and mending it. */
static void the_last_bits_of_squares_break_a_tie(gpucore_queue *queue)
{
    enum { ROWS = 32, LENGTH = 128, TRIALS = 32 };
    for (int exponent = 20; exponent < 32; exponent++)
        for (int trial = 0; trial < TRIALS; trial++) {
            const int64_t odd = (int64_t)(((size_t)1 << 24) + 2 * test_random_below(1 << 23) + 1);
            const int64_t away_from_even = odd % 4 == 1 ? 1 : -1;
            const whole_number tie = (whole_number)odd << exponent;
            test_step("a tie at %a", (double)tie);
            const gpucore_view x = test_matrix(GPUCORE_F32, ROWS, LENGTH);
            fill_with_squares_of(gpucore_window(x, 0, 0, 1, LENGTH),
                                 tie * tie + (whole_number)2 * away_from_even);
            float norms[ROWS] = {0};
            double counts[ROWS];
            const gpucore_request requests[] = {{GPUCORE_NORM2, GPUCORE_VECTOR(norms, ROWS)},
                                                {GPUCORE_COUNT, GPUCORE_VECTOR(counts, ROWS)}};
            assert_ok(gpucore_reduce_many(queue, requests, COUNT_OF(requests), x,
                                          &(gpucore_reduce_options){.axis = GPUCORE_PER_ROW}));
            assert_true(norms[0] == ldexpf((float)(odd + away_from_even), exponent));
            test_release_since(0);
        }
}

/* Rows that start and end at their pivot, stray from it to about the end of its reach, or have so few bits
 * that their variances tie. Some have no pivot, and squares that no double holds. */
static void variances_about_pivots(gpucore_queue *queue)
{
    static const size_t lengths[] = {8, 32, 128, 300};
    static const double spreads[] = {0x1p-13, 0.25, 0.9};
    for (size_t l = 0; l < COUNT_OF(lengths); l++)
        for (size_t s = 0; s < COUNT_OF(spreads); s++) {
            test_step("%zu long, spread %g", lengths[l], spreads[s]);
            const gpucore_view x = test_matrix(GPUCORE_F32, 70, lengths[l]);
            for (size_t row = 0; row < x.rows; row++)
                for (size_t i = 0; i < x.cols; i++) {
                    const double stray = ldexp((double)test_random_below(1 << 25), -24) - 1;
                    const bool stays = row % 4 == 0 || i < 2 || i == x.cols - 1;
                    test_set_double(x, row, i,
                                    row % 32 == 21 ? ldexp(stray, -(int)(i % 40))
                                    : stays        ? 1.25
                                                   : 1.25 * (1 + stray * spreads[s]));
                }
            const reduce_problem problem = {x, .options.axis = GPUCORE_PER_ROW};
            check_reduction(queue, problem, GPUCORE_VARIANCE, GPUCORE_F32, TEST_AT(TEST_HOST));
            check_reduction(queue, problem, GPUCORE_VARIANCE, GPUCORE_F64, TEST_AT(TEST_HOST));
            test_release_since(0);
        }
}

/* Up to 1,024 of these have a spread that doubles hold. Two is no more than `ddof`. */
static void variances_of_the_greatest_small_integers(gpucore_queue *queue)
{
    static const size_t lengths[] = {2, 3, 1023, 1024, 2047};
    for (size_t l = 0; l < COUNT_OF(lengths); l++) {
        test_step("%zu long", lengths[l]);
        const gpucore_view x = test_matrix(GPUCORE_U16, 19, lengths[l]);
        for (size_t row = 0; row < x.rows; row++)
            for (size_t i = 0; i < x.cols; i++)
                test_set_bits(x, row, i, UINT16_MAX - test_random_below(row + 1));
        check_reduction(queue, (reduce_problem){x, .options = {GPUCORE_PER_ROW, .ddof = 2}}, GPUCORE_VARIANCE,
                        GPUCORE_F64, TEST_AT(TEST_HOST));
    }
}

/* The extreme lies at each place of rows about as long as the kernels' counters allow, and again after it. */
static void the_first_extreme_of_long_rows_of_bytes(gpucore_queue *queue)
{
    enum { ROWS = 70 };
    static const size_t lengths[] = {33, 255, 4080, 4081, 4096};
    for (size_t l = 0; l < COUNT_OF(lengths); l++) {
        test_step("%zu long", lengths[l]);
        const gpucore_view x = test_matrix(l % 2 ? GPUCORE_I8 : GPUCORE_U8, ROWS, lengths[l]);
        int64_t places[ROWS], found[ROWS];
        for (size_t row = 0; row < ROWS; row++) {
            const size_t place = row ? test_random_below(x.cols) : x.cols - 1;
            test_set_bits(x, row, place, 100);
            test_set_bits(x, row, place + test_random_below(x.cols - place), 100);
            places[row] = (int64_t)place;
        }
        assert_ok(gpucore_reduce(queue, GPUCORE_ARGMAX, GPUCORE_VECTOR(found, ROWS), x,
                                 &(gpucore_reduce_options){.axis = GPUCORE_PER_ROW}));
        assert_memory_equal(found, places, sizeof found);
    }
}

/* Offsets are read in vectors modulo 2^32, where one that is too great by that much would look sound. */
static void an_offset_that_wraps_is_an_error(gpucore_queue *queue)
{
    const gpucore_view x = test_matrix(GPUCORE_F32, 1, 2000), offsets = test_matrix(GPUCORE_I64, 1, 301);
    for (size_t i = 0; i < offsets.cols; i++)
        test_set_bits(offsets, 0, i, 3 * i + (i == 100 ? (uint64_t)1 << 32 : 0));
    assert_status(gpucore_reduce(queue, GPUCORE_SUM, test_matrix(GPUCORE_F32, 1, 300), x,
                                 &(gpucore_reduce_options){.offsets = offsets}),
                  GPUCORE_ERROR_ARGUMENT);
}

int main(void)
{
    static const test_case cases[] = {TEST_WITH(rows_and_columns_of_hard_data, TEST_CPU_ONLY),
                                      TEST_WITH(segments_of_hard_data, TEST_CPU_ONLY),
                                      TEST_WITH(hard_stretches_among_easy_ones, TEST_CPU_ONLY),
                                      TEST_WITH(long_groups_of_hard_data, TEST_CPU_ONLY),
                                      TEST_WITH(a_scale_leads_and_is_given_up, TEST_CPU_ONLY),
                                      TEST_WITH(a_mean_beside_squares_that_overflow, TEST_CPU_ONLY),
                                      TEST_WITH(the_last_bits_of_squares_break_a_tie, TEST_CPU_ONLY),
                                      TEST_WITH(variances_about_pivots, TEST_CPU_ONLY),
                                      TEST_WITH(variances_of_the_greatest_small_integers, TEST_CPU_ONLY),
                                      TEST_WITH(the_first_extreme_of_long_rows_of_bytes, TEST_CPU_ONLY),
                                      TEST_WITH(an_offset_that_wraps_is_an_error, TEST_CPU_ONLY)};
    return test_main(cases, COUNT_OF(cases));
}
