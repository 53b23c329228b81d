/* The current step: its seed, its remembered answers and its failure messages. */
#include "support/step.h"

#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "support/harness.h"

typedef struct answer {
    uint64_t key;
    unsigned char bytes[];
} answer;

static const char *case_name = "";
static char step_name[256];
static uint64_t step_seed, recalls_in_step;
static void *answers; /* a tsearch tree */
static uint64_t checksum_before_refusal;

uint64_t step_seed_of_run(void)
{
    const char *seed = getenv("GPUCORE_TEST_SEED");
    return seed ? strtoull(seed, NULL, 0) : 0;
}

static void begin_step(void)
{
    step_seed = test_hash(step_seed_of_run(), case_name, strlen(case_name));
    step_seed = test_hash(step_seed, step_name, strlen(step_name));
    recalls_in_step = 0;
    test_seed(step_seed);
}

void step_forget_answers(void)
{
    tdestroy(answers, free);
    answers = NULL;
}

void step_begin_case(const char *name)
{
    if (strcmp(name, case_name) != 0)
        step_forget_answers();
    case_name = name;
    step_name[0] = '\0';
    begin_step();
}

void test_step(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(step_name, sizeof step_name, format, arguments);
    va_end(arguments);
    begin_step();
}

static int compare_answers(const void *left, const void *right)
{
    uint64_t a = ((const answer *)left)->key, b = ((const answer *)right)->key;
    return (a > b) - (a < b);
}

static size_t dense_bytes(gpucore_view view)
{
    return view.rows * view.cols * test_type_size(view.type);
}

static uint64_t answer_key(gpucore_view expected)
{
    const uint64_t point[] = {recalls_in_step, expected.type, expected.rows, expected.cols};
    return test_hash(step_seed, point, sizeof point);
}

bool test_recall(gpucore_view expected)
{
    recalls_in_step++;
    /* Many cases draw other sizes or fewer calls for a GPU, and so other data. */
    if (test_on_cuda())
        return false;
    const answer wanted = {answer_key(expected)};
    answer *const *found = tfind(&wanted, &answers, compare_answers);
    if (found)
        memcpy(expected.data, (*found)->bytes, dense_bytes(expected));
    return found != NULL;
}

void test_remember(gpucore_view expected)
{
    if (test_on_cuda())
        return;
    answer *kept = malloc(sizeof *kept + dense_bytes(expected));
    if (!kept)
        test_fail("no memory for the oracle's answer");
    kept->key = answer_key(expected);
    memcpy(kept->bytes, expected.data, dense_bytes(expected));
    answer *const *stored = tsearch(kept, &answers, compare_answers);
    if (!stored || *stored != kept)
        test_fail("each test_remember must follow a test_recall that returned false");
}

void test_fail_at(const char *file, int line, const char *format, ...)
{
    char message[768];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    print_error("%s%s%s\n", step_name, step_name[0] ? ": " : "", message);
    _fail(file, line);
    abort();
}

void test_check_status(gpucore_status status, gpucore_status expected, const char *file, int line)
{
    if (status != expected)
        test_fail_at(file, line, "expected %s but got %s (last error: %s)", gpucore_status_name(expected),
                     gpucore_status_name(status), gpucore_last_error());
}

void test_before_refusal(void)
{
    checksum_before_refusal = test_buffers_checksum();
}

void test_check_refusal(gpucore_status status, const char *words, const char *file, int line)
{
    test_check_status(status, GPUCORE_ERROR_ARGUMENT, file, line);
    if (!strstr(gpucore_last_error(), words))
        test_fail_at(file, line, "\"%s\" is not in the message \"%s\"", words, gpucore_last_error());
    if (test_buffers_checksum() != checksum_before_refusal)
        test_fail_at(file, line, "the refused call wrote to memory");
}
