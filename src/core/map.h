/* Element-by-element calls, from checked arguments to jobs. */
#ifndef GPUCORE_CORE_MAP_H
#define GPUCORE_CORE_MAP_H

#include "core/call.h"
#include "numeric/elementwise.h"

/* `operands` holds the output and then the inputs of `op`, all of one shape and in any memory. */
gpucore_status gpucore_map_operands(gpucore_queue *queue, element_op op, gpucore_operand *operands);

#endif
