/* Sums and means of many short groups. Each group has just a few instructions to spare, so these kernels
 * leave out all that other reductions need. */
#include "cuda/kernels/reduce_rounds.cuh"

namespace
{

constexpr unsigned VECTOR_BYTES = 16;
/* Rounds of tiny groups have too few bytes under way. On an H100 this gains rows of 3 f32 a fifth; for rows
 * of 8 or more, prefetching loses. */
constexpr unsigned TINY_PREFETCH_BYTES = 1024;

/* A sum of f64 may overflow on the way. Its scaled copy cannot, and so shows true infinities and NaNs. */
struct plain_sum {
    interval_sum sum;
    double scaled = 0;

    template <gpucore_type Type>
    DEVICE void write(sum_note &note) const
    {
        note.sum = sum.estimated();
        note.unless_finite = Type == GPUCORE_F64 ? scaled : sum.high;
    }

    template <gpucore_type Type, unsigned Count, class Element>
    DEVICE void add(Element element)
    {
        if constexpr (Type < GPUCORE_F16) {
            /* A short group's integers add exactly in a double. */
            std::conditional_t<(Type < GPUCORE_I32), int32_t, int64_t> total = 0;
#pragma unroll
            for (unsigned k = 0; k < Count; k++)
                total += static_cast<decltype(total)>(element_integer(Type, element(k)));
            sum.high += static_cast<double>(total);
        } else if constexpr (Type == GPUCORE_F16) {
            double total = 0;
#pragma unroll
            for (unsigned k = 0; k < Count; k++)
                total += element_to_f64(Type, element(k));
            sum.add(total);
        } else {
#pragma unroll
            for (unsigned k = 0; k < Count; k++) {
                sum.add(element_to_f64(Type, element(k)));
                if (Type == GPUCORE_F64)
                    scaled = __builtin_fma(f64_from_bits(element(k)), 0x1p-64, scaled);
            }
        }
    }
};

template <gpucore_type Type>
using bits_of = std::conditional_t<Type == GPUCORE_F64, uint64_t, uint32_t>;

template <gpucore_type Type>
constexpr unsigned SIZE_OF = Type == GPUCORE_F64                                                 ? 8
                             : Type == GPUCORE_F32 || Type == GPUCORE_I32 || Type == GPUCORE_U32 ? 4
                             : Type <= GPUCORE_U8                                                ? 1
                                                                                                 : 2;

/* Adds `count` elements that lie `step` bytes apart, Count at a time. */
template <gpucore_type Type, unsigned Count>
DEVICE void add_singles(plain_sum &total, const char *address, size_t step, unsigned count)
{
#pragma unroll 1
    for (int left = static_cast<int>(count); left > 0; left -= Count) {
        bits_of<Type> single[Count];
#pragma unroll
        for (int k = 0; k < static_cast<int>(Count); k++, address += step)
            single[k] = k < left ? static_cast<bits_of<Type>>(element_load(Type, global(address))) : 0;
        total.add<Type, Count>([&](unsigned k) { return single[k]; });
    }
}

/* The same for aligned vectors. */
template <gpucore_type Type, unsigned Count>
DEVICE void add_vectors(plain_sum &total, const char *address, unsigned step, unsigned count)
{
    constexpr unsigned PER_VECTOR = VECTOR_BYTES / SIZE_OF<Type>;
#pragma unroll 1
    for (int left = static_cast<int>(count); left > 0; left -= Count, address += Count * step) {
        pack<SIZE_OF<Type>, PER_VECTOR> vector[Count] = {};
#pragma unroll
        for (int v = 0; v < static_cast<int>(Count); v++)
            if (v < left)
                vector[v].load_aligned(global(address + v * step));
/* Left to skip each missing vector, the compiler would also put off the loads. */
#pragma unroll
        for (int v = 0; v < static_cast<int>(Count); v++)
            if (v < static_cast<int>(Count) / 2 ||
                __any_sync(__activemask(), left > static_cast<int>(Count) / 2))
                total.add<Type, PER_VECTOR>([&](unsigned k) { return vector[v].get(k); });
    }
}

/* A lane walks a few adjacent elements. */
template <gpucore_type Type>
DEVICE void walk_alone(plain_sum &total, const char *data, unsigned length)
{
    const unsigned bytes = length * SIZE_OF<Type>;
    /* Lanes that took different loops would wait for each other. */
    if (__all_sync(ALL_LANES, (reinterpret_cast<uintptr_t>(data) | bytes) % VECTOR_BYTES == 0))
        add_vectors<Type, 2>(total, data, VECTOR_BYTES, bytes / VECTOR_BYTES);
    else
        add_singles<Type, 4>(total, data, SIZE_OF<Type>, length);
}

/* A member takes its turns at a group's aligned vectors, and at the elements on either side. */
template <gpucore_type Type>
DEVICE void walk_in_team(plain_sum &total, const char *data, size_t step, unsigned length, unsigned team)
{
    constexpr unsigned SIZE = SIZE_OF<Type>;
    constexpr unsigned PER_VECTOR = VECTOR_BYTES / SIZE;
    const unsigned member = lane_index() & (team - 1);
    const auto turns = [&](unsigned count) { return (count + team - 1 - member) >> (__ffs(team) - 1); };
    if (step != SIZE || team == 1) {
        add_singles<Type, SIZE == 8 ? 8 : 16>(total, data + member * step, team * step, turns(length));
        return;
    }
    const unsigned head =
        min(static_cast<unsigned>(0 - reinterpret_cast<uintptr_t>(data)) % VECTOR_BYTES / SIZE, length);
    const unsigned vectors = (length - head) / PER_VECTOR;
    add_vectors < Type, SIZE<4 ? 2 : 4>(total, data + head * SIZE + member * VECTOR_BYTES,
                                        team * VECTOR_BYTES, turns(vectors));
#pragma unroll 1
    for (unsigned i = member; i < length - vectors * PER_VECTOR; i += team)
        add_singles<Type, 1>(total, data + (i < head ? i : i + vectors * PER_VECTOR) * SIZE, 0, 1);
}

/* Calls visit() with the job's type as a constant. A Type of GPUCORE_NONE stands for any of 4 bytes or fewer
 * but f32. */
template <gpucore_type Type, class Visit>
DEVICE void with_type(gpucore_type type, Visit visit)
{
    if constexpr (Type != GPUCORE_NONE)
        visit(std::integral_constant<gpucore_type, Type>{});
    else if (type == GPUCORE_U8)
        with_type<GPUCORE_U8>(type, visit);
    else if (type == GPUCORE_I8)
        with_type<GPUCORE_I8>(type, visit);
    else if (type == GPUCORE_U16)
        with_type<GPUCORE_U16>(type, visit);
    else if (type == GPUCORE_I16)
        with_type<GPUCORE_I16>(type, visit);
    else if (type == GPUCORE_U32)
        with_type<GPUCORE_U32>(type, visit);
    else if (type == GPUCORE_I32)
        with_type<GPUCORE_I32>(type, visit);
    else if (type == GPUCORE_F16)
        with_type<GPUCORE_F16>(type, visit);
    else
        with_type<GPUCORE_BF16>(type, visit);
}

/* Writes the usual kinds of result, if the sum decides them. */
DEVICE bool finish_quickly(const reduce_output &output, size_t group, unsigned length, estimate sum)
{
    char *address = output.data + group * output.stride;
    const bool one_double = sum.low == 0 && sum.radius == 0 && output.op == GPUCORE_SUM;
    uint64_t bits;
    bool overflow;
    if (one_double && output.type == GPUCORE_F32) {
        element_store(GPUCORE_F32, address, f32_bits(static_cast<float>(sum.high)));
    } else if (output.type >= GPUCORE_F32) {
        const estimate value = output.op == GPUCORE_MEAN ? estimate_divide(sum, length) : sum;
        if (output.type == GPUCORE_F32 ? !estimate_round(GPUCORE_F32, value, &bits, &overflow)
                                       : !estimate_round(GPUCORE_F64, value, &bits, &overflow))
            return false;
        element_store(output.type == GPUCORE_F32 ? GPUCORE_F32 : GPUCORE_F64, address, bits);
    } else {
        const bool fits =
            sum.high < 0x1p31 && sum.high >= (type_is_signed_integer(output.type) ? -0x1p31 : 0);
        if (output.type < GPUCORE_I32 || output.type > GPUCORE_U64 || !fits)
            return false;
        element_store(output.type >= GPUCORE_I64 ? GPUCORE_I64 : GPUCORE_I32, address,
                      static_cast<uint64_t>(static_cast<int32_t>(sum.high)));
    }
    return true;
}

__device__ __noinline__ void finish_notes(const reduce_short_arguments &args, size_t first, bool pending)
{
    const sum_note &note = warp_notes<sum_note>(args)[lane_index()];
    reduction_summary summary = {};
    if (pending) {
        summary.tally.count = note.length;
        summary.sum = note.sum;
        summary.special = unrounded_from_element(GPUCORE_F64, f64_bits(note.unless_finite)).special;
    }
    finish_round(args, first, pending, summary);
}

/* Teams walk the groups of the lanes that wait. Each group comes from its note, and its sum goes there. */
template <gpucore_type Type>
DEVICE void walk_in_teams(const reduce_short_arguments &args, unsigned waiting, unsigned own_team)
{
    __syncwarp();
    while (waiting) {
        const team_pass pass = next_pass(waiting, own_team);
        waiting &= ~pass.served;
        sum_note &note = warp_notes<sum_note>(args)[max(pass.owner, 0)];
        plain_sum part;
        with_type<Type>(args.job.format.type, [&](auto stored) {
            walk_in_team<decltype(stored)::value>(part, note.data, args.job.x.step,
                                                  pass.owner < 0 ? 0 : note.length, pass.team);
        });
        part.sum.merge_team(pass.team);
        if (Type == GPUCORE_F64)
            part.scaled = warp_sum(part.scaled, pass.team);
        if (pass.owner >= 0 && (lane_index() & (pass.team - 1)) == 0)
            part.write<Type>(note);
    }
    __syncwarp();
}

/* Returns whether the lane has left a note instead of its result. */
template <gpucore_type Type>
DEVICE bool sum_round(const reduce_short_arguments &args, const short_group &own, bool has_group)
{
    const gpucore_reduce_job &job = args.job;
    const auto size = static_cast<unsigned>(type_size(Type ? Type : job.format.type));
    const char *data =
        reduce_address(&job.x, 0, 0, 0) + (job.offsets ? own.begin * job.x.step : own.index * job.x.group);
    const unsigned bytes = own.length * size;
    const bool alone = has_group && bytes <= LONE_BYTES && job.x.step == size;
    const unsigned waiting = __ballot_sync(ALL_LANES, has_group && !alone);

    /* Several passes would each wait for memory, so a short round is asked for at once. */
    if (waiting && !args.interleaved && bytes <= 256) {
        prefetch(data);
        if (bytes > 128)
            prefetch(data + 128);
    } else if (!waiting && bytes <= VECTOR_BYTES) {
        prefetch(data + TINY_PREFETCH_BYTES);
    }
    plain_sum total;
    with_type<Type>(job.format.type, [&](auto stored) {
        walk_alone<decltype(stored)::value>(total, alone ? data : nullptr, alone ? own.length : 0);
    });
    sum_note result = {{0, 0, 0}, 0, data, own.length};
    total.write<Type>(result);

    sum_note &note = warp_notes<sum_note>(args)[lane_index()];
    if (waiting) {
        note = result;
        walk_in_teams<Type>(args, waiting, team_for(args, bytes));
        result = note;
    }
    if (!has_group || finish_quickly(*job.outputs, own.index, result.length, result.sum))
        return false;
    note = result;
    return true;
}

template <gpucore_type Type>
DEVICE void sum_groups(const reduce_short_arguments &args)
{
    for_each_round(
        args, [&](const short_group &own, bool has_group) { return sum_round<Type>(args, own, has_group); },
        [](auto &&...round) { finish_notes(round...); });
}

} // namespace

#define SUMS_KERNEL extern "C" __global__ void __launch_bounds__(REDUCE_THREADS, 4)

SUMS_KERNEL gpucore_sum_short_f32(const reduce_short_arguments __grid_constant__ args)
{
    sum_groups<GPUCORE_F32>(args);
}

SUMS_KERNEL gpucore_sum_short_f64(const reduce_short_arguments __grid_constant__ args)
{
    sum_groups<GPUCORE_F64>(args);
}

SUMS_KERNEL gpucore_sum_short_narrow(const reduce_short_arguments __grid_constant__ args)
{
    sum_groups<GPUCORE_NONE>(args);
}
