/* The saved form of an accumulator, as doc/saved-format.md defines it. */
#ifndef GPUCORE_CORE_SAVED_H
#define GPUCORE_CORE_SAVED_H

#include "core/accumulator.h"

enum {
    SAVED_MAGIC = 0x43414347, /* "GCAC" */
    SAVED_VERSION = 1,
    SAVED_HEADER_BYTES = 16,
    SAVED_CHECKSUM_BYTES = 4
};

enum { SAVED_PER_COLUMN = 1, SAVED_SKIP_NAN = 2 };
enum { SAVED_EVEN_BINS = 1, SAVED_GIVEN_EDGES, SAVED_INTEGER_BINS };

/* The tag of an exact number: 0 for zero, SPECIAL_* flags, or from here on a length and a sign. */
enum { SAVED_FIRST_FINITE_TAG = 4 };

/* A type is saved as its distance from this, and none as 0. */
enum { SAVED_TYPE_BASE = GPUCORE_I8 - 1 };

uint32_t gpucore_crc32(const uint8_t *bytes, size_t size);

/* Writes the recipe and a carried state. Returns the size, and with NULL `bytes` does no more. */
size_t gpucore_saved_write(const accumulator_recipe *recipe, const int64_t *words, uint8_t *bytes);

/* Checks all of the bytes before it allocates. After a failure the caller destroys whatever is in `*made`. */
gpucore_status gpucore_saved_read(gpucore_queue *queue, const uint8_t *bytes, size_t size,
                                  gpucore_accumulator **made);

#endif
