/* Running sums, minima and maxima, as a backend receives them. C11 and CUDA. */
#ifndef GPUCORE_CORE_JOBS_SCAN_H
#define GPUCORE_CORE_JOBS_SCAN_H

#include "core/layout.h"
#include "numeric/exact.h"

typedef struct gpucore_scan_job {
    gpucore_op op;
    gpucore_view out, x; /* of one shape and not empty; each row is a sequence */
    bool joined;         /* the rows follow each other in one sequence instead */
    bool exclusive;
    size_t call_count; /* a hint: how many results the call has, if `out` is a slab of them as they lie */
    /*
     * For sequences that come in pieces, else NULL: receives their exact totals so far. A GPU takes
     * scan_carry_bytes() for each, and several only if scan_runs_across() holds. The CPU takes a joined
     * sequence, and at most SLAB_CARRY_BYTES.
     */
    void *carry;
    /* What the sequences start from, or NULL. Never `carry`: one block may write that before another reads.
     */
    const void *carried;
} gpucore_scan_job;

NUMERIC bool scan_sums_floats(const gpucore_scan_job *job)
{
    return job->op == GPUCORE_SUM && type_is_float(job->x.type);
}

NUMERIC size_t scan_carry_bytes(const gpucore_scan_job *job)
{
    return scan_sums_floats(job) ? (size_t)exact_sum_format(job->x.type).words * sizeof(int64_t)
                                 : sizeof(int128);
}

/* Neighbours in memory belong to different sequences, which are therefore best scanned side by side. */
NUMERIC bool scan_runs_across(const gpucore_scan_job *job)
{
    return !job->joined && view_is_column_major(&job->out);
}

#endif
