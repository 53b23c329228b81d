/* Gives a drawn call's results by MPFR and plain loops, without the library. */
#include <string.h>

#include "differential/call.h"
#include "histogram_oracle.h"
#include "map_reference.h"
#include "oracles/arrays.h"
#include "reduce_oracle.h"

static gpucore_view as_row(gpucore_view dense)
{
    return dense.type == GPUCORE_NONE ? dense
                                      : gpucore_vector(dense.type, dense.data, dense.rows * dense.cols);
}

static gpucore_view repeated_like(gpucore_view view, gpucore_view model)
{
    if (view.type == GPUCORE_NONE)
        return view;
    view.row_stride_bytes = view.rows == 1 ? 0 : view.row_stride_bytes;
    view.col_stride_bytes = view.cols == 1 ? 0 : view.col_stride_bytes;
    view.rows = model.rows;
    view.cols = model.cols;
    return view;
}

static gpucore_status overflow_unless(bool fits)
{
    return fits ? GPUCORE_OK : GPUCORE_ERROR_OVERFLOW;
}

static gpucore_status map_with(gpucore_op op, const gpucore_view *views)
{
    const map_case problem = {op, {views[X], views[Y], views[Z]}};
    const gpucore_view out = views[OUT];
    test_copy_elements(out, reference_map(&problem, out.type, out.rows, out.cols));
    return GPUCORE_OK;
}

gpucore_status copy_by_oracle(const drawn_call *call, const gpucore_view *views)
{
    (void)call;
    return map_with(COPY, views);
}

gpucore_status map_by_oracle(const drawn_call *call, const gpucore_view *views)
{
    return map_with(call->op_count ? call->ops[0] : FMA, views);
}

gpucore_status scan_by_oracle(const drawn_call *call, const gpucore_view *views)
{
    return oracle_scan(call->ops[0], views[OUT], views[X], (gpucore_scan_options){call->axis, call->flag});
}

gpucore_status select_by_oracle(const drawn_call *call, const gpucore_view *views)
{
    (void)call;
    const gpucore_view out = as_row(views[OUT]);
    const size_t kept = oracle_select(out, views[X], views[Y]);
    ORACLE_TERM(count);
    mpfr_set_ui(count, kept, MPFR_RNDN);
    return overflow_unless(oracle_set(views[SECOND_OUT], 0, 0, count) && kept <= out.cols);
}

gpucore_status lookup_by_oracle(const drawn_call *call, const gpucore_view *views)
{
    (void)call;
    return oracle_lookup(views[OUT], as_row(views[Y]), views[X]);
}

gpucore_status sort_by_oracle(const drawn_call *call, const gpucore_view *views)
{
    const gpucore_view x = as_row(views[X]), out = as_row(views[OUT]);
    const bool wants_order = views[SECOND_OUT].type != GPUCORE_NONE;
    int64_t *order = wants_order ? views[SECOND_OUT].data : test_matrix(GPUCORE_I64, 1, x.cols).data;
    oracle_sort(order, x, call->flag);
    for (size_t i = 0; i < x.cols; i++)
        test_set_bits(out, 0, i, test_get_bits(x, 0, (size_t)order[i]));
    return GPUCORE_OK;
}

gpucore_status filter_by_oracle(const drawn_call *call, const gpucore_view *views)
{
    oracle_filter(views[OUT], views[X], views[Y], call->border);
    return GPUCORE_OK;
}

gpucore_status reduction_by_oracle(const drawn_call *call, const gpucore_view *views)
{
    reduce_problem problem = {views[X], views[Y], reduce_options_of(call, views)};
    problem.options.offsets = as_row(views[OFFSETS]);
    const size_t count = call->op_count ? call->op_count : 1;
    gpucore_request requests[GPUCORE_MAX_REQUESTS];
    for (size_t i = 0; i < count; i++)
        requests[i] = (gpucore_request){call->op_count ? call->ops[i] : GPUCORE_SUM, as_row(views[OUT + i])};
    uint8_t fits[GPUCORE_MAX_REQUESTS];
    oracle_reduce(&problem, requests, count, fits);
    return overflow_unless(!memchr(fits, false, count));
}

static test_bins oracle_bins(const drawn_call *call, const gpucore_view *views, size_t dimension,
                             size_t count)
{
    const gpucore_bins bins = bins_of(call, views, dimension);
    return (test_bins){count, bins.low, bins.high, as_row(bins.edges)};
}

gpucore_status edges_by_oracle(const drawn_call *call, const gpucore_view *views)
{
    const gpucore_view out = as_row(views[OUT]);
    const test_bins bins = oracle_bins(call, views, 0, out.cols - 1);
    ORACLE_TERM(edge);
    for (size_t i = 0; i < out.cols; i++) {
        if (bins.edges.type != GPUCORE_NONE)
            oracle_get(edge, bins.edges, 0, i);
        else
            mpfr_set_d(edge, bins.low < bins.high ? oracle_even_edge(&bins, i) : (double)i, MPFR_RNDN);
        oracle_set(out, 0, i, edge);
    }
    return GPUCORE_OK;
}

static bool store_outside(gpucore_view outside, gpucore_view counts, bool accumulate)
{
    ORACLE_TERM(total);
    bool fits = true;
    for (size_t i = 0; i < outside.cols; i++) {
        mpfr_set_zero(total, 1);
        if (accumulate)
            oracle_get(total, outside, 0, i);
        mpfr_add_ui(total, total, test_get_bits(counts, 0, i), MPFR_RNDN);
        fits &= oracle_set(outside, 0, i, total);
    }
    return fits;
}

gpucore_status histogram_by_oracle(const drawn_call *call, const gpucore_view *views)
{
    const gpucore_view x = views[X], out = views[OUT];
    test_histogram problem = {.x = x,
                              .y = repeated_like(views[Y], x),
                              .weights = repeated_like(views[Z], x),
                              .axis = call->axis,
                              .channels = call->channels,
                              .out_type = out.type};
    if (call->flag)
        problem.held = as_row(out);
    if (call->takes_axis) {
        const size_t groups = oracle_histogram_count(&problem);
        problem.x_bins = oracle_bins(call, views, 0, groups == 1 ? out.rows * out.cols : out.cols);
    } else {
        problem.x_bins = oracle_bins(call, views, 0, out.rows);
        problem.y_bins = oracle_bins(call, views, 1, out.cols);
    }
    gpucore_view totals, outside;
    bool fits = oracle_histogram(&problem, &totals, &outside);
    test_copy_elements(as_row(out), as_row(totals));
    if (views[SECOND_OUT].type != GPUCORE_NONE)
        fits &= store_outside(as_row(views[SECOND_OUT]), as_row(outside), call->flag);
    return overflow_unless(fits);
}
