/*
 * The walk of kernels that get one kind of result from each short group. A group has just a few instructions
 * to spare, so these leave out all that other reductions need.
 *
 * What they gather is a Total, which has:
 *   with_type(args, visit)                     calls visit() with the type to load, as a constant
 *   LOADS<Type>                                the vectors that a lane asks for at once
 *   start<Type>(args, data, length)            comes first
 *   add<Type>(args, elements, index, present)  takes a pack, whose element k is number index(k) of the group;
 *                                              those from `present` on do not exist, and are zero
 *   own, of the type `result`                  what it has gathered; result{} is that of an empty group
 *   merge(result)
 */
#ifndef GPUCORE_CUDA_KERNELS_REDUCE_LEAN_CUH
#define GPUCORE_CUDA_KERNELS_REDUCE_LEAN_CUH

#include "cuda/kernels/pack.cuh"
#include "cuda/kernels/reduce_finish.cuh"
#include "cuda/kernels/reduce_stage.cuh"

template <gpucore_type Type>
constexpr unsigned SIZE_OF = Type <= GPUCORE_U8                                                  ? 1
                             : Type == GPUCORE_I32 || Type == GPUCORE_U32 || Type == GPUCORE_F32 ? 4
                             : Type == GPUCORE_I64 || Type == GPUCORE_U64 || Type == GPUCORE_F64 ? 8
                                                                                                 : 2;

/* with_type() for a Total of these types. An unsigned one stands for its signed twin too, and the last needs
 * no test. */
template <gpucore_type Type, gpucore_type... Others>
struct total_of {
    static constexpr bool IS_LIGHT = true; /* so that a walk of its own for tiny groups pays */
    static constexpr bool CANCELS =
        false; /* if so, has_cancelled(result) says that it is as vague as unknown() */

    template <gpucore_type>
    DEVICE void start(const reduce_short_arguments &, const char *, unsigned)
    {
    }

    template <class Visit>
    static DEVICE void with_type(const reduce_short_arguments &args, Visit visit)
    {
        const gpucore_type type = args.job.format.type;
        if (sizeof...(Others) == 0 || type == Type || (Type < GPUCORE_F16 && type == Type - 1))
            visit(std::integral_constant<gpucore_type, Type>{});
        else if constexpr (sizeof...(Others) != 0)
            total_of<Others...>::with_type(args, visit);
    }
};

/* In an unrolled loop, or the compiler would keep each multiple of the pointer's step in registers. */
DEVICE void step_singly([[maybe_unused]] const char *&data)
{
#ifdef __CUDA_ARCH__
    asm volatile("" : "+l"(data));
#endif
}

/* Adds `count` elements, Count at a time. They lie `step` bytes apart from `data` on, but for a gap after the
 * first `before`. The k-th is number index(k) of the group. The whole warp must call it. */
template <gpucore_type Type, unsigned Count, class Total, class Index>
DEVICE void add_singles(const reduce_short_arguments &args, Total &total, const char *data, size_t step,
                        unsigned count, Index index, unsigned before = 0, unsigned gap = 0)
{
#pragma unroll 1
    for (unsigned done = 0; __any_sync(ALL_LANES, done < count); done += Count) {
        const unsigned present = count - min(done, count);
        std::conditional_t<SIZE_OF<Type> == 8, uint64_t, uint32_t> single[Count] = {};
#pragma unroll
        for (unsigned k = 0; k < Count; k++, data += step) {
            if (Count > 4)
                step_singly(data);
            if (k < present)
                single[k] = static_cast<std::decay_t<decltype(*single)>>(
                    element_load(Type, data + (done + k < before ? 0 : gap)));
        }
        if (Count > 4)
            __syncwarp(); /* or the compiler would put off the loads */
        pack<SIZE_OF<Type>, Count> elements = {};
#pragma unroll
        for (unsigned k = 0; k < Count; k++)
            elements.set(k, single[k]);
        total.template add<Type>(
            args, elements, [&](unsigned k) { return index(done + k); }, present);
    }
}

constexpr unsigned PREFETCH_VECTORS = 384; /* more than are ever staged */

/* Adds a member's share of the `count` aligned vectors from element `first` on. Each team starts where its
 * lanes meet no others in a bank of shared memory, and wraps around. The whole warp must call it. */
template <gpucore_type Type, class Total>
DEVICE void add_vectors(const reduce_short_arguments &args, Total &total, const char *data, unsigned first,
                        unsigned count, const team_pass &pass)
{
    constexpr unsigned PER_VECTOR = VECTOR_BYTES / SIZE_OF<Type>;
    constexpr unsigned LOADS = Total::template LOADS<Type>;
    const char *start = data + first * SIZE_OF<Type>;
    const unsigned bank = static_cast<unsigned>(reinterpret_cast<uintptr_t>(start)) / VECTOR_BYTES;
    const unsigned rotation = (lane_index() - pass.member - bank) & (count >= 8 ? 7 : count >= 4 ? 3 : 0);
#pragma unroll 1
    for (unsigned done = 0; __any_sync(ALL_LANES, done < count); done += LOADS * pass.team) {
        const auto exists = [&](unsigned v) { return done + v * pass.team + pass.member < count; };
        const auto place = [&](unsigned v) {
            const unsigned rotated = done + v * pass.team + pass.member + rotation;
            return min(rotated, rotated - count);
        };
        pack<SIZE_OF<Type>, PER_VECTOR> vector[LOADS] = {};
#pragma unroll
        for (unsigned v = 0; v < LOADS; v++)
            if (exists(v))
                vector[v].load_aligned(start + size_t{place(v)} * VECTOR_BYTES);
        /* A warp that is alone with a long segment would otherwise end long after the others. */
        const unsigned ahead = done + PREFETCH_VECTORS + LOADS * pass.member;
        if (ahead < count && args.job.offsets)
            prefetch(start + size_t{ahead} * VECTOR_BYTES);
            /* Without the votes, the compiler would put off the loads. */
#pragma unroll
        for (unsigned v = 0; v < LOADS; v++)
            if (__any_sync(ALL_LANES, exists(v)))
                total.template add<Type>(
                    args, vector[v], [&](unsigned k) { return first + place(v) * PER_VECTOR + k; },
                    exists(v) ? PER_VECTOR : 0);
    }
}

/* A member takes its turns at a group in either kind of memory. The whole warp must call it. */
template <gpucore_type Type, class Total>
DEVICE void walk_in_team(const reduce_short_arguments &args, Total &total, const char *data, unsigned length,
                         const team_pass &pass)
{
    constexpr unsigned SIZE = SIZE_OF<Type>;
    constexpr unsigned PER_VECTOR = VECTOR_BYTES / SIZE;
    const auto turns = [&](unsigned count) {
        /* Exact for up to 2^20 elements. */
        return static_cast<unsigned>(__fdividef(static_cast<float>(count + pass.team - pass.member) - 0.5F,
                                                static_cast<float>(pass.team)));
    };
    const auto own = [&](unsigned turn) { return pass.member + turn * pass.team; };
    const size_t step = args.job.x.step;
    total.template start<Type>(args, data, length);
    if (!args.dense && step != SIZE) {
        add_singles<Type, Total::template LOADS<Type> *(SIZE == 8 ? 2 : 4)>(
            args, total, global(data + pass.member * step), pass.team * step, turns(length), own);
        return;
    }
    const unsigned head =
        min(static_cast<unsigned>(0 - reinterpret_cast<uintptr_t>(data)) % VECTOR_BYTES / SIZE, length);
    const unsigned body = (length - head) / PER_VECTOR * PER_VECTOR;
    add_vectors<Type>(args, total, data, head, body / PER_VECTOR, pass);
    add_singles<Type, (SIZE == 8   ? 1
                       : SIZE == 4 ? 2
                                   : 4)>(
        args, total, data + pass.member * SIZE, pass.team * SIZE, turns(length - body),
        [&](unsigned turn) { return own(turn) < head ? own(turn) : own(turn) + body; }, turns(head),
        body * SIZE);
}

/* One pass takes all staged groups, unless that would leave too few lanes for the longest. */
DEVICE unsigned staged_lanes_for_teams(unsigned waiting, unsigned bytes)
{
    if (set_bits(waiting) <= WARP / 2)
        return waiting;
    const unsigned total = warp_total(has_own_lane(waiting) ? bytes : 0);
    if (waiting & __ballot_sync(ALL_LANES, bytes > total / 8))
        return waiting & __ballot_sync(ALL_LANES, bytes > total / WARP);
    return set_bits(waiting) > 3 * WARP / 4 ? 0 : waiting;
}

/* Gives `found` the result of each lane that is `ready`. */
template <class Total>
DEVICE void walk_in_teams(const reduce_short_arguments &args, unsigned ready, const char *data,
                          unsigned length, unsigned bytes, bool staged, typename Total::result &found)
{
    while (ready) {
        const unsigned lanes =
            staged ? staged_lanes_for_teams(ready, bytes) : lanes_for_teams(args, ready, bytes, 4096);
        const team_pass pass =
            lanes ? weighted_teams(lanes, has_own_lane(lanes) ? length : 0) : lone_pass(ready);
        ready &= ~pass.served;
        const char *walked = copy_of_lane(data, pass.owner);
        const unsigned count = value_of_lane(length, pass.owner);
        Total total;
        Total::with_type(args, [&](auto type) {
            walk_in_team<decltype(type)::value>(args, total, walked, pass.has_group ? count : 0, pass);
        });
#pragma unroll 1
        for (unsigned distance = 1; __any_sync(ALL_LANES, distance < pass.team); distance *= 2) {
            const typename Total::result other = copy_of_lane(total.own, (lane_index() + distance) % WARP);
            if (pass.member + distance < pass.team)
                total.merge(other);
        }
        const typename Total::result result = copy_of_lane(total.own, pass.leader % WARP);
        if (has_own_lane(pass.served))
            found = result;
    }
}

constexpr unsigned TINY_BYTES = 64;

/* Each lane walks a few staged elements, which may be `padded` with zeros to whole vectors. */
template <class Total>
DEVICE typename Total::result walk_tiny(const reduce_short_arguments &args, const char *data, unsigned length,
                                        bool padded = false)
{
    Total total;
    Total::with_type(args, [&](auto type) {
        constexpr gpucore_type TYPE = decltype(type)::value;
        total.template start<TYPE>(args, data, length);
        constexpr unsigned SIZE = SIZE_OF<TYPE>;
        /* Single elements of such groups would meet in banks. */
        if (!padded &&
            !__all_sync(ALL_LANES,
                        length == 0 ||
                            (reinterpret_cast<uintptr_t>(data) | length * SIZE) % VECTOR_BYTES == 0)) {
            add_singles<TYPE, (SIZE == 8 ? 2 : 4)>(args, total, data, SIZE, length,
                                                   [](unsigned k) { return k; });
            return;
        }
        constexpr unsigned PER_VECTOR = VECTOR_BYTES / SIZE;
        /* So would an even number of vectors, but for a start of each lane's own. */
        const unsigned vectors = (length + PER_VECTOR - 1) / PER_VECTOR;
        unsigned first = lane_index() % 8 * (vectors & (0 - vectors)) / 8 * PER_VECTOR;
#pragma unroll 1
        for (unsigned left = vectors; left; left--) {
            pack<SIZE, PER_VECTOR> vector;
            vector.load_aligned(data + first * SIZE);
            total.template add<TYPE>(
                args, vector, [&](unsigned k) { return first + k; }, min(length - first, PER_VECTOR));
            first = first + PER_VECTOR < length ? first + PER_VECTOR : 0;
        }
    });
    return total.own;
}

DEVICE const char *group_data(const reduce_short_arguments &args, const short_group &group)
{
    return reduce_address(&args.job.x, 0, 0, 0) + (args.job.offsets ? group.begin : group.index) * args.pitch;
}

/* Whether the warp's elements, of which each lane has the top of one, have both signs, and exponents so far
 * apart that bounds would not survive their cancelling. */
DEVICE bool looks_wide(uint32_t top, bool is_f64)
{
    const bool is_small = warp_largest(2 * top) - 2 * top > (is_f64 ? 64U << 21 : 40U << 24) && 2 * top != 0;
    const unsigned negative = __ballot_sync(ALL_LANES, top >> 31);
    return set_bits(__ballot_sync(ALL_LANES, is_small)) >= 4 && negative != 0 && negative != ALL_LANES;
}

/* The same for the start of a share of bf16, f32 or f64. */
DEVICE bool may_cancel_widely(const reduce_short_arguments &args, warp_share share)
{
    const gpucore_reduce_job &job = args.job;
    const size_t begin = job.offsets ? min_size(reduce_offset(&job, share.first), job.length - WARP) : 0;
    const char *end =
        group_data(args, {share.first, begin, 0}) + (lane_index() + 1) * type_size(job.format.type);
    return looks_wide(static_cast<uint32_t>(element_load(GPUCORE_U16, global(end - 2)) << 16),
                      job.format.type == GPUCORE_F64);
}

/* Returns the result of each lane's group, if it is `wanted`. Where most groups cancel, the others get
 * Total::unknown(). The whole warp must call it. */
template <class Total>
DEVICE typename Total::result walk_round(const reduce_short_arguments &args, staged_window &window,
                                         const short_group &own, bool wanted)
{
    const char *data = group_data(args, own);
    unsigned size = 0;
    Total::with_type(args, [&](auto type) { size = SIZE_OF<decltype(type)::value>; });
    const unsigned bytes = own.length * size;
    typename Total::result found = {};
    const unsigned round = __ballot_sync(ALL_LANES, wanted && bytes);
    for (unsigned waiting = round; waiting;) {
        const unsigned staged = args.dense ? window.cover(waiting, data, bytes, waiting == round) : 0;
        const unsigned alone = Total::IS_LIGHT ? staged & __ballot_sync(ALL_LANES, bytes < TINY_BYTES) : 0;
        if (Total::IS_LIGHT && alone) {
            const auto result =
                walk_tiny<Total>(args, window.copy_of(data), has_own_lane(alone) ? own.length : 0);
            if (alone == round)
                return result;
            if (has_own_lane(alone))
                found = result;
        }
        /* Such rounds have too few bytes under way. */
        if (!args.dense && !args.interleaved && bytes <= VECTOR_BYTES)
            prefetch(data + 1024);
        const unsigned ready = staged ? staged : args.dense ? waiting & (0 - waiting) : waiting;
        waiting &= ~ready;
        walk_in_teams<Total>(args, ready & ~alone, staged ? window.copy_of(data) : data, own.length, bytes,
                             staged, found);
        if constexpr (Total::CANCELS) {
            if (waiting && is_mostly_true(ready, Total::has_cancelled(found))) {
                if (has_own_lane(waiting))
                    found = Total::unknown();
                break;
            }
        }
    }
    return found;
}

/* Rounds that end with Total::finish(args, group, result), which returns whether it has written the result.
 * Once a round leaves most groups undecided, the later ones are left so too, and are read just once. */
template <class Total>
struct lean_rounds {
    /* These spare most of a round's instructions: a window holds many rounds, each lane's row at a known
     * place. */
    static DEVICE void run_tiny_rows(const reduce_short_arguments &args, warp_share share)
    {
        const auto row_bytes = static_cast<unsigned>(args.length * args.job.x.step);
        const auto bytes = args.dense ? static_cast<unsigned>(args.pitch)
                                      : (row_bytes + VECTOR_BYTES - 1) / VECTOR_BYTES * VECTOR_BYTES;
        const auto rows = static_cast<unsigned>(share.end - share.first);
        const unsigned per_window = staged_window::MOST_BYTES / WARP / bytes * WARP;
        if (args.copy_unit == 4)
            fill_room(0);
        for (unsigned first = 0; first < rows; first += per_window) {
            const unsigned end = min(first + per_window, rows);
            const staged_window window = {reduce_address(&args.job.x, share.first + first, 0, 0),
                                          (end - first) * bytes};
            if (args.dense)
                window.load();
            else if (args.copy_unit == VECTOR_BYTES)
                stage_pitched_rows<uint4>(window.begin, args.pitch, end - first, row_bytes);
            else
                stage_pitched_rows<uint32_t>(window.begin, args.pitch, end - first, row_bytes);
            const char *data = reinterpret_cast<const char *>(own_space().room) + lane_index() * bytes +
                               (args.dense ? reinterpret_cast<uintptr_t>(window.begin) % VECTOR_BYTES : 0);
#pragma unroll 1
            for (unsigned round = first; round < end; round += WARP, data += WARP * bytes) {
                const bool exists = round + lane_index() < end;
                const auto found = walk_tiny<Total>(args, data, exists ? args.length : 0, !args.dense);
                const bool open =
                    exists &&
                    !Total::finish(args, {share.first + round + lane_index(), 0, args.length}, found);
                if (open)
                    leave_undecided(round / WARP);
                if (Total::CANCELS && round == 0 && is_mostly_true(ALL_LANES, open) &&
                    give_up_from(args, 1, share.end))
                    return;
            }
        }
    }

    static DEVICE void run(const reduce_short_arguments &args, warp_share share)
    {
        if (args.copy_unit || (args.dense && !args.job.offsets && args.pitch - 1 < TINY_BYTES - 1))
            return run_tiny_rows(args, share);
        staged_window window;
        if (Total::CANCELS && args.samples && may_cancel_widely(args, share) &&
            give_up_from(args, 0, share.end))
            return;
        for_each_round<Total::CANCELS>(args, share, [&](const short_group &own, bool has_group) {
            const auto found = walk_round<Total>(args, window, own, has_group);
            return has_group && !Total::finish(args, own, found);
        });
    }
};

#endif
