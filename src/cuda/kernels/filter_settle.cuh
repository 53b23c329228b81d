/* The end of the outputs that bounds leave undecided. */
#ifndef GPUCORE_CUDA_KERNELS_FILTER_SETTLE_CUH
#define GPUCORE_CUDA_KERNELS_FILTER_SETTLE_CUH

#include "cuda/kernels/enclosure.cuh"
#include "cuda/kernels/filter_tile.cuh"
#include "numeric/tiered_sum.h"

/* element_to_f64() for a type of this size. */
template <unsigned Size>
DEVICE double to_double(gpucore_type type, uint64_t bits)
{
    constexpr gpucore_type UNSIGNED = BITS_OF_SIZE<Size>, SIGNED = static_cast<gpucore_type>(UNSIGNED - 1);
    if (Size == 1 || (Size == 2 && type <= UNSIGNED))
        return static_cast<int>(type == SIGNED ? element_integer(SIGNED, bits)
                                               : element_integer(UNSIGNED, bits));
    if (Size > 2 && type <= UNSIGNED)
        return element_to_f64(Size == 8 && type == UNSIGNED ? UNSIGNED : GPUCORE_I64,
                              type == SIGNED ? static_cast<uint64_t>(element_integer(SIGNED, bits)) : bits);
    if (Size == 2)
        return element_to_f32(type == GPUCORE_F16 ? GPUCORE_F16 : GPUCORE_BF16, bits);
    return element_to_f64(Size == 4 ? GPUCORE_F32 : GPUCORE_F64, bits);
}

/* The held tile as the windows of its outputs. Rows have up to Unrolled taps, or any number if that is 1. */
template <unsigned Size, unsigned Unrolled>
struct held_windows {
    const char *first; /* under the first tap of the first output */
    gpucore_type type;
    const double *weights;

    /* Calls visit(weight, bits) for each term. */
    template <unsigned Batch = 1, class Visit>
    DEVICE void walk(const filter_arguments &arguments, tile_spot at, Visit visit) const
    {
        const unsigned pitch = arguments.tiling.held_pitch;
        const unsigned rows = narrow(arguments.job.taps.rows), cols = narrow(arguments.job.taps.cols);
        const char *line = first + at.row * pitch + at.col * Size;
#pragma unroll 1
        for (unsigned i = 0; i < rows; i++, line += pitch)
#pragma unroll Batch
            for (unsigned j = 0; j < (Batch > 1 ? Batch : cols); j++)
                if (j < cols)
                    visit(weights[i * cols + j], element_load(BITS_OF_SIZE<Size>, line + j * Size));
    }

    /* Tries what the patches have not: for narrow types an enclosure in doubles, and then a tiered sum. */
    DEVICE bool decide(const filter_arguments &arguments, tile_spot at, uint64_t *result) const
    {
        const gpucore_type out_type = arguments.job.out.type;
        enclosure bounds;
        double magnitude = 0;
        walk<Unrolled>(arguments, at, [&](double weight, uint64_t bits) {
            const double value = to_double<Size>(type, bits);
            magnitude += fabs(weight * value);
            if (Size < 4)
                bounds.add(weight, value);
        });
        if (Size == 1 &&
            (type == GPUCORE_U8 ? bounds.round(GPUCORE_U8, result) : bounds.round(GPUCORE_I8, result)))
            return true;
        if (Size == 2 && (type == GPUCORE_F16    ? bounds.round(GPUCORE_F16, result)
                          : type == GPUCORE_BF16 ? bounds.round(GPUCORE_BF16, result)
                          : type == GPUCORE_U16  ? bounds.round(GPUCORE_U16, result)
                                                 : bounds.round(GPUCORE_I16, result)))
            return true;
        if (!(magnitude < TIERED_LIMIT)) {
            double specials = 0;
            walk(arguments, at, [&](double weight, uint64_t bits) {
                specials += special_product(weight, to_double<Size>(type, bits));
            });
            *result = round_special(out_type, specials);
            return specials != 0;
        }
        tiered_sum sum = tiered_start(magnitude);
        walk(arguments, at, [&](double weight, uint64_t bits) {
            if (Size == 8 && type != GPUCORE_F64) {
                const estimate value =
                    estimate_of_element(type == GPUCORE_U64 ? GPUCORE_U64 : GPUCORE_I64, bits);
                tiered_add(&sum, weight, value.high);
                tiered_add(&sum, weight, value.low);
            } else {
                tiered_add(&sum, weight, to_double<Size>(type, bits));
            }
        });
        return tiered_round(out_type, &sum, result);
    }
};

/* A block's undecided outputs. They are few and scattered, so they queue for threads that are all busy. */
struct doubts {
    static constexpr unsigned MARKS_A_PATCH = 32;
    static constexpr unsigned TURNS = 4, LENGTH = TURNS * FILTER_THREADS;
    unsigned count, slots_taken;
    uint16_t queue[LENGTH]; /* of marks, counted over the tile's patches */

    /* A barrier must follow. */
    DEVICE void clear()
    {
        if (threadIdx.x == 0)
            count = slots_taken = 0;
    }

    /* Makes the exact sums of the threads that are `stuck`, in turns as the room allows. */
    DEVICE void sum_exactly(const filter_arguments &arguments, const double *weights, bool stuck, size_t row,
                            size_t col)
    {
        const gpucore_filter_job &job = arguments.job;
        const unsigned words = static_cast<unsigned>(filter_format(&job).words);
        const unsigned slots = arguments.tiling.room_bytes / sizeof(int64_t) / words;
        int64_t *room = dynamic_shared<int64_t>() + arguments.tiling.held_bytes / sizeof(int64_t);
        for (unsigned turn_start = slots_taken; __syncthreads_or(stuck); turn_start = slots_taken) {
            const unsigned slot = stuck ? atomicAdd(&slots_taken, 1) - turn_start : slots;
            if (slot < slots) {
                element_store(job.out.type, view_at(&job.out, row, col),
                              filter_exact(&job, weights, row, col, room + slot * words));
                stuck = false;
            }
            __syncthreads();
        }
    }

    /*
     * Stores the marked outputs anew. The low half of `marks` is for the thread's first patch of Rows x Cols,
     * row by row, and the high half for its second. The whole block must call it.
     */
    template <unsigned Rows, unsigned Cols, class Windows>
    DEVICE void settle(const filter_arguments &arguments, const Windows &windows, uint64_t marks)
    {
        const gpucore_view &out = arguments.job.out;
        const auto spot_in_turn = [&](unsigned turn) {
            const unsigned mark = queue[turn * FILTER_THREADS + threadIdx.x], bit = mark % MARKS_A_PATCH;
            const tile_spot patch = spot_of(mark / MARKS_A_PATCH, arguments.tiling.patches_across);
            return tile_spot{patch.row * Rows + bit / Cols, patch.col * Cols + bit % Cols};
        };
        unsigned place = marks ? atomicAdd(&count, static_cast<unsigned>(__popcll(marks))) : 0;
#pragma unroll 1
        for (unsigned done = 0; done == 0 || done < count; done += LENGTH) {
            for (; marks && place < done + LENGTH; marks &= marks - 1) {
                const unsigned bit = static_cast<unsigned>(__ffsll(static_cast<long long>(marks)) - 1);
                const unsigned patch = bit / MARKS_A_PATCH * FILTER_THREADS + threadIdx.x;
                queue[place++ - done] = static_cast<uint16_t>(patch * MARKS_A_PATCH + bit % MARKS_A_PATCH);
            }
            __syncthreads();
            if (count == 0)
                return;
            const filter_tile tile(arguments.tiling);
            unsigned stuck = 0; /* a bit a turn */
#pragma unroll 1
            for (unsigned turn = 0; turn < TURNS && done + turn * FILTER_THREADS + threadIdx.x < count;
                 turn++) {
                const tile_spot at = spot_in_turn(turn);
                uint64_t bits;
                if (at.row >= tile.rows || at.col >= tile.cols)
                    continue;
                if (windows.decide(arguments, at, &bits))
                    element_store(out.type, view_at(&out, tile.row + at.row, tile.col + at.col), bits);
                else
                    stuck |= 1U << turn;
            }
#pragma unroll 1
            for (unsigned turn = 0; __syncthreads_or(stuck >> turn != 0); turn++) {
                const tile_spot at = stuck >> turn & 1 ? spot_in_turn(turn) : tile_spot{};
                sum_exactly(arguments, windows.weights, stuck >> turn & 1, tile.row + at.row,
                            tile.col + at.col);
            }
        }
    }
};

#endif
