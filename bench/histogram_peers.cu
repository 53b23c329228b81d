/* CUB's histograms. `context` points to the two limits of even bins. */
#include <cub/device/device_histogram.cuh>

#include "harness.h"

extern "C" int cub_bytes(bench_call *call)
{
    return cub::DeviceHistogram::HistogramEven(
        call->scratch, call->scratch_bytes, (const unsigned char *)call->x.data, (unsigned *)call->out.data,
        257, 0, 256, (int)call->x.cols, (cudaStream_t)call->stream);
}

extern "C" int cub_even(bench_call *call)
{
    const double *limits = (const double *)call->context;
    return cub::DeviceHistogram::HistogramEven(call->scratch, call->scratch_bytes,
                                               (const float *)call->x.data, (unsigned *)call->out.data,
                                               (int)call->out.cols + 1, (float)limits[0], (float)limits[1],
                                               (int)call->x.cols, (cudaStream_t)call->stream);
}

extern "C" int cub_given(bench_call *call)
{
    return cub::DeviceHistogram::HistogramRange(
        call->scratch, call->scratch_bytes, (const float *)call->x.data, (unsigned *)call->out.data,
        (int)call->out.cols + 1, (const float *)call->y.data, (int)call->x.cols, (cudaStream_t)call->stream);
}
