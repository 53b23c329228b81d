/* Vectors of words of WORD_BITS, and the steps of sorting that differ between instruction sets. */
#ifndef GPUCORE_CPU_KERNELS_SORT_VECTOR_H
#define GPUCORE_CPU_KERNELS_SORT_VECTOR_H

#include "cpu/kernels/simd.h"

#if WORD_BITS == 32
typedef int32_t __attribute__((may_alias)) word;
typedef uint32_t unsigned_word;
typedef simd_i32 vector;
#define WORD_MAX INT32_MAX
#define FOR_WORDS(name) _mm512_##name##_epi32
typedef uint16_t lane_mask;
#else
typedef int64_t __attribute__((may_alias)) word;
typedef uint64_t unsigned_word;
typedef simd_i64 vector;
#define WORD_MAX INT64_MAX
#define FOR_WORDS(name) _mm512_##name##_epi64
typedef uint8_t lane_mask;
#endif

/* For loops over registers. With the address sanitizer, clang would take minutes to unroll them. */
#if !defined(__clang__)
#define UNROLLED _Pragma("GCC unroll 64")
#elif __has_feature(address_sanitizer)
#define UNROLLED
#else
#define UNROLLED _Pragma("unroll")
#endif

#define LANES (SIMD_BYTES * 8 / WORD_BITS)

SIMD vector lane_numbers(void)
{
    static const word numbers[16] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    return (vector)simd_load(numbers);
}

SIMD vector load(const word *words)
{
    return (vector)simd_load(words);
}

SIMD void store(word *words, vector value)
{
    simd_store(words, (simd_u8)value);
}

SIMD vector splat(word value)
{
    return (vector){0} + value;
}

SIMD vector choose(vector mask, vector yes, vector no)
{
#if SIMD_BYTES == 32 && WORD_BITS == 64
    return (vector)_mm256_blendv_pd((__m256d)no, (__m256d)yes, (__m256d)mask);
#else
    return (yes & mask) | (no & ~mask);
#endif
}

SIMD vector lesser(vector a, vector b)
{
#if WORD_BITS == 32
    return simd_min_i32(a, b);
#elif SIMD_BYTES == 64
    return (vector)_mm512_min_epi64((simd_native)a, (simd_native)b);
#else
    return choose(a > b, b, a);
#endif
}

SIMD vector greater(vector a, vector b)
{
#if WORD_BITS == 32
    return simd_max_i32(a, b);
#elif SIMD_BYTES == 64
    return (vector)_mm512_max_epi64((simd_native)a, (simd_native)b);
#else
    return choose(a > b, a, b);
#endif
}

/* Intel's cores have one port for a 512-bit minimum or maximum, but two for logic. */
enum { XOR_OF_THREE = 0x96 };

SIMD void order_rows(vector *low, vector *high)
{
    const vector least = lesser(*low, *high);
#if SIMD_BYTES == 64
    *high = (vector)FOR_WORDS(ternarylogic)((simd_native)*high, (simd_native)*low, (simd_native)least,
                                            XOR_OF_THREE);
#else
    *high = greater(*low, *high);
#endif
    *low = least;
}

/* ---- Moving lanes. The integer arguments are constants. ---- */

/* Lane i of the result is lane from[i] of `a` followed by `b`. Clang lacks GCC's built-in, but likewise finds
 * the best instructions for constant lanes. */
SIMD vector permute(vector a, vector b, vector from)
{
#if !defined(__clang__)
    return __builtin_shuffle(a, b, from);
#elif SIMD_BYTES == 64
    return (vector)FOR_WORDS(permutex2var)((simd_native)a, (simd_native)from, (simd_native)b);
#elif SIMD_BYTES == 32
    const simd_native halves =
        (simd_native)(from * (word)(WORD_BITS == 32 ? 1 : 0x200000002) + (word)(1LL << 32));
    return choose(from < LANES, (vector)_mm256_permutevar8x32_epi32((simd_native)a, halves),
                  (vector)_mm256_permutevar8x32_epi32((simd_native)b, halves));
#else
    const vector bytes = from * (word)(0x0101010101010101 * sizeof(word)) + (word)0x0706050403020100;
    return (vector)vqtbl2q_u8((uint8x16x2_t){{(uint8x16_t)a, (uint8x16_t)b}}, (uint8x16_t)bytes);
#endif
}

/* Trades the lanes whose numbers differ by the bits of `flip`. */
SIMD vector swap_lanes(vector value, int flip)
{
#if defined(__clang__) && SIMD_BYTES == 64
    return (vector)FOR_WORDS(permutexvar)((simd_native)(lane_numbers() ^ flip), (simd_native)value);
#else
    return permute(value, value, lane_numbers() ^ flip);
#endif
}

/* Alternates the lanes of the lower or the upper halves of two vectors. */
SIMD vector interleave(vector a, vector b, int half)
{
    const vector lanes = lane_numbers();
    return permute(a, b, (lanes >> 1) + (lanes & 1) * LANES + half * LANES / 2);
}

/* The greater of two in the lanes whose number has `bit`, and the lesser in the others; or the reverse. */
SIMD vector pick_by_lane(vector a, vector b, int bit, bool reversed)
{
#if SIMD_BYTES == 64
    const int lanes = (0xffff / ((1 << bit) + 1) << bit) ^ (reversed ? 0xffff : 0);
    return (vector)FOR_WORDS(mask_ternarylogic)((simd_native)lesser(a, b), (lane_mask)lanes, (simd_native)a,
                                                (simd_native)b, XOR_OF_THREE);
#else
    const vector wants_greater = (lane_numbers() & bit) == (reversed ? 0 : bit);
#if WORD_BITS == 64
    return choose((a > b) ^ wants_greater, b, a);
#else
    return permute(lesser(a, b), greater(a, b), lane_numbers() + (wants_greater & LANES));
#endif
#endif
}

/* ---- Vectors in part. `count` may be negative or more than LANES, up to 255. ---- */

#if SIMD_BYTES == 64
SIMD lane_mask first_lanes(ptrdiff_t count)
{
    return (lane_mask)_bzhi_u32(UINT32_MAX, (unsigned)(count < 0 ? 0 : count));
}
#endif

/* Further lanes hold the greatest word. */
SIMD vector load_some(const word *words, ptrdiff_t count)
{
#if SIMD_BYTES == 64
    return (vector)FOR_WORDS(mask_loadu)((simd_native)splat(WORD_MAX), first_lanes(count), words);
#elif SIMD_BYTES == 32
    const vector present = lane_numbers() < (word)count;
    return (vector)_mm256_maskload_epi32((const int *)words, (simd_native)present) | (~present & WORD_MAX);
#else
    if (count >= LANES)
        return load(words);
    vector value = splat(WORD_MAX);
    for (int i = 0; i < LANES - 1; i++)
        value[i] = i < count ? words[i] : WORD_MAX;
    return value;
#endif
}

SIMD void store_some(word *words, vector value, ptrdiff_t count)
{
#if SIMD_BYTES == 64
    FOR_WORDS(mask_storeu)(words, first_lanes(count), (simd_native)value);
#else
    if (count >= LANES)
        store(words, value);
    else
        for (int i = 0; i < LANES - 1 && i < count; i++)
            words[i] = value[i];
#endif
}

/* ---- Partitioning ---- */

#if LANES < 16
/* For each mask of eight lanes: the numbers of the clear lanes, then of the set ones, four bits each. */
static const uint32_t CLEAR_LANES_FIRST[256] = {
    0x76543210, 0x07654321, 0x17654320, 0x10765432, 0x27654310, 0x20765431, 0x21765430, 0x21076543,
    0x37654210, 0x30765421, 0x31765420, 0x31076542, 0x32765410, 0x32076541, 0x32176540, 0x32107654,
    0x47653210, 0x40765321, 0x41765320, 0x41076532, 0x42765310, 0x42076531, 0x42176530, 0x42107653,
    0x43765210, 0x43076521, 0x43176520, 0x43107652, 0x43276510, 0x43207651, 0x43217650, 0x43210765,
    0x57643210, 0x50764321, 0x51764320, 0x51076432, 0x52764310, 0x52076431, 0x52176430, 0x52107643,
    0x53764210, 0x53076421, 0x53176420, 0x53107642, 0x53276410, 0x53207641, 0x53217640, 0x53210764,
    0x54763210, 0x54076321, 0x54176320, 0x54107632, 0x54276310, 0x54207631, 0x54217630, 0x54210763,
    0x54376210, 0x54307621, 0x54317620, 0x54310762, 0x54327610, 0x54320761, 0x54321760, 0x54321076,
    0x67543210, 0x60754321, 0x61754320, 0x61075432, 0x62754310, 0x62075431, 0x62175430, 0x62107543,
    0x63754210, 0x63075421, 0x63175420, 0x63107542, 0x63275410, 0x63207541, 0x63217540, 0x63210754,
    0x64753210, 0x64075321, 0x64175320, 0x64107532, 0x64275310, 0x64207531, 0x64217530, 0x64210753,
    0x64375210, 0x64307521, 0x64317520, 0x64310752, 0x64327510, 0x64320751, 0x64321750, 0x64321075,
    0x65743210, 0x65074321, 0x65174320, 0x65107432, 0x65274310, 0x65207431, 0x65217430, 0x65210743,
    0x65374210, 0x65307421, 0x65317420, 0x65310742, 0x65327410, 0x65320741, 0x65321740, 0x65321074,
    0x65473210, 0x65407321, 0x65417320, 0x65410732, 0x65427310, 0x65420731, 0x65421730, 0x65421073,
    0x65437210, 0x65430721, 0x65431720, 0x65431072, 0x65432710, 0x65432071, 0x65432170, 0x65432107,
    0x76543210, 0x70654321, 0x71654320, 0x71065432, 0x72654310, 0x72065431, 0x72165430, 0x72106543,
    0x73654210, 0x73065421, 0x73165420, 0x73106542, 0x73265410, 0x73206541, 0x73216540, 0x73210654,
    0x74653210, 0x74065321, 0x74165320, 0x74106532, 0x74265310, 0x74206531, 0x74216530, 0x74210653,
    0x74365210, 0x74306521, 0x74316520, 0x74310652, 0x74326510, 0x74320651, 0x74321650, 0x74321065,
    0x75643210, 0x75064321, 0x75164320, 0x75106432, 0x75264310, 0x75206431, 0x75216430, 0x75210643,
    0x75364210, 0x75306421, 0x75316420, 0x75310642, 0x75326410, 0x75320641, 0x75321640, 0x75321064,
    0x75463210, 0x75406321, 0x75416320, 0x75410632, 0x75426310, 0x75420631, 0x75421630, 0x75421063,
    0x75436210, 0x75430621, 0x75431620, 0x75431062, 0x75432610, 0x75432061, 0x75432160, 0x75432106,
    0x76543210, 0x76054321, 0x76154320, 0x76105432, 0x76254310, 0x76205431, 0x76215430, 0x76210543,
    0x76354210, 0x76305421, 0x76315420, 0x76310542, 0x76325410, 0x76320541, 0x76321540, 0x76321054,
    0x76453210, 0x76405321, 0x76415320, 0x76410532, 0x76425310, 0x76420531, 0x76421530, 0x76421053,
    0x76435210, 0x76430521, 0x76431520, 0x76431052, 0x76432510, 0x76432051, 0x76432150, 0x76432105,
    0x76543210, 0x76504321, 0x76514320, 0x76510432, 0x76524310, 0x76520431, 0x76521430, 0x76521043,
    0x76534210, 0x76530421, 0x76531420, 0x76531042, 0x76532410, 0x76532041, 0x76532140, 0x76532104,
    0x76543210, 0x76540321, 0x76541320, 0x76541032, 0x76542310, 0x76542031, 0x76542130, 0x76542103,
    0x76543210, 0x76543021, 0x76543120, 0x76543102, 0x76543210, 0x76543201, 0x76543210, 0x76543210};
#endif

/* Stores the words up to the pivot from `low` on, and the others just before `high`, and returns how many
 * those others are. It may overwrite a vector's room at either place. */
SIMD size_t store_apart(vector value, vector pivot, word *low, word *high)
{
#if LANES == 16
    const __mmask16 above = _mm512_cmpgt_epi32_mask((simd_native)value, (simd_native)pivot);
    const unsigned count = (unsigned)__builtin_popcount(above);
    store(low,
          (vector)_mm512_mask_compress_epi32((simd_native)value, _knot_mask16(above), (simd_native)value));
    _mm512_mask_storeu_epi32(high - count, (__mmask16)_bzhi_u32(0xffff, count),
                             _mm512_mask_compress_epi32((simd_native)value, above, (simd_native)value));
    return count;
#else
#if SIMD_BYTES == 64
    const unsigned above = _mm512_cmpgt_epi64_mask((simd_native)value, (simd_native)pivot);
    const simd_u64 from =
        (simd_u64)_mm512_set1_epi32((int)CLEAR_LANES_FIRST[above]) >> (simd_u64)(lane_numbers() * 4);
    const vector apart = (vector)_mm512_permutexvar_epi64((simd_native)from, (simd_native)value);
    const size_t count = (size_t)__builtin_popcount(above);
#elif SIMD_BYTES == 32
    const unsigned above = (unsigned)_mm256_movemask_ps((__m256)(value > pivot));
    const simd_u32 from = CLEAR_LANES_FIRST[above] >> (simd_u32){0, 4, 8, 12, 16, 20, 24, 28};
    const vector apart = (vector)_mm256_permutevar8x32_epi32((simd_native)value, (simd_native)from);
    const size_t count = (size_t)__builtin_popcount(above) / (WORD_BITS / 32);
#else
    /* One sum gives the mask of the 32-bit lanes, and above it their number. */
    const unsigned above = vaddvq_u32((simd_u32)(value > pivot) & (simd_u32){17, 18, 20, 24});
    const simd_u32 from = CLEAR_LANES_FIRST[above % 16 | 0xf0] >> (simd_u32){0, 4, 8, 12} & 3;
    const vector apart = (vector)vqtbl1q_u8((simd_u8)value, (simd_u8)(from * 0x04040404 + 0x03020100));
    const size_t count = above / 16 / (WORD_BITS / 32);
#endif
    store(low, apart);
    store(high - LANES, apart);
    return count;
#endif
}

#endif
