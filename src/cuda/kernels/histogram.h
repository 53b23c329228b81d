/* What the histogram kernels are told. C11 and CUDA. */
#ifndef GPUCORE_CUDA_KERNELS_HISTOGRAM_H
#define GPUCORE_CUDA_KERNELS_HISTOGRAM_H

#include "core/fault.h"
#include "core/jobs/histogram.h"
#include "cuda/kernels/signal.h"

enum {
    HISTOGRAM_THREADS = 1024,
    HISTOGRAM_CELL_THREADS =
        64, /* of the kernels that take a cell or an edge a thread; few, so that they spread */
    HISTOGRAM_WIDE_PACKET = 8, /* the elements that a thread counts at once, if none has 64 bits */
    HISTOGRAM_BYTE_VALUES = 256,
    HISTOGRAM_MAX_LOOSE = 256, /* columns of a strided row that the kernel for small elements takes singly */
    HISTOGRAM_MAX_PARTS = 16,
    HISTOGRAM_STRAY_WORDS = 2 * HISTOGRAM_THREADS, /* of static shared memory, in the kernels for weights */
    /* Shared memory ends with these. An addition that is not wanted goes there, which beats a branch. */
    HISTOGRAM_SPARE_WORDS = 32
};

/*
 * A block takes one item at a time: it adds a chunk of the elements of a band of groups to entries in shared
 * memory, and then adds those to the state. The entries stand for one part of the band's cells; or, if
 * hashed, for whichever cells claim them first, while the other cells go straight to the state.
 *
 * Counts that outnumber the words of shared memory go to packed counters or to buckets, which follow the
 * entries there. The entries are then hashed, and take what overflows from those.
 *
 * Blocks that sum weights may narrow an item to the cells that it reaches; see histogram_narrow.cuh.
 */
typedef struct histogram_division {
    uint32_t band_groups, bands;
    uint32_t part_cells, parts;
    uint32_t chunk_rows, row_chunks;
    uint32_t chunk_cols, col_chunks;
    uint32_t entries;
    uint32_t hash_shift;  /* 0 unless hashed; then entries is 2^(32 - hash_shift) */
    uint32_t entry_words; /* the 32-bit words of shared memory that all the entries have, tags aside; a
                             multiple of 4 */
    uint32_t entry_room;  /* the words of each */
    uint32_t packing;     /* a word has 2^packing packed counters, one for each cell of a part; 0 for none */
    uint32_t table_words[2]; /* those before them, for each dimension's tables; 0 for none */
    uint32_t may_narrow;     /* whether blocks look for items that reach few cells */
    uint32_t is_turned;      /* whether short rows have become the input's columns */
    uint32_t copies;         /* of each entry, in the kernel for small elements; 0 in the others */
    uint32_t slot_words;     /* of its table of the slots of bytes, which follows the entries; or 0 */
} histogram_division;

/*
 * Counts that are too many even to pack wait in buckets, since global atomics are slow. A block
 * fills its item's buckets in shared memory and copies them out. A second kernel then counts one bucket of
 * all items at a time. Cells are dealt to the buckets by fours, which share a sector of the state.
 */
typedef struct histogram_buckets {
    uint32_t shift;    /* there are 2^shift; 0 for none */
    uint32_t capacity; /* of each, a multiple of 8 */
    uint32_t cells;    /* of each, below 2^16; together they have one to spare */
    uint32_t *fills;   /* [bucket][item of the launch] */
    uint16_t *members; /* [bucket][item of the launch][capacity]: cells, counted within the bucket */
} histogram_buckets;

/*
 * For many even bins of f32 data, whose rounded edges would leave too many brackets open. A float reaches a
 * rounded edge if the point midway to the next float reaches the exact one, and a double places that point
 * with hardly any margin.
 */
typedef struct midpoint_line {
    double scale, offset;          /* to the slot plus MIDPOINT_ORIGIN and MIDPOINT_MARGIN */
    float bottom, top;             /* the outer edges */
    float inner_bottom, inner_top; /* within the outer bins, which keeps values off those edges */
} midpoint_line;

#define MIDPOINT_ORIGIN 0x1p22  /* a place then ends in 30 bits of fraction */
#define MIDPOINT_MARGIN 0x1p-25 /* over four times the errors */

/* The type of the weights. Those of 64 bits are described by their upper half. */
typedef struct weight_form {
    uint32_t size;
    uint32_t sign_bit;                    /* 0 for unsigned types */
    uint32_t extended;                    /* 2^31 for the others */
    uint32_t fraction_bits, fraction_end; /* 0 for integers; and 2 to that power */
    uint32_t special_scale;               /* of infinities and NaNs; no other weight has it */
} weight_form;

typedef struct histogram_result {
    histogram_state state;
    histogram_output output;
    gpucore_faults *faults;
    bool drain;
} histogram_result;

typedef struct histogram_add_arguments {
    bin_finder finders[2];
    const bin_line *guide_lines[2]; /* for given bins these replace the finders' lines */
    midpoint_line midpoints;
    histogram_input input;
    weight_form weights;
    histogram_division division;
    histogram_buckets buckets;
    uint32_t first_item, items; /* of this launch */
    uint32_t bins;
    histogram_result result;
    unsigned *arrivals; /* if set, the last block writes the result, which is counts */
    gpucore_signal signal;
} histogram_add_arguments;

/* Fills a finder's tables, and for given bins the line that goes with them. */
typedef struct histogram_table_arguments {
    bin_finder finder;
    bin_line *guide_line;
    gpucore_faults *faults;
} histogram_table_arguments;

typedef struct histogram_merge_arguments {
    histogram_state into;
    const int64_t *from;
} histogram_merge_arguments;

typedef struct histogram_edge_arguments {
    bin_rule rule;
    gpucore_view out;
    gpucore_faults *faults;
} histogram_edge_arguments;

/* Whether cells that miss the entries are added to the state one element at a time. */
NUMERIC bool adds_globally(const histogram_add_arguments *arguments)
{
    return arguments->division.hash_shift && !arguments->division.packing && !arguments->buckets.shift;
}

/* Whether the kernel for small elements has the bytes of each band in one dense row, and nothing else. */
NUMERIC bool is_byte_run(const histogram_add_arguments *arguments)
{
    const gpucore_view *const x = &arguments->input.values[0];
    return type_size(x->type) == 1 && x->col_stride_bytes == 1 && !arguments->division.slot_words &&
           arguments->division.band_groups == 1 && (x->rows == 1 || arguments->input.by_row);
}

/* Of the packed counters, or of the buckets and their fills; a multiple of 4. */
NUMERIC uint32_t counter_words(const histogram_add_arguments *arguments)
{
    const histogram_division *const division = &arguments->division;
    const histogram_buckets *const buckets = &arguments->buckets;
    if (division->packing)
        return (uint32_t)round_up((division->part_cells >> division->packing) + 1, 4) + HISTOGRAM_SPARE_WORDS;
    return buckets->shift ? (1 + buckets->capacity / 2) << buckets->shift : 0;
}

/* The words of a finder's thresholds, and of those with any guide, which follows them. Both keep what
 * follows them aligned to 16 bytes. */
NUMERIC size_t threshold_words(const bin_rule *rule)
{
    return round_up(((size_t)rule->bins + 1) * (type_size(rule->type) == 8 ? 2 : 1), 4);
}

NUMERIC size_t table_words(const bin_rule *rule)
{
    if (rule->kind == BINS_GIVEN)
        return threshold_words(rule) + round_up(guide_cells(rule->bins) + 1, 4);
    return rule->kind == BINS_EVEN ? threshold_words(rule) : 0;
}

#endif
