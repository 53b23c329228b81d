/*
 * Which processors finish a call on host data first. A model of the machine decides at the start. Once calls
 * of one kind and size have taken long enough to pay for it, each plan that might be quicker is timed,
 * and the times decide.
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
    bool learns;       /* its calls have taken long enough to pay for trials */
    float pace[PLANS]; /* nanoseconds a byte */
    uint64_t calls[PLANS], nanoseconds[PLANS];
} gpucore_experience;

enum { HISTORY_KINDS = 64 };

/* All zero at first. One call at a time uses it. */
typedef struct gpucore_history {
    gpucore_experience *pending; /* awaits gpucore_learn(), or is NULL */
    gpucore_plan pending_plan;
    size_t pending_bytes;
    gpucore_experience kinds[HISTORY_KINDS];
} gpucore_history;

gpucore_plan gpucore_forecast(gpucore_history *history, const gpucore_workload *work);

/* Notes how long the pending call took. */
void gpucore_learn(gpucore_history *history, uint64_t nanoseconds);

#endif
