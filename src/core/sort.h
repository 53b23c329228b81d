#ifndef GPUCORE_CORE_SORT_H
#define GPUCORE_CORE_SORT_H

#include <gpucore.h>

/* The views have been checked and have as many elements as each other. `options->order` may be zeroed. */
gpucore_status gpucore_core_sort(gpucore_queue *queue, const gpucore_view *out, const gpucore_view *x,
                                 const gpucore_sort_options *options);

#endif
