/* A public call drawn at random, with the memory that it works on.
 *
 * Drawing uses integer arithmetic alone, and never two random numbers in one expression, whose order C leaves
 * open. A seed thus gives the same call with every compiler and on every architecture. */
#ifndef TESTS_DIFFERENTIAL_CALL_H
#define TESTS_DIFFERENTIAL_CALL_H

#include "support/harness.h"

enum {
    IMAGE_BYTES = 48 << 20, /* what a call can take of each kind of memory */
    MOST_BITS = 19          /* an operand has up to about 2 to this power elements */
};

/* The places of the operands. Those from SECOND_OUT on are outputs; a list of requests takes one each. */
enum { X, Y, Z, X_EDGES, Y_EDGES, OFFSETS, SECOND_OUT, OUT, OPERAND_COUNT = OUT + GPUCORE_MAX_REQUESTS };

static inline bool is_output(size_t place)
{
    return place >= SECOND_OUT;
}

typedef struct shape {
    size_t rows, cols;
} shape;

typedef struct drawn_call drawn_call;
/* Makes the call on `views`, which stand for its operands. */
typedef gpucore_status call_function(gpucore_queue *queue, const drawn_call *call, const gpucore_view *views);

/* Writes the results of a call that the library accepts into dense `views`, and returns its status. */
typedef gpucore_status call_oracle(const drawn_call *call, const gpucore_view *views);

struct drawn_call {
    const char *name;
    call_function *run;
    call_function *reference; /* another way to the same result, or NULL */
    call_oracle *oracle;

    /* The bytes of each kind of memory before the call, held on the host. The operands point into these. */
    unsigned char *images[TEST_MEMORY_COUNT];
    size_t used[TEST_MEMORY_COUNT];
    gpucore_view views[OPERAND_COUNT];
    test_memory memories[OPERAND_COUNT];
    bool has_spare_field[OPERAND_COUNT];
    unsigned most_bits;
    test_memory favoured; /* of the next operands, or TEST_MEMORY_COUNT for any */

    gpucore_op ops[GPUCORE_MAX_REQUESTS];
    size_t op_count;
    bool takes_axis;
    gpucore_axis axis;
    size_t channels;
    unsigned ddof;
    bool flag; /* skip_nan, accumulate, exclusive or descending */
    gpucore_bins bins[2];
    gpucore_border border;
    uint64_t cuts; /* seeds the pieces that an accumulator is given */

    bool writes_despite_error; /* bad contents have a defined result */
    const char *corruption;    /* why the call must be refused, or NULL */
    bool is_disturbed;
    bool without_queue;
};

/* ---- operands.c ---- */

bool one_in(size_t odds);
/* Below 2^bits or just past it. Small numbers and those near a power of two are the likeliest. */
size_t draw_size(unsigned bits);
shape draw_shape(const drawn_call *call);
/* A row or a column. */
shape draw_vector_shape(size_t count);
/* `full`, or now and then one row, column or element of it. */
shape draw_repeated_shape(shape full);
void draw_axis(drawn_call *call);

gpucore_type draw_type(void);
gpucore_type draw_integer_type(void);
gpucore_type draw_float_type(void);

/* Gives an operand a kind of memory and a layout. Its elements hold guard bytes. */
gpucore_view place_operand(drawn_call *call, size_t place, gpucore_type type, shape size);
/* The same with values, and at times with elements that share an address. */
gpucore_view draw_input(drawn_call *call, size_t place, gpucore_type type, shape size);
/* Makes an operand the identical view of another. */
void alias_operand(drawn_call *call, size_t place, size_t other);

/* ---- values.c ---- */

void fill_with_values(gpucore_view view);
/* Integers from 0 to limit - 1, as far as the type reaches. */
void fill_below(gpucore_view view, size_t limit);
/* Sorts a row or column upwards, after turning any NaN into an infinity. */
void make_ascending(gpucore_view vector);
uint64_t largest_integer(gpucore_type type);

/* ---- The families, in arrays.c, totals.c and accumulations.c ---- */

void draw_copy(drawn_call *call);
void draw_map(drawn_call *call);
void draw_reduction(drawn_call *call);
void draw_histogram(drawn_call *call);
void draw_scan(drawn_call *call);
void draw_select(drawn_call *call);
void draw_lookup(drawn_call *call);
void draw_sort(drawn_call *call);
void draw_filter(drawn_call *call);
void draw_accumulation(drawn_call *call);

gpucore_reduce_options reduce_options_of(const drawn_call *call, const gpucore_view *views);
gpucore_bins bins_of(const drawn_call *call, const gpucore_view *views, size_t dimension);

/* ---- oracles.c ---- */

call_oracle copy_by_oracle, map_by_oracle, reduction_by_oracle, histogram_by_oracle, edges_by_oracle,
    scan_by_oracle, select_by_oracle, lookup_by_oracle, sort_by_oracle, filter_by_oracle;

/* ---- compare.c ---- */

/* The queues and the memory of the current configuration. Opening closes what a failed case left open. */
void open_rig(void);
void close_rig(void);
/* A call without operands, whose sizes stay within about 2^most_bits. */
drawn_call begin_call(unsigned most_bits);
void print_call(const drawn_call *call);
/* Compares the scalar path with the oracle, and prints how they differ if they do. */
bool agrees_with_oracle(const drawn_call *call);
/* Makes the call on a random one of the queues, and prints how it differs from the reference if it does.
 * Folds the status and the results into `checksum`. */
bool agrees_with_reference(const drawn_call *call, uint64_t *checksum);

/* ---- corrupt.c ---- */

/* Makes one argument wrong, and sets `corruption`. */
void corrupt(drawn_call *call);
/* Changes an operand's type or shape, which may or may not leave the call valid. */
void disturb(drawn_call *call);

#endif
