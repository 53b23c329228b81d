/* Runs a span of any length and alignment on the loops that take whole vectors. */
#include "cpu/kernels/map_loops.h"

enum {
    ALIGNING_BYTES = 1024,    /* from this much output, aligning the stores pays for a partial turn */
    STREAM_BLOCK_BYTES = 512, /* of the widest view, computed and then streamed out */
    PREFETCH_BYTES = 2048,
    STEP_BLOCK_ELEMENTS = 256 /* between the steps of a conversion */
};

/* Arithmetic, or one step of a conversion. */
typedef struct stage {
    element_op op;
    conversion_step types;
} stage;

SIMD void run_turns(stage work, const map_turns *turns)
{
    if (work.op == ELEMENT_COPY)
        ISA_SYMBOL(gpucore_map_convert)(work.types, turns);
    else
        ISA_SYMBOL(gpucore_map_arithmetic)(work.op, work.types.from, turns);
}

/* `turns` gives the addresses; a step of 0 marks a whole vector that is repeated. */
SIMD void run_stage(stage work, map_turns *turns, size_t count)
{
    const size_t inputs = element_op_inputs(work.op);
    const size_t in_size = type_size(work.types.from);
    const size_t out_size = type_size(work.types.to);
    const size_t lanes = work.op == ELEMENT_COPY
                             ? (size_t)SIMD_BYTES >> __builtin_ctzl(max_size(in_size, out_size))
                             : arithmetic_lanes(work.types.from);
    for (size_t i = 0; i < inputs; i++)
        turns->in_step[i] = turns->in_step[i] ? lanes * in_size : 0;
    turns->count = count >> __builtin_ctzl(lanes);
    if (turns->count != 0)
        run_turns(work, turns);

    const size_t rest = count & (lanes - 1);
    if (rest == 0)
        return;
    simd_u8 in[ELEMENT_MAX_INPUTS];
    simd_u8 out;
    map_turns last = {.count = 1, .out = (char *)&out};
    for (size_t i = 0; i < inputs; i++) {
        in[i] = lanes_load_part(turns->in[i] + turns->count * turns->in_step[i], rest * in_size);
        last.in[i] = (const char *)&in[i];
    }
    run_turns(work, &last);
    lanes_store_part(turns->out + (count - rest) * out_size, out, rest * out_size);
}

/* A conversion of several steps, in blocks that stay in the first cache. */
static __attribute__((noinline)) void run_steps(const map_span *span, const map_turns *whole, size_t count)
{
    _Alignas(SIMD_BYTES) char between[2][STEP_BLOCK_ELEMENTS * sizeof(double)];
    for (size_t first = 0; first < count; first += STEP_BLOCK_ELEMENTS) {
        map_turns turns = {.in_step = {whole->in_step[0]}};
        turns.in[0] = whole->in[0] + (span->repeated[0] ? 0 : first * type_size(span->in_type));
        gpucore_type type = span->in_type;
        for (size_t step = 0; type != span->out_type; step++) {
            const stage work = {ELEMENT_COPY, next_conversion_step(span->out_type, type)};
            turns.out =
                work.types.is_last ? whole->out + first * type_size(span->out_type) : between[step % 2];
            run_stage(work, &turns, min_size(count - first, STEP_BLOCK_ELEMENTS));
            type = work.types.to;
            turns.in[0] = turns.out;
            turns.in_step[0] = SIMD_BYTES;
        }
    }
}

/* Computes `count` elements from `first` on into `out`. */
static void run_part(const map_span *span, char *out, size_t first, size_t count)
{
    const size_t in_size = type_size(span->in_type);
    simd_u8 repeated[ELEMENT_MAX_INPUTS];
    map_turns turns;
    turns.out = out;
    for (size_t i = 0; i < element_op_inputs(span->op); i++) {
        if (span->repeated[i])
            repeated[i] = lanes_splat(in_size, element_load(span->in_type, span->in[i]));
        turns.in[i] = span->repeated[i] ? (const char *)&repeated[i] : span->in[i] + first * in_size;
        turns.in_step[i] = span->repeated[i] ? 0 : SIMD_BYTES;
    }
    stage work = {span->op, {span->out_type, span->in_type, true}};
    if (span->op == ELEMENT_COPY)
        work.types = next_conversion_step(span->out_type, span->in_type);
    if (work.types.is_last)
        run_stage(work, &turns, count);
    else
        run_steps(span, &turns, count);
}

/* Takes whole cache lines of output from `first` on, and returns where it stopped. */
static size_t stream_lines(const map_span *span, size_t first)
{
    const size_t in_size = type_size(span->in_type);
    const size_t out_size = type_size(span->out_type);
    const size_t block = STREAM_BLOCK_BYTES / max_size(in_size, out_size);
    const size_t end = span->count - (span->count - first) % (CACHE_LINE_BYTES / out_size);
    const bool is_ready = span->op == ELEMENT_COPY && span->out_type == span->in_type && !span->repeated[0];
    _Alignas(SIMD_BYTES) char computed[STREAM_BLOCK_BYTES];
    for (; first < end; first += block) {
        const size_t count = min_size(block, end - first);
        for (size_t i = 0; i < element_op_inputs(span->op); i++)
            for (size_t at = 0; !span->repeated[i] && at < block * in_size; at += CACHE_LINE_BYTES)
                __builtin_prefetch(span->in[i] + first * in_size + at + PREFETCH_BYTES);
        if (!is_ready)
            run_part(span, computed, first, count);
        const char *from = is_ready ? span->in[0] + first * in_size : computed;
        for (size_t at = 0; at < count * out_size; at += SIMD_BYTES)
            simd_stream(span->out + first * out_size + at, simd_load(from + at));
    }
    return end;
}

static void run(const map_span *span)
{
    const size_t out_size = type_size(span->out_type);
    size_t first = 0;
    if (span->count * out_size >= (span->streams ? 2 * CACHE_LINE_BYTES : ALIGNING_BYTES)) {
        first = -(uintptr_t)span->out % CACHE_LINE_BYTES / out_size;
        if (first != 0)
            run_part(span, span->out, 0, first);
        if (span->streams)
            first = stream_lines(span, first);
    }
    run_part(span, span->out + first * out_size, first, span->count - first);
}

static void fence(void)
{
    simd_stream_fence();
}

const map_kernels ISA_SYMBOL(gpucore_map_kernels) = {run, ISA_SYMBOL(gpucore_map_move), fence};
