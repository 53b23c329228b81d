/* Adds a job's data to exact states. */
#include "cpu/reduce_worker.h"
#include "cpu/tiles.h"

enum { FEWEST_FOR_KERNELS = 8, CARRY_ELEMENTS = EXACT_TERMS_BETWEEN_CARRIES / 2 };

/* ---- The reference ---- */

const reduce_kernels gpucore_reduce_kernels_scalar = {0};

static void add_element(const gpucore_reduce_job *job, int64_t *state, size_t group, size_t run, size_t i)
{
    const reduction_format *format = &job->format;
    const gpucore_type type = format->type;
    const uint64_t x = element_load(type, reduce_address(&job->x, group, run, i));
    const uint64_t y =
        format->needs & NEED_DOT ? element_load(type, reduce_address(&job->y, group, run, i)) : x;
    if (job->skip_nan && (element_is_nan(type, x) || element_is_nan(type, y)))
        return;
    tally_add(reduction_tally_of(state), type, format->needs, x, strides_at(&job->position, group, run, i));
    for (reduction_sum kind = 0; kind < SUM_KINDS; kind++)
        if (reduction_has(format, kind))
            exact_add(state + format->start[kind], reduction_sum_format(format, kind),
                      reduction_term(type, format->needs, kind, x, y));
}

static void add_elements(const gpucore_reduce_job *job, reduce_range range, int64_t *states)
{
    for (size_t run = range.first / job->length, at = run * job->length; at < range.end;
         run++, at += job->length)
        for (size_t i = max_size(range.first, at) - at; i < min_size(range.end - at, job->length); i++)
            for (size_t g = 0; g < range.groups; g++)
                add_element(job, states + g * (size_t)job->format.words, range.group + g, run, i);
}

/* ---- With kernels ---- */

static void add_integers(const reduce_worker *worker, const reduce_pass *pass, reduction_sum kind,
                         const reduce_span *span, int64_t *state)
{
    const reduction_format *format = &worker->job->format;
    const reduce_term term = reduce_term_of(pass->needs, kind);
    int64_t *sum = state + format->start[kind];
    if (type_size(pass->type) == 8 && term >= TERM_SQUARE) {
        worker->kernels->add_long_products(pass, span, sum, reduction_sum_format(format, kind));
        return;
    }
    summary_word words[3];
    worker->kernels->sum_integers(pass, term, span, NULL, (summary_lanes){words, 1});
    exact_add_estimate(sum, reduction_sum_format(format, kind), estimate_load((summary_lanes){words, 1}));
}

static void add_window(const reduce_worker *worker, const reduce_window *window, int64_t *state)
{
    const reduction_format *format = &worker->job->format;
    const reduce_pass pass = {.type = format->type, format->needs, worker->job->skip_nan};
    if (type_is_float(pass.type))
        worker->kernels->add_floats(&pass, &window->span, format, state, &worker->room->digits);
    for (int kind = SUM_KINDS - 1; kind >= 0 && !type_is_float(pass.type); kind--)
        if (reduction_has(format, (reduction_sum)kind))
            add_integers(worker, &pass, (reduction_sum)kind, &window->span, state);

    reduction_tally *tally = reduction_tally_of(state);
    summary_word words[SUMMARY_FIELDS] = {{0}};
    const summary_lanes lane = {words, 1};
    extreme_store(summaries_from(lane, FIELD_MIN, 0), tally->min);
    extreme_store(summaries_from(lane, FIELD_MAX, 0), tally->max);
    words[FIELD_COUNT].real = (double)window->span.length;
    tally_window(worker->kernels, &pass, window, lane);
    const reduction_tally found = summaries_tally(pass.needs, lane);
    tally_merge(tally, &found);
}

/* Turns part of one run of several groups into the rows of a tile. */
static const char *gather_groups(const reduce_worker *worker, const reduce_strides *strides,
                                 reduce_range range, size_t run, size_t i, size_t count, char *tile)
{
    const gpucore_view from = job_view(worker->job, reduce_address(strides, range.group, run, i),
                                       range.groups, count, strides->group, strides->step);
    return tile_gather(worker->map, &from, tile);
}

/* Returns how many elements of each group it has added. */
static size_t add_cluster_window(const reduce_worker *worker, reduce_range range, int64_t *states)
{
    const gpucore_reduce_job *job = worker->job;
    const size_t size = type_size(job->format.type);
    const size_t run = range.first / job->length, i = range.first % job->length;
    const size_t count = min_size(min_size(range.end - range.first, job->length - i),
                                  TILE_BYTES / range.groups / 64 * 64 / size);
    const char *x = gather_groups(worker, &job->x, range, run, i, count, worker->room->x_tile);
    const char *y = job->format.needs & NEED_DOT
                        ? gather_groups(worker, &job->y, range, run, i, count, worker->room->y_tile)
                        : x;
    for (size_t g = 0; g < range.groups; g++) {
        const reduce_span span = {x + g * count * size, y + g * count * size, count,
                                  strides_at(&job->position, range.group + g, run, i)};
        add_window(worker, &(reduce_window){span, .step = job->position.step},
                   states + g * (size_t)job->format.words);
    }
    return count;
}

static void add_windows(const reduce_worker *worker, reduce_range range, int64_t *states)
{
    while (range.first < range.end && range.groups > 1)
        range.first += add_cluster_window(worker, range, states);
    const size_t bytes = type_is_float(worker->job->format.type) ? LONG_SPAN_BYTES : 2 * SPAN_BYTES;
    while (range.first < range.end) {
        const reduce_window window = gpucore_reduce_window(worker, range, bytes);
        add_window(worker, &window, states);
        range.first += window.span.length;
    }
}

void gpucore_reduce_carry(const reduction_format *format, int64_t *states, size_t groups)
{
    for (int64_t *state = states; state < states + groups * (size_t)format->words; state += format->words)
        for (reduction_sum kind = 0; kind < SUM_KINDS; kind++)
            if (reduction_has(format, kind))
                exact_carry(state + format->start[kind], reduction_sum_format(format, kind));
}

void gpucore_reduce_add(const reduce_worker *worker, reduce_range range, int64_t *states)
{
    for (reduce_range part = range; part.first < range.end; part.first = part.end) {
        part.end = min_size(part.first + CARRY_ELEMENTS, range.end);
        if (part.first != range.first)
            gpucore_reduce_carry(&worker->job->format, states, range.groups);
        if (!worker->kernels || part.end - part.first < FEWEST_FOR_KERNELS)
            add_elements(worker->job, part, states);
        else if (part.groups > 1 && adds_columns(worker))
            gpucore_reduce_add_columns(worker, part, states);
        else
            add_windows(worker, part, states);
    }
}
