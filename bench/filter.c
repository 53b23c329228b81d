/* Filters, beside NPP, PyTorch and SciPy. Speeds count the bytes read and written. */
#include <math.h>

#include "harness.h"

enum { GPU_SIDE = 8192, CPU_SIDE = 2048 };

typedef enum tap_kind { BINOMIAL, GAUSSIAN, TENTHS } tap_kind;
static const char *const tap_names[] = {"binomial", "Gaussian", "tenths"};

typedef struct filter_row {
    const char *target;
    gpucore_type type;
    unsigned tap_rows, tap_cols;
    tap_kind kind;
    bench_distribution distribution;
} filter_row;

typedef struct filter_setting {
    float taps[GPUCORE_MAX_TAPS_SIDE * GPUCORE_MAX_TAPS_SIDE];
    unsigned rows, cols;
    void *npp_function;
    bench_npp_context npp;
} filter_setting;

static double tap_along(tap_kind kind, unsigned index, unsigned side)
{
    const double distance = ((double)index - (side - 1) / 2.0) * 4 / side;
    double binomial = 1;
    for (unsigned i = 0; i < index; i++)
        binomial = binomial * (side - 1 - i) / (i + 1);
    return kind == BINOMIAL ? binomial : exp(-distance * distance / 2);
}

static void make_taps(filter_setting *setting, const filter_row *row)
{
    const unsigned count = row->tap_rows * row->tap_cols;
    double taps[COUNT_OF(setting->taps)];
    double total = 0;
    for (unsigned i = 0; i < count; i++) {
        taps[i] = tap_along(row->kind, i / row->tap_cols, row->tap_rows) *
                  tap_along(row->kind, i % row->tap_cols, row->tap_cols);
        total += taps[i];
    }
    for (unsigned i = 0; i < count; i++)
        setting->taps[i] = (float)(row->kind == TENTHS ? 0.1 : taps[i] / total);
    setting->rows = row->tap_rows;
    setting->cols = row->tap_cols;
}

static int filter(bench_call *call)
{
    const filter_setting *setting = call->context;
    return (int)gpucore_filter(call->queue, call->out, call->x,
                               GPUCORE_MATRIX(setting->taps, setting->rows, setting->cols), GPUCORE_CLAMP);
}

#ifdef GPUCORE_HAVE_CUDA
typedef struct npp_pair {
    int x, y;
} npp_pair;

enum { NPP_BORDER_REPLICATE = 2 };

typedef int npp_border_filter(const void *x, int x_pitch, npp_pair x_size, npp_pair offset, void *out,
                              int out_pitch, npp_pair size, const void *taps, npp_pair taps_size,
                              npp_pair anchor, int border, bench_npp_context context);
typedef int npp_inner_filter(const void *x, int x_pitch, void *out, int out_pitch, npp_pair size,
                             const void *taps, npp_pair taps_size, npp_pair anchor,
                             bench_npp_context context);

static int npp_with_border(bench_call *call)
{
    const filter_setting *setting = call->context;
    const npp_pair size = {(int)call->x.cols, (int)call->x.rows};
    const npp_pair taps = {(int)setting->cols, (int)setting->rows};
    npp_border_filter *function = NULL;
    *(void **)&function = setting->npp_function;
    return function(call->x.data, (int)call->x.row_stride_bytes, size, (npp_pair){0, 0}, call->out.data,
                    (int)call->out.row_stride_bytes, size, call->y.data, taps,
                    (npp_pair){taps.x / 2, taps.y / 2}, NPP_BORDER_REPLICATE, setting->npp);
}

/* NPP's filter without a border reads past the rows that it is given, so it leaves out the outer ones. */
static int npp_without_border(bench_call *call)
{
    const filter_setting *setting = call->context;
    const size_t skipped = setting->rows / 2 + 1;
    const size_t offset = skipped * call->x.row_stride_bytes;
    const npp_pair size = {(int)call->x.cols, (int)(call->x.rows - 2 * skipped)};
    const npp_pair taps = {(int)setting->cols, (int)setting->rows};
    npp_inner_filter *function = NULL;
    *(void **)&function = setting->npp_function;
    return function((char *)call->x.data + offset, (int)call->x.row_stride_bytes,
                    (char *)call->out.data + offset, (int)call->out.row_stride_bytes, size, call->y.data,
                    taps, (npp_pair){taps.x / 2, taps.y / 2}, setting->npp);
}

static void time_npp(filter_setting *setting, const bench_call *call)
{
    const bool bytes = call->x.type == GPUCORE_U8;
    setting->npp = bench_npp();
    setting->npp_function =
        bench_symbol("nppif", bytes ? "nppiFilterBorder32f_8u_C1R_Ctx" : "nppiFilterBorder_32f_C1R_Ctx");
    bench_peer("NPP", setting->npp_function ? npp_with_border : NULL, call);
    setting->npp_function =
        bench_symbol("nppif", bytes ? "nppiFilter32f_8u_C1R_Ctx" : "nppiFilter_32f_C1R_Ctx");
    bench_peer("NPP, no border", setting->npp_function ? npp_without_border : NULL, call);
}
#endif

static void time_row(const filter_row *row, bench_mode mode, size_t rows, size_t cols)
{
    if (row->tap_rows == 1) {
        cols *= rows;
        rows = 1;
    }
    const char *target = cols == GPU_SIDE ? row->target : "-";
    if (!bench_row(target, mode, "filter %s%s, %u x %u %s, %zu x %zu%s",
                   row->distribution == BENCH_WIDE ? "wide " : "", bench_type_name(row->type), row->tap_rows,
                   row->tap_cols, tap_names[row->kind], rows, cols,
                   mode == BENCH_ALL_CORES ? ", all cores" : ""))
        return;
    filter_setting setting = {0};
    make_taps(&setting, row);
    const bench_call call = {.x = bench_input(row->type, rows, cols, row->distribution),
                             .y = bench_upload(GPUCORE_MATRIX(setting.taps, setting.rows, setting.cols)),
                             .out = bench_output(row->type, rows, cols),
                             .context = &setting};
    bench_ours(filter, &call, 2 * rows * cols * bench_type_size(row->type));
    if (mode == BENCH_CORE && row->type != GPUCORE_F16) {
        bench_python("SciPy", "ndimage.correlate(x, y, out, mode='nearest')", &call);
        bench_target(4, "SciPy");
    }
#ifdef GPUCORE_HAVE_CUDA
    if (mode == BENCH_GPU && rows > 1 && rows <= GPU_SIDE &&
        (row->type == GPUCORE_U8 || row->type == GPUCORE_F32))
        time_npp(&setting, &call);
#endif
    if (target[0] == 'G') {
        if (row->type == GPUCORE_F32) /* PyTorch does not convolve bytes on a GPU */
            bench_python("PyTorch", "torch.conv2d(x[None, None], y[None, None], padding='same')", &call);
        bench_target(1, BENCH_BEST_PEER);
    }
}

int main(int argc, char **argv)
{
    static const filter_row rows[] = {{"G16", GPUCORE_U8, 3, 3, BINOMIAL, BENCH_UNIFORM},
                                      {"G16", GPUCORE_U8, 3, 3, GAUSSIAN, BENCH_UNIFORM},
                                      {"G16", GPUCORE_U8, 5, 5, BINOMIAL, BENCH_UNIFORM},
                                      {"G16", GPUCORE_U8, 5, 5, GAUSSIAN, BENCH_UNIFORM},
                                      {"G16", GPUCORE_F32, 3, 3, BINOMIAL, BENCH_UNIFORM},
                                      {"G16", GPUCORE_F32, 3, 3, GAUSSIAN, BENCH_NORMAL},
                                      {"G16", GPUCORE_F32, 5, 5, BINOMIAL, BENCH_UNIFORM},
                                      {"G16", GPUCORE_F32, 5, 5, GAUSSIAN, BENCH_NORMAL},
                                      {"-", GPUCORE_U8, 3, 3, TENTHS, BENCH_UNIFORM},
                                      {"-", GPUCORE_F32, 3, 3, BINOMIAL, BENCH_WIDE},
                                      {"-", GPUCORE_U16, 3, 3, GAUSSIAN, BENCH_UNIFORM},
                                      {"-", GPUCORE_F16, 3, 3, GAUSSIAN, BENCH_NORMAL},
                                      {"-", GPUCORE_F64, 3, 3, BINOMIAL, BENCH_UNIFORM},
                                      {"-", GPUCORE_F64, 5, 5, GAUSSIAN, BENCH_NORMAL},
                                      {"-", GPUCORE_U8, 7, 7, GAUSSIAN, BENCH_UNIFORM},
                                      {"-", GPUCORE_F32, 7, 7, GAUSSIAN, BENCH_NORMAL},
                                      {"-", GPUCORE_F32, 15, 15, GAUSSIAN, BENCH_NORMAL},
                                      {"-", GPUCORE_F32, 1, 15, GAUSSIAN, BENCH_NORMAL}};
    bench_start(argc, argv);
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        time_row(&rows[i], BENCH_GPU, GPU_SIDE, GPU_SIDE);
    for (size_t i = 1; i < 8; i += 2) /* rows that are not aligned */
        time_row(&rows[i], BENCH_GPU, GPU_SIDE - 1, GPU_SIDE - 1);
    time_row(&rows[0], BENCH_GPU, (size_t)GPU_SIDE * GPU_SIDE / 4, 3);
    time_row(&rows[4], BENCH_GPU, (size_t)GPU_SIDE * GPU_SIDE / 4, 3);
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        time_row(&rows[i], BENCH_CORE, CPU_SIDE, CPU_SIDE);
    time_row(&rows[5], BENCH_ALL_CORES, CPU_SIDE, CPU_SIDE);
    return bench_finish();
}
