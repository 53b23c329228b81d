/*
 * Accumulators: the states of reductions and histograms, kept between calls.
 *
 * An accumulator has a part of its own on each processor that has worked for it, so that adding moves no
 * state and never waits. Its value is the merge of its parts.
 */
#ifndef GPUCORE_CORE_ACCUMULATOR_H
#define GPUCORE_CORE_ACCUMULATOR_H

#include "core/histogram.h"
#include "core/machine.h"
#include "core/reduce.h"

/* The numbers are those of the saved format. */
typedef enum accumulator_kind {
    ACCUMULATOR_REDUCTIONS = 1,
    ACCUMULATOR_DOT,
    ACCUMULATOR_HISTOGRAM,
    ACCUMULATOR_HISTOGRAM_2D
} accumulator_kind;

enum { ACCUMULATOR_OPS = 11, ACCUMULATOR_MAX_WORDS = 1 << 30 };

/* What an accumulator gathers. Whichever of `reduction` and `plan` does not apply is zeroed. */
typedef struct accumulator_recipe {
    accumulator_kind kind;
    size_t groups; /* 0 while the number of columns is open */
    unsigned ops;  /* a set of gpucore_accumulator_op_bit() */
    gpucore_reduction reduction;
    histogram_plan plan;
} accumulator_recipe;

struct gpucore_accumulator {
    gpucore_queue *queue; /* NULL once that is closed */
    gpucore_accumulator *next, **link;
    gpucore_allocator allocator;
    atomic_bool busy;
    accumulator_recipe recipe;
    uint64_t fingerprint;                       /* of the recipe, but for its groups */
    gpucore_block *parts[MACHINE_MAX_GPUS + 1]; /* of each GPU, then of the CPU: the state, then the edges */
    size_t edge_words;
    uint64_t edges[]; /* at which the recipe's rules point */
};

/* ---- Recipes ---- */

static inline bool recipe_is_histogram(const accumulator_recipe *recipe)
{
    return recipe->kind >= ACCUMULATOR_HISTOGRAM;
}

/* A state is an array of cells: one for each group of a reduction, or for each slot of each histogram. */
size_t gpucore_recipe_cells(const accumulator_recipe *recipe);
size_t gpucore_recipe_cell_words(const accumulator_recipe *recipe);

static inline size_t recipe_words(const accumulator_recipe *recipe)
{
    return gpucore_recipe_cells(recipe) * gpucore_recipe_cell_words(recipe);
}

/* 0 for an operation that cannot be accumulated. */
unsigned gpucore_accumulator_op_bit(gpucore_op op);

/* Completes a recipe of reductions or of a dot from its operations, axis and groups. */
void gpucore_recipe_set_type(accumulator_recipe *recipe, gpucore_type type);

/* Refuses a state of more than ACCUMULATOR_MAX_WORDS. */
gpucore_status gpucore_recipe_check_size(const accumulator_recipe *recipe);

/* Refuses recipes that cannot be merged, and names the difference. */
gpucore_status gpucore_recipes_check_alike(const accumulator_recipe *a, const accumulator_recipe *b);

uint64_t gpucore_recipe_fingerprint(const accumulator_recipe *recipe);

/* One step of a hash. */
static inline uint64_t fingerprint_with(uint64_t hash, uint64_t word)
{
    hash = (hash ^ word) + 0x9e3779b97f4a7c15;
    hash = (hash ^ hash >> 30) * 0xbf58476d1ce4e5b9;
    hash = (hash ^ hash >> 27) * 0x94d049bb133111eb;
    return hash ^ hash >> 31;
}

/* ---- Life ---- */

/* Makes an accumulator whose rules point at room for their given edges. The caller fills that in, and then
 * calls gpucore_accumulator_start(), which checks the bins. */
gpucore_status gpucore_accumulator_new(gpucore_queue *queue, const accumulator_recipe *recipe,
                                       gpucore_accumulator **made);
gpucore_status gpucore_accumulator_start(gpucore_accumulator *accumulator);

/* Gives all that the accumulator holds back to its queue. */
void gpucore_accumulator_detach(gpucore_accumulator *accumulator);

/* ---- Work. The operands have been checked, and have room for one more. ---- */

enum { ACCUMULATOR_OPERANDS = HISTOGRAM_OPERANDS + 1 };

/* x and y of a reduction, or x, y and the weights of a histogram. Fixes an open number of columns. */
gpucore_status gpucore_accumulator_take_in(gpucore_accumulator *accumulator, gpucore_operand *operands);

/* Writes the HISTOGRAM_OUT operand, for reductions too, and HISTOGRAM_OUTSIDE. */
gpucore_status gpucore_accumulator_finish(gpucore_accumulator *accumulator, gpucore_op op,
                                          gpucore_operand *operands);

gpucore_status gpucore_accumulator_absorb(gpucore_accumulator *into, gpucore_accumulator *from);

/* Host memory for a state, with all words zero. It goes back through gpucore_pool_give(). */
gpucore_status gpucore_accumulator_blank(const gpucore_accumulator *accumulator, gpucore_block **block);

/* The same, holding the accumulator's value with every sum carried. Waits. */
gpucore_status gpucore_accumulator_snapshot(const gpucore_accumulator *accumulator, gpucore_block **block);

/* Replaces the value by a carried state in host memory, or by the empty one for NULL. */
gpucore_status gpucore_accumulator_assign(gpucore_accumulator *accumulator, const int64_t *words);

#endif
