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
        unsigned mask = 0;
#pragma unroll
        for (unsigned k = 0; k < COUNT; k++)
            mask |= (k * place.team + place.member < place.count) << k;
        return mask;
    }

    template <unsigned Size>
    DEVICE void load_in_run(const reduce_strides &strides, const batch_place &place)
    {
        const char *address = reduce_address(&strides, place.group, place.run, place.i);
        if (place.packed) {
            pack<Size, PER_VECTOR> vector[COUNT / PER_VECTOR];
#pragma unroll
            for (unsigned v = 0; v < COUNT / PER_VECTOR; v++)
                vector[v].load_aligned(global(address) + (v * place.team + place.member) * PER_VECTOR * Size);
#pragma unroll
            for (unsigned k = 0; k < COUNT; k++)
                element[k] = static_cast<word>(vector[k / PER_VECTOR].get(k % PER_VECTOR));
            return;
        }
        address += place.member * strides.step;
#pragma unroll
        for (unsigned k = 0; k < COUNT; k++) {
            const bool exists = k * place.team + place.member < place.count;
            element[k] = exists ? static_cast<word>(element_load(BITS_OF_SIZE<Size>, global(address))) : 0;
            address += place.team * strides.step;
        }
    }

    DEVICE void load_across_runs(const gpucore_reduce_job &job, const reduce_strides &strides,
                                 const batch_place &place)
    {
        const size_t runs_ahead = place.team / job.length;
        const size_t steps_ahead = place.team - runs_ahead * job.length;
        const size_t first_run = (place.i + place.member) / job.length;
        size_t i = place.i + place.member - first_run * job.length;
        const char *address = reduce_address(&strides, place.group, place.run + first_run, i);
#pragma unroll
        for (unsigned k = 0; k < COUNT; k++) {
            const bool exists = k * place.team + place.member < place.count;
            element[k] = exists ? static_cast<word>(element_load(job.format.type, global(address))) : 0;
            address += runs_ahead * strides.run + steps_ahead * strides.step;
            i += steps_ahead;
            if (i >= job.length) {
                i -= job.length;
                address += strides.run - job.length * strides.step;
            }
        }
    }

    template <gpucore_type Type>
    DEVICE void widen_from()
    {
#pragma unroll
        for (unsigned k = 0; k < COUNT; k++)
            element[k] = type_is_float(Type) ? f32_bits(element_to_f32(Type, element[k]))
                                             : static_cast<word>(element_integer(Type, element[k]));
    }

    DEVICE void load(const gpucore_reduce_job &job, const reduce_strides &strides, const batch_place &place)
    {
        const unsigned size = stored_size(job.format.type);
        if (place.crosses)
            load_across_runs(job, strides, place);
        else if (size == sizeof(word))
            load_in_run<sizeof(word)>(strides, place);
        else if (Wide == GPUCORE_I32 && size == 1)
            load_in_run<1>(strides, place);
        else
            load_in_run<sizeof(word) / 2>(strides, place);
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

/* A warp asks L2 for up to `count` elements of a run, from `first` on and before `end`. */
template <bool Dot>
DEVICE void prefetch_elements(const gpucore_reduce_job &job, size_t group, size_t first, unsigned count,
                              size_t end)
{
    if (job.x.step > 8 || job.x.step == 0)
        return;
    const unsigned per_line = 128U >> (__ffs(static_cast<int>(job.x.step)) - 1);
    for (unsigned i = lane_index() * per_line; i < count && first + i < end; i += WARP * per_line) {
        prefetch(reduce_address(&job.x, group, 0, first + i));
        if (Dot)
            prefetch(reduce_address(&job.y, group, 0, first + i));
    }
}

#endif
