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
    FOLD_LEAST_ROWS = 64
};

typedef struct filter_kernel {
    gpucore_kernel kernel;
    size_t tile_rows, tile_cols;
} filter_kernel;

/* clang-format off */
#define KERNEL(name) {gpucore_fatbin_filter, name, FILTER_THREADS}
static const filter_kernel any_kernels[] = {
    {KERNEL("gpucore_filter_any"), ANY_TILE_ROWS, ANY_TILE_COLS},
    {KERNEL("gpucore_filter_to_f64"), ANY_TILE_ROWS, ANY_TILE_COLS}};
static const filter_kernel float_kernels[] = {
    {KERNEL("gpucore_filter_f32_3"), FLOAT_TILE_ROWS, FLOAT_TILE_COLS},
    {KERNEL("gpucore_filter_f32_5"), FLOAT_TILE_ROWS, FLOAT_TILE_COLS}};
static const filter_kernel half_kernels[] = {
    {KERNEL("gpucore_filter_f16_3"), SHORT_TILE_ROWS, FLOAT_TILE_COLS},
    {KERNEL("gpucore_filter_f16_5"), SHORT_TILE_ROWS, FLOAT_TILE_COLS}};
static const filter_kernel short_kernels[] = {
    {KERNEL("gpucore_filter_u16_3"), SHORT_TILE_ROWS, FLOAT_TILE_COLS},
    {KERNEL("gpucore_filter_u16_5"), SHORT_TILE_ROWS, FLOAT_TILE_COLS}};
static const filter_kernel byte_kernels[] = {
    {KERNEL("gpucore_filter_u8_3"), BYTE_TILE_ROWS, BYTE_TILE_COLS},
    {KERNEL("gpucore_filter_u8_5"), BYTE_TILE_ROWS, BYTE_TILE_COLS}};
/* clang-format on */

static void centre_taps(filter_arguments *arguments, size_t side)
{
    const gpucore_view *taps = &arguments->job.taps;
    const double *weight = arguments->job.weights;
    for (size_t i = (side - taps->rows) / 2; i < (side + taps->rows) / 2; i++)
        for (size_t j = (side - taps->cols) / 2; j < (side + taps->cols) / 2; j++)
            arguments->square[i][j] = *weight++;
}

/* False if sums of bytes in f32 would decide too few outputs. */
static bool plan_bytes(filter_arguments *arguments)
{
    const double largest_sum = UINT8_MAX * filter_gain(&arguments->job);
    for (size_t i = 0; i < SMALL_SIDE; i++)
        for (size_t j = 0; j < SMALL_SIDE; j++)
            arguments->byte_square[i][j] = (float)(arguments->square[i][j] * BYTE_TAP_SCALE);
    /* One rounding for each addition, one for the taps, and one to spare; the margin is rounded too. */
    const double error = (double)(view_count(&arguments->job.taps) + 2) * 0x1p-24 * largest_sum + 0x1p-24;
    const bool exact = type_bits(GPUCORE_U8) + filter_growth_bits(&arguments->job) <= FLT_MANT_DIG;
    arguments->byte_margin = (float)(exact ? 0.5 : 0.5 - error) * BYTE_SUM_UNIT;
    return exact ? largest_sum < 0x1p22 : error < 0x1p-5;
}

/* The least gain keeps the error above that of any underflow. Sums that might overflow have no bound. */
static void plan_floats(filter_arguments *arguments)
{
    const gpucore_filter_job *job = &arguments->job;
    const double gain = filter_gain(job) + 0x1p-500;
    arguments->float_error =
        gain < 0x1p500 ? (double)(view_count(&job->taps) + 2) * 0x1p-53 * gain : HUGE_VAL;
    arguments->exact_exponents = DBL_MANT_DIG - FLT_MANT_DIG - filter_growth_bits(job);
}

static const filter_kernel *choose_kernel(filter_arguments *arguments)
{
    const gpucore_filter_job *job = &arguments->job;
    const size_t side = max_size(max_size(job->taps.rows, job->taps.cols), 3);
    if (!job->taps.data && side <= SMALL_SIDE && job->out.type == job->x.type) {
        centre_taps(arguments, side);
        if (job->x.type == GPUCORE_F32) {
            plan_floats(arguments);
            return &float_kernels[side == SMALL_SIDE];
        }
        if (job->x.type == GPUCORE_F16)
            return &half_kernels[side == SMALL_SIDE];
        if (job->x.type == GPUCORE_U16 && filter_gain(job) < 0x1p14) /* sums then fit an int */
            return &short_kernels[side == SMALL_SIDE];
        if (job->x.type == GPUCORE_U8 && plan_bytes(arguments))
            return &byte_kernels[side == SMALL_SIDE];
    }
    return &any_kernels[job->out.type == GPUCORE_F64];
}

/* Runs the job on other views; `col` is the column of `x` under the first of `out`. */
static gpucore_status launch(gpucore_lane *lane, const gpucore_filter_job *job, gpucore_view out,
                             gpucore_view x, size_t col)
{
    filter_arguments arguments = {.job = *job};
    arguments.job.out = out;
    arguments.job.x = x;
    arguments.job.col = col;
    const filter_kernel *chosen = choose_kernel(&arguments);
    arguments.tiles_across = (unsigned)divide_up(out.cols, chosen->tile_cols);
    const size_t tiles = arguments.tiles_across * divide_up(out.rows, chosen->tile_rows);
    return gpucore_cuda_launch(lane, &chosen->kernel, tiles, 0, &arguments);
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
