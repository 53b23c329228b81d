/*
 * The walk of kernels that get one kind of result from each short group. A group has just a few instructions
 * to spare, so these leave out all that other reductions need.
 *
 * What they gather is a Total, which has:
 *   with_type(job, visit)   calls visit() with the type to load, as a constant
 *   add<Type, Count>(args, element, place)
 *   merge_team(team)
 *   outcome(), of the type `result`
 *   finish(args, group, result)   writes the output, or returns false to leave a note
 */
#ifndef GPUCORE_CUDA_KERNELS_REDUCE_LEAN_CUH
#define GPUCORE_CUDA_KERNELS_REDUCE_LEAN_CUH

#include "cuda/kernels/reduce_rounds.cuh"

#define LEAN_KERNEL extern "C" __global__ void __launch_bounds__(REDUCE_THREADS, 4)

constexpr unsigned VECTOR_BYTES = 16;
/* Rounds of tiny groups have too few bytes under way. On an H100 this gains rows of 3 f32 a fifth; for rows
 * of 8 or more, prefetching loses. */
constexpr unsigned TINY_PREFETCH_BYTES = 1024;

template <gpucore_type Type>
constexpr unsigned SIZE_OF = Type <= GPUCORE_U8                                                  ? 1
                             : Type == GPUCORE_I32 || Type == GPUCORE_U32 || Type == GPUCORE_F32 ? 4
                             : Type == GPUCORE_I64 || Type == GPUCORE_U64 || Type == GPUCORE_F64 ? 8
                                                                                                 : 2;

/* Calls visit() with `type` as a constant. */
template <gpucore_type... Types, class Visit>
DEVICE void with_one_of(gpucore_type type, Visit visit)
{
    (void)((type == Types && (visit(std::integral_constant<gpucore_type, Types>{}), true)) || ...);
}

DEVICE unsigned special_of(double value)
{
    return unrounded_from_element(GPUCORE_F64, f64_bits(value)).special;
}

/* Element k is number first + k * step of its group. Those from `present` on do not exist, and are zero. */
struct element_place {
    unsigned first, step, present;
};

/* A group on its way to a team, and its result on the way back. */
template <class Total>
struct lean_note {
    typename Total::result result;
    const char *data;
    unsigned length;
};

/* Adds the elements of a place, which lie `bytes` apart, Count at a time. */
template <gpucore_type Type, unsigned Count, class Total>
DEVICE void add_singles(const reduce_short_arguments &args, Total &total, const char *address, size_t bytes,
                        element_place place)
{
#pragma unroll 1
    for (; static_cast<int>(place.present) > 0; place.present -= Count, place.first += Count * place.step) {
        using bits = std::conditional_t<SIZE_OF<Type> == 8, uint64_t, uint32_t>;
        bits single[Count];
#pragma unroll
        for (unsigned k = 0; k < Count; k++, address += bytes)
            single[k] = k < place.present ? static_cast<bits>(element_load(Type, global(address))) : 0;
        total.template add<Type, Count>(
            args, [&](unsigned k) { return single[k]; }, place);
    }
}

/* Adds `count` aligned vectors, every `team`th one from element `first` on, Count at a time. */
template <gpucore_type Type, unsigned Count, class Total>
DEVICE void add_vectors(const reduce_short_arguments &args, Total &total, const char *data, unsigned first,
                        unsigned team, unsigned count)
{
    constexpr unsigned PER_VECTOR = VECTOR_BYTES / SIZE_OF<Type>;
    const char *address = data + first * SIZE_OF<Type>;
#pragma unroll 1
    for (unsigned left = count; static_cast<int>(left) > 0; left -= Count) {
        pack<SIZE_OF<Type>, PER_VECTOR> vector[Count] = {};
#pragma unroll
        for (unsigned v = 0; v < Count; v++)
            if (v < left)
                vector[v].load_aligned(global(address + v * team * VECTOR_BYTES));
#pragma unroll
        for (unsigned v = 0; v < Count; v++) {
            /* Left to skip each missing vector, the compiler would also put off the loads. */
            if (v < Count / 2 || __any_sync(__activemask(), left > Count / 2))
                total.template add<Type, PER_VECTOR>(
                    args, [&](unsigned k) { return vector[v].get(k); },
                    {first + v * team * PER_VECTOR, 1, v < left ? PER_VECTOR : 0});
        }
        address += Count * team * VECTOR_BYTES;
        first += Count * team * PER_VECTOR;
    }
}

/* A lane walks a few adjacent elements. The whole warp must call it. */
template <gpucore_type Type, class Total>
DEVICE void walk_alone(const reduce_short_arguments &args, Total &total, const char *data, unsigned length)
{
    const unsigned bytes = length * SIZE_OF<Type>;
    /* Lanes that took different loops would wait for each other. */
    if (__all_sync(ALL_LANES, bytes == 0 || (reinterpret_cast<uintptr_t>(data) | bytes) % VECTOR_BYTES == 0))
        add_vectors<Type, 2>(args, total, data, 0, 1, bytes / VECTOR_BYTES);
    else
        add_singles<Type, 4>(args, total, data, SIZE_OF<Type>, {0, 1, length});
}

/* A member takes its turns at a group's aligned vectors, and at the elements on either side. */
template <gpucore_type Type, class Total>
DEVICE void walk_in_team(const reduce_short_arguments &args, Total &total, const char *data, unsigned length,
                         unsigned team)
{
    constexpr unsigned SIZE = SIZE_OF<Type>;
    constexpr unsigned PER_VECTOR = VECTOR_BYTES / SIZE;
    const size_t step = args.job.x.step;
    const unsigned member = lane_index() & (team - 1);
    const auto turns = [&](unsigned count) { return (count + team - 1 - member) >> (lowest_set_bit(team)); };
    if (step != SIZE || team == 1) {
        add_singles<Type, SIZE == 8 ? 8 : 16>(args, total, data + member * step, team * step,
                                              {member, team, turns(length)});
        return;
    }
    const unsigned head =
        min(static_cast<unsigned>(0 - reinterpret_cast<uintptr_t>(data)) % VECTOR_BYTES / SIZE, length);
    const unsigned vectors = (length - head) / PER_VECTOR;
    add_vectors<Type, (SIZE < 4 ? 2 : 4)>(args, total, data, head + member * PER_VECTOR, team,
                                          turns(vectors));
#pragma unroll 1
    for (unsigned i = member; i < length - vectors * PER_VECTOR; i += team) {
        const unsigned index = i < head ? i : i + vectors * PER_VECTOR;
        add_singles<Type, 1>(args, total, data + index * SIZE, 0, {index, 1, 1});
    }
}

/* Teams walk the groups of the lanes that wait. Each group comes from its note, and its result goes there. */
template <class Total>
DEVICE void walk_in_teams(const reduce_short_arguments &args, unsigned waiting, unsigned own_team)
{
    __syncwarp();
    while (waiting) {
        const team_pass pass = next_pass(waiting, own_team);
        waiting &= ~pass.served;
        lean_note<Total> &note = warp_notes<lean_note<Total>>(args)[pass.owner];
        Total part;
        Total::with_type(args.job, [&](auto type) {
            walk_in_team<decltype(type)::value>(args, part, pass.has_group ? note.data : nullptr,
                                                pass.has_group ? note.length : 0, pass.team);
        });
        part.merge_team(pass.team);
        if (pass.has_group && (lane_index() & (pass.team - 1)) == 0)
            note.result = part.outcome();
    }
    __syncwarp();
}

/* Returns whether the lane has left a note instead of writing its result. */
template <class Total>
DEVICE bool lean_round(const reduce_short_arguments &args, const short_group &own, bool has_group)
{

    const gpucore_reduce_job &job = args.job;
    unsigned size = 0;
    Total::with_type(job, [&](auto type) { size = SIZE_OF<decltype(type)::value>; });
    const char *data =
        reduce_address(&job.x, 0, 0, 0) + (job.offsets ? own.begin * job.x.step : own.index * job.x.group);
    const unsigned bytes = own.length * size;
    const bool alone = bytes <= LONE_BYTES && job.x.step == size;
    const unsigned waiting = __ballot_sync(ALL_LANES, has_group && !alone);

    /* Several passes would each wait for memory, so a short round is asked for at once. */
    if (waiting && !args.interleaved && bytes <= 256) {
        prefetch(data);
        if (bytes > 128)
            prefetch(data + 128);
    } else if (!waiting && bytes <= VECTOR_BYTES) {
        prefetch(data + TINY_PREFETCH_BYTES);
    }
    Total total;
    Total::with_type(job, [&](auto type) {
        walk_alone<decltype(type)::value>(args, total, data, alone ? own.length : 0);
    });

    typename Total::result result = total.outcome();
    lean_note<Total> &note = warp_notes<lean_note<Total>>(args)[lane_index()];
    unsigned length = own.length;
    if (waiting) {
        note.result = result;
        note.data = data;
        note.length = length;
        walk_in_teams<Total>(args, waiting, team_for(args, bytes));
        result = note.result;
        length = note.length;
    }
    if (!has_group || Total::finish(args, {own.index, own.begin, length}, result))
        return false;
    note.result = result;
    note.length = length;
    return true;
}

#endif
