/* Sorting, beside CUB, PyTorch and NumPy. Speeds count the bytes of the keys once. */
#include "harness.h"

int cub_sort_u32(bench_call *call);

typedef struct sort_case {
    gpucore_type type;
    bench_distribution distribution;
    bool sorted, ordered;
} sort_case;

static const sort_case CASES[] = {
    {.type = GPUCORE_U32},
    {.type = GPUCORE_U32, .distribution = BENCH_NORMAL},
    {.type = GPUCORE_U32, .distribution = BENCH_CONSTANT},
    {.type = GPUCORE_U32, .sorted = true},
    {.type = GPUCORE_F32, .distribution = BENCH_NORMAL},
    {.type = GPUCORE_U64},
    {.type = GPUCORE_F64, .distribution = BENCH_NORMAL},
    {.type = GPUCORE_I16},
    {.type = GPUCORE_U8},
    {.type = GPUCORE_F32, .distribution = BENCH_NORMAL, .ordered = true},
    {.type = GPUCORE_F64, .distribution = BENCH_NORMAL, .ordered = true},
    {.type = GPUCORE_I16, .ordered = true},
    {.type = GPUCORE_U8, .ordered = true},
};

static int sort(bench_call *call)
{
    const gpucore_sort_options options = {.order = call->second_out};
    return (int)gpucore_sort(call->queue, call->out, call->x, &options);
}

static void time_peers(bench_mode mode, const sort_case *with, const bench_call *call)
{
    if (mode != BENCH_GPU)
        bench_python("NumPy", with->ordered ? "np.argsort(x, kind='stable')" : "np.sort(x)", call);
    else if (with->type == GPUCORE_U32)
        bench_peer("CUB", BENCH_CUDA_PEER(cub_sort_u32), call);
    else if (with->ordered)
        bench_python("PyTorch", "torch.sort(x, stable=True)", call);
}

static void time_case(const char *target, bench_mode mode, const sort_case *with, size_t count)
{
    static const char *const DISTRIBUTIONS[] = {"uniform", "normal", "wide", "constant"};
    if (!bench_row(target, mode, "sort %s, %s, %zu%s%s", bench_type_name(with->type),
                   with->sorted ? "sorted" : DISTRIBUTIONS[with->distribution], count,
                   with->ordered ? ", with order" : "", mode == BENCH_ALL_CORES ? ", all cores" : ""))
        return;
    bench_call call = {.x = bench_input(with->type, 1, count, with->distribution),
                       .out = bench_output(with->type, 1, count)};
    if (with->sorted)
        gpucore_sort(bench_queue(mode), call.x, call.x, NULL);
    if (with->ordered)
        call.second_out = bench_output(GPUCORE_I64, 1, count);
    bench_ours(sort, &call, count * bench_type_size(with->type));
    time_peers(mode, with, &call);
    if (target[0] != '-')
        bench_target(1.0, BENCH_BEST_PEER);
}

int main(int argc, char **argv)
{
    const size_t on_gpu = BENCH_GPU_BYTES / sizeof(uint32_t), past_cache = (size_t)1 << 24;
    bench_start(argc, argv);
    for (size_t i = 0; i < COUNT_OF(CASES); i++) {
        const bool has_peer = CASES[i].type == GPUCORE_U32;
        time_case(has_peer ? "G15" : "-", BENCH_GPU, &CASES[i], has_peer ? on_gpu : on_gpu / 4);
    }
    for (size_t count = 256; count < on_gpu; count *= 16)
        time_case("G15", BENCH_GPU, &CASES[0], count);
    for (size_t i = 0; i < COUNT_OF(CASES); i++) {
        time_case("C3", BENCH_CORE, &CASES[i], BENCH_CACHED_COUNT);
        time_case("C3", BENCH_CORE, &CASES[i], CASES[i].ordered ? past_cache / 4 : past_cache);
    }
    time_case("-", BENCH_CORE, &CASES[0], 16);
    time_case("-", BENCH_ALL_CORES, &CASES[0], BENCH_CACHED_COUNT);
    time_case("-", BENCH_ALL_CORES, &CASES[0], past_cache);
    return bench_finish();
}
