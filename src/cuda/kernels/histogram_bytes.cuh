/* Counting bytes: the 256 values of each channel first, and their slots afterwards. */
#ifndef GPUCORE_CUDA_KERNELS_HISTOGRAM_BYTES_CUH
#define GPUCORE_CUDA_KERNELS_HISTOGRAM_BYTES_CUH

#include "cuda/kernels/histogram_counts.cuh"
#include "cuda/kernels/histogram_locate.cuh"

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

DEVICE void count_bytes(const histogram_add_arguments &arguments)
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
}

#endif
