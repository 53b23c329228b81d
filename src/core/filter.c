/* Hands a filter to a backend: whole, or in bands that each bring their halo. */
#include "core/filter.h"

#include "core/jobs/filter.h"
#include "core/jobs/map.h"
#include "core/queue.h"

enum { OUT, X, TAPS, OPERANDS };
enum {
    CPU_TAPS_PER_NANOSECOND = 8,
    LEAST_BAND_ROWS = 64,    /* halo included; a wider image is cut into columns too */
    FETCH_ELEMENTS = 1 << 22 /* from which the kernels for known taps repay a copy of them to the host */
};

/* ---- Taps ---- */

static void read_weights(gpucore_filter_job *job)
{
    const gpucore_view *taps = &job->taps;
    double *weight = job->weights;
    for (size_t i = 0; i < taps->rows; i++)
        for (size_t j = 0; j < taps->cols; j++)
            *weight++ = element_to_f64(taps->type, element_load(taps->type, view_at(taps, i, j)));
    job->taps.data = NULL;
}

/* Puts the values of the taps into the job, unless they must be read in a stream's order or are better left
 * on the device. */
static gpucore_status take_taps(gpucore_call *call, const gpucore_operand *taps, gpucore_filter_job *job)
{
    uint64_t copy[FILTER_MAX_TAPS];
    job->taps = taps->view;
    if (call->lane->processor->device >= 0 && taps->in_reach) {
        const size_t bytes = view_extent(&taps->view);
        if (call->queue->is_stream || view_count(&job->out) < FETCH_ELEMENTS || bytes > sizeof copy)
            return GPUCORE_OK;
        const gpucore_status status = gpucore_call_fetch(call, copy, taps->view.data, bytes);
        if (status != GPUCORE_OK)
            return status;
        job->taps.data = copy;
    }
    read_weights(job);
    return GPUCORE_OK;
}

/* ---- Bands ---- */

/* The rows or columns of x that a band reads. Under GPUCORE_WRAP they may run past either end. */
typedef struct reach {
    size_t first, count;
    size_t before; /* how many precede the band's own */
} reach;

static reach reach_of(gpucore_border border, size_t first, size_t count, size_t length, size_t radius)
{
    const bool wraps = border == GPUCORE_WRAP && count < length;
    const size_t before = wraps ? radius : min_size(radius, first);
    const size_t after = wraps ? radius : min_size(radius, length - first - count);
    return (reach){(first + length - before) % length, before + count + after, before};
}

static gpucore_status copy_piece(const void *context, const gpucore_piece *piece)
{
    return map_copy_on(piece->lane, context, &piece->operands[0].view);
}

/* Fills `joined` from `x` repeated in both directions, starting at (row, col). */
static gpucore_status join(gpucore_call *call, const gpucore_view *joined, const gpucore_operand *x,
                           size_t row, size_t col)
{
    gpucore_status status = GPUCORE_OK;
    for (size_t i = 0, rows = 0; i < joined->rows; i += rows) {
        const size_t from_row = (row + i) % x->view.rows;
        rows = min_size(joined->rows - i, x->view.rows - from_row);
        for (size_t j = 0, cols = 0; j < joined->cols && status == GPUCORE_OK; j += cols) {
            const size_t from_col = (col + j) % x->view.cols;
            cols = min_size(joined->cols - j, x->view.cols - from_col);
            const gpucore_view to = view_window(*joined, i, j, rows, cols);
            const gpucore_operand from = {.view = view_window(x->view, from_row, from_col, rows, cols),
                                          .access = ACCESS_READ,
                                          .in_reach = x->in_reach};
            status = gpucore_call_piece(call, &from, 1, copy_piece, &to);
        }
    }
    return status;
}

static gpucore_status filter_piece(const void *context, const gpucore_piece *piece)
{
    gpucore_filter_job job = *(const gpucore_filter_job *)context;
    job.out = piece->operands[OUT].view;
    job.x = piece->operands[X].view;
    return piece->lane->backend->filter(piece->lane, &job);
}

/* Runs `band`, a window of out at (row, col). `spare` has room for its part of x. */
static gpucore_status filter_band(gpucore_call *call, gpucore_filter_job *job, const gpucore_operand *band,
                                  const gpucore_operand *x, size_t row, size_t col, void *spare)
{
    const reach down = reach_of(job->border, row, band->view.rows, x->view.rows, job->taps.rows / 2);
    const reach across = reach_of(job->border, col, band->view.cols, x->view.cols, job->taps.cols / 2);
    gpucore_operand windows[] = {[OUT] = *band, [X] = *x};
    gpucore_status status = GPUCORE_OK;
    if (down.first + down.count <= x->view.rows && across.first + across.count <= x->view.cols) {
        windows[X].view = view_window(x->view, down.first, across.first, down.count, across.count);
    } else {
        windows[X].view = view_dense(x->view.type, spare, down.count, across.count);
        windows[X].in_reach = true;
        status = join(call, &windows[X].view, x, down.first, across.first);
    }
    job->row = down.before;
    job->col = across.before;
    return status ? status : gpucore_call_piece(call, windows, 2, filter_piece, job);
}

static gpucore_status filter_bands(gpucore_call *call, gpucore_filter_job *job,
                                   const gpucore_operand *operands)
{
    const gpucore_view *x = &job->x;
    const size_t room = gpucore_call_piece_bytes(call) / (type_size(job->out.type) + type_size(x->type));
    const size_t widest = room / min_size(x->rows, LEAST_BAND_ROWS);
    const size_t held_cols = min_size(x->cols, widest);
    const size_t held_rows = min_size(x->rows, room / held_cols);
    const size_t band_rows = held_rows == x->rows ? held_rows : held_rows - (job->taps.rows - 1);
    const size_t band_cols = held_cols == x->cols ? held_cols : held_cols - (job->taps.cols - 1);

    void *spare = NULL;
    gpucore_status status = GPUCORE_OK;
    if (job->border == GPUCORE_WRAP && held_rows * held_cols < view_count(x))
        status = gpucore_call_temporary(call, held_rows * held_cols * type_size(x->type), false, &spare);
    for (size_t row = 0; row < x->rows; row += band_rows) {
        for (size_t col = 0; col < x->cols && status == GPUCORE_OK; col += band_cols) {
            gpucore_operand band = operands[OUT];
            band.view = view_window(band.view, row, col, min_size(band_rows, x->rows - row),
                                    min_size(band_cols, x->cols - col));
            status = filter_band(call, job, &band, &operands[X], row, col, spare);
        }
    }
    return status;
}

static gpucore_status filter(gpucore_call *call, gpucore_operand *operands, const void *border)
{
    gpucore_filter_job job = {
        .out = operands[OUT].view, .x = operands[X].view, .border = *(const gpucore_border *)border};
    const gpucore_status status = take_taps(call, &operands[TAPS], &job);
    if (status != GPUCORE_OK)
        return status;
    return operands[OUT].in_reach && operands[X].in_reach ? call->lane->backend->filter(call->lane, &job)
                                                          : filter_bands(call, &job, operands);
}

/* Kernels work along rows. So rows should be the lines of `out` in memory, unless those are very short. */
static bool is_better_turned(const gpucore_view *out)
{
    if (min_size(out->rows, out->cols) < FILTER_SHORT_LINE)
        return out->rows > out->cols;
    return view_is_column_major(out);
}

gpucore_status gpucore_core_filter(gpucore_queue *queue, const gpucore_view *out, const gpucore_view *x,
                                   const gpucore_view *taps, gpucore_border border)
{
    gpucore_operand operands[OPERANDS] = {
        [OUT] = {.view = *out, .access = ACCESS_WRITE},
        [X] = {.view = *x, .access = ACCESS_READ},
        [TAPS] = {.view = *taps, .access = ACCESS_READ, .goes_by_value = true}};
    for (size_t i = 0; i < OPERANDS && is_better_turned(out); i++)
        operands[i].view = view_transposed(operands[i].view);

    const size_t speed_in_64ths = type_size(x->type) * 64 * CPU_TAPS_PER_NANOSECOND / view_count(taps);
    return gpucore_call_run(queue, operands, OPERANDS, (float)speed_in_64ths / 64, filter, &border);
}
