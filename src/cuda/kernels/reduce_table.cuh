/*
 * Exact sums in shared memory, for a whole block: long numbers of 32-bit digits, one copy for each lane of a
 * crew. A term costs one native atomic for each digit that it touches, whatever its exponent. The value that
 * an atomic returns gives the carry, so the digits never overflow and need no upkeep.
 */
#ifndef GPUCORE_CUDA_KERNELS_REDUCE_TABLE_CUH
#define GPUCORE_CUDA_KERNELS_REDUCE_TABLE_CUH

#include "cuda/kernels/reduce_gather.cuh"
#include "cuda/kernels/reduce_long.h"

/* What a counter holds for a digit of zero. A sum that changes its sign thus borrows from no higher digit. */
constexpr uint32_t ZERO_DIGIT = 1U << 31;

DEVICE unsigned crew_lane(const crew_shape &crew)
{
    return threadIdx.x & (crew.lanes - 1);
}

DEVICE uint32_t *counter_at(const table_layout &table, unsigned row, unsigned lane)
{
    return dynamic_shared<uint32_t>() + lane / SLICE_LANES * table.slice_counters + row * SLICE_LANES +
           lane % SLICE_LANES;
}

/* +-magnitude * 2^exponent. */
struct table_term {
    uint128 magnitude;
    int exponent;
    uint32_t sign; /* all ones or zero */
};

DEVICE uint32_t sign_of(uint32_t top_word)
{
    return static_cast<uint32_t>(static_cast<int32_t>(top_word) >> 31);
}

DEVICE table_term term_of(float value)
{
    const unrounded parts = unrounded_from_finite(GPUCORE_F32, f32_bits(value));
    return {parts.magnitude, parts.exponent, sign_of(f32_bits(value))};
}

/* unrounded_from_finite() would work in 64 bits, and cost a fifth more. */
DEVICE table_term term_of(double value)
{
    const int top = __double2hiint(value) & INT32_MAX;
    const int scale = max((top >> 20) - 1, 0);
    return {f64_bits(__hiloint2double(top - (scale << 20), __double2loint(value))),
            scale + type_lowest_exponent(GPUCORE_F64), sign_of(static_cast<uint32_t>(__double2hiint(value)))};
}

DEVICE table_term term_of(int128 value, int exponent = 0)
{
    return {static_cast<uint128>(value < 0 ? -value : value), exponent, value < 0 ? UINT32_MAX : 0};
}

DEVICE table_term term_of(signed_magnitude value)
{
    return {value.magnitude, 0, value.negative ? UINT32_MAX : 0};
}

DEVICE table_term term_product(table_term a, table_term b)
{
    return {uint128{static_cast<uint64_t>(a.magnitude)} * static_cast<uint64_t>(b.magnitude),
            a.exponent + b.exponent, a.sign ^ b.sign};
}

template <class Value>
constexpr unsigned MAGNITUDE_BITS = std::is_same_v<Value, float>    ? 24
                                    : std::is_same_v<Value, double> ? 53
                                                                    : 64;

template <gpucore_type Wide>
struct table_sink : batch_sink {
    const table_layout &table;
    uint32_t *first_counter;

    DEVICE explicit table_sink(const table_layout &layout)
        : table(layout), first_counter(counter_at(layout, 0, crew_lane(layout.crew)))
    {
    }

    /* Adds term(0) to term(Count - 1), whose magnitudes have at most Bits bits. Each atomic waits for the
     * carry of the one before, so the terms take turns. */
    template <reduction_sum Kind, unsigned Bits, unsigned Count, class Term>
    DEVICE void deposit(Term term)
    {
        constexpr unsigned PIECES = (Bits + 62) / 32;
        uint32_t *counters[Count];
        uint32_t piece[Count][PIECES];
        uint32_t sign[Count];
        uint32_t carry[Count];
#pragma unroll
        for (unsigned k = 0; k < Count; k++) {
            const table_term own = term(k);
            const unsigned position = static_cast<unsigned>(table.origin[Kind] + own.exponent);
            /* Counted in words, the address takes a further instruction. */
            counters[k] = reinterpret_cast<uint32_t *>(reinterpret_cast<char *>(first_counter) +
                                                       position / 32 * SLICE_LANES * 4);
            /* A negative term is the complement of its magnitude, plus one. */
            uint32_t below = sign[k] = own.sign;
            carry[k] = 0 - own.sign;
#pragma unroll
            for (unsigned i = 0; i < PIECES; i++) {
                const uint32_t word =
                    own.sign ^ (32 * i < Bits ? static_cast<uint32_t>(own.magnitude >> 32 * i % 128) : 0);
                piece[k][i] = __funnelshift_l(below, word, position);
                below = word;
            }
        }
#pragma unroll
        for (unsigned turn = 0; turn < PIECES * Count; turn++) {
            const unsigned i = turn / Count;
            const unsigned k = turn % Count;
            const uint32_t before = atomicAdd(counters[k] + i * SLICE_LANES, piece[k][i] + carry[k]);
            carry[k] = static_cast<uint32_t>((uint64_t{before} + piece[k][i] + carry[k]) >> 32);
        }

        bool carries_on = false;
#pragma unroll
        for (unsigned k = 0; k < Count; k++)
            carries_on |= carry[k] + sign[k] != 0;
        if (!carries_on)
            return;
#pragma unroll
        for (unsigned k = 0; k < Count; k++) {
            uint32_t *counter = counters[k] + PIECES * SLICE_LANES;
            while (carry[k] + sign[k] != 0 && atomicAdd(counter, sign[k] | 1) == ~sign[k])
                counter += SLICE_LANES;
        }
    }

    /* A double that is zero has an exponent far below the table of f32. */
    template <reduction_sum Kind>
    DEVICE void add(double value)
    {
        if (Wide == GPUCORE_F64 || value != 0)
            deposit<Kind, 53, 1>([&](unsigned) { return term_of(value); });
    }

    template <reduction_sum Kind>
    DEVICE void add(int128 value)
    {
        deposit<Kind, 68, 1>([&](unsigned) { return term_of(value); });
    }

    template <reduction_sum Kind, unsigned Count, class Value>
    DEVICE void add_each(Value value)
    {
#pragma unroll
        for (unsigned first = 0; first < Count; first += 2)
            deposit<Kind, MAGNITUDE_BITS<decltype(value(0))>, (Count > 1 ? 2 : 1)>(
                [&](unsigned k) { return term_of(value(first + k)); });
    }

    template <reduction_sum Kind, unsigned Count, class X, class Y>
    DEVICE void add_each_product(X x, Y y)
    {
        constexpr unsigned BITS = 2 * MAGNITUDE_BITS<decltype(x(0))>;
        constexpr unsigned TOGETHER = Count > 1 && (BITS < 64 || (Wide == GPUCORE_F64 && Kind == SUM_SQUARES))
                                          ? 2
                                          : 1; /* for want of registers */
#pragma unroll
        for (unsigned first = 0; first < Count; first += TOGETHER)
            deposit<Kind, BITS, TOGETHER>(
                [&](unsigned k) { return term_product(term_of(x(first + k)), term_of(y(first + k))); });
    }

    DEVICE void flush()
    {
    }

    /* The flags of a group all go to its first lane, where adding the lanes leaves them as they are. */
    DEVICE void flag(unsigned flags)
    {
#pragma unroll
        for (int kind = 0; kind < SUM_KINDS; kind++)
            if (table.flag_row[kind])
                atomicOr(
                    counter_at(table, table.flag_row[kind], crew_lane(table.crew) % table.crew.columns),
                    reduction_flags(static_cast<reduction_sum>(kind), flags & SPECIAL_NAN, flags & SEEN_NAN));
    }
};

/* Small integers are summed in registers, up to 40 bits at a time. */
struct integer_sink : table_sink<GPUCORE_I32> {
    int64_t total[SUM_KINDS] = {};

    using table_sink::add;
    using table_sink::table_sink;

    template <reduction_sum Kind>
    DEVICE void flush_one()
    {
        if (total[Kind])
            add<Kind>(int128{total[Kind]});
        total[Kind] = 0;
    }

    template <reduction_sum Kind>
    DEVICE void add(int64_t value)
    {
        total[Kind] += value;
        if (static_cast<int32_t>(total[Kind] >> 32) != static_cast<int8_t>(total[Kind] >> 32))
            flush_one<Kind>();
    }

    DEVICE void flush()
    {
        flush_one<SUM_PLAIN>();
        flush_one<SUM_MAGNITUDES>();
        flush_one<SUM_SQUARES>();
    }
};

/* For plain sums of f32, where two atomics an element would not keep up with memory. A thread adds single
 * floats to doubles of its own, one for each band of 16 exponents, in which 2^13 additions are exact. */
template <unsigned Threads>
struct banded_sink : table_sink<GPUCORE_F32> {
    static constexpr unsigned EXACT_BATCHES = (1 << 13) / (STREAM_BATCH_BYTES / sizeof(float));
    unsigned batches = 0;

    using table_sink::table_sink;

    DEVICE double &band(unsigned index) const
    {
        return reinterpret_cast<double *>(dynamic_shared<char>() +
                                          table.bytes)[index * Threads + threadIdx.x];
    }

    DEVICE void flush()
    {
#pragma unroll 1
        for (unsigned index = 0; batches && index < F32_BANDS; index++)
            add<SUM_PLAIN>(band(index));
        batches = 0;
    }

    template <reduction_sum Kind, unsigned Count, class Value>
    DEVICE void add_each(Value value)
    {
        if (batches == EXACT_BATCHES)
            flush();
        if (batches++ == 0) {
#pragma unroll
            for (unsigned index = 0; index < F32_BANDS; index++)
                band(index) = 0;
        }
#pragma unroll
        for (unsigned k = 0; k < Count; k++)
            band(f32_bits(value(k)) >> 27 & (F32_BANDS - 1)) += value(k);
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
        dynamic_shared<uint4>()[i] = make_uint4(ZERO_DIGIT, ZERO_DIGIT, ZERO_DIGIT, ZERO_DIGIT);
    __syncthreads();
}

/* Takes one word of a group's state out of the table. */
DEVICE int64_t drain_word(const table_layout &table, unsigned word, unsigned column)
{
    const unsigned row = table.margin + word - TALLY_WORDS;
    int64_t total = -int64_t{ZERO_DIGIT} * table.crew.team;
    if (table.crew.columns > 1) {
        for (unsigned member = 0; member < table.crew.team; member++) {
            uint32_t *counter = counter_at(table, row, member * table.crew.columns + column);
            total += *counter;
            *counter = ZERO_DIGIT;
        }
        return total;
    }
    /* Neighbouring threads have neighbouring rows, and so start in different banks. */
    constexpr unsigned FOURS = SLICE_LANES / 4;
    uint4 *fours = reinterpret_cast<uint4 *>(counter_at(table, row, 0));
    uint4 four[FOURS];
#pragma unroll
    for (unsigned i = 0; i < FOURS; i++)
        four[i] = fours[i ^ row % FOURS];
#pragma unroll
    for (unsigned i = 0; i < FOURS; i++) {
        total += int64_t{four[i].x} + four[i].y + four[i].z + four[i].w;
        fours[i ^ row % FOURS] = make_uint4(ZERO_DIGIT, ZERO_DIGIT, ZERO_DIGIT, ZERO_DIGIT);
    }
    return total;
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

/* A warp writes the one result of a group, if that is a sum. */
DEVICE void finish_lone_sum(const reduce_output &output, size_t group, const int64_t *state,
                            exact_format format, gpucore_faults *faults)
{
    const unrounded sum = warp_exact_value(state + TALLY_WORDS, format);
    if (lane_index() != 0)
        return;
    bool overflow = false;
    reduce_store(&output, group, round_to_element(output.type, sum, &overflow));
    if (overflow)
        fault_raise(faults, FAULT_OVERFLOW);
}

#endif
