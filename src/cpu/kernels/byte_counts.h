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
    DEALT_BYTES = 4096,
    ROUND_BYTES = 256, /* give 32 vectors of words, which carry once out of 5 levels */
    ADDER_LEVELS = 5
};

typedef struct byte_quarter {
    __m512i levels[ADDER_LEVELS]; /* a set bit of level i counts its value 2^i times */
    uint8_t bytes[DEALT_BYTES + ROUND_BYTES + SIMD_BYTES];
    size_t count;
} byte_quarter;

__attribute__((target("avx512vbmi2"))) static void deal_bytes(const uint8_t *bytes, size_t count,
                                                              byte_quarter *quarters)
{
    uint8_t *ends[QUARTERS];
    for (size_t q = 0; q < QUARTERS; q++)
        ends[q] = quarters[q].bytes + quarters[q].count;
    for (size_t i = 0; i < count; i += SIMD_BYTES) {
        __builtin_prefetch(bytes + i + DEALT_BYTES);
        const __m512i values = _mm512_loadu_si512(bytes + i);
        const __m512i tops = _mm512_and_si512(values, _mm512_set1_epi8(-QUARTER_VALUES));
        for (int q = 0; q < QUARTERS; q++) {
            const __mmask64 members =
                _mm512_cmpeq_epi8_mask(tops, _mm512_set1_epi8((char)(q * QUARTER_VALUES)));
            _mm512_storeu_si512(ends[q], _mm512_maskz_compress_epi8(members, values));
            ends[q] += __builtin_popcountll(members);
        }
    }
    for (size_t q = 0; q < QUARTERS; q++)
        quarters[q].count = (size_t)(ends[q] - quarters[q].bytes);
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

SIMD void add_counters(uint64_t *totals, const uint64_t *words, size_t vectors, size_t shift)
{
    __m512i counters = _mm512_setzero_si512();
    for (size_t i = 0; i < vectors; i++)
        counters = count_bits(counters, words + i * 8);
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
    _Alignas(SIMD_BYTES) uint64_t carries[DEALT_BYTES / ROUND_BYTES * 8];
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
    add_counters(totals, carries, rounds, ADDER_LEVELS);
}

static void count_bytes(const uint8_t *bytes, size_t count, uint64_t *totals)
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
    for (size_t i = 0; i < whole; i += DEALT_BYTES) {
        deal_bytes(bytes + i, min_size(DEALT_BYTES, whole - i), quarters);
        for (size_t q = 0; q < QUARTERS; q++)
            if (quarters[q].count >= ROUND_BYTES)
                count_rounds(&quarters[q], totals + q * QUARTER_VALUES);
    }
    for (size_t q = 0; q < QUARTERS; q++) {
        for (size_t level = 0; level < ADDER_LEVELS; level++) {
            uint64_t words[8];
            _mm512_storeu_si512(words, quarters[q].levels[level]);
            add_counters(totals + q * QUARTER_VALUES, words, 1, level);
        }
        for (size_t i = 0; i < quarters[q].count; i++)
            totals[quarters[q].bytes[i]]++;
    }
    for (size_t i = whole; i < count; i++)
        totals[bytes[i]]++;
}

#else

static void count_bytes(const uint8_t *bytes, size_t count, uint64_t *totals)
{
    count_bytes_in_tables(bytes, count, totals);
}

#endif

#endif
