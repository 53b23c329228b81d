/* One thread's part in a reduction: it walks the data of a job, and feeds the kernels. */
#ifndef GPUCORE_CPU_REDUCE_WORKER_H
#define GPUCORE_CPU_REDUCE_WORKER_H

#include <stdalign.h>

#include "core/backend.h"
#include "cpu/kernels/reduce.h"
#include "cpu/map.h"

enum {
    WIDE_BATCH = 1024,   /* interleaved groups that are summarized together */
    BATCH = PIECE_BATCH, /* the same for all others */
    FOLD_LANES = 192,    /* over which a few interleaved groups are spread */
    CLUSTER = 16,        /* interleaved groups that are added exactly together */
    WIDE_CLUSTER = 64,   /* the most, if they have a plain sum alone */
    TILE_BYTES = 32 << 10,
    WIDE_TILE_BYTES = 16 * (WIDE_BATCH * sizeof(double) + LINE_BYTES), /* for 16 rows of a whole batch */
    STRIP_BYTES = 8 << 10,       /* of a chunk that is stacked, and read again from the first cache */
    AHEAD_BYTES = 16 << 10,      /* the least distance of a prefetch */
    OPEN_BYTES = WIDE_BATCH + 8, /* marks go in words */
    /* Fields lie an odd number of cache lines apart. */
    BATCH_PITCH = WIDE_BATCH + 8,
    FOLD_PITCH = FOLD_LANES + 8
};

enum { NEED_MOMENTS = NEED_SUM | NEED_SQUARES, NEED_SUMS = NEED_MOMENTS | NEED_MAGNITUDES };

_Static_assert(CLUSTER *REDUCTION_MAX_WORDS <= WIDE_CLUSTER * (TALLY_WORDS + EXACT_MAX_WORDS),
               "states must fit");

/* A worker's scratch. */
typedef struct reduce_room {
    union {
        alignas(LINE_BYTES) summary_word batch[SUMMARY_FIELDS * BATCH_PITCH];
        int64_t states[WIDE_CLUSTER * (TALLY_WORDS + EXACT_MAX_WORDS)];
    };
    summary_word fold[SUMMARY_FIELDS * FOLD_PITCH];
    alignas(LINE_BYTES) char digit_tables[DIGIT_COLUMNS * DIGIT_COLUMN_BYTES];
    alignas(64) char x_tile[WIDE_TILE_BYTES]; /* a window, and the segments stacked from it */
    char y_tile[WIDE_TILE_BYTES];
    char spare[3 * CHUNK_ROWS * LINE_BYTES];
    char pivots[(WIDE_BATCH + CHUNK_PADDING) * sizeof(double)];
    segment_plan segments;
    digit_room digits;
    reduce_pieces pieces, alike; /* of segments, and of runs of one length */
    uint8_t open[OPEN_BYTES];    /* why each lane of the batch has no result yet, or 0 */
    bool engaged;                /* holds a share of the present range */
} reduce_room;

typedef struct reduce_worker {
    const gpucore_reduce_job *job;
    const reduce_kernels *kernels; /* NULL for the reference */
    const map_kernels *map;
    reduce_room *room;
    reduce_pass pass;
    /* What earlier batches needed, beside a refined pass. */
    bool shifts;              /* variances come from a shifted pass of their own */
    reduce_scale lead;        /* the scale that is tried first */
    unsigned refined_batches; /* how many more keep all this */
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

/* The kernels can read neighbouring groups where they lie. */
static inline bool job_is_side_by_side(const gpucore_reduce_job *job)
{
    const size_t size = type_size(job->format.type);
    return job->x.group == size && (job->y.group == size || job->y.group == 0);
}

/* Some elements of x or y. */
static inline gpucore_view job_view(const gpucore_reduce_job *job, const char *first, size_t rows,
                                    size_t cols, size_t row_stride, size_t col_stride)
{
    return (gpucore_view){(void *)first, job->format.type, true, rows, cols, row_stride, col_stride};
}

/* The kernels can read each run where it lies. */
static inline bool job_has_dense_runs(const gpucore_reduce_job *job)
{
    const size_t size = type_size(job->format.type);
    return job->x.step == size && job->y.step == size;
}

/* By the ends and the middle of a lone group's first run. */
static inline bool job_looks_constant(const gpucore_reduce_job *job)
{
    if (job->groups != 1 || job->offsets || job->length == 0)
        return false;
    const gpucore_type type = job->format.type;
    const uint64_t first = element_load(type, reduce_address(&job->x, 0, 0, 0));
    return element_load(type, reduce_address(&job->x, 0, 0, job->length / 2)) == first &&
           element_load(type, reduce_address(&job->x, 0, 0, job->length - 1)) == first;
}

/* Estimates seldom show that a variance is zero, but equal extremes do. */
static inline reduce_pass first_pass(const gpucore_reduce_job *job)
{
    reduce_pass pass = {.type = job->format.type, job->format.needs, job->skip_nan};
    for (unsigned i = 0; i < job->output_count; i++)
        pass.fine |= job->outputs[i].type == GPUCORE_F64;
    if ((pass.needs & NEED_MOMENTS) == NEED_MOMENTS && job_looks_constant(job))
        pass.needs |= NEED_MIN | NEED_MAX;
    return pass;
}

/* The pivot of some f32 or f64, as bits: the first if the second and the last lie near it, or else 0. */
static inline uint64_t pivot_among(gpucore_type type, const char *first, size_t step, size_t count)
{
    if (count == 0)
        return 0;
    const uint64_t near = (uint64_t)1 << (float_fraction_bits(type) - 6), pivot = element_load(type, first);
    const uint64_t second = element_load(type, first + (count > 1) * step),
                   last = element_load(type, first + (count - 1) * step);
    return second - pivot + near <= 2 * near && last - pivot + near <= 2 * near &&
                   element_is_finite(type, pivot)
               ? pivot
               : 0;
}

/* That of a group, whatever part of it a range holds; but with offsets, the range must be the segment. */
uint64_t gpucore_reduce_pivot(const gpucore_reduce_job *job, reduce_range range);

/* Runs any job. */
gpucore_status gpucore_reduce_by_plan(gpucore_lane *lane, const gpucore_reduce_job *job);

/* ---- Windows ---- */

/* Up to `bytes` of elements from the range's first on. If they are not adjacent it gathers them, and then at
 * most twice SPAN_BYTES. */
reduce_window gpucore_reduce_window(const reduce_worker *worker, reduce_range range, size_t bytes);

/* ---- Exact states ---- */

/* Whether interleaved groups are added where they lie, through digits. */
static inline bool adds_columns(const reduce_worker *worker)
{
    const reduction_format *format = &worker->job->format;
    return worker->kernels && type_is_float(format->type) &&
           (format->needs & ~(unsigned)NEED_DOT) == NEED_SUM;
}

/* The most interleaved groups that are added together. A chunk of them must fit a tile. */
static inline size_t cluster_width(const reduce_worker *worker)
{
    _Static_assert(CHUNK_ROWS * DIGIT_COLUMNS * sizeof(double) <= TILE_BYTES &&
                       CHUNK_ROWS * WIDE_CLUSTER * sizeof(float) <= TILE_BYTES,
                   "chunks must fit");
    const reduction_format *format = &worker->job->format;
    if (!adds_columns(worker))
        return CLUSTER;
    return format->type == GPUCORE_F64 ? DIGIT_COLUMNS : WIDE_CLUSTER;
}

/* Adds a range of at most a cluster of groups to their states, and leaves those uncarried. */
void gpucore_reduce_add(const reduce_worker *worker, reduce_range range, int64_t *states);

/* The same, if it adds_columns(). */
void gpucore_reduce_add_columns(const reduce_worker *worker, reduce_range range, int64_t *states);

void gpucore_reduce_carry(const reduction_format *format, int64_t *states, size_t groups);

/* ---- Summaries ---- */

/* Empties the fields that the pass needs, and sets the counts. */
void gpucore_summaries_clear(const reduce_pass *pass, summary_lanes lanes, size_t count, size_t elements);

/* Sets the counts of whole groups of a job, unless finishing can do without. */
void gpucore_summaries_count(const gpucore_reduce_job *job, summary_lanes lanes, size_t count);

/* Merges the first lane of `from`, whose positions are `shift` too low, into that of `into`. */
void gpucore_summaries_merge(const reduce_pass *pass, summary_lanes into, summary_lanes from, size_t shift);

void gpucore_summaries_merge_sums(const reduce_pass *pass, summary_lanes into, summary_lanes from);

/* Whether a sum of f64 in the first lane has overflowed, or met an infinity or a NaN. */
bool gpucore_summaries_overflowed(const reduce_pass *pass, summary_lanes lane);

/* Adds a range of one group to the first lane. */
void gpucore_summarize_along(const reduce_worker *worker, reduce_range range, summary_lanes lane);

/* Adds a range to the first lanes of the batch. With `fresh` it fills them instead. */
void gpucore_summarize_range(const reduce_worker *worker, reduce_range range, bool fresh);

/* Ends that for several groups: until now, the positions in every lane are those of group 0. */
void gpucore_summaries_place(const reduce_worker *worker, size_t group, size_t groups);

/* Fills a lane of the batch for each of some whole groups, along their elements. */
void gpucore_summarize_each(const reduce_worker *worker, size_t group, size_t groups);

/* The whole runs in a range of one group, if they are best read as bundles; else an empty range. */
reduce_range gpucore_bundled_runs(const reduce_worker *worker, reduce_range range);

/* Adds those to the first lane, but that the count just loses what is skipped. */
void gpucore_summarize_runs(const reduce_worker *worker, reduce_range range, summary_lanes lane);

/* Reads the offsets of at most `most` segments that can be summarized together, and returns how many. It
 * stops before one that is bad, or has `long_length` elements or more. */
size_t gpucore_read_segments(const reduce_worker *worker, size_t group, size_t most, size_t long_length);

/* Fills a lane for each of those segments, if they are several. */
void gpucore_summarize_segments(const reduce_worker *worker, size_t count);

/* Their steps: a lane for each group of a bundle, whose counts must be set, and one lane from a range of any
 * length. */
void gpucore_summarize_bundle(const reduce_worker *worker, const reduce_bundle *bundle, summary_lanes lanes);
void gpucore_summarize_alone(const reduce_worker *worker, reduce_range range, size_t lane);

/* Overwrites the sums of the first lane; `sizes` has an entry for each. The squares come first, as their
 * longer arithmetic best hides the wait for memory. */
static inline void sum_span(const reduce_kernels *kernels, const reduce_pass *pass, const reduce_span *span,
                            double *sizes, summary_lanes lane)
{
    for (unsigned kinds = pass->needs & NEED_SUMS; kinds;) {
        const reduction_sum kind = (reduction_sum)(bit_length(kinds) - 1);
        kinds ^= 1U << kind;
        (type_is_float(pass->type) ? kernels->sum_floats : kernels->sum_integers)(
            pass, reduce_term_of(pass->needs, kind), span, &sizes[kind], summaries_sum(lane, kind, 0));
    }
}

static inline bool pass_tallies(const reduce_pass *pass)
{
    return pass->needs & (NEED_MIN | NEED_MAX | NEED_NONZERO) || pass->skip_nan;
}

static inline void tally_window(const reduce_kernels *kernels, const reduce_pass *pass,
                                const reduce_window *window, summary_lanes lane)
{
    if (pass_tallies(pass))
        kernels->tally_along(pass, window, lane);
}

/* The sums to ask of chunks and bundles, whose squares bring the plain sum along. */
static inline unsigned joint_sums(const reduce_pass *pass)
{
    return pass->needs &
           (NEED_MAGNITUDES | (pass->needs & NEED_SQUARES || pass->digits ? NEED_SQUARES : NEED_SUM));
}

/* The most elements of a group in a bundle, or 0 if the pass has no bundles. For extremes a byte must number
 * the narrowest vectors, with a value to spare. Sums of integers and f16 must fit their lanes, and floats
 * that are read twice stay in the second cache. */
static inline size_t longest_bundled(const reduce_pass *pass)
{
    const size_t size = type_size(pass->type);
    const bool multiplies = pass->needs & (NEED_DOT | NEED_SQUARES);
    if (pass->careful || pass->digits || pass->shifted ||
        (multiplies && (type_is_float(pass->type) ? size == 2 && pass->fine : size == 8)))
        return 0;
    if (pass->needs & (NEED_MIN | NEED_MAX))
        return (size_t)UINT8_MAX * STACK_BYTES / size;
    if (!type_is_float(pass->type) || pass->type == GPUCORE_F16 || pass_tallies(pass))
        return SPAN_BYTES / size;
    return size == 8 || pass->fine ? 2 * SPAN_BYTES / size : 1 << 17;
}

/* For groups of about `bytes`. A prefetch must pass the eight that a kernel may read twice. */
static inline size_t bundle_distance(const reduce_pass *pass, size_t pitch, size_t bytes)
{
    const bool reads_twice = type_is_float(pass->type) && (pass->type == GPUCORE_F64 || pass->fine);
    if (!reads_twice && bytes >= AHEAD_BYTES)
        return AHEAD_BYTES / 2;
    return (AHEAD_BYTES / 2 / max_size(bytes, 1) + (reads_twice ? 8 : 1)) * pitch;
}

/* The columns of a chunk with this many rows that are stacked at once. */
static inline size_t strip_width(size_t rows, size_t size)
{
    return (size_t)(STRIP_BYTES / LINE_BYTES / (unsigned)rows) * LINE_BYTES >> __builtin_ctzl(size);
}

static inline void summarize_chunk(const reduce_worker *worker, const reduce_chunk *chunk,
                                   summary_lanes lanes)
{
    const reduce_pass *pass = &worker->pass;
    for (unsigned kinds = joint_sums(pass); kinds; kinds &= kinds - 1)
        worker->kernels->sum_across(pass, reduce_term_of(pass->needs, (reduction_sum)__builtin_ctz(kinds)),
                                    chunk, lanes);
    if (pass->digits)
        worker->kernels->add_digits(pass, reduce_term_of(pass->needs, SUM_PLAIN), chunk,
                                    &worker->room->digits, lanes);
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

/* Writes a group's results from the first lane, and returns true, if that decides them all. */
bool gpucore_summaries_finish(const gpucore_reduce_job *job, const reduce_pass *pass, summary_lanes lane,
                              size_t group, gpucore_faults *faults);

#endif
