/*
 * Which thread takes which groups, and how closely it looks at them.
 *
 * A batch of groups is summarized, and its results are read off the summaries. If many stay open, finer
 * summaries follow; the rest go through exact states. The scalar reference takes that last way alone.
 * Threads take batches, except that all of them share the elements of groups too long for one.
 */
#include <stdatomic.h>

#include "cpu/lane.h"
#include "cpu/reduce_worker.h"
#include "cpu/tiles.h"

enum {
    SHORT_GROUP = 24, /* below this many elements, groups are quicker taken across than along */
    GROUP_COST = 32,  /* of a group itself, in elements */
    TASKS_A_WORKER = 8,
    SHARED_BYTES = 1 << 20, /* the least that all threads share */
    PIECE_ELEMENTS = 64     /* shares start at multiples of this */
};

typedef struct reduce_work {
    gpucore_lane *lane;
    reduce_worker model; /* with the first room */
    size_t length;       /* of a group, or of all the segments' data */
    size_t weight;       /* of an element, in the bytes of a plain sum */
    unsigned workers;
    size_t tasks;
    bool across;
    size_t batch;

    /* Segments of `long_length` or more are left for all threads to share. */
    size_t long_length;
    size_t *long_groups;
    atomic_size_t long_count;
} reduce_work;

static reduce_worker worker_of(const reduce_work *work, unsigned index)
{
    reduce_worker worker = work->model;
    worker.room += index;
    return worker;
}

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
        gpucore_summaries_clear(&leader->pass, room_batch(rooms), range.groups, true, 0);
    const size_t bytes = range.groups * (range.end - range.first) * work->weight;
    const size_t turns = min_size(divide_up(bytes / team + 1, SHARED_BYTES / 4), 4 * (size_t)TASKS_A_WORKER);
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

static void finish_state(const reduce_work *work, size_t group, int64_t *state)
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
            finish_state(work, group + g, worker->room->states + g * words);
    }
}

/* Writes the results that summaries decide. Returns how many groups stay open, which it marks. */
static size_t reduce_by_summaries(const reduce_work *work, const reduce_worker *worker, unsigned team,
                                  size_t group, size_t groups)
{
    const gpucore_reduce_job *job = worker->job;
    if (team > 1)
        share_range(work, worker, team, range_of(work, group, groups), false);
    else if (work->across)
        gpucore_summarize_range(worker, range_of(work, group, groups), true);
    else if (job->offsets)
        gpucore_summarize_segments(worker, groups);
    else
        gpucore_summarize_each(worker, group, groups);
    if (work->across)
        gpucore_summaries_place(worker, groups);

    const summary_lanes batch = room_batch(worker->room);
    uint8_t *open = memset(worker->room->open, 0, groups);
    bool any_open = false;
    for (unsigned i = 0; i < job->output_count; i++)
        any_open |= worker->kernels->finish(job, &job->outputs[i], batch, group, groups, open);
    size_t count = 0;
    for (size_t lane = 0; any_open && lane < groups; lane++) {
        if (open[lane])
            open[lane] = (uint8_t)gpucore_summaries_finish(job, &worker->pass, summaries_from(batch, 0, lane),
                                                           group + lane, work->lane->faults);
        count += open[lane] != SUMMARY_DECIDES;
    }
    return count;
}

/* Tries one group of f64 whose sums overflowed again, with its elements scaled down. */
static bool reduce_shrunk(const reduce_work *work, reduce_worker worker, unsigned team, size_t group)
{
    worker.pass.shrinks = true;
    if (team > 1)
        share_range(work, &worker, team, range_of(work, group, 1), false);
    else
        gpucore_summarize_range(&worker, range_of(work, group, 1), true);
    return gpucore_summaries_finish(worker.job, &worker.pass, room_batch(worker.room), group,
                                    work->lane->faults) == SUMMARY_DECIDES;
}

/* The extremes show that a group is constant, and so that its variance is zero. */
static reduce_pass finest_pass(reduce_pass pass)
{
    pass.fine = true;
    if (pass.needs & NEED_SUM && pass.needs & NEED_SQUARES)
        pass.needs |= NEED_MIN | NEED_MAX;
    return pass;
}

/* A worker that had to refine its pass keeps it so. */
static void reduce_batch(const reduce_work *work, reduce_worker *worker, unsigned team, size_t group,
                         size_t groups)
{
    uint8_t *open = worker->room->open;
    if (worker->kernels && worker->job->stage == REDUCE_ALL) {
        size_t count = reduce_by_summaries(work, worker, team, group, groups);
        const reduce_pass finest = finest_pass(worker->pass);
        if (groups > 1 && count > groups / 16 &&
            (finest.fine != worker->pass.fine || finest.needs != worker->pass.needs)) {
            worker->pass = finest;
            count = reduce_by_summaries(work, worker, team, group, groups);
        }
        if (count == 0)
            return;
    } else {
        memset(open, SUMMARY_TOO_WIDE, groups);
    }

    const size_t cluster = job_is_interleaved(worker->job) && work->length >= SHORT_GROUP ? CLUSTER : 1;
    for (size_t lane = 0; lane < groups; lane++) {
        if (!open[lane] || (open[lane] == SUMMARY_OVERFLOWS && cluster == 1 &&
                            reduce_shrunk(work, *worker, team, group + lane)))
            continue;
        size_t last = min_size(lane + cluster, groups) - 1;
        while (!open[last])
            last--;
        reduce_exactly(work, worker, team, group + lane, last + 1 - lane);
        lane = last;
    }
}

/* ---- Segments ---- */

/* The first segment of a task. Whatever the offsets hold, it never descends from one task to the next. */
static size_t first_segment(const reduce_work *work, size_t task)
{
    const gpucore_reduce_job *job = work->model.job;
    if (task == 0 || task == work->tasks)
        return task ? job->groups : 0;
    const size_t start = reduce_offset(job, 0);
    const size_t cost =
        (reduce_offset(job, job->groups) - start + job->groups * GROUP_COST) / work->tasks * task;
    size_t low = 0;
    for (size_t high = job->groups; low < high;) {
        const size_t middle = low + (high - low) / 2;
        if (reduce_offset(job, middle) - start + middle * GROUP_COST < cost)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* Reads offsets up to the first segment that is long or bad, and returns how many come before it. */
NUMERIC size_t read_bounds_as(const reduce_work *work, size_t *bounds, size_t group, size_t most,
                              gpucore_type type)
{
    const gpucore_reduce_job *job = work->model.job;
    const size_t stride = job->offsets_stride, start = job->position.start;
    const size_t length = work->length, long_length = work->long_length;
    const char *offset = job->offsets + group * stride;
    size_t last = bounds[0] = reduce_offset(job, group);
    for (size_t count = 0; count < most; count++) {
        offset += stride;
        const size_t next = bounds[count + 1] =
            (size_t)element_integer(type, element_load(type, offset)) - start;
        if (next < last || next > length || next - last >= long_length)
            return count;
        last = next;
    }
    return most;
}

static size_t read_bounds(const reduce_work *work, size_t *bounds, size_t group, size_t most)
{
    const gpucore_type type = work->model.job->offsets_type;
    if (type_size(type) == 8)
        return read_bounds_as(work, bounds, group, most, GPUCORE_U64);
    return type == GPUCORE_I32 ? read_bounds_as(work, bounds, group, most, GPUCORE_I32)
                               : read_bounds_as(work, bounds, group, most, type);
}

static size_t most_long_segments(const reduce_work *work)
{
    return 2 * (size_t)work->workers * TASKS_A_WORKER;
}

static void take_segments(void *context, size_t task, unsigned index)
{
    reduce_work *work = context;
    reduce_worker worker = worker_of(work, index);
    size_t *bounds = worker.room->bounds;
    for (size_t group = first_segment(work, task), end = first_segment(work, task + 1); group < end;) {
        const size_t count = read_bounds(work, bounds, group, min_size(end - group, BATCH));
        if (count > 0) {
            reduce_batch(work, &worker, 1, group, count);
            group += count;
            continue;
        }
        /* Offsets that ascend leave room for every long segment. */
        const bool is_long = bounds[0] <= bounds[1] && bounds[1] <= work->length;
        const size_t slot = is_long ? atomic_fetch_add(&work->long_count, 1) : SIZE_MAX;
        if (slot >= most_long_segments(work)) {
            fault_raise(work->lane->faults, FAULT_OFFSETS);
            return;
        }
        work->long_groups[slot] = group++;
    }
}

static void reduce_segments(reduce_work *work)
{
    if (work->workers > 1)
        work->long_length =
            max_size(work->length / (work->workers * TASKS_A_WORKER), SHARED_BYTES / work->weight);
    work->long_groups = (size_t *)(work->model.room + work->workers);
    gpucore_cpu_run(work->lane, work->workers, work->tasks, take_segments, work);
    for (size_t i = 0; i < min_size(work->long_count, most_long_segments(work)); i++) {
        reduce_worker leader = work->model;
        reduce_batch(work, &leader, work->workers, work->long_groups[i], 1);
    }
}

/* ---- Groups of one length ---- */

static void take_groups(void *context, size_t task, unsigned index)
{
    const reduce_work *work = context;
    reduce_worker worker = worker_of(work, index);
    const size_t unit = work->across ? CHUNK_PADDING : 1;
    const size_t end = part_start(worker.job->groups, work->tasks, task + 1, unit);
    for (size_t group = part_start(worker.job->groups, work->tasks, task, unit); group < end;
         group += work->batch)
        reduce_batch(work, &worker, 1, group, min_size(work->batch, end - group));
}

static void reduce_groups(reduce_work *work)
{
    const gpucore_reduce_job *job = work->model.job;
    const size_t size = type_size(job->format.type);
    work->across = job_is_interleaved(job) || (job->groups > 1 && work->length < SHORT_GROUP);
    work->batch = work->across && job->x.group == size && (job->y.group == size || job->y.group == 0)
                      ? WIDE_BATCH
                      : BATCH;

    /* What one thread would take at once: the columns that share rows of memory, or else one group. */
    const size_t together = job_is_interleaved(job) ? min_size(job->groups, work->batch) : 1;
    const bool is_few = job->groups / together < (together > 1 ? 1 : TASKS_A_WORKER) * (size_t)work->workers;
    if (work->workers > 1 && is_few && together * work->length * work->weight >= SHARED_BYTES / 2) {
        reduce_worker leader = work->model;
        for (size_t group = 0; group < job->groups; group += together)
            reduce_batch(work, &leader, work->workers, group, min_size(together, job->groups - group));
        return;
    }
    if (work->across && work->workers > 1)
        work->tasks = min_size(work->tasks, round_up(divide_up(job->groups, work->batch), work->workers));
    gpucore_cpu_run(work->lane, work->workers, work->tasks, take_groups, work);
}

/* ---- Stages that read no data ---- */

static void take_states(void *context, size_t task, unsigned index)
{
    (void)index;
    const reduce_work *work = context;
    const gpucore_reduce_job *job = work->model.job;
    const size_t words = (size_t)job->format.words;
    for (size_t g = part_start(job->groups, work->tasks, task, 1);
         g < part_start(job->groups, work->tasks, task + 1, 1); g++) {
        if (job->stage == REDUCE_MERGE)
            reduction_merge(&job->format, job->states + g * words, job->other_states + g * words);
        else
            finish_state(work, g, job->states + g * words);
    }
}

gpucore_status gpucore_reduce_by_plan(gpucore_lane *lane, const gpucore_reduce_job *job)
{
    const gpucore_isa isa = gpucore_cpu_isa(lane);
    reduce_work work = {.lane = lane, .model.job = job, .long_length = SIZE_MAX};
    if (job->stage == REDUCE_MERGE || job->stage == REDUCE_FINISH) {
        work.tasks = gpucore_cpu_workers(lane, job->groups * (size_t)job->format.words * 32);
        gpucore_cpu_run(lane, (unsigned)work.tasks, work.tasks, take_states, &work);
        return GPUCORE_OK;
    }

    work.model.kernels = isa == ISA_SCALAR ? NULL : ISA_PICK(isa, gpucore_reduce_kernels);
    work.model.map = ISA_PICK(isa, gpucore_map_kernels);
    work.model.pass = first_pass(job);
    work.length = job->runs * job->length;
    work.weight = type_size(job->format.type) * (job->format.needs & (NEED_DOT | NEED_SQUARES) ? 2 : 1);
    const size_t elements = job->offsets ? work.length : job->groups * work.length;
    work.workers = gpucore_cpu_workers(lane, (elements + job->groups * GROUP_COST) * work.weight);
    work.tasks = work.workers > 1 ? work.workers * TASKS_A_WORKER : 1;
    void *scratch = NULL;
    const gpucore_status status = gpucore_cpu_scratch(
        lane, work.workers * sizeof(reduce_room) + most_long_segments(&work) * sizeof(size_t), &scratch);
    if (status != GPUCORE_OK)
        return status;
    work.model.room = scratch;
    if (job->offsets)
        reduce_segments(&work);
    else
        reduce_groups(&work);
    return GPUCORE_OK;
}
