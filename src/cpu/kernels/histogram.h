/* The loops of a histogram that gain from an instruction set. */
#ifndef GPUCORE_CPU_KERNELS_HISTOGRAM_H
#define GPUCORE_CPU_KERNELS_HISTOGRAM_H

#include "cpu/isa.h"
#include "numeric/bins.h"

enum { HISTOGRAM_TILE = 512, BYTE_VALUES = 256 };

typedef struct gpucore_histogram_kernels {
    /* Finds the slots of up to a tile of adjacent elements. May write the whole tile of `slots`. */
    void (*locate)(const bin_finder *finder, const void *elements, size_t count, uint32_t *slots);
    /* Adds how often each value occurs, among fewer than 2^32 bytes, to `totals`. */
    void (*count_bytes)(const uint8_t *bytes, size_t count, uint64_t *totals);
} gpucore_histogram_kernels;

ISA_DECLARE(gpucore_histogram_kernels, gpucore_histogram_kernels);

#endif
