/* The inner loops of element-by-element work, which take whole vectors. */
#ifndef GPUCORE_CPU_KERNELS_MAP_LOOPS_H
#define GPUCORE_CPU_KERNELS_MAP_LOOPS_H

#include "cpu/kernels/lanes.h"
#include "cpu/map.h"

/* Each turn of a loop reads one vector, or the low part of one, from each input, and writes one. */
typedef struct map_turns {
    size_t count;
    bool streams;
    size_t ahead; /* if it streams, the bytes from an input to what to prefetch */
    char *out;
    const char *in[ELEMENT_MAX_INPUTS];
    size_t in_step[ELEMENT_MAX_INPUTS]; /* bytes; 0 repeats a vector */
} map_turns;

/* Asking for input this far ahead gains up to a tenth on Zen 4; twice as far slows some loops by a third. Zen
 * 5 is faster by a fifth with a distance of 0. */
enum { MAP_PREFETCH_BYTES = 768 };

/* A turn's bytes of one input. What streams comes from memory. */
SIMD simd_u8 load_turn(const map_turns *turns, size_t input, size_t turn, size_t bytes)
{
    const char *address = turns->in[input] + turn * turns->in_step[input];
    if (turns->streams)
        __builtin_prefetch(address + turns->ahead, 0, 2);
    return lanes_load_low(address, bytes);
}

SIMD void store_turn(const map_turns *turns, size_t turn, simd_u8 value, size_t bytes)
{
    if (turns->streams)
        lanes_stream_low(turns->out + turn * bytes, value, bytes);
    else
        lanes_store_low(turns->out + turn * bytes, value, bytes);
}

/* The cases of a switch that make `call(..., type)` with each type as a constant. */
#define TYPE_CASE(type, call, ...)                                                                           \
    case type:                                                                                               \
        call(__VA_ARGS__, type);                                                                             \
        break
#define EVERY_TYPE_CASE(...)                                                                                 \
    TYPE_CASE(GPUCORE_I8, __VA_ARGS__);                                                                      \
    TYPE_CASE(GPUCORE_U8, __VA_ARGS__);                                                                      \
    TYPE_CASE(GPUCORE_I16, __VA_ARGS__);                                                                     \
    TYPE_CASE(GPUCORE_U16, __VA_ARGS__);                                                                     \
    TYPE_CASE(GPUCORE_I32, __VA_ARGS__);                                                                     \
    TYPE_CASE(GPUCORE_U32, __VA_ARGS__);                                                                     \
    TYPE_CASE(GPUCORE_I64, __VA_ARGS__);                                                                     \
    TYPE_CASE(GPUCORE_U64, __VA_ARGS__);                                                                     \
    TYPE_CASE(GPUCORE_F16, __VA_ARGS__);                                                                     \
    TYPE_CASE(GPUCORE_BF16, __VA_ARGS__);                                                                    \
    TYPE_CASE(GPUCORE_F32, __VA_ARGS__);                                                                     \
    TYPE_CASE(GPUCORE_F64, __VA_ARGS__)

/* The elements in one turn of arithmetic on `type`. */
SIMD size_t arithmetic_lanes(gpucore_type type)
{
    return type == GPUCORE_F16 || type == GPUCORE_BF16
               ? LANES_32
               : (size_t)SIMD_BYTES >> __builtin_ctzl(type_size(type));
}

void ISA_SYMBOL(gpucore_map_arithmetic)(element_op op, gpucore_type type, const map_turns *turns);

/* The elements in one turn of a conversion. To or from a float they pass through f32 or f64. */
SIMD size_t conversion_lanes(gpucore_type to, gpucore_type from)
{
    const size_t widest = max_size(type_size(to), type_size(from));
    if (to == from || (!type_is_float(to) && !type_is_float(from)))
        return (size_t)SIMD_BYTES >> __builtin_ctzl(widest);
    return widest == 8 || to == GPUCORE_I32 || to == GPUCORE_U32 ? LANES_64 : LANES_32;
}

void ISA_SYMBOL(gpucore_map_convert)(gpucore_type to, gpucore_type from, const map_turns *turns);

/* The 16 bytes within which every instruction set can shuffle. */
#ifdef NATIVE
typedef __m128i byte_block;
#else
typedef uint8x16_t byte_block;
#endif

enum { NO_BYTE = 0x80 };

/* Bytes of `value` by index; an index of NO_BYTE gives 0. */
SIMD byte_block pick_bytes(byte_block value, byte_block indices)
{
#ifdef NATIVE
    return _mm_shuffle_epi8(value, indices);
#else
    return vqtbl1q_u8(value, indices);
#endif
}

void ISA_SYMBOL(gpucore_map_move)(const gpucore_view *out, const gpucore_view *x);
/* The same one line at a time, without transposing. */
void ISA_SYMBOL(gpucore_map_move_gaps)(const gpucore_view *out, const gpucore_view *x);

#endif
