/* Picks the kernel for a job, and the way its threads walk the views. */
#include "cuda/map.h"

#include "cuda/kernels/map.h"
#include "cuda/launch.h"

extern const unsigned char gpucore_fatbin_map[];

enum {
    SIZES = 4, /* 1, 2, 4 and 8 bytes */
    WARP_LANES = 32,
    LINE_BYTES = 128,
    SHORT_ROW_PACKS = 8,
    COPY_ENGINE_BYTES = 64 << 10
};

/* clang-format off */
#define KERNEL(name) {gpucore_fatbin_map, name, MAP_THREADS}
static const gpucore_kernel combine_kernels[SIZES] = {
    KERNEL("gpucore_combine_1"), KERNEL("gpucore_combine_2"),
    KERNEL("gpucore_combine_4"), KERNEL("gpucore_combine_8")};

static const gpucore_kernel convert_kernels[SIZES][SIZES] = {
    {KERNEL("gpucore_convert_1_from_1"), KERNEL("gpucore_convert_1_from_2"),
     KERNEL("gpucore_convert_1_from_4"), KERNEL("gpucore_convert_1_from_8")},
    {KERNEL("gpucore_convert_2_from_1"), KERNEL("gpucore_convert_2_from_2"),
     KERNEL("gpucore_convert_2_from_4"), KERNEL("gpucore_convert_2_from_8")},
    {KERNEL("gpucore_convert_4_from_1"), KERNEL("gpucore_convert_4_from_2"),
     KERNEL("gpucore_convert_4_from_4"), KERNEL("gpucore_convert_4_from_8")},
    {KERNEL("gpucore_convert_8_from_1"), KERNEL("gpucore_convert_8_from_2"),
     KERNEL("gpucore_convert_8_from_4"), KERNEL("gpucore_convert_8_from_8")}};
/* clang-format on */

static size_t size_index(gpucore_type type)
{
    return (size_t)bit_length(type_size(type)) - 1;
}

/* A large copy of adjacent bytes between a device and pinned memory or another device, which a copy engine
 * can make beside the kernels of other streams. */
static bool suits_copy_engine(gpucore_lane *lane, const gpucore_map_job *job)
{
    const size_t bytes = view_extent(&job->out);
    if (!map_job_is_plain_copy(job) || !view_is_dense(&job->out) || !view_is_dense(&job->in[0]) ||
        bytes < COPY_ENGINE_BYTES)
        return false;
    gpucore_location to;
    gpucore_location from;
    if (lane->backend->memory->locate(lane->processor, job->out.data, bytes, &to) != GPUCORE_OK ||
        lane->backend->memory->locate(lane->processor, job->in[0].data, bytes, &from) != GPUCORE_OK)
        return false;
    if (to.residence == RESIDENCE_DEVICE && from.residence == RESIDENCE_DEVICE)
        return to.device != from.device;
    return (to.residence == RESIDENCE_DEVICE && from.residence == RESIDENCE_PINNED) ||
           (to.residence == RESIDENCE_PINNED && from.residence == RESIDENCE_DEVICE);
}

/* At least half of the whole matrices among the inputs lie across the output's rows, and the sides fill at
 * least half a tile. */
static bool suits_tiles(const gpucore_map_job *job)
{
    size_t across = 0, matrices = 0;
    for (size_t i = 0; i < element_op_inputs(job->op); i++) {
        across += view_is_column_major(&job->in[i]);
        matrices += job->in[i].row_stride_bytes != 0 && job->in[i].col_stride_bytes != 0;
    }
    const size_t half_side = MAP_TILE_ROWS(type_size(job->in[0].type)) / 2;
    return across != 0 && 2 * across >= matrices && view_has_dense_rows(&job->out) &&
           job->out.rows >= half_side && job->out.cols >= half_side;
}

/* Fills in WALK_TILES, and returns the number of blocks that it needs. */
static size_t plan_tiles(map_arguments *arguments, size_t *shared_bytes)
{
    const gpucore_view *out = &arguments->out;
    const size_t in_size = type_size(arguments->in[0].type), size = type_size(out->type);
    const size_t rows = MAP_TILE_ROWS(in_size);
    map_tile *tile = &arguments->tile;
    tile->packs_log2 = in_size == 1 || size < in_size ? 3 : 4;
    tile->early = ((uintptr_t)out->data | out->row_stride_bytes) % SECTOR_BYTES ? SECTOR_BYTES : 0;
    const unsigned bytes = (unsigned)PACK_BYTES << tile->packs_log2;
    tile->pitch = tile->early + bytes + (unsigned)(out->row_stride_bytes % PACK_BYTES);
    tile->cols = (unsigned)((tile->early + bytes) / size);
    tile->turns =
        (unsigned)divide_up(rows * tile->cols * max_size(in_size, size), (size_t)MAP_THREADS * PACK_BYTES);
    tile->pad = tile->pitch / size % 2 ? 0 : PACK_BYTES;
    *shared_bytes = PACK_BYTES + rows * (tile->pitch + size);

    for (size_t i = 0; i < ELEMENT_MAX_INPUTS; i++)
        arguments->in[i] = view_transposed(arguments->in[i]);
    arguments->width = divide_up(out->cols * size + (tile->early ? SECTOR_BYTES - size : 0), bytes);
    return arguments->width * divide_up(out->rows, rows);
}

static bool starts_pack(const gpucore_view *view, size_t count)
{
    const size_t pitch = view->rows > 1 ? view->row_stride_bytes : 0;
    return view_has_dense_rows(view) &&
           ((uintptr_t)view->data | pitch) % (count * type_size(view->type)) == 0;
}

/* A band is as high as a cache line of an input that lies across the output's rows. */
static unsigned choose_band_shift(const gpucore_map_job *job)
{
    size_t rows = 1;
    for (size_t i = 0; i < element_op_inputs(job->op); i++)
        if (view_is_column_major(&job->in[i]))
            rows = min_size(job->out.rows, LINE_BYTES / type_size(job->in[i].type));
    return (unsigned)bit_length(rows - 1);
}

static map_walk choose_walk(const gpucore_map_job *job, size_t count)
{
    const gpucore_view *out = &job->out;
    if (suits_tiles(job))
        return WALK_TILES;
    bool aligned = out->rows == 1 && starts_pack(out, count);
    for (size_t i = 0; i < element_op_inputs(job->op); i++)
        aligned = aligned && (job->in[i].col_stride_bytes == 0 || starts_pack(&job->in[i], count));
    if (aligned)
        return WALK_ALIGNED;
    if (out->cols < SHORT_ROW_PACKS * count || (view_is_dense(out) && choose_band_shift(job) == 0))
        return WALK_ACROSS_ROWS;
    return !view_has_dense_rows(out) && out->cols >= WARP_LANES * count ? WALK_SPREAD : WALK_ROWS;
}

/* Fills in any other walk, and returns the number of threads that it needs. */
static size_t plan_packs(map_arguments *arguments, const gpucore_map_job *job, size_t count)
{
    const gpucore_view *out = &job->out;
    if (arguments->walk == WALK_ACROSS_ROWS) {
        arguments->width = out->cols;
        arguments->starts_packs =
            view_is_dense(out) && (uintptr_t)out->data % (count * type_size(out->type)) == 0;
        return divide_up(view_count(out) + count - 1, count);
    }
    arguments->band_shift = choose_band_shift(job);
    const size_t packs = divide_up(out->cols + (starts_pack(out, count) ? 0 : count - 1), count);
    arguments->width = round_up(packs, arguments->walk == WALK_SPREAD ? WARP_LANES
                                       : arguments->band_shift != 0   ? STRIP_PACKS
                                                                      : 1);
    return arguments->width * round_up(out->rows, (size_t)1 << arguments->band_shift);
}

/* Shared memory that no thread uses leaves less to L1, and so fewer loads under way. Arithmetic on two arrays
 * in memory gains by that: on an H100, 3,082 GB/s against 3,060. Six blocks still fit a multiprocessor. */
static size_t idle_shared_bytes(const gpucore_lane *lane, const map_arguments *arguments)
{
    const gpucore_cuda_limits *limits = gpucore_cuda_limits_of(lane);
    const bool streams =
        arguments->walk == WALK_ALIGNED && view_extent(&arguments->out) > limits->cache_bytes;
    const bool reads_two = arguments->op != ELEMENT_COPY && arguments->in[0].col_stride_bytes &&
                           arguments->in[1].col_stride_bytes;
    return streams && reads_two ? limits->shared_bytes / 7 : 0;
}

/* `table` is given for a look-up. */
static gpucore_status launch(gpucore_lane *lane, const gpucore_map_job *job, gpucore_view table)
{
    const size_t count = PACK_BYTES / max_size(type_size(job->out.type), type_size(job->in[0].type));
    map_arguments arguments = {.out = job->out,
                               .op = job->op,
                               .walk = choose_walk(job, count),
                               .table = table,
                               .faults = lane->faults};
    memcpy(arguments.in, job->in, sizeof arguments.in);
    arguments.in[0].type = element_op_type(job->op, job->in[0].type);
    size_t shared_bytes = idle_shared_bytes(lane, &arguments);
    const size_t blocks = arguments.walk == WALK_TILES
                              ? plan_tiles(&arguments, &shared_bytes)
                              : divide_up(plan_packs(&arguments, job, count), MAP_THREADS);
    arguments.reciprocal = SIZE_MAX / arguments.width;

    const size_t in_index = size_index(job->in[0].type);
    const gpucore_kernel *kernel = job->op == ELEMENT_COPY
                                       ? &convert_kernels[size_index(job->out.type)][in_index]
                                       : &combine_kernels[in_index];
    return gpucore_cuda_launch_early(lane, kernel, blocks, shared_bytes, &arguments, NULL);
}

gpucore_status gpucore_cuda_map(gpucore_lane *lane, const gpucore_map_job *job)
{
    if (view_is_empty(&job->out))
        return GPUCORE_OK;
    const gpucore_map_job ordered = map_job_in_memory_order(job);
    if (suits_copy_engine(lane, &ordered))
        return lane->backend->memory->transfer(lane, ordered.out.data, ordered.in[0].data,
                                               view_extent(&ordered.out));
    return launch(lane, &ordered, (gpucore_view){0});
}

gpucore_status gpucore_cuda_lookup(gpucore_lane *lane, const gpucore_lookup_job *job)
{
    gpucore_map_job copy = {.op = ELEMENT_COPY, .out = job->out};
    copy.in[0] = job->indices;
    return launch(lane, &copy, job->table);
}
