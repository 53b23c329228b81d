/* Runs a span of any length and alignment on the loops that take whole vectors. */
#include "cpu/kernels/map_loops.h"

/* From this much output, aligning the stores pays for a partial turn. */
enum { ALIGNING_BYTES = 1024 };

/* A span on its way. `turns` holds the addresses that it has come to. */
typedef struct cursor {
    const map_span *span;
    size_t inputs, in_size, out_size;
    int lane_shift; /* a turn has 2^lane_shift elements */
    map_turns turns;
    simd_u8 repeated[ELEMENT_MAX_INPUTS];
} cursor;

SIMD void start(cursor *at, const map_span *span, size_t inputs)
{
    const size_t lanes =
        inputs == 1 ? conversion_lanes(span->out_type, span->in_type) : arithmetic_lanes(span->in_type);
    at->span = span;
    at->inputs = inputs;
    at->in_size = type_size(span->in_type);
    at->out_size = type_size(span->out_type);
    at->lane_shift = __builtin_ctzl(lanes);
    at->turns.streams = false;
    at->turns.ahead = 0;
    at->turns.out = span->out;
    for (size_t i = 0; i < inputs; i++) {
        if (span->repeated[i])
            at->repeated[i] = lanes_splat(at->in_size, element_load(span->in_type, span->in[i]));
        at->turns.in[i] = span->repeated[i] ? (const char *)&at->repeated[i] : span->in[i];
        at->turns.in_step[i] = span->repeated[i] ? 0 : lanes * at->in_size;
    }
}

SIMD void advance(cursor *at, size_t count)
{
    at->turns.out += count * at->out_size;
    for (size_t i = 0; i < at->inputs; i++)
        at->turns.in[i] += at->span->repeated[i] ? 0 : count * at->in_size;
}

SIMD void run_turns(const map_span *span, const map_turns *turns)
{
    if (span->op == ELEMENT_COPY)
        ISA_SYMBOL(gpucore_map_convert)(span->out_type, span->in_type, turns);
    else
        ISA_SYMBOL(gpucore_map_arithmetic)(span->op, span->in_type, turns);
}

/* Takes the next `count` elements. A last partial turn runs on copies. */
SIMD void take(cursor *at, size_t count)
{
    const size_t rest = count & (((size_t)1 << at->lane_shift) - 1);
    if (rest != count) {
        at->turns.count = count >> at->lane_shift;
        run_turns(at->span, &at->turns);
        advance(at, count - rest);
    }
    if (rest == 0)
        return;
    simd_u8 in[ELEMENT_MAX_INPUTS];
    simd_u8 out;
    map_turns last = {.count = 1, .out = (char *)&out};
    for (size_t i = 0; i < at->inputs; i++) {
        in[i] = lanes_load_part(at->turns.in[i], rest * at->in_size);
        last.in[i] = (const char *)&in[i];
    }
    run_turns(at->span, &last);
    memcpy(at->turns.out, &out, rest * at->out_size);
    advance(at, rest);
}

static __attribute__((noinline)) void run_long(const map_span *span)
{
    cursor at;
    start(&at, span, element_op_inputs(span->op));
    const size_t head = min_size(-(uintptr_t)span->out % CACHE_LINE_BYTES / at.out_size, span->count);
    const size_t rest = span->count - head;
    const size_t streamed = span->streams ? rest & -(CACHE_LINE_BYTES / at.out_size) : 0;
    take(&at, head);
    at.turns.streams = true;
    at.turns.ahead = simd_is_zen5() ? 0 : MAP_PREFETCH_BYTES;
    take(&at, streamed);
    at.turns.streams = false;
    take(&at, rest - streamed);
}

SIMD void run_short(const map_span *span, size_t inputs)
{
    cursor at;
    start(&at, span, inputs);
    take(&at, span->count);
}

static void run(const map_span *span)
{
    if (span->streams || span->count * type_size(span->out_type) >= ALIGNING_BYTES)
        run_long(span);
    else if (span->op == ELEMENT_COPY)
        run_short(span, 1);
    else if (span->op == ELEMENT_FMA)
        run_short(span, 3);
    else
        run_short(span, 2);
}

static void fence(void)
{
    simd_stream_fence();
}

const map_kernels ISA_SYMBOL(gpucore_map_kernels) = {run, ISA_SYMBOL(gpucore_map_move), fence};
