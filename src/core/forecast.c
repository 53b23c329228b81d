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

/* A plan keeps its turn for several calls and a while, since at first caches, threads and vector units are
 * cold; or else for a time against which that is nothing. */
enum { TURN_CALLS = 3 };
static const float TURN_NANOSECONDS = 2e6F;
static const float LONG_TURN_NANOSECONDS = 12e6F;

/* A GPU's first call loads kernels and allocates, which takes about this long. */
static const float GPU_START_NANOSECONDS = 30e6F;
static const float PATIENCE = 128;     /* a plan rests for this many times what its trial should lose */
static const float LEAST_LOSS = 0.05F; /* of a turn, for the change of plan itself */

/* A leader may have lost by a passing disturbance, so its first rests are halved this often, and then less.
 * So are the CPU's at the start: with large caches it is several times as fast as the model says. */
enum { EARLY_TRIALS = 4 };

/* Reading the clock twice takes 0.1 us, so short calls are timed about this far apart. */
static const float TIMING_NANOSECONDS = 100e3F;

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
        *known = (gpucore_experience){.kind = kind, .plan = PLANS, .hopes[PLAN_CPU] = EARLY_TRIALS};
    return known;
}

static bool turn_is_over(const gpucore_experience *known)
{
    return known->turn_time >= (known->turn_calls >= TURN_CALLS ? TURN_NANOSECONDS : LONG_TURN_NANOSECONDS);
}

/* How long a plan must rest before a trial, if its calls should take `expected` and the leader's `best`. */
static float rest_before_trial(gpucore_plan plan, bool has_run, float expected, float best)
{
    const float turn =
        most(least(TURN_CALLS * expected, most(expected, LONG_TURN_NANOSECONDS)), TURN_NANOSECONDS);
    const float loss = turn * most(1 - best / expected, LEAST_LOSS);
    if (has_run || plan == PLAN_CPU)
        return PATIENCE * loss;
    return expected < (1 - LEAST_LOSS) * best ? GPU_START_NANOSECONDS
                                              : PATIENCE * (loss + GPU_START_NANOSECONDS);
}

static gpucore_plan plan_for_turn(gpucore_experience *known, const gpucore_workload *work, float bytes)
{
    float modelled[PLANS];
    float measured[PLANS];
    model(work, modelled);
    for (gpucore_plan plan = PLAN_CPU; plan < PLANS; plan++)
        measured[plan] = known->pace[plan] > 0 ? known->pace[plan] * bytes : INFINITY;
    const gpucore_plan leader = quickest(measured);
    if (measured[leader] == INFINITY)
        return quickest(modelled);
    known->hopes[leader] = EARLY_TRIALS;
    for (gpucore_plan plan = PLAN_CPU; plan < PLANS; plan++) {
        const bool has_run = known->pace[plan] > 0;
        const float expected = has_run ? measured[plan] : modelled[plan];
        const float rest = rest_before_trial(plan, has_run, expected, measured[leader]);
        if ((has_run || expected <= CLOSE_RATIO * measured[leader]) &&
            known->resting[plan] >= rest / (float)(1 << known->hopes[plan])) {
            known->hopes[plan] -= known->hopes[plan] != 0;
            return plan;
        }
    }
    return leader;
}

gpucore_plan gpucore_forecast(gpucore_history *history, const gpucore_workload *work)
{
    const size_t bytes = work->staged_bytes + work->pinned_bytes;
    history->pending = NULL;
    if (SLOW_PATH_RATIO * (float)bytes <= GPU_CALL_NANOSECONDS * work->cpu_speed)
        return PLAN_CPU;

    gpucore_experience *known = experience_of(history, work);
    if (known->untimed) {
        known->untimed--;
        return known->plan;
    }
    if (known->plan == PLANS || turn_is_over(known)) {
        known->plan = plan_for_turn(known, work, (float)bytes);
        known->turn_calls = 0;
        known->turn_time = 0;
    }
    history->pending = known;
    history->pending_bytes = bytes;
    return known->plan;
}

void gpucore_learn(gpucore_history *history, uint64_t nanoseconds)
{
    gpucore_experience *known = history->pending;
    const float took = most((float)nanoseconds, 1);
    const float pace = took / (float)history->pending_bytes;
    float *own = &known->pace[known->plan];
    const bool is_first = *own == 0;
    history->pending = NULL;

    /* A call may be delayed but never hurried, so a slow one counts for little. */
    *own = is_first ? pace : least(pace, *own * 1.03F);
    if (is_first && took < CLOSE_RATIO * GPU_START_NANOSECONDS) /* it was cold, and is no part of the turn */
        return;
    known->untimed = (unsigned)(TIMING_NANOSECONDS / most(took, TIMING_NANOSECONDS / 64));
    const float time = took * (float)(1 + known->untimed);
    known->turn_calls++;
    known->turn_time += time;
    for (gpucore_plan plan = PLAN_CPU; plan < PLANS; plan++)
        known->resting[plan] = plan == known->plan ? 0 : known->resting[plan] + time;
}
