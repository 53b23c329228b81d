/* gpucore_filter() against MPFR. */
#include <math.h>
#ifdef GPUCORE_HAVE_CUDA
#include "core/queue.h"
#include "cuda/processor.h"
#endif

#include "oracles/arrays.h"

static const gpucore_border borders[] = {GPUCORE_CLAMP, GPUCORE_WRAP, GPUCORE_MIRROR, GPUCORE_ZERO};

static gpucore_view filtered(gpucore_type type, gpucore_view x, gpucore_view taps, gpucore_border border)
{
    const gpucore_view expected = test_matrix(type, x.rows, x.cols);
    if (!test_recall(expected)) {
        oracle_filter(expected, x, taps, border);
        test_remember(expected);
    }
    return expected;
}

/* ---- Inputs ---- */

typedef enum tap_kind { TAPS_SHORT, TAPS_SMOOTH, TAPS_TENTHS, TAPS_OPPOSED, TAP_KINDS } tap_kind;

/* Short taps make exact ties, tenths make near ties, and opposed ones make zeros of constant data. */
static gpucore_view make_taps(gpucore_type type, size_t rows, size_t cols, tap_kind kind)
{
    const gpucore_view taps = test_matrix(type, rows, cols);
    const size_t count = rows * cols;
    for (size_t i = 0; i < count; i++) {
        const double small = (double)test_random_below(5) - 1;
        const double smooth = 2 * test_random_unit() / (double)count;
        double tap = kind == TAPS_SHORT ? small / 8 : kind == TAPS_TENTHS ? small / 10 : smooth;
        if (kind == TAPS_OPPOSED && i >= count / 2)
            tap = i == count / 2 ? 0 : -test_get_double(taps, (count - 1 - i) / cols, (count - 1 - i) % cols);
        test_set_double(taps, i / cols, i % cols, tap);
    }
    return taps;
}

static gpucore_border any_border(void)
{
    return borders[test_random_below(COUNT_OF(borders))];
}

static size_t any_side(size_t most)
{
    return 2 * test_random_below(most / 2 + 1) + 1;
}

/* A card with slow FP64 has other arithmetic for f32 and f64, which any code but that for sm_90 and sm_100
 * holds. */
static void check_filter(gpucore_queue *queue, gpucore_view out, gpucore_view x, gpucore_view taps,
                         gpucore_border border, gpucore_view expected)
{
#ifdef GPUCORE_HAVE_CUDA
    if (test_on_cuda() && out.type >= GPUCORE_F32) {
        bool *is_slow = &cuda_processor_of(gpucore_queue_lane(queue))->limits.fp64_is_slow;
        *is_slow = !*is_slow;
        const gpucore_status status = gpucore_filter(queue, out, x, taps, border);
        *is_slow = !*is_slow;
        assert_ok(status);
        assert_same(out, expected);
        assert_ok(gpucore_copy(queue, out, TEST_VALUES(GPUCORE_U8, 77)));
    }
#endif
    assert_ok(gpucore_filter(queue, out, x, taps, border));
    assert_same(out, expected);
}

static void check_anywhere(gpucore_queue *queue, gpucore_type type, gpucore_view x, gpucore_view taps,
                           gpucore_border border)
{
    if (test_thinned_out())
        return;
    const gpucore_view expected = filtered(type, x, taps, border);
    const gpucore_view out = test_output(type, x.rows, x.cols, test_any_placement());
    const gpucore_view placed = test_place(x, test_any_placement());
    if (test_random_below(3) == 0)
        taps = test_place(taps, test_any_placement());
    check_filter(queue, out, placed, taps, border, expected);
}

/* ---- Cases ---- */

static void borders_read_what_the_manual_says(gpucore_queue *queue)
{
    const gpucore_view x = TEST_VALUES(GPUCORE_U8, 1, 2, 3, 4);
    const gpucore_view digits = TEST_VALUES(GPUCORE_F32, 1e4, 1e3, 100, 10, 1);
    const gpucore_view expected[] = {TEST_VALUES(GPUCORE_I32, 11123, 11234, 12344, 23444),
                                     TEST_VALUES(GPUCORE_I32, 34123, 41234, 12341, 23412),
                                     TEST_VALUES(GPUCORE_I32, 32123, 21234, 12343, 23432),
                                     TEST_VALUES(GPUCORE_I32, 123, 1234, 12340, 23400)};
    for (size_t b = 0; b < COUNT_OF(borders); b++) {
        const gpucore_view out = test_output(GPUCORE_I32, 1, 4, TEST_AT(TEST_DEVICE));
        assert_ok(gpucore_filter(queue, out, x, digits, borders[b]));
        assert_same(out, expected[b]);
    }
}

static void every_pair_of_types(gpucore_queue *queue)
{
    const size_t mark = test_mark();
    for (size_t i = 0; i < (size_t)TEST_TYPE_COUNT * TEST_TYPE_COUNT * 3; i++) {
        const gpucore_type from = test_types[i % TEST_TYPE_COUNT];
        const gpucore_type to = test_types[i / TEST_TYPE_COUNT % TEST_TYPE_COUNT];
        test_step("%s to %s, trial %zu", test_type_name(from), test_type_name(to), i);
        const gpucore_view x =
            test_random(from, 9, 11, (test_distribution)test_random_below(TEST_DISTRIBUTION_COUNT));
        const gpucore_type tap_type = test_float_types[test_random_below(TEST_FLOAT_TYPE_COUNT)];
        const size_t rows = any_side(5);
        const gpucore_view taps =
            make_taps(tap_type, rows, any_side(5), (tap_kind)test_random_below(TAP_KINDS));
        check_anywhere(queue, to, x, taps, any_border());
        test_release_since(mark);
    }
}

static void hard_data_and_hard_taps(gpucore_queue *queue)
{
    static const gpucore_type types[] = {GPUCORE_U8,   GPUCORE_U16, GPUCORE_I64, GPUCORE_F16,
                                         GPUCORE_BF16, GPUCORE_F32, GPUCORE_F64};
    const size_t mark = test_mark();
    for (size_t i = 0; i < COUNT_OF(types) * TEST_DISTRIBUTION_COUNT * TEST_DISTRIBUTION_COUNT * 2; i++) {
        const gpucore_type type = types[i % COUNT_OF(types)];
        const size_t pair = i / COUNT_OF(types) / 2;
        test_step("%s, trial %zu", test_type_name(type), i);
        const gpucore_view x = test_random(type, 10, 33, pair % TEST_DISTRIBUTION_COUNT);
        const gpucore_view taps =
            test_random(i / COUNT_OF(types) % 2 ? GPUCORE_F32 : GPUCORE_F64, any_side(5), 3,
                        (test_distribution)(pair / TEST_DISTRIBUTION_COUNT));
        check_anywhere(queue, type, x, taps, any_border());
        test_release_since(mark);
    }
}

static void every_size_of_taps_on_small_images(gpucore_queue *queue)
{
    static const gpucore_type types[] = {GPUCORE_U8, GPUCORE_U16, GPUCORE_F32, GPUCORE_F64};
    const size_t mark = test_mark();
    for (size_t i = 0; i < 64 * COUNT_OF(borders); i++) {
        test_step("trial %zu", i);
        const gpucore_type type = types[test_random_below(COUNT_OF(types))];
        const size_t rows = 1 + test_random_below(i % 3 ? 3 : 20);
        const gpucore_view x = test_random(type, rows, 1 + test_random_below(9), TEST_NORMAL);
        check_anywhere(queue, type, x, make_taps(GPUCORE_F32, i % 8 * 2 + 1, i / 8 % 8 * 2 + 1, TAPS_SMOOTH),
                       borders[i / 64]);
        test_release_since(mark);
    }
}

static void check_layouts(gpucore_queue *queue, gpucore_view x, gpucore_view taps)
{
    const gpucore_border border = any_border();
    const gpucore_view expected = filtered(x.type, x, taps, border);
    for (size_t i = 0; i < 3 && !test_thinned_out(); i++) {
        const test_placement plain = TEST_AT(TEST_DEVICE, .offset = i);
        const gpucore_view out = test_output(x.type, x.rows, x.cols, i < 2 ? plain : test_any_placement());
        check_filter(queue, out, test_place(x, i < 2 ? plain : test_any_placement()), taps, border, expected);
    }
}

/* Each type has its own arithmetic for small taps, and aligned rows have their own path. */
static void images_of_several_tiles(gpucore_queue *queue)
{
    const size_t mark = test_mark();
    for (size_t i = 0; i < (size_t)TEST_TYPE_COUNT * TAP_KINDS; i++) {
        const gpucore_type type = test_types[i / TAP_KINDS];
        const size_t size = test_type_size(type), side = (i + i / TAP_KINDS) % 2 ? 5 : 3;
        test_step("%s, trial %zu", test_type_name(type), i);
        const size_t cols = i == 0 ? 1040 : size == 1 ? 144 : 48;
        const gpucore_view x = test_random(type,
                                           i == 0      ? 68
                                           : size == 1 ? 116
                                                       : 176 / size * 2 + i % 3,
                                           cols, test_random_below(4) ? TEST_UNIFORM : TEST_WIDE);
        check_layouts(queue, x,
                      make_taps(test_random_below(3) ? GPUCORE_F32 : GPUCORE_F64, side, side, i % TAP_KINDS));
        test_release_since(mark);
    }
}

/* Tiles take their shape from the image, and are turned if it is narrow. */
static void narrow_and_low_images(gpucore_queue *queue)
{
    static const size_t shapes[][2] = {{4200, 1}, {4100, 2}, {3, 2100}, {1100, 7}, {39, 330}, {41, 530}};
    const size_t mark = test_mark();
    for (size_t i = 0; i < COUNT_OF(shapes) * 4; i++) {
        const gpucore_type type = i % 4 == 3 ? test_types[test_random_below(TEST_TYPE_COUNT)]
                                             : (gpucore_type[]){GPUCORE_I8, GPUCORE_BF16, GPUCORE_U64}[i % 4];
        test_step("%s, trial %zu", test_type_name(type), i);
        const gpucore_view x = test_random(type, shapes[i / 4][0], shapes[i / 4][1], TEST_UNIFORM);
        check_layouts(queue, x,
                      make_taps(GPUCORE_F32, i % 4 == 3 ? 7 : any_side(5), any_side(3), TAPS_SHORT));
        test_release_since(mark);
    }
}

/* Sums of the extremes of a type, with gains on either side of where a narrower kind of sum would overflow.
 */
static void integers_at_their_limits(gpucore_queue *queue)
{
    const size_t mark = test_mark();
    for (size_t i = 0; i < 8 * 40; i++) {
        const gpucore_type type = test_types[i % 8];
        test_step("%s, trial %zu", test_type_name(type), i);
        const gpucore_view x = test_random(type, 5, 12, TEST_UNIFORM);
        const size_t size = test_type_size(type);
        for (size_t k = 0; k < 2 * x.cols * size;
             k++) /* the least and the greatest, with and without a sign */
            ((uint8_t *)x.data)[k] =
                (k / size / 3 % 2 ? 0xff : 0) ^ (k % size == size - 1 && k / size / 6 % 2 ? 0x80 : 0);
        const gpucore_view taps = test_matrix(GPUCORE_F64, 1, 3);
        const int digits = (int[]){5, 6, 7, 14, 15, 29, 30, 31, 53, 53}[i / 8 % 10];
        const double scale =
            ldexp(i / 80 % 2 ? -1 : 1, (int)test_random_below(i < 160 ? 3 : 18) - 2 - digits);
        for (size_t j = 0; j < 3; j++)
            test_set_double(taps, 0, j,
                            ldexp(scale, j == 2 && digits == 53 ? -8 : 0) *
                                (double)(test_random_bits() >> (64 - digits)));
        check_anywhere(queue, type, x, taps, any_border());
        test_release_since(mark);
    }
}

/* Two neighbours make a tie, which a term of any smallness must break. */
static void ties_that_a_tiny_term_breaks(gpucore_queue *queue)
{
    static const gpucore_type types[] = {GPUCORE_I8,   GPUCORE_I16, GPUCORE_I64, GPUCORE_U64,
                                         GPUCORE_BF16, GPUCORE_F32, GPUCORE_F64};
    const size_t mark = test_mark();
    for (size_t i = 0; i < COUNT_OF(types) * 40; i++) {
        const gpucore_type type = types[i % COUNT_OF(types)];
        test_step("%s, trial %zu", test_type_name(type), i);
        const int turn = (int)(i / COUNT_OF(types));
        const double tiny = ldexp(test_random_unit() - 0.5, turn < 30 ? -5 * turn : 330 - 35 * turn);
        const gpucore_view x = test_random(type, 1, 40, turn % 2 ? TEST_UNIFORM : TEST_NORMAL);
        check_anywhere(queue, type, x, TEST_VALUES(GPUCORE_F64, tiny, 0.5, 0.5, -tiny, 0), any_border());
        test_release_since(mark);
    }
}

/* Short taps sum floats of near exponents exactly. One tiny value must still break a tie. */
static void ties_at_every_spread_of_exponents(gpucore_queue *queue)
{
    const size_t mark = test_mark();
    for (int spread = 0; spread < 60; spread++) {
        test_step("2^%d", spread);
        const gpucore_view x = test_random(GPUCORE_F32, 12, 24, TEST_UNIFORM);
        for (size_t i = 0; i < x.rows * x.cols; i++) {
            const double value = 1 + test_get_double(x, i / x.cols, i % x.cols);
            test_set_double(x, i / x.cols, i % x.cols,
                            i % 7 == 0 ? ldexp(value, -spread)
                            : i % 3    ? 0
                                       : value);
        }
        check_anywhere(queue, GPUCORE_F32, x, make_taps(GPUCORE_F32, 5, 5, TAPS_SHORT), any_border());
        test_release_since(mark);
    }
}

/* Every window holds 1e300 - 1e300 and one small value, which no bound can tell from zero. */
static void whole_tiles_of_cancellation(gpucore_queue *queue)
{
    const gpucore_view x = test_random(GPUCORE_F64, 40, 66, TEST_NORMAL);
    for (size_t i = 0; i < x.rows * x.cols; i++)
        if (i % 5 < 4)
            test_set_double(x, i / x.cols, i % x.cols, (i % 5 % 2 ? 1e300 : 1e200) * (i % 5 < 2 ? 1 : -1));
    const gpucore_view taps = TEST_VALUES(GPUCORE_F64, 0.1, 0.1, 0.1, 0.1, 0.1);
    check_anywhere(queue, GPUCORE_F64, x, taps, GPUCORE_WRAP);
    check_anywhere(queue, GPUCORE_F32, x, taps, GPUCORE_WRAP);
}

static void nothing_overflows_on_the_way(gpucore_queue *queue)
{
    const gpucore_view taps = TEST_VALUES(GPUCORE_F64, 1e300, -1e300, 1, 0, 0);
    for (size_t t = 0; t < TEST_FLOAT_TYPE_COUNT; t++) {
        const gpucore_view x = TEST_VALUES(test_float_types[t], 1e10, 1e10, 1e10);
        const gpucore_view out = test_output(x.type, 1, 3, TEST_AT(TEST_DEVICE));
        check_filter(queue, out, x, taps, GPUCORE_CLAMP,
                     x.type == GPUCORE_F16 ? TEST_VALUES(x.type, NAN, NAN, NAN) : x);
    }
}

static void long_signals(gpucore_queue *queue)
{
    const gpucore_view x = test_random(GPUCORE_F32, 1, 66000, TEST_NORMAL);
    const gpucore_view taps = make_taps(GPUCORE_F32, 1, 3, TAPS_SMOOTH);
    const gpucore_view expected = filtered(GPUCORE_F32, x, taps, GPUCORE_WRAP);
    const gpucore_view out = test_output(GPUCORE_F32, x.cols, 1, TEST_AT(TEST_DEVICE));
    assert_ok(gpucore_filter(queue, out, gpucore_transposed(test_place(x, TEST_AT(TEST_DEVICE))),
                             gpucore_transposed(taps), GPUCORE_WRAP));
    assert_same(gpucore_transposed(out), expected);
}

static void host_images_go_in_bands(gpucore_queue *queue)
{
    static const size_t shapes[][2] = {{700, 60}, {70, 900}, {1, 40000}};
    gpucore_options options = test_options();
    options.device_memory_limit = (size_t)4 << 20;
    gpucore_queue *small = NULL;
    gpucore_queue *cpu = NULL;
    assert_ok(gpucore_open(&small, &options));
    assert_ok(gpucore_open(&cpu, &(gpucore_options){.backend = GPUCORE_CPU}));
    const size_t mark = test_mark();
    for (size_t i = 0; i < COUNT_OF(shapes) * COUNT_OF(borders); i++) {
        test_step("trial %zu", i);
        const size_t *shape = shapes[i / COUNT_OF(borders)];
        const gpucore_view x = test_random(GPUCORE_F64, shape[0] * test_size(4, 1), shape[1], TEST_NORMAL);
        const gpucore_view taps = make_taps(GPUCORE_F32, 3, 5, TAPS_SMOOTH);
        const gpucore_border border = borders[i % COUNT_OF(borders)];
        const gpucore_view expected = test_matrix(GPUCORE_F32, x.rows, x.cols);
        const gpucore_view out = test_output(GPUCORE_F32, x.rows, x.cols, TEST_AT(TEST_HOST));
        assert_ok(gpucore_filter(cpu, expected, x, taps, border));
        assert_ok(gpucore_filter(i == 0 ? queue : small, out, x, taps, border));
        assert_same(out, expected);
        test_release_since(mark);
    }
    assert_ok(gpucore_close(cpu));
    assert_ok(gpucore_close(small));
}

/* One array holds each stream's taps in turn, and is overwritten while the work is still queued. */
static void streams_keep_their_own_taps(gpucore_queue *queue)
{
    enum { STREAMS = 2, CALLS = 8 };
    gpucore_queue *streams[STREAMS];
    for (size_t i = 0; i < STREAMS; i++)
        assert_ok(gpucore_open_stream(queue, &streams[i], GPUCORE_NEW_STREAM));
    const gpucore_view x = test_random(GPUCORE_F32, 20, 50, TEST_NORMAL);
    const gpucore_view placed = test_place(x, TEST_AT(TEST_DEVICE));
    const gpucore_view taps = test_matrix(GPUCORE_F32, 3, 3);
    gpucore_view outs[CALLS];
    gpucore_view expected[CALLS];
    for (size_t i = 0; i < CALLS; i++)
        outs[i] = test_output(GPUCORE_F32, x.rows, x.cols, TEST_AT(TEST_DEVICE));
    for (size_t i = 0; i < CALLS; i++) {
        for (size_t j = 0; j < 9; j++)
            test_set_double(taps, j / 3, j % 3, test_random_unit());
        expected[i] = filtered(GPUCORE_F32, x, taps, GPUCORE_MIRROR);
        assert_ok(gpucore_filter(streams[i % STREAMS], outs[i], placed, taps, GPUCORE_MIRROR));
    }
    for (size_t i = 0; i < STREAMS; i++)
        assert_ok(gpucore_close(streams[i]));
    for (size_t i = 0; i < CALLS; i++)
        assert_same(outs[i], expected[i]);
}

static void large_images_take_taps_from_the_device(gpucore_queue *queue)
{
    const test_placement where = TEST_AT(TEST_DEVICE);
    const gpucore_view x = test_place(test_random(GPUCORE_U8, 2048, 2048, TEST_UNIFORM), where);
    const gpucore_view taps = make_taps(GPUCORE_F32, 3, 3, TAPS_SMOOTH);
    const gpucore_view expected = test_output(GPUCORE_U8, x.rows, x.cols, where);
    const gpucore_view out = test_output(GPUCORE_U8, x.rows, x.cols, where);
    assert_ok(gpucore_filter(queue, expected, x, taps, GPUCORE_ZERO));
    assert_ok(gpucore_filter(queue, out, x, test_place(taps, where), GPUCORE_ZERO));
    assert_same(out, test_fetch(expected));
}

static void bad_arguments_are_refused(gpucore_queue *queue)
{
    const gpucore_view x = test_matrix(GPUCORE_F32, 5, 5);
    const gpucore_view out = test_matrix(GPUCORE_F32, 5, 5);
    const gpucore_view big = test_matrix(GPUCORE_F32, 17, 17);
    const gpucore_view bytes = test_matrix(GPUCORE_U8, 3, 3);
    const gpucore_view taps = gpucore_window(big, 0, 0, 3, 3);
    assert_refused(gpucore_filter(NULL, out, x, taps, GPUCORE_ZERO), "queue");
    assert_refused(gpucore_filter(queue, out, x, big, GPUCORE_ZERO), "at most 15");
    assert_refused(gpucore_filter(queue, out, x, gpucore_window(big, 0, 0, 3, 4), GPUCORE_ZERO), "odd");
    assert_refused(gpucore_filter(queue, out, x, gpucore_window(big, 0, 0, 0, 3), GPUCORE_ZERO), "odd");
    assert_refused(gpucore_filter(queue, out, x, bytes, GPUCORE_ZERO), "floating-point");
    assert_refused(gpucore_filter(queue, bytes, x, taps, GPUCORE_ZERO), "but x is 5 x 5");
    assert_refused(gpucore_filter(queue, x, x, taps, GPUCORE_ZERO), "x");
    assert_refused(gpucore_filter(queue, out, x, out, GPUCORE_ZERO), "taps");
    assert_refused(gpucore_filter(queue, out, x, taps, (gpucore_border)0), "border");
    const gpucore_view empty = gpucore_matrix(GPUCORE_F32, NULL, 0, 5);
    assert_ok(gpucore_filter(queue, empty, empty, taps, GPUCORE_WRAP));
}

int main(void)
{
    static const test_case cases[] = {
        TEST(borders_read_what_the_manual_says),
        TEST(every_pair_of_types),
        TEST(hard_data_and_hard_taps),
        TEST(every_size_of_taps_on_small_images),
        TEST(images_of_several_tiles),
        TEST(narrow_and_low_images),
        TEST(integers_at_their_limits),
        TEST(ties_that_a_tiny_term_breaks),
        TEST(ties_at_every_spread_of_exponents),
        TEST(whole_tiles_of_cancellation),
        TEST(nothing_overflows_on_the_way),
        TEST(long_signals),
        TEST_WITH(host_images_go_in_bands, TEST_CUDA_ONLY),
        TEST_WITH(streams_keep_their_own_taps, TEST_NO_WORK),
        TEST_WITH(large_images_take_taps_from_the_device, TEST_CUDA_ONLY | TEST_REAL_GPU),
        TEST_WITH(bad_arguments_are_refused, TEST_NO_WORK)};
    return test_main(cases, COUNT_OF(cases));
}
