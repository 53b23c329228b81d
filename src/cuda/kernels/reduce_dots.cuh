/* Dots of short rows of bytes, or of floats of up to 32 bits with results as narrow, where the rows of both
 * operands are whole words. Such a pair has too few instructions to spare for the general walk. */
#ifndef GPUCORE_CUDA_KERNELS_REDUCE_DOTS_CUH
#define GPUCORE_CUDA_KERNELS_REDUCE_DOTS_CUH

#include "cuda/kernels/reduce_lean.cuh"

constexpr unsigned DOT_LOADS = 4; /* the vectors of each operand that a lane asks for at once */

template <gpucore_type Type>
using dot_vector = pack<SIZE_OF<Type>, VECTOR_BYTES / SIZE_OF<Type>>;

template <gpucore_type Type>
DEVICE void add_dot(bounds &sum, const dot_vector<Type> &x, const dot_vector<Type> &y)
{
    if constexpr (Type <= GPUCORE_U8) {
        using word = std::conditional_t<Type == GPUCORE_I8, int, unsigned>;
        word dot = 0;
#pragma unroll
        for (unsigned k = 0; k < x.WORDS; k++)
            dot = __dp4a(static_cast<word>(x.word[k]), static_cast<word>(y.word[k]), dot);
        sum.add(static_cast<double>(dot));
    } else {
        constexpr unsigned COUNT = VECTOR_BYTES / SIZE_OF<Type>;
        const auto left = [&](unsigned k) { return element_to_f32(Type, x.get(k)); };
        const auto right = [&](unsigned k) { return element_to_f32(Type, y.get(k)); };
        const f32_product_sum dot = sum_products_in_f32<COUNT>(left, right);
        if (dot.is_valid)
            return sum.add_products(dot);
#pragma unroll
        for (unsigned k = 0; k < COUNT; k++)
            sum.add_product(left(k), right(k));
    }
}

/* A member's part of the vectors of a row that a team takes from byte `first` on. Zeros follow the row's end.
 * Members take turns by words if the row is not aligned, as a dot has no order. */
template <gpucore_type Type, bool IsAligned>
DEVICE dot_vector<Type> load_for_dot(const char *row, unsigned first, unsigned bytes, const team_pass &pass)
{
    dot_vector<Type> vector = {};
    if constexpr (IsAligned) {
        const unsigned place = first + pass.member * VECTOR_BYTES;
        if (place < bytes)
            vector.load_aligned(row + place);
    } else {
#pragma unroll
        for (unsigned k = 0; k < vector.WORDS; k++) {
            const unsigned place = first + (k * pass.team + pass.member) * 4;
            if (place < bytes)
                vector.word[k] = *reinterpret_cast<const any32 *>(row + place);
        }
    }
    return vector;
}

/* Returns the bounds of each lane's dot. The whole warp must call it. */
template <gpucore_type Type>
DEVICE bounds dots_of_round(const reduce_short_arguments &args, const short_group &own, bool has_group)
{
    const unsigned bytes = args.length * SIZE_OF<Type>;
    const unsigned side_by_side = WARP >> min(bit_length((bytes - 1) / (DOT_LOADS * VECTOR_BYTES)), 5);
    /* Such rounds have too few bytes under way. */
    const size_t ahead = own.index + 4 * WARP;
    if (bytes <= 2 * VECTOR_BYTES && ahead < args.job.groups) {
        prefetch(reduce_address(&args.job.x, ahead, 0, 0));
        if (args.job.y.group)
            prefetch(reduce_address(&args.job.y, ahead, 0, 0));
    }
    bounds found;
    for (unsigned waiting = __ballot_sync(ALL_LANES, has_group); waiting;) {
        const team_pass pass =
            side_by_side == WARP ? lone_pass(waiting) : equal_teams(first_lanes_of(waiting, side_by_side));
        waiting &= ~pass.served;
        const size_t group = min_size(value_of_lane(own.index, pass.owner), args.job.groups - 1);
        const char *x = global(reduce_address(&args.job.x, group, 0, 0));
        const char *y = global(reduce_address(&args.job.y, group, 0, 0));
        const unsigned step = pass.team * VECTOR_BYTES;
        bounds sum;
#pragma unroll 1
        for (unsigned done = 0; done < bytes; done += DOT_LOADS * step) {
            dot_vector<Type> left[DOT_LOADS], right[DOT_LOADS];
            const auto load = [&](auto is_aligned) {
#pragma unroll
                for (unsigned v = 0; v < DOT_LOADS; v++) {
                    left[v] =
                        load_for_dot<Type, decltype(is_aligned)::value>(x, done + v * step, bytes, pass);
                    right[v] =
                        load_for_dot<Type, decltype(is_aligned)::value>(y, done + v * step, bytes, pass);
                }
            };
            if (args.dot_unit == VECTOR_BYTES)
                load(std::true_type{});
            else
                load(std::false_type{});
            __syncwarp(); /* or the compiler would put off the loads */
#pragma unroll
            for (unsigned v = 0; v < DOT_LOADS; v++)
                if (done + v * step < bytes)
                    add_dot<Type>(sum, left[v], right[v]);
        }
        sum.merge_team(pass.team);
        sum = copy_of_lane(sum, pass.leader % WARP);
        if (has_own_lane(pass.served))
            found = sum;
    }
    return found;
}

/* The sums cannot overflow, so one that is not finite is the answer. */
DEVICE void run_dots_of_words(const reduce_short_arguments &args, warp_share share)
{
    for_each_round<true>(args, share, [&](const short_group &own, bool has_group) {
        bounds dot;
        with_one_of<GPUCORE_F32, GPUCORE_F16, GPUCORE_BF16, GPUCORE_I8, GPUCORE_U8>(
            args.job.format.type,
            [&](auto type) { dot = dots_of_round<decltype(type)::value>(args, own, has_group); });
        return has_group && !store_bounded(args, *args.job.outputs, own.index, dot);
    });
}

#endif
