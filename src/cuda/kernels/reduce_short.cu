/* Any reductions of many short groups. */
#include "cuda/kernels/reduce_dots.cuh"
#include "cuda/kernels/reduce_finish.cuh"
#include "cuda/kernels/reduce_gather.cuh"
#include "cuda/kernels/reduce_products.cuh"

namespace
{

struct interval_sink {
    bool wide_results;
    interval_sum sums[SUM_KINDS];
    unsigned flags = 0;

    template <reduction_sum Kind>
    DEVICE void add(double term)
    {
        sums[Kind].add(term);
    }

    template <reduction_sum Kind>
    DEVICE void add(float term)
    {
        sums[Kind].add(term);
    }

    /* A batch's sum of 32-bit integers fits a double. */
    template <reduction_sum Kind>
    DEVICE void add(int64_t term)
    {
        sums[Kind].add(static_cast<double>(term));
    }

    template <reduction_sum Kind>
    DEVICE void add(int128 term)
    {
        sums[Kind].add(static_cast<double>(static_cast<int64_t>(term >> 32)) * 0x1p32);
        sums[Kind].add(static_cast<uint32_t>(term));
    }

    template <reduction_sum Kind>
    DEVICE void add_product(float a, float b)
    {
        sums[Kind].add(static_cast<double>(a) * b);
    }

    template <reduction_sum Kind>
    DEVICE void add_product(double a, double b)
    {
        sums[Kind].add_product(a, b);
    }

    template <reduction_sum Kind>
    DEVICE void add_product(signed_magnitude a, signed_magnitude b)
    {
        const uint128 product = uint128{a.magnitude} * b.magnitude;
        const double sign = a.negative != b.negative ? -1 : 1;
        constexpr uint64_t PART = (uint64_t{1} << 48) - 1;
        sums[Kind].add(static_cast<uint32_t>(product >> 96) * (sign * 0x1p96));
        sums[Kind].add(static_cast<double>(static_cast<uint64_t>(product >> 48) & PART) * (sign * 0x1p48));
        sums[Kind].add(static_cast<double>(static_cast<uint64_t>(product) & PART) * sign);
    }

    /* Where FP64 is slow: 48 bits or so are enough for narrow results, and hold most products of 16-bit
     * floats exactly. Returns whether it has added the dot. */
    template <class Batch>
    DEVICE bool add_dot_in_f32(gpucore_type type, const Batch &x, const Batch &y)
    {
        if (FP64_IS_FAST || (wide_results && type == GPUCORE_F32))
            return false;
        const f32_product_sum dot =
            sum_products_in_f32<Batch::COUNT>([&](unsigned k) { return f32_from_bits(x.element[k]); },
                                              [&](unsigned k) { return f32_from_bits(y.element[k]); });
        if (!dot.is_valid || (wide_results && dot.lower != dot.upper))
            return false;
        sums[SUM_PLAIN].add(interval_sum{dot.leading, {dot.lower, dot.upper}});
        return true;
    }

    /* The parts of up to 16 products that `low` keeps add exactly if their exponents span no more than this.
     */
    static constexpr int EXACT_PRODUCT_SPAN = 48;

    /* `high` starts so far above the products that its exponent never changes. It takes the top of each, and
     * `low` the exact rest. */
    template <bool Dot, class Batch>
    DEVICE void add_floats(gpucore_type type, unsigned needs, const Batch &x, const Batch &y,
                           exponent_range x_range, exponent_range y_range)
    {
        if (Dot && add_dot_in_f32(type, x, y))
            return;
        const int highest = x_range.highest + y_range.highest;
        if (highest - x_range.lowest - y_range.lowest > EXACT_PRODUCT_SPAN)
            return add_each_float<Dot>(*this, needs, x, y);
        if (needs & NEED_MAGNITUDES)
            add<SUM_MAGNITUDES>(sum_in_double<SUM_MAGNITUDES>(x));
        if (!Dot && needs & NEED_SUM)
            add<SUM_PLAIN>(sum_in_double<SUM_PLAIN>(x));
        if (!Dot && !(needs & NEED_SQUARES))
            return;
        const double offset = __hiloint2double((highest - 2 * 127 + 1023 + 7) << 20 | 1 << 19, 0);
        double high = offset;
        double low = 0;
#pragma unroll
        for (unsigned k = 0; k < Batch::COUNT; k++) {
            const double a = f32_from_bits(x.element[k]);
            const double b = f32_from_bits((Dot ? y : x).element[k]);
            const double next = __builtin_fma(a, b, high);
            low += __builtin_fma(a, b, high - next);
            high = next;
        }
        add<Dot ? SUM_PLAIN : SUM_SQUARES>(high - offset);
        add<Dot ? SUM_PLAIN : SUM_SQUARES>(low);
    }

    DEVICE void flag(unsigned seen)
    {
        flags |= seen;
    }

    DEVICE void merge_team(unsigned needs, unsigned team)
    {
        if (__any_sync(ALL_LANES, flags != 0))
            flags = warp_or(flags, team);
#pragma unroll
        for (int kind = 0; kind < SUM_KINDS; kind++)
            if (needs >> kind & 1)
                sums[kind].merge_team(team);
    }

    DEVICE void write(unsigned needs, reduction_summary *summary) const
    {
        if (needs & NEED_SUM)
            summary->sum = sums[SUM_PLAIN].estimated();
        if (needs & NEED_MAGNITUDES)
            summary->magnitudes = sums[SUM_MAGNITUDES].estimated();
        if (needs & NEED_SQUARES)
            summary->squares = sums[SUM_SQUARES].estimated();
        summary->special = flags & SPECIAL_NAN;
        summary->has_nan = flags & SEEN_NAN;
    }
};

/* Each team walks its group; its first member writes the summary, unless that is NULL. */
template <gpucore_type Wide, unsigned Possible>
DEVICE void summarize(const reduce_short_arguments &args, const short_group &group, unsigned team,
                      reduction_summary *summary)
{
    const gpucore_reduce_job &job = args.job;
    constexpr bool DOT = Possible & NEED_DOT;
    constexpr unsigned BATCH = batch<Wide, BATCH_BYTES>::COUNT;
    /* No interval proves a variance to be zero, but equal extremes do. */
    const bool has_variance = (job.format.needs & (NEED_SUM | NEED_SQUARES)) == (NEED_SUM | NEED_SQUARES);
    const unsigned needs = (job.format.needs | (has_variance ? NEED_MIN | NEED_MAX : 0)) & Possible;
    const unsigned member = lane_index() & (team - 1);
    const unsigned chunk = team * BATCH;
    const size_t end = group.begin + group.length;

    thread_tally<Wide> own;
    own.in_order = job.runs == 1 || job.position.run > job.position.step;
    interval_sink sink = {args.wide_results, {}};
    for (size_t first = group.begin; first < end; first += chunk)
        gather_chunk<DOT>(job, needs, data_group(job, group), first, end, member, team, own, sink);

    reduction_tally tally = {group.length, 0, {0, 0}, {0, 0}};
    if (job.skip_nan || needs & (NEED_MIN | NEED_MAX | NEED_NONZERO))
        tally = warp_tally(own.narrowed(job, needs), needs, team);
    sink.merge_team(needs, team);
    if (member != 0 || !summary)
        return;
    sink.write(needs, summary);
    if (needs & (NEED_MIN | NEED_MAX | NEED_NONZERO))
        summary->tally = tally;
    else
        summary->tally.count = tally.count;
    summary->constant = has_variance && (tally.min.merit ^ tally.max.merit) == type_all_bits(job.format.type);
}

/* Writes the results that a summary decides, and returns whether that is all of them. */
template <unsigned Possible>
__device__ __noinline__ bool finish_summary(const reduce_short_arguments &args, size_t group,
                                            const reduction_summary &summary)
{
    const gpucore_reduce_job &job = args.job;
    bool overflow = false;
    bool decided = true;
#pragma unroll 1
    for (unsigned i = 0; i < job.output_count; i++) {
        const reduce_output *output = &job.outputs[i];
        uint64_t bits;
        if (summary_result(&summary, job.format.type, possible_op(Possible, output->op), job.ddof,
                           output->type, &bits, &overflow))
            reduce_store(output, group, bits);
        else
            decided = false;
    }
    if (overflow)
        fault_raise(args.faults, FAULT_OVERFLOW);
    return decided;
}

/* The padding spreads neighbouring summaries over the banks. */
struct padded_summary {
    reduction_summary summary;
    uint64_t padding;
};
static_assert(WARP * sizeof(padded_summary) <= sizeof(warp_space::room));

/* Merging these teams is dear, so they are small. */
constexpr unsigned PASS_BYTES = 16384;

template <gpucore_type Wide, unsigned Possible>
DEVICE bool reduce_round(const reduce_short_arguments &args, const short_group &own, bool has_group)
{
    auto *summaries = reinterpret_cast<padded_summary *>(own_space().room);
    const unsigned bytes = own.length * static_cast<unsigned>(type_size(Wide));
    __syncwarp();
    for (unsigned waiting = __ballot_sync(ALL_LANES, has_group); waiting;) {
        const unsigned lanes = lanes_for_teams(args, waiting, bytes, PASS_BYTES);
        const team_pass pass = lanes ? equal_teams(lanes) : lone_pass(waiting);
        summarize<Wide, Possible>(args, pass.group(own), pass.team,
                                  pass.has_group ? &summaries[pass.owner].summary : nullptr);
        waiting &= ~pass.served;
    }
    __syncwarp();
    return has_group && !finish_summary<Possible>(args, own.index, summaries[lane_index()].summary);
}

/* One kernel serves every type, so that the long code which finishes groups exists once. */
template <unsigned Possible>
struct any_rounds : exactly_settled<Possible> {
    template <bool GivesUp = false>
    static DEVICE void run(const reduce_short_arguments &args, warp_share share)
    {
        with_one_of<GPUCORE_F32, GPUCORE_F64, GPUCORE_I32, GPUCORE_I64>(
            reduce_wide_type(args.job.format.type), [&](auto wide) {
                constexpr bool IS_FLOAT =
                    decltype(wide)::value == GPUCORE_F32 || decltype(wide)::value == GPUCORE_F64;
                for_each_round<GivesUp && IS_FLOAT>(args, share, [&](const short_group &own, bool has_group) {
                    return reduce_round<decltype(wide)::value, Possible>(args, own, has_group);
                });
            });
    }
};

/* Dots of bf16, f32 and f64 have a walk between their rounds and exact sums. A wide range goes
 * straight to it, and so do rows of bf16, whose bands are quicker than the general walk where FP64 is fast.
 */
struct dot_rounds {
    static DEVICE void run(const reduce_short_arguments &args, warp_share share)
    {
        const gpucore_reduce_job &job = args.job;
        const size_t elements = job.offsets ? job.length : (share.end - share.first) * args.length;
        const bool prefers_bands = FP64_IS_FAST && !args.dot_unit && job.format.type == GPUCORE_BF16 &&
                                   args.length >= WARP && args.length <= LONGEST_BANDED_DOT;
        if (args.dense && job.format.type >= GPUCORE_BF16 && elements >= WARP &&
            (prefers_bands || may_cancel_widely(args, share)) && give_up_from(args, 0, share.end))
            return;
        if (args.dot_unit)
            return run_dots_of_words(args, share);
        any_rounds<GATHERS_DOT>::run<true>(args, share);
    }

    static DEVICE void settle(const reduce_short_arguments &args, const short_group &own, bool pending)
    {
        const gpucore_reduce_job &job = args.job;
        if (job.runs == 1 && (job.format.type == GPUCORE_F32 || job.format.type == GPUCORE_BF16)) {
            if (__all_sync(ALL_LANES, own.length <= MOST_SORTED / 2))
                pending = pending && !store_dot(args, own.index, dot_in_order<MOST_SORTED / 2>(job, own));
            else if (job.format.type == GPUCORE_BF16)
                pending = dot_from_bands(args, own, pending);
            pending = dot_from_digits<GPUCORE_F32, 4>(args, own, pending);
        } else if (job.runs == 1 && job.format.type == GPUCORE_F64) {
            pending = dot_from_digits<GPUCORE_F64, 4>(args, own, pending);
        }
        __syncwarp();
        finish_exactly<GATHERS_DOT>(args, own, pending);
    }
};

} // namespace

SHORT_KERNEL(24) gpucore_reduce_short_any(const reduce_short_arguments __grid_constant__ args)
{
    reduce_share<any_rounds<GATHERS_ANY>>(args);
}

SHORT_KERNEL(24) gpucore_reduce_short_dot(const reduce_short_arguments __grid_constant__ args)
{
    reduce_share<dot_rounds>(args);
}
