/*
 * The commonest reductions of one dense array, with every size and format a constant. That makes
 * the kernels small, which matters at every size: a small call is over in a few microseconds, and a large
 * one has pushed its own code out of L2 by the time it finishes.
 */
#include "cuda/kernels/reduce_window.cuh"

namespace
{

constexpr unsigned WHOLE_WARPS = WHOLE_THREADS / WARP;
constexpr int MIN_WORD = offsetof(reduction_tally, min) / sizeof(int64_t);
constexpr int MAX_WORD = offsetof(reduction_tally, max) / sizeof(int64_t);

DEVICE size_t chunk_of_block(const whole_arguments &args, unsigned index)
{
    const size_t deal = size_t{index >> args.deal_bits} * gridDim.x + blockIdx.x;
    return deal << args.deal_bits | (index & ((1U << args.deal_bits) - 1));
}

/* A block's warps take its chunks as they come free, which evens out their delays. */
DEVICE unsigned take_next(any32 *taken)
{
    return WHOLE_WARPS + value_of_lane(lane_index() == 0 ? atomicAdd(taken, 1U) : 0, 0);
}

/* L2 stays coherent, so data may come there while the kernel before is finishing and memory would be idle.
 * The pieces belong to different turns, so that memory is not idle later instead. */
DEVICE void prefetch_early(const whole_arguments &args, size_t bytes)
{
    constexpr unsigned LINES = WHOLE_TURN_BYTES / 128;
    const unsigned line = blockIdx.x * WHOLE_THREADS + threadIdx.x;
    if (line >= args.early_lines)
        return;
    const size_t offset = (size_t{line / LINES % args.early_turns} * gridDim.x * LINES + line) * 128;
    if (offset < bytes)
        prefetch(args.x + offset);
}

/* The blocks take turns at the chunks, so that they sweep memory together. The elements after the last full
 * chunk, and those before the first cache line, make two more. */
template <gpucore_type Type, unsigned Gathers, class Sink>
DEVICE void gather_chunks(const whole_arguments &args, any32 *taken, thread_tally<Type> &tally, Sink &sink)
{
    constexpr bool DOT = Gathers == GATHERS_DOT;
    using whole_batch = batch<Type, DOT ? BATCH_BYTES : STREAM_BATCH_BYTES>;
    constexpr unsigned SIZE = sizeof(typename whole_batch::word);
    constexpr unsigned CHUNK = WARP * whole_batch::COUNT;
    gpucore_reduce_job job;
    job.format = reduction_format_of(Type, Gathers);
    job.skip_nan = false;
    job.position = {0, 0, 0, 1};
    const unsigned needs =
        Gathers == GATHERS_MOMENTS ? NEED_SUM | NEED_SQUARES | (args.needs & Gathers) : Gathers;
    const size_t head = min_size((0 - reinterpret_cast<uintptr_t>(args.x)) % 128 / SIZE, args.count);
    const size_t full = (args.count - head) / CHUNK;

    for (size_t chunk = chunk_of_block(args, warp_index()); chunk < full + 2;
         chunk = chunk_of_block(args, take_next(taken))) {
        const size_t first = chunk <= full ? head + chunk * CHUNK : 0;
        batch_place place = {0, 0, first, CHUNK, lane_index(), WARP, false, chunk < full};
        unsigned valid = whole_batch::ALL;
        whole_batch x;
        whole_batch y;
        if (place.packed) {
            x.load_once(args.x + first * SIZE);
            if (DOT)
                y.load_once(args.y + first * SIZE);
        } else {
            place.count = static_cast<unsigned>(chunk == full ? args.count - first : head);
            if (place.count == 0)
                continue;
            valid = whole_batch::present(place);
            x.template load_sized<SIZE>(args.x + (first + lane_index()) * SIZE, WARP * SIZE, false, valid);
            if (DOT)
                y.template load_sized<SIZE>(args.y + (first + lane_index()) * SIZE, WARP * SIZE, false,
                                            valid);
        }
        tally.in_order = place.packed;
        gather<DOT>(job, needs, place, x, y, valid, tally, sink);
    }
}

/* The totals of a window would cost the plain sum 1% in spilled registers, and it can afford doubles. */
struct f32_sum_sink : banded_sink<WHOLE_THREADS> {
    using banded_sink::banded_sink;

    template <bool, class Batch>
    DEVICE void add_floats(gpucore_type, unsigned needs, const Batch &x, const Batch &, exponent_range range,
                           exponent_range)
    {
        if (range.highest - range.lowest <= EXACT_SUM_SPAN)
            add<SUM_PLAIN>(sum_in_double<SUM_PLAIN>(x));
        else
            add_each_float<false>(*this, needs, x, x);
    }
};

/* Leaves the block's best merit, above the low half of its earliness, in a word of the state. */
DEVICE void enter_extreme(int64_t *word, uint32_t merit, uint64_t earliness)
{
    const uint64_t best = warp_max(uint64_t{merit} << 32 | static_cast<uint32_t>(earliness));
    if (lane_index() == 0)
        atomicMax(atomic_word(word), static_cast<unsigned long long>(best));
}

DEVICE reduction_extreme unpacked(int64_t word)
{
    const auto best = static_cast<uint64_t>(word);
    return {best >> 32, best | ~uint64_t{UINT32_MAX}};
}

/* Adds a word of a block's state to the stored one. No block waits for another, so the digits cannot be
 * carried in turn; instead the first block moves the top of each one digit up, which keeps them small. */
DEVICE void add_to_stored(const whole_arguments &args, const reduction_format &format, int word,
                          int64_t value)
{
    unsigned long long *stored = atomic_word(args.stored + word);
    const auto bits = static_cast<unsigned long long>(value);
    if (word == 0 && blockIdx.x == 0) {
        atomicAdd(stored, static_cast<unsigned long long>(args.count));
    } else if ((word == MIN_WORD && args.needs & NEED_MIN) || (word == MAX_WORD && args.needs & NEED_MAX)) {
        atomicMax(stored, bits >> 32);
    } else if (word >= TALLY_WORDS && word < format.words) {
        const bool is_last_digit = word + 1 == format.words || is_flag_word(format, word + 1);
        if (is_flag_word(format, word)) {
            if (value)
                atomicOr(stored, bits);
        } else if (blockIdx.x == 0 && !is_last_digit) {
            const int64_t top = __ldcg(args.stored + word) / (int64_t{1} << 32);
            atomicAdd(stored, bits - (static_cast<unsigned long long>(top) << 32));
            atomicAdd(stored + 1, static_cast<unsigned long long>(top));
        } else if (value) {
            atomicAdd(stored, bits);
        }
    }
}

/* Returns the whole state to the first warp of the last block to arrive, and NULL to all others, or to all if
 * the state is a stored one. Thread i looks after word i. */
template <gpucore_type Type, unsigned Gathers>
DEVICE int64_t *gather_whole(const whole_arguments &args)
{
    constexpr bool BANDED = Type == GPUCORE_F32 && (Gathers == GATHERS_SUM || Gathers == GATHERS_MOMENTS);
    const reduction_format format = reduction_format_of(Type, Gathers);
    const table_layout table = table_layout_of(&format, crew_shape_of(WARP, 1));
    int64_t *state = reinterpret_cast<int64_t *>(dynamic_shared<char>() + table.bytes +
                                                 (BANDED ? band_bytes(WHOLE_THREADS) : 0));
    const int word = static_cast<int>(threadIdx.x);
    if (word < TALLY_WORDS) /* the first counts the chunks taken */
        state[word] = 0;
    prefetch_early(args, args.count * type_size(Type));
    clear_table(table, WHOLE_THREADS);
    await_earlier_kernels();

    thread_tally<Type> tally;
    using base = std::conditional_t<BANDED, banded_sink<WHOLE_THREADS>, table_sink<Type>>;
    std::conditional_t<BANDED && Gathers == GATHERS_SUM, f32_sum_sink, sink_for<Type, Gathers, base>> sink(
        table);
    gather_chunks<Type, Gathers>(args, reinterpret_cast<any32 *>(state), tally, sink);
    sink.flush();
    if constexpr ((Gathers & (NEED_MIN | NEED_MAX)) != 0) {
        if (args.needs & (NEED_MIN | NEED_MAX)) {
            enter_extreme(state + MIN_WORD, tally.merit[0], tally.earliness[0]);
            enter_extreme(state + MAX_WORD, tally.merit[1], tally.earliness[1]);
        }
    }
    __syncthreads();

    int64_t value = word == MIN_WORD || word == MAX_WORD ? state[word]
                    : word < TALLY_WORDS                 ? 0
                    : word < format.words                ? drain_word(table, threadIdx.x, 0)
                                                         : 0;
    if (args.stored) {
        add_to_stored(args, format, word, value);
        return nullptr;
    }
    if (gridDim.x > 1) {
        const auto bits = static_cast<unsigned long long>(value);
        if (value && word < TALLY_WORDS)
            atomicMax(atomic_word(args.slot + word), bits);
        else if (value && is_flag_word(format, word))
            atomicOr(atomic_word(args.slot + word), bits);
        else if (value)
            atomicAdd(atomic_word(args.slot + word), bits);
        __syncthreads();
        if (!__syncthreads_or(word == 0 && punch_ticket(args.slot + WHOLE_TICKET, 1) == gridDim.x))
            return nullptr;
        if (word < format.words)
            value = __ldcg(args.slot + word);
        if (word < format.words || word == WHOLE_TICKET)
            args.slot[word] = 0;
    }
    if (word < format.words)
        state[word] = value;
    __syncthreads();
    return warp_index() == 0 ? state : nullptr;
}

DEVICE reduction_tally whole_tally(const whole_arguments &args, const int64_t *state)
{
    return {args.count, 0, unpacked(state[MIN_WORD]), unpacked(state[MAX_WORD])};
}

template <gpucore_type Type, unsigned Gathers>
DEVICE void sum_whole(const whole_arguments &args)
{
    const exact_format format =
        Gathers == GATHERS_DOT ? exact_product_format(Type, Type) : exact_sum_format(Type);
    int64_t *state = gather_whole<Type, Gathers>(args);
    if (!state)
        return;

    /* A constant type spares a small call most of the rounding's code. */
    if (args.output.type == Type)
        finish_lone_sum({args.output.data, 0, Type, GPUCORE_SUM}, 0, state, format, args.faults);
    else
        finish_lone_sum(args.output, 0, state, format, args.faults);
    if (lane_index() == 0)
        signal_alone(args.signal);
}

} // namespace

#define WHOLE_KERNEL extern "C" __global__ void __launch_bounds__(WHOLE_THREADS, 2)

WHOLE_KERNEL gpucore_sum_whole_f32(const whole_arguments __grid_constant__ args)
{
    sum_whole<GPUCORE_F32, GATHERS_SUM>(args);
}

WHOLE_KERNEL gpucore_sum_whole_f64(const whole_arguments __grid_constant__ args)
{
    sum_whole<GPUCORE_F64, GATHERS_SUM>(args);
}

WHOLE_KERNEL gpucore_sum_whole_i32(const whole_arguments __grid_constant__ args)
{
    sum_whole<GPUCORE_I32, GATHERS_SUM>(args);
}

WHOLE_KERNEL gpucore_dot_whole_f32(const whole_arguments __grid_constant__ args)
{
    sum_whole<GPUCORE_F32, GATHERS_DOT>(args);
}

WHOLE_KERNEL gpucore_dot_whole_f64(const whole_arguments __grid_constant__ args)
{
    sum_whole<GPUCORE_F64, GATHERS_DOT>(args);
}

WHOLE_KERNEL gpucore_extreme_whole_f32(const whole_arguments __grid_constant__ args)
{
    const int64_t *state = gather_whole<GPUCORE_F32, GATHERS_EXTREMES>(args);
    if (!state || lane_index() != 0)
        return;
    const reduction_tally tally = whole_tally(args, state);
    bool overflow = false;
    reduce_store(&args.output, 0,
                 tally_result(&tally, GPUCORE_F32, args.output.op, args.output.type, &overflow));
    signal_alone(args.signal);
}

WHOLE_KERNEL gpucore_moments_whole_f32(const whole_job_arguments __grid_constant__ args)
{
    int64_t *state = gather_whole<GPUCORE_F32, GATHERS_MOMENTS>(args.whole);
    if (!state || lane_index() != 0)
        return;
    *reduction_tally_of(state) = whole_tally(args.whole, state);
    reduce_finish_all(&args.job, 0, state, args.whole.faults);
    signal_alone(args.whole.signal);
}
