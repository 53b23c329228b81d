/* Summaries of groups of adjacent elements, read along a bundle at a time. */
#include "cpu/reduce_worker.h"

enum { FEWEST_RUNS = 16, RUNS_TOGETHER = 64 };

static void count_each(const reduce_worker *worker, const reduce_bundle *bundle, summary_lanes lanes)
{
    reduce_pass pass = worker->pass;
    pass.needs &= NEED_NONZERO;
    for (size_t lane = 0; pass_tallies(&pass) && lane < bundle->count; lane++) {
        summaries_word(lanes, FIELD_NONZERO, lane)->real = 0;
        worker->kernels->tally_along(&pass, &(reduce_window){bundle_span(bundle, lane), .step = 1},
                                     summaries_from(lanes, 0, lane));
    }
}

void gpucore_summarize_bundle(const reduce_worker *worker, const reduce_bundle *bundle, summary_lanes lanes)
{
    const reduce_pass *pass = &worker->pass;
    for (unsigned kinds = joint_sums(pass); kinds; kinds &= kinds - 1)
        worker->kernels->sum_bundle(pass, reduce_term_of(pass->needs, (reduction_sum)__builtin_ctz(kinds)),
                                    bundle, lanes);
    if (pass->needs & NEED_MIN)
        worker->kernels->extremes_bundle(pass, bundle, false, summaries_from(lanes, FIELD_MIN, 0));
    if (pass->needs & NEED_MAX)
        worker->kernels->extremes_bundle(pass, bundle, true, summaries_from(lanes, FIELD_MAX, 0));
    count_each(worker, bundle, lanes);
}

static bool can_bundle_runs(const reduce_worker *worker)
{
    const gpucore_reduce_job *job = worker->job;
    return job->length > 0 && job->length <= longest_bundled(&worker->pass) && job_has_dense_runs(job);
}

/* Fills a lane for each of `count` runs from the given one on: those that follow it in its group, or with
 * `of_groups` the same run of the next groups. */
static void summarize_alike(const reduce_worker *worker, size_t group, size_t run, size_t count,
                            bool of_groups, summary_lanes lanes)
{
    const gpucore_reduce_job *job = worker->job;
    reduce_pieces *pieces = &worker->room->alike;
    for (size_t lane = 0; lane < count; lane++) {
        pieces->starts[lane] = (uint32_t)lane;
        pieces->lengths[lane] = (uint32_t)job->length;
    }
    pieces_end(pieces, count);
    const size_t pitch = of_groups ? job->x.group : job->x.run;
    const reduce_bundle bundle = {reduce_address(&job->x, group, run, 0),
                                  reduce_address(&job->y, group, run, 0),
                                  pitch,
                                  of_groups ? job->y.group : job->y.run,
                                  strides_at(&job->position, group, run, 0),
                                  of_groups ? job->position.group : job->position.run,
                                  job->position.step,
                                  bundle_distance(&worker->pass, pitch, job->length * job->x.step),
                                  pieces->starts,
                                  pieces->lengths,
                                  count};
    gpucore_summarize_bundle(worker, &bundle, lanes);
}

void gpucore_summarize_each(const reduce_worker *worker, size_t group, size_t groups)
{
    const gpucore_reduce_job *job = worker->job;
    if (job->runs > 1 || !can_bundle_runs(worker)) {
        for (size_t lane = 0; lane < groups; lane++)
            gpucore_summarize_alone(worker, (reduce_range){group + lane, 1, 0, job->runs * job->length},
                                    lane);
        return;
    }
    gpucore_summaries_count(job, room_batch(worker->room), groups);
    summarize_alike(worker, group, 0, groups, true, room_batch(worker->room));
}

/* ---- The runs of one group ---- */

reduce_range gpucore_bundled_runs(const reduce_worker *worker, reduce_range range)
{
    const size_t length = worker->job->length, bytes = length * type_size(worker->pass.type);
    /* Shorter runs are quicker gathered, and longer ones as windows. The limits are those of Zen 4. */
    const bool sums = worker->pass.needs & NEED_SUMS;
    const size_t least_bytes = sums ? 256 : 384,
                 most_bytes = sums && worker->pass.type < GPUCORE_F32 ? 4096 : 1024;
    if (range.end - range.first < FEWEST_RUNS * length || bytes < least_bytes || bytes > most_bytes ||
        !can_bundle_runs(worker))
        return (reduce_range){0};
    return (reduce_range){range.group, 1, round_up(range.first, length), range.end / length * length};
}

void gpucore_summarize_runs(const reduce_worker *worker, reduce_range range, summary_lanes lane)
{
    const summary_lanes lanes = {worker->room->fold, FOLD_PITCH};
    for (size_t run = range.first / worker->job->length, end = range.end / worker->job->length; run < end;
         run += RUNS_TOGETHER) {
        const size_t count = min_size(end - run, RUNS_TOGETHER);
        gpucore_summaries_clear(&(reduce_pass){0}, lanes, count, 0);
        summarize_alike(worker, range.group, run, count, false, lanes);
        for (size_t i = 0; i < count; i++)
            gpucore_summaries_merge(&worker->pass, lane, summaries_from(lanes, 0, i), 0);
    }
}
