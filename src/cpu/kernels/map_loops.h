/* The inner loops of element-by-element work, which take whole vectors. */
#ifndef GPUCORE_CPU_KERNELS_MAP_LOOPS_H
#define GPUCORE_CPU_KERNELS_MAP_LOOPS_H

#include "cpu/kernels/lanes.h"
#include "cpu/map.h"

/* Each turn of a loop reads one vector, or the low part of one, from each input, and writes one. */
typedef struct map_turns {
    size_t count;
    char *out;
    const char *in[ELEMENT_MAX_INPUTS];
    size_t in_step[ELEMENT_MAX_INPUTS]; /* bytes; 0 repeats a vector */
} map_turns;

/* The elements in one turn of arithmetic on `type`. */
SIMD size_t arithmetic_lanes(gpucore_type type)
{
    return type == GPUCORE_F16 || type == GPUCORE_BF16
               ? LANES_32
               : (size_t)SIMD_BYTES >> __builtin_ctzl(type_size(type));
}

void ISA_SYMBOL(gpucore_map_arithmetic)(element_op op, gpucore_type type, const map_turns *turns);

/* One step of a conversion, between two types of which one at least is f32, f64, i64 or u64. */
typedef struct conversion_step {
    gpucore_type to, from;
    bool is_last; /* else it rounds to odd */
} conversion_step;

/* The step that takes `from` nearer to `to`. One type has the step of a plain copy. */
SIMD conversion_step next_conversion_step(gpucore_type to, gpucore_type from)
{
    const bool to_narrow = type_size(to) <= 2;
    gpucore_type next = GPUCORE_F64;
    if (to == from || (type_size(to) == 8 && type_size(from) == 8) || (from == GPUCORE_F32 && to_narrow) ||
        (from == GPUCORE_F64 && !to_narrow) || (from == GPUCORE_I32 && to == GPUCORE_F32))
        next = to;
    else if (type_size(from) <= 2 || from == GPUCORE_F64)
        next = GPUCORE_F32;
    return (conversion_step){next, from, next == to};
}

/* A turn has as many elements as a vector holds of the wider type. */
void ISA_SYMBOL(gpucore_map_convert)(conversion_step step, const map_turns *turns);

void ISA_SYMBOL(gpucore_map_move)(const gpucore_view *out, const gpucore_view *x);

#endif
