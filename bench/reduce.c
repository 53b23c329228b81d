/* Reductions on the GPU. */
#include <math.h>
#include <stdlib.h>

#include "harness.h"

bench_function cub_sum, cub_min, cub_argmax, cub_sum_to_host, thrust_sum, cub_segment_sums;
bench_function *cub_repeatable_sum(void);
bench_function *cub_row_sums(void);

enum { F32_COUNT = BENCH_GPU_BYTES / sizeof(float) };

static const gpucore_reduce_options per_row = {.axis = GPUCORE_PER_ROW};
static const gpucore_reduce_options per_column = {.axis = GPUCORE_PER_COLUMN};

/* The context is the options. */
static int reduce(bench_call *call)
{
    return (int)gpucore_reduce(call->queue, call->op, call->out, call->x, call->context);
}

static int dot(bench_call *call)
{
    return (int)gpucore_dot(call->queue, call->out, call->x, call->y, call->context);
}

static int reduce_segments(bench_call *call)
{
    const gpucore_reduce_options options = {.offsets = call->y};
    return (int)gpucore_reduce(call->queue, call->op, call->out, call->x, &options);
}

static int describe(bench_call *call)
{
    const gpucore_request requests[] = {{GPUCORE_MIN, gpucore_window(call->out, 0, 0, 1, 1)},
                                        {GPUCORE_MAX, gpucore_window(call->out, 0, 1, 1, 1)},
                                        {GPUCORE_MEAN, gpucore_window(call->out, 0, 2, 1, 1)},
                                        {GPUCORE_STDDEV, gpucore_window(call->out, 0, 3, 1, 1)}};
    return (int)gpucore_reduce_many(call->queue, requests, COUNT_OF(requests), call->x, NULL);
}

/* cuBLAS, with its result left on the device. */
static struct {
    void *handle;
    int (*dot)(void *handle, int count, const void *x, int x_step, const void *y, int y_step, void *out);
} cublas;

static int cublas_dot(bench_call *call)
{
    if (!cublas.handle) {
        int (*create)(void **) = (int (*)(void **))bench_symbol("cublas", "cublasCreate_v2");
        int (*set_stream)(void *, void *) =
            (int (*)(void *, void *))bench_symbol("cublas", "cublasSetStream_v2");
        int (*set_mode)(void *, int) =
            (int (*)(void *, int))bench_symbol("cublas", "cublasSetPointerMode_v2");
        if (create(&cublas.handle) || set_stream(cublas.handle, call->stream) || set_mode(cublas.handle, 1))
            return 1;
    }
    return cublas.dot(cublas.handle, (int)call->x.cols, call->x.data, 1, call->y.data, 1, call->out.data);
}

static bench_call whole(gpucore_op op, gpucore_type type, gpucore_type out, size_t count,
                        bench_distribution distribution)
{
    return (bench_call){
        .op = op, .x = bench_input(type, 1, count, distribution), .out = bench_output(out, 1, 1)};
}

static void large_sums(gpucore_type type)
{
    const size_t count = BENCH_GPU_BYTES / bench_type_size(type);
    if (bench_row("G1", BENCH_GPU, "sum %s, 1 GiB", bench_type_name(type))) {
        const bench_call call =
            whole(GPUCORE_SUM, type, type == GPUCORE_I32 ? GPUCORE_I64 : type, count, BENCH_NORMAL);
        bench_ours(reduce, &call, BENCH_GPU_BYTES);
        bench_peer("CUB", BENCH_CUDA_PEER(cub_sum), &call);
        bench_target(1.0, BENCH_BEST_PEER);
    }
    if (type == GPUCORE_I32)
        return;
    if (bench_row("G1", BENCH_GPU, "dot %s, 1 GiB", bench_type_name(type))) {
        bench_call call = whole(GPUCORE_SUM, type, type, count / 2, BENCH_NORMAL);
        call.y = bench_input(type, 1, count / 2, BENCH_NORMAL);
        bench_ours(dot, &call, BENCH_GPU_BYTES);
        *(void **)&cublas.dot =
            bench_symbol("cublas", type == GPUCORE_F32 ? "cublasSdot_v2" : "cublasDdot_v2");
        bench_peer("cuBLAS", cublas.dot ? cublas_dot : NULL, &call);
        bench_target(1.0, BENCH_BEST_PEER);
    }
    if (bench_row("G2", BENCH_GPU, "sum %s, all exponents", bench_type_name(type))) {
        const bench_call call = whole(GPUCORE_SUM, type, type, count, BENCH_WIDE);
        bench_ours(reduce, &call, BENCH_GPU_BYTES);
        bench_peer("CUB gpu_to_gpu", BENCH_CUDA_PEER(cub_repeatable_sum()), &call);
        bench_target(type == GPUCORE_F32 ? 1.1 : 1.0, "CUB gpu_to_gpu");
    }
}

static void large_extremes(void)
{
    if (bench_row("G1", BENCH_GPU, "min f32, 1 GiB")) {
        const bench_call call = whole(GPUCORE_MIN, GPUCORE_F32, GPUCORE_F32, F32_COUNT, BENCH_NORMAL);
        bench_ours(reduce, &call, BENCH_GPU_BYTES);
        bench_peer("CUB", BENCH_CUDA_PEER(cub_min), &call);
        bench_target(1.0, BENCH_BEST_PEER);
    }
    if (bench_row("G1", BENCH_GPU, "argmax f32, 1 GiB")) {
        bench_call call = whole(GPUCORE_ARGMAX, GPUCORE_F32, GPUCORE_I64, F32_COUNT, BENCH_NORMAL);
        call.y = bench_output(GPUCORE_F32, 1, 1);
        bench_ours(reduce, &call, BENCH_GPU_BYTES);
        bench_peer("CUB", BENCH_CUDA_PEER(cub_argmax), &call);
        bench_target(1.0, BENCH_BEST_PEER);
    }
    if (bench_row("G5", BENCH_GPU, "min, max, mean and stddev f32, 1 GiB")) {
        const bench_call call = {.x = bench_input(GPUCORE_F32, 1, F32_COUNT, BENCH_NORMAL),
                                 .out = bench_output(GPUCORE_F32, 1, 4)};
        bench_ours(describe, &call, BENCH_GPU_BYTES);
        bench_python("PyTorch", "(torch.aminmax(x), torch.std_mean(x))", &call);
        bench_target(2.0, "PyTorch");
    }
}

static void small_sums(void)
{
    for (int power = 16; power <= 24; power += 4) {
        const size_t count = (size_t)1 << power;
        for (gpucore_type type = GPUCORE_F32; type <= GPUCORE_F64; type++) {
            if (!bench_row("G3", BENCH_GPU, "sum %s, 2^%d", bench_type_name(type), power))
                continue;
            const bench_call call = whole(GPUCORE_SUM, type, type, count, BENCH_NORMAL);
            bench_ours(reduce, &call, count * bench_type_size(type));
            bench_peer("CUB", BENCH_CUDA_PEER(cub_sum), &call);
            bench_peer("CUB gpu_to_gpu", BENCH_CUDA_PEER(cub_repeatable_sum()), &call);
            bench_target(1.0, "CUB");
            bench_target(2.0, "CUB gpu_to_gpu");
        }
    }
    for (int power = 10; power <= 20; power += 5) {
        if (!bench_row("G4", BENCH_GPU_BLOCKING, "sum f32 to the host, 2^%d", power))
            continue;
        bench_call call = {.op = GPUCORE_SUM,
                           .x = bench_input(GPUCORE_F32, 1, (size_t)1 << power, BENCH_NORMAL),
                           .y = bench_output(GPUCORE_F32, 1, 1)};
        bench_use_memory(BENCH_HOST);
        call.out = bench_output(GPUCORE_F32, 1, 1);
        bench_ours(reduce, &call, sizeof(float) << power);
        bench_peer("Thrust", BENCH_CUDA_PEER(thrust_sum), &call);
        bench_peer("CUB", BENCH_CUDA_PEER(cub_sum_to_host), &call);
        bench_target(2.5, "Thrust");
        bench_target(1.5, "CUB");
    }
}

/* Offsets for segments of one length or, with a length of 0, of lengths that follow a power law. */
static gpucore_view offsets_for(size_t length, size_t elements)
{
    int32_t *offsets = malloc((elements / (length ? length : 4) + 2) * sizeof *offsets);
    if (!offsets)
        abort();
    unsigned short seed[3] = {1, 2, 3};
    size_t count = 0;
    for (size_t position = 0; position < elements && count < elements / 4; count++) {
        offsets[count] = (int32_t)position;
        position += length ? length : (size_t)fmin(4 / (1 - erand48(seed)) - 4, 1e7);
    }
    offsets[count] = (int32_t)elements;
    const gpucore_view view = bench_upload(GPUCORE_VECTOR(offsets, count + 1));
    free(offsets);
    return view;
}

static void segments(void)
{
    static const size_t lengths[] = {4, 13, 32, 256, 4096, 20000, 1 << 24, 0};
    for (size_t i = 0; i < COUNT_OF(lengths); i++) {
        if (lengths[i] ? !bench_row("G6", BENCH_GPU, "sum f32, segments of %zu", lengths[i])
                       : !bench_row("G6", BENCH_GPU, "sum f32, power-law segments"))
            continue;
        bench_call call = {.op = GPUCORE_SUM,
                           .x = bench_input(GPUCORE_F32, 1, F32_COUNT, BENCH_NORMAL),
                           .y = offsets_for(lengths[i], F32_COUNT)};
        call.out = bench_output(GPUCORE_F32, 1, call.y.cols - 1);
        bench_ours(reduce_segments, &call, BENCH_GPU_BYTES + 8 * call.out.cols);
        bench_peer("CUB", BENCH_CUDA_PEER(cub_segment_sums), &call);
        bench_target(0.7, BENCH_READ_CEILING);
        bench_target(1.0, "CUB");
    }
}

static size_t time_matrix(gpucore_op op, gpucore_type type, gpucore_type out, size_t cols,
                          const gpucore_reduce_options *options, bench_distribution distribution,
                          bench_call *call)
{
    const size_t rows = BENCH_GPU_BYTES / bench_type_size(type) / cols;
    const size_t results = !options ? 1 : options == &per_row ? rows : cols;
    *call = (bench_call){.op = op,
                         .x = bench_input(type, rows, cols, distribution),
                         .out = bench_output(out, 1, results),
                         .context = options};
    bench_ours(reduce, call, rows * cols * bench_type_size(type) + results * bench_type_size(out));
    return rows;
}

static void rows_and_columns(void)
{
    static const size_t widths[] = {3, 8, 100, 1000, 16384, 1 << 20, 1 << 24};
    bench_call call;
    for (size_t i = 0; i < COUNT_OF(widths); i++) {
        if (bench_row("G7", BENCH_GPU, "sum f32, rows of %zu", widths[i])) {
            time_matrix(GPUCORE_SUM, GPUCORE_F32, GPUCORE_F32, widths[i], &per_row, BENCH_NORMAL, &call);
            bench_peer("CUB", BENCH_CUDA_PEER(cub_row_sums()), &call);
            bench_target(0.85, BENCH_READ_CEILING);
        }
        if (bench_row("G7", BENCH_GPU, "sum f32, %zu columns", widths[i])) {
            time_matrix(GPUCORE_SUM, GPUCORE_F32, GPUCORE_F32, widths[i], &per_column, BENCH_NORMAL, &call);
            bench_python("PyTorch", "x.sum(0)", &call);
            bench_target(0.85, BENCH_READ_CEILING);
        }
    }
}

/* Shapes whose rows do not start on a memory sector, or whose results are as large as they are. */
static void awkward_shapes(void)
{
    static const struct {
        size_t cols, pitch;
        bool per_row;
    } shapes[] = {{1, 1, true},      {30, 32, true},    {33, 33, false},    {129, 129, false},
                  {257, 257, false}, {513, 513, false}, {4099, 4099, false}};
    for (size_t i = 0; i < COUNT_OF(shapes); i++) {
        const size_t cols = shapes[i].cols, pitch = shapes[i].pitch, rows = F32_COUNT / pitch;
        if (shapes[i].per_row
                ? !bench_row("G7", BENCH_GPU, "sum f32, %srows of %zu", pitch > cols ? "pitched " : "", cols)
                : !bench_row("G7", BENCH_GPU, "sum f32, %zu columns", cols))
            continue;
        const bench_call call = {
            .op = GPUCORE_SUM,
            .x = gpucore_window(bench_input(GPUCORE_F32, rows, pitch, BENCH_NORMAL), 0, 0, rows, cols),
            .out = bench_output(GPUCORE_F32, 1, shapes[i].per_row ? rows : cols),
            .context = shapes[i].per_row ? &per_row : &per_column};
        bench_ours(reduce, &call, (rows * cols + call.out.cols) * sizeof(float));
        bench_target(0.85, BENCH_READ_CEILING);
    }
}

/* Work without a target of its own should reach half of the ceiling. */
static void floors(void)
{
    static const struct {
        const char *name;
        gpucore_op op;
        gpucore_type type, out;
        bench_distribution distribution;
        size_t cols;
        const gpucore_reduce_options *options;
    } rows[] = {
        {"sum u8", GPUCORE_SUM, GPUCORE_U8, GPUCORE_U64, BENCH_UNIFORM, 4096, NULL},
        {"sum f16", GPUCORE_SUM, GPUCORE_F16, GPUCORE_F32, BENCH_NORMAL, 4096, NULL},
        {"sum i64", GPUCORE_SUM, GPUCORE_I64, GPUCORE_F64, BENCH_UNIFORM, 4096, NULL},
        {"argmin u8", GPUCORE_ARGMIN, GPUCORE_U8, GPUCORE_I64, BENCH_UNIFORM, 4096, NULL},
        {"argmin f64", GPUCORE_ARGMIN, GPUCORE_F64, GPUCORE_I64, BENCH_NORMAL, 4096, NULL},
        {"variance i16", GPUCORE_VARIANCE, GPUCORE_I16, GPUCORE_F64, BENCH_UNIFORM, 4096, NULL},
        {"variance bf16", GPUCORE_VARIANCE, GPUCORE_BF16, GPUCORE_F32, BENCH_NORMAL, 4096, NULL},
        {"variance f64", GPUCORE_VARIANCE, GPUCORE_F64, GPUCORE_F64, BENCH_NORMAL, 4096, NULL},
        {"variance f32, all exponents", GPUCORE_VARIANCE, GPUCORE_F32, GPUCORE_F64, BENCH_WIDE, 4096, NULL},
        {"mean u8, 3 columns", GPUCORE_MEAN, GPUCORE_U8, GPUCORE_F32, BENCH_UNIFORM, 3, &per_column},
        {"stddev f32, 100 columns", GPUCORE_STDDEV, GPUCORE_F32, GPUCORE_F32, BENCH_NORMAL, 100, &per_column},
        {"stddev f32, rows of 32", GPUCORE_STDDEV, GPUCORE_F32, GPUCORE_F32, BENCH_NORMAL, 32, &per_row},
        {"stddev bf16, rows of 4096", GPUCORE_STDDEV, GPUCORE_BF16, GPUCORE_F32, BENCH_NORMAL, 4096,
         &per_row},
        {"stddev f64, rows of 32", GPUCORE_STDDEV, GPUCORE_F64, GPUCORE_F64, BENCH_NORMAL, 32, &per_row},
        {"argmax f32, rows of 10", GPUCORE_ARGMAX, GPUCORE_F32, GPUCORE_I64, BENCH_NORMAL, 10, &per_row},
        {"argmax f32, rows of 1000", GPUCORE_ARGMAX, GPUCORE_F32, GPUCORE_I64, BENCH_NORMAL, 1000, &per_row},
        {"sum f64, rows of 8", GPUCORE_SUM, GPUCORE_F64, GPUCORE_F64, BENCH_NORMAL, 8, &per_row},
        {"sum f32, rows of 8, all exponents", GPUCORE_SUM, GPUCORE_F32, GPUCORE_F32, BENCH_WIDE, 8, &per_row},
        {"sum u8, rows of 1920", GPUCORE_SUM, GPUCORE_U8, GPUCORE_U32, BENCH_UNIFORM, 1920, &per_row},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        if (!bench_row("-", BENCH_GPU, "%s", rows[i].name))
            continue;
        bench_call call;
        time_matrix(rows[i].op, rows[i].type, rows[i].out, rows[i].cols, rows[i].options,
                    rows[i].distribution, &call);
        bench_target(0.5, BENCH_READ_CEILING);
    }
}

/* Each row with one vector, and with a row of its own. */
static void dots_of_rows(void)
{
    static const struct {
        gpucore_type type;
        size_t cols;
    } rows[] = {
        {GPUCORE_I8, 768}, {GPUCORE_F16, 768}, {GPUCORE_BF16, 100}, {GPUCORE_F32, 3}, {GPUCORE_F32, 4096}};
    for (size_t i = 0; i < 2 * COUNT_OF(rows); i++) {
        const gpucore_type type = rows[i / 2].type;
        const size_t cols = rows[i / 2].cols, count = BENCH_GPU_BYTES / bench_type_size(type) / cols;
        if (!bench_row("-", BENCH_GPU, "%s %s, rows of %zu", i % 2 ? "dot" : "matrix times vector",
                       bench_type_name(type), cols))
            continue;
        const bench_call call = {.x = bench_input(type, count, cols, BENCH_NORMAL),
                                 .y = bench_input(type, i % 2 ? count : 1, cols, BENCH_NORMAL),
                                 .out = bench_output(GPUCORE_F32, 1, count),
                                 .context = &per_row};
        bench_ours(dot, &call, (count + call.y.rows) * cols * bench_type_size(type) + count * sizeof(float));
        if (type != GPUCORE_I8)
            bench_python("PyTorch", i % 2 ? "torch.linalg.vecdot(x, y)" : "x @ y", &call);
        bench_target(0.5, BENCH_READ_CEILING);
    }
}

/* REPEATING has the magnitudes of CANCELLING_WIDELY, so that their products cancel. */
typedef enum hardship {
    ALL_EXPONENTS,
    DECAYING,
    CANCELLING,
    CANCELLING_WIDELY,
    LARGE_MEAN,
    REPEATING
} hardship;

static void draw_hard_row(double *row, size_t cols, hardship kind, int top, unsigned short seed[3])
{
    for (size_t i = 0; i < cols; i++) {
        const double value = 2 * erand48(seed) - 1;
        const int exponent = (int)(kind == CANCELLING ? 100 * erand48(seed) : top * (2 * erand48(seed) - 1));
        if (kind == DECAYING)
            row[i] = ldexp(fabs(value), -(int)(i * (size_t)top / cols));
        else if (kind == LARGE_MEAN)
            row[i] = 1e4 + value;
        else if (kind == ALL_EXPONENTS || i + 1 < cols / 2)
            row[i] = ldexp(value, exponent);
        else
            row[i] = i > cols / 2 ? (kind == REPEATING ? 1 : -1) * row[i - cols / 2 - 1] : value;
    }
}

/* Rows of an even length, which repeat after a million elements. */
static gpucore_view hard_rows(gpucore_type type, size_t cols, hardship kind)
{
    const size_t drawn = ((size_t)1 << 20) / cols * cols;
    double *values = malloc(drawn * sizeof *values);
    if (!values)
        abort();
    unsigned short seed[3] = {4, 5, 6};
    for (size_t i = 0; i < drawn; i += cols)
        draw_hard_row(values + i, cols, kind, type == GPUCORE_F64 ? 1000 : 105, seed);
    gpucore_view pattern = bench_upload(GPUCORE_VECTOR(values, drawn));
    free(values);
    const gpucore_view x = bench_output(type, BENCH_GPU_BYTES / 4 / bench_type_size(type) / drawn, drawn);
    pattern.rows = x.rows;
    pattern.row_stride_bytes = 0;
    gpucore_queue *queue = bench_queue(BENCH_GPU);
    if (gpucore_copy(queue, x, pattern) || gpucore_wait(queue))
        abort();
    return gpucore_matrix(type, x.data, x.rows * drawn / cols, cols);
}

/* Short groups whose first bounds often fail to decide their results. */
static void hard_groups(void)
{
    static const char *const names[] = {"all exponents", "decaying", "cancelling over 100 bits",
                                        "cancelling over all exponents", "a large mean"};
    static const struct {
        gpucore_op op;
        gpucore_type type;
        size_t cols;
        hardship kind;
        bool segments;
    } rows[] = {{GPUCORE_SUM, GPUCORE_F32, 20, ALL_EXPONENTS, true},
                {GPUCORE_SUM, GPUCORE_F32, 100, DECAYING, true},
                {GPUCORE_SUM, GPUCORE_F32, 8, CANCELLING_WIDELY, false},
                {GPUCORE_SUM, GPUCORE_F32, 100, CANCELLING_WIDELY, true},
                {GPUCORE_SUM, GPUCORE_F32, 20000, CANCELLING_WIDELY, true},
                {GPUCORE_SUM, GPUCORE_F64, 100, CANCELLING, false},
                {GPUCORE_SUM, GPUCORE_F64, 100, CANCELLING_WIDELY, false},
                {GPUCORE_SUM, GPUCORE_F64, 4096, CANCELLING_WIDELY, false},
                {GPUCORE_STDDEV, GPUCORE_F32, 100, LARGE_MEAN, false},
                {GPUCORE_STDDEV, GPUCORE_F64, 32, ALL_EXPONENTS, false}};
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        const gpucore_type type = rows[i].type;
        if (!bench_row("-", BENCH_GPU, "%s %s, %s of %zu, %s", rows[i].op == GPUCORE_SUM ? "sum" : "stddev",
                       bench_type_name(type), rows[i].segments ? "segments" : "rows", rows[i].cols,
                       names[rows[i].kind]))
            continue;
        bench_call call = {
            .op = rows[i].op, .x = hard_rows(type, rows[i].cols, rows[i].kind), .context = &per_row};
        call.out = bench_output(type, 1, call.x.rows);
        if (rows[i].segments)
            call.y = offsets_for(call.x.cols, call.x.rows * call.x.cols);
        bench_ours(rows[i].segments ? reduce_segments : reduce, &call,
                   call.x.rows * (call.x.cols + 1 + rows[i].segments) * bench_type_size(type));
        bench_target(0.5, BENCH_READ_CEILING);
    }
    for (gpucore_type type = GPUCORE_BF16; type <= GPUCORE_F32; type++) {
        if (!bench_row("-", BENCH_GPU, "dot %s, rows of 100, cancelling over all exponents",
                       bench_type_name(type)))
            continue;
        bench_call call = {.x = hard_rows(type, 100, CANCELLING_WIDELY),
                           .y = hard_rows(type, 100, REPEATING),
                           .context = &per_row};
        call.out = bench_output(GPUCORE_F32, 1, call.x.rows);
        bench_ours(dot, &call, call.x.rows * (2 * call.x.cols * bench_type_size(type) + sizeof(float)));
        bench_target(0.5, BENCH_READ_CEILING);
    }
}

int main(int argc, char **argv)
{
    bench_start(argc, argv);
    large_sums(GPUCORE_F32);
    large_sums(GPUCORE_F64);
    large_sums(GPUCORE_I32);
    large_extremes();
    small_sums();
    segments();
    rows_and_columns();
    awkward_shapes();
    floors();
    dots_of_rows();
    hard_groups();
    return bench_finish();
}
