/* A histogram's work for a backend, and the state that both backends lay out alike. C11 and CUDA. */
#ifndef GPUCORE_CORE_JOBS_HISTOGRAM_H
#define GPUCORE_CORE_JOBS_HISTOGRAM_H

#include "core/layout.h"
#include "numeric/bins.h"
#include "numeric/exact.h"

/*
 * Partial results for `groups` histograms. Each has one cell a slot (see numeric/edges.h), and each cell
 * format.words words. All zero bytes are the empty state.
 *
 * Without weights a cell is one count. With them it is an exact sum, whose digits may take any value of
 * int64_t until cell_carry(); the three outside slots then hold sums of ones, in units of 1.
 *
 * A GPU's format is exact_sum_format() of the weights' type. The CPU also takes any that holds the weights.
 *
 * A state has fewer than 2^31 cells. That of a single histogram may cover a window of its slots alone.
 */
typedef struct histogram_state {
    int64_t *words;
    uint32_t groups;
    uint32_t first_slot, slots;
    exact_format format;
} histogram_state;

typedef struct histogram_input {
    gpucore_view values[2]; /* x, and y if there are two dimensions */
    gpucore_view weights;   /* if given */
    bool by_row;            /* an element's group is its row, and else its column modulo the groups */
} histogram_input;

typedef struct histogram_output {
    gpucore_view out;     /* groups x bins, or the bins of two dimensions */
    gpucore_view outside; /* groups x 3, if given */
    uint32_t bins;
    bool accumulate;
} histogram_output;

typedef enum histogram_step {
    HISTOGRAM_WHOLE,  /* input to output, through a state that the backend provides */
    HISTOGRAM_ADD,    /* input to state */
    HISTOGRAM_MERGE,  /* `from` to state; carries each sum, so that equal states have equal bytes */
    HISTOGRAM_FINISH, /* state to output */
    HISTOGRAM_DRAIN,  /* the same, and empties the state */
    HISTOGRAM_EDGES   /* the edges of rules[0] to output.out, a row of doubles */
} histogram_step;

typedef struct gpucore_histogram_job {
    histogram_step step;
    const bin_rule *rules; /* one for each of input.values that is given */
    histogram_input input;
    histogram_state state;
    histogram_output output;
    const int64_t *from;
} gpucore_histogram_job;

/* ---- Shapes ---- */

NUMERIC size_t state_cells(const histogram_state *state)
{
    return (size_t)state->groups * state->slots;
}

NUMERIC size_t state_bytes(const histogram_state *state)
{
    return state_cells(state) * (size_t)state->format.words * sizeof(int64_t);
}

NUMERIC bool state_is_weighted(const histogram_state *state)
{
    return state->format.words > 1;
}

NUMERIC int64_t *state_cell(const histogram_state *state, size_t cell)
{
    return state->words + cell * (size_t)state->format.words;
}

NUMERIC histogram_state state_of_groups(histogram_state state, size_t first, size_t groups)
{
    state.words = state_cell(&state, first * state.slots);
    state.groups = (uint32_t)groups;
    return state;
}

NUMERIC bool slot_is_bin(uint32_t slot, uint32_t bins)
{
    return slot - 1 < bins;
}

NUMERIC unsigned input_dimensions(const histogram_input *input)
{
    return view_is_given(&input->values[1]) ? 2 : 1;
}

NUMERIC histogram_input input_window(histogram_input input, size_t row, size_t col, size_t rows, size_t cols)
{
    input.values[0] = view_window(input.values[0], row, col, rows, cols);
    if (view_is_given(&input.values[1]))
        input.values[1] = view_window(input.values[1], row, col, rows, cols);
    if (view_is_given(&input.weights))
        input.weights = view_window(input.weights, row, col, rows, cols);
    return input;
}

/* As a single row, if that changes no element's group and the strides allow it. */
NUMERIC histogram_input input_flattened(histogram_input input)
{
    if (input.values[0].rows > 1 && !input.by_row && view_can_flatten(&input.values[0]) &&
        view_can_flatten(&input.values[1]) && view_can_flatten(&input.weights)) {
        input.values[0] = view_flattened(input.values[0]);
        if (view_is_given(&input.values[1]))
            input.values[1] = view_flattened(input.values[1]);
        if (view_is_given(&input.weights))
            input.weights = view_flattened(input.weights);
    }
    return input;
}

/* ---- Weights ---- */

/* A finite weight as `low` units of a word and `high` units of the next. Both stay below 2^56, and types of
 * 32 bits or fewer need `low` alone. */
typedef struct weight_term {
    int64_t low, high;
    int word;
} weight_term;

NUMERIC weight_term weight_cut(gpucore_type type, int lowest, uint64_t bits)
{
    uint64_t magnitude = bits;
    int position = 0;
    const bool negative = (type_is_float(type) || type_is_signed_integer(type)) && bits & type_sign_bit(type);
    if (type_is_float(type)) {
        magnitude &= type_sign_bit(type) - 1;
        const int scale = max_int((int)(magnitude >> float_fraction_bits(type)) - 1, 0);
        magnitude -= (uint64_t)scale << float_fraction_bits(type);
        position = max_int(scale + type_lowest_exponent(type) - lowest, 0);
    } else {
        magnitude = ((bits ^ -(uint64_t)negative) + negative) & type_all_bits(type);
    }
    const bool split = type_size(type) == 8;
    const uint64_t shifted = magnitude << (position & 31);
    const int64_t low = (int64_t)(split ? shifted & UINT32_MAX : shifted);
    const int64_t high = split ? (int64_t)(magnitude >> (32 - (position & 31))) : 0;
    const int64_t signs = -(int64_t)negative; /* a branch would be mispredicted */
    const weight_term term = {(low ^ signs) - signs, (high ^ signs) - signs, 1 + (position >> 5)};
    return term;
}

/* What the next digit is owed when adding `amount` to a digit that held `before` wraps around. */
NUMERIC int64_t digit_wrap(int64_t before, int64_t amount)
{
    const int64_t after = (int64_t)((uint64_t)before + (uint64_t)amount);
    if (((before ^ after) & (amount ^ after)) >= 0)
        return 0;
    return amount < 0 ? -((int64_t)1 << 32) : (int64_t)1 << 32;
}

NUMERIC void digit_add(int64_t *digit, int64_t amount)
{
#ifdef __cplusplus /* a kernel */
    for (; amount != 0; digit++) {
        const int64_t before = *digit;
        *digit = (int64_t)((uint64_t)before + (uint64_t)amount);
        amount = digit_wrap(before, amount);
    }
#else
    for (; __builtin_expect(__builtin_add_overflow(*digit, amount, digit), 0); digit++)
        amount = amount < 0 ? -((int64_t)1 << 32) : (int64_t)1 << 32;
#endif
}

/* Makes a cell's digits small enough for numeric/exact.h, and keeps its value. Takes those that are in use,
 * and returns those that are then. */
NUMERIC exact_span cell_relax(int64_t *cell, exact_format format, exact_span span)
{
    for (int i = span.first; i < span.end && i < format.words - 1; i++) {
        if (cell[i] >> 60 != cell[i] >> 63) {
            digit_add(cell + i + 1, cell[i] >> 32);
            cell[i] &= UINT32_MAX;
            span.end = min_int(i + 3, format.words) > span.end ? min_int(i + 3, format.words) : span.end;
        }
    }
    return span;
}

NUMERIC void cell_carry(int64_t *cell, exact_format format)
{
    cell_relax(cell, format, exact_used(cell, format));
    exact_carry(cell, format);
}

NUMERIC void cell_merge(int64_t *into, const int64_t *from, exact_format format)
{
    if (format.words == 1) {
        *into += *from;
        return;
    }
    into[0] |= from[0];
    for (int i = 1; i < format.words; i++)
        digit_add(into + i, from[i]);
    cell_carry(into, format);
}

/* ---- Results ---- */

/* Where a slot's result goes, and as what; NULL for an outside count that nobody asked for. */
NUMERIC char *output_at(const histogram_output *output, uint32_t group, uint32_t slot, gpucore_type *type)
{
    const gpucore_view *out = &output->out;
    if (slot_is_bin(slot, output->bins)) {
        const uint32_t bin = slot - 1;
        const uint32_t cols = (uint32_t)out->cols;
        *type = out->type;
        return cols == output->bins ? view_at(out, group, bin) : view_at(out, bin / cols, bin % cols);
    }
    *type = output->outside.type;
    return *type == GPUCORE_NONE ? NULL : view_at(&output->outside, group, slot ? slot - output->bins : 0);
}

/* Each of these returns whether the result overflowed. */
NUMERIC bool write_count(gpucore_type type, void *address, bool accumulate, int64_t count)
{
    if (type_is_float(type)) {
        element_store(type, address, round_to_float(type, unrounded_make(false, (uint64_t)count, 0)));
        return false;
    }
    /* Ranks turn signed sums into unsigned ones. */
    const uint64_t before = element_rank(type, accumulate ? element_load(type, address) : 0);
    const bool overflow = (uint64_t)count > type_all_bits(type) - before;
    element_store(type, address,
                  element_from_rank(type, overflow ? type_all_bits(type) : before + (uint64_t)count));
    return overflow;
}

NUMERIC bool output_count(const histogram_output *output, uint32_t group, uint32_t slot, int64_t count)
{
    gpucore_type type;
    char *const address = output_at(output, group, slot, &type);
    return address && write_count(type, address, output->accumulate, count);
}

/* `span` has the digits in use. Accumulating changes the cell, so it is for a state that is being drained. */
NUMERIC bool output_sum(const histogram_output *output, uint32_t group, uint32_t slot, int64_t *cell,
                        exact_format format, exact_span span, bool drain)
{
    gpucore_type type;
    char *const address = output_at(output, group, slot, &type);
    if (address && output->accumulate) {
        const weight_term before = weight_cut(type, 0, element_load(type, address));
        digit_add(cell + 1, before.low);
        digit_add(cell + 2, before.high);
        span = exact_used(cell, format);
    }
    if (!slot_is_bin(slot, output->bins))
        format.lowest = 0;
    span = cell_relax(cell, format, span);
    const bool is_empty = span.first >= span.end && !cell[0];
    bool overflow = false;
    if (address)
        element_store(type, address,
                      is_empty ? 0
                               : round_to_element(type, exact_value_within(cell, format, span), &overflow));
    if (drain) {
        if (cell[0])
            cell[0] = 0;
        for (int i = span.first; i < span.end; i++)
            cell[i] = 0;
    }
    return overflow;
}

#endif
