/* The reference kernels of histograms. */
#include "cpu/kernels/histogram.h"

static void locate_scalar(slot_search *search, const void *elements, size_t count, uint32_t *slots,
                          slot_tally tally)
{
    const bin_finder *const finder = &search->ruler->finder;
    const gpucore_type type = finder->rule.type;
    for (size_t i = 0; i < count; i++) {
        const uint32_t slot =
            bin_slot(finder, type, element_load(type, (const char *)elements + i * type_size(type)));
        if (slots)
            slots[i] = slot;
        else
            tally.counters[tally.starts[i % tally.period] + slot]++;
    }
}

static void pair_slots_scalar(uint32_t *slots, uint32_t rows, const uint32_t *col_slots, uint32_t cols,
                              size_t count)
{
    pair_each_slot(slots, rows, col_slots, cols, count);
}

static void start_rows_scalar(uint32_t *slots, uint32_t pitch, const uint32_t *starts, size_t count)
{
    start_each_row(slots, pitch, starts, count);
}

static size_t list_own_scalar(const uint32_t *slots, const uint32_t *starts, size_t count, uint32_t first,
                              uint32_t cells, uint32_t *list)
{
    size_t listed = 0;
    for (size_t i = 0; i < count; i++) {
        list[listed] = (uint32_t)i;
        listed += starts[i] + slots[i] + first < cells;
    }
    return listed;
}

static void count_bytes_scalar(const uint8_t *bytes, size_t count, const uint8_t *coming, uint64_t *totals)
{
    (void)coming;
    for (size_t i = 0; i < count; i++)
        totals[bytes[i]]++;
}

static void split_bytes_scalar(const uint8_t *bytes, size_t turns, size_t channels, uint8_t *planes)
{
    split_bytes_into(channels, bytes, turns, planes);
}

const gpucore_histogram_kernels gpucore_histogram_kernels_scalar = {
    locate_scalar, pair_slots_scalar,  start_rows_scalar, list_own_scalar,
    NULL,          count_bytes_scalar, split_bytes_scalar};
