/* Lays out the scratch of a sort, and launches its kernels. */
#include "cuda/sort.h"

#include "cuda/kernels/sort.h"
#include "cuda/launch.h"

extern const unsigned char gpucore_fatbin_sort[];

enum { STATIC_SHARED_BYTES = 1024 }; /* room for what a kernel declares itself */

static const gpucore_kernel small_kernel = {gpucore_fatbin_sort, "gpucore_sort_small", SORT_SMALL_THREADS};
static const gpucore_kernel survey_kernel = {gpucore_fatbin_sort, "gpucore_sort_survey", SORT_SURVEY_THREADS};
static const gpucore_kernel fill_kernel = {gpucore_fatbin_sort, "gpucore_sort_fill", SORT_FILL_THREADS};

typedef struct pass_kind {
    size_t key_bytes, position_bytes; /* as the kernel holds them */
    gpucore_kernel few, many;
} pass_kind;

#define PASS_KIND(key_bytes, position_bytes, name)                                                           \
    {                                                                                                        \
        key_bytes, position_bytes, {gpucore_fatbin_sort, name, SORT_FEW_THREADS},                            \
            {gpucore_fatbin_sort, name, SORT_MANY_THREADS},                                                  \
    }

static const pass_kind *choose_kind(const gpucore_sort_job *job)
{
    static const pass_kind keys[] = {PASS_KIND(4, 0, "gpucore_sort_keys32"),
                                     PASS_KIND(8, 0, "gpucore_sort_keys64")};
    static const pass_kind ordered[] = {PASS_KIND(4, 4, "gpucore_sort_ordered32"),
                                        PASS_KIND(8, 4, "gpucore_sort_ordered64")};
    static const pass_kind huge = PASS_KIND(8, 8, "gpucore_sort_ordered_huge");
    const bool is_wide = type_size(job->type) == 8;
    return !job->order ? &keys[is_wide] : job->count > UINT32_MAX ? &huge : &ordered[is_wide];
}

static gpucore_status survey(gpucore_lane *lane, sort_arguments *arguments)
{
    enum { BLOCK_BYTES = 32 << 10, MOST_BLOCK_KEYS = 1 << 30, KEYS_PER_COPY = 4096, MOST_COPIES = 32 };
    const gpucore_cuda_limits *limits = gpucore_cuda_limits_of(lane);
    const size_t count = arguments->job.count, size = type_size(arguments->job.type);
    const size_t blocks = max_size(min_size(divide_up(count * size, BLOCK_BYTES), limits->multiprocessors),
                                   divide_up(count, MOST_BLOCK_KEYS));
    const size_t copy_bytes = size * SORT_DIGITS * sizeof(unsigned);
    const size_t affordable = min_size((limits->shared_bytes - STATIC_SHARED_BYTES) / copy_bytes,
                                       count / blocks / KEYS_PER_COPY + 1);
    arguments->counter_copies = 1U << bit_length(min_size(affordable, MOST_COPIES) / 2);

    void *tally = NULL;
    const gpucore_status status = gpucore_cuda_zero_scratch(lane, sizeof(sort_tally), &tally);
    arguments->tally = tally;
    return status ? status
                  : gpucore_cuda_launch(lane, &survey_kernel, (unsigned)blocks,
                                        arguments->counter_copies * copy_bytes, arguments);
}

static gpucore_status sort_by_counting(gpucore_lane *lane, sort_arguments *arguments)
{
    void *plan = NULL;
    gpucore_status status = gpucore_cuda_scratch(lane, sizeof(sort_plan), &plan);
    arguments->plan = plan;
    status = status ? status : survey(lane, arguments);
    const size_t blocks = divide_up(arguments->job.count + 15, SORT_FILL_BYTES);
    return status ? status : gpucore_cuda_launch(lane, &fill_kernel, (unsigned)blocks, 0, arguments);
}

/* A single pass needs spare keys just to work in place, and no spare positions. */
static gpucore_status take_scratch(gpucore_lane *lane, const pass_kind *kind, sort_arguments *arguments)
{
    const gpucore_sort_job *job = &arguments->job;
    const size_t size = type_size(job->type);
    const size_t notices = round_up(sizeof(sort_plan), 256);
    const size_t keys = notices + arguments->notice_count * sizeof(uint64_t);
    const size_t positions = keys + (size > 1 || job->x == job->out ? round_up(job->count * size, 256) : 0);
    void *scratch = NULL;
    const gpucore_status status =
        gpucore_cuda_scratch(lane, positions + (size > 1 ? job->count * kind->position_bytes : 0), &scratch);
    if (status != GPUCORE_OK)
        return status;
    arguments->plan = scratch;
    arguments->notices = (uint64_t *)((char *)scratch + notices);
    arguments->spare_keys = (char *)scratch + keys;
    arguments->spare_positions = (char *)scratch + positions;
    if (size > 1 || job->x != job->out)
        return GPUCORE_OK;
    arguments->job.x = arguments->spare_keys;
    return lane->backend->memory->transfer(lane, arguments->spare_keys, job->out, job->count);
}

static gpucore_status sort_in_passes(gpucore_lane *lane, sort_arguments *arguments)
{
    const gpucore_cuda_limits *limits = gpucore_cuda_limits_of(lane);
    const gpucore_sort_job *job = &arguments->job;
    const pass_kind *kind = choose_kind(job);
    const size_t bytes = kind->key_bytes + kind->position_bytes, items = SORT_ITEMS(bytes);

    /* Large tiles pay if there are enough of them, and two fit a multiprocessor. */
    const size_t large = SORT_MANY_THREADS * items;
    const bool many = job->count / large >= 2 * limits->multiprocessors &&
                      2 * sort_shared_bytes(SORT_MANY_THREADS, large, bytes) < limits->shared_bytes;
    const gpucore_kernel *kernel = many ? &kind->many : &kind->few;
    const size_t tile = kernel->threads * items, tiles = divide_up(job->count, tile);
    arguments->notice_count = tiles * SORT_DIGITS;
    arguments->tiles_ahead = limits->multiprocessors * 2 / 3; /* H100: 2% faster than 1, 9% than 3 / 2 */

    gpucore_status status = take_scratch(lane, kind, arguments);
    status = status ? status : survey(lane, arguments);
    for (; arguments->pass < type_size(job->type) && !status; arguments->pass++)
        status = gpucore_cuda_launch(lane, kernel, (unsigned)tiles,
                                     sort_shared_bytes(kernel->threads, tile, bytes), arguments);
    return status;
}

gpucore_status gpucore_cuda_sort(gpucore_lane *lane, const gpucore_sort_job *job)
{
    sort_arguments arguments = {.job = *job, .code = sort_code_of(job->type, job->descending)};
    const size_t key_bytes = max_size(type_size(job->type), 4), most = SORT_SMALL_COUNT(key_bytes);
    if (job->count <= most) {
        const size_t shared = sort_shared_bytes(SORT_SMALL_THREADS, most, key_bytes + sizeof(uint16_t));
        return gpucore_cuda_launch_signalling(lane, &small_kernel, 1, shared, &arguments, &arguments.signal);
    }
    if (type_size(job->type) == 1 && !job->order)
        return sort_by_counting(lane, &arguments);
    return sort_in_passes(lane, &arguments);
}
