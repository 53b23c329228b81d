/* Summaries of groups of one length, gathered across them: each is a column of some chunks. */
#include "core/layout.h"
#include "cpu/reduce_worker.h"
#include "cpu/tiles.h"

enum {
    NARROW_BYTES = 32,  /* rows of up to this are worth packing, as they would leave many lanes empty */
    PACKED_BYTES = 4608 /* of a packed chunk, which like a gathered window then needs no prefetch */
};

/* Whether the elements of some groups fill their runs. */
static bool fill_runs(const gpucore_reduce_job *job, size_t groups)
{
    const size_t size = type_size(job->format.type);
    return job->x.group == size && job->y.group == size && job->x.step == groups * size &&
           job->y.step == job->x.step;
}

/* Long rows of a tile lie an odd number of cache lines apart. */
static size_t tile_pitch_of(size_t bytes)
{
    return round_up(bytes, LINE_BYTES) | (bytes > 8 * (size_t)LINE_BYTES ? LINE_BYTES : 0);
}

/* The rows of a chunk of interleaved groups. Its sums cost the same for each column, whatever the type; but
 * rows a large power of two apart compete for the same few places in the caches. */
static size_t rows_apart(const reduce_pass *pass, size_t pitch)
{
    return pitch % (16 << 10) == 0 ? CHUNK_ROWS / 4
           : pass->digits          ? CHUNK_ROWS
                                   : CHUNK_ROWS / min_size(type_size(pass->type), 4);
}

/* One of x and y in a chunk: rows `pitch` apart, of columns `stride` apart. */
typedef struct chunk_operand {
    const char *data;
    size_t pitch, stride;
} chunk_operand;

/* Gives a chunk's rows adjacent elements, in the tile. `later_groups` follow those of the chunk. */
static chunk_operand stack_rows(const reduce_worker *worker, const reduce_chunk *chunk, chunk_operand from,
                                size_t later_groups, char *tile)
{
    const gpucore_type type = worker->pass.type;
    const size_t size = type_size(type), bytes = chunk->rows * size,
                 tile_pitch = tile_pitch_of(chunk->width * size);
    /* Stacking reads past the end of a tiny group, which only the next ones in a dense matrix can back. */
    const bool is_backed = bytes >= STACK_BYTES || (from.stride == worker->job->length * size &&
                                                    later_groups * from.stride >= STACK_BYTES);
    const reduce_stack stack = {size,        from.data,    from.stride, NULL,       NULL,
                                chunk->rows, chunk->width, tile,        tile_pitch, is_backed};
    const size_t stacked = from.pitch == size ? worker->kernels->stack(&stack) : 0;
    const size_t rest = chunk->width - stacked;
    const gpucore_view others =
        job_view(worker->job, from.data + stacked * from.stride, chunk->rows, rest, from.pitch, from.stride);
    const gpucore_view to = {tile + stacked * size, type, false, chunk->rows, rest, tile_pitch, size};
    if (rest)
        worker->map->move(&to, &others);
    return (chunk_operand){tile, tile_pitch, size};
}

/* What follows a chunk that starts at element `i` of its groups. */
static reduce_ahead ahead_of(const gpucore_reduce_job *job, const reduce_chunk *chunk, size_t i,
                             chunk_operand at)
{
    const size_t across = chunk->width * at.stride, down = chunk->rows * at.pitch;
    if (at.stride == 0 || at.pitch == 0)
        return (reduce_ahead){at.data, SIZE_MAX, 0, 0};
    if (at.stride >= at.pitch) {
        if (at.stride > down + LINE_BYTES)
            return (reduce_ahead){at.data + across, down, at.stride, LINE_BYTES};
        return (reduce_ahead){at.data + 2 * (size_t)AHEAD_BYTES, SIZE_MAX, 0, LINE_BYTES};
    }
    if (at.pitch <= across + LINE_BYTES)
        return (reduce_ahead){at.data + max_size(down, AHEAD_BYTES), SIZE_MAX, 0, LINE_BYTES};
    const bool is_last = job->runs == 1 && i + chunk->rows >= job->length;
    return (reduce_ahead){is_last ? at.data - i * at.pitch + across : at.data + down, across, at.pitch,
                          LINE_BYTES};
}

/* Where a chunk of the range's groups lies: from element `i` of a run on, and `folds` of each to a row. */
typedef struct chunk_place {
    size_t group, groups, run, i, folds;
} chunk_place;

/* Returns the operand with adjacent columns, or with one that repeats if it `may_repeat`. */
static chunk_operand read_operand(const reduce_worker *worker, const reduce_chunk *chunk,
                                  const chunk_place *place, const reduce_strides *strides, bool may_repeat,
                                  char *tile, reduce_ahead *ahead)
{
    const gpucore_reduce_job *job = worker->job;
    const size_t size = type_size(job->format.type);
    chunk_operand at = {reduce_address(strides, place->group, place->run, place->i), strides->step,
                        strides->group};
    if (place->folds > 1) {
        const size_t rows = chunk->rows * place->folds;
        const gpucore_view view = job_view(job, at.data, rows, place->groups, at.pitch, at.stride);
        *ahead =
            fill_runs(job, place->groups)
                ? (reduce_ahead){at.data + max_size(rows * at.pitch, AHEAD_BYTES), SIZE_MAX, 0, LINE_BYTES}
                : (reduce_ahead){tile, SIZE_MAX, 0, 0};
        return (chunk_operand){tile_gather(worker->map, &view, tile), chunk->width * size, size};
    }
    *ahead = ahead_of(job, chunk, place->i, at);
    if (at.stride == size || (at.stride == 0 && may_repeat))
        return at;
    return stack_rows(worker, chunk, at, job->groups - place->group - place->groups, tile);
}

static void summarize_rows(const reduce_worker *worker, reduce_chunk *chunk, const chunk_place *place,
                           summary_lanes lanes)
{
    const gpucore_reduce_job *job = worker->job;
    const chunk_operand x =
        read_operand(worker, chunk, place, &job->x, false, worker->room->x_tile, &chunk->x_ahead);
    const chunk_operand y =
        worker->pass.needs & NEED_DOT
            ? read_operand(worker, chunk, place, &job->y, true, worker->room->y_tile, &chunk->y_ahead)
            : x;
    chunk->x = x.data;
    chunk->y = y.data;
    chunk->x_pitch = x.pitch;
    chunk->y_pitch = y.pitch;
    chunk->y_repeats = y.stride == 0;
    summarize_chunk(worker, chunk, lanes);
}

static inline void set_pivots_as(gpucore_type type, const gpucore_reduce_job *job, reduce_range range,
                                 size_t folds, char *restrict pivots)
{
    const size_t size = type_size(type);
    for (size_t lane = 0; lane < range.groups; lane++)
        element_store(
            type, pivots + lane * size,
            pivot_among(type, reduce_address(&job->x, range.group + lane, 0, 0), job->x.step, job->length));
    for (size_t fold = 1; fold < folds; fold++)
        memcpy(pivots + fold * range.groups * size, pivots, range.groups * size);
}

/* Adds a range, `folds` elements of each group to a row, and leaves the counts of what it skips negative.
 * The positions are those of group 0. With `first`, the first chunk overwrites the lanes. */
static void summarize_strip(const reduce_worker *worker, reduce_range range, size_t folds, size_t most_rows,
                            bool first, summary_lanes lanes)
{
    const gpucore_reduce_job *job = worker->job;
    if (worker->pass.shifted && worker->pass.type == GPUCORE_F32)
        set_pivots_as(GPUCORE_F32, job, range, folds, worker->room->pivots);
    else if (worker->pass.shifted)
        set_pivots_as(GPUCORE_F64, job, range, folds, worker->room->pivots);
    size_t run = range.first ? range.first / job->length : 0;
    for (size_t i = range.first - run * job->length, left = range.end - range.first; left > 0;) {
        const size_t available = min_size(left, job->length - i);
        const size_t taken = min_size(available, folds); /* of each group in a row */
        reduce_chunk chunk = {.first = first,
                              .rows = min_size(folds == 1 ? available : available / taken, most_rows),
                              .width = taken * range.groups,
                              .position = strides_at(&job->position, 0, run, i),
                              .step = folds * job->position.step,
                              .pivots = worker->room->pivots,
                              .spare = worker->room->spare};
        chunk.last = chunk.rows * taken == left;
        summarize_rows(worker, &chunk, &(chunk_place){range.group, range.groups, run, i, taken}, lanes);
        first = false;
        left -= chunk.rows * taken;
        i += chunk.rows * taken;
        if (i == job->length) {
            run++;
            i = 0;
        }
    }
}

/* Groups that do not lie side by side pass through a tile: interleaved ones all together, which keeps to the
 * order of memory, and others a strip at a time. */
static void summarize_strips(const reduce_worker *worker, reduce_range range, bool first, summary_lanes lanes)
{
    const gpucore_reduce_job *job = worker->job;
    const size_t size = type_size(job->format.type);
    const bool is_interleaved = job_is_interleaved(job);
    size_t rows = min_size(job->length, is_interleaved ? rows_apart(&worker->pass, job->x.step) : CHUNK_ROWS);
    size_t width = is_interleaved || job_is_side_by_side(job) ? range.groups : strip_width(rows, size);
    if (!job_is_side_by_side(job))
        rows = min_size(rows, WIDE_TILE_BYTES / tile_pitch_of(width * size));
    if (worker->pass.digits && job->runs * job->length > rows)
        width =
            min_size(width, digit_columns(worker->pass.type, reduce_term_of(worker->pass.needs, SUM_PLAIN)));
    for (size_t lane = 0; lane < range.groups; lane += width)
        summarize_strip(
            worker,
            (reduce_range){range.group + lane, min_size(width, range.groups - lane), range.first, range.end},
            1, rows, first, summaries_from(lanes, 0, lane));
}

/* A few groups that fill their runs, or are packed so, are read as one long row, cut into wide ones. */
static size_t folds_of(const gpucore_reduce_job *job, reduce_range range, size_t lanes)
{
    if (!fill_runs(job, range.groups) &&
        (!job_is_interleaved(job) || range.groups * type_size(job->format.type) > NARROW_BYTES))
        return 1;
    return max_size(min_size(lanes / range.groups, (range.end - range.first) / 64), 1);
}

void gpucore_summarize_range(const reduce_worker *worker, reduce_range range, bool fresh)
{
    const reduce_pass *pass = &worker->pass;
    const reduce_strides *position = &worker->job->position;
    const summary_lanes batch = room_batch(worker->room);
    const size_t length = range.end - range.first;
    if (range.groups == 1) {
        if (fresh)
            gpucore_summaries_clear(pass, batch, 1, 0);
        gpucore_summarize_along(worker, range, batch);
        return;
    }

    /* Packed rows take three cache lines, or of bytes one, as each lane has a cost of its own. */
    const size_t size = type_size(pass->type), packed_lanes = size == 1 ? LINE_BYTES : FOLD_LANES / size;
    const bool packs = !fill_runs(worker->job, range.groups);
    const size_t folds = pass->digits ? 1 : folds_of(worker->job, range, packs ? packed_lanes : FOLD_LANES);
    if (fresh && folds == 1 && length > 0 && length == worker->job->runs * worker->job->length)
        gpucore_summaries_count(worker->job, batch, range.groups);
    else if (fresh)
        gpucore_summaries_clear(pass, batch, range.groups, length);
    for (size_t lane = 0; !fresh && lane < range.groups; lane++)
        summaries_word(batch, FIELD_COUNT, lane)->real += (double)length;
    if (folds == 1) {
        if (length > 0)
            summarize_strips(worker, range, fresh, batch);
        return;
    }
    const summary_lanes folded = {worker->room->fold, FOLD_PITCH};
    gpucore_summaries_clear(pass, folded, folds * range.groups, 0);
    summarize_strip(worker, range, folds,
                    packs ? PACKED_BYTES / (packed_lanes * size) : rows_apart(pass, LINE_BYTES), false,
                    folded);
    for (size_t fold = 0; fold < folds; fold++)
        for (size_t lane = 0; lane < range.groups; lane++)
            gpucore_summaries_merge(pass, summaries_from(batch, 0, lane),
                                    summaries_from(folded, 0, fold * range.groups + lane),
                                    fold * position->step);
}

void gpucore_reduce_add_columns(const reduce_worker *worker, reduce_range range, int64_t *states)
{
    const reduction_format *format = &worker->job->format;
    reduce_worker adding = *worker;
    adding.pass = (reduce_pass){format->type, format->needs, adding.job->skip_nan, .digits = DIGITS_KEPT};
    const size_t folds = folds_of(adding.job, range, cluster_width(worker)), width = folds * range.groups;
    const summary_lanes counts = {adding.room->fold, FOLD_PITCH};
    gpucore_summaries_clear(&(reduce_pass){0}, counts, width, 0);
    summarize_strip(&adding, range, folds, rows_apart(&adding.pass, adding.job->x.step), false, counts);

    int64_t *sums[WIDE_CLUSTER];
    for (size_t lane = 0; lane < width; lane++) {
        int64_t *state = states + lane % range.groups * (size_t)format->words;
        sums[lane] = state + format->start[SUM_PLAIN];
        reduction_tally_of(state)->count +=
            (lane < range.groups ? range.end - range.first : 0) +
            (uint64_t)(int64_t)summaries_word(counts, FIELD_COUNT, lane)->real;
    }
    adding.kernels->empty_digits(format->type, reduce_term_of(format->needs, SUM_PLAIN), &adding.room->digits,
                                 width, sums, reduction_sum_format(format, SUM_PLAIN));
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
