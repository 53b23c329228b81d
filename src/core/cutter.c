#include "core/cutter.h"

#include "core/placement.h"
#include "core/staging.h"

enum { CUT_ELEMENTS = 256 }; /* cuts at its multiples keep every piece aligned as the first is */

gpucore_cutter gpucore_start_cutting(const gpucore_sweep *sweep, const gpucore_operand *operands,
                                     bool all_count)
{
    gpucore_cutter cut = {.sweep = sweep};
    for (size_t i = 0; i < sweep->count; i++) {
        const gpucore_view *view = &operands[i].view;
        if (!view_is_given(view))
            continue;
        cut.rows = view->rows;
        cut.cols = view->cols;
        if ((all_count || !operands[i].in_reach) && !operand_is_scalar_input(&operands[i]))
            cut.element_bytes += type_size(view->type);
    }
    return cut;
}

size_t gpucore_bytes_to_cut(const gpucore_cutter *cut)
{
    return ((cut->rows - cut->row) * cut->cols - cut->col) * cut->element_bytes;
}

gpucore_piece gpucore_cut_piece(gpucore_cutter *cut, const gpucore_operand *operands, size_t bytes,
                                gpucore_operand *windows)
{
    const size_t elements = max_size(bytes / cut->element_bytes, 1);
    size_t rows = 1;
    size_t cols = cut->cols - cut->col;
    if (cut->col == 0 && cols <= elements) {
        rows = elements / cols;
        rows =
            min_size(rows >= CUT_ELEMENTS ? rows / CUT_ELEMENTS * CUT_ELEMENTS : rows, cut->rows - cut->row);
    } else if (cols > elements) {
        const size_t multiple = max_size(cut->sweep->col_multiple, 1);
        const size_t unit = elements / multiple >= CUT_ELEMENTS ? multiple * CUT_ELEMENTS : multiple;
        cols = min_size(cols, max_size(elements / unit, 1) * unit);
    }
    for (size_t i = 0; i < cut->sweep->count; i++) {
        windows[i] = operands[i];
        if (view_is_given(&windows[i].view))
            windows[i].view = view_window(windows[i].view, cut->row, cut->col, rows, cols);
    }
    const gpucore_piece piece = {.operands = windows, .row = cut->row, .col = cut->col};
    cut->col += cols;
    if (cut->col == cut->cols) {
        cut->col = 0;
        cut->row += rows;
    }
    return piece;
}

size_t gpucore_choose_piece_bytes(const gpucore_call *call, size_t total, size_t gpus)
{
    const size_t for_threads = max_size(call->queue->machine->threads, 4) * BYTES_PER_CORE;
    const size_t wanted = max_size(total / (gpus * 2 * STATION_SLOTS), for_threads);
    return min_size(min_size(wanted, gpucore_call_piece_bytes(call)), total);
}
