/* A random reduction or histogram, made by accumulators that each take some of the rows or columns. */
#include "differential/call.h"

enum { PIECES = 4 };

static bool is_histogram(const drawn_call *call)
{
    return call->bins[0].kind != 0;
}

static gpucore_status create(gpucore_queue *queue, const drawn_call *call, const gpucore_view *views,
                             gpucore_accumulator **made)
{
    const gpucore_view x = views[X], out = views[OUT];
    if (!is_histogram(call)) {
        const gpucore_reduce_options options = {
            .axis = call->axis, .channels = call->channels, .skip_nan = call->flag, .ddof = call->ddof};
        return call->op_count
                   ? gpucore_accumulator_create(queue, made, call->ops, call->op_count, x.type, &options)
                   : gpucore_accumulator_create_dot(queue, made, x.type, &options);
    }
    const gpucore_accumulator_histogram_options options = {.weight_type = views[Z].type,
                                                           .channels = call->channels};
    if (call->bins[1].kind)
        return gpucore_accumulator_create_histogram2d(queue, made, x.type, bins_of(call, views, 0), out.rows,
                                                      views[Y].type, bins_of(call, views, 1), out.cols,
                                                      &options);
    const size_t bins = call->channels > 1 ? out.cols : out.rows * out.cols;
    return gpucore_accumulator_create_histogram(queue, made, x.type, bins_of(call, views, 0), bins, &options);
}

/* The part of an operand that goes with those rows of `x`, or with those columns of its one row. */
static gpucore_view piece_of(gpucore_view view, gpucore_view x, bool by_columns, size_t first, size_t end)
{
    if (view.type == GPUCORE_NONE || (by_columns ? view.cols != x.cols : view.rows != x.rows))
        return view;
    return by_columns ? gpucore_window(view, 0, first, view.rows, end - first)
                      : gpucore_window(view, first, 0, end - first, view.cols);
}

static gpucore_status add_piece(gpucore_accumulator *to, const drawn_call *call, const gpucore_view *views,
                                size_t piece)
{
    const bool by_columns = views[X].rows == 1 && call->axis == GPUCORE_WHOLE && call->channels == 0;
    const size_t length = by_columns ? views[X].cols : views[X].rows;
    size_t first = 0, end = 0;
    for (size_t i = 0; i <= piece; i++) {
        first = end;
        end = i + 1 == PIECES ? length : first + test_hash(call->cuts, &i, sizeof i) % (length - first + 1);
    }
    const gpucore_view x = piece_of(views[X], views[X], by_columns, first, end);
    const gpucore_view y = piece_of(views[Y], views[X], by_columns, first, end);
    const gpucore_view weights = piece_of(views[Z], views[X], by_columns, first, end);
    if (!is_histogram(call))
        return call->op_count ? gpucore_accumulator_add(to, x) : gpucore_accumulator_add_dot(to, x, y);
    return call->bins[1].kind ? gpucore_accumulator_add_histogram2d(to, x, y, weights)
                              : gpucore_accumulator_add_histogram(to, x, weights);
}

static gpucore_status save_and_load(gpucore_queue *queue, gpucore_accumulator **accumulator)
{
    size_t size = 0;
    gpucore_status status = gpucore_accumulator_save(*accumulator, NULL, 0, &size);
    void *bytes = test_output(GPUCORE_U8, 1, size, TEST_AT(TEST_HOST)).data;
    status = status ? status : gpucore_accumulator_save(*accumulator, bytes, size, &size);
    gpucore_accumulator_destroy(*accumulator);
    *accumulator = NULL;
    return status ? status : gpucore_accumulator_load(queue, accumulator, bytes, size);
}

static gpucore_status run_accumulators(gpucore_queue *queue, const drawn_call *call,
                                       const gpucore_view *views)
{
    gpucore_accumulator *pair[2] = {NULL, NULL};
    gpucore_status status = create(queue, call, views, &pair[0]);
    status = status ? status : create(queue, call, views, &pair[1]);
    for (size_t piece = 0; piece < PIECES; piece++)
        status = status ? status : add_piece(pair[call->cuts >> piece & 1], call, views, piece);
    if (call->cuts >> PIECES & 1)
        status = status ? status : save_and_load(queue, &pair[call->cuts >> (PIECES + 1) & 1]);
    status = status ? status : gpucore_accumulator_merge(pair[0], pair[1]);
    if (status == GPUCORE_OK && is_histogram(call))
        status = gpucore_accumulator_result_histogram(pair[0], views[OUT], views[SECOND_OUT]);
    else if (status == GPUCORE_OK)
        status = gpucore_accumulator_result(pair[0], call->op_count ? call->ops[0] : GPUCORE_SUM, views[OUT]);
    gpucore_accumulator_destroy(pair[0]);
    gpucore_accumulator_destroy(pair[1]);
    return status;
}

static bool can_accumulate(const drawn_call *call)
{
    if (is_histogram(call))
        return call->views[X].type != GPUCORE_NONE && call->axis == GPUCORE_WHOLE && !call->flag;
    if (call->ops[0] == GPUCORE_ARGMIN || call->ops[0] == GPUCORE_ARGMAX)
        return false;
    return call->axis != GPUCORE_PER_ROW && call->views[OFFSETS].type == GPUCORE_NONE && call->op_count <= 1;
}

void draw_accumulation(drawn_call *call)
{
    /* A state takes up to a kilobyte for each result. */
    call->most_bits -= 3;
    const drawn_call blank = *call;
    do {
        *call = blank;
        (one_in(2) ? draw_reduction : draw_histogram)(call);
    } while (!can_accumulate(call));
    call->reference = call->run;
    call->run = run_accumulators;
    call->cuts = test_random_bits();
}
