/* Summaries one lane at a time: clearing, merging, and the results that vectors leave open. */
#include "cpu/reduce_worker.h"

static void clear_fields(summary_lanes lanes, size_t first, size_t fields, size_t count)
{
    for (size_t field = first; field < first + fields; field++)
        memset(summaries_word(lanes, field, 0), 0, count * sizeof(summary_word));
}

void gpucore_summaries_clear(const reduce_pass *pass, summary_lanes lanes, size_t count, size_t elements)
{
    for (size_t kind = 0; kind < SUM_KINDS; kind++)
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

void gpucore_summaries_count(const gpucore_reduce_job *job, summary_lanes lanes, size_t count)
{
    if (!counts_are_known(job))
        gpucore_summaries_clear(&(reduce_pass){0}, lanes, count, job->runs * job->length);
}

void gpucore_summaries_merge_sums(const reduce_pass *pass, summary_lanes into, summary_lanes from)
{
    for (reduction_sum kind = 0; kind < SUM_KINDS; kind++) {
        const summary_lanes total = summaries_sum(into, kind, 0);
        if (pass->needs >> kind & 1)
            estimate_store(total,
                           estimate_add(estimate_load(total), estimate_load(summaries_sum(from, kind, 0))));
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
    gpucore_summaries_merge_sums(pass, into, from);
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

bool gpucore_summaries_overflowed(const reduce_pass *pass, summary_lanes lane)
{
    return pass->type == GPUCORE_F64 &&
           !__builtin_isfinite(needed_sum(pass->needs, lane, SUM_PLAIN).radius +
                               needed_sum(pass->needs, lane, SUM_MAGNITUDES).radius +
                               needed_sum(pass->needs, lane, SUM_SQUARES).radius);
}

bool gpucore_summaries_finish(const gpucore_reduce_job *job, const reduce_pass *pass, summary_lanes lane,
                              size_t group, gpucore_faults *faults)
{
    const gpucore_type type = pass->type;
    const unsigned needs = pass->needs;
    if (gpucore_summaries_overflowed(pass, lane))
        return false;
    reduction_summary summary = {.tally = summaries_tally(needs, lane),
                                 .sum = needed_sum(needs, lane, SUM_PLAIN),
                                 .magnitudes = needed_sum(needs, lane, SUM_MAGNITUDES),
                                 .squares = needed_sum(needs, lane, SUM_SQUARES)};
    const double unsigned_sums = summary.magnitudes.high + summary.squares.high;
    if (type != GPUCORE_F64 && !__builtin_isfinite(summary.sum.high + unsigned_sums)) {
        summary.special =
            unrounded_from_element(GPUCORE_F64, f64_bits(needs & NEED_SUM ? summary.sum.high : unsigned_sums))
                .special;
        summary.has_nan = __builtin_isnan(unsigned_sums);
    }
    summary.constant = needs & NEED_MIN && needs & NEED_MAX &&
                       summary.tally.min.merit == (summary.tally.max.merit ^ type_all_bits(type));

    bool overflow = false;
    for (unsigned i = 0; i < job->output_count; i++) {
        const reduce_output *output = &job->outputs[i];
        uint64_t bits = 0;
        if (!summary_result(&summary, type, output->op, job->ddof, output->type, &bits, &overflow))
            return false;
        reduce_store(output, group, bits);
    }
    if (overflow)
        fault_raise(faults, FAULT_OVERFLOW);
    return true;
}
