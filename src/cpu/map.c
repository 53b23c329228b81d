/*
 * Cuts a job into tasks for the threads, and those into tiles. A view whose rows the kernels cannot take
 * as they lie (fields, transposes, very short rows) passes through a buffer that holds one tile.
 */
#include "cpu/map.h"

#include "cpu/lane.h"
#include "cpu/tiles.h"

enum {
    LINE_BYTES = 64,
    CROSS_TILE_BYTES = 256 << 10, /* of a tile that is transposed, in the second cache */
    CROSS_ROW_BYTES = 1 << 10,    /* of its rows; on Zen 4, half of this loses a fifth of the speed */
    STRIP_BYTES = 8 << 10,        /* of a buffer on the stack */
    FIELD_TILE_BYTES = 2 << 10,   /* small, so that gathering and writing overlap */
    JOINED_TILE_BYTES = 4 << 10,  /* likewise, with room for two of the longest joined rows */
    SHORT_ROW_BYTES = 64,         /* below this a row does not pay for a call of its own */
    GATHERED_ROW_BYTES = 256,     /* the same, where inputs alone need gathering, by whole vectors */
    COPIED_ROW_BYTES = 2 << 10,   /* and where that is all the work, within the caches */
    TASK_BYTES = 256 << 10,       /* of the widest view */
    RELEASED_TILE_BYTES = 64 << 10,
    STREAMING_BYTES = 24 << 20, /* of all views, from which the output would not stay in the caches */
    STREAMING_ROW_BYTES = 256,  /* shorter rows have too few whole cache lines */
    ROWS_AHEAD = 4,             /* whose shared cache lines are asked for */
    MARGIN_BYTES = LINE_BYTES * sizeof(double), /* the most that a margin adds to a strip */
    DIRECT_ELEMENTS = 4096                      /* one row of up to this many needs no plan */
};

typedef struct map_plan {
    gpucore_map_job job;
    const map_kernels *kernels;
    bool is_large, streams;
    bool releases_input;
    bool joins_rows; /* a tile is one span */
    bool crosses;    /* an input lies across long rows of the output */
    bool buffers_out;
    bool buffers_in[ELEMENT_MAX_INPUTS];
    size_t tile_rows, tile_cols;
    /* Streamed rows are cut where a cache line starts, up to this many elements left of their tile. */
    size_t margin;
    size_t buffer_pitch; /* elements */
    size_t buffer_bytes, buffers;
    char *scratch; /* the buffers of all workers, if they are too large for the stack */
    size_t task_rows, task_cols, tasks_across;
} map_plan;

static bool is_scalar(const gpucore_view *view)
{
    return view->col_stride_bytes == 0 && (view->rows == 1 || view->row_stride_bytes == 0);
}

static bool rows_are_spans(const gpucore_view *input)
{
    return view_has_dense_rows(input) || input->col_stride_bytes == 0;
}

NUMERIC void describe_span(map_span *span, const gpucore_map_job *job, size_t inputs, size_t row, size_t col,
                           size_t count)
{
    span->op = job->op;
    span->out_type = job->out.type;
    span->in_type = job->in[0].type;
    span->count = count;
    span->out = view_at(&job->out, row, col);
    for (size_t i = 0; i < inputs; i++) {
        span->in[i] = view_at(&job->in[i], row, col);
        span->repeated[i] = job->in[i].col_stride_bytes == 0;
    }
}

/* ---- Planning ---- */

/* Work in place has the output's lines in the cache already. */
static bool should_stream(const gpucore_map_job *job, size_t bytes)
{
    for (size_t i = 0; i < element_op_inputs(job->op); i++)
        if (job->in[i].data == job->out.data)
            return false;
    return job->past_caches || bytes >= STREAMING_BYTES;
}

static bool should_join_rows(const map_plan *plan, size_t widest)
{
    const gpucore_map_job *job = &plan->job;
    bool is_cheap = view_is_dense(&job->out);
    for (size_t i = 0; i < element_op_inputs(job->op); i++)
        is_cheap &= view_has_dense_rows(&job->in[i]) || is_scalar(&job->in[i]);
    const size_t gathered =
        map_job_is_plain_copy(job) && !plan->is_large ? COPIED_ROW_BYTES : GATHERED_ROW_BYTES;
    return job->out.rows > 1 && job->out.cols * widest < (is_cheap ? gathered : SHORT_ROW_BYTES);
}

static void plan_buffers(map_plan *plan, size_t widest)
{
    const gpucore_map_job *job = &plan->job;
    plan->joins_rows = should_join_rows(plan, widest);
    plan->buffers_out = plan->joins_rows ? !view_is_dense(&job->out) : !view_has_dense_rows(&job->out);
    plan->buffers = plan->buffers_out;
    for (size_t i = 0; i < element_op_inputs(job->op); i++) {
        const gpucore_view *input = &job->in[i];
        plan->buffers_in[i] =
            plan->joins_rows ? !view_is_dense(input) && !is_scalar(input) : !rows_are_spans(input);
        plan->buffers += plan->buffers_in[i];
        plan->crosses |= !plan->joins_rows && view_is_column_major(input);
    }
}

/* Half a transposed tile still reads long runs if its elements are wide, and gains a fifth on Zen 5. */
static size_t tile_bytes(const map_plan *plan)
{
    if (plan->buffers == 0)
        return plan->releases_input ? RELEASED_TILE_BYTES : TASK_BYTES;
    if (plan->crosses)
        return type_size(plan->job.in[0].type) >= 4 ? CROSS_TILE_BYTES / 2 : CROSS_TILE_BYTES;
    return plan->joins_rows ? JOINED_TILE_BYTES : FIELD_TILE_BYTES;
}

static void plan_tiles(map_plan *plan, size_t widest)
{
    const gpucore_view *out = &plan->job.out;
    plan_buffers(plan, widest);
    const size_t elements = tile_bytes(plan) / widest;
    plan->tile_cols = elements;
    if (plan->crosses)
        plan->tile_cols =
            max_size(CROSS_ROW_BYTES / widest, STRIP_BYTES / widest / out->rows / LINE_BYTES * LINE_BYTES);
    const size_t rows = elements / min_size(plan->tile_cols, out->cols);
    plan->tile_rows =
        min_size(plan->joins_rows && rows >= LINE_BYTES ? rows / LINE_BYTES * LINE_BYTES : rows, out->rows);

    const size_t span_cols =
        plan->joins_rows ? plan->tile_rows * out->cols : min_size(out->cols, plan->tile_cols);
    if (plan->buffers_out || span_cols * type_size(out->type) < STREAMING_ROW_BYTES)
        plan->streams = false;
    plan->margin = plan->streams && out->cols > plan->tile_cols ? LINE_BYTES / type_size(out->type) : 0;

    /* Transposed rows lie an odd number of cache lines apart, or they would compete for a few sets. */
    const size_t cols = min_size(plan->tile_cols, out->cols) + plan->margin, line = LINE_BYTES / widest;
    plan->buffer_pitch = plan->crosses ? (divide_up(cols, line) | 1) * line : cols;
    plan->buffer_bytes = round_up(plan->tile_rows * plan->buffer_pitch * widest, LINE_BYTES);
}

static size_t plan_tasks(map_plan *plan, size_t widest)
{
    const gpucore_view *out = &plan->job.out;
    const size_t elements = TASK_BYTES / widest;
    plan->task_cols = round_up(divide_up(elements, plan->tile_rows), plan->tile_cols);
    plan->task_rows = round_up(divide_up(elements, min_size(plan->task_cols, out->cols)), plan->tile_rows);
    plan->tasks_across = divide_up(out->cols, plan->task_cols);
    return plan->tasks_across * divide_up(out->rows, plan->task_rows);
}

/* ---- Running ---- */

/* A part of the job, with a margin on its left unless it starts the rows. */
typedef struct map_tile {
    gpucore_map_job job;
    bool starts_rows, ends_rows;
    gpucore_view coming[ELEMENT_MAX_INPUTS]; /* what the next tile reads, if that is worth asking for */
} map_tile;

static size_t line_start(const gpucore_view *out, size_t row, size_t col)
{
    return col - (uintptr_t)view_at(out, row, col) % LINE_BYTES / type_size(out->type);
}

/* Asks for one of `parts` shares of a view's rows. */
NUMERIC void prefetch_share(const gpucore_view *view, size_t part, size_t parts)
{
    const size_t bytes = view->cols * view->col_stride_bytes;
    for (size_t row = part * view->rows / parts; row < (part + 1) * view->rows / parts; row++)
        for (size_t at = 0; at < bytes + LINE_BYTES - 1; at += LINE_BYTES)
            __builtin_prefetch(view_at(view, row, 0) + at, 0, 2);
}

/* A cache line that a streamed row shares with its neighbour or a gap must be read first. */
static void prefetch_if_shared(const gpucore_view *out, size_t row, size_t col)
{
    const uintptr_t edge = (uintptr_t)out->data + row * out->row_stride_bytes + col * out->col_stride_bytes;
    if (edge % LINE_BYTES != 0)
        __builtin_prefetch((const void *)edge, 1, 3);
}

static void run_spans(const map_plan *plan, const map_tile *tile)
{
    const gpucore_view *out = &tile->job.out;
    const bool aligns = plan->margin != 0;
    map_span span = {.streams = plan->streams};
    for (size_t row = 0; row < (plan->joins_rows ? 1 : out->rows); row++) {
        const size_t first = aligns && !tile->starts_rows ? line_start(out, row, plan->margin) : 0;
        const size_t end = aligns && !tile->ends_rows ? line_start(out, row, out->cols) : out->cols;
        describe_span(&span, &tile->job, element_op_inputs(plan->job.op), row, first,
                      plan->joins_rows ? view_count(out) : end - first);
        if (plan->streams && tile->starts_rows)
            prefetch_if_shared(out, row + ROWS_AHEAD, 0);
        if (plan->streams && tile->ends_rows)
            prefetch_if_shared(out, row + ROWS_AHEAD, out->cols);
        plan->kernels->run(&span);
        for (size_t i = 0; i < ELEMENT_MAX_INPUTS; i++)
            if (tile->coming[i].data)
                prefetch_share(&tile->coming[i], row, out->rows);
    }
}

static void set_buffer(gpucore_view *view, const map_plan *plan, gpucore_type type, char *buffer,
                       tile_place place)
{
    const gpucore_view all = view_dense(type, buffer, place.rows, plan->buffer_pitch);
    tile_set_window(view, &all, (tile_place){0, 0, place.rows, place.cols});
}

/* What an input's buffer holds, so that a repeated row is gathered once. */
typedef struct held_window {
    const void *data;
    size_t rows, cols;
} held_window;

static void run_tile(const map_plan *plan, map_tile *tile, tile_place place, char *buffer, held_window *held)
{
    gpucore_map_job *job = &tile->job;
    gpucore_view window;
    tile_set_window(&job->out, &plan->job.out, place);
    if (map_job_is_plain_copy(&plan->job) && !plan->streams && (plan->buffers_out || plan->buffers_in[0])) {
        tile_set_window(&window, &plan->job.in[0], place);
        plan->kernels->move(&job->out, &window);
        return;
    }
    for (size_t i = 0; i < element_op_inputs(job->op); i++) {
        tile_set_window(plan->buffers_in[i] ? &window : &job->in[i], &plan->job.in[i], place);
        if (!plan->buffers_in[i])
            continue;
        set_buffer(&job->in[i], plan, window.type, buffer, place);
        if (window.data != held[i].data || place.rows != held[i].rows || place.cols != held[i].cols)
            plan->kernels->move(&job->in[i], &window);
        held[i] = (held_window){window.data, place.rows, place.cols};
        buffer += plan->buffer_bytes;
    }
    if (plan->buffers_out)
        set_buffer(&job->out, plan, plan->job.out.type, buffer, place);
    run_spans(plan, tile);
    if (plan->buffers_out) {
        tile_set_window(&window, &plan->job.out, place);
        plan->kernels->move(&window, &job->out);
    }
}

/* The processor cannot foresee the many short runs of a transposed tile. */
static void set_coming(const map_plan *plan, map_tile *tile, tile_place place)
{
    const gpucore_map_job *job = &plan->job;
    const size_t row = tile->ends_rows ? place.row + place.rows : place.row;
    const size_t col = tile->ends_rows ? 0 : place.col + place.cols;
    for (size_t i = 0; i < element_op_inputs(job->op); i++) {
        const gpucore_view runs =
            view_in_memory_order(view_window(job->in[i], row, col, min_size(place.rows, job->out.rows - row),
                                             min_size(plan->tile_cols, job->out.cols - col)));
        const bool is_worth_it = row < job->out.rows && view_has_dense_rows(&runs) && runs.rows > 1;
        tile->coming[i] = is_worth_it ? runs : (gpucore_view){0};
    }
}

/* Moves lines from this core's caches to the shared one, where an H100 overwrites them at 52 GB/s and not 27.
 * A CPU that lacks the instruction passes over it. */
static void release_lines(gpucore_view view)
{
#ifdef __x86_64__
    const gpucore_view runs = view_in_memory_order(view);
    for (size_t row = 0; row < runs.rows; row++)
        for (size_t at = 0; at < runs.cols * type_size(runs.type); at += LINE_BYTES)
            __asm__ volatile("cldemote %0" : : "m"(view_at(&runs, row, 0)[at]));
#else
    (void)view;
#endif
}

static void run_task(void *context, size_t task, unsigned worker)
{
    const map_plan *plan = context;
    const gpucore_view *out = &plan->job.out;
    const size_t top = task / plan->tasks_across * plan->task_rows;
    const size_t left = task % plan->tasks_across * plan->task_cols;
    const size_t bottom = min_size(top + plan->task_rows, out->rows);
    const size_t right = min_size(left + plan->task_cols, out->cols);
    _Alignas(LINE_BYTES) char strips[(1 + ELEMENT_MAX_INPUTS) * (STRIP_BYTES + MARGIN_BYTES)];
    char *buffer = plan->scratch ? plan->scratch + worker * plan->buffers * plan->buffer_bytes : strips;
    held_window held[ELEMENT_MAX_INPUTS] = {{0}};
    map_tile tile = {.job.op = plan->job.op};

    for (size_t row = top; row < bottom; row += plan->tile_rows) {
        for (size_t col = left; col < right; col += plan->tile_cols) {
            const size_t first = col == 0 ? 0 : col - plan->margin;
            const size_t end = min_size(col + plan->tile_cols, out->cols);
            const tile_place place = {row, first, min_size(plan->tile_rows, out->rows - row), end - first};
            tile.starts_rows = col == 0;
            tile.ends_rows = end == out->cols;
            if (plan->crosses && plan->is_large)
                set_coming(plan, &tile, place);
            run_tile(plan, &tile, place, buffer, held);
            if (plan->releases_input)
                release_lines(tile_window(&plan->job.in[0], place));
        }
    }
    if (plan->streams)
        plan->kernels->fence();
}

static __attribute__((noinline)) gpucore_status run_planned(gpucore_lane *lane, const map_kernels *kernels,
                                                            const gpucore_map_job *job)
{
    map_plan plan = {.job = map_job_in_memory_order(job), .kernels = kernels};
    size_t bytes = view_count(&job->out) * type_size(job->out.type);
    for (size_t i = 0; i < element_op_inputs(job->op); i++) {
        const gpucore_view distinct = view_distinct(job->in[i]);
        bytes += view_count(&distinct) * type_size(distinct.type);
    }
    const size_t widest = max_size(type_size(job->out.type), type_size(job->in[0].type));
    plan.streams = plan.is_large = should_stream(job, bytes);
    plan.releases_input = job->releases_input && view_has_dense_rows(&plan.job.in[0]);
    plan_tiles(&plan, widest);
    const size_t tasks = plan_tasks(&plan, widest);
    const unsigned workers = gpucore_cpu_workers(lane, bytes);
    if (plan.buffers != 0 && plan.buffer_bytes > STRIP_BYTES + MARGIN_BYTES) {
        void *scratch = NULL;
        const gpucore_status status =
            gpucore_cpu_scratch(lane, workers * plan.buffers * plan.buffer_bytes, &scratch);
        if (status != GPUCORE_OK)
            return status;
        plan.scratch = scratch;
    }
    gpucore_cpu_run(lane, workers, tasks, run_task, &plan);
    return GPUCORE_OK;
}

/* A constant number of inputs unrolls the way of a small call. */
NUMERIC gpucore_status run_job(gpucore_lane *lane, const gpucore_map_job *job, size_t inputs)
{
    const map_kernels *kernels = ISA_PICK(gpucore_cpu_isa(lane), gpucore_map_kernels);
    bool direct = job->out.rows == 1 && job->out.cols <= DIRECT_ELEMENTS && view_has_dense_rows(&job->out);
    const size_t in_size = type_size(job->in[0].type);
    for (size_t i = 0; i < inputs; i++)
        direct = direct && (job->in[i].col_stride_bytes == in_size || job->in[i].col_stride_bytes == 0);
    if (!direct)
        return run_planned(lane, kernels, job);
    map_span span;
    span.streams = false;
    describe_span(&span, job, inputs, 0, 0, job->out.cols);
    kernels->run(&span);
    return GPUCORE_OK;
}

gpucore_status gpucore_cpu_map(gpucore_lane *lane, const gpucore_map_job *job)
{
    if (view_is_empty(&job->out))
        return GPUCORE_OK;
    if (job->op == ELEMENT_COPY)
        return run_job(lane, job, 1);
    return job->op == ELEMENT_FMA ? run_job(lane, job, 3) : run_job(lane, job, 2);
}
