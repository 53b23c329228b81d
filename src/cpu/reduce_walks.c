/* Summaries of groups, gathered along their elements. */
#include "cpu/reduce_worker.h"

void gpucore_summarize_along(const reduce_worker *worker, reduce_range range, summary_lanes lane)
{
    summary_word words[SUMMARY_FIELDS] = {{0}};
    const summary_lanes sums = {words, 1};
    const unsigned moments = NEED_SUM | NEED_SQUARES;
    double sizes[SUM_KINDS];
    summaries_word(lane, FIELD_COUNT, 0)->real += (double)(range.end - range.first);
    for (size_t window = 0; range.first < range.end; window++) {
        if (gpucore_summaries_overflowed(&worker->pass, lane) && !pass_tallies(&worker->pass))
            return;
        if (window % SIZE_WINDOWS == 0)
            memset(sizes, 0, sizeof sizes);
        reduce_span span;
        reduce_spans spans;
        gpucore_reduce_window(worker, range, &span, &spans);
        spans.sizes = sizes;
        reduce_pass others = worker->pass;
        if ((others.needs & moments) == moments && span.length >= RARELY_TIED &&
            worker->kernels->sum_moments(&others, &spans, sums))
            others.needs &= ~moments;
        sum_spans(worker->kernels, &others, &spans, sums);
        tally_spans(worker->kernels, &worker->pass, &spans, lane);
        for (reduction_sum kind = 0; worker->pass.shrinks && kind < SUM_KINDS; kind++)
            summaries_word(summaries_sum(sums, kind, 0), 2, 0)->real += SHRINK_LOSS;
        gpucore_summaries_merge_sums(&worker->pass, lane, sums);
        range.first += span.length;
    }
}

void gpucore_summarize_alone(const reduce_worker *worker, reduce_range range, size_t lane)
{
    const summary_lanes at = summaries_from(room_batch(worker->room), 0, lane);
    gpucore_summaries_clear(&worker->pass, at, 1, true, 0);
    gpucore_summarize_along(worker, range, at);
}
