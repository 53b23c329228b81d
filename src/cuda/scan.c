/* Shares the positions of a scan among blocks, and launches them. */
#include "cuda/scan.h"

#include "cuda/kernels/scan.h"
#include "cuda/launch.h"

extern const unsigned char gpucore_fatbin_scan[];

enum {
    /* These bound the scratch: a longer scan takes several launches. */
    MOST_NOTICE_BYTES = 8 << 20,
    MOST_BLOCKS = 1 << 16,
    CARRY_BYTES = 1024, /* room for one sequence's, which keeps what follows aligned */
    PREFETCH_BYTES = 2 << 20
};

static const gpucore_kernel *kernel_for(const gpucore_scan_job *job)
{
    static const gpucore_kernel kernels[][2] = {
        {{gpucore_fatbin_scan, "gpucore_scan_narrow_integers", SCAN_THREADS},
         {gpucore_fatbin_scan, "gpucore_scan_wide_integers", SCAN_THREADS}},
        {{gpucore_fatbin_scan, "gpucore_scan_narrow_floats", SCAN_THREADS},
         {gpucore_fatbin_scan, "gpucore_scan_wide_floats", SCAN_THREADS}},
        {{gpucore_fatbin_scan, "gpucore_scan_narrow_extremes", SCAN_THREADS},
         {gpucore_fatbin_scan, "gpucore_scan_wide_extremes", SCAN_THREADS}}};
    return &kernels[job->op == GPUCORE_SUM ? type_is_float(job->x.type) : 2][scan_slot_bytes(job) == 8];
}

static size_t tile_length(const scan_arguments *a)
{
    return SCAN_TILE_BYTES / scan_slot_bytes(&a->job) >> a->width_log2;
}

static size_t shared_bytes(const scan_arguments *a)
{
    return scan_shared_bytes(&a->job, (size_t)1 << a->width_log2);
}

/* A notice is as large as a carry. */
static size_t notice_bytes(const scan_arguments *a, size_t blocks)
{
    return blocks * scan_carry_bytes(&a->job) << a->width_log2;
}

static gpucore_status launch(gpucore_lane *lane, const scan_arguments *a)
{
    const size_t blocks = divide_up(a->end - a->first, a->stretch) * a->parts;
    const gpucore_status status =
        a->notices ? gpucore_cuda_clear(lane, a->notices, notice_bytes(a, blocks)) : GPUCORE_OK;
    return status ? status
                  : gpucore_cuda_launch(lane, kernel_for(&a->job), (unsigned)blocks, shared_bytes(a), a);
}

/* One tile a block, so that x is read once. Two carries take turns between the launches. */
static gpucore_status scan_along(gpucore_lane *lane, scan_arguments a)
{
    const gpucore_view *x = &a.job.x;
    const size_t count = view_count(x);
    void *const last_carry = a.job.carry;
    a.chunk = tile_length(&a);
    const size_t most_blocks = min_size(MOST_BLOCKS, MOST_NOTICE_BYTES / notice_bytes(&a, 1));
    const size_t blocks = min_size(divide_up(count, a.chunk), most_blocks);
    if (view_is_dense(x))
        a.blocks_ahead = (unsigned)(min_size(PREFETCH_BYTES, gpucore_cuda_limits_of(lane)->cache_bytes / 4) /
                                    (a.chunk * type_size(x->type)));

    void *scratch = NULL;
    gpucore_status status =
        blocks > 1 ? gpucore_cuda_scratch(lane, 2 * CARRY_BYTES + notice_bytes(&a, blocks), &scratch)
                   : GPUCORE_OK;
    if (scratch && (a.job.joined || a.chunk % x->cols != 0))
        a.notices = (char *)scratch + 2 * CARRY_BYTES;
    for (size_t turn = 0; a.first < count && !status; turn ^= 1) {
        a.stretch = min_size(blocks * a.chunk, count - a.first);
        a.end = a.first + a.stretch;
        a.parts = (unsigned)divide_up(a.stretch, a.chunk);
        a.job.carry = a.end < count ? (char *)scratch + turn * CARRY_BYTES : last_carry;
        status = launch(lane, &a);
        a.carried = a.job.joined || a.end % x->cols != 0 ? a.job.carry : NULL;
        a.first = a.end;
    }
    return status;
}

/* Whole bands a block if they keep the GPU busy. Else each band is cut into parts, which are read twice. */
static gpucore_status scan_across(gpucore_lane *lane, scan_arguments a)
{
    const gpucore_view *x = &a.job.x;
    const size_t widest = SCAN_RUN_BYTES / scan_slot_bytes(&a.job);
    a.width_log2 = (unsigned)bit_length(min_size(x->rows, widest) - 1);
    unsigned resident = 0;
    gpucore_status status =
        gpucore_cuda_resident_blocks(lane, kernel_for(&a.job), shared_bytes(&a), &resident);
    if (status)
        return status;

    const size_t bands = divide_up(x->rows, (size_t)1 << a.width_log2);
    const size_t tile = tile_length(&a);
    a.end = bands * x->cols;
    a.chunk = round_up(divide_up(x->cols, max_size(resident / bands, 1)), tile);
    a.parts = (unsigned)divide_up(x->cols, a.chunk);
    a.stretch = x->cols;
    if (a.parts > 1) {
        status = gpucore_cuda_scratch(lane, notice_bytes(&a, bands * a.parts), &a.notices);
    } else if (!a.job.carry) {
        /* Short bands share tiles. */
        const size_t wanted = min_size(4 * tile, max_size(tile, a.end / resident));
        a.stretch *= max_size(wanted / x->cols, divide_up(bands, (size_t)INT32_MAX));
        a.chunk = a.stretch;
    }
    return status ? status : launch(lane, &a);
}

gpucore_status gpucore_cuda_scan(gpucore_lane *lane, const gpucore_scan_job *job)
{
    const scan_arguments a = {.job = *job, .carried = job->carried, .faults = lane->faults};
    return scan_runs_across(job) ? scan_across(lane, a) : scan_along(lane, a);
}
