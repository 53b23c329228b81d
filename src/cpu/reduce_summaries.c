/* Summaries of groups, gathered along their elements or across them. */
#include "core/layout.h"
#include "cpu/reduce_worker.h"

/* ---- Lanes ---- */

static void clear_fields(summary_lanes lanes, size_t first, size_t fields, size_t count)
{
    for (size_t field = first; field < first + fields; field++)
        memset(summaries_word(lanes, field, 0), 0, count * sizeof(summary_word));
}

void gpucore_summaries_clear(const reduce_pass *pass, summary_lanes lanes, size_t count, bool sums, size_t elements)
{
    for (size_t kind = 0; sums && kind < SUM_KINDS; kind++)
        if (pass->needs >> kind & 1)
            clear_fields(lanes, FIELD_SUMS + 3 * kind, 3, count);
    if (pass->needs & NEED_MIN)
        clear_fields(lanes, FIELD_MIN, 2, count);
    if (pass->needs & NEED_MAX)
        clear_fields(lanes, FIELD_MAX, 2, count);
    if (pass->needs & NEED_NONZERO)
        clear_fields(lanes, FIELD_NONZERO, 1, count);
    summary_word *counts = summaries_word(lanes, FIELD_COUNT, 0);
    for (size_t lane = 0; lane < count; lane++)
        counts[lane].real = (double)elements;
}

static void merge_sums(const reduce_pass *pass, summary_lanes into, summary_lanes from)
{
    for (reduction_sum kind = 0; kind < SUM_KINDS; kind++) {
        const summary_lanes total = summaries_sum(into, kind, 0);
        if (pass->needs >> kind & 1)
            estimate_store(total, estimate_add(estimate_load(total), estimate_load(summaries_sum(from, kind, 0))));
    }
}

static void merge_extreme(summary_lanes into, summary_lanes from, size_t shift)
{
    reduction_extreme rival = extreme_load(from);
    rival.earliness -= rival.earliness ? shift : 0;
    extreme_store(into, extreme_better(extreme_load(into), rival));
}

void gpucore_summaries_merge(const reduce_pass *pass, summary_lanes into, summary_lanes from, size_t shift)
{
    merge_sums(pass, into, from);
    if (pass->needs & NEED_MIN)
        merge_extreme(summaries_from(into, FIELD_MIN, 0), summaries_from(from, FIELD_MIN, 0), shift);
    if (pass->needs & NEED_MAX)
        merge_extreme(summaries_from(into, FIELD_MAX, 0), summaries_from(from, FIELD_MAX, 0), shift);
    if (pass->needs & NEED_NONZERO)
        summaries_word(into, FIELD_NONZERO, 0)->real += summaries_word(from, FIELD_NONZERO, 0)->real;
    summaries_word(into, FIELD_COUNT, 0)->real += summaries_word(from, FIELD_COUNT, 0)->real;
}

static estimate needed_sum(unsigned needs, summary_lanes lane, reduction_sum kind)
{
    return needs >> kind & 1 ? estimate_load(summaries_sum(lane, kind, 0)) : estimate_make(0, 0, 0);
}

static bool has_overflowed(const reduce_pass *pass, summary_lanes lane)
{
    return pass->type == GPUCORE_F64 &&
           !__builtin_isfinite(needed_sum(pass->needs, lane, SUM_PLAIN).radius + needed_sum(pass->needs, lane, SUM_MAGNITUDES).radius +
                               needed_sum(pass->needs, lane, SUM_SQUARES).radius);
}

/* Scaling a rounded double up changes nothing but whether it overflows. */
static bool shrunk_result(const gpucore_reduce_job *job, const reduction_summary *summary, const reduce_output *output,
                          uint64_t *bits)
{
    bool overflow = false;
    if (!summary_result(summary, GPUCORE_F64, output->op, job->ddof, GPUCORE_F64, bits, &overflow))
        return false;
    unrounded value = unrounded_from_element(GPUCORE_F64, *bits);
    const bool is_normal = value.magnitude >> float_fraction_bits(GPUCORE_F64) != 0;
    value.exponent += (output->op == GPUCORE_VARIANCE || job->format.needs & NEED_DOT ? 2 : 1) * SHRINK_EXPONENT;
    *bits = round_to_float(output->type, value);
    return value.special || (is_normal && (output->type == GPUCORE_F64 || value.exponent > type_highest_exponent(GPUCORE_F32)));
}

summary_verdict gpucore_summaries_finish(const gpucore_reduce_job *job, unsigned needs, bool shrunk, summary_lanes lane,
                                         size_t group, gpucore_faults *faults)
{
    const gpucore_type type = job->format.type;
    if (has_overflowed(&(reduce_pass){.type = type, needs}, lane))
        return SUMMARY_OVERFLOWS;
    reduction_summary summary = {.tally = summaries_tally(needs, lane),
                                 .sum = needed_sum(needs, lane, SUM_PLAIN),
                                 .magnitudes = needed_sum(needs, lane, SUM_MAGNITUDES),
                                 .squares = needed_sum(needs, lane, SUM_SQUARES)};
    const double unsigned_sums = summary.magnitudes.high + summary.squares.high;
    if (type != GPUCORE_F64 && !__builtin_isfinite(summary.sum.high + unsigned_sums)) {
        summary.special = unrounded_from_element(GPUCORE_F64, f64_bits(needs & NEED_SUM ? summary.sum.high : unsigned_sums)).special;
        summary.has_nan = __builtin_isnan(unsigned_sums);
    }
    summary.constant = needs & NEED_MIN && needs & NEED_MAX &&
                       summary.tally.min.merit == (summary.tally.max.merit ^ type_all_bits(type));

    bool overflow = false;
    for (unsigned i = 0; i < job->output_count; i++) {
        const reduce_output *output = &job->outputs[i];
        uint64_t bits = 0;
        if (shrunk && reduction_reads_sums(output->op)
                ? !shrunk_result(job, &summary, output, &bits)
                : !summary_result(&summary, type, output->op, job->ddof, output->type, &bits, &overflow))
            return SUMMARY_TOO_WIDE;
        reduce_store(output, group, bits);
    }
    if (overflow)
        fault_raise(faults, FAULT_OVERFLOW);
    return SUMMARY_DECIDES;
}

/* ---- Along groups ---- */

static const char *shrink(const map_kernels *map, const char *values, size_t count, char *tile)
{
    const double factor = f64_from_bits((uint64_t)(float_bias(GPUCORE_F64) - SHRINK_EXPONENT) << 52);
    map->run(&(map_span){ELEMENT_MULTIPLY, GPUCORE_F64, GPUCORE_F64, false, count, tile, {values, (const char *)&factor}, {false, true}});
    return tile;
}

/* The radii grow by more than the elements that underflow can take from a sum. */
static void sum_shrunk(const reduce_worker *worker, reduce_spans spans, summary_lanes sums)
{
    reduce_span span = *spans.span;
    span.x = shrink(worker->map, span.x, span.length, worker->room->x_tile);
    span.y = worker->pass.needs & NEED_DOT ? shrink(worker->map, span.y, span.length, worker->room->y_tile) : span.x;
    spans.span = &span;
    sum_spans(worker->kernels, &worker->pass, &spans, sums);
    for (reduction_sum kind = 0; kind < SUM_KINDS; kind++)
        if (worker->pass.needs >> kind & 1)
            summaries_word(summaries_sum(sums, kind, 0), 2, 0)->real += 0x1p-570;
}

/* Adds a range of one group to the first lane. */
static void summarize_along(const reduce_worker *worker, reduce_range range, summary_lanes lane)
{
    summary_word words[SUMMARY_FIELDS];
    const summary_lanes sums = {words, 1};
    double sizes[SUM_KINDS];
    summaries_word(lane, FIELD_COUNT, 0)->real += (double)(range.end - range.first);
    for (size_t window = 0; range.first < range.end; window++) {
        if (has_overflowed(&worker->pass, lane) && !pass_tallies(&worker->pass))
            return;
        if (window % SIZE_WINDOWS == 0)
            memset(sizes, 0, sizeof sizes);
        reduce_span span;
        reduce_spans spans;
        gpucore_reduce_window(worker, range, &span, &spans);
        spans.sizes = sizes;
        tally_spans(worker->kernels, &worker->pass, &spans, lane);
        if (worker->shrinks)
            sum_shrunk(worker, spans, sums);
        else
            sum_spans(worker->kernels, &worker->pass, &spans, sums);
        merge_sums(&worker->pass, lane, sums);
        range.first += span.length;
    }
}

/* Runs the kernels on the spans of lanes `first` to before `end`. */
static void summarize_lanes(const reduce_worker *worker, size_t first, size_t end)
{
    const reduce_spans spans = {worker->room->spans + first, end - first, .step = worker->job->position.step};
    const summary_lanes lanes = summaries_from(room_batch(worker->room), 0, first);
    if (first < end)
        summarize_spans(worker->kernels, &worker->pass, &spans, lanes);
}

static void summarize_alone(const reduce_worker *worker, reduce_range range, size_t lane)
{
    const summary_lanes at = summaries_from(room_batch(worker->room), 0, lane);
    gpucore_summaries_clear(&worker->pass, at, 1, true, 0);
    summarize_along(worker, range, at);
}

/* The segments that lie within a window go to the kernels together. */
static void summarize_segments(const reduce_worker *worker, size_t count)
{
    const gpucore_reduce_job *job = worker->job;
    const size_t *bounds = worker->room->bounds;
    const size_t size = type_size(job->format.type);
    summary_word *counts = summaries_word(room_batch(worker->room), FIELD_COUNT, 0);
    for (size_t lane = 0; lane < count;) {
        const size_t first_lane = lane, start = bounds[lane];
        reduce_span window = {NULL, NULL, 0, 0};
        reduce_spans unused;
        if (start < bounds[count] && bounds[lane + 1] - start <= SPAN_BYTES / size)
            gpucore_reduce_window(worker, (reduce_range){0, 1, start, bounds[count]}, &window, &unused);
        else
            window.x = window.y = worker->room->x_tile;
        for (; lane < count && bounds[lane + 1] - start <= window.length; lane++) {
            const size_t skipped = bounds[lane] - start, length = bounds[lane + 1] - bounds[lane];
            worker->room->spans[lane] =
                (reduce_span){window.x + skipped * size, window.y + skipped * size, length, window.position + skipped};
            counts[lane].real = (double)(int)length;
        }
        summarize_lanes(worker, first_lane, lane);
        if (lane == first_lane) {
            summarize_alone(worker, (reduce_range){0, 1, start, bounds[lane + 1]}, lane);
            lane++;
        }
    }
}

void gpucore_summarize_each(const reduce_worker *worker, size_t group, size_t groups)
{
    const gpucore_reduce_job *job = worker->job;
    const size_t size = type_size(job->format.type);
    const size_t length = job->runs * job->length;
    gpucore_summaries_clear(&worker->pass, room_batch(worker->room), groups, false, length);
    if (job->offsets) {
        summarize_segments(worker, groups);
        return;
    }
    if (job->runs > 1 || length == 0 || length * size > SPAN_BYTES || job->x.step != size || job->y.step != size) {
        for (size_t lane = 0; lane < groups; lane++)
            summarize_alone(worker, (reduce_range){group + lane, 1, 0, length}, lane);
        return;
    }
    for (size_t lane = 0; lane < groups; lane++)
        worker->room->spans[lane] =
            (reduce_span){reduce_address(&job->x, group + lane, 0, 0), reduce_address(&job->y, group + lane, 0, 0), length,
                          strides_at(&job->position, group + lane, 0, 0)};
    const size_t together = SPAN_BYTES / (length * size);
    for (size_t lane = 0; lane < groups; lane += together)
        summarize_lanes(worker, lane, min_size(lane + together, groups));
}

/* ---- Across groups ---- */

/* Gives the chunk's rows adjacent elements, in a tile if they lie `stride` apart. */
static void gather_rows(const reduce_worker *worker, const reduce_chunk *chunk, const char **data, size_t *pitch,
                        size_t stride, char *tile)
{
    const gpucore_type type = worker->pass.type;
    if (stride == type_size(type))
        return;
    const gpucore_view from = {(void *)*data, type, true, chunk->rows, chunk->width, *pitch, stride};
    const gpucore_view to = view_dense(type, tile, chunk->rows, chunk->width);
    worker->map->move(&to, &from);
    *data = tile;
    *pitch = to.row_stride_bytes;
}

static void summarize_chunk(const reduce_worker *worker, reduce_chunk chunk, summary_lanes lanes)
{
    const gpucore_reduce_job *job = worker->job;
    const reduce_pass *pass = &worker->pass;
    gather_rows(worker, &chunk, &chunk.x, &chunk.x_pitch, job->x.group, worker->room->x_tile);
    chunk.y_repeats = pass->needs & NEED_DOT && job->y.group == 0;
    if (!(pass->needs & NEED_DOT)) {
        chunk.y = chunk.x;
        chunk.y_pitch = chunk.x_pitch;
    } else if (!chunk.y_repeats) {
        gather_rows(worker, &chunk, &chunk.y, &chunk.y_pitch, job->y.group, worker->room->y_tile);
    }
    for (reduction_sum kind = 0; kind < SUM_KINDS; kind++)
        if (pass->needs >> kind & 1)
            worker->kernels->sum_across(pass, reduce_term_of(pass->needs, kind), &chunk, summaries_sum(lanes, kind, 0));
    if (pass_tallies(pass))
        worker->kernels->tally_across(pass, &chunk, lanes);
}

/* Adds a range, `folds` elements of each group to a row, and leaves the counts of what it skips negative.
 * The positions are those of the first lane. With `first`, the first chunk overwrites the sums. */
static void summarize_across(const reduce_worker *worker, reduce_range range, size_t folds, bool first, summary_lanes lanes)
{
    const gpucore_reduce_job *job = worker->job;
    size_t run = range.first ? range.first / job->length : 0;
    for (size_t i = range.first - run * job->length, left = range.end - range.first; left > 0;) {
        const size_t available = min_size(left, job->length - i);
        const size_t taken = min_size(available, folds); /* of each group in a row */
        const reduce_chunk chunk = {.x = reduce_address(&job->x, range.group, run, i),
                                    .y = reduce_address(&job->y, range.group, run, i),
                                    .x_pitch = folds * job->x.step,
                                    .y_pitch = folds * job->y.step,
                                    .first = first,
                                    .rows = min_size(available / taken, CHUNK_ROWS),
                                    .width = taken * range.groups,
                                    .position = strides_at(&job->position, range.group, run, i),
                                    .step = folds * job->position.step};
        summarize_chunk(worker, chunk, lanes);
        first = false;
        left -= chunk.rows * taken;
        i += chunk.rows * taken;
        if (i == job->length) {
            run++;
            i = 0;
        }
    }
}

/* A few groups whose elements fill their runs are read as one long row, which is cut into wide ones. */
static size_t folds_of(const gpucore_reduce_job *job, reduce_range range)
{
    const size_t size = type_size(job->format.type);
    const bool fills = job->x.group == size && job->y.group == size && job->x.step == range.groups * size &&
                       job->y.step == job->x.step;
    if (!fills || 2 * range.groups > FOLD_LANES)
        return 1;
    return max_size(min_size(FOLD_LANES / range.groups, (range.end - range.first) / (4 * (size_t)CHUNK_ROWS)), 1);
}

void gpucore_summarize_range(const reduce_worker *worker, reduce_range range, bool fresh)
{
    const reduce_pass *pass = &worker->pass;
    const reduce_strides *position = &worker->job->position;
    const summary_lanes batch = room_batch(worker->room);
    const size_t length = range.end - range.first;
    if (range.groups == 1) {
        if (fresh)
            gpucore_summaries_clear(pass, batch, 1, true, 0);
        summarize_along(worker, range, batch);
        return;
    }

    const size_t folds = folds_of(worker->job, range);
    if (fresh)
        gpucore_summaries_clear(pass, batch, range.groups, folds > 1 || length == 0, length);
    for (size_t lane = 0; !fresh && lane < range.groups; lane++)
        summaries_word(batch, FIELD_COUNT, lane)->real += (double)length;
    if (folds == 1) {
        summarize_across(worker, range, 1, fresh, batch);
        return;
    }
    const summary_lanes folded = {worker->room->fold, FOLD_PITCH};
    gpucore_summaries_clear(pass, folded, folds * range.groups, true, 0);
    summarize_across(worker, range, folds, false, folded);
    for (size_t fold = 0; fold < folds; fold++)
        for (size_t lane = 0; lane < range.groups; lane++)
            gpucore_summaries_merge(pass, summaries_from(batch, 0, lane),
                                    summaries_from(folded, 0, fold * range.groups + lane), fold * position->step);
}

void gpucore_summaries_place(const reduce_worker *worker, size_t groups)
{
    const size_t apart = worker->job->position.group;
    if (!(worker->pass.needs & NEED_POSITION) || apart == 0)
        return;
    for (size_t field = FIELD_MIN + 1; field <= FIELD_MAX + 1; field += 2) {
        summary_word *earliness = summaries_word(room_batch(worker->room), field, 0);
        for (size_t lane = 0; lane < groups; lane++)
            earliness[lane].bits -= earliness[lane].bits ? lane * apart : 0;
    }
}
