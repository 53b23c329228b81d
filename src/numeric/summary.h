/* Results of reductions from estimates of their sums. This is the quick way to finish many short groups;
 * the few that it leaves undecided go through an exact state. */
#ifndef GPUCORE_NUMERIC_SUMMARY_H
#define GPUCORE_NUMERIC_SUMMARY_H

#include "numeric/estimate.h"
#include "numeric/reduction.h"

typedef struct reduction_summary {
    reduction_tally tally;
    estimate sum, magnitudes, squares;
    unsigned special; /* the OR of the flags of the plain sum's terms; may be 0 if the sums are not finite */
    bool has_nan;     /* an element is NaN; may be false if `special` is 0 */
    bool constant;    /* if known: all elements are equal, so that the variance is zero */
} reduction_summary;

NUMERIC estimate summary_variance(const reduction_summary *summary, unsigned ddof)
{
    const double count = (double)summary->tally.count;
    if ((summary->constant || count == 1) && __builtin_fabs(summary->sum.high) < __builtin_inf())
        return estimate_make(0, 0, 0);
    const estimate sum = estimate_normalized(summary->sum);
    const estimate spread =
        estimate_add(estimate_multiply(estimate_normalized(summary->squares), estimate_make(count, 0, 0)),
                     estimate_multiply(sum, estimate_make(-sum.high, -sum.low, sum.radius)));
    if (count > 0x1p26)
        return estimate_divide(estimate_divide(spread, count), count - ddof);
    return estimate_divide(spread, count * (count - ddof));
}

/* Like reduction_result(), but returns false if the estimates do not decide the result. */
NUMERIC bool summary_result(const reduction_summary *summary, gpucore_type type, gpucore_op op, unsigned ddof,
                            gpucore_type out, uint64_t *bits, bool *overflow)
{
    if (!reduction_reads_sums(op)) {
        *bits = tally_result(&summary->tally, type, op, out, overflow);
        return true;
    }

    const unsigned flags = reduction_flags(reduction_main_sum(op), summary->special, summary->has_nan);
    const unsigned special = reduction_special(op, flags, summary->tally.count, ddof);
    if (special) {
        *bits = round_to_float(out, unrounded_special(special));
        return true;
    }

    estimate value = op == GPUCORE_NORM1   ? summary->magnitudes
                     : op == GPUCORE_NORM2 ? summary->squares
                                           : summary->sum;
    if (op == GPUCORE_MEAN)
        value = estimate_divide(value, (double)summary->tally.count);
    if (op == GPUCORE_VARIANCE || op == GPUCORE_STDDEV)
        value = summary_variance(summary, ddof);
    if (op == GPUCORE_NORM2 || op == GPUCORE_STDDEV)
        value = estimate_root(value);
    return estimate_round(out, value, bits, overflow);
}

#endif
