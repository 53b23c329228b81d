/* Filters an image tile by tile: widens a tile and its halo to doubles, bounds each output, rounds both
 * bounds, and settles the outputs whose bounds round apart. */
#include "cpu/filter.h"

#include <float.h>
#include <math.h>

#include "core/float_mode.h"
#include "cpu/lane.h"
#include "cpu/tiles.h"

enum {
    TILE_ROWS = 64,
    TILE_COLS = 1024,
    TILE_PITCH = TILE_COLS + 24, /* the halo, in whole cache lines */
    BAND_ROWS = 8,               /* that are widened at a time */
    LINE_COLS = 256              /* that are bounded at a time, to stay in the first cache */
};

const filter_kernels gpucore_filter_kernels_scalar = {0};

typedef enum filter_method { METHOD_SUM, METHOD_ENCLOSE, METHOD_ENCLOSE_CLOSELY } filter_method;

typedef struct filter_space {
    double tile[BAND_ROWS + FILTER_MAX_HALO][TILE_PITCH];
    uint64_t gathered[TILE_PITCH];
    double lower[LINE_COLS], upper[LINE_COLS], leading[LINE_COLS], columns[LINE_COLS + FILTER_STEP];
    uint64_t rounded_lower[LINE_COLS], rounded_upper[LINE_COLS];
} filter_space;

typedef struct filter_work {
    const gpucore_filter_job *job;
    const filter_kernels *kernels;
    const map_kernels *map;
    filter_method method;
    size_t tiles_across;
    filter_space *spaces; /* one a worker */
} filter_work;

static void filter_reference(const gpucore_filter_job *job, tile_place place)
{
    int64_t sum[EXACT_MAX_WORDS];
    for (size_t row = place.row; row < place.row + place.rows; row++)
        for (size_t col = place.col; col < place.col + place.cols; col++)
            filter_exact(job, job->weights, row, col, sum);
}

/* `window` is in the tile, and holds the elements under the taps exactly. */
static void settle(const gpucore_filter_job *job, const double *window, size_t row, size_t col)
{
    filter_sum sum = {0};
    const double *weight = job->weights;
    for (size_t i = 0; i < job->taps.rows; i++)
        for (size_t j = 0; j < job->taps.cols; j++)
            filter_add_term(&sum, window[i * TILE_PITCH + j], *weight++);
    if (!filter_store_sum(job, &sum, row, col))
        filter_reference(job, (tile_place){row, col, 1, 1});
}

/* ---- Widening ---- */

/* Widens one row of x, from under the first tap of output column `col` on. */
static void widen_row(const filter_work *work, filter_space *space, double *to, int64_t row, size_t col,
                      size_t count)
{
    const gpucore_filter_job *job = work->job;
    const size_t radius = job->taps.cols / 2;
    const size_t centre = job->col + col;
    const size_t first = radius - min_size(radius, centre);
    const size_t end = row < 0 ? first : min_size(count, job->x.cols + radius - centre);
    if (first < end) {
        const gpucore_view inside = view_window(job->x, (size_t)row, centre + first - radius, 1, end - first);
        tile_convert(work->map, GPUCORE_F64, to + first, inside.type,
                     tile_gather(work->map, &inside, space->gathered), inside.cols, false);
    }
    for (size_t j = first ? 0 : end; j < count; j = j + 1 == first ? end : j + 1)
        to[j] = element_to_f64(job->x.type, filter_element(&job->x, row, filter_col(job, col, j)));
    memset(to + count, 0, (round_up(count - 2 * radius, FILTER_STEP) + 2 * radius - count) * sizeof *to);
}

static bool widening_rounded(const gpucore_filter_job *job, const filter_space *space, tile_place band)
{
    bool rounded = false;
    if (job->x.type == GPUCORE_I64 || job->x.type == GPUCORE_U64)
        for (size_t i = 0; i < band.rows + job->taps.rows - 1; i++)
            for (size_t j = 0; j < band.cols + job->taps.cols - 1; j++)
                rounded |= fabs(space->tile[i][j]) >= FILTER_WHOLE_LIMIT;
    return rounded;
}

/* ---- Rounding ---- */

static void find_bounds(const filter_work *work, const filter_line *line)
{
    if (work->method == METHOD_SUM) {
        work->kernels->sum(line);
        return;
    }
    float_mode_write(FLOAT_MODE_UPWARD);
    (work->method == METHOD_ENCLOSE ? work->kernels->enclose : work->kernels->enclose_closely)(line);
    float_mode_write(FLOAT_MODE_DEFAULT);
    if (work->method == METHOD_ENCLOSE_CLOSELY)
        work->kernels->add_leading(line);
}

static const char *rounded(const filter_work *work, const double *bounds, size_t count, void *buffer)
{
    if (work->job->out.type == GPUCORE_F64)
        return (const char *)bounds;
    tile_convert(work->map, work->job->out.type, buffer, GPUCORE_F64, bounds, count, false);
    return buffer;
}

/* The offset of the first byte from `at` on that differs, or `end`. */
static size_t first_difference(const char *lower, const char *upper, size_t at, size_t end)
{
    enum { STRIDE = 16 };
    while (at + STRIDE <= end && memcmp(lower + at, upper + at, STRIDE) == 0)
        at += STRIDE;
    while (at < end && lower[at] == upper[at])
        at++;
    return at;
}

static void store_line(const filter_work *work, filter_space *space, const double *tile, tile_place place)
{
    const gpucore_view out = tile_window(&work->job->out, place);
    if (work->method == METHOD_SUM) {
        tile_scatter(work->map, &out, GPUCORE_F64, space->upper, space->rounded_upper, false);
        return;
    }
    const size_t size = type_size(out.type);
    const char *lower = rounded(work, space->lower, out.cols, space->rounded_lower);
    const char *upper = rounded(work, space->upper, out.cols, space->rounded_upper);
    tile_scatter(work->map, &out, out.type, upper, NULL, false);
    if (memcmp(lower, upper, out.cols * size) == 0)
        return;
    const size_t bytes = out.cols * size;
    for (size_t at = first_difference(lower, upper, 0, bytes); at < bytes;
         at = first_difference(lower, upper, round_up(at + 1, size), bytes))
        settle(work->job, tile + at / size, place.row, place.col + at / size);
}

/* ---- Tiles ---- */

/* While it computes a line, a kernel fetches the line of x that the next band widens, and the next of out. */
static void aim_prefetches(const gpucore_filter_job *job, filter_line *line, size_t row, size_t col)
{
    const size_t x_row = min_size(job->row + row + BAND_ROWS + job->taps.rows / 2, job->x.rows - 1);
    const bool wraps = row + 1 == job->out.rows;
    const size_t next_col = wraps ? min_size(col + TILE_COLS, job->out.cols - 1) : col;
    line->ahead[0] = (filter_prefetch){view_at(&job->x, x_row, job->col + next_col), type_size(job->x.type)};
    line->ahead[1] =
        (filter_prefetch){view_at(&job->out, wraps ? row : row + 1, next_col), type_size(job->out.type)};
}

static void filter_band(const filter_work *work, filter_space *space, tile_place band)
{
    const gpucore_filter_job *job = work->job;
    if (widening_rounded(job, space, band)) {
        filter_reference(job, band);
        return;
    }
    filter_line line = {.pitch = TILE_PITCH,
                        .weights = job->weights,
                        .tap_rows = job->taps.rows,
                        .tap_cols = job->taps.cols,
                        .lower = space->lower,
                        .upper = space->upper,
                        .leading = space->leading,
                        .columns = space->columns};
    for (size_t i = 0; i < view_count(&job->taps); i++)
        line.largest_tap = fmax(line.largest_tap, fabs(job->weights[i]));
    for (size_t j = 0; j < band.cols; j += LINE_COLS) {
        line.count = min_size(LINE_COLS, band.cols - j);
        for (size_t i = 0; i < band.rows; i++) {
            line.tile = &space->tile[i][j];
            aim_prefetches(job, &line, band.row + i, band.col + j);
            find_bounds(work, &line);
            store_line(work, space, line.tile, (tile_place){band.row + i, band.col + j, 1, line.count});
        }
    }
}

static void filter_tile(void *context, size_t task, unsigned worker)
{
    const filter_work *work = context;
    const gpucore_filter_job *job = work->job;
    tile_place tile = {task / work->tiles_across * TILE_ROWS, task % work->tiles_across * TILE_COLS, 0, 0};
    tile.rows = min_size(TILE_ROWS, job->out.rows - tile.row);
    tile.cols = min_size(TILE_COLS, job->out.cols - tile.col);
    if (!work->kernels->enclose) {
        filter_reference(job, tile);
        return;
    }
    filter_space *space = &work->spaces[worker];
    const size_t halo = job->taps.rows - 1;
    for (size_t done = 0; done < tile.rows; done += BAND_ROWS) {
        const tile_place band = {tile.row + done, tile.col, min_size(BAND_ROWS, tile.rows - done), tile.cols};
        const size_t kept = done ? halo : 0;
        memmove(space->tile, space->tile + BAND_ROWS, kept * sizeof *space->tile);
        for (size_t i = kept; i < band.rows + halo; i++)
            widen_row(work, space, space->tile[i], filter_row(job, band.row, i), band.col,
                      band.cols + job->taps.cols - 1);
        filter_band(work, space, band);
    }
}

static filter_method choose_method(const gpucore_filter_job *job)
{
    if (!type_is_float(job->x.type) && type_bits(job->x.type) + filter_growth_bits(job) <= DBL_MANT_DIG)
        return METHOD_SUM;
    return job->out.type == GPUCORE_F64 ? METHOD_ENCLOSE_CLOSELY : METHOD_ENCLOSE;
}

gpucore_status gpucore_cpu_filter(gpucore_lane *lane, const gpucore_filter_job *job)
{
    filter_work work = {.job = job,
                        .kernels = ISA_PICK(gpucore_cpu_isa(lane), gpucore_filter_kernels),
                        .map = ISA_PICK(gpucore_cpu_isa(lane), gpucore_map_kernels),
                        .method = choose_method(job),
                        .tiles_across = divide_up(job->out.cols, TILE_COLS)};
    const size_t tiles = work.tiles_across * divide_up(job->out.rows, TILE_ROWS);
    const size_t effort = view_count(&job->out) * (16 + 2 * view_count(&job->taps));
    const unsigned workers = (unsigned)min_size(gpucore_cpu_workers(lane, effort), tiles);
    void *spaces = NULL;
    const gpucore_status status = gpucore_cpu_scratch(lane, workers * sizeof(filter_space), &spaces);
    work.spaces = spaces;
    if (status == GPUCORE_OK)
        gpucore_cpu_run(lane, workers, tiles, filter_tile, &work);
    return status;
}
