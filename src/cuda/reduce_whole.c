/* Launches the kernels for the commonest reductions of one dense array. */
#include "cuda/kernels/reduce_long.h"
#include "cuda/launch.h"
#include "cuda/reduce.h"

extern const unsigned char gpucore_fatbin_reduce_whole[];

enum {
    TURNS_FOR_ONE_BLOCK = 2, /* it is through with these before several could have joined their sums */
    TURNS_FOR_A_WAVE = 24,   /* later waves of blocks go to the faster multiprocessors: 1% on an H100 */
    MOST_WAVES = 16,
    TURNS_FOR_LARGE_DEALS = 12, /* these read 3% faster, but leave the blocks a turn apart at the end */
    LARGE_DEAL_BITS = 4,
    EARLY_TURNS = 4,
    EARLY_CACHE_PERCENT = 40 /* to prefetch: 1.5 us on an H100 */
};

typedef struct whole_kernel {
    gpucore_type type;
    unsigned gathers;
    gpucore_kernel kernel;
} whole_kernel;

static const whole_kernel kernels[] = {
    {GPUCORE_F32, GATHERS_SUM, {gpucore_fatbin_reduce_whole, "gpucore_sum_whole_f32", WHOLE_THREADS}},
    {GPUCORE_F64, GATHERS_SUM, {gpucore_fatbin_reduce_whole, "gpucore_sum_whole_f64", WHOLE_THREADS}},
    {GPUCORE_I32, GATHERS_SUM, {gpucore_fatbin_reduce_whole, "gpucore_sum_whole_i32", WHOLE_THREADS}},
    {GPUCORE_F32, GATHERS_DOT, {gpucore_fatbin_reduce_whole, "gpucore_dot_whole_f32", WHOLE_THREADS}},
    {GPUCORE_F64, GATHERS_DOT, {gpucore_fatbin_reduce_whole, "gpucore_dot_whole_f64", WHOLE_THREADS}},
    {GPUCORE_F32,
     GATHERS_EXTREMES,
     {gpucore_fatbin_reduce_whole, "gpucore_extreme_whole_f32", WHOLE_THREADS}},
    {GPUCORE_F32,
     GATHERS_MOMENTS,
     {gpucore_fatbin_reduce_whole, "gpucore_moments_whole_f32", WHOLE_THREADS}}};

/* What a kernel must gather for this job, or 0 if none of them can do it. */
static unsigned gathering_for(const gpucore_reduce_job *job)
{
    const unsigned needs = job->format.needs;
    if ((needs | NEED_MIN | NEED_MAX) == GATHERS_MOMENTS)
        return GATHERS_MOMENTS;
    if (job->stage == REDUCE_ADD)
        return needs == GATHERS_SUM || needs == GATHERS_DOT ? needs : 0;
    if (job->output_count != 1)
        return 0;
    /* An extreme's merit and position share one 64-bit atomic. */
    if (needs && (needs & ~(unsigned)GATHERS_EXTREMES) == 0)
        return job->length <= UINT32_MAX && job->position.start == 0 && job->position.step == 1
                   ? GATHERS_EXTREMES
                   : 0;
    return job->outputs->op == GPUCORE_SUM ? needs : 0;
}

static const gpucore_kernel *kernel_for(const gpucore_reduce_job *job)
{
    const size_t size = type_size(job->format.type);
    if (job->groups != 1 || job->runs != 1 || job->length == 0 || job->skip_nan || job->x.step != size ||
        job->y.step != size || (job->x.start - job->y.start) % 16 != 0)
        return NULL;
    const unsigned gathers = gathering_for(job);
    for (size_t i = 0; i < sizeof kernels / sizeof *kernels; i++)
        if (kernels[i].type == job->format.type && kernels[i].gathers == gathers)
            return &kernels[i].kernel;
    return NULL;
}

static bool has_bands(const gpucore_reduce_job *job)
{
    return job->format.type == GPUCORE_F32 && (job->format.needs & (NEED_SUM | NEED_DOT)) == NEED_SUM;
}

static size_t shared_bytes(const gpucore_reduce_job *job)
{
    const reduction_format format = reduction_format_of(job->format.type, gathering_for(job));
    return table_layout_of(&format, crew_shape_of(SLICE_LANES, 1)).bytes +
           (has_bands(job) ? band_bytes(WHOLE_THREADS) : 0) + (size_t)format.words * sizeof(int64_t);
}

bool gpucore_cuda_is_whole(const gpucore_lane *lane, const gpucore_reduce_job *job)
{
    return kernel_for(job) && shared_bytes(job) <= gpucore_cuda_limits_of(lane)->shared_bytes;
}

/* Returns the number of blocks. */
static unsigned plan_blocks(const gpucore_lane *lane, const gpucore_reduce_job *job, size_t resident,
                            whole_arguments *whole)
{
    const size_t turns = divide_up(job->length * job->x.step, WHOLE_TURN_BYTES);
    /* Each wave would empty its bands, which costs more than it gains. */
    const size_t waves =
        min_size(max_size(turns / resident / TURNS_FOR_A_WAVE, 1), has_bands(job) ? 1 : MOST_WAVES);
    const size_t blocks = turns <= TURNS_FOR_ONE_BLOCK ? 1 : min_size(turns, waves * resident);
    whole->deal_bits = turns / resident >= TURNS_FOR_LARGE_DEALS ? LARGE_DEAL_BITS : 0;
    if (turns >= resident) {
        whole->early_lines =
            (unsigned)(gpucore_cuda_limits_of(lane)->cache_bytes / 100 * EARLY_CACHE_PERCENT / 128);
        whole->early_turns = (unsigned)min_size(turns / blocks, EARLY_TURNS);
    }
    return (unsigned)blocks;
}

gpucore_status gpucore_cuda_reduce_whole(gpucore_lane *lane, const gpucore_reduce_job *job)
{
    const gpucore_kernel *kernel = kernel_for(job);
    const size_t bytes = shared_bytes(job);
    whole_job_arguments arguments = {.whole = {.x = reduce_address(&job->x, 0, 0, 0),
                                               .y = reduce_address(&job->y, 0, 0, 0),
                                               .count = job->length,
                                               .stored = job->states,
                                               .needs = job->format.needs,
                                               .faults = lane->faults},
                                     .job = *job};
    if (job->stage == REDUCE_ALL)
        arguments.whole.output = *job->outputs;
    unsigned resident;
    gpucore_status status = gpucore_cuda_resident_blocks(lane, kernel, bytes, &resident);
    if (status == GPUCORE_OK)
        status = gpucore_cuda_zero_scratch(lane, (WHOLE_TICKET + 1) * sizeof(int64_t),
                                           (void **)&arguments.whole.slot);
    if (status != GPUCORE_OK)
        return status;

    whole_arguments *whole = &arguments.whole;
    const unsigned blocks = plan_blocks(lane, job, resident, whole);
    /* A kernel that takes whole_arguments reads just the start of these. */
    const bool is_float_sum = job->stage == REDUCE_ALL && whole->output.op == GPUCORE_SUM &&
                              job->output_count == 1 && whole->output.type >= GPUCORE_F32;
    if (is_float_sum && whole->output.data == lane->lent_output)
        return gpucore_cuda_launch_for_float(lane, kernel, blocks, bytes, &arguments,
                                             type_size(whole->output.type));
    return gpucore_cuda_launch_early(lane, kernel, blocks, bytes, &arguments,
                                     job->stage == REDUCE_ALL ? &whole->signal : NULL);
}

gpucore_status gpucore_cuda_prepare_whole(gpucore_lane *lane, const gpucore_reduce_job *job)
{
    gpucore_status status = GPUCORE_OK;
    unsigned resident;
    for (size_t i = 0; i < sizeof kernels / sizeof *kernels && status == GPUCORE_OK; i++)
        if (kernels[i].type == job->format.type)
            status = gpucore_cuda_resident_blocks(lane, &kernels[i].kernel, 0, &resident);
    return status;
}
