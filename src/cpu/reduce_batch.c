/*
 * How closely a batch of groups is looked at.
 *
 * It is summarized, and its results are read off the summaries. If many stay open, scaled, shifted or
 * finer summaries follow; the rest go through exact states. The scalar reference takes that last way alone.
 */
#include "cpu/reduce_batch.h"

#include "cpu/tiles.h"

enum {
    FEWEST_SAMPLED = 1 << 20, /* elements of a group whose start is tried first */
    SAMPLE_ELEMENTS = 4096,
    FEWEST_CLUSTERED = 24, /* elements of each interleaved group */
    TINY_LENGTH = 8,       /* up to which careful additions are tried before digits */
    PIVOTS_TRIED = 8,
    FEWEST_REHEARSED = 32 * RARELY_TIED, /* elements of interleaved groups whose start sets the pass */
    REFINED_BATCHES = 64,                /* after which the first pass gets another try */
    MOST_TURNS = 32,                     /* that a thread takes at one range */
    PIECE_ELEMENTS = 64                  /* shares start at multiples of this */
};

/* ---- One range, by one thread or by a team ---- */

typedef struct shared_range {
    const reduce_worker *leader;
    reduce_range range;
    size_t pieces;
    bool exact;
} shared_range;

static void clear_states(const reduce_worker *worker, size_t groups)
{
    memset(worker->room->states, 0, groups * (size_t)worker->job->format.words * sizeof(int64_t));
}

static void take_piece(void *context, size_t piece, unsigned index)
{
    const shared_range *shared = context;
    reduce_worker worker = *shared->leader;
    worker.room += index;
    reduce_range range = shared->range;
    const size_t length = range.end - range.first;
    range.end = range.first + part_start(length, shared->pieces, piece + 1, PIECE_ELEMENTS);
    range.first += part_start(length, shared->pieces, piece, PIECE_ELEMENTS);
    if (shared->exact) {
        if (!worker.room->engaged)
            clear_states(&worker, range.groups);
        gpucore_reduce_add(&worker, range, worker.room->states);
        gpucore_reduce_carry(&worker.job->format, worker.room->states, range.groups);
    } else {
        gpucore_summarize_range(&worker, range, !worker.room->engaged);
    }
    worker.room->engaged = true;
}

/* Leaves the range's summaries, or its exact states, in the leader's room. */
static void share_range(const reduce_work *work, const reduce_worker *leader, unsigned team,
                        reduce_range range, bool exact)
{
    const reduction_format *format = &leader->job->format;
    reduce_room *rooms = leader->room;
    for (unsigned i = 0; i < team; i++)
        rooms[i].engaged = i == 0;
    if (exact)
        clear_states(leader, range.groups);
    else
        gpucore_summaries_clear(&leader->pass, room_batch(rooms), range.groups, 0);
    const size_t bytes = range.groups * (range.end - range.first) * work->weight;
    const size_t turns = min_size(divide_up(bytes / team + 1, SHARED_BYTES / 4), MOST_TURNS);
    shared_range shared = {leader, range, team * turns, exact};
    gpucore_cpu_run(work->lane, team, shared.pieces, take_piece, &shared);
    for (unsigned i = 1; i < team; i++)
        for (size_t g = 0; rooms[i].engaged && g < range.groups; g++) {
            const size_t at = g * (size_t)format->words;
            if (exact)
                reduction_merge(format, rooms->states + at, rooms[i].states + at);
            else
                gpucore_summaries_merge(&leader->pass, summaries_from(room_batch(rooms), 0, g),
                                        summaries_from(room_batch(&rooms[i]), 0, g), 0);
        }
}

static reduce_range range_of(const reduce_work *work, size_t group, size_t groups)
{
    const gpucore_reduce_job *job = work->model.job;
    if (job->offsets)
        return (reduce_range){0, 1, reduce_offset(job, group), reduce_offset(job, group + 1)};
    return (reduce_range){group, groups, 0, work->length};
}

/* ---- Results ---- */

void gpucore_reduce_finish_state(const reduce_work *work, size_t group, int64_t *state)
{
    const gpucore_reduce_job *job = work->model.job;
    for (unsigned i = 0; i < job->output_count; i++)
        reduce_finish(job, &job->outputs[i], group, state, work->lane->faults);
}

/* Takes at most a cluster of groups through exact states, to their results or into the job's states. */
static void reduce_exactly(const reduce_work *work, const reduce_worker *worker, unsigned team, size_t group,
                           size_t groups)
{
    const gpucore_reduce_job *job = worker->job;
    const size_t words = (size_t)job->format.words;
    const reduce_range range = range_of(work, group, groups);
    if (team > 1) {
        share_range(work, worker, team, range, true);
    } else if (job->stage == REDUCE_ADD) {
        gpucore_reduce_add(worker, range, job->states + group * words);
        gpucore_reduce_carry(&job->format, job->states + group * words, groups);
        return;
    } else {
        clear_states(worker, groups);
        gpucore_reduce_add(worker, range, worker->room->states);
    }
    for (size_t g = 0; g < groups; g++) {
        if (job->stage == REDUCE_ADD)
            reduction_merge(&job->format, job->states + (group + g) * words,
                            worker->room->states + g * words);
        else
            gpucore_reduce_finish_state(work, group + g, worker->room->states + g * words);
    }
}

static void summarize(const reduce_work *work, const reduce_worker *worker, unsigned team, size_t group,
                      size_t groups)
{
    const gpucore_reduce_job *job = worker->job;
    const bool across = goes_across(job, &worker->pass);
    if (team > 1)
        share_range(work, worker, team, range_of(work, group, groups), false);
    else if (across || groups == 1)
        gpucore_summarize_range(worker, range_of(work, group, groups), true);
    else if (job->offsets)
        gpucore_summarize_segments(worker, groups);
    else
        gpucore_summarize_each(worker, group, groups);
    if (across && groups > 1)
        gpucore_summaries_place(worker, group, groups);
}

/* Writes the results that one pass decides. Returns whether some stay open, which it marks. */
static bool reduce_by_pass(const reduce_work *work, const reduce_worker *worker, unsigned team, size_t group,
                           size_t groups, uint8_t *open)
{
    const gpucore_reduce_job *job = worker->job;
    bool is_summarized = false, any_open = false;
    for (const reduce_output *output = job->outputs; output < job->outputs + job->output_count; output++) {
        if (worker->shifts && worker->pass.shifted != (reduction_needs(output->op) == NEED_MOMENTS))
            continue;
        if (!is_summarized)
            summarize(work, worker, team, group, groups);
        is_summarized = true;
        any_open |= worker->kernels->finish(job, &worker->pass, output, room_batch(worker->room), group,
                                            groups, open);
    }
    return any_open;
}

/* The same for all results. A shifted pass comes first, as its summaries serve no others. */
static bool reduce_by_summaries(const reduce_work *work, const reduce_worker *worker, unsigned team,
                                size_t group, size_t groups, uint8_t *open)
{
    memset(open, 0, groups + 8);
    bool any_open = false;
    if (worker->shifts) {
        reduce_worker shifting = *worker;
        shifting.pass.shifted = true;
        shifting.pass.digits = DIGITS_NONE;
        shifting.pass.needs = NEED_MOMENTS | (worker->pass.needs & ~worker->job->format.needs);
        any_open = reduce_by_pass(work, &shifting, team, group, groups, open);
    }
    return reduce_by_pass(work, worker, team, group, groups, open) || any_open;
}

/* Whether it is quicker to summarize all groups again than to take these few exactly. */
static bool are_many(size_t count, size_t groups)
{
    return count > groups / 32;
}

static size_t count_open(const uint8_t *open, size_t groups, uint8_t reasons)
{
    uint16_t count = 0;
    for (size_t lane = 0; lane < groups; lane++)
        count = (uint16_t)(count + ((open[lane] & reasons) != 0));
    return count;
}

static void finish_unusual(const reduce_work *work, const reduce_worker *worker, size_t group, size_t groups)
{
    uint8_t *open = worker->room->open;
    for (size_t lane = 0; lane < groups; lane++) {
        const summary_lanes at = summaries_from(room_batch(worker->room), 0, lane);
        if (counts_are_known(worker->job))
            summaries_word(at, FIELD_COUNT, 0)->real = (double)work->length;
        if (open[lane] & OPEN_UNUSUAL &&
            gpucore_summaries_finish(worker->job, &worker->pass, at, group + lane, work->lane->faults))
            open[lane] = 0;
    }
}

static reduce_worker scaled(reduce_worker worker, reduce_scale scale)
{
    worker.pass.digits = DIGITS_NONE;
    worker.pass.scale = scale;
    return worker;
}

/* Tries the groups that have left the range of a double again, scaled. If that decides the whole
 * batch, the scale will lead. */
static void reduce_scaled(const reduce_work *work, reduce_worker *worker, unsigned team, size_t group,
                          size_t groups, reduce_scale scale)
{
    const uint8_t reason = scale == SCALE_DOWN ? OPEN_OVERFLOWS : OPEN_UNDERFLOWS;
    uint8_t *open = worker->room->open, still_open[OPEN_BYTES];
    const size_t count = count_open(open, groups, reason);
    const reduce_worker scaling = scaled(*worker, scale);
    if (are_many(count, groups)) {
        const bool any_open = reduce_by_summaries(work, &scaling, team, group, groups, still_open);
        for (size_t lane = 0; lane < groups; lane++)
            open[lane] = still_open[lane] ? open[lane] : 0;
        if (groups > 1 && !any_open) {
            worker->lead = scale;
            worker->refined_batches = REFINED_BATCHES;
        }
        return;
    }
    for (size_t lane = 0; count > 0 && !job_is_interleaved(worker->job) && lane < groups; lane++)
        if (open[lane] & reason && !reduce_by_summaries(work, &scaling, team, group + lane, 1, still_open))
            open[lane] = 0;
}

/* If estimates cannot decide the start of a long group, they will hardly decide the whole, and would cost a
 * pass over memory. The start's results are written, to be replaced. */
static bool starts_too_wide(const reduce_work *work, const reduce_worker *worker, size_t group)
{
    reduce_range start = range_of(work, group, 1);
    if (start.end - start.first < FEWEST_SAMPLED || !(worker->pass.needs & NEED_SUMS))
        return false;
    start.end = start.first + SAMPLE_ELEMENTS;
    gpucore_summarize_range(worker, start, true);
    const summary_lanes lane = room_batch(worker->room);
    return !gpucore_summaries_overflowed(&worker->pass, lane) &&
           !gpucore_summaries_finish(worker->job, &worker->pass, lane, group, &(gpucore_faults){0});
}

/* Whether a shift could decide the variance of one of the first groups that are open. */
static bool has_pivots(const reduce_work *work, const reduce_worker *worker, size_t group, size_t groups)
{
    for (size_t lane = 0, tried = 0; lane < groups && tried < PIVOTS_TRIED; lane++) {
        if (!(worker->room->open[lane] & (OPEN_TOO_WIDE | OPEN_OVERFLOWS | OPEN_UNDERFLOWS)))
            continue;
        if (gpucore_reduce_pivot(worker->job, range_of(work, group + lane, 1)))
            return true;
        tried++;
    }
    return false;
}

/* Takes the next step towards closer summaries of a batch with `count` groups open, or returns false. The
 * extremes show that a group is constant, and so that its variance is zero, or that what looks like an
 * overflow is a NaN. */
static bool refine(const reduce_work *work, reduce_worker *worker, unsigned team, size_t group, size_t groups,
                   size_t count)
{
    const gpucore_reduce_job *job = worker->job;
    reduce_pass *pass = &worker->pass;
    const bool overflows = 2 * count_open(worker->room->open, groups, OPEN_OVERFLOWS) > count;
    const bool cancels = are_many(count_open(worker->room->open, groups, OPEN_SUM_TOO_WIDE), groups);
    const bool are_short = job->offsets || work->length < RARELY_TIED;
    const bool are_tiny = work->length <= TINY_LENGTH * (job->offsets ? job->groups : 1);
    const bool spreads = (pass->needs & NEED_MOMENTS) == NEED_MOMENTS;
    const bool can_shift = spreads && pass->type >= GPUCORE_F32;
    const unsigned extremes = spreads && !can_shift && !overflows      ? NEED_MIN | NEED_MAX
                              : overflows && !(pass->needs & NEED_DOT) ? NEED_MAX
                                                                       : 0;
    /* Exact states take long columns as quickly as any closer pass, and can be folded and shared. */
    if (cancels && !are_short && job_is_interleaved(job) && adds_columns(worker) &&
        (team > 1 || job->groups <= WIDE_BATCH))
        return false;
    if (can_shift && !worker->shifts && has_pivots(work, worker, group, groups))
        worker->shifts = true;
    else if (!pass->fine && type_is_float(pass->type) && pass->type != GPUCORE_F64)
        pass->fine = true;
    else if (extremes & ~pass->needs)
        pass->needs |= extremes;
    else if (cancels && !pass->digits && team == 1 && type_is_float(pass->type) &&
             (pass->careful || !are_tiny))
        pass->digits = DIGITS_ESTIMATED;
    else if (!pass->careful && type_is_float(pass->type) && are_short)
        pass->fine = pass->careful = true;
    else
        return false;
    return true;
}

/* Returns whether some groups stay open, which it marks in the room. */
static bool reduce_by_estimates(const reduce_work *work, reduce_worker *worker, unsigned team, size_t group,
                                size_t groups)
{
    uint8_t *open = worker->room->open;
    if (worker->refined_batches && --worker->refined_batches == 0) {
        worker->pass = first_pass(worker->job);
        worker->shifts = false;
        worker->lead = SCALE_NONE;
    }
    if (worker->lead) {
        const reduce_worker scaling = scaled(*worker, worker->lead);
        if (!reduce_by_summaries(work, &scaling, team, group, groups, open))
            return false;
        if (count_open(open, groups, UINT8_MAX) <= groups / BATCH)
            return true;
        worker->lead = SCALE_NONE;
    }
    while (reduce_by_summaries(work, worker, team, group, groups, open)) {
        if (count_open(open, groups, OPEN_UNUSUAL))
            finish_unusual(work, worker, group, groups);
        reduce_scaled(work, worker, team, group, groups, SCALE_DOWN);
        reduce_scaled(work, worker, team, group, groups, SCALE_UP);
        const size_t count = count_open(open, groups, UINT8_MAX);
        if (groups == 1 || !are_many(count, groups) || !refine(work, worker, team, group, groups, count))
            return count > 0;
        worker->refined_batches = REFINED_BATCHES;
    }
    return false;
}

/* Long columns make few batches, so a pass that fails is dear. Their first rows find one for the squares of
 * floats. The results are written, to be replaced. */
static void rehearse(const reduce_work *work, reduce_worker *worker, unsigned team, size_t group,
                     size_t groups)
{
    const gpucore_reduce_job *job = worker->job;
    if (!job_is_interleaved(job) || job->length < FEWEST_REHEARSED || !type_is_float(job->format.type) ||
        !(job->format.needs & NEED_SQUARES))
        return;
    gpucore_reduce_job start = *job;
    start.runs = 1;
    start.length = RARELY_TIED;
    reduce_work rehearsal = {work->lane, work->model, start.length, .weight = work->weight};
    rehearsal.model.job = worker->job = &start;
    reduce_by_estimates(&rehearsal, worker, team, group, groups);
    worker->job = job;
}

void gpucore_reduce_batch(const reduce_work *work, reduce_worker *worker, unsigned team, size_t group,
                          size_t groups)
{
    uint8_t *open = worker->room->open;
    const bool estimates = worker->kernels && worker->job->stage == REDUCE_ALL;
    if (estimates && groups > 1)
        rehearse(work, worker, team, group, groups);
    if (!estimates || (groups == 1 && starts_too_wide(work, worker, group)))
        memset(open, OPEN_TOO_WIDE, groups);
    else if (!reduce_by_estimates(work, worker, team, group, groups))
        return;

    const size_t cluster =
        job_is_interleaved(worker->job) && work->length >= FEWEST_CLUSTERED ? cluster_width(worker) : 1;
    for (size_t lane = 0; lane < groups; lane++) {
        if (!open[lane])
            continue;
        size_t last = min_size(lane + cluster, groups) - 1;
        while (!open[last])
            last--;
        reduce_exactly(work, worker, team, group + lane, last + 1 - lane);
        lane = last;
    }
}
