/* Every sample inside a host program that makes life hard. */
#include <fenv.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support/child.h"
#include "support/samples.h"

enum { TINY_COLS = 4, SMALL_COLS = 300, THREADED_COLS = 1 << 16, PATIENCE_SECONDS = 60 };

/* Enough for all of the configuration's threads to take part. */
static size_t busy_cols(void)
{
    return test_options().threads == 1 ? SMALL_COLS : test_size(THREADED_COLS, SMALL_COLS);
}

static test_memory fastest_memory(void)
{
    return test_on_cuda() ? TEST_DEVICE : TEST_HOST;
}

/* ---- One run of all the samples, which needs nothing of the harness and so suits any thread ---- */

typedef struct tour {
    gpucore_queue *queue; /* NULL to open one from `options` */
    gpucore_options options;
    const sample_set *set;
    gpucore_view *out;
    const char *failed; /* the name of a call that did */
} tour;

static tour plan_tour(gpucore_queue *queue, const sample_set *set)
{
    gpucore_view *out = test_matrix(GPUCORE_U8, sample_count, sizeof *out).data;
    for (size_t i = 0; i < sample_count; i++)
        out[i] = sample_output(set);
    return (tour){queue, test_options(), set, out, NULL};
}

static void *take_tour(void *data)
{
    tour *plan = data;
    gpucore_queue *queue = plan->queue;
    if (!queue && gpucore_open(&queue, &plan->options) != GPUCORE_OK) {
        plan->failed = "open";
        return NULL;
    }
    for (size_t i = 0; i < sample_count; i++)
        if (samples[i].run(queue, &plan->set->in, plan->out[i].data) != GPUCORE_OK)
            plan->failed = samples[i].name;
    if ((plan->queue ? gpucore_wait(queue) : gpucore_close(queue)) != GPUCORE_OK)
        plan->failed = "wait";
    return NULL;
}

static void check_tour(const tour *plan, const char *circumstance)
{
    if (plan->failed)
        test_fail("%s failed, %s", plan->failed, circumstance);
    for (size_t i = 0; i < sample_count; i++) {
        test_step("%s, %zu columns, %s", samples[i].name, plan->set->in.f32.cols, circumstance);
        assert_same(plan->out[i], plan->set->expected[i]);
    }
}

/* ---- The floating-point mode ---- */

#if defined(__x86_64__)
enum { FLUSH_TO_ZERO = 0x8040, FLAGS = 0x3f };

static unsigned control_register(void)
{
    return __builtin_ia32_stmxcsr() & ~(unsigned)FLAGS;
}

static void flush_to_zero(void)
{
    __builtin_ia32_ldmxcsr(control_register() | FLUSH_TO_ZERO);
}
#elif defined(__aarch64__)
enum { FLUSH_TO_ZERO = 1 << 24 | 1 << 19 };

static unsigned control_register(void)
{
    uint64_t control;
    __asm__ volatile("mrs %0, fpcr" : "=r"(control));
    return (unsigned)control;
}

static void flush_to_zero(void)
{
    __asm__ volatile("msr fpcr, %0" : : "r"((uint64_t)control_register() | FLUSH_TO_ZERO));
}
#else
static unsigned control_register(void)
{
    return (unsigned)(fegetround() ^ fegetexcept());
}

static void flush_to_zero(void)
{
    skip();
}
#endif

static void round_up(void)
{
    fesetround(FE_UPWARD);
}
static void round_down(void)
{
    fesetround(FE_DOWNWARD);
}
static void round_to_zero(void)
{
    fesetround(FE_TOWARDZERO);
}

/* CUDA's own libraries compute inexact results, so a program that uses them cannot trap those. */
static void trap(void)
{
    feclearexcept(FE_ALL_EXCEPT);
    feenableexcept(test_on_cuda() && !test_on_simulator() ? FE_ALL_EXCEPT & ~FE_INEXACT : FE_ALL_EXCEPT);
}

static void the_floating_point_mode_changes_nothing(gpucore_queue *queue)
{
    static const struct {
        const char *name;
        void (*enter)(void);
    } modes[] = {{"flushing to zero", flush_to_zero},
                 {"rounding up", round_up},
                 {"rounding down", round_down},
                 {"rounding to zero", round_to_zero},
                 {"trapping", trap}};
    const struct {
        size_t cols;
        test_distribution distribution;
    } data[] = {{TINY_COLS, TEST_NORMAL},
                {TINY_COLS, TEST_SPECIAL},
                {SMALL_COLS, TEST_SPECIAL},
                {SMALL_COLS, TEST_WIDE},
                {busy_cols(), TEST_NORMAL}};

    for (size_t d = 0; d < COUNT_OF(data); d++) {
        const sample_set set =
            sample_set_create(data[d].cols, data[d].distribution, d % 2 ? fastest_memory() : TEST_HOST);
        for (size_t m = 0; m < COUNT_OF(modes); m++) {
            const size_t mark = test_mark();
            /* The threads of a queue opened here inherit the mode. */
            tour plan = plan_tour(d == COUNT_OF(data) - 1 ? NULL : queue, &set);
            modes[m].enter();
            const unsigned before = control_register();
            take_tour(&plan);
            const unsigned after = control_register();
            fesetenv(FE_DFL_ENV);
            check_tour(&plan, modes[m].name);
            assert_int_equal(after, before);
            test_release_since(mark);
        }
    }
}

/* ---- Signals, stacks and threads ---- */

static _Thread_local bool is_host_thread;
static atomic_int signals_received, signals_astray;

static void count_signal(int signal)
{
    (void)signal;
    signals_received++;
    signals_astray += !is_host_thread;
}

static void signals_interrupt_nothing(gpucore_queue *queue)
{
    const sample_set set = sample_set_create(busy_cols(), TEST_NORMAL, TEST_HOST);
    tour plan = plan_tour(queue, &set);
    is_host_thread = true;
    signals_received = signals_astray = 0;
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = count_signal}, NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 200}, {0, 200}}, NULL);
    while (signals_received < 20)
        take_tour(&plan);

    /* While this thread blocks the signal, any other that does not would receive it. */
    sigset_t alarm_only;
    sigemptyset(&alarm_only);
    sigaddset(&alarm_only, SIGALRM);
    pthread_sigmask(SIG_BLOCK, &alarm_only, NULL);
    usleep(2000);
    setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
    pthread_sigmask(SIG_UNBLOCK, &alarm_only, NULL);
    signal(SIGALRM, SIG_DFL);

    check_tour(&plan, "under signals");
    /* Once a real GPU has been used, the process also has the driver's threads. */
    if (test_on_simulator() || gpucore_device_count() == 0)
        assert_int_equal(signals_astray, 0);
}

static void a_small_stack_is_enough(gpucore_queue *queue)
{
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    assert_int_equal(pthread_attr_setstacksize(&attributes, 128 << 10), 0);
    /* A large frame could step over the usual guard of one page. */
    pthread_attr_setguardsize(&attributes, 1 << 20);
    for (int wide = 0; wide < 2; wide++) {
        const sample_set set = wide ? sample_set_create(SMALL_COLS, TEST_WIDE, fastest_memory())
                                    : sample_set_create(busy_cols(), TEST_NORMAL, TEST_HOST);
        tour plan = plan_tour(wide ? queue : NULL, &set);
        pthread_t thread;
        assert_int_equal(pthread_create(&thread, &attributes, take_tour, &plan), 0);
        pthread_join(thread, NULL);
        check_tour(&plan, "on a small stack");
    }
    pthread_attr_destroy(&attributes);
}

/* Most share the queue; some have a stream of it, and some open their own. */
static void sixteen_threads_call_at_once(gpucore_queue *queue)
{
    enum { THREADS = 16 };
    const sample_set sets[] = {sample_set_create(SMALL_COLS, TEST_NORMAL, TEST_HOST),
                               sample_set_create(SMALL_COLS, TEST_WIDE, fastest_memory()),
                               sample_set_create(busy_cols(), TEST_NORMAL, TEST_HOST)};
    tour plans[THREADS];
    pthread_t threads[THREADS];
    for (size_t t = 0; t < THREADS; t++) {
        plans[t] = plan_tour(t < THREADS - 2 ? queue : NULL, &sets[t < 2 ? 2 : t % 2]);
        if (t == 2 || t == 3)
            assert_ok(gpucore_open_stream(queue, &plans[t].queue, GPUCORE_NEW_STREAM));
    }
    for (size_t t = 0; t < THREADS; t++)
        assert_int_equal(pthread_create(&threads[t], NULL, take_tour, &plans[t]), 0);
    for (size_t t = 0; t < THREADS; t++)
        pthread_join(threads[t], NULL);
    for (size_t t = 0; t < THREADS; t++) {
        if (plans[t].queue && plans[t].queue != queue)
            assert_ok(gpucore_close(plans[t].queue));
        check_tour(&plans[t], "beside other threads");
    }
}

/* ---- Fork ---- */

/* Present under the sanitizers that replace malloc, whose own locks and threads do not survive a fork. */
__attribute__((weak)) size_t __sanitizer_get_current_allocated_bytes(void);

static atomic_bool stop_touring;

static void *keep_touring(void *plan)
{
    do
        take_tour(plan);
    while (!stop_touring);
    return NULL;
}

static bool all_right(gpucore_queue *queue, const tour *plan)
{
    bool right = true;
    for (size_t i = 0; i < sample_count; i++) {
        const gpucore_view out = plan->out[i];
        memset(out.data, TEST_GUARD_BYTE, out.cols * sizeof(uint64_t));
        right &= samples[i].run(queue, &plan->set->in, out.data) == GPUCORE_OK &&
                 memcmp(out.data, plan->set->expected[i].data, out.cols * sizeof(uint64_t)) == 0;
    }
    return right;
}

/* Returns 0, or the number of the promise that was broken. */
static int live_as_child(const tour *plan)
{
    alarm(PATIENCE_SECONDS);
    if (!test_on_cuda() && !all_right(plan->queue, plan))
        return 1;
    for (size_t i = 0; test_on_cuda() && i < sample_count; i++)
        if (samples[i].run(plan->queue, &plan->set->in, plan->out[i].data) == GPUCORE_OK &&
            !samples[i].manages)
            return 2;
    gpucore_queue *own;
    if (gpucore_open(&own, &(gpucore_options){.backend = test_on_cuda() ? GPUCORE_AUTO : GPUCORE_CPU}) !=
        GPUCORE_OK)
        return 3;
    if (!all_right(own, plan) || gpucore_close(own) != GPUCORE_OK)
        return 4;
    (void)gpucore_close(plan->queue);
    return 0;
}

static void a_fork_during_a_call_hangs_neither_process(gpucore_queue *queue)
{
    if (__sanitizer_get_current_allocated_bytes)
        skip();
    const sample_set set =
        sample_set_create(test_on_cuda() ? SMALL_COLS : busy_cols(), TEST_NORMAL, TEST_HOST);
    tour plan = plan_tour(queue, &set);
    pthread_t thread;
    int status = 0;
    stop_touring = false;
    assert_int_equal(pthread_create(&thread, NULL, keep_touring, &plan), 0);
    for (int forks = busy_cols() == SMALL_COLS ? 10 : 3; forks > 0 && status == 0; forks--) {
        usleep((useconds_t)test_random_below(3000));
        const pid_t child = fork();
        if (child == 0) {
            signal(SIGSEGV, SIG_DFL);
            _exit(live_as_child(&plan));
        }
        if (waitpid(child, &status, 0) != child)
            status = -1;
    }
    stop_touring = true;
    pthread_join(thread, NULL);
    assert_int_equal(status, 0);
    check_tour(&plan, "in the parent of forks");
}

/* An allocator for one thread at a time. With malloc, a fork would nearly always stop that thread at its
 * lock. */
enum { SLOTS = 24, SLOT_BYTES = 1 << 20 };
static _Alignas(4096) char slots[SLOTS][SLOT_BYTES];
static bool slot_is_taken[SLOTS];

static void *take_slot(void *user, size_t bytes, size_t alignment)
{
    (void)user, (void)alignment;
    for (size_t i = 0; i < SLOTS && bytes <= SLOT_BYTES; i++) {
        if (!slot_is_taken[i]) {
            slot_is_taken[i] = true;
            return slots[i];
        }
    }
    return NULL;
}

static void release_slot_once(void *user, void *memory)
{
    (void)user;
    bool *is_taken = &slot_is_taken[((char *)memory - slots[0]) / SLOT_BYTES];
    if (!*is_taken)
        abort();
    *is_taken = false;
}

/* Keeps blocks moving between the queue's cache, its scratch and an accumulator. */
static void *keep_moving_blocks(void *queue)
{
    enum { SORTED = 40 };
    const float x[SORTED] = {1, 0, 2};
    float sorted[SORTED];
    int64_t order[SORTED];
    const gpucore_sort_options options = {.order = GPUCORE_VECTOR(order, SORTED)};
    gpucore_status status = GPUCORE_OK;
    while (status == GPUCORE_OK && !stop_touring) {
        gpucore_accumulator *sum = NULL;
        status = gpucore_accumulator_create(queue, &sum, &(gpucore_op){GPUCORE_SUM}, 1, GPUCORE_F32, NULL);
        if (status == GPUCORE_OK)
            status = gpucore_accumulator_add(sum, GPUCORE_VECTOR(x, TINY_COLS));
        gpucore_accumulator_destroy(sum);
        if (status == GPUCORE_OK)
            status = gpucore_sort(queue, GPUCORE_VECTOR(sorted, SORTED), GPUCORE_VECTOR(x, SORTED), &options);
        if (status == GPUCORE_OK)
            status = gpucore_trim(queue);
    }
    return status == GPUCORE_OK ? queue : NULL;
}

/* The other thread stops anywhere, so it takes many forks to meet it between two particular stores. */
static void a_child_closes_a_queue_that_was_forked_at_any_moment(gpucore_queue *unused)
{
    (void)unused;
    if (__sanitizer_get_current_allocated_bytes)
        skip();
    const gpucore_options options = {.backend = GPUCORE_CPU,
                                     .allocator = {take_slot, release_slot_once, NULL}};
    gpucore_queue *queue;
    assert_ok(gpucore_open(&queue, &options));
    gpucore_accumulator *kept;
    assert_ok(gpucore_accumulator_create(queue, &kept, &(gpucore_op){GPUCORE_SUM}, 1, GPUCORE_F32, NULL));
    pthread_t thread;
    int status = 0;
    stop_touring = false;
    assert_int_equal(pthread_create(&thread, NULL, keep_moving_blocks, queue), 0);
    for (size_t forks = 2000; forks > 0 && status == 0; forks--) {
        const pid_t child = fork();
        if (child == 0) {
            signal(SIGSEGV, SIG_DFL);
            alarm(PATIENCE_SECONDS);
            if (forks % 2)
                gpucore_accumulator_destroy(kept);
            _exit(gpucore_close(queue) != GPUCORE_OK);
        }
        if (waitpid(child, &status, 0) != child)
            status = -1;
    }
    void *still_working;
    stop_touring = true;
    pthread_join(thread, &still_working);
    gpucore_accumulator_destroy(kept);
    assert_ok(gpucore_close(queue));
    assert_non_null(still_working);
    assert_int_equal(status, 0);
}

/* ---- Exit ---- */

static struct {
    gpucore_queue *queue, *stream;
    float x[4 * THREADED_COLS], y[4 * THREADED_COLS];
    atomic_int calls;
} leaving;

static gpucore_status add_on_host(void)
{
    const gpucore_view x = GPUCORE_VECTOR(leaving.x, COUNT_OF(leaving.x));
    return gpucore_add(leaving.queue, GPUCORE_VECTOR(leaving.y, COUNT_OF(leaving.y)), x, x);
}

static void *keep_adding(void *unused)
{
    for (;; leaving.calls++)
        (void)add_on_host();
    return unused;
}

static void close_at_exit(void)
{
    if (gpucore_close(leaving.stream) != GPUCORE_OK || gpucore_close(leaving.queue) != GPUCORE_OK)
        _exit(EXIT_FAILURE);
}

/* An exit handler registered before CUDA starts runs after it has gone. */
static int leave(const char *scenario, const char *backend)
{
    const gpucore_options options = {.backend = strcmp(backend, "cuda") == 0 ? GPUCORE_CUDA : GPUCORE_CPU,
                                     .threads = 3};
    if (strcmp(scenario, "early handler") == 0)
        atexit(close_at_exit);
    if (gpucore_open(&leaving.queue, &options) != GPUCORE_OK || add_on_host() != GPUCORE_OK ||
        gpucore_open_stream(leaving.queue, &leaving.stream, GPUCORE_NEW_STREAM) != GPUCORE_OK)
        return 2;
    if (strcmp(scenario, "late handler") == 0)
        atexit(close_at_exit);
    const size_t count = COUNT_OF(leaving.x);
    const gpucore_view x = gpucore_vector(
        GPUCORE_F32, gpucore_alloc(leaving.queue, GPUCORE_DEVICE, count, sizeof(float)), count);
    for (int i = 0; i < 3; i++)
        if (gpucore_add(leaving.stream, x, x, x) != GPUCORE_OK)
            return 3;
    pthread_t thread;
    if (strcmp(scenario, "busy thread") == 0 && pthread_create(&thread, NULL, keep_adding, NULL) == 0)
        while (leaving.calls == 0)
            usleep(100);
    return EXIT_SUCCESS;
}

static void leaving_main_is_safe(gpucore_queue *queue)
{
    (void)queue;
    static const char *const scenarios[] = {"queued work", "early handler", "late handler", "busy thread"};
    for (size_t s = 0; s < COUNT_OF(scenarios); s++) {
        const test_ending ending = test_run_child(scenarios[s], test_on_cuda() ? "cuda" : "cpu");
        if (ending.status != 0 || ending.output[0] != '\0')
            test_fail("%s: status %#x, and the output \"%s\"", scenarios[s], ending.status, ending.output);
    }
}

int main(int argc, char **argv)
{
    if (argc == 3)
        return leave(argv[1], argv[2]);
    static const test_case cases[] = {
        TEST(the_floating_point_mode_changes_nothing),
        TEST(signals_interrupt_nothing),
        TEST(a_small_stack_is_enough),
        TEST(sixteen_threads_call_at_once),
        TEST(a_fork_during_a_call_hangs_neither_process),
        TEST_WITH(a_child_closes_a_queue_that_was_forked_at_any_moment, TEST_ONCE),
        TEST_WITH(leaving_main_is_safe, TEST_NO_WORK),
    };
    return test_main(cases, COUNT_OF(cases));
}
