/* Reductions over every grouping, layout, length and kind of memory, against MPFR. */
#include <string.h>

#include "reduce_oracle.h"
#include "sim/simulator.h"

/* Random data for a step, mostly of the common types. */
static gpucore_view any_data(size_t rows, size_t cols)
{
    static const gpucore_type common[] = {GPUCORE_F32, GPUCORE_F32, GPUCORE_F64, GPUCORE_U8};
    const gpucore_type type = test_random_below(2) ? common[test_random_below(COUNT_OF(common))]
                                                   : test_types[test_random_below(TEST_TYPE_COUNT)];
    return test_random(type, rows, cols,
                       test_random_below(2) ? TEST_NORMAL
                                            : (test_distribution)test_random_below(TEST_DISTRIBUTION_COUNT));
}

/* Checks every operation and a dot, then releases all buffers. */
static void check_and_release(gpucore_queue *queue, gpucore_view x, gpucore_reduce_options options,
                              test_placement where)
{
    options.skip_nan = test_random_below(2);
    options.ddof = (unsigned)test_random_below(2);
    reduce_problem problem = {x, .options = options};
    check_reductions(queue, problem, where);
    const size_t repeat = test_random_below(6);
    problem.y =
        test_random(x.type, repeat <= 1 ? 1 : x.rows, repeat == 1 || repeat == 2 ? 1 : x.cols, TEST_NORMAL);
    check_reductions(queue, problem, where);
    test_release_since(0);
}

static void check_axis(gpucore_queue *queue, size_t rows, size_t cols, gpucore_axis axis,
                       test_placement where)
{
    check_and_release(queue, any_data(rows, cols), (gpucore_reduce_options){.axis = axis}, where);
}

static const size_t long_lengths[] = {63,  64,  65,  127,  128,  129,  255,   257,
                                      511, 512, 513, 1023, 1025, 4096, 16385, 40000};

static void vectors_of_every_length(gpucore_queue *queue)
{
    for (size_t i = 0; i <= 40 + COUNT_OF(long_lengths); i++) {
        const size_t length = i <= 40 ? i : long_lengths[i - 41];
        test_step("%zu elements", length);
        check_axis(queue, 1, length, GPUCORE_WHOLE, TEST_AT(TEST_DEVICE));
    }
}

static void vectors_at_every_offset(gpucore_queue *queue)
{
    for (size_t t = 0; t < TEST_TYPE_COUNT; t++) {
        test_step("%s", test_type_name(test_types[t]));
        const gpucore_view x = test_random(test_types[t], 1, 333, TEST_NORMAL);
        for (size_t offset = 0; offset < test_size(64, 16) / test_type_size(x.type); offset++) {
            const test_placement where = TEST_AT(TEST_DEVICE, .offset = offset);
            check_reduction(queue, (reduce_problem){.x = x}, GPUCORE_SUM, GPUCORE_F64, where);
            check_reduction(queue, (reduce_problem){.x = x}, GPUCORE_ARGMAX, GPUCORE_I64, where);
            check_reduction(queue, (reduce_problem){.x = x, .y = x}, GPUCORE_SUM, GPUCORE_F64, where);
        }
        test_release_since(0);
    }
}

static void rows_of_every_length(gpucore_queue *queue)
{
    for (size_t i = 1; i <= 40 + COUNT_OF(long_lengths); i++) {
        const size_t cols = i <= 40 ? i : long_lengths[i - 41];
        test_step("rows of %zu", cols);
        const size_t rows = 2 + test_random_below(cols > 2000 ? 1 : test_size(8000, 3000) / (cols + 16));
        check_axis(queue, rows, cols, GPUCORE_PER_ROW, TEST_AT(TEST_DEVICE));
    }
}

static void any_number_of_columns(gpucore_queue *queue)
{
    for (size_t i = 1; i <= 70 + 13; i += test_size(1, i < 9 ? 1 : 3)) {
        const size_t cols = i <= 70 ? i : long_lengths[i - 68];
        test_step("%zu columns", cols);
        const size_t rows = 1 + test_random_below(2 + test_size(16000, 8000) / cols);
        check_axis(queue, rows, cols, GPUCORE_PER_COLUMN, TEST_AT(TEST_DEVICE));
    }
}

/* Long enough for a GPU to walk them in tiles: one or several, full or not, and more than it runs at once. */
static void many_long_columns(gpucore_queue *queue)
{
    static const struct {
        gpucore_type type;
        gpucore_op op;
        size_t cols;
    } cases[] = {{GPUCORE_F32, GPUCORE_SUM, 33},     {GPUCORE_F32, GPUCORE_MEAN, 129},
                 {GPUCORE_F32, GPUCORE_SUM, 1100},   {GPUCORE_F32, GPUCORE_STDDEV, 100},
                 {GPUCORE_F64, GPUCORE_SUM, 150},    {GPUCORE_U8, GPUCORE_NORM1, 600},
                 {GPUCORE_I16, GPUCORE_ARGMAX, 530}, {GPUCORE_F64, GPUCORE_VARIANCE, 35}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        test_step("%s, %zu columns", test_type_name(cases[i].type), cases[i].cols);
        const gpucore_view x = test_random(cases[i].type, 257 + test_random_below(test_size(100, 1)),
                                           cases[i].cols, i % 2 ? TEST_NORMAL : TEST_WIDE);
        check_reduction(queue, (reduce_problem){x, .options.axis = GPUCORE_PER_COLUMN}, cases[i].op,
                        cases[i].op == GPUCORE_ARGMAX ? GPUCORE_I64 : GPUCORE_F64, TEST_AT(TEST_DEVICE));
        test_release_since(0);
    }
}

/* The table, states and tallies of 16 such columns take exactly 64 KiB. */
static void columns_fit_a_small_card(gpucore_queue *queue)
{
    simulator_settings()->shared_memory = 64 << 10;
    const gpucore_options options = test_options();
    const reduce_problem problem = {test_random(GPUCORE_F64, 300, 16, TEST_NORMAL),
                                    .options = {.axis = GPUCORE_PER_COLUMN, .skip_nan = true}};
    assert_ok(gpucore_open(&queue, &options));
    check_reduction(queue, problem, GPUCORE_STDDEV, GPUCORE_F64, TEST_AT(TEST_DEVICE));
    assert_ok(gpucore_close(queue));
}

/* ---- Segments ---- */

typedef enum cutting { CUT_TINY, CUT_MEDIUM, CUT_POWER_LAW, CUT_FEW, CUT_EMPTY, CUTTING_COUNT } cutting;

static size_t draw_length(cutting cut, size_t count)
{
    switch (cut) {
    case CUT_TINY:
        return test_random_below(9);
    case CUT_MEDIUM:
        return test_random_below(300);
    case CUT_POWER_LAW:
        return test_random_below(200) ? 10000 / (1 + test_random_below(10000)) - 1 : count / 5;
    case CUT_FEW:
        return test_random_below(count / 2 + 2);
    default:
        return test_random_below(100) ? 0 : count / 7 + 1;
    }
}

/* The segments need not start at the first element, nor end at the last. */
static gpucore_view draw_offsets(gpucore_type type, size_t count, cutting cut)
{
    const gpucore_view room = test_matrix(type, 1, 2 * count + 2000);
    size_t used = 0;
    size_t offset = test_random_below(2) ? 0 : test_random_below(count / 8 + 1);
    for (; offset <= count && used + 1 < room.cols; offset += draw_length(cut, count))
        test_set_bits(room, 0, used++, offset);
    if (used == 1 || test_random_below(2))
        test_set_bits(room, 0, used++, count);
    return gpucore_window(room, 0, 0, 1, used);
}

static void check_segments(gpucore_queue *queue, gpucore_view x, gpucore_type offsets_type, cutting cut,
                           test_placement where)
{
    const gpucore_reduce_options options = {.offsets = draw_offsets(offsets_type, x.rows * x.cols, cut)};
    check_and_release(queue, x, options, where);
}

static void segments_of_every_mix(gpucore_queue *queue)
{
    for (cutting cut = 0; cut < CUTTING_COUNT; cut++)
        for (size_t turn = 0; turn < test_size(8, 3); turn++) {
            test_step("cutting %d, turn %zu", cut, turn);
            const size_t count = turn == 0 && cut != CUT_TINY ? 50000 : 5000;
            check_segments(queue, any_data(1, count), turn % 2 ? GPUCORE_I32 : GPUCORE_I64, cut,
                           TEST_AT(TEST_DEVICE));
        }
}

/* On a GPU a block takes each of these, and leaves the longest and those that cancel to a second launch. */
static void sums_of_long_f32_segments(gpucore_queue *queue)
{
    static const test_distribution distributions[] = {TEST_NORMAL, TEST_SPECIAL, TEST_CANCELLING};
    for (size_t count = 5; count <= 45; count += 40)
        for (size_t d = 0; d < COUNT_OF(distributions); d++) {
            test_step("%zu segments, %s", count, test_distribution_name(distributions[d]));
            const gpucore_view x = test_matrix(GPUCORE_F32, 1, 70000);
            const gpucore_view offsets = test_matrix(d ? GPUCORE_I32 : GPUCORE_U64, 1, count + 1);
            size_t end = 0;
            for (size_t i = 1; i <= count; i++) {
                const size_t length = i == 2 ? 33000 : i == 4 ? 0 : 1 + test_random_below(37000 / count);
                const gpucore_view values = test_random(GPUCORE_F32, 1, length, distributions[d]);
                for (size_t k = 0; k < length; k++)
                    test_set_bits(x, 0, end++, test_get_bits(values, 0, k));
                test_set_bits(offsets, 0, i, end);
            }
            check_reduction(queue, (reduce_problem){x, .options.offsets = offsets},
                            d % 2 ? GPUCORE_MEAN : GPUCORE_SUM, GPUCORE_F32, TEST_AT(TEST_DEVICE));
            test_release_since(0);
        }
}

/* The second call meets what the first has left in the queue's scratch. */
static void empty_segments_among_long_integers(gpucore_queue *queue)
{
    const gpucore_view x = test_random(GPUCORE_I64, 1, 1500, TEST_NORMAL);
    for (int middle_end = 1000; middle_end >= 500; middle_end -= 500) {
        test_step("the middle segment ends at %d", middle_end);
        const reduce_problem problem = {x, .options.offsets =
                                               TEST_VALUES(GPUCORE_I32, 0, 500, middle_end, 1500)};
        check_reduction(queue, problem, GPUCORE_NORM2, GPUCORE_F32, TEST_AT(TEST_DEVICE));
    }
}

static void offsets_of_every_type(gpucore_queue *queue)
{
    for (size_t t = 0; t < TEST_INTEGER_TYPE_COUNT; t++) {
        const gpucore_type type = test_types[t];
        test_step("%s", test_type_name(type));
        check_segments(queue, any_data(1, type == GPUCORE_I8 ? 127 : 255), type, CUT_TINY,
                       test_any_placement());
    }
}

/* ---- Layouts and memory ---- */

enum { GROUPING_COUNT = 5 };

/* `x` has a multiple of three columns. */
static gpucore_reduce_options grouping_of(size_t grouping, gpucore_view x)
{
    static const gpucore_reduce_options plain[] = {
        {.axis = GPUCORE_WHOLE}, {.axis = GPUCORE_PER_ROW}, {.axis = GPUCORE_PER_COLUMN}, {.channels = 3}};
    if (grouping < COUNT_OF(plain))
        return plain[grouping];
    const cutting cut = (cutting)(x.rows * x.cols > 20000 ? CUT_POWER_LAW : test_random_below(CUTTING_COUNT));
    return (gpucore_reduce_options){.offsets = draw_offsets(GPUCORE_U32, x.rows * x.cols, cut)};
}

static void every_grouping_of_every_layout(gpucore_queue *queue)
{
    static const size_t sizes[][2] = {{7, 6}, {400, 9}, {5, 600}, {50, 51}};
    for (size_t grouping = 0; grouping < GROUPING_COUNT; grouping++)
        for (test_layout layout = 0; layout < TEST_LAYOUT_COUNT; layout++)
            for (size_t s = 0; s < COUNT_OF(sizes); s++) {
                test_step("grouping %zu, layout %d, %zu x %zu", grouping, layout, sizes[s][0], sizes[s][1]);
                const gpucore_view x = any_data(sizes[s][0], sizes[s][1]);
                test_placement where = test_any_placement();
                where.layout = layout;
                check_and_release(queue, x, grouping_of(grouping, x), where);
            }
}

static gpucore_view derived_view(gpucore_view view, size_t kind)
{
    if (kind == 0)
        return gpucore_window(view, 3, 5, 30, 33);
    if (kind == 1)
        return gpucore_transposed(gpucore_window(view, 1, 2, 36, 40));
    view.row_stride_bytes = kind == 3 ? view.row_stride_bytes : 0;
    view.col_stride_bytes = kind == 2 ? view.col_stride_bytes : 0;
    return view;
}

static void windows_and_repeated_views(gpucore_queue *queue)
{
    for (size_t grouping = 0; grouping < GROUPING_COUNT; grouping++)
        for (size_t kind = 0; kind < 5; kind++) {
            test_step("grouping %zu, view %zu", grouping, kind);
            const gpucore_view whole = any_data(37, 45);
            const gpucore_view x = derived_view(whole, kind);
            check_reductions_of(queue, (reduce_problem){x, .options = grouping_of(grouping, x)},
                                derived_view(test_place(whole, test_any_placement()), kind));
            test_release_since(0);
        }
}

static void any_number_of_channels(gpucore_queue *queue)
{
    static const size_t counts[] = {1, 2, 3, 4, 5, 8, 17, 64};
    for (size_t i = 0; i < COUNT_OF(counts); i++)
        for (test_layout layout = TEST_DENSE; layout <= TEST_PITCHED; layout++) {
            test_step("%zu channels, layout %d", counts[i], layout);
            check_and_release(queue, any_data(11, counts[i] * (2 + 500 / counts[i])),
                              (gpucore_reduce_options){.channels = counts[i]}, TEST_AT(TEST_DEVICE, layout));
        }
}

static void empty_groups(gpucore_queue *queue)
{
    for (size_t t = 0; t < TEST_TYPE_COUNT; t++) {
        const gpucore_type type = test_types[t];
        test_step("%s", test_type_name(type));
        const reduce_problem problems[] = {
            {test_matrix(type, 3, 0), .options.axis = GPUCORE_WHOLE},
            {test_matrix(type, 3, 0), .options.axis = GPUCORE_PER_ROW},
            {test_matrix(type, 0, 40), .options.axis = GPUCORE_PER_COLUMN},
            {test_matrix(type, 0, 4), .options.channels = 2},
            {test_matrix(type, 1, 0), .options.offsets = TEST_VALUES(GPUCORE_I32, 0, 0, 0)}};
        for (size_t i = 0; i < COUNT_OF(problems); i++) {
            gpucore_view x = problems[i].x;
            x.data = NULL;
            check_reductions_of(queue, problems[i], x);
        }
        test_release_since(0);
    }
}

static void reads_nothing_past_the_end(gpucore_queue *queue)
{
    enum { ROWS = 128 };
    for (size_t t = 0; t < TEST_TYPE_COUNT; t++)
        for (size_t grouping = 0; grouping < GROUPING_COUNT; grouping++) {
            test_step("%s, grouping %zu", test_type_name(test_types[t]), grouping);
            const gpucore_view x =
                test_random(test_types[t], ROWS, 3 + 6 * test_random_below(2), TEST_NORMAL);
            reduce_problem problem = {x, .options = grouping_of(grouping, x)};
            if (problem.options.offsets.data)
                problem.options.offsets = draw_offsets(GPUCORE_I32, ROWS * x.cols, CUT_TINY);
            check_reductions_of(queue, problem, test_fenced(x));
            test_release_since(0);
        }
}

/* ---- Inputs large enough for several threads, blocks and pieces ---- */

static void check_large(gpucore_queue *queue, test_memory memory)
{
    static const size_t sizes[][2] = {{3, 99999}, {33333, 9}, {333, 903}};
    static const gpucore_op ops[] = {GPUCORE_SUM, GPUCORE_ARGMIN, GPUCORE_STDDEV};
    for (size_t s = 0; s < COUNT_OF(sizes); s++) {
        test_step("%zu x %zu", sizes[s][0], sizes[s][1]);
        const size_t shrink = test_size(1, 9);
        const gpucore_view x = test_random(s == 1 ? GPUCORE_F64 : GPUCORE_F32, sizes[s][0] / (s ? shrink : 1),
                                           sizes[s][1] / (s ? 1 : shrink) / 3 * 3, TEST_NORMAL);
        for (size_t grouping = 0; grouping < GROUPING_COUNT; grouping++) {
            const gpucore_op op = ops[(s + grouping) % COUNT_OF(ops)];
            reduce_problem problem = {x, .options = grouping_of(grouping, x)};
            if (op == GPUCORE_SUM && s == 2)
                problem.y = gpucore_window(x, 1, 0, 1, x.cols);
            check_reduction(queue, problem, op, op == GPUCORE_ARGMIN ? GPUCORE_I64 : x.type,
                            TEST_AT(memory, (test_layout)test_random_below(TEST_STRIDED)));
        }
        test_release_since(0);
    }
}

static void large_inputs(gpucore_queue *queue)
{
    check_large(queue, TEST_DEVICE);
}

static void host_data_flows_in_pieces(gpucore_queue *queue)
{
    (void)queue;
    gpucore_options options = test_options();
    options.device_memory_limit = test_size(1 << 20, 1 << 18);
    gpucore_queue *small = NULL;
    assert_ok(gpucore_open(&small, &options));
    check_large(small, TEST_HOST);
    gpucore_queue_info info;
    assert_ok(gpucore_query(small, &info));
    assert_true(info.gpu_bytes > options.device_memory_limit);
    assert_ok(gpucore_close(small));
}

int main(void)
{
    static const test_case cases[] = {
        TEST(vectors_of_every_length),
        TEST(vectors_at_every_offset),
        TEST(rows_of_every_length),
        TEST(any_number_of_columns),
        TEST(many_long_columns),
        TEST_WITH(columns_fit_a_small_card, TEST_SIMULATOR | TEST_NO_WORK),
        TEST(any_number_of_channels),
        TEST(segments_of_every_mix),
        TEST(sums_of_long_f32_segments),
        TEST(empty_segments_among_long_integers),
        TEST(offsets_of_every_type),
        TEST(every_grouping_of_every_layout),
        TEST(windows_and_repeated_views),
        TEST_WITH(empty_groups, TEST_NO_WORK),
        TEST_WITH(reads_nothing_past_the_end, TEST_CPU_ONLY),
        TEST(large_inputs),
        TEST_WITH(host_data_flows_in_pieces, TEST_CUDA_ONLY | TEST_NO_WORK | TEST_WHOLE)};
    return test_main(cases, COUNT_OF(cases));
}
