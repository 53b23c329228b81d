/*
 * Adds floats to an exact sum, in registers while their exponents are close.
 *
 * A level is an accumulator that starts at a large bias, and so takes the bits of each term down to a fixed
 * unit; what it drops goes to the next. The units are guessed from the last block's exponents, and the
 * block's own then tell whether every bit was taken.
 */
#include "cpu/kernels/reduce_digits.h"

enum {
    BLOCK_STEPS = 64, /* terms that an accumulator takes */
    BLOCK_TERMS = BLOCK_STEPS * LANES_32,
    RUNG_BITS = 46, /* from one unit to the next, which leaves room for those */
    MOST_LEVELS = 3,
    MOST_BLOCKS = 128, /* whose totals fit 64 bits */
    ERROR_SHIFT = 52,  /* the levels for the errors of products of f64 lie this far below the others */
    FAR_EXPONENT = 1 << 14,
    FEWEST_FOR_PAIRS = 8192 /* elements that repay clearing and reading their table */
};

/* Terms are multiples of 2^low, and at most 2^high. */
typedef struct exponent_range {
    int low, high;
} exponent_range;

/* ---- Exponents ---- */

/* In the top 32 bits of each f32 or f64: the greatest magnitude, and the least but zero, less one. */
typedef struct magnitudes {
    simd_u8 greatest, least;
} magnitudes;

SIMD void magnitudes_add(magnitudes *seen, gpucore_type wide, simd_u8 bits)
{
    const size_t size = type_size(wide);
    const simd_u8 magnitude = bits & lanes_splat(size, type_sign_bit(wide) - 1);
    const simd_u8 less = lanes_add(integer_type(size, false), magnitude, ~(simd_u8){0});
    seen->greatest = lanes_extreme(GPUCORE_U32, seen->greatest, magnitude, true);
    seen->least = lanes_extreme(GPUCORE_U32, seen->least, less, false);
}

SIMD int field_of(lanes_operation operation, gpucore_type wide, simd_u8 bits)
{
    const simd_u8 folded = lanes_fold(operation, integer_type(type_size(wide), false), bits);
    return (int)((((simd_u64)folded)[0] & type_all_bits(wide)) >> float_fraction_bits(wide));
}

/* What no levels can take gets a huge range: infinities, NaNs, and subnormal factors of f64. */
SIMD exponent_range range_as(gpucore_type type, reduce_term term, gpucore_type wide, magnitudes seen)
{
    const int greatest = field_of(LANES_MAX, wide, seen.greatest);
    const int least = min_int(field_of(LANES_MIN, wide, seen.least), greatest);
    const bool is_zero = !simd_any(~seen.least);
    if (greatest > 2 * float_bias(wide) || (terms_are_long(type, term) && least == 0 && !is_zero))
        return (exponent_range){-FAR_EXPONENT, FAR_EXPONENT};
    if (is_zero)
        return (exponent_range){0, 0};
    return (exponent_range){
        max_int(least - float_bias(wide) - float_fraction_bits(type), type_lowest_exponent(type)),
        greatest - float_bias(wide) + 1};
}

__attribute__((noinline)) static exponent_range range_of(gpucore_type type, reduce_term term,
                                                         simd_u8 greatest, simd_u8 least)
{
    const magnitudes seen = {greatest, least};
    return type == GPUCORE_F64 ? range_as(type, term, type, seen) : range_as(type, term, GPUCORE_F32, seen);
}

/* ---- One block ---- */

/* What has levels of its own. Beside squares, the elements cost little and are summed too. */
typedef enum level_row { ROW_TERMS, ROW_ERRORS, ROW_ELEMENTS, ROWS } level_row;

/* Levels for terms of at most 2^top. */
typedef struct ladder {
    int levels, top;
} ladder;

typedef struct level_sums {
    simd_f64 level[ROWS][MOST_LEVELS];
} level_sums;

/* Each row holds a block if the terms' row does. */
SIMD int row_levels(gpucore_type type, reduce_term term, int levels, level_row row)
{
    if (row == ROW_ELEMENTS)
        return term != TERM_SQUARE ? 0 : type == GPUCORE_F64 ? levels : levels - 1;
    return row == ROW_TERMS || terms_are_long(type, term) ? levels : 0;
}

SIMD int level_unit(int top, level_row row, int level)
{
    const int row_top = row == ROW_TERMS ? top : row == ROW_ERRORS ? top - ERROR_SHIFT : top >> 1;
    return row_top + 1 - RUNG_BITS * (level + 1);
}

SIMD void levels_add(simd_f64 *level, int levels, simd_f64 term)
{
#pragma GCC unroll 2
    for (int i = 0; i < levels - 1; i++) {
        const simd_f64 total = level[i] + term;
        term -= reals_subtract_aside(total, level[i]);
        level[i] = total;
    }
    level[levels - 1] = reals_add_aside(level[levels - 1], term);
}

SIMD void levels_add_term(gpucore_type type, reduce_term term, int levels, level_sums *sums, simd_f64 x,
                          simd_f64 y)
{
    simd_f64 *level = sums->level[ROW_TERMS];
    if (term == TERM_SQUARE)
        levels_add(sums->level[ROW_ELEMENTS], row_levels(type, term, levels, ROW_ELEMENTS), x);
    if (term < TERM_SQUARE) {
        levels_add(level, levels, term == TERM_MAGNITUDE ? reals_magnitude(x) : x);
    } else if (terms_are_long(type, term)) {
        levels_add(level, levels, x * y);
        levels_add(sums->level[ROW_ERRORS], levels, simd_fma_f64(x, y, -(x * y)));
    } else {
        const simd_f64 total = simd_fma_f64(x, y, level[0]);
        levels_add(level + 1, levels - 1, simd_fma_f64(x, y, level[0] - total));
        level[0] = total;
    }
}

typedef struct block_sums {
    level_sums chain[2];
    magnitudes x, y;
} block_sums;

SIMD simd_u8 load_widened(gpucore_type type, const char *address, size_t count)
{
    return type == GPUCORE_F64 ? load_elements(type, address, count, LANES_64)
                               : (simd_u8)rough_floats(type, load_elements(type, address, count, LANES_32));
}

/* Up to LANES_32 terms: a vector of doubles for each chain. */
SIMD void add_step(gpucore_type type, reduce_term term, int levels, bool skip_nan, block_sums *sums,
                   const reduce_span *span, size_t i, size_t count)
{
    const gpucore_type wide = type == GPUCORE_F64 ? type : GPUCORE_F32;
    simd_u8 x = {0}, y = {0};
#pragma GCC unroll 2
    for (size_t half = 0; half < 2; half++) {
        if (half == 0 || type == GPUCORE_F64) {
            const size_t done = min_size(half * LANES_64, count), at = (i + done) * type_size(type);
            x = load_widened(type, span->x + at, count - done);
            y = term == TERM_PRODUCT ? load_widened(type, span->y + at, count - done) : x;
            if (skip_nan) {
                const simd_u8 kept = without_nans(wide, term, x, y);
                x &= kept;
                y &= kept;
            }
            magnitudes_add(&sums->x, wide, x);
            if (term == TERM_PRODUCT)
                magnitudes_add(&sums->y, wide, y);
        }
        levels_add_term(type, term, levels, &sums->chain[half],
                        type == GPUCORE_F64 ? (simd_f64)x : rough_half((simd_f32)x, half),
                        type == GPUCORE_F64 ? (simd_f64)y : rough_half((simd_f32)y, half));
    }
}

/* The sums in units of each level, which are right if the levels hold the range. */
typedef struct block_totals {
    uint64_t total[ROWS][MOST_LEVELS];
    exponent_range range; /* for products of f64, that of the rounded ones */
} block_totals;

/* `type` is that of the span, which may have been widened. */
SIMD void sum_block_as(gpucore_type type, reduce_term term, int levels, const reduce_pass *pass,
                       reduce_span span, int top, block_totals *out)
{
    const bool skip_nan = pass->skip_nan;
    block_sums sums = {.x.least = ~(simd_u8){0}, .y.least = ~(simd_u8){0}};
#pragma GCC unroll 3
    for (level_row row = 0; row < ROWS; row++)
#pragma GCC unroll 3
        for (int i = 0; i < row_levels(type, term, levels, row); i++)
            sums.chain[0].level[row][i] = sums.chain[1].level[row][i] =
                (simd_f64)lanes_splat(8, unit_bias(level_unit(top, row, i)));
    size_t done = 0;
    for (; !skip_nan && done + LANES_32 <= span.length; done += LANES_32) {
        prefetch_terms(type, term, &span, done, LANES_32);
        add_step(type, term, levels, false, &sums, &span, done, LANES_32);
    }
    for (; done < span.length; done += LANES_32)
        add_step(type, term, levels, skip_nan, &sums, &span, done, span.length - done);

#pragma GCC unroll 3
    for (level_row row = 0; row < ROWS; row++)
#pragma GCC unroll 3
        for (int i = 0; i < row_levels(type, term, levels, row); i++) {
            const simd_u64 both =
                (simd_u64)sums.chain[0].level[row][i] + (simd_u64)sums.chain[1].level[row][i];
            out->total[row][i] = ((simd_u64)lanes_fold(LANES_ADD, GPUCORE_U64, (simd_u8)both))[0] -
                                 LANES_32 * unit_bias(level_unit(top, row, i));
        }
    const exponent_range x = range_of(pass->type, term, sums.x.greatest, sums.x.least);
    const exponent_range y =
        term == TERM_PRODUCT ? range_of(pass->type, term, sums.y.greatest, sums.y.least) : x;
    const int rounded_off = terms_are_long(type, term) ? ERROR_SHIFT : 0;
    out->range = term < TERM_SQUARE ? x : (exponent_range){x.low + y.low + rounded_off, x.high + y.high};
}

/* Enough for everyday data. One more level is there for the rest. */
SIMD int usual_levels(gpucore_type type, reduce_term term)
{
    return type == GPUCORE_F64 || term >= TERM_SQUARE ? 2 : 1;
}

SIMD void sum_block_of_term(int levels, const reduce_pass *pass, const reduce_span *span, int top,
                            block_totals *out, gpucore_type type, reduce_term term)
{
    if (levels == usual_levels(type, term))
        sum_block_as(type, term, usual_levels(type, term), pass, *span, top, out);
    else
        sum_block_as(type, term, usual_levels(type, term) + 1, pass, *span, top, out);
}

SIMD void sum_block_of_type(reduce_term term, int levels, const reduce_pass *pass, const reduce_span *span,
                            int top, block_totals *out, gpucore_type type)
{
    switch (term) {
        EVERY_TERM_CASE(sum_block_of_term, levels, pass, span, top, out, type);
    }
}

/* Of 16-bit floats, the lightest sum and the usual dot would notice being widened first. */
__attribute__((noinline)) static void sum_block(const reduce_pass *pass, reduce_term term, int levels,
                                                reduce_span span, int top, block_totals *out)
{
    _Static_assert((int)BLOCK_TERMS <= WIDENED_TERMS, "a block must fit");
    widened_terms room;
    const bool is_lightest = term == TERM_ELEMENT && levels == 1,
               is_usual_dot = term == TERM_PRODUCT && levels == 2;
    if (pass->type == GPUCORE_F64) {
        sum_block_of_type(term, levels, pass, &span, top, out, GPUCORE_F64);
    } else if (pass->type == GPUCORE_F16 && is_lightest) {
        sum_block_as(GPUCORE_F16, TERM_ELEMENT, 1, pass, span, top, out);
    } else if (pass->type == GPUCORE_BF16 && is_lightest) {
        sum_block_as(GPUCORE_BF16, TERM_ELEMENT, 1, pass, span, top, out);
    } else if (pass->type == GPUCORE_F16 && is_usual_dot) {
        sum_block_as(GPUCORE_F16, TERM_PRODUCT, 2, pass, span, top, out);
    } else if (pass->type == GPUCORE_BF16 && is_usual_dot) {
        sum_block_as(GPUCORE_BF16, TERM_PRODUCT, 2, pass, span, top, out);
    } else {
        if (pass->type != GPUCORE_F32)
            span = ISA_SYMBOL(gpucore_reduce_widen)(pass->type, &span, &room);
        sum_block_of_type(term, levels, pass, &span, top, out, GPUCORE_F32);
    }
}

/* ---- Spans ---- */

static bool ladder_holds(ladder plan, exponent_range range)
{
    return range.high <= plan.top && range.low >= level_unit(plan.top, ROW_TERMS, plan.levels - 1);
}

/* Every bias is a normal double. Of any bits to spare, a few go above the range. */
static ladder ladder_for(exponent_range range, int levels, level_row lowest_row)
{
    const int spare = range.low - level_unit(range.high, ROW_TERMS, levels - 1);
    const int lowest_top = type_lowest_exponent(GPUCORE_F64) - level_unit(0, lowest_row, levels - 1);
    const int highest_top = float_bias(GPUCORE_F64) - 53 - level_unit(0, ROW_TERMS, 0);
    return (ladder){levels, min_int(max_int(range.high + max_int(spare, 0) / 8, lowest_top), highest_top)};
}

/* Where the rows of a pass go. */
typedef struct exact_target {
    int64_t *sum; /* or NULL */
    exact_format format;
} exact_target;

static void empty_totals(gpucore_type type, reduce_term term, ladder plan, const block_totals *totals,
                         exact_target terms, exact_target elements)
{
    for (level_row row = 0; row < ROWS; row++) {
        const exact_target *target = row == ROW_ELEMENTS ? &elements : &terms;
        for (int i = 0; target->sum && i < row_levels(type, term, plan.levels, row); i++)
            exact_add(target->sum, target->format,
                      unrounded_from_integer((int64_t)totals->total[row][i], level_unit(plan.top, row, i)));
    }
}

/* Returns what is left of the span at the first block that is too wide. */
static reduce_span add_by_levels(const reduce_pass *pass, reduce_term term, reduce_span rest,
                                 exact_target terms, exact_target elements)
{
    const int usual = usual_levels(pass->type, term);
    const level_row lowest_row = terms_are_long(pass->type, term) ? ROW_ERRORS : ROW_TERMS;
    const size_t size = type_size(pass->type);
    block_totals found = {0};
    sum_block(pass, term, usual, (reduce_span){rest.x, rest.y, min_size(rest.length, LANES_32), 0}, 0,
              &found);
    while (rest.length > 0) {
        ladder plan = ladder_for(found.range, usual, lowest_row);
        if (!ladder_holds(plan, found.range))
            plan = ladder_for(found.range, usual + 1, lowest_row);
        if (!ladder_holds(plan, found.range))
            break;
        /* While a ladder holds, no block waits for the one before it. The longer kind must earn its place. */
        block_totals totals = {0};
        for (int left = plan.levels == usual ? MOST_BLOCKS : 4; left > 0 && rest.length > 0; left--) {
            const size_t length = min_size(rest.length, BLOCK_TERMS);
            sum_block(pass, term, plan.levels, (reduce_span){rest.x, rest.y, length, 0}, plan.top, &found);
            if (!ladder_holds(plan, found.range))
                break;
            for (level_row row = 0; row < ROWS; row++)
                for (int i = 0; i < MOST_LEVELS; i++)
                    totals.total[row][i] += found.total[row][i];
            rest = (reduce_span){rest.x + length * size, rest.y + length * size, rest.length - length, 0};
        }
        empty_totals(pass->type, term, plan, &totals, terms, elements);
    }
    return rest;
}

static void add_by_digits(const reduce_pass *pass, reduce_term term, const reduce_span *span,
                          exact_target target, digit_room *room)
{
    /* One level holds all finite f16. */
    if (pass->type != GPUCORE_F16 && terms_are_singles(pass->type, term) &&
        span->length >= FEWEST_FOR_PAIRS) {
        ISA_SYMBOL(gpucore_reduce_add_pairs)(pass, term, span, room, target.sum, target.format);
        return;
    }
    const digit_format format = digit_format_of(pass->type, term);
    ISA_SYMBOL(gpucore_reduce_add_span_digits)(pass, term, span, room);
    ISA_SYMBOL(gpucore_reduce_empty_table)
    (format, table_at(room, format, 0), true, 1, &target.sum, target.format);
}

static exact_target target_of(const reduction_format *format, reduction_sum kind, int64_t *state)
{
    return (exact_target){reduction_has(format, kind) ? state + format->start[kind] : NULL,
                          reduction_sum_format(format, kind)};
}

void ISA_SYMBOL(gpucore_reduce_add_floats)(const reduce_pass *pass, const reduce_span *span,
                                           const reduction_format *format, int64_t *state, digit_room *room)
{
    reduce_span plain_rest = *span;
    for (int kind = SUM_KINDS - 1; kind >= 0; kind--) {
        const exact_target target = target_of(format, (reduction_sum)kind, state);
        if (!target.sum)
            continue;
        const reduce_term term = reduce_term_of(pass->needs, (reduction_sum)kind);
        const reduce_span rest = add_by_levels(pass, term, kind == SUM_PLAIN ? plain_rest : *span, target,
                                               target_of(format, SUM_PLAIN, state));
        if (kind == SUM_SQUARES)
            plain_rest = rest;
        if (rest.length > 0 && *target.sum != SPECIAL_NAN)
            add_by_digits(pass, term, &rest, target, room);
    }
}
