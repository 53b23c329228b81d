/* Taps of up to 5 x 5 on bytes or floats. The tile stays in its own type, the loops are unrolled, and each tap
 * is an operand from constant memory. */
#ifndef GPUCORE_CUDA_KERNELS_FILTER_SMALL_CUH
#define GPUCORE_CUDA_KERNELS_FILTER_SMALL_CUH

#include "cuda/kernels/filter_settle.cuh"

constexpr unsigned CHUNK_BYTES = 16;
constexpr unsigned PATCH_ROWS = 4; /* that a thread makes at a time */

/* A chunk that is unaligned, strided or across an edge. */
template <unsigned Size>
static __device__ __noinline__ uint4 load_awkward_chunk(const gpucore_filter_job &job, int64_t row, int64_t col)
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
            chunk.set(i, from < 0 ? 0 : element_load(BITS_OF_SIZE<Size>, view_at(&job.x, row, from)));
        }
    }
    return make_uint4(chunk.word[0], chunk.word[1], chunk.word[2], chunk.word[3]);
}

template <unsigned Size, unsigned Count>
static __device__ __noinline__ void store_awkward(const gpucore_view &out, filter_place at, pack<Size, Count> values)
{
#pragma unroll
    for (unsigned i = 0; i < Count; i++)
        if (at.row < out.rows && at.col + i < out.cols)
            element_store(BITS_OF_SIZE<Size>, view_at(&out, at.row, at.col + i), values.get(i));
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
        const unsigned first_row = top < 0 ? -top : 0;
        const unsigned first_chunk = left < 0;
        const unsigned end_row = aligned ? min_size(x.rows - top, Rows + Side - 1) : 0;
        const unsigned end_chunk = min_size((x.cols - left) / MARGIN, ACROSS);
        const char *corner = static_cast<const char *>(x.data) + top * static_cast<int64_t>(x.row_stride_bytes) +
                             left * static_cast<int64_t>(sizeof(Element));
        uint4 loaded[TURNS] = {};
        unsigned awkward = 0;
#pragma unroll
        for (unsigned turn = 0; turn < TURNS; turn++) {
            const unsigned i = turn * FILTER_THREADS + threadIdx.x;
            const unsigned row = i / ACROSS, chunk = i % ACROSS;
            if (row >= first_row && row < end_row && chunk >= first_chunk && chunk < end_chunk)
                loaded[turn] = reinterpret_cast<const uint4 *>(global(corner + row * x.row_stride_bytes))[chunk];
            else if (i < CHUNKS)
                awkward |= 1U << turn;
        }
#pragma unroll
        for (unsigned turn = 0; turn < TURNS; turn++)
            if (turn * FILTER_THREADS + threadIdx.x < CHUNKS)
                chunks[turn * FILTER_THREADS + threadIdx.x] = loaded[turn];
        for (; awkward; awkward &= awkward - 1) {
            const unsigned i = (__ffs(awkward) - 1) * FILTER_THREADS + threadIdx.x;
            chunks[i] = load_awkward_chunk<sizeof(Element)>(job, top + i / ACROSS, left + i % ACROSS * MARGIN);
        }
        __syncthreads();
    }

    /* Bounds one output with the taps as they were given. */
    DEVICE enclosure enclose(const gpucore_filter_job &job, unsigned row, unsigned col) const
    {
        const unsigned rows = job.taps.rows, cols = job.taps.cols;
        enclosure sum;
#pragma unroll 1
        for (unsigned i = 0; i < rows; i++) {
            const Element *values = above(row + (Side - rows) / 2 + i, col) - cols / 2;
#pragma unroll
            for (unsigned j = 0; j < Side; j++)
                if (j < cols)
                    sum.add(job.weights[i * cols + j], values[j]);
        }
        return sum;
    }
};

/* Four floats of a row, enclosed in doubles. */
template <unsigned Side>
struct float_patch {
    using element = float;
    using wide = double;
    static constexpr gpucore_type TYPE = GPUCORE_F32;
    static constexpr unsigned TILE_ROWS = FLOAT_TILE_ROWS, TILE_COLS = FLOAT_TILE_COLS, COLS = 4;
    enclosure sums[COLS];

    static DEVICE void widen(const float *centre, double *values)
    {
        const float4 own = *reinterpret_cast<const float4 *>(centre);
        const float2 before = *reinterpret_cast<const float2 *>(centre - 2);
        const float2 after = *reinterpret_cast<const float2 *>(centre + COLS);
        const float all[] = {before.x, before.y, own.x, own.y, own.z, own.w, after.x, after.y};
#pragma unroll
        for (unsigned j = 0; j < COLS + Side - 1; j++)
            values[j] = all[j + 2 - Side / 2];
    }

    DEVICE void add(const filter_arguments &arguments, unsigned i, unsigned j, const double *values)
    {
#pragma unroll
        for (unsigned k = 0; k < COLS; k++)
            sums[k].add(arguments.square[i][j], values[j + k]);
    }

    /* Returns a bit for each undecided output. NaN is one, as it may come from a zero that pads the taps. */
    DEVICE unsigned round(const filter_arguments &, pack<4, COLS> *results) const
    {
        unsigned undecided = 0;
#pragma unroll
        for (unsigned k = 0; k < COLS; k++) {
            const float upper = static_cast<float>(sums[k].upper);
            const bool alike = static_cast<float>(sums[k].lower) == upper;
            results->word[k] = f32_bits(upper);
            if (!(alike & ((upper != 0) | (sums[k].lower == sums[k].upper))))
                undecided |= 1U << k;
        }
        return undecided;
    }
};

/* Eight bytes of a row, summed in floats with an error that the host has bounded. */
template <unsigned Side>
struct byte_patch {
    using element = uint8_t;
    using wide = float;
    static constexpr gpucore_type TYPE = GPUCORE_U8;
    static constexpr unsigned TILE_ROWS = BYTE_TILE_ROWS, TILE_COLS = BYTE_TILE_COLS, COLS = 8;
    float sums[COLS] = {};

    static DEVICE void widen(const uint8_t *centre, float *values)
    {
        const uint2 own = *reinterpret_cast<const uint2 *>(centre);
        const any32 *around = reinterpret_cast<const any32 *>(centre);
        const uint32_t words[] = {around[-1], own.x, own.y, around[2]};
#pragma unroll
        for (unsigned j = 0; j < COLS + Side - 1; j++) {
            const unsigned byte = j + 4 - Side / 2;
            values[j] = f32_from_bits(__byte_perm(words[byte / 4], 0, 0x4044 | byte % 4 << 8));
        }
    }

    DEVICE void add(const filter_arguments &arguments, unsigned i, unsigned j, const float *values)
    {
#pragma unroll
        for (unsigned k = 0; k < COLS; k++)
            sums[k] = fmaf(arguments.byte_square[i][j], values[j + k], sums[k]);
    }

    DEVICE unsigned round(const filter_arguments &arguments, pack<1, COLS> *results) const
    {
        constexpr float ROUNDER = 0x1.8p23F * BYTE_SUM_UNIT; /* leaves the nearest whole number in the low bits */
        unsigned bytes[COLS];
#pragma unroll
        for (unsigned k = 0; k < COLS; k++)
            bytes[k] = max(min(static_cast<int>(f32_bits(sums[k] + ROUNDER) - f32_bits(ROUNDER)), UINT8_MAX), 0);
#pragma unroll
        for (unsigned k = 0; k < COLS; k += 4)
            results->word[k / 4] = __byte_perm(bytes[k] + 256 * bytes[k + 1], bytes[k + 2] + 256 * bytes[k + 3], 0x5410);
        unsigned undecided = 0;
        if (arguments.byte_margin < 0.5F * BYTE_SUM_UNIT) {
#pragma unroll
            for (unsigned k = 0; k < COLS; k++)
                if (fabsf(sums[k] - (sums[k] + ROUNDER - ROUNDER)) > arguments.byte_margin)
                    undecided |= 1U << k;
        }
        return undecided;
    }
};

template <template <unsigned> class Patch, unsigned Side>
DEVICE void filter_small(const filter_arguments &arguments)
{
    using patch = Patch<Side>;
    using element = typename patch::element;
    constexpr unsigned COLS = patch::COLS, ROWS = patch::TILE_ROWS * WARP / FILTER_THREADS;
    __shared__ small_tile<element, Side, patch::TILE_ROWS, patch::TILE_COLS> tile;
    const gpucore_filter_job &job = arguments.job;
    const filter_place start = tile_start(arguments, patch::TILE_ROWS, patch::TILE_COLS);
    tile.load(job, start);

    const unsigned row = warp_index() * ROWS, col = lane_index() * COLS;
    const filter_place first = {start.row + row, start.col + col};
    const bool whole = rows_are_aligned(job.out, 0, sizeof(element), COLS * sizeof(element)) &&
                       first.col + COLS <= job.out.cols && first.row + ROWS <= job.out.rows;
    char *address = view_at(&job.out, first.row, first.col);
    uint64_t undecided = 0;
#pragma unroll 1
    for (unsigned done = 0; done < ROWS; done += PATCH_ROWS) {
        patch lines[PATCH_ROWS];
        pack<sizeof(element), COLS> results[PATCH_ROWS];
        unsigned marks = 0;
#pragma unroll
        for (unsigned i = 0; i < PATCH_ROWS + Side - 1; i++) {
            typename patch::wide values[COLS + Side - 1];
            patch::widen(tile.above(row + done + i, col), values);
#pragma unroll
            for (unsigned line = 0; line < PATCH_ROWS; line++)
#pragma unroll
                for (unsigned j = 0; j < Side; j++)
                    if (i - line < Side)
                        lines[line].add(arguments, i - line, j, values);
            if (i >= Side - 1)
                marks |= lines[i + 1 - Side].round(arguments, &results[i + 1 - Side]) << (i + 1 - Side) * COLS;
        }
        if (whole) {
#pragma unroll
            for (unsigned line = 0; line < PATCH_ROWS; line++, address += job.out.row_stride_bytes)
                results[line].store_aligned(address);
        } else {
#pragma unroll
            for (unsigned line = 0; line < PATCH_ROWS; line++)
                store_awkward(job.out, {first.row + done + line, first.col}, results[line]);
        }
        undecided |= static_cast<uint64_t>(marks) << done * COLS;
    }

    for (uint64_t left = undecided; left; left &= left - 1) {
        const unsigned i = __ffsll(left) - 1;
        const filter_place at = {first.row + i / COLS, first.col + i % COLS};
        uint64_t bits;
        if (at.row < job.out.rows && at.col < job.out.cols &&
            tile.enclose(job, row + i / COLS, col + i % COLS).round(patch::TYPE, &bits)) {
            element_store(patch::TYPE, view_at(&job.out, at.row, at.col), bits);
            undecided ^= uint64_t{1} << i;
        }
    }
    if (__syncthreads_or(undecided != 0))
        settle(job, job.weights, first, COLS, undecided, &tile, sizeof tile);
}

#endif
