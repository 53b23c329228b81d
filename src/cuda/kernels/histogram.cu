/* The entry points of histograms, and the kernels that take a cell or an edge a thread. */
#include "cuda/kernels/histogram_add.cuh"
#include "cuda/kernels/histogram_small.cuh"

/* ---- Results ---- */

DEVICE uint32_t grid_thread()
{
    return blockIdx.x * blockDim.x + threadIdx.x;
}

/* exact_used(), with loads that do not wait for each other. */
DEVICE exact_span digits_in_use(const int64_t *sum, int words)
{
    constexpr int IN_FLIGHT = 12;
    exact_span span = {words, 0};
#pragma unroll 1
    for (int first = 1; first < words; first += IN_FLIGHT) {
#pragma unroll
        for (int i = 0; i < IN_FLIGHT; i++) {
            const int word = min(first + i, words - 1);
            span = sum[word] ? exact_span{min(span.first, word), word + 1} : span;
        }
    }
    return span;
}

extern "C" __global__ void __launch_bounds__(HISTOGRAM_CELL_THREADS)
    gpucore_histogram_finish_cells(const histogram_result __grid_constant__ result)
{
    await_earlier_kernels();
    const histogram_state &state = result.state;
    const uint32_t step = gridDim.x * blockDim.x;
    if (!state_is_weighted(&state))
        return finish_counts(result, grid_thread(), step);
    for (uint32_t cell = grid_thread(); cell < state_cells(&state); cell += step) {
        int64_t *const sum = state_cell(&state, cell);
        if (output_sum(&result.output, cell / state.slots, state.first_slot + cell % state.slots, sum,
                       state.format, digits_in_use(sum, state.format.words), result.drain))
            fault_raise(result.faults, FAULT_OVERFLOW);
    }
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
    add<knowledge<uint32_t, HISTOGRAM_WIDE_PACKET, X_ALONE>>(arguments);
}

ADD_KERNEL(gpucore_histogram_count_64)
{
    add<knowledge<uint64_t, 4, X_ALONE>>(arguments);
}

ADD_KERNEL(gpucore_histogram_count_pairs_32)
{
    add<knowledge<uint32_t, HISTOGRAM_WIDE_PACKET, X_AND_Y>>(arguments);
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

ADD_KERNEL(gpucore_histogram_add_small)
{
    add_small(arguments);
    finish_if_last(arguments);
}
