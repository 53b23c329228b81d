/* How a block's threads walk over and load the elements of a histogram. */
#ifndef GPUCORE_CUDA_KERNELS_HISTOGRAM_WALK_CUH
#define GPUCORE_CUDA_KERNELS_HISTOGRAM_WALK_CUH

#include "cuda/kernels/histogram.h"
#include "cuda/kernels/pack.cuh"

template <int WIDTH>
DEVICE uint32_t least_of(const uint32_t (&values)[WIDTH])
{
    uint32_t least = values[0];
#pragma unroll
    for (int i = 1; i < WIDTH; i++)
        least = min(least, values[i]);
    return least;
}

/* The elements and the cells of one item. */
struct histogram_item {
    size_t row, col; /* where its window of the input begins */
    uint32_t rows, cols;
    uint32_t index, col_chunk; /* the first is within the launch */
    uint32_t groups;
    uint32_t band_cell;         /* the band's first cell in the state */
    uint32_t first_cell, cells; /* its part, within the band */
    uint32_t part;
    bool is_narrow;               /* it has a share of the elements, and `cells` are those with entries */
    uint32_t taken_before, taken; /* the cells that it adds to: how many precede the first, and all */
};

DEVICE bool item_takes(const histogram_item &item, uint32_t cell)
{
    return cell + item.taken_before < item.taken;
}

DEVICE uint32_t take_remainder(uint32_t &index, uint32_t divisor)
{
    if (divisor == 1)
        return 0;
    const uint32_t remainder = index % divisor;
    index /= divisor;
    return remainder;
}

/* The parts of a chunk run together, so that it is read from memory once. Parts that add to the state
 * directly run in turn instead, so that the cells of one stay in the cache. */
DEVICE histogram_item item_at(const histogram_add_arguments &arguments, uint32_t index)
{
    const histogram_division &division = arguments.division;
    const histogram_state &state = arguments.result.state;
    const gpucore_view &x = arguments.input.values[0];
    histogram_item item;
    item.index = index;
    index += arguments.first_item;
    const uint32_t early_part = take_remainder(index, adds_globally(&arguments) ? 1 : division.parts);
    const uint32_t group = take_remainder(index, division.bands) * division.band_groups;
    item.col_chunk = take_remainder(index, division.col_chunks);
    item.col = (size_t)item.col_chunk * division.chunk_cols;
    item.row = (size_t)take_remainder(index, division.row_chunks) * division.chunk_rows;
    item.groups = min(division.band_groups, state.groups - group);
    item.band_cell = group * state.slots;
    item.part = early_part + index;
    item.first_cell = min(item.part * division.part_cells, item.groups * state.slots);
    item.cells = min(division.part_cells, item.groups * state.slots - item.first_cell);
    item.is_narrow = false;
    item.taken_before = 0;
    item.taken = item.cells;
    if (arguments.input.by_row)
        item.row = group;
    else
        item.col += group;
    item.rows = (uint32_t)min_size(division.chunk_rows, x.rows - item.row);
    item.cols = (uint32_t)min_size(division.chunk_cols, x.cols - item.col);
    return item;
}

/*
 * A thread's way through an item, a packet at a time. A packet is WIDTH neighbours in a row, placed so that
 * those of x are aligned. It may thus begin before its row, where `col` wraps around, or end past it.
 *
 * Short rows would leave packets part empty, so the host turns them into columns. Neighbouring threads then
 * take the same columns of neighbouring rows, which follows memory, and each keeps to its row.
 */
template <int WIDTH>
struct packet_walk {
    static constexpr uint32_t STEP = HISTOGRAM_THREADS * WIDTH;
    static constexpr uint32_t STEPS_AHEAD = 2;

    uint32_t rows, cols;
    uint32_t span; /* the columns that a row's packets cover */
    uint32_t first_skew, skew_a_row;
    uint32_t rows_a_step, cols_a_step;
    uint32_t rows_a_wrap = 1; /* when a step passes the end of a row */
    uint32_t row, place;
    uint32_t col; /* `place`, less the row's skew */

    DEVICE packet_walk(const gpucore_view &x, const histogram_item &item) : rows(item.rows), cols(item.cols)
    {
        const int shift = bit_length(type_size(x.type) / 2);
        const uint32_t mask = x.col_stride_bytes == type_size(x.type) && cols >= 16 * WIDTH
                                  ? min((uint32_t)WIDTH, 16U >> shift) - 1
                                  : 0;
        first_skew = (uint32_t)((uintptr_t)view_at(&x, item.row, item.col) >> shift) & mask;
        skew_a_row = rows > 1 ? (uint32_t)(x.row_stride_bytes >> shift) & mask : 0;
        span = (cols + (skew_a_row ? WIDTH - 1 : first_skew) + WIDTH - 1) / WIDTH * WIDTH;
        rows_a_step = row = 0;
        if (span <= STEP) {
            rows_a_step = STEP / span;
            row = threadIdx.x * WIDTH / span;
        }
        cols_a_step = STEP - rows_a_step * span;
        place = threadIdx.x * WIDTH - row * span;
        find_col();
    }

    /* For an input that was turned. */
    DEVICE void keep_to_row()
    {
        rows_a_step = 0;
        rows_a_wrap = rows;
        cols_a_step = HISTOGRAM_THREADS / rows * WIDTH;
        place = threadIdx.x / rows * WIDTH;
        row = place < min(cols_a_step, span) ? threadIdx.x % rows : rows;
        find_col();
    }

    DEVICE void find_col()
    {
        col = place - (first_skew + row * skew_a_row) % WIDTH;
    }

    DEVICE bool has_more() const
    {
        return row < rows;
    }

    DEVICE void advance()
    {
        place += cols_a_step;
        row += rows_a_step + (place >= span ? rows_a_wrap : 0);
        place = min(place, place - span);
        find_col();
    }

    DEVICE bool is_whole() const
    {
        return (int)col >= 0 && col + WIDTH <= cols;
    }

    DEVICE bool holds(int k) const
    {
        return col + (uint32_t)k < cols;
    }

    /* The channel of the packet's first element. */
    DEVICE uint32_t channel(uint32_t channels) const
    {
        return (col + ((int)col < 0 ? WIDTH * channels : 0)) % channels;
    }

    DEVICE const char *address(const char *origin, const gpucore_view &view, size_t col_stride) const
    {
        return origin + row * view.row_stride_bytes + (int)col * (ptrdiff_t)col_stride;
    }

    /* Asks for the dense data of a later step, which leaves free the registers that loads would hold. */
    DEVICE void prefetch_beyond(const char *packet, const gpucore_view &view, uint32_t size) const
    {
        const uint32_t rows_ahead = STEPS_AHEAD * (rows_a_step + 1);
        if (span > 2 * STEPS_AHEAD * STEP) {
            if (col + STEPS_AHEAD * STEP < cols)
                prefetch(packet + STEPS_AHEAD * STEP * size);
        } else if (row + rows_ahead < rows) {
            prefetch(packet + rows_ahead * view.row_stride_bytes);
        }
    }
};

/*
 * A walk whose warps stay together, and take their next packets in turn from a count in shared memory. All
 * then finish at once, though some get less time. Lanes past the end hold nothing.
 */
template <int WIDTH>
struct warp_walk : packet_walk<WIDTH> {
    using walk = packet_walk<WIDTH>;
    uint32_t reciprocal = UINT32_MAX / walk::span;
    uint32_t first = warp_index() * WARP * WIDTH; /* of the warp's places, counted through all rows */
    uint32_t next;                                /* in lane 0 */

    DEVICE warp_walk(const gpucore_view &x, const histogram_item &item) : walk(x, item)
    {
    }

    /* Before the barrier that precedes a walk. */
    static DEVICE void reset()
    {
        if (threadIdx.x == 0)
            taken() = walk::STEP;
    }

    static DEVICE uint32_t &taken()
    {
        __shared__ uint32_t places;
        return places;
    }

    DEVICE bool has_more()
    {
        if (first >= walk::rows * walk::span)
            return false;
        next = lane_index() == 0 ? atomicAdd(&taken(), WARP * WIDTH) : 0;
        const uint32_t own = first + lane_index() * WIDTH;
        walk::row = __umulhi(own, reciprocal);
        walk::row += own - walk::row * walk::span >= walk::span;
        walk::place = own - walk::row * walk::span;
        walk::find_col();
        walk::col = walk::row < walk::rows ? walk::col : walk::cols;
        return true;
    }

    DEVICE void advance()
    {
        first = value_of_lane(next, 0);
    }
};

/*
 * The lean way through a band that is one dense row. Its chunks take turns at slices of one pack a thread,
 * and leave their windows aside: memory is 3% faster (H100) when all blocks read in one place.
 */
template <unsigned SIZE>
struct run_walk {
    static constexpr uint32_t IN_PACK = 16 / SIZE;
    static constexpr uint32_t SLICE_BYTES = 16 * HISTOGRAM_THREADS;
    static constexpr int IN_FLIGHT = 4;

    const char *start, *body, *tail, *end; /* the aligned packs are the body */
    const char *first;                     /* of the thread's packs */
    size_t step;
    uint32_t packs = 0;
    bool takes_ends;

    DEVICE run_walk(const histogram_add_arguments &arguments, const histogram_item &item)
    {
        const gpucore_view &x = arguments.input.values[0];
        start = view_at(&x, item.row, 0);
        end = start + x.cols * SIZE;
        body = start + min_size(-(uintptr_t)start % 16, x.cols * SIZE);
        tail = end - (end - body) % 16;
        first = body + (size_t)item.col_chunk * SLICE_BYTES + threadIdx.x * 16;
        step = (size_t)arguments.division.col_chunks * SLICE_BYTES;
        takes_ends = item.col_chunk == 0;
        if (first < tail)
            packs = (uint32_t)((size_t)(tail - first - 1) / SLICE_BYTES) / arguments.division.col_chunks + 1;
    }

    /* Starts the first slices on their way, to overlap what a block does before it can count. */
    DEVICE void prefetch_start() const
    {
        constexpr size_t SLICES = 2; /* more delay the blocks that are still at work (H100) */
        for (size_t slice = 0; slice < SLICES && threadIdx.x % 4 == 0 && slice < packs; slice++)
            prefetch(first + slice * step);
    }

    /* Calls `visit` with each pack, and `visit_one` with each element at the ends. */
    template <class Visit, class VisitOne>
    DEVICE void run(Visit visit, VisitOne visit_one) const
    {
        pack<SIZE, IN_PACK> flying[IN_FLIGHT];
        const char *next = first;
#pragma unroll
        for (uint32_t i = 0; i < IN_FLIGHT; i++, next += step)
            if (i < packs)
                flying[i].load_once(next);

        const char *const loose = start + threadIdx.x * SIZE;
        const char *const element = loose < body ? loose : tail + (loose - body);
        if (takes_ends && element < end)
            visit_one((uint32_t)element_load(BITS_OF_SIZE<SIZE>, element));

        for (int left = (int)packs; left > 0; left -= IN_FLIGHT) {
#pragma unroll
            for (int i = 0; i < IN_FLIGHT; i++, next += step) {
                if (i >= left)
                    break;
                visit(flying[i]);
                if (i + IN_FLIGHT < left)
                    flying[i].load_once(next);
            }
        }
    }
};

/* Loads a thread's packets of one view, as one Word an element. Those outside their row are 0. */
template <class Word, int WIDTH>
struct packet_loader {
    const gpucore_view &view;
    const char *const origin;
    const uint32_t size;
    const bool is_one_of_pair;

    DEVICE packet_loader(const gpucore_view &of, const histogram_item &item, size_t element_size,
                         bool in_pair)
        : view(of), origin(view_at(&of, item.row, item.col)), size((uint32_t)element_size),
          is_one_of_pair(in_pair)
    {
    }

    template <unsigned SIZE>
    DEVICE void load_as(const packet_walk<WIDTH> &walk, Word *bits) const
    {
        constexpr int IN_PACK = SIZE * WIDTH < 16 ? WIDTH : 16 / SIZE;
        const char *const address = walk.address(origin, view, SIZE);
        const bool is_dense = view.col_stride_bytes == SIZE;
        if (is_dense && walk.is_whole() && (uintptr_t)address % (SIZE * IN_PACK) == 0) {
            pack<SIZE, IN_PACK> packs[WIDTH / IN_PACK];
#pragma unroll
            for (int i = 0; i < WIDTH / IN_PACK; i++)
                packs[i].load_once(address + i * 16);
            /* Prefetching gains 12% where a load is small beside its work, and else costs 7% (H100). */
            if (SIZE <= 2 || is_one_of_pair)
                walk.prefetch_beyond(address, view, SIZE);
#pragma unroll
            for (int k = 0; k < WIDTH; k++)
                bits[k] = (Word)packs[k / IN_PACK].get((unsigned)k % IN_PACK);
            return;
        }
        const size_t stride = view.col_stride_bytes;
        const char *element = walk.address(origin, view, stride);
#pragma unroll
        for (int k = 0; k < WIDTH; k++, element += stride)
            bits[k] = walk.holds(k) ? (Word)element_load(BITS_OF_SIZE<SIZE>, element) : 0;
    }

    DEVICE void load(const packet_walk<WIDTH> &walk, Word *bits) const
    {
        if (size == sizeof(Word))
            load_as<sizeof(Word)>(walk, bits);
        else if (size == 4)
            load_as<4>(walk, bits);
        else if (size == 2)
            load_as<2>(walk, bits);
        else
            load_as<1>(walk, bits);
    }
};

#endif
