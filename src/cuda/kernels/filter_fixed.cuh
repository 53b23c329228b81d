/* What stands in for close_enclosure<double> on cards with slow FP64. */
#ifndef GPUCORE_CUDA_KERNELS_FILTER_FIXED_CUH
#define GPUCORE_CUDA_KERNELS_FILTER_FIXED_CUH

#include "core/jobs/filter.h"
#include "cuda/kernels/device.cuh"

/* A sum of products of doubles, in 128 bits that are lined up with the largest. A term that loses bits is
 * rounded down, so that the sum lies between `total` and `total + cut`. */
struct fixed_enclosure {
    using scale = int; /* the largest place of a term */

    /* Each factor is shifted up by GUARD_BITS. A zero's term lies below all others and an infinity's above.
     */
    static constexpr int GUARD_BITS = 6, ZERO_PLACE = -(1 << 13), SPECIAL_PLACE = 1 << 15, PLACES = 1 << 12;
    static_assert(FILTER_MAX_TAPS <= 1 << (126 - 2 * (DBL_MANT_DIG + GUARD_BITS)));

    int128 total;
    scale top;
    unsigned cut;

    /* Of the last bit, above that of a subnormal. */
    static DEVICE int place_of(double value)
    {
        const int field = __double2hiint(value) >> 20 & 0x7ff;
        return f64_bits(value) << 1 == 0 ? ZERO_PLACE : field == 0x7ff ? SPECIAL_PLACE : max(field - 1, 0);
    }

    static DEVICE int64_t digits_of(double value)
    {
        const unrounded parts = unrounded_from_finite(GPUCORE_F64, f64_bits(value));
        const auto digits = static_cast<int64_t>(parts.magnitude) << GUARD_BITS;
        return __double2hiint(value) < 0 ? -digits : digits;
    }

    static DEVICE void add_to_scale(scale *top, double weight, double value)
    {
        *top = max(*top, place_of(weight) + place_of(value));
    }

    static DEVICE fixed_enclosure start(scale top)
    {
        return {0, top, 0};
    }

    DEVICE void add(double weight, double value)
    {
        const int shift = top - place_of(weight) - place_of(value);
        total += int128{digits_of(weight)} * digits_of(value) >> min(shift, 127);
        cut += shift > 2 * GUARD_BITS && shift < PLACES;
    }

    /* False if the bounds round apart, or a term is not finite. */
    DEVICE bool round(scale, double *result) const
    {
        const int exponent = top + 2 * (type_lowest_exponent(GPUCORE_F64) - GUARD_BITS);
        const uint64_t bits = round_to_float(GPUCORE_F64, unrounded_from_integer(total, exponent));
        *result = f64_from_bits(bits);
        return top < PLACES &&
               (cut == 0 ||
                bits == round_to_float(GPUCORE_F64, unrounded_from_integer(total + cut, exponent)));
    }
};

#endif
