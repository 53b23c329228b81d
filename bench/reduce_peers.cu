/* CUB and Thrust beside the reductions. */
#include <cub/device/device_reduce.cuh>
#include <cub/device/device_segmented_reduce.cuh>
#include <thrust/execution_policy.h>
#include <thrust/reduce.h>

#include "harness.h"

#if CUB_VERSION >= 300200
#include <cuda/__execution/determinism.h>
#include <cuda/__execution/require.h>
#endif

template <class T>
T *data(const gpucore_view &view)
{
    return static_cast<T *>(view.data);
}

static cudaStream_t stream(const bench_call *call)
{
    return static_cast<cudaStream_t>(call->stream);
}

static int count(const bench_call *call)
{
    return static_cast<int>(call->x.rows * call->x.cols);
}

template <class T, class Out = T>
int sum(bench_call *call)
{
    return cub::DeviceReduce::Sum(call->scratch, call->scratch_bytes, data<T>(call->x), data<Out>(call->out),
                                  count(call), stream(call));
}

#if CUB_VERSION >= 300200
/* This interface allocates its own scratch. It gets the benchmark's, at no cost. */
struct ready_memory {
    void *scratch;

    void *allocate(cuda::stream_ref, size_t, size_t = 0)
    {
        return scratch;
    }
    void *allocate_sync(size_t, size_t = 0)
    {
        return scratch;
    }
    void deallocate(cuda::stream_ref, void *, size_t, size_t = 0)
    {
    }
    void deallocate_sync(void *, size_t, size_t = 0)
    {
    }
    bool operator==(const ready_memory &other) const
    {
        return scratch == other.scratch;
    }
    bool operator!=(const ready_memory &other) const
    {
        return scratch != other.scratch;
    }
};

template <class T>
int repeatable_sum(bench_call *call)
{
    namespace execution = cuda::std::execution;
    call->scratch_bytes = size_t{16} << 20;
    if (!call->scratch)
        return 0;
    const auto environment = execution::env{
        cuda::execution::require(cuda::execution::determinism::gpu_to_gpu), cuda::stream_ref{stream(call)},
        execution::prop{cuda::mr::__get_memory_resource_t{}, ready_memory{call->scratch}}};
    return cub::DeviceReduce::Sum(data<T>(call->x), data<T>(call->out), count(call), environment);
}

static int any_repeatable_sum(bench_call *call)
{
    return call->x.type == GPUCORE_F32 ? repeatable_sum<float>(call) : repeatable_sum<double>(call);
}
#endif

/* CUB's gpu_to_gpu sum, if this CUB has it. */
extern "C" bench_function *cub_repeatable_sum()
{
#if CUB_VERSION >= 300200
    return any_repeatable_sum;
#else
    return nullptr;
#endif
}

extern "C" int cub_sum(bench_call *call)
{
    if (call->x.type == GPUCORE_I32)
        return sum<int32_t, int64_t>(call);
    return call->x.type == GPUCORE_F32 ? sum<float>(call) : sum<double>(call);
}

extern "C" int cub_min(bench_call *call)
{
    return cub::DeviceReduce::Min(call->scratch, call->scratch_bytes, data<float>(call->x),
                                  data<float>(call->out), count(call), stream(call));
}

/* `y` receives the maximum. */
extern "C" int cub_argmax(bench_call *call)
{
    return cub::DeviceReduce::ArgMax(call->scratch, call->scratch_bytes, data<float>(call->x),
                                     data<float>(call->y), data<int64_t>(call->out), count(call),
                                     stream(call));
}

/* Sums into `y` on the device, and fetches that into `out`. */
extern "C" int cub_sum_to_host(bench_call *call)
{
    const cudaError_t status = cub::DeviceReduce::Sum(
        call->scratch, call->scratch_bytes, data<float>(call->x), data<float>(call->y), count(call));
    return status ? status : cudaMemcpy(call->out.data, call->y.data, sizeof(float), cudaMemcpyDeviceToHost);
}

extern "C" int thrust_sum(bench_call *call)
{
    *data<float>(call->out) =
        thrust::reduce(thrust::device, data<float>(call->x), data<float>(call->x) + count(call));
    return 0;
}

/* `y` holds the offsets. */
extern "C" int cub_segment_sums(bench_call *call)
{
    return cub::DeviceSegmentedReduce::Sum(call->scratch, call->scratch_bytes, data<float>(call->x),
                                           data<float>(call->out), static_cast<int64_t>(call->out.cols),
                                           data<int32_t>(call->y), data<int32_t>(call->y) + 1, stream(call));
}

#if CUB_VERSION >= 300200
static int row_sums(bench_call *call)
{
    return cub::DeviceSegmentedReduce::Sum(call->scratch, call->scratch_bytes, data<float>(call->x),
                                           data<float>(call->out), static_cast<int64_t>(call->x.rows),
                                           static_cast<int>(call->x.cols), stream(call));
}
#endif

/* CUB's sum over segments of one length, if this CUB has it. */
extern "C" bench_function *cub_row_sums()
{
#if CUB_VERSION >= 300200
    return row_sums;
#else
    return nullptr;
#endif
}
