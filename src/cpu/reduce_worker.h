/* One thread's part in a reduction: it walks the data of a job, and feeds the kernels. */
#ifndef GPUCORE_CPU_REDUCE_WORKER_H
#define GPUCORE_CPU_REDUCE_WORKER_H

#include <stdalign.h>

#include "core/backend.h"
#include "cpu/kernels/reduce.h"
#include "cpu/map.h"

enum {
    WIDE_BATCH = 1024, /* groups that are summarized together if they lie side by side */
    BATCH = 256,       /* the same for all others */
    FOLD_LANES = 192,  /* over which a few interleaved groups are spread */
    CLUSTER = 16,      /* interleaved groups that are added exactly together */
    TILE_BYTES = CHUNK_ROWS * BATCH * 8,
    SIZE_WINDOWS = 32, /* for which the size of one stands */
    /* Fields lie an odd number of cache lines apart. */
    BATCH_PITCH = WIDE_BATCH + 8,
    FOLD_PITCH = FOLD_LANES + 8
};

/* A worker's scratch. */
typedef struct reduce_room {
    union {
        struct {
            summary_word batch[SUMMARY_FIELDS * BATCH_PITCH];
            summary_word fold[SUMMARY_FIELDS * FOLD_PITCH];
            reduce_span spans[BATCH];
        };
        struct {
            char band_table[BAND_TABLE_BYTES];
            int64_t states[CLUSTER * REDUCTION_MAX_WORDS];
        };
    };
    alignas(64) char x_tile[SPAN_BYTES + TILE_BYTES]; /* a window, and the segments stacked from it */
    char y_tile[SPAN_BYTES + TILE_BYTES];
    char lengths[BATCH * 8];
    size_t bounds[BATCH + 1]; /* the offsets of a batch of segments */
    uint8_t open[WIDE_BATCH]; /* marks the lanes of the batch that have no result yet */
    bool engaged;             /* holds a share of the present range */
} reduce_room;

typedef struct reduce_worker {
    const gpucore_reduce_job *job;
    const reduce_kernels *kernels; /* NULL for the reference */
    const map_kernels *map;
    reduce_room *room;
    reduce_pass pass;
} reduce_worker;

/* Elements `first` to before `end`, counted through the runs, of some consecutive groups of the data. */
typedef struct reduce_range {
    size_t group, groups;
    size_t first, end;
} reduce_range;

static inline summary_lanes room_batch(reduce_room *room)
{
    return (summary_lanes){room->batch, BATCH_PITCH};
}

/* Neighbouring groups are closer in memory than the neighbours within one. */
static inline bool job_is_interleaved(const gpucore_reduce_job *job)
{
    return !job->offsets && job->groups > 1 && job->x.group < job->x.step;
}

static inline reduce_pass first_pass(const gpucore_reduce_job *job)
{
    reduce_pass pass = {.type = job->format.type, job->format.needs, job->skip_nan};
    for (unsigned i = 0; i < job->output_count; i++)
        pass.fine |= job->outputs[i].type == GPUCORE_F64;
    return pass;
}

/* Runs any job. */
gpucore_status gpucore_reduce_by_plan(gpucore_lane *lane, const gpucore_reduce_job *job);

/* ---- Windows ---- */

/* Makes a span of as many elements from the range's first on as suits, gathering them if they are not
 * adjacent. `spans` gets the span's positions. */
void gpucore_reduce_window(const reduce_worker *worker, reduce_range range, reduce_span *span,
                           reduce_spans *spans);

/* ---- Exact states ---- */

/* Adds a range of at most CLUSTER groups to their states, and leaves those uncarried. */
void gpucore_reduce_add(const reduce_worker *worker, reduce_range range, int64_t *states);

void gpucore_reduce_carry(const reduction_format *format, int64_t *states, size_t groups);

/* ---- Summaries ---- */

/* Empties the fields that the pass needs, its sums aside unless `sums`, and sets the counts. */
void gpucore_summaries_clear(const reduce_pass *pass, summary_lanes lanes, size_t count, bool sums,
                             size_t elements);

/* Merges the first lane of `from`, whose positions are `shift` too low, into that of `into`. */
void gpucore_summaries_merge(const reduce_pass *pass, summary_lanes into, summary_lanes from, size_t shift);

void gpucore_summaries_merge_sums(const reduce_pass *pass, summary_lanes into, summary_lanes from);

/* Whether a sum of f64 in the first lane has overflowed, or met an infinity or a NaN. */
bool gpucore_summaries_overflowed(const reduce_pass *pass, summary_lanes lane);

/* Adds a range to the first lanes of the batch. With `fresh` it fills them instead. */
void gpucore_summarize_range(const reduce_worker *worker, reduce_range range, bool fresh);

/* Ends that: until now, the positions in every lane are those of the first. */
void gpucore_summaries_place(const reduce_worker *worker, size_t groups);

/* These fill a lane of the batch for each of some whole groups, or of the segments between room->bounds. */
void gpucore_summarize_each(const reduce_worker *worker, size_t group, size_t groups);
void gpucore_summarize_segments(const reduce_worker *worker, size_t count);

/* Their steps: lanes `first` to before `end` from room->spans, and one lane from a range of any length. */
void gpucore_summarize_lanes(const reduce_worker *worker, size_t first, size_t end);
void gpucore_summarize_alone(const reduce_worker *worker, reduce_range range, size_t lane);

static inline void sum_spans(const reduce_kernels *kernels, const reduce_pass *pass,
                             const reduce_spans *spans, summary_lanes lanes)
{
    for (unsigned kinds = pass->needs & ((1U << SUM_KINDS) - 1); kinds; kinds &= kinds - 1) {
        const reduction_sum kind = (reduction_sum)__builtin_ctz(kinds);
        (type_is_float(pass->type) ? kernels->sum_floats : kernels->sum_integers)(
            pass, reduce_term_of(pass->needs, kind), spans, summaries_sum(lanes, kind, 0));
    }
}

static inline bool pass_tallies(const reduce_pass *pass)
{
    return pass->needs & (NEED_MIN | NEED_MAX | NEED_NONZERO) || pass->skip_nan;
}

static inline void tally_spans(const reduce_kernels *kernels, const reduce_pass *pass,
                               const reduce_spans *spans, summary_lanes lanes)
{
    if (pass_tallies(pass))
        kernels->tally_along(pass, spans, lanes);
}

/* Fills a lane for each span. The counts and the rest of the tally must be set. */
static inline void summarize_spans(const reduce_kernels *kernels, const reduce_pass *pass,
                                   const reduce_spans *spans, summary_lanes lanes)
{
    sum_spans(kernels, pass, spans, lanes);
    tally_spans(kernels, pass, spans, lanes);
}

static inline void summarize_chunk(const reduce_worker *worker, const reduce_chunk *chunk,
                                   summary_lanes lanes)
{
    const reduce_pass *pass = &worker->pass;
    for (reduction_sum kind = 0; kind < SUM_KINDS; kind++)
        if (pass->needs >> kind & 1)
            worker->kernels->sum_across(pass, reduce_term_of(pass->needs, kind), chunk,
                                        summaries_sum(lanes, kind, 0));
    if (pass_tallies(pass))
        worker->kernels->tally_across(pass, chunk, lanes);
}

/* The tally of the first lane. */
NUMERIC reduction_tally summaries_tally(unsigned needs, summary_lanes lane)
{
    reduction_tally tally = {.count = (uint64_t)(int64_t)summaries_word(lane, FIELD_COUNT, 0)->real};
    if (needs & NEED_NONZERO)
        tally.nonzero = (uint64_t)(int64_t)summaries_word(lane, FIELD_NONZERO, 0)->real;
    if (needs & NEED_MIN)
        tally.min = extreme_load(summaries_from(lane, FIELD_MIN, 0));
    if (needs & NEED_MAX)
        tally.max = extreme_load(summaries_from(lane, FIELD_MAX, 0));
    return tally;
}

typedef enum summary_verdict { SUMMARY_DECIDES, SUMMARY_TOO_WIDE, SUMMARY_OVERFLOWS } summary_verdict;

/* Writes a group's results from the first lane, if that decides them all. */
summary_verdict gpucore_summaries_finish(const gpucore_reduce_job *job, const reduce_pass *pass,
                                         summary_lanes lane, size_t group, gpucore_faults *faults);

#endif
