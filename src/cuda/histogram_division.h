/* How a histogram's elements and cells are shared among a GPU's blocks. */
#ifndef GPUCORE_CUDA_HISTOGRAM_DIVISION_H
#define GPUCORE_CUDA_HISTOGRAM_DIVISION_H

#include "cuda/kernels/histogram.h"
#include "cuda/launch.h"

/* The most given bins for which each block builds the tables itself. */
enum { MAX_BLOCK_GIVEN_BINS = 1024 };

/* Sets the division but for its chunks, and the shape of any buckets, and flattens or turns the input if
 * those allow it. The input must not be empty. */
void gpucore_histogram_divide(const gpucore_lane *lane, histogram_add_arguments *arguments);

size_t gpucore_histogram_shared_bytes(const histogram_add_arguments *arguments);

/* Sets the chunks, for a device that runs `resident` blocks at once. */
void gpucore_histogram_cut_chunks(histogram_add_arguments *arguments, size_t resident);

#endif
