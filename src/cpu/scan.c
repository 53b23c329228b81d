/*
 * Shares a scan among the threads. Sequences are grouped into strips. If there are too few of those, each is
 * cut into parts: a first round finds the exact total of every part, and the second starts from those.
 */
#include "cpu/lane.h"
#include "cpu/scan_strip.h"

enum {
    SHORT_SEQUENCE = 64, /* below this, sequences are scanned side by side whatever their layout */
    TASKS_PER_WORKER = 4,
    COST_PER_ELEMENT = 16 /* in bytes summed */
};

typedef struct scan_plan {
    const gpucore_scan_job *job;
    size_t sequences, length;
    size_t lanes, strips; /* the last strip may have fewer lanes */
    size_t groups, parts; /* a task is one part of a group of strips */
    bool totals_only;
    char *carries; /* for each sequence and part */
    char *workspaces;
    size_t workspace_bytes;
} scan_plan;

static char *carry_of(const scan_plan *plan, size_t sequence, size_t part)
{
    return plan->carries + (sequence * plan->parts + part) * scan_carry_bytes(plan->job);
}

/* Scans positions `from` to before `end` of the strip's sequences, the first of which is `first`. */
static void scan_range(const scan_plan *plan, scan_strip *strip, size_t first, size_t from, size_t end)
{
    const gpucore_scan_job *job = plan->job;
    const bool side_by_side = strip->lanes >= SCAN_MIN_LANES;
    const size_t most = side_by_side ? SCAN_TILE / strip->lanes : SCAN_TILE;
    while (from < end) {
        tile_place place = tile_at(job->x.cols, from, min_size(most, end - from));
        from += place.rows * place.cols;
        place.row += first;
        if (side_by_side) {
            place.rows = strip->lanes;
            const gpucore_view out = view_transposed(tile_window(&job->out, place));
            const gpucore_view x = view_transposed(tile_window(&job->x, place));
            /* Rows this short and this far apart are lost on the processor's own prefetcher. */
            if (!view_is_dense(&x) && from + 2 * place.cols <= end) {
                place.col += 2 * place.cols;
                tile_prefetch(view_transposed(tile_window(&job->x, place)));
                tile_prefetch(view_transposed(tile_window(&job->out, place)));
            }
            gpucore_scan_strip_advance(strip, 0, strip->lanes, plan->totals_only ? NULL : &out, &x);
            continue;
        }
        for (size_t lane = 0; lane < strip->lanes; lane++, place.row++) {
            const gpucore_view out = tile_window(&job->out, place);
            const gpucore_view x = tile_window(&job->x, place);
            gpucore_scan_strip_advance(strip, lane, 1, plan->totals_only ? NULL : &out, &x);
        }
    }
}

static void run_task(void *context, size_t task, unsigned worker)
{
    const scan_plan *plan = context;
    scan_strip *strip = (scan_strip *)(plan->workspaces + worker * plan->workspace_bytes);
    const size_t group = task % plan->groups;
    const size_t part = task / plan->groups;
    const size_t from = part_start(plan->length, plan->parts, part, SHORT_SEQUENCE);
    const size_t end = part_start(plan->length, plan->parts, part + 1, SHORT_SEQUENCE);
    const size_t end_strip = part_start(plan->strips, plan->groups, group + 1, 1);

    for (size_t i = part_start(plan->strips, plan->groups, group, 1); i < end_strip; i++) {
        const size_t first = i * plan->lanes;
        gpucore_scan_strip_start(strip, min_size(plan->lanes, plan->sequences - first));
        for (size_t earlier = 0; !plan->totals_only && earlier < part; earlier++)
            for (size_t lane = 0; lane < strip->lanes; lane++)
                gpucore_scan_strip_add(strip, lane, carry_of(plan, first + lane, earlier));
        scan_range(plan, strip, first, from, end);
        for (size_t lane = 0; plan->totals_only && lane < strip->lanes; lane++)
            gpucore_scan_strip_save(strip, lane, carry_of(plan, first + lane, part));
    }
    if (strip->streams)
        strip->map->fence();
}

static scan_plan plan_scan(const gpucore_scan_job *job, unsigned workers)
{
    scan_plan plan = {.job = job, .lanes = 1, .parts = 1};
    plan.sequences = job->joined ? 1 : job->x.rows;
    plan.length = job->joined ? view_count(&job->x) : job->x.cols;
    if (scan_runs_across(job))
        plan.lanes = min_size(plan.sequences, SCAN_LANES);
    else if (plan.length < SHORT_SEQUENCE)
        plan.lanes = min_size(plan.sequences, min_size(SCAN_TILE / plan.length, SCAN_LANES));
    plan.strips = divide_up(plan.sequences, plan.lanes);
    plan.groups = min_size(plan.strips, workers == 1 ? 1 : (size_t)workers * TASKS_PER_WORKER);
    if (plan.strips != 0 && 2 * plan.strips <= workers)
        plan.parts = min_size(2 * (workers / plan.strips), divide_up(plan.length, SCAN_TILE));
    plan.workspace_bytes =
        round_up(sizeof(scan_strip) + plan.lanes * scan_carry_bytes(job), _Alignof(scan_strip));
    return plan;
}

gpucore_status gpucore_cpu_scan(gpucore_lane *lane, const gpucore_scan_job *job)
{
    const gpucore_isa isa = gpucore_cpu_isa(lane);
    if (isa == ISA_SCALAR) {
        gpucore_scan_reference(job, lane->faults);
        return GPUCORE_OK;
    }
    const size_t count = view_count(&job->x);
    const unsigned workers = gpucore_cpu_workers(lane, count * COST_PER_ELEMENT);
    scan_plan plan = plan_scan(job, workers);
    const size_t carry_bytes = plan.parts > 1 ? plan.sequences * plan.parts * scan_carry_bytes(job) : 0;
    void *scratch = NULL;
    const gpucore_status status =
        gpucore_cpu_scratch(lane, workers * plan.workspace_bytes + carry_bytes, &scratch);
    if (status)
        return status;
    plan.workspaces = scratch;
    plan.carries = plan.workspaces + workers * plan.workspace_bytes;
    for (unsigned worker = 0; worker < workers; worker++) {
        scan_strip *strip = (scan_strip *)(plan.workspaces + worker * plan.workspace_bytes);
        strip->job = job;
        strip->kernels = ISA_PICK(isa, gpucore_scan_kernels);
        strip->map = ISA_PICK(isa, gpucore_map_kernels);
        strip->faults = lane->faults;
        strip->streams =
            job->out.data != job->x.data && count * type_size(job->out.type) >= TILE_STREAMING_BYTES;
    }

    if (plan.parts > 1) {
        plan.totals_only = true;
        gpucore_cpu_run(lane, workers, plan.groups * (plan.parts - 1), run_task, &plan);
        plan.totals_only = false;
    }
    gpucore_cpu_run(lane, workers, plan.groups * plan.parts, run_task, &plan);
    return GPUCORE_OK;
}
