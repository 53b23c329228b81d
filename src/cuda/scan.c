/* Shares the positions of a scan among blocks, and launches them. */
#include "cuda/scan.h"

#include "cuda/kernels/scan.h"
#include "cuda/launch.h"

extern const unsigned char gpucore_fatbin_scan[];

enum {
    /* These bound the scratch: a longer scan takes several launches. */
    MOST_NOTICE_BYTES = 8 << 20,
    MOST_BLOCKS = 1 << 16,
    FEWEST_TURNED = 16,      /* columns; fewer are as many streams, which the L1 cache follows */
    CARRY_BYTES = 1024,      /* room for one sequence's, which keeps what follows aligned */
    PREFETCH_BYTES = 2 << 20 /* H100, i32: 2,560 GB/s, against 2,400 with none; 8 MiB is worse than none */
};

typedef struct scan_plan {
    scan_arguments a;
    const gpucore_kernel *kernel;
    size_t tile_length;
    size_t totals_bytes; /* the exact totals of a band, which are also its notices */
    size_t shared_bytes;
    void *notices; /* scratch with room for them, or NULL if no block looks back */
} scan_plan;

static scan_operand operand_of(const gpucore_view *view, size_t slot_bytes, unsigned width_log2)
{
    const size_t size = type_size(view->type);
    const bool aligned = (uintptr_t)view->data % (16 / slot_bytes * size) == 0;
    return (scan_operand){.view = *view,
                          .size = (unsigned)size,
                          .packed = width_log2 == 0 && aligned && view_is_dense(view),
                          .turned =
                              width_log2 == 0 && view_is_column_major(view) && view->cols >= FEWEST_TURNED};
}

static scan_plan plan_scan(const gpucore_scan_job *job, gpucore_faults *faults)
{
    static const gpucore_kernel narrow = {gpucore_fatbin_scan, "gpucore_scan_narrow", SCAN_THREADS};
    static const gpucore_kernel wide = {gpucore_fatbin_scan, "gpucore_scan_wide", SCAN_THREADS};
    /* A slot of the tile fits both an element and its result. Integers on their way to a float need the
     * wider arithmetic that goes with wide slots. */
    const bool converts = type_is_float(job->out.type) != type_is_float(job->x.type);
    const size_t slot_bytes =
        converts || type_size(job->x.type) == 8 || type_size(job->out.type) == 8 ? 8 : 4;
    const size_t widest = SCAN_BAND_BYTES / slot_bytes;
    const unsigned width_log2 =
        scan_runs_across(job) ? (unsigned)bit_length(min_size(job->x.rows, widest) - 1) : 0;
    /* The table has two 32-bit counters for each word and each row of the widest band. */
    const size_t totals_offset =
        SCAN_TILE_BYTES + (scan_sums_floats(job) ? scan_carry_bytes(job) * widest : 0);
    const size_t totals_bytes = scan_carry_bytes(job) << width_log2;
    return (scan_plan){.a = {.out = operand_of(&job->out, slot_bytes, width_log2),
                             .x = operand_of(&job->x, slot_bytes, width_log2),
                             .op = job->op,
                             .joined = job->joined || job->x.rows == 1,
                             .exclusive = job->exclusive,
                             .format = exact_sum_format(job->x.type),
                             .width_log2 = width_log2,
                             .carried = job->carried,
                             .carry = job->carry,
                             .faults = faults,
                             .totals_offset = (unsigned)totals_offset},
                       .kernel = slot_bytes == 8 ? &wide : &narrow,
                       .tile_length = SCAN_TILE_BYTES / slot_bytes >> width_log2,
                       .totals_bytes = totals_bytes,
                       .shared_bytes = totals_offset + 2 * totals_bytes +
                                       ((size_t)(SCAN_THREADS / 32 + 1) * SCAN_PARTIAL_BYTES << width_log2)};
}

static void keep_elements_packed(scan_plan *plan)
{
    static const gpucore_kernel small = {gpucore_fatbin_scan, "gpucore_scan_small", SMALL_THREADS};
    scan_arguments *a = &plan->a;
    a->x = operand_of(&a->x.view, a->x.size, 0);
    a->out = operand_of(&a->out.view, a->x.size, 0);
    plan->kernel = &small;
    plan->tile_length = SMALL_TILE_BYTES / a->x.size;
    plan->shared_bytes = SMALL_TILE_BYTES + (SMALL_THREADS / 32 + 1) * sizeof(uint32_t);
}

gpucore_status gpucore_cuda_open_board(gpucore_lane *lane, void *scratch, size_t bytes, notice_board *board)
{
    enum { ARRIVALS_BYTES = 128, SELF_CLEARING_BYTES = 64 << 10 };
    *board = (notice_board){.notices = scratch};
    if (ARRIVALS_BYTES + bytes > SELF_CLEARING_BYTES ||
        SELF_CLEARING_BYTES > gpucore_cuda_scratch_allowance(lane))
        return gpucore_cuda_clear(lane, scratch, bytes);
    void *zeros = NULL;
    const gpucore_status status = gpucore_cuda_zero_scratch(lane, SELF_CLEARING_BYTES, &zeros);
    if (!status)
        *board = (notice_board){(char *)zeros + ARRIVALS_BYTES, zeros, (unsigned)bytes};
    return status;
}

static gpucore_status launch(gpucore_lane *lane, scan_plan *plan)
{
    scan_arguments *a = &plan->a;
    const size_t blocks = divide_up(a->end - a->first, a->stretch) * a->parts;
    const gpucore_status status =
        plan->notices ? gpucore_cuda_open_board(lane, plan->notices, blocks * plan->totals_bytes, &a->board)
                      : GPUCORE_OK;
    return status
               ? status
               : gpucore_cuda_launch_early(lane, plan->kernel, (unsigned)blocks, plan->shared_bytes, a, NULL);
}

/* How many blocks' notices the scratch may hold. */
static size_t most_blocks_of(const gpucore_lane *lane, const scan_plan *plan)
{
    const size_t bytes = min_size(MOST_NOTICE_BYTES, gpucore_cuda_scratch_allowance(lane));
    return min_size(MOST_BLOCKS, max_size(bytes / plan->totals_bytes, 2));
}

/* One tile a block, so that x is read once. Two carries take turns between the launches. */
static gpucore_status scan_along(gpucore_lane *lane, scan_plan *plan)
{
    scan_arguments *a = &plan->a;
    const gpucore_view *x = &a->x.view;
    const size_t count = view_count(x);
    void *const last_carry = a->carry;
    const size_t blocks = min_size(divide_up(count, plan->tile_length), most_blocks_of(lane, plan));
    a->chunk = plan->tile_length;
    a->loads_early = a->x.turned || a->x.size * a->chunk < SCAN_TILE_BYTES;
    a->prefetch_distance = (a->x.turned ? PREFETCH_BYTES / 4 : PREFETCH_BYTES) / a->x.size;

    void *scratch = NULL;
    gpucore_status status =
        blocks > 1 ? gpucore_cuda_scratch(lane, 2 * CARRY_BYTES + blocks * plan->totals_bytes, &scratch)
                   : GPUCORE_OK;
    if (scratch && (a->joined || a->chunk % x->cols != 0))
        plan->notices = (char *)scratch + 2 * CARRY_BYTES;
    for (size_t turn = 0; a->first < count && !status; turn ^= 1) {
        a->stretch = min_size(blocks * a->chunk, count - a->first);
        a->end = a->first + a->stretch;
        a->parts = (unsigned)divide_up(a->stretch, a->chunk);
        a->carry = a->end < count ? (char *)scratch + turn * CARRY_BYTES : last_carry;
        status = launch(lane, plan);
        a->carried = a->joined || a->end % x->cols != 0 ? a->carry : NULL;
        a->first = a->end;
    }
    return status;
}

/* Whole bands a block if they keep the GPU busy. Else each band is cut into parts, which are read twice. */
static gpucore_status scan_across(gpucore_lane *lane, scan_plan *plan)
{
    scan_arguments *a = &plan->a;
    const gpucore_view *x = &a->x.view;
    unsigned resident = 0;
    gpucore_status status = gpucore_cuda_resident_blocks(lane, plan->kernel, plan->shared_bytes, &resident);
    if (status)
        return status;

    const size_t bands = divide_up(x->rows, (size_t)1 << a->width_log2);
    const size_t tile = plan->tile_length;
    a->end = bands * x->cols;
    a->chunk = round_up(
        divide_up(x->cols, max_size(min_size(resident, most_blocks_of(lane, plan)) / bands, 1)), tile);
    a->parts = (unsigned)divide_up(x->cols, a->chunk);
    a->stretch = x->cols;
    if (a->parts > 1) {
        status = gpucore_cuda_scratch(lane, bands * a->parts * plan->totals_bytes, &plan->notices);
    } else if (!a->carry) {
        /* Short bands share a tile, or a few if one would be left too empty. */
        const size_t wanted =
            tile % x->cols <= tile / 8 ? tile : min_size(4 * tile, max_size(tile, a->end / resident));
        a->stretch *= max_size(wanted / x->cols, divide_up(bands, (size_t)INT32_MAX));
        a->chunk = a->stretch;
    }
    return status ? status : launch(lane, plan);
}

gpucore_status gpucore_cuda_scan(gpucore_lane *lane, const gpucore_scan_job *job)
{
    scan_plan plan = plan_scan(job, lane->faults);
    if (job->op != GPUCORE_SUM && plan.a.joined && plan.a.x.size <= 2 && !plan.a.x.turned)
        keep_elements_packed(&plan);
    return scan_runs_across(job) ? scan_across(lane, &plan) : scan_along(lane, &plan);
}
