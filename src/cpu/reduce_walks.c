/* Summaries of groups, gathered along their elements or across them. */
#include "core/layout.h"
#include "cpu/reduce_worker.h"

/* ---- Along groups ---- */

/* Adds a range of one group to the first lane. */
static void summarize_along(const reduce_worker *worker, reduce_range range, summary_lanes lane)
{
    summary_word words[SUMMARY_FIELDS] = {{0}};
    const summary_lanes sums = {words, 1};
    const unsigned moments = NEED_SUM | NEED_SQUARES;
    double sizes[SUM_KINDS];
    summaries_word(lane, FIELD_COUNT, 0)->real += (double)(range.end - range.first);
    for (size_t window = 0; range.first < range.end; window++) {
        if (gpucore_summaries_overflowed(&worker->pass, lane) && !pass_tallies(&worker->pass))
            return;
        if (window % SIZE_WINDOWS == 0)
            memset(sizes, 0, sizeof sizes);
        reduce_span span;
        reduce_spans spans;
        gpucore_reduce_window(worker, range, &span, &spans);
        spans.sizes = sizes;
        reduce_pass others = worker->pass;
        if ((others.needs & moments) == moments && span.length >= RARELY_TIED &&
            worker->kernels->sum_moments(&others, &spans, sums))
            others.needs &= ~moments;
        sum_spans(worker->kernels, &others, &spans, sums);
        tally_spans(worker->kernels, &worker->pass, &spans, lane);
        for (reduction_sum kind = 0; worker->pass.shrinks && kind < SUM_KINDS; kind++)
            summaries_word(summaries_sum(sums, kind, 0), 2, 0)->real += SHRINK_LOSS;
        gpucore_summaries_merge_sums(&worker->pass, lane, sums);
        range.first += span.length;
    }
}

void gpucore_summarize_lanes(const reduce_worker *worker, size_t first, size_t end)
{
    const reduce_spans spans = {worker->room->spans + first, end - first, .step = worker->job->position.step};
    const summary_lanes lanes = summaries_from(room_batch(worker->room), 0, first);
    if (first < end)
        summarize_spans(worker->kernels, &worker->pass, &spans, lanes);
}

void gpucore_summarize_alone(const reduce_worker *worker, reduce_range range, size_t lane)
{
    const summary_lanes at = summaries_from(room_batch(worker->room), 0, lane);
    gpucore_summaries_clear(&worker->pass, at, 1, true, 0);
    summarize_along(worker, range, at);
}

void gpucore_summarize_each(const reduce_worker *worker, size_t group, size_t groups)
{
    const gpucore_reduce_job *job = worker->job;
    const size_t size = type_size(job->format.type);
    const size_t length = job->runs * job->length;
    gpucore_summaries_clear(&worker->pass, room_batch(worker->room), groups, false, length);
    if (job->runs > 1 || length == 0 || length * size > SPAN_BYTES || job->x.step != size ||
        job->y.step != size) {
        for (size_t lane = 0; lane < groups; lane++)
            gpucore_summarize_alone(worker, (reduce_range){group + lane, 1, 0, length}, lane);
        return;
    }
    for (size_t lane = 0; lane < groups; lane++)
        worker->room->spans[lane] = (reduce_span){reduce_address(&job->x, group + lane, 0, 0),
                                                  reduce_address(&job->y, group + lane, 0, 0), length,
                                                  strides_at(&job->position, group + lane, 0, 0)};
    const size_t together = SPAN_BYTES / (length * size);
    for (size_t lane = 0; lane < groups; lane += together)
        gpucore_summarize_lanes(worker, lane, min_size(lane + together, groups));
}

/* ---- Across groups ---- */

/* Gives the chunk's rows adjacent elements, in a tile if they lie `stride` apart. */
static void gather_rows(const reduce_worker *worker, const reduce_chunk *chunk, const char **data,
                        size_t *pitch, size_t stride, size_t later_groups, char *tile)
{
    const gpucore_type type = worker->pass.type;
    if (stride == type_size(type))
        return;
    const size_t size = type_size(type), tile_pitch = round_up(chunk->width * size, 64);
    size_t stacked = 0;
    if (*pitch == size) {
        /* Stacking reads past the end of a group, which only the next ones in a dense matrix can back. */
        const size_t excess = -(chunk->rows * size) % STACK_BYTES;
        const bool backed =
            excess == 0 || (stride == worker->job->length * size && later_groups * stride >= excess);
        const reduce_stack stack = {size,         *data, stride, NULL,      chunk->rows,
                                    chunk->width, tile,  NULL,   tile_pitch};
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

/* The next rows if the groups lie side by side, and else the next groups. */
static reduce_ahead ahead_of(const reduce_chunk *chunk, const char *data, size_t pitch, size_t stride,
                             size_t size)
{
    if (stride < pitch)
        return (reduce_ahead){data + chunk->rows * pitch, stride ? (chunk->width - 1) * stride + size : 0,
                              pitch};
    const bool is_dense = stride <= chunk->rows * pitch + CHUNK_PADDING;
    return (reduce_ahead){data + chunk->width * stride,
                          is_dense ? chunk->width * stride : chunk->rows * pitch, stride};
}

static void summarize_rows(const reduce_worker *worker, reduce_chunk chunk, size_t later_groups,
                           summary_lanes lanes)
{
    const gpucore_reduce_job *job = worker->job;
    const reduce_pass *pass = &worker->pass;
    chunk.x_ahead = ahead_of(&chunk, chunk.x, chunk.x_pitch, job->x.group, type_size(pass->type));
    if (pass->needs & NEED_DOT)
        chunk.y_ahead = ahead_of(&chunk, chunk.y, chunk.y_pitch, job->y.group, type_size(pass->type));
    gather_rows(worker, &chunk, &chunk.x, &chunk.x_pitch, job->x.group, later_groups, worker->room->x_tile);
    chunk.y_repeats = pass->needs & NEED_DOT && job->y.group == 0;
    if (!(pass->needs & NEED_DOT)) {
        chunk.y = chunk.x;
        chunk.y_pitch = chunk.x_pitch;
    } else if (!chunk.y_repeats) {
        gather_rows(worker, &chunk, &chunk.y, &chunk.y_pitch, job->y.group, later_groups,
                    worker->room->y_tile);
    }
    summarize_chunk(worker, &chunk, lanes);
}

/* Adds a range, `folds` elements of each group to a row, and leaves the counts of what it skips negative.
 * The positions are those of the first lane. With `first`, the first chunk overwrites the sums. */
static void summarize_across(const reduce_worker *worker, reduce_range range, size_t folds, bool first,
                             summary_lanes lanes)
{
    const gpucore_reduce_job *job = worker->job;
    const size_t most_rows = CHUNK_ROWS * max_size(4 / type_size(job->format.type), 1);
    size_t run = range.first ? range.first / job->length : 0;
    for (size_t i = range.first - run * job->length, left = range.end - range.first; left > 0;) {
        const size_t available = min_size(left, job->length - i);
        const size_t taken = min_size(available, folds); /* of each group in a row */
        const reduce_chunk chunk = {.x = reduce_address(&job->x, range.group, run, i),
                                    .y = reduce_address(&job->y, range.group, run, i),
                                    .x_pitch = folds * job->x.step,
                                    .y_pitch = folds * job->y.step,
                                    .first = first,
                                    .rows = available <= folds ? 1 : min_size(available / folds, most_rows),
                                    .width = taken * range.groups,
                                    .position = strides_at(&job->position, range.group, run, i),
                                    .step = folds * job->position.step};
        summarize_rows(worker, chunk, job->groups - range.group - range.groups, lanes);
        first = false;
        left -= chunk.rows * taken;
        i += chunk.rows * taken;
        if (i == job->length) {
            run++;
            i = 0;
        }
    }
}

/* A few groups whose elements fill their runs are read as one long row, which is cut into wide ones. */
static size_t folds_of(const gpucore_reduce_job *job, reduce_range range)
{
    const size_t size = type_size(job->format.type);
    const bool fills = job->x.group == size && job->y.group == size && job->x.step == range.groups * size &&
                       job->y.step == job->x.step;
    if (!fills || 2 * range.groups > FOLD_LANES)
        return 1;
    return max_size(min_size(FOLD_LANES / range.groups, (range.end - range.first) / (4 * (size_t)CHUNK_ROWS)),
                    1);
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
        summarize_along(worker, range, batch);
        return;
    }

    const size_t folds = folds_of(worker->job, range);
    if (fresh)
        gpucore_summaries_clear(pass, batch, range.groups, folds > 1 || length == 0, length);
    for (size_t lane = 0; !fresh && lane < range.groups; lane++)
        summaries_word(batch, FIELD_COUNT, lane)->real += (double)length;
    if (folds == 1) {
        summarize_across(worker, range, 1, fresh, batch);
        return;
    }
    const summary_lanes folded = {worker->room->fold, FOLD_PITCH};
    gpucore_summaries_clear(pass, folded, folds * range.groups, true, 0);
    summarize_across(worker, range, folds, false, folded);
    for (size_t fold = 0; fold < folds; fold++)
        for (size_t lane = 0; lane < range.groups; lane++)
            gpucore_summaries_merge(pass, summaries_from(batch, 0, lane),
                                    summaries_from(folded, 0, fold * range.groups + lane),
                                    fold * position->step);
}

void gpucore_summaries_place(const reduce_worker *worker, size_t groups)
{
    const size_t apart = worker->job->position.group;
    if (!(worker->pass.needs & NEED_POSITION) || apart == 0)
        return;
    for (size_t field = FIELD_MIN + 1; field <= FIELD_MAX + 1; field += 2) {
        summary_word *earliness = summaries_word(room_batch(worker->room), field, 0);
        for (size_t lane = 0; lane < groups; lane++)
            earliness[lane].bits -= earliness[lane].bits ? lane * apart : 0;
    }
}
