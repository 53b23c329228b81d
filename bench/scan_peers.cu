/* CUB's scan and selection, with the 32-bit counts at which they are fastest. */
#include <cub/device/device_scan.cuh>
#include <cub/device/device_select.cuh>

#include "harness.h"

template <class T>
static int scan(bench_call *call)
{
    return cub::DeviceScan::InclusiveSum(call->scratch, call->scratch_bytes,
                                         static_cast<const T *>(call->x.data),
                                         static_cast<T *>(call->out.data), static_cast<int>(call->x.cols),
                                         static_cast<cudaStream_t>(call->stream));
}

extern "C" int cub_scan(bench_call *call)
{
    return call->x.type == GPUCORE_F32 ? scan<float>(call) : scan<int>(call);
}

template <class T>
static int select_flagged(bench_call *call)
{
    return cub::DeviceSelect::Flagged(
        call->scratch, call->scratch_bytes, static_cast<const T *>(call->x.data),
        static_cast<const uint8_t *>(call->y.data), static_cast<T *>(call->out.data),
        static_cast<int64_t *>(call->second_out.data), static_cast<int>(call->x.cols),
        static_cast<cudaStream_t>(call->stream));
}

extern "C" int cub_select(bench_call *call)
{
    return call->x.type == GPUCORE_U8 ? select_flagged<uint8_t>(call) : select_flagged<uint32_t>(call);
}
