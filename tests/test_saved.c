/* The saved format: its fixtures, and bytes that are truncated, damaged, newer or made up. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "accumulated.h"
#include "core/saved.h"
#include "saved_version1.h"

enum { FIXTURES = 6, MOST_BYTES = 512, VERSION_AT = 4, SIZE_AT = 8 };

static gpucore_view fixture(size_t i)
{
    const gpucore_view all[FIXTURES] = {GPUCORE_VECTOR(saved_sum, sizeof saved_sum),
                                        GPUCORE_VECTOR(saved_statistics, sizeof saved_statistics),
                                        GPUCORE_VECTOR(saved_dot, sizeof saved_dot),
                                        GPUCORE_VECTOR(saved_counts, sizeof saved_counts),
                                        GPUCORE_VECTOR(saved_weights, sizeof saved_weights),
                                        GPUCORE_VECTOR(saved_pairs, sizeof saved_pairs)};
    return all[i];
}

/* What the fixtures hold. */
static void make_originals(gpucore_queue *queue, gpucore_accumulator **made)
{
    const gpucore_op sum = GPUCORE_SUM;
    const gpucore_view none = {0};
    assert_ok(gpucore_accumulator_create(queue, &made[0], &sum, 1, GPUCORE_F64, NULL));
    assert_ok(gpucore_accumulator_add(made[0], TEST_VALUES(GPUCORE_F64, 1e30, -0.75, -1e30)));

    const float table[] = {1.5F, NAN, -0x1p40F, -INFINITY, 0x1p-149F, -0.0F};
    /* Those that the fixture was saved with; later operations do not join them. */
    static const gpucore_op ops[] = {GPUCORE_SUM,      GPUCORE_MIN,          GPUCORE_MAX,   GPUCORE_MEAN,
                                     GPUCORE_VARIANCE, GPUCORE_STDDEV,       GPUCORE_NORM1, GPUCORE_NORM2,
                                     GPUCORE_NORM_INF, GPUCORE_COUNT_NONZERO};
    const gpucore_reduce_options columns = {.axis = GPUCORE_PER_COLUMN, .skip_nan = true, .ddof = 1};
    assert_ok(gpucore_accumulator_create(queue, &made[1], ops, COUNT_OF(ops), GPUCORE_F32, &columns));
    assert_ok(gpucore_accumulator_add(made[1], GPUCORE_MATRIX(table, 3, 2)));

    assert_ok(gpucore_accumulator_create_dot(queue, &made[2], GPUCORE_I64, NULL));
    assert_ok(gpucore_accumulator_add_dot(made[2], TEST_VALUES(GPUCORE_I64, -0x1p63, 3),
                                          TEST_VALUES(GPUCORE_I64, -0x1p63, -5)));

    const gpucore_accumulator_histogram_options channels = {.channels = 2};
    assert_ok(gpucore_accumulator_create_histogram(queue, &made[3], GPUCORE_U8, gpucore_integer_bins(), 2,
                                                   &channels));
    assert_ok(gpucore_accumulator_add_histogram(made[3], TEST_VALUES(GPUCORE_U8, 0, 1, 1, 9), none));

    const gpucore_accumulator_histogram_options weighted = {.weight_type = GPUCORE_F64};
    assert_ok(gpucore_accumulator_create_histogram(queue, &made[4], GPUCORE_F32, gpucore_even_bins(-0.0, 1),
                                                   2, &weighted));
    assert_ok(gpucore_accumulator_add_histogram(made[4], TEST_VALUES(GPUCORE_F32, 0.25, 0, 1, -1, NAN),
                                                TEST_VALUES(GPUCORE_F64, 0.1, 1e-20, -3, 7, 7)));

    assert_ok(gpucore_accumulator_create_histogram2d(queue, &made[5], GPUCORE_I16,
                                                     gpucore_edge_bins(TEST_VALUES(GPUCORE_I16, -5, 0, 5)), 2,
                                                     GPUCORE_U8, gpucore_integer_bins(), 2, NULL));
    assert_ok(gpucore_accumulator_add_histogram2d(made[5], TEST_VALUES(GPUCORE_I16, -1, 5, 6),
                                                  TEST_VALUES(GPUCORE_U8, 1, 0, 0), none));
}

static void version_1_is_written_and_read(gpucore_queue *queue)
{
    gpucore_accumulator *originals[FIXTURES];
    make_originals(queue, originals);
    for (size_t i = 0; i < FIXTURES; i++) {
        test_step("fixture %zu", i);
        gpucore_accumulator *loaded;
        assert_ok(gpucore_accumulator_load(queue, &loaded, fixture(i).data, fixture(i).cols));
        assert_same(saved_bytes(originals[i]), fixture(i));
        assert_same(saved_bytes(loaded), fixture(i));
        assert_ok(gpucore_accumulator_merge(loaded, originals[i]));
        gpucore_accumulator_destroy(originals[i]);
        gpucore_accumulator_destroy(loaded);
    }
}

/* Makes the stated size and the checksum right again. */
static void seal(uint8_t *bytes, size_t size)
{
    for (size_t i = 0; i < 8; i++)
        bytes[SIZE_AT + i] = (uint8_t)(size >> 8 * i);
    const uint32_t checksum = gpucore_crc32(bytes, size - SAVED_CHECKSUM_BYTES);
    for (size_t i = 0; i < SAVED_CHECKSUM_BYTES; i++)
        bytes[size - SAVED_CHECKSUM_BYTES + i] = (uint8_t)(checksum >> 8 * i);
}

static void truncated_damaged_and_newer_bytes_are_named(gpucore_queue *queue)
{
    gpucore_accumulator *loaded;
    uint8_t bytes[MOST_BYTES] = {0};
    for (size_t i = 0; i < FIXTURES; i++) {
        test_step("fixture %zu", i);
        const size_t size = fixture(i).cols;
        memcpy(bytes, fixture(i).data, size);
        for (size_t shorter = 0; shorter < size; shorter++)
            assert_refused(gpucore_accumulator_load(queue, &loaded, bytes, shorter), "truncated");
        assert_refused(gpucore_accumulator_load(queue, &loaded, bytes, size + 1), "followed by others");
        for (size_t bit = 0; bit < 8 * size; bit++) {
            bytes[bit / 8] ^= (uint8_t)(1 << bit % 8);
            assert_refused(gpucore_accumulator_load(queue, &loaded, bytes, size),
                           bit / 8 < VERSION_AT ? "not a saved accumulator" : "damaged");
            bytes[bit / 8] ^= (uint8_t)(1 << bit % 8);
        }
        bytes[VERSION_AT] = 2;
        seal(bytes, size);
        assert_status(gpucore_accumulator_load(queue, &loaded, bytes, size), GPUCORE_ERROR_UNSUPPORTED);
        assert_non_null(strstr(gpucore_last_error(), "newer format version 2"));
        assert_null(loaded);
    }
    assert_refused(gpucore_accumulator_load(queue, &loaded, NULL, 40), "bytes is NULL");
}

static void *allocate_little(void *user, size_t bytes, size_t alignment)
{
    (void)user;
    if (bytes > 1 << 20)
        test_fail("a few bytes made the loader ask for %zu", bytes);
    return aligned_alloc(alignment, bytes);
}

static void release(void *user, void *memory)
{
    (void)user;
    free(memory);
}

static size_t mutate(uint8_t *bytes, size_t size)
{
    static const uint8_t large_number[] = {0xff, 0xff, 0xff, 0x3f};
    const size_t at = SAVED_HEADER_BYTES + test_random_below(size - SAVED_HEADER_BYTES);
    switch (test_random_below(6)) {
    case 0:
        memmove(bytes + at + sizeof large_number, bytes + at + 1, size - at - 1);
        memcpy(bytes + at, large_number, sizeof large_number);
        return size + sizeof large_number - 1;
    case 1:
        memmove(bytes + at, bytes + at + 1, size - at - 1);
        return size - 1;
    case 2:
        memmove(bytes + at + 1, bytes + at, size - at);
        return size + 1;
    case 3:
        bytes[at] = (uint8_t)test_random_below(16);
        return size;
    default:
        bytes[at] ^= (uint8_t)(1 << test_random_below(8));
        return size;
    }
}

/* Tries every result in every likely shape; those that do not apply are refused. */
static void use(gpucore_accumulator *accumulator)
{
    double out[4];
    for (size_t shape = 0; shape < 4; shape++) {
        const gpucore_view view = GPUCORE_MATRIX(out, 1 + shape / 2, 1 + shape % 2);
        assert_true(gpucore_accumulator_result_histogram(accumulator, view, (gpucore_view){0}) <=
                    GPUCORE_ERROR_ARGUMENT);
        for (gpucore_op op = GPUCORE_SUM; op <= GPUCORE_COUNT_NONZERO; op++)
            assert_true(gpucore_accumulator_result(accumulator, op, view) <= GPUCORE_ERROR_ARGUMENT);
    }
}

/* Mutants are sealed, so that they get past the checksum. One that loads must save as itself. */
static void the_loader_survives_fuzzing(gpucore_queue *queue)
{
    (void)queue;
    enum { TRIALS = 60000 };
    gpucore_options options = test_options();
    options.allocator = (gpucore_allocator){allocate_little, release, NULL};
    gpucore_queue *frugal = open_queue(options);
    size_t accepted = 0;
    for (size_t trial = 0; trial < TRIALS; trial++) {
        uint8_t bytes[MOST_BYTES];
        size_t size = fixture(trial % FIXTURES).cols;
        memcpy(bytes, fixture(trial % FIXTURES).data, size);
        for (size_t changes = 1 + test_random_below(3); changes > 0; changes--)
            size = mutate(bytes, size);
        seal(bytes, size);

        uint8_t *exact =
            memcpy(malloc(size), bytes, size); /* so that a sanitizer sees any read past the end */
        gpucore_accumulator *loaded;
        const gpucore_status status = gpucore_accumulator_load(frugal, &loaded, exact, size);
        free(exact);
        if (status != GPUCORE_OK) {
            assert_status(status, GPUCORE_ERROR_ARGUMENT);
            continue;
        }
        const size_t mark = test_mark();
        use(loaded);
        assert_same(saved_bytes(loaded), GPUCORE_VECTOR(bytes, size));
        gpucore_accumulator_destroy(loaded);
        test_release_since(mark);
        accepted++;
    }
    assert_in_range(accepted, TRIALS / 100, TRIALS / 2);
    assert_ok(gpucore_close(frugal));
}

int main(void)
{
    static const test_case cases[] = {TEST(version_1_is_written_and_read),
                                      TEST_WITH(truncated_damaged_and_newer_bytes_are_named, TEST_ONCE),
                                      TEST_WITH(the_loader_survives_fuzzing, TEST_ONCE)};
    return test_main(cases, COUNT_OF(cases));
}
