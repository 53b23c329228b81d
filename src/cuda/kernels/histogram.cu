/* The histogram kernels. Those that add share one body, which each specialises by what it knows. */
#include "cuda/kernels/histogram_counts.cuh"
#include "cuda/kernels/histogram_locate.cuh"
#include "cuda/kernels/histogram_weights.cuh"

/* ---- Results ---- */

/* Each count is loaded a turn early, as a lone block has nothing else to hide the wait. */
DEVICE void finish_counts(const histogram_result &result, uint32_t first, uint32_t step)
{
    const histogram_state &state = result.state;
    const uint32_t cells = state.groups * state.slots;
    const auto load = [&](uint32_t cell) {
        return cell < cells ? (int64_t)__ldcg(atomic_word(state.words + cell)) : 0;
    };
    int64_t next = load(first);
#pragma unroll 1
    for (uint32_t cell = first; cell < cells; cell += step) {
        const int64_t count = next;
        next = load(cell + step);
        const uint32_t group = state.groups == 1 ? 0 : cell / state.slots;
        if (output_count(&result.output, group, state.first_slot + cell - group * state.slots, count))
            fault_raise(result.faults, FAULT_OVERFLOW);
        if (result.drain && count)
            state.words[cell] = 0;
    }
}

DEVICE void finish_if_last(const histogram_add_arguments &arguments)
{
    if (arguments.arrivals && last_block_to_arrive(arguments.arrivals, gridDim.x)) {
        finish_counts(arguments.result, threadIdx.x, HISTOGRAM_THREADS);
        signal_done(arguments.signal);
    }
}

DEVICE uint32_t grid_thread()
{
    return blockIdx.x * blockDim.x + threadIdx.x;
}

extern "C" __global__ void __launch_bounds__(HISTOGRAM_CELL_THREADS)
    gpucore_histogram_finish_cells(const histogram_result __grid_constant__ result)
{
    await_earlier_kernels();
    const histogram_state &state = result.state;
    const uint32_t step = gridDim.x * blockDim.x;
    if (!state_is_weighted(&state))
        return finish_counts(result, grid_thread(), step);
    for (uint32_t cell = grid_thread(); cell < state_cells(&state); cell += step)
        if (output_sum(&result.output, cell / state.slots, state.first_slot + cell % state.slots,
                       state_cell(&state, cell), state.format, result.drain))
            fault_raise(result.faults, FAULT_OVERFLOW);
}

extern "C" __global__ void __launch_bounds__(HISTOGRAM_CELL_THREADS)
    gpucore_histogram_merge_cells(const histogram_merge_arguments __grid_constant__ arguments)
{
    await_earlier_kernels();
    const histogram_state &into = arguments.into;
    for (size_t cell = grid_thread(); cell < state_cells(&into); cell += gridDim.x * blockDim.x)
        cell_merge(state_cell(&into, cell), arguments.from + cell * (size_t)into.format.words, into.format);
}

/* ---- Edges ---- */

extern "C" __global__ void __launch_bounds__(HISTOGRAM_CELL_THREADS)
    gpucore_histogram_write_edges(const histogram_edge_arguments __grid_constant__ arguments)
{
    await_earlier_kernels();
    for (uint32_t i = grid_thread(); i <= arguments.rule.bins; i += gridDim.x * blockDim.x) {
        check_edge(arguments.rule, i, arguments.faults);
        element_store(GPUCORE_F64, view_at(&arguments.out, 0, i), f64_bits(bin_edge(&arguments.rule, i)));
    }
}

/* Whatever the edges are, each entry of the guide is a slot. */
extern "C" __global__ void __launch_bounds__(HISTOGRAM_CELL_THREADS)
    gpucore_histogram_fill_tables(const histogram_table_arguments __grid_constant__ arguments)
{
    await_earlier_kernels();
    const bin_finder &finder = arguments.finder;
    const bin_rule &rule = finder.rule;
    for (uint32_t i = grid_thread(); i <= rule.bins; i += gridDim.x * blockDim.x) {
        check_edge(rule, i, arguments.faults);
        store_threshold(finder.thresholds, rule, i);
    }
    if (rule.kind != BINS_GIVEN)
        return;
    /* Blocks copy the padding too. */
    const size_t padding = ((size_t)rule.bins + 1) * (type_size(rule.type) == 8 ? 2 : 1) + grid_thread();
    if (padding < threshold_words(&rule))
        static_cast<uint32_t *>(finder.thresholds)[padding] = 0;
    const bin_line line = guide_line(&rule, guide_cells(rule.bins));
    if (grid_thread() == 0)
        *arguments.guide_line = line;
    for (uint32_t cell = grid_thread(); cell < table_words(&rule) - threshold_words(&rule);
         cell += gridDim.x * blockDim.x)
        finder.guide[cell] = guide_entry(&rule, &line, cell);
}

/* ---- Adding ---- */

/* What a kernel may meet. One that knows its bins has f32 data in one dense row. */
enum inputs_known { X_ALONE, X_AND_WEIGHTS, X_AND_Y, ANY_INPUTS };

template <class ElementWord, int PACKET_WIDTH, inputs_known INPUTS, bins_known BINS = ANY_BINS>
struct knowledge {
    using Word = ElementWord; /* holds an element of any input */
    static constexpr int WIDTH = PACKET_WIDTH;
    static constexpr bins_known KNOWN = BINS;
    static constexpr bool PLAIN = BINS != ANY_BINS;
    static constexpr bool MAY_HASH = !PLAIN || BINS == MANY_EVEN_BINS;
    static constexpr bool WEIGHTED = INPUTS == X_AND_WEIGHTS || INPUTS == ANY_INPUTS;
    static constexpr bool MAY_HAVE_Y = INPUTS == X_AND_Y || INPUTS == ANY_INPUTS;
    static constexpr bool ONLY_LONG = INPUTS == X_ALONE && sizeof(Word) == 8;
};

/* Elements outside their row get NO_CELL. */
template <int WIDTH>
DEVICE void find_cells(const histogram_add_arguments &arguments, const histogram_item &item,
                       const packet_walk<WIDTH> &walk, const uint32_t *slots, uint32_t *cells)
{
    const histogram_state &state = arguments.result.state;
    const uint32_t first = state.first_slot + item.first_cell;
    if (arguments.input.by_row || item.groups == 1) {
        const uint32_t start = (arguments.input.by_row ? walk.row * state.slots : 0) - first;
#pragma unroll
        for (int k = 0; k < WIDTH; k++)
            cells[k] = start + slots[k];
    } else {
        uint32_t start = walk.channel(item.groups) * state.slots;
#pragma unroll
        for (int k = 0; k < WIDTH; k++) {
            cells[k] = start + slots[k] - first;
            start = min(start + state.slots, start + state.slots - item.groups * state.slots);
        }
    }
    if (!walk.is_whole()) {
#pragma unroll
        for (int k = 0; k < WIDTH; k++)
            cells[k] = walk.holds(k) ? cells[k] : NO_CELL;
    }
}

template <class Known, class Entries>
DEVICE void add_item(const histogram_add_arguments &arguments, const bin_finder *finders,
                     const Entries &entries, const histogram_item &item)
{
    using Word = typename Known::Word;
    using Loader = packet_loader<Word, Known::WIDTH>;
    const histogram_input &input = arguments.input;
    const gpucore_type x_type = input.values[0].type;
    const bool has_y = Known::MAY_HAVE_Y && input_dimensions(&input) == 2;
    const Loader x_loader(input.values[0], item, Known::ONLY_LONG ? 8 : type_size(x_type), has_y);
    const Loader y_loader(input.values[1], item, has_y ? type_size(input.values[1].type) : 0, true);
    const Loader weight_loader(input.weights, item, Known::WEIGHTED ? type_size(input.weights.type) : 0,
                               false);

    for (packet_walk<Known::WIDTH> walk(input.values[0], item); walk.has_more(); walk.advance()) {
        Word x[Known::WIDTH];
        Word y[Known::WIDTH];
        Word weights[Known::WIDTH];
        x_loader.load(walk, x);
        if (has_y)
            y_loader.load(walk, y);
        if constexpr (Known::WEIGHTED)
            weight_loader.load(walk, weights);

        uint32_t slots[Known::WIDTH];
        uint32_t cells[Known::WIDTH];
        locate<Known::ONLY_LONG>(x_type, finders[0], x, slots);
        if (has_y) {
            locate<false>(input.values[1].type, finders[1], y, cells);
#pragma unroll
            for (int k = 0; k < Known::WIDTH; k++)
                slots[k] = pair_slot(slots[k], arguments.finders[0].rule.bins, cells[k],
                                     arguments.finders[1].rule.bins);
        }
        find_cells(arguments, item, walk, slots, cells);
        if constexpr (Known::WEIGHTED)
            entries.add(input.weights.type, item, cells, slots, weights);
        else
            entries.template add<false>(item, cells);
    }
}

template <bins_known KNOWN, class Entries>
DEVICE void count_f32_run(const histogram_add_arguments &arguments, const bin_finder &finder,
                          const Entries &entries, const histogram_item &item, const run_walk<4> &run)
{
    const bin_finder in_registers = finder;
    const uint32_t first = arguments.result.state.first_slot + item.first_cell;
    const auto count = [&](const uint32_t(&bits)[PACKET], int present) {
        uint32_t cells[PACKET];
        if constexpr (KNOWN == MANY_EVEN_BINS)
            locate_by_midpoints(arguments.midpoints, arguments.finders[0], bits, cells);
        else
            locate_keys<KNOWN, GPUCORE_F32>(in_registers, bits, cells);
#pragma unroll
        for (int k = 0; k < PACKET; k++)
            cells[k] = k < present ? cells[k] - first : NO_CELL;
        entries.template add<KNOWN == MANY_EVEN_BINS>(item, cells);
    };
    run.run([&](const pack<4, PACKET> &values) { count(values.word, PACKET); },
            [&](uint32_t bits) {
                count({bits, bits, bits, bits}, 1);
            });
}

/* Starts a thread's first packet of a view on its way. */
DEVICE void prefetch_packet(const gpucore_view &view, const histogram_item &item, uint32_t width)
{
    if (threadIdx.x * width < item.cols)
        prefetch(view_at(&view, item.row, item.col + threadIdx.x * width));
}

/* What comes before the wait overlaps the end of the last kernel, and keeps memory busy meanwhile. */
template <class Known, class Entries>
DEVICE void begin_block(const histogram_add_arguments &arguments, const histogram_item &item,
                        bin_finder *finders, Entries &entries)
{
    if (Known::WEIGHTED) {
        prefetch(weight_entries::sample_of(arguments.input.weights));
        prefetch_packet(arguments.input.values[0], item, Known::WIDTH);
        prefetch_packet(arguments.input.weights, item, Known::WIDTH);
    }
    entries.clear();
    begin_finders<Known::KNOWN>(arguments, finders);
    await_earlier_kernels();
    complete_finders<Known::KNOWN>(arguments, finders);
    if constexpr (Known::WEIGHTED)
        entries.choose_digits();
}

template <class Known>
DEVICE void add(const histogram_add_arguments &arguments)
{
    __shared__ bin_finder finders[2];
    std::conditional_t<Known::WEIGHTED, weight_entries, count_entries<Known::MAY_HASH>> entries(arguments);
    if (!Known::PLAIN)
        begin_block<Known>(arguments, item_at(arguments, blockIdx.x), finders, entries);
    for (uint32_t index = blockIdx.x; index < arguments.items; index += gridDim.x) {
        const histogram_item item = item_at(arguments, index);
        if constexpr (Known::PLAIN) {
            /* These kernels are the quickest, so even the first item's addresses are found before the wait.
             */
            const run_walk<4> run(arguments, item);
            if (index == blockIdx.x) {
                run.prefetch_start();
                begin_block<Known>(arguments, item, finders, entries);
            }
            __syncthreads();
            count_f32_run<Known::KNOWN>(arguments, finders[0], entries, item, run);
        } else {
            __syncthreads();
            add_item<Known>(arguments, finders, entries, item);
        }
        __syncthreads();
        entries.flush(item);
    }
    if constexpr (!Known::WEIGHTED)
        finish_if_last(arguments);
}

#define ADD_KERNEL(name)                                                                                     \
    extern "C" __global__ void __launch_bounds__(HISTOGRAM_THREADS)                                          \
        name(const histogram_add_arguments __grid_constant__ arguments)

ADD_KERNEL(gpucore_histogram_count_even_f32)
{
    add<knowledge<uint32_t, PACKET, X_ALONE, NARROW_EVEN_BINS>>(arguments);
}

ADD_KERNEL(gpucore_histogram_count_many_f32)
{
    add<knowledge<uint32_t, PACKET, X_ALONE, MANY_EVEN_BINS>>(arguments);
}

ADD_KERNEL(gpucore_histogram_count_given_f32)
{
    add<knowledge<uint32_t, PACKET, X_ALONE, GIVEN_BINS_IN_SHARED>>(arguments);
}

ADD_KERNEL(gpucore_histogram_count_32)
{
    add<knowledge<uint32_t, 8, X_ALONE>>(arguments);
}

ADD_KERNEL(gpucore_histogram_count_64)
{
    add<knowledge<uint64_t, 4, X_ALONE>>(arguments);
}

ADD_KERNEL(gpucore_histogram_count_pairs)
{
    add<knowledge<uint64_t, 4, X_AND_Y>>(arguments);
}

ADD_KERNEL(gpucore_histogram_count_buckets)
{
    count_buckets(arguments);
}

ADD_KERNEL(gpucore_histogram_weigh_32)
{
    add<knowledge<uint32_t, 4, X_AND_WEIGHTS>>(arguments);
}

ADD_KERNEL(gpucore_histogram_weigh_any)
{
    add<knowledge<uint64_t, 4, ANY_INPUTS>>(arguments);
}

/* ---- Bytes: count the 256 values of each channel, and find their slots afterwards ---- */

DEVICE uint32_t byte_of(const pack<1, 16> &bytes, unsigned k)
{
    return __byte_perm(bytes.word[k / 4], 0, 0x4440 + k % 4);
}

/* In both ways each lane has a copy of the counters in a bank of its own, as far as there is room. */
DEVICE void count_byte_run(const histogram_add_arguments &arguments, const histogram_item &item,
                           uint32_t *counters, uint32_t copies)
{
    const auto count = [&](uint32_t value) { atomicAdd(counters + value * copies, 1U); };
    const auto count_pack = [&](const pack<1, 16> &bytes) {
#pragma unroll
        for (unsigned k = 0; k < 16; k++)
            count(byte_of(bytes, k));
    };
    run_walk<1>(arguments, item).run(count_pack, count);
}

DEVICE void count_byte_rows(const gpucore_view &x, const histogram_item &item, uint32_t *counters,
                            uint32_t copies)
{
    constexpr int WIDTH = 32;
    const char *const origin = view_at(&x, item.row, item.col);
    const uint32_t channel_words = HISTOGRAM_BYTE_VALUES * copies;
    const uint32_t all_words = item.groups * channel_words;
    for (packet_walk<WIDTH> walk(x, item); walk.has_more(); walk.advance()) {
        const char *const address = walk.address(origin, x, 1);
        uint32_t start = walk.channel(item.groups) * channel_words;
        const auto count = [&](uint32_t value, bool exists) {
            if (exists)
                atomicAdd(counters + start + value * copies, 1U);
            start = min(start + channel_words, start + channel_words - all_words);
        };
        if (walk.is_whole() && (uintptr_t)address % 16 == 0) {
            pack<1, 16> packs[2];
            packs[0].load_aligned(address);
            packs[1].load_aligned(address + 16);

#pragma unroll
            for (unsigned k = 0; k < WIDTH; k++)
                count(byte_of(packs[k / 16], k % 16), true);
        } else {
#pragma unroll 4
            for (int k = 0; k < WIDTH; k++)
                count(walk.holds(k) ? (uint8_t)address[k] : 0, walk.holds(k));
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
    if (arguments.input.values[0].rows == 1)
        run_walk<1>(arguments, item_at(arguments, blockIdx.x)).prefetch_start();
    const histogram_state &state = arguments.result.state;
    const entry_directory<false> directory(arguments.division);
    const uint32_t copies = arguments.division.entry_words / arguments.division.entries;
    uint32_t *const counters = directory.words + (threadIdx.x & (copies - 1));
    directory.clear(0);
    begin_finders<ANY_BINS>(arguments, &finder);
    await_earlier_kernels();
    complete_finders<ANY_BINS>(arguments, &finder);
    __syncthreads();
    if (threadIdx.x < HISTOGRAM_BYTE_VALUES)
        slots[threadIdx.x] = byte_slot(&finder, threadIdx.x);

    for (uint32_t index = blockIdx.x; index < arguments.items; index += gridDim.x) {
        const histogram_item item = item_at(arguments, index);
        if (item.groups == 1 && item.rows == 1)
            count_byte_run(arguments, item, counters, copies);
        else
            count_byte_rows(arguments.input.values[0], item, counters, copies);
        __syncthreads();
        for (uint32_t entry = threadIdx.x; entry < arguments.division.entries; entry += HISTOGRAM_THREADS) {
            int64_t count = 0;
            for (uint32_t copy = 0; copy < copies; copy++) {
                uint32_t *const counter =
                    directory.words + entry * copies + ((copy + threadIdx.x) & (copies - 1));
                count += *counter;
                *counter = 0;
            }
            const uint32_t cell =
                entry / HISTOGRAM_BYTE_VALUES * state.slots + slots[entry % HISTOGRAM_BYTE_VALUES];
            if (count)
                add_to_count(item_words(state, item, cell), count);
        }
        __syncthreads();
    }
    finish_if_last(arguments);
}
