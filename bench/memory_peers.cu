/* What a program does without the library: cudaMemcpy, then CUB. */
#include <cub/device/device_histogram.cuh>
#include <cub/device/device_reduce.cuh>

#include "harness.h"

/* The scratch holds the uploaded input, the result, and CUB's own. */
template <class Result, class Run>
static int upload_and_run(bench_call *call, size_t bytes, Run run)
{
    constexpr size_t result_room = 4096;
    const size_t input_room = (bytes + 255) / 256 * 256;
    size_t cub_bytes = 0;
    if (const cudaError_t error = run(nullptr, cub_bytes, nullptr, nullptr))
        return error;
    if (!call->scratch) {
        call->scratch_bytes = input_room + result_room + cub_bytes;
        return 0;
    }
    char *input = static_cast<char *>(call->scratch);
    Result *result = reinterpret_cast<Result *>(input + input_room);
    return cudaMemcpy(input, call->x.data, bytes, cudaMemcpyHostToDevice) ||
           run(input + input_room + result_room, cub_bytes, input, result) ||
           cudaMemcpy(call->out.data, result, call->out.cols * sizeof(Result), cudaMemcpyDeviceToHost);
}

extern "C" int upload_and_sum(bench_call *call)
{
    const int count = static_cast<int>(call->x.cols);
    return upload_and_run<float>(
        call, call->x.cols * sizeof(float), [=](void *scratch, size_t &bytes, const void *x, float *sum) {
            return cub::DeviceReduce::Sum(scratch, bytes, static_cast<const float *>(x), sum, count);
        });
}

extern "C" int upload_and_count(bench_call *call)
{
    const int count = static_cast<int>(call->x.cols);
    return upload_and_run<unsigned>(
        call, call->x.cols, [=](void *scratch, size_t &bytes, const void *x, unsigned *counts) {
            return cub::DeviceHistogram::HistogramEven(scratch, bytes, static_cast<const uint8_t *>(x),
                                                       counts, 257, 0, 256, count);
        });
}
