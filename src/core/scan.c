/* Turns a scan into jobs whose rows are the sequences, and cuts what the lane cannot reach into pieces. */
#include "core/scan.h"

#include "core/jobs/scan.h"
#include "core/slabs.h"

enum { OUT, X, OPERANDS };
enum { CPU_GB_PER_SECOND = 10 };
/* This many sequences side by side make long enough runs to copy, and bound the memory for their carries. */
enum { MOST_CARRIES = 2048 };
/* A GPU's tile then holds at least two rows. */
enum { TURNABLE_COLS = 2048 };

static gpucore_status scan_piece(const void *context, const gpucore_piece *piece)
{
    gpucore_scan_job job = *(const gpucore_scan_job *)context;
    job.out = piece->operands[OUT].view;
    job.x = piece->operands[X].view;
    return piece->lane->backend->scan(piece->lane, &job);
}

/* Scans `rows` rows from `row` on, `cols` columns at a time. The job's carry and `spare` take turns. */
static gpucore_status scan_strip(gpucore_call *call, gpucore_scan_job *job, const gpucore_operand *operands,
                                 void **spare, size_t row, size_t rows, size_t cols)
{
    gpucore_status status = GPUCORE_OK;
    for (size_t col = 0; col < job->x.cols && !status; col += cols) {
        gpucore_operand windows[OPERANDS] = {operands[OUT], operands[X]};
        for (size_t i = 0; i < OPERANDS; i++)
            windows[i].view = view_window(windows[i].view, row, col, rows, min_size(cols, job->x.cols - col));
        status = gpucore_call_piece(call, windows, OPERANDS, scan_piece, job);
        void *const written = job->carry;
        job->carried = written;
        job->carry = *spare;
        *spare = written;
    }
    return status;
}

static gpucore_status scan_in_pieces(gpucore_call *call, gpucore_scan_job job,
                                     const gpucore_operand *operands)
{
    const size_t room = gpucore_call_piece_bytes(call) / (type_size(job.out.type) + type_size(job.x.type));
    const size_t most_carries =
        min_size(MOST_CARRIES, gpucore_call_piece_bytes(call) / scan_carry_bytes(&job));
    const size_t side_by_side = scan_runs_across(&job) ? min_size(job.x.rows, most_carries) : 1;
    const size_t cols = min_size(job.x.cols, room / side_by_side);
    const size_t rows = cols < job.x.cols ? side_by_side : room / cols;
    const bool carries = job.joined || cols < job.x.cols;
    const size_t carry_bytes = side_by_side * scan_carry_bytes(&job);

    gpucore_status status =
        carries ? gpucore_call_temporary(call, carry_bytes, false, &job.carry) : GPUCORE_OK;
    void *spare = NULL;
    if (carries && !status)
        status = gpucore_call_temporary(call, carry_bytes, false, &spare);
    for (size_t row = 0; row < job.x.rows && !status; row += rows) {
        if (!job.joined)
            job.carried = NULL;
        status = scan_strip(call, &job, operands, &spare, row, min_size(rows, job.x.rows - row), cols);
    }
    return status;
}

static gpucore_status scan_slab(const void *context, gpucore_lane *lane, const gpucore_slab *slab)
{
    gpucore_scan_job job = *(const gpucore_scan_job *)context;
    job.call_count = view_is_column_major(&job.out) ? 0 : view_count(&job.out);
    job.out = slab->views[OUT];
    job.x = slab->views[X];
    job.carried = job.joined ? slab->carried : NULL;
    job.carry = job.joined ? slab->carry : NULL;
    return lane->backend->scan(lane, &job);
}

static gpucore_status scan_all(gpucore_call *call, gpucore_operand *operands, const void *job_without_views)
{
    gpucore_scan_job job = *(const gpucore_scan_job *)job_without_views;
    job.out = operands[OUT].view;
    job.x = operands[X].view;
    if (view_is_empty(&job.x))
        return GPUCORE_OK;
    if (!operands[OUT].in_reach || !operands[X].in_reach)
        return scan_in_pieces(call, job, operands);
    const bool x_lies_along = job.x.row_stride_bytes > job.x.col_stride_bytes && job.x.col_stride_bytes != 0;
    return scan_runs_across(&job) && !x_lies_along
               ? call->lane->backend->scan(call->lane, &job)
               : gpucore_call_slabs(call, operands, TURNABLE_COLS, scan_slab, &job);
}

gpucore_status gpucore_core_scan(gpucore_queue *queue, gpucore_op op, const gpucore_view *out,
                                 const gpucore_view *x, gpucore_scan_options options)
{
    gpucore_operand operands[OPERANDS] = {{.view = *out, .access = ACCESS_WRITE},
                                          {.view = *x, .access = ACCESS_READ}};
    const bool whole = options.axis == GPUCORE_WHOLE;
    const bool flattens = whole && view_can_flatten(out) && view_can_flatten(x);
    for (size_t i = 0; i < OPERANDS; i++) {
        if (options.axis == GPUCORE_PER_COLUMN)
            operands[i].view = view_transposed(operands[i].view);
        else if (flattens)
            operands[i].view = view_flattened(operands[i].view);
    }

    const gpucore_scan_job job = {.op = op, .joined = whole && !flattens, .exclusive = options.exclusive};
    return gpucore_call_run(queue, operands, OPERANDS, CPU_GB_PER_SECOND, scan_all, &job);
}
