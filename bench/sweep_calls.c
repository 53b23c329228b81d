#include "sweep_calls.h"

enum { BINS = 256, BINS_A_SIDE = 32 };

static bool is_float(gpucore_type type)
{
    return type >= GPUCORE_F16;
}

static gpucore_view results(const sweep_operands *operands, gpucore_type type, size_t rows, size_t cols,
                            size_t *written)
{
    *written = rows * cols * bench_type_size(type);
    return gpucore_matrix(type, operands->room, rows, cols);
}

static gpucore_view like_x(const sweep_operands *operands, gpucore_type type, size_t *written)
{
    return results(operands, type, operands->x.rows, operands->x.cols, written);
}

/* ---- Results like the input ---- */

static gpucore_status copy(const sweep_operands *operands, gpucore_op op, size_t *written)
{
    (void)op;
    return gpucore_copy(operands->queue, like_x(operands, operands->x.type, written), operands->x);
}

static gpucore_status convert(const sweep_operands *operands, gpucore_op op, size_t *written)
{
    (void)op;
    const gpucore_type type = operands->x.type == GPUCORE_F32 ? GPUCORE_I16 : GPUCORE_F32;
    return gpucore_copy(operands->queue, like_x(operands, type, written), operands->x);
}

static gpucore_status map(const sweep_operands *operands, gpucore_op op, size_t *written)
{
    const gpucore_view out = like_x(operands, op >= GPUCORE_LESS ? GPUCORE_U8 : operands->x.type, written);
    return gpucore_map(operands->queue, op, out, operands->x, operands->y);
}

static gpucore_status multiply_add(const sweep_operands *operands, gpucore_op op, size_t *written)
{
    (void)op;
    const gpucore_view out = like_x(operands, operands->x.type, written);
    return gpucore_fma(operands->queue, out, gpucore_window(operands->x, 0, 0, 1, 1), operands->x,
                       operands->y);
}

static gpucore_status scan_along(const sweep_operands *operands, gpucore_op op, gpucore_axis axis,
                                 size_t *written)
{
    const bool widens = op == GPUCORE_SUM && !is_float(operands->x.type);
    const gpucore_view out = like_x(operands, widens ? GPUCORE_I64 : operands->x.type, written);
    return gpucore_scan(operands->queue, op, out, operands->x, &(gpucore_scan_options){.axis = axis});
}

static gpucore_status scan(const sweep_operands *operands, gpucore_op op, size_t *written)
{
    return scan_along(operands, op, GPUCORE_WHOLE, written);
}

static gpucore_status scan_rows(const sweep_operands *operands, gpucore_op op, size_t *written)
{
    return scan_along(operands, op, GPUCORE_PER_ROW, written);
}

static gpucore_status select_half(const sweep_operands *operands, gpucore_op op, size_t *written)
{
    (void)op;
    const gpucore_view x = operands->x, out = results(operands, x.type, 1, x.rows * x.cols, written);
    *written /= 2;
    return gpucore_select(operands->queue, out,
                          gpucore_vector(GPUCORE_U64, (uint64_t *)out.data + out.cols, 1), x,
                          operands->bytes);
}

static gpucore_status look_up(const sweep_operands *operands, gpucore_op op, size_t *written)
{
    (void)op;
    const gpucore_view table = gpucore_vector(operands->x.type, operands->table, UINT8_MAX + 1);
    return gpucore_lookup(operands->queue, like_x(operands, table.type, written), table, operands->bytes);
}

static gpucore_status sort(const sweep_operands *operands, gpucore_op op, size_t *written)
{
    (void)op;
    return gpucore_sort(operands->queue, like_x(operands, operands->x.type, written), operands->x, NULL);
}

static gpucore_status filter(const sweep_operands *operands, gpucore_op op, size_t *written)
{
    (void)op;
    static const float taps[] = {0.0625F, 0.125F, 0.0625F, 0.125F, 0.25F, 0.125F, 0.0625F, 0.125F, 0.0625F};
    return gpucore_filter(operands->queue, like_x(operands, operands->x.type, written), operands->x,
                          GPUCORE_MATRIX(taps, 3, 3), GPUCORE_CLAMP);
}

/* ---- Totals ---- */

static gpucore_status reduce_along(const sweep_operands *operands, gpucore_op op, gpucore_axis axis,
                                   size_t *written)
{
    const gpucore_view x = operands->x;
    const gpucore_type type = op == GPUCORE_ARGMAX    ? GPUCORE_I64
                              : x.type == GPUCORE_F64 ? x.type
                                                      : GPUCORE_F32;
    const size_t groups = axis == GPUCORE_WHOLE ? 1 : axis == GPUCORE_PER_ROW ? x.rows : x.cols;
    return gpucore_reduce(operands->queue, op, results(operands, type, 1, groups, written), x,
                          &(gpucore_reduce_options){.axis = axis});
}

static gpucore_status reduce(const sweep_operands *operands, gpucore_op op, size_t *written)
{
    return reduce_along(operands, op, GPUCORE_WHOLE, written);
}

static gpucore_status reduce_rows(const sweep_operands *operands, gpucore_op op, size_t *written)
{
    return reduce_along(operands, op, GPUCORE_PER_ROW, written);
}

static gpucore_status reduce_columns(const sweep_operands *operands, gpucore_op op, size_t *written)
{
    return reduce_along(operands, op, GPUCORE_PER_COLUMN, written);
}

static gpucore_status dot(const sweep_operands *operands, gpucore_op op, size_t *written)
{
    (void)op;
    return gpucore_dot(operands->queue, results(operands, GPUCORE_F64, 1, 1, written), operands->x,
                       operands->y, NULL);
}

/* These cover BENCH_NORMAL. */
static gpucore_bins bins_for(gpucore_view x)
{
    return is_float(x.type) ? gpucore_even_bins(-4, 4) : gpucore_even_bins(0, BINS);
}

static gpucore_status histogram(const sweep_operands *operands, gpucore_op op, size_t *written)
{
    (void)op;
    return gpucore_histogram(operands->queue, results(operands, GPUCORE_U64, 1, BINS, written), operands->x,
                             bins_for(operands->x), NULL);
}

static gpucore_status weighted_histogram(const sweep_operands *operands, gpucore_op op, size_t *written)
{
    (void)op;
    return gpucore_histogram(operands->queue, results(operands, GPUCORE_F64, 1, BINS, written), operands->x,
                             bins_for(operands->x), &(gpucore_histogram_options){.weights = operands->y});
}

static gpucore_status histogram2d(const sweep_operands *operands, gpucore_op op, size_t *written)
{
    (void)op;
    const gpucore_view out = results(operands, GPUCORE_U64, BINS_A_SIDE, BINS_A_SIDE, written);
    const gpucore_bins bins = bins_for(operands->x);
    return gpucore_histogram2d(operands->queue, out, operands->x, bins, operands->y, bins, NULL);
}

const sweep_call sweep_calls[] = {
    {"copy", copy, .inputs = SWEEP_X},
    {"convert", convert, .inputs = SWEEP_X},
    {"add", map, GPUCORE_ADD, SWEEP_X | SWEEP_Y},
    {"less", map, GPUCORE_LESS, SWEEP_X | SWEEP_Y},
    {"fma", multiply_add, .inputs = SWEEP_X | SWEEP_Y},
    {"sum", reduce, GPUCORE_SUM, SWEEP_X},
    {"argmax", reduce, GPUCORE_ARGMAX, SWEEP_X},
    {"stddev", reduce, GPUCORE_STDDEV, SWEEP_X},
    {"norm1", reduce, GPUCORE_NORM1, SWEEP_X},
    {"count nonzero", reduce, GPUCORE_COUNT_NONZERO, SWEEP_X},
    {"dot", dot, .inputs = SWEEP_X | SWEEP_Y},
    {"mean per row", reduce_rows, GPUCORE_MEAN, SWEEP_X},
    {"mean per column", reduce_columns, GPUCORE_MEAN, SWEEP_X},
    {"histogram", histogram, .inputs = SWEEP_X},
    {"weighted histogram", weighted_histogram, .inputs = SWEEP_X | SWEEP_Y},
    {"2-D histogram", histogram2d, .inputs = SWEEP_X | SWEEP_Y},
    {"prefix sum", scan, GPUCORE_SUM, SWEEP_X},
    {"prefix sum per row", scan_rows, GPUCORE_SUM, SWEEP_X},
    {"running maximum", scan, GPUCORE_MAX, SWEEP_X},
    {"select", select_half, .inputs = SWEEP_X | SWEEP_BYTES},
    {"look-up", look_up, .inputs = SWEEP_BYTES},
    {"sort", sort, .inputs = SWEEP_X},
    {"filter", filter, .inputs = SWEEP_X},
};
_Static_assert(COUNT_OF(sweep_calls) == SWEEP_CALLS, "SWEEP_CALLS counts this table");
