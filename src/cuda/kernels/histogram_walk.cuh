/* How a block's threads walk over and load the elements of a histogram. */
#ifndef GPUCORE_CUDA_KERNELS_HISTOGRAM_WALK_CUH
#define GPUCORE_CUDA_KERNELS_HISTOGRAM_WALK_CUH

#include "cuda/kernels/device.cuh"
#include "cuda/kernels/histogram.h"

/* The elements and the cells of one item. */
struct histogram_item {
    size_t chunk;
    size_t row, col, rows, cols; /* its band of the input */
    uint32_t groups;
    uint32_t band_cell;         /* the band's first cell in the state */
    uint32_t first_cell, cells; /* its part, within the band */
};

/* The parts of a chunk are neighbours, so that they run together and read it from memory once. */
DEVICE histogram_item item_at(const histogram_add_arguments &arguments, size_t index)
{
    const histogram_division &division = arguments.division;
    const histogram_state &state = arguments.result.state;
    const gpucore_view &x = arguments.input.values[0];
    const uint32_t part = (uint32_t)(index % division.parts);
    const uint32_t group = (uint32_t)(index / division.parts % division.bands) * division.band_groups;
    const uint32_t groups = min(division.band_groups, state.groups - group);
    const uint32_t first_cell = min(part * division.part_cells, groups * state.slots);
    histogram_item item = {index / division.parts / division.bands,
                           0,
                           0,
                           x.rows,
                           x.cols,
                           groups,
                           group * state.slots,
                           first_cell,
                           min(division.part_cells, groups * state.slots - first_cell)};
    if (arguments.input.by_row) {
        item.row = group;
        item.rows = groups;
    } else if (division.bands > 1) {
        item.col = group;
        item.cols = groups;
    }
    return item;
}

DEVICE size_t item_count(const histogram_division &division)
{
    return division.chunks * division.bands * division.parts;
}

/* Where a thread's next packets lie in the item. A packet is WIDTH neighbours in a row, placed so that those
 * of x are aligned. It may thus begin before its row, where `col` wraps around, or end past it. */
template <int PACKETS>
struct packet_batch {
    size_t row[PACKETS], col[PACKETS];
    bool is_whole; /* every packet lies inside its row */
};

/* FLAT promises that the item is a single row. */
template <int WIDTH, int PACKETS, bool FLAT>
struct packet_walk {
    size_t cols, row_packets;
    size_t row, packet; /* the thread's next */
    uint32_t rows_a_step, packets_a_step;
    uint32_t first_skew, skew_a_row; /* how many elements a row's first packet begins early */
    int left;                        /* packets from the thread's next to the end of the chunk */

    DEVICE packet_walk(const gpucore_view &x, const histogram_item &item, size_t chunks)
    {
        const int shift = bit_length(type_size(x.type)) - 1;
        const bool is_skewed = x.col_stride_bytes == type_size(x.type) && item.cols >= 16 * WIDTH;
        cols = item.cols;
        first_skew = is_skewed ? (uint32_t)((uintptr_t)view_at(&x, item.row, item.col) >> shift) % WIDTH : 0;
        skew_a_row = is_skewed && item.rows > 1 ? (uint32_t)(x.row_stride_bytes >> shift) % WIDTH : 0;
        row_packets = divide_up(cols + (skew_a_row ? WIDTH - 1 : first_skew), WIDTH);

        const size_t packets = item.rows * row_packets;
        const size_t chunk_packets = round_up(divide_up(packets, chunks), WARP);
        const size_t first = min_size(item.chunk * chunk_packets, packets);
        left = (int)min_size(chunk_packets, packets - first) - (int)threadIdx.x;
        row = FLAT ? 0 : (first + threadIdx.x) / row_packets;
        packet = first + threadIdx.x - row * row_packets;
        rows_a_step = (uint32_t)(HISTOGRAM_THREADS / row_packets);
        packets_a_step = (uint32_t)(HISTOGRAM_THREADS % row_packets);
    }

    DEVICE bool has_more() const
    {
        return left > 0;
    }

    /* A packet past the end of the chunk has no column inside a row. */
    DEVICE packet_batch<PACKETS> next()
    {
        packet_batch<PACKETS> batch;
        batch.is_whole = left > (PACKETS - 1) * HISTOGRAM_THREADS;
#pragma unroll
        for (int i = 0; i < PACKETS; i++) {
            batch.row[i] = row;
            batch.col[i] =
                packet * WIDTH - (FLAT ? first_skew : (first_skew + (uint32_t)row * skew_a_row) % WIDTH);
            if (!FLAT || i == 0)
                batch.is_whole &= batch.col[i] < cols;
            if (!FLAT || i == PACKETS - 1)
                batch.is_whole &= batch.col[i] + WIDTH <= cols;
            packet += FLAT ? HISTOGRAM_THREADS : packets_a_step;
            if (!FLAT) {
                const bool wraps = packet >= row_packets;
                row += rows_a_step + wraps;
                packet -= wraps ? row_packets : 0;
            }
        }
        left -= PACKETS * HISTOGRAM_THREADS;
        return batch;
    }

    /* Whether element k of packet i of the latest batch exists. */
    DEVICE bool holds(const packet_batch<PACKETS> &batch, int i, int k) const
    {
        return left + (PACKETS - i) * HISTOGRAM_THREADS > 0 && batch.col[i] + (size_t)k < cols;
    }
};

/* The channel of a packet's first element. */
DEVICE uint32_t packet_channel(size_t col, uint32_t channels)
{
    return (uint32_t)((col + 16 * (size_t)channels) % channels);
}

/* ---- Packets of four, as one Word an element ---- */

constexpr int PACKET = 4;

template <int SIZE, class Word>
DEVICE void load_packet(const char *address, Word *bits)
{
    if constexpr (SIZE == 8) {
        const ulonglong2 first = __ldg(reinterpret_cast<const ulonglong2 *>(address));
        const ulonglong2 second = __ldg(reinterpret_cast<const ulonglong2 *>(address) + 1);
        bits[0] = first.x, bits[1] = first.y, bits[2] = second.x, bits[3] = second.y;
    } else if constexpr (SIZE == 4) {
        const uint4 words = __ldcg(reinterpret_cast<const uint4 *>(address));
        bits[0] = words.x, bits[1] = words.y, bits[2] = words.z, bits[3] = words.w;
    } else if constexpr (SIZE == 2) {
        const uint2 words = __ldcg(reinterpret_cast<const uint2 *>(address));
        bits[0] = words.x & 0xffff, bits[1] = words.x >> 16, bits[2] = words.y & 0xffff,
        bits[3] = words.y >> 16;
    } else {
        const unsigned word = __ldcg(reinterpret_cast<const unsigned *>(address));
        bits[0] = word & 0xff, bits[1] = word >> 8 & 0xff, bits[2] = word >> 16 & 0xff, bits[3] = word >> 24;
    }
}

/* Elements that do not exist are loaded as 0. */
template <int SIZE, class Word, int PACKETS, bool FLAT>
DEVICE void load_batch_as(const gpucore_view &view, const histogram_item &item,
                          const packet_walk<PACKET, PACKETS, FLAT> &walk, const packet_batch<PACKETS> &batch,
                          Word (&bits)[PACKET * PACKETS])
{
    constexpr gpucore_type type = SIZE == 8   ? GPUCORE_U64
                                  : SIZE == 4 ? GPUCORE_U32
                                  : SIZE == 2 ? GPUCORE_U16
                                              : GPUCORE_U8;
    const size_t stride = FLAT ? SIZE : view.col_stride_bytes;
    const char *const origin = view_at(&view, item.row, item.col);
    const char *addresses[PACKETS];
    uintptr_t misalignment = 0;
#pragma unroll
    for (int i = 0; i < PACKETS; i++) {
        addresses[i] = origin + (ptrdiff_t)(batch.row[i] * view.row_stride_bytes + batch.col[i] * stride);
        if (!FLAT || i == 0)
            misalignment |= (uintptr_t)addresses[i] % (SIZE == 8 ? 16 : SIZE * PACKET);
    }
    if (batch.is_whole && stride == SIZE && !misalignment) {
#pragma unroll
        for (int i = 0; i < PACKETS; i++)
            load_packet<SIZE>(addresses[i], bits + i * PACKET);
        return;
    }
#pragma unroll
    for (int i = 0; i < PACKET * PACKETS; i++)
        bits[i] = walk.holds(batch, i / PACKET, i % PACKET)
                      ? (Word)element_load(type, addresses[i / PACKET] + i % PACKET * stride)
                      : 0;
}

template <class Word, int PACKETS, bool FLAT>
DEVICE void load_batch(gpucore_type type, const gpucore_view &view, const histogram_item &item,
                       const packet_walk<PACKET, PACKETS, FLAT> &walk, const packet_batch<PACKETS> &batch,
                       Word (&bits)[PACKET * PACKETS])
{
    const size_t size = type_size(type);
    if (size == sizeof(Word))
        load_batch_as<sizeof(Word)>(view, item, walk, batch, bits);
    else if (size == 4)
        load_batch_as<4>(view, item, walk, batch, bits);
    else if (size == 2)
        load_batch_as<2>(view, item, walk, batch, bits);
    else
        load_batch_as<1>(view, item, walk, batch, bits);
}

#endif
