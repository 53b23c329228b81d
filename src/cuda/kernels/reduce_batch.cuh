/* The elements that a thread of a reduction takes at a time, and their way into its registers. */
#ifndef GPUCORE_CUDA_KERNELS_REDUCE_BATCH_CUH
#define GPUCORE_CUDA_KERNELS_REDUCE_BATCH_CUH

#include <type_traits>

#include "cuda/kernels/pack.cuh"
#include "cuda/kernels/reduce.h"

/* One thread's part of a chunk, which is the consecutive elements that a team of lanes takes together. */
struct batch_place {
    size_t group, run, i; /* the chunk's first element */
    unsigned count;       /* in the chunk */
    unsigned member, team;
    bool crosses; /* the chunk goes on into the next run */
    bool packed;  /* members take turns by aligned vectors, not by elements */
};

template <gpucore_type Wide, unsigned Bytes>
struct batch {
    using word = std::conditional_t<Wide == GPUCORE_F64 || Wide == GPUCORE_I64, uint64_t, uint32_t>;
    static constexpr gpucore_type WIDE = Wide;
    static constexpr unsigned COUNT = Bytes / sizeof(word);
    static constexpr unsigned PER_VECTOR = 16 / sizeof(word);
    static constexpr unsigned ALL = (1U << COUNT) - 1;

    word element[COUNT]; /* zero where the chunk has none */

    static DEVICE unsigned stored_size(gpucore_type type)
    {
        return Wide == GPUCORE_F64 ? 8 : static_cast<unsigned>(type_size(type));
    }

    static DEVICE bool can_pack(const reduce_strides &strides, const batch_place &place, unsigned size)
    {
        return strides.step == size &&
               (strides_at(&strides, place.group, place.run, place.i) & (PER_VECTOR * size - 1)) == 0;
    }

    /* The chunk of `count` elements from element `first` of a group on. */
    template <bool Dot>
    static DEVICE batch_place locate(const gpucore_reduce_job &job, size_t group, size_t first,
                                     unsigned count, unsigned member, unsigned team)
    {
        batch_place place = {group, 0, first, count, member, team, false, false};
        if (job.runs > 1) {
            place.run = first / job.length;
            place.i = first - place.run * job.length;
            place.crosses = place.i + count > job.length;
        }
        const unsigned size = stored_size(job.format.type);
        place.packed = count == team * COUNT && !place.crosses && can_pack(job.x, place, size) &&
                       (!Dot || can_pack(job.y, place, size));
        return place;
    }

    /* Where in the chunk element k of the batch lies. */
    static DEVICE unsigned index_in_chunk(const batch_place &place, unsigned k)
    {
        return place.packed ? (k / PER_VECTOR * place.team + place.member) * PER_VECTOR + k % PER_VECTOR
                            : k * place.team + place.member;
    }

    /* A bit for each element that exists. */
    static DEVICE unsigned present(const batch_place &place)
    {
        if (place.count == place.team * COUNT)
            return ALL;
        /* Teams are at most 128 lanes, so that this quotient is exact. */
        const float turns = static_cast<float>(place.count + place.team - place.member) - 0.5F;
        return (1U << static_cast<unsigned>(__fdividef(turns, static_cast<float>(place.team)))) - 1;
    }

    /* `address` is that of the member's first element or vector, and `stride` leads to its next. */
    template <unsigned Size, class Stride>
    DEVICE void load_sized(const char *address, Stride stride, bool packed, unsigned present)
    {
        if (packed) {
            pack<Size, PER_VECTOR> vector[COUNT / PER_VECTOR];
#pragma unroll
            for (unsigned v = 0; v < COUNT / PER_VECTOR; v++)
                vector[v].load_aligned(global(address + v * stride));
#pragma unroll
            for (unsigned k = 0; k < COUNT; k++)
                element[k] = Size < 4 ? __byte_perm(vector[k / PER_VECTOR].word[k % PER_VECTOR * Size / 4], 0,
                                                    Size == 1 ? 0x4440 + k % 4 : 0x4410 + k % 2 * 0x22)
                                      : static_cast<word>(vector[k / PER_VECTOR].get(k % PER_VECTOR));
            return;
        }
#pragma unroll
        for (unsigned k = 0; k < COUNT; k++)
            element[k] = present >> k & 1 ? static_cast<word>(element_load(
                                                BITS_OF_SIZE<Size>, global(address + size_t{stride} * k)))
                                          : 0;
    }

    /* A warp's full chunk of the wide type. As nothing reads it again, it is the first to leave the caches.
     */
    DEVICE void load_once(const char *chunk)
    {
        uint4 vector[Bytes / 16];
#pragma unroll
        for (unsigned v = 0; v < Bytes / 16; v++)
            vector[v] = __ldcs(reinterpret_cast<const uint4 *>(chunk) + lane_index() + v * WARP);
        memcpy(element, vector, Bytes);
    }

    template <class Stride>
    DEVICE void load_in_run(unsigned size, const char *address, Stride stride, bool packed, unsigned present)
    {
        if (size == sizeof(word))
            load_sized<sizeof(word)>(address, stride, packed, present);
        else if (Wide == GPUCORE_I32 && size == 1)
            load_sized<1>(address, stride, packed, present);
        else
            load_sized<sizeof(word) / 2>(address, stride, packed, present);
    }

    /* A full chunk. If packed, it is a whole warp's, so that the vectors' offsets are constants. */
    DEVICE void load_whole(unsigned size, const char *address, unsigned stride, bool packed)
    {
        if (!packed)
            load_in_run(size, address, stride, false, ALL);
        else if (size == sizeof(word))
            load_sized<sizeof(word)>(address, WARP * PER_VECTOR * sizeof(word), true, ALL);
        else
            load_in_run(Wide == GPUCORE_I32 ? size : sizeof(word) / 2, address, WARP * PER_VECTOR * size,
                        true, ALL);
    }

    /* The bytes from one member's turn to the next member's. */
    static DEVICE size_t turn_bytes(const reduce_strides &strides, const batch_place &place)
    {
        return place.packed ? PER_VECTOR * strides.step : strides.step;
    }

    static DEVICE const char *first_address(const reduce_strides &strides, const batch_place &place)
    {
        return reduce_address(&strides, place.group, place.run, place.i) +
               place.member * turn_bytes(strides, place);
    }

    /* The rare layout. Out of line, it costs the others no registers. */
    static __device__ __noinline__ batch load_across_runs(const gpucore_reduce_job &job,
                                                          const reduce_strides &strides, batch_place place)
    {
        /* The chunk is short and leaves its first run, so that what follows that run fits 32 bits. */
        const unsigned in_first = static_cast<unsigned>(job.length - place.i);
        const unsigned length = static_cast<unsigned>(min_size(job.length, place.count));
        const float inverse = 1.0F / static_cast<float>(length);
        batch loaded;
#pragma unroll
        for (unsigned k = 0; k < COUNT; k++) {
            const unsigned index = k * place.team + place.member;
            const unsigned later =
                static_cast<unsigned>((static_cast<float>(index - in_first) + 0.5F) * inverse);
            const size_t run = index < in_first ? place.run : place.run + 1 + later;
            const size_t i = index < in_first ? place.i + index : index - in_first - later * length;
            const char *address = reduce_address(&strides, place.group, run, i);
            loaded.element[k] =
                index < place.count ? static_cast<word>(element_load(job.format.type, global(address))) : 0;
        }
        return loaded;
    }

    template <gpucore_type Type>
    DEVICE void widen_from()
    {
#pragma unroll
        for (unsigned k = 0; k < COUNT; k++)
            element[k] = type_is_float(Type)
                             ? f32_bits(element_to_f32(Type, element[k]))
                             : static_cast<word>(Type == GPUCORE_I8 ? static_cast<int8_t>(element[k])
                                                                    : static_cast<int16_t>(element[k]));
    }

    DEVICE void load(const gpucore_reduce_job &job, const reduce_strides &strides, const batch_place &place)
    {
        if (place.crosses)
            *this = load_across_runs(job, strides, place);
        else
            load_in_run(stored_size(job.format.type), first_address(strides, place),
                        place.team * turn_bytes(strides, place), place.packed, present(place));
    }

    /* Apart from load(), so that the loads of x and y are all under way before either is used. */
    DEVICE void widen(gpucore_type type)
    {
        if (Wide == GPUCORE_F32 && type == GPUCORE_F16)
            widen_from<GPUCORE_F16>();
        else if (Wide == GPUCORE_F32 && type == GPUCORE_BF16)
            widen_from<GPUCORE_BF16>();
        else if (Wide == GPUCORE_I32 && type == GPUCORE_I8)
            widen_from<GPUCORE_I8>();
        else if (Wide == GPUCORE_I32 && type == GPUCORE_I16)
            widen_from<GPUCORE_I16>();
    }

    /* A bit for each element that passes the test. */
    template <class Test>
    DEVICE unsigned where(Test test) const
    {
        unsigned mask = 0;
#pragma unroll
        for (unsigned k = 0; k < COUNT; k++)
            mask |= static_cast<unsigned>(test(element[k])) << k;
        return mask;
    }

    DEVICE void replace(unsigned mask, word value)
    {
#pragma unroll
        for (unsigned k = 0; k < COUNT; k++)
            element[k] = mask >> k & 1 ? value : element[k];
    }

    /* Registers cannot be indexed at run time. */
    DEVICE word at(unsigned index) const
    {
        word found = 0;
#pragma unroll
        for (unsigned k = 0; k < COUNT; k++)
            found = k == index ? element[k] : found;
        return found;
    }
};

#endif
