/* The exact side of a scan of floats: the total of every tile, and the prefixes of a tile in doubt. */
#ifndef GPUCORE_CUDA_KERNELS_SCAN_EXACT_CUH
#define GPUCORE_CUDA_KERNELS_SCAN_EXACT_CUH

#include "cuda/kernels/prefix.cuh"
#include "cuda/kernels/scan_floats.cuh"

/*
 * Counters in shared memory, with a row for each 16 bits of an exact sum. That leaves room for all of a
 * tile's terms in 32 bits, for which shared memory has atomics. Lanes have columns of their own, so that the
 * time depends little on the exponents. The table is all zero between tiles.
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

    /* The value is a multiple of 2^format.lowest. Returns what belongs in word 0, for add_flags(). */
    DEVICE int64_t add(double value) const
    {
        int *column = counters() + threadIdx.x % COLUMNS;
        const uint64_t bits = f64_bits(value);
        const int field = static_cast<int>(bits >> 52) & 0x7ff;
        if (field == 0x7ff || value == 0)
            return field == 0   ? 0
                   : bits << 12 ? SPECIAL_NAN
                   : value < 0  ? SPECIAL_MINUS_INFINITY
                                : SPECIAL_PLUS_INFINITY;
        const int position = max_int(field, 1) - 1075 - format.lowest;
        const uint64_t significand = (bits & ((uint64_t{1} << 52) - 1)) | uint64_t{field != 0} << 52;
        const uint64_t magnitude = significand >> min_int(max_int(-position, 0), 63);
        const auto place = static_cast<unsigned>(max_int(position, 0));
        const unsigned shift = place % 16;
        const uint64_t low = magnitude << shift;
        const int sign = value < 0 ? -1 : 1;
        int *row = column + (2 + place / 16) * COLUMNS;
        atomicAdd(row, sign * static_cast<int>(low & 0xffff));
        atomicAdd(row + COLUMNS, sign * static_cast<int>(low >> 16 & 0xffff));
        atomicAdd(row + 2 * COLUMNS, sign * static_cast<int>(low >> 32 & 0xffff));
        atomicAdd(row + 3 * COLUMNS, sign * static_cast<int>(magnitude >> (48 - shift)));
        /* The term touches three words, and a carry a fourth. */
        return flag_of_word(1 + place / 32) * 7;
    }

    DEVICE void add_flags(int64_t flags) const
    {
        int *column = counters() + threadIdx.x % COLUMNS;
        atomicOr(column, static_cast<int>(flags & 0xffff));
        atomicOr(column + COLUMNS, static_cast<int>(flags >> 16));
    }

    /* Empties the table, calling take(side, word, digit) once for each word of each of `width` sums. A word
     * takes four counters a lane, which belong to one sum or to as many as there are. */
    template <class Take>
    DEVICE void collect(unsigned width, Take take) const
    {
        constexpr unsigned LANES = COLUMNS / 2;
#pragma unroll 1
        for (unsigned first = 0; first + warp_index() * WARP / LANES < words_of(format);
             first += SCAN_THREADS / LANES) {
            const unsigned word = first + threadIdx.x / LANES, member = threadIdx.x % LANES;
            uint4 four = {};
            if (word < words_of(format)) {
                uint4 &home = reinterpret_cast<uint4 *>(counters())[word * LANES + member];
                four = home;
                home = uint4{};
            }
            const int64_t weight = member < LANES / 2 ? 1 : 1 << 16;
            const auto merge = [=](int64_t x, int64_t y) { return float_sum::merge_words(word, x, y); };
            int64_t digits[] = {static_cast<int>(four.x) * weight, static_cast<int>(four.y) * weight,
                                static_cast<int>(four.z) * weight, static_cast<int>(four.w) * weight};
            if (width <= 2) {
                digits[0] = merge(digits[0], digits[2]);
                digits[1] = merge(digits[1], digits[3]);
            }
            if (width == 1)
                digits[0] = merge(digits[0], digits[1]);
            const bool used = __any_sync(ALL_LANES, (four.x | four.y | four.z | four.w) != 0);
#pragma unroll
            for (unsigned i = 0; i < 4 && i < width; i++) {
#pragma unroll 1
                for (unsigned distance = LANES / 2; used && distance > 0 && 4 * distance >= width;
                     distance /= 2)
                    digits[i] = merge(digits[i], shuffle_xor(digits[i], distance));
                if (word < words_of(format) && 4 * member < width)
                    take(4 * member + i, word, digits[i]);
            }
        }
    }
};

/* A word of an exact sum after one round of carries, which all words can do at once. Digits come out near
 * [-2^31, 2^31], so that those above a small negative sum stay zero. */
DEVICE int64_t settled_word(const int64_t *sum, unsigned word, unsigned words)
{
    const auto carry_of = [=](unsigned from) { return (sum[from] + (int64_t{1} << 31)) >> 32; };
    const int64_t leaving = word == 0 || word == words - 1 ? 0 : carry_of(word);
    return sum[word] - leaving * (int64_t{1} << 32) + (word < 2 ? 0 : carry_of(word - 1));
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
 * of the band. The whole block must call it.
 */
static __device__ __noinline__ void scan_tile_exactly(const scan_arguments &a, size_t begin, size_t first,
                                                      unsigned count, const int64_t *before)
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
