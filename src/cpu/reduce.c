/* Reductions on the CPU: the entry, and the short way for small calls. */
#include "cpu/reduce.h"

#include "cpu/lane.h"
#include "cpu/reduce_worker.h"

static bool is_one_span(const gpucore_reduce_job *job)
{
    return job->stage == REDUCE_ALL && job->groups == 1 && job->runs == 1 && !job->offsets &&
           job_has_dense_runs(job) && job->length * job->x.step <= SPAN_BYTES;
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
        return gpucore_summaries_finish(job, &pass, lane, 0, faults);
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

/* Sets no more of a job than one span needs. */
__attribute__((noinline, flatten)) static bool reduce_few_as_span(const reduce_kernels *kernels,
                                                                  const gpucore_few_job *few)
{
    gpucore_reduce_job job;
    job.format.type = few->type;
    job.format.needs = reduction_needs(few->op) | (few->y ? NEED_DOT : 0);
    job.skip_nan = false;
    job.ddof = few->ddof;
    job.groups = 1;
    job.length = few->length;
    job.x = (reduce_strides){.start = (uintptr_t)few->x, .step = type_size(few->type)};
    job.y = (reduce_strides){.start = (uintptr_t)few->y, .step = job.x.step};
    job.position = (reduce_strides){.step = 1};
    job.offsets = NULL;
    job.output_count = 1;
    job.outputs[0] = (reduce_output){few->out, 0, few->out_type, few->op};
    gpucore_faults faults = {0};
    return reduce_one_span(kernels, &job, &faults) && !faults.raised[FAULT_OVERFLOW];
}

bool gpucore_cpu_reduce_few(gpucore_lane *lane, const gpucore_few_job *job)
{
    _Static_assert(FEW_ELEMENTS * sizeof(double) <= SPAN_BYTES, "a few elements must make one span");
    const gpucore_isa isa = gpucore_cpu_isa(lane);
    const reduce_kernels *kernels = ISA_PICK(isa, gpucore_reduce_kernels);
    return isa != ISA_SCALAR && (kernels->few(job) || reduce_few_as_span(kernels, job));
}
