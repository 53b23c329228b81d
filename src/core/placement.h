/* Where a call runs when its queue has a GPU. */
#ifndef GPUCORE_CORE_PLACEMENT_H
#define GPUCORE_CORE_PLACEMENT_H

#include "core/queue.h"

enum { SHARED_PIECES = 2 }; /* on no more pieces than this, a second processor saves less than it costs */

/* The part of gpucore_call_begin() that chooses the lane. The call has its seat, and is set for the CPU. */
gpucore_status gpucore_place_call(gpucore_call *call, gpucore_operand *operands, size_t count,
                                  float cpu_speed);

/* Lets the host touch memory that the queue's earlier work, or the default stream's, may use. */
gpucore_status gpucore_catch_up(const gpucore_call *call);

/* Makes one lane's later work follow another's work so far. `*mark` is created if it is NULL. */
gpucore_status gpucore_order_lanes(gpucore_lane *earlier, gpucore_mark **mark, gpucore_lane *later);

#endif
