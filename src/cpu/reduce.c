/* Reductions on the CPU: the entry, and the short way for small calls. */
#include "cpu/reduce.h"

#include "cpu/lane.h"
#include "cpu/reduce_worker.h"

static bool is_one_span(const gpucore_reduce_job *job)
{
    const size_t size = type_size(job->format.type);
    return job->stage == REDUCE_ALL && job->groups == 1 && job->runs == 1 && !job->offsets &&
           job->x.step == size && job->y.step == size && job->length * size <= SPAN_BYTES;
}

/* One span needs no scratch and no plan. Returns false if a result stays open. */
static bool reduce_one_span(const reduce_kernels *kernels, const gpucore_reduce_job *job,
                            gpucore_faults *faults)
{
    const reduce_pass pass = first_pass(job);
    const char *x = reduce_address(&job->x, 0, 0, 0);
    const char *y = pass.needs & NEED_DOT ? reduce_address(&job->y, 0, 0, 0) : x;
    const reduce_window window = {{x, y, job->length, job->position.start}, .step = job->position.step};
    summary_word words[SUMMARY_FIELDS];
    const summary_lanes lane = {words, 1};
    memset(&words[FIELD_MIN], 0, (SUMMARY_FIELDS - FIELD_MIN) * sizeof *words);
    words[FIELD_COUNT].real = (double)(int)job->length;
    sum_span(kernels, &pass, &window.span, (double[SUM_KINDS]){0}, lane);
    tally_window(kernels, &pass, &window, lane);

    const reduce_output *output = job->outputs;
    uint64_t bits = 0;
    bool overflow = false;
    if (job->output_count == 1 && !reduction_reads_sums(output->op)) {
        const reduction_tally tally = summaries_tally(pass.needs, lane);
        bits = tally_result(&tally, pass.type, output->op, output->type, &overflow);
    } else if (job->output_count > 1 || output->op != GPUCORE_SUM ||
               !estimate_round(output->type, estimate_load(lane), &bits, &overflow)) {
        return gpucore_summaries_finish(job, &pass, lane, 0, faults) == SUMMARY_DECIDES;
    }
    reduce_store(output, 0, bits);
    if (overflow)
        fault_raise(faults, FAULT_OVERFLOW);
    return true;
}

gpucore_status gpucore_cpu_reduce(gpucore_lane *lane, const gpucore_reduce_job *job)
{
    const gpucore_isa isa = gpucore_cpu_isa(lane);
    if (isa != ISA_SCALAR && is_one_span(job) &&
        reduce_one_span(ISA_PICK(isa, gpucore_reduce_kernels), job, lane->faults))
        return GPUCORE_OK;
    return gpucore_reduce_by_plan(lane, job);
}

bool gpucore_cpu_reduce_few(gpucore_lane *lane, const gpucore_few_job *job)
{
    const gpucore_isa isa = gpucore_cpu_isa(lane);
    return isa != ISA_SCALAR && ISA_PICK(isa, gpucore_reduce_kernels)->few(job);
}
