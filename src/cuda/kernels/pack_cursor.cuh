/* Packs of a view's elements in row-major order. */
#ifndef GPUCORE_CUDA_KERNELS_PACK_CURSOR_CUH
#define GPUCORE_CUDA_KERNELS_PACK_CURSOR_CUH

#include "cuda/kernels/cursor.cuh"
#include "cuda/kernels/pack.cuh"

/* The place of `count` elements from a position on. */
DEVICE pack_place pack_place_of(const gpucore_view &view, size_t position, unsigned count)
{
    const place at = place_of(position, view.cols);
    return {at.row, at.col, count, 1, static_cast<unsigned>(min_size(view.cols - at.col, count))};
}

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
