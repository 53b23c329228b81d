/* numeric/bins.h for a thread's packet of elements, whose loads from the tables overlap. */
#ifndef GPUCORE_CUDA_KERNELS_HISTOGRAM_LOCATE_CUH
#define GPUCORE_CUDA_KERNELS_HISTOGRAM_LOCATE_CUH

#include <type_traits>

#include "cuda/kernels/histogram_walk.cuh"

/* What a kernel knows of its bins beforehand. */
enum bins_known { ANY_BINS, NARROW_EVEN_BINS, MANY_EVEN_BINS, GIVEN_BINS_IN_SHARED };

DEVICE void check_edge(const bin_rule &rule, uint32_t i, gpucore_faults *faults)
{
    if (rule.kind == BINS_GIVEN && i < rule.bins && !given_edges_ascend(&rule, rule.edges.type, i))
        fault_raise(faults, FAULT_EDGES);
}

DEVICE void store_threshold(void *thresholds, const bin_rule &rule, uint32_t i)
{
    const gpucore_type key = key_type_of(rule.type);
    element_store(key, static_cast<char *>(thresholds) + i * type_size(key),
                  element_from_rank(key, (uint64_t)bin_threshold(&rule, i) & type_all_bits(key)));
}

/* Works out the tables of a few given bins of f32 data, which saves a launch. The whole block must call it.
 */
DEVICE void build_given_tables(const bin_rule &rule, gpucore_faults *faults, bin_finder &own)
{
    uint32_t *const thresholds = dynamic_shared<uint32_t>();
    if (threadIdx.x == HISTOGRAM_THREADS - 1)
        own.line = guide_line(&rule, guide_cells(rule.bins));
    for (uint32_t i = threadIdx.x; i <= rule.bins; i += HISTOGRAM_THREADS) {
        check_edge(rule, i, faults);
        store_threshold(thresholds, rule, i);
    }
    __syncthreads();
    const bin_line line = own.line;
    for (uint32_t cell = threadIdx.x; cell <= line.limit + 1; cell += HISTOGRAM_THREADS) {
        bin_bracket bracket = {0, rule.bins + 1};
        while (bracket.low < bracket.high) {
            const uint64_t rank = element_rank(GPUCORE_F32, thresholds[bracket_middle(bracket)]);
            bracket = bracket_halved(bracket, threshold_cell(&line, GPUCORE_F32, rank) < cell);
        }
        thresholds[threshold_words(&rule) + cell] = bracket.low;
    }
}

DEVICE uint32_t *shared_tables(const histogram_division &division, unsigned dimension)
{
    return dynamic_shared<uint32_t>() + (dimension ? division.table_words[0] : 0);
}

/* Gives the block its own finders, and works out the even tables that go in shared memory. This reads no
 * global memory, so it may overlap an earlier kernel. */
template <bins_known KNOWN>
DEVICE void begin_finders(const histogram_add_arguments &arguments, bin_finder *finders)
{
#pragma unroll 1
    for (unsigned i = 0; i < (KNOWN == ANY_BINS ? input_dimensions(&arguments.input) : 1); i++) {
        const bin_rule &rule = arguments.finders[i].rule;
        uint32_t *const tables = shared_tables(arguments.division, i);
        const bool is_shared = arguments.division.table_words[i] != 0;
        if (threadIdx.x == HISTOGRAM_THREADS - 1) {
            finders[i] = arguments.finders[i];
            if (is_shared) {
                finders[i].thresholds = tables;
                finders[i].guide = tables + threshold_words(&rule);
            }
        }
        for (uint32_t edge = threadIdx.x; KNOWN != MANY_EVEN_BINS && KNOWN != GIVEN_BINS_IN_SHARED &&
                                          is_shared && rule.kind == BINS_EVEN && edge <= rule.bins;
             edge += HISTOGRAM_THREADS) {
            if (KNOWN == NARROW_EVEN_BINS || key_type_of(rule.type) == GPUCORE_F32)
                tables[edge] = (uint32_t)element_from_rank(
                    GPUCORE_F32, (uint64_t)float_threshold(GPUCORE_F32, f32_bits(f32_edge(&rule, edge)),
                                                           edge == rule.bins));
            else
                store_threshold(tables, rule, edge);
        }
    }
}

/* Adds the lines and the shared tables of given bins. A barrier must follow. */
template <bins_known KNOWN>
DEVICE void complete_finders(const histogram_add_arguments &arguments, bin_finder *finders)
{
    if (KNOWN == GIVEN_BINS_IN_SHARED && !arguments.finders[0].thresholds)
        return build_given_tables(arguments.finders[0].rule, arguments.result.faults, finders[0]);
    for (unsigned i = 0;
         (KNOWN == ANY_BINS || KNOWN == GIVEN_BINS_IN_SHARED) && i < input_dimensions(&arguments.input);
         i++) {
        const bin_finder &finder = arguments.finders[i];
        if (finder.rule.kind != BINS_GIVEN)
            continue;
        if (threadIdx.x == HISTOGRAM_THREADS - 1)
            finders[i].line = *arguments.guide_lines[i];
        for (uint32_t word = threadIdx.x; word < arguments.division.table_words[i]; word += HISTOGRAM_THREADS)
            shared_tables(arguments.division, i)[word] =
                static_cast<const uint32_t *>(finder.thresholds)[word];
    }
}

/* Brackets are closed this many at a time. */
constexpr int PACKET = 4;

template <gpucore_type KEY>
using key_word =
    std::conditional_t<KEY == GPUCORE_F32 || KEY == GPUCORE_I32 || KEY == GPUCORE_U32, uint32_t, uint64_t>;

/* A key as the C++ type that it stands for. */
template <gpucore_type KEY>
DEVICE auto value_of(uint64_t bits)
{
    if constexpr (KEY == GPUCORE_F32)
        return f32_from_bits((uint32_t)bits);
    else if constexpr (KEY == GPUCORE_F64)
        return f64_from_bits(bits);
    else if constexpr (KEY == GPUCORE_I32 || KEY == GPUCORE_I64)
        return (std::make_signed_t<key_word<KEY>>)bits;
    else
        return (key_word<KEY>)bits;
}

/* One test of the packet's sum clears most packets. */
template <gpucore_type KEY, class Word>
DEVICE void place_nans(uint32_t bins, const Word *bits, bin_bracket *brackets)
{
    if constexpr (KEY == GPUCORE_F32 || KEY == GPUCORE_F64) {
        auto sum = value_of<KEY>(bits[0]);
#pragma unroll
        for (int i = 1; i < PACKET; i++)
            sum += value_of<KEY>(bits[i]);
        if (__builtin_expect(!isnan(sum), 1))
            return;
#pragma unroll
        for (int i = 0; i < PACKET; i++)
            brackets[i].low = isnan(value_of<KEY>(bits[i])) ? bins + 2 : brackets[i].low;
    }
}

/* ONE_STEP promises that no number's bracket has more than two slots. Closed brackets load threshold 0, so
 * that no load waits for a test. */
template <gpucore_type KEY, bool ONE_STEP, class Word>
DEVICE void close_brackets(const void *table, uint32_t bins, const Word *bits, bin_bracket *brackets)
{
    const key_word<KEY> *const thresholds = static_cast<const key_word<KEY> *>(table);
    for (bool is_open = true; is_open;) {
        key_word<KEY> middles[PACKET];
#pragma unroll
        for (int i = 0; i < PACKET; i++) {
            const bin_bracket bracket = brackets[i];
            middles[i] = thresholds[ONE_STEP                     ? bracket.low * (bracket.high - bracket.low)
                                    : bracket.low < bracket.high ? bracket_middle(bracket)
                                                                 : 0];
        }
        is_open = false;
#pragma unroll
        for (int i = 0; i < PACKET; i++) {
            const bool reaches = value_of<KEY>(bits[i]) >= value_of<KEY>(middles[i]);
            if (ONE_STEP)
                brackets[i].low = reaches ? brackets[i].high : brackets[i].low;
            else if (brackets[i].low < brackets[i].high)
                brackets[i] = bracket_halved(brackets[i], reaches);
            is_open |= !ONE_STEP && brackets[i].low < brackets[i].high;
        }
    }
    place_nans<KEY>(bins, bits, brackets);
}

/* Places beyond the origin's binade are held within it, where they are still far outside the slots. */
template <gpucore_type KEY>
DEVICE bin_bracket fixed_bracket(const bin_finder &finder, uint32_t bits)
{
    constexpr int HALF_BINADE = 1 << 19; /* in the upper word */
    const auto origin = (int)(f64_bits(FIXED_ORIGIN) >> 32);
    const uint64_t place = f64_bits(fma(element_to_f64(KEY, bits), finder.line.scale, finder.fixed.offset));
    const int upper = min(max((int)(place >> 32), origin - HALF_BINADE), origin + HALF_BINADE) - origin;
    const auto low = (int64_t)((uint64_t)upper << 32 | (uint32_t)place);
    const auto slot = [&](int64_t fixed) {
        return (uint32_t)min(max((int)(fixed >> FIXED_FRACTION_BITS), 0), (int)finder.line.limit);
    };
    if (KEY == GPUCORE_F32 && isnan(f32_from_bits(bits)))
        return {0, 1};
    return {slot(low), slot(low + finder.fixed.width)};
}

/* Returns whether any is open. */
template <gpucore_type KEY, bool WIDE, class Word>
DEVICE bool bracket_even(const bin_finder &finder, const Word *bits, bin_bracket *brackets)
{
    bool is_open = false;
#pragma unroll
    for (int i = 0; i < PACKET; i++) {
        if constexpr (WIDE && sizeof(key_word<KEY>) == 4)
            brackets[i] = fixed_bracket<KEY>(finder, (uint32_t)bits[i]);
        else
            brackets[i] = even_bracket(&finder.line, WIDE, KEY, bits[i]);
        is_open |= brackets[i].low != brackets[i].high;
    }
    return is_open;
}

/* In fixed point, below the bits of MIDPOINT_ORIGIN. */
DEVICE uint64_t midpoint_place(const midpoint_line &line, float value)
{
    const uint32_t bits =
        f32_bits(fmaxf(fminf(value, line.inner_top), line.inner_bottom) + 0.0F); /* never -0 */
    const float nearer_zero = f32_from_bits(bits + (uint32_t)((int32_t)bits >> 31));
    return f64_bits(fma(f64_from_bits(f64_bits((double)nearer_zero) | 1U << 28), line.scale, line.offset));
}

DEVICE void locate_by_midpoints(const midpoint_line &line, const bin_finder &finder,
                                const uint32_t (&bits)[PACKET], uint32_t *slots)
{
    constexpr int FRACTION_BITS = 30;
    constexpr auto WINDOW = (uint32_t)(2 * MIDPOINT_MARGIN * 0x1p32);
    uint32_t fractions[PACKET];
    float sum = 0;
#pragma unroll
    for (int i = 0; i < PACKET; i++) {
        const float value = f32_from_bits(bits[i]);
        const uint64_t place = midpoint_place(line, value);
        fractions[i] = (uint32_t)place << (32 - FRACTION_BITS);
        slots[i] =
            (uint32_t)(place >> FRACTION_BITS) - (uint32_t)(f64_bits(MIDPOINT_ORIGIN) >> FRACTION_BITS);
        slots[i] = value < line.bottom ? 0 : slots[i];
        slots[i] = value > line.top ? finder.line.limit : slots[i];
        sum = i ? sum + value : value;
    }
    if (__builtin_expect(least_of(fractions) >= WINDOW && !isnan(sum), 1))
        return;
#pragma unroll
    for (int i = 0; i < PACKET; i++) {
        const float value = f32_from_bits(bits[i]);
        if (fractions[i] < WINDOW)
            slots[i] -= value < static_cast<const float *>(finder.thresholds)[slots[i] - 1];
        slots[i] = isnan(value) ? finder.rule.bins + 2 : slots[i];
    }
}

template <bool IN_SHARED, gpucore_type KEY, class Word>
DEVICE void bracket_given(const bin_finder &finder, const Word *bits, bin_bracket *brackets)
{
    const uint32_t *const guide =
        IN_SHARED ? dynamic_shared<uint32_t>() + (finder.guide - dynamic_shared<uint32_t>()) : finder.guide;
#pragma unroll
    for (int i = 0; i < PACKET; i++) {
        const uint32_t *const entry = guide + guide_cell(&finder.line, KEY, bits[i]);
        brackets[i] = {entry[0], entry[1]};
    }
}

template <class Word, int WIDTH, class Bracket>
DEVICE void for_packets(const Word (&bits)[WIDTH], uint32_t *slots, Bracket bracket)
{
#pragma unroll
    for (int first = 0; first < WIDTH; first += PACKET) {
        bin_bracket brackets[PACKET];
        bracket(bits + first, brackets);
#pragma unroll
        for (int i = 0; i < PACKET; i++)
            slots[first + i] = brackets[i].low;
    }
}

template <bins_known KNOWN, gpucore_type KEY, class Word, int WIDTH>
DEVICE void locate_keys(const bin_finder &finder, const Word (&bits)[WIDTH], uint32_t *slots)
{
    constexpr bool IN_SHARED = KNOWN == GIVEN_BINS_IN_SHARED;
    const bin_kind kind = KNOWN == NARROW_EVEN_BINS ? BINS_EVEN : IN_SHARED ? BINS_GIVEN : finder.rule.kind;
    const auto search = [&](bool is_given) {
        for_packets(bits, slots, [&](const Word *keys, bin_bracket *brackets) {
            if (is_given)
                bracket_given<IN_SHARED, KEY>(finder, keys, brackets);
            else if (!bracket_even<KEY, true>(finder, keys, brackets))
                return;
            close_brackets<KEY, false>(IN_SHARED ? dynamic_shared<void>() : finder.thresholds,
                                       finder.rule.bins, keys, brackets);
        });
    };
    if (!type_is_float(KEY) && kind == BINS_INTEGER) {
        const uint32_t bins = finder.rule.bins;
#pragma unroll
        for (int i = 0; i < WIDTH; i++)
            slots[i] = integer_slot(KEY, (key_word<KEY>)bits[i], bins);
    } else if (sizeof(Word) == 4 && kind == BINS_GIVEN) { /* sharing the next would spill registers */
        search(true);
    } else if (kind == BINS_GIVEN || type_size(KEY) == 8 || (KNOWN != NARROW_EVEN_BINS && finder.line.wide)) {
        search(sizeof(Word) == 8 && kind == BINS_GIVEN);
    } else {
        for_packets(bits, slots, [&](const Word *keys, bin_bracket *brackets) {
            if (bracket_even<KEY, false>(finder, keys, brackets))
                close_brackets<KEY, true>(finder.thresholds, finder.rule.bins, keys, brackets);
        });
    }
}

template <gpucore_type TYPE, class Word, int WIDTH>
DEVICE void widen(Word (&bits)[WIDTH])
{
#pragma unroll
    for (int i = 0; i < WIDTH; i++)
        bits[i] = (Word)key_of(TYPE, bits[i]);
}

/* Turns `bits` into keys on the way. ONLY_LONG promises a 64-bit type. */
template <bool ONLY_LONG, class Word, int WIDTH>
DEVICE void locate(gpucore_type type, const bin_finder &finder, Word (&bits)[WIDTH], uint32_t *slots)
{
    if constexpr (sizeof(Word) == 8) {
        if (type == GPUCORE_F64)
            return locate_keys<ANY_BINS, GPUCORE_F64>(finder, bits, slots);
        if (type == GPUCORE_I64)
            return locate_keys<ANY_BINS, GPUCORE_I64>(finder, bits, slots);
        if (ONLY_LONG || type == GPUCORE_U64)
            return locate_keys<ANY_BINS, GPUCORE_U64>(finder, bits, slots);
    }
    if (type_is_float(type)) {
        if (type == GPUCORE_F16)
            widen<GPUCORE_F16>(bits);
        else if (type == GPUCORE_BF16)
            widen<GPUCORE_BF16>(bits);
        locate_keys<ANY_BINS, GPUCORE_F32>(finder, bits, slots);
    } else if (type == GPUCORE_U32) {
        locate_keys<ANY_BINS, GPUCORE_U32>(finder, bits, slots);
    } else {
        if (type == GPUCORE_I8)
            widen<GPUCORE_I8>(bits);
        else if (type == GPUCORE_I16)
            widen<GPUCORE_I16>(bits);
        locate_keys<ANY_BINS, GPUCORE_I32>(finder, bits, slots);
    }
}

#endif
