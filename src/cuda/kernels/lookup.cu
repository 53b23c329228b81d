/* out[i] = table[indices[i]], for every size of index and of value. The table is read through the L1 cache,
 * or from shared memory if it is of bytes. On an H100, in GB/s with random / smooth indices:
 *
 *     table, indices        L1             shared         texture        constant
 *     256 u8, u8            2,671 / 2,662  2,733 / 2,735  1,856 / 2,021  276 / 371
 *     65,536 u8, u16        2,235 / 2,831  2,800 / 2,782  1,379 / 2,366  23 / 763
 *     4,096 u16, u16        2,822 / 2,847  2,768 / 2,783  1,730 / 2,464  49 / 1,035
 *     256 f32, u8           2,690 / 2,689  2,656 / 2,632  2,130 / 2,417  675 / 1,931
 *     4,096 f32, u32        2,800 / 2,819  2,803 / 2,802  2,258 / 2,829  73 / 2,698
 */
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

/* An index past `last` gives zero. `largest` follows the indices. */
template <class Value, class Wide, unsigned INDEX_BYTES, unsigned LENGTH>
DEVICE pack<sizeof(Value), LENGTH> values_at(const Value *table, Wide last, pack<INDEX_BYTES, LENGTH> indices,
                                             Wide &largest)
{
    pack<sizeof(Value), LENGTH> values = {};
#pragma unroll
    for (unsigned i = 0; i < LENGTH; i++) {
        const auto index = static_cast<Wide>(indices.get(i));
        largest = index > largest ? index : largest;
        values.set(i, index <= last ? table[index] : 0);
    }
    return values;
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
    const auto write = [&](char *to, indices loaded) {
        values_at(table, last, loaded, largest).store_aligned(to);
    };
    const auto read_packet = [](const char *from) {
        indices loaded;
        loaded.load_aligned(from);
        return loaded;
    };
    const auto read_elements = [](const char *from) {
        indices loaded = {};
#pragma unroll
        for (unsigned i = 0; i < LENGTH; i++)
            loaded.set(i, reinterpret_cast<const Index *>(from)[i]);
        return loaded;
    };
    const size_t row_stride = job.indices.rows > 1 ? job.indices.row_stride_bytes : 0;
    if (sizeof(Index) > LOOKUP_SHORT_INDEX_BYTES ||
        (reinterpret_cast<uintptr_t>(job.indices.data) | row_stride) % indices::BYTES == 0)
        for_each_column<LENGTH == 16 ? 2 : 4>(job, read_packet, write);
    else
        for_each_column<LENGTH >= 8 ? 1 : 2>(job, read_elements, write);
    return largest > last;
}

DEVICE bool packs_across_rows(const gpucore_lookup_job &job)
{
    return type_size(job.indices.type) == 1 && view_has_dense_rows(&job.indices) &&
           type_size(job.out.type) == 1 && view_is_dense(&job.out) &&
           reinterpret_cast<uintptr_t>(job.out.data) % LOOKUP_PACKET_BYTES == 0 && job.table.cols != 0 &&
           view_has_dense_rows(&job.table) && job.out.cols <= UINT32_MAX;
}

/* Bytes by bytes into a dense output, whose packets may take their indices from several rows. */
DEVICE bool look_up_across_rows(const gpucore_lookup_job &job)
{
    constexpr unsigned LENGTH = LOOKUP_PACKET_BYTES;
    const size_t count = view_count(&job.out), cols = job.out.cols;
    const auto *table = static_cast<const uint8_t *>(job.table.data);
    const auto last = static_cast<unsigned>(min_size(job.table.cols - 1, UINT8_MAX));
    unsigned largest = 0;
    for (size_t position = (size_t{blockIdx.x} * LOOKUP_THREADS + threadIdx.x) * LENGTH; position < count;
         position += size_t{gridDim.x} * LOOKUP_THREADS * LENGTH) {
        const place first = place_of(position, cols);
        const pack_place where = {first.row, first.col,
                                  static_cast<unsigned>(min_size(count - position, LENGTH)), 1,
                                  static_cast<unsigned>(min_size(cols - first.col, LENGTH))};
        values_at(table, last, pack<1, LENGTH>::load(job.indices, where), largest).store(job.out, where);
    }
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

DEVICE const uint8_t *shared_copy(const gpucore_view &table)
{
#pragma unroll 8
    for (unsigned i = threadIdx.x; i < table.cols; i += LOOKUP_THREADS)
        dynamic_shared<uint8_t>()[i] = static_cast<const uint8_t *>(table.data)[i];
    __syncthreads();
    return dynamic_shared<uint8_t>();
}

extern "C" __global__ void __launch_bounds__(LOOKUP_THREADS, 2)
    gpucore_lookup_columns(const lookup_arguments __grid_constant__ a)
{
    const gpucore_lookup_job &job = a.job;
    bool stray = false;
    await_earlier_kernels();
    if (a.shares && type_size(job.indices.type) == 1)
        stray = look_up_packets<uint8_t>(job, shared_copy(job.table));
    else if (a.shares)
        stray = look_up_packets<uint16_t>(job, shared_copy(job.table));
    else if (a.packed)
        with_element_of_size(type_size(job.indices.type), [&](auto index) {
            with_element_of_size(type_size(job.table.type), [&](auto value) {
                stray = look_up_packets<decltype(index)>(
                    job, static_cast<const decltype(value) *>(job.table.data));
            });
        });
    else if (packs_across_rows(job))
        stray = look_up_across_rows(job);
    else
        stray = look_up_elements(job);
    if (stray)
        fault_raise(a.faults, FAULT_INDEX);
}
