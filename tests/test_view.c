/* Views, their macros, and the checks that every call applies to them. */
#include <string.h>

#include "api/overlap.h"
#include "support/harness.h"

#define CHECKS_ONLY (TEST_ONCE | TEST_NO_WORK)

static void assert_view(gpucore_view view, const void *data, gpucore_type type,
                        const size_t shape_and_strides[4])
{
    const size_t actual[] = {view.rows, view.cols, view.row_stride_bytes, view.col_stride_bytes};
    assert_ptr_equal(view.data, data);
    assert_int_equal(view.type, type);
    assert_memory_equal(actual, shape_and_strides, sizeof actual);
}

static void constructors_describe_memory(gpucore_queue *queue)
{
    (void)queue;
    float grid[6][8] = {{0}};
    assert_view(GPUCORE_SCALAR(grid[0]), grid, GPUCORE_F32, (size_t[]){1, 1, 4, 4});
    assert_view(GPUCORE_VECTOR(grid[0], 8), grid, GPUCORE_F32, (size_t[]){1, 8, 32, 4});
    assert_view(GPUCORE_PITCHED(grid[0], 6, 5, 32), grid, GPUCORE_F32, (size_t[]){6, 5, 32, 4});
    const gpucore_view all = GPUCORE_MATRIX(grid[0], 6, 8);
    assert_view(all, grid, GPUCORE_F32, (size_t[]){6, 8, 32, 4});
    assert_view(gpucore_transposed(all), grid, GPUCORE_F32, (size_t[]){8, 6, 4, 32});
    assert_view(gpucore_window(all, 2, 3, 4, 5), &grid[2][3], GPUCORE_F32, (size_t[]){4, 5, 32, 4});
    assert_view(gpucore_window(gpucore_transposed(all), 2, 3, 1, 2), &grid[3][2], GPUCORE_F32,
                (size_t[]){1, 2, 4, 32});

    struct {
        double mass;
        int16_t charge;
    } particles[3] = {{0}};
    assert_view(GPUCORE_FIELD(particles, charge, 3), &particles[0].charge, GPUCORE_I16,
                (size_t[]){1, 3, sizeof particles, sizeof *particles});
}

static void macros_follow_the_pointer(gpucore_queue *queue)
{
    (void)queue;
    const gpucore_type found[] = {GPUCORE_TYPE_OF((int8_t *)0),  GPUCORE_TYPE_OF((uint8_t *)0),
                                  GPUCORE_TYPE_OF((int16_t *)0), GPUCORE_TYPE_OF((uint16_t *)0),
                                  GPUCORE_TYPE_OF((int32_t *)0), GPUCORE_TYPE_OF((uint32_t *)0),
                                  GPUCORE_TYPE_OF((int64_t *)0), GPUCORE_TYPE_OF((uint64_t *)0)};
    assert_memory_equal(found, test_types, sizeof found);
    assert_int_equal(GPUCORE_TYPE_OF((const char *)0), GPUCORE_U8);
    assert_int_equal(GPUCORE_TYPE_OF((bool *)0), GPUCORE_U8);
    assert_int_equal(GPUCORE_TYPE_OF((long long *)0), GPUCORE_I64);
    assert_int_equal(GPUCORE_TYPE_OF((const double *)0), GPUCORE_F64);

    int values[2] = {0};
    int *next = values;
    const int *fixed = values;
    assert_false(GPUCORE_SCALAR(next++).read_only);
    assert_ptr_equal(next, values + 1);
    assert_true(gpucore_window(gpucore_transposed(GPUCORE_VECTOR(fixed, 2)), 1, 0, 1, 1).read_only);
}

static void bad_views_are_refused(gpucore_queue *queue)
{
    const gpucore_view good = test_matrix(GPUCORE_F32, 4, 4);
    char *data = test_matrix(GPUCORE_F32, 8, 8).data;
    const gpucore_view grid = gpucore_matrix(GPUCORE_F32, data, 8, 8);
    const struct {
        gpucore_view view;
        const char *words;
    } bad[] = {
        {{0}, "is not given"},
        {gpucore_matrix((gpucore_type)7, data, 4, 4), "unknown type 7"},
        {gpucore_matrix(GPUCORE_F32, NULL, 4, 4), "data is NULL"},
        {gpucore_window(gpucore_matrix(GPUCORE_F32, NULL, 8, 8), 1, 1, 4, 4), "data is NULL"},
        {gpucore_matrix(GPUCORE_F32, data + 2, 4, 4), "not aligned for f32"},
        {gpucore_pitched(GPUCORE_F32, data, 4, 4, 18), "row stride of 18 bytes"},
        {gpucore_strided(GPUCORE_F32, data, 4, 6), "column stride of 6 bytes"},
        {gpucore_pitched(GPUCORE_F32, data, 4, 4, 12), "pitch of 12 bytes, less than its row of 16"},
        {gpucore_window(gpucore_pitched(GPUCORE_F32, data, 8, 8, 8), 0, 0, 4, 4), "pitch of 8 bytes"},
        {gpucore_window(grid, 5, 0, 4, 4), "needs 9 rows and 4 columns of a view of 8 x 8"},
        {gpucore_transposed(gpucore_window(grid, 0, SIZE_MAX, 4, 4)), "is a window"},
        {gpucore_window(gpucore_window(grid, 0, 0, 9, 9), 0, 0, 4, 4), "is a window"},
        {gpucore_vector(GPUCORE_F32, data, SIZE_MAX / 4 + 2), "too large"},
        {gpucore_matrix(GPUCORE_F32, data, (size_t)1 << 32, (size_t)1 << 32), "too large"},
        {gpucore_strided(GPUCORE_F32, data, 4, (size_t)-4), "too large"},
    };
    for (size_t i = 0; i < COUNT_OF(bad); i++) {
        test_step("view %zu", i);
        assert_refused(gpucore_copy(queue, good, bad[i].view), bad[i].words);
        assert_non_null(strstr(gpucore_last_error(), "gpucore_copy: x "));
        assert_refused(gpucore_copy(queue, bad[i].view, good), bad[i].words);
        assert_non_null(strstr(gpucore_last_error(), "gpucore_copy: out "));
    }
    assert_refused(gpucore_copy(queue, gpucore_with_read_only(good, true), grid), "out is read-only");
    assert_refused(gpucore_copy(queue, gpucore_strided(GPUCORE_F32, data, 4, 0), good),
                   "out overlaps itself");
    assert_ok(gpucore_copy(queue, gpucore_window(grid, 8, 8, 0, 0), gpucore_window(good, 0, 0, 0, 0)));
}

enum { ARENA_BYTES = 4096 };

static gpucore_view any_small_view(char *arena)
{
    gpucore_view view = {.type = test_types[test_random_below(TEST_INTEGER_TYPE_COUNT)]};
    const size_t size = test_type_size(view.type);
    view.data = arena + test_random_below(128 / size) * size;
    view.rows = test_random_below(7);
    view.cols = test_random_below(7);
    view.row_stride_bytes = test_random_below(200 / size) * size;
    view.col_stride_bytes = test_random_below(60 / size) * size;
    return view;
}

/* Sets `flag` in each byte of the view, and returns the flags that those bytes had. */
static int paint(gpucore_view view, int flag)
{
    int met = 0;
    for (size_t i = 0; i < view.rows * view.cols; i++) {
        char *element = test_address(view, i / view.cols, i % view.cols);
        for (size_t byte = 0; byte < test_type_size(view.type); byte++) {
            met |= element[byte];
            element[byte] = (char)(element[byte] | flag);
        }
    }
    return met;
}

static void overlap_is_exact(gpucore_queue *queue)
{
    (void)queue;
    char *arena = test_matrix(GPUCORE_U64, 1, ARENA_BYTES / 8).data;
    for (int trial = 0; trial < 200000; trial++) {
        memset(arena, 0, ARENA_BYTES);
        const gpucore_view a = any_small_view(arena);
        const gpucore_view b = any_small_view(arena);
        assert_int_equal(gpucore_view_overlaps_itself(&a), paint(a, 1) != 0);
        assert_int_equal(gpucore_views_overlap(&a, &b), paint(b, 2) & 1);
    }
}

/* These views are never read. A search by element or by row would not end. */
static void overlap_of_vast_views(gpucore_queue *queue)
{
    (void)queue;
    const size_t rows = (size_t)1 << 36;
    const gpucore_view all = gpucore_matrix(GPUCORE_F32, test_matrix(GPUCORE_F32, 1, 1000).data, rows, 1000);
    const gpucore_view left = gpucore_window(all, 0, 0, rows, 500);
    const gpucore_view right = gpucore_transposed(gpucore_window(all, 0, 500, rows, 500));
    const gpucore_view middle = gpucore_window(all, 0, 499, rows, 2);
    assert_false(gpucore_views_overlap(&left, &right));
    assert_true(gpucore_views_overlap(&left, &middle));
    assert_true(gpucore_views_overlap(&middle, &right));

    const gpucore_view even = gpucore_strided(GPUCORE_U8, all.data, rows, 6);
    const gpucore_view odd = gpucore_strided(GPUCORE_U8, (char *)all.data + 1, rows, 10);
    const gpucore_view mixed = gpucore_strided(GPUCORE_U8, odd.data, rows, 35);
    assert_false(gpucore_views_overlap(&even, &odd));
    assert_true(gpucore_views_overlap(&even, &mixed));
}

int main(void)
{
    static const test_case cases[] = {
        TEST_WITH(constructors_describe_memory, CHECKS_ONLY),
        TEST_WITH(macros_follow_the_pointer, CHECKS_ONLY),
        TEST_WITH(bad_views_are_refused, TEST_NO_WORK),
        TEST_WITH(overlap_is_exact, CHECKS_ONLY),
        TEST_WITH(overlap_of_vast_views, CHECKS_ONLY),
    };
    return test_main(cases, COUNT_OF(cases));
}
