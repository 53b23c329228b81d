#include "cpu/reduce.h"

#include "cpu/lane.h"

enum { PIECE_ELEMENTS = 1 << 16 };

typedef struct reduce_work {
    const gpucore_reduce_job *job;
    gpucore_faults *faults;
    int64_t *states; /* one a worker */
    size_t group;
} reduce_work;

static void add_element(const gpucore_reduce_job *job, int64_t *state, size_t group, size_t run, size_t i)
{
    const reduction_format *format = &job->format;
    const gpucore_type type = format->type;
    const uint64_t x = element_load(type, reduce_address(&job->x, group, run, i));
    const uint64_t y =
        format->needs & NEED_DOT ? element_load(type, reduce_address(&job->y, group, run, i)) : 0;
    if (job->skip_nan && (element_is_nan(type, x) || element_is_nan(type, y)))
        return;
    tally_add(reduction_tally_of(state), type, format->needs, x, strides_at(&job->position, group, run, i));
    for (reduction_sum kind = 0; kind < SUM_KINDS; kind++)
        if (reduction_has(format, kind))
            exact_add(state + format->start[kind], reduction_sum_format(format, kind),
                      reduction_term(type, format->needs, kind, x, y));
}

static void add_range(const gpucore_reduce_job *job, int64_t *state, size_t group, size_t first, size_t end)
{
    for (; first < end; first += PIECE_ELEMENTS) {
        int64_t piece[REDUCTION_MAX_WORDS];
        memset(piece, 0, (size_t)job->format.words * sizeof *piece);
        for (size_t i = first; i < min_size(end, first + PIECE_ELEMENTS); i++)
            add_element(job, piece, group, i / job->length, i % job->length);
        reduction_merge(&job->format, state, piece);
    }
}

static void reduce_group(void *context, size_t group, unsigned worker)
{
    (void)worker;
    const reduce_work *work = context;
    const gpucore_reduce_job *job = work->job;
    const size_t words = (size_t)job->format.words;
    int64_t fresh[REDUCTION_MAX_WORDS];
    int64_t *state =
        job->stage == REDUCE_ALL ? memset(fresh, 0, words * sizeof *fresh) : job->states + group * words;
    const size_t count = job->runs * job->length;
    if (job->stage == REDUCE_MERGE) {
        reduction_merge(&job->format, state, job->other_states + group * words);
    } else if (job->stage != REDUCE_FINISH && !job->offsets) {
        add_range(job, state, group, 0, count);
    } else if (job->stage != REDUCE_FINISH) {
        const size_t first = reduce_offset(job, group), end = reduce_offset(job, group + 1);
        if (first > end || end > count)
            fault_raise(work->faults, FAULT_OFFSETS);
        else
            add_range(job, state, 0, first, end);
    }
    if (job->stage == REDUCE_ALL || job->stage == REDUCE_FINISH)
        for (unsigned i = 0; i < job->output_count; i++)
            reduce_finish(job, &job->outputs[i], group, state, work->faults);
}

gpucore_status gpucore_cpu_reduce(gpucore_lane *lane, const gpucore_reduce_job *job)
{
    reduce_work work = {job, lane->faults, NULL, 0};
    if (job->offsets && job->groups == 0 && reduce_offset(job, 0) > job->runs * job->length)
        fault_raise(lane->faults, FAULT_OFFSETS);
    gpucore_cpu_run(lane, 1, job->groups, reduce_group, &work);
    return GPUCORE_OK;
}
