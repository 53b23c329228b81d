/* CUB's radix sort as the peer of gpucore_sort. */
#include <cub/device/device_radix_sort.cuh>

#include "harness.h"

extern "C" int cub_sort_u32(bench_call *call)
{
    return cub::DeviceRadixSort::SortKeys(
        call->scratch, call->scratch_bytes, static_cast<const uint32_t *>(call->x.data),
        static_cast<uint32_t *>(call->out.data), static_cast<int>(call->x.cols), 0, 32,
        static_cast<cudaStream_t>(call->stream));
}
