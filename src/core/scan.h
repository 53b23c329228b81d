/* Scan, select and look-up on checked arguments. */
#ifndef GPUCORE_CORE_SCAN_H
#define GPUCORE_CORE_SCAN_H

#include <gpucore.h>

gpucore_status gpucore_core_scan(gpucore_queue *queue, gpucore_op op, const gpucore_view *out,
                                 const gpucore_view *x, gpucore_scan_options options);

/* `out` is a row, and `mask` has the shape of `x`. */
gpucore_status gpucore_core_select(gpucore_queue *queue, const gpucore_view *out, const gpucore_view *count,
                                   const gpucore_view *x, const gpucore_view *mask);

/* `table` is a row. */
gpucore_status gpucore_core_lookup(gpucore_queue *queue, const gpucore_view *out, const gpucore_view *table,
                                   const gpucore_view *indices);

#endif
