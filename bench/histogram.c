/* Histograms. In a call, y holds given edges or the second dimension, and z the weights. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "harness.h"

int cub_bytes(bench_call *call);
int cub_even(bench_call *call);
int cub_given(bench_call *call);

/* Skewed is the eighth power of uniform: half of it lies in the lowest 0.4% of the range. */
typedef enum spread { UNIFORM, NORMAL, SKEWED, CONSTANT, SORTED } spread;

static const char *const spread_names[] = {"uniform", "normal", "skewed", "constant", "sorted"};

typedef struct setup {
    double limits[2]; /* equal for integer bins */
    gpucore_axis axis;
    size_t channels;
    bool is_2d;
} setup;

static void require(gpucore_status status)
{
    if (status != GPUCORE_OK) {
        fprintf(stderr, "%s\n", gpucore_last_error());
        exit(EXIT_FAILURE);
    }
}

/* Integers are spread from 0 to `top`, and floats between the limits that this sets. */
static gpucore_view make_input(bench_mode mode, gpucore_type type, size_t rows, size_t cols, spread spread,
                               size_t top, setup *setup)
{
    const bool is_float = type >= GPUCORE_F16;
    const bool is_centred = spread == NORMAL || spread == CONSTANT;
    setup->limits[0] = is_float && is_centred ? -4 : 0;
    setup->limits[1] = !is_float ? 0 : is_centred ? 4 : 1;
    if (is_centred || (spread == UNIFORM && (is_float || (type == GPUCORE_U8 && top == 255))))
        return bench_input(type, rows, cols,
                           spread == UNIFORM  ? BENCH_UNIFORM
                           : spread == NORMAL ? BENCH_NORMAL
                                              : BENCH_CONSTANT);

    gpucore_queue *const queue = bench_queue(mode);
    const gpucore_view x = bench_input(is_float ? type : GPUCORE_F32, rows, cols, BENCH_UNIFORM);
    for (int i = 0; i < 3 && spread == SKEWED; i++)
        require(gpucore_map(queue, GPUCORE_MULTIPLY, x, x, x));
    if (spread == SORTED)
        require(gpucore_sort(queue, x, x, NULL));
    if (is_float)
        return x;
    const float scale = (float)top;
    const gpucore_view integers = bench_output(type, rows, cols);
    require(gpucore_map(queue, GPUCORE_MULTIPLY, x, x, GPUCORE_SCALAR(&scale)));
    require(gpucore_copy(queue, integers, x));
    return integers;
}

static int histogram(bench_call *call)
{
    const setup *const setup = call->context;
    const gpucore_histogram_options options = {
        .weights = call->z, .axis = setup->axis, .channels = setup->channels};
    gpucore_bins bins = setup->limits[0] < setup->limits[1]
                            ? gpucore_even_bins(setup->limits[0], setup->limits[1])
                            : gpucore_integer_bins();
    if (setup->is_2d)
        return (int)gpucore_histogram2d(call->queue, call->out, call->x, bins, call->y, bins, &options);
    if (call->y.type != GPUCORE_NONE)
        bins = gpucore_edge_bins(call->y);
    return (int)gpucore_histogram(call->queue, call->out, call->x, bins, &options);
}

/* Unrolled, or its speed would halve whenever it straddled two cache lines of code. */
static int plain_byte_loop(bench_call *call)
{
    const uint8_t *const bytes = call->x.data;
    const size_t count = call->x.cols;
    uint32_t counts[256] = {0};
#pragma GCC unroll 4
    for (size_t i = 0; i < count; i++)
        counts[bytes[i]]++;
    memcpy(call->out.data, counts, sizeof counts);
    return 0;
}

static size_t bytes_of(gpucore_view view)
{
    return view.type == GPUCORE_NONE ? 0 : view.rows * view.cols * bench_type_size(view.type);
}

/* The function takes the limits as a pair, or as two arguments. */
static void python_even(const char *name, const char *function, bool is_pair, const bench_call *call)
{
    const setup *const setup = call->context;
    char expression[128];
    snprintf(expression, sizeof expression, "%s(x, %zu, %s%g, %g%s)", function, call->out.cols,
             is_pair ? "(" : "", setup->limits[0], setup->limits[1], is_pair ? ")" : "");
    bench_python(name, expression, call);
}

/* ---- Rows with targets of their own ---- */

static void byte_row(bench_mode mode, size_t count, spread spread)
{
    if (!bench_row(mode == BENCH_GPU ? "G8" : "C5", mode, "histogram of %zu bytes, %s", count,
                   spread_names[spread]))
        return;
    setup setup = {0};
    const bench_call call = {.x = make_input(mode, GPUCORE_U8, 1, count, spread, 255, &setup),
                             .out = bench_output(GPUCORE_U32, 1, 256),
                             .context = &setup};
    bench_ours(histogram, &call, count);
    if (mode == BENCH_GPU) {
        bench_peer("CUB", BENCH_CUDA_PEER(cub_bytes), &call);
        bench_target(0.95, BENCH_READ_CEILING);
    } else {
        bench_peer("plain loop", plain_byte_loop, &call);
        bench_python("NumPy", "np.bincount(x, minlength=256)", &call);
        bench_target(spread == UNIFORM ? 2 : 1, "plain loop");
    }
}

static void even_row(bench_mode mode, size_t count, size_t bins, spread spread, double target)
{
    if (!bench_row(mode == BENCH_GPU ? "G9" : "C4", mode, "histogram of %zu f32, %zu even bins, %s", count,
                   bins, spread_names[spread]))
        return;
    setup setup = {0};
    const bench_call call = {.x = make_input(mode, GPUCORE_F32, 1, count, spread, 0, &setup),
                             .out = bench_output(GPUCORE_U32, 1, bins),
                             .context = &setup};
    bench_ours(histogram, &call, bytes_of(call.x));
    if (mode == BENCH_GPU) {
        bench_peer("CUB", BENCH_CUDA_PEER(cub_even), &call);
        python_even("PyTorch", "torch.histc", false, &call);
        bench_target(target, BENCH_BEST_PEER);
    } else {
        python_even("fast-histogram", "fast_histogram.histogram1d", true, &call);
        bench_target(target, "fast-histogram");
    }
}

/* Edges whose gaps vary by a factor of ten; geometric for skewed data. */
static gpucore_view make_edges(size_t bins, spread spread, const setup *setup)
{
    float *const edges = malloc((bins + 1) * sizeof *edges);
    if (!edges)
        exit(EXIT_FAILURE);
    for (size_t i = 0; i <= bins; i++) {
        const double share = ((double)i + 0.45 * sin((double)i * (double)(bins - i))) / (double)bins;
        edges[i] =
            (float)(spread == SKEWED ? exp2(30 * (share - 1))
                                     : setup->limits[0] + share * (setup->limits[1] - setup->limits[0]));
    }
    const gpucore_view uploaded = bench_upload(GPUCORE_VECTOR(edges, bins + 1));
    free(edges);
    return uploaded;
}

static void given_row(size_t bins, spread spread)
{
    if (!bench_row("G10", BENCH_GPU, "histogram of f32, %zu given bins, %s", bins, spread_names[spread]))
        return;
    setup setup = {0};
    bench_call call = {.x = make_input(BENCH_GPU, GPUCORE_F32, 1, BENCH_GPU_BYTES / 4, spread, 0, &setup),
                       .out = bench_output(GPUCORE_U32, 1, bins),
                       .context = &setup};
    call.y = make_edges(bins, spread, &setup);
    bench_ours(histogram, &call, BENCH_GPU_BYTES);
    bench_peer("CUB", BENCH_CUDA_PEER(cub_given), &call);
    bench_target(5, "CUB");
}

static void weighted_row(gpucore_type type, spread spread)
{
    if (!bench_row("G11", BENCH_GPU, "histogram of %s, f32 weights, 1024 bins, %s", bench_type_name(type),
                   spread_names[spread]))
        return;
    setup setup = {0};
    const size_t count = BENCH_GPU_BYTES / 8;
    const bench_call call = {.x = make_input(BENCH_GPU, type, 1, count, spread, 1023, &setup),
                             .z = bench_input(GPUCORE_F32, 1, count, BENCH_NORMAL),
                             .out = bench_output(GPUCORE_F32, 1, 1024),
                             .context = &setup};
    bench_ours(histogram, &call, BENCH_GPU_BYTES);
    if (type == GPUCORE_I32) {
        bench_python("PyTorch", "torch.bincount(x, z, 1024)", &call);
        bench_target(2, "PyTorch");
    }
}

/* ---- Everything else, which should reach half the speed of memory ---- */

typedef struct floor_row {
    const char *name;
    gpucore_type type;
    size_t bins;
    size_t cols, pitch; /* 0 for a vector, and for dense rows */
    setup setup;
    spread spread;
    bool is_given;
    gpucore_type weight_type;
    bench_distribution weights;
} floor_row;

static const floor_row floor_rows[] = {
    {"f64", GPUCORE_F64, .bins = 1000},
    {"f16", GPUCORE_F16, .bins = 1000, .spread = NORMAL},
    {"u16, integer bins", GPUCORE_U16, .bins = 4096},
    {"i32, integer bins", GPUCORE_I32, .bins = 1000},
    {"i32, each on an even edge", GPUCORE_I32, .bins = 1000, .setup.limits = {0, 1000}},
    {"i64, integer bins", GPUCORE_I64, .bins = 1000},
    {"f32, given bins", GPUCORE_F32, .bins = 1000, .is_given = true},
    {"f64, given bins", GPUCORE_F64, .bins = 1000, .is_given = true},
    {"f32, 200000 bins", GPUCORE_F32, .bins = 200000},
    {"i32, 2^24 bins", GPUCORE_I32, .bins = 1 << 24},
    {"f32, sorted", GPUCORE_F32, .bins = 1000, .spread = SORTED},
    {"f32, sorted, 2^20 bins", GPUCORE_F32, .bins = 1 << 20, .spread = SORTED},
    {"sorted bytes", GPUCORE_U8, .bins = 256, .spread = SORTED},
    {"f32, pitched", GPUCORE_F32, .bins = 1000, .cols = 1921, .pitch = 2048},
    {"pitched RGB bytes", GPUCORE_U8, .bins = 256, .cols = 5760, .pitch = 6144, .setup.channels = 3},
    {"RGBA bytes", GPUCORE_U8, .bins = 256, .cols = 7680, .setup.channels = 4},
    {"RGB u16", GPUCORE_U16, .bins = 1024, .cols = 5760, .setup.channels = 3},
    {"f32, rows of 256", GPUCORE_F32, .bins = 16, .cols = 256, .setup.axis = GPUCORE_PER_ROW},
    {"f32, rows of 65536", GPUCORE_F32, .bins = 256, .cols = 65536, .setup.axis = GPUCORE_PER_ROW},
    {"f32, 8 columns", GPUCORE_F32, .bins = 256, .cols = 8, .setup.axis = GPUCORE_PER_COLUMN},
    {"f32, 1024 columns", GPUCORE_F32, .bins = 256, .cols = 1024, .setup.axis = GPUCORE_PER_COLUMN},
    {"f32, 128 x 128 bins", GPUCORE_F32, .bins = 128, .setup.is_2d = true},
    {"u8, 128 x 128 bins", GPUCORE_U8, .bins = 128, .setup.is_2d = true},
    {"u16, 128 x 128 bins", GPUCORE_U16, .bins = 128, .setup.is_2d = true},
    {"f64, 512 x 512 bins", GPUCORE_F64, .bins = 512, .setup.is_2d = true, .spread = NORMAL},
    {"f32, wide f32 weights", GPUCORE_F32, .bins = 1024, .weight_type = GPUCORE_F32, .weights = BENCH_WIDE},
    {"f64, f64 weights", GPUCORE_F64, .bins = 1024, .weight_type = GPUCORE_F64, .weights = BENCH_NORMAL},
    {"f64, wide f64 weights", GPUCORE_F64, .bins = 1024, .weight_type = GPUCORE_F64, .weights = BENCH_WIDE},
    {"f16, f16 weights", GPUCORE_F16, .bins = 256, .spread = NORMAL, .weight_type = GPUCORE_F16,
     .weights = BENCH_NORMAL},
    {"i32, i32 weights", GPUCORE_I32, .bins = 1024, .weight_type = GPUCORE_I32},
    {"sorted i32, f32 weights", GPUCORE_I32, .bins = 1 << 16, .spread = SORTED, .weight_type = GPUCORE_F32},
    {"i32, f64 weights, 2^20 bins", GPUCORE_I32, .bins = 1 << 20, .weight_type = GPUCORE_F64},
};

static void run_floor_row(bench_mode mode, const floor_row *row)
{
    if (!bench_row("-", mode, "histogram%s: %s", mode == BENCH_ALL_CORES ? " on all cores" : "", row->name))
        return;
    const size_t bytes = mode == BENCH_CORE  ? BENCH_DRAM_BYTES / 8
                         : mode == BENCH_GPU ? BENCH_GPU_BYTES / 2
                                             : BENCH_DRAM_BYTES / 2;
    const size_t count = bytes / bench_type_size(row->type);
    const size_t pitch = row->pitch ? row->pitch : row->cols ? row->cols : count;
    setup setup = row->setup;
    bench_call call = {.context = &setup};
    call.x = make_input(mode, row->type, count / pitch, pitch, row->spread, row->bins - 1, &setup);
    call.x.cols = row->cols ? row->cols : count;
    if (row->setup.limits[1] != 0)
        setup = row->setup;
    if (setup.is_2d)
        call.y = make_input(mode, row->type, 1, count, row->spread, row->bins - 1, &setup);
    if (row->is_given)
        call.y = make_edges(row->bins, row->spread, &setup);
    if (row->weight_type != GPUCORE_NONE)
        call.z = bench_input(row->weight_type, 1, count, row->weights);
    const size_t groups = setup.is_2d                        ? row->bins
                          : setup.axis == GPUCORE_PER_ROW    ? call.x.rows
                          : setup.axis == GPUCORE_PER_COLUMN ? call.x.cols
                          : setup.channels                   ? setup.channels
                                                             : 1;
    call.out = bench_output(row->weight_type == GPUCORE_NONE ? GPUCORE_U32 : GPUCORE_F64, groups, row->bins);
    bench_ours(histogram, &call, bytes_of(call.x) + bytes_of(call.y) + bytes_of(call.z) + bytes_of(call.out));
    bench_target(0.5, BENCH_READ_CEILING);
}

static void small_row(bench_mode mode, size_t count, size_t bins, bool is_given)
{
    if (!bench_row("-", mode, "small histogram: %zu f32, %zu %s bins", count, bins,
                   is_given ? "given" : "even"))
        return;
    setup setup = {0};
    bench_call call = {.x = make_input(mode, GPUCORE_F32, 1, count, UNIFORM, 0, &setup),
                       .out = bench_output(GPUCORE_U32, 1, bins),
                       .context = &setup};
    if (is_given)
        call.y = make_edges(bins, UNIFORM, &setup);
    bench_ours(histogram, &call, bytes_of(call.x));
    if (mode == BENCH_GPU) {
        bench_peer("CUB", is_given ? BENCH_CUDA_PEER(cub_given) : BENCH_CUDA_PEER(cub_even), &call);
        bench_target(1, "CUB");
    }
}

int main(int argc, char **argv)
{
    bench_start(argc, argv);
    for (spread spread = 0; spread <= CONSTANT; spread++) {
        byte_row(BENCH_GPU, BENCH_GPU_BYTES, spread);
        even_row(BENCH_GPU, BENCH_GPU_BYTES / 4, 100, spread, 1);
        even_row(BENCH_GPU, BENCH_GPU_BYTES / 4, 4096, spread, 3);
        even_row(BENCH_GPU, BENCH_GPU_BYTES / 4, 65536, spread, 7);
        even_row(BENCH_GPU, BENCH_GPU_BYTES / 4, 1 << 20, spread, 4);
        given_row(100, spread);
        given_row(10000, spread);
        weighted_row(GPUCORE_I32, spread);
        weighted_row(GPUCORE_F32, spread);
    }
    for (spread spread = 0; spread <= CONSTANT; spread++) {
        for (size_t bins = 256; bins <= 4096; bins *= 16) {
            even_row(BENCH_CORE, BENCH_CACHED_COUNT, bins, spread, 4);
            even_row(BENCH_CORE, BENCH_DRAM_BYTES / 4, bins, spread, 4);
        }
        byte_row(BENCH_CORE, BENCH_CACHED_COUNT, spread);
        byte_row(BENCH_CORE, BENCH_DRAM_BYTES / 4, spread);
    }
    static const bench_mode modes[] = {BENCH_GPU, BENCH_CORE, BENCH_ALL_CORES};
    for (size_t m = 0; m < COUNT_OF(modes); m++) {
        for (size_t i = 0; i < COUNT_OF(floor_rows); i++)
            run_floor_row(modes[m], &floor_rows[i]);
        for (int is_given = 0; is_given < 2 && modes[m] != BENCH_ALL_CORES; is_given++) {
            small_row(modes[m], 16, 16, is_given);
            small_row(modes[m], 1 << 10, 256, is_given);
            small_row(modes[m], 1 << 20, 256, is_given);
        }
    }
    return bench_finish();
}
