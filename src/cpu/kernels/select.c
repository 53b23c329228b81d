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

/* All ones in each of eight bytes that is not zero. */
SIMD uint64_t kept_bytes(const uint8_t *mask)
{
    typedef uint8_t eight_bytes __attribute__((vector_size(8)));
    eight_bytes bytes;
    memcpy(&bytes, mask, sizeof bytes);
    return (uint64_t)(bytes != 0);
}

#ifdef NATIVE
/* Compresses eight elements, and returns how many it kept. */
SIMD size_t compress_eight(char *out, const char *x, size_t size, const uint8_t *mask)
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
#if SIMD_BYTES == 64
        simd_store(out,
                   (simd_u8)_mm512_permutexvar_epi64(_mm512_cvtepu8_epi64(order), (simd_native)simd_load(x)));
#else
        /* Each half is eight words, kept in pairs. */
        for (size_t half = 0; half < 2; half++) {
            const uint64_t pairs = _pdep_u64(kept >> 32 * half, 0x00ff00ff00ff00ff) * 0x101;
            const __m128i words = _mm_cvtsi64_si128((int64_t)_pext_u64(0x0706050403020100, pairs));
            const __m256i all = _mm256_loadu_si256((const void *)(x + 32 * half));
            _mm256_storeu_si256((void *)out, _mm256_permutevar8x32_epi32(all, _mm256_cvtepu8_epi32(words)));
            out += __builtin_popcountll(pairs) / 2;
        }
#endif
    }
    return count;
}
#else
SIMD size_t compress_eight(char *out, const char *x, size_t size, const uint8_t *mask)
{
    /* A multiplication gives each element the number kept up to it, so that the stores are independent. */
    const uint64_t through = (kept_bytes(mask) & 0x0101010101010101) * 0x0101010101010101;
    for (size_t i = 0; i < 8; i++)
        memcpy(out + (through << 8 >> 8 * i & 0xff) * size, x + i * size, size);
    return through >> 56;
}
#endif

SIMD size_t compress_sized(char *out, const char *x, size_t size, const uint8_t *mask, size_t count)
{
    size_t kept = 0;
    size_t i = 0;
    for (; i + 8 <= count; i += 8)
        kept += compress_eight(out + kept * size, x + i * size, size, mask + i);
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

/* Looks up whole vectors of bytes in a table that registers hold, and returns how many bytes that was. */
static size_t look_up_bytes(uint8_t *out, const uint8_t *indices, size_t count, const gpucore_view *table)
{
    uint8_t bytes[256] = {0};
    memcpy(bytes, table->data, min_size(table->cols, sizeof bytes));
    size_t i = 0;
    for (; i + SIMD_BYTES <= count; i += SIMD_BYTES) {
        const simd_u8 index = simd_load(indices + i);
        simd_u8 found = {0};
#if SIMD_BYTES == 64
        for (int part = 0; part < 16; part++)
            found = (simd_u8)_mm512_mask_shuffle_epi8(
                (simd_native)found,
                _mm512_cmpeq_epi8_mask((simd_native)(index & 0xf0), _mm512_set1_epi8((char)(16 * part))),
                _mm512_broadcast_i32x4(_mm_loadu_si128((const void *)(bytes + 16 * part))),
                (simd_native)(index & 15));
#elif SIMD_BYTES == 32
        /* The saturating addition sets the top bit of indices outside the part, which then give zero. */
        for (int part = 0; part < 16; part++)
            found |= (simd_u8)_mm256_shuffle_epi8(
                _mm256_broadcastsi128_si256(_mm_loadu_si128((const void *)(bytes + 16 * part))),
                _mm256_adds_epu8((simd_native)(index ^ (uint8_t)(16 * part)), _mm256_set1_epi8(0x70)));
#else
        for (int part = 0; part < 4; part++)
            found |= vqtbl4q_u8(vld1q_u8_x4(bytes + 64 * part), index ^ (uint8_t)(64 * part));
#endif
        simd_store(out + i, found);
    }
    return i;
}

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

SIMD void look_up_from(gpucore_type index_type, gpucore_type type, const gpucore_lookup_job *job,
                       size_t first)
{
    char *const out = job->out.data;
    const char *const indices = job->indices.data;
    const char *const table = job->table.data;
    const size_t stride = job->table.col_stride_bytes;
    const size_t count = job->out.cols;
#pragma GCC unroll 4
    for (size_t i = first; i < count; i++) {
        const uint64_t index = element_load(index_type, indices + i * type_size(index_type));
        element_store(type, out + i * type_size(type), element_load(type, table + index * stride));
    }
}

SIMD bool look_up_by(gpucore_type index_type, const gpucore_lookup_job *job)
{
    if (!all_in_range(index_type, job->indices.data, job->out.cols, job->table.cols))
        return false;
    const size_t size = type_size(job->out.type);
    if (size == 1 && index_type == GPUCORE_U8 && view_has_dense_rows(&job->table))
        look_up_from(index_type, GPUCORE_U8, job,
                     look_up_bytes(job->out.data, job->indices.data, job->out.cols, &job->table));
    else if (size == 1)
        look_up_from(index_type, GPUCORE_U8, job, 0);
    else if (size == 2)
        look_up_from(index_type, GPUCORE_U16, job, 0);
    else if (size == 4)
        look_up_from(index_type, GPUCORE_U32, job, 0);
    else
        look_up_from(index_type, GPUCORE_U64, job, 0);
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
