#include "core/forecast.h"

#include <math.h>

/* In GB/s, which is bytes a nanosecond, for an H100 on PCIe 5. What matters is how they compare with each
 * other and with a family's `cpu_speed`. */
static const float CORE_COPY_SPEED = 12; /* of one core, into a staging buffer */
static const float HOST_READ_SPEED = 70;
static const float STAGING_SPEED = 40;
static const float LINK_SPEED = 48;
static const float GPU_CALL_NANOSECONDS = 20000;

/* By which the model may be wrong about a plan, and about work that takes a family's slowest path. */
static const float CLOSE_RATIO = 4;
static const float SLOW_PATH_RATIO = 32;

enum {
    /* A plan is tried this often and this long, since at first caches, threads and vector units are cold, */
    TRIALS = 3,
    TRIAL_NANOSECONDS = 2000000,
    /* or else for this long, against which that is nothing. */
    LONG_TRIAL_NANOSECONDS = 200000000,
    /* A GPU's first call loads kernels and allocates, which takes about this long. */
    LEARNING_NANOSECONDS = 30000000,
    /* The machine's load changes, so the trials are repeated when they have become a small part of the time.
     */
    FORGETTING_NANOSECONDS = 2000000000,
    FORGETTING_RATIO = 64
};

static float least(float a, float b)
{
    return a < b ? a : b;
}

static float most(float a, float b)
{
    return a > b ? a : b;
}

static void model(const gpucore_workload *work, float nanoseconds[PLANS])
{
    const size_t bytes = work->staged_bytes + work->pinned_bytes;
    const float cores = (float)min_size(bytes / BYTES_PER_CORE + 1, work->threads);
    const float on_cpu =
        most((float)work->input_bytes / (work->cpu_speed * cores), (float)bytes / HOST_READ_SPEED);
    const float staging = (float)work->staged_bytes / least(CORE_COPY_SPEED * cores, STAGING_SPEED);
    const float on_gpu = GPU_CALL_NANOSECONDS + most(staging, (float)bytes / LINK_SPEED);
    nanoseconds[PLAN_CPU] = on_cpu;
    nanoseconds[PLAN_GPU] = on_gpu;
    /* The CPU computes in the time that staging leaves it. */
    nanoseconds[PLAN_SHARED] = work->can_share ? on_gpu * on_cpu / (on_cpu + on_gpu - staging) : INFINITY;
}

static gpucore_plan quickest(const float times[PLANS])
{
    gpucore_plan best = PLAN_CPU;
    for (gpucore_plan plan = PLAN_SHARED; plan < PLANS; plan++)
        best = times[plan] < times[best] ? plan : best;
    return best;
}

/* Calls are of a kind if their speeds are equal and their sizes have as many bits. */
static gpucore_experience *experience_of(gpucore_history *history, const gpucore_workload *work)
{
    const uint64_t kind = (uint64_t)f32_bits(work->cpu_speed) << 32 |
                          (uint64_t)bit_length(work->input_bytes) << 24 |
                          (uint64_t)bit_length(work->staged_bytes) << 16 |
                          (uint64_t)bit_length(work->pinned_bytes) << 8 | work->can_share;
    gpucore_experience *known = &history->kinds[(kind * 0x9e3779b97f4a7c15 >> 32) * HISTORY_KINDS >> 32];
    if (known->kind != kind)
        *known = (gpucore_experience){.kind = kind};
    return known;
}

static bool has_been_tried(const gpucore_experience *known, gpucore_plan plan)
{
    return known->nanoseconds[plan] >=
           (known->calls[plan] >= TRIALS ? TRIAL_NANOSECONDS : LONG_TRIAL_NANOSECONDS);
}

static uint64_t total_nanoseconds(const gpucore_experience *known)
{
    return known->nanoseconds[PLAN_CPU] + known->nanoseconds[PLAN_SHARED] + known->nanoseconds[PLAN_GPU];
}

/* A plan that might beat the best so far and has not been tried, or else that best. */
static gpucore_plan from_experience(const gpucore_experience *known, const float modelled[PLANS],
                                    size_t bytes)
{
    float measured[PLANS];
    for (gpucore_plan plan = PLAN_CPU; plan < PLANS; plan++)
        measured[plan] = known->calls[plan] ? known->pace[plan] * (float)bytes : INFINITY;
    const gpucore_plan best = quickest(measured);
    if (!known->calls[best])
        return quickest(modelled);
    for (gpucore_plan plan = PLAN_CPU; plan < PLANS; plan++) {
        if (modelled[plan] <= CLOSE_RATIO * measured[best] && !has_been_tried(known, plan))
            return plan;
    }
    return best;
}

gpucore_plan gpucore_forecast(gpucore_history *history, const gpucore_workload *work)
{
    float modelled[PLANS];
    model(work, modelled);
    history->pending = NULL;
    if (SLOW_PATH_RATIO * modelled[PLAN_CPU] < GPU_CALL_NANOSECONDS)
        return PLAN_CPU;

    gpucore_experience *known = experience_of(history, work);
    history->pending = known;
    history->pending_bytes = work->staged_bytes + work->pinned_bytes;
    history->pending_plan =
        known->learns ? from_experience(known, modelled, history->pending_bytes) : quickest(modelled);
    return history->pending_plan;
}

void gpucore_learn(gpucore_history *history, uint64_t nanoseconds)
{
    gpucore_experience *known = history->pending;
    const gpucore_plan plan = history->pending_plan;
    const float pace = (float)nanoseconds / (float)history->pending_bytes;
    history->pending = NULL;

    /* A call may be delayed but never hurried, so a slow one counts for little. */
    known->pace[plan] = known->calls[plan] ? least(pace, known->pace[plan] * 1.03F) : pace;
    known->calls[plan]++;
    known->nanoseconds[plan] += nanoseconds;

    const uint64_t total = total_nanoseconds(known);
    known->learns |= total >= LEARNING_NANOSECONDS;
    if (total > FORGETTING_NANOSECONDS && total / FORGETTING_RATIO > total - known->nanoseconds[plan])
        *known = (gpucore_experience){.kind = known->kind, .learns = true};
}
