/* Summaries of segments, taken a window of the data at a time. */
#include "cpu/reduce_worker.h"

enum { FEWEST_STACKED = 32 };

/* A window of the data, which starts at the first of some segments. */
typedef struct segment_window {
    reduce_span span;
    const size_t *bounds;
    size_t first_lane, count;
} segment_window;

static reduce_span segment_span(const segment_window *window, size_t size, size_t segment)
{
    const size_t skipped = window->bounds[segment] - window->bounds[0];
    return (reduce_span){window->span.x + skipped * size, window->span.y + skipped * size,
                         window->bounds[segment + 1] - window->bounds[segment],
                         window->span.position + skipped};
}

/* The rows of a chunk that would hold most of the segments, or 0 if too many are long. */
static size_t stacked_rows(const segment_window *window)
{
    size_t over_four = 0, over_eight = 0, over_all = 0;
    for (size_t i = 0; i < window->count; i++) {
        const size_t length = window->bounds[i + 1] - window->bounds[i];
        over_four += length > 4;
        over_eight += length > 8;
        over_all += length > CHUNK_ROWS;
    }
    const size_t few = window->count / 16;
    return over_four <= few ? 4 : over_eight <= few ? 8 : over_all <= 4 * few ? CHUNK_ROWS : 0;
}

/* Takes the first segments as the columns of a chunk, and returns how many. Those longer than `rows` come
 * out wrong. */
static size_t summarize_stacked(const reduce_worker *worker, const segment_window *window, size_t rows)
{
    const reduce_pass *pass = &worker->pass;
    const size_t size = type_size(pass->type);
    reduce_room *room = worker->room;
    reduce_stack stack = {
        size,          window->span.x, 0, window->bounds, rows, window->count, room->x_tile + SPAN_BYTES,
        room->lengths, BATCH * size};
    while (stack.width &&
           window->bounds[stack.width - 1] - window->bounds[0] + max_size(rows, STACK_BYTES / size) >
               window->span.length)
        stack.width--;
    reduce_chunk chunk = {
        .x = stack.tile,
        .y = stack.tile,
        .x_pitch = stack.tile_pitch,
        .y_pitch = stack.tile_pitch,
        .x_ahead = {window->span.x + window->span.length * size, window->span.length * size, 0},
        .first = true,
        .rows = rows,
        .width = worker->kernels->stack(&stack),
        .step = 1,
        .lengths = room->lengths};
    if (pass->needs & NEED_DOT) {
        stack.data = window->span.y;
        chunk.y = stack.tile = room->y_tile + SPAN_BYTES;
        worker->kernels->stack(&stack);
    }
    const summary_lanes lanes = summaries_from(room_batch(room), 0, window->first_lane);
    summarize_chunk(worker, &chunk, lanes);
    for (size_t field = FIELD_MIN + 1; pass->needs & NEED_POSITION && field <= FIELD_MAX + 1; field += 2) {
        summary_word *earliness = summaries_word(lanes, field, 0);
        for (size_t i = 0; i < chunk.width; i++) {
            const uint64_t known =
                -(uint64_t)((earliness[i].bits != 0) & (window->bounds[i + 1] != window->bounds[i]));
            earliness[i].bits =
                (earliness[i].bits - (window->span.position + window->bounds[i] - window->bounds[0])) & known;
        }
    }
    return chunk.width;
}

static void summarize_window(const reduce_worker *worker, const segment_window *window)
{
    const size_t size = type_size(worker->pass.type);
    const summary_lanes lanes = summaries_from(room_batch(worker->room), 0, window->first_lane);
    reduce_span *spans = worker->room->spans + window->first_lane;
    summary_word *counts = summaries_word(lanes, FIELD_COUNT, 0);
    for (size_t i = 0; i < window->count; i++)
        counts[i].real = (double)(int)(window->bounds[i + 1] - window->bounds[i]);

    const size_t rows = window->count >= FEWEST_STACKED ? stacked_rows(window) : 0;
    const size_t stacked = rows ? summarize_stacked(worker, window, rows) : 0;
    for (size_t i = 0; i < stacked; i++) {
        if (window->bounds[i + 1] - window->bounds[i] <= rows)
            continue;
        spans[i] = segment_span(window, size, i);
        gpucore_summaries_clear(&worker->pass, summaries_from(lanes, 0, i), 1, false, spans[i].length);
        gpucore_summarize_lanes(worker, window->first_lane + i, window->first_lane + i + 1);
    }
    for (size_t i = stacked; i < window->count; i++)
        spans[i] = segment_span(window, size, i);
    gpucore_summarize_lanes(worker, window->first_lane + stacked, window->first_lane + window->count);
}

/* The segments that lie within a window go to the kernels together. */
void gpucore_summarize_segments(const reduce_worker *worker, size_t count)
{
    const size_t *bounds = worker->room->bounds;
    gpucore_summaries_clear(&worker->pass, room_batch(worker->room), count, false, 0);
    for (size_t lane = 0; lane < count;) {
        const size_t start = bounds[lane];
        segment_window window = {
            {worker->room->x_tile, worker->room->x_tile, 0, 0}, bounds + lane, lane, count - lane};
        reduce_spans unused;
        if (start < worker->job->runs * worker->job->length &&
            (bounds[lane + 1] - start) * type_size(worker->pass.type) <= SPAN_BYTES) {
            /* A little more than the segments, so that the last can be stacked too. */
            const size_t end = min_size(bounds[count] + CHUNK_ROWS, worker->job->runs * worker->job->length);
            gpucore_reduce_window(worker, (reduce_range){0, 1, start, end}, &window.span, &unused);
        }
        if (bounds[count] - start > window.span.length)
            for (window.count = 0; window.bounds[window.count + 1] - start <= window.span.length;)
                window.count++;
        if (window.count)
            summarize_window(worker, &window);
        else
            gpucore_summarize_alone(worker, (reduce_range){0, 1, start, bounds[lane + 1]}, lane);
        lane += max_size(window.count, 1);
    }
}
