/* One group, read along its elements a window at a time. */
#include "cpu/reduce_worker.h"
#include "cpu/tiles.h"

enum {
    SHORT_RUN_BYTES = 512,    /* runs below this are gathered, several to a window */
    GATHERED_BYTES = 3 << 10, /* longer windows leave memory idle: 32 KiB lose a third on Zen 4 */
    ROUGH_ELEMENTS = 1 << 20, /* up to which the bounds of long spans seldom leave a sum open */
    SIZE_WINDOWS = 128        /* for which the size of one stands */
};

/* ---- Windows ---- */

static inline const char *gather_window(const reduce_worker *worker, const reduce_strides *strides,
                                        size_t group, tile_place place, bool turned, char *tile)
{
    const char *first = reduce_address(strides, group, place.row, place.col);
    const gpucore_view window =
        turned ? job_view(worker->job, first, place.cols, place.rows, strides->step, strides->run)
               : job_view(worker->job, first, place.rows, place.cols, strides->run, strides->step);
    return tile_gather(worker->map, &window, tile);
}

static bool gathers(const gpucore_reduce_job *job)
{
    return !job_has_dense_runs(job) || (job->runs > 1 && job->length * job->x.step < SHORT_RUN_BYTES);
}

/* The kernels take the first of equal elements, so a window of several runs must ascend in position. */
static bool turns_runs(const gpucore_reduce_job *job)
{
    return job->format.needs & NEED_POSITION && job->runs > 1 && job->position.run < job->position.step;
}

reduce_window gpucore_reduce_window(const reduce_worker *worker, reduce_range range, size_t bytes)
{
    const gpucore_reduce_job *job = worker->job;
    const reduce_strides *position = &job->position;
    const size_t size = type_size(job->format.type);
    if (gathers(job))
        bytes = min_size(bytes, 2 * (size_t)SPAN_BYTES);
    const size_t most = min_size(range.end - range.first, bytes >> __builtin_ctzl(size));
    const size_t run = range.first < job->length ? 0 : range.first / job->length;
    const size_t i = range.first - run * job->length;
    reduce_window window = {.span.position = strides_at(position, range.group, run, i),
                            .step = position->step};

    tile_place place = {run, i, 1, min_size(most, job->length - i)};
    bool turned = false;
    if (i == 0 && most >= 2 * job->length && job->length * size < SHORT_RUN_BYTES) {
        place.rows = most / job->length;
        turned = turns_runs(job);
        window.period = turned ? place.rows : place.cols;
        window.step = turned ? position->run : position->step;
        window.leap = turned ? position->step : position->run;
    }
    window.span.length = place.rows * place.cols;
    window.span.x = gather_window(worker, &job->x, range.group, place, turned, worker->room->x_tile);
    window.span.y = job->format.needs & NEED_DOT
                        ? gather_window(worker, &job->y, range.group, place, turned, worker->room->y_tile)
                        : window.span.x;
    return window;
}

/* ---- Summaries ---- */

uint64_t gpucore_reduce_pivot(const gpucore_reduce_job *job, reduce_range range)
{
    if (range.first == range.end)
        return 0;
    const size_t run = job->offsets ? range.first / job->length : 0,
                 i = job->offsets ? range.first % job->length : 0;
    return pivot_among(job->format.type, reduce_address(&job->x, range.group, run, i), job->x.step,
                       job->offsets ? min_size(range.end - range.first, job->length - i) : job->length);
}

static bool is_long(const gpucore_reduce_job *job)
{
    return job->runs * job->length > ROUGH_ELEMENTS;
}

/* Each window has a cost of its own. Yet several kernels should find theirs in the first cache, and a long
 * one has wider bounds, which matters to fine sums of narrow floats and to long groups. */
static size_t window_bytes(const reduce_worker *worker)
{
    const reduce_pass *pass = &worker->pass;
    const unsigned needs = pass->needs & ~(unsigned)(NEED_DOT | NEED_POSITION);
    const bool is_narrow = type_is_float(pass->type) && pass->type != GPUCORE_F64;
    /* A dot gathers twice, and transposing needs many rows. */
    if (gathers(worker->job) && !turns_runs(worker->job))
        return pass->needs & NEED_DOT ? GATHERED_BYTES / 3 * 2 : GATHERED_BYTES;
    if (pass->skip_nan || pass->shifted || (needs & (needs - 1) && needs != NEED_MOMENTS))
        return SPAN_BYTES;
    if (is_narrow && (pass->fine || pass->type == GPUCORE_F16) && needs & NEED_SUMS)
        return SPAN_BYTES;
    if (is_narrow && needs == NEED_SUM && !is_long(worker->job))
        return LONG_SPAN_BYTES;
    return pass->needs & (NEED_SUMS | NEED_POSITION) ? 2 * SPAN_BYTES : LONG_SPAN_BYTES;
}

static void summarize_windows(const reduce_worker *worker, reduce_range range, summary_lanes lane)
{
    summary_word words[SUMMARY_FIELDS] = {{0}};
    const summary_lanes sums = {words, 1};
    const size_t bytes = window_bytes(worker);
    /* While memory sets the pace this costs little, and it saves a second pass if the sum cancels. */
    const bool stays_exact =
        worker->pass.type == GPUCORE_F32 && worker->pass.needs == NEED_SUM && is_long(worker->job);
    const uint64_t pivot = worker->pass.shifted ? gpucore_reduce_pivot(worker->job, range) : 0;
    const bool is_rarely_tied = range.end - range.first >= RARELY_TIED;
    double sizes[SUM_KINDS];
    for (size_t turn = 0; range.first < range.end; turn++) {
        if (turn % SIZE_WINDOWS == 0)
            memset(sizes, 0, sizeof sizes);
        const reduce_window window = gpucore_reduce_window(worker, range, bytes);
        reduce_span span = window.span;
        if (pivot) {
            worker->kernels->shift_span(worker->pass.type, &span, pivot, worker->room->y_tile);
            span.x = span.y = worker->room->y_tile;
        }
        reduce_pass others = worker->pass;
        others.proves = stays_exact && estimate_load(lane).radius == 0;
        if ((others.needs & NEED_MOMENTS) == NEED_MOMENTS && is_rarely_tied &&
            worker->kernels->sum_moments(&others, &span, sizes[SUM_SQUARES], sums))
            others.needs &= ~(unsigned)NEED_MOMENTS;
        sum_span(worker->kernels, &others, &span, sizes, sums);
        tally_window(worker->kernels, &worker->pass, &window, lane);
        gpucore_summaries_merge_sums(&worker->pass, lane, sums);
        range.first += window.span.length;
        if (turn % 8 == 0 && !pass_tallies(&worker->pass) &&
            gpucore_summaries_overflowed(&worker->pass, lane)) {
            /* The other sums lack the rest of the range, and must decide nothing. */
            for (reduction_sum kind = 0; kind < SUM_KINDS; kind++)
                estimate_store(summaries_sum(lane, kind, 0), estimate_make(0, 0, __builtin_inf()));
            return;
        }
    }
}

static estimate sum_by_digits(const reduce_worker *worker, reduce_range range)
{
    const reduce_term term = reduce_term_of(worker->pass.needs, SUM_PLAIN);
    while (range.first < range.end) {
        const reduce_window window = gpucore_reduce_window(worker, range, LONG_SPAN_BYTES);
        worker->kernels->add_span_digits(&worker->pass, term, &window.span, &worker->room->digits);
        range.first += window.span.length;
    }
    return worker->kernels->estimate_digits(worker->pass.type, term, &worker->room->digits);
}

void gpucore_summarize_along(const reduce_worker *worker, reduce_range range, summary_lanes lane)
{
    summaries_word(lane, FIELD_COUNT, 0)->real += (double)(range.end - range.first);
    const reduce_range runs = gpucore_bundled_runs(worker, range);
    if (runs.first < runs.end) {
        summarize_windows(worker, (reduce_range){range.group, 1, range.first, runs.first}, lane);
        gpucore_summarize_runs(worker, runs, lane);
        range.first = runs.end;
    }
    if (!worker->pass.digits || range.first == range.end) {
        summarize_windows(worker, range, lane);
        return;
    }
    reduce_worker others = *worker;
    others.pass.needs &= ~(unsigned)NEED_SUM;
    if (others.pass.needs & NEED_SUMS || pass_tallies(&others.pass))
        summarize_windows(&others, range, lane);
    estimate_store(summaries_sum(lane, SUM_PLAIN, 0), sum_by_digits(worker, range));
}

void gpucore_summarize_alone(const reduce_worker *worker, reduce_range range, size_t lane)
{
    const summary_lanes at = summaries_from(room_batch(worker->room), 0, lane);
    gpucore_summaries_clear(&worker->pass, at, 1, 0);
    gpucore_summarize_along(worker, range, at);
}
