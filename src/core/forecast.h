/*
 * Which processors finish a call on host data first. A model of the machine decides at the start, and
 * measured times after that. A plan that is behind gets a trial whenever calls of that kind and size have run
 * long enough for the trial's expected loss to be a small part of their time.
 */
#ifndef GPUCORE_CORE_FORECAST_H
#define GPUCORE_CORE_FORECAST_H

#include "numeric/portable.h"

enum { BYTES_PER_CORE = 256 << 10 }; /* the least that is worth a thread */

typedef enum gpucore_plan { PLAN_CPU, PLAN_SHARED, PLAN_GPU, PLANS } gpucore_plan;

typedef struct gpucore_workload {
    size_t input_bytes, staged_bytes, pinned_bytes;
    float cpu_speed; /* as in gpucore_call_begin() */
    unsigned threads;
    bool can_share;
} gpucore_workload;

typedef struct gpucore_experience {
    uint64_t kind;
    gpucore_plan plan;    /* of the present turn, or PLANS before the first */
    unsigned untimed;     /* calls that follow the plan before the next is timed */
    unsigned turn_calls;  /* timed so far */
    float turn_time;      /* in nanoseconds, as are the rest */
    float pace[PLANS];    /* for each byte; 0 if the plan has never run */
    float resting[PLANS]; /* what other plans have taken since this one ran */
    int hopes[PLANS];     /* early trials that are left to a plan since it last led */
} gpucore_experience;

enum { HISTORY_KINDS = 64 };

/* All zero at first. One call at a time uses it. */
typedef struct gpucore_history {
    gpucore_experience *pending; /* awaits gpucore_learn(), or is NULL */
    size_t pending_bytes;
    gpucore_experience kinds[HISTORY_KINDS];
} gpucore_history;

gpucore_plan gpucore_forecast(gpucore_history *history, const gpucore_workload *work);

/* Notes how long the pending call took. */
void gpucore_learn(gpucore_history *history, uint64_t nanoseconds);

#endif
