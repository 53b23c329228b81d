/* The twelve element types, and access to the elements of a view in host memory. */
#ifndef TESTS_SUPPORT_ELEMENTS_H
#define TESTS_SUPPORT_ELEMENTS_H

#include <gpucore.h>

enum { TEST_INTEGER_TYPE_COUNT = 8, TEST_FLOAT_TYPE_COUNT = 4, TEST_TYPE_COUNT = 12 };
extern const gpucore_type test_types[TEST_TYPE_COUNT];             /* the integers come first */
extern const gpucore_type test_float_types[TEST_FLOAT_TYPE_COUNT]; /* f16, bf16, f32, f64 */

const char *test_type_name(gpucore_type type);
size_t test_type_size(gpucore_type type);
bool test_is_float(gpucore_type type);
bool test_is_signed(gpucore_type type); /* true of floats */

/* The bit patterns of a floating-point type. */
typedef struct test_format {
    int fraction_bits;
    int least_exponent; /* the smallest subnormal is 2 to this power */
    uint64_t sign, infinity, nan;
} test_format;

test_format test_format_of(gpucore_type type);

void *test_address(gpucore_view view, size_t row, size_t col);
/* An element's bits, extended with zeros; test_set_bits drops those that do not fit. */
uint64_t test_get_bits(gpucore_view view, size_t row, size_t col);
void test_set_bits(gpucore_view view, size_t row, size_t col, uint64_t bits);
/* An integer element, extended by its sign if it has one. */
int64_t test_get_integer(gpucore_view view, size_t row, size_t col);
/* Exact, except for 64-bit integers beyond 2^53. */
double test_get_double(gpucore_view view, size_t row, size_t col);
/* Rounds and saturates as a conversion does. */
void test_set_double(gpucore_view view, size_t row, size_t col, double value);

#endif
