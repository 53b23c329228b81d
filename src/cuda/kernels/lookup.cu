/* out[i] = table[indices[i]], for every size of index and of value. The table is read through the L1
 * and texture cache, which on an H100 is as fast as a copy in shared memory, for 256 B to 128 KiB. */
#include "cuda/kernels/cursor.cuh"
#include "cuda/kernels/lookup.h"
#include "cuda/kernels/pack.cuh"

/* Calls write(out address, read(index address)) for each column, with several reads in flight. */
template <unsigned IN_FLIGHT, class Read, class Write>
DEVICE void for_each_column(const gpucore_lookup_job &job, Read read, Write write)
{
    const size_t count = view_count(&job.out), threads = size_t{gridDim.x} * LOOKUP_THREADS;
    size_t position = size_t{blockIdx.x} * LOOKUP_THREADS + threadIdx.x;
    const place start = place_of(position, job.out.cols), step = place_of(threads, job.out.cols);
    cursor<ptrdiff_t> from(job.indices, start, step), to(job.out, start, step);
    for (; position < count; position += IN_FLIGHT * threads) {
        decltype(read(nullptr)) loaded[IN_FLIGHT];
#pragma unroll
        for (unsigned i = 0; i < IN_FLIGHT; i++)
            if (position + i * threads < count)
                loaded[i] = read(from.advance());
#pragma unroll
        for (unsigned i = 0; i < IN_FLIGHT; i++)
            if (position + i * threads < count)
                write(to.advance(), loaded[i]);
    }
}

/* For a dense table that is not empty. Returns whether an index was out of range. */
template <class Index, class Value>
DEVICE bool look_up_packets(const gpucore_lookup_job &job, const Value *table)
{
    constexpr unsigned LENGTH =
        LOOKUP_PACKET_BYTES / (sizeof(Index) > sizeof(Value) ? sizeof(Index) : sizeof(Value));
    using indices = pack<sizeof(Index), LENGTH>;
    using Wide = decltype(Index{} + 0U);
    const auto last = static_cast<Wide>(job.table.cols - 1);
    Wide largest = 0;
    for_each_column<LENGTH == 16 ? 2 : 4>(
        job,
        [](const char *from) {
            indices loaded;
            loaded.load_aligned(from);
            return loaded;
        },
        [&](char *to, indices loaded) {
            pack<sizeof(Value), LENGTH> values = {};
#pragma unroll
            for (unsigned i = 0; i < LENGTH; i++) {
                const auto index = static_cast<Wide>(loaded.get(i));
                largest = index > largest ? index : largest;
                values.set(i, index <= last ? table[index] : 0);
            }
            values.store_aligned(to);
        });
    return largest > last;
}

DEVICE bool look_up_elements(const gpucore_lookup_job &job)
{
    bool stray = false;
    for_each_column<4>(
        job, [&](const void *from) { return element_load(job.indices.type, from); },
        [&](void *to, uint64_t index) {
            const bool found = index < job.table.cols;
            stray |= !found;
            element_store(job.out.type, to,
                          found ? element_load(job.out.type, view_at(&job.table, 0, index)) : 0);
        });
    return stray;
}

extern "C" __global__ void __launch_bounds__(LOOKUP_THREADS, 2)
    gpucore_lookup_columns(const lookup_arguments __grid_constant__ a)
{
    const gpucore_lookup_job &job = a.job;
    bool stray = false;
    if (a.packed)
        with_element_of_size(type_size(job.indices.type), [&](auto index) {
            with_element_of_size(type_size(job.table.type), [&](auto value) {
                stray = look_up_packets<decltype(index)>(
                    job, static_cast<const decltype(value) *>(job.table.data));
            });
        });
    else
        stray = look_up_elements(job);
    if (stray)
        fault_raise(a.faults, FAULT_INDEX);
}
