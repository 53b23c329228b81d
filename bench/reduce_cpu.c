/* Reductions on the CPU, beside OpenBLAS, NumPy and the speed of memory. */
#include <stdlib.h>

#include "harness.h"

static const gpucore_type blas_types[] = {GPUCORE_F32, GPUCORE_F64};

/* ---- Contenders. A call's context is its options, and `z` its offsets. ---- */

static int sum(bench_call *call)
{
    return (int)gpucore_sum(call->queue, call->out, call->x);
}

static int reduce(bench_call *call)
{
    gpucore_reduce_options options = {.axis = GPUCORE_WHOLE};
    if (call->context)
        options = *(const gpucore_reduce_options *)call->context;
    options.offsets = call->z;
    if (call->y.type != GPUCORE_NONE)
        return (int)gpucore_dot(call->queue, call->out, call->x, call->y, &options);
    return (int)gpucore_reduce(call->queue, call->op, call->out, call->x, &options);
}

static int describe(bench_call *call)
{
    static const gpucore_op ops[] = {GPUCORE_MIN, GPUCORE_MAX, GPUCORE_MEAN, GPUCORE_STDDEV};
    gpucore_request requests[COUNT_OF(ops)];
    for (size_t i = 0; i < COUNT_OF(ops); i++)
        requests[i] = (gpucore_request){ops[i], gpucore_window(call->out, 0, i, 1, 1)};
    return (int)gpucore_reduce_many(call->queue, requests, COUNT_OF(ops), call->x, NULL);
}

/* The context is OpenBLAS's function. */
static int openblas(bench_call *call)
{
    const int count = (int)call->x.cols;
    const void *x = call->x.data, *y = call->y.data ? call->y.data : x;
    union {
        const void *symbol;
        float (*f32)(int, const float *, int, const float *, int);
        double (*f64)(int, const double *, int, const double *, int);
    } dot = {call->context};
    if (call->x.type == GPUCORE_F32)
        *(float *)call->out.data = dot.f32(count, x, 1, y, 1);
    else
        *(double *)call->out.data = dot.f64(count, x, 1, y, 1);
    return 0;
}

/* OpenBLAS's own sum is slow, so the dot of x with itself stands for it. */
static void time_openblas(bench_call call)
{
    call.context = bench_symbol("openblas", call.x.type == GPUCORE_F32 ? "cblas_sdot" : "cblas_ddot");
    bench_peer("OpenBLAS", call.context ? openblas : NULL, &call);
}

/* ---- Rows ---- */

typedef struct operation {
    const char *name;
    gpucore_op op;
    bool is_dot;
} operation;

static const operation op_sum = {"sum", GPUCORE_SUM, false}, op_dot = {"dot", GPUCORE_SUM, true},
                       op_min = {"min", GPUCORE_MIN, false}, op_argmax = {"argmax", GPUCORE_ARGMAX, false},
                       op_mean = {"mean", GPUCORE_MEAN, false},
                       op_variance = {"variance", GPUCORE_VARIANCE, false},
                       op_norm1 = {"norm1", GPUCORE_NORM1, false},
                       op_nonzero = {"nonzero", GPUCORE_COUNT_NONZERO, false};

static size_t bytes_of(gpucore_view view)
{
    return view.type == GPUCORE_NONE ? 0 : view.rows * view.cols * bench_type_size(view.type);
}

static gpucore_type output_type(gpucore_op op, gpucore_type type)
{
    if (op == GPUCORE_ARGMAX || op == GPUCORE_COUNT_NONZERO)
        return GPUCORE_I64;
    return op == GPUCORE_MIN || type >= GPUCORE_F16 ? type : GPUCORE_F64;
}

static bench_call call_of(operation what, gpucore_type type, size_t rows, size_t cols, size_t groups,
                          bench_distribution distribution)
{
    bench_call call = {.op = what.op,
                       .x = bench_input(type, rows, cols, distribution),
                       .out = bench_output(output_type(what.op, type), 1, groups)};
    if (what.is_dot)
        call.y = bench_input(type, rows, cols, distribution);
    return call;
}

static void time_ours(const bench_call *call)
{
    bench_ours(reduce, call, bytes_of(call->x) + bytes_of(call->y) + bytes_of(call->z) + bytes_of(call->out));
}

static size_t dram_count(operation what, gpucore_type type)
{
    return BENCH_DRAM_BYTES / bench_type_size(type) / (what.is_dot ? 2 : 1);
}

static void sums_and_dots(operation what, gpucore_type type)
{
    static const char *const places[] = {"in cache", "from DRAM", "from DRAM, wide"};
    static const double ratios[] = {0.5, 0.95, 0.475};
    for (size_t place = 0; place < COUNT_OF(places); place++) {
        if (!bench_row("C1", BENCH_CORE, "%s %s, %s", what.name, bench_type_name(type), places[place]))
            continue;
        const bench_call call = call_of(what, type, 1, place ? dram_count(what, type) : BENCH_CACHED_COUNT, 1,
                                        place == 2 ? BENCH_WIDE : BENCH_NORMAL);
        time_ours(&call);
        time_openblas(call);
        bench_target(ratios[place], "OpenBLAS");
        if (place == 1 && !what.is_dot) {
            bench_python("NumPy", "x.sum()", &call);
            bench_target(2, "NumPy");
        }
    }
}

static void against_numpy(const char *target, operation what, gpucore_type type, const char *expression,
                          double ratio)
{
    for (int cached = 1; cached >= 0; cached--) {
        if (!bench_row(target, BENCH_CORE, "%s %s, %s", what.name, bench_type_name(type),
                       cached ? "in cache" : "from DRAM"))
            continue;
        const bench_call call =
            call_of(what, type, 1, cached ? BENCH_CACHED_COUNT : dram_count(what, type), 1, BENCH_NORMAL);
        time_ours(&call);
        bench_python("NumPy", expression, &call);
        if (cached || what.op == GPUCORE_VARIANCE)
            bench_target(ratio, "NumPy");
        else
            bench_target(0.95, BENCH_READ_CEILING);
    }
}

static int sum_on_one_thread(bench_call *call)
{
    return (int)gpucore_sum(bench_queue(BENCH_CORE), call->out, call->x);
}

static void all_cores(gpucore_type type)
{
    for (int log_bytes = 18; log_bytes <= 30; log_bytes += log_bytes < 24 ? 2 : 6) {
        if (!bench_row("C6", BENCH_ALL_CORES, "sum %s, 2^%d bytes", bench_type_name(type), log_bytes))
            continue;
        const bench_call call =
            call_of(op_sum, type, 1, ((size_t)1 << log_bytes) / bench_type_size(type), 1, BENCH_NORMAL);
        bench_ours(sum, &call, bytes_of(call.x));
        bench_peer("one thread", sum_on_one_thread, &call);
        if (log_bytes == 30)
            bench_target(0.85, BENCH_READ_CEILING);
        else
            bench_target(0.95, "one thread");
    }
}

static void small_calls(operation what, gpucore_type type)
{
    if (!bench_row("C7", BENCH_CORE, "%s of 16 %s", what.name, bench_type_name(type)))
        return;
    const bench_call call = call_of(what, type, 1, 16, 1, BENCH_NORMAL);
    bench_ours(what.op == GPUCORE_SUM && !what.is_dot ? sum : reduce, &call, bytes_of(call.x));
    bench_target_seconds(50e-9);
}

/* ---- Floors: half of the ceiling ---- */

enum { FLOOR_BYTES = 96 << 20 };

static void time_floor(const bench_call *call)
{
    time_ours(call);
    bench_target(0.5, BENCH_READ_CEILING);
}

static void whole_floor(operation what, gpucore_type type, bool skip_nan, bench_distribution distribution)
{
    if (!bench_row("-", BENCH_CORE, "whole %s %s%s%s", what.name, bench_type_name(type),
                   skip_nan ? ", skip_nan" : "",
                   distribution == BENCH_WIDE       ? ", wide"
                   : distribution == BENCH_CONSTANT ? ", constant"
                                                    : ""))
        return;
    bench_call call = call_of(what, type, 1, FLOOR_BYTES / bench_type_size(type), 1, distribution);
    call.context = &(gpucore_reduce_options){.skip_nan = skip_nan};
    time_floor(&call);
}

static void negate_left_half(gpucore_view x)
{
    const double zero = 0;
    const size_t half = x.cols / 2;
    if (gpucore_map(bench_queue(BENCH_CORE), GPUCORE_SUBTRACT, gpucore_window(x, 0, half, x.rows, half),
                    gpucore_vector(x.type, &zero, 1), gpucore_window(x, 0, 0, x.rows, half)) != GPUCORE_OK)
        abort();
}

/* The second half is the first negated, so that no estimate decides the sum. */
static void cancelling_floor(gpucore_type type, bench_distribution distribution)
{
    if (!bench_row("-", BENCH_CORE, "cancelling sum %s%s", bench_type_name(type),
                   distribution == BENCH_WIDE ? ", wide" : ""))
        return;
    const size_t half = FLOOR_BYTES / bench_type_size(type) / 2;
    const bench_call call = call_of(op_sum, type, 1, 2 * half, 1, distribution);
    negate_left_half(call.x);
    time_floor(&call);
}

/* The squares then cancel by more than estimates of them can bear. */
static void move_far_from_zero(gpucore_view x)
{
    const float small = 1e5F;
    const double large = 1e12;
    if (gpucore_add(bench_queue(BENCH_CORE), x, x,
                    x.type == GPUCORE_F32 ? GPUCORE_SCALAR(&small) : GPUCORE_SCALAR(&large)) != GPUCORE_OK)
        abort();
}

static void offset_variance_floor(gpucore_type type)
{
    if (!bench_row("-", BENCH_CORE, "whole variance %s, far from zero", bench_type_name(type)))
        return;
    const bench_call call =
        call_of(op_variance, type, 1, FLOOR_BYTES / bench_type_size(type), 1, BENCH_NORMAL);
    move_far_from_zero(call.x);
    time_floor(&call);
}

static bench_call axis_call(operation what, gpucore_type type, gpucore_axis axis, size_t cols, size_t bytes,
                            bench_distribution distribution)
{
    static const gpucore_reduce_options per_row = {.axis = GPUCORE_PER_ROW},
                                        per_column = {.axis = GPUCORE_PER_COLUMN};
    const size_t rows = bytes / bench_type_size(type) / cols;
    bench_call call = call_of(what, type, rows, cols, axis == GPUCORE_PER_ROW ? rows : cols, distribution);
    call.context = axis == GPUCORE_PER_ROW ? &per_row : &per_column;
    return call;
}

static void axis_floor(bench_mode mode, operation what, gpucore_type type, gpucore_axis axis, size_t cols)
{
    if (!bench_row("-", mode, "%s %s per %s, %zu columns%s", what.name, bench_type_name(type),
                   axis == GPUCORE_PER_ROW ? "row" : "column", cols, mode == BENCH_CORE ? "" : ", all cores"))
        return;
    const bench_call call =
        axis_call(what, type, axis, cols, (size_t)FLOOR_BYTES * (mode == BENCH_CORE ? 1 : 8), BENCH_NORMAL);
    time_floor(&call);
}

/* In cancelling data, the second half of each group is the first negated. */
typedef enum hardship { WIDE, WIDE_AND_CANCELLING, FAR_FROM_ZERO } hardship;

static void hard_axis_floor(operation what, gpucore_type type, gpucore_axis axis, size_t cols, hardship kind)
{
    static const char *const names[] = {"wide", "wide and cancelling", "far from zero"};
    if (!bench_row("-", BENCH_CORE, "%s %s per %s, %zu columns, %s", what.name, bench_type_name(type),
                   axis == GPUCORE_PER_ROW ? "row" : "column", cols, names[kind]))
        return;
    const bench_call call =
        axis_call(what, type, axis, cols, FLOOR_BYTES / 2, kind == FAR_FROM_ZERO ? BENCH_NORMAL : BENCH_WIDE);
    if (kind == WIDE_AND_CANCELLING)
        negate_left_half(axis == GPUCORE_PER_ROW ? call.x : gpucore_transposed(call.x));
    if (kind == FAR_FROM_ZERO)
        move_far_from_zero(call.x);
    time_floor(&call);
}

/* Lengths are uniform about their mean or, for a mean of 0, follow a power law. */
static void segments_floor(bench_mode mode, operation what, gpucore_type type, size_t mean)
{
    if (!bench_row("-", mode, mean ? "%s %s by segments%s, about %zu long" : "%s %s by segments%s, power law",
                   what.name, bench_type_name(type), mode == BENCH_CORE ? "" : ", all cores", mean))
        return;
    const size_t count = (size_t)FLOOR_BYTES * (mode == BENCH_CORE ? 1 : 4) / bench_type_size(type);
    const size_t most = count / (mean ? mean : 8) + 2;
    int32_t *offsets = malloc(most * sizeof *offsets);
    if (!offsets)
        abort();
    size_t used = 0;
    uint64_t random = 1;
    for (size_t at = 0; at <= count && used < most; used++) {
        offsets[used] = (int32_t)at;
        random = random * 6364136223846793005U + 1442695040888963407U;
        at += mean ? (random >> 33) % (2 * mean + 1) : ((size_t)1 << 23) / ((random >> 41) + 1) - 1;
    }
    bench_call call = call_of(what, type, 1, (size_t)offsets[used - 1], used - 1, BENCH_NORMAL);
    call.z = bench_upload(GPUCORE_VECTOR(offsets, used));
    free(offsets);
    time_floor(&call);
}

static void other_floors(gpucore_type type)
{
    const size_t count = FLOOR_BYTES / bench_type_size(type);
    if (bench_row("-", BENCH_CORE, "min, max, mean and stddev %s", bench_type_name(type))) {
        const bench_call call = call_of(op_sum, type, 1, count, 4, BENCH_NORMAL);
        bench_ours(describe, &call, FLOOR_BYTES);
        bench_target(0.5, BENCH_READ_CEILING);
    }
    if (bench_row("-", BENCH_CORE, "sum %s, one field of three", bench_type_name(type))) {
        bench_call call = call_of(op_sum, type, count / 3, 3, 1, BENCH_NORMAL);
        call.x.cols = 1;
        bench_ours(sum, &call, FLOOR_BYTES);
        bench_target(0.5, BENCH_READ_CEILING);
    }
    if (bench_row("-", BENCH_CORE, "mean %s per column, one field of three", bench_type_name(type))) {
        bench_call call = axis_call(op_mean, type, GPUCORE_PER_COLUMN, 3000, FLOOR_BYTES, BENCH_NORMAL);
        call.x.cols = call.out.cols = 1000;
        call.x.col_stride_bytes *= 3;
        bench_ours(reduce, &call, FLOOR_BYTES);
        bench_target(0.5, BENCH_READ_CEILING);
    }
    for (size_t cols = 16; cols <= 4096; cols *= 16) {
        if (!bench_row("-", BENCH_CORE, "matrix times vector %s, %zu columns", bench_type_name(type), cols))
            continue;
        bench_call call = call_of(op_sum, type, count / cols, cols, count / cols, BENCH_NORMAL);
        call.y = bench_input(type, 1, cols, BENCH_NORMAL);
        call.context = &(gpucore_reduce_options){.axis = GPUCORE_PER_ROW};
        time_floor(&call);
    }
}

static void floors(void)
{
    const operation whole[] = {op_sum, op_dot, op_argmax, op_variance, op_norm1, op_nonzero};
    const operation grouped[] = {op_mean, op_argmax, op_variance};
    const gpucore_type common[] = {GPUCORE_F32, GPUCORE_F64, GPUCORE_U8};
    static const size_t widths[] = {3, 8, 20, 32, 256, 5000, 1 << 20}, lengths[] = {4, 32, 256, 0};
    for (gpucore_type type = GPUCORE_I8; type <= GPUCORE_F64; type++)
        for (size_t i = 0; i < COUNT_OF(whole); i++)
            whole_floor(whole[i], type, false, BENCH_NORMAL);
    for (size_t t = 0; t < COUNT_OF(blas_types); t++) {
        whole_floor(op_mean, blas_types[t], true, BENCH_NORMAL);
        whole_floor(op_argmax, blas_types[t], true, BENCH_NORMAL);
        whole_floor(op_variance, blas_types[t], false, BENCH_WIDE);
        whole_floor(op_variance, blas_types[t], false, BENCH_CONSTANT);
        offset_variance_floor(blas_types[t]);
        cancelling_floor(blas_types[t], BENCH_NORMAL);
        cancelling_floor(blas_types[t], BENCH_WIDE);
        other_floors(blas_types[t]);
    }
    for (size_t t = 0; t < COUNT_OF(common); t++)
        for (size_t i = 0; i < COUNT_OF(grouped); i++) {
            for (gpucore_axis axis = GPUCORE_PER_ROW; axis <= GPUCORE_PER_COLUMN; axis++)
                for (size_t w = 0; w < COUNT_OF(widths); w++)
                    axis_floor(BENCH_CORE, grouped[i], common[t], axis, widths[w]);
            for (size_t l = 0; l < COUNT_OF(lengths); l++)
                segments_floor(BENCH_CORE, grouped[i], common[t], lengths[l]);
        }
    for (gpucore_axis axis = GPUCORE_PER_ROW; axis <= GPUCORE_PER_COLUMN; axis++) {
        for (size_t t = 0; t < COUNT_OF(blas_types); t++) {
            hard_axis_floor(op_mean, blas_types[t], axis, 32, WIDE);
            hard_axis_floor(op_variance, blas_types[t], axis, 32, WIDE);
            hard_axis_floor(op_variance, blas_types[t], axis, 32, FAR_FROM_ZERO);
            hard_axis_floor(op_mean, blas_types[t], axis, 32, WIDE_AND_CANCELLING);
            if (axis == GPUCORE_PER_ROW)
                hard_axis_floor(op_mean, blas_types[t], axis, 4096, WIDE_AND_CANCELLING);
        }
        axis_floor(BENCH_ALL_CORES, op_mean, GPUCORE_F32, axis, 8);
        axis_floor(BENCH_ALL_CORES, op_mean, GPUCORE_F32, axis, 5000);
        axis_floor(BENCH_ALL_CORES, op_mean, GPUCORE_F32, axis, 1 << 25);
    }
    segments_floor(BENCH_ALL_CORES, op_sum, GPUCORE_F32, 0);
}

int main(int argc, char **argv)
{
    bench_start(argc, argv);
    for (size_t t = 0; t < COUNT_OF(blas_types); t++) {
        const gpucore_type type = blas_types[t];
        sums_and_dots(op_sum, type);
        sums_and_dots(op_dot, type);
        against_numpy("C2", op_min, type, "x.min()", 1.2);
        against_numpy("C2", op_argmax, type, "x.argmax()", 2);
        against_numpy("C3", op_variance, type, "x.var()", 4);
        all_cores(type);
        small_calls(op_sum, type);
        small_calls(op_dot, type);
        small_calls(op_argmax, type);
        small_calls(op_variance, type);
    }
    small_calls(op_sum, GPUCORE_I32);
    floors();
    return bench_finish();
}
