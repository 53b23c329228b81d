/* Picks the kernel for a filter. */
#include "cuda/filter.h"

#include <float.h>
#include <math.h>

#include "cuda/kernels/filter.h"
#include "cuda/launch.h"

extern const unsigned char gpucore_fatbin_filter[];

enum {
    FOLD_COLS = 1024,
    FOLD_MARGIN = 16, /* more than any radius, and keeps the alignment of bytes */
    FOLD_LEAST_ROWS = 64,
    USUAL_PATCHES_ACROSS = 32,
    MOST_PATCHES_DOWN = 64,
    USUAL_STRIPS_ACROSS = 64,
    FEW_TILES = 8, /* across an image, which then share its width evenly */
    MOST_HELD_BYTES = 36 << 10,
    LEAST_ROOM_BYTES = 12 << 10
};

/* clang-format off */
#define KERNEL(name) {gpucore_fatbin_filter, name, FILTER_THREADS}
static const gpucore_kernel any_kernel = KERNEL("gpucore_filter_any");
static const gpucore_kernel small_kernels[] = {
    KERNEL("gpucore_filter_8_bits"), KERNEL("gpucore_filter_16_bits"), KERNEL("gpucore_filter_32_bits_3"),
    KERNEL("gpucore_filter_64_bits")};
static const gpucore_kernel words_5_kernel = KERNEL("gpucore_filter_32_bits_5");
/* clang-format on */

/* ---- Small taps. A plan is false if its patches would decide too few outputs. ---- */

static bool plan_bytes(const gpucore_filter_job *job, small_taps *taps)
{
    const double offset = job->x.type == GPUCORE_I8 ? -INT8_MIN : 0;
    const double largest_sum = UINT8_MAX * filter_gain(job) + offset;
    double start = offset;
    for (size_t i = 0; i < SMALL_SIDE; i++) {
        for (size_t j = 0; j < SMALL_SIDE; j++) {
            taps->floats[i][j] = (float)(taps->doubles[i][j] * BYTE_TAP_SCALE);
            start -= offset * taps->doubles[i][j];
        }
    }
    taps->flip = offset != 0 ? 0x80808080 : 0;
    taps->byte_start = (float)(start * BYTE_SUM_UNIT);
    /* One rounding for each addition, the taps and the start, and one to spare; the margin is rounded too. */
    const double error =
        (double)(view_count(&job->taps) + 2 + (offset != 0)) * 0x1p-24 * largest_sum + 0x1p-24;
    const int fraction_bits = filter_fraction_bits(job);
    const bool exact =
        fraction_bits <= FLT_MANT_DIG && ldexp(largest_sum, max_int(fraction_bits, 0)) <= 0x1p24;
    taps->byte_margin = (float)(exact ? 0.5 : 0.5 - error) * BYTE_SUM_UNIT;
    return exact ? largest_sum < 0x1p22 : error < 0x1p-5;
}

/* The shift is the largest that keeps sums of 32-bit words within 64 bits. */
static bool plan_wholes(const gpucore_filter_job *job, small_taps *taps)
{
    const double gain = filter_gain(job);
    if (!(gain < 0x1p14)) /* results of 16 bits then fit an int before they saturate */
        return false;
    taps->shift = (unsigned)(31 - bit_length((uint64_t)(gain + 0.75)));
    const int64_t one = INT64_C(1) << taps->shift;
    int64_t total = 0;
    double lost = 0;
    for (size_t i = 0; i < SMALL_SIDE; i++) {
        for (size_t j = 0; j < SMALL_SIDE; j++) {
            const double scaled = taps->doubles[i][j] * (double)one;
            taps->wholes[i][j] = (int32_t)rint(scaled);
            total += taps->wholes[i][j];
            lost += fabs(scaled - taps->wholes[i][j]);
        }
    }
    const size_t size = type_size(job->x.type);
    const bool flips = !type_is_signed_integer(job->x.type);
    taps->flip = !flips ? 0 : size == 2 ? 0x80008000 : 0x80000000;
    taps->whole_start[size == 8] = flips ? (total - one) * (size == 2 ? 1 << 15 : INT64_C(1) << 31) : 0;
    taps->whole_start[0] += one / 2 + (size == 8 ? total * (INT64_C(1) << 31) : 0);
    taps->whole_error = lost == 0 ? 0 : (uint32_t)(lost * 0x1p16) + 1;
    return lost == 0 || (size == 2 && taps->whole_error < one >> 6);
}

static bool plan_floats(const gpucore_filter_job *job, bool fp64_is_slow, small_taps *taps)
{
    const double gain = filter_gain(job);
    double lost = 0;
    for (size_t i = 0; i < SMALL_SIDE; i++) {
        for (size_t j = 0; j < SMALL_SIDE; j++) {
            taps->floats[i][j] = (float)taps->doubles[i][j];
            lost += fabs(taps->doubles[i][j] - taps->floats[i][j]);
        }
    }
    taps->float_error = lost == 0 ? 0 : (float)(lost * (1 + 0x1p-20)) + FLT_TRUE_MIN;
    taps->prefers_floats = fp64_is_slow && lost == 0;
    taps->twice_gain = (float)(2 * gain) + FLT_MIN;
    taps->chain_error = (float)(view_count(&job->taps) + 2) * 0x1p-30F;
    taps->exact_exponents = DBL_MANT_DIG - FLT_MANT_DIG - filter_growth_bits(job);
    return type_size(job->x.type) > 2 || gain < FLT_MAX;
}

static bool plan_small(const gpucore_filter_job *job, size_t side, bool fp64_is_slow, small_taps *taps)
{
    const gpucore_type type = job->x.type;
    if (job->taps.data || side > SMALL_SIDE || job->out.type != type)
        return false;
    /* A patch of f64 would not fit the registers at the larger side, or in fixed point. */
    if (type == GPUCORE_F64 && (side == SMALL_SIDE || fp64_is_slow))
        return false;
    taps->side = (unsigned)side;
    const double *weight = job->weights;
    for (size_t i = (side - job->taps.rows) / 2; i < (side + job->taps.rows) / 2; i++)
        for (size_t j = (side - job->taps.cols) / 2; j < (side + job->taps.cols) / 2; j++)
            taps->doubles[i][j] = *weight++;
    if (type_is_float(type))
        return plan_floats(job, fp64_is_slow, taps);
    return (type_size(type) == 1 ? plan_bytes : plan_wholes)(job, taps);
}

/* ---- Tiles ---- */

static filter_divisor divisor(size_t value)
{
    return (filter_divisor){(unsigned)value, (unsigned)((1U << RECIPROCAL_BITS) / value + 1)};
}

/* An odd number of chunks spreads a column over the banks of shared memory. */
static unsigned pitch_of(size_t chunks)
{
    return (unsigned)((chunks | 1) * CHUNK_BYTES);
}

/* A tile has about SMALL_TILE_BYTES, in a shape that leaves few threads outside a low or narrow image. */
static filter_tiling small_tiling(const gpucore_view *out, size_t side)
{
    const size_t size = type_size(out->type), line_bytes = PATCH_LINE_BYTES(size);
    const size_t patches = SMALL_TILE_BYTES / (PATCH_ROWS * line_bytes);
    const size_t all_down = (out->rows - 1) / PATCH_ROWS + 1;
    const size_t all_across = (out->cols * size - 1) / line_bytes + 1;
    const size_t widest = (FILTER_THREADS - 2) * (size_t)CHUNK_BYTES / line_bytes; /* a chunk a thread */
    const size_t tiles = max_size((all_across + USUAL_PATCHES_ACROSS / 2) / USUAL_PATCHES_ACROSS, 1);
    size_t across = USUAL_PATCHES_ACROSS;
    if (out->rows < FILTER_SHORT_LINE)
        across = min_size(min_size(patches / all_down / 2 * 2, widest), all_across);
    else if (tiles < FEW_TILES)
        across = divide_up(all_across, tiles);
    across = max_size(round_up(across, 2), 2); /* whole chunks */
    const size_t rows = PATCH_ROWS * min_size(min_size(patches / across, all_down), MOST_PATCHES_DOWN);
    const size_t chunks = across * line_bytes / CHUNK_BYTES;
    return (filter_tiling){.down = {.length = (unsigned)rows},
                           .across = {.length = (unsigned)(across * line_bytes / size)},
                           .patches_across = divisor(across),
                           .held_chunks = divisor(chunks + 2),
                           .result_chunks = divisor(chunks),
                           .chunk_rows = (unsigned)(FILTER_THREADS / (chunks + 2)),
                           .held_pitch = pitch_of(chunks + 2),
                           .result_pitch = pitch_of(chunks + 1),
                           .held_bytes = (unsigned)(rows + side - 1) * pitch_of(chunks + 2),
                           .room_bytes = (unsigned)max_size(rows * pitch_of(chunks + 1), LEAST_ROOM_BYTES)};
}

static filter_tiling any_tiling(const gpucore_filter_job *job)
{
    const size_t tiles = (job->out.cols - 1) / USUAL_STRIPS_ACROSS + 1;
    const size_t across = tiles < FEW_TILES ? (job->out.cols - 1) / tiles + 1 : USUAL_STRIPS_ACROSS;
    const size_t held_cols = across + job->taps.cols / 2 * 2, pitch = held_cols * sizeof(double);
    const size_t halo = job->taps.rows - 1;
    const size_t rows =
        STRIP_ROWS *
        min_size(FILTER_THREADS / across, (MOST_HELD_BYTES / sizeof(double) / held_cols - halo) / STRIP_ROWS);
    return (filter_tiling){.down = {.length = (unsigned)rows},
                           .across = {.length = (unsigned)across},
                           .patches_across = divisor(across),
                           .held_pitch = (unsigned)pitch,
                           .held_bytes = (unsigned)((rows + halo) * pitch),
                           .room_bytes = LEAST_ROOM_BYTES};
}

/* `reach` is the most by which loads go beyond a tile. */
static void count_tiles(filter_side *side, size_t elements, size_t reach)
{
    side->tiles = (unsigned)divide_up(elements, side->length);
    side->last_length = (unsigned)(elements - (size_t)(side->tiles - 1) * side->length);
    if (side->length >= reach && elements >= side->length + reach)
        side->inner_tiles = (unsigned)((elements - reach) / side->length - 1);
}

static void turn(gpucore_filter_job *job)
{
    const gpucore_filter_job old = *job;
    job->out = view_transposed(old.out);
    job->x = view_transposed(old.x);
    job->taps = view_transposed(old.taps);
    job->row = old.col;
    job->col = old.row;
    for (size_t i = 0; i < old.taps.rows; i++)
        for (size_t j = 0; j < old.taps.cols; j++)
            job->weights[j * old.taps.rows + i] = old.weights[i * old.taps.cols + j];
}

/* ---- Launches ---- */

/* Runs the job on other views; `col` is the column of `x` under the first of `out`. */
static gpucore_status launch(gpucore_lane *lane, const gpucore_filter_job *job, gpucore_view out,
                             gpucore_view x, size_t col)
{
    filter_arguments arguments = {.job = *job, .fp64_is_slow = gpucore_cuda_limits_of(lane)->fp64_is_slow};
    gpucore_filter_job *own = &arguments.job;
    filter_tiling *tiling = &arguments.tiling;
    own->out = out;
    own->x = x;
    own->col = col;
    const size_t side = max_size(max_size(job->taps.rows, job->taps.cols), 3);
    const gpucore_kernel *kernel = &any_kernel;
    if (plan_small(own, side, arguments.fp64_is_slow, &arguments.small)) {
        kernel = type_size(x.type) == 4 && side == SMALL_SIDE
                     ? &words_5_kernel
                     : &small_kernels[bit_length(type_size(x.type)) - 1];
        *tiling = small_tiling(&out, side);
    } else {
        if (out.rows < min_size(FILTER_SHORT_LINE, out.cols))
            turn(own);
        *tiling = any_tiling(own);
    }
    count_tiles(&tiling->down, own->out.rows, FILTER_MAX_HALO / 2);
    count_tiles(&tiling->across, own->out.cols, CHUNK_BYTES + sizeof(uint32_t));
    /* H100: two blocks for each multiprocessor are up to 10% faster than none, and 6% than four. */
    const unsigned ahead = 2 * gpucore_cuda_limits_of(lane)->multiprocessors;
    const unsigned tile_rows = (unsigned)(ahead / max_size(tiling->across.tiles, 1));
    if (tile_rows == 0)
        tiling->across.ahead = ahead * tiling->across.length;
    else
        tiling->down.ahead = tile_rows * tiling->down.length;
    return gpucore_cuda_launch_early(lane, kernel, (size_t)tiling->down.tiles * tiling->across.tiles,
                                     tiling->held_bytes + tiling->room_bytes, &arguments, NULL);
}

/* Part of a row as a matrix whose rows start FOLD_COLS elements apart. */
static gpucore_view folded(gpucore_view row, size_t first, size_t rows, size_t cols)
{
    row = view_window(row, 0, first, rows, cols);
    row.row_stride_bytes = FOLD_COLS * row.col_stride_bytes;
    return row;
}

/* One long row would leave all but the first row of each tile idle. So all but its ends goes as an image
 * whose input rows overlap by their halos. */
static gpucore_status launch_folded(gpucore_lane *lane, const gpucore_filter_job *job)
{
    const size_t margins = 2 * (size_t)FOLD_MARGIN;
    const size_t rows = (job->out.cols - margins) / FOLD_COLS;
    const size_t end = FOLD_MARGIN + rows * FOLD_COLS;
    gpucore_status status = launch(lane, job, folded(job->out, FOLD_MARGIN, rows, FOLD_COLS),
                                   folded(job->x, job->col, rows, FOLD_COLS + margins), FOLD_MARGIN);
    if (status == GPUCORE_OK)
        status = launch(lane, job, view_window(job->out, 0, 0, 1, FOLD_MARGIN), job->x, job->col);
    if (status == GPUCORE_OK)
        status =
            launch(lane, job, view_window(job->out, 0, end, 1, job->out.cols - end), job->x, job->col + end);
    return status;
}

gpucore_status gpucore_cuda_filter(gpucore_lane *lane, const gpucore_filter_job *job)
{
    if (job->x.rows == 1 && job->taps.rows == 1 && job->out.cols / FOLD_COLS >= FOLD_LEAST_ROWS)
        return launch_folded(lane, job);
    return launch(lane, job, job->out, job->x, job->col);
}
