/* Which thread takes which groups. Threads take batches, except that all of them share the elements of
 * groups too long for one. */
#include "cpu/reduce_batch.h"
#include "cpu/tiles.h"

enum {
    GROUP_COST = 32, /* of a group itself, in elements */
    TASKS_A_WORKER = 8
};

static reduce_worker worker_of(const reduce_work *work, unsigned index)
{
    reduce_worker worker = work->model;
    worker.room += index;
    return worker;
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

static size_t most_long_segments(const reduce_work *work)
{
    return 2 * (size_t)work->workers * TASKS_A_WORKER;
}

static void take_segments(void *context, size_t task, unsigned index)
{
    reduce_work *work = context;
    reduce_worker worker = worker_of(work, index);
    for (size_t group = first_segment(work, task), end = first_segment(work, task + 1); group < end;) {
        const size_t count =
            gpucore_read_segments(&worker, group, min_size(end - group, BATCH), work->long_length);
        if (count > 0) {
            gpucore_reduce_batch(work, &worker, 1, group, count);
            group += count;
            continue;
        }
        /* Offsets that ascend leave room for every long segment. */
        const size_t stop = reduce_offset(worker.job, group + 1);
        const bool is_long = reduce_offset(worker.job, group) <= stop && stop <= work->length;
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
        gpucore_reduce_batch(work, &leader, work->workers, work->long_groups[i], 1);
    }
}

/* ---- Groups of one length ---- */

static void take_groups(void *context, size_t task, unsigned index)
{
    const reduce_work *work = context;
    reduce_worker worker = worker_of(work, index);
    const size_t unit = goes_across(worker.job, &worker.pass) ? CHUNK_PADDING : 1;
    const size_t end = part_start(worker.job->groups, work->tasks, task + 1, unit);
    for (size_t group = part_start(worker.job->groups, work->tasks, task, unit); group < end;
         group += work->batch)
        gpucore_reduce_batch(work, &worker, 1, group, min_size(work->batch, end - group));
}

static void reduce_groups(reduce_work *work)
{
    const gpucore_reduce_job *job = work->model.job;
    const bool across = goes_across(job, &work->model.pass);
    work->batch = job_is_interleaved(job) ? WIDE_BATCH : BATCH;

    /* What one thread would take at once: the columns that share rows of memory, or else one group. */
    const size_t together = job_is_interleaved(job) ? min_size(job->groups, work->batch) : 1;
    const bool is_few = job->groups / together < (together > 1 ? 1 : TASKS_A_WORKER) * (size_t)work->workers;
    if (work->workers > 1 && is_few && together * work->length * work->weight >= SHARED_BYTES / 2) {
        reduce_worker leader = work->model;
        for (size_t group = 0; group < job->groups; group += together)
            gpucore_reduce_batch(work, &leader, work->workers, group,
                                 min_size(together, job->groups - group));
        return;
    }
    if (across && work->workers > 1)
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
            gpucore_reduce_finish_state(work, g, job->states + g * words);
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
    for (unsigned i = 0; i < work.workers; i++)
        work.model.room[i].digits = (digit_room){work.model.room[i].digit_tables, 0};
    if (job->offsets)
        reduce_segments(&work);
    else
        reduce_groups(&work);
    return GPUCORE_OK;
}
