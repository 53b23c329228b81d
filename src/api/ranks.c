/*
 * Carried digits are below 2^31 in magnitude, so those of 2^31 ranks add up in a word without carries. The
 * first collective has one size whatever the accumulator, and tells every rank whether all agree. It also
 * has room for the head of a state and the words in its middle, where a single sum keeps the digits of
 * everyday magnitudes. If any rank holds more, the whole state follows in a second.
 */
#include "api/ranks.h"

#include "api/accumulator.h"

_Static_assert(offsetof(reduction_tally, min.merit) == RANKS_MIN_WORD * sizeof(uint64_t) &&
                   offsetof(reduction_tally, max.merit) == RANKS_MAX_WORD * sizeof(uint64_t),
               "the collective must find the extremes");

/* The first message: 256 bytes, which is the most that Open MPI sends by its quickest path. */
enum { RANK_COUNT, FAILURE_COUNT, SPILL_COUNT, FINGERPRINT, HEAD, OPENING_WORDS = 32 };
enum { HEAD_WORDS = TALLY_WORDS + 1, MIDDLE = HEAD + HEAD_WORDS, MIDDLE_WORDS = OPENING_WORDS - MIDDLE };

typedef void sum_visitor(int64_t *sum, exact_format format);

/* The two flags merge by OR, and so travel as two counts. */
static void spread_flags(int64_t *sum, exact_format format)
{
    (void)format;
    sum[0] = (sum[0] & SPECIAL_PLUS_INFINITY) | (sum[0] & SPECIAL_MINUS_INFINITY) << 31;
}

static void restore_sum(int64_t *sum, exact_format format)
{
    sum[0] = ((uint32_t)sum[0] ? SPECIAL_PLUS_INFINITY : 0) | (sum[0] >> 32 ? SPECIAL_MINUS_INFINITY : 0);
    exact_carry(sum, format);
}

static void visit_sums(const accumulator_recipe *recipe, int64_t *words, sum_visitor *visit)
{
    if (recipe_is_histogram(recipe)) {
        const histogram_state state = gpucore_histogram_state(&recipe->plan, words);
        for (size_t cell = 0; state_is_weighted(&state) && cell < state_cells(&state); cell++)
            visit(state_cell(&state, cell), state.format);
        return;
    }
    const reduction_format *format = &recipe->reduction.format;
    for (size_t group = 0; group < recipe->groups; group++, words += format->words)
        for (reduction_sum kind = 0; kind < SUM_KINDS; kind++)
            if (reduction_has(format, kind))
                visit(words + format->start[kind], reduction_sum_format(format, kind));
}

static gpucore_status run(ranks_collective *collective, void *context, const ranks_message *message)
{
    const char *failure = collective(context, message);
    return failure ? gpucore_fail(GPUCORE_ERROR_ARGUMENT, "%s", failure) : GPUCORE_OK;
}

/* A rank that cannot go on still takes part, so that the others learn of it. */
static gpucore_status withdraw(ranks_collective *collective, void *context, gpucore_status status)
{
    uint64_t opening[OPENING_WORDS] = {[RANK_COUNT] = 1, [FAILURE_COUNT] = 1};
    collective(context, &(ranks_message){opening, 1, OPENING_WORDS, false});
    return status;
}

static bool are_zero(const int64_t *words, size_t first, size_t end)
{
    while (first < end && !words[first])
        first++;
    return first == end;
}

static gpucore_status exchange(const gpucore_accumulator *accumulator, int64_t *words,
                               ranks_collective *collective, void *context)
{
    const accumulator_recipe *recipe = &accumulator->recipe;
    const ranks_message state = {(uint64_t *)words, gpucore_recipe_cells(recipe),
                                 gpucore_recipe_cell_words(recipe),
                                 (recipe->reduction.format.needs & (NEED_MIN | NEED_MAX)) != 0};
    const size_t count = state.cells * state.cell_words;
    const size_t head = min_size(count, HEAD_WORDS);
    const size_t middle = min_size(count - head, MIDDLE_WORDS);
    const size_t start = (head + count - middle) / 2;
    const bool fits =
        !state.has_extremes && are_zero(words, head, start) && are_zero(words, start + middle, count);
    const uint64_t fingerprint = fingerprint_with(accumulator->fingerprint, recipe->groups);
    uint64_t opening[OPENING_WORDS] = {
        [RANK_COUNT] = 1, [SPILL_COUNT] = count && !fits, [FINGERPRINT] = fingerprint};
    memcpy(opening + HEAD, words, head * sizeof *words);
    memcpy(opening + MIDDLE, words + start, middle * sizeof *words);

    const gpucore_status status =
        run(collective, context, &(ranks_message){opening, 1, OPENING_WORDS, false});
    if (status != GPUCORE_OK)
        return status;
    if (opening[FAILURE_COUNT])
        return gpucore_fail(GPUCORE_ERROR_ARGUMENT, "the call failed on %d of the other ranks",
                            (int)opening[FAILURE_COUNT]);
    if (opening[FINGERPRINT] != fingerprint * opening[RANK_COUNT])
        return gpucore_fail(
            GPUCORE_ERROR_ARGUMENT,
            "the ranks' accumulators differ in kind, type, operations, options, columns or bins");
    if (opening[SPILL_COUNT])
        return run(collective, context, &state);
    memcpy(words, opening + HEAD, head * sizeof *words);
    memcpy(words + start, opening + MIDDLE, middle * sizeof *words);
    return GPUCORE_OK;
}

static gpucore_status merge(gpucore_accumulator *accumulator, ranks_collective *collective, void *context)
{
    gpucore_block *state = NULL;
    gpucore_status status = gpucore_accumulator_snapshot(accumulator, &state);
    if (status != GPUCORE_OK)
        return withdraw(collective, context, status);
    visit_sums(&accumulator->recipe, state->memory, spread_flags);
    status = exchange(accumulator, state->memory, collective, context);
    if (status == GPUCORE_OK) {
        visit_sums(&accumulator->recipe, state->memory, restore_sum);
        status = gpucore_accumulator_assign(accumulator, state->memory);
    }
    gpucore_pool_give(state, NULL);
    return status;
}

gpucore_status gpucore_merge_over_ranks(const char *function, gpucore_accumulator *accumulator,
                                        ranks_collective *collective, void *context)
{
    const gpucore_status status = gpucore_accumulator_enter("accumulator", accumulator);
    return gpucore_report(function,
                          status == GPUCORE_OK
                              ? accumulator_leave(accumulator, merge(accumulator, collective, context))
                              : withdraw(collective, context, status));
}
