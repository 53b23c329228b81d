#include "cuda/reduce_long.h"

extern const unsigned char gpucore_fatbin_reduce_long[];

enum { MOST_SHARED_BYTES = 72 << 10 /* so that three blocks fit an H100's multiprocessor */ };

typedef enum kernel_kind { KIND_ANY, KIND_DOT, KIND_SUM, KINDS } kernel_kind;

/* clang-format off */
#define LONG(name) {gpucore_fatbin_reduce_long, name, REDUCE_THREADS}
static const gpucore_kernel long_kernels[][KINDS] = {
    {LONG("gpucore_reduce_long_any_f32"), LONG("gpucore_reduce_long_dot_f32"), LONG("gpucore_reduce_long_sum_f32")},
    {LONG("gpucore_reduce_long_any_f64"), LONG("gpucore_reduce_long_dot_f64"), LONG("gpucore_reduce_long_sum_f64")},
    {LONG("gpucore_reduce_long_any_i32"), LONG("gpucore_reduce_long_dot_i32")},
    {LONG("gpucore_reduce_long_any_i64"), LONG("gpucore_reduce_long_dot_i64")}};

static const gpucore_kernel states_kernel = LONG("gpucore_reduce_states");
/* clang-format on */

static const gpucore_kernel *kernel_for(const gpucore_reduce_job *job)
{
    const gpucore_type wide = reduce_wide_type(job->format.type);
    const gpucore_kernel *row = long_kernels[(type_is_float(wide) ? 0 : 2) + (type_size(wide) == 8)];
    if (job->format.needs & NEED_DOT)
        return &row[KIND_DOT];
    return &row[row[KIND_SUM].name && job->format.needs == NEED_SUM ? KIND_SUM : KIND_ANY];
}

/* Lays out the shared memory, with as many columns as fit, and returns its size. */
static size_t plan_shared(const gpucore_lane *lane, const gpucore_reduce_job *job,
                          reduce_long_arguments *arguments)
{
    const size_t states_at =
        table_layout_of(&job->format, 1).bytes + band_bytes(&job->format, REDUCE_THREADS);
    const size_t tallies = reduce_tallies(job) ? REDUCE_THREADS * sizeof(reduction_tally) : 0;
    const size_t room = min_size(gpucore_cuda_limits_of(lane)->shared_bytes, MOST_SHARED_BYTES);
    size_t columns = TABLE_COLUMNS;
    while (states_at + columns * state_bytes(job) + tallies > room)
        columns /= 2;
    /* Tiles of one width go at one pace, and so find in L2 the sectors that they share. */
    columns = divide_up(job->groups, divide_up(job->groups, columns));
    if (!is_interleaved(job))
        columns = 1;
    arguments->table = table_layout_of(&job->format, (unsigned)columns);
    arguments->states_at = (unsigned)states_at;
    arguments->tallies_at = (unsigned)(states_at + columns * state_bytes(job));
    return arguments->tallies_at + tallies;
}

gpucore_status gpucore_cuda_plan_long(gpucore_lane *lane, const gpucore_reduce_job *job, unsigned sightings,
                                      long_launch *launch)
{
    reduce_long_arguments *arguments = &launch->arguments;
    *arguments = (reduce_long_arguments){.faults = lane->faults, .sighting_count = sightings, .job = *job};
    launch->kernel = kernel_for(job);
    launch->shared_bytes = plan_shared(lane, job, arguments);
    arguments->tiles = job->offsets ? SIZE_MAX : divide_up(job->groups, arguments->table.columns);
    /* Narrow elements and long arithmetic leave too few bytes under way. */
    arguments->prefetches = type_size(job->format.type) < 4 || (job->format.needs & NEED_SQUARES);
    unsigned resident;
    gpucore_status status =
        gpucore_cuda_resident_blocks(lane, launch->kernel, launch->shared_bytes, &resident);
    if (status != GPUCORE_OK)
        return status;

    const size_t slot_bytes = sizeof(int64_t) + arguments->table.columns * state_bytes(job);
    const size_t block_records = reduce_tallies(job) ? (size_t)2 * arguments->table.columns : 0;
    const size_t block_bytes = slot_bytes + block_records * sizeof(reduction_tally);
    resident = (unsigned)min_size(resident, max_size(gpucore_cuda_scratch_allowance(lane) / block_bytes, 1));

    const size_t elements = max_size(job->runs * job->length * (job->offsets ? 1 : arguments->tiles), 1);
    const size_t chunk =
        arguments->table.team * STREAM_BATCH_BYTES / type_size(reduce_wide_type(job->format.type));
    if (job->runs == 1 && arguments->tiles <= resident) {
        const size_t useful = divide_up(job->length, chunk * REDUCE_WARPS);
        arguments->per_tile = (unsigned)min_size(resident / arguments->tiles, useful);
        arguments->share = 1;
        launch->blocks = (unsigned)arguments->tiles * arguments->per_tile;
    } else {
        arguments->share = round_up(divide_up(elements, resident), chunk * REDUCE_WARPS);
        launch->blocks = (unsigned)divide_up(elements, arguments->share);
    }

    const size_t records = launch->blocks * block_records;
    status = gpucore_cuda_zero_scratch(lane, min_size(arguments->tiles, launch->blocks) * slot_bytes,
                                       (void **)&arguments->slots);
    if (status == GPUCORE_OK)
        status = gpucore_cuda_scratch(lane, records * sizeof(reduction_tally) + sightings * sizeof(unsigned),
                                      (void **)&arguments->records);
    if (status == GPUCORE_OK)
        arguments->sightings = (unsigned *)(arguments->records + records);
    return status;
}

gpucore_status gpucore_cuda_run_long(gpucore_lane *lane, long_launch *launch)
{
    reduce_long_arguments *arguments = &launch->arguments;
    const bool signals = arguments->job.stage == REDUCE_ALL && arguments->tiles == 1;
    return gpucore_cuda_launch_early(lane, launch->kernel, launch->blocks, launch->shared_bytes, arguments,
                                     signals ? &arguments->signal : NULL);
}

gpucore_status gpucore_cuda_prepare_long(gpucore_lane *lane, const gpucore_reduce_job *job,
                                         unsigned sightings)
{
    gpucore_reduce_job largest = *job;
    largest.runs = 2;
    if (!is_interleaved(job))
        largest.groups = largest.length = UINT16_MAX;
    unsigned resident;
    long_launch launch;
    const gpucore_status status = gpucore_cuda_resident_blocks(lane, &states_kernel, 0, &resident);
    return status == GPUCORE_OK ? gpucore_cuda_plan_long(lane, &largest, sightings, &launch) : status;
}

gpucore_status gpucore_cuda_reduce_states(gpucore_lane *lane, const gpucore_reduce_job *job)
{
    const reduce_states_arguments arguments = {lane->faults, *job};
    const size_t blocks = min_size(divide_up(job->groups, REDUCE_THREADS), UINT16_MAX);
    return gpucore_cuda_launch(lane, &states_kernel, (unsigned)blocks, 0, &arguments);
}
