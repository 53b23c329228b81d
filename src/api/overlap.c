/*
 * Walk one view forwards from its first element and the other backwards from its last. They meet if the
 * distance between those two is a sum of strides, each taken a bounded number of times.
 */
#include "api/overlap.h"

#include "core/layout.h"

enum { MAX_TERMS = 5 };

/* Any multiple of `stride` from 0 to `most` times. */
typedef struct term {
    size_t stride, most;
} term;

typedef struct term_list {
    term at[MAX_TERMS];
    size_t count;
} term_list;

/* The multiples first, first + step, ... of one term. */
typedef struct candidates {
    size_t first, step, count;
} candidates;

static size_t common_divisor(size_t a, size_t b)
{
    while (b != 0) {
        const size_t rest = a % b;
        a = b;
        b = rest;
    }
    return a;
}

/* The inverse of `value` modulo a coprime `modulus`, by Euclid's extended algorithm. */
static size_t modular_inverse(size_t value, size_t modulus)
{
    int64_t factor = 0;
    int64_t next_factor = 1;
    for (size_t a = modulus, b = value % modulus; b != 0;) {
        const size_t rest = a % b;
        const int64_t new_factor = factor - (int64_t)(a / b) * next_factor;
        factor = next_factor;
        next_factor = new_factor;
        a = b;
        b = rest;
    }
    return factor < 0 ? modulus - (size_t)-factor : (size_t)factor;
}

static void remove_term(term_list *terms, size_t index)
{
    terms->at[index] = terms->at[--terms->count];
}

/* The multiples of `fine` bridge each step of `coarse`, so that the two act as one term. */
static bool bridges(term fine, term coarse)
{
    return coarse.stride % fine.stride == 0 && coarse.stride / fine.stride <= fine.most + 1;
}

static void add_term(term_list *terms, size_t stride, size_t count)
{
    if (stride == 0 || count <= 1)
        return;
    term added = {stride, count - 1};
    for (size_t i = 0; i < terms->count;) {
        const term fine = terms->at[i].stride < added.stride ? terms->at[i] : added;
        const term coarse = terms->at[i].stride < added.stride ? added : terms->at[i];
        if (bridges(fine, coarse)) {
            added = (term){fine.stride, fine.most + coarse.stride / fine.stride * coarse.most};
            remove_term(terms, i);
            i = 0;
        } else {
            i++;
        }
    }
    terms->at[terms->count++] = added;
}

/* The multiples of one term that leave a rest which the others can span and their strides divide. */
static candidates candidates_of(const term_list *terms, size_t index, size_t distance)
{
    const candidates none = {0, 1, 0};
    const term own = terms->at[index];
    size_t span = 0;
    size_t divisor = 0;
    for (size_t i = 0; i < terms->count; i++) {
        if (i != index) {
            span += terms->at[i].stride * terms->at[i].most;
            divisor = common_divisor(divisor, terms->at[i].stride);
        }
    }
    const size_t lowest = distance > span ? divide_up(distance - span, own.stride) : 0;
    const size_t highest = min_size(own.most, distance / own.stride);
    const size_t shared = common_divisor(own.stride, divisor);
    if (lowest > highest || distance % shared != 0)
        return none;

    const size_t step = max_size(divisor / shared, 1);
    const size_t residue =
        (size_t)((uint128)(distance / shared) * modular_inverse(own.stride / shared, step) % step);
    const size_t first = lowest + (residue + step - lowest % step) % step;
    return first > highest ? none : (candidates){first, step, (highest - first) / step + 1};
}

/* Tries the term with the fewest candidates. Of two terms, the first candidate is a solution. */
static bool reaches(term_list terms, size_t distance) // NOLINT(misc-no-recursion): MAX_TERMS deep
{
    if (terms.count == 0)
        return distance == 0;
    size_t chosen = 0;
    candidates fewest = candidates_of(&terms, 0, distance);
    for (size_t i = 1; i < terms.count && fewest.count > 1; i++) {
        const candidates other = candidates_of(&terms, i, distance);
        if (other.count < fewest.count) {
            fewest = other;
            chosen = i;
        }
    }
    const size_t stride = terms.at[chosen].stride;
    remove_term(&terms, chosen);
    for (size_t i = 0; i < fewest.count; i++)
        if (reaches(terms, distance - (fewest.first + i * fewest.step) * stride))
            return true;
    return false;
}

bool gpucore_views_overlap(const gpucore_view *a, const gpucore_view *b)
{
    if (view_is_empty(a) || view_is_empty(b))
        return false;
    /* Elements are aligned, so a wider one is a whole number of the narrower. */
    const size_t unit = min_size(type_size(a->type), type_size(b->type));
    const uintptr_t last_of_b = (uintptr_t)b->data + view_extent(b) - unit;
    if (last_of_b < (uintptr_t)a->data)
        return false;

    term_list terms = {.count = 0};
    add_term(&terms, unit, max_size(type_size(a->type), type_size(b->type)) / unit);
    add_term(&terms, a->col_stride_bytes, a->cols);
    add_term(&terms, a->row_stride_bytes, a->rows);
    add_term(&terms, b->col_stride_bytes, b->cols);
    add_term(&terms, b->row_stride_bytes, b->rows);
    return reaches(terms, last_of_b - (uintptr_t)a->data);
}

bool gpucore_view_overlaps_itself(const gpucore_view *view)
{
    if (view_is_empty(view))
        return false;
    if ((view->rows > 1 && view->row_stride_bytes == 0) || (view->cols > 1 && view->col_stride_bytes == 0))
        return true;
    if (view->rows == 1 || view->cols == 1)
        return false;
    /* Steps down and steps across first meet at the strides' least common multiple. */
    const size_t shared = common_divisor(view->row_stride_bytes, view->col_stride_bytes);
    return view->col_stride_bytes / shared < view->rows && view->row_stride_bytes / shared < view->cols;
}
