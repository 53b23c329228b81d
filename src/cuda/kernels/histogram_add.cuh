/* The body of the kernels that add elements, which each specialises by what it knows. */
#ifndef GPUCORE_CUDA_KERNELS_HISTOGRAM_ADD_CUH
#define GPUCORE_CUDA_KERNELS_HISTOGRAM_ADD_CUH

#include "cuda/kernels/histogram_counts.cuh"
#include "cuda/kernels/histogram_locate.cuh"
#include "cuda/kernels/histogram_weights.cuh"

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
    static constexpr bool SHORT_PAIRS = INPUTS == X_AND_Y && sizeof(Word) == 4;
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

/* Whether each value is the number of its bin, or else above. */
DEVICE bool has_indices(const bin_rule &rule)
{
    return rule.kind == BINS_INTEGER && !type_is_signed_integer(rule.type);
}

template <class Word, int WIDTH>
DEVICE void locate_index_pairs(const histogram_add_arguments &arguments, const Word (&x)[WIDTH],
                               const Word (&y)[WIDTH], uint32_t *slots)
{
    const uint32_t rows = arguments.finders[0].rule.bins;
    const uint32_t cols = arguments.finders[1].rule.bins;
#pragma unroll
    for (int k = 0; k < WIDTH; k++)
        slots[k] = (x[k] < rows && y[k] < cols ? (uint32_t)(x[k] * cols + y[k]) : arguments.bins) + 1;
}

template <class Known, class Entries>
DEVICE void add_item(const histogram_add_arguments &arguments, const bin_finder *finders,
                     const Entries &entries, const histogram_item &item)
{
    using Word = typename Known::Word;
    using Walk = std::conditional_t<Known::WEIGHTED, warp_walk<Known::WIDTH>, packet_walk<Known::WIDTH>>;
    using Loader = packet_loader<Word, Known::WIDTH>;
    const histogram_input &input = arguments.input;
    const gpucore_type x_type = input.values[0].type;
    const bool has_y = Known::MAY_HAVE_Y && input_dimensions(&input) == 2;
    const bool are_indices = Known::SHORT_PAIRS && has_indices(arguments.finders[0].rule) &&
                             has_indices(arguments.finders[1].rule);
    const Loader x_loader(input.values[0], item, Known::ONLY_LONG ? 8 : type_size(x_type),
                          Known::SHORT_PAIRS || has_y);
    const Loader y_loader(input.values[1], item, has_y ? type_size(input.values[1].type) : 0, true);
    const Loader weight_loader(input.weights, item, Known::WEIGHTED ? type_size(input.weights.type) : 0,
                               false);

    Walk walk(input.values[0], item);
    if (Known::WIDTH == HISTOGRAM_WIDE_PACKET && arguments.division.is_turned)
        walk.keep_to_row();
    for (; walk.has_more(); walk.advance()) {
        Word x[Known::WIDTH];
        Word y[Known::WIDTH];
        Word weights[Known::WIDTH];
        x_loader.load(walk, x);
        if (Known::SHORT_PAIRS || has_y)
            y_loader.load(walk, y);
        if constexpr (Known::WEIGHTED)
            weight_loader.load(walk, weights);

        uint32_t slots[Known::WIDTH];
        uint32_t cells[Known::WIDTH];
        if (are_indices) {
            locate_index_pairs(arguments, x, y, slots);
        } else {
            locate<Known::ONLY_LONG>(x_type, finders[0], x, slots);
            if (Known::SHORT_PAIRS || has_y) {
                locate<false>(input.values[1].type, finders[1], y, cells);
#pragma unroll
                for (int k = 0; k < Known::WIDTH; k++)
                    slots[k] = pair_slot(slots[k], arguments.finders[0].rule.bins, cells[k],
                                         arguments.finders[1].rule.bins);
            }
        }
        find_cells(arguments, item, walk, slots, cells);
        if constexpr (Known::WEIGHTED)
            entries.add(item, cells, slots, weights);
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

/* Starts the block's first packets of a view on their way, by as few warps as can. */
DEVICE void prefetch_packets(const gpucore_view &view, const histogram_item &item, uint32_t width)
{
    constexpr uint32_t APART = 16; /* elements, which fill a cache line at most */
    if (threadIdx.x * APART < min(item.cols, HISTOGRAM_THREADS * width))
        prefetch(view_at(&view, item.row, item.col + threadIdx.x * APART));
}

/* Sums take long to clear, so half the warps do that while the others calculate. */
template <class Known>
DEVICE bool clears_first()
{
    return Known::WEIGHTED && warp_index() % 2;
}

/* What comes before the wait overlaps the end of the last kernel, and keeps memory busy meanwhile. */
template <class Known, class Entries>
DEVICE void begin_block(const histogram_add_arguments &arguments, const histogram_item &item,
                        bin_finder *finders, Entries &entries)
{
    const char *const sample = Known::WEIGHTED ? weight_entries::sample_of(arguments.input.weights) : nullptr;
    if (Known::WEIGHTED) {
        prefetch(sample);
        prefetch_packets(arguments.input.values[0], item, Known::WIDTH);
        prefetch_packets(arguments.input.weights, item, Known::WIDTH);
    }
    if (!Known::WEIGHTED)
        entries.clear();
    begin_finders<Known::KNOWN>(arguments, finders);
    if (Known::WEIGHTED && !clears_first<Known>())
        entries.clear();
    await_earlier_kernels();
    complete_finders<Known::KNOWN>(arguments, finders);
    if constexpr (Known::WEIGHTED)
        entries.choose_digits(sample);
}

template <class Known>
DEVICE void add(const histogram_add_arguments &arguments)
{
    __shared__ bin_finder finders[2];
    std::conditional_t<Known::WEIGHTED, weight_entries, count_entries<Known::MAY_HASH>> entries(arguments);
    if (clears_first<Known>())
        entries.clear();
    histogram_item item = item_at(arguments, blockIdx.x);
    if (!Known::PLAIN)
        begin_block<Known>(arguments, item, finders, entries);
    for (;; item = item_at(arguments, item.index + gridDim.x)) {
        if constexpr (Known::PLAIN) {
            /* These kernels are the quickest, so even the first item's addresses are found before the wait.
             */
            const run_walk<4> run(arguments, item);
            if (item.index == blockIdx.x) {
                run.prefetch_start();
                begin_block<Known>(arguments, item, finders, entries);
            }
            __syncthreads();
            count_f32_run<Known::KNOWN>(arguments, finders[0], entries, item, run);
        } else {
            if constexpr (Known::WEIGHTED)
                warp_walk<Known::WIDTH>::reset();
            __syncthreads();
            if constexpr (Known::WEIGHTED)
                entries.begin_item(finders, item);
            add_item<Known>(arguments, finders, entries, item);
        }
        __syncthreads();
        entries.flush(item);
        if (item.index + gridDim.x >= arguments.items)
            break;
    }
    if constexpr (!Known::WEIGHTED)
        finish_if_last(arguments);
}

#endif
