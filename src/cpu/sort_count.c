/* Counting sort. Each thread counts a part of the input, and later hands out that part's positions. */
#include "cpu/sort.h"

enum { BYTE_TABLES = 8 };

typedef struct counting {
    const gpucore_sort_job *job;
    sort_code code;
    size_t parts, values;
    size_t *counters; /* [part][bit pattern]: counts, and then the next place */
    size_t *ends;     /* [key]: of its run in `out`, up to the last number */
} counting;

static size_t part_start(size_t count, size_t parts, size_t part)
{
    return min_size(divide_up(count, parts) * part, count);
}

/* Neighbours go to different tables, so that equal bytes do not wait for each other's increments. */
static void count_bytes(const uint8_t *x, size_t first, size_t end, size_t *counts)
{
    size_t tables[BYTE_TABLES][UINT8_MAX + 9];
    if (end - first > sizeof tables) {
        memset(tables, 0, sizeof tables);
        for (; first + BYTE_TABLES <= end; first += BYTE_TABLES)
            for (size_t table = 0; table < BYTE_TABLES; table++)
                tables[table][x[first + table]]++;
        for (size_t table = 0; table < BYTE_TABLES; table++)
            for (size_t value = 0; value <= UINT8_MAX; value++)
                counts[value] += tables[table][value];
    }
    for (; first < end; first++)
        counts[x[first]]++;
}

static void count_part(void *context, size_t part, unsigned worker)
{
    (void)worker;
    const counting *sort = context;
    const gpucore_sort_job *job = sort->job;
    const size_t first = part_start(job->count, sort->parts, part),
                 end = part_start(job->count, sort->parts, part + 1);
    size_t *counts = memset(sort->counters + part * sort->values, 0, sort->values * sizeof(size_t));
    if (type_size(job->type) == 1) {
        count_bytes(job->x, first, end, counts);
        return;
    }
    const any16 *x = job->x;
    for (size_t i = first; i < end; i++)
        counts[x[i]]++;
}

/* A part's NaNs all take their places from the counter of the greatest key. */
static void deal_places(const counting sort)
{
    const sort_code *code = &sort.code;
    size_t place = 0;
    for (uint64_t key = 0; key <= code->last_number; key++) {
        size_t *counter = sort.counters + sort_element(code, key);
        for (size_t part = 0; part < sort.parts; part++, counter += sort.values) {
            const size_t count = *counter;
            *counter = place;
            place += count;
        }
        sort.ends[key] = place;
    }
    for (size_t part = 0; part < sort.parts && code->last_number < code->all_bits; part++) {
        size_t *counters = sort.counters + part * sort.values;
        const size_t first = place;
        for (uint64_t key = code->last_number + 1; key <= code->all_bits; key++)
            place += counters[sort_element(code, key)];
        counters[sort_element(code, code->all_bits)] = first;
    }
}

NUMERIC void order_elements(gpucore_type type, const counting *sort, size_t part)
{
    const gpucore_sort_job job = *sort->job;
    const uint64_t magnitude = sort->code.negative_flip, nan = sort_element(&sort->code, sort->code.all_bits);
    const uint64_t infinity = magnitude - sort->code.rotation;
    const size_t end = part_start(job.count, sort->parts, part + 1);
    size_t *next = sort->counters + part * sort->values;
    for (size_t i = part_start(job.count, sort->parts, part); i < end; i++) {
        const uint64_t bits = element_load(type, (const char *)job.x + i * type_size(type));
        int64_t *place =
            job.order + next[type_size(type) > 1 && (bits & magnitude) > infinity ? nan : bits]++;
        __builtin_prefetch((const void *)((uintptr_t)place + 64), 1);
        *place = (int64_t)i;
    }
}

static void order_part(void *context, size_t part, unsigned worker)
{
    (void)worker;
    const counting *sort = context;
    if (type_size(sort->job->type) == 1)
        order_elements(GPUCORE_U8, sort, part);
    else
        order_elements(GPUCORE_U16, sort, part);
}

typedef uint16_t eight_keys __attribute__((vector_size(16)));

/* Writes eight at a time where the array has room, as later runs overwrite the excess. */
static inline void fill_run(any16 *out, size_t first, size_t end, size_t room, eight_keys group)
{
    enum { GROUP = 8 };
    if (__builtin_expect(end + GROUP > room, 0)) {
        while (first < end)
            out[first++] = group[0];
        return;
    }
    memcpy(out + first, &group, sizeof group);
    while (__builtin_expect((first += GROUP) < end, 0))
        memcpy(out + first, &group, sizeof group);
}

static void fill_part(void *context, size_t part, unsigned worker)
{
    (void)worker;
    const counting *sort = context;
    const sort_code code = sort->code;
    const size_t *ends = sort->ends;
    void *out = sort->job->out;
    const size_t numbers = ends[code.last_number], end = part_start(numbers, sort->parts, part + 1);
    size_t place = part_start(numbers, sort->parts, part);
    uint64_t key = 0;
    while (ends[key] < place)
        key++;
    for (; place < end; key++) {
        const size_t run_end = min_size(ends[key], end);
        if (code.all_bits == UINT8_MAX)
            memset((char *)out + place, (int)sort_element(&code, key), run_end - place);
        else
            fill_run(out, place, run_end, end, (eight_keys){0} + (uint16_t)sort_element(&code, key));
        place = run_end;
    }
}

/* Without `order` one part needs no places, and goes over its 2^16 counters just once. */
static void fill_from_counts(const gpucore_sort_job *job, const sort_code code, const size_t *counts)
{
    size_t numbers = job->count;
    for (uint64_t key = code.last_number + 1; key <= code.all_bits; key++)
        numbers -= counts[sort_element(&code, key)];
    gpucore_cpu_sort_nans(job, job->count - numbers);
    any16 *out = job->out;
    /* Within each half of the numbers, the bits go up or down by one from key to key. */
    const size_t half = (code.last_number + 1) / 2;
    for (size_t key = 0, place = 0; place < numbers; key += half) {
        const uint64_t first = sort_element(&code, key);
        const ptrdiff_t step = sort_element(&code, key + 1) > first ? 1 : -1;
        eight_keys group = (eight_keys){0} + (uint16_t)first;
        for (size_t i = 0, bits = first; i < half && place < numbers; i++, bits += (size_t)step) {
            const size_t end = place + counts[bits];
            fill_run(out, place, end, numbers, group);
            group += (uint16_t)step;
            place = end;
        }
    }
}

gpucore_status gpucore_cpu_sort_by_counting(gpucore_lane *lane, const gpucore_sort_job *job)
{
    enum { WORK_BYTES = 16, ELEMENTS_PER_COUNTER = 8 };
    counting sort = {.job = job, .code = sort_code_of(job->type, job->descending)};
    sort.values = type_size(job->type) == 1 ? UINT8_MAX + 1 : UINT16_MAX + 1;
    sort.parts = min_size(gpucore_cpu_workers(lane, job->count * WORK_BYTES),
                          job->count / (sort.values * ELEMENTS_PER_COUNTER) + 1);
    void *scratch = NULL;
    const gpucore_status status =
        gpucore_cpu_scratch(lane, (sort.parts + 1) * sort.values * sizeof(size_t), &scratch);
    if (status != GPUCORE_OK)
        return status;
    sort.ends = scratch;
    sort.counters = sort.ends + sort.values;

    const unsigned workers = (unsigned)sort.parts;
    gpucore_cpu_run(lane, workers, sort.parts, count_part, &sort);
    if (sort.parts == 1 && !job->order && type_size(job->type) == 2) {
        fill_from_counts(job, sort.code, sort.counters);
        return GPUCORE_OK;
    }
    deal_places(sort);
    if (job->order)
        gpucore_cpu_run(lane, workers, sort.parts, order_part, &sort);
    gpucore_cpu_sort_nans(job, job->count - sort.ends[sort.code.last_number]);
    gpucore_cpu_run(lane, workers, sort.parts, fill_part, &sort);
    return GPUCORE_OK;
}
