#include "cuda/reduce_long.h"

extern const unsigned char gpucore_fatbin_reduce_long[];

enum {
    MOST_SHARED_BYTES =
        64 << 10,              /* so that three blocks fit an H100's multiprocessor, and leave it some L1 */
    STATIC_SHARED_BYTES = 256, /* room for what a kernel declares itself */
    MOST_STAGED_BYTES = 32 << 10, /* of states to be finished */
    CHUNKS_OF_A_LONG_RUN = 16,
    MOST_FOLDED_GROUPS = 16,
    FEW_TILES = 32,
    ALIGNED_TILE_BYTES = 64
};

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
    const bool has_one_sum = job->format.needs == NEED_SUM || job->format.needs == NEED_MAGNITUDES;
    return &row[row[KIND_SUM].name && has_one_sum ? KIND_SUM : KIND_ANY];
}

static size_t stream_count(const gpucore_reduce_job *job)
{
    return STREAM_BATCH_BYTES / type_size(reduce_wide_type(job->format.type));
}

/* Lays out the shared memory, and returns its size. The states of several columns lie over the bands. */
static size_t lay_out(const gpucore_reduce_job *job, size_t lanes, size_t columns,
                      reduce_long_arguments *arguments)
{
    const size_t bands = kernel_for(job) == &long_kernels[0][KIND_SUM] ? band_bytes(REDUCE_THREADS) : 0;
    arguments->table = table_layout_of(&job->format, crew_shape_of(lanes, columns));
    const size_t states_at = arguments->table.bytes + (columns == 1 ? bands : 0);
    arguments->states_at = (unsigned)states_at;
    arguments->tallies_at =
        (unsigned)max_size(states_at + columns * state_bytes(job), arguments->table.bytes + bands);
    return arguments->tallies_at + (reduce_tallies(job) ? REDUCE_THREADS * sizeof(reduction_tally) : 0);
}

/* What a block needs for each column of a tile that it shares. */
static size_t slot_bytes(const gpucore_reduce_job *job)
{
    return sizeof(int64_t) + state_bytes(job);
}

static size_t column_records(const gpucore_reduce_job *job)
{
    return reduce_tallies(job) ? 2 : 0;
}

/* The most columns, over all blocks, that the scratch may serve. */
static size_t affordable_columns(const gpucore_lane *lane, const gpucore_reduce_job *job)
{
    const size_t bytes = slot_bytes(job) + column_records(job) * sizeof(reduction_tally);
    return max_size(gpucore_cuda_scratch_allowance(lane) / bytes, 1);
}

static bool runs_are_short(const gpucore_reduce_job *job, size_t team)
{
    return job->runs > 1 && job->length < CHUNKS_OF_A_LONG_RUN * team * stream_count(job);
}

static bool runs_interleave_groups(const reduce_strides *strides, size_t groups)
{
    return strides->step == groups * strides->group;
}

static bool folds(const gpucore_reduce_job *job)
{
    const size_t groups = job->groups;
    if (job->offsets || groups > MOST_FOLDED_GROUPS || job->length < 2 ||
        !runs_are_short(job, SLICE_LANES / groups))
        return false;
    return groups == 1 ||
           (is_interleaved(job) && runs_interleave_groups(&job->x, groups) &&
            runs_interleave_groups(&job->y, groups) && runs_interleave_groups(&job->position, groups));
}

static reduce_strides folded(reduce_strides strides, size_t groups)
{
    return (reduce_strides){strides.start, strides.step / groups, 0, strides.run};
}

/* The columns of each of the fewest even tiles that are at most `widest`. */
static size_t even_width(size_t columns, size_t widest)
{
    return divide_up(columns, divide_up(columns, widest));
}

static void fold(reduce_long_arguments *arguments)
{
    gpucore_reduce_job *job = &arguments->job;
    const size_t groups = job->groups;
    const size_t lanes = groups == 1 ? REDUCE_THREADS : arguments->table.crew.lanes;
    const size_t places = even_width(job->length, lanes / groups);
    arguments->walk = crew_shape_of(lanes, places * groups);
    arguments->strips = (unsigned)divide_up(job->length, places);
    job->x = folded(job->x, groups);
    job->y = folded(job->y, groups);
    job->position = folded(job->position, groups);
    job->groups *= job->length;
    job->length = job->runs;
    job->runs = 1;
}

/* Makes the tiles as wide as pays and fits, since those that share a memory sector may each fetch it. */
static size_t plan_tiles(const gpucore_lane *lane, const gpucore_reduce_job *job,
                         reduce_long_arguments *arguments)
{
    if (!is_interleaved(job))
        return lay_out(job, SLICE_LANES, 1, arguments);
    const size_t room =
        min_size(gpucore_cuda_limits_of(lane)->shared_bytes - STATIC_SHARED_BYTES, MOST_SHARED_BYTES);
    /* A few even tiles may leave half of the lanes idle, which narrower ones with teams of two or three do
     * not. */
    const bool has_few_tiles =
        job->groups > REDUCE_THREADS && job->groups < (size_t)FEW_TILES * REDUCE_THREADS;
    for (size_t width = REDUCE_THREADS;; width /= 2) {
        const size_t columns =
            even_width(job->groups, has_few_tiles ? min_size(width, REDUCE_THREADS / 2) : width);
        const size_t lanes = columns == 1 ? SLICE_LANES : max_size(width, SLICE_LANES);
        const size_t bytes = lay_out(job, lanes, columns, arguments);
        /* One block merges the records of all that share its tile. */
        const bool many_records = reduce_tallies(job) && columns * columns > SLICE_LANES * job->groups;
        const bool pays =
            lanes == SLICE_LANES || !(many_records || (runs_are_short(job, lanes / columns) && !folds(job)));
        if (columns == 1 || (pays && bytes <= room && columns <= affordable_columns(lane, job)))
            return bytes;
    }
}

/* Narrows the tiles if that lets their blocks fill the device, or whole waves of it, more evenly. */
static void even_out_tiles(reduce_long_arguments *arguments, size_t resident)
{
    const size_t tiles = arguments->tiles;
    const size_t most = tiles <= resident ? resident / (resident / tiles) : round_up(tiles, resident);
    const size_t columns = round_up(divide_up(arguments->groups, most),
                                    ALIGNED_TILE_BYTES / type_size(arguments->job.format.type));
    if (columns < arguments->walk.columns) {
        arguments->walk = arguments->table.crew = crew_shape_of(arguments->walk.lanes, columns);
        arguments->tiles = divide_up(arguments->groups, columns);
    }
}

/* Of each group, that a block takes at a time. */
static size_t round_elements(const reduce_long_arguments *arguments)
{
    return arguments->walk.team * stream_count(&arguments->job) * REDUCE_THREADS / arguments->walk.lanes;
}

/* Returns the number of blocks. */
static size_t plan_blocks(reduce_long_arguments *arguments, size_t resident)
{
    const gpucore_reduce_job *job = &arguments->job;
    const size_t round = round_elements(arguments);
    /* Tiles of columns go in step, however many, as they share memory pages. */
    if (job->runs == 1 && (arguments->tiles <= resident || arguments->walk.columns > 1)) {
        const size_t turns =
            min_size(resident / arguments->tiles / arguments->strips, divide_up(job->length, round));
        arguments->per_tile = (unsigned)max_size(turns, 1) * arguments->strips;
        arguments->share = 1;
        return arguments->tiles * arguments->per_tile;
    }
    const size_t elements = max_size(job->runs * job->length * (job->offsets ? 1 : arguments->tiles), 1);
    arguments->share = round_up(divide_up(elements, resident), round);
    return divide_up(elements, arguments->share);
}

static gpucore_status take_scratch(gpucore_lane *lane, const gpucore_reduce_job *job, size_t slots,
                                   size_t block_columns, reduce_long_arguments *arguments)
{
    const size_t records = block_columns * column_records(job);
    segment_list *list = &arguments->list;
    gpucore_status status = gpucore_cuda_zero_scratch(lane, sizeof(list_header) + slots * slot_bytes(job),
                                                      (void **)&list->header);
    if (status == GPUCORE_OK)
        status = gpucore_cuda_scratch(
            lane, records * sizeof(reduction_tally) + list->capacity * sizeof(listed_segment),
            (void **)&arguments->records);
    if (status == GPUCORE_OK) {
        arguments->slots = (int64_t *)(list->header + 1);
        list->entries = (listed_segment *)(arguments->records + records);
    }
    return status;
}

gpucore_status gpucore_cuda_plan_long(gpucore_lane *lane, const gpucore_reduce_job *job, size_t listed,
                                      long_launch *launch)
{
    reduce_long_arguments *arguments = &launch->arguments;
    *arguments = (reduce_long_arguments){.faults = lane->faults,
                                         .list.capacity = listed,
                                         .strips = 1,
                                         .groups = job->groups,
                                         .count = job->runs * job->length,
                                         .job = *job};
    launch->kernel = kernel_for(job);
    launch->shared_bytes = plan_tiles(lane, job, arguments);
    const crew_shape *crew = &arguments->table.crew;
    unsigned resident;
    const gpucore_status status =
        gpucore_cuda_resident_blocks(lane, launch->kernel, launch->shared_bytes, &resident);
    if (status != GPUCORE_OK)
        return status;
    resident = (unsigned)min_size(resident, affordable_columns(lane, job) / crew->columns);

    arguments->walk = *crew;
    arguments->tiles = job->offsets ? SIZE_MAX : divide_up(job->groups, crew->columns);
    if (arguments->tiles == 1 && folds(job) && job->length <= (size_t)resident * crew->team)
        fold(arguments);
    else if (crew->columns > 1 && arguments->tiles > 1 && job->runs == 1)
        even_out_tiles(arguments, resident);
    /* Narrow elements, long arithmetic and idle lanes leave too few bytes under way. */
    arguments->prefetches = type_size(job->format.type) < 4 || (job->format.needs & NEED_SQUARES) ||
                            8 * arguments->walk.team * arguments->walk.columns < 7 * arguments->walk.lanes;
    arguments->has_short_strides =
        max_size(arguments->job.x.step, arguments->job.y.step) <= UINT32_MAX / arguments->walk.team;
    arguments->abreast =
        arguments->walk.columns > 1 && arguments->job.runs == 1 && type_size(job->format.type) > 1;
    launch->blocks = (unsigned)plan_blocks(arguments, resident);
    arguments->jump.elements =
        round_elements(arguments) * max_size(arguments->per_tile / arguments->strips, 1);
    arguments->jump.x = arguments->jump.elements * arguments->job.x.step;
    arguments->jump.y = arguments->jump.elements * arguments->job.y.step;
    const size_t sharing = arguments->per_tile == 1 ? 0 : launch->blocks;
    return take_scratch(lane, job, min_size(arguments->tiles, sharing) * crew->columns,
                        sharing * crew->columns, arguments);
}

gpucore_status gpucore_cuda_run_long(gpucore_lane *lane, long_launch *launch)
{
    reduce_long_arguments *arguments = &launch->arguments;
    const bool signals = arguments->job.stage == REDUCE_ALL && arguments->tiles == 1;
    return gpucore_cuda_launch_early(lane, launch->kernel, launch->blocks, launch->shared_bytes, arguments,
                                     signals ? &arguments->signal : NULL);
}

gpucore_status gpucore_cuda_prepare_long(gpucore_lane *lane, const gpucore_reduce_job *job, size_t listed)
{
    unsigned resident;
    gpucore_status status = gpucore_cuda_resident_blocks(lane, &states_kernel, 0, &resident);
    if (status == GPUCORE_OK)
        status = gpucore_cuda_resident_blocks(lane, kernel_for(job), 0, &resident);
    if (status != GPUCORE_OK)
        return status;
    const size_t widest =
        is_interleaved(job)
            ? min_size(job->groups, min_size(REDUCE_THREADS, MOST_SHARED_BYTES / state_bytes(job)))
            : 1;
    const size_t block_columns = min_size(resident * widest, affordable_columns(lane, job));
    /* The last tile may be part empty. */
    const size_t slots = is_interleaved(job) ? min_size(block_columns, job->groups + widest) : block_columns;
    return take_scratch(lane, job, slots, block_columns, &(reduce_long_arguments){.list.capacity = listed});
}

gpucore_status gpucore_cuda_reduce_states(gpucore_lane *lane, const gpucore_reduce_job *job)
{
    const size_t staged = job->stage == REDUCE_FINISH ? state_bytes(job) : 0;
    const size_t per_turn =
        min_size(min_size(job->groups, REDUCE_THREADS), MOST_STAGED_BYTES / max_size(staged, 1));
    const reduce_states_arguments arguments = {lane->faults, (unsigned)per_turn, *job};
    const size_t blocks = min_size(divide_up(job->groups, per_turn), UINT16_MAX);
    return gpucore_cuda_launch_early(lane, &states_kernel, (unsigned)blocks, per_turn * staged, &arguments,
                                     NULL);
}
