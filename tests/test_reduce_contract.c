/* Reductions with known answers, reference data, errors and refusals. */
#include <float.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "support/harness.h"

static void expect(gpucore_queue *queue, gpucore_op op, gpucore_view x, const gpucore_reduce_options *options,
                   gpucore_view expected)
{
    const gpucore_view out = test_output(expected.type, 1, expected.cols, TEST_AT(TEST_HOST));
    assert_ok(gpucore_reduce(queue, op, out, x, options));
    assert_same(out, expected);
}

static void expect_dot(gpucore_queue *queue, gpucore_view x, gpucore_view y, gpucore_view expected)
{
    const gpucore_view out = test_output(expected.type, 1, 1, TEST_AT(TEST_HOST));
    assert_ok(gpucore_dot(queue, out, x, y, NULL));
    assert_same(out, expected);
}

#define F32(...) TEST_VALUES(GPUCORE_F32, __VA_ARGS__)
#define F64(...) TEST_VALUES(GPUCORE_F64, __VA_ARGS__)
#define I64(...) TEST_VALUES(GPUCORE_I64, __VA_ARGS__)
#define INF ((double)INFINITY)
#define NOT_A_NUMBER ((double)NAN)

/* ---- Inputs that other libraries get wrong ---- */

static void nothing_is_lost_on_the_way(gpucore_queue *queue)
{
    expect(queue, GPUCORE_SUM, F32(1e30, 1, -1e30), NULL, F32(1));
    expect(queue, GPUCORE_SUM, F64(1e300, 1e-300, -1e300), NULL, F64(1e-300));
    expect(queue, GPUCORE_MEAN, F32(3e38, 3e38, 3e38), NULL, F32(3e38));
    expect(queue, GPUCORE_VARIANCE, F32(3e38, 3e38, 3e38), NULL, F32(0));
    expect(queue, GPUCORE_STDDEV, F32(1e20, -1e20), NULL, F32(1e20));
    expect(queue, GPUCORE_STDDEV, F64(1e300, -1e300), NULL, F64(1e300));
    expect(queue, GPUCORE_NORM2, F64(0x3p-1074, 0x4p-1074), NULL, F64(0x5p-1074));
    expect(queue, GPUCORE_SUM, F64(-DBL_MAX, -1), NULL, F64(-DBL_MAX));
    expect(queue, GPUCORE_SUM, F64(DBL_MAX, 0x1p970), NULL, F64(INF));
    expect(queue, GPUCORE_SUM, F64(DBL_MAX, 0x1p970, -0x1p-1074), NULL, F64(DBL_MAX));
    expect(queue, GPUCORE_SUM, F64(DBL_MAX, DBL_MAX, -DBL_MAX), NULL, F64(DBL_MAX));
    expect(queue, GPUCORE_SUM, F32(0x1p-149, 0x1p-149), NULL, F32(0x1p-148));
    expect_dot(queue, F64(1 + 0x1p-30, -1), F64(1 - 0x1p-30, 1), F64(-0x1p-60));
    expect_dot(queue, F64(1e300, 1e300, 1), F64(1e300, -1e300, 3), F64(3));
    expect_dot(queue, F64(0x1p-540, 0x1p-600), F64(0x1p-535, 0x1p-600), F64(0x1p-1074));
}

static void zeros_have_their_signs(gpucore_queue *queue)
{
    expect(queue, GPUCORE_MIN, F32(-0.0, 0), NULL, F32(-0.0));
    expect(queue, GPUCORE_MIN, F32(0, -0.0), NULL, F32(-0.0));
    expect(queue, GPUCORE_MAX, F32(-0.0, 0), NULL, F32(0));
    expect(queue, GPUCORE_MAX, F32(0, -0.0), NULL, F32(0));
    expect(queue, GPUCORE_SUM, F64(-0.0, -0.0), NULL, F64(0));
    expect(queue, GPUCORE_MEAN, F64(-1, 1), NULL, F64(0));
    expect(queue, GPUCORE_SUM, F64(-1e-300), NULL, F32(-0.0));
    expect(queue, GPUCORE_MEAN, F64(-0x1p-1074, 0, 0), NULL, F64(-0.0));
    expect_dot(queue, F64(1e-300), F64(-1e-300), F64(-0.0));
}

static void infinities_and_nans(gpucore_queue *queue)
{
    const gpucore_view infinities = F32(INF, INF, INF, INF, INF, INF, INF, INF, INF, INF);
    expect(queue, GPUCORE_MIN, infinities, NULL, F32(INF));
    expect(queue, GPUCORE_ARGMIN, infinities, NULL, I64(0));
    expect(queue, GPUCORE_VARIANCE, infinities, NULL, F32(NOT_A_NUMBER));
    const gpucore_view holed = F32(3, NOT_A_NUMBER, 1, 5);
    const gpucore_reduce_options skip = {.skip_nan = true};
    expect(queue, GPUCORE_MAX, holed, NULL, F32(NOT_A_NUMBER));
    expect(queue, GPUCORE_ARGMAX, holed, NULL, I64(1));
    expect(queue, GPUCORE_ARGMAX, holed, &skip, I64(3));
    expect(queue, GPUCORE_COUNT, holed, &skip, I64(3));
    expect(queue, GPUCORE_MEAN, holed, &skip, F32(3));
    expect(queue, GPUCORE_SUM, F64(INF, -INF), &skip, F64(NOT_A_NUMBER));
    expect(queue, GPUCORE_NORM1, F64(INF, -INF), NULL, F64(INF));
    expect(queue, GPUCORE_VARIANCE, F64(1), &(gpucore_reduce_options){.ddof = 1}, F64(NOT_A_NUMBER));
    expect_dot(queue, F32(INF, 1), F32(0, 1), F32(NOT_A_NUMBER));
}

/* The CPU may read the halves of a long span side by side. */
static void a_lone_extreme_is_found_anywhere(gpucore_queue *queue)
{
    static const gpucore_type types[] = {GPUCORE_I32, GPUCORE_F32, GPUCORE_F64};
    enum { BYTES = 20 << 10, VECTOR_BYTES = 32 };
    for (size_t t = 0; t < COUNT_OF(types); t++) {
        const size_t size = test_type_size(types[t]);
        const gpucore_view x = test_matrix(types[t], 1, BYTES / size);
        const size_t mark = test_mark();
        /* The two vectors on either side of the middle, and of the ends. */
        for (size_t i = 0; i < 8; i++) {
            const size_t col =
                (BYTES + i / 4 * (BYTES / 2) + i % 4 * VECTOR_BYTES - 2 * (size_t)VECTOR_BYTES) % BYTES /
                size;
            test_step("%s at %zu", test_type_name(x.type), col);
            test_set_double(x, 0, col, i % 2 ? 7 : -7);
            expect(queue, i % 2 ? GPUCORE_MAX : GPUCORE_MIN, x, NULL, TEST_VALUES(x.type, i % 2 ? 7 : -7));
            test_set_double(x, 0, col, 0);
            test_release_since(mark);
        }
    }
}

static void float_sums_do_not_stall(gpucore_queue *queue)
{
    const size_t count = test_size(20000000, 200000);
    gpucore_view ones = test_place(F32(1, 1), TEST_AT(TEST_DEVICE));
    ones.rows = count;
    ones.row_stride_bytes = 0;
    expect(queue, GPUCORE_SUM, gpucore_window(ones, 0, 0, count, 1), NULL, F32((double)count));
    expect(queue, GPUCORE_MEAN, ones, &(gpucore_reduce_options){.axis = GPUCORE_PER_COLUMN}, F32(1, 1));
}

/* Untouched pages cost no memory. */
static void counts_and_indices_pass_32_bits(gpucore_queue *queue)
{
    const size_t count = ((size_t)1 << 32) + 1;
    uint8_t *bytes =
        mmap(NULL, count, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    assert_ptr_not_equal(bytes, MAP_FAILED);
    (void)madvise(bytes, count, MADV_HUGEPAGE);
    bytes[count - 2] = 1;
    bytes[count - 1] = 2;
    int64_t index = 0, sum = 0, seen = 0;
    const gpucore_request requests[] = {{GPUCORE_ARGMAX, GPUCORE_SCALAR(&index)},
                                        {GPUCORE_SUM, GPUCORE_SCALAR(&sum)},
                                        {GPUCORE_COUNT, GPUCORE_SCALAR(&seen)}};
    assert_ok(gpucore_reduce_many(queue, requests, COUNT_OF(requests), GPUCORE_VECTOR(bytes, count), NULL));
    assert_int_equal(index, count - 1);
    assert_int_equal(sum, 3);
    assert_int_equal(seen, count);
    const gpucore_reduce_options segments = {.offsets = I64(0, 0x1p32, 0x1p32 + 1)};
    expect(queue, GPUCORE_ARGMAX, GPUCORE_VECTOR(bytes, count), &segments, I64(0x1p32 - 1, 0x1p32));
    munmap(bytes, count);

    gpucore_view repeated = test_matrix(GPUCORE_U8, 1, 65537);
    memset(repeated.data, 255, repeated.cols);
    repeated = test_place(repeated, TEST_AT(TEST_DEVICE));
    repeated.rows = 65537;
    repeated.row_stride_bytes = 0;
    expect(queue, GPUCORE_SUM, repeated, NULL, I64(255.0 * 65537 * 65537));
}

/* The same on every run, where it takes a second: with vectors and all threads. */
static void the_cpu_passes_32_bits(gpucore_queue *queue)
{
    unsetenv("GPUCORE_CPU");
    assert_ok(gpucore_open(&queue, &(gpucore_options){.backend = GPUCORE_CPU}));
    gpucore_queue_info info;
    assert_ok(gpucore_query(queue, &info));
    const bool is_quick = strcmp(info.instruction_set, "scalar") != 0;
    if (is_quick)
        counts_and_indices_pass_32_bits(queue);
    assert_ok(gpucore_close(queue));
    if (!is_quick)
        skip();
}

/* ---- NIST's Statistical Reference Datasets ---- */

/* Each set is a text file whose observations each have a line to themselves. */
static gpucore_view read_nist_set(const char *name, double *certified_mean)
{
    const char *folder = getenv("GPUCORE_TEST_NIST");
    char line[4096];
    (void)snprintf(line, sizeof line, "%s/%s.txt", folder ? folder : ".", name);
    FILE *file = fopen(line, "r");
    if (!file)
        skip();
    gpucore_view x = test_matrix(GPUCORE_F64, 1, 5000);
    size_t count = 0;
    while (fgets(line, sizeof line, file)) {
        char *end = NULL;
        const double value = strtod(line, &end);
        if (end != line && !end[strspn(end, " \t\r\n")] && count < x.cols)
            test_set_double(x, 0, count++, value);
        else if (strncmp(line, "mean ", 5) == 0 || strncmp(line, "Sample Mean ", 12) == 0)
            *certified_mean = strtod(line + strcspn(line, "-0123456789"), NULL);
    }
    (void)fclose(file);
    return gpucore_window(x, 0, 0, 1, count);
}

static void matches_nist(gpucore_queue *queue)
{
    /* The exact sample deviations of the data as doubles. */
    static const struct {
        const char *name;
        double deviation;
    } sets[] = {{"Lew", 277.3321680443161},
                {"Lottery", 291.6997274709691},
                {"Mavro", 0.0004291234540030854},
                {"Michelso", 0.07901054781905066},
                {"NumAcc1", 1},
                {"NumAcc2", 0.09999999999999998},
                {"NumAcc3", 0.1000000000349246},
                {"NumAcc4", 0.10000000055879354},
                {"PiDigits", 2.867339060288708}};
    for (size_t i = 0; i < COUNT_OF(sets); i++) {
        test_step("%s", sets[i].name);
        double certified = 0, mean = 0;
        const gpucore_view x = read_nist_set(sets[i].name, &certified);
        expect(queue, GPUCORE_STDDEV, x, &(gpucore_reduce_options){.ddof = 1}, F64(sets[i].deviation));
        assert_ok(gpucore_reduce(queue, GPUCORE_MEAN, GPUCORE_SCALAR(&mean), x, NULL));
        char got[32], wanted[32];
        (void)snprintf(got, sizeof got, "%.15g", mean);
        (void)snprintf(wanted, sizeof wanted, "%.15g", certified);
        assert_string_equal(got, wanted);
    }
}

/* ---- Late errors ---- */

static void overflow_is_reported_and_saturates(gpucore_queue *queue)
{
    gpucore_view x = TEST_VALUES(GPUCORE_I8, 100, 100, -100, -100, 100, 27, -100, -28);
    x = gpucore_matrix(x.type, x.data, 4, 2);
    const gpucore_reduce_options rows = {.axis = GPUCORE_PER_ROW};
    const gpucore_view out = test_output(GPUCORE_I8, 1, 4, TEST_AT(TEST_DEVICE));
    assert_status(gpucore_reduce(queue, GPUCORE_SUM, out, x, &rows), GPUCORE_ERROR_OVERFLOW);
    assert_same(out, TEST_VALUES(GPUCORE_I8, 127, -128, 127, -128));
    expect(queue, GPUCORE_SUM, gpucore_window(x, 2, 0, 2, 2), &rows, TEST_VALUES(GPUCORE_I8, 127, -128));
    expect(queue, GPUCORE_SUM, I64(INF, INF, -INF, -INF), NULL, I64(-2));

    gpucore_queue *stream = NULL;
    assert_ok(gpucore_open_stream(queue, &stream, GPUCORE_NEW_STREAM));
    assert_ok(gpucore_reduce(stream, GPUCORE_SUM, out, test_place(x, TEST_AT(TEST_DEVICE)), &rows));
    assert_status(gpucore_wait(stream), GPUCORE_ERROR_OVERFLOW);
    assert_ok(gpucore_close(stream));
}

static void bad_offsets_are_an_error(gpucore_queue *queue)
{
    static const size_t sizes[][2] = {{10, 1}, {10, 5}, {4000, 1000}, {40000, 4}, {300000, 3000}};
    for (size_t s = 0; s < test_size(COUNT_OF(sizes), COUNT_OF(sizes) - 1); s++)
        for (size_t turn = 0; turn < 12; turn++) {
            const size_t count = sizes[s][0], segments = sizes[s][1];
            test_step("%zu segments of %zu elements, turn %zu", segments, count, turn);
            const gpucore_view offsets = test_matrix(turn % 2 ? GPUCORE_I32 : GPUCORE_I64, 1, segments + 1);
            for (size_t i = 0; i <= segments; i++)
                test_set_bits(offsets, 0, i, i * (count / segments));
            const size_t places[] = {0, segments / 2, segments}, place = places[turn % 3];
            const int64_t descending =
                (int64_t)(count / segments * (place ? place - 1 : 1)) + (place ? -1 : 1);
            const int64_t wrong[] = {-1, (int64_t)count + 1, INT32_MAX, descending};
            test_set_bits(offsets, 0, place, (uint64_t)wrong[turn / 3]);
            const gpucore_reduce_options options = {.offsets = test_place(offsets, test_any_placement())};
            const gpucore_view x = test_place(test_matrix(GPUCORE_F32, 1, count), test_any_placement());
            const gpucore_view out = test_output(GPUCORE_F32, 1, segments, test_any_placement());
            assert_status(gpucore_reduce(queue, turn % 4 ? GPUCORE_SUM : GPUCORE_MAX, out, x, &options),
                          GPUCORE_ERROR_ARGUMENT);
            assert_non_null(strstr(gpucore_last_error(), "offsets"));
            expect(queue, GPUCORE_SUM, F32(1, 2), NULL, F32(3));
            test_release_since(0);
        }
}

/* ---- Requests ---- */

static void takes_any_number_of_requests(gpucore_queue *queue)
{
    const gpucore_view x = F32(1, 2, 3, 6);
    const gpucore_view out = test_matrix(GPUCORE_F64, 1, GPUCORE_MAX_REQUESTS + 1);
    gpucore_request requests[GPUCORE_MAX_REQUESTS + 1];
    for (size_t i = 0; i < COUNT_OF(requests); i++)
        requests[i] = (gpucore_request){i % 2 ? GPUCORE_MEAN : GPUCORE_SUM, gpucore_window(out, 0, i, 1, 1)};
    assert_refused(gpucore_reduce_many(queue, requests, COUNT_OF(requests), x, NULL), "32");
    assert_ok(gpucore_reduce_many(queue, NULL, 0, x, NULL));
    assert_ok(gpucore_reduce_many(queue, requests, GPUCORE_MAX_REQUESTS, x, NULL));
    for (size_t i = 0; i < GPUCORE_MAX_REQUESTS; i++)
        assert_same(requests[i].out, F64(i % 2 ? 3 : 12));
}

static void refuses_bad_arguments(gpucore_queue *queue)
{
    const gpucore_view x = test_random(GPUCORE_F32, 4, 6, TEST_NORMAL), whole = I64(0, 24);
    const gpucore_view one = F32(0), wide = F64(0), integer = I64(0), four = F32(0, 0, 0, 0);
    assert_refused(gpucore_sum(NULL, one, x), "queue");
    assert_refused(gpucore_sum(queue, one, gpucore_vector(GPUCORE_F32, NULL, 3)), "x");
    assert_refused(gpucore_sum(queue, gpucore_with_read_only(one, true), x), "out");
    assert_refused(gpucore_sum(queue, gpucore_window(x, 1, 1, 1, 1), x), "out");
    assert_refused(gpucore_sum(queue, four, x), "out");
    assert_refused(gpucore_sum(queue, integer, x), "out");
    assert_refused(gpucore_reduce(queue, GPUCORE_ADD, one, x, NULL), "op");
    assert_refused(gpucore_reduce(queue, GPUCORE_MIN, wide, x, NULL), "out");
    assert_refused(gpucore_reduce(queue, GPUCORE_ARGMIN, one, x, NULL), "out");
    assert_refused(gpucore_reduce(queue, GPUCORE_MEAN, integer, whole, NULL), "out");
    assert_refused(gpucore_dot(queue, one, x, wide, NULL), "y");
    assert_refused(gpucore_dot(queue, one, x, four, NULL), "y");

    const struct {
        gpucore_reduce_options options;
        gpucore_view out;
        const char *words;
    } wrong[] = {{{.axis = (gpucore_axis)7}, one, "axis"},
                 {{.axis = GPUCORE_PER_COLUMN}, four, "out"},
                 {{.axis = GPUCORE_PER_ROW}, test_matrix(GPUCORE_F32, 2, 2), "out"},
                 {{.axis = GPUCORE_PER_ROW, .channels = 4}, four, "channels"},
                 {{.channels = 4}, four, "channels"},
                 {{.channels = 1, .offsets = whole}, one, "offsets"},
                 {{.offsets = F32(0, 24)}, one, "offsets"},
                 {{.offsets = test_matrix(GPUCORE_I64, 1, 0)}, one, "offsets"},
                 {{.offsets = whole}, four, "out"}};
    for (size_t i = 0; i < COUNT_OF(wrong); i++) {
        test_step("options %zu", i);
        assert_refused(gpucore_reduce(queue, GPUCORE_SUM, wrong[i].out, x, &wrong[i].options),
                       wrong[i].words);
    }

    const gpucore_request twice[] = {{GPUCORE_SUM, one}, {GPUCORE_MEAN, one}};
    assert_refused(gpucore_reduce_many(queue, twice, 2, x, NULL), "requests[1].out");
    assert_refused(gpucore_reduce_many(queue, NULL, 1, x, NULL), "requests");
}

int main(void)
{
    static const test_case cases[] = {TEST(nothing_is_lost_on_the_way),
                                      TEST(zeros_have_their_signs),
                                      TEST(infinities_and_nans),
                                      TEST(a_lone_extreme_is_found_anywhere),
                                      TEST(float_sums_do_not_stall),
                                      TEST_WITH(counts_and_indices_pass_32_bits, TEST_HUGE | TEST_CUDA_ONLY),
                                      TEST_WITH(the_cpu_passes_32_bits, TEST_ONCE),
                                      TEST(matches_nist),
                                      TEST(overflow_is_reported_and_saturates),
                                      TEST(bad_offsets_are_an_error),
                                      TEST(takes_any_number_of_requests),
                                      TEST_WITH(refuses_bad_arguments, TEST_NO_WORK)};
    return test_main(cases, COUNT_OF(cases));
}
