/* One sweep on several processors. The calling thread deals each GPU a piece whenever it has room, and
 * between those runs pieces on the CPU, so each takes a share in proportion to its speed. */
#ifndef GPUCORE_CORE_SHARE_H
#define GPUCORE_CORE_SHARE_H

#include "core/call.h"

/* For a call that may share. Runs nothing, and clears `*taken`, if this sweep is better left to call->lane.
 * `partial` may be NULL. */
gpucore_status gpucore_share(gpucore_call *call, const gpucore_sweep *sweep, const gpucore_partial *partial,
                             bool *taken);

#endif
