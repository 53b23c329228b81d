#include "core/machine.h"

#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

enum { MAX_THREADS = 1024 };

/* ---- The environment ---- */

static const char *setting(const char *name)
{
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

static gpucore_status read_backend(gpucore_backend *backend)
{
    const char *value = setting("GPUCORE_BACKEND");
    if (*backend != GPUCORE_AUTO || !value || strcasecmp(value, "auto") == 0)
        return GPUCORE_OK;
    if (strcasecmp(value, "cpu") == 0)
        *backend = GPUCORE_CPU;
    else if (strcasecmp(value, "cuda") == 0)
        *backend = GPUCORE_CUDA;
    else
        return gpucore_fail(GPUCORE_ERROR_ARGUMENT, "GPUCORE_BACKEND is \"%s\", not auto, cpu or cuda",
                            value);
    return GPUCORE_OK;
}

static gpucore_status read_threads(unsigned *threads)
{
    const char *value = setting("GPUCORE_THREADS");
    if (*threads > MAX_THREADS)
        return gpucore_fail(GPUCORE_ERROR_ARGUMENT, "options->threads is %u, more than %d", *threads,
                            MAX_THREADS);
    if (*threads || !value)
        return GPUCORE_OK;
    char *end = NULL;
    const long number = strtol(value, &end, 10);
    if (*end || number < 1 || number > MAX_THREADS)
        return gpucore_fail(GPUCORE_ERROR_ARGUMENT, "GPUCORE_THREADS is \"%s\", not a number from 1 to %d",
                            value, MAX_THREADS);
    *threads = (unsigned)number;
    return GPUCORE_OK;
}

/* ---- Choosing GPUs ---- */

static gpucore_processor processor_base(gpucore_machine *machine, int device)
{
    return (gpucore_processor){.allocator = &machine->allocator, .pool = &machine->pool, .device = device};
}

static gpucore_status open_default_lane(gpucore_processor *processor, gpucore_lane **lane)
{
    return processor->backend->lanes->open(processor, LANE_DEFAULT, NULL, lane);
}

static void close_gpus(gpucore_machine *machine)
{
    for (size_t i = 0; i < MACHINE_MAX_GPUS && machine->default_lanes[i]; i++) {
        machine->default_lanes[i]->backend->lanes->close(machine->default_lanes[i]);
        machine->default_lanes[i] = NULL;
    }
    for (; machine->gpu_count; machine->gpu_count--) {
        gpucore_processor *gpu = machine->gpus[machine->gpu_count - 1];
        gpu->backend->close(gpu);
    }
}

#ifdef GPUCORE_HAVE_CUDA
gpucore_status gpucore_count_devices(int *count)
{
    int current;
    return gpucore_cuda_survey(count, &current);
}

gpucore_status gpucore_describe_device(int device, gpucore_device_info *info)
{
    int count = 0;
    const gpucore_status status = gpucore_count_devices(&count);
    if (status != GPUCORE_OK)
        return status;
    if (device < 0 || device >= count)
        return gpucore_fail(GPUCORE_ERROR_NO_DEVICE, "there is no device %d; the last is %d", device,
                            count - 1);
    return gpucore_cuda_describe(device, info);
}

static gpucore_status check_minimums(const gpucore_options *options, int device, gpucore_device_info *info)
{
    const gpucore_status status = gpucore_describe_device(device, info);
    if (status != GPUCORE_OK)
        return status;
    if (info->compute_capability < options->min_compute_capability)
        return gpucore_fail(GPUCORE_ERROR_NO_DEVICE,
                            "device %d (%s) has compute capability %d, below min_compute_capability, %d",
                            device, info->name, info->compute_capability, options->min_compute_capability);
    if (info->memory < options->min_device_memory)
        return gpucore_fail(GPUCORE_ERROR_NO_DEVICE,
                            "device %d (%s) has %zu bytes of memory, below min_device_memory, %zu", device,
                            info->name, info->memory, options->min_device_memory);
    return GPUCORE_OK;
}

static gpucore_status add_gpu(gpucore_machine *machine, const gpucore_options *options, int device,
                              const char *why)
{
    gpucore_device_info info = {0};
    gpucore_status status = check_minimums(options, device, &info);
    if (status != GPUCORE_OK)
        return status;
    const gpucore_processor base = processor_base(machine, device);
    gpucore_processor *gpu = NULL;
    status = gpucore_cuda_open(&base, &gpu);
    if (status != GPUCORE_OK)
        return status;
    status = open_default_lane(gpu, &machine->default_lanes[machine->gpu_count]);
    if (status != GPUCORE_OK) {
        gpu->backend->close(gpu);
        return status;
    }
    if (machine->gpu_count == 0)
        (void)snprintf(machine->reason, sizeof machine->reason, "device %d (%s) %s", device, info.name, why);
    machine->gpus[machine->gpu_count++] = gpu;
    return GPUCORE_OK;
}

/* Of the devices not yet tried, the one with the fastest memory, which bounds every operation. */
static int best_device(int count, uint64_t tried)
{
    int best = -1;
    double best_bandwidth = -1;
    for (int device = 0; device < count; device++) {
        gpucore_device_info info = {0};
        if (tried >> device & 1)
            continue;
        gpucore_cuda_describe(device, &info);
        if (info.bandwidth > best_bandwidth) {
            best = device;
            best_bandwidth = info.bandwidth;
        }
    }
    return best;
}

static gpucore_status open_gpus(gpucore_machine *machine, const gpucore_options *options)
{
    int count = 0;
    int current = 0;
    gpucore_status status = gpucore_cuda_survey(&count, &current);
    if (status != GPUCORE_OK)
        return status;
    if (options->device_count) {
        for (size_t i = 0; i < options->device_count && status == GPUCORE_OK; i++)
            status = add_gpu(machine, options, options->devices[i], "was asked for");
        return status;
    }

    count = min_int(count, 64);
    uint64_t tried = 0;
    int device = current < count ? current : best_device(count, tried);
    for (; device >= 0; device = best_device(count, tried)) {
        status = add_gpu(machine, options, device,
                         device == current ? "is the caller's current device" : "is the best usable GPU");
        if (status == GPUCORE_OK)
            break;
        tried |= (uint64_t)1 << device;
    }
    return status;
}
#else
gpucore_status gpucore_count_devices(int *count)
{
    *count = 0;
    return gpucore_fail(GPUCORE_ERROR_NO_DEVICE, "this library was built without CUDA");
}

gpucore_status gpucore_describe_device(int device, gpucore_device_info *info)
{
    (void)info;
    return gpucore_count_devices(&device);
}

static gpucore_status open_gpus(gpucore_machine *machine, const gpucore_options *options)
{
    (void)machine, (void)options;
    int count;
    return gpucore_count_devices(&count);
}
#endif

static gpucore_status choose_backend(gpucore_machine *machine, const gpucore_options *options,
                                     gpucore_backend backend)
{
    if (backend == GPUCORE_CPU) {
        (void)snprintf(machine->reason, sizeof machine->reason, "%s for the CPU",
                       options->backend == GPUCORE_CPU ? "the options ask" : "GPUCORE_BACKEND asks");
        return GPUCORE_OK;
    }
    const gpucore_status status = open_gpus(machine, options);
    if (status != GPUCORE_OK) {
        close_gpus(machine);
        if (backend == GPUCORE_CUDA)
            return status;
        (void)snprintf(machine->reason, sizeof machine->reason, "%s", gpucore_cause());
    }
    return GPUCORE_OK;
}

/* ---- Opening and closing ---- */

gpucore_status gpucore_machine_open(const gpucore_options *options, gpucore_machine **opened)
{
    gpucore_backend backend = options->backend;
    unsigned threads = options->threads;
    gpucore_status status = read_backend(&backend);
    if (status == GPUCORE_OK)
        status = read_threads(&threads);
    if (status != GPUCORE_OK)
        return status;

    const gpucore_allocator *allocator =
        options->allocator.allocate ? &options->allocator : &gpucore_default_allocator;
    gpucore_machine *machine = gpucore_new(allocator, sizeof *machine);
    if (!machine)
        return GPUCORE_ERROR_NO_MEMORY;
    machine->allocator = *allocator;
    machine->pool.allocator = &machine->allocator;
    machine->pool.device_limit = options->device_memory_limit;
    machine->automatic = backend == GPUCORE_AUTO;
    machine->process_id = gpucore_process_id();
    machine->threads = threads;
    machine->instruction_set = setting("GPUCORE_CPU");
    machine->holders = 1;

    const gpucore_processor base = processor_base(machine, -1);
    status = gpucore_cpu_open(&base, &machine->threads, &machine->instruction_set, &machine->cpu);
    if (status == GPUCORE_OK)
        status = choose_backend(machine, options, backend);
    if (status == GPUCORE_OK && !machine->gpu_count)
        status = open_default_lane(machine->cpu, &machine->default_lanes[0]);
    if (status != GPUCORE_OK) {
        gpucore_machine_let_go(machine);
        return status;
    }
    machine->main = machine->gpu_count ? machine->gpus[0] : machine->cpu;
    *opened = machine;
    return GPUCORE_OK;
}

void gpucore_machine_close(gpucore_machine *machine)
{
    while (machine->pinnings)
        gpucore_machine_unpin(machine, machine->pinnings->memory);
    gpucore_pool_close(&machine->pool);
    gpucore_machine_let_go(machine);
}

void gpucore_machine_let_go(gpucore_machine *machine)
{
    if (atomic_fetch_sub(&machine->holders, 1) != 1)
        return;
    close_gpus(machine);
    if (machine->cpu)
        machine->cpu->backend->close(machine->cpu);
    const gpucore_allocator allocator = machine->allocator;
    gpucore_delete(&allocator, machine);
}

/* ---- The caller's pinned ranges, which the CPU backend lists too, so that it refuses the same calls ---- */

static bool add_pinning(gpucore_machine *machine, gpucore_pinning *added)
{
    const uintptr_t start = (uintptr_t)added->memory;
    gpucore_lock_acquire(&machine->pinnings_lock);
    const gpucore_pinning *other = machine->pinnings;
    while (other && (start >= (uintptr_t)other->memory + other->bytes ||
                     (uintptr_t)other->memory >= start + added->bytes))
        other = other->next;
    if (!other) {
        added->next = machine->pinnings;
        __atomic_store_n(&machine->pinnings, added, __ATOMIC_RELEASE); /* whole for a forked child */
    }
    gpucore_lock_release(&machine->pinnings_lock);
    return !other;
}

static bool remove_pinning(gpucore_machine *machine, const void *memory)
{
    gpucore_lock_acquire(&machine->pinnings_lock);
    gpucore_pinning **link = &machine->pinnings;
    while (*link && (*link)->memory != memory)
        link = &(*link)->next;
    gpucore_pinning *removed = *link;
    if (removed)
        *link = removed->next;
    gpucore_lock_release(&machine->pinnings_lock);
    const bool found = removed != NULL;
    gpucore_delete(&machine->allocator, removed);
    return found;
}

gpucore_status gpucore_machine_pin(gpucore_machine *machine, void *memory, size_t bytes)
{
    gpucore_pinning *pinning = gpucore_new(&machine->allocator, sizeof *pinning);
    if (!pinning)
        return GPUCORE_ERROR_NO_MEMORY;
    *pinning = (gpucore_pinning){.memory = memory, .bytes = bytes};
    if (!add_pinning(machine, pinning)) {
        gpucore_delete(&machine->allocator, pinning);
        return gpucore_fail(GPUCORE_ERROR_ARGUMENT, "memory (%p) overlaps a range that is already pinned",
                            memory);
    }
    if (!machine->gpu_count)
        return GPUCORE_OK;
    const gpucore_status status = machine->main->backend->memory->pin(machine->main, memory, bytes);
    if (status != GPUCORE_OK)
        remove_pinning(machine, memory);
    return status;
}

gpucore_status gpucore_machine_unpin(gpucore_machine *machine, void *memory)
{
    if (!remove_pinning(machine, memory))
        return gpucore_fail(GPUCORE_ERROR_ARGUMENT, "memory (%p) is not an address given to gpucore_pin()",
                            memory);
    return machine->gpu_count ? machine->main->backend->memory->unpin(machine->main, memory) : GPUCORE_OK;
}
