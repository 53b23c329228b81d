/* Runs one table of cases on every configuration of the library. A test program includes this header alone:
 *
 *     static void sum_is_exact(gpucore_queue *queue)
 *     {
 *         for (size_t t = 0; t < TEST_TYPE_COUNT; t++) {
 *             test_step("%s", test_type_name(test_types[t]));
 *             gpucore_view x = test_random(test_types[t], 1, test_size(100000, 3000), TEST_WIDE);
 *             gpucore_view expected = test_matrix(GPUCORE_F64, 1, 1);
 *             if (!test_recall(expected)) {
 *                 ... oracle_get(term, x, 0, i) ... oracle_set(expected, 0, 0, total) ...
 *                 test_remember(expected);
 *             }
 *             gpucore_view out = test_output(GPUCORE_F64, 1, 1, test_any_placement());
 *             assert_ok(gpucore_sum(queue, out, test_place(x, test_any_placement())));
 *             assert_same(out, expected);
 *         }
 *     }
 *
 *     int main(void)
 *     {
 *         static const test_case cases[] = {TEST(sum_is_exact), TEST_WITH(sum_refuses, TEST_NO_WORK)};
 *         return test_main(cases, COUNT_OF(cases));
 *     }
 *
 * The configurations are scalar, avx2 and avx512 or neon on one thread, threads2 and threads7 on the best
 * instruction set, and cuda. A program whose name ends in _sim runs cuda alone, on the simulator.
 *
 *     GPUCORE_TEST=PATTERN      runs the cases whose name matches the shell pattern
 *     GPUCORE_TEST_ON=PATTERN   runs the configurations that match
 *     GPUCORE_TEST_SEED=N       draws other random data
 *     GPUCORE_TEST_SMALL=1      takes the simulator's sizes, as suits compute-sanitizer
 *     GPUCORE_TEST_THIN=N       makes about one in N of the repeated checks on a GPU, as suits racecheck
 *     GPUCORE_TEST_HUGE=1       also runs the cases that need several GiB
 *
 * The helpers belong to the thread that runs the case. */
#ifndef TESTS_SUPPORT_HARNESS_H
#define TESTS_SUPPORT_HARNESS_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <gpucore.h>

#include "support/buffers.h"
#include "support/elements.h"
#include "support/oracle.h"
#include "support/random.h"

#define COUNT_OF(array) (sizeof(array) / sizeof *(array))

/* ---- The table of cases ---- */

enum test_flag {
    TEST_NO_WORK = 1 << 0,   /* need not raise gpu_bytes, as every other case must on a CUDA queue */
    TEST_ONCE = 1 << 1,      /* does not depend on the configuration: runs on scalar alone */
    TEST_CPU_ONLY = 1 << 2,  /* not on cuda */
    TEST_CUDA_ONLY = 1 << 3, /* on cuda alone */
    TEST_REAL_GPU = 1 << 4,  /* skipped on the simulator */
    TEST_SIMULATOR = 1 << 5, /* on the simulator alone, whose settings it may change */
    TEST_HUGE = 1 << 6,      /* needs GPUCORE_TEST_HUGE; runs on threads7 and a real GPU */
    TEST_WHOLE = 1 << 7,     /* makes all its checks despite GPUCORE_TEST_THIN */
    TEST_LARGE = 1 << 8      /* cannot shrink, and is skipped under GPUCORE_TEST_THIN */
};

typedef struct test_case {
    const char *name;
    void (*run)(gpucore_queue *queue);
    unsigned flags;
} test_case;

#define TEST_WITH(function, with_flags)                                                                      \
    {                                                                                                        \
        .name = #function, .run = (function), .flags = (with_flags)                                          \
    }
#define TEST(function) TEST_WITH(function, 0)

/* Returns the exit status: 0, 1 after a failure, or Automake's 77 when everything was skipped. */
int test_main(const test_case *cases, size_t count);

/* ---- Where the case is running ---- */

gpucore_queue *test_queue(void);
/* Opens another queue of this configuration when passed to gpucore_open. */
gpucore_options test_options(void);
bool test_on_scalar(void);
bool test_on_cuda(void);
bool test_on_simulator(void);
/* `simulated` on the simulator, which is about a thousand times slower than a GPU, and else `usual`. */
size_t test_size(size_t usual, size_t simulated);
/* Whether GPUCORE_TEST_THIN leaves out this turn of a check that a case repeats. Never so for its first. */
bool test_thinned_out(void);

/* ---- Steps ---- */

/* Names the part of the case that follows, for failure messages, and seeds the random data from that name.
 * A step thus has the same data in every configuration. Give each step of a case a name of its own. */
void test_step(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* These let the oracle work once for all CPU configurations. test_recall fills the dense view `expected` and
 * returns true if an earlier configuration remembered an answer at the same point of the same step. */
bool test_recall(gpucore_view expected);
void test_remember(gpucore_view expected);

/* ---- Assertions: each failure names the step. See also assert_same in buffers.h. ---- */

#define test_fail(...) test_fail_at(__FILE__, __LINE__, __VA_ARGS__)
#define assert_status(call, status) test_check_status((call), (status), __FILE__, __LINE__)
#define assert_ok(call) assert_status(call, GPUCORE_OK)
/* The call gives GPUCORE_ERROR_ARGUMENT and a message containing `words`, and changes no test buffer. */
#define assert_refused(call, words)                                                                          \
    (test_before_refusal(), test_check_refusal((call), (words), __FILE__, __LINE__))

_Noreturn void test_fail_at(const char *file, int line, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
void test_check_status(gpucore_status status, gpucore_status expected, const char *file, int line);
void test_before_refusal(void);
void test_check_refusal(gpucore_status status, const char *words, const char *file, int line);

#endif
