/* Element-by-element arithmetic, conversions and layouts. Speeds count the bytes read and written. */
#include "core/error.h"
#include "harness.h"

int cub_add_f32(bench_call *call);

static int add(bench_call *call)
{
    return (int)gpucore_add(call->queue, call->out, call->x, call->y);
}

static int map(bench_call *call)
{
    return (int)gpucore_map(call->queue, call->op, call->out, call->x, call->y);
}

static int fused(bench_call *call)
{
    return (int)gpucore_fma(call->queue, call->out, call->x, call->y, call->z);
}

static int copy(bench_call *call)
{
    return (int)gpucore_copy(call->queue, call->out, call->x);
}

/* Sixteen floats, with the views made in the call as a user writes it. */
static int add_with_macros(bench_call *call)
{
    return (int)gpucore_add(call->queue, GPUCORE_VECTOR((float *)call->out.data, 16),
                            GPUCORE_VECTOR((float *)call->x.data, 16),
                            GPUCORE_VECTOR((float *)call->y.data, 16));
}

static size_t large_bytes(bench_mode mode)
{
    return mode == BENCH_GPU ? BENCH_GPU_BYTES : BENCH_DRAM_BYTES / 2;
}

/* Gaps of less than a cache line count, since memory moves them too. */
static size_t bytes_touched(gpucore_view view)
{
    if (view.type == GPUCORE_NONE)
        return 0;
    const bool by_column = view.rows > 1 && (view.cols == 1 || view.row_stride_bytes < view.col_stride_bytes);
    if (!by_column && view.rows > 1 && view.row_stride_bytes < 64)
        return view.rows * view.row_stride_bytes;
    return view.rows * view.cols * (by_column ? view.row_stride_bytes : view.col_stride_bytes);
}

static void time_ours(bench_function *function, const bench_call *call)
{
    bench_ours(function, call,
               bytes_touched(call->out) + bytes_touched(call->x) + bytes_touched(call->y) +
                   bytes_touched(call->z));
}

static void time_to_floor(bench_function *function, const bench_call *call)
{
    time_ours(function, call);
    bench_target(0.5, BENCH_COPY_CEILING);
}

static gpucore_view input(gpucore_type type, size_t rows, size_t cols)
{
    return bench_input(type, rows, cols, BENCH_NORMAL);
}

static bench_call two_vectors(gpucore_op op, gpucore_type type, size_t count)
{
    return (bench_call){.op = op,
                        .out = bench_output(op >= GPUCORE_LESS ? GPUCORE_U8 : type, 1, count),
                        .x = input(type, 1, count),
                        .y = input(type, 1, count)};
}

static void add_rows(void)
{
    if (bench_row("G1", BENCH_GPU, "add f32, 1 GiB each")) {
        const bench_call call = two_vectors(GPUCORE_ADD, GPUCORE_F32, BENCH_GPU_BYTES / 4);
        time_ours(add, &call);
        bench_peer("CUB", BENCH_CUDA_PEER(cub_add_f32), &call);
        bench_python("PyTorch", "torch.add(x, y, out=out)", &call);
        bench_target(1.0, BENCH_BEST_PEER);
    }
    if (bench_row("C2", BENCH_CORE, "add f32 from DRAM")) {
        const bench_call call = two_vectors(GPUCORE_ADD, GPUCORE_F32, BENCH_DRAM_BYTES / 4);
        time_ours(add, &call);
        bench_python("NumPy", "np.add(x, y, out=out)", &call);
        bench_target(0.95, BENCH_COPY_CEILING);
    }
    if (bench_row("C2", BENCH_CORE, "add f32 in cache")) {
        const bench_call call = two_vectors(GPUCORE_ADD, GPUCORE_F32, BENCH_CACHED_COUNT);
        time_ours(add, &call);
        bench_python("NumPy", "np.add(x, y, out=out)", &call);
        bench_target(1.2, "NumPy");
    }
    static const struct {
        const char *name;
        bench_function *function;
        gpucore_type type;
    } small[] = {{"add 16 f32", add, GPUCORE_F32},
                 {"add 16 f32, making the views", add_with_macros, GPUCORE_F32},
                 {"add 16 u8", add, GPUCORE_U8},
                 {"copy 16 f64", copy, GPUCORE_F64}};
    for (size_t i = 0; i < COUNT_OF(small); i++) {
        if (bench_row("C7", BENCH_CORE, "%s", small[i].name)) {
            const bench_call call = two_vectors(GPUCORE_ADD, small[i].type, 16);
            time_ours(small[i].function, &call);
            bench_target_seconds(50e-9);
        }
    }
}

/* Every operator on a usual type, and the costliest ones on the narrow types. */
static void operator_rows(bench_mode mode)
{
    static const struct {
        gpucore_op op;
        gpucore_type type;
    } rows[] = {{GPUCORE_MIN, GPUCORE_F32},
                {GPUCORE_MAX, GPUCORE_F64},
                {GPUCORE_SUBTRACT, GPUCORE_I32},
                {GPUCORE_MULTIPLY, GPUCORE_I64},
                {GPUCORE_DIVIDE, GPUCORE_F32},
                {GPUCORE_DIVIDE, GPUCORE_F64},
                {GPUCORE_DIVIDE, GPUCORE_BF16},
                {GPUCORE_ADD, GPUCORE_U8},
                {GPUCORE_ADD, GPUCORE_F16},
                {GPUCORE_MAX, GPUCORE_F16},
                {GPUCORE_MIN, GPUCORE_I8},
                {GPUCORE_ADD_SATURATED, GPUCORE_I8},
                {GPUCORE_SUBTRACT_SATURATED, GPUCORE_U16},
                {GPUCORE_LESS, GPUCORE_F32},
                {GPUCORE_LESS_EQUAL, GPUCORE_I8},
                {GPUCORE_GREATER, GPUCORE_F64},
                {GPUCORE_GREATER_EQUAL, GPUCORE_F16},
                {GPUCORE_EQUAL, GPUCORE_I32},
                {GPUCORE_NOT_EQUAL, GPUCORE_U8}};
    const char *target = mode == BENCH_GPU ? "G1" : "-";
    const double ratio = mode == BENCH_GPU ? 1.0 : 0.5;
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        if (bench_row(target, mode, "map %s %s", gpucore_op_name(rows[i].op),
                      bench_type_name(rows[i].type))) {
            const bench_call call =
                two_vectors(rows[i].op, rows[i].type, large_bytes(mode) / bench_type_size(rows[i].type));
            time_ours(map, &call);
            bench_target(ratio, BENCH_COPY_CEILING);
        }
    }
    static const gpucore_type fused_types[] = {GPUCORE_F32, GPUCORE_BF16};
    for (size_t i = 0; i < COUNT_OF(fused_types); i++) {
        if (bench_row(target, mode, "fma %s", bench_type_name(fused_types[i]))) {
            bench_call call =
                two_vectors(GPUCORE_ADD, fused_types[i], large_bytes(mode) / bench_type_size(fused_types[i]));
            call.z = input(fused_types[i], 1, call.x.cols);
            time_ours(fused, &call);
            bench_target(ratio, BENCH_COPY_CEILING);
        }
    }
}

static void conversion_rows(bench_mode mode)
{
    static const gpucore_type pairs[][2] = {{GPUCORE_F32, GPUCORE_F32},  {GPUCORE_U8, GPUCORE_F32},
                                            {GPUCORE_F32, GPUCORE_U8},   {GPUCORE_F32, GPUCORE_F16},
                                            {GPUCORE_F64, GPUCORE_BF16}, {GPUCORE_I8, GPUCORE_U8},
                                            {GPUCORE_U8, GPUCORE_I64},   {GPUCORE_I32, GPUCORE_F16},
                                            {GPUCORE_F16, GPUCORE_I32},  {GPUCORE_I64, GPUCORE_I8}};
    for (size_t i = 0; i < COUNT_OF(pairs); i++) {
        if (bench_row("-", mode, "convert %s to %s", bench_type_name(pairs[i][0]),
                      bench_type_name(pairs[i][1]))) {
            const size_t count = large_bytes(mode) / 4;
            time_to_floor(copy, &(bench_call){.out = bench_output(pairs[i][1], 1, count),
                                              .x = input(pairs[i][0], 1, count)});
        }
    }
}

static void transpose_rows(bench_mode mode, gpucore_type type)
{
    const char *name = bench_type_name(type);
    const size_t count = large_bytes(mode) / bench_type_size(type);
    const size_t widths[] = {8192, 10001, 3, count / 3};
    static const char *const shapes[] = {"8192 columns", "10001 columns", "3 columns", "3 rows"};
    for (size_t i = 0; i < COUNT_OF(widths); i++) {
        if (bench_row("-", mode, "layout: transpose %s into %s", name, shapes[i])) {
            const size_t height = count / widths[i];
            time_to_floor(copy, &(bench_call){.out = bench_output(type, height, widths[i]),
                                              .x = gpucore_transposed(input(type, widths[i], height))});
        }
    }
    if (bench_row("-", mode, "layout: add transposed %s", name)) {
        const size_t rows = count / 8000;
        time_to_floor(add, &(bench_call){.out = bench_output(type, rows, 8000),
                                         .x = input(type, rows, 8000),
                                         .y = gpucore_transposed(input(type, 8000, rows))});
    }
}

static void layout_rows(bench_mode mode, gpucore_type type)
{
    const char *name = bench_type_name(type);
    const size_t count = large_bytes(mode) / bench_type_size(type);
    const size_t third = count / 3;
    if (bench_row("-", mode, "layout: fill %s", name))
        time_to_floor(copy, &(bench_call){.out = bench_output(type, 1, count), .x = input(type, 1, 1)});
    if (bench_row("-", mode, "layout: read one field of three %s", name))
        time_to_floor(copy, &(bench_call){.out = bench_output(type, third, 1),
                                          .x = gpucore_window(input(type, third, 3), 0, 1, third, 1)});
    if (bench_row("-", mode, "layout: write one field of three %s", name)) {
        /* Memory must read each line before it can write a part of it. */
        const bench_call call = {.out = gpucore_window(bench_output(type, third, 3), 0, 1, third, 1),
                                 .x = input(type, third, 1)};
        bench_ours(copy, &call, 2 * bytes_touched(call.out) + bytes_touched(call.x));
        bench_target(0.5, BENCH_COPY_CEILING);
    }
    if (bench_row("-", mode, "layout: read three channels of four %s", name))
        time_to_floor(copy,
                      &(bench_call){.out = bench_output(type, count / 4, 3),
                                    .x = gpucore_window(input(type, count / 4, 4), 0, 0, count / 4, 3)});
    if (bench_row("-", mode, "layout: add windows of %s", name)) {
        const size_t rows = count / 1999;
        time_to_floor(add,
                      &(bench_call){.out = gpucore_window(bench_output(type, rows, 1999), 0, 1, rows, 1990),
                                    .x = gpucore_window(input(type, rows, 1999), 0, 2, rows, 1990),
                                    .y = input(type, rows, 1990)});
    }
    const size_t repeated[][3] = {
        {4096, 1, 1}, {4096, 1, 4096}, {4096, count / 4096, 1}, {3, 1, 3}, {3, third, 1}};
    static const char *const repeats[] = {"a scalar", "a row", "a column", "a row of 3",
                                          "a column to rows of 3"};
    for (size_t i = 0; i < COUNT_OF(repeats); i++) {
        if (bench_row("-", mode, "layout: add %s, %s", repeats[i], name)) {
            const size_t cols = repeated[i][0];
            time_to_floor(add, &(bench_call){.out = bench_output(type, count / cols, cols),
                                             .x = input(type, count / cols, cols),
                                             .y = input(type, repeated[i][1], repeated[i][2])});
        }
    }
    transpose_rows(mode, type);
}

int main(int argc, char **argv)
{
    bench_start(argc, argv);
    add_rows();
    static const bench_mode modes[] = {BENCH_GPU, BENCH_CORE};
    for (size_t i = 0; i < COUNT_OF(modes); i++) {
        operator_rows(modes[i]);
        conversion_rows(modes[i]);
        layout_rows(modes[i], GPUCORE_U8);
        layout_rows(modes[i], GPUCORE_F32);
    }
    return bench_finish();
}
