/* Scan, select and look-up. Speeds count the bytes read and written. */
#include <stdlib.h>

#include "harness.h"

int cub_scan(bench_call *call);
int cub_select(bench_call *call);

static size_t bytes_of(gpucore_view view)
{
    return view.rows * view.cols * bench_type_size(view.type);
}

static size_t large_count(bench_mode mode, gpucore_type a, gpucore_type b)
{
    const size_t size = bench_type_size(a) > bench_type_size(b) ? bench_type_size(a) : bench_type_size(b);
    return (mode == BENCH_GPU ? BENCH_GPU_BYTES : BENCH_DRAM_BYTES) / size;
}

/* ---- Scan ---- */

static int scan(bench_call *call)
{
    return (int)gpucore_scan(call->queue, call->op, call->out, call->x, call->context);
}

/* What NumPy's cumsum does: one rounded addition after another. */
static int plain_scan(bench_call *call)
{
    if (call->x.type == GPUCORE_F32) {
        float total = 0;
        for (size_t i = 0; i < call->x.cols; i++)
            ((float *)call->out.data)[i] = total += ((const float *)call->x.data)[i];
    } else {
        double total = 0;
        for (size_t i = 0; i < call->x.cols; i++)
            ((double *)call->out.data)[i] = total += ((const double *)call->x.data)[i];
    }
    return 0;
}

static void prefix_sum(bench_mode mode, gpucore_type type, size_t count, bench_distribution distribution,
                       const char *data)
{
    if (!bench_row(mode == BENCH_GPU ? "G15" : "C3", mode, "prefix sum %s, %zu %s%s", bench_type_name(type),
                   count, data, mode == BENCH_ALL_CORES ? ", all cores" : ""))
        return;
    const bench_call call = {.op = GPUCORE_SUM,
                             .x = bench_input(type, 1, count, distribution),
                             .out = bench_output(type, 1, count)};
    bench_ours(scan, &call, 2 * bytes_of(call.x));
    if (mode != BENCH_GPU) {
        bench_peer("plain loop", plain_scan, &call);
        bench_python("NumPy", "np.cumsum(x, out=out)", &call);
        bench_target(2.0, "NumPy");
        return;
    }
    bench_peer("CUB", BENCH_CUDA_PEER(cub_scan), &call);
    if (type == GPUCORE_F32)
        bench_python("PyTorch", "torch.cumsum(x, 0, out=out)", &call);
    bench_target(1.0, type == GPUCORE_F32 ? "PyTorch" : "CUB");
}

typedef struct scan_kind {
    const char *name;
    gpucore_op op;
    gpucore_type out_type, type;
    bench_distribution distribution;
    gpucore_scan_options options;
    size_t cols; /* 0 for one row */
} scan_kind;

static const scan_kind other_scans[] = {
    {"exclusive", GPUCORE_SUM, GPUCORE_F32, GPUCORE_F32, BENCH_NORMAL, {.exclusive = true}, 0},
    {"wide range", GPUCORE_SUM, GPUCORE_F32, GPUCORE_F32, BENCH_WIDE, {0}, 0},
    {"normal", GPUCORE_SUM, GPUCORE_F64, GPUCORE_F64, BENCH_NORMAL, {0}, 0},
    {"wide range", GPUCORE_SUM, GPUCORE_F64, GPUCORE_F64, BENCH_WIDE, {0}, 0},
    {"normal", GPUCORE_SUM, GPUCORE_F64, GPUCORE_F32, BENCH_NORMAL, {0}, 0},
    {"normal", GPUCORE_SUM, GPUCORE_F32, GPUCORE_F16, BENCH_NORMAL, {0}, 0},
    {"normal", GPUCORE_SUM, GPUCORE_BF16, GPUCORE_BF16, BENCH_NORMAL, {0}, 0},
    {"normal", GPUCORE_SUM, GPUCORE_I64, GPUCORE_I64, BENCH_NORMAL, {0}, 0},
    {"ones", GPUCORE_SUM, GPUCORE_U32, GPUCORE_U8, BENCH_CONSTANT, {0}, 0},
    {"uniform", GPUCORE_SUM, GPUCORE_F32, GPUCORE_I32, BENCH_UNIFORM, {0}, 0},
    {"maximum", GPUCORE_MAX, GPUCORE_F32, GPUCORE_F32, BENCH_NORMAL, {0}, 0},
    {"minimum", GPUCORE_MIN, GPUCORE_F64, GPUCORE_F64, BENCH_NORMAL, {0}, 0},
    {"maximum", GPUCORE_MAX, GPUCORE_U8, GPUCORE_U8, BENCH_UNIFORM, {0}, 0},
    {"rows of 8", GPUCORE_SUM, GPUCORE_F32, GPUCORE_F32, BENCH_NORMAL, {.axis = GPUCORE_PER_ROW}, 8},
    {"rows of 1000", GPUCORE_SUM, GPUCORE_F32, GPUCORE_F32, BENCH_NORMAL, {.axis = GPUCORE_PER_ROW}, 1000},
    {"wide rows of 1000", GPUCORE_SUM, GPUCORE_F32, GPUCORE_F32, BENCH_WIDE, {.axis = GPUCORE_PER_ROW}, 1000},
    {"wide rows of 1000", GPUCORE_SUM, GPUCORE_F64, GPUCORE_F64, BENCH_WIDE, {.axis = GPUCORE_PER_ROW}, 1000},
    {"3 columns", GPUCORE_SUM, GPUCORE_F32, GPUCORE_F32, BENCH_NORMAL, {.axis = GPUCORE_PER_COLUMN}, 3},
    {"1000 columns", GPUCORE_SUM, GPUCORE_F32, GPUCORE_F32, BENCH_NORMAL, {.axis = GPUCORE_PER_COLUMN}, 1000},
    {"1024 columns", GPUCORE_SUM, GPUCORE_F64, GPUCORE_F64, BENCH_NORMAL, {.axis = GPUCORE_PER_COLUMN}, 1024},
    {"16384 columns",
     GPUCORE_SUM,
     GPUCORE_I32,
     GPUCORE_I32,
     BENCH_NORMAL,
     {.axis = GPUCORE_PER_COLUMN},
     16384},
    {"2^22 columns",
     GPUCORE_SUM,
     GPUCORE_F32,
     GPUCORE_F32,
     BENCH_NORMAL,
     {.axis = GPUCORE_PER_COLUMN},
     1 << 22}};

static void other_scan(bench_mode mode, const scan_kind *kind, bool transposed)
{
    if (!bench_row("-", mode, "scan %s to %s, %s", bench_type_name(kind->type),
                   bench_type_name(kind->out_type), kind->name))
        return;
    const size_t count = large_count(mode, kind->type, kind->out_type) / (mode == BENCH_GPU ? 1 : 4);
    const size_t cols = kind->cols ? kind->cols : count;
    const gpucore_view x = bench_input(kind->type, count / cols, cols, kind->distribution);
    const bench_call call = {
        .op = kind->op,
        .context = &kind->options,
        .x = transposed ? gpucore_transposed(gpucore_matrix(x.type, x.data, cols, x.rows)) : x,
        .out = bench_output(kind->out_type, count / cols, cols)};
    bench_ours(scan, &call, bytes_of(call.x) + bytes_of(call.out));
    bench_target(0.5, BENCH_COPY_CEILING);
}

/* ---- Select and look-up ---- */

enum { PERIOD = 4194301 }; /* a prime, after which masks and indices repeat */
static uint32_t period[PERIOD];

static uint32_t random_at(size_t position, size_t limit)
{
    uint64_t bits = (position + 1) * 0x9e3779b97f4a7c15U;
    bits = (bits ^ bits >> 31) * 0xbf58476d1ce4e5b9U;
    return (uint32_t)((bits >> 32) * limit >> 32);
}

static gpucore_view repeated(bench_mode mode, gpucore_type type, size_t count)
{
    const gpucore_view values = bench_upload(GPUCORE_VECTOR(period, PERIOD));
    const gpucore_view all = bench_output(type, 1, count);
    for (size_t first = 0; first < count; first += PERIOD) {
        const size_t length = count - first < PERIOD ? count - first : PERIOD;
        if (gpucore_copy(bench_queue(mode), gpucore_window(all, 0, first, 1, length),
                         gpucore_window(values, 0, 0, 1, length)))
            abort();
    }
    return all;
}

static gpucore_view random_mask(bench_mode mode, size_t count, size_t percent, size_t *kept)
{
    *kept = 0;
    for (size_t i = 0; i < PERIOD; i++) {
        period[i] = random_at(i, 100) < percent;
        *kept += period[i] * (count / PERIOD + (i < count % PERIOD));
    }
    return repeated(mode, GPUCORE_U8, count);
}

static gpucore_view random_indices(bench_mode mode, gpucore_type type, size_t count, size_t length)
{
    for (size_t i = 0; i < PERIOD; i++)
        period[i] = random_at(i, length);
    return repeated(mode, type, count);
}

static int select_by_mask(bench_call *call)
{
    return (int)gpucore_select(call->queue, call->out, call->second_out, call->x, call->y);
}

static int plain_select(bench_call *call)
{
    size_t kept = 0;
    for (size_t i = 0; i < call->x.cols && kept < call->out.cols; i++) {
        ((uint32_t *)call->out.data)[kept] = ((const uint32_t *)call->x.data)[i];
        kept += ((const uint8_t *)call->y.data)[i] != 0;
    }
    return 0;
}

static void selection(bench_mode mode, gpucore_type type, size_t percent)
{
    if (!bench_row("-", mode, "select %s, %zu%% kept", bench_type_name(type), percent))
        return;
    const size_t count = large_count(mode, type, GPUCORE_U32);
    size_t kept;
    bench_call call = {.x = bench_input(type, 1, count, BENCH_UNIFORM),
                       .y = random_mask(mode, count, percent, &kept),
                       .second_out = bench_output(GPUCORE_I64, 1, 1)};
    call.out = bench_output(type, 1, kept);
    bench_ours(select_by_mask, &call, bytes_of(call.x) + bytes_of(call.y) + bytes_of(call.out));
    if (mode == BENCH_GPU && type != GPUCORE_F64) {
        bench_peer("CUB", BENCH_CUDA_PEER(cub_select), &call);
        bench_target(1.0, "CUB");
        return;
    }
    if (type == GPUCORE_U32)
        bench_peer("plain loop", plain_select, &call);
    bench_target(0.5, BENCH_COPY_CEILING);
}

static int lookup(bench_call *call)
{
    return (int)gpucore_lookup(call->queue, call->out, call->y, call->x);
}

static void look_up(bench_mode mode, gpucore_type type, gpucore_type index_type, size_t length, size_t offset)
{
    if (!bench_row("-", mode, "look-up %s by %s, table of %zu%s", bench_type_name(type),
                   bench_type_name(index_type), length, offset ? ", odd address" : ""))
        return;
    const size_t count = large_count(mode, type, index_type);
    const bench_call call = {
        .x = gpucore_window(random_indices(mode, index_type, count + offset, length), 0, offset, 1, count),
        .y = bench_input(type, 1, length, BENCH_UNIFORM),
        .out = bench_output(type, 1, count)};
    bench_ours(lookup, &call, bytes_of(call.x) + bytes_of(call.out));
    bench_target(0.5, BENCH_COPY_CEILING);
}

int main(int argc, char **argv)
{
    bench_start(argc, argv);
    prefix_sum(BENCH_GPU, GPUCORE_I32, BENCH_GPU_BYTES / 4, BENCH_CONSTANT, "ones");
    prefix_sum(BENCH_GPU, GPUCORE_I32, 1 << 20, BENCH_NORMAL, "normal");
    prefix_sum(BENCH_GPU, GPUCORE_F32, BENCH_GPU_BYTES / 4, BENCH_NORMAL, "normal");
    prefix_sum(BENCH_GPU, GPUCORE_F32, BENCH_GPU_BYTES / 4, BENCH_UNIFORM, "uniform");
    for (gpucore_type type = GPUCORE_F32; type <= GPUCORE_F64; type++) {
        prefix_sum(BENCH_CORE, type, BENCH_CACHED_COUNT, BENCH_NORMAL, "normal");
        prefix_sum(BENCH_CORE, type, large_count(BENCH_CORE, type, type), BENCH_NORMAL, "normal");
    }
    prefix_sum(BENCH_ALL_CORES, GPUCORE_F32, BENCH_DRAM_BYTES / 4, BENCH_NORMAL, "normal");

    static const bench_mode modes[] = {BENCH_GPU, BENCH_CORE};
    for (size_t m = 0; m < COUNT_OF(modes); m++) {
        for (size_t i = 0; i < COUNT_OF(other_scans); i++)
            other_scan(modes[m], &other_scans[i], false);
        selection(modes[m], GPUCORE_U32, 1);
        selection(modes[m], GPUCORE_U32, 50);
        selection(modes[m], GPUCORE_U32, 99);
        selection(modes[m], GPUCORE_U8, 50);
        selection(modes[m], GPUCORE_F64, 50);
        look_up(modes[m], GPUCORE_U8, GPUCORE_U8, 256, 0);
        look_up(modes[m], GPUCORE_F32, GPUCORE_U8, 256, 0);
        look_up(modes[m], GPUCORE_F32, GPUCORE_I32, 4096, 0);
        look_up(modes[m], GPUCORE_U16, GPUCORE_U16, 65536, 0);
        look_up(modes[m], GPUCORE_F32, GPUCORE_I32, 1 << 20, 0);
    }
    static const scan_kind turned = {"transposed", GPUCORE_SUM, GPUCORE_F32, GPUCORE_F32,
                                     BENCH_NORMAL, {0},         1001};
    other_scan(BENCH_GPU, &turned, true);
    look_up(BENCH_GPU, GPUCORE_U8, GPUCORE_U8, 256, 1);
    look_up(BENCH_GPU, GPUCORE_U8, GPUCORE_U16, 65536, 0);
    return bench_finish();
}
