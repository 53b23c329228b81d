/*
 * Vectors at the native width of the instruction set being compiled. C's operators work on them lane by
 * lane, a comparison gives a mask of all ones or all zeros a lane, and a cast reinterprets the bits.
 */
#ifndef GPUCORE_CPU_KERNELS_SIMD_H
#define GPUCORE_CPU_KERNELS_SIMD_H

#include "cpu/isa.h"
#include "numeric/portable.h"

/* NATIVE(add_ps) is the x86 intrinsic of that name at the native width. */
#if defined(__AVX512F__)
#include <immintrin.h>
#define SIMD_BYTES 64
#define NATIVE(name) _mm512_##name
typedef __m512i simd_native;
#elif defined(__AVX2__)
#include <immintrin.h>
#define SIMD_BYTES 32
#define NATIVE(name) _mm256_##name
typedef __m256i simd_native;
#else
#include <arm_neon.h>
#define SIMD_BYTES 16
#endif

/* Without optimisation nothing folds, and inlining every case of every switch would take megabytes of stack.
 */
#ifdef __OPTIMIZE__
/* Clang's AddressSanitizer gives each inlined local its own place, which would make frames of hundreds of
 * KiB. */
#ifdef __has_feature
#if __has_feature(address_sanitizer)
#define SIMD static inline
#endif
#endif
#ifndef SIMD
#define SIMD static inline __attribute__((always_inline))
#endif
#else
#define SIMD static inline
#endif

enum { LANES_16 = SIMD_BYTES / 2, LANES_32 = SIMD_BYTES / 4, LANES_64 = SIMD_BYTES / 8 };
enum { CACHE_LINE_BYTES = 64 };

typedef int8_t simd_i8 __attribute__((vector_size(SIMD_BYTES)));
typedef uint8_t simd_u8 __attribute__((vector_size(SIMD_BYTES)));
typedef int16_t simd_i16 __attribute__((vector_size(SIMD_BYTES)));
typedef uint16_t simd_u16 __attribute__((vector_size(SIMD_BYTES)));
typedef int32_t simd_i32 __attribute__((vector_size(SIMD_BYTES)));
typedef uint32_t simd_u32 __attribute__((vector_size(SIMD_BYTES)));
typedef int64_t simd_i64 __attribute__((vector_size(SIMD_BYTES)));
typedef uint64_t simd_u64 __attribute__((vector_size(SIMD_BYTES)));
typedef float simd_f32 __attribute__((vector_size(SIMD_BYTES)));
typedef double simd_f64 __attribute__((vector_size(SIMD_BYTES)));

/* ---- Memory. Addresses need no alignment unless stated. ---- */

SIMD simd_u8 simd_load(const void *address)
{
    simd_u8 value;
    memcpy(&value, address, sizeof value);
    return value;
}

/* For a value with several uses, each of which a compiler would otherwise give a load of its own. */
SIMD simd_u8 simd_load_once(const void *address)
{
    simd_u8 value = simd_load(address);
#ifdef NATIVE
    __asm__("" : "+v"(value));
#endif
    return value;
}

SIMD void simd_store(void *address, simd_u8 value)
{
    memcpy(address, &value, sizeof value);
}

/* Stores past the caches, to an address aligned to SIMD_BYTES. simd_stream_fence() must follow the last. */
SIMD void simd_stream(void *address, simd_u8 value)
{
#if SIMD_BYTES == 64
    _mm512_stream_si512(address, (simd_native)value);
#elif SIMD_BYTES == 32
    _mm256_stream_si256(address, (simd_native)value);
#else
    simd_store(address, value); /* Arm cores notice a stream of whole lines by themselves */
#endif
}

SIMD void simd_stream_fence(void)
{
#ifdef NATIVE
    _mm_sfence();
#endif
}

/* Intel's prefetchers stop at each page. On Zen 4 a prefetch in a long stream gains nothing, and can halve
 * the speed. */
SIMD bool simd_streams_need_prefetches(void)
{
#ifdef NATIVE
    return __builtin_cpu_is("intel");
#else
    return false;
#endif
}

/* Or any other AMD core but Zen 1 to 4, which old compilers cannot tell. Loops ask this and the next, so both
 * avoid the branches of logical operators, which cost a fifth in some. */
SIMD bool simd_is_zen5(void)
{
#if defined(NATIVE) && (__GNUC__ >= 11 || __clang_major__ >= 12)
    const bool is_amd = __builtin_cpu_is("amd"), is_zen1_or_2 = __builtin_cpu_is("amdfam17h"),
               is_zen3_or_4 = __builtin_cpu_is("amdfam19h");
    return is_amd > is_zen1_or_2 + is_zen3_or_4;
#else
    return false;
#endif
}

/* Zen 5 gains a sixth in a stream that is read alone, but loses as much in two. Its own prefetchers do not
 * follow masked loads. */
SIMD bool simd_lone_streams_need_prefetches(void)
{
    return simd_streams_need_prefetches() != simd_is_zen5();
}

/* With AVX2, a loop that has much to do for each byte leaves too few loads in flight. Zen 3 gains a third
 * from prefetches there, and loses a fifth in a loop that has little to do. */
enum { SIMD_BUSY_STREAMS_NEED_PREFETCHES = SIMD_BYTES == 32 };

/* ---- Widening ---- */

/* LANES_64 floats from memory. */
SIMD simd_f64 simd_load_f32_as_f64(const void *address)
{
#if SIMD_BYTES == 64
    return _mm512_cvtps_pd(_mm256_loadu_ps(address));
#elif SIMD_BYTES == 32
    return _mm256_cvtps_pd(_mm_loadu_ps(address));
#else
    return vcvt_f64_f32(vld1_f32(address));
#endif
}

/* LANES_32 halves from memory. */
SIMD simd_f32 simd_load_f16_as_f32(const void *address)
{
#if SIMD_BYTES == 64
    return _mm512_cvtph_ps(_mm256_loadu_si256(address));
#elif SIMD_BYTES == 32
    return _mm256_cvtph_ps(_mm_loadu_si128(address));
#else
    return vcvt_f32_f16(vreinterpret_f16_u16(vld1_u16(address)));
#endif
}

/* ---- Arithmetic ---- */

/* The bits of `yes` where the mask is set, and of `no` elsewhere. */
SIMD simd_u8 simd_select(simd_u8 mask, simd_u8 yes, simd_u8 no)
{
    return (yes & mask) | (no & ~mask);
}

/* Which operand the float minimum and maximum give for a NaN, or for zeros of both signs, differs by set. */
#ifdef NATIVE
#define simd_min_f32 NATIVE(min_ps)
#define simd_max_f32 NATIVE(max_ps)
#define simd_min_f64 NATIVE(min_pd)
#define simd_max_f64 NATIVE(max_pd)
#define simd_sqrt_f64 NATIVE(sqrt_pd)
#define simd_min_i32(a, b) ((simd_i32)NATIVE(min_epi32)((simd_native)(a), (simd_native)(b)))
#define simd_max_i32(a, b) ((simd_i32)NATIVE(max_epi32)((simd_native)(a), (simd_native)(b)))
#define simd_min_u32(a, b) ((simd_u32)NATIVE(min_epu32)((simd_native)(a), (simd_native)(b)))
#else
#define simd_min_f32 vminq_f32
#define simd_max_f32 vmaxq_f32
#define simd_min_f64 vminq_f64
#define simd_max_f64 vmaxq_f64
#define simd_sqrt_f64 vsqrtq_f64
#define simd_min_i32 vminq_s32
#define simd_max_i32 vmaxq_s32
#define simd_min_u32 vminq_u32
#endif

/* a * b + c, rounded once. */
SIMD simd_f32 simd_fma_f32(simd_f32 a, simd_f32 b, simd_f32 c)
{
#ifdef NATIVE
    return NATIVE(fmadd_ps)(a, b, c);
#else
    return vfmaq_f32(c, a, b);
#endif
}

SIMD simd_f64 simd_fma_f64(simd_f64 a, simd_f64 b, simd_f64 c)
{
#ifdef NATIVE
    return NATIVE(fmadd_pd)(a, b, c);
#else
    return vfmaq_f64(c, a, b);
#endif
}

/* ---- Across lanes ---- */

/* Whether any bit is set. */
SIMD bool simd_any(simd_u8 bits)
{
#if SIMD_BYTES == 64
    return _mm512_test_epi64_mask((simd_native)bits, (simd_native)bits) != 0;
#elif SIMD_BYTES == 32
    return !_mm256_testz_si256((simd_native)bits, (simd_native)bits);
#else
    return vmaxvq_u32((simd_u32)bits) != 0;
#endif
}

/* Whether every bit is set. */
SIMD bool simd_all(simd_u8 bits)
{
    return !simd_any(~bits);
}

#endif
