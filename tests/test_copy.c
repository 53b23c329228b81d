/* gpucore_copy: layouts, conversions and fills. */
#include <math.h>

#include "map_reference.h"

static const test_placement on_device[2] = {{.memory = TEST_DEVICE}, {.memory = TEST_DEVICE}};
static const gpucore_type one_type_a_size[] = {GPUCORE_I8, GPUCORE_BF16, GPUCORE_F32, GPUCORE_F64};

static void check_copy(gpucore_queue *queue, gpucore_view x, gpucore_view expected,
                       const test_placement *where)
{
    check_map(queue, &(map_case){COPY, {x}}, expected, where);
}

static void check_every_conversion(gpucore_queue *queue, const char *data, gpucore_view x)
{
    for (size_t t = 0; t < TEST_TYPE_COUNT; t++) {
        test_step("%s %s to %s", data, test_type_name(x.type), test_type_name(test_types[t]));
        const size_t mark = test_mark();
        check_copy(queue, x, reference_map(&(map_case){COPY, {x}}, test_types[t], 1, x.cols), on_device);
        test_release_since(mark);
    }
}

static void converts_every_narrow_value(gpucore_queue *queue)
{
    for (size_t t = 0; t < TEST_TYPE_COUNT; t++)
        if (test_type_size(test_types[t]) <= 2)
            check_every_conversion(queue, "every", every_value(test_types[t]));
}

static void converts_wide_values(gpucore_queue *queue)
{
    for (size_t t = 0; t < TEST_TYPE_COUNT; t++) {
        if (test_type_size(test_types[t]) <= 2)
            continue;
        check_every_conversion(queue, "ties of", values_near_ties(test_types[t], 20011));
        check_every_conversion(queue, "wide", test_random(test_types[t], 1, 1001, TEST_WIDE));
        check_every_conversion(queue, "special", test_random(test_types[t], 1, 1001, TEST_SPECIAL));
    }
}

static void rounds_once_and_saturates(gpucore_queue *queue)
{
    check_copy(queue, TEST_VALUES(GPUCORE_F64, 2049, 2049 + 0x1p-30, 65520 - 0x1p-30, 65520),
               TEST_VALUES(GPUCORE_F16, 2048, 2050, 65504, INFINITY), on_device);
    check_copy(queue, TEST_VALUES(GPUCORE_F32, 0.5, 1.5, 2.5, -0.5, -3, 254.5, 1e9, NAN),
               TEST_VALUES(GPUCORE_U8, 0, 2, 2, 0, 0, 254, 255, 0), on_device);
    const int64_t above_a_tie = (INT64_C(1) << 60) + (INT64_C(1) << 36) + 1;
    check_copy(queue, GPUCORE_SCALAR(&above_a_tie), TEST_VALUES(GPUCORE_F32, 0x1p60 + 0x1p37), on_device);
}

/* Random bits, among which are NaNs of every kind. */
static gpucore_view any_bits(gpucore_type type, size_t rows, size_t cols)
{
    const gpucore_view x = test_matrix(type, rows, cols);
    for (size_t i = 0; i < rows * cols; i++)
        test_set_bits(x, i / cols, i % cols, test_random_bits());
    return x;
}

static void keeps_bits_in_every_direction_and_layout(gpucore_queue *queue)
{
    enum { PLACEMENTS = TEST_MEMORY_COUNT * TEST_LAYOUT_COUNT };
    for (size_t t = 0; t < COUNT_OF(one_type_a_size); t++) {
        const gpucore_view x = any_bits(one_type_a_size[t], 19, 70);
        for (unsigned pair = 0; pair < PLACEMENTS * PLACEMENTS; pair++) {
            test_step("%s, placements %u", test_type_name(x.type), pair);
            const unsigned to = pair / PLACEMENTS;
            const unsigned from = pair % PLACEMENTS;
            const test_placement where[] = {TEST_AT((test_memory)(to / TEST_LAYOUT_COUNT),
                                                    (test_layout)(to % TEST_LAYOUT_COUNT), pair % 3),
                                            TEST_AT((test_memory)(from / TEST_LAYOUT_COUNT),
                                                    (test_layout)(from % TEST_LAYOUT_COUNT), pair % 5)};
            check_copy(queue, x, x, where);
        }
    }
}

static void transposes_any_shape(gpucore_queue *queue)
{
    static const size_t shapes[][2] = {{256, 128}, {131, 272}, {397, 259}, {3, 5000},
                                       {5000, 3},  {17, 1025}, {1025, 17}};
    for (size_t t = 0; t < COUNT_OF(one_type_a_size); t++) {
        for (size_t s = 0; s < COUNT_OF(shapes); s++) {
            test_step("%s, shape %zu", test_type_name(one_type_a_size[t]), s);
            const gpucore_view x = any_bits(one_type_a_size[t], shapes[s][0], shapes[s][1]);
            check_copy(queue, x, x,
                       (test_placement[]){TEST_AT(TEST_DEVICE), TEST_AT(TEST_DEVICE, TEST_TRANSPOSED)});
            check_copy(queue, x, x,
                       (test_placement[]){TEST_AT(TEST_DEVICE, TEST_STRIDED),
                                          TEST_AT(TEST_DEVICE, TEST_TRANSPOSED, 1)});
        }
    }
}

static void splits_and_joins_channels(gpucore_queue *queue)
{
    enum { PIXELS = 1013 };
    for (size_t t = 0; t < COUNT_OF(one_type_a_size); t++) {
        for (size_t channels = 2; channels <= 9; channels++) {
            test_step("%zu channels of %s", channels, test_type_name(one_type_a_size[t]));
            const gpucore_view x = any_bits(one_type_a_size[t], PIXELS, channels);
            check_copy(queue, x, x,
                       (test_placement[]){TEST_AT(TEST_DEVICE), TEST_AT(TEST_DEVICE, TEST_TRANSPOSED)});
            check_copy(queue, x, x,
                       (test_placement[]){TEST_AT(TEST_DEVICE, TEST_TRANSPOSED), TEST_AT(TEST_DEVICE)});
            const gpucore_view last = test_output(x.type, PIXELS, 1, TEST_AT(TEST_DEVICE));
            const gpucore_view placed = test_place(x, TEST_AT(TEST_DEVICE));
            assert_ok(gpucore_copy(queue, last, gpucore_window(placed, 0, channels - 1, PIXELS, 1)));
            assert_same(last, gpucore_window(x, 0, channels - 1, PIXELS, 1));
        }
    }
}

/* The other channels of the output must stay as they were. */
static void copies_some_channels_of_more(gpucore_queue *queue)
{
    enum { PIXELS = 211 };
    for (size_t t = 0; t < COUNT_OF(one_type_a_size); t++) {
        for (size_t trial = 0; trial < 24 && !test_thinned_out(); trial++) {
            const size_t channels = 2 + trial / 4 * (trial < 16 ? 1 : 3);
            test_step("%zu channels of %s, trial %zu", channels, test_type_name(one_type_a_size[t]), trial);
            const gpucore_view x = any_bits(one_type_a_size[t], PIXELS, channels + trial % 2);
            const gpucore_view expected = any_bits(x.type, PIXELS, channels + trial / 2 % 2 * (1 + t % 2));
            const gpucore_view out = test_place(expected, TEST_AT(TEST_DEVICE));
            const gpucore_view placed = test_place(x, TEST_AT(TEST_DEVICE));
            assert_ok(gpucore_copy(queue, gpucore_window(out, 0, 0, PIXELS, channels),
                                   gpucore_window(placed, 0, 0, PIXELS, channels)));
            test_copy_elements(gpucore_window(expected, 0, 0, PIXELS, channels),
                               gpucore_window(x, 0, 0, PIXELS, channels));
            assert_same(out, expected);
        }
    }
}

/* The CPU takes several such rows with one load, or one with two loads that overlap. */
static void gathers_short_rows_of_bytes(gpucore_queue *queue)
{
    for (size_t cols = 1; cols < 66; cols += cols < 18 ? 1 : 1 + test_random_below(4)) {
        for (size_t gap = 1; gap < 8 && !test_thinned_out(); gap++) {
            const size_t rows = gap == 7 ? 2 : 50 + test_random_below(32);
            test_step("%zu rows of %zu bytes, with gaps of %zu", rows, cols, gap);
            const gpucore_view x = gpucore_window(any_bits(GPUCORE_U8, rows, cols + gap), 0, 0, rows, cols);
            const gpucore_view out = test_output(x.type, rows, cols, TEST_AT(TEST_HOST));
            assert_ok(gpucore_copy(queue, out, test_fenced(x)));
            assert_same(out, x);
            test_release_since(0);
        }
    }
}

/* A scalar, a row, a column and a whole matrix, between every pair of types. */
static void converts_and_repeats_in_any_layout(gpucore_queue *queue)
{
    for (size_t trial = 0; trial < (size_t)4 * TEST_TYPE_COUNT * TEST_TYPE_COUNT; trial++) {
        test_step("trial %zu", trial);
        const size_t mark = test_mark();
        const size_t rows = 1 + test_random_below(12);
        const size_t cols = 1 + test_random_below(test_random_below(2) ? 10 : 600);
        const gpucore_view x = test_random(test_types[trial / 4 % TEST_TYPE_COUNT], trial & 1 ? rows : 1,
                                           trial & 2 ? cols : 1, TEST_SPECIAL);
        const gpucore_type type = test_types[trial / 4 / TEST_TYPE_COUNT];
        check_copy(queue, x, reference_map(&(map_case){COPY, {x}}, type, rows, cols), NULL);
        test_release_since(mark);
    }
}

static void converts_in_place(gpucore_queue *queue)
{
    const gpucore_view x = test_random(GPUCORE_F32, 7, 333, TEST_SPECIAL);
    const gpucore_view expected = reference_map(&(map_case){COPY, {x}}, GPUCORE_I32, x.rows, x.cols);
    for (int memory = 0; memory < TEST_MEMORY_COUNT; memory++) {
        const gpucore_view placed = test_place(x, TEST_AT((test_memory)memory, TEST_PITCHED));
        gpucore_view out = placed;
        out.type = GPUCORE_I32;
        assert_ok(gpucore_copy(queue, out, placed));
        assert_ok(gpucore_copy(queue, out, out));
        assert_same(out, expected);
    }
}

/* Large enough for many tasks and pieces, and for stores that go past the caches. */
static void large_copies(gpucore_queue *queue)
{
    const gpucore_view x = test_random(GPUCORE_U32, test_size(1607, 131), 1601, TEST_UNIFORM);
    const gpucore_view wide = test_matrix(GPUCORE_I64, x.rows, x.cols);
    for (size_t i = 0; i < x.rows * x.cols; i++)
        ((int64_t *)wide.data)[i] = ((uint32_t *)x.data)[i];
    check_copy(queue, x, wide, (test_placement[]){TEST_AT(TEST_DEVICE, .offset = 1), TEST_AT(TEST_HOST)});
    const gpucore_view narrow = test_matrix(GPUCORE_U16, x.rows, x.cols);
    const gpucore_view small = test_matrix(GPUCORE_F64, x.rows, x.cols);
    for (size_t i = 0; i < x.rows * x.cols; i++)
        ((double *)small.data)[i] = ((uint16_t *)narrow.data)[i] = (uint16_t)((uint32_t *)x.data)[i];
    check_copy(queue, small, narrow,
               (test_placement[]){TEST_AT(TEST_PINNED, TEST_PITCHED), TEST_AT(TEST_DEVICE)});
    static const size_t widths[] = {1601, 121};
    for (size_t i = 0; i < COUNT_OF(widths); i++) {
        const gpucore_view part = gpucore_matrix(wide.type, wide.data, x.rows * 1000 / widths[i], widths[i]);
        check_copy(queue, part, part,
                   (test_placement[]){TEST_AT(TEST_HOST), TEST_AT(TEST_DEVICE, TEST_PITCHED)});
        check_copy(queue, part, part,
                   (test_placement[]){TEST_AT(TEST_HOST), TEST_AT(TEST_DEVICE, TEST_TRANSPOSED)});
    }
}

static void refuses_bad_calls(gpucore_queue *queue)
{
    const gpucore_view out = test_output(GPUCORE_I32, 4, 4, TEST_AT(TEST_DEVICE));
    const gpucore_view row = test_matrix(GPUCORE_I32, 1, 16);
    assert_refused(gpucore_copy(NULL, out, out), "gpucore_copy: queue is NULL");
    assert_refused(gpucore_copy(queue, out, row), "x is 1 x 16");
    assert_refused(gpucore_copy(queue, out, gpucore_transposed(out)), "out overlaps x");
    assert_refused(gpucore_copy(queue, gpucore_window(out, 0, 0, 3, 4), gpucore_window(out, 1, 0, 3, 4)),
                   "out overlaps x");
    assert_refused(gpucore_copy(queue, out, gpucore_matrix(GPUCORE_I16, out.data, 4, 4)), "out overlaps x");
}

int main(void)
{
    static const test_case cases[] = {
        TEST(converts_every_narrow_value),
        TEST(converts_wide_values),
        TEST(rounds_once_and_saturates),
        TEST(keeps_bits_in_every_direction_and_layout),
        TEST(transposes_any_shape),
        TEST(splits_and_joins_channels),
        TEST(copies_some_channels_of_more),
        TEST(gathers_short_rows_of_bytes),
        TEST(converts_and_repeats_in_any_layout),
        TEST(converts_in_place),
        TEST(large_copies),
        TEST_WITH(refuses_bad_calls, TEST_NO_WORK),
    };
    return test_main(cases, COUNT_OF(cases));
}
