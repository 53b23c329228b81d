/* Filters an image tile by tile: widens a band of the tile and its halo to floats or doubles, bounds each
 * output, rounds both bounds, and settles the outputs whose bounds round apart. */
#include "cpu/filter.h"

#include <math.h>

#include "core/float_mode.h"
#include "cpu/lane.h"
#include "cpu/tiles.h"

enum {
    TILE_ROWS = 64,
    TILE_COLS = 1024,
    TILE_PITCH = TILE_COLS + 48, /* the halo, in whole cache lines */
    TURNED_TILE_COLS = 256,      /* where x or out is column-major */
    TURNED_TILE_BYTES = 1 << 17,
    BAND_ROWS = 8,     /* that are widened at a time */
    LINE_BYTES = 4096, /* that are bounded at a time, to stay in the first cache */
    MANY_DOUBTS = 24,  /* in a line of floats: they cost more than doubles would */
    WHOLE_COLS = 4     /* that are summed at a time in 128 bits */
};

const filter_kernels gpucore_filter_kernels_scalar = {0};

typedef struct filter_space {
    uint64_t band[(BAND_ROWS + FILTER_MAX_HALO) * TILE_PITCH];
    uint64_t gathered[TILE_PITCH];
    char lower[LINE_BYTES], upper[LINE_BYTES], rounded_lower[LINE_BYTES];
    double leading[LINE_BYTES / sizeof(double)], columns[(LINE_BYTES + FILTER_STEP_BYTES) / sizeof(double)];
    union {
        int16_t shorts[FILTER_MAX_TAPS][2];
        float floats[FILTER_MAX_TAPS];
        int64_t wholes[FILTER_MAX_TAPS];
    } weights;
    _Alignas(64) char turned_x[2 * TURNED_TILE_BYTES];
    char turned_out[TURNED_TILE_BYTES];
} filter_space;

typedef struct filter_work {
    const gpucore_filter_job *job;
    const filter_kernels *kernels;
    const map_kernels *map;
    filter_way ways[2];
    size_t tile_rows, tile_cols, tiles_across;
    filter_space *spaces; /* one a worker */
} filter_work;

/* A worker's tile. */
typedef struct filter_tile {
    const filter_work *work;
    filter_space *space;
    tile_place place;
    gpucore_view x; /* x itself or a dense copy of the part under the tile, which starts at (x_row, x_col) */
    size_t x_row, x_col;
    gpucore_view out; /* with dense rows: the tile of out, or a copy that goes there in the end */
    filter_way way;
    filter_line line;
} filter_tile;

static void filter_reference(const gpucore_filter_job *job, const filter_tile *tile, tile_place part)
{
    int64_t sum[EXACT_MAX_WORDS];
    for (size_t row = part.row; row < part.row + part.rows; row++)
        for (size_t col = part.col; col < part.col + part.cols; col++)
            element_store(job->out.type, view_at(&tile->out, row, col),
                          filter_exact(job, job->weights, tile->place.row + row, tile->place.col + col, sum));
}

/* ---- Widening ---- */

/* Widens the part of one row of x that lies under the tile's windows. */
static void widen_row(const filter_tile *tile, char *to, int64_t row)
{
    const gpucore_filter_job *job = tile->work->job;
    const gpucore_type type = tile->way.type;
    const size_t size = type_size(type), radius = job->taps.cols / 2, count = tile->place.cols + 2 * radius;
    const size_t centre = job->col + tile->place.col;
    const size_t first = radius - min_size(radius, centre);
    const size_t end = row < 0 ? first : min_size(count, job->x.cols + radius - centre);
    const size_t used = round_up(tile->place.cols * size, FILTER_STEP_BYTES) + FILTER_STEP_BYTES / 2;
    memset(to + end * size, 0, used - end * size);
    if (first < end) {
        const size_t col = centre + first - radius;
        const gpucore_view inside =
            (size_t)row - tile->x_row < tile->x.rows
                ? view_window(tile->x, (size_t)row - tile->x_row, col - tile->x_col, 1, end - first)
                : view_window(job->x, (size_t)row, col, 1, end - first);
        tile_convert(tile->work->map, type, to + first * size, inside.type,
                     tile_gather(tile->work->map, &inside, tile->space->gathered), inside.cols, false);
    }
    for (size_t j = first ? 0 : end; j < (row < 0 ? first : count); j = j + 1 == first ? end : j + 1) {
        const uint64_t bits = filter_element(&job->x, row, filter_col(job, tile->place.col, j));
        const double value = element_to_f64(job->x.type, bits);
        element_store(type, to + j * size,
                      type == GPUCORE_F64   ? f64_bits(value)
                      : type == GPUCORE_F32 ? f32_bits((float)value)
                      : type == GPUCORE_I16 ? (uint64_t)(int64_t)value
                                            : bits);
    }
}

/* Widens a band, of which the first `kept` rows end the band before. False if that rounded an integer. */
static bool widen_band(const filter_tile *tile, size_t first_row, size_t rows, size_t kept)
{
    const gpucore_filter_job *job = tile->work->job;
    const bool may_round =
        tile->way.type == GPUCORE_F64 && (job->x.type == GPUCORE_I64 || job->x.type == GPUCORE_U64);
    const size_t pitch = tile->line.pitch;
    char *band = (char *)tile->space->band;
    memmove(band, band + BAND_ROWS * pitch, kept * pitch);
    for (size_t i = kept; i < rows + job->taps.rows - 1; i++) {
        void *to = band + i * pitch;
        widen_row(tile, to, filter_row(job, tile->place.row + first_row, i));
        if (may_round && tile->work->kernels->has_large(to, tile->place.cols + job->taps.cols - 1))
            return false;
    }
    return true;
}

/* ---- Lines ---- */

static void find_bounds(const filter_kernels *kernels, filter_method method, const filter_line *line)
{
    if (method == METHOD_SUM) {
        kernels->sum(line);
        return;
    }
    float_mode_write(FLOAT_MODE_UPWARD);
    (method == METHOD_ENCLOSE ? kernels->enclose : kernels->enclose_closely)(line);
    float_mode_write(FLOAT_MODE_DEFAULT);
    if (method == METHOD_ENCLOSE_CLOSELY)
        kernels->add_leading(line);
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

/* Makes the line that starts at (row, col) of the tile. False if it gives up on floats. */
static bool bound_line(const filter_tile *tile, size_t row, size_t col)
{
    const filter_work *work = tile->work;
    const filter_line *line = &tile->line;
    const gpucore_type type = tile->out.type;
    char *out = view_at(&tile->out, row, col);
    find_bounds(work->kernels, tile->way.method, line);
    tile_convert(work->map, type, out, line->type, line->upper, line->count, false);
    if (tile->way.method == METHOD_SUM)
        return true;
    const char *lower = line->lower;
    if (type != line->type) {
        lower = tile->space->rounded_lower;
        tile_convert(work->map, type, tile->space->rounded_lower, line->type, line->lower, line->count,
                     false);
    }
    const size_t size = type_size(type), bytes = line->count * size;
    if (memcmp(lower, type == line->type ? line->upper : out, bytes) == 0)
        return true;
    for (size_t at = first_difference(lower, out, 0, bytes), doubts = 0; at < bytes;
         at = first_difference(lower, out, (at | (size - 1)) + 1, bytes)) {
        if (line->type == GPUCORE_F32 && ++doubts == MANY_DOUBTS)
            return false;
        uint64_t bits = 0;
        if (work->kernels->settle(line, at / size, type, &bits))
            element_store(type, out + (at & -size), bits);
        else
            filter_reference(work->job, tile, (tile_place){row, col + at / size, 1, 1});
    }
    return true;
}

/* sum / 2^shift as an element. */
static uint64_t round_whole(gpucore_type type, int128 sum, unsigned shift)
{
    if (type != GPUCORE_I64 && type != GPUCORE_U64) {
        bool saturated = false;
        return round_to_element(type, unrounded_from_integer(sum, -(int)shift), &saturated);
    }
    const uint64_t odd = (uint64_t)sum >> shift & 1;
    const int128 whole = (sum + ((UINT64_C(1) << (shift - 1)) - 1 + odd)) >> shift;
    return whole < integer_smallest(type)  ? (uint64_t)integer_smallest(type)
           : whole > integer_largest(type) ? integer_largest(type)
                                           : (uint64_t)whole;
}

/* For 64-bit integers that doubles do not hold. Those without a sign are first lowered by 2^63. */
static void sum_band_wholly(const filter_tile *tile, size_t first_row, size_t rows)
{
    const gpucore_filter_job *job = tile->work->job;
    const unsigned shift = tile->way.shift % 64;
    if (shift == 0) {
        filter_reference(job, tile, (tile_place){first_row, 0, rows, tile->place.cols});
        return;
    }
    const uint64_t lowering = job->x.type == GPUCORE_U64 ? type_sign_bit(GPUCORE_U64) : 0;
    const gpucore_type type = job->out.type;
    const int64_t *wholes = tile->space->weights.wholes;
    int128 start = 0;
    for (size_t i = 0; i < view_count(&job->taps); i++)
        start += (int128)wholes[i] * lowering;
    for (size_t row = 0; row < rows; row++) {
        char *out = view_at(&tile->out, first_row + row, 0);
        for (size_t col = 0; col < tile->place.cols; col += WHOLE_COLS) {
            int128 sums[WHOLE_COLS] = {start, start, start, start};
            const int64_t *weight = wholes;
            const uint64_t *values = tile->space->band + row * tile->line.pitch / sizeof *values + col;
            for (size_t i = 0; i < job->taps.rows; i++, values += tile->line.pitch / sizeof *values)
                for (size_t j = 0; j < job->taps.cols; j++, weight++)
#pragma GCC unroll 4
                    for (size_t k = 0; k < WHOLE_COLS; k++)
                        sums[k] += (int128)*weight * (int64_t)(values[j + k] ^ lowering);
            for (size_t k = 0; k < min_size(WHOLE_COLS, tile->place.cols - col); k++, out += type_size(type))
                element_store(type, out, round_whole(type, sums[k], shift));
        }
    }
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

/* False if the tile's way fails on the band. */
static bool filter_band(filter_tile *tile, size_t first_row, size_t kept)
{
    const size_t rows = min_size(BAND_ROWS, tile->place.rows - first_row);
    if (!widen_band(tile, first_row, rows, kept))
        return false;
    if (tile->way.method == METHOD_WHOLE) {
        sum_band_wholly(tile, first_row, rows);
        return true;
    }
    filter_line *line = &tile->line;
    const size_t size = type_size(line->type);
    const size_t most =
        LINE_BYTES / size / (tile->way.method == METHOD_ENCLOSE_CLOSELY ? 2 : 1); /* it keeps more lines */
    for (size_t j = 0; j < tile->place.cols; j += line->count) {
        line->count = min_size(most, tile->place.cols - j);
        for (size_t i = 0; i < rows; i++) {
            line->tile = (const char *)tile->space->band + i * line->pitch + j * size;
            aim_prefetches(tile->work->job, line, tile->place.row + first_row + i, tile->place.col + j);
            if (!bound_line(tile, first_row + i, j))
                return false;
        }
    }
    return true;
}

static void take_way(filter_tile *tile, filter_way way)
{
    const gpucore_filter_job *job = tile->work->job;
    filter_space *space = tile->space;
    const size_t size = type_size(way.type);
    tile->way = way;
    tile->line = (filter_line){
        .type = way.type,
        .pitch = round_up(tile->place.cols * size, FILTER_STEP_BYTES) + 3 * FILTER_STEP_BYTES / 4,
        .weights = way.type == GPUCORE_F64 ? (const void *)job->weights : &space->weights,
        .shift = way.shift,
        .tap_rows = job->taps.rows,
        .tap_cols = job->taps.cols,
        .lower = space->lower,
        .upper = space->upper,
        .leading = space->leading,
        .columns = space->columns};
    for (size_t i = 0; i < view_count(&job->taps); i++) {
        const double scaled = job->weights[i] * (double)(UINT64_C(1) << way.shift);
        if (way.method == METHOD_WHOLE)
            space->weights.wholes[i] = way.shift ? (int64_t)scaled : 0;
        else if (way.type == GPUCORE_I16)
            space->weights.shorts[i][0] = space->weights.shorts[i][1] = (int16_t)scaled;
        else
            space->weights.floats[i] = (float)scaled;
        tile->line.largest_tap =
            fabs(job->weights[i]) > tile->line.largest_tap ? fabs(job->weights[i]) : tile->line.largest_tap;
    }
}

/* Turns the part of a column-major x that lies under the tile, all at once. */
static void gather_turned(filter_tile *tile)
{
    const gpucore_filter_job *job = tile->work->job;
    const size_t row = job->row + tile->place.row, col = job->col + tile->place.col;
    tile->x_row = row - min_size(row, job->taps.rows / 2);
    tile->x_col = col - min_size(col, job->taps.cols / 2);
    const size_t rows = min_size(row + tile->place.rows + job->taps.rows / 2, job->x.rows) - tile->x_row;
    const size_t cols = min_size(col + tile->place.cols + job->taps.cols / 2, job->x.cols) - tile->x_col;
    const gpucore_view window = view_window(job->x, tile->x_row, tile->x_col, rows, cols);
    tile->x =
        view_dense(window.type, tile_gather(tile->work->map, &window, tile->space->turned_x), rows, cols);
}

static void run_tile(void *context, size_t task, unsigned worker)
{
    const filter_work *work = context;
    const gpucore_filter_job *job = work->job;
    tile_place place = {task / work->tiles_across * work->tile_rows,
                        task % work->tiles_across * work->tile_cols, 0, 0};
    place.rows = min_size(work->tile_rows, job->out.rows - place.row);
    place.cols = min_size(work->tile_cols, job->out.cols - place.col);
    const gpucore_view out = tile_window(&job->out, place);
    filter_tile tile = {
        .work = work, .space = &work->spaces[worker], .place = place, .x = job->x, .out = out};
    if (!work->kernels->enclose) {
        filter_reference(job, &tile, (tile_place){0, 0, place.rows, place.cols});
        return;
    }
    if (view_is_column_major(&job->x))
        gather_turned(&tile);
    if (!view_has_dense_rows(&job->out))
        tile.out = view_dense(out.type, tile.space->turned_out, place.rows, place.cols);
    take_way(&tile, work->ways[0]);
    for (size_t row = 0; row < place.rows; row += BAND_ROWS) {
        if (!filter_band(&tile, row, row ? job->taps.rows - 1 : 0)) {
            take_way(&tile, work->ways[1]);
            filter_band(&tile, row, 0);
        }
    }
    if (tile.out.data != out.data)
        work->map->move(&out, &tile.out);
}

/* A tile that is turned or copied must fit its room. Low ones get wider. */
static void choose_tiles(const gpucore_filter_job *job, filter_work *work)
{
    work->tile_rows = TILE_ROWS;
    work->tile_cols = TILE_COLS;
    if (view_is_column_major(&job->x) || !view_has_dense_rows(&job->out)) {
        const size_t room = TURNED_TILE_BYTES / max_size(type_size(job->x.type), type_size(job->out.type));
        work->tile_rows = min_size(job->out.rows, room / TURNED_TILE_COLS);
        work->tile_cols = min_size(TILE_COLS, room / (work->tile_rows + job->taps.rows - 1) / 64 * 64);
        work->tile_cols = max_size(work->tile_cols, TURNED_TILE_COLS);
    }
    work->tiles_across = divide_up(job->out.cols, work->tile_cols);
}

gpucore_status gpucore_cpu_filter(gpucore_lane *lane, const gpucore_filter_job *job)
{
    filter_work work = {.job = job,
                        .kernels = ISA_PICK(gpucore_cpu_isa(lane), gpucore_filter_kernels),
                        .map = ISA_PICK(gpucore_cpu_isa(lane), gpucore_map_kernels)};
    gpucore_filter_choose_ways(job, work.ways);
    choose_tiles(job, &work);
    const size_t tiles = work.tiles_across * divide_up(job->out.rows, work.tile_rows);
    const size_t effort = view_count(&job->out) * (16 + 2 * view_count(&job->taps));
    const unsigned workers = (unsigned)min_size(gpucore_cpu_workers(lane, effort), tiles);
    void *spaces = NULL;
    const gpucore_status status = gpucore_cpu_scratch(lane, workers * sizeof(filter_space), &spaces);
    work.spaces = spaces;
    if (status == GPUCORE_OK)
        gpucore_cpu_run(lane, workers, tiles, run_tile, &work);
    return status;
}
