/* A radix sort by bytes, from the least significant: a survey of all digits, then a pass for each. */
#include "cuda/kernels/sort_pass.cuh"

/* ---- The survey ---- */

/* Counters are laid out [pass][digit][copy], so that with 32 copies each lane has a bank of its own. */
template <class Element>
DEVICE void count_all_digits(const sort_arguments &a, unsigned *counters)
{
    using Key = decltype(Element{} + 0U);
    constexpr unsigned PACKED = 16 / sizeof(Element), BATCH = sizeof(Element) < 4 ? 2 : 4;
    using Packet = packet<Element, PACKED>;
    const key_code<Key> code{a.code};
    unsigned *own = counters + (threadIdx.x & (a.counter_copies - 1));
    const auto count = [&](Element element) {
        const Key key = code.compared(code.encode(element));
#pragma unroll
        for (unsigned pass = 0; pass < sizeof(Element); pass++)
            atomicAdd(own + (pass * SORT_DIGITS + digit_of(key, pass)) * a.counter_copies, 1);
    };

    const auto *x = static_cast<const Element *>(a.job.x);
    const size_t head = min_size(-reinterpret_cast<uintptr_t>(x) % 16 / sizeof(Element), a.job.count);
    const size_t batches = (a.job.count - head) / (PACKED * BATCH * WARP);
    const size_t thread = size_t{blockIdx.x} * blockDim.x + threadIdx.x,
                 threads = size_t{gridDim.x} * blockDim.x;
    for (size_t batch = thread / WARP; batch < batches; batch += threads / WARP) {
        const Packet *from = reinterpret_cast<const Packet *>(x + head) + batch * BATCH * WARP + lane_index();
        Packet loaded[BATCH];
#pragma unroll
        for (unsigned i = 0; i < BATCH; i++)
            loaded[i] = from[i * WARP];
#pragma unroll
        for (unsigned i = 0; i < BATCH * PACKED; i++)
            count(loaded[i / PACKED].at[i % PACKED]);
    }
    const size_t batched = batches * PACKED * BATCH * WARP;
#pragma unroll 1
    for (size_t i = thread; i < a.job.count - batched; i += threads)
        count(x[i < head ? i : i + batched]);
}

/* A pass in which all keys have one digit is left out, as long as the keys still end up in `out`. */
DEVICE void make_plan(const sort_arguments &a, unsigned passes)
{
    constexpr unsigned OWN = SORT_DIGITS / WARP;
    __shared__ bool varies[SORT_MAX_PASSES];
    if (warp_index() < passes) {
        uint64_t *tallied = a.tally->counts[warp_index()] + lane_index() * OWN;
        uint64_t counts[OWN], total = 0;
        bool is_constant = false;
#pragma unroll
        for (unsigned i = 0; i < OWN; i++) {
            total += counts[i] = __ldcg(tallied + i);
            is_constant |= counts[i] == a.job.count;
        }
        uint64_t start = warp_inclusive_sum(total) - total;
#pragma unroll
        for (unsigned i = 0; i < OWN; i++) {
            a.plan->starts[warp_index()][lane_index() * OWN + i] = start;
            start += counts[i];
            tallied[i] = 0;
        }
        is_constant = __any_sync(ALL_LANES, is_constant);
        if (lane_index() == 0)
            varies[warp_index()] = !is_constant;
    }
    __syncthreads();
    if (threadIdx.x == 0) {
        unsigned needed = 0;
        for (unsigned pass = 0; pass < passes; pass++)
            needed |= static_cast<unsigned>(varies[pass]) << pass;
        if (a.job.order)
            needed = max(needed, 1U);
        if (a.job.x == a.job.out && __popc(needed) % 2)
            needed |= needed + 1;
        a.plan->needed = needed;
    }
}

/* A block counts fewer than 2^32 keys. */
extern "C" __global__ void __launch_bounds__(SORT_SURVEY_THREADS)
    gpucore_sort_survey(const sort_arguments __grid_constant__ a)
{
    const auto passes = static_cast<unsigned>(type_size(a.job.type));
    unsigned *counters = dynamic_shared<unsigned>();
    for (unsigned i = threadIdx.x; i < passes * SORT_DIGITS * a.counter_copies; i += blockDim.x)
        counters[i] = 0;
    for (size_t i = size_t{blockIdx.x} * blockDim.x + threadIdx.x; i < a.notice_count;
         i += gridDim.x * blockDim.x)
        a.notices[i] = 0;
    __syncthreads();
    with_element_of_size(passes, [&](auto element) { count_all_digits<decltype(element)>(a, counters); });
    __syncthreads();
    for (unsigned i = threadIdx.x; i < passes * SORT_DIGITS; i += blockDim.x) {
        unsigned total = 0;
        for (unsigned copy = 0; copy < a.counter_copies; copy++)
            total += counters[i * a.counter_copies + ((copy + i) & (a.counter_copies - 1))];
        if (total)
            atomicAdd(atomic_word(&a.tally->counts[i / SORT_DIGITS][i % SORT_DIGITS]),
                      static_cast<unsigned long long>(total));
    }
    if (last_block_to_arrive(&a.tally->arrivals, gridDim.x))
        make_plan(a, passes);
}

/* ---- Passes ---- */

extern "C" __global__ void __launch_bounds__(SORT_MANY_THREADS, 2)
    gpucore_sort_keys32(const sort_arguments __grid_constant__ a)
{
    run_pass<uint32_t, uint32_t, false>(a);
}

extern "C" __global__ void __launch_bounds__(SORT_MANY_THREADS, 2)
    gpucore_sort_keys64(const sort_arguments __grid_constant__ a)
{
    run_pass<uint64_t, uint32_t, false>(a);
}

extern "C" __global__ void __launch_bounds__(SORT_MANY_THREADS, 2)
    gpucore_sort_ordered32(const sort_arguments __grid_constant__ a)
{
    run_pass<uint32_t, uint32_t, true>(a);
}

extern "C" __global__ void __launch_bounds__(SORT_MANY_THREADS, 2)
    gpucore_sort_ordered64(const sort_arguments __grid_constant__ a)
{
    run_pass<uint64_t, uint32_t, true>(a);
}

/* For keys of any size with positions past 2^32. */
extern "C" __global__ void __launch_bounds__(SORT_MANY_THREADS, 2)
    gpucore_sort_ordered_huge(const sort_arguments __grid_constant__ a)
{
    run_pass<uint64_t, uint64_t, true>(a);
}

/* ---- Bytes without positions, which the survey alone determines ---- */

extern "C" __global__ void __launch_bounds__(SORT_FILL_THREADS)
    gpucore_sort_fill(const sort_arguments __grid_constant__ a)
{
    __shared__ size_t ends[SORT_DIGITS];
    ends[threadIdx.x] = threadIdx.x + 1 < SORT_DIGITS ? a.plan->starts[0][threadIdx.x + 1] : a.job.count;
    __syncthreads();
    const auto key_at = [&](size_t place) {
        unsigned key = 0;
        for (unsigned step = SORT_DIGITS / 2; step > 0; step /= 2)
            key += ends[key + step - 1] <= place ? step : 0;
        return key;
    };

    auto *out = static_cast<uint8_t *>(a.job.out);
    const size_t skew = reinterpret_cast<uintptr_t>(out) % 16;
    const size_t start = size_t{blockIdx.x} * SORT_FILL_BYTES + threadIdx.x * 16;
    unsigned key = key_at(max_size(start, skew) - skew);
    for (size_t at = start; at < start + SORT_FILL_BYTES; at += SORT_FILL_THREADS * 16) {
        const size_t end = at + 16 - skew;
        if (at >= skew && end <= ends[key]) {
            const unsigned four = 0x01010101U * static_cast<uint8_t>(sort_element(&a.code, key));
            *reinterpret_cast<uint4 *>(out + (at - skew)) = uint4{four, four, four, four};
            continue;
        }
        for (size_t place = max_size(at, skew) - skew; place < min_size(end, a.job.count); place++) {
            key = place < ends[key] ? key : key_at(place);
            out[place] = static_cast<uint8_t>(sort_element(&a.code, key));
        }
    }
}

/* ---- Inputs that one block sorts in shared memory ---- */

/* Returns whether it succeeded, which is certain with care; see sort_pass.cuh. If not, it has written
 * nothing. */
template <class Key, bool CAREFUL>
DEVICE bool sort_in_block(const sort_arguments &a)
{
    const key_code<Key> code{a.code};
    constexpr unsigned ITEMS = SORT_SMALL_COUNT(sizeof(Key)) / SORT_SMALL_THREADS;
    const tile_memory<Key, uint16_t> tile(ITEMS * SORT_SMALL_THREADS);
    const auto count = static_cast<unsigned>(a.job.count),
               size = static_cast<unsigned>(type_size(a.job.type));
    const unsigned span = WARP * ((count - 1) / SORT_SMALL_THREADS + 1), first = warp_index() * span;
    const unsigned length = min(span, count - min(first, count)); /* of this warp's part */
    const auto each_round = [&](auto step) {
#pragma unroll
        for (unsigned i = 0; i < ITEMS; i++) {
            if (i * WARP >= length)
                break;
            step(i, first + i * WARP + lane_index());
        }
    };

    Key keys[ITEMS];
    unsigned positions[ITEMS], slots[ITEMS];
    with_element_of_size<sizeof(Key)>(size, [&](auto element) {
        each_round([&](unsigned i, unsigned place) {
            keys[i] = static_cast<const decltype(element) *>(a.job.x)[min(place, count - 1)];
        });
    });
    each_round([&](unsigned i, unsigned place) {
        keys[i] = place < count ? code.encode(keys[i]) : ~Key{0};
        positions[i] = place;
    });
    for (unsigned pass = 0; pass < size; pass++) {
        const auto digit = [&](unsigned i) { return digit_of(code.compared(keys[i]), pass); };
        tile.counters.clear();
        each_round(
            [&](unsigned i, unsigned) { slots[i] = tile.counters.template take_slot<CAREFUL>(digit(i)); });
        __syncthreads();
        tile.counters.deal_slots(tile.counters.total());
        each_round([&](unsigned i, unsigned) { slots[i] += tile.counters.own()[digit(i)]; });
        each_round([&](unsigned i, unsigned) {
            tile.keys[slots[i]] = keys[i];
            tile.positions[slots[i]] = static_cast<uint16_t>(positions[i]);
        });
        __syncthreads();
        each_round([&](unsigned i, unsigned place) {
            keys[i] = tile.keys[place];
            positions[i] = tile.positions[place];
        });
    }

    bool in_order = true;
    each_round([&](unsigned i, unsigned place) {
        const unsigned previous = max(place, 1U) - 1;
        in_order &= may_precede(code.compared(tile.keys[previous]), unsigned{tile.positions[previous]},
                                code.compared(keys[i]), positions[i]);
    });
    if (!__syncthreads_and(in_order))
        return false;
    with_element_of_size<sizeof(Key)>(size, [&](auto element) {
        using Element = decltype(element);
        each_round([&](unsigned i, unsigned place) {
            if (place < count)
                static_cast<Element *>(a.job.out)[place] = static_cast<Element>(code.decode(keys[i]));
        });
    });
    each_round([&](unsigned i, unsigned place) {
        if (a.job.order && place < count)
            a.job.order[place] = positions[i];
    });
    return true;
}

extern "C" __global__ void __launch_bounds__(SORT_SMALL_THREADS)
    gpucore_sort_small(const sort_arguments __grid_constant__ a)
{
    if (type_size(a.job.type) == 8) {
        if (!sort_in_block<uint64_t, false>(a))
            sort_in_block<uint64_t, true>(a);
    } else if (!sort_in_block<uint32_t, false>(a)) {
        sort_in_block<uint32_t, true>(a);
    }
    signal_done(a.signal);
}
