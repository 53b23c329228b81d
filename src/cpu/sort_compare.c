/*
 * Comparison sort. A small job is one quicksort. A large one is a sample sort, which crosses memory twice and
 * divides among threads: each chunk of the input is split, in cache, at the same pivots, and then each bucket
 * collects its pieces of all chunks and sorts them.
 */
#include "cpu/sort.h"
#include "cpu/sort_words.h"

enum {
    CACHED_BYTES = 512 << 10,    /* of words in a chunk, and about those in a bucket */
    LEAST_SPLIT_BYTES = 8 << 20, /* on one thread */
    MOST_BUCKETS = 512,
    BUCKETS_PER_WORKER = 4,
    SAMPLES_PER_BUCKET = 16,
    WORK_PER_BYTE = 16 /* beside that of a sum */
};

typedef struct sample_sort {
    sort_words words;
    size_t chunk_count, chunks, buckets; /* `chunk_count` words make a chunk */
    char *split;                         /* the words of all chunks */
    uint32_t *cuts;                      /* [chunk][bucket + 1]: where each piece starts in its chunk */
    int64_t *pivots;                     /* the greatest word of each bucket but the last */
    size_t *starts;                      /* [bucket + 1]: in the results */
    key_range *ranges;                   /* of each chunk */
} sample_sort;

static int64_t word_at(const sort_words *sort, const void *words, size_t index)
{
    return sort->word_bytes == 4 ? (int32_t)((const any32 *)words)[index]
                                 : (int64_t)((const any64 *)words)[index];
}

/* Without `order`, NaNs have the words above this one. */
static int64_t last_number(const sort_words *sort)
{
    return (int64_t)(sort->code.last_number - ((uint64_t)1 << (8 * sort->word_bytes - 1)));
}

static bool needs_range(const sort_words *sort)
{
    return sort_bits_cut(sort, sort->range) != 0;
}

static void sort_at_once(sort_words *sort, void *words)
{
    size_t count = sort->job.count;
    if (needs_range(sort))
        sort->range = gpucore_sort_find_range(sort, 0, count);
    gpucore_sort_encode(sort, words, 0, count);
    sort->kernels->sort(words, count);
    while (!sort->job.order && count > 0 && word_at(sort, words, count - 1) > last_number(sort))
        count--;
    if (count < sort->job.count)
        gpucore_cpu_sort_nans(&sort->job, sort->job.count - count);
    gpucore_sort_finish(sort, words, 0, count);
}

/* ---- Splitting ---- */

static size_t chunk_length(const sample_sort *sort, size_t chunk)
{
    return min_size(sort->chunk_count, sort->words.job.count - chunk * sort->chunk_count);
}

static void find_chunk_range(void *context, size_t chunk, unsigned worker)
{
    (void)worker;
    const sample_sort *sort = context;
    sort->ranges[chunk] =
        gpucore_sort_find_range(&sort->words, chunk * sort->chunk_count, chunk_length(sort, chunk));
}

static void find_range(gpucore_lane *lane, unsigned workers, sample_sort *sort)
{
    gpucore_cpu_run(lane, workers, sort->chunks, find_chunk_range, sort);
    key_range range = sort->ranges[0];
    for (size_t chunk = 1; chunk < sort->chunks; chunk++)
        range = (key_range){min_size(range.low, sort->ranges[chunk].low),
                            max_size(range.high, sort->ranges[chunk].high)};
    sort->words.range = range;
}

/* Words whose keys are cut must share a bucket with those that they tie with. Without `order`, the last
 * bucket has the NaNs alone. */
static void choose_pivots(const sample_sort *sort)
{
    const sort_words *words = &sort->words;
    const size_t samples = (sort->buckets - !words->job.order) * SAMPLES_PER_BUCKET,
                 stride = words->job.count / samples;
    for (size_t i = 0; i < samples; i++) {
        const size_t jitter = (i * 0x9e3779b97f4a7c15 >> 32) % stride;
        gpucore_sort_encode(words, sort->split + i * words->word_bytes, i * stride + jitter, 1);
    }
    words->kernels->sort(sort->split, samples);

    const int64_t ties = sort_bits_cut(words, words->range) ? ((int64_t)1 << words->position_bits) - 1 : 0;
    const int64_t limit = words->job.order ? INT64_MAX : last_number(words);
    for (size_t bucket = 0; bucket + 1 < sort->buckets; bucket++) {
        const size_t end = (bucket + 1) * SAMPLES_PER_BUCKET;
        const int64_t pivot = end < samples ? word_at(words, sort->split, end) | ties : limit;
        sort->pivots[bucket] = pivot < limit ? pivot : limit;
    }
}

/* The words between cuts[first] and cuts[end] belong to those buckets. */
static void split_words(const sample_sort *sort, char *words, uint32_t *cuts, size_t first, size_t end)
{
    if (end - first == 1)
        return;
    const size_t middle = (first + end) / 2;
    const size_t low = sort->words.kernels->partition(words + cuts[first] * sort->words.word_bytes,
                                                      cuts[end] - cuts[first], sort->pivots[middle - 1]);
    cuts[middle] = cuts[first] + (uint32_t)low;
    split_words(sort, words, cuts, first, middle);
    split_words(sort, words, cuts, middle, end);
}

static void split_chunk(void *context, size_t chunk, unsigned worker)
{
    (void)worker;
    const sample_sort *sort = context;
    const size_t first = chunk * sort->chunk_count, count = chunk_length(sort, chunk);
    char *words = sort->split + first * sort->words.word_bytes;
    uint32_t *cuts = sort->cuts + chunk * (sort->buckets + 1);
    gpucore_sort_encode(&sort->words, words, first, count);
    cuts[0] = 0;
    cuts[sort->buckets] = (uint32_t)count;
    split_words(sort, words, cuts, 0, sort->buckets);

    /* The last piece takes the NaNs themselves, in their order. */
    const gpucore_sort_job *job = &sort->words.job;
    if (!job->order) {
        const gpucore_sort_job part = {.type = job->type,
                                       .count = count,
                                       .x = (const char *)job->x + first * type_size(job->type),
                                       .out = words};
        gpucore_cpu_sort_nans(&part, count - cuts[sort->buckets - 1]);
    }
}

/* ---- Collecting ---- */

static void sort_bucket(void *context, size_t bucket, unsigned worker)
{
    enum { CHUNKS_AHEAD = 4, LINE_BYTES = 64, MOST_PREFETCHED_BYTES = 2048 };
    (void)worker;
    const sample_sort *sort = context;
    const gpucore_sort_job *job = &sort->words.job;
    const size_t bytes = sort->words.word_bytes, first = sort->starts[bucket],
                 count = sort->starts[bucket + 1] - first;
    char *const words = (char *)(job->order ? (void *)job->order : job->out) + first * bytes;
    char *to = words;
    for (size_t chunk = 0; chunk < sort->chunks; chunk++) {
        const uint32_t *cuts = sort->cuts + chunk * (sort->buckets + 1) + bucket;
        const size_t piece_bytes = (cuts[1] - cuts[0]) * bytes;
        if (chunk + CHUNKS_AHEAD < sort->chunks) {
            const size_t ahead =
                (chunk + CHUNKS_AHEAD) * sort->chunk_count + cuts[CHUNKS_AHEAD * (sort->buckets + 1)];
            for (size_t i = 0; i < min_size(piece_bytes, MOST_PREFETCHED_BYTES); i += LINE_BYTES)
                __builtin_prefetch(sort->split + ahead * bytes + i);
        }
        memcpy(to, sort->split + (chunk * sort->chunk_count + cuts[0]) * bytes, piece_bytes);
        to += piece_bytes;
    }
    if (!job->order && bucket == sort->buckets - 1)
        return;
    sort->words.kernels->sort(words, count);
    gpucore_sort_finish(&sort->words, words, first, count);
}

static void sort_in_buckets(gpucore_lane *lane, unsigned workers, sample_sort *sort)
{
    if (needs_range(&sort->words))
        find_range(lane, workers, sort);
    choose_pivots(sort);
    gpucore_cpu_run(lane, workers, sort->chunks, split_chunk, sort);
    memset(sort->starts, 0, (sort->buckets + 1) * sizeof(size_t));
    for (size_t chunk = 0; chunk < sort->chunks; chunk++)
        for (size_t bucket = 0; bucket <= sort->buckets; bucket++)
            sort->starts[bucket] += sort->cuts[chunk * (sort->buckets + 1) + bucket];
    gpucore_cpu_run(lane, workers, sort->buckets, sort_bucket, sort);
}

/* ---- Planning ---- */

/* Returns the offset of the next `bytes` of scratch. */
static size_t set_aside(size_t *total, size_t bytes)
{
    const size_t offset = *total;
    *total += round_up(bytes, 64);
    return offset;
}

gpucore_status gpucore_cpu_sort_by_comparing(gpucore_lane *lane, const gpucore_sort_job *job)
{
    sample_sort sort = {.words = gpucore_sort_words(gpucore_cpu_isa(lane), job)};
    const size_t size = type_size(job->type), word_bytes = sort.words.word_bytes,
                 bytes = job->count * word_bytes;
    const unsigned workers = gpucore_cpu_workers(lane, bytes * WORK_PER_BYTE);
    const bool words_fit_out = !job->order && size == word_bytes;
    const bool splits = (workers > 1 || bytes >= LEAST_SPLIT_BYTES) && (job->order || words_fit_out);
    if (splits) {
        const size_t cached_parts = divide_up(bytes, CACHED_BYTES);
        sort.chunk_count = round_up(divide_up(job->count, round_up(cached_parts, workers)), 16);
        sort.chunks = divide_up(job->count, sort.chunk_count);
        sort.buckets = min_size(max_size(workers * BUCKETS_PER_WORKER, cached_parts), MOST_BUCKETS);
    }

    size_t total = 0;
    const bool sorts_in_out = words_fit_out && !splits && job->x != job->out;
    const size_t words = set_aside(&total, sorts_in_out ? 0 : bytes);
    const size_t cuts = set_aside(&total, sort.chunks * (sort.buckets + 1) * sizeof(uint32_t));
    const size_t pivots = set_aside(&total, sort.buckets * sizeof(int64_t));
    const size_t starts = set_aside(&total, (sort.buckets + 1) * sizeof(size_t));
    const size_t ranges = set_aside(&total, sort.chunks * sizeof(key_range));
    const bool copies_x = job->order && job->x == job->out;
    const size_t copy = set_aside(&total, copies_x ? job->count * size : 0);
    void *memory = NULL;
    const gpucore_status status = gpucore_cpu_scratch(lane, total, &memory);
    if (status != GPUCORE_OK)
        return status;

    if (words_fit_out && sort.words.kernels->copy_if_sorted(job->out, job->x, job->count, &sort.words.code))
        return GPUCORE_OK;
    char *scratch = memory;
    if (copies_x)
        sort.words.job.x = memcpy(scratch + copy, job->x, job->count * size);
    sort.split = scratch + words;
    sort.cuts = (uint32_t *)(scratch + cuts);
    sort.pivots = (int64_t *)(scratch + pivots);
    sort.starts = (size_t *)(scratch + starts);
    sort.ranges = (key_range *)(scratch + ranges);
    if (splits)
        sort_in_buckets(lane, workers, &sort);
    else
        sort_at_once(&sort.words, sorts_in_out ? job->out : sort.split);
    return GPUCORE_OK;
}
