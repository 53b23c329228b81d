/* Random calls must give the status and the bits of the scalar path on every configuration, in any layout and
 * memory, and must leave every other byte alone. Those with a corrupted argument must be refused.
 *
 *     GPUCORE_TEST_CASES=N   draws N calls in all, shared among the families
 *     GPUCORE_TEST_CALL=I    prints and makes call I of each family, and no other */
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "differential/call.h"

enum { FAMILY_COUNT = 10, MOST_FAILURES = 3, RECORDED_CALLS = 100, RECORDED_BITS = 12 };

static char replay[128];

/* The simulator and the sanitizers abort. */
static void print_replay_on_abort(int number)
{
    (void)number;
    (void)!write(STDERR_FILENO, replay, strlen(replay));
}

static size_t setting(const char *variable, size_t otherwise)
{
    const char *text = getenv(variable);
    return text ? strtoull(text, NULL, 0) : otherwise;
}

static drawn_call draw_call(void (*draw)(drawn_call *), unsigned most_bits)
{
    drawn_call call = begin_call(most_bits);
    draw(&call);
    /* What has another way to its result takes several calls, and an early one may succeed. */
    if (!call.reference && one_in(6))
        (one_in(2) ? corrupt : disturb)(&call);
    return call;
}

/* The first calls of a family are the same for every seed, and their results have the checksum `recorded`.
 * The scalar configuration checks those results against the oracles. */
static void compare_family(const char *name, void (*draw)(drawn_call *), uint64_t recorded)
{
    const size_t chosen = setting("GPUCORE_TEST_CALL", SIZE_MAX);
    const size_t calls = setting("GPUCORE_TEST_CASES", test_size(2000, 300));
    const size_t first = chosen == SIZE_MAX ? 0 : chosen;
    const size_t end =
        chosen == SIZE_MAX ? RECORDED_CALLS + (calls + FAMILY_COUNT - 1) / FAMILY_COUNT : chosen + 1;
    uint64_t checksum = 0, unrecorded = 0;
    size_t failures = 0;
    bool is_complete = chosen == SIZE_MAX;
    const bool asks_oracle = test_on_scalar();
    open_rig();
    for (size_t i = first; i < end && failures < MOST_FAILURES; i++) {
        snprintf(replay, sizeof replay,
                 "replay: GPUCORE_TEST_SEED=%zu GPUCORE_TEST=%s GPUCORE_TEST_CALL=%zu\n",
                 setting("GPUCORE_TEST_SEED", 0), name, i);
        test_step("call %zu", i);
        const bool is_recorded = i < RECORDED_CALLS;
        if (is_recorded)
            test_seed(test_hash(i, name, strlen(name)));
        const drawn_call call = draw_call(draw, is_recorded ? RECORDED_BITS : MOST_BITS);
        if (i == chosen)
            print_call(&call);
        const bool is_out = test_thinned_out();
        is_complete &= !is_out;
        if ((asks_oracle && (is_recorded || i == chosen) && !agrees_with_oracle(&call)) ||
            (!is_out && !agrees_with_reference(&call, is_recorded ? &checksum : &unrecorded))) {
            print_call(&call);
            print_error("%s\n", replay);
            failures++;
        }
    }
    close_rig();
    test_step("%s", name);
    if (failures)
        test_fail("%zu calls differ from the reference", failures);
    if (is_complete && checksum != recorded)
        test_fail("the checksum is 0x%016" PRIx64 ", not 0x%016" PRIx64, checksum, recorded);
}

static void copies_agree(gpucore_queue *queue)
{
    (void)queue;
    compare_family(__func__, draw_copy, 0xfe7f100bcb625ae4);
}

static void maps_agree(gpucore_queue *queue)
{
    (void)queue;
    compare_family(__func__, draw_map, 0x0b4528a255a13154);
}

static void reductions_agree(gpucore_queue *queue)
{
    (void)queue;
    compare_family(__func__, draw_reduction, 0x1b5d8d56db33cd79);
}

static void histograms_agree(gpucore_queue *queue)
{
    (void)queue;
    compare_family(__func__, draw_histogram, 0xd5f184d560c33f80);
}

static void scans_agree(gpucore_queue *queue)
{
    (void)queue;
    compare_family(__func__, draw_scan, 0x22d61e2739d9450e);
}

static void selections_agree(gpucore_queue *queue)
{
    (void)queue;
    compare_family(__func__, draw_select, 0x0b7de01503047569);
}

static void lookups_agree(gpucore_queue *queue)
{
    (void)queue;
    compare_family(__func__, draw_lookup, 0xe4846fc5221d2286);
}

static void sorts_agree(gpucore_queue *queue)
{
    (void)queue;
    compare_family(__func__, draw_sort, 0xb931783b320380ae);
}

static void filters_agree(gpucore_queue *queue)
{
    (void)queue;
    compare_family(__func__, draw_filter, 0x5308ddca72e4f77b);
}

static void accumulators_agree(gpucore_queue *queue)
{
    (void)queue;
    compare_family(__func__, draw_accumulation, 0xf7702cf9976fe93e);
}

int main(void)
{
    /* Each case works on queues of its own. */
    static const test_case cases[FAMILY_COUNT] = {
        TEST_WITH(copies_agree, TEST_NO_WORK),     TEST_WITH(maps_agree, TEST_NO_WORK),
        TEST_WITH(reductions_agree, TEST_NO_WORK), TEST_WITH(histograms_agree, TEST_NO_WORK),
        TEST_WITH(scans_agree, TEST_NO_WORK),      TEST_WITH(selections_agree, TEST_NO_WORK),
        TEST_WITH(lookups_agree, TEST_NO_WORK),    TEST_WITH(sorts_agree, TEST_NO_WORK),
        TEST_WITH(filters_agree, TEST_NO_WORK),    TEST_WITH(accumulators_agree, TEST_NO_WORK),
    };
    (void)signal(SIGABRT, print_replay_on_abort);
    return test_main(cases, COUNT_OF(cases));
}
