/* Access to the elements of a view: in row-major order without a division at each step, and in packets. */
#ifndef GPUCORE_CUDA_KERNELS_CURSOR_CUH
#define GPUCORE_CUDA_KERNELS_CURSOR_CUH

#include "cuda/kernels/device.cuh"

struct place {
    size_t row, col;
};

/* Where a row-major position lies in rows of `cols` elements. */
DEVICE place place_of(size_t position, size_t cols)
{
    if (position < cols)
        return {0, position};
    const size_t row = position / cols;
    return {row, position - row * cols};
}

struct cursor {
    char *address;
    size_t col, cols, step_cols, step_bytes, wrap_bytes;

    /* `step` is the place_of() the number of positions by which it advances. */
    DEVICE cursor(const gpucore_view &view, place start, place step)
        : address(view_at(&view, start.row, start.col)), col(start.col), cols(view.cols), step_cols(step.col),
          step_bytes(step.row * view.row_stride_bytes + step.col * view.col_stride_bytes),
          wrap_bytes(view.row_stride_bytes - view.cols * view.col_stride_bytes)
    {
    }

    /* Returns the address that it leaves. */
    DEVICE char *advance()
    {
        char *const here = address;
        address += step_bytes;
        col += step_cols;
        if (col >= cols) {
            col -= cols;
            address += static_cast<ptrdiff_t>(wrap_bytes);
        }
        return here;
    }
};

/* Elements that move in one load or store. */
template <class T, unsigned COUNT>
struct alignas(sizeof(T) * COUNT) packet {
    T at[COUNT];
};

template <class To, class From, unsigned COUNT>
DEVICE packet<To, COUNT> packet_cast(packet<From, COUNT> from)
{
    packet<To, COUNT> to;
#pragma unroll
    for (unsigned i = 0; i < COUNT; i++)
        to.at[i] = static_cast<To>(from.at[i]);
    return to;
}

/* Calls `work` with an unsigned integer of `size` bytes, whose type specialises it. */
template <size_t LARGEST = 8, class Work>
DEVICE void with_element_of_size(size_t size, Work work)
{
    if (size == 1)
        work(uint8_t{});
    else if (size == 2)
        work(uint16_t{});
    else if (size == 4 || LARGEST == 4)
        work(uint32_t{});
    else if constexpr (LARGEST == 8)
        work(uint64_t{});
}

#endif
