/* The exact side of a scan of floats: the total of every tile, and the prefixes of a tile in doubt. */
#ifndef GPUCORE_CUDA_KERNELS_SCAN_EXACT_CUH
#define GPUCORE_CUDA_KERNELS_SCAN_EXACT_CUH

#include "cuda/kernels/prefix.cuh"
#include "cuda/kernels/scan_floats.cuh"

/*
 * Counters in shared memory, with a row for each 16 bits of an exact sum. That leaves room for all of a
 * tile's terms in 32 bits, for which shared memory has atomics. Lanes have columns of their own, so that the
 * time depends little on the exponents. The table is all zero between tiles.
 */
template <unsigned COLUMNS>
struct digit_table {
    exact_format format;

    static DEVICE int *counters()
    {
        return dynamic_shared<int>() + SCAN_TILE_BYTES / sizeof(int);
    }

    DEVICE void clear() const
    {
        for (unsigned i = threadIdx.x; i < 2 * COLUMNS * format.words; i += SCAN_THREADS)
            counters()[i] = 0;
        __syncthreads();
    }

    /* The value is a multiple of 2^format.lowest. */
    DEVICE void add(double value) const
    {
        int *column = counters() + threadIdx.x % COLUMNS;
        const uint64_t bits = f64_bits(value);
        const int field = static_cast<int>(bits >> 52) & 0x7ff;
        if (field == 0x7ff) {
            atomicOr(column, static_cast<int>(unrounded_from_element(GPUCORE_F64, bits).special));
            return;
        }
        const int position = max_int(field, 1) - 1075 - format.lowest;
        const uint64_t significand = (bits & ((uint64_t{1} << 52) - 1)) | uint64_t{field != 0} << 52;
        const uint64_t magnitude = significand >> min_int(max_int(-position, 0), 63);
        const unsigned shift = max_int(position, 0) % 16;
        const uint64_t low = magnitude << shift;
        const int sign = value < 0 ? -1 : 1;
        int *row = column + (2 + max_int(position, 0) / 16) * COLUMNS;
        atomicAdd(row, sign * static_cast<int>(low & 0xffff));
        atomicAdd(row + COLUMNS, sign * static_cast<int>(low >> 16 & 0xffff));
        atomicAdd(row + 2 * COLUMNS, sign * static_cast<int>(low >> 32 & 0xffff));
        atomicAdd(row + 3 * COLUMNS, sign * static_cast<int>(magnitude >> (48 - shift)));
    }

    /* Empties the table, calling take(side, word, digit) once for each word of each of `width` sums. */
    template <class Take>
    DEVICE void collect(unsigned width, Take take) const
    {
        for (unsigned word = warp_index(); word < static_cast<unsigned>(format.words);
             word += SCAN_THREADS / WARP) {
            int64_t digit = 0;
#pragma unroll
            for (unsigned i = lane_index(); i < 2 * COLUMNS; i += WARP) {
                int &counter = counters()[2 * COLUMNS * word + i];
                digit += counter * (i < COLUMNS ? int64_t{1} : int64_t{1} << 16);
                counter = 0;
            }
            if (__any_sync(ALL_LANES, digit != 0))
                for (unsigned distance = width; distance < WARP; distance *= 2)
                    digit = float_sum::merge_words(word, digit, shuffle_xor(digit, distance));
            if (lane_index() < width)
                take(lane_index(), word, digit);
        }
    }
};

/* A word of an exact sum after one round of carries, which all words can do at once. Digits come out near
 * [-2^31, 2^31], so that those above a small negative sum stay zero. */
DEVICE int64_t settled_word(const int64_t *sum, unsigned word, unsigned words)
{
    const auto carry_of = [=](unsigned from) { return (sum[from] + (int64_t{1} << 31)) >> 32; };
    const int64_t leaving = word == 0 || word == words - 1 ? 0 : carry_of(word);
    return sum[word] - leaving * (int64_t{1} << 32) + (word < 2 ? 0 : carry_of(word - 1));
}

/*
 * Scans a tile from x to out with an exact sum for each of as many threads as the memory of the tile and the
 * table can hold, and overwrites both. `before` has the total before the tile for each row of the band.
 * The whole block must call it.
 */
static __device__ __noinline__ void scan_tile_exactly(const scan_arguments &a, size_t begin, size_t first,
                                                      unsigned count, const int64_t *before)
{
    const gpucore_scan_job &job = a.job;
    const exact_format format = exact_sum_format(job.x.type);
    const unsigned words = format.words, width = 1U << a.width_log2;
    const unsigned pitch =
        (words + 1) | 1; /* word `words` says whether a sequence started; odd for the banks */
    unsigned walkers = SCAN_THREADS;
    while (walkers * pitch * sizeof(int64_t) > SCAN_TILE_BYTES + scan_table_bytes(&job))
        walkers /= 2;

    const unsigned side = threadIdx.x % width, share = (count * width + walkers - 1) / walkers;
    const gpucore_view x = side_of_bands(job.x, side, a.width_log2);
    const size_t from = first + threadIdx.x / width * share;
    const unsigned steps = count_before(from, min_size(first + count, x.rows * x.cols), share);
    int64_t *sums = dynamic_shared<int64_t>(), *sum = sums + threadIdx.x * pitch;

    const auto walk = [&](bool writes) {
        const place start = place_of(from, x.cols), step = place_of(1, x.cols);
        cursor in(x, start, step), out(side_of_bands(job.out, side, a.width_log2), start, step);
        for (unsigned i = 0; i < steps; i++) {
            if (in.col == 0 && !job.joined && from + i != begin)
                for (unsigned word = 0; word <= words; word++)
                    sum[word] = word == words;
            const unrounded value = unrounded_from_element(x.type, element_load(x.type, in.advance()));
            if (!job.exclusive)
                exact_add(sum, format, value);
            if (writes)
                element_store(job.out.type, out.advance(),
                              round_to_float(job.out.type, exact_value(sum, format)));
            if (job.exclusive)
                exact_add(sum, format, value);
        }
    };

    for (unsigned i = threadIdx.x; i < walkers * pitch; i += SCAN_THREADS)
        sums[i] = 0;
#pragma unroll 1
    for (int writes = 0; writes < 2; writes++) {
        __syncthreads();
        if (threadIdx.x < walkers)
            walk(writes);
        __syncthreads();
        for (unsigned i = threadIdx.x; !writes && i < width * words; i += SCAN_THREADS) {
            int64_t total = before[i];
            for (unsigned walker = i / words; walker < walkers; walker += width) {
                int64_t *own = sums + walker * pitch;
                const int64_t digit = own[i % words];
                own[i % words] = total;
                total = own[words] ? digit : float_sum::merge_words(i % words, total, digit);
            }
        }
    }
}

#endif
