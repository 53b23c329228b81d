/* out[i] = table[indices[i]], for every size of index and of value. */
#include "cuda/kernels/cursor.cuh"
#include "cuda/kernels/lookup.h"

/* Calls write(out address, read(index address)) for each column, with several reads in flight. */
template <class Read, class Write>
DEVICE void for_each_column(const gpucore_lookup_job &job, Read read, Write write)
{
    const size_t count = view_count(&job.out), threads = size_t{gridDim.x} * LOOKUP_THREADS;
    size_t position = size_t{blockIdx.x} * LOOKUP_THREADS + threadIdx.x;
    const place start = place_of(position, job.out.cols), step = place_of(threads, job.out.cols);
    cursor from(job.indices, start, step), to(job.out, start, step);
    for (; position < count; position += LOOKUP_IN_FLIGHT * threads) {
        decltype(read(nullptr)) loaded[LOOKUP_IN_FLIGHT];
#pragma unroll
        for (unsigned i = 0; i < LOOKUP_IN_FLIGHT; i++)
            if (position + i * threads < count)
                loaded[i] = read(from.advance());
#pragma unroll
        for (unsigned i = 0; i < LOOKUP_IN_FLIGHT; i++)
            if (position + i * threads < count)
                write(to.advance(), loaded[i]);
    }
}

/* Returns whether an index was out of range. */
template <class Index, class Value>
DEVICE bool look_up_packets(const gpucore_lookup_job &job, const char *table, size_t stride)
{
    constexpr unsigned LENGTH =
        LOOKUP_PACKET_BYTES / (sizeof(Index) > sizeof(Value) ? sizeof(Index) : sizeof(Value));
    using indices = packet<Index, LENGTH>;
    const auto last = static_cast<Index>(job.table.cols - 1);
    bool stray = false;
    for_each_column(
        job, [](const void *from) { return *static_cast<const indices *>(from); },
        [&](void *to, indices loaded) {
            packet<Value, LENGTH> values = {};
#pragma unroll
            for (unsigned i = 0; i < LENGTH; i++) {
                stray |= loaded.at[i] > last;
                if (loaded.at[i] <= last)
                    values.at[i] = *reinterpret_cast<const Value *>(table + loaded.at[i] * stride);
            }
            *static_cast<packet<Value, LENGTH> *>(to) = values;
        });
    return stray;
}

DEVICE bool look_up_elements(const gpucore_lookup_job &job, const char *table, size_t stride)
{
    bool stray = false;
    for_each_column(
        job, [&](const void *from) { return element_load(job.indices.type, from); },
        [&](void *to, uint64_t index) {
            const bool found = index < job.table.cols;
            stray |= !found;
            element_store(job.out.type, to, found ? element_load(job.out.type, table + index * stride) : 0);
        });
    return stray;
}

extern "C" __global__ void __launch_bounds__(LOOKUP_THREADS, 2)
    gpucore_lookup_columns(const lookup_arguments __grid_constant__ a)
{
    const gpucore_lookup_job &job = a.job;
    const gpucore_type type = job.table.type;
    const char *table = static_cast<const char *>(job.table.data);
    size_t stride = job.table.col_stride_bytes;
    if (a.shared) {
        for (unsigned i = threadIdx.x; i < job.table.cols; i += LOOKUP_THREADS)
            element_store(type, dynamic_shared<char>() + i * type_size(type),
                          element_load(type, table + i * stride));
        __syncthreads();
        table = dynamic_shared<char>();
        stride = type_size(type);
    }

    bool stray = false;
    if (a.packed)
        with_element_of_size(type_size(job.indices.type), [&](auto index) {
            with_element_of_size(type_size(type), [&](auto value) {
                stray = look_up_packets<decltype(index), decltype(value)>(job, table, stride);
            });
        });
    else
        stray = look_up_elements(job, table, stride);
    if (stray)
        fault_raise(a.faults, FAULT_INDEX);
}
