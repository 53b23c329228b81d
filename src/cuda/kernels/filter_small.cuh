/* Taps of up to 5 x 5 from u8, u16, f16 or f32 to the same. The tile stays in that type, the loops are
 * unrolled, and each tap is an operand from constant memory. */
#ifndef GPUCORE_CUDA_KERNELS_FILTER_SMALL_CUH
#define GPUCORE_CUDA_KERNELS_FILTER_SMALL_CUH

#include <type_traits>

#include "cuda/kernels/filter_patch.cuh"

constexpr unsigned CHUNK_BYTES = 16;

/* A chunk that is unaligned, strided or across an edge. */
template <unsigned Size>
static __device__ __noinline__ uint4 load_awkward_chunk(const gpucore_filter_job &job, int64_t row,
                                                        int64_t col)
{
    constexpr unsigned COUNT = CHUNK_BYTES / Size;
    pack<Size, COUNT> chunk = {};
    row = border_index(job.border, row, job.x.rows);
    if (row >= 0 && col >= 0 && static_cast<size_t>(col) + COUNT <= job.x.cols) {
        chunk = chunk.load(job.x, {static_cast<size_t>(row), static_cast<size_t>(col), COUNT, 1, COUNT});
    } else if (row >= 0) {
#pragma unroll
        for (unsigned i = 0; i < COUNT; i++) {
            const bool needed = static_cast<size_t>(col + i + SMALL_SIDE / 2) < job.x.cols + SMALL_SIDE - 1;
            const int64_t from = needed ? border_index(job.border, col + i, job.x.cols) : BORDER_NOWHERE;
            chunk.set(i, from < 0 ? 0
                                  : element_load(BITS_OF_SIZE<Size>, view_at(&job.x, static_cast<size_t>(row),
                                                                             static_cast<size_t>(from))));
        }
    }
    return make_uint4(chunk.word[0], chunk.word[1], chunk.word[2], chunk.word[3]);
}

/* Stores as many of a line's values as lie inside out. */
template <unsigned Size, unsigned Count>
static __device__ __noinline__ void store_awkward(char *address, size_t stride, unsigned count,
                                                  pack<Size, Count> values)
{
    address = const_cast<char *>(global(address));
    if (count == Count && stride == Size) {
#pragma unroll
        for (size_t i = 0; i < Count; i++)
            element_store(BITS_OF_SIZE<Size>, address + i * Size, values.get(narrow(i)));
        return;
    }
#pragma unroll
    for (unsigned i = 0; i < Count; i++, address += stride)
        if (i < count)
            element_store(BITS_OF_SIZE<Size>, address, values.get(i));
}

DEVICE bool rows_are_aligned(const gpucore_view &view, size_t col, unsigned size, unsigned bytes)
{
    return view.col_stride_bytes == size &&
           ((reinterpret_cast<uintptr_t>(view.data) + col * size) | view.row_stride_bytes) % bytes == 0;
}

/* A tile with its halo: Side / 2 rows above and below, and a chunk on either side. */
template <class Element, unsigned Side, unsigned Rows, unsigned Cols>
struct small_tile {
    static constexpr unsigned MARGIN = CHUNK_BYTES / sizeof(Element);
    static constexpr unsigned ACROSS = Cols / MARGIN + 2;
    static constexpr unsigned CHUNKS = (Rows + Side - 1) * ACROSS;
    static constexpr unsigned TURNS = (CHUNKS + FILTER_THREADS - 1) / FILTER_THREADS;
    uint4 chunks[CHUNKS];

    /* The element under the centre of the top row of taps. */
    DEVICE const Element *above(unsigned row, unsigned col) const
    {
        return reinterpret_cast<const Element *>(chunks + row * ACROSS + 1) + col;
    }

    DEVICE void load(const gpucore_filter_job &job, filter_place start)
    {
        const gpucore_view &x = job.x;
        const int64_t top = static_cast<int64_t>(job.row + start.row) - Side / 2;
        const int64_t left = static_cast<int64_t>(job.col + start.col) - MARGIN;
        const bool aligned = rows_are_aligned(x, job.col, sizeof(Element), CHUNK_BYTES);

        /* The rows and chunks that lie inside x. */
        const unsigned first_row = top < 0 ? static_cast<unsigned>(-top) : 0;
        const unsigned first_chunk = left < 0;
        const unsigned end_row =
            aligned ? narrow(min_size(x.rows - static_cast<size_t>(top), Rows + Side - 1)) : 0;
        const unsigned end_chunk = narrow(min_size((x.cols - static_cast<size_t>(left)) / MARGIN, ACROSS));
        const char *corner = static_cast<const char *>(x.data) +
                             top * static_cast<int64_t>(x.row_stride_bytes) +
                             left * static_cast<int64_t>(sizeof(Element));
        uint4 loaded[TURNS] = {};
        unsigned awkward = 0;
#pragma unroll
        for (unsigned turn = 0; turn < TURNS; turn++) {
            const unsigned i = turn * FILTER_THREADS + threadIdx.x;
            const unsigned row = i / ACROSS, chunk = i % ACROSS;
            if (row >= first_row && row < end_row && chunk >= first_chunk && chunk < end_chunk)
                loaded[turn] =
                    reinterpret_cast<const uint4 *>(global(corner + row * x.row_stride_bytes))[chunk];
            else if (i < CHUNKS)
                awkward |= 1U << turn;
        }
#pragma unroll
        for (unsigned turn = 0; turn < TURNS; turn++)
            if (turn * FILTER_THREADS + threadIdx.x < CHUNKS)
                chunks[turn * FILTER_THREADS + threadIdx.x] = loaded[turn];
        for (; awkward; awkward &= awkward - 1) {
            const unsigned i = lowest_bit(awkward) * FILTER_THREADS + threadIdx.x;
            chunks[i] =
                load_awkward_chunk<sizeof(Element)>(job, top + i / ACROSS, left + i % ACROSS * MARGIN);
        }
        __syncthreads();
    }

    /* Bounds one output with the taps as they were given. */
    DEVICE enclosure enclose(const gpucore_filter_job &job, gpucore_type type, unsigned row,
                             unsigned col) const
    {
        const unsigned rows = narrow(job.taps.rows), cols = narrow(job.taps.cols);
        enclosure sum;
#pragma unroll 1
        for (unsigned i = 0; i < rows; i++) {
            const Element *values = above(row + (Side - rows) / 2 + i, col) - cols / 2;
#pragma unroll
            for (unsigned j = 0; j < Side; j++)
                if (j < cols)
                    sum.add(job.weights[i * cols + j], element_to_f64(type, element_load(type, values + j)));
        }
        return sum;
    }
};

/* Makes the patch at (row, col) of the tile. Returns a bit for each undecided output, row by row. */
template <class Patch, class Tile, class Pack>
DEVICE unsigned make_patch(const filter_arguments &arguments, const Tile &tile, unsigned row, unsigned col,
                           Pack *results)
{
    constexpr unsigned SIDE = Patch::SIDE;
    Patch patch;
    unsigned undecided = 0;
#pragma unroll
    for (unsigned i = 0; i < PATCH_ROWS + SIDE - 1; i++) {
        typename Patch::wide values[Patch::COLS + SIDE - 1];
        patch.widen(tile.above(row + i, col), values);
#pragma unroll
        for (unsigned line = 0; line < PATCH_ROWS; line++)
#pragma unroll
            for (unsigned j = 0; j < SIDE; j++)
                if (i - line < SIDE)
                    patch.add(arguments, line, i - line, j, values);
        const unsigned complete = i + 1 - SIDE;
        if (complete < PATCH_ROWS)
            undecided |= patch.round(arguments, complete, &results[complete]) << complete * Patch::COLS;
    }
    return undecided;
}

/* A cheaper kind of patch may be tried first. */
template <class Patch, class Cheaper = void>
DEVICE void filter_small(const filter_arguments &arguments)
{
    using element = typename Patch::element;
    constexpr unsigned COLS = Patch::COLS, ROWS = Patch::TILE_ROWS * WARP / FILTER_THREADS;
    __shared__ small_tile<element, Patch::SIDE, Patch::TILE_ROWS, WARP * COLS> tile;
    const gpucore_filter_job &job = arguments.job;
    const filter_place start = tile_start(arguments, Patch::TILE_ROWS, WARP * COLS);
    tile.load(job, start);

    const unsigned row = warp_index() * ROWS, col = lane_index() * COLS;
    const filter_place first = {start.row + row, start.col + col};
    const bool whole = rows_are_aligned(job.out, 0, sizeof(element), COLS * sizeof(element)) &&
                       first.col + COLS <= job.out.cols && first.row + ROWS <= job.out.rows;
    char *address = view_at(&job.out, first.row, first.col);
    uint64_t undecided = 0;
#pragma unroll 1
    for (unsigned done = 0; done < ROWS; done += PATCH_ROWS) {
        pack<sizeof(element), COLS> results[PATCH_ROWS];
        unsigned marks = UINT32_MAX;
        if constexpr (!std::is_void_v<Cheaper>)
            marks = make_patch<Cheaper>(arguments, tile, row + done, col, results);
        asm volatile("" : : : "memory"); /* or the first try would hold its values for the second */
        if (marks)
            marks = make_patch<Patch>(arguments, tile, row + done, col, results);
        if (whole) {
#pragma unroll
            for (unsigned line = 0; line < PATCH_ROWS; line++, address += job.out.row_stride_bytes)
                results[line].store_aligned(address);
        } else {
#pragma unroll
            for (unsigned line = 0; line < PATCH_ROWS; line++, address += job.out.row_stride_bytes)
                if (first.row + done + line < job.out.rows && first.col < job.out.cols)
                    store_awkward(address, job.out.col_stride_bytes,
                                  narrow(min_size(job.out.cols - first.col, COLS)), results[line]);
        }
        undecided |= static_cast<uint64_t>(marks) << done * COLS;
    }

    for (uint64_t left = undecided; left; left &= left - 1) {
        const unsigned i = lowest_bit(left);
        const filter_place at = {first.row + i / COLS, first.col + i % COLS};
        uint64_t bits;
        if (at.row < job.out.rows && at.col < job.out.cols &&
            tile.enclose(job, Patch::TYPE, row + i / COLS, col + i % COLS).round(Patch::TYPE, &bits)) {
            element_store(Patch::TYPE, view_at(&job.out, at.row, at.col), bits);
            undecided ^= uint64_t{1} << i;
        }
    }
    if (__syncthreads_or(undecided != 0))
        settle(job, job.weights, first, COLS, undecided, &tile, sizeof tile);
}

#endif
