/* What the parts of the simulator's runtime share. All of it needs the lock that simulator_enter takes. */
#ifndef GPUCORE_SIMULATOR_INTERNAL_H
#define GPUCORE_SIMULATOR_INTERNAL_H

#include "../kernel/engine.h"
#include "../simulator.h"

#include <cuda_runtime_api.h>

enum {
    POISON = 0xdb, /* fills memory whose contents are undefined */
    MAX_BLOCK_THREADS = 1024,
    MAX_RESIDENT_BLOCKS = 8,
    DEFAULT_SHARED_BYTES = 48 << 10,
    MAX_SHARED_BYTES = 227 << 10
};

/* ---- calls.c ---- */

typedef enum call_kind {
    CALL_VERSION, /* works without a driver */
    CALL_QUERY,   /* needs a driver, but no context */
    CALL_WORK,    /* needs a context, and may run out of memory */
    CALL_WAIT,    /* fails when the context is lost */
    CALL_RELEASE  /* likewise, but has its effect all the same */
} call_kind;

extern simulator_counts simulator_totals;
extern _Thread_local int simulator_device; /* whose primary context is current */

/* Every runtime call starts with simulator_enter, and returns through simulator_leave even if that failed. */
cudaError_t simulator_enter(call_kind kind, const char *name);
cudaError_t simulator_leave(cudaError_t error);
/* Evaluates `action` if the call may proceed. */
#define RUNTIME_CALL(kind, action)                                                                           \
    simulator_leave(simulator_enter(kind, __func__) == cudaSuccess ? (action) : cudaErrorUnknown)

/* Zeroed memory for the simulator's own records; never NULL. */
void *simulator_new(size_t bytes);

/* ---- memory.c ---- */

typedef struct region {
    struct region *next;
    char *begin;
    size_t bytes;
    enum cudaMemoryType type;
    int device;
    unsigned flags; /* of cudaHostAlloc */
    bool pooled;    /* from cudaMallocAsync, and so out of the reach of peers */
    char *pages;    /* NULL if the memory is the caller's, registered */
    size_t page_bytes;
} region;

/* NULL for ordinary host memory. */
region *simulator_find_region(const void *address);
/* Device memory is accessible between these two calls. */
void simulator_reveal_memory(void);
void simulator_hide_memory(void);

/* ---- stream.c, graph.c ---- */

/* A piece of queued work is a function and a copy of its data. */
typedef void work_function(const void *data);

typedef struct work {
    struct work *next;
    work_function *run;
    size_t bytes;
    _Alignas(max_align_t) char data[];
} work;

typedef struct work_list {
    work *first, *last;
} work_list;

struct CUgraph_st {
    work_list list;
    cudaStream_t origin;
    enum cudaStreamCaptureMode mode;
    unsigned long long id;
    bool invalid;
};

struct CUstream_st {
    cudaStream_t next;
    work_list pending;
    unsigned long long id, queued, finished;
    int device;
    unsigned flags;
    cudaGraph_t capture;
};

void simulator_append(work_list *list, work_function *run, const void *data, size_t bytes);
/* Resolves the default stream; faults on a stream that does not exist. */
cudaStream_t simulator_stream(cudaStream_t handle);
cudaError_t simulator_submit(cudaStream_t handle, work_function *run, const void *data, size_t bytes);
cudaError_t simulator_synchronize(cudaStream_t handle);
void simulator_finish_all(void);
void simulator_leave_capture(cudaGraph_t graph);
/* For calls that are illegal while this thread captures: fails, and spoils the capture, if it does. */
cudaError_t simulator_refuse_in_capture(void);

/* ---- grid.c, block.c, fault.c ---- */

/* Runs the grid whose sizes are in simulator_here. */
void simulator_run_grid(const simulator_kernel *kernel, const void *arguments, size_t dynamic_shared_bytes);
/* The next number below `limit`, at most 65,536, of a fixed sequence. */
unsigned simulator_random(unsigned limit);
/* Puts the block that simulator_here describes in a slot. */
void simulator_start_block(unsigned slot, const simulator_kernel *kernel, const void *arguments,
                           size_t dynamic_shared_bytes);
/* Runs it up to some barrier, fence or wait, and tells whether it has finished. */
bool simulator_advance_block(unsigned slot);
/* Between these two calls a crash is reported as the kernel's. */
void simulator_watch_kernel(const simulator_kernel *kernel);
void simulator_stop_watching(void);

#endif
