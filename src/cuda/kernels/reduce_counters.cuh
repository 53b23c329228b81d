/*
 * Products of bf16 whose exponents lie far apart, and the sum that goes with squares. These have so few bits
 * that each takes one atomic, on a counter for four exponents. The counters are the table's margin, and pass
 * to its digits before they can overflow.
 */
#ifndef GPUCORE_CUDA_KERNELS_REDUCE_COUNTERS_CUH
#define GPUCORE_CUDA_KERNELS_REDUCE_COUNTERS_CUH

#include "cuda/kernels/reduce_table.cuh"

/* whole * 2^(4 * band + LOWEST), with `whole` of up to 11 bits. */
struct banded_bf16 {
    static constexpr int LOWEST = -134;
    int whole;
    unsigned band;

    DEVICE explicit banded_bf16(uint32_t widened)
    {
        constexpr float ZERO = 0x1.8p16F; /* in a sum with this, the low bits count units of 2^-7 */
        const uint32_t exponent = widened & 0x7e000000;
        const float sum = __builtin_fmaf(f32_from_bits(widened), f32_from_bits(0x7f000000 - exponent), ZERO);
        whole = static_cast<int>(f32_bits(sum) - f32_bits(ZERO));
        band = exponent >> 25;
    }
};

/* Outside a dot, the squares have the even rows and the sum the odd ones. */
template <bool Dot>
DEVICE void empty_counters(table_sink<GPUCORE_F32> &sink, unsigned first_row, unsigned step)
{
    const int *origin = sink.table.origin;
#pragma unroll 1
    for (unsigned row = first_row; row < COUNTER_ROWS; row += step) {
        const auto total =
            static_cast<int32_t>(atomicExch(sink.first_counter + row * SLICE_LANES, ZERO_DIGIT) - ZERO_DIGIT);
        const int exponent = !Dot && row % 2 ? static_cast<int>(row / 2 * 4) + banded_bf16::LOWEST
                                             : static_cast<int>(row * 4) + 2 * banded_bf16::LOWEST +
                                                   (Dot ? 0 : origin[SUM_SQUARES] - origin[SUM_PLAIN]);
        if (total)
            sink.deposit<SUM_PLAIN, 32, 1>([&](unsigned) { return term_of(int128{total}, exponent); });
    }
}

/* A counter is emptied once it is half full. Until then, each warp can add no more than a batch. */
template <bool Dot, class Batch>
DEVICE void add_to_counters(table_sink<GPUCORE_F32> &sink, unsigned needs, const Batch &x, const Batch &y)
{
    static_assert(REDUCE_WARPS * Batch::COUNT << 22 < 1 << 30);
    uint32_t has_room = UINT32_MAX; /* in the top bit */
#pragma unroll
    for (unsigned k = 0; k < Batch::COUNT; k++) {
        const banded_bf16 a(x.element[k]), b((Dot ? y : x).element[k]);
        uint32_t *counter = sink.first_counter + (a.band + b.band) * SLICE_LANES;
        has_room &= atomicAdd(counter, static_cast<uint32_t>(a.whole * b.whole)) + (1U << 30);
        /* A sum is no larger than its squares, and is emptied with them. */
        if (!Dot && needs & NEED_SUM)
            atomicAdd(counter + SLICE_LANES, static_cast<uint32_t>(a.whole));
    }
    /* It takes a warp as long for one lane as for all. */
    if (__any_sync(__activemask(), !(has_room >> 31)))
        empty_counters<Dot>(sink, 0, 1);
}

#endif
