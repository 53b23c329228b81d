/* What the harness needs from CUDA C++: drawing data, the ceilings, and a context for NPP. */
#include "support/draw.h"
#include "support/parts.h"

enum { THREADS = 512, LOADS_IN_FLIGHT = 4, VECTORS_PER_BLOCK = THREADS * LOADS_IN_FLIGHT };

static __global__ void draw_kernel(gpucore_view out, bench_distribution distribution, uint64_t seed)
{
    size_t step = (size_t)gridDim.x * blockDim.x;
    for (size_t i = blockIdx.x * blockDim.x + threadIdx.x; i < out.rows * out.cols; i += step)
        store_bits(out, i, draw(out.type, distribution, seed + i));
}

int device_draw(gpucore_view out, bench_distribution distribution, uint64_t seed)
{
    draw_kernel<<<2048, THREADS>>>(out, distribution, seed);
    cudaError_t error = cudaGetLastError();
    return error != cudaSuccess ? error : cudaDeviceSynchronize();
}

static __global__ void read_kernel(const uint4 *x, unsigned *sink)
{
    x += (size_t)blockIdx.x * VECTORS_PER_BLOCK + threadIdx.x;
    unsigned folded = 0;
#pragma unroll
    for (int load = 0; load < LOADS_IN_FLIGHT; load++) {
        uint4 vector = __ldcs(x + load * THREADS);
        folded ^= vector.x ^ vector.y ^ vector.z ^ vector.w;
    }
    /* Rare, but the compiler must keep the loads. */
    if (folded == 0x12345678)
        *sink = folded;
}

int device_read(bench_call *call)
{
    unsigned blocks = (unsigned)(call->x.cols / sizeof(uint4) / VECTORS_PER_BLOCK);
    read_kernel<<<blocks, THREADS, 0, (cudaStream_t)call->stream>>>((const uint4 *)call->x.data,
                                                                    (unsigned *)call->out.data);
    return cudaGetLastError();
}

int device_copy(bench_call *call)
{
    return cudaMemcpyAsync(call->out.data, call->x.data, call->x.cols, cudaMemcpyDeviceToDevice,
                           (cudaStream_t)call->stream);
}

bench_npp_context bench_npp(void)
{
    bench_npp_context context = {};
    cudaDeviceProp device = {};
    context.stream = gpucore_native_stream(bench_queue(BENCH_GPU));
    if (cudaGetDevice(&context.device) || cudaGetDeviceProperties(&device, context.device) ||
        cudaStreamGetFlags((cudaStream_t)context.stream, &context.stream_flags))
        give_up("cannot describe the device to NPP");
    context.multiprocessors = device.multiProcessorCount;
    context.threads_per_multiprocessor = device.maxThreadsPerMultiProcessor;
    context.threads_per_block = device.maxThreadsPerBlock;
    context.shared_memory_per_block = device.sharedMemPerBlock;
    context.major = device.major;
    context.minor = device.minor;
    return context;
}
