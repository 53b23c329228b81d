/* Packs of a view's elements in row-major order. */
#ifndef GPUCORE_CUDA_KERNELS_PACK_CURSOR_CUH
#define GPUCORE_CUDA_KERNELS_PACK_CURSOR_CUH

#include "cuda/kernels/cursor.cuh"
#include "cuda/kernels/pack.cuh"

/* Finds places up to 2^15 positions after the first, with a multiplication for each. */
struct pack_cursor {
    size_t cols;
    place first;
    unsigned lead, reciprocal; /* as if rows were no longer than that */

    DEVICE pack_cursor(size_t cols, size_t position) : cols(cols), first(place_of(position, cols))
    {
        const auto period = static_cast<unsigned>(min_size(cols, 1 << 15));
        lead = period - static_cast<unsigned>(min_size(cols - first.col, period));
        reciprocal = (1U << 31) / period + 1;
    }

    DEVICE pack_place place_at(unsigned offset, unsigned count) const
    {
        const unsigned rows = __umulhi(2 * (lead + offset), reciprocal);
        const size_t col = first.col + offset - rows * cols;
        return {first.row + rows, col, count, 1, static_cast<unsigned>(min_size(cols - col, count))};
    }
};

/* pack::load() of such a place, in a third of the instructions where it meets the end of a long row. */
template <unsigned Size, unsigned Count>
DEVICE pack<Size, Count> load_in_order(const gpucore_view &view, pack_place place)
{
    pack<Size, Count> loaded = {};
    const char *address = global(view_at(&view, place.row, place.col));
    const auto element = [&](unsigned i, const char *at) {
        loaded.set(i, element_load(BITS_OF_SIZE<Size>, at));
    };
    if (view.col_stride_bytes != Size || view.cols < Count || place.count != Count) {
        loaded.walk(view, place, const_cast<char *>(address), element);
    } else if (place.col >= 4 && place.col + Count + 4 <= view.cols) {
        loaded.load_shifted(address);
    } else {
        const char *in_next_row = address + view.row_stride_bytes - view.cols * Size;
#pragma unroll
        for (unsigned i = 0; i < Count; i++)
            element(i, (i < place.in_row ? address : in_next_row) + i * Size);
    }
    return loaded;
}

#endif
