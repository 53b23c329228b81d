/* Random elements, put together from their bits. Each operand gets a distribution of its own. */
#include <stdlib.h>

#include "differential/call.h"

typedef enum pattern {
    INDEPENDENT,
    CONSTANT,
    RUNS,
    FEW_VALUES,
    CANCELLING,
    NEAR_TIE,
    RISING,
    FALLING
} pattern;

typedef struct distribution {
    gpucore_type type;
    test_format format;
    unsigned width;        /* of the type, in bits */
    uint64_t least;        /* the least biased exponent, or what is added to an integer */
    uint64_t spread;       /* how many exponents or bit lengths occur */
    unsigned kept_bits;    /* of the fraction, where few make ties; or the longest integer */
    uint64_t sign_mask;    /* 1 if signs vary */
    uint64_t special_mask; /* an element is special if these random bits are all zero */
    uint64_t special_kinds;
} distribution;

uint64_t largest_integer(gpucore_type type)
{
    return UINT64_MAX >> (64 - 8 * test_type_size(type) + test_is_signed(type));
}

static void draw_float_range(distribution *of)
{
    const uint64_t exponents = of->format.infinity >> of->format.fraction_bits;
    const uint64_t spreads[] = {1, 2, 4, 8, 12, 30, 60, 130, exponents};
    of->spread = spreads[test_random_below(COUNT_OF(spreads))];
    of->spread = of->spread < exponents ? of->spread : exponents;
    const uint64_t room = exponents - of->spread;
    const uint64_t anywhere = test_random_below(room + 1);
    const uint64_t near_one = room / 2 + test_random_below(8);
    const uint64_t starts[] = {0, room, anywhere, anywhere, room / 2, room / 2, near_one, near_one};
    of->least = starts[test_random_below(COUNT_OF(starts))];
    of->least = of->least < room ? of->least : room;
    const unsigned all = (unsigned)of->format.fraction_bits;
    of->kept_bits = one_in(2) ? all : (unsigned)test_random_below(one_in(2) ? 4 : all);
}

static distribution draw_distribution(gpucore_type type)
{
    static const uint64_t special_masks[] = {1, 15, 255, 8191};
    distribution of = {.type = type, .width = 8 * (unsigned)test_type_size(type)};
    if (test_is_float(type)) {
        of.format = test_format_of(type);
        draw_float_range(&of);
    } else {
        of.kept_bits = one_in(3) ? of.width : 1 + (unsigned)test_random_below(of.width);
        of.spread = one_in(2) ? 1 : of.kept_bits;
        of.least = one_in(6) ? test_random_bits() : 0;
    }
    of.sign_mask = test_is_signed(type) && !one_in(3);
    of.special_mask = one_in(3) ? special_masks[test_random_below(COUNT_OF(special_masks))] : UINT32_MAX;
    of.special_kinds = 1 + test_random_below(9);
    return of;
}

static uint64_t negated(const distribution *of, uint64_t bits)
{
    return test_is_float(of->type) ? bits ^ of->format.sign : 0 - bits;
}

static uint64_t draw_special(const distribution *of)
{
    const uint64_t kind = test_random_below(of->special_kinds);
    const uint64_t top = UINT64_C(1) << (of->width - 1);
    if (!test_is_float(of->type))
        return (const uint64_t[]){0, 1, UINT64_MAX, top - 1, top, top + 1}[kind % 6];
    const uint64_t normal = UINT64_C(1) << of->format.fraction_bits, infinity = of->format.infinity;
    const uint64_t choices[] = {
        0, 1, normal - 1, normal, infinity - 1, of->format.nan, infinity, infinity + 1, top - 1};
    return choices[kind] | (one_in(2) ? top : 0);
}

static uint64_t draw_value(const distribution *of)
{
    const uint64_t choice = test_random_bits();
    if ((choice >> 32 & of->special_mask) == 0)
        return draw_special(of);
    const uint64_t step = (choice >> 1 & 0xffff) * of->spread >> 16;
    uint64_t bits = test_random_bits();
    if (!test_is_float(of->type)) {
        bits >>= 64 - of->kept_bits + step;
        return of->least + (choice & of->sign_mask ? 0 - bits : bits);
    }
    const unsigned fraction_bits = (unsigned)of->format.fraction_bits;
    bits = bits >> 1 >> (63 - of->kept_bits) << (fraction_bits - of->kept_bits);
    return bits | (of->least + step) << fraction_bits | (choice & of->sign_mask ? of->format.sign : 0);
}

/* Elements are drawn as 64-bit words, in row-major order. */
static uint64_t *words_for(gpucore_view view)
{
    uint64_t *words = calloc(view.rows * view.cols + 1, sizeof *words);
    if (!words)
        test_fail("no memory for %zu x %zu values", view.rows, view.cols);
    return words;
}

static void store_and_free(gpucore_view view, uint64_t *words)
{
    gpucore_view low_bytes = gpucore_matrix(GPUCORE_U64, words, view.rows, view.cols);
    low_bytes.type = view.type;
    test_copy_elements(view, low_bytes);
    free(words);
}

/* A value, half of its last place in some float type, and at times a far smaller one that breaks the tie.
 * They lie among zeros and pairs that cancel. */
static void fill_near_tie(const distribution *of, uint64_t *words, size_t count)
{
    static const uint64_t precisions[] = {8, 11, 24, 24, 53, 53};
    const size_t reach = one_in(2) ? 0 : draw_size(10);
    for (size_t i = 0; reach > 0 && i + reach < count; i += i % reach == reach - 1 ? reach + 1 : 1) {
        words[i] = draw_value(of);
        words[i + reach] = negated(of, words[i]);
    }
    const uint64_t first_drop = precisions[test_random_below(COUNT_OF(precisions))];
    const uint64_t drops[] = {0, first_drop, first_drop + 1 + draw_size(9)};
    const bool is_float = test_is_float(of->type);
    const uint64_t top = is_float ? of->least + of->spread - 1 : of->width - 2;
    for (size_t term = 0, terms = 2 + one_in(2); term < terms && drops[term] <= top; term++) {
        const uint64_t place = top - drops[term];
        const uint64_t bits = is_float ? place << of->format.fraction_bits : UINT64_C(1) << place;
        const size_t at = test_random_below(count);
        /* The pair that this breaks up must go whole. */
        const size_t partner = reach == 0 ? at : at / reach % 2 ? at - reach : at + reach;
        words[partner < count ? partner : at] = 0;
        words[at] = term == 2 && one_in(2) ? negated(of, bits) : bits;
    }
}

void fill_with_values(gpucore_view view)
{
    const pattern order = one_in(2) ? INDEPENDENT : (pattern)test_random_below(FALLING + 1);
    const size_t count = view.rows * view.cols, period = 1 + draw_size(12);
    distribution of = draw_distribution(view.type);
    /* Data that changes its nature part of the way defeats what was guessed from its start. */
    const size_t change = one_in(4) ? test_random_below(count + 1) : count;
    uint64_t *words = words_for(view), bits = 0;
    if (order == NEAR_TIE && count > 0)
        fill_near_tie(&of, words, count);
    for (size_t i = 0; i < count && order != NEAR_TIE; i++) {
        if (i == change)
            of = draw_distribution(view.type);
        if (order == FEW_VALUES && i >= period)
            bits = words[test_random_below(period)];
        else if (order == CANCELLING && i / period % 2 && !one_in(64))
            bits = negated(&of, words[i - 1 - 2 * (i % period)]);
        else if (order >= RISING && i > 0 && i != change)
            bits += (order == RISING ? 1 : UINT64_MAX) * test_random_below(period + 1);
        else if (i == 0 || i == change || (order != CONSTANT && (order != RUNS || one_in(period))))
            bits = draw_value(&of);
        words[i] = bits;
    }
    store_and_free(view, words);
}

void fill_below(gpucore_view view, size_t limit)
{
    const uint64_t largest = largest_integer(view.type);
    const size_t reach = limit <= largest ? limit : largest + 1;
    const size_t run = one_in(4) ? 1 + draw_size(10) : 1;
    uint64_t *words = words_for(view), bits = 0;
    for (size_t i = 0; i < view.rows * view.cols; i++) {
        if (reach > 0 && i % run == 0)
            bits = test_random_below(reach);
        words[i] = bits;
    }
    store_and_free(view, words);
}

static int compare_keys(const void *left, const void *right)
{
    const uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;
    return (a > b) - (a < b);
}

void make_ascending(gpucore_view vector)
{
    const size_t count = vector.rows * vector.cols;
    const bool is_float = test_is_float(vector.type);
    const uint64_t top =
        test_is_signed(vector.type) ? UINT64_C(1) << (8 * test_type_size(vector.type) - 1) : 0;
    const uint64_t infinity = is_float ? test_format_of(vector.type).infinity : 0;
    uint64_t *keys = words_for(vector);
    for (size_t i = 0; i < count; i++) {
        uint64_t bits = test_get_bits(vector, i / vector.cols, i % vector.cols);
        if (is_float && (bits & ~top) > infinity)
            bits = (bits & top) | infinity;
        keys[i] = bits ^ top ^ (is_float && (bits & top) ? top - 1 : 0);
    }
    qsort(keys, count, sizeof *keys, compare_keys);
    for (size_t i = 0; i < count; i++)
        keys[i] ^= top ^ (is_float && !(keys[i] & top) ? top - 1 : 0);
    store_and_free(vector, keys);
}
