#include "support/samples.h"

#include <stdlib.h>

enum { BINS = 12, SEGMENTS = 3 };

static size_t count_of(const sample_inputs *in)
{
    return in->f32.rows * in->f32.cols;
}

static gpucore_view shaped(gpucore_type type, const sample_inputs *in, char *out)
{
    return gpucore_matrix(type, out, in->f32.rows, in->f32.cols);
}

static gpucore_view flat(gpucore_view dense)
{
    return gpucore_vector(dense.type, dense.data, dense.rows * dense.cols);
}

/* A place in `out` past one result of any type for each element. */
static char *second_half(const sample_inputs *in, char *out)
{
    return out + count_of(in) * sizeof(double);
}

static gpucore_status first_failure(gpucore_status earlier, gpucore_status later)
{
    return earlier != GPUCORE_OK ? earlier : later;
}

/* ---- Arithmetic ---- */

static gpucore_status copy(gpucore_queue *queue, const sample_inputs *in, char *out)
{
    return gpucore_copy(queue, shaped(GPUCORE_F32, in, out), in->f32);
}

static gpucore_status convert(gpucore_queue *queue, const sample_inputs *in, char *out)
{
    return gpucore_copy(queue, gpucore_matrix(GPUCORE_F32, out, in->f64.cols, in->f64.rows),
                        gpucore_transposed(in->f64));
}

static gpucore_status quantise(gpucore_queue *queue, const sample_inputs *in, char *out)
{
    return gpucore_copy(queue, shaped(GPUCORE_I16, in, out), in->f32);
}

static gpucore_status add(gpucore_queue *queue, const sample_inputs *in, char *out)
{
    return gpucore_add(queue, shaped(GPUCORE_F32, in, out), in->f32,
                       gpucore_window(in->f32, 0, 0, 1, in->f32.cols));
}

static gpucore_status divide(gpucore_queue *queue, const sample_inputs *in, char *out)
{
    static const uint16_t three = 0x4200;
    return gpucore_map(queue, GPUCORE_DIVIDE, shaped(GPUCORE_F16, in, out), in->f16,
                       gpucore_vector(GPUCORE_F16, &three, 1));
}

static gpucore_status multiply_add(gpucore_queue *queue, const sample_inputs *in, char *out)
{
    return gpucore_fma(queue, shaped(GPUCORE_F64, in, out), in->f64, in->f64, in->f64);
}

static gpucore_status sum(gpucore_queue *queue, const sample_inputs *in, char *out)
{
    return gpucore_sum(queue, gpucore_vector(GPUCORE_F32, out, 1), in->f32);
}

static gpucore_status dot(gpucore_queue *queue, const sample_inputs *in, char *out)
{
    return gpucore_dot(queue, gpucore_vector(GPUCORE_F64, out, 1), in->f64, in->f64, NULL);
}

static gpucore_status column_means(gpucore_queue *queue, const sample_inputs *in, char *out)
{
    const gpucore_reduce_options options = {.axis = GPUCORE_PER_COLUMN};
    return gpucore_reduce(queue, GPUCORE_MEAN, gpucore_vector(GPUCORE_F32, out, SAMPLE_ROWS),
                          gpucore_transposed(in->f32), &options);
}

static gpucore_status segment_sums(gpucore_queue *queue, const sample_inputs *in, char *out)
{
    const gpucore_reduce_options options = {.offsets = in->offsets};
    return gpucore_reduce(queue, GPUCORE_SUM, gpucore_vector(GPUCORE_F64, out, SEGMENTS), flat(in->f64),
                          &options);
}

static gpucore_status statistics(gpucore_queue *queue, const sample_inputs *in, char *out)
{
    const gpucore_request requests[] = {{GPUCORE_MIN, gpucore_vector(GPUCORE_F32, out, 1)},
                                        {GPUCORE_ARGMAX, gpucore_vector(GPUCORE_I64, out + 8, 1)},
                                        {GPUCORE_STDDEV, gpucore_vector(GPUCORE_F64, out + 16, 1)}};
    return gpucore_reduce_many(queue, requests, COUNT_OF(requests), in->f32,
                               &(gpucore_reduce_options){.skip_nan = true});
}

static gpucore_status byte_histogram(gpucore_queue *queue, const sample_inputs *in, char *out)
{
    return gpucore_histogram(queue, gpucore_vector(GPUCORE_U32, out, 256), in->bytes, gpucore_integer_bins(),
                             NULL);
}

static gpucore_status weighted_histogram(gpucore_queue *queue, const sample_inputs *in, char *out)
{
    const gpucore_histogram_options options = {
        .weights = in->f64, .outside = gpucore_vector(GPUCORE_F64, second_half(in, out), 3)};
    return gpucore_histogram(queue, gpucore_vector(GPUCORE_F64, out, BINS), in->f32,
                             gpucore_even_bins(-0.7, 1.1), &options);
}

static gpucore_status histogram2d(gpucore_queue *queue, const sample_inputs *in, char *out)
{
    return gpucore_histogram2d(queue, gpucore_matrix(GPUCORE_U64, out, BINS, in->edges.cols - 1), in->f32,
                               gpucore_even_bins(-0.7, 1.1), in->f64, gpucore_edge_bins(in->edges), NULL);
}

static gpucore_status bin_edges(gpucore_queue *queue, const sample_inputs *in, char *out)
{
    (void)in;
    return gpucore_bin_edges(queue, gpucore_vector(GPUCORE_F64, out, BINS + 1),
                             gpucore_even_bins(1e-310, 1.1e-307));
}

static gpucore_status prefix_sum(gpucore_queue *queue, const sample_inputs *in, char *out)
{
    return gpucore_scan(queue, GPUCORE_SUM, shaped(GPUCORE_F32, in, out), in->f32, NULL);
}

static gpucore_status select_masked(gpucore_queue *queue, const sample_inputs *in, char *out)
{
    return gpucore_select(queue, flat(shaped(GPUCORE_F32, in, out)),
                          gpucore_vector(GPUCORE_I64, second_half(in, out), 1), in->f32, in->bytes);
}

static gpucore_status look_up(gpucore_queue *queue, const sample_inputs *in, char *out)
{
    return gpucore_lookup(queue, shaped(GPUCORE_F32, in, out), flat(in->f32), in->indices);
}

static gpucore_status filter(gpucore_queue *queue, const sample_inputs *in, char *out)
{
    return gpucore_filter(queue, shaped(GPUCORE_F32, in, out), in->f32, in->taps, GPUCORE_WRAP);
}

static gpucore_status sort_keys(gpucore_queue *queue, const sample_inputs *in, char *out)
{
    return gpucore_sort(queue, shaped(GPUCORE_F32, in, out), in->f32, NULL);
}

static gpucore_status sort_with_order(gpucore_queue *queue, const sample_inputs *in, char *out)
{
    const gpucore_sort_options options = {true, shaped(GPUCORE_I64, in, second_half(in, out))};
    return gpucore_sort(queue, shaped(GPUCORE_F16, in, out), gpucore_transposed(in->f16), &options);
}

/* ---- Calls that create and destroy ---- */

static gpucore_status copy_through(gpucore_queue *queue, const sample_inputs *in, char *out, char *between)
{
    const gpucore_status status = copy(queue, in, between);
    return status != GPUCORE_OK
               ? status
               : gpucore_copy(queue, shaped(GPUCORE_F32, in, out), shaped(GPUCORE_F32, in, between));
}

static gpucore_status use_block(gpucore_queue *queue, const sample_inputs *in, char *out, gpucore_memory kind)
{
    char *block = gpucore_alloc(queue, kind, count_of(in), sizeof(float));
    if (!block)
        return first_failure(gpucore_wait(queue), GPUCORE_ERROR_NO_MEMORY);
    gpucore_status status = copy_through(queue, in, out, block);
    status = first_failure(status, gpucore_free(queue, block));
    return status;
}

static gpucore_status device_block(gpucore_queue *queue, const sample_inputs *in, char *out)
{
    const gpucore_status status = use_block(queue, in, out, GPUCORE_DEVICE);
    return first_failure(status, gpucore_trim(queue));
}

static gpucore_status pinned_block(gpucore_queue *queue, const sample_inputs *in, char *out)
{
    return use_block(queue, in, out, GPUCORE_PINNED);
}

static gpucore_status pin(gpucore_queue *queue, const sample_inputs *in, char *out)
{
    enum { PAGE = 1 << 16 };
    const size_t bytes = (count_of(in) * sizeof(float) / PAGE + 1) * PAGE;
    char *block = aligned_alloc(PAGE, bytes);
    gpucore_status status = gpucore_pin(queue, block, bytes);
    if (status == GPUCORE_OK) {
        status = copy_through(queue, in, out, block);
        status = first_failure(status, gpucore_wait(queue));
        status = first_failure(status, gpucore_unpin(queue, block));
    }
    free(block);
    return status;
}

static gpucore_status copy_after_event(gpucore_queue *queue, gpucore_queue *stream, const sample_inputs *in,
                                       char *out)
{
    gpucore_event *event;
    gpucore_status status = gpucore_event_create(queue, &event);
    if (status != GPUCORE_OK)
        return status;
    bool done;
    double seconds;
    status = gpucore_record(queue, event);
    status = status != GPUCORE_OK ? status : gpucore_run_after(stream, event);
    status = status != GPUCORE_OK ? status : copy(stream, in, out);
    status = status != GPUCORE_OK ? status : gpucore_event_done(event, &done);
    status = status != GPUCORE_OK ? status : gpucore_event_wait(event);
    status = status != GPUCORE_OK ? status : gpucore_event_elapsed(event, event, &seconds);
    gpucore_event_destroy(event);
    return status;
}

static gpucore_status stream_and_event(gpucore_queue *queue, const sample_inputs *in, char *out)
{
    gpucore_queue *stream;
    gpucore_status status = gpucore_open_stream(queue, &stream, GPUCORE_NEW_STREAM);
    if (status != GPUCORE_OK)
        return status;
    status = copy_after_event(queue, stream, in, out);
    return first_failure(status, gpucore_close(stream));
}

/* Merges a saved copy of the accumulator into it. */
static gpucore_status double_through_bytes(gpucore_queue *queue, gpucore_accumulator *accumulator)
{
    unsigned char bytes[SAMPLE_SPARE_BYTES];
    size_t size;
    gpucore_accumulator *loaded = NULL;
    gpucore_status status = gpucore_accumulator_save(accumulator, bytes, sizeof bytes, &size);
    if (status == GPUCORE_OK)
        status = gpucore_accumulator_load(queue, &loaded, bytes, size);
    if (status == GPUCORE_OK)
        status = gpucore_accumulator_merge(accumulator, loaded);
    gpucore_accumulator_destroy(loaded);
    return status;
}

static gpucore_status accumulated_variance(gpucore_queue *queue, const sample_inputs *in, char *out)
{
    const gpucore_op op = GPUCORE_VARIANCE;
    gpucore_accumulator *accumulator;
    gpucore_status status = gpucore_accumulator_create(queue, &accumulator, &op, 1, GPUCORE_F32, NULL);
    if (status == GPUCORE_OK)
        status = gpucore_accumulator_add(accumulator, in->f32);
    if (status == GPUCORE_OK)
        status = double_through_bytes(queue, accumulator);
    if (status == GPUCORE_OK)
        status = gpucore_accumulator_result(accumulator, op, gpucore_vector(GPUCORE_F64, out, 1));
    gpucore_accumulator_destroy(accumulator);
    return status;
}

static gpucore_status accumulated_histogram(gpucore_queue *queue, const sample_inputs *in, char *out)
{
    const size_t bins = in->edges.cols - 1;
    const gpucore_accumulator_histogram_options options = {.weight_type = GPUCORE_F32};
    gpucore_accumulator *accumulator;
    gpucore_status status = gpucore_accumulator_create_histogram(
        queue, &accumulator, GPUCORE_F32, gpucore_edge_bins(in->edges), bins, &options);
    if (status == GPUCORE_OK)
        status = gpucore_accumulator_add_histogram(accumulator, in->f32, in->f32);
    if (status == GPUCORE_OK)
        status = double_through_bytes(queue, accumulator);
    if (status == GPUCORE_OK)
        status = gpucore_accumulator_result_histogram(accumulator, gpucore_vector(GPUCORE_F64, out, bins),
                                                      (gpucore_view){0});
    gpucore_accumulator_destroy(accumulator);
    return status;
}

static gpucore_status accumulated_dot(gpucore_queue *queue, const sample_inputs *in, char *out)
{
    gpucore_accumulator *accumulator;
    gpucore_status status = gpucore_accumulator_create_dot(queue, &accumulator, GPUCORE_F64, NULL);
    if (status == GPUCORE_OK)
        status = gpucore_accumulator_add_dot(accumulator, in->f64, in->f64);
    if (status == GPUCORE_OK)
        status = gpucore_accumulator_reset(accumulator);
    if (status == GPUCORE_OK)
        status =
            gpucore_accumulator_add_dot(accumulator, in->f64, gpucore_window(in->f64, 0, 0, 1, in->f64.cols));
    if (status == GPUCORE_OK)
        status = gpucore_accumulator_result(accumulator, GPUCORE_SUM, gpucore_vector(GPUCORE_F64, out, 1));
    gpucore_accumulator_destroy(accumulator);
    return status;
}

static gpucore_status accumulated_histogram2d(gpucore_queue *queue, const sample_inputs *in, char *out)
{
    const size_t cols = in->edges.cols - 1;
    const gpucore_view none = {0};
    gpucore_accumulator *accumulator;
    gpucore_status status =
        gpucore_accumulator_create_histogram2d(queue, &accumulator, GPUCORE_F32, gpucore_even_bins(-0.7, 1.1),
                                               BINS, GPUCORE_F64, gpucore_edge_bins(in->edges), cols, NULL);
    if (status == GPUCORE_OK)
        status = gpucore_accumulator_add_histogram2d(accumulator, in->f32, in->f64, none);
    if (status == GPUCORE_OK)
        status = gpucore_accumulator_result_histogram(accumulator,
                                                      gpucore_matrix(GPUCORE_U64, out, BINS, cols), none);
    gpucore_accumulator_destroy(accumulator);
    return status;
}

const sample samples[] = {
    {"copy", copy, false},
    {"convert", convert, false},
    {"quantise", quantise, false},
    {"add", add, false},
    {"divide", divide, false},
    {"multiply_add", multiply_add, false},
    {"sum", sum, false},
    {"dot", dot, false},
    {"column_means", column_means, false},
    {"segment_sums", segment_sums, false},
    {"statistics", statistics, false},
    {"byte_histogram", byte_histogram, false},
    {"weighted_histogram", weighted_histogram, false},
    {"histogram2d", histogram2d, false},
    {"bin_edges", bin_edges, false},
    {"prefix_sum", prefix_sum, false},
    {"select_masked", select_masked, false},
    {"look_up", look_up, false},
    {"sort_keys", sort_keys, false},
    {"sort_with_order", sort_with_order, false},
    {"filter", filter, false},
    {"accumulated_variance", accumulated_variance, true},
    {"accumulated_histogram", accumulated_histogram, true},
    {"accumulated_dot", accumulated_dot, true},
    {"accumulated_histogram2d", accumulated_histogram2d, true},
    {"device_block", device_block, true},
    {"pinned_block", pinned_block, true},
    {"pin", pin, true},
    {"stream_and_event", stream_and_event, true},
};

const size_t sample_count = COUNT_OF(samples);
