/* The contract between the core and a backend. */
#ifndef GPUCORE_CORE_BACKEND_H
#define GPUCORE_CORE_BACKEND_H

#include <gpucore.h>

#include "core/fault.h"

/* The CPU or one GPU, as one queue opened it. Each backend extends it. */
typedef struct gpucore_processor {
    const struct gpucore_backend_table *backend;
    const gpucore_allocator *allocator;
    struct gpucore_pool *pool;
    int device;           /* -1 for the CPU */
    size_t held;          /* bytes of its own memory that the pool has; the pool's lock guards it */
    _Atomic bool failed;  /* for good */
    _Atomic bool exiting; /* it failed because the process is ending */
} gpucore_processor;

/* A place where one call at a time runs its work in order: the CPU's threads, or a CUDA stream. Each
 * backend extends it. */
typedef struct gpucore_lane {
    const struct gpucore_backend_table *backend;
    gpucore_faults *faults; /* for this lane's kernels to raise */
    gpucore_processor *processor;
    void *native;                  /* the cudaStream_t */
    struct gpucore_block *scratch; /* see gpucore_pool_scratch() */
    void *lent_output;      /* pinned memory that stands in for an output of the present call, or NULL */
    _Atomic uint64_t waits; /* how often its work has been seen to finish */
    bool capturing;         /* the present call goes into a CUDA graph */
    bool has_worked; /* since a call cleared this, a kernel of a job has been queued, or another lane has
                        helped */
} gpucore_lane;

typedef enum gpucore_lane_kind {
    LANE_BLOCKING,    /* follows the earlier work of the default stream */
    LANE_INDEPENDENT, /* follows nothing */
    LANE_TRANSFER,    /* the same, but runs no job */
    LANE_ADOPTED,     /* runs on the caller's stream */
    LANE_DEFAULT      /* the default stream itself, for events and waits from any thread; runs no job */
} gpucore_lane_kind;

typedef struct gpucore_lane_table {
    gpucore_status (*open)(gpucore_processor *processor, gpucore_lane_kind kind, void *native,
                           gpucore_lane **lane);
    void (*close)(gpucore_lane *lane);
    /* Brings `capturing` up to date. */
    gpucore_status (*refresh)(gpucore_lane *lane);
    gpucore_status (*wait)(gpucore_lane *lane);
} gpucore_lane_table;

typedef enum gpucore_residence {
    RESIDENCE_ORDINARY, /* host memory out of a GPU's reach */
    RESIDENCE_PARTLY_PINNED,
    RESIDENCE_PINNED,
    RESIDENCE_MANAGED,
    RESIDENCE_DEVICE
} gpucore_residence;

typedef struct gpucore_location {
    gpucore_residence residence;
    int device;    /* of device memory */
    void *address; /* as kernels see it, from RESIDENCE_PINNED on */
} gpucore_location;

/* The CPU backend has the first four entries alone. */
typedef struct gpucore_memory_table {
    gpucore_status (*allocate)(gpucore_processor *processor, gpucore_memory kind, size_t bytes,
                               void **memory);
    /* Waits for any work that uses the memory. */
    void (*release)(gpucore_processor *processor, gpucore_memory kind, void *memory);
    gpucore_status (*clear)(gpucore_lane *lane, void *memory, size_t bytes);
    /* Queues a copy between addresses in the lane's reach. */
    gpucore_status (*transfer)(gpucore_lane *lane, void *to, const void *from, size_t bytes);
    /* Queues the store of a word, which a graph captures by value. */
    gpucore_status (*store)(gpucore_lane *lane, uint64_t *to, uint64_t bits);
    gpucore_status (*locate)(gpucore_processor *processor, const void *memory, size_t bytes,
                             gpucore_location *location);
    /* Whether pinned memory is slow for the CPU to read. */
    bool (*is_write_combined)(gpucore_processor *processor, const void *memory);
    /* Lets the processor's kernels use another device's memory. */
    gpucore_status (*reach_peer)(gpucore_processor *processor, const gpucore_location *location);
    gpucore_status (*pin)(gpucore_processor *processor, const void *memory, size_t bytes);
    gpucore_status (*unpin)(gpucore_processor *processor, const void *memory);
} gpucore_memory_table;

/* A mark is a backend's event. One that was never recorded counts as passed. */
typedef struct gpucore_mark gpucore_mark;

typedef struct gpucore_mark_table {
    gpucore_status (*create)(gpucore_processor *processor, bool timed, gpucore_mark **mark);
    void (*destroy)(gpucore_processor *processor, gpucore_mark *mark);
    gpucore_status (*record)(gpucore_lane *lane, gpucore_mark *mark);
    /* Makes the lane's later work wait for the mark as it is now recorded. */
    gpucore_status (*follow)(gpucore_lane *lane, gpucore_mark *mark);
    /* Waits for the mark if `passed` is NULL. */
    gpucore_status (*check)(gpucore_processor *processor, gpucore_mark *mark, bool *passed);
    /* Between timed marks that have passed. */
    gpucore_status (*elapsed)(gpucore_processor *processor, gpucore_mark *start, gpucore_mark *stop,
                              double *seconds);
} gpucore_mark_table;

struct gpucore_map_job;
struct gpucore_reduce_job;
struct gpucore_few_job;
struct gpucore_histogram_job;
struct gpucore_scan_job;
struct gpucore_select_job;
struct gpucore_lookup_job;
struct gpucore_sort_job;
struct gpucore_filter_job;

/*
 * A job, described in core/jobs/, has been checked, and the lane can reach every address in it. The
 * entry may return before the work is done, but keeps no pointer to the job itself.
 */
typedef struct gpucore_backend_table {
    void (*close)(gpucore_processor *processor);
    const gpucore_lane_table *lanes;
    const gpucore_memory_table *memory;
    const gpucore_mark_table *marks;

    gpucore_status (*map)(gpucore_lane *lane, const struct gpucore_map_job *job);
    gpucore_status (*reduce)(gpucore_lane *lane, const struct gpucore_reduce_job *job);
    /* The CPU alone has this. False leaves the result, and any fault, to reduce(). */
    bool (*reduce_few)(gpucore_lane *lane, const struct gpucore_few_job *job);
    gpucore_status (*histogram)(gpucore_lane *lane, const struct gpucore_histogram_job *job);
    gpucore_status (*scan)(gpucore_lane *lane, const struct gpucore_scan_job *job);
    gpucore_status (*select)(gpucore_lane *lane, const struct gpucore_select_job *job);
    gpucore_status (*lookup)(gpucore_lane *lane, const struct gpucore_lookup_job *job);
    gpucore_status (*sort)(gpucore_lane *lane, const struct gpucore_sort_job *job);
    gpucore_status (*filter)(gpucore_lane *lane, const struct gpucore_filter_job *job);
} gpucore_backend_table;

/* ---- The ways in. core/machine.c alone calls them. `base` is copied, and its backend filled in. ---- */

/* A `threads` of 0 and a NULL `*instruction_set` ask for the most that the machine has; both are updated. */
gpucore_status gpucore_cpu_open(const gpucore_processor *base, unsigned *threads,
                                const char **instruction_set, gpucore_processor **processor);

/* How many devices there are, and which is the caller's current one. Fails if there is none. */
gpucore_status gpucore_cuda_survey(int *count, int *current);
gpucore_status gpucore_cuda_describe(int device, gpucore_device_info *info);
gpucore_status gpucore_cuda_open(const gpucore_processor *base, gpucore_processor **processor);

#endif
