/* The exact side of a scan of floats: the total of every tile, and the prefixes of a tile in doubt. */
#ifndef GPUCORE_CUDA_KERNELS_SCAN_EXACT_CUH
#define GPUCORE_CUDA_KERNELS_SCAN_EXACT_CUH

#include "cuda/kernels/prefix.cuh"
#include "cuda/kernels/scan_floats.cuh"

/* Word 0 and some digits, counted in a row. */
DEVICE unsigned words_with(exact_span digits)
{
    return static_cast<unsigned>(1 + max_int(digits.end - digits.first, 0));
}

DEVICE unsigned word_among(exact_span digits, unsigned i)
{
    return i == 0 ? 0 : static_cast<unsigned>(digits.first) + i - 1;
}

/* A tile gives a counter at most 256 pieces, each below 2^20. */
constexpr unsigned TABLE_TILES = 8;

/*
 * Counters in shared memory, with a row for each 16 bits of an exact sum. That leaves room for the terms
 * of TABLE_TILES tiles in 32 bits, for which shared memory has atomics. Lanes have columns of their own, so
 * that the time depends little on the exponents.
 */
template <unsigned COLUMNS>
struct digit_table {
    exact_format format;

    static DEVICE int *counters()
    {
        return dynamic_shared<int>() + SCAN_TILE_BYTES / sizeof(int);
    }

    DEVICE void clear() const
    {
#pragma unroll 1
        for (unsigned i = threadIdx.x; i < COLUMNS / 2 * words_of(format); i += SCAN_THREADS)
            reinterpret_cast<uint4 *>(counters())[i] = uint4{};
        __syncthreads();
    }

    /* Adds the bits of an f32 or f64 that is a multiple of 2^format.lowest. Returns what belongs in word 0,
     * for add_flags(). */
    template <class Bits>
    DEVICE int64_t add(Bits bits) const
    {
        constexpr int FRACTION = sizeof(Bits) == 8 ? 52 : 23, BIAS = sizeof(Bits) == 8 ? 1023 : 127;
        constexpr unsigned PIECES = sizeof(Bits) == 8 ? 4 : 3;
        const int field = static_cast<int>(bits >> FRACTION) & (2 * BIAS + 1);
        const Bits fraction = bits & ((Bits{1} << FRACTION) - 1);
        const int sign = bits >> (8 * sizeof(Bits) - 1) ? -1 : 1;
        /* Without a branch, the additions of several elements overlap. */
        const bool is_special = field == 2 * BIAS + 1, has_digits = !is_special && bits << 1 != 0;
        const int position = has_digits ? max_int(field, 1) - BIAS - FRACTION - format.lowest : 0;
        const Bits magnitude =
            is_special ? 0 : (fraction | Bits{field != 0} << FRACTION) >> max_int(-position, 0);
        const auto place = static_cast<unsigned>(max_int(position, 0));
        const unsigned shift = place % 16;
        int *row = counters() + threadIdx.x % COLUMNS + (2 + place / 16) * COLUMNS;
#pragma unroll
        for (unsigned i = 0; i < PIECES - 1; i++)
            atomicAdd(row + i * COLUMNS, sign * static_cast<int>(magnitude << shift >> 16 * i & 0xffff));
        atomicAdd(row + (PIECES - 1) * COLUMNS,
                  sign * static_cast<int>(magnitude >> (16 * PIECES - 32) >> (16 - shift)));
        /* The term touches three words, and a carry a fourth. */
        const int special = fraction   ? SPECIAL_NAN
                            : sign < 0 ? SPECIAL_MINUS_INFINITY
                                       : SPECIAL_PLUS_INFINITY;
        return has_digits ? flag_of_word(1 + place / 32) * 7 : is_special ? special : 0;
    }

    /* The same in a third of the instructions, for a finite f32 or bf16, as an f32, of a sum of its own type.
     */
    DEVICE unsigned add_finite(uint32_t bits) const
    {
        const unsigned place = max(bits >> 23 & 0xff, 1U) - 1;
        const auto magnitude =
            static_cast<int>(((bits & INT32_MAX) - (place << 23)) >> (format.lowest + 149));
        const auto term = static_cast<uint64_t>(int64_t{bits >> 31 ? -magnitude : magnitude}) << place % 16;
        int *row = counters() + threadIdx.x % COLUMNS + (2 + place / 16) * COLUMNS;
        atomicAdd(row, static_cast<int>(term & 0xffff));
        atomicAdd(row + COLUMNS, static_cast<int>(term >> 16 & 0xffff));
        atomicAdd(row + 2 * COLUMNS, static_cast<int>(term >> 32));
        return magnitude ? static_cast<unsigned>(flag_of_word(0) * 7) << (place + 32) / 64 : 0;
    }

    DEVICE void add_flags(int64_t flags) const
    {
        int *column = counters() + threadIdx.x % COLUMNS;
        atomicOr(column, static_cast<int>(flags & 0xffff));
        atomicOr(column + COLUMNS, static_cast<int>(flags >> 16));
    }

    /* The digits that any sum may use. The whole block must call it. */
    DEVICE exact_span used() const
    {
        const int *column = counters() + threadIdx.x % COLUMNS;
        const int64_t flags = warp_reduce(
            column[0] | int64_t{column[COLUMNS]} << 16, [](int64_t x, int64_t y) { return x | y; }, COLUMNS);
        __syncthreads();
        return span_in_flags(flags, format);
    }

    /* Empties the table, calling take(side, word, digit) once for word 0 and each of `digits` of `width`
     * sums. A word takes four counters a lane, which belong to one sum or to as many as there are. */
    template <class Take>
    DEVICE void collect(unsigned width, exact_span digits, Take take) const
    {
        constexpr unsigned LANES = COLUMNS / 2;
#pragma unroll 1
        for (unsigned first = 0; first + warp_index() * WARP / LANES < words_with(digits);
             first += SCAN_THREADS / LANES) {
            const unsigned turn = first + threadIdx.x / LANES, member = threadIdx.x % LANES;
            const unsigned word = word_among(digits, turn);
            uint4 four = {};
            if (turn < words_with(digits)) {
                uint4 &home = reinterpret_cast<uint4 *>(counters())[word * LANES + member];
                four = home;
                home = uint4{};
            }
            const int64_t weight = member < LANES / 2 ? 1 : 1 << 16;
            const auto merge = [=](int64_t x, int64_t y) { return float_sum::merge_words(word, x, y); };
            int64_t sums[] = {static_cast<int>(four.x) * weight, static_cast<int>(four.y) * weight,
                              static_cast<int>(four.z) * weight, static_cast<int>(four.w) * weight};
            if (width <= 2) {
                sums[0] = merge(sums[0], sums[2]);
                sums[1] = merge(sums[1], sums[3]);
            }
            if (width == 1)
                sums[0] = merge(sums[0], sums[1]);
            const bool used = __any_sync(ALL_LANES, (four.x | four.y | four.z | four.w) != 0);
#pragma unroll
            for (unsigned i = 0; i < 4 && i < width; i++) {
#pragma unroll 1
                for (unsigned distance = LANES / 2; used && distance > 0 && 4 * distance >= width;
                     distance /= 2)
                    sums[i] = merge(sums[i], shuffle_xor(sums[i], distance));
                if (turn < words_with(digits) && 4 * member < width)
                    take(4 * member + i, word, sums[i]);
            }
        }
    }
};

/* A word of an exact sum after one round of carries among `digits`, which all can do at once. They come out
 * near [-2^31, 2^31], so that those above a small negative sum stay zero. */
DEVICE int64_t settled_word(const int64_t *sum, int word, exact_span digits)
{
    const auto carry_of = [=](int from) { return (sum[from] + (int64_t{1} << 31)) >> 32; };
    const int64_t leaving = word == 0 || word == digits.end - 1 ? 0 : carry_of(word);
    return sum[word] - leaving * (int64_t{1} << 32) + (word <= digits.first ? 0 : carry_of(word - 1));
}

/* An exact sum whose digits are kept in [-2^31, 2^31), so that the highest that is not zero outweighs all
 * below it. Reading it then takes a few digits alone, however long it is. */
struct balanced_sum {
    int64_t *words;
    exact_format format;
    int top; /* no digit above this one is in use */

    DEVICE void add(unrounded value)
    {
        const exact_term term = exact_cut(format, value);
        words[0] |= value.special;
        int64_t carry = 0;
        const auto add_digit = [&](int i, int64_t digit) {
            digit += words[i];
            words[i] = static_cast<int32_t>(digit);
            top = max_int(top, i);
            return (digit - words[i]) >> 32;
        };
#pragma unroll
        for (int i = 0; i < 3; i++)
            carry = add_digit(term.first + i, carry + exact_term_digit(&term, i));
        for (int i = term.first + 3; carry != 0; i++)
            carry = add_digit(i, carry);
    }

    /* Three leading digits, and below them a last bit with the sign of the rest. */
    DEVICE unrounded value()
    {
        if (words[0] & SPECIAL_NAN)
            return unrounded_special(words[0] & SPECIAL_NAN);
        while (top > 3 && words[top] == 0)
            top--;
        int rest = top - 3;
        while (rest > 0 && words[rest] == 0)
            rest--;
        int128 leading = 0;
        for (int i = 0; i < 3; i++)
            leading = leading * (int128{1} << 32) + words[top - i];
        const int sign = rest == 0 ? 0 : words[rest] < 0 ? -1 : 1;
        return unrounded_from_integer(2 * leading + sign, format.lowest + 32 * (top - 3) - 1);
    }
};

struct thread_range {
    unsigned first, end;
};

/* From the first thread with the flag to the last, of which there must be one. `votes` is shared memory for
 * each warp. The whole block must call it. */
DEVICE thread_range threads_with(bool flag, unsigned *votes)
{
    const unsigned own = __ballot_sync(ALL_LANES, flag);
    if (lane_index() == 0)
        votes[warp_index()] = own;
    __syncthreads();
    thread_range range = {0, 0};
    for (unsigned warp = 0; warp < SCAN_THREADS / WARP; warp++) {
        if (votes[warp] != 0 && range.end == 0)
            range.first = warp * WARP + lowest_set_bit(votes[warp]);
        if (votes[warp] != 0)
            range.end = warp * WARP + static_cast<unsigned>(bit_length(votes[warp]));
    }
    return range;
}

/*
 * Scans a tile, or part of one, from x to out with an exact sum for each of as many threads as the memory of
 * the tile and the table can hold, and overwrites both. `before` has the total before the tile for each row
 * of the band. The whole block must call it. As a real call it would make the usual path spill registers.
 */
DEVICE void scan_tile_exactly(const scan_arguments &a, size_t begin, size_t first, unsigned count,
                              const int64_t *before)
{
    const unsigned words = words_of(a.format), width = 1U << a.width_log2;
    /* A further word says whether a sequence started. An odd pitch spreads the sums over the banks. */
    const unsigned pitch = (words + 1) | 1;
    unsigned walkers = SCAN_THREADS;
    while (walkers * pitch * sizeof(int64_t) > a.totals_offset ||
           (walkers > WARP && 4 * walkers > count * width))
        walkers /= 2;

    const unsigned side = threadIdx.x & (width - 1), share = (count * width + walkers - 1) / walkers;
    const gpucore_view x = side_of_bands(a.x.view, side, a.width_log2);
    const size_t from = first + (threadIdx.x >> a.width_log2) * share;
    const unsigned steps = count_before(from, min_size(first + count, x.rows * x.cols), share);
    const place start = place_of(from, x.cols), step = place_of(1, x.cols);
    int64_t *const sums = dynamic_shared<int64_t>();

    const auto walk = [&](bool writes) {
        balanced_sum sum = {sums + threadIdx.x * pitch, a.format, a.format.words - 1};
        exact_carry(sum.words, a.format);
        cursor<int> in(x, start, step), out(side_of_bands(a.out.view, side, a.width_log2), start, step);
        size_t head = a.joined ? SIZE_MAX : start.col == 0 && from != begin ? 0 : x.cols - start.col;
        uint64_t next = steps ? element_load(x.type, in.advance()) : 0, previous = 0;
#pragma unroll 1
        for (unsigned i = 0; i < steps; i++) {
            const uint64_t bits = next;
            if (i + 1 < steps)
                next = element_load(x.type, in.advance());
            if (i == head) {
                for (unsigned word = 0; word <= words; word++)
                    sum.words[word] = word == words;
                head += x.cols;
                previous = 0;
            }
            const double value = element_to_f64(x.type, writes && a.exclusive ? previous : bits);
            if (value != 0)
                sum.add(unrounded_from_element(GPUCORE_F64, f64_bits(value)));
            previous = bits;
            if (writes)
                element_store(a.out.view.type, out.advance(), round_to_float(a.out.view.type, sum.value()));
        }
    };

    for (unsigned i = threadIdx.x; i < walkers * pitch; i += SCAN_THREADS)
        sums[i] = 0;
#pragma unroll 1
    for (int writes = 0; writes < 2; writes++) {
        __syncthreads();
        if (threadIdx.x < walkers)
            walk(writes);
        __syncthreads();
        for (unsigned i = threadIdx.x; !writes && i < width * words; i += SCAN_THREADS) {
            const unsigned word = i % words;
            int64_t total = before[i];
            for (unsigned walker = i / words; walker < walkers; walker += width) {
                int64_t *own = sums + walker * pitch;
                const int64_t digit = own[word];
                own[word] = total;
                total = own[words] ? digit : float_sum::merge_words(word, total, digit);
            }
        }
    }
}

#endif
