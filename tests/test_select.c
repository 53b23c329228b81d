/* gpucore_select() and gpucore_lookup() against plain loops. */
#include <string.h>

#include "patterns.h"

static const size_t sides[] = {1, 2, 3, 8, 15, 16, 17, 63, 64, 65, 1023, 1024, 1025, 8191, 8192, 8193, 20000};

static void random_shape(size_t *rows, size_t *cols)
{
    do {
        *rows = test_random_below(2) ? 1 : sides[test_random_below(COUNT_OF(sides))];
        *cols = sides[test_random_below(COUNT_OF(sides))];
    } while (*rows * *cols > 40000);
}

/* ---- Selection ---- */

/* Keeps about `percent` of the elements, with any byte but 0. */
static gpucore_view random_mask(size_t rows, size_t cols, size_t percent)
{
    const gpucore_view mask = test_matrix(GPUCORE_U8, rows, cols);
    uint8_t *bytes = mask.data;
    for (size_t i = 0; i < rows * cols; i++)
        bytes[i] = test_random_below(100) < percent ? (uint8_t)(1 + test_random_below(255)) : 0;
    return mask;
}

/* `places` are for out, count, x and mask. What lies past the kept elements in `out` must stay as it was. */
static void check_select(gpucore_view x, gpucore_view mask, size_t room, const test_placement *places)
{
    const gpucore_view expected = test_matrix(x.type, 1, room);
    memset(expected.data, TEST_GUARD_BYTE, room * test_type_size(x.type));
    const size_t kept = oracle_select(expected, x, mask);

    const gpucore_view out = test_output(x.type, 1, room, places[0]);
    const gpucore_view count = test_output(GPUCORE_U64, 1, 1, places[1]);
    assert_status(
        gpucore_select(test_queue(), out, count, test_place(x, places[2]), test_place(mask, places[3])),
        kept > room ? GPUCORE_ERROR_OVERFLOW : GPUCORE_OK);
    assert_same(out, expected);
    assert_same(count, TEST_VALUES(GPUCORE_U64, (double)kept));
}

static void select_any_shape_layout_and_memory(gpucore_queue *queue)
{
    (void)queue;
    static const size_t percents[] = {0, 1, 50, 99, 100};
    const size_t mark = test_mark();
    for (size_t trial = 0; trial < 300; trial++) {
        test_step("trial %zu", trial);
        size_t rows, cols;
        random_shape(&rows, &cols);
        const gpucore_view x = test_random(test_types[trial % TEST_TYPE_COUNT], rows, cols, TEST_SPECIAL);
        const gpucore_view mask =
            random_mask(trial % 7 ? rows : 1, cols, percents[trial % COUNT_OF(percents)]);
        test_placement places[4];
        for (size_t i = 0; i < COUNT_OF(places); i++)
            places[i] = trial / TEST_TYPE_COUNT % 2 ? test_any_placement() : TEST_AT(TEST_DEVICE);
        check_select(x, mask, test_random_below(3) ? rows * cols : test_random_below(rows * cols), places);
        test_release_since(mark);
    }
}

static void select_long(gpucore_queue *queue)
{
    (void)queue;
    const size_t mark = test_mark();
    for (size_t trial = 0; trial < 4; trial++) {
        test_step("trial %zu", trial);
        const size_t count = test_size(1000003, 600011);
        const test_placement place = TEST_AT(trial < 2 ? TEST_DEVICE : TEST_HOST);
        check_select(test_random(GPUCORE_U32, 1, count, TEST_UNIFORM), random_mask(1, count, 40),
                     trial % 2 ? count / 4 : count, (test_placement[]){place, place, place, place});
        test_release_since(mark);
    }
}

/* A sorted mask keeps one run, so that whole tiles keep all or nothing. */
static void select_sorted_constant_and_few_values(gpucore_queue *queue)
{
    (void)queue;
    const test_placement place = TEST_AT(TEST_DEVICE);
    for (size_t i = 0; i < PATTERN_COUNT * PATTERN_COUNT; i++) {
        test_step("pair %zu", i);
        const gpucore_view x = test_random(test_types[i % TEST_TYPE_COUNT], 1, 20000, TEST_NORMAL);
        check_select(patterned(x, (pattern)(i % PATTERN_COUNT)),
                     patterned(random_mask(1, x.cols, 60), (pattern)(i / PATTERN_COUNT)), x.cols,
                     (test_placement[]){place, place, place, place});
    }
}

static void select_small_elements_from_rows_with_gaps(gpucore_queue *queue)
{
    (void)queue;
    static const size_t widths[] = {3, 8, 16, 23, 301};
    const test_placement dense = TEST_AT(TEST_DEVICE), pitched = TEST_AT(TEST_DEVICE, TEST_PITCHED, 1);
    for (size_t i = 0; i < 2 * COUNT_OF(widths); i++) {
        test_step("trial %zu", i);
        const size_t cols = widths[i / 2], rows = 9000 / cols;
        check_select(test_random(i % 2 ? GPUCORE_U8 : GPUCORE_I16, rows, cols, TEST_UNIFORM),
                     random_mask(rows, cols, 70), i % 4 ? rows * cols : 3000,
                     (test_placement[]){dense, dense, pitched, pitched});
    }
}

static void select_from_transposed_views(gpucore_queue *queue)
{
    (void)queue;
    static const size_t shapes[][2] = {{131, 97}, {33, 2048}, {64, 333}};
    const test_placement turned = TEST_AT(TEST_DEVICE, TEST_TRANSPOSED, 1);
    const size_t mark = test_mark();
    for (size_t i = 0; i < TEST_TYPE_COUNT; i++) {
        test_step("trial %zu", i);
        const size_t rows = shapes[i % 3][0], cols = shapes[i % 3][1];
        const test_placement out = TEST_AT(TEST_DEVICE, i % 5 ? TEST_DENSE : TEST_STRIDED);
        check_select(test_random(test_types[i], rows, cols, TEST_UNIFORM),
                     random_mask(rows, cols, 100 - 9 * i), i % 4 == 1 ? rows * cols / 20 : rows * cols,
                     (test_placement[]){out, out, turned, turned});
        test_release_since(mark);
    }
}

static void select_counts_in_any_type(gpucore_queue *queue)
{
    const gpucore_view x = test_matrix(GPUCORE_U8, 1, 300);
    const gpucore_view out = test_matrix(GPUCORE_U8, 300, 1);
    const gpucore_view all = TEST_VALUES(GPUCORE_I8, -1);
    const gpucore_view small = test_matrix(GPUCORE_U8, 1, 1);
    const gpucore_view real = test_matrix(GPUCORE_F32, 1, 1);
    assert_ok(gpucore_select(queue, out, real, x, all));
    assert_same(real, TEST_VALUES(GPUCORE_F32, 300));
    assert_status(gpucore_select(queue, out, small, x, all), GPUCORE_ERROR_OVERFLOW);
    assert_same(small, TEST_VALUES(GPUCORE_U8, 255));
    const gpucore_view nothing = gpucore_vector(GPUCORE_U8, NULL, 0);
    assert_ok(gpucore_select(queue, nothing, small, nothing, nothing));
    assert_same(small, TEST_VALUES(GPUCORE_U8, 0));
}

static void select_refusals(gpucore_queue *queue)
{
    const gpucore_view x = test_matrix(GPUCORE_F32, 1, 6);
    const gpucore_view out = test_matrix(GPUCORE_F32, 1, 6);
    const gpucore_view mask = test_matrix(GPUCORE_U8, 1, 6);
    const gpucore_view count = test_matrix(GPUCORE_I64, 1, 1);
    void *const spare = test_matrix(GPUCORE_F64, 1, 8).data;
    assert_refused(gpucore_select(NULL, out, count, x, mask), "queue");
    assert_refused(gpucore_select(queue, gpucore_matrix(GPUCORE_F64, spare, 1, 6), count, x, mask),
                   "type of x");
    assert_refused(gpucore_select(queue, gpucore_matrix(GPUCORE_F32, spare, 2, 3), count, x, mask),
                   "one row");
    assert_refused(gpucore_select(queue, out, gpucore_matrix(GPUCORE_I64, spare, 1, 2), x, mask),
                   "one element");
    assert_refused(gpucore_select(queue, out, count, x, gpucore_matrix(GPUCORE_I32, spare, 1, 6)), "bytes");
    assert_refused(gpucore_select(queue, out, count, x, gpucore_matrix(GPUCORE_U8, spare, 1, 5)), "mask");
    assert_refused(gpucore_select(queue, x, count, x, mask), "out");
    assert_refused(gpucore_select(queue, out, gpucore_window(out, 0, 5, 1, 1), x, mask), "count");
}

/* ---- Look-up ---- */

static gpucore_view random_indices(gpucore_type type, size_t rows, size_t cols, size_t length)
{
    const size_t bits = 8 * test_type_size(type) - test_is_signed(type);
    const size_t limit = bits < 32 && length > (size_t)1 << bits ? (size_t)1 << bits : length;
    const gpucore_view indices = test_matrix(type, rows, cols);
    for (size_t i = 0; i < rows * cols; i++)
        test_set_bits(indices, i / cols, i % cols, test_random_below(limit));
    return indices;
}

/* `places` are for out, table and indices. */
static void check_lookup(gpucore_view table, gpucore_view indices, const test_placement *places)
{
    const gpucore_view expected = test_matrix(table.type, indices.rows, indices.cols);
    const gpucore_status status = oracle_lookup(expected, table, indices);
    const gpucore_view out = test_output(table.type, indices.rows, indices.cols, places[0]);
    assert_status(
        gpucore_lookup(test_queue(), out, test_place(table, places[1]), test_place(indices, places[2])),
        status);
    assert_same(out, expected);
}

static void lookup_every_pair_of_types(gpucore_queue *queue)
{
    (void)queue;
    static const size_t lengths[] = {1, 5, 128, 200, 256, 1000, 40000};
    const size_t mark = test_mark();
    for (size_t trial = 0; trial < 3 * TEST_TYPE_COUNT * TEST_INTEGER_TYPE_COUNT; trial++) {
        test_step("trial %zu", trial);
        const size_t pair = trial / 3;
        size_t rows, cols;
        random_shape(&rows, &cols);
        const gpucore_view table = test_random(test_types[pair % TEST_TYPE_COUNT], 1,
                                               lengths[trial % COUNT_OF(lengths)], TEST_SPECIAL);
        const gpucore_view indices = random_indices(test_types[pair / TEST_TYPE_COUNT], rows,
                                                    trial % 3 ? cols : (cols + 15) / 16 * 16, table.cols);
        if (test_random_below(3) == 0)
            test_set_bits(indices, test_random_below(rows), test_random_below(cols),
                          trial % 2 ? table.cols : UINT64_MAX);
        test_placement places[3];
        for (size_t i = 0; i < COUNT_OF(places); i++)
            places[i] = trial % 3 ? test_any_placement() : TEST_AT(TEST_DEVICE);
        check_lookup(table, indices, places);
        test_release_since(mark);
    }
}

static void lookup_sorted_constant_and_few_values(gpucore_queue *queue)
{
    (void)queue;
    static const gpucore_type types[] = {GPUCORE_U8, GPUCORE_U16, GPUCORE_I32, GPUCORE_I64};
    const test_placement place = TEST_AT(TEST_DEVICE);
    for (size_t i = 0; i < COUNT_OF(types) * PATTERN_COUNT; i++) {
        test_step("trial %zu", i);
        const gpucore_view table = test_random(types[i / PATTERN_COUNT], 1, 1000, TEST_UNIFORM);
        const gpucore_view indices = random_indices(types[i % 3], 1, 20000, table.cols);
        check_lookup(table, patterned(indices, (pattern)(i % PATTERN_COUNT)),
                     (test_placement[]){place, place, place});
    }
}

static void lookup_long_with_ragged_edges(gpucore_queue *queue)
{
    (void)queue;
    const test_placement shifted = TEST_AT(TEST_DEVICE, .offset = 3);
    const test_placement pitched = TEST_AT(TEST_DEVICE, .layout = TEST_PITCHED);
    check_lookup(test_random(GPUCORE_U8, 1, 256, TEST_UNIFORM), random_indices(GPUCORE_U8, 1, 700001, 256),
                 (test_placement[]){shifted, shifted, shifted});
    check_lookup(test_random(GPUCORE_U8, 1, 301, TEST_UNIFORM), random_indices(GPUCORE_I16, 1, 320001, 302),
                 (test_placement[]){shifted, shifted, TEST_AT(TEST_DEVICE)});
    check_lookup(test_random(GPUCORE_F32, 1, 4096, TEST_NORMAL), random_indices(GPUCORE_U16, 600, 501, 4096),
                 (test_placement[]){pitched, pitched, pitched});
}

/* A CPU may hold such tables in registers. */
static void lookup_by_bytes_in_tables_of_any_length(gpucore_queue *queue)
{
    (void)queue;
    static const gpucore_type types[] = {GPUCORE_U8, GPUCORE_F16, GPUCORE_F32};
    static const size_t lengths[] = {1, 15, 16, 17, 33, 100, 129, 255, 256, 300};
    const test_placement place = TEST_AT(TEST_DEVICE, .offset = 1);
    for (size_t i = 0; i < COUNT_OF(types) * COUNT_OF(lengths); i++) {
        test_step("trial %zu", i);
        const gpucore_view table =
            test_random(types[i % COUNT_OF(types)], 1, lengths[i / COUNT_OF(types)], TEST_UNIFORM);
        check_lookup(table, random_indices(GPUCORE_U8, 1, 3001, table.cols),
                     (test_placement[]){place, place, place});
    }
}

static void lookup_bytes_from_rows_with_gaps(gpucore_queue *queue)
{
    (void)queue;
    static const size_t widths[] = {3, 2, 15, 17, 1001};
    const test_placement dense = TEST_AT(TEST_DEVICE);
    for (size_t i = 0; i < 2 * COUNT_OF(widths); i++) {
        test_step("trial %zu", i);
        const size_t cols = widths[i / 2], rows = (i == 0 ? 100000 : 3000) / cols | 1;
        const gpucore_view table = test_random(GPUCORE_U8, 1, 100, TEST_UNIFORM);
        const gpucore_view indices = random_indices(i % 4 ? GPUCORE_I8 : GPUCORE_U8, rows, cols, table.cols);
        if (i % 2)
            test_set_bits(indices, rows - 1, cols - 1, i % 3 ? table.cols : UINT8_MAX);
        check_lookup(table, indices,
                     (test_placement[]){dense, dense, TEST_AT(TEST_DEVICE, .layout = TEST_PITCHED)});
    }
}

/* Each pair of sizes has its own tile. */
static void lookup_by_transposed_indices(gpucore_queue *queue)
{
    (void)queue;
    static const gpucore_type types[] = {GPUCORE_U8, GPUCORE_U16, GPUCORE_I32, GPUCORE_U64};
    const size_t mark = test_mark();
    for (size_t i = 0; i < COUNT_OF(types) * COUNT_OF(types); i++) {
        test_step("pair %zu", i);
        const gpucore_view table = test_random(types[i % COUNT_OF(types)], 1, 250, TEST_UNIFORM);
        check_lookup(table,
                     random_indices(types[i / COUNT_OF(types)], 133, 140 + i, table.cols + (i % 5 == 0)),
                     (test_placement[]){TEST_AT(TEST_DEVICE, .offset = i % 3), TEST_AT(TEST_DEVICE),
                                        TEST_AT(TEST_DEVICE, TEST_TRANSPOSED)});
        test_release_since(mark);
    }
}

static void lookup_in_place_and_in_nothing(gpucore_queue *queue)
{
    const gpucore_view both = test_place(TEST_VALUES(GPUCORE_I32, 2, 0, 1, 2), TEST_AT(TEST_DEVICE));
    assert_ok(gpucore_lookup(queue, both, TEST_VALUES(GPUCORE_I32, 7, 8, 9), both));
    assert_same(both, TEST_VALUES(GPUCORE_I32, 9, 7, 8, 9));
    const gpucore_view nothing = gpucore_vector(GPUCORE_I32, NULL, 0);
    assert_ok(gpucore_lookup(queue, nothing, nothing, nothing));
    assert_status(gpucore_lookup(queue, both, nothing, both), GPUCORE_ERROR_ARGUMENT);
    assert_same(both, TEST_VALUES(GPUCORE_I32, 0, 0, 0, 0));
}

static void lookup_refusals(gpucore_queue *queue)
{
    const gpucore_view table = test_matrix(GPUCORE_F32, 1, 6);
    const gpucore_view out = test_matrix(GPUCORE_F32, 1, 6);
    const gpucore_view indices = test_matrix(GPUCORE_U8, 1, 6);
    void *const spare = test_matrix(GPUCORE_F64, 1, 8).data;
    assert_refused(gpucore_lookup(NULL, out, table, indices), "queue");
    assert_refused(gpucore_lookup(queue, gpucore_matrix(GPUCORE_F64, spare, 1, 6), table, indices),
                   "type of table");
    assert_refused(gpucore_lookup(queue, out, table, gpucore_matrix(GPUCORE_F32, spare, 1, 6)), "integers");
    assert_refused(gpucore_lookup(queue, out, gpucore_matrix(GPUCORE_F32, spare, 2, 3), indices), "one row");
    assert_refused(gpucore_lookup(queue, out, table, gpucore_matrix(GPUCORE_U8, spare, 1, 5)), "1 x 5");
    assert_refused(gpucore_lookup(queue, table, table, indices), "table");
}

int main(void)
{
    static const test_case cases[] = {TEST(select_any_shape_layout_and_memory),
                                      TEST(select_long),
                                      TEST(select_sorted_constant_and_few_values),
                                      TEST(lookup_sorted_constant_and_few_values),
                                      TEST(select_small_elements_from_rows_with_gaps),
                                      TEST(select_from_transposed_views),
                                      TEST(select_counts_in_any_type),
                                      TEST_WITH(select_refusals, TEST_NO_WORK),
                                      TEST(lookup_every_pair_of_types),
                                      TEST(lookup_long_with_ragged_edges),
                                      TEST(lookup_by_bytes_in_tables_of_any_length),
                                      TEST(lookup_bytes_from_rows_with_gaps),
                                      TEST(lookup_by_transposed_indices),
                                      TEST(lookup_in_place_and_in_nothing),
                                      TEST_WITH(lookup_refusals, TEST_NO_WORK)};
    return test_main(cases, COUNT_OF(cases));
}
