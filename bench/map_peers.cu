/* CUB's transform as the peer of gpucore_add. */
#include <cub/device/device_transform.cuh>

#include "harness.h"

extern "C" int cub_add_f32(bench_call *call)
{
    const auto inputs = cuda::std::make_tuple(static_cast<const float *>(call->x.data),
                                              static_cast<const float *>(call->y.data));
    return cub::DeviceTransform::Transform(inputs, static_cast<float *>(call->out.data), call->out.cols,
                                           cuda::std::plus<float>(), static_cast<cudaStream_t>(call->stream));
}
