/* Looks for slow corners: times every kind of call on every type while one thing at a time departs from a
 * large dense matrix, and ranks the calls by their least share of the ceiling. It is rough, and checks no
 * result.
 *
 *     make bench BENCH=sweep      or BENCH='--cpu "sweep f32"', '"sweep filter"', '"sweep sort, u8"' */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "support/parts.h"
#include "sweep_calls.h"

enum { WIDE_ROW = 1001, LARGEST_SPREAD = 3, NAME_SIZE = 96, SPARE_ROOM = 1 << 20 };

typedef enum layout { DENSE, OFFSET, PITCHED, NARROW, TRANSPOSED, FIELD } layout;

typedef struct variation {
    const char *name;
    layout layout;
    bench_distribution distribution;
    size_t elements; /* of a small call, which is known by its time; else 0 */
    size_t scale;    /* of a large call */
} variation;

/* The first few also run away from the processor's own memory, and the last runs on u8 and f32 alone. */
enum { AWAY_VARIATIONS = 9 };
static const variation variations[] = {
    {"16, us", DENSE, BENCH_NORMAL, .elements = 16},      {"999, us", DENSE, BENCH_NORMAL, .elements = 999},
    {"1e5, us", DENSE, BENCH_NORMAL, .elements = 100100}, {"dense", DENSE, BENCH_NORMAL, .scale = 1},
    {"offset", OFFSET, BENCH_NORMAL, .scale = 1},         {"pitched", PITCHED, BENCH_NORMAL, .scale = 1},
    {"3 of 4", NARROW, BENCH_NORMAL, .scale = 1},         {"turned", TRANSPOSED, BENCH_NORMAL, .scale = 1},
    {"field", FIELD, BENCH_NORMAL, .scale = 1},           {"wide", DENSE, BENCH_WIDE, .scale = 1},
    {"constant", DENSE, BENCH_CONSTANT, .scale = 1},      {"10 times", DENSE, BENCH_NORMAL, .scale = 10}};

/* Of each call's large cases in the processor's own memory. */
static struct tally {
    const char *call, *slowest_type, *slowest_variation;
    size_t cases, under_half;
    double least_share;
} tallies[SWEEP_CALLS];

/* Lays about `count` elements over a vector, and says in `spread` how many it spans for each. */
static gpucore_view laid_out(gpucore_view all, size_t count, layout kind, double *spread)
{
    const size_t size = bench_type_size(all.type);
    const size_t cols = kind == NARROW ? 3 : count < WIDE_ROW ? count : WIDE_ROW, rows = count / cols;
    *spread = kind == FIELD ? LARGEST_SPREAD : kind == NARROW ? 4.0 / 3 : 1;
    switch (kind) {
    case OFFSET:
        return gpucore_matrix(all.type, (char *)all.data + size, rows, cols);
    case PITCHED:
    case NARROW:
        return gpucore_pitched(all.type, all.data, rows, cols, (cols + 1) * size);
    case TRANSPOSED:
        return gpucore_transposed(gpucore_matrix(all.type, all.data, cols, rows));
    default:
        all = gpucore_pitched(all.type, all.data, rows, cols, cols * size * (size_t)*spread);
        all.col_stride_bytes = size * (size_t)*spread;
        return all;
    }
}

/* The least time of a call, which brings in the pages of the scratch, and two batches, or one if it is slow.
 */
static double seconds_of(const sweep_call *call, const sweep_operands *operands, int batch, size_t *written)
{
    static const double slow_seconds = 0.1;
    double least = INFINITY;
    for (int turn = 0; turn < 3 && (turn < 2 || least < slow_seconds); turn++) {
        const double start = bench_now();
        const int calls = turn ? batch : 1;
        gpucore_status status = GPUCORE_OK;
        for (int i = 0; i < calls; i++)
            status = call->run(operands, call->op, written);
        const gpucore_status late = gpucore_wait(operands->queue);
        least = fmin(least, (bench_now() - start) / calls);
        if ((status && status != GPUCORE_ERROR_OVERFLOW) || (late && late != GPUCORE_ERROR_OVERFLOW))
            give_up("%s", gpucore_last_error());
    }
    return least;
}

/* The inputs of one type, as vectors. */
typedef struct stock {
    gpucore_view x[BENCH_CONSTANT + 1], y[BENCH_CONSTANT + 1], bytes;
    void *room;
    size_t count;       /* of a large call */
    double ceilings[2]; /* reading and copying; 0 where the link to the GPU bounds a call */
} stock;

static void count_case(const sweep_call *call, gpucore_type type, const variation *varied, double share)
{
    struct tally *tally = &tallies[call - sweep_calls];
    tally->call = call->name;
    tally->under_half += share < 0.5;
    if (tally->cases++ == 0 || share < tally->least_share) {
        tally->least_share = share;
        tally->slowest_type = bench_type_name(type);
        tally->slowest_variation = varied->name;
    }
}

static void time_case(const stock *data, const sweep_call *call, const variation *varied)
{
    const size_t count = varied->elements ? varied->elements : data->count * varied->scale;
    double spread = 1;
    const sweep_operands operands = {bench_queue(row_mode()),
                                     laid_out(data->x[varied->distribution], count, varied->layout, &spread),
                                     laid_out(data->y[varied->distribution], count, varied->layout, &spread),
                                     laid_out(data->bytes, count, varied->layout, &spread),
                                     data->room,
                                     data->x[BENCH_NORMAL].data};
    size_t written = 0;
    const double seconds = seconds_of(call, &operands,
                                      varied->elements            ? 10
                                      : mode_uses_gpu(row_mode()) ? 4
                                                                  : 1,
                                      &written);
    if (varied->elements) {
        printf("%9.2f", seconds * 1e6);
        return;
    }
    const size_t size = bench_type_size(operands.x.type);
    const size_t read = (call->inputs & SWEEP_X ? size : 0) + (call->inputs & SWEEP_Y ? size : 0) +
                        (call->inputs & SWEEP_BYTES ? 1 : 0);
    const double speed = ((double)(read * count) * spread + (double)written) / seconds;
    printf(speed < 1e11 ? "%9.1f" : "%9.0f", speed * 1e-9);
    const double ceiling = data->ceilings[written >= count / 2];
    if (ceiling > 0)
        count_case(call, operands.x.type, varied, speed / ceiling);
}

/* Away from the processor's own memory, the inputs are smaller and normal alone. */
static stock stock_of(gpucore_type type, bool is_at_home, size_t largest_scale)
{
    const size_t bytes = (size_t)(mode_uses_gpu(row_mode()) && is_at_home ? 256 : 40) << 20;
    stock data = {.count = bytes / bench_type_size(type)};
    const size_t most = data.count * (largest_scale > LARGEST_SPREAD ? largest_scale : LARGEST_SPREAD);
    for (bench_distribution kind = BENCH_NORMAL; kind <= (is_at_home ? BENCH_CONSTANT : BENCH_NORMAL);
         kind++) {
        data.x[kind] = bench_input(type, 1, kind == BENCH_NORMAL ? most : data.count, kind);
        data.y[kind] = bench_input(type, 1, data.x[kind].cols, kind);
    }
    static const uint8_t half = 128;
    data.bytes = bench_input(GPUCORE_U8, 1, most, BENCH_UNIFORM);
    const gpucore_view room = bench_output(GPUCORE_U64, 1, data.count * largest_scale + SPARE_ROOM);
    fill_bytes(room, 0);
    data.room = room.data;
    gpucore_queue *queue = bench_queue(row_mode());
    if (gpucore_map(queue, GPUCORE_SUBTRACT_SATURATED, data.bytes, data.bytes, GPUCORE_SCALAR(&half)) ||
        gpucore_wait(queue))
        give_up("%s", gpucore_last_error());
    if (is_at_home) {
        data.ceilings[0] = read_ceiling();
        data.ceilings[1] = copy_ceiling();
    }
    return data;
}

static const char *const memory_names[] = {"ordinary", "pinned", "device"};

static bool is_wanted(const sweep_call *call, gpucore_type type, bench_memory memory)
{
    char by_type[NAME_SIZE], by_call[NAME_SIZE];
    const char *type_name = bench_type_name(type), *memory_name = memory_names[memory];
    (void)snprintf(by_type, sizeof by_type, "sweep %s in %s memory", type_name, memory_name);
    (void)snprintf(by_call, sizeof by_call, "sweep %s, %s in %s memory", call->name, type_name, memory_name);
    return a_word_begins(by_type) || a_word_begins(by_call);
}

static void sweep(bench_mode mode, gpucore_type type, bench_memory memory)
{
    size_t first = 0;
    while (first < SWEEP_CALLS && !is_wanted(&sweep_calls[first], type, memory))
        first++;
    if (first == SWEEP_CALLS ||
        !bench_row(BENCH_SWEEP, mode, "sweep %s in %s memory", bench_type_name(type), memory_names[memory]))
        return;
    bench_use_memory(memory);
    const bool is_at_home = mode == BENCH_CORE || memory == BENCH_DEVICE;
    const bool grows = type == GPUCORE_U8 || type == GPUCORE_F32;
    const size_t columns = is_at_home ? COUNT_OF(variations) - !grows : AWAY_VARIATIONS;
    const stock data = stock_of(type, is_at_home, variations[columns - 1].scale);
    printf("\n%-4s %-8s, GB/s ", bench_type_name(type), memory_names[memory]);
    for (size_t i = 0; i < columns; i++)
        printf("%9s", variations[i].name);
    for (size_t call = first; call < SWEEP_CALLS; call++) {
        if (!is_wanted(&sweep_calls[call], type, memory))
            continue;
        printf("\n%-20s", sweep_calls[call].name);
        for (size_t i = 0; i < columns; i++)
            time_case(&data, &sweep_calls[call], &variations[i]);
    }
    printf("\n");
}

static int compare_shares(const void *left, const void *right)
{
    const double a = ((const struct tally *)left)->least_share,
                 b = ((const struct tally *)right)->least_share;
    return (a > b) - (a < b);
}

static void print_ranking(void)
{
    qsort(tallies, SWEEP_CALLS, sizeof *tallies, compare_shares);
    for (struct tally *tally = tallies; tally < tallies + SWEEP_CALLS; tally++) {
        if (tally->cases)
            printf("%-20s%3zu of %3zu under half of the ceiling; least %4.1f%%: %s, %s\n", tally->call,
                   tally->under_half, tally->cases, 100 * tally->least_share, tally->slowest_type,
                   tally->slowest_variation);
        *tally = (struct tally){0};
    }
}

int main(int argc, char **argv)
{
    bench_start(argc, argv);
    for (gpucore_type type = GPUCORE_I8; type <= GPUCORE_F64; type++)
        sweep(BENCH_GPU, type, BENCH_DEVICE);
    sweep(BENCH_GPU, GPUCORE_F32, BENCH_PINNED);
    sweep(BENCH_GPU, GPUCORE_F32, BENCH_HOST);
    print_ranking();
    for (gpucore_type type = GPUCORE_I8; type <= GPUCORE_F64; type++)
        sweep(BENCH_CORE, type, BENCH_HOST);
    print_ranking();
    return bench_finish();
}
