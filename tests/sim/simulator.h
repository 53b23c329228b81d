/* Controls of the simulator, a stand-in for the CUDA runtime that runs kernels on the CPU. */
#ifndef GPUCORE_SIMULATOR_H
#define GPUCORE_SIMULATOR_H

#include <stdbool.h>
#include <stddef.h>

/* Weak, since each test is also linked with the real runtime; there it must not call them. */
#pragma weak simulator_settings
#pragma weak simulator_reset
#pragma weak simulator_fail_call
#pragma weak simulator_failed_call
#pragma weak simulator_count

typedef enum simulator_condition {
    SIMULATOR_HEALTHY,
    SIMULATOR_NO_DRIVER,
    SIMULATOR_OLD_DRIVER,
    SIMULATOR_BUSY,               /* another process holds the devices exclusively */
    SIMULATOR_WRONG_ARCHITECTURE, /* no kernel has code for them */
    SIMULATOR_LOST                /* a fault has destroyed the context */
} simulator_condition;

/* Each field starts from the environment variable named beside it. */
typedef struct simulator_machine {
    int devices;            /* SIMULATOR_DEVICES, at most SIMULATOR_MAX_DEVICES */
    int multiprocessors;    /* SIMULATOR_MULTIPROCESSORS */
    int resident_blocks;    /* SIMULATOR_RESIDENT: how many blocks take turns, 1 to 8 */
    int compute_capability; /* SIMULATOR_CAPABILITY */
    size_t memory;          /* SIMULATOR_MEMORY: bytes on each device */
    size_t shared_memory;   /* SIMULATOR_SHARED: the most bytes that a block can opt in to */
    bool lazy;              /* SIMULATOR_LAZY: queued work runs when waited for, and not before */
    bool peers;             /* devices can use each other's memory */
    bool lags;              /* the driver is of an earlier minor version than the runtime */
    int runtime_version;
    simulator_condition condition;
} simulator_machine;

enum { SIMULATOR_MAX_DEVICES = 8 };

/* The machine in use. Change it while no other thread is in the runtime. */
simulator_machine *simulator_settings(void);
/* Restores the initial settings and cancels a pending failure. */
void simulator_reset(void);

/* Fails the nth runtime call from now (1 is the next, 0 is none). With `lose_device` the condition becomes
 * SIMULATOR_LOST at that call. Otherwise that call alone fails, for lack of memory; calls that wait, poll or
 * release cannot fail so, and are not counted. */
void simulator_fail_call(long nth, bool lose_device);
/* The name of the call that failed, or NULL if its turn has not come. */
const char *simulator_failed_call(void);

typedef struct simulator_counts {
    long device_blocks, pinned_blocks, registered_blocks, streams, events, libraries; /* alive now */
    size_t device_bytes;
    long calls, allocations, launches, waits; /* so far */
} simulator_counts;

simulator_counts simulator_count(void);

#endif
