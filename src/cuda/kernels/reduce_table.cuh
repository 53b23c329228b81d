/*
 * Exact sums in shared memory, for a whole block: long numbers of 32-bit digits, one copy for each lane and
 * sign. A term costs one native atomic for each digit that it touches, whatever its exponent. The value
 * that an atomic returns gives the carry, so the digits never overflow and need no upkeep.
 */
#ifndef GPUCORE_CUDA_KERNELS_REDUCE_TABLE_CUH
#define GPUCORE_CUDA_KERNELS_REDUCE_TABLE_CUH

#include "cuda/kernels/reduce_gather.cuh"

template <gpucore_type Wide, bool Dot>
struct table_sink {
    const reduce_long_arguments &args;
    uint32_t *column; /* this lane's counter in row 0 */

    /* Adds +-magnitude * 2^exponent, where the magnitude has at most Bits bits. */
    template <reduction_sum Kind, unsigned Bits>
    DEVICE void deposit(uint128 magnitude, int exponent, bool negative)
    {
        constexpr unsigned PIECES = (Bits + 62) / 32;
        const table_shape shape = table_shape_of(Wide, Kind, Dot);
        const unsigned position = static_cast<unsigned>(exponent - shape.lowest);
        const unsigned row = args.first_row[Kind] + position / 32 + (negative ? shape.digits : 0);
        uint32_t *counter = column + row * TABLE_COLUMNS;

        uint32_t below = 0;
        uint32_t carry = 0;
#pragma unroll
        for (unsigned i = 0; i < PIECES; i++) {
            const uint32_t word = 32 * i < Bits ? static_cast<uint32_t>(magnitude >> 32 * i % 128) : 0;
            const uint32_t piece = __funnelshift_l(below, word, position);
            const uint32_t before = atomicAdd(counter, piece + carry);
            carry = static_cast<uint32_t>((uint64_t{before} + piece + carry) >> 32);
            below = word;
            counter += TABLE_COLUMNS;
        }
        for (; carry; counter += TABLE_COLUMNS)
            carry = atomicAdd(counter, 1U) == UINT32_MAX;
    }

    template <reduction_sum Kind, gpucore_type Type>
    DEVICE void add_finite(uint64_t bits)
    {
        const unrounded value = unrounded_from_finite(Type, bits);
        deposit<Kind, Type == GPUCORE_F64 ? 53 : 24>(value.magnitude, value.exponent, value.negative);
    }

    template <reduction_sum Kind, gpucore_type Type>
    DEVICE void add_finite_product(uint64_t a, uint64_t b)
    {
        const unrounded value =
            unrounded_product(unrounded_from_finite(Type, a), unrounded_from_finite(Type, b));
        deposit<Kind, Type == GPUCORE_F64 ? 106 : 48>(value.magnitude, value.exponent, value.negative);
    }

    template <reduction_sum Kind>
    DEVICE void add(float term)
    {
        add_finite<Kind, GPUCORE_F32>(f32_bits(term));
    }

    /* A double that is zero has an exponent far below the table of f32. */
    template <reduction_sum Kind>
    DEVICE void add(double term)
    {
        if (Wide == GPUCORE_F64 || term != 0)
            add_finite<Kind, GPUCORE_F64>(f64_bits(term));
    }

    template <reduction_sum Kind>
    DEVICE void add(int64_t term)
    {
        deposit<Kind, 36>(static_cast<uint64_t>(term < 0 ? -term : term), 0, term < 0);
    }

    template <reduction_sum Kind>
    DEVICE void add(int128 term)
    {
        deposit<Kind, 68>(static_cast<uint128>(term < 0 ? -term : term), 0, term < 0);
    }

    template <reduction_sum Kind>
    DEVICE void add_product(float a, float b)
    {
        add_finite_product<Kind, GPUCORE_F32>(f32_bits(a), f32_bits(b));
    }

    template <reduction_sum Kind>
    DEVICE void add_product(double a, double b)
    {
        add_finite_product<Kind, GPUCORE_F64>(f64_bits(a), f64_bits(b));
    }

    template <reduction_sum Kind>
    DEVICE void add_product(signed_magnitude a, signed_magnitude b)
    {
        deposit<Kind, 128>(uint128{a.magnitude} * b.magnitude, 0, a.negative != b.negative);
    }

    DEVICE void flag(unsigned flags)
    {
        atomicOr(column, flags);
    }
};

/* The lanes that walk one group of a tile: `count` of them from `first` on, `step` apart. */
struct group_lanes {
    unsigned first, step, count;
};

/* Sums a row's counters for those lanes and clears them. Each lane starts in another bank. */
DEVICE int64_t drain_row(uint32_t *row, group_lanes lanes)
{
    int64_t total = 0;
    unsigned j = lane_index() % lanes.count;
#pragma unroll 8
    for (unsigned taken = 0; taken < lanes.count; taken++) {
        uint32_t *counter = row + lanes.first + j * lanes.step;
        total += *counter;
        *counter = 0;
        j = j + 1 == lanes.count ? 0 : j + 1;
    }
    return total;
}

/* A warp moves one group's sums from the table to a zeroed state. */
DEVICE void drain_table(const reduce_long_arguments &args, gpucore_type wide, uint32_t *table,
                        group_lanes lanes, int64_t *state)
{
    const reduction_format &format = args.job.format;
    unsigned flags = 0;
    if (lane_index() < lanes.count) {
        flags = table[lanes.first + lane_index() * lanes.step];
        table[lanes.first + lane_index() * lanes.step] = 0;
    }
    flags = warp_reduce(flags, [](unsigned a, unsigned b) { return a | b; });

#pragma unroll 1
    for (int i = 0; i < SUM_KINDS; i++) {
        const reduction_sum kind = static_cast<reduction_sum>(i);
        if (!reduction_has(&format, kind))
            continue;
        int64_t *sum = state + format.start[kind];
        const table_shape shape = table_shape_of(wide, kind, format.needs & NEED_DOT);
        if (lane_index() == 0)
            sum[0] = reduction_flags(kind, flags & SPECIAL_NAN, flags & SEEN_NAN);
        for (unsigned row = lane_index(); row < shape.digits * shape.signs; row += WARP) {
            const int64_t total = drain_row(table + (args.first_row[kind] + row) * TABLE_COLUMNS, lanes);
            const bool negative = row >= shape.digits;
            const int exponent = shape.lowest + 32 * static_cast<int>(negative ? row - shape.digits : row);
            if (total)
                exact_add_shared(sum, reduction_sum_format(&format, kind),
                                 unrounded_make(negative, static_cast<uint64_t>(total), exponent));
        }
    }
}

#endif
