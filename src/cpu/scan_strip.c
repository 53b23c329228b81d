/* Makes a tile of the next windows, where they lie or in buffers, and runs the kernel of the operation. */
#include "cpu/scan_strip.h"

#include "numeric/convert.h"

/* ---- Integer totals ---- */

static int128 integer_value(gpucore_type type, uint64_t bits)
{
    return type == GPUCORE_U64 ? (int128)bits : element_integer(type, bits);
}

static char *integer_at(const scan_strip *strip, size_t lane)
{
    return strip->totals->integers + lane * type_size(strip->total_type);
}

/* A sum, or a merit. */
static int128 integer_total(scan_strip *strip, size_t lane)
{
    const uint64_t bits = element_load(strip->total_type, integer_at(strip, lane));
    int128 rest = 0;
    if (strip->has_remainder[lane])
        memcpy(&rest, strip_remainder(strip, lane), sizeof rest);
    return strip->job->op == GPUCORE_SUM ? rest + integer_value(strip->total_type, bits) : bits;
}

static void set_integer_total(scan_strip *strip, size_t lane, int128 total)
{
    const gpucore_type type = strip->total_type;
    const uint64_t bits = (uint64_t)total & type_all_bits(type);
    const int128 rest = strip->job->op == GPUCORE_SUM ? total - integer_value(type, bits) : 0;
    element_store(type, integer_at(strip, lane), bits);
    if (strip->has_remainder[lane] || rest != 0)
        memcpy(strip_remainder(strip, lane), &rest, sizeof rest);
}

/* The sums of a tile's positive and negative elements, between which its own prefixes lie. */
typedef struct integer_reach {
    int128 up, down;
} integer_reach;

NUMERIC integer_reach reach_of(scan_tile tile, size_t lane, gpucore_type type)
{
    int128 all = 0, down = 0;
    for (size_t step = 0; step < tile.steps; step++) {
        const int128 value = integer_value(type, element_load(type, scan_array_at(tile.x, type, step, lane)));
        all += value;
        down += value & value >> 64;
    }
    return (integer_reach){all - down, down};
}

/* Returns whether a result overflowed. */
NUMERIC bool add_integers_singly(scan_tile tile, size_t lane, int128 *total, gpucore_type type,
                                 gpucore_type out_type)
{
    const int128 smallest = integer_smallest(out_type), largest = integer_largest(out_type);
    int128 sum = *total;
    /* A total that has left the range seldom returns. */
    if (tile.out.data && !type_is_float(out_type) && (sum < smallest || sum > largest)) {
        const integer_reach reach = reach_of(tile, lane, type);
        if (sum + reach.down > largest || sum + reach.up < smallest) {
            const uint64_t limit = (uint64_t)(sum < 0 ? smallest : largest);
            for (size_t step = 0; step < tile.steps; step++)
                element_store(out_type, scan_array_at(tile.out, out_type, step, lane), limit);
            *total = sum + reach.up + reach.down;
            return true;
        }
    }
    bool overflow = false;
    for (size_t step = 0; step < tile.steps; step++) {
        const int128 before = sum;
        sum += integer_value(type, element_load(type, scan_array_at(tile.x, type, step, lane)));
        if (!tile.out.data)
            continue;
        const int128 result = tile.exclusive ? before : sum;
        const bool fits = (uint128)(result - smallest) <= (uint128)(largest - smallest);
        const uint64_t held = (uint64_t)(fits ? result : result < 0 ? smallest : largest);
        overflow |= !fits;
        element_store(out_type, scan_array_at(tile.out, out_type, step, lane),
                      type_is_float(out_type) ? round_to_float(out_type, unrounded_from_integer(result, 0))
                                              : held);
    }
    *total = sum;
    return overflow && !type_is_float(out_type);
}

static void sum_integers_singly(scan_strip *strip, const scan_tile *tile, size_t lane)
{
    int128 total = integer_total(strip, lane);
    /* Sums of the widest type are the likeliest to overflow. */
    const bool overflow = tile->type == GPUCORE_I64 && tile->out_type == GPUCORE_I64
                              ? add_integers_singly(*tile, lane, &total, GPUCORE_I64, GPUCORE_I64)
                              : add_integers_singly(*tile, lane, &total, tile->type, tile->out_type);
    set_integer_total(strip, lane, total);
    if (overflow)
        fault_raise(strip->faults, FAULT_OVERFLOW);
}

/* ---- Tiles ---- */

static void copy_window(const scan_strip *strip, const gpucore_view *to, const gpucore_view *from)
{
    if (view_is_dense(to) && view_is_dense(from))
        memcpy(to->data, from->data, view_count(to) * type_size(to->type));
    else
        strip->map->move(to, from);
}

/* The window as a kernel would take it, or with no data if it cannot. */
static scan_array array_of(const gpucore_view *window, size_t lanes)
{
    if (lanes == 1)
        return (scan_array){view_is_dense(window) ? window->data : NULL, type_size(window->type)};
    return (scan_array){view_has_dense_rows(window) ? window->data : NULL, window->row_stride_bytes};
}

static scan_array array_ahead(scan_array array, ptrdiff_t bytes)
{
    return (scan_array){(char *)((uintptr_t)array.data + (size_t)bytes), array.stride};
}

/* Whether the kernels can take the windows where they lie, if those are dense. */
static bool fits_vectors(const scan_strip *strip, const gpucore_view *x)
{
    const size_t lane_size = type_size(strip->total_type), count = view_count(x);
    if (strip->lanes > 1)
        return strip->lanes * lane_size >= SCAN_VECTOR_BYTES;
    return scan_sums_floats(strip->job) ||
           (count * lane_size % SCAN_VECTOR_BYTES == 0 && count * type_size(x->type) >= SCAN_VECTOR_BYTES);
}

/* Sets the fields one by one. A copy of the whole would load what several recent stores wrote, and so wait
 * until all results of the last tile have reached the cache. */
static void open_tile(scan_strip *strip, const scan_windows *windows, scan_tile *tile)
{
    const gpucore_scan_job *job = strip->job;
    const gpucore_view *x = &windows->x;
    const size_t lanes = strip->lanes, count = view_count(x);
    const size_t size = type_size(x->type), out_size = type_size(job->out.type);
    const scan_array in = array_of(x, lanes), gathered = {(char *)strip->gathered, lanes * size};
    const scan_array out = strip->totals_only ? (scan_array){0} : array_of(&windows->out, lanes),
                     results = {(char *)strip->results, lanes * out_size};
    const bool fits = fits_vectors(strip, x), reads_x = in.data && fits;
    /* A kernel that fails leaves useless results, and x is needed again. */
    const bool writes_out = strip->totals_only || (out.data && fits && !(reads_x && out.data == in.data));
    if (!reads_x) {
        const gpucore_view dense = view_dense(x->type, gathered.data, x->rows, x->cols);
        copy_window(strip, &dense, x);
        memset(gathered.data + count * size, 0, SCAN_VECTOR_BYTES);
    }
    tile->type = x->type;
    tile->out_type = job->out.type;
    tile->total_type = strip->total_type;
    tile->x = reads_x ? in : gathered;
    tile->out = writes_out ? out : results;
    tile->next_x = in.data ? array_ahead(in, windows->x_ahead) : gathered;
    tile->next_out = out.data ? array_ahead(out, windows->out_ahead) : results;
    tile->steps = lanes == 1 ? count : x->rows;
    tile->lanes = lanes;
    tile->period = 0;
    tile->before = strip->totals;
    tile->after = strip->next_totals;
    tile->largest = job->op == GPUCORE_MAX;
    tile->exclusive = job->exclusive;
    tile->streams = strip->streams && writes_out && lanes == 1 &&
                    ((uintptr_t)out.data | count * out_size) % SCAN_VECTOR_BYTES == 0;
    tile->rests = strip->rests;
}

static void close_tile(const scan_strip *strip, const scan_tile *tile, const gpucore_view *out)
{
    if (!tile->out.data || tile->out.data == out->data)
        return;
    const gpucore_view dense = view_dense(out->type, tile->out.data, out->rows, out->cols);
    copy_window(strip, out, &dense);
}

/* Whether the kernel for integer sums, or for extremes, has done the tile. */
static bool run_integer_kernel(const scan_strip *strip, const scan_tile *tile)
{
    if (strip->job->op == GPUCORE_SUM)
        return !strip->inexact && strip->kernels->sum_integers(tile);
    strip->kernels->find_extremes(tile);
    return true;
}

/* ---- Strips ---- */

static gpucore_type total_type_of(const gpucore_scan_job *job, bool totals_only)
{
    const gpucore_type out = job->out.type;
    if (job->op != GPUCORE_SUM)
        return out;
    if (type_is_float(job->x.type))
        return GPUCORE_F64;
    if (totals_only || type_is_float(out))
        return GPUCORE_I64;
    if (type_size(out) < 8 && type_size(job->x.type) == 8)
        return GPUCORE_I64;
    return type_size(out) < 4 ? GPUCORE_I32 : out;
}

void gpucore_scan_strip_start(scan_strip *strip, size_t lanes)
{
    strip->total_type = total_type_of(strip->job, strip->totals_only);
    strip->lanes = lanes;
    strip->inexact = false;
    strip->elements = 0;
    strip->totals = &strip->both_totals[0];
    strip->next_totals = &strip->both_totals[1];
    memset(strip->has_remainder, 0, lanes * sizeof(bool));
    const size_t bytes = round_up(lanes * type_size(strip->total_type), SCAN_VECTOR_BYTES);
    memset(strip->totals->high, 0, bytes);
    if (scan_sums_floats(strip->job)) {
        memset(strip->totals->low, 0, bytes);
        memset(strip->totals->radius, 0, bytes);
    }
}

void gpucore_scan_strip_advance(scan_strip *strip, const scan_windows *windows)
{
    scan_tile tile;
    open_tile(strip, windows, &tile);
    if (scan_sums_floats(strip->job))
        gpucore_scan_floats_advance(strip, &tile, windows->are_last && !strip->totals_only);
    else if (run_integer_kernel(strip, &tile))
        strip_accept_totals(strip);
    else
        for (size_t lane = 0; lane < tile.lanes; lane++)
            sum_integers_singly(strip, &tile, lane);
    close_tile(strip, &tile, &windows->out);
}

bool gpucore_scan_strip_rows(scan_strip *strip, const scan_windows *windows)
{
    scan_tile tile;
    open_tile(strip, windows, &tile);
    tile.period = windows->x.cols;
    if (!(scan_sums_floats(strip->job) ? gpucore_scan_floats_rows : run_integer_kernel)(strip, &tile))
        return false;
    close_tile(strip, &tile, &windows->out);
    return true;
}

void gpucore_scan_strip_save(scan_strip *strip, size_t lane, void *carry)
{
    if (scan_sums_floats(strip->job)) {
        gpucore_scan_floats_save(strip, lane, carry);
        return;
    }
    const int128 total = integer_total(strip, lane);
    memcpy(carry, &total, sizeof total);
}

void gpucore_scan_strip_add(scan_strip *strip, size_t lane, const void *carry)
{
    if (scan_sums_floats(strip->job)) {
        gpucore_scan_floats_add(strip, lane, carry);
        return;
    }
    int128 total;
    memcpy(&total, carry, sizeof total);
    const int128 own = integer_total(strip, lane);
    set_integer_total(strip, lane, strip->job->op == GPUCORE_SUM ? own + total : own > total ? own : total);
}
