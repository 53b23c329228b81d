/* The CPU as a processor. Its work is done when an entry returns, so there is never anything to wait for. */
#include "cpu/processor.h"

#include <strings.h>

#include "core/error.h"
#include "core/pool.h"
#include "cpu/threads.h"

enum {
    /* Below the first, waking a thread costs the caller more than the thread saves. */
    PARALLEL_BYTES = 1 << 20,
    BYTES_PER_WORKER = 256 << 10
};

typedef struct cpu_processor {
    gpucore_processor base;
    gpucore_isa isa;
    unsigned thread_count;
    gpucore_threads *threads; /* NULL for one thread */
} cpu_processor;

typedef struct cpu_lane {
    gpucore_lane base;
    gpucore_faults faults;
} cpu_lane;

/* ---- Instruction sets ---- */

static const char *const isa_names[] = {"scalar", "avx2", "avx512", "neon"};

static bool isa_is_present(gpucore_isa isa)
{
#if defined(__x86_64__)
    __builtin_cpu_init();
    const bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
                      __builtin_cpu_supports("bmi") && __builtin_cpu_supports("bmi2");
    const bool avx512 = avx2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
                        __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
    return isa == ISA_SCALAR || (isa == ISA_AVX2 && avx2) || (isa == ISA_AVX512 && avx512);
#elif defined(__aarch64__)
    return isa == ISA_SCALAR || isa == ISA_NEON;
#else
    return isa == ISA_SCALAR;
#endif
}

static gpucore_status choose_isa(const char *name, gpucore_isa *chosen)
{
    for (int isa = ISA_NEON; isa >= ISA_SCALAR; isa--) {
        *chosen = (gpucore_isa)isa;
        if (name && strcasecmp(name, isa_names[isa]) != 0)
            continue;
        if (isa_is_present(*chosen))
            return GPUCORE_OK;
        if (name)
            return gpucore_fail(GPUCORE_ERROR_UNSUPPORTED, "GPUCORE_CPU is \"%s\", which this CPU lacks",
                                name);
    }
    return gpucore_fail(GPUCORE_ERROR_ARGUMENT, "GPUCORE_CPU is \"%s\", not scalar, avx2, avx512 or neon",
                        name ? name : "");
}

/* ---- The processor ---- */

gpucore_status gpucore_cpu_open(const gpucore_processor *base, unsigned *threads,
                                const char **instruction_set, gpucore_processor **processor)
{
    gpucore_isa isa = ISA_SCALAR;
    const gpucore_status status = choose_isa(*instruction_set, &isa);
    if (status != GPUCORE_OK)
        return status;
    cpu_processor *cpu = gpucore_new(base->allocator, sizeof *cpu);
    if (!cpu)
        return GPUCORE_ERROR_NO_MEMORY;
    *cpu = (cpu_processor){.base = *base, .isa = isa, .thread_count = 1};
    cpu->base.backend = &gpucore_cpu_backend;
#ifdef GPUCORE_HAVE_THREADS
    cpu->thread_count = *threads ? *threads : gpucore_usable_cpus();
    if (cpu->thread_count > 1) {
        cpu->threads = gpucore_threads_open(base->allocator, cpu->thread_count - 1);
        if (!cpu->threads) {
            gpucore_delete(base->allocator, cpu);
            return GPUCORE_ERROR_NO_MEMORY;
        }
    }
#endif
    *threads = cpu->thread_count;
    *instruction_set = isa_names[isa];
    *processor = &cpu->base;
    return GPUCORE_OK;
}

void gpucore_cpu_close(gpucore_processor *processor)
{
#ifdef GPUCORE_HAVE_THREADS
    gpucore_threads *threads = ((cpu_processor *)processor)->threads;
    if (threads)
        gpucore_threads_close(threads, processor->allocator);
#endif
    gpucore_delete(processor->allocator, processor);
}

/* ---- Lanes ---- */

static const cpu_processor *cpu_of(const gpucore_lane *lane)
{
    return (const cpu_processor *)lane->processor;
}

gpucore_isa gpucore_cpu_isa(const gpucore_lane *lane)
{
    return cpu_of(lane)->isa;
}

unsigned gpucore_cpu_workers(const gpucore_lane *lane, size_t bytes)
{
    if (bytes < PARALLEL_BYTES)
        return 1;
    return (unsigned)min_size(bytes / BYTES_PER_WORKER, cpu_of(lane)->thread_count);
}

void gpucore_cpu_run(gpucore_lane *lane, unsigned workers, size_t tasks, gpucore_cpu_task *task,
                     void *context)
{
#ifdef GPUCORE_HAVE_THREADS
    gpucore_threads *threads = cpu_of(lane)->threads;
    const unsigned useful = (unsigned)min_size(workers, tasks);
    if (useful > 1 && threads && gpucore_threads_run(threads, useful, tasks, task, context))
        return;
#else
    (void)lane, (void)workers;
#endif
    for (size_t i = 0; i < tasks; i++)
        task(context, i, 0);
}

gpucore_status gpucore_cpu_scratch(gpucore_lane *lane, size_t bytes, void **memory)
{
    return gpucore_pool_scratch(lane, bytes, memory);
}

static gpucore_status open_lane(gpucore_processor *processor, gpucore_lane_kind kind, void *native,
                                gpucore_lane **opened)
{
    (void)kind, (void)native;
    cpu_lane *lane = gpucore_new(processor->allocator, sizeof *lane);
    if (!lane)
        return GPUCORE_ERROR_NO_MEMORY;
    lane->base.backend = processor->backend;
    lane->base.faults = &lane->faults;
    lane->base.processor = processor;
    *opened = &lane->base;
    return GPUCORE_OK;
}

static void close_lane(gpucore_lane *lane)
{
    gpucore_delete(lane->processor->allocator, lane);
}

static gpucore_status succeed(gpucore_lane *lane)
{
    (void)lane;
    return GPUCORE_OK;
}

const gpucore_lane_table gpucore_cpu_lanes = {
    .open = open_lane, .close = close_lane, .refresh = succeed, .wait = succeed};

/* ---- Memory ---- */

static gpucore_status allocate(gpucore_processor *processor, gpucore_memory kind, size_t bytes, void **memory)
{
    (void)kind;
    *memory = processor->allocator->allocate(processor->allocator->user, bytes, 256);
    return *memory ? GPUCORE_OK
                   : gpucore_fail(GPUCORE_ERROR_NO_MEMORY, "the host has no room for %zu bytes", bytes);
}

static void release(gpucore_processor *processor, gpucore_memory kind, void *memory)
{
    (void)kind;
    gpucore_delete(processor->allocator, memory);
}

static gpucore_status clear(gpucore_lane *lane, void *memory, size_t bytes)
{
    (void)lane;
    memset(memory, 0, bytes);
    return GPUCORE_OK;
}

static gpucore_status transfer(gpucore_lane *lane, void *to, const void *from, size_t bytes)
{
    (void)lane;
    memcpy(to, from, bytes);
    return GPUCORE_OK;
}

const gpucore_memory_table gpucore_cpu_memory = {
    .allocate = allocate, .release = release, .clear = clear, .transfer = transfer};

/* ---- Marks ---- */

struct gpucore_mark {
    _Atomic uint64_t nanoseconds;
};

static gpucore_status create_mark(gpucore_processor *processor, bool timed, gpucore_mark **mark)
{
    (void)timed;
    *mark = gpucore_new(processor->allocator, sizeof **mark);
    return *mark ? GPUCORE_OK : GPUCORE_ERROR_NO_MEMORY;
}

static void destroy_mark(gpucore_processor *processor, gpucore_mark *mark)
{
    gpucore_delete(processor->allocator, mark);
}

static gpucore_status record_mark(gpucore_lane *lane, gpucore_mark *mark)
{
    (void)lane;
    mark->nanoseconds = gpucore_nanoseconds();
    return GPUCORE_OK;
}

static gpucore_status follow_mark(gpucore_lane *lane, gpucore_mark *mark)
{
    (void)lane, (void)mark;
    return GPUCORE_OK;
}

static gpucore_status check_mark(gpucore_processor *processor, gpucore_mark *mark, bool *passed)
{
    (void)processor, (void)mark;
    if (passed)
        *passed = true;
    return GPUCORE_OK;
}

static gpucore_status time_marks(gpucore_processor *processor, gpucore_mark *start, gpucore_mark *stop,
                                 double *seconds)
{
    (void)processor;
    *seconds = (double)(int64_t)(stop->nanoseconds - start->nanoseconds) * 1e-9;
    return GPUCORE_OK;
}

const gpucore_mark_table gpucore_cpu_marks = {.create = create_mark,
                                              .destroy = destroy_mark,
                                              .record = record_mark,
                                              .follow = follow_mark,
                                              .check = check_mark,
                                              .elapsed = time_marks};
