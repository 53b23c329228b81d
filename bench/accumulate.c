/* Accumulating 64 MiB chunks beside the single call on the same data. */
#include "harness.h"

enum { CHUNK_BYTES = 64 << 20, BINS = 1024 };

typedef enum work { REDUCTION, DOT, HISTOGRAM, WEIGHTED_HISTOGRAM } work;

typedef struct row {
    const char *name;
    work kind;
    gpucore_type type;
    gpucore_op op;
    bench_distribution distribution;
} row;

static gpucore_bins bins(void)
{
    return gpucore_even_bins(-4, 4);
}

static int at_once(bench_call *call)
{
    const row *what = call->context;
    if (what->kind == REDUCTION)
        return (int)gpucore_reduce(call->queue, what->op, call->out, call->x, NULL);
    if (what->kind == DOT)
        return (int)gpucore_dot(call->queue, call->out, call->x, call->y, NULL);
    return (int)gpucore_histogram(call->queue, call->out, call->x, bins(),
                                  &(gpucore_histogram_options){.weights = call->y});
}

static gpucore_status create(const bench_call *call, gpucore_accumulator **made)
{
    const row *what = call->context;
    if (what->kind == REDUCTION)
        return gpucore_accumulator_create(call->queue, made, &what->op, 1, what->type, NULL);
    if (what->kind == DOT)
        return gpucore_accumulator_create_dot(call->queue, made, what->type, NULL);
    const gpucore_accumulator_histogram_options options = {.weight_type = call->y.type};
    return gpucore_accumulator_create_histogram(call->queue, made, what->type, bins(), BINS, &options);
}

/* From the accumulator's creation to its end. */
static int in_chunks(bench_call *call)
{
    const row *what = call->context;
    const size_t chunk = CHUNK_BYTES / bench_type_size(what->type);
    const gpucore_view none = {0};
    gpucore_accumulator *accumulator;
    gpucore_status status = create(call, &accumulator);
    for (size_t first = 0; first < call->x.cols && status == GPUCORE_OK; first += chunk) {
        const gpucore_view x = gpucore_window(call->x, 0, first, 1, chunk);
        const gpucore_view y = call->y.data ? gpucore_window(call->y, 0, first, 1, chunk) : none;
        status = what->kind == REDUCTION ? gpucore_accumulator_add(accumulator, x)
                 : what->kind == DOT     ? gpucore_accumulator_add_dot(accumulator, x, y)
                                         : gpucore_accumulator_add_histogram(accumulator, x, y);
    }
    if (status == GPUCORE_OK)
        status = what->kind <= DOT ? gpucore_accumulator_result(accumulator, what->op, call->out)
                                   : gpucore_accumulator_result_histogram(accumulator, call->out, none);
    gpucore_accumulator_destroy(accumulator);
    return (int)status;
}

static void measure(bench_mode mode, const row *what)
{
    if (!bench_row("A1", mode, "%s %s, 64 MiB chunks%s", what->name, bench_type_name(what->type),
                   mode == BENCH_AUTO ? " of host data" : ""))
        return;
    const bool has_y = what->kind == DOT || what->kind == WEIGHTED_HISTOGRAM;
    const size_t bytes = mode == BENCH_GPU ? BENCH_GPU_BYTES : BENCH_DRAM_BYTES;
    const size_t count = bytes / bench_type_size(what->type) / (has_y ? 2 : 1);
    bench_call call = {.x = bench_input(what->type, 1, count, what->distribution),
                       .out = bench_output(GPUCORE_F64, 1, what->kind <= DOT ? 1 : BINS),
                       .context = what};
    if (has_y)
        call.y = bench_input(what->type, 1, count, what->distribution);
    bench_time_in_turns((bench_function *[]){in_chunks, at_once}, 2, &call);
    bench_ours(in_chunks, &call, bytes);
    bench_peer("single call", at_once, &call);
    bench_target(0.9, "single call");
}

int main(int argc, char **argv)
{
    static const row rows[] = {
        {"sum", REDUCTION, GPUCORE_F32, GPUCORE_SUM, BENCH_NORMAL},
        {"sum", REDUCTION, GPUCORE_F64, GPUCORE_SUM, BENCH_NORMAL},
        {"wide sum", REDUCTION, GPUCORE_F64, GPUCORE_SUM, BENCH_WIDE},
        {"stddev", REDUCTION, GPUCORE_F32, GPUCORE_STDDEV, BENCH_NORMAL},
        {"dot", DOT, GPUCORE_F64, GPUCORE_SUM, BENCH_NORMAL},
        {"histogram", HISTOGRAM, GPUCORE_F32, GPUCORE_SUM, BENCH_NORMAL},
        {"weighted histogram", WEIGHTED_HISTOGRAM, GPUCORE_F32, GPUCORE_SUM, BENCH_NORMAL}};
    bench_start(argc, argv);
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        measure(BENCH_CORE, &rows[i]);
        measure(BENCH_GPU, &rows[i]);
    }
    measure(BENCH_AUTO, &rows[0]);
    return bench_finish();
}
