/* Dots of short groups of bf16, f32 or f64 that their first bounds leave open, at a cost that does not depend
 * on the exponents. The groups must be single runs. */
#ifndef GPUCORE_CUDA_KERNELS_REDUCE_PRODUCTS_CUH
#define GPUCORE_CUDA_KERNELS_REDUCE_PRODUCTS_CUH

#include "cuda/kernels/reduce_cancelling.cuh"

/* Every `stride`-th pair of a group from number `first` on, Count at a time. Zeros follow the last. A
 * Value of float serves bf16 too. */
template <class Value, unsigned Count>
struct factor_pairs {
    const char *x_data, *y_data;
    size_t x_step, y_step;
    bool widens;
    Value x[Count], y[Count];

    DEVICE factor_pairs(const gpucore_reduce_job &job, const short_group &group, unsigned first,
                        unsigned stride)
        : x_data(global(reduce_address(&job.x, data_group(job, group), 0, group.begin + first))),
          y_data(global(reduce_address(&job.y, data_group(job, group), 0, group.begin + first))),
          x_step(stride * job.x.step), y_step(stride * job.y.step),
          widens(std::is_same_v<Value, float> && job.format.type == GPUCORE_BF16)
    {
    }

    template <class Read>
    DEVICE void load_with(unsigned first, unsigned stride, unsigned length, Read read)
    {
#pragma unroll
        for (unsigned k = 0; k < Count; k++, x_data += x_step, y_data += y_step) {
            step_singly(x_data);
            step_singly(y_data);
            const bool exists = first + k * stride < length;
            x[k] = exists ? read(global(x_data)) : 0;
            y[k] = exists ? read(global(y_data)) : 0;
        }
    }

    DEVICE void load(unsigned first, unsigned stride, unsigned length)
    {
        if (widens)
            load_with(first, stride, length, [](const char *at) -> Value {
                return element_to_f32(GPUCORE_BF16, element_load(GPUCORE_BF16, at));
            });
        else
            load_with(first, stride, length,
                      [](const char *at) { return *reinterpret_cast<const Value *>(at); });
    }
};

/* Writes a dot of bf16 or f32, if about 100 bits of it decide the result. */
DEVICE bool store_dot(const reduce_short_arguments &args, size_t group, const interval_sum &sum)
{
    const reduce_output &output = *args.job.outputs;
    const auto end = [&](double low) {
        return output.type == GPUCORE_F64 ? sum.high + low : sum_rounded_to_odd(sum.high, low);
    };
    return is_finite(sum.high) &&
           store_bounded(args, output, group, {end(sum.low.below), end(sum.low.above)});
}

/* That of up to Count pairs of bf16 or f32. */
template <unsigned Count>
DEVICE interval_sum dot_in_order(const gpucore_reduce_job &job, const short_group &group)
{
    factor_pairs<float, Count> pairs(job, group, 0, 1);
    pairs.load(0, 1, group.length);
    double products[Count];
#pragma unroll
    for (unsigned k = 0; k < Count; k++)
        products[k] = static_cast<double>(pairs.x[k]) * pairs.y[k];
    return sorted_sum(products);
}

/* Products of bf16 have 16 bits, so that this many add exactly in a band of 32 exponents. */
constexpr unsigned EXACT_TURNS = 1 << (53 - 16 - 31);
constexpr unsigned LONGEST_BANDED_DOT = WARP * EXACT_TURNS;

/* A team has four lanes, or as many as its products need. Returns whether the
 * lane's group is still pending. The whole warp must call it. */
DEVICE bool dot_from_bands(const reduce_short_arguments &args, const short_group &own, bool pending)
{
    using bands = band_total<GPUCORE_BF16>;
    constexpr unsigned COUNT = 4;
    for_each_pass(
        args, own, pending && own.length <= LONGEST_BANDED_DOT,
        [](unsigned longest) {
            return WARP >> bit_length((max(longest, 4 * EXACT_TURNS) - 1) / EXACT_TURNS);
        },
        0,
        [&](const team_pass &pass, const char *, unsigned) {
            const short_group group = pass.group(own);
            factor_pairs<float, COUNT> pairs(args.job, group, pass.member, pass.team);
#pragma unroll 1
            for (unsigned first = pass.member; first < group.length; first += COUNT * pass.team) {
                pairs.load(first, pass.team, group.length);
#pragma unroll
                for (unsigned k = 0; k < COUNT; k++) {
                    const double product = static_cast<double>(pairs.x[k]) * pairs.y[k];
                    const int band = ((__double2hiint(product) & INT32_MAX) - ((1023 - 256) << 20)) >> 25;
                    bands::band(static_cast<unsigned>(min(max(band, 0), int{bands::BANDS} - 1)),
                                lane_index()) += product;
                }
            }
            if (bands::merge_team(pass) && has_own_lane(pass.served))
                pending = !store_dot(args, own.index, bands::collapse(pass.leader));
        });
    return pending;
}

template <class Digits, unsigned Count>
DEVICE void add_products(const factor_pairs<float, Count> &pairs)
{
    placed_term terms[Count];
#pragma unroll
    for (unsigned k = 0; k < Count; k++) {
        const placed_term x = placed(pairs.x[k]), y = placed(pairs.y[k]);
        terms[k] = {int64_t{static_cast<int32_t>(x.whole)} * static_cast<int32_t>(y.whole),
                    x.place + y.place};
    }
    Digits::add_terms(terms);
}

template <class Digits, unsigned Count>
DEVICE void add_products(const factor_pairs<double, Count> &pairs)
{
    constexpr int HALF = 53;
#pragma unroll
    for (unsigned k = 0; k < Count; k++) {
        const placed_term x = placed(pairs.x[k]), y = placed(pairs.y[k]);
        const int128 product = int128{x.whole} * y.whole;
        Digits::add_terms({{static_cast<int64_t>(product) & ((int64_t{1} << HALF) - 1), x.place + y.place},
                           {static_cast<int64_t>(product >> HALF), x.place + y.place + HALF}});
    }
}

/* Writes the dot of each `pending` lane's group, and returns whether it still is, since an element is not
 * finite. The whole warp must call it. */
template <gpucore_type Type, unsigned Sharing>
DEVICE bool dot_from_digits(const reduce_short_arguments &args, const short_group &own, bool pending)
{
    using value_type = std::conditional_t<Type == GPUCORE_F64, double, float>;
    using digits = shared_digits<Sharing, Type == GPUCORE_F64 ? 136 : 20>;
    constexpr unsigned COUNT = Type == GPUCORE_F64 ? 2 : 4;
    const gpucore_reduce_job &job = args.job;
    for_each_pass<digits::BYTES>(
        args, own, pending, [](unsigned) { return digits::NUMBERS; }, digits::ZERO,
        [&](const team_pass &pass, const char *, unsigned) {
            const short_group group = pass.group(own);
            factor_pairs<value_type, COUNT> pairs(job, group, pass.member, pass.team);
            bool finite = true;
#pragma unroll 1
            for (unsigned first = pass.member; first < group.length; first += COUNT * pass.team) {
                pairs.load(first, pass.team, group.length);
#pragma unroll
                for (unsigned k = 0; k < COUNT; k++)
                    finite &= std::abs(pairs.x[k]) < INFINITY && std::abs(pairs.y[k]) < INFINITY;
                add_products<digits>(pairs);
            }
            digits::merge_team(pass);
            const unrounded value = digits::value(2 * type_lowest_exponent(Type));
            const unsigned special = __ballot_sync(ALL_LANES, !finite);
            const unsigned team = ALL_LANES >> (WARP - pass.team);
            if (has_own_lane(pass.served))
                pending = special >> pass.leader & team;
            if (!pass.has_group || pass.member != 0 || special >> lane_index() & team)
                return;
            bool overflow = false;
            reduce_store(job.outputs, group.index, round_to_element(job.outputs->type, value, &overflow));
            if (overflow)
                fault_raise(args.faults, FAULT_OVERFLOW);
        });
    return pending;
}

#endif
