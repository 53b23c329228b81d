/* Writes the results that summaries decide, and says why the others stay open. */
#include "cpu/kernels/reduce_results.h"

/* Stores whole vectors of adjacent results, and returns whether it has decided them all. */
SIMD bool finish_as(const finish_task *given, size_t first, size_t end, char *to, gpucore_op op,
                    gpucore_type out)
{
    const finish_task task = *given;
    const size_t size = type_size(out);
    simd_i64 decided = ~(simd_i64){0};
    for (size_t lane = first; lane < end; lane += LANES_64, to += LANES_64 * size) {
        const results found = quick_results(&task, op, out, summaries_from(task.summaries, 0, lane));
        decided &= found.decided;
        __builtin_prefetch(to + 4096, 1);
        lanes_store_low(to, lanes_truncate(size, 8, (simd_u8)found.bits), LANES_64 * size);
    }
    return simd_all((simd_u8)decided);
}

SIMD bool finish_extremes(const finish_task *task, size_t first, size_t end, char *to)
{
    switch (type_size(task->out)) {
    case 1:
        return finish_as(task, first, end, to, GPUCORE_MAX, GPUCORE_U8);
    case 2:
        return finish_as(task, first, end, to, GPUCORE_MAX, GPUCORE_U16);
    case 4:
        return finish_as(task, first, end, to, GPUCORE_MAX, GPUCORE_U32);
    default:
        return finish_as(task, first, end, to, GPUCORE_MAX, GPUCORE_U64);
    }
}

SIMD bool finish_floats(const finish_task *task, size_t first, size_t end, char *to, gpucore_type out)
{
    if (task->op == GPUCORE_MEAN)
        return finish_as(task, first, end, to, GPUCORE_MEAN, out);
    if (task->op == GPUCORE_VARIANCE || task->op == GPUCORE_STDDEV)
        return finish_as(task, first, end, to, GPUCORE_VARIANCE, out);
    return finish_as(task, first, end, to, GPUCORE_SUM, out);
}

/* Whether the count times the sum of squares is sure to be a whole number below 2^53. */
static bool has_whole_spreads(const finish_task *task)
{
    return !type_is_float(task->type) && type_size(task->type) <= 2 && task->has_count &&
           task->count <= (double)(1 << (26 - type_bits(task->type)));
}

/* Then one division gives a variance in f64. */
static void finish_whole_variances(const finish_task *task, size_t first, size_t end, char *to)
{
    const summary_lanes summaries = task->summaries;
    const simd_f64 count = reals_splat(task->count), divisor = count * (count - task->ddof);
    for (size_t lane = first; lane < end; lane += LANES_64, to += SIMD_BYTES) {
        const summary_lanes at = summaries_from(summaries, 0, lane);
        const estimates sum = sums_at(at, SUM_PLAIN), squares = sums_at(at, SUM_SQUARES);
        const simd_f64 total = sum.high + sum.low;
        __builtin_prefetch(to + 4096, 1);
        simd_store(to,
                   (simd_u8)(simd_fma_f64(-total, total, count * (squares.high + squares.low)) / divisor));
    }
}

/* The common results have loops of their own, which do not branch on what they find. */
static bool finish_quickly(const finish_task *task, size_t first, size_t end, char *to)
{
    const gpucore_op op = task->op;
    const bool is_quick = reduction_reads_sums(op) && op != GPUCORE_NORM2 && !task->scale &&
                          (op != GPUCORE_MEAN || task->count < 0x1p28);
    if (op == GPUCORE_ARGMIN || op == GPUCORE_ARGMAX)
        return finish_as(task, first, end, to, GPUCORE_ARGMAX, GPUCORE_I64);
    if (op == GPUCORE_MIN || op == GPUCORE_MAX)
        return finish_extremes(task, first, end, to);
    if (op == GPUCORE_VARIANCE && task->out == GPUCORE_F64 && task->count > task->ddof &&
        has_whole_spreads(task)) {
        finish_whole_variances(task, first, end, to);
        return true;
    }
    if (is_quick && task->out == GPUCORE_F32)
        return finish_floats(task, first, end, to, GPUCORE_F32);
    if (is_quick && task->out == GPUCORE_F64)
        return finish_floats(task, first, end, to, GPUCORE_F64);
    if (is_quick && task->out == GPUCORE_I64)
        return finish_as(task, first, end, to, GPUCORE_SUM, GPUCORE_I64);
    return false;
}

SIMD simd_i64 reasons_to_stay_open(const finish_task *task, gpucore_type out, summary_lanes at)
{
    const simd_i64 every = {0};
    if (!type_is_float(out) || !reduction_reads_sums(task->op))
        return every + OPEN_UNUSUAL;
    const int too_wide = reduction_needs(task->op) == NEED_SUM ? OPEN_SUM_TOO_WIDE : OPEN_TOO_WIDE;
    if (task->type != GPUCORE_F64)
        return every + too_wide;
    const bool has_squares = reduction_needs(task->op) & NEED_SQUARES;
    const estimates sum = sums_at(at, has_squares ? SUM_SQUARES : reduction_main_sum(task->op));
    const simd_f64 size = reals_magnitude(sum.high) + sum.radius;
    const simd_i64 overflows = ~(size < 0x1p960),
                   underflows = size < (has_squares || task->needs & NEED_DOT ? 0x1p-800 : 0);
    return (overflows & OPEN_OVERFLOWS) | (underflows & OPEN_UNDERFLOWS) |
           (~(overflows | underflows) & too_wide);
}

/* The same for all other results. It marks the lanes that stay open. */
SIMD bool finish_closely_as(const finish_task *given, size_t first, size_t end, char *to, gpucore_type out)
{
    const finish_task task = *given;
    const size_t size = type_size(out);
    bool decided = true;
    for (size_t lane = first; lane < end; lane += LANES_64, to += LANES_64 * size) {
        const summary_lanes at = summaries_from(task.summaries, 0, lane);
        const results found = any_results(&task, out, at);
        const simd_u8 bits = (simd_u8)found.bits;
        if (size == 8)
            simd_store(to, bits);
        else if (size == 4)
            lanes_store_low(to, lanes_truncate(4, 8, bits), LANES_64 * size);
        else if (size == 2)
            lanes_store_low(to, lanes_truncate(2, 8, bits), LANES_64 * size);
        else
            lanes_store_low(to, lanes_truncate(1, 8, bits), LANES_64 * size);
        const simd_i64 reasons = reasons_to_stay_open(&task, out, at) & ~found.decided;
        const uint64_t open = ((simd_u64)lanes_truncate(1, 8, (simd_u8)reasons))[0] &
                              UINT64_MAX >> 8 * (8 - min_size(end - lane, LANES_64));
        uint64_t marks;
        memcpy(&marks, task.open + lane, sizeof marks);
        marks |= open;
        memcpy(task.open + lane, &marks, sizeof marks);
        decided &= open == 0;
    }
    return decided;
}

static bool finish_closely(const finish_task *task, size_t first, size_t end, char *to)
{
    return task->out == GPUCORE_F64   ? finish_closely_as(task, first, end, to, GPUCORE_F64)
           : task->out == GPUCORE_F32 ? finish_closely_as(task, first, end, to, GPUCORE_F32)
                                      : finish_closely_as(task, first, end, to, task->out);
}

/* Copies the values of the lanes that are not open. */
static void store_decided(reduce_output output, size_t group, size_t count, const char *values,
                          const uint8_t *open)
{
    const size_t size = type_size(output.type);
    for (size_t lane = 0; lane < count; lane++) {
        uint64_t unwanted;
        char *to = open[lane] ? (char *)&unwanted : output.data + (group + lane) * output.stride;
        element_store(output.type, to, element_load(output.type, values + lane * size));
    }
}

bool ISA_SYMBOL(gpucore_reduce_finish)(const gpucore_reduce_job *job, const reduce_pass *pass,
                                       const reduce_output *output, summary_lanes summaries, size_t group,
                                       size_t count, uint8_t *open)
{
    enum { STRETCH = 128 };
    finish_task task = {pass->type,
                        output->type,
                        output->op,
                        pass->needs,
                        pass->scale,
                        pass->shifted,
                        .has_count = counts_are_known(job),
                        .count = (double)(job->runs * job->length),
                        .ddof = job->ddof,
                        .summaries = summaries,
                        .open = open};
    const size_t size = type_size(output->type);
    bool any_open = false;
    for (size_t first = 0, end = 0; first < count; first = end) {
        _Alignas(SIMD_BYTES) char values[STRETCH * 8];
        const size_t left = min_size(count - first, STRETCH);
        end = first + (left < LANES_64 ? left : left / LANES_64 * LANES_64);
        const bool in_place = output->stride == size && end - first >= LANES_64 && !pass->scale;
        char *to = in_place ? output->data + (group + first) * size : values;
        if (!finish_quickly(&task, first, end, to)) {
            task.has_specials = true;
            any_open |= !finish_closely(&task, first, end, to);
        }
        if (!in_place)
            store_decided(*output, group + first, end - first, values, open + first);
    }
    return any_open;
}
