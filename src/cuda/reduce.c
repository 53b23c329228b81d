/* Picks the kernels for a reduction, and divides the work among their blocks. */
#include "cuda/reduce.h"

#include "core/error.h"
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
    ALWAYS_SHORT_ROW = 1024,        /* a warp is through with this before a block has set up its table */
    ALWAYS_SHORT_COLUMN = 256,      /* likewise a lane */
    WARPS_TO_FILL = 64,             /* for each multiprocessor, so that the last round is a small part */
    ROW_SHARE_BYTES = 12 << 10,     /* for a warp; small shares keep the last wave short */
    SEGMENT_SHARE_BYTES = 30 << 10, /* more, since the warp first searches for it */
    GROUP_BYTES = 16,               /* that cost as much as a group's bounds and result */
    SAMPLED_GROUP_BYTES = 4 << 10,  /* from which a share has too few groups to learn from its first */
    BLOCK_SEGMENT = 768,            /* the mean length from which a block takes each segment of f32 */
    LONGEST_UNLISTED = 1 << 20,     /* segment, whose integers still add exactly in doubles */
    MOST_LISTED = 1 << 17,          /* segments, unless there are over 2^37 elements */
    SEGMENT_KERNELS = 4
};

_Static_assert(SEGMENT_SHARE_BYTES / GROUP_BYTES < MOST_ROUNDS * WARP_LANES, "a share has too many rounds");

/* clang-format off */
#define SHORT(name) {gpucore_fatbin_reduce_short, name, WARP_LANES}
static const gpucore_kernel general_kernels[] = {SHORT("gpucore_reduce_short_any"), SHORT("gpucore_reduce_short_dot")};

#define SUMS(name) {gpucore_fatbin_reduce_sums, name, WARP_LANES}
static const gpucore_kernel f32_sum_kernel = SUMS("gpucore_sum_short_f32");
static const gpucore_kernel precise_sum_kernel = SUMS("gpucore_sum_short_precise");
static const gpucore_kernel narrow_sum_kernel = SUMS("gpucore_sum_short_narrow");

#define EXTREMES(name) {gpucore_fatbin_reduce_extremes, name, WARP_LANES}
static const gpucore_kernel extreme_kernels[] = {
    EXTREMES("gpucore_extreme_short_1"), EXTREMES("gpucore_extreme_short_2"),
    EXTREMES("gpucore_extreme_short_4"), EXTREMES("gpucore_extreme_short_8")};

static const gpucore_kernel moments_kernel = {gpucore_fatbin_reduce_moments, "gpucore_moments_short", WARP_LANES};

#define SEGMENTS(threads) {gpucore_fatbin_reduce_sums, "gpucore_sum_segments_f32", threads}
static const gpucore_kernel segment_kernels[SEGMENT_KERNELS] = {SEGMENTS(128), SEGMENTS(256), SEGMENTS(512), SEGMENTS(SEGMENT_THREADS)};
/* clang-format on */

static const gpucore_kernel *general_kernel_for(const gpucore_reduce_job *job)
{
    return &general_kernels[(job->format.needs & NEED_DOT) != 0];
}

static bool has_wide_results(const gpucore_reduce_job *job)
{
    for (unsigned i = 0; i < job->output_count; i++)
        if (job->outputs[i].type == GPUCORE_F64)
            return true;
    return false;
}

/* The kernel that gets just these results from each short group, or NULL. */
static const gpucore_kernel *lean_kernel_for(const gpucore_reduce_job *job)
{
    const gpucore_type type = job->format.type;
    const unsigned needs = job->format.needs & ~(unsigned)NEED_POSITION;
    const bool single = job->output_count == 1;
    if (job->runs != 1)
        return NULL;
    if (single &&
        (needs == NEED_MIN || needs == NEED_MAX ||
         (job->outputs->op == GPUCORE_NORM_INF && job->outputs->type == type && type_is_float(type))))
        return &extreme_kernels[bit_length(type_size(type)) - 1];
    if (single && needs == NEED_SUM && !(job->skip_nan && type_is_float(type))) {
        const bool precise = type_size(type) == 8 || (type == GPUCORE_F32 && has_wide_results(job));
        return precise ? &precise_sum_kernel : type == GPUCORE_F32 ? &f32_sum_kernel : &narrow_sum_kernel;
    }
    for (unsigned i = 0; i < job->output_count; i++)
        if (!reduction_reads_sums(job->outputs[i].op))
            return NULL;
    const bool one_sum = !(needs & NEED_SUM && needs & NEED_MAGNITUDES);
    return one_sum && !(needs & NEED_DOT) && type != GPUCORE_I64 && type != GPUCORE_U64 ? &moments_kernel
                                                                                        : NULL;
}

static merit_masks ranking_of(const gpucore_reduce_job *job)
{
    const gpucore_type type = job->format.type;
    const bool largest = job->format.needs & NEED_MAX;
    const bool magnitudes = largest && job->format.needs & NEED_MIN;
    const uint64_t sign = type_sign_bit(type);
    const uint64_t each = UINT64_MAX / type_all_bits(type);
    const uint64_t flip = magnitudes ? 0 : element_merit(type, 0, largest);
    if (!type_is_float(type))
        return (merit_masks){.flip = flip * each};
    return (merit_masks){flip * each, (magnitudes ? sign : sign - 1) * each,
                         (sign - 1 - float_infinity(type)) * each, job->skip_nan ? UINT64_MAX : 0,
                         float_nan(type)};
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
    return length <= (job->groups >= warps / 4 ? LONGEST_SHORT_GROUP : ALWAYS_SHORT_ROW);
}

typedef struct short_launch {
    const gpucore_kernel *kernel;
    unsigned blocks;
    reduce_short_arguments arguments;
} short_launch;

static unsigned copy_unit_of(const gpucore_reduce_job *job)
{
    const size_t size = type_size(job->format.type);
    const size_t starts = job->x.start | job->x.group;
    if (job->offsets || is_interleaved(job) || job->x.step != size || job->length == 0 ||
        job->length * size > LONGEST_PITCHED_COPY)
        return 0;
    return starts % 16 == 0 ? 16 : starts % 4 == 0 ? 4 : 0;
}

static unsigned dot_unit_of(const gpucore_reduce_job *job)
{
    const gpucore_type type = job->format.type;
    const size_t size = type_size(type);
    const bool is_narrow =
        size == 1 || (type_is_float(type) && size < 8 && !job->skip_nan && !has_wide_results(job));
    if (!(job->format.needs & NEED_DOT) || !is_narrow || job->offsets || job->runs != 1 || job->length == 0 ||
        is_interleaved(job) || job->x.step != size || job->y.step != size)
        return 0;
    const size_t ends = job->x.start | job->x.group | job->y.start | job->y.group | job->length * size;
    return ends % 16 == 0 ? 16 : ends % 4 == 0 ? 4 : 0;
}

/* Staging copies a long row in pieces that straddle cache lines, which halves the speed of the link. */
static bool has_long_pinned_rows(const gpucore_lane *lane, const gpucore_reduce_job *job)
{
    enum { LONG_ROW_BYTES = 768, FEWEST_ROWS = 64 };
    return !job->offsets && job->groups >= FEWEST_ROWS &&
           job->length * type_size(job->format.type) >= LONG_ROW_BYTES &&
           gpucore_cuda_is_pinned(lane, reduce_address(&job->x, 0, 0, 0));
}

static reduce_short_arguments describe_short(const gpucore_lane *lane, const gpucore_reduce_job *job)
{
    const gpucore_type type = job->format.type;
    const size_t length = job->runs * job->length;
    const bool adjacent = job->x.step == type_size(type) || job->length == 1;
    const bool dense = adjacent && job->runs == 1 &&
                       (job->offsets || job->x.group == length * type_size(type)) &&
                       !has_long_pinned_rows(lane, job);
    reduce_short_arguments arguments = {
        .faults = lane->faults,
        .round_stride = WARP_LANES,
        .segment_cost = (unsigned)(GROUP_BYTES / type_size(type)),
        .pitch = job->offsets ? (dense ? type_size(type) : job->x.step) : job->x.group,
        .length = (unsigned)(job->offsets ? min_size(max_size(length / MOST_LISTED + 1, LONGEST_SHORT_GROUP),
                                                     LONGEST_UNLISTED)
                                          : length),
        .pivots = job->format.needs == (NEED_SUM | NEED_SQUARES),
        .largest_offset =
            job->offsets ? min_size(job->position.start + length, integer_largest(job->offsets_type)) : 0,
        .interleaved = is_interleaved(job) && !dense,
        .dense = dense,
        .copy_unit = dense ? 0 : copy_unit_of(job),
        .dot_unit = dot_unit_of(job),
        .samples = dense && type >= GPUCORE_F32 &&
                   length * type_size(type) / (job->offsets ? job->groups + 1 : 1) >= SAMPLED_GROUP_BYTES,
        .wide_results = has_wide_results(job),
        .integer_sign = type_is_signed_integer(type) ? type_sign_bit(type) : 0,
        .least_integer = -0x1p63,
        .integer_limit = 0x1p63,
        .ranking = ranking_of(job),
        .job = *job};
    for (unsigned i = 0; i < job->output_count; i++) {
        const gpucore_type out = job->outputs[i].type;
        arguments.pivots &= job->outputs[i].op != GPUCORE_NORM2;
        if (!type_is_float(out) && (double)integer_smallest(out) > arguments.least_integer)
            arguments.least_integer = (double)integer_smallest(out);
        if (!type_is_float(out) && (double)integer_largest(out) < arguments.integer_limit)
            arguments.integer_limit = (double)integer_largest(out) + 1;
    }
    return arguments;
}

static gpucore_status plan_short(gpucore_lane *lane, const gpucore_reduce_job *job, short_launch *launch)
{
    launch->kernel = lean_kernel_for(job);
    if (!launch->kernel)
        launch->kernel = general_kernel_for(job);
    unsigned resident;
    const gpucore_status status = gpucore_cuda_resident_blocks(lane, launch->kernel, 0, &resident);
    if (status != GPUCORE_OK)
        return status;

    reduce_short_arguments *arguments = &launch->arguments;
    *arguments = describe_short(lane, job);
    const size_t rounds = divide_up(job->groups, WARP_LANES);
    if (arguments->interleaved) {
        launch->blocks = (unsigned)min_size(rounds, max_size(resident, divide_up(rounds, MOST_ROUNDS)));
        arguments->per_warp = WARP_LANES;
        arguments->round_stride = (size_t)launch->blocks * WARP_LANES;
        return GPUCORE_OK;
    }

    const size_t elements = job->runs * job->length * (job->offsets ? 1 : job->groups);
    const size_t cost = elements + arguments->segment_cost * job->groups;
    const size_t to_fill = min_size(max_size(rounds, elements / ALWAYS_SHORT_ROW), resident);
    size_t warps = max_size(
        divide_up(cost, (job->offsets ? SEGMENT_SHARE_BYTES : ROW_SHARE_BYTES) / type_size(job->format.type)),
        max_size(to_fill, 1));
    /* Two segments are never much more than a share. */
    if (!job->offsets || job->groups <= 2 * warps) {
        const size_t per_warp = max_size(divide_up(job->groups, warps), 1);
        arguments->per_warp =
            per_warp > WARP_LANES ? round_up(per_warp - WARP_LANES / 2, WARP_LANES) : per_warp;
        warps = divide_up(job->groups, arguments->per_warp);
    }
    launch->blocks = (unsigned)warps;
    arguments->part_cost = divide_up(cost, max_size(warps, 1));
    return GPUCORE_OK;
}

static gpucore_status run_short(gpucore_lane *lane, const short_launch *launch)
{
    return gpucore_cuda_launch_early(lane, launch->kernel, launch->blocks, 0, &launch->arguments, NULL);
}

/* The first launch checks the offsets and lists the segments that it leaves, which the long kernel shares. */
static gpucore_status run_both(gpucore_lane *lane, short_launch *first, size_t listed)
{
    long_launch second;
    gpucore_status status = gpucore_cuda_plan_long(lane, &first->arguments.job, listed, &second);
    if (status != GPUCORE_OK)
        return status;
    first->arguments.list = second.arguments.list;
    status = run_short(lane, first);
    if (status == GPUCORE_OK)
        status = gpucore_cuda_run_long(lane, &second);
    if (status != GPUCORE_OK)
        (void)gpucore_cuda_clear(lane, second.arguments.list.header, sizeof(list_header));
    return status;
}

/* A block for each segment. Any of them may be listed, so they go MOST_LISTED at a time. */
static gpucore_status sum_by_blocks(gpucore_lane *lane, short_launch *launch)
{
    gpucore_reduce_job *job = &launch->arguments.job;
    const size_t mean = job->length / job->groups;
    /* Twice the threads for four times the length. */
    launch->kernel =
        &segment_kernels[min_size((size_t)(bit_length(mean / BLOCK_SEGMENT) - 1) / 2, SEGMENT_KERNELS - 1)];
    /* Longer ones too, if there are enough to keep all blocks busy. */
    launch->arguments.length = (unsigned)max_size(
        launch->arguments.length, min_size(min_size(2 * mean, job->length / 512), LONGEST_UNLISTED));
    gpucore_status status = GPUCORE_OK;
    for (size_t left = job->groups; left && status == GPUCORE_OK; left -= job->groups) {
        job->groups = launch->blocks = (unsigned)min_size(left, MOST_LISTED);
        status = run_both(lane, launch, job->groups);
        job->offsets += job->groups * job->offsets_stride;
        job->outputs->data += job->groups * job->outputs->stride;
    }
    return status;
}

static gpucore_status reduce_segments(gpucore_lane *lane, const gpucore_reduce_job *job)
{
    const size_t elements = job->runs * job->length;
    if (elements >> (LISTED_ELEMENT_BITS - 1))
        return gpucore_fail(GPUCORE_ERROR_UNSUPPORTED,
                            "on a GPU, offsets can divide fewer than 2^%d elements", LISTED_ELEMENT_BITS - 1);
    short_launch launch;
    const gpucore_status status = plan_short(lane, job, &launch);
    if (status != GPUCORE_OK)
        return status;
    if (elements <= launch.arguments.length)
        return run_short(lane, &launch);
    if (launch.kernel == &f32_sum_kernel && launch.arguments.dense && job->groups &&
        elements / job->groups >= BLOCK_SEGMENT)
        return sum_by_blocks(lane, &launch);
    return run_both(lane, &launch, min_size(job->groups, elements / launch.arguments.length));
}

/* Loads every kernel that a part of the job might get, and takes the scratch of the largest. */
static gpucore_status prepare(gpucore_lane *lane, const gpucore_reduce_job *job)
{
    const gpucore_kernel *lean = lean_kernel_for(job);
    unsigned resident;
    gpucore_status status = gpucore_cuda_prepare_whole(lane, job);
    if (status == GPUCORE_OK)
        status = gpucore_cuda_resident_blocks(lane, general_kernel_for(job), 0, &resident);
    if (status == GPUCORE_OK && lean)
        status = gpucore_cuda_resident_blocks(lane, lean, 0, &resident);
    for (size_t i = 0; i < SEGMENT_KERNELS && lean == &f32_sum_kernel && status == GPUCORE_OK; i++)
        status = gpucore_cuda_resident_blocks(lane, &segment_kernels[i], 0, &resident);
    /* A piece is no larger than the limit on memory, of which the allowance is an eighth. */
    const size_t listed = min_size(MOST_LISTED, gpucore_cuda_scratch_allowance(lane) / 256);
    return status == GPUCORE_OK ? gpucore_cuda_prepare_long(lane, job, listed) : status;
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
