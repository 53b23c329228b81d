/* What all filter kernels share: a block's tile, bounds of a sum, and the end of the outputs that bounds
 * leave undecided. */
#ifndef GPUCORE_CUDA_KERNELS_FILTER_SETTLE_CUH
#define GPUCORE_CUDA_KERNELS_FILTER_SETTLE_CUH

#include "cuda/kernels/filter.h"
#include "cuda/kernels/pack.cuh"
#include "numeric/convert.h"

/* For a size or an index within one tile. */
DEVICE unsigned narrow(size_t value)
{
    return static_cast<unsigned>(value);
}

DEVICE unsigned lowest_bit(uint64_t bits)
{
    return static_cast<unsigned>(__ffsll(static_cast<long long>(bits)) - 1);
}

DEVICE unsigned saturated(int value, int most)
{
    return static_cast<unsigned>(max(min(value, most), 0));
}

struct filter_place {
    size_t row, col;
};

DEVICE filter_place tile_start(const filter_arguments &arguments, unsigned rows, unsigned cols)
{
    return {static_cast<size_t>(blockIdx.x / arguments.tiles_across) * rows,
            static_cast<size_t>(blockIdx.x % arguments.tiles_across) * cols};
}

/* A sum of products, rounded down and rounded up at each step. The two are equal if nothing was rounded,
 * which decides exact ties and zeros. If both are NaN, or the same infinity, then so is the sum. */
struct enclosure {
    double lower = 0, upper = 0;

    DEVICE void add(double weight, double value)
    {
        lower = __fma_rd(weight, value, lower);
        upper = __fma_ru(weight, value, upper);
    }

    /* False if the bounds round apart. An exact zero's lower bound is -0. */
    DEVICE bool round(gpucore_type type, uint64_t *bits) const
    {
        *bits = element_convert(type, GPUCORE_F64, f64_bits(upper));
        return *bits == element_convert(type, GPUCORE_F64, f64_bits(lower + 0.0));
    }
};

/* Stores one output, from x, if a filter_sum decides it. */
NUMERIC_CALLED bool filter_estimate(const gpucore_filter_job *job, const double *weights, size_t row,
                                    size_t col)
{
    filter_sum sum = {};
    for (size_t i = 0; i < job->taps.rows; i++) {
        const int64_t from_row = filter_row(job, row, i);
        for (size_t j = 0; j < job->taps.cols; j++) {
            const uint64_t element = filter_element(&job->x, from_row, filter_col(job, col, j));
            const estimate value = estimate_of_element(job->x.type, element);
            const double weight = *weights++;
            filter_add_term(&sum, value.high, weight);
            if (value.low != 0)
                sum.all = estimate_add(sum.all, estimate_of_product(value.low, weight));
        }
    }
    return filter_store_sum(job, &sum, row, col);
}

/*
 * Stores the outputs that `undecided` marks in a thread's patch: bit i is for row i / cols and column
 * i % cols from `first`. The whole block must call it. The threads then share out `room`, which held the
 * tile, for their exact sums.
 */
static __device__ __noinline__ void settle(const gpucore_filter_job &job, const double *weights,
                                           filter_place first, unsigned cols, uint64_t undecided, void *room,
                                           unsigned room_bytes)
{
    uint64_t hard = 0;
    for (; undecided; undecided &= undecided - 1) {
        const unsigned i = lowest_bit(undecided);
        const filter_place at = {first.row + i / cols, first.col + i % cols};
        if (at.row < job.out.rows && at.col < job.out.cols && !filter_estimate(&job, weights, at.row, at.col))
            hard |= uint64_t{1} << i;
    }
    const unsigned words = static_cast<unsigned>(filter_format(&job).words);
    const unsigned slots = room_bytes / sizeof(int64_t) / words;
    __shared__ unsigned taken;
    if (threadIdx.x == 0)
        taken = 0;
    for (unsigned turn_start = 0; __syncthreads_or(hard != 0);) {
        const unsigned slot = hard ? atomicAdd(&taken, 1) - turn_start : slots;
        for (; hard && slot < slots; hard &= hard - 1) {
            const unsigned i = lowest_bit(hard);
            filter_exact(&job, weights, first.row + i / cols, first.col + i % cols,
                         static_cast<int64_t *>(room) + size_t{slot} * words);
        }
        __syncthreads();
        turn_start = taken;
    }
}

#endif
