/* Launches a look-up: in packets on the columns that allow it, and element by element on the rest. */
#include "cuda/kernels/lookup.h"
#include "cuda/launch.h"
#include "cuda/scan.h"

extern const unsigned char gpucore_fatbin_lookup[];

enum {
    MOST_SHARED_BYTES = 64 << 10,
    LEAST_USES = 1024 /* of each entry, to repay the copies of a few hundred blocks */
};

static gpucore_view columns(gpucore_view view, size_t first, size_t count, size_t packet_length)
{
    view = view_window(view, 0, first, view.rows, count / packet_length);
    view.col_stride_bytes *= packet_length;
    return view;
}

static gpucore_status launch(gpucore_lane *lane, const gpucore_lookup_job *job, size_t first, size_t count,
                             size_t packet_length)
{
    static const gpucore_kernel kernel = {gpucore_fatbin_lookup, "gpucore_lookup_columns", LOOKUP_THREADS};
    if (count == 0)
        return GPUCORE_OK;
    const bool packed = packet_length != 1;
    const size_t length = job->table.cols;
    const bool shares = packed && type_size(job->table.type) == 1 &&
                        type_size(job->indices.type) <= LOOKUP_SHORT_INDEX_BYTES &&
                        length <= MOST_SHARED_BYTES && length * LEAST_USES <= job->out.rows * count;
    const size_t shared_bytes = shares ? length : 0;
    const lookup_arguments a = {.job = {columns(job->out, first, count, packet_length),
                                        columns(job->indices, first, count, packet_length), job->table},
                                .faults = lane->faults,
                                .packed = packed,
                                .shares = shares};

    unsigned resident = 0;
    const gpucore_status status = gpucore_cuda_resident_blocks(lane, &kernel, shared_bytes, &resident);
    const size_t blocks = min_size(divide_up(view_count(&a.job.out), LOOKUP_THREADS), resident);
    return status ? status
                  : gpucore_cuda_launch_early(lane, &kernel, (unsigned)blocks, shared_bytes, &a, NULL);
}

/* How many elements of each row come before the first aligned packet, or SIZE_MAX if rows differ in that. */
static size_t elements_before_packets(const gpucore_view *view, size_t packet_length)
{
    const size_t packet_bytes = packet_length * type_size(view->type);
    if (!view_has_dense_rows(view) || (view->rows > 1 && view->row_stride_bytes % packet_bytes != 0))
        return SIZE_MAX;
    return -(uintptr_t)view->data % packet_bytes / type_size(view->type);
}

gpucore_status gpucore_cuda_lookup(gpucore_lane *lane, const gpucore_lookup_job *job)
{
    const size_t cols = job->out.cols;
    const size_t length = lookup_packet_length(type_size(job->indices.type), type_size(job->out.type));
    const size_t head = elements_before_packets(&job->out, length);
    const bool indices_pack = type_size(job->indices.type) <= LOOKUP_SHORT_INDEX_BYTES
                                  ? view_has_dense_rows(&job->indices)
                                  : head == elements_before_packets(&job->indices, length);
    const bool packs =
        head < cols && indices_pack && job->table.cols != 0 && view_has_dense_rows(&job->table);
    const size_t body = packs ? (cols - head) / length * length : 0;
    /* A small job is not worth further launches for its edges. */
    if (body == 0 || (body < cols && view_count(&job->out) < LOOKUP_THREADS * LOOKUP_THREADS))
        return launch(lane, job, 0, cols, 1);
    gpucore_status status = launch(lane, job, 0, head, 1);
    status = status ? status : launch(lane, job, head, body, length);
    return status ? status : launch(lane, job, head + body, cols - head - body, 1);
}
