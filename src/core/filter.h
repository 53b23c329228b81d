/* Filters, after the argument checks. */
#ifndef GPUCORE_CORE_FILTER_H
#define GPUCORE_CORE_FILTER_H

#include <gpucore.h>

gpucore_status gpucore_core_filter(gpucore_queue *queue, const gpucore_view *out, const gpucore_view *x,
                                   const gpucore_view *taps, gpucore_border border);

#endif
