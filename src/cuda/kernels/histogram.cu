/* The histogram kernels. Those that add share one body, which each specialises by what it knows. */
#include "cuda/kernels/histogram_entries.cuh"
#include "cuda/kernels/histogram_locate.cuh"

/* ---- Results ---- */

NUMERIC_CALLED void finish_counts(const histogram_result *result, uint32_t first, uint32_t step)
{
    const histogram_state &state = result->state;
    for (uint32_t cell = first; cell < state_cells(&state); cell += step) {
        const int64_t count = (int64_t)__ldcg(atomic_word(state.words + cell));
        if (output_count(&result->output, cell / state.slots, state.first_slot + cell % state.slots, count))
            fault_raise(result->faults, FAULT_OVERFLOW);
        if (result->drain && count)
            state.words[cell] = 0;
    }
}

DEVICE void finish_if_last(const histogram_add_arguments &arguments)
{
    if (arguments.arrivals && last_block_to_arrive(arguments.arrivals, gridDim.x))
        finish_counts(&arguments.result, threadIdx.x, HISTOGRAM_THREADS);
}

DEVICE uint32_t grid_thread()
{
    return blockIdx.x * blockDim.x + threadIdx.x;
}

extern "C" __global__ void __launch_bounds__(HISTOGRAM_CELL_THREADS)
    gpucore_histogram_finish_cells(const histogram_result __grid_constant__ result)
{
    const histogram_state &state = result.state;
    const uint32_t step = gridDim.x * blockDim.x;
    if (!state_is_weighted(&state))
        return finish_counts(&result, grid_thread(), step);
    for (uint32_t cell = grid_thread(); cell < state_cells(&state); cell += step)
        if (output_sum(&result.output, cell / state.slots, state.first_slot + cell % state.slots,
                       state_cell(&state, cell), state.format, result.drain))
            fault_raise(result.faults, FAULT_OVERFLOW);
}

extern "C" __global__ void __launch_bounds__(HISTOGRAM_CELL_THREADS)
    gpucore_histogram_merge_cells(const histogram_merge_arguments __grid_constant__ arguments)
{
    const histogram_state &into = arguments.into;
    for (size_t cell = grid_thread(); cell < state_cells(&into); cell += gridDim.x * blockDim.x)
        cell_merge(state_cell(&into, cell), arguments.from + cell * (size_t)into.format.words, into.format);
}

/* ---- Edges ---- */

DEVICE void check_edge(const bin_rule &rule, uint32_t i, gpucore_faults *faults)
{
    if (rule.kind == BINS_GIVEN && i < rule.bins && !given_edges_ascend(&rule, rule.edges.type, i))
        fault_raise(faults, FAULT_EDGES);
}

extern "C" __global__ void __launch_bounds__(HISTOGRAM_CELL_THREADS)
    gpucore_histogram_write_edges(const histogram_edge_arguments __grid_constant__ arguments)
{
    for (uint32_t i = grid_thread(); i <= arguments.rule.bins; i += gridDim.x * blockDim.x) {
        check_edge(arguments.rule, i, arguments.faults);
        element_store(GPUCORE_F64, view_at(&arguments.out, 0, i), f64_bits(bin_edge(&arguments.rule, i)));
    }
}

/* Whatever the edges are, each entry of the guide is a slot. */
extern "C" __global__ void __launch_bounds__(HISTOGRAM_CELL_THREADS)
    gpucore_histogram_fill_tables(const histogram_table_arguments __grid_constant__ arguments)
{
    const bin_finder &finder = arguments.finder;
    const bin_rule &rule = finder.rule;
    const gpucore_type rank_type = type_size(rule.type) == 8 ? GPUCORE_U64 : GPUCORE_U32;
    for (uint32_t i = grid_thread(); i <= rule.bins; i += gridDim.x * blockDim.x) {
        check_edge(rule, i, arguments.faults);
        element_store(rank_type, static_cast<char *>(finder.thresholds) + i * type_size(rank_type),
                      (uint64_t)bin_threshold(&rule, i));
    }
    if (rule.kind != BINS_GIVEN)
        return;
    const bin_line line = guide_line(&rule, guide_cells(rule.bins));
    if (grid_thread() == 0)
        *arguments.guide_line = line;
    for (uint32_t cell = grid_thread(); cell <= line.limit + 1; cell += gridDim.x * blockDim.x)
        finder.guide[cell] = guide_entry(&rule, &line, cell);
}

/* ---- Adding ---- */

/*
 * What a kernel knows beforehand. Its Word holds an element of any of its inputs. FLAT promises one
 * dimension, bands of one group in one dense row, and entries that are not hashed. A known kind of bins
 * promises f32 data, and f32 weights if any.
 */
template <class ElementWord, int BATCH_PACKETS, bool IS_FLAT, bool IS_WEIGHTED, bins_known BINS = ANY_BINS>
struct knowledge {
    using Word = ElementWord;
    static constexpr int PACKETS = BATCH_PACKETS;
    static constexpr bool FLAT = IS_FLAT;
    static constexpr bool WEIGHTED = IS_WEIGHTED;
    static constexpr bins_known KNOWN = BINS;

    static DEVICE gpucore_type type_of(const gpucore_view &view)
    {
        return KNOWN == ANY_BINS ? view.type : GPUCORE_F32;
    }
};

template <class Known>
DEVICE void find_cells(const histogram_add_arguments &arguments, const histogram_item &item,
                       const packet_batch<Known::PACKETS> &batch, const uint32_t *slots, uint32_t *cells)
{
    const histogram_state &state = arguments.result.state;
    const uint32_t shift = state.first_slot + item.first_cell;
#pragma unroll
    for (int i = 0; i < PACKET * Known::PACKETS; i++)
        cells[i] = slots[i] - shift;
#pragma unroll
    for (int i = 0; i < (Known::FLAT ? 0 : Known::PACKETS) && item.groups > 1; i++) {
        const uint32_t step = arguments.input.by_row ? 0 : 1;
        uint32_t group = step ? packet_channel(batch.col[i], item.groups) : (uint32_t)batch.row[i];
#pragma unroll
        for (int k = 0; k < PACKET; k++) {
            cells[i * PACKET + k] += group * state.slots;
            group = group + step == item.groups ? 0 : group + step;
        }
    }
}

template <class Known, class Entries>
DEVICE void add_item(const histogram_add_arguments &arguments, const bin_finder *finders,
                     const Entries &entries, const histogram_item &item)
{
    using Word = typename Known::Word;
    constexpr int COUNT = PACKET * Known::PACKETS;
    constexpr bool ONLY_LONG = Known::FLAT && !Known::WEIGHTED;
    const histogram_input &input = arguments.input;
    const gpucore_type x_type = Known::type_of(input.values[0]);
    const bool has_y = !Known::FLAT && input_dimensions(&input) == 2;
    packet_walk<PACKET, Known::PACKETS, Known::FLAT> walk(input.values[0], item, arguments.division.chunks);
    while (walk.has_more()) {
        const packet_batch<Known::PACKETS> batch = walk.next();
        Word x[COUNT];
        Word y[COUNT];
        Word weights[COUNT];
        load_batch(ONLY_LONG && sizeof(Word) == 8 ? GPUCORE_U64 : x_type, input.values[0], item, walk, batch,
                   x);
        if (has_y)
            load_batch(input.values[1].type, input.values[1], item, walk, batch, y);
        if constexpr (Known::WEIGHTED)
            load_batch(Known::type_of(input.weights), input.weights, item, walk, batch, weights);

        uint32_t slots[COUNT];
        uint32_t cells[COUNT];
        locate<Known::KNOWN, ONLY_LONG>(x_type, finders[0], x, slots);
        if (has_y) {
            locate<ANY_BINS, false>(input.values[1].type, finders[1], y, cells);
#pragma unroll
            for (int i = 0; i < COUNT; i++)
                slots[i] = pair_slot(slots[i], arguments.finders[0].rule.bins, cells[i],
                                     arguments.finders[1].rule.bins);
        }
        find_cells<Known>(arguments, item, batch, slots, cells);
        if (!batch.is_whole) {
#pragma unroll
            for (int i = 0; i < COUNT; i++)
                cells[i] = walk.holds(batch, i / PACKET, i % PACKET) ? cells[i] : NO_CELL;
        }
        if constexpr (Known::WEIGHTED)
            entries.add(Known::type_of(input.weights), item, cells, slots, weights);
        else
            entries.add(item, cells);
    }
}

template <class Known, class Entries>
DEVICE void add_items(const histogram_add_arguments &arguments, const Entries &entries)
{
    __shared__ bin_finder own_finders[2];
    if (Known::KNOWN != NARROW_EVEN_BINS)
        copy_finders(arguments, own_finders);
    for (size_t index = blockIdx.x; index < item_count(arguments.division); index += gridDim.x) {
        const histogram_item item = item_at(arguments, index);
        __syncthreads();
        add_item<Known>(arguments, Known::KNOWN == NARROW_EVEN_BINS ? arguments.finders : own_finders,
                        entries, item);
        __syncthreads();
        entries.flush(item);
    }
}

template <class Known>
DEVICE void add(const histogram_add_arguments &arguments)
{
    if constexpr (Known::WEIGHTED) {
        add_items<Known>(arguments,
                         weight_entries<!Known::FLAT>(arguments, Known::type_of(arguments.input.weights)));
    } else {
        add_items<Known>(arguments, count_entries<!Known::FLAT>(arguments));
        finish_if_last(arguments);
    }
}

#define ADD_KERNEL(name)                                                                                     \
    extern "C" __global__ void __launch_bounds__(HISTOGRAM_THREADS)                                          \
        name(const histogram_add_arguments __grid_constant__ arguments)

ADD_KERNEL(gpucore_histogram_count_even_f32)
{
    add<knowledge<uint32_t, 4, true, false, NARROW_EVEN_BINS>>(arguments);
}

ADD_KERNEL(gpucore_histogram_count_given_f32)
{
    add<knowledge<uint32_t, 2, true, false, GIVEN_BINS_IN_SHARED>>(arguments);
}

ADD_KERNEL(gpucore_histogram_count_flat_32)
{
    add<knowledge<uint32_t, 2, true, false>>(arguments);
}

ADD_KERNEL(gpucore_histogram_count_flat_64)
{
    add<knowledge<uint64_t, 1, true, false>>(arguments);
}

ADD_KERNEL(gpucore_histogram_count_32)
{
    add<knowledge<uint32_t, 2, false, false>>(arguments);
}

ADD_KERNEL(gpucore_histogram_count_64)
{
    add<knowledge<uint64_t, 1, false, false>>(arguments);
}

ADD_KERNEL(gpucore_histogram_weigh_even_f32)
{
    add<knowledge<uint32_t, 2, true, true, NARROW_EVEN_BINS>>(arguments);
}

ADD_KERNEL(gpucore_histogram_weigh_32)
{
    add<knowledge<uint32_t, 1, false, true>>(arguments);
}

ADD_KERNEL(gpucore_histogram_weigh_64)
{
    add<knowledge<uint64_t, 1, false, true>>(arguments);
}

/* ---- Bytes: count the 256 values of each channel, and find their slots afterwards ---- */

constexpr int BYTE_PACKET = 16;
constexpr int BYTE_PACKETS = 4;

/* Each lane has a copy of the counters in a bank of its own, as far as there is room. */
template <bool INTERLEAVED>
DEVICE void count_byte_item(const histogram_add_arguments &arguments, const histogram_item &item,
                            uint32_t copies)
{
    const gpucore_view &x = arguments.input.values[0];
    const char *const origin = view_at(&x, item.row, item.col);
    uint32_t *const counters = dynamic_shared<uint32_t>() + (threadIdx.x & (copies - 1));
    const uint32_t channel_words = HISTOGRAM_BYTE_VALUES * copies;
    const uint32_t all_words = item.groups * channel_words;
    packet_walk<BYTE_PACKET, 1, !INTERLEAVED> walk(x, item, arguments.division.chunks);
    while (walk.has_more()) {
        uint4 packets[BYTE_PACKETS];
        uint32_t starts[BYTE_PACKETS];
        bool is_whole[BYTE_PACKETS];
#pragma unroll
        for (int i = 0; i < BYTE_PACKETS; i++) {
            const packet_batch<1> batch = walk.next();
            const char *const address =
                origin + (ptrdiff_t)(batch.row[0] * x.row_stride_bytes + batch.col[0]);
            starts[i] = INTERLEAVED ? packet_channel(batch.col[0], item.groups) * channel_words : 0;
            is_whole[i] = batch.is_whole;
            if (is_whole[i]) {
                packets[i] = __ldcg(reinterpret_cast<const uint4 *>(address));
            } else if (walk.left + HISTOGRAM_THREADS > 0) {
#pragma unroll 1
                for (int k = 0; k < BYTE_PACKET; k++)
                    if (walk.holds(batch, 0, k))
                        atomicAdd(counters + (starts[i] + (uint32_t)k * channel_words) % all_words +
                                      (uint8_t)address[k] * copies,
                                  1U);
            }
        }
#pragma unroll
        for (int i = 0; i < BYTE_PACKETS; i++) {
            if (!is_whole[i])
                continue;
            const uint32_t words[4] = {packets[i].x, packets[i].y, packets[i].z, packets[i].w};
            uint32_t start = starts[i];
#pragma unroll
            for (int k = 0; k < BYTE_PACKET; k++) {
                atomicAdd(counters + start + __byte_perm(words[k / 4], 0, 0x4440 + k % 4) * copies, 1U);
                if (INTERLEAVED)
                    start = min(start + channel_words, start + channel_words - all_words);
            }
        }
    }
}

NUMERIC_CALLED uint32_t byte_slot(const bin_finder *finder, uint32_t value)
{
    return finder->rule.type == GPUCORE_I8 ? bin_slot(finder, GPUCORE_I8, value)
                                           : bin_slot(finder, GPUCORE_U8, value);
}

ADD_KERNEL(gpucore_histogram_count_bytes)
{
    __shared__ bin_finder finder;
    __shared__ uint32_t slots[HISTOGRAM_BYTE_VALUES];
    const histogram_state &state = arguments.result.state;
    const entry_directory<false> directory(arguments.division);
    const uint32_t copies = arguments.division.entry_words / arguments.division.entries;
    copy_finders(arguments, &finder);
    __syncthreads();
    if (threadIdx.x < HISTOGRAM_BYTE_VALUES)
        slots[threadIdx.x] = byte_slot(&finder, threadIdx.x);

    for (size_t index = blockIdx.x; index < item_count(arguments.division); index += gridDim.x) {
        const histogram_item item = item_at(arguments, index);
        if (item.groups == 1 && item.rows == 1)
            count_byte_item<false>(arguments, item, copies);
        else
            count_byte_item<true>(arguments, item, copies);
        __syncthreads();
        for (uint32_t entry = threadIdx.x; entry < arguments.division.entries; entry += HISTOGRAM_THREADS) {
            unsigned long long count = 0;
            for (uint32_t copy = 0; copy < copies; copy++) {
                uint32_t *const counter =
                    directory.words + entry * copies + ((copy + threadIdx.x) & (copies - 1));
                count += *counter;
                *counter = 0;
            }
            const uint32_t cell =
                entry / HISTOGRAM_BYTE_VALUES * state.slots + slots[entry % HISTOGRAM_BYTE_VALUES];
            if (count)
                atomicAdd(atomic_word(item_words(state, item, cell)), count);
        }
        __syncthreads();
    }
    finish_if_last(arguments);
}
