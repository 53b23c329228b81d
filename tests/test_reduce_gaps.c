/* Fields and windows, which the CPU gathers or reads run by run. */
#include <sys/mman.h>

#include "reduce_oracle.h"

static const gpucore_type one_type_a_size[] = {GPUCORE_I8, GPUCORE_BF16, GPUCORE_F32, GPUCORE_F64};

/* Every `step`th of the first elements of each row. */
static gpucore_view thinned(gpucore_view view, size_t cols, size_t step)
{
    view.cols = cols;
    view.col_stride_bytes *= step;
    return view;
}

/* The gaps of the output must stay as they were. */
static void check_copy(gpucore_queue *queue, gpucore_type type, size_t rows, size_t cols, const size_t *steps,
                       const size_t *spares)
{
    const gpucore_view x =
        thinned(test_random(type, rows, cols * steps[0] + spares[0], TEST_WIDE), cols, steps[0]);
    const gpucore_view expected = test_random(type, rows, cols * steps[1] + spares[1], TEST_WIDE);
    const gpucore_view out = test_place(expected, TEST_AT(TEST_HOST));
    assert_ok(gpucore_copy(queue, thinned(out, cols, steps[1]), x));
    test_copy_elements(thinned(expected, cols, steps[1]), x);
    assert_same(out, expected);
    test_release_since(0);
}

static void copies_between_any_gaps(gpucore_queue *queue)
{
    for (size_t t = 0; t < COUNT_OF(one_type_a_size); t++)
        for (size_t n = 1; n <= 70 / test_type_size(one_type_a_size[t]); n++)
            for (size_t other = 0; other < 3; other++) {
                const gpucore_type type = one_type_a_size[t];
                test_step("%s, %zu and %zu", test_type_name(type), n, other);
                check_copy(queue, type, 3, 60 + n, (size_t[]){n, 1 + other}, (size_t[]){1, 0});
                check_copy(queue, type, 3, 60 + n, (size_t[]){1 + other, n}, (size_t[]){0, 1});
                check_copy(queue, type, 60 + n, n, (size_t[]){1, 1}, (size_t[]){1 + n % 3, other});
                check_copy(queue, type, 60 + n, n, (size_t[]){1, 1}, (size_t[]){other, 1 + n % 3});
            }
}

static void check_window(gpucore_queue *queue, gpucore_view x, gpucore_axis axis)
{
    reduce_problem problem = {x, .options = {axis, .skip_nan = test_random_below(2)}};
    check_reductions_of(queue, problem, x);
    problem.y = test_random(x.type, x.rows, x.cols, TEST_NORMAL);
    check_reductions_of(queue, problem, x);
    test_release_since(0);
}

static gpucore_view any_data(gpucore_type type, size_t rows, size_t cols)
{
    static const test_distribution kinds[] = {TEST_NORMAL, TEST_NORMAL, TEST_SPECIAL, TEST_WIDE};
    return test_random(type, rows, cols, kinds[test_random_below(COUNT_OF(kinds))]);
}

/* Short runs are gathered, and longer ones bundled. */
static void windows_of_many_runs(gpucore_queue *queue)
{
    static const size_t widths[] = {24, 200, 392, 1016}; /* in bytes */
    for (size_t t = 0; t < TEST_TYPE_COUNT; t++)
        for (size_t w = 0; w < COUNT_OF(widths); w++) {
            test_step("%s, %zu bytes", test_type_name(test_types[t]), widths[w]);
            const size_t cols = widths[w] / test_type_size(test_types[t]), rows = w == 0   ? 300
                                                                                  : w == 3 ? 17
                                                                                           : 67;
            const gpucore_view x = thinned(any_data(test_types[t], rows, cols + 1), cols, 1);
            check_window(queue, (t + w) % 3 ? x : gpucore_transposed(x), GPUCORE_WHOLE);
        }
}

static void tiny_rows(gpucore_queue *queue)
{
    for (size_t t = 0; t < COUNT_OF(one_type_a_size); t++)
        for (size_t pitch = 2; pitch <= 5; pitch++)
            for (size_t cols = 1; cols <= pitch; cols++) {
                test_step("%s, %zu of %zu", test_type_name(one_type_a_size[t]), cols, pitch);
                const gpucore_view x =
                    thinned(test_random(one_type_a_size[t], 131, pitch, TEST_NORMAL), cols, 1);
                check_window(queue, x, GPUCORE_PER_ROW);
            }
}

/* Threads take shares that start and end within runs. */
static void shares_of_a_large_window(gpucore_queue *queue)
{
    for (size_t cols = 5; cols <= 105; cols += 100) {
        const gpucore_view x = test_random(GPUCORE_F64, 150000 / cols, cols, TEST_NORMAL);
        check_reduction(queue, (reduce_problem){.x = x}, GPUCORE_VARIANCE, GPUCORE_F64,
                        TEST_AT(TEST_HOST, TEST_PITCHED));
        test_release_since(0);
    }
}

/* A whole batch of them fills the widest tile, and a few are packed. */
static void columns_of_fields(gpucore_queue *queue)
{
    for (size_t t = 0; t < COUNT_OF(one_type_a_size); t++) {
        const gpucore_type type = one_type_a_size[t];
        test_step("%s", test_type_name(type));
        if (type >= GPUCORE_F32)
            check_window(queue, thinned(any_data(type, 140 / test_type_size(type), 2060), 1030, 2),
                         GPUCORE_PER_COLUMN);
        check_window(queue, thinned(any_data(type, 1700, 7), 5, 1), GPUCORE_PER_COLUMN);
    }
}

/* Each row ends where a page does, and the next page cannot be read. */
static void gaps_are_not_read(gpucore_queue *queue)
{
    enum { ROWS = 70, PAGE = 1 << 16 };
    char *pages = mmap(NULL, 2 * (size_t)PAGE * ROWS, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    assert_ptr_not_equal(pages, MAP_FAILED);
    for (size_t row = 0; row < ROWS; row++)
        assert_int_equal(mprotect(pages + 2 * row * PAGE, PAGE, PROT_READ | PROT_WRITE), 0);
    static const size_t shapes[][2] = {{3, 1}, {50, 3}, {70, 1}};
    static const gpucore_axis axes[] = {GPUCORE_WHOLE, GPUCORE_PER_ROW, GPUCORE_PER_COLUMN};
    for (size_t t = 0; t < COUNT_OF(one_type_a_size); t++)
        for (size_t trial = 0; trial < COUNT_OF(shapes) * COUNT_OF(axes); trial++) {
            const gpucore_type type = one_type_a_size[t];
            test_step("%s, trial %zu", test_type_name(type), trial);
            const size_t cols = shapes[trial / 3][0], step = shapes[trial / 3][1],
                         span = (cols - 1) * step + 1;
            const gpucore_view x = thinned(gpucore_pitched(type, pages + PAGE - span * test_type_size(type),
                                                           ROWS, span, 2 * (size_t)PAGE),
                                           cols, step);
            test_copy_elements(x, test_random(type, ROWS, cols, TEST_NORMAL));
            check_window(queue, x, axes[trial % 3]);
        }
    munmap(pages, 2 * (size_t)PAGE * ROWS);
}

int main(void)
{
    static const test_case cases[] = {TEST_WITH(copies_between_any_gaps, TEST_CPU_ONLY),
                                      TEST_WITH(windows_of_many_runs, TEST_CPU_ONLY),
                                      TEST_WITH(shares_of_a_large_window, TEST_CPU_ONLY),
                                      TEST_WITH(columns_of_fields, TEST_CPU_ONLY),
                                      TEST_WITH(tiny_rows, TEST_CPU_ONLY),
                                      TEST_WITH(gaps_are_not_read, TEST_CPU_ONLY)};
    return test_main(cases, COUNT_OF(cases));
}
