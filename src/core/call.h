/*
 * One public call on its way to a backend: where it runs, and how its data gets there.
 *
 * A family lists its views as operands, begins the call, hands jobs to call->lane, and ends the call.
 * Operands that the lane cannot reach (ordinary host memory, for a GPU) either come whole, through
 * gpucore_call_borrow(), or flow through staging in pieces, so that they may be of any size.
 */
#ifndef GPUCORE_CORE_CALL_H
#define GPUCORE_CORE_CALL_H

#include "core/backend.h"

enum { CALL_MAX_OPERANDS = GPUCORE_MAX_REQUESTS + 4 };

/* ACCESS_WRITE promises that every element is written; an output that may keep some is ACCESS_UPDATE. */
typedef enum gpucore_access { ACCESS_READ = 1, ACCESS_WRITE = 2, ACCESS_UPDATE = 3 } gpucore_access;

typedef struct gpucore_operand {
    gpucore_view view; /* a zeroed view is passed over everywhere */
    gpucore_access access;
    bool in_reach;      /* set by gpucore_call_begin(): the lane can use `view` as it now is */
    bool goes_by_value; /* from ordinary memory, the family copies it into the job, and nothing need wait */
} gpucore_operand;

typedef struct gpucore_call {
    gpucore_queue *queue;
    gpucore_lane *lane;
    bool may_share; /* other processors would help with a sweep, even one whose operands are all in reach */
    bool pinned;    /* some operand is pinned, at least in part */

    /* The rest is private. */
    bool cpu_helps;     /* the CPU is among them */
    bool may_retreat;   /* the CPU could have had the call instead of its GPU */
    bool is_repeatable; /* if so: what that GPU has done by a failure does not spoil a second try */
    bool waits;         /* the work is done when the call returns */
    struct gpucore_seat *seat;
    struct gpucore_station *station; /* the GPU of `lane`; NULL on the CPU */
    struct gpucore_block *loans;     /* temporaries and borrowed operands */
    uint64_t float_mode;             /* the caller's */
    uint64_t start;                  /* in nanoseconds, if the seat's history wants the time; else 0 */
} gpucore_call;

/*
 * Finds where the operands live, picks the lane, translates the addresses that it can reach and counts
 * the input bytes. `cpu_speed` is roughly the GB/s of input that one core manages at this work, which
 * decides placement under GPUCORE_AUTO. Compute it without rounding, as the caller may trap that.
 * After success, gpucore_call_end() must follow.
 */
gpucore_status gpucore_call_begin(gpucore_call *call, gpucore_queue *queue, gpucore_operand *operands,
                                  size_t count, float cpu_speed);

/* Writes borrowed outputs back, waits if the contract says so and releases what the call holds. Returns
 * `status` if that is a failure, else any late error. */
gpucore_status gpucore_call_end(gpucore_call *call, gpucore_status status);

typedef gpucore_status gpucore_call_work(gpucore_call *call, gpucore_operand *operands, const void *context);

gpucore_status gpucore_call_work_or_retreat(gpucore_call *call, gpucore_operand *operands, size_t count,
                                            gpucore_call_work *work, const void *context);

/* Begins a call, does its work and ends it. If GPUCORE_AUTO has chosen a GPU that proves to have no room, the
 * work starts anew on the CPU, with the operands as they were; but not if the GPU may have changed one that
 * it reads. */
static inline gpucore_status gpucore_call_run(gpucore_queue *queue, gpucore_operand *operands, size_t count,
                                              float cpu_speed, gpucore_call_work *work, const void *context)
{
    gpucore_call call;
    const gpucore_status status = gpucore_call_begin(&call, queue, operands, count, cpu_speed);
    if (status != GPUCORE_OK)
        return status;
    return gpucore_call_end(&call, call.may_retreat
                                       ? gpucore_call_work_or_retreat(&call, operands, count, work, context)
                                       : work(&call, operands, context));
}

/* For work that goes on to change a state which is no operand. */
static inline void gpucore_call_will_update(gpucore_call *call)
{
    call->is_repeatable = false;
    if (call->may_retreat)
        call->lane->has_worked = false;
}

/* Brings a whole operand in reach until the call ends; for results, taps, edges and other small views.
 * An input scalar in ordinary host memory is read now, and does not make a stream wait. */
gpucore_status gpucore_call_borrow(gpucore_call *call, gpucore_operand *operand);

/* Memory in the lane's reach that lasts until the call's work is done. */
gpucore_status gpucore_call_temporary(gpucore_call *call, size_t bytes, bool zeroed, void **memory);

/* Copies bytes that the lane can reach to the host, and waits for them. Not for the path that data in
 * reach takes, which must never wait. */
gpucore_status gpucore_call_fetch(gpucore_call *call, void *host, const void *memory, size_t bytes);

/* ---- Pieces ---- */

typedef struct gpucore_piece {
    gpucore_lane *lane;
    const gpucore_operand *operands; /* this piece of each, all in reach */
    size_t row, col;                 /* where the piece starts in the whole */
    void *state;                     /* in gpucore_call_fold(), the state of the piece's processor */
} gpucore_piece;

typedef gpucore_status gpucore_piece_step(const void *context, const gpucore_piece *piece);

/* How many bytes, over all operands out of reach, one piece may have. */
size_t gpucore_call_piece_bytes(const gpucore_call *call);

/* Stages windows that the family has cut, runs `step` on them and queues their write-back. Successive
 * pieces run in order on call->lane, and their copies overlap. A staged view is dense, in the memory
 * order of the original; a dimension of stride 0 stays so. */
gpucore_status gpucore_call_piece(gpucore_call *call, const gpucore_operand *windows, size_t count,
                                  gpucore_piece_step *step, const void *context);

typedef struct gpucore_sweep {
    const gpucore_operand *operands; /* of one shape; a repeated input has a stride of 0 */
    size_t count;
    size_t col_multiple; /* a row is cut only at multiples of this; 0 means 1 */
    bool ordered;        /* pieces come in row-major order, all on call->lane */
    gpucore_piece_step *step;
    const void *context;
} gpucore_sweep;

/* Runs the step over all elements: as one piece (even an empty one) if all is in reach and not shared, else
 * in pieces of whole rows or of part of one row. Unless `ordered`, several processors may take pieces at
 * once. They never do in a call that has an operand on a device, a borrowed input or a temporary other than a
 * fold's state, so `context` may point to those, but to no other device memory. */
gpucore_status gpucore_call_sweep(gpucore_call *call, const gpucore_sweep *sweep);

/* A mergeable partial result, laid out alike on every backend. All zero bytes are the empty one. */
typedef struct gpucore_partial {
    void *state; /* in reach of call->lane */
    size_t bytes;
    gpucore_status (*merge)(const void *context, gpucore_lane *lane, void *into, const void *from);
} gpucore_partial;

/* A sweep whose step adds to piece->state. Each further processor gets an empty state of its own, which
 * is merged into `partial` at the end. */
gpucore_status gpucore_call_fold(gpucore_call *call, const gpucore_sweep *sweep,
                                 const gpucore_partial *partial);

#endif
