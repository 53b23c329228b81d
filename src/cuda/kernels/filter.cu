/* Filters. A block brings a tile and its halo into shared memory; the kernels of this file, which take any
 * types and taps, hold it as doubles and give each thread a strip of one column. */
#include "cuda/kernels/filter_small.cuh"

constexpr unsigned STRIP_ROWS = ANY_TILE_ROWS * ANY_TILE_COLS / FILTER_THREADS;
constexpr unsigned HELD_ROWS = ANY_TILE_ROWS + FILTER_MAX_HALO;
constexpr unsigned HELD_COLS = ANY_TILE_COLS + FILTER_MAX_HALO;
constexpr unsigned LOADS_IN_FLIGHT = 5;

struct any_tile {
    double values[HELD_ROWS * HELD_COLS]; /* with rows as long as the taps need */
    double weights[FILTER_MAX_TAPS];
    int64_t row_offsets[HELD_ROWS], col_offsets[HELD_COLS]; /* in bytes; negative for zero */

    /* Returns whether an integer was too large for a double. */
    template <gpucore_type Bits>
    DEVICE bool widen(const gpucore_view &x, unsigned rows, unsigned cols)
    {
        const unsigned reciprocal = (1U << 20) / cols + 1;
        bool rounded = false;
#pragma unroll 1
        for (unsigned first = threadIdx.x; first < rows * cols; first += LOADS_IN_FLIGHT * FILTER_THREADS) {
            uint64_t bits[LOADS_IN_FLIGHT];
#pragma unroll
            for (unsigned k = 0; k < LOADS_IN_FLIGHT; k++) {
                const unsigned i = min(first + k * FILTER_THREADS, rows * cols - 1);
                const unsigned row = i * reciprocal >> 20;
                const int64_t down = row_offsets[row], across = col_offsets[i - row * cols];
                bits[k] = (down | across) < 0
                              ? 0
                              : element_load(Bits, global(static_cast<const char *>(x.data) + down + across));
            }
#pragma unroll
            for (unsigned k = 0; k < LOADS_IN_FLIGHT; k++) {
                const double value = to_double<Bits>(x.type, bits[k]);
                if (first + k * FILTER_THREADS < rows * cols)
                    values[first + k * FILTER_THREADS] = value;
                if (Bits == GPUCORE_U64 && x.type != GPUCORE_F64)
                    rounded |= fabs(value) >= FILTER_WHOLE_LIMIT;
            }
        }
        return rounded;
    }

    /* element_to_f64() for a type of the size of Bits. */
    template <gpucore_type Bits>
    static DEVICE double to_double(gpucore_type type, uint64_t bits)
    {
        constexpr gpucore_type SIGNED = static_cast<gpucore_type>(Bits - 1);
        if (Bits == GPUCORE_U8 || type <= Bits)
            return element_to_f64(Bits == GPUCORE_U64 ? type : GPUCORE_I64,
                                  type == SIGNED ? static_cast<uint64_t>(element_integer(SIGNED, bits))
                                                 : bits);
        if (Bits == GPUCORE_U16)
            return element_to_f32(type, bits);
        return element_to_f64(Bits == GPUCORE_U32 ? GPUCORE_F32 : GPUCORE_F64, bits);
    }

    /* Returns whether the tile holds x exactly. */
    DEVICE bool load(const gpucore_filter_job &job, filter_place start)
    {
        const gpucore_view &x = job.x, &taps = job.taps;
        const unsigned tap_cols = narrow(taps.cols), i = threadIdx.x;
        const unsigned rows = ANY_TILE_ROWS + narrow(taps.rows) - 1, cols = ANY_TILE_COLS + tap_cols - 1;
        if (i < view_count(&taps))
            weights[i] =
                taps.data
                    ? element_to_f64(taps.type,
                                     element_load(taps.type, view_at(&taps, i / tap_cols, i % tap_cols)))
                    : job.weights[i];
        if (i < cols) {
            const int64_t col = filter_col(&job, start.col, i);
            col_offsets[i] = col < 0 ? col : col * static_cast<int64_t>(x.col_stride_bytes);
        } else if (i - cols < rows) {
            const int64_t row = filter_row(&job, start.row, i - cols);
            row_offsets[i - cols] = row < 0 ? row : row * static_cast<int64_t>(x.row_stride_bytes);
        }
        __syncthreads();
        const size_t size = type_size(x.type);
        return !__syncthreads_or(size == 1   ? widen<GPUCORE_U8>(x, rows, cols)
                                 : size == 2 ? widen<GPUCORE_U16>(x, rows, cols)
                                 : size == 4 ? widen<GPUCORE_U32>(x, rows, cols)
                                             : widen<GPUCORE_U64>(x, rows, cols));
    }

    /* Calls visit(k, weight, value) for each term of the outputs k below Count, from (row, col) down. The
     * values slide through registers, so that each is read once for a column of taps. */
    template <unsigned Count, class Visit>
    DEVICE void walk(const gpucore_view &taps, unsigned row, unsigned col, Visit visit) const
    {
        const unsigned rows = narrow(taps.rows), cols = narrow(taps.cols), pitch = ANY_TILE_COLS + cols - 1;
#pragma unroll 1
        for (unsigned j = 0; j < cols; j++) {
            const double *next = values + row * pitch + col + j;
            double window[Count];
#pragma unroll
            for (unsigned k = 0; k + 1 < Count; k++, next += pitch)
                window[k] = *next;
#pragma unroll 1
            for (unsigned first = 0; first < rows; first += Count) {
#pragma unroll
                for (unsigned i = 0; i < Count; i++, next += pitch) {
                    if (first + i >= rows)
                        break;
                    window[(i + Count - 1) % Count] = *next;
                    const double weight = weights[(first + i) * cols + j];
#pragma unroll
                    for (unsigned k = 0; k < Count; k++)
                        visit(k, weight, window[(i + k) % Count]);
                }
            }
        }
    }
};

/* A thread's outputs. */
struct strip {
    unsigned row, col; /* in the tile */
    filter_place first;
    unsigned count; /* that lie inside out */
};

/* Returns a bit for each undecided output. */
DEVICE unsigned store_strip(const gpucore_view &out, gpucore_type type, strip own, const enclosure *sums)
{
    char *address = view_at(&out, own.first.row, own.first.col);
    unsigned undecided = 0;
#pragma unroll
    for (unsigned k = 0; k < STRIP_ROWS; k++, address += out.row_stride_bytes) {
        uint64_t bits;
        if (!sums[k].round(type, &bits))
            undecided |= 1U << k;
        if (k < own.count)
            element_store(type, address, bits);
    }
    return undecided;
}

/* Rounds to an integer type of up to 32 bits. */
DEVICE unsigned store_whole_strip(const gpucore_view &out, strip own, const enclosure *sums)
{
    const double least = static_cast<double>(integer_smallest(out.type));
    const double most = static_cast<double>(integer_largest(out.type));
    const auto nearest = [&](double value) {
        const double held = value < least ? least : value > most ? most : value;
        return value != value ? 0 : static_cast<uint32_t>(f64_bits(held + 0x1.8p52));
    };
    char *address = view_at(&out, own.first.row, own.first.col);
    unsigned undecided = 0;
#pragma unroll
    for (unsigned k = 0; k < STRIP_ROWS; k++, address += out.row_stride_bytes) {
        const uint32_t whole = nearest(sums[k].upper);
        if (whole != nearest(sums[k].lower))
            undecided |= 1U << k;
        if (k < own.count)
            element_store(out.type, address, whole);
    }
    return undecided;
}

DEVICE unsigned enclose_strip(const gpucore_filter_job &job, const any_tile &tile, strip own)
{
    enclosure sums[STRIP_ROWS];
    tile.walk<STRIP_ROWS>(job.taps, own.row, own.col,
                          [&](unsigned k, double weight, double value) { sums[k].add(weight, value); });
    switch (job.out.type) {
    case GPUCORE_F16:
        return store_strip(job.out, GPUCORE_F16, own, sums);
    case GPUCORE_BF16:
        return store_strip(job.out, GPUCORE_BF16, own, sums);
    case GPUCORE_F32:
        return store_strip(job.out, GPUCORE_F32, own, sums);
    case GPUCORE_I64:
        return store_strip(job.out, GPUCORE_I64, own, sums);
    case GPUCORE_U64:
        return store_strip(job.out, GPUCORE_U64, own, sums);
    default:
        return store_whole_strip(job.out, own, sums);
    }
}

/* For doubles. The total starts at four times the sum of the terms' magnitudes and so stays within a factor
 * of two. What each addition takes is then known exactly, and the remainders are enclosed. Overflow gives
 * NaN. */
DEVICE unsigned enclose_strip_closely(const gpucore_filter_job &job, const any_tile &tile, strip own)
{
    constexpr unsigned COUNT = 4;
    char *address = view_at(&job.out, own.first.row, own.first.col);
    unsigned undecided = 0;
#pragma unroll 1
    for (unsigned done = 0; done < own.count; done += COUNT) {
        double bias[COUNT] = {}, total[COUNT];
        enclosure rest[COUNT];
        tile.walk<COUNT>(job.taps, own.row + done, own.col, [&](unsigned k, double weight, double value) {
            bias[k] = __fma_ru(fabs(weight), fabs(value), bias[k]);
        });
#pragma unroll
        for (unsigned k = 0; k < COUNT; k++)
            total[k] = bias[k] *= 4;
        tile.walk<COUNT>(job.taps, own.row + done, own.col, [&](unsigned k, double weight, double value) {
            const double next = fma(weight, value, total[k]);
            const double returned = total[k] - next;
            total[k] = next;
            rest[k].lower = __dadd_rd(rest[k].lower, __fma_rd(weight, value, returned));
            rest[k].upper = __dadd_ru(rest[k].upper, __fma_ru(weight, value, returned));
        });
#pragma unroll
        for (unsigned k = 0; k < COUNT; k++, address += job.out.row_stride_bytes) {
            const double leading = total[k] - bias[k];
            if (leading + rest[k].lower != leading + rest[k].upper)
                undecided |= 1U << (done + k);
            if (done + k < own.count)
                element_store(GPUCORE_F64, address, f64_bits(leading + rest[k].upper));
        }
    }
    return undecided;
}

template <bool Closely>
DEVICE void filter_any(const filter_arguments &arguments)
{
    __shared__ any_tile tile;
    const gpucore_filter_job &job = arguments.job;
    const filter_place start = tile_start(arguments, ANY_TILE_ROWS, ANY_TILE_COLS);
    const bool exact = tile.load(job, start);

    strip own = {threadIdx.x / ANY_TILE_COLS * STRIP_ROWS, threadIdx.x % ANY_TILE_COLS, start, 0};
    own.first = {start.row + own.row, start.col + own.col};
    if (own.first.row < job.out.rows && own.first.col < job.out.cols)
        own.count = narrow(min_size(job.out.rows - own.first.row, STRIP_ROWS));
    unsigned undecided = (1U << own.count) - 1;
    if (exact && own.count)
        undecided &= Closely ? enclose_strip_closely(job, tile, own) : enclose_strip(job, tile, own);
    if (__syncthreads_or(undecided != 0))
        settle(job, tile.weights, own.first, 1, undecided, tile.values, sizeof tile.values);
}

#define FILTER_KERNEL(name, blocks)                                                                          \
    extern "C" __global__ void __launch_bounds__(FILTER_THREADS, blocks)                                     \
        name(const filter_arguments __grid_constant__ arguments)

FILTER_KERNEL(gpucore_filter_any, 4)
{
    filter_any<false>(arguments);
}

FILTER_KERNEL(gpucore_filter_to_f64, 4)
{
    filter_any<true>(arguments);
}

FILTER_KERNEL(gpucore_filter_f32_3, 4)
{
    filter_small<enclosed_patch<GPUCORE_F32, float, 3>>(arguments);
}

FILTER_KERNEL(gpucore_filter_f32_5, 3)
{
    filter_small<enclosed_patch<GPUCORE_F32, float, 5>, bounded_patch<5>>(arguments);
}

FILTER_KERNEL(gpucore_filter_u8_3, 4)
{
    filter_small<byte_patch<3>>(arguments);
}

FILTER_KERNEL(gpucore_filter_u8_5, 4)
{
    filter_small<byte_patch<5>>(arguments);
}

FILTER_KERNEL(gpucore_filter_f16_3, 4)
{
    filter_small<enclosed_patch<GPUCORE_F16, uint16_t, 3>>(arguments);
}

FILTER_KERNEL(gpucore_filter_f16_5, 3)
{
    filter_small<enclosed_patch<GPUCORE_F16, uint16_t, 5>>(arguments);
}

FILTER_KERNEL(gpucore_filter_u16_3, 4)
{
    filter_small<enclosed_patch<GPUCORE_U16, uint16_t, 3>>(arguments);
}

FILTER_KERNEL(gpucore_filter_u16_5, 3)
{
    filter_small<enclosed_patch<GPUCORE_U16, uint16_t, 5>>(arguments);
}
