/* Picks the kernels for a reduction, and divides the work among their blocks. */
#include "cuda/reduce.h"

#include "cuda/kernels/reduce.h"
#include "cuda/launch.h"
#include "cuda/reduce_long.h"
#include "numeric/convert.h"

extern const unsigned char gpucore_fatbin_reduce_short[];
extern const unsigned char gpucore_fatbin_reduce_sums[];
extern const unsigned char gpucore_fatbin_reduce_moments[];
extern const unsigned char gpucore_fatbin_reduce_extremes[];

enum {
    WARP_LANES = 32,
    ALWAYS_SHORT_ROW = 1024,   /* a warp is through with this before a block has set up its table */
    ALWAYS_SHORT_COLUMN = 256, /* likewise a lane */
    SEGMENT_WAVES = 4,         /* of blocks, whose shares of mixed segments take unequal times */
    WARPS_TO_FILL = 64,        /* for each multiprocessor, so that the last round is a small part */
};

typedef enum kernel_kind { KIND_ANY, KIND_DOT, KINDS } kernel_kind;

/* clang-format off */
#define SHORT(name) {gpucore_fatbin_reduce_short, name, REDUCE_THREADS}
static const gpucore_kernel short_kernels[][KINDS] = {
    {SHORT("gpucore_reduce_short_any_f32"), SHORT("gpucore_reduce_short_dot_f32")},
    {SHORT("gpucore_reduce_short_any_f64"), SHORT("gpucore_reduce_short_dot_f64")},
    {SHORT("gpucore_reduce_short_any_i32"), SHORT("gpucore_reduce_short_dot_i32")},
    {SHORT("gpucore_reduce_short_any_i64"), SHORT("gpucore_reduce_short_dot_i64")}};

#define SUMS(name) {gpucore_fatbin_reduce_sums, name, REDUCE_THREADS}
static const gpucore_kernel sum_kernels[] = {
    SUMS("gpucore_sum_short_f32"), SUMS("gpucore_sum_short_f64"), SUMS("gpucore_sum_short_narrow")};

#define EXTREMES(name) {gpucore_fatbin_reduce_extremes, name, REDUCE_THREADS}
static const gpucore_kernel extreme_kernels[] = {
    EXTREMES("gpucore_extreme_short_1"), EXTREMES("gpucore_extreme_short_2"),
    EXTREMES("gpucore_extreme_short_4"), EXTREMES("gpucore_extreme_short_8")};

static const gpucore_kernel moments_kernel = {gpucore_fatbin_reduce_moments, "gpucore_moments_short", REDUCE_THREADS};
/* clang-format on */

static const gpucore_kernel *kernel_for(const gpucore_kernel (*kernels)[KINDS], const gpucore_reduce_job *job)
{
    const gpucore_type wide = reduce_wide_type(job->format.type);
    const gpucore_kernel *row = kernels[(type_is_float(wide) ? 0 : 2) + (type_size(wide) == 8)];
    return &row[job->format.needs & NEED_DOT ? KIND_DOT : KIND_ANY];
}

/* The kernel that gets just these results from each short group, or NULL. */
static const gpucore_kernel *lean_kernel_for(const gpucore_reduce_job *job)
{
    const gpucore_type type = job->format.type;
    const unsigned needs = job->format.needs & ~(unsigned)NEED_POSITION;
    if (job->runs != 1)
        return NULL;
    if ((needs | NEED_SUM) == (NEED_SUM | NEED_SQUARES))
        return reduce_wide_type(type) == GPUCORE_F32 && !job->skip_nan ? &moments_kernel : NULL;
    if (job->output_count != 1)
        return NULL;
    if (needs == NEED_MIN || needs == NEED_MAX)
        return &extreme_kernels[bit_length(type_size(type)) - 1];
    if (needs != NEED_SUM || job->skip_nan || type == GPUCORE_I64 || type == GPUCORE_U64)
        return NULL;
    return &sum_kernels[type == GPUCORE_F32 ? 0 : type == GPUCORE_F64 ? 1 : 2];
}

static merit_masks ranking_of(const reduction_format *format)
{
    const gpucore_type type = format->type;
    const bool largest = format->needs & NEED_MAX;
    const uint64_t sign = type_sign_bit(type);
    return (merit_masks){element_merit(type, 0, largest), element_merit(type, sign, largest) ^ sign,
                         type_is_float(type) ? float_infinity(type) : sign - 1};
}

/* Whether a lane or a warp for each group does better than blocks that share groups. */
static bool groups_are_short(const gpucore_lane *lane, const gpucore_reduce_job *job)
{
    const size_t warps = (size_t)gpucore_cuda_limits_of(lane)->multiprocessors * WARPS_TO_FILL;
    const size_t length = job->runs * job->length;
    if (job->stage != REDUCE_ALL || (job->groups == 1 && length != 0))
        return false;
    /* Tiles of 4-byte columns are the widest, and soon the faster however many there are. */
    const size_t longest_of_many =
        type_size(job->format.type) == 4 ? 2 * ALWAYS_SHORT_COLUMN : LONGEST_SHORT_GROUP;
    if (is_interleaved(job))
        return length <= (job->groups >= warps * WARP_LANES ? longest_of_many : ALWAYS_SHORT_COLUMN);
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
    launch->kernel = lean_kernel_for(job);
    const size_t note_bytes = !launch->kernel                     ? sizeof(padded_summary)
                              : launch->kernel == &moments_kernel ? MOMENTS_NOTE_BYTES
                                                                  : LEAN_NOTE_BYTES;
    launch->shared_bytes = REDUCE_WARPS * state_bytes(job) + REDUCE_THREADS * note_bytes;
    if (!launch->kernel)
        launch->kernel = kernel_for(short_kernels, job);
    unsigned resident;
    const gpucore_status status =
        gpucore_cuda_resident_blocks(lane, launch->kernel, launch->shared_bytes, &resident);
    if (status != GPUCORE_OK)
        return status;

    const size_t elements = job->runs * job->length * (job->offsets ? 1 : job->groups);
    const size_t busy_warps = is_interleaved(job) ? 0 : min_size(job->groups, elements / ALWAYS_SHORT_ROW);
    const size_t warps = max_size(divide_up(job->groups, WARP_LANES), busy_warps);
    launch->blocks = (unsigned)min_size(divide_up(warps, REDUCE_WARPS),
                                        (size_t)resident * (job->offsets ? SEGMENT_WAVES : 1));
    launch->arguments = (reduce_short_arguments){
        .faults = lane->faults,
        .per_warp = divide_up(job->groups, max_size(launch->blocks, 1) * REDUCE_WARPS),
        .ranking = ranking_of(&job->format),
        .interleaved = is_interleaved(job),
        .largest_offset =
            job->offsets ? min_size(job->position.start + elements, integer_largest(job->offsets_type)) : 0,
        .length = (unsigned)(job->runs * job->length),
        .job = *job};
    return GPUCORE_OK;
}

static gpucore_status run_short(gpucore_lane *lane, const short_launch *launch)
{
    return gpucore_cuda_launch_early(lane, launch->kernel, launch->blocks, launch->shared_bytes,
                                     &launch->arguments, NULL);
}

/* The short kernel checks the offsets and leaves out long segments, which the long kernel then shares. */
static gpucore_status reduce_segments(gpucore_lane *lane, const gpucore_reduce_job *job)
{
    short_launch first;
    long_launch second;
    gpucore_status status = plan_short(lane, job, &first);
    if (status == GPUCORE_OK)
        status = gpucore_cuda_plan_long(lane, job, first.blocks, &second);
    if (status != GPUCORE_OK)
        return status;
    first.arguments.sightings = second.arguments.sightings;
    status = run_short(lane, &first);
    if (status == GPUCORE_OK && job->runs * job->length > LONGEST_SHORT_GROUP)
        status = gpucore_cuda_run_long(lane, &second);
    return status;
}

/* Loads every kernel that a part of the job might get, and takes the scratch of the largest. */
static gpucore_status prepare(gpucore_lane *lane, const gpucore_reduce_job *job)
{
    const gpucore_kernel *const others[] = {kernel_for(short_kernels, job), lean_kernel_for(job)};
    unsigned resident = 0;
    gpucore_status status = gpucore_cuda_prepare_whole(lane, job);
    for (size_t i = 0; i < 2 && status == GPUCORE_OK; i++)
        if (others[i])
            status = gpucore_cuda_resident_blocks(lane, others[i], 0, &resident);
    return status == GPUCORE_OK ? gpucore_cuda_prepare_long(lane, job, resident * SEGMENT_WAVES) : status;
}

gpucore_status gpucore_cuda_reduce(gpucore_lane *lane, const gpucore_reduce_job *job)
{
    if (job->stage == REDUCE_PREPARE)
        return prepare(lane, job);
    if (job->stage == REDUCE_MERGE || job->stage == REDUCE_FINISH)
        return gpucore_cuda_reduce_states(lane, job);
    if (job->offsets)
        return reduce_segments(lane, job);
    if (gpucore_cuda_is_whole(lane, job))
        return gpucore_cuda_reduce_whole(lane, job);
    if (groups_are_short(lane, job)) {
        short_launch launch;
        const gpucore_status status = plan_short(lane, job, &launch);
        return status == GPUCORE_OK ? run_short(lane, &launch) : status;
    }
    long_launch launch;
    const gpucore_status status = gpucore_cuda_plan_long(lane, job, 0, &launch);
    return status == GPUCORE_OK ? gpucore_cuda_run_long(lane, &launch) : status;
}
