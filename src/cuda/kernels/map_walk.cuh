/* Which elements a thread of an element-by-element kernel takes, and their way from and to memory. */
#ifndef GPUCORE_CUDA_KERNELS_MAP_WALK_CUH
#define GPUCORE_CUDA_KERNELS_MAP_WALK_CUH

#include "cuda/kernels/map.h"
#include "cuda/kernels/pack.cuh"

struct quotient {
    size_t whole, rest;
};

DEVICE quotient divide_by_width(size_t value, const map_arguments &job)
{
    const size_t estimate = __umul64hi(value, job.reciprocal);
    const size_t rest = value - estimate * job.width;
    return rest >= job.width ? quotient{estimate + 1, rest - job.width} : quotient{estimate, rest};
}

/* The count is 0 for a thread that has no elements. */
template <unsigned Count>
DEVICE pack_place place_of(size_t thread, const map_arguments &job, unsigned out_size)
{
    const gpucore_view &out = job.out;
    if (job.walk == WALK_ACROSS_ROWS) {
        const unsigned early =
            static_cast<unsigned>(reinterpret_cast<uintptr_t>(out.data)) / out_size % Count;
        const size_t end = min_size((thread + 1) * Count - early, view_count(&out));
        const size_t first = min_size(max_size(thread * Count, early) - early, end);
        const quotient at = divide_by_width(first, job);
        const auto count = static_cast<unsigned>(end - first);
        return {at.whole, at.rest, count, 1, min(count, static_cast<unsigned>(out.cols - at.rest))};
    }

    const size_t strip = thread / STRIP_PACKS;
    const quotient at = divide_by_width((strip >> job.band_shift) * STRIP_PACKS + thread % STRIP_PACKS, job);
    const size_t row = (at.whole << job.band_shift) + (strip & ((1U << job.band_shift) - 1));
    size_t col = at.rest * Count;
    size_t end = col + Count;
    if (job.walk == WALK_SPREAD) {
        col = at.rest / WARP * WARP * Count + at.rest % WARP;
        end = col + WARP * Count;
    } else {
        const unsigned early =
            static_cast<unsigned>(reinterpret_cast<uintptr_t>(view_at(&out, row, 0))) / out_size % Count;
        col = max_size(col, early) - early;
        end -= early;
    }
    const unsigned length =
        row < out.rows && col < out.cols ? static_cast<unsigned>(min_size(end, out.cols) - col) : 0;
    const unsigned count = job.walk == WALK_SPREAD ? (length + WARP - 1) / WARP : length;
    return {row, col, count, job.walk == WALK_SPREAD ? WARP : 1, count};
}

/* A block's tile of the output, for WALK_TILES. */
struct output_tile {
    const map_arguments &job;
    size_t top, left; /* `left` counts bytes */
    unsigned rows, size;

    DEVICE output_tile(const map_arguments &job, unsigned height, unsigned size) : job(job), size(size)
    {
        const quotient at = divide_by_width(blockIdx.x, job);
        top = at.whole * height;
        rows = static_cast<unsigned>(min_size(job.out.rows - top, height));
        left = at.rest * PACK_BYTES << job.tile.packs_log2;
    }

    /* The first that the block computes, which may lie before the matrix. */
    DEVICE size_t first_col() const
    {
        return left / size - job.tile.early / size;
    }

    /* Where the first column that the block computes lies in shared memory. */
    DEVICE unsigned row_offset(unsigned row) const
    {
        return static_cast<unsigned>(reinterpret_cast<uintptr_t>(job.out.data)) % PACK_BYTES +
               row * job.tile.pitch + row * size / PACK_BYTES * job.tile.pad;
    }

    DEVICE void write() const
    {
        const unsigned early = job.tile.early,
                       across = threadIdx.x % (1U << job.tile.packs_log2) * PACK_BYTES;
        const auto room = static_cast<int>(min_size(job.out.cols * size + early - left, 1 << 16) - early);
#pragma unroll 1
        for (unsigned row = threadIdx.x >> job.tile.packs_log2; row < rows;
             row += MAP_THREADS >> job.tile.packs_log2) {
            char *to = view_at(&job.out, top + row, 0) + left;
            const auto start = static_cast<int>(across - reinterpret_cast<uintptr_t>(to) % SECTOR_BYTES);
            const char *from = dynamic_shared<char>() + row_offset(row) + early;
            const int first = left == 0 ? max_int(start, 0) : start, end = min_int(start + PACK_BYTES, room);
            if (end - first == PACK_BYTES) {
                *reinterpret_cast<uint4 *>(to + start) = *reinterpret_cast<const uint4 *>(from + start);
                continue;
            }
#pragma unroll 1
            for (int i = first; i < end; i++)
                to[i] = from[i];
        }
    }
};

/* The reads and the write of one pack, with a short way for WALK_ALIGNED. */
template <unsigned InSize, unsigned Count>
struct pack_access {
    static constexpr unsigned TILE_ROWS = MAP_TILE_ROWS(InSize);

    size_t thread;
    bool aligned;
    pack_place place;
    unsigned home; /* in shared memory, for WALK_TILES */

    DEVICE pack_access(const map_arguments &job, unsigned out_size, unsigned turn)
        : thread(size_t{blockIdx.x + turn} * MAP_THREADS + threadIdx.x),
          aligned(job.walk == WALK_ALIGNED && thread < job.out.cols / Count), place(), home()
    {
        if (job.walk == WALK_TILES)
            enter(output_tile(job, TILE_ROWS, out_size), turn * MAP_THREADS + threadIdx.x);
        else if (!aligned)
            place = place_of<Count>(thread, job, out_size);
    }

    /* A warp takes STRIP_PACKS packs down each of a few columns. */
    DEVICE void enter(const output_tile &tile, unsigned index)
    {
        constexpr unsigned STRIPS = TILE_ROWS / Count / STRIP_PACKS;
        const map_arguments &job = tile.job;
        const unsigned row = (index / WARP % STRIPS * STRIP_PACKS + index % STRIP_PACKS) * Count;
        const unsigned column = index / WARP / STRIPS * (WARP / STRIP_PACKS) + index % WARP / STRIP_PACKS;
        const size_t col = tile.first_col() + column;
        const bool inside = col < job.out.cols && column < job.tile.cols;
        const auto count =
            static_cast<unsigned>(inside ? min_int(max_int(static_cast<int>(tile.rows - row), 0), Count) : 0);
        place = {col, tile.top + row, count, 1, count};
        home = tile.row_offset(row) + column * tile.size;
    }

    DEVICE bool is_idle() const
    {
        return !aligned && place.count == 0;
    }

    template <unsigned Size, unsigned Inputs>
    DEVICE void load(pack<Size, Count> (&in)[Inputs], const map_arguments &job) const
    {
        if (aligned) {
#pragma unroll
            for (unsigned i = 0; i < Inputs && (i < 2 || job.op == ELEMENT_FMA); i++) {
                const char *data = static_cast<const char *>(job.in[i].data);
                if (job.in[i].col_stride_bytes == 0)
                    in[i].load_repeated(data);
                else
                    in[i].load_aligned(data + thread * Size * Count);
            }
        } else {
#pragma unroll
            for (unsigned i = 0; i < Inputs && (i < 2 || job.op == ELEMENT_FMA); i++)
                in[i] = pack<Size, Count>::load(job.in[i], place);
        }
    }

    template <unsigned Size>
    DEVICE void store(const map_arguments &job, const pack<Size, Count> &result) const
    {
        if (aligned || (job.starts_packs && place.count == Count)) {
            result.store_aligned(static_cast<char *>(job.out.data) + thread * Size * Count);
        } else if (job.walk == WALK_TILES) {
#pragma unroll
            for (unsigned i = 0; i < Count; i++)
                element_store(BITS_OF_SIZE<Size>, dynamic_shared<char>() + home + i * job.tile.pitch,
                              result.get(i));
        } else {
            result.store(job.out, place);
        }
    }
};

/* Calls work(access) for each of this thread's packs. */
template <unsigned InSize, unsigned Count, class Work>
DEVICE void for_each_pack(const map_arguments &job, unsigned out_size, Work work)
{
    unsigned turn = 0;
#pragma unroll 1
    do {
        const pack_access<InSize, Count> own(job, out_size, turn);
        if (!own.is_idle())
            work(own);
    } while (++turn < job.tile.turns);
    if (job.walk == WALK_TILES) {
        __syncthreads();
        output_tile(job, MAP_TILE_ROWS(InSize), out_size).write();
    }
}

#endif
