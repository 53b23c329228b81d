/* The patches of integers, none of which needs a double. */
#ifndef GPUCORE_CUDA_KERNELS_FILTER_INTEGERS_CUH
#define GPUCORE_CUDA_KERNELS_FILTER_INTEGERS_CUH

#include "cuda/kernels/filter_patch.cuh"

/* Two integers, held to the range of u8 or i16, side by side; those of bytes go below what is in `above`. */
template <gpucore_type Type>
DEVICE uint32_t saturated_pair(int low, int high, uint32_t above = 0)
{
#ifdef __CUDA_ARCH__
    if (Type == GPUCORE_U8)
        asm("cvt.pack.sat.u8.s32.b32 %0, %1, %2, %0;" : "+r"(above) : "r"(high), "r"(low));
    else
        asm("cvt.pack.sat.s16.s32 %0, %1, %2;" : "=r"(above) : "r"(high), "r"(low));
    return above;
#else
    const auto held = [](int value) {
        return element_convert(Type, GPUCORE_I32, static_cast<uint32_t>(value));
    };
    return static_cast<uint32_t>(held(low) | held(high) << type_bits(Type) |
                                 uint64_t{above} << 2 * type_bits(Type));
#endif
}

/* Bytes, summed in floats with an error that the host has bounded. */
struct byte_patch {
    using sum = float;
    const small_taps &taps;

    DEVICE float start(uint64_t) const
    {
        return taps.byte_start;
    }

    template <class Row>
    DEVICE float widen(const Row &row, unsigned i) const
    {
        return f32_from_bits(__byte_perm(row.word[i / 4] ^ taps.flip, 0, 0x4044 | i % 4 << 8));
    }

    DEVICE void add(float *total, unsigned i, unsigned j, float value) const
    {
        *total = fmaf(taps.floats[i][j], value, *total);
    }

    /* Scaled to the least subnormal, a sum has the bits of its nearest integer, or of a negative one. */
    DEVICE unsigned round(const float *sums, pack<1, 8> *results) const
    {
        constexpr float SHRINK = FLT_TRUE_MIN / BYTE_SUM_UNIT;
        int nearest[8];
#pragma unroll
        for (unsigned k = 0; k < 8; k++)
            nearest[k] = static_cast<int>(f32_bits(sums[k] * SHRINK));
#pragma unroll
        for (unsigned k = 0; k < 8; k += 4)
            results->word[k / 4] =
                taps.flip ^
                saturated_pair<GPUCORE_U8>(nearest[k], nearest[k + 1],
                                           saturated_pair<GPUCORE_U8>(nearest[k + 2], nearest[k + 3]));
        unsigned undecided = 0;
        if (taps.byte_margin < 0.5F * BYTE_SUM_UNIT) {
#pragma unroll
            for (unsigned k = 0; k < 8; k++)
                if (fabsf(fmaf(sums[k] * SHRINK, -1 / SHRINK, sums[k])) > taps.byte_margin)
                    undecided |= 1U << k;
        }
        return undecided;
    }
};

/* Wider integers, in fixed point with a 64-bit sum for each word of an element. */
template <unsigned Size>
struct whole_patch {
    static constexpr unsigned WORDS = Size == 8 ? 2 : 1, COLS = PATCH_LINE_BYTES(Size) / Size;
    struct sum {
        int64_t word[WORDS];
    };
    struct value {
        int32_t word[WORDS];
    };
    const small_taps &taps;

    DEVICE sum start(uint64_t) const
    {
        sum total;
        memcpy(total.word, taps.whole_start, sizeof total);
        return total;
    }

    template <class Row>
    DEVICE value widen(const Row &row, unsigned i) const
    {
        if constexpr (Size == 8)
            return {{static_cast<int32_t>(row.word[2 * i] ^ 1U << 31),
                     static_cast<int32_t>(row.word[2 * i + 1] ^ taps.flip)}};
        else if constexpr (Size == 4)
            return {{static_cast<int32_t>(row.word[i] ^ taps.flip)}};
        else
            return {{i % 2 ? static_cast<int32_t>(row.word[i / 2] ^ taps.flip) >> 16
                           : static_cast<int16_t>(row.word[i / 2] ^ taps.flip)}};
    }

    DEVICE void add(sum *total, unsigned i, unsigned j, value term) const
    {
#pragma unroll
        for (unsigned w = 0; w < WORDS; w++)
            total->word[w] = multiply_add_wide(taps.wholes[i][j], term.word[w], total->word[w]);
    }

    static DEVICE int64_t multiply_add_wide(int32_t a, int32_t b, int64_t c)
    {
#ifdef __CUDA_ARCH__
        asm("{.reg .s32 low, high; mov.b64 {low, high}, %0; mad.lo.cc.s32 low, %1, %2, low;"
            "madc.hi.s32 high, %1, %2, high; mov.b64 %0, {low, high};}"
            : "+l"(c)
            : "r"(a), "r"(b));
        return c;
#else
        return int64_t{a} * b + c;
#endif
    }

    DEVICE unsigned round(const sum *sums, pack<Size, COLS> *results) const
    {
        using quotient =
            std::conditional_t<Size == 2, int32_t, std::conditional_t<Size == 4, int64_t, int128>>;
        constexpr quotient MOST = (quotient{1} << (8 * Size - 1)) - 1;
        const unsigned shift = taps.shift % 32;
        const uint32_t fraction = (1U << shift) - 1;
        quotient wholes[COLS];
        *results = {};
#pragma unroll
        for (unsigned k = 0; k < COLS; k++) {
            const int64_t low = sums[k].word[0];
            if constexpr (Size == 8)
                wholes[k] = (int128{sums[k].word[1]} * (int64_t{1} << 32) + low) >> shift;
            else
                wholes[k] = static_cast<quotient>(low >> shift);
            if ((static_cast<uint32_t>(low) & fraction) == 0)
                wholes[k] &= ~quotient{1};
            if constexpr (Size > 2)
                results->set(k, static_cast<uint64_t>(wholes[k] > MOST        ? MOST
                                                      : wholes[k] < -MOST - 1 ? -MOST - 1
                                                                              : wholes[k]));
            else if (k % 2)
                results->word[k / 2] = saturated_pair<GPUCORE_I16>(wholes[k - 1], wholes[k]);
        }
#pragma unroll
        for (unsigned w = WORDS - 1; w < results->WORDS; w += WORDS)
            results->word[w] ^= taps.flip;
        unsigned undecided = 0;
        if (Size == 2 && taps.whole_error) {
#pragma unroll
            for (unsigned k = 0; k < COLS; k++)
                if (((static_cast<uint32_t>(sums[k].word[0]) + taps.whole_error) & fraction) <=
                    2 * taps.whole_error)
                    undecided |= 1U << k;
        }
        return undecided;
    }
};

#endif
