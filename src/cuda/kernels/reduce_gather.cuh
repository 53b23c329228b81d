/* What a thread makes of a batch: a tally in its registers, and exact terms for a sink. */
#ifndef GPUCORE_CUDA_KERNELS_REDUCE_GATHER_CUH
#define GPUCORE_CUDA_KERNELS_REDUCE_GATHER_CUH

#include "cuda/kernels/reduce_terms.cuh"
#include "numeric/convert.h"

/* Merits are those of the wide type until narrowed(). */
template <gpucore_type Wide>
struct thread_tally {
    using word = typename batch<Wide, BATCH_BYTES>::word;
    using key = std::make_signed_t<word>;
    static constexpr word SIGN = word{1} << (8 * sizeof(word) - 1);

    uint64_t count = 0, nonzero = 0;
    word merit[2] = {0, 0}; /* of the minimum, of the maximum */
    uint64_t earliness[2] = {0, 0};
    bool in_order = false; /* the next elements follow all earlier ones, so that a tie cannot win */

    static DEVICE gpucore_type ranked_type(const gpucore_reduce_job &job)
    {
        return Wide == GPUCORE_I64 && job.format.type == GPUCORE_U64 ? GPUCORE_U64 : Wide;
    }

    template <class Batch>
    DEVICE void find_position(const gpucore_reduce_job &job, const batch_place &place, unsigned matches,
                              uint64_t &best)
    {
        do {
            size_t run = place.run;
            size_t i = place.i + Batch::index_in_chunk(place, lowest_set_bit(matches));
            if (place.crosses) {
                run += i / job.length;
                i %= job.length;
            }
            const uint64_t found = ~strides_at(&job.position, place.group, run, i);
            best = found > best ? found : best;
            matches &= matches - 1;
        } while (matches && place.crosses);
    }

    template <bool Largest, class Batch>
    DEVICE void compete(const gpucore_reduce_job &job, const Batch &x, const batch_place &place,
                        unsigned valid, word bits, bool nan)
    {
        const word found = nan ? ~word{0} : static_cast<word>(element_merit(ranked_type(job), bits, Largest));
        const bool better = found > merit[Largest];
        if (better) {
            merit[Largest] = found;
            earliness[Largest] = 0;
        }
        if (job.format.needs & NEED_POSITION && found == merit[Largest] &&
            (earliness[Largest] == 0 || !in_order)) {
            const unsigned matches = nan ? x.where([](word e) { return element_is_nan(Wide, e); })
                                         : x.where([=](word e) { return e == bits; });
            find_position<Batch>(job, place, matches & valid, earliness[Largest]);
        }
    }

    /* If the batch holds a NaN, so does one of the results. */
    template <class Batch>
    static DEVICE void find_extremes(const Batch &x, gpucore_type ranked, word &min, word &max)
    {
#if __CUDA_ARCH__ >= 800
        if constexpr (Wide == GPUCORE_F32) {
            min = max = x.element[0];
#pragma unroll
            for (unsigned k = 1; k < Batch::COUNT; k++) {
                asm("min.NaN.f32 %0, %0, %1;" : "+r"(min) : "r"(x.element[k]));
                asm("max.NaN.f32 %0, %0, %1;" : "+r"(max) : "r"(x.element[k]));
            }
            return;
        }
#endif
        const word flip = ranked == GPUCORE_U64 ? SIGN : 0;
        /* Its own inverse. Signed keys order as the elements do. */
        const auto toggled = [=](word e) {
            const word below_zero = static_cast<word>(static_cast<key>(e) >> (8 * sizeof(word) - 1));
            return type_is_float(Wide) ? e ^ (below_zero & ~SIGN) : e ^ flip;
        };
        key lowest = static_cast<key>(toggled(x.element[0]));
        key highest = lowest;
#pragma unroll
        for (unsigned k = 1; k < Batch::COUNT; k++) {
            const key next = static_cast<key>(toggled(x.element[k]));
            lowest = next < lowest ? next : lowest;
            highest = next > highest ? next : highest;
        }
        min = toggled(static_cast<word>(lowest));
        max = toggled(static_cast<word>(highest));
    }

    template <class Batch>
    DEVICE void add_extremes(const gpucore_reduce_job &job, unsigned needs, Batch x, const batch_place &place,
                             unsigned valid)
    {
        if (valid != Batch::ALL)
            x.replace(~valid, x.at(lowest_set_bit(valid)));
        word min;
        word max;
        find_extremes(x, ranked_type(job), min, max);
        const bool nan = element_is_nan(Wide, min) || element_is_nan(Wide, max);
        if (needs & NEED_MIN)
            compete<false>(job, x, place, valid, min, nan);
        if (needs & NEED_MAX)
            compete<true>(job, x, place, valid, max, nan);
    }

    DEVICE reduction_extreme narrowed(const gpucore_reduce_job &job, bool largest) const
    {
        const gpucore_type type = job.format.type;
        if (type == Wide)
            return {merit[largest], earliness[largest]};
        const uint64_t wide = element_from_merit(ranked_type(job), merit[largest], largest);
        uint64_t bits = wide & type_all_bits(type);
        if (Wide == GPUCORE_F32 && type != GPUCORE_F32)
            bits = type == GPUCORE_F16 ? element_convert(GPUCORE_F16, GPUCORE_F32, wide) : wide >> 16;
        return {element_merit(type, bits, largest), earliness[largest]};
    }

    DEVICE reduction_tally narrowed(const gpucore_reduce_job &job, unsigned needs) const
    {
        reduction_tally tally = {count, nonzero, {0, 0}, {0, 0}};
        if (count && needs & NEED_MIN)
            tally.min = narrowed(job, false);
        if (count && needs & NEED_MAX)
            tally.max = narrowed(job, true);
        return tally;
    }
};

DEVICE reduction_extreme warp_best(reduction_extreme own, unsigned needs, unsigned team)
{
    const uint64_t merit = warp_max(own.merit, team);
    return {merit, needs & NEED_POSITION ? warp_max(own.merit == merit ? own.earliness : 0, team) : 0};
}

/* Gives each lane the tally of its team. */
DEVICE reduction_tally warp_tally(reduction_tally tally, unsigned needs, unsigned team)
{
    tally.count = warp_sum(tally.count, team);
    if (needs & NEED_NONZERO)
        tally.nonzero = warp_sum(tally.nonzero, team);
    if (needs & NEED_MIN)
        tally.min = warp_best(tally.min, needs, team);
    if (needs & NEED_MAX)
        tally.max = warp_best(tally.max, needs, team);
    return tally;
}

/* Gathers what `needs` asks for from a batch as it was loaded. `valid` marks the elements that exist. */
template <bool Dot, class Batch, class Sink>
DEVICE void gather(const gpucore_reduce_job &job, unsigned needs, const batch_place &place, Batch &x,
                   Batch &y, unsigned valid, thread_tally<Batch::WIDE> &tally, Sink &sink)
{
    const gpucore_type type = job.format.type;
    x.widen(type);
    if (Dot)
        y.widen(type);
    if (type_is_float(Batch::WIDE) && job.skip_nan) {
        const auto nan = [](uint64_t e) { return element_is_nan(Batch::WIDE, e); };
        const unsigned skipped = x.where(nan) | (Dot ? y.where(nan) : 0);
        valid &= ~skipped;
        x.replace(skipped, 0);
        if (Dot)
            y.replace(skipped, 0);
    }
    /* A kernel for sums serves magnitudes alone too, since their states are laid out alike. */
    if (type_is_float(Batch::WIDE) && needs == NEED_SUM && job.format.needs == NEED_MAGNITUDES) {
#pragma unroll
        for (auto &element : x.element)
            element &= static_cast<typename Batch::word>(type_sign_bit(Batch::WIDE) - 1);
    }
    tally.count += set_bits(valid);
    if (needs & NEED_NONZERO)
        tally.nonzero += set_bits(x.where([](uint64_t e) { return !element_is_zero(Batch::WIDE, e); }));
    if (needs & (NEED_MIN | NEED_MAX) && valid)
        tally.add_extremes(job, needs, x, place, valid);
    if (needs & (NEED_SUM | NEED_MAGNITUDES | NEED_SQUARES))
        gather_sums<Dot>(type, needs, x, y, sink);
}

/* Loads and gathers a thread's part of a chunk of any layout. */
template <bool Dot, gpucore_type Wide, class Sink>
DEVICE void gather_chunk(const gpucore_reduce_job &job, unsigned needs, size_t group, size_t first,
                         size_t end, unsigned member, unsigned team, thread_tally<Wide> &tally, Sink &sink)
{
    using chunk_batch = batch<Wide, BATCH_BYTES>;
    const unsigned count = static_cast<unsigned>(min_size(end - first, team * chunk_batch::COUNT));
    const batch_place place = chunk_batch::template locate<Dot>(job, group, first, count, member, team);
    chunk_batch x;
    chunk_batch y;
    x.load(job, job.x, place);
    if (Dot)
        y.load(job, job.y, place);
    gather<Dot>(job, needs, place, x, y, chunk_batch::present(place), tally, sink);
}

/* One thread writes all results of a group from its exact state. Each kernel gets a copy, which in full takes
 * as long to assemble as the rest of it. */
template <unsigned Possible = GATHERS_ANY>
NUMERIC_CALLED void reduce_finish_all(const gpucore_reduce_job *job, size_t group, int64_t *state,
                                      gpucore_faults *faults)
{
#pragma unroll 1
    for (unsigned i = 0; i < job->output_count; i++) {
        reduce_output output = job->outputs[i];
        output.op = possible_op(Possible, output.op);
        reduce_finish(job, &output, group, state, faults);
    }
}

#endif
