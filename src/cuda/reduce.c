/* Picks the kernels for a reduction, and divides the work among their blocks. */
#include "cuda/reduce.h"

#include "cuda/kernels/reduce.h"
#include "cuda/launch.h"

extern const unsigned char gpucore_fatbin_reduce_long[];
extern const unsigned char gpucore_fatbin_reduce_short[];

enum {
    WARP_LANES = 32,
    ROUND_ELEMENTS = 4096,        /* enough work for a warp to hide the finishing of its results */
    ALWAYS_SHORT_ROW = 1024,      /* a warp is through with this before a block has set up its table */
    ALWAYS_SHORT_COLUMN = 256,    /* likewise a lane */
    WARPS_TO_FILL = 64,           /* for each multiprocessor, so that the last round is a small part */
    SMALLEST_SHARED_BYTES = 65536 /* on any card */
};

typedef enum kernel_kind { KIND_ANY, KIND_DOT, KIND_SUM, KINDS } kernel_kind;

/* clang-format off */
#define LONG(name) {gpucore_fatbin_reduce_long, name, REDUCE_THREADS}
#define SHORT(name) {gpucore_fatbin_reduce_short, name, REDUCE_THREADS}
static const gpucore_kernel long_kernels[][KINDS] = {
    {LONG("gpucore_reduce_long_any_f32"), LONG("gpucore_reduce_long_dot_f32"), LONG("gpucore_reduce_long_sum_f32")},
    {LONG("gpucore_reduce_long_any_f64"), LONG("gpucore_reduce_long_dot_f64"), LONG("gpucore_reduce_long_sum_f64")},
    {LONG("gpucore_reduce_long_any_i32"), LONG("gpucore_reduce_long_dot_i32")},
    {LONG("gpucore_reduce_long_any_i64"), LONG("gpucore_reduce_long_dot_i64")}};

static const gpucore_kernel short_kernels[][KINDS] = {
    {SHORT("gpucore_reduce_short_any_f32"), SHORT("gpucore_reduce_short_dot_f32"), SHORT("gpucore_reduce_short_sum_f32")},
    {SHORT("gpucore_reduce_short_any_f64"), SHORT("gpucore_reduce_short_dot_f64"), SHORT("gpucore_reduce_short_sum_f64")},
    {SHORT("gpucore_reduce_short_any_i32"), SHORT("gpucore_reduce_short_dot_i32")},
    {SHORT("gpucore_reduce_short_any_i64"), SHORT("gpucore_reduce_short_dot_i64")}};

static const gpucore_kernel states_kernel = LONG("gpucore_reduce_states");
/* clang-format on */

static bool only_sums_and_means(const gpucore_reduce_job *job)
{
    for (unsigned i = 0; i < job->output_count; i++)
        if (reduction_needs(job->outputs[i].op) != NEED_SUM)
            return false;
    return job->format.needs == NEED_SUM;
}

static const gpucore_kernel *kernel_for(const gpucore_kernel (*kernels)[KINDS], const gpucore_reduce_job *job)
{
    const gpucore_type wide = reduce_wide_type(job->format.type);
    const gpucore_kernel *row = kernels[(type_is_float(wide) ? 0 : 2) + (type_size(wide) == 8)];
    if (job->format.needs & NEED_DOT)
        return &row[KIND_DOT];
    return &row[row[KIND_SUM].name && only_sums_and_means(job) ? KIND_SUM : KIND_ANY];
}

static size_t state_bytes(const gpucore_reduce_job *job)
{
    return (size_t)job->format.words * sizeof(int64_t);
}

static bool is_interleaved(const gpucore_reduce_job *job)
{
    return !job->offsets && job->groups > 1 && job->x.group < job->x.step;
}

/* Whether a lane or a warp for each group does better than blocks that share groups. */
static bool groups_are_short(const gpucore_lane *lane, const gpucore_reduce_job *job)
{
    const size_t warps = (size_t)gpucore_cuda_limits_of(lane)->multiprocessors * WARPS_TO_FILL;
    const size_t length = job->runs * job->length;
    if (job->stage != REDUCE_ALL || (job->groups == 1 && length != 0))
        return false;
    if (is_interleaved(job))
        return length <= ALWAYS_SHORT_COLUMN || job->groups >= warps * WARP_LANES;
    return length <= (job->groups >= warps ? LONGEST_SHORT_GROUP : ALWAYS_SHORT_ROW);
}

typedef struct short_launch {
    const gpucore_kernel *kernel;
    size_t shared_bytes;
    unsigned blocks;
    reduce_short_arguments arguments;
} short_launch;

static gpucore_status plan_short(gpucore_lane *lane, const gpucore_reduce_job *job, short_launch *launch)
{
    launch->kernel = kernel_for(short_kernels, job);
    launch->shared_bytes = REDUCE_THREADS * sizeof(padded_summary) + REDUCE_WARPS * state_bytes(job);
    unsigned resident;
    const gpucore_status status =
        gpucore_cuda_resident_blocks(lane, launch->kernel, launch->shared_bytes, &resident);
    if (status != GPUCORE_OK)
        return status;

    const size_t length = max_size(job->runs * job->length, 1);
    size_t per_round = WARP_LANES;
    size_t warps = divide_up(job->groups, per_round);
    if (job->offsets) {
        warps = max_size(warps, min_size(job->groups, length / ALWAYS_SHORT_ROW));
    } else if (!is_interleaved(job)) {
        const size_t each = divide_up(job->groups, (size_t)resident * REDUCE_WARPS);
        per_round = min_size(min_size(divide_up(ROUND_ELEMENTS, length), each), WARP_LANES);
        warps = divide_up(job->groups, per_round);
    }
    launch->blocks = (unsigned)min_size(divide_up(warps, REDUCE_WARPS), resident);
    launch->arguments =
        (reduce_short_arguments){lane->faults, NULL, (unsigned)per_round, is_interleaved(job), *job};
    return GPUCORE_OK;
}

typedef struct long_launch {
    const gpucore_kernel *kernel;
    size_t shared_bytes;
    unsigned blocks;
    reduce_long_arguments arguments;
} long_launch;

/* Lays out the shared memory, and returns its size. */
static size_t plan_table(const gpucore_reduce_job *job, reduce_long_arguments *arguments)
{
    arguments->rows = 1;
    for (int kind = 0; kind < SUM_KINDS; kind++) {
        const table_shape shape = table_shape_of(reduce_wide_type(job->format.type), (reduction_sum)kind,
                                                 job->format.needs & NEED_DOT);
        arguments->first_row[kind] = arguments->rows;
        arguments->rows += reduction_has(&job->format, (reduction_sum)kind) ? shape.digits * shape.signs : 0;
    }
    const size_t fixed = (size_t)arguments->rows * TABLE_COLUMNS * sizeof(uint32_t) +
                         (reduce_tallies(job) ? REDUCE_THREADS * sizeof(reduction_tally) : 0);
    arguments->finishers = (unsigned)min_size(min_size(arguments->columns, REDUCE_WARPS),
                                              (SMALLEST_SHARED_BYTES - fixed) / state_bytes(job));
    return fixed + arguments->finishers * state_bytes(job);
}

/* Also takes the scratch, with room for the sightings of that many blocks. */
static gpucore_status plan_long(gpucore_lane *lane, const gpucore_reduce_job *job, unsigned sightings,
                                long_launch *launch)
{
    reduce_long_arguments *arguments = &launch->arguments;
    *arguments = (reduce_long_arguments){.faults = lane->faults, .sighting_count = sightings, .job = *job};
    arguments->columns = is_interleaved(job) ? (unsigned)min_size(job->groups, TABLE_COLUMNS) : 1;
    arguments->tiles = job->offsets ? SIZE_MAX : divide_up(job->groups, arguments->columns);
    launch->kernel = kernel_for(long_kernels, job);
    launch->shared_bytes = plan_table(job, arguments);
    unsigned resident;
    gpucore_status status =
        gpucore_cuda_resident_blocks(lane, launch->kernel, launch->shared_bytes, &resident);
    if (status != GPUCORE_OK)
        return status;

    const size_t elements = max_size(job->runs * job->length * (job->offsets ? 1 : arguments->tiles), 1);
    const size_t chunk = (size_t)(WARP_LANES / arguments->columns) * LONG_BATCH_BYTES /
                         type_size(reduce_wide_type(job->format.type));
    arguments->share = round_up(divide_up(elements, resident), chunk * REDUCE_WARPS);
    launch->blocks = (unsigned)divide_up(elements, arguments->share);

    const size_t slots = min_size(arguments->tiles, launch->blocks) * arguments->columns;
    const size_t records = (size_t)2 * launch->blocks * arguments->columns;
    status = gpucore_cuda_zero_scratch(lane, slots * (sizeof(int64_t) + state_bytes(job)),
                                       (void **)&arguments->slots);
    if (status == GPUCORE_OK)
        status = gpucore_cuda_scratch(lane, records * sizeof(reduce_record) + sightings * sizeof(unsigned),
                                      (void **)&arguments->records);
    if (status == GPUCORE_OK)
        arguments->sightings = (unsigned *)(arguments->records + records);
    return status;
}

static gpucore_status run_short(gpucore_lane *lane, const short_launch *launch)
{
    return gpucore_cuda_launch(lane, launch->kernel, launch->blocks, launch->shared_bytes,
                               &launch->arguments);
}

static gpucore_status run_long(gpucore_lane *lane, long_launch *launch)
{
    const gpucore_reduce_job *job = &launch->arguments.job;
    if (job->stage == REDUCE_ALL && job->groups == 1 && !job->offsets)
        return gpucore_cuda_launch_signalling(lane, launch->kernel, launch->blocks, launch->shared_bytes,
                                              &launch->arguments, &launch->arguments.signal);
    return gpucore_cuda_launch(lane, launch->kernel, launch->blocks, launch->shared_bytes,
                               &launch->arguments);
}

/* The short kernel checks the offsets and leaves out long segments, which the long kernel then shares. */
static gpucore_status reduce_segments(gpucore_lane *lane, const gpucore_reduce_job *job)
{
    short_launch first;
    long_launch second;
    gpucore_status status = plan_short(lane, job, &first);
    if (status == GPUCORE_OK)
        status = plan_long(lane, job, first.blocks, &second);
    if (status != GPUCORE_OK)
        return status;
    first.arguments.sightings = second.arguments.sightings;
    status = run_short(lane, &first);
    if (status == GPUCORE_OK && job->runs * job->length > LONGEST_SHORT_GROUP)
        status = run_long(lane, &second);
    return status;
}

gpucore_status gpucore_cuda_reduce(gpucore_lane *lane, const gpucore_reduce_job *job)
{
    if (job->stage == REDUCE_MERGE || job->stage == REDUCE_FINISH) {
        const reduce_states_arguments arguments = {lane->faults, *job};
        const size_t blocks = min_size(divide_up(job->groups, REDUCE_THREADS), UINT16_MAX);
        return gpucore_cuda_launch(lane, &states_kernel, (unsigned)blocks, 0, &arguments);
    }
    if (job->offsets)
        return reduce_segments(lane, job);
    if (groups_are_short(lane, job)) {
        short_launch launch;
        const gpucore_status status = plan_short(lane, job, &launch);
        return status == GPUCORE_OK ? run_short(lane, &launch) : status;
    }
    long_launch launch;
    const gpucore_status status = plan_long(lane, job, 0, &launch);
    return status == GPUCORE_OK ? run_long(lane, &launch) : status;
}
