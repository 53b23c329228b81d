/* Summaries of segments: short ones are stacked side by side, and long ones are read along. */
#include "cpu/reduce_worker.h"
#include "cpu/tiles.h"

/* Whether the kernels may read a segment, and a chunk's rows from its start, where they lie. */
static bool is_in_place(const gpucore_reduce_job *job, size_t start)
{
    return job->runs == 1 && job_has_dense_runs(job) &&
           job->length - min_size(start, job->length) >= CHUNK_ROWS;
}

/* Reads sound offsets of a window's worth of short segments at once, or else returns false. */
static bool read_all(const reduce_worker *worker, size_t group, size_t count, size_t long_length)
{
    const gpucore_reduce_job *job = worker->job;
    segment_plan *plan = &worker->room->segments;
    const size_t end = reduce_offset(job, group + count);
    if (!worker->kernels || end < plan->origin || !is_in_place(job, end))
        return false;
    plan->longest = worker->kernels->read_offsets(job, group, count, &plan->all);
    return plan->longest < min_size(long_length, INT32_MAX / BATCH) &&
           plan->all.starts[count - 1] + plan->all.lengths[count - 1] == end - plan->origin;
}

size_t gpucore_read_segments(const reduce_worker *worker, size_t group, size_t most, size_t long_length)
{
    const gpucore_reduce_job *job = worker->job;
    segment_plan *plan = &worker->room->segments;
    const size_t origin = plan->origin = reduce_offset(job, group);
    if (read_all(worker, group, most, long_length))
        return most;
    const bool in_place = is_in_place(job, origin);
    const size_t window = in_place ? INT32_MAX : SPAN_BYTES / type_size(job->format.type);
    plan->longest = 0;
    for (size_t count = 0, start = origin; count < most; count++) {
        const size_t end = reduce_offset(job, group + count + 1);
        if (end < start || end > job->runs * job->length || end - start >= long_length ||
            (count > 0 && (end - origin > window || is_in_place(job, start) != in_place)))
            return count;
        plan->all.starts[count] = (uint32_t)(start - origin);
        plan->all.lengths[count] = (uint32_t)(end - start);
        plan->longest = max_size(plan->longest, end - start);
        start = end;
    }
    return most;
}

/* A range of x or y where it lies, or else, if it is at most SPAN_BYTES, in the tile. */
static const char *window_of(const reduce_worker *worker, const reduce_strides *strides, reduce_range range,
                             char *tile)
{
    const gpucore_reduce_job *job = worker->job;
    if (is_in_place(job, range.first))
        return reduce_address(strides, 0, 0, range.first);
    const gpucore_view runs =
        job_view(job, reduce_address(strides, 0, 0, 0), job->runs, job->length, strides->run, strides->step);
    for (size_t at = range.first; at < range.end;) {
        const gpucore_view from = tile_window(&runs, tile_at(runs.cols, at, range.end - at));
        const gpucore_view to =
            view_dense(runs.type, tile + (at - range.first) * type_size(runs.type), from.rows, from.cols);
        worker->map->move(&to, &from);
        at += view_count(&from);
    }
    return tile;
}

/* ---- Side by side ---- */

static void set_pivots(gpucore_type type, const reduce_stack *stack, char *pivots)
{
    for (size_t lane = 0; lane < stack->width; lane++)
        element_store(type, pivots + lane * stack->size,
                      pivot_among(type, stack->data + stack->starts[lane] * stack->size, stack->size,
                                  stack->lengths[lane]));
}

/* Leaves the lanes of segments with more than the plan's rows wrong. */
static void summarize_short(const reduce_worker *worker, const reduce_span *window, size_t count)
{
    reduce_room *room = worker->room;
    const segment_plan *plan = &room->segments;
    const size_t size = type_size(worker->pass.type), most = strip_width(plan->rows, size);
    const size_t bytes = window->length * size, end = round_up(count, LINE_BYTES / size);
    const size_t pace = min_size(divide_up(bytes * LINE_BYTES, end * plan->rows * size), LINE_BYTES);
    for (size_t first = 0; first < end; first += most) {
        const size_t width = min_size(end - first, most);
        const size_t ahead = plan->all.starts[first] * size + AHEAD_BYTES;
        reduce_stack stack = {size,
                              window->x,
                              0,
                              plan->all.starts + first,
                              plan->all.lengths + first,
                              plan->rows,
                              width,
                              room->x_tile + SPAN_BYTES,
                              width * size,
                              true};
        reduce_chunk chunk = {stack.tile,
                              stack.tile,
                              stack.tile_pitch,
                              stack.tile_pitch,
                              {window->x + ahead, SIZE_MAX, 0, pace},
                              {window->y + ahead, SIZE_MAX, 0, pace},
                              .first = true,
                              .last = true,
                              .rows = plan->rows,
                              .width = width,
                              .position = window->position,
                              .step = 1,
                              .starts = stack.starts,
                              .lengths = stack.lengths,
                              .pivots = room->pivots,
                              .spare = room->spare};
        if (worker->pass.shifted)
            set_pivots(worker->pass.type, &stack, room->pivots);
        worker->kernels->stack(&stack);
        if (worker->pass.needs & NEED_DOT) {
            stack.data = window->y;
            chunk.y = stack.tile = room->y_tile + SPAN_BYTES;
            worker->kernels->stack(&stack);
        }
        summarize_chunk(worker, &chunk, summaries_from(room_batch(room), 0, first));
    }
}

/* ---- Along ---- */

/* Fills the batch's lanes from `first_lane` on. To the bundle, segments that are too long look empty. */
static void summarize_long(const reduce_worker *worker, const reduce_span *window, reduce_pieces *pieces,
                           size_t count, size_t first_lane)
{
    const size_t size = type_size(worker->pass.type), most = longest_bundled(&worker->pass);
    const size_t origin = worker->room->segments.origin;
    reduce_range alone[BATCH];
    size_t alone_count = 0;
    /* A pass without bundles has no kernel to write even an empty summary. */
    for (size_t i = 0; (most == 0 || worker->room->segments.longest > most) && i < count; i++)
        if (most == 0 || pieces->lengths[i] > most) {
            alone[alone_count++] = (reduce_range){i, 1, origin + pieces->starts[i],
                                                  origin + pieces->starts[i] + pieces->lengths[i]};
            pieces->lengths[i] = 0;
        }
    const size_t mean_bytes = window->length * size / max_size(count, 1);
    const reduce_bundle bundle = {window->x,
                                  window->y,
                                  .x_pitch = size,
                                  .y_pitch = size,
                                  .position = window->position,
                                  .position_pitch = 1,
                                  .step = 1,
                                  .distance = bundle_distance(&worker->pass, mean_bytes, mean_bytes),
                                  .starts = pieces->starts,
                                  .lengths = pieces->lengths,
                                  .count = count};
    if (alone_count < count)
        gpucore_summarize_bundle(worker, &bundle, summaries_from(room_batch(worker->room), 0, first_lane));
    for (size_t i = 0; i < alone_count; i++) {
        pieces->lengths[alone[i].group] = (uint32_t)(alone[i].end - alone[i].first);
        gpucore_summarize_alone(worker, (reduce_range){0, 1, alone[i].first, alone[i].end},
                                first_lane + alone[i].group);
    }
}

/* A bit for each field of a summary that the kernels of a pass write. */
static unsigned pass_fields(const reduce_pass *pass)
{
    unsigned fields =
        (pass->needs & NEED_MIN ? 3U << FIELD_MIN : 0) | (pass->needs & NEED_MAX ? 3U << FIELD_MAX : 0) |
        (pass->needs & NEED_NONZERO ? 1U << FIELD_NONZERO : 0) | (pass->skip_nan ? 1U << FIELD_COUNT : 0);
    for (unsigned kind = 0; kind < SUM_KINDS; kind++)
        fields |= (pass->needs >> kind & 1) * 7 << (FIELD_SUMS + 3 * kind);
    return fields;
}

/* Those that the plan picks go to spare lanes of the batch, and from there to their own. */
static void summarize_longer(const reduce_worker *worker, const reduce_span *window)
{
    reduce_room *room = worker->room;
    const segment_plan *plan = &room->segments;
    const size_t count = plan->longer_count;
    const summary_lanes spare = summaries_from(room_batch(room), 0, 2 * (size_t)BATCH);
    for (size_t i = 0; i < count; i++) {
        room->pieces.starts[i] = plan->all.starts[plan->longer[i]];
        summaries_word(spare, FIELD_COUNT, i)->real = room->pieces.lengths[i] =
            plan->all.lengths[plan->longer[i]];
    }
    pieces_end(&room->pieces, count);
    summarize_long(worker, window, &room->pieces, count, 2 * (size_t)BATCH);
    for (unsigned fields = pass_fields(&worker->pass); fields; fields &= fields - 1) {
        summary_word *to = summaries_word(room_batch(room), (size_t)__builtin_ctz(fields), 0);
        for (size_t i = 0; i < count; i++)
            to[plan->longer[i]] = to[2 * (size_t)BATCH + i];
    }
}

void gpucore_summarize_segments(const reduce_worker *worker, size_t count)
{
    const gpucore_reduce_job *job = worker->job;
    reduce_room *room = worker->room;
    segment_plan *plan = &room->segments;
    const reduce_range range = {0, 1, plan->origin,
                                plan->origin + plan->all.starts[count - 1] + plan->all.lengths[count - 1]};
    const char *x = window_of(worker, &job->x, range, room->x_tile);
    const reduce_span window = {
        x, worker->pass.needs & NEED_DOT ? window_of(worker, &job->y, range, room->y_tile) : x,
        range.end - range.first, job->position.start + range.first};
    worker->kernels->arrange(plan, count, type_size(job->format.type), longest_bundled(&worker->pass) > 0,
                             summaries_word(room_batch(room), FIELD_COUNT, 0));
    if (plan->rows == 0) {
        summarize_long(worker, &window, &plan->all, count, 0);
        return;
    }
    summarize_short(worker, &window, count);
    if (plan->longer_count)
        summarize_longer(worker, &window);
}
