/* The scans that integer arithmetic does exactly: sums of integers, and extremes. scan_block.cuh says what
 * each member is for. */
#ifndef GPUCORE_CUDA_KERNELS_SCAN_INTEGERS_CUH
#define GPUCORE_CUDA_KERNELS_SCAN_INTEGERS_CUH

#include "cuda/kernels/scan_tile.cuh"
#include "numeric/convert.h"
#include "numeric/order.h"

/* For a total past 64 bits. */
NUMERIC_CALLED uint64_t huge_integer_to_float(gpucore_type type, int128 value)
{
    return round_to_float(type, unrounded_from_integer(value, 0));
}

template <class SlotType, class PartialType>
struct integer_sum {
    using Slot = SlotType;
    using Partial = PartialType;
    using Word = int128;
    static constexpr bool ESTIMATES = false;

    gpucore_type out_type;
    Slot sign, range;
    Partial smallest;
    Slot changes = 0; /* where any slot so far has a bit that differs from the next higher */

    DEVICE explicit integer_sum(const scan_arguments &a)
        : out_type(a.out.view.type),
          sign(static_cast<Slot>(type_is_signed_integer(a.x.view.type) ? type_sign_bit(a.x.view.type) : 0)),
          range(static_cast<Slot>(type_all_bits(a.out.view.type))),
          smallest(integer_smallest(a.out.view.type))
    {
    }

    DEVICE void decode_run() const
    {
    }

    DEVICE void observe(Slot bits)
    {
        changes |= bits ^ bits >> 1;
    }

    DEVICE Partial add(Partial total, Slot bits) const
    {
        return total + static_cast<Partial>(bits ^ sign) - static_cast<Partial>(sign);
    }

    static DEVICE Partial merge(Partial earlier, Partial later)
    {
        return earlier + later;
    }

    static DEVICE Word merge_words(unsigned, Word earlier, Word later)
    {
        return earlier + later;
    }

    /* Past 2^62 every result that fits a narrow slot overflows alike. */
    DEVICE Partial start(const Word *total) const
    {
        constexpr Word LIMIT = Word{1} << 62;
        if (sizeof(Partial) == sizeof(Word))
            return static_cast<Partial>(*total);
        return static_cast<Partial>(*total > LIMIT ? LIMIT : *total < -LIMIT ? -LIMIT : *total);
    }

    /* No prefix of the run can leave the range of the results, or for a float that of int64_t. */
    DEVICE bool is_plain(Partial start, Partial) const
    {
        const bool converts = sizeof(Slot) == 8 && type_is_float(out_type);
        const Partial reach = Partial{scan_tile<Slot>::RUN} << bit_length(changes & (sign - 1));
        const Partial above = start - (converts ? INT64_MIN : smallest);
        const auto room = static_cast<Partial>(converts ? UINT64_MAX : range);
        return above >= (sign ? reach : 0) && above + reach <= room && out_type != GPUCORE_F16 &&
               out_type != GPUCORE_BF16;
    }

    template <bool PLAIN>
    DEVICE Slot finish(Partial total, unsigned &overflow) const
    {
        if (PLAIN && sizeof(Slot) == 8 && out_type == GPUCORE_F32)
            return f32_bits(static_cast<float>(static_cast<int64_t>(total)));
        if (PLAIN && sizeof(Slot) == 8 && out_type == GPUCORE_F64)
            return static_cast<Slot>(f64_bits(static_cast<double>(static_cast<int64_t>(total))));
        if (PLAIN)
            return static_cast<Slot>(total);
        if (sizeof(Slot) == 8 && type_is_float(out_type))
            return total == static_cast<int64_t>(total)
                       ? integer_to_float(out_type, GPUCORE_I64, static_cast<uint64_t>(total))
                       : huge_integer_to_float(out_type, total);
        const Partial above = total - smallest;
        const bool fits = above >> 8 * sizeof(Slot) == 0 && static_cast<Slot>(above) <= range;
        overflow |= !fits;
        return fits ? static_cast<Slot>(total) : static_cast<Slot>(smallest) + (above < 0 ? 0 : range);
    }
};

/* element_merit() and its inverse, with all that depends on the type and the direction worked out once. */
template <class SlotType>
struct extreme {
    using Slot = SlotType;
    using Partial = Slot;
    using Word = int128;
    static constexpr bool ESTIMATES = false;

    Slot sign, flip_positive, flip_negative, largest_magnitude, nan;
    Slot plain_flip = 0;

    DEVICE explicit extreme(const scan_arguments &a)
    {
        const gpucore_type type = a.x.view.type;
        sign = static_cast<Slot>(type_sign_bit(type));
        flip_positive = static_cast<Slot>(element_merit(type, 0, a.op == GPUCORE_MAX));
        flip_negative = static_cast<Slot>(element_merit(type, sign, a.op == GPUCORE_MAX)) ^ sign;
        largest_magnitude = type_is_float(type) ? static_cast<Slot>(float_infinity(type)) : sign;
        nan = static_cast<Slot>(float_nan(type));
    }

    DEVICE bool is_nan(Slot bits) const
    {
        return (bits & (sign - 1)) > largest_magnitude;
    }

    DEVICE Slot merit_of(Slot bits) const
    {
        return is_nan(bits) ? sign | (sign - 1) : bits ^ (bits & sign ? flip_negative : flip_positive);
    }

    DEVICE void decode_run() const
    {
        if (flip_positive != flip_negative)
            scan_tile<Slot>::template for_each<true>([&](Slot &bits, unsigned) { bits = merit_of(bits); });
        else if (flip_positive != 0)
            scan_tile<Slot>::template for_each<true>([&](Slot &bits, unsigned) { bits ^= flip_positive; });
    }

    DEVICE void observe(Slot) const
    {
    }

    DEVICE Partial add(Partial best, Slot merit) const
    {
        return merge(best, merit);
    }

    static DEVICE Partial merge(Partial earlier, Partial later)
    {
        return earlier > later ? earlier : later;
    }

    static DEVICE Word merge_words(unsigned, Word earlier, Word later)
    {
        return merge(static_cast<Partial>(earlier), static_cast<Partial>(later));
    }

    DEVICE Partial start(const Word *total) const
    {
        return static_cast<Partial>(*total);
    }

    DEVICE Slot flip_of(Slot merit) const
    {
        return (merit ^ flip_positive) & sign ? flip_negative : flip_positive;
    }

    /* One flip serves the whole run, and it has no NaN, whose merits lie at both ends. */
    DEVICE bool is_plain(Partial start, Partial run)
    {
        const Partial end = merge(start, run);
        plain_flip = flip_of(start);
        return plain_flip == flip_of(end) && !is_nan(start ^ plain_flip) && !is_nan(end ^ plain_flip);
    }

    template <bool PLAIN>
    DEVICE Slot finish(Partial merit, unsigned &) const
    {
        if (PLAIN)
            return merit ^ plain_flip;
        const Slot bits = merit ^ flip_of(merit);
        return is_nan(bits) ? nan : bits;
    }
};

#endif
