#include "cpu/threads.h"

#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdalign.h>

#include "core/float_mode.h"
#include "core/system.h"

enum {
    SPIN_NANOSECONDS = 100000, /* about what it costs to sleep and be woken */
    WAKES_EACH = 2,            /* woken threads wake more, which spares the caller the system calls */
    /* The fields of `crew`. */
    VACANCIES = 0xffff,
    ONE_WORKING = 0x10000
};

struct gpucore_threads {
    /* A helper joins a run by turning a vacancy into a working place, and the vacancy's number is its worker
     * number. The caller withdraws what vacancies are left, and so never waits for a thread to wake. */
    alignas(CACHE_LINE_BYTES) atomic_uint crew;
    atomic_bool closing;
    gpucore_cpu_task *task;
    void *context;
    size_t tasks;

    alignas(CACHE_LINE_BYTES) atomic_size_t next_task;

    alignas(CACHE_LINE_BYTES) gpucore_lock running;
    int process_id; /* in which the helpers were started */
    atomic_uint started, sleeping;
    unsigned capacity;
    sem_t alarm;
    pthread_t helpers[];
};

static void run_tasks(gpucore_threads *threads, unsigned worker)
{
    gpucore_cpu_task *task = threads->task;
    void *context = threads->context;
    const size_t tasks = threads->tasks;
    for (;;) {
        const size_t next = atomic_fetch_add_explicit(&threads->next_task, 1, memory_order_relaxed);
        if (next >= tasks)
            return;
        task(context, next, worker);
    }
}

/* Whoever claims a sleeper owes the alarm one post, or is that sleeper. */
static bool claim_sleeper(gpucore_threads *threads)
{
    unsigned sleeping = threads->sleeping;
    while (sleeping && !atomic_compare_exchange_weak(&threads->sleeping, &sleeping, sleeping - 1))
        continue;
    return sleeping != 0;
}

static void wake_for_vacancies(gpucore_threads *threads)
{
    for (int i = 0; i < WAKES_EACH; i++) {
        const unsigned crew = threads->crew;
        const unsigned awake = threads->started - threads->sleeping;
        if (!(crew & VACANCIES) || awake >= crew / ONE_WORKING + (crew & VACANCIES) ||
            !claim_sleeper(threads))
            return;
        sem_post(&threads->alarm);
    }
}

static bool is_wanted(gpucore_threads *threads)
{
    return (threads->crew & VACANCIES) || threads->closing;
}

static void wait_until_wanted(gpucore_threads *threads)
{
    const uint64_t deadline = gpucore_nanoseconds() + SPIN_NANOSECONDS;
    for (unsigned spins = 1; spins % 64 || gpucore_nanoseconds() < deadline; spins++) {
        if (is_wanted(threads))
            return;
        spin_pause();
    }
    threads->sleeping++;
    if (is_wanted(threads) && claim_sleeper(threads))
        return;
    while (sem_wait(&threads->alarm) != 0)
        continue;
}

static void *help(void *argument)
{
    gpucore_threads *threads = argument;
    float_mode_enter();
    while (!threads->closing) {
        unsigned crew = threads->crew;
        if (!(crew & VACANCIES)) {
            wait_until_wanted(threads);
        } else if (atomic_compare_exchange_weak(&threads->crew, &crew, crew - 1 + ONE_WORKING)) {
            wake_for_vacancies(threads);
            run_tasks(threads, crew & VACANCIES);
            threads->crew -= ONE_WORKING;
        }
    }
    return NULL;
}

/* Signals stay with the caller's threads, except those that a fault in the caller's memory raises. */
static void start_helpers(gpucore_threads *threads, unsigned wanted)
{
    sigset_t blocked;
    sigset_t before;
    sigfillset(&blocked);
    sigdelset(&blocked, SIGSEGV);
    sigdelset(&blocked, SIGBUS);
    pthread_sigmask(SIG_SETMASK, &blocked, &before);
    while (threads->started < wanted &&
           pthread_create(&threads->helpers[threads->started], NULL, help, threads) == 0)
        threads->started++;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

/* A forked child has none of its parent's threads. */
static void start_afresh(gpucore_threads *threads)
{
    threads->process_id = gpucore_process_id();
    threads->crew = 0;
    threads->started = 0;
    threads->sleeping = 0;
    sem_init(&threads->alarm, 0, 0);
}

bool gpucore_threads_run(gpucore_threads *threads, unsigned workers, size_t tasks, gpucore_cpu_task *task,
                         void *context)
{
    const int self = gpucore_process_id();
    if (atomic_exchange(&threads->running, self) == self)
        return false;
    if (threads->process_id != self)
        start_afresh(threads);
    const unsigned helpers = (unsigned)min_size(workers - 1, threads->capacity);
    threads->task = task;
    threads->context = context;
    threads->tasks = tasks;
    atomic_store_explicit(&threads->next_task, 0, memory_order_relaxed);
    threads->crew = helpers;
    wake_for_vacancies(threads);
    if (threads->started < helpers)
        start_helpers(threads, helpers);

    run_tasks(threads, 0);
    threads->crew &= ~(unsigned)VACANCIES;
    for (unsigned steps = 0; threads->crew;)
        gpucore_back_off(&steps);
    gpucore_lock_release(&threads->running);
    return true;
}

gpucore_threads *gpucore_threads_open(const gpucore_allocator *allocator, unsigned helpers)
{
    gpucore_threads *threads = gpucore_new(allocator, sizeof *threads + helpers * sizeof(pthread_t));
    if (threads) {
        threads->capacity = helpers;
        start_afresh(threads);
    }
    return threads;
}

void gpucore_threads_close(gpucore_threads *threads, const gpucore_allocator *allocator)
{
    if (threads->process_id == gpucore_process_id()) {
        threads->closing = true;
        while (claim_sleeper(threads))
            sem_post(&threads->alarm);
        for (unsigned i = 0; i < threads->started; i++)
            pthread_join(threads->helpers[i], NULL);
        sem_destroy(&threads->alarm);
    }
    gpucore_delete(allocator, threads);
}
