/* The CPU backend's vtable. */
#include "cpu/filter.h"
#include "cpu/histogram.h"
#include "cpu/map.h"
#include "cpu/processor.h"
#include "cpu/reduce.h"
#include "cpu/scan.h"
#include "cpu/sort.h"

const gpucore_backend_table gpucore_cpu_backend = {
    .close = gpucore_cpu_close,
    .lanes = &gpucore_cpu_lanes,
    .memory = &gpucore_cpu_memory,
    .marks = &gpucore_cpu_marks,
    .map = gpucore_cpu_map,
    .reduce = gpucore_cpu_reduce,
    .reduce_few = gpucore_cpu_reduce_few,
    .histogram = gpucore_cpu_histogram,
    .scan = gpucore_cpu_scan,
    .select = gpucore_cpu_select,
    .lookup = gpucore_cpu_lookup,
    .sort = gpucore_cpu_sort,
    .filter = gpucore_cpu_filter,
};
