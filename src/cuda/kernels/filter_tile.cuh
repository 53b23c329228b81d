/* A block's tile, and its way between shared memory and views of any layout: in chunks of 16 bytes along
 * dense rows, and else element by element in the order of memory. */
#ifndef GPUCORE_CUDA_KERNELS_FILTER_TILE_CUH
#define GPUCORE_CUDA_KERNELS_FILTER_TILE_CUH

#include <type_traits>

#include "cuda/kernels/filter.h"
#include "cuda/kernels/pack.cuh"

/* For a size or an index within one tile. */
DEVICE unsigned narrow(size_t value)
{
    return static_cast<unsigned>(value);
}

DEVICE unsigned clamped(int64_t value, unsigned least, unsigned most)
{
    return value < least ? least : value > most ? most : static_cast<unsigned>(value);
}

struct tile_spot {
    unsigned row, col;
};

DEVICE tile_spot spot_of(unsigned index, filter_divisor across)
{
    const unsigned row = index * across.reciprocal >> RECIPROCAL_BITS;
    return {row, index - row * across.value};
}

/* The block's part of out. */
struct filter_tile {
    size_t row, col;
    unsigned rows, cols;
    bool is_inner; /* it is whole, and no border is near */

    DEVICE explicit filter_tile(const filter_tiling &tiling)
    {
        unsigned block = blockIdx.x;
#ifdef __CUDA_ARCH__
        asm volatile("mov.u32 %0, %%ctaid.x;"
                     : "=r"(block)); /* so that a tile made anew frees the registers till then */
#endif
        const unsigned down = block / tiling.across.tiles, across = block % tiling.across.tiles;
        row = size_t{down} * tiling.down.length;
        col = size_t{across} * tiling.across.length;
        rows = down + 1 < tiling.down.tiles ? tiling.down.length : tiling.down.last_length;
        cols = across + 1 < tiling.across.tiles ? tiling.across.length : tiling.across.last_length;
        is_inner = down - 1 < tiling.down.inner_tiles && across - 1 < tiling.across.inner_tiles;
    }
};

/* The rows or the columns of a view that a tile holds. They may run past its ends. */
struct tile_axis {
    int64_t first;
    unsigned count;
    size_t length, stride;           /* of the view */
    unsigned pitch;                  /* the stride in shared memory */
    unsigned gap_start = 0, gap = 0; /* those that are left out, though `count` includes them */
};

/* A range of what a tile holds along one axis. */
struct tile_range {
    unsigned begin, end;
};

/* The part that lies inside the view. */
DEVICE tile_range inside_of(const tile_axis &axis)
{
    const unsigned begin = clamped(-axis.first, 0, axis.count);
    return {begin, clamped(static_cast<int64_t>(axis.length) - axis.first, begin, axis.count)};
}

/* Whether neighbouring threads should take neighbouring rows. A few long rows would give each too little. */
DEVICE bool goes_down_first(const gpucore_view &view, unsigned rows)
{
    return view_is_column_major(&view) || rows <= 2 * PATCH_ROWS;
}

/* Shares out lines among the threads: neighbours take neighbouring lines, and visit(line, first, step) takes
 * every step-th of the `length` elements of one. */
template <class Visit>
DEVICE void share_lines(unsigned lines, unsigned length, Visit visit)
{
#pragma unroll 1
    for (unsigned done = 0; done < lines; done += FILTER_THREADS) {
        const unsigned width = min(lines - done, unsigned{FILTER_THREADS});
        if (threadIdx.x >= width * length)
            return;
        const unsigned first = threadIdx.x / width, step = FILTER_THREADS / width;
        if (first < step)
            visit(done + threadIdx.x % width, first, step);
    }
}

/* Keeps the compiler from multiplying out each address of an unrolled loop. */
DEVICE const char *advanced(const char *address, size_t stride)
{
    address += stride;
#ifdef __CUDA_ARCH__
    asm volatile("" : "+l"(address));
#endif
    return address;
}

/* Calls put(to, get(from)) for every step-th place along `axis` from `first` on, but for the zeros beyond the
 * border. `source` is the line's start in x, and `target` that of its part in the tile. */
template <unsigned InFlight, class Get, class Put>
DEVICE void load_line(gpucore_border border, const tile_axis &axis, tile_range inside, const char *source,
                      char *target, unsigned first, unsigned step, Get get, Put put)
{
    const char *from = source + static_cast<size_t>(axis.first + inside.begin + first) * axis.stride;
    char *to = target + (inside.begin + first) * axis.pitch;
    const size_t stride = step * axis.stride;
    const unsigned pitch = step * axis.pitch, count = inside.end - inside.begin;
    const auto load_batch = [&](auto is_wanted) {
        decltype(get(from)) values[InFlight] = {};
#pragma unroll
        for (unsigned k = 0; k < InFlight; k++, from = advanced(from, stride))
            if (is_wanted(k))
                values[k] = get(global(from));
#pragma unroll
        for (unsigned k = 0; k < InFlight; k++, to += pitch)
            if (is_wanted(k))
                put(to, values[k]);
    };
    unsigned next = first;
    if constexpr (InFlight > 8) { /* long runs of single elements, for which the tests would count */
#pragma unroll 1
        for (; next + (InFlight - 1) * step < count; next += InFlight * step)
            load_batch([](unsigned) { return true; });
    }
#pragma unroll 1
    for (; next < count; next += InFlight * step)
        load_batch([&](unsigned k) { return next + k * step < count; });
#pragma unroll 1
    for (unsigned k = first; k < axis.count - count; k += step) {
        const unsigned outside = k < inside.begin ? k : k + count;
        const int64_t at = border_index(border, axis.first + outside, axis.length);
        if (at >= 0)
            put(target + outside * axis.pitch, get(global(source + static_cast<size_t>(at) * axis.stride)));
    }
}

/* The part of x under a tile and its halo. */
struct tile_reach {
    tile_axis down, across;

    DEVICE tile_reach(const filter_arguments &arguments, const filter_tile &tile, tile_spot radius,
                      unsigned held_size)
    {
        const gpucore_filter_job &job = arguments.job;
        down = {static_cast<int64_t>(job.row + tile.row) - radius.row, tile.rows + 2 * radius.row, job.x.rows,
                job.x.row_stride_bytes, arguments.tiling.held_pitch};
        across = {static_cast<int64_t>(job.col + tile.col) - radius.col, tile.cols + 2 * radius.col,
                  job.x.cols, job.x.col_stride_bytes, held_size};
    }

    /* Calls put(address in `held`, bits) for its elements, other than those in the gap. */
    template <unsigned Size, unsigned InFlight, class Put>
    DEVICE void load(const gpucore_filter_job &job, char *held, Put put) const
    {
        const bool turned = !across.gap && goes_down_first(job.x, down.count);
        const tile_axis near = turned ? down : across, far = turned ? across : down;
        share_lines(near.count - near.gap, far.count, [&](unsigned line, unsigned first, unsigned step) {
            line += line < near.gap_start ? 0 : near.gap;
            const int64_t index = border_index(job.border, near.first + line, near.length);
            if (index >= 0)
                load_line<InFlight>(
                    job.border, far, inside_of(far),
                    static_cast<const char *>(job.x.data) + static_cast<size_t>(index) * near.stride,
                    held + line * near.pitch, first, step,
                    [](const char *from) {
                        return static_cast<std::conditional_t<Size == 8, uint64_t, uint32_t>>(
                            element_load(BITS_OF_SIZE<Size>, from));
                    },
                    put);
        });
    }
};

/* Clears the held tile if the loads might not fill it. The whole block must call it. */
DEVICE void clear_held(const filter_arguments &arguments, const filter_tile &tile)
{
    const filter_tiling &tiling = arguments.tiling;
    if (tile.is_inner || (tile.rows == tiling.down.length && tile.cols == tiling.across.length &&
                          arguments.job.border != GPUCORE_ZERO))
        return;
#pragma unroll 1
    for (unsigned i = threadIdx.x; i < tiling.held_bytes / CHUNK_BYTES; i += FILTER_THREADS)
        dynamic_shared<uint4>()[i] = make_uint4(0, 0, 0, 0);
    __syncthreads();
}

DEVICE bool rows_are_aligned(const gpucore_view &view, size_t col, unsigned size, unsigned bytes)
{
    return view.col_stride_bytes == size &&
           ((reinterpret_cast<uintptr_t>(view.data) + col * size) | view.row_stride_bytes) % bytes == 0;
}

template <unsigned Size>
using tile_chunk = pack<Size, CHUNK_BYTES / Size>;

/* Elements under 4 bytes are read in whole words, and so with up to 4 bytes on either side. */
template <unsigned Size>
DEVICE tile_chunk<Size> load_unaligned(const char *address)
{
    tile_chunk<Size> chunk = {};
    if constexpr (Size < 4) {
        chunk.load_shifted(address);
    } else {
#pragma unroll
        for (unsigned i = 0; i < CHUNK_BYTES / Size; i++)
            chunk.set(i, element_load(BITS_OF_SIZE<Size>, address + i * Size));
    }
    return chunk;
}

/* Loads the chunks that lie inside the dense rows of x, and makes them the gap of `reach`. */
template <unsigned Size>
DEVICE void load_chunks(const filter_arguments &arguments, const filter_tile &tile, unsigned radius,
                        tile_reach *reach)
{
    constexpr unsigned COUNT = CHUNK_BYTES / Size, IN_FLIGHT = Size < 4 ? 5 : 6;
    const gpucore_filter_job &job = arguments.job;
    const filter_tiling &tiling = arguments.tiling;
    const bool aligned = rows_are_aligned(job.x, job.col, Size, CHUNK_BYTES);
    const int64_t left = static_cast<int64_t>(job.col + tile.col) - COUNT;
    tile_range chunks = {0, tiling.held_chunks.value}, rows = {0, reach->down.count};
    tile_axis &across = reach->across;
    across.gap = across.count;
    if (!tile.is_inner) {
        const int64_t spare = aligned || Size >= 4 ? 0 : 4 / Size;
        chunks.begin = (clamped(spare - left, 0, 2 * COUNT) + COUNT - 1) / COUNT;
        chunks.end =
            max(clamped(static_cast<int64_t>(job.x.cols) - spare - left, 0, chunks.end * COUNT) / COUNT,
                chunks.begin);
        rows = inside_of(reach->down);
        const auto column_of = [&](unsigned chunk) {
            return min(max(chunk * COUNT + radius, COUNT) - COUNT, across.count);
        };
        across.gap_start = column_of(chunks.begin);
        across.gap = column_of(chunks.end) - across.gap_start;
    }
    const tile_spot own = spot_of(threadIdx.x, tiling.held_chunks);
    if (own.row >= tiling.chunk_rows || own.col < chunks.begin || own.col >= chunks.end)
        return;
    const auto load_with = [&](auto get) {
        load_line<IN_FLIGHT>(job.border, reach->down, rows,
                             static_cast<const char *>(job.x.data) + left * Size + own.col * CHUNK_BYTES,
                             dynamic_shared<char>() + own.col * CHUNK_BYTES, own.row, tiling.chunk_rows, get,
                             [](char *to, tile_chunk<Size> chunk) { chunk.store_aligned(to); });
    };
    if (aligned)
        load_with([](const char *from) {
            tile_chunk<Size> chunk;
            chunk.load_aligned(from);
            return chunk;
        });
    else
        load_with([](const char *from) { return load_unaligned<Size>(from); });
}

/* The same for small elements of a column-major x, in words. One by one, those of a tall tile would crowd
 * into few banks. */
template <unsigned Size>
DEVICE void load_words(const gpucore_filter_job &job, unsigned radius, tile_reach *reach)
{
    constexpr unsigned COUNT = sizeof(uint32_t) / Size;
    const tile_axis down = reach->down;
    tile_axis &across = reach->across;
    const unsigned count = (inside_of(across).end - radius) / COUNT;
    const tile_axis words = {0, count, count, COUNT * across.stride, sizeof(uint32_t)};
    const auto get = [&](const char *from) {
        pack<Size, COUNT> word = {};
#pragma unroll
        for (unsigned i = 0; i < COUNT; i++, from = advanced(from, across.stride))
            word.set(i, element_load(BITS_OF_SIZE<Size>, global(from)));
        return word;
    };
    share_lines(down.count, count, [&](unsigned line, unsigned first, unsigned step) {
        const int64_t row = border_index(job.border, down.first + line, down.length);
        if (row >= 0)
            load_line<4 * Size>(
                job.border, words, {0, count},
                view_at(&job.x, static_cast<size_t>(row), static_cast<size_t>(across.first + radius)),
                dynamic_shared<char>() + CHUNK_BYTES + line * down.pitch, first, step, get,
                [](char *to, pack<Size, COUNT> word) { word.store_aligned(to); });
    });
    across.gap_start = radius;
    across.gap = count * COUNT;
}

/* Starts on its way to L2 the tile of a block that will run soon, with about a cache line for each thread. */
template <unsigned Size>
DEVICE void prefetch_later_tile(const filter_arguments &arguments, const filter_tile &tile)
{
    const gpucore_view &x = arguments.job.x;
    const filter_tiling &tiling = arguments.tiling;
    tile_spot own = spot_of(threadIdx.x * (128 / CHUNK_BYTES), tiling.held_chunks);
    own.col *= CHUNK_BYTES / Size;
    if (x.row_stride_bytes == Size)
        own = {(tile.rows - 1) >> threadIdx.x % (Size < 4 ? 1 : 2),
               (threadIdx.x * tile.cols / FILTER_THREADS)};
    const size_t row = tile.row + (tiling.down.ahead + own.row),
                 col = tile.col + (tiling.across.ahead + own.col);
    if ((x.row_stride_bytes == Size || x.col_stride_bytes == Size) && own.row < tile.rows && row < x.rows &&
        col < x.cols)
        prefetch(view_at(&x, row, col));
}

/* Holds the tile in its own type, with a chunk on either side for the halo. */
template <unsigned Size>
DEVICE void load_tile(const filter_arguments &arguments, const filter_tile &tile, unsigned radius)
{
    tile_reach reach(arguments, tile, {radius, radius}, Size);
    clear_held(arguments, tile);
    if (arguments.job.x.col_stride_bytes == Size)
        load_chunks<Size>(arguments, tile, radius, &reach);
    else if constexpr (Size < 4)
        if (view_is_column_major(&arguments.job.x) && tile.rows > 4 * PATCH_ROWS)
            load_words<Size>(arguments.job, radius, &reach);
    prefetch_later_tile<Size>(arguments, tile);
    if (reach.across.gap < reach.across.count)
        reach.load<Size, 16>(arguments.job, dynamic_shared<char>() + CHUNK_BYTES - radius * Size,
                             [](char *to, uint64_t bits) { element_store(BITS_OF_SIZE<Size>, to, bits); });
    __syncthreads();
}

/* Stores the aligned chunks of each row, and then the elements at its ends. */
template <unsigned Size>
DEVICE void store_chunks(const filter_tiling &tiling, const filter_tile &tile, char *corner, size_t stride,
                         const char *results)
{
    constexpr unsigned COUNT = CHUNK_BYTES / Size;
    const unsigned bytes = tile.cols * Size;
    const auto head_of = [](const char *line) {
        return narrow(-reinterpret_cast<uintptr_t>(line) % CHUNK_BYTES);
    };
#pragma unroll 2
    for (unsigned i = threadIdx.x; i < tile.rows * tiling.result_chunks.value; i += FILTER_THREADS) {
        const tile_spot spot = spot_of(i, tiling.result_chunks);
        char *line = corner + spot.row * stride;
        const unsigned at = head_of(line) + spot.col * CHUNK_BYTES;
        if (at + CHUNK_BYTES <= bytes)
            load_unaligned<Size>(results + spot.row * tiling.result_pitch + at).store_aligned(line + at);
    }
#pragma unroll 2
    for (unsigned i = threadIdx.x; i < tile.rows * COUNT; i += FILTER_THREADS) {
        char *line = corner + i / COUNT * stride;
        const char *from = results + i / COUNT * tiling.result_pitch;
        const unsigned head = min(head_of(line), bytes), early = i % COUNT * Size;
        const unsigned late = bytes - (bytes - head) % CHUNK_BYTES + early;
        if (early < head)
            element_store(BITS_OF_SIZE<Size>, line + early, element_load(BITS_OF_SIZE<Size>, from + early));
        if (late < bytes)
            element_store(BITS_OF_SIZE<Size>, line + late, element_load(BITS_OF_SIZE<Size>, from + late));
    }
}

template <unsigned Size>
DEVICE void store_tile(const filter_arguments &arguments, const filter_tile &tile, const char *results)
{
    const gpucore_view &out = arguments.job.out;
    char *corner = const_cast<char *>(global(view_at(&out, tile.row, tile.col)));
    if (out.col_stride_bytes == Size) {
        store_chunks<Size>(arguments.tiling, tile, corner, out.row_stride_bytes, results);
        return;
    }
    const tile_axis down = {0, tile.rows, 0, out.row_stride_bytes, arguments.tiling.result_pitch};
    const tile_axis across = {0, tile.cols, 0, out.col_stride_bytes, Size};
    const bool turned = goes_down_first(out, tile.rows);
    const tile_axis near = turned ? down : across, far = turned ? across : down;
    share_lines(near.count, far.count, [&](unsigned line, unsigned first, unsigned step) {
        char *to = corner + line * near.stride + first * far.stride;
        const char *from = results + line * near.pitch + first * far.pitch;
#pragma unroll 8
        for (unsigned k = first; k < far.count; k += step, to += step * far.stride, from += step * far.pitch)
            element_store(BITS_OF_SIZE<Size>, to, element_load(BITS_OF_SIZE<Size>, from));
    });
}

#endif
