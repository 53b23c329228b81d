/* Scan and select on a GPU: the backend's entries. */
#ifndef GPUCORE_CUDA_SCAN_H
#define GPUCORE_CUDA_SCAN_H

#include "core/backend.h"
#include "cuda/kernels/notices.h"

gpucore_status gpucore_cuda_scan(gpucore_lane *lane, const struct gpucore_scan_job *job);
gpucore_status gpucore_cuda_select(gpucore_lane *lane, const struct gpucore_select_job *job);

/* Blank notices for the next launch. A few lie in memory that the kernel clears after itself, which saves a
 * launch; more lie in `scratch`, which is cleared first. */
gpucore_status gpucore_cuda_open_board(gpucore_lane *lane, void *scratch, size_t bytes, notice_board *board);

#endif
