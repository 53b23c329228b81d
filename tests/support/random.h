/* Seeded random numbers and data. Each case and each test_step starts the sequence afresh. */
#ifndef TESTS_SUPPORT_RANDOM_H
#define TESTS_SUPPORT_RANDOM_H

#include <gpucore.h>

typedef enum test_distribution {
    TEST_UNIFORM, /* floats in [0, 1]; integers over their whole range */
    TEST_NORMAL,  /* floats about 0 with deviation 1; integers about 0 (100 if unsigned) with deviation 20 */
    TEST_WIDE,    /* finite, of either sign, with every exponent or bit length as likely */
    TEST_CANCELLING, /* shuffled pairs x, -x of wide values, and a few normal values that they leave */
    TEST_CONSTANT,   /* one normal value throughout */
    TEST_SPECIAL, /* normal, but one in eight is a zero, extreme, subnormal, infinity or NaN of either sign */
    TEST_DISTRIBUTION_COUNT
} test_distribution;

const char *test_distribution_name(test_distribution distribution);

/* A dense test_matrix of random elements. */
gpucore_view test_random(gpucore_type type, size_t rows, size_t cols, test_distribution distribution);

uint64_t test_random_bits(void);
size_t test_random_below(size_t limit);
double test_random_unit(void); /* in [0, 1) */

void test_seed(uint64_t seed);
uint64_t test_hash(uint64_t seed, const void *bytes, size_t size);

#endif
