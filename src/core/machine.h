/* What a queue and its streams share: the processors that were chosen, and their memory. */
#ifndef GPUCORE_CORE_MACHINE_H
#define GPUCORE_CORE_MACHINE_H

#include "core/error.h"
#include "core/pool.h"

enum { MACHINE_MAX_GPUS = 16 };

typedef struct gpucore_pinning {
    void *memory;
    size_t bytes;
    struct gpucore_pinning *next;
} gpucore_pinning;

typedef struct gpucore_machine {
    size_t gpu_count;
    gpucore_processor *gpus[MACHINE_MAX_GPUS];
    gpucore_processor *cpu;
    gpucore_processor *main;                       /* the first GPU, else the CPU */
    gpucore_lane *default_lanes[MACHINE_MAX_GPUS]; /* of each GPU, else of the CPU */
    bool automatic;                                /* calls may run on the CPU */
    int process_id;
    unsigned threads;
    const char *instruction_set;
    char reason[ERROR_TEXT_BYTES];
    gpucore_allocator allocator;
    gpucore_pool pool;
    gpucore_lock pinnings_lock;
    gpucore_pinning *pinnings;
    atomic_size_t streams;
    atomic_size_t holders; /* the queue and each event, which may outlive it */
} gpucore_machine;

/* Applies the environment to checked options, and opens the processors. The caller is the one holder. */
gpucore_status gpucore_machine_open(const gpucore_options *options, gpucore_machine **opened);

/* Releases all memory and threads. What events need lasts until the last holder lets go. */
void gpucore_machine_close(gpucore_machine *machine);
void gpucore_machine_let_go(gpucore_machine *machine);

gpucore_status gpucore_machine_pin(gpucore_machine *machine, void *memory, size_t bytes);
gpucore_status gpucore_machine_unpin(gpucore_machine *machine, void *memory);

/* Fails, with the reason, if there is no device. */
gpucore_status gpucore_count_devices(int *count);
gpucore_status gpucore_describe_device(int device, gpucore_device_info *info);

#endif
