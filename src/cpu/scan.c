/*
 * Shares a scan among the threads. Sequences are grouped into strips. If there are too few of those, each is
 * cut into parts: a first round finds the exact total of every part, and the second starts from those.
 */
#include "cpu/lane.h"
#include "cpu/scan_strip.h"

enum {
    PART_UNIT = 64,
    AHEAD_BYTES = SCAN_TILE * sizeof(double), /* of x, prefetched along a sequence */
    SPLIT_BYTES = 2 << 10,                    /* of totals, whose copy would cost more than a further tile */
    TASKS_PER_WORKER = 4,
    COST_PER_ELEMENT = 16 /* in bytes summed */
};

typedef struct scan_plan {
    const gpucore_scan_job *job;
    size_t sequences, length;
    size_t lanes, strips; /* the last strip may have fewer lanes */
    size_t groups, parts; /* a task is one part of a group of strips */
    bool has_short_rows;  /* a strip is one tile of them */
    bool totals_only;
    char *carries; /* for each sequence and part */
    char *workspaces;
    size_t workspace_bytes;
} scan_plan;

static char *carry_of(const scan_plan *plan, size_t sequence, size_t part)
{
    return plan->carries + (sequence * plan->parts + part) * scan_carry_bytes(plan->job);
}

/* A place in the job's views, in which each row is a sequence, and the rows and columns to the next. */
static scan_windows windows_at(const scan_plan *plan, tile_place place, size_t rows_ahead,
                               ptrdiff_t cols_ahead)
{
    const gpucore_view *out = &plan->job->out, *x = &plan->job->x;
    return (scan_windows){
        .out = tile_window(out, place),
        .x = tile_window(x, place),
        .out_ahead =
            (ptrdiff_t)(rows_ahead * out->row_stride_bytes + (size_t)cols_ahead * out->col_stride_bytes),
        .x_ahead = (ptrdiff_t)(rows_ahead * x->row_stride_bytes + (size_t)cols_ahead * x->col_stride_bytes)};
}

/* Brings the next elements of a joined sequence into a buffer, so that tiles need not end with rows. */
static gpucore_view gather_joined(const scan_strip *strip, size_t from, size_t count)
{
    const gpucore_view *x = &strip->job->x;
    const gpucore_view all = view_dense(x->type, strip->joined, 1, count);
    for (size_t done = 0; done < count;) {
        const gpucore_view part = tile_window(x, tile_at(x->cols, from + done, count - done));
        const gpucore_view dense = view_dense(x->type, view_at(&all, 0, done), part.rows, part.cols);
        strip->map->move(&dense, &part);
        done += view_count(&part);
    }
    return all;
}

/* Integer kernels need a buffer for a tile that ends inside a vector, so a long rest leaves that end to
 * another tile. */
static size_t last_tile_length(const scan_strip *strip, size_t rest)
{
    const size_t size = type_size(strip->total_type);
    const bool splits = !scan_sums_floats(strip->job) && rest * size >= SPLIT_BYTES;
    return splits ? rest - rest * size % SCAN_VECTOR_BYTES / size : rest;
}

/* These scan positions `from` to before `end` of the strip's sequences, the first of which is `first`. */
static void scan_along(const scan_plan *plan, scan_strip *strip, size_t first, size_t from, size_t end)
{
    const gpucore_scan_job *job = plan->job;
    const bool is_flat = job->joined && view_can_flatten(&job->out);
    const gpucore_view out = is_flat ? view_flattened(job->out) : job->out;
    const gpucore_view x = is_flat && view_can_flatten(&job->x) ? view_flattened(job->x) : job->x;
    const size_t ahead = AHEAD_BYTES / type_size(x.type);
    /* Tiles of whole short rows are gathered in one go. */
    const size_t unit = x.cols * SCAN_VECTOR_BYTES;
    const size_t full = is_flat && x.rows > 1 && unit <= SCAN_TILE ? SCAN_TILE / unit * unit : SCAN_TILE;
    size_t most = full;
    if (strip->streams && end - from > SCAN_TILE) /* later tiles then start on a cache line */
        most -= (uintptr_t)view_at(&out, first + from / out.cols, from % out.cols) % SCAN_VECTOR_BYTES /
                type_size(out.type);
    for (; from < end; most = full) {
        const size_t count = end - from < most ? last_tile_length(strip, end - from) : most;
        tile_place place = tile_at(out.cols, from, count);
        tile_place in_x = is_flat ? tile_at(x.cols, from, count) : place;
        place.row += first;
        in_x.row += first;
        scan_windows windows = {.out = tile_window(&out, place),
                                .x = tile_window(&x, in_x),
                                .out_ahead = (ptrdiff_t)(ahead * out.col_stride_bytes),
                                .x_ahead = (ptrdiff_t)(ahead * x.col_stride_bytes)};
        if (!views_have_one_shape(&windows.x, &windows.out)) {
            const char *start = windows.x.data;
            windows.x = gather_joined(strip, from, count);
            /* The kernel then prefetches from x, and not from the buffer. */
            windows.x_ahead += (ptrdiff_t)((uintptr_t)start - (uintptr_t)windows.x.data);
        }
        from += view_count(&windows.out);
        windows.are_last = from == end && !job->carry;
        gpucore_scan_strip_advance(strip, &windows);
    }
}

static void scan_across(const scan_plan *plan, scan_strip *strip, size_t first, size_t from, size_t end)
{
    const size_t most = SCAN_TILE / strip->lanes;
    for (size_t col = from; col < end; col += most) {
        const tile_place place = {first, col, strip->lanes, min_size(most, end - col)};
        const bool is_last = col + most >= end;
        scan_windows windows = is_last ? windows_at(plan, place, strip->lanes, -(ptrdiff_t)(col - from))
                                       : windows_at(plan, place, 0, (ptrdiff_t)most);
        windows.out = view_transposed(windows.out);
        windows.x = view_transposed(windows.x);
        windows.are_last = is_last;
        gpucore_scan_strip_advance(strip, &windows);
    }
}

/* Whether `lanes` short sequences could be scanned one after the other, as they lie in memory. */
static bool scan_short_rows(const scan_plan *plan, scan_strip *strip, size_t first, size_t lanes)
{
    const scan_windows windows = windows_at(plan, (tile_place){first, 0, lanes, plan->length}, lanes, 0);
    gpucore_scan_strip_start(strip, 1);
    return gpucore_scan_strip_rows(strip, &windows);
}

static void run_task(void *context, size_t task, unsigned worker)
{
    const scan_plan *plan = context;
    scan_strip *strip = (scan_strip *)(plan->workspaces + worker * plan->workspace_bytes);
    const size_t group = task % plan->groups;
    const size_t part = task / plan->groups;
    const size_t from = part_start(plan->length, plan->parts, part, PART_UNIT);
    const size_t end = part_start(plan->length, plan->parts, part + 1, PART_UNIT);
    const size_t end_strip = part_start(plan->strips, plan->groups, group + 1, 1);

    strip->totals_only = plan->totals_only;
    for (size_t i = part_start(plan->strips, plan->groups, group, 1); i < end_strip; i++) {
        const size_t first = i * plan->lanes;
        const size_t lanes = min_size(plan->lanes, plan->sequences - first);
        if (plan->has_short_rows && scan_short_rows(plan, strip, first, lanes))
            continue;
        gpucore_scan_strip_start(strip, lanes);
        if (plan->job->carried && !plan->totals_only)
            gpucore_scan_strip_add(strip, 0, plan->job->carried);
        for (size_t earlier = 0; !plan->totals_only && earlier < part; earlier++)
            for (size_t lane = 0; lane < strip->lanes; lane++)
                gpucore_scan_strip_add(strip, lane, carry_of(plan, first + lane, earlier));
        (strip->lanes > 1 ? scan_across : scan_along)(plan, strip, first, from, end);
        for (size_t lane = 0; plan->totals_only && lane < strip->lanes; lane++)
            gpucore_scan_strip_save(strip, lane, carry_of(plan, first + lane, part));
        if (plan->job->carry && !plan->totals_only && part == plan->parts - 1)
            gpucore_scan_strip_save(strip, 0, plan->job->carry);
    }
    if (strip->streams)
        strip->map->fence();
}

static scan_plan plan_scan(const gpucore_scan_job *job, unsigned workers)
{
    scan_plan plan = {.job = job, .lanes = 1, .parts = 1};
    plan.sequences = job->joined ? 1 : job->x.rows;
    plan.length = job->joined ? view_count(&job->x) : job->x.cols;
    plan.has_short_rows = plan.sequences > 1 && plan.length <= SCAN_PERIOD && !scan_runs_across(job);
    if (scan_runs_across(job))
        plan.lanes = min_size(plan.sequences, SCAN_LANES);
    else if (plan.has_short_rows) /* a multiple of 16 rows fills whole vectors */
        plan.lanes = min_size(plan.sequences, min_size(SCAN_TILE / plan.length / 16 * 16, SCAN_LANES));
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
        strip->reduce = ISA_PICK(isa, gpucore_reduce_kernels);
        strip->map = ISA_PICK(isa, gpucore_map_kernels);
        strip->faults = lane->faults;
        strip->streams = job->out.data != job->x.data &&
                         max_size(count, job->call_count) * type_size(job->out.type) >= TILE_STREAMING_BYTES;
    }

    if (plan.parts > 1) {
        plan.totals_only = true;
        gpucore_cpu_run(lane, workers, plan.groups * (plan.parts - 1), run_task, &plan);
        plan.totals_only = false;
    }
    gpucore_cpu_run(lane, workers, plan.groups * plan.parts, run_task, &plan);
    return GPUCORE_OK;
}
