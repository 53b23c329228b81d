/* The reference kernels of histograms. */
#include "cpu/kernels/histogram.h"

static void locate_scalar(slot_search *search, const void *elements, size_t count, uint32_t *slots,
                          slot_tally tally)
{
    const gpucore_type type = search->finder->rule.type;
    for (size_t i = 0; i < count; i++) {
        const size_t place = i % HISTOGRAM_TILE;
        slots[place] =
            bin_slot(search->finder, type, element_load(type, (const char *)elements + i * type_size(type)));
        if (tally.counters) {
            slots[place] += tally.starts[place];
            tally.counters[slots[place]]++;
        }
    }
}

static bool cut_weights_scalar(gpucore_type type, weight_tile *tile)
{
    return cut_weights_as(type, tile);
}

static void count_bytes_scalar(const uint8_t *bytes, size_t count, uint64_t *totals)
{
    for (size_t i = 0; i < count; i++)
        totals[bytes[i]]++;
}

static void split_bytes_scalar(const uint8_t *bytes, size_t turns, size_t channels, uint8_t *planes)
{
    split_bytes_into(channels, bytes, turns, planes);
}

const gpucore_histogram_kernels gpucore_histogram_kernels_scalar = {locate_scalar, cut_weights_scalar,
                                                                    count_bytes_scalar, split_bytes_scalar};
