/*
 * Ordinary host memory on its way through a GPU. The CPU's threads gather a piece into a pinned buffer, one
 * stream uploads it, the lane computes, another stream downloads, and the threads scatter the result when the
 * buffer's turn comes again. With several pieces under way all five steps overlap.
 */
#ifndef GPUCORE_CORE_STAGING_H
#define GPUCORE_CORE_STAGING_H

#include "core/layout.h"
#include "core/queue.h"

static inline size_t view_distinct_bytes(const gpucore_view *view)
{
    const gpucore_view distinct = view_distinct(*view);
    return view_count(&distinct) * type_size(view->type);
}

static inline bool operand_is_scalar_input(const gpucore_operand *operand)
{
    const gpucore_view distinct = view_distinct(operand->view);
    return operand->access == ACCESS_READ && view_count(&distinct) == 1;
}

static inline bool operand_needs_staging(const gpucore_operand *operand)
{
    return !operand->in_reach && view_is_given(&operand->view) && !view_is_empty(&operand->view);
}

/* A dense stand-in for `view` at `memory`, in the same memory order and with the same strides of 0. */
gpucore_view gpucore_stand_in(const gpucore_view *view, void *memory);

/* Copies a stand-in in pinned memory to its home. */
gpucore_status gpucore_scatter(const gpucore_call *call, const gpucore_view *home,
                               const gpucore_view *stand_in);

/* Makes the call finish before it returns, which a call that is being captured cannot. */
gpucore_status gpucore_call_must_wait(gpucore_call *call);

/* Takes the buffers for the next `pieces` of up to `bytes`, so that none fails after another has written. */
gpucore_status gpucore_staging_reserve(gpucore_call *call, gpucore_station *station, size_t bytes,
                                       size_t pieces);

/* Whether the station can take a piece without waiting. */
gpucore_status gpucore_staging_has_room(gpucore_station *station, bool *room);

/* Runs the step on the station. `piece` has its position and state, and windows that may be out of reach. */
gpucore_status gpucore_stage(gpucore_call *call, gpucore_station *station, gpucore_piece piece, size_t count,
                             gpucore_piece_step *step, const void *context);

/* Waits for every piece and, unless `status` is a failure, scatters its outputs. */
gpucore_status gpucore_staging_drain(gpucore_call *call, gpucore_station *station, gpucore_status status);

/* Gives back the buffers of a station whose work has finished. */
void gpucore_staging_release(gpucore_station *station);

/* Copies between host memory and a view of the same shape that call->lane can reach, in either direction. */
gpucore_status gpucore_call_copy(gpucore_call *call, const gpucore_view *host, const gpucore_view *near,
                                 gpucore_access host_access);

/* A block that the call holds until its work is done. `lane` is as in gpucore_pool_take(). */
gpucore_status gpucore_call_loan(gpucore_call *call, gpucore_processor *processor, gpucore_memory kind,
                                 size_t bytes, const gpucore_lane *lane, gpucore_block **block);

#endif
