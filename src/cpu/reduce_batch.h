/* A reduction's work on the CPU, which threads take a batch of groups at a time. */
#ifndef GPUCORE_CPU_REDUCE_BATCH_H
#define GPUCORE_CPU_REDUCE_BATCH_H

#include <stdatomic.h>

#include "cpu/lane.h"
#include "cpu/reduce_worker.h"

enum { SHARED_BYTES = 1 << 20 }; /* the least that all threads share */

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

static inline void finish_state(const reduce_work *work, size_t group, int64_t *state)
{
    const gpucore_reduce_job *job = work->model.job;
    for (unsigned i = 0; i < job->output_count; i++)
        reduce_finish(job, &job->outputs[i], group, state, work->lane->faults);
}

/* Takes some groups to their results, or into the job's states. A `team` of several threads shares their
 * elements. A worker that had to refine its pass keeps it so. */
void gpucore_reduce_batch(const reduce_work *work, reduce_worker *worker, unsigned team, size_t group,
                          size_t groups);

#endif
