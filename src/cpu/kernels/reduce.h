/*
 * The vector kernels of reductions.
 *
 * They gather *summaries*: a group's tally, and estimates of its sums (numeric/estimate.h). A kernel
 * runs along a span of one group, along each group of a bundle, or across a chunk with a group in each lane.
 * A summary nearly always decides the rounded result; where it does not, the group goes through an exact
 * state.
 */
#ifndef GPUCORE_CPU_KERNELS_REDUCE_H
#define GPUCORE_CPU_KERNELS_REDUCE_H

#include "core/jobs/reduce.h"
#include "cpu/isa.h"
#include "numeric/summary.h"

enum {
    SPAN_BYTES = 16 << 10,      /* kernels along a span take twice this, but sums of f16 just this */
    CHUNK_ROWS = 128,           /* the most rows in a chunk */
    LINE_BYTES = 64,            /* of a cache, and the most in a vector */
    RARELY_TIED = 1024,         /* ties need exact estimates, but are rare in sums of this many elements */
    STACK_BYTES = 16,           /* stack() reads this much at a time */
    CHUNK_PADDING = 64,         /* kernels may touch the summaries up to a multiple of this many lanes */
    LONG_SPAN_BYTES = 128 << 10 /* the most for tallies, and rough or exact sums of floats */
};

/* Sums of f64 that leave the range of a double are taken again, of the elements times a power of two. */
typedef enum reduce_scale { SCALE_NONE, SCALE_DOWN, SCALE_UP } reduce_scale;

NUMERIC double scale_factor(reduce_scale scale)
{
    return scale == SCALE_DOWN ? 0x1p-540 : scale == SCALE_UP ? 0x1p640 : 1;
}

/* Scaling down drops elements that would become subnormal. Each takes less than this from a sum. */
#define SCALE_LOSS 0x1p-530

/* What an element adds to a sum. The first three match reduction_sum. */
typedef enum reduce_term { TERM_ELEMENT, TERM_MAGNITUDE, TERM_SQUARE, TERM_PRODUCT } reduce_term;

static inline reduce_term reduce_term_of(unsigned needs, reduction_sum kind)
{
    return needs & NEED_DOT ? TERM_PRODUCT : (reduce_term)kind;
}

/* Products of f64 take two doubles. */
NUMERIC bool terms_are_long(gpucore_type type, reduce_term term)
{
    return type == GPUCORE_F64 && term >= TERM_SQUARE;
}

/* Narrow floats and their magnitudes are f32. */
NUMERIC bool terms_are_singles(gpucore_type type, reduce_term term)
{
    return type != GPUCORE_F64 && term < TERM_SQUARE;
}

/* ---- Tables of digits, which sum floats of any range exactly ---- */

/* Of products of f64, which take the most. */
enum {
    DIGIT_COLUMNS = 32,
    DIGIT_COLUMN_BYTES = 2208,
    DIGIT_SPAN_BYTES = LINE_BYTES / 8 * DIGIT_COLUMN_BYTES
};

/* How many columns can have their digits kept at once. */
NUMERIC size_t digit_columns(gpucore_type type, reduce_term term)
{
    return (size_t)DIGIT_COLUMNS * (terms_are_singles(type, term) ? 8 : terms_are_long(type, term) ? 1 : 2);
}

/* Whatever adds to the tables must read them too, which empties them. */
typedef struct digit_room {
    char *tables;       /* aligned to LINE_BYTES; a span needs DIGIT_SPAN_BYTES */
    size_t ready_bytes; /* those that follow have yet to be cleared */
} digit_room;

/* Whether the plain sum goes through digits, and if they end as estimates or are left for exact sums. */
typedef enum reduce_digits { DIGITS_NONE, DIGITS_ESTIMATED, DIGITS_KEPT } reduce_digits;

/* ---- Summaries, field by field ---- */

typedef union summary_word {
    double real;
    uint64_t bits;
} summary_word;

/* Counts are reals. Unless the type is f64, a `high` that is not finite is the sum's IEEE 754 value. */
enum {
    FIELD_SUMS = 0,            /* high, low and radius of each reduction_sum */
    FIELD_MIN = 3 * SUM_KINDS, /* merit and earliness */
    FIELD_MAX = FIELD_MIN + 2,
    FIELD_COUNT = FIELD_MAX + 2,
    FIELD_NONZERO,
    SUMMARY_FIELDS
};

/* Field f of lane l is words[f * pitch + l]. All zero bits are the empty summary. */
typedef struct summary_lanes {
    summary_word *words;
    size_t pitch;
} summary_lanes;

/* The same lanes, counted from another field and lane. */
NUMERIC summary_lanes summaries_from(summary_lanes lanes, size_t field, size_t lane)
{
    return (summary_lanes){lanes.words + field * lanes.pitch + lane, lanes.pitch};
}

NUMERIC summary_lanes summaries_sum(summary_lanes lanes, reduction_sum kind, size_t lane)
{
    return summaries_from(lanes, FIELD_SUMS + 3 * (size_t)kind, lane);
}

NUMERIC summary_word *summaries_word(summary_lanes lanes, size_t field, size_t lane)
{
    return summaries_from(lanes, field, lane).words;
}

NUMERIC estimate estimate_load(summary_lanes at)
{
    return estimate_make(at.words[0].real, at.words[at.pitch].real, at.words[2 * at.pitch].real);
}

NUMERIC void estimate_store(summary_lanes at, estimate value)
{
    at.words[0].real = value.high;
    at.words[at.pitch].real = value.low;
    at.words[2 * at.pitch].real = value.radius;
}

NUMERIC reduction_extreme extreme_load(summary_lanes at)
{
    return (reduction_extreme){at.words[0].bits, at.words[at.pitch].bits};
}

NUMERIC void extreme_store(summary_lanes at, reduction_extreme value)
{
    at.words[0].bits = value.merit;
    at.words[at.pitch].bits = value.earliness;
}

/* Adds high + low, which are sums of the format's terms. */
NUMERIC_CALLED void exact_add_estimate(int64_t *sum, exact_format format, estimate value)
{
    if (value.high != 0)
        exact_add(sum, format, unrounded_from_element(GPUCORE_F64, f64_bits(value.high)));
    if (value.low != 0)
        exact_add(sum, format, unrounded_from_element(GPUCORE_F64, f64_bits(value.low)));
}

/* Then the kernel that finishes does not read the counts. */
NUMERIC bool counts_are_known(const gpucore_reduce_job *job)
{
    return !job->offsets && !job->skip_nan;
}

/* ---- Inputs ---- */

/* What all kernels of one pass over the data share. */
typedef struct reduce_pass {
    gpucore_type type;
    unsigned needs;
    bool skip_nan;
    bool fine;    /* estimates should suffice for an f64 result, and be exact where that is cheap */
    bool careful; /* across groups, estimates are as close as two doubles allow */
    bool proves;  /* the plain sum along a span should be exact, even if it need not be fine */
    bool shifted; /* the sums of f32 or f64 are of differences from each group's pivot, and good for a
                     variance alone */
    reduce_scale scale;
    reduce_digits digits;
} reduce_pass;

/* Adjacent elements of one group. Without a dot, y equals x. */
typedef struct reduce_span {
    const char *x, *y;
    size_t length;
    size_t position; /* of the first element */
} reduce_span;

/* A span whose element i lies i * step positions after the first, or with a period
 * i % period * step + i / period * leap. */
typedef struct reduce_window {
    reduce_span span;
    size_t step, period, leap;
} reduce_window;

/* Rows of bytes that will be needed next. */
typedef struct reduce_ahead {
    const char *row;
    size_t bytes, pitch;
    size_t pace; /* the bytes to ask for with each LINE_BYTES read */
} reduce_ahead;

/* Rows of `width` adjacent elements, of which column c belongs to lane c. */
typedef struct reduce_chunk {
    const char *x, *y;
    size_t x_pitch, y_pitch;
    reduce_ahead x_ahead, y_ahead;
    bool y_repeats; /* a row of y is one element */
    bool first;     /* the lanes are overwritten, their counts aside */
    bool last;      /* the groups end here */
    size_t rows, width;
    size_t position, step; /* of the first row, and from one to the next */
    /* NULL, or for each column what adds to its positions, and the rows that count; zeros follow those. */
    const uint32_t *starts, *lengths;
    const char *pivots; /* in a shifted pass, an element for each column, and CHUNK_PADDING more */
    char *spare;        /* room for three times CHUNK_ROWS lines */
} reduce_chunk;

/* Short pieces of adjacent elements, to be turned into the columns of a chunk. */
typedef struct reduce_stack {
    size_t size;
    const char *data;
    size_t pitch;                     /* from one piece to the next, without `starts` */
    const uint32_t *starts, *lengths; /* NULL, or those of each piece in elements */
    size_t rows, width;
    char *tile;
    size_t tile_pitch;
    bool is_backed; /* STACK_BYTES may be read from the start of every piece */
} reduce_stack;

/* Groups of adjacent elements, no longer than longest_bundled(). Group g starts starts[g] pitches into x, y
 * and the positions, and belongs to lane g. */
typedef struct reduce_bundle {
    const char *x, *y;
    size_t x_pitch, y_pitch, position, position_pitch;
    size_t step;                      /* of the positions within a group */
    size_t distance;                  /* in bytes, from what is read to what to prefetch */
    const uint32_t *starts, *lengths; /* CHUNK_PADDING zeros follow both */
    size_t count;
} reduce_bundle;

/* Lanes past the bundle's count are empty. */
NUMERIC reduce_span bundle_span(const reduce_bundle *bundle, size_t lane)
{
    const size_t start = bundle->starts[lane];
    return (reduce_span){bundle->x + start * bundle->x_pitch, bundle->y + start * bundle->y_pitch,
                         bundle->lengths[lane], bundle->position + start * bundle->position_pitch};
}

enum { PIECE_BATCH = 256, STACKED_LENGTH = 112 /* the most, as rows count in signed bytes */ };

/* Where some groups lie, as chunks and bundles take it. */
typedef struct reduce_pieces {
    _Alignas(LINE_BYTES) uint32_t starts[PIECE_BATCH + CHUNK_PADDING];
    uint32_t lengths[PIECE_BATCH + CHUNK_PADDING];
} reduce_pieces;

NUMERIC void pieces_end(reduce_pieces *pieces, size_t count)
{
    memset(pieces->starts + count, 0, CHUNK_PADDING * sizeof *pieces->starts);
    memset(pieces->lengths + count, 0, CHUNK_PADDING * sizeof *pieces->lengths);
}

/* Segments are stacked up to some rows, and those that are longer are read again along their elements. */
typedef struct segment_plan {
    reduce_pieces all;
    size_t origin, longest; /* the element from which the starts count, and a bound on the lengths */
    size_t rows;
    /* If `rows` is not 0, the segments over that length. */
    size_t longer_count;
    uint8_t longer[PIECE_BATCH];
} segment_plan;

/* Why a lane has no result yet, as bits. */
enum {
    OPEN_TOO_WIDE = 1,
    OPEN_SUM_TOO_WIDE = 2, /* the same, for a result of the plain sum alone */
    OPEN_OVERFLOWS = 4,
    OPEN_UNDERFLOWS = 8,
    OPEN_UNUSUAL = 16 /* the kernels do not attempt such a result */
};

/* ---- Kernels. `out` starts at the field that they write. ---- */

typedef bool reduce_few(const gpucore_few_job *job);
typedef void sum_along(const reduce_pass *pass, reduce_term term, const reduce_span *span, double *size,
                       summary_lanes out);
typedef bool sum_moments(const reduce_pass *pass, const reduce_span *span, double size,
                         summary_lanes summaries);
typedef void tally_along(const reduce_pass *pass, const reduce_window *window, summary_lanes summaries);
typedef void sum_across(const reduce_pass *pass, reduce_term term, const reduce_chunk *chunk,
                        summary_lanes summaries);
typedef void sum_bundle(const reduce_pass *pass, reduce_term term, const reduce_bundle *bundle,
                        summary_lanes summaries);
typedef void extremes_bundle(const reduce_pass *pass, const reduce_bundle *bundle, bool largest,
                             summary_lanes out);
typedef void tally_across(const reduce_pass *pass, const reduce_chunk *chunk, summary_lanes summaries);
typedef void shift_span(gpucore_type type, const reduce_span *span, uint64_t pivot, char *tile);
typedef size_t stack_pieces(const reduce_stack *stack);
typedef size_t read_offsets(const gpucore_reduce_job *job, size_t group, size_t count, reduce_pieces *pieces);
typedef void arrange_segments(segment_plan *plan, size_t count, size_t size, bool bundles,
                              summary_word *counts);
typedef void add_floats(const reduce_pass *pass, const reduce_span *span, const reduction_format *format,
                        int64_t *state, digit_room *room);
typedef void add_digits(const reduce_pass *pass, reduce_term term, const reduce_chunk *chunk,
                        digit_room *room, summary_lanes out);
typedef void add_span_digits(const reduce_pass *pass, reduce_term term, const reduce_span *span,
                             digit_room *room);
typedef estimate estimate_digits(gpucore_type type, reduce_term term, digit_room *room);
typedef void empty_digits(gpucore_type type, reduce_term term, digit_room *room, size_t width,
                          int64_t *const *sums, exact_format format);
typedef void add_long_products(const reduce_pass *pass, const reduce_span *span, int64_t *sum,
                               exact_format format);
typedef bool finish_groups(const gpucore_reduce_job *job, const reduce_pass *pass,
                           const reduce_output *output, summary_lanes summaries, size_t group, size_t count,
                           uint8_t *open);

typedef struct reduce_kernels {
    /* Writes the result, or else returns false. */
    reduce_few *few;
    /* These overwrite their sum. `size` is the sum of the terms' magnitudes in an earlier span, or 0, and is
     * kept up to date. It saves a pass, but small sums are then less close. */
    sum_along *sum_floats, *sum_integers;
    /* Overwrites the plain sum and the squares at once, given the `size` of those, or else returns false. */
    sum_moments *sum_moments;
    /* These bring the extremes and the count of nonzero elements up to date, and under skip_nan take the
     * elements skipped off the count. */
    tally_along *tally_along;
    tally_across *tally_across;
    /* With TERM_SQUARE these take the plain sum too. Bundles overwrite their lanes. */
    sum_across *sum_across;
    sum_bundle *sum_bundle;
    extremes_bundle *extremes_bundle;
    /* Writes what a shifted pass sums, in whole vectors. */
    shift_span *shift_span;
    /* Takes whole vectors of columns, and returns how many columns that makes: none, if it would read what
     * is not backed. */
    stack_pieces *stack;
    /* Makes pieces of `count` segments from `group` on, counted from the first, and returns the longest. All
     * is modulo 2^32, but that a length beyond that, or offsets of unusual type or layout, give SIZE_MAX. */
    read_offsets *read_offsets;
    /* Completes a plan for segments of elements of `size`, and sets their counts. Without
     * `bundles` it stacks all that it can, unless they are longer than that on average. */
    arrange_segments *arrange;
    /* These add to exact sums. Of integers, the products of 64-bit ones alone need this: all their other
     * estimates are exact. */
    add_floats *add_floats;
    add_long_products *add_long_products;
    /* Adds a chunk to the digits of its columns. If the pass estimates them, the last chunk overwrites `out`,
     * and one that is also the first may have any width. */
    add_digits *add_digits;
    /* Adds the digits of column c of `width` to sums[c]. */
    empty_digits *empty_digits;
    /* These add spans of one group to digits, and end that. */
    add_span_digits *add_span_digits;
    estimate_digits *estimate_digits;
    /* Writes one output of groups `group` to before group + count. Adds a reason to the byte of `open` of
     * each lane that it could not decide, and returns whether there is one. A scaled pass leaves the results
     * of open lanes alone. */
    finish_groups *finish;
} reduce_kernels;

/* The scalar table is empty: the reference needs no kernels. */
ISA_DECLARE(reduce_kernels, gpucore_reduce_kernels);

#endif
