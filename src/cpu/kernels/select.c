/* Compression by a mask, and look-up in a table. */
#include "cpu/kernels/lanes.h"
#include "cpu/scan.h"

/* ---- Selection ---- */

static size_t count_kept(const uint8_t *mask, size_t count)
{
    /* A tile has fewer than 2^16 elements, and narrow counters fill more lanes. */
    uint16_t kept = 0;
    for (size_t i = 0; i < count; i++)
        kept = (uint16_t)(kept + (mask[i] != 0));
    return kept;
}

#if SIMD_BYTES == 64
SIMD size_t group_length(size_t size)
{
    return size == 8 ? LANES_64 : LANES_32;
}

/* Compresses group_length() elements, and returns how many it kept. Small ones pass through 32-bit lanes. */
SIMD size_t compress_group(char *out, const char *x, size_t size, const uint8_t *mask)
{
    const size_t length = group_length(size);
    const __m128i bytes = _mm512_castsi512_si128((simd_native)lanes_load_low(mask, length));
    const __mmask16 kept = _mm_test_epi8_mask(bytes, bytes);
    const simd_native all = (simd_native)lanes_extend(4,
                                                      size == 1   ? GPUCORE_U8
                                                      : size == 2 ? GPUCORE_U16
                                                                  : GPUCORE_U32,
                                                      lanes_load_low(x, length * size));
    lanes_store_low(out,
                    size == 8 ? (simd_u8)_mm512_mask_compress_epi64(all, (__mmask8)kept, all)
                              : lanes_truncate(size, 4, (simd_u8)_mm512_mask_compress_epi32(all, kept, all)),
                    length * size);
    return (size_t)__builtin_popcount(kept);
}
#else
SIMD size_t group_length(size_t size)
{
    (void)size;
    return 8;
}

/* All ones in each of eight bytes that is not zero. */
SIMD uint64_t kept_bytes(const uint8_t *mask)
{
    typedef uint8_t eight_bytes __attribute__((vector_size(8)));
    eight_bytes bytes;
    memcpy(&bytes, mask, sizeof bytes);
    return (uint64_t)(bytes != 0);
}

#ifdef NATIVE
SIMD size_t compress_group(char *out, const char *x, size_t size, const uint8_t *mask)
{
    const uint64_t kept = kept_bytes(mask);
    const size_t count = (size_t)__builtin_popcountll(kept) / 8;
    if (size == 1) {
        const uint64_t packed =
            _pext_u64((uint64_t)_mm_cvtsi128_si64(_mm_loadl_epi64((const void *)x)), kept);
        memcpy(out, &packed, sizeof packed);
        return count;
    }
    const __m128i order = _mm_cvtsi64_si128((int64_t)_pext_u64(0x0706050403020100, kept));
    if (size == 2) {
        const __m128i low_bytes = _mm_add_epi8(order, order);
        const __m128i bytes = _mm_unpacklo_epi8(low_bytes, _mm_add_epi8(low_bytes, _mm_set1_epi8(1)));
        _mm_storeu_si128((void *)out, _mm_shuffle_epi8(_mm_loadu_si128((const void *)x), bytes));
    } else if (size == 4) {
        const __m256i all = _mm256_loadu_si256((const void *)x);
        _mm256_storeu_si256((void *)out, _mm256_permutevar8x32_epi32(all, _mm256_cvtepu8_epi32(order)));
    } else {
        /* Each half is eight words, kept in pairs. */
        for (size_t half = 0; half < 2; half++) {
            const uint64_t pairs = _pdep_u64(kept >> 32 * half, 0x00ff00ff00ff00ff) * 0x101;
            const __m128i words = _mm_cvtsi64_si128((int64_t)_pext_u64(0x0706050403020100, pairs));
            const __m256i all = _mm256_loadu_si256((const void *)(x + 32 * half));
            _mm256_storeu_si256((void *)out, _mm256_permutevar8x32_epi32(all, _mm256_cvtepu8_epi32(words)));
            out += __builtin_popcountll(pairs) / 2;
        }
    }
    return count;
}
#else
SIMD size_t compress_group(char *out, const char *x, size_t size, const uint8_t *mask)
{
    /* A multiplication gives each element the number kept up to it, so that the stores are independent. */
    const uint64_t through = (kept_bytes(mask) & 0x0101010101010101) * 0x0101010101010101;
    for (size_t i = 0; i < 8; i++)
        memcpy(out + (through << 8 >> 8 * i & 0xff) * size, x + i * size, size);
    return through >> 56;
}
#endif
#endif

SIMD size_t compress_sized(char *out, const char *x, size_t size, const uint8_t *mask, size_t count)
{
    size_t kept = 0;
    size_t i = 0;
    for (; i + group_length(size) <= count; i += group_length(size))
        kept += compress_group(out + kept * size, x + i * size, size, mask + i);
    for (; i < count; i++) {
        memcpy(out + kept * size, x + i * size, size);
        kept += mask[i] != 0;
    }
    return kept;
}

static size_t compress(void *out, const void *x, size_t size, const uint8_t *mask, size_t count)
{
    switch (size) {
    case 1:
        return compress_sized(out, x, 1, mask, count);
    case 2:
        return compress_sized(out, x, 2, mask, count);
    case 4:
        return compress_sized(out, x, 4, mask, count);
    default:
        return compress_sized(out, x, 8, mask, count);
    }
}

/* ---- Look-up ---- */

/* Starts what a later tile will take on its way to the cache. */
SIMD void prefetch_ahead(const void *address, size_t bytes)
{
    for (size_t i = 0; i < bytes; i += CACHE_LINE_BYTES)
        __builtin_prefetch((const void *)((uintptr_t)address + SELECT_TILE_BYTES + i), 0, 2);
}

#if SIMD_BYTES == 64
/* For the index in the low byte of each 16-bit lane, the pair of bytes of the table that it falls in. */
SIMD simd_u16 look_up_pairs(const uint8_t *table, simd_u16 indices)
{
    simd_native halves[2];
    for (size_t half = 0; half < 2; half++)
        halves[half] =
            _mm512_permutex2var_epi16((simd_native)simd_load(table + 128 * half), (simd_native)(indices >> 1),
                                      (simd_native)simd_load(table + 128 * half + 64));
    return (simd_u16)_mm512_mask_mov_epi16(
        halves[0], _mm512_test_epi16_mask((simd_native)indices, _mm512_set1_epi16(128)), halves[1]);
}
#elif SIMD_BYTES == 32
/* In 16 bytes of a table, by the low bits of each index. */
SIMD simd_native look_up_part(const uint8_t *part, simd_native indices)
{
    return _mm256_shuffle_epi8(_mm256_broadcastsi128_si256(_mm_loadu_si128((const void *)part)), indices);
}
#endif

/* In a table of 256 bytes, which registers can hold. */
SIMD simd_u8 look_up_vector(const uint8_t *table, simd_u8 indices)
{
#if SIMD_BYTES == 64
    const simd_u16 even = (simd_u16)indices, odd = even >> 8;
    return simd_select(lanes_splat(2, 0xff), (simd_u8)(look_up_pairs(table, even) >> (even << 3 & 8)),
                       (simd_u8)(look_up_pairs(table, odd) << (~(odd << 3) & 8)));
#elif SIMD_BYTES == 32
    /* An index with its top bit set gives zero, so a part of the lower half pairs with one of the upper. Each
     * of bits 4 to 6 then chooses between two such results. */
    const simd_native lower = (simd_native)indices, upper = (simd_native)(indices ^ 0x80);
    simd_native found[8] = {{0}};
#pragma GCC unroll 8
    for (size_t i = 0; i < 8; i++)
        found[i] = look_up_part(table + 16 * i, lower) | look_up_part(table + 128 + 16 * i, upper);
#pragma GCC unroll 3
    for (int bit = 4; bit < 7; bit++)
#pragma GCC unroll 4
        for (size_t i = 0; i < 64U >> bit; i++)
            found[i] = _mm256_blendv_epi8(found[2 * i], found[2 * i + 1], _mm256_slli_epi16(lower, 7 - bit));
    return (simd_u8)found[0];
#else
    simd_u8 found = {0};
    for (int part = 0; part < 4; part++)
        found |= vqtbl4q_u8(vld1q_u8_x4(table + 64 * part), indices ^ (uint8_t)(64 * part));
    return found;
#endif
}

/* Looks up whole vectors of bytes, and returns how many bytes that was. */
static size_t look_up_bytes(char *out, const char *indices, size_t count, const gpucore_view *table)
{
    uint8_t bytes[256] = {0};
    memcpy(bytes, table->data, min_size(table->cols, sizeof bytes));
    size_t i = 0;
    for (; i + SIMD_BYTES <= count; i += SIMD_BYTES) {
        prefetch_ahead(indices + i, SIMD_BYTES);
        prefetch_ahead(out + i, SIMD_BYTES);
        simd_store(out + i, look_up_vector(bytes, simd_load(indices + i)));
    }
    return i;
}

#if SIMD_BYTES == 64
/* The value of each index, in a table of 256 values of two or four bytes. A pair of vectors holds those that
 * differ in the low bits, and each further bit chooses between two such results. */
SIMD simd_native look_up_values(size_t size, const simd_native *table, simd_u8 bytes)
{
    const simd_native indices = (simd_native)lanes_extend(size, GPUCORE_U8, bytes);
    simd_native found[8] = {{0}};
#pragma GCC unroll 8
    for (size_t i = 0; i < 2 * size; i++)
        found[i] = size == 2 ? _mm512_permutex2var_epi16(table[2 * i], indices, table[2 * i + 1])
                             : _mm512_permutex2var_epi32(table[2 * i], indices, table[2 * i + 1]);
#pragma GCC unroll 3
    for (size_t count = size; count > 0; count /= 2) {
        const __mmask32 is_odd =
            _mm256_test_epi8_mask(LOW_HALF(bytes), _mm256_set1_epi8((char)(128 / count)));
#pragma GCC unroll 4
        for (size_t i = 0; i < count; i++)
            found[i] = size == 2 ? _mm512_mask_mov_epi16(found[2 * i], is_odd, found[2 * i + 1])
                                 : _mm512_mask_mov_epi32(found[2 * i], (__mmask16)is_odd, found[2 * i + 1]);
    }
    return found[0];
}

/* As look_up_bytes(), for values of `size`. */
SIMD size_t look_up_in_registers(size_t size, char *out, const char *indices, size_t count,
                                 const gpucore_view *table)
{
    const size_t lanes = SIMD_BYTES / size, table_bytes = table->cols * size;
    simd_native parts[16];
#pragma GCC unroll 16
    for (size_t i = 0; i < 4 * size; i++) {
        const size_t at = min_size(i * SIMD_BYTES, table_bytes);
        const char *part = (const char *)table->data + at;
        parts[i] = (simd_native)(at + SIMD_BYTES <= table_bytes ? simd_load(part)
                                                                : lanes_load_part(part, table_bytes - at));
    }
    size_t i = 0;
    for (; i + lanes <= count; i += lanes) {
        prefetch_ahead(indices + i, lanes);
        prefetch_ahead(out + i * size, SIMD_BYTES);
        simd_store(out + i * size, (simd_u8)look_up_values(size, parts, lanes_load_low(indices + i, lanes)));
    }
    return i;
}
#endif

SIMD bool all_in_range(gpucore_type type, const char *indices, size_t count, size_t length)
{
    if (length == 0 || length - 1 == type_all_bits(type))
        return length != 0;
    const simd_u8 last = lanes_splat(type_size(type), length - 1);
    const size_t bytes = count * type_size(type);
    simd_u8 beyond = {0};
    size_t i = 0;
    for (; i + SIMD_BYTES <= bytes; i += SIMD_BYTES)
        beyond |= lanes_less(type, last, simd_load(indices + i));
    return !simd_any(beyond | lanes_less(type, last, lanes_load_part(indices + i, bytes - i)));
}

enum { GROUP = 16 };

/* Indices and values move eight bytes at a time, as a core can shift more often than it can load or store. */
SIMD void look_up_group(size_t index_size, gpucore_type type, char *out, const char *indices,
                        const char *table)
{
    const size_t size = type_size(type);
    uint64_t index_word = 0, value_word = 0;
#pragma GCC unroll 16
    for (size_t i = 0; i < GROUP; i++) {
        if (i * index_size % 8 == 0)
            memcpy(&index_word, indices + i * index_size, sizeof index_word);
        const uint64_t index = index_word >> i * index_size % 8 * 8 & UINT64_MAX >> (64 - 8 * index_size);
        value_word |= element_load(type, table + index * size) << i * size % 8 * 8;
        if ((i + 1) * size % 8 == 0) {
            __asm__("" : "+r"(value_word)); /* a vector of them would be slower to build */
            memcpy(out + (i + 1) * size - 8, &value_word, sizeof value_word);
            value_word = 0;
        }
    }
}

SIMD void look_up_as(gpucore_type index_type, gpucore_type type, const gpucore_lookup_job job)
{
    const size_t size = type_size(type), index_size = type_size(index_type), count = job.out.cols;
    char *const out = job.out.data;
    const char *const indices = job.indices.data;
    const bool dense = view_has_dense_rows(&job.table);
    size_t i = dense && size == 1 && index_size == 1 ? look_up_bytes(out, indices, count, &job.table) : 0;
#if SIMD_BYTES == 64
    if (dense && (size == 2 || size == 4) && index_size == 1)
        i = look_up_in_registers(size, out, indices, count, &job.table);
#endif
    for (; dense && i + GROUP <= count; i += GROUP) {
        prefetch_ahead(indices + i * index_size, GROUP * index_size);
        prefetch_ahead(out + i * size, GROUP * size);
        look_up_group(index_size, type, out + i * size, indices + i * index_size, job.table.data);
    }
    for (; i < count; i++) {
        const uint64_t index = element_load(index_type, indices + i * index_size);
        element_store(type, out + i * size, element_load(type, view_at(&job.table, 0, index)));
    }
}

SIMD bool look_up_by(gpucore_type index_type, const gpucore_lookup_job *job)
{
    if (!all_in_range(index_type, job->indices.data, job->out.cols, job->table.cols))
        return false;
    const size_t size = type_size(job->out.type);
    if (size == 1)
        look_up_as(index_type, GPUCORE_U8, *job);
    else if (size == 2)
        look_up_as(index_type, GPUCORE_U16, *job);
    else if (size == 4)
        look_up_as(index_type, GPUCORE_U32, *job);
    else
        look_up_as(index_type, GPUCORE_U64, *job);
    return true;
}

static bool look_up(const gpucore_lookup_job *job)
{
    switch (type_size(job->indices.type)) {
    case 1:
        return look_up_by(GPUCORE_U8, job);
    case 2:
        return look_up_by(GPUCORE_U16, job);
    case 4:
        return look_up_by(GPUCORE_U32, job);
    default:
        return look_up_by(GPUCORE_U64, job);
    }
}

const select_kernels ISA_SYMBOL(gpucore_select_kernels) = {count_kept, compress, look_up};
