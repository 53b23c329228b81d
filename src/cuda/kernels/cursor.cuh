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

/* With a Distance of int, it is cheaper and good for 2^30 positions. */
template <class Distance>
struct cursor {
    char *address;
    ptrdiff_t step_bytes, wrap_bytes;
    Distance left, cols, step_cols; /* `left` counts the columns from this one on */

    static DEVICE Distance bounded(size_t count)
    {
        return static_cast<Distance>(min_size(count, size_t{1} << (8 * sizeof(Distance) - 2)));
    }

    /* `step` is the place_of() the number of positions by which it advances. */
    DEVICE cursor(const gpucore_view &view, place start, place step)
        : address(view_at(&view, start.row, start.col)),
          step_bytes(
              static_cast<ptrdiff_t>(step.row * view.row_stride_bytes + step.col * view.col_stride_bytes)),
          wrap_bytes(static_cast<ptrdiff_t>(view.row_stride_bytes - view.cols * view.col_stride_bytes)),
          left(bounded(view.cols - start.col)), cols(bounded(view.cols)), step_cols(bounded(step.col))
    {
    }

    /* Returns the address that it leaves. */
    DEVICE char *advance()
    {
        char *const here = address;
        address += step_bytes;
        left -= step_cols;
        if (left <= 0) {
            left += cols;
            address += wrap_bytes;
        }
        return here;
    }
};

/* Elements that move in one load or store. */
template <class T, unsigned COUNT>
struct alignas(sizeof(T) * COUNT) packet {
    T at[COUNT];
};

/* Copies 4, 8 or 16 bytes to shared memory, where the GPU can without passing through registers. */
template <class T>
DEVICE void start_copy(T *to, const void *from)
{
#if __CUDA_ARCH__ >= 800
    const auto address = static_cast<unsigned>(__cvta_generic_to_shared(to));
    if (sizeof(T) == 16)
        asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" : : "r"(address), "l"(from) : "memory");
    else
        asm volatile("cp.async.ca.shared.global [%0], [%1], %2;"
                     :
                     : "r"(address), "l"(from), "n"(sizeof(T))
                     : "memory");
#else
    *to = *static_cast<const T *>(from);
#endif
}

DEVICE void finish_copies()
{
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.wait_all;" : : : "memory");
#endif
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
