/* Shares a selection among the threads: a first round counts what each part keeps, the second moves it. */
#include "cpu/lane.h"
#include "cpu/scan.h"
#include "cpu/tiles.h"

enum { MOST_PARTS = 256, PARTS_PER_WORKER = 4 };
/* Kept elements wait until there are so many, since each write starts and ends within a cache line. */
enum { WRITTEN_BYTES = 2 << 10 };
/* Of a tile with gaps. Zen 4 fetches about so much ahead while the tile before is compressed. */
enum { GATHERED_BYTES = 3 << 10 };

typedef struct select_plan {
    const gpucore_select_job *job;
    const select_kernels *kernels;
    const map_kernels *map;
    size_t parts;
    size_t *kept; /* by each part, and between the rounds by those before it */
    bool moves, streams;
} select_plan;

/* Writes the elements that end at position `end` of the output, as far as there is room. */
static void write_kept(const select_plan *plan, const char *elements, size_t count, size_t end)
{
    const gpucore_view *out = &plan->job->out;
    if (count == 0 || end - count >= out->cols)
        return;
    const gpucore_view part = view_window(*out, 0, end - count, 1, min_size(end, out->cols) - (end - count));
    tile_scatter(plan->map, &part, out->type, elements, NULL, plan->streams);
}

static void run_part(void *context, size_t part, unsigned worker)
{
    (void)worker;
    const select_plan *plan = context;
    const gpucore_select_job *job = plan->job;
    const gpucore_view *with_gaps = plan->moves && !view_is_dense(&job->x) ? &job->x : &job->mask;
    const size_t size = type_size(job->x.type);
    const size_t most = (view_is_dense(with_gaps) ? SELECT_TILE_BYTES : GATHERED_BYTES) / size;
    const size_t end = part_start(view_count(&job->mask), plan->parts, part + 1, SELECT_TILE_BYTES);
    _Alignas(64) uint8_t mask_buffer[SELECT_TILE_BYTES];
    _Alignas(64) char x_buffer[SELECT_TILE_BYTES];
    _Alignas(64) char compressed[WRITTEN_BYTES + SELECT_TILE_BYTES + SELECT_SLACK * sizeof(uint64_t)];

    size_t kept = plan->moves ? plan->kept[part] : 0, waiting = 0;
    for (size_t at = part_start(view_count(&job->mask), plan->parts, part, SELECT_TILE_BYTES); at < end;) {
        const tile_place place = tile_without_gaps(with_gaps, at, min_size(most, end - at));
        const size_t count = place.rows * place.cols;
        const gpucore_view mask_window = tile_window(&job->mask, place);
        const uint8_t *mask = tile_gather(plan->map, &mask_window, mask_buffer);
        at += count;
        if (!plan->moves || kept - waiting >= job->out.cols) {
            kept += plan->kernels->count(mask, count);
            continue;
        }
        const gpucore_view x = tile_window(&job->x, place);
        const size_t more = plan->kernels->compress(compressed + waiting * size,
                                                    tile_gather(plan->map, &x, x_buffer), size, mask, count);
        kept += more;
        waiting += more;
        if (waiting * size >= WRITTEN_BYTES || at == end) {
            write_kept(plan, compressed, waiting, kept);
            waiting = 0;
        }
    }
    plan->kept[part] = kept;
    if (plan->streams)
        plan->map->fence();
}

gpucore_status gpucore_cpu_select(gpucore_lane *lane, const gpucore_select_job *job)
{
    const gpucore_isa isa = gpucore_cpu_isa(lane);
    if (isa == ISA_SCALAR) {
        gpucore_select_reference(job, lane->faults);
        return GPUCORE_OK;
    }
    const size_t bytes = view_count(&job->x) * type_size(job->x.type);
    const unsigned workers = gpucore_cpu_workers(lane, 2 * bytes);
    size_t kept[MOST_PARTS];
    select_plan plan = {.job = job,
                        .kernels = ISA_PICK(isa, gpucore_select_kernels),
                        .map = ISA_PICK(isa, gpucore_map_kernels),
                        .parts = workers == 1 ? 1 : min_size((size_t)workers * PARTS_PER_WORKER, MOST_PARTS),
                        .kept = kept,
                        .streams = bytes >= TILE_STREAMING_BYTES};

    /* The last part is counted as it moves. */
    const bool just_counts = job->out.cols == 0;
    kept[plan.parts - 1] = 0;
    gpucore_cpu_run(lane, workers, just_counts ? plan.parts : plan.parts - 1, run_part, &plan);
    size_t before = job->carried ? *job->carried : 0;
    for (size_t part = 0; part < plan.parts; part++) {
        const size_t own = kept[part];
        kept[part] = before;
        before += own;
    }
    plan.moves = true;
    if (!just_counts)
        gpucore_cpu_run(lane, workers, plan.parts, run_part, &plan);
    select_report(job, just_counts ? before : kept[plan.parts - 1], lane->faults);
    return GPUCORE_OK;
}
