/* Checks the oracle and the buffers that the other tests trust. */
#include <float.h>
#include <math.h>

#include "support/harness.h"

static uint64_t rounded_bits(gpucore_type type, double value)
{
    gpucore_view out = test_matrix(type, 1, 1);
    ORACLE_TERM(exact);
    mpfr_set_d(exact, value, MPFR_RNDN);
    oracle_set(out, 0, 0, exact);
    return test_get_bits(out, 0, 0);
}

static void oracle_rounds_known_values(gpucore_queue *queue)
{
    (void)queue;
    static const struct {
        gpucore_type type;
        double value;
        uint64_t bits;
    } known[] = {
        {GPUCORE_F16, 1, 0x3c00},
        {GPUCORE_F16, 2049, 0x6800},
        {GPUCORE_F16, 2051, 0x6802},
        {GPUCORE_F16, 65519.9, 0x7bff},
        {GPUCORE_F16, 65520, 0x7c00},
        {GPUCORE_F16, 0x1p-25, 0},
        {GPUCORE_F16, -0x1.01p-25, 0x8001},
        {GPUCORE_F16, -1e-300, 0x8000},
        {GPUCORE_F16, NAN, 0x7e00},
        {GPUCORE_BF16, 257, 0x4380},
        {GPUCORE_BF16, -1e300, 0xff80},
        {GPUCORE_BF16, 0x1p-133, 1},
        {GPUCORE_F64, DBL_MAX, 0x7fefffffffffffff},
        {GPUCORE_F64, 0x1p-1074, 1},
        {GPUCORE_F32, NAN, 0x7fc00000},
        {GPUCORE_I8, 2.5, 2},
        {GPUCORE_I8, -3.5, 0xfc},
        {GPUCORE_I8, -1000, 0x80},
        {GPUCORE_U8, -1, 0},
        {GPUCORE_U8, 255.5, 255},
        {GPUCORE_I32, NAN, 0},
        {GPUCORE_U64, INFINITY, UINT64_MAX},
        {GPUCORE_I64, 0x1p63, INT64_MAX},
    };
    for (size_t i = 0; i < COUNT_OF(known); i++) {
        test_step("%a to %s", known[i].value, test_type_name(known[i].type));
        if (rounded_bits(known[i].type, known[i].value) != known[i].bits)
            test_fail("wrong bits");
    }
}

static void oracle_agrees_with_the_processor(gpucore_queue *queue)
{
    (void)queue;
    enum { COUNT = 5000 };
    gpucore_view x = test_random(GPUCORE_F32, 2, COUNT, TEST_WIDE);
    gpucore_view ours = test_matrix(GPUCORE_F32, 2, COUNT), theirs = test_matrix(GPUCORE_F32, 2, COUNT);
    const float *a = test_address(x, 0, 0), *b = test_address(x, 1, 0);
    ORACLE_TERM(divisor);
    ORACLE_EXACT(exact);
    for (size_t i = 0; i < COUNT; i++) {
        oracle_get(exact, x, 0, i);
        oracle_get(divisor, x, 1, i);
        oracle_divide(exact, exact, divisor);
        oracle_set(ours, 0, i, exact);
        test_set_double(theirs, 0, i, a[i] / b[i]);
        oracle_sqrt(exact, divisor);
        oracle_set(ours, 1, i, exact);
        test_set_double(theirs, 1, i, sqrtf(b[i]));
    }
    assert_same(ours, theirs);
}

static void oracle_keeps_every_type_exactly(gpucore_queue *queue)
{
    (void)queue;
    ORACLE_TERM(value);
    for (size_t t = 0; t < TEST_TYPE_COUNT; t++) {
        test_step("%s", test_type_name(test_types[t]));
        gpucore_view x = test_random(test_types[t], 1, 2000, TEST_WIDE),
                     copy = test_matrix(x.type, 1, x.cols);
        for (size_t i = 0; i < x.cols; i++) {
            oracle_get(value, x, 0, i);
            assert_true(oracle_set(copy, 0, i, value));
        }
        assert_same(copy, x);
    }
}

static void buffers_keep_values_in_every_placement(gpucore_queue *queue)
{
    (void)queue;
    for (test_memory memory = 0; memory < TEST_MEMORY_COUNT; memory++) {
        for (test_layout layout = 0; layout < TEST_LAYOUT_COUNT; layout++) {
            test_step("memory %d, layout %d", memory, layout);
            gpucore_view x = test_random(test_types[test_random_below(TEST_TYPE_COUNT)], 5, 7, TEST_SPECIAL);
            gpucore_view first_drawn = test_place(x, TEST_AT(TEST_HOST));
            if (!test_recall(first_drawn))
                test_remember(first_drawn);
            assert_same(test_place(x, TEST_AT(memory, .layout = layout, .offset = 3)), first_drawn);
        }
    }
}

int main(void)
{
    static const test_case cases[] = {
        TEST_WITH(oracle_rounds_known_values, TEST_ONCE),
        TEST_WITH(oracle_agrees_with_the_processor, TEST_ONCE),
        TEST_WITH(oracle_keeps_every_type_exactly, TEST_ONCE),
        TEST_WITH(buffers_keep_values_in_every_placement, TEST_NO_WORK),
    };
    return test_main(cases, COUNT_OF(cases));
}
