/* Counting the values of bytes. */
#ifndef GPUCORE_CPU_KERNELS_BYTE_COUNTS_H
#define GPUCORE_CPU_KERNELS_BYTE_COUNTS_H

#include "cpu/kernels/histogram.h"
#include "cpu/kernels/simd.h"

/* Neighbours go to different tables, so that equal bytes do not wait for each other's increments. */
static void count_bytes_in_tables(const uint8_t *bytes, size_t count, uint64_t *totals)
{
    enum { TABLES = 8 };
    uint32_t tables[TABLES][BYTE_VALUES + 8] = {{0}};
    size_t i = 0;
    for (; i + TABLES <= count; i += TABLES)
        for (size_t table = 0; table < TABLES; table++)
            tables[table][bytes[i + table]]++;
    for (; i < count; i++)
        tables[0][bytes[i]]++;
    for (size_t table = 0; table < TABLES; table++)
        for (size_t value = 0; value < BYTE_VALUES; value++)
            totals[value] += tables[table][value];
}

#if SIMD_BYTES == 64

/*
 * Tables are held to one store a byte. This way has none: bytes are dealt into four quarters by their top
 * bits, each then becomes a 64-bit word with one bit set, and carry-save adders count those bits in place.
 */
enum {
    QUARTERS = 4,
    QUARTER_VALUES = 64,
    DEALT_BYTES = 2048, /* at a time */
    RIPE_BYTES = 2048,  /* of a quarter, which repay counting it */
    ROUND_BYTES = 256,  /* give 32 vectors of words, which carry once out of 5 levels */
    ADDER_LEVELS = 5
};

typedef struct byte_quarter {
    __m512i levels[ADDER_LEVELS]; /* a set bit of level i counts its value 2^i times */
    uint8_t bytes[RIPE_BYTES + DEALT_BYTES + ROUND_BYTES];
    size_t count;
} byte_quarter;

#define WITH_VBMI2 __attribute__((target("avx512vbmi,avx512vbmi2")))

/* Tells whether the quarters got even shares. If the last ones were, half a vector usually holds each. */
WITH_VBMI2 SIMD bool deal_as(bool was_even, const uint8_t *bytes, size_t count, const uint8_t *coming,
                             byte_quarter *quarters)
{
    uint8_t *ends[QUARTERS];
    for (size_t q = 0; q < QUARTERS; q++)
        ends[q] = quarters[q].bytes + quarters[q].count;
    for (size_t i = 0; i < count; i += SIMD_BYTES) {
        __builtin_prefetch(coming + i);
        const __m512i values = _mm512_loadu_si512(bytes + i);
        const __m512i tops = _mm512_and_si512(values, _mm512_set1_epi8(-QUARTER_VALUES));
        for (int q = 0; q < QUARTERS; q++) {
            const __mmask64 members =
                _mm512_cmpeq_epi8_mask(tops, _mm512_set1_epi8((char)(q * QUARTER_VALUES)));
            /* On Zen 4 the form that zeroes waits for its register's last value. */
            const __m512i dealt = _mm512_mask_compress_epi8(values, members, values);
            const int share = __builtin_popcountll(members);
            if (was_even && __builtin_expect(share <= SIMD_BYTES / 2, 1))
                _mm256_storeu_si256((__m256i *)ends[q], _mm512_castsi512_si256(dealt));
            else
                _mm512_storeu_si512(ends[q], dealt);
            ends[q] += share;
        }
    }
    size_t largest = 0;
    for (size_t q = 0; q < QUARTERS; q++) {
        const size_t filled = (size_t)(ends[q] - quarters[q].bytes);
        largest = max_size(largest, filled - quarters[q].count);
        quarters[q].count = filled;
    }
    return largest < count / 8 * 3;
}

WITH_VBMI2 static bool deal_bytes(const uint8_t *bytes, size_t count, const uint8_t *coming, bool was_even,
                                  byte_quarter *quarters)
{
    return was_even ? deal_as(true, bytes, count, coming, quarters)
                    : deal_as(false, bytes, count, coming, quarters);
}

/* Adds two vectors of bits to a level, and returns the carries. */
SIMD __m512i add_bits(__m512i *level, __m512i a, __m512i b)
{
    enum { PARITY = 0x96, CARRY_GIVEN_PARITY = 0xd4 };
    *level = _mm512_ternarylogic_epi64(*level, a, b, PARITY);
    return _mm512_ternarylogic_epi64(a, b, *level, CARRY_GIVEN_PARITY);
}

/* A rotation heeds the low 6 bits of each word alone, so a load at each offset serves 8 of the 64 bytes. */
SIMD __m512i add_64_bytes(__m512i *levels, const uint8_t *bytes)
{
    __m512i bits[8];
    for (size_t i = 0; i < 8; i++)
        bits[i] = _mm512_rolv_epi64(_mm512_set1_epi64(1), _mm512_loadu_si512(bytes + i));
    for (size_t level = 0; level < 3; level++)
        for (size_t i = 0; i < (size_t)4 >> level; i++)
            bits[i] = add_bits(&levels[level], bits[2 * i], bits[2 * i + 1]);
    return bits[0];
}

/* Adds to each of 64 byte counters how many of 8 words have its bit set. */
SIMD __m512i count_bits(__m512i counters, const uint64_t *words)
{
    for (size_t i = 0; i < 8; i++)
        counters = _mm512_mask_sub_epi8(counters, words[i], counters, _mm512_set1_epi8(-1));
    return counters;
}

SIMD void add_counters(uint64_t *totals, __m512i counters, size_t shift)
{
    uint8_t counts[QUARTER_VALUES];
    _mm512_storeu_si512(counts, counters);
    for (size_t i = 0; i < QUARTER_VALUES; i += 8) {
        const simd_u64 wide = (simd_u64)_mm512_cvtepu8_epi64(_mm_loadl_epi64((const __m128i *)(counts + i)));
        simd_store(totals + i, (simd_u8)((simd_u64)simd_load(totals + i) + (wide << shift)));
    }
}

/* Counts the quarter's whole rounds, and keeps the rest. */
static void count_rounds(byte_quarter *quarter, uint64_t *totals)
{
    const size_t rounds = quarter->count / ROUND_BYTES;
    _Alignas(SIMD_BYTES) uint64_t carries[(RIPE_BYTES + DEALT_BYTES) / ROUND_BYTES * 8];
    __m512i levels[ADDER_LEVELS];
    memcpy(levels, quarter->levels, sizeof levels);
    const uint8_t *bytes = quarter->bytes;
    for (size_t round = 0; round < rounds; round++, bytes += ROUND_BYTES) {
        __m512i halves[2];
        for (size_t half = 0; half < 2; half++) {
            const __m512i first = add_64_bytes(levels, bytes + 128 * half);
            halves[half] = add_bits(&levels[3], first, add_64_bytes(levels, bytes + 128 * half + 64));
        }
        _mm512_store_si512(carries + round * 8, add_bits(&levels[4], halves[0], halves[1]));
    }
    memcpy(quarter->levels, levels, sizeof levels);
    memcpy(quarter->bytes, bytes, ROUND_BYTES);
    quarter->count %= ROUND_BYTES;
    __m512i counters = _mm512_setzero_si512();
    for (size_t round = 0; round < rounds; round++)
        counters = count_bits(counters, carries + round * 8);
    add_counters(totals, counters, ADDER_LEVELS);
}

/* Counts all that is left, with the last round filled up by the quarter's first value. */
static void drain_quarter(byte_quarter *quarter, uint64_t *totals)
{
    const size_t filling = -quarter->count % ROUND_BYTES;
    memset(quarter->bytes + quarter->count, 0, ROUND_BYTES);
    quarter->count += filling;
    count_rounds(quarter, totals);
    totals[0] -= filling;
    __m512i counters = _mm512_setzero_si512();
    for (size_t level = ADDER_LEVELS; level-- > 0;) {
        uint64_t words[8];
        _mm512_storeu_si512(words, quarter->levels[level]);
        counters = count_bits(_mm512_add_epi8(counters, counters), words);
    }
    add_counters(totals, counters, 0);
}

static void count_bytes(const uint8_t *bytes, size_t count, const uint8_t *coming, uint64_t *totals)
{
    if (!__builtin_cpu_supports("avx512vbmi2")) {
        count_bytes_in_tables(bytes, count, totals);
        return;
    }
    byte_quarter quarters[QUARTERS];
    for (size_t q = 0; q < QUARTERS; q++) {
        memset(quarters[q].levels, 0, sizeof quarters[q].levels);
        quarters[q].count = 0;
    }
    const size_t whole = count - count % SIMD_BYTES;
    bool is_even = false;
    for (size_t i = 0; i < whole; i += DEALT_BYTES) {
        is_even = deal_bytes(bytes + i, min_size(DEALT_BYTES, whole - i), coming + i, is_even, quarters);
        for (size_t q = 0; q < QUARTERS; q++)
            if (quarters[q].count >= RIPE_BYTES)
                count_rounds(&quarters[q], totals + q * QUARTER_VALUES);
    }
    for (size_t q = 0; q < QUARTERS; q++)
        drain_quarter(&quarters[q], totals + q * QUARTER_VALUES);
    for (size_t i = whole; i < count; i++)
        totals[bytes[i]]++;
}

/* Splits 16 turns at a time, and returns how many it did. */
WITH_VBMI2 static size_t permute_turns(const uint8_t *bytes, size_t turns, size_t channels, uint8_t *planes)
{
    enum { TURNS = SIMD_BYTES / 4 };
    simd_u8 sources;
    for (size_t i = 0; i < SIMD_BYTES; i++)
        sources[i] = (uint8_t)(i % TURNS * channels + i / TURNS);
    const __mmask64 present = UINT64_MAX >> (SIMD_BYTES - TURNS * channels);
    size_t turn = 0;
    for (; turn + TURNS <= turns; turn += TURNS, bytes += TURNS * channels) {
        __builtin_prefetch(bytes + BYTES_AHEAD);
        const __m512i split =
            _mm512_permutexvar_epi8((__m512i)sources, _mm512_maskz_loadu_epi8(present, bytes));
        _mm_storeu_si128((__m128i *)(planes + turn), _mm512_castsi512_si128(split));
        _mm_storeu_si128((__m128i *)(planes + BYTE_PLANE + turn), _mm512_extracti32x4_epi32(split, 1));
        _mm_storeu_si128((__m128i *)(planes + 2 * (size_t)BYTE_PLANE + turn),
                         _mm512_extracti32x4_epi32(split, 2));
        _mm_storeu_si128((__m128i *)(planes + 3 * (size_t)BYTE_PLANE + turn),
                         _mm512_extracti32x4_epi32(split, 3));
    }
    return turn;
}

#else

static void count_bytes(const uint8_t *bytes, size_t count, const uint8_t *coming, uint64_t *totals)
{
    (void)coming;
    count_bytes_in_tables(bytes, count, totals);
}

#endif

#endif
