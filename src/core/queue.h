/*
 * Queues. A call takes a seat, which has lanes of its own on every processor, and so needs no lock. A stream
 * has one seat; a blocking queue grows as many as there have been calls at once.
 */
#ifndef GPUCORE_CORE_QUEUE_H
#define GPUCORE_CORE_QUEUE_H

#include <errno.h>
#include <stdalign.h>

#include "core/call.h"
#include "core/forecast.h"
#include "core/machine.h"

enum { STATION_SLOTS = 4 };

/* The buffers of one piece on its way through a GPU. */
typedef struct gpucore_slot {
    gpucore_block *host, *device; /* held until the call ends */
    gpucore_mark *mark;
    bool busy;
    size_t output_count; /* outputs that are still to be scattered */
    struct {
        gpucore_view home, staged;
    } outputs[CALL_MAX_OPERANDS];
} gpucore_slot;

/* A seat's place at one GPU. Each part is opened when first needed. */
typedef struct gpucore_station {
    gpucore_processor *processor;
    gpucore_lane *lane, *upload, *download;
    gpucore_mark *link; /* orders this lane with the first station's */
    bool engaged;       /* the present call has given it work */
    size_t next_slot;
    gpucore_slot slots[STATION_SLOTS];
} gpucore_station;

typedef enum gpucore_counter { CPU_BYTES, GPU_BYTES, BYTES_COPIED, COUNTERS } gpucore_counter;

typedef struct gpucore_seat {
    /* Other threads read this line while they look for their own seat, so it is rarely written. */
    _Atomic(struct gpucore_seat *) next;
    _Atomic(const void *) last_thread;

    alignas(CACHE_LINE_BYTES) atomic_bool taken;
    _Atomic uint64_t counters[COUNTERS];
    gpucore_lane *cpu;
    gpucore_history history;
    gpucore_station stations[]; /* one for each GPU */
} gpucore_seat;

struct gpucore_queue {
    gpucore_machine *machine;
    gpucore_seat *seats;
    bool is_stream;
    gpucore_lock accumulators_lock;
    gpucore_accumulator *accumulators; /* a list of those that hold its memory */
};

gpucore_status gpucore_queue_open(const gpucore_options *options, gpucore_queue **opened);
gpucore_status gpucore_queue_open_stream(gpucore_machine *machine, void *native, gpucore_queue **opened);

gpucore_status gpucore_queue_wait(gpucore_queue *queue);
void gpucore_queue_trim(gpucore_queue *queue);
void gpucore_queue_close(gpucore_queue *queue);

/* The lane that stands for the queue's order of work. */
gpucore_lane *gpucore_queue_lane(const gpucore_queue *queue);

/* Refuses, as `what`, to go on while the queue is being captured into a graph. */
gpucore_status gpucore_queue_refuse_capture(const gpucore_queue *queue, const char *what);

gpucore_status gpucore_station_open(const gpucore_queue *queue, gpucore_station *station);

/* Waits for a lane that the caller has to itself. */
static inline gpucore_status lane_wait(gpucore_lane *lane)
{
    const gpucore_status status = lane->backend->lanes->wait(lane);
    if (status == GPUCORE_OK)
        atomic_store_explicit(&lane->waits, lane->waits + 1, memory_order_release);
    return status;
}

/* Clears the faults of a lane that has finished. Returns `status` if that is a failure, else the fault. */
gpucore_status gpucore_report_faults(gpucore_faults *faults, gpucore_status status);

static inline gpucore_status lane_collect_faults(const gpucore_lane *lane, gpucore_status status)
{
    uint32_t raised = 0;
    for (int fault = 0; fault < FAULT_KINDS; fault++)
        raised |= lane->faults->raised[fault];
    return raised ? gpucore_report_faults(lane->faults, status) : status;
}

/* NULL for a stream, whose one seat is taken, and else for GPUCORE_ERROR_NO_MEMORY. */
gpucore_seat *gpucore_find_seat(gpucore_queue *queue, const void *thread);

/* Any address that is a thread's own. */
static inline const void *this_thread(void)
{
    return &errno;
}

static inline bool may_take_first_seat(const gpucore_queue *queue, const void *thread)
{
    const gpucore_seat *first = queue->seats;
    return (queue->is_stream || atomic_load_explicit(&first->last_thread, memory_order_relaxed) == thread) &&
           !atomic_load_explicit(&first->taken, memory_order_acquire);
}

/* The first seat is kept for the thread that first called, which thus needs no atomic exchange. */
static inline gpucore_seat *seat_take(gpucore_queue *queue)
{
    const void *thread = this_thread();
    if (!may_take_first_seat(queue, thread))
        return gpucore_find_seat(queue, thread);
    atomic_store_explicit(&queue->seats->taken, true, memory_order_relaxed);
    return queue->seats;
}

static inline void seat_leave(gpucore_seat *seat)
{
    atomic_store_explicit(&seat->taken, false, memory_order_release);
}

/* The seat's holder is the one writer. */
static inline void seat_count(gpucore_seat *seat, gpucore_counter counter, uint64_t bytes)
{
    const uint64_t before = atomic_load_explicit(&seat->counters[counter], memory_order_relaxed);
    atomic_store_explicit(&seat->counters[counter], before + bytes, memory_order_relaxed);
}

#endif
