/*
 * Exact sums in shared memory, for a whole block: long numbers of 32-bit digits, one copy for each lane and
 * sign. A term costs one native atomic for each digit that it touches, whatever its exponent. The value
 * that an atomic returns gives the carry, so the digits never overflow and need no upkeep.
 */
#ifndef GPUCORE_CUDA_KERNELS_REDUCE_TABLE_CUH
#define GPUCORE_CUDA_KERNELS_REDUCE_TABLE_CUH

#include "cuda/kernels/reduce_gather.cuh"
#include "cuda/kernels/reduce_long.h"

template <gpucore_type Wide>
struct table_sink {
    const table_layout &table;
    uint32_t *column = dynamic_shared<uint32_t>() +
                       lane_index(); /* this lane's counter in the table's first row, margin included */

    /* Adds +-magnitude * 2^exponent, where the magnitude has at most Bits bits. */
    template <reduction_sum Kind, unsigned Bits>
    DEVICE void deposit(uint128 magnitude, int exponent, bool negative)
    {
        constexpr unsigned PIECES = (Bits + 62) / 32;
        const unsigned position = static_cast<unsigned>(table.origin[Kind] + exponent);
        const unsigned row = position / 32 + (negative ? table.words : 0);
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

    DEVICE void expect_floats()
    {
    }

    /* The flags of a group all go to its first lane, where adding the lanes leaves them as they are. */
    DEVICE void flag(unsigned flags)
    {
        uint32_t *first_lane = dynamic_shared<uint32_t>() + lane_index() % table.columns;
#pragma unroll
        for (int kind = 0; kind < SUM_KINDS; kind++)
            if (table.flag_row[kind])
                atomicOr(
                    first_lane + table.flag_row[kind] * TABLE_COLUMNS,
                    reduction_flags(static_cast<reduction_sum>(kind), flags & SPECIAL_NAN, flags & SEEN_NAN));
    }
};

/* For plain sums of f32, where two atomics an element would not keep up with memory. A thread adds single
 * floats to doubles of its own, one for each band of 16 exponents, in which 2^13 additions are exact. */
template <unsigned Threads>
struct banded_sink : table_sink<GPUCORE_F32> {
    static constexpr unsigned EXACT_BATCHES = (1 << 13) / (STREAM_BATCH_BYTES / sizeof(float));
    unsigned batches = 0;

    using table_sink::add;

    DEVICE double &band(unsigned index) const
    {
        return reinterpret_cast<double *>(dynamic_shared<char>() +
                                          table.bytes)[index * Threads + threadIdx.x];
    }

    template <reduction_sum Kind>
    DEVICE void add(float term)
    {
        band(f32_bits(term) >> 27 & (F32_BANDS - 1)) += term;
    }

    DEVICE void flush()
    {
#pragma unroll 1
        for (unsigned index = 0; batches && index < F32_BANDS; index++)
            add<SUM_PLAIN>(band(index));
        batches = 0;
    }

    DEVICE void expect_floats()
    {
        if (batches == EXACT_BATCHES)
            flush();
        if (batches++ == 0) {
#pragma unroll
            for (unsigned index = 0; index < F32_BANDS; index++)
                band(index) = 0;
        }
    }
};

DEVICE bool is_flag_word(const reduction_format &format, int word)
{
    return word == format.start[SUM_PLAIN] || word == format.start[SUM_MAGNITUDES] ||
           word == format.start[SUM_SQUARES];
}

DEVICE void clear_table(const table_layout &table, unsigned threads)
{
    for (unsigned i = threadIdx.x; i < table.bytes / sizeof(uint4); i += threads)
        dynamic_shared<uint4>()[i] = make_uint4(0, 0, 0, 0);
    __syncthreads();
}

/* Sums and clears the counters of one group in a row. */
DEVICE int64_t drain_row(const table_layout &table, unsigned row, unsigned column)
{
    uint32_t *counters = dynamic_shared<uint32_t>() + (TABLE_MARGIN + row) * TABLE_COLUMNS;
    int64_t total = 0;
    if (table.columns > 1) {
        for (unsigned member = 0; member < table.team; member++) {
            total += counters[member * table.columns + column];
            counters[member * table.columns + column] = 0;
        }
        return total;
    }
    /* Neighbouring threads have neighbouring rows, and so start in different banks. */
    uint4 *fours = reinterpret_cast<uint4 *>(counters);
    uint4 four[TABLE_COLUMNS / 4];
#pragma unroll
    for (unsigned i = 0; i < TABLE_COLUMNS / 4; i++)
        four[i] = fours[i ^ row % (TABLE_COLUMNS / 4)];
#pragma unroll
    for (unsigned i = 0; i < TABLE_COLUMNS / 4; i++) {
        total += int64_t{four[i].x} + four[i].y + four[i].z + four[i].w;
        fours[i ^ row % (TABLE_COLUMNS / 4)] = make_uint4(0, 0, 0, 0);
    }
    return total;
}

/* Takes one word of a group's state out of the table. */
DEVICE int64_t drain_word(const table_layout &table, unsigned word, unsigned column)
{
    const int64_t positive = drain_row(table, word, column);
    return word < table.signed_words ? positive - drain_row(table, table.words + word, column) : positive;
}

/* Adds to a ticket after all that the block wrote before its last barrier, and returns the new value. */
DEVICE uint64_t punch_ticket(int64_t *ticket, uint64_t amount)
{
    uint64_t before;
#ifdef __CUDA_ARCH__
    asm volatile("atom.acq_rel.gpu.add.u64 %0, [%1], %2;"
                 : "=l"(before)
                 : "l"(ticket), "l"(amount)
                 : "memory");
#else
    before = atomicAdd(atomic_word(ticket), amount);
#endif
    return before + amount;
}

/* exact_value() for lane 0. Small calls spend much of their time here, so the warp looks for the digits in
 * use together. */
DEVICE unrounded warp_exact_value(const int64_t *sum, exact_format format)
{
    exact_span span = {format.words, 0};
    for (int first = 1; first < format.words; first += WARP) {
        const int word = first + static_cast<int>(lane_index());
        const unsigned used = __ballot_sync(ALL_LANES, word < format.words && sum[word]);
        if (used)
            span = {min(span.first, first + static_cast<int>(lowest_set_bit(used))),
                    first + bit_length(used)};
    }
    return exact_value_within(sum, format, span);
}

#endif
