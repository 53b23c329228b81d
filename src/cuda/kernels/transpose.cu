/* Transposing copies through a tile in shared memory, so that both sides move whole cache lines. */
#include "cuda/kernels/map.h"
#include "cuda/kernels/pack.cuh"

DEVICE bool is_aligned(const gpucore_view &view)
{
    return (reinterpret_cast<uintptr_t>(view.data) | view.row_stride_bytes) % PACK_BYTES == 0;
}

template <unsigned Size>
struct tile {
    static constexpr unsigned SIDE = TRANSPOSE_SIDE(Size);
    static constexpr unsigned COUNT = PACK_BYTES / Size;
    static constexpr unsigned PACKS_ACROSS = SIDE / COUNT;
    static constexpr unsigned ROWS_AT_ONCE = MAP_THREADS / PACKS_ACROSS;
    static constexpr unsigned TURNS = SIDE / ROWS_AT_ONCE;
    static constexpr unsigned PAD = Size == 8 ? 2 : 1;
    static constexpr unsigned PITCH = SIDE * Size / 4 + PAD;

    alignas(8) uint32_t words[SIDE * PITCH + SIDE / WARP * PAD];

    /* The padding spreads a column over all banks, whether a warp reads every row or every COUNT-th. */
    DEVICE uint32_t *row(unsigned index)
    {
        return words + index * PITCH + index / WARP * PAD;
    }

    DEVICE uint64_t element(unsigned row_index, unsigned col)
    {
        return element_load(BITS_OF_SIZE<Size>, reinterpret_cast<const char *>(row(row_index)) + col * Size);
    }

    /* This thread's pack in one turn over the square of `view` that starts at (top, left). */
    static DEVICE pack_place place_in(const gpucore_view &view, size_t top, size_t left, unsigned turn)
    {
        const size_t row = top + turn * ROWS_AT_ONCE + threadIdx.x / PACKS_ACROSS;
        const size_t col = left + threadIdx.x % PACKS_ACROSS * COUNT;
        const unsigned count =
            row < view.rows && col < view.cols ? static_cast<unsigned>(min_size(view.cols - col, COUNT)) : 0;
        return {row, col, count, 1, count};
    }

    DEVICE void fill(const gpucore_view &view, size_t top, size_t left)
    {
        pack<Size, COUNT> packs[TURNS];
        const bool inside = view.col_stride_bytes == Size && top + SIDE <= view.rows && left != 0 &&
                            left + SIDE + 4 <= view.cols;
        if (Size < 4 && inside && !is_aligned(view)) {
            /* Without a branch between them, the loads of all turns are in flight at once. */
#pragma unroll
            for (unsigned turn = 0; turn < TURNS; turn++) {
                const pack_place place = place_in(view, top, left, turn);
                packs[turn].load_shifted(view_at(&view, place.row, place.col));
            }
        } else {
#pragma unroll
            for (unsigned turn = 0; turn < TURNS; turn++)
                packs[turn] = pack<Size, COUNT>::load(view, place_in(view, top, left, turn));
        }
#pragma unroll
        for (unsigned turn = 0; turn < TURNS; turn++)
#pragma unroll
            for (unsigned i = 0; i < 4; i++)
                row(turn * ROWS_AT_ONCE + threadIdx.x / PACKS_ACROSS)[threadIdx.x % PACKS_ACROSS * 4 + i] =
                    packs[turn].word[i];
    }

    /* How many elements of a row of the output come before its first aligned pack. */
    static DEVICE unsigned head_of(const char *row_start)
    {
        return static_cast<unsigned>(-reinterpret_cast<uintptr_t>(row_start)) / Size % COUNT;
    }

    /* These two need a whole width of adjacent elements. */
    DEVICE void write_packs(const gpucore_view &out, size_t top, size_t left)
    {
#pragma unroll
        for (unsigned turn = 0; turn < TURNS; turn++) {
            const unsigned down = turn * ROWS_AT_ONCE + threadIdx.x / PACKS_ACROSS;
            char *row_start = view_at(&out, top + down, left);
            const unsigned across = head_of(row_start) + threadIdx.x % PACKS_ACROSS * COUNT;
            if (top + down >= out.rows || across + COUNT > SIDE)
                continue;
            pack<Size, COUNT> turned = {};
#pragma unroll
            for (unsigned i = 0; i < COUNT; i++)
                turned.set(i, element(across + i, down));
            turned.store_aligned(row_start + across * Size);
        }
    }

    DEVICE void write_row_ends(const gpucore_view &out, size_t top, size_t left)
    {
        const unsigned i = threadIdx.x % COUNT;
        for (unsigned down = threadIdx.x / COUNT; down < SIDE && top + down < out.rows;
             down += MAP_THREADS / COUNT) {
            char *row_start = view_at(&out, top + down, left);
            const unsigned head = head_of(row_start);
            const unsigned across = i < head ? i : SIDE - COUNT + i;
            if (head != 0)
                element_store(BITS_OF_SIZE<Size>, row_start + across * Size, element(across, down));
        }
    }

    DEVICE void write_elements(const gpucore_view &out, size_t top, size_t left)
    {
        const unsigned across = threadIdx.x % SIDE;
        const unsigned rows =
            left + across < out.cols ? static_cast<unsigned>(min_size(out.rows - top, SIDE)) : 0;
        char *column = view_at(&out, top, left + across);
#pragma unroll 8
        for (unsigned down = threadIdx.x / SIDE; down < rows; down += MAP_THREADS / SIDE)
            element_store(BITS_OF_SIZE<Size>, column + down * out.row_stride_bytes, element(across, down));
    }
};

template <unsigned Size>
DEVICE void transpose(const transpose_arguments &job)
{
    __shared__ tile<Size> square;
    const size_t top = static_cast<size_t>(blockIdx.x / job.tiles_across) * square.SIDE;
    const size_t left = static_cast<size_t>(blockIdx.x % job.tiles_across) * square.SIDE;
    square.fill(job.turned, left, top);
    __syncthreads();
    if (job.out.col_stride_bytes != Size || left + square.SIDE > job.out.cols) {
        square.write_elements(job.out, top, left);
        return;
    }
    square.write_packs(job.out, top, left);
    if (!is_aligned(job.out))
        square.write_row_ends(job.out, top, left);
}

#define TRANSPOSE_KERNEL(name, size)                                                                         \
    extern "C" __global__ void __launch_bounds__(MAP_THREADS)                                                \
        name(const transpose_arguments __grid_constant__ job)                                                \
    {                                                                                                        \
        transpose<size>(job);                                                                                \
    }

TRANSPOSE_KERNEL(gpucore_transpose_1, 1)
TRANSPOSE_KERNEL(gpucore_transpose_2, 2)
TRANSPOSE_KERNEL(gpucore_transpose_4, 4)
TRANSPOSE_KERNEL(gpucore_transpose_8, 8)
