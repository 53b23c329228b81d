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
    size_t batch;

    /* Segments of `long_length` or more are left for all threads to share. */
    size_t long_length;
    size_t *long_groups;
    atomic_size_t long_count;
} reduce_work;

/* Whether groups of one length are quicker taken as the columns of chunks than along their elements. The
 * limits are where the two meet on Zen 4. */
static inline bool goes_across(const gpucore_reduce_job *job, const reduce_pass *pass)
{
    const size_t size = type_size(pass->type);
    const bool bundles = longest_bundled(pass) > 0 && job->runs == 1 && job_has_dense_runs(job);
    const size_t most_bytes = size > 1 ? 160 : pass->needs & NEED_SUMS ? 32 : 96;
    const size_t longest = pass->digits || pass->shifted ? 8 * CHUNK_ROWS
                           : bundles                     ? most_bytes / size
                                                         : CHUNK_ROWS;
    return job_is_interleaved(job) ||
           (!job->offsets && job->groups > 1 && job->runs * job->length <= longest);
}

/* Writes the results of a group from its exact state. */
void gpucore_reduce_finish_state(const reduce_work *work, size_t group, int64_t *state);

/* Takes some groups to their results, or into the job's states. A `team` of several threads shares their
 * elements. A worker that had to refine its pass keeps it so. */
void gpucore_reduce_batch(const reduce_work *work, reduce_worker *worker, unsigned team, size_t group,
                          size_t groups);

#endif
