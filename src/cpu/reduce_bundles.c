/* Summaries of groups of adjacent elements, read along a bundle at a time. */
#include "cpu/reduce_worker.h"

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

void gpucore_summarize_each(const reduce_worker *worker, size_t group, size_t groups)
{
    const gpucore_reduce_job *job = worker->job;
    const size_t size = type_size(job->format.type), length = job->runs * job->length;
    if (job->runs > 1 || length == 0 || length > longest_bundled(&worker->pass) || job->x.step != size ||
        job->y.step != size) {
        for (size_t lane = 0; lane < groups; lane++)
            gpucore_summarize_alone(worker, (reduce_range){group + lane, 1, 0, length}, lane);
        return;
    }
    reduce_pieces *pieces = &worker->room->pieces;
    for (size_t lane = 0; lane < groups; lane++) {
        pieces->starts[lane] = (uint32_t)lane;
        pieces->lengths[lane] = (uint32_t)length;
    }
    pieces_end(pieces, groups);
    const reduce_bundle bundle = {reduce_address(&job->x, group, 0, 0),
                                  reduce_address(&job->y, group, 0, 0),
                                  job->x.group,
                                  job->y.group,
                                  strides_at(&job->position, group, 0, 0),
                                  job->position.group,
                                  job->position.step,
                                  bundle_distance(&worker->pass, job->x.group, length * size),
                                  pieces->starts,
                                  pieces->lengths,
                                  groups};
    gpucore_summaries_count(job, room_batch(worker->room), groups);
    gpucore_summarize_bundle(worker, &bundle, room_batch(worker->room));
}
