/* The reference sort, and the choice of a faster one. */
#include "cpu/sort.h"

enum { DIGITS = 256 };
/* Of 16-bit keys with their order. Fewer are faster by comparing, and more can share counting among threads.
 */
enum { FEWEST_BY_BYTES = 512, MOST_BY_BYTES = 1 << 19 };

typedef struct sort_arrays {
    char *elements;
    int64_t *positions; /* or NULL */
} sort_arrays;

static void sort_by_byte(const gpucore_sort_job *job, size_t byte, sort_arrays to, sort_arrays from)
{
    const sort_code code = sort_code_of(job->type, job->descending);
    const size_t size = type_size(job->type);
    size_t next[DIGITS + 1] = {0};
    for (size_t i = 0; i < job->count; i++) {
        const uint64_t bits = element_load(job->type, from.elements + i * size);
        next[(sort_compared_key(&code, bits) >> 8 * byte) % DIGITS + 1]++;
    }
    for (size_t digit = 1; digit < DIGITS; digit++)
        next[digit] += next[digit - 1];
    for (size_t i = 0; i < job->count; i++) {
        const uint64_t bits = element_load(job->type, from.elements + i * size);
        const size_t place = next[(sort_compared_key(&code, bits) >> 8 * byte) % DIGITS]++;
        element_store(job->type, to.elements + place * size, bits);
        if (to.positions)
            to.positions[place] = byte == 0 ? (int64_t)i : from.positions[i];
    }
}

/* A stable sort by each byte of the keys in turn, from the least significant. */
static gpucore_status sort_plainly(gpucore_lane *lane, const gpucore_sort_job *job)
{
    const size_t size = type_size(job->type);
    const size_t position_bytes = job->order ? job->count * sizeof(int64_t) : 0;
    void *scratch = NULL;
    const gpucore_status status = gpucore_cpu_scratch(lane, position_bytes + job->count * size, &scratch);
    if (status != GPUCORE_OK)
        return status;
    const sort_arrays turns[] = {{job->out, job->order},
                                 {(char *)scratch + position_bytes, job->order ? scratch : NULL}};
    memmove(turns[size % 2].elements, job->x, job->count * size);
    for (size_t byte = 0; byte < size; byte++)
        sort_by_byte(job, byte, turns[(size - byte - 1) % 2], turns[(size - byte) % 2]);
    return GPUCORE_OK;
}

void gpucore_cpu_sort_nans(const gpucore_sort_job *job, size_t nans)
{
    const size_t size = type_size(job->type);
    char *to = (char *)job->out + job->count * size;
    for (const char *from = (const char *)job->x + job->count * size; nans > 0;) {
        from -= size;
        const uint64_t bits = element_load(job->type, from);
        const bool is_nan = element_is_nan(job->type, bits);
        element_store(job->type, to - size, bits);
        to -= is_nan * size;
        nans -= is_nan;
    }
}

gpucore_status gpucore_cpu_sort(gpucore_lane *lane, const gpucore_sort_job *job)
{
    if (gpucore_cpu_isa(lane) == ISA_SCALAR)
        return sort_plainly(lane, job);
    if (type_size(job->type) == 2 && job->order && job->count > FEWEST_BY_BYTES &&
        job->count <= MOST_BY_BYTES)
        return gpucore_cpu_sort_by_bytes(lane, job);
    /* Counting pays from about one element a counter on (Zen 4), and sooner beside the wider words of
     * `order`. */
    const uint64_t counters = type_all_bits(job->type);
    if (type_size(job->type) <= 2 && job->count > (job->order ? counters / 2 : counters))
        return gpucore_cpu_sort_by_counting(lane, job);
    return gpucore_cpu_sort_by_comparing(lane, job);
}
