/* Groups that cancel over the whole range of exponents, which the CPU sums in digits, against MPFR. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "reduce_oracle.h"

typedef enum remnant {
    LEAVES_NOTHING,
    LEAVES_ANYTHING,  /* a few terms of any size */
    LEAVES_A_TIE,     /* that something far smaller may break */
    LEAVES_SPECIALS,  /* infinities and NaNs in some groups */
    LEAVES_THE_LEAST, /* after half of the group has piled up at one exponent, with every bit set */
    REMNANT_COUNT
} remnant;

static int any_exponent(test_format format)
{
    return format.least_exponent +
           (int)test_random_below((size_t)(1 - 2 * format.least_exponent - format.fraction_bits));
}

static double any_value(test_format format)
{
    const double value =
        ldexp(1 + ldexp((double)test_random_below((size_t)1 << format.fraction_bits), -format.fraction_bits),
              any_exponent(format));
    return test_random_below(2) ? value : -value;
}

static void set_pair(gpucore_view x, gpucore_view y, size_t i, double term, double factor)
{
    test_set_double(x, 0, i, term);
    test_set_double(y, 0, i, factor);
}

static void fill_piled(gpucore_view x, gpucore_view y)
{
    const test_format format = test_format_of(x.type);
    const double full = 2 - ldexp(1, -format.fraction_bits), factor = ldexp(full, any_exponent(format));
    const double term = copysign(ldexp(full, any_exponent(format)), any_value(format));
    for (size_t i = 0; i + 1 < x.cols; i++)
        set_pair(x, y, i, i < (x.cols - 1) / 2 ? term : -term, factor);
    set_pair(x, y, x.cols - 1, ldexp(1, format.least_exponent), 1);
    if (x.cols % 2 == 0)
        set_pair(x, y, x.cols - 2, 0, 0);
}

/* Fills windows of one row. A value is cancelled by its two halves, which have other exponents and lie far
 * from it; all three have the same factor. */
static void fill_group(gpucore_view x, gpucore_view y, remnant kind)
{
    const test_format format = test_format_of(x.type);
    if (kind == LEAVES_THE_LEAST && x.cols > 0) {
        fill_piled(x, y);
        return;
    }
    const size_t third = (x.cols - (kind != LEAVES_NOTHING && x.cols >= 6 ? 3 : 0)) / 3;
    for (size_t i = 0; i < third; i++) {
        const double factor = any_value(format);
        set_pair(x, y, i, any_value(format), factor);
        const double value = test_get_double(x, 0, i),
                     lead = value != 0 ? ldexp(copysign(1, value), ilogb(value)) : 0;
        set_pair(x, y, third + i, -lead, factor);
        set_pair(x, y, 3 * third - 1 - i, lead - value, factor);
    }
    const int scale = any_exponent(format);
    for (size_t i = 0; 3 * third + i < x.cols; i++) {
        double value = kind == LEAVES_NOTHING || test_random_below(3) == 0 ? 0 : any_value(format);
        if (kind == LEAVES_A_TIE)
            value = i < 2                           ? ldexp(1, i ? scale - format.fraction_bits - 1 : scale)
                    : fabs(value) < ldexp(1, scale) ? value
                                                    : 0;
        if (kind == LEAVES_SPECIALS && test_random_below(5) == 0)
            value = test_random_below(4) ? copysign((double)INFINITY, any_value(format)) : (double)NAN;
        set_pair(x, y, 3 * third + i, value, kind == LEAVES_ANYTHING ? any_value(format) : 1);
    }
}

static void check_sums(gpucore_queue *queue, reduce_problem problem, gpucore_view y, bool among_others)
{
    const gpucore_type type = problem.x.type;
    problem.options.skip_nan = test_random_below(3) == 0;
    check_reduction(queue, problem, GPUCORE_SUM, type, TEST_AT(TEST_HOST));
    check_reduction(queue, problem, GPUCORE_MEAN, GPUCORE_F64, TEST_AT(TEST_HOST));
    if (among_others)
        check_reductions(queue, problem, TEST_AT(TEST_HOST));
    problem.y = y;
    check_reduction(queue, problem, GPUCORE_SUM, GPUCORE_F64, TEST_AT(TEST_HOST));
    test_release_since(0);
}

static void check_matrix(gpucore_queue *queue, gpucore_type type, gpucore_axis axis, size_t groups,
                         size_t length, remnant kind)
{
    test_step("%s, axis %d, %zu groups of %zu, remnant %d", test_type_name(type), axis, groups, length, kind);
    const bool per_row = axis == GPUCORE_PER_ROW;
    const gpucore_view x = test_matrix(type, per_row ? groups : length, per_row ? length : groups);
    const gpucore_view y = test_matrix(type, x.rows, x.cols);
    for (size_t g = 0; g < groups; g++)
        fill_group(gpucore_window(per_row ? x : gpucore_transposed(x), g, 0, 1, length),
                   gpucore_window(per_row ? y : gpucore_transposed(y), g, 0, 1, length), kind);
    check_sums(queue, (reduce_problem){x, .options.axis = axis}, y, groups * length < 1000);
}

static void short_groups_cancel(gpucore_queue *queue)
{
    static const size_t shapes[][2] = {{67, 7}, {19, 33}, {5, 131}, {70, 70}};
    for (gpucore_type type = GPUCORE_F16; type <= GPUCORE_F64; type++)
        for (remnant kind = 0; kind < REMNANT_COUNT; kind++)
            for (size_t s = 0; s < COUNT_OF(shapes); s++)
                check_matrix(queue, type, (kind + s + type) % 2 ? GPUCORE_PER_ROW : GPUCORE_PER_COLUMN,
                             shapes[s][0], shapes[s][1], kind);
}

/* Long enough for carries on the way, for folded lanes, and for threads to share. */
static void long_groups_cancel(gpucore_queue *queue)
{
    for (gpucore_type type = GPUCORE_F32; type <= GPUCORE_F64; type++) {
        for (remnant kind = 0; kind < REMNANT_COUNT; kind++) {
            check_matrix(queue, type, GPUCORE_PER_COLUMN, kind % 2 ? 3 : 13, 1100, kind);
            check_matrix(queue, type, GPUCORE_PER_ROW, 3, 4201, kind);
        }
        check_matrix(queue, type, GPUCORE_PER_COLUMN, 69, 2100, LEAVES_ANYTHING);
    }
}

/* Long enough to fill the table of pairs twice. Among other reductions, squares use its room in between. */
static void very_long_groups_of_narrow_floats_cancel(gpucore_queue *queue)
{
    for (remnant kind = 0; kind < LEAVES_THE_LEAST; kind++) {
        const gpucore_type type = kind == LEAVES_A_TIE ? GPUCORE_BF16 : GPUCORE_F32;
        test_step("remnant %d", kind);
        const gpucore_view x = test_matrix(type, 1, 42001), y = test_matrix(type, 1, x.cols);
        fill_group(x, y, kind);
        const reduce_problem problem = {x, .options.skip_nan = kind % 2};
        check_reduction(queue, problem, GPUCORE_SUM, GPUCORE_F64, TEST_AT(TEST_HOST));
        if (kind == LEAVES_NOTHING)
            check_reductions(queue, problem, TEST_AT(TEST_HOST));
        test_release_since(0);
    }
}

/* Strided columns pass through a tile, which 64 of these would overrun, into the one that holds y. */
static void many_strided_columns_cancel(gpucore_queue *queue)
{
    enum { LENGTH = 1100, COLUMNS = 70 };
    const gpucore_view x = test_matrix(GPUCORE_F64, LENGTH, COLUMNS),
                       y = test_matrix(GPUCORE_F64, LENGTH, COLUMNS);
    for (size_t g = 0; g < COLUMNS; g++)
        fill_group(gpucore_window(gpucore_transposed(x), g, 0, 1, LENGTH),
                   gpucore_window(gpucore_transposed(y), g, 0, 1, LENGTH),
                   g % 8 ? LEAVES_NOTHING : LEAVES_A_TIE);
    reduce_problem problem = {x, .options.axis = GPUCORE_PER_COLUMN};
    check_reduction(queue, problem, GPUCORE_SUM, GPUCORE_F64, TEST_AT(TEST_HOST, TEST_STRIDED));
    problem.y = y;
    check_reduction(queue, problem, GPUCORE_SUM, GPUCORE_F64, TEST_AT(TEST_HOST, TEST_STRIDED));
}

/* Each group piles up at an exponent of its own, until its words would overflow if nothing were carried. A
 * pair that dwarfs the sum leaves it to the digits. */
static void every_exponent_piles_up(gpucore_queue *queue)
{
    enum { GROUPS = 48, PILE = 4200 };
    for (gpucore_type type = GPUCORE_F32; type <= GPUCORE_F64; type++)
        for (gpucore_axis axis = GPUCORE_PER_ROW; axis <= GPUCORE_PER_COLUMN; axis++) {
            const bool per_row = axis == GPUCORE_PER_ROW;
            const gpucore_view x =
                test_matrix(type, per_row ? GROUPS : PILE + 2, per_row ? PILE + 2 : GROUPS);
            const gpucore_view rows = per_row ? x : gpucore_transposed(x);
            double sums[GROUPS], expected[GROUPS];
            for (size_t g = 0; g < GROUPS; g++) {
                const double term = ldexp(2 - ldexp(1, -test_format_of(type).fraction_bits), (int)g - 100);
                for (size_t i = 0; i < PILE + 2; i++)
                    test_set_double(rows, g, i, i == 0 ? 0x1p127 : i > PILE ? -0x1p127 : term);
                expected[g] = term * PILE;
            }
            assert_ok(gpucore_reduce(queue, GPUCORE_SUM, GPUCORE_VECTOR(sums, GROUPS), x,
                                     &(gpucore_reduce_options){.axis = axis}));
            assert_memory_equal(sums, expected, sizeof sums);
        }
}

static void *allocate_soiled(void *user, size_t bytes, size_t alignment)
{
    (void)user;
    void *memory = aligned_alloc(alignment, bytes);
    return memory ? memset(memory, 1, bytes) : NULL;
}

static void release(void *user, void *memory)
{
    (void)user;
    free(memory);
}

/* Rows of a few pixels fill fewer lanes than are folded, and the scratch of a new queue holds anything. */
static void channels_of_short_rows_cancel(gpucore_queue *unused)
{
    enum { ROWS = 1500, PIXELS = 2, CHANNELS = 3, LENGTH = ROWS * PIXELS };
    (void)unused;
    gpucore_options options = test_options();
    options.allocator = (gpucore_allocator){allocate_soiled, release, NULL};
    gpucore_queue *queue = NULL;
    assert_ok(gpucore_open(&queue, &options));
    const gpucore_view x = test_matrix(GPUCORE_F32, LENGTH, CHANNELS),
                       y = test_matrix(GPUCORE_F32, 1, LENGTH);
    for (size_t c = 0; c < CHANNELS; c++)
        fill_group(gpucore_window(gpucore_transposed(x), c, 0, 1, LENGTH), y, LEAVES_NOTHING);
    const reduce_problem problem = {gpucore_matrix(x.type, x.data, ROWS, (size_t)PIXELS * CHANNELS),
                                    .options.channels = CHANNELS};
    check_reduction(queue, problem, GPUCORE_MEAN, GPUCORE_F64, TEST_AT(TEST_HOST, TEST_PITCHED));
    assert_ok(gpucore_close(queue));
}

/* Mostly short segments are stacked, and mostly long ones are each read along. Some are empty. */
static void segments_cancel(gpucore_queue *queue)
{
    enum { SEGMENTS = 40, ROOM = SEGMENTS * 400 };
    for (gpucore_type type = GPUCORE_F32; type <= GPUCORE_F64; type++)
        for (remnant kind = 0; kind < REMNANT_COUNT; kind++) {
            test_step("%s, remnant %d", test_type_name(type), kind);
            const gpucore_view x = test_matrix(type, 1, ROOM), y = test_matrix(type, 1, ROOM);
            const gpucore_view offsets = test_matrix(GPUCORE_I32, 1, SEGMENTS + 1);
            for (size_t i = 0, at = 0; i < SEGMENTS; i++) {
                const size_t length =
                    i % 7 == 5 ? 0 : test_random_below(i % 10 && ((size_t)kind + type) % 2 ? 60 : 400);
                fill_group(gpucore_window(x, 0, at, 1, length), gpucore_window(y, 0, at, 1, length), kind);
                test_set_bits(offsets, 0, i + 1, at += length);
            }
            check_sums(queue, (reduce_problem){x, .options.offsets = offsets}, y, kind < 2);
        }
}

int main(void)
{
    static const test_case cases[] = {TEST_WITH(short_groups_cancel, TEST_CPU_ONLY),
                                      TEST_WITH(long_groups_cancel, TEST_CPU_ONLY),
                                      TEST_WITH(very_long_groups_of_narrow_floats_cancel, TEST_CPU_ONLY),
                                      TEST_WITH(many_strided_columns_cancel, TEST_CPU_ONLY),
                                      TEST_WITH(every_exponent_piles_up, TEST_CPU_ONLY),
                                      TEST_WITH(channels_of_short_rows_cancel, TEST_CPU_ONLY),
                                      TEST_WITH(segments_cancel, TEST_CPU_ONLY)};
    return test_main(cases, COUNT_OF(cases));
}
