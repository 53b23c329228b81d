/* Device, managed and pinned memory. Every block ends just before a guard page, and addresses of freed
 * blocks stay inaccessible for as long as possible. */
#include "internal.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { ALIGNMENT = 256, POISONED_END_BYTES = 1 << 20 };
static const size_t arena_bytes = (size_t)64 << 30;

static char *arena;
static size_t arena_cursor;
static region *regions;
static size_t used_bytes[SIMULATOR_MAX_DEVICES];
static bool hidden;
static unsigned long reveals;

static size_t round_up(size_t bytes, size_t unit)
{
    return (bytes + unit - 1) / unit * unit;
}

static region *find_overlap(const char *begin, size_t bytes)
{
    for (region *block = regions; block != NULL; block = block->next)
        if ((uintptr_t)begin < (uintptr_t)block->begin + block->bytes &&
            (uintptr_t)block->begin < (uintptr_t)begin + bytes)
            return block;
    return NULL;
}

region *simulator_find_region(const void *address)
{
    return find_overlap(address, 1);
}

/* The linker's bounds of the program's code and initialised data, which include the kernels' tables. */
extern const char program_begin[] __asm__("__executable_start"), program_end[] __asm__("edata");

void simulator_check_global(const void *address)
{
    const uintptr_t place = (uintptr_t)address;
    if (place - (uintptr_t)arena >= arena_bytes && simulator_find_region(address) == NULL &&
        (place < (uintptr_t)program_begin || place >= (uintptr_t)program_end))
        simulator_fault("%p is neither device nor pinned memory", address);
}

static void protect_device_memory(int protection)
{
    for (const region *block = regions; block != NULL; block = block->next)
        if (block->type == cudaMemoryTypeDevice)
            mprotect(block->pages, block->page_bytes, protection);
}

void simulator_reveal_memory(void)
{
    if (hidden)
        protect_device_memory(PROT_READ | PROT_WRITE);
    hidden = false;
    reveals++;
}

/* Changing the protection costs more than a small kernel, so after the first uses it is done now and then. */
void simulator_hide_memory(void)
{
    if (!hidden && (reveals < 64 || reveals % 61 == 0)) {
        protect_device_memory(PROT_NONE);
        hidden = true;
    }
}

/* Returns accessible pages that have an inaccessible one on either side. */
static char *take_pages(size_t bytes, size_t page)
{
    if (arena == NULL)
        arena = mmap(NULL, arena_bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (arena == MAP_FAILED)
        simulator_fault("cannot reserve addresses for device memory");
    for (int laps = 0; laps < 2;) {
        if (arena_cursor + bytes + 2 * page > arena_bytes) {
            arena_cursor = 0;
            laps++;
            continue;
        }
        const region *obstacle = find_overlap(arena + arena_cursor, bytes + 2 * page);
        if (obstacle == NULL) {
            char *pages = arena + arena_cursor + page;
            arena_cursor += page + bytes;
            return mprotect(pages, bytes, PROT_READ | PROT_WRITE) == 0 ? pages : NULL;
        }
        arena_cursor = (size_t)(obstacle->pages - arena) + obstacle->page_bytes;
    }
    return NULL;
}

static void tally(const region *block, int change)
{
    if (block->type != cudaMemoryTypeHost) {
        simulator_totals.device_blocks += change;
        simulator_totals.device_bytes += (size_t)change * block->bytes;
        used_bytes[block->device] += (size_t)change * block->bytes;
    } else if (block->pages != NULL) {
        simulator_totals.pinned_blocks += change;
    } else {
        simulator_totals.registered_blocks += change;
    }
}

static void add_region(region block)
{
    block.next = regions;
    block.device = simulator_device;
    regions = simulator_new(sizeof block);
    *regions = block;
    tally(&block, 1);
    simulator_totals.allocations++;
}

static size_t free_bytes(void)
{
    const size_t total = simulator_settings()->memory;
    return total > used_bytes[simulator_device] ? total - used_bytes[simulator_device] : 0;
}

static cudaError_t allocate(void **memory, size_t bytes, enum cudaMemoryType type)
{
    const cudaError_t error = simulator_refuse_in_capture();
    *memory = NULL;
    if (error != cudaSuccess || bytes == 0)
        return error;
    if (bytes > (type == cudaMemoryTypeHost ? arena_bytes / 4 : free_bytes()))
        return cudaErrorMemoryAllocation;
    const size_t page = (size_t)sysconf(_SC_PAGESIZE);
    const size_t page_bytes = round_up(bytes, page);
    char *pages = take_pages(page_bytes, page);
    if (pages == NULL)
        return cudaErrorMemoryAllocation;

    simulator_reveal_memory();
    const size_t poisoned = page_bytes < POISONED_END_BYTES ? page_bytes : POISONED_END_BYTES;
    memset(pages, POISON, poisoned);
    memset(pages + page_bytes - poisoned, POISON, poisoned);
    *memory = pages + page_bytes - round_up(bytes, ALIGNMENT);
    add_region(
        (region){.begin = *memory, .bytes = bytes, .type = type, .pages = pages, .page_bytes = page_bytes});
    return cudaSuccess;
}

static void check_margins(const region *block)
{
    const char *margins[2][2] = {{block->pages, block->begin},
                                 {block->begin + block->bytes, block->pages + block->page_bytes}};
    for (int side = 0; side < 2; side++)
        for (const char *byte = margins[side][0]; byte < margins[side][1]; byte++)
            if ((unsigned char)*byte != POISON)
                simulator_fault("offset %td of a block of %zu bytes was written", byte - block->begin,
                                block->bytes);
}

static cudaError_t release(void *memory, bool host, bool registered)
{
    const cudaError_t error = simulator_refuse_in_capture();
    if (error != cudaSuccess || (memory == NULL && !registered))
        return error;
    region **link = &regions;
    while (*link != NULL && (*link)->begin != memory)
        link = &(*link)->next;
    region *block = *link;
    if (block == NULL || (block->type == cudaMemoryTypeHost) != host || (block->pages == NULL) != registered)
        return registered ? cudaErrorHostMemoryNotRegistered : cudaErrorInvalidValue;

    simulator_finish_all();
    if (!registered) {
        simulator_reveal_memory();
        check_margins(block);
        madvise(block->pages, block->page_bytes, MADV_DONTNEED);
        mprotect(block->pages, block->page_bytes, PROT_NONE);
    }
    tally(block, -1);
    *link = block->next;
    free(block);
    return cudaSuccess;
}

cudaError_t cudaMalloc(void **devPtr, size_t size)
{
    return RUNTIME_CALL(CALL_WORK, allocate(devPtr, size, cudaMemoryTypeDevice));
}

static cudaError_t allocate_pooled(void **memory, size_t bytes)
{
    const cudaError_t error = allocate(memory, bytes, cudaMemoryTypeDevice);
    if (*memory != NULL)
        regions->pooled = true;
    return error;
}

cudaError_t cudaMallocAsync(void **devPtr, size_t size, cudaStream_t hStream)
{
    (void)hStream;
    return RUNTIME_CALL(CALL_WORK, allocate_pooled(devPtr, size));
}

cudaError_t cudaMallocManaged(void **devPtr, size_t size, unsigned flags)
{
    (void)flags;
    return RUNTIME_CALL(CALL_WORK, allocate(devPtr, size, cudaMemoryTypeManaged));
}

static cudaError_t allocate_host(void **memory, size_t bytes, unsigned flags)
{
    const cudaError_t error = allocate(memory, bytes, cudaMemoryTypeHost);
    if (*memory != NULL)
        regions->flags = flags;
    return error;
}

cudaError_t cudaHostAlloc(void **pHost, size_t size, unsigned flags)
{
    return RUNTIME_CALL(CALL_WORK, allocate_host(pHost, size, flags));
}

static cudaError_t find_flags(unsigned *flags, const region *block)
{
    if (block == NULL || block->type != cudaMemoryTypeHost)
        return cudaErrorInvalidValue;
    *flags = block->flags;
    return cudaSuccess;
}

cudaError_t cudaHostGetFlags(unsigned *pFlags, void *pHost)
{
    return RUNTIME_CALL(CALL_WORK, find_flags(pFlags, simulator_find_region(pHost)));
}

cudaError_t cudaMallocHost(void **ptr, size_t size)
{
    return cudaHostAlloc(ptr, size, cudaHostAllocDefault);
}

cudaError_t cudaFree(void *devPtr)
{
    return RUNTIME_CALL(CALL_RELEASE, release(devPtr, false, false));
}

cudaError_t cudaFreeHost(void *ptr)
{
    return RUNTIME_CALL(CALL_RELEASE, release(ptr, true, false));
}

static cudaError_t register_host(void *memory, size_t bytes)
{
    if (memory == NULL || bytes == 0)
        return cudaErrorInvalidValue;
    const region *other = find_overlap(memory, bytes);
    if (other != NULL)
        return other->pages == NULL ? cudaErrorHostMemoryAlreadyRegistered : cudaErrorInvalidValue;
    add_region((region){.begin = memory, .bytes = bytes, .type = cudaMemoryTypeHost});
    return cudaSuccess;
}

cudaError_t cudaHostRegister(void *ptr, size_t size, unsigned flags)
{
    (void)flags;
    return RUNTIME_CALL(CALL_WORK, register_host(ptr, size));
}

cudaError_t cudaHostUnregister(void *ptr)
{
    return RUNTIME_CALL(CALL_RELEASE, release(ptr, true, true));
}

static cudaError_t map_host(void **mapped, void *memory)
{
    const region *block = simulator_find_region(memory);
    if (block == NULL || block->type != cudaMemoryTypeHost)
        return cudaErrorInvalidValue;
    *mapped = memory;
    return cudaSuccess;
}

cudaError_t cudaHostGetDevicePointer(void **pDevice, void *pHost, unsigned flags)
{
    (void)flags;
    return RUNTIME_CALL(CALL_WORK, map_host(pDevice, pHost));
}

static cudaError_t describe(struct cudaPointerAttributes *attributes, void *address)
{
    const region *block = simulator_find_region(address);
    const enum cudaMemoryType type = block != NULL ? block->type : cudaMemoryTypeUnregistered;
    *attributes = (struct cudaPointerAttributes){
        .type = type,
        .device = block != NULL ? block->device : cudaInvalidDeviceId,
        .devicePointer =
            block != NULL && (!block->pooled || block->device == simulator_device) ? address : NULL,
        .hostPointer = type != cudaMemoryTypeDevice ? address : NULL,
    };
    return cudaSuccess;
}

cudaError_t cudaPointerGetAttributes(struct cudaPointerAttributes *attributes, const void *ptr)
{
    return RUNTIME_CALL(CALL_QUERY, describe(attributes, (void *)ptr));
}

static cudaError_t measure(size_t *available, size_t *total)
{
    *available = free_bytes();
    *total = simulator_settings()->memory;
    return cudaSuccess;
}

cudaError_t cudaMemGetInfo(size_t *free, size_t *total)
{
    return RUNTIME_CALL(CALL_WORK, measure(free, total));
}
