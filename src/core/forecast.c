#include "core/forecast.h"

#include <math.h>

/* In GB/s, which is bytes a nanosecond, for an H100 on PCIe 5. What matters is how they compare with each
 * other and with a family's `cpu_speed`. */
static const float CORE_COPY_SPEED = 12; /* of one core, into a staging buffer */
static const float HOST_READ_SPEED = 70;
static const float STAGING_SPEED = 40;
static const float LINK_SPEED = 48;
static const float GPU_CALL_NANOSECONDS = 20000;

static const float CLOSE_RATIO = 4; /* by which the model may be wrong */

enum {
    /* A plan is tried this often and this long, since at first caches, threads and vector units are cold. */
    TRIALS = 3,
    TRIAL_NANOSECONDS = 2000000,
    /* A GPU's first call loads kernels and allocates, which takes about this long. */
    LEARNING_NANOSECONDS = 30000000,
    FORGETTING_NANOSECONDS = 2000000000,
    FORGETTING_CALLS = 256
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

gpucore_plan gpucore_forecast(gpucore_history *history, const gpucore_workload *work)
{
    float times[PLANS];
    model(work, times);
    const gpucore_plan modelled = quickest(times);
    const float close = CLOSE_RATIO * times[modelled];
    history->pending = NULL;
    if (modelled == PLAN_CPU && times[PLAN_GPU] > close && times[PLAN_SHARED] > close)
        return PLAN_CPU;

    gpucore_experience *known = experience_of(history, work);
    gpucore_plan untried = PLANS;
    for (gpucore_plan plan = PLAN_CPU; plan < PLANS; plan++) {
        if (times[plan] <= close &&
            (known->trials[plan] < TRIALS || known->trial_nanoseconds[plan] < TRIAL_NANOSECONDS))
            untried = plan;
        times[plan] = known->trials[plan] ? known->pace[plan] : INFINITY;
    }
    history->pending = known;
    history->pending_bytes = work->staged_bytes + work->pinned_bytes;
    if (known->nanoseconds < LEARNING_NANOSECONDS)
        history->pending_plan = modelled;
    else
        history->pending_plan = untried != PLANS ? untried : quickest(times);
    return history->pending_plan;
}

void gpucore_learn(gpucore_history *history, uint64_t nanoseconds)
{
    gpucore_experience *known = history->pending;
    const gpucore_plan plan = history->pending_plan;
    const float pace = (float)nanoseconds / (float)history->pending_bytes;
    history->pending = NULL;

    /* A call may be delayed but never hurried, so a slow one counts for little. */
    known->pace[plan] = known->trials[plan] ? least(pace, known->pace[plan] * 1.03F) : pace;
    known->trials[plan]++;
    known->trial_nanoseconds[plan] += nanoseconds;
    known->nanoseconds += nanoseconds;

    /* The machine's load changes, so now and then every plan gets a new chance. */
    if (known->nanoseconds > FORGETTING_NANOSECONDS && known->nanoseconds / FORGETTING_CALLS > nanoseconds)
        *known = (gpucore_experience){.kind = known->kind, .nanoseconds = LEARNING_NANOSECONDS};
}
