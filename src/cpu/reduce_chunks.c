/* Summaries of groups of one length, gathered across them: each is a column of some chunks. */
#include "core/layout.h"
#include "cpu/reduce_worker.h"

/* The rows of a chunk of interleaved groups. Its sums cost the same for each column, whatever the type. */
static size_t rows_apart(size_t size)
{
    return CHUNK_ROWS / min_size(size, 4);
}

/* Gives the chunk's rows adjacent elements, in a tile if they lie `stride` apart. */
static void gather_rows(const reduce_worker *worker, const reduce_chunk *chunk, const char **data,
                        size_t *pitch, size_t stride, size_t later_groups, char *tile)
{
    const gpucore_type type = worker->pass.type;
    if (stride == type_size(type))
        return;
    const size_t size = type_size(type), tile_pitch = round_up(chunk->width * size, LINE_BYTES);
    size_t stacked = 0;
    if (*pitch == size) {
        /* Stacking reads past the end of a tiny group, which only the next ones in a dense matrix can back.
         */
        const bool backed = chunk->rows * size >= STACK_BYTES ||
                            (stride == worker->job->length * size && later_groups * stride >= STACK_BYTES);
        const reduce_stack stack = {size,        *data,        stride, NULL,      NULL,
                                    chunk->rows, chunk->width, tile,   tile_pitch};
        stacked = backed ? worker->kernels->stack(&stack) : 0;
    }
    const size_t rest = chunk->width - stacked;
    const gpucore_view from = {
        (void *)(*data + stacked * stride), type, true, chunk->rows, rest, *pitch, stride};
    const gpucore_view to = {tile + stacked * size, type, false, chunk->rows, rest, tile_pitch, size};
    if (rest)
        worker->map->move(&to, &from);
    *data = tile;
    *pitch = tile_pitch;
}

/* What follows a chunk that starts at element `i` of its groups, whose neighbours lie `stride` apart. */
static reduce_ahead ahead_of(const gpucore_reduce_job *job, const reduce_chunk *chunk, size_t i,
                             const char *data, size_t pitch, size_t stride)
{
    const size_t size = type_size(job->format.type), across = chunk->width * stride,
                 down = chunk->rows * pitch;
    if (stride == 0 || pitch == 0)
        return (reduce_ahead){data, SIZE_MAX, 0, 0};
    if (stride >= pitch) {
        const char *next = data + max_size(across, AHEAD_BYTES / across * across);
        return stride <= down + LINE_BYTES
                   ? (reduce_ahead){next, SIZE_MAX, 0,
                                    min_size(LINE_BYTES * stride / (chunk->rows * size), 2 * LINE_BYTES)}
                   : (reduce_ahead){next, down, stride, LINE_BYTES};
    }
    if (pitch <= across + LINE_BYTES)
        return (reduce_ahead){data + max_size(down, AHEAD_BYTES), SIZE_MAX, 0, LINE_BYTES};
    const bool is_last = job->runs == 1 && i + chunk->rows >= job->length;
    return (reduce_ahead){is_last ? data - i * pitch + across : data + down, across, pitch, LINE_BYTES};
}

static void summarize_rows(const reduce_worker *worker, reduce_chunk *chunk, size_t i, size_t later_groups,
                           summary_lanes lanes)
{
    const gpucore_reduce_job *job = worker->job;
    const bool is_dot = worker->pass.needs & NEED_DOT;
    chunk->x_ahead = ahead_of(job, chunk, i, chunk->x, chunk->x_pitch, job->x.group);
    if (is_dot)
        chunk->y_ahead = ahead_of(job, chunk, i, chunk->y, chunk->y_pitch, job->y.group);
    gather_rows(worker, chunk, &chunk->x, &chunk->x_pitch, job->x.group, later_groups, worker->room->x_tile);
    chunk->y_repeats = is_dot && job->y.group == 0;
    if (!is_dot) {
        chunk->y = chunk->x;
        chunk->y_pitch = chunk->x_pitch;
    } else if (!chunk->y_repeats) {
        gather_rows(worker, chunk, &chunk->y, &chunk->y_pitch, job->y.group, later_groups,
                    worker->room->y_tile);
    }
    summarize_chunk(worker, chunk, lanes);
}

/* Adds a range, `folds` elements of each group to a row, and leaves the counts of what it skips negative.
 * The positions are those of group 0. With `first`, the first chunk overwrites the lanes. */
static void summarize_strip(const reduce_worker *worker, reduce_range range, size_t folds, size_t most_rows,
                            bool first, summary_lanes lanes)
{
    const gpucore_reduce_job *job = worker->job;
    size_t run = range.first ? range.first / job->length : 0;
    for (size_t i = range.first - run * job->length, left = range.end - range.first; left > 0;) {
        const size_t available = min_size(left, job->length - i);
        const size_t taken = min_size(available, folds); /* of each group in a row */
        reduce_chunk chunk = {.x = reduce_address(&job->x, range.group, run, i),
                              .y = reduce_address(&job->y, range.group, run, i),
                              .x_pitch = folds * job->x.step,
                              .y_pitch = folds * job->y.step,
                              .first = first,
                              .rows = min_size(available / taken, most_rows),
                              .width = taken * range.groups,
                              .position = strides_at(&job->position, 0, run, i),
                              .step = folds * job->position.step,
                              .spare = worker->room->spare};
        summarize_rows(worker, &chunk, i, job->groups - range.group - range.groups, lanes);
        first = false;
        left -= chunk.rows * taken;
        i += chunk.rows * taken;
        if (i == job->length) {
            run++;
            i = 0;
        }
    }
}

/* Groups that do not lie side by side pass through a tile, a strip of them at a time. */
static void summarize_strips(const reduce_worker *worker, reduce_range range, bool first, summary_lanes lanes)
{
    const gpucore_reduce_job *job = worker->job;
    const size_t size = type_size(job->format.type);
    const size_t rows = min_size(job->length, job_is_interleaved(job) ? rows_apart(size) : CHUNK_ROWS);
    const size_t width = job_is_side_by_side(job) ? range.groups : strip_width(rows, size);
    for (size_t lane = 0; lane < range.groups; lane += width)
        summarize_strip(
            worker,
            (reduce_range){range.group + lane, min_size(width, range.groups - lane), range.first, range.end},
            1, rows, first, summaries_from(lanes, 0, lane));
}

/* A few groups whose elements fill their runs are read as one long row, which is cut into wide ones. */
static size_t folds_of(const gpucore_reduce_job *job, reduce_range range)
{
    const size_t size = type_size(job->format.type);
    const bool fills = job->x.group == size && job->y.group == size && job->x.step == range.groups * size &&
                       job->y.step == job->x.step;
    if (!fills || 2 * range.groups > FOLD_LANES)
        return 1;
    return max_size(min_size(FOLD_LANES / range.groups, (range.end - range.first) / 64), 1);
}

void gpucore_summarize_range(const reduce_worker *worker, reduce_range range, bool fresh)
{
    const reduce_pass *pass = &worker->pass;
    const reduce_strides *position = &worker->job->position;
    const summary_lanes batch = room_batch(worker->room);
    const size_t length = range.end - range.first;
    if (range.groups == 1) {
        if (fresh)
            gpucore_summaries_clear(pass, batch, 1, true, 0);
        gpucore_summarize_along(worker, range, batch);
        return;
    }

    const size_t folds = folds_of(worker->job, range);
    const bool overwrites = fresh && folds == 1 && length > 0;
    if (fresh)
        gpucore_summaries_clear(overwrites ? &(reduce_pass){0} : pass, batch, range.groups, true, length);
    for (size_t lane = 0; !fresh && lane < range.groups; lane++)
        summaries_word(batch, FIELD_COUNT, lane)->real += (double)length;
    if (folds == 1) {
        if (length > 0)
            summarize_strips(worker, range, fresh, batch);
        return;
    }
    const summary_lanes folded = {worker->room->fold, FOLD_PITCH};
    gpucore_summaries_clear(pass, folded, folds * range.groups, true, 0);
    summarize_strip(worker, range, folds, rows_apart(type_size(pass->type)), false, folded);
    for (size_t fold = 0; fold < folds; fold++)
        for (size_t lane = 0; lane < range.groups; lane++)
            gpucore_summaries_merge(pass, summaries_from(batch, 0, lane),
                                    summaries_from(folded, 0, fold * range.groups + lane),
                                    fold * position->step);
}

void gpucore_summaries_place(const reduce_worker *worker, size_t group, size_t groups)
{
    const size_t apart = worker->job->position.group;
    if (!(worker->pass.needs & NEED_POSITION) || apart == 0)
        return;
    for (size_t field = FIELD_MIN + 1; field <= FIELD_MAX + 1; field += 2) {
        summary_word *earliness = summaries_word(room_batch(worker->room), field, 0);
        for (size_t lane = 0; lane < groups; lane++)
            earliness[lane].bits -= earliness[lane].bits ? (group + lane) * apart : 0;
    }
}
