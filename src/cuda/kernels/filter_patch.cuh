/*
 * The arithmetic of the kernels for small taps. A patch is the outputs that one thread makes at a time:
 * PATCH_ROWS lines of COLS. Each kind widens a row of the tile, adds a tap's terms to a line, and rounds a
 * line, which returns a bit for each output that it leaves undecided.
 */
#ifndef GPUCORE_CUDA_KERNELS_FILTER_PATCH_CUH
#define GPUCORE_CUDA_KERNELS_FILTER_PATCH_CUH

#include "cuda/kernels/filter_settle.cuh"

constexpr unsigned PATCH_ROWS = 4;

/* The nearest f16; a NaN may be any. */
DEVICE uint16_t f64_to_f16(double value)
{
#ifdef __CUDA_ARCH__
    uint16_t bits;
    asm("cvt.rn.f16.f64 %0, %1;" : "=h"(bits) : "d"(value));
    return bits;
#else
    return static_cast<uint16_t>(float_from_f64(GPUCORE_F16, value));
#endif
}

/* f32, f16 or u16, enclosed in doubles. NaN stays undecided, as it may come from a zero that pads the taps.
 */
template <gpucore_type Type, class Element, unsigned Side>
struct enclosed_patch {
    using element = Element;
    using wide = double;
    static constexpr gpucore_type TYPE = Type;
    static constexpr unsigned SIDE = Side, COLS = 4;
    static constexpr unsigned TILE_ROWS = Type == GPUCORE_F32 ? FLOAT_TILE_ROWS : SHORT_TILE_ROWS;
    using line_pack = pack<sizeof(Element), COLS>;
    enclosure sums[PATCH_ROWS][COLS];

    static DEVICE void read(const Element *centre, uint32_t *bits)
    {
        pack<sizeof(Element), 2> before, after;
        line_pack own;
        before.load_aligned(reinterpret_cast<const char *>(centre - 2));
        own.load_aligned(reinterpret_cast<const char *>(centre));
        after.load_aligned(reinterpret_cast<const char *>(centre + COLS));
#pragma unroll
        for (unsigned j = 0; j < COLS + Side - 1; j++) {
            const unsigned at = j + 2 - Side / 2;
            bits[j] = static_cast<uint32_t>(at < 2          ? before.get(at)
                                            : at < 2 + COLS ? own.get(at - 2)
                                                            : after.get(at - 2 - COLS));
        }
    }

    DEVICE void widen(const Element *centre, double *values)
    {
        uint32_t bits[COLS + Side - 1];
        read(centre, bits);
#pragma unroll
        for (unsigned j = 0; j < COLS + Side - 1; j++)
            values[j] = Type == GPUCORE_U16 ? bits[j] : element_to_f64(Type, bits[j]);
    }

    DEVICE void add(const filter_arguments &arguments, unsigned line, unsigned i, unsigned j,
                    const double *values)
    {
#pragma unroll
        for (unsigned k = 0; k < COLS; k++)
            sums[line][k].add(arguments.square[i][j], values[j + k]);
    }

    static DEVICE bool round_one(enclosure sum, uint32_t *bits)
    {
        if constexpr (Type == GPUCORE_U16) {
            const int upper = static_cast<int>(f64_bits(sum.upper + 0x1.8p52));
            *bits = saturated(upper, UINT16_MAX);
            return upper == static_cast<int>(f64_bits(sum.lower + 0x1.8p52));
        } else if constexpr (Type == GPUCORE_F16) {
            *bits = f64_to_f16(sum.upper);
            return *bits == f64_to_f16(sum.lower + 0.0) && !element_is_nan(Type, *bits);
        } else {
            const float upper = static_cast<float>(sum.upper);
            *bits = f32_bits(upper);
            return (static_cast<float>(sum.lower) == upper) & ((upper != 0) | (sum.lower == sum.upper));
        }
    }

    DEVICE unsigned round(const filter_arguments &, unsigned line, line_pack *results) const
    {
        unsigned undecided = 0;
        *results = {};
#pragma unroll
        for (unsigned k = 0; k < COLS; k++) {
            uint32_t bits;
            if (!round_one(sums[line][k], &bits))
                undecided |= 1U << k;
            results->set(k, bits);
        }
        return undecided;
    }
};

/* f32 with half the arithmetic: one sum, whose error follows from the extreme magnitudes read so far. */
template <unsigned Side>
struct bounded_patch {
    using enclosed = enclosed_patch<GPUCORE_F32, float, Side>;
    using wide = double;
    static constexpr unsigned SIDE = Side, COLS = enclosed::COLS;
    double sums[PATCH_ROWS][COLS] = {};
    uint32_t largest = 0, below_least = UINT32_MAX; /* twice their bits; the least is that of all but zeros */

    DEVICE void widen(const float *centre, double *values)
    {
        uint32_t bits[COLS + Side - 1];
        enclosed::read(centre, bits);
#pragma unroll
        for (unsigned j = 0; j < COLS + Side - 1; j++) {
            values[j] = f32_from_bits(bits[j]);
            largest = max(largest, 2 * bits[j]);
            below_least = min(below_least, 2 * bits[j] - 1);
        }
    }

    DEVICE void add(const filter_arguments &arguments, unsigned line, unsigned i, unsigned j,
                    const double *values)
    {
#pragma unroll
        for (unsigned k = 0; k < COLS; k++)
            sums[line][k] = fma(arguments.square[i][j], values[j + k], sums[line][k]);
    }

    DEVICE unsigned round(const filter_arguments &arguments, unsigned line, pack<4, COLS> *results) const
    {
        const int exponents = static_cast<int>(largest >> 24) - static_cast<int>((below_least + 1) >> 24);
        const double error =
            exponents <= arguments.exact_exponents ? 0 : f32_from_bits(largest / 2) * arguments.float_error;
        unsigned undecided = 0;
#pragma unroll
        for (unsigned k = 0; k < COLS; k++)
            if (!enclosed::round_one({sums[line][k] - error, sums[line][k] + error}, &results->word[k]))
                undecided |= 1U << k;
        return undecided;
    }
};

/* Bytes, summed in floats with an error that the host has bounded. */
template <unsigned Side>
struct byte_patch {
    using element = uint8_t;
    using wide = float;
    static constexpr gpucore_type TYPE = GPUCORE_U8;
    static constexpr unsigned TILE_ROWS = BYTE_TILE_ROWS, SIDE = Side, COLS = 8;
    float sums[PATCH_ROWS][COLS] = {};

    DEVICE void widen(const uint8_t *centre, float *values)
    {
        const uint2 own = *reinterpret_cast<const uint2 *>(centre);
        const any32 *around = reinterpret_cast<const any32 *>(centre);
        const uint32_t words[] = {around[-1], own.x, own.y, around[2]};
#pragma unroll
        for (unsigned j = 0; j < COLS + Side - 1; j++) {
            const unsigned byte = j + 4 - Side / 2;
            values[j] = f32_from_bits(__byte_perm(words[byte / 4], 0, 0x4044 | byte % 4 << 8));
        }
    }

    DEVICE void add(const filter_arguments &arguments, unsigned line, unsigned i, unsigned j,
                    const float *values)
    {
#pragma unroll
        for (unsigned k = 0; k < COLS; k++)
            sums[line][k] = fmaf(arguments.byte_square[i][j], values[j + k], sums[line][k]);
    }

    DEVICE unsigned round(const filter_arguments &arguments, unsigned line, pack<1, COLS> *results) const
    {
        constexpr float ROUNDER =
            0x1.8p23F * BYTE_SUM_UNIT; /* leaves the nearest whole number in the low bits */
        unsigned bytes[COLS];
#pragma unroll
        for (unsigned k = 0; k < COLS; k++)
            bytes[k] =
                saturated(static_cast<int>(f32_bits(sums[line][k] + ROUNDER) - f32_bits(ROUNDER)), UINT8_MAX);
#pragma unroll
        for (unsigned k = 0; k < COLS; k += 4)
            results->word[k / 4] =
                __byte_perm(bytes[k] + 256 * bytes[k + 1], bytes[k + 2] + 256 * bytes[k + 3], 0x5410);
        unsigned undecided = 0;
        if (arguments.byte_margin < 0.5F * BYTE_SUM_UNIT) {
#pragma unroll
            for (unsigned k = 0; k < COLS; k++)
                if (fabsf(sums[line][k] - (sums[line][k] + ROUNDER - ROUNDER)) > arguments.byte_margin)
                    undecided |= 1U << k;
        }
        return undecided;
    }
};

#endif
