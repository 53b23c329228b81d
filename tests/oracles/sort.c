#include <stdlib.h>

#include "oracles/arrays.h"

typedef struct entry {
    int64_t major, minor; /* compared in turn, before the position */
    size_t position;
} entry;

static int compare_entries(const void *first, const void *second)
{
    const entry *a = first, *b = second;
    if (a->major != b->major)
        return a->major < b->major ? -1 : 1;
    if (a->minor != b->minor)
        return a->minor < b->minor ? -1 : 1;
    return a->position < b->position ? -1 : 1;
}

/* Floats of one sign are in the order of their magnitudes' bits. */
static entry entry_of(gpucore_view x, size_t position, bool descending)
{
    const uint64_t bits = test_get_bits(x, 0, position);
    entry made = {0, test_get_integer(x, 0, position), position};
    if (test_is_float(x.type)) {
        const test_format format = test_format_of(x.type);
        const uint64_t magnitude = bits & (format.sign - 1);
        if (magnitude > format.infinity)
            return (entry){2, 0, position};
        made.major = bits & format.sign ? -1 : 1;
        made.minor = made.major * (int64_t)magnitude;
    } else if (x.type == GPUCORE_U64) {
        made.major = (int64_t)(bits >> 63);
    }
    return descending ? (entry){-made.major, ~made.minor, position} : made;
}

void oracle_sort(int64_t *order, gpucore_view x, bool descending)
{
    entry *entries = test_matrix(GPUCORE_U64, x.cols + 1, sizeof(entry) / sizeof(uint64_t)).data;
    for (size_t i = 0; i < x.cols; i++)
        entries[i] = entry_of(x, i, descending);
    qsort(entries, x.cols, sizeof *entries, compare_entries);
    for (size_t i = 0; i < x.cols; i++)
        order[i] = (int64_t)entries[i].position;
}
