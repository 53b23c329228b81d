/* Selection by a mask, as a backend receives it. C11 and CUDA. */
#ifndef GPUCORE_CORE_JOBS_SELECT_H
#define GPUCORE_CORE_JOBS_SELECT_H

#include "core/fault.h"
#include "core/layout.h"
#include "numeric/round.h"

typedef struct gpucore_select_job {
    gpucore_view mask;     /* bytes, taken in row-major order; may be empty */
    gpucore_view x;        /* of the mask's shape */
    gpucore_view out;      /* a row of any length; not given in a job that just counts */
    gpucore_view count;    /* one element, or not given */
    size_t kept_before;    /* by earlier pieces; it is part of `count`, but takes no room in `out` */
    const size_t *carried; /* how many elements earlier jobs kept for the same `out`, or NULL */
    size_t *carry;         /* if not NULL, receives the same for the next job, in place of `count` */
} gpucore_select_job;

enum { SELECT_FEWEST_TURNED = 96, SELECT_MOST_TURNED = 2048 };

/* A GPU reads these down their columns. */
NUMERIC bool select_can_turn(const gpucore_view *mask, const gpucore_view *x)
{
    return view_is_column_major(mask) && view_is_column_major(x) && x->cols >= SELECT_FEWEST_TURNED &&
           x->cols <= SELECT_MOST_TURNED;
}

/* Ends a job whose mask kept this many elements, those `carried` included. */
NUMERIC void select_report(const gpucore_select_job *job, size_t kept, gpucore_faults *faults)
{
    if (job->carry) {
        *job->carry = kept;
        return;
    }
    if (view_is_given(&job->out) && kept > job->out.cols)
        fault_raise(faults, FAULT_TOO_SHORT);
    if (!view_is_given(&job->count))
        return;
    bool overflow = false;
    const unrounded count = unrounded_make(false, job->kept_before + kept, 0);
    element_store(job->count.type, job->count.data, round_to_element(job->count.type, count, &overflow));
    if (overflow)
        fault_raise(faults, FAULT_OVERFLOW);
}

#endif
