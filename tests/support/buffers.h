/* Test buffers in any memory and layout. Every byte around and between their elements is a guard, which is
 * checked when the buffer is released: at the end of the case, or by test_release_since. */
#ifndef TESTS_SUPPORT_BUFFERS_H
#define TESTS_SUPPORT_BUFFERS_H

#include <gpucore.h>

enum { TEST_GUARD_BYTE = 0xa5 };

/* On a CPU configuration all three are ordinary host memory. */
typedef enum test_memory { TEST_HOST, TEST_PINNED, TEST_DEVICE, TEST_MEMORY_COUNT } test_memory;

typedef enum test_layout {
    TEST_DENSE,
    TEST_PITCHED,    /* three spare elements after each row */
    TEST_TRANSPOSED, /* column by column */
    TEST_STRIDED,    /* one field of a struct of three */
    TEST_LAYOUT_COUNT
} test_layout;

typedef struct test_placement {
    test_memory memory;
    test_layout layout;
    size_t offset; /* elements past a 256-byte boundary */
} test_placement;

/* TEST_AT(TEST_DEVICE), or TEST_AT(TEST_PINNED, .layout = TEST_PITCHED, .offset = 1). */
#define TEST_AT(...) ((test_placement){.memory = __VA_ARGS__})
/* A random placement; half of them are on the device, and half are dense. */
test_placement test_any_placement(void);

/* Dense zeros in host memory. */
gpucore_view test_matrix(gpucore_type type, size_t rows, size_t cols);
/* A dense host vector of the doubles given, converted: TEST_VALUES(GPUCORE_F16, 1, -0.0, NAN). */
#define TEST_VALUES(type, ...)                                                                               \
    test_values((type), (const double[]){__VA_ARGS__}, sizeof((const double[]){__VA_ARGS__}) / sizeof(double))
gpucore_view test_values(gpucore_type type, const double *values, size_t count);

/* A buffer whose elements too hold TEST_GUARD_BYTE. */
gpucore_view test_output(gpucore_type type, size_t rows, size_t cols, test_placement where);
/* A buffer that holds a copy of the host view `values`. */
gpucore_view test_place(gpucore_view values, test_placement where);
/* A copy of a host view of up to 64 KiB, gaps included, after whose last element any access faults. It lasts
 * until the next call. */
gpucore_view test_fenced(gpucore_view values);
/* Between host views of one type and shape. */
void test_copy_elements(gpucore_view to, gpucore_view from);
/* A dense host copy of a view in any memory. Wait for a stream first. */
gpucore_view test_fetch(gpucore_view view);

/* `actual`, in any memory, has the type, shape and bits of the host view `expected`. */
#define assert_same(actual, expected) test_check_same((actual), (expected), __FILE__, __LINE__)
void test_check_same(gpucore_view actual, gpucore_view expected, const char *file, int line);

/* A long loop frees its buffers as it goes: take a mark before it, and release at the end of each turn. */
size_t test_mark(void);
void test_release_since(size_t mark);

/* For the harness. */
uint64_t test_buffers_checksum(void);
void test_discard_buffers(void);

#endif
