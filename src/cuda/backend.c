/* The CUDA backend's vtable. */
#include "cuda/filter.h"
#include "cuda/histogram.h"
#include "cuda/map.h"
#include "cuda/processor.h"
#include "cuda/reduce.h"
#include "cuda/scan.h"
#include "cuda/sort.h"

const gpucore_backend_table gpucore_cuda_backend = {
    .close = gpucore_cuda_close,
    .lanes = &gpucore_cuda_lanes,
    .memory = &gpucore_cuda_memory,
    .marks = &gpucore_cuda_marks,
    .map = gpucore_cuda_map,
    .reduce = gpucore_cuda_reduce,
    .histogram = gpucore_cuda_histogram,
    .scan = gpucore_cuda_scan,
    .select = gpucore_cuda_select,
    .lookup = gpucore_cuda_lookup,
    .sort = gpucore_cuda_sort,
    .filter = gpucore_cuda_filter,
};
