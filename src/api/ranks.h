/* Merging over many processes, whatever carries the words. The MPI library is its caller. */
#ifndef GPUCORE_API_RANKS_H
#define GPUCORE_API_RANKS_H

#include <gpucore.h>

/* Where a cell that has extremes keeps them. */
enum { RANKS_MIN_WORD = 2, RANKS_MAX_WORD = 4 };

typedef struct ranks_message {
    uint64_t *words;
    size_t cells, cell_words; /* whose product fits an int */
    bool has_extremes;
} ranks_message;

/* Replaces each word, on every rank, by its sum over the ranks modulo 2^64, and each extreme by its maximum.
 * Returns NULL, or else why it failed. */
typedef const char *ranks_collective(void *context, const ranks_message *message);

/* Exported, but no part of the public interface. Failures are reported in the name of `function`. */
__attribute__((visibility("default"))) gpucore_status
gpucore_merge_over_ranks(const char *function, gpucore_accumulator *accumulator, ranks_collective *collective,
                         void *context);

#endif
