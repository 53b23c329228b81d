/* A few elements in a thread's registers, and their way from and to a view of any layout. */
#ifndef GPUCORE_CUDA_KERNELS_PACK_CUH
#define GPUCORE_CUDA_KERNELS_PACK_CUH

#include "core/layout.h"
#include "cuda/kernels/device.cuh"

/* The unsigned type of a size, for element_load() and element_store(). */
template <unsigned Size>
constexpr gpucore_type BITS_OF_SIZE = Size == 1   ? GPUCORE_U8
                                      : Size == 2 ? GPUCORE_U16
                                      : Size == 4 ? GPUCORE_U32
                                                  : GPUCORE_U64;

/* Which elements a pack holds: `count` of them from (row, col) on, `step` columns apart. */
struct pack_place {
    size_t row, col;
    unsigned count, step;
    unsigned in_row; /* how many lie in the first row; the others start the following rows */
};

/* Count elements of Size bytes, 16 bytes at most. Indices must be constants once loops are unrolled. */
template <unsigned Size, unsigned Count>
struct pack {
    static constexpr unsigned BYTES = Size * Count;
    static constexpr unsigned WORDS = (BYTES + 3) / 4;
    uint32_t word[WORDS];

    DEVICE uint64_t get(unsigned i) const
    {
        if constexpr (Size == 8)
            return word[2 * i] | static_cast<uint64_t>(word[2 * i + 1]) << 32;
        else
            return word[i * Size / 4] >> i * Size % 4 * 8 & UINT32_MAX >> (32 - 8 * Size);
    }

    /* The element must still be zero. */
    DEVICE void set(unsigned i, uint64_t bits)
    {
        word[i * Size / 4] |= static_cast<uint32_t>(bits) << i * Size % 4 * 8;
        if constexpr (Size == 8)
            word[2 * i + 1] = static_cast<uint32_t>(bits >> 32);
    }

    DEVICE void load_repeated(const char *address)
    {
        const uint64_t bits = element_load(BITS_OF_SIZE<Size>, address);
#pragma unroll
        for (unsigned i = 0; i < WORDS; i++)
            word[i] = Size == 8 ? static_cast<uint32_t>(bits >> i % 2 * 32)
                                : static_cast<uint32_t>(bits) * (Size == 1   ? 0x01010101
                                                                 : Size == 2 ? 0x10001
                                                                             : 1);
    }

    DEVICE void load_aligned(const char *address)
    {
        if constexpr (BYTES == 16) {
            const uint4 all = *reinterpret_cast<const uint4 *>(address);
            memcpy(word, &all, BYTES);
        } else if constexpr (BYTES == 8) {
            const uint2 all = *reinterpret_cast<const uint2 *>(address);
            memcpy(word, &all, BYTES);
        } else {
            word[0] = static_cast<uint32_t>(element_load(BITS_OF_SIZE<BYTES>, address));
        }
    }

    /* For data that is read once, and should not push code and results out of the caches. */
    DEVICE void load_once(const char *address)
    {
        if constexpr (BYTES == 16) {
            const uint4 all = __ldcs(reinterpret_cast<const uint4 *>(address));
            memcpy(word, &all, BYTES);
        } else {
            load_aligned(address);
        }
    }

    DEVICE void store_aligned(char *address) const
    {
        if constexpr (BYTES == 16)
            *reinterpret_cast<uint4 *>(address) = make_uint4(word[0], word[1], word[2], word[3]);
        else if constexpr (BYTES == 8)
            *reinterpret_cast<uint2 *>(address) = make_uint2(word[0], word[1]);
        else
            element_store(BITS_OF_SIZE<BYTES>, address, word[0]);
    }

    /* Reads whole words, and so up to 4 bytes on either side. */
    DEVICE void load_shifted(const char *address)
    {
        const unsigned skipped = reinterpret_cast<uintptr_t>(address) % 4;
        const any32 *words = reinterpret_cast<const any32 *>(address - skipped);
#pragma unroll
        for (unsigned i = 0; i < WORDS; i++)
            word[i] = __funnelshift_r(words[i], words[i + 1], 8 * skipped);
    }

    /* Calls visit(i, address) for each element of the place. */
    template <class Visit>
    static DEVICE void walk(const gpucore_view &view, pack_place place, char *address, Visit visit)
    {
        const size_t stride = view.col_stride_bytes * place.step;
        if (place.in_row >= Count) {
#pragma unroll
            for (unsigned i = 0; i < Count; i++)
                visit(i, address + i * stride);
            return;
        }
        const size_t to_next_row = view.row_stride_bytes - (view.cols - 1) * stride;
#pragma unroll
        for (unsigned i = 0; i < Count; i++) {
            if (i < place.count)
                visit(i, address);
            const bool ends_row = --place.in_row == 0;
            address += ends_row ? to_next_row : stride;
            place.in_row = ends_row ? static_cast<unsigned>(view.cols) : place.in_row;
        }
    }

    /* The place's elements are all there, and `stride` bytes apart. */
    static DEVICE bool is_even(const gpucore_view &view, pack_place place, size_t stride)
    {
        return view.col_stride_bytes * place.step == stride && place.count == Count &&
               (place.in_row >= Count || view.row_stride_bytes == view.cols * stride);
    }

    static DEVICE pack load(const gpucore_view &view, pack_place place)
    {
        char *address = view_at(&view, place.row, place.col);
        const bool adjacent = is_even(view, place, Size);
        pack loaded = {};
        if (adjacent && reinterpret_cast<uintptr_t>(address) % BYTES == 0)
            loaded.load_aligned(address);
        else if (is_even(view, place, 0))
            loaded.load_repeated(address);
        else if (Size < 4 && Count > 2 && adjacent && place.col >= 4 && place.col + Count + 4 <= view.cols)
            loaded.load_shifted(address);
        else
            walk(view, place, address,
                 [&](unsigned i, const char *at) { loaded.set(i, element_load(BITS_OF_SIZE<Size>, at)); });
        return loaded;
    }

    DEVICE void store(const gpucore_view &view, pack_place place) const
    {
        char *address = view_at(&view, place.row, place.col);
        if (is_even(view, place, Size) && reinterpret_cast<uintptr_t>(address) % BYTES == 0)
            store_aligned(address);
        else
            walk(view, place, address,
                 [&](unsigned i, char *at) { element_store(BITS_OF_SIZE<Size>, at, get(i)); });
    }
};

#endif
