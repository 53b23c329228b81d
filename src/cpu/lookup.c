/* Shares a look-up among the threads, a tile at a time. */
#include "cpu/lane.h"
#include "cpu/scan.h"
#include "cpu/tiles.h"

enum { PARTS_PER_WORKER = 4, COST_PER_ELEMENT = 8 /* in bytes summed */ };

typedef struct lookup_plan {
    const gpucore_lookup_job *job;
    const select_kernels *kernels;
    const map_kernels *map;
    gpucore_faults *faults;
    size_t parts;
} lookup_plan;

static void run_part(void *context, size_t part, unsigned worker)
{
    (void)worker;
    const lookup_plan *plan = context;
    const gpucore_lookup_job *job = plan->job;
    const size_t most = SELECT_TILE_BYTES / max_size(type_size(job->out.type), type_size(job->indices.type));
    const size_t end = part_start(view_count(&job->out), plan->parts, part + 1, most);
    _Alignas(64) char index_buffer[SELECT_TILE_BYTES];
    _Alignas(64) char value_buffer[SELECT_TILE_BYTES];

    for (size_t at = part_start(view_count(&job->out), plan->parts, part, most); at < end;) {
        const tile_place place = tile_without_gaps(view_is_dense(&job->out) ? &job->indices : &job->out, at,
                                                   min_size(most, end - at));
        const size_t count = place.rows * place.cols;
        const gpucore_view out = tile_window(&job->out, place);
        const gpucore_view indices = tile_window(&job->indices, place);
        const bool direct = view_is_dense(&out);
        const gpucore_lookup_job tile = {
            .out = view_dense(out.type, direct ? out.data : value_buffer, 1, count),
            .indices = view_dense(indices.type, tile_gather(plan->map, &indices, index_buffer), 1, count),
            .table = job->table};
        if (!plan->kernels->look_up(&tile))
            gpucore_lookup_reference(&tile, plan->faults);
        if (!direct)
            tile_scatter(plan->map, &out, out.type, value_buffer, NULL, false);
        at += count;
    }
}

gpucore_status gpucore_cpu_lookup(gpucore_lane *lane, const gpucore_lookup_job *job)
{
    const gpucore_isa isa = gpucore_cpu_isa(lane);
    if (isa == ISA_SCALAR) {
        gpucore_lookup_reference(job, lane->faults);
        return GPUCORE_OK;
    }
    const size_t count = view_count(&job->out);
    const unsigned workers = gpucore_cpu_workers(lane, count * COST_PER_ELEMENT);
    lookup_plan plan = {.job = job,
                        .kernels = ISA_PICK(isa, gpucore_select_kernels),
                        .map = ISA_PICK(isa, gpucore_map_kernels),
                        .faults = lane->faults,
                        .parts = workers == 1 ? 1 : (size_t)workers * PARTS_PER_WORKER};
    gpucore_cpu_run(lane, workers, plan.parts, run_part, &plan);
    return GPUCORE_OK;
}
