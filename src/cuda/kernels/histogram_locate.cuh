/* numeric/bins.h for a thread's batch of elements, whose loads from the tables overlap. */
#ifndef GPUCORE_CUDA_KERNELS_HISTOGRAM_LOCATE_CUH
#define GPUCORE_CUDA_KERNELS_HISTOGRAM_LOCATE_CUH

#include <type_traits>

#include "cuda/kernels/device.cuh"
#include "cuda/kernels/histogram.h"

/* Gives the block its own finders, with the lines of given bins and, if there is room, copies of their
 * tables. A barrier must follow. */
DEVICE void copy_finders(const histogram_add_arguments &arguments, bin_finder *finders)
{
    uint32_t *tables = dynamic_shared<uint32_t>();
    for (unsigned i = 0; i < input_dimensions(&arguments.input); i++) {
        const bin_finder &finder = arguments.finders[i];
        const uint32_t words = arguments.division.table_words ? (uint32_t)given_table_words(&finder.rule) : 0;
        for (uint32_t word = threadIdx.x; word < words; word += HISTOGRAM_THREADS)
            tables[word] = static_cast<const uint32_t *>(finder.thresholds)[word];
        if (threadIdx.x == 0) {
            finders[i] = finder;
            if (finder.rule.kind == BINS_GIVEN)
                finders[i].line = *arguments.guide_lines[i];
            if (words) {
                finders[i].thresholds = tables;
                finders[i].guide = tables + threshold_words(&finder.rule);
            }
        }
        tables += words;
    }
}

NUMERIC_CALLED uint32_t search_alone(const bin_finder *finder, uint64_t bits, bin_bracket bracket)
{
    return bracket_search(finder, key_type_of(finder->rule.type), bits, bracket);
}

template <gpucore_type KEY, class Word, int COUNT>
DEVICE void close_brackets(const bin_finder &finder, const void *thresholds, const Word *bits,
                           bin_bracket (&brackets)[COUNT])
{
    using Rank = std::conditional_t<KEY == GPUCORE_F32 || KEY == GPUCORE_I32 || KEY == GPUCORE_U32, uint32_t,
                                    uint64_t>;
    Rank ranks[COUNT];
#pragma unroll
    for (int i = 0; i < COUNT; i++) {
        ranks[i] = (Rank)element_rank(KEY, bits[i]);
        if (element_is_nan(KEY, bits[i]))
            brackets[i].low = finder.rule.bins + 2;
    }
    for (bool is_open = true; is_open;) {
        is_open = false;
#pragma unroll
        for (int i = 0; i < COUNT; i++) {
            const bool halves = brackets[i].low < brackets[i].high;
            const Rank threshold =
                halves ? static_cast<const Rank *>(thresholds)[bracket_middle(brackets[i])] : 0;
            if (halves)
                brackets[i] = bracket_halved(brackets[i], ranks[i] >= threshold);
            is_open |= brackets[i].low < brackets[i].high;
        }
    }
}

/* What a kernel knows of its bins beforehand. */
enum bins_known { ANY_BINS, NARROW_EVEN_BINS, GIVEN_BINS_IN_SHARED };

template <bins_known KNOWN, gpucore_type KEY, class Word, int COUNT>
DEVICE void locate_keys(const bin_finder &finder, const Word (&bits)[COUNT], uint32_t (&slots)[COUNT])
{
    const bin_kind kind = KNOWN == ANY_BINS           ? finder.rule.kind
                          : KNOWN == NARROW_EVEN_BINS ? BINS_EVEN
                                                      : BINS_GIVEN;
    if (!type_is_float(KEY) && kind == BINS_INTEGER) {
        const uint32_t bins = finder.rule.bins;
#pragma unroll
        for (int i = 0; i < COUNT; i++)
            slots[i] = integer_slot(KEY, bits[i], bins);
        return;
    }

    const bin_line line = finder.line;
    const void *const thresholds = KNOWN == GIVEN_BINS_IN_SHARED ? dynamic_shared<void>() : finder.thresholds;
    bin_bracket brackets[COUNT];
    if (kind == BINS_GIVEN) {
        const uint32_t *const guide = KNOWN == GIVEN_BINS_IN_SHARED
                                          ? dynamic_shared<uint32_t>() + threshold_words(&finder.rule)
                                          : finder.guide;
#pragma unroll
        for (int i = 0; i < COUNT; i++) {
            const uint32_t cell = guide_cell(&line, KEY, bits[i]);
            brackets[i] = {guide[cell], guide[cell + 1]};
        }
    } else if (type_size(KEY) == 8 || (KNOWN == ANY_BINS && line.wide)) {
#pragma unroll
        for (int i = 0; i < COUNT; i++)
            brackets[i] = even_bracket(&line, true, KEY, bits[i]);
    } else {
#pragma unroll
        for (int i = 0; i < COUNT; i++)
            brackets[i] = even_bracket(&line, false, KEY, bits[i]);
    }

    bool is_open = kind == BINS_GIVEN;
#pragma unroll
    for (int i = 0; i < COUNT; i++)
        is_open |= brackets[i].low != brackets[i].high;
    if (is_open && (kind == BINS_GIVEN || thresholds)) {
        close_brackets<KEY>(finder, thresholds, bits, brackets);
    } else if (is_open) {
#pragma unroll
        for (int i = 0; i < COUNT; i++)
            if (brackets[i].low != brackets[i].high)
                brackets[i].low = search_alone(&finder, bits[i], brackets[i]);
    }
#pragma unroll
    for (int i = 0; i < COUNT; i++)
        slots[i] = brackets[i].low;
}

template <class Word, int COUNT>
DEVICE void widen(gpucore_type type, Word (&bits)[COUNT])
{
    if (type == GPUCORE_F16) {
#pragma unroll
        for (int i = 0; i < COUNT; i++)
            bits[i] = (Word)key_of(GPUCORE_F16, bits[i]);
    } else if (type == GPUCORE_BF16) {
#pragma unroll
        for (int i = 0; i < COUNT; i++)
            bits[i] = (Word)key_of(GPUCORE_BF16, bits[i]);
    } else if (type == GPUCORE_I8 || type == GPUCORE_I16) {
#pragma unroll
        for (int i = 0; i < COUNT; i++)
            bits[i] = (uint32_t)element_integer(type, bits[i]);
    }
}

/* Turns `bits` into keys on the way. ONLY_LONG promises a 64-bit type. */
template <bins_known KNOWN, bool ONLY_LONG, class Word, int COUNT>
DEVICE void locate(gpucore_type type, const bin_finder &finder, Word (&bits)[COUNT], uint32_t (&slots)[COUNT])
{
    if constexpr (sizeof(Word) == 8) {
        if (type == GPUCORE_F64)
            return locate_keys<KNOWN, GPUCORE_F64>(finder, bits, slots);
        if (type == GPUCORE_I64)
            return locate_keys<KNOWN, GPUCORE_I64>(finder, bits, slots);
        if (ONLY_LONG || type == GPUCORE_U64)
            return locate_keys<KNOWN, GPUCORE_U64>(finder, bits, slots);
    }
    widen(type, bits);
    if (type_is_float(type))
        locate_keys<KNOWN, GPUCORE_F32>(finder, bits, slots);
    else if (type == GPUCORE_U32)
        locate_keys<KNOWN, GPUCORE_U32>(finder, bits, slots);
    else
        locate_keys<KNOWN, GPUCORE_I32>(finder, bits, slots);
}

#endif
